"""Replicates of the fitted measurements, in the form that ArviZ's predictive plots take.

ArviZ knows nothing of limits and gaps. So each variable becomes an array of its own, over the
galaxies in which it was measured. A limit counts as a value at its threshold, in the data and in
the replicates alike. ArviZ gives such a tie a random PIT within its range, as a limit should have.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from sfpymc._cores import on_all_cores
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind
from sfpymc.inference.layout import whole
from sfpymc.likelihood.noise import observe
from sfpymc.likelihood.selection import first_listed, log_completeness
from sfpymc.model.latents import draw_noise, draw_shifts, shifted_population
from sfpymc.model.predictors import Predictors
from sfpymc.model.relations import dimensions
from sfpymc.model.spec import ModelSpec

_USUAL_WORK = 480_000  # draws × galaxies × the simulator's cost
_MOST_WORK = 2_400_000
_FEWEST_GALAXIES = 150
_MOST_GALAXIES = 2000
_FEW_DRAWS = 100  # where all the draws would be too much work
_AT_ONCE = 32  # draws

# A galaxy is drawn until it passes its selection. That takes too long where it seldom does.
_LEAST_CHANCE = 0.03
_TRIES = 6  # divided by that chance, for all of a batch's draws to pass
_MOST_TRIES = 500  # at one draw. A galaxy that needs more gets no replicates

_NEIGHBOURS = 25  # on each side in x, one of which lends a detection its threshold


class Simulator(NamedTuple):
    """How to replicate a fit's measurements.

    Attributes
    ----------
    catalog : Catalog
        The galaxies, with the variables to replicate.
    simulate : callable
        Given some rows, some draws with the chains joined, and a generator, it returns the
        (draw, row, variable) values that would be measured. It applies no selection.
    draws : xarray.Dataset
        The posterior whose draws it counts.
    cost : float
        The work for one galaxy at one draw. It is 1 for three variables.
    usable : ndarray of bool, or bool
        The galaxies that it can simulate.
    """

    catalog: Catalog
    simulate: Callable[[Ints, Ints, np.random.Generator], Floats]
    draws: xr.Dataset
    cost: float
    usable: Bools | bool = True


def simulator_of(tree: xr.DataTree, catalog: Catalog, spec: ModelSpec) -> Simulator:
    """Return the simulator of a specification, at the draws in a fit's tree."""
    predictors = Predictors.of(catalog, spec)
    names = list(dimensions(spec))

    def simulate(rows: Ints, draws: Ints, rng: np.random.Generator) -> Floats:
        galaxies = catalog.subset(rows)
        parameters = {name: whole(tree, name, draws) for name in names}
        shifts = draw_shifts(galaxies, spec, rng)
        joint = shifted_population(spec, parameters, predictors.take(rows), shifts)
        true = joint.draw(rng, size=(len(draws), len(rows), len(spec.names)))
        normal = None
        if galaxies.error_correlations:
            normal = np.array([draw_noise(galaxies, rng) for _ in draws])
        return observe(true, galaxies.measurements, seed=rng, normal=normal)

    cost = max(len(spec.names) / 3, 1.0)
    return Simulator(catalog, simulate, tree["posterior"].to_dataset(), cost)


