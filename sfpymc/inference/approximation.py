"""Where the posterior lies and what shape it has: a start and a dense metric for any sampler."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from sfpymc._errors import InputError
from sfpymc._types import Floats

type Density = Callable[[Floats], tuple[float, Floats]]

_WIDEST = 2.0  # standard deviations, in unconstrained units, where the mode has no curvature


class Gaussian(NamedTuple):
    """An approximation to the posterior: `centre + root @ w` for a standard normal w."""

    centre: Floats
    root: Floats

    def position(self, w: Floats) -> Floats:
        """Map whitened coordinates (..., size) to the model's."""
        return self.centre + w @ self.root.T


def _power(matrix: Floats, exponent: float, floor: float = 1e-300) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(np.abs(values), floor) ** exponent) @ vectors.T


def laplace(density: Density, start: Floats) -> Gaussian:
    """Return the Gaussian at the mode, with the Hessian from differences of the gradient."""
    first = density(start)
    if not (np.isfinite(first[0]) and np.isfinite(first[1]).all()):
        raise InputError("The model gives the data no probability at its initial point.")

    def loss(x: Floats) -> tuple[float, Floats]:
        logp, gradient = density(x)
        if np.isfinite(logp) and np.isfinite(gradient).all():
            return first[0] - logp, -gradient
        return 1e10, np.zeros_like(x)

    mode = _descend(loss, start)
    step, at_mode = 1e-4, loss(mode)[1]
    hessian = np.array([loss(mode + e)[1] - at_mode for e in step * np.eye(len(mode))]) / step
    return Gaussian(mode, _power((hessian + hessian.T) / 2, -0.5, _WIDEST**-2))


def _descend(loss: Density, x: Floats) -> Floats:
    """Minimise within a box, which moves on and grows along the coordinates that reach its wall.

    A free line search can leap to where the quadrature means nothing and has minima of its own.
    """
    reach, options = np.ones(len(x)), {"maxcor": 40, "maxiter": 1000, "ftol": 1e-9}
    for _ in range(40):
        box = Bounds(x - reach, x + reach)
        x = minimize(loss, x, jac=True, method="L-BFGS-B", bounds=box, options=options).x
        at_wall = np.minimum(x - box.lb, box.ub - x) < 1e-3 * reach
        if not at_wall.any():
            break
        reach[at_wall] *= 2
    return x


def updated(guess: Gaussian, w: Floats, gradients: Floats) -> Gaussian:
    """Return a better Gaussian from (draw, size) whitened draws and their gradients.

    It is the one closest to the posterior in Fisher divergence (Seyboldt et al., nutpie): the
    geometric mean of the draws' covariance and the inverse of the gradients'. For a Gaussian
    posterior that is exact from a few draws.
    """
    # This keeps unexplored directions as they are.
    prior = np.eye(w.shape[1]) * w.shape[1] / (10 * len(w))
    spread, curvature = (np.atleast_2d(np.cov(each.T)) + prior for each in (w, gradients))
    half, inverse_half = _power(curvature, 0.5), _power(curvature, -0.5)
    covariance = inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half
    return Gaussian(guess.position(w.mean(axis=0)), guess.root @ _power(covariance, 0.5))
