"""Compiled: the second-order correction to expectation propagation, and the derivatives of both.

The correction is Σ ρⁿ·Hₙ·H'ₙ over all pairs of sites and the orders n from 3 (Opper, Paquet and
Winther 2013). Here ρ is the pair's correlation in EP's Gaussian, and Hₙ is a site's tilted mean of
the normalised Hermite polynomial of order n.

EP's own sum is stationary in its factors, but the correction is not. So its derivatives have a
further part, from the way that the factors respond. Lagrange multipliers give that part: two for
each site's tilted mean and variance, and two for the Gaussian's.

Each function works on eight sums at once, one in each lane.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import herme2poly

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
from sfpymc.likelihood._kernel.propagation import (
    BY_SCORE,
    BY_WEIGHT,
    CAVITY_PRECISION,
    CAVITY_SLOPE,
    HIGHEST_ORDER,
    MEAN,
    MOMENTS,
    PRECISION,
    SD,
    Sites,
    Z,
)

_POWERS = HIGHEST_ORDER + 1

# Row n has the coefficients of x⁰, x¹, ... in the normalised Hermite polynomial of order n.
_HERMITE = np.zeros((_POWERS, _POWERS))
for _n in range(_POWERS):
    _HERMITE[_n, : _n + 1] = herme2poly(np.eye(_POWERS)[_n]) / math.sqrt(math.factorial(_n))

# Columns of `terms[site]`. The first six are the multipliers, and the constant terms of the
# equations for two of them. Each of the last three starts one column for each order or power:
# Hₙ; the correction's derivative by Hₙ; and the polynomial in x by which the tilted weights change.
_TILTED_MEAN, _TILTED_VARIANCE, _MEAN, _VARIANCE, _MEAN_SOURCE, _VARIANCE_SOURCE = range(6)
_CORRELATION_SOURCE = 6
_H = 7
_BY_H = _H + _POWERS
_POLYNOMIAL = _BY_H + _POWERS
TERM_COLUMNS = _POLYNOMIAL + _POWERS

_LARGEST = 0.5  # the correction levels off here, far beyond where its series can be trusted
_TOLERANCE = 1e-5
_MOST_ROUNDS = 40
_LEAST_FACTOR = 0.1  # by which the correction may lower a node's posterior probability


class Correction(NamedTuple):
    """Scratch tables with a last axis of lanes. All but `terms` are (site, site)."""

    terms: Array
    correlation: Array
    by_covariance: Array  # the correction's derivative by the covariance of the x of two sites
    slopes: Array
    product: Array


@routine
def correct(tables: Sites, scratch: Correction, size: int) -> tuple[Lanes, Lanes]:
    """Return the correction to EP's log sum, and its derivative by the sum over pairs."""
    _, _, sites, covariance = tables
    terms, correlation, by_covariance, _, _ = scratch
    pairs = spread(0.0)
    for k in range(size):
        for n in range(3, _POWERS):
            h = spread(0.0)
            for i in range(n % 2, n + 1, 2):
                h += _HERMITE[n, i] * get(sites, k, MOMENTS + i)
            put(terms, k, _H + n, h)
            put(terms, k, _BY_H + n, spread(0.0))
        put(correlation, k, k, spread(1.0))
        put(by_covariance, k, k, spread(0.0))
        for j in range(k):
            rho = get(covariance, k, j) / (get(sites, k, SD) * get(sites, j, SD))
            power = rho * rho
            slope = spread(0.0)
            for n in range(3, _POWERS):
                both = get(terms, k, _H + n) * get(terms, j, _H + n)
                slope += 0.5 * n * power * both
                power *= rho
                pairs += power * both
                add(terms, k, _BY_H + n, power * get(terms, j, _H + n))
                add(terms, j, _BY_H + n, power * get(terms, k, _H + n))
            put(correlation, k, j, rho)
            put(correlation, j, k, rho)
            put(by_covariance, k, j, slope)
            put(by_covariance, j, k, slope)
            add(by_covariance, k, k, -slope * rho)
            add(by_covariance, j, j, -slope * rho)
    shrinking = 1.0 / sqrt(1.0 + pairs * pairs * _LARGEST**-2)
    return pairs * shrinking, shrinking * shrinking * shrinking


