"""Compiled: the sum over the nodes of many variables, by importance sampling.

This is the check on expectation propagation. One node is drawn for each variable in turn, given the
nodes drawn before it. In most draws, EP's factors stand in for the variables still to come. They
only guide the draws: the estimate is unbiased whatever they are. The other draws have no such
guide, so they reach a tail or a mode that EP has missed. Each draw is weighted as one from the
mixture of the two kinds.

The draws follow a Kronecker sequence, which is more even than random numbers. Each lane has its own
fixed shift of it, and the scatter between the lanes gives the standard error.
"""

import math
from typing import NamedTuple

import numpy as np

from sfpymc.likelihood._kernel.gaussian import condition
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    ZERO,
    Array,
    Lanes,
    add,
    get,
    inline,
    item,
    largest,
    maximum,
    put,
    routine,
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
from sfpymc.likelihood._kernel.special import log, log1p

_STEPS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]) % 1
_SHIFTS = np.random.default_rng(0).random((len(_STEPS), 1, WIDTH))

# With an effort of e, each lane makes at least e² times _FEWEST draws. It goes on until the
# standard error is below _AIM / e, but not beyond e times _MOST draws.
_FEWEST = 32
_MOST = 2**12
_AIM = 0.0015

_PERIOD = 4  # one in so many draws has no guide
_STRENGTH = 0.6  # the part of their precision that the guiding factors keep

_CUMULATIVE = BY_SCORE  # the column of the nodes' table that is free for the running sum


class Guide(NamedTuple):
    """The tables of one sum, in the order of drawing. Scores are measured from EP's mean.

    Row k of a matrix has a variable's precision, and its couplings to the earlier variables. One
    more row has the slopes of the log density at EP's mean.
    """

    order: Array  # the sites
    prior: Array  # the matrix of the Gaussian density
    guided: Array  # of that density times the later variables' factors, integrated over them
    unguided: Array  # the same without the factors
    drawn: Array  # (variable, 1): the scores of the present draw


@routine
def _look_ahead(ahead: Array, guide: Guide, sites: Array, size: int, lane: int, use: float) -> None:
    """Integrate the later variables out of each row, with their factors to the power `use`."""
    for k in range(size + 1):
        for j in range(k + 1):
            put(ahead, k, j, get(guide.prior, k, j))
    for k in range(size - 1, 0, -1):
        precision = use * _STRENGTH * max(sites[guide.order[k], PRECISION, lane], 0.0)
        variance = 1.0 / (get(ahead, k, k) + precision)
        slope = get(ahead, size, k) - use * get(guide.prior, size, k)
        for i in range(k):
            add(ahead, size, i, -variance * get(ahead, k, i) * slope)
            for j in range(i + 1):
                add(ahead, i, j, -variance * get(ahead, k, i) * get(ahead, k, j))


@inline
def _prepare(guide: Guide, sites: Array, covariance: Array, size: int, lane: int) -> Lanes:
    """Fill in the guide. Return the log of the Gaussian density at EP's mean."""
    order, prior, guided, unguided, _ = guide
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
    _look_ahead(guided, guide, sites, size, lane, 1.0)
    _look_ahead(unguided, guide, sites, size, lane, 0.0)
    return log_density


@inline
def _slope(matrix: Array, drawn: Array, size: int, k: int) -> Lanes:
    """The slope of variable k's log density at EP's mean, given the earlier variables' scores."""
    slope = get(matrix, size, k)
    for j in range(k):
        slope -= get(matrix, k, j) * get(drawn, j, 0)
    return slope


@inline
def _weigh(
    tables: Sites, site: int, lane: int, slope: Lanes, precision: float
) -> tuple[Lanes, Lanes]:
    """Sum a site's nodes under a Gaussian. Return the sum and the log of its unit."""
    starts, nodes, sites, _ = tables
    top = spread(-math.inf)
    for j in range(starts[site], starts[site + 1]):
        u = item(nodes, (j, Z, lane)) - item(sites, (site, MEAN, lane))
        exponent = (item(nodes, (j, OWN, lane)) - 0.5 * precision * u * u) + u * slope
        put(nodes, j, _CUMULATIVE, exponent)
        top = maximum(top, exponent)
    mass = spread(0.0)
    for j in range(starts[site], starts[site + 1]):
        weight = relative_weight(get(nodes, j, _CUMULATIVE) - top)
        put(nodes, j, _CUMULATIVE, mass)
        mass += weight
    return mass, top


@inline
def _draw(tables: Sites, guide: Guide, size: int, lane: int, index: int) -> Lanes:
    """Draw eight times from the sites of one lane. Return the draws' log weights."""
    starts, nodes, sites, _ = tables
    order, prior, own, other, drawn = guide
    own_share = 1.0 - 1.0 / _PERIOD
    place = index - (index + 1) // _PERIOD  # in the sequence of this kind of draw
    if (index + 1) % _PERIOD == 0:
        own, other = other, own
        own_share = 1.0 / _PERIOD
        place = index // _PERIOD
    # These leave out the nodes' own weights, which would cancel.
    log_target = spread(0.0)
    log_own = spread(math.log(own_share))
    log_other = spread(math.log(1.0 - own_share))
    for k in range(size):
        site = item(order, (k,))
        other_slope = _slope(other, drawn, size, k)
        mass, unit = _weigh(tables, site, lane, other_slope, item(other, (k, k, 0)))
        log_other -= unit + log(mass)
        own_slope = _slope(own, drawn, size, k)
        mass, unit = _weigh(tables, site, lane, own_slope, item(own, (k, k, 0)))
        log_own -= unit + log(mass)

        # Folded in the middle, the integrand is periodic, and the sequence converges faster.
        position = get(_SHIFTS, k, 0) + place * _STEPS[k] % 1.0
        target = mass * abs(2.0 * where(position < 1.0, position, position - 1.0) - 1.0)
        score = spread(item(nodes, (starts[site], Z, lane)))
        for j in range(starts[site], starts[site + 1]):
            score = where(get(nodes, j, _CUMULATIVE) < target, item(nodes, (j, Z, lane)), score)
        u = score - item(sites, (site, MEAN, lane))
        put(drawn, k, 0, u)
        log_target += u * (_slope(prior, drawn, size, k) - 0.5 * get(prior, k, k) * u)
        log_own += u * (own_slope - 0.5 * get(own, k, k) * u)
        log_other += u * (other_slope - 0.5 * get(other, k, k) * u)
    lesser = relative_weight(-abs(log_own - log_other))
    return log_target - maximum(log_own, log_other) - log1p(lesser)


@routine
def sample(
    tables: Sites, guide: Guide, covariance: Array, size: int, lane: int, effort: int
) -> tuple[float, float]:
    """Return the log sum over one lane's first `size` sites, and its standard error.

    `covariance` is that of the Gaussian density, and `tables` are as `propagate` left them.
    """
    log_density = _prepare(guide, tables.sites, covariance, size, lane)
    sums = spread(0.0)
    unit = -math.inf
    done = ZERO
    goal = _FEWEST * effort * effort
    while True:
        for index in range(done, goal):
            log_weight = log_density + _draw(tables, guide, size, lane, index)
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
