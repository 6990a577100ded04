"""Mocks, checks and predictions of selected, weighted and combined surveys.

The surveys are synthetic, and made with NumPy alone: lg SFR and lg MHI are bivariate normal.
"""

from dataclasses import replace

import numpy as np
import pytest
from fabricated import VARIANTS, about, fabricate
from scipy import integrate, stats
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis import views
from sfpymc.analysis.gas.depletion import apparent_with_weights
from sfpymc.catalog import Kind, Measurements, Selection, SharedError, Surveys
from sfpymc.cli import app
from sfpymc.model.mode import find_modes

NAN = np.nan
PEAK = np.array([0.0, 0.5])
SLOPE = np.array([0.7, 0.4])
COVARIANCE = np.array([[0.09, 0.072], [0.072, 0.16]])
TRUTH = {
    "lg_peak": PEAK,
    "peak_slope": SLOPE,
    "lg_shape": -np.log10(COVARIANCE.diagonal() * np.log(10) ** 2),
    "shape_slope": np.zeros(2),
    "correlation": np.array([[1, 0.6], [0.6, 1]]),
}
SPEC = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
OFFSET = {"calibration_offset": np.array([[0.0, 0.2]])}


def universe(size, rng):
    """Return the x and the true lg values of a complete sample."""
    x = rng.uniform(-1, 1, size)
    return x, PEAK + x[:, None] * SLOPE + rng.multivariate_normal([0, 0], COVARIANCE, size)


def wide(size, seed, *, width=0.0, offset=0.0):
    """Return a survey that is flux-limited in MHI. All its errors and limits grow with distance."""
    rng = np.random.default_rng(seed)
    x, lg = universe(size, rng)
    lg_distance = np.log10(rng.uniform(0.01, 1, size)) / 3
    threshold = 10 ** (1.2 + 2 * lg_distance)
    floor = 10 ** (-0.3 + 2 * lg_distance + rng.normal(0, 0.05, size))
    errors = np.column_stack([floor, threshold / 6])
    values = 10 ** (lg + np.array([0, offset])) + errors * rng.standard_normal(lg.shape)
    kept = values[:, 1] > threshold * 10 ** (width * rng.standard_normal(size))
    is_limit = values < errors * [3, -np.inf]
    kinds = np.where(is_limit, Kind.UPPER_LIMIT, Kind.DETECTED)
    data = Measurements(np.where(is_limit, 3 * errors, values), errors, kinds, False)
    selection = Selection(threshold[kept, None] * [NAN, 1], width=width)
    return sf.Catalog(["SFR", "MHI"], 10 + x[kept], data[kept], selection=selection)


def combined(seed):
    """Return `wide`, 0.2 dex too high in MHI, after a complete survey that has gaps in SFR."""
    rng = np.random.default_rng([seed, 1])
    x, lg = universe(800, rng)
    deep = Measurements(10 ** (lg + rng.normal(0, 0.05, lg.shape)), 0.05, Kind.DETECTED, True)
    deep = deep.with_gaps(rng.random(lg.shape) < [0.3, 0])
    other = wide(5000, seed, offset=0.2)
    return sf.Catalog(
        other.variables,
        np.r_[10 + x, other.x],
        Measurements.concatenate([deep, other.measurements]),
        selection=Selection.concatenate([Selection(np.full(lg.shape, NAN)), other.selection]),
        surveys=Surveys(["deep", "wide"], np.repeat([0, 1], [800, len(other)]), [[0, 0], [0, 0.3]]),
    )


def weighted(size, seed):
    """Return a survey that keeps the galaxies rich in MHI more often, with weights to undo that."""
    rng = np.random.default_rng(seed)
    x, lg = universe(size, rng)
    lg += rng.normal(0, 0.05, lg.shape)
    chance = np.clip(10 ** (0.8 * (lg[:, 1] - 1.3)), 0, 1)
    kept = rng.random(size) < chance
    data = Measurements(10 ** lg[kept], 0.05, Kind.DETECTED, True)
    return sf.Catalog(["SFR", "MHI"], 10 + x[kept], data, weights=1e-6 / chance[kept])


