"""Bringing in the columns of other tables, by ID."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Ints
from sfpymc.catalog.conventions import id_column
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import NUMBER, Table, fold
from sfpymc.catalog.mapping import ColumnMapping, Join


class _Origin(NamedTuple):
    """Where a joined column came from. `partner` is its row for each main row, or −1."""

    table: Table
    column: str
    partner: Ints


@dataclass(frozen=True, eq=False, repr=False)
class _JoinedTable(Table):
    """A table whose errors about a joined cell name the file and row that it came from."""

    origins: Mapping[str, _Origin] = field(default_factory=dict)

    def fail(self, row: int, column: str, message: str) -> InputError:
        origin = self.origins.get(self.find(column) or column)
        if origin is None or (partner := origin.partner[self.frame.index[row]]) < 0:
            return super().fail(row, column, message)
        return origin.table.fail(partner, origin.column, message)


def join_tables(table: Table, mapping: ColumnMapping) -> tuple[Table, list[str]]:
    """Return the table with the columns of all the mapping's joins, and a note on each join.

    A column that the join does not list, or whose name is taken, is called `FILE:COLUMN`. Every
    column comes along, so that a flag for limits cannot be left behind unnoticed.
    """
    notes = []
    origins: dict[str, _Origin] = {}
    for join in mapping.join:
        other = read_table(join.table)
        on = join.on or id_column(table, mapping) or table.column("ID")
        key = other.column(join.key or other.find(on) or id_column(other, ColumnMapping()) or on)
        partner = _partners(table, on, other, key)
        names = _new_names(table, other, join, key)
        cells = {new: _cells(other, old, table.decimal) for old, new in names.items()}
        added = pd.DataFrame(cells).reset_index(drop=True).reindex(partner)
        frame = pd.concat([table.frame, added.set_axis(table.frame.index)], axis=1)
        units = {**table.units, **{new: other.units.get(old, "") for old, new in names.items()}}

        by_position = np.full(table.frame.index.max() + 1, -1)
        by_position[table.frame.index] = partner
        origins |= {new: _Origin(other, old, by_position) for old, new in names.items()}
        table = _JoinedTable(
            table.name, frame, units, table.decimal, table.line_of, origins=origins
        )
        found = partner[partner >= 0]
        notes.append(
            f"Joined {other.name}: {len(found):,} of {len(table):,} rows have a partner in it, "
            f"and {len(other) - len(np.unique(found)):,} of its rows are not used"
        )
    return table, notes


def _partners(table: Table, on: str, other: Table, key: str) -> Ints:
    """Return the row of `other` that has each row's ID, or −1."""
    row = f"row of {on} and {key}"
    numbered = replace(other, frame=other.frame[[key]].assign(**{row: np.arange(len(other))}))
    joined = table.join(numbered, [row], on=on, key=key)
    return np.nan_to_num(joined.numbers(row), nan=-1).astype(np.int64)


def _new_names(table: Table, other: Table, join: Join, key: str) -> dict[str, str]:
    """Return what each column of `other` is called in the joined table."""
    prefix = PurePath(other.name).stem if PurePath(other.name).suffix else "joined"
    names = other.frame.columns.drop_duplicates(keep=False)
    taken = set(map(fold, table.frame.columns))
    if join.columns is None:
        # An error column must not be parted from its value: e_X follows X.
        plain = {c: c for c in names if not {fold(c), fold(c.removeprefix("e_"))} & taken}
    else:
        plain = {other.column(name): name for name in join.columns}
        if clash := [name for name in plain.values() if fold(name) in taken]:
            raise InputError(
                f"Cannot join {clash[0]!r}: {table.name} already has that column. Leave it out "
                f'of columns = [...], and call the joined one "{prefix}:{clash[0]}".'
            )
    while any(name.startswith(f"{prefix}:") for name in table.frame.columns):
        prefix += "+"
    return {c: plain.get(c, f"{prefix}:{c}") for c in names if c != key or c in plain}


def _cells(table: Table, column: str, decimal: str) -> pd.Series:
    """Return a column that can take gaps without rounding, with numbers in the given notation."""
    cells = table.frame[column]
    if cells.dtype.kind in "biu":
        return cells.convert_dtypes()
    if cells.dtype.kind == "f" or table.decimal == decimal:
        return cells
    text = table.text(column)
    rewritten = text.str.replace(table.decimal, decimal)
    is_number = text.str.replace(",", ".").str.fullmatch(rf"[<>≤≥]?=?\s*{NUMBER}", case=False)
    return text.mask(is_number, rewritten)
