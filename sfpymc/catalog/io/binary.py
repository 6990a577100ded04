"""FITS, VOTable and Parquet: files of whole tables that declare the type of each column."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sfpymc.catalog.io.columns import (
    arrow_to_pandas,
    from_arrays,
    from_astropy,
    from_frame,
    is_column,
)
from sfpymc.catalog.io.source import Source
from sfpymc.catalog.io.table import Table, check_shape


def read_fits(source: Source) -> Table:
    """Read a table of a FITS file, chosen by its number or its name."""
    from astropy.io import fits

    with source.open() as stream, fits.open(stream, memmap=False, character_as_bytes=True) as hdus:
        tables = {str(i): hdu for i, hdu in enumerate(hdus) if hasattr(hdu, "columns")}
        named = (i for i, hdu in tables.items() if hdu.name == str(source.part).upper())
        hdu = replace(source, part=next(named, source.part)).choose(tables)
        check_shape(source.name, hdu.header["NAXIS2"], hdu.header["TFIELDS"])
        units = {column.name: column.unit for column in hdu.columns if column.unit}
        if "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--" in hdu.header.get("COMMENT", ()):
            import astropy.table  # It has stored masks or units in a way of its own.

            return from_astropy(source.name, astropy.table.Table.read(hdu))
        is_text = isinstance(hdu, fits.TableHDU)
        arrays = {each.name: _fits_column(hdu.data, each, is_text=is_text) for each in hdu.columns}
        return from_arrays(source.name, arrays, units)


def _fits_column(data: Any, column: Any, *, is_text: bool) -> np.ndarray:
    """Return a FITS column's scaled values, masked where it declares a null.

    The standard defines nulls on the stored values. astropy's `Table.read` compares them with the
    scaled ones.
    """
    stored = data.view(np.ndarray)[column.name]
    values = np.asarray(data[column.name])
    if values.dtype.kind == "S":
        values = np.strings.rstrip(values)
    if is_text:
        null = np.isin(np.strings.strip(stored), (b"", str(column.null or "").strip().encode()))
    elif column.format.endswith("L"):
        null = stored == 0  # neither T nor F
    elif column.null is None:
        return values
    else:
        null = stored == column.null
        if values.dtype.kind == "u" and not null.any():
            null = values == column.null  # astropy writes the null of unsigned integers so.
    return np.ma.masked_array(values, null)


def read_votable(source: Source) -> Table:
    """Read a table of a VOTable file, chosen by its number or its name."""
    from astropy.io import votable

    with source.open() as stream:
        tables = {str(i): table for i, table in enumerate(votable.parse(stream).iter_tables(), 1)}
    named = (i for i, table in tables.items() if source.part and table.name == source.part)
    table = replace(source, part=next(named, source.part)).choose(tables)
    return from_astropy(source.name, table.to_table(use_names_over_ids=True))


def read_parquet(source: Source) -> Table:
    """Read a Parquet file, with astropy if astropy wrote it."""
    import pyarrow.parquet

    with source.open() as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        check_shape(source.name, file.metadata.num_rows, file.metadata.num_columns)
        if b"table_meta_yaml" in (file.schema_arrow.metadata or {}):
            import astropy.table

            return from_astropy(source.name, astropy.table.Table.read(stream, format="parquet"))
        cells = _without_lists(file.read(use_threads=False))
    units = {
        field.name: field.metadata[key].decode()
        for field in cells.schema
        for key in (b"units", b"unit")
        if key in (field.metadata or {})
    }
    table = from_frame(source.name, arrow_to_pandas(cells))
    return replace(table, units={**units, **table.units})


def _without_lists(cells: pa.Table) -> pa.Table:
    """Replace each column X of short lists of one length by X[0], X[1] and so on."""
    for field in cells.schema:
        if not isinstance(field.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            continue
        lists = cells[field.name]
        lengths = pc.list_value_length(lists).drop_null().unique().to_pylist()
        if len(lengths) == 1 and is_column((len(lists), lengths[0])):
            cells = cells.drop_columns(field.name)
            for k in range(lengths[0]):
                item = field.with_name(f"{field.name}[{k}]").with_type(field.type.value_type)
                cells = cells.append_column(item.with_nullable(True), pc.list_element(lists, k))
    return cells
