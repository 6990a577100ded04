"""Averaging a galaxy's likelihood over several sets of parameters, its nodes.

The nodes of all galaxies form one list, in which `owner` says whose each node is.
"""

import math

import numba
import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints


@numba.njit(cache=True)
def check_nodes(owner: Ints, weights: Floats, galaxies: int) -> None:
    """Refuse nodes that are not an average for each galaxy."""
    if len(owner) != len(weights) or owner.min() < 0 or owner.max() >= galaxies:
        raise InputError("Each node needs one weight, and the index of a galaxy as its owner.")
    sums = np.zeros(galaxies)
    for i, galaxy in enumerate(owner):
        sums[galaxy] += weights[i] if weights[i] >= 0 else math.nan
    for total in sums:
        if not abs(total - 1) < 1e-5:
            raise InputError("Each galaxy's weights must be 0 or more, and sum to 1.")


@numba.njit(cache=True, error_model="numpy")
def average(logp: Floats, owner: Ints, weights: Floats, galaxies: int) -> tuple[Floats, Floats]:
    """Return each galaxy's ln Σ weight·exp(logp), and its derivative by each weight.

    A node's share of its galaxy's likelihood is its weight times that derivative.
    """
    top = np.full(galaxies, -math.inf)
    total = np.zeros(galaxies)
    by_weight = np.zeros(len(owner))
    for i, galaxy in enumerate(owner):
        if weights[i] > 0:
            top[galaxy] = max(top[galaxy], logp[i])
    for i, galaxy in enumerate(owner):
        if min(logp[i], top[galaxy]) > -math.inf:
            # Only a node with no weight can lie above the top.
            by_weight[i] = math.exp(min(logp[i] - top[galaxy], 300.0))
            total[galaxy] += weights[i] * by_weight[i]
    for i, galaxy in enumerate(owner):
        if by_weight[i] > 0:
            by_weight[i] /= total[galaxy]
    return top + np.log(total), by_weight


def pick(owner: Ints, shares: Floats, quantile: Floats | float, rows: Ints | None = None) -> Ints:
    """Return one node for each galaxy, or each of `rows`: that at this quantile of its shares."""
    galaxies = slice(None) if rows is None else rows
    order = np.argsort(owner, kind="stable")
    sums = np.bincount(owner, shares)
    counts = np.bincount(owner)
    ends = counts.cumsum()[galaxies]
    levels = sums.cumsum()[galaxies] - (1 - quantile) * sums[galaxies]
    found = np.searchsorted(shares[order].cumsum(), levels)
    return order[np.clip(found, ends - counts[galaxies], ends - 1)]
