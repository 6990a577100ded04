"""Quick fits at the posterior mode, in NumPy, so that trying a model compiles nothing.

Each parameter is written as a quantile of its prior. Every prior is then a standard normal in the
search's coordinates w, and no bound can be crossed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from sfpymc._constants import LN10
from sfpymc._cores import on_all_cores
from sfpymc._types import Floats
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.scales import for_likelihood
from sfpymc.likelihood import Population
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.latent import LatentNodes, default_counts
from sfpymc.likelihood.quadrature.searching import SearchLikelihood
from sfpymc.likelihood.selection import overconfidence
from sfpymc.model.correlations import beta_shapes, from_partials, to_partials
from sfpymc.model.latents import latents_of, shifted_population, with_latents
from sfpymc.model.parameters import Element, element_labels, from_scale
from sfpymc.model.predictors import Predictors
from sfpymc.model.spec import ModelSpec

type Values = dict[str, Floats]
type Job = tuple[ModelSpec, Values, SearchLikelihood | None]  # the arguments of `Search.mode`

MOST_GALAXIES = 20_000  # in a quick fit. Of more, so many are taken evenly in mass
_MOST_NODES = 340_000  # latent nodes in a quick fit, which likewise limit its galaxies
_STEP = 1e-5  # in w, for the derivatives of the terms
_GRID = np.linspace(-7, 7, 281)  # the range of w
_ROUNDS = 4  # of searching, with the quadrature adapted in between


class Coordinates:
    """The map from a vector w of standard normal scores to a model's parameters."""

    def __init__(self, spec: ModelSpec, catalog: Catalog) -> None:
        self._parameters = spec.parameters
        self._labels = spec.labels(catalog)
        self._size = len(spec.names)
        elements = spec.element_priors(catalog)
        self._elements = [each for each in elements if each.prior.eta is None]
        eta = next((each.prior.eta for each in elements if each.prior.eta), 1.0)
        self._shapes = beta_shapes(self._size, eta)
        self._places = [self._place(each) for each in self._elements]
        self.size = len(self._elements) + len(self._shapes)

    def _place(self, element: Element) -> tuple[int, ...]:
        """An element's index in its parameter."""
        shape = [len(self._labels[dim]) for dim in element.parameter.dims]
        labels = element_labels(element.parameter, self._labels)
        return tuple(map(int, np.unravel_index(labels.index(element.label), shape)))

    def values(self, w: Floats) -> Values:
        """Return the parameters at (draw, size) coordinates."""
        values = {
            each.name: np.full(
                (len(w), *(len(self._labels[dim]) for dim in each.dims)), each.absent
            )
            for each in self._parameters
        }
        for element, place, scores in zip(self._elements, self._places, w.T, strict=False):
            index: Any = (slice(None), *place)
            values[element.parameter.name][index] = _quantile(element, scores)
        if self._size > 1:
            values["correlation"] = self._correlation(w[:, len(self._elements) :])
        return values

    def one(self, w: Floats) -> Values:
        """Return the parameters at one vector of coordinates."""
        return {name: x[0] for name, x in self.values(w[None]).items()}

    def position(self, values: Mapping[str, Any]) -> Floats:
        """Return the coordinates of some parameters, with the others at their priors' medians."""
        w = np.zeros(self.size)
        for i, (element, place) in enumerate(zip(self._elements, self._places, strict=True)):
            value = np.asarray(values.get(element.parameter.name, element.parameter.absent))
            value = value[place] if value.ndim else value
            if value != element.parameter.absent and element.prior.value is None:
                w[i] = np.interp(value, _quantile(element, _GRID), _GRID)
                if element.prior.support != (-np.inf, np.inf):
                    w[i] = np.clip(w[i], -2.5, 2.5)  # near a bound the gradient vanishes
        if "correlation" in values and self._size > 1:
            partials = to_partials(np.asarray(values["correlation"]))
            levels = betainc(self._shapes, self._shapes, (1 + partials) / 2)
            w[len(self._elements) :] = np.clip(ndtri(levels), _GRID[0], _GRID[-1])
        return w

    def _correlation(self, w: Floats) -> Floats:
        """The matrices at the (draw, pair) coordinates of their partial correlations."""
        # The quantile is slow, and a search's draws mostly repeat the first one.
        halves = np.tile(betaincinv(self._shapes, self._shapes, ndtr(w[0])), (len(w), 1))
        moved = w != w[0]
        shapes = np.broadcast_to(self._shapes, w.shape)[moved]
        halves[moved] = betaincinv(shapes, shapes, ndtr(w[moved]))
        return from_partials(2 * halves - 1, self._size)


