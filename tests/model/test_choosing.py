"""The choice of model, the search from several starts, and the prior of the true masses.

The surveys here are made with NumPy alone.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference import FlatModel
from sfpymc.likelihood.covariate import GaussianMixture, TrueValues
from sfpymc.likelihood.latents import Latents
from sfpymc.likelihood.quadrature.latent import LatentNodes
from sfpymc.model.build import specified_model
from sfpymc.model.choosing import choose
from sfpymc.model.mode import find_modes

PLAIN = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")


def in_dex(lg_mass, lg_y, rng, error=0.1, mass_error=None):
    values = 10 ** rng.normal(lg_y, error)[:, None]
    errors = None if mass_error is None else np.full(len(lg_mass), mass_error)
    return sf.Catalog(("SFR",), lg_mass, Measurements(values, error, Kind.DETECTED, True), errors)


def two_clouds(size, passive, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size)
    is_passive = rng.random(size) < passive + 0.15 * x
    lg_y = 0.7 * x + np.where(is_passive, rng.normal(-1.5, 0.2, size), rng.normal(0, 0.3, size))
    return in_dex(10 + x, lg_y, rng)


def z_score(mode, name, true):
    return (mode.values[name].item() - true) / mode.draws(400)[name].std()


def test_the_quick_fit_has_the_mode_and_evidence_of_a_closed_form():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, 400)
    catalog = in_dex(10 + x, rng.normal(0.2 + 0.8 * x, 0.4), rng)
    width = {"distribution": "Fixed", "value": -2 * np.log10(0.4 * np.log(10))}
    priors = {"lg_shape": width, "shape_slope": width | {"value": 0}}
    [mode] = find_modes(catalog, PLAIN.replace(priors=priors).for_catalog(catalog))

    y = catalog.measurements.value[:, 0]
    design = np.column_stack([np.ones_like(x), x])
    prior_mean = [np.median(np.log10(y)), 0.5]
    covariance = 1.5**2 * design @ design.T + 0.17 * np.eye(len(x))
    evidence = stats.multivariate_normal(design @ prior_mean, covariance).logpdf(np.log10(y))
    assert mode.log_evidence == pytest.approx(evidence - np.log(y * np.log(10)).sum(), abs=0.3)
    slope, intercept = np.polyfit(x, np.log10(y), 1)
    assert abs(z_score(mode, "lg_peak", intercept)) < 0.3
    assert abs(z_score(mode, "peak_slope", slope)) < 0.3


@pytest.mark.parametrize(
    ("prior", "frozen"),
    [
        (
            {"distribution": "Normal", "mu": 1, "sigma": 2, "lower": 0},
            stats.truncnorm(-0.5, np.inf, 1, 2),
        ),
        ({"distribution": "StudentT", "nu": 3, "mu": 1, "sigma": 2}, stats.t(3, 1, 2)),
        ({"distribution": "Uniform", "lower": 1, "upper": 4}, stats.uniform(1, 3)),
        ({"distribution": "LogNormal", "mu": 0, "sigma": 2}, stats.lognorm(2)),
        ({"distribution": "HalfNormal", "sigma": 2}, stats.halfnorm(0, 2)),
        ({"distribution": "Gamma", "alpha": 3, "beta": 2}, stats.gamma(3, scale=0.5)),
        ({"distribution": "Beta", "alpha": 3, "beta": 2}, stats.beta(3, 2)),
    ],
)
def test_the_quantiles_of_each_prior_are_scipys(prior, frozen):
    scores = np.linspace(-3, 3, 7)
    np.testing.assert_allclose(
        sf.Prior(**prior).quantile(scores), frozen.ppf(stats.norm.cdf(scores))
    )


def test_the_evidence_of_a_survey_of_mostly_limits_is_not_an_error_of_the_quadrature():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"lgMstar": rng.uniform(9, 11, 400)})
    for name, peak in (("SFR", 0.0), ("MHI", 9.5), ("MH2", 8.9)):
        true = 10 ** (peak + 0.6 * (table["lgMstar"] - 10)) * rng.gamma(1.5, 1 / 1.5, 400)
        table[f"e_{name}"] = true.quantile(0.85) / 3
        table[name] = rng.normal(true, table[f"e_{name}"])
        table = sf.catalog.censor(table, name, sigma=3)
    catalog = sf.read_catalog(table)
    spec = sf.ModelSpec(lognormal=True, quiescent=True, zeros="none").for_catalog(catalog)
    for mode in find_modes(catalog, spec):
        exact = sf.log_likelihood(catalog, mode.values, model=mode.spec).sum()
        laplace = exact - mode.w @ mode.w / 2 - np.linalg.slogdet(mode.precision)[1] / 2
        assert mode.log_evidence == pytest.approx(laplace, abs=0.5)


def test_a_broad_log_normal_is_recognised():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 1500)
    mode = choose(in_dex(10 + x, rng.normal(0.6 * x, 0.5), rng)).modes[0]
    assert (mode.spec.lognormal, mode.spec.zeros, mode.spec.quiescent) == (True, "none", False)
    assert abs(z_score(mode, "lg_shape", -2 * np.log10(0.5 * np.log(10)))) < 3


@pytest.mark.parametrize("passive", [0.25, 0.75])
def test_the_main_population_is_the_upper_one_however_few_it_holds(passive):
    choice = choose(two_clouds(800, passive))
    mode = choice.modes[0]
    assert mode.spec.quiescent
    assert "quiescent population" in choice.summary
    for name, true in {"lg_peak": 0.0, "peak_slope": 0.7, "quiescent_gap": 1.5}.items():
        assert abs(z_score(mode, name, true)) < 3, name


def test_a_survey_of_the_papers_model_keeps_it():
    choice = choose(sf.synthetic_survey(500, seed=5).with_variables(["SFR", "MHI"]))
    assert choice.modes[0].spec == sf.ModelSpec(variables=["SFR", "MHI"])
    assert choice.candidates[0][1:3] == (0.0, 0.0)
    assert all(each.gain < each.margin for each in choice.candidates[1:])


def test_many_outliers_cost_a_margin():
    rng = np.random.default_rng(11)
    x = rng.uniform(-1, 1, 1500)
    true = rng.gamma(3, 1 / 3, 1500) * np.where(rng.random(1500) < 0.25, 8, 1)
    choice = choose(in_dex(10 + x, 0.7 * x + np.log10(true), rng, error=0.03))
    margins = {each.model: each.margin for each in choice.candidates}
    assert margins["gamma with outliers; zeros"] == 2
    assert choice.modes[0].values["outlier_fraction"] == pytest.approx(0.25, abs=0.05)


def test_a_strong_bend_is_found():
    rng = np.random.default_rng(3)
    lg_mass = rng.uniform(8.5, 11.5, 1000)
    lg_y = -np.log10(1 + 10 ** (10.2 - lg_mass))
    assert choose(in_dex(lg_mass, rng.normal(lg_y, 0.25), rng)).modes[0].spec.bending


def test_exact_zeros_decide_the_kind_of_zeros():
    rng = np.random.default_rng(4)
    values = rng.gamma(2, 0.5, (200, 2)) * [1, 1e9]
    values[:30, 0] = 0
    exact = Measurements(values, 0.0, Kind.DETECTED, False)
    catalog = sf.Catalog(("SFR", "MHI"), rng.uniform(9, 11, 200), exact)
    assert choose(catalog).modes[0].spec.zeros == "separate"


def test_mass_errors_that_matter_are_chosen_and_correct_the_slope():
    rng = np.random.default_rng(5)
    x = rng.normal(0, 0.35, 1500)
    catalog = in_dex(10 + rng.normal(x, 0.2), rng.normal(1.4 * x, 0.25), rng, mass_error=0.2)
    mode = choose(catalog).modes[0]
    assert mode.spec.mass_errors
    assert mode.values["peak_slope"] == pytest.approx(1.4, abs=0.15)
    [flat] = find_modes(catalog, mode.spec.replace(mass_prior="flat"))
    assert flat.values["peak_slope"] < 1.2


@pytest.mark.parametrize("lowest", [0.0, 9.9])
def test_the_true_masses_are_not_attenuated_with_or_without_a_cut(lowest):
    """The true masses rise one for one with their estimates. Without a prior, 0.75 for one."""
    slopes = []
    for rng in map(np.random.default_rng, range(20)):
        true = rng.normal(10, 0.35, 1000)
        measured = rng.normal(true, 0.2)
        kept = measured[measured > lowest]
        errors = np.full(len(kept), 0.2)
        estimates = kept + TrueValues.given(kept, errors, GaussianMixture.fitted(kept, errors)).mean
        slopes.append(np.polyfit(estimates, true[measured > lowest], 1)[0])
    assert abs(np.mean(slopes) - 1) < 3 * stats.sem(slopes) < 0.06


def test_small_mass_errors_are_left_out():
    rng = np.random.default_rng(6)
    x = rng.uniform(-1, 1, 500)
    catalog = in_dex(10 + rng.normal(x, 0.03), rng.normal(0.7 * x, 0.3), rng, mass_error=0.03)
    assert not choose(catalog).modes[0].spec.mass_errors


def test_the_prior_of_the_masses_is_their_distribution_without_the_errors():
    rng = np.random.default_rng(7)
    true = np.where(rng.random(8000) < 0.3, rng.normal(9.2, 0.2, 8000), rng.normal(10.4, 0.3, 8000))
    errors = rng.uniform(0.1, 0.25, 8000)
    prior = GaussianMixture.fitted(rng.normal(true, errors), errors)
    expected = [[0.3, 0.7], [9.2, 10.4], [0.2, 0.3]]
    np.testing.assert_allclose([prior.weights, prior.means, prior.sds], expected, atol=0.03)


def test_nodes_and_draws_follow_the_posterior_of_each_true_mass():
    prior = GaussianMixture(weights=(0.3, 0.7), means=(9.2, 10.4), sds=(0.2, 0.3))
    true = TrueValues.given(np.array([9.7]), np.array([0.3]), prior)
    shifts = np.linspace(-3, 3, 6001)
    density = stats.norm.pdf(9.7 + shifts[:, None], prior.means, prior.sds) @ prior.weights
    density *= stats.norm.pdf(shifts, 0, 0.3)
    cubed = np.average(shifts**3, weights=density)
    nodes = LatentNodes.of(np.array([[33]]), Latents(sf.synthetic_survey(1).measurements, true))
    assert nodes.weight @ true[nodes.owner].shift(nodes.offset[:, 0]) ** 3 == pytest.approx(
        cubed, abs=1e-5
    )
    draws = true[np.zeros(5000, int)].draw(np.random.default_rng(8))
    below = np.cumsum(density) / density.sum()
    assert stats.kstest(draws, lambda x: np.interp(x, shifts, below)).pvalue > 0.001


def test_the_sdss_centrals_have_their_sequence_found(data_dir):
    table = sf.catalog.read_table(data_dir / "tinker_SDSS_centrals_M9.7.dat").frame
    table = table[(table["sfr"] > -99) & (table["ms"] < 10**11.2)]
    lg_mass = np.log10(table["ms"].to_numpy())
    values = 10 ** (table["sfr"].to_numpy() + lg_mass)[:, None]
    catalog = sf.Catalog(("SFR",), lg_mass, Measurements(values, 0.2, Kind.DETECTED, True))
    chosen = choose(catalog).modes[0]
    # `sfpymc sfs` gives these, from Gaussian mixtures in bins.
    assert chosen.values["lg_peak"] == pytest.approx(-0.05, abs=0.12)
    assert chosen.values["peak_slope"] == pytest.approx(0.46, abs=0.1)
    # The paper's model has a mode at each cloud.
    peaks = [
        mode.values["lg_peak"].item()
        for mode in find_modes(catalog, sf.ModelSpec(variables=["SFR"]))
    ]
    assert min(peaks) < -1 < -0.5 < max(peaks)


def test_a_fitted_prior_of_the_masses_is_not_carried_to_another_catalogue():
    rng = np.random.default_rng(10)
    giants, dwarfs = (
        in_dex(rng.normal(m, 0.4, 300), np.zeros(300), rng, mass_error=0.2) for m in (10.5, 8.5)
    )
    spec = sf.ModelSpec(mass_errors=True)
    assert specified_model(dwarfs, spec.for_catalog(giants)).spec == spec.for_catalog(dwarfs)
    own = spec.replace(mass_prior={"weights": [1], "means": [9], "sds": [1]})
    assert specified_model(dwarfs, own).spec.mass_prior == own.mass_prior


@pytest.mark.parametrize("model", ["feldmann2020", "paper", sf.ModelSpec(group="environment")])
def test_a_position_gives_back_the_values_that_it_was_asked_for(model):
    flat = FlatModel(specified_model(sf.synthetic_survey(30), model))
    values = {name: np.array(value) for name, value in sf.model.DEMO_PARAMETERS.items()}
    found = flat.variables(flat.position(values)[None])
    for name, value in values.items():
        np.testing.assert_allclose(found[name][0], value, atol=0.01, err_msg=name)


@pytest.mark.parametrize("mass_errors", [False, True])
def test_a_built_model_is_accurate_without_a_fit_to_check_it(mass_errors):
    """The population is far narrower than the errors, which the default rule does not expect."""
    rng = np.random.default_rng(9)
    x = rng.uniform(-1, 1, 150)
    error = np.where(np.arange(150) % 2, 0.02, 1.0)[:, None] * 10 ** x[:, None]
    data = Measurements(
        rng.normal(10 ** rng.normal(x, 0.04)[:, None], error), error, Kind.DETECTED, False
    )
    measured = 10 + rng.normal(x, 0.05 * mass_errors)
    catalog = sf.Catalog(("SFR",), measured, data, np.full(150, 0.05))
    spec = PLAIN.replace(mass_errors=mass_errors)
    point = {"lg_peak": [0.003], "peak_slope": [0.995], "lg_shape": [2.0], "shape_slope": [0.05]}
    exact = sf.log_likelihood(catalog, point, model=spec)

    def error_of(model):
        return abs(model.compile_logp([model["measurements"]], sum=False)(point)[0] - exact).max()

    assert error_of(sf.build_model(catalog, spec)) < 0.01 < error_of(specified_model(catalog, spec))


def test_a_variable_with_no_detection_needs_priors():
    survey = sf.synthetic_survey(40)
    limits = replace(
        survey.measurements,
        value=np.array([1.0, 3e9, 1e9]) + np.zeros((40, 3)),
        kind=Kind.UPPER_LIMIT,
        error=[0.3, 1e9, 3e8],
    )
    catalog = survey.with_measurements(survey.measurements.replaced([False, False, True], limits))
    for attempt in (sf.fit, sf.build_model):
        with pytest.raises(sf.InputError, match="no detection of MH2"):
            attempt(catalog)
    prior = {"lg_peak[MH2]": {"distribution": "Normal", "mu": 8.8, "sigma": 0.2}}
    assert isinstance(specified_model(catalog, sf.ModelSpec(priors=prior)), pm.Model)
