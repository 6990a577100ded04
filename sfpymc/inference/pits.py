"""Probability integral transforms: where each entry lies in what the model predicts for it.

An entry's PIT is the probability that the survey would have measured less. That is the likelihood
of an upper limit at the measured value, with the entry's own error. A limit or an exact zero says
only that the PIT lies in an interval. Under the right model the PITs are uniform from 0 to 1.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from sfpymc._cores import cores
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind, Measurements
from sfpymc.catalog.scales import are_exact_zeros, coordinates
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.noise import Proportional
from sfpymc.likelihood.population import take
from sfpymc.likelihood.quadrature.latent import LatentNodes, Uncertain, average
from sfpymc.likelihood.quadrature.searching import SearchLikelihood
from sfpymc.model.latents import with_latents
from sfpymc.model.predictors import Predictors
from sfpymc.model.spec import ModelSpec

_AT_ONCE = 600  # latent nodes, so that the quadrature's memory does not grow with the catalogue


class Pits(NamedTuple):
    """The interval that holds each entry's PIT. Its ends are equal for a detection.

    The arrays have the shape (1 + draw, galaxy). The first row leaves each galaxy out of the fit,
    and the others are at single posterior draws. A gap has the interval from 0 to 1.
    """

    low: Floats
    high: Floats


class Transforms(NamedTuple):
    """The PITs of all variables, and what else the verdict needs to know of each galaxy."""

    order: list[int]  # the variables, from the most often measured to the least
    alone: list[Pits]  # each variable's, whatever the galaxy's other entries are
    in_turn: list[Pits]  # each variable's, given the entries that come before it in `order`
    chance: Floats  # (galaxy, variable): of an entry this far out in either tail
    lg_peak: Floats  # (galaxy, variable): at the mean of the draws
    log_likelihood: Floats  # (draw, galaxy)


def transforms(catalog: Catalog, spec: ModelSpec, draws: Mapping[str, Floats]) -> Transforms:
    """Return the leave-one-out PITs of a catalogue, from some draws of its fit."""
    data = catalog.measurements
    predictors = Predictors.of(catalog, spec)
    means = {name: values.mean(axis=0, keepdims=True) for name, values in draws.items()}
    typical = with_latents(catalog, spec, means, predictors)
    galaxies = with_latents(catalog, spec, draws, predictors)
    everyone = np.arange(len(catalog))
    lg_peak = np.broadcast_to(typical.population(everyone, Shifts()).lg_peak[0], data.value.shape)

    tails, is_point, is_upper_tail = _tails(catalog, lg_peak)
    order = np.argsort((data.kind == Kind.MISSING).sum(axis=0), kind="stable").tolist()
    variables = np.arange(len(order))
    tables = {("all", 0): data}
    for place, k in enumerate(order):
        tables["alone", k] = tails.with_gaps(variables != k)
        if place:
            tables["given", k] = data.with_gaps(~np.isin(variables, order[:place]))
            tables["in turn", k] = tables["given", k].replaced(variables == k, tails)
    logp = dict(
        zip(tables, _log_likelihoods(list(tables.values()), typical, galaxies), strict=True)
    )

    log_weights = _leaving_out(logp["all", 0])
    alone = []
    in_turn = []
    chances = []
    for k in range(len(order)):
        tail = _probability(logp["alone", k], np.zeros_like(log_weights), log_weights)
        chances.append(_chance(tail[0], is_point[:, k]))
        alone.append(_intervals(tail, is_point[:, k], is_upper_tail[:, k]))
        if k != order[0]:
            tail = _probability(logp["in turn", k], logp["given", k], log_weights)
        in_turn.append(_intervals(tail, is_point[:, k], is_upper_tail[:, k]))
    return Transforms(order, alone, in_turn, np.transpose(chances), lg_peak, logp["all", 0])


def of_last_variable(
    catalog: Catalog, expected: Floats, log_likelihood: Callable[[Measurements], Floats]
) -> Transforms:
    """Return the leave-one-out PITs of a catalogue's last variable alone, given all the others.

    `expected` is about where each galaxy's value should lie. `log_likelihood` gives the
    (draw, galaxy) log-likelihoods of a table of the same galaxies.
    """
    data = catalog.measurements
    is_last = np.arange(len(catalog.variables)) == len(catalog.variables) - 1
    tails, is_point, is_upper_tail = _tails(catalog, expected[:, None])
    joint = log_likelihood(data)
    given = log_likelihood(data.with_gaps(is_last))
    tail = _probability(log_likelihood(data.replaced(is_last, tails)), given, _leaving_out(joint))
    pits = [_intervals(tail, is_point[:, -1], is_upper_tail[:, -1])]
    chance = _chance(tail[0], is_point[:, -1])
    return Transforms([0], pits, pits, chance[:, None], expected[:, None], joint)


def _tails(catalog: Catalog, lg_peak: Floats) -> tuple[Measurements, Bools, Bools]:
    """Return the entries as limits, which of them were points, and which are upper tails."""
    data = catalog.measurements
    # The smaller tail is the one to integrate, since a far outlier's would be lost in rounding.
    is_point = (data.kind == Kind.DETECTED) & ~are_exact_zeros(data)
    is_high = coordinates(data.value, catalog.scales) > lg_peak
    is_upper_tail = np.where(is_point, is_high, data.kind == Kind.LOWER_LIMIT)
    return data.replaced(is_point, _as_limits(data, is_upper_tail)), is_point, is_upper_tail


def _chance(tail: Floats, is_point: Bools) -> Floats:
    """Return the probability of an entry so far out in either tail."""
    return np.minimum(2 * np.where(is_point, np.minimum(tail, 1 - tail), tail), 1.0)


def _as_limits(data: Measurements, is_lower_limit: Bools) -> Measurements:
    """Turn detections into limits at the measured values, with the same error laws."""
    limits = replace(data, kind=np.where(is_lower_limit, Kind.LOWER_LIMIT, Kind.UPPER_LIMIT))
    # An upper limit quotes only the part of its error that is not proportional to the value.
    with np.errstate(invalid="ignore"):
        floor, proportion = Proportional.parts(data)
    has_floor = Proportional.applies(data) & (data.error > 0) & ~is_lower_limit
    return limits.replaced(has_floor, replace(limits, error=floor, proportional=proportion))


def _log_likelihoods(tables: list[Measurements], typical: Uncertain, galaxies: Uncertain) -> Floats:
    """Return the (table, draw, galaxy) log-likelihoods of several tables of the same galaxies."""
    everyone = np.arange(len(tables[0]))
    counts = typical.counts(everyone)
    batches = np.array_split(
        everyone, min(1 + int(counts.prod(axis=1).sum()) // _AT_ONCE, len(everyone))
    )
    with ThreadPoolExecutor(cores()) as pool:
        found = pool.map(
            lambda rows: _batch(tables, typical, galaxies, rows, counts[rows]), batches
        )
        return np.concatenate(list(found), axis=-1)


def _batch(
    tables: list[Measurements], typical: Uncertain, galaxies: Uncertain, rows: Ints, counts: Ints
) -> Floats:
    """Do that for a few galaxies, with one quadrature rule that suits the `typical` parameters."""
    nodes = LatentNodes.of(counts, typical.latents[rows])
    size = len(nodes.owner)
    node = np.tile(np.arange(size), len(tables))
    owner = nodes.owner[node] + len(rows) * np.repeat(np.arange(len(tables)), size)
    stacked = Measurements.concatenate([table[rows] for table in tables])
    latents = replace(typical.latents[np.tile(rows, len(tables))], measurements=stacked)
    stacked_nodes = LatentNodes(owner, nodes.offset[node], nodes.weight[node])
    with np.errstate(invalid="ignore"):  # a tail may have no probability at all
        likelihood = SearchLikelihood.of(latents, stacked_nodes)
        rule = likelihood.adapted(take(typical.at(rows, nodes), node))[0].rule
    flat = galaxies.at(rows, nodes)
    found = []
    for draw in range(galaxies.draws):
        each = rule.log_likelihood(take(flat, draw * size + node))
        logp, _ = average(np.ascontiguousarray(each), owner, stacked_nodes.weight, len(stacked))
        found.append(logp.reshape(len(tables), len(rows)))
    return np.stack(found, axis=1)


def _leaving_out(log_likelihood: Floats) -> Floats:
    """Return the (draw, galaxy) log weights that take each galaxy out of the posterior.

    No weight may exceed √draws times the mean, which bounds their noise (Ionides 2008).
    """
    log_weights = -np.nan_to_num(log_likelihood, neginf=-1e30)
    most = logsumexp(log_weights, axis=0) - 0.5 * np.log(len(log_weights))
    return np.minimum(log_weights - most, 0.0)


def _probability(joint: Floats, given: Floats, log_weights: Floats) -> Floats:
    """Return a conditional probability with each galaxy left out, and then at each draw."""
    with np.errstate(invalid="ignore"):
        left_out = logsumexp(joint + log_weights, axis=0) - logsumexp(given + log_weights, axis=0)
        log_probability = np.vstack([left_out, joint - given])
    return np.exp(np.fmin(log_probability, 0.0))


def _intervals(tail: Floats, is_point: Bools, is_upper_tail: Bools) -> Pits:
    """Return the PITs of entries whose lower or upper tails have these probabilities."""
    edge = np.where(is_upper_tail, 1 - tail, tail)
    return Pits(
        low=np.where(is_point | is_upper_tail, edge, 0.0),
        high=np.where(is_point | ~is_upper_tail, edge, 1.0),
    )
