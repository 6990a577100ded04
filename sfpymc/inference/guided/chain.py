"""A Markov chain that takes its proposals from walkers on a surrogate.

The walkers sample the surrogate, and the posterior is evaluated at all of them at once. The chain
then offers to swap places with each in turn, as in parallel tempering. It accepts by the *excess*
there and here, which is the log posterior less the surrogate. So the chain samples the posterior
exactly, however poor the surrogate is.

Far from its points, a surrogate can have false peaks in which walkers would gather. So where the
excess is below a floor, the walkers sample the posterior instead: they may refuse to go there.

An exact step runs on the posterior's own gradients. It costs several evaluations, but it can enter
and leave places that the surrogate knows nothing of. A chain takes such steps seldom where the
surrogate is right, and mostly where the excess is large. The acceptance allows for that.

A walker that travels too little offers much the same place again, many draws later. The usual
effective sample size cannot see that. So each draw keeps its *lineage*, for a second estimate.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sfpymc._types import Floats
from sfpymc.inference.guided.blend import Blend
from sfpymc.inference.guided.moves import Guide, Points, jitter, leapfrog

WALKERS = 63  # of one chain. In one *sweep* it offers a swap to each
_SETTLING = 9  # journeys before the first sweep, in which the walkers return from the tails
_FLOOR = 2.0  # how far the floor is below the log of the mean of exp(excess)

# An exact step has so many leapfrog steps. If they change the energy by more than _COARSE, they are
# taken again, _FINER times as finely.
_EXACT_STEPS = 4
_COARSE = 3.0
_FINER = 3

# The chance of an exact step grows by a factor e for each 1/_URGENCY of excess beyond what is
# tolerated, up to the most.
_MOST_EXACT = 0.85
_URGENCY = 1.6
_TOLERATED = 1.3

_DIVERGENT = 1000.0  # the gain in energy at which NUTS, too, gives a trajectory up


class Posterior(Protocol):
    """What a chain needs of one mode's part of a posterior, at (point, size) positions."""

    def values(self, positions: Floats) -> Floats:
        """Return the log posterior, which is −∞ where it is not finite."""

    def points(self, positions: Floats) -> Points:
        """Return it with its gradient."""


class Care(NamedTuple):
    """How much a chain relies on exact steps."""

    least_exact: float  # their chance where the surrogate is right
    caution: float  # by which they are shorter than the steps on the surrogate


class Draw(NamedTuple):
    """A chain's state after one swap, and after any exact step."""

    position: Floats
    logp: float
    acceptance: float  # the probability with which the swap was accepted
    lineage: int  # of the walker that found this place
    mode: int  # to whose part of the posterior it belongs. `logp` is that part's


class _Place(NamedTuple):
    """A position at which the posterior has been evaluated."""

    position: Floats
    logp: float
    excess: float
    lineage: int
    mode: int
    known: Points | None = None  # the same in whitened coordinates, if its gradient is known


