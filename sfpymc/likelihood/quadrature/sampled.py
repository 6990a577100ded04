"""Checking expectation propagation by importance sampling, and making it more accurate."""

from typing import NamedTuple

import numpy as np

from sfpymc._types import Bools, Floats, Ints
from sfpymc.likelihood._kernel.rule import Rule
from sfpymc.likelihood.population import Population, take
from sfpymc.likelihood.quadrature import tolerances

EXACT_ENTRIES = 3  # a galaxy with no more entries than this is always summed exactly

_THOROUGH = 3  # the effort of sampling where a quick run casts doubt on a sum

# The errors above which a galaxy gets a first entry summed node by node, and a second. Each one
# makes that galaxy some thirty times slower.
_WORTH_SUMMING = (tolerances.PROPAGATED, 0.7 * tolerances.GALAXY)


class Checked(NamedTuple):
    """Each galaxy's best log-likelihood."""

    logp: Floats
    is_sampled: Bools  # whether it is from sampling, and not from expectation propagation
    settled: Bools  # whether sampling was precise enough to tell


def checked(rule: Rule, flat: Population, logp: Floats, distrusted: Bools) -> Checked:
    """Keep a rule's `logp` where sampling confirms it, and replace it elsewhere.

    The `distrusted` galaxies get a sampled value in any case.
    """
    quick, error = rule.sampled(flat)
    with np.errstate(invalid="ignore"):  # both may be −∞
        is_confirmed = (abs(quick - logp) + error < tolerances.PROPAGATED) | (quick == logp)
    rows = np.flatnonzero(~is_confirmed | distrusted)
    thorough = logp.copy()
    thorough[rows], error[rows] = rule[rows].sampled(take(flat, rows), _THOROUGH)
    is_sampled = distrusted | ~np.isclose(thorough, logp, rtol=0, atol=tolerances.PROPAGATED)
    settled = error < tolerances.SAMPLING_ERROR + 1e-6 * abs(thorough)
    return Checked(np.where(is_sampled, thorough, logp), is_sampled, settled)


def choose_summed(rule: Rule, draws: list[Population], exact: Floats) -> Bools:
    """Return which (galaxy, variable) entries to sum node by node, so as to come close to `exact`.

    `exact` has the (draw, galaxy) log-likelihoods. Each galaxy gets the entry that helps it most,
    and then a second if one is not enough. The entries are tried at the draw that was worst so far.
    """
    summed = np.zeros(rule.counts.shape, bool)
    variables = np.arange(summed.shape[1])

    def errors(rows: Ints, chosen: Bools, draw: int) -> Floats:
        logp = rule[rows].with_summed(chosen).log_likelihood(take(draws[draw], rows))
        return np.nan_to_num(abs(logp - exact[draw, rows]))

    rows = np.arange(len(rule))
    for allowed in _WORTH_SUMMING:
        present = np.array([errors(rows, summed[rows], draw) for draw in range(len(draws))])
        is_off = present.max(axis=0) > allowed
        rows = rows[is_off]
        worst_draw = present.argmax(axis=0)[is_off]
        for draw in np.unique(worst_draw):
            own = rows[worst_draw == draw]
            tried = [errors(own, summed[own] | (variables == k), draw) for k in variables]
            summed[own, np.argmin(tried, axis=0)] = True
    return summed