def fit_of(catalog, truth=TRUTH, **more):
    truth = truth | OFFSET if catalog.surveys else truth
    return about(truth, SPEC.for_catalog(catalog), catalog, **more)


def assert_alike(found, expected):
    """Compare the masses, thresholds, values, errors, limits and gaps of two catalogues."""

    def columns(catalog):
        data = catalog.measurements
        yield "x", catalog.x
        if catalog.selection:
            threshold = catalog.selection.above[:, 1]
            yield "threshold", threshold
            yield "margin", data.value[:, 1] / threshold
        for k in range(2):
            yield f"value {k}", data.value[:, k]
            yield f"kind {k}", data.kind[:, k]
            yield f"error {k}", data.error[:, k].round(9)

    for (name, own), (_, other) in zip(columns(found), columns(expected), strict=True):
        assert stats.ks_2samp(own, other, nan_policy="omit").statistic < 0.075, name
    if found.selection:
        # The depths alone scatter by 0.25 dex. Some 100 limits fix their level to 0.02 dex.
        own, other = (
            np.log10(each.measurements.error[:, 0] / each.selection.above[:, 1])
            for each in (found, expected)
        )
        assert own.mean() == pytest.approx(other.mean(), abs=0.04)
        assert own.std() == pytest.approx(other.std(), abs=0.02)


@pytest.mark.parametrize("width", [0.0, 0.15])
def test_a_mock_of_a_selected_survey_is_like_another_such_survey(width):
    made = analysis.mock(fit_of(wide(8000, 1, width=width)), 3000, seed=1)
    assert len(made.apparent) == 3000
    assert (made.apparent.selection.width[:, 1] == width).all()
    assert_alike(made.apparent, wide(20_000, 2, width=width))
    data = made.apparent.measurements[:, 1]
    np.testing.assert_allclose(data.error, made.apparent.selection.above[:, 1] / 6)
    assert np.std((data.value - made.true.MHI) / data.error) == pytest.approx(1, abs=0.07)


def test_other_parameters_change_which_thresholds_are_passed():
    richer = {"lg_peak": np.array([0.0, 0.8])}
    made = analysis.mock(fit_of(wide(12_000, 3)), 4000, parameters=richer, seed=1)
    assert_alike(made.apparent, wide(20_000, 4, offset=0.3))


def test_a_selection_that_nothing_passes_is_refused_and_a_hopeless_place_is_reported():
    catalog = wide(500, 5)
    with pytest.raises(sf.InputError, match="fewer than one galaxy in 1,000"):
        analysis.mock(fit_of(catalog), 10, parameters={"lg_peak": PEAK - 5})
    factor = np.where(np.arange(len(catalog)) == 0, 1e4, 1)[:, None]
    data = catalog.measurements
    far = replace(
        catalog,
        measurements=replace(data, value=data.value * factor, error=data.error * factor),
        selection=Selection(catalog.selection.above * factor),
    )
    assert "thresholds of 1 fitted" in analysis.mock(fit_of(far), 50, seed=1).apparent.notes[0]
    assert analysis.predictive_check(fit_of(far), replicates=4).left_out == 1


def test_each_survey_of_a_mock_is_like_its_own_and_a_refit_recovers_the_truth(monkeypatch):
    monkeypatch.setattr(analysis.mocks, "PART", 2500)
    fit = fit_of(combined(1))
    made = analysis.mock(fit, 4000, seed=1)
    other = combined(2)
    for s, offset in enumerate([0.0, 0.2]):
        own = made.apparent.surveys.index == s
        assert own.mean() == pytest.approx(np.mean(other.surveys.index == s), abs=0.04)
        assert_alike(made.apparent.subset(own), other.subset(other.surveys.index == s))
        ratio = made.apparent.measurements.value[own, 1] / made.true.MHI[own]
        assert np.log10(np.median(ratio)) == pytest.approx(offset, abs=0.02)
    [mode, *_] = find_modes(made.apparent, fit.spec)
    draws = mode.draws(200)
    for name in ("lg_peak", "peak_slope", "lg_shape", "calibration_offset"):
        error = draws[name].std(axis=0)
        assert (abs(mode.values[name] - made.parameters[name]) <= 3 * error).all(), name


