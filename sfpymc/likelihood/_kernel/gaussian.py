"""Compiled: normal scores that are measured with Gaussian noise, or with none.

Such entries need no nodes. Given them, the other scores are still Gaussian, with a new mean and
covariance. If only a limit is left, its probability is a closed form too. The functions on tables
work on eight integrals at once, one in each lane.

The `joint` table has the `known` scores first and the others after them, `size` in all. It starts
as their correlation matrix, with each known score's noise variance added on the diagonal. One more
row and column hold the measured scores, and then zeros.
"""

import math

from sfpymc.likelihood._kernel.lanes import (
    Array,
    Lanes,
    add,
    get,
    inline,
    largest,
    load,
    put,
    routine,
    spread,
    where,
)
from sfpymc.likelihood._kernel.layout import MARGINAL, pair_of
from sfpymc.likelihood._kernel.special import HALF_LN_2PI, log, log_normal_cdf


@inline
def sweep(matrix: Array, size: int, k: int) -> Lanes:
    """Regress all other rows of a symmetric matrix on row k, in place. Return its pivot.

    Among the rows that were swept, the matrix becomes minus its inverse. Among the others it
    becomes their covariance given those rows, and between the two it holds the slopes.
    """
    pivot = get(matrix, k, k)
    inverse = 1.0 / pivot
    for i in range(size):
        if i != k:
            slope = get(matrix, k, i) * inverse
            for j in range(size):
                add(matrix, i, j, -slope * get(matrix, k, j))
            put(matrix, i, k, slope)
    for i in range(size):
        put(matrix, k, i, get(matrix, i, k))
    put(matrix, k, k, -inverse)
    return pivot


@routine
def invert_correlations(inverse: Array, theta: Array, first: int) -> Lanes:
    """Write minus the inverse correlation matrices of eight columns of `theta`, from `first` on.

    Returns 1 where the matrix is positive definite with some room to spare, and 0 elsewhere.
    """
    d = len(inverse)
    for k in range(d):
        put(inverse, k, k, spread(1.0))
        for other in range(k):
            r = load(theta, (MARGINAL * d + pair_of(k, other), first))
            put(inverse, k, other, r)
            put(inverse, other, k, r)
    valid = least = spread(1.0)
    for k in range(d):
        pivot = sweep(inverse, d, k)
        # This product is a lower bound on the determinant of any three of the variables.
        valid = where(pivot * least > 1e-14, valid, 0.0)
        least = where(pivot < least, pivot, least)
    return valid


@routine
def condition(joint: Array, known: int, size: int) -> Lanes:
    """Sweep the known scores. Return their log density, without the powers of 2π.

    The last row then holds minus the mean of the other scores.
    """
    log_determinant = spread(0.0)
    for k in range(known):
        log_determinant += log(sweep(joint, size + 1, k))
    return 0.5 * (get(joint, size, size) - log_determinant)


@routine
def make_limit(joint: Array, size: int, k: int, lane: int, side: float) -> float:
    """Turn known score k of one lane into an upper limit (`side` 1) or a lower one (`side` −1).

    All of that lane's scores must be known, and swept. The derivatives in `joint` are changed to
    match. Returns the change of the log density.
    """
    curvature = joint[k, k, lane]
    slope = joint[size, k, lane]
    sd = 1.0 / math.sqrt(-curvature)  # of this score, given all the others
    excess = -side * slope * sd
    log_probability = largest(log_normal_cdf(spread(-excess))[0])
    hazard = math.exp(-0.5 * excess * excess - HALF_LN_2PI - log_probability)
    lead = hazard - excess
    if excess > 100.0:  # where those differences lose their digits
        lead = (1.0 - 2.0 / excess**2) / excess
        hazard = excess + lead
    new_slope = -side * hazard / sd

    # The other scores act through this one's mean, so their derivatives change in proportion.
    for i in range(size):
        if i != k:
            share = joint[k, i, lane] / curvature
            joint[size, i, lane] += (new_slope - slope) * share
            for j in range(size):
                if j != k:
                    joint[i, j, lane] += (hazard * lead - 1.0) * share * joint[k, j, lane]
    for i in range(size):
        joint[i, k, lane] = joint[k, i, lane] = hazard * lead * joint[k, i, lane]
    joint[size, k, lane] = new_slope
    return log_probability + 0.5 * excess * excess + math.log(sd)


@routine
def extend_derivatives(derivatives: Array, joint: Array, known: int, size: int) -> None:
    """Add the known scores' part to the derivatives of the log integral by the scores' means.

    `derivatives` has the second derivatives, and the first in row `size`. On entry it has them for
    the other scores only. Afterwards, a first derivative is minus that by the measured score.
    """
    for k in range(known):
        for i in range(known, size + 1):
            value = get(joint, size, k) if i == size else spread(0.0)
            for j in range(known, size):
                value -= get(derivatives, i, j) * get(joint, k, j)
            put(derivatives, i, k, value)
            put(derivatives, k, i, value)
        for i in range(k + 1):
            value = get(joint, k, i)
            for j in range(known, size):
                value -= get(derivatives, i, j) * get(joint, k, j)
            put(derivatives, i, k, value)
            put(derivatives, k, i, value)
