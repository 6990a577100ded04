"""Tables from CDS and the journals: machine-readable tables, ReadMe files and VizieR exports."""

import fnmatch
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from sfpymc._errors import InputError
from sfpymc.catalog.io.columns import from_astropy
from sfpymc.catalog.io.source import Source, open_source
from sfpymc.catalog.io.table import EMPTY, NUMBER, Table, check_shape
from sfpymc.catalog.io.text import read_text

_DESCRIBES = re.compile(r"Byte-by-byte Description of file:\s*(.+)", re.IGNORECASE)
_README_NAMES = ("ReadMe", "ReadMe.txt", "README", "readme", "README.txt", "readme.txt")
# An explanation may start with * for a note, then a range, then ?= and the value of a null.
_NULL = re.compile(r"\*?\s*(?:[\[\]]\S*[\[\]])?\s*\?=(\S+)")
_ONE_LETTER = "replace"  # An undecodable byte must stay one character, or the columns would shift.


def read_cds(source: Source) -> Table:
    """Read a machine-readable table, or the file that a ReadMe describes."""
    lines = source.lines(_ONE_LETTER)
    last = next(line for line in reversed(lines) if line.strip())
    if not (last.startswith("(End)") or source.name in _README_NAMES):
        return _read_fixed_width(source.name, lines)
    beside = sorted(source.folder.iterdir()) if source.folder else []
    files = {path.name: path for path in beside if _describes(lines, path.name)}
    if not files:
        raise InputError(
            f"{source.name} only describes {', '.join(_described(lines))}. Download the table "
            "into the same folder as this file, under that name."
        )
    return read_described(open_source(str(source.choose(files))), lines)


def readme_of(source: Source) -> list[str] | None:
    """Return the lines of a ReadMe in the same folder, if one describes this file."""
    if source.folder is None or source.head(1) == b"#":  # Fixed-width files have no comments.
        return None
    paths = filter(Path.is_file, (source.folder / name for name in _README_NAMES))
    readmes = (open_source(str(path)).lines() for path in paths)
    return next((lines for lines in readmes if _describes(lines, source.name)), None)


def read_described(source: Source, readme: list[str]) -> Table:
    """Read a fixed-width file as the lines of its ReadMe describe it."""
    try:
        return _read_fixed_width(source.name, source.lines(_ONE_LETTER), readme)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{source.name} is not laid out as the ReadMe beside it says: {error}. If it is "
            "another table, rename it."
        ) from error


def _described(readme: list[str]) -> list[str]:
    """Return the names of the files that a ReadMe describes. They may have wildcards."""
    matches = filter(None, map(_DESCRIBES.match, readme))
    return [name for match in matches for name in match[1].replace(",", " ").split()]


def _describes(readme: list[str], name: str) -> bool:
    """Return whether a ReadMe describes the file `name`."""
    return any(fnmatch.fnmatch(name.removesuffix(".gz"), each) for each in _described(readme))


def _read_fixed_width(name: str, lines: list[str], readme: list[str] | None = None) -> Table:
    """Read with astropy, and mask the nulls that it leaves."""
    from astropy.io import ascii

    check_shape(name, len(lines), 0)
    reader = ascii.Cds(readme)
    reader.data.table_name = name.removesuffix(".gz")
    # Authors put dashes in empty cells without declaring them.
    reader.data.fill_values = [(cell, "0") for cell in EMPTY if not re.search("[a-z]", cell)]
    table = reader.read([line for line in lines if line.strip()])
    for described, column in zip(reader.header.cols, list(table.itercols()), strict=True):
        # astropy compares a null as text, so that ?=-99 misses -99.00, and it misses *?= wholly.
        declared = _NULL.match(described.description)
        null = declared[1] if declared else getattr(described, "null", "")
        if column.dtype.kind in "iuf" and re.fullmatch(NUMBER, null, re.IGNORECASE):
            table[column.name] = np.ma.masked_where(column.data == float(null), column.data)
            table[column.name].unit = column.unit
    return from_astropy(name, table)


def read_vizier(source: Source) -> Table:
    """Read one table of a VizieR export, chosen by its number or its name."""
    content = "\n".join(source.lines()).encode()
    starts = [match.start() for match in re.finditer(rb"\n#Table\s", content)]
    sections = [content[i:k] for i, k in zip([0, *starts], [*starts, None], strict=True)]
    with_rows = [k for k, text in enumerate(sections) if re.search(rb"(?m)^[ \t]*[^#\s]", text)]
    ruled = [k for k in with_rows if re.search(rb"(?m)^-+[-\t;|,]*$", sections[k])]
    if len(ruled) < 2 and len(ruled) < len(with_rows):
        return read_text(source)  # The lines that start with #Table are ordinary comments.
    tables = {str(number): k for number, k in enumerate(with_rows, 1)}
    titles = {_title(sections[k]): k for k in with_rows}
    if source.part not in tables and len(titles) == len(tables):
        tables = titles
    short = (title for title in tables if source.part and title.endswith(f"/{source.part}"))
    chosen = replace(source, part=next(short, source.part)).choose(tables)
    # The lines above the table stay, empty, so that messages give the right line.
    above = b"\n" * sum(text.count(b"\n") for text in sections[:chosen])
    return read_text(source.holding(above + sections[chosen]))


def _title(section: bytes) -> str:
    """Return the name that VizieR gives a table, such as J/ApJS/233/22/table3."""
    match = re.search(rb"\n#Name:\s*(\S+)", section) or re.search(rb"#Table\s+([^:\s]+)", section)
    return match[1].decode(errors="replace") if match else "1"
