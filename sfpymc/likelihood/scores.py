"""Compiled: one variable's density and normal score at its nodes, with their derivatives."""

import math

from sfpymc.likelihood.lanes import (
    WIDTH,
    Array,
    Lanes,
    inline,
    item,
    load,
    spread,
    sqrt,
    store,
    where,
)
from sfpymc.likelihood.lanes import maximum as larger
from sfpymc.likelihood.special import (
    HALF_LN_2PI,
    exp,
    gamma_norm,
    gamma_switch,
    gamma_tail,
    log,
    log1p,
    normal_score,
)

LN10 = math.log(10)
MARGINAL = 5  # parameters a variable: lg peak, lg shape, outlier shape, mean and fraction

# Rows of a rule's node table.
Y, LN_Y, LOG_KERNEL = range(3)

# Constants of one mixture component.
SHAPE, LN_MEAN, INVERSE_MEAN, NORM, NORM_SLOPE, SWITCH, SHARE = range(7)
CONSTANTS = 7

# Rows of a variable's work table. WEIGHT_SLOPE and SCORE_SLOPE each start MARGINAL rows of
# derivatives, by the logarithms of peak, shape, outlier shape and outlier mean, and logit f.
SCORE, LOG_WEIGHT, PROBABILITY, PULL, WEIGHT_SLOPE = range(5)
SCORE_SLOPE = WEIGHT_SLOPE + MARGINAL
FRACTION, _LESSER, _UNIT, _TAIL, _LOG_TAIL, _RADIUS, _LOG_RADIUS, _PARTS = range(14, 22)  # its own
WORK_ROWS = _PARTS + 12

# The six parts of a component, as `_component` returns them.
_LOG_DENSITY, _BY_MEAN, _BY_SHAPE, _BASE, _RATIO, _CDF_BY_SHAPE = range(6)

_ERF_SWITCH = 9.0  # `gamma_switch` at a = 1/2, where the incomplete gamma function is erf


@inline
def _prepare_component(
    out: Array, ln_mean: Lanes, a: Lanes, ln_a: Lanes, share: Lanes, lognormal: bool
) -> None:
    if lognormal:
        norm, slope, switch = 0.5 * ln_a - HALF_LN_2PI, spread(0.5), spread(_ERF_SWITCH)
    else:
        norm, slope = gamma_norm(a, ln_a)
        switch = gamma_switch(a)
    store(out, (SHAPE, 0), a)
    store(out, (LN_MEAN, 0), ln_mean)
    store(out, (INVERSE_MEAN, 0), exp(-ln_mean))
    store(out, (NORM, 0), norm + log(larger(share, 1e-300)))
    store(out, (NORM_SLOPE, 0), slope)
    store(out, (SWITCH, 0), switch)
    store(out, (SHARE, 0), share)


@inline
def prepare(out: Array, theta: Array, k: int, d: int, first: int, lognormal: bool) -> None:
    """Fill `out[component, constant, lane]` for variable `k` of `WIDTH` galaxies at once."""
    ln_peak = LN10 * load(theta, (k, first))
    ln_a = LN10 * load(theta, (d + k, first))
    outlier_a = load(theta, (2 * d + k, first))
    ln_outlier_mean = ln_peak + log(load(theta, (3 * d + k, first)))
    fraction = load(theta, (4 * d + k, first))
    _prepare_component(out[0], ln_peak, exp(ln_a), ln_a, 1.0 - fraction, lognormal)
    _prepare_component(out[1], ln_outlier_mean, outlier_a, log(outlier_a), fraction, False)


@inline
def _component(
    constants: Array, lane: int, y: Lanes, ln_y: Lanes, lognormal: bool
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]:
    """One component at eight nodes, with its distribution function as base + density·ratio.

    Returns
    -------
    The log of its share times its density in ln y; that log's derivatives by ln mean and ln
    shape; base; ratio; and the distribution function's derivative by ln shape over the density.
    """
    a, norm_slope = item(constants, (SHAPE, lane)), item(constants, (NORM_SLOPE, lane))
    u = ln_y - item(constants, (LN_MEAN, lane))
    x = 0.5 * a * u * u if lognormal else y * (a * item(constants, (INVERSE_MEAN, lane)))
    base, ratio, slope = gamma_tail(0.5 if lognormal else a, item(constants, (SWITCH, lane)), x)
    if lognormal:
        core, by_mean, by_shape = -x, a * u, 0.5 * u
        base, ratio = 0.5 + where(u < 0.0, -0.5, 0.5) * base, 0.5 * u * ratio
    else:
        core, by_mean = a * u + (a - x), x - a
        by_shape = ratio * (a * u + norm_slope) + (1.0 + a * slope)
    return core + item(constants, (NORM, lane)), by_mean, core + norm_slope, base, ratio, by_shape


@inline
def component_parts(
    work: Array,
    at: int,
    nodes: Array,
    start: int,
    count: int,
    constants: Array,
    lane: int,
    lognormal: bool,
) -> None:
    """Put an entry's `count` nodes in the work table at `at`, with both components' parts."""
    f = item(constants, (1, SHARE, lane))
    for j in range(0, count, WIDTH):
        y, ln_y = load(nodes, (Y, start + j)), load(nodes, (LN_Y, start + j))
        store(work, (LOG_WEIGHT, at + j), load(nodes, (LOG_KERNEL, start + j)))
        store(work, (FRACTION, at + j), spread(f))
        parts = _component(constants[0], lane, y, ln_y, lognormal)
        _store_parts(work, _PARTS, at + j, parts)
        if f > 0.0:
            parts = _component(constants[1], lane, y, ln_y, False)
        else:
            parts = (spread(-1e300), parts[1], parts[2], parts[3], parts[4], parts[5])
        _store_parts(work, _PARTS + 6, at + j, parts)


