"""Groups and population statistics, against galaxies drawn with NumPy and SciPy alone."""

from dataclasses import replace

import numpy as np
import pytest
from fabricated import VARIANTS, about, fabricate
from scipy import stats
from scipy.special import expit, ndtr

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis.ridge import Ridge
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood.marginals import Family, Gamma, LogNormal

SIZE = 400_000
PEAKS = np.array([[-0.7, 9.0, 8.5], [0.0, 9.6, 8.9]])  # of early and late types
SLOPES = np.array([[0.3, 0.2, 0.4], [0.8, 0.4, 0.7]])
ZEROS = np.array([-0.5, -3.0])


def early_share(lg_mass):
    return expit(-1.0 + 1.5 * (lg_mass - 10))


@pytest.fixture(scope="module")
def by_type():
    """A synthetic fit whose early types are a minority that grows with mass."""
    rng = np.random.default_rng(1)
    lg_mass = rng.uniform(9, 11, 40_000)
    kinds = np.where(rng.random(lg_mass.size) < early_share(lg_mass), "early", "late")
    values = np.tile([1.0, 1e9, 1e9], (lg_mass.size, 1)) * rng.lognormal(size=(lg_mass.size, 3))
    data = Measurements(values, values / 10, Kind.DETECTED, False)
    units = ("Msun/yr", "Msun", "Msun")
    catalog = sf.Catalog(("SFR", "MHI", "MH2"), lg_mass, data, columns={"type": kinds}, units=units)
    truth = {
        "lg_peak": PEAKS.mean(axis=0),
        "peak_slope": SLOPES.mean(axis=0),
        "lg_shape": np.full(3, 0.2),
        "shape_slope": np.zeros(3),
        "correlation": np.array([[1, 0.5, 0.8], [0.5, 1, 0.4], [0.8, 0.4, 1]]),
        "zero_logit": ZEROS.mean(),
        "zero_slope": 0.0,
        "group_lg_peak": PEAKS,
        "group_peak_slope": SLOPES,
        "group_zero_logit": ZEROS,
    }
    spec = sf.ModelSpec(group="type", lognormal=True, outliers=False).for_catalog(catalog)
    return about(truth, spec, catalog)


def draw_by_type(lg_mass):
    """Return each galaxy's type, its lg values, and whether they are really zero."""
    rng = np.random.default_rng(2)
    late = (rng.random(SIZE) > early_share(lg_mass)).astype(int)
    scores = rng.multivariate_normal([0, 0, 0], [[1, 0.5, 0.8], [0.5, 1, 0.4], [0.8, 0.4, 1]], SIZE)
    lg = PEAKS[late] + SLOPES[late] * (lg_mass - 10) + scores * 10**-0.1 / np.log(10)
    return late, lg, rng.random(SIZE) < expit(ZEROS[late])


def ridge_on_a_grid(lg_mass, k, early):
    grid = np.linspace(-3, 2, 200_001) + PEAKS[1, k]
    weights = np.array([early, 1 - early]) * expit(-ZEROS)
    centres = PEAKS[:, k] + SLOPES[:, k] * (lg_mass - 10)
    density = stats.norm.pdf(grid[:, None], centres, 10**-0.1 / np.log(10)) @ weights
    high = grid[density > density.max() * np.exp(-0.5)]
    mode = grid[density.argmax()]
    return mode, high.max() - mode, mode - high.min()


def test_the_shares_follow_the_catalogue(by_type):
    masses = np.array([9.2, 10.0, 10.8])
    shares = analysis.group_shares(by_type, masses)
    assert analysis.group_names(by_type) == ("early", "late")
    np.testing.assert_allclose(shares.mean(axis=0)[:, 0], early_share(masses), atol=0.01)
    assert 0.001 < shares[:, 1, 0].std() < 0.006  # about the binomial error of 20,000 galaxies


def test_a_group_has_its_own_line(by_type):
    lines = analysis.sequences(by_type, 10.5, group="early")
    np.testing.assert_allclose(lines.lg_peak[0, 0], PEAKS[0] + SLOPES[0] / 2)
    np.testing.assert_allclose(lines.slope[0, 0], SLOPES[0], atol=1e-9)
    np.testing.assert_allclose(lines.zero_fraction, expit(ZEROS[0]))
    with pytest.raises(sf.InputError, match=r"no group 'Sb'\. It has: early, late"):
        analysis.sequences(by_type, group="Sb")
    with pytest.raises(sf.InputError, match="It has: none"):
        analysis.sequences(analysis.shipped_fit(), group="Sb")