def with_replicates(tree: xr.DataTree, simulator: Simulator) -> xr.DataTree:
    """Return a tree with the group `posterior_predictive`, and with the data that match it."""
    scores = [x for x in tree["log_likelihood"].data_vars.values() if x.dims[2:] == ("galaxy",)]
    rng = np.random.default_rng(0)
    rows = _candidates(simulator.catalog, simulator.usable, rng)
    if len(scores) != 1 or not rows.size:
        return tree
    labels = {dim: simulator.draws[dim].values for dim in ("chain", "draw")}
    places = np.arange(len(labels["chain"]) * len(labels["draw"]))
    draws = xr.DataArray(places.reshape(len(labels["chain"]), -1), labels)
    # A leave-one-out PIT needs a replicate at each draw that has a log-likelihood.
    draws = draws.sel(draw=np.intersect1d(draws["draw"], scores[0]["draw"]))

    cost = simulator.cost
    if simulator.catalog.selection is not None:
        chance = _chance_of_selection(simulator, rows, draws, rng)
        rows = rows[chance >= _LEAST_CHANCE]
        if not rows.size:
            return tree
        cost *= _TRIES * np.mean(1 / chance[chance >= _LEAST_CHANCE])
    if draws.size * _FEWEST_GALAXIES * cost > _MOST_WORK:
        draws = _few(draws)
    rows = np.sort(rows[: max(int(_USUAL_WORK / (draws.size * cost)), _FEWEST_GALAXIES)])

    seen = _replicates(simulator, rows, draws.values.ravel(), rng)
    if simulator.catalog.selection is not None:
        has_passed = ~np.isnan(seen).all(axis=2).any(axis=0)
        if not has_passed.any():
            return tree
        rows = rows[has_passed]
        seen = seen[:, has_passed]
    seen = seen.reshape(*draws.shape, *seen.shape[1:])
    return _with_groups(tree, simulator.catalog, rows, seen, draws, scores[0], rng)


def _candidates(catalog: Catalog, usable: Bools | bool, rng: np.random.Generator) -> Ints:
    """Return some rows in random order. ArviZ takes no weights, so those set a row's chance."""
    rows = rng.permutation(np.flatnonzero(np.broadcast_to(usable, len(catalog))))
    if catalog.weights is None or not rows.size:
        return rows[:_MOST_GALAXIES]
    shares = catalog.weights[rows] / catalog.weights[rows].sum()
    count = min(round(1 / (shares @ shares)), _MOST_GALAXIES)
    levels = (np.arange(count) + 0.5) / count
    return rng.permutation(rows[np.searchsorted(shares.cumsum(), levels)])


def _few(draws: xr.DataArray) -> xr.DataArray:
    """Thin (chain, draw) draws evenly to about `_FEW_DRAWS`."""
    draws = draws[:: math.ceil(len(draws) / _FEW_DRAWS)]
    return draws[:, :: math.ceil(draws.size / _FEW_DRAWS)]


def _chance_of_selection(
    simulator: Simulator, rows: Ints, draws: xr.DataArray, rng: np.random.Generator
) -> Floats:
    """Return about how often the replicates of some galaxies pass their selection."""
    catalog = simulator.catalog
    assert catalog.selection is not None
    seen = simulator.simulate(rows, np.resize(_few(draws).values, _FEW_DRAWS), rng)
    passed = log_completeness(seen, catalog.measurements[rows], catalog.selection[rows])
    return np.exp(passed).mean(axis=0)


def _replicates(simulator: Simulator, rows: Ints, draws: Ints, rng: np.random.Generator) -> Floats:
    """Return (draw, row, variable) measured values that pass the selection."""

    def batch(some: Ints, rng: np.random.Generator) -> Floats:
        with np.errstate(all="ignore"):  # the draws of a fit that failed can overflow
            if simulator.catalog.selection is None:
                return simulator.simulate(rows, some, rng)
            return _listed(simulator, rows, some, rng)

    batches = np.array_split(draws, math.ceil(len(draws) / _AT_ONCE))
    jobs = zip(batches, rng.spawn(len(batches)), strict=True)
    return np.concatenate(on_all_cores(lambda job: batch(*job), jobs))


def _listed(simulator: Simulator, rows: Ints, draws: Ints, rng: np.random.Generator) -> Floats:
    """Simulate each galaxy at each draw until it passes its selection."""
    catalog = simulator.catalog
    assert catalog.selection is not None

    def attempt(pairs: Ints) -> list[Floats]:
        """Simulate some (draw, galaxy) pairs, which are numbered in order and may repeat."""
        draw, galaxy = np.divmod(pairs, len(rows))
        repeat = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
        columns, column = np.unique(repeat * len(rows) + galaxy, return_inverse=True)
        return [simulator.simulate(rows[columns % len(rows)], draws, rng)[draw, column]]

    tiled = np.tile(rows, len(draws))
    data = catalog.measurements[tiled]
    [seen] = first_listed(attempt, data, catalog.selection[tiled], rng, _MOST_TRIES)
    return seen.reshape(len(draws), len(rows), -1)


