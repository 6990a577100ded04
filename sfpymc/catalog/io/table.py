"""A table as the user saved it, with look-ups whose errors name the file, row and column."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints

MAX_ROWS = 100_000_000
MAX_COLUMNS = 5_000
LARGEST_EXACT = 2**53  # A float rounds larger whole numbers, such as many IDs.

EMPTY = (
    *("", "nan", "na", "n/a", "#n/a", "<na>", "null"),
    *("-", "--", "---", "----", "–", "—"),
    *("...", ". . .", "…", "⋯", "cdots", "ldots", "sdotsdotsdot"),  # as journals print a gap
)
NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)"
_TRUE = ("true", "t", "yes", "y")
_FALSE = ("false", "f", "no", "n")


def check_shape(name: str, rows: float, columns: int) -> None:
    """Refuse a table that is too long or too wide, before it is loaded."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Keep the columns that "
            "you need. If each column is a galaxy, transpose the table."
        )
    if rows > MAX_ROWS:
        raise InputError(
            f"{name} has about {rows:,.0f} rows; the limit is {MAX_ROWS:,}. Take a part of it."
        )


def fold(name: str) -> str:
    """Reduce a name to what matters: not its case, spaces, hyphens or underscores."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def loosely(labels: pd.Series) -> pd.Series:
    """Reduce labels to what a reader sees in them: not their case or a final full stop."""
    if not labels.str.isascii().all():
        labels = labels.str.normalize("NFKC")
    return labels.str.lower().str.removesuffix(".")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Rows and named columns, from `read_table`.

    Parameters
    ----------
    name : str
        The file's name, without its folder.
    frame : pandas.DataFrame
        The cells. Its index is each row's position in the source, from 0.
    units : dict of str, optional
        The units that the file states, by column.
    decimal : {".", ","}, default "."
        The decimal mark of numbers that are held as text.
    line_of : callable, optional
        Returns the line of the file that holds the row at a position, for messages.
    paths : dict of str, optional
        In an HDF5 file, the column that each dataset became, by the dataset's full path.
    left_out : dict of str, optional
        The arrays in the file that did not become columns, each with the reason.
    notes : tuple of str, optional
        What else was left out, such as rows that are commented out.

    Examples
    --------
    >>> from sfpymc.catalog import read_table
    >>> table = read_table({"lgMstar": [9.5, 10.1], "SFR": ["0.4", "<0.1"]})
    >>> table.numbers("lgmstar")
    array([ 9.5, 10.1])
    >>> values, upper, lower = table.marked_numbers("SFR")
    >>> upper
    array([False,  True])
    """

    name: str
    frame: pd.DataFrame
    units: Mapping[str, str] = field(default_factory=dict)
    decimal: str = "."
    line_of: Callable[[int], int | None] | None = None
    paths: Mapping[str, str] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self):,} rows, {self.frame.shape[1]} columns>"

    def find(self, name: str) -> str | None:
        """Look for a column, whatever its letter case, spaces, hyphens and underscores.

        Parameters
        ----------
        name : str
            The name to look for. That of an HDF5 dataset may start with its groups.

        Returns
        -------
        str or None
            The name as the table spells it, or None if there is no such column.

        Raises
        ------
        InputError
            If several columns match equally well.
        """
        names = list(self.frame.columns)
        found = [c for c in names if c == name] or [c for c in names if fold(c) == fold(name)]
        if not found and "/" in name:
            path, bracket, item = name.partition("[")
            ending = "/" + path.lstrip("/")
            meant = [c + bracket + item for p, c in self.paths.items() if p.endswith(ending)]
            found = [c for c in meant if c in names]
        if {c[:2] for c in found} == {"e_", "E_"}:  # CDS's lower and upper errors
            found = [c for c in found if c[0] == name[0]]
        if len(found) > 1:
            raise InputError(
                f"{self.name} has {len(found)} columns that could be {name!r}: "
                f"{', '.join(found)}. Give them different names."
            )
        return found[0] if found else None

    def column(self, name: str) -> str:
        """Return the name of a column that must exist.

        Parameters
        ----------
        name : str
            The name to look for, as in `find`.

        Returns
        -------
        str
            The name as the table spells it.

        Raises
        ------
        InputError
            If there is no such column. The message lists the nearest names.
        """
        if (found := self.find(name)) is not None:
            return found
        names = {fold(c): c for c in self.frame.columns}
        reasons = [
            why for key, why in self.left_out.items() if fold(key) == fold(name.split("[")[0])
        ]
        items = [c for key, c in names.items() if key.startswith(fold(name) + "[")]
        if reasons:
            hint = f"It is in the file, but {reasons[0]}."
        elif items:
            hint = f"It is an array. Name one of its columns, {items[0]!r} to {items[-1]!r}."
        elif close := difflib.get_close_matches(fold(name), names):
            hint = f"Did you mean {' or '.join(repr(names[c]) for c in close)}?"
        else:
            shown = list(names.values())
            hint = f"Its columns are {', '.join(shown[:30])}{', ...' if shown[30:] else '.'}"
        raise InputError(f"{self.name} has no column {name!r}. {hint}")

    def take(self, rows: Ints | Bools) -> Self:
        """Return some of the rows.

        Parameters
        ----------
        rows : ndarray of int or bool
            Their positions, or a mask of shape (rows,).

        Returns
        -------
        Table
            Those rows. Their errors still name their place in the file.
        """
        return replace(self, frame=self.frame.iloc[rows])

    def text(self, name: str) -> pd.Series:
        """Return a column as trimmed text.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        pandas.Series of str
            The cells, with "" for an empty one.
        """
        cells = self.frame[self.column(name)].astype("str").fillna("").str.strip()
        if not cells.str.isascii().all():  # so that labels that look alike are alike
            cells = cells.str.normalize("NFC").str.replace("\u00a0", " ")
        return cells.mask(cells.str.lower().isin(EMPTY), "")

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        ndarray of float, shape (rows,)
            The numbers, with NaN for an empty cell.

        Raises
        ------
        InputError
            If a cell holds other text.
        """
        return self._numbers(name, marks=False)

    def numbers_or_nan(self, name: str, *, words: bool = False, marks: bool = False) -> Floats:
        """Return the numbers in a column that may also hold text.

        Parameters
        ----------
        name : str
            The column.
        words : bool, default False
            Read true/false and yes/no as 1 and 0.
        marks : bool, default False
            Read the number in a cell such as ``<0.5``.

        Returns
        -------
        ndarray of float, shape (rows,)
            The numbers, with NaN for any other cell.
        """
        return self._parse(name, words=words, marks=marks)[0]

    def marks(self, name: str) -> tuple[Bools, Bools]:
        """Find the cells that are marked as limits.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        upper : ndarray of bool, shape (rows,)
            Which cells start with ``<``.
        lower : ndarray of bool, shape (rows,)
            Which cells start with ``>``.
        """
        if self.frame[self.column(name)].dtype.kind in "biuf":
            return np.zeros(len(self), bool), np.zeros(len(self), bool)
        text = self.text(name)
        return text.str.match("[<≤≲]").to_numpy(), text.str.match("[>≥≳]").to_numpy()

    def marked_numbers(self, name: str) -> tuple[Floats, Bools, Bools]:
        """Return a column of numbers in which ``<`` and ``>`` mark limits.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        numbers : ndarray of float, shape (rows,)
            The numbers without their marks, with NaN for an empty cell.
        upper, lower : ndarray of bool, shape (rows,)
            Which cells start with ``<``, and which with ``>``.

        Raises
        ------
        InputError
            If a cell holds other text.
        """
        return self._numbers(name, marks=True), *self.marks(name)

    def flags(self, name: str) -> Bools:
        """Return a column of true/false, yes/no or 1/0.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        ndarray of bool, shape (rows,)
            The flags. An empty cell is false.

        Raises
        ------
        InputError
            If a cell holds anything else.
        """
        numbers, is_text = self._parse(name, words=True)
        bad = is_text | ~(np.isnan(numbers) | (numbers == 0) | (numbers == 1))
        self.refuse(bad, name, "{cell} is not a flag. Use true/false, yes/no or 1/0.")
        return numbers == 1

    def values(self, name: str) -> np.ndarray:
        """Return a column in the type that suits it.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        ndarray, shape (rows,)
            Numbers if every cell is a number, a flag or empty, and otherwise text. Long IDs
            with gaps are text too, since floats would round them.
        """
        cells = self.frame[self.column(name)]
        if pd.api.types.is_integer_dtype(cells) and not cells.hasnans:
            return np.array(cells.tolist()) if cells.dtype == "UInt64" else np.asarray(cells)
        numbers, is_text = self._parse(name, words=True)
        is_long = cells.dtype.kind != "f" and (np.abs(numbers) >= LARGEST_EXACT).any()
        if is_text.any() or (is_long and self.text(name).str.fullmatch(r"-?\d*").all()):
            return self.text(name).to_numpy(dtype=str)
        return numbers

    def labels(self, name: str) -> pd.Series:
        """Return a column of IDs or group names.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        pandas.Series of str
            The cells as text in which 3, 3.0 and "3" are alike.
        """
        return self.text(name).str.replace(r"^(-?\d+)[.,]0*$", r"\1", regex=True)

    def matches(self, wanted: Mapping[str, Any]) -> Bools:
        """Find the rows that have all the given values.

        Parameters
        ----------
        wanted : dict
            A value for each column, as in ``{"env": "field"}``. A list stands for any of its items.

        Returns
        -------
        ndarray of bool, shape (rows,)
            Which rows match.
        """
        keep = np.ones(len(self), bool)
        for name, value in wanted.items():
            options = value if isinstance(value, list | tuple | set) else [value]
            found = np.zeros(len(self), bool)
            for option in options:
                found |= self._equals(name, str(option).strip())
            keep &= found
        return keep

    def fail(self, row: int, column: str, message: str) -> InputError:
        """Make an error about one cell.

        Parameters
        ----------
        row : int
            The cell's position in this table, from 0.
        column : str
            Its column.
        message : str
            What is wrong with it.

        Returns
        -------
        InputError
            An error that names the file, row and column, for the caller to raise.
        """
        position = int(self.frame.index[row])
        line = self.line_of(position) if self.line_of else None
        where = f"row {position + 1}" + (f" (line {line})" if line else "")
        return InputError(
            f"{self.name}, {where}, column {self.find(column) or column!r}: {message}"
        )

    def refuse(self, bad: Bools, column: str, message: str) -> None:
        """Raise an error about the first bad row, if there is one.

        Parameters
        ----------
        bad : ndarray of bool, shape (rows,)
            Which rows are at fault.
        column : str
            The column to name.
        message : str
            What is wrong. ``{cell}`` in it stands for the cell's content.

        Raises
        ------
        InputError
            If any row is bad.
        """
        if count := np.count_nonzero(bad):
            row = int(np.argmax(bad))
            cell = self.frame[self.column(column)].iloc[row]
            shown = repr(cell[:60]) if isinstance(cell, str) else str(cell)
            others = f" {count:,} rows have this fault." if count > 1 else ""
            raise self.fail(row, column, message.replace("{cell}", shown) + others)

    def join(self, other: "Table", columns: list[str], *, on: str, key: str | None = None) -> Self:
        """Add columns of another table, matching the rows by ID.

        Parameters
        ----------
        other : Table
            The table that has the columns.
        columns : list of str
            The columns to add.
        on : str
            The column of IDs in this table.
        key : str, optional
            The column of IDs in `other`. By default it has the same name.

        Returns
        -------
        Table
            Every row of this table. One with no partner gets empty cells.

        Raises
        ------
        InputError
            If `other` repeats an ID, no ID matches, or this table already has such a column.
        """
        partner = partner_rows(self, on, other, key or on)
        if taken := [name for name in columns if self.find(name)]:
            raise InputError(f"Cannot join {taken[0]!r}: {self.name} already has that column.")
        return with_columns(self, other, {other.column(name): name for name in columns}, partner)

    def _equals(self, name: str, value: str) -> Bools:
        """Return which cells of a column equal a value that the user typed."""
        cells = self.frame[self.column(name)]
        if pd.api.types.is_integer_dtype(cells) and value.isdecimal():
            return (cells == int(value)).to_numpy(bool, na_value=False)  # long IDs, exactly
        if value.isdecimal() and len(value) > 15 and cells.dtype.kind not in "biuf":
            return (_unpadded(self.labels(name)) == str(int(value))).to_numpy()
        target = to_numbers(pd.Series([value]), ".", words=True)[0][0]
        # Beside other text, F and N are two classes, and not two spellings of false.
        is_class = len(value) == 1 and value.isalpha() and self._parse(name, words=True)[1].any()
        if np.isnan(target) or is_class:
            value = "" if value.lower() in EMPTY else value
            return (loosely(self.text(name)) == loosely(pd.Series([value]))[0]).to_numpy()
        if value.lower() in ("true", "false"):
            return self.flags(name) == target
        if cells.dtype == np.float32:
            target = np.float32(target)
        return self._parse(name, words=True)[0] == target

    def _parse(self, name: str, *, words: bool, marks: bool = False) -> tuple[Floats, Bools]:
        """Return the numbers in a column, and which cells hold other text."""
        cells = self.frame[self.column(name)]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool)
        text = self.text(name)
        if marks:
            text = text.str.replace(r"^[<≤≲>≥≳]=?\s*", "", regex=True)
        return to_numbers(text, self.decimal, words=words)

    def _numbers(self, name: str, *, marks: bool) -> Floats:
        """Return a column's numbers, refusing other text."""
        numbers, is_text = self._parse(name, words=False, marks=marks)
        mark = "comma" if self.decimal == "," else "point"
        self.refuse(
            is_text,
            name,
            f"{{cell}} is not a number. Write digits with a decimal {mark}, without units or "
            "thousands separators, or leave the cell empty.",
        )
        return numbers