@pytest.mark.parametrize("lg_mass", [9.3, 10.0, 10.4])
def test_the_whole_sample_is_the_ridge_of_all_its_galaxies(by_type, lg_mass):
    lines = analysis.sequences(by_type, lg_mass, draws=1)
    masses = lg_mass + np.array([-0.02, 0, 0.02])
    early = analysis.group_shares(by_type, masses, draws=1)[0, :, 0]
    for k in range(3):
        below, here, above = map(ridge_on_a_grid, masses, [k] * 3, early)
        found = [lines.lg_peak[0, 0, k], lines.scatter_up[0, 0, k], lines.scatter_down[0, 0, k]]
        np.testing.assert_allclose(found, here, atol=1e-4)
        assert lines.slope[0, 0, k] == pytest.approx((above[0] - below[0]) / 0.04, abs=2e-3)


def test_groups_far_apart_give_the_line_of_the_larger(by_type):
    truth = analysis.typical_parameters(by_type)
    truth |= {"lg_shape": np.full(3, 4.0)}
    lines = analysis.sequences(about(truth, by_type.spec, by_type.catalog), 9.5)
    np.testing.assert_allclose(lines.lg_peak[0, 0], PEAKS[1] - SLOPES[1] / 2, atol=1e-6)
    np.testing.assert_allclose(lines.slope[0, 0], SLOPES[1], atol=1e-4)
    np.testing.assert_allclose(lines.scatter_down, 0.01 / np.log(10), rtol=1e-3)


def test_the_whole_samples_statistics_match_its_galaxies(by_type):
    _, lg, zero = draw_by_type(10.5)
    found = analysis.population_statistics(by_type, 10.5, draws=1)
    y = np.where(zero[:, None], 0, 10**lg)
    np.testing.assert_allclose(found.lg_median[0, 0], np.log10(np.median(y, axis=0)), atol=0.012)
    np.testing.assert_allclose(found.lg_mean[0, 0], np.log10(y.mean(axis=0)), atol=0.008)
    np.testing.assert_allclose(found.mean_lg[0, 0], lg[~zero].mean(axis=0), atol=0.008)
    assert found.passive_fraction.item() == pytest.approx(zero.mean(), abs=0.004)
    assert found.low_ssfr_fraction.item() == pytest.approx(np.mean(y[:, 0] < 10**-0.5), abs=0.006)


@pytest.mark.parametrize("group", [None, "early"])
def test_depletion_times_match_the_galaxies(by_type, group):
    late, lg, zero = draw_by_type(10.0)
    lg = lg[~zero & ((late == 0) | (group is None))]
    peak = analysis.sequences(by_type, group=group, draws=1).lg_peak[0, 0, 0]
    curves = analysis.depletion_times(by_type, offset=[-0.6, 0, 0.4], group=group, draws=1)
    for offset, found in zip(curves.offset, curves.lg_time["H2"][0], strict=True):
        near = lg[abs(lg[:, 0] - peak - offset) < 0.03]
        assert found == pytest.approx(np.mean(near[:, 2] - near[:, 0]) - 9, abs=0.015)


def test_apparent_offsets_are_from_the_same_sequence(by_type):
    first = by_type.catalog.lg_mass[0]
    lg_sfr = np.log10(by_type.catalog.measurements.value[0, 0])
    for group in (None, by_type.catalog.columns["type"][0]):
        seen = analysis.apparent_depletion(by_type, by_type.catalog, group=group)
        peak = analysis.sequences(by_type, first, group=group, draws=1).lg_peak[0, 0, 0]
        assert seen.offset[0] == pytest.approx(lg_sfr - peak, abs=1e-5)
    assert len(seen.offset) == np.sum(by_type.catalog.columns["type"] == group)


def test_a_copy_without_galaxies_keeps_the_shares(by_type, tmp_path):
    analysis.without_galaxies(by_type).save(tmp_path / "posterior.nc")
    copy = analysis.sequences(sf.load(tmp_path), [9.5, 10.5])
    np.testing.assert_allclose(copy.lg_peak, analysis.sequences(by_type, [9.5, 10.5]).lg_peak)


