from dataclasses import replace

import numpy as np
import pytest
from fabricated import QUIESCENT, VARIANTS, fabricate
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Kind, Measurements
from sfpymc.model import DEMO_PARAMETERS

NAMES = ("SFR", "MHI", "MH2")
GAP = (np.nan, np.nan, Kind.MISSING, False)
GALAXIES = {
    "mass alone": (GAP, GAP, GAP),
    "an SFR": ((1.5, 0.3, Kind.DETECTED, False), GAP, GAP),
    "a negative SFR": ((-0.05, 0.1, Kind.DETECTED, False), GAP, GAP),
    "limits": ((0.2, 0.2, Kind.UPPER_LIMIT, False), (1e9, 2e8, Kind.UPPER_LIMIT, False), GAP),
    "sharp limits": ((2, 0, Kind.LOWER_LIMIT, False), GAP, (2e9, 0, Kind.UPPER_LIMIT, False)),
    "dex": ((5, 0.25, Kind.DETECTED, True), (4e9, 0.2, Kind.LOWER_LIMIT, True), GAP),
}


def galaxies(*entries, lg_mass=10.0):
    table = np.array(entries, float)
    return sf.Catalog(NAMES, np.full(len(table), lg_mass), Measurements(*np.moveaxis(table, -1, 0)))


@pytest.fixture(scope="module")
def fit():
    return fabricate(draws=2)


@pytest.fixture(scope="module")
def sample():
    """True values at 1e10 Msun from SciPy's distributions, and each one's chance of an outlier."""
    rng, p = np.random.default_rng(0), {k: np.array(v) for k, v in DEMO_PARAMETERS.items()}
    z = rng.multivariate_normal(np.zeros(3), p["correlation"], 600_000)
    y, outlier, grid = np.empty_like(z), np.empty_like(z), np.geomspace(1e-8, 200, 4000)
    for k in range(3):
        a, shape, f = 10 ** p["lg_shape"][k], p["outlier_shape"][k], p["outlier_fraction"][k]
        main, tail = (
            stats.gamma(a, scale=1 / a),
            stats.gamma(shape, scale=p["outlier_mean"][k] / shape),
        )
        scores = stats.norm.isf((1 - f) * main.sf(grid) + f * tail.sf(grid))
        y[:, k] = np.interp(z[:, k], scores, grid) * 10 ** p["lg_peak"][k]
        share = f * tail.pdf(grid) / (f * tail.pdf(grid) + (1 - f) * main.pdf(grid))
        outlier[:, k] = np.interp(z[:, k], scores, share)
    positive = rng.random((len(z), 1)) > 1 / (1 + np.exp(1.5))
    return y * positive, outlier * positive


@pytest.mark.parametrize("entries", GALAXIES.values(), ids=list(GALAXIES))
def test_predictions_agree_with_importance_sampling(fit, sample, entries):
    (y, outlier), weight = sample, 1.0
    with np.errstate(divide="ignore"):
        for true, (value, error, kind, dex) in zip(y.T, entries, strict=True):
            excess = (np.log10(true / value) if dex else true - value) / error
            if kind == Kind.DETECTED:
                weight = weight * stats.norm.pdf(excess)
            elif kind != Kind.MISSING:
                weight = weight * stats.norm.cdf(excess if kind == Kind.LOWER_LIMIT else -excess)
    weight = np.broadcast_to(weight, len(y)) / np.broadcast_to(weight, len(y)).sum()
    tolerance = 0.002 + 2 * np.sqrt((weight**2).sum())
    found = analysis.predict(fit, galaxies(entries))
    assert found.zero[0] == pytest.approx(weight @ (y == 0), abs=tolerance)
    assert found.outlier[0] == pytest.approx(weight @ outlier, abs=tolerance)
    for k, name in enumerate(NAMES):
        for q in (0.025, 0.3, 0.84, 0.975):
            value, level = found.quantile(name, q), max(q, found.zero[0, k])
            assert weight @ (y[:, k] <= value) == pytest.approx(level, abs=tolerance)
            assert found.cdf(name, value) == pytest.approx(level, abs=1e-6)
    chance = weight @ stats.norm.sf((4e8 - y[:, 2]) / (4e8 / 3))
    assert found.detection_probability("MH2", 4e8, sigma=3) == pytest.approx(chance, abs=tolerance)