def _quantile(element: Element, scores: Floats) -> Floats:
    return from_scale(element.prior.quantile(scores), element.scale, np)


class Mode(NamedTuple):
    """A mode of a model's posterior, and the Gaussian that approximates the posterior about it."""

    spec: ModelSpec
    coordinates: Coordinates
    w: Floats
    precision: Floats
    log_evidence: float  # ln of the probability of the data, from this mode alone
    likelihood: SearchLikelihood
    values: Values  # the parameters at the mode
    lg_mass: float  # the median of the galaxies that were fitted

    def draws(self, count: int, *, widen: float = 1.0, farthest: float = np.inf) -> Values:
        """Return the mode, and then draws of the Gaussian. They are the same at every call.

        Their spread can be widened, and cut off at `farthest` standard deviations of each prior.
        """
        noise = np.random.default_rng(0).standard_normal((count, len(self.w)))
        noise[0] = 0.0
        offsets = noise @ np.linalg.inv(np.linalg.cholesky(self.precision))
        offsets = np.clip(widen * offsets, -farthest, farthest)
        return self.coordinates.values(np.clip(self.w + offsets, _GRID[0], _GRID[-1]))

    def is_near(self, other: "Mode") -> bool:
        """Return whether another mode of the same model is the same one, for all that matters."""
        offset = other.w - self.w
        return bool(offset @ self.precision @ offset < len(offset))


@dataclass(frozen=True)
class Search:
    """Galaxies to which models that treat the stellar masses alike can be fitted quickly."""

    catalog: Catalog
    predictors: Predictors  # of each latent node's galaxy
    shifts: Shifts  # at each latent node
    likelihood: SearchLikelihood

    @classmethod
    def of(cls, catalog: Catalog, spec: ModelSpec, values: Values | None = None) -> "Search":
        """Prepare for models with the variables, the columns and the mass errors of `spec`.

        If `values` of its parameters are given, the latent nodes resolve a relation that tight.
        """
        latents = latents_of(catalog, spec)
        predictors = Predictors.of(catalog, spec)
        counts = default_counts(latents)
        if values is not None:
            draws = {name: x[None] for name, x in values.items()}
            counts = with_latents(catalog, spec, draws, predictors).counts(np.arange(len(catalog)))
        rows = np.arange(len(catalog))
        most = min(MOST_GALAXIES, int(_MOST_NODES / counts.prod(axis=1).mean()))
        if len(catalog) > most:
            ranks = np.linspace(0, len(catalog) - 1, most).astype(int)
            rows = np.argsort(catalog.lg_mass, kind="stable")[ranks]
            catalog = catalog.subset(rows)
            latents = latents[rows]
        nodes = LatentNodes.of(counts[rows], latents)
        shifts = latents.shifts(nodes.owner, nodes.offset)
        likelihood = SearchLikelihood.of(catalog, latents, nodes)
        return cls(catalog, predictors.take(rows[nodes.owner]), shifts, likelihood)

    @property
    def nodes_per_galaxy(self) -> float:
        """The mean number of latent nodes."""
        return len(self.likelihood.nodes.owner) / len(self.catalog)

    def mode(
        self, spec: ModelSpec, start: Mapping[str, Any], likelihood: SearchLikelihood | None = None
    ) -> Mode:
        """Climb from some starting values. A `likelihood` that suits them saves adapting one."""
        coordinates = Coordinates(spec, self.catalog)
        steps = np.vstack([np.zeros(coordinates.size), _STEP * np.eye(coordinates.size)])

        def galaxies(w: Floats) -> Population:
            return shifted_population(spec, coordinates.values(w), self.predictors, self.shifts)

        def alone(w: Floats) -> Population:
            return shifted_population(spec, coordinates.one(w), self.predictors, self.shifts)

        def posterior(w: Floats) -> Point:
            logp, changes = current.changes(galaxies(w + steps))
            return Point(w, float(logp.sum() - w @ w / 2), changes / _STEP, current.weights)

        w = coordinates.position(start)
        with np.errstate(all="ignore"):
            current = likelihood or self.likelihood.adapted(alone(w))[0]
            for _ in range(_ROUNDS):
                top = climb(posterior, w)
                w = top.w
                current, error = current.adapted(alone(w))
                if not abs(error) > tolerances.SEARCH:
                    break
        precision = np.eye(len(w))
        log_evidence = -np.inf
        if np.isfinite(top.height - error) and np.isfinite(top.scores).all():
            precision = top.information()
            log_evidence = float(top.height - error - np.linalg.slogdet(precision)[1] / 2)
            log_evidence /= overconfidence(current.weights)
        lg_mass = float(np.median(self.catalog.lg_mass))
        return Mode(
            spec, coordinates, w, precision, log_evidence, current, coordinates.one(w), lg_mass
        )

    def modes(self, jobs: Iterable[Job]) -> list[Mode]:
        """Call `mode` with each of several sets of arguments, on all cores."""
        return on_all_cores(lambda job: self.mode(*job), jobs)


