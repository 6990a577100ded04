"""Metropolis sampling with proposals that do not depend on where a chain is.

All proposals can then be evaluated at once, and need no gradient. The first proposal is a Student's
t about the mode. If that is too unlike the posterior, a better one is learned from the weighted
draws of all rounds so far (adaptive multiple importance sampling; Cornuet et al. 2012). The chains
run only once the proposal is fixed, so a poor one costs time but biases nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sfpymc._types import Floats, Ints
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.chains import Chains
from sfpymc.inference.diagnostics import Mixing
from sfpymc.inference.ensemble.moves import LearnedProposal, student_constant

_CHAINS = 4
_GOOD = 0.55  # a proposal whose draws have this effective share is not improved on
_HOPELESS = 0.02  # below this share, chains are not worth running
_ROUNDS = 7  # of learning, in each attempt
_ATTEMPTS = 3
_BLOCKS = 4  # of draws in each attempt. Each further one makes the chains half as long again
_FEWEST_EFFECTIVE = 250  # proposals of each chain's first block
_LONGEST_BLOCK = 2500
_RESAMPLED = 2000  # draws that a proposal is learned from
_EFFECTIVE_PER_COORDINATE = 25  # that those must hold

# A part of the proposals comes from a wider t with heavy tails, which bounds the weights.
_WIDE_SHARE = 0.08
_WIDE_FACTOR = 1.4
_WIDE_FREEDOM = 4.0
_FREEDOM = 30.0


class _Student(NamedTuple):
    """A multivariate Student's t."""

    shape: Gaussian
    freedom: float

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        w = rng.standard_normal((count, len(self.shape.centre)))
        w *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return self.shape.position(w)

    def log_density(self, x: Floats) -> Floats:
        size = x.shape[1]
        w = self.shape.whitened(x)
        tails = (self.freedom + size) / 2 * np.log1p((w**2).sum(axis=1) / self.freedom)
        return student_constant(self.freedom, size) - np.linalg.slogdet(self.shape.root)[1] - tails


class _Proposal(NamedTuple):
    """A density that is close to the posterior, mixed with a wide one."""

    close: _Student | LearnedProposal
    shape: Gaussian  # its mean and covariance

    @property
    def wide(self) -> _Student:
        return _Student(self.shape._replace(root=_WIDE_FACTOR * self.shape.root), _WIDE_FREEDOM)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        is_wide = rng.random((count, 1)) < _WIDE_SHARE
        return np.where(is_wide, self.wide.draw(count, rng), self.close.draw(count, rng))

    def log_density(self, x: Floats) -> Floats:
        close = np.log1p(-_WIDE_SHARE) + self.close.log_density(x)
        return np.logaddexp(close, np.log(_WIDE_SHARE) + self.wide.log_density(x))


class _Round(NamedTuple):
    """Draws from one proposal, with their log posterior and their log importance weights."""

    proposal: _Proposal
    positions: Floats
    logp: Floats
    log_weights: Floats

    @property
    def efficiency(self) -> float:
        return _effective(self.log_weights) / len(self.logp)


class Attempt(NamedTuple):
    """What the sampler found. It has no `chains` if it could not pass its checks."""

    chains: Chains | None
    guess: Gaussian  # the best approximation so far, for another sampler to start from


