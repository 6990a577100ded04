"""From values to normal scores and back, with the kernel's own code for the mixtures."""

import math
from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from sfpymc._types import Floats
from sfpymc.likelihood.kernel import source_hash
from sfpymc.likelihood.lanes import (
    WIDTH,
    Array,
    Lanes,
    anywhere,
    inline,
    load,
    maximum,
    padded,
    spread,
    store,
    where,
)
from sfpymc.likelihood.scores import (
    CONSTANTS,
    LN_MEAN,
    LN_Y,
    LOG_WEIGHT,
    SCORE,
    SCORE_SLOPE,
    SHAPE,
    SHARE,
    WORK_ROWS,
    Y,
    component_parts,
    prepare,
    score_nodes,
)
from sfpymc.likelihood.special import exp, log


def transform(theta: Floats, lognormal: int, points: Floats, invert: bool) -> tuple[Floats, Floats]:
    """Map (galaxy, variable, point) values of ln y to scores or, with `invert`, back.

    Also returns the log density in ln y at each point.
    """
    theta = np.pad(theta, ((0, 0), (0, padded(theta.shape[1]) - theta.shape[1])))
    out = np.empty((2, *points.shape))
    _compiled()(
        np.ascontiguousarray(theta), lognormal, np.array(points, float, order="C"), invert, out
    )
    return out[0], out[1]


@inline
def _bracket(constants: Array, lane: int, z: Lanes, lognormal: bool) -> tuple[Lanes, Lanes, Lanes]:
    """Chernoff bounds on the ln y of score z, and Wilson and Hilferty's first guess."""
    low, high = spread(math.inf), spread(-math.inf)
    reach = abs(z) + 1.2
    for c in range(2 if constants[1, SHARE, lane] > 0.0 else 1):
        step, centre = reach / math.sqrt(constants[c, SHAPE, lane]), constants[c, LN_MEAN, lane]
        rise = step + 0.5 * step * step
        low = -maximum(-low, rise - centre)
        high = maximum(high, centre + (step if lognormal and c == 0 else log(1.0 + rise)))
    a = constants[0, SHAPE, lane]
    guess = z / math.sqrt(a)
    if not lognormal:
        guess = 3.0 * log(maximum(1.0 - 1.0 / (9.0 * a) + guess / 3.0, 0.05))
    return low, high, constants[0, LN_MEAN, lane] + guess


@inline
def _solve(
    work: Array, nodes: Array, constants: Array, lane: int, lognormal: bool, invert: bool
) -> None:
    """Score the eight points in `nodes`; or, by Newton's method, find the ln y of eight scores."""
    target = u = low = high = load(nodes, (LN_Y, 0))
    if invert:
        low, high, u = _bracket(constants, lane, target, lognormal)
    last_move = high - low
    for _ in range(200):
        store(nodes, (LN_Y, 0), u)
        store(nodes, (Y, 0), exp(-maximum(-u, -500.0)))
        component_parts(work, 0, nodes, 0, WIDTH, constants, lane, lognormal)
        score_nodes(work, 0, WIDTH, True)
        if not invert:
            return
        miss = load(work, (SCORE, 0)) - target
        move = miss / load(work, (SCORE_SLOPE, 0))
        if not anywhere(abs(miss) > 1e-5):
            # Between two narrow components the score is flat, and a last step would fly off.
            store(work, (SCORE, 0), u + where(abs(move) < 0.01, move, 0.0))
            return
        low, high = where(miss < 0.0, u, low), where(miss > 0.0, u, high)
        halfway = 0.5 * (low + high) - u
        safe = where((u + move - low) * (high - u - move) > 0.0, move, halfway)
        safe = where(abs(safe) < 0.7 * last_move, safe, halfway)
        move = where(abs(miss) > 1e-5, safe, 0.0)
        u, last_move = u + move, abs(move)
    store(work, (SCORE, 0), u)


@cache
def _compiled() -> Callable:
    sources = source_hash()

    def run(theta: Floats, lognormal: int, points: Floats, invert: bool, out: Floats) -> None:
        _ = sources
        n, d, m = points.shape
        constants = np.zeros((2, CONSTANTS, WIDTH))
        work, nodes = np.zeros((WORK_ROWS, WIDTH)), np.zeros((3, WIDTH))
        for k in range(d):
            family = lognormal >> k & 1 == 1
            for i in range(n):
                if i % WIDTH == 0:
                    prepare(constants, theta, k, d, i, family)
                for first in range(0, m, WIDTH):
                    for j in range(WIDTH):
                        nodes[LN_Y, j] = points[i, k, min(first + j, m - 1)]
                    _solve(work, nodes, constants, i % WIDTH, family, invert)
                    for j in range(min(WIDTH, m - first)):
                        out[0, i, k, first + j] = work[SCORE, j]
                        out[1, i, k, first + j] = work[LOG_WEIGHT, j]

    return numba.njit(run, cache=True, nogil=True, error_model="numpy")
