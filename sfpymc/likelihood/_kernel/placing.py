"""Compiled: where one entry's nodes go, and the value of its response g(y) there.

Nodes are evenly spaced in a coordinate t(ln y) that is a sum of inverse hyperbolic sines, one for
each feature of the integrand that must be resolved. The trapezoid rule converges exponentially in
such a coordinate, and far tails cost few nodes. A table of features has the columns of `Feature`.
"""

import math

import numba
import numpy as np

from sfpymc._constants import LN10
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Kind
from sfpymc.likelihood._kernel.dispatch import ERROR_LAWS, FAMILIES
from sfpymc.likelihood._kernel.gaussian import invert_correlations
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    Lanes,
    aligned,
    anywhere,
    inline,
    item,
    lane_numbers,
    largest,
    maximum,
    padded,
    routine,
    scalar,
    spread,
    sqrt,
    store,
    where,
)
from sfpymc.likelihood._kernel.layout import (
    CENTRE,
    EXTRA,
    FLAT_BELOW,
    HIGH,
    KIND,
    LAW,
    LENGTH,
    LG_PEAK,
    LG_SHAPE,
    LN_Y,
    LOG_RESPONSE,
    LOW,
    NODE_ROWS,
    OUTLIER_FAMILY,
    OUTLIER_FRACTION,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
    REACH,
    SIGMA,
    START,
    Y,
    family_of,
)
from sfpymc.likelihood._kernel.special import exp, log, log_upper_tail

# The features of a rule that is fitted to known parameters.
_RESPONSE, _FLAT_PART, MAIN, _OUTLIERS = range(4)
FITTED_FEATURES = 4

# The spacing of nodes where a split normal's sides meet, in units of the narrower side. With less
# resolution two rules can agree by chance, since their errors fall only as a power of the spacing.
KINK_SPACING = 0.3

_NO_WEIGHT = -1e300  # the log response of the nodes that only fill a vector
_LN_Y_MAX = 500.0
_DETECTED = int(Kind.DETECTED)
_UPPER = int(Kind.UPPER_LIMIT)
_LOWER = int(Kind.LOWER_LIMIT)

_loop = numba.njit(cache=True, nogil=True, error_model="numpy")

_is_logarithmic = ERROR_LAWS.method("is_logarithmic")
_log_response = ERROR_LAWS.method("log_response")
_steepest = FAMILIES.method("steepest")
extent = FAMILIES.method("extent")


@scalar
def log_shape(kind: int, excess: float) -> float:
    """ln g, up to a constant, for a true value `excess` standard deviations above the reported."""
    if kind != _UPPER and kind != _LOWER:
        return -0.5 * excess * excess if kind == _DETECTED else 0.0
    return log_upper_tail(excess if kind == _UPPER else -excess)


@scalar
def split_log_shape(kind: int, excess: float, asymmetry: float) -> float:
    """`log_shape` for a split normal, whose width is 1 + `asymmetry` above 0 and 1 − it below."""
    side = 1.0 + asymmetry if excess > 0.0 else 1.0 - asymmetry
    if kind != _UPPER and kind != _LOWER:
        return log_shape(kind, excess / side)
    # The probability that the noise lies further out on this side.
    tail = math.log(side) + log_shape(_UPPER, abs(excess) / side)
    return tail if (excess > 0.0) == (kind == _UPPER) else math.log1p(-math.exp(tail))


@inline
def _coordinate(features: Floats, law: int, u: Lanes) -> tuple[Lanes, Lanes]:
    """t and dt/du at eight values u of ln y."""
    t = slope = spread(0.0)
    for f in range(len(features)):
        x = u
        chain = spread(1.0)
        if f == _RESPONSE and not _is_logarithmic(law):
            x = chain = exp(where(u < 300.0, u, 300.0))
        spacing = item(features, (f, 1))
        stretch = item(features, (f, 2))
        offset = (x - item(features, (f, 0))) * (1.0 / (stretch * spacing))
        size = abs(offset)
        root = where(size < 1e100, sqrt(1.0 + offset * offset), size)
        t += where(offset < 0.0, -stretch, stretch) * log(size + root)
        slope += chain / (spacing * root)
    return t, slope


@routine
def _span(features: Floats, law: int, low: float, high: float) -> tuple[float, float]:
    """t at the low end of a window, and the window's length in t."""
    t, _ = _coordinate(features, law, where(lane_numbers() > 0.0, high, low))
    bottom = -largest(-t)
    return bottom, largest(t) - bottom