def test_surveys_are_not_pooled_and_cannot_be_imitated_without_their_galaxies():
    fit = fit_of(combined(1))
    survey = analysis.fitted_survey(fit)
    deep, other = survey.parts.values()
    assert deep.errors[0].dex and not deep.errors[0].has_limits
    assert other.errors[0].cut == 3 and not other.errors[1].has_limits
    assert other.errors[0].depth_slope == pytest.approx(1, abs=0.05)
    with pytest.raises(sf.InputError, match="errors of its own"):
        survey.observe([10.0], [[1.0, 1.0]])
    small = analysis.without_galaxies(fit)
    assert analysis.fitted_survey(small) == survey
    with pytest.raises(sf.InputError, match="need the fitted galaxies"):
        analysis.mock(small, 10)


def test_a_mock_of_a_weighted_sample_is_the_complete_population():
    made = analysis.mock(fit_of(weighted(12_000, 1)), 4000, seed=1)
    assert made.apparent.weights is None
    x, lg = universe(20_000, np.random.default_rng(2))
    assert stats.ks_2samp(made.apparent.x, 10 + x).statistic < 0.05
    assert stats.ks_2samp(made.true.MHI, 10 ** lg[:, 1]).statistic < 0.05


def simulation(size, seed):
    x, lg = universe(size, np.random.default_rng(seed))
    return sf.Catalog(["SFR", "MHI"], 10 + x, Measurements(10**lg, 0.0, Kind.DETECTED, False))


def test_a_simulation_loses_as_many_galaxies_as_the_real_survey_did():
    galaxies = simulation(20_000, 1)
    seen = analysis.observe(fit_of(wide(20_000, 2)), galaxies, seed=1)
    expected = wide(20_000, 3)
    assert len(seen) == pytest.approx(len(expected), rel=0.08)
    assert list(seen.cuts.values()) == [len(galaxies) - len(seen)]
    np.testing.assert_array_equal(seen.x, galaxies.x[seen.ids - 1])
    assert_alike(seen, expected)


@pytest.mark.parametrize("thresholds", ["the same at every mass", "set by the mass"])
def test_a_simulation_loses_the_dwarfs_that_lie_beyond_the_surveys_reach(thresholds):
    """With the same thresholds at every mass, the dwarfs never pass the higher half of them."""

    def survey(size, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, size)
        lg = 1.5 * x + rng.normal(0, 0.3, size)
        cut = rng.uniform(-1.5, 1.5, size)
        if thresholds == "set by the mass":
            cut = 1.5 * x + cut / 3
        whole = sf.Catalog(
            ["SFR"], 10 + x, Measurements(10 ** lg[:, None], 0, Kind.DETECTED, False)
        )
        return whole, replace(
            whole.subset(lg > cut), selection=Selection(10 ** cut[lg > cut, None])
        )

    truth = only_sfr(TRUTH) | {"peak_slope": np.array([1.5])}
    whole, expected = survey(20_000, 1)
    seen = analysis.observe(fit_of(survey(8000, 2)[1], truth), whole, seed=1)
    counts = (np.histogram(each.x, np.linspace(9, 11, 5))[0] for each in (seen, expected))
    np.testing.assert_allclose(*counts, rtol=0.2)


def test_a_simulation_gets_the_surveys_in_their_fitted_shares_and_with_their_offsets():
    galaxies = simulation(12_000, 1).with_variables(["MHI"])
    fit = fit_of(combined(1))
    seen = analysis.observe(fit, galaxies, seed=1)
    assert seen.surveys.index.mean() == pytest.approx(fit.catalog.surveys.index.mean(), abs=0.04)
    ratio = seen.measurements.value / galaxies.measurements.value[seen.ids - 1]
    for s, offset in enumerate([0.0, 0.2]):
        found = np.log10(np.median(ratio[seen.surveys.index == s]))
        assert found == pytest.approx(offset, abs=0.02)


