"""Variables on a linear scale, against Gaussians in closed form. All data are synthetic."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from fabricated import about
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Kind
from sfpymc.inference.comparison.alignment import align
from sfpymc.model.build import specified_model
from sfpymc.model.choosing import choose
from sfpymc.model.mode import find_modes
from sfpymc.plots import figures, report

PLAIN = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
UNITS = [(-21.0, 1.0), (8.7, 0.1), (0.002, 1e-5), (30000.0, 800.0)]  # a zero point and a unit
RHO = -0.6


def lg_shape(sd):
    return -2 * np.log10(np.log(10) * np.asarray(sd))


def truth(zero, unit):
    return {
        "lg_peak": [0.1, zero],
        "peak_slope": [0.7, -2 * unit],
        "lg_shape": lg_shape([0.3, 0.5 * unit]),
        "shape_slope": [0.0, 0.0],
        "correlation": [[1, RHO], [RHO, 1]],
    }


def table(zero, unit, size=200, seed=0, passive=0.0):
    """An SFR in dex, and a magnitude t whose faint values are lower limits. NumPy alone."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size)
    z = rng.multivariate_normal([0, 0], [[1, RHO], [RHO, 1]], size).T
    is_passive = rng.random(size) < expit(2 * x - 0.5) * bool(passive)
    lg_sfr = 0.1 + 0.7 * x + 0.3 * z[0] - 1.8 * is_passive + rng.normal(0, 0.1, size)
    t = -2 * x + 0.5 * z[1] + passive * is_passive + rng.normal(0, 0.2, size)
    threshold = 1.5 + max(passive, 0)
    columns = {"lgMstar": 10 + x, "SFR": 10**lg_sfr, "e_SFR": 0.1, "SFR_in_dex": True}
    columns |= {"t": zero + unit * np.minimum(t, threshold), "e_t": 0.2 * unit}
    columns |= {"t_is_lower": t > threshold, "t_fit_scale": "linear"}
    return pd.DataFrame(columns)


def given_sfr(rows, zero, unit, noise):
    """The SFR's log density, and the Gaussian of t given it, with this much noise added."""
    x = rows["lgMstar"] - 10
    offset = np.log10(rows["SFR"]) - 0.1 - 0.7 * x
    variance = 0.3**2 + 0.1**2
    covariance = RHO * 0.3 * 0.5
    mean = zero + unit * (-2 * x + covariance / variance * offset)
    sd = unit * np.sqrt(0.5**2 - covariance**2 / variance + noise**2)
    density = stats.norm.logpdf(offset, 0, variance**0.5) - np.log(rows["SFR"] * np.log(10))
    return density, stats.norm(mean, sd)


def fabricated(zero, unit, **options):
    catalog = sf.read_catalog(table(zero, unit, **options))
    return about(truth(zero, unit), PLAIN.for_catalog(catalog), catalog)


@pytest.mark.parametrize(("zero", "unit"), UNITS)
def test_the_likelihood_is_a_density_in_the_variables_own_unit(zero, unit):
    rows = table(zero, unit, size=60)
    density, t = given_sfr(rows, zero, unit, noise=0.2)
    wanted = density + np.where(rows["t_is_lower"], t.logsf(rows["t"]), t.logpdf(rows["t"]))
    catalog = sf.read_catalog(rows)
    assert_allclose(sf.log_likelihood(catalog, truth(zero, unit), model=PLAIN), wanted, atol=2e-3)

    # The parts take the same parameters, and the scale from their data.
    given = {name: np.array(value) for name, value in truth(zero, unit).items()}
    peak = given["lg_peak"] + given["peak_slope"] * (catalog.lg_mass[:, None] - 10)
    population = sf.Population(
        lg_peak=peak, lg_shape=given["lg_shape"], correlation=given["correlation"], lognormal=True
    )
    found = sf.likelihood.log_likelihood(catalog.measurements, population)
    assert_allclose(found, wanted, atol=2e-3)
    seen = pm.draw(sf.CensoredCopula.dist(catalog, population), random_seed=1, mode="FAST_COMPILE")
    detected = ~rows["t_is_lower"]
    assert stats.kstest((seen - peak)[detected, 1] / unit / 0.29**0.5, "norm").pvalue > 0.01


