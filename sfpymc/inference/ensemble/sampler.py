"""emcee's ensemble of walkers, run until it is many autocorrelation times long."""

import hashlib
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
from sfpymc.inference.diagnostics import MIN_ESS
from sfpymc.inference.ensemble.autocorrelation import autocorrelation_times
from sfpymc.inference.ensemble.checkpoint import ChainFile, Checkpoint
from sfpymc.inference.ensemble.moves import MOVES
from sfpymc.inference.ensemble.pool import Pool, agree
from sfpymc.inference.signals import interruptions
from sfpymc.inference.target import Chains, Target, some, starting_points
from sfpymc.model.build import origin

MIN_TIMES = 50  # autocorrelation times after the burn-in, for their estimate to be trusted
PRESETS: dict[str | None, dict[str, Any]] = {
    None: {"moves": "learned"},
    "paper": {"walkers": 1720, "steps": 15_000, "discard": 4000, "moves": "stretch"},
}
_PILOT = (3, 40)  # rounds, and steps in each
_FIRST_LESSON = 100  # the step at which the moves first learn from the chain; then twice that, ...
_PAST = 8000  # positions that they learn from


@dataclass(frozen=True, kw_only=True)
class Emcee:
    """emcee's ensemble sampler, and its budget.

    A short pilot spreads the walkers and settles the quadrature. The chain then runs until, less
    its burn-in, it is 50 autocorrelation times long.

    Attributes
    ----------
    walkers
        At least twice the number of parameters; by default that, rounded up to a multiple of 32.
    steps, max_steps
        A fixed length; or, without one, the longest that the chain may grow.
    discard
        The least burn-in, in steps. It is never below a tenth of the chain.
    moves
        "learned" (the default), "de" for differential evolution, or "stretch" at scale 1.5.
    preset
        "paper" supplies Feldmann's (2020) values for any of the above that are not given: 1,720
        walkers, 15,000 steps, 4,000 discarded, stretch moves.
    threads
        In each process. By default all cores; under a launcher one, or SLURM's CPUs a task.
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
        lowest = {"steps": 1, "max_steps": 1, "discard": 0, "threads": 1}
        lowest["walkers"] = MIN_ESS // MIN_TIMES
        for name, least in lowest.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | np.integer) and value >= least):
                raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")

    def sample(self, target: Target, rng: np.random.Generator, *, progress: bool) -> Chains:
        """Sample until converged or out of budget. SIGTERM or Ctrl-C returns the steps so far."""
        size, checkpoint = len(target.flat.start), target.checkpoint or Checkpoint(0)
        walkers = int(self.walkers or -(-size // 16) * 32)
        if walkers < 2 * size:
            raise InputError(f"{size} parameters need at least {2 * size} walkers, not {walkers}.")
        run = _identity(target) | {"seed": checkpoint.seed, "walkers": walkers, "moves": self.moves}
        # One thread for linear algebra: its rounding must not depend on the machine's cores.
        with interruptions(raising=False), threadpool_limits(1):
            chain, checkpoint.saved = checkpoint.saved, None
            if chain is None:
                chain = self._begin(target, rng, run, checkpoint, progress)
            else:
                _check_and_restore(chain, target, run)
                rng.bit_generator.state = chain.about["generator"]
            start = chain.arrays["start"][:, :-1]
            opened = Pool.open(target.quadrature, target.team, start, self.threads)
            with closing(chain), opened as pool:
                for length in self._lengths(chain.steps):
                    self._extend(chain, length, pool, progress)
                    if not chain.steps:
                        raise KeyboardInterrupt
                    chains = self._judge(chain.states[:length], cut_short=chain.steps < length)
                    if pool.stopping or not chains.problems:
                        break
        return chains

    def _begin(
        self,
        target: Target,
        rng: np.random.Generator,
        run: dict[str, Any],
        checkpoint: Checkpoint,
        show: bool,
    ) -> ChainFile:
        """Run the pilot, mend the quadrature where it went, and write the chain's header."""
        flat, quadrature, (rounds, length) = target.flat, target.quadrature, _PILOT
        positions = starting_points(flat, target.guess, run["walkers"], rng)
        past = target.guess.position(rng.standard_normal((_PAST // 4, len(flat.start))))
        with (
            Pool.open(quadrature, target.team, positions, self.threads) as pool,
            progress_bar("Spreading the walkers", rounds, show=show) as update,
        ):
            state = np.column_stack([positions, pool(positions)])
            for key in rng.integers(2**32, size=rounds):
                moves = MOVES["learned"](past.copy)
                states = np.array([*_walk(pool, moves, state, key, range(length))])
                if pool.stopping:
                    raise KeyboardInterrupt
                state, past = states[-1], some(states[length // 4 :, :, :-1].swapaxes(0, 1), _PAST)
                update(advance=1)
        quadrature.prepare(past)
        with Pool.open(quadrature, target.team, positions, self.threads) as pool:
            state[:, -1] = pool(state[:, :-1])
        about = {"run": run, "key": int(rng.integers(2**32)), "coordinates": flat.names}
        about["generator"] = rng.bit_generator.state
        rule = {f"rule_{i}": values for i, values in enumerate(quadrature.state())}
        return ChainFile.create(checkpoint.path, about, start=state, past=past, **rule)

    def _lengths(self, done: int) -> Iterator[int]:
        """Where to look at the chain: at fixed lengths, so that the seed decides where it stops."""
        length = 2 * _FIRST_LESSON
        while self.steps is None and length < self.max_steps:
            if length >= done:
                yield length
            length += max(50, length // 8)
        yield self.steps or self.max_steps

    def _extend(self, chain: ChainFile, length: int, pool: Pool, show: bool) -> None:
        """Add steps, with moves that are fixed between lessons at ever rarer steps."""
        with progress_bar(f"Sampling to {length} steps", length, show=show) as update:
            while chain.steps < length and not pool.stopping:
                doublings = (chain.steps // _FIRST_LESSON).bit_length()
                lesson = _FIRST_LESSON * (2**doublings // 2)
                moves = MOVES[str(self.moves)](partial(_past, chain, lesson))
                state = chain.states[-1] if chain.steps else chain.arrays["start"]
                steps = range(chain.steps, min(_FIRST_LESSON * 2**doublings, length))
                for reached in _walk(pool, moves, state, chain.about["key"], steps):
                    chain.append(reached)
                    update(completed=chain.steps)

    def _judge(self, states: Floats, *, cut_short: bool) -> Chains:
        """Burn and thin a chain that is long enough; leave any other whole."""
        steps, walkers, _ = states.shape
        burn = max(steps // 10, self.discard or 0)
        measured = states[burn:] if burn < steps else states[steps // 10 :]
        time = min(float(autocorrelation_times(measured).max()), steps)
        times = max(steps - burn, 0) / time
        problems = ["Sampling was interrupted."] * cut_short
        if times < MIN_TIMES:
            problems.append(
                f"After a burn-in of {burn} steps, the chain of {steps} spans only {int(times)} "
                f"autocorrelation times, below {MIN_TIMES}. Resume it with more steps."
            )
        figures: dict[str, Any] = {"walkers": walkers, "steps": steps, "moves": self.moves}
        figures |= {"autocorrelation_time": time, "autocorrelation_times": times}
        figures["ess"] = walkers * times
        logp = states[steps // 10 :, :256, -1]
        figures["acceptance"] = float((np.diff(logp, axis=0) != 0).sum() / logp.size)
        figures["evaluations"] = walkers * (steps + _PILOT[0] * _PILOT[1] + 2)
        burn, thin = (0, 1) if problems else (burn, int(np.ceil(time / 2)))
        figures |= {"discarded": burn, "thin": thin}
        kept = states[burn::thin].swapaxes(0, 1)
        # Each galaxy's log-likelihood costs a further evaluation a draw: spend a tenth more.
        scored = int(np.clip(walkers * steps // 10, 2500, 16_000))
        statistics = {"lp": kept[..., -1]}
        return Chains(kept[..., :-1], statistics, problems, figures, bool(problems), scored)


def _walk(pool: Pool, moves: Any, state: Floats, key: int, steps: range) -> Iterator[Floats]:
    """Yield the (walker, size + 1) state after each step, until the pool is asked to stop.

    Each step has random numbers of its own, so a chain can be taken up again at any step.
    """
    walkers, size = state[:, :-1].shape
    sampler = emcee.EnsembleSampler(walkers, size, pool, moves=moves, vectorize=True)
    start = emcee.State(state[:, :-1], log_prob=state[:, -1])
    walk = sampler.sample(start, iterations=None, store=False, skip_initial_state_check=True)
    random = np.random.RandomState()
    for step in steps:
        if pool.stopping:
            return
        random.seed([key, step])
        sampler.random_state = random.get_state()
        reached = next(walk)
        yield np.column_stack([reached.coords, reached.log_prob])


def _past(chain: ChainFile, step: int) -> Floats:
    """Positions from before `step`, less the earliest; at step 0, the pilot's."""
    if not step:
        return chain.arrays["past"]
    return some(chain.states[step // 8 : step, :, :-1].swapaxes(0, 1), _PAST)


def _identity(target: Target) -> dict[str, Any]:
    """The data and the model, as far as they can be told apart without evaluating them."""
    digest = hashlib.sha256()
    for table in target.quadrature.measurements():
        for values in vars(table).values():
            digest.update(np.nan_to_num(values.astype(float), nan=-np.inf).tobytes())
    built = origin(target.flat.model)
    model = built[1].model_dump_json() if built else " ".join(target.flat.names)
    return {"data": digest.hexdigest(), "model": model}


def _check_and_restore(chain: ChainFile, target: Target, run: dict[str, Any]) -> None:
    """Give the model the chain's quadrature rule, unless the chain is another run's."""

    def refusal(reason: str) -> InputError:
        return InputError(f"Cannot resume {chain.name}: it was made with {reason}.")

    for name, value in run.items():
        if (saved := chain.about["run"][name]) != value:
            other = {"model": "another model", "data": "other data"}
            raise refusal(other.get(name, f"{name} {saved}, not {value}"))
    rules = [x for name, x in chain.arrays.items() if name.startswith("rule_")]
    if [x.shape[2:] for x in rules] != [x.shape[2:] for x in target.quadrature.state()]:
        raise refusal("another version of sfpymc")
    target.quadrature.restore(rules)
    # This tells apart what the header cannot: masses, covariates, a user's own priors.
    probes, logp = chain.arrays["start"][:8], target.flat.logp()
    if not agree(np.array([logp(x) for x in probes[:, :-1]]), probes[:, -1]):
        raise refusal("another model, other data or another version of sfpymc")
