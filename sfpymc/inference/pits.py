"""Probability integral transforms: where each entry lies in what the model predicts for it.

An entry's PIT is the probability that the survey would have measured less. That is the likelihood
of an upper limit at the measured value, with the entry's own error. A limit or an exact zero says
only that the PIT lies in an interval. Under the right model the PITs are uniform from 0 to 1.
In a selected sample, each probability is given that the galaxy was selected.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from sfpymc._cores import on_all_cores
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind, Measurements, Selection
from sfpymc.catalog.scales import are_exact_zeros, coordinates
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.noise import as_limits
from sfpymc.likelihood.population import take
from sfpymc.likelihood.quadrature.latent import LatentNodes, Uncertain, average
from sfpymc.likelihood.quadrature.searching import TableLikelihood
from sfpymc.likelihood.selection import Tables, fit_weights, log_sum, sharpened, with_cuts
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


class _Event(NamedTuple):
    """Entries whose probability is needed. Those that are `tails` stand for measured values."""

    known: Measurements
    tails: Bools | bool = False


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
    gaps = (data.kind == Kind.MISSING).sum(axis=0)
    is_uncut = np.ones(len(gaps), bool)
    if catalog.selection is not None:
        is_uncut = ~catalog.selection.has_cut.any(axis=0)
    order = np.lexsort((is_uncut, gaps)).tolist()
    variables = np.arange(len(order))
    events = {("all", 0): _Event(data)}
    for place, k in enumerate(order):
        is_own = variables == k
        events["alone", k] = _Event(tails.with_gaps(~is_own), is_own & is_point)
        if place:
            given = data.with_gaps(~np.isin(variables, order[:place]))
            events["given", k] = _Event(given)
            events["in turn", k] = _Event(given.replaced(is_own, tails), is_own & is_point)
    evaluate = partial(table_log_likelihoods, typical=typical, galaxies=galaxies)
    each, listed = _given_selection(catalog, events.values(), evaluate)
    logp = dict(zip(events, each, strict=True))

    log_weights = _leaving_out(logp["all", 0], catalog)
    alone = []
    in_turn = []
    chances = []
    for k in range(len(order)):
        tail = _probability(logp["alone", k], np.zeros_like(log_weights), log_weights)
        chances.append(_chance(catalog, k, tail[0], is_point[:, k], listed))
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
    (draw, galaxy) log-likelihoods of a table of the same galaxies, with no regard to selection.
    """
    data = catalog.measurements
    is_last = np.arange(len(catalog.variables)) == len(catalog.variables) - 1
    tails, is_point, is_upper_tail = _tails(catalog, expected[:, None])
    events = [
        _Event(data),
        _Event(data.with_gaps(is_last)),
        _Event(data.replaced(is_last, tails), is_last & is_point),
    ]
    (joint, given, beyond), listed = _given_selection(
        catalog, events, lambda tables: [log_likelihood(table) for table in tables]
    )
    if catalog.selection is not None:  # a regression's line is then not fitted to the predictors
        joint = joint - given
        beyond = beyond - given
        given = np.zeros_like(given)
    tail = _probability(beyond, given, _leaving_out(joint, catalog))
    pits = [_intervals(tail, is_point[:, -1], is_upper_tail[:, -1])]
    chance = _chance(catalog, -1, tail[0], is_point[:, -1], listed)
    return Transforms([0], pits, pits, chance[:, None], expected[:, None], joint)


def _tails(catalog: Catalog, lg_peak: Floats) -> tuple[Measurements, Bools, Bools]:
    """Return the entries as limits, which of them were points, and which are upper tails."""
    data = catalog.measurements
    # The smaller tail is the one to integrate, since a far outlier's would be lost in rounding.
    is_point = (data.kind == Kind.DETECTED) & ~are_exact_zeros(data)
    is_high = coordinates(data.value, catalog.scales) > lg_peak
    if catalog.selection is not None:  # a tail that points away from the cut is not cut off
        is_high = np.where(catalog.selection.has_cut, ~np.isnan(catalog.selection.above), is_high)
    is_upper_tail = np.where(is_point, is_high, data.kind == Kind.LOWER_LIMIT)
    return data.replaced(is_point, as_limits(data, is_upper_tail)), is_point, is_upper_tail


