"""Predictions and mocks of synthetic galaxies with shared and correlated errors."""

from dataclasses import replace

import numpy as np
import pytest
from fabricated import fabricate
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import ErrorCorrelation, Kind, Measurements, SharedError

LN10 = np.log(10)
WIDTH = 0.2
VALUES = {
    "lg_peak": [0.0, 0.3],
    "peak_slope": [0.8, 0.4],
    "lg_shape": -2 * np.log10(LN10 * WIDTH),
    "shape_slope": 0.0,
    "correlation": [[1, 0.5], [0.5, 1]],
}
DISTANCE = SharedError("distance", 0.07, {"mass": 2, "A": 2, "B": 1})
PAIR = ErrorCorrelation(("A", "B"), 0.8)
LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])


def fit_of(catalog):
    """A fit with no spread, whose true masses are Normal(10, 0.5)."""
    prior = {"weights": [1], "means": [10], "sds": [0.5]}
    settings = {"lognormal": True, "outliers": False, "zeros": "none", "mass_prior": prior}
    fit = fabricate(names=("A", "B"), units=("", ""), values=VALUES, **settings)
    tree = fit.tree.copy()
    tree["catalog"] = catalog.to_dataset()
    return sf.Fit(tree)


def galaxies(values, error, kind, dex, **more):
    data = Measurements(values, error, kind, dex).with_gaps(np.equal(kind, Kind.MISSING))
    return sf.Catalog(("A", "B"), np.full(len(values), 10.3), data, **more)


@pytest.mark.parametrize(
    ("error", "dex", "pairs"), [(0.001, True, []), (0.15, True, [PAIR]), (0.5, False, [PAIR])]
)
def test_predictions_agree_with_importance_sampling(error, dex, pairs):
    kinds = [[Kind.DETECTED, each] for each in (Kind.DETECTED, Kind.UPPER_LIMIT, Kind.MISSING)]
    values = np.array([[2.4, 2.0]] * 3)
    catalog = galaxies(
        values, error, kinds, dex, shared_errors=[DISTANCE], error_correlations=pairs
    )
    found = analysis.predict(fit_of(catalog), draws=2)

    # The measurements' noise is drawn, and the true values that it implies are weighted.
    rng = np.random.default_rng(0)
    n = 400_000
    delta = rng.normal(0, 0.07, n)
    x = 0.3 - 2 * delta
    rho = 0.8 * len(pairs)
    noise = error * rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n)
    peaks = VALUES["lg_peak"] + x[:, None] * VALUES["peak_slope"]
    apparent = values[0] / 10**noise if dex else np.maximum(values[0] - noise, 1e-9)
    for i in range(3):
        lg_y = np.log10(apparent) - delta[:, None] * [2, 1]
        z = (lg_y - peaks) / WIDTH
        weights = stats.norm.pdf(x, 0, 0.5) * stats.norm.pdf(z[:, 0]) / (dex or apparent[:, 0])
        if i == 0:
            weights *= stats.norm.pdf(z[:, 1], 0.5 * z[:, 0], 0.75**0.5) / (dex or apparent[:, 1])
        else:
            lg_y[:, 1] = peaks[:, 1] + WIDTH * rng.normal(0.5 * z[:, 0], 0.75**0.5)
        if i == 1:
            second = 10 ** (lg_y[:, 1] + delta)
            weights *= (second * 10 ** noise[:, 1] if dex else second + noise[:, 1]) < 2.0
        for k, name in enumerate("AB"):
            exact = np.quantile(lg_y[:, k], LEVELS, weights=weights, method="inverted_cdf")
            ours = [np.log10(found.quantile(name, level)[i]) for level in LEVELS]
            np.testing.assert_allclose(ours, exact, atol=0.01)


@pytest.fixture(scope="module")
def fit():
    more = {"shared_errors": [DISTANCE], "error_correlations": [PAIR]}
    catalog = galaxies(np.ones((50, 2)), 0.1, Kind.DETECTED, True, **more)
    return fit_of(replace(catalog, lg_mass=np.random.default_rng(1).normal(10, 0.5, 50)))


def assert_errors_are_the_surveys(true, seen):
    lg_ratios = np.log10(seen.measurements.value / true[["A", "B"]].to_numpy())
    errors = np.column_stack([seen.lg_mass - true["lgMstar"], lg_ratios])
    wanted = 0.07**2 * np.outer([2, 2, 1], [2, 2, 1])
    wanted[1:, 1:] += 0.1**2 * np.array([[1, 0.8], [0.8, 1]])
    np.testing.assert_allclose(np.cov(errors.T), wanted, atol=0.0012)
    assert seen.shared_errors[0].powers == DISTANCE.powers
    np.testing.assert_allclose(seen.error_correlations[0].value, 0.8)


def test_mocks_have_the_errors_of_the_fitted_galaxies(fit, monkeypatch):
    monkeypatch.setattr("sfpymc.analysis.mocks.PART", 6000)
    mock = analysis.mock(fit, 10_000, seed=2)
    assert_errors_are_the_surveys(mock.true, mock.apparent)
    simulation = analysis.read_simulation(fit, mock.true)
    assert_errors_are_the_surveys(mock.true, analysis.observe(fit, simulation, seed=3))


def test_mocks_are_refused_once_those_errors_are_lost(fit):
    with pytest.raises(sf.InputError, match="need the fitted galaxies"):
        analysis.mock(analysis.without_galaxies(fit), 10)


def test_a_covariates_gap_widens_a_prediction_by_its_scatter():
    fit = fabricate(
        names=("A",),
        values={"lg_shape": VALUES["lg_shape"], "shape_slope": 0.0, "covariate_slope": 20.0},
        covariates=["z"],
        covariate_prior={
            "names": ["z"],
            "pivot": 10,
            "coefficients": [[0.03, 0.01, 0]],
            "covariance": [[0.01**2]],
        },
        lognormal=True,
        outliers=False,
        zeros="none",
    )
    gaps = Measurements(np.full((2, 1), np.nan), np.nan, Kind.MISSING, False)
    catalog = sf.Catalog(("A",), [10.5, 10.5], gaps, columns={"z": [0.035, np.nan]})
    found = analysis.predict(fit, catalog, draws=2)
    median, high = np.log10([found.quantile("A", level) for level in (0.5, stats.norm.cdf(1))])
    assert median[1] == pytest.approx(median[0], abs=0.005)
    np.testing.assert_allclose(high - median, [WIDTH, np.hypot(WIDTH, 0.2)], atol=0.005)
