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
from sfpymc.likelihood._kernel.dispatch import ERROR_LAWS, FAMILIES
from sfpymc.likelihood._kernel.gaussian import invert_correlations
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    ZERO,
    Lanes,
    aligned,
    anywhere,
    inline,
    item,
    lane_numbers,
    largest,
    load,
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
from sfpymc.likelihood._kernel.special import exp, log

# The features of a rule that is fitted to known parameters.
_RESPONSE, _FLAT_PART, MAIN, _OUTLIERS = range(4)
FITTED_FEATURES = 4

# Rows of a table of *landmarks*, the places from which the search for a node can start.
_U, _T, _SLOPE, _BEND = range(4)
LANDMARK_ROWS = 4

_CLOSE = 2e-3  # a miss in t from which one more step of Halley's method lands within 1e-6
_NO_WEIGHT = -1e300  # the log response of the nodes that only fill a vector
_LN_Y_MAX = 500.0

_loop = numba.njit(cache=True, nogil=True, error_model="numpy")

_is_logarithmic = ERROR_LAWS.method("is_logarithmic")
_log_response = ERROR_LAWS.method("log_response")
_steepest = FAMILIES.method("steepest")
extent = FAMILIES.method("extent")


@routine
def _coordinate(features: Floats, law: int, u: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """t, its slope dt/du, and the *bend* d ln(slope)/du, at eight values u of ln y."""
    t = slope = second = spread(0.0)
    for f in range(len(features)):
        x = u
        chain = spread(1.0)
        chain_bend = 0.0
        if f == _RESPONSE and not _is_logarithmic(law):
            x = chain = exp(where(u < 300.0, u, 300.0))
            chain_bend = 1.0
        stretch = item(features, (f, 2))
        scale = 1.0 / (stretch * item(features, (f, 1)))
        offset = (x - item(features, (f, 0))) * scale
        size = abs(offset)
        root = where(size < 1e100, sqrt(1.0 + offset * offset), size)
        inverse = 1.0 / root
        own = chain * scale * inverse
        t += where(offset < 0.0, -stretch, stretch) * log(size + root)
        slope += stretch * own
        second += stretch * own * (chain_bend - offset * inverse * own)
    return t, slope, second / slope


@inline
def _across(low: float, high: float) -> Lanes:
    """Eight evenly spaced values, from one end of a window to the other."""
    return where(
        lane_numbers() < WIDTH - 1, low + (high - low) / (WIDTH - 1) * lane_numbers(), high
    )


@inline
def _mark(landmarks: Floats, features: Floats, law: int, low: float, high: float) -> None:
    """Fill in eight landmarks across a window, and then eight about each feature."""
    side = lane_numbers() - (WIDTH - 1) / 2
    offsets = side * (0.8 + 0.03 * side * side * side * side)  # about evenly spaced in asinh
    u = _across(low, high)
    for f in range(len(features) + 1):
        t, slope, bend = _coordinate(features, law, u)
        store(landmarks, (_U, WIDTH * f), u)
        store(landmarks, (_T, WIDTH * f), t)
        store(landmarks, (_SLOPE, WIDTH * f), slope)
        store(landmarks, (_BEND, WIDTH * f), bend)
        if f < len(features):
            u = item(features, (f, 0)) + item(features, (f, 1)) * item(features, (f, 2)) * offsets
            if f == _RESPONSE and not _is_logarithmic(law):
                u = log(maximum(u, 1e-300))
            u = maximum(where(u < high, u, high), low)


@inline
def _nearest(landmarks: Floats, count: int, target: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The rows of the landmarks whose t is nearest to eight targets."""
    least = spread(math.inf)
    u = t = slope = bend = spread(0.0)
    for i in range(count):
        distance = abs(item(landmarks, (_T, i)) - target)
        is_nearer = distance < least
        least = where(is_nearer, distance, least)
        u = where(is_nearer, item(landmarks, (_U, i)), u)
        t = where(is_nearer, item(landmarks, (_T, i)), t)
        slope = where(is_nearer, item(landmarks, (_SLOPE, i)), slope)
        bend = where(is_nearer, item(landmarks, (_BEND, i)), bend)
    return u, t, slope, bend


@routine
def _march(
    nodes: Floats,
    start: int,
    count: int,
    landmarks: Floats,
    features: Floats,
    law: int,
    low: float,
    high: float,
) -> None:
    """Write ln y and the log width of `count` nodes, at the midpoints of equal steps in t.

    Eight are found at a time, by Halley's method, or by bisection where that fails.
    """
    _mark(landmarks, features, law, low, high)
    t_low = item(landmarks, (_T, 0))
    step = (item(landmarks, (_T, WIDTH - 1)) - t_low) / count
    tolerance = _CLOSE * min(step, 1.0)
    for j in range(0, count, WIDTH):
        number = lane_numbers() + j
        target = t_low + step * (0.5 + where(number < count, number, count - 1))
        u, t, slope, bend = _nearest(landmarks, WIDTH * (len(features) + 1), target)
        below = spread(low)
        above = spread(high)
        moved = 2.0 * (above - below)
        move = spread(0.0)
        for _ in range(200):
            miss = abs(target - t)
            move = (target - t) / maximum(slope + 0.5 * bend * (target - t), 0.3 * slope)
            if not anywhere(miss > tolerance):
                break
            below = where(t < target, u, below)
            above = where(t < target, above, u)
            halfway = 0.5 * (below + above) - u
            move = where((u + move - below) * (above - u - move) > 0.0, move, halfway)
            move = where(abs(move) < 0.7 * moved, move, halfway)
            move = where(miss > tolerance, move, 0.0)
            moved = abs(move)
            u += move
            t, slope, bend = _coordinate(features, law, u)
        width = step / (slope * (1.0 + bend * move))
        store(nodes, (LN_Y, start + j), u + move)
        store(nodes, (LOG_RESPONSE, start + j), log(maximum(width, 1e-300)))


@routine
def _weigh(nodes: Floats, start: int, count: int, description: Floats) -> None:
    """Add y and the response to nodes that have ln y and a log width."""
    law = int(description[LAW])
    kind = int(description[KIND])
    response = (description[CENTRE], description[SIGMA], description[EXTRA])
    for j in range(start, start + count, WIDTH):
        # The likelihood reads whole vectors, so the last node is repeated.
        is_node = lane_numbers() < start + count - j
        ln_y = where(is_node, load(nodes, (LN_Y, j)), item(nodes, (LN_Y, start + count - 1)))
        y = exp(where(ln_y < _LN_Y_MAX, ln_y, _LN_Y_MAX))
        weight = load(nodes, (LOG_RESPONSE, j)) + _log_response(law, kind, y, ln_y, response)
        store(nodes, (LN_Y, j), ln_y)
        store(nodes, (Y, j), y)
        store(nodes, (LOG_RESPONSE, j), where(is_node, weight, _NO_WEIGHT))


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
    landmarks: Floats,
    features: Floats,
    description: Floats,
    theta: Floats,
    inverse: Floats,
    column: int,
    k: int,
    d: int,
    family: int,
) -> None:
    """Make `count` nodes for variable k of one column of `theta`.

    `landmarks` and `features` are scratch space.
    """
    low, high = _fit(features, description, theta, inverse, column, k, d, family)
    has_outliers = theta[OUTLIER_FRACTION * d + k, column] > 0
    used = features[: FITTED_FEATURES if has_outliers else _OUTLIERS]
    _march(nodes, ZERO, count, landmarks, used, int(description[LAW]), low, high)
    _weigh(nodes, ZERO, count, description)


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
        t = _coordinate(features[e], laws[e], _across(low[e], high[e]))[0]
        lengths[e] = largest(t) + largest(-t)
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
    landmarks = aligned(LANDMARK_ROWS, WIDTH * (features.shape[1] + 1))
    for e in range(len(counts)):
        if counts[e] and not given[e]:
            _march(nodes, starts[e], counts[e], landmarks, features[e], laws[e], low[e], high[e])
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
