"""emcee's ensemble of walkers, run until it is many autocorrelation times long."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import emcee
import numpy as np
from threadpoolctl import threadpool_limits

from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc._types import Floats
from sfpymc.inference.chains import Chains, thinned
from sfpymc.inference.diagnostics import INTERRUPTED, MIN_ESS, MIN_TIMES, autocorrelation_times
from sfpymc.inference.ensemble.checkpoint import ChainFile, Checkpoint
from sfpymc.inference.ensemble.moves import MOVES
from sfpymc.inference.ensemble.pool import Pool, agree
from sfpymc.inference.signals import interruptions
from sfpymc.inference.target import Target, starting_points
from sfpymc.likelihood.quadrature.rules import with_all_columns
from sfpymc.model.build import SpecifiedModel
from sfpymc.model.spec import saved_spec

PRESETS: dict[str | None, dict[str, Any]] = {
    None: {"moves": "learned"},
    "paper": {"walkers": 1720, "steps": 15_000, "discard": 4000, "moves": "stretch"},
}
_LOWEST = {"walkers": MIN_ESS // MIN_TIMES, "steps": 1, "max_steps": 1, "discard": 0, "threads": 1}
_HIGHEST = {"walkers": 100_000, "threads": 1000}
_WARM_UP_ROUNDS = 3
_WARM_UP_STEPS = 40  # in each round
_FIRST_ADAPTATION = 100  # the proposal is estimated anew at this step, at twice this, and so on
_ADAPTATION_SAMPLE = 8000  # the number of past positions that it is estimated from


@dataclass(frozen=True, kw_only=True)
class Emcee:
    """The ensemble sampler emcee, and its budget.

    A short warm-up spreads the walkers and settles the quadrature. The chain then runs until, less
    its burn-in, it is 50 autocorrelation times long. Each setting is also a keyword of `fit`.

    Parameters
    ----------
    walkers : int, optional
        From twice the number of parameters to 100,000. By default the least multiple of 32.
    steps : int, optional
        A fixed length. By default the chain runs until it has converged.
    max_steps : int, default 20000
        The longest that the chain may grow, if `steps` is not given.
    discard : int, optional
        The least burn-in, in steps. The burn-in is never below a tenth of the chain.
    moves : {"learned", "de", "stretch"}, optional
        A proposal fitted to the walkers' past (the default), differential evolution, or the
        stretch move at scale 1.5.
    preset : {"paper"}, optional
        Supplies Feldmann's (2020) values for any of the above that are not given: 1,720 walkers,
        15,000 steps, 4,000 discarded, stretch moves.
    threads : int, optional
        The threads in each process. By default all cores; under a launcher one, or SLURM's CPUs
        a task.

    Raises
    ------
    InputError
        If a setting is out of its range.

    Examples
    --------
    >>> import sfpymc as sf
    >>> settings = sf.inference.Emcee(preset="paper", steps=2000)
    >>> settings.walkers, settings.steps, settings.moves
    (1720, 2000, 'stretch')
    """

    walkers: int | None = None
    steps: int | None = None
    max_steps: int = 20_000
    discard: int | None = None
    moves: str | None = None
    preset: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise InputError(f"The only preset is 'paper', not {self.preset!r}.")
        for name, value in PRESETS[self.preset].items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        if self.moves not in MOVES:
            raise InputError(f"The moves are one of {', '.join(MOVES)}, not {self.moves!r}.")
        for name, least in _LOWEST.items():
            value = getattr(self, name)
            if value is None:
                continue
            if not (isinstance(value, int | np.integer) and value >= least):
                raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
            if value > _HIGHEST.get(name, math.inf):
                raise InputError(f"{name} can be at most {_HIGHEST[name]:,}, not {value:,}.")

    def sample(self, target: Target, rng: np.random.Generator, *, progress: bool) -> Chains:
        """Sample until the chain has converged or the budget is spent.

        Parameters
        ----------
        target : Target
            The posterior, with its mode located. If its checkpoint has a chain, that is continued.
        rng : numpy.random.Generator
            The source of all random numbers.
        progress : bool
            Whether to show progress bars.

        Returns
        -------
        Chains
            One chain a walker, with the diagnostics. After SIGTERM or Ctrl-C, the steps so far.

        Raises
        ------
        InputError
            If there are too few walkers, or the checkpoint is another run's.
        """
        size = len(target.flat.start)
        walkers = int(self.walkers or 32 * math.ceil(2 * size / 32))
        if walkers < 2 * size:
            raise InputError(f"{size} parameters need at least {2 * size} walkers, not {walkers}.")
        checkpoint = target.checkpoint or Checkpoint(seed=0)
        run = _identity(target) | {"seed": checkpoint.seed, "walkers": walkers, "moves": self.moves}
        # One thread for linear algebra: its rounding must not depend on the machine's cores.
        with interruptions(raising=False), threadpool_limits(1):
            chain = checkpoint.saved
            checkpoint.saved = None  # a repeat with a finer quadrature starts a new chain
            if chain is None:
                chain = self._warm_up(target, rng, run, checkpoint, progress)
            else:
                _check_and_restore(chain, target, run)
                rng.bit_generator.state = chain.about["generator"]
            start = chain.arrays["start"][:, :-1]
            with (
                closing(chain),
                Pool.open(target.quadrature, target.team, start, self.threads) as pool,
            ):
                for length in self._lengths(chain.steps):
                    self._advance(chain, length, pool, progress)
                    if not chain.steps:
                        raise KeyboardInterrupt
                    chains = self._diagnose(chain.states[:length], interrupted=chain.steps < length)
                    if pool.stopping or not chains.problems:
                        break
        return chains

    def _warm_up(
        self,
        target: Target,
        rng: np.random.Generator,
        run: dict[str, Any],
        checkpoint: Checkpoint,
        progress: bool,
    ) -> ChainFile:
        """Spread the walkers, refine the quadrature where they went, and begin the chain's file."""
        flat = target.flat
        positions = starting_points(target.flat.values, target.guess, run["walkers"], rng)
        whitened = rng.standard_normal((_ADAPTATION_SAMPLE // 4, len(flat.start)))
        past = target.guess.position(whitened)
        with (
            Pool.open(target.quadrature, target.team, positions, self.threads) as pool,
            progress_bar("Spreading the walkers", _WARM_UP_ROUNDS, show=progress) as update,
        ):
            state = np.column_stack([positions, pool(positions)])
            for key in rng.integers(2**32, size=_WARM_UP_ROUNDS):
                moves = MOVES["learned"](past.copy)
                states = np.array(list(_walk(pool, moves, state, key, range(_WARM_UP_STEPS))))
                if pool.stopping:
                    raise KeyboardInterrupt
                state = states[-1]
                past = _adaptation_sample(states[_WARM_UP_STEPS // 4 :])
                update(advance=1)
        target.quadrature.prepare(past)
        with Pool.open(target.quadrature, target.team, positions, self.threads) as pool:
            state[:, -1] = pool(state[:, :-1])
        about = {"run": run, "key": int(rng.integers(2**32)), "coordinates": flat.names}
        about["generator"] = rng.bit_generator.state
        rule = {f"rule_{i}": values for i, values in enumerate(target.quadrature.state())}
        return ChainFile.create(checkpoint.path, about, start=state, past=past, **rule)

    def _lengths(self, done: int) -> Iterator[int]:
        """Yield the lengths to check at. They are fixed, so the seed decides where a run stops."""
        length = 2 * _FIRST_ADAPTATION
        while self.steps is None and length < self.max_steps:
            if length >= done:
                yield length
            length += max(50, length // 8)
        yield self.steps or self.max_steps

    def _advance(self, chain: ChainFile, length: int, pool: Pool, progress: bool) -> None:
        """Advance the ensemble. The proposal is re-estimated at geometrically spaced steps."""
        with progress_bar(f"Sampling to {length} steps", length, show=progress) as update:
            while chain.steps < length and not pool.stopping:
                adaptations = (chain.steps // _FIRST_ADAPTATION).bit_length()
                next_adaptation = _FIRST_ADAPTATION * 2**adaptations
                last_adaptation = next_adaptation // 2 if adaptations else 0
                moves = MOVES[str(self.moves)](partial(_past, chain, last_adaptation))
                state = chain.states[-1] if chain.steps else chain.arrays["start"]
                steps = range(chain.steps, min(next_adaptation, length))
                for reached in _walk(pool, moves, state, chain.about["key"], steps):
                    chain.append(reached)
                    update(completed=chain.steps)

    def _diagnose(self, states: Floats, *, interrupted: bool) -> Chains:
        """Check a chain. If it passes, drop its burn-in and thin it; otherwise keep it whole."""
        steps, walkers, _ = states.shape
        burn_in = max(steps // 10, self.discard or 0)
        measured = states[burn_in:] if burn_in < steps else states[steps // 10 :]
        time = min(float(autocorrelation_times(measured).max()), steps)
        times = max(steps - burn_in, 0) / time
        problems = [INTERRUPTED] if interrupted else []
        if times < MIN_TIMES:
            problems.append(
                f"After a burn-in of {burn_in} steps, the chain of {steps} spans only {int(times)} "
                f"autocorrelation times, below {MIN_TIMES}. Resume it with more steps."
            )
        discarded = 0 if problems else burn_in
        thin = 1 if problems else math.ceil(time / 2)
        logp = states[steps // 10 :, :256, -1]  # enough walkers to measure the acceptance rate
        diagnostics: dict[str, Any] = {
            "walkers": walkers,
            "steps": steps,
            "moves": self.moves,
            "autocorrelation_time": time,
            "autocorrelation_times": times,
            "ess": walkers * times,
            "acceptance": float((np.diff(logp, axis=0) != 0).sum() / logp.size),
            "evaluations": walkers * (steps + _WARM_UP_ROUNDS * _WARM_UP_STEPS + 2),
            "discarded": discarded,
            "thin": thin,
        }
        kept = states[discarded::thin].swapaxes(0, 1)
        # The galaxies' log-likelihoods cost one more evaluation a draw. Spend about a tenth more.
        scored = int(np.clip(walkers * steps // 10, 2500, 16_000))
        statistics = {"lp": kept[..., -1]}
        return Chains(kept[..., :-1], statistics, problems, diagnostics, bool(problems), scored)


def _walk(pool: Pool, moves: Any, state: Floats, key: int, steps: range) -> Iterator[Floats]:
    """Yield the (walker, size + 1) state after each step, until the pool is asked to stop."""
    walkers, size = state[:, :-1].shape
    sampler = emcee.EnsembleSampler(walkers, size, pool, moves=moves, vectorize=True)
    start = emcee.State(state[:, :-1], log_prob=state[:, -1])
    walk = sampler.sample(start, iterations=None, store=False, skip_initial_state_check=True)
    random = np.random.RandomState()
    for step in steps:
        if pool.stopping:
            return
        # Each step has its own seed, so that a chain can be resumed at any step.
        random.seed([key, step])
        sampler.random_state = random.get_state()
        reached = next(walk)
        yield np.column_stack([reached.coords, reached.log_prob])


def _past(chain: ChainFile, step: int) -> Floats:
    """Return positions from before `step`, less the earliest. Before step 0 is the warm-up."""
    if step == 0:
        return chain.arrays["past"]
    return _adaptation_sample(chain.states[step // 8 : step])


def _adaptation_sample(states: Floats) -> Floats:
    """Return (draw, size) positions, evenly spaced among (step, walker, size + 1) states."""
    return thinned(states[..., :-1].swapaxes(0, 1), _ADAPTATION_SAMPLE)


def _identity(target: Target) -> dict[str, Any]:
    """Describe the data and the model, as far as that is possible without evaluating them."""
    digest = hashlib.sha256()
    for table in target.quadrature.measurements():
        arrays = table.reported()
        if not table.proportional.any():
            del arrays["proportional"]  # as in a checkpoint of format 1
        for values in arrays.values():
            digest.update(np.nan_to_num(values.astype(float), nan=-np.inf).tobytes())
    model = " ".join(target.flat.names)
    if isinstance(target.flat.model, SpecifiedModel):
        model = target.flat.model.spec.model_dump_json()
    return {"data": digest.hexdigest(), "model": model}


def _check_and_restore(chain: ChainFile, target: Target, run: dict[str, Any]) -> None:
    """Give the model the chain's quadrature rule. Refuse a chain that is another run's."""

    def refusal(reason: str) -> InputError:
        return InputError(f"Cannot resume {chain.name}: it was made with {reason}.")

    saved = chain.about["run"]
    if saved["model"].startswith("{"):  # settings that are newer than the chain get their defaults
        saved = saved | {"model": saved_spec(saved["model"]).model_dump_json()}
    if changed := [name for name in run if saved[name] != run[name]]:
        name = changed[0]
        reasons = {"model": "another model", "data": "other data"}
        raise refusal(reasons.get(name, f"{name} {saved[name]}, not {run[name]}"))
    rules = [with_all_columns(x) for name, x in chain.arrays.items() if name.startswith("rule_")]
    if [x.shape[2:] for x in rules] != [x.shape[2:] for x in target.quadrature.state()]:
        raise refusal("another version of sfpymc")
    target.quadrature.restore(rules)
    # The log posterior shows what the header cannot: masses, covariates, a user's own priors.
    probes = chain.arrays["start"][:8]
    logp = target.flat.logp()
    if not agree(np.array([logp(x) for x in probes[:, :-1]]), probes[:, -1]):
        raise refusal("another model, other data or another version of sfpymc")
