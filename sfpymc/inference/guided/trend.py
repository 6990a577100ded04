"""The part of a surrogate that knows the model: a quadratic in the position and in some features.

A log-likelihood is nearly quadratic in whatever changes the galaxies' distribution linearly. For
outliers that is their fraction times a function of their shape, which is far from linear in the
sampler's coordinates. So the model's terms name such *features*. A quadratic in them follows the
posterior's curved ridges and walls, even beyond the points that it was learned from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, cg

from sfpymc._types import Floats, Ints
from sfpymc.inference.approximation import Gaussian

type Features = Callable[[Floats], Floats]  # from (point, size) positions to (point, feature)

_STEP = 1e-6  # of the finite differences that give the features' slopes
_LARGEST = 1e100  # a feature whose square could overflow counts as infinite
_PROBES = 8  # points at which it is found which coordinates each feature depends on
_NEGLIGIBLE = 1e-5  # the share of a feature's variance below which it adds nothing to the others
_RIDGE = 1.0  # how many gradients' worth of belief there is in the plain Gaussian
_PASSES = 2  # of the fit. Each gives little weight to the points that the last one missed by far
_ITERATIONS = 25  # of the solver, in each pass
_SINGLE: Any = np.float32

# Far from its points, a quadratic can rise without end. So a wall holds the features within so many
# times the farthest that they were.
_RANGE = 2.5
_STIFFNESS = 1.0


class _Links(NamedTuple):
    """The pairs of a coordinate and a feature that depends on it.

    Each feature depends on few coordinates. So one finite difference can move many coordinates at
    once, if no feature depends on two of them (Curtis, Powell and Reid 1974).
    """

    features: Features
    coordinate: Ints  # of each link
    feature: Ints
    move: Ints  # the row of `moves` that has the link's coordinate
    moves: Floats  # (move, size). The first is no move at all

    @classmethod
    def of(cls, features: Features, positions: Floats) -> Self:
        """Find the links that show at some positions."""
        size = positions.shape[1]
        found = _at_moves(features, positions, _STEP * np.eye(size + 1, size, -1))
        depends = (found[:, 1:] != found[:, :1]).any(axis=0)
        moves = np.zeros(size, int)
        for k in np.flatnonzero(depends.any(axis=1)):
            taken = moves[depends @ depends[k]]
            moves[k] = np.setdiff1d(np.arange(1, size + 1), taken)[0]
        steps = _STEP * ((np.c_[: moves.max() + 1] == moves) & (moves > 0))
        coordinate, feature = np.nonzero(depends)
        return cls(features, coordinate, feature, moves[coordinate], steps)

    def at(self, positions: Floats) -> tuple[Floats, Floats]:
        """Return the (point, feature) features, and their (point, link) slopes."""
        found = _at_moves(self.features, positions, self.moves)
        return found[:, 0], (found[:, self.move, self.feature] - found[:, 0, self.feature]) / _STEP


def _at_moves(features: Features, positions: Floats, moves: Floats) -> Floats:
    """Return the (point, move, feature) features near some positions."""
    nearby = (positions[:, None] + moves).reshape(-1, positions.shape[1])
    return features(nearby).reshape(len(positions), len(moves), -1)


class _ChainRule(NamedTuple):
    """The chain rule between w and ψ. At a point, dψ = dw @ `inner`.T @ diag(slopes) @ `outer`.

    The first links are those of w to itself, with a slope of 1.
    """

    inner: Floats  # (link, size)
    outer: Floats  # (link, element of ψ)

    def to_w(self, by_psi: Floats, slopes: Floats) -> Floats:
        """Turn gradients with respect to ψ into gradients with respect to w."""
        return (by_psi @ self.outer.T * slopes) @ self.inner

    def to_psi(self, steps: Floats, slopes: Floats) -> Floats:
        """Turn small steps in w into steps in ψ."""
        return (steps @ self.inner.T * slopes) @ self.outer


@dataclass(frozen=True, eq=False)
class Trend:
    """A log density of the whitened positions w of `frame`, less an unknown constant.

    It is ψ·form·ψ/2, where ψ is w, then the features made uncorrelated with w and each other, and
    then 1.
    """

    frame: Gaussian
    links: _Links
    mixing: Floats  # takes w, the features and 1 to ψ
    rule: _ChainRule
    form: Floats
    radius: float  # of the features' part of ψ, at which the wall begins
    stiffness: float  # of the wall

    @classmethod
    def learned(
        cls, frame: Gaussian, features: Features, positions: Floats, gradients: Floats
    ) -> Self:
        """Fit the (point, size) gradients at some positions."""
        count, size = positions.shape
        links = _Links.of(features, positions[-_PROBES:])
        own, slopes = links.at(positions)
        if not (abs(own) < _LARGEST).all():
            raise np.linalg.LinAlgError("The features are not finite.")
        w = frame.whitened(positions)
        mixing = _mixing(w, own)
        psi = np.column_stack([w, own, np.ones(count)]) @ mixing
        inner = np.vstack([np.eye(size), frame.root[links.coordinate]])
        rule = _ChainRule(inner, mixing[np.r_[:size, size + links.feature]])
        form = _fitted_form(psi, rule, np.hstack([np.ones_like(w), slopes]), gradients @ frame.root)
        radius = _RANGE * np.linalg.norm(psi[:, size:-1], axis=1).max()
        rising = np.linalg.eigvalsh(form[:-1, :-1])[-1]
        return cls(frame, links, mixing, rule, form, radius, _STIFFNESS + 2 * max(rising, 0))

    def __call__(self, w: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at (point, size) whitened positions."""
        count, size = w.shape
        own, slopes = self.links.at(self.frame.position(w))
        psi = np.column_stack([w, own, np.ones(count)]) @ self.mixing
        by_psi = psi @ self.form
        value = np.vecdot(by_psi, psi) / 2

        distance = np.linalg.norm(psi[:, size:-1], axis=1)
        beyond = np.maximum(distance - self.radius, 0.0)
        value -= self.stiffness * beyond**2 / 2
        push = self.stiffness * beyond / np.maximum(distance, self.radius)
        by_psi[:, size:-1] -= push[:, None] * psi[:, size:-1]
        return value, self.rule.to_w(by_psi, np.hstack([np.ones_like(w), slopes]))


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


def _fitted_form(psi: Floats, rule: _ChainRule, slopes: Floats, wanted: Floats) -> Floats:
    """Return the form whose gradients are closest to the `wanted` ones, by ridge regression.

    The normal equations are too many to write down, so they are solved by conjugate gradients.
    """
    rule = _ChainRule(*(each.astype(_SINGLE) for each in rule))
    psi, slopes, wanted = (each.astype(_SINGLE) for each in (psi, slopes, wanted))
    size = wanted.shape[1]
    length = psi.shape[1]
    gaussian = -np.diag(np.arange(length) < size).astype(_SINGLE)

    def gradients(form: Floats) -> Floats:
        return rule.to_w(psi @ form, slopes)

    def pulled_back(misses: Floats) -> Floats:
        lopsided = psi.T @ rule.to_psi(misses, slopes)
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
        overlaps = (slopes * weights).T @ slopes * (rule.inner @ rule.inner.T)
        moments = (psi * weights).T @ psi / weights.sum() + 1e-3 * np.eye(length)
        products = rule.outer.T @ overlaps @ rule.outer
        rates, axes = (each.astype(_SINGLE) for each in eigh(products, moments))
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
