"""What a survey reports about each variable of each galaxy."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from sfpymc._types import Bools, Floats, Ints


class Kind(IntEnum):
    """What one table entry says about the true value."""

    MISSING = 0
    DETECTED = 1
    UPPER_LIMIT = 2
    LOWER_LIMIT = 3


@dataclass(frozen=True, eq=False)
class Measurements:
    """Read-only arrays of shape (galaxies, variables).

    Attributes
    ----------
    value
        The measurement or the limit, always linear. NaN where missing.
    error
        One standard deviation, in the units of `value` or, where `dex` is set, in dex.
        0 means an exact value or a sharp limit. NaN where missing.
    kind
        A `Kind` for each entry.
    dex
        Whether the error is Gaussian in the logarithm.
    """

    value: Floats
    error: Floats
    kind: Ints
    dex: Bools

    def __post_init__(self) -> None:
        for name, dtype in (("value", float), ("error", float), ("kind", np.int64), ("dex", bool)):
            array = np.array(np.broadcast_to(getattr(self, name), np.shape(self.value)), dtype)
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        counts = (f"{np.count_nonzero(self.kind == k):,} {k.name.lower()}" for k in Kind)
        return f"<Measurements of shape {self.value.shape}: {', '.join(counts)}>"

    def __getitem__(self, index: Any) -> Self:
        """Index all four arrays alike."""
        return type(self)(self.value[index], self.error[index], self.kind[index], self.dex[index])
