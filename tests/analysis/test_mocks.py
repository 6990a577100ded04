from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fabricated import VARIANTS, fabricate
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis import mocks, views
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
    bright = (data.kind == Kind.DETECTED) & (true > 3)
    seen, true = data[bright], true[bright]
    noise = np.sqrt(seen.error**2 + seen.proportional**2 * (true**2 - seen.value**2))
    assert stats.kstest((seen.value - true) / noise, "norm").pvalue > 0.01


def uneven_survey(size, seed, unflagged=0.0):
    """A survey with c = 0.3, whose depths vary as much as its values and jump at lg M* = 10."""
    rng = np.random.default_rng(seed)
    lg_mass = rng.uniform(9, 11, size)
    true = 10 ** rng.normal(0.7 * (lg_mass - 10), 0.4)
    floor = 10 ** rng.normal(np.where(lg_mass < 10, -1.1, -0.6), 0.4)
    value = rng.normal(true, np.hypot(floor, 0.3 * true))
    limit = (value < 3 * floor) & (rng.random(size) >= unflagged)
    table = {
        "lgMstar": lg_mass,
        "X": value,
        "e_X": np.where(limit, floor, np.hypot(floor, 0.3 * value)),
        "X_censored": limit,
        "X_limit": 3 * floor,
    }
    return sf.read_catalog(table, columns={"X": {"log": False}}), true[:, None]


@pytest.mark.parametrize("unflagged", [0, 0.4])
def test_mocks_have_the_depths_of_all_galaxies_not_only_of_the_limits(unflagged):
    catalog, true = uneven_survey(20_000, 1, unflagged)
    data = catalog.measurements
    seen = Survey.of(catalog).observe(catalog.lg_mass, true, seed=2)
    for low in (9, 9.5, 10, 10.5):
        rows = abs(catalog.lg_mass - low - 0.25) < 0.25
        real, mock = (x.value[rows][x.kind[rows] == Kind.UPPER_LIMIT] for x in (data, seen))
        assert len(mock) / rows.sum() == pytest.approx(len(real) / rows.sum(), abs=0.025)
        assert np.log10(np.median(mock) / np.median(real)) == pytest.approx(0, abs=0.05)


def test_a_few_limits_stay_few():
    rng = np.random.default_rng(0)
    lg_mass = rng.uniform(9, 11, 500)
    true = 10 ** rng.normal(0, 0.3, (500, 1))
    limit = np.arange(500)[:, None] < 3
    kind = np.where(limit, Kind.UPPER_LIMIT, Kind.DETECTED)
    data = Measurements(np.where(limit, 3.0, true), np.where(limit, 1.0, 0.02), kind, False)
    seen = Survey.of(sf.Catalog(("X",), lg_mass, data)).observe(lg_mass, true, seed=1)
    assert np.sum(seen.kind == Kind.UPPER_LIMIT) < 12
    assert np.median(seen.error) == pytest.approx(0.02, rel=0.1)


def test_errors_come_from_the_measured_value_and_limits_from_the_floor_alone():
    model = ErrorModel(lg_floor=level(-1), lg_fraction=level(np.log10(0.3)), cut=3)
    catalog, true = observed(model)
    data = catalog.measurements
    limit = data.kind == Kind.UPPER_LIMIT
    np.testing.assert_allclose(data.proportional, 0.3)
    np.testing.assert_allclose(data.value[limit], 0.3)
    np.testing.assert_allclose(data.error, np.hypot(0.1, 0.3 * np.where(limit, 0, data.value)))
    expected = stats.norm.cdf(0.3, true, np.hypot(0.1, 0.3 * true))
    assert limit.mean() == pytest.approx(expected.mean(), abs=0.005)


def test_the_likelihood_of_a_default_mock_peaks_at_the_truth():
    fit = analysis.shipped_fit()
    made = analysis.mock(fit, 8000, seed=1)
    catalog = sf.read_catalog(made.apparent.to_frame(), variables=["SFR"])
    parameters = {
        name: value[:1] if np.ndim(value) else value
        for name, value in made.parameters.items()
        if name != "correlation"
    }
    below, at, above = (
        sf.log_likelihood(
            catalog,
            parameters | {"lg_peak": parameters["lg_peak"] + step},
            model=sf.ModelSpec(variables=["SFR"]),
        ).sum()
        for step in (-0.05, 0, 0.05)
    )
    assert abs(0.025 * (above - below) / (2 * at - above - below)) < 0.015  # σ is 0.006


def test_a_survey_saved_by_release_0_1_still_opens():
    line = '{"knots":[10.0],"values":[-1.0],"scatter":0.1}'
    errors = (
        f'{{"lg_floor":{line},"lg_fraction":{line},"dex":false,"cut":3.0,'
        '"lg_limit":null,"missing":null}'
    )
    text = f'{{"variables":["X"],"units":[""],"errors":[{errors}],"mass_quantiles":[9.0,11.0]}}'
    seen = Survey.model_validate_json(text).observe([9.5, 10.5], [[0.0], [50.0]], seed=0)
    assert seen.kind[:, 0].tolist() == [Kind.UPPER_LIMIT, Kind.DETECTED]


def test_faint_detections_stay_detections_in_slices_and_checks():
    fit = fabricate(size=300)
    data = fit.catalog.measurements
    detected = data.kind == Kind.DETECTED
    noisy = replace(data, error=np.where(detected, abs(data.value), data.error))
    tree = fit.tree.copy()
    tree["catalog"] = fit.catalog.with_measurements(noisy).to_dataset()
    fit = sf.Fit(tree)
    seen = views.mass_slice(fit, ("SFR", "MHI"), lg_mass=10, width=2)
    assert seen.counts["measured"] == tuple(detected.sum(axis=0)[:2])
    bins = analysis.predictive_check(fit, bins=1, replicates=2).bins
    censored = bins[bins.statistic == "censored fraction"]
    np.testing.assert_allclose(
        censored.data * censored["count"], fit.catalog.counts()["upper limits"]
    )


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
    fit = fabricate(size=2000, **settings)
    made = analysis.mock(fit, 1000, seed=2)
    back = sf.read_catalog(made.apparent.to_frame(), keep=fit.spec.columns)
    np.testing.assert_array_equal(back.measurements.value, made.apparent.measurements.value)
    assert list(back.ids) == list(made.true.ID) == list(range(1, 1001))
    assert np.isfinite(
        sf.log_likelihood(back.subset(slice(30)), made.parameters, model=fit.spec)
    ).all()
    assert back.counts().to_numpy() / 1000 == pytest.approx(
        fit.catalog.counts().to_numpy() / 2000, abs=0.08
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
    assert censored.data["SFR"] == pytest.approx(0.14, abs=0.01)  # as the table flags them
