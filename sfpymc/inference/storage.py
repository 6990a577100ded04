"""A fit's netCDF file: writing it, verifying it, and opening older formats.

HDF5 does not notice most damage. It returns altered numbers, or never returns. So the file ends
with a seal, a checksum of every byte before it, which is verified before HDF5 sees the file.
Other programs ignore the seal, and drop it when they save. For such copies, the attribute
`checksums` still vouches for the draws and the catalogue.
"""

import json
import os
import shutil
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xarray as xr

from sfpymc._errors import InputError
from sfpymc._files import atomic_path
from sfpymc.inference.layout import arranged, for_file, from_file

FORMAT_VERSION = 2
JUST_UPGRADED = "just_upgraded"  # an attribute that asks `load` to compute what format 1 lacks

_MOST_IN_MEMORY = 500_000_000  # bytes
_BLOCK = 2**20  # bytes read at a time
_SEAL_MARK = b"\nsfpymc crc32 "
_SEAL_SIZE = len(_SEAL_MARK) + 8
# PyMC may rightly replace the other groups, such as `observed_data` and `log_likelihood`.
_VERIFIED_GROUPS = ("posterior", "fixed_parameters", "population", "catalog")
# For each version of HDF5's superblock, the byte at which it states the length of the file.
_LENGTH_OFFSETS = {b"\0": 40, b"\1": 44, b"\2": 28, b"\3": 28}


def write_tree(tree: xr.DataTree, path: Path) -> None:
    """Write a fit's tree and its seal, all or nothing. The tree gains the attribute `checksums`."""
    tree = upgraded(tree)
    tree.attrs["checksums"] = json.dumps(_array_checksums(tree))
    tree = for_file(tree)
    with atomic_path(path) as partial:
        # HDF5 does not report a full disk cleanly: make the file in memory, if that is modest.
        if tree.nbytes < _MOST_IN_MEMORY:
            partial.write_bytes(tree.to_netcdf(engine="h5netcdf"))
        elif shutil.disk_usage(path.parent).free < 1.01 * tree.nbytes:
            raise OSError(f"it needs {tree.nbytes / 1e9:.1f} GB of disk space")
        else:
            tree.to_netcdf(partial, engine="h5netcdf")
        with partial.open("rb+") as file:
            file.write(_seal(file, partial.stat().st_size))


def read_tree(path: Path) -> xr.DataTree:
    """Read and verify a fit's tree, and return it in the present format."""
    try:
        with path.open("rb") as file:
            _check_seal(file)
        tree = xr.load_datatree(path, engine="h5netcdf")
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (OSError, ValueError, LookupError, RuntimeError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is cut short, damaged or not a netCDF file: {error}") from error
    version = tree.attrs.get("format_version")
    if version is None or "posterior" not in tree:
        raise InputError(f"{path} is not a fit saved by sfpymc.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, newer than this sfpymc's {FORMAT_VERSION}: upgrade it."
        )
    tree = from_file(tree)
    _check_arrays(tree, path)
    if version == 1:
        tree.attrs[JUST_UPGRADED] = 1
    return upgraded(tree)


def upgraded(tree: xr.DataTree) -> xr.DataTree:
    """Return a tree of format 1 in format 2, and any other tree as it is.

    Every difference between the two formats is made up for here, so that no other code needs to
    know about format 1.
    """
    if tree.attrs.get("format_version") != 1:
        return tree
    tree = arranged(tree)
    tree.attrs = tree.attrs | {"format_version": 2}
    if "observed_data" in tree:
        tree["fitted_data"] = _fitted_data(tree)
    return tree


def _fitted_data(tree: xr.DataTree) -> xr.Dataset:
    """The data of a fit in format 1. If PyMC has replaced them, the catalogue still has them."""
    observed = tree["observed_data"].to_dataset()
    if "kind" in observed or "catalog" not in tree or tree.attrs["specification"] == "null":
        return observed
    return tree["catalog"].to_dataset()[["value", "error", "kind", "dex"]].drop_attrs()


def _seal(file: BinaryIO, length: int) -> bytes:
    """Read the first `length` bytes of a file, and return the seal that should follow them."""
    file.seek(0)
    checksum = 0
    for start in range(0, length, _BLOCK):
        checksum = zlib.crc32(file.read(min(_BLOCK, length - start)), checksum)
    return _SEAL_MARK + f"{checksum:08x}".encode()


def _check_seal(file: BinaryIO) -> None:
    """Raise ValueError if the file was sealed and has changed since."""
    superblock = file.read(64)
    offset = _LENGTH_OFFSETS.get(superblock[8:9], 0)
    stated_length = int.from_bytes(superblock[offset : offset + 8], "little")
    size = file.seek(0, os.SEEK_END)
    length = file.seek(max(size - _SEAL_SIZE, 0))
    ending = file.read()
    # A seal that is itself damaged still shows as a few bytes beyond the end of the HDF5 data.
    sealed = ending.startswith(_SEAL_MARK) or 0 < size - stated_length <= _SEAL_SIZE
    if sealed and ending != _seal(file, length):
        raise ValueError("its contents do not match their checksum.")


def _array_checksums(tree: xr.DataTree) -> dict[str, int]:
    """Return a checksum for each array of numbers, under its name, type and shape."""
    checksums = {}
    for group in _VERIFIED_GROUPS:
        arrays = tree[group].data_vars if group in tree else {}
        for name, array in arrays.items():
            if array.dtype.kind in "iuf":
                values = np.ascontiguousarray(array.values, array.dtype.newbyteorder("<"))
                checksums[f"{group}/{name} ({values.dtype}, {array.shape})"] = zlib.crc32(values)
    return checksums


def _check_arrays(tree: xr.DataTree, path: Path) -> None:
    """Refuse arrays whose numbers have changed. New ones, and thinned ones, have no checksum."""
    try:
        saved = json.loads(tree.attrs.get("checksums", "{}"))
    except ValueError as error:
        raise InputError(f"{path} is damaged: its checksums cannot be read.") from error
    found = _array_checksums(tree)
    if changed := [name for name in found if name in saved and found[name] != saved[name]]:
        raise InputError(
            f"{path} is damaged or was edited: {changed[0]} has changed since sfpymc saved it. "
            "To keep an edit of your own, save the tree with sfpymc.Fit(tree).save(path)."
        )
