"""The points of a regression: a catalogue with no x, whose variables are the predictors and y."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog.asymmetry import from_sides
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.placeholders import find_placeholders, outlying_placeholders
from sfpymc.catalog.selection import Selection
from sfpymc.catalog.shared import ErrorCorrelation
from sfpymc.catalog.sizes import MAX_VARIABLES

SOURCE = "the data"
_SPARE_POINTS = 4  # that a regression needs beyond the number of predictors
_SPARE_DETECTIONS = 2
_COLLINEAR = 1e-6  # the smallest eigenvalue of the predictors' correlation matrix
_CONSTANT = 1e-13  # a range that is so small a part of the values is only rounding


class Coordinate(NamedTuple):
    """What a user gave for x or for y. `name` is that of the argument."""

    name: str
    values: Any
    error: Any
    upper: Any
    lower: Any
    selected_above: Any = None
    selected_below: Any = None
    selection_width: Any = None

    def selection(self, values: Floats) -> Selection:
        """Return the (point, variable) cuts, given the values as numbers."""
        arrays = []
        for label, given, default in (
            (f"{self.name}_selected_above", self.selected_above, np.nan),
            (f"{self.name}_selected_below", self.selected_below, np.nan),
            (f"{self.name}_selection_width", self.selection_width, 0.0),
        ):
            numbers = as_numbers(label, default if given is None else given)
            arrays.append(_broadcast(label, numbers, values.shape).reshape(len(values), -1))
        selection = Selection(*arrays)
        if self.selection_width is not None and not selection.has_cut.any():
            raise InputError(
                f"{self.name}_selection_width needs a threshold: give {self.name}_selected_above "
                f"or {self.name}_selected_below."
            )
        return selection

    def entries(self, values: Floats) -> Measurements:
        """Return the (point, variable) measurements, given the values as numbers."""
        upper = _flags(f"{self.name}_upper", self.upper, values.shape)
        lower = _flags(f"{self.name}_lower", self.lower, values.shape)
        is_gap = np.isnan(values)
        is_limit = upper | lower
        _refuse(np.isinf(values), self.name, "is infinite. For a gap, give NaN.")
        _refuse(
            np.apply_along_axis(_are_placeholders, 0, values),
            self.name,
            'looks like a placeholder for "no value", such as -99. For a gap, give NaN.',
        )
        _refuse(upper & lower, self.name, "is flagged as both an upper and a lower limit.")
        _refuse(is_limit & is_gap, self.name, "is flagged as a limit, but has no value.")

        label = f"{self.name}_error"
        sides = as_numbers(label, 0.0 if self.error is None else self.error)
        if sides.ndim > values.ndim and len(sides) == 2:
            sides = np.array([_broadcast(label, side, values.shape) for side in sides])
        else:
            sides = _broadcast(label, sides, values.shape)[None]
        sides = np.where(is_gap | (is_limit & np.isnan(sides).any(axis=0)), 0.0, sides)
        _refuse(
            np.isnan(sides).any(axis=0),
            label,
            f"is NaN. Give that value an error (0 if it is exact), or make {self.name} NaN too.",
        )
        is_valid = (np.isfinite(sides) & (sides >= 0)).all(axis=0)
        _refuse(~is_valid, label, "is not a finite number, 0 or more.")

        kinds = [Kind.MISSING, Kind.UPPER_LIMIT, Kind.LOWER_LIMIT]
        kind = np.select([is_gap, upper, lower], kinds, Kind.DETECTED)
        error, asymmetry = from_sides(sides[0], sides[-1])
        arrays: tuple[Any, ...] = (values, np.where(is_gap, np.nan, error), kind, asymmetry)
        value, error, kind, asymmetry = (each.reshape(len(values), -1) for each in arrays)
        return Measurements(value, error, kind, np.array(False), asymmetry=asymmetry)


def _are_placeholders(values: Floats) -> Bools:
    """Return which of one variable's values are like −99, and lie far from all the others."""
    return find_placeholders(values, log=False, strict=False) & outlying_placeholders(values)