def test_a_mass_error_widens_the_gaussian_by_the_slope():
    rows = table(30000, 800, size=20).assign(t_is_lower=False, e_lgMstar=0.15)
    model = PLAIN.replace(mass_errors=True, mass_prior="flat")
    parameters = {name: x[1:] for name, x in truth(30000, 800).items() if name != "correlation"}
    found = sf.log_likelihood(sf.read_catalog(rows, variables=["t"]), parameters, model=model)
    sd = 800 * np.sqrt(0.5**2 + 0.2**2 + (2 * 0.15) ** 2)
    wanted = stats.norm.logpdf(rows["t"], 30000 - 1600 * (rows["lgMstar"] - 10), sd)
    assert_allclose(found, wanted, atol=2e-3)


def test_a_tight_relation_of_exact_values_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    t = -21 - 2.5 * x + rng.normal(0, 0.02, 200)
    rows = {"lgMstar": 10 + x, "t": t, "e_t": 0.0, "t_fit_scale": "linear"}
    values = choose(sf.read_catalog(rows)).modes[0].values
    assert_allclose([*values["peak_slope"], *values["lg_peak"]], np.polyfit(x, t, 1), atol=1e-3)
    assert values["lg_shape"][0] == pytest.approx(lg_shape(0.02), abs=0.1)


def test_a_galaxy_with_no_star_formation_keeps_its_magnitude():
    rows = table(-21, 1, size=30).assign(t_is_lower=False)
    rows.loc[:4, ["SFR", "e_SFR", "SFR_in_dex"]] = 0.0, 0.0, False
    rows.loc[0, ["t", "e_t"]] = -21.0, 0.0
    catalog = sf.read_catalog(rows)
    wanted = stats.norm.logpdf(rows["t"], -1 - 2 * rows["lgMstar"], np.hypot(0.5, rows["e_t"]))
    for zeros, logit in (("joint", -1.0), ("separate", [-1.0])):
        parameters = truth(-21, 1) | {"zero_logit": logit, "zero_slope": np.zeros_like(logit)}
        model = PLAIN.replace(zeros=zeros)
        found = sf.log_likelihood(catalog, parameters, model=model)
        assert_allclose(found[:5], wanted[:5] + np.log(expit(-1)), atol=2e-3)
        values = sf.model.simulate(catalog, parameters, model=model, seed=1).measurements.value
        assert (values[:, 0] == 0).any()
        assert (abs(values[:, 1] + 21) < 5).all()


def test_the_posterior_does_not_depend_on_the_unit_or_the_zero_point():
    found = []
    for zero, unit in UNITS:
        rows = table(zero, unit, size=120)
        catalog = sf.read_catalog(rows.assign(z=np.arange(120) % 7), keep="z")
        model = PLAIN.replace(bending=["t"], covariates=["z"]).for_catalog(catalog)
        mode = find_modes(catalog, model)[0]
        values = mode.values
        found.append(
            [
                (values["lg_peak"][1] - zero) / unit,
                values["peak_slope"][1] / unit,
                values["covariate_slope"][0, 1] / unit,
                values["lg_shape"][1] + 2 * np.log10(unit),
                values["lg_bend_mass"][1],
                mode.log_evidence + np.log(unit) * (~rows["t_is_lower"]).sum(),
            ]
        )
    assert_allclose(found[1:], [found[0]] * 3, atol=2e-3)


def test_samplers_see_the_same_priors_in_any_unit():
    model = sf.ModelSpec(quiescent=True, group="kind", peak_spline=["t"], knots=3)
    found = []
    for zero, unit in UNITS[2:]:
        rows = table(zero, unit, size=30).assign(kind=np.arange(30) % 3)
        flat = sf.inference.FlatModel(specified_model(sf.read_catalog(rows, keep="kind"), model))
        values = flat.variables(flat.start[None] + np.sin(np.arange(len(flat.start))))
        differences = ("group_peak_slope", "lg_peak_spread", "quiescent_gap", "peak_spline")
        parts = [values["group_lg_peak"] - zero, *(values[name] for name in differences)]
        found.append(np.concatenate([each[..., -1].ravel() for each in parts]) / unit)
    assert_allclose(*found, rtol=1e-6)


@pytest.mark.parametrize("gap", [-3.0, 3.0])
@pytest.mark.parametrize("variables", [["SFR", "t"], ["t"]])
def test_the_quiescent_population_is_found_on_either_side(variables, gap):
    catalog = sf.read_catalog(table(30000, 800, size=400, passive=gap), variables=variables)
    mode = choose(catalog).modes[0]
    assert mode.spec.quiescent
    assert mode.values["lg_peak"][-1] == pytest.approx(30000, abs=0.2 * 800)
    assert mode.values["quiescent_gap"][-1] == pytest.approx(-gap * 800, rel=0.1)


def test_a_table_of_linear_variables_alone_gets_a_plain_gaussian():
    choice = choose(sf.read_catalog(table(-21, 1), variables=["t"]))
    assert choice.candidates[0].model == "Gaussian on a linear scale"