@inline
def _store_parts(work: Array, row: int, j: int, parts: tuple[Lanes, ...]) -> None:
    store(work, (row, j), parts[0])
    store(work, (row + 1, j), parts[1])
    store(work, (row + 2, j), parts[2])
    store(work, (row + 3, j), parts[3])
    store(work, (row + 4, j), parts[4])
    store(work, (row + 5, j), parts[5])


@inline
def _both(work: Array, part: int, j: int) -> tuple[Lanes, Lanes]:
    return load(work, (_PARTS + part, j)), load(work, (_PARTS + 6 + part, j))


@inline
def score_nodes(work: Array, begin: int, end: int, gradient: bool) -> None:
    """Mix the components' parts into scores and log weights, for many entries at once.

    The work is cut into short passes so that the processor overlaps their long chains.
    """
    for j in range(begin, end, WIDTH):
        log1, log2 = _both(work, _LOG_DENSITY, j)
        store(work, (_LESSER, j), exp(-abs(log1 - log2)))
        store(work, (_UNIT, j), exp(larger(log1, log2)))

    # The smaller tail is base ± unit·part. Where its base is 0, the unit stays a logarithm.
    for j in range(begin, end, WIDTH):
        (log1, log2), (base1, base2) = _both(work, _LOG_DENSITY, j), _both(work, _BASE, j)
        (ratio1, ratio2), lesser = _both(work, _RATIO, j), load(work, (_LESSER, j))
        part = where(log1 > log2, ratio1 + lesser * ratio2, ratio2 + lesser * ratio1)
        f, unit, log_unit = load(work, (FRACTION, j)), load(work, (_UNIT, j)), larger(log1, log2)
        below = (1.0 - f) * base1 + f * base2
        above = (1.0 - f) * (1.0 - base1) + f * (1.0 - base2)
        lower = below + unit * part < 0.5
        base, sign = where(lower, below, above), where(lower, -1.0, 1.0)
        unit = where(base > 0.0, unit, 1.0)
        store(work, (_UNIT, j), unit)
        store(work, (_TAIL, j), base - sign * unit * part)
        store(work, (SCORE, j), sign)
        store(work, (_LOG_TAIL, j), where(base > 0.0, 0.0, log_unit))
        store(work, (LOG_WEIGHT, j), load(work, (LOG_WEIGHT, j)) + (log_unit + log1p(lesser)))
    for j in range(begin, end, WIDTH):
        store(work, (_LOG_TAIL, j), load(work, (_LOG_TAIL, j)) + log(load(work, (_TAIL, j))))
    for j in range(begin, end, WIDTH):
        square = -2.0 * load(work, (_LOG_TAIL, j))
        store(work, (_RADIUS, j), sqrt(square))
        store(work, (_LOG_RADIUS, j), 0.5 * log(square))
    for j in range(begin, end, WIDTH):
        distance, slope = normal_score(load(work, (_RADIUS, j)), load(work, (_LOG_RADIUS, j)))
        store(work, (SCORE, j), load(work, (SCORE, j)) * distance)
        if gradient:
            store(work, (_RADIUS, j), slope)
    if gradient:
        for j in range(begin, end, WIDTH):
            _derivatives(work, j)


@inline
def _derivatives(work: Array, j: int) -> None:
    f = load(work, (FRACTION, j))
    (log1, log2), lesser = _both(work, _LOG_DENSITY, j), load(work, (_LESSER, j))
    (mean1, mean2), (shape1, shape2) = _both(work, _BY_MEAN, j), _both(work, _BY_SHAPE, j)
    (base1, base2), (ratio1, ratio2) = _both(work, _BASE, j), _both(work, _RATIO, j)
    cdf1, cdf2 = _both(work, _CDF_BY_SHAPE, j)
    e1, e2 = where(log1 > log2, 1.0, lesser), where(log1 > log2, lesser, 1.0)
    inverse = 1.0 / (1.0 + lesser)
    r1, r2 = e1 * inverse, e2 * inverse
    store(work, (PROBABILITY, j), spread(0.0))
    store(work, (PULL, j), spread(0.0))
    store(work, (WEIGHT_SLOPE, j), r1 * mean1 + r2 * mean2)
    store(work, (WEIGHT_SLOPE + 1, j), r1 * shape1)
    store(work, (WEIGHT_SLOPE + 2, j), r2 * shape2)
    store(work, (WEIGHT_SLOPE + 3, j), r2 * mean2)
    store(work, (WEIGHT_SLOPE + 4, j), r2 - f)
    slope, unit = load(work, (_RADIUS, j)) / load(work, (_TAIL, j)), load(work, (_UNIT, j))
    k1, k2 = slope * unit * e1, slope * unit * e2
    by_logit = (1.0 - f) * (k2 * ratio2 + f * slope * (base2 - base1)) - f * k1 * ratio1
    store(work, (SCORE_SLOPE, j), -(k1 + k2))
    store(work, (SCORE_SLOPE + 1, j), k1 * cdf1)
    store(work, (SCORE_SLOPE + 2, j), k2 * cdf2)
    store(work, (SCORE_SLOPE + 3, j), -k2)
    store(work, (SCORE_SLOPE + 4, j), by_logit)
