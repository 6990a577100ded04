"""nutpie's chains in whitened coordinates, advanced to a given length at a time."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from sfpymc._progress import progress_bar
from sfpymc._types import Floats
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.flat import FlatModel
from sfpymc.inference.target import starting_points

# nutpie's names, and ArviZ's.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
}


class Run:
    """Chains that each have a thread, until closed.

    nutpie cannot extend a finished run, so this one is started at its greatest length, and each
    chain is held when it has the draws asked for. That leaves the cores to the slower chains.
    """

    def __init__(
        self,
        flat: FlatModel,
        guess: Gaussian,
        rng: np.random.Generator,
        chains: int,
        tune: int,
        most: int,
        accept: float,
        depth: int,
    ) -> None:
        self.flat, self.guess, self.evaluations = flat, guess, 0
        self._tune, self._gate = tune, threading.Condition()
        self._stored, self._allowed = [-1] * chains, float(2 * tune // 3)
        self._density, size = flat.logp_and_gradient(), len(guess.centre)
        self._early: list[list[Floats]] = [[] for _ in range(chains)]

        def whitened(w: Floats) -> tuple[float, Floats]:
            logp, gradient = self._density(guess.position(w))
            return logp, gradient @ guess.root

        def start(seed: int) -> Floats:
            [point] = starting_points(flat, guess, 1, np.random.default_rng(seed))
            return np.linalg.solve(guess.root, point - guess.centre)

        model = from_pyfunc(
            size,
            lambda: whitened,
            self._recorder,
            [np.dtype(float)],
            [(size,)],
            ["w"],
            make_initial_point_fn=start,
        )
        self._sampler = nutpie.sample(
            model,
            draws=most + 1,
            tune=tune,
            chains=chains,
            cores=chains,
            seed=int(rng.integers(1, 2**62)),
            target_accept=accept,
            maxdepth=depth,
            store_gradient=True,
            blocking=False,
            progress_bar=False,
        )

    def _recorder(self, *_: int) -> Callable:
        """Return what nutpie calls with each draw of one chain, just before it stores it."""
        chain = -1  # numbered at its first draw: nutpie also makes recorders that it never calls

        def record(w: Floats) -> dict[str, Floats]:
            nonlocal chain
            with self._gate:
                chain = self._stored.index(-1) if chain < 0 else chain
                if self._tune // 4 <= self._stored[chain] < 2 * self._tune // 3:
                    self._early[chain].append(w.copy())
                self._stored[chain] += 1
                self._gate.wait_for(lambda: self._stored[chain] < self._allowed)
            return {"w": w}

        return record

    @property
    def done(self) -> int:
        """The number of draws that every chain has."""
        return min(self._stored) - self._tune

    def mend_while_tuning(self, mend: Callable[[Floats], object], show: bool) -> None:
        """Let `mend` change the model's quadrature, given the positions of the early tuning.

        That costs nothing now, whereas a change after tuning means starting over.
        """
        self._advance(2 * self._tune // 3, "Tuning", show)
        early = np.unique(np.concatenate(self._early), axis=0)  # in an order that threads leave be
        mend(self.guess.position(early))
        self._density = self.flat.logp_and_gradient()

    def _advance(self, steps: int, label: str, show: bool) -> None:
        self._allow(steps)
        with progress_bar(label, steps, show=show) as update:
            while min(self._stored) < steps:
                update(completed=np.mean(self._stored))
                with suppress(TimeoutError):
                    self._sampler.wait(timeout=0.02)  # raises what a chain has raised

    def wait(self, length: int, label: str, show: bool) -> dict[str, Any]:
        """Return the first `length` draws `w` of each chain, their gradients and statistics."""
        self._advance(self._tune + length, label, show)
        trace = self._sampler.inspect()
        arrays = {new: trace["sample_stats"][old] for old, new in STATISTICS.items()}
        arrays |= {"w": trace["posterior"]["w"], "gradient": trace["sample_stats"]["gradient"]}
        kept = {name: array.values[:, :length] for name, array in arrays.items()}
        tuning = trace["warmup_sample_stats"]["n_steps"].values
        self.evaluations = int(tuning.sum() + kept["n_steps"].sum())
        return kept

    def _allow(self, draws: float) -> None:
        with self._gate:
            self._allowed = draws
            self._gate.notify_all()

    def close(self) -> None:
        """Stop the chains."""
        self._allow(np.inf)
        self._sampler.cancel()
