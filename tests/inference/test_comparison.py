import warnings
from dataclasses import replace

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from fabricated import VARIANTS, fabricate
from scipy import stats
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc.catalog import Kind
from sfpymc.cli import app
from sfpymc.inference import FlatModel, Quadrature, prior_sensitivity
from sfpymc.inference.chains import Chains
from sfpymc.inference.comparison.leave_one_out import (
    Loo,
    bridged,
    pointwise,
    psis_loo,
    repaired_by_refit,
)
from sfpymc.inference.comparison.smoothing import smoothed
from sfpymc.inference.record import record
from sfpymc.inference.target import Target
from sfpymc.plots import comparison as plots

GAMMA = sf.ModelSpec(variables=["SFR"], outliers=False)
TRUTH = {"lg_peak": [0], "peak_slope": [0.7], "lg_shape": [0.3], "shape_slope": [0]}
TRUTH |= {"zero_logit": -1.5, "zero_slope": 0.5}


def scattered(model, catalog=None):
    """A fit whose draws are scattered about the model's initial point, with no sampling."""
    flat = FlatModel(model)
    noise = 0.003 * np.random.default_rng(0).standard_normal((4, 300, len(flat.start)))
    chains = Chains(flat.start + noise, {"lp": noise[..., 0]}, [], {})
    return record(Target(flat, Quadrature(flat), None), chains, catalog, sampler="nuts")


def fabricated(catalog, **settings):
    spec = sf.ModelSpec(outliers=False, **settings).for_catalog(catalog)
    return scattered(sf.build_model(catalog, spec), catalog)


def edited(fit, group, name, index, value):
    tree = fit.tree.copy(deep=True)
    tree[group][name].values[index] = value
    return sf.Fit(tree)


@pytest.fixture(scope="module")
def survey():
    """With a galaxy of exact zeros, whose likelihood has no units, and one with no data."""
    catalog = sf.synthetic_survey(60).with_variables(["SFR", "MHI"])
    value, error, kind, dex, _ = (x.copy() for x in catalog.measurements.reported().values())
    value[0], error[0], kind[0] = 0, 0, Kind.DETECTED
    value[1], error[1], kind[1] = np.nan, np.nan, Kind.MISSING
    value[2], error[2], kind[2], dex[2] = [1, 3e9], 0.1, Kind.DETECTED, True
    return catalog.with_measurements(sf.catalog.Measurements(value, error, kind, dex))


@pytest.fixture(scope="module")
def fits(survey):
    return {"gamma": fabricated(survey), "lognormal": fabricated(survey, lognormal=True)}


@pytest.fixture(scope="module")
def comparison(fits):
    return sf.compare(fits, repair=False)


