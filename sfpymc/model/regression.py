"""A linear regression with errors on every axis, as a mixture of multivariate Gaussians.

The true predictors are one Gaussian or a mixture of three (after Kelly 2007). At fixed true
predictors, y scatters about a plane. So in each component the predictors and y are jointly
Gaussian, and the likelihood treats errors, limits and gaps alike on every axis.

Each parameter is a function of one standard normal coordinate w, which is its prior. The priors are
set in units of the data's own spread, so no result depends on units or origins. About a very tight
line, that posterior is a thin, curved ridge. Its coordinates are then straightened, and
`log_prior_correction` keeps the priors as they were. So they are in a sample that is selected on y.

Far galaxies have high thresholds, and may have other predictors than near ones. So may those of
another survey. The mean of the true predictors is therefore linear in a point's *circumstances*:
its thresholds and its survey.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import expit, exprel, logit, ndtr, ndtri

from sfpymc._constants import LN10
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Axis, Catalog, Kind
from sfpymc.catalog.scales import Linear
from sfpymc.catalog.sizes import thinned
from sfpymc.likelihood.gaussians import Components
from sfpymc.model.calibration import OFFSET
from sfpymc.model.levelling import can_be_levelled, levelled, rough_slopes

# The priors' standard deviations, in units of the spread of y or of the whitened predictors.
_LEVEL = 3.0  # of y at the mean of the true predictors
_RISE = 3.0  # of y over one standard deviation of a true predictor
_SCATTER = 1.5  # half-normal
_X_MEAN = 2.0
_X_ROOT = 0.7  # of the Cholesky factor's elements, or of their logarithms on the diagonal
_X_TREND = 1.0  # of their mean over one standard deviation of a circumstance
_SCATTER_SLOPE = 0.4  # of ln scatter

# The outliers' share is logit-normal. What they add to the scatter is log-normal, in units of the
# other points' whole residual.
_OUTLIER_FRACTION = 0.06
_OUTLIER_FRACTION_WIDTH = 0.7
_OUTLIER_EXCESS = 5.0
_OUTLIER_EXCESS_WIDTH = 0.8

# The mixture has three components of equal weight, in a fixed order, so they cannot trade places.
# They start at these places with this width, and are stretched by the map (exp(skew·u) − 1)/skew.
_PLACES = np.array([-1.0, 0.0, 1.0])
_OVERLAP = 0.8
_OVERLAP_WIDTH = 0.4  # of its logarithm
_SKEW = 0.7

_TIGHT = 0.05  # the thickness of a tight line, in units of the spread of y
_LEVELLED = 1e-4  # in steps. A rough line is subtracted from points that lie closer to a line
_SPARE_DETECTIONS = 4  # beyond a line's parameters, that its thickness needs
_ROBUST_ROUNDS = 8
_TYPICAL = 1000  # values
_DISTINCT = 1e-3  # a circumstance that differs by less from the others adds nothing

OF_THE_LINE = ("rise", "level", "scatter", "outliers", "scatter_slope", "offsets")  # the blocks


@dataclass(frozen=True, kw_only=True)
class RegressionSpec:
    """The structure of a regression, as `Fit.regression` gives it.

    Parameters
    ----------
    predictors : {"exact", "gaussian", "mixture"}, default "gaussian"
        The distribution of the true predictors. It is not fitted if they are known exactly.
    heavy_tails : bool, default False
        Whether a minority of outliers scatters more widely than the other points.
    changing_scatter : bool, default False
        Whether the logarithm of the scatter is linear in the predictors.
    inverse, orthogonal : bool, default False
        Whether the posterior has the inverse fit, and the orthogonal fit.

    Examples
    --------
    >>> import sfpymc as sf
    >>> print(sf.model.RegressionSpec(heavy_tails=True))
    heavy-tailed, constant scatter
    """

    predictors: Literal["exact", "gaussian", "mixture"] = "gaussian"
    heavy_tails: bool = False
    changing_scatter: bool = False
    inverse: bool = False
    orthogonal: bool = False

    def __str__(self) -> str:
        tails = "heavy-tailed" if self.heavy_tails else "Gaussian"
        return f"{tails}, {'changing' if self.changing_scatter else 'constant'} scatter"

    @property
    def components(self) -> int:
        """The number of Gaussians in the joint distribution of the predictors and y."""
        return (len(_PLACES) if self.predictors == "mixture" else 1) * (1 + self.heavy_tails)


def spec_to_json(spec: RegressionSpec) -> str:
    """Return a structure as a fit keeps it."""
    return json.dumps(asdict(spec))


class Frame(NamedTuple):
    """Where a regression's points lie. All but `origins` and `steps` count steps from the origins.

    The predictors are `x_centre + x_root @ e`, where the *whitened* predictors e have no
    correlation and a spread of about 1.
    """

    origins: Floats  # (variable,), with y last
    steps: Floats
    x_centre: Floats
    x_root: Floats
    y_centre: float
    y_spread: float
    whitened: Floats  # (point, predictor): the best estimate of each point's true predictors
    skewed_along: Floats  # the unit vector along which those are most skewed
    line: Floats  # a first guess at y's slopes on the whitened predictors, and at its level
    residual: float  # the typical distance in y from that line
    error: float  # the part of it that the errors cause
    thickness: float  # that distance for the detections alone, or infinite if they are too few
    circumstances: Floats  # (point, circumstance), with a mean of 0 and a spread of 1
    calibrated: Floats  # (point, survey with an offset in y): 1 for its members, and otherwise 0
    offset_widths: Floats  # of those offsets' priors
    is_selected_on_y: bool
    subtracted: Floats | None = None  # the slopes of a rough line. The frame's y is what is left

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        """Measure a catalogue whose last variable is y."""
        frame = cls._as_given(catalog)
        if np.hypot(frame.thickness, frame.error) > _LEVELLED or not can_be_levelled(catalog):
            return frame
        slopes = rough_slopes(catalog)
        return cls._as_given(levelled(catalog, slopes))._replace(subtracted=slopes)

    def as_fitted(self, catalog: Catalog) -> Catalog:
        """Return some points with the frame's y."""
        if self.subtracted is None:
            return catalog
        return levelled(catalog, self.subtracted, Linear(self.origins[-1], self.steps[-1]))

    def rough_line(self, x: Floats) -> Floats | float:
        """Return what was subtracted from y at (..., predictor) values of x, in its unit."""
        return 0.0 if self.subtracted is None else (x - self.origins[:-1]) @ self.subtracted

    @classmethod
    def _as_given(cls, catalog: Catalog) -> Self:
        """Measure a catalogue without subtracting a line."""
        data = catalog.measurements
        origins, steps = np.transpose([(each.origin, each.step) for each in catalog.scales])
        is_known = data.kind != Kind.MISSING
        values = (data.value - origins) / steps
        centre = np.nanmean(values, axis=0)
        offsets = np.where(is_known, values - centre, 0.0)
        errors = np.where(is_known, data.error / steps, 0.0)

        # Limits and gaps hide a part of the spread.
        widened = offsets / np.sqrt(np.mean(data.kind == Kind.DETECTED, axis=0))
        covariance = widened.T @ widened / len(data)
        root = np.linalg.cholesky(covariance[:-1, :-1])
        y_spread = max(np.sqrt(covariance[-1, -1]), np.median(errors[is_known[:, -1], -1]))

        x_errors = errors[:, :-1]
        measured = np.diag(covariance)[:-1]
        true = np.maximum(measured - np.median(x_errors, axis=0) ** 2, measured / 4)
        whitened = np.linalg.solve(root, (offsets[:, :-1] * true / (true + x_errors**2)).T).T
        skewness = np.mean(whitened * (whitened**2).sum(axis=1, keepdims=True), axis=0)
        skewness[0] += 1e-12  # so that symmetric predictors have a direction too

        rows = is_known[:, -1]
        line, residual = _robust_line(whitened[rows], offsets[rows, -1])
        slopes = np.linalg.solve(root.T, line[:-1])
        error = np.median(np.sqrt(errors[rows] ** 2 @ np.append(slopes, 1.0) ** 2))
        is_detected = (data.kind == Kind.DETECTED).all(axis=1)
        thickness = np.inf
        if is_detected.all() or is_detected.sum() >= len(centre) + _SPARE_DETECTIONS:
            _, thickness = _robust_line(offsets[is_detected, :-1], offsets[is_detected, -1])
        direction = skewness / np.linalg.norm(skewness)
        place = (centre[:-1], root, centre[-1], y_spread)
        guess = (line, residual, error, thickness)
        calibrated, widths = _calibrated(catalog)
        is_selected = catalog.variables[-1] in catalog.selected_variables
        sample = (_circumstances(catalog), calibrated, widths / steps[-1], is_selected)
        return cls(origins, steps, *place, whitened, direction, *guess, *sample)

    def take(self, rows: Ints) -> Self:
        """Return the same frame for some of the points."""
        return self._replace(
            whitened=self.whitened[rows],
            circumstances=self.circumstances[rows],
            calibrated=self.calibrated[rows],
        )

    @property
    def pivot(self) -> Floats:
        """The mean of the predictors' values, in their units. `scatter` holds there."""
        return self.origins[:-1] + self.steps[:-1] * self.x_centre

    @property
    def typical(self) -> Floats:
        """The whitened predictors of some points, which stand for all in an average."""
        return thinned(self.whitened[np.argsort(self.whitened[:, 0])], _TYPICAL)

    def best_estimates(self) -> Floats:
        """Return the (point, predictor) best estimates of the true predictors, in their units."""
        return self.pivot + self.steps[:-1] * (self.whitened @ self.x_root.T)


