"""Whether two fits saw the same data, in whatever units and order."""

import json
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog, Kind, Measurements, Selection
from sfpymc.catalog.scales import are_exact_zeros, with_scales
from sfpymc.inference.result import Fit
from sfpymc.likelihood.selection import fit_weights

_ROUNDING = 1e-4  # relative, for a table that was converted and written as text again


class Alignment(NamedTuple):
    """How to express one fit in the terms of another, the base.

    Attributes
    ----------
    rows : ndarray of shape (galaxy,), or slice
        The position in this fit of each of the base's galaxies.
    log_jacobian : ndarray of shape (galaxy,), or float
        What to add to each of those log-likelihoods, for a density in the base's units.
    units : tuple of (str, float, float)
        Each variable's name, a shift and a factor. Its coordinate, such as lg y, is the shift plus
        the factor times the base's.
    same_proportions : bool
        Whether both fits take the same part of each error as proportional to the true value.
    """

    rows: Ints | slice = slice(None)
    log_jacobian: Floats | float = 0.0
    units: tuple[tuple[str, float, float], ...] = ()
    same_proportions: bool = True


def measurements_of(fit: Fit) -> Measurements | None:
    """Return the data of a fit's copula likelihood, if it has exactly one."""
    observed = fit["fitted_data"]
    names = ("value", "error", "kind", "dex")
    if not set(names) <= set(observed.data_vars):
        return None
    saved = [name for name in (*names, "proportional", "asymmetry") if name in observed]
    data = Measurements(**{name: observed[name].values for name in saved})
    scales = () if fit.catalog is None else fit.catalog.scales
    if fit.regression:
        scales = scales[-1:]  # its likelihood is that of y, given the predictors
    return with_scales(data, scales) if len(scales) == data.value.shape[1] else data


def weights_of(fit: Fit) -> Floats | None:
    """Return the factors by which a fit's stored log-likelihoods were multiplied, if any."""
    catalog = _catalog_with(fit, "weights")
    return None if catalog is None else fit_weights(catalog)


def _selection_of(fit: Fit, shape: tuple[int, ...]) -> Selection:
    """Return the cuts that the likelihood of a fit's (galaxy, variable) data was given."""
    catalog = _catalog_with(fit, "selection")
    if catalog is None or catalog.selection is None:
        return Selection(np.full(shape, np.nan))
    return catalog.selection[:, -shape[1] :]  # a regression's likelihood is that of its last


def _catalog_with(fit: Fit, feature: str) -> Catalog | None:
    """Return the catalogue whose "weights" or "selection" the likelihood had; None if neither."""
    if fit.spec or fit.regression:
        return fit.catalog
    if feature not in json.loads(fit.tree.attrs.get("likelihood_has", "[]")):
        return None
    if fit.catalog is None or getattr(fit.catalog, feature) is None:
        raise InputError(
            f"the {feature} in its likelihood cannot be checked. Fit a model of your own with "
            "sf.fit(catalog, model), and the catalogue that it was built on."
        )
    return fit.catalog


def align(fit: Fit, base: Fit) -> Alignment:
    """Match a fit's data with the base's, or raise an `InputError` that says how they differ."""
    data = measurements_of(fit)
    wanted = measurements_of(base)
    if data is None or wanted is None:
        # Of a likelihood that is not ours we cannot know how it changes with the units.
        if not fit["fitted_data"].to_dataset().equals(base["fitted_data"].to_dataset()):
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
        offsets, ratios = _conversions(arranged, wanted)
        differs = ~_same(arranged, wanted, offsets, ratios)
        failures.append(differs)
        if not differs.any():
            _check_masses(fit, base, rows)
            _check_weights(fit, base, rows)
            cuts = _selection_of(fit, data.value.shape)[rows][:, order]
            _check_selection(cuts, _selection_of(base, data.value.shape), wanted, offsets, ratios)
            # An exact zero has a probability, as a limit has; other detections a density.
            density = (wanted.kind == Kind.DETECTED) & ~are_exact_zeros(wanted)
            is_linear = arranged.step.any(axis=0)
            shifts = np.where(is_linear, offsets, np.log10(ratios))
            factors = np.where(is_linear, ratios, 1.0)
            units = zip((names[k] for k in order), shifts, factors, strict=True)
            same = np.isclose(arranged.proportional, wanted.proportional, atol=_ROUNDING)
            same_proportions = bool(same[wanted.kind != Kind.MISSING].all())
            return Alignment(rows, density @ np.log(ratios), tuple(units), same_proportions)
    differs = min(failures, key=np.sum)
    row, k = np.argwhere(differs)[0]
    galaxy = row + 1 if base.catalog is None else base.catalog.ids[row]
    raise InputError(
        f"{differs.sum():,} of their entries differ in value, error or kind, "
        f"such as {base_names[k]} of galaxy {galaxy}."
    )


