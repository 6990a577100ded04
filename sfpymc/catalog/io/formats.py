"""The one reader of tables, for every format and every command."""

import codecs
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sfpymc._errors import InputError
from sfpymc.catalog.io import binary, cds, datasets
from sfpymc.catalog.io.brackets import settle_brackets
from sfpymc.catalog.io.cells import split_compound_cells
from sfpymc.catalog.io.columns import from_astropy, from_memory
from sfpymc.catalog.io.latex import read_latex
from sfpymc.catalog.io.sheets import read_xlsx
from sfpymc.catalog.io.source import Source, open_source
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.io.text import read_text


@dataclass(frozen=True)
class Format:
    """A kind of file. It is known by its content, since a name such as table.dat says nothing.

    Attributes
    ----------
    name : str
        What messages call such a file.
    signature : bytes
        A regular expression that matches the start of the file.
    read : callable or None
        Turns a `Source` into a `Table`. None for a format that is recognised but not read.
    advice : str
        What to tell the user if the file cannot be read.
    """

    name: str
    signature: bytes
    read: Callable[[Source], Table] | None = None
    advice: str = "Save the table as CSV, FITS or Parquet."


def _read_with_astropy(form: str, source: Source) -> Table:
    """Read text in one of astropy's formats."""
    import astropy.table

    return from_astropy(source.name, astropy.table.Table.read(source.lines(), format=form))


def _read_plain_text(source: Source) -> Table:
    """Read text with no signature: as a ReadMe beside it describes it, or else by its layout."""
    readme = cds.readme_of(source)
    return cds.read_described(source, readme) if readme else read_text(source)


_DAMAGED = "It may be cut short or damaged."
_MALFORMED = "Check that its header and rows are complete."
_UNPACK = "Unpack it first."
_AS_XLSX = "Save it as .xlsx or CSV."
_ZIP = rb"PK\x03\x04.{26}"  # The name of the archive's first member follows.
_LINES = rb"(?:[^\n]*\n)*?"  # any number of whole lines

