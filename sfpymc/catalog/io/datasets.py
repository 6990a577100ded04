"""HDF5, netCDF and NumPy files: loose arrays, of which those of one length make a table."""

import statistics
import zipfile
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np

from sfpymc._errors import InputError
from sfpymc.catalog.io.columns import from_arrays, from_astropy, from_records, is_column, too_wide
from sfpymc.catalog.io.source import Source
from sfpymc.catalog.io.table import Table, check_shape, fold

_ROOT = PurePosixPath("/")
# HDF5 lists datasets by name, but the order of the columns is the order of a fit's variables.
_USUAL_ORDER = {"sfr": 1, "mhi": 2, "mh2": 3}
_ATTRIBUTES = ("unit", "units", "_FillValue", "missing_value", "scale_factor", "add_offset")
# What netCDF writes in an empty cell if the variable names no fill value, by type.
_NETCDF_FILL = {
    "i2": -32767,
    "i4": -2147483647,
    "i8": -9223372036854775806,
    "u2": 65535,
    "u4": 4294967295,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}
_PICKLED = (
    "it holds pickled Python objects, which are never loaded because they can run code. Save "
    "numbers, and text with dtype=str"
)


@dataclass(frozen=True)
class Dataset:
    """An array in a file, which is loaded only if it belongs to the chosen table."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        """The unit that its attributes state, or ""."""
        stated = (value for key, value in self.attributes.items() if key.lower() in _ATTRIBUTES[:2])
        unit = next(iter(np.ravel(next(stated, ""))), "")
        if isinstance(unit, bytes):
            return unit.decode(errors="backslashreplace")
        return str(unit) if isinstance(unit, str) else ""

    def values(self) -> np.ndarray:
        """Load it, and apply its fill value, scale and offset as the CF conventions define them."""
        stored = self.load()
        if stored.dtype == "S1" and stored.ndim == 2:  # netCDF stores text letter by letter.
            return np.ascontiguousarray(stored).view(f"S{stored.shape[1]}")[:, 0]
        if stored.dtype.kind not in "iuf":
            return stored
        null = np.zeros(stored.shape, bool)
        for key in {"_FillValue", "missing_value"} & set(self.attributes):
            null |= np.isin(stored, np.asarray(self.attributes[key]).astype(stored.dtype))
        if {"scale_factor", "add_offset"} & set(self.attributes):
            scale = np.asarray(self.attributes.get("scale_factor", 1), float).item()
            offset = np.asarray(self.attributes.get("add_offset", 0), float).item()
            stored = stored.astype(float) * scale + offset
        return np.ma.masked_array(stored, null)


type Datasets = dict[PurePosixPath, Dataset]
type Records = dict[PurePosixPath, Callable[[], Table]]  # arrays that are whole tables


def read_hdf5(source: Source) -> Table:
    """Read a compound dataset or a group of an HDF5 file, which netCDF-4 files are too."""
    import h5py

    datasets: Datasets = {}
    records: Records = {}

    def compound(item: h5py.Dataset) -> Table:
        import astropy.table

        check_shape(source.name, len(item), len(item.dtype))
        table = astropy.table.Table.read(file, path=item.name, format="hdf5")
        return from_astropy(source.name, table)

    def visit(path: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or not item.shape or "__table_column" in path:
            return
        if item.dtype.names and item.ndim == 1:
            records[_ROOT / path] = partial(compound, item)
        elif "not a netCDF variable" not in str(item.attrs.get("NAME")):  # a bare dimension
            attributes = {
                key: item.attrs[key]
                for key in item.attrs
                if key in _ATTRIBUTES or key.lower() in _ATTRIBUTES
            }
            if item.dtype.str[1:] in _NETCDF_FILL and is_netcdf:
                attributes.setdefault("_FillValue", _NETCDF_FILL[item.dtype.str[1:]])
            shape = item.shape[:1] if item.dtype == "S1" else item.shape
            datasets[_ROOT / path] = Dataset(shape, lambda: item[()], attributes)

    with source.open() as stream, h5py.File(stream) as file:
        is_netcdf = "_NCProperties" in file.attrs
        file.visititems(visit)
        ordered = sorted(datasets, key=lambda path: _USUAL_ORDER.get(fold(path.name), 0))
        return _chosen_table(source, {path: datasets[path] for path in ordered}, records)


def read_netcdf3(source: Source) -> Table:
    """Read a netCDF file of the classic kind, which is not HDF5."""
    from scipy.io import netcdf_file

    datasets: Datasets = {}
    with source.open() as stream, netcdf_file(stream, mmap=False) as file:
        for name in sorted(file.variables, key=lambda name: _USUAL_ORDER.get(fold(name), 0)):
            variable = file.variables[name]
            stored = variable.data
            attributes = {k: getattr(variable, k) for k in _ATTRIBUTES if hasattr(variable, k)}
            if stored.dtype.str[1:] in _NETCDF_FILL:
                attributes.setdefault("_FillValue", _NETCDF_FILL[stored.dtype.str[1:]])
            if shape := stored.shape[:1] if stored.dtype == "S1" else stored.shape:
                datasets[_ROOT / name] = Dataset(shape, stored.view, attributes)
        return _chosen_table(source, datasets, {})


def read_npy(source: Source) -> Table:
    """Read one NumPy array. If its columns have no names, they are numbered from 1."""
    shape, kind = _npy_header(source.open)
    if kind.hasobject:
        raise InputError(f"Cannot read {source.name}: {_PICKLED}.")
    if len(shape) not in ((1,) if kind.names else (1, 2)):
        raise InputError(f"{source.name} holds an array of shape {shape}, not one row a galaxy.")
    check_shape(source.name, shape[0], shape[1] if len(shape) == 2 else len(kind.names or ()))
    array = _load_npy(source.open)
    if kind.names:
        return from_records(source.name, array)
    columns = enumerate(np.atleast_2d(array.T), 1)
    return from_arrays(source.name, {f"column {k}": cells for k, cells in columns}, {})


def read_npz(source: Source) -> Table:
    """Read the arrays of one length in a NumPy archive, or one structured array in it."""
    datasets: Datasets = {}
    records: Records = {}
    pickled = {}
    with source.open() as stream, zipfile.ZipFile(stream) as archive:
        for member in archive.namelist():
            path = _ROOT / member.removesuffix(".npy")
            opener = partial(archive.open, member)
            shape, kind = _npy_header(opener)
            if kind.hasobject:
                pickled[path.name] = _PICKLED
            elif kind.names:
                records[path] = partial(read_npy, replace(source, open=opener))
            elif shape:
                datasets[path] = Dataset(shape, partial(_load_npy, opener))
        if pickled and not (datasets or records):
            raise InputError(f"Cannot read {source.name}: {_PICKLED}.")
        table = _chosen_table(source, datasets, records)
    return replace(table, left_out={**table.left_out, **pickled})


def _npy_header(opener: Callable[[], IO[bytes]]) -> tuple[tuple[int, ...], np.dtype]:
    """Return the shape and type of a saved array, without loading it."""
    with opener() as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, kind = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, kind = np.lib.format.read_array_header_2_0(stream)
    return shape, kind


def _load_npy(opener: Callable[[], IO[bytes]]) -> np.ndarray:
    """Load a saved array."""
    with opener() as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def _chosen_table(source: Source, datasets: Datasets, records: Records) -> Table:
    """Return the table that the user named, or the file's only one."""
    groups = dict.fromkeys(group for path in datasets for group in path.parents)
    tables = records | {group: partial(_group_table, source, datasets, group) for group in groups}
    if source.part is None and not records and _is_one_table(datasets):
        return tables[_ROOT]()
    if source.part is None and records:  # Arrays that are not columns make no second table.
        parents = {path.parent for path, each in datasets.items() if len(each.shape) == 1}
        tables = {path: tables[path] for path in tables if path in records or path in parents}
    part = source.part and (source.part.strip("/") or "/")
    by_name = {str(path).strip("/") or "/": read for path, read in tables.items()}
    return replace(source, part=part).choose(by_name)()