def test_the_table_agrees_with_arviz(fits):
    informative = {name: fit.tree.isel(galaxy=np.r_[0, 2:60]) for name, fit in fits.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loos = {
            name: arviz_stats.loo(t, reff=1.0, pointwise=True) for name, t in informative.items()
        }
        expected = arviz_stats.compare(loos, round_to="none")
    table = sf.compare(fits, repair=False).table.set_index("model")
    assert list(table.index) == list(expected.index)
    for ours, theirs in (("elpd", "elpd"), ("elpd_diff", "elpd_diff"), ("p_loo", "p")):
        np.testing.assert_allclose(table[ours], expected[theirs], atol=0.01)
    np.testing.assert_allclose(table[["dse", "weight"]], expected[["dse", "weight"]], 0.01, 0.01)


def test_the_drivers_are_the_galaxies_that_differ_most(fits, survey):
    values = fits["gamma"]["log_likelihood"]["measurements"].values
    worse = edited(
        fits["gamma"], "log_likelihood", "measurements", np.s_[..., 7], values[..., 7] - 9
    )
    result = sf.compare([worse, fits["gamma"]], repair=False)
    assert result.ranking == ("fit 2", "fit 1")
    top = result.drivers().iloc[0]
    assert (top["ID"], top["lgMstar"]) == (survey.ids[7], survey.lg_mass[7])
    assert top["elpd_diff"] == pytest.approx(9)
    assert result.verdict == "The data cannot tell fit 2 from fit 1."  # 9 ± 9


def test_units_and_order_change_nothing(survey, fits, comparison):
    data, scales = survey.measurements, np.array([1e3, 1e-9])
    error = np.where(data.dex, data.error, data.error * scales)
    other = survey.with_measurements(replace(data, value=data.value * scales, error=error))
    other = other.subset(np.random.default_rng(0).permutation(len(survey)))
    converted = fabricated(other, lognormal=True)
    result = sf.compare(fits | {"lognormal": converted}, repair=False)
    pd.testing.assert_frame_equal(result.table, comparison.table, atol=1e-4)
    pd.testing.assert_frame_equal(result.galaxies, comparison.galaxies, atol=1e-4)
    np.testing.assert_allclose(
        *(r.posteriors["lognormal"]["lg_peak[MHI]"] for r in (result, comparison))
    )

    swapped = converted.tree.isel(observable=[1, 0])
    renamed = swapped.map_over_datasets(
        lambda x: x.assign_coords(observable=["gas", "rate"]) if "observable" in x.dims else x
    )
    for tree in (swapped, renamed):
        result = sf.compare({"lognormal": sf.Fit(tree), "gamma": fits["gamma"]}, repair=False)
        assert result.ranking == comparison.ranking
        np.testing.assert_allclose(
            result.table["elpd_diff"], comparison.table["elpd_diff"], atol=1e-4
        )


@pytest.mark.parametrize(
    ("group", "name", "index", "value", "message"),
    [
        ("fitted_data", "value", (2, 1), 3.1e9, "1 of their entries differ.*MHI of galaxy 3"),
        ("fitted_data", "error", (2, 0), 0.2, "SFR of galaxy 3"),
        ("fitted_data", "kind", (2, 0), Kind.UPPER_LIMIT, "SFR of galaxy 3"),
        ("fitted_data", "dex", (2, 0), False, "SFR of galaxy 3"),
        ("catalog", "lg_mass", 5, 8.0, "stellar masses differ"),
    ],
)
def test_other_data_are_refused(fits, group, name, index, value, message):
    with pytest.raises(sf.InputError, match=f"not fits of the same data: .*{message}"):
        sf.compare([fits["gamma"], edited(fits["lognormal"], group, name, index, value)])


def test_other_samples_are_refused(fits):
    with pytest.raises(sf.InputError, match="59 and 60 galaxies"):
        sf.compare([fits["gamma"], sf.Fit(fits["gamma"].tree.isel(galaxy=slice(59)))])
    narrower = fits["gamma"].tree.isel(observable=[0]).drop_nodes("catalog")
    with pytest.raises(sf.InputError, match="1 and 2 variables"):
        sf.compare([fits["gamma"], sf.Fit(narrower)])
    with pytest.raises(sf.InputError, match="two fits or more"):
        sf.compare([fits["gamma"]])


def test_high_k_and_failed_fits_make_it_unreliable(fits, comparison):
    assert comparison.reliable
    heavy = -np.random.default_rng(0).exponential(1.5, (4, 300))
    for values in (heavy, np.repeat([[-1.0], [-1], [-1], [-9]], 300, axis=1)):
        uneven = edited(fits["gamma"], "log_likelihood", "measurements", np.s_[..., 4], values)
        result = sf.compare(fits | {"gamma": uneven}, repair=False)
        assert result.verdict.startswith("UNRELIABLE")
        assert result.problems == ("In gamma, Pareto k is above 0.68 for 1 galaxy.",)
    tree = fits["gamma"].tree.copy()
    tree.attrs |= {"status": "failed", "problems": '["3 draws diverged."]'}
    result = sf.compare(fits | {"gamma": sf.Fit(tree)}, repair=False)
    assert result.problems == ("The fit gamma failed its checks. 3 draws diverged.",)


def test_bridging_gives_the_exact_leave_one_out_density():
    """For a Gaussian mean with two gross outliers, every posterior is known."""
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(size=8), 5.0, 6.0]

    def log_likelihood(data):
        return stats.norm.logpdf(y[-2:], rng.normal(data.mean(), len(data) ** -0.5, (2000, 1)))

    exact = [stats.norm.logpdf(y[i], np.delete(y, i).mean(), np.sqrt(1 + 1 / 9)) for i in (8, 9)]
    elpd, trusted = bridged(log_likelihood(y), log_likelihood(y[:-2]))
    np.testing.assert_allclose(elpd, exact, atol=0.1)
    assert trusted.all()
    assert not bridged(log_likelihood(y + 3), log_likelihood(y[:-2]))[1].any()


