"""Whether two fits saw the same data, in whatever units and order."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.result import Fit

_ROUNDING = 1e-4  # relative, for a table that was converted and written as text again


class Alignment(NamedTuple):
    """How to express one fit in the terms of another, the base.

    Attributes
    ----------
    rows : ndarray of shape (galaxy,), or slice
        The position in this fit of each of the base's galaxies.
    log_jacobian : ndarray of shape (galaxy,), or float
        What to add to each of those log-likelihoods, for a density in the base's units.
    lg_units : tuple of (str, float)
        Each variable's name, and lg of the ratio of its values to the base's.
    same_proportions : bool
        Whether both fits take the same part of each error as proportional to the true value.
    """

    rows: Ints | slice = slice(None)
    log_jacobian: Floats | float = 0.0
    lg_units: tuple[tuple[str, float], ...] = ()
    same_proportions: bool = True


def measurements_of(fit: Fit) -> Measurements | None:
    """Return the data of a fit's copula likelihood, if it has exactly one."""
    observed = fit["observed_data"]
    names = ("value", "error", "kind", "dex")
    if not set(names) <= set(observed.data_vars):
        return None
    saved = [name for name in (*names, "proportional") if name in observed]
    return Measurements(*(observed[name].values for name in saved))


def align(fit: Fit, base: Fit) -> Alignment:
    """Match a fit's data with the base's, or raise an `InputError` that says how they differ."""
    data = measurements_of(fit)
    wanted = measurements_of(base)
    if data is None or wanted is None:
        # Of a likelihood that is not ours we cannot know how it changes with the units.
        if not fit["observed_data"].to_dataset().equals(base["observed_data"].to_dataset()):
            raise InputError(
                "a model that has no CensoredCopula, or several, is compared only with one whose "
                "observed variables have the same names and values."
            )
        return Alignment()
    if len(data) != len(wanted):
        raise InputError(f"they have {len(data):,} and {len(wanted):,} galaxies.")
    names = _names(fit)
    base_names = _names(base)
    if len(names) != len(base_names):
        raise InputError(f"they have {len(names)} and {len(base_names)} variables.")

    # Variables pair up by name; or, if they were renamed, in whichever way fits.
    by_name = set(names) == set(base_names) and _is_named(fit) and _is_named(base)
    failures = []
    for rows in _row_orders(fit, base, len(data)):
        order = list(map(names.index, base_names)) if by_name else _best_order(data[rows], wanted)
        arranged = data[rows][:, order]
        scales = _scales(arranged, wanted)
        differs = ~_same(arranged, wanted, scales)
        failures.append(differs)
        if not differs.any():
            _check_masses(fit, base, rows)
            # An exact zero has a probability, as a limit has; other detections a density.
            exact_zero = (wanted.value == 0) & (wanted.error == 0)
            density = (wanted.kind == Kind.DETECTED) & ~exact_zero
            units = zip((names[k] for k in order), np.log10(scales), strict=True)
            same = np.isclose(arranged.proportional, wanted.proportional, atol=_ROUNDING)
            same_proportions = bool(same[wanted.kind != Kind.MISSING].all())
            return Alignment(rows, density @ np.log(scales), tuple(units), same_proportions)
    differs = min(failures, key=np.sum)
    row, k = np.argwhere(differs)[0]
    galaxy = row + 1 if base.catalog is None else base.catalog.ids[row]
    raise InputError(
        f"{differs.sum():,} of their entries differ in value, error or kind, "
        f"such as {base_names[k]} of galaxy {galaxy}."
    )


def _is_named(fit: Fit) -> bool:
    """Whether a fit knows the names of its variables."""
    return "variable" in fit["observed_data"].coords


def _names(fit: Fit) -> list[str]:
    """Return the names of a fit's variables, or else their numbers."""
    labels = fit["observed_data"].to_dataset()["variable"].values
    return [str(label) if _is_named(fit) else f"variable {label + 1}" for label in labels]


def _row_orders(fit: Fit, base: Fit, size: int) -> list[Ints]:
    """Return the rows as they are, and matched by ID or by mass in case the table was sorted."""
    orders = [np.arange(size)]
    own = fit.catalog
    other = base.catalog
    if own is not None and other is not None and len(own) == len(other) == size:
        for own_keys, other_keys in ((own.ids, other.ids), (own.lg_mass, other.lg_mass)):
            ranks = np.argsort(np.argsort(other_keys, kind="stable"))
            orders.append(np.argsort(own_keys, kind="stable")[ranks])
    return orders


def _best_order(data: Measurements, wanted: Measurements) -> list[int]:
    """Return the order of `data`'s variables in which the fewest entries differ from `wanted`."""
    count = data.value.shape[1]
    differing = np.empty((count, count))
    for k in range(count):
        repeated = wanted[:, [k] * count]
        differing[k] = (~_same(data, repeated, _scales(data, repeated))).sum(axis=0)
    return linear_sum_assignment(differing)[1].tolist()


def _scales(data: Measurements, wanted: Measurements) -> Floats:
    """Return the typical ratio of the two tables' values, for each variable."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [x[(x > 0) & np.isfinite(x)] for x in (data.value / wanted.value).T]
    return np.array([np.median(x) if x.size else 1.0 for x in ratios])


def _same(data: Measurements, wanted: Measurements, scales: Floats) -> np.ndarray:
    """Return whether each entry is the same in both tables, once the units are."""
    error = np.where(data.dex, data.error, data.error / scales)
    close = np.isclose(data.value / scales, wanted.value, rtol=_ROUNDING, atol=0)
    close &= np.isclose(error, wanted.error, rtol=_ROUNDING, atol=0)
    close &= (data.dex == wanted.dex) | (wanted.error == 0)
    return (data.kind == wanted.kind) & (close | (wanted.kind == Kind.MISSING))


def _check_masses(fit: Fit, base: Fit, rows: Ints) -> None:
    """Refuse fits whose stellar masses differ."""
    own = fit.catalog
    other = base.catalog
    if own is None or other is None or not len(own) == len(other) == len(rows):
        return
    # A constant offset is another unit, or another initial mass function.
    if (spread := np.ptp(own.lg_mass[rows] - other.lg_mass)) > 2e-3:
        raise InputError(f"their stellar masses differ, by up to {spread:.2g} dex.")