def points_catalog(
    x: Coordinate, y: Coordinate, error_correlation: Any, weights: Any = None
) -> Catalog:
    """Return the catalogue of some arrays, or say what is wrong with them."""
    if isinstance(y.values, str):
        raise InputError("x and y can be names only together with catalog=.")
    x_values = as_numbers("x", x.values)
    y_values = as_numbers("y", y.values)
    if y_values.ndim != 1 or x_values.ndim not in (1, 2) or len(x_values) != len(y_values):
        raise InputError(
            f"x has the shape {x_values.shape} and y has {y_values.shape}. For n points, y must "
            "be (n,), and x either (n,) or (n, p) for p predictors."
        )
    p = int(np.prod(x_values.shape[1:]))
    if not 1 <= p < MAX_VARIABLES:
        raise InputError(f"x has {p} columns. A regression takes 1 to {MAX_VARIABLES - 1}.")
    _check_count(SOURCE, len(y_values), p)
    _check_same_index([*x[1:], *y[1:], error_correlation, weights])
    names = _names(x.values, y.values, p, x_values.ndim == 1)
    data = Measurements.concatenate([x.entries(x_values), y.entries(y_values)], axis=1)
    selection = Selection.concatenate([x.selection(x_values), y.selection(y_values)], axis=1)
    no_x: Any = None
    return Catalog(
        names,
        no_x,
        data,
        error_correlations=_correlations(error_correlation, names, x_values.shape, data),
        selection=selection if selection.has_cut.any() else None,
        weights=None if weights is None else as_numbers("weights", weights),
        units=("",) * len(names),
        scales=("linear",) * len(names),
        source=SOURCE,
    )


def regression_variables(catalog: Catalog, x: Any, y: Any) -> Catalog:
    """Return a catalogue with only the variables that are named as the predictors and as y."""
    names = [*([x] if np.ndim(x) == 0 else x), y]
    if len(names) < 2 or not all(isinstance(name, str) for name in names):
        raise InputError("With catalog=, x and y are the names of its variables.")
    if len(set(names)) < len(names):
        raise InputError(f"A variable is named twice among the predictors and y: {names}.")
    catalog = catalog.with_variables(names)
    if positive := [name for name in names if name not in catalog.linear]:
        raise InputError(
            f"A regression fits values as they are written, and {positive[0]} is not on a linear "
            f'scale. Set fit_scale = "linear" under [{positive[0]}] in the column mapping.'
        )
    errors = [
        replace(each, powers=powers)
        for each in catalog.shared_errors
        if (powers := {name: power for name, power in each.powers.items() if name in names})
    ]
    no_x: Any = None
    return replace(catalog, lg_mass=no_x, lg_mass_error=None, x_asymmetry=0.0, shared_errors=errors)


def check_regression(catalog: Catalog) -> None:
    """Refuse points that cannot determine a line or a plane. The last variable is y."""
    data = catalog.measurements
    *predictors, y = catalog.variables
    p = len(predictors)
    is_known = data.kind != Kind.MISSING
    is_detected = data.kind == Kind.DETECTED
    for k, name in enumerate(predictors):
        if not is_known[:, k].any():
            raise InputError(f"The predictor {name} has no value in {catalog.source}.")
        pairs = int(np.count_nonzero(is_known[:, k] & is_known[:, -1]))
        _check_count(catalog.source, pairs, p, name, y)
    for name, count in zip(catalog.variables, is_detected.sum(axis=0), strict=True):
        if count < p + _SPARE_DETECTIONS:
            raise InputError(
                f"Too few detections: {name} has {count} in {catalog.source}, and the rest are "
                f"limits or gaps. This regression needs at least {p + _SPARE_DETECTIONS}."
            )
    for k, name in enumerate(catalog.variables):
        values = data.value[is_known[:, k], k]
        if np.ptp(values) > _CONSTANT * abs(values).max():
            continue
        if name != y:
            raise InputError(
                f"The predictor {name} is constant, at {values[0]:g}, so no slope on it can be "
                "measured. The intercept is fitted without a column of ones."
            )
        if not np.median(data.error[is_known[:, k], k]) > 0:
            raise InputError(
                f"{y} is exactly {values[0]:g} everywhere, so there is nothing to fit."
            )
    _check_collinear(data.value[:, :-1], predictors)
    if catalog.surveys is not None:
        catalog.surveys.check_anchors(is_known, catalog.variables)
        if (has_offset := catalog.surveys.calibration[:, :-1].any(axis=0)).any():
            raise InputError(
                f"A regression cannot fit a calibration offset in the predictor "
                f"{predictors[int(has_offset.argmax())]}: it moves a survey's line just as an "
                f"offset in {y} does. Give the offset to {y} alone."
            )


def _check_count(source: str, count: int, p: int, *both: str) -> None:
    """Refuse too few points for p predictors. They may be those that have `both` of two values."""
    if count < p + _SPARE_POINTS:
        which = f" with both {' and '.join(both)}" if both else ""
        raise InputError(
            f"Too few points: there are {count}{which} in {source}. A regression on "
            f"{p} predictor{'s' if p > 1 else ''} needs at least {p + _SPARE_POINTS}."
        )


def _check_collinear(values: Floats, names: list[str]) -> None:
    """Refuse (point, predictor) values of which one follows from the others."""
    complete = values[~np.isnan(values).any(axis=1)]
    if len(complete) < len(names) + _SPARE_POINTS or not np.ptp(complete, axis=0).all():
        complete = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    sizes, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(complete.T)))
    if sizes[0] < _COLLINEAR:
        involved = [name for name, x in zip(names, directions[:, 0], strict=True) if abs(x) > 0.01]
        raise InputError(
            f"The predictors {' and '.join(involved)} are collinear: one is a linear function of "
            "the rest, so their slopes cannot be told apart. Leave one out. If they are powers of "
            "one quantity, subtract its mean first."
        )


