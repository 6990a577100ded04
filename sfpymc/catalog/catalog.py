"""The validated, immutable catalogue that models are fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from html import escape
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import export
from sfpymc.catalog.conventions import MASS, UNITS
from sfpymc.catalog.limits import MAX_GROUPS, check_size
from sfpymc.catalog.measurements import Kind, Measurements

if TYPE_CHECKING:
    import xarray as xr

_COUNTS = {
    "detections": Kind.DETECTED,
    "upper limits": Kind.UPPER_LIMIT,
    "lower limits": Kind.LOWER_LIMIT,
    "missing": Kind.MISSING,
}
_DEFAULT: Any = None  # replaced in __post_init__, so that the attribute is never None


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """Galaxies with stellar masses and measurements of up to three variables.

    Attributes
    ----------
    variables
        The variables' names.
    lg_mass
        lg(M*/Msun), shape (galaxies,).
    measurements
        Arrays of shape (galaxies, variables).
    lg_mass_error
        In dex, NaN where unknown; None if the table has none.
    columns
        Further columns, numeric (NaN where missing) or text ("" where missing).
    ids
        From the table's ID column, or else the row numbers, from 1.
    rows
        Each galaxy's position in the source, from 0.
    units
        One for each variable; "" if unknown.
    source, source_columns
        The file's name, and the column that each variable came from.
    cuts
        How many rows each cut removed, in the order applied.
    notes
        Counts of the entries that had special treatment.
    """

    variables: tuple[str, ...]
    lg_mass: Floats
    measurements: Measurements
    lg_mass_error: Floats | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    _: KW_ONLY
    ids: np.ndarray = _DEFAULT
    rows: Ints = _DEFAULT
    units: tuple[str, ...] = _DEFAULT
    source: str = "the catalogue"
    source_columns: Mapping[str, str] = field(default_factory=dict)
    cuts: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        names = (self.variables,) if isinstance(self.variables, str) else tuple(self.variables)
        size = np.size(self.lg_mass)
        check_size(self.source, size, names)

        def column(name: str, values: Any, dtype: Any = None) -> np.ndarray:
            array = np.array(values, dtype)
            if array.dtype.kind in "OST":
                array = pd.Series(array).astype("str").fillna("").to_numpy(dtype=str)
            if array.shape != (size,):
                raise InputError(f"{name} has the shape {array.shape}, not ({size},).")
            array.flags.writeable = False
            return array

        rows = column("rows", np.arange(size) if self.rows is None else self.rows, np.int64)
        units = [UNITS.get(name, "") for name in names] if self.units is None else self.units
        settled = {
            "variables": tuple(map(str, names)),
            "lg_mass": column("lg_mass", self.lg_mass, float),
            "columns": MappingProxyType({k: column(k, v) for k, v in self.columns.items()}),
            "ids": column("ids", rows + 1 if self.ids is None else self.ids),
            "rows": rows,
            "units": tuple(map(str, units)),
            "source_columns": MappingProxyType(dict(self.source_columns)),
            "cuts": MappingProxyType(dict(self.cuts)),
            "notes": tuple(self.notes),
        }
        if self.lg_mass_error is not None:
            settled["lg_mass_error"] = column("lg_mass_error", self.lg_mass_error, float)
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        self._validate()

    def _validate(self) -> None:
        data, shape = self.measurements, (len(self), len(self.variables))
        if data.value.shape != shape or len(self.units) != shape[1]:
            raise InputError(
                f"{shape[0]} galaxies and {shape[1]} variables do not fit measurements of the "
                f"shape {data.value.shape} and {len(self.units)} units."
            )
        if (bad := ~(np.abs(self.lg_mass) < 20)).any():
            row = int(np.argmax(bad))
            raise self.fail(row, MASS, f"{self.lg_mass[row]:g} is not a logarithm, lg(M*/Msun).")
        known = data.kind != Kind.MISSING
        faults: dict[str, Bools] = {
            "its kind is not a Kind.": ~np.isin(data.kind, list(Kind)),
            "the value or limit is not a finite number.": ~np.isfinite(data.value),
            "the error is not a finite number, 0 or more.": ~np.isfinite(data.error)
            | (data.error < 0),
            "an exact value or sharp limit is negative.": (data.error == 0) & (data.value < 0),
            "an error in dex needs a value above 0.": data.dex
            & (data.error > 0)
            & (data.value <= 0),
        }
        for message, bad in faults.items():
            for row, k in np.argwhere(bad & known)[:1]:
                raise self.fail(row, self.variables[k], message)

    def __len__(self) -> int:
        return len(self.lg_mass)

    def __getstate__(self) -> dict[str, Any]:
        state = {f.name: getattr(self, f.name) for f in fields(self)}
        return {k: dict(v) if isinstance(v, Mapping) else v for k, v in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    def counts(self) -> pd.DataFrame:
        """Return the number of detections, limits and gaps, with one row a variable."""
        counts = {label: (self.measurements.kind == k).sum(0) for label, k in _COUNTS.items()}
        return pd.DataFrame(counts, index=pd.Index(self.variables, name="variable"))

    def fail(self, i: int, variable: str | int, message: str) -> InputError:
        """Return an error about galaxy `i` and a variable (or its index) or another column."""
        name = variable if isinstance(variable, str) else self.variables[variable]
        row = self.rows[i] + 1
        galaxy = "" if str(self.ids[i]) in (str(row), "") else f" (ID {self.ids[i]})"
        column = self.source_columns.get(name, name)
        return InputError(f"{self.source}, row {row}{galaxy}, column {column!r}: {message}")

    def groups(self, name: str) -> tuple[tuple[str, ...], Ints]:
        """Return the sorted labels in the column `name`, and each galaxy's index into them.

        A galaxy with no label has the index −1.
        """
        if name not in self.columns:
            raise InputError(f"The catalogue has no column {name!r}; read it with keep=[{name!r}].")
        index, labels = pd.factorize(pd.Series(self.columns[name]).replace("", None), sort=True)
        if len(labels) > MAX_GROUPS:
            raise InputError(
                f"{self.source}, column {name!r}: {len(labels):,} groups; "
                f"the limit is {MAX_GROUPS}."
            )
        whole = labels.dtype.kind == "f"
        return tuple(str(x).removesuffix(".0") if whole else str(x) for x in labels), index

    def subset(self, index: Any) -> Self:
        """Return the galaxies that a mask, a slice or an array of positions picks."""
        index = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            lg_mass=self.lg_mass[index],
            measurements=self.measurements[index],
            lg_mass_error=None if self.lg_mass_error is None else self.lg_mass_error[index],
            columns={name: values[index] for name, values in self.columns.items()},
            ids=self.ids[index],
            rows=self.rows[index],
            notes=(),
        )

    def with_variables(self, names: Sequence[str]) -> Self:
        """Return the same galaxies with only these variables, in this order."""
        names = (names,) if isinstance(names, str) else tuple(names)
        for name in set(names) - set(self.variables):
            raise InputError(
                f"{self.source} has no variable {name!r}, only {', '.join(self.variables)}."
            )
        index = [self.variables.index(name) for name in names]
        gone = tuple(f"{name}: " for name in self.variables if name not in names)
        return replace(
            self,
            variables=names,
            measurements=self.measurements[:, index],
            units=tuple(self.units[k] for k in index),
            notes=tuple(note for note in self.notes if not note.startswith(gone)),
        )

    def with_measurements(self, measurements: Measurements) -> Self:
        """Return the same galaxies with other measurements, such as simulated ones."""
        return replace(self, measurements=measurements, notes=())

    def to_frame(self) -> pd.DataFrame:
        """Return the standard columns, which `read_catalog` reads back without a mapping."""
        return export.to_frame(self)

    def to_dataset(self) -> "xr.Dataset":
        """Return everything as a dataset that netCDF can hold, on `galaxy` and `variable`."""
        return export.to_dataset(self)

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        """Rebuild a catalogue from `to_dataset`'s result, or from a DataTree node that holds it."""
        return cls(**export.dataset_fields(dataset))

    def __repr__(self) -> str:
        return (
            f"<Catalog of {len(self):,} galaxies from {self.source}: {', '.join(self.variables)}>"
        )

    def __str__(self) -> str:
        title, table, remarks = self._description()
        return "\n".join([title, table.to_string(), *remarks])

    def _repr_html_(self) -> str:
        title, table, remarks = self._description()
        items = "".join(f"<li>{escape(remark)}</li>" for remark in remarks)
        return f"<p>{escape(title)}</p>{table.to_html(border=0)}<ul>{items}</ul>"

    def _description(self) -> tuple[str, pd.DataFrame, list[str]]:
        title = (
            f"{len(self):,} galaxies from {self.source}, "
            f"lg M* {self.lg_mass.min():.2f} to {self.lg_mass.max():.2f}"
        )
        table = self.counts().rename_axis(None).assign(unit=self.units)
        cuts = [f"Cut {label}: {count:,} rows removed" for label, count in self.cuts.items()]
        return title, table, [*cuts, *self.notes]
