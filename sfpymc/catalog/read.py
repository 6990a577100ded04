"""`read_catalog`: cuts, then masses, variables and further columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, PathLike
from sfpymc.catalog import conventions
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import Table, fold, loosely
from sfpymc.catalog.limits import MAX_GROUPS, check_size
from sfpymc.catalog.mapping import ColumnMapping, Mass, Variable, load_mapping
from sfpymc.catalog.masses import check_masses, read_mass_errors, read_masses
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.placeholders import (
    among,
    find_placeholders,
    refuse_placeholders,
    without_missing,
)
from sfpymc.catalog.variables import VariableReader


def read_catalog(
    source: Any,
    *,
    mass_range: tuple[float, float] | None = None,
    select: Mapping[str, Any] | None = None,
    columns: Mapping[str, Any] | PathLike | None = None,
    variables: Sequence[str] | None = None,
    keep: Iterable[str] = (),
    allow_absent: bool = False,
) -> Catalog:
    """Read and check a table of galaxies.

    A table needs no mapping when it has `lgMstar` and, for each variable X, the columns `X` and
    `e_X`, with `X_censored` and `X_limit` where there are upper limits.

    Parameters
    ----------
    source
        A path, a URL, a DataFrame or an astropy Table; see `read_table`.
    mass_range
        The range of lg(M*/Msun) to keep, ends included.
    select
        Keep the rows that have these values, as in `{"in_C18": True}`.
    columns
        A column mapping, as a dict or the path of a TOML file; see docs/tables.md.
    variables
        Which variables to read, and their order. By default all that are found, in table order.
    keep
        Further columns, such as groups and covariates, for `Catalog.columns`.
    allow_absent
        Let a variable have no column or no measurement, as when it is to be predicted.

    Raises
    ------
    InputError
        For anything that cannot be fitted, with the file, row and column.
    """
    mapping = load_mapping(columns)
    table = read_table(source)
    ids = conventions.id_column(table, mapping)
    if join := mapping.join:
        on = join.on or ids or table.column("ID")
        table = table.join(read_table(join.table), join.columns, on=on, key=join.key)
    mass = conventions.complete_mass(table, mapping.mass)
    keep = [keep] if isinstance(keep, str) else list(keep)
    if variables is None:
        # A covariate with an error column, such as z beside e_z, is not a variable too.
        found = conventions.default_variables(table, mapping)
        kept = set(map(fold, keep))
        declared = {*conventions.UNITS, *mapping.described, *(mapping.variables or ())}
        variables = [name for name in found if name in declared or fold(name) not in kept]
    specs = _variables(table, mapping, variables, allow_absent=allow_absent)
    table, lg_mass, cuts = _cut(table, mapping, mass, select or {}, mass_range)
    check_size(table.name, len(table), tuple(specs))
    check_masses(table, mass, lg_mass)
    _refuse_unread_limits(table, specs)

    notes: list[str] = []
    parts = []
    units = [conventions.UNITS.get(name, "") for name in specs]
    for k, (name, spec) in enumerate(specs.items()):
        if spec is None:
            gaps: Any = (np.full((len(table), 1), np.nan), np.nan, Kind.MISSING, False)
            parts.append(Measurements(*gaps))
            continue
        reader = VariableReader(table, name, spec, mapping.missing, lg_mass)
        one, units[k] = reader.read()
        parts.append(one)
        notes += reader.notes
        if not allow_absent and (one.kind == Kind.MISSING).all():
            raise InputError(
                f"{table.name}, column {spec.column!r}: none of the {len(table):,} rows has a "
                "value or a limit. Choose the variables to fit without it."
            )

    mass_error = read_mass_errors(table, mass, mapping.missing)
    if mass_error is not None and (count := np.isnan(mass_error).sum()):
        notes.append(f"stellar mass: {count:,} with no usable error")
    labels = table.labels(ids) if ids else None
    if labels is not None and (count := (labels.duplicated() & (labels != "")).sum()):
        notes.append(f"{ids}: {count:,} rows have the same ID as an earlier row")
    rows = table.frame.index.to_numpy()
    return Catalog(
        tuple(specs),
        lg_mass,
        Measurements.concatenate(parts, axis=1),
        mass_error,
        {name: _kept(table, name, mapping.missing) for name in keep},
        ids=rows + 1 if labels is None else _ids(labels),
        rows=rows,
        units=tuple(units),
        source=table.name,
        source_columns={name: str(spec.column) for name, spec in specs.items() if spec},
        cuts=cuts,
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


def _refuse_unread_limits(table: Table, specs: Mapping[str, Variable | None]) -> None:
    """A limit whose flag is not read would be fitted as a detection."""
    present = {name: spec for name, spec in specs.items() if spec}
    used = {
        fold(column)
        for spec in present.values()
        for column in (
            spec.column,
            *spec.error_columns(),
            *spec.flags("upper"),
            *spec.flags("lower"),
            spec.limit,
        )
        if column
    }
    others = [column for column in table.frame.columns if fold(column) not in used]
    for name, spec in present.items():
        unset = spec.upper is None and spec.limit is None
        if unset and (line := conventions.limit_setting(table, name, str(spec.column), others)):
            raise InputError(
                f"{table.name}, column {spec.column!r}: another column seems to give its limits. "
                f"If it does, set {line} under [{name}] in the column mapping. If not, set "
                "upper = false."
            )


def _cut(
    table: Table,
    mapping: ColumnMapping,
    mass: Mass,
    select: Mapping[str, Any],
    mass_range: tuple[float, float] | None,
) -> tuple[Table, Floats, dict[str, int]]:
    """Return the rows that pass, their masses, and how many rows each cut removed in turn."""
    cuts: dict[str, int] = {}

    def passing(label: str, rows: Bools, has: str) -> Table:
        cuts[label] = int(np.count_nonzero(~rows))
        if not rows.any():
            raise InputError(f"{table.name}: no rows are left after the cut {label}. {has}")
        return table if rows.all() else table.take(rows)

    for name, value in select.items():
        rows = table.matches({name: value})
        seen = [] if rows.any() else table.labels(name).unique()[:8]
        has = f"The column {table.column(name)!r} holds {', '.join(map(repr, seen))}."
        table = passing(f"{name} = {value}", rows, has)
    lg_mass = read_masses(table, mass, mapping.missing)
    if mass.drop_missing:
        rows = ~np.isnan(lg_mass)
        table = passing("stellar mass given", rows, "")
        lg_mass = lg_mass[rows]
    if mass_range is not None:
        if np.shape(mass_range) != (2,) or not mass_range[0] <= mass_range[1]:
            raise InputError(f"The mass range must be (low, high) in lg Msun, not {mass_range}.")
        low, high = mass_range
        slack = 1e-6 * (table.frame[str(mass.column)].dtype == np.float32)  # 10.1 is inexact
        rows = (lg_mass >= low - slack) & (lg_mass <= high + slack)
        has = (
            f"The column {mass.column!r} spans lg M* = {lg_mass.min():.2f} to {lg_mass.max():.2f}."
        )
        table = passing(f"{low:g} <= lg M* <= {high:g}", rows, has)
        lg_mass = lg_mass[rows]
    return table, lg_mass, cuts


def _ids(labels: pd.Series) -> np.ndarray:
    whole = labels.str.fullmatch("0|-?[1-9][0-9]{0,17}").all()
    return labels.astype(np.int64).to_numpy() if whole else labels.to_numpy(dtype=str)


def _kept(table: Table, name: str, missing: tuple[float, ...]) -> np.ndarray:
    values = table.values(name)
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
