"""The units that a table states, and the factors that lead from them to Msun and Msun/yr."""

import re
import warnings
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc.catalog import names
from sfpymc.catalog.io.brackets import in_doubt
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.mapping import Quantity, Variable

if TYPE_CHECKING:
    from astropy.units import UnitBase

SUN = r"(?i:m_?\{?(?:sun|sol(?:ar)?|[☉⊙]|\\odot)\}?)"
_STANDARD = ("Msun", "Msun/yr")
_LOG = re.compile(r"(?i:dex|log_?10|log|lg)[\s_]*(.*)")
_POWERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


class Written(NamedTuple):
    """The unit of the linear values, or "", and whether the column holds their logarithms."""

    unit: str
    log: bool


def stated_unit(table: Table, column: str) -> Written:
    """Return the unit that the file states for a column."""
    text = table.units.get(table.column(column), "")
    if in_doubt(text):
        return Written(_written(text.removesuffix("?")).unit, names.says_logarithm(column))
    unit, log = _written(text)
    return Written(unit, log or (text.startswith("[") and text.endswith("]")))


def refuse_doubtful_brackets(table: Table, name: str, spec: Variable) -> None:
    """Ask for `log` if the brackets round a variable's unit may or may not mean logarithms."""
    unit = table.units.get(str(spec.column), "")
    if spec.log is None and in_doubt(unit):
        raise InputError(
            f"{table.name}, column {spec.column!r}: the brackets of {unit.removesuffix('?')} mean "
            "logarithms at CDS, but are often just punctuation. If the values are linear, set "
            f"log = false under [{name}] in the column mapping. If they are logarithms, set "
            "log = true."
        )


def declares_logarithms(table: Table, column: str, unit: str | None = None) -> bool:
    """Return whether a column's unit, in the file or as `unit` in the mapping, is logarithmic."""
    return stated_unit(table, column).log or _written(unit or "").log


def _written(text: str) -> Written:
    """Split a unit such as `log(Msun/yr)` or `log_msun` into the linear unit and the logarithm."""
    unit = _unwrapped(text)
    if inner := _LOG.fullmatch(unit):
        unit = re.sub(rf"^(?:M|SFR)\S*?\s*/\s*(?={SUN})", "", _unwrapped(inner[1]))  # log(M/Msun)
    return Written(unit if unit.strip("-") else "", bool(inner))


def _unwrapped(text: str) -> str:
    """Return a text without the brackets or parentheses that enclose all of it."""
    text = text.strip()
    is_enclosed = re.fullmatch(r"\[[^]]*]|\((?:[^()]|\([^()]*\))*\)", text)
    return text[1:-1].strip() if is_enclosed else text


def unit_and_factor(table: Table, quantity: Quantity) -> tuple[str | None, float]:
    """Return the unit to work in, or None if none is stated, and the factor that leads to it.

    Masses become Msun and rates Msun/yr, so that their ratios are depletion times.
    """
    column = str(quantity.column)
    scale = quantity.scale or 1.0
    if quantity.unit is None and quantity.scale is None:
        unit = stated_unit(table, column).unit
    else:
        unit = _written(quantity.unit or "").unit
    if not unit or unit in _STANDARD:
        return unit or quantity.unit, scale
    parsed = parse_unit(table, column, unit)
    standards = {standard: standard for standard in _STANDARD}
    if isinstance(quantity, Variable) and quantity.per_mass:
        standards |= {"": "Msun", "1/yr": "Msun/yr"}
    for written, standard in standards.items():
        if parsed.is_equivalent(written):
            return standard, scale * float(parsed.to(written))
    return unit, scale


def error_form(table: Table, quantity: Quantity) -> tuple[str, float]:
    """Return whether the errors are "linear", in "dex" or a "fraction", and a factor on them."""
    column = str(quantity.column)
    errors = quantity.error_columns()
    own = stated_unit(table, errors[0]) if errors else Written("", log=False)
    percent = own.unit in ("%", "percent") and own != stated_unit(table, column)
    usual = "dex" if quantity.log or own.log else "linear"
    form = quantity.error_in or ("fraction" if percent else usual)
    if form == "linear" and errors:
        return form, ratio_of_units(table, quantity, errors[0])
    return form, 0.01 if percent and form == "fraction" else 1.0


def ratio_of_units(table: Table, quantity: Quantity, other: str) -> float:
    """Return the factor that puts a column of errors or limits in the unit of the values."""
    column = str(quantity.column)
    own = stated_unit(table, other).unit
    unit = stated_unit(table, column).unit
    if own in ("", unit) or (not unit and quantity.scale):
        return 1.0
    unit = unit or _written(quantity.unit or "").unit
    parsed = parse_unit(table, other, own)
    if unit and parsed.is_equivalent(target := parse_unit(table, column, unit)):
        return float(parsed.to(target))
    if quantity.scale or (not unit and parsed in _STANDARD):
        return 1.0
    raise InputError(
        f"{table.name}, column {other!r}: its unit is {own!r}, but {column!r} has "
        f"{repr(unit) if unit else 'none'}. Set the unit of {column!r} in the column mapping, or "
        "scale = ... if one factor serves both."
    )


def conversion(unit: str, wanted: str) -> float:
    """Return the factor from one unit to another; NaN if either is unknown or of another kind."""
    if unit == wanted and unit:
        return 1.0
    try:
        return float(as_unit(unit).to(as_unit(wanted))) if unit and wanted else np.nan
    except ValueError:
        return np.nan


@cache
def as_unit(text: str, parse_strict: str = "raise") -> "UnitBase":
    """Return astropy's unit, without its warning about one such as Msun/yr/kpc²."""
    from astropy.units import Unit, UnitsWarning  # takes a fifth of a second

    with warnings.catch_warnings(action="ignore", category=UnitsWarning):
        return Unit(text, parse_strict=parse_strict)


def parse_unit(table: Table, column: str, unit: str) -> "UnitBase":
    """Return a unit as astropy's, however the Sun and the powers of ten are spelt."""
    import astropy.units

    place = f"{table.name}, column {column!r}: the unit {unit!r}"
    if re.search(r"(?<![A-Za-z])h(?![A-Za-z])", unit):  # astropy would read it as hours
        raise InputError(
            f"{place} depends on h. Give the whole factor to physical units as scale = ... in "
            "the column mapping, with no unit."
        )
    spelt = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: f"^{m[0].translate(_POWERS)}", unit)
    spelt = re.sub(r"[${}]|^[x×]\s*(?=10)", "", re.sub(SUN, "Msun", spelt))
    spelt = re.sub("[ _]per[ _]", "/", spelt).replace("_", " ")
    parsed = as_unit(spelt, "silent")
    if isinstance(parsed, astropy.units.UnrecognizedUnit) and re.search(r"\d.*Msun", spelt):
        raise InputError(
            f'{place} is not understood. Write it as in unit = "1e9 Msun" in the column mapping.'
        )
    return parsed
