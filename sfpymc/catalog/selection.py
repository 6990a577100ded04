"""The cuts on measured values that decided which galaxies a survey lists."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.catalog.measurements import Kind, Measurements

_ROUNDING = 0.0051  # dex. A logarithm with two decimals is rounded by up to 0.005
_MOST_WIDTHS = 5.0  # beyond a smooth cut, where the chance of being listed is 3e-7


@dataclass(frozen=True, eq=False)
class Selection:
    """The thresholds that a galaxy's measured values had to pass for it to be listed.

    The arrays are read-only and broadcast against each other. Indexing picks the same entries from
    each. A galaxy is listed only if it passes the cuts of all its variables.

    Parameters
    ----------
    above : array_like of shape (galaxy, variable)
        The least measured value that would have been listed. It is always linear, like
        `Measurements.value`. NaN means that there is no such cut.
    below : array_like, default NaN
        The greatest measured value that would have been listed.
    width : array_like, default 0
        0 makes an entry's cuts sharp. Otherwise they are a smooth completeness curve: the measured
        value v is listed with the chance Φ((lg v − lg above)/width) − Φ((lg v − lg below)/width).
        The width is in dex. On a linear scale it is in the variable's unit, and there is no lg.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.catalog.Selection([[1e9], [4e9]], width=0.1)
    <Selection of shape (2, 1): 2 cuts from below, 0 from above>
    """

    above: Any
    below: Any = np.nan
    width: Any = 0.0

    def __post_init__(self) -> None:
        given = [np.asarray(each, float) for each in self.to_dict().values()]
        above, below, width = np.broadcast_arrays(*given)
        above = np.where(above == -np.inf, np.nan, above)
        below = np.where(below == np.inf, np.nan, below)
        width = np.where(np.isnan(above) & np.isnan(below), 0.0, width)
        for name, array in {"above": above, "below": below, "width": width}.items():
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __len__(self) -> int:
        return len(self.above)

    def __repr__(self) -> str:
        return (
            f"<Selection of shape {self.above.shape}: {np.isfinite(self.above).sum():,} cuts from "
            f"below, {np.isfinite(self.below).sum():,} from above>"
        )

    def __getitem__(self, index: Any) -> Self:
        return type(self)(**{name: array[index] for name, array in self.to_dict().items()})

    @property
    def has_cut(self) -> Bools:
        """Which entries have a threshold on either side."""
        return ~(np.isnan(self.above) & np.isnan(self.below))

    @property
    def reach(self) -> Floats:
        """How far beyond its thresholds a value can still be listed: five widths, in their unit."""
        return _MOST_WIDTHS * self.width

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return the arrays by name.

        Returns
        -------
        dict of str to ndarray
            The arguments that would make this selection again.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def concatenate(cls, parts: Sequence["Selection"], axis: int = 0) -> Self:
        """Join several selections.

        Parameters
        ----------
        parts : sequence of Selection
            The selections to join.
        axis : int, default 0
            0 joins galaxies, and 1 joins variables.

        Returns
        -------
        Selection
            The entries of all the parts, in order.
        """
        tables = [part.to_dict() for part in parts]
        return cls(**{name: np.concatenate([t[name] for t in tables], axis) for name in tables[0]})

    def without(self, where: Bools) -> Self:
        """Return a copy in which some entries have no cuts.

        Parameters
        ----------
        where : array_like of bool
            The entries that lose their cuts. It broadcasts to (galaxy, variable).

        Returns
        -------
        Selection
            The copy.
        """
        above = np.where(where, np.nan, self.above)
        return type(self)(above, np.where(where, np.nan, self.below), self.width)


def distance_outside(selection: Selection, values: Floats, is_linear: Any) -> Floats:
    """Return how far values lie beyond their thresholds: in dex or, if linear, in their unit.

    It is negative for a value that passes its cuts, and −inf for one that has none.
    """

    def shortfall(low: Floats, high: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            in_dex = np.where((low > 0) & (high > 0), np.log10(high / low), (high - low) * np.inf)
        distance = np.where(low == high, 0.0, np.where(is_linear, high - low, in_dex))
        return np.where(np.isnan(distance), -np.inf, distance)

    return np.maximum(shortfall(values, selection.above), shortfall(selection.below, values))


def rounding_slack(step: Any) -> Any:
    """Return how far rounding may take a value beyond its threshold, given its scale's step."""
    return _ROUNDING * step


def _are_outside(selection: Selection, data: Measurements) -> Bools:
    """Return the entries that could not have been listed, allowing for rounded digits."""
    is_linear = data.step > 0
    slack = rounding_slack(np.where(is_linear, data.step, 1.0)) + selection.reach
    return distance_outside(selection, data.value, is_linear) > slack


def first_fault(selection: Selection, data: Measurements) -> tuple[int, int, str] | None:
    """Return the galaxy and variable of an entry that contradicts its selection, and the reason."""
    above = selection.above
    below = selection.below
    width = selection.width
    needs_logarithm = (data.step == 0) & ((data.dex & (data.error > 0)) | (width > 0))
    faults = {
        "the width of its selection is not a finite number, 0 or more.": ~(
            np.isfinite(width) & (width >= 0)
        ),
        "no value passes its selection, {cut}.": (
            (above >= below) | np.isinf(above) | np.isinf(below)
        ),
        "it has no value, but its selection lists only values {cut}.": (
            selection.has_cut & (data.kind == Kind.MISSING)
        ),
        "it is an upper limit, but its selection lists only values {cut}. A table that also "
        "lists the sources that were not detected is not selected on this variable.": (
            ~np.isnan(above) & (data.kind == Kind.UPPER_LIMIT)
        ),
        "it is a lower limit, but its selection lists only values {cut}.": (
            ~np.isnan(below) & (data.kind == Kind.LOWER_LIMIT)
        ),
        "with an error in dex or a smooth selection, a threshold must be above 0. This entry is "
        "selected {cut}.": needs_logarithm & ((above <= 0) | (below <= 0)),
        "its value, {value:.4g}, is outside its selection, which lists only values {cut}.": (
            _are_outside(selection, data)
        ),
    }
    for reason, bad in faults.items():
        if bad.any():
            row, k = np.argwhere(bad)[0]
            cut = in_words(selection[row, k])
            return int(row), int(k), reason.format(cut=cut, value=data.value[row, k])
    return None


def effective_weights(weights: Floats) -> Floats:
    """Return weights that sum to the effective number of galaxies (Kish 1965), on any scale."""
    relative = weights / weights.max()
    return relative * relative.sum() / (relative @ relative)


def in_words(selection: Selection) -> str:
    """Return the thresholds of some entries of one variable, such as "above 1e+09 to 4e+09"."""
    sides = {"above": selection.above, "below": selection.below}
    known = {side: values[~np.isnan(values)] for side, values in sides.items()}
    words = " and ".join(f"{side} {_span(values)}" for side, values in known.items() if values.size)
    if selection.width.any():
        words += f", smoothly over a width of {_span(selection.width[selection.has_cut])}"
    return words


def _span(values: Floats) -> str:
    """Return the least and the greatest value in words, or just one if they are alike."""
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in (values.min(), values.max())))
