"""Rules fitted to known parameters: the converged integral, and mending a rule against it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.likelihood import kernel
from sfpymc.likelihood.defaults import POINTLIKE, default_rule, noise_floor
from sfpymc.likelihood.error_laws import LN10, Kernels
from sfpymc.likelihood.population import Form, Population, correlations
from sfpymc.likelihood.rule import Feature, Plan, Rule
from sfpymc.likelihood.scores import LN_Y

TOLERANCE = 0.01  # the largest error allowed in one galaxy's log-likelihood
TOTAL_TOLERANCE = 0.05  # and the scatter of the total's error between parameter sets

_AGREEMENT = 3e-4  # between successive rules, for the finer one to count as converged
_CHUNK = 2000  # galaxies at a time, so that memory does not grow with the catalogue
_STEPS = (3.2, 2.4, 1.8, 1.3, 0.95, 0.7, 0.5, 0.35, 0.2)


class Refined(NamedTuple):
    """A rule, with its (parameter set, galaxy) errors before and after `refine`."""

    rule: Rule
    before: Floats
    after: Floats


def log_likelihood(measurements: Measurements, population: Population) -> Floats:
    """Return each galaxy's log-likelihood, refining the quadrature until it has converged.

    Raises
    ------
    InputError
        If the parameters are out of range, or an integral does not converge.
    """
    shape = measurements.value.shape
    return converge(measurements, population.matrix(shape), population.form(shape[1]))[0]


def fitted_plan(kernels: Kernels, theta: Floats, form: Form, reach: Floats | float) -> Plan:
    """Plan nodes that resolve both components and the kernel, out to `reach` sigma of each."""
    d = form.variables
    lg_peak, lg_shape, outlier_shape, outlier_mean, fraction = theta[: 5 * d].reshape(5, d, -1).mT
    sharpness = np.sqrt(np.diagonal(np.linalg.inv(correlations(theta, d)), axis1=1, axis2=2))
    lognormal = (form.lognormal >> np.arange(d) & 1) == 1
    features = [
        Feature(kernels.centre, kernels.sigma, 3.0),
        Feature(noise_floor(kernels), 1.5, 1.5),
    ]
    lows, highs = [], []
    main = (LN10 * lg_peak, 10**lg_shape, lognormal, True)
    outliers = (main[0] + np.log(outlier_mean), outlier_shape, False, fraction > 0)
    for ln_mean, a, normal, present in (main, outliers):
        # A gamma is steepest on its upper side. The bounds are Chernoff's.
        centre = ln_mean + np.where(normal, 0.0, np.log1p(1 / np.sqrt(a) + 1 / a))
        spacing = 1 / (sharpness * np.sqrt(a + np.where(normal, 0.0, 1.0)))
        features.append(Feature(centre, np.where(present, spacing, 1e30), 3.0))
        step = reach / np.sqrt(a)
        rise = step + step**2 / 2
        lows.append(np.where(present, ln_mean - np.where(normal, step, rise), np.inf))
        highs.append(np.where(present, ln_mean + np.where(normal, step, np.log1p(rise)), -np.inf))
    low, high = kernels.window(reach)
    low, high = np.maximum(low, np.minimum(*lows)), np.minimum(high, np.maximum(*highs))
    # An empty window means that only a zero component can explain the galaxy.
    return Plan.of(kernels, features, np.minimum(low, high - 1e-9), high)


def place(plan: Plan, step: float, most: int, least: int = 4) -> tuple[Rule, Floats]:
    """Return a rule of this `step` in t, with at `most` nodes an entry, and the steps it got."""
    kernels, steps = plan.kernels, plan.steps()
    point = (kernels.kind == Kind.DETECTED) & (kernels.blur <= POINTLIKE)
    counts = np.where(point, 1, np.clip(np.ceil(steps / step), least, most)).astype(np.int64)
    reached = np.where(point | (kernels.kind == Kind.MISSING), 0.0, steps / counts)
    return plan.place(counts, point), reached.max(axis=1)


def zoom(plan: Plan, rule: Rule, probability: Floats, depth: Floats | float) -> Plan:
    """Narrow each window to the nodes within exp(−`depth`) of the likeliest, and one more."""
    weight, ln_y = rule.by_entry(probability, 0.0), rule.by_entry(rule.nodes[LN_Y], np.nan)
    cut = weight.max(axis=-1) * np.exp(-np.minimum(depth, 600.0))
    kept = np.logical_or.accumulate(weight >= cut[..., None], axis=-1)
    kept_above = np.logical_or.accumulate((weight >= cut[..., None])[..., ::-1], axis=-1)[..., ::-1]
    low = np.fmax.reduce(np.where(kept, np.nan, ln_y), axis=-1)
    high = np.fmin.reduce(np.where(kept_above, np.nan, ln_y), axis=-1)
    return replace(plan, low=np.fmax(low, plan.low), high=np.fmin(high, plan.high))


def converge(
    measurements: Measurements, theta: Floats, form: Form
) -> tuple[Floats, Floats, Floats]:
    """Return the log-likelihoods, and the window in ln y that holds each entry's integrand."""
    parts = [
        _converge(measurements[rows], theta[:, rows], form)
        for rows in (slice(at, at + _CHUNK) for at in range(0, len(measurements), _CHUNK))
    ]
    logp, low, high = (np.concatenate(part) for part in zip(*parts, strict=True))
    return logp, low, high


