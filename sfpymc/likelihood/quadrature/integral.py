"""The converged integral at known parameters."""

from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Measurements
from sfpymc.likelihood._kernel.layout import MAX_NODES
from sfpymc.likelihood._kernel.rule import Plan, in_range
from sfpymc.likelihood.general.integral import general_log_likelihood
from sfpymc.likelihood.general.population import GeneralPopulation
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, flattened, take
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.refinement import Trial, refine
from sfpymc.likelihood.quadrature.rules import default_rule, needed_reach, place, surprise, zoom
from sfpymc.likelihood.quadrature.sampled import EXACT_ENTRIES, checked
from sfpymc.likelihood.scaling import on_scales_of

_FIRST_STEP = 1.7
_CHUNK = 2000  # galaxies at a time, so that memory does not grow with the catalogue


class Converged(NamedTuple):
    """The finest rules' log-likelihoods, and whether each agrees with the rule before.

    `low` and `high` are the window in ln y that holds each entry's integrand. Where `is_sampled`,
    importance sampling gave the log-likelihood in the place of expectation propagation.
    """

    logp: Floats
    settled: Bools
    low: Floats
    high: Floats
    is_sampled: Bools


def log_likelihood(
    measurements: Measurements, population: Population | GeneralPopulation
) -> Floats:
    """Return each galaxy's log-likelihood, refining the quadrature until it has converged.

    Parameters
    ----------
    measurements : Measurements
        The detections, limits and gaps, of shape (galaxy, variable).
    population : Population or GeneralPopulation
        The true values' distribution. Its parameters are arrays that broadcast to that shape.

    Returns
    -------
    ndarray of shape (galaxy,)
        The natural log of each galaxy's likelihood, a density in the measurements' units.

    Raises
    ------
    InputError
        If the parameters are out of range, or an integral does not converge.

    Examples
    --------
    An exponential distribution of mean 1 puts 1 − 1/e of its galaxies below 1.

    >>> import numpy as np
    >>> import sfpymc as sf
    >>> limit = sf.catalog.Measurements([[1.0]], 0.0, sf.catalog.Kind.UPPER_LIMIT, False)
    >>> exponential = sf.Population(lg_peak=0.0, lg_shape=0.0)
    >>> np.exp(sf.likelihood.log_likelihood(limit, exponential)).round(3)
    array([0.632])
    """
    if isinstance(population, GeneralPopulation):
        return general_log_likelihood(measurements, population)
    population = on_scales_of(measurements, population)
    found = converge(measurements, flattened(population, measurements.value.shape))
    require_settled(found.settled)
    return found.logp


def require_settled(settled: Bools) -> None:
    """Refuse integrals that have not converged."""
    if not settled.all():
        raise InputError(
            f"The likelihood integral did not converge for {np.count_nonzero(~settled)} galaxies. "
            "The parameters are too far from the data, or the correlations too close to 1."
        )


def converge(
    measurements: Measurements,
    flat: Population,
    *,
    most: int = MAX_NODES,
    check: bool = True,
    distrusted: Bools | bool = False,
) -> Converged:
    """Refine each galaxy's rule until two rules agree, with at `most` so many nodes an entry.

    With `check`, importance sampling then checks each sum that is not exact, and replaces those
    that are off. It replaces those of the `distrusted` galaxies in any case.
    """
    distrusted = np.broadcast_to(distrusted, len(measurements))
    chunks = (slice(first, first + _CHUNK) for first in range(0, len(measurements), _CHUNK))
    parts = [
        _converge(measurements[rows], take(flat, rows), most, check, distrusted[rows])
        for rows in chunks
    ]
    return Converged(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def _converge(
    measurements: Measurements, flat: Population, finest: int, check: bool, distrusted: Bools
) -> Converged:
    if not in_range(flat, measurements.value.shape).all():
        raise InputError(
            "The parameters are out of range. They must be finite, with shapes from 1e-6 to 1e6, "
            "a positive outlier mean, an outlier fraction from 0 to below 1, and a positive "
            "definite correlation matrix."
        )
    responses = Responses.of(measurements)
    last_rule = default_rule(measurements)
    rough = last_rule.log_likelihood(flat)
    on_nodes = last_rule.uses_nodes(flat).sum(axis=1)
    is_propagated = (on_nodes > 1) & (np.count_nonzero(last_rule.counts, axis=1) > EXACT_ENTRIES)
    is_checked = is_propagated & (check | distrusted)
    plan = Plan.fitted(responses, flat, needed_reach(responses, rough, 22))
    low = plan.low.copy()
    high = plan.high.copy()
    whole_low = plan.low.copy()
    whole_high = plan.high.copy()
    last_step = np.full(len(rough), np.inf)

    def attempt(level: int, rows: Ints) -> Trial:
        nonlocal last_rule
        own = plan[rows]
        # Every entry gets more nodes, even one that lies far from all of its features.
        most = min(int(64 * 1.17**level), finest)
        least = min(int(4 * 1.7**level), most)
        rule, step = place(own, _FIRST_STEP * 0.65**level, most, least)
        found = rule.posterior(take(flat, rows))
        if is_checked[rows].any():
            last_rule = last_rule.with_rows(rows, rule)

        narrow = zoom(own, rule, found.probability, 12.0)
        low[rows] = narrow.low
        high[rows] = narrow.high
        # A coarse rule can underrate a mode far from every feature, so the next one keeps more.
        far = surprise(own.responses, found.logp)
        depth = 16 + step**2 * (1 + 0.05 * far)
        # Expectation propagation sees only one mode. Sampling must still have nodes at any other.
        depth += np.where(is_propagated[rows], np.minimum(10 + far, 100), 0.0)
        wide = zoom(own, rule, found.probability, depth[:, None])
        # If it misled the last zoom, the integrand now reaches an end of the window. Open that end.
        may_err = is_propagated[rows, None]
        plan.low[rows] = np.where(may_err & (narrow.low == own.low), whole_low[rows], wide.low)
        plan.high[rows] = np.where(may_err & (narrow.high == own.high), whole_high[rows], wide.high)

        # Agreement with a rule that was too coarse counts for nothing.
        can_agree = (last_step[rows] < _FIRST_STEP + 0.01) & np.isfinite(found.logp)
        last_step[rows] = step
        tolerance = tolerances.CONVERGED + 1e-8 * abs(found.logp)
        return Trial(found.logp, np.where(can_agree, tolerance, -1.0))

    rows = np.flatnonzero(np.isfinite(rough) & (on_nodes > 0))
    logp, settled = refine(attempt, rough, levels=14, rows=rows)
    is_sampled = np.zeros(len(logp), bool)
    rows = np.flatnonzero(is_checked & np.isfinite(logp))
    if rows.size:
        best = checked(last_rule[rows], take(flat, rows), logp[rows], distrusted[rows])
        logp[rows] = best.logp
        is_sampled[rows] = best.is_sampled
        settled[rows] &= best.settled
        low[is_sampled] = plan.low[is_sampled]
        high[is_sampled] = plan.high[is_sampled]
    is_regular = np.linalg.eigvalsh(flat.correlation)[:, 0] > tolerances.SMALLEST_EIGENVALUE
    settled &= is_regular | (on_nodes == 0)
    return Converged(logp, settled, low, high, is_sampled)
