"""Reading one survey: joins and cuts, then x, variables, their selection and further columns."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import conventions
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.cuts import Cut, apply_cuts, parse_cuts
from sfpymc.catalog.included import without_included
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import LARGEST_EXACT, Table, fold, loosely
from sfpymc.catalog.joins import join_tables
from sfpymc.catalog.linear import reader_for
from sfpymc.catalog.mapping import ColumnMapping, Variable
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.membership import SURVEY_COLUMN, read_membership
from sfpymc.catalog.placeholders import (
    among,
    find_placeholders,
    refuse_placeholders,
    without_missing,
)
from sfpymc.catalog.read_selection import SelectionReader, read_weights, refuse_unread_selection
from sfpymc.catalog.read_shared import (
    complete_shared,
    included_error,
    read_error_correlations,
    read_shared_errors,
    shared_columns,
    variables_to_read,
)
from sfpymc.catalog.read_x import XReader, x_reader
from sfpymc.catalog.selection import Selection
from sfpymc.catalog.shared import MASS_KEY, for_variables
from sfpymc.catalog.sizes import MAX_GROUPS, check_size
from sfpymc.catalog.unread_limits import check_for_unread_limits
from sfpymc.catalog.unstated_selection import refusal, sign_of_selection
from sfpymc.catalog.value_cuts import check_cut_limits, cuts_on_values
from sfpymc.catalog.variables import refuse_idle_settings

_NEAR_THRESHOLD = 10.0  # a factor


@dataclass(frozen=True)
class Request:
    """What the caller of `read_catalog` asks for, besides the table and its mapping."""

    x_ranges: Sequence[tuple[float, float]]
    cuts: Sequence[Cut]
    variables: Sequence[str] | None
    keep: Sequence[str]
    allow_absent: bool
    as_quoted: bool
    complete: bool

    def with_settings(self, mapping: ColumnMapping) -> "Request":
        """Return the request with a mapping's own cuts, range and word on completeness added."""
        return replace(
            self,
            x_ranges=[*self.x_ranges, mapping.mass_range] if mapping.mass_range else self.x_ranges,
            cuts=parse_cuts([*parse_cuts(mapping.select), *self.cuts]),
            complete=self.complete or mapping.complete,
        )


@dataclass(frozen=True)
class SurveyTable:
    """One table with its joins, before any cut, and the mapping that describes it."""

    whole: Table
    mapping: ColumnMapping
    id_column: str | None
    notes: Sequence[str]

    @classmethod
    def open(cls, source: Any, mapping: ColumnMapping) -> "SurveyTable":
        """Read the table and those that are joined to it."""
        main = read_table(source)
        id_column = conventions.id_column(main, mapping)
        whole, notes = join_tables(main, mapping)
        return cls(whole, conventions.complete_x(whole, mapping), id_column, notes)

    def has(self, variable: str) -> bool:
        """Return whether the mapping describes a variable, or the table has its column."""
        return fold(variable) in map(fold, self.mapping.described) or bool(
            self.whole.find(variable)
        )


