"""Compiled: where one entry's nodes go, and its kernel's value there.

Nodes are evenly spaced in a coordinate t(ln y) that is a sum of inverse hyperbolic sines, one for
each feature of the integrand that must be resolved. The trapezoid rule converges exponentially in
such a coordinate, and far tails cost few nodes. A table of features has the columns of `Feature`.
"""

import math
from collections.abc import Callable

import numba
import numpy as np

from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Kind
from sfpymc.likelihood.lanes import WIDTH, padded
from sfpymc.likelihood.scores import LN10, LN_Y, LOG_KERNEL, MARGINAL, Y

# An entry's sketch: all that its nodes depend on, besides the parameters. REACH is how many sigma
# of each component they cover, within the window from LOW to HIGH in ln y.
KIND, DEX, CENTRE, SIGMA, FLOOR, REACH, LOW, HIGH = range(WIDTH)  # a rule keeps it in one vector
MAIN, _OUTLIERS, FITTED_FEATURES = range(2, 5)  # after the kernel's feature and its floor's

NO_WEIGHT = -1e300  # the log kernel of the nodes that only fill a vector
LN_Y_MAX = 500.0
_DETECTED, _UPPER, _LOWER = int(Kind.DETECTED), int(Kind.UPPER_LIMIT), int(Kind.LOWER_LIMIT)

# Not cached, so that a kernel that compiles afresh takes these afresh.
_scalar: Callable[[Callable], Callable] = numba.njit(  # type: ignore[call-overload]
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)
_loop = numba.njit(cache=True, nogil=True, error_model="numpy")


@_scalar
def _log_shape(kind: int, excess: float) -> float:
    """ln g, up to a constant, for a true value `excess` standard deviations above the reported."""
    if kind != _UPPER and kind != _LOWER:
        return -0.5 * excess * excess if kind == _DETECTED else 0.0
    x = excess if kind == _UPPER else -excess
    if x < 35.0:
        return math.log(0.5 * math.erfc(x / math.sqrt(2.0)))
    w = 1.0 / (x * x)
    series = math.log1p(-w * (1.0 - 3.0 * w * (1.0 - 5.0 * w)))
    return series - 0.5 * x * x - math.log(x * math.sqrt(2.0 * math.pi))


@_scalar
def _log_kernel(sketch: Floats, y: float, ln_y: float) -> float:
    """ln g(y), less its largest value over y > 0."""
    kind, centre, sigma = int(sketch[KIND]), sketch[CENTRE], sketch[SIGMA]
    value = _log_shape(kind, ((ln_y if sketch[DEX] else y) - centre) / sigma)
    falling = not sketch[DEX] and centre < 0 and kind != _LOWER
    return value - _log_shape(kind, -centre / sigma) if falling else value


@_scalar
def _coordinate(features: Floats, dex: bool, u: float) -> tuple[float, float]:
    """t and dt/du at u = ln y."""
    t = slope = 0.0
    for f in range(len(features)):
        x = chain = math.exp(min(u, 300.0)) if f == 0 and not dex else 1.0
        if f > 0 or dex:
            x = u
        spacing, stretch = features[f, 1], features[f, 2]
        offset = (x - features[f, 0]) / (stretch * spacing)
        root = math.sqrt(1.0 + offset * offset) if abs(offset) < 1e100 else abs(offset)
        t += math.copysign(stretch * math.log(abs(offset) + root), offset)
        slope += chain / (spacing * root)
    return t, slope


@_scalar
def _march(
    nodes: Floats, start: int, count: int, features: Floats, dex: bool, low: float, high: float
) -> None:
    """Write ln y and the log width of `count` nodes, at the midpoints of equal steps in t.

    Each is found by Newton's method from the last.
    """
    u = low
    t, slope = _coordinate(features, dex, u)
    step = (_coordinate(features, dex, high)[0] - t) / count
    first = t + 0.5 * step
    for j in range(count):
        target, below, above, moved = first + j * step, u, high, math.inf
        for _ in range(200):
            guess = u + (target - t) / slope
            if not (below < guess < above and abs(guess - u) < 0.7 * moved):
                guess = 0.5 * (below + above)
            moved, u = abs(guess - u), guess
            t, slope = _coordinate(features, dex, u)
            if abs(t - target) < 1e-5 * step:
                break
            below, above = (u, above) if t < target else (below, u)
        nodes[LN_Y, start + j], nodes[LOG_KERNEL, start + j] = u, math.log(step / slope)


@_scalar
def _weigh(nodes: Floats, start: int, count: int, sketch: Floats) -> None:
    """Add y and the kernel to nodes that have ln y and a log width."""
    for j in range(start, start + count):
        nodes[Y, j] = math.exp(min(nodes[LN_Y, j], LN_Y_MAX))
        nodes[LOG_KERNEL, j] += _log_kernel(sketch, nodes[Y, j], nodes[LN_Y, j])
    # The likelihood reads whole vectors, so the last node is repeated.
    for j in range(start + count, start + padded(count)):
        nodes[Y, j], nodes[LN_Y, j] = nodes[Y, j - 1], nodes[LN_Y, j - 1]
        nodes[LOG_KERNEL, j] = NO_WEIGHT


