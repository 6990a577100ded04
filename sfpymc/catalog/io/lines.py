"""One line of a text table: its cells, and whether it is a row at all."""

import csv
import re
from itertools import groupby

from sfpymc.catalog.io.cells import is_compound
from sfpymc.catalog.io.table import NUMBER

BLANKS = " "  # as a separator: any run of spaces and tabs
DELIMITERS = ("\t", ";", ",", "|")

_WORD = re.compile(r'"[^"]*"|\S+')
_ANY_NUMBER = NUMBER.replace(r"\.", "[.,]").replace("[-+]", "[-+−]")
_NUMBER = re.compile(rf"[<>≤≥]?\s*(?:{_ANY_NUMBER}|nan)", re.IGNORECASE)
_COMMENT = r'\s*"?#(?![A-Z/0]+[!?]|N/A).*'  # but not a spreadsheet's #DIV/0! or #N/A
RULE = re.compile(r"[\s,;|:+=-]*[-=]{3}[\s,;|:+=-]*")
_COLUMN_NUMBERS = r"[\s,;|]*\(1\)(?:[\s,;|]+\(\d+\))+[\s,;|]*"
_NO_ROW = re.compile(rf'{_COMMENT}|{RULE.pattern}|{_COLUMN_NUMBERS}|[\s,;|"]*', re.DOTALL)
# How journals start the notes below a table.
_NOTE = re.compile(
    r'\s*"?(?:(?i:notes?|references?|comments?|sources?)\s*(?:[.:—–(-]|[,;\t]*$)'
    r"|\$?\^|\([a-z*\d]\)\s*[A-Za-z]|[a-z][.)]? [A-Z]|[*†‡]+\s*[A-Za-z]"
    r"|\(?(?:This table|Only a portion|Download table|A machine-readable))"
)


def holds_no_row(line: str) -> bool:
    """Return whether a line is a comment, a rule, (1) (2) (3), or blank but for separators."""
    return _NO_ROW.fullmatch(line) is not None


def is_commented_row(cells: list[str]) -> bool:
    """Return whether cells are a row of data behind a #, and not just the columns' numbers."""
    is_count = cells[1:] == [str(k) for k in range(2, len(cells) + 1)]
    return count_numbers(cells[1:]) > 0 and cells[0].startswith("#") and not is_count


def is_note(line: str, cells: list[str]) -> bool:
    """Return whether a line starts as a footnote does, and is mostly words."""
    return _NOTE.match(line) is not None and 2 * count_numbers(cells) < count_filled(cells)


def split(line: str, separator: str) -> list[str]:
    """Split one line into cells."""
    if separator == BLANKS:
        return split_words(line)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def split_words(line: str) -> list[str]:
    """Split a line at blanks, up to any comment. Quotes stay on."""
    cells = _WORD.findall(line) if '"' in line else line.split()
    return cells[: cells.index("#")] if "#" in cells else cells


def split_measurements(line: str) -> list[str]:
    """Split a line at blanks, but not at those in `1.2 +/- 0.3` or `< 0.5`."""
    line = re.sub(r"\s*(±|\+/-|\+or-|\$?\\pm\$?)\s*(?=[\d.])", r"\1", line)
    return split_words(re.sub(r"([<>≤≥])\s+(?=[-+−\d.])", r"\1", line))


def split_at_gaps(line: str) -> list[str]:
    """Split a line where two blanks or more come together, so that `NGC 628` is one cell."""
    return re.split(r"\s{2,}|\t", line.strip())


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with or without errors and marks."""
    return _NUMBER.fullmatch(cell) is not None or is_compound(cell)


def count_numbers(row: list[str]) -> int:
    """Count the cells that are numbers."""
    return sum(map(is_number, row))


def count_filled(row: list[str]) -> int:
    """Count the cells that are not empty."""
    return sum(map(bool, row))


def longest_run(flags: list[bool]) -> range:
    """Return the positions of the longest run of true flags; of several, the first."""
    runs = (list(run) for flag, run in groupby(range(len(flags)), flags.__getitem__) if flag)
    return max((range(run[0], run[-1] + 1) for run in runs), key=len, default=range(0))
