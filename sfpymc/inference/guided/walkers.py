"""Markov chains that travel on a surrogate, and accept or refuse by the posterior itself.

A guided step runs Hamiltonian Monte Carlo on the surrogate, which is reversible with respect to it.
The end is accepted by the ratio of posterior to surrogate there and at the start (a surrogate
transition). The chains therefore sample the posterior exactly, however poor the surrogate is.

An exact step runs on the posterior's own gradients. It costs several evaluations, but it can enter
and leave places that the surrogate knows nothing of. A chain takes such steps seldom where the
surrogate is right, and mostly where the posterior is far above it. The acceptance allows for that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.inference.guided.surrogate import Surrogate

_DURATION = 1.7  # of a trajectory. A standard normal forgets its start after π/2
_TRAJECTORIES = 3  # on the surrogate, for each evaluation of the posterior
_MOST_STEPS = 24
_LONGEST_STEP = 0.6
_SURROGATE_ACCEPTANCE = 0.85
_EXACT_STEPS = 4

# A walker's own chance of an exact step grows from the least to the most, by a factor e for each
# 1/_URGENCY by which the log posterior exceeds the surrogate beyond what is tolerated.
_LEAST_EXACT = 0.01
_MOST_EXACT = 0.85
_URGENCY = 1.6
_TOLERATED = 0.5

_DIVERGENT = 1000.0  # the gain in energy at which NUTS, too, gives a trajectory up


class Points(NamedTuple):
    """Positions, with a log density and its gradient at each."""

    position: Floats  # (point, size)
    logp: Floats  # (point,): −∞ where it or its gradient is not finite
    gradient: Floats  # (point, size)

    def take(self, rows: np.ndarray | slice) -> "Points":
        """Return some of the points."""
        return Points(*(each[rows] for each in self))

    def put(self, rows: Bools, new: "Points") -> None:
        """Replace some of the points."""
        for whole, part in zip(self, new, strict=True):
            whole[rows] = part

    def moved(self, moves: Bools, new: "Points") -> "Points":
        """Return these points, with the new ones in the place of those that move."""
        return Points(*(np.where(moves, a.T, b.T).T for a, b in zip(new, self, strict=True)))

    @classmethod
    def joined(cls, parts: list["Points"]) -> "Points":
        """Return the points of several parts."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


type Evaluate = Callable[[Floats], Points]


class Proposal(NamedTuple):
    """Where some walkers might go, and the log of each one's odds of being accepted."""

    points: Points
    gain: Floats

    def accepted(self, start: Points, rng: np.random.Generator) -> Points:
        """Return the walkers after each has accepted or refused its proposal."""
        return start.moved(rng.random(len(self.gain)) < self.acceptance, self.points)

    @property
    def acceptance(self) -> Floats:
        """Each walker's probability of accepting."""
        return np.exp(np.minimum(self.gain, 0.0))


class Step(NamedTuple):
    """One step of all the walkers."""

    walkers: Points
    proposed: Points
    acceptance: Floats  # (walker,): the probability with which its proposal was accepted
    diverged: Bools


class Guide(NamedTuple):
    """How walkers move with the help of a surrogate."""

    surrogate: Surrogate
    exact_share: float  # of the steps, which are exact ones for all walkers
    caution: float  # by which exact steps are shorter than those on the surrogate
    power: float = 1.0  # of the posterior that is sampled. Below 1, it is wider
    step_size: float = _LONGEST_STEP
    level: float = 0.0  # the usual log posterior less the surrogate

    def tuned(self, walkers: Points, rng: np.random.Generator) -> "Guide":
        """Return a copy whose steps are short enough for the surrogate about these walkers."""
        start = self._on_surrogate(self.surrogate.frame.whitened(walkers.position))
        level = float(np.median(walkers.logp - start.logp))
        guide = self._replace(step_size=_LONGEST_STEP, level=level)
        while guide.step_size > _DURATION / _MOST_STEPS:
            if guide._travel(start, rng).acceptance.mean() > _SURROGATE_ACCEPTANCE:
                break
            guide = guide._replace(step_size=0.7 * guide.step_size)
        return guide

    def step(self, walkers: Points, evaluate: Evaluate, rng: np.random.Generator) -> Step:
        """Advance each walker by one step, of either kind."""
        frame = self.surrogate.frame
        start = self._on_surrogate(frame.whitened(walkers.position))
        excess = walkers.logp - start.logp
        is_for_all = rng.random() < self.exact_share  # so that the evaluations run side by side
        is_exact = is_for_all | (rng.random(len(excess)) < self._exact_chance(excess))
        proposed = Points(*map(np.copy, walkers))
        gain = np.zeros(len(excess))
        new_excess = np.zeros(len(excess))
        if (guided := ~is_exact).any():
            end = start.take(guided)
            for _ in range(_TRAJECTORIES):
                end = self._travel(end, rng).accepted(end, rng)
            proposed.put(guided, evaluate(frame.position(end.position)))
            new_excess[guided] = proposed.logp[guided] - end.logp
            gain[guided] = self.power * (new_excess - excess)[guided]
        if is_exact.any():
            leaps = (self.step_size / self.caution, _EXACT_STEPS, self.power)
            end, gain[is_exact] = _hamiltonian(
                walkers.take(is_exact), evaluate, frame.root, *leaps, rng
            )
            proposed.put(is_exact, end)
            with np.errstate(all="ignore"):
                new_excess[is_exact] = end.logp - self.surrogate(frame.whitened(end.position))[0]

        there, here = (self._exact_chance(each) for each in (new_excess, excess))
        odds = np.where(is_exact, there / here, (1 - there) / (1 - here))
        proposal = Proposal(proposed, gain if is_for_all else gain + np.log(odds))
        diverged = is_exact & (gain < -_DIVERGENT)
        return Step(proposal.accepted(walkers, rng), proposed, proposal.acceptance, diverged)

    def _exact_chance(self, excess: Floats) -> Floats:
        """Return a walker's own chance of an exact step, given log posterior less surrogate."""
        surprise = np.clip(np.nan_to_num(excess) - self.level - _TOLERATED, 0.0, 50.0)
        return np.minimum(_LEAST_EXACT * np.exp(_URGENCY * surprise), _MOST_EXACT)

    def _on_surrogate(self, w: Floats) -> Points:
        return Points(w, *self.surrogate(w))

    def _travel(self, start: Points, rng: np.random.Generator) -> Proposal:
        """Propose one Hamiltonian move on the surrogate, in its whitened coordinates."""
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
) -> Proposal:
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
    return Proposal(end, np.where(np.isfinite(gain), power * gain, -np.inf))
