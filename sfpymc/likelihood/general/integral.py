"""The likelihood of a general population: its value, its gradient, and its error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, log_softmax

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.catalog.scales import scales_of
from sfpymc.likelihood._kernel import given
from sfpymc.likelihood.general.nodes import FINEST, REACH, Galaxies, Nodes, Placed, place_nodes
from sfpymc.likelihood.general.population import GeneralForm, GeneralPopulation, arranged, matrix
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.refinement import Trial, refine
from sfpymc.likelihood.quadrature.sampled import EXACT_ENTRIES

_CHUNK = 2000  # galaxies at a time, so that memory does not grow with the catalogue
_NEGLIGIBLE = 1e-4  # the share of a likelihood that may lie at the end of a window, or beyond it
_THOROUGH = 3  # the effort of sampling, where a quick run casts doubt on a sum
_LOST_SCORE_ERROR = 0.3  # of a score that was estimated from the density


class Sum(NamedTuple):
    """Each galaxy's log-likelihood on its nodes."""

    logp: Floats
    gradient: Floats  # (galaxy, parameter). It is 0 for the marginals' parameters not asked for
    doubt: Floats  # the error that comparing one set of nodes with another would not show
    is_cut: Bools  # whether some entry's window ends where its integrand still matters
    skips_a_peak: Bools


class _Pattern(NamedTuple):
    """Each galaxy's likelihood given one set of zeros, with the derivatives of its logarithm."""

    logp: Floats
    by_log_weight: Floats  # (node,)
    by_score: Floats
    by_pairs: Floats  # (galaxy, pair)
    sampling_error: Floats
    ceiling: Floats  # the largest logp that the responses allow


def evaluate(
    galaxies: Galaxies,
    form: GeneralForm,
    theta: Floats,
    levels: Ints,
    *,
    by: Sequence[bool] = (),
    effort: int = 0,
) -> Sum:
    """Return the log-likelihoods at a (galaxy, parameter) matrix. They are −∞ out of its range.

    `levels` says how fine each galaxy's nodes are. One whose nodes evidently miss a part of its
    integrand gets wider or finer ones. `by` says which of the marginals' parameters need a
    derivative. With an `effort`, importance sampling takes the place of expectation propagation.
    """
    n = len(galaxies)
    flags = np.zeros((2, n), bool)
    found = Sum(np.full(n, -np.inf), np.zeros(theta.shape), np.zeros(n), *flags)
    possible = np.flatnonzero(_in_range(form, theta))
    for rows in (possible[first : first + _CHUNK] for first in range(0, len(possible), _CHUNK)):
        reach = REACH
        search = False
        for attempt in range(FINEST + 1):
            level = np.minimum(levels[rows] + attempt, FINEST)
            placed = place_nodes(galaxies[rows], form, theta[rows], level, reach, search)
            part = _sum(galaxies[rows], form, theta[rows], placed, by, effort)
            for whole, values in zip(found, part, strict=True):
                whole[rows] = values
            rows = rows[part.is_cut | (part.skips_a_peak & (level < FINEST))]
            if not rows.size:
                break
            if part.is_cut.any():
                reach *= 2
            search |= bool(part.skips_a_peak.any())
    found.doubt[(found.is_cut | found.skips_a_peak) & (found.logp > -np.inf)] += 1.0
    return found


def _in_range(form: GeneralForm, theta: Floats) -> Bools:
    """Whether each galaxy's parameters are finite, with a positive definite correlation matrix."""
    own, pairs, _ = form.split(theta)
    for marginal, values in zip(form.marginals, own, strict=True):
        marginal.with_parameters(values.T).check()
    smallest = np.linalg.eigvalsh(form.correlation(np.nan_to_num(pairs).clip(-2, 2)))[:, 0]
    return np.isfinite(theta).all(axis=1) & (smallest > 1e-12)


