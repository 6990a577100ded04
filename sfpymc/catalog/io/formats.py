"""The one reader of tables, for every format and every command."""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sfpymc._errors import InputError
from sfpymc.catalog.io import binary
from sfpymc.catalog.io.columns import from_astropy, from_memory
from sfpymc.catalog.io.sheets import read_xlsx
from sfpymc.catalog.io.source import Source, open_source
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.io.text import read_text


@dataclass(frozen=True)
class Format:
    """A kind of file. It is known by its content, since a name such as table.dat says nothing.

    Attributes
    ----------
    signature : bytes
        A regular expression that matches the start of the file.
    read : callable
        Turns a `Source` into a `Table`.
    advice : str
        What to tell the user if that fails.
    """

    signature: bytes
    read: Callable[[Source], Table]
    advice: str = " It may be cut short or damaged."


def _read_with_astropy(form: str, source: Source) -> Table:
    """Read text in one of astropy's formats."""
    import astropy.table

    with source.open_text() as stream:
        table = astropy.table.Table.read(stream.read().splitlines(), format=form)
    return from_astropy(source.name, table)


# The first format that matches is used.
FORMATS = (
    Format(rb"SIMPLE  =", binary.read_fits),
    Format(rb"PAR1", binary.read_parquet),
    Format(rb"\x89HDF", binary.read_hdf5),
    Format(
        rb"PK\x03\x04", read_xlsx, " A zip archive must be unpacked, and an .ods saved as .xlsx."
    ),
    Format(rb"(\xef\xbb\xbf)?# %ECSV", partial(_read_with_astropy, "ascii.ecsv")),
    Format(rb"\W*<.*<VOTABLE", binary.read_votable),
    Format(rb"[^#].*\nByte-by-byte Description", partial(_read_with_astropy, "ascii.cds")),
    Format(
        rb"(\\[^\n]*\n)*(\|[^\n]*\|\s*\n){2}(\|[^\n]*\|\s*\n)* ",
        partial(_read_with_astropy, "ascii.ipac"),
    ),
    Format(rb"", read_text, ""),
)


def read_table(source: Any) -> Table:
    """Read a table as it is, without interpreting its columns.

    Parameters
    ----------
    source : str, path, pandas.DataFrame, astropy.table.Table, dict or structured array
        A path, an http(s) URL, or a table in memory. Files may be CSV, TSV or whitespace text,
        ECSV, FITS, VOTable, machine-readable (CDS), IPAC, Parquet, HDF5 or xlsx, and gzipped.
        Of several tables in a file, ``"file.fits[2]"``, ``"file.xlsx[Sheet2]"`` or
        ``"file.h5[group]"`` picks one.

    Returns
    -------
    Table
        The cells, with the units that the source states.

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
    return replace(table, frame=table.frame.set_axis(names, axis=1))


def _read_file(location: str) -> Table:
    """Read a path or a URL in the format that its content shows."""
    advice = ""
    try:
        source = open_source(location)
        head = source.head(1 << 16)
        form = next(form for form in FORMATS if re.match(form.signature, head, re.DOTALL))
        advice = form.advice
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about header cards and units that are not standard
            return form.read(source)
    except InputError:
        raise
    except Exception as error:  # Each format's library raises its own kinds of error.
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(
            f"Cannot read {location} as a table: {reason.rstrip('.')}.{advice}"
        ) from error
