from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp
from scipy.stats import gamma, norm

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference import FlatModel, Quadrature
from sfpymc.likelihood.quadrature.latent import COUNTS, LatentNodes, settle
from sfpymc.model import DEMO_PARAMETERS

ERRORS = np.array([0.0, 0.01, 0.09, 0.09, 0.09, 0.2, 0.5, 1.0])
SURVEY = replace(sf.synthetic_survey(len(ERRORS), seed=4), lg_mass_error=ERRORS)
SIMULATED = sf.ModelSpec(zeros="none", mass_errors=True, mass_prior="flat")
FLAT = sf.ModelSpec(mass_errors=True, mass_prior="flat")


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
    owner, offset, weight = LatentNodes.of(np.array([[count], [1], [count]]))
    offset = offset[:, 0]
    moments = [np.bincount(owner, weight * offset**k)[[0, 2]] for k in range(5)]
    np.testing.assert_allclose(np.transpose(moments), [[1, 0, 1, 0, 3]] * 2, atol=1e-3)


def test_nodes_are_added_only_where_two_rules_disagree():
    scale = np.array([0.0, 1.0, 1e9])
    counts, found = settle(lambda rows, n: scale[rows] / n[:, 0] ** 2, np.full((3, 1), 3), 0.01)
    np.testing.assert_array_equal(counts[:, 0], [3, 9, COUNTS[-2]])
    np.testing.assert_array_equal(found.settled, [True, True, False])
    np.testing.assert_allclose(found.logp[1], 1 / 17**2)
    _, again = settle(lambda rows, n: scale[rows] / n[:, 0] ** 2, counts, 0.01)
    np.testing.assert_array_equal(again.settled, found.settled)


def simulation(lg_shape, error, *, shape_slope=0.0):
    """Exact values about a linear relation, with uncertain masses; and SciPy's likelihood."""
    rng, n = np.random.default_rng(1), 150
    parameters = {"lg_peak": [0.0], "peak_slope": [1.0], "lg_shape": [lg_shape]}
    parameters |= {"shape_slope": [shape_slope], "outlier_shape": [1.5], "outlier_mean": [3.0]}
    parameters["outlier_fraction"] = [0.05]
    data = Measurements(np.ones((n, 1)), 0.0, Kind.DETECTED, False)
    design = sf.Catalog(("SFR",), rng.uniform(9, 11, n), data, np.full(n, error))
    catalog = sf.model.simulate(design, parameters, model=SIMULATED, seed=rng)
    grid = np.linspace(-8, 8, 3201)[:, None]
    x, y = catalog.lg_mass + error * grid - 10, catalog.measurements.value[:, 0]
    a = 10 ** (lg_shape + shape_slope * x)
    density = 0.95 * gamma.pdf(y, a, scale=10**x / a) + 0.05 * gamma.pdf(y, 1.5, scale=2 * 10**x)
    return catalog, parameters, np.log((density * norm.pdf(grid)).sum(axis=0) * 0.005)


@pytest.mark.parametrize(("lg_shape", "error"), [(2, 0.1), (2.3, 0.3), (3, 0.2), (1.5, 1.0)])
def test_a_tight_relation_does_not_slip_between_the_nodes(lg_shape, error):
    catalog, parameters, exact = simulation(lg_shape, error)
    found = sf.log_likelihood(catalog, parameters, model=SIMULATED)
    np.testing.assert_allclose(found, exact, atol=0.005)

    model = sf.build_model(catalog, SIMULATED)
    for name in ("peak_slope", "lg_shape"):
        model.set_initval(model[name], np.array(parameters[name], float))
    flat = FlatModel(model)
    quadrature, start = Quadrature(flat), flat.start[None]
    quadrature.thin()
    assert not quadrature.mend(start)
    there = {name: flat.variables(start)[name][0] for name in parameters}
    [[found]] = flat.evaluate(quadrature.nodes[0].outputs, start)
    np.testing.assert_allclose(found, sf.log_likelihood(catalog, there, model=SIMULATED), atol=0.01)


def test_nodes_so_far_out_that_the_shape_leaves_its_range_are_passed_over():
    catalog, parameters, exact = simulation(0.5, 1.0, shape_slope=-0.7)
    found = sf.log_likelihood(catalog.subset(range(9)), parameters, model=SIMULATED)
    np.testing.assert_allclose(found, exact[:9], atol=0.005)
    # This one's value needs a mass at which the relation is 0.02 dex wide.
    with pytest.raises(sf.InputError, match="too tight"):
        sf.log_likelihood(catalog.subset([9]), parameters, model=SIMULATED)


def test_a_model_of_ones_own_may_use_the_names_of_the_nodes():
    with pm.Model() as model:
        lg_peak = pm.Normal("latent_x") + pm.Data("latent_weight", np.array([0, 9.5, 9]))
        sf.CensoredCopula("measurements", SURVEY, sf.Population(lg_peak=lg_peak, lg_shape=0.0))
    with Quadrature(FlatModel(model)) as quadrature:
        quadrature.thin()
        assert quadrature.mend(np.zeros((1, 1)))


def test_errors_of_any_size_agree_with_a_fine_grid():
    found = sf.log_likelihood(SURVEY, DEMO_PARAMETERS, model=FLAT)
    np.testing.assert_allclose(found, on_a_fine_grid(DEMO_PARAMETERS), atol=0.002)


def test_a_fit_spends_nodes_on_the_poor_masses_alone():
    model = sf.build_model(SURVEY, FLAT)
    flat = FlatModel(model)
    quadrature, start = Quadrature(flat), flat.start[None]
    quadrature.thin()
    assert not quadrature.mend(start)
    assert quadrature.mend(start)
    counts = np.bincount(model["latent_owner"].get_value())
    assert counts[0] == 1
    assert counts[1:5].max() <= 5 < counts[-1]
    [[found]] = flat.evaluate(quadrature.nodes[0].outputs, start)
    parameters = {name: flat.variables(start)[name][0] for name in DEMO_PARAMETERS}
    np.testing.assert_allclose(found, on_a_fine_grid(parameters), atol=0.01)

    # A chain that release 0.1 began holds one offset for each node.
    owner, offset, *rest = quadrature.state()
    quadrature.thin()
    quadrature.restore([owner.astype(np.int32), offset[:, 0], *rest])
    np.testing.assert_array_equal(flat.evaluate(quadrature.nodes[0].outputs, start)[0][0], found)
