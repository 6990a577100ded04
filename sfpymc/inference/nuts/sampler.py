"""NUTS by nutpie, in whitened coordinates, until the chains pass their checks."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sfpymc._errors import InputError
from sfpymc.inference.approximation import updated
from sfpymc.inference.diagnostics import Mixing
from sfpymc.inference.nuts.nutpie_run import STATISTICS, Run
from sfpymc.inference.target import Chains, Target

type _Outcome = Literal["finished", "interrupted", "diverged", "slow"]

ATTEMPTS = 4
_FIRST_LOOK = 60  # draws a chain
_SLOW = 36  # steps a draw, above which the metric from the mode is worth replacing
_FIRST_DEPTH = 7  # so that a poor first metric cannot cost much


@dataclass(frozen=True, kw_only=True)
class Nuts:
    """The No-U-Turn sampler, and its budget.

    The chains start about the mode, whitened by its Hessian, and run until R-hat and the effective
    sample size pass. If they diverge or need many steps, they start over with a dense metric
    learnt from their draws: four attempts at most.

    Attributes
    ----------
    chains, tune
        The number of chains, and each one's tuning steps.
    draws, max_draws
        The fewest and the most draws a chain.
    target_accept
        The first attempt's acceptance rate. After a divergence, a third as many are rejected.
    """

    chains: int = 4
    tune: int = 70
    draws: int = 300
    max_draws: int = 5000
    target_accept: float = 0.95

    def __post_init__(self) -> None:
        if self.chains < 2 or self.tune < 20 or not 4 <= self.draws <= self.max_draws:
            raise InputError("NUTS needs chains ≥ 2, tune ≥ 20 and 4 ≤ draws ≤ max_draws.")
        if not 0 < self.target_accept < 1:
            raise InputError("target_accept must lie between 0 and 1.")

    def sample(self, target: Target, rng: np.random.Generator, *, progress: bool) -> Chains:
        """Sample until converged or out of budget. Ctrl-C returns the draws so far."""
        flat, guess = target.flat, target.guess
        accept, steps = self.target_accept, 0
        for attempt in range(ATTEMPTS):
            depth = 10 if attempt else _FIRST_DEPTH
            run = Run(flat, guess, rng, self.chains, self.tune, self.max_draws, accept, depth)
            with closing(run):
                run.mend_while_tuning(target.quadrature.prepare, progress)
                trace, outcome = self._follow(run, attempt, progress)
            steps += run.evaluations
            if outcome in ("finished", "interrupted"):
                break
            w = trace["w"].reshape(-1, len(flat.start))
            guess = updated(guess, w, trace["gradient"].reshape(w.shape))
            accept = 1 - (1 - accept) / 3 if outcome == "diverged" else accept

        positions, interrupted = guess.position(trace["w"]), outcome == "interrupted"
        problems = ["Sampling was interrupted."] * interrupted
        mixing, divergences = Mixing.of(flat.variables(positions)), int(trace["diverging"].sum())
        problems += mixing.problems() + [f"{divergences} draws diverged."] * (divergences > 0)
        figures: dict[str, Any] = {"rhat": mixing.rhat, "ess": mixing.ess}
        figures |= {"divergences": divergences, "attempts": attempt + 1, "target_accept": accept}
        figures["evaluations"] = steps
        statistics = {name: trace[name] for name in STATISTICS.values()}
        return Chains(positions, statistics, problems, figures, interrupted)

    def _follow(self, run: Run, attempt: int, show: bool) -> tuple[dict[str, Any], _Outcome]:
        """Look at the chains at fixed lengths, so that the seed alone decides where they stop."""
        try:
            for length in self._lengths():
                trace = run.wait(length, f"Sampling to {length} draws a chain", show)
                if attempt + 1 < ATTEMPTS and trace["diverging"].any():
                    return trace, "diverged"
                if attempt == 0 and trace["n_steps"][:, :_FIRST_LOOK].mean() > _SLOW:
                    return trace, "slow"
                if length >= self.draws:
                    variables = run.flat.variables(run.guess.position(trace["w"]))
                    if not Mixing.of(variables).problems():
                        break
        except KeyboardInterrupt:
            if run.done < 4:
                raise
            return run.wait(run.done, "", False), "interrupted"
        return trace, "finished"

    def _lengths(self) -> Iterator[int]:
        length = min(_FIRST_LOOK, self.draws)
        while length < self.max_draws:
            yield length
            longer = length + max(_FIRST_LOOK, length // 10)
            length = min(longer, self.draws) if length < self.draws else longer
        yield self.max_draws
