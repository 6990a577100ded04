"""Any continuous PyMC distribution as one variable's marginal."""

import copy
import math
from collections.abc import Callable, Hashable
from functools import cache
from threading import Lock
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import IntervalTransform
from pytensor.graph import Constant, Variable, ancestors

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.likelihood.general.marginals import GeneralMarginal

_MOST_DEX = 300.0  # beyond it, y is out of the range of floating-point numbers


class PyMCMarginal(GeneralMarginal):
    """A marginal made from any continuous PyMC distribution that has a `logp` and a `logcdf`.

    The distribution needs no gradient: the likelihood takes finite differences of it.

    Parameters
    ----------
    distribution : type or callable
        A PyMC distribution, such as `pm.Weibull`. Or a function that takes the parameters by name,
        as vectors of one length, and returns the result of some distribution's `dist`.
    lg : bool, default False
        Whether it is the distribution of lg y. By default it is that of y, which must be positive.
        For a variable on a linear scale it is always that of the value itself.
    **parameters : array_like or tensor of shape (galaxy,) or ()
        The distribution's parameters. Those that set an end of its range must be numbers.

    Raises
    ------
    InputError
        If the distribution is not continuous, lacks a `logp` or a `logcdf`, does not take these
        parameters, or has an end that depends on the model's variables.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> sfr = sf.PyMCMarginal(pm.Weibull, alpha=1.2, beta=[0.5, 1.0, 2.0])
    >>> gas = sf.PyMCMarginal(pm.Logistic, lg=True, mu=9.5, s=0.2)
    >>> sf.GeneralPopulation([sfr, gas])
    GeneralPopulation(marginals=[<PyMCMarginal with alpha, beta>, <PyMCMarginal with mu, s>], ...)
    """

    def __init__(self, distribution: Any, /, *, lg: bool = False, **parameters: Any) -> None:
        if not (callable(distribution) and parameters):
            raise InputError(
                "Give the distribution and its parameters apart, as in "
                "PyMCMarginal(pm.Weibull, alpha=..., beta=...)."
            )
        self.distribution = distribution
        self.lg = lg
        self.parameters = parameters
        for name in _Functions.of(distribution, tuple(parameters)).ends:
            if not isinstance(pt.as_tensor(parameters[name]), Constant):
                raise InputError(
                    f"The parameter {name} sets an end of the distribution's range, so it must be "
                    "a number or an array. The likelihood has no gradient by such a parameter."
                )

    @property
    def kind(self) -> Hashable:
        """What the distribution is, apart from the values of its parameters."""
        return self.distribution, self.lg, tuple(self.parameters)

    def on_linear_scale(self) -> Self:
        """Return the marginal for a variable on a linear scale.

        Returns
        -------
        PyMCMarginal
            One that takes no logarithm.
        """
        other = copy.copy(self)
        other.lg = True  # that is, a distribution of the coordinate itself
        return other

    def check(self) -> None:
        """Refuse a distribution of y that gives some probability to y ≤ 0.

        Raises
        ------
        InputError
            If it does.
        """
        if not self.lg and (self._logs(np.zeros(1))[0] > -np.inf).any():
            raise InputError(
                "A PyMCMarginal can give values of zero or less, but this variable is positive. "
                "If it is the distribution of lg y, add lg=True. Otherwise truncate it at 0."
            )

    def tail(self, t: Floats) -> tuple[Bools, Floats, Floats]:
        """Return the tail that each value lies in, and the density there.

        Parameters
        ----------
        t : ndarray
            Values of lg y.

        Returns
        -------
        is_upper : ndarray of bool
            Whether it is the upper tail.
        log_tail, log_density : ndarray
            The natural logs of the probability beyond t, and of the density in t.
        """
        if self.lg:
            below, above, log_density = self._logs(t)
        else:
            inside = np.clip(t, -_MOST_DEX, _MOST_DEX)
            below, above, log_density = self._logs(10**inside)
            log_density = np.where(t == inside, log_density + LN10 * t + math.log(LN10), -np.inf)
        is_upper = below > math.log(0.5)
        # Rounding can put F above 1, which leaves no logarithm of the rest.
        return is_upper, np.where(is_upper, np.fmax(above, -np.inf), below), log_density

    def _logs(self, values: Floats) -> list[Floats]:
        """The logcdf, the logccdf and the logp at some values."""
        arrays = np.broadcast_arrays(values, *self.parameters.values())
        functions = _Functions.of(self.distribution, tuple(self.parameters))
        found = functions([np.array(each, float).ravel() for each in arrays])
        return [each.reshape(arrays[0].shape) for each in found]


class _Functions:
    """A distribution's logcdf, logccdf and logp. They are compiled when they are first called."""

    def __init__(self, distribution: Any, names: tuple[str, ...]) -> None:
        value = pt.dvector("value")
        parameters = {name: pt.dvector(name) for name in names}
        self._inputs = [value, *parameters.values()]
        label = getattr(distribution, "__name__", "The distribution")
        try:
            variable = getattr(distribution, "dist", distribution)(**parameters)
        except (TypeError, ValueError) as error:
            raise InputError(f"{label} does not take {', '.join(names)}: {error}") from error
        if not (isinstance(variable, Variable) and variable.type.dtype.startswith("float")):
            raise InputError(f"{label} must be a continuous distribution.")
        try:
            self._outputs = [each(variable, value) for each in (pm.logcdf, pm.logccdf, pm.logp)]
        except NotImplementedError as error:
            advice = " Use sfpymc.LgSkewNormal." if distribution is pm.SkewNormal else ""
            raise InputError(f"{label} needs both a logp and a logcdf.{advice}") from error
        transform = _default_transform(variable.owner.op, variable)
        ends = []
        if isinstance(transform, IntervalTransform):
            ends = [x for x in transform.args_fn(*variable.owner.inputs) if isinstance(x, Variable)]
        self.ends = [name for name, each in parameters.items() if each in ancestors(ends)]
        self._function: Callable | None = None
        self._lock = Lock()  # a PyTensor function serves one thread at a time

    @staticmethod
    @cache
    def of(distribution: Any, names: tuple[str, ...]) -> "_Functions":
        """Return those of a distribution with these parameters, which are made only once."""
        return _Functions(distribution, names)

    def __call__(self, arrays: list[Floats]) -> list[Floats]:
        with self._lock:
            if self._function is None:
                mode = pytensor.compile.get_default_mode()
                mode = mode.including("local_check_parameter_to_ninf_switch")
                self._function = pytensor.function(
                    self._inputs,
                    self._outputs,
                    mode=mode,
                    on_unused_input="ignore",
                    trust_input=True,
                )
            return self._function(*arrays)
