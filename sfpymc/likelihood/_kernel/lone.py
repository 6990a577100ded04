"""Compiled: galaxies with a single entry, which need no copula and therefore no scores.

That is every galaxy in a fit of one variable, and the selection on one variable. Its integral takes
only the densities at the nodes, which cost a small part of what the distribution functions do.
Each galaxy's sums wait in one lane of a table, and eight galaxies are then finished together.
"""

import math

from sfpymc._constants import LN10
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    Array,
    Lanes,
    anywhere,
    assign,
    inline,
    item,
    largest,
    load,
    maximum,
    routine,
    spread,
    sqrt,
    store,
    total,
    where,
)
from sfpymc.likelihood._kernel.layout import (
    LG_PEAK,
    LG_SHAPE,
    LN_Y,
    LOG_RESPONSE,
    OUTLIER_FAMILY,
    OUTLIER_FRACTION,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
    Y,
)
from sfpymc.likelihood._kernel.scores import SHAPE, SHARE, component_density
from sfpymc.likelihood._kernel.special import exp, log, log_normal_cdf

# The rows of the table. VARIABLE is the entry's variable, or −1 for a galaxy that is not lone.
# The integral is SUM·exp(TOP). The next five rows are the derivatives of SUM by the logarithms of
# peak, shape, outlier shape and outlier mean, and then the outliers' part of SUM.
VARIABLE, _TOP, _SUM, _SLOPES = range(4)
# A Gaussian entry has no nodes, but its ln y less ln peak, its noise's variance, and its side.
_OFFSET, _VARIANCE, _SIDE = range(_SLOPES + 5, _SLOPES + 8)
ROWS = _SIDE + 1

_NOTHING = -1e300  # stands for the log of zero


@inline
def clear(sums: Array) -> None:
    """Prepare the table for the next eight galaxies."""
    store(sums, (VARIABLE, 0), spread(-1.0))
    store(sums, (_VARIANCE, 0), spread(0.0))


@inline
def add_gaussian(sums: Array, lane: int, offset: float, variance: float, side: float) -> None:
    """Take the entry of a log-normal variable whose noise is Gaussian in ln y."""
    assign(sums, (_OFFSET, lane), offset)
    assign(sums, (_VARIANCE, lane), variance)
    assign(sums, (_SIDE, lane), side)


@inline
def _densities(
    nodes: Array, j: int, constants: Array, lane: int, family: int
) -> tuple[Lanes, Lanes, Lanes]:
    """A component's log density times the weight at eight nodes, with its two derivatives."""
    y = load(nodes, (Y, j))
    log_density, by_peak, by_shape = component_density(
        constants, lane, y, load(nodes, (LN_Y, j)), family
    )
    return log_density + load(nodes, (LOG_RESPONSE, j)), by_peak, by_shape


@inline
def add_nodes(
    sums: Array, lane: int, nodes: Array, start: int, count: int, constants: Array, family: int
) -> None:
    """Sum an entry's nodes. `constants` are those of its variable's two components."""
    has_outliers = item(constants, (1, SHARE, lane)) > 0.0
    tops = spread(_NOTHING)
    for j in range(start, start + count, WIDTH):
        tops = maximum(tops, _densities(nodes, j, constants[0], lane, family)[0])
        if has_outliers:
            tops = maximum(tops, _densities(nodes, j, constants[1], lane, OUTLIER_FAMILY)[0])
    top = largest(tops)

    main = by_peak = by_shape = outliers = by_outlier_mean = by_outlier_shape = spread(0.0)
    for j in range(start, start + count, WIDTH):
        log_term, peak_slope, shape_slope = _densities(nodes, j, constants[0], lane, family)
        term = _relative(log_term, top)
        main += term
        by_peak += term * peak_slope
        by_shape += term * shape_slope
        if has_outliers:
            found = _densities(nodes, j, constants[1], lane, OUTLIER_FAMILY)
            term = _relative(found[0], top)
            outliers += term
            by_outlier_mean += term * found[1]
            by_outlier_shape += term * found[2]
    assign(sums, (_TOP, lane), top)
    assign(sums, (_SUM, lane), total(main + outliers))
    assign(sums, (_SLOPES + LG_PEAK, lane), total(by_peak + by_outlier_mean))
    assign(sums, (_SLOPES + LG_SHAPE, lane), total(by_shape))
    assign(sums, (_SLOPES + OUTLIER_SHAPE, lane), total(by_outlier_shape))
    assign(sums, (_SLOPES + OUTLIER_MEAN, lane), total(by_outlier_mean))
    assign(sums, (_SLOPES + OUTLIER_FRACTION, lane), total(outliers))


