"""A survey without its galaxies: its masses, errors, limits and gaps, as regressions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import minimize
from scipy.special import ndtr

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints, Seed
from sfpymc.catalog.asymmetry import split_noise
from sfpymc.catalog.axis import STELLAR_MASS, Axis
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.proportional import recognised_fraction
from sfpymc.catalog.scales import LOGARITHMIC, AnyScale, coordinates
from sfpymc.catalog.selection import Selection

_MIN_LIMITS = 5  # that the noise floor can be fitted to
_POINTS_PER_KNOT = 40
_MAX_KNOTS = 6
_ASYMMETRIES = 50  # quantiles that stand for the errors' asymmetries
_MAX_FITTED = 20_000  # entries in a regression that needs a search
_LIMITS_PER_KNOT = 15
_MAX_DEPTH_KNOTS = 12
# Weak priors on the depths, which matter only where there are few limits.
_DEPTH_STEP = 0.5  # dex, from one knot to the next
_SHARE_STEP = 0.1  # of the share that is never a limit, likewise
_DEPTH_SCATTER = 0.2  # dex, within a factor of e
_DEPTH_SLOPE = 1.0  # dex for each dex of the selection's threshold
_MAX_FRACTION = 1 / 3  # the scatter of c stops here, so that bright galaxies are detected


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Trend(_Frozen):
    """A broken line in lg M*, level beyond its last knots, with Gaussian scatter about it."""

    knots: tuple[float, ...]
    values: tuple[float, ...]
    scatter: float = 0.0

    @classmethod
    def of(cls, lg_mass: Floats, values: Floats) -> Self:
        """Fit by least squares, with as many knots as the points support."""
        count = min(len(lg_mass) // _POINTS_PER_KNOT + 1 + (len(lg_mass) >= 10), _MAX_KNOTS)
        knots = np.unique(np.quantile(lg_mass, np.linspace(0, 1, count)).round(2))
        basis = _broken_line_basis(lg_mass, knots)
        fitted = np.linalg.lstsq(basis, values)[0]
        scatter = np.std(values - basis @ fitted)
        return cls(knots=tuple(knots), values=tuple(fitted), scatter=float(scatter))

    def __call__(self, lg_mass: Floats) -> Floats:
        return np.interp(lg_mass, self.knots, self.values)

    def shifted(self, offset: float) -> Self:
        """Return the same line, higher by `offset`."""
        return self.model_copy(update={"values": tuple(np.add(self.values, offset).tolist())})

    def draw_power(self, lg_mass: Floats, rng: np.random.Generator) -> Floats:
        """Return ten to the power of a draw at each mass."""
        return 10 ** (self(lg_mass) + self.scatter * rng.standard_normal(lg_mass.shape))


class ErrorModel(_Frozen):
    """How one variable is measured: σ² = floor(M*)² + (c·y)², with a limit below `cut` floors.

    Attributes
    ----------
    lg_floor, lg_fraction
        lg of the floor and of c, over all galaxies. None stands for zero.
    dex
        The error is c dex, with no floor.
    cut
        The significance of the upper limits; None if there are none with a linear error.
    lg_limit
        The depths, where they are not `cut` times the floor.
    depth_slope
        In a selected survey, how many dex the depths and the floor rise for each dex of `excess`,
        by which a galaxy's threshold is higher than is usual at its mass. Both grow with distance.
    unflagged
        The fraction of galaxies whose value is reported however faint it is.
    missing
        The fraction of galaxies with no entry.
    asymmetries
        Evenly spaced quantiles of the errors' asymmetry, if any has one.
    scale
        The variable's scale. The other attributes describe the positive values that it gives.
    """

    lg_floor: Trend | None = None
    lg_fraction: Trend | None = None
    dex: bool = False
    cut: float | None = None
    lg_limit: Trend | None = None
    depth_slope: float = 0.0
    unflagged: Trend | None = None
    missing: Trend | None = None
    asymmetries: tuple[float, ...] = ()
    scale: AnyScale = LOGARITHMIC

    @classmethod
    def of(
        cls,
        lg_mass: Floats,
        data: Measurements,
        scale: AnyScale = LOGARITHMIC,
        excess: Floats | float = 0.0,
    ) -> Self:
        """Fit one variable's entries, of shape (galaxy,).

        Lower limits play no part, unless they are the usual kind of a variable on a linear scale,
        as they are of a magnitude. Then the upper limits play none.
        """
        scale = scale.facing(data)
        data = scale.as_positive(data)
        gaps = data.kind == Kind.MISSING
        found: dict = {"scale": scale}
        found["missing"] = Trend.of(lg_mass, gaps * 1.0) if gaps.any() else None
        limits = (data.kind == Kind.UPPER_LIMIT) & (data.value > 0)
        detected = data.kind == Kind.DETECTED
        if limits.any():
            entries = limits | detected
            rows = np.concatenate([_thinned(limits, entries), _thinned(detected, entries)])
            excess = np.broadcast_to(excess, lg_mass.shape)
            depth, unflagged, slope = _fit_depths(lg_mass[rows], data[rows], excess[rows])
            found |= {"lg_limit": depth, "unflagged": unflagged, "depth_slope": slope}
            # The floor is fitted as if every galaxy had the usual threshold.
            factor = 10 ** (slope * excess)
            error = np.where(data.dex, data.error, data.error / factor)
            data = replace(data, value=data.value / factor, error=error)
        noisy = detected & (data.error > 0)
        if data.asymmetry[noisy].any():
            levels = (np.arange(_ASYMMETRIES) + 0.5) / _ASYMMETRIES
            quantiles = np.quantile(data.asymmetry[noisy], levels, method="nearest")
            found["asymmetries"] = tuple(quantiles.round(3))
        if 2 * np.sum(noisy & data.dex) > noisy.sum():
            rows = noisy & data.dex
            lg_errors = Trend.of(lg_mass[rows], np.log10(data.error[rows]))
            return cls(dex=True, lg_fraction=lg_errors, **found)

        noisy &= ~data.dex
        linear = limits & ~data.dex & (data.error > 0)
        floor = None
        if 2 * linear.sum() > limits.sum():
            significance = np.median(data.value[linear] / data.error[linear])
            found["cut"] = round(float(significance), 6)
            if linear.sum() >= _MIN_LIMITS or not noisy.any():
                floor = found.pop("lg_limit").shifted(-np.log10(significance))
        if not noisy.any():
            return cls(lg_floor=floor, **found)
        rows = _thinned(noisy, noisy)
        floor, fraction = _fit_errors(lg_mass[rows], data[rows], floor)
        return cls(lg_floor=floor, lg_fraction=fraction, **found)

    @property
    def has_limits(self) -> bool:
        """Whether a faint value is reported as a limit."""
        return self.cut is not None or self.lg_limit is not None

    def observe(
        self,
        lg_mass: Floats,
        true: Floats,
        errors_from: Floats | None,
        seed: Seed,
        normal: Floats | None = None,
        correlated: Bools | bool = False,
        excess: Floats | float = 0.0,
    ) -> Measurements:
        """Measure `true` values. With `errors_from`, each error is fixed by that value instead."""
        rng = np.random.default_rng(seed)
        true = self.scale.to_positive(true)
        zeros = np.zeros(true.shape)
        floor = zeros if self.lg_floor is None else self.lg_floor.draw_power(lg_mass, rng)
        factor = 10 ** (self.depth_slope * excess)
        floor = floor * factor
        fraction = zeros if self.lg_fraction is None else self.lg_fraction.draw_power(lg_mass, rng)
        if normal is None:
            normal = rng.standard_normal(true.shape)
        else:
            normal = normal * np.sign(self.scale.step)  # a mirrored scale turns the noise round
        asymmetry = rng.choice(self.asymmetries, true.shape) if self.asymmetries else zeros
        asymmetry = np.where(correlated, 0.0, asymmetry)
        normal = split_noise(normal, asymmetry)
        if self.dex:
            value = true * 10 ** (fraction * normal).clip(-30, 30)
            value, kind = self._censored(lg_mass, value, floor, factor, rng)
            dex = value > 0  # a true zero stays exactly zero under an error in dex
            seen = Measurements(
                value, np.where(dex, fraction, 0.0), kind, dex, asymmetry=asymmetry * dex
            )
        else:
            fraction = np.minimum(fraction, self._largest_fraction())
            if errors_from is not None and self.scale.is_positive:
                floor = np.hypot(floor, fraction * errors_from)
                fraction = zeros
            sigma = np.hypot(floor, fraction * true)
            value = true + sigma * normal
            value, kind = self._censored(lg_mass, value, floor, factor, rng)
            # A survey knows only the measured value, and of a limit only the floor.
            error = np.where(kind == Kind.DETECTED, np.hypot(floor, fraction * value), floor)
            seen = Measurements(value, error, kind, zeros > 0, np.where(error > 0, fraction, 0.0))
            split = Measurements(value, sigma, kind, zeros > 0, asymmetry=asymmetry)
            seen = seen.replaced((asymmetry != 0) & (sigma > 0), split)
        return self.scale.as_reported(seen).with_gaps(_chosen(self.missing, lg_mass, rng))

    def _largest_fraction(self) -> float:
        """Return the most that a galaxy's c can be."""
        if self.lg_fraction is None or not self.has_limits:
            return 1.0
        return float(np.clip(10 ** max(self.lg_fraction.values), _MAX_FRACTION, 1.0))

    def _censored(
        self,
        lg_mass: Floats,
        value: Floats,
        floor: Floats,
        factor: Floats | float,
        rng: np.random.Generator,
    ) -> tuple[Floats, Ints]:
        """Return the values, with a limit for each that lies below its depth, and their kinds."""
        depth = np.full(value.shape, -np.inf) if self.cut is None else self.cut * floor
        if self.lg_limit is not None:
            depth = factor * self.lg_limit.draw_power(lg_mass, rng)
        faint = (value < depth) & ~_chosen(self.unflagged, lg_mass, rng)
        return np.where(faint, depth, value), np.where(faint, Kind.UPPER_LIMIT, Kind.DETECTED)