def read_survey(survey: SurveyTable, request: Request) -> Catalog:
    """Read the galaxies of one survey."""
    whole = survey.whole
    mapping = survey.mapping
    id_column = survey.id_column
    keep = request.keep
    allow_absent = request.allow_absent
    notes = list(survey.notes)
    x_source = x_reader(whole, mapping)
    variables = request.variables
    if variables is None:
        variables = variables_to_read(whole, mapping, keep)
    specs = _variables(whole, mapping, variables, allow_absent=allow_absent)
    mapping = complete_shared(whole, mapping, tuple(specs), keep)
    present = {name: spec for name, spec in specs.items() if spec}
    if not allow_absent:
        refuse_unread_selection(whole, mapping, [str(spec.column) for spec in present.values()])

    table, cuts = apply_cuts(whole, request.cuts, mapping.missing)
    table, x, x_cuts = _cut_by_x(table, x_source, request.x_ranges)
    check_size(table.name, len(table), tuple(specs))
    x_source.check(table, x)
    _refuse_with_x(x_source, present)
    table, x, selection_cuts = _cut_at_selection(table, x, present, mapping.missing)
    axis = x_source.axis.for_values(x)

    taken = [*x_source.columns, id_column or "", *shared_columns(mapping)]
    taken += _sample_columns(mapping, present.values())
    groups = [*keep, *(cut.column for cut in request.cuts)]
    notes += check_for_unread_limits(whole, table, present, mapping.missing, taken, groups)
    if request.as_quoted:
        present = {k: spec.model_copy(update={"proportional": 0.0}) for k, spec in present.items()}
    weights = read_weights(table, mapping)
    # Predictions are given each galaxy's own measurements, so no selection can bias them.
    if request.complete or allow_absent or weights is not None:
        present = {k: spec.model_copy(update={"complete": True}) for k, spec in present.items()}
    shared = read_shared_errors(table, mapping)
    parts = []
    selections = []
    units = []
    for name in specs:
        if name in present:
            refuse_idle_settings(whole, name, present[name])
            reader = reader_for(table, name, present[name], mapping.missing, axis.like_mass(x))
            entries, unit = reader.read(included_error(mapping, shared, name))
            own_cuts = cuts_on_values(table, reader.spec, request.cuts)
            selection = SelectionReader(reader, own_cuts).read(entries[:, 0])
            check_cut_limits(whole, reader, request.cuts, entries, selection)
            notes += reader.notes
        else:
            gaps: Any = (np.full((len(table), 1), np.nan), np.nan, Kind.MISSING, False)
            entries = Measurements(*gaps)
            selection = Selection(np.full(len(table), np.nan))
            unit = conventions.UNITS.get(name, "")
        if not allow_absent and (entries.kind == Kind.MISSING).all():
            raise InputError(
                f"{table.name}, column {present[name].column!r}: none of the {len(table):,} rows "
                "has a value or a limit. Choose the variables to fit without it."
            )
        parts.append(entries)
        selections.append(selection)
        units.append(unit)

    measurements = Measurements.concatenate(parts, axis=1)
    correlations = read_error_correlations(table, mapping, tuple(specs), measurements)

    x_error, x_asymmetry = x_source.split_errors(table)
    if x_error is not None and np.any(part := included_error(mapping, shared, MASS_KEY)):
        column = x_source.columns[-1]
        x_error, x_asymmetry = without_included(table, column, x_error, x_asymmetry, part)
    if x_error is not None and (count := np.isnan(x_error).sum()):
        notes.append(f"{axis.noun}: {count:,} with no usable error")
    if count := np.count_nonzero(x_asymmetry):
        notes.append(f"{axis.noun}: {count:,} with asymmetric errors")
    rows = table.frame.index.to_numpy()
    ids = rows + 1
    if id_column:
        ids = _ids(table, id_column)
        if count := pd.Index(ids[ids != ""]).duplicated().sum():
            notes.append(f"{id_column}: {count:,} rows have the same ID as an earlier row")
    surveys = read_membership(table, [str(spec.column) if spec else k for k, spec in specs.items()])
    further = {}
    if surveys is not None:
        _refuse_spellings(table, conventions.SURVEY)
        further[SURVEY_COLUMN] = np.array(surveys.names)[surveys.index]
    further |= {name: _kept(table, name, mapping.missing) for name in keep if name not in further}
    catalog = Catalog(
        tuple(specs),
        x,
        measurements,
        x_error,
        further,
        shared_errors=for_variables(tuple(specs), shared, ())[0],
        error_correlations=correlations,
        selection=_side_by_side(selections),
        weights=weights,
        surveys=surveys,
        ids=ids,
        rows=rows,
        units=tuple(units),
        scales=tuple(spec.fit_scale if spec else "log" for spec in specs.values()),
        labels={name: spec.label for name, spec in present.items() if spec.label},
        axis=axis,
        x_asymmetry=x_asymmetry,
        source=table.name,
        source_columns={name: str(spec.column) for name, spec in present.items()},
        cuts=cuts | x_cuts | selection_cuts,
        notes=tuple(notes),
    )
    _refuse_unstated_selection(table, catalog, present)
    return catalog


