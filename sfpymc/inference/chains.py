"""What a sampler returns, and how that becomes a `Fit`. Nothing here imports PyMC."""

import json
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sfpymc._types import Floats
from sfpymc.inference.result import Fit
from sfpymc.inference.storage import FORMAT_VERSION

_LIBRARIES = ("sfpymc", "pymc", "pytensor", "nutpie", "emcee", "arviz", "numba", "numpy", "scipy")


def thinned(positions: Floats, most: int) -> Floats:
    """Return (chain, draw, size) `positions` as (draw, size), evenly thinned to about `most`."""
    count, length, size = positions.shape
    return positions[:, :: -(-count * length // most)].reshape(-1, size)


class Chains(NamedTuple):
    """A sampler's draws.

    Attributes
    ----------
    positions : (chain, draw, size)
        Possibly the memory map of a file that is larger than memory.
    statistics
        ArviZ's `sample_stats`, each (chain, draw).
    problems
        A sentence for each reason not to trust the draws.
    diagnostics
        The checks' results and the settings to keep, as JSON values.
    resumable
        Whether the run was cut short, and so must not be started over.
    scored
        About how many draws are worth the cost of each galaxy's log-likelihood; None for all.
    sampler
        The name of the sampler that made them, if the one that was asked for leaves that open.
    """

    positions: Floats
    statistics: dict[str, np.ndarray]
    problems: list[str]
    diagnostics: dict[str, float | int | str]
    resumable: bool = False
    scored: int | None = None
    sampler: str | None = None


def as_fit(groups: dict[str, xr.Dataset], chains: Chains, attrs: dict[str, Any]) -> Fit:
    """Return a fit of these groups and attributes, with the chains' checks and the versions."""
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = attrs | {
        "format_version": FORMAT_VERSION,
        "status": "failed" if chains.problems else "converged",
        "problems": json.dumps(chains.problems),
        "diagnostics": json.dumps(chains.diagnostics),
        "versions": _versions(),
    }
    return Fit(tree)


@cache
def _versions() -> str:
    """The libraries' versions, as JSON."""
    return json.dumps({name: version(name) for name in _LIBRARIES})
