"""More than three variables, and Gaussian entries. All data here are synthetic."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from scipy import stats
from scipy.special import logsumexp

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood import Population, log_likelihood
from sfpymc.likelihood._kernel import given
from sfpymc.likelihood._kernel.rule import Plan
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import flattened, from_blocks
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.checking import improve, is_accurate
from sfpymc.likelihood.quadrature.conditional import condition
from sfpymc.likelihood.quadrature.rules import default_rule, place

LN10 = np.log(10)


def sequence(d, r, **changes):
    """Gamma variables with outliers, and the same correlation between any two."""
    parameters = {
        "lg_peak": np.zeros(d),
        "lg_shape": np.linspace(-0.2, 0.6, d),
        "outlier_shape": 2.0,
        "outlier_mean": 5.0,
        "outlier_fraction": 0.05,
        "correlation": np.where(np.eye(d), 1.0, r),
    }
    return Population(**parameters | changes)


def with_limits(rng, population, n, limits, *, outlier=0.0):
    """Each galaxy has so many upper limits. Its first value is raised by `outlier` peaks."""
    shape = (n, population.shape[-1])
    error = 10 ** rng.uniform(-1.5, -0.3, shape)
    value = population.draw(rng, size=shape) + error * rng.standard_normal(shape)
    is_limit = rng.random(shape).argsort(axis=1) < limits
    if outlier:
        value[:, 0] += outlier
        is_limit[:, 0] = False
    value = np.where(is_limit, np.maximum(value, 5 * error), value)
    return Measurements(value, error, np.where(is_limit, Kind.UPPER_LIMIT, Kind.DETECTED), False)


def fine_rule(survey, population):
    plan = Plan.fitted(Responses.of(survey), population, np.full((len(survey), 1), 7.0))
    return place(plan, 0.9, 128)[0]


@pytest.mark.parametrize(
    ("d", "r", "limits", "outlier"),
    [
        (4, 0.97, 3, 0),
        (6, 0.97, 6, 0),
        (6, 0.8, 3, 60),
        (8, 0.97, 8, 0),
        (12, 0.97, 8, 0),
        (12, 0.6, 8, 60),
    ],
)
def test_limits_strong_correlations_and_far_outliers(d, r, limits, outlier):
    galaxies = sequence(d, r)
    survey = with_limits(np.random.default_rng(d), galaxies, 12, limits, outlier=outlier)
    plain = reference.log_likelihood(survey, **vars(galaxies))
    np.testing.assert_allclose(log_likelihood(survey, galaxies), plain, atol=0.007, rtol=0)


@pytest.mark.parametrize(
    ("d", "settings"),
    [
        (4, {"separate_zeros": True}),
        (5, {"quiescent": True}),
        (6, {"lognormal": True, "zero_logit": None}),
        (12, {}),
    ],
)
def test_random_parameters_and_surveys(random_population, random_survey, d, settings):
    rng = np.random.default_rng(d)
    galaxies = random_population(rng, 20, d, **settings)
    survey = random_survey(rng, galaxies, proportional=0.3)
    plain = reference.log_likelihood(survey, **vars(galaxies), order=7)
    np.testing.assert_allclose(log_likelihood(survey, galaxies), plain, atol=0.007, rtol=0)


def test_three_entries_among_many_variables_are_summed_exactly(random_population, random_survey):
    rng = np.random.default_rng(0)
    galaxies = random_population(rng, 30, 9, quiescent=True)
    survey = random_survey(rng, galaxies).with_gaps(rng.random((30, 9)).argsort(axis=1) >= 3)
    plain = reference.log_likelihood(survey, **vars(galaxies), order=9)
    np.testing.assert_allclose(log_likelihood(survey, galaxies), plain, atol=1e-3, rtol=0)


def gaussian_case(rng, n, d):
    """Log-normal variables with random correlations, and their values and errors in dex."""
    factors = rng.standard_normal((d, d + 1))
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    width = rng.uniform(0.05, 0.6, d)
    galaxies = Population(
        lg_peak=rng.normal(size=d),
        lg_shape=-2 * np.log10(width * LN10),
        correlation=factors @ factors.T,
        lognormal=True,
    )
    error = 10 ** rng.uniform(-2, 0, (n, d))
    lg = np.log10(galaxies.draw(rng, size=(n, d))) + error * rng.standard_normal((n, d))
    covariance = galaxies.correlation * np.outer(width, width) + error[..., None] ** 2 * np.eye(d)
    return galaxies, lg, error, covariance


@pytest.mark.parametrize("d", [1, 2, 3, 7, 12])
def test_gaussian_entries_are_exact_with_any_rule(d):
    rng = np.random.default_rng(d)
    galaxies, lg, error, covariance = gaussian_case(rng, 21, d)
    lg[0] += 30
    seen = rng.random(lg.shape) < 0.8
    seen[:, 0] = True
    survey = Measurements(10**lg, error, Kind.DETECTED, True).with_gaps(~seen)
    exact = [
        stats.multivariate_normal(galaxies.lg_peak[k], matrix[np.ix_(k, k)]).logpdf(x[k])
        - np.log(10 ** x[k] * LN10).sum()
        for x, matrix, k in zip(lg, covariance, seen, strict=True)
    ]
    np.testing.assert_allclose(default_rule(survey).log_likelihood(galaxies), exact, rtol=1e-9)
    np.testing.assert_allclose(log_likelihood(survey, galaxies), exact, rtol=1e-9)


@pytest.mark.parametrize(("d", "limits"), [(2, 1), (2, 2), (3, 2), (5, 1), (7, 5)])
def test_limits_among_gaussian_entries_give_the_normal_distribution_function(d, limits):
    rng = np.random.default_rng(d)
    galaxies, lg, error, covariance = gaussian_case(rng, 9, d)
    kind = np.where(np.arange(d) < limits, Kind.UPPER_LIMIT, Kind.DETECTED)
    exact = []
    for x, matrix in zip(lg - galaxies.lg_peak, covariance, strict=True):
        between = matrix[:limits, limits:]
        slopes = between @ np.linalg.inv(matrix[limits:, limits:])
        rest = matrix[:limits, :limits] - slopes @ between.T
        below = stats.multivariate_normal(slopes @ x[limits:], rest, seed=0).cdf(x[:limits])
        exact.append(np.log(below))
        if limits < d:
            exact[-1] += stats.multivariate_normal(cov=matrix[limits:, limits:]).logpdf(x[limits:])
    exact -= np.log(10 ** lg[:, limits:] * LN10).sum(axis=1)
    found = log_likelihood(Measurements(10**lg, error, kind, True), galaxies)
    np.testing.assert_allclose(found, exact, atol=0.005 if d > 3 else 5e-4, rtol=0)


@pytest.mark.parametrize("kind", [Kind.UPPER_LIMIT, Kind.LOWER_LIMIT])
def test_a_lone_gaussian_limit_is_exact_however_far_out(kind):
    # The second value is at the peak, so given it the first has the mean 0 and this variance.
    r = 1 - 1e-7
    variance = 0.01**2 + 1 - r**2 / (1 + 0.001**2)
    lg = np.stack([np.linspace(-3, 3, 41) ** 3, np.zeros(41)], axis=1)
    survey = Measurements(10**lg, [0.01, 0.001], [kind, Kind.DETECTED], True)
    correlation = np.array([[1, r], [r, 1]])
    lg_shape = -2 * np.log10(LN10)
    galaxies = Population(lg_peak=0.0, lg_shape=lg_shape, correlation=correlation, lognormal=True)
    below = lg[:, 0] / np.sqrt(variance) * (1 if kind == Kind.UPPER_LIMIT else -1)
    exact = stats.norm.logcdf(below) + stats.norm.logpdf(0, scale=np.hypot(1, 0.001) * LN10)
    np.testing.assert_allclose(log_likelihood(survey, galaxies), exact, rtol=1e-7)
    by_peak = default_rule(survey).gradient(galaxies)[1][0]
    hazard = np.exp(stats.norm.logpdf(below) - stats.norm.logcdf(below)) / np.sqrt(variance)
    np.testing.assert_allclose(abs(by_peak), hazard, rtol=1e-6, atol=1e-9)


def test_a_second_mode_that_propagation_misses_is_found():
    # A narrow main component and broad outliers each explain the third value, in different ways.
    correlation = np.eye(4)
    correlation[:3, :3] = [[1, -0.77, 0.8], [-0.77, 1, -0.87], [0.8, -0.87, 1]]
    parameters = {
        "lg_peak": np.array([5.89, 8.22, -2.468, 0]),
        "lg_shape": np.array([-0.9, -0.9, 1.91, 0]),
        "outlier_shape": np.array([0.11, 0.49, 13.9, 1]),
        "outlier_mean": np.array([5.3, 2.4, 1.37, 1]),
        "outlier_fraction": np.array([0.16, 0.14, 0.005, 0]),
    }
    kind = [Kind.UPPER_LIMIT, Kind.DETECTED, Kind.DETECTED, Kind.DETECTED]
    survey = Measurements([[1.5e6, -9.5e7, 0.0086, 1]], [3e4, 2.4e7, 0.0009, 0.2], kind, False)
    galaxies = Population(**parameters, correlation=correlation)
    # The fourth variable is independent, so the integral is the product of two exact sums.
    is_last = np.arange(4) == 3
    exact = sum(log_likelihood(survey.with_gaps(gaps), galaxies) for gaps in (is_last, ~is_last))
    assert abs(fine_rule(survey, galaxies).log_likelihood(galaxies) - exact) > 0.1
    np.testing.assert_allclose(log_likelihood(survey, galaxies), exact, atol=0.005)


def test_gaussian_entries_have_a_posterior_of_their_true_values():
    galaxies, lg, error, covariance = gaussian_case(np.random.default_rng(1), 5, 6)
    survey = Measurements(10**lg, error, Kind.DETECTED, True).with_gaps(np.arange(6) == 5)
    one_draw = replace(galaxies, lg_peak=np.broadcast_to(galaxies.lg_peak, (1, 1, 5, 6)))
    found = condition(survey, one_draw, weights=np.ones((1, 5)), fitted=True)
    true = covariance - error[..., None] ** 2 * np.eye(6)
    offsets = np.linalg.solve(covariance[:, :5, :5], (lg - galaxies.lg_peak)[:, :5, None])
    expected = galaxies.lg_peak + (true[..., :5] @ offsets)[..., 0]
    mean = np.nansum(found.probability * found.ln_y, axis=-1) / LN10
    np.testing.assert_allclose(mean, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("d", "settings", "summed"),
    [
        (2, {"lognormal": True, "outlier_fraction": 0.0}, 0),
        (3, {"quiescent_logit": -1.0, "quiescent_gap": 0.5, "quiescent_lg_shape": 0.3}, 0),
        (3, {"lognormal": True, "outlier_fraction": 0.0, "zero_logit": -1.0}, 0),
        (4, {"zero_logit": np.full(15, -2.0), "separate_zeros": True}, 0),
        (5, {"lognormal": True, "outlier_fraction": 0.0, "zero_logit": -1.0}, 1),
        (6, {"zero_logit": -1.0}, 0),
    ],
)
def test_the_gradient_is_that_of_the_corrected_sum(d, settings, summed):
    rng = np.random.default_rng(d)
    galaxies = sequence(d, 0.85, **settings)
    survey = with_limits(rng, galaxies, 19, min(d // 2 + 1, d - 1))
    error = np.where((survey.error < 0.05) & (survey.kind == Kind.DETECTED), 0.0, survey.error)
    in_dex = Measurements(abs(survey.value) + 0.1, error, survey.kind, True)
    rule = default_rule(survey.replaced(rng.random((19, d)) < 0.7, in_dex))
    rule = rule.with_summed(np.arange(d) < summed)
    theta = galaxies.matrix((19, d))
    form = galaxies.form(d)

    def at(matrix):
        blocks = np.split(matrix.T, np.cumsum(form.rows)[:-1], axis=1)
        return rule.log_likelihood(from_blocks(blocks, form))

    logp, gradient = rule.gradient(galaxies)
    np.testing.assert_allclose(logp, at(theta), rtol=1e-12)
    for row in range(len(theta)):
        if 4 * d <= row < 5 * d and not theta[row].any():
            continue  # no outliers: their fraction is at its bound
        step = np.zeros_like(theta)
        step[row] = 1e-5
        slope = (at(theta + step) - at(theta - step)) / 2e-5
        np.testing.assert_allclose(gradient[row], slope, rtol=1e-3, atol=1e-3)


def test_propagation_agrees_with_the_exact_sum_of_three_variables():
    galaxies = sequence(3, 0.85, zero_logit=-2.0)
    survey = with_limits(np.random.default_rng(0), galaxies, 200, 2)
    rule = fine_rule(survey, galaxies)
    exact = rule.posterior(galaxies)
    found = rule.always_propagated().posterior(galaxies)
    assert 1e-5 < abs(found.logp - exact.logp).max() < 0.007
    differences = rule.by_entry(abs(found.probability - exact.probability), 0.0)
    assert differences.sum(axis=-1).max() < 0.05


def test_a_fit_finds_where_propagation_is_off_and_sums_those_galaxies_node_by_node():
    galaxies = sequence(8, 0.97)
    survey = with_limits(np.random.default_rng(0), galaxies, 12, 8)
    draws = [flattened(replace(galaxies, lg_peak=shift), (12, 8)) for shift in (0.0, 0.05, -0.05)]
    result = improve(fine_rule(survey, galaxies), survey, draws)
    assert abs(result.before).max() > tolerances.GALAXY
    assert result.rule.summed.any()
    between = replace(galaxies, lg_peak=0.02)
    plain = reference.log_likelihood(survey, **vars(between))
    np.testing.assert_allclose(result.rule.log_likelihood(between), plain, atol=0.007, rtol=0)
    assert is_accurate(improve(result.rule, survey, draws).before)


@pytest.mark.parametrize("counts", [[5, 0, 1, 7], [6, 7, 1, 5, 8]])
def test_given_scores_and_weights_against_the_sum_over_every_combination(counts):
    d = len(counts)
    correlation = np.where(np.eye(d), 1.0, 0.4)
    pairs = correlation[np.tril_indices(d, -1)]
    scores = np.concatenate([np.linspace(-2, 1, count) for count in counts])
    log_weights = -0.5 * scores**2 - 0.3 * (scores + 1) ** 2 - 2

    def plain(scores, log_weights, pairs):
        matrix = np.eye(d)
        matrix[np.tril_indices(d, -1)] = pairs
        seen = np.flatnonzero(counts)
        matrix = (matrix + np.tril(matrix, -1).T)[np.ix_(seen, seen)]
        nodes = np.split(np.arange(len(scores)), np.cumsum(counts)[:-1])
        index = np.stack(np.meshgrid(*(nodes[k] for k in seen)), axis=-1).reshape(-1, len(seen))
        own = (log_weights - stats.norm.logpdf(scores))[index].sum(axis=1)
        return logsumexp(own + stats.multivariate_normal(cov=matrix).logpdf(scores[index]))

    inputs = [scores, log_weights, pairs]
    found = given.integrate(scores, log_weights, np.array([counts]), pairs)
    assert found.logp[0] == pytest.approx(plain(*inputs), abs=1e-3)
    for i, gradient in enumerate([found.by_score, found.by_log_weight, found.by_correlation[0]]):
        for slope, step in zip(gradient, 1e-6 * np.eye(len(gradient)), strict=True):
            moved = [each + step if j == i else each for j, each in enumerate(inputs)]
            assert slope == pytest.approx((plain(*moved) - plain(*inputs)) / 1e-6, abs=3e-3)
    sampled, _ = given.sampled(scores, log_weights, np.array([counts]), pairs)
    assert sampled[0] == pytest.approx(plain(*inputs), abs=4e-3)


def test_too_many_variables_and_impossible_correlations_are_refused():
    def of(d, **parameters):
        survey = Measurements(np.ones((2, d)), 0.1, Kind.DETECTED, False)
        return log_likelihood(survey, Population(lg_peak=0.0, lg_shape=0.0, **parameters))

    with pytest.raises(sf.InputError, match="1 to 12 variables"):
        of(13)
    with pytest.raises(sf.InputError, match="At most 6 variables can have separate zeros"):
        of(7, separate_zeros=True, zero_logit=np.zeros(127))
    with pytest.raises(sf.InputError, match="out of range"):
        of(6, correlation=np.where(np.eye(6), 1.0, -0.3))  # any three of them are possible


def test_galaxies_share_one_copy_of_a_common_correlation_matrix():
    assert flattened(sequence(6, 0.5), (1000, 6)).correlation.strides[0] == 0