def _sample_columns(mapping: ColumnMapping, specs: Iterable[Variable]) -> list[str]:
    """Return the columns that may give the selection, the weights or the surveys."""
    columns = [*mapping.selection_columns(), conventions.WEIGHTS, conventions.SURVEY]
    for spec in specs:
        columns += spec.selection_columns()
        columns += [f"{spec.column}_complete", f"{spec.column}_calibration"]
    return columns


def _side_by_side(selections: Sequence[Selection]) -> Selection | None:
    """Join the variables' (galaxy,) selections, if any has a cut."""
    if not any(each.has_cut.any() for each in selections):
        return None
    return Selection.concatenate([each[:, None] for each in selections], axis=1)


def _refuse_unstated_selection(
    table: Table, catalog: Catalog, specs: Mapping[str, Variable]
) -> None:
    """Refuse a gas variable that looks selected, unless its settings say how it was."""
    for name, spec in specs.items():
        k = catalog.variables.index(name)
        entries = catalog.measurements[:, k]
        above = np.nan if catalog.selection is None else catalog.selection.above[:, k]
        is_stated = spec.selected_above is not None
        # A threshold that no value comes near, as in a wrong unit, explains no edge.
        if spec.complete or (is_stated and np.any(entries.value < _NEAR_THRESHOLD * above)):
            continue
        column = str(spec.column)
        cut = float(np.median(np.nan_to_num(above)))
        if sign := sign_of_selection(table, name, column, entries, catalog.x, cut):
            raise InputError(refusal(table, name, column, sign, is_stated=is_stated))


def _variables(
    table: Table, mapping: ColumnMapping, names: Sequence[str], *, allow_absent: bool
) -> dict[str, Variable | None]:
    """Return the settings of each variable to read; None for one that has no column."""
    names = (names,) if isinstance(names, str) else tuple(names)
    if not names:
        raise InputError(
            f"{table.name} has no variable to fit: no column X with its errors in e_X. Describe "
            "the columns in a column mapping; `sfpymc inspect` prints one."
        )
    check_size(table.name, 1, names)
    described = {fold(name): spec for name, spec in mapping.described.items()}
    specs: dict[str, Variable | None] = {}
    for name in names:
        spec = mapping.described.get(name) or described.get(fold(name))
        if allow_absent and spec is None and not table.find(name):
            if table.find(f"e_{name}") or table.find(f"{name}_limit"):
                table.column(name)  # its errors or limits are there, so it was meant to be
            specs[name] = None
        else:
            specs[name] = conventions.complete_variable(table, name, spec or Variable())
    return specs


def _cut_by_x(
    table: Table, reader: XReader, x_ranges: Sequence[tuple[float, float]]
) -> tuple[Table, Floats, dict[str, int]]:
    """Return the rows that pass, their x, and how many rows each cut removed in turn."""
    x = reader.values(table)
    axis = reader.axis
    column = reader.spec.column
    rows = ~np.isnan(x)
    cuts = {}
    if reader.spec.drop_missing:
        cuts[f"{axis.noun} given"] = int(np.count_nonzero(~rows))
        if not rows.any():
            raise InputError(f"{table.name}, column {column!r}: no row has a {axis.noun}.")
    for x_range in x_ranges:
        if not axis.exists:
            raise InputError("A range of x was given, but the column mapping has x = false.")
        if np.shape(x_range) != (2,) or not x_range[0] <= x_range[1]:
            what = "mass range" if axis.is_mass else "range"
            unit = "lg Msun" if axis.is_mass else axis.label
            raise InputError(f"The {what} must be (low, high) in {unit}, not {x_range}.")
        low, high = x_range
        is_single = table.frame[str(column)].dtype == np.float32  # in which 10.1 is inexact
        slack = 1e-7 * np.abs(x) if is_single else 0
        inside = rows & (x >= low - slack) & (x <= high + slack)
        label = f"{low:g} <= {axis.label} <= {high:g}"
        if not inside.any():
            span = axis.for_values(x[rows]).span(x[rows].min(), x[rows].max())
            raise InputError(
                f"{table.name}: no rows are left after the cut {label}. The column {column!r} "
                f"spans {span}."
            )
        cuts.setdefault(label, int(np.count_nonzero(rows & ~inside)))
        rows = inside
    return (table if rows.all() else table.take(rows)), x[rows], cuts