def own_model(catalog, *, potential, lognormal=False):
    with pm.Model() as model:
        x = catalog.lg_mass - 10
        population = sf.Population(
            lg_peak=(pm.Normal("intercept", 0, 2) + pm.Normal("slope", 0.5, 1) * x)[:, None],
            lg_shape=pm.Normal("lg_shape", 0, 1),
            zero_logit=pm.Normal("zero_logit", -1, 2),
            lognormal=lognormal,
        )
        if potential:
            pm.Potential("fit", sf.copula_logp(catalog, population))
        else:
            sf.CensoredCopula("fit", catalog, population)
    return model


def test_own_models_are_fitted_saved_and_compared(tmp_path):
    catalog = sf.synthetic_survey(150).with_variables(["SFR"])
    catalog = sf.model.simulate(catalog, TRUTH, model=GAMMA, seed=1)
    fits = {
        "distribution": sf.fit(catalog, own_model(catalog, potential=False), seed=1),
        "potential": sf.fit(own_model(catalog, potential=True), seed=2),
    }
    for name, fit in fits.items():
        fit.save(tmp_path / name / "posterior.nc")
        slope = sf.load(tmp_path / name).summary().set_index("quantity").loc["slope"]
        assert abs(slope["median"] - 0.7) < 3 * slope["sd"] < 0.3
    result = sf.compare([tmp_path / name for name in fits])
    assert result.reliable and set(result.ranking) == set(fits)
    assert abs(result.table["elpd_diff"]).max() < 1
    assert result.table["p_loo"].between(2, 7).all()
    with pytest.raises(sf.InputError, match="a model of your own"):
        prior_sensitivity(tmp_path / "potential")
    table = prior_sensitivity(tmp_path / "potential", own_model(catalog, potential=True))
    assert (table["diagnosis"] == "").all() and (table["likelihood"] > 0.05).all()


def test_a_refit_repairs_a_gross_outlier_without_compiling_again(monkeypatch):
    catalog = sf.synthetic_survey(80).with_variables(["SFR"])
    catalog = sf.model.simulate(catalog, TRUTH, model=GAMMA, seed=1)
    value, kind = catalog.measurements.value.copy(), catalog.measurements.kind.copy()
    value[0], kind[0] = 14 * 10 ** (0.7 * (catalog.lg_mass[0] - 10)), Kind.DETECTED
    catalog = catalog.with_measurements(replace(catalog.measurements, value=value, kind=kind))
    fit = sf.fit(catalog, GAMMA, seed=1)
    loo = psis_loo(pointwise(fit))
    assert 0 in loo.doubtful
    monkeypatch.delattr("sfpymc.inference.compiling.compile_pymc")
    repaired = repaired_by_refit(loo, fit, seed=1, progress=False)
    assert not len(repaired.doubtful) and repaired.repaired == len(loo.doubtful)
    # Importance sampling misses the tail that matters, and so flatters the model.
    assert repaired.elpd[0] < loo.elpd[0]
    good = loo.pareto_k <= loo.good_k
    np.testing.assert_array_equal(repaired.elpd[good], loo.elpd[good])


def test_a_chosen_model_is_repaired_as_it_stands(monkeypatch):
    """The refit gets the same model and errors, and stops here before it samples."""
    fit = fabricate(size=60, **VARIANTS["all that fit can choose"])
    loo = Loo(np.zeros(60), np.zeros(60), pareto_k=np.eye(60)[3], good_k=0.7)

    def stop(galaxies, spec):
        assert spec.for_catalog(galaxies) == fit.spec
        kept = (np.delete(x.measurements.proportional, 3, 0) for x in (galaxies, fit.catalog))
        np.testing.assert_array_equal(*kept)
        raise LookupError("Built the same model.")

    monkeypatch.delattr("sfpymc.inference.fitting.choose")
    monkeypatch.setattr("sfpymc.inference.fitting.specified_model", stop)
    with pytest.raises(LookupError, match="the same model"):
        repaired_by_refit(loo, fit, seed=1, progress=False)


def test_a_quiescent_fit_with_proportional_errors_meets_an_as_quoted_one(survey, fits):
    data = survey.measurements
    c = np.where(data.dex | (data.error == 0), 0, 0.1)
    catalog = survey.with_measurements(replace(data, proportional=c))
    other = fabricated(catalog, quiescent=True, zeros="joint")
    result = sf.compare({"quoted": fits["gamma"], "other": other}, repair=False)
    expected = arviz_stats.loo(other.tree, reff=1.0).elpd
    assert result.table.set_index("model").at["other", "elpd"] == pytest.approx(expected, abs=0.01)
    assert not result.reliable and "differ in their proportional errors" in result.verdict
    assert "quiescent_gap[SFR]" in set(prior_sensitivity(other)["quantity"])


