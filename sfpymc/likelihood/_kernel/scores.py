"""Compiled: one variable's density and normal score at its nodes, with their derivatives."""

from sfpymc._constants import LN10
from sfpymc.likelihood._kernel.dispatch import FAMILIES
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    Array,
    Lanes,
    anywhere,
    inline,
    item,
    load,
    maximum,
    spread,
    sqrt,
    store,
    where,
)
from sfpymc.likelihood._kernel.layout import (
    LG_PEAK,
    LG_SHAPE,
    LN_Y,
    LOG_RESPONSE,
    MARGINAL,
    OUTLIER_FAMILY,
    OUTLIER_FRACTION,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
    Y,
)
from sfpymc.likelihood._kernel.special import exp, log, log1p, normal_score

_constants = FAMILIES.method("constants")
_density = FAMILIES.method("density")
_distribution = FAMILIES.method("distribution")

# Constants of one mixture component.
SHAPE, LN_PEAK, INVERSE_PEAK, NORM, NORM_SLOPE, SWITCH, SHARE = range(7)
CONSTANTS = 7

# Rows of a variable's work table. WEIGHT_SLOPE and SCORE_SLOPE each start MARGINAL rows of
# derivatives, by the logarithms of peak, shape, outlier shape and outlier mean, and logit f.
# PROBABILITY is a node's share of the likelihood. PULL is the derivative of ln L by its score.
SCORE, LOG_WEIGHT, PROBABILITY, PULL, WEIGHT_SLOPE = range(5)
SCORE_SLOPE = WEIGHT_SLOPE + MARGINAL
FRACTION, _LESSER, _UNIT, _TAIL, _LOG_TAIL, _RADIUS, _LOG_RADIUS, _PARTS = range(14, 22)
WORK_ROWS = _PARTS + 12

# The six parts of a component, as `Family.density` and `Family.distribution` return them.
_LOG_DENSITY, _BY_PEAK, _BY_SHAPE, _BASE, _RATIO, _CDF_BY_SHAPE = range(6)


@inline
def _prepare_component(
    out: Array, family: int, ln_peak: Lanes, a: Lanes, ln_a: Lanes, share: Lanes
) -> None:
    norm, slope, switch = _constants(family, a, ln_a)
    store(out, (SHAPE, 0), a)
    store(out, (LN_PEAK, 0), ln_peak)
    store(out, (INVERSE_PEAK, 0), exp(-ln_peak))
    store(out, (NORM, 0), norm + log(maximum(share, 1e-300)))
    store(out, (NORM_SLOPE, 0), slope)
    store(out, (SWITCH, 0), switch)
    store(out, (SHARE, 0), share)


@inline
def prepare(out: Array, theta: Array, k: int, d: int, first: int, family: int) -> None:
    """Fill `out[component, constant, lane]` for variable `k` of `WIDTH` galaxies at once."""
    ln_peak = LN10 * load(theta, (LG_PEAK * d + k, first))
    ln_a = LN10 * load(theta, (LG_SHAPE * d + k, first))
    fraction = load(theta, (OUTLIER_FRACTION * d + k, first))
    _prepare_component(out[0], family, ln_peak, exp(ln_a), ln_a, 1.0 - fraction)
    if not anywhere(fraction > 0.0):
        store(out, (1, SHARE, 0), fraction)
        return
    outlier_a = load(theta, (OUTLIER_SHAPE * d + k, first))
    ln_outlier_mean = ln_peak + log(load(theta, (OUTLIER_MEAN * d + k, first)))
    _prepare_component(out[1], OUTLIER_FAMILY, ln_outlier_mean, outlier_a, log(outlier_a), fraction)


@inline
def _relative(constants: Array, lane: int, y: Lanes, ln_y: Lanes) -> tuple[Lanes, Lanes, float]:
    """The first three arguments of a family's methods."""
    a = item(constants, (SHAPE, lane))
    u = ln_y - item(constants, (LN_PEAK, lane))
    return u, y * (a * item(constants, (INVERSE_PEAK, lane))), a