# The first format that matches is used.
FORMATS = (
    Format("a FITS file", rb"SIMPLE  =", binary.read_fits, _DAMAGED),
    Format("a Parquet file", rb"PAR1", binary.read_parquet, _DAMAGED),
    Format("a MATLAB file", rb"MATLAB \d\.\d MAT-file"),
    Format("an HDF5 file", rb"(.{512})?\x89HDF", datasets.read_hdf5, _DAMAGED),
    Format("a netCDF file", rb"CDF[\x01\x02]", datasets.read_netcdf3, _DAMAGED),
    Format("a NumPy array", rb"\x93NUMPY", datasets.read_npy, _DAMAGED),
    Format("a NumPy archive", _ZIP + rb"[^\0]{1,255}\.npy", datasets.read_npz, _DAMAGED),
    Format("an OpenDocument file", _ZIP + rb"mimetype.*opendocument", advice=_AS_XLSX),
    Format("a binary Excel workbook (.xlsb)", _ZIP + rb".*xl/workbook\.bin", advice=_AS_XLSX),
    Format("a Word document", _ZIP + rb".*word/document\.xml"),
    Format(
        "an Excel workbook", _ZIP + rb"(\[Content_Types|_rels/|docProps/|xl/)", read_xlsx, _DAMAGED
    ),
    Format("a zip archive", _ZIP, advice=_UNPACK),
    Format("an old Excel workbook (.xls) or Word document", rb"\xd0\xcf\x11\xe0", advice=_AS_XLSX),
    Format("a tar archive", rb".{257}ustar[\0 ]", advice=_UNPACK),
    Format("a bzip2 file", rb"BZh\d1AY&SY", advice=_UNPACK),
    Format("an xz file", rb"\xfd7zXZ", advice=_UNPACK),
    Format("a compressed file", rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x9d", advice=_UNPACK),
    Format("a Python pickle", rb"\x80[\x02-\x05]"),
    Format("a Feather file", rb"ARROW1\0|FEA1"),
    Format("an SQLite database", rb"SQLite format 3"),
    Format("an HDF4 file", rb"\x0e\x03\x13\x01"),
    Format("a CDF-5 netCDF file", rb"CDF\x05"),
    Format("an ASDF file", rb"#ASDF \d"),
    Format("an IDL save file", rb"SR\0[\x04\x06]"),
    Format("an R data file", rb"RD[XA]\d\n|X\n\0\0\0"),
    Format("a PDF document", rb"%PDF-"),
    Format("an RTF document", rb"\{\\rtf"),
    Format("a picture", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a"),
    Format("an ECSV table", rb"# %ECSV", partial(_read_with_astropy, "ascii.ecsv"), _MALFORMED),
    Format("a VOTable", rb"\W*?(<.*)?<(\w+:)?VOTABLE", binary.read_votable, _MALFORMED),
    Format("a web page (HTML)", rb"(?i)\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|table)\b"),
    Format("an XML file, but not a VOTable", rb"\s*<\?xml"),
    Format("a JSON file", rb'\s*(\{\s*"|\[\s*[\[{])'),
    Format("a CDS table", rb"(?i)(?!#)" + _LINES + rb"Byte-by-byte Desc", cds.read_cds, _MALFORMED),
    Format("a VizieR export", _LINES + rb"#Table\s", cds.read_vizier, _MALFORMED),
    Format(
        "a LaTeX table",
        _LINES + rb"[ \t]*(\\begin\{\w*tab\w*\*?\}|\\startdata|[^#\n&]*&[^\n]*\\\\[ \t]*\r?\n)",
        read_latex,
        _MALFORMED,
    ),
    Format(
        "an IPAC table",
        rb"(\\[^\n]*\n)*(\|[^\n]*\|\s*\n){2}(\|[^\n]*\|\s*\n)* ",
        partial(_read_with_astropy, "ascii.ipac"),
        _MALFORMED,
    ),
    Format(
        "a SExtractor catalogue",
        rb"# +1 +[A-Za-z][^\n]*\n(# +\d+ +[A-Za-z][^\n]*\n)+ *\d+ ",
        partial(_read_with_astropy, "ascii.sextractor"),
        _MALFORMED,
    ),
    Format("a table", rb"", _read_plain_text, ""),
)


def read_table(source: Any) -> Table:
    """Read a table as it is, without interpreting its columns.

    Parameters
    ----------
    source : str, path, pandas.DataFrame, astropy.table.Table, dict or structured array
        A path, an http(s) URL, or a table in memory. Files may be CSV, TSV or whitespace text,
        a VizieR export, a journal's text or LaTeX table, ECSV, machine-readable (CDS), IPAC,
        SExtractor, FITS, VOTable, Parquet, HDF5, netCDF, .npy, .npz or xlsx, and gzipped.
        Of several tables in a file, ``"file.fits[2]"``, ``"file.xlsx[Sheet2]"`` or
        ``"file.h5[group]"`` picks one.

    Returns
    -------
    Table
        The cells, with the units that the source states. A column X of cells such as
        ``1.2 +/- 0.3`` becomes X and e_X.

    Raises
    ------
    InputError
        If the source cannot be read, has no rows, is too large, or holds several tables and
        none is picked.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sfpymc.catalog import read_table
    >>> _ = Path("survey.csv").write_text("lgMstar,MHI [1e9 Msun]\\n9.5,1.2\\n10.1,3.4\\n")
    >>> table = read_table("survey.csv")
    >>> table
    <Table survey.csv: 2 rows, 2 columns>
    >>> table.units["MHI"]
    '1e9 Msun'
    """
    if isinstance(source, Table):
        return source
    is_file = isinstance(source, str | os.PathLike)
    table = _read_file(str(source)) if is_file else from_memory(source)
    if not len(table):
        raise InputError(f"{table.name} has no rows of data.")
    names = [str(name).strip() or f"column {k}" for k, name in enumerate(table.frame.columns, 1)]
    table = replace(table, frame=table.frame.set_axis(names, axis=1))
    return settle_brackets(split_compound_cells(table))


def _head(source: Source) -> bytes:
    """Return the start of a file, with text in the one encoding that the signatures expect."""
    head = source.head(1 << 16).removeprefix(codecs.BOM_UTF8)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    return re.sub(rb"\r(?!\n)", b"\n", head)


def _read_file(location: str) -> Table:
    """Read a path or a URL in the format that its content shows."""
    form = FORMATS[-1]
    try:
        source = open_source(location)
        head = _head(source)
        form = next(form for form in FORMATS if re.match(form.signature, head, re.DOTALL))
        if form.read is None:
            raise InputError(
                f"{source.name} is {form.name}, a format that sfpymc does not read. {form.advice}"
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about header cards and units that are not standard
            return form.read(source)
    except InputError:
        raise
    except Exception as error:  # Each format's library raises its own kinds of error.
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        message = f"Cannot read {location} as {form.name}: {reason.rstrip('.')}. {form.advice}"
        raise InputError(message.rstrip()) from error