def _sum(
    galaxies: Galaxies,
    form: GeneralForm,
    theta: Floats,
    placed: Placed,
    by: Sequence[bool],
    effort: int,
) -> Sum:
    """Sum over the nodes and the zero patterns."""
    n = len(galaxies)
    nodes = placed.nodes
    doubt = placed.unreached.copy()
    gradient = np.zeros(theta.shape)
    own, pairs, logits = form.split(theta)
    by_own, by_pairs, by_logits = form.split(gradient)

    log_priors = log_softmax(np.column_stack([np.zeros(n), logits]), axis=1)
    patterns = [_pattern(galaxies, nodes, pairs, mask, effort) for mask in (0, *form.zeros)]
    terms = log_priors + np.transpose([each.logp for each in patterns])
    logp = np.logaddexp.reduce(terms, axis=1)
    shares = np.exp(terms - np.where(logp > -np.inf, logp, 0.0)[:, None])
    by_logits[:] = (shares - np.exp(log_priors))[:, 1:]
    probability = np.zeros(len(nodes.t))  # of each node, and the derivative by its log weight
    by_score = np.zeros(len(nodes.t))
    for share, pattern in zip(shares.T, patterns, strict=True):
        probability += share[nodes.galaxy] * pattern.by_log_weight
        by_score += share[nodes.galaxy] * pattern.by_score
        by_pairs += share[:, None] * pattern.by_pairs
        doubt += share * pattern.sampling_error

    is_wanted = iter(by)
    for k, marginal in enumerate(form.marginals if any(by) else ()):
        its = (nodes.variable == k) & (probability > 1e-12)
        chosen = nodes.take(its)
        at_nodes = marginal.with_parameters(own[k][chosen.galaxy].T)
        for column, name in enumerate(marginal.parameters):
            if next(is_wanted):
                slopes = at_nodes.slopes(name, chosen.t, chosen.score, chosen.log_density)
                each = by_score[its] * slopes[0] + probability[its] * slopes[1]
                by_own[k][:, column] = np.bincount(chosen.galaxy, each, minlength=n)

    is_cut = np.zeros(n, bool)
    for log_prior, pattern in zip(log_priors.T, patterns, strict=True):
        most_left_out = log_prior + pattern.ceiling + log_ndtr(-placed.reach)
        is_cut |= _ends_abruptly(nodes, pattern) & (most_left_out > logp + np.log(_NEGLIGIBLE))
    pulled = np.bincount(nodes.galaxy, abs(by_score) * nodes.is_lost, minlength=n)
    doubt += _LOST_SCORE_ERROR * pulled
    logp[~placed.is_valid] = -np.inf
    return Sum(logp, gradient, doubt, is_cut & placed.is_valid, nodes.skip_a_peak(n))


def _pattern(galaxies: Galaxies, nodes: Nodes, pairs: Floats, mask: int, effort: int) -> _Pattern:
    """The likelihood and its derivatives if the variables in a bit mask are zero, and no others."""
    responses = galaxies.responses
    n, d = responses.kind.shape
    is_zero = (mask >> np.arange(d) & 1) == 1
    ceiling = np.where(is_zero, responses.log_at_zero, responses.log_scale).sum(axis=1)
    used = ~is_zero[nodes.variable] & (ceiling > -np.inf)[nodes.galaxy]
    entry = nodes.galaxy[used] * d + nodes.variable[used]
    counts = np.bincount(entry, minlength=n * d).reshape(n, d)
    lacks_nodes = (counts == 0) & ~is_zero & (responses.kind != Kind.MISSING)
    logp = np.where(lacks_nodes.any(axis=1), -np.inf, ceiling)
    by_log_weight, by_score = np.zeros((2, len(used)))
    if not used.any():
        return _Pattern(logp, by_log_weight, by_score, np.zeros(pairs.shape), np.zeros(n), ceiling)
    arguments = (nodes.score[used], nodes.log_weight[used], counts, pairs)
    found = given.integrate(*arguments)
    by_log_weight[used] = found.by_log_weight
    by_score[used] = found.by_score
    integral, error = given.sampled(*arguments, effort) if effort else (found.logp, np.zeros(n))
    return _Pattern(logp + integral, by_log_weight, by_score, found.by_correlation, error, ceiling)


def _ends_abruptly(nodes: Nodes, pattern: _Pattern) -> Bools:
    """Whether each galaxy has an entry whose first or last node matters, or that has no node."""
    goes_on = nodes.have_a_next()
    # The only node of an exact value is both first and last.
    is_end = (np.append(goes_on, False) != np.insert(goes_on, 0, False))[: len(nodes.t)]
    ends = np.bincount(nodes.galaxy, pattern.by_log_weight * is_end, len(pattern.logp))
    return (ends > _NEGLIGIBLE) | (pattern.logp == -np.inf)