@inline
def component_density(
    constants: Array, lane: int, y: Lanes, ln_y: Lanes, family: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the first three parts of one component at eight nodes."""
    u, x, a = _relative(constants, lane, y, ln_y)
    norm = item(constants, (NORM, lane))
    slope = item(constants, (NORM_SLOPE, lane))
    return _density(family, u, x, a, norm, slope, item(constants, (SWITCH, lane)))


@inline
def _component(
    constants: Array, lane: int, y: Lanes, ln_y: Lanes, family: int
) -> tuple[Lanes, ...]:
    """The six parts of one component at eight nodes."""
    u, x, a = _relative(constants, lane, y, ln_y)
    slope = item(constants, (NORM_SLOPE, lane))
    distribution = _distribution(family, u, x, a, slope, item(constants, (SWITCH, lane)))
    return component_density(constants, lane, y, ln_y, family) + distribution


@inline
def component_parts(
    work: Array,
    at: int,
    nodes: Array,
    start: int,
    count: int,
    constants: Array,
    lane: int,
    family: int,
) -> None:
    """Put an entry's `count` nodes in the work table at `at`, with both components' parts."""
    f = item(constants, (1, SHARE, lane))
    for j in range(0, count, WIDTH):
        y = load(nodes, (Y, start + j))
        ln_y = load(nodes, (LN_Y, start + j))
        store(work, (LOG_WEIGHT, at + j), load(nodes, (LOG_RESPONSE, start + j)))
        store(work, (FRACTION, at + j), spread(f))
        parts = _component(constants[0], lane, y, ln_y, family)
        _store_parts(work, _PARTS, at + j, parts)
        if f > 0.0:
            parts = _component(constants[1], lane, y, ln_y, OUTLIER_FAMILY)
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
        store(work, (_UNIT, j), exp(maximum(log1, log2)))

    # The smaller tail probability is base ± unit·part. Where its base is 0, the unit is kept as a
    # logarithm, so that the tail cannot underflow.
    for j in range(begin, end, WIDTH):
        log1, log2 = _both(work, _LOG_DENSITY, j)
        base1, base2 = _both(work, _BASE, j)
        ratio1, ratio2 = _both(work, _RATIO, j)
        lesser = load(work, (_LESSER, j))
        part = where(log1 > log2, ratio1 + lesser * ratio2, ratio2 + lesser * ratio1)
        f = load(work, (FRACTION, j))
        unit = load(work, (_UNIT, j))
        log_unit = maximum(log1, log2)
        below = (1.0 - f) * base1 + f * base2
        above = (1.0 - f) * (1.0 - base1) + f * (1.0 - base2)
        lower = below + unit * part < 0.5
        base = where(lower, below, above)
        sign = where(lower, -1.0, 1.0)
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
    log1, log2 = _both(work, _LOG_DENSITY, j)
    lesser = load(work, (_LESSER, j))
    peak1, peak2 = _both(work, _BY_PEAK, j)
    shape1, shape2 = _both(work, _BY_SHAPE, j)
    base1, base2 = _both(work, _BASE, j)
    ratio1, ratio2 = _both(work, _RATIO, j)
    cdf1, cdf2 = _both(work, _CDF_BY_SHAPE, j)
    e1 = where(log1 > log2, 1.0, lesser)
    e2 = where(log1 > log2, lesser, 1.0)
    inverse = 1.0 / (1.0 + lesser)
    r1 = e1 * inverse
    r2 = e2 * inverse
    store(work, (PROBABILITY, j), spread(0.0))
    store(work, (PULL, j), spread(0.0))
    store(work, (WEIGHT_SLOPE, j), r1 * peak1 + r2 * peak2)
    store(work, (WEIGHT_SLOPE + 1, j), r1 * shape1)
    store(work, (WEIGHT_SLOPE + 2, j), r2 * shape2)
    store(work, (WEIGHT_SLOPE + 3, j), r2 * peak2)
    store(work, (WEIGHT_SLOPE + 4, j), r2 - f)
    slope = load(work, (_RADIUS, j)) / load(work, (_TAIL, j))
    unit = load(work, (_UNIT, j))
    k1 = slope * unit * e1
    k2 = slope * unit * e2
    by_logit = (1.0 - f) * (k2 * ratio2 + f * slope * (base2 - base1)) - f * k1 * ratio1
    store(work, (SCORE_SLOPE, j), -(k1 + k2))
    store(work, (SCORE_SLOPE + 1, j), k1 * cdf1)
    store(work, (SCORE_SLOPE + 2, j), k2 * cdf2)
    store(work, (SCORE_SLOPE + 3, j), -k2)
    store(work, (SCORE_SLOPE + 4, j), by_logit)
