import numpy as np

from sfpymc.plots import sfs as plots
from sfpymc.sfs import Sample, SFSFinder, Units, compare, mock_sequence


def test_figures_show_the_fit_and_names_as_typed():
    mock = mock_sequence(3000, seed=0)
    sample = Sample(*Units().to_logs(mock["Mstar"], mock["SFR"]))
    comparison = compare({r"_a $\b$ <c>": sample}, SFSFinder(n_bootstrap=0))
    (analysis,) = comparison.analyses.values()
    laws = plots.plot_power_laws(comparison)
    laws.draw_without_rendering()
    x, y = laws.axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, analysis.finder.predict(x))
    assert laws.axes[0].get_legend().get_texts()[0].get_text() == r"_a \$\b\$ <c>"
    bars = plots.plot_fractions(comparison).axes[0].patches
    assert np.isclose(sum(bar.get_height() for bar in bars), len(analysis.finder.mixtures_))
    assert "<c>" not in comparison._repr_html_()
