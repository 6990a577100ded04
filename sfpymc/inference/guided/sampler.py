"""The default sampler: chains guided by a surrogate where that pays, and otherwise NUTS."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from sfpymc._cores import cores
from sfpymc._progress import progress_bar
from sfpymc._types import Floats
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.chains import Chains
from sfpymc.inference.diagnostics import INTERRUPTED, MIN_DRAWS, Mixing
from sfpymc.inference.guided.surrogate import Surrogate
from sfpymc.inference.guided.walkers import Guide, Points, Step
from sfpymc.inference.nuts.folding import Folded
from sfpymc.inference.nuts.sampler import Nuts, lengths
from sfpymc.inference.target import Target, starting_points

# Below this `Quadrature.work`, an evaluation costs less than the travel on a surrogate does.
_LEAST_WORK = 1800
_MOST_PARAMETERS = 120
_FEWEST_DRAWS = 1200  # of all chains. Within a smaller budget, only NUTS might pass the checks

_WALKERS = 64  # that explore the posterior while the surrogate is learned
_POWER = 0.85  # of the posterior that they sample, so that the surrogate covers its tails
_MOST_POINTS = 1000  # that a surrogate is learned from
_LEAST_ACCEPTANCE = 0.4
_BURN_IN = 16
_LONGEST = 2500  # draws a chain, beyond which it is better to start over


class _Plan(NamedTuple):
    """The settings of one attempt."""

    rounds: tuple[int, ...]  # the walkers' steps before each new fit of the surrogate
    reach: float  # of the surrogate's kernel
    exact_share: float  # of the steps, which are exact ones for all chains
    caution: float  # by which the exact steps are shorter than the surrogate's


_PLANS = (_Plan((1, 1, 2, 2, 4, 4), 1.5, 0.06, 1.2), _Plan((5,) * 5, 1.0, 0.15, 1.8))


@dataclass(frozen=True, kw_only=True)
class Automatic(Nuts):
    """The default sampler. It takes the settings of `Nuts`, and passes the same checks.

    Where evaluations are costly, it first learns a cheap surrogate of the posterior. Its chains
    travel on that, and the posterior itself accepts or refuses each move, so the draws are exact.
    If such chains diverge or mix badly in two attempts, NUTS takes over from what they have
    learned. A change to `tune` or `target_accept`, which are NUTS's own, also chooses NUTS.

    Parameters
    ----------
    chains, tune, draws, max_draws, target_accept : int or float
        As for `Nuts`.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.inference.Automatic(draws=1000)
    Automatic(chains=4, tune=70, draws=1000, max_draws=5000, target_accept=0.95)
    """

    def sample(self, target: Target, rng: np.random.Generator, *, progress: bool) -> Chains:
        """Sample until the chains have converged or the budget is spent.

        Parameters
        ----------
        target : Target
            The posterior, with its mode located.
        rng : numpy.random.Generator
            The source of all random numbers.
        progress : bool
            Whether to show progress bars.

        Returns
        -------
        Chains
            The last attempt's draws, with their diagnostics. After Ctrl-C, the draws so far.
        """
        is_costly = target.quadrature.work >= _LEAST_WORK
        is_short = self.chains * self.max_draws < _FEWEST_DRAWS
        is_for_nuts = (self.tune, self.target_accept) != (Nuts.tune, Nuts.target_accept)
        if is_short or is_for_nuts or not is_costly or len(target.guess.centre) > _MOST_PARAMETERS:
            return super().sample(target, rng, progress=progress)
        # One thread of linear algebra gives the same draws on any number of cores.
        with ThreadPoolExecutor(cores()) as pool, threadpool_limits(1):
            run = GuidedRun(self, target, rng, pool, progress)
            chains = run.sample()
        if chains is None:
            chains = self._sample_from(run.guess, target, rng, progress)
            chains.diagnostics["evaluations"] = int(chains.diagnostics["evaluations"]) + run.spent
        return chains


class GuidedRun:
    """Guided chains on one posterior, with all that they have learned of it."""

    def __init__(
        self, budget: Nuts, target: Target, rng: np.random.Generator, pool: Executor, progress: bool
    ) -> None:
        self._budget = budget
        self._target = target
        self._rng = rng
        self._pool = pool
        self._progress = progress
        self._folded = Folded(target.flat.logp_and_gradient, target.guess, target.rivals)
        self._density = self._folded.logp_and_gradient()
        self.guess: Gaussian = target.guess
        self.spent = 0  # evaluations
        count = max(_WALKERS, budget.chains)
        self._walkers = self._evaluate(starting_points(self._density, self.guess, count, rng))
        self._seen = [self._walkers]

    def sample(self) -> Chains | None:
        """Return chains that pass their checks or were interrupted, or None if none do."""
        for attempt, plan in enumerate(_PLANS, start=1):
            try:
                guide, acceptance = self._learn(plan)
            except np.linalg.LinAlgError:  # the points are too uneven for a surrogate
                break
            if acceptance < _LEAST_ACCEPTANCE:
                break
            if attempt == 1:
                self._prepare_quadrature()
            if chains := self._run_chains(guide._replace(power=1.0)):
                chains.diagnostics["attempts"] = attempt
                return chains
        return None

    def _evaluate(self, positions: Floats) -> Points:
        """Evaluate the posterior at (point, size) positions, on all cores."""

        def some(rows: Floats) -> list[tuple[float, Floats]]:
            nowhere = (-np.inf, np.zeros(rows.shape[1]))
            return [self._density(x) if np.isfinite(x).all() else nowhere for x in rows]

        first, *others = np.array_split(positions, min(cores(), len(positions)))
        pending = [self._pool.submit(some, rows) for rows in others]
        found = some(first) + [pair for each in pending for pair in each.result()]
        logp, gradient = map(np.array, zip(*found, strict=True))
        self.spent += len(positions) * (1 + len(self._target.rivals))
        is_finite = np.isfinite(logp) & np.isfinite(gradient).all(axis=1)
        return Points(positions, np.where(is_finite, logp, -np.inf), gradient)

    def _learn(self, plan: _Plan) -> tuple[Guide, float]:
        """Let the walkers spread. Return the last guide, and the acceptance rate before it."""
        label = "Learning the posterior's shape"
        with progress_bar(label, sum(plan.rounds), show=self._progress) as update:
            for count in plan.rounds:
                guide = self._guide(plan)._replace(exact_share=0.0)
                steps = list(islice(self._steps(guide, self._walkers), count))
                self._walkers = steps[-1].walkers
                self._seen += [step.proposed for step in steps]
                update(advance=count)
        return self._guide(plan), float(np.mean([step.acceptance for step in steps]))

    def _guide(self, plan: _Plan) -> Guide:
        """Fit a surrogate to the plausible points so far, favouring the latest."""
        points = Points.joined(self._seen)
        depth = 6 + 2 * np.sqrt(len(self.guess.centre))
        points = points.take(points.logp > np.median(self._walkers.logp) - depth)
        count = len(points.logp)
        rank = np.linspace(0, 1, count) + self._rng.random(count)
        points = points.take(np.sort(np.argsort(rank)[-_MOST_POINTS:]))
        surrogate = Surrogate.learned(self.guess, points.position, points.gradient, plan.reach)
        self.guess = surrogate.frame
        guide = Guide(surrogate, plan.exact_share, plan.caution, _POWER)
        return guide.tuned(self._walkers, self._rng)

    def _prepare_quadrature(self) -> None:
        """Refine the quadrature about the walkers, which costs nothing before the chains start."""
        centre = self._walkers.position.mean(axis=0)
        untempered = centre + np.sqrt(_POWER) * (self._walkers.position - centre)
        self._target.quadrature.prepare(self._folded.unfold(untempered))
        self._density = self._folded.logp_and_gradient()
        self._walkers = self._evaluate(self._walkers.position)

    def _steps(self, guide: Guide, walkers: Points) -> Iterator[Step]:
        """Yield the steps of some walkers, without end."""
        while True:
            step = guide.step(walkers, self._evaluate, self._rng)
            walkers = step.walkers
            yield step

    def _run_chains(self, guide: Guide) -> Chains | None:
        """Lengthen one attempt's chains until they pass, or until it is better to start over."""
        starts = np.resize(np.flatnonzero(np.isfinite(self._walkers.logp)), self._budget.chains)
        source = self._steps(guide, self._walkers.take(starts))
        for _ in range(_BURN_IN):
            next(source)
        budget = self._budget
        longest = min(budget.max_draws, max(_LONGEST, 2 * budget.draws))
        steps: list[Step] = []
        expected = budget.draws
        try:
            with progress_bar("Sampling", expected, show=self._progress) as update:
                for length in lengths(budget.draws, budget.draws, budget.max_draws):
                    while len(steps) < length and not (steps and steps[-1].diverged.any()):
                        steps.append(next(source))
                        update(completed=len(steps), total=max(expected, length))
                    if steps[-1].diverged.any():
                        break
                    chains, mixing = self._chains(steps)
                    if not chains.problems:
                        return chains
                    expected = int(min(length * mixing.shortfall, 10 * longest))
                    if length >= longest or expected > 2 * longest:
                        break
        except KeyboardInterrupt:
            if len(steps) < MIN_DRAWS:
                raise
            chains, _ = self._chains(steps)
            return chains._replace(problems=[INTERRUPTED, *chains.problems], resumable=True)
        self._learn_from(steps)
        return None

    def _learn_from(self, steps: list[Step]) -> None:
        """Keep where some chains went, and put half of the walkers there."""
        visited = Points.joined([step.walkers for step in steps])
        rows = self._rng.integers(len(visited.logp), size=len(self._walkers.logp))
        self._walkers = self._walkers.moved(np.arange(len(rows)) % 2 == 0, visited.take(rows))
        _, distinct = np.unique(visited.logp, return_index=True)
        self._seen.append(visited.take(self._rng.permutation(distinct)[: _MOST_POINTS // 2]))

    def _chains(self, steps: list[Step]) -> tuple[Chains, Mixing]:
        """Return the chains that these steps make, with their checks.

        Long chains are thinned. That loses little, and saves work on each draw afterwards.
        """
        divergences = int(np.sum([step.diverged for step in steps]))
        steps = steps[:: max(len(steps) // self._budget.draws, 1)]
        statistics = {
            "lp": np.transpose([step.walkers.logp for step in steps]),
            "diverging": np.transpose([step.diverged for step in steps]),
            "acceptance_rate": np.transpose([step.acceptance for step in steps]),
        }
        folded = np.stack([step.walkers.position for step in steps], axis=1)
        positions = self._folded.unfold(folded, statistics["lp"])
        mixing = Mixing.of(self._target.flat.variables(positions))
        diagnostics: dict[str, Any] = {
            "rhat": mixing.rhat,
            "ess": mixing.ess,
            "divergences": divergences,
            "attempts": 1,
            "acceptance": float(statistics["acceptance_rate"].mean()),
            "evaluations": self.spent,
            "modes": 1 + len(self._target.rivals),
        }
        chains = Chains(positions, statistics, mixing.problems(), diagnostics, sampler="guided")
        return chains, mixing
