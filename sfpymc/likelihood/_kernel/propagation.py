"""Compiled: the sum over the nodes of many variables, by expectation propagation (EP).

The sum is that of a Gaussian density times one *site* for each variable: its nodes with their
weights. EP puts a Gaussian factor in the place of each site. The product of the density and all
factors but one is that site's *cavity*, and the cavity times the true site is the *tilted*
distribution. Each factor is adjusted in turn, until the Gaussian has the tilted mean and variance
(Minka 2001). `correction` then allows for the higher moments.

Each function works on eight sums at once, one in each lane.
"""

import math
from typing import NamedTuple

from sfpymc.likelihood._kernel.lanes import (
    Array,
    Lanes,
    add,
    anywhere,
    get,
    inline,
    maximum,
    put,
    routine,
    spread,
    sqrt,
    where,
)
from sfpymc.likelihood._kernel.special import LOG2E, log, quick_exp2

# Columns of `nodes[node]`. In: the score z, and the log weight plus z²/2.
# Out: the derivatives of the log sum by the log weight and by the score.
Z, OWN, BY_WEIGHT, BY_SCORE = range(4)
NODE_COLUMNS = 4

# The highest order of the moments that the correction allows for. Orders 5 and 6 make it no more
# accurate where the correlations are moderate, and less so where they are strong.
HIGHEST_ORDER = 4

# Columns of `sites[site]`. PRECISION is the factor's. At the Gaussian's MEAN, the log of the cavity
# has the slope CAVITY_SLOPE, and that of the factor has the opposite one.
# From MOMENTS on come the tilted means of x⁰, x¹, x² and so on, where x = (z − MEAN) / SD.
PRIOR_MEAN, MEAN, SD, PRECISION, CAVITY_PRECISION, CAVITY_SLOPE, _COLUMN, MOMENTS = range(8)
MOMENT_COUNT = HIGHEST_ORDER + 3
SITE_COLUMNS = MOMENTS + MOMENT_COUNT

_TOLERANCE = 1e-3  # the largest change in the last round, in standard deviations

# After the first rounds the steps are damped. A sum can fail to settle all the same, if a tilted
# distribution is wider than its cavity and so leaves another cavity with no peak. From round
# _RESTRICTED on, such a sum gets no factors of negative precision.
_UNDAMPED = 8
_DAMPING = 0.5
_RESTRICTED = 24
_MOST_ROUNDS = 80
_UNSETTLED = 0.03  # the change in a round, in standard deviations, that marks such a sum

_LEAST_VARIANCE = 1e-8  # a cavity is the difference of two precisions, which must not be too large


class Sites(NamedTuple):
    """The tables of eight sums. All but `starts` have a last axis of lanes."""

    starts: Array  # site k has the nodes from starts[k] to starts[k + 1]
    nodes: Array
    sites: Array
    covariance: Array  # of the Gaussian density, and after `propagate` of its product with factors


@inline
def _tilt(tables: Sites, k: int) -> Lanes:
    """Find site k's cavity, and its tilted weights in BY_WEIGHT. Return the log of their unit."""
    starts, nodes, sites, covariance = tables
    mean = get(sites, k, MEAN)
    precision = 1.0 / get(covariance, k, k) - get(sites, k, PRECISION)
    slope = get(sites, k, CAVITY_SLOPE)
    put(sites, k, CAVITY_PRECISION, precision)
    top = spread(-math.inf)
    for j in range(starts[k], starts[k + 1]):
        u = get(nodes, j, Z) - mean
        exponent = get(nodes, j, OWN) + u * (slope - 0.5 * precision * u)
        put(nodes, j, BY_WEIGHT, exponent)
        top = maximum(top, exponent)
    for j in range(starts[k], starts[k + 1]):
        put(nodes, j, BY_WEIGHT, relative_weight(get(nodes, j, BY_WEIGHT) - top))
    return top


@inline
def relative_weight(exponent: Lanes) -> Lanes:
    """exp(exponent) for an exponent of at most 0, kept far above the slow, subnormal numbers."""
    return quick_exp2(maximum(LOG2E * exponent, -600.0))


