"""From columns in memory to a `Table`. The readers of binary formats end here too."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from sfpymc._errors import InputError
from sfpymc.catalog.io.table import Table, check_rows


def from_memory(data: Any) -> Table:
    """Convert a DataFrame, an astropy Table, a dict of columns or a structured array."""
    name = "the table"
    if isinstance(data, pd.DataFrame):
        return from_frame(name, data)
    if hasattr(data, "colnames"):
        return from_astropy(name, data)
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        return from_frame(name, pd.DataFrame(data))
    raise InputError(
        f"Expected a path, a URL, a DataFrame or an astropy Table, not {type(data).__name__}."
    )


def from_astropy(name: str, table: Any) -> Table:
    """Convert an astropy Table."""
    import astropy.table

    flat = [column for column in table.colnames if getattr(table[column], "ndim", 1) == 1]
    if not flat:
        raise InputError(f"{name} has only columns of arrays. Save it with one row a galaxy.")
    table = astropy.table.Table(table[flat], copy=False)
    frame = table.to_pandas(index=False)
    frame.attrs["units"] = {c: str(table[c].unit) for c in flat if getattr(table[c], "unit", None)}
    return from_frame(name, frame)


def from_frame(name: str, frame: pd.DataFrame) -> Table:
    """Convert a DataFrame. An index that has a name becomes a column."""
    check_rows(name, len(frame))
    named = frame.index.name is not None and frame.index.name not in frame.columns
    return Table(name, frame.reset_index(drop=not named), dict(frame.attrs.get("units", {})))
