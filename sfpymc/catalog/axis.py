"""The x that relations are fitted against: stellar mass, any other quantity, or none."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats


@dataclass(frozen=True)
class Axis:
    """What a catalogue's x is, what it is called, and where a fit's intercepts hold.

    Slopes are per unit of x. Their default priors do not depend on that unit, nor on x's origin.
    `STELLAR_MASS` and `NO_X` in `sfpymc.catalog` are ready instances.

    Parameters
    ----------
    label : str, default "x"
        The name of x as it is fitted, such as "lg σ". It is shown as plain text.
    unit : str, optional
        Its unit or, if x is a logarithm, that of the quantity itself.
    pivot : float, optional
        The x at which intercepts hold. By default a `Catalog` takes a round number near the median.
    step : float, optional
        The width of x that sets the default priors, as 1 dex does for stellar mass. By default a
        `Catalog` takes twice the standard deviation.
    kind : {"any", "mass", "none"}, default "any"
        Whether x is any quantity, is lg(M*/Msun), or is absent.

    Raises
    ------
    InputError
        If the pivot is not a finite number, or the step is not a positive one.

    Examples
    --------
    >>> from sfpymc.catalog import Axis
    >>> print(Axis("lg σ", "km/s", pivot=2.3))
    lg σ [km/s]
    """

    label: str = "x"
    unit: str = ""
    _: KW_ONLY
    pivot: Any = None  # both are floats once `for_values` has set them
    step: Any = None
    kind: Literal["any", "mass", "none"] = "any"

    def __post_init__(self) -> None:
        if self.pivot is not None and not _is_finite(self.pivot):
            raise InputError(f"The pivot of {self.label} is not a finite number.")
        if self.step is not None and not (_is_finite(self.step) and self.step > 0):
            raise InputError(f"The step of {self.label} is not a positive number.")

    def __str__(self) -> str:
        return f"{self.label} [{self.unit}]" if self.unit else self.label

    @property
    def is_mass(self) -> bool:
        """Whether x is lg(M*/Msun)."""
        return self.kind == "mass"

    @property
    def exists(self) -> bool:
        """Whether there is an x. Without one, nothing has a slope."""
        return self.kind != "none"

    @property
    def noun(self) -> str:
        """What a sentence calls x: "stellar mass", or its label."""
        return "stellar mass" if self.is_mass else self.label

    @property
    def column(self) -> str:
        """The name of x's column in the tables that sfpymc makes: "lgMstar" or "x"."""
        return "lgMstar" if self.is_mass else "x"

    @property
    def at_pivot(self) -> str:
        """Where intercepts hold, to follow a word: " at 1e10 Msun". It is empty without an x."""
        return " at 1e10 Msun" if self.is_mass else self.at(self.pivot)

    def at(self, x: float) -> str:
        """Return words that name one x, to follow another word.

        Parameters
        ----------
        x : float
            The value.

        Returns
        -------
        str
            Such as " at lg M* = 10.5". It is empty if there is no x.
        """
        digits = max(6, self.decimals(4) + len(f"{abs(x):.0f}"))
        return f" at {self.label} = {x:.{min(digits, 15)}g}" if self.exists else ""

    def span(self, low: float, high: float, *, decimals: int = 2) -> str:
        """Return a range of x in words.

        Parameters
        ----------
        low, high : float
            Its ends.
        decimals : int, default 2
            The decimals that a stellar mass would get. Any other x is written as finely.

        Returns
        -------
        str
            Such as "lg M* 9.00 to 11.50".
        """
        places = self.decimals(decimals)
        return f"{self.label} {low:.{places}f} to {high:.{places}f}"

    def decimals(self, for_mass: int) -> int:
        """Return the decimals that resolve x as well as some number of them resolve lg M*.

        Parameters
        ----------
        for_mass : int
            That number.

        Returns
        -------
        int
            The decimals, 0 or more.
        """
        return max(0, for_mass - round(math.log10(self.step)))

    def like_mass(self, x: Floats) -> Floats:
        """Return values of x moved to the range of lg M*, for rules of thumb made for that range.

        Parameters
        ----------
        x : ndarray
            The values.

        Returns
        -------
        ndarray
            10 at the pivot, and 1 more for each step. Stellar masses are unchanged.
        """
        return x if self.is_mass else STELLAR_MASS.pivot + (x - self.pivot) / self.step

    def is_like(self, other: "Axis") -> bool:
        """Return whether another axis is the same quantity, whatever its pivot and step.

        Parameters
        ----------
        other : Axis
            The other axis.

        Returns
        -------
        bool
            Whether the kinds and the labels agree, and the units too if both are known.
        """
        units_differ = self.unit and other.unit and self.unit != other.unit
        return (self.kind, self.label) == (other.kind, other.label) and not units_differ

    def for_values(self, x: Floats) -> Self:
        """Return the axis with a pivot and a step that suit some values, where it has none.

        Parameters
        ----------
        x : ndarray of shape (galaxy,)
            The values.

        Returns
        -------
        Axis
            The complete axis.
        """
        step = self.step or 2 * float(x.std())
        if self.step is None and np.ptp(x) == 0:  # a fit refuses these, but a prediction need not
            step = abs(float(x[0])) or 1.0
        pivot = self.pivot
        if pivot is None:
            pivot = round(float(np.median(x)), -math.floor(math.log10(step / 4)))
        return replace(self, pivot=float(pivot) + 0.0, step=float(step))  # never −0.0


def _is_finite(number: Any) -> bool:
    """Whether a setting is one finite number."""
    return isinstance(number, Real) and math.isfinite(number)


STELLAR_MASS = Axis("lg M*", "Msun", pivot=10.0, step=1.0, kind="mass")
NO_X = Axis("x", pivot=0.0, step=1.0, kind="none")