def test_models_without_the_copula_are_compared_on_identical_data(fits):
    y = np.random.default_rng(0).gamma(2, 0.5, 50)

    def fit(y, lg_shape, *, observed=True):
        with pm.Model() as model:
            true = sf.GammaMixture.dist(pm.Normal("lg_peak"), lg_shape)
            if observed:
                pm.Censored("y", true, lower=0.3, observed=np.maximum(y, 0.3))
            else:
                pm.Potential("y", pm.logp(true, y).sum())
        return scattered(model)

    right = fit(y, 0.3)
    assert sf.compare({"narrow": fit(y, 1.0), "right": right}).ranking == ("right", "narrow")
    for other in (fit(2 * y, 0.3), fits["gamma"]):
        with pytest.raises(sf.InputError, match="not fits of the same data"):
            sf.compare([right, other])
    with pytest.raises(sf.InputError, match="no log-likelihood for each galaxy"):
        sf.compare([right, fit(y, 0.3, observed=False)])


def test_power_scaling_finds_the_parameter_that_the_prior_sets():
    """A Gaussian posterior, drawn exactly; the data say nothing of `idle`."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=100)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", 0, 10), 1, observed=y)
        pm.Normal("idle")
    flat = FlatModel(model)
    positions = rng.normal([y.mean(), 0], [0.1, 1], (4, 500, 2))
    chains = Chains(positions, {"lp": positions[..., 0]}, [], {})
    fit = record(Target(flat, Quadrature(flat), None), chains, None, sampler="nuts")
    tree = fit.tree.to_dict()
    tree["/log_likelihood"] = tree["/log_likelihood"].isel(draw=slice(None, None, 2))
    thinned = xr.DataTree.from_dict(tree)
    for each in (fit, sf.Fit(thinned)):
        table = prior_sensitivity(each, model).set_index("quantity")
        assert table["diagnosis"].to_dict() == {"mean": "", "idle": "set by the prior"}


def test_the_command_prints_saves_and_keeps_earlier_results(fits, tmp_path):
    folders = [str(tmp_path / name) for name in ("$a_$", "<b>")]
    for folder, fit in zip(folders, fits.values(), strict=True):
        fit.save(f"{folder}/posterior.nc")
    plain = CliRunner().invoke(app, ["compare", *folders], catch_exceptions=False)
    assert plain.exit_code == 0 and "elpd_diff" in plain.output and "<b>" in plain.output
    command = ["compare", *folders, "--sensitivity", "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    assert set(pd.read_csv(tmp_path / "out/comparison.csv")["model"]) == {"$a_$", "<b>"}
    assert len(pd.read_csv(tmp_path / "out/galaxies.csv")) == 60
    assert "lg_peak[MHI]" in set(pd.read_csv(tmp_path / "out/sensitivity.csv")["quantity"])
    page = (tmp_path / "out/comparison.html").read_text()
    assert page.count("data:image/png") == 3 and "<b>" not in page
    assert "already exists" in str(CliRunner().invoke(app, command).exception)
    assert "given twice" in str(CliRunner().invoke(app, ["compare", *folders[:1] * 2]).exception)


def test_overlays_have_a_panel_for_each_quantity(comparison):
    figure = plots.posteriors(comparison.posteriors, ["lg_peak[SFR]", "zero_logit"])
    assert [axes.get_xlabel() for axes in figure.axes] == ["lg_peak[SFR]", "zero_logit"]
    with pytest.raises(sf.InputError, match="None of the fits"):
        plots.posteriors(comparison.posteriors, ["slope"])


@pytest.mark.parametrize(("draws", "efficiency"), [(150, 1.0), (1200, 0.4), (4000, 1.0)])
def test_the_smoothed_weights_are_those_of_arviz(draws, efficiency):
    rng = np.random.default_rng(draws)
    terms = -(rng.standard_t(5, (40, draws)) ** 2) * 10 ** rng.uniform(-2, 0.5, (40, 1))
    weights, k = smoothed(-terms, efficiency)
    expected, expected_k = array_stats.psislw(terms, r_eff=efficiency)
    np.testing.assert_allclose(k, expected_k, atol=1e-8)
    np.testing.assert_allclose(
        weights / weights.sum(axis=1, keepdims=True), np.exp(expected), rtol=1e-7, atol=1e-200
    )
