"""Learning a surrogate, by evaluating the posterior where the surrogate knows least.

In each round, many walkers travel on a widened copy of the present surrogate. The posterior is
evaluated mostly at those that are farthest from all earlier points. So the points spread along the
posterior's tails, which is where a chain would otherwise stick.
"""

import numpy as np

from sfpymc._cores import on_all_cores
from sfpymc._types import Floats, Ints
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.guided.moves import Evaluate, Guide, Points
from sfpymc.inference.guided.surrogate import Surrogate
from sfpymc.inference.guided.trend import Features

# The walkers sample a power of the surrogate, so that they reach its tails. The power is the lowest
# at which their log density falls by no more than _DEEPER, if the surrogate is Gaussian.
_DEEPER = 5.5
_HIGHEST_POWER = 0.7
_CANDIDATES = 3  # walkers for each evaluation
_NOVEL = 0.75  # the share of the evaluations that are at the farthest walkers
_FOLLOWERS = 0.3  # the share of the walkers that start where the surrogate was far too low
_LEADS = 8  # such places
_TOGETHER = 96  # walkers that one thread moves
_GOOD_ENOUGH = 0.6  # the surrogate's error in the log posterior, at points that are new to it
_WORST = 3.0  # by how much it may be too low at one of them
_VISITED = 500  # the most draws of some chains that are learned from
_KEPT = 0.3  # the share of the points that are then old ones, if there are too many
_FOR_TREND = 150  # the fewest points from which a trend in the features is learned
_MOST_POINTS = 1400
_SOME = 256  # of the latest points, at which the quadrature and the surrogate are checked


class Learner:
    """All that is known of a posterior, starting from some plausible points.

    It goes on learning while the surrogate is too low by more than `_WORST` at any new point, since
    a tail may begin there.
    """

    def __init__(
        self,
        evaluate: Evaluate,
        guess: Gaussian,
        first: Points,
        rng: np.random.Generator,
        features: Features | None,
    ) -> None:
        self._evaluate = evaluate
        self._rng = rng
        self._features = features
        self._points = first
        self._walkers = first.position
        self._leads = first.position[:0]
        size = len(guess.centre)
        self._power = min(size / (size + 2 * _DEEPER), _HIGHEST_POWER)
        depth = 11 + 2 * np.sqrt(size)
        self._lowest = np.median(first.logp) - depth  # of the points worth learning from
        self._rarest = np.median(first.logp) - 3 * np.sqrt(size / 2)
        self._metric = np.eye(size)
        self.guess = guess
        self.error = np.inf  # of the surrogate, in the last round

    def learn(self, count: int) -> bool:
        """Evaluate so many points in one round, and return whether another round is needed."""
        surrogate = self._surrogate(is_final=False)
        guide = Guide.tuned(surrogate, self._power, self.walkers(_TOGETHER), self._rng)
        self._explore(guide, count)
        return self.error >= _GOOD_ENOUGH

    def finished(self) -> tuple[Surrogate, float]:
        """Return the surrogate, and the constant by which it falls short of the log posterior."""
        surrogate = self._surrogate(is_final=True)
        latest = self._points.take(slice(-_SOME, None))
        excess = latest.logp - surrogate(self.guess.whitened(latest.position))[0]
        return surrogate, float(np.median(excess))

    def add(self, draws: Floats) -> None:
        """Learn from a chain's (draw, size) positions, most of all where it stayed for long."""
        distinct, stays = np.unique(draws, axis=0, return_counts=True)
        order = np.argsort(self._rng.standard_exponential(len(stays)) / stays)
        self._walkers = distinct[order[:_VISITED]]
        self._leads = distinct[np.argsort(stays)[-4 * _LEADS :]]
        self._points = Points.joined([self._points, self._evaluate(self._walkers)])

    def walkers(self, count: int) -> Floats:
        """Return so many walkers' starting positions, whitened by the latest surrogate's frame."""
        rows = np.resize(self._rng.permutation(len(self._walkers)), count)
        return self.guess.whitened(self._walkers[rows])

    def likely(self) -> Floats:
        """Return some known positions, out to about as far as a few thousand draws would reach."""
        return self._points.position[self._points.logp > self._rarest][-_SOME:]

    def _surrogate(self, is_final: bool) -> Surrogate:
        """Fit a surrogate to the plausible points so far."""
        points = self._points.take(self._points.logp > self._lowest)
        if len(points.logp) > _MOST_POINTS:
            w = self.guess.whitened(points.position)
            # The latest points are the best placed, but a few old ones may be all that a tail has.
            old = len(w) - int((1 - _KEPT) * _MOST_POINTS)
            u = w @ self._metric
            far = _farthest(u[:old], u[old:], _MOST_POINTS - len(u[old:]))
            points = points.take(np.concatenate([far, np.arange(old, len(u))]))
        self._points = points
        features = self._features if len(points.logp) >= _FOR_TREND else None
        surrogate = Surrogate.learned(
            self.guess, points.position, points.gradient, is_final, features
        )
        self.guess = surrogate.frame
        self._metric = surrogate.metric
        return surrogate

    def _explore(self, guide: Guide[Surrogate], count: int) -> None:
        """Move the walkers, and evaluate the posterior at so many of them."""
        starts = self.walkers(_CANDIDATES * count)
        if len(self._leads):
            followers = int(_FOLLOWERS * len(starts))
            leads = self._leads[self._rng.integers(len(self._leads), size=followers)]
            starts[:followers] = self.guess.whitened(leads)
        parts = np.array_split(starts, -(-len(starts) // _TOGETHER))
        jobs = zip(parts, self._rng.spawn(len(parts)), strict=True)
        ends = Points.joined(on_all_cores(lambda job: guide.travel(job[0], 1, job[1]), jobs))

        u = ends.position @ self._metric
        novel = _farthest(u, guide.surrogate.points, int(_NOVEL * count))
        others = self._rng.permutation(np.setdiff1d(np.arange(len(u)), novel))
        chosen = np.concatenate([novel, others])[:count]
        new = self._evaluate(self.guess.position(ends.position[chosen]))
        excess = np.maximum(new.logp - ends.logp[chosen], -1e300)
        # A chain sticks where the surrogate is too low. Where it is too high, little is lost.
        low, usual, high = np.quantile(excess, [0.25, 0.5, 0.9])
        spread = (high - low) / 1.96  # the standard deviation, if they are Gaussian
        self.error = max(spread, _GOOD_ENOUGH * (excess.max() - usual) / _WORST)
        if not np.isfinite(new.logp).any():
            raise np.linalg.LinAlgError("The surrogate misses the posterior.")
        self._points = Points.joined([self._points, new])
        self._leads = new.position[np.argsort(excess)[-_LEADS:]]
        # The next walkers start only from here, and not where the surrogate was far too high.
        self._walkers = new.position[excess >= high - 4 - self._rng.standard_exponential(count)]


def _farthest(u: Floats, others: Floats, count: int) -> Ints:
    """Choose points one by one, each the farthest from the chosen ones and from some others."""
    squares = np.vecdot(u, u)
    nearest = squares + (np.vecdot(others, others) - 2 * u @ others.T).min(axis=1)
    chosen = np.empty(count, int)
    for place in range(count):
        best = chosen[place] = nearest.argmax()
        np.minimum(nearest, squares + squares[best] - 2 * u @ u[best], out=nearest)
        nearest[best] = -np.inf
    return chosen
