import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

import sfpymc as sf
from sfpymc.likelihood import Population, log_likelihood
from sfpymc.likelihood._kernel.op import CopulaLogp
from sfpymc.likelihood.population import from_blocks
from sfpymc.likelihood.quadrature.rules import default_rule

FORMS = [(1, {}), (2, {"lognormal": (False, True)}), (3, {}), (3, {"separate_zeros": True})]
FORMS += [(2, {"quiescent": True})]
MANY = [(4, {"separate_zeros": True}), (6, {"quiescent": True}), (12, {})]


@pytest.mark.parametrize(("d", "settings"), FORMS)
@pytest.mark.parametrize("astray", [0.0, 2.0])
def test_the_gradient_matches_finite_differences(
    random_population, random_survey, d, settings, astray
):
    rng = np.random.default_rng(d)
    galaxies = random_population(rng, 100, d, **settings)
    rule = default_rule(random_survey(rng, galaxies, astray=astray))
    theta, form = galaxies.matrix(galaxies.shape), galaxies.form(d)

    def at(matrix):
        blocks = np.split(matrix.T, np.cumsum(form.rows)[:-1], axis=1)
        return rule.log_likelihood(from_blocks(blocks, form))

    logp, gradient = rule.gradient(galaxies)
    np.testing.assert_allclose(logp, at(theta), rtol=1e-12)
    for row in range(len(theta)):
        scale = theta[row] if 2 * d <= row < 5 * d else 1.0  # outlier parameters: relative steps
        step = np.zeros_like(theta)
        step[row] = 1e-6 * scale
        change = at(theta + step) - at(theta - step)
        slope = gradient[row] * scale
        assert (abs(change / 2e-6 - slope) < 1e-4 * (1 + abs(slope) + abs(logp))).all()


@pytest.mark.parametrize(("d", "settings"), FORMS + MANY)
def test_everything_stays_finite_far_from_the_data(random_population, random_survey, d, settings):
    rng = np.random.default_rng(10 + d)
    galaxies = random_population(rng, 3000, d, strongest=0.995, **settings)
    survey = random_survey(rng, galaxies, noise=(-4, 4), astray=5.0)
    for zeros in (galaxies.zero_logit, None):
        each = Population(**vars(galaxies) | {"zero_logit": zeros})
        logp, gradient = default_rule(survey).gradient(each)
        assert np.isfinite(logp).all()
        assert np.isfinite(gradient).all()


def test_the_integral_converges_far_from_the_data(random_population, random_survey):
    rng = np.random.default_rng(20)
    galaxies = random_population(rng, 300, 3, zero_logit=None)
    logp = log_likelihood(random_survey(rng, galaxies, astray=2.0), galaxies)
    assert np.isfinite(logp).all()
    assert logp.min() < -1000


def test_a_graph_with_value_and_gradient_runs_the_kernel_once():
    survey = sf.synthetic_survey(20)
    lg_peak = pt.vector(shape=(3,))
    weights = np.linspace(0, 1, 20)
    logp = weights @ sf.copula_logp(survey, Population(lg_peak=lg_peak, lg_shape=0.0))
    function = pytensor.function([lg_peak], [logp, pt.grad(logp, lg_peak)], mode="NUMBA")
    assert sum(isinstance(node.op, CopulaLogp) for node in function.maker.fgraph.apply_nodes) == 1
    at = np.array([0.0, 9.5, 9.0])
    differences = [(function(at + h)[0] - function(at - h)[0]) / 2e-5 for h in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(function(at)[1], differences, rtol=1e-5)
    galaxies = Population(lg_peak=at, lg_shape=0.0)
    assert function(at)[0] == pytest.approx(
        weights @ log_likelihood(survey.measurements, galaxies), abs=0.01
    )
