"""Checking a fixed rule against the converged integral at several draws, and improving it."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from sfpymc._cores import on_all_cores
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Measurements
from sfpymc.likelihood._kernel.rule import Plan, Rule, in_range
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, take
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.integral import Converged, converge
from sfpymc.likelihood.quadrature.refinement import Trial, refine
from sfpymc.likelihood.quadrature.rules import needed_reach, place
from sfpymc.likelihood.quadrature.sampled import choose_summed

_STEPS = (3.2, 2.4, 1.8, 1.3, 0.95, 0.7, 0.5, 0.35, 0.2)
_CHOOSING_STEP = 1.3  # of the rule that is used to choose the entries to sum node by node
_FINEST_SUMMED = 0.7  # the step for a galaxy with such entries, whose cost rises fast with nodes
_SAMPLED_EVERY = 4  # draws. The error of expectation propagation changes little between them
_MOST_NODES = 256  # for one entry
DRIFT = 6.0  # by how many of its widths a main component may shift under fixed nodes


class Improved(NamedTuple):
    """A new rule, with the (draw, galaxy) errors of the old one and of the new one."""

    rule: Rule
    before: Floats
    after: Floats


class _Candidates(NamedTuple):
    """Rules of any step that serve several draws. The arrays are (galaxy, variable)."""

    plan: Plan
    spans: Floats
    moves: Bools
    reach: Floats

    @classmethod
    def of(
        cls,
        responses: Responses,
        draws: list[Population],
        window: tuple[Floats, Floats],
        reach: Floats,
        allowed_drift: float,
        has_moved: Bools,
    ) -> Self:
        centres = []
        widths = []
        longest = np.zeros(responses.kind.shape)
        for plan in (Plan.fitted(responses, draw, reach) for draw in draws):
            centres.append(plan.components.centre)
            widths.append(plan.components.spacing)
            longest = np.maximum(longest, plan.spans())
        # Where the data hardly place the population, as below a limit, no fixed nodes would do.
        narrowest = np.min(widths, axis=0)
        drift = (
            np.maximum(np.ptp(np.array(centres), axis=0), 2 * np.max(widths, axis=0)) / narrowest
        )
        moves = ((drift > allowed_drift) & (responses.width[..., None] > narrowest / 2)).any(-1)
        moves |= has_moved  # other draws than these have needed it

        # Fixed nodes cover twice the window, as far as the response reaches. Tails cost few nodes.
        low, high = window
        least, most = responses.window(5.0)
        margin = (high - low) / 2
        fixed = replace(
            Plan.fitted(responses, draws[0], reach),
            low=np.minimum(low, np.maximum(low - margin, least)),
            high=np.maximum(high, np.minimum(high + margin, most)),
        )
        return cls(fixed, np.where(moves, longest, fixed.spans()), moves, reach)

    def rule(self, rows: Ints, step: float) -> Rule:
        plan = self.plan[rows]
        rule, _ = place(plan, step, _MOST_NODES, spans=self.spans[rows])
        return rule.with_moving(self.moves[rows], plan.responses, self.reach[rows])


def improve(
    rule: Rule, measurements: Measurements, draws: list[Population], *, drift: float = DRIFT
) -> Improved:
    """Give new nodes to the galaxies whose integral is inaccurate at any of the `draws`.

    The first draw should be the most typical, since fixed nodes are fitted to it. Other draws are
    passed over if they are out of range, where no sampler can go. An entry whose main component
    shifts by more than `drift` of its widths gets moving nodes. Where expectation propagation is
    off, one or two of the galaxy's entries are summed node by node.
    """
    shape = measurements.value.shape
    draws = [draws[0], *(draw for draw in draws[1:] if in_range(draw, shape).all())]
    changes, before, after = _new_nodes(rule, measurements, draws, drift)
    rows = np.flatnonzero(changes.counts.any(axis=1))
    return Improved(rule.with_rows(rows, changes[rows]) if rows.size else rule, before, after)


def _new_nodes(
    rule: Rule, measurements: Measurements, draws: list[Population], drift: float
) -> Improved:
    """Return what `improve` does, but with gaps in the place of the galaxies that stay as they are.

    The whole rule of a large catalogue is then copied only once.
    """
    summed = rule.summed
    exact, low, high, distrusted = _references(measurements, draws, summed.any(axis=1))
    responses = Responses.of(measurements)
    reach = needed_reach(responses, exact.min(axis=0), 10)
    candidates = _Candidates.of(responses, draws, (low, high), reach, drift, rule.moves)

    rows = np.flatnonzero(distrusted)
    if rows.size:
        fine = candidates.rule(rows, _CHOOSING_STEP)
        summed[rows] = choose_summed(fine, [take(draw, rows) for draw in draws], exact[:, rows])
    # A sampled value has an error of its own, which no rule can remove.
    noise = np.where(distrusted, tolerances.PROPAGATED, 0.0)
    changes = replace(rule, entries=np.zeros_like(rule.entries))

    def errors_of(rule: Rule, rows: slice | Ints) -> Floats:
        logp = np.array(on_all_cores(lambda draw: rule.log_likelihood(take(draw, rows)), draws))
        return np.subtract(logp, exact[:, rows], out=np.zeros_like(logp), where=logp > -np.inf)

    def attempt(level: int, rows: Ints) -> Trial:
        nonlocal changes
        trial = candidates.rule(rows, _STEPS[level]).with_summed(summed[rows])
        errors = errors_of(trial, rows)
        better = abs(errors).max(axis=0) < abs(after[:, rows]).max(axis=0)
        changes = changes.with_rows(rows[better], trial[better])
        after[:, rows[better]] = errors[:, better]
        is_finest = trial.counts.max(axis=1) >= _MOST_NODES
        is_finest |= distrusted[rows] & (_STEPS[level] <= _FINEST_SUMMED)
        return Trial(exact[:, rows] + errors, aim / 30 + noise[rows], is_finest)

    before = errors_of(rule, slice(None))
    after = before.copy()
    # The margin allows for parameters other than the ones tried.
    margin = np.where(candidates.moves.any(axis=1), 30, 10)
    for aim in tolerances.GALAXY / np.array([1, 3, 9]):
        rows = np.flatnonzero(abs(after).max(axis=0) > aim / margin + noise)
        refine(attempt, exact, levels=len(_STEPS), rows=rows, is_exact=True)
        if after.sum(axis=1).std() < tolerances.TOTAL / 2:
            break
    return Improved(changes, before, after)


def _references(
    measurements: Measurements, draws: list[Population], distrusted: Bools
) -> tuple[Floats, Floats, Floats, Bools]:
    """Return the (draw, galaxy) converged integrals, and the window that holds them all.

    Also return which galaxies were `distrusted`, or were off by expectation propagation at any
    draw. All their integrals are sampled.
    """
    exact = np.empty((len(draws), len(measurements)))
    is_sampled = np.empty(exact.shape, bool)
    low = np.full(measurements.value.shape, np.inf)
    high = -low
    known = distrusted

    def reference(i: int) -> Converged:
        check = i % _SAMPLED_EVERY == 0
        return converge(measurements, draws[i], most=_MOST_NODES, check=check, distrusted=known)

    for i, found in enumerate(on_all_cores(reference, range(len(draws)))):
        exact[i] = found.logp
        is_sampled[i] = found.is_sampled
        distrusted = distrusted | found.is_sampled
        low = np.minimum(low, found.low)
        high = np.maximum(high, found.high)
    for i, draw in enumerate(draws):
        rows = np.flatnonzero(distrusted & ~is_sampled[i])
        if rows.size:
            again = converge(
                measurements[rows], take(draw, rows), most=_MOST_NODES, distrusted=True
            )
            exact[i, rows] = again.logp
    return exact, low, high, is_sampled.any(axis=0)


def is_accurate(errors: Floats) -> bool:
    """Return whether (draw, galaxy) errors are too small to change a posterior."""
    each_is_small = abs(errors).max() <= tolerances.GALAXY
    return bool(each_is_small and errors.sum(axis=1).std() <= tolerances.TOTAL)
