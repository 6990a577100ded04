"""Finding a text table's separator, header and units among titles, comments and notes."""

import re
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest

from sfpymc._errors import InputError
from sfpymc.catalog.io import headings
from sfpymc.catalog.io.lines import (
    BLANKS,
    DELIMITERS,
    RULE,
    count_filled,
    count_numbers,
    holds_no_row,
    is_commented_row,
    is_note,
    is_number,
    longest_run,
    split,
    split_at_gaps,
    split_measurements,
    split_words,
)
from sfpymc.catalog.io.table import EMPTY

_WHOLE = re.compile(r'[-+\d"]+')
# Between blanks, "a," is part of a header with commas, and "NGC 1 9.5" is part of a row.
_NOT_ONE_NAME = re.compile(r"\w+[,;]|[^\[(\"]*\s-?\d+\.\d+")

type Rows = dict[int, list[str]]  # the cells of some lines, by line number from 0
type Splitter = Callable[[str], list[str]]


@dataclass(frozen=True)
class Layout:
    """How a text table is written."""

    separator: str
    split: Splitter
    decimal: str
    names: list[str]
    units: list[str]
    skip: int  # lines before the first row
    whole: list[int]  # the columns that start with whole numbers only, as IDs do

    @property
    def delimiter(self) -> str:
        """The one character between cells, once runs of blanks have become tabs."""
        return self.separator.replace(BLANKS, "\t")


def find_layout(name: str, lines: list[str]) -> Layout:
    """Work out the layout from a file's first lines."""
    tried = []
    for sample in _ways_to_split(name, lines):
        if layout := sample.layout():
            return layout
        tried.append(sample)
    for sample in tried:
        if layout := sample.layout_with_odd_header():
            return layout
    rows = [line for line in lines if not holds_no_row(line)]
    if len(rows) < 2:
        raise InputError(f"{name} has no rows of data. Lines that start with # are comments.")
    first_is_data = count_numbers(split_words(re.sub("[,;|]", " ", rows[0]))[:1])
    one_cell = is_number(rows[-1].strip()) or not re.search(r"[\s,;|]", rows[-1].strip())
    if one_cell and not first_is_data and (layout := _Sample(name, lines, "\t", fewest=1).layout()):
        return layout
    widest = max(tried, key=lambda sample: sample.width)
    if widest.is_table() and (above := widest.line_above_data()) is not None:
        raise InputError(
            f"{name}: the rows have {widest.width} cells, but no line above them has one name for "
            f"each (line {above + 1} is the nearest). Check the header, and put quotes around text "
            "that holds the separator or, in a table of blanks, a space."
        )
    raise InputError(
        f"{name} has no header. Name every column in a line above the data or, for a table from "
        "CDS, put its ReadMe in the same folder."
    )


def _ways_to_split(name: str, lines: list[str]) -> Iterator["_Sample"]:
    """Yield the first lines split in each way that tables are written, the plainest first."""
    for delimiter in DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        if splitter := _without_scratch(lines, delimiter):
            sample = _Sample(name, lines, delimiter, splitter)
            if any(sample.numbers[i] for i in sample.data):
                yield sample
        yield _Sample(name, lines, delimiter)
    for splitter in (split_words, split_measurements, split_at_gaps):
        yield _Sample(name, lines, BLANKS, splitter)


def _without_scratch(lines: list[str], delimiter: str) -> Splitter | None:
    """Return a splitter that empties the cells with no name above them, as at a sheet's side.

    The line with the longest run of words is taken for the header. If it names every column, or
    the header may be a comment, there is no such splitter.
    """
    top = [line for line in lines[:30] if delimiter in line]
    rows = [split(line, delimiter) for line in top if not holds_no_row(line)]
    comments = [split(line, delimiter) for line in top if line.lstrip().startswith("#")]
    if not rows or any(len(row) == len(rows[-1]) and count_filled(row) > 1 for row in comments):
        return None
    if all(rows[0][1:]) and len(rows[0]) == len(rows[-1]):  # the usual case, found quickly
        return None
    words = [[bool(cell) and not is_number(cell) for cell in row] for row in rows]
    header = max(range(len(rows)), key=lambda i: len(longest_run(words[i])))
    block = longest_run(words[header])
    end = [*rows[header], ""].index("", block.stop)  # A name within the table may be a number.
    named = [is_word or block.start <= k < end for k, is_word in enumerate(words[header])]
    if len(block) < 2 or all(named[1:]) or len(named) != len(rows[-1]):
        return None
    return lambda line: [
        cell if keep else "" for cell, keep in zip(split(line, delimiter), named, strict=False)
    ]


