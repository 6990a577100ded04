"""Averaging a galaxy's likelihood over several sets of parameters, its nodes.

The nodes of all galaxies form one list, in which `owner` says whose each node is.
"""

import math

import numba
import numpy as np

from sfpymc._types import Floats, Ints


@numba.njit(cache=True)
def by_node(entries: Floats, owner: Ints, weights: Floats) -> Floats:
    """Return a rule's entries for each node."""
    if len(owner) != len(weights) or owner.min() != 0 or owner.max() != len(entries) - 1:
        raise ValueError("Each node needs a weight and a galaxy, and each galaxy a node.")
    return entries[owner]


@numba.njit(cache=True, error_model="numpy")
def average(logp: Floats, owner: Ints, weights: Floats, galaxies: int) -> tuple[Floats, Floats]:
    """Return each galaxy's ln Σ weight·exp(logp), and each node's share of that sum."""
    top, total = np.full(galaxies, -math.inf), np.zeros(galaxies)
    shares = np.zeros(len(owner))
    for i, galaxy in enumerate(owner):
        if weights[i] > 0:
            top[galaxy] = max(top[galaxy], logp[i])
    for i, galaxy in enumerate(owner):
        if weights[i] > 0 and logp[i] > -math.inf:
            shares[i] = weights[i] * math.exp(logp[i] - top[galaxy])
            total[galaxy] += shares[i]
    for i, galaxy in enumerate(owner):
        if shares[i] > 0:
            shares[i] /= total[galaxy]
    return top + np.log(total), shares


def pick(owner: Ints, shares: Floats, quantile: Floats | float) -> Ints:
    """Return one node for each galaxy: the one at this quantile of its nodes' shares."""
    order = np.argsort(owner, kind="stable")
    sums, counts = np.bincount(owner, shares), np.bincount(owner)
    found = np.searchsorted(shares[order].cumsum(), sums.cumsum() - (1 - quantile) * sums)
    return order[np.clip(found, counts.cumsum() - counts, counts.cumsum() - 1)]