@routine
def _march(
    nodes: Floats, start: int, count: int, features: Floats, law: int, low: float, high: float
) -> None:
    """Write ln y and the log width of `count` nodes, at the midpoints of equal steps in t.

    Eight are found at a time, by Newton's method, or by bisection where that fails.
    """
    t_known, length = _span(features, law, low, high)
    t_top = t_known + length
    step = length / count
    first = t_known + 0.5 * step
    for j in range(0, count, WIDTH):
        number = lane_numbers() + j
        target = first + step * where(number < count, number, count - 1)
        below = spread(low)
        above = spread(high)
        u = low + (high - low) * (target - t_known) / (t_top - t_known)
        u = where(u < high, u, 0.5 * (low + high))
        moved = above - below
        for _ in range(200):
            t, slope = _coordinate(features, law, u)
            miss = abs(t - target)
            if not anywhere(miss > 1e-5 * step):
                break
            below = where(t < target, u, below)
            above = where(t < target, above, u)
            halfway = 0.5 * (below + above) - u
            move = (target - t) / slope
            move = where((u + move - below) * (above - u - move) > 0.0, move, halfway)
            move = where(abs(move) < 0.7 * moved, move, halfway)
            move = where(miss > 1e-5 * step, move, 0.0)
            moved = abs(move)
            u += move
        store(nodes, (LN_Y, start + j), u)
        store(nodes, (LOG_RESPONSE, start + j), log(maximum(step / slope, 1e-300)))
        low = largest(u)
        t_known = largest(t)


@scalar
def _weigh(nodes: Floats, start: int, count: int, description: Floats) -> None:
    """Add y and the response to nodes that have ln y and a log width."""
    law = int(description[LAW])
    kind = int(description[KIND])
    response = (description[CENTRE], description[SIGMA], description[EXTRA])
    for j in range(start, start + count):
        nodes[Y, j] = math.exp(min(nodes[LN_Y, j], _LN_Y_MAX))
        nodes[LOG_RESPONSE, j] += _log_response(law, kind, nodes[Y, j], nodes[LN_Y, j], response)
    # The likelihood reads whole vectors, so the last node is repeated.
    for j in range(start + count, start + padded(count)):
        nodes[Y, j], nodes[LN_Y, j] = nodes[Y, j - 1], nodes[LN_Y, j - 1]
        nodes[LOG_RESPONSE, j] = _NO_WEIGHT


@scalar
def _set_feature(feature: Floats, centre: float, spacing: float, stretch: float) -> None:
    feature[0] = centre
    feature[1] = spacing
    feature[2] = stretch


@scalar
def _fit(
    features: Floats,
    description: Floats,
    theta: Floats,
    inverse: Floats,
    column: int,
    k: int,
    d: int,
    family: int,
) -> tuple[float, float]:
    """Fill in the features for the response and both components. Return the window in ln y.

    `inverse` is what `invert_correlations` gave for the eight columns that this one is among.
    """
    _set_feature(features[_RESPONSE], description[CENTRE], description[SIGMA], 3.0)
    _set_feature(features[_FLAT_PART], description[FLAT_BELOW], 1.5, 1.5)
    low = math.inf
    high = -math.inf
    # One over the standard deviation of this variable's score, given the others.
    sharpness = math.sqrt(-inverse[k, k, column % WIDTH])
    stretch = max(3.0, sharpness)  # so that the spacing holds across the component
    ln_peak = LN10 * theta[LG_PEAK * d + k, column]
    a = 10.0 ** theta[LG_SHAPE * d + k, column]
    for f in (MAIN, _OUTLIERS):
        if f == _OUTLIERS:
            ln_peak += math.log(theta[OUTLIER_MEAN * d + k, column])
            a = theta[OUTLIER_SHAPE * d + k, column]
            family = OUTLIER_FAMILY
        offset, steepness = _steepest(family, a)
        if f == MAIN or theta[OUTLIER_FRACTION * d + k, column] > 0:
            _set_feature(features[f], ln_peak + offset, 1 / (sharpness * steepness), stretch)
            below, above = extent(family, a, description[REACH])
            low = min(low, ln_peak + below)
            high = max(high, ln_peak + above)
        else:
            _set_feature(features[f], ln_peak + offset, 1e30, stretch)
    # An empty window means that only a zero component can explain the galaxy.
    high = min(high, description[HIGH])
    return min(max(low, description[LOW]), high - 1e-9), high


