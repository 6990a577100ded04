"""Compiled: the mixture of the main population with the quiescent one.

The quiescent population is a plain one with parameters of its own, so the loop over galaxies runs
once for each. The functions here make its parameters, and join the two results.
"""

import math

from sfpymc.likelihood._kernel.lanes import Array, scalar
from sfpymc.likelihood._kernel.layout import (
    LENGTH,
    LG_PEAK,
    LG_SHAPE,
    MARGINAL,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
    START,
)


@scalar
def fill_parameters(own: Array, theta: Array, d: int) -> None:
    """Write the quiescent population's `theta` into `own`, which holds zeros."""
    gap = len(theta) - 2 * d - 1
    for galaxy in range(theta.shape[1]):
        for k in range(d):
            own[LG_PEAK * d + k, galaxy] = theta[LG_PEAK * d + k, galaxy] - theta[gap + k, galaxy]
            own[LG_SHAPE * d + k, galaxy] = theta[gap + d + k, galaxy]
            own[OUTLIER_SHAPE * d + k, galaxy] = 1.0
            own[OUTLIER_MEAN * d + k, galaxy] = 1.0
        for row in range(MARGINAL * d, len(own)):
            own[row, galaxy] = theta[row, galaxy]


@scalar
def join(out: Array, main: Array, low: Array, logit: float, galaxy: int, d: int) -> float:
    """Mix one galaxy's outputs of the two populations. Return the quiescent one's share of it."""
    norm = max(logit, 0.0) + math.log1p(math.exp(-abs(logit)))
    first = main[-1, galaxy] - norm
    second = low[-1, galaxy] + logit - norm
    top = max(first, second)
    out[-1, galaxy] = top
    if top == -math.inf:
        return 0.0
    logp = top + math.log1p(math.exp(-abs(first - second)))
    share = math.exp(second - logp)
    out[-1, galaxy] = logp
    for row in range(len(main) - 1):
        out[row, galaxy] = (1.0 - share) * main[row, galaxy]
    gap = len(main) - 1
    for k in range(d):
        out[LG_PEAK * d + k, galaxy] += share * low[LG_PEAK * d + k, galaxy]
        out[gap + k, galaxy] = -share * low[LG_PEAK * d + k, galaxy]
        out[gap + d + k, galaxy] = share * low[LG_SHAPE * d + k, galaxy]
    for row in range(MARGINAL * d, len(low) - 1):
        out[row, galaxy] += share * low[row, galaxy]
    out[-2, galaxy] = share - math.exp(logit - norm)
    return share


@scalar
def join_posteriors(main: Array, low: Array, entries: Array, share: float) -> None:
    """Mix the posteriors over the nodes of one galaxy's `entries`, in place in `main`."""
    for k in range(len(entries)):
        start = int(entries[k, START])
        for j in range(start, start + int(entries[k, LENGTH])):
            from_main = (1.0 - share) * main[0, j]
            main[0, j] = from_main + share * low[0, j]
            main[1, j] *= from_main / max(main[0, j], 1e-300)
