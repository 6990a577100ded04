import numpy as np
import pytest

from sfpymc import InputError
from sfpymc.evolution import DepletionLaw, Line, Relations, evolve
from sfpymc.plots.evolution import all_figures, plot_slopes


def test_figures_show_the_tables_with_their_bands():
    law = DepletionLaw([0.7, 0.8, 0.9], alpha=-0.24, beta=0.28)
    relations = Relations(law, sfs=Line(-0.2, 0.54), ngs=Line(9.5, 0.33), mgs=Line(8.75, 0.69))
    steady, peaked = (evolve(history, relations) for history in ("equilibrium", "downsizing"))
    figures = all_figures(steady, [peaked])
    grid = np.reshape(figures["sequences"].axes, (3, 2))
    assert [ax.get_title() for ax in grid[0]] == ["Equilibrium", "Downsizing"]
    today = peaked.sequences().query("z == 0")
    for ax, column in zip(grid[:, 1], ["lg_SFR", "lg_MHI", "lg_MH2"], strict=True):
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), today[column])
        assert len(ax.collections) == 6  # a band for each redshift
    lines = {line.get_label()[:7]: line for line in figures["depletion"].axes[0].lines}
    z, time = lines["Tacconi"].get_data()
    np.testing.assert_allclose(time, lines["Downsiz"].get_ydata()[-1] * (1 + z) ** -0.62)
    assert [len(ax.lines) for ax in figures["tracks"].axes] == [3] * 6


def test_published_relations_are_drawn_within_their_ranges():
    law = DepletionLaw(0.8, alpha=-0.24, beta=0.28)
    relations = Relations(law, sfs=Line(-0.2, 0.54), ngs=Line(9.5, 0.33), mgs=Line(8.75, 0.69))
    result = evolve("downsizing", relations, redshifts=[0, 1, 5])
    speagle = result.beside("speagle2014")
    assert (speagle["lg_mass"].min(), speagle["lg_mass"].max()) == (9.7, 11.1)
    at_ten = speagle.query("lg_mass == 10").set_index("z")
    np.testing.assert_allclose(at_ten["published"][[0, 1]], [-0.130, 1.027], atol=6e-4)
    assert set(result.beside("renzini2015")["z"]) == {0}
    assert set(result.beside("schreiber2015")["z"]) == {1}
    tacconi = result.beside("tacconi2018").set_index("z")
    assert list(tacconi.index) == [1, 0]
    expected = 0.027 - 0.44 * (at_ten["model"][0] + 0.130)
    assert tacconi["published"][0] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="includes passive galaxies"):
        result.beside("catinella2018")

    figures = all_figures(result, published=["speagle2014", "tacconi2018"])
    drawn = [list(line.get_ydata()) for line in figures["sequences"].axes[0].lines]
    assert list(speagle.query("z == 1")["published"]) in drawn
    times = figures["depletion"].axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(times, 10 ** tacconi["published"])


def test_results_take_a_users_colours_labels_and_width():
    law = DepletionLaw(0.8, alpha=-0.24, beta=0.28)
    relations = Relations(law, sfs=Line(-0.2, 0.54), ngs=Line(9.5, 0.33), mgs=Line(8.75, 0.69))
    result = evolve("downsizing", relations, redshifts=[0, 1])
    figure = plot_slopes(result, colors=["teal"], labels=["mine"], show_data=False)
    [line] = figure.axes[0].lines
    assert (line.get_color(), line.get_label()) == ("teal", "mine")
    assert {each.get_figwidth() for each in all_figures(result, width="column").values()} == {3.35}