def _converge(measurements: Measurements, theta: Floats, form: Form) -> tuple[Floats, ...]:
    kernels = Kernels.of(measurements)
    nothing = replace(measurements, kind=np.full_like(kernels.kind, Kind.MISSING))
    if not np.isfinite(default_rule(nothing).evaluate(theta, form).logp).all():
        raise InputError(
            "The parameters are out of range. They must be finite, with shapes from 1e-6 to 1e6, "
            "a positive outlier mean, an outlier fraction from 0 to below 1, and a positive "
            "definite correlation matrix."
        )
    logp = default_rule(measurements).evaluate(theta, form).logp
    ceiling = np.where(np.isfinite(kernels.log_scale), kernels.log_scale, 0.0).sum(axis=1)
    surprise = np.where(np.isfinite(logp), np.maximum(ceiling - logp, 0.0), 0.0)
    plan = fitted_plan(kernels, theta, form, np.sqrt(2 * (surprise[:, None] + 22)))
    low, high = plan.low.copy(), plan.high.copy()
    rows, step = np.flatnonzero(np.isfinite(logp)), np.full(len(logp), np.inf)
    plan = plan[rows]
    for attempt in range(14):
        if not rows.size:
            break
        # Every entry gets finer, also one that lies far from all of its features.
        most = int(64 * 1.17**attempt)
        rule, reached = place(plan, 1.7 * 0.65**attempt, most, min(int(4 * 1.7**attempt), most))
        result = rule.evaluate(theta[:, rows], form, kernel.NODE_POSTERIOR)
        agrees = abs(result.logp - logp[rows]) < _AGREEMENT + 1e-8 * abs(result.logp)
        done = agrees & (step[rows] < 1.71)
        logp[rows], step[rows] = result.logp, reached
        narrow = zoom(plan, rule, result.probability, 12.0)
        low[rows], high[rows] = narrow.low, narrow.high
        # A coarse rule can underrate a mode that lies far from every feature: zoom with care.
        depth = 16 + reached**2 * (1 + 0.05 * np.maximum(ceiling[rows] - result.logp, 0.0))
        plan, rows = zoom(plan, rule, result.probability, depth[:, None])[~done], rows[~done]
    if rows.size:
        raise InputError(
            f"The likelihood integral did not converge for {rows.size} galaxies. The parameters "
            "are too far from the data, or the correlations too close to 1."
        )
    return logp, low, high


def refine(rule: Rule, measurements: Measurements, thetas: list[Floats], form: Form) -> Refined:
    """Give new nodes to the galaxies whose log-likelihood is off at any of the parameter sets.

    The first set should be the most typical: the new nodes are fitted to it.
    """
    exact, low, high = map(
        np.array, zip(*(converge(measurements, t, form) for t in thetas), strict=True)
    )

    def errors(rule: Rule, rows: slice | np.ndarray) -> Floats:
        found = np.array([rule.evaluate(theta[:, rows], form).logp for theta in thetas])
        return np.subtract(found, exact[:, rows], out=np.zeros_like(found), where=found > -np.inf)

    before = errors(rule, slice(None))
    after, tolerance = before.copy(), TOLERANCE
    plan = fitted_plan(Kernels.of(measurements), thetas[0], form, 1.0)
    plan = replace(plan, low=low.min(axis=0), high=high.max(axis=0))
    while True:
        # Mend with a margin, for parameters other than the ones tried.
        rows = np.flatnonzero(abs(after).max(axis=0) > tolerance / 10)
        for step in _STEPS:
            if not rows.size:
                break
            trial = place(plan[rows], step, 256)[0]
            found = errors(trial, rows)
            worst = abs(found).max(axis=0)
            better = worst < abs(after[:, rows]).max(axis=0)
            rule = rule.replace(rows[better], trial[better])
            after[:, rows[better]] = found[:, better]
            rows = rows[worst > tolerance / 30]
        if after.sum(axis=1).std() < TOTAL_TOLERANCE / 2 or tolerance < TOLERANCE / 8:
            return Refined(rule, before, after)
        tolerance /= 3


def is_accurate(errors: Floats) -> bool:
    """Whether (parameter set, galaxy) errors are too small to change a posterior."""
    return bool(abs(errors).max() <= TOLERANCE and errors.sum(axis=1).std() <= TOTAL_TOLERANCE)
