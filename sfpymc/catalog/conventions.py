"""The standard column names and units, which need no mapping."""

import re

from sfpymc._errors import InputError
from sfpymc.catalog.mapping import ColumnMapping, Mass, Quantity, Variable
from sfpymc.catalog.table import Table, fold

MASS = "lgMstar"
UNITS = {"SFR": "Msun/yr", "MHI": "Msun", "MH2": "Msun"}
HELIUM = 1.36  # neutral gas with its helium, over MHI; MH2 includes its own
_IDS = ("ID", "name", "galaxy", "GASS", "AGC", "objID")
_LOG_UNIT = re.compile(r"(?:dex|log|lg|log10)\b\s*\(?(.*?)\)?")


def id_column(table: Table, mapping: ColumnMapping) -> str | None:
    """Return the column that names the galaxies, if there is one."""
    return (
        table.column(mapping.id) if mapping.id else next(filter(None, map(table.find, _IDS)), None)
    )


def complete_mass(table: Table, mass: Mass) -> Mass:
    """Fill in the stellar mass's columns from the standard names."""
    try:
        column = table.column(mass.column or MASS)
    except InputError as error:
        raise InputError(
            f"{error} Name the stellar mass in a column mapping; `sfpymc inspect` prints one."
        ) from error
    found = _errors(table, column, mass)
    return mass.model_copy(update={"column": column, "log": mass.log is not False, **found})


def complete_variable(table: Table, name: str, variable: Variable) -> Variable:
    """Fill in a variable's columns from the standard names."""
    column = table.column(variable.column or name)
    found = {"column": column, **_errors(table, column, variable)}
    if variable.lower is None:
        found["lower"] = table.find(f"{column}_is_lower")
    if variable.limit is None:
        found["limit"] = table.find(f"{column}_limit")
    if variable.upper is None and (flag := table.find(f"{column}_censored")):
        found["upper"] = flag
        if not (variable.limit or found["limit"]):  # the value may be the limit, or just noise
            table.refuse(
                table.flags(flag),
                flag,
                f"a censored row needs its limit in a column '{column}_limit'. If {column!r} "
                f'holds the limits, set limit = "{column}" under [{name}] in the column mapping.',
            )
    elif variable.upper is None and f"l_{column}" in table.frame.columns:  # as CDS marks limits
        found["upper"] = f"l_{column}"
    return variable.model_copy(update=found)


def _errors(table: Table, column: str, quantity: Quantity) -> dict[str, object]:
    if quantity.error is not None or quantity.percentiles:
        return {}
    if {f"e_{column}", f"E_{column}"} <= set(table.frame.columns):  # as CDS writes them
        return {"error": (f"e_{column}", f"E_{column}")}
    if error := table.find(f"e_{column}"):
        return {"error": error}
    bounds = table.find(f"{column}_p16"), table.find(f"{column}_p84")
    return {"percentiles": bounds} if all(bounds) else {}


def default_variables(table: Table, mapping: ColumnMapping) -> tuple[str, ...]:
    """Return the variables that the mapping or the standard names declare, in table order."""
    if mapping.variables is not None:
        return mapping.variables
    described = mapping.described
    names = {fold(name) for name in table.frame.columns}
    found = {table.column(v.column or name): name for name, v in described.items()}
    taken = {fold(name) for name in (*found, *described, mapping.mass.column or MASS, MASS)}
    standard = {fold(name): name for name in UNITS}
    # Whoever maps columns has a table of another convention, where e_Dist is no variable's error.
    mapped = any(v.column for v in described.values())
    for column in table.frame.columns:
        key = fold(column)
        paired = {f"e{key}", f"{key}censored"} & names and _has_companion(table, column)
        if key not in taken and (key in standard or (paired and not mapped)):
            found[column] = standard.get(key, column)
    for key, name in standard.items():
        if key not in taken | names and {f"e{key}", f"{key}censored"} & names and not mapped:
            table.column(name)  # its errors or flags are there, so it was meant to be
    if len(set(found.values()) & set(described)) < len(described):
        raise InputError("The column mapping reads two variables from one column.")
    return tuple(found[column] for column in table.frame.columns if column in found)


def _has_companion(table: Table, column: str) -> bool:
    """`e_X` counts, but not a mere `EX`, which folds to the same name."""
    error = table.find(f"e_{column}") or ""
    return error[1:2] in ("_", " ", "-") or table.find(f"{column}_censored") is not None


def is_log(table: Table, column: str) -> bool:
    """Whether a column's name or unit says that it holds logarithms."""
    named = re.match(r"(?i)(log|lg)|.*[_ ](log|lg)(10)?$", column)
    return bool(named or _LOG_UNIT.fullmatch(table.units.get(column, "").strip("[]")))


def unit_and_factor(table: Table, quantity: Quantity) -> tuple[str | None, float]:
    """Return the unit to work in, or None if none is stated, and the factor that leads to it.

    Masses become Msun and rates Msun/yr, so that their ratios are depletion times.
    """
    scale = quantity.scale or 1.0
    unit = quantity.unit
    if unit is None and quantity.scale is None:
        unit = table.units.get(str(quantity.column))
    if unit is None or unit in UNITS.values():
        return unit, scale
    unit = unit[1:-1] if unit[:1] in ("[", "(") and unit[-1] in "])" else unit
    if inner := _LOG_UNIT.fullmatch(unit):
        unit = inner[1]
    if not unit.strip("-"):
        return quantity.unit, scale

    if re.search(r"(?<![A-Za-z])h(?![A-Za-z])", unit):  # astropy would read it as hours
        raise InputError(
            f"{table.name}, column {quantity.column!r}: the unit {unit!r} depends on h. Give the "
            "whole factor to physical units as scale = ... in the column mapping, with no unit."
        )

    import astropy.units

    spelt = re.sub(r"(?i)m_?(sun|sol(ar)?|[☉⊙])", "Msun", unit)
    parsed = astropy.units.Unit(spelt, parse_strict="silent")
    standards = {"Msun": "Msun", "Msun/yr": "Msun/yr"}
    if isinstance(quantity, Variable) and quantity.per_mass:
        standards |= {"": "Msun", "1/yr": "Msun/yr"}
    for written, standard in standards.items():
        if parsed.is_equivalent(written):
            return standard, scale * float(parsed.to(written))
    return unit, scale
