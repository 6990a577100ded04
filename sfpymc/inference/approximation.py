"""A Gaussian approximation to the posterior, which gives a sampler its start and its metric."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from sfpymc._errors import InputError
from sfpymc._types import Floats

type Density = Callable[[Floats], tuple[float, Floats]]

_WIDEST = 2.0  # the standard deviation, in unconstrained units, where the mode has no curvature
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

    mode = _minimize_in_boxes(loss, start)
    gradients = np.array([loss(mode + step)[1] for step in _STEP * np.eye(len(mode))])
    hessian = (gradients - loss(mode)[1]) / _STEP
    return Gaussian(mode, matrix_power((hessian + hessian.T) / 2, -0.5, floor=_WIDEST**-2))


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
