"""Gaussian mixtures of one mass bin's lg sSFR, with weights, BIC and bootstrap replicates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn import config_context
from sklearn.cluster import kmeans_plusplus

from sfpymc._types import Floats
from sfpymc.sfs._em import maximise
from sfpymc.sfs.binning import effective_number

# Cell sizes in dex. The search and the bootstrap use coarse cells, so that their cost does not
# grow with the catalogue. The reported fit is finished on cells far below any component's width.
_COARSE, _FINE = 0.02, 1e-4
_EM_STEPS = 8
# How far below its maximum a log-likelihood may stop. 1e-3 is 0.03 of a standard error.
_SEARCH_TOL, _FINAL_TOL, _BOOTSTRAP_TOL = 1e-4, 1e-6, 1e-3


@dataclass(frozen=True)
class Mixture:
    """A fitted mixture. Each array has one value a component, in order of rising mean."""

    weights: Floats
    means: Floats
    widths: Floats
    log_likelihood: float
    bic: float
    converged: bool

    def densities(self, lg_ssfr: ArrayLike) -> Floats:
        """Return each component's weighted density per dex, shape (n, components)."""
        return np.exp(self.log_densities(lg_ssfr))

    def memberships(self, lg_ssfr: ArrayLike) -> Floats:
        """Return the probability of belonging to each component, shape (n, components)."""
        return softmax(self.log_densities(lg_ssfr), axis=1)

    def log_densities(self, lg_ssfr: ArrayLike, variance: ArrayLike = 0.0) -> Floats:
        """Return ln `densities`, averaged over values that scatter with the given variance."""
        squares = np.subtract.outer(np.ravel(lg_ssfr), self.means) ** 2 + np.c_[np.ravel(variance)]
        height = np.log(self.weights / self.widths / np.sqrt(2 * np.pi))
        return height - squares / (2 * self.widths**2)


class Cells(NamedTuple):
    """The occupied cells of a grid: mean, variance, sum of weights and sum of their squares."""

    mean: Floats
    variance: Floats
    weight: Floats
    weight_squared: Floats


class BinFit(NamedTuple):
    """One bin's fits. Row 0 of each array is the data, and the others are its replicates."""

    mixtures: tuple[Mixture, ...]  # with 1, 2, ... components
    chosen: Floats  # (rows, component, [weight, mean, width]): each row's best, padded with NaN
    same_size: Floats  # likewise, but with as many components as the data's best
    unmeasurable: Floats  # (rows,): the fraction left out of the mixtures
    n_effective: float  # Kish's effective number of galaxies in the mixtures


def fit_bin(
    lg_ssfr: Floats,
    weight: Floats,
    *,
    max_components: int,
    min_width: float,
    n_init: int,
    n_bootstrap: int,
    rng: np.random.Generator,
) -> BinFit:
    """Fit mixtures of 1 to `max_components` Gaussians; lg sSFR is −inf if unmeasurably low."""
    measured = np.isfinite(lg_ssfr)
    # Weights sum to the effective number of galaxies, which is what BIC and the errors count.
    n = effective_number(weight[measured])
    weight = weight / weight[measured].sum() * n
    values, used, low = lg_ssfr[measured], weight[measured], weight[~measured]
    coarse, fine = _cells(values, used, _COARSE), _cells(values, used, _FINE)
    search_rng, bootstrap_rng = rng.spawn(2)
    resampled, unmeasurable = _resample(coarse, low, n_bootstrap, bootstrap_rng)

    mixtures, best = [], np.empty((0, 3))
    parameters = np.full((1 + n_bootstrap, max_components, max_components, 3), np.nan)
    for k in range(1, max_components + 1):
        starts = _seeded(coarse, k, n_init, min_width, search_rng) + _grown(best, coarse)
        found, heights, _ = _fit(coarse, np.array(starts), min_width, _EM_STEPS, _SEARCH_TOL)
        top = np.argsort(-heights)
        # Coarse cells can misorder maxima of nearly equal height, so the rivals are finished too.
        distinct = np.r_[True, -np.diff(heights[top]) > 1e-2] & (heights[top] > heights.max() - 1)
        found, heights, converged = _fit(fine, found[top[distinct][:3]], min_width, 0, _FINAL_TOL)
        i = heights.argmax()
        best = parameters[:, k - 1, :k] = found[i]
        bic = (3 * k - 1) * np.log(n) - 2 * heights[i]
        weights, means, widths = best.T
        mixtures.append(Mixture(weights, means, widths, heights[i], bic, bool(converged[i])))

    # A replicate chooses its size by the likelihood of the data's fits. Its own fits would count
    # the overfitting twice, and choose larger mixtures than a new sample does.
    densities = [logsumexp(m.log_densities(coarse.mean, coarse.variance), axis=1) for m in mixtures]
    change = np.r_[[coarse.weight], resampled] - coarse.weight
    chosen = ([m.bic for m in mixtures] - 2 * change @ np.transpose(densities)).argmin(axis=1)
    for size in np.unique(chosen):
        rows = np.flatnonzero((chosen[1:] == size) | (size == chosen[0]))
        fits = parameters[1:, size, : size + 1]
        fits[rows] = _fit(coarse, fits[rows], min_width, 1, _BOOTSTRAP_TOL, resampled[rows])[0]
    return BinFit(
        tuple(mixtures),
        parameters[np.arange(len(chosen)), chosen],
        parameters[:, chosen[0], : chosen[0] + 1],
        unmeasurable,
        n,
    )


