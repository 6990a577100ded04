"""What a fit says of the galaxies that its selection hides."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from fabricated import about

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements, Selection
from sfpymc.plots import population
from sfpymc.plots.report import write_report

TRUTH = {
    "lg_peak": [0.0],
    "peak_slope": [0.5],
    "lg_shape": [-2 * np.log10(0.4 * np.log(10))],
    "shape_slope": [0.0],
}
PARENT = 5000


def selected_fit(*, anchored=False):
    """A fit at the true parameters. The sequence crosses the threshold at lg M* = 10.2."""
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, PARENT)
    lg = 0.5 * x + rng.normal(0, 0.4, PARENT)
    above = np.where(anchored & (np.arange(PARENT) % 10 == 0), np.nan, 10**0.1)
    kept = ~(10**lg < above)
    data = Measurements(10 ** lg[kept, None], 0.01, Kind.DETECTED, True)
    catalog = sf.Catalog(["MHI"], 10 + x[kept], data, selection=Selection(above[kept, None]))
    spec = sf.ModelSpec(lognormal=True, outliers=False, zeros="none").for_catalog(catalog)
    return about({name: np.array(value) for name, value in TRUTH.items()}, spec, catalog, 0.002)


def test_the_seen_share_is_the_share_that_the_survey_kept(tmp_path):
    fit = selected_fit()
    row = sf.analysis.summary(fit).set_index("quantity").loc["seen_share"]
    assert row["median"] == pytest.approx(len(fit.catalog) / PARENT, abs=0.03)
    words = str(sf.analysis.visibility(fit))
    assert "At lg M* 9.0 to 10.2 the peak of MHI lies beyond" in words
    assert "no passive share was fitted" in words
    write_report(fit, tmp_path / "report.html")
    assert "no passive share was fitted" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("anchored", [False, True])
def test_the_figure_hatches_only_where_nothing_anchors_the_sequence(anchored):
    fit = selected_fit(anchored=anchored)
    figure, ax = plt.subplots()
    population.plot_sequence(ax, fit, variable="MHI")
    plt.close(figure)
    [threshold] = [line for line in ax.lines if line.get_label() == "median threshold"]
    np.testing.assert_allclose(threshold.get_ydata(), 0.1)
    hatched = [each.get_paths()[0].vertices[:, 0] for each in ax.collections if each.get_hatch()]
    assert len(hatched) == (not anchored)
    assert len(sf.analysis.visibility(fit).remarks) == 2 * (not anchored)
    for x in hatched:
        assert (x.min(), x.max()) == pytest.approx((9.0, 10.2), abs=0.07)
