"""Compiled: the exact sum for a galaxy with up to three entries, and its gradient.

Here the entries are numbered 0 to 2, whichever variables they belong to.
"""

import math

from sfpymc._constants import LN10
from sfpymc.likelihood._kernel.copula import BLOCK, OWN, SLOPE, SUM, Z, sum_triples
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    Array,
    Lanes,
    assign,
    inline,
    item,
    load,
    pasted,
    spread,
    store,
    total,
)
from sfpymc.likelihood._kernel.layout import (
    LG_PEAK,
    LG_SHAPE,
    OUTLIER_FRACTION,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
)
from sfpymc.likelihood._kernel.scores import (
    LOG_WEIGHT,
    PROBABILITY,
    PULL,
    SCORE,
    SCORE_SLOPE,
    WEIGHT_SLOPE,
)
from sfpymc.likelihood._kernel.special import LOG2E

# Columns of `state[variable]`: its nodes in the work table, and those that matter.
# Index ABSENT stands for a variable that is missing or zero.
BEGIN, END, FIRST, KEPT = range(4)
ABSENT = 3

# A node or a zero pattern is skipped when it cannot hold more than exp(−NEGLIGIBLE) of the total.
NEGLIGIBLE = 22.0
_SLACK = 4.0  # by how much the first estimate of the log integral may be too high

type Order = tuple[int, int, int]


@inline
def _trim(work: Array, state: Array, k: int, cut: float) -> int:
    """Drop the nodes at either end whose log weight is below `cut`; return how many are left."""
    first = item(state, (k, BEGIN))
    last = item(state, (k, END)) - 1
    while first < last and item(work, (LOG_WEIGHT, first)) < cut:
        first += 1
    while first < last and item(work, (LOG_WEIGHT, last)) < cut:
        last -= 1
    state[k, FIRST] = first
    state[k, KEPT] = last + 1 - first
    return last + 1 - first


@inline
def _shortest_first(state: Array, a: int, b: int, c: int) -> Order:
    if item(state, (a, KEPT)) > item(state, (b, KEPT)):
        a, b = b, a
    if item(state, (b, KEPT)) > item(state, (c, KEPT)):
        b, c = c, b
    if item(state, (a, KEPT)) > item(state, (b, KEPT)):
        a, b = b, a
    return a, b, c


@inline
def _fill_slot(
    slot: Array, work: Array, first: int, count: int, precision: float, top: float
) -> None:
    """Copy a variable's nodes into a slot, with their weights in units of exp(`top`)."""
    for j in range(0, count, WIDTH):
        z = load(work, (SCORE, first + j))
        own = load(work, (LOG_WEIGHT, first + j)) - 0.5 * (precision - 1.0) * z * z
        store(slot, (Z, j), z)
        store(slot, (OWN, j), (own - top) * LOG2E)
    for j in range(count, count + BLOCK, WIDTH):
        store(slot, (Z, j), spread(item(work, (SCORE, first + count - 1))))
        store(slot, (OWN, j), spread(-1e300))


@inline
def _collect(work: Array, slot: Array, first: int, count: int, w: float, scale: float) -> float:
    """Add a slot's sums to its variable's nodes; return the sum of z² over the terms."""
    store(slot, (SUM, count), spread(0.0))
    store(slot, (SLOPE, count), spread(0.0))
    squares = spread(0.0)
    for j in range(0, count, WIDTH):
        z = load(slot, (Z, j))
        mass = load(slot, (SUM, j)) * scale
        pull = load(slot, (SLOPE, j)) * (scale / LOG2E) - (w - 1.0) * z * mass
        at = first + j
        store(work, (PROBABILITY, at), load(work, (PROBABILITY, at)) + mass)
        store(work, (PULL, at), load(work, (PULL, at)) + pull)
        squares += z * z * mass
    return total(squares)


