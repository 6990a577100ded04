"""Intervals for a fit whose galaxies have weights, such as 1/Vmax.

Each galaxy's log-likelihood is multiplied by its weight, scaled so that the weights sum to the
effective number of galaxies. That posterior has the right centre. But it is too narrow if the heavy
galaxies are also those that decide the result, as the faint ones of a flux-limited survey are.

So the draws are moved away from their mean, until their covariance is the *sandwich* estimate of
how the result would vary from survey to survey (after Williams and Savitsky 2021). That is done in
the sampler's unconstrained coordinates, so each parameter keeps its range.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.inference.chains import Chains, thinned

if TYPE_CHECKING:
    from sfpymc.inference.flat import FlatModel

_FEWEST_EFFECTIVE = 10  # galaxies. Uneven weights that leave fewer are refused
_FEW_HEAVY = 20  # galaxies. If fewer decide the correction, the verdict says so

_MOST_DRAWS = 20_000  # that give the mean and the covariance
_FEWEST_DRAWS = 500  # from which the scores are found
_DRAWS_PER_COORDINATE = 10
_AT_ONCE = 2_000_000  # draws × galaxies
_HEAVIEST = 200  # galaxies whose leverage is measured. That of the others is negligible
_MOST_LEVERAGE = 0.5
_LEAST_FREEDOM = 4.0


class Widening(NamedTuple):
    """A map that stretches draws about a centre."""

    centre: Floats
    matrix: Floats

    def __call__(self, positions: Floats) -> Floats:
        """Return new positions of the same shape (..., size)."""
        return self.centre + (positions - self.centre) @ self.matrix.T


class Weighted(NamedTuple):
    """Some galaxies' weights, and their weighted (draw, galaxy) log-likelihood at any positions."""

    weights: Floats  # as `fit_weights` scales them
    log_likelihood: Callable[[Floats], Floats]

    @classmethod
    def of(cls, flat: "FlatModel") -> Self | None:
        """Find the weighted galaxies of any PyMC model. Return None if it has none."""
        from sfpymc.model.selected import weighted_terms  # imports PyTensor

        terms = weighted_terms(flat.logp_graph)
        if not terms:
            return None
        for weights, _ in terms:
            check_weights(weights)
        weights = np.concatenate([weights for weights, _ in terms])
        graphs = [graph for _, graph in terms]
        batch = 1 + 50_000 // len(weights)
        return cls(weights, lambda x: np.hstack(flat.evaluate(graphs, x, batch=batch)))

    def widening(self, chains: Chains) -> Widening:
        """Return the sandwich correction of some chains, and add it to their diagnostics."""
        draws = thinned(chains.positions, _MOST_DRAWS)
        centre = draws.mean(axis=0)
        count = min(max(_FEWEST_DRAWS, _DRAWS_PER_COORDINATE * len(centre)), len(draws))
        scored = draws[np.linspace(0, len(draws) - 1, count).astype(int)]
        if len(np.unique(scored, axis=0)) < 2 * len(centre) + 2:
            chains.problems.append("The draws are too few to allow for the galaxies' weights.")
            return Widening(centre, np.eye(len(centre)))
        # In whitened coordinates the posterior's covariance is the identity.
        root = np.linalg.qr((draws - centre) / np.sqrt(len(draws)), mode="r").T
        shifts = self._shifts(scored, np.linalg.solve(root, (scored - centre).T).T)

        # The galaxies scatter the result by Σ shift², and the posterior already holds the part
        # Σ shift² / weight. Only the difference is added. So equal weights change nothing, and nor
        # does a direction that only the prior constrains.
        shares = 1 - 1 / self.weights
        excess, axes = np.linalg.eigh((shifts * shares) @ shifts.T)
        variances = 1 + np.maximum(excess, 0.0)  # a noisy estimate must not narrow an interval

        # A variance that rests on a few galaxies is itself uncertain. So the 95% interval is
        # that of Student's t, with Satterthwaite's degrees of freedom.
        noise = (((axes.T @ shifts) ** 2 * np.maximum(shares, 0.0)) ** 2).sum(axis=1)
        freedom = np.maximum(2 * variances**2 / (noise + 1e-12), _LEAST_FREEDOM)
        factors = np.sqrt(variances) * stdtrit(freedom, 0.975) / ndtri(0.975)
        matrix = root @ (axes * factors) @ axes.T @ np.linalg.inv(root)
        chains.diagnostics["effective_galaxies"] = float(self.weights.sum())
        chains.diagnostics["widening"] = float(factors.max())
        chains.diagnostics["weighting"] = _in_words(self.weights, factors.max())
        return Widening(centre, matrix)

    def _shifts(self, positions: Floats, whitened: Floats) -> Floats:
        """Return how far each galaxy pulls the posterior's mean, as (coordinate, galaxy).

        To first order that is its score: the slope of its log-likelihood across the draws.
        """
        heaviest = np.argsort(self.weights)[-_HEAVIEST:]
        design = np.column_stack([np.ones(len(whitened)), whitened])
        least_squares = np.linalg.pinv(design)
        lines = np.zeros((design.shape[1], len(self.weights)))
        of_heaviest = np.empty((len(design), len(heaviest)))
        batch = 1 + _AT_ONCE // len(self.weights)
        for first in range(0, len(design), batch):
            rows = slice(first, first + batch)
            each = self.log_likelihood(positions[rows])
            lines += least_squares[:, rows] @ each
            of_heaviest[rows] = each[:, heaviest]

        # A heavy galaxy has drawn the fit towards itself, which hides a part of its pull. That part
        # is its leverage: the curvature of its log-likelihood along its own score.
        scores = lines[1:]
        lengths = np.linalg.norm(scores[:, heaviest], axis=0) + 1e-300
        squares = (whitened @ (scores[:, heaviest] / lengths)) ** 2
        residuals = of_heaviest - design @ lines[:, heaviest]
        leverage = -2 * np.mean(residuals * squares, axis=0) / (squares.var(axis=0) + 1e-300)
        scores[:, heaviest] /= 1 - np.clip(leverage, 0.0, _MOST_LEVERAGE)
        return scores


def check_weights(weights: Floats | None) -> None:
    """Refuse weights, as `fit_weights` scales them, that a handful of galaxies carry."""
    if weights is None or not _are_fewer(weights, _FEWEST_EFFECTIVE):
        return
    raise InputError(
        f"A few galaxies carry nearly all the weight: the {len(weights):,} galaxies count as only "
        f"{weights.sum():.1f} of equal weight, and number {weights.argmax() + 1:,} alone has "
        f"{weights.max() / weights.sum():.0%} of it. No interval could be trusted. Check the "
        "largest weights, fit a range in which the survey's volume is larger, or give the "
        "selection (selected_above) in place of weights."
    )


def _are_fewer(weights: Floats, count: int) -> bool:
    """Whether some weights are so uneven that their effective number is below `count`."""
    return bool(weights.sum() ** 2 / (weights @ weights) < min(count, len(weights) / 2))


def _in_words(weights: Floats, factor: float) -> str:
    """Return what the verdict says about the weights."""
    words = (
        f"The weights leave an effective number of {weights.sum():,.0f} galaxies. The sandwich "
        f"correction for them widened the intervals by a factor of up to {factor:.2f}."
    )
    if _are_fewer(weights**2, _FEW_HEAVY):  # the variance rests on the squares
        words += (
            " A few heavy galaxies decide that factor, so the intervals may still be too narrow. "
            "If you know the selection, give it in place of the weights."
        )
    return words
