"""What the model takes from z = 0: a depletion law, a molecular fraction and the sequences.

Every parameter is a number, or an array with one value for each posterior draw.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis.laws import PowerLaw
from sfpymc.catalog.conventions import HELIUM

type Parameter = float | Floats
type Fraction = Callable[[Floats, float], Any]

PIVOT = 1e10
"""The stellar mass, in Msun, at which all power laws are normalised."""
GYR = 1e9


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """A few finite numbers, each of which may have draws."""

    def __post_init__(self) -> None:
        for name, value in self._values().items():
            value = np.array(value, float)
            if value.ndim > 1 or not value.size or not np.isfinite(value).all():
                raise InputError(f"{name} must be a finite number, or one for each draw.")
            value.flags.writeable = False
            object.__setattr__(self, name, value if value.ndim else float(value))

    def _values(self) -> dict[str, Parameter]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[Any], Any]) -> Self:
        """Return a copy with `change` applied to each parameter."""
        return replace(self, **{name: change(x) for name, x in self._values().items()})

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(x)}" for name, x in self._values().items())
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(x: Parameter) -> str:
    return f"{np.median(x):.4g}" + (f" ± {np.std(x):.2g}" if np.size(x) > 1 else "")


@dataclass(frozen=True, eq=False, repr=False)
class Line(Parameters):
    """A sequence at z = 0: lg y = lg_peak + slope·(lg M* − 10), in Msun/yr or Msun."""

    lg_peak: Parameter
    slope: Parameter

    def __call__(self, lg_mass: Any) -> Floats:
        """Return lg y."""
        return self.lg_peak + self.slope * (lg_mass - np.log10(PIVOT))


@dataclass(frozen=True, eq=False, repr=False)
class _Law(Parameters):
    t0: Parameter
    _: KW_ONLY
    alpha: Parameter
    beta: Parameter

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.t0 <= 0) or np.any(self.t0 > 1e4):
            raise InputError(f"t0 is a positive depletion time in Gyr, not {_brief(self.t0)}.")


@dataclass(frozen=True, eq=False, repr=False)
class ReciprocalLaw(_Law):
    """1/t_dep,H2 = (M*/1e10 Msun)^−beta · (MH2/1e9 Msun)^−alpha / t0, with t0 in Gyr."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.alpha >= 1):
            raise InputError(
                f"The reciprocal law needs alpha < 1, not {np.max(self.alpha):.3g}: otherwise "
                "more gas gives no more star formation, and there is no growing solution."
            )

    def reciprocal(self) -> Self:
        """Return this law, which is in the reciprocal form already."""
        return self


@dataclass(frozen=True, eq=False, repr=False)
class DepletionLaw(_Law):
    """t_dep,H2 = t0 · (M*/1e10 Msun)^beta · (SFR/(Msun/yr))^alpha, with t0 in Gyr."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.alpha <= -1):
            raise InputError(
                f"The depletion law needs alpha > −1, not {np.min(self.alpha):.3g}: otherwise "
                "more gas gives no more star formation, and there is no growing solution."
            )

    def reciprocal(self) -> ReciprocalLaw:
        """Return the same law as a function of MH2."""
        return ReciprocalLaw(**PowerLaw(**vars(self)).reciprocal()._asdict())


@dataclass(frozen=True, eq=False, repr=False)
class Relations:
    """The ingredients of the model, apart from the gas history.

    Attributes
    ----------
    depletion
        The molecular depletion time, in either form.
    sfs, ngs, mgs
        The sequences of SFR, MHI and MH2 at z = 0. The downsizing history is fitted to `sfs`.
    molecular_fraction
        MH2/M_gas: a number, or a function of the stellar mass (an array, Msun) and the cosmic
        time (a number, Gyr). By default it is MGS / (MGS + 1.36·NGS).
    recycled
        The fraction R of the mass formed that stars give back at once.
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
        if len(sizes := self._sizes() - {1}) > 1:
            raise InputError(f"The parameters have different numbers of draws: {sorted(sizes)}.")

    @property
    def draws(self) -> int:
        """The number of draws; 1 for plain numbers."""
        return max(self._sizes())

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some ingredients changed, such as `recycled=0.4`."""
        return replace(self, **changes)

    def median(self) -> Self:
        """Return the relations with each parameter at the median of its draws."""
        return self.map(np.median)

    def map(self, change: Callable[[Any], Any]) -> Self:
        """Return the relations with `change` applied to the draws of each parameter."""
        return self.replace(**{name: part.map(change) for name, part in self._parts().items()})

    def fraction(self, mass: Floats, time: float) -> Floats:
        """Return the molecular fraction at stellar masses (..., draw) in Msun and a time in Gyr."""
        given = self.molecular_fraction
        if given is not None:
            return np.asarray(given(mass, time) if callable(given) else given, float)
        return 1 / (1 + self.neutral_to_molecular(np.log(mass / PIVOT)))

    def neutral_to_molecular(self, ln_mass: Floats) -> Floats:
        """Return 1.36·NGS/MGS at ln(M*/1e10 Msun)."""
        assert self.ngs and self.mgs
        level = np.log(HELIUM) + np.log(10) * (self.ngs.lg_peak - self.mgs.lg_peak)
        return np.exp(level + (self.ngs.slope - self.mgs.slope) * ln_mass)

    def _parts(self) -> dict[str, Parameters]:
        return {name: x for name, x in vars(self).items() if isinstance(x, Parameters)}

    def _sizes(self) -> set[int]:
        return {np.size(x) for part in self._parts().values() for x in part._values().values()}

    def __repr__(self) -> str:
        lines = (f"    {name}={x!r},\n" for name, x in vars(self).items() if x is not None)
        return f"Relations(\n{''.join(lines)})"
