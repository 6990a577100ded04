"""What a sampler is given, and what it returns."""

from typing import NamedTuple, Protocol

import numpy as np

from sfpymc._types import Floats
from sfpymc.inference.approximation import Gaussian, laplace
from sfpymc.inference.ensemble.checkpoint import Checkpoint
from sfpymc.inference.ensemble.ranks import Communicator
from sfpymc.inference.flat import FlatModel
from sfpymc.inference.quadrature import Quadrature
from sfpymc.likelihood.mending import TOLERANCE


class Target(NamedTuple):
    """A posterior that is ready to sample: compiled, located, and with its quadrature mended.

    `team` and `checkpoint` are for a sampler that can use MPI ranks and be resumed.
    """

    flat: FlatModel
    quadrature: Quadrature
    guess: Gaussian
    team: Communicator = Communicator()
    checkpoint: Checkpoint | None = None

    @classmethod
    def locate(cls, flat: FlatModel, quadrature: Quadrature, rng: np.random.Generator) -> "Target":
        """Find the mode, and again for as long as the quadrature about it had to be mended."""
        start = flat.start
        quadrature.thin()
        for _ in range(4):
            guess = laplace(flat.logp_and_gradient(), start)
            quadrature.mend(starting_points(flat, guess, 64, rng))
            if quadrature.error <= TOLERANCE:
                break
            # A mode where the rule was far off may be the rule's own.
            start = guess.centre if quadrature.error < 1 else flat.start
        return cls(flat, quadrature, guess)


def starting_points(
    flat: FlatModel, guess: Gaussian, count: int, rng: np.random.Generator
) -> Floats:
    """Draw positions from `guess`, pulling in any that the posterior itself makes implausible."""
    density, points = flat.logp_and_gradient(), []
    lowest = density(guess.centre)[0] - len(guess.centre) - 5
    for w in rng.standard_normal((count, len(guess.centre))):
        tries = (guess.position(w * 0.7**shrink) for shrink in range(30))
        points.append(next((x for x in tries if density(x)[0] > lowest), guess.centre))
    return np.array(points)


def some(positions: Floats, most: int) -> Floats:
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
    figures
        Diagnostics and settings to keep, as JSON values.
    resumable
        Whether the run was cut short, and so must not be started over.
    scored
        About how many draws are worth the cost of each galaxy's log-likelihood; None for all.
    """

    positions: Floats
    statistics: dict[str, np.ndarray]
    problems: list[str]
    figures: dict[str, float | int | str]
    resumable: bool = False
    scored: int | None = None


class Sampler(Protocol):
    """A sampler's settings, and the sampling."""

    def sample(self, target: Target, rng: np.random.Generator, *, progress: bool) -> Chains:
        """Sample until converged or out of budget."""