class Converged(NamedTuple):
    """Each galaxy's log-likelihood on nodes that are fine enough."""

    logp: Floats
    correction: Floats  # what importance sampling adds, where expectation propagation is off
    error: Floats  # of their sum


def converge(galaxies: Galaxies, form: GeneralForm, theta: Floats) -> Converged:
    """Refine the nodes until two sets agree. Check by sampling the sums that are not exact."""
    levels = np.ones(len(galaxies), int)
    logp = evaluate(galaxies, form, theta, levels).logp
    correction, error = np.zeros((2, len(galaxies)))

    def attempt(_: int, rows: Ints) -> Trial:
        levels[rows] += 1
        found = evaluate(galaxies[rows], form, theta[rows], levels[rows])
        error[rows] = abs(_difference(found.logp, logp[rows])) + found.doubt
        logp[rows] = found.logp
        return Trial(found.logp, tolerances.CONVERGED)

    refine(attempt, logp, levels=FINEST - 1)
    entries = np.count_nonzero(galaxies.responses.kind != Kind.MISSING, axis=1)
    rows = np.flatnonzero(entries > EXACT_ENTRIES)
    for effort in (1, _THOROUGH):
        found = evaluate(galaxies[rows], form, theta[rows], levels[rows], effort=effort)
        offset = _difference(found.logp, logp[rows])
        is_off = abs(offset) + found.doubt > tolerances.PROPAGATED
        correction[rows] = np.where(is_off, offset, 0.0)
        rows = rows[is_off]
    error[rows] += found.doubt[is_off]
    return Converged(logp, correction, error)


def improve(
    galaxies: Galaxies, form: GeneralForm, draws: Sequence[Floats], levels: Ints
) -> tuple[Ints, Floats]:
    """Return levels that are accurate at some draws, and the old levels' (draw, galaxy) errors."""
    exact = Converged(*np.swapaxes([converge(galaxies, form, theta) for theta in draws], 0, 1))

    def errors_of(rows: Ints) -> Floats:
        logp = [evaluate(galaxies[rows], form, theta[rows], levels[rows]).logp for theta in draws]
        return _difference(np.array(logp), exact.logp[:, rows])

    levels = levels.copy()
    rows = np.arange(len(galaxies))
    errors = errors_of(rows)
    before = errors - exact.correction
    # The margin allows for parameters other than the ones tried.
    while (rows := rows[abs(errors).max(axis=0) > tolerances.GALAXY / 10]).size:
        rows = rows[levels[rows] < FINEST]
        levels[rows] += 1
        errors = errors_of(rows)
    doubt = np.where(exact.error > tolerances.CONVERGED, exact.error, 0.0)
    return levels, before + np.copysign(doubt, before)


def _difference(one: Floats, other: Floats) -> Floats:
    """The difference of log-likelihoods, which is 0 where both are −∞."""
    return np.subtract(one, other, out=np.zeros_like(one), where=one != other)


def general_log_likelihood(data: Measurements, population: GeneralPopulation) -> Floats:
    """Return each galaxy's converged log-likelihood, for parameters that are arrays."""
    form, blocks = arranged(population, scales_of(data))
    theta = matrix(form, blocks, len(data))
    own = form.split(theta).marginals
    marginals = (each.with_parameters(x.T) for each, x in zip(form.marginals, own, strict=True))
    are_valid = all(
        np.isfinite(each.score(each.quantile(np.zeros(1)))[1]).all() for each in marginals
    )
    if not (are_valid and _in_range(form, theta).all()):
        raise InputError(
            "The parameters are out of range. They must be finite and suit their distributions, "
            "with a positive definite correlation matrix."
        )
    logp, correction, error = converge(Galaxies.of(data), form, theta)
    if (error > tolerances.GALAXY).any():
        raise InputError(
            f"The likelihood integral did not converge for {np.sum(error > tolerances.GALAXY)} "
            "galaxies. The parameters are too far from the data, the correlations too close to 1, "
            "or a marginal's distribution function is lost to rounding where these galaxies lie."
        )
    return logp + correction
