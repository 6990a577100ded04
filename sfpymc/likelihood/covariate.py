"""The true values of quantities that are measured with Gaussian errors: x, and the covariates.

Errors widen the measured values' range, and so flatten any slope against them. Averaging over each
error does not undo that. It takes a prior for the true values (Kelly 2007, ApJ 665, 1489).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, model_validator
from scipy.optimize import minimize
from scipy.special import log_ndtr, logsumexp, softmax

from sfpymc._types import Bools, Floats, Ints

_MOST_COMPONENTS = 4
_VALUES_PER_COMPONENT = 25
_MOST_FITTED = 5000  # values that a prior is fitted to
_LEAST_VARIANCE = 1e-4  # of a true covariate at a given x, in units of its measured variance


class GaussianMixture(BaseModel):
    """A prior for the true values: a weighted sum of Gaussians.

    If it was fitted to a selected sample, `favour` gives the intercept and the slope of a line in x
    for d ln P(selected)/dx. The prior is then the Gaussians' sum divided by that probability.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    weights: tuple[PositiveFloat, ...]
    means: tuple[float, ...]
    sds: tuple[PositiveFloat, ...]
    is_fitted: bool = False  # to one catalogue, so that another needs its own
    favour: tuple[float, float] = (0.0, 0.0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 1 <= len(self.weights) == len(self.means) == len(self.sds):
            raise ValueError("weights, means and sds need one number for each Gaussian")
        return self

    @classmethod
    def fitted(cls, measured: Floats, errors: Floats, *, step: float = 1.0) -> Self:
        """Fit the true values' distribution, with as many Gaussians as BIC asks for.

        The sample is taken to be cut at its lowest and highest measured value. That is right if a
        cut was made, wherever it was made, and it loses almost nothing if none was.
        A thousandth of `step` counts as no spread at all.
        """
        order = np.lexsort((errors, measured))
        chosen = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_FITTED)).astype(int)]
        centre = measured.mean()
        spread = max(measured.std(), np.median(errors), 1e-3 * step)
        x = (measured[chosen] - centre) / spread
        noise = errors[chosen] / spread
        best = _fit_mixture(x, noise, 1)
        for count in range(2, min(len(x) // _VALUES_PER_COMPONENT, _MOST_COMPONENTS) + 1):
            found = _fit_mixture(x, noise, count)
            if found.fun + 1.5 * np.log(len(x)) > best.fun:
                break
            best = found
        logits, means, ln_sds = best.x.reshape(3, -1)
        return cls(
            weights=tuple(softmax(logits)),
            means=tuple(centre + spread * means),
            sds=tuple(spread * np.exp(ln_sds)),
            is_fitted=True,
        )

    def __str__(self) -> str:
        parts = zip(self.weights, self.means, self.sds, strict=True)
        return " + ".join(
            f"{weight:.2f} Normal({mean:.4g}, {sd:.2g})" for weight, mean, sd in parts
        )


def _fit_mixture(x: Floats, noise: Floats, count: int) -> Any:
    """Maximise the likelihood of standardised values, each given that it lies in their range."""
    ends = np.array([x.min() - 1e-3, x.max() + 1e-3])[:, None, None]
    x = x[:, None]

    def cost(parameters: Floats) -> tuple[float, Floats]:
        logits, means, ln_sds = parameters.reshape(3, count)
        own = np.exp(2 * ln_sds)
        variance = own + noise[:, None] ** 2
        sd = np.sqrt(variance)
        z = (x - means) / sd
        log_density = logits - 0.5 * z**2 - np.log(sd)
        share = softmax(log_density, axis=1)
        z_ends = (ends - means) / sd
        # Mirrored into the lower tail where need be, so that the difference cannot cancel to zero.
        lower, upper = log_ndtr(np.where(z_ends[0] > 0, -z_ends[::-1], z_ends))
        log_inside = logits + upper + np.log(-np.expm1(lower - upper))
        log_total = logsumexp(log_inside, axis=1, keepdims=True)
        at_ends = np.exp(logits - 0.5 * z_ends**2 - log_total) / np.sqrt(2 * np.pi)
        by_logit = share - np.exp(log_inside - log_total)
        by_mean = (share * z + at_ends[1] - at_ends[0]) / sd
        by_sd = share * (z**2 - 1) + at_ends[1] * z_ends[1] - at_ends[0] * z_ends[0]
        gradient = np.concatenate([by_logit, by_mean, by_sd * own / variance], axis=1).sum(axis=0)
        # A weak prior keeps a few values from being explained by a narrow Gaussian far away.
        pull = parameters / np.repeat([3.0, 2.0, 1.0], count) ** 2
        log_likelihood = logsumexp(log_density, axis=1).sum() - log_total.sum()
        return parameters @ pull / 2 - log_likelihood, pull - gradient

    means = np.quantile(x, (np.arange(count) + 0.5) / count)
    start = np.concatenate([np.zeros(count), means, np.full(count, -0.5 * np.log(count))])
    # No Gaussian may be much narrower than the errors, which could not resolve it.
    narrowest = np.log(np.clip(np.median(noise) / 2, 0.1, 0.5))
    bounds = [(-8, 8)] * count + [(-10, 10)] * count + [(narrowest, 3)] * count
    return minimize(cost, start, jac=True, bounds=bounds, options={"ftol": 1e-7})


@dataclass(frozen=True)
class TrueValues:
    """For each galaxy, the posterior of its true value less its measured one.

    It is a mixture of Gaussians, and the arrays have the shape (galaxy, Gaussian).
    """

    weights: Floats
    means: Floats
    sds: Floats

    @classmethod
    def given(cls, measured: Floats, errors: Floats, prior: GaussianMixture | None) -> Self:
        """Combine the measurements with a prior. With none, the prior is flat."""
        errors = errors[:, None]
        if prior is None:
            return cls(np.ones(errors.shape), np.zeros(errors.shape), errors)
        variance = np.square(prior.sds) + errors**2
        distance = np.array(prior.means) - measured[:, None]
        log_weights = np.log(prior.weights) - 0.5 * (distance**2 / variance + np.log(variance))
        sds = errors * prior.sds / np.sqrt(variance)
        true = cls(softmax(log_weights, axis=1), distance * errors**2 / variance, sds)
        intercept, slope = prior.favour
        if not (intercept or slope):
            return true
        # Taking the selection out may widen a posterior, but by no more than half.
        precision = np.maximum(slope, -0.5 / np.maximum(sds.max(axis=1) ** 2, 1e-300))
        return true.updated(precision, -(intercept + slope * measured))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.weights[rows], self.means[rows], self.sds[rows])

    def updated(self, precision: Floats, pull: Floats) -> Self:
        """Return the posterior after a further likelihood, exp(pull·shift − precision·shift²/2)."""
        precision = precision[:, None]
        pull = pull[:, None]
        narrowing = 1 + precision * self.sds**2
        means = (self.means + pull * self.sds**2) / narrowing
        exponent = (pull * self.sds) ** 2 + (2 * pull - precision * self.means) * self.means
        with np.errstate(divide="ignore"):
            log_weights = np.log(self.weights) + (exponent / narrowing - np.log(narrowing)) / 2
        return type(self)(softmax(log_weights, axis=1), means, self.sds / np.sqrt(narrowing))

    @property
    def mean(self) -> Floats:
        """Each galaxy's mean shift from its measured value."""
        return (self.weights * self.means).sum(axis=-1)

    @property
    def sd(self) -> Floats:
        """The standard deviation of each galaxy's true value."""
        variances = self.sds**2 + (self.means - self.mean[..., None]) ** 2
        return np.sqrt((self.weights * variances).sum(axis=-1))

    def shift(self, offset: Floats) -> Floats:
        """Return the shifts that lie `offset` standard deviations from each mean."""
        return self.mean + self.sd * offset

    def density_ratio(self, offset: Floats) -> Floats:
        """Return the posterior at those shifts, over a Gaussian of the same mean and width."""
        exact = self.sds == 0
        sds = np.where(exact, 1.0, self.sds)
        z = (self.shift(offset)[..., None] - self.means) / sds
        ratios = np.exp(0.5 * (offset[..., None] ** 2 - z**2)) * self.sd[..., None] / sds
        return (self.weights * np.where(exact, 1.0, ratios)).sum(axis=-1)

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw each galaxy's shift."""
        shifts = rng.normal(self.means, self.sds)
        if shifts.shape[1] == 1:
            return shifts[:, 0]
        chosen = (rng.random((len(shifts), 1)) > self.weights.cumsum(axis=1)[:, :-1]).sum(axis=1)
        return shifts[np.arange(len(shifts)), chosen]


class CovariatePrior(BaseModel):
    """A prior for the true covariates: a Gaussian, about a mean that is quadratic in the true x."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    names: tuple[str, ...]
    pivot: float
    coefficients: tuple[tuple[float, float, float], ...]  # of 1, x − pivot and its square
    covariance: tuple[tuple[float, ...], ...]
    is_fitted: bool = False  # to one catalogue, so that another needs its own
    favour: tuple[float, float] = (0.0, 0.0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.names)
        if len(self.coefficients) != count or np.shape(self.covariance) != (count, count):
            raise ValueError("coefficients and covariance need a row for each of the names")
        if np.linalg.eigvalsh(self.covariance)[0] <= 0:
            raise ValueError("the covariance must be positive definite")
        return self

    @classmethod
    def fitted(
        cls,
        names: tuple[str, ...],
        x: Floats,
        x_sd: Floats,
        measured: Floats,
        errors: Floats,
        *,
        step: float = 1.0,
    ) -> Self:
        """Fit (galaxy, covariate) measurements, given the mean and the width of each true x.

        A gap has an infinite error. A thousandth of `step` counts as no spread in x at all.
        """
        is_known = np.isfinite(errors)
        # Each covariate brings its own galaxies, so that one with many gaps keeps its values.
        rows = np.unique(np.concatenate([_evenly(x, known) for known in is_known.T]))
        values = np.where(is_known, measured, np.nan)
        centre = np.nanmean(values, axis=0)
        spread = np.nanstd(values, axis=0)
        pivot = x.mean()
        x_spread = max(x.std(), 1e-3 * step)
        coefficients, covariance = _fit_regression(
            (x[rows] - pivot) / x_spread,
            x_sd[rows] / x_spread,
            np.nan_to_num((values[rows] - centre) / spread),
            errors[rows] / spread,
        )
        coefficients = coefficients * spread / x_spread ** np.arange(3)[:, None]
        coefficients[0] += centre
        return cls(
            names=names,
            pivot=pivot,
            coefficients=coefficients.T.tolist(),
            covariance=(covariance * np.outer(spread, spread)).tolist(),
            is_fitted=True,
        )

    def line(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the (galaxy, covariate) means at these x, and their slopes against x."""
        intercept, slope, curvature = np.transpose(self.coefficients)
        offset = (x - self.pivot)[:, None]
        return intercept + (slope + curvature * offset) * offset, slope + 2 * curvature * offset

    def precision(self, errors: Floats) -> Floats:
        """Return the inverse covariance of each galaxy's measurements at a given true x."""
        return _precision(np.array(self.covariance), errors)[0]

    def __str__(self) -> str:
        parts = zip(self.names, self.coefficients, np.diagonal(self.covariance), strict=True)
        lines = (
            f"{name} ~ Normal({a:.3g} {b:+.3g} u {c:+.3g} u², {np.sqrt(variance):.3g})"
            for name, (a, b, c), variance in parts
        )
        return f"{', '.join(lines)}, with u = x − {self.pivot:.4g}"


def _evenly(x: Floats, among: Bools) -> Ints:
    """Return as many of some rows as a prior is fitted to, taken evenly in x."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(x[rows], kind="stable")]
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_FITTED)).astype(int)]


def _precision(covariance: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Return the inverse and the log determinant of a covariance plus errors, without the gaps."""
    is_known = np.isfinite(errors)
    both_known = is_known[:, :, None] & is_known[:, None, :]
    noise = np.where(is_known, errors, 1.0)[..., None] ** 2 * np.eye(errors.shape[1])
    total = covariance * both_known + noise
    return np.linalg.inv(total) * both_known, np.linalg.slogdet(total)[1]


def _fit_regression(
    x: Floats, x_sd: Floats, values: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """Return the (3, covariate) coefficients and the covariance that suit standardised values."""
    count = values.shape[1]
    powers = np.column_stack([np.ones_like(x), x, x**2])
    # Multiplied by the coefficients, this is the scatter that the error of x adds.
    widths = np.column_stack([np.zeros_like(x), x_sd, 2 * x * x_sd])
    # A weak prior keeps a few values from bending the mean sharply.
    prior_variances = np.array([[10.0], [3.0], [0.3]]) ** 2

    def unpacked(parameters: Floats) -> tuple[Floats, Floats, Floats]:
        coefficients, root = np.split(parameters.reshape(3 + count, count), [3])
        return coefficients, root, root @ root.T + _LEAST_VARIANCE * np.eye(count)

    def cost(parameters: Floats) -> tuple[float, Floats]:
        coefficients, root, covariance = unpacked(parameters)
        from_x = widths @ coefficients
        precision, log_det = _precision(covariance + from_x[:, :, None] * from_x[:, None], errors)
        residuals = values - powers @ coefficients
        pulls = np.einsum("gij,gj->gi", precision, residuals)
        by_covariance = precision - pulls[:, :, None] * pulls[:, None]  # twice the derivative
        by_coefficients = widths.T @ np.einsum("gij,gj->gi", by_covariance, from_x)
        by_coefficients += coefficients / prior_variances - powers.T @ pulls
        total = (
            np.sum(pulls * residuals) + log_det.sum() + np.sum(coefficients**2 / prior_variances)
        )
        return total / 2, np.vstack([by_coefficients, by_covariance.sum(axis=0) @ root]).ravel()

    start = np.vstack([np.zeros((3, count)), np.eye(count)]).ravel()
    coefficients, _, covariance = unpacked(minimize(cost, start, jac=True, method="L-BFGS-B").x)
    return coefficients, covariance