def _is_one_table(datasets: Datasets) -> bool:
    """Return whether all groups describe the same rows, and none is a copy of another's layout."""
    groups: dict[PurePosixPath, Datasets] = {}
    for path, dataset in datasets.items():
        if len(dataset.shape) == 1:
            groups.setdefault(path.parent, {})[path] = dataset
    lengths = {max(each.shape[0] for each in group.values()) for group in groups.values()}
    layouts = {frozenset(path.name for path in group) for group in groups.values()}
    return bool(datasets) and len(lengths) <= 1 and len(layouts) == len(groups)


def _count_rows(datasets: Datasets, group: PurePosixPath) -> int:
    """Return the length of a group's longest column or, failing those, the usual one below it."""
    own = [d.shape[0] for path, d in datasets.items() if path.parent == group and len(d.shape) == 1]
    if own and (len(own) > 1 or group != _ROOT or _is_one_table(datasets)):
        return max(own)
    columns = [each.shape[0] for each in datasets.values() if len(each.shape) == 1]
    return max(statistics.multimode(columns or [each.shape[0] for each in datasets.values()]))


def _group_table(source: Source, everything: Datasets, group: PurePosixPath) -> Table:
    """Return the table of all the datasets of one length in a group and in the groups below it.

    A column has its dataset's name or, where several share that, its path from the group.
    """
    datasets = {path: each for path, each in everything.items() if group in path.parents}
    rows = _count_rows(datasets, group)
    check_shape(source.name, rows, sum(each.shape[0] == rows for each in datasets.values()))
    uses = Counter(path.name for path, each in datasets.items() if each.shape[0] == rows)
    arrays = {}
    units = {}
    paths = {}
    left_out = {}
    for path, dataset in datasets.items():
        from_group = str(path.relative_to(group))
        if dataset.shape[0] != rows:
            left_out[from_group] = f"it has {dataset.shape[0]:,} rows, and the table {rows:,}"
        elif not is_column(dataset.shape):
            left_out[from_group] = too_wide(dataset.shape)
        else:
            name = path.name if uses[path.name] == 1 else from_group
            arrays[name] = dataset.values()
            units[name] = dataset.unit
            paths[str(path)] = name
    if not arrays:
        raise InputError(f"{source.name} has no column with one row a galaxy.")
    table = from_arrays(source.name, arrays, units)
    return replace(table, paths=paths, left_out={**left_out, **table.left_out})
