"""Reading shared errors and error correlations, from a mapping or from the standard columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import shared
from sfpymc.catalog.conventions import MASS, UNITS, default_variables, x_column
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.mapping import ColumnMapping, Correlation, Quantity, Shared
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.placeholders import without_missing
from sfpymc.catalog.shared import MASS_KEY, MAX_SHARED_ERROR, ErrorCorrelation, SharedError
from sfpymc.catalog.units import error_form
from sfpymc.catalog.variables import read_error

_ERROR_COLUMN = re.compile("(?i)(.+)[_ -]shared[_ -]error")


def shared_columns(mapping: ColumnMapping) -> list[str]:
    """Return the columns that a mapping names for its shared errors and error correlations."""
    named = [x for each in mapping.shared_error.values() for x in (each.column, each.error)]
    named += [each.value for each in mapping.error_correlation]
    return [name for name in named if isinstance(name, str)]


def variables_to_read(table: Table, mapping: ColumnMapping, keep: Sequence[str] = ()) -> list[str]:
    """Return the variables that a table has, if the user names none.

    A covariate or a distance with an error column, such as z beside e_z, is not a variable too.
    """
    kept = {fold(name) for name in keep}
    kept |= {fold(name.removeprefix("e_")) for name in shared_columns(mapping)}
    kept |= {fold(name) for name in mapping.selection_columns()}
    declared = {*UNITS, *mapping.described, *(mapping.variables or ())}
    found = default_variables(table, mapping)
    return [name for name in found if name in declared or fold(name) not in kept]


def complete_shared(
    table: Table, mapping: ColumnMapping, variables: Sequence[str], keep: Sequence[str] = ()
) -> ColumnMapping:
    """Add what the standard columns declare to a mapping, and spell its names as `variables`.

    These errors are refused for a column in `keep`, since no model would apply them to it.
    """
    columns = {name: _column_of(mapping, name) for name in variables}
    fitted = {fold(name) for name in (*columns, *columns.values(), x_column(mapping) or "")}
    further = [name for name in keep if fold(name) not in fitted]
    columns |= {name: name for name in further}

    sections = {}
    for name, section in mapping.shared_error.items():
        where = f"[shared_error.{name}]"
        spelling = {key: _spelled(table, mapping, columns, key, where) for key in section.powers}
        powers = {spelling[key]: power for key, power in section.powers.items()}
        if len(powers) < len(spelling):
            raise InputError(f"Under {where} in the column mapping, one quantity has two powers.")
        included = tuple(spelling[key] for key in section.includers)
        sections[name] = section.model_copy(update={"powers": powers, "included": included})
    mapped = {fold(name) for name in shared_columns(mapping)}
    mapped |= {fold(shared.error_column(name)) for name in sections}
    for column in table.frame.columns:
        if (found := _ERROR_COLUMN.fullmatch(column)) and fold(column) not in mapped:
            sections[found[1]] = _from_standard_columns(table, mapping, found[1], columns)

    pairs = []
    for pair in mapping.error_correlation:
        where = "[[error_correlation]]"
        between = tuple(_spelled(table, mapping, columns, key, where) for key in pair.between)
        if MASS_KEY in between:
            raise InputError(
                f"Under {where} in the column mapping, both names must be variables. Give an "
                "error that the mass or x shares with a variable as a [shared_error.NAME]."
            )
        pairs.append(pair.model_copy(update={"between": between}))
    declared = [set(pair.between) for pair in pairs]
    headings = {fold(column): column for column in table.frame.columns}
    for first, second in permutations(columns, 2):
        heading = fold(shared.correlation_column((columns[first], columns[second])))
        if heading in headings and {first, second} not in declared:
            pairs.append(Correlation(between=(first, second), value=headings[heading]))

    linked = [name for each in sections.values() for name, power in each.powers.items() if power]
    linked += [name for pair in pairs for name in pair.between]
    if covariates := [name for name in linked if name != MASS_KEY and name in further]:
        raise InputError(f"{table.name}: {shared.not_for_covariates(covariates[0])}")
    return mapping.model_copy(update={"shared_error": sections, "error_correlation": tuple(pairs)})


def _column_of(mapping: ColumnMapping, variable: str) -> str:
    """Return the column that a variable is read from."""
    named = {fold(name): each.column for name, each in mapping.described.items()}
    return named.get(fold(variable)) or variable


def _spelled(
    table: Table, mapping: ColumnMapping, columns: Mapping[str, str], name: str, where: str
) -> str:
    """Return a name as the catalogue spells it. It may be a variable that is not being read."""
    # Against any other x, the stellar mass can be a variable or a covariate like the rest.
    x = x_column(mapping) or "x"
    known = {fold(each): each for each in mapping.described}
    known |= {fold(each): MASS_KEY for each in (MASS_KEY, MASS if mapping.x is None else "x", x)}
    known |= {fold(each): each for each in columns}
    for variable, section in mapping.described.items():  # one that is read only as a covariate
        if variable not in columns and fold(section.column or variable) in map(fold, columns):
            known[fold(variable)] = known[fold(section.column or variable)]
    if fold(name) in known:
        return known[fold(name)]
    # Any other column would be passed over in silence, so it must look like a variable.
    is_variable = table.find(name) and table.find(f"e_{name}")
    is_renamed = any(fold(each.column or "") == fold(name) for each in mapping.described.values())
    if not is_variable or is_renamed:
        raise InputError(
            f"Under {where} in the column mapping, {name!r} is not one of the variables "
            f"{', '.join(columns)}."
        )
    return name


def _from_standard_columns(
    table: Table, mapping: ColumnMapping, name: str, columns: Mapping[str, str]
) -> Shared:
    """Return the settings of a shared error whose powers have columns of their own."""
    x = x_column(mapping)
    powers = {}
    for moved, source in {**({MASS_KEY: x} if x else {}), **columns}.items():
        if column := table.find(shared.power_column(name, source)):
            values = table.numbers(column)
            table.refuse(values != values[0], column, "a power must be the same in every row.")
            powers[moved] = values[0]
    if not power_columns(table, name):
        example = shared.power_column(name, next(iter(columns.values())))
        raise InputError(
            f"{table.name} has the column {shared.error_column(name)!r}, but none such as "
            f"{example!r} to say what this error moves."
        )
    error = table.column(shared.error_column(name))
    return Shared.model_construct(error=error, error_in="dex", powers=powers)


def power_columns(table: Table, name: str) -> list[str]:
    """Return the standard columns that hold the powers of one shared error."""
    ending = fold(shared.power_column(name, ""))
    return [column for column in table.frame.columns if fold(column).endswith(ending)]


def read_shared_errors(table: Table, mapping: ColumnMapping) -> list[SharedError]:
    """Return the shared errors of a mapping that `complete_shared` has completed."""
    found = []
    for name, section in mapping.shared_error.items():
        quantity = Quantity(column=section.column, error=section.error, error_in=section.error_in)
        error = read_error(table, quantity, mapping.missing)
        if section.column:
            error = error * error_form(table, quantity)[1]
            with np.errstate(divide="ignore", invalid="ignore"):
                error /= without_missing(table.numbers(section.column), mapping.missing)
        elif isinstance(section.error, str) and section.error_in == "fraction":
            error = error / (100 if table.units.get(table.column(section.error)) == "%" else 1)
        if section.error_in != "dex":
            error = error / LN10
        if isinstance(section.error, str):
            table.refuse(
                ~((error >= 0) & (error <= MAX_SHARED_ERROR)),
                section.error,
                f"{{cell}} does not give an error from 0 to {MAX_SHARED_ERROR:g} dex, which every "
                f"row needs. Check error_in under [shared_error.{name}] in the column mapping, or "
                "leave the row out.",
            )
        found.append(SharedError(name, error, section.powers))
    return found


def included_error(mapping: ColumnMapping, errors: Sequence[SharedError], name: str) -> Floats:
    """Return the shared part, in dex, that the quoted errors of the mass or a variable include."""
    parts = [
        each.powers[name] * each.error
        for each in errors
        if name in mapping.shared_error[each.name].includers
    ]
    return np.sqrt(sum(part**2 for part in parts))


def read_error_correlations(
    table: Table, mapping: ColumnMapping, variables: Sequence[str], data: Measurements
) -> list[ErrorCorrelation]:
    """Return the correlations among `variables`. A galaxy that lacks an entry needs none for it."""
    is_noisy = dict(zip(variables, ((data.kind != Kind.MISSING) & (data.error > 0)).T, strict=True))
    found = []
    needed = []
    for pair in mapping.error_correlation:
        if not set(pair.between) <= set(variables):
            continue
        first, second = pair.between
        needed.append(is_noisy[first] & is_noisy[second])
        if isinstance(pair.value, str):
            values = without_missing(table.numbers(pair.value), mapping.missing)
            is_valid = abs(values) < 1
            table.refuse(
                needed[-1] & ~is_valid,
                pair.value,
                f"the errors of {first} and {second} need a correlation above -1 and below 1, "
                "not {cell}.",
            )
            values = np.where(is_valid, values, 0.0)
        else:
            values = np.full(len(table), pair.value)
        found.append(ErrorCorrelation(pair.between, values))
    if not found:
        return []
    impossible = shared.are_impossible(found)
    return [
        replace(each, value=np.where(impossible & ~is_needed, 0.0, each.value))
        for each, is_needed in zip(found, needed, strict=True)
    ]