def _circumstances(catalog: Catalog) -> Floats:
    """Return the points' thresholds and surveys, as (point, circumstance) uncorrelated numbers."""
    columns = []
    if catalog.surveys is not None:
        columns += [catalog.surveys.index == s for s in range(len(catalog.surveys.names))]
    if catalog.selection is not None:
        values = catalog.measurements.value
        lowest = np.nanmin(values, axis=0)
        span = np.nanmax(values, axis=0) - lowest + 1e-300
        for thresholds in (catalog.selection.above, catalog.selection.below):
            places = np.clip((thresholds - lowest) / span, -1, 2)  # far ones cut nothing
            columns += [*np.isnan(places).T, *np.nan_to_num(places).T]
    if not columns:
        return np.empty((len(catalog), 0))
    table = np.array(columns, float).T
    weights = np.ones(len(catalog)) if catalog.weights is None else catalog.weights
    table -= np.average(table, axis=0, weights=weights)
    variances, axes = np.linalg.eigh((table.T * (weights / weights.sum())) @ table)
    is_kept = variances > _DISTINCT**2
    return table @ axes[:, is_kept] / np.sqrt(variances[is_kept])


def _calibrated(catalog: Catalog) -> tuple[Floats, Floats]:
    """Return the (point, survey) members of the surveys with an offset in y, and their priors."""
    if catalog.surveys is None:
        return np.empty((len(catalog), 0)), np.empty(0)
    widths = catalog.surveys.calibration[:, -1]
    surveys = np.flatnonzero(widths)
    return (catalog.surveys.index[:, None] == surveys).astype(float), widths[surveys]


