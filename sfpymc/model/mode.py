"""Quick fits at the posterior mode, in NumPy, so that trying a model compiles nothing.

Each parameter is written as a quantile of its prior. Every prior is then a standard normal in the
search's coordinates w, and no bound can be crossed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri
from threadpoolctl import threadpool_limits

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

MOST_GALAXIES = 20_000  # in a quick fit. Of more, so many are taken evenly in mass
_SCOUTED = 1500  # galaxies on which a search from afar begins, if there are over twice as many
_MOST_NODES = 340_000  # latent nodes in a quick fit, which likewise limit its galaxies
_STEP = 1e-5  # in w, for the derivatives of the terms
_GRID = np.linspace(-7, 7, 281)  # the range of w
_ENOUGH = 0.02  # the gain in the log posterior for which a search does not go on
_SLACK = 0.03  # and the share of how far a model is behind the best that is added to that
_RECENT = 8  # steps over which the pace of a search is measured

# A search that went far with one quadrature rule would climb that rule's errors. So it goes in
# rounds of limited reach, and the rule is adapted after each.
_REACH = 2.0  # in any one coordinate of w
_ROUNDS = 12
_SETBACKS = 3  # of those rounds may lose height, or end at a top that the adapted rule then moves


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
        # With the draws side by side in memory, NumPy builds their populations twice as fast.
        values = {
            each.name: np.full(
                (len(w), *(len(self._labels[dim]) for dim in each.dims)), each.absent, order="F"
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


def _log_evidence(mode: Mode) -> float:
    return mode.log_evidence


class Job(NamedTuple):
    """A model to fit quickly, and the values that its search starts from."""

    spec: ModelSpec
    start: Mapping[str, Any]
    likelihood: SearchLikelihood | None = None  # one that suits the start saves adapting one
    to_beat: float = -np.inf  # a log evidence. Far below that, a search need not be exact


@dataclass(frozen=True)
class Search:
    """Galaxies to which models that treat the stellar masses alike can be fitted quickly."""

    catalog: Catalog
    predictors: Predictors  # of each latent node's galaxy
    shifts: Shifts  # at each latent node
    likelihood: SearchLikelihood
    smaller: "Search | None" = None  # of some of the galaxies, if there are many
    stands_for: float = 1.0  # how many galaxies each counts as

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

        def of_some(count: int) -> Search:
            rows = np.arange(len(catalog))
            if len(catalog) > count:
                ranks = np.linspace(0, len(catalog) - 1, count).astype(int)
                rows = np.argsort(catalog.lg_mass, kind="stable")[ranks]
            some = catalog.subset(rows) if len(catalog) > count else catalog
            nodes = LatentNodes.of(counts[rows], latents[rows])
            shifts = latents[rows].shifts(nodes.owner, nodes.offset)
            likelihood = SearchLikelihood.of(some, latents[rows], nodes)
            return cls(some, predictors.take(rows[nodes.owner]), shifts, likelihood)

        most = min(len(catalog), MOST_GALAXIES, int(_MOST_NODES / counts.prod(axis=1).mean()))
        if most <= 2 * _SCOUTED:
            return of_some(most)
        # If a part counted only for itself, the priors could erase a mode that the whole has.
        smaller = replace(of_some(_SCOUTED), stands_for=most / _SCOUTED)
        return replace(of_some(most), smaller=smaller)

    @property
    def nodes_per_galaxy(self) -> float:
        """The mean number of latent nodes."""
        return len(self.likelihood.nodes.owner) / len(self.catalog)

    def mode(
        self,
        spec: ModelSpec,
        start: Mapping[str, Any],
        likelihood: SearchLikelihood | None = None,
        to_beat: float = -np.inf,
    ) -> Mode:
        """Climb to a mode. The arguments are those of a `Job`."""
        coordinates = Coordinates(spec, self.catalog)
        steps = np.vstack([np.zeros(coordinates.size), _STEP * np.eye(coordinates.size)])

        weights = self.likelihood.weights
        if self.stands_for != 1:
            weights = self.stands_for * (np.ones(len(self.catalog)) if weights is None else weights)

        def galaxies(w: Floats) -> Population:
            return shifted_population(spec, coordinates.values(w), self.predictors, self.shifts)

        def alone(w: Floats) -> Population:
            return shifted_population(spec, coordinates.one(w), self.predictors, self.shifts)

        w = coordinates.position(start)
        with np.errstate(all="ignore"):
            current = likelihood or self.likelihood.adapted(alone(w))[0]

        def posterior(w: Floats) -> Point:
            logp, changes = current.changes(galaxies(w + steps))
            height = float(self.stands_for * logp.sum() - w @ w / 2)
            return Point(w, height, changes * (self.stands_for / _STEP), weights)

        def enough(point: Point) -> float:
            behind = to_beat - point.log_evidence() if np.isfinite(to_beat) else 0.0
            return _ENOUGH * self.stands_for + _SLACK * max(behind, 0.0)

        def in_rounds(w: Floats) -> Point:
            nonlocal current
            top: Point | None = None  # so far, with its height by a fine rule
            reach = _REACH
            setbacks = 0
            for _ in range(_ROUNDS):
                end = climb(posterior, w, enough, reach)
                distance = abs(end.w - w).max()
                adapted, error, remaining = current.adapted(alone(end.w))
                end = end._replace(height=end.height - self.stands_for * error)
                gain = np.inf if top is None else end.height - top.height
                if top is None or gain > 0:
                    top, w, current = end, end.w, adapted
                slight = self.stands_for * tolerances.SEARCH + _RECENT * enough(top)
                if distance > reach and gain > slight:
                    continue
                setbacks += 1
                is_moved = distance > 0 and abs(error - remaining) > tolerances.SEARCH + enough(top)
                if not is_moved or abs(gain) < slight or setbacks == _SETBACKS:
                    break
                if not gain > 0:
                    reach = distance / 3
            return top or end

        with np.errstate(all="ignore"):
            top = in_rounds(w)
        w = top.w
        precision = np.eye(len(w))
        log_evidence = -np.inf
        if top.is_finite():
            precision = top.information()
            log_evidence = top.log_evidence()
        lg_mass = float(np.median(self.catalog.lg_mass))
        return Mode(
            spec, coordinates, w, precision, log_evidence, current, coordinates.one(w), lg_mass
        )

    def modes(self, jobs: Iterable[Job]) -> list[Mode]:
        """Call `mode` with each of several sets of arguments, on all cores."""
        with threadpool_limits(1):  # threads of linear algebra would only compete with ours
            # The largest models go first, so that the cores finish at about the same time.
            queue = sorted(enumerate(jobs), key=lambda each: -len(each[1].spec.parameters))
            found = dict(on_all_cores(lambda each: (each[0], self.mode(*each[1])), queue))
        return [found[index] for index in range(len(found))]

    def from_starts(
        self, specs: Sequence[ModelSpec], standing: Callable[[Mode], float] = _log_evidence
    ) -> list[Mode]:
        """Fit some models from each of their `starts`. The best is that of the highest `standing`.

        A large sample's searches begin on a part of it. The best there is finished early, so that
        the searches that are far behind it can stop early. Before it comes the best without a
        quiescent population, since a search crawls where such a population is needless.
        """
        jobs = [Job(spec, start) for spec in specs for start in starts(self.catalog, spec)]
        if self.smaller is None:
            return self.modes(jobs)
        rough = self.smaller.modes(job for job in jobs if not job.spec.quiescent)
        to_beat = max(map(standing, rough), default=-np.inf)
        rough += self.smaller.modes(
            job._replace(to_beat=to_beat) for job in jobs if job.spec.quiescent
        )
        if not all(np.isfinite(each.log_evidence) for each in rough):
            return self.modes(jobs)
        different = (distinct(each for each in rough if each.spec is spec) for spec in specs)
        best, *others = sorted(chain(*different), key=standing, reverse=True)
        plain = [each for each in others if best.spec.quiescent and not each.spec.quiescent][:1]
        rest = [each for each in others if not any(each is other for other in plain)]
        found: list[Mode] = []
        for stage in (plain, [best], rest):
            to_beat = max(map(standing, found), default=-np.inf)
            found += self.modes(Job(each.spec, each.values, None, to_beat) for each in stage)
        return found


class Point(NamedTuple):
    """The log posterior at w, with each galaxy's (coordinate, galaxy) derivatives."""

    w: Floats
    height: float
    scores: Floats
    weights: Floats | None = None  # of the galaxies. The scores include them

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.height) and np.isfinite(self.scores).all())

    def gradient(self) -> Floats:
        return self.scores.sum(axis=1) - self.w

    def information(self) -> Floats:
        """The curvature, from how the galaxies' derivatives scatter (Berndt et al. 1974)."""
        centred = self.centred_scores()
        return centred @ centred.T + np.eye(len(self.w))

    def log_evidence(self) -> float:
        """Laplace's approximation, if this is the mode."""
        log_volume = -np.linalg.slogdet(self.information())[1] / 2
        return float(self.height + log_volume) / overconfidence(self.weights)

    def centred_scores(self) -> Floats:
        """The derivatives less their mean, scaled so that a product of two has the weight once."""
        if self.weights is None:
            return self.scores - self.scores.mean(axis=1, keepdims=True)
        mean = self.scores.sum(axis=1, keepdims=True) / self.weights.sum()
        return (self.scores - mean * self.weights) / np.sqrt(self.weights)