def _given_selection(
    catalog: Catalog,
    events: Iterable[_Event],
    evaluate: Callable[[list[Measurements]], Sequence[Floats] | Floats],
) -> tuple[list[Floats], Floats]:
    """Return each event's (draw, galaxy) log probability, given that the galaxy was selected.

    Also return each galaxy's probability of that. `evaluate` gives several tables' log-likelihoods.
    """
    if catalog.selection is None:
        return list(evaluate([event.known for event in events])), np.ones(len(catalog))
    data = catalog.measurements
    # Under a smooth curve, each galaxy is judged by one sharp threshold that it could have had.
    cuts = sharpened(data, catalog.selection, np.random.default_rng(0))
    nothing = _Event(data.with_gaps(np.array(True)))
    sums = [_with_cuts(event, data, cuts) for event in (nothing, *events)]
    each = iter(evaluate([table for own in sums for table in own.tables]))
    selected, *found = (log_sum([next(each) for _ in own.tables], own.shares) for own in sums)
    return [logp - selected for logp in found], np.exp(np.minimum(selected, 0.0)).mean(axis=0)


def _with_cuts(event: _Event, data: Measurements, cuts: Selection) -> Tables:
    """Return the probability of an event together with the selection."""
    is_bounded = event.tails & cuts.has_cut & (event.known.kind == Kind.LOWER_LIMIT)
    narrower = replace(cuts, above=np.where(is_bounded, data.value, cuts.above))
    return with_cuts(event.known.with_gaps(is_bounded), data, narrower)


def _chance(catalog: Catalog, k: int, tail: Floats, is_point: Bools, listed: Floats) -> Floats:
    """Return the probability of an entry of variable k so far out in either tail.

    A value at its threshold is no outlier, so a tail that ends at a cut includes the galaxies that
    were not `listed`.
    """
    other = 1 - tail
    if catalog.selection is not None:
        cuts = catalog.selection[:, k]
        other = np.where(cuts.has_cut, 1 - listed * tail, other)
        has_both = is_point & ~np.isnan(cuts.above + cuts.below)
        tail = np.where(has_both, 1 - listed * (1 - tail), tail)
    return np.minimum(2 * np.where(is_point, np.minimum(tail, other), tail), 1.0)


def table_log_likelihoods(
    tables: list[Measurements], typical: Uncertain, galaxies: Uncertain
) -> Floats:
    """Return the (table, draw, galaxy) log-likelihoods of several tables of the same galaxies."""
    everyone = np.arange(len(tables[0]))
    counts = typical.counts(everyone)
    batches = np.array_split(
        everyone, min(1 + int(counts.prod(axis=1).sum()) // _AT_ONCE, len(everyone))
    )
    found = on_all_cores(
        lambda rows: _batch(tables, typical, galaxies, rows, counts[rows]), batches
    )
    return np.concatenate(found, axis=-1)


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
        likelihood = TableLikelihood.of(latents, stacked_nodes)
        rule = likelihood.adapted(take(typical.at(rows, nodes), node))[0].rule
    flat = galaxies.at(rows, nodes)
    found = []
    for draw in range(galaxies.draws):
        each = rule.log_likelihood(take(flat, draw * size + node))
        logp, _ = average(np.ascontiguousarray(each), owner, stacked_nodes.weight, len(stacked))
        found.append(logp.reshape(len(tables), len(rows)))
    return np.stack(found, axis=1)


def _leaving_out(log_likelihood: Floats, catalog: Catalog) -> Floats:
    """Return the (draw, galaxy) log weights that take each galaxy out of the posterior.

    No weight may exceed √draws times the mean, which bounds their noise (Ionides 2008).
    """
    log_weights = -np.nan_to_num(log_likelihood, neginf=-1e30)
    if (weights := fit_weights(catalog)) is not None:
        log_weights *= weights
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
