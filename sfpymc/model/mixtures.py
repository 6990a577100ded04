"""One variable's true values as PyMC distributions, with a `Population`'s parameters."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import gamma, uniform
from pytensor.tensor.random.utils import normalize_size_param

from sfpymc._constants import LN10

_UNDERFLOW = 1e-290


class GammaMixtureRV(SymbolicRandomVariable):
    """The random variable behind `GammaMixture`."""

    name = "gamma_mixture"
    extended_signature = "[rng],[size],(),(),(),(),()->[rng],()"
    _print_name = ("GammaMixture", "\\operatorname{GammaMixture}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        tensors = [pt.as_tensor(x).astype("float64") for x in parameters]
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*tensors, ndims_params=cls.ndims_params)
        lg_peak, lg_shape, outlier_shape, outlier_mean, fraction, *zero_logit = tensors
        state, chance = uniform(size=size, rng=rng, return_next_rng=True)
        shape = pt.where(chance < fraction, outlier_shape, 10**lg_shape)
        mean = pt.where(chance < fraction, outlier_mean, 1.0) * 10**lg_peak
        state, draws = gamma(shape, scale=mean / shape, size=size, rng=state, return_next_rng=True)
        if zero_logit:
            state, chance = uniform(size=size, rng=state, return_next_rng=True)
            draws = pt.where(chance < pt.sigmoid(zero_logit[0]), 0.0, draws)
        return cls(inputs=[rng, size, *tensors], outputs=[state, draws])(rng, size, *tensors)


class ZeroInflatedGammaMixtureRV(GammaMixtureRV):
    """The random variable behind `ZeroInflatedGammaMixture`."""

    name = "zero_inflated_gamma_mixture"
    extended_signature = "[rng],[size],(),(),(),(),(),()->[rng],()"
    _print_name = ("ZeroInflatedGammaMixture", "\\operatorname{ZeroInflatedGammaMixture}")


def _log_density(a: Any, ln_x: Any) -> Any:
    """Of ln x, for a gamma of shape `a` and scale 1."""
    return a * ln_x - pt.exp(ln_x) - pt.gammaln(a)


def _log_tail(chance: Any, leading: Any, ratio: Any) -> Any:
    """ln `chance` or, where that underflows, of the geometric series that it tends to."""
    tiny = chance < _UNDERFLOW
    # Both branches must stay finite, or the gradient would not.
    series = leading - pt.log1p(-pt.where(tiny, ratio, 0.0))
    return pt.where(tiny, series, pt.log(pt.where(tiny, 1.0, chance)))


def _log_below(a: Any, ln_x: Any) -> Any:
    x = pt.exp(ln_x)
    return _log_tail(pt.gammainc(a, x), _log_density(a, ln_x) - pt.log(a), x / (a + 1))


def _log_above(a: Any, ln_x: Any) -> Any:
    x = pt.exp(ln_x)
    return _log_tail(pt.gammaincc(a, x), _log_density(a, ln_x) - ln_x, (a - 1) / (x + 1))


def _inside(value: Any) -> Any:
    """The value, with 1 in place of what is not positive and finite."""
    return pt.where((value > 0) & (value < np.inf), value, 1.0)


def _mixed(term: Any, value: Any, parameters: tuple[Any, ...], *, ends: tuple[float, float]) -> Any:
    """Mix a term of the two gammas. `ends` are its values at y ≤ 0 and y = ∞."""
    lg_peak, lg_shape, shape, mean, fraction = parameters
    u = pt.log(_inside(value)) - LN10 * lg_peak
    main = pt.log1p(-fraction) + term(10**lg_shape, u + LN10 * lg_shape)
    mixed = pt.logaddexp(main, pt.log(fraction) + term(shape, u + pt.log(shape / mean)))
    return check_parameters(
        pt.where(value <= 0, ends[0], pt.where(pt.isinf(value), ends[1], mixed)),
        *(shape > 0, mean > 0, fraction >= 0, fraction <= 1),
        msg="outlier_shape > 0, outlier_mean > 0, 0 <= outlier_fraction <= 1",
    )


class GammaMixture(PositiveContinuous):
    """A gamma with a second gamma of outliers, as a PyMC distribution.

    It is (1 − f)·Gamma(a, peak/a) + f·Gamma(A, S·peak/A), each given by its shape and scale.
    It has `logp`, `logcdf`, `logccdf` and draws, and works inside `pm.Censored`.

    Parameters
    ----------
    name : str
        The variable's name in the model.
    *args
        The first parameters of `dist`: `lg_peak` and `lg_shape`.
    rng, dims, initval, observed, total_size, transform, default_transform : optional
        As for any PyMC distribution.
    **kwargs
        The other parameters of `dist`.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> with pm.Model():
    ...     true = sf.GammaMixture.dist(pm.Normal("lg_peak"), 0.2, outlier_fraction=0.05)
    ...     sfr = pm.Censored("SFR", true, lower=0.1, observed=[0.1, 0.7, 2.3])
    """

    rv_type = GammaMixtureRV
    rv_op = GammaMixtureRV.rv_op

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        lg_peak: Any,
        lg_shape: Any,
        *,
        outlier_shape: Any = 1.0,
        outlier_mean: Any = 1.0,
        outlier_fraction: Any = 0.0,
        **options: Any,
    ) -> TensorVariable:
        """Return the unnamed distribution, for `pm.Censored`, `pm.draw` and `pm.logp`.

        Parameters
        ----------
        lg_peak, lg_shape : tensor_like of float
            The log10 of the main component's mean, and of its shape a.
        outlier_shape, outlier_mean, outlier_fraction : tensor_like of float, optional
            The outliers' shape A, their mean S in units of the peak, and their share f.
            By default there are none.
        **options
            PyMC's own, such as `shape`.

        Returns
        -------
        TensorVariable
            The random variable.
        """
        parameters = [lg_peak, lg_shape, outlier_shape, outlier_mean, outlier_fraction]
        return super().dist(parameters, **options)

    def support_point(rv: Any, size: Any, lg_peak: Any, *_: Any) -> Any:
        return pt.full_like(rv, 10**lg_peak)

    def logp(value: Any, *parameters: Any) -> Any:
        in_ln_y = _mixed(_log_density, value, parameters, ends=(-np.inf, -np.inf))
        return in_ln_y - pt.log(_inside(value))

    def logcdf(value: Any, *parameters: Any) -> Any:
        return _mixed(_log_below, value, parameters, ends=(-np.inf, 0.0))

    def logccdf(value: Any, *parameters: Any) -> Any:
        return _mixed(_log_above, value, parameters, ends=(0.0, -np.inf))


class ZeroInflatedGammaMixture(Continuous):
    """Exactly 0 with the probability sigmoid(`zero_logit`), and otherwise a `GammaMixture`.

    Its logp is that of a probability at 0, and of a density above it. So it suits observed
    values, also inside `pm.Censored`, but NUTS cannot sample it as a free variable.

    Parameters
    ----------
    name : str
        The variable's name in the model.
    *args
        The first parameters of `dist`: `lg_peak` and `lg_shape`.
    rng, dims, initval, observed, total_size, transform, default_transform : optional
        As for any PyMC distribution.
    **kwargs
        The other parameters of `dist`.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> with pm.Model():
    ...     lg_peak = pm.Normal("lg_peak")
    ...     sfr = sf.ZeroInflatedGammaMixture("SFR", lg_peak, 0.2, zero_logit=-1, observed=[0, 0.7])
    """

    rv_type = ZeroInflatedGammaMixtureRV
    rv_op = ZeroInflatedGammaMixtureRV.rv_op

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        lg_peak: Any,
        lg_shape: Any,
        *,
        zero_logit: Any,
        outlier_shape: Any = 1.0,
        outlier_mean: Any = 1.0,
        outlier_fraction: Any = 0.0,
        **options: Any,
    ) -> TensorVariable:
        """Return the unnamed distribution, for `pm.Censored`, `pm.draw` and `pm.logp`.

        Parameters
        ----------
        lg_peak, lg_shape : tensor_like of float
            The log10 of the main component's mean, and of its shape a.
        zero_logit : tensor_like of float
            The log odds of an exact zero.
        outlier_shape, outlier_mean, outlier_fraction : tensor_like of float, optional
            The outliers' shape A, their mean S in units of the peak, and their share f.
            By default there are none.
        **options
            PyMC's own, such as `shape`.

        Returns
        -------
        TensorVariable
            The random variable.
        """
        parameters = [lg_peak, lg_shape, outlier_shape, outlier_mean, outlier_fraction, zero_logit]
        return super().dist(parameters, **options)

    def support_point(rv: Any, size: Any, lg_peak: Any, *_: Any) -> Any:
        return pt.full_like(rv, 10**lg_peak)

    def logp(value: Any, *parameters: Any) -> Any:
        *mixture, logit = parameters
        positive = GammaMixture.logp(value, *mixture) - pt.softplus(logit)
        return pt.where(pt.eq(value, 0), -pt.softplus(-logit), positive)

    def logcdf(value: Any, *parameters: Any) -> Any:
        *mixture, logit = parameters
        total = pt.logaddexp(logit, GammaMixture.logcdf(value, *mixture)) - pt.softplus(logit)
        return pt.where(value < 0, -np.inf, total)

    def logccdf(value: Any, *parameters: Any) -> Any:
        *mixture, logit = parameters
        return pt.where(value < 0, 0.0, GammaMixture.logccdf(value, *mixture) - pt.softplus(logit))
