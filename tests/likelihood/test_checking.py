import numpy as np
import pytest
import reference
from scipy.integrate import quad
from scipy.special import log_ndtr
from scipy.stats import norm

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood import Population, log_likelihood
from sfpymc.likelihood._kernel.responses import log_shapes
from sfpymc.likelihood.population import flattened
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.checking import improve, is_accurate
from sfpymc.likelihood.quadrature.rules import default_rule

LIMITS = Measurements(
    [[1.0, 1.0]] * 3, [[1.0, 0.1]] * 3, [[Kind.UPPER_LIMIT, Kind.DETECTED]] * 3, False
)


def below_the_limits(lg_peak, lg_shape, *, r=0.8, lognormal=False):
    correlation = np.array([[1, r], [r, 1]])
    return Population(
        lg_peak=[lg_peak, 0], lg_shape=[lg_shape, 0], correlation=correlation, lognormal=lognormal
    )


def improved_at(*sets):
    return improve(default_rule(LIMITS), LIMITS, [flattened(each, (3, 2)) for each in sets])


def test_a_rule_that_misses_a_narrow_population_is_improved():
    rng = np.random.default_rng(3)
    survey = Measurements(rng.normal(1, 20, (50, 2)), 20.0, Kind.DETECTED, False)
    sets = [
        Population(lg_peak=shift, lg_shape=1.8, correlation=np.array([[1, 0.9], [0.9, 1]]))
        for shift in (0.0, -0.1, 0.1)
    ]
    result = improve(default_rule(survey), survey, [flattened(each, (50, 2)) for each in sets])
    assert not is_accurate(result.before)
    between = Population(**vars(sets[0]) | {"lg_peak": 0.04})
    found = result.rule.log_likelihood(between)
    plain = reference.log_likelihood(survey, **vars(between))
    np.testing.assert_allclose(found, plain, atol=tolerances.GALAXY)


@pytest.mark.parametrize("lognormal", [False, True])
def test_nodes_follow_a_population_that_limits_do_not_place(lognormal):
    tried = [(-2, 1.0), (-4, 1.5), (-0.5, -0.5), (0, 0.5)]
    rule = improved_at(*(below_the_limits(*each, lognormal=lognormal) for each in tried)).rule
    np.testing.assert_array_equal(rule.moves, [[1, 0]] * 3)
    assert rule.counts.max() <= 48

    def at(lg_peak, lg_shape):
        galaxies = below_the_limits(lg_peak, lg_shape, lognormal=lognormal)
        found = rule.gradient(galaxies)
        return found, reference.log_likelihood(LIMITS, **vars(galaxies), order=9)

    for lg_peak, lg_shape in np.random.default_rng(0).uniform([-7, -0.5], [0, 2.5], (8, 2)):
        (logp, gradient), plain = at(lg_peak, lg_shape)
        np.testing.assert_allclose(logp, plain, atol=tolerances.GALAXY / 10)
        slope = (at(lg_peak + 0.01, lg_shape)[1] - at(lg_peak - 0.01, lg_shape)[1]) / 0.02
        np.testing.assert_allclose(gradient[0], slope, atol=0.01)


def test_sets_with_no_exact_answer_do_not_stop_the_improvement():
    out_of_range, singular = below_the_limits(0, 7.0), below_the_limits(0, 0, r=1 - 1e-12)
    for hopeless in (out_of_range, singular):
        with pytest.raises(sf.InputError):
            log_likelihood(LIMITS, hopeless)
    result = improved_at(below_the_limits(-3, 1.5), out_of_range, singular)
    assert len(result.before) == 2
    assert abs(result.before[0]).max() > tolerances.GALAXY > abs(result.after[0]).max()


@pytest.mark.parametrize("r", [0.999, 0.9999, 0.99999])
def test_a_nearly_perfect_correlation_gives_the_integral_along_its_ridge(r):
    def along(y):
        return np.exp(-y) * norm.pdf(1, y, 0.1) * norm.cdf(1 - y)

    found = log_likelihood(LIMITS, below_the_limits(0, 0, r=r))
    np.testing.assert_allclose(found, np.log(quad(along, 0, 3)[0]), atol=5e-4)


def test_the_response_of_a_limit_is_the_normal_tail():
    x = np.concatenate([np.linspace(-40, 40, 801), [-1e6, 1e3, 1e6]])
    for kind, sign in ((Kind.UPPER_LIMIT, -1), (Kind.LOWER_LIMIT, 1)):
        found = log_shapes(np.full(len(x), int(kind)), x, np.zeros(len(x)))
        np.testing.assert_allclose(found, log_ndtr(sign * x), rtol=1e-12, atol=1e-15)