def climb(
    posterior: Callable[[Floats], Point],
    w: Floats,
    enough: Callable[[Point], float] = lambda _: _ENOUGH,
    reach: float = np.inf,
) -> Point:
    """Take quasi-Newton steps to a maximum, with the curvature measured anew every few steps.

    They stop at a point where what is left to gain is less than `enough` of it, or where the last
    few steps have each gained less than that on average, as on a long ridge. They also stop once
    any coordinate has moved by more than `reach`.
    """
    point = posterior(w)
    if not point.is_finite():
        return point
    heights = []
    for iteration in range(100):
        heights.append(point.height)
        if iteration < 3 or iteration % 8 == 0:
            curvature = point.information()
        gradient = point.gradient()
        step = np.linalg.lstsq(curvature, gradient)[0]
        pace = (point.height - heights[-_RECENT - 1]) / _RECENT if iteration >= _RECENT else np.inf
        if min(float(step @ gradient) / 2, pace) < enough(point):
            break
        step /= max(1.0, abs(step).max() / min(reach, 1.0))
        for _ in range(8):
            trial = posterior(np.clip(point.w + step, _GRID[0], _GRID[-1]))
            if trial.is_finite() and trial.height > point.height:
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
        if abs(point.w - w).max() > reach:
            break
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
    return distinct(Search.of(catalog, simple).from_starts([simple]))


def distinct(modes: Iterable[Mode]) -> list[Mode]:
    """Return the different ones among a model's modes, the most probable first."""
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda each: -each.log_evidence):
        if not any(better.is_near(mode) for better in kept):
            kept.append(mode)
    return kept
