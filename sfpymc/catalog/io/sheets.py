"""Reading a sheet of an Excel workbook."""

import re
from typing import Any

from sfpymc._errors import InputError
from sfpymc.catalog.io.source import Source
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.io.text import read_rows

type Rows = list[tuple[Any, ...]]


def read_xlsx(source: Source) -> Table:
    """Read the sheet that the user named, or the only one that has rows of numbers."""
    import openpyxl

    with source.open() as stream:
        workbook = openpyxl.load_workbook(stream, read_only=True)
        sheets = {sheet.title: _rows(sheet) for sheet in workbook}
        title = source.choose({t: t for t in sheets if source.part or _has_numbers(sheets[t])})
        rows = sheets[title]
        if formulas := _formulas(rows):
            rows = _rows(openpyxl.load_workbook(stream, read_only=True, data_only=True)[title])
            if all(rows[i][k] is None for i, k in formulas):  # as when a script wrote the file
                raise InputError(
                    f"{source.name}, line {formulas[0][0] + 1}: a formula has no saved result. "
                    "Open the file in a spreadsheet program and save it, or write values in "
                    "place of formulas."
                )
    return read_rows(source, rows)


def _rows(sheet: Any) -> Rows:
    """Return all the cells of a sheet, whatever size it claims to have."""
    sheet.reset_dimensions()
    return list(sheet.values)


def _has_numbers(rows: Rows) -> bool:
    """Return whether two rows or more hold a number or a formula."""
    return sum(any(re.match(r"-?\d|=", str(cell)) for cell in row) for row in rows) > 1


def _formulas(rows: Rows) -> list[tuple[int, int]]:
    """Return the row and the column of each formula."""
    return [
        (i, k)
        for i, row in enumerate(rows)
        for k, cell in enumerate(row)
        if isinstance(cell, str) and cell.startswith("=") and len(cell) > 1
    ]
