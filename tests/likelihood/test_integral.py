import json

import mpmath
import numpy as np
import pandas as pd
import pytest
import reference
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood import Population, log_likelihood
from sfpymc.likelihood.quadrature.rules import default_rule


def column(value, error, kind=Kind.DETECTED):
    return Measurements(np.reshape(value, (-1, 1)), error, kind, False)


@pytest.mark.parametrize("sigma", [1e-4, 0.1, 1, 30])
def test_an_exponential_with_noise_is_the_exponentially_modified_gaussian(sigma):
    value = np.array([-30, -5, -1, 0, 0.5, 3, 8, 30]) * sigma + [0, 0, 0, 0, 0, 1, 5, 30]
    exact = stats.exponnorm(1 / sigma, scale=sigma)
    exponential = Population(lg_peak=0.0, lg_shape=0.0)
    found = log_likelihood(column(value, sigma), exponential)
    np.testing.assert_allclose(found, exact.logpdf(value), atol=1e-3)
    above = log_likelihood(column(value, sigma, Kind.LOWER_LIMIT), exponential)
    np.testing.assert_allclose(above, exact.logsf(value), atol=1e-3)


@pytest.mark.parametrize("shape", [0.1, 1.0, 7.0, 100.0])
def test_sharp_limits_far_out_in_either_tail(shape):
    limits = np.array([1e-30, 1e-6, 0.3, 1, 3, 50])
    galaxies = Population(lg_peak=0.0, lg_shape=np.log10(shape))
    for kind in (Kind.UPPER_LIMIT, Kind.LOWER_LIMIT):
        ends = [(0, x) if kind == Kind.UPPER_LIMIT else (x, mpmath.inf) for x in shape * limits]
        exact = [float(mpmath.log(mpmath.gammainc(shape, *e, regularized=True))) for e in ends]
        found = log_likelihood(column(limits, 0.0, kind), galaxies)
        np.testing.assert_allclose(found, exact, atol=3e-3)


def test_log_normals_with_errors_in_dex_are_a_multivariate_normal():
    rng = np.random.default_rng(0)
    correlation = np.array([[1, 0.7, 0.97], [0.7, 1, 0.65], [0.97, 0.65, 1]])
    width, error = np.array([0.3, 0.05, 0.6]), np.array([0.1, 0.4, 0.02])
    covariance = correlation * np.outer(width, width) + np.diag(error**2)
    lg = rng.multivariate_normal(np.zeros(3), covariance, 40) * np.linspace(1, 12, 40)[:, None]
    lg_shape = -2 * np.log10(width * np.log(10))
    galaxies = Population(lg_peak=0.0, lg_shape=lg_shape, correlation=correlation, lognormal=True)
    found = log_likelihood(Measurements(10**lg, error, Kind.DETECTED, True), galaxies)
    jacobian = np.log(10**lg * np.log(10)).sum(axis=1)
    exact = stats.multivariate_normal(cov=covariance).logpdf(lg) - jacobian
    assert exact.min() < -200
    np.testing.assert_allclose(found, exact, atol=2e-3)


@pytest.mark.parametrize(
    ("d", "settings"),
    [
        (1, {}),
        (2, {"lognormal": (True, False)}),
        (3, {}),
        (3, {"zero_logit": None}),
        (3, {"separate_zeros": True}),
        (1, {"quiescent": True}),
        (3, {"quiescent": True, "zero_logit": None}),
    ],
)
@pytest.mark.parametrize("proportional", [0.0, 0.7])
def test_random_parameters_and_surveys_agree_with_the_plain_version(
    random_population, random_survey, d, settings, proportional
):
    rng = np.random.default_rng(d)
    galaxies = random_population(rng, 60, d, **settings)
    survey = random_survey(rng, galaxies, proportional=proportional)
    plain = reference.log_likelihood(survey, **vars(galaxies), order=9)
    np.testing.assert_allclose(log_likelihood(survey, galaxies), plain, atol=3e-3)


def test_units_shift_each_detection_by_their_jacobian(random_population, random_survey):
    rng = np.random.default_rng(4)
    galaxies = random_population(rng, 40, 3, lg_shapes=(-0.5, 1))
    old = random_survey(rng, galaxies)
    new = Measurements(old.value * 1e9, old.error * np.where(old.dex, 1, 1e9), old.kind, old.dex)
    rescaled = Population(**vars(galaxies) | {"lg_peak": galaxies.lg_peak + 9})
    shift = np.log(1e9) * (old.kind == Kind.DETECTED).sum(axis=1)
    expected = log_likelihood(old, galaxies) - shift
    np.testing.assert_allclose(log_likelihood(new, rescaled), expected, atol=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"lg_peak": np.nan},
        {"lg_shape": 7.0},
        {"outlier_fraction": 1.5},
        {"outlier_mean": -1.0},
        {"correlation": np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])},
    ],
)
def test_parameters_out_of_range_are_refused(change):
    survey = Measurements(np.ones((2, 3)), 0.1, Kind.DETECTED, False)
    with pytest.raises(sf.InputError, match="out of range"):
        log_likelihood(survey, Population(**{"lg_peak": 0.0, "lg_shape": 0.0} | change))


@pytest.mark.parametrize("name", ["near_posterior", "tight", "broad", "narrow"])
def test_the_real_table_matches_dense_grids(data_dir, name):
    folder = data_dir.parent / "reference"
    if not folder.is_dir():
        pytest.skip("the dense-grid log-likelihoods are not beside the catalogues")
    parameters = json.loads((folder / "parameters.json").read_text())[name]
    exact = pd.read_csv(folder / "log_likelihood.csv")[name].to_numpy()
    catalog = sf.read_catalog(data_dir / "feldmann2020.csv", mass_range=(9, 11), errors="as-quoted")
    np.testing.assert_allclose(sf.log_likelihood(catalog, parameters), exact, atol=1e-4, rtol=0)

    # The rule that a sampler starts from, with no refinement.
    arrays = {key: np.array(value) for key, value in parameters.items()}
    galaxies = sf.model.population(sf.ModelSpec(), arrays, sf.model.Predictors(catalog.lg_mass))
    error = default_rule(catalog.measurements).log_likelihood(galaxies) - exact
    assert abs(error).max() < 0.01
    assert abs(error.sum()) < 0.05