@inline
def rescale_nodes(work: Array, begin: int, end: int, factor: float) -> None:
    """Multiply the PROBABILITY and the PULL of one entry's nodes by a factor."""
    for j in range(begin, end, WIDTH):
        store(work, (PROBABILITY, j), load(work, (PROBABILITY, j)) * factor)
        store(work, (PULL, j), load(work, (PULL, j)) * factor)


@inline
def _rescale(work: Array, state: Array, by_correlation: Array, factor: float) -> None:
    for k in range(ABSENT):
        rescale_nodes(work, item(state, (k, BEGIN)), item(state, (k, END)), factor)
        for other in range(ABSENT):
            by_correlation[k, other] *= factor


@inline
def add_pattern(
    scratch: tuple[Array, ...], active: int, base: float, so_far: float, gradient: bool
) -> tuple[float, float]:
    """Add exp(`base`) times the integral over the variables in the bit mask `active`.

    `so_far` is the log of the patterns already summed. The nodes' PROBABILITY and PULL and the
    derivatives by the correlations are kept as averages over all patterns so far.

    Returns
    -------
    The log of this pattern's term, and of the new total.
    """
    work, state, tops, correlation, by_correlation, slots, pairs = scratch
    estimate = ceiling = 0.0
    for k in range(ABSENT):
        if active >> k & 1:
            estimate += tops[k]
            ceiling = min(ceiling, tops[k] + _SLACK)
    if base + ceiling < so_far - NEGLIGIBLE or base == -math.inf:
        return -math.inf, so_far

    # Responses are at most 1, so a node's own weight bounds the sum of all terms that hold it.
    while True:
        cut = max(estimate - _SLACK, so_far - base) - NEGLIGIBLE
        for k in range(ABSENT):
            if active >> k & 1:
                _trim(work, state, k, min(cut, tops[k]))
        a, b, c = _shortest_first(
            state,
            0 if active & 1 else ABSENT,
            1 if active & 2 else ABSENT,
            2 if active & 4 else ABSENT,
        )
        r01 = item(correlation, (a, b))
        r02 = item(correlation, (a, c))
        r12 = item(correlation, (b, c))
        inverse = 1.0 / _determinant(r01, r02, r12)
        w00 = (1.0 - r12 * r12) * inverse
        w11 = (1.0 - r02 * r02) * inverse
        w22 = (1.0 - r01 * r01) * inverse
        w01 = (r02 * r12 - r01) * inverse
        w02 = (r01 * r12 - r02) * inverse
        w12 = (r01 * r02 - r12) * inverse
        order = (a, b, c)
        diagonal = (w00, w11, w22)
        counts = (item(state, (a, KEPT)), item(state, (b, KEPT)), item(state, (c, KEPT)))
        value = 0.0
        for s in range(3):
            k = order[s]
            _fill_slot(slots[s], work, item(state, (k, FIRST)), counts[s], diagonal[s], tops[k])
            value += tops[k]
        couplings = (-LOG2E * w01, -LOG2E * w02, -LOG2E * w12)
        shift, mass, moments = sum_triples(slots, pairs, counts, couplings, gradient)
        value += shift + math.log(mass * math.sqrt(inverse))
        if not max(value, so_far - base) < estimate - 2.0 * _SLACK:
            break
        estimate = value

    value += base
    share, new_total = accumulate(value, so_far)
    if gradient:
        if so_far > -math.inf:
            _rescale(work, state, by_correlation, 1.0 - share)
        scale = share / mass
        m00 = _collect(work, slots[0], item(state, (a, FIRST)), counts[0], w00, scale)
        m11 = _collect(work, slots[1], item(state, (b, FIRST)), counts[1], w11, scale)
        m22 = _collect(work, slots[2], item(state, (c, FIRST)), counts[2], w22, scale)
        m = (m00, m11, m22, moments[0] * scale, moments[1] * scale, moments[2] * scale)
        # The derivative of a Gaussian's log density by R is (W·zzᵀ·W − W)/2, with W = R⁻¹.
        row0 = (w00, w01, w02)
        row1 = (w01, w11, w12)
        row2 = (w02, w12, w22)
        by_correlation[a, b] += _bilinear(row0, m, row1) - share * w01
        by_correlation[a, c] += _bilinear(row0, m, row2) - share * w02
        by_correlation[b, c] += _bilinear(row1, m, row2) - share * w12
    return value, new_total


