"""Taking a shared error out of the quoted errors that already include it."""

from dataclasses import replace

import numpy as np

from sfpymc._constants import LN10
from sfpymc._types import Floats
from sfpymc.catalog.asymmetry import from_sides, sides
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.measurements import Kind, Measurements

# A quoted error that includes a shared one may be this much smaller than it, from rounding.
_ROUNDING = 0.1


def without_included(
    table: Table, column: str, quoted: Floats, asymmetry: Floats | float, included: Floats
) -> tuple[Floats, Floats]:
    """Return the error and the asymmetry that are left once a shared part is taken out."""
    table.refuse(
        quoted < (1 - _ROUNDING) * included,
        column,
        "this row's error is smaller than the shared error that it is said to include. Check "
        "`included` and `powers` in the column mapping.",
    )
    left = (np.sqrt(np.maximum(side**2 - included**2, 0.0)) for side in sides(quoted, asymmetry))
    return from_sides(*left)


def own_errors(
    table: Table, column: str, entries: Measurements, included: Floats | float
) -> Measurements:
    """Return a variable's (galaxy,) entries with a shared part in dex taken out of their errors.

    The linear error of an upper limit is the noise alone, and a sharp limit stays sharp.
    """
    if not np.any(included):
        return entries
    is_limit = entries.kind != Kind.DETECTED
    is_noise = (entries.kind == Kind.UPPER_LIMIT) & ~entries.dex
    part = included * np.where(entries.dex, 1.0, LN10 * np.maximum(entries.value, 0.0))
    part = np.where(is_noise | (is_limit & (entries.error == 0)), 0.0, part)
    error, asymmetry = without_included(table, column, entries.error, entries.asymmetry, part)
    return replace(entries, error=error, dex=entries.dex & (error > 0), asymmetry=asymmetry)
