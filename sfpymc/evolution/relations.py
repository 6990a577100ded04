"""What the model takes from z = 0: a depletion law, a molecular fraction and the sequences.

Every parameter is a number, or an array with one value for each posterior draw.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc._types import Floats
from sfpymc.analysis.gas.laws import PowerLaw
from sfpymc.catalog.conventions import HELIUM

type Parameter = float | Floats
type Fraction = Callable[[Floats, float], Any]

REFERENCE_MASS = 1e10
"""The stellar mass, in Msun, at which all power laws are normalised."""
YEARS_PER_GYR = 1e9


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """A set of named parameters. Each is a finite number, or has one value for each draw."""

    def __post_init__(self) -> None:
        for name, value in self.to_dict().items():
            value = np.array(value, float)
            if value.ndim > 1 or not value.size or not np.isfinite(value).all():
                raise InputError(f"{name} must be a finite number, or one for each draw.")
            value.flags.writeable = False
            object.__setattr__(self, name, value if value.ndim else float(value))

    def to_dict(self) -> dict[str, Any]:
        """Return the parameters by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[Any], Any]) -> Self:
        """Return a copy with the function `change` applied to each parameter."""
        return replace(self, **{name: change(x) for name, x in self.to_dict().items()})

    def __repr__(self) -> str:
        shown = (f"{name}={_median_and_scatter(x)}" for name, x in self.to_dict().items())
        return f"{type(self).__name__}({', '.join(shown)})"


def _median_and_scatter(x: Parameter) -> str:
    """Write a parameter as its median and, if it has draws, their standard deviation."""
    return with_error(float(np.median(x)), float(np.std(x)))


@dataclass(frozen=True, eq=False, repr=False)
class Line(Parameters):
    """A sequence at z = 0: lg y = lg_peak + slope·(lg M* − 10).

    Calling it with lg(M*/Msun) returns lg y.

    Parameters
    ----------
    lg_peak : float or array_like, shape (draws,)
        The value of lg y at 1e10 Msun, where y is an SFR in Msun/yr or a gas mass in Msun.
    slope : float or array_like, shape (draws,)
        The slope against lg M*.

    Raises
    ------
    InputError
        If a parameter is not finite.

    Examples
    --------
    >>> from sfpymc.evolution import Line
    >>> sfs = Line(lg_peak=-0.2, slope=0.5)
    >>> float(sfs(11.0))
    0.3
    """

    lg_peak: Parameter
    slope: Parameter

    def __call__(self, lg_mass: Any) -> Floats:
        """Return lg y at the given lg(M*/Msun)."""
        return self.lg_peak + self.slope * (lg_mass - np.log10(REFERENCE_MASS))


@dataclass(frozen=True, eq=False, repr=False)
class _Law(Parameters):
    """The parameters that both forms of the depletion law have."""

    t0: Parameter
    _: KW_ONLY
    alpha: Parameter
    beta: Parameter

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.t0 <= 0) or np.any(self.t0 > 1e4):
            raise InputError(
                f"t0 is a positive depletion time in Gyr, not {_median_and_scatter(self.t0)}."
            )


@dataclass(frozen=True, eq=False, repr=False)
class ReciprocalLaw(_Law):
    """The molecular depletion time as a power law in stellar mass and molecular gas mass.

    1/t_dep,H2 = (M*/1e10 Msun)^−beta · (MH2/1e9 Msun)^−alpha / t0.

    Parameters
    ----------
    t0 : float or array_like, shape (draws,)
        The depletion time in Gyr at M* = 1e10 Msun and MH2 = 1e9 Msun.
    alpha, beta : float or array_like, shape (draws,)
        The exponents of the molecular gas mass and of the stellar mass.

    Raises
    ------
    InputError
        If `t0` is not between 0 and 1e4 Gyr, or `alpha` is 1 or more.

    Examples
    --------
    >>> from sfpymc.evolution import ReciprocalLaw
    >>> ReciprocalLaw(0.8, alpha=-0.3, beta=0.4)
    ReciprocalLaw(t0=0.8, alpha=-0.3, beta=0.4)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.alpha >= 1):
            raise InputError(
                f"The reciprocal law needs alpha < 1, not {np.max(self.alpha):.3g}: otherwise "
                "more gas gives no more star formation, and there is no growing solution."
            )

    def reciprocal(self) -> Self:
        """Return this law, which is in the reciprocal form already.

        Returns
        -------
        ReciprocalLaw
            The law itself.
        """
        return self


@dataclass(frozen=True, eq=False, repr=False)
class DepletionLaw(_Law):
    """The molecular depletion time as a power law in stellar mass and SFR.

    t_dep,H2 = t0 · (M*/1e10 Msun)^beta · (SFR/(Msun/yr))^alpha.

    Parameters
    ----------
    t0 : float or array_like, shape (draws,)
        The depletion time in Gyr at M* = 1e10 Msun and SFR = 1 Msun/yr.
    alpha, beta : float or array_like, shape (draws,)
        The exponents of the SFR and of the stellar mass.

    Raises
    ------
    InputError
        If `t0` is not between 0 and 1e4 Gyr, or `alpha` is −1 or less.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw
    >>> DepletionLaw(1.0, alpha=-0.2, beta=0.4).reciprocal()
    ReciprocalLaw(t0=1, alpha=-0.25, beta=0.5)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.alpha <= -1):
            raise InputError(
                f"The depletion law needs alpha > −1, not {np.min(self.alpha):.3g}: otherwise "
                "more gas gives no more star formation, and there is no growing solution."
            )

    def reciprocal(self) -> ReciprocalLaw:
        """Return the same law as a function of MH2 in place of the SFR.

        Returns
        -------
        ReciprocalLaw
            The law with the exponents alpha/(1 + alpha) and beta/(1 + alpha).
        """
        return ReciprocalLaw(**PowerLaw(**self.to_dict()).reciprocal()._asdict())


