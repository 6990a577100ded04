"""NUTS by nutpie, in whitened coordinates, until the chains pass their checks."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc._types import Floats
from sfpymc.inference.diagnostics import Mixing
from sfpymc.inference.flat import FlatModel
from sfpymc.inference.metric import Gaussian, updated
from sfpymc.inference.sampler import Chains, Target, starting_points

type _Outcome = Literal["finished", "interrupted", "diverged", "slow"]

ATTEMPTS = 4
_FIRST_LOOK = 60  # draws a chain
_SLOW = 36  # steps a draw, above which the metric from the mode is worth replacing
_FIRST_DEPTH = 7  # so that a poor first metric cannot cost much
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
}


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
            run = _Run(flat, guess, rng, self, accept, depth)
            with closing(run):
                trace, outcome = self._follow(run, attempt, progress)
            steps += run.evaluations
            if outcome in ("finished", "interrupted"):
                break
            w = trace["w"].reshape(-1, len(flat.start))
            target.quadrature.mend(guess.position(w))
            guess = updated(guess, w, trace["gradient"].reshape(w.shape))
            accept = 1 - (1 - accept) / 3 if outcome == "diverged" else accept

        positions, interrupted = guess.position(trace["w"]), outcome == "interrupted"
        problems = ["Sampling was interrupted."] * interrupted
        mixing, divergences = Mixing.of(flat.variables(positions)), int(trace["diverging"].sum())
        problems += mixing.problems() + [f"{divergences} draws diverged."] * (divergences > 0)
        figures: dict[str, Any] = {"rhat": mixing.rhat, "ess": mixing.ess}
        figures |= {"divergences": divergences, "attempts": attempt + 1, "target_accept": accept}
        figures["evaluations"] = steps
        statistics = {new: trace[old] for old, new in _STATISTICS.items()}
        return Chains(positions, statistics, problems, figures, interrupted)

    def _follow(self, run: "_Run", attempt: int, show: bool) -> tuple[dict[str, Any], _Outcome]:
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


class _Run:
    """Chains that run in the background, each in a thread, until closed."""

    def __init__(
        self,
        flat: FlatModel,
        guess: Gaussian,
        rng: np.random.Generator,
        settings: Nuts,
        accept: float,
        depth: int,
    ) -> None:
        self.flat, self.guess, self.evaluations = flat, guess, 0
        self._tune, self._finished = settings.tune, 0
        density, size = flat.logp_and_gradient(), len(guess.centre)

        def whitened(w: Floats) -> tuple[float, Floats]:
            logp, gradient = density(guess.position(w))
            return logp, gradient @ guess.root

        def start(seed: int) -> Floats:
            [point] = starting_points(flat, guess, 1, np.random.default_rng(seed))
            return np.linalg.solve(guess.root, point - guess.centre)

        def count(states: Any) -> None:
            self._finished = min(state.finished_draws for state in states)

        model = from_pyfunc(
            size,
            lambda: whitened,
            lambda *seeds: lambda w: {"w": w},
            [np.dtype(float)],
            [(size,)],
            ["w"],
            make_initial_point_fn=start,
        )
        self._sampler = nutpie.sample(
            model,
            draws=settings.max_draws,
            tune=settings.tune,
            chains=settings.chains,
            cores=settings.chains,  # all chains advance together, however many processors there are
            seed=int(rng.integers(1, 2**62)),
            target_accept=accept,
            maxdepth=depth,
            store_gradient=True,
            blocking=False,
            progress_bar=False,
            progress_callback=count,
            progress_rate=30,
        )
        self._trace: Any = None

    @property
    def done(self) -> int:
        """The number of draws that every chain has."""
        return self._finished - self._tune

    def wait(self, length: int, label: str, show: bool) -> dict[str, Any]:
        """Return the first `length` draws `w` of each chain, and their statistics."""
        with progress_bar(label, self._tune + length, show=show) as update:
            while self._trace is None and self.done < length:
                update(completed=self._finished)
                with suppress(TimeoutError):
                    self._trace = self._sampler.wait(timeout=0.03)
        trace = self._sampler.inspect() if self._trace is None else self._trace
        arrays = {**trace["sample_stats"].data_vars, "w": trace["posterior"]["w"]}
        kept = {name: arrays[name].values[:, :length] for name in ("w", "gradient", *_STATISTICS)}
        tuning = trace["warmup_sample_stats"]["n_steps"].values
        self.evaluations = int(tuning.sum() + kept["n_steps"].sum())
        return kept

    def close(self) -> None:
        """Stop the chains."""
        if self._trace is None:
            self._sampler.cancel()
