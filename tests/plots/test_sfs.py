import numpy as np
import pytest

from sfpymc import InputError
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


def test_published_sequences_meet_the_matching_statistic():
    rng = np.random.default_rng(0)
    lg_mass = rng.uniform(9.4, 10.4, 20_000)
    lg_sfr = 0.76 * lg_mass - 7.64 + rng.normal(0.2, 0.3, lg_mass.size)
    comparison = compare({"mock": Sample(lg_mass, lg_sfr)}, SFSFinder(n_bootstrap=0))
    analysis = comparison.analyses["mock"]
    assert "peak lies 0.20 dex above Renzini & Peng (2015)" in analysis.compared_with("renzini2015")
    means = analysis.beside("schreiber2015", redshift=1)
    true = [np.log10(np.mean(10 ** lg_sfr[abs(lg_mass - x) < 0.1])) for x in means["lg_mass"]]
    np.testing.assert_allclose(means["lg_sfr"], true, atol=0.015)

    for draw in (plots.plot_sequences, plots.plot_power_laws):
        figure = draw(comparison, published="speagle2014", redshift=1)
        [line] = [each for each in figure.axes[0].lines if "Speagle" in each.get_label()]
        assert line.get_xdata()[[0, -1]] == pytest.approx([9.7, 10.4])
        assert np.interp(10, *line.get_data()) == pytest.approx(1.027, abs=1e-3)
    with pytest.raises(InputError, match="no star-forming sequence"):
        plots.plot_sequences(comparison, published="catinella2018")


def test_catalogues_take_a_users_colours_labels_and_width():
    mocks = (mock_sequence(1500, mass_range=(10, 10.6), seed=seed) for seed in (0, 1))
    samples = [Sample(*Units().to_logs(mock["Mstar"], mock["SFR"])) for mock in mocks]
    comparison = compare(dict(zip("ab", samples, strict=True)), SFSFinder(n_bootstrap=0))
    look = {"colors": ["teal", "navy"], "labels": ["first", "second"], "width": "page"}
    figure = plots.plot_sequences(comparison, show_data=False, **look)
    assert figure.get_figwidth() == 7
    assert [ax.get_title() for ax in figure.axes[:2]] == look["labels"]
    assert [ax.lines[0].get_color() for ax in figure.axes[:2]] == look["colors"]
    assert len(figure.axes[0].collections) == 1  # the error bars, and no density
    with pytest.raises(InputError, match="a list of 2"):
        plots.plot_power_laws(comparison, colors=["teal"])
