"""Reading stellar masses and their errors."""

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.mapping import Mass
from sfpymc.catalog.placeholders import find_placeholders, without_missing
from sfpymc.catalog.units import error_form, unit_and_factor
from sfpymc.catalog.variables import read_error

LIGHTEST = 3.0  # lg(M*/Msun)
HEAVIEST = 14.0
_MAX_ERROR = 2.0  # dex


def read_masses(table: Table, mass: Mass, missing: tuple[float, ...]) -> Floats:
    """Return lg(M*/Msun) for every row; NaN only where the mapping lets a row be dropped."""
    column = str(mass.column)
    raw = without_missing(table.numbers(column), missing + (mass.missing or ()))
    if not mass.drop_missing:
        table.refuse(
            np.isnan(raw),
            column,
            "no stellar mass. To leave such rows out, set drop_missing = true under [mass] in "
            "the column mapping.",
        )
    table.refuse(
        find_placeholders(raw, log=bool(mass.log), strict=mass.missing is None),
        column,
        '{cell} looks like a placeholder for "no value". To leave such rows out, list it in '
        "missing = [...] and set drop_missing = true under [mass] in the column mapping.",
    )
    if not mass.log:
        table.refuse(raw < 0, column, "a stellar mass cannot be {cell}.")
    with np.errstate(divide="ignore"):
        lg_mass = (raw if mass.log else np.log10(raw)) + np.log10(unit_and_factor(table, mass)[1])
    # A range may cut away a simulation's starless haloes, but not a column in the wrong unit.
    known = lg_mass[np.isfinite(lg_mass)]
    too_light = known.size > 0 and np.median(known) < LIGHTEST
    check_masses(table, mass, lg_mass, lightest=LIGHTEST if too_light else -np.inf)
    return lg_mass


def check_masses(table: Table, mass: Mass, lg_mass: Floats, lightest: float = LIGHTEST) -> None:
    """Refuse masses that no galaxy has."""
    advice = "If the column is linear, set log = false" if mass.log else "Check log and scale"
    table.refuse(
        (lg_mass < lightest) | (lg_mass > HEAVIEST),
        str(mass.column),
        f"{{cell}} does not give a logarithm lg(M*/Msun) between {LIGHTEST:g} and {HEAVIEST:g}. "
        f"{advice} under [mass] in the column mapping; scale = 1e10 means units of 1e10 Msun. "
        "If the mass is real but too small, leave it out with a mass range.",
    )


def refuse_mass_limits(table: Table, mass: Mass) -> None:
    """Refuse stellar masses that a column `l_X` marks as limits, which no model can use."""
    flag = f"l_{mass.column}"
    if flag in table.frame.columns:
        upper, lower = table.marks(flag)
        table.refuse(
            upper | lower,
            flag,
            "the stellar mass is only a limit. To leave such rows out, keep those in which this "
            f"column is empty, with --select '{flag}='.",
        )


def read_mass_errors(table: Table, mass: Mass, missing: tuple[float, ...]) -> Floats | None:
    """Return the errors in dex, or None. Few fits use them, so an unusable one is just NaN."""
    if mass.error is None and not mass.percentiles:
        if mass.error_in or mass.max_error:
            raise InputError(
                f"{table.name} has no errors of {mass.column!r} for error_in or max_error to act "
                'on. Name them with error = "..." under [mass] in the column mapping.'
            )
        return None
    form, factor = error_form(table, mass)
    error = factor * read_error(table, mass, missing + (mass.missing or ()), lenient=True)
    value = table.numbers(str(mass.column))
    if form == "linear" and mass.log:
        raise InputError('Under [mass], error_in = "linear" needs log = false.')
    if form != "dex":
        error = error / (value if form == "linear" else 1) / np.log(10)
    return np.where((error >= 0) & (error <= (mass.max_error or _MAX_ERROR)), error, np.nan)
