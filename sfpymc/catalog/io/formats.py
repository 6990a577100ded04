"""The one reader of tables, for every format and every command."""

import csv
import gzip
import io
import os
import re
import urllib.parse
import urllib.request
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from sfpymc._errors import InputError
from sfpymc.catalog.conventions import UNITS
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.io.text import Opener, read_text
from sfpymc.catalog.limits import check_rows

# A format is known by its content, since names such as table.dat and URLs say nothing.
_SIGNATURES = {
    "fits": rb"SIMPLE  =",
    "parquet": rb"PAR1",
    "hdf5": rb"\x89HDF",
    "xlsx": rb"PK\x03\x04",
    "ascii.ecsv": rb"(\xef\xbb\xbf)?# %ECSV",
    "votable": rb"\W*<.*<VOTABLE",
    "ascii.cds": rb"[^#].*\nByte-by-byte Description",
    "ascii.ipac": rb"(\\[^\n]*\n)*(\|[^\n]*\|\s*\n){2}(\|[^\n]*\|\s*\n)* ",
}


def read_table(source: Any) -> Table:
    """Read a table as it is, without interpreting its columns.

    Parameters
    ----------
    source
        A path or an http(s) URL, a DataFrame, an astropy Table, or a dict of columns. Files
        may be CSV, TSV or whitespace text, ECSV, FITS, VOTable, machine-readable (CDS), IPAC,
        Parquet, HDF5 or xlsx, and gzipped. Of several tables in a file, `"file.fits[2]"`,
        `"file.xlsx[Sheet2]"` or `"file.h5[group]"` picks one.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        table = _read_file(str(source))
    elif isinstance(source, pd.DataFrame):
        table = _from_frame("the table", source)
    elif hasattr(source, "colnames"):
        table = _from_astropy("the table", source)
    elif isinstance(source, Mapping) or getattr(getattr(source, "dtype", None), "names", None):
        table = _from_frame("the table", pd.DataFrame(source))
    else:
        raise InputError(
            f"Expected a path, a URL, a DataFrame or an astropy Table, not {type(source).__name__}."
        )
    if not len(table):
        raise InputError(f"{table.name} has no rows of data.")
    names = [str(c).strip() or f"column {i + 1}" for i, c in enumerate(table.frame.columns)]
    return replace(table, frame=table.frame.set_axis(names, axis=1))


def _read_file(source: str) -> Table:
    part = None
    if (match := re.fullmatch(r"(.+)\[([^\[\]]+)\]", source)) and not os.path.exists(source):
        source, part = match.groups()
    is_url = re.match("https?:/", source)
    name = Path(urllib.parse.urlsplit(source).path if is_url else source).name or source
    form = None
    try:
        opener, size = _open(source, is_url=bool(is_url))
        with opener() as stream:
            head = stream.read(1 << 16)
        form = next((f for f, sign in _SIGNATURES.items() if re.match(sign, head, re.S)), None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about header cards and units that are not standard
            return _read_format(name, opener, form, part) if form else read_text(name, opener, size)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own kinds for a damaged file
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        hint = {None: "", "xlsx": " A zip archive must be unpacked, and an .ods saved as .xlsx."}
        raise InputError(
            f"Cannot read {source} as a table: {reason.rstrip('.')}."
            + hint.get(form, " It may be cut short or damaged.")
        ) from error


def _open(source: str, *, is_url: bool) -> tuple[Opener, int]:
    """Return a way to open the bytes again and again, and their number."""
    path = Path(source).expanduser().absolute()
    opener: Opener
    if not is_url and path.is_file():
        opener, size = partial(_open_binary, path), path.stat().st_size
    else:
        url = re.sub(":/+", "://", source, count=1)  # a Path collapses the double slash
        with urllib.request.urlopen(url, timeout=60) if is_url else path.open("rb") as stream:
            content = stream.read()
        opener, size = partial(io.BytesIO, content), len(content)
    with opener() as stream:
        if stream.read(2) == b"\x1f\x8b":
            stream.seek(0)
            content = gzip.decompress(stream.read())
            return partial(io.BytesIO, content), len(content)
    return opener, size


def _open_binary(path: Path) -> IO[bytes]:
    return path.open("rb")


def _read_format(name: str, opener: Opener, form: str, part: str | None) -> Table:
    with opener() as stream:
        if form == "parquet":
            import pyarrow.parquet

            parquet = pyarrow.parquet.ParquetFile(stream)
            check_rows(name, parquet.metadata.num_rows)
            if b"table_meta_yaml" not in (parquet.schema_arrow.metadata or {}):
                cells = parquet.read(use_threads=False)
                return _from_frame(name, cells.to_pandas(split_blocks=True, self_destruct=True))
        if form == "xlsx":
            return _read_xlsx(name, stream, part)
        if form == "hdf5":
            return _read_hdf5(name, stream, part)

        import astropy.table
        from astropy.io import fits, votable

        if form == "fits":
            with fits.open(stream, memmap=False) as hdus:
                found = {str(i): h for i, h in enumerate(hdus) if hasattr(h, "columns")}
                part = next((i for i, h in found.items() if h.name == str(part).upper()), part)
                hdu = _choose(name, found, part)
                check_rows(name, hdu.header["NAXIS2"])
                return _from_astropy(name, astropy.table.Table.read(hdu, unit_parse_strict="warn"))
        if form == "votable":
            tables = {str(i): t for i, t in enumerate(votable.parse(stream).iter_tables(), 1)}
            return _from_astropy(
                name, _choose(name, tables, part).to_table(use_names_over_ids=True)
            )
        content = stream if form == "parquet" else stream.read().decode("utf-8-sig").splitlines()
        return _from_astropy(name, astropy.table.Table.read(content, format=form))


def _choose[T](name: str, tables: Mapping[str, T], part: str | None) -> T:
    if not tables:
        raise InputError(f"{name} holds no table.")
    if part is None and len(tables) == 1:
        return next(iter(tables.values()))
    if part is None or part not in tables:
        choices = ", ".join(f"'{name}[{key}]'" for key in list(tables)[:20])
        raise InputError(f"Say which table of {name} to read: {choices}.")
    return tables[part]


def _read_xlsx(name: str, stream: Any, part: str | None) -> Table:
    import openpyxl

    def cells(sheet: Any) -> list[tuple[Any, ...]]:
        sheet.reset_dimensions()
        return list(sheet.values)

    sheets = {}
    for sheet in openpyxl.load_workbook(stream, read_only=True):
        rows = cells(sheet)
        if sum(any(re.match(r"-?\d|=", str(cell)) for cell in row) for row in rows) > 1 or part:
            sheets[sheet.title] = sheet.title, rows
    title, rows = _choose(name, sheets, part)
    formulas = [(i, k) for i, row in enumerate(rows) for k, c in enumerate(row) if _is_formula(c)]
    if formulas:
        rows = cells(openpyxl.load_workbook(stream, read_only=True, data_only=True)[title])
        if all(rows[i][k] is None for i, k in formulas):  # as when a script wrote the file
            raise InputError(
                f"{name}, line {formulas[0][0] + 1}: a formula has no saved result. Open the file "
                "in a spreadsheet program and save it, or write values in place of formulas."
            )
    width = max(map(len, rows), default=0)
    text = io.StringIO()  # A sheet has the same titles, units and gaps as text has.
    csv.writer(text, delimiter="\t").writerows([*r, *[None] * (width - len(r))] for r in rows)
    content = text.getvalue().encode()
    return read_text(name, partial(io.BytesIO, content), len(content))


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith("=") and len(cell) > 1


def _read_hdf5(name: str, stream: Any, part: str | None) -> Table:
    """Read a compound dataset, or a group that has a one-dimensional dataset for each column."""
    import astropy.table
    import h5py

    found: dict[str, list[h5py.Dataset]] = {}

    def visit(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim == 1 and "__table_column" not in path:
            key = item.name if item.dtype.names else item.parent.name
            found.setdefault(key.strip("/") or "/", []).append(item)

    with h5py.File(stream) as file:
        file.visititems(visit)
        datasets = _choose(name, found, part and (part.strip("/") or "/"))
        rows = max(map(len, datasets))
        check_rows(name, rows)
        if datasets[0].dtype.names:
            table = astropy.table.Table.read(file, path=datasets[0].name, format="hdf5")
        else:
            columns = {d.name.split("/")[-1]: d for d in datasets if len(d) == rows}
            # HDF5 lists them by name, so give the standard variables their usual order.
            rank = {fold(variable): k for k, variable in enumerate(UNITS)}
            names = sorted(columns, key=lambda c: rank.get(fold(c), -1))
            table = astropy.table.Table({c: columns[c][()] for c in names}, copy=False)
            units = {c: d.attrs.get("unit", d.attrs.get("units")) for c, d in columns.items()}
            units = {c: u.decode() if isinstance(u, bytes) else u for c, u in units.items()}
            stated = {c: unit for c, unit in units.items() if isinstance(unit, str)}
            return replace(_from_astropy(name, table), units=stated)
        return _from_astropy(name, table)


def _from_astropy(name: str, table: Any) -> Table:
    import astropy.table

    flat = [c for c in table.colnames if getattr(table[c], "ndim", 1) == 1]
    if not flat:
        raise InputError(f"{name} has only columns of arrays. Save it with one row a galaxy.")
    table = astropy.table.Table(table[flat], copy=False)
    frame = table.to_pandas(index=False)
    frame.attrs["units"] = {c: str(table[c].unit) for c in flat if getattr(table[c], "unit", None)}
    return _from_frame(name, frame)


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    check_rows(name, len(frame))
    index = frame.index
    named = index.name is not None and index.name not in frame.columns
    return Table(name, frame.reset_index(drop=not named), dict(frame.attrs.get("units", {})))
