"""A user's own PyMC model gets sequences, the verdict, predictions and mocks, also once saved."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from fabricated import about
from unsampled import recorded_fit

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Kind, Measurements, Selection
from sfpymc.inference.result import completed, judged
from sfpymc.plots.report import write_report

TRUTH = {name: np.array(value) for name, value in sf.model.DEMO_PARAMETERS.items()}
SURVEY = sf.synthetic_survey(200)


def near(name):
    """A parameter whose initial point is the demo's true value."""
    return pm.Normal(name, TRUTH[name], 1.0)


def finished(model, catalog, folder):
    """The fit of a model as it is after saving and loading, and its variables' draws."""
    fit, variables = recorded_fit(model, catalog, draws=8)
    completed(judged(fit)).save(folder / "posterior.nc")
    return sf.load(folder), {name: np.concatenate(x) for name, x in variables.items()}


def one_variable(catalog, peak):
    with pm.Model() as model:
        lg_peak = peak(pm.Normal("a", 0, 1), pm.Normal("b", 0.6, 1))
        population = sf.Population(lg_peak=lg_peak[:, None], lg_shape=0.1, zero_logit=-1.5)
        pm.Potential("likelihood", sf.copula_logp(catalog, population))
    return model


def test_the_papers_model_from_parts_is_analysed_like_the_ready_one(tmp_path):
    x = SURVEY.x - 10
    with pm.Model() as model:
        population = sf.Population(
            lg_peak=near("lg_peak") + near("peak_slope") * x[:, None],
            lg_shape=near("lg_shape") + near("shape_slope") * x[:, None],
            zero_logit=near("zero_logit") + near("zero_slope") * x,
            **{name: TRUTH[name] for name in TRUTH if name.startswith(("outlier", "correlation"))},
        )
        sf.CensoredCopula("measurements", SURVEY, population)
    own, draws = finished(model, SURVEY, tmp_path)
    ready = about(TRUTH, sf.ModelSpec().for_catalog(SURVEY), SURVEY, 0.01, 32)
    for name, values in draws.items():
        ready["posterior"][name].values[:] = values.reshape(2, 16, *values.shape[1:])

    assert own.spec is None and set(own.draws()) == set(draws)
    assert own["population"].sizes["knot"] == 2
    lines = [analysis.sequences(fit, [8.0, 10.0, 10.7]) for fit in (own, ready)]
    for name in ("lg_peak", "slope", "scatter_up", "zero_fraction"):
        np.testing.assert_allclose(*(getattr(each, name) for each in lines), atol=1e-8)
    assert own.adequate is True
    np.testing.assert_allclose(own.pits["pit_high"], ready.pits["pit_high"], atol=1e-6)
    new = sf.synthetic_survey(10, seed=5)
    medians = [analysis.predict(fit, new, draws=4).quantile("MH2", 0.5) for fit in (own, ready)]
    np.testing.assert_allclose(*medians, rtol=1e-5)
    mocks = [analysis.mock(fit, 50, seed=1).true["MHI"] for fit in (own, ready)]
    np.testing.assert_allclose(*mocks, rtol=0.03)  # the medians are of other parameters
    times = [analysis.depletion_times(fit, draws=4).slope("H2") for fit in (own, ready)]
    np.testing.assert_allclose(*times, atol=1e-6)
    assert "lg_MH2" in own["posterior_predictive"]
    write_report(own, tmp_path / "report.html")
    assert "sequences of your Population" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "curve", [lambda x: np.tanh(2 * x), lambda x: np.minimum(x, 0.3), lambda x: 1.0 * (x > 0.1)]
)
def test_any_curve_in_mass_is_kept(curve, tmp_path):
    catalog = SURVEY.with_variables(["SFR"])
    model = one_variable(catalog, lambda a, b: a + b * curve(catalog.x - 10))
    fit, draws = finished(model, catalog, tmp_path)
    masses = np.array([9.2, 9.8, 10.0, 10.5, 10.9])
    expected = draws["a"][:, None] + draws["b"][:, None] * curve(masses - 10)
    np.testing.assert_allclose(analysis.sequences(fit, masses).lg_peak[..., 0], expected, atol=2e-3)
    assert len(analysis.predict(fit, sf.synthetic_survey(3, seed=1), draws=2).zero) == 3