@pytest.mark.parametrize("main_only", [False, True])
def test_gammas_outliers_zeros_and_a_quiescent_population(main_only):
    fit = fabricate(quiescent=True, zeros="joint", covariates=["z"])
    true = analysis.typical_parameters(fit)
    x = 0.6
    rng = np.random.default_rng(3)
    lg_peak = true["lg_peak"] + true["peak_slope"] * x + 4.0 * 0.02
    shape = 10 ** (true["lg_shape"] + true["shape_slope"] * x)
    y = rng.gamma(shape, 10**lg_peak / shape, (SIZE, 3))
    high = true["outlier_mean"] * 10**lg_peak / true["outlier_shape"]
    is_outlier = rng.random(y.shape) < true["outlier_fraction"]
    y = np.where(is_outlier, rng.gamma(true["outlier_shape"], high, y.shape), y)
    zero = rng.random(SIZE) < expit(true["zero_logit"] + true["zero_slope"] * x)
    y[zero] = 0
    low = rng.random(SIZE) < expit(true["quiescent_logit"] + true["quiescent_slope"] * x)
    lg_low = lg_peak - true["quiescent_gap"] - true["quiescent_gap_slope"] * x
    width = 10 ** (-true["quiescent_lg_shape"] / 2)
    y[low] = 10**lg_low * rng.lognormal(0, width, (low.sum(), 3))

    z = {"z": fit.spec.covariates[0].reference + 0.02}
    found = analysis.population_statistics(
        fit, 10 + x, covariates=z, main_only=main_only, ssfr_cut=-11.5
    )
    assert found.passive_fraction[0, 0] == pytest.approx(np.mean(zero | low), abs=0.003)
    assert found.low_ssfr_fraction[0, 0] == pytest.approx(np.mean(y[:, 0] < 10**-0.9), abs=0.003)
    y = y[~zero & ~low] if main_only else y
    np.testing.assert_allclose(found.lg_peak[0, 0], lg_peak)
    np.testing.assert_allclose(found.lg_median[0, 0], np.log10(np.median(y, axis=0)), atol=0.006)
    np.testing.assert_allclose(found.lg_mean[0, 0], np.log10(y.mean(axis=0)), atol=0.006)
    np.testing.assert_allclose(found.mean_lg[0, 0], np.log10(y[y[:, 0] > 0]).mean(0), atol=0.006)


@pytest.mark.parametrize("settings", [{}, {"group": "environment"}])
def test_the_median_is_zero_where_most_galaxies_are(settings):
    values = {"zero_logit": 0.0, "group_zero_logit": 0.0, "zero_slope": 2.0}
    found = analysis.population_statistics(fabricate(values=values, **settings), [9.9, 10.1])
    assert np.isfinite(found.lg_median[:, 0]).all()
    assert (found.lg_median[:, 1] == -np.inf).all()
    assert np.isfinite([found.lg_mean, found.mean_lg]).all()
    assert not found.table()["median"].isna().any()


def test_values_per_unit_mass_convert_their_units():
    fit = fabricate(units=("Msun/Gyr", "1e9 Msun", "K km/s pc2"))
    plain = analysis.population_statistics(fit, 10.5, ssfr_cut=-19.5)
    divided = analysis.population_statistics(fit, 10.5, per_mass=True)
    assert divided.units == ("1/yr", "", "(K km/s pc2)/Msun")
    np.testing.assert_allclose(divided.lg_mean - plain.lg_mean, [[[-19.5, -1.5, -10.5]]] * 8)
    usual = analysis.population_statistics(fabricate(units=("Msun/yr",) * 3), 10.5, ssfr_cut=-10.5)
    np.testing.assert_allclose(plain.low_ssfr_fraction, usual.low_ssfr_fraction)
    assert "SFR/Mstar" in set(divided.table()["observable"])


