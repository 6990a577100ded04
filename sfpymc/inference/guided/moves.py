"""Hamiltonian moves, on the posterior itself or on its surrogate."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.inference.approximation import Densities

# Of the trajectories that make up one *journey*. A standard normal forgets its start after π/2, and
# again after 3π/2. The longest carries a walker along the tails. They read the same backwards, so
# that a journey is reversible.
_DURATIONS = (1.7, 4.5, 1.7)
_SHORTEST_STEP = 0.07
_LONGEST_STEP = 0.6
_ACCEPTANCE = 0.85  # on the surrogate


class Points(NamedTuple):
    """Positions, with a log density and its gradient at each."""

    position: Floats  # (point, size)
    logp: Floats  # (point,): −∞ where it or its gradient is not finite
    gradient: Floats  # (point, size)

    def take(self, rows: np.ndarray | slice) -> "Points":
        """Return some of the points."""
        return Points(*(each[rows] for each in self))

    def moved(self, moves: Bools, new: "Points") -> "Points":
        """Return these points, with the new ones in the place of those that move."""
        return Points(*(np.where(moves, a.T, b.T).T for a, b in zip(new, self, strict=True)))

    @classmethod
    def joined(cls, parts: list["Points"]) -> "Points":
        """Return the points of several parts."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


type Evaluate = Callable[[Floats], Points]


class Guide[S: Densities](NamedTuple):
    """A surrogate, and how walkers travel on it. Their positions are whitened."""

    surrogate: S
    power: float  # of the surrogate that is sampled. Below 1, it is wider
    step_size: float

    @classmethod
    def tuned(cls, surrogate: S, power: float, w: Floats, rng: np.random.Generator) -> Self:
        """Find steps that are short enough for the surrogate about some whitened positions."""
        guide = cls(surrogate, power, _LONGEST_STEP)
        start = guide.at(w)
        # Most positions are in the tails, where steps that are too long for the peak would pass.
        is_high = start.logp >= np.quantile(start.logp, 0.75)
        while guide.step_size > _SHORTEST_STEP:
            _, gain = guide._propose(start, min(_DURATIONS), rng)
            chances = np.exp(np.minimum(gain, 0.0))
            if min(chances.mean(), chances[is_high].mean()) > _ACCEPTANCE:
                break
            guide = guide._replace(step_size=0.8 * guide.step_size)
        return guide

    def at(self, w: Floats) -> Points:
        """Evaluate the surrogate."""
        return Points(w, *self.surrogate(w))

    def travel(self, w: Floats, journeys: int, rng: np.random.Generator) -> Points:
        """Move each walker by Hamiltonian Monte Carlo on the surrogate."""
        walkers = self.at(w)
        for duration in _DURATIONS * journeys:
            end, gain = self._propose(walkers, duration, rng)
            walkers = walkers.moved(-rng.standard_exponential(len(gain)) < gain, end)
        return walkers

    def _propose(
        self, start: Points, duration: float, rng: np.random.Generator
    ) -> tuple[Points, Floats]:
        """Return the end of a trajectory from each point, and the log odds of accepting it."""
        count = math.ceil(duration / self.step_size)
        sizes = duration / count * jitter(len(start.logp), rng)
        momentum = rng.standard_normal(start.position.shape) / np.sqrt(self.power)
        end, _, gain = leapfrog(start, momentum, self.at, sizes, count)
        return end, self.power * gain


def jitter(count: int, rng: np.random.Generator) -> Floats:
    """Return (count, 1) factors for the step sizes, so that trajectories differ in length."""
    return rng.uniform(0.75, 1.25, (count, 1))


def leapfrog(
    start: Points, momentum: Floats, evaluate: Evaluate, sizes: Floats, count: int
) -> tuple[Points, Floats, Floats]:
    """Make so many leapfrog steps. Return their ends, the momenta there and the energy lost."""
    energy = np.vecdot(momentum, momentum) / 2 - start.logp
    end = start
    with np.errstate(all="ignore"):  # a trajectory that flies off is refused
        for step in range(count + 1):
            momentum = momentum + (0.5 if step in (0, count) else 1.0) * sizes * end.gradient
            if step < count:
                end = evaluate(end.position + sizes * momentum)
        gain = energy - (np.vecdot(momentum, momentum) / 2 - end.logp)
    return end, momentum, np.where(np.isfinite(gain), gain, -np.inf)
