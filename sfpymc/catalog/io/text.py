"""Reading delimited text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sfpymc._errors import InputError
from sfpymc.catalog.io import lines
from sfpymc.catalog.io.brackets import with_doubt
from sfpymc.catalog.io.columns import arrow_to_pandas
from sfpymc.catalog.io.layout import Layout, find_layout
from sfpymc.catalog.io.lines import BLANKS, holds_no_row
from sfpymc.catalog.io.source import Source
from sfpymc.catalog.io.table import EMPTY, MAX_COLUMNS, Table, check_shape

_SAMPLE_ROWS = 200  # The layout is worked out from these.
_WIDE_SAMPLE = 200_000  # characters, past which a tenth of those rows will do
_BLOCK = 1 << 23  # bytes that are parsed at a time
_MAX_WITH_NOTES = 1 << 20  # bytes. Larger files are not tables of a paper, with notes below.
# We write an apostrophe before text that a spreadsheet would run as a formula.
_ESCAPED = r"^'([-+=@\t\r])"
_OPEN_QUOTE = re.compile(r'^(?!\s*#)(?:.*[,;\t|])?"[^"]*$')
_WRAPPED_LINES = 100  # at most, in one row
_VIZIER_RULE = re.compile(r"-+(?:[\t;|]-+)+\s*")  # dashes under each heading
_LIMIT_WORD = r"(?i)^\s*[<>≤≥]|lim|upper|\bul\b|non-?det|undet"


def read_text(source: Source) -> Table:
    """Read text whose cells are separated by commas, semicolons, tabs, bars or blanks."""
    sample = _with_wrapped_cells_joined(list(_sample(source)))
    if any("\0" in line for line in sample):
        raise InputError(
            f"{source.name} is in a binary format that sfpymc does not know, or it is text that "
            "holds NUL bytes. Save the table as CSV, FITS or Parquet."
        )
    check_shape(source.name, 0, _count_columns(sample))
    layout = find_layout(source.name, sample)
    rows = source.size / np.mean([len(line) for line in sample[layout.skip :]])
    check_shape(source.name, rows, len(layout.names))
    source = _without_notes(source, layout)
    cells, dropped = _without_blank_rows(_parse(source, layout), layout.delimiter)
    notes = _about_commented_rows(source.name, dropped, layout, cells)
    frame = arrow_to_pandas(cells)
    names = [re.sub(_ESCAPED, r"\1", name) for name in layout.names]
    frame.columns = [name or f"column {k}" for k, name in enumerate(names, 1)]
    units = dict(zip(frame.columns, layout.units, strict=True))
    if not any(map(_VIZIER_RULE.fullmatch, sample[: layout.skip])):
        units = with_doubt(units)
    line_of = partial(_line_of, source, layout)
    table = Table(source.name, frame, units, layout.decimal, line_of, notes=notes)
    return table if all(names) else _without_scratch(table, names)


def read_rows(source: Source, rows: Sequence[Sequence[Any]]) -> Table:
    """Read rows of cells as text, since they have the same titles, units and gaps."""
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows([*row, *[None] * (width - len(row))] for row in rows)
    return read_text(source.holding(text.getvalue().encode()))


def _sample(source: Source) -> Iterator[str]:
    """Yield the first lines of the file."""
    rows = 0
    characters = 0
    with source.open_text() as stream:
        for line in stream:
            yield line
            if not holds_no_row(line):
                rows += 1
                characters += len(line)
            if rows >= (_SAMPLE_ROWS if characters < _WIDE_SAMPLE else _SAMPLE_ROWS // 10):
                return


def _with_wrapped_cells_joined(sample: list[str]) -> list[str]:
    """Join the lines of a quoted cell, such as a heading above its unit. Line numbers stay."""
    for i, line in enumerate(sample):
        if '"' not in line or not _OPEN_QUOTE.search(line) or line.count('"') % 2 == 0:
            continue
        ends = range(i + 2, min(i + _WRAPPED_LINES, len(sample)) + 1)
        if end := next((k for k in ends if "".join(sample[i:k]).count('"') % 2 == 0), None):
            joined = " ".join(part.removesuffix("\n") for part in sample[i:end])
            sample[i:end] = [joined + "\n"] + ["\n"] * (end - i - 1)
    return sample


def _count_columns(sample: list[str]) -> int:
    """Count the columns of a very wide table quickly. Return 0 for any other."""
    line = min((line for line in sample[-2:] if line.strip()), key=len, default="")
    if len(line) < MAX_COLUMNS:
        return 0
    line = re.sub('"[^"]*"', "text", line)
    counts = (line.count(delimiter) + 1 for delimiter in lines.DELIMITERS if delimiter in line)
    return next(counts, len(line.split()))


def _without_notes(source: Source, layout: Layout) -> Source:
    """Cut off the notes below the last row, if they start as a journal's notes do."""

    def is_row(line: str) -> bool:
        cells = layout.split(line)
        # Between blanks, a sentence may have as many words as a row by chance.
        is_sentence = layout.separator == BLANKS and re.match(r"\s*(Notes?|References)[.:]", line)
        if len(cells) != len(layout.names) or is_sentence:
            return False
        return lines.count_numbers(cells) > 0 or (all(cells) and layout.separator != BLANKS)

    with source.open() as stream:
        stream.seek(max(source.size - 4096, 0))
        last = stream.read().decode(errors="replace").rstrip("\r\n").rpartition("\n")[2]
    if source.size > _MAX_WITH_NOTES or ("\0" not in last and "\r" not in last and is_row(last)):
        return source
    text = source.lines()
    below = takewhile(lambda i: not is_row(text[i]), reversed(range(layout.skip, len(text))))
    if notes := [i for i in below if lines.is_note(text[i], layout.split(text[i]))]:
        return source.holding("\n".join([*text[: min(notes)], ""]).encode())
    return source


