"""A user's own `pm.Model`, from public parts."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import reference
from scipy import stats
from scipy.special import logsumexp

import sfpymc as sf
from sfpymc.catalog import Kind
from sfpymc.likelihood.noise import as_measurements
from sfpymc.model.build import specified_model

SURVEY = sf.synthetic_survey(40)


def default_model(catalog):
    values = catalog.measurements.value
    typical = np.nanmedian(np.log10(np.where(values > 0, values, np.nan)), axis=0)
    x = catalog.lg_mass - 10
    with pm.Model(coords={"observable": catalog.variables}) as model:

        def line(name, slope_name, mu, sigma, slope_mu, slope_sigma):
            slope = pm.Normal(slope_name, slope_mu, slope_sigma, dims="observable")
            return pm.Normal(name, mu, sigma, dims="observable") + slope * x[:, None]

        lg_a = pm.Normal("lg_outlier_shape", 0.3, 0.4, dims="observable")
        lg_s = pm.TruncatedNormal("lg_outlier_mean", 0.5, 0.25, lower=0, dims="observable")
        logit_f = pm.TruncatedNormal("logit_outlier_fraction", -3, 1, upper=0, dims="observable")
        population = sf.Population(
            lg_peak=line("lg_peak", "peak_slope", typical, 1.5, 0.5, 1.5),
            lg_shape=line("lg_shape", "shape_slope", 0.3, 0.7, 0, 0.5),
            outlier_shape=10**lg_a,
            outlier_mean=10**lg_s,
            outlier_fraction=pm.math.sigmoid(logit_f),
            correlation=sf.correlation_matrix("correlation", 3),
            zero_logit=pm.Normal("zero_logit", -1.5, 2) + pm.Normal("zero_slope", 0, 1.5) * x,
        )
        sf.CensoredCopula("measurements", catalog, population)
    return model


def test_the_papers_model_from_public_parts_has_the_same_logp():
    untransformed = pm.model.transform.conditioning.remove_value_transforms
    ours, theirs = (
        untransformed(m) for m in (specified_model(SURVEY, None), default_model(SURVEY))
    )
    logps, start = [model.compile_logp() for model in (ours, theirs)], ours.initial_point()
    rng = np.random.default_rng(0)
    for _ in range(3):
        point = {name: rng.normal(value, 0.1) for name, value in start.items()}
        assert np.isfinite(logps[0](point))
        assert logps[0](point) == pytest.approx(logps[1](point), abs=1e-9)


def test_any_parameter_can_differ_between_galaxies():
    rng, n = np.random.default_rng(0), len(SURVEY)
    r = rng.uniform(-0.3, 0.7, n)[:, None, None]
    keywords = {
        "lg_peak": rng.normal([0, 9.5, 8.8], 0.2, (n, 3)),
        "lg_shape": rng.normal(0.1, 0.1, (n, 1)),
        "outlier_mean": 4.0,
        "outlier_fraction": rng.uniform(0, 0.2, (n, 3)),
        "correlation": r + (1 - r) * np.eye(3),
        "zero_logit": rng.normal(-1, 1, n),
    }
    population = sf.Population(**{name: pt.as_tensor(x) for name, x in keywords.items()})
    slow = reference.log_likelihood(SURVEY.measurements, **keywords)
    np.testing.assert_allclose(sf.copula_logp(SURVEY, population).eval(), slow, atol=0.01)


@pytest.mark.parametrize("layout", ["shared", "table", "list"])
def test_nodes_average_the_likelihood_and_its_gradient(layout):
    n, rng = len(SURVEY), np.random.default_rng(0)
    shifts, weights = np.array([-0.3, 0.0, 0.4]), rng.dirichlet([1, 1, 1], n).T
    weights[:, :10] = [[0], [1], [0]]
    peak, scale = np.array([0, 9.5, 8.8]), pt.dscalar()
    if layout == "list":
        node, owner = np.nonzero(weights)
        options, offset = {"weights": weights[node, owner], "owner": owner}, shifts[node, None]
    else:
        weights = weights if layout == "table" else np.tile(weights[:, -1:], n)
        options = {"weights": weights if layout == "table" else weights[:, 0]}
        offset = shifts[:, None, None]
    population = sf.Population(lg_peak=peak + scale * offset, lg_shape=0.0)
    logp = sf.copula_logp(SURVEY, population, **options)
    function = pytensor.function([scale], [logp, pt.grad(logp.sum(), scale)], mode="FAST_COMPILE")
    each = [
        reference.log_likelihood(SURVEY.measurements, lg_peak=peak + x, lg_shape=0.0)
        for x in shifts
    ]
    np.testing.assert_allclose(function(1)[0], logsumexp(each, axis=0, b=weights), atol=0.01)
    slope = (function(1 + 1e-5)[0] - function(1 - 1e-5)[0]).sum() / 2e-5
    assert function(1)[1] == pytest.approx(slope, rel=1e-5)


def test_the_weights_of_nodes_can_be_fitted():
    share = pt.dscalar()
    population = sf.Population(lg_peak=[[[0, 9.5, 8.8]], [[-1, 9, 8]]], lg_shape=0.0)
    logp = sf.copula_logp(SURVEY, population, weights=pt.stack([share, 1 - share])).sum()
    function = pytensor.function([share], [logp, pt.grad(logp, share)], mode="FAST_COMPILE")
    slope = (function(0.7 + 1e-6)[0] - function(0.7 - 1e-6)[0]) / 2e-6
    assert function(0.7)[1] == pytest.approx(slope, rel=1e-5)
    assert function(1.0)[1] == pytest.approx(function(1 - 1e-14)[1], rel=1e-3)
    with pytest.raises(ValueError, match="0 or more"):
        function(1.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones(41), "owner": np.arange(41)}, "index of a galaxy"),
        ({"weights": np.ones(39), "owner": np.delete(np.arange(40), 2)}, "sum to 1"),
        ({"weights": np.ones(40), "owner": np.arange(40.0)}, "integers"),
        ({"weights": np.polynomial.hermite_e.hermegauss(3)[1]}, "sum to 1"),
        ({"weights": np.array([1.5, -0.5])}, "0 or more"),
        ({"weights": np.array([1, np.nan])}, "0 or more"),
        ({"weights": np.full((40, 2), 0.5)}, r"\(node, 40\)"),
        ({"weights": 1.0}, "has the shape"),
        ({"owner": np.arange(40)}, "need weights"),
    ],
)
def test_nodes_that_are_no_average_are_refused(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.copula_logp(SURVEY, sf.Population(lg_peak=[0, 9.5, 8.8], lg_shape=0.0), **options)


def test_a_parameter_of_the_wrong_shape_is_refused():
    with pytest.raises(sf.InputError, match=r"does not broadcast to \(40, 3\)"):
        sf.copula_logp(SURVEY, sf.Population(lg_peak=pt.zeros(40), lg_shape=0.0))


def test_the_logp_of_a_draw_reads_its_limits_and_gaps():
    keywords = {"lg_peak": np.array([0, 9.5, 8.8]), "lg_shape": 0.1, "zero_logit": -1.0}
    distribution = sf.CensoredCopula.dist(SURVEY, sf.Population(**keywords))
    draw = pm.draw(distribution, random_seed=1)
    slow = reference.log_likelihood(as_measurements(draw, SURVEY.measurements), **keywords)
    np.testing.assert_allclose(pm.logp(distribution, draw).eval(), slow, atol=0.01)


@pytest.mark.parametrize(
    "spec",
    [sf.ModelSpec(), sf.ModelSpec(group="environment", mass_errors=True, zeros="separate")],
    ids=repr,
)
@pytest.mark.filterwarnings("error")
def test_pymc_draws_predictions_and_log_likelihoods(spec):
    data = SURVEY.measurements
    with sf.build_model(SURVEY, spec):
        tree = pm.sample_prior_predictive(20, random_seed=1)
        tree["posterior"] = tree["prior"]
        posterior = pm.sample_posterior_predictive(tree, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(tree, progressbar=False)
    for group in (tree["prior_predictive"], posterior["posterior_predictive"]):
        assert group["measurements"].dims == ("chain", "draw", "galaxy", "observable")
        draws = group["measurements"].values[0]
        assert (np.isfinite(draws) == (data.kind != Kind.MISSING)).all()
        assert (draws >= data.value)[:, data.kind == Kind.UPPER_LIMIT].all()
        typical = np.log10(np.nanmax(draws[..., 1], axis=1))
        assert stats.spearmanr(typical, tree["prior"]["lg_peak"][0, :, 1]).statistic > 0.5
    found = tree["log_likelihood"]["measurements"].values[0]
    assert found.shape == (20, len(SURVEY))
    best = int(found.sum(axis=1).argmax())
    names = sf.model.relations.dimensions(spec)
    parameters = {name: tree["prior"][name].values[0, best] for name in names}
    exact = sf.log_likelihood(SURVEY, parameters, model=spec)
    assert np.median(abs(found[best] - exact)) < 0.01