def test_a_population_that_depends_on_more_than_mass_is_known_for_its_own_galaxies(tmp_path):
    catalog = SURVEY.with_variables(["SFR"])
    is_low = catalog.columns["environment"] == "satellite"
    model = one_variable(catalog, lambda a, b: a + b * (catalog.x - 10) - 1.5 * is_low)
    fit, draws = finished(model, catalog, tmp_path)
    peaks = np.median(draws["a"][:, None] + draws["b"][:, None] * (catalog.x - 10), axis=0)
    offsets = np.log10(catalog.measurements.value[:, 0]) - peaks + 1.5 * is_low
    np.testing.assert_allclose(analysis.offsets(fit, catalog)[:, 0], offsets, atol=0.005)
    assert analysis.sequences(fit).lg_peak.mean() == pytest.approx(-0.5, abs=0.15)
    assert fit.adequate is False and "your own model" in fit.adequacy

    mock = analysis.mock(fit, 3000, seed=1)
    rows = mock.apparent.columns["fitted_row"]
    ratios = mock.true["SFR"] / 10 ** (peaks - 1.5 * is_low)[rows]
    for chosen in (is_low[rows], ~is_low[rows]):
        assert ratios[chosen & (ratios > 0)].mean() == pytest.approx(1, abs=0.1)
    assert len(analysis.predict(fit, catalog.subset([5, 2]), draws=2).zero) == 2
    with pytest.raises(sf.InputError, match="depends on more than"):
        analysis.predict(fit, sf.synthetic_survey(3, seed=1), draws=2)


def test_a_constant_population_and_a_slight_dependence_on_a_column():
    catalog = SURVEY.with_variables(["SFR"])
    constant, _ = recorded_fit(one_variable(catalog, lambda a, b: (a + b)[None]), catalog, draws=4)
    assert len(analysis.mock(constant, 20, seed=1).true) == 20
    z = catalog.columns["z"]
    model = one_variable(catalog, lambda a, b: a + b * np.tanh(catalog.x - 10) + 0.05 * z)
    slight, _ = recorded_fit(model, catalog, draws=4)
    np.testing.assert_allclose(analysis.sequences(slight, 10).slope, 0.6, atol=0.05)
    assert "lg_peak_departure" in slight["population"]


def test_a_selected_sample_with_weights_keeps_the_widened_population():
    catalog = SURVEY.with_variables(["SFR"])
    catalog = catalog.subset(np.flatnonzero(catalog.measurements.value[:, 0] > 1)[:30])
    catalog = replace(catalog, selection=Selection(np.ones((30, 1))), weights=np.linspace(1, 3, 30))
    model = one_variable(catalog, lambda a, b: a + b * (catalog.x - 10))
    fit, sampled = recorded_fit(model, catalog, draws=4, widening=lambda positions: 2 * positions)
    np.testing.assert_allclose(fit.posterior["a"], 2 * sampled["a"])
    np.testing.assert_allclose(
        analysis.sequences(fit).lg_peak[:, 0, 0], fit.draws()["a"], atol=1e-9
    )
    assert 0 < analysis.visibility(fit).seen_share.mean() < 1


def test_linear_scales_and_quiescent_galaxies_keep_their_units(tmp_path):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(800, 30, 40), 10 ** rng.normal(0, 0.3, 40)])
    data = Measurements(values, values * 0.01, np.array(Kind.DETECTED), np.array(False))
    catalog = sf.Catalog(("V", "SFR"), rng.uniform(9, 11, 40), data, scales=("linear", "log"))
    with pm.Model() as model:
        population = sf.Population(
            lg_peak=pm.Normal("peak", [800, 0], 1) + np.outer(catalog.x - 10, [20, 0]),
            lg_shape=-2 * np.log10(np.log(10) * np.array([30, 0.3])),
            lognormal=True,
            correlation=sf.correlation_matrix("rho", 2),
            quiescent_logit=pt.as_tensor(catalog.x - 12),
            quiescent_gap=[50, 1],
            quiescent_lg_shape=-2 * np.log10(np.log(10) * np.array([10, 0.5])),
        )
        sf.CensoredCopula("measurements", catalog, population)
    fit, draws = finished(model, catalog, tmp_path)
    lines = analysis.sequences(fit, 11)
    np.testing.assert_allclose(lines.lg_peak[:, 0], draws["peak"] + [20, 0], atol=1e-9)
    np.testing.assert_allclose(lines.quiescent_lg_peak[:, 0], draws["peak"] + [-30, -1])
    np.testing.assert_allclose(lines.scatter_up[0, 0], [30, 0.3])
    np.testing.assert_allclose(lines.quiescent_scatter[0, 0], [10, 0.5])
    np.testing.assert_allclose(lines.quiescent_fraction, 1 / (1 + np.e))
    assert fit.posterior["rho"].dims == ("chain", "draw", "rho_pair")
    np.testing.assert_allclose(fit.draws()["rho"], draws["rho"])


def test_a_model_whose_population_cannot_be_kept_says_why():
    catalog = SURVEY.with_variables(["SFR"]).subset(np.arange(25))
    model = one_variable(catalog, lambda a, b: a + b * (catalog.x - 10))
    other = replace(catalog, measurements=catalog.measurements[::-1])
    for galaxies, reason in ((None, r"sf.fit\(catalog, model\)"), (other, "not those of the cat")):
        fit = completed(judged(recorded_fit(model, galaxies, draws=4)[0]))
        assert fit.adequate is None
        with pytest.raises(sf.InputError, match=reason):
            analysis.sequences(fit)
