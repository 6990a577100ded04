"""Figures and reports of selected and combined surveys. All of them are synthetic."""

import re
from dataclasses import replace

import numpy as np
import pytest
from fabricated import about

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis import views
from sfpymc.analysis.quoted import quoted_statistics
from sfpymc.analysis.residuals import residuals
from sfpymc.catalog import Kind, Measurements, Selection, Surveys
from sfpymc.plots import figures, regression
from sfpymc.plots.report import write_report

SPEC = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
TRUTH = {
    "lg_peak": np.array([0.0, 9.0]),
    "peak_slope": np.array([1.0, 1.0]),
    "lg_shape": -np.log10(np.full(2, 0.3 * np.log(10)) ** 2),
    "shape_slope": np.zeros(2),
    "correlation": np.eye(2),
}


def survey(size, *, offset=0.0, lg_threshold=-np.inf):
    """Return galaxies whose MHI is too high by an offset, and is then cut at a threshold."""
    rng = np.random.default_rng(size)
    x = rng.uniform(-1, 1, size)
    lg = TRUTH["lg_peak"] + x[:, None] + rng.normal([0, offset], 0.3, (size, 2))
    kept = lg[:, 1] > lg_threshold
    data = Measurements(10 ** lg[kept], 0.01, Kind.DETECTED, True)
    selection = Selection([np.nan, 10**lg_threshold or np.nan])
    return sf.Catalog(["SFR", "MHI"], 10 + x[kept], data, selection=selection)


def fit_of(catalog, **changes):
    return about(TRUTH | changes, SPEC.for_catalog(catalog), catalog)


def combined():
    """Return the fit of a complete survey and of one that is 0.5 dex too high, and cut at 9.7."""
    deep = survey(200)
    wide = survey(1500, offset=0.5, lg_threshold=9.7)
    is_wide = np.repeat([0, 1], [len(deep), len(wide)])
    catalog = sf.Catalog(
        deep.variables,
        np.r_[deep.x, wide.x],
        Measurements.concatenate([deep.measurements, wide.measurements]),
        selection=Selection(np.where(is_wide[:, None], [np.nan, 10**9.7], np.nan)),
        surveys=Surveys(["deep", "wide"], is_wide, [[0, 0], [0, 0.3]]),
    )
    return fit_of(catalog, calibration_offset=np.array([[0.0, 0.5]]))


def lines(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def points(ax):
    return next(line.get_ydata() for line in ax.lines if line.get_marker() == "o")


def test_galaxies_and_thresholds_are_drawn_without_their_surveys_offset():
    fit = combined()
    catalog = fit.catalog
    expected = np.log10(catalog.measurements.value[:, 1]) - 0.5 * catalog.surveys.index
    ax = figures.sequences(fit).axes[1]
    assert points(ax) == pytest.approx(expected)
    assert lines(ax)["median threshold"] == pytest.approx(9.2)
    assert points(figures.statistics(fit, per_mass=True).axes[1]) == pytest.approx(
        expected - catalog.x
    )
    seen = views.mass_slice(fit, ("SFR", "MHI"), lg_mass=10.8, width=0.2)
    assert seen.data[:, 1] == pytest.approx(expected[catalog.x >= 10.6])
    assert np.median(seen.mock[:, 1]) == pytest.approx(9.8, abs=0.03)  # hardly any are cut here


def test_a_regressions_points_are_drawn_without_their_surveys_offset():
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    is_high = np.arange(200) % 2
    y = 2 * x + rng.normal(0, 0.1, 200)
    surveys = Surveys(["low", "high"], is_high, [[0, 0], [0, 3.0]])
    plain = {"heavy_tails": False, "changing_scatter": False, "seed": 1}
    catalog = replace(sf.regress(x, y + is_high, **plain).catalog, surveys=surveys)
    fit = sf.regress("x", "y", catalog=catalog, **plain)
    assert points(regression.line(fit).axes[0]) == pytest.approx(y, abs=0.04)
    assert residuals(fit, "y")[0] == pytest.approx(y - 2 * x, abs=0.06)


def test_a_selected_samples_statistics_are_marked_as_extrapolated():
    fit = fit_of(survey(1500, lg_threshold=9.2))
    figure = figures.statistics(fit, per_mass=True)
    x = np.linspace(fit.catalog.x.min(), fit.catalog.x.max(), 30)
    assert lines(figure.axes[1])["median threshold"] == pytest.approx(9.2 - x)
    [hatching] = [each for each in figure.axes[1].collections if each.get_label() == "extrapolated"]
    assert hatching.get_paths()[0].vertices[:, 0].max() == pytest.approx(10.2, abs=0.07)
    assert all("extrapolated" in ax.get_title("right") for ax in figure.axes)
    for each in (fit, analysis.without_galaxies(fit)):
        assert "extrapolation" in quoted_statistics(each).remarks[-1]
    assert "can lack passive galaxies" in str(analysis.overlay(fit, "catinella2018"))


def test_a_complete_survey_in_the_fit_spares_it_that_mark():
    fit = combined()
    assert not any(ax.get_title("right") for ax in figures.statistics(fit).axes)
    for each in (fit, analysis.without_galaxies(fit)):
        assert "extrapolation" not in quoted_statistics(each).remarks[-1]
    assert not analysis.overlay(fit, "catinella2018").caution


def test_a_fit_that_gives_no_mocks_still_gets_its_report(tmp_path):
    hidden = fit_of(survey(300, lg_threshold=9.2), lg_peak=np.array([0.0, 6.0]))
    reasons = {
        "one galaxy in 1,000": hidden,
        "the fit lacks": analysis.without_galaxies(combined()),
    }
    for reason, fit in reasons.items():
        write_report(fit, tmp_path / "report.html")
        html = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert re.search(f"because it needs mocks[^<]*{reason}", html)
        assert "Depletion times" in html and "xCOLD GASS" not in html
    ax = figures.depletion_times(hidden).axes[0]
    assert ax.get_title() == "Apparent, with no mock" and ax.containers
