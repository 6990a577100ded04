"""Finding a text table's separator, header and units among titles and comments."""

import csv
import re
import statistics
from dataclasses import dataclass
from itertools import zip_longest

from sfpymc._errors import InputError
from sfpymc.catalog.io.headings import holds_units, name_and_unit
from sfpymc.catalog.io.table import NUMBER

BLANKS = " "  # as a separator: any run of spaces and tabs
_SEPARATORS = ("\t", ";", ",", "|", BLANKS)

_WORD = re.compile(r'"[^"]*"|\S+')
_NUMBER = re.compile(rf"[<>]?\s*(?:{NUMBER}|nan)", re.IGNORECASE)
_WHOLE = re.compile(r'[-+\d"]+')
_COMMENT = r'\s*"?#(?![A-Z/0]+[!?]|N/A).*'  # but not a spreadsheet's #DIV/0! or #N/A
_RULE = r"[\s,;|:+=-]*[-=]{3}[\s,;|:+=-]*"
_NO_ROW = re.compile(rf'{_COMMENT}|{_RULE}|[\s,;|"]*', re.DOTALL)

type Rows = dict[int, list[str]]  # the cells of some lines, by line number from 0


@dataclass(frozen=True)
class Layout:
    """How a text table is written."""

    separator: str
    decimal: str
    names: list[str]
    units: list[str]
    skip: int  # lines before the first row
    whole: list[int]  # the columns that start with whole numbers only, as IDs do

    @property
    def delimiter(self) -> str:
        """The one character between cells, once runs of blanks have become tabs."""
        return self.separator.replace(BLANKS, "\t")


def holds_no_row(line: str) -> bool:
    """Return whether a line is a comment, a rule, or blank but for separators."""
    return _NO_ROW.fullmatch(line) is not None


def split(line: str, separator: str) -> list[str]:
    """Split one line into cells. With blanks as the separator, quotes stay on."""
    if separator != BLANKS:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    cells = _WORD.findall(line) if '"' in line else line.split()
    return cells[: cells.index("#")] if "#" in cells else cells


def find_layout(name: str, lines: list[str]) -> Layout:
    """Work out the layout from a file's first lines."""
    for separator in _SEPARATORS:
        if layout := _Sample(lines, separator).layout():
            return layout
    rows = [line for line in lines if not holds_no_row(line)]
    if len(rows) < 2:
        raise InputError(f"{name} has no rows of data.")
    if _numbers(split(re.sub("[,;|]", " ", rows[0]), BLANKS)[:1]):
        raise InputError(f"{name} has no header. Name every column in a line above the data.")
    if len(rows[-1].split()) == 1 and (layout := _Sample(lines, "\t", fewest=1).layout()):
        return layout
    raise InputError(
        f"{name}: no line above the data has one name for each column. Check the header, and "
        "put quotes around text that holds the separator or, in a table of blanks, a space."
    )


class _Sample:
    """A file's first lines, split on one separator into at least `fewest` columns."""

    def __init__(self, lines: list[str], separator: str, fewest: int = 2) -> None:
        self.lines = lines
        self.separator = separator
        self.fewest = fewest
        self.rows = {
            i: split(text, separator) for i, text in enumerate(lines) if not holds_no_row(text)
        }
        numeric = {i: row for i, row in self.rows.items() if _numbers(row)}
        self.data = numeric or dict(list(self.rows.items())[1:])
        self.width = statistics.mode([len(row) for row in reversed(self.data.values())] or [0])

    def layout(self) -> Layout | None:
        """Return the layout, or None if this separator gives no header above rows of data."""
        widths = [len(row) for row in self.rows.values()]
        if self.width < self.fewest or max(widths[-1], statistics.mode(widths)) < self.fewest:
            return None
        first, headers = self._first_row_and_headers()
        if not headers:
            return None

        def merit(i: int) -> tuple[bool, int, bool]:
            row = headers[i]
            return len(row) == self.width, _filled(row) - 2 * _numbers(row), i in self.rows

        header = max(headers, key=merit)
        body = [row for i, row in self.data.items() if i > header]
        headings = [name_and_unit(cell) for cell in self._headings(headers[header], body)]
        names = [name for name, _ in headings]
        units = [unit for _, unit in headings]
        below = min(i for i in self.rows if i > header)
        if below < first and _is_units(self.rows[below]):
            units = self.rows[below]
            header = below
        elif header + 1 < first and _is_units(comment := self._comment(header + 1)):
            units = comment
        columns = list(zip_longest(*body, fillvalue=""))[: len(names)]
        whole = [k for k, column in enumerate(columns) if _WHOLE.fullmatch("".join(column))]
        return Layout(self.separator, _decimal_mark(body), names, units, header + 1, whole)

    def _first_row_and_headers(self) -> tuple[int, Rows]:
        """Return the first full row of data, and the lines above it that could be the header."""
        # Titles and a few names may be numbers too, but they have fewer numbers than a row has.
        usual = statistics.median_high(map(_filled, self.data.values()))
        few = statistics.median_high(map(_numbers, self.data.values())) // 3
        full = (i for i, row in self.data.items() if _filled(row) >= usual and _numbers(row) > few)
        first = next(full, min(self.data))
        above = {i: row for i, row in self.rows.items() if i < first}
        above |= {i: self._comment(i) for i in reversed(range(first)) if i not in self.rows}

        def could_be_header(row: list[str]) -> bool:
            wide = len(row) == self.width if self.separator == BLANKS else len(row) >= self.fewest
            return (
                wide and _filled(row) >= usual - 1 and _numbers(row) <= few and not _is_units(row)
            )

        return first, {i: row for i, row in above.items() if could_be_header(row)}

    def _comment(self, i: int) -> list[str]:
        """Return the cells of line `i`, if it is a comment with one cell for each column."""
        line = self.lines[i].lstrip()
        cells = split(line.lstrip("#"), self.separator)
        return cells if line.startswith("#") and len(cells) == self.width else []

    def _headings(self, header: list[str], body: list[list[str]]) -> list[str]:
        """Return the header's cells, allowing for a separator at the end of it or of each row."""
        headings = [cell.strip('"') for cell in header]
        if not any(any(row[len(headings) :]) for row in body):
            headings += [""] * (self.width - len(headings))
        while len(headings) > self.width and not headings[-1]:
            headings.pop()
        return headings


def _decimal_mark(rows: list[list[str]]) -> str:
    """Return the decimal mark that most numbers have."""
    commas = _numbers([cell for row in rows for cell in row if "," in cell])
    if commas and commas > _numbers([cell for row in rows for cell in row if "." in cell]):
        return ","
    return "."


def _numbers(row: list[str]) -> int:
    """Count the cells that are numbers."""
    return sum(bool(_NUMBER.fullmatch(cell.replace(",", ".").replace("−", "-"))) for cell in row)


def _filled(row: list[str]) -> int:
    """Count the cells that are not empty."""
    return sum(map(bool, row))


def _is_units(row: list[str]) -> bool:
    """Return whether a row gives the units of the columns."""
    return holds_units(row) and not _numbers(row)
