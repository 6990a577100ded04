"""The posteriors of galaxies' true values as tables of quantiles, and mixtures of such tables."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from sfpymc._constants import LN10
from sfpymc._types import Floats
from sfpymc.analysis.interpolation import node_quantiles
from sfpymc.likelihood.quadrature.conditional import Conditional

_MOST_LOST = 1e-3  # the prior weight of the latent nodes whose integral may fail


class Posteriors(NamedTuple):
    """What each galaxy's entries say about its true values."""

    ln_y: Floats  # (galaxy, variable, score): the quantiles of the part above zero
    positive: Floats  # (galaxy, variable): the probability of that part
    outlier: Floats  # (galaxy, variable): the probability of belonging to the outliers
    quiescent: Floats  # (galaxy,): the probability of belonging to the quiescent population
    logp: Floats  # (galaxy,). It is NaN if the integral did not converge

    @classmethod
    def of(cls, found: Conditional, scores: Floats) -> Self:
        """Turn the probabilities of quadrature nodes into quantiles at these normal scores."""
        quantiles = node_quantiles(
            found.probability.reshape(found.counts.size, -1),
            found.ln_y.reshape(found.counts.size, -1),
            found.counts.ravel(),
            ndtr(scores),
        )
        ln_y = quantiles.reshape(*found.counts.shape, -1)
        return cls(ln_y, found.probability.sum(axis=-1), found.outlier, found.quiescent, found.logp)

    @classmethod
    def empty(cls, galaxies: int, variables: int, scores: int) -> Self:
        """Return arrays of the right shapes, to be filled."""
        positive, outlier = np.empty((2, galaxies, variables))
        quiescent, logp = np.empty((2, galaxies))
        return cls(np.empty((galaxies, variables, scores)), positive, outlier, quiescent, logp)

    @classmethod
    def mixture_of(cls, parts: Sequence[Self], weights: Floats, scores: Floats) -> Self:
        """Average several posteriors of the same galaxies, with (galaxy, part) prior weights."""
        if len(parts) == 1:
            return parts[0]
        stacked = (np.stack(arrays, axis=1) for arrays in zip(*parts, strict=True))
        return cls(*(x.reshape(-1, *x.shape[2:]) for x in stacked)).mixed(weights, scores)

    def lowered(self, dex: Floats) -> Self:
        """Return the posteriors of values that are lower by (galaxy, variable) `dex`."""
        return self._replace(ln_y=self.ln_y - LN10 * dex[..., None])

    def mixed(self, weights: Floats, scores: Floats) -> Self:
        """Average posteriors at latent nodes, which have these (galaxy, node) prior weights."""
        ln_y, positive, outlier, quiescent, logp = (
            array.reshape(*weights.shape, *array.shape[1:]) for array in self
        )
        is_lost = (weights * np.isnan(logp)).sum(axis=1) > _MOST_LOST
        with np.errstate(divide="ignore", invalid="ignore"):
            joint = np.where(np.isnan(logp), -np.inf, logp) + np.log(weights)
            total = logsumexp(joint, axis=1)
            shares = np.nan_to_num(np.exp(joint - total[:, None]))
        above_zero = shares[..., None] * np.nan_to_num(positive)
        mixture = np.empty((len(weights), *ln_y.shape[2:]))
        for galaxy, k in np.ndindex(mixture.shape[:2]):
            mixture[galaxy, k] = _mixture(ln_y[galaxy, :, k], above_zero[galaxy, :, k], scores)
        return type(self)(
            mixture,
            above_zero.sum(axis=1),
            (shares[..., None] * np.nan_to_num(outlier)).sum(axis=1),
            (shares * np.nan_to_num(quiescent)).sum(axis=1),
            np.where(is_lost, np.nan, total),
        )


def _mixture(quantiles: Floats, weights: Floats, scores: Floats) -> Floats:
    """Return the quantiles of a mixture over a continuous latent, from those at its nodes.

    A precise measurement has a narrow posterior at each node, so a plain sum would be a comb.
    Instead, each quantile is taken to be Gaussian over the latent, with the moments of the nodes.
    """
    kept = (weights > 0) & np.isfinite(quantiles).all(axis=1)
    if not kept.any():
        return np.full(len(scores), -np.inf)
    mean = np.average(quantiles[kept], axis=0, weights=weights[kept])
    variance = np.average((quantiles[kept] - mean) ** 2, axis=0, weights=weights[kept])
    width = np.gradient(mean, scores)
    # Each Gaussian is at least half as wide as a step between scores, so that their sum is smooth.
    sd = np.sqrt(variance + (width * (scores[1] - scores[0]) / 2) ** 2) + 1e-12
    points = np.sort(mean + (np.hypot(width, sd) - width) * scores)
    density = np.exp(-0.5 * scores**2)
    levels = ndtr((points[:, None] - mean) / sd) @ (density / density.sum())
    return np.interp(scores, ndtri(levels.clip(1e-12, 1 - 1e-12)), points)
