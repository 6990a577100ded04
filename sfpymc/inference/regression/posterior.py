"""A regression's posterior as a function of its coordinates, and the quick fit at its mode."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog, Measurements
from sfpymc.inference.approximation import Density, Gaussian, laplace
from sfpymc.likelihood.gaussians import LEAST_ERROR, Components, GaussianLikelihood
from sfpymc.likelihood.quadrature.checking import is_accurate
from sfpymc.model.mode import Point, climb
from sfpymc.model.regression import RegressionModel

_STEP = 1e-6  # in w, for the derivatives of the components
_FARTHEST = 12.0  # in w. The prior rules out anything beyond
_AT_ONCE = 500_000  # draws × points
_CHECKED = 6  # positions at which the quadrature is checked

# In steps. Where the predictors are fitted too, rounding spoils the gradient of a line that is
# tighter than this. So no error is then taken to be smaller.
_TIGHTEST = 2e-5


class Posterior:
    """A regression's log posterior. It offers what NUTS needs of a model and of its quadrature."""

    def __init__(self, model: RegressionModel, catalog: Catalog) -> None:
        self.model = model
        self.catalog = catalog
        is_too_tight = model.spec.predictors != "exact" and model.frame.thickness < _TIGHTEST
        self.least_error = _TIGHTEST if is_too_tight else LEAST_ERROR
        self.likelihood = GaussianLikelihood.of(catalog, model.spec.components, self.least_error)
        self.quadrature_error = 0.0
        steps = _STEP * np.eye(model.size)
        self._steps = np.vstack([np.zeros(model.size), steps, -steps])

    def log_posterior(self, w: Floats) -> Floats:
        """Return the log posterior at (draw, size) positions."""
        logp = np.full(len(w), -np.inf)
        inside = np.flatnonzero(abs(w).max(axis=1) < _FARTHEST)
        for rows in self._batches(inside):
            with np.errstate(all="ignore"):
                each = self.likelihood.log_likelihood(self.model.components(w[rows]))
            logp[rows] = each.sum(axis=1) - np.vecdot(w[rows], w[rows]) / 2
            logp[rows] += self.model.log_prior_correction(w[rows])
        return np.nan_to_num(logp, nan=-np.inf, neginf=-np.inf)

    def log_likelihood(self, w: Floats, table: Measurements) -> Floats:
        """Return the (draw, point) log-likelihood of any table of the same points."""
        likelihood = self.likelihood
        if table is not self.catalog.measurements:
            catalog = self.catalog.with_measurements(table)
            typical = self.model.components(w.mean(axis=0, keepdims=True))
            count = self.model.spec.components
            likelihood = GaussianLikelihood.of(catalog, count, self.least_error).adapted(typical)
        found = np.empty((len(w), len(table)))
        for rows in self._batches(np.arange(len(w))):
            found[rows] = likelihood.log_likelihood(self.model.components(w[rows]))
        return found

    def log_likelihood_of_y(self, w: Floats) -> Floats:
        """Return the (draw, point) log-likelihood of y given the measured predictors.

        It does not reward a better model of the predictors, so any regressions of one y compare.
        """
        data = self.catalog.measurements
        is_y = np.array(self.catalog.variables) == self.catalog.variables[-1]
        found = self.log_likelihood(w, data)
        found -= self.log_likelihood(w, data.with_gaps(is_y))
        return found

    def _batches(self, draws: Ints) -> list[Ints]:
        """Split some draws, so that memory does not grow with both draws and points."""
        size = max(_AT_ONCE // len(self.catalog), 1)
        return [draws[first : first + size] for first in range(0, len(draws), size)]

    def point(self, w: Floats) -> Point:
        """Return the log posterior at one position, with each point's derivatives."""
        size = len(w)
        if not abs(w).max() < _FARTHEST:
            return Point(w, -np.inf, np.zeros((size, 1)))
        with np.errstate(all="ignore"):
            near = self.model.components(w + self._steps)
            steps = Components(*((x[1 : size + 1] - x[size + 1 :]) / (2 * _STEP) for x in near))
            logp, scores = self.likelihood.changes(near.take(slice(1)), steps)
        correction = self.model.log_prior_correction(w + self._steps)
        change = (correction[1 : size + 1] - correction[size + 1 :]) / (2 * _STEP)
        scores += change[:, None] / len(logp)  # each point takes an equal share
        return Point(w, float(logp.sum() - w @ w / 2 + correction[0]), scores)

    def logp_and_gradient(self) -> Density:
        """Return the log posterior with its gradient, as a function of one position."""

        def density(w: Floats) -> tuple[float, Floats]:
            point = self.point(w)
            gradient = point.gradient()
            if np.isfinite(point.height) and np.isfinite(gradient).all():
                return point.height, gradient
            return -np.inf, np.zeros(len(w))

        return density

    def variables(self, positions: Floats) -> dict[str, Floats]:
        """Return the posterior's variables at positions of shape (..., size)."""
        values = self.model.values(positions.reshape(-1, self.model.size))
        return {name: x.reshape(positions.shape[:-1] + x.shape[1:]) for name, x in values.items()}

    def prepare(self, positions: Floats) -> bool:
        """Refine the quadrature for (draw, size) positions. Return whether it was accurate."""
        if not self.likelihood.on_nodes.size:
            return True
        offsets = (positions - positions.mean(axis=0)) / positions.std(axis=0)
        outwards = np.argsort(np.vecdot(offsets, offsets))
        ranks = (len(positions) - 1) * (1 - np.geomspace(1, 0.01, _CHECKED))
        chosen = positions[outwards[ranks.astype(int)]]
        chosen = chosen[np.isfinite(self.log_posterior(chosen))]
        self.likelihood, errors = self.likelihood.refined(self.model.components(chosen))
        self.quadrature_error = float(abs(errors).max())
        return is_accurate(errors)


class QuickFit(NamedTuple):
    """The Gaussian at a posterior's mode, and the log evidence that it implies."""

    posterior: Posterior
    guess: Gaussian
    log_evidence: float

    @property
    def blocks(self) -> dict[str, Floats]:
        """The mode's coordinates by name, from which a similar model can start."""
        return self.posterior.model.blocks(self.guess.centre)

    def draws(self, count: int) -> Floats:
        """Return the mode, and then draws of the Gaussian. They are the same at every call."""
        noise = np.random.default_rng(0).standard_normal((count, len(self.guess.centre)))
        noise[0] = 0.0
        return self.guess.position(noise)


def quick_fit(posterior: Posterior, known: Mapping[str, Floats]) -> QuickFit:
    """Climb to a mode, starting from the `known` blocks of a similar model's coordinates."""
    model = posterior.model
    w = model.start(known)
    for _ in range(2 if posterior.likelihood.on_nodes.size else 1):
        posterior.likelihood = posterior.likelihood.adapted(model.components(w[None]))
        top = climb(posterior.point, w)
        w = top.w
    if not (np.isfinite(top.height) and np.isfinite(top.scores).all()):
        raise InputError(
            f"No line gives {posterior.catalog.source} any probability. Check for errors that are "
            "hundreds of times the spread of the values."
        )

    # The climb's estimate of the curvature makes the problem round, and then it is measured.
    rough = Gaussian(w, np.linalg.inv(_information_root(top)))
    density = posterior.logp_and_gradient()

    def whitened(u: Floats) -> tuple[float, Floats]:
        logp, gradient = density(rough.position(u))
        return logp, gradient @ rough.root

    found = laplace(whitened, np.zeros(len(w)))
    guess = Gaussian(rough.position(found.centre), rough.root @ found.root)
    log_evidence = density(guess.centre)[0] + np.linalg.slogdet(guess.root)[1]
    return QuickFit(posterior, guess, float(log_evidence))


def _information_root(point: Point) -> Floats:
    """Return the upper Cholesky factor of a point's `information`, without forming that matrix.

    Where the points lie very close to a line, rounding would leave it with no such factor.
    """
    centred = point.scores - point.scores.mean(axis=1, keepdims=True)
    root = np.linalg.qr(np.vstack([centred.T, np.eye(len(point.w))]), mode="r")
    return root * np.sign(np.diag(root))[:, None]
