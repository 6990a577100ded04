"""A regression's posterior as a function of its coordinates, and the quick fit at its mode."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog, Measurements
from sfpymc.inference.approximation import Density, Gaussian, laplace
from sfpymc.inference.regression.factors import Factor
from sfpymc.inference.weighting import Widening
from sfpymc.likelihood.gaussians import LEAST_ERROR, Components
from sfpymc.likelihood.quadrature.checking import is_accurate
from sfpymc.likelihood.selection import fit_weights, log_completeness_as_listed, overconfidence
from sfpymc.model.mode import Point, climb
from sfpymc.model.regression import OF_THE_LINE, RegressionModel

_STEP = 1e-6  # in w, for the derivatives of the components
_FARTHEST = 12.0  # in w. The prior rules out anything beyond
_AT_ONCE = 500_000  # draws × points
_CHECKED = 6  # positions at which the quadrature is checked
_MOST_HOLDS = 8  # of the line, each followed by a climb
_SETTLED = 0.25  # the square of a move that does not matter, in standard deviations

# In steps. Where the predictors are fitted too, rounding spoils the gradient of a line that is
# tighter than this. So no error is then taken to be smaller.
_TIGHTEST = 2e-5


class Posterior:
    """A regression's log posterior. It offers what NUTS needs of a model and of its quadrature."""

    def __init__(self, model: RegressionModel, catalog: Catalog) -> None:
        self.model = model
        self.catalog = catalog
        self.fitted = model.frame.as_fitted(catalog)
        self.weights = fit_weights(catalog)
        is_exact = model.spec.predictors == "exact"
        is_too_tight = not is_exact and model.frame.thickness < _TIGHTEST
        self.least_error = _TIGHTEST if is_too_tight else LEAST_ERROR
        self.quadrature_error = 0.0
        steps = _STEP * np.eye(model.size)
        self._steps = np.vstack([np.zeros(model.size), steps, -steps])

        # `factors.py` explains these. The held line is that of the position `held`.
        self.held = np.zeros(model.size)
        self.is_held = model.are_in(*OF_THE_LINE) & model.frame.is_selected_on_y & (not is_exact)
        weights = 1.0 if self.weights is None else self.weights
        data = self.fitted.measurements
        self.factors = [replace(self._factor(data), power=weights)]
        if model.frame.is_selected_on_y:
            self.factors.append(replace(self._of_predictors(), power=-weights))
        if catalog.selection is not None and not is_exact:
            if self.is_held.any():
                self.factors.append(replace(self.factors[1], power=weights, is_held=True))
            selected = self._factor(data.with_gaps(np.array(True)))
            self.factors.append(replace(selected, power=-weights, is_held=True))

    def _factor(self, known: Measurements) -> Factor:
        """Return the probability of some entries, and that the others pass their cuts."""
        return Factor.of(self.fitted, known, self.model.spec.components, self.least_error)

    def _of_predictors(self) -> Factor:
        """Return the probability of the measured predictors, and that y passes its cuts."""
        is_y = np.array(self.catalog.variables) == self.catalog.variables[-1]
        return self._factor(self.fitted.measurements.with_gaps(is_y))

    def without_y(self, rows: Ints) -> Self:
        """Return the posterior that does not know the y of some points, but only their x."""
        power = np.zeros(len(self.catalog))
        power[rows] = 1.0 if self.weights is None else self.weights[rows]
        data, *others = self.factors
        rest = copy(self)
        rest.factors = [
            replace(data, power=data.power - power),
            *others,
            replace(self._of_predictors(), power=power),
        ]
        return rest

    @property
    def has_nodes(self) -> bool:
        """Whether any point needs quadrature."""
        return any(factor.has_nodes for factor in self.factors)

    def _components(self, w: Floats, is_held: bool) -> Components:
        """Return the components at (draw, size) positions, with their own line or the held one."""
        if is_held:
            # Its scatter is constant, since a changing one is known only at the measured x.
            line = np.where(self.model.are_in("scatter_slope"), 0.0, self.held)
            w = np.where(self.is_held, line, w)
        return self.model.components(w)

    def _by_factor[T](self, make: Callable[[bool], T]) -> Iterator[tuple[Factor, T]]:
        """Yield each factor with what `make` gives for its `is_held`, which is made only once."""
        made = {is_held: make(is_held) for is_held in {each.is_held for each in self.factors}}
        return ((factor, made[factor.is_held]) for factor in self.factors)

    def pointwise(self, w: Floats) -> Floats:
        """Return each point's weighted (draw, point) share of the log posterior."""
        with np.errstate(all="ignore"):
            pairs = self._by_factor(partial(self._components, w))
            return reduce(add, (each.power * each.log_probability(at) for each, at in pairs))

    def log_posterior(self, w: Floats) -> Floats:
        """Return the log posterior at (draw, size) positions."""
        logp = np.full(len(w), -np.inf)
        inside = np.flatnonzero(abs(w).max(axis=1) < _FARTHEST)
        for rows in self._batches(inside):
            with np.errstate(invalid="ignore"):
                logp[rows] = self.pointwise(w[rows]).sum(axis=1) - np.vecdot(w[rows], w[rows]) / 2
            logp[rows] += self.model.log_prior_correction(w[rows])
        return np.where(np.isfinite(logp), logp, -np.inf)

    def log_likelihood(self, w: Floats, table: Measurements) -> Floats:
        """Return the (draw, point) log-likelihood of a table, with no selection or weights."""
        if table is self.catalog.measurements:
            return self._log_probability(self.factors[0], w)
        uncut = replace(self.fitted, selection=None)
        if self.fitted is not self.catalog:  # the table has the same values, as limits or gaps
            table = replace(uncut.measurements, kind=table.kind).with_gaps(np.isnan(table.value))
        factor = Factor.of(uncut, table, self.model.spec.components, self.least_error)
        return self._log_probability(self._adapted(factor, w), w)

    def log_likelihood_of_y(self, w: Floats) -> Floats:
        """Return the unweighted (draw, point) log-likelihood of y, given the measured predictors.

        It does not reward a better model of the predictors, so any regressions of one y compare.
        """
        found = self._log_probability(self.factors[0], w)
        if not self.model.frame.is_selected_on_y:
            return found - self._log_probability(self._adapted(self._of_predictors(), w), w)
        if (selection := self.catalog.selection) is not None:
            found += log_completeness_as_listed(
                self.catalog.measurements[:, -1:], selection[:, -1:]
            )
        return found - self._log_probability(self.factors[1], w)

    def log_likelihood_of_x(self, w: Floats) -> float:
        """Return the total of the factors that have the held line, at one position."""
        if not self.is_held.any():
            return 0.0
        at = self._components(w[None], is_held=True)
        return sum((x.power * x.log_probability(at)).sum() for x in self.factors if x.is_held)

    def _adapted(self, factor: Factor, w: Floats) -> Factor:
        """Return a factor whose nodes suit the mean of some positions."""
        return factor.adapted(self.model.components(w.mean(axis=0, keepdims=True)))

    def _log_probability(self, factor: Factor, w: Floats) -> Floats:
        """Return a factor's (draw, point) log probability, with each position's own line."""
        found = np.empty((len(w), len(self.catalog)))
        for rows in self._batches(np.arange(len(w))):
            found[rows] = factor.log_probability(self.model.components(w[rows]))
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

        def with_steps(is_held: bool) -> tuple[Components, Components]:
            near = self._components(w + self._steps, is_held)
            steps = Components(*((x[1 : size + 1] - x[size + 1 :]) / (2 * _STEP) for x in near))
            return near.take(slice(1)), steps

        correction = self.model.log_prior_correction(w + self._steps)
        height = correction[0] - w @ w / 2
        change = (correction[1 : size + 1] - correction[size + 1 :]) / (2 * _STEP)
        weights = np.ones(len(self.catalog)) if self.weights is None else self.weights
        scores = np.outer(change, weights / weights.sum())  # each point takes its share
        with np.errstate(all="ignore"):
            for factor, arguments in self._by_factor(with_steps):
                logp, changes = factor.changes(*arguments)
                height += (factor.power * logp).sum()
                scores += factor.power * changes
        return Point(w, float(height) if np.isfinite(height) else -np.inf, scores, self.weights)

    def values(self, positions: Floats) -> Floats:
        """Return `log_posterior`, under the name that NUTS knows."""
        return self.log_posterior(positions)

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

    def adapt(self, w: Floats) -> None:
        """Make the quadrature suit one position, which is enough for a quick fit."""
        if self.has_nodes:
            pairs = self._by_factor(partial(self._components, w[None]))
            self.factors = [factor.adapted(at) for factor, at in pairs]

    def prepare(self, positions: Floats) -> bool:
        """Refine the quadrature for (draw, size) positions. Return whether it was accurate."""
        if not self.has_nodes:
            return True
        offsets = (positions - positions.mean(axis=0)) / positions.std(axis=0)
        outwards = np.argsort(np.vecdot(offsets, offsets))
        ranks = (len(positions) - 1) * (1 - np.geomspace(1, 0.01, _CHECKED))
        chosen = positions[outwards[ranks.astype(int)]]
        chosen = chosen[np.isfinite(self.log_posterior(chosen))]
        pairs = self._by_factor(partial(self._components, chosen))
        refined = [factor.refined(at) for factor, at in pairs]
        self.factors = [factor for factor, _ in refined]
        errors = [of_table for _, of_factor in refined for of_table in of_factor]
        self.quadrature_error = float(max(abs(each).max() for each in errors))
        return all(map(is_accurate, errors))

    def released(self, guess: Gaussian) -> Widening:
        """Return the map that lets the held line follow the sampled one, to first order.

        Another line would give the predictors another distribution, which in turn moves the line.
        `guess` is the Gaussian at the mode.
        """
        identity = np.eye(self.model.size)
        if not self.is_held.any():
            return Widening(guess.centre, identity)
        gradient = self.point(guess.centre).gradient()
        by_held = np.zeros_like(identity)
        for k in np.flatnonzero(self.is_held):
            step = 0.01 * np.linalg.norm(guess.root[k])
            moved = copy(self)
            moved.held = self.held + step * identity[k]
            by_held[:, k] = (moved.point(guess.centre).gradient() - gradient) / step
        feedback = guess.root @ (guess.root.T @ by_held)  # the mode's derivatives by the held line
        return Widening(self.held, np.linalg.inv(identity - feedback))


