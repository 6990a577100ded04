"""The default sampler: chains guided by a surrogate, and NUTS where those fail."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from sfpymc._cores import on_all_cores
from sfpymc._progress import progress_bar
from sfpymc._types import Floats
from sfpymc.inference.chains import Chains
from sfpymc.inference.diagnostics import INTERRUPTED, MIN_DRAWS, Mixing, clustered_ess
from sfpymc.inference.guided.blend import Blend
from sfpymc.inference.guided.chain import WALKERS, Care, Chain
from sfpymc.inference.guided.learning import Learner
from sfpymc.inference.guided.moves import Guide
from sfpymc.inference.guided.parts import Divided
from sfpymc.inference.nuts.sampler import Nuts
from sfpymc.inference.target import Target, starting_points

_LEARNING = "Learning the posterior's shape"
_MOST_PARAMETERS = 120
_FEWEST_DRAWS = 1200  # of all chains. Within a smaller budget, only NUTS might pass the checks

# The evaluations that the surrogate is learned from: at first, and in each round.
_FIRST_POINTS = 64
_ROUNDS = (64, 64, 64, 64, 96, 96, 128, 160, 192)
_LATER_ROUNDS = (128,)
_TUNING = 96  # walkers on which the length of the steps is tried

# In a *lesson* the surrogate learns from the chains' draws, and the chains begin anew. That pays if
# they still need many draws each, and have few effective samples to lose.
_MANY_DRAWS = 1500
_FEW_EFFECTIVE = 100
_LESSONS_APART = 3.0  # the factor by which the chains must be longer at each lesson
_TRIAL = (
    2  # sweeps. If their exact steps take more gradients than there are draws, a lesson follows
)

_ATTEMPTS = (Care(0.02, 1.3), Care(0.05, 2.2), Care(0.1, 4.0))
_BURN_IN = 15
_KEPT = 400  # draws a chain, down to which a longer one is thinned
_THINNING = 4  # so many times `max_draws` may be drawn, since a draw costs far less than NUTS's
_LEAST_ACCEPTANCE = 0.08

# The lineages must confirm this share of the usual effective sample size, or else the
# walkers travel farther.
_LEAST_SHARE = 0.5
_MOST_JOURNEYS = 8


@dataclass(frozen=True, kw_only=True)
class Automatic(Nuts):
    """The default sampler. It takes the settings of `Nuts`, and passes the same checks.

    It first learns a cheap surrogate of the posterior. Walkers on that make the proposals, and the
    posterior itself accepts or refuses each, so the chains sample the posterior. Since a draw is
    cheap, a chain may make four times `max_draws` and is then thinned.

    If such chains keep diverging or do not mix, NUTS takes over from what they have learned. A
    change to `tune` or `target_accept`, which are NUTS's own, also chooses NUTS.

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
        is_short = self.chains * self.max_draws < _FEWEST_DRAWS
        is_for_nuts = (self.tune, self.target_accept) != (Nuts.tune, Nuts.target_accept)
        if is_short or is_for_nuts or len(target.guess.centre) > _MOST_PARAMETERS:
            return super().sample(target, rng, progress=progress)
        with progress_bar(_LEARNING, 1, show=progress) as update:
            run = GuidedRun(self, target, rng, update)
            chains = run.sample()
        if chains is None:
            target.flat.forget()
            chains = self._sample_from(run.learners[0].guess, target, rng, progress)
            by_nuts = int(chains.diagnostics["evaluations"])
            chains.diagnostics["evaluations"] = by_nuts + run.posterior.spent
        return chains


class _Check(NamedTuple):
    """Some draws, and how well they mix."""

    chains: Chains
    mixing: Mixing
    is_sluggish: bool  # whether the walkers travel too little between two sweeps


