"""Telling logarithms from linear values, where the column mapping does not say which they are."""

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.catalog import names
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.units import stated_unit

_LG_GAS = 4, 13  # the range of a galaxy's lg(gas mass / Msun)
_LG_SFR = 4.5  # above any galaxy's


def is_log(table: Table, column: str) -> bool:
    """Whether a column's name or unit says that it holds logarithms."""
    return names.says_logarithm(column) or stated_unit(table, column).log


def evidence(
    value: Floats, error: Floats, limit: Bools, *, lg_mass: Floats, unit: str | None
) -> tuple[Bools, str]:
    """Return the rows that suggest logarithms in a column read as linear, and why.

    `error` is linear, or 0. `unit` is "Msun" for a gas mass, "Msun/yr" for an SFR, or else None.
    """
    known = ~np.isnan(value)
    nonzero = known & (value != 0)
    is_gas = unit == "Msun"
    count = np.count_nonzero(nonzero)
    if unit != "Msun/yr" and count >= (1 if is_gas else 5):
        low, high = np.quantile(value[nonzero], [0.05, 0.95])
        # No population is this narrow: masses and luminosities span decades.
        narrow = high < min(1.8 * low, _LG_GAS[1] if count < 10 else 60)
        if low > _LG_GAS[0] and (narrow or (is_gas and high < _LG_GAS[1])):
            # A shallow survey's values are narrow too, but their errors are too large to be dex.
            is_shallow = limit.any() and 0.08 * low < np.median(error[nonzero]) < high
            if not is_shallow:
                return nonzero, f"nearly all values lie between {low:.3g} and {high:.3g}"
        if is_gas and high > 1e6 and (tiny := limit & (value < _LG_GAS[1])).any():
            return tiny, f"the limit {{cell}} stands among masses of {high:.0e}"
    # Noise on a true value of zero or more lies below −2σ at most 2.3% of the time.
    below = value < -2 * error
    expected = 0.023 * np.count_nonzero(known)
    if np.count_nonzero(below) > expected + 5 * np.sqrt(expected) + 2:
        return below, "{cell} is one of too many values well below zero"
    # Limits cut off the low values, so that the shape of the rest says nothing.
    is_whole = np.count_nonzero(limit) <= 0.05 * np.count_nonzero(known)
    rows = known & ~limit & (unit == "Msun/yr") & is_whole
    if why := _like_lg_sfr(value[rows], error[rows], lg_mass[rows]):
        return rows, f"all values are below {_LG_SFR}, and {why}"
    return value < -6 * error, "{cell} lies further below zero than its error allows"


def _like_lg_sfr(value: Floats, error: Floats, lg_mass: Floats) -> str:
    """Return why small positive SFRs look like logarithms, or "" if they do not.

    SFRs scatter by a factor, so they have a long upper tail. Their logarithms scatter evenly.
    """
    clear = value > error
    if clear.sum() < 10 or value.max() > _LG_SFR:
        return ""
    if value.std() < max(0.15, 1.3 * np.median(error)):  # too tight for dex, or just noise
        return ""
    value = value[clear]
    error = error[clear]
    lg_mass = lg_mass[clear]
    middle, top = np.quantile(value, [0.5, 0.9])
    bright = value > middle
    if not bright.any() or np.median(error[bright]) > 1.25 * np.median(error[~bright]):
        return ""
    quadrants = np.sign(value - middle) * np.sign(error - np.median(error))
    if quadrants.sum() < -4 * np.sqrt(len(value)):
        return "their errors shrink as they grow, as errors in dex do"
    # A Box-Cox likelihood ratio, per galaxy, of a Gaussian about a line in lg M* against a
    # gamma, whose cube root is nearly Gaussian. The factor is the transformation's Jacobian.
    forms = np.column_stack([value, np.cbrt(value) * 3 * np.exp(np.log(value).mean() * 2 / 3)])
    design = np.column_stack([np.ones(len(value)), lg_mass - lg_mass.mean()])
    lines = np.linalg.lstsq(design, forms)[0]
    even, lopsided = (forms - design @ lines).std(0) + 1e-9
    gain = np.log(lopsided / even)
    # In dex, a sequence rises with mass and has a width. Made-up values seldom do both.
    is_sequence = (
        lines[1, 0] * lg_mass.std() * np.sqrt(len(value)) > 2.5 * even and 0.1 < even < 0.7
    )
    if is_sequence and (gain * len(value) > 2 or (gain > -0.05 and top < 2 * middle)):
        return "they scatter evenly, with none of the long upper tail that SFRs have"
    return ""