@inline
def _relative(log_term: Lanes, top: Lanes) -> Lanes:
    """A term in units of the largest. A tiny one is 0, since subnormal numbers are slow."""
    return where(log_term - top > -60.0, exp(log_term - top), 0.0)


@inline
def _replace(table: Array, row: int, column: int, is_chosen: Lanes, values: Lanes) -> None:
    """Write the chosen ones of eight values in a table."""
    store(table, (row, column), where(is_chosen, values, load(table, (row, column))))


@inline
def _closed_forms(sums: Array, a: Lanes, is_gaussian: Lanes) -> None:
    """Fill in the sums of the Gaussian entries of a variable whose shapes are `a`."""
    noise = a * load(sums, (_VARIANCE, 0))
    side = where(is_gaussian, load(sums, (_SIDE, 0)), 0.0)
    own = 1.0 / (1.0 + noise)  # the population's part of the variance
    precision = sqrt(a * own)
    z = where(is_gaussian, load(sums, (_OFFSET, 0)) * precision, 0.0)
    is_limit = abs(side) > 0.5
    top = 0.5 * (log(maximum(noise * own, 1e-300)) - z * z)
    by_z = -z
    if anywhere(is_limit):
        log_probability, slope = log_normal_cdf(side * z)
        top = where(is_limit, log_probability, top)
        by_z = where(is_limit, side * slope, by_z)
    _replace(sums, _TOP, 0, is_gaussian, top)
    _replace(sums, _SUM, 0, is_gaussian, spread(1.0))
    _replace(sums, _SLOPES + LG_PEAK, 0, is_gaussian, -by_z * precision)
    by_shape = 0.5 * own * (by_z * z + where(is_limit, 0.0, 1.0))
    _replace(sums, _SLOPES + LG_SHAPE, 0, is_gaussian, by_shape)
    for row in range(OUTLIER_SHAPE, OUTLIER_FRACTION + 1):
        _replace(sums, _SLOPES + row, 0, is_gaussian, spread(0.0))


@inline
def _term(bases: Array, zeros: Array, pattern: int, k: int, log_integral: Lanes) -> Lanes:
    """The log of one zero pattern's part of the likelihood."""
    base = load(bases, (pattern, 0))
    return base if item(zeros, (pattern,)) >> k & 1 else base + log_integral


@routine
def finish(
    sums: Array,
    constants: Array,
    patterns: tuple[Array, Array, Array],
    theta: Array,
    out: Array,
    first: int,
    gradient: bool,
) -> None:
    """Write the results of the lone ones among eight galaxies.

    `patterns` holds the zero patterns' bit masks, their factors outside the integral, and their
    prior probabilities.
    """
    zeros, bases, priors = patterns
    d = len(constants)
    for k in range(d):
        distance = abs(load(sums, (VARIABLE, 0)) - k)
        is_own = distance < 0.5
        if not anywhere(is_own):
            continue
        is_gaussian = where(is_own, load(sums, (_VARIANCE, 0)), 0.0) > 0.0
        if anywhere(is_gaussian):
            _closed_forms(sums, load(constants, (k, 0, SHAPE, 0)), is_gaussian)

        integral = where(is_own, maximum(load(sums, (_SUM, 0)), 1e-300), 1.0)
        log_integral = where(is_own, load(sums, (_TOP, 0)), 0.0) + log(integral)
        top = spread(_NOTHING)
        for c in range(len(zeros)):
            top = maximum(top, _term(bases, zeros, c, k, log_integral))
        whole = positive = spread(0.0)
        for c in range(len(zeros)):
            term = _relative(_term(bases, zeros, c, k, log_integral), top)
            whole += term
            if not item(zeros, (c,)) >> k & 1:
                positive += term
        is_possible = top > 0.5 * _NOTHING
        whole = where(is_possible, whole, 1.0)
        _replace(out, len(theta), first, is_own, where(is_possible, top + log(whole), -math.inf))
        if not gradient:
            continue

        is_own = where(is_possible, distance, 1.0) < 0.5
        for c in range(1, len(zeros)):
            share = _relative(_term(bases, zeros, c, k, log_integral), top) / whole
            by_logit = share - load(priors, (c, 1, 0))
            _replace(out, len(theta) - len(zeros) + c, first, is_own, by_logit)
        factor = positive / (whole * integral)
        for row in range(OUTLIER_FRACTION + 1):
            slope = load(sums, (_SLOPES + row, 0))
            parameter = load(theta, (row * d + k, first))
            if row <= LG_SHAPE:
                slope = LN10 * slope
            elif row < OUTLIER_FRACTION:
                slope = slope / parameter
            else:
                spread_of_share = maximum(parameter * (1.0 - parameter), 1e-300)
                slope = (slope - parameter * integral) / spread_of_share
            _replace(out, row * d + k, first, is_own, factor * slope)
