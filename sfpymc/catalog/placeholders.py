"""Recognising numbers, such as −99, that stand for "no value"."""

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.catalog.io.table import Table

_NINES = [99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 999.999, 9999, 9999.9, 9999.99, 99999]
_HUGE = [999999, 9999999, 32767, 32768, 2147483647, 2147483648, 1e20, 1e30, 1e32, 1e99]
_EITHER_SIGN = np.array(_NINES + _HUGE)
_POSITIVE = (9.99, 9.999, 1e-99, 9.96921e36, 3.4028235e38)  # the last two fill netCDF and float32
SMALL_NEGATIVE = (-1, -9, -9.9, -9.99, -9.999)


def among(numbers: Floats, values: np.ndarray | tuple[float, ...]) -> Bools:
    """Return which numbers are one of `values`, to the precision that FITS files keep."""
    values = np.asarray(values, float)
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
        found = np.isin(single, values.astype(np.float32))
    # Single precision has no room for very small and very large numbers, which must be exact.
    extreme = found & ((single == 0) | np.isinf(single))
    found[extreme] = np.isin(numbers[extreme], values)
    return found


def without_missing(numbers: Floats, missing: tuple[float, ...]) -> Floats:
    """Return the numbers with NaN in place of those that the mapping lists in `missing`."""
    return np.where(among(numbers, missing), np.nan, numbers) if missing else numbers


def find_placeholders(numbers: Floats, *, log: bool, strict: bool = True) -> Bools:
    """Return which entries stand for "no value".

    −99 and its like always do. With `strict`, so do 99, 9.99, or a logarithm of 0 or −9, when
    they lie far from all the other values.
    """
    found = numbers <= -99  # few numbers pass this, which saves looking up the rest
    found[found] = among(numbers[found], -_EITHER_SIGN)
    if not strict:
        return found
    doubtful = among(numbers, np.r_[_EITHER_SIGN, _POSITIVE, (0, *SMALL_NEGATIVE) if log else ()])
    others = numbers[~(found | doubtful) & np.isfinite(numbers) & (log | (numbers > 0))]
    if not others.size:
        return found
    low = others.min() - 3 if log else others.min() / 3
    high = others.max() + 3 if log else others.max() * 3
    return found | (doubtful & ((numbers < low) | (numbers > high)))


def outlying_placeholders(numbers: Floats) -> Bools:
    """Return the placeholders among values of any sign, of which −99 or 0 can be a true one.

    They are the usual numbers for "no value" that lie well outside the range of all the others.
    """
    doubtful = among(numbers, np.r_[_EITHER_SIGN, -_EITHER_SIGN, _POSITIVE, SMALL_NEGATIVE, 0])
    others = numbers[~doubtful & np.isfinite(numbers)]
    if not others.size:
        return find_placeholders(numbers, log=False, strict=False)
    margin = np.ptp(others)
    return doubtful & ((numbers < others.min() - margin) | (numbers > others.max() + margin))


def refuse_placeholders(table: Table, column: str, numbers: Floats, bad: Bools, where: str) -> None:
    """Raise an error about the first placeholder, if any. `where` is a place in the mapping."""
    if bad.any():
        table.refuse(
            bad,
            column,
            '{cell} looks like a placeholder for "no value". If it is, set '
            f"missing = [{as_typed(numbers[bad][0])}] {where} in the column mapping.",
        )


def as_typed(number: float) -> str:
    """Write a placeholder as it was typed, before any rounding to single precision."""
    is_short = abs(number) < 1e10 and number == round(number, 3)
    return f"{number:.10g}" if is_short else f"{number:.7g}"