def test_a_simulation_that_the_selection_cannot_be_applied_to_is_refused():
    fit = fit_of(wide(500, 1))
    galaxies = simulation(20, 1)
    data = galaxies.measurements
    faults = {
        "according to its MHI": galaxies.with_variables(["SFR"]),
        "row 1, column 'MHI'": galaxies.with_measurements(data.with_gaps([False, True])),
        "All the galaxies": galaxies.with_measurements(replace(data, value=data.value * 1e-9)),
        "selection of its own": replace(galaxies, selection=Selection(1e-9)),
    }
    for message, faulty in faults.items():
        with pytest.raises(sf.InputError, match=message):
            analysis.observe(fit, faulty, seed=1)


@pytest.mark.parametrize("make", [lambda: wide(3000, 6), lambda: combined(3)])
def test_a_check_passes_the_true_model_and_fails_one_that_ignored_the_selection(make):
    catalog = make()
    assert analysis.predictive_check(fit_of(catalog, draws=40)).bins.outside.mean() < 0.2
    naive = TRUTH | {"lg_peak": np.array([0.2, 0.9])}
    assert analysis.predictive_check(fit_of(catalog, naive, draws=20)).bins.outside.mean() > 0.4


def test_a_check_of_weighted_samples_raises_false_alarms_at_about_the_stated_rate():
    checks = [analysis.predictive_check(fit_of(weighted(2000, s), draws=40)) for s in range(8)]
    assert 0.01 < np.mean([each.bins.outside.mean() for each in checks]) < 0.13
    unweighted = replace(weighted(2000, 0), weights=None)
    assert analysis.predictive_check(fit_of(unweighted, draws=20)).bins.outside.mean() > 0.4


def test_thresholds_are_converted_with_their_values():
    catalog = wide(600, 7)
    data = catalog.measurements
    other = replace(
        catalog,
        measurements=replace(data, value=data.value / [1, 1e3], error=data.error / [1, 1e3]),
        selection=Selection(catalog.selection.above / 1e3),
        units=(catalog.units[0], "1e3 Msun"),
    )
    found = analysis.predict(fit_of(catalog), other, draws=2).catalog
    np.testing.assert_allclose(found.selection.above, catalog.selection.above)


def one_galaxy(lg, error=0.1, **more):
    data = Measurements([10 ** np.array(lg)], error, Kind.DETECTED, True).with_gaps(np.isnan(lg))
    return sf.Catalog(["SFR", "MHI"], [10.0], data, **more)


def lg_quantiles(prediction, name):
    return np.log10([prediction.quantile(name, q)[0] for q in (0.025, 0.5, 0.975)])


def with_draws(fit, **draws):
    """Return a fit of 2 × 20 draws, in which some parameters take these values."""
    tree = fit.tree.copy(deep=True)
    for name, values in draws.items():
        tree["posterior"][name].values[:] = values.reshape(tree["posterior"][name].shape)
    return sf.Fit(tree)


@pytest.mark.parametrize("shared", [0.0, 0.04])
@pytest.mark.parametrize("lg", [[0.3, 1.2], [NAN, 1.2], [0.3, NAN]])
def test_true_values_are_on_the_anchors_scale_and_allow_for_the_offsets_error(lg, shared):
    offsets = 0.2 + 0.1 * stats.norm.ppf((np.arange(40) + 0.5) / 40)
    fit = with_draws(fit_of(combined(1), draws=40), calibration_offset=np.outer(offsets, [0, 1]))
    more = {"shared_errors": [SharedError("distance", shared, {"MHI": 1})]} if shared else {}
    found = analysis.predict(fit, one_galaxy(lg, 0.05, **more), survey="wide", draws=40)

    seen = ~np.isnan(lg)
    total = COVARIANCE + np.diag([0.05**2, 0.05**2 + offsets.var() + shared**2])
    gain = COVARIANCE[:, seen] @ np.linalg.inv(total[np.ix_(seen, seen)])
    mean = PEAK + gain @ (lg - PEAK - [0, 0.2])[seen]
    sd = np.sqrt((COVARIANCE - gain @ COVARIANCE[seen]).diagonal())
    for k, name in enumerate(["SFR", "MHI"]):
        expected = stats.norm.ppf([0.025, 0.5, 0.975], mean[k], sd[k])
        np.testing.assert_allclose(lg_quantiles(found, name), expected, atol=0.012)