def partner_rows(table: Table, on: str, other: Table, key: str) -> Ints:
    """Return the row of `other` whose `key` is each row's `on`, or −1 if there is none."""
    keys = _unpadded(other.labels(key))
    has_key = (keys != "").to_numpy()
    other.refuse(keys.duplicated().to_numpy() & has_key, key, "the ID {cell} is repeated.")
    found = pd.Index(keys[has_key]).get_indexer(pd.Index(_unpadded(table.labels(on))))
    if (found < 0).all():
        raise InputError(f"No {on!r} of {table.name} is a {key!r} of {other.name}.")
    return np.where(found < 0, -1, np.flatnonzero(has_key)[found])


def with_columns[T: Table](table: T, other: Table, names: Mapping[str, str], partner: Ints) -> T:
    """Add columns of `other` under new `names`, taking each row's cells from its `partner`."""
    cells = {new: _for_joining(other, old, table.decimal) for old, new in names.items()}
    added = pd.DataFrame(cells).reset_index(drop=True).reindex(partner)
    frame = pd.concat([table.frame, added.set_axis(table.frame.index)], axis=1)
    units = {new: other.units.get(old, "") for old, new in names.items()}
    return replace(table, frame=frame, units={**table.units, **units})


def _for_joining(table: Table, column: str, decimal: str) -> pd.Series:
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


def _unpadded(labels: pd.Series) -> pd.Series:
    """Make 007 and 7 alike, since a table that stores its IDs as numbers cannot keep the zeros."""
    return labels.str.replace(r"^0+(\d+)$", r"\1", regex=True)


def to_numbers(text: pd.Series, decimal: str, *, words: bool) -> tuple[Floats, Bools]:
    """Return the numbers in trimmed text, and which cells hold something else."""
    text = text.str.lower().str.replace("−", "-")
    if decimal == ",":  # A point may then separate thousands, so it is not read.
        text = text.str.replace(".", "?").str.replace(",", ".")
    if words:
        text = text.mask(text.isin(_TRUE), "1").mask(text.isin(_FALSE), "0")
    text = text.str.replace(r"^([-+.\d]+)d([-+]?\d+)$", r"\1e\2", regex=True)  # Fortran
    valid = text.str.fullmatch(NUMBER.replace(r"\d", "[0-9]")).to_numpy()
    numbers = np.full(len(text), np.nan)
    numbers[valid] = pa.array(text[valid]).cast(pa.float64())
    return numbers, ~valid & ~text.isin(("", "none")).to_numpy()
