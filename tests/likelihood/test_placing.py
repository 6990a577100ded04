"""The nodes and the responses, against SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood import Population
from sfpymc.likelihood._kernel.layout import LOG_RESPONSE
from sfpymc.likelihood._kernel.responses import log_shapes
from sfpymc.likelihood._kernel.rule import Plan
from sfpymc.likelihood.noise import Responses


def test_the_response_of_a_limit_is_the_normal_integral_however_far_out():
    excess = np.concatenate([np.linspace(-40, 40, 801), [-1e9, 1e3, 1e9]])
    found = log_shapes(np.full(len(excess), int(Kind.UPPER_LIMIT)), excess, 0 * excess)
    np.testing.assert_allclose(found, stats.norm.logsf(excess), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("seed", range(20))
def test_nodes_are_evenly_spaced_in_t_and_have_its_widths(seed):
    rng = np.random.default_rng(seed)
    sigma = 10 ** rng.uniform(-3, 0)
    count = rng.integers(5, 70)
    responses = Responses.of(Measurements([[1.0]], sigma, Kind.UPPER_LIMIT, False))
    population = Population(
        lg_peak=rng.uniform(-3, 1), lg_shape=rng.uniform(-1, 3), outlier_fraction=0.1
    )
    plan = Plan.fitted(responses, population, np.full((1, 1), 6.0))
    rule = plan.place(np.array([[count]]), np.array([[False]]))
    centre, spacing, stretch = plan.features[0, 0].T

    def t(u):
        x = np.array([np.exp(u), u, u, u])
        return np.sum(stretch * np.arcsinh((x - centre) / (stretch * spacing)))

    low, high = plan.low.item(), plan.high.item()
    step = (t(high) - t(low)) / count
    targets = t(low) + step * np.arange(0.5, count)
    u = np.array([brentq(lambda u, aim=aim: t(u) - aim, low, high, xtol=1e-14) for aim in targets])
    widths = np.array([step * 1e-30 / t(each + 1e-30j).imag for each in u])
    np.testing.assert_allclose((rule.ln_y[:count] - u) / widths, 0, atol=1e-5)
    response = stats.norm.logsf((np.exp(rule.ln_y[:count]) - 1) / sigma)
    found = rule.nodes[LOG_RESPONSE, :count] - response
    np.testing.assert_allclose(found, np.log(widths), atol=1e-5)
