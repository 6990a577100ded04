"""The formats that declare the type of each column."""

from dataclasses import replace
from typing import Any

from sfpymc.catalog.io.columns import from_astropy, from_frame
from sfpymc.catalog.io.source import Source
from sfpymc.catalog.io.table import Table, check_rows, fold

# HDF5 lists datasets by name, but the order of the columns is the order of a fit's variables.
_USUAL_ORDER = {"sfr": 1, "mhi": 2, "mh2": 3}


def read_fits(source: Source) -> Table:
    """Read a table of a FITS file, chosen by its number or its name."""
    import astropy.table
    from astropy.io import fits

    with source.open() as stream, fits.open(stream, memmap=False) as hdus:
        tables = {str(i): hdu for i, hdu in enumerate(hdus) if hasattr(hdu, "columns")}
        named = (i for i, hdu in tables.items() if hdu.name == str(source.part).upper())
        hdu = replace(source, part=next(named, source.part)).choose(tables)
        check_rows(source.name, hdu.header["NAXIS2"])
        return from_astropy(source.name, astropy.table.Table.read(hdu, unit_parse_strict="warn"))


def read_votable(source: Source) -> Table:
    """Read a table of a VOTable file, chosen by its number."""
    from astropy.io import votable

    with source.open() as stream:
        tables = {str(i): table for i, table in enumerate(votable.parse(stream).iter_tables(), 1)}
    return from_astropy(source.name, source.choose(tables).to_table(use_names_over_ids=True))


def read_parquet(source: Source) -> Table:
    """Read a Parquet file, with astropy if astropy wrote it."""
    import pyarrow.parquet

    with source.open() as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        check_rows(source.name, file.metadata.num_rows)
        if b"table_meta_yaml" in (file.schema_arrow.metadata or {}):
            import astropy.table

            return from_astropy(source.name, astropy.table.Table.read(stream, format="parquet"))
        cells = file.read(use_threads=False)
    return from_frame(source.name, cells.to_pandas(split_blocks=True, self_destruct=True))


def read_hdf5(source: Source) -> Table:
    """Read a compound dataset, or a group that has a one-dimensional dataset for each column."""
    import astropy.table
    import h5py

    found: dict[str, list[h5py.Dataset]] = {}

    def visit(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim == 1 and "__table_column" not in path:
            key = item.name if item.dtype.names else item.parent.name
            found.setdefault(key.strip("/") or "/", []).append(item)

    with source.open() as stream, h5py.File(stream) as file:
        file.visititems(visit)
        part = source.part and (source.part.strip("/") or "/")
        datasets = replace(source, part=part).choose(found)
        rows = max(map(len, datasets))
        check_rows(source.name, rows)
        if datasets[0].dtype.names:
            table = astropy.table.Table.read(file, path=datasets[0].name, format="hdf5")
            return from_astropy(source.name, table)
        columns = {d.name.split("/")[-1]: d for d in datasets if len(d) == rows}
        names = sorted(columns, key=lambda name: _USUAL_ORDER.get(fold(name), 0))
        table = astropy.table.Table({name: columns[name][()] for name in names}, copy=False)
        units = {c: d.attrs.get("unit", d.attrs.get("units")) for c, d in columns.items()}
        units = {c: u.decode() if isinstance(u, bytes) else u for c, u in units.items()}
        stated = {c: unit for c, unit in units.items() if isinstance(unit, str)}
        return replace(from_astropy(source.name, table), units=stated)
