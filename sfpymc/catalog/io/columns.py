"""From columns in memory to a `Table`. The readers of binary formats end here too."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sfpymc._errors import InputError
from sfpymc.catalog.io.table import LARGEST_EXACT, MAX_COLUMNS, Table, check_shape

MAX_ITEMS = 32  # in a row of an array column. A longer one is a spectrum or a history.


def from_memory(data: Any) -> Table:
    """Convert a DataFrame, an astropy Table, a dict of columns or a structured array."""
    name = "the table"
    if isinstance(data, pd.DataFrame):
        return from_frame(name, data)
    if hasattr(data, "colnames"):
        table = from_astropy(name, data)
    elif isinstance(data, Mapping):
        units = {key: str(cells.unit) for key, cells in data.items() if _has_unit(cells)}
        table = from_arrays(name, data, units)
    elif isinstance(data, np.ndarray) and data.dtype.names:
        table = from_records(name, data)
    else:
        kind = type(data).__name__
        raise InputError(f"Expected a path, a URL, a DataFrame or an astropy Table, not {kind}.")
    return replace(table, frame=table.frame.copy())  # The user may change the arrays later.


def from_records(name: str, records: np.ndarray) -> Table:
    """Convert a structured array."""
    return from_arrays(name, {key: records[key] for key in records.dtype.names or ()}, {})


def from_astropy(name: str, table: Any) -> Table:
    """Convert an astropy Table."""
    import astropy.table

    table = astropy.table.Table(table, copy=False)  # A QTable's quantities become plain columns.
    arrays = {}
    units = {}
    for key, column in table.columns.items():
        if not isinstance(column, astropy.table.Column):  # times or coordinates
            arrays.update(table[[key]].to_pandas(index=False).items())
            continue
        arrays[key] = column.data
        if _has_unit(column):
            units[key] = str(column.unit)
    return from_arrays(name, arrays, units)


def from_frame(name: str, frame: pd.DataFrame) -> Table:
    """Convert a DataFrame. An index that has a name becomes a column."""
    check_shape(name, *frame.shape)
    units = dict(frame.attrs.get("units", {}))
    named = frame.index.name is not None and frame.index.name not in frame.columns
    swapped = {key: kind for key, kind in frame.dtypes.items() if not getattr(kind, "isnative", 1)}
    if swapped:  # pandas cannot work on big-endian numbers, such as those of a FITS file.
        frame = frame.astype({key: kind.newbyteorder("=") for key, kind in swapped.items()})
    return Table(name, frame.reset_index(drop=not named), units)


def from_arrays(name: str, arrays: Mapping[str, Any], units: Mapping[str, str]) -> Table:
    """Convert arrays with one row a galaxy. A masked cell becomes empty.

    An array X with several items in each row becomes the columns X[0], X[1] and so on.
    """
    check_shape(name, 0, len(arrays))
    columns: dict[str, Any] = {}
    stated = {}
    left_out = {}
    for key, array in arrays.items():
        shape: tuple[int, ...] = getattr(array, "shape", ())
        if len(shape) < 2:
            items = {key: array}
        elif is_column(shape) and len(columns) + len(arrays) + shape[1] <= MAX_COLUMNS:
            items = {f"{key}[{k}]": array[:, k] for k in range(shape[1])}
            items = {key: array[:, 0]} if shape[1] == 1 else items
        else:
            left_out[key] = too_wide(shape)
            continue
        columns.update({label: _for_pandas(cells) for label, cells in items.items()})
        if units.get(key):
            stated.update(dict.fromkeys(items, units[key]))
    if left_out and not columns:
        raise InputError(f"{name} has only columns of long arrays. Save it with one row a galaxy.")
    try:
        frame = pd.DataFrame(columns, copy=False)
    except ValueError as error:
        raise InputError(f"The columns of {name} do not make a table: {error}.") from error
    return replace(from_frame(name, frame), units=stated, left_out=left_out)


def is_column(shape: tuple[int, ...]) -> bool:
    """Return whether an array of this shape can become one column or a few."""
    return len(shape) == 1 or (len(shape) == 2 and shape[1] <= MAX_ITEMS)


def too_wide(shape: tuple[int, ...]) -> str:
    """Say why an array of this shape is left out."""
    items = " × ".join(map(str, shape[1:]))
    return f"each row is an array of {items} items, and the limit is one line of {MAX_ITEMS}"


def arrow_to_pandas(cells: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table, which is used up. Long integers stay exact beside empty cells."""
    exact = {}
    for k, column in enumerate(cells.columns):
        if pa.types.is_integer(column.type) and 0 < column.null_count < len(column):
            low, high = pc.min_max(column).as_py().values()
            if max(-low, high) > LARGEST_EXACT:
                whole = column.fill_null(0).to_numpy()
                exact[cells.column_names[k]] = pd.arrays.IntegerArray(
                    whole, column.is_null().to_numpy()
                )
    frame = cells.to_pandas(split_blocks=True, self_destruct=True, use_threads=False)
    return frame.assign(**exact) if exact else frame


def _for_pandas(cells: Any) -> Any:
    """Return one column in a type that pandas holds without changing a value."""
    if isinstance(cells, list | tuple) and any(cell is None for cell in cells):
        is_long = any(isinstance(cell, int) and abs(cell) > LARGEST_EXACT for cell in cells)
        return pd.array(cells) if is_long else cells
    if not isinstance(cells, np.ndarray):
        return cells
    values = np.asarray(cells)
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "backslashreplace")
    elif not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    empty = np.broadcast_to(getattr(cells, "mask", False), values.shape)
    if not empty.any():
        return values
    if values.dtype.kind in "iu":
        return pd.arrays.IntegerArray(values, empty.copy())
    if values.dtype.kind == "b":
        return pd.arrays.BooleanArray(values, empty.copy())
    return pd.Series(values).mask(empty).array


def _has_unit(cells: Any) -> bool:
    """Return whether a column is an astropy column or quantity with a unit."""
    return isinstance(cells, np.ndarray) and getattr(cells, "unit", None) is not None
