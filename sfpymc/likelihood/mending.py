"""Checking a rule against the converged integral at many parameter sets, and mending it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Measurements
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.placing import MAIN
from sfpymc.likelihood.population import Form
from sfpymc.likelihood.refinement import converge, fitted_plan, in_range, needed_reach, place
from sfpymc.likelihood.rule import Plan, Rule

TOLERANCE = 0.01  # the largest error allowed in one galaxy's log-likelihood
TOTAL_TOLERANCE = 0.05  # and the scatter of the total's error between parameter sets

_STEPS = (3.2, 2.4, 1.8, 1.3, 0.95, 0.7, 0.5, 0.35, 0.2)
_MOST = 256  # nodes an entry
DRIFT = 6.0  # widths by which a main component may shift between sets under fixed nodes


class Mended(NamedTuple):
    """A rule, with its (parameter set, galaxy) errors before and after `mend`."""

    rule: Rule
    before: Floats
    after: Floats


class _Family(NamedTuple):
    """Rules of any step that serve several parameter sets; the fields are (galaxy, variable)."""

    plan: Plan
    spans: Floats
    moves: Bools
    reach: Floats

    @classmethod
    def of(
        cls,
        kernels: Kernels,
        thetas: list[Floats],
        form: Form,
        window: Floats,
        reach: Floats,
        allowed: float,
    ) -> "_Family":
        first = fitted_plan(kernels, thetas[0], form, reach)
        centres, widths, longest = [], [], first.steps()
        for plan in (fitted_plan(kernels, theta, form, reach) for theta in thetas):
            centres.append(plan.features[..., MAIN, 0].copy())
            widths.append(plan.features[..., MAIN, 1].copy())
            longest = np.maximum(longest, plan.steps())
        # Where the data hardly place the population, as below a limit, no fixed nodes would do.
        narrowest = np.min(widths, axis=0)
        drift = np.maximum(np.ptp(centres, axis=0), 2 * np.max(widths, axis=0)) / narrowest
        moves = (drift > allowed) & (kernels.blur > narrowest / 2)

        # Twice the window, as far as the kernel reaches: tails cost few nodes.
        (low, high), (least, most) = window, kernels.window(5.0)
        margin = (high - low) / 2
        low = np.minimum(low, np.maximum(low - margin, least))
        high = np.maximum(high, np.minimum(high + margin, most))
        fixed = replace(first, low=low, high=high)
        return cls(fixed, np.where(moves, longest, fixed.steps()), moves, reach)

    def rule(self, rows: Ints, step: float) -> Rule:
        plan = self.plan[rows]
        rule = place(plan, step, _MOST, spans=self.spans[rows])[0]
        return rule.moving(self.moves[rows], plan.kernels.sketches(self.reach[rows]))


def mend(
    rule: Rule,
    measurements: Measurements,
    thetas: list[Floats],
    form: Form,
    *,
    drift: float = DRIFT,
) -> Mended:
    """Give new nodes to the galaxies that are off at any set.

    The first set should be the most typical: fixed nodes are fitted to it. Others that are out of
    range are passed over, since no sampler can go there. Entries that `drift` farther get moving
    nodes.
    """
    thetas = [thetas[0], *(theta for theta in thetas[1:] if in_range(theta, form).all())]
    references = (converge(measurements, t, form, finest=_MOST) for t in thetas)
    exact, _, low, high = map(np.array, zip(*references, strict=True))

    def errors(rule: Rule, rows: slice | Ints) -> Floats:
        found = np.array([rule.evaluate(theta[:, rows], form).logp for theta in thetas])
        return np.subtract(found, exact[:, rows], out=np.zeros_like(found), where=found > -np.inf)

    before = errors(rule, slice(None))
    after, tolerance, kernels = before.copy(), TOLERANCE, Kernels.of(measurements)
    window = np.array([low.min(axis=0), high.max(axis=0)])
    reach = needed_reach(kernels, exact.min(axis=0), 10)
    family = _Family.of(kernels, thetas, form, window, reach, drift)
    # A margin, for parameters other than the ones tried.
    margin = np.where(family.moves.any(axis=1), 30, 10)
    while True:
        rows = np.flatnonzero(abs(after).max(axis=0) > tolerance / margin)
        for step in _STEPS:
            if not rows.size:
                break
            trial = family.rule(rows, step)
            found = errors(trial, rows)
            worst = abs(found).max(axis=0)
            better = worst < abs(after[:, rows]).max(axis=0)
            rule = rule.replace(rows[better], trial[better])
            after[:, rows[better]] = found[:, better]
            rows = rows[(worst > tolerance / 30) & (trial.counts.max(axis=1) < _MOST)]
        if after.sum(axis=1).std() < TOTAL_TOLERANCE / 2 or tolerance < TOLERANCE / 8:
            return Mended(rule, before, after)
        tolerance /= 3


def is_accurate(errors: Floats) -> bool:
    """Whether (parameter set, galaxy) errors are too small to change a posterior."""
    return bool(abs(errors).max() <= TOLERANCE and errors.sum(axis=1).std() <= TOTAL_TOLERANCE)
