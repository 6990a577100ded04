"""A Gaussian approximation to the posterior, which gives a sampler its start and its metric."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from sfpymc._errors import InputError
from sfpymc._types import Floats

type Density = Callable[[Floats], tuple[float, Floats]]
type Densities = Callable[[Floats], tuple[Floats, Floats]]  # the same at (draw, size) positions

_WIDEST = 2.0  # the standard deviation, in unconstrained units, where the mode has no curvature
_NEAR = 25.0  # standard deviations from the mode, within which the curvature is a good guide
_STEP = 1e-4  # of the finite differences that give the Hessian


class Gaussian(NamedTuple):
    """The distribution of `centre + root @ w`, where the whitened position w is standard normal.

    Attributes
    ----------
    centre : ndarray of shape (size,)
        The mean, in the model's unconstrained coordinates.
    root : ndarray of shape (size, size)
        A square root of the covariance.
    """

    centre: Floats
    root: Floats

    def position(self, w: Floats) -> Floats:
        """Map whitened positions of shape (..., size) to the model's coordinates."""
        return self.centre + w @ self.root.T

    def whitened(self, positions: Floats) -> Floats:
        """Undo `position`, for one position or for several of shape (draw, size)."""
        return np.linalg.solve(self.root, (positions - self.centre).T).T


def at_one(densities: Densities, x: Floats) -> tuple[float, Floats]:
    """Return the log posterior and its gradient at one position."""
    [logp], [gradient] = densities(x[None])
    return float(logp), gradient


def laplace(density: Density, start: Floats) -> Gaussian:
    """Find the posterior mode, and return the Gaussian that has the curvature there.

    Parameters
    ----------
    density : callable
        Returns the log posterior and its gradient at a position.
    start : ndarray of shape (size,)
        Where the search begins.

    Returns
    -------
    Gaussian
        The Laplace approximation.

    Raises
    ------
    InputError
        If the log posterior or its gradient is not finite at `start`.
    """
    first_logp, first_gradient = density(start)
    if not (np.isfinite(first_logp) and np.isfinite(first_gradient).all()):
        raise InputError("The model gives the data no probability at its initial point.")

    def loss(x: Floats) -> tuple[float, Floats]:
        logp, gradient = density(x)
        if np.isfinite(logp) and np.isfinite(gradient).all():
            return first_logp - logp, -gradient
        return 1e10, np.zeros_like(x)

    return _curvature(partial(one_by_one, density), _minimize_in_boxes(loss, start))[0]


def laplace_near(densities: Densities, start: Floats) -> Gaussian:
    """Do what `laplace` does, in a tenth of the evaluations if the start is close to the mode.

    The search then runs in coordinates that the curvature at the start makes round.
    """
    rough, logp, gradient = _curvature(densities, start)
    if not np.linalg.norm(gradient @ rough.root) < _NEAR:
        return laplace(partial(at_one, densities), start)

    def loss(w: Floats) -> tuple[float, Floats]:
        there, gradient = at_one(densities, rough.position(w))
        if np.isfinite(there) and np.isfinite(gradient).all():
            return logp - there, -gradient @ rough.root
        return 1e10, np.zeros_like(w)

    box = Bounds(-_NEAR, _NEAR)
    options = {"maxcor": 40, "maxiter": 100, "gtol": 1e-3}
    found = minimize(loss, 0 * start, jac=True, method="L-BFGS-B", bounds=box, options=options)
    mode = rough.position(found.x)
    if abs(found.jac).max() > 0.1 or abs(mode - start).max() > 3:
        return laplace(partial(at_one, densities), start)
    return _curvature(densities, mode)[0]


def _curvature(densities: Densities, x: Floats) -> tuple[Gaussian, float, Floats]:
    """Return the Gaussian with the curvature at x, and the log posterior and its gradient there."""
    logp, gradients = densities(np.vstack([x, x + _STEP * np.eye(len(x))]))
    is_finite = np.isfinite(logp) & np.isfinite(gradients).all(axis=1)
    hessian = np.where(is_finite[1:, None] & is_finite[0], gradients[1:] - gradients[0], 0) / _STEP
    root = matrix_power((hessian + hessian.T) / 2, -0.5, floor=_WIDEST**-2)
    return Gaussian(x, root), logp[0], gradients[0] if is_finite[0] else np.full(len(x), np.nan)


def one_by_one(density: Density, positions: Floats) -> tuple[Floats, Floats]:
    """Return the log posterior and its gradient at each of the (draw, size) positions."""
    logp, gradients = zip(*map(density, positions), strict=True)
    return np.array(logp), np.array(gradients)


def updated(guess: Gaussian, w: Floats, gradients: Floats) -> Gaussian:
    """Return the Gaussian that is closest to the posterior in Fisher divergence.

    Its covariance is the geometric mean of the draws' covariance and the inverse of the gradients'
    (Seyboldt et al., nutpie). For a Gaussian posterior that is exact from a few draws.

    Parameters
    ----------
    guess : Gaussian
        The approximation that defines the whitened coordinates.
    w, gradients : ndarray of shape (draw, size)
        Whitened posterior draws, and the gradient of the log posterior with respect to them.

    Returns
    -------
    Gaussian
        The better approximation.
    """
    draws, size = w.shape
    prior = np.eye(size) * size / (10 * draws)  # keeps unexplored directions as they are
    spread = np.cov(w.T) + prior
    curvature = np.cov(gradients.T) + prior
    half = matrix_power(curvature, 0.5)
    inverse_half = matrix_power(curvature, -0.5)
    covariance = inverse_half @ matrix_power(half @ spread @ half, 0.5) @ inverse_half
    return Gaussian(guess.position(w.mean(axis=0)), guess.root @ matrix_power(covariance, 0.5))


def _minimize_in_boxes(loss: Density, x: Floats) -> Floats:
    """Minimise within a box. If the minimum is at a wall, move the box there and widen it."""
    # A free line search can leap to where the quadrature is wrong and has minima of its own.
    reach = np.ones(len(x))
    options = {"maxcor": 40, "maxiter": 1000, "ftol": 1e-9}
    for _ in range(40):
        box = Bounds(x - reach, x + reach)
        x = minimize(loss, x, jac=True, method="L-BFGS-B", bounds=box, options=options).x
        at_wall = np.minimum(x - box.lb, box.ub - x) < 1e-3 * reach
        if not at_wall.any():
            break
        reach[at_wall] *= 2
    return x


def matrix_power(matrix: Floats, exponent: float, floor: float = 1e-300) -> Floats:
    """Raise a symmetric matrix to a power, with its eigenvalues made positive and >= `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(np.abs(values), floor) ** exponent) @ vectors.T
