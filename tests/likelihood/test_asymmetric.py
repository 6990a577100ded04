"""Errors with two sides. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from fabricated import about
from scipy import integrate, stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Axis, ErrorCorrelation, Kind, Measurements
from sfpymc.likelihood.population import flattened
from sfpymc.likelihood.quadrature.checking import improve
from sfpymc.likelihood.quadrature.rules import default_rule
from sfpymc.model import simulate
from sfpymc.model.mode import find_modes

PLAIN = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
WIDTH = 0.3
TRUTH = {
    "lg_peak": [0.1],
    "peak_slope": [0.0],
    "lg_shape": [-2 * np.log10(np.log(10) * WIDTH)],
    "shape_slope": [0.0],
}
FORMS = ("linear", "dex", "linear scale")


def response(kind, excess, down, up):
    """The density of true less measured, or its integral, from two half-normals."""
    shares = np.array([down, up]) / (down + up)
    if kind == Kind.DETECTED:
        return shares @ [stats.halfnorm.pdf(-excess, 0, down), stats.halfnorm.pdf(excess, 0, up)]
    above = shares @ [stats.halfnorm.cdf(-excess, 0, down), stats.halfnorm.sf(excess, 0, up)]
    return above if kind == Kind.UPPER_LIMIT else 1 - above


@pytest.mark.parametrize("form", FORMS)
def test_the_likelihood_is_that_of_a_split_normal(form):
    rng = np.random.default_rng(0)
    size = 60
    value = 10 ** rng.normal(0.1, 0.4, size) - (form != "dex") * 0.8
    error = 10 ** rng.uniform(-2.5, -0.3, size) + 0.3 * np.maximum(-value, 0)
    asymmetry = rng.uniform(-0.9, 0.9, size)
    kind = rng.choice([Kind.DETECTED, Kind.DETECTED, Kind.UPPER_LIMIT, Kind.LOWER_LIMIT], size)
    if form == "linear scale":
        value = value.clip(max=1.2)
    entries = Measurements(value, error, kind, form == "dex", asymmetry=asymmetry)[:, None]
    scales = ["linear" if form == "linear scale" else "log"]
    catalog = sf.Catalog(["y"], np.full(size, 10.0), entries, scales=scales)

    t = np.linspace(-2.5, 2.7, 60_001)
    true = 10**t if form == "linear" else t
    expected = []
    for v, e, a, k in zip(value, error, asymmetry, kind, strict=True):
        g = response(k, true - (np.log10(v) if form == "dex" else v), e * (1 - a), e * (1 + a))
        jacobian = v * np.log(10) if form == "dex" and k == Kind.DETECTED else 1.0
        expected.append(
            np.log(integrate.trapezoid(g * stats.norm.pdf(t, 0.1, WIDTH), t) / jacobian)
        )
    np.testing.assert_allclose(sf.log_likelihood(catalog, TRUTH, model=PLAIN), expected, atol=3e-3)
    if form == "dex":  # the rule that a fit starts from, which must not take a closed form
        population = sf.Population(lg_peak=0.1, lg_shape=TRUTH["lg_shape"][0], lognormal=True)
        rough = default_rule(catalog.measurements).log_likelihood(population)
        assert np.median(abs(rough - expected)) < 0.005


def split(rng, down, up, size):
    """Draws of true less measured."""
    return np.where(rng.random(size) < up / (up + down), up, -down) * abs(rng.normal(size=size))


def survey(form, size=3000):
    rng = np.random.default_rng(2)
    x = rng.uniform(9, 11, size)
    t = 0.1 + 0.5 * (x - 10) + rng.normal(0, WIDTH, size)
    down = rng.uniform(0.03, 0.1, size)
    up = rng.uniform(0.2, 0.4, size)
    seen = (10**t if form == "linear" else t) - split(rng, down, up, size)
    limit = 0.3 if form == "linear" else -0.5
    table = {"lgMstar": x, "y": np.maximum(seen, limit), "lo": -down, "hi": up, "f": seen < limit}
    settings = {"fit_scale": "linear"} if form == "linear scale" else {"log": form == "dex"}
    return sf.read_catalog(table, columns={"y": {"error": ["lo", "hi"], "upper": "f", **settings}})


@pytest.mark.parametrize("form", FORMS)
def test_a_relation_is_recovered_and_judged_adequate(form):
    catalog = survey(form)
    spec = PLAIN.for_catalog(catalog)
    [mode, *_] = find_modes(catalog, spec)
    draws = mode.draws(200)
    for name, true in (TRUTH | {"peak_slope": [0.5]}).items():
        assert abs(mode.values[name] - true) < 3 * draws[name].std()
    assert draws["lg_peak"].std() < 0.01  # averaged errors would move it by 0.07 dex or more

    fit = about(mode.values, spec, catalog.subset(slice(600)), spread=0.005)
    assert stats.kstest(_spread_pits(fit), "uniform").pvalue > 0.01
    for made in (
        analysis.mock(fit, 3000, seed=1).apparent,
        simulate(catalog, mode.values, model=spec, seed=1),
    ):
        assert np.median(made.measurements.asymmetry) == pytest.approx(0.65, abs=0.05)
        again = find_modes(made, PLAIN.for_catalog(made))[0]
        assert again.values["lg_peak"] == pytest.approx(mode.values["lg_peak"], abs=0.025)


def _spread_pits(fit):
    return np.random.default_rng(0).uniform(fit.pits["pit_low"], fit.pits["pit_high"])


def test_asymmetric_errors_in_x_correct_the_relation():
    rng = np.random.default_rng(3)
    size = 2000
    true = rng.normal(0, 1, size)
    table = {"q": true - split(rng, 0.1, 0.6, size), "e_q": 0.1, "E_q": 0.6, "e_y": 0.1}
    table["y"] = 0.1 + 1.4 * true + rng.normal(0, np.hypot(WIDTH, 0.1), size)
    catalog = sf.read_catalog(table, columns={"x": {"column": "q", "pivot": 0}, "y": {"log": True}})
    [mode, *_] = find_modes(catalog, PLAIN.replace(mass_errors=True).for_catalog(catalog))
    # With averaged errors the peak would be 0.56 dex higher, and with none the slope 1.2.
    assert mode.values["lg_peak"] == pytest.approx(0.1, abs=0.04)
    assert mode.values["peak_slope"] == pytest.approx(1.4, abs=0.05)


def test_both_sides_survive_tables_and_saving():
    table = pd.DataFrame({"lgMstar": [9.0, 10.0], "e_lgMstar": 0.1, "E_lgMstar": [0.1, 0.3]})
    catalog = sf.read_catalog(table.assign(SFR=2.0, e_SFR=[0.1, 0.2], E_SFR=[0.3, 0.2]))
    for copy in (
        sf.read_catalog(catalog.to_frame()),
        sf.Catalog.from_dataset(catalog.to_dataset()),
    ):
        np.testing.assert_allclose(copy.measurements.error[:, 0], 0.2)
        np.testing.assert_allclose(copy.measurements.asymmetry[:, 0], [0.5, 0])
        np.testing.assert_allclose(copy.subset([1, 0]).x_asymmetry, [0.5, 0])


def test_percentiles_give_the_mean_of_a_skewed_distribution():
    skewed = stats.lognorm(0.3)
    low, middle, high = skewed.ppf(stats.norm.cdf([-1, 0, 1]))
    table = {"lgMstar": [10.0], "SFR": middle, "SFR_p16": low, "SFR_p84": high}
    data = sf.read_catalog(table).measurements
    down, up = (data.error.item() * (1 + sign * data.asymmetry.item()) for sign in (-1, 1))
    mean = middle + split(np.random.default_rng(0), down, up, 400_000).mean()
    assert abs(mean - skewed.mean()) < 0.25 * (skewed.mean() - middle)


def test_sides_that_are_equal_in_dex_stay_so_in_the_logarithm_of_x():
    x = np.array([100.0, 300.0])
    table = {"q": x, "e_q": x * (1 - 10**-0.2), "E_q": x * (10**0.2 - 1), "y": 1.0, "e_y": 0.1}
    catalog = sf.read_catalog(table, columns={"x": {"column": "q", "fit_scale": "log"}})
    np.testing.assert_allclose(catalog.x_error, 0.2)
    assert not catalog.x_asymmetry.any()


def test_what_a_split_normal_cannot_have_is_refused():
    entries = Measurements(np.ones((2, 2)), 0.1, Kind.DETECTED, False, asymmetry=[[0], [0.3]])
    pair = ErrorCorrelation(("a", "b"), 0.5)
    with pytest.raises(sf.InputError, match=r"row 2.*both asymmetric and correlated"):
        sf.Catalog(["a", "b"], [1, 2], entries, error_correlations=[pair], axis=Axis())
    table = {"lgMstar": [10.0], "SFR": 2.0, "e_SFR": 0.4, "E_SFR": 0.6}
    with pytest.raises(sf.InputError, match="no proportional part"):
        sf.read_catalog(table, columns={"SFR": {"proportional": 0.1}})


@pytest.mark.parametrize("asymmetry", [0.3, 0.7, -0.9])
@pytest.mark.parametrize("dex", [True, False])
def test_the_rule_of_a_fit_resolves_the_narrow_side(asymmetry, dex):
    rng = np.random.default_rng(5)
    value = 10 ** rng.normal(0, 0.35, (300, 2))
    entries = Measurements(value, 0.18, Kind.DETECTED, dex, asymmetry=asymmetry)
    correlation = np.array([[1, 0.5], [0.5, 1]])
    draws = [
        sf.Population(
            lg_peak=peak, lg_shape=0.3 + 2 * peak, correlation=correlation, lognormal=True
        )
        for peak in (0.0, -0.05, 0.03, 0.06)
    ]
    flat = [flattened(each, value.shape) for each in draws]
    improved = improve(default_rule(entries), entries, flat)
    assert abs(improved.after).max() < 0.003
