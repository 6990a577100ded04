from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import sfpymc as sf
from sfpymc.inference import FlatModel
from sfpymc.inference.quadrature import Quadrature
from sfpymc.model import DEMO_PARAMETERS
from sfpymc.model.masses import COUNTS, MassNodes, settle

ERRORS = np.array([0.0, 0.01, 0.09, 0.09, 0.09, 0.2, 0.5, 1.0])
SURVEY = replace(sf.synthetic_survey(len(ERRORS), seed=4), lg_mass_error=ERRORS)


def on_a_fine_grid(parameters):
    grid = np.linspace(-6, 6, 241)
    copies = SURVEY.subset(np.tile(np.arange(len(SURVEY)), len(grid)))
    galaxies = sf.model.population(
        sf.ModelSpec().for_catalog(SURVEY),
        {name: np.asarray(value) for name, value in parameters.items()},
        sf.model.Predictors((SURVEY.lg_mass + grid[:, None] * ERRORS).ravel()),
    )
    each = sf.likelihood.log_likelihood(copies.measurements, galaxies).reshape(len(grid), -1)
    return logsumexp(each, axis=0, b=norm.pdf(grid)[:, None] * (grid[1] - grid[0]))


@pytest.mark.parametrize("count", COUNTS[1:])
def test_each_rule_has_the_moments_of_a_standard_normal(count):
    owner, offset, weight = MassNodes.of(np.array([count, 1, count]))
    moments = [np.bincount(owner, weight * offset**k)[[0, 2]] for k in range(5)]
    np.testing.assert_allclose(np.transpose(moments), [[1, 0, 1, 0, 3]] * 2, atol=1e-3)


def test_nodes_are_added_only_where_two_rules_disagree():
    scale = np.array([0.0, 1.0, 1e9])
    counts, first, last = settle(lambda rows, n: scale[rows] / n**2, np.full(3, 3), 0.01)
    np.testing.assert_array_equal(counts, [3, 9, COUNTS[-1]])
    np.testing.assert_allclose([first[1], last[1]], [1 / 3**2, 1 / 17**2])


def test_errors_of_any_size_agree_with_a_fine_grid():
    found = sf.log_likelihood(SURVEY, DEMO_PARAMETERS, model="mass-errors")
    np.testing.assert_allclose(found, on_a_fine_grid(DEMO_PARAMETERS), atol=0.002)


def test_a_fit_spends_nodes_on_the_poor_masses_alone():
    model = sf.build_model(SURVEY, "mass-errors")
    flat = FlatModel(model)
    quadrature, start = Quadrature(flat), flat.start[None]
    quadrature.thin()
    assert not quadrature.mend(start)
    assert quadrature.mend(start)
    counts = np.bincount(model["mass_owner"].get_value())
    assert counts[0] == 1
    assert counts[1:5].max() <= 5 < counts[-1]
    [[found]] = flat.evaluate(quadrature.nodes[0].outputs, start)
    parameters = {name: flat.variables(start)[name][0] for name in DEMO_PARAMETERS}
    np.testing.assert_allclose(found, on_a_fine_grid(parameters), atol=0.01)