class Survey(_Frozen):
    """What it takes to imitate a catalogue. It holds no galaxy's values.

    Attributes
    ----------
    variables, units, errors
        One of each for every variable. There are no `errors` if there are `parts`.
    parts
        If the catalogue combined several surveys, each of them by name.
    selected
        The variables on which galaxies were selected.
    threshold
        Of the first of them, the usual threshold at each mass, as a coordinate.
    mass_quantiles
        Evenly spaced quantiles of lg M*, from the least to the greatest.
    has_shared_errors
        Whether the catalogue had shared or correlated errors, which these regressions leave out.
    axis, labels
        The catalogue's. For any x, the quantiles are of x, and the regressions are in
        `axis.like_mass(x)`.
    """

    variables: tuple[str, ...]
    units: tuple[str, ...]
    errors: tuple[ErrorModel, ...]
    mass_quantiles: tuple[float, ...]
    parts: dict[str, "Survey"] = {}
    selected: tuple[str, ...] = ()
    threshold: Trend | None = None
    has_shared_errors: bool = False
    axis: Axis = STELLAR_MASS
    labels: dict[str, str] = {}

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        """Fit the regressions to a catalogue or, if it has weights, to what it stands for."""
        axis = catalog.axis
        even = _equally_weighted(catalog)
        quantiles = np.quantile(even.x, np.linspace(0, 1, 21))
        quantiles[[0, -1]] = [catalog.x.min(), catalog.x.max()]
        survey = cls(
            variables=catalog.variables,
            units=catalog.units,
            errors=(),
            mass_quantiles=tuple(quantiles.round(axis.decimals(3))),
            selected=catalog.selected_variables,
            has_shared_errors=bool(catalog.shared_errors or catalog.error_correlations),
            axis=axis,
            labels=dict(catalog.labels),
        )
        if catalog.surveys is None:
            return survey._with_errors(even)
        index = catalog.surveys.index
        together = replace(catalog, surveys=None)
        parts = {
            catalog.surveys.names[s]: cls.of(together.subset(index == s)) for s in np.unique(index)
        }
        return survey.model_copy(update={"parts": parts})

    def _with_errors(self, catalog: Catalog) -> Self:
        """Return a copy with the thresholds and the errors of one survey's catalogue."""
        lg_mass = self.axis.like_mass(catalog.x)
        survey = self
        if catalog.selection is not None:
            k = self.variables.index(self.selected[0])
            thresholds = _thresholds(catalog.selection, catalog.scales)[:, k]
            if (known := np.isfinite(thresholds)).any():
                trend = Trend.of(lg_mass[known], thresholds[known])
                survey = self.model_copy(update={"threshold": trend})
        excess = survey._excess(lg_mass, catalog.selection, catalog.scales)
        errors = (
            ErrorModel.of(lg_mass, catalog.measurements[:, k], scale, excess)
            for k, scale in enumerate(catalog.scales)
        )
        return survey.model_copy(update={"errors": tuple(errors)})

    @property
    def is_plain(self) -> bool:
        """Whether this is one survey, with no selection."""
        return not (self.parts or self.selected)

    def split(self, catalog: Catalog) -> Iterator[tuple["Survey", Ints]]:
        """Yield each single survey, with the positions of its galaxies in a catalogue."""
        if not self.parts or catalog.surveys is None:
            yield self, np.arange(len(catalog))
            return
        index = catalog.surveys.index
        for s in np.unique(index):
            yield self.parts[catalog.surveys.names[s]], np.flatnonzero(index == s)

    def with_variables(self, names: Sequence[str]) -> Self:
        """Return the same survey of some of the variables, which include any selected ones."""
        index = [self.variables.index(name) for name in names]
        changes = {
            "variables": tuple(names),
            "units": tuple(self.units[k] for k in index),
            "errors": tuple(self.errors[k] for k in index) if self.errors else (),
            "parts": {name: part.with_variables(names) for name, part in self.parts.items()},
        }
        return self.model_copy(update=changes)

    def without_gaps(self) -> Self:
        """Return the same survey, but with an entry for every galaxy."""
        errors = tuple(each.model_copy(update={"missing": None}) for each in self.errors)
        return self.model_copy(update={"errors": errors})

    def draw_masses(self, size: int, *, seed: Seed = None) -> Floats:
        """Draw lg M* from the survey's distribution."""
        levels = np.linspace(0, 1, len(self.mass_quantiles))
        return np.interp(np.random.default_rng(seed).random(size), levels, self.mass_quantiles)

    def observe(
        self,
        lg_mass: Floats,
        true: Floats,
        *,
        errors_from: Floats | None = None,
        seed: Seed = None,
        normal: Floats | None = None,
        correlated: Bools | bool = False,
        selection: Selection | None = None,
    ) -> Measurements:
        """Add this survey's noise, upper limits and gaps to (galaxy, variable) true values.

        The noise grows with the true values, and its quoted error with the measured ones, as in a
        real survey. With `errors_from`, both are what those values would have. The noise is
        independent, unless its standard `normal` draws are given. The entries that these make
        `correlated` get symmetric errors, as they must have in a catalogue. The galaxies'
        `selection` is not applied, but the depths follow its thresholds.
        """
        if self.parts:
            raise InputError(f"Each survey has errors of its own: use one of {list(self.parts)}.")
        lg_mass = self.axis.like_mass(np.asarray(lg_mass, float))
        true = np.asarray(true, float)
        if true.shape != (shape := (lg_mass.size, len(self.variables))):
            raise InputError(f"The true values have the shape {true.shape}, not {shape}.")
        is_negative = (true < 0) & [each.scale.is_positive for each in self.errors]
        if not (np.isfinite(lg_mass).all() and np.isfinite(true).all()) or is_negative.any():
            raise InputError("Masses must be finite, and true values finite and not negative.")
        rng = np.random.default_rng(seed)
        others = [None] * len(self.errors) if errors_from is None else list(errors_from.T)
        normals = [None] * len(self.errors) if normal is None else list(normal.T)
        correlated = np.broadcast_to(correlated, shape)
        excess = self._excess(lg_mass, selection, [each.scale for each in self.errors])
        columns = [
            model.observe(lg_mass, true[:, k], others[k], rng, normals[k], correlated[:, k], excess)
            for k, model in enumerate(self.errors)
        ]
        return Measurements.concatenate([each[:, None] for each in columns], axis=1)

    def _excess(
        self, lg_mass: Floats, selection: Selection | None, scales: Sequence[AnyScale]
    ) -> Floats | float:
        """Return by how many dex each galaxy's threshold is higher than is usual at its mass."""
        if self.threshold is None or selection is None:
            return 0.0
        k = self.variables.index(self.selected[0])
        difference = _thresholds(selection, scales)[:, k] - self.threshold(lg_mass)
        return np.nan_to_num(difference / abs(scales[k].step))

    def __repr__(self) -> str:
        low, *_, high = self.mass_quantiles
        span = [self.axis.span(low, high)] if self.axis.exists else []
        return f"<Survey of {', '.join([*self.variables, *span])}>"


