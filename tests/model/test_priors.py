from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import sfpymc as sf
from sfpymc.inference import FlatModel

SURVEY = sf.synthetic_survey(30)


def prior_draws(spec, *names):
    model = sf.build_model(SURVEY, spec)
    return pm.draw([model[name] for name in names], draws=1000, random_seed=1)


def follows(draws, distribution):
    return stats.kstest(draws, distribution.cdf).pvalue > 1e-3


def in_other_units(catalog, scales):
    data = catalog.measurements
    scaled = replace(data, value=data.value * scales, error=data.error * scales)
    return replace(catalog, measurements=scaled, columns={"z": catalog.columns["z"] * 3e5})


def test_the_correlation_is_uniform_over_valid_matrices():
    [matrices] = prior_draws(None, "correlation")
    found = matrices[:, *np.triu_indices(3, 1)]
    r = np.random.default_rng(0).uniform(-1, 1, (10_000, 3))

    def determinant(r):
        return 1 + 2 * r.prod(axis=1) - (r**2).sum(axis=1)

    valid = r[determinant(r) > 0]
    for ours, uniform in [*zip(found.T, valid.T, strict=True), map(determinant, (found, valid))]:
        assert stats.ks_2samp(ours, uniform).pvalue > 1e-3


@pytest.mark.parametrize("variables", [("SFR", "MHI"), ("SFR", "MHI", "MH2")])
def test_eta_gives_the_lkj_marginal(variables):
    priors = {"correlation": {"distribution": "LKJ", "eta": 4}}
    [matrices] = prior_draws(sf.ModelSpec(variables=variables, priors=priors), "correlation")
    beta = 3 + len(variables) / 2
    assert follows(matrices[:, -2, -1], stats.beta(beta, beta, -1, 2))


def test_any_prior_can_be_replaced():
    priors = {
        "peak_slope": {"distribution": "StudentT", "nu": 3, "mu": 1, "sigma": 0.2},
        "peak_slope[MHI]": {"distribution": "Uniform", "lower": 0, "upper": 0.4},
        "lg_peak[SFR]": {"distribution": "Fixed", "value": -0.2},
        "outlier_fraction[MH2]": {"distribution": "Beta", "alpha": 2, "beta": 30},
        "outlier_shape": {"distribution": "Gamma", "alpha": 4, "beta": 2},
        "zero_slope": {"distribution": "Normal", "mu": 0, "sigma": 1, "lower": 0},
        "zero_logit": {"distribution": "Fixed", "value": -2},
    }
    spec = sf.ModelSpec(priors=priors)
    names = ("peak_slope", "lg_peak", "outlier_fraction", "outlier_shape", "zero_slope")
    slope, peak, fraction, shape, zero_slope = prior_draws(spec, *names)
    assert follows(slope[:, 0], stats.t(3, 1, 0.2))
    assert follows(slope[:, 1], stats.uniform(0, 0.4))
    assert (peak[:, 0] == -0.2).all()
    assert follows(fraction[:, 2], stats.beta(2, 30))
    assert follows(special.logit(fraction[:, 0]), stats.truncnorm(-np.inf, 3, -3, 1))
    assert follows(shape[:, 1], stats.gamma(4, scale=0.5))
    assert follows(zero_slope, stats.halfnorm())
    flat = FlatModel(sf.build_model(SURVEY, spec))
    assert len(flat.start) == 24
    assert flat.variables(flat.start[None] + 0.1)["lg_peak"][0, 0] == -0.2


def test_the_papers_priors_are_uniform_in_angle_and_distance():
    names = ("lg_peak", "peak_slope", "lg_shape", "shape_slope", "zero_logit", "zero_slope")
    peak, slope, shape, shape_slope, zero, zero_slope = prior_draws("paper", *names)
    lines = [
        (peak[:, 0] - shape[:, 0], slope[:, 0] - shape_slope[:, 0], -3, 3),
        (peak[:, 2] - shape[:, 2] - 9, slope[:, 2] - shape_slope[:, 2], -3, 3),
        (shape[:, 1], shape_slope[:, 1], -1, 2),
        (zero, zero_slope, -5, 5),
    ]
    for intercept, gradient, low, high in lines:
        angle = np.arctan(gradient)
        assert follows(angle, stats.uniform(-np.arctan(10), 2 * np.arctan(10)))
        assert follows(intercept * np.cos(angle), stats.uniform(low, high - low))
    with pytest.raises(sf.InputError, match="MHI is far from either"):
        sf.build_model(in_other_units(SURVEY, [1, 1e-9, 1]), "paper")


def test_groups_scatter_about_the_average_by_the_spread():
    names = ("group_lg_peak", "lg_peak", "lg_peak_spread")
    groups, average, spread = prior_draws(sf.ModelSpec(group="environment"), *names)
    np.testing.assert_allclose(groups.mean(axis=1), average)
    assert follows((groups[:, 0, 1] - groups[:, 2, 1]) / spread[:, 1], stats.norm(0, np.sqrt(2)))


def test_the_posterior_does_not_depend_on_the_units():
    spec, scales = sf.ModelSpec(covariates=["z"]), np.array([1e3, 1e-9, 2e33])
    rng, differences = np.random.default_rng(0), []
    models = [sf.build_model(c, spec) for c in (SURVEY, in_other_units(SURVEY, scales))]
    logp, other_logp = (model.compile_logp() for model in models)
    start = models[0].initial_point()
    for _ in range(3):
        point = {name: rng.normal(value, 0.2) for name, value in start.items()}
        moved = {
            "lg_peak": point["lg_peak"] + np.log10(scales),
            "covariate_slope": point["covariate_slope"] / 3e5,
        }
        differences.append(logp(point) - other_logp(point | moved))
    assert np.ptp(differences) < 1e-4


def test_the_soft_floor_keeps_the_prior_normalised():
    model = sf.build_model(SURVEY, sf.ModelSpec(variables=["SFR"]))
    variable = model["lg_outlier_mean"]
    value = model.rvs_to_values[variable]
    logp = pytensor.function([value], model.logp([variable]))
    assert sum(np.exp(logp([u])) for u in np.arange(-20, 25, 0.5)) * 0.5 == pytest.approx(1)