@inline
def _match(
    tables: Sites, size: int, k: int, damping: float, is_restricted: Lanes
) -> tuple[Lanes, Lanes]:
    """Move the Gaussian towards the tilted mean and variance of site k.

    Returns the factor by which the covariance's determinant grew, and the square of the mismatch.
    """
    starts, nodes, sites, covariance = tables
    _tilt(tables, k)
    mean = get(sites, k, MEAN)
    mass = first = second = spread(0.0)
    for j in range(starts[k], starts[k + 1]):
        u = get(nodes, j, Z) - mean
        weight = get(nodes, j, BY_WEIGHT)
        mass += weight
        first += weight * u
        second += weight * u * u
    inverse_mass = 1.0 / mass
    step = first * inverse_mass
    tilted_variance = maximum(second * inverse_mass - step * step, _LEAST_VARIANCE)
    cavity_precision = get(sites, k, CAVITY_PRECISION)
    is_too_wide = is_restricted * cavity_precision * tilted_variance > 1.0
    tilted_variance = where(is_too_wide, 1.0 / cavity_precision, tilted_variance)
    old_variance = get(covariance, k, k)
    inverse = 1.0 / old_variance
    growth = tilted_variance * inverse - 1.0
    mismatch = step * step * inverse + 0.25 * growth * growth

    step *= damping
    variance = damping * tilted_variance + (1.0 - damping) * old_variance
    ratio = variance * inverse
    cavity_slope = get(sites, k, CAVITY_SLOPE) - cavity_precision * step
    for i in range(size):
        put(sites, i, _COLUMN, get(covariance, max(i, k), min(i, k)))
    for i in range(size):
        slope = get(sites, i, _COLUMN) * inverse
        add(sites, i, MEAN, slope * step)
        add(sites, i, CAVITY_SLOPE, get(sites, i, PRECISION) * slope * step)
        for j in range(i + 1):
            add(covariance, i, j, slope * (ratio - 1.0) * get(sites, j, _COLUMN))
    # The site's own row can shrink by many digits, which the sums above would lose.
    for i in range(size):
        put(covariance, max(i, k), min(i, k), ratio * get(sites, i, _COLUMN))
    put(sites, k, PRECISION, 1.0 / variance - cavity_precision)
    put(sites, k, CAVITY_SLOPE, cavity_slope)
    return ratio, mismatch


@inline
def _take_moments(tables: Sites, k: int) -> Lanes:
    """Normalise site k's tilted weights, and find their moments. Return the log of their sum."""
    starts, nodes, sites, covariance = tables
    top = _tilt(tables, k)
    mass = spread(0.0)
    for j in range(starts[k], starts[k + 1]):
        mass += get(nodes, j, BY_WEIGHT)
    inverse_mass = 1.0 / mass
    sd = sqrt(get(covariance, k, k))
    inverse_sd = 1.0 / sd
    put(sites, k, SD, sd)
    for n in range(MOMENT_COUNT):
        put(sites, k, MOMENTS + n, spread(0.0))
    for j in range(starts[k], starts[k + 1]):
        x = (get(nodes, j, Z) - get(sites, k, MEAN)) * inverse_sd
        term = get(nodes, j, BY_WEIGHT) * inverse_mass
        put(nodes, j, BY_WEIGHT, term)
        for n in range(MOMENT_COUNT):
            add(sites, k, MOMENTS + n, term)
            term *= x
    return top + log(mass * inverse_sd)


@routine
def propagate(tables: Sites, size: int) -> Lanes:
    """Adjust the factors of `size` sites until they agree. Return EP's log sum."""
    _, _, sites, covariance = tables
    for k in range(size):
        put(sites, k, MEAN, get(sites, k, PRIOR_MEAN))
        put(sites, k, PRECISION, spread(0.0))
        put(sites, k, CAVITY_SLOPE, spread(0.0))
    determinant_ratio = spread(1.0)
    worst = is_restricted = spread(0.0)
    for count in range(_MOST_ROUNDS if size > 1 else 1):
        damping = 1.0 if count < _UNDAMPED else _DAMPING
        if count >= _RESTRICTED:
            is_restricted = where(worst > _UNSETTLED**2, 1.0, is_restricted)
        worst = spread(0.0)
        # The last sites have the fewest nodes. They are the most precise, so they go first.
        for k in range(size - 1, -1, -1):
            ratio, mismatch = _match(tables, size, k, damping, is_restricted)
            determinant_ratio *= ratio
            worst = maximum(worst, mismatch)
        if not anywhere(worst > _TOLERANCE**2):
            break

    log_sum = 0.5 * log(determinant_ratio)
    for k in range(size):
        log_sum += _take_moments(tables, k)
        moved = get(sites, k, MEAN) - get(sites, k, PRIOR_MEAN)
        log_sum += 0.5 * moved * get(sites, k, CAVITY_SLOPE)
        for j in range(k):
            put(covariance, j, k, get(covariance, k, j))
    return log_sum