def _thresholds(selection: Selection, scales: Sequence[AnyScale]) -> Floats:
    """Return the coordinate of each entry's lower threshold, or else of its upper one."""
    either = np.where(np.isnan(selection.above), selection.below, selection.above)
    return coordinates(either, scales)


def _equally_weighted(catalog: Catalog) -> Catalog:
    """Return as many galaxies, with each repeated or left out according to its weight."""
    if catalog.weights is None:
        return catalog
    total = np.cumsum(catalog.weights / catalog.weights.max())
    steps = (np.arange(len(catalog)) + 0.5) / len(catalog)
    return catalog.subset(np.searchsorted(total, steps * total[-1]))


def _chosen(share: Trend | None, lg_mass: Floats, rng: np.random.Generator) -> Bools:
    """Pick galaxies at random, at a rate that depends on their mass."""
    return rng.random(lg_mass.shape) < (0.0 if share is None else share(lg_mass))


def _thinned(rows: Bools, among: Bools) -> Ints:
    """Return the positions of evenly spaced `rows`, at a step that leaves few enough of `among`."""
    return np.flatnonzero(rows)[:: 1 + among.sum() // _MAX_FITTED]


def _broken_line_basis(lg_mass: Floats, knots: Floats) -> Floats:
    """Return the (galaxy, knot) basis of broken lines."""
    return np.column_stack([np.interp(lg_mass, knots, hat) for hat in np.eye(len(knots))])


def _fit_depths(lg_mass: Floats, data: Measurements, excess: Floats) -> tuple[Trend, Trend, float]:
    """Fit lg of all galaxies' depths, the share that is never a limit, and the `depth_slope`.

    The limits alone would give too shallow a survey, because the shallowest observations are the
    likeliest to end as limits. So a detection counts too: its depth lay somewhere below its value.
    """
    limit = data.kind == Kind.UPPER_LIMIT
    lg_value = np.log10(np.maximum(data.value, 1e-100))
    count = min(limit.sum() // _LIMITS_PER_KNOT, _MAX_DEPTH_KNOTS - 2)
    inner = np.quantile(lg_mass[limit], np.linspace(0, 1, count + 2)[1:-1])
    knots = np.unique(np.round([lg_mass.min(), *inner, lg_mass.max()], 2))
    size = len(knots)
    basis = _broken_line_basis(lg_mass, knots)
    steps = np.diff(np.eye(size), axis=0)
    roughness = steps.T @ steps

    # The parameters p are lg depth at the knots, the unflagged share there, the depth's slope
    # against the excess, and ln of the scatter.
    def cost_and_gradient(p: Floats) -> tuple[float, Floats]:
        depths, shares, _ = np.split(p, [size, 2 * size])
        slope = p[-2]
        scatter = np.exp(p[-1])
        share = basis @ shares
        z = (lg_value - basis @ depths - slope * excess) / scatter
        above = ndtr(z)
        reported = share + (1 - share) * above
        costs = np.where(limit, z**2 / 2 + p[-1] - np.log1p(-share), -np.log(reported))
        by_z = np.where(limit, z, (share - 1) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / reported)
        by_share = np.where(limit, 1 / (1 - share), (above - 1) / reported)
        by_depth = -by_z / scatter
        by_scatter = limit.sum() - by_z @ z
        gradient = np.r_[by_depth @ basis, by_share @ basis, by_depth @ excess, by_scatter]
        depth_pull = roughness @ depths / _DEPTH_STEP**2
        share_pull = roughness @ shares / _SHARE_STEP**2
        scatter_pull = p[-1] - np.log(_DEPTH_SCATTER)
        slope_pull = slope / _DEPTH_SLOPE**2
        prior = depths @ depth_pull + shares @ share_pull + slope * slope_pull + scatter_pull**2
        pulls = np.r_[depth_pull, share_pull, slope_pull, scatter_pull]
        return costs.sum() + prior / 2, gradient + pulls

    guess = Trend.of(lg_mass[limit], lg_value[limit])
    start = [*guess(knots), *[0.1] * size, 0.0, np.log(guess.scatter + 0.01)]
    bounds = [(None, None)] * size + [(1e-4, 1 - 1e-4)] * size
    bounds += [(None, None), (np.log(1e-3), np.log(3))]
    best = minimize(cost_and_gradient, start, jac=True, bounds=bounds).x
    depth = Trend(knots=tuple(knots), values=tuple(best[:size]), scatter=np.exp(best[-1]))
    unflagged = Trend(knots=tuple(knots), values=tuple(best[size:-2].round(3)))
    return depth, unflagged, float(best[-2])


def _fit_errors(
    lg_mass: Floats, data: Measurements, floor: Trend | None
) -> tuple[Trend, Trend | None]:
    """Fit lg σ of detections for the floor and for c, where these are not known already."""
    lg_error = np.log10(data.error)
    lg_value = np.log10(np.maximum(abs(data.value), 1e-3 * data.error))
    guess = floor or Trend.of(lg_mass, lg_error)

    # The parameters p are lg c, its scatter, a shift of the floor, and the floor's scatter.
    def trends(p: Floats) -> tuple[Trend, Trend]:
        own_floor = guess.shifted(p[2]).model_copy(update={"scatter": float(p[3])})
        return floor or own_floor, Trend(knots=(10.0,), values=(p[0],), scatter=p[1])

    def cost(p: Floats) -> float:
        lg_floor, _ = trends(p)
        # The two terms of the predicted σ², each over the observed σ².
        from_floor = 10 ** (2 * (lg_floor(lg_mass) - lg_error))
        from_value = 10 ** (2 * (p[0] + lg_value - lg_error))
        total = from_floor + from_value
        share = from_floor / total
        variance = (share * lg_floor.scatter) ** 2 + ((1 - share) * p[1]) ** 2 + 1e-6
        return float(np.mean(0.25 * np.log10(total) ** 2 / variance + np.log(variance)))

    start = [np.clip(np.quantile(lg_error - lg_value, 0.1), -6, 0), 0.2, -0.2, 0.2]
    bounds = [(-6.0, 0.0), (0.0, 0.5), (-6.0, 1.0), (0.0, 1.0)]
    known = data.proportional
    if not known.all():
        known = np.array([recognised_fraction(data, lg_mass)])
    if known.all():
        start[:2] = [np.log10(known).mean(), np.log10(known).std().round(6)]
        bounds[:2] = [(fixed, fixed) for fixed in start[:2]]
    lg_floor, lg_fraction = trends(minimize(cost, start, bounds=bounds).x)
    # c matters if it makes a tenth of the error, for one detection in ten.
    matters = np.quantile(lg_fraction(lg_mass) + lg_value - lg_error, 0.9) > -1
    return lg_floor, lg_fraction if matters else None