def two_populations(lg_mass, rng):
    """True values of log-normal main and quiescent galaxies, and which of them are quiescent."""
    p = {name: np.array(value) for name, value in (DEMO_PARAMETERS | QUIESCENT).items()}
    x = lg_mass[:, None] - 10
    low = rng.random(x.shape) < stats.logistic.cdf(p["quiescent_logit"] + p["quiescent_slope"] * x)
    lg_peak = p["lg_peak"] + p["peak_slope"] * x
    lg_peak -= low * (p["quiescent_gap"] + p["quiescent_gap_slope"] * x)
    lg_shape = np.where(low, p["quiescent_lg_shape"], p["lg_shape"] + p["shape_slope"] * x)
    z = rng.multivariate_normal(np.zeros(3), p["correlation"], len(x))
    return 10**lg_peak * np.exp(z * 10 ** (-lg_shape / 2)), low[:, 0]


@pytest.mark.parametrize(("mass_error", "c"), [(0, 0), (0.3, 0), (0, 0.25), (0.3, 0.25)])
def test_two_populations_agree_with_importance_sampling(mass_error, c):
    prior = {"weights": [1.0], "means": [9.8], "sds": [0.4]}
    masses = {"mass_errors": True, "mass_prior": prior} if mass_error else {}
    fit = fabricate(quiescent=True, lognormal=True, outliers=False, draws=2, **masses)
    rng = np.random.default_rng(0)
    # The true mass given a measured one of 10.4, which is a product of two Gaussians.
    shrink = 0.4**2 / (0.4**2 + mass_error**2)
    lg_mass = rng.normal(9.8 + 0.6 * shrink, mass_error * np.sqrt(shrink), 400_000)
    y, low = two_populations(lg_mass, rng)
    between = ((0.2, 0.1, Kind.DETECTED, False), GAP, (2e8, 1e8, Kind.DETECTED, False))
    cases = [between, *(GALAXIES[name] for name in ("mass alone", "an SFR", "limits"))]
    table = galaxies(*cases, lg_mass=10.4)
    table = table.with_measurements(replace(table.measurements, proportional=c))
    found = analysis.predict(fit, replace(table, lg_mass_error=np.full(len(cases), mass_error)))
    assert found.to_frame()["p_quiescent"].tolist() == found.quiescent.tolist()
    for row, entries in enumerate(cases):
        weight = np.ones(len(y))
        for true, (value, error, kind, _) in zip(y.T, entries, strict=True):
            if kind == Kind.DETECTED:
                sigma = np.sqrt(
                    max(error**2 - (c * value) ** 2, 0) + (min(c, error / value) * true) ** 2
                )
                weight *= stats.norm.pdf(value, true, sigma)
            elif kind == Kind.UPPER_LIMIT:
                weight *= stats.norm.cdf(value, true, np.hypot(error, c * true))
        weight /= weight.sum()
        tolerance = 0.002 + 2 * np.sqrt((weight**2).sum())
        assert found.quiescent[row] == pytest.approx(weight @ low, abs=tolerance)
        for k, name in enumerate(NAMES):
            for q in (0.025, 0.16, 0.35, 0.42, 0.5, 0.84, 0.975):
                below = y[:, k] <= found.quantile(name, q)[row]
                assert weight @ below == pytest.approx(q, abs=tolerance)
        chance = weight @ stats.norm.sf(0.2, y[:, 0], 0.2 / 3)
        detected = found.detection_probability("SFR", 0.2, sigma=3)[row]
        assert detected == pytest.approx(chance, abs=tolerance)


def test_the_trough_between_two_distant_populations_is_resolved():
    """Across an empty trough the probability can be off by one step between kept quantiles."""
    values = {"quiescent_gap": 2.5, "quiescent_lg_shape": 0.8, "lg_shape": 0.4}
    fit = fabricate(quiescent=True, lognormal=True, outliers=False, draws=2, values=values)
    lg = np.linspace(-4, 1, 101)
    found = analysis.predict(fit, galaxies(*[GALAXIES["mass alone"]] * len(lg)))
    share = stats.logistic.cdf(-0.8)
    expected = share * stats.norm.cdf(lg, -2.6, 10**-0.4 / np.log(10))
    expected += (1 - share) * stats.norm.cdf(lg, -0.1, 10**-0.2 / np.log(10))
    assert found.quiescent == pytest.approx(share, abs=1e-3)
    assert found.cdf("SFR", 10**lg) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("offset", [0.0, 0.7, 3.0, -4.0])