class QuickFit(NamedTuple):
    """The Gaussian at a posterior's mode, and the log evidence that it implies."""

    posterior: Posterior
    guess: Gaussian
    log_evidence: float
    evidence_for_line: float  # the same, without the factors that have the held line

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
    """Find a mode, starting from the `known` blocks of a similar model's coordinates.

    Any held line is moved to that mode.
    """
    w = posterior.model.start(known)
    for _ in range(_MOST_HOLDS):
        posterior.held = w
        top = _climbed(posterior, w)
        move = _information_root(top) @ ((top.w - w) * posterior.is_held)
        w = top.w
        if move @ move < _SETTLED:
            break
    return _about(posterior, top)


def quick_refit(posterior: Posterior, w: Floats) -> QuickFit:
    """Find a mode from a position nearby, and leave any held line where it is."""
    return _about(posterior, _climbed(posterior, w))


def _climbed(posterior: Posterior, w: Floats) -> Point:
    """Climb to a mode."""
    for _ in range(2 if posterior.has_nodes else 1):
        posterior.adapt(w)
        top = climb(posterior.point, w)
        w = top.w
    if not (np.isfinite(top.height) and np.isfinite(top.scores).all()):
        raise InputError(
            f"No line gives {posterior.catalog.source} any probability. Check for errors that are "
            "hundreds of times the spread of the values."
        )
    return top


def _about(posterior: Posterior, top: Point) -> QuickFit:
    """Return the quick fit about the end of a climb."""
    # The climb's estimate of the curvature makes the problem round, and then it is measured.
    rough = Gaussian(top.w, np.linalg.inv(_information_root(top)))
    density = posterior.logp_and_gradient()

    def whitened(u: Floats) -> tuple[float, Floats]:
        logp, gradient = density(rough.position(u))
        return logp, gradient @ rough.root

    found = laplace(whitened, np.zeros(len(top.w)))
    guess = Gaussian(rough.position(found.centre), rough.root @ found.root)
    log_evidence = float(density(guess.centre)[0] + np.linalg.slogdet(guess.root)[1])
    for_line = log_evidence - posterior.log_likelihood_of_x(guess.centre)
    factor = overconfidence(posterior.weights)
    return QuickFit(posterior, guess, log_evidence / factor, for_line / factor)


def _information_root(point: Point) -> Floats:
    """Return the upper Cholesky factor of a point's `information`, without forming that matrix.

    Where the points lie very close to a line, rounding would leave it with no such factor.
    """
    root = np.linalg.qr(np.vstack([point.centred_scores().T, np.eye(len(point.w))]), mode="r")
    return root * np.sign(np.diag(root))[:, None]