class Chain:
    """One chain, with walkers and random numbers of its own. `follow` gives it a guide."""

    def __init__(self, parts: Sequence[Posterior], care: Care, rng: np.random.Generator) -> None:
        self._parts = parts
        self._care = care
        self._rng = rng
        self.draws: list[Draw] = []
        self.has_diverged = False
        self.journeys = 1  # that a walker makes between two swaps

    def follow(self, guide: Guide[Blend], walkers: Floats) -> None:
        """Begin anew with a guide, and make a first sweep with walkers from these positions."""
        self._guide = guide
        self._blend = guide.surrogate
        settled = self._reached(guide.travel(walkers, _SETTLING, self._rng), range(WALKERS))
        excess = np.array([each.excess for each in settled])
        second = np.sort(excess)[-2]
        if not np.isfinite(second):
            raise np.linalg.LinAlgError("The surrogate misses the posterior.")
        mean = float(np.logaddexp.reduce(np.minimum(excess, second)) - math.log(WALKERS))
        self._floor = mean - _FLOOR
        chances = np.exp([self._shortfall(each) for each in settled])
        # A swap takes a chain away from a place with about the chance exp(level − excess).
        self._level = mean - math.log(chances.mean())
        stand_ins = self._rng.choice(WALKERS, WALKERS, p=chances / chances.sum())
        kept = np.where(self._rng.random(WALKERS) < chances, range(WALKERS), stand_ins)
        self._here = settled[abs(excess - self._level).argmin()]._replace(lineage=WALKERS)
        self.draws = []
        self._offer([settled[k] for k in kept])

    def sweep(self) -> None:
        """Move the walkers, and add a draw for each."""
        w = np.vstack([self._whitened(each) for each in self._walkers])
        ends = self._guide.travel(w, self.journeys, self._rng)
        reached = self._reached(ends, [each.lineage for each in self._walkers])
        self._offer(
            [
                new if self._accepts(self._shortfall(new) - self._shortfall(old)) else old
                for old, new in zip(self._walkers, reached, strict=True)
            ]
        )

    def _offer(self, walkers: list[_Place]) -> None:
        """Try to swap places with each walker, and make a draw each time."""
        draws = []
        for k in self._rng.permutation(WALKERS):
            gain = min(self._floored(walkers[k]) - self._floored(self._here), 0.0)
            if self._accepts(gain):
                walkers[k], self._here = self._here, walkers[k]
            if self._rng.random() < self._exact_chance(self._here.excess):
                self._exact_step()
            here = self._here
            draws.append(Draw(here.position, here.logp, math.exp(gain), here.lineage, here.mode))
        self._walkers = walkers
        self.draws += draws

    def _reached(self, walkers: Points, lineages: Iterable[int]) -> list[_Place]:
        """Evaluate the posterior where some walkers are."""
        modes, guessed = self._blend.assigned(walkers.position, self._rng)
        positions = np.empty_like(walkers.position)
        logp = np.empty(len(modes))
        for mode in np.unique(modes):
            rows = modes == mode
            positions[rows] = self._blend.frames[mode].position(walkers.position[rows])
            logp[rows] = self._parts[mode].values(positions[rows])
        excess = logp + self._blend.log_volumes[modes] - guessed
        return list(map(_Place, positions, logp, excess, lineages, modes))

    def _whitened(self, place: _Place) -> Floats:
        """Return a place's (1, size) whitened position."""
        return self._blend.frames[place.mode].whitened(place.position[None])

    def _floored(self, place: _Place) -> float:
        """Return the log posterior less the log density that the walkers sample."""
        return max(place.excess, self._floor)

    def _shortfall(self, place: _Place) -> float:
        """Return the log density that the walkers sample, less the surrogate. It is 0 or less."""
        return place.excess - self._floored(place)

    def _accepts(self, gain: float) -> bool:
        """Make a Metropolis decision, given the log of the odds."""
        return -self._rng.standard_exponential() < gain

    def _moved(self, end: Points) -> _Place:
        """Return the place where an exact step ends. It keeps the lineage and the mode."""
        mode = self._here.mode
        position = self._blend.frames[mode].position(end.position[0])
        [excess] = end.logp + self._blend.log_volumes[mode] - self._blend.term(end.position, mode)
        return _Place(position, end.logp[0], excess, self._here.lineage, mode, end)

    def _exact_chance(self, excess: float) -> float:
        surprise = min(max(excess - self._level - _TOLERATED, 0.0), 50.0)
        return min(self._care.least_exact * math.exp(_URGENCY * surprise), _MOST_EXACT)

    def _exact_step(self) -> None:
        """Try a Hamiltonian move on the posterior."""
        start = self._here.known or self._evaluated(self._whitened(self._here))
        self._here = self._here._replace(known=start)
        size = self._guide.step_size / self._care.caution * jitter(1, self._rng)
        momentum = self._rng.standard_normal(start.position.shape)
        end, _, [gain] = leapfrog(start, momentum, self._evaluated, size, _EXACT_STEPS)
        if abs(gain) > _COARSE:
            fine = (size / _FINER, _EXACT_STEPS * _FINER)
            end, momentum, [gain] = leapfrog(start, momentum, self._evaluated, *fine)
            if gain < -_DIVERGENT:
                self.has_diverged = True
                return
            # The move is reversible only if the way back would take the finer steps too.
            _, _, [back] = leapfrog(end, -momentum, self._evaluated, size, _EXACT_STEPS)
            if abs(back) <= _COARSE:
                return
        there = self._moved(end)
        gain += math.log(self._exact_chance(there.excess) / self._exact_chance(self._here.excess))
        if self._accepts(gain):
            self._here = there

    def _evaluated(self, w: Floats) -> Points:
        """Evaluate the present mode, with the gradient with respect to the whitened position."""
        frame = self._blend.frames[self._here.mode]
        found = self._parts[self._here.mode].points(frame.position(w))
        return Points(w, found.logp, found.gradient @ frame.root)