def test_an_exact_value_gives_the_gaussian_conditional_even_far_out(offset):
    fit, sfr = fabricate(lognormal=True, outliers=False, draws=2), 10 ** (-0.1 + offset)
    found = analysis.predict(fit, galaxies(((sfr, 0, Kind.DETECTED, False), GAP, GAP)))
    width = 10 ** (-0.5 * np.array([0.05, 0.2])) / np.log(10)
    expected = stats.norm(
        8.8 + 0.85 * width[1] * offset / width[0], width[1] * np.sqrt(1 - 0.85**2)
    )
    for q in (0.025, 0.5, 0.975):
        assert np.log10(found.quantile("MH2", q)) == pytest.approx(expected.ppf(q), abs=0.003)
        assert found.quantile("SFR", q) == pytest.approx(sfr)
    assert not found.zero.any() and not found.outlier.any()


def test_an_exact_zero_settles_the_other_variables_only_if_zeros_are_joint(fit):
    passive = galaxies(((0, 0, Kind.DETECTED, False), GAP, GAP))
    joint = analysis.predict(fit, passive)
    assert (joint.zero == 1).all() and joint.quantile("MH2", 0.975) == 0
    assert joint.detection_probability("MH2", 1e8, sigma=3) == pytest.approx(stats.norm.sf(3))
    separate = analysis.predict(fabricate(zeros="separate", draws=2), passive)
    assert separate.zero[0] == pytest.approx([1, 0.5, 0.5], abs=1e-3)


def test_a_new_galaxy_weights_the_draws_and_a_fitted_one_does_not():
    fit = fabricate(names=("SFR",), spread=0.5, lognormal=True, outliers=False, zeros="none")
    row = int(np.argmax(fit.catalog.measurements.kind[:, 0] == Kind.DETECTED))
    one, draws = fit.catalog.subset([row]), fit.draws()
    x, data = one.lg_mass[0] - 10, one.measurements
    y = np.geomspace(1e-6, 1e3, 40_000)
    centre = np.log(10) * (draws["lg_peak"] + draws["peak_slope"] * x)
    prior = stats.norm.pdf(
        np.log(y), centre, 10 ** (-0.5 * (draws["lg_shape"] + draws["shape_slope"] * x))
    )
    joint = prior * stats.norm.pdf(data.value[0, 0], y, data.error[0, 0])
    new, old = joint.sum(axis=0), (joint / joint.sum(axis=1, keepdims=True)).sum(axis=0)
    for density, found in (
        (new, analysis.predict(fit, one).quantile("SFR", 0.5)[0]),
        (old, analysis.predict(fit).quantile("SFR", 0.5)[row]),
    ):
        assert density[y < found].sum() / density.sum() == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
def test_predictions_are_calibrated_on_mocks(settings):
    fit, rng = fabricate(draws=2, **settings), np.random.default_rng(0)
    made = analysis.mock(fit, 2500, independent_errors=True, seed=1)
    found = analysis.predict(fit, made.apparent)
    for k, name in enumerate(fit.spec.names):
        true = made.true[name].to_numpy()
        transform = found.cdf(name, true) * np.where(true == 0, rng.random(len(true)), 1)
        assert stats.kstest(transform, "uniform").pvalue > 0.002
        assert found.zero[:, k].mean() == pytest.approx((true == 0).mean(), abs=0.02)


def test_a_table_may_lack_variables_and_have_other_units(fit):
    whole = galaxies((GAP, (3e9, 3e8, Kind.DETECTED, False), GAP), lg_mass=11.6)
    part = sf.Catalog(
        ("MHI",), [11.6], Measurements([[3.0]], [[0.3]], Kind.DETECTED, False), units=("1e9 Msun",)
    )
    expected, found = (analysis.predict(fit, table).to_frame() for table in (whole, part))
    np.testing.assert_allclose(found.to_numpy(float), expected.to_numpy(float), rtol=1e-6)
    assert found.extrapolated.all() and "p_quiescent" not in found
    with pytest.raises(sf.InputError, match="MHI in Jy"):
        analysis.predict(fit, replace(part, units=("Jy",)))


def test_a_galaxy_far_from_the_model_still_gets_its_own_values_back():
    entries = ((60, 0.2, Kind.LOWER_LIMIT, False), GAP, (4.8e9, 4e7, Kind.DETECTED, False))
    found = analysis.predict(analysis.shipped_fit(), galaxies(entries, lg_mass=7.4))
    assert found.quantile("MH2", 0.5) == pytest.approx(4.8e9, rel=0.1)
    assert found.quantile("SFR", 0.025) > 55 and found.outlier[0, 2] > 0.99
