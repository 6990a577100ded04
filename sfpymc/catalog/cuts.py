"""Cuts on a table's rows, such as `conf_prob<0.1`. They are parsed, and never evaluated."""

import math
import operator
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools
from sfpymc.catalog.io.table import LARGEST_EXACT, Table
from sfpymc.catalog.placeholders import find_placeholders, refuse_placeholders, without_missing

type Cuts = Mapping[str, Any] | Iterable[str | Cut] | str

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CUT = re.compile(r"(.+?)(<=|>=|!=|==|=|<|>)(.*)")


class Cut(NamedTuple):
    """The rows to keep: those whose `column` stands in `relation` to `value`."""

    column: str
    relation: str
    value: Any

    def __str__(self) -> str:
        return f"{self.column} {self.relation} {self.value}"

    @property
    def is_ordering(self) -> bool:
        """Whether the cut keeps what lies above or below a number."""
        return self.relation in _ORDERINGS

    def passes(self, table: Table, missing: tuple[float, ...]) -> Bools:
        """Return which rows pass. An empty cell is neither above nor below any number."""
        if not self.is_ordering:
            equal = table.matches({self.column: self.value})
            return equal if self.relation == "=" else ~equal
        compare = _ORDERINGS[self.relation]
        cells = table.frame[table.column(self.column)]
        numbers = without_missing(table.numbers(self.column), missing)
        if self.value.isdecimal() and int(self.value) >= LARGEST_EXACT:  # an ID
            labels = table.labels(self.column).mask(np.isnan(numbers), "0")
            rows = compare(labels.map(Decimal), int(self.value)).to_numpy() & ~np.isnan(numbers)
        elif cells.dtype == np.float32:  # where 0.1 is stored as 0.100000001
            rows = compare(numbers, float(np.float32(self.value)))
        else:
            rows = compare(numbers, float(self.value))
        is_placeholder = find_placeholders(numbers, log=False, strict=False)
        refuse_placeholders(table, self.column, numbers, rows & is_placeholder, "at the top")
        return rows


def parse_cuts(select: Cuts | None) -> list[Cut]:
    """Return the cuts in a mapping of columns to values, or in texts such as `z<0.05`."""
    if isinstance(select, Mapping):
        return [Cut(column, "=", value) for column, value in select.items()]
    texts = [select] if isinstance(select, str) else select or ()
    cuts = [each if isinstance(each, Cut) else _parse(each) for each in texts]
    return list({str(cut): cut for cut in cuts}.values())


def _parse(text: str) -> Cut:
    """Return the cut that one text describes."""
    match = _CUT.fullmatch(text.strip())
    if match:
        value = re.sub(r"""^(["'])(.*)\1$""", r"\2", match[3].strip())  # without any quotes
        cut = Cut(match[1].strip(), match[2].replace("==", "="), value)
        if not cut.is_ordering or _is_number(cut.value):
            return cut
    raise InputError(
        f"Cannot read the cut {text!r}. Write COLUMN=VALUE or COLUMN!=VALUE, or compare one "
        "column with one number by <, <=, > or >=. For a range, give two cuts."
    )


def _is_number(text: str) -> bool:
    """Return whether a text is one number."""
    try:
        return not math.isnan(float(text))
    except ValueError:
        return False


def apply_cuts(
    table: Table, select: Cuts | None, missing: tuple[float, ...] = ()
) -> tuple[Table, dict[str, int]]:
    """Return the rows that pass all the cuts, and how many rows each cut removed in turn."""
    removed = {}
    for cut in parse_cuts(select):
        rows = cut.passes(table, missing)
        if not rows.any():
            seen = ", ".join(map(repr, table.labels(cut.column).unique()[:8]))
            raise InputError(
                f"{table.name}: no rows are left after the cut {cut}. "
                f"The column {table.column(cut.column)!r} holds {seen}."
            )
        removed[str(cut)] = int(np.count_nonzero(~rows))
        table = table if rows.all() else table.take(rows)
    return table, removed