def as_numbers(label: str, given: Any) -> Floats:
    """Return any array, list or pandas object as floats, with NaN where it is masked."""
    try:
        if isinstance(given, pd.Series | pd.DataFrame):
            return given.to_numpy(float, na_value=np.nan)
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        return np.where(np.ma.getmaskarray(np.ma.asarray(given)), np.nan, np.asarray(given, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} must be an array of numbers: {error}.") from error


def _broadcast(label: str, array: Floats, shape: tuple[int, ...]) -> Floats:
    """Return an array in the shape of the values that it belongs to."""
    if shape[1:] == (1,) and array.shape == shape[:1]:
        array = array[:, None]
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(
            f"{label} has the shape {array.shape}, which does not fit values of the shape {shape}."
        ) from None


def _flags(label: str, given: Any, shape: tuple[int, ...]) -> Bools:
    """Return the flags of limits. A masked flag is false."""
    if given is None:
        return np.zeros(shape, bool)
    advice = "Give True for a limit and False otherwise, as from a comparison such as flag == 2."
    if np.asarray(given).dtype.kind in "SU":
        raise InputError(f"{label} holds text. {advice}")
    flags = _broadcast(label, as_numbers(label, np.ma.filled(given, 0)), shape)
    _refuse((flags != 0) & (flags != 1), label, f"is neither true nor false. {advice}")
    return flags == 1


def _refuse(bad: Bools, label: str, message: str) -> None:
    """Raise an error about the first bad element of an argument, if there is one."""
    if bad.any():
        index = ", ".join(map(str, np.argwhere(bad)[0]))
        others = f" ({bad.sum():,} entries are like this.)" if bad.sum() > 1 else ""
        raise InputError(f"{label}[{index}] {message}{others}")


def _check_same_index(arguments: list[Any]) -> None:
    """Refuse pandas objects that hold any of the same rows in different places."""
    pairs = [each for each in arguments if isinstance(each, list | tuple) and len(each) == 2]
    arguments = [*arguments, *(side for pair in pairs for side in pair)]  # [down, up]
    indexes = [each.index for each in arguments if isinstance(each, pd.Series | pd.DataFrame)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and index.isin(indexes[0]).any():
            raise InputError(
                "The pandas objects have different rows, or the same rows in different orders. "
                "Give them one index, or give arrays, whose rows are matched by position."
            )


def _names(x: Any, y: Any, p: int, is_single: bool) -> tuple[str, ...]:
    """Return the names of the predictors and of y: their own, if they all differ."""
    usual = ["x"] if is_single else [f"x{k + 1}" for k in range(p)]
    own = list(x.columns) if isinstance(x, pd.DataFrame) else [getattr(x, "name", None)] * p
    pairs = zip([*own, getattr(y, "name", None)], [*usual, "y"], strict=True)
    names = tuple(name if isinstance(name, str) and name else other for name, other in pairs)
    return names if len(set(names)) == len(names) else (*usual, "y")


def _correlations(
    given: Any, names: tuple[str, ...], shape: tuple[int, ...], data: Measurements
) -> list[ErrorCorrelation]:
    """Return the correlations between errors, for predictors of this shape."""
    if given is None:
        return []
    label = "error_correlation"
    d = len(names)
    values = as_numbers(label, given)
    matrices = np.tile(np.eye(d), (shape[0], 1, 1))
    if values.shape[-2:] == (d, d):
        matrices = _broadcast(label, values, matrices.shape)
        is_symmetric = np.allclose(matrices, matrices.mT, equal_nan=True)
        if not (is_symmetric and np.allclose(matrices[:, range(d), range(d)], 1)):
            raise InputError(f"A matrix of {label} must be symmetric, with ones on its diagonal.")
    else:
        matrices[:, :-1, -1] = _broadcast(label, values, shape).reshape(shape[0], -1)
    found = []
    for j, k in combinations(range(d), 2):
        # Where either has no error, as with xycov / (xsig * ysig), the correlation is not defined.
        has_errors = (data.error[:, j] > 0) & (data.error[:, k] > 0)
        value = np.where(np.isnan(matrices[:, j, k]) & ~has_errors, 0.0, matrices[:, j, k])
        if (bad := ~(abs(value) < 1)).any():
            row = np.argmax(bad)
            raise InputError(
                f"{label} is {value[row]:g} for {names[j]} and {names[k]} at index {row}, which is "
                "impossible. It lies above -1 and below 1. If you have a covariance, divide it by "
                "both errors."
            )
        if value.any():
            found.append(ErrorCorrelation((names[j], names[k]), value))
    return found