class Point(NamedTuple):
    """The log posterior at w, with each galaxy's (coordinate, galaxy) derivatives."""

    w: Floats
    height: float
    scores: Floats
    weights: Floats | None = None  # of the galaxies. The scores include them

    def gradient(self) -> Floats:
        return self.scores.sum(axis=1) - self.w

    def information(self) -> Floats:
        """The curvature, from how the galaxies' derivatives scatter (Berndt et al. 1974)."""
        centred = self.centred_scores()
        return centred @ centred.T + np.eye(len(self.w))

    def centred_scores(self) -> Floats:
        """The derivatives less their mean, scaled so that a product of two has the weight once."""
        if self.weights is None:
            return self.scores - self.scores.mean(axis=1, keepdims=True)
        mean = self.scores.sum(axis=1, keepdims=True) / self.weights.sum()
        return (self.scores - mean * self.weights) / np.sqrt(self.weights)


def climb(posterior: Callable[[Floats], Point], w: Floats) -> Point:
    """Take quasi-Newton steps to a maximum, with the curvature measured anew every few steps."""
    point = posterior(w)
    if not (np.isfinite(point.height) and np.isfinite(point.scores).all()):
        return point
    for iteration in range(100):
        if iteration < 3 or iteration % 8 == 0:
            curvature = point.information()
        gradient = point.gradient()
        step = np.linalg.lstsq(curvature, gradient)[0]
        if step @ gradient < 0.04:  # twice what is left to gain
            break
        step /= max(1.0, abs(step).max())
        for _ in range(8):
            trial = posterior(np.clip(point.w + step, _GRID[0], _GRID[-1]))
            if point.height < trial.height < np.inf and np.isfinite(trial.scores).all():
                break
            step *= 0.3
        else:
            break
        change = gradient - trial.gradient()
        if change @ step > 0:  # the update of Broyden, Fletcher, Goldfarb and Shanno
            pushed = curvature @ step
            curvature = curvature + np.outer(change, change) / (change @ step)
            curvature -= np.outer(pushed, pushed) / (pushed @ step)
        point = trial
    return point


def starts(catalog: Catalog, spec: ModelSpec) -> Iterator[Values]:
    """Yield starting values that put the main population in different parts of the data.

    A sample with many passive galaxies has a mode at each of its two clouds. A selected one may
    have another where the peak lies beyond the thresholds, and what is seen is mostly outliers.
    """
    inside = list(_starts_in_data(catalog, spec))
    yield from inside
    if catalog.selection is not None and spec.chosen("outliers"):
        is_cut = ~np.isnan(catalog.selection.above).all(axis=0)
        moved = is_cut & np.isin(spec.names, spec.chosen("outliers"))
        if moved.any():
            yield inside[0] | {
                "lg_peak": inside[0]["lg_peak"] - 0.6 * moved,
                "lg_shape": np.where(moved, -0.3, inside[0]["lg_shape"]),
                "outlier_shape": np.where(moved, 4.0, 1.0),
                "outlier_mean": np.where(moved, 4.0, 1.0),
                "outlier_fraction": 0.1 * moved,
            }


