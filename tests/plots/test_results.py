"""The figures show the right numbers: groups, statistics, relations, residuals and posteriors."""

import numpy as np
import pytest
from fabricated import fabricate
from matplotlib.figure import Figure
from matplotlib.path import Path
from scipy import special, stats

from sfpymc import InputError, analysis
from sfpymc.analysis.residuals import binned_means, scores
from sfpymc.catalog import Kind
from sfpymc.plots import figures, population, residuals
from sfpymc.plots.corner import draw_fit, joint_draws

UNITS = ("Msun/yr", "Msun", "Msun")


def curves(ax):
    return {line.get_label(): line.get_data() for line in ax.lines}


def points(ax, marker="o"):
    return [
        line.get_xydata()
        for line in ax.lines
        if line.get_marker() == marker and len(line.get_xdata())
    ]


def test_each_group_has_its_line_and_its_galaxies():
    fit = fabricate(group="environment")
    ax = figures.sequences(fit, groups="all").axes[1]
    names = analysis.group_names(fit)
    detected = fit.catalog.measurements.kind[:, 1] == Kind.DETECTED
    for name, shift, drawn in zip(names, (-0.4, 0, 0.4), points(ax), strict=True):
        own = fit.catalog.columns["environment"] == name
        x, y = curves(ax)[name]
        assert y == pytest.approx(9.5 + shift + 0.35 * (x - 10))
        assert (x[0], x[-1]) == (fit.catalog.x[own].min(), fit.catalog.x[own].max())
        assert drawn[:, 0] == pytest.approx(fit.catalog.x[own & detected])
    x, y = curves(ax)["whole sample"]
    assert y == pytest.approx(np.median(analysis.sequences(fit, x).lg_peak[..., 1], axis=0))


def test_a_covariates_slope_is_drawn_through_the_galaxies():
    settings = {"lognormal": True, "outliers": False, "zeros": "none", "covariates": ["z"]}
    fit = fabricate(spread=1e-4, values={"covariate_slope": 25.0}, **settings)
    ax = figures.covariate_slopes(fit).axes[0]
    [(label, (z, y))] = [each for each in curves(ax).items() if each[0].startswith("slope")]
    assert float(label.split()[1]) == pytest.approx(25, abs=1e-3)
    assert y == pytest.approx(25 * (z - np.median(fit.catalog.columns["z"])), abs=1e-3)
    data = fit.catalog.measurements[:, 0]
    rows = (data.kind == Kind.DETECTED) & (data.value > 0)
    peaks = analysis.sequences(fit, fit.catalog.x[rows]).lg_peak[..., 0].mean(axis=0)
    assert points(ax)[0][:, 1] == pytest.approx(np.log10(data.value[rows]) - peaks, abs=1e-3)


def test_gas_fractions_of_a_log_normal_have_their_closed_forms():
    units = ("Msun/yr", "1e9 Msun", "Msun")
    fit = fabricate(units=units, lognormal=True, outliers=False, zeros="none")
    ax = figures.statistics(fit, per_mass=True).axes[1]
    x, median = curves(ax)["median"]
    assert median == pytest.approx(9 + 9.5 + 0.35 * (x - 10) - x, abs=1e-4)
    width = analysis.sequences(fit, x).scatter_up[0, :, 1]
    assert curves(ax)["mean"][1] == pytest.approx(median + np.log(10) * width**2 / 2, abs=1e-4)
    data = fit.catalog.measurements[:, 1]
    ratios = (1e9 * data.value / 10**fit.catalog.x)[data.kind == Kind.DETECTED]
    assert points(ax)[0][:, 1] == pytest.approx(np.log10(ratios))


def test_a_relation_is_drawn_once_within_its_range_and_beside_its_statistic():
    fits = {"a": fabricate(units=UNITS), "b": analysis.shipped_fit()}
    sfr, atomic, _ = figures.sequences(fits, published=["speagle2014", "catinella2018"]).axes
    [line] = [each for each in sfr.lines if each.get_label() == "Speagle et al. (2014), cf. peak"]
    x, y = line.get_data()
    assert x.min() == 9.7 and x.max() <= 11.1
    assert np.interp(10, x, y) == pytest.approx(-0.130, abs=1e-3)
    assert "median" in curves(atomic) and "median" not in curves(sfr)
    x, y = curves(atomic)["Catinella et al. (2018), cf. median"]
    assert (y - x)[:2] == pytest.approx([-0.09, -0.32])