def test_predictions_of_fitted_galaxies_cover_the_truth_in_each_survey():
    made = analysis.mock(fit_of(combined(1)), 800, seed=2)
    for hide in ((), "MHI"):
        found = analysis.predict(fit_of(made.apparent), hide=hide, draws=2)
        for name in ("SFR", "MHI"):
            levels = found.cdf(name, made.true[name])
            for s in range(2):
                own = levels[made.apparent.surveys.index == s]
                assert stats.kstest(own, "uniform").pvalue > 0.002, (hide, name, s)


@pytest.mark.parametrize(("width", "dex"), [(0.0, True), (0.2, True), (0.2, False)])
def test_a_hidden_variable_is_still_known_to_have_passed_its_cut(width, dex):
    fit = fit_of(wide(300, 1))
    galaxy = one_galaxy([NAN, 1.3], selection=Selection([[NAN, 10.0]], width=width))
    if not dex:
        galaxy = galaxy.with_measurements(replace(galaxy.measurements, error=0.01, dex=False))
    found = analysis.predict(fit, galaxy, hide="MHI", draws=2)
    assert (found.catalog.measurements.kind == Kind.MISSING).all()
    lg = np.linspace(-2, 4, 3001)
    density = stats.norm.pdf(lg, 0.5, 0.4) * stats.norm.cdf(lg, 1, np.hypot(0.1 * dex, width))
    cdf = integrate.cumulative_trapezoid(density, initial=0)
    expected = np.interp([0.025, 0.5, 0.975], cdf / cdf[-1], lg)
    np.testing.assert_allclose(lg_quantiles(found, "MHI"), expected, atol=0.02)


def test_a_new_galaxy_weights_the_draws_by_its_likelihood_given_its_selection():
    peaks = np.linspace(0.0, 1.0, 40)
    fit = with_draws(fit_of(wide(300, 1), draws=40), lg_peak=np.outer(peaks, [0, 1]))
    galaxy = one_galaxy([NAN, 1.3], selection=Selection([[NAN, 10**1.2]]))
    found = analysis.predict(fit, galaxy, draws=40)
    seen = stats.norm(peaks, np.sqrt(0.17))
    weights = seen.pdf(1.3) / seen.sf(1.2)
    sfr = stats.norm(0.072 / 0.17 * (1.3 - peaks), np.sqrt(0.09 - 0.072**2 / 0.17))
    expected = np.average(sfr.cdf(0.3), weights=weights)
    assert found.cdf("SFR", 10**0.3)[0] == pytest.approx(expected, abs=0.005)


def test_predictions_that_would_be_biased_are_refused():
    catalog = wide(300, 1)
    fit = fit_of(catalog)
    faults = {
        "selected on LCO": (replace(catalog, variables=("SFR", "LCO")), {}),
        "calibration offset for MHI": (combined(1), {}),
        "no survey 'wide'": (catalog, {"survey": "wide"}),
        "no 'MH2'": (catalog, {"hide": ["MH2"]}),
        "between two": (one_galaxy([0, 1], selection=Selection(0.1, 100)), {"hide": "MHI"}),
    }
    for message, (galaxies, options) in faults.items():
        with pytest.raises(sf.InputError, match=message):
            analysis.predict(fit, galaxies, **options)


def test_offsets_from_the_sequence_are_free_of_the_calibration():
    fit = fit_of(combined(1))
    galaxy = one_galaxy([0.3, 1.2], surveys=Surveys(["wide"], [0]))
    np.testing.assert_allclose(analysis.offsets(fit, galaxy), [[0.3, 0.5]])
    other = replace(wide(200, 1), variables=("SFR", "LCO"))
    of_sfr = fit_of(weighted(200, 1).with_variables(["SFR"]), only_sfr(TRUTH))
    assert analysis.offsets(of_sfr, other).shape == (len(other), 1)


def only_sfr(truth):
    return {name: value[:1] for name, value in truth.items() if name != "correlation"}


