"""The copula's sum over nodes whose scores and weights are given, for marginals of any kind."""

from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog.sizes import MAX_VARIABLES
from sfpymc.likelihood._kernel import loop
from sfpymc.likelihood._kernel.lanes import padded
from sfpymc.likelihood._kernel.layout import (
    ENTRY_COLUMNS,
    GIVEN_SCORES,
    GRADIENT,
    LENGTH,
    LN_Y,
    LOG_RESPONSE,
    MARGINAL,
    MAX_NODES,
    NODE_ROWS,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
    START,
    VALUE,
    Form,
)


class Integrated(NamedTuple):
    """Each galaxy's log integral, and its derivatives."""

    logp: Floats  # (galaxy,)
    by_log_weight: Floats  # (node,)
    by_score: Floats  # (node,)
    by_correlation: Floats  # (galaxy, pair)


def integrate(scores: Floats, log_weights: Floats, counts: Ints, pairs: Floats) -> Integrated:
    """Sum the weights times the Gaussian copula's density, over one node of each entry.

    Parameters
    ----------
    scores : ndarray of shape (node,)
        The nodes' normal scores: galaxy after galaxy, and within one variable after variable.
        They must be finite, and must not descend within an entry.
    log_weights : ndarray of shape (node,)
        ln of each node's width times the marginal density times the response. The response must be
        scaled to at most 1.
    counts : ndarray of shape (galaxy, variable)
        The number of nodes of each entry, which is 0 for a gap.
    pairs : ndarray that broadcasts to (galaxy, pair)
        The correlations below the diagonal, in the order of `numpy.tril_indices`.

    Returns
    -------
    Integrated
        A log integral is −∞ where the correlation matrix is not positive definite, or where a score
        or a weight is not a number.
    """
    out, by_node, at = _run(scores, log_weights, counts, pairs, GRADIENT, 0)
    by_correlation = out[MARGINAL * counts.shape[1] : -1].T
    return Integrated(out[-1], by_node[0, at], by_node[1, at], by_correlation)


def sampled(
    scores: Floats, log_weights: Floats, counts: Ints, pairs: Floats, effort: int = 1
) -> tuple[Floats, Floats]:
    """Return the log integrals of `integrate` by importance sampling, and their errors."""
    out, _, _ = _run(scores, log_weights, counts, pairs, VALUE, effort)
    return out[-1], out[0]


def _run(
    scores: Floats, log_weights: Floats, counts: Ints, pairs: Floats, mode: int, effort: int
) -> tuple[Floats, Floats, Ints]:
    """The kernel's two results, and the place of each node in the second."""
    n, d = counts.shape
    if not (1 <= d <= MAX_VARIABLES and 0 <= counts.min() <= counts.max() <= MAX_NODES):
        raise InputError(
            f"The likelihood takes 1 to {MAX_VARIABLES} variables, of up to {MAX_NODES} nodes each."
        )
    lengths = counts.ravel()
    room = padded(lengths)
    starts = np.cumsum(room) - room
    at = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    is_number = np.isfinite(scores) & (log_weights < np.inf)
    nodes = np.zeros((NODE_ROWS, room.sum()))
    nodes[LOG_RESPONSE] = -1e300
    nodes[LN_Y, at] = np.where(is_number, scores, 0.0)
    nodes[LOG_RESPONSE, at] = np.where(is_number, np.maximum(log_weights, -1e250), 0.0)
    entries = np.zeros((n, d, ENTRY_COLUMNS))
    entries[..., START] = starts.reshape(n, d)
    entries[..., LENGTH] = counts

    # The marginals' parameters are not used, but they must be in range.
    theta = np.zeros((MARGINAL * d + d * (d - 1) // 2, n))
    theta[OUTLIER_SHAPE * d : (OUTLIER_MEAN + 1) * d] = 1.0
    theta[MARGINAL * d :] = np.broadcast_to(pairs, (n, len(theta) - MARGINAL * d)).T
    theta[0, np.repeat(np.arange(n), counts.sum(axis=1))[~is_number]] = np.nan
    form = Form((0,) * d, ())
    return *loop.call(theta, entries, nodes, form, GIVEN_SCORES, mode, effort), at
