"""Errors that are in part a fraction c of the value: recognising them, or reading c as given.

Many catalogues quote σ = √(σ0² + (c·v)²), computed from the measured value v. Then σ/v never
falls below c, the bright galaxies pile up just above it, and their σ follows v at fixed mass.
"""

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.mapping import Variable
from sfpymc.catalog.measurements import Kind, Measurements

_FLOOR_QUANTILE = 0.02  # of σ/v, which gives c
_LEAST_FRACTION = 0.05  # a smaller c moves a sequence by under 0.003 dex
_LEAST_DETECTIONS = 16
# The floor is sharp if this many of the detections, and this share of them, are near it.
_NEAR_FLOOR = 1.15
_LEAST_COUNT_NEAR = 8
_LEAST_SHARE_NEAR = 0.1
# σ follows v if d ln σ / d ln v is at least this, and this many standard errors above 0.
_LEAST_SLOPE = 0.5
_LEAST_SIGNIFICANCE = 3.0


def has_linear_error(entries: Measurements) -> Bools:
    """Return the detections and limits that can have a proportional error."""
    is_linear = ~entries.dex & (entries.error > 0) & (entries.step == 0)
    return (entries.kind != Kind.MISSING) & is_linear & (entries.asymmetry == 0)


def recognised_fraction(entries: Measurements, lg_mass: Floats) -> float:
    """Return the c of one variable's entries, of shape (galaxy,), or 0 if they show none."""
    usable = has_linear_error(entries) & (entries.kind == Kind.DETECTED) & (entries.value > 0)
    if usable.sum() < _LEAST_DETECTIONS:
        return 0.0
    value = entries.value[usable]
    error = entries.error[usable]
    ratio = error / value
    floor = round(float(np.quantile(ratio, _FLOOR_QUANTILE)), 3)
    near = np.count_nonzero(ratio <= _NEAR_FLOOR * floor)
    is_sharp = near >= max(_LEAST_COUNT_NEAR, _LEAST_SHARE_NEAR * len(ratio))
    if is_sharp and _LEAST_FRACTION <= floor <= 1 and _follows_value(value, error, lg_mass[usable]):
        return floor
    return 0.0


def _follows_value(value: Floats, error: Floats, lg_mass: Floats) -> bool:
    """Return whether the errors of the brighter half grow with their values at fixed mass."""
    bright = value >= np.median(value)
    logs = np.log(np.column_stack([value, error])[bright])
    trend = np.vander(lg_mass[bright] - lg_mass[bright].mean(), 3)
    ln_value, ln_error = (logs - trend @ np.linalg.lstsq(trend, logs)[0]).T
    spread = ln_value @ ln_value
    if spread < 1e-12:  # the mass fixes the value, so nothing tells the two apart
        return False
    slope = ln_value @ ln_error / spread
    variance = np.sum((ln_error - slope * ln_value) ** 2) / (len(logs) - 4) / spread
    return bool(slope >= max(_LEAST_SLOPE, _LEAST_SIGNIFICANCE * np.sqrt(variance)))


def read_fractions(
    table: Table, name: str, spec: Variable, entries: Measurements, lg_mass: Floats, imputed: Bools
) -> tuple[Floats, list[str]]:
    """Return the c of one variable's entries, of shape (galaxy,), and what to say about it.

    Errors that were `imputed` get a c like the others, but are no evidence of one.
    """
    setting = spec.proportional
    linear = has_linear_error(entries)
    fraction: Floats | float
    if setting and not isinstance(setting, str):
        table.refuse(
            (entries.asymmetry != 0) & ~entries.dex,
            str(spec.column),
            "an error with two unequal sides already says how it changes with the true value, so "
            f"it has no proportional part. Remove proportional under [{name}] in the mapping.",
        )
    if setting is None:
        fraction = recognised_fraction(entries.with_gaps(imputed), lg_mass)
        origin = "recognised; --errors as-quoted turns this off"
    elif isinstance(setting, str):
        fraction = np.nan_to_num(table.numbers(setting))
        message = "{cell} is not a fraction of the value, from 0 to 1."
        table.refuse(linear & ((fraction < 0) | (fraction > 1)), setting, message)
        origin = f"from the column {table.column(setting)!r}"
    else:
        fraction = float(setting)
        origin = "as set in the column mapping"
        if fraction and not linear.any():
            raise InputError(
                f"{table.name}, column {spec.column!r}: proportional is set under [{name}] in the "
                "column mapping, but no entry has a linear error. Remove the setting."
            )
    fractions = np.where(linear, fraction, 0.0)
    if not fractions.any():
        return fractions, []
    applied = fractions[fractions > 0]
    size = " to ".join(dict.fromkeys(f"{100 * c:.3g}%" for c in (applied.min(), applied.max())))
    notes = [f"{name}: errors include a proportional part, {size} of the true value ({origin})"]
    measured = np.where(entries.kind == Kind.DETECTED, entries.value, 0.0)
    if count := np.count_nonzero(fractions * measured > _NEAR_FLOOR * entries.error):
        notes.append(f"{name}: {count:,} with a smaller error than that, taken as all proportional")
    return fractions, notes