@_scalar
def _sharpness(theta: Floats, column: int, k: int, d: int) -> float:
    """One over the standard deviation of variable k's score, given the others."""
    row = MARGINAL * d
    r01 = theta[row, column] if d > 1 else 0.0
    r02 = theta[row + 1, column] if d > 2 else 0.0
    r12 = theta[row + 2, column] if d > 2 else 0.0
    determinant = 1.0 - r01 * r01 - r02 * r02 - r12 * r12 + 2.0 * r01 * r02 * r12
    others = r12 if k == 0 else r02 if k == 1 else r01
    return math.sqrt((1.0 - others * others) / determinant)


@_scalar
def _fit(
    features: Floats, sketch: Floats, theta: Floats, column: int, k: int, d: int, lognormal: bool
) -> tuple[float, float]:
    """Fill in features for the kernel, its noise floor and both components; return the window."""
    features[0, 0], features[0, 1], features[0, 2] = sketch[CENTRE], sketch[SIGMA], 3.0
    features[1, 0], features[1, 1], features[1, 2] = sketch[FLOOR], 1.5, 1.5
    low, high, sharpness = math.inf, -math.inf, _sharpness(theta, column, k, d)
    ln_mean, a = LN10 * theta[k, column], 10.0 ** theta[d + k, column]
    for f in range(MAIN, FITTED_FEATURES):
        normal, present = lognormal and f == MAIN, f == MAIN or theta[4 * d + k, column] > 0
        if f == _OUTLIERS:
            ln_mean, a = ln_mean + math.log(theta[3 * d + k, column]), theta[2 * d + k, column]
        # A gamma is steepest on its upper side. The bounds are Chernoff's.
        features[f, 0] = ln_mean + (0.0 if normal else math.log1p(1 / math.sqrt(a) + 1 / a))
        features[f, 1] = 1 / (sharpness * math.sqrt(a if normal else a + 1)) if present else 1e30
        features[f, 2] = max(3.0, sharpness)  # so that the spacing holds across the component
        if present:
            step = sketch[REACH] / math.sqrt(a)
            rise = step + step * step / 2
            low = min(low, ln_mean - (step if normal else rise))
            high = max(high, ln_mean + (step if normal else math.log1p(rise)))
    # An empty window means that only a zero component can explain the galaxy.
    high = min(high, sketch[HIGH])
    return min(max(low, sketch[LOW]), high - 1e-9), high


@_scalar
def follow(
    nodes: Floats,
    count: int,
    features: Floats,
    sketch: Floats,
    theta: Floats,
    column: int,
    k: int,
    d: int,
    lognormal: bool,
) -> None:
    """Make `count` nodes for variable k of one column of `theta`. `features` is scratch space."""
    low, high = _fit(features, sketch, theta, column, k, d, lognormal)
    _march(nodes, 0, count, features, sketch[DEX] > 0, low, high)
    _weigh(nodes, 0, count, sketch)


@_loop
def log_shapes(kind: Ints, excess: Floats) -> Floats:
    """Return ln g, up to a constant, for true values `excess` sigma above the reported ones."""
    values = np.empty(len(kind))
    for e in range(len(kind)):
        values[e] = _log_shape(kind[e], excess[e])
    return values


@_loop
def fit_all(sketches: Floats, theta: Floats, lognormal: int) -> tuple[Floats, Floats, Floats]:
    """Return the features and the window of (galaxy, variable) sketches."""
    n, d, _ = sketches.shape
    features, low, high = np.empty((n, d, FITTED_FEATURES, 3)), np.empty((n, d)), np.empty((n, d))
    for i in range(n):
        for k in range(d):
            normal = lognormal >> k & 1 == 1
            low[i, k], high[i, k] = _fit(features[i, k], sketches[i, k], theta, i, k, d, normal)
    return features, low, high


@_loop
def spans(features: Floats, dex: Bools, low: Floats, high: Floats) -> Floats:
    """Return the length in t of each entry's window."""
    lengths = np.empty(len(low))
    for e in range(len(low)):
        top = _coordinate(features[e], dex[e], high[e])[0]
        lengths[e] = top - _coordinate(features[e], dex[e], low[e])[0]
    return lengths


@_loop
def place_all(
    nodes: Floats,
    starts: Ints,
    counts: Ints,
    given: Bools,
    sketches: Floats,
    features: Floats,
    dex: Bools,
    low: Floats,
    high: Floats,
) -> None:
    """Fill each entry's part of `nodes`. Where `given`, it has ln y and the log widths already."""
    for e in range(len(counts)):
        if counts[e] and not given[e]:
            _march(nodes, starts[e], counts[e], features[e], dex[e], low[e], high[e])
        _weigh(nodes, starts[e], counts[e], sketches[e])