def test_what_needs_a_positive_quantity_is_refused():
    catalog = sf.read_catalog(table(-21, 1, size=20))
    for settings in ({"outliers": ["t"]}, {"atomic": "t"}, {"defaults": "paper"}):
        with pytest.raises(sf.InputError, match="linear scale"):
            sf.ModelSpec(**settings).for_catalog(catalog)


@pytest.mark.parametrize(("zero", "unit"), [UNITS[0], UNITS[3]])
def test_predictions_are_in_the_variables_own_unit(zero, unit):
    fit = fabricated(zero, unit)
    rows = table(zero, unit, size=10, seed=1)[["lgMstar", "SFR", "e_SFR", "SFR_in_dex"]]
    prediction = analysis.predict(fit, sf.read_catalog(rows), draws=2)
    _, t = given_sfr(rows, zero, unit, noise=0.0)
    assert_allclose(prediction.quantile("t", 0.16), t.ppf(0.16), atol=0.01 * unit, rtol=0)
    assert_allclose(prediction.detection_probability("t", zero), t.sf(zero), atol=0.01)
    with pytest.raises(sf.InputError, match='fit_scale = "linear"'):
        analysis.predict(fit, sf.read_catalog(rows.assign(t=500.0, e_t=50.0)))


def test_a_mock_imitates_the_lower_limits_of_a_magnitude():
    fit = fabricated(-21, 1, size=1000)
    made = analysis.mock(fit, 5000, seed=1)
    offsets = made.true["t"] + 21 + 2 * (made.true["lgMstar"] - 10)
    assert stats.kstest(offsets / 0.5, "norm").pvalue > 0.01
    data = sf.read_catalog(made.apparent.to_frame()).measurements[:, 1]
    limits = data.kind == Kind.LOWER_LIMIT
    assert limits.mean() == pytest.approx(table(-21, 1, size=1000)["t_is_lower"].mean(), abs=0.03)
    assert_allclose(data.value[limits], -19.5, atol=0.05)
    assert_allclose(data.error, 0.2, rtol=0.01)
    seen = analysis.observe(fit, analysis.read_simulation(fit, made.true), seed=1).measurements
    assert np.median(abs(seen.value[:, 1] - made.true["t"])) < 0.2
    assert analysis.predictive_check(fit).bins.query("variable == 't'")["outside"].mean() < 0.25


def test_the_verdict_the_summary_and_the_report_use_the_variables_own_unit(tmp_path):
    fabricated(0.002, 1e-5).save(tmp_path / "posterior.nc")
    fit = sf.load(tmp_path)
    assert fit.adequate
    lines = analysis.sequences(fit, 11.0)
    assert_allclose([lines.lg_peak[0, 0, 1], lines.scatter_up[0, 0, 1]], [0.00198, 5e-6])
    slope = analysis.partial_slopes(fit, "t", "SFR")["median"].item()
    assert slope == pytest.approx(RHO * 5e-6 / 0.3, rel=1e-3)
    axes = figures.sequences(fit).axes[1]
    assert axes.get_ylabel() == "t"
    assert 0.0019 < axes.get_ylim()[0] < axes.get_ylim()[1] < 0.0021
    report.write_report(fit, tmp_path / "report.html")
    assert "On a linear scale (t)" in (tmp_path / "report.html").read_text(encoding="utf-8")

    rows = table(0.002, 1e-5)
    rows.loc[7, ["t", "t_is_lower"]] = 0.0021, False
    catalog = sf.read_catalog(rows)
    assert (
        "row 8, where t is 0.0001"
        in about(truth(0.002, 1e-5), fit.spec.for_catalog(catalog), catalog).adequacy
    )


def test_fits_in_other_units_and_zero_points_are_compared():
    alignment = align(fabricated(30000, 800), fabricated(-21, 1))
    assert_allclose(alignment.units[1][1:], [30000 + 21 * 800, 800])
    assert_allclose(alignment.log_jacobian, np.log(800) * ~table(0, 1)["t_is_lower"], atol=1e-9)


def test_a_fit_recovers_the_parameters_in_any_unit():
    for zero, unit in UNITS[2:]:
        fit = sf.fit(sf.read_catalog(table(zero, unit)), PLAIN, seed=1, progress=False)
        assert fit.converged
        assert fit.adequate
        recovery = analysis.recovery(fit, truth(zero, unit))
        assert len(recovery) == 9
        assert abs(recovery["z"]).max() < 3
        assert_allclose(fit["observed_data"]["value"][:, 1], table(zero, unit)["t"])
