"""NUTS by nutpie, in whitened coordinates, until the chains pass their checks."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sfpymc._errors import InputError
from sfpymc.inference.approximation import Gaussian, updated
from sfpymc.inference.chains import Chains
from sfpymc.inference.diagnostics import INTERRUPTED, MIN_DRAWS, Mixing
from sfpymc.inference.flat import FlatModel
from sfpymc.inference.nuts.folding import Folded
from sfpymc.inference.nuts.nutpie_run import STATISTICS, Run
from sfpymc.inference.signals import interruptions
from sfpymc.inference.target import Target

type _Outcome = Literal["finished", "interrupted", "diverged", "slow"]

ATTEMPTS = 4
_MOST_CHAINS = 1000  # each has a thread
_MOST_DRAWS = (
    4_000_000  # of all chains. nutpie reserves their memory at once, and aborts without it
)
_FIRST_CHECK = 60  # draws a chain
_SLOW = 36  # leapfrog steps a draw, above which the metric from the mode is worth replacing
_FIRST_DEPTH = 7  # the first attempt's trees are shallow, so that a poor metric cannot cost much
_LATER_DEPTH = 10


@dataclass(frozen=True, kw_only=True)
class Nuts:
    """The No-U-Turn sampler, and its budget.

    The chains start about the mode, whitened by its Hessian, and run until R-hat and the effective
    sample size pass. If they diverge or need many steps, they start over with a dense metric
    estimated from their draws: four attempts at most. Each setting is also a keyword of `fit`.

    Parameters
    ----------
    chains : int, default 4
        The number of chains, from 2 to 1,000.
    tune : int, default 70
        Each chain's tuning steps, at least 20.
    draws : int, default 300
        The fewest draws a chain, at least 4.
    max_draws : int, default 5000
        The most draws a chain. All chains together may have 4 million, and as many tuning steps.
    target_accept : float, default 0.95
        The first attempt's acceptance rate. After a divergence, the next attempt aims to reject
        a third as many proposals.

    Raises
    ------
    InputError
        If a setting is out of its range.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.inference.Nuts(draws=1000)
    Nuts(chains=4, tune=70, draws=1000, max_draws=5000, target_accept=0.95)
    """

    chains: int = 4
    tune: int = 70
    draws: int = 300
    max_draws: int = 5000
    target_accept: float = 0.95

    def __post_init__(self) -> None:
        if self.chains < 2 or self.tune < 20 or not MIN_DRAWS <= self.draws <= self.max_draws:
            raise InputError("NUTS needs chains ≥ 2, tune ≥ 20 and 4 ≤ draws ≤ max_draws.")
        if self.chains > _MOST_CHAINS:
            raise InputError(f"chains can be at most {_MOST_CHAINS:,}, not {self.chains:,}.")
        longest = max(self.tune, self.max_draws)
        if self.chains * longest > _MOST_DRAWS:
            raise InputError(
                f"With {self.chains} chains, max_draws (--max-draws) and tune can be at most "
                f"{_MOST_DRAWS // self.chains:,}, not {longest:,}."
            )
        if not 0 < self.target_accept < 1:
            raise InputError("target_accept must lie between 0 and 1.")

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
        return self._sample_from(target.guess, target, rng, progress)

    def _sample_from(
        self, guess: Gaussian, target: Target, rng: np.random.Generator, progress: bool
    ) -> Chains:
        """Sample, with the first attempt whitened by `guess`."""
        folded = Folded(target.flat, target.guess, target.rivals)
        target_accept = self.target_accept
        evaluations = 0
        for attempt in range(1, ATTEMPTS + 1):
            # A signal must not come between starting the chains' threads and stopping them.
            with interruptions(raising=False):
                run = Run(
                    folded,
                    guess,
                    rng,
                    chains=self.chains,
                    tune=self.tune,
                    max_draws=self.max_draws,
                    target_accept=target_accept,
                    max_depth=_FIRST_DEPTH if attempt == 1 else _LATER_DEPTH,
                )
                with closing(run), interruptions(raising=True):
                    run.refine_while_tuning(
                        lambda x: target.quadrature.prepare(folded.unfold(x)), progress
                    )
                    trace, outcome = self._follow(run, target.flat, attempt, progress)
            evaluations += run.evaluations
            if outcome in ("finished", "interrupted"):
                break
            w = trace["w"].reshape(-1, len(guess.centre))
            guess = updated(guess, w, trace["gradient"].reshape(w.shape))
            if outcome == "diverged":
                target_accept = 1 - (1 - target_accept) / 3

        positions = folded.unfold(guess.position(trace["w"]), trace["lp"])
        mixing = Mixing.of(target.flat.variables(positions))
        divergences = int(trace["diverging"].sum())
        problems = mixing.problems()
        if outcome == "interrupted":
            problems.insert(0, INTERRUPTED)
        if divergences:
            problems.append(f"{divergences} draws diverged.")
        diagnostics: dict[str, Any] = {
            "rhat": mixing.rhat,
            "ess": mixing.ess,
            "divergences": divergences,
            "attempts": attempt,
            "target_accept": target_accept,
            "evaluations": evaluations * (1 + len(target.rivals)),
            "modes": 1 + len(target.rivals),
        }
        statistics = {name: trace[name] for name in STATISTICS}
        is_cut_short = outcome == "interrupted"
        return Chains(positions, statistics, problems, diagnostics, is_cut_short, sampler="nuts")

    def _follow(
        self, run: Run, flat: FlatModel, attempt: int, progress: bool
    ) -> tuple[dict[str, Any], _Outcome]:
        """Lengthen one attempt's chains until they pass, or until it is better to start over."""
        expected = self.draws
        try:
            for length in _lengths(_FIRST_CHECK, self.draws, self.max_draws):
                trace = run.draws(length, progress, expected)
                if attempt < ATTEMPTS and trace["diverging"].any():
                    return trace, "diverged"
                if attempt == 1 and trace["n_steps"][:, :_FIRST_CHECK].mean() > _SLOW:
                    return trace, "slow"
                if length >= self.draws:
                    variables = flat.variables(run.posterior.unfold(run.guess.position(trace["w"])))
                    mixing = Mixing.of(variables)
                    if not mixing.problems():
                        break
                    expected = int(min(length * mixing.shortfall, self.max_draws))
        except KeyboardInterrupt:
            if run.length < MIN_DRAWS:
                raise
            return run.draws(run.length, progress=False), "interrupted"
        return trace, "finished"


def _lengths(first: int, draws: int, max_draws: int) -> Iterator[int]:
    """Yield the lengths to check at. They are fixed, so the seed decides where a run stops."""
    length = min(first, draws)
    while length < max_draws:
        yield length
        longer = length + max(_FIRST_CHECK, length // 10)
        length = min(longer, draws) if length < draws else longer
    yield max_draws