def y_against_x(catalog: Catalog) -> Catalog:
    """Return a regression's y as a catalogue of its own, with one x along which to judge it.

    That is the predictor's best estimate or, if there are several, the y that they roughly predict.
    """
    frame = Frame.of(catalog)
    *predictors, y = map(catalog.label, catalog.variables)
    x = frame.best_estimates()[:, 0]
    axis = Axis(predictors[0], catalog.units[0])
    if len(predictors) > 1:
        line = frame.y_centre + frame.whitened @ frame.line[:-1] + frame.line[-1]
        x = frame.origins[-1] + frame.steps[-1] * line + frame.rough_line(frame.best_estimates())
        axis = Axis(f"predicted {y}", catalog.units[-1])
    if catalog.selection is not None:
        is_predictor = np.array(catalog.variables) != catalog.variables[-1]
        catalog = replace(catalog, selection=catalog.selection.without(is_predictor))
    return replace(catalog.with_variables(catalog.variables[-1:]), lg_mass=x, axis=axis)


def _robust_line(x: Floats, y: Floats) -> tuple[Floats, float]:
    """Return slopes and a level that outliers hardly move, and the typical residual."""
    design = np.column_stack([x, np.ones(len(x))])
    weights = np.ones(len(y))
    for _ in range(_ROBUST_ROUNDS):
        line = np.linalg.lstsq(design * weights[:, None], y * weights)[0]
        residuals = abs(y - design @ line)
        typical = max(np.median(residuals) / ndtri(0.75), residuals.mean() / 10, 1e-6)
        weights = 1 / np.hypot(1.0, residuals / (2 * typical))
    return line, float(typical)


