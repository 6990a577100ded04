from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fabricated import VARIANTS, altered, fabricate
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.adequacy import _conflicts, draws_needed, judge
from sfpymc.inference.pits import transforms
from sfpymc.inference.result import judged
from sfpymc.model.mode import find_modes

WIDTH = 0.3  # dex
PLAIN = {"lognormal": True, "outliers": False, "zeros": "none"}


def known(variables=1, **more):
    """Two equal draws of log-normal variables of scatter WIDTH about 10**(0.8·x)."""
    values = {"lg_peak": 0.0, "peak_slope": 0.8, "shape_slope": 0.0}
    values["lg_shape"] = -2 * np.log10(WIDTH * np.log(10))
    values = {name: np.full(variables, value) for name, value in values.items()} | more
    return {name: np.array([value, value], float) for name, value in values.items()}


def pits_of(catalog, draws, **settings):
    return transforms(catalog, sf.ModelSpec(**PLAIN | settings).for_catalog(catalog), draws)


def survey(size, seed, *, correlation=None, scatter=WIDTH):
    """Log-normal variables with errors of 0.1 dex."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (size, 1))
    matrix = [[1]] if correlation is None else [[1, correlation], [correlation, 1]]
    lg_y = 0.8 * x + scatter * rng.multivariate_normal(np.zeros(len(matrix)), matrix, size)
    data = Measurements(10 ** rng.normal(lg_y, 0.1), 0.1, Kind.DETECTED, True)
    return sf.Catalog(("A", "B")[: len(matrix)], 10 + x[:, 0], data)


def verdict(catalog, **settings):
    """The judgement of a quick fit."""
    [mode, *_] = find_modes(catalog, sf.ModelSpec(**settings).for_catalog(catalog))
    return judge(catalog, mode.spec, mode.draws(draws_needed(catalog, mode.spec)))


def test_pits_in_dex_with_limits_and_mass_errors_are_those_of_a_gaussian():
    catalog = survey(60, 0)
    kind = np.resize([Kind.DETECTED, Kind.UPPER_LIMIT, Kind.LOWER_LIMIT], (60, 1))
    data = replace(catalog.measurements, kind=kind)
    catalog = replace(catalog, measurements=data, lg_mass_error=np.full(60, 0.15))
    [pits] = pits_of(catalog, known(), mass_errors=True, mass_prior="flat").alone
    sd = np.sqrt(WIDTH**2 + 0.1**2 + (0.8 * 0.15) ** 2)
    below = stats.norm.cdf(np.log10(data.value[:, 0]), 0.8 * (catalog.lg_mass - 10), sd)
    assert pits.low[0] == pytest.approx(np.where(kind[:, 0] == 2, 0, below), abs=0.005)
    assert pits.high[0] == pytest.approx(np.where(kind[:, 0] == 3, 1, below), abs=0.005)


def test_pits_given_another_variable_are_those_of_a_bivariate_gaussian():
    catalog = survey(50, 1, correlation=0.7)
    found = pits_of(catalog, known(2, correlation=[[1, 0.7], [0.7, 1]]))
    offsets = np.log10(catalog.measurements.value) - 0.8 * (catalog.lg_mass[:, None] - 10)
    z = offsets / np.hypot(WIDTH, 0.1)
    r = 0.7 * WIDTH**2 / (WIDTH**2 + 0.1**2)
    expected = stats.norm.cdf(z[:, 1], r * z[:, 0], np.sqrt(1 - r**2))
    assert found.in_turn[1].low[0] == pytest.approx(expected, abs=0.006)


def test_pits_of_exact_values_and_zeros_and_far_tails():
    lg_y = np.array([-np.inf, -0.2, 0.3, 7 * WIDTH])
    data = Measurements(10 ** lg_y[:, None], 0.0, Kind.DETECTED, False)
    draws = known(zero_logit=np.log(0.25), zero_slope=0.0)
    found = pits_of(sf.Catalog(["A"], np.full(4, 10.0), data), draws, zeros="joint")
    below = 0.2 + 0.8 * stats.norm.cdf(lg_y / WIDTH)
    assert found.alone[0].high[0] == pytest.approx(below, abs=0.005)
    assert found.alone[0].low[0] == pytest.approx([0, *below[1:]], abs=0.005)
    assert found.chance[3, 0] / stats.norm.sf(7) == pytest.approx(2 * 0.8, rel=0.05)


def test_pits_with_proportional_errors_and_quiescent_galaxies_match_a_simulation():
    value = np.array([[-0.02], [0.05], [0.6], [1.5], [4.0]])
    data = Measurements(value, np.hypot(0.03, 0.3 * value), Kind.DETECTED, False, 0.3)
    catalog = sf.Catalog(["A"], np.full(5, 10.0), data)
    spec = sf.ModelSpec(**PLAIN, quiescent=True)
    low = {
        each.name: np.zeros([1] * len(each.dims)) for each in spec.for_catalog(catalog).parameters
    }
    low = {name: zero for name, zero in low.items() if name.startswith("quiescent")}
    draws = known(**low | {"quiescent_gap": [1.5], "quiescent_lg_shape": [0.0]})
    rng = np.random.default_rng(0)
    z = rng.normal(size=400_000)
    true = np.where(rng.random(z.size) < 0.5, 10**-1.5 * np.exp(z), 10 ** (WIDTH * z))
    expected = (rng.normal(true, np.hypot(0.03, 0.3 * true)) < value).mean(axis=1)
    assert pits_of(catalog, draws, quiescent=True).alone[0].low[0] == pytest.approx(
        expected, abs=0.006
    )


def test_leaving_a_galaxy_out_matches_the_closed_form():
    rng = np.random.default_rng(2)
    lg_y = rng.normal(0, WIDTH, 8)
    data = Measurements(10 ** lg_y[:, None], 0.0, Kind.DETECTED, False)
    draws = {name: np.repeat(x, 500, axis=0) for name, x in known().items()}
    draws["lg_peak"] = stats.norm.ppf((np.arange(1000)[:, None] + 0.5) / 1000)
    draws["lg_peak"] = lg_y.mean() + WIDTH / np.sqrt(8) * draws["lg_peak"]
    [pits] = pits_of(sf.Catalog(["A"], np.full(8, 10.0), data), draws).alone
    expected = stats.norm.cdf(lg_y, (lg_y.sum() - lg_y) / 7, WIDTH * np.sqrt(8 / 7))
    assert pits.low[0] == pytest.approx(expected, abs=0.005)


def test_right_models_seldom_fail():
    verdicts = [verdict(survey(100, seed), **PLAIN).adequate for seed in range(20)]
    assert verdicts.count(True) >= 19


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("lg_peak", 0.15, "A lies lower"),
        ("lg_peak", -0.15, "A lies higher"),
        ("lg_shape", -2 * np.log10(0.45 * np.log(10)), "A scatters less"),
        ("lg_shape", -2 * np.log10(0.15 * np.log(10)), "A scatters more"),
    ],
)
def test_a_peak_or_scatter_that_is_wrong_by_015_dex_fails(name, value, words):
    priors = {name: sf.Prior(distribution="Fixed", value=value)}
    found = verdict(survey(500, 3), **PLAIN, priors=priors)
    assert found.adequate is False
    assert words in found.sentences[1]
    assert "fixed values" in found.sentences[2]


def test_a_bend_fails_at_some_masses():
    catalog = survey(1000, 4)
    value = catalog.measurements.value * 10 ** (-0.5 * (catalog.lg_mass[:, None] - 10) ** 2)
    found = verdict(catalog.with_measurements(replace(catalog.measurements, value=value)), **PLAIN)
    assert "A lies higher than the model predicts at lg M* 9.7 to 10.4" in found.sentences[1]
    assert "bending = true" in found.sentences[-1]


def test_a_wrong_correlation_fails():
    catalog = survey(500, 5, correlation=0.7)
    spec = sf.ModelSpec(**PLAIN).for_catalog(catalog)
    found = judge(catalog, spec, known(2, correlation=[[1, 0.2], [0.2, 1]]))
    assert "The correlation of A and B is higher" in found.sentences[1]


def test_a_large_survey_does_not_fail_for_a_misfit_that_is_too_small_to_matter():
    catalog = survey(40_000, 6)
    found = judge(catalog, sf.ModelSpec(**PLAIN).for_catalog(catalog), known(lg_peak=[0.01]))
    assert found.adequate is True


def test_gaps_that_depend_on_another_variable_are_no_misfit():
    catalog = survey(2000, 7, correlation=0.8)
    is_low = catalog.measurements.value[:, :1] < 10 ** (0.8 * (catalog.lg_mass[:, None] - 10))
    gaps = catalog.measurements.with_gaps(is_low & [False, True])
    assert verdict(catalog.with_measurements(gaps), **PLAIN).adequate is True


@pytest.mark.parametrize("settings", [PLAIN, {}, {"quiescent": True}])
@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_a_typo_is_named(settings, factor):
    catalog = survey(300, 8)
    value = catalog.measurements.value.copy()
    value[41] *= factor
    catalog = catalog.with_measurements(replace(catalog.measurements, value=value))
    found = verdict(replace(catalog, ids=[f"G{i}" for i in range(300)]), **settings)
    assert "row 42 (ID G41), where A is" in found.details.attrs["suspects"]


def test_outliers_that_are_no_minority_fail_even_if_they_fit():
    fit = fabricate(values={"outlier_fraction": 0.45}, names=("A",))
    assert fit.adequate is False
    assert '"outliers" of A hold 45%' in fit.adequacy


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_has_uniform_pits_at_its_true_parameters(variant):
    pits = fabricate(size=1500, **VARIANTS[variant]).pits
    drawn = np.random.default_rng(0).uniform(pits["pit_low"], pits["pit_high"])
    assert stats.kstest(drawn, "uniform").pvalue > 0.001


def test_the_verdict_is_saved_and_a_copy_to_share_names_no_galaxy(tmp_path):
    fit = fabricate()
    fit["catalog"]["value"].values.flags.writeable = True
    fit["catalog"]["value"].values[np.argmax(fit["catalog"]["kind"].values[:, 0] == 1), 0] = 1e5
    fit = judged(fit)
    fit.save(tmp_path / "posterior.nc")
    loaded = sf.load(tmp_path)
    assert "adequacy" in loaded.tree
    assert "fit worst" in loaded.adequacy
    assert loaded.adequacy in str(loaded)
    assert loaded.pits.equals(fit.pits)
    shared = sf.analysis.without_galaxies(loaded)
    assert shared.adequate is fit.adequate is not None
    assert "row" not in shared.adequacy
    assert shared.pits is None


def test_a_fit_of_format_1_is_judged_on_demand():
    fit = sf.load(Path(__file__).with_name("format-1.nc"))
    assert fit.adequate is True
    assert "provisional" in fit.adequacy
    assert len(fit.pits) == np.count_nonzero(fit.catalog.measurements.kind)


def test_what_cannot_be_judged_says_why():
    fits = {
        "your own": altered(fabricate(), specification="null"),
        "does not hold its galaxies": altered(fabricate(), drop=["catalog"]),
        "20 galaxies or more": fabricate(size=10),
    }
    for reason, fit in fits.items():
        assert fit.adequate is None
        assert reason in fit.adequacy


def test_a_quiescent_share_that_rises_with_mass_fails_the_papers_model():
    catalog = survey(500, 9)
    is_low = np.random.default_rng(0).uniform(9, 12, 500) < catalog.lg_mass
    value = catalog.measurements.value * np.where(is_low, 0.03, 1.0)[:, None]
    catalog = catalog.with_measurements(replace(catalog.measurements, value=value))
    assert verdict(catalog).adequate is False
    assert verdict(catalog, **PLAIN, quiescent=True).adequate is True


@pytest.mark.parametrize(("share", "matters"), [(0.05, 0.1), (0.2, 0.05)])
def test_a_smaller_misfit_of_the_shape_matters_if_outliers_are_many(share, matters):
    tests = fabricate(names=("A",), values={"outlier_fraction": share}).misfits
    assert tests.query("all_masses and degree == 4")["matters"].item() == matters


@pytest.mark.parametrize(("scatter", "rejected"), [(0.45, False), (0.3, True)])
def test_the_evidence_rejects_a_wrong_fixed_scatter(scatter, rejected):
    rng = np.random.default_rng(12)
    x = rng.uniform(-1, 1, 600)
    peaks = 0.7 * x - 1.5 * (rng.random(600) < 0.25)
    values = 10 ** rng.normal(peaks, np.hypot(0.45, 0.1))[:, None]
    catalog = sf.Catalog(("SFR",), 10 + x, Measurements(values, 0.1, Kind.DETECTED, True))
    fixed = {"distribution": "Fixed", "value": -2 * np.log10(scatter * np.log(10))}
    spec = sf.ModelSpec(lognormal=True, outliers=False, quiescent=True, priors={"lg_shape": fixed})
    spec = spec.for_catalog(catalog)
    assert bool(_conflicts(catalog, spec)) == rejected
