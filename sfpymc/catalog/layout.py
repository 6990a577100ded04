"""Finding a text table's separator, header and units among titles and comments."""

import csv
import re
import statistics
from dataclasses import dataclass

from sfpymc._errors import InputError
from sfpymc.catalog.table import NUMBER

_WORD = re.compile(r'"[^"]*"|\S+')
_NUMBER = re.compile(rf"[<>]?\s*(?:{NUMBER}|nan)", re.IGNORECASE)
_UNIT = re.compile(
    r"[\[(].*[\])]|-+|(?i:.*(?:m_?sun|m_?sol|solmass|☉|⊙|/yr).*)"
    r"|dex|deg|mag|[kM]?pc|km/s|arcsec|[MG]?yr|m?Jy"
)
_NO_ROW = re.compile(
    r'\s*"?#(?![A-Z/0]+[!?]|N/A).*|[\s,;|"]*|[\s,;|:+=-]*[-=]{3}[\s,;|:+=-]*', re.S
)


@dataclass(frozen=True)
class Layout:
    """How a text table is written. A separator of " " stands for any run of blanks."""

    separator: str
    decimal: str
    names: list[str]
    units: list[str]
    skip: int  # lines before the first row


def holds_no_row(line: str) -> bool:
    """Whether a line is a comment, a rule, or blank but for separators."""
    return _NO_ROW.fullmatch(line) is not None


def split(line: str, separator: str) -> list[str]:
    """Split one line into cells. With blanks as the separator, quotes stay on."""
    if separator != " ":
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    cells = _WORD.findall(line) if '"' in line else line.split()
    return cells[: cells.index("#")] if "#" in cells else cells


def find_layout(name: str, lines: list[str]) -> Layout:
    """Work out the layout from a file's first lines."""
    for separator in ("\t", ";", ",", "|", " "):
        if layout := _try_separator(lines, separator):
            return layout
    rows = [line for line in lines if not holds_no_row(line)]
    if len(rows) < 2:
        raise InputError(f"{name} has no rows of data.")
    if _has_number(split(re.sub("[,;|]", " ", rows[0]), " ")[:1]):
        raise InputError(f"{name} has no header. Name every column in a line above the data.")
    if layout := _try_separator(lines, ",", least=1):
        return layout
    raise InputError(
        f"{name}: no line above the data has one name for each column. Check the header, and "
        "put quotes around text that holds the separator or, in a table of blanks, a space."
    )


def _try_separator(lines: list[str], separator: str, least: int = 2) -> Layout | None:
    rows = {i: split(line, separator) for i, line in enumerate(lines) if not holds_no_row(line)}
    data = {i: row for i, row in rows.items() if _has_number(row)}
    if not data:
        return None
    width = statistics.mode(len(row) for row in reversed(data.values()))
    if width < least or (least == 1 and any(len(line.split()) > 1 for line in lines[-2:])):
        return None
    # Notes above the header may hold numbers too, but they fill fewer cells than a row does.
    usual = statistics.median_high(_filled(row) for row in data.values())
    first = next(i for i, row in data.items() if _filled(row) >= usual)

    def fits(row: list[str]) -> bool:
        wide = len(row) == width if separator == " " else len(row) >= least
        return wide and _filled(row) >= usual - 1 and not _is_units(row) and _is_names(row)

    headers = {i: row for i, row in rows.items() if i < first and fits(row)}
    for i in reversed(range(first)):
        if lines[i].lstrip().startswith("#"):
            row = split(lines[i].lstrip().lstrip("#"), separator)
            if len(row) == width and fits(row):
                headers[i] = row
    if not headers:
        return None
    header = max(headers, key=lambda i: (len(headers[i]) == width, _filled(headers[i]), i in rows))
    below = min(i for i in rows if i > header)
    units = rows[below] if below < first and _is_units(rows[below]) else []
    cells = [cell for i, row in data.items() if i > header for cell in row]
    commas, points = (
        sum(mark in cell and _has_number([cell]) for cell in cells) for mark in (",", ".")
    )
    names = [cell.strip('"') for cell in headers[header]]
    if not any(any(row[len(names) :]) for i, row in data.items() if i > header):
        names += [""] * (width - len(names))  # every row ends with a separator
    while len(names) > width and not names[-1]:
        names.pop()
    skip = (below if units else header) + 1
    return Layout(separator, "," if commas > points else ".", names, units, skip)


def _has_number(row: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell.replace(",", ".").replace("−", "-")) for cell in row)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_names(row: list[str]) -> bool:
    """A few names may be numbers, as for bands or apertures."""
    return 4 * sum(_has_number([cell]) for cell in row) < _filled(row) - 3 or not _has_number(row)


def _is_units(row: list[str]) -> bool:
    return not _has_number(row) and 2 * sum(bool(_UNIT.fullmatch(c)) for c in row) > _filled(row)