@dataclass(frozen=True, eq=False, repr=False)
class Relations:
    """The ingredients of the model, apart from the gas history.

    Parameters
    ----------
    depletion : DepletionLaw or ReciprocalLaw
        The molecular depletion time.
    sfs, ngs, mgs : Line, optional
        The sequences of SFR, MHI and MH2 at z = 0. The downsizing history is fitted to `sfs`.
    molecular_fraction : float or callable, optional
        MH2/M_gas: a number, or a function of the stellar mass (an array, Msun) and the cosmic
        time (a number, Gyr). By default it is MGS / (MGS + 1.36·NGS).
    recycled : float, default 0
        The fraction R of the mass formed that stars give back at once.

    Raises
    ------
    InputError
        If a fraction is out of range, nothing sets the molecular fraction, or the parameters
        have different numbers of draws.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Line, Relations
    >>> law = DepletionLaw(0.8, alpha=-0.24, beta=0.28)
    >>> relations = Relations(law, ngs=Line(9.5, 0.33), mgs=Line(8.75, 0.69))
    >>> relations.replace(recycled=0.4).recycled
    0.4
    """

    depletion: DepletionLaw | ReciprocalLaw
    _: KW_ONLY
    sfs: Line | None = None
    ngs: Line | None = None
    mgs: Line | None = None
    molecular_fraction: float | Fraction | None = None
    recycled: float = 0.0

    def __post_init__(self) -> None:
        fraction = self.molecular_fraction
        if fraction is None and not (self.ngs and self.mgs):
            raise InputError("Give a molecular fraction, or both gas sequences: ngs and mgs.")
        if not (fraction is None or callable(fraction) or 0 < fraction <= 1):
            raise InputError(f"The molecular fraction must lie in (0, 1], not {fraction}.")
        if not 0 <= self.recycled < 1:
            raise InputError(f"The recycled fraction must lie in [0, 1), not {self.recycled}.")
        sizes = self._sizes() - {1}
        if len(sizes) > 1:
            raise InputError(f"The parameters have different numbers of draws: {sorted(sizes)}.")

    @property
    def draws(self) -> int:
        """The number of draws, which is 1 if all parameters are plain numbers."""
        return max(self._sizes())

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some ingredients changed.

        Parameters
        ----------
        **changes
            The new ingredients, such as `recycled=0.4`.

        Returns
        -------
        Relations
            The changed copy.
        """
        return replace(self, **changes)

    def median(self) -> Self:
        """Return the relations with each parameter at the median of its draws.

        Returns
        -------
        Relations
            Relations whose parameters are plain numbers.
        """
        return self.map(np.median)

    def map(self, change: Callable[[Any], Any]) -> Self:
        """Apply a function to each parameter of the depletion law and the sequences.

        Parameters
        ----------
        change : callable
            Takes one parameter, a number or an array of draws, and returns its new value.

        Returns
        -------
        Relations
            The changed copy.
        """
        return self.replace(**{name: part.map(change) for name, part in self._parts().items()})

    def fraction(self, mass: Floats, time: float) -> Floats:
        """Return the molecular fraction, MH2/M_gas.

        Parameters
        ----------
        mass : ndarray, shape (..., draws)
            Stellar masses in Msun.
        time : float
            The cosmic time in Gyr.

        Returns
        -------
        ndarray
            The fraction, in a shape that broadcasts with `mass`.
        """
        given = self.molecular_fraction
        if given is not None:
            return np.asarray(given(mass, time) if callable(given) else given, float)
        return 1 / (1 + self.neutral_to_molecular(np.log(mass / REFERENCE_MASS)))

    def neutral_to_molecular(self, ln_mass: Floats) -> Floats:
        """Return the ratio of neutral to molecular gas on the sequences, 1.36·NGS/MGS.

        Parameters
        ----------
        ln_mass : ndarray, shape (..., draws)
            The natural logarithm of M*/(1e10 Msun).

        Returns
        -------
        ndarray, shape (..., draws)
            The ratio, with helium in both masses.
        """
        assert self.ngs and self.mgs
        level = np.log(HELIUM) + np.log(10) * (self.ngs.lg_peak - self.mgs.lg_peak)
        return np.exp(level + (self.ngs.slope - self.mgs.slope) * ln_mass)

    def _parts(self) -> dict[str, Parameters]:
        """Return the depletion law and the sequences that are given, by name."""
        return {name: x for name, x in vars(self).items() if isinstance(x, Parameters)}

    def _sizes(self) -> set[int]:
        """Return the different numbers of draws that the parameters have."""
        return {np.size(x) for part in self._parts().values() for x in part.to_dict().values()}

    def __repr__(self) -> str:
        lines = (f"    {name}={x!r},\n" for name, x in vars(self).items() if x is not None)
        return f"Relations(\n{''.join(lines)})"
