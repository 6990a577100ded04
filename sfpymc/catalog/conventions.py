"""The standard column names and units, which need no mapping."""

from sfpymc._errors import InputError
from sfpymc.catalog.axis import STELLAR_MASS, Axis
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.mapping import ColumnMapping, Mass, Quantity, Variable, X
from sfpymc.catalog.scales import SCALES
from sfpymc.catalog.units import declares_logarithms

MASS = STELLAR_MASS.column
WEIGHTS = "fit_weight"
SURVEY = "fit_survey"
# The settings of a selection, by their names in `Selection`. They also end its standard columns.
SELECTION = {"above": "selected_above", "below": "selected_below", "width": "selection_width"}
UNITS = {"SFR": "Msun/yr", "MHI": "Msun", "MH2": "Msun"}
HELIUM = 1.36  # neutral gas with its helium, over MHI; MH2 includes its own
X_SECTION = (
    "[x]",
    'column = "..."',
    'label = "..."  # optional, as are unit, pivot and error',
    'fit_scale = "linear"  # or "log", to take the logarithm',
)
_NO_X = "(no x)"  # in the column x_label
_IDS = ("ID", "name", "galaxy", "GASS", "AGC", "objID", "specObjID", "AGCNr")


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
            f"{error} Name the stellar mass in a column mapping; `sfpymc inspect` prints one. "
            "To fit against nothing, put x = false at its top. To fit against another column, "
            "write:\n  " + "\n  ".join(X_SECTION)
        ) from error
    found = error_settings(table, column, mass)
    return mass.model_copy(update={"column": column, "log": mass.log is not False, **found})


def axis_columns(axis: Axis) -> dict[str, object]:
    """Return the standard columns that describe an x which is not the stellar mass."""
    if axis.is_mass:
        return {}
    if not axis.exists:
        return {"x_label": _NO_X}
    return {"x_label": axis.label, "x_unit": axis.unit, "x_pivot": axis.pivot}


def x_column(mapping: ColumnMapping) -> str | None:
    """Return the column of the stellar mass or of any other x, if there is one."""
    if mapping.x is None:
        return mapping.mass.column or MASS
    return mapping.x.column if mapping.x else None


def complete_x(table: Table, mapping: ColumnMapping) -> ColumnMapping:
    """Add what the columns of `axis_columns` say to a mapping that names no x and no mass."""
    is_named = mapping.x is not None or "mass" in mapping.model_fields_set
    if is_named or not (table.find("x_label") and len(table)):
        return mapping
    label = table.text("x_label").iloc[0]
    if label == _NO_X:
        return mapping.model_copy(update={"x": False})
    if table.find(MASS) and not table.find("x_pivot"):  # then x is a variable with a label
        return mapping
    unit = table.text("x_unit").iloc[0] if table.find("x_unit") else None
    pivot = table.numbers("x_pivot")[0] if table.find("x_pivot") else None
    section = X(column="x", label=label, unit=unit, pivot=pivot, missing=())
    return mapping.model_copy(update={"x": section})


def complete_variable(table: Table, name: str, variable: Variable) -> Variable:
    """Fill in a variable's columns from the standard names, and `log` from its unit."""
    column = table.column(variable.column or name)
    found = {"column": column, **error_settings(table, column, variable)}
    scale = found["fit_scale"] = variable.fit_scale or _stated_scale(table, column)
    if (
        scale == "log"
        and variable.log is None
        and declares_logarithms(table, column, variable.unit)
    ):
        found["log"] = True
    if variable.label is None and (labels := table.find(f"{column}_label")) and len(table):
        found["label"] = table.text(labels).iloc[0] if table.text(labels).nunique() == 1 else None
    if variable.lower is None:
        found["lower"] = table.find(f"{column}_is_lower")
    if variable.proportional is None:
        found["proportional"] = table.find(f"{column}_proportional")
    found |= _selection_settings(table, column, variable)
    named = [str(variable.upper)]
    if not table.find(f"{column}_censored"):
        named += variable.selection_columns()
    if variable.limit is None and fold(f"{column}_limit") not in map(fold, named):
        found["limit"] = table.find(f"{column}_limit")
    if variable.upper is None and (flag := table.find(f"{column}_censored")):
        found["upper"] = flag
        if not (variable.limit or found.get("limit")):  # the value may be the limit, or just noise
            table.refuse(
                table.flags(flag),
                flag,
                f"a censored row needs its limit in a column '{column}_limit'. If {column!r} "
                f'holds the limits, set limit = "{column}" under [{name}] in the column mapping.',
            )
    elif variable.upper is None and f"l_{column}" in table.frame.columns:  # as CDS marks limits
        found["upper"] = f"l_{column}"
    return variable.model_copy(update=found)


def _selection_settings(table: Table, column: str, variable: Variable) -> dict[str, object]:
    """Return the settings for a variable's selection that the standard names add."""
    found: dict[str, object] = {
        key: table.find(f"{column}_{key}")
        for key in SELECTION.values()
        if getattr(variable, key) is None
    }
    if variable.complete is None and (flag := table.find(f"{column}_complete")):
        found["complete"] = bool((table.numbers_or_nan(flag, words=True) == 1).all())
    return found


def _stated_scale(table: Table, column: str) -> str:
    """Return the scale that a standard column `X_fit_scale` gives, or else the default."""
    stated = table.find(f"{column}_fit_scale")
    if stated is None or not len(table):
        return "log"
    words = table.text(stated)
    odd = ~words.isin(SCALES) | (words != words.iloc[0])
    table.refuse(odd.to_numpy(), stated, 'write "linear" in every row, or else "log".')
    return str(words.iloc[0])


def error_settings(table: Table, column: str, quantity: Quantity) -> dict[str, object]:
    """Return the settings for a column's errors, from the standard names."""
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
    taken = {fold(name) for name in (*found, *described, x_column(mapping) or "")}
    if mapping.x is None or not table.find(f"{MASS}_censored"):  # which marks it as a variable
        taken.add(fold(MASS))
    standard = {fold(name): name for name in UNITS}
    # Whoever maps columns has a table of another convention, where e_Dist is no variable's error.
    mapped = any(v.column for v in described.values())
    for column in table.frame.columns:
        key = fold(column)
        paired = {f"e{key}", f"{key}censored"} & names and _has_companion(table, column)
        if key not in taken and (key in standard or (paired and not mapped)):
            found[table.column(column)] = standard.get(key, column)
    for key, name in standard.items():
        if key not in taken | names and {f"e{key}", f"{key}censored"} & names and not mapped:
            table.column(name)  # its errors or flags are there, so it was meant to be
    if len(set(found.values()) & set(described)) < len(described):
        raise InputError("The column mapping reads two variables from one column.")
    return tuple(found[column] for column in table.frame.columns if column in found)


def _has_companion(table: Table, column: str) -> bool:
    """Return whether X has `e_X` or `X_censored`. A column `EX` is not its error."""
    error = table.find(f"e_{column}") or ""
    return error[1:2] in ("_", " ", "-") or table.find(f"{column}_censored") is not None