@routine
def _multiply(product: Array, left: Array, right: Array, size: int) -> None:
    for i in range(size):
        for j in range(size):
            value = spread(0.0)
            for k in range(size):
                value += get(left, i, k) * get(right, k, j)
            put(product, i, j, value)


@inline
def _set_up_multipliers(sites: Array, scratch: Correction, size: int) -> None:
    """Find how the correction changes with each tilted weight, cavity and factor on its own."""
    terms, correlation, by_covariance, _, product = scratch
    _multiply(product, correlation, by_covariance, size)
    for k in range(size):
        mean = by_shift = by_scale = spread(0.0)
        for i in range(_POWERS):
            coefficient = spread(0.0)
            for n in range(3, _POWERS):
                coefficient += _HERMITE[n, i] * get(terms, k, _BY_H + n)
            put(terms, k, _POLYNOMIAL + i, coefficient)
            mean += coefficient * get(sites, k, MOMENTS + i)
            by_shift += i * coefficient * get(sites, k, MOMENTS + max(i - 1, 0))
            by_scale += 0.5 * i * coefficient * get(sites, k, MOMENTS + i)
        # A change of weight also moves the sum, the mean and the variance that x is defined by.
        add(terms, k, _POLYNOMIAL, by_scale - mean)
        add(terms, k, _POLYNOMIAL + 1, -by_shift)
        add(terms, k, _POLYNOMIAL + 2, -by_scale)

        with_mean = with_variance = with_factor = spread(0.0)
        for i in range(_POWERS):
            with_mean += get(terms, k, _POLYNOMIAL + i) * get(sites, k, MOMENTS + i + 1)
            with_variance += get(terms, k, _POLYNOMIAL + i) * get(sites, k, MOMENTS + i + 2)
        for j in range(size):
            with_factor += get(product, k, j) * get(correlation, k, j)
        put(terms, k, _MEAN_SOURCE, with_mean)
        put(terms, k, _VARIANCE_SOURCE, with_variance)
        put(terms, k, _CORRELATION_SOURCE, with_factor)
        put(terms, k, _MEAN, spread(0.0))
        put(terms, k, _VARIANCE, spread(0.0))


@inline
def _solve_multipliers(sites: Array, scratch: Correction, size: int) -> Lanes:
    """Solve their linear equations site by site, as EP does its own. Return the last change."""
    terms = scratch.terms
    change = spread(0.0)
    for count in range(_MOST_ROUNDS):
        damping = 1.0 if count < _MOST_ROUNDS // 4 else 0.5
        change = spread(0.0)
        for k in range(size):
            tilted_mean = spread(0.0)
            tilted_variance = get(terms, k, _CORRELATION_SOURCE)
            for j in range(size):
                if j != k:
                    rho = get(scratch.correlation, k, j)
                    tilted_mean += rho * get(terms, j, _MEAN)
                    tilted_variance += rho * rho * get(terms, j, _VARIANCE)
            put(terms, k, _TILTED_MEAN, tilted_mean)
            put(terms, k, _TILTED_VARIANCE, tilted_variance)
            skewness = get(sites, k, MOMENTS + 3)
            kurtosis = get(sites, k, MOMENTS + 4) - 3.0
            mean = get(terms, k, _MEAN_SOURCE) + skewness * tilted_variance
            variance = get(terms, k, _VARIANCE_SOURCE) + skewness * tilted_mean
            variance = 0.5 * (variance + kurtosis * tilted_variance)
            mean_step = mean - get(terms, k, _MEAN)
            variance_step = variance - get(terms, k, _VARIANCE)
            add(terms, k, _MEAN, damping * mean_step)
            add(terms, k, _VARIANCE, damping * variance_step)
            change += abs(mean_step) + abs(variance_step)
        if not anywhere(change > _TOLERANCE):
            break
    return change