class GuidedRun:
    """Guided chains on one posterior, with all that they have learned of it."""

    def __init__(
        self, budget: Nuts, target: Target, rng: np.random.Generator, update: Callable
    ) -> None:
        self._budget = budget
        self._target = target
        self._rng = rng
        self._update = update  # of the progress bar
        self._to_draw = budget.draws  # the draws that each chain is still expected to need
        self._latest: Chains | None = None  # the draws at the last check
        modes = [target.guess, *target.rivals]
        self.posterior = Divided(target.flat, modes)
        self.learners = []
        for part, guess in zip(self.posterior.parts, modes, strict=True):
            first = part.points(starting_points(part.values, guess, _FIRST_POINTS, rng))
            own = rng.spawn(1)[0]
            self.learners.append(Learner(part.points, guess, first, own, target.flat.features))

    def sample(self) -> Chains | None:
        """Return chains that pass their checks or were interrupted, or None if none do."""
        chains: list[Chain] = []
        try:
            guide = self._learn(_ROUNDS)
            self._prepare_quadrature()
            self._target.flat.remember()
            for attempt, care in enumerate(_ATTEMPTS, start=1):
                rngs = self._rng.spawn(self._budget.chains)
                chains = [Chain(self.posterior.parts, care, rng) for rng in rngs]
                if found := self._run(chains, guide):
                    found.diagnostics["attempts"] = attempt
                    return found
                if not _have_diverged(chains):
                    break
                guide = self._learn_from(chains)
        except np.linalg.LinAlgError:  # the points are too uneven for a surrogate
            pass
        except KeyboardInterrupt:
            length = min((len(chain.draws) for chain in chains), default=0) - _BURN_IN
            if length >= MIN_DRAWS:
                self._latest = self._gathered(chains, length).chains
            if self._latest is None:
                raise
            problems = [INTERRUPTED, *self._latest.problems]
            return self._latest._replace(problems=problems, resumable=True)
        return None

    def _learn(self, rounds: tuple[int, ...]) -> Guide[Blend]:
        """Evaluate so many points of each mode in each round, or fewer. Return the guide."""
        learners = self.learners
        for done, count in enumerate(rounds, start=1):
            go_on = on_all_cores(partial(Learner.learn, count=count), learners)
            learners = list(compress(learners, go_on))
            self._show(_LEARNING, sum(rounds[done:]) * len(learners))
        surrogates, offsets = zip(*on_all_cores(Learner.finished, self.learners), strict=True)
        return Guide.tuned(Blend(surrogates, offsets), 1.0, self._walkers(_TUNING), self._rng)

    def _walkers(self, count: int) -> Floats:
        """Return the whitened positions from which so many walkers can settle."""
        starts = [learner.walkers(count) for learner in self.learners]
        return np.vstack(starts)[:: len(starts)]

    def _show(self, stage: str, more: int = 0) -> None:
        """Show the progress in evaluations, if the draws to come and so many `more` are left."""
        spent = self.posterior.spent
        left = max(more, 0) + self._to_draw * self._budget.chains
        self._update(description=stage, completed=spent, total=spent + left)

    def _learn_from(self, chains: list[Chain]) -> Guide[Blend]:
        """Improve the surrogate where some chains have stuck."""
        draws = [draw for chain in chains for draw in chain.draws]
        for mode, learner in enumerate(self.learners):
            if visited := [draw.position for draw in draws if draw.mode == mode]:
                learner.add(np.array(visited))
        return self._learn(_LATER_ROUNDS)

    def _prepare_quadrature(self) -> None:
        """Refine the quadrature where the chains will go, which costs nothing before they start."""
        self._show("Checking the quadrature")
        likely = np.vstack([learner.likely() for learner in self.learners])
        self._target.quadrature.prepare_within(likely)

    def _follow(self, chains: list[Chain], guide: Guide[Blend]) -> None:
        """Give each chain a guide, and walkers on it."""
        jobs = [(chain, self._walkers(WALKERS)) for chain in chains]
        on_all_cores(lambda job: job[0].follow(guide, job[1]), jobs)

    def _run(self, chains: list[Chain], guide: Guide[Blend]) -> Chains | None:
        """Lengthen one attempt's chains until they pass, or until it is better to start over."""
        longest = _THINNING * self._budget.max_draws
        length = expected = self._budget.draws
        next_lesson = 0.0
        trial = min(_TRIAL * WALKERS - _BURN_IN, length)
        alone = self.posterior.alone
        self._follow(chains, guide)
        self._advance(chains, trial, expected)
        if self.posterior.alone - alone > trial * len(chains):
            self._follow(chains, self._learn_from(chains))
            next_lesson = _LESSONS_APART * length
        while True:
            self._advance(chains, length, expected)
            if _have_diverged(chains):
                return None
            found, mixing, is_sluggish = self._gathered(chains, length)
            self._latest = found
            if not found.problems:
                return found
            is_poor = float(found.diagnostics["acceptance"]) < _LEAST_ACCEPTANCE
            if length >= longest or (is_poor and length > _MANY_DRAWS):
                return None
            if is_sluggish:
                for chain in chains:
                    chain.journeys = min(2 * chain.journeys, _MOST_JOURNEYS)
            expected = int(min(length * mixing.shortfall, longest))
            lesson_pays = expected - length > _MANY_DRAWS and mixing.ess < _FEW_EFFECTIVE
            if lesson_pays and length >= next_lesson:
                self._follow(chains, self._learn_from(chains))
                next_lesson = _LESSONS_APART * length
                length = expected = self._budget.draws
            else:
                longer = np.clip(expected, 1.15 * length, 1.6 * length)
                sweeps = -(-(_BURN_IN + int(longer)) // WALKERS)
                length = min(sweeps * WALKERS - _BURN_IN, longest)

    def _advance(self, chains: list[Chain], length: int, expected: int) -> None:
        """Let each chain reach this length, unless one diverges. Show the time to `expected`."""
        while len(chains[0].draws) < _BURN_IN + length and not _have_diverged(chains):
            self._to_draw = _BURN_IN + max(length, expected) - len(chains[0].draws)
            self._show("Sampling")
            self.posterior.compile_if_it_pays()
            on_all_cores(Chain.sweep, chains)

    def _gathered(self, chains: list[Chain], length: int) -> _Check:
        """Return the draws of some chains up to a length, with their checks.

        Long chains are thinned. That loses little, and saves work on each draw afterwards.
        """
        budget = self._budget
        rows = np.arange(0, length, max(length // max(budget.draws, _KEPT), 1))
        if len(rows) > budget.max_draws:
            rows = np.linspace(0, length - 1, budget.max_draws).astype(int)
        kept = [[chain.draws[row] for row in _BURN_IN + rows] for chain in chains]
        positions, logp, acceptance, lineage, mode = (
            np.array([[draw[field] for draw in draws] for draws in kept]) for field in range(5)
        )
        log_parts = self.posterior.division.log_parts(positions)
        logp -= np.take_along_axis(log_parts, mode[..., None], axis=-1)[..., 0]
        diverging = np.zeros(logp.shape, bool)  # an attempt ends at its first divergence
        statistics = {"lp": logp, "diverging": diverging, "acceptance_rate": acceptance}
        variables = self._target.flat.variables(positions)
        mixing = Mixing.of(variables)
        by_lineage = clustered_ess(variables, lineage + (WALKERS + 1) * np.c_[: len(chains)])
        is_sluggish = by_lineage < _LEAST_SHARE * mixing.ess
        if by_lineage < mixing.ess:
            mixing = mixing._replace(ess=by_lineage, ess_at="the draws grouped by walker")
        diagnostics: dict[str, Any] = {
            "rhat": mixing.rhat,
            "ess": mixing.ess,
            "divergences": sum(chain.has_diverged for chain in chains),
            "attempts": 1,
            "acceptance": float(acceptance.mean()),
            "evaluations": self.posterior.spent,
            "modes": len(self.learners),
        }
        found = Chains(positions, statistics, mixing.problems(), diagnostics, sampler="guided")
        return _Check(found, mixing, is_sluggish)


def _have_diverged(chains: list[Chain]) -> bool:
    return any(chain.has_diverged for chain in chains)