@dataclass(frozen=True)
class Independence:
    """The sampler, for a posterior that can be evaluated at many positions at once.

    `log_posterior` and `variables` take positions of shape (draw, size). Each chain gets at least
    `draws` draws.
    """

    log_posterior: Callable[[Floats], Floats]
    variables: Callable[[Floats], dict[str, Floats]]
    draws: int

    def sample(self, guess: Gaussian, rng: np.random.Generator) -> Attempt:
        """Learn a proposal and run the chains. Repeat both until the chains pass their checks."""
        trial_size = min(max(2 * self.draws // 3, 30 * len(guess.centre)), 2000)
        rounds = [self._round(_Proposal(_Student(guess, _FREEDOM), guess), trial_size, rng)]
        for attempt in range(1, _ATTEMPTS + 1):
            proposal, efficiency = self._learn(rounds, trial_size, rng, is_needed=attempt > 1)
            if efficiency < _HOPELESS:
                break
            chains = self._run(proposal, efficiency, rounds, rng)
            if not chains.problems:
                chains.diagnostics["attempts"] = attempt
                return Attempt(chains, proposal.shape)
        return Attempt(None, proposal.shape)

    def _run(
        self, proposal: _Proposal, efficiency: float, rounds: list[_Round], rng: np.random.Generator
    ) -> Chains:
        """Lengthen chains until they pass, or use up their budget. Their draws join `rounds`."""
        first = len(rounds)
        length = max(self.draws, int(min(_FEWEST_EFFECTIVE / efficiency, _LONGEST_BLOCK)))
        for _ in range(_BLOCKS):
            rounds.append(self._round(proposal, _CHAINS * length, rng))
            _, *parts = zip(*rounds[first:], strict=True)
            positions, logp, log_weights = map(np.concatenate, parts)
            visited = _metropolis(log_weights, rng)
            values = self.variables(positions[visited.ravel()])
            mixing = Mixing.of({k: x.reshape(*visited.shape, -1) for k, x in values.items()})
            if not mixing.problems():
                break
            length = visited.shape[1] // 2
        diagnostics: dict[str, float | int | str] = {
            "rhat": mixing.rhat,
            "ess": mixing.ess,
            "acceptance": float(np.mean(np.diff(visited) != 0)),
            "evaluations": sum(len(each.logp) for each in rounds),
        }
        return Chains(positions[visited], {"lp": logp[visited]}, mixing.problems(), diagnostics)

    def _round(self, proposal: _Proposal, count: int, rng: np.random.Generator) -> _Round:
        """Draw from a proposal, and weigh the draws."""
        positions = proposal.draw(count, rng)
        logp = self.log_posterior(positions)
        return _Round(proposal, positions, logp, logp - proposal.log_density(positions))

    def _learn(
        self, rounds: list[_Round], count: int, rng: np.random.Generator, *, is_needed: bool
    ) -> tuple[_Proposal, float]:
        """Add rounds for as long as they improve. Return the last proposal and its efficiency."""
        for _ in range(_ROUNDS):
            if rounds[-1].efficiency > _GOOD and not is_needed:
                break
            is_needed = False
            sample, is_tempered = _resampled(rounds, rng)
            shape = Gaussian(sample.mean(axis=0), np.linalg.cholesky(np.cov(sample.T)))
            rounds.append(self._round(_Proposal(LearnedProposal(sample), shape), count, rng))
            before, after = (each.efficiency for each in rounds[-2:])
            if not is_tempered and _GOOD / 3 < after < 1.2 * before:
                break
        return rounds[-1].proposal, float(np.max([each.efficiency for each in rounds[-2:]]))


def _effective(log_weights: Floats) -> float:
    """Return the effective number of weighted draws."""
    return float(1 / (softmax(log_weights) ** 2).sum())


def _resampled(rounds: list[_Round], rng: np.random.Generator) -> tuple[Floats, bool]:
    """Return an even sample from all rounds, and whether their weights had to be tempered."""
    positions = np.concatenate([each.positions for each in rounds])
    logp = np.concatenate([each.logp for each in rounds])
    densities = [each.proposal.log_density(positions) + np.log(len(each.logp)) for each in rounds]
    log_weights = logp - np.logaddexp.reduce(densities)
    wanted = min(_EFFECTIVE_PER_COORDINATE * positions.shape[1], np.isfinite(logp).sum() / 3)
    power = 1.0
    while _effective(power * log_weights) < wanted:
        power *= 0.8
    levels = (rng.random() + np.arange(_RESAMPLED)) / _RESAMPLED
    chosen = np.searchsorted(softmax(power * log_weights).cumsum()[:-1], levels)
    return positions[chosen], power < 1


def _metropolis(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Deal proposals out to the chains. Return the (chain, draw) index of where each one is."""
    weights = log_weights.tolist()
    bars = (log_weights + rng.standard_exponential(len(weights))).tolist()
    visited = np.empty((_CHAINS, len(weights) // _CHAINS), int)
    for chain in range(_CHAINS):
        # A chain starts at one of its proposals, chosen by weight, and so needs no burn-in.
        own = range(chain, len(weights), _CHAINS)
        at = own[np.argmax(log_weights[own] + rng.gumbel(size=len(own)))]
        for draw, index in enumerate(own):
            if bars[index] > weights[at]:
                at = index
            visited[chain, draw] = at
    return visited
