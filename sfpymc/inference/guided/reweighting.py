"""Carrying draws over to a finer quadrature rule, which costs less than sampling again."""

import numpy as np

from sfpymc.inference.chains import Chains
from sfpymc.inference.diagnostics import Mixing
from sfpymc.inference.flat import FlatModel

_MOST_CHANGE = 1.0  # in any draw's log posterior, beyond the change that all share


def reweighted(chains: Chains, flat: FlatModel, rng: np.random.Generator) -> Chains | None:
    """Resample guided chains by how much the posterior at each draw has changed since.

    This is importance resampling. Each chain keeps its length and its order, and most draws are
    kept once. Return None if the change is too large, or if the chains do not pass their checks.
    """
    if chains.sampler != "guided" or chains.problems:
        return None
    count, length, size = chains.positions.shape
    flat.remember()
    logp = flat.values(chains.positions.reshape(-1, size)).reshape(count, length)
    change = logp - chains.statistics["lp"]
    if not (np.isfinite(change).all() and abs(change - np.median(change)).max() < _MOST_CHANGE):
        return None

    weights = np.exp(change - np.median(change))
    ends = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    rows = [each.searchsorted((np.arange(length) + rng.random()) / length) for each in ends]
    kept = np.c_[:count], np.minimum(rows, length - 1)
    positions = chains.positions[kept]

    # The earlier ESS allowed for the walkers' lineages, which the new one does not.
    earlier = float(chains.diagnostics["ess"]) * weights.mean() ** 2 / np.mean(weights**2)
    mixing = Mixing.of(flat.variables(positions))
    mixing = mixing._replace(ess=min(mixing.ess, float(earlier)))
    if mixing.problems():
        return None
    statistics = {name: x[kept] for name, x in (chains.statistics | {"lp": logp}).items()}
    checks = {"rhat": mixing.rhat, "ess": mixing.ess, "evaluations": logp.size}
    return Chains(positions, statistics, [], chains.diagnostics | checks, sampler=chains.sampler)
