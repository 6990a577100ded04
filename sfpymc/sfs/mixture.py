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

# Cell sizes in dex. The search and the bootstrap use coarse cells, so that their cost does not
# grow with the catalogue. The reported fit is finished on cells far below any component's width.
_COARSE_CELL = 0.02
_FINE_CELL = 1e-4
_EM_STEPS = 8
# How far below its maximum a log-likelihood may stop. 1e-3 is 0.03 of a standard error.
_SEARCH_TOL = 1e-4
_FINAL_TOL = 1e-6
_BOOTSTRAP_TOL = 1e-3


@dataclass(frozen=True)
class Mixture:
    """A Gaussian mixture fitted to the lg sSFR of one mass bin.

    Parameters
    ----------
    weights, means, widths : ndarray, shape (components,)
        Each component's share of the galaxies, mean lg(sSFR·yr), and standard deviation in dex,
        in order of rising mean.
    log_likelihood : float
        The natural logarithm of the maximum likelihood.
    bic : float
        The Bayesian information criterion; lower is better.
    converged : bool
        Whether the fit reached a maximum.

    Examples
    --------
    >>> from sfpymc.sfs import SFSFinder, Units, mock_sequence
    >>> mock = mock_sequence(1500, mass_range=(10, 10.4), seed=1)
    >>> finder = SFSFinder(n_bootstrap=0).fit(*Units().to_logs(mock["Mstar"], mock["SFR"]))
    >>> two_components = finder.mixtures_[50][1]  # bin 50 starts at lg M* = 50 × 0.2
    >>> two_components.memberships([-12.0]).round(2)
    array([[1., 0.]])
    """

    weights: Floats
    means: Floats
    widths: Floats
    log_likelihood: float
    bic: float
    converged: bool

    def densities(self, lg_ssfr: ArrayLike) -> Floats:
        """Return each component's density, weighted by its share of the galaxies.

        Parameters
        ----------
        lg_ssfr : array_like, shape (n,)
            Values of lg(sSFR·yr).

        Returns
        -------
        ndarray, shape (n, components)
            Densities per dex. Their sum over the components is the mixture's density.
        """
        return np.exp(self.log_densities(lg_ssfr))

    def memberships(self, lg_ssfr: ArrayLike) -> Floats:
        """Return the probability of belonging to each component.

        Parameters
        ----------
        lg_ssfr : array_like, shape (n,)
            Values of lg(sSFR·yr).

        Returns
        -------
        ndarray, shape (n, components)
            Probabilities, which sum to 1 in each row.
        """
        return softmax(self.log_densities(lg_ssfr), axis=1)

    def log_densities(self, lg_ssfr: ArrayLike, variance: ArrayLike = 0.0) -> Floats:
        """Return the natural logarithm of `densities`.

        Parameters
        ----------
        lg_ssfr : array_like, shape (n,)
            Values of lg(sSFR·yr).
        variance : float or array_like, shape (n,), default 0
            Average the logarithm over values that scatter about `lg_ssfr` with this variance.

        Returns
        -------
        ndarray, shape (n, components)
            The logarithms of the densities per dex.
        """
        squares = np.subtract.outer(np.ravel(lg_ssfr), self.means) ** 2 + np.c_[np.ravel(variance)]
        ln_height = np.log(self.weights / self.widths / np.sqrt(2 * np.pi))
        return ln_height - squares / (2 * self.widths**2)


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


def effective_number(weight: Floats) -> float:
    """Return Kish's number of equal galaxies that hold as much information as these."""
    if not len(weight):
        return 0.0
    scaled = weight / weight.max()
    return float(scaled.sum() ** 2 / np.square(scaled).sum())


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
    values = lg_ssfr[measured]
    measured_weight = weight[measured]
    unmeasurable_weight = weight[~measured]
    coarse = _cells(values, measured_weight, _COARSE_CELL)
    fine = _cells(values, measured_weight, _FINE_CELL)
    search_rng, bootstrap_rng = rng.spawn(2)
    resampled, unmeasurable = _resample(coarse, unmeasurable_weight, n_bootstrap, bootstrap_rng)

    mixtures = []
    best = np.empty((0, 3))
    # The axes are: the data or a replicate, the mixture's size, component, parameter.
    parameters = np.full((1 + n_bootstrap, max_components, max_components, 3), np.nan)
    for k in range(1, max_components + 1):
        starts = _kmeans_starts(coarse, k, n_init, min_width, search_rng) + _split_starts(
            best, coarse
        )
        found, log_likelihoods, _ = _fit(
            coarse, np.array(starts), min_width, _EM_STEPS, _SEARCH_TOL
        )
        order = np.argsort(-log_likelihoods)
        # Coarse cells can misorder nearly equal maxima, so the best three are refitted finely.
        distinct = np.r_[True, -np.diff(log_likelihoods[order]) > 1e-2] & (
            log_likelihoods[order] > log_likelihoods.max() - 1
        )
        found, log_likelihoods, converged = _fit(
            fine, found[order[distinct][:3]], min_width, 0, _FINAL_TOL
        )
        i = log_likelihoods.argmax()
        best = parameters[:, k - 1, :k] = found[i]
        bic = (3 * k - 1) * np.log(n) - 2 * log_likelihoods[i]
        weights, means, widths = best.T
        mixtures.append(
            Mixture(weights, means, widths, log_likelihoods[i], bic, bool(converged[i]))
        )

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

    `low` holds the weights of the unmeasurably low galaxies. Drawing galaxies with replacement is
    a multinomial draw of the cells' counts. With unequal weights a cell stands for its effective
    number of equal galaxies, which keeps its variance.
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


def _kmeans_starts(
    cells: Cells, k: int, n_init: int, min_width: float, rng: np.random.Generator
) -> list[Floats]:
    """Return starts (k, 3) from the clusters around k-means++ seeds."""
    if k > len(cells.mean):
        return []
    x = cells.mean
    w = cells.weight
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


def _split_starts(smaller: Floats, cells: Cells) -> list[Floats]:
    """Return starts that add a component to the best smaller mixture.

    k-means makes clusters that lie side by side, so it seldom finds a narrow core inside a broad
    component, or a thin tail. These starts do, whatever the seed.
    """
    starts = []
    for j, (weight, mean, width) in enumerate(smaller):
        rest = np.delete(smaller, j, axis=0)
        # Each half's share of the weight, and its shift and width in units of the old width.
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
    """Maximise from each start (fits, k, 3). Return the fits, log-likelihoods and convergence."""
    fits, k, _ = starts.shape
    if weights is None:
        weights = np.tile(cells.weight, (fits, 1))
    theta = starts.copy()
    theta[..., 0] = np.log(theta[..., 0])
    theta[..., 2] = np.log(np.maximum(theta[..., 2], min_width))
    flat = theta.reshape(fits, 3 * k)
    log_likelihoods, converged = maximise(
        cells.mean, cells.variance, weights, flat, np.log(min_width), em_steps, tol
    )
    theta[..., 0] = np.maximum(softmax(theta[..., 0], axis=1), 1e-300)
    theta[..., 2] = np.exp(theta[..., 2])
    return (
        np.take_along_axis(theta, theta[..., 1:2].argsort(axis=1), axis=1),
        log_likelihoods,
        converged,
    )