def test_a_linear_variable_against_any_x():
    rng = np.random.default_rng(4)
    values = rng.normal(-20, 3, (50, 1))
    catalog = sf.Catalog(
        ("magnitude",),
        rng.uniform(100, 300, 50),
        Measurements(values, 0.1, Kind.DETECTED, False),
        axis=sf.catalog.Axis("speed", pivot=200),
        scales=("linear",),
    )
    spec = sf.ModelSpec(quiescent=True).for_catalog(catalog)
    truth = {"lg_peak": [-20.0], "peak_slope": [-0.01], "lg_shape": [-1.0], "shape_slope": [0.0]}
    truth |= {"quiescent_logit": -1.0, "quiescent_slope": 0.0, "quiescent_gap": [-3.0]}
    truth |= {"quiescent_gap_slope": [0.0], "quiescent_lg_shape": [0.0]}
    fit = about({name: np.array(x) for name, x in truth.items()}, spec, catalog)
    found = analysis.population_statistics(fit, 300)
    share = expit(-1.0)
    scores = (found.lg_median[0, 0, 0] - np.array([-21, -18])) * np.log(10) / [10**0.5, 1]
    assert ndtr(scores) @ [1 - share, share] == pytest.approx(0.5, abs=1e-5)
    np.testing.assert_allclose([found.lg_mean, found.mean_lg], -21 + 3 * share)
    assert found.low_ssfr_fraction is None
    with pytest.raises(sf.InputError, match="fit against stellar mass"):
        analysis.population_statistics(fit, per_mass=True)


@pytest.mark.parametrize("family", [Gamma, LogNormal])
def test_a_new_familys_quadrature_gives_the_closed_forms(family):
    member = family(np.array([0.3, 9.0]), np.array([-0.3, 1.0]))
    np.testing.assert_allclose(Family.means(member), member.means(), atol=1e-5)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)
def test_every_variant_has_ordered_statistics(settings):
    fit = fabricate(spread=0.02, **settings)
    found = analysis.population_statistics(fit, [9.2, 10.0, 10.8])
    lines = analysis.sequences(fit, found.lg_mass)
    np.testing.assert_allclose(found.lg_peak, lines.lg_peak)
    # Jensen's inequality, and Markov's.
    assert (found.mean_lg < found.lg_mean - np.log10(1 - found.zero_fraction)).all()
    assert (found.lg_median < found.lg_mean + np.log10(2)).all()


def test_weights_count_in_the_shares(by_type):
    weights = np.where(by_type.catalog.columns["type"] == "early", np.e, 1.0)
    catalog = replace(by_type.catalog, weights=weights)
    fit = about(analysis.typical_parameters(by_type), by_type.spec, catalog)
    assert analysis.group_shares(fit, draws=1)[0, 0, 0] == pytest.approx(0.5, abs=0.01)


def test_the_summary_headlines_the_whole_sample(by_type):
    fit = about(analysis.typical_parameters(by_type), by_type.spec, by_type.catalog, spread=1e-4)
    summary = analysis.summary(fit).set_index("quantity")["median"]
    here = ridge_on_a_grid(10, 0, early_share(10))
    rows = ["lg_peak[SFR]", "scatter_up[SFR]", "scatter_down[SFR]"]
    np.testing.assert_allclose(summary[rows], here, atol=0.01)
    masses = np.arange(9.025, 11, 0.05)  # the galaxies are spread evenly
    peaks = [ridge_on_a_grid(x, 0, early_share(x))[0] for x in masses]
    assert summary["peak_slope[SFR]"] == pytest.approx(
        stats.theilslopes(peaks, masses)[0], abs=0.01
    )
    slopes = sf.evolution.fitted_relations(fit).sfs.slope
    assert np.median(slopes) == pytest.approx(summary["peak_slope[SFR]"])
    assert summary["group_mean_lg_peak[SFR]"] == pytest.approx(-0.35, abs=1e-3)
    assert summary.index.is_unique

    table = analysis.breakdown(fit).set_index(["group", "quantity"])["median"]
    np.testing.assert_allclose(table[""], summary[table[""].index], rtol=1e-6)
    assert table["early", "lg_peak[MHI]"] == pytest.approx(9.0, abs=1e-3)
    assert table["early", "share"] == pytest.approx(early_share(10), abs=0.01)
    # On a log-normal's peak, the other variables' mean logarithms are at their peaks too.
    assert table["late", "tdep_H2_gyr"] == pytest.approx(10**-0.1, rel=1e-3)