@scalar
def follow(
    nodes: Floats,
    count: int,
    features: Floats,
    description: Floats,
    theta: Floats,
    inverse: Floats,
    column: int,
    k: int,
    d: int,
    family: int,
) -> None:
    """Make `count` nodes for variable k of one column of `theta`. `features` is scratch space."""
    low, high = _fit(features, description, theta, inverse, column, k, d, family)
    _march(nodes, 0, count, features, int(description[LAW]), low, high)
    _weigh(nodes, 0, count, description)


@_loop
def log_shapes(kind: Ints, excess: Floats, asymmetry: Floats) -> Floats:
    """Return ln g, up to a constant, for true values `excess` sigma above the reported ones."""
    values = aligned(len(kind))
    for e in range(len(kind)):
        values[e] = split_log_shape(kind[e], excess[e], asymmetry[e])
    return values


@_loop
def fit_all(
    descriptions: Floats, theta: Floats, families: int, source_tag: np.ndarray
) -> tuple[Floats, Floats, Floats]:
    """Return the features and the windows of (galaxy, variable) entries."""
    n, d, _ = descriptions.shape
    features = aligned(n, d, FITTED_FEATURES, 3)
    low = aligned(n, d)
    high = aligned(n, d)
    inverse = aligned(d, d, WIDTH)
    for i in range(n):
        if i % WIDTH == 0:
            invert_correlations(inverse, theta, i)
        for k in range(d):
            low[i, k], high[i, k] = _fit(
                features[i, k], descriptions[i, k], theta, inverse, i, k, d, family_of(families, k)
            )
    return features, low, high


@_loop
def spans(
    features: Floats, laws: Ints, low: Floats, high: Floats, source_tag: np.ndarray
) -> Floats:
    """Return the length in t of each entry's window."""
    lengths = aligned(len(low))
    for e in range(len(low)):
        lengths[e] = _span(features[e], laws[e], low[e], high[e])[1]
    return lengths


@_loop
def place_all(
    nodes: Floats,
    starts: Ints,
    counts: Ints,
    given: Bools,
    descriptions: Floats,
    features: Floats,
    laws: Ints,
    low: Floats,
    high: Floats,
    source_tag: np.ndarray,
) -> None:
    """Fill each entry's part of `nodes`. Where `given`, it has ln y and the log widths already."""
    for e in range(len(counts)):
        if counts[e] and not given[e]:
            _march(nodes, starts[e], counts[e], features[e], laws[e], low[e], high[e])
        _weigh(nodes, starts[e], counts[e], descriptions[e])


@_loop
def windows(
    entries: Floats, ln_y: Floats, weights: Floats, shares: Floats, source_tag: np.ndarray
) -> Floats:
    """Return the ln y of the nodes just outside those that have a share of the largest weight.

    The result is (low or high, galaxy, variable). It is NaN where there is no such node.
    """
    n, d, _ = entries.shape
    ends = aligned(2, n, d)
    for galaxy in range(n):
        for k in range(d):
            start = int(entries[galaxy, k, START])
            end = start + int(entries[galaxy, k, LENGTH])
            cut = 0.0
            for j in range(start, end):
                cut = max(cut, shares[galaxy, k] * weights[j])
            first = start
            last = end - 1
            while first < last and weights[first] < cut:
                first += 1
            while first < last and weights[last] < cut:
                last -= 1
            ends[0, galaxy, k] = ln_y[first - 1] if first > start else math.nan
            ends[1, galaxy, k] = ln_y[last + 1] if last < end - 1 else math.nan
    return ends


@_loop
def copy_nodes(
    target: Floats,
    target_entries: Floats,
    source: Floats,
    source_entries: Floats,
    rows: Ints,
    source_tag: np.ndarray,
) -> None:
    """Copy the nodes of some galaxies. An index array would take as much memory as they do."""
    for galaxy in rows:
        for k in range(target_entries.shape[1]):
            to = int(target_entries[galaxy, k, START])
            start = int(source_entries[galaxy, k, START])
            for row in range(NODE_ROWS):
                for j in range(padded(int(target_entries[galaxy, k, LENGTH]))):
                    target[row, to + j] = source[row, start + j]