@inline
def add_point_mass(
    scratch: tuple[Array, ...], base: float, so_far: float, gradient: bool
) -> tuple[float, float]:
    """`add_pattern` for a pattern that leaves nothing to integrate."""
    if base < so_far - NEGLIGIBLE or base == -math.inf:
        return -math.inf, so_far
    share, new_total = accumulate(base, so_far)
    if gradient:
        _rescale(scratch[0], scratch[1], scratch[4], 1.0 - share)
    return base, new_total


@inline
def accumulate(value: float, so_far: float) -> tuple[float, float]:
    """The share of exp(`value`) in its sum with exp(`so_far`), and the log of that sum."""
    if so_far == -math.inf:
        return 1.0, value
    lesser = math.exp(-abs(value - so_far))
    share = (1.0 if value > so_far else lesser) / (1.0 + lesser)
    return share, max(value, so_far) + math.log(1.0 + lesser)


@inline
def _determinant(r01: float, r02: float, r12: float) -> float:
    """The determinant of a 3 × 3 correlation matrix."""
    return 1.0 - r01 * r01 - r02 * r02 - r12 * r12 + 2.0 * r01 * r02 * r12


@inline
def _bilinear(u: tuple[float, ...], m: tuple[float, ...], v: tuple[float, ...]) -> float:
    """uᵀMv for a symmetric M given as its diagonal, then its entries 01, 02 and 12."""
    return (
        u[0] * (m[0] * v[0] + m[3] * v[1] + m[4] * v[2])
        + u[1] * (m[3] * v[0] + m[1] * v[1] + m[5] * v[2])
        + u[2] * (m[4] * v[0] + m[5] * v[1] + m[2] * v[2])
    )


@inline
def marginal_gradient(
    out: Array, theta: Array, column: int, k: int, d: int, work: Array, begin: int, end: int
) -> None:
    """Apply the chain rule from a variable's nodes to its five parameters."""
    by_peak = by_shape = by_outlier_shape = by_outlier_mean = by_logit = spread(0.0)
    for j in range(begin, end, WIDTH):
        by_peak += _slope(work, LG_PEAK, j)
        by_shape += _slope(work, LG_SHAPE, j)
        by_outlier_shape += _slope(work, OUTLIER_SHAPE, j)
        by_outlier_mean += _slope(work, OUTLIER_MEAN, j)
        by_logit += _slope(work, OUTLIER_FRACTION, j)
    # The nodes hold derivatives by natural logarithms and a logit, which are converted here.
    outlier_shape = item(theta, (OUTLIER_SHAPE * d + k, column))
    outlier_mean = item(theta, (OUTLIER_MEAN * d + k, column))
    f = item(theta, (OUTLIER_FRACTION * d + k, column))
    assign(out, (LG_PEAK * d + k, column), LN10 * total(by_peak))
    assign(out, (LG_SHAPE * d + k, column), LN10 * total(by_shape))
    assign(out, (OUTLIER_SHAPE * d + k, column), total(by_outlier_shape) / outlier_shape)
    assign(out, (OUTLIER_MEAN * d + k, column), total(by_outlier_mean) / outlier_mean)
    assign(out, (OUTLIER_FRACTION * d + k, column), total(by_logit) / max(f * (1.0 - f), 1e-300))


@pasted
def _slope(work: Array, parameter: int, j: int) -> Lanes:
    """Eight nodes' parts of the derivative by one parameter, through their weights and scores."""
    by_weight = load(work, (PROBABILITY, j)) * load(work, (WEIGHT_SLOPE + parameter, j))
    return by_weight + load(work, (PULL, j)) * load(work, (SCORE_SLOPE + parameter, j))
