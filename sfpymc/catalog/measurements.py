"""What a survey reports about each variable of each galaxy."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np

from sfpymc._types import Bools, Floats, Ints


class Kind(IntEnum):
    """What one table entry says about the true value.

    Parameters
    ----------
    *values : int
        0 is `MISSING`, 1 is `DETECTED`, 2 is `UPPER_LIMIT` and 3 is `LOWER_LIMIT`.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.catalog.Kind(2).name
    'UPPER_LIMIT'
    """

    MISSING = 0
    DETECTED = 1
    UPPER_LIMIT = 2
    LOWER_LIMIT = 3


@dataclass(frozen=True, eq=False)
class Measurements:
    """The detections, limits and gaps of many galaxies, as read-only arrays.

    Indexing picks the same entries from every array.

    Parameters
    ----------
    value : array_like of shape (galaxy, variable)
        The measurement or the limit, always linear. It is NaN where the entry is missing.
    error : array_like
        One standard deviation, in the units of `value` or, where `dex` is set, in dex.
        0 means an exact value or a sharp limit. It is NaN where the entry is missing.
    kind : array_like of Kind
        Whether each entry is a detection, a limit or missing.
    dex : array_like of bool
        Whether the error is Gaussian in the logarithm.
    proportional : array_like, default 0
        The part of a linear error that is a fraction c of the value, such as a calibration error.
        The error is quoted as √(σ0² + (c·value)²), but the true value y scatters by
        √(σ0² + (c·y)²). The error of an upper limit is σ0 alone.
    origin, step : array_like, default 0
        For a variable on a linear scale, the centre and the width of its values. They keep the
        likelihood's arithmetic in range. A `Catalog` sets them from its `scales`. The step of a
        positive quantity is 0.
    asymmetry : array_like, default 0
        For an error with two sides, written +σ₊ −σ₋, the number (σ₊ − σ₋)/(σ₊ + σ₋), from −0.9 to
        0.9. `error` is then the mean of the sides. The likelihood is a split normal in the true
        value, of width σ₊ above the measured one and σ₋ below it.

    Examples
    --------
    >>> from sfpymc.catalog import Kind, Measurements
    >>> Measurements([[2.0], [0.3]], 0.1, [[Kind.DETECTED], [Kind.UPPER_LIMIT]], False)
    <Measurements of shape (2, 1): 0 missing, 1 detected, 1 upper_limit, 0 lower_limit>
    """

    value: Floats
    error: Floats
    kind: Ints
    dex: Bools
    proportional: Any = 0.0
    origin: Any = 0.0
    step: Any = 0.0
    asymmetry: Any = 0.0

    def __post_init__(self) -> None:
        for name in self.to_dict():
            dtype = {"kind": np.int64, "dex": bool}.get(name, float)
            array = np.array(np.broadcast_to(getattr(self, name), np.shape(self.value)), dtype)
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        counts = (f"{np.count_nonzero(self.kind == k):,} {k.name.lower()}" for k in Kind)
        return f"<Measurements of shape {self.value.shape}: {', '.join(counts)}>"

    def __getitem__(self, index: Any) -> Self:
        return type(self)(**{name: array[index] for name, array in self.to_dict().items()})

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return the arrays by name.

        Returns
        -------
        dict of str to ndarray
            The arguments that would make these measurements again.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def reported(self) -> dict[str, np.ndarray]:
        """Return the arrays that hold what the survey reported.

        Returns
        -------
        dict of str to ndarray
            Those of `to_dict`, without `origin` and `step`, and without an `asymmetry` of zeros.
        """
        left_out = ("origin", "step") if self.asymmetry.any() else ("origin", "step", "asymmetry")
        return {name: x for name, x in self.to_dict().items() if name not in left_out}

    @classmethod
    def concatenate(cls, parts: Sequence["Measurements"], axis: int = 0) -> Self:
        """Join several sets of measurements.

        Parameters
        ----------
        parts : sequence of Measurements
            The measurements to join.
        axis : int, default 0
            0 joins galaxies, and 1 joins variables.

        Returns
        -------
        Measurements
            The entries of all the parts, in order.
        """
        tables = [part.to_dict() for part in parts]
        return cls(**{name: np.concatenate([t[name] for t in tables], axis) for name in tables[0]})

    def replaced(self, where: Bools, other: "Measurements") -> Self:
        """Return a copy with some entries taken from other measurements.

        Parameters
        ----------
        where : array_like of bool
            The entries to replace. It broadcasts to (galaxy, variable).
        other : Measurements
            The new entries. They broadcast likewise.

        Returns
        -------
        Measurements
            The copy.
        """
        new = other.to_dict()
        return type(self)(**{k: np.where(where, new[k], old) for k, old in self.to_dict().items()})

    def with_gaps(self, where: Bools) -> Self:
        """Return a copy in which some more entries are missing.

        Parameters
        ----------
        where : array_like of bool
            The entries to leave out. It broadcasts to (galaxy, variable).

        Returns
        -------
        Measurements
            The copy.
        """
        gap: Any = (np.nan, np.nan, Kind.MISSING, False)
        return self.replaced(where, Measurements(*gap))
