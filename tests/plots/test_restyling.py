"""Colours, labels, legends, journal widths and the command that draws."""

import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pytest
from fabricated import fabricate
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc import analysis
from sfpymc.cli import app
from sfpymc.plots import depletion, figures, population, relations, residuals, statistics
from sfpymc.plots.style import style

UNITS = ("Msun/yr", "Msun", "Msun")


@pytest.fixture(scope="module")
def fit():
    return fabricate(spread=0.02, draws=40, units=UNITS, quiescent=True, covariates=["z"])


def legend_of(holder):
    legend = holder.legends[0] if isinstance(holder, Figure) else holder.get_legend()
    entries = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return [(text.get_text(), to_hex(handle.get_color())) for text, handle in entries]


def marks_on(ax):
    """The number of markers, other than the legend's."""
    lines = [len(line.get_xdata()) for line in ax.lines if line.get_linestyle() == "None"]
    return sum(lines) + sum(len(each.get_offsets()) for each in ax.collections)


PANELS = {
    population.plot_sequence: {"variable": "MHI"},
    population.plot_quiescent_fraction: {},
    population.plot_plane: {},
    population.plot_pair: {"x": "MH2", "y": "SFR"},
    statistics.plot_statistics: {"variable": "MHI"},
    statistics.plot_passive_fraction: {},
    relations.plot_covariate: {"covariate": "z", "variable": "MHI"},
    relations.plot_local_slope: {"variable": "MHI"},
    relations.plot_scatter: {"variable": "MHI"},
    depletion.plot_apparent: {},
    depletion.plot_true: {},
    depletion.plot_gas: {},
    depletion.plot_broken_line: {},
    residuals.plot_offsets: {"variable": "MHI"},
}


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel.__name__)
def test_a_panel_takes_a_colour_a_label_and_a_switch_for_the_data(fit, panel):
    shown, hidden = Figure().subplots(2)
    for ax, show_data in ((shown, True), (hidden, False)):
        panel(ax, fit, color="teal", label="mine", show_data=show_data, **PANELS[panel])
    named = {colour for text, colour in legend_of(shown) if text.startswith("mine")}
    assert named == {to_hex("teal")}
    assert marks_on(shown) > marks_on(hidden) + 10


@pytest.mark.parametrize("labels", [("a", "_b"), (None, None)])
def test_fits_on_one_axis_differ_in_colour_and_are_named_once(fit, labels):
    ax = Figure().subplots()
    for each, label in zip((fit, analysis.shipped_fit()), labels, strict=True):
        population.plot_sequence(ax, each, variable="MHI", label=label)
    texts, colours = zip(*legend_of(ax), strict=True)
    names = [text.lstrip("\N{ZERO WIDTH SPACE}") for text in texts[:2]]
    assert names == (["a", "_b"] if labels[0] else ["fit 1", "fit 2"])
    assert len(set(texts)) == len(texts)
    assert colours[0] != colours[1]
    second = next(line for line in ax.lines if line.get_label() == texts[1])
    x, y = second.get_data()
    peaks = analysis.sequences(analysis.shipped_fit(), x).lg_peak[..., 1]
    assert y == pytest.approx(np.median(peaks, axis=0), abs=0.02)


@pytest.mark.filterwarnings("error")
def test_a_slice_without_galaxies_draws_no_histogram(fit):
    _, top, side = figures.pair(fit, x="MH2", y="SFR", lg_mass=13).axes
    assert not top.has_data() and not side.has_data()


def test_fits_in_other_units_are_refused(fit):
    other = fabricate(units=("Msun/yr", "1e9 Msun", "Msun"))
    with pytest.raises(sf.InputError, match="a has MHI in Msun, and b in"):
        figures.sequences({"a": fit, "b": other})
    assert len(figures.sequences({"a": fit, "b": other}, variables=["SFR"]).axes) == 1


@pytest.mark.parametrize(("width", "inches"), [("column", 3.35), ("page", 7.0), (4.5, 4.5)])
@pytest.mark.parametrize("draw", [figures.statistics, figures.corner])
def test_a_pdf_has_its_width_its_fonts_and_legible_text(fit, tmp_path, draw, width, inches):
    with mpl.rc_context({"savefig.bbox": "tight", "font.size": 30}):
        before = dict(mpl.rcParams)
        figure = draw(fit, width=width)
        figure.savefig(tmp_path / "figure.pdf")
        assert dict(mpl.rcParams) == before
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert f"/MediaBox [ 0 0 {72 * inches:g} ".encode() in pdf
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    texts = [each for each in figure.findobj(Text) if each.get_visible() and each.get_text()]
    assert {each.get_fontsize() for each in texts} <= {7, 8}
    drawn = figure.get_tightbbox()
    assert drawn.x0 > -0.02 and drawn.x1 < inches + 0.02
    assert drawn.y0 > -0.02 and drawn.y1 < figure.get_figheight() + 0.02 < 9.6


@pytest.mark.parametrize("width", ["wide", 0, 88, float("nan")])
def test_a_width_that_is_none_is_refused(width):
    with pytest.raises(sf.InputError, match="column, page, or a number of inches"), style(width):
        pass


def test_seaborn_is_imported_only_to_draw():
    modules = "sfpymc.cli, sfpymc.plots.report, sfpymc.plots.sfs, sfpymc.plots.evolution"
    code = f"import sys, {modules}; sys.exit('seaborn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_command_draws_several_fits_and_keeps_an_earlier_file(tmp_path):
    out = tmp_path / "new" / "figure.svg"
    words = ["plot", "sequences", "representative", "extended", "--out", str(out)]
    words += ["--name", r"$\frac{", "--name", "b", "--published", "renzini2015", "--width", "5"]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert 'width="360pt"' in out.read_text() and "Renzini" in out.read_text()
    assert "already exists" in str(CliRunner().invoke(app, words).exception)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("corner representative --published speagle2014", "does not apply to the figure corner"),
        ("plane representative extended", "plane shows one fit"),
        ("pair representative --variable SFR", "--variable twice"),
        ("pair representative --variable SFR --variable SFR", "not SFR twice"),
        ("sequences representative --at z", "as in z=1"),
        ("sequences representative --at z=1", "no covariate 'z'"),
        ("sequences representative --at z=1,size=3", "no covariate 'z'"),
        ("sequences representative --by-group", "has no groups"),
        ("sequences representative --variable dust", "only SFR, MHI, MH2"),
        ("sequences representative --color nope", "is no colour"),
        ("sequences representative --published tacconi2018", "gives a depletion time"),
        ("sequences representative --redshift 1", "none is given"),
        ("statistics representative --statistic mode", "not one of peak"),
        ("residuals representative", "need the galaxies"),
        ("line representative", "needs a fit by regress"),
        ("sequences representative --out fit.csv", "ends in .pdf"),
    ],
)
def test_the_command_refuses_what_it_cannot_draw(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    error = CliRunner().invoke(app, ["plot", *words.split()]).exception
    assert isinstance(error, sf.InputError) and message in str(error)
    assert not list(tmp_path.iterdir())
