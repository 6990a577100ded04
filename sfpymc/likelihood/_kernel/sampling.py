"""Compiled: the sum over the nodes of many variables, by importance sampling.

This is the check on expectation propagation. One node is drawn for each variable in turn, given the
nodes drawn before it. EP's factors stand in for the variables still to come, but they only guide
the draws: the estimate is unbiased whatever they are. The draws follow a Kronecker sequence, which
is more even than random numbers. Each lane has its own fixed shift of it, and the scatter between
the lanes gives the standard error.
"""

import math
from typing import NamedTuple

import numpy as np

from sfpymc.likelihood._kernel.gaussian import condition
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    Array,
    Lanes,
    add,
    get,
    inline,
    item,
    largest,
    maximum,
    put,
    spread,
    total,
    where,
)
from sfpymc.likelihood._kernel.propagation import (
    BY_SCORE,
    MEAN,
    OWN,
    PRECISION,
    PRIOR_MEAN,
    Sites,
    Z,
    relative_weight,
)
from sfpymc.likelihood._kernel.special import log

_STEPS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]) % 1
_SHIFTS = np.random.default_rng(0).random((len(_STEPS), 1, WIDTH))

# With an effort of e, each lane makes at least e² times _FEWEST draws. It goes on until the
# standard error is below _AIM / e, but not beyond e times _MOST draws.
_FEWEST = 32
_MOST = 2**11
_AIM = 0.0015

# The guiding factors get only this part of their precision, so that the draws reach into the tails.
# If one strength does not meet the aim, the next is tried.
_STRENGTHS = (0.25, 0.7, 0.1)

_CUMULATIVE = BY_SCORE  # the column of the nodes' table that is free for the running sum


class Guide(NamedTuple):
    """The tables of one sum, in the order of drawing. Scores are measured from EP's mean.

    Row k of each matrix has a variable's precision, and its couplings to the earlier variables.
    """

    order: Array  # the sites
    prior: Array  # of the Gaussian density. One more row has the slope of its logarithm
    ahead: Array  # of the density times the later variables' factors, integrated over them
    drawn: Array  # (variable, 1): the scores of the present draw


@inline
def _prepare(
    guide: Guide, sites: Array, covariance: Array, size: int, lane: int, strength: float
) -> float:
    """Fill in the guide. Return the log of the Gaussian density at EP's mean."""
    order, prior, ahead, _ = guide
    # The most precise sites go first, so that little depends on the factors that stand in for them.
    for site in range(size):
        k = site
        while k > 0 and sites[order[k - 1], PRECISION, lane] < sites[site, PRECISION, lane]:
            order[k] = order[k - 1]
            k -= 1
        order[k] = site
    for k in range(size):
        for j in range(size):
            put(prior, k, j, spread(covariance[order[k], order[j], lane]))
        offset = spread(sites[order[k], PRIOR_MEAN, lane] - sites[order[k], MEAN, lane])
        put(prior, size, k, offset)
        put(prior, k, size, offset)
    put(prior, size, size, spread(0.0))
    log_density = condition(prior, size, size)
    for k in range(size):
        for j in range(k + 1):
            put(prior, k, j, -get(prior, k, j))
            put(ahead, k, j, get(prior, k, j))
    for k in range(size - 1, 0, -1):
        precision = strength * max(sites[order[k], PRECISION, lane], 0.0)
        variance = 1.0 / (get(ahead, k, k) + precision)
        for i in range(k):
            for j in range(i + 1):
                add(ahead, i, j, -variance * get(ahead, k, i) * get(ahead, k, j))
    return largest(log_density)


@inline
def _draw(tables: Sites, guide: Guide, size: int, lane: int, index: int) -> Lanes:
    """Draw eight times from the sites of one lane. Return the draws' log weights."""
    starts, nodes, sites, _ = tables
    order, prior, ahead, drawn = guide
    log_weight = spread(0.0)
    for k in range(size):
        slope = prior_slope = get(prior, size, k)
        for j in range(k):
            slope -= get(ahead, k, j) * get(drawn, j, 0)
            prior_slope -= get(prior, k, j) * get(drawn, j, 0)
        precision = item(ahead, (k, k, 0))
        site = item(order, (k,))
        first = item(starts, (site,))
        end = item(starts, (site + 1,))
        mean = item(sites, (site, MEAN, lane))
        top = spread(-math.inf)
        for j in range(first, end):
            u = item(nodes, (j, Z, lane)) - mean
            exponent = (item(nodes, (j, OWN, lane)) - 0.5 * precision * u * u) + u * slope
            put(nodes, j, _CUMULATIVE, exponent)
            top = maximum(top, exponent)
        mass = spread(0.0)
        for j in range(first, end):
            weight = relative_weight(get(nodes, j, _CUMULATIVE) - top)
            put(nodes, j, _CUMULATIVE, mass)
            mass += weight

        # Folded in the middle, the integrand is periodic, and the sequence converges faster.
        position = get(_SHIFTS, k, 0) + index * _STEPS[k] % 1.0
        target = mass * abs(2.0 * where(position < 1.0, position, position - 1.0) - 1.0)
        score = spread(item(nodes, (first, Z, lane)))
        for j in range(first, end):
            score = where(get(nodes, j, _CUMULATIVE) < target, item(nodes, (j, Z, lane)), score)
        chosen = score - mean
        put(drawn, k, 0, chosen)
        excess = get(prior, k, k) - precision
        log_weight += top + log(mass) + chosen * (prior_slope - slope - 0.5 * excess * chosen)
    return log_weight


@inline
def _average(tables: Sites, guide: Guide, size: int, lane: int, effort: int) -> tuple[float, float]:
    """Return the log of the draws' mean weight, and its standard error."""
    sums = spread(0.0)
    unit = -math.inf
    done = 0
    goal = _FEWEST * effort * effort
    while True:
        for index in range(done, goal):
            log_weight = _draw(tables, guide, size, lane, index)
            highest = largest(log_weight)
            if highest > unit:
                sums *= math.exp(unit - highest)
                unit = highest
            sums += relative_weight(log_weight - unit)
        mean = total(sums) / WIDTH
        scatter = sums / mean - 1.0
        error = math.sqrt(total(scatter * scatter) / (WIDTH * (WIDTH - 1)))
        if not error * effort > _AIM or goal >= _MOST * effort:
            return unit + math.log(mean / goal), error
        done = goal
        goal *= 2


@inline
def sample(
    tables: Sites, guide: Guide, covariance: Array, size: int, lane: int, effort: int
) -> tuple[float, float]:
    """Return the log sum over one lane's first `size` sites, and its standard error.

    `covariance` is that of the Gaussian density, and `tables` are as `propagate` left them.
    """
    best = math.nan
    least_error = math.inf
    for strength in _STRENGTHS:
        log_density = _prepare(guide, tables.sites, covariance, size, lane, strength)
        log_weight, error = _average(tables, guide, size, lane, effort)
        if error < least_error:
            best = log_density + log_weight
            least_error = error
        if error * effort <= _AIM:
            break
    return best, least_error
