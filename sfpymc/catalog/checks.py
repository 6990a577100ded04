"""Refusing numbers that are not measurements: placeholders, and logarithms read as linear."""

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.catalog.io.table import Table

MAX_DEX = 3.0  # a larger error in dex says nothing, or is not in dex

_NINES = [99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 999.999, 9999, 9999.9, 9999.99, 99999]
_HUGE = [999999, 9999999, 32767, 32768, 2147483647, 2147483648, 1e20, 1e30, 1e32, 1e99]
PLACEHOLDERS = np.array(_NINES + _HUGE)
NEGATIVE = (-1, -9, -9.9, -9.99, -9.999)
_POSITIVE = (9.99, 9.999, 1e-99, 9.96921e36, 3.4028235e38)  # the last two fill netCDF and float32


def among(numbers: Floats, values: np.ndarray | tuple[float, ...]) -> Bools:
    """Return which numbers are one of `values`, to the precision that FITS files keep."""
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
        return np.isin(numbers, values) | (
            np.isin(single, np.array(values, np.float32)) & np.isfinite(single) & (single != 0)
        )


def placeholders(numbers: Floats, *, log: bool, strict: bool = True) -> Bools:
    """Return the entries that stand for "no value".

    −99 and its like always do. With `strict`, so do 99, 9.99, or a logarithm of 0 or −9, when
    they lie far from all the other values.
    """
    found = among(numbers, -PLACEHOLDERS)
    doubtful = among(numbers, np.r_[PLACEHOLDERS, _POSITIVE, (0, *NEGATIVE) if log else ()])
    others = numbers[~(found | doubtful) & np.isfinite(numbers) & (log | (numbers > 0))]
    if strict and others.size:
        low, high = others.min(), others.max()
        low, high = (low - 3, high + 3) if log else (low / 3, high * 3)
        found |= doubtful & ((numbers < low) | (numbers > high))
    return found


def refuse_placeholders(table: Table, column: str, numbers: Floats, bad: Bools, name: str) -> None:
    """Raise an error that gives the setting for the first placeholder, if there is one."""
    if bad.any():
        table.refuse(
            bad,
            column,
            '{cell} looks like a placeholder for "no value". If it is, set '
            f"missing = [{shortest(numbers[bad][0])}] {name} in the column mapping.",
        )


def shortest(number: float) -> str:
    """Write a placeholder as it was typed, before any rounding to single precision."""
    return (
        f"{number:.10g}" if abs(number) < 1e10 and number == round(number, 3) else f"{number:.7g}"
    )
