"""A cheap function that resembles a log posterior, learned from that posterior's gradients.

It is a Gaussian, or a `Trend` if the model has features, plus a kernel regression. Each evaluation
of the posterior gives one equation for every parameter, so a few hundred evaluations fix the
function well. Distances count most in the directions in which the posterior is least Gaussian.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, minres

from sfpymc._cores import on_all_cores
from sfpymc._types import Floats
from sfpymc.inference.approximation import Densities, Gaussian, updated
from sfpymc.inference.guided.trend import Features, Trend

_RIDGE = 1e-3  # the variance that is allowed to a gradient, in units of the kernel's
_REACH = 2.0  # the kernel's length, in units of the points' spread
_WIDENING = 0.5  # of the Gaussian where the posterior is least like one, so that tails are found
_STEEP = 2.5  # a gradient so many times the usual size lies on a wall, and counts for little
_ITERATIONS = 30  # of the solver. The last fit gets three times as many
_BLOCK = 192  # points that one thread takes at a time
_SINGLE: Any = np.float32  # enough for a guide, and twice as fast


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A log density of the whitened positions w of `frame`, less an unknown constant."""

    frame: Gaussian
    base: Densities  # what the regression corrects
    metric: Floats  # (size, size): takes w to the coordinates in which the kernel is round
    points: Floats  # (point, size), in those coordinates
    coefficients: Floats  # (point, size)

    @classmethod
    def learned(
        cls,
        guess: Gaussian,
        positions: Floats,
        gradients: Floats,
        is_final: bool,
        features: Features | None = None,
    ) -> Self:
        """Fit the (point, size) gradients at some positions. `guess` is an earlier Gaussian."""
        frame = _frame(guess, positions, gradients)
        base = Trend.learned(frame, features, positions, gradients) if features else _gaussian
        rest = gradients @ frame.root - base(frame.whitened(positions))[1]
        steepness = _steepness(rest)
        usual = rest[steepness < 1]
        misfit, axes = np.linalg.eigh(usual.T @ usual / len(usual))
        misfit += 1e-3 * abs(misfit.mean()) + 1e-30
        scales = misfit**0.25 / (_REACH * np.linalg.norm(misfit**0.25))
        if not features:
            widths = 1 + _WIDENING * misfit / (misfit + 0.3)
            frame = frame._replace(root=frame.root @ (axes * widths) @ axes.T)
            scales *= widths

        metric = (axes * scales) @ axes.T
        w = frame.whitened(positions)
        points = (w @ metric).astype(_SINGLE)
        wanted = np.linalg.solve(metric, (gradients @ frame.root - base(w)[1]).T).T
        iterations = _ITERATIONS * (3 if is_final else 1)
        coefficients = _solve(points, wanted, _RIDGE * (1 + steepness**6), iterations)
        return cls(frame, base, metric, points, coefficients)

    def __call__(self, w: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at (draw, size) whitened positions."""
        u = (w @ self.metric).astype(_SINGLE)
        first, second = _kernel_slopes(u, self.points)
        along = _along(u, self.points, self.coefficients)
        gradient = _gradient(u, self.points, self.coefficients, first, second * along)
        value, base_gradient = self.base(w)
        return value + np.vecdot(first, along), base_gradient + gradient @ self.metric


def _gaussian(w: Floats) -> tuple[Floats, Floats]:
    return -np.vecdot(w, w) / 2, -w


def _steepness(gradients: Floats) -> Floats:
    """Return the length of each (point, size) gradient, in units of one that is too steep."""
    lengths = np.linalg.norm(gradients, axis=1)
    return lengths / (_STEEP * np.quantile(lengths, 0.75) + 1e-30)


def _frame(guess: Gaussian, positions: Floats, gradients: Floats) -> Gaussian:
    """Return the Gaussian that best has these gradients, leaving out the very steep ones."""
    whitened = gradients @ guess.root
    kept = _steepness(whitened) < 1
    frame = updated(guess, guess.whitened(positions[kept]), whitened[kept])
    return frame._replace(centre=frame.position(gradients[kept].mean(axis=0) @ frame.root))


def _kernel_slopes(u: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Return −k′ and k″ for each pair, where k = 1/√(1 + s) and s is half the squared distance."""
    closeness = u @ points.T
    np.subtract(1 + np.vecdot(u, u)[:, None] / 2, closeness, out=closeness)
    closeness += np.vecdot(points, points) / 2
    np.reciprocal(closeness, out=closeness)
    first = np.sqrt(closeness)
    first *= closeness
    first *= 0.5
    closeness *= first
    closeness *= 1.5
    return first, closeness


def _along(u: Floats, points: Floats, coefficients: Floats) -> Floats:
    """Return the product of each point's coefficient with the step from that point to each u."""
    along = u @ coefficients.T
    along -= np.vecdot(points, coefficients)
    return along


def _gradient(
    u: Floats, points: Floats, coefficients: Floats, first: Floats, pulls: Floats
) -> Floats:
    """Return the regression's gradient at u. `pulls` is k″ times what `_along` returns."""
    return first @ coefficients + pulls @ points - pulls.sum(axis=1, keepdims=True) * u


def _solve(points: Floats, wanted: Floats, ridge: Floats, iterations: int) -> Floats:
    """Return the coefficients with which the regression has the `wanted` gradients."""
    first, second = _kernel_slopes(points, points)
    # The part of the equations that is the same for every parameter can be solved at once.
    factor = cho_factor(first + np.diag(ridge), check_finite=False)
    inverse = cho_solve(factor, np.eye(len(points)), check_finite=False).astype(_SINGLE)
    blocks = [slice(row, row + _BLOCK) for row in range(0, len(points), _BLOCK)]

    def product(flat: Floats) -> Floats:
        coefficients = flat.reshape(points.shape).astype(_SINGLE)

        def at(rows: slice) -> Floats:
            pulls = _along(points[rows], points, coefficients)
            pulls *= second[rows]
            return _gradient(points[rows], points, coefficients, first[rows], pulls)

        return np.vstack(on_all_cores(at, blocks)) + ridge[:, None] * coefficients

    def roughly_solved(flat: Floats) -> Floats:
        return (inverse @ flat.reshape(points.shape).astype(_SINGLE)).astype(float)

    shape = (points.size, points.size)
    matrix, rough = (LinearOperator(shape, f, dtype=float) for f in (product, roughly_solved))
    try:
        found, _ = minres(matrix, wanted.ravel(), M=rough, rtol=1e-9, maxiter=iterations)
    except ValueError as error:  # rounding has made the preconditioner indefinite
        raise np.linalg.LinAlgError(error) from error
    return found.reshape(points.shape).astype(_SINGLE)
