"""nutpie's chains in whitened coordinates, advanced to a given length at a time.

nutpie cannot extend a finished run, and its `pause` stops all chains wherever they happen to be.
So a run starts at its greatest length, and each chain's thread is blocked, in the function that
nutpie calls with every draw, once it has the draws asked for. nutpie does not promise that this
works, so `tests/inference/test_internals.py` checks it. Run that test before you raise the upper
bound on nutpie in `pyproject.toml`.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from sfpymc._progress import progress_bar
from sfpymc._types import Floats
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.nuts.folding import Folded
from sfpymc.inference.target import starting_points

# ArviZ's name for each statistic, and nutpie's.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "acceptance_rate": "mean_tree_accept",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}


class Run:
    """NUTS chains that each have a thread, until the run is closed.

    Parameters
    ----------
    posterior : Folded
        The posterior.
    guess : Gaussian
        Its approximation, which defines the whitened coordinates.
    rng : numpy.random.Generator
        Gives nutpie its seed.
    chains, tune, max_draws : int
        The number of chains, and each one's tuning steps and greatest number of draws.
    target_accept : float
        The acceptance rate that the step size is tuned for.
    max_depth : int
        The greatest depth of a trajectory's tree.

    Attributes
    ----------
    evaluations : int
        The gradients spent on the tuning and on the draws that `draws` last returned.
    """

    def __init__(
        self,
        posterior: Folded,
        guess: Gaussian,
        rng: np.random.Generator,
        *,
        chains: int,
        tune: int,
        max_draws: int,
        target_accept: float,
        max_depth: int,
    ) -> None:
        import nutpie  # only here, since it loads all of ArviZ and most fits do not need it
        from nutpie.compiled_pyfunc import from_pyfunc

        self.posterior = posterior
        self.guess = guess
        self.evaluations = 0
        self._density = posterior.logp_and_gradient()
        self._tune = tune
        self._warm_up_steps = range(tune // 4, 2 * tune // 3)
        self._warm_up: list[Floats] = []
        self._gate = threading.Condition()
        self._stored = [-1] * chains  # the steps that nutpie has stored; -1 before a chain starts
        self._allowed: float = self._warm_up_steps.stop
        size = len(guess.centre)
        model = from_pyfunc(
            size,
            lambda: self._whitened_density,
            self._recorder,
            [np.dtype(float)],
            [(size,)],
            ["w"],
            make_initial_point_fn=self._whitened_start,
        )
        self._sampler = nutpie.sample(
            model,
            draws=max_draws + 1,
            tune=tune,
            chains=chains,
            cores=chains,
            seed=int(rng.integers(1, 2**62)),
            target_accept=target_accept,
            maxdepth=max_depth,
            store_gradient=True,
            blocking=False,
            progress_bar=False,
        )

    @property
    def length(self) -> int:
        """The number of draws that every chain has. It is negative during the tuning."""
        return min(self._stored) - self._tune

    def refine_while_tuning(self, refine: Callable[[Floats], object], progress: bool) -> None:
        """Call `refine` with the (draw, size) positions of the warm-up, to change the quadrature.

        That costs nothing now, whereas a change after the tuning means starting over.
        """
        self._advance(self._warm_up_steps.stop, "Tuning", progress)
        # Sorting makes the order independent of the threads' timing.
        refine(self.guess.position(np.unique(self._warm_up, axis=0)))
        self._density = self.posterior.logp_and_gradient()

    def draws(self, length: int, progress: bool, expected: int = 0) -> dict[str, Any]:
        """Wait until each chain has `length` draws. Return `w`, `gradient` and the `STATISTICS`.

        The time left is shown for the `expected` final length, if that is longer.
        """
        self._advance(self._tune + length, "Sampling", progress, self._tune + expected)
        trace = self._sampler.inspect()
        arrays = {name: trace["sample_stats"][theirs] for name, theirs in STATISTICS.items()}
        arrays["w"] = trace["posterior"]["w"]
        arrays["gradient"] = trace["sample_stats"]["gradient"]
        kept = {name: array.values[:, :length] for name, array in arrays.items()}
        tuning = trace["warmup_sample_stats"]["n_steps"].values
        self.evaluations = int(tuning.sum() + kept["n_steps"].sum())
        return kept

    def close(self) -> None:
        """Stop the chains."""
        self._allow(np.inf)
        self._sampler.cancel()

    def _whitened_density(self, w: Floats) -> tuple[float, Floats]:
        """Return the log posterior, and its gradient with respect to the whitened position."""
        logp, gradient = self._density(self.guess.position(w))
        return logp, gradient @ self.guess.root

    def _whitened_start(self, seed: int) -> Floats:
        """Return a chain's first position."""
        rng = np.random.default_rng(seed)
        [point] = starting_points(self.posterior.values, self.guess, 1, rng)
        return self.guess.whitened(point)

    def _recorder(self, *_: int) -> Callable:
        """Return what nutpie calls with each draw of one chain, just before it stores the draw."""
        chain = None  # numbered at its first draw: nutpie also makes recorders that it never calls

        def record(w: Floats) -> dict[str, Floats]:
            nonlocal chain
            with self._gate:
                if chain is None:
                    chain = self._stored.index(-1)
                if self._stored[chain] in self._warm_up_steps:
                    self._warm_up.append(w.copy())
                self._stored[chain] += 1
                while self._stored[chain] >= self._allowed:
                    self._gate.wait()
            return {"w": w}

        return record

    def _advance(self, steps: int, label: str, progress: bool, expected: int = 0) -> None:
        """Let every chain reach `steps` steps, tuning included, and wait until all have."""
        self._allow(steps)
        with progress_bar(label, max(steps, expected), show=progress) as update:
            while min(self._stored) < steps:
                update(completed=np.mean(self._stored))
                with suppress(TimeoutError):
                    self._sampler.wait(timeout=0.02)  # raises what a chain has raised

    def _allow(self, steps: float) -> None:
        """Release the chains that have fewer than `steps` steps."""
        with self._gate:
            self._allowed = steps
            self._gate.notify_all()
