"""Finding a text table's separator, header and units among titles and comments."""

import csv
import re
import statistics
from dataclasses import dataclass
from itertools import zip_longest

from sfpymc._errors import InputError
from sfpymc.catalog.io.table import NUMBER
from sfpymc.catalog.units import SUN

_WORD = re.compile(r'"[^"]*"|\S+')
_NUMBER = re.compile(rf"[<>]?\s*(?:{NUMBER}|nan)", re.IGNORECASE)
_WHOLE = re.compile(r'[-+\d"]+')
_UNIT = rf"(?i:.*(?:{SUN}|solmass|☉|⊙|/yr).*)|%|dex|deg|mag|[kM]?pc|km/s|arcsec|[MG]?yr|m?Jy"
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
    whole: list[int]  # the columns that start with whole numbers only, as IDs do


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
    if _numbers(split(re.sub("[,;|]", " ", rows[0]), " ")[:1]):
        raise InputError(f"{name} has no header. Name every column in a line above the data.")
    if len(rows[-1].split()) == 1 and (layout := _try_separator(lines, "\t", least=1)):
        return layout
    raise InputError(
        f"{name}: no line above the data has one name for each column. Check the header, and "
        "put quotes around text that holds the separator or, in a table of blanks, a space."
    )


def _try_separator(lines: list[str], separator: str, least: int = 2) -> Layout | None:
    rows = {i: split(line, separator) for i, line in enumerate(lines) if not holds_no_row(line)}
    data = {i: row for i, row in rows.items() if _numbers(row)} or dict(list(rows.items())[1:])
    if not data:
        return None
    width = statistics.mode(len(row) for row in reversed(data.values()))
    widths = [len(row) for row in rows.values()]
    if width < least or max(widths[-1], statistics.mode(widths)) < least:
        return None
    # Notes above the header, and a few of its names, may be numbers too, but fewer than a row's.
    usual = statistics.median_high(map(_filled, data.values()))
    few = statistics.median_high(map(_numbers, data.values())) // 3
    full = (i for i, row in data.items() if _filled(row) >= usual and _numbers(row) > few)
    first = next(full, min(data))

    def fits(row: list[str]) -> bool:
        wide = len(row) == width if separator == " " else len(row) >= least
        return wide and _filled(row) >= usual - 1 and _numbers(row) <= few and not _is_units(row)

    headers = {i: row for i, row in rows.items() if i < first and fits(row)}
    comments = {
        i: split(line.lstrip().lstrip("#"), separator)
        for i, line in enumerate(lines[:first])
        if line.lstrip().startswith("#")
    }
    for i in reversed(range(first)):
        if len(comments.get(i, ())) == width and fits(comments[i]):
            headers[i] = comments[i]
    if not headers:
        return None
    rank = {
        i: (len(r) == width, _filled(r) - 2 * _numbers(r), i in rows) for i, r in headers.items()
    }
    header = max(rank, key=rank.__getitem__)
    body = [row for i, row in data.items() if i > header]
    names = [cell.strip('"') for cell in headers[header]]
    if not any(any(row[len(names) :]) for row in body):
        names += [""] * (width - len(names))  # every row ends with a separator
    while len(names) > width and not names[-1]:
        names.pop()
    names, units = map(list, zip(*map(_name_and_unit, names), strict=True))
    below = min(i for i in rows if i > header)
    if below < first and _is_units(rows[below]):
        header, units = below, rows[below]
    elif len(note := comments.get(header + 1, [])) == width and _is_units(note):
        units = note
    commas, points = (sum(_numbers([c for c in r if mark in c]) for r in body) for mark in ",.")
    cells = zip_longest(*(row for i, row in data.items() if i > header), fillvalue="")
    whole = [k for k, column in enumerate(cells) if _WHOLE.fullmatch("".join(column))]
    return Layout(separator, "," if commas > points else ".", names, units, header + 1, whole)


def _name_and_unit(cell: str) -> tuple[str, str]:
    """Part a heading such as `MHI [1e9 Msun]`."""
    match = re.fullmatch(r"(.+?(?=\s)|(?!(?i:log|lg|log10)\W)\w+)\s*[\[(](.+)[\])]", cell)
    return (match[1], match[2]) if match and re.fullmatch(_UNIT, match[2]) else (cell, "")


def _numbers(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.replace(",", ".").replace("−", "-"))) for cell in row)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_units(row: list[str]) -> bool:
    units = sum(bool(re.fullmatch(rf"[\[(].*[\])]|-+|{_UNIT}", cell)) for cell in row)
    named = any(_name_and_unit(cell)[1] for cell in row)
    return 2 * units > _filled(row) and not named and not _numbers(row)
