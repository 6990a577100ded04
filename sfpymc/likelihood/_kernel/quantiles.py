"""From values to normal scores and back, with the kernel's own code for the mixtures."""

import math
from collections.abc import Sequence

import numba
import numpy as np

from sfpymc._types import Floats
from sfpymc.likelihood._kernel.dispatch import FAMILIES, source_tag
from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    Array,
    Lanes,
    anywhere,
    inline,
    largest,
    load,
    maximum,
    spread,
    store,
    where,
    zeroed,
)
from sfpymc.likelihood._kernel.layout import LN_Y, NODE_ROWS, OUTLIER_FAMILY, Y, widened
from sfpymc.likelihood._kernel.placing import extent
from sfpymc.likelihood._kernel.scores import (
    CONSTANTS,
    LN_PEAK,
    LOG_WEIGHT,
    SCORE,
    SCORE_SLOPE,
    SHAPE,
    SHARE,
    WORK_ROWS,
    component_parts,
    prepare,
    score_nodes,
)
from sfpymc.likelihood._kernel.special import exp

_rough_quantile = FAMILIES.method("rough_quantile")


def transform(
    family: int, parameters: Sequence[Floats], points: Floats, *, invert: bool
) -> tuple[Floats, Floats]:
    """Map (..., point) values of ln y to scores or, with `invert`, scores to ln y.

    `parameters` are the mixture's five, each of shape (...). The second result is the log density
    in ln y at each point.
    """
    *rows, _ = np.broadcast_arrays(*parameters, np.empty(np.shape(points)[:-1]))
    shape = (*rows[0].shape, np.shape(points)[-1])
    flat = np.array(np.broadcast_to(points, shape), float, order="C").reshape(-1, shape[-1])
    out = np.empty((2, *flat.shape))
    _transform(widened(np.reshape(rows, (len(rows), -1))), family, flat, invert, out, source_tag())
    return out[0].reshape(shape), out[1].reshape(shape)


@inline
def _bracket(constants: Array, lane: int, z: Lanes, family: int) -> tuple[Lanes, Lanes]:
    """Bounds on the ln y of eight scores."""
    low = math.inf
    high = -math.inf
    reach = largest(abs(z)) + 1.2
    for c in range(2 if constants[1, SHARE, lane] > 0.0 else 1):
        below, above = extent(OUTLIER_FAMILY if c else family, constants[c, SHAPE, lane], reach)
        low = min(low, constants[c, LN_PEAK, lane] + below)
        high = max(high, constants[c, LN_PEAK, lane] + above)
    return spread(low), spread(high)


@inline
def _solve(
    work: Array, nodes: Array, constants: Array, lane: int, family: int, invert: bool
) -> None:
    """Score the eight points in `nodes`; or, by Newton's method, find the ln y of eight scores."""
    target = u = low = high = load(nodes, (LN_Y, 0))
    if invert:
        low, high = _bracket(constants, lane, target, family)
        u = constants[0, LN_PEAK, lane] + _rough_quantile(family, constants[0, SHAPE, lane], target)
    last_move = high - low
    for _ in range(200):
        store(nodes, (LN_Y, 0), u)
        store(nodes, (Y, 0), exp(-maximum(-u, -500.0)))
        component_parts(work, 0, nodes, 0, WIDTH, constants, lane, family)
        score_nodes(work, 0, WIDTH, True)
        if not invert:
            return
        miss = load(work, (SCORE, 0)) - target
        move = miss / load(work, (SCORE_SLOPE, 0))
        if not anywhere(abs(miss) > 1e-5):
            # Between two narrow components the score is flat, and a last step would fly off.
            store(work, (SCORE, 0), u + where(abs(move) < 0.01, move, 0.0))
            return
        low = where(miss < 0.0, u, low)
        high = where(miss > 0.0, u, high)
        halfway = 0.5 * (low + high) - u
        safe = where((u + move - low) * (high - u - move) > 0.0, move, halfway)
        safe = where(abs(safe) < 0.7 * last_move, safe, halfway)
        move = where(abs(miss) > 1e-5, safe, 0.0)
        u = u + move
        last_move = abs(move)
    store(work, (SCORE, 0), u)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _transform(
    theta: Floats, family: int, points: Floats, invert: bool, out: Floats, source_tag: np.ndarray
) -> None:
    n, m = points.shape
    constants = zeroed(2, CONSTANTS, WIDTH)
    work = zeroed(WORK_ROWS, WIDTH)
    nodes = zeroed(NODE_ROWS, WIDTH)
    for i in range(n):
        if i % WIDTH == 0:
            prepare(constants, theta, 0, 1, i, family)
        for first in range(0, m, WIDTH):
            for j in range(WIDTH):
                nodes[LN_Y, j] = points[i, min(first + j, m - 1)]
            _solve(work, nodes, constants, i % WIDTH, family, invert)
            for j in range(min(WIDTH, m - first)):
                out[0, i, first + j] = work[SCORE, j]
                out[1, i, first + j] = work[LOG_WEIGHT, j]
