"""NUTS by nutpie, in whitened coordinates, until the chains pass their checks."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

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

ATTEMPTS = 3
_PILOT = (40, 50)  # tuning steps and draws a chain, to learn the dense metric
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

    A short pilot run learns a dense metric. The chains then run until R-hat and the effective
    sample size pass. A divergence starts them over with smaller steps, twice at most.

    Attributes
    ----------
    chains, tune
        The number of chains, and each one's tuning steps.
    draws, max_draws
        The fewest and the most draws a chain.
    target_accept
        The first attempt's acceptance rate. Each further one rejects a quarter as often.
    """

    chains: int = 4
    tune: int = 80
    draws: int = 300
    max_draws: int = 5000
    target_accept: float = 0.9

    def __post_init__(self) -> None:
        if self.chains < 2 or self.tune < 20 or not 4 <= self.draws <= self.max_draws:
            raise InputError("NUTS needs chains ≥ 2, tune ≥ 20 and 4 ≤ draws ≤ max_draws.")
        if not 0 < self.target_accept < 1:
            raise InputError("target_accept must lie between 0 and 1.")

    def sample(self, target: Target, rng: np.random.Generator, *, progress: bool) -> Chains:
        """Sample until converged or out of budget. Ctrl-C returns the draws so far."""
        flat, guess = target.flat, target.guess
        with closing(_Run(flat, guess, rng, self.chains, *_PILOT, 0.8)) as run:
            trace = run.wait(_PILOT[1], "Learning the posterior's shape", progress)
        steps = 0
        for attempt in range(ATTEMPTS):
            w = trace["w"].reshape(-1, len(flat.start))
            target.quadrature.mend(guess.position(w))
            guess = updated(guess, w, trace["gradient"].reshape(w.shape))
            accept = 1 - (1 - self.target_accept) / 4**attempt
            steps += run.evaluations
            run = _Run(flat, guess, rng, self.chains, self.tune, self.max_draws, accept)
            with closing(run):
                trace, problems = self._follow(run, attempt + 1 < ATTEMPTS, progress)
            if problems or not trace["diverging"].any():
                break

        positions, interrupted = guess.position(trace["w"]), bool(problems)
        mixing, divergences = Mixing.of(flat.variables(positions)), int(trace["diverging"].sum())
        problems += mixing.problems() + [f"{divergences} draws diverged."] * (divergences > 0)
        figures: dict[str, Any] = {"rhat": mixing.rhat, "ess": mixing.ess}
        figures |= {"divergences": divergences, "attempts": attempt + 1, "target_accept": accept}
        figures["evaluations"] = steps + run.evaluations
        statistics = {new: trace[old] for old, new in _STATISTICS.items()}
        return Chains(positions, statistics, problems, figures, interrupted)

    def _follow(self, run: "_Run", can_retry: bool, show: bool) -> tuple[dict[str, Any], list[str]]:
        """Look at the chains at fixed lengths, so that the seed alone decides where they stop."""
        try:
            for length in self._lengths():
                trace = run.wait(length, f"Sampling to {length} draws a chain", show)
                if can_retry and trace["diverging"].any():
                    break
                if length >= self.draws:
                    variables = run.flat.variables(run.guess.position(trace["w"]))
                    if not Mixing.of(variables).problems():
                        break
        except KeyboardInterrupt:
            if run.done < 4:
                raise
            return run.wait(run.done, "", False), ["Sampling was interrupted."]
        return trace, []

    def _lengths(self) -> Iterator[int]:
        length = min(100, self.draws)
        while length < self.max_draws:
            yield length
            longer = length + max(100, length // 8)
            length = min(longer, self.draws) if length < self.draws else longer
        yield self.max_draws


class _Run:
    """Chains that run in the background, each in a thread, until closed."""

    def __init__(
        self,
        flat: FlatModel,
        guess: Gaussian,
        rng: np.random.Generator,
        chains: int,
        tune: int,
        draws: int,
        accept: float,
    ) -> None:
        self.flat, self.guess, self.evaluations = flat, guess, 0
        self._tune, self._finished = tune, 0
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
            draws=draws,
            tune=tune,
            chains=chains,
            cores=chains,  # all chains advance together, however many processors there are
            seed=int(rng.integers(1, 2**62)),
            target_accept=accept,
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