def test_a_slice_shows_the_whole_population_beside_the_selected_galaxies():
    seen = views.mass_slice(fit_of(wide(3000, 1)), ("SFR", "MHI"), lg_mass=10.0, width=0.1)
    np.testing.assert_allclose(seen.true.mean(axis=0), PEAK, atol=0.03)
    assert np.nanmean(seen.mock[:, 1]) == pytest.approx(np.nanmean(seen.data[:, 1]), abs=0.1)
    assert np.nanmean(seen.mock[:, 1]) > PEAK[1] + 0.3


def test_apparent_depletion_times_of_a_weighted_sample_are_those_of_its_population():
    catalog = weighted(20_000, 1)
    fit = fit_of(catalog)
    found, weights = apparent_with_weights(fit, catalog, gas="HI")
    expected = analysis.apparent_depletion(
        fit, analysis.mock(fit, 20_000, seed=1).apparent, gas="HI"
    )
    assert found.slope == pytest.approx(expected.slope, abs=3 * found.slope_error)
    mean = np.average(found.lg_time, weights=weights)
    assert mean == pytest.approx(expected.lg_time.mean(), abs=0.03)


def test_a_mock_is_written_with_its_selection_and_surveys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(analysis.mocks, "PART", 299)
    fit = fit_of(combined(1))
    fit.save("fit.nc")
    result = CliRunner().invoke(app, "mock --fit fit.nc --size 600 --seed 3 --out made")
    assert result.exit_code == 0, result.output
    read = sf.read_catalog("made/mock.csv")
    made = analysis.mock(fit, 600, seed=3).apparent
    np.testing.assert_allclose(read.selection.above, made.selection.above, rtol=1e-5)
    names = [np.take(each.surveys.names, each.surveys.index) for each in (read, made)]
    np.testing.assert_array_equal(*names)
    assert SPEC.for_catalog(read).calibration == fit.spec.calibration

    result = CliRunner().invoke(app, "mock --fit fit.nc --observe made/true.csv --out seen")
    listed = len(sf.read_catalog("seen/mock.csv"))
    assert f"lists {listed} of the 600 galaxies. The other {600 - listed} fail" in result.output

    command = "predict made/mock.csv --fit fit.nc --hide MHI --limit SFR=1 --draws 2 --out found"
    assert "at 3σ" in CliRunner().invoke(app, command).output


def test_the_mixtures_take_a_tables_weights_and_refuse_its_selection():
    catalog = weighted(500, 1)
    sample = sf.sfs.read_sample(catalog.to_frame())
    np.testing.assert_allclose(sample.weight, catalog.weights)
    with pytest.raises(sf.InputError, match="'MHI_selected_above': only `sfpymc fit`"):
        sf.sfs.read_sample(wide(500, 1).to_frame())


@pytest.mark.parametrize("variant", ["all that fit can choose", "quiescent, zeros, groups"])
def test_predictions_of_selected_mocks_are_calibrated_in_the_richest_models(variant):
    """The cut is from above, on a variable that has upper limits."""
    fit = fabricate(size=400, **VARIANTS[variant])
    values = fit.catalog.measurements.value[:, 0]
    ceiling = 10 ** (0.6 * (fit.catalog.x - 10))
    kept = values < ceiling
    cuts = Selection(NAN, ceiling[kept, None] * [1, NAN, NAN])
    truth = analysis.typical_parameters(fit)
    fit = about(truth, fit.spec, replace(fit.catalog.subset(kept), selection=cuts))
    made = analysis.mock(fit, 400, seed=1)
    is_limit = [
        each.measurements.kind[:, 0] == Kind.UPPER_LIMIT for each in (made.apparent, fit.catalog)
    ]
    assert is_limit[0].mean() == pytest.approx(is_limit[1].mean(), abs=0.1)
    found = analysis.predict(fit, made.apparent, hide="SFR", draws=2)
    true = made.true.SFR.to_numpy()
    levels = found.cdf("SFR", true) * np.where(true == 0, np.random.default_rng(0).random(400), 1)
    assert stats.kstest(levels, "uniform").pvalue > 0.002