def _starts_in_data(catalog: Catalog, spec: ModelSpec) -> Iterator[Values]:
    """Yield a start at the middle of the data, and one at their top."""
    middle, middle_slope = _envelope(catalog, 0.5)
    top, _ = _envelope(catalog, 0.95)
    is_linear = np.isin(spec.names, spec.linear)
    origin, step = np.transpose([(each.origin, each.step) for each in catalog.scales])
    for level in (0.7, 0.93) if spec.quiescent else (0.4, 0.9):
        lg_peak, slope = _envelope(catalog, level)
        width = np.clip((top - middle) / 1.6, 0.15, 0.6 if level < 0.5 else 0.35)  # in dex
        gap = np.clip(lg_peak - _envelope(catalog, level / 6)[0], 0.8, 3.0)
        # On a linear scale, the passive galaxies may lie on either side. The positive variables
        # tell them apart, if there are any. Otherwise each side gets a start.
        width = np.where(is_linear, np.maximum((top - middle) / 1.6, 0.01), width)
        offset = np.zeros(len(width))
        if spec.quiescent and is_linear.all():
            offset = 0.7 * width if level < 0.9 else -0.7 * width
        yield {
            "lg_peak": origin + step * np.where(is_linear, middle + offset, lg_peak),
            "peak_slope": step * np.where(is_linear, middle_slope, slope) / catalog.axis.step,
            "lg_shape": -2 * np.log10(LN10 * step * width),
            "quiescent_gap": step * np.where(is_linear, 2 * offset, gap),
            "quiescent_lg_shape": np.where(
                is_linear, -2 * np.log10(LN10 * step * width), 0.5 if level < 0.9 else -0.4
            ),
            "quiescent_logit": np.array(-1.0 if level < 0.9 else 0.5),
        }


def _envelope(catalog: Catalog, level: float) -> tuple[Floats, Floats]:
    """Each variable's intercept and slope of a line through one quantile of lg y, in bins of x.

    The slope is for each step of x.
    """
    data, _ = for_likelihood(catalog.measurements)
    lines = []
    for k in range(len(catalog.variables)):
        known = (data.kind[:, k] != Kind.MISSING) & (data.value[:, k] > 0)
        x = (catalog.x[known] - catalog.axis.pivot) / catalog.axis.step
        lg_y = np.log10(data.value[known, k]) - 0.3 * (data.kind[known, k] == Kind.UPPER_LIMIT)
        slope = 0.5 if catalog.scales[k].is_positive and catalog.axis.is_mass else 0.0
        if len(x) >= 12 and np.ptp(x) > 0.3:
            bins = np.array_split(np.argsort(x, kind="stable"), 4)
            centres = np.array([x[rows].mean() for rows in bins])
            heights = [np.quantile(lg_y[rows], level) for rows in bins]
            slope = np.polyfit(centres, heights, 1)[0]
        lines.append((np.quantile(lg_y - slope * x, level) if len(x) else 0.0, slope))
    intercepts, slopes = np.transpose(lines)
    return intercepts, slopes


def find_modes(catalog: Catalog, spec: ModelSpec) -> list[Mode]:
    """Search from each of the `starts`, and return the distinct modes, the most probable first.

    Terms that derive their parameters have no quick form, so groups are pooled completely and the
    paper's priors give way to the weak ones.
    """
    simple = spec.replace(group=None, defaults="weak", priors={})
    names = {
        name for each in simple.element_priors(catalog) for name in (each.name, each.parameter.name)
    }
    priors = {key: prior for key, prior in spec.priors if key.partition("[")[0] in names}
    simple = simple.replace(priors=priors)
    search = Search.of(catalog, simple)
    return distinct(search.modes((simple, start, None) for start in starts(catalog, simple)))


def distinct(modes: Iterable[Mode]) -> list[Mode]:
    """Return the different ones among a model's modes, the most probable first."""
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda each: -each.log_evidence):
        if not any(better.is_near(mode) for better in kept):
            kept.append(mode)
    return kept
