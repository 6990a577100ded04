"""Bringing in the columns of other tables, by ID."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Ints
from sfpymc.catalog.conventions import id_column
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import Table, fold, partner_rows, with_columns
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
    """Return the table with the columns of all the mapping's joins, and notes on the files.

    A column that the join does not list, or whose name is taken, is called `FILE:COLUMN`. Every
    column comes along, so that a flag for limits cannot be left behind unnoticed.
    """
    notes = list(table.notes)
    origins: dict[str, _Origin] = {}  # filled as the joins are made
    if mapping.join:
        parts = {each.name: getattr(table, each.name) for each in fields(Table)}
        table = _JoinedTable(**parts, origins=origins)
    for join in mapping.join or ():
        other = read_table(join.table)
        on = join.on or id_column(table, mapping) or table.column("ID")
        key = other.column(join.key or other.find(on) or id_column(other, ColumnMapping()) or on)
        partner = partner_rows(table, on, other, key)
        names = _new_names(table, other, join, key)
        by_position = np.full(table.frame.index.max() + 1, -1)
        by_position[table.frame.index] = partner
        origins |= {new: _Origin(other, old, by_position) for old, new in names.items()}
        table = with_columns(table, other, names, partner)
        notes += other.notes
        found = partner[partner >= 0]
        notes.append(
            f"Joined {other.name}: {len(found):,} of {len(table):,} rows have a partner in it, "
            f"and {len(other) - len(np.unique(found)):,} of its rows are not used"
        )
    return table, notes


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
