"""Reading delimited text."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sfpymc._errors import InputError
from sfpymc.catalog.io.layout import Layout, find_layout, holds_no_row, split
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.limits import check_rows

type Opener = Callable[[], IO[bytes]]

_SAMPLE_ROWS = 200
_BLOCK = 1 << 23  # bytes


def read_text(name: str, opener: Opener, size: int) -> Table:
    """Read `size` bytes of text whose cells are parted by commas, semicolons, tabs or blanks."""
    with _decoded(opener) as stream:
        sample = list(_sample(stream))
    if any("\0" in line for line in sample):
        raise InputError(
            f"{name} is not a table in a known format, or it holds NUL bytes. Unpack it if it is "
            "an archive; save an .xls file as .xlsx."
        )
    layout = find_layout(name, sample)
    check_rows(name, size / np.mean([len(line) for line in sample[layout.skip :]]))
    cells = _parse(name, opener, layout)
    frame = cells.to_pandas(split_blocks=True, self_destruct=True, use_threads=False)
    frame.columns = layout.names
    units = dict(zip(layout.names, layout.units, strict=False))
    return Table(name, frame, units, layout.decimal, partial(_line_of, opener, layout))


def _decoded(opener: Opener) -> io.TextIOWrapper:
    with opener() as stream:
        encoding = json.detect_encoding(stream.read(4))
    return io.TextIOWrapper(opener(), encoding, errors="backslashreplace")


def _sample(stream: io.TextIOWrapper) -> Iterator[str]:
    rows = 0
    while rows < _SAMPLE_ROWS and (line := stream.readline()):
        rows += not holds_no_row(line)
        yield line


class _Body(io.RawIOBase):
    """The lines below the header as UTF-8, with a tab in place of each run of blanks."""

    def __init__(self, stream: io.TextIOWrapper, layout: Layout) -> None:
        self.stream, self.blanks = stream, layout.separator == " "
        for _ in range(layout.skip):
            stream.readline()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        # Arrow takes a block of any length up to `size`; a character is at most four bytes.
        if not self.blanks:
            return self.stream.read(size // 4).encode()
        lines = self.stream.readlines(size // 8)
        return "".join(["\t".join(split(line, " ")) + "\n" for line in lines]).encode()


def _parse(name: str, opener: Opener, layout: Layout) -> pa.Table:
    separator = layout.separator.replace(" ", "\t")
    options = (
        pyarrow.csv.ReadOptions(
            column_names=[str(i) for i in range(len(layout.names))],
            use_threads=False,
            block_size=_BLOCK,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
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
            with _decoded(opener) as stream:
                cells = pyarrow.csv.open_csv(_Body(stream, layout), *options).read_all()
        except pa.ArrowInvalid:
            with _decoded(opener) as stream:
                cells = pyarrow.csv.read_csv(_Body(stream, layout), *options)
    except pa.ArrowInvalid as error:
        for line, row in _rows(opener, layout):
            if len(row) != len(layout.names):
                raise InputError(
                    f"{name}, line {line}: the header has {len(layout.names)} cells and "
                    f"this row {len(row)}. Give every row a cell for each column (nan if "
                    "it is empty), and put quotes around text that holds the separator."
                ) from error
        raise
    for k in filter(lambda k: k < cells.num_columns, layout.whole):
        cells = cells.set_column(k, str(k), _numbers(cells[k], layout.decimal))
    for column in filter(lambda c: pa.types.is_string(c.type), cells.columns):
        swallowed = f"\n(?:[^\n]*[{separator}]){{{max(len(layout.names) - 1, 1)}}}"
        if (row := pc.index(pc.match_substring_regex(column, swallowed), True).as_py()) >= 0:
            raise InputError(f"{name}, row {row + 1}: a quotation mark is never closed.")
    return _without_blank_rows(cells, separator)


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


def _rows(opener: Opener, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number. Slow, so only messages use it."""
    with _decoded(opener) as stream:
        lines = islice(stream, layout.skip, None)
        if layout.separator == " ":
            lines = ("\t".join(split(line, " ")) for line in lines)  # type: ignore[assignment]
        reader = csv.reader(lines, delimiter=layout.separator.replace(" ", "\t"))
        for row in reader:
            if not holds_no_row(layout.separator.join(row)):
                yield layout.skip + reader.line_num, row


def _line_of(opener: Opener, layout: Layout, position: int) -> int | None:
    try:
        return next(islice(_rows(opener, layout), position, None))[0]
    except (OSError, csv.Error, StopIteration):  # the file has changed since it was read
        return None
