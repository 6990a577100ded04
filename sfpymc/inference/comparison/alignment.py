"""Whether two fits saw the same data, in whatever units and order."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.result import Fit

_ROUNDING = 1e-4  # relative, for a table that was converted and written as text again


class Alignment(NamedTuple):
    """How to express one fit in the terms of another, the base.

    Attributes
    ----------
    rows
        The position in this fit of each of the base's galaxies.
    log_jacobian
        What to add to each of those log-likelihoods, for a density in the base's units.
    lg_units
        For each variable by name, lg of its values over the base's.
    """

    rows: Ints | slice = slice(None)
    log_jacobian: Floats | float = 0.0
    lg_units: tuple[tuple[str, float], ...] = ()


def measurements_of(fit: Fit) -> Measurements | None:
    """Return the data of a fit's copula likelihood, if it has exactly one."""
    observed = fit["observed_data"]
    names = ("value", "error", "kind", "dex")
    if set(observed.data_vars) != set(names):
        return None
    return Measurements(*(observed[name].values for name in names))


def align(fit: Fit, base: Fit) -> Alignment:
    """Match a fit's data with the base's, or raise an `InputError` that says how they differ."""
    data, wanted = measurements_of(fit), measurements_of(base)
    if data is None or wanted is None:
        # Of a likelihood that is not ours we cannot know how it changes with the units.
        if not fit["observed_data"].to_dataset().equals(base["observed_data"].to_dataset()):
            raise InputError(
                "a model that has no CensoredCopula, or several, is compared only with one whose "
                "observed variables have the same names and values."
            )
        return Alignment()
    for axis, what in enumerate(("galaxies", "variables")):
        if (size := data.value.shape[axis]) != wanted.value.shape[axis]:
            raise InputError(f"they have {size:,} and {wanted.value.shape[axis]:,} {what}.")

    names, failures = _names(fit), []
    # Variables pair up by name; or, if they were renamed, in whichever way fits.
    orders = list(permutations(range(len(names))))
    if set(names) == set(_names(base)) and all(map(_is_named, (fit, base))):
        orders = [tuple(names.index(name) for name in _names(base))]
    for rows in _row_orders(fit, base, len(data)):
        for order in orders:
            arranged = data[rows][:, list(order)]
            scales = _scales(arranged, wanted)
            differs = ~_same(arranged, wanted, scales)
            failures.append(differs)
            if not differs.any():
                _check_masses(fit, base, rows)
                # An exact zero has a probability, as a limit has; other detections a density.
                density = (wanted.kind == Kind.DETECTED) & (
                    (wanted.value != 0) | (wanted.error > 0)
                )
                units = zip((names[k] for k in order), np.log10(scales), strict=True)
                return Alignment(rows, density @ np.log(scales), tuple(units))
    differs = min(failures, key=np.sum)
    row, k = np.argwhere(differs)[0]
    galaxy = row + 1 if base.catalog is None else base.catalog.ids[row]
    raise InputError(
        f"{differs.sum():,} of their entries differ in value, error or kind, "
        f"such as {_names(base)[k]} of galaxy {galaxy}."
    )


def _is_named(fit: Fit) -> bool:
    return "variable" in fit["observed_data"].coords


def _names(fit: Fit) -> list[str]:
    labels = fit["observed_data"].to_dataset()["variable"].values
    return [str(label) if _is_named(fit) else f"variable {label + 1}" for label in labels]


def _row_orders(fit: Fit, base: Fit, size: int) -> list[Ints]:
    """The rows as they are, and matched by ID or by mass in case the table was sorted."""
    orders = [np.arange(size)]
    own, other = fit.catalog, base.catalog
    if own is not None and other is not None and len(own) == len(other) == size:
        for keys in ((own.ids, other.ids), (own.lg_mass, other.lg_mass)):
            ranked, wanted = (np.argsort(key, kind="stable") for key in keys)
            orders.append(ranked[np.argsort(wanted)])
    return orders


def _scales(data: Measurements, wanted: Measurements) -> Floats:
    """The typical ratio of the two tables' values, for each variable."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [x[(x > 0) & np.isfinite(x)] for x in (data.value / wanted.value).T]
    return np.array([np.median(x) if x.size else 1.0 for x in ratios])


def _same(data: Measurements, wanted: Measurements, scales: Floats) -> np.ndarray:
    error = np.where(data.dex, data.error, data.error / scales)
    close = np.isclose(data.value / scales, wanted.value, rtol=_ROUNDING, atol=0)
    close &= np.isclose(error, wanted.error, rtol=_ROUNDING, atol=0)
    close &= (data.dex == wanted.dex) | (wanted.error == 0)
    return (data.kind == wanted.kind) & (close | (wanted.kind == Kind.MISSING))


def _check_masses(fit: Fit, base: Fit, rows: Ints) -> None:
    own, other = fit.catalog, base.catalog
    if own is None or other is None or not len(own) == len(other) == len(rows):
        return
    # A constant offset is another unit, or another initial mass function.
    if (spread := np.ptp(own.lg_mass[rows] - other.lg_mass)) > 2e-3:
        raise InputError(f"their stellar masses differ, by up to {spread:.2g} dex.")
