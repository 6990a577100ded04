import numpy as np
import pytest
from fabricated import fabricate

from sfpymc import analysis
from sfpymc.plots import figures
from sfpymc.plots.report import write_report

Z = {"name": "z", "redshift": True, "reference": 0, "affects": ["peak", "zeros"]}
VALUES = {"covariate_slope": 20.0, "covariate_zero_slope": -90.0, "peak_spline": -0.6}


@pytest.fixture(scope="module")
def fit():
    settings = {"covariates": [Z], "peak_spline": ["SFR"], "knots": [9, 10, 11]}
    return fabricate(size=100, spread=1e-5, values=VALUES, **settings)


def test_a_covariates_figure_shows_its_effects(fit):
    _, atomic, _, share = figures.covariate(fit, "z").axes
    r = np.log10(1 + np.quantile(fit.catalog.columns["z"], 0.9, method="nearest"))
    x, y = [line for line in atomic.lines if line.get_label().startswith("z =")][-1].get_data()
    assert y == pytest.approx(9.5 + 0.35 * (x - 10) + 20 * r, abs=1e-3)
    x, y = [line for line in share.lines if line.get_label().startswith("z =")][-1].get_data()
    assert y == pytest.approx(1 / (1 + np.exp(1.5 - 0.6 * (x - 10) + 90 * r)), abs=1e-3)


def test_a_splines_figure_shows_its_slope_and_knots(fit):
    slope, knots = figures.slopes_and_scatters(fit).axes[0].lines
    assert slope.get_ydata()[[0, -1]] == pytest.approx([0.9, 0.3], abs=0.01)
    assert knots.get_xdata().tolist() == [9, 10, 11]


def test_the_figure_of_partial_correlations_has_the_tables_values(fit):
    shown = figures.correlations(fit, partial=True).axes[0].collections[0].get_array().compressed()
    assert shown == pytest.approx(analysis.partial_correlations(fit)["median"].to_numpy())


def test_the_report_has_them_all(fit, tmp_path):
    write_report(fit, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    for words in ("<h2>Splines", "exponent of 1 + z", "<h2>What drives what", "<th>slope of"):
        assert words in html