def test_a_limits_offset_is_an_arrow():
    fit = fabricate()
    ax = Figure().subplots()
    residuals.plot_offsets(ax, fit, variable="MHI", against="z")
    data = fit.catalog.measurements[:, 1]
    offset = np.log10(data.value) - 9.5 - 0.35 * (fit.catalog.x - 10)
    for label, kind in {"measured": Kind.DETECTED, "upper limit": Kind.UPPER_LIMIT}.items():
        x, y = curves(ax)[label]
        assert x == pytest.approx(fit.catalog.columns["z"][data.kind == kind])
        assert y == pytest.approx(offset[data.kind == kind])


def test_mean_scores_are_zero_under_the_right_model_though_detections_alone_are_high():
    fit = fabricate(size=3000, names=("A",), zeros="none", values={"lg_peak": -1.3})
    found = scores(fit, "A")
    is_limit = found.kind == Kind.UPPER_LIMIT
    assert is_limit.mean() > 0.3
    assert found.expected[is_limit] == pytest.approx(
        stats.truncnorm.mean(-np.inf, found.bound[is_limit])
    )
    _, mean, error = binned_means(fit.catalog.x, found.expected)
    assert stats.chi2.sf(np.sum((mean / error) ** 2), len(mean)) > 0.001
    assert found.bound[found.kind == Kind.DETECTED].mean() > 0.3
    assert curves(figures.residuals(fit).axes[1])["mean, with the limits"][1] == pytest.approx(mean)


@pytest.mark.parametrize("correlation", [0.3, -0.99999])
def test_a_corners_regions_hold_68_and_95_percent_however_tight(correlation):
    draws = stats.multivariate_normal([5, 1], [[1, correlation], [correlation, 1]], seed=1).rvs(
        22_000
    )
    grid = Figure().subplots(2, 2)
    draw_fit(grid, draws[:2000].T, None, None)
    [regions] = grid[1, 0].collections
    to_data = regions.get_transform() - grid[1, 0].transData
    outer, inner = (
        Path(path.transformed(to_data).to_polygons()[0]) for path in regions.get_paths()
    )
    assert inner.contains_points(draws[2000:]).mean() == pytest.approx(0.68, abs=0.025)
    assert outer.contains_points(draws[2000:]).mean() == pytest.approx(0.95, abs=0.012)


def test_a_corner_pairs_each_derived_quantity_with_its_own_draw():
    fit = analysis.shipped_fit()
    draws = joint_draws(fit)
    assert draws["zero_fraction"] == pytest.approx(special.expit(draws["zero_logit"]))
    times = analysis.depletion_times(fit).slope("H2")
    assert draws["tdep_H2_slope"] == pytest.approx(times, abs=1e-3)
    _, joint, _ = figures.corner(
        fit, quantities={"lg_peak[SFR]": "$a$", "scatter_up[MHI]": "b"}
    ).axes
    assert (joint.get_xlabel(), joint.get_ylabel()) == ("$a$", "b")


def test_a_large_catalogue_makes_a_small_file_and_says_that_it_is_thinned(tmp_path):
    fit = fabricate(size=30_000, names=("A",))
    ax = figures.sequences(fit, width="column").axes[0]
    ax.figure.savefig(tmp_path / "large.pdf")
    assert (tmp_path / "large.pdf").stat().st_size < 300_000
    assert "measured (random subset)" in curves(ax)
    population.plot_sequence(ax, fit, variable="A", show_data=fit.catalog.x > 10.99)
    assert points(ax)[-1][:, 0].min() > 10.99


def test_a_fit_with_a_redshift_is_drawn_at_that_of_the_published_relation():
    fit = fabricate(units=UNITS, covariates=[{"name": "z", "redshift": True, "reference": 0}])
    rise = 4 * np.log10(2)
    figure = figures.sequences(fit, published="popesso2023", redshift=1)
    panel = Figure().add_subplot()
    population.plot_sequence(panel, fit, variable="SFR", published="popesso2023", redshift=1)
    for ax, k in ((figure.axes[0], 0), (figure.axes[1], 1), (panel, 0)):
        x, y = curves(ax)["z = 1"]
        assert y == pytest.approx(analysis.sequences(fit, x).lg_peak[0, :, k] + rise)
    ax = figures.statistics(fit, statistics=["peak"], published="popesso2023", redshift=1).axes[0]
    assert curves(ax)["z = 1"][1] == pytest.approx(curves(panel)["z = 1"][1])
    ax = figures.depletion_times(fit, published="tacconi2018", redshift=1).axes[0]
    assert any(label.startswith("z = 1") for label in curves(ax))


def test_the_broken_line_of_a_fit_without_molecular_gas_is_refused():
    fit = fabricate(names=("SFR", "MHI"))
    for ask in (figures.broken_line, lambda fit: analysis.depletion_times(fit).slope()):
        with pytest.raises(InputError, match="no gas 'H2', only HI"):
            ask(fit)