class _Parameters(NamedTuple):
    """Draws of a regression's parameters, in steps. Each array has the draws along axis 0."""

    x_mean: Floats
    x_root: Floats  # the true predictors' covariance is this matrix times its transpose
    slope: Floats
    y_mean: Floats
    scatter: Floats
    scatter_slope: Floats  # of ln scatter on the whitened predictors
    outlier_fraction: Floats
    outlier_excess: Floats  # which is added to the scatter in quadrature
    skew: Floats
    overlap: Floats
    x_trend: Floats  # (draw, circumstance, predictor): the slopes of the true predictors' mean
    offsets: Floats  # (draw, survey)


class RegressionModel:
    """The map from (draw, size) coordinates w to a regression's parameters and components."""

    def __init__(self, spec: RegressionSpec, frame: Frame) -> None:
        self.spec = spec
        self.frame = frame
        p = len(frame.x_centre)
        is_fitted = spec.predictors != "exact"
        self._sizes = {
            "rise": p,
            "level": 1,
            "scatter": 1,
            "x_mean": p * is_fitted,
            "x_root": p * (p + 1) // 2 * is_fitted,
            "mixture": 2 * (spec.predictors == "mixture"),
            "outliers": 2 * spec.heavy_tails,
            "scatter_slope": p * spec.changing_scatter,
            "x_trend": p * frame.circumstances.shape[1] * is_fitted,
            "offsets": len(frame.offset_widths),
        }
        self.size = sum(self._sizes.values())
        is_tight = frame.thickness < _TIGHT * frame.y_spread
        self._is_straightened = is_fitted and (is_tight or frame.is_selected_on_y)

    def are_in(self, *names: str) -> Bools:
        """Return which coordinates belong to some `blocks`."""
        return np.repeat([name in names for name in self._sizes], list(self._sizes.values()))

    def blocks(self, w: Floats) -> dict[str, Floats]:
        """Return the coordinates by name, leaving out those that this model lacks."""
        parts = np.split(w, np.cumsum(list(self._sizes.values()))[:-1], axis=-1)
        return {name: x for name, x in zip(self._sizes, parts, strict=True) if x.shape[-1]}

    def start(self, known: Mapping[str, Floats]) -> Floats:
        """Return coordinates to search from. `known` holds any `blocks` of a similar model."""
        frame = self.frame
        scatter = np.sqrt(max(frame.residual**2 - frame.error**2, frame.residual**2 / 4))
        guesses = {
            "rise": frame.line[:-1] / (_RISE * frame.y_spread),
            "level": frame.line[-1:] / (_LEVEL * frame.y_spread),
            "scatter": ndtri(2 * ndtr([scatter / (_SCATTER * frame.y_spread)]) - 1),
            "x_trend": np.linalg.lstsq(frame.circumstances, frame.whitened)[0].ravel() / _X_TREND,
            **known,
        }
        sizes = {name: size for name, size in self._sizes.items() if size}
        return np.concatenate([guesses.get(name, np.zeros(size)) for name, size in sizes.items()])

    def log_prior_correction(self, w: Floats) -> Floats:
        """Return what each draw's log prior adds to that of standard normal coordinates."""
        if not self._is_straightened:
            return np.zeros(len(w))
        normal = np.hstack(list(self._normal_blocks(w).values()))
        log_jacobian = np.log(np.linalg.diagonal(self._whitened_root(w))).sum(axis=1)
        return (np.vecdot(w, w) - np.vecdot(normal, normal)) / 2 + log_jacobian

    def components(self, w: Floats) -> Components:
        """Return the joint distribution of the true predictors and y."""
        found = self._parameters(w)
        # Each column says how one independent part of the predictors moves them, and moves y.
        root = np.concatenate([found.x_root, found.slope[:, None] @ found.x_root], axis=1)
        mean = np.column_stack([found.x_mean, found.y_mean])[:, None]
        covariance = (root @ root.mT)[:, None]
        weight = np.ones((len(w), 1))
        if self.spec.predictors == "mixture":
            places, variances = _mixture(found.skew, found.overlap)
            along = (root @ self.frame.skewed_along)[:, None]
            mean = mean + places[..., None] * along
            stretch = along[..., None] * along[..., None, :]
            covariance = covariance + (variances[..., None, None] - 1) * stretch
            weight = np.full(places.shape, 1 / len(_PLACES))

        variance = self._scatter_variance(found, self.frame.whitened)
        variance = np.repeat(variance[:, None], weight.shape[1], axis=1)
        shift = self._shift(found)
        if not self.spec.heavy_tails:
            return Components(weight, mean, covariance, variance, shift)
        share = found.outlier_fraction[:, None]
        return Components(
            np.hstack([weight * (1 - share), weight * share]),
            np.hstack([mean, mean]),
            np.hstack([covariance, covariance]),
            np.hstack([variance, variance + found.outlier_excess[:, None, None] ** 2]),
            shift,
        )

    def _shift(self, found: _Parameters) -> Floats:
        """Return what circumstances and offsets add to the (draw, point or 1, variable) means."""
        draws, p = found.slope.shape
        if not (found.x_trend.size or found.offsets.size):
            return np.zeros((draws, 1, p + 1))
        x = self.frame.circumstances[:, : found.x_trend.shape[1]] @ found.x_trend
        y = np.matvec(x, found.slope) + found.offsets @ self.frame.calibrated.T
        return np.concatenate([x, y[..., None]], axis=-1)

    def values(self, w: Floats) -> dict[str, Floats]:
        """Return the posterior's variables, in the data's own units."""
        found = self._parameters(w)
        frame = self.frame
        x_steps = frame.steps[:-1]
        y_step = frame.steps[-1]
        slope = found.slope * y_step / x_steps
        x_mean = frame.origins[:-1] + x_steps * found.x_mean
        y_mean = frame.origins[-1] + y_step * found.y_mean + frame.rough_line(x_mean)
        if frame.subtracted is not None:
            slope = slope + frame.subtracted
        values = {
            "slope": slope,
            "intercept": y_mean - np.vecdot(slope, x_mean),
            "scatter": y_step * found.scatter,
        }
        if self.spec.changing_scatter:
            by_step = np.linalg.solve(frame.x_root.T, found.scatter_slope.T).T
            values["scatter_slope"] = by_step / (LN10 * x_steps)
        if self.spec.heavy_tails:
            values["outlier_fraction"] = found.outlier_fraction
            values["outlier_scatter"] = y_step * found.outlier_excess
        if found.offsets.size:
            values[OFFSET] = y_step * found.offsets
        if self.spec.predictors == "exact":
            return values

        x_root = found.x_root
        if found.x_trend.size:  # the spread over all circumstances
            x_root = np.linalg.cholesky(x_root @ x_root.mT + found.x_trend.mT @ found.x_trend)
        x_root = x_steps[:, None] * x_root
        if self.spec.inverse or self.spec.orthogonal:
            scatter = y_step * np.sqrt(self._scatter_variance(found, frame.typical).mean(axis=1))
            true = _TrueValues(x_mean, y_mean, x_root, slope, scatter)
            values |= true.inverse() if self.spec.inverse else {}
            values |= true.orthogonal() if self.spec.orthogonal else {}
        values |= {"x_mean": x_mean, "x_sd": np.linalg.norm(x_root, axis=-1)}
        if self.spec.predictors == "mixture":
            places, variances = _mixture(found.skew, found.overlap)
            values["x_skewness"] = np.mean(places**3 + 3 * places * variances, axis=1)
            if len(x_steps) == 1:
                values["x_skewness"] *= frame.skewed_along[0]
        return values

    def describe(self, variables: tuple[str, ...]) -> str:
        """Return the model and its priors in words."""
        *predictors, y = variables
        frame = self.frame
        spread = frame.y_spread * frame.steps[-1]
        lines = [
            f"Regression of {y} on {', '.join(predictors)}, with {self.spec}.",
            f"The true predictors are {PREDICTOR_WORDS[self.spec.predictors]}.",
            f"Priors, where s = {spread:.4g} is the spread of {y}:",
            f"  its rise over one standard deviation of a predictor ~ Normal(0, {_RISE:g} s)",
            f"  its mean ~ Normal(the mean of its values, {_LEVEL:g} s)",
            f"  scatter ~ HalfNormal({_SCATTER:g} s)",
        ]
        if frame.subtracted is not None:
            lines.append(f"  These are for what is left of {y} after its least-squares line.")
        if self.spec.changing_scatter:
            pivot = ", ".join(f"{x:.6g}" for x in frame.pivot)
            lines.append(
                f"  the change of ln scatter over one standard deviation ~ Normal(0, "
                f"{_SCATTER_SLOPE:g}). `scatter` holds at {', '.join(predictors)} = {pivot}"
            )
        if self.spec.heavy_tails:
            lines += [
                f"  logit outlier_fraction ~ Normal(logit {_OUTLIER_FRACTION:g}, "
                f"{_OUTLIER_FRACTION_WIDTH:g})",
                f"  outlier_scatter / the other points' residual ~ LogNormal(ln "
                f"{_OUTLIER_EXCESS:g}, {_OUTLIER_EXCESS_WIDTH:g})",
            ]
        if frame.offset_widths.size:
            widths = ", ".join(f"{each:g}" for each in frame.offset_widths * abs(frame.steps[-1]))
            lines.append(f"  {OFFSET} ~ Normal(0, {widths})")
        if self._sizes["x_trend"]:
            lines.append("The true predictors' mean is linear in a point's thresholds and survey.")
        return "\n".join(lines)

    def _parameters(self, w: Floats) -> _Parameters:
        """Return the parameters. Those that the model lacks are at their priors' medians."""
        frame = self.frame
        p = len(frame.x_centre)
        given = self._normal_blocks(w)

        def block(name: str, size: int) -> Floats:
            return given.get(name, np.zeros((len(w), size)))

        x_root = frame.x_root @ self._whitened_root(w)
        rise = _RISE * frame.y_spread * given["rise"]
        scatter = -_SCATTER * frame.y_spread * ndtri(ndtr(-given["scatter"][:, 0]) / 2)
        share, excess = block("outliers", 2).T
        skew, overlap = block("mixture", 2).T
        trend = block("x_trend", 0).reshape(len(w), self._sizes["x_trend"] // p, p)
        return _Parameters(
            x_mean=frame.x_centre + _X_MEAN * block("x_mean", p) @ frame.x_root.T,
            x_root=x_root,
            slope=np.linalg.solve(x_root.mT, rise[..., None])[..., 0],
            y_mean=frame.y_centre + _LEVEL * frame.y_spread * given["level"][:, 0],
            scatter=scatter,
            scatter_slope=_SCATTER_SLOPE * block("scatter_slope", p),
            outlier_fraction=expit(logit(_OUTLIER_FRACTION) + _OUTLIER_FRACTION_WIDTH * share),
            outlier_excess=np.hypot(scatter, frame.error)
            * (_OUTLIER_EXCESS * np.exp(_OUTLIER_EXCESS_WIDTH * excess)),
            skew=_SKEW * skew,
            overlap=_OVERLAP * np.exp(_OVERLAP_WIDTH * overlap),
            x_trend=_X_TREND * trend @ frame.x_root.T,
            offsets=frame.offset_widths * block("offsets", 0),
        )

    def _whitened_root(self, w: Floats) -> Floats:
        """Return the Cholesky factor of the whitened true predictors' covariance, at each draw."""
        p = len(self.frame.x_centre)
        root = np.zeros((len(w), p, p))
        root[:, *np.tril_indices(p)] = _X_ROOT * self.blocks(w).get("x_root", 0.0)
        root[:, range(p), range(p)] = np.exp(root[:, range(p), range(p)])
        return root

    def _normal_blocks(self, w: Floats) -> dict[str, Floats]:
        """Return the coordinates whose prior is standard normal.

        Straightened coordinates give the line itself, whatever the true predictors' distribution.
        """
        given = self.blocks(w)
        if not self._is_straightened:
            return given
        to_mean = _RISE * _X_MEAN * np.vecdot(given["rise"], given["x_mean"]) / _LEVEL
        return given | {
            "rise": np.vecmat(given["rise"], self._whitened_root(w)),
            "level": given["level"] + to_mean[:, None],
        }

    def _scatter_variance(self, found: _Parameters, whitened: Floats) -> Floats:
        """Return the (draw, point or 1) square of the scatter, without the outliers'."""
        variance = found.scatter[:, None] ** 2
        if self.spec.changing_scatter:
            return variance * np.exp(2 * found.scatter_slope @ whitened.T)
        return variance


PREDICTOR_WORDS = {
    "exact": "known exactly",
    "gaussian": "one Gaussian",
    "mixture": "a mixture of three Gaussians",
}


def _mixture(skew: Floats, overlap: Floats) -> tuple[Floats, Floats]:
    """Return the (draw, component) means and variances of a mixture of mean 0 and variance 1."""
    stretched = skew[:, None] * _PLACES
    places = _PLACES * exprel(stretched)
    places -= places.mean(axis=1, keepdims=True)
    variances = (overlap[:, None] * np.exp(stretched)) ** 2
    total = np.mean(places**2 + variances, axis=1, keepdims=True)
    return places / np.sqrt(total), variances / total


class _TrueValues(NamedTuple):
    """Draws of the true values' means and covariance, without outliers, in the data's units."""

    x_mean: Floats
    y_mean: Floats
    x_root: Floats
    slope: Floats
    scatter: Floats

    def inverse(self) -> dict[str, Floats]:
        """Return the line that predicts one true x from the true y, solved for y."""
        x_sd = self.x_root[:, 0]
        scatter = self.scatter[:, None]
        rise = self.slope * x_sd
        slope = self.slope + scatter**2 / (rise * x_sd)
        return self._line("inverse", slope, (x_sd * scatter / np.hypot(rise, scatter))[:, 0])

    def orthogonal(self) -> dict[str, Floats]:
        """Return the plane from which the true values' perpendicular distances are least."""
        draws, p = self.slope.shape
        root = np.zeros((draws, p + 1, p + 1))
        root[:, :p, :p] = self.x_root
        root[:, p, :p] = np.vecmat(self.slope, self.x_root)
        root[:, p, p] = self.scatter
        axes, widths, _ = np.linalg.svd(root)
        normal = axes[..., -1]
        return self._line("orthogonal", -normal[:, :p] / normal[:, p:], widths[:, -1])

    def _line(self, name: str, slope: Floats, scatter: Floats) -> dict[str, Floats]:
        """Name a line that passes through the means."""
        intercept = self.y_mean - np.vecdot(slope, self.x_mean)
        return {f"{name}_slope": slope, f"{name}_intercept": intercept, f"{name}_scatter": scatter}
