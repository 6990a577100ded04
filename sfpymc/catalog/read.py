"""`read_catalog`: joins and cuts, then x, variables and further columns."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats, PathLike
from sfpymc.catalog import conventions
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.cuts import Selection, apply_cuts, parse_cuts
from sfpymc.catalog.included import without_included
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import LARGEST_EXACT, Table, fold, loosely
from sfpymc.catalog.joins import join_tables
from sfpymc.catalog.linear import reader_for
from sfpymc.catalog.mapping import ColumnMapping, Variable, load_mapping
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.placeholders import (
    among,
    find_placeholders,
    refuse_placeholders,
    without_missing,
)
from sfpymc.catalog.read_shared import (
    complete_shared,
    included_error,
    read_error_correlations,
    read_shared_errors,
    shared_columns,
    variables_to_read,
)
from sfpymc.catalog.read_x import XReader, x_reader
from sfpymc.catalog.shared import MASS_KEY, for_variables
from sfpymc.catalog.sizes import MAX_GROUPS, check_size
from sfpymc.catalog.unread_limits import check_for_unread_limits
from sfpymc.catalog.variables import refuse_idle_settings


def read_catalog(
    source: Any,
    *,
    mass_range: tuple[float, float] | None = None,
    select: Selection | None = None,
    columns: Mapping[str, Any] | PathLike | None = None,
    variables: Sequence[str] | None = None,
    keep: Iterable[str] = (),
    allow_absent: bool = False,
    errors: Literal["auto", "as-quoted"] = "auto",
) -> Catalog:
    """Read and check a table of galaxies.

    A table needs no mapping when it has `lgMstar` and, for each variable X, the columns `X` and
    `e_X`, with `X_censored` and `X_limit` where there are upper limits. A mapping's `[x]`
    puts any other column in the place of the stellar mass.

    Parameters
    ----------
    source : str, Path, pandas.DataFrame or astropy.table.Table
        A path, a URL or a table in memory; see `read_table`.
    mass_range : tuple of two floats, optional
        The range of lg(M*/Msun), or of another x, to keep, ends included.
    select : dict, str or sequence of str, optional
        The rows to keep: values, as in ``{"in_C18": True}``, or cuts, as in
        ``["conf_prob<0.1", "env!=cluster"]``.
    columns : dict, str or Path, optional
        A column mapping, or the path of a TOML file with one; see the manual's page on tables.
    variables : sequence of str, optional
        Which variables to read, and their order. By default all that are found, in table order.
    keep : sequence of str, optional
        Further columns, such as groups and covariates, for `Catalog.columns`.
    allow_absent : bool, default False
        Let a variable have no column or no measurement, as when it is to be predicted.
    errors : {"auto", "as-quoted"}, default "auto"
        With "auto", the part of an error that is proportional to the value is recognised, or read
        from the mapping, and applies to the true value. "as-quoted" takes every error as it
        stands, as Feldmann (2020) did.

    Returns
    -------
    Catalog
        The galaxies that pass the cuts. Print it to see the counts of detections and limits.

    Raises
    ------
    InputError
        For anything that cannot be fitted, with the file, row and column; and if a column that
        is not read seems to give upper limits.

    Examples
    --------
    >>> import sfpymc as sf
    >>> table = {"lgMstar": [9.4, 10.2, 10.9], "SFR": ["0.3", "2.1", "<0.1"], "e_SFR": 0.05}
    >>> sf.read_catalog(table, select="lgMstar>10").counts().loc["SFR"].to_dict()
    {'detections': 1, 'upper limits': 1, 'lower limits': 0, 'missing': 0}
    """
    if errors not in ("auto", "as-quoted"):
        raise InputError(f'errors must be "auto" or "as-quoted", not {errors!r}.')
    mapping = load_mapping(columns)
    keep = [keep] if isinstance(keep, str) else list(keep)
    main = read_table(source)
    id_column = conventions.id_column(main, mapping)
    whole, notes = join_tables(main, mapping)
    mapping = conventions.complete_x(whole, mapping)
    x_source = x_reader(whole, mapping)
    if variables is None:
        variables = variables_to_read(whole, mapping, keep)
    specs = _variables(whole, mapping, variables, allow_absent=allow_absent)
    mapping = complete_shared(whole, mapping, tuple(specs), keep)

    select = select if isinstance(select, Mapping | str) else list(select or ())
    table, cuts = apply_cuts(whole, select, mapping.missing)
    table, x, x_cuts = _cut_by_x(table, x_source, mass_range)
    check_size(table.name, len(table), tuple(specs))
    x_source.check(table, x)
    axis = x_source.axis.for_values(x)

    present = {name: spec for name, spec in specs.items() if spec}
    _refuse_with_x(x_source, present)
    taken = [*x_source.columns, id_column or "", *shared_columns(mapping)]
    groups = [*keep, *(cut.column for cut in parse_cuts(select))]
    notes += check_for_unread_limits(whole, table, present, mapping.missing, taken, groups)
    if errors == "as-quoted":
        present = {k: spec.model_copy(update={"proportional": 0.0}) for k, spec in present.items()}
    shared = read_shared_errors(table, mapping)
    parts = []
    units = []
    for name in specs:
        if name in present:
            refuse_idle_settings(whole, name, present[name])
            reader = reader_for(table, name, present[name], mapping.missing, axis.like_mass(x))
            entries, unit = reader.read(included_error(mapping, shared, name))
            notes += reader.notes
        else:
            gaps: Any = (np.full((len(table), 1), np.nan), np.nan, Kind.MISSING, False)
            entries = Measurements(*gaps)
            unit = conventions.UNITS.get(name, "")
        if not allow_absent and (entries.kind == Kind.MISSING).all():
            raise InputError(
                f"{table.name}, column {present[name].column!r}: none of the {len(table):,} rows "
                "has a value or a limit. Choose the variables to fit without it."
            )
        parts.append(entries)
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
    return Catalog(
        tuple(specs),
        x,
        measurements,
        x_error,
        {name: _kept(table, name, mapping.missing) for name in keep},
        shared_errors=for_variables(tuple(specs), shared, ())[0],
        error_correlations=correlations,
        ids=ids,
        rows=rows,
        units=tuple(units),
        scales=tuple(spec.fit_scale if spec else "log" for spec in specs.values()),
        labels={name: spec.label for name, spec in present.items() if spec.label},
        axis=axis,
        x_asymmetry=x_asymmetry,
        source=table.name,
        source_columns={name: str(spec.column) for name, spec in present.items()},
        cuts=cuts | x_cuts,
        notes=tuple(notes),
    )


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
    table: Table, reader: XReader, x_range: tuple[float, float] | None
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
    if x_range is not None:
        if not axis.exists:
            raise InputError("A range of x was given, but the column mapping has x = false.")
        if np.shape(x_range) != (2,) or not x_range[0] <= x_range[1]:
            what = "mass range" if axis.is_mass else "range"
            unit = "lg Msun" if axis.is_mass else axis.label
            raise InputError(f"The {what} must be (low, high) in {unit}, not {x_range}.")
        low, high = x_range
        is_single = table.frame[str(column)].dtype == np.float32  # in which 10.1 is inexact
        slack = 1e-7 * np.abs(x) if is_single else 0
        inside = (x >= low - slack) & (x <= high + slack)
        label = f"{low:g} <= {axis.label} <= {high:g}"
        if not inside.any():
            span = axis.for_values(x[rows]).span(x[rows].min(), x[rows].max())
            raise InputError(
                f"{table.name}: no rows are left after the cut {label}. The column {column!r} "
                f"spans {span}."
            )
        cuts[label] = int(np.count_nonzero(rows & ~inside))
        rows = inside
    return (table if rows.all() else table.take(rows)), x[rows], cuts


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


def _kept(table: Table, name: str, missing: tuple[float, ...]) -> np.ndarray:
    """Return a further column as numbers or text, refusing slips that would make a false group."""
    values = table.values(name)
    is_long = values.dtype.kind == "f" and np.any(np.abs(values) >= LARGEST_EXACT)
    if is_long and table.labels(name).str.fullmatch("-?[0-9]*").all():
        return _ids(table, table.column(name))  # further IDs, which floats would round
    if values.dtype.kind == "U":
        labels = table.text(name)
        odd = ~labels.duplicated() & loosely(labels).duplicated()
        if odd.any():
            alike = labels[loosely(labels) == loosely(labels[odd]).iloc[0]].iloc[0]
            table.refuse(
                odd.to_numpy(), name, f"is {{cell}} the same as {alike!r}? Use one spelling."
            )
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