def _with_groups(
    tree: xr.DataTree,
    catalog: Catalog,
    rows: Ints,
    seen: Floats,
    draws: xr.DataArray,
    scores: xr.DataArray,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Put each variable's data, replicates and log-likelihoods in a copy of the tree."""
    observed = {}
    replicated = {}
    copies = {}
    for k, name in enumerate(catalog.variables):
        is_measured = catalog.measurements.kind[rows, k] != Kind.MISSING
        if not is_measured.any():
            continue
        own = rows[is_measured]
        shown = _as_shown(catalog, own, k, rng)
        prefix = "lg" if catalog.scales[k].is_positive else "measured"
        # netCDF allows no slash in a name, and no space in that of a coordinate.
        name = re.sub(r"\s", "_", f"{prefix}_{name}").replace("/", "_per_")
        while name in observed:
            name += "_"
        galaxies = {f"{name}_galaxy": own}
        observed[name] = xr.DataArray(shown(catalog.measurements.value[own, k]), galaxies)
        coords = {"chain": draws["chain"], "draw": draws["draw"], **galaxies}
        replicated[name] = xr.DataArray(shown(seen[..., is_measured, k]), coords, list(coords))
        if draws.shape == scores.shape[:2]:
            copies[name] = replicated[name].copy(data=scores.values[..., own].astype("float32"))
    # ArviZ wants `observed_data` to have the replicates' variables alone, and `log_likelihood` to
    # have only one. It passes over coordinates, but finds them by name.
    tree = tree.copy()
    tree["posterior_predictive"] = xr.Dataset(replicated)
    tree["observed_data"] = xr.Dataset(observed).assign_coords(tree["fitted_data"].data_vars)
    tree["log_likelihood"] = tree["log_likelihood"].to_dataset().assign_coords(copies)
    return tree


def _as_shown(
    catalog: Catalog, rows: Ints, k: int, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    """Return the function that censors one variable's values, and takes any logarithm."""
    data = catalog.measurements[rows, k]
    x = catalog.x[rows]
    is_cut = np.zeros(len(rows), bool)
    if catalog.selection is not None:
        is_cut = catalog.selection.has_cut[rows, k]
    low = _thresholds(x, data.value, data.kind == Kind.UPPER_LIMIT, ~is_cut, rng)
    high = -_thresholds(x, -data.value, data.kind == Kind.LOWER_LIMIT, ~is_cut, rng)
    if not catalog.scales[k].is_positive:
        return lambda values: values.clip(low, high)
    floor = data.value[data.value > 0].min(initial=1e300) / 2  # for zeros and negative values
    return lambda values: np.log10(values.clip(low, high).clip(floor, 1e300)).astype("float32")


def _thresholds(
    x: Floats, values: Floats, is_limit: Bools, could_be: Bools, rng: np.random.Generator
) -> Floats:
    """Return the value below which each entry that `could_be` an upper limit would have been one.

    Of a detection we know only that its threshold lay below its value. So it takes the threshold of
    a lower entry at about the same x. That is a draw from the Kaplan–Meier estimate.
    """
    thresholds = np.where(is_limit, values, -np.inf)
    if not is_limit.any():
        return thresholds
    by_x = rng.permutation(np.flatnonzero(could_be))
    by_x = by_x[np.argsort(x[by_x], kind="stable")]
    for place in np.argsort(values[by_x]):
        entry = by_x[place]
        if is_limit[entry]:
            continue
        near = by_x[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
        lower = near[values[near] < values[entry]]
        if not lower.size:  # it is the lowest there, so look farther
            lower = by_x[values[by_x] < values[entry]]
            lower = lower[np.argsort(abs(x[lower] - x[entry]))[:1]]
        if lower.size:
            thresholds[entry] = thresholds[lower[rng.integers(lower.size)]]
    return thresholds
