"""Markov chains that travel on a surrogate, and accept or refuse by the posterior itself.

A guided step runs Hamiltonian Monte Carlo on the surrogate, which is reversible with respect to it.
The end is accepted by the ratio of posterior to surrogate there and at the start (Liu 2001, section
9.4). The chains therefore sample the posterior exactly, however poor the surrogate is.

An exact step runs on the posterior's own gradients. It costs several evaluations, but it can enter
and leave places that the surrogate knows nothing of.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.inference.guided.surrogate import Surrogate

_DURATION = 1.7  # of a trajectory. A standard normal forgets its start after π/2
_MOST_STEPS = 24
_LONGEST_STEP = 0.6
_SURROGATE_ACCEPTANCE = 0.85
_EXACT_STEPS = 4
_DIVERGENT = 1000.0  # the gain in energy at which NUTS, too, gives a trajectory up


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


class Step(NamedTuple):
    """One step of all the walkers."""

    walkers: Points
    proposed: Points
    acceptance: Floats  # (walker,): the probability with which its proposal was accepted
    diverged: Bools


class Guide(NamedTuple):
    """How to propose: so many trajectories in turn on a surrogate, with steps of about this size.

    With a `power` below 1, the walkers sample that power of the posterior, which is wider.
    """

    surrogate: Surrogate
    trajectories: int
    step_size: float = _LONGEST_STEP
    power: float = 1.0

    def tuned(self, walkers: Points, rng: np.random.Generator) -> "Guide":
        """Return a copy whose steps are short enough for the surrogate about these walkers."""
        start = self._on_surrogate(self.surrogate.frame.whitened(walkers.position))
        guide = self._replace(step_size=_LONGEST_STEP)
        while guide.step_size > _DURATION / _MOST_STEPS:
            if guide._travel(start, rng).acceptance.mean() > _SURROGATE_ACCEPTANCE:
                break
            guide = guide._replace(step_size=0.7 * guide.step_size)
        return guide

    def guided_step(self, walkers: Points, evaluate: Evaluate, rng: np.random.Generator) -> Step:
        """Advance each walker, for one evaluation of the posterior."""
        start = self._on_surrogate(self.surrogate.frame.whitened(walkers.position))
        end = start
        for _ in range(self.trajectories):
            end = self._travel(end, rng).walkers
        proposed = evaluate(self.surrogate.frame.position(end.position))
        gain = (proposed.logp - end.logp) - (walkers.logp - start.logp)
        return _decided(walkers, proposed, self.power * gain, rng)._replace(
            diverged=np.zeros(len(gain), bool)
        )

    def exact_step(
        self, walkers: Points, evaluate: Evaluate, rng: np.random.Generator, caution: float
    ) -> Step:
        """Advance each walker by the true gradients, in steps that are `caution` times shorter."""
        root = self.surrogate.frame.root
        size = self.step_size / caution
        return _hamiltonian(walkers, evaluate, root, size, _EXACT_STEPS, self.power, rng)

    def _on_surrogate(self, w: Floats) -> Points:
        return Points(w, *self.surrogate(w))

    def _travel(self, start: Points, rng: np.random.Generator) -> Step:
        """Make one Hamiltonian move on the surrogate, in its whitened coordinates."""
        count = int(min(np.ceil(_DURATION / self.step_size), _MOST_STEPS))
        size = min(self.step_size, _DURATION / count)
        return _hamiltonian(start, self._on_surrogate, None, size, count, self.power, rng)


def _hamiltonian(
    start: Points,
    evaluate: Evaluate,
    root: Floats | None,
    size: float,
    count: int,
    power: float,
    rng: np.random.Generator,
) -> Step:
    """Make so many leapfrog steps. `root` whitens the positions, unless they are white already."""
    sizes = size * rng.uniform(0.75, 1.25, (len(start.logp), 1))
    momentum = rng.standard_normal(start.position.shape) / np.sqrt(power)
    energy = np.vecdot(momentum, momentum) / 2 - start.logp
    end = start
    with np.errstate(all="ignore"):  # a trajectory that flies off is refused
        for step in range(count + 1):
            force = end.gradient if root is None else end.gradient @ root
            momentum += (0.5 if step in (0, count) else 1.0) * sizes * force
            if step < count:
                move = sizes * momentum
                end = evaluate(end.position + (move if root is None else move @ root.T))
        gain = energy - (np.vecdot(momentum, momentum) / 2 - end.logp)
    return _decided(start, end, power * gain, rng)


def _decided(start: Points, end: Points, gain: Floats, rng: np.random.Generator) -> Step:
    """Accept each move with the probability exp(`gain`)."""
    gain = np.where(np.isfinite(gain), gain, -np.inf)
    acceptance = np.exp(np.minimum(gain, 0.0))
    moves = rng.random(len(gain)) < acceptance
    return Step(start.moved(moves, end), end, acceptance, gain < -_DIVERGENT)
