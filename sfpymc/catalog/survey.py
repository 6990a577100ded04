"""A survey without its galaxies: its masses, errors, limits and gaps, as regressions."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import minimize

from sfpymc._errors import InputError
from sfpymc._types import Floats, Seed
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.measurements import Kind, Measurements

_MIN_LIMITS = 5  # that the noise floor can be fitted to
_POINTS_PER_KNOT = 40
_MAX_KNOTS = 6
_MAX_FITTED = 20_000  # detections in the regression of the errors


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
        basis, knots = _broken_line_basis(lg_mass)
        fitted = np.linalg.lstsq(basis, values)[0]
        scatter = np.std(values - basis @ fitted)
        return cls(knots=tuple(knots), values=tuple(fitted), scatter=float(scatter))

    def __call__(self, lg_mass: Floats) -> Floats:
        return np.interp(lg_mass, self.knots, self.values)

    def draw_power(self, lg_mass: Floats, rng: np.random.Generator) -> Floats:
        """Return ten to the power of a draw at each mass."""
        return 10 ** (self(lg_mass) + self.scatter * rng.standard_normal(lg_mass.shape))


class ErrorModel(_Frozen):
    """How one variable is measured: σ² = floor(M*)² + (c·y)², with a limit below `cut` σ.

    Attributes
    ----------
    lg_floor, lg_fraction
        lg of the floor and of c, which is at most 1/(`cut` + 2). None stands for zero.
    dex
        The error is c dex, with no floor.
    cut
        The significance of the upper limits; None if there are none, or they are `lg_limit`.
    lg_limit
        The limits, where they are not a multiple of a linear error.
    missing
        The fraction of galaxies with no entry.
    """

    lg_floor: Trend | None = None
    lg_fraction: Trend | None = None
    dex: bool = False
    cut: float | None = None
    lg_limit: Trend | None = None
    missing: Trend | None = None

    @classmethod
    def of(cls, lg_mass: Floats, data: Measurements) -> Self:
        """Fit one variable's entries, of shape (galaxy,). Lower limits play no part."""
        gaps = data.kind == Kind.MISSING
        found: dict = {"missing": Trend.of(lg_mass, gaps * 1.0) if gaps.any() else None}
        limits = (data.kind == Kind.UPPER_LIMIT) & (data.value > 0)
        noisy = (data.kind == Kind.DETECTED) & (data.error > 0)
        linear = limits & (data.error > 0) & ~data.dex
        if 2 * np.sum(noisy & data.dex) > noisy.sum():
            rows = noisy & data.dex
            found |= {
                "dex": True,
                "lg_fraction": Trend.of(lg_mass[rows], np.log10(data.error[rows])),
            }
        else:
            if 2 * linear.sum() > limits.sum():
                found["cut"] = round(float(np.median(data.value[linear] / data.error[linear])), 6)
            floor = None
            if linear.sum() >= _MIN_LIMITS or (linear.any() and not noisy.any()):
                floor = Trend.of(lg_mass[linear], np.log10(data.error[linear]))
            found["lg_floor"] = floor
            if (rows := np.flatnonzero(noisy & ~data.dex)).size:
                rows = rows[:: 1 + len(rows) // _MAX_FITTED]
                found["lg_floor"], found["lg_fraction"] = _regress(lg_mass[rows], data[rows], floor)
        if limits.any() and "cut" not in found:
            found["lg_limit"] = Trend.of(lg_mass[limits], np.log10(data.value[limits]))
        return cls(**found)

    def observe(self, lg_mass: Floats, true: Floats, scale: Floats, seed: Seed) -> Measurements:
        """Measure `true` values, with the errors that values of `scale` would have."""
        rng = np.random.default_rng(seed)
        zeros = np.zeros(true.shape)
        floor = zeros if self.lg_floor is None else self.lg_floor.draw_power(lg_mass, rng)
        fraction = zeros if self.lg_fraction is None else self.lg_fraction.draw_power(lg_mass, rng)
        if self.cut is not None:
            # Without this cap, a large c would turn a bright galaxy into a very high limit.
            fraction = np.minimum(fraction, 1 / (self.cut + 2))
        error = fraction if self.dex else np.hypot(floor, fraction * scale)
        noise = error * rng.standard_normal(true.shape)
        value = true * 10 ** noise.clip(-30, 30) if self.dex else true + noise
        limit = np.full(true.shape, -np.inf) if self.cut is None else self.cut * error
        if self.lg_limit is not None:
            limit = self.lg_limit.draw_power(lg_mass, rng)
        kind = np.where(value < limit, Kind.UPPER_LIMIT, Kind.DETECTED)
        value = np.maximum(value, limit)
        dex = self.dex & (value > 0)  # a true zero stays exactly zero under an error in dex
        error = np.where(dex == self.dex, error, 0.0)
        gaps = rng.random(true.shape) < (0.0 if self.missing is None else self.missing(lg_mass))
        return Measurements(value, error, kind, dex).with_gaps(gaps)


class Survey(_Frozen):
    """What it takes to imitate a catalogue. It holds no galaxy's values.

    Attributes
    ----------
    variables, units, errors
        One of each for every variable.
    mass_quantiles
        Evenly spaced quantiles of lg M*, from the least to the greatest.
    """

    variables: tuple[str, ...]
    units: tuple[str, ...]
    errors: tuple[ErrorModel, ...]
    mass_quantiles: tuple[float, ...]

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        """Fit the regressions to a catalogue."""
        columns = (catalog.measurements[:, k] for k in range(len(catalog.variables)))
        return cls(
            variables=catalog.variables,
            units=catalog.units,
            errors=tuple(ErrorModel.of(catalog.lg_mass, column) for column in columns),
            mass_quantiles=tuple(np.quantile(catalog.lg_mass, np.linspace(0, 1, 21)).round(3)),
        )

    def draw_masses(self, size: int, *, seed: Seed = None) -> Floats:
        """Draw lg M* from the survey's distribution."""
        levels = np.linspace(0, 1, len(self.mass_quantiles))
        return np.interp(np.random.default_rng(seed).random(size), levels, self.mass_quantiles)

    def observe(
        self, lg_mass: Floats, true: Floats, *, errors_from: Floats | None = None, seed: Seed = None
    ) -> Measurements:
        """Add this survey's noise, upper limits and gaps to (galaxy, variable) true values.

        The errors grow with the true values, as real ones do, or else with `errors_from`.
        """
        lg_mass = np.asarray(lg_mass, float)
        true = np.asarray(true, float)
        if true.shape != (shape := (lg_mass.size, len(self.variables))):
            raise InputError(f"The true values have the shape {true.shape}, not {shape}.")
        if not (np.isfinite(lg_mass).all() and np.all((true >= 0) & (true < np.inf))):
            raise InputError("Masses must be finite, and true values finite and not negative.")
        rng = np.random.default_rng(seed)
        scale = true if errors_from is None else errors_from
        parts = [
            model.observe(lg_mass, true[:, k], scale[:, k], rng)[:, None]
            for k, model in enumerate(self.errors)
        ]
        return Measurements.concatenate(parts, axis=1)

    def censor(self, data: Measurements) -> Measurements:
        """Turn detections below each variable's cut into limits, the rule that mocks follow."""
        cuts = np.array([np.nan if model.cut is None else model.cut for model in self.errors])
        faint = (data.kind == Kind.DETECTED) & ~data.dex & (data.value < cuts * data.error)
        value = np.where(faint, cuts * data.error, data.value)
        return Measurements(
            value, data.error, np.where(faint, Kind.UPPER_LIMIT, data.kind), data.dex
        )

    def __repr__(self) -> str:
        low, *_, high = self.mass_quantiles
        return f"<Survey of {', '.join(self.variables)}, lg M* {low:.2f} to {high:.2f}>"


def _broken_line_basis(lg_mass: Floats) -> tuple[Floats, Floats]:
    """Return the (galaxy, knot) basis of broken lines, and its knots."""
    count = min(len(lg_mass) // _POINTS_PER_KNOT + 1 + (len(lg_mass) >= 10), _MAX_KNOTS)
    knots = np.unique(np.quantile(lg_mass, np.linspace(0, 1, count)).round(2))
    return np.column_stack([np.interp(lg_mass, knots, hat) for hat in np.eye(len(knots))]), knots


def _regress(lg_mass: Floats, data: Measurements, floor: Trend | None) -> tuple[Trend, Trend]:
    """Fit lg σ of detections for c and its scatter; and for the floor, unless limits gave it."""
    lg_error = np.log10(data.error)
    lg_value = np.log10(np.maximum(data.value, 1e-3 * data.error))
    guess = floor or Trend.of(lg_mass, lg_error)

    # The parameters p are lg c, its scatter, a shift of the floor, and the floor's scatter.
    def trends(p: Floats) -> tuple[Trend, Trend]:
        shifted = {"values": tuple(np.add(guess.values, p[2])), "scatter": float(p[3])}
        fraction = Trend(knots=(10.0,), values=(p[0],), scatter=p[1])
        return floor or guess.model_copy(update=shifted), fraction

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
    bounds = [(-6, 0), (0, 0.5), (-6, 1), (0, 1)]
    return trends(minimize(cost, start, bounds=bounds).x)