@inline
def _by_nodes(tables: Sites, terms: Array, k: int, is_posterior: bool) -> None:
    """Turn site k's tilted weights into the derivatives by its log weights and its scores."""
    starts, nodes, sites, _ = tables
    inverse_sd = 1.0 / get(sites, k, SD)
    mass = spread(0.0)
    for j in range(starts[k], starts[k + 1]):
        z = get(nodes, j, Z)
        u = z - get(sites, k, MEAN)
        x = u * inverse_sd
        factor = slope = spread(0.0)
        for i in range(_POWERS - 1, -1, -1):
            slope = slope * x + factor
            factor = factor * x + get(terms, k, _POLYNOMIAL + i)
        if is_posterior:
            factor = maximum(factor, _LEAST_FACTOR)
        pull = z + get(sites, k, CAVITY_SLOPE) - get(sites, k, CAVITY_PRECISION) * u
        weight = get(nodes, j, BY_WEIGHT)
        put(nodes, j, BY_WEIGHT, weight * factor)
        put(nodes, j, BY_SCORE, weight * (factor * pull + slope * inverse_sd))
        mass += weight * factor
    if is_posterior:
        for j in range(starts[k], starts[k + 1]):
            put(nodes, j, BY_WEIGHT, get(nodes, j, BY_WEIGHT) / mass)


@inline
def _by_prior_mean(out: Array, first: int, tables: Sites, scratch: Correction, size: int) -> None:
    """Write the first and second derivatives by the prior means. No inverse matrix is needed."""
    _, _, sites, covariance = tables
    terms, _, by_covariance, slopes, product = scratch
    for k in range(size):
        inverse_sd = 1.0 / get(sites, k, SD)
        for j in range(size):
            put(slopes, j, k, -get(sites, j, PRECISION) * get(covariance, j, k) * inverse_sd)
        put(slopes, k, k, get(sites, k, CAVITY_PRECISION) * get(sites, k, SD))
    _multiply(product, slopes, by_covariance, size)
    last = first + size
    for k in range(size):
        shift = spread(0.0)
        for j in range(size):
            shift += get(slopes, k, j) * get(terms, j, _MEAN)
        put(out, last, first + k, shift - get(sites, k, CAVITY_SLOPE))
        put(terms, k, _MEAN_SOURCE, shift)
        for j in range(k + 1):
            value = -get(sites, k, PRECISION) * get(sites, k, SD) * get(slopes, j, k)
            value -= shift * get(terms, j, _MEAN_SOURCE)
            for i in range(size):
                value += 2.0 * get(product, k, i) * get(slopes, j, i)
            put(out, first + k, first + j, value)
            put(out, first + j, first + k, value)


@routine
def differentiate(
    out: Array,
    first: int,
    tables: Sites,
    scratch: Correction,
    size: int,
    by_pairs: Lanes,
    is_posterior: bool,
) -> None:
    """Find the derivatives of the corrected log sum. `by_pairs` is what `correct` returned.

    Those by the nodes go into their table. If they are to serve as a posterior, they are kept
    positive. Those by the prior means go into `out` from row and column `first` on: the second
    derivatives, and below them the first.
    """
    terms = scratch.terms
    _set_up_multipliers(tables.sites, scratch, size)
    # Where the multipliers do not settle, the derivatives are those of EP alone.
    settled = _solve_multipliers(tables.sites, scratch, size) < 1e-2
    for k in range(size):
        add(terms, k, _POLYNOMIAL, -get(terms, k, _TILTED_VARIANCE))
        add(terms, k, _POLYNOMIAL + 1, get(terms, k, _TILTED_MEAN))
        add(terms, k, _POLYNOMIAL + 2, get(terms, k, _TILTED_VARIANCE))
        add(scratch.by_covariance, k, k, get(terms, k, _VARIANCE))
        put(terms, k, _MEAN, where(settled, by_pairs * get(terms, k, _MEAN), 0.0))
        for i in range(_POLYNOMIAL, TERM_COLUMNS):
            put(terms, k, i, where(settled, by_pairs * get(terms, k, i), 0.0))
        for j in range(size):
            value = by_pairs * get(scratch.by_covariance, k, j)
            put(scratch.by_covariance, k, j, where(settled, value, 0.0))
        add(terms, k, _POLYNOMIAL, spread(1.0))
        _by_nodes(tables, terms, k, is_posterior)
    _by_prior_mean(out, first, tables, scratch, size)
