"""The distribution of true values that each galaxy is drawn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Seed
from sfpymc.catalog.scales import LOGARITHMIC, Scale, are_linear
from sfpymc.catalog.sizes import MAX_SEPARATE_ZEROS, MAX_VARIABLES
from sfpymc.likelihood._kernel.dispatch import FAMILIES
from sfpymc.likelihood._kernel.layout import ZERO_LOGITS, Form, broadcast
from sfpymc.likelihood.marginals import LogNormal, Mixture, family_named
from sfpymc.likelihood.scaling import of_positive_values


@dataclass(frozen=True, eq=False, kw_only=True)
class Population:
    """Zero-inflated mixtures joined by a Gaussian copula, with each galaxy's own parameters.

    The parameters are arrays or PyTensor expressions, and broadcast against one another. Any
    axes before the ones named here count galaxies.

    Parameters
    ----------
    lg_peak : array_like of shape (..., variable)
        The log10 of the peak: the mean of a gamma main component, the median of a log-normal one.
    lg_shape : array_like of shape (..., variable)
        The log10 of the main component's shape a. A log-normal has the width 1/√a in ln y.
    outlier_shape, outlier_mean, outlier_fraction : array_like of shape (..., variable), optional
        The gamma component of outliers. Its mean is in units of the peak. By default there is none.
    correlation : array_like of shape (..., variable, variable), optional
        The copula's correlation matrix. By default the variables are independent.
    zero_logit : array_like of shape (...), optional
        The log odds that all variables are zero. By default there is no zero component.
    separate_zeros : bool, default False
        Let each variable be zero on its own. `zero_logit` then has a last axis of length
        2**variables − 1. Its entry c − 1 is the log odds, against no zeros, that exactly the
        variables in the bits of c are zero. There can be at most six variables.
    quiescent_logit : array_like of shape (...), optional
        The log odds of belonging to a second, quiescent population. By default there is none.
        It is log-normal, with the same correlations, and with no outliers or zeros.
    quiescent_gap, quiescent_lg_shape : array_like of shape (..., variable)
        How many dex that population's peak lies below the main one, and the log10 of its shape.
    lognormal : bool or tuple of bool, default False
        Whether the main component is log-normal, for all variables or for each.
    family : str or tuple of str, default "gamma"
        The main component's family where it is not log-normal, for all variables or for each.
    scales : tuple, optional
        A catalogue's `scales`. A variable on a linear scale is Gaussian, with the mean `lg_peak`
        and the standard deviation 10**(−`lg_shape`/2)/ln 10 in its own unit. It is never zero. The
        likelihood takes the scales from its data, so only the methods here need them.
    never_zero : bool or tuple of bool, default False
        The variables that keep their values in a galaxy whose others are zero.

    Examples
    --------
    >>> import sfpymc as sf
    >>> population = sf.Population(lg_peak=[0.0, 9.5], lg_shape=0.2, zero_logit=0.0)
    >>> population.zero_probability()
    array([0.5, 0.5])
    >>> population.draw(seed=1, size=(1000, 2)).shape
    (1000, 2)
    """

    lg_peak: Any
    lg_shape: Any
    outlier_shape: Any = 1.0
    outlier_mean: Any = 1.0
    outlier_fraction: Any = 0.0
    correlation: Any = None
    zero_logit: Any = None
    separate_zeros: bool = False
    quiescent_logit: Any = None
    quiescent_gap: Any = None
    quiescent_lg_shape: Any = None
    lognormal: bool | tuple[bool, ...] = False
    family: str | tuple[str, ...] = "gamma"
    scales: tuple[Scale, ...] | None = None
    never_zero: bool | tuple[bool, ...] = False

    def __post_init__(self) -> None:
        quiescent = (self.quiescent_logit, self.quiescent_gap, self.quiescent_lg_shape)
        if len({each is None for each in quiescent}) > 1:
            raise InputError(
                "A quiescent population needs all of quiescent_logit, quiescent_gap and "
                "quiescent_lg_shape."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape (..., variable) that the parameters broadcast to."""
        d = np.broadcast_shapes((1,), *map(np.shape, self._marginal_parameters()))[-1]
        if self.correlation is not None:
            d = np.shape(self.correlation)[-1]
        return (*np.broadcast_shapes(*(block.shape[:-1] for block in self.blocks(d))), d)

    def zero_probability(self) -> Floats:
        """Return the probability that each variable is zero.

        Returns
        -------
        ndarray of shape (..., variable)
            The probabilities.
        """
        chances, is_zero = self._zero_patterns(self.shape)
        return (chances @ is_zero) * (1 - self.quiescent_probability()[..., None])

    def quiescent_probability(self) -> Floats:
        """Return the probability of belonging to the quiescent population.

        Returns
        -------
        ndarray of shape (...)
            The probabilities, which are 0 if there is no such population.
        """
        logit = -np.inf if self.quiescent_logit is None else self.quiescent_logit
        return np.broadcast_to(expit(logit), self.shape[:-1])

    def marginal(self, k: int) -> Mixture:
        """Return the distribution of one variable, in the main population where it is not zero.

        Parameters
        ----------
        k : int
            The variable's index.

        Returns
        -------
        Mixture
            It has the methods `score` and `quantile`, and its `main` component has `scatter`.
        """
        return self._marginals(self.shape)[k]

    def score(self, y: Floats) -> tuple[Floats, Floats]:
        """Return the normal scores of some values, in the main population where it is not zero.

        Parameters
        ----------
        y : array_like
            Positive values. They broadcast to (..., variable, point).

        Returns
        -------
        score : ndarray of shape (..., variable, point)
            Φ⁻¹(F(y)), where F is the variable's distribution function.
        log_density : ndarray of shape (..., variable, point)
            The natural log of the density in ln y or, on a linear scale, in the value.
        """
        scores, log_densities = zip(*self._for_each_variable(_score, y), strict=True)
        return np.stack(scores, axis=-2), np.stack(log_densities, axis=-2)

    def quantile(self, z: Floats) -> Floats:
        """Return the values at some normal scores, in the main population where it is not zero.

        Parameters
        ----------
        z : array_like
            Normal scores. They broadcast to (..., variable, point).

        Returns
        -------
        ndarray of shape (..., variable, point)
            F⁻¹(Φ(z)), where F is the variable's distribution function.
        """
        return np.stack(self._for_each_variable(_quantile, z), axis=-2)

    def draw(self, seed: Seed = None, *, size: tuple[int, ...] | None = None) -> Floats:
        """Draw true values.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        size : tuple of int, optional
            The shape (..., variable) to draw. By default there is one draw for each galaxy.

        Returns
        -------
        ndarray of shape (..., variable)
            The true values, some of which may be exactly zero.
        """
        rng = np.random.default_rng(seed)
        size = size or self.shape
        z = rng.standard_normal((*size, 1))
        if self.correlation is not None:
            z = np.linalg.cholesky(self.correlation) @ z
        chances, is_zero = self._zero_patterns(size)
        pattern = (rng.random((*size[:-1], 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        values = np.where(is_zero[pattern], 0.0, self.quantile(z)[..., 0])
        for quiescent in parts(self)[1:]:
            is_quiescent = rng.random(size[:-1]) < self.quiescent_probability()
            values = np.where(is_quiescent[..., None], quiescent.quantile(z)[..., 0], values)
        return values

    def form(self, variables: int) -> Form:
        """Return the structure of this population, which the compiled likelihood needs.

        Parameters
        ----------
        variables : int
            The number of variables.

        Returns
        -------
        Form
            The families of the variables, and the sets of them that can be zero together.

        Raises
        ------
        InputError
            If there are too many variables, or a family is unknown.
        """
        if not 1 <= variables <= MAX_VARIABLES:
            raise InputError(f"The likelihood takes 1 to {MAX_VARIABLES} variables: {variables}.")
        linear = np.broadcast_to(are_linear(self.scales or [LOGARITHMIC]), variables)
        names = np.where(linear | self.lognormal, LogNormal.name, self.family)
        families = tuple(family_named(str(name)).index for name in names)
        all_zero = int(2 ** np.arange(variables) @ ~(linear | self.never_zero))
        if self.separate_zeros and all_zero.bit_count() > MAX_SEPARATE_ZEROS:
            raise InputError(
                f"At most {MAX_SEPARATE_ZEROS} variables can have separate zeros, since each set "
                f"of them has its own share. There are {all_zero.bit_count()}: use joint zeros."
            )
        masks = range(1 if self.separate_zeros else all_zero, all_zero + 1)
        zeros = tuple(mask for mask in masks if mask and mask & all_zero == mask)
        return Form(
            families, () if self.zero_logit is None else zeros, self.quiescent_logit is not None
        )

    def blocks(self, variables: int, convert: Any = np.asarray) -> list[Any]:
        """Return the parameters in groups, as the compiled likelihood takes them.

        Parameters
        ----------
        variables : int
            The number of variables.
        convert : callable, default numpy.asarray
            What turns a parameter into an array or a tensor.

        Returns
        -------
        list of array
            The five marginal parameters, the distinct correlations, the zero logits, and the
            quiescent population's three parameters. Those that do not apply are empty.
        """
        if are_linear(self.scales or ()).any():
            return of_positive_values(self).blocks(variables, convert)
        correlation = np.eye(variables) if self.correlation is None else self.correlation
        pairs = convert(correlation)[..., *np.tril_indices(variables, -1)]
        logits = convert(np.zeros(0) if self.zero_logit is None else self.zero_logit)
        if self.zero_logit is not None and not self.separate_zeros:
            logits = logits[..., None]
        quiescent = [convert(np.zeros(0))] * 3
        if self.quiescent_logit is not None:
            quiescent = [convert(self.quiescent_gap), convert(self.quiescent_lg_shape)]
            quiescent.append(convert(self.quiescent_logit)[..., None])
        blocks = [*map(convert, self._marginal_parameters()), pairs, logits, *quiescent]
        return [block if block.ndim else block[None] for block in blocks]

    def matrix(self, shape: tuple[int, ...]) -> Floats:
        """Return the `blocks` joined into the one matrix that the compiled likelihood reads.

        Parameters
        ----------
        shape : tuple of int
            The shape (..., variable) to broadcast the parameters to.

        Returns
        -------
        ndarray of shape (parameter, galaxy)
            The matrix.

        Raises
        ------
        InputError
            If the parameters do not broadcast to that shape.
        """
        blocks = broadcast(self.blocks(shape[-1]), self.form(shape[-1]), shape[:-1])
        return np.concatenate([block.T for block in blocks], dtype=float)

    def _marginal_parameters(self) -> tuple[Any, ...]:
        outliers = (self.outlier_shape, self.outlier_mean, self.outlier_fraction)
        return (self.lg_peak, self.lg_shape, *outliers)

    def _marginals(self, shape: tuple[int, ...]) -> list[Mixture]:
        """Each variable's distribution, with its parameters broadcast to `shape` less its end."""
        parameters = [np.broadcast_to(each, shape) for each in self._marginal_parameters()]
        marginals = []
        for k, family in enumerate(self.form(shape[-1]).families):
            lg_peak, lg_shape, *outliers = (each[..., k] for each in parameters)
            marginals.append(Mixture(FAMILIES[family](lg_peak, lg_shape), *outliers))
        return marginals

    def _for_each_variable(self, method: Callable, points: Floats) -> list[Any]:
        """Call a function of each marginal, its scale, and its part of (..., variable, point)."""
        shape = np.broadcast_shapes((*self.shape, 1), np.shape(points))
        points = np.broadcast_to(points, shape)
        marginals = of_positive_values(self)._marginals(shape[:-1])
        scales = self.scales or [LOGARITHMIC] * len(marginals)
        return [method(marginals[k], scale, points[..., k, :]) for k, scale in enumerate(scales)]

    def _zero_patterns(self, shape: tuple[int, ...]) -> tuple[Floats, Bools]:
        """The (..., pattern) chance of each set of zeros, and its (pattern, variable) members."""
        masks = np.array([0, *self.form(shape[-1]).zeros])
        logits = np.zeros((*shape[:-1], len(masks)))
        logits[..., 1:] = self.blocks(shape[-1])[ZERO_LOGITS]
        return softmax(logits, axis=-1), (masks[:, None] >> np.arange(shape[-1]) & 1) == 1


def _score(marginal: Mixture, scale: Scale, values: Floats) -> tuple[Floats, Floats]:
    """One variable's part of `Population.score`."""
    score, log_density = marginal.score(scale.to_positive(values))
    return score, log_density if scale.is_positive else log_density + np.log(LN10 / scale.step)


def _quantile(marginal: Mixture, scale: Scale, z: Floats) -> Floats:
    """One variable's part of `Population.quantile`."""
    return scale.from_positive(marginal.quantile(z))


def parts(population: Population) -> list[Population]:
    """Return the main population alone, followed by the quiescent one if there is any."""
    if population.quiescent_logit is None:
        return [population]
    main = replace(population, quiescent_logit=None, quiescent_gap=None, quiescent_lg_shape=None)
    quiescent = Population(
        lg_peak=np.subtract(population.lg_peak, population.quiescent_gap),
        lg_shape=population.quiescent_lg_shape,
        correlation=population.correlation,
        lognormal=True,
        scales=population.scales,
    )
    return [main, quiescent]


def from_blocks(blocks: Sequence[Floats], form: Form) -> Population:
    """Return the population that has these `blocks` and this `form`."""
    lg_peak, lg_shape, outlier_shape, outlier_mean, outlier_fraction, *rest = blocks
    pairs, logits, gap, quiescent_lg_shape, quiescent_logit = rest
    rows, columns = np.tril_indices(form.variables, -1)
    distinct = _without_repeats(pairs, pairs.ndim - 1)
    correlation = np.ones((*distinct.shape[:-1], form.variables, form.variables))
    correlation[..., rows, columns] = correlation[..., columns, rows] = distinct
    correlation = np.broadcast_to(correlation, (*pairs.shape[:-1], *correlation.shape[-2:]))
    if len(form.zeros) == 1:
        logits = logits[..., 0]
    return Population(
        lg_peak=lg_peak,
        lg_shape=lg_shape,
        outlier_shape=outlier_shape,
        outlier_mean=outlier_mean,
        outlier_fraction=outlier_fraction,
        correlation=correlation,
        zero_logit=logits if form.zeros else None,
        separate_zeros=len(form.zeros) > 1,
        quiescent_logit=quiescent_logit[..., 0] if form.quiescent else None,
        quiescent_gap=gap if form.quiescent else None,
        quiescent_lg_shape=quiescent_lg_shape if form.quiescent else None,
        family=tuple(FAMILIES[index].name for index in form.families),
        scales=(),
        never_zero=tuple(not max(form.zeros, default=-1) >> k & 1 for k in range(form.variables)),
    )


def flattened(population: Population, shape: tuple[int, ...]) -> Population:
    """Broadcast a population to (..., variable) `shape`, and list its galaxies along one axis.

    In such a *flat* population every parameter has that leading axis, so `take` can index it.
    """
    form = population.form(shape[-1])
    return from_blocks(broadcast(population.blocks(shape[-1]), form, shape[:-1]), form)


def take(flat: Population, rows: Any) -> Population:
    """Return some galaxies of a flat population."""
    return _apply(lambda array: array[rows], flat)


def mean_over_draws(flat: Population, galaxies: int) -> Population:
    """Return the mean parameters of a flat population that lists its galaxies draw after draw."""
    return _apply(lambda array: array.reshape(-1, galaxies, *array.shape[1:]).mean(axis=0), flat)


def _without_repeats(array: Floats, axes: int) -> Floats:
    """Undo any broadcasting along the first few axes, so that what is shared is stored once."""
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides[:axes])]


def _apply(function: Callable[[Floats], Floats], flat: Population) -> Population:
    parameters = {field.name: getattr(flat, field.name) for field in fields(flat)}
    arrays = {name: value for name, value in parameters.items() if isinstance(value, np.ndarray)}
    changed: dict[str, Any] = {name: function(array) for name, array in arrays.items()}
    return replace(flat, **changed)
