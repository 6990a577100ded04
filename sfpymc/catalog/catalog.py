"""The validated, immutable catalogue that models are fitted to."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields, replace
from html import escape
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import membership, shared
from sfpymc.catalog.asymmetry import MOST_ASYMMETRY, sides
from sfpymc.catalog.axis import NO_X, STELLAR_MASS, Axis
from sfpymc.catalog.conventions import MASS, SELECTION, UNITS, WEIGHTS, axis_columns
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.membership import Surveys
from sfpymc.catalog.proportional import recognised_fraction
from sfpymc.catalog.scales import (
    LOGARITHMIC,
    MOST_STEPS,
    Scale,
    evidently_negative,
    linear_advice,
    scale_from,
    with_scales,
)
from sfpymc.catalog.selection import Selection, effective_weights, first_fault, in_words
from sfpymc.catalog.shared import ErrorCorrelation, SharedError
from sfpymc.catalog.sizes import MAX_GROUPS, check_size
from sfpymc.catalog.unstated_selection import sign_of_selection

if TYPE_CHECKING:
    import xarray as xr

_COUNTS = {
    "detections": Kind.DETECTED,
    "upper limits": Kind.UPPER_LIMIT,
    "lower limits": Kind.LOWER_LIMIT,
    "missing": Kind.MISSING,
}
_ENTRY_ARRAYS = tuple(each.name for each in fields(Measurements))
_TOO_ASYMMETRIC = f"the error's asymmetry is not from −{MOST_ASYMMETRY} to {MOST_ASYMMETRY}."
_DEFAULT: Any = None  # replaced in __post_init__, so that the attribute is never None


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """Galaxies with an x, by default stellar mass, and measurements of up to twelve variables.

    `read_catalog` makes one from a table. Its arrays are read-only.

    Parameters
    ----------
    variables : sequence of str
        The variables' names.
    lg_mass : array_like of shape (galaxy,) or None
        The stellar masses, as lg(M*/Msun), or the values of another `axis`. None means that there
        is no x. The attribute then holds zeros.
    measurements : Measurements of shape (galaxy, variable)
        The detections, limits and gaps.
    lg_mass_error : array_like of shape (galaxy,), optional
        Their errors, in dex or in the unit of another x. They are NaN where unknown.
    columns : mapping of str to array_like of shape (galaxy,), optional
        Further columns, numeric (NaN where missing) or text ("" where missing).
    shared_errors : sequence of SharedError, optional
        Errors, such as the distance's, that move several quantities at once. They are not part of
        the errors above.
    error_correlations : sequence of ErrorCorrelation, optional
        Correlations between the errors of two variables.
    selection : Selection, optional
        The cuts on measured values that decided which galaxies are listed. It broadcasts to
        (galaxy, variable). The attribute is None if there is no cut at all.
    weights : array_like of shape (galaxy,), optional
        How many galaxies each one stands for, such as 1/Vmax. Only their ratios matter.
    surveys : Surveys, optional
        The survey that each galaxy came from, if there are several.
    ids : array_like of shape (galaxy,), optional
        The galaxies' names or numbers. By default they are the row numbers, from 1.
    rows : array_like of int of shape (galaxy,), optional
        Each galaxy's position in the source, from 0.
    units : sequence of str, optional
        The unit of each variable, or "" if it is unknown. By default SFR is in Msun/yr, and
        MHI and MH2 are in Msun.
    scales : sequence of {"log", "linear"}, optional
        The scale on which each variable is fitted. By default it is "log", which suits a positive
        quantity. The attribute holds objects, whose `name` is one of these.
    labels : mapping of str to str, optional
        What figures and reports call some of the variables, in place of their names.
    axis : Axis, optional
        What x is, if it is not stellar mass. The attribute has its pivot and step filled in.
    x_asymmetry : array_like of shape (galaxy,), default 0
        The asymmetry of the errors of x, as in `Measurements`.
    source : str, optional
        The file's name, for messages.
    source_columns : mapping of str to str, optional
        The column that each variable came from.
    cuts : mapping of str to int, optional
        How many rows each cut removed, in the order applied.
    notes : sequence of str, optional
        Counts of the entries that had special treatment.

    Raises
    ------
    InputError
        If the shapes disagree, an entry cannot be a measurement, or it is outside its selection.

    Examples
    --------
    >>> import sfpymc as sf
    >>> from sfpymc.catalog import Kind, Measurements
    >>> sfr = Measurements([[2.0], [0.3]], 0.1, [[Kind.DETECTED], [Kind.UPPER_LIMIT]], False)
    >>> sf.Catalog(["SFR"], [10.2, 9.4], sfr)
    <Catalog of 2 galaxies from the catalogue: SFR>
    """

    variables: tuple[str, ...]
    lg_mass: Floats
    measurements: Measurements
    lg_mass_error: Floats | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    _: KW_ONLY
    shared_errors: Sequence[SharedError] = ()
    error_correlations: Sequence[ErrorCorrelation] = ()
    selection: Selection | None = None
    weights: Floats | None = None
    surveys: Surveys | None = None
    ids: np.ndarray = _DEFAULT
    rows: Ints = _DEFAULT
    units: tuple[str, ...] = _DEFAULT
    scales: tuple[Any, ...] = _DEFAULT
    labels: Mapping[str, str] = field(default_factory=dict)
    axis: Axis = STELLAR_MASS
    x_asymmetry: Any = 0.0
    source: str = "the catalogue"
    source_columns: Mapping[str, str] = field(default_factory=dict)
    cuts: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        names = (self.variables,) if isinstance(self.variables, str) else tuple(self.variables)
        if self.lg_mass is None:
            object.__setattr__(self, "lg_mass", np.zeros(len(self.measurements)))
            object.__setattr__(self, "axis", NO_X)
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

        def for_each_galaxy(name: str, values: Floats) -> Floats:
            return column(name, values if values.ndim else np.full(size, values))

        rows = column("rows", np.arange(size) if self.rows is None else self.rows, np.int64)
        units = [UNITS.get(name, "") for name in names] if self.units is None else self.units
        settled = {
            "variables": tuple(map(str, names)),
            "lg_mass": column("lg_mass", self.lg_mass, float),
            "columns": MappingProxyType({k: column(k, v) for k, v in self.columns.items()}),
            "ids": column("ids", rows + 1 if self.ids is None else self.ids),
            "rows": rows,
            "x_asymmetry": for_each_galaxy("x_asymmetry", np.asarray(self.x_asymmetry, float)),
            "shared_errors": tuple(
                replace(each, error=for_each_galaxy("A shared error", each.error))
                for each in self.shared_errors
            ),
            "error_correlations": tuple(
                replace(each, value=for_each_galaxy("An error correlation", each.value))
                for each in self.error_correlations
            ),
            "units": tuple(map(str, units)),
            "source_columns": MappingProxyType(dict(self.source_columns)),
            "labels": MappingProxyType(dict(self.labels)),
            "cuts": MappingProxyType(dict(self.cuts)),
            "notes": tuple(self.notes),
        }
        if self.lg_mass_error is not None:
            settled["lg_mass_error"] = column("lg_mass_error", self.lg_mass_error, float)
        if self.weights is not None:
            settled["weights"] = column("weights", self.weights, float)
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        self._check_shapes()
        self._settle_surveys()
        self._settle_axis()
        self._settle_scales()
        self._validate()
        self._validate_shared()
        self._settle_selection()
        self._validate_weights()

    def _check_shapes(self) -> None:
        """Refuse shapes that disagree."""
        data = self.measurements
        shape = (len(self), len(self.variables))
        if data.value.shape != shape or len(self.units) != shape[1]:
            raise InputError(
                f"{shape[0]} galaxies and {shape[1]} variables do not fit measurements of the "
                f"shape {data.value.shape} and {len(self.units)} units."
            )
        if self.scales is not None and len(self.scales) != shape[1]:
            raise InputError(f"Give one scale for each of the {shape[1]} variables.")

    def _settle_surveys(self) -> None:
        """Refuse surveys of another shape, and give their calibration a column a variable."""
        if (surveys := self.surveys) is None:
            return
        shape = (len(surveys.names), len(self.variables))
        if surveys.index.shape != (len(self),) or surveys.calibration.shape[1] not in (1, shape[1]):
            raise InputError(
                f"The surveys need an index of the shape ({len(self)},) and a calibration of the "
                f"shape {shape}, not {surveys.index.shape} and {surveys.calibration.shape}."
            )
        calibration = np.broadcast_to(surveys.calibration, shape)
        object.__setattr__(self, "surveys", replace(surveys, calibration=calibration))

    def _settle_selection(self) -> None:
        """Give the selection an entry for each measurement, and refuse those that contradict it."""
        if self.selection is None or not self.selection.has_cut.any():
            object.__setattr__(self, "selection", None)
            return
        shape = self.measurements.value.shape
        try:
            arrays = [np.broadcast_to(x, shape) for x in self.selection.to_dict().values()]
        except ValueError:
            raise InputError(
                f"The selection has the shape {self.selection.above.shape}, not {shape}."
            ) from None
        selection = Selection(*arrays)
        if fault := first_fault(selection, self.measurements):
            raise self.fail(*fault)
        object.__setattr__(self, "selection", selection)

    def _validate_weights(self) -> None:
        """Refuse weights that are not finite and positive."""
        weights = self.weights
        if weights is not None and (bad := ~(np.isfinite(weights) & (weights > 0))).any():
            row = int(np.argmax(bad))
            reason = f"a weight is a finite number above 0, not {weights[row]:g}."
            raise self.fail(row, WEIGHTS, reason)

    def _settle_axis(self) -> None:
        """Refuse values that x cannot have, and give the axis its pivot and its step."""
        if self.axis.is_mass and (bad := ~(np.abs(self.x) < 20)).any():
            row = int(np.argmax(bad))
            raise self.fail(row, MASS, f"{self.x[row]:g} is not a logarithm, lg(M*/Msun).")
        if (bad := ~np.isfinite(self.x)).any():
            raise self.fail(int(np.argmax(bad)), self.axis.label, "x is not a finite number.")
        if (bad := ~(np.abs(self.x_asymmetry) <= MOST_ASYMMETRY)).any():
            raise self.fail(int(np.argmax(bad)), self.axis.column, _TOO_ASYMMETRIC)
        if self.axis.kind == "any" and self.axis.column in map(str.lower, self.variables):
            raise InputError("A variable cannot be called x, which is what it is fitted against.")
        object.__setattr__(self, "axis", self.axis.for_values(self.x))

    def _settle_scales(self) -> None:
        """Turn the scales' names into scales, and pass them on to the measurements."""
        data = self.measurements
        given = self.scales or [LOGARITHMIC] * len(self.variables)
        scales = tuple(
            each if isinstance(each, Scale) else scale_from(each, data[:, k])
            for k, each in enumerate(given)
        )
        object.__setattr__(self, "scales", scales)
        object.__setattr__(self, "measurements", with_scales(data, scales))

    def _validate(self) -> None:
        """Refuse entries that cannot be measurements."""
        data = self.measurements
        known = data.kind != Kind.MISSING

        def refuse(bad: np.ndarray, message: str) -> None:
            if (bad := bad & known).any():
                row, k = np.argwhere(bad)[0]
                raise self.fail(row, self.variables[k], message)

        is_valid_error = np.isfinite(data.error) & (data.error >= 0)
        is_in_dex = data.dex & (data.error > 0)
        refuse((data.kind < min(Kind)) | (data.kind > max(Kind)), "its kind is not a Kind.")
        refuse(~np.isfinite(data.value), "the value or limit is not a finite number.")
        refuse(~is_valid_error, "the error is not a finite number, 0 or more.")
        linear = data.step > 0
        is_negative = ~linear & (data.value < 0)
        refuse(is_negative & (data.error == 0), "an exact value or sharp limit is negative.")
        refuse(
            linear & (is_in_dex | (data.proportional > 0)),
            "on a linear scale, an error is neither in dex nor proportional.",
        )
        refuse(
            linear & (abs(data.value - data.origin) > MOST_STEPS * data.step),
            "the value lies far outside the range of the galaxies that set this variable's scale.",
        )
        refuse(is_in_dex & (data.value <= 0), "an error in dex needs a value above 0.")
        is_fraction = (data.proportional >= 0) & (data.proportional <= 1)
        refuse(~is_fraction, "the proportional part of the error is not a fraction from 0 to 1.")
        refuse(is_in_dex & (data.proportional > 0), "an error in dex has no proportional part.")
        refuse(~(abs(data.asymmetry) <= MOST_ASYMMETRY), _TOO_ASYMMETRIC)
        is_split = (data.asymmetry != 0) & (data.error > 0)
        refuse(is_split & (data.proportional > 0), "an asymmetric error has no proportional part.")
        refuse(
            is_split & shared.are_correlated(self.error_correlations, self.variables),
            "an error cannot be both asymmetric and correlated with another. Give one error "
            "for this entry, or state the common part as a shared error.",
        )
        for k in np.flatnonzero((is_negative & known).any(axis=0)):
            if (rows := evidently_negative(data[:, k])).any():
                name = self.variables[k]
                reason = f"{rows.sum():,} values lie further below zero than their errors allow."
                raise self.fail(int(rows.argmax()), name, f"{reason} {linear_advice(name)}")

    def _validate_shared(self) -> None:
        """Refuse shared errors and error correlations that cannot be."""
        shared.check_names(self.variables, self.shared_errors, self.error_correlations)
        if not self.axis.exists and any(shared.MASS_KEY in x.powers for x in self.shared_errors):
            raise InputError(f"A shared error moves x, but {self.source} has no x.")
        for each in self.shared_errors:
            if (bad := ~((each.error >= 0) & (each.error <= shared.MAX_SHARED_ERROR))).any():
                row = int(np.argmax(bad))
                reason = (
                    f"a shared error is from 0 to {shared.MAX_SHARED_ERROR:g} dex, "
                    f"not {each.error[row]:g}."
                )
                raise self.fail(row, shared.error_column(each.name), reason)
        pairs = self.error_correlations
        if pairs and (bad := shared.are_impossible(pairs)).any():
            row = int(np.argmax(bad))
            values = ", ".join(f"{x.value[row]:g} for {' and '.join(x.between)}" for x in pairs)
            reason = (
                f"no errors can have these correlations: {values}. Their matrix is not positive "
                "definite."
            )
            raise self.fail(row, pairs[0].between[0], reason)

    def __len__(self) -> int:
        return len(self.lg_mass)

    def __getstate__(self) -> dict[str, Any]:
        state = {f.name: getattr(self, f.name) for f in fields(self)}
        return {k: dict(v) if isinstance(v, Mapping) else v for k, v in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @property
    def x(self) -> Floats:
        """Each galaxy's x. It is `lg_mass`, under a name that suits any `axis`."""
        return self.lg_mass

    @property
    def x_error(self) -> Floats | None:
        """The errors of x. They are `lg_mass_error`, under a name that suits any `axis`."""
        return self.lg_mass_error

    @property
    def linear(self) -> tuple[str, ...]:
        """The variables that are on a linear scale."""
        pairs = zip(self.variables, self.scales, strict=True)
        return tuple(name for name, scale in pairs if not scale.is_positive)

    @property
    def selected_variables(self) -> tuple[str, ...]:
        """The variables on which some galaxy was selected."""
        if self.selection is None:
            return ()
        return tuple(self.variables[k] for k in np.flatnonzero(self.selection.has_cut.any(axis=0)))

    def label(self, variable: str) -> str:
        """Return what figures and reports call a variable.

        Parameters
        ----------
        variable : str
            The variable's name.

        Returns
        -------
        str
            Its entry in `labels`, or else that name.
        """
        return self.labels.get(variable, variable)

    def counts(self) -> pd.DataFrame:
        """Count the detections, limits and gaps.

        Returns
        -------
        pandas.DataFrame
            A row for each variable, and a column for each kind of entry.
        """
        counts = {label: (self.measurements.kind == k).sum(0) for label, k in _COUNTS.items()}
        return pd.DataFrame(counts, index=pd.Index(self.variables, name="variable"))

    def fail(self, i: int, variable: str | int, message: str) -> InputError:
        """Return an error that names one galaxy's place in the source table.

        Parameters
        ----------
        i : int
            The galaxy's position in this catalogue.
        variable : str or int
            A variable, its index, or the name of another column.
        message : str
            What is wrong.

        Returns
        -------
        InputError
            The error, for the caller to raise.
        """
        name = variable if isinstance(variable, str) else self.variables[variable]
        row = self.rows[i] + 1
        galaxy = "" if str(self.ids[i]) in (str(row), "") else f" (ID {self.ids[i]})"
        source = self.source
        columns = self.source_columns
        if self.surveys is not None and self.surveys.sources:
            source = self.surveys.sources[self.surveys.index[i]]
        if self.surveys is not None and self.surveys.source_columns:
            columns = self.surveys.source_columns[self.surveys.index[i]]
        column = columns.get(name, name)
        return InputError(f"{source}, row {row}{galaxy}, column {column!r}: {message}")

    def groups(self, name: str) -> tuple[tuple[str, ...], Ints]:
        """Sort the galaxies into the groups that a column gives.

        Parameters
        ----------
        name : str
            One of `columns`.

        Returns
        -------
        labels : tuple of str
            The groups' labels, sorted.
        index : ndarray of int of shape (galaxy,)
            Each galaxy's index into the labels, or −1 if it has none.

        Raises
        ------
        InputError
            If there is no such column, or it has over 200 groups.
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
        """Return some of the galaxies.

        Parameters
        ----------
        index : array_like or slice
            A mask of shape (galaxy,), positions or a slice.

        Returns
        -------
        Catalog
            Those galaxies, which keep their IDs and row numbers.
        """
        index = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            lg_mass=self.lg_mass[index],
            measurements=self.measurements[index],
            lg_mass_error=None if self.lg_mass_error is None else self.lg_mass_error[index],
            columns={name: values[index] for name, values in self.columns.items()},
            shared_errors=[each[index] for each in self.shared_errors],
            error_correlations=[each[index] for each in self.error_correlations],
            selection=None if self.selection is None else self.selection[index],
            weights=None if self.weights is None else self.weights[index],
            surveys=None if self.surveys is None else self.surveys[index],
            x_asymmetry=self.x_asymmetry[index],
            ids=self.ids[index],
            rows=self.rows[index],
            notes=(),
        )

    def with_variables(self, names: Sequence[str]) -> Self:
        """Return the same galaxies with only some of the variables.

        Parameters
        ----------
        names : sequence of str
            The variables, in the order wanted.

        Returns
        -------
        Catalog
            The narrower catalogue.

        Raises
        ------
        InputError
            If a name is not one of `variables`, or the galaxies were selected on a variable that
            would be left out.
        """
        names = (names,) if isinstance(names, str) else tuple(names)
        if absent := [name for name in names if name not in self.variables]:
            raise InputError(
                f"{self.source} has no variable {absent[0]!r}, only {', '.join(self.variables)}."
            )
        if selected := [name for name in self.selected_variables if name not in names]:
            raise InputError(
                f"The galaxies of {self.source} were selected on {selected[0]}, so it cannot be "
                f"left out: the fit of {', '.join(names)} would be biased. Fit {selected[0]} too."
            )
        index = [self.variables.index(name) for name in names]
        surveys = self.surveys
        if surveys is not None:
            surveys = replace(surveys, calibration=surveys.calibration[:, index])
        gone = tuple(f"{name}: " for name in self.variables if name not in names)
        errors, pairs = shared.for_variables(names, self.shared_errors, self.error_correlations)
        return replace(
            self,
            variables=names,
            shared_errors=errors,
            error_correlations=pairs,
            measurements=self.measurements[:, index],
            selection=None if self.selection is None else self.selection[:, index],
            surveys=surveys,
            units=tuple(self.units[k] for k in index),
            scales=tuple(self.scales[k] for k in index),
            notes=tuple(note for note in self.notes if not note.startswith(gone)),
        )

    def on_axis(self, axis: Axis) -> Self:
        """Return the same galaxies with the pivot and the step of a fit's axis.

        Parameters
        ----------
        axis : Axis
            The fit's axis. If it is `NO_X`, this catalogue's x is dropped.

        Returns
        -------
        Catalog
            The galaxies on that axis.

        Raises
        ------
        InputError
            If this catalogue's x has another label or unit, and so may be another quantity.
        """
        own = self.axis
        if own == axis:
            return self
        if not axis.exists:
            errors = shared.without_x(self.shared_errors)
            return replace(self, lg_mass=_DEFAULT, lg_mass_error=None, shared_errors=errors)
        if not own.is_like(axis):
            found = own if own.exists else "no x"
            raise InputError(
                f"The fit is against {axis}, but {self.source} has {found}. Read its x as the "
                "fit's was read, with the same label and unit."
            )
        return replace(self, axis=axis)

    def with_measurements(self, measurements: Measurements) -> Self:
        """Return the same galaxies with other measurements, such as simulated ones.

        Parameters
        ----------
        measurements : Measurements of shape (galaxy, variable)
            The new entries.

        Returns
        -------
        Catalog
            The new catalogue. An entry that is now a gap has lost its cuts from the `selection`.
        """
        selection = self.selection
        if selection is not None:
            selection = selection.without(measurements.kind == Kind.MISSING)
        return replace(self, measurements=measurements, selection=selection, notes=())

    def identifiers(self) -> dict[str, np.ndarray]:
        """Return the columns with which every table of these galaxies starts.

        Returns
        -------
        dict of str to ndarray of shape (galaxy,)
            `ID`, and then `lgMstar` or `x` if there is an x.
        """
        return {"ID": self.ids, self.axis.column: self.x} if self.axis.exists else {"ID": self.ids}

    def to_frame(self) -> pd.DataFrame:
        """Return the standard columns, which `read_catalog` reads back without a mapping.

        Returns
        -------
        pandas.DataFrame
            A row for each galaxy. The columns `X_is_lower`, `X_in_dex`, `X_proportional`,
            `X_fit_scale` and `X_label` are there only if needed, and the units are in
            ``attrs["units"]``. Any other x than `lgMstar` is in `x`, with `x_label`, `x_unit` and
            `x_pivot`. Asymmetric errors have their lower side in `e_X` and their upper in `E_X`.
            A selection is in `X_selected_above`, `X_selected_below` and `X_selection_width`, the
            weights in `fit_weight`, and the surveys in `fit_survey` and `X_calibration`.
        """
        columns: dict[str, Any] = self.identifiers()
        if self.x_error is not None:
            columns |= _error_columns(self.axis.column, self.x_error, self.x_asymmetry)
        columns |= axis_columns(self.axis)
        for k, name in enumerate(self.variables):
            columns |= _standard_columns(name, self.measurements[:, k], self.axis.like_mass(self.x))
            if self.scales[k] != LOGARITHMIC:
                columns[f"{name}_fit_scale"] = self.scales[k].name
            if name in self.labels:
                columns[f"{name}_label"] = self.labels[name]
            columns |= self._selection_columns(k)
        if self.weights is not None:
            columns[WEIGHTS] = self.weights
        if self.surveys is not None:
            columns |= membership.standard_columns(self.surveys, self.variables)
        columns |= shared.standard_columns(self.shared_errors, self.error_correlations, self.axis)
        further = {name: values for name, values in self.columns.items() if name not in columns}
        frame = pd.DataFrame(columns | further)
        frame.attrs["units"] = dict(zip(self.variables, self.units, strict=True))
        return frame

    def _selection_columns(self, k: int) -> dict[str, Any]:
        """Return the standard columns that say how one variable was selected, if at all."""
        name = self.variables[k]
        if self.selection is not None and name in self.selected_variables:
            arrays = self.selection[:, k].to_dict()
            is_used = {key: ~np.isnan(x) if key != "width" else x > 0 for key, x in arrays.items()}
            return {
                f"{name}_{SELECTION[key]}": x for key, x in arrays.items() if is_used[key].any()
            }
        numeric = {key: x for key, x in self.columns.items() if x.dtype.kind != "U"}
        further = Table(self.source, pd.DataFrame(numeric, range(len(self)), copy=False))
        looks_selected = sign_of_selection(further, name, name, self.measurements[:, k], self.x)
        return {f"{name}_complete": True} if looks_selected else {}

    def to_dataset(self) -> "xr.Dataset":
        """Return the whole catalogue as a dataset that netCDF can hold.

        Returns
        -------
        xarray.Dataset
            The arrays, on the dimensions `galaxy` and `observable`. The rest is JSON in the
            attribute `catalog`.
        """
        import xarray as xr

        vectors = {"lg_mass": self.lg_mass, "id": self.ids, "row": self.rows}
        if self.lg_mass_error is not None:
            vectors["lg_mass_error"] = self.lg_mass_error
        if self.x_asymmetry.any():
            vectors["x_asymmetry"] = self.x_asymmetry
        if self.weights is not None:
            vectors["weight"] = self.weights
        if self.surveys is not None:
            vectors["survey_index"] = self.surveys.index
        # Numbered, because a user's column name need not be a legal name in netCDF.
        vectors |= {f"column_{i}": values for i, values in enumerate(self.columns.values())}
        vectors |= {f"shared_error_{i}": x.error for i, x in enumerate(self.shared_errors)}
        vectors |= {f"correlation_{i}": x.value for i, x in enumerate(self.error_correlations)}
        entries = self.measurements.reported()
        if self.selection is not None:
            entries |= {SELECTION[k]: v for k, v in self.selection.to_dict().items()}
        arrays: dict[str, Any] = {k: (("galaxy", "observable"), v) for k, v in entries.items()}
        arrays |= {name: ("galaxy", values) for name, values in vectors.items()}
        about: dict[str, Any] = {
            "columns": list(self.columns),
            "shared_errors": {each.name: each.powers for each in self.shared_errors},
            "error_correlations": [each.between for each in self.error_correlations],
            "units": self.units,
            "scales": [asdict(each) for each in self.scales],
            "labels": dict(self.labels),
            "axis": asdict(self.axis),
            "source": self.source,
            "source_columns": dict(self.source_columns),
            "cuts": dict(self.cuts),
            "notes": self.notes,
        }
        if self.surveys is not None:
            about["surveys"] = {
                "names": self.surveys.names,
                "calibration": self.surveys.calibration.tolist(),
                "sources": self.surveys.sources,
                "source_columns": self.surveys.source_columns,
            }
        coords = {"galaxy": np.arange(len(self)), "observable": list(self.variables)}
        return xr.Dataset(arrays, coords, {"catalog": json.dumps(about)})

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        """Rebuild a catalogue from the result of `to_dataset`.

        Parameters
        ----------
        dataset : xarray.Dataset or xarray.DataTree
            The dataset, or a node that holds it.

        Returns
        -------
        Catalog
            The catalogue.
        """
        about = json.loads(dataset.attrs["catalog"])
        names = about.pop("columns")
        about["shared_errors"] = [
            SharedError(name, dataset[f"shared_error_{i}"].values, powers)
            for i, (name, powers) in enumerate(about.get("shared_errors", {}).items())
        ]
        about["error_correlations"] = [
            ErrorCorrelation(between, dataset[f"correlation_{i}"].values)
            for i, between in enumerate(about.get("error_correlations", ()))
        ]
        if "surveys" in about:
            about["surveys"] = Surveys(index=dataset["survey_index"].values, **about["surveys"])
        if SELECTION["above"] in dataset:
            arrays = {k: dataset[name].values for k, name in SELECTION.items()}
            about["selection"] = Selection(**arrays)
        return cls(
            tuple(dataset["observable"].values),
            dataset["lg_mass"].values,
            Measurements(
                **{name: dataset[name].values for name in _ENTRY_ARRAYS if name in dataset}
            ),
            dataset["lg_mass_error"].values if "lg_mass_error" in dataset else None,
            {name: dataset[f"column_{i}"].values for i, name in enumerate(names)},
            weights=dataset["weight"].values if "weight" in dataset else None,
            ids=dataset["id"].values,
            rows=dataset["row"].values,
            x_asymmetry=dataset["x_asymmetry"].values if "x_asymmetry" in dataset else 0.0,
            axis=Axis(**about.pop("axis")) if "axis" in about else STELLAR_MASS,
            **about,
        )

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
        """Return the title, the table of counts and the remarks that printing shows."""
        title = f"{len(self):,} galaxies from {self.source}"
        if self.axis.exists:
            title += f", {self.axis.span(self.x.min(), self.x.max())}"
        table = self.counts().rename_axis(None).assign(unit=self.units)
        cuts = [f"Cut {label}: {count:,} rows removed" for label, count in self.cuts.items()]
        links = [each.describe(self.axis) for each in self.shared_errors]
        links += map(str, self.error_correlations)
        return title, table, [*cuts, *self.notes, *links, *self.sample_remarks()]

    def sample_remarks(self) -> list[str]:
        """Describe the surveys, the selection and the weights.

        Returns
        -------
        list of str
            A line for each of them. There are none for one complete, unweighted survey.
        """
        remarks = []
        if self.surveys is not None:
            remarks += [f"Surveys: {self.surveys}", *self.surveys.describe_offsets(self.variables)]
        if self.selection is not None:
            for name in self.selected_variables:
                cuts = self.selection[:, self.variables.index(name)]
                remarks.append(f"{name}: {cuts.has_cut.sum():,} galaxies selected {in_words(cuts)}")
        if self.weights is not None:
            effective = effective_weights(self.weights).sum()
            remarks.append(
                f"Weights from {self.weights.min():.3g} to {self.weights.max():.3g}: as much "
                f"information as {effective:,.0f} galaxies of equal weight"
            )
        return remarks


def _error_columns(name: str, error: Floats, asymmetry: Floats) -> dict[str, Floats]:
    """Return one column of errors or, as CDS writes them, the lower and the upper side."""
    if not asymmetry.any():
        return {f"e_{name}": error}
    return dict(zip((f"e_{name}", f"E_{name}"), sides(error, asymmetry), strict=True))


def _standard_columns(name: str, data: Measurements, lg_mass: Floats) -> dict[str, np.ndarray]:
    """Return one variable's entries, of shape (galaxy,), under the standard column names."""
    upper = data.kind == Kind.UPPER_LIMIT
    lower = data.kind == Kind.LOWER_LIMIT
    known = data.kind != Kind.MISSING
    columns = {
        name: np.where(data.kind == Kind.DETECTED, data.value, np.nan),
        **_error_columns(name, np.where(known, data.error, np.nan), data.asymmetry),
        f"{name}_censored": upper,
        f"{name}_limit": np.where(upper | lower, data.value, np.nan),
    }
    optional = {f"{name}_is_lower": lower, f"{name}_in_dex": data.dex & known}
    columns |= {column: flag for column, flag in optional.items() if flag.any()}
    # A column of zeros keeps errors that were taken as quoted from being recognised on reading.
    if data.proportional[known].any() or recognised_fraction(data, lg_mass):
        columns[f"{name}_proportional"] = np.where(known, data.proportional, np.nan)
    return columns