def _without_scratch(table: Table, names: list[str]) -> Table:
    """Leave aside the cells beside the table that have no name above them.

    An unnamed column stays if it lies between named ones, is a full one next to them, or may
    mark limits.
    """
    frame = table.frame
    block = lines.longest_run([bool(name) for name in names])
    named = [
        k for k, name in enumerate(names) if k in block or (name and not lines.is_number(name))
    ]

    def filled(cells: pd.Series) -> pd.Series:
        return cells.notna() & (cells != "")

    main = frame.iloc[:, named[0] : block.stop]
    rows = len(frame)
    while rows and not filled(main.iloc[rows - 1]).any():  # Scratch cells may run on below it.
        rows -= 1
    keep = np.ones(len(names), bool)
    left_out = {}
    for k in sorted(set(range(len(names))) - set(named)):
        cells = frame.iloc[:rows, k]
        is_filled = filled(cells)
        inside = named[0] < k < named[-1] and is_filled.any()
        adjoins = k in (named[0] - 1, named[-1] + 1) and is_filled.all()
        marks_limits = cells.dtype == "str" and cells.str.contains(_LIMIT_WORD).any()
        keep[k] = inside or adjoins or marks_limits
        if not keep[k] and is_filled.any():
            left_out[f"column {k + 1}"] = "it has no name"
    return replace(table, frame=frame.iloc[:rows, keep], left_out=left_out)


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
        return "".join(_with_tabs(self.stream.readlines(size // 8), self.layout)).encode()


def _with_tabs(text: Iterable[str], layout: Layout) -> Iterator[str]:
    """Put a tab in place of each run of blanks between cells."""
    width = len(layout.names)
    by_words = layout.split is lines.split_words
    for line in text:
        is_plain = by_words and '"' not in line and "#" not in line  # as most are: this is faster
        cells = line.split() if is_plain else layout.split(line)
        if len(cells) > width:  # Perhaps one of them has a space in it.
            others = (lines.split_measurements(line), lines.split_at_gaps(line))
            cells = next((other for other in others if len(other) == width), cells)
        yield "\t".join(cells) + "\n"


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
    for k, column in enumerate(cells.columns):
        if pa.types.is_string(column.type) and pc.any(pc.starts_with(column, "'")).as_py():
            cells = cells.set_column(k, str(k), pc.replace_substring_regex(column, _ESCAPED, r"\1"))
    return cells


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
    if pc.any(
        pc.match_substring_regex(cells.filter(pc.starts_with(cells, "0")), r"^0\d+$")
    ).as_py():
        return text
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(EMPTY)), None, cells)
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return cells.cast(kind)
    # A float holds 15 digits.
    if decimal == "." and not pc.any(pc.match_substring_regex(cells, r"^[-+]?\d{16,}$")).as_py():
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    return text


def _without_blank_rows(cells: pa.Table, separator: str) -> tuple[pa.Table, list[str]]:
    """Drop the comments, rules and blank lines that have as many cells as a row; return both."""
    first = cells.column(0)
    doubtful = first.is_null()
    if pa.types.is_string(first.type):
        doubtful = pc.match_substring_regex(first, r"^\s*(#|[-=:+]*\s*$)")
    rows = np.flatnonzero(doubtful)
    if not rows.size:
        return cells, []
    text = [column.take(rows).cast(pa.string()).fill_null("") for column in cells.columns]
    joined = pc.binary_join_element_wise(*text, separator).to_pylist()
    keep = np.ones(len(cells), bool)
    keep[rows] = [not holds_no_row(line) for line in joined]
    return cells.filter(keep), [line for line in joined if holds_no_row(line)]


def _about_commented_rows(
    name: str, dropped: list[str], layout: Layout, cells: pa.Table
) -> tuple[str, ...]:
    """Count the rows that are commented out. Refuse one that may just have a name such as #12."""
    rows = [lines.split(line, layout.delimiter) for line in dropped]
    firsts = [row[0] for row in rows if lines.is_commented_row(row)]
    if not firsts:
        return ()
    others = cells.column(0)[:_SAMPLE_ROWS].cast(pa.string()).fill_null("").to_pylist()
    numbered = [first for first in firsts if re.fullmatch(r"#\d+", first)]
    if numbered and not lines.count_numbers([other.strip() for other in others]):
        raise InputError(
            f"{name}: the row that starts with {numbered[0]!r} may be a galaxy of that name, or "
            "a comment. To read it, remove the #. To leave it out, write ## instead."
        )
    return (f"{name}: rows that start with # are left out as comments: {len(firsts):,}",)


def _rows(source: Source, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number. Slow, so only messages use it."""
    with source.open_text() as stream:
        text: Iterator[str] = islice(stream, layout.skip, None)
        if layout.separator == BLANKS:
            text = _with_tabs(text, layout)
        reader = csv.reader(text, delimiter=layout.delimiter)
        for row in reader:
            if not holds_no_row(layout.separator.join(row)):
                yield layout.skip + reader.line_num, row


def _line_of(source: Source, layout: Layout, position: int) -> int | None:
    """Return the line of the file that holds the row at `position`."""
    try:
        return next(islice(_rows(source, layout), position, None))[0]
    except (OSError, csv.Error, StopIteration):  # the file has changed since it was read
        return None
