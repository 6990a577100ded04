"""A catalogue as a table of the standard columns, and as a dataset."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sfpymc.catalog.conventions import MASS
from sfpymc.catalog.measurements import Kind, Measurements

if TYPE_CHECKING:
    import xarray as xr

    from sfpymc.catalog.catalog import Catalog

_ENTRIES = ("value", "error", "kind", "dex")


def to_frame(catalog: "Catalog") -> pd.DataFrame:
    """Return the standard columns; those for lower limits and dex errors only if needed."""
    columns: dict[str, Any] = {"ID": catalog.ids, MASS: catalog.lg_mass}
    if catalog.lg_mass_error is not None:
        columns[f"e_{MASS}"] = catalog.lg_mass_error
    for k, name in enumerate(catalog.variables):
        data = catalog.measurements[:, k]
        upper, lower = data.kind == Kind.UPPER_LIMIT, data.kind == Kind.LOWER_LIMIT
        known = data.kind != Kind.MISSING
        columns[name] = np.where(data.kind == Kind.DETECTED, data.value, np.nan)
        columns[f"e_{name}"] = np.where(known, data.error, np.nan)
        columns[f"{name}_censored"] = upper
        columns[f"{name}_limit"] = np.where(upper | lower, data.value, np.nan)
        for suffix, flag in (("is_lower", lower), ("in_dex", data.dex & known)):
            if flag.any():
                columns[f"{name}_{suffix}"] = flag
    frame = pd.DataFrame(columns | {k: v for k, v in catalog.columns.items() if k not in columns})
    frame.attrs["units"] = dict(zip(catalog.variables, catalog.units, strict=True))
    return frame


def to_dataset(catalog: "Catalog") -> "xr.Dataset":
    """Return the arrays as variables, and the rest as JSON in the attribute `catalog`."""
    import xarray as xr

    arrays: dict[str, Any] = {
        name: (("galaxy", "variable"), getattr(catalog.measurements, name)) for name in _ENTRIES
    }
    vectors = {"lg_mass": catalog.lg_mass, "id": catalog.ids, "row": catalog.rows}
    if catalog.lg_mass_error is not None:
        vectors["lg_mass_error"] = catalog.lg_mass_error
    # Numbered, because a user's column name need not be a legal name in netCDF.
    vectors |= {f"column_{i}": values for i, values in enumerate(catalog.columns.values())}
    arrays |= {name: ("galaxy", values) for name, values in vectors.items()}
    about = {
        "columns": list(catalog.columns),
        "units": catalog.units,
        "source": catalog.source,
        "source_columns": dict(catalog.source_columns),
        "cuts": dict(catalog.cuts),
        "notes": catalog.notes,
    }
    coords = {"galaxy": np.arange(len(catalog)), "variable": list(catalog.variables)}
    return xr.Dataset(arrays, coords, {"catalog": json.dumps(about)})


def dataset_fields(dataset: Any) -> dict[str, Any]:
    """Return the arguments that rebuild the catalogue in `to_dataset`'s result."""
    about = json.loads(dataset.attrs["catalog"])
    return about | {
        "variables": tuple(dataset["variable"].values),
        "lg_mass": dataset["lg_mass"].values,
        "measurements": Measurements(*(dataset[name].values for name in _ENTRIES)),
        "lg_mass_error": dataset["lg_mass_error"].values if "lg_mass_error" in dataset else None,
        "columns": {n: dataset[f"column_{i}"].values for i, n in enumerate(about["columns"])},
        "ids": dataset["id"].values,
        "rows": dataset["row"].values,
    }
