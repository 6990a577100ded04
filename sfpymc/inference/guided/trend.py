"""The part of a surrogate that knows the model: a quadratic in the position and in some features.

A log-likelihood is nearly quadratic in whatever changes the galaxies' distribution linearly. For
outliers that is their fraction times a function of their shape, which is far from linear in the
sampler's coordinates. So the model's terms name such *features*. A quadratic in them follows the
posterior's curved ridges and walls, even beyond the points that it was learned from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, cg

from sfpymc._types import Floats, Ints
from sfpymc.inference.approximation import Gaussian

type Features = Callable[[Floats], Floats]  # from (point, size) positions to (point, feature)

_STEP = 1e-6  # of the finite differences that give the features' slopes
_NEGLIGIBLE = 1e-5  # the share of a feature's variance below which it adds nothing to the others
_RIDGE = 1.0  # how many gradients' worth of belief there is in the plain Gaussian
_PASSES = 2  # of the fit. Each gives little weight to the points that the last one missed by far
_ITERATIONS = 60  # of the solver, in each pass
_SINGLE: Any = np.float32

# Far from its points, a quadratic can rise without end. So a wall holds the features within so many
# times the farthest that they were.
_RANGE = 2.5
_STIFFNESS = 1.0


@dataclass(frozen=True, eq=False)
class Trend:
    """A log density of the whitened positions w of `frame`, less an unknown constant.

    It is ψ·form·ψ/2, where ψ is w, then the features made uncorrelated with w and each other, and
    then 1.
    """

    frame: Gaussian
    features: Features
    moving: Ints  # the coordinates that the features depend on
    mixing: Floats  # takes w, the features and 1 to ψ
    form: Floats
    radius: float  # of the features' part of ψ, at which the wall begins
    stiffness: float  # of the wall

    @classmethod
    def learned(
        cls, frame: Gaussian, features: Features, positions: Floats, gradients: Floats
    ) -> Self:
        """Fit the (point, size) gradients at some positions."""
        count, size = positions.shape
        own, slopes = _with_slopes(features, positions, np.arange(size))
        moving = np.flatnonzero(slopes.any(axis=(0, 2)))
        w = frame.whitened(positions)
        mixing = _mixing(w, own)
        psi = np.column_stack([w, own, np.ones(count)]) @ mixing
        slopes = frame.root[moving].T @ slopes[:, moving] @ mixing[size:-1] + mixing[:size]
        form = _fitted_form(psi, slopes, gradients @ frame.root)
        radius = _RANGE * np.linalg.norm(psi[:, size:-1], axis=1).max()
        rising = np.linalg.eigvalsh(form[:-1, :-1])[-1]
        return cls(frame, features, moving, mixing, form, radius, _STIFFNESS + 2 * max(rising, 0))

    def __call__(self, w: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at (point, size) whitened positions."""
        count, size = w.shape
        own, slopes = _with_slopes(self.features, self.frame.position(w), self.moving)
        psi = np.column_stack([w, own, np.ones(count)]) @ self.mixing
        by_psi = psi @ self.form
        value = np.vecdot(by_psi, psi) / 2

        distance = np.linalg.norm(psi[:, size:-1], axis=1)
        beyond = np.maximum(distance - self.radius, 0.0)
        value -= self.stiffness * beyond**2 / 2
        push = self.stiffness * beyond / np.maximum(distance, self.radius)
        by_psi[:, size:-1] -= push[:, None] * psi[:, size:-1]

        by_raw = by_psi @ self.mixing.T
        by_moving = np.matvec(slopes, by_raw[:, size:-1])
        return value, by_raw[:, :size] + by_moving @ self.frame.root[self.moving]


def _with_slopes(features: Features, positions: Floats, moving: Ints) -> tuple[Floats, Floats]:
    """Return the features, and their (point, coordinate, feature) slopes along some coordinates."""
    size = positions.shape[1]
    nearby = np.repeat(positions[:, None], 1 + len(moving), axis=1)
    nearby[:, 1 + np.arange(len(moving)), moving] += _STEP
    found = features(nearby.reshape(-1, size)).reshape(*nearby.shape[:2], -1)
    return found[:, 0], (found[:, 1:] - found[:, :1]) / _STEP


def _mixing(w: Floats, own: Floats) -> Floats:
    """Return the matrix that takes w, the features and 1 to ψ."""
    count, size = w.shape
    spread = np.where(np.ptp(own, axis=0) > 0, own.std(axis=0), np.inf)
    linear = np.column_stack([w, np.ones(count)])
    explained = np.linalg.lstsq(linear, own / spread)[0]
    rest = own / spread - linear @ explained
    variances, axes = np.linalg.eigh(rest.T @ rest / count)
    kept = variances > _NEGLIGIBLE
    whitening = axes[:, kept] / np.sqrt(variances[kept])

    mixing = np.zeros((size + own.shape[1] + 1, size + kept.sum() + 1))
    mixing[:size, :size] = np.eye(size)
    mixing[size:-1, size:-1] = whitening / spread[:, None]
    mixing[[*range(size), -1], size:-1] = -explained @ whitening
    mixing[-1, -1] = 1.0
    return mixing


def _fitted_form(psi: Floats, slopes: Floats, wanted: Floats) -> Floats:
    """Return the form whose gradients are closest to the `wanted` ones, by ridge regression.

    `slopes` are the (point, size, element) derivatives of ψ. The normal equations are too many to
    write down, so they are solved by conjugate gradients.
    """
    psi, slopes, wanted = (each.astype(_SINGLE) for each in (psi, slopes, wanted))
    _, size, length = slopes.shape
    gaussian = -np.diag(np.arange(length) < size).astype(_SINGLE)

    def gradients(form: Floats) -> Floats:
        return np.matvec(slopes, psi @ form)

    def pulled_back(misses: Floats) -> Floats:
        lopsided = psi.T @ np.vecmat(misses, slopes)
        return (lopsided + lopsided.T) / 2

    def operator(function: Callable[[Floats], Floats]) -> LinearOperator:
        def product(flat: Floats) -> Floats:
            return function(flat.reshape(length, length)).ravel()

        return LinearOperator((length**2, length**2), product, dtype=_SINGLE)

    def improved(form: Floats) -> Floats:
        misses = wanted - gradients(form)
        lengths = np.linalg.norm(misses, axis=1, keepdims=True)
        weights = 1 / (1 + (lengths / (np.median(lengths) + 1e-6)) ** 2)
        # If ψ and its slopes were independent, these axes would separate the equations.
        stacked = (slopes * np.sqrt(weights)[..., None]).reshape(-1, length)
        moments = (psi * weights).T @ psi / weights.sum() + 1e-3 * np.eye(length)
        rates, axes = (each.astype(_SINGLE) for each in eigh(stacked.T @ stacked, moments))
        squares = np.vecdot(axes.T, axes.T)
        diagonal = abs(rates[:, None] + rates) / 2 + _RIDGE * np.outer(squares, squares)
        change, _ = cg(
            operator(lambda x: pulled_back(weights * gradients(x)) + _RIDGE * x),
            (pulled_back(weights * misses) - _RIDGE * (form - gaussian)).ravel(),
            M=operator(lambda x: axes @ (axes.T @ x @ axes / diagonal) @ axes.T),
            maxiter=_ITERATIONS,
        )
        return form + change.reshape(form.shape)

    form = gaussian
    for _ in range(_PASSES):
        form = improved(form)
    return (form + form.T).astype(float) / 2
