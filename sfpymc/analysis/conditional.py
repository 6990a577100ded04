"""True values given a galaxy's entries, from the likelihood kernel's posterior over its nodes.

A missing entry is given a kernel that is 1 everywhere, so that it gets nodes like any other.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from sfpymc._types import Floats
from sfpymc.analysis.interpolation import node_quantiles
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood import Rule, default_rule, kernel
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.population import Form
from sfpymc.likelihood.refinement import fitted_plan, place, zoom
from sfpymc.likelihood.scores import LN_Y

SCORES = np.linspace(-4, 4, 41)  # each distribution is kept as its quantiles at these normal scores
_STEP, _AGREEMENT, _DEPTH = 1.25, 0.01, 11.0
_FEWEST = 16  # nodes of an entry that is not exact
_SCOUTS = 4  # parameter sets that find where the nodes are needed


class Conditional(NamedTuple):
    """Arrays by (galaxy, variable); `ln_y` has the quantiles at `SCORES` of values above zero."""

    ln_y: Floats
    zero: Floats
    outlier: Floats
    logp: Floats  # (galaxy,); NaN if the integral did not converge


def condition(
    data: Measurements, thetas: Floats, form: Form, *, mass_weights: Floats, fitted: bool
) -> Conditional:
    """Average over (draw, mass node, parameter, galaxy) kernel matrices.

    The draws already know the `fitted` galaxies. For others each is weighted by its likelihood.
    """
    sets = thetas.reshape(-1, *thetas.shape[2:])
    spread = np.linspace(0, len(thetas) - 1, _SCOUTS).astype(int)
    nodes = np.linspace(0, thetas.shape[1] - 1, _SCOUTS).round().astype(int)
    rule, converged = _rule(data, thetas[spread, nodes], sets.mean(axis=0), form)

    logp, nodal = np.empty((len(sets), len(data))), np.empty((2, len(sets), rule.nodes.shape[1]))
    for i, theta in enumerate(sets):
        result = rule.evaluate(theta, form, kernel.NODE_POSTERIOR)
        logp[i], nodal[0, i] = result.logp, result.probability
        nodal[1, i] = result.probability * result.outlier_share
    joint = logp.reshape(*thetas.shape[:2], -1) + np.log(mass_weights)[:, None]
    total = logsumexp(joint, axis=(0, 1)) - np.log(len(thetas))
    joint = np.maximum(joint, -1e300)
    weights = softmax(joint, axis=1) / len(thetas) if fitted else softmax(joint, axis=(0, 1))
    room = kernel.padded(rule.counts).sum(axis=1)
    by_node = np.repeat(weights.reshape(len(sets), -1), room, axis=1)
    probability, outlier = np.einsum("sn,qsn->qn", by_node, nodal)

    starts, counts = rule.entries[..., kernel.START].astype(np.int64), rule.counts
    ln_y = node_quantiles(
        probability, rule.nodes[LN_Y], starts.ravel(), counts.ravel(), ndtr(SCORES)
    )
    positive, outliers = (rule.by_entry(x, 0.0).sum(axis=-1) for x in (probability, outlier))
    return Conditional(
        ln_y.reshape(*counts.shape, -1),
        np.where(positive > 1 - 1e-9, 0.0, 1 - positive),
        outliers.clip(0, 1).round(15),
        np.where(converged, total, np.nan),
    )


def _rule(data: Measurements, scouts: Floats, mean: Floats, form: Form) -> tuple[Rule, np.ndarray]:
    """Nodes for every variable, refined until two rules agree; and whether each galaxy's did."""
    kernels = Kernels.of(data)
    ceiling = np.where(np.isfinite(kernels.log_scale), kernels.log_scale, 0.0).sum(axis=1)
    logp = default_rule(data).evaluate(scouts[0], form).logp
    surprise = np.where(np.isfinite(logp), np.maximum(ceiling - logp, 0.0), 0.0)
    reach = np.sqrt(2 * (surprise[:, None] + _DEPTH + 2))
    free = (kernels.kind == Kind.MISSING) & np.isfinite(kernels.log_scale)
    anything = (-1e102, 1e100, Kind.LOWER_LIMIT, False)
    entries = (
        np.where(free, new, old) for new, old in zip(anything, vars(data).values(), strict=True)
    )
    kernels = Kernels.of(Measurements(*entries))
    plans = [fitted_plan(kernels, theta, form, reach) for theta in (mean, *scouts)]
    low, high = np.stack([p.low for p in plans]).min(0), np.stack([p.high for p in plans]).max(0)
    plan = replace(plans[0], low=low, high=high)

    coarse = place(plan, 2.0, 48)[0]
    found = [coarse.evaluate(theta, form, kernel.NODE_POSTERIOR) for theta in scouts]
    probability = np.stack([each.probability for each in found]).max(axis=0)
    plan = zoom(plan, coarse, probability, _DEPTH + 0.3 * surprise[:, None])
    rule = trial = place(plan, _STEP, 128, _FEWEST)[0]
    rows, before = np.arange(len(data)), logp
    for attempt in range(1, 8):
        after = trial.evaluate(scouts[0][:, rows], form).logp
        # Tens of sigma from the model the integrand is a thin ridge, whose place is what matters.
        slack = 0.003 * np.clip(np.nan_to_num(ceiling[rows] - after) - 100, 0, 1e6)
        moving = ~np.isclose(after, before, rtol=0, atol=_AGREEMENT + slack)
        rows, before = rows[moving], after[moving]
        if not rows.size:
            break
        most, least = 128 + 32 * attempt, _FEWEST + 8 * attempt
        trial = place(plan[rows], _STEP * 0.7**attempt, most, least)[0]
        rule = rule.replace(rows, trial)
    return rule, ~np.isin(np.arange(len(data)), rows)
