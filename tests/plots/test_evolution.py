import numpy as np

from sfpymc.evolution import DepletionLaw, Line, Relations, evolve
from sfpymc.plots.evolution import all_figures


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
