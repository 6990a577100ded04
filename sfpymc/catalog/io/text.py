"""Reading delimited text."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sfpymc._errors import InputError
from sfpymc.catalog.io.layout import BLANKS, Layout, find_layout, holds_no_row, split
from sfpymc.catalog.io.source import Source
from sfpymc.catalog.io.table import Table, check_rows

_SAMPLE_ROWS = 200  # The layout is worked out from these.
_BLOCK = 1 << 23  # bytes that are parsed at a time


def read_text(source: Source) -> Table:
    """Read text whose cells are separated by commas, semicolons, tabs, bars or blanks."""
    sample = list(_sample(source))
    if any("\0" in line for line in sample):
        raise InputError(
            f"{source.name} is not a table in a known format, or it holds NUL bytes. Unpack it if "
            "it is an archive; save an .xls file as .xlsx."
        )
    layout = find_layout(source.name, sample)
    check_rows(source.name, source.size / np.mean([len(line) for line in sample[layout.skip :]]))
    cells = _parse(source, layout)
    frame = cells.to_pandas(split_blocks=True, self_destruct=True, use_threads=False)
    frame.columns = layout.names
    units = dict(zip(layout.names, layout.units, strict=False))
    return Table(source.name, frame, units, layout.decimal, partial(_line_of, source, layout))


def read_rows(source: Source, rows: Sequence[Sequence[Any]]) -> Table:
    """Read rows of cells as text, since they have the same titles, units and gaps."""
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows([*row, *[None] * (width - len(row))] for row in rows)
    return read_text(source.holding(text.getvalue().encode()))


def _sample(source: Source) -> Iterator[str]:
    """Yield the first lines of the file."""
    rows = 0
    with source.open_text() as stream:
        while rows < _SAMPLE_ROWS and (line := stream.readline()):
            rows += not holds_no_row(line)
            yield line


class _Body(io.RawIOBase):
    """The lines below the header as UTF-8, with a tab in place of each run of blanks."""

    def __init__(self, stream: io.TextIOWrapper, layout: Layout) -> None:
        self.stream = stream
        self.layout = layout
        for _ in range(layout.skip):
            stream.readline()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        # Arrow takes a block of any length up to `size`; a character is at most four bytes.
        if self.layout.separator != BLANKS:
            return self.stream.read(size // 4).encode()
        return "".join(map(_with_tabs, self.stream.readlines(size // 8))).encode()


def _with_tabs(line: str) -> str:
    """Put a tab in place of each run of blanks between cells."""
    return "\t".join(split(line, BLANKS)) + "\n"


def _parse(source: Source, layout: Layout) -> pa.Table:
    """Return the rows below the header."""
    options = (
        pyarrow.csv.ReadOptions(
            column_names=[str(i) for i in range(len(layout.names))],
            use_threads=False,
            block_size=_BLOCK,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if holds_no_row(row.text) else "error",
        ),
        pyarrow.csv.ConvertOptions(
            decimal_point=layout.decimal,
            null_values=[""],
            column_types={str(k): pa.string() for k in layout.whole},
        ),
    )
    try:
        try:  # Streaming holds less, but takes each column's type from the first block alone.
            with source.open_text() as stream:
                cells = pyarrow.csv.open_csv(_Body(stream, layout), *options).read_all()
        except pa.ArrowInvalid:
            with source.open_text() as stream:
                cells = pyarrow.csv.read_csv(_Body(stream, layout), *options)
    except pa.ArrowInvalid as error:
        wrong = (each for each in _rows(source, layout) if len(each[1]) != len(layout.names))
        line, row = next(wrong, (None, []))
        if line is None:
            raise
        raise InputError(
            f"{source.name}, line {line}: the header has {len(layout.names)} cells and this row "
            f"{len(row)}. Give every row a cell for each column (nan if it is empty), and put "
            "quotes around text that holds the separator."
        ) from error
    for k in layout.whole:
        cells = cells.set_column(k, str(k), _numbers(cells[k], layout.decimal))
    _check_quotes(source.name, cells, layout.delimiter)
    return _without_blank_rows(cells, layout.delimiter)


def _check_quotes(name: str, cells: pa.Table, delimiter: str) -> None:
    """Refuse a cell that has swallowed a whole row, because its closing quote is missing."""
    whole_row = f"\n(?:[^\n]*[{delimiter}]){{{max(cells.num_columns - 1, 1)}}}"
    texts = (column for column in cells.columns if pa.types.is_string(column.type))
    found = (pc.index(pc.match_substring_regex(text, whole_row), True).as_py() for text in texts)
    if rows := [row for row in found if row >= 0]:
        raise InputError(f"{name}, row {min(rows) + 1}: a quotation mark is never closed.")


def _numbers(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """Return a column as numbers, unless that would change an ID: 007, or one of many digits."""
    cells = pc.utf8_trim_whitespace(text)
    if pc.any(pc.match_substring_regex(cells, r"^0\d+$")).as_py():
        return text
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    long = (pc.max(pc.binary_length(cells)).as_py() or 0) > 15  # more digits than a float holds
    if not (long and cells.null_count):  # pandas turns integers with gaps into floats
        for kind in (pa.int64(),) if long or decimal == "," else (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return cells.cast(kind)
    return text


def _without_blank_rows(cells: pa.Table, separator: str) -> pa.Table:
    """Drop the comments, rules and blank lines that have as many cells as a row."""
    first = cells.column(0)
    doubtful = first.is_null()
    if pa.types.is_string(first.type):
        doubtful = pc.match_substring_regex(first, r"^\s*(#|[-=:+]*\s*$)")
    rows = np.flatnonzero(doubtful)
    if not rows.size:
        return cells
    text = [column.take(rows).cast(pa.string()).fill_null("") for column in cells.columns]
    lines = pc.binary_join_element_wise(*text, separator).to_pylist()
    keep = np.ones(len(cells), bool)
    keep[rows] = [not holds_no_row(line) for line in lines]
    return cells.filter(keep)


def _rows(source: Source, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number. Slow, so only messages use it."""
    with source.open_text() as stream:
        lines: Iterator[str] = islice(stream, layout.skip, None)
        if layout.separator == BLANKS:
            lines = map(_with_tabs, lines)
        reader = csv.reader(lines, delimiter=layout.delimiter)
        for row in reader:
            if not holds_no_row(layout.separator.join(row)):
                yield layout.skip + reader.line_num, row


def _line_of(source: Source, layout: Layout, position: int) -> int | None:
    """Return the line of the file that holds the row at `position`."""
    try:
        return next(islice(_rows(source, layout), position, None))[0]
    except (OSError, csv.Error, StopIteration):  # the file has changed since it was read
        return None
