"""The ensemble's proposals: emcee's own, and one that is learned from the walkers' past."""

import warnings
from collections.abc import Callable
from math import lgamma
from typing import Any

import numpy as np
from emcee.moves import DEMove, MHMove, StretchMove
from scipy.special import ndtr

from sfpymc._types import Floats

_KNOTS = np.linspace(-2.7, 2.7, 7)  # normal scores at which each marginal is matched
_COMPONENTS = 4
_FREEDOM = 20  # the degrees of freedom of each Student's t
# Each proposal's correlation with the present position is drawn from these.
_CORRELATIONS = (0.0, 0.0, 0.0, 0.6, 0.6, 0.9)


class LearnedProposal:
    """A density q fitted to a sample, and a proposal that is reversible for it.

    Each coordinate is mapped piecewise linearly to nearly normal scores, in which q is a
    mixture of Student's t. A walker picks a component by its responsibility, and makes a
    Crank–Nicolson step in it; an uncorrelated step is a fresh draw from q. The acceptance
    ratio is then that of posterior/q, so a poor q costs time but biases nothing.

    Parameters
    ----------
    sample : ndarray of shape (draw, size)
        Past positions of the walkers.
    """

    def __init__(self, sample: Floats) -> None:
        # A regression seldom needs this proposal, and scikit-learn takes a while to import.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        quantiles = np.quantile(sample, ndtr(_KNOTS), axis=0)
        gaps = np.maximum(np.diff(quantiles, axis=0), 0.1 * sample.std(axis=0))
        self._edges = quantiles[0] + np.vstack([np.zeros_like(gaps[0]), gaps.cumsum(axis=0)])
        self._slopes = gaps / np.diff(_KNOTS)[:, None]
        self._columns = np.arange(sample.shape[1])

        scores, _ = self._scores(sample)
        identity = np.eye(sample.shape[1])
        mean = scores.mean(axis=0)
        root = np.linalg.cholesky(np.cov(scores.T) + 1e-8 * identity)
        mixture = GaussianMixture(_COMPONENTS, reg_covar=0.1, tol=0.01, random_state=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a rough fit is a valid proposal
            mixture.fit(np.linalg.solve(root, (scores - mean).T).T)
        # One more component spans the whole sample, in case the others fit it too closely.
        self._weights = np.append(0.75 * mixture.weights_, 0.25)
        self._means = np.vstack([mean + mixture.means_ @ root.T, mean])
        self._roots = root @ np.linalg.cholesky([*mixture.covariances_, identity])
        self._roots *= np.sqrt(1 - 1 / _FREEDOM)
        self._inverses = np.linalg.inv(self._roots)
        self._log_scales = np.log(self._weights) - np.linalg.slogdet(self._roots)[1]

    def __call__(self, x: Floats, random: np.random.RandomState) -> tuple[Floats, Floats]:
        """Return proposals for the (walker, size) positions `x`, and ln q(x)/q(proposal)."""
        count, size = x.shape
        whitened, terms = self._terms(x)
        correlation = random.choice(_CORRELATIONS, count)
        component = (terms + random.gumbel(size=terms.shape)).argmax(axis=0)
        w = whitened[component, np.arange(count)]
        variance = (_FREEDOM + (w**2).sum(axis=1)) / random.chisquare(_FREEDOM + size, count)

        fresh = correlation == 0
        component[fresh] = random.choice(len(self._weights), fresh.sum(), p=self._weights)
        variance[fresh] = _FREEDOM / random.chisquare(_FREEDOM, fresh.sum())
        noise = np.sqrt((1 - correlation**2) * variance)[:, None] * random.standard_normal(x.shape)
        step = np.matvec(self._roots[component], correlation[:, None] * w + noise)
        proposed = self._positions(self._means[component] + step)
        return proposed, np.logaddexp.reduce(terms) - np.logaddexp.reduce(self._terms(proposed)[1])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Return (count, size) independent draws from q."""
        component = rng.choice(len(self._weights), count, p=self._weights)
        noise = rng.standard_normal((count, len(self._columns)))
        noise *= np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (count, 1)))
        return self._positions(self._means[component] + np.matvec(self._roots[component], noise))

    def log_density(self, x: Floats) -> Floats:
        """Return ln q at (draw, size) positions."""
        return np.logaddexp.reduce(self._terms(x)[1]) + student_constant(_FREEDOM, x.shape[1])

    def _scores(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the normal scores, and the log of the map's Jacobian."""
        piece = (x > self._edges[1:-1, None]).sum(axis=0)
        slopes = self._slopes[piece, self._columns]
        scores = _KNOTS[piece] + (x - self._edges[piece, self._columns]) / slopes
        return scores, -np.log(slopes).sum(axis=1)

    def _positions(self, scores: Floats) -> Floats:
        """Map normal scores back to positions."""
        piece = np.searchsorted(_KNOTS[1:-1], scores)
        at = piece, self._columns
        return self._edges[at] + (scores - _KNOTS[piece]) * self._slopes[at]

    def _terms(self, x: Floats) -> tuple[Floats, Floats]:
        """Return each component's whitened positions, and its (component, walker) term of ln q."""
        scores, log_jacobian = self._scores(x)
        w = (scores - self._means[:, None]) @ self._inverses.mT
        tails = (_FREEDOM + x.shape[1]) / 2 * np.log1p((w**2).sum(axis=-1) / _FREEDOM)
        return w, self._log_scales[:, None] - tails + log_jacobian


def student_constant(freedom: float, size: int) -> float:
    """Return the log density at the centre of a standard Student's t in `size` dimensions."""
    return lgamma((freedom + size) / 2) - lgamma(freedom / 2) - size / 2 * np.log(np.pi * freedom)


# Each makes emcee's `moves`. Its argument is a function that returns the walkers' past positions.
MOVES: dict[str, Callable[[Callable[[], Floats]], Any]] = {
    "learned": lambda past: [(MHMove(LearnedProposal(past())), 0.9), (DEMove(), 0.1)],
    "de": lambda _: DEMove(),
    "stretch": lambda _: StretchMove(a=1.5),  # the scale of Feldmann (2020)
}
