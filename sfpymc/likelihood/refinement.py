"""Rules fitted to known parameters: the converged integral."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.likelihood import kernel, placing
from sfpymc.likelihood.defaults import POINTLIKE, default_rule
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.population import Form, Population, correlations
from sfpymc.likelihood.rule import Plan, Rule
from sfpymc.likelihood.scores import LN_Y

_AGREEMENT = 3e-4  # between successive rules, for the finer one to count as converged
_THINNEST = 5e-6  # eigenvalue of the correlations below which two rules can agree and be wrong
_CHUNK = 2000  # galaxies at a time, so that memory does not grow with the catalogue


class Converged(NamedTuple):
    """The finest rules' log-likelihoods, and whether each agrees with the rule before.

    `low` and `high` are the window in ln y that holds each entry's integrand.
    """

    logp: Floats
    settled: Bools
    low: Floats
    high: Floats

    def checked(self) -> Floats:
        """Return the log-likelihoods, which must all have settled."""
        if unsettled := np.count_nonzero(~self.settled):
            raise InputError(
                f"The likelihood integral did not converge for {unsettled} galaxies. The "
                "parameters are too far from the data, or the correlations too close to 1."
            )
        return self.logp


def log_likelihood(measurements: Measurements, population: Population) -> Floats:
    """Return each galaxy's log-likelihood, refining the quadrature until it has converged.

    Raises
    ------
    InputError
        If the parameters are out of range, or an integral does not converge.
    """
    shape = measurements.value.shape
    return converge(measurements, population.matrix(shape), population.form(shape[1])).checked()


def fitted_plan(kernels: Kernels, theta: Floats, form: Form, reach: Floats | float) -> Plan:
    """Plan nodes that resolve both components and the kernel, out to `reach` sigma of each."""
    theta = np.array(theta, float, order="C")
    return Plan(kernels, *placing.fit_all(kernels.sketches(reach), theta, form.lognormal))


def needed_reach(kernels: Kernels, logp: Floats, depth: float) -> Floats:
    """Return the (galaxy, 1) sigmas that hold all but exp(−`depth`) of integrals this small."""
    return np.sqrt(2 * (_surprise(kernels, logp)[:, None] + depth))


def _surprise(kernels: Kernels, logp: Floats) -> Floats:
    """How far each log-likelihood lies below the most that its kernels allow."""
    ceiling = np.where(np.isfinite(kernels.log_scale), kernels.log_scale, 0.0).sum(axis=1)
    return np.where(np.isfinite(logp), np.maximum(ceiling - logp, 0.0), 0.0)


def place(
    plan: Plan, step: float, most: int, least: int = 4, *, spans: Floats | None = None
) -> tuple[Rule, Floats]:
    """Return a rule of this `step` in t, with at `most` nodes an entry, and the steps it got.

    The nodes are counted for `spans` in t, by default those of the plan's windows.
    """
    kernels, steps = plan.kernels, plan.steps() if spans is None else spans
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


def in_range(theta: Floats, form: Form) -> Bools:
    """Whether the kernel takes each column of these parameters."""
    no_entries = np.zeros((1, form.variables, kernel.MOVES + 1))
    return np.isfinite(Rule(no_entries, np.zeros((3, 0))).evaluate(theta, form).logp)


def converge(
    measurements: Measurements, theta: Floats, form: Form, *, finest: int = kernel.MAX_NODES
) -> Converged:
    """Refine each galaxy's rule for these parameters, to `finest` nodes, until two rules agree."""
    parts = [
        _converge(measurements[rows], theta[:, rows], form, finest)
        for rows in (slice(at, at + _CHUNK) for at in range(0, len(measurements), _CHUNK))
    ]
    return Converged(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def _converge(measurements: Measurements, theta: Floats, form: Form, finest: int) -> Converged:
    kernels = Kernels.of(measurements)
    if not in_range(theta, form).all():
        raise InputError(
            "The parameters are out of range. They must be finite, with shapes from 1e-6 to 1e6, "
            "a positive outlier mean, an outlier fraction from 0 to below 1, and a positive "
            "definite correlation matrix."
        )
    logp = default_rule(measurements).evaluate(theta, form).logp
    plan = fitted_plan(kernels, theta, form, needed_reach(kernels, logp, 22))
    low, high = plan.low.copy(), plan.high.copy()
    rows, step = np.flatnonzero(np.isfinite(logp)), np.full(len(logp), np.inf)
    plan = plan[rows]
    for attempt in range(14):
        if not rows.size:
            break
        # Every entry gets finer, also one that lies far from all of its features.
        most = min(int(64 * 1.17**attempt), finest)
        rule, reached = place(plan, 1.7 * 0.65**attempt, most, min(int(4 * 1.7**attempt), most))
        result = rule.evaluate(theta[:, rows], form, kernel.NODE_POSTERIOR)
        agrees = abs(result.logp - logp[rows]) < _AGREEMENT + 1e-8 * abs(result.logp)
        done = agrees & (step[rows] < 1.71)
        logp[rows], step[rows] = result.logp, reached
        narrow = zoom(plan, rule, result.probability, 12.0)
        low[rows], high[rows] = narrow.low, narrow.high
        # A coarse rule can underrate a mode that lies far from every feature: zoom with care.
        depth = 16 + reached**2 * (1 + 0.05 * _surprise(plan.kernels, result.logp))
        plan, rows = zoom(plan, rule, result.probability, depth[:, None])[~done], rows[~done]
    settled = np.linalg.eigvalsh(correlations(theta, form.variables))[:, 0] > _THINNEST
    settled[rows] = False
    return Converged(logp, settled, low, high)
