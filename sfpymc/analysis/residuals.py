"""How far each galaxy lies from a fit, in a form that treats limits fairly."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.analysis import fitted
from sfpymc.analysis.regression import Lines
from sfpymc.analysis.sequence import offsets
from sfpymc.catalog import Catalog, Kind
from sfpymc.inference.result import Fit
from sfpymc.model.covariates import Covariate

_SMALLEST_TAIL = 1e-9  # six standard deviations
_MOST_BINS = 8
_GALAXIES_PER_BIN = 30


def galaxies_of(fit: Fit) -> Catalog:
    """Return the galaxies that were fitted, or refuse a fit that does not hold them."""
    if fit.catalog is None:
        raise InputError("Residuals need the galaxies, and this fit was saved without them.")
    return fit.catalog


def residuals(fit: Fit, variable: str) -> tuple[Floats, Ints]:
    """Return each galaxy's offset from its own sequence, or from a regression's line, and its kind.

    A limit gives the limit's offset. In a regression, a point needs all its predictors detected.
    """
    catalog = galaxies_of(fit)
    data = catalog.measurements
    k = catalog.variables.index(variable)
    if fit.regression is None:
        return offsets(fit, catalog)[:, k], data.kind[:, k]
    lines = Lines.of(fit, 200)
    typical = {name: np.median(draws, axis=0)[None] for name, draws in lines.draws.items()}
    [line] = lines._replace(draws=typical).height(data.value[:, :-1])
    has_x = (data.kind[:, :-1] == Kind.DETECTED).all(axis=1)
    return lines.calibrated_y() - line, np.where(has_x, data.kind[:, k], Kind.MISSING)


def covariate_of(fit: Fit, name: str) -> Covariate:
    """Return one of a fit's covariates, or refuse a fit that lacks it or its galaxies."""
    known = {each.name: each for each in fitted.model_of(fit).covariates}
    if fit.catalog is None or name not in known:
        raise InputError(f"This needs a fit with the covariate {name!r}, and its galaxies.")
    return known[name]


def peak_changes(fit: Fit, covariate: str, values: Floats, *, draws: int) -> Floats:
    """Return the (draw, value, variable) change of each peak at the pivot, from the reference."""
    parameters = fitted.parameter_draws(fit, draws)
    moved = [fitted.at_masses(fit, parameters, None, {covariate: each}).lg_peak for each in values]
    return np.concatenate(moved, axis=1) - fitted.at_masses(fit, parameters).lg_peak


class Scores(NamedTuple):
    """Each galaxy's PIT as a normal score, which is standard normal under the right model.

    A limit, or an exact zero, says only that the score lies to one side of its `bound`.
    """

    kind: Ints
    bound: Floats  # for a detection, the score itself
    expected: Floats  # the score's mean, given what is known of it
    given: str  # the variables that it is conditional on


def scores(fit: Fit, variable: str) -> Scores:
    """Return one variable's leave-one-out normal scores."""
    catalog = galaxies_of(fit)
    if fit.pits is None:
        raise InputError(fit.adequacy)
    pits = fit.pits[fit.pits["variable"] == variable]
    # A row's number may recur in another survey, and so may an ID.
    keys = zip(catalog.ids, catalog.rows + 1, strict=True)
    place = {key: i for i, key in enumerate(keys)}
    rows = [place[key] for key in zip(pits["ID"], pits["row"], strict=True)]
    low, high = np.full((2, len(catalog)), np.nan)
    low[rows] = pits["pit_low"]
    high[rows] = pits["pit_high"]
    kind = np.select(
        [np.isnan(low), low == high, low == 0],
        [Kind.MISSING, Kind.DETECTED, Kind.UPPER_LIMIT],
        Kind.LOWER_LIMIT,
    )
    tail = np.where(kind == Kind.LOWER_LIMIT, low, high).clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)
    bound = ndtri(tail)
    density = np.exp(-(bound**2) / 2) / np.sqrt(2 * np.pi)
    expected = np.select(
        [kind == Kind.UPPER_LIMIT, kind == Kind.LOWER_LIMIT],
        [-density / tail, density / (1 - tail)],
        bound,
    )
    return Scores(kind, bound, expected, pits["given"].iloc[0])


def binned_means(x: Floats, y: Floats, weights: Floats | None = None) -> tuple[Floats, ...]:
    """Return the mean x, the mean y and its error, in bins of x that are equally full."""
    is_known = np.isfinite(x) & np.isfinite(y)
    weights = np.ones(len(x)) if weights is None else weights
    x, y, weights = np.array([x, y, weights])[:, is_known]
    count = int(np.clip(len(x) // _GALAXIES_PER_BIN, 1, _MOST_BINS))
    edges = np.quantile(x, np.arange(1, count) / count)
    _, index = np.unique(np.searchsorted(edges, x), return_inverse=True)
    shares = weights / np.bincount(index, weights)[index]
    mean = np.bincount(index, shares * y)
    error = np.sqrt(np.bincount(index, (shares * (y - mean[index])) ** 2))
    return np.bincount(index, shares * x), mean, error