def _cells(values: Floats, weight: Floats, size: float) -> Cells:
    """Gather the values on a grid, keeping each cell's exact moments."""
    low = values.min()
    size = max(size, (values.max() - low) * 1e-6)
    index = ((values - low) / size).astype(np.intp)
    inside = values - low - index * size
    occupied = np.flatnonzero(np.bincount(index, weight) > 0)
    total, first, second, squared = (
        np.bincount(index, weight * factor)[occupied] for factor in (1, inside, inside**2, weight)
    )
    mean = first / total
    variance = np.maximum(second / total - mean**2, 0)
    return Cells(low + occupied * size + mean, variance, total, squared)


def _resample(cells: Cells, low: Floats, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return `n` replicates of the cells' weights, and the unmeasurable fractions (1 + n,).

    Drawing galaxies with replacement is a multinomial draw of the cells' counts. With unequal
    weights a cell stands for its effective number of equal galaxies, which keeps its variance.
    """
    count = cells.weight**2 / np.maximum(cells.weight_squared, np.finfo(float).tiny)
    drawn = rng.multinomial(round(count.sum()), count / count.sum(), size=n)
    weights = drawn * (cells.weight_squared / cells.weight)
    fraction = low.sum() / (low.sum() + cells.weight.sum())
    if fraction == 0:
        return weights, np.zeros(1 + n)
    variance = (1 - fraction) ** 2 * np.square(low).sum() + fraction**2 * cells.weight_squared.sum()
    trials = max(round(low.sum() * cells.weight.sum() / variance), 1)
    return weights, np.r_[fraction, rng.binomial(trials, fraction, size=n) / trials]


def _seeded(
    cells: Cells, k: int, n_init: int, min_width: float, rng: np.random.Generator
) -> list[Floats]:
    """Return starts (k, 3) from the clusters around k-means++ seeds."""
    if k > len(cells.mean):
        return []
    x, w = cells.mean, cells.weight
    if k == 1:
        return [np.array([[1, x.mean(), 1]])]  # one EM step from anywhere gives the answer
    state = np.random.RandomState(rng.bit_generator)
    starts = []
    for _ in range(n_init):
        with config_context(assume_finite=True, skip_parameter_validation=True):
            seeds, _ = kmeans_plusplus(x[:, None], k, sample_weight=w, random_state=state)
        nearest = np.abs(x - seeds).argmin(axis=0)
        total = np.bincount(nearest, w, k) + 1e-12
        mean = np.bincount(nearest, w * x, k) / total
        variance = np.bincount(nearest, w * (x - mean[nearest]) ** 2, k) / total
        starts.append(np.c_[total / total.sum(), mean, np.sqrt(variance + min_width**2)])
    return starts


def _grown(smaller: Floats, cells: Cells) -> list[Floats]:
    """Return starts that add a component to the best smaller mixture.

    k-means makes clusters that lie side by side, so it seldom finds a narrow core inside a broad
    component, or a thin tail. These starts do, whatever the seed.
    """
    starts = []
    for j, (weight, mean, width) in enumerate(smaller):
        rest = np.delete(smaller, j, axis=0)
        for pair in (
            [[0.5, -0.6, 0.8], [0.5, 0.6, 0.8]],
            [[0.5, 0.0, 0.5], [0.5, 0.0, 1.3]],
            [[0.9, -0.1, 0.9], [0.1, 1.0, 0.4]],
            [[0.9, 0.1, 0.9], [0.1, -1.0, 0.4]],
        ):
            starts.append(np.r_[rest, pair * np.r_[weight, width, width] + np.r_[0, mean, 0]])
    if len(smaller):
        for end in cells.mean[[0, -1]]:
            starts.append(np.r_[smaller * [0.98, 1, 1], [[0.02, end, 0.2]]])
    return starts


def _fit(
    cells: Cells,
    starts: Floats,
    min_width: float,
    em_steps: int,
    tol: float,
    weights: Floats | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Climb from each start (fits, k, 3); return the fits, log-likelihoods and convergence."""
    fits, k, _ = starts.shape
    if weights is None:
        weights = np.tile(cells.weight, (fits, 1))
    theta = starts.copy()
    theta[..., 0] = np.log(theta[..., 0])
    theta[..., 2] = np.log(np.maximum(theta[..., 2], min_width))
    flat = theta.reshape(fits, 3 * k)
    heights, converged = maximise(
        cells.mean, cells.variance, weights, flat, np.log(min_width), em_steps, tol
    )
    theta[..., 0] = np.maximum(softmax(theta[..., 0], axis=1), 1e-300)
    theta[..., 2] = np.exp(theta[..., 2])
    return np.take_along_axis(theta, theta[..., 1:2].argsort(axis=1), axis=1), heights, converged