def test_tables_at_chosen_covariates():
    z = {"name": "z", "redshift": True, "reference": 0}
    fit = fabricate(covariates=[z], units=("Msun/yr", "Msun", "Msun"))
    table = analysis.breakdown(fit, at=[{"z": 1}]).set_index(["at", "quantity"])["median"]
    rise = table["z=1", "lg_peak[SFR]"] - table["", "lg_peak[SFR]"]
    assert rise == pytest.approx(4 * np.log10(2))
    curves = analysis.statistics_table(fit, at=[{"z": 1}])
    assert set(np.diff(curves["x"].unique()).round(9)) == {0.1}
    curves = curves.set_index(["at", "observable", "statistic", "x"])["median"]
    assert curves["z=1", "SFR/Mstar", "peak", 10] == pytest.approx(
        table["z=1", "lg_peak[SFR]"] - 10
    )
    with pytest.raises(sf.InputError, match="no covariate 'size'"):
        analysis.breakdown(fit, at=[{"size": 1}])


def test_the_shares_are_those_before_a_selection(by_type):
    rng = np.random.default_rng(5)
    lg_mass = rng.uniform(9, 11, 12_000)
    late = (rng.random(lg_mass.size) > early_share(lg_mass)).astype(int)
    lg = PEAKS[late] + SLOPES[late] * (lg_mass[:, None] - 10)
    values = 10**lg * rng.lognormal(0, 10**-0.1, lg.shape)
    threshold = 10 ** rng.uniform(8.5, 9.5, lg_mass.size)
    rows = (values[:, 1] > threshold) & (rng.random(lg_mass.size) > expit(ZEROS[late]))
    above = np.where([False, True, False], threshold[rows, None], np.nan)
    catalog = sf.Catalog(
        by_type.catalog.variables,
        lg_mass[rows],
        Measurements(values[rows], values[rows] / 100, Kind.DETECTED, False),
        columns={"type": np.array(["early", "late"])[late[rows]]},
        selection=sf.catalog.Selection(above=above),
    )
    fit = about(analysis.typical_parameters(by_type), by_type.spec, catalog)
    assert np.mean(late[rows] == 0) < 0.2
    shares = analysis.group_shares(fit, [9.5, 10.5], draws=1)[0, :, 0]
    np.testing.assert_allclose(shares, early_share(np.array([9.5, 10.5])), atol=0.025)


@pytest.mark.parametrize("family", [Gamma, LogNormal])
@pytest.mark.parametrize("groups", [2, 5, 30])
def test_the_ridge_is_the_highest_of_any_hills(family, groups):
    rng = np.random.default_rng(groups)
    lg_shape = rng.uniform(-1, 2, 40)
    peaks = rng.normal(0, rng.uniform(0.05, 1, (40, 1)), (40, groups))
    weights = rng.dirichlet(np.ones(groups), 40)
    ridge = Ridge(family, lg_shape, peaks, weights)
    grid = np.linspace(-4, 4, 2001)
    for row, a in enumerate(10**lg_shape):
        u = np.log(10) * (np.append(grid, ridge.mode[row])[:, None] - peaks[row])
        exponent = a * (u - np.exp(u)) + a if family is Gamma else -a * u**2 / 2
        density = np.exp(exponent) @ weights[row]
        assert density[-1] > (1 - 1e-6) * density.max()
    for side in (1, -1):
        edge = ridge.log_density(ridge.mode + side * ridge.scatter(side))
        np.testing.assert_allclose(edge, ridge.log_density(ridge.mode) - 0.5, atol=1e-4)


def test_a_group_has_no_share_at_masses_where_it_is_absent(by_type):
    catalog = by_type.catalog.subset(np.arange(300))
    kinds = np.where(catalog.lg_mass < 9.15, "early", "late")
    truth = analysis.typical_parameters(by_type)
    fit = about(truth, by_type.spec, replace(catalog, columns={"type": kinds}), draws=2000)
    assert analysis.group_shares(fit, [10, 11])[..., 0].max() < 0.01
    catalog = replace(catalog, columns={"type": np.array(["early"] + ["late"] * 299)})
    fit = about(truth, by_type.spec, catalog, draws=2000)
    assert analysis.group_shares(fit, [9, 10, 11])[..., 0].max() < 0.15