def _cut_at_selection(
    table: Table, x: Floats, specs: Mapping[str, Variable], missing: tuple[float, ...]
) -> tuple[Table, Floats, dict[str, int]]:
    """Return the rows that `cut_at_selection` keeps, their x, and the counts of the others."""
    cuts = {}
    for name, spec in specs.items():
        if (spec.cut_at_selection or spec.selection_width) and not spec.is_selected:
            raise InputError(
                f"Under [{name}] in the column mapping, cut_at_selection and selection_width need "
                "selected_above or selected_below."
            )
        if not spec.cut_at_selection:
            continue
        rows = SelectionReader(reader_for(table, name, spec, missing, x)).rows_inside()
        if not rows.any():
            raise InputError(
                f"{table.name}, column {spec.column!r}: no row is inside the selection under "
                f"[{name}] in the column mapping. Check that it is written like the values."
            )
        cuts[f"{name} inside its selection"] = int(np.count_nonzero(~rows))
        table = table.take(rows)
        x = x[rows]
    return table, x, cuts


def _refuse_with_x(reader: XReader, specs: Mapping[str, Variable]) -> None:
    """Refuse variables that need a stellar mass where x is none, or that are x itself."""
    if reader.axis.is_mass:
        return
    for name, spec in specs.items():
        if spec.per_mass:
            raise InputError(
                f"per_mass under [{name}] in the column mapping multiplies by the stellar mass, "
                "which only [mass] gives. Remove it, to fit the ratio itself."
            )
        if spec.column == reader.spec.column:
            raise InputError(f"The column {spec.column!r} cannot be both x and a variable.")


def _ids(table: Table, column: str) -> np.ndarray:
    """Return IDs as 64-bit integers if all of them are, and otherwise as text."""
    cells = table.frame[column]
    if cells.dtype.kind == "i" and not cells.hasnans:
        return cells.to_numpy(np.int64)
    labels = table.labels(column)
    if labels.str.fullmatch("0|-?[1-9][0-9]{0,18}").all():
        with suppress(OverflowError, ValueError):
            return labels.astype(np.int64).to_numpy()
    return labels.to_numpy(dtype=str)


def _refuse_spellings(table: Table, column: str) -> None:
    """Refuse labels that differ only in their case or a full stop."""
    labels = table.text(column)
    odd = ~labels.duplicated() & loosely(labels).duplicated()
    if odd.any():
        alike = labels[loosely(labels) == loosely(labels[odd]).iloc[0]].iloc[0]
        message = f"is {{cell}} the same as {alike!r}? Use one spelling."
        table.refuse(odd.to_numpy(), column, message)


def _kept(table: Table, name: str, missing: tuple[float, ...]) -> np.ndarray:
    """Return a further column as numbers or text, refusing slips that would make a false group."""
    values = table.values(name)
    is_long = values.dtype.kind == "f" and np.any(np.abs(values) >= LARGEST_EXACT)
    if is_long and table.labels(name).str.fullmatch("-?[0-9]*").all():
        return _ids(table, table.column(name))  # further IDs, which floats would round
    if values.dtype.kind == "U":
        labels = table.text(name)
        _refuse_spellings(table, name)
        text = (labels != "").to_numpy() & np.isnan(table.numbers_or_nan(name))
        if labels[~text].nunique() > MAX_GROUPS:
            table.numbers(name)  # a covariate with a stray word in it, which this names
        return values
    numbers = values.astype(float)
    if among(numbers, missing).any():
        values = numbers = without_missing(numbers, missing)
    bad = find_placeholders(numbers, log=False, strict=False) | np.isinf(numbers)
    refuse_placeholders(table, name, numbers, bad, "at the top")
    return values