class _Sample:
    """A file's first lines, split in one way into at least `fewest` columns."""

    def __init__(
        self,
        name: str,
        lines: list[str],
        separator: str,
        splitter: Splitter | None = None,
        fewest: int = 2,
    ) -> None:
        self.name = name
        self.lines = lines
        self.separator = separator
        self.split = splitter or partial(split, separator=separator)
        self.fewest = fewest
        rows = {i: self.split(line) for i, line in enumerate(lines) if not holds_no_row(line)}
        self.numbers = {i: count_numbers(row) for i, row in rows.items()}
        # Notes follow the data. Higher up, a line such as "z Mstar SFR" is the header.
        middle = statistics.median_high([i for i in rows if self.numbers[i]] or list(rows) or [0])
        notes = {i for i, row in rows.items() if i >= middle and is_note(lines[i], row)}
        self.rows = {i: row for i, row in rows.items() if i not in notes}
        numeric = {i: row for i, row in self.rows.items() if self.numbers[i]}
        self.data = numeric or dict(list(self.rows.items())[1:])
        self.width = statistics.mode([len(row) for row in reversed(self.data.values())] or [0])

    def is_table(self) -> bool:
        """Return whether this way of splitting gives rows of enough cells."""
        if self.width < self.fewest:
            return False
        widths = [len(row) for row in self.rows.values()]
        return max(widths[-1], statistics.mode(widths)) >= self.fewest

    def layout(self) -> Layout | None:
        """Return the layout, or None if no line above the data names every column."""
        if not self.is_table():
            return None
        first, headers = self._first_row_and_headers()
        if not headers:
            return None

        def merit(i: int) -> tuple[bool, int, bool]:
            row = headers[i]
            return (
                len(row) == self.width,
                count_filled(row) - 2 * count_numbers(row),
                i in self.rows,
            )

        header = max(headers, key=merit)
        cells = self._headings(header, headers[header])
        units: list[str] = []
        if len(cells) > self.width and (parted := self._names_then_units(cells)):
            cells, units = parted
        return self._layout_below(header, first, cells, units)

    def layout_with_odd_header(self) -> Layout | None:
        """Return the layout of a table whose header is not split as its rows are, or None."""
        if not self.is_table() or (header := self.line_above_data()) is None:
            return None
        first = min(i for i in self.data if i > header)
        for i in reversed(range(header + 1)):
            line = self.lines[i].strip().lstrip("#").strip()
            ways = [split(line, delimiter) for delimiter in DELIMITERS if delimiter in line]
            ways += [headings.WORD_WITH_UNIT.findall(line), split_at_gaps(line)]
            for cells in ways:
                units: list[str] = []
                if parted := self._names_then_units(cells):
                    cells, units = parted
                complete = len(cells) == self.width and (parted or all(cells))
                if complete and not count_numbers(cells) and not headings.holds_units(cells):
                    return self._layout_below(i, first, [c.strip('"') for c in cells], units)
            if not headings.holds_units(headings.WORD_WITH_BRACKETS.findall(line)):
                break  # Only units may lie between the header and the data.
        return None

    def line_above_data(self) -> int | None:
        """Return the last line with any words above the rows of data, or None."""
        usual = statistics.median_low(self.numbers[i] for i in self.data)
        wide = [i for i, row in self.data.items() if len(row) >= self.width]
        first = next((i for i in wide if 2 * self.numbers[i] >= usual), wide[0])
        with_words = (i for i in range(first) if re.search(r"[^\W\d]", self.lines[i]))
        return max(with_words, default=None)

    def _layout_below(self, header: int, first: int, cells: list[str], units: list[str]) -> Layout:
        """Complete a layout, given the lines of the header and of the first full row."""
        parted = [headings.name_and_unit(cell) for cell in cells]
        skip = header + 1
        if found := self._units_row(header, first):
            line, units = found
            units = [headings.without_markup(unit) for unit in units]
            skip = line + 1
        units = [
            own if unit in EMPTY else unit
            for (_, own), unit in zip(parted, [*units, *[""] * len(cells)], strict=False)
        ]
        while holds_no_row(self.lines[skip]):
            row = self.split(self.lines[skip])
            if len(row) == self.width and is_commented_row(row):
                break  # It is counted with any others, once the rows are parsed.
            skip += 1
        body = [row for i, row in self.data.items() if i >= skip]
        columns = islice(zip_longest(*body, fillvalue=""), len(cells))
        whole = [
            k
            for k, column in enumerate(columns)
            if all(_WHOLE.fullmatch(cell) or cell.lower() in EMPTY for cell in column)
        ]
        names = [name for name, _ in parted]
        return Layout(self.separator, self.split, _decimal_mark(body), names, units, skip, whole)

    def _first_row_and_headers(self) -> tuple[int, Rows]:
        """Return the first full row of data, and the lines above it that could be the header."""
        # Titles and a few names may be numbers too, but they have fewer numbers than a row has.
        usual = statistics.median_high(map(count_filled, self.data.values()))
        few = statistics.median_high(self.numbers[i] for i in self.data) // 3
        full = (
            i
            for i, row in self.data.items()
            if count_filled(row) >= usual and self.numbers[i] > few
        )
        first = next(full, min(self.data))
        above = {i: row for i, row in self.rows.items() if i < first}
        above |= {i: self._comment(i) for i in reversed(range(first)) if i not in self.rows}

        def could_be_header(row: list[str]) -> bool:
            wide = len(row) == self.width if self.separator == BLANKS else len(row) >= self.fewest
            filled = count_filled(row) >= usual - 1
            if self.separator == BLANKS and _is_split_wrongly(row):
                return False
            return wide and filled and count_numbers(row) <= few

        headers = {i: row for i, row in above.items() if could_be_header(row)}
        names = {i: row for i, row in headers.items() if not headings.holds_units(row)}
        # With no other header, words such as mag and deg are names.
        words = {i: row for i, row in headers.items() if all(map(str.isalpha, row))}
        return first, names or (words if first == 1 else {})

    def _comment(self, i: int) -> list[str]:
        """Return the cells of line `i`, if it is a comment with one cell for each column."""
        line = self.lines[i].lstrip()
        cells = self.split(line.lstrip("#")) if line.startswith("#") else []
        return cells if len(cells) == self.width else []

    def _headings(self, header: int, cells: list[str]) -> list[str]:
        """Return the header's cells, allowing for a separator at the end of it or of each row."""
        cells = [cell.strip('"') for cell in cells]
        if not any(any(row[len(cells) :]) for i, row in self.data.items() if i > header):
            cells += [""] * (self.width - len(cells))
        while len(cells) > self.width and not cells[-1]:
            cells.pop()
        return cells

    def _names_then_units(self, cells: list[str]) -> tuple[list[str], list[str]] | None:
        """Split a header that has the units after the names, as in `Name,MH2,e_MH2,Msun,Msun`."""
        trailing = not any(any(row[self.width - 1 :]) for row in self.data.values())
        count = self.width - 1 if trailing else self.width
        rest = [cell for cell in cells[count:] if cell]
        # The first column, of names or IDs, may have no unit.
        if len(rest) not in (count, count - 1) or not any(map(headings.is_unit, rest)):
            return None
        units = [cell if headings.is_unit(cell) else "" for cell in rest]
        return cells[:count] + [""] * (self.width - count), [""] * (count - len(rest)) + units

    def _units_row(self, header: int, first: int) -> tuple[int, list[str]] | None:
        """Return the line and the cells of a row of units below the header, if there is one."""
        below = min(i for i in self.rows if i > header)
        for i in (below, header + 1):
            line = self.lines[i]
            is_comment = line.lstrip().startswith("#")
            line = line.replace("#", " ", 1) if is_comment else line
            by_blanks = self.separator == BLANKS and self.split is not split_at_gaps
            cells = headings.WORD_WITH_BRACKETS.findall(line) if by_blanks else self.split(line)
            if i >= first or holds_no_row(line) or any(map(is_number, cells)):
                continue
            # VizieR writes the names, the units and a rule, whatever the units are.
            ruled = i == header + 1 and not is_comment and RULE.fullmatch(self.lines[i + 1])
            if not (ruled or headings.holds_units(cells)):
                continue
            if len(cells) == self.width or not (is_comment or self.separator == BLANKS):
                return i, [cell.strip('"') for cell in cells]
            if units := self._aligned(line, cells, header):
                return i, units
            # A comment that cannot be matched to the columns matters if it has a factor, as 1e9.
            if not is_comment or any(re.match(r"[\[(]?\d", cell) for cell in cells):
                raise InputError(
                    f"{self.name}, line {i + 1}: there are {len(cells)} units for {self.width} "
                    "columns. Give each column its unit, or - if it has none."
                )
        return None

    def _aligned(self, line: str, units: list[str], header: int) -> list[str] | None:
        """Give each unit to the heading that it stands under, or return None if that is unclear."""
        above = self.lines[header].replace("#", " ", 1).expandtabs()
        names = [match.span() for match in re.finditer(r"\S+", above)]
        if self.separator != BLANKS or len(names) != self.width:
            return None
        line = line.expandtabs()
        aligned = [""] * self.width
        end = 0
        for unit in units:
            start = line.index(unit, end)
            end = start + len(unit)
            under = [k for k, (left, right) in enumerate(names) if left < end and start < right]
            if len(under) != 1 or aligned[under[0]]:
                return None
            aligned[under[0]] = unit
        return aligned


def _is_split_wrongly(header: list[str]) -> bool:
    """Return whether splitting at blanks has cut a heading in two, or has left two in one."""
    if any(map(_NOT_ONE_NAME.fullmatch, header)):
        return True
    if any(cell[:1] in "[(" and headings.is_unit(cell.strip("[]()")) for cell in header):
        return True
    return len(headings.WORD_WITH_BRACKETS.findall(" ".join(header))) < len(header)


def _decimal_mark(rows: list[list[str]]) -> str:
    """Return the decimal mark that most numbers have."""
    commas = count_numbers([cell for row in rows for cell in row if "," in cell])
    if commas and commas > count_numbers([cell for row in rows for cell in row if "." in cell]):
        return ","
    return "."