def _is_named(fit: Fit) -> bool:
    """Whether a fit knows the names of its variables."""
    return "observable" in fit["fitted_data"].coords


def _names(fit: Fit) -> list[str]:
    """Return the names of a fit's variables, or else their numbers."""
    labels = fit["fitted_data"].to_dataset()["observable"].values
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
        differing[k] = (~_same(data, repeated, *_conversions(data, repeated))).sum(axis=0)
    return linear_sum_assignment(differing)[1].tolist()


def _conversions(data: Measurements, wanted: Measurements) -> tuple[Floats, Floats]:
    """Return each variable's offset and ratio: `data` is about offset + ratio × `wanted`.

    Only a linear scale can have another zero point, and so an offset.
    """
    offsets = np.zeros(data.value.shape[1])
    ratios = np.ones(len(offsets))
    for k, pair in enumerate(np.stack([data.value, wanted.value], axis=-1).swapaxes(0, 1)):
        own, other = pair[np.isfinite(pair).all(axis=1)].T
        is_linear = data.step[:, k].any() or wanted.step[:, k].any()
        if is_linear and len(own) and np.ptp(own) and np.ptp(other):
            ratios[k] = own.std() / other.std()
            offsets[k] = np.median(own - ratios[k] * other)
        elif (alike := own * other > 0).any():
            ratios[k] = np.median(own[alike] / other[alike])
    return offsets, ratios


def _same(data: Measurements, wanted: Measurements, offsets: Floats, ratios: Floats) -> np.ndarray:
    """Return whether each entry is the same in both tables, once the units are."""
    error = np.where(data.dex, data.error, data.error / ratios)
    value = (data.value - offsets) / ratios
    close = np.isclose(value, wanted.value, rtol=_ROUNDING, atol=_ROUNDING * wanted.step)
    close &= np.isclose(error, wanted.error, rtol=_ROUNDING, atol=0)
    close &= np.isclose(data.asymmetry, wanted.asymmetry, atol=_ROUNDING)
    close &= (data.dex == wanted.dex) | (wanted.error == 0)
    return (data.kind == wanted.kind) & (close | (wanted.kind == Kind.MISSING))


def _check_weights(fit: Fit, base: Fit, rows: Ints) -> None:
    """Refuse fits whose galaxies have other weights, but for a common factor."""
    own, other = (np.ones(len(rows)) if x is None else x for x in map(weights_of, (fit, base)))
    if not np.allclose(own[rows], other, rtol=10 * _ROUNDING, atol=0):
        raise InputError(
            "their galaxies have different weights, so they describe different populations. "
            "Leave-one-out cannot say which weights are right."
        )


def _check_selection(
    cuts: Selection, wanted: Selection, data: Measurements, offsets: Floats, ratios: Floats
) -> None:
    """Refuse cuts that are not those of the base and its `data`, once the units are the same."""
    width = np.where(data.step > 0, cuts.width / ratios, cuts.width)
    converted = Selection((cuts.above - offsets) / ratios, (cuts.below - offsets) / ratios, width)
    same = np.isclose(
        list(converted.to_dict().values()),
        list(wanted.to_dict().values()),
        rtol=_ROUNDING,
        atol=_ROUNDING * data.step,
        equal_nan=True,
    )
    if count := np.count_nonzero(~same.all(axis=(0, 2))):
        raise InputError(
            f"{count:,} of their galaxies have different selections. A stricter cut raises the "
            "likelihood of every galaxy that passes it, so leave-one-out cannot choose between "
            "selections. Compare the posteriors instead."
        )


def _check_masses(fit: Fit, base: Fit, rows: Ints) -> None:
    """Refuse fits whose stellar masses differ. Fits against different kinds of x can compete."""
    own = fit.catalog
    other = base.catalog
    if own is None or other is None or not len(own) == len(other) == len(rows):
        return
    if not (own.axis.is_mass and other.axis.is_mass):
        return
    # A constant offset is another unit, or another initial mass function.
    if (spread := np.ptp(own.lg_mass[rows] - other.lg_mass)) > 2e-3:
        raise InputError(f"their stellar masses differ, by up to {spread:.2g} dex.")
