from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fabricated import VARIANTS, fabricate
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis import mocks
from sfpymc.catalog import Kind, Measurements
from sfpymc.catalog.survey import ErrorModel, Survey, Trend


def level(value, scatter=0.0):
    return Trend(knots=(10,), values=(value,), scatter=scatter)


def survey_of(model):
    return Survey(variables=("X",), units=("",), errors=(model,), mass_quantiles=(9, 11))


def observed(model, size=20_000):
    rng = np.random.default_rng(0)
    lg_mass = rng.uniform(9, 11, size)
    true = 10 ** rng.normal(0, 0.8, (size, 1)) * (rng.random((size, 1)) > 0.2)
    return sf.Catalog(("X",), lg_mass, survey_of(model).observe(lg_mass, true, seed=rng)), true


def test_the_regression_recovers_a_known_error_model():
    floor = Trend(knots=(9, 11), values=(-1.5, -0.7), scatter=0.1)
    model = ErrorModel(lg_floor=floor, lg_fraction=level(-1.3, 0.15), cut=3, missing=level(0.3))
    catalog, true = observed(model)
    [found], masses = Survey.of(catalog).errors, np.array([9.2, 10, 10.8])
    assert found.cut == 3
    assert found.lg_floor(masses) == pytest.approx(floor(masses), abs=0.02)
    assert found.lg_floor.scatter == pytest.approx(0.1, abs=0.01)
    assert (*found.lg_fraction.values, found.lg_fraction.scatter) == pytest.approx(
        (-1.3, 0.15), abs=0.03
    )
    assert found.missing(masses) == pytest.approx(0.3, abs=0.03)
    data = catalog.measurements
    bright = (data.kind == Kind.DETECTED) & (true > 10 * data.error)
    assert stats.kstest(((data.value - true) / data.error)[bright], "norm").pvalue > 0.01


@pytest.mark.parametrize(
    "model",
    [
        ErrorModel(),
        ErrorModel(lg_limit=level(-0.5, 0.1)),
        ErrorModel(lg_floor=level(-1, 0.1), lg_fraction=level(-1, 0.1)),
        ErrorModel(dex=True, lg_fraction=level(-0.7, 0.1)),
        ErrorModel(dex=True, lg_fraction=level(-0.7, 0.1), lg_limit=level(-0.5, 0.1)),
    ],
    ids=["exact", "sharp limits", "no limits", "dex", "dex with limits"],
)
def test_other_kinds_of_survey_are_imitated(model):
    first = observed(model, 5000)[0]
    second = observed(Survey.of(first).errors[0], 5000)[0]
    assert second.counts().to_numpy() == pytest.approx(first.counts().to_numpy(), abs=60)
    a, b = first.measurements, second.measurements
    assert b.dex.mean() == pytest.approx(a.dex.mean(), abs=0.01)
    levels = [0.3, 0.5, 0.9]
    assert np.quantile(b.error, levels) == pytest.approx(np.quantile(a.error, levels), rel=0.08)


@pytest.mark.parametrize("size", [1, 3, 12])
def test_a_tiny_catalogue_still_gives_a_survey(size):
    catalog = sf.synthetic_survey(size)
    seen = Survey.of(catalog).observe(catalog.lg_mass, np.ones((size, 3)), seed=0)
    assert len(catalog.with_measurements(seen)) == size


def test_true_values_follow_the_model():
    made = analysis.mock(fabricate(outliers=False), 20_000, seed=1)
    x, sfr = made.true.lgMstar - 10, made.true.SFR
    assert (sfr == 0).mean() == pytest.approx((1 / (1 + np.exp(1.5 - 0.6 * x))).mean(), abs=0.01)
    shape, peak = 10 ** (0.05 - 0.3 * x), 10 ** (-0.1 + 0.6 * x)
    assert (
        stats.kstest(stats.gamma.cdf(sfr * shape / peak, shape)[sfr > 0], "uniform").pvalue > 0.01
    )


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
def test_a_mock_reads_back_and_resembles_its_catalogue(settings, monkeypatch):
    monkeypatch.setattr(mocks, "PART", 400)
    fit = fabricate(size=600, **settings)
    made = analysis.mock(fit, 1000, seed=2)
    back = sf.read_catalog(made.apparent.to_frame(), keep=fit.spec.columns)
    np.testing.assert_array_equal(back.measurements.value, made.apparent.measurements.value)
    assert list(back.ids) == list(made.true.ID) == list(range(1, 1001))
    assert np.isfinite(
        sf.log_likelihood(back.subset(slice(30)), made.parameters, model=fit.spec)
    ).all()
    assert back.counts().to_numpy() / 1000 == pytest.approx(
        fit.catalog.counts().to_numpy() / 600, abs=0.08
    )
    assert made.true.equals(analysis.mock(fit, 1000, seed=2).true)
    assert (
        analysis.predictive_check(fit, replicates=8).bins.eval("abs(data - median)").median() < 0.08
    )


def test_independent_errors_do_not_betray_the_truth():
    fit = analysis.shipped_fit()
    for independent, (low, high) in {True: (-0.05, 0.05), False: (0.4, 1)}.items():
        made = analysis.mock(fit, 30_000, independent_errors=independent, seed=1)
        near = abs(made.true.lgMstar - 10.1) < 0.1
        assert (
            low
            < stats.spearmanr(made.true.MHI[near], made.apparent.measurements.error[near, 1])[0]
            < high
        )


def test_a_check_notices_a_wrong_model():
    fit = fabricate(size=1000, spread=0.01, draws=40)
    data = fit.catalog.measurements
    doubled = Measurements(2 * data.value, 2 * data.error, data.kind, data.dex)
    assert analysis.predictive_check(fit).bins.outside.mean() < 0.25
    assert (
        analysis.predictive_check(fit, fit.catalog.with_measurements(doubled)).bins.outside.mean()
        > 0.5
    )


def test_ones_own_galaxies_are_observed_in_the_surveys_units():
    fit = analysis.shipped_fit()
    table = pd.DataFrame({"lgMstar": 10.0, "MHI": [0, 8e6, np.nan] * 300})
    own = replace(analysis.read_simulation(fit, table), units=("1e3 Msun",))
    seen = analysis.observe(fit, own, seed=1).measurements
    assert (seen.kind[::3] == Kind.UPPER_LIMIT).all() and (seen.kind[2::3] == Kind.MISSING).all()
    assert np.median(seen.value[1::3]) == pytest.approx(8e9, rel=0.02)
    with pytest.raises(sf.InputError, match="cannot be a limit"):
        analysis.observe(fit, sf.synthetic_survey(50))


@pytest.mark.parametrize("given", [{"slope": 1}, {"lg_peak": [1]}, {"outlier_mean": [-1, 1, 1]}])
def test_wrong_parameters_are_refused(given):
    with pytest.raises(sf.InputError, match="parameter"):
        analysis.mock(analysis.shipped_fit(), parameters=given)


def test_mocks_have_the_real_surveys_limits(data_dir):
    fit = analysis.shipped_fit()
    real = sf.read_catalog(
        data_dir / "feldmann2020.csv", mass_range=(9, 11), select={"in_C18": True}
    )
    bins = analysis.predictive_check(fit, real, bins=1, replicates=20).bins
    assert bins.eval("abs(data - median)").max() < 0.15
    censored = bins[bins.statistic == "censored fraction"].set_index("variable")
    assert censored.data["SFR"] == pytest.approx(0.27, abs=0.01)  # the table flags only 14%
