"""LaTeX tables, and the paragraph on the methods."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fabricated import VARIANTS, about, altered, fabricate
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis.manuscript import tex as typeset
from sfpymc.analysis.manuscript.references import REFERENCES
from sfpymc.analysis.manuscript.symbols import Notation
from sfpymc.catalog import Axis, Kind, Selection, Surveys
from sfpymc.cli import app

AWKWARD = (r"a_b&\input{x}%", "Σgas,[²] $5^~#", "é中\n--<|>")
NOT_JUDGED = json.dumps({"adequate": None, "sentences": ["Not judged."]})


def made(**settings):
    return altered(fabricate(size=40, spread=0.02, **settings), adequacy=NOT_JUDGED)


def cells(text):
    """Return each row's cells by its first one."""
    rows = (line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if " & " in line)
    return {first.removeprefix(r"\rule{0pt}{2.8ex}"): others for first, *others in rows}


def compiled(folder, body, *, preamble="", bibtex=None):
    """Compile a document, and return its log."""
    source = rf"\documentclass{{article}}{preamble}\begin{{document}}{body}\end{{document}}"
    (folder / "paper.tex").write_text(source, encoding="ascii")
    latex = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-draftmode", "paper"]
    commands = [latex]
    if bibtex:
        (folder / "works.bib").write_text(bibtex, encoding="ascii")
        commands += [["bibtex", "paper"], latex, latex]
    for command in commands:
        done = subprocess.run(command, cwd=folder, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
    return (folder / "paper.log").read_text(errors="replace")


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(1)
    x = rng.normal(size=60)
    y = 1 + 2 * x + rng.normal(0, 0.3, 60)
    return sf.regress(x, np.maximum(y, 0), x_error=0.1, y_upper=y < 0, orthogonal=True, seed=1)


def test_tables_compile_with_no_package(tex, tmp_path, regression):
    awkward = made(names=AWKWARD, units=("1e9 Msun/pc²", r"\bad %", "%"), group="environment")
    fits = {"shipped_1": analysis.shipped_fit(), AWKWARD[0]: awkward}
    fits["[*"] = altered(made(**VARIANTS["all that fit can choose"]), status="failed")
    tables = [
        analysis.latex_table(fits, ["*"]),
        analysis.latex_table(regression, ["*"]),
        analysis.latex_table(awkward.summary()),
        analysis.latex_table(awkward, by_group=True),
        typeset.text("".join(map(chr, range(0x2300)))[::-1].replace("a", "a\n")),
    ]
    assert "Missing character" not in compiled(tmp_path, "\n\n".join(tables))


def test_the_headline_table_fits_on_a_page(tex, tmp_path):
    fits = {name: analysis.shipped_fit(name) for name in ("representative", "extended")}
    table = analysis.latex_table(fits, published=["saintonge2022"])
    page = r"\setlength{\textwidth}{16cm}\setlength{\parindent}{0pt}"
    assert "Overfull" not in compiled(tmp_path, table, preamble=page)


def test_paragraphs_compile_and_every_citation_is_found(tex, tmp_path, regression):
    everything = made(names=AWKWARD, quiescent=True, mass_errors=True)
    fits = (everything, altered(everything, sampler="emcee"), regression)
    paragraph = analysis.Methods(" ".join(analysis.methods(fit).text for fit in fits))
    assert paragraph.latex.count(r"\citep{kelly2007}") == 3
    assert paragraph.bibtex.count("@article") == len(REFERENCES)
    body = paragraph.latex + r"\bibliographystyle{plainnat}\bibliography{works}"
    log = compiled(tmp_path, body, preamble=r"\usepackage{natbib}", bibtex=paragraph.bibtex)
    assert "undefined" not in log


def test_a_row_has_its_symbol_its_unit_and_the_summarys_numbers():
    fit = analysis.shipped_fit()
    symbol, unit, value, interval = cells(analysis.latex_table(fit, ["lg_peak"]))["Peak (SFR)"]
    assert symbol == r"$\lg \hat{y}_{\mathrm{SFR}}$"
    assert unit == r"$\mathrm{M_{\odot}\,yr^{-1}}$"
    low95, low, median, high, high95 = np.quantile(
        fit.draws()["lg_peak"][:, 0], [0.025, 0.16, 0.5, 0.84, 0.975]
    )
    assert value == f"${median:.3f}^{{+{high - median:.3f}}}_{{-{median - low:.3f}}}$"
    assert interval == f"$[{low95:.3f}, {high95:.3f}]$"


def test_small_and_large_errors_are_resolved():
    rows = [("a", 9.5, 9.49998, 9.49999, 9.50002, 9.50004), ("b", 3e9, 1e9, 2e9, 4e9, 5e9)]
    rows.append(("c", -2.5, -2.5, -2.5, -2.5, -2.5))
    table = pd.DataFrame(rows, columns=["quantity", "median", "q025", "q16", "q84", "q975"])
    found = cells(analysis.latex_table(table))
    assert found["{a}"][0] == "$9.500000^{+0.000020}_{-0.000010}$"
    assert found["{b}"][0] == r"$3.0^{+1.0}_{-1.0} \times 10^{9}$"
    assert found["{c}"] == ["$-$2.5", ""]


def test_rows_come_as_they_are_chosen():
    fit = made(names=("SFR", "MHI"))
    found = cells(analysis.latex_table(fit, ["scatter_*[SFR]", "lg_peak", "lg_peak[SFR]"]))
    assert list(found)[1:] == [
        "Scatter upwards (SFR)",
        "Scatter downwards (SFR)",
        "Peak (SFR)",
        r"Peak ($\mathrm{HI}$)",
    ]
    with pytest.raises(sf.InputError, match=r"no row 'peak'.*lg_peak, peak_slope"):
        analysis.latex_table(fit, ["peak"])


def test_fits_side_by_side_compare_like_with_like():
    fits = {
        "straight": made(names=("A",), units=("Msun",)),
        "bent": made(names=("A",), units=("K",), bending=True, quiescent=True),
    }
    text = analysis.latex_table(fits)
    local = analysis.summary(fits["bent"]).set_index("quantity").loc["local_slope[A]", "median"]
    slopes = cells(text)["Slope (A)"]
    assert "--" not in slopes
    assert float(slopes[-1][1:].partition("^")[0]) == pytest.approx(local, abs=1e-3)
    assert "below the bend" not in text
    assert text.count("Peak (A)") == 2  # one for each unit
    assert cells(text)["Quiescent fraction"][-2] == "--"


def test_each_group_gets_a_column():
    fit = made(names=("A",), group="environment")
    found = cells(analysis.latex_table(fit, by_group=True))
    assert found["Quantity"][-4:] == ["All", *fit.posterior["group"].values]
    peaks = [float(cell[1:].partition("^")[0]) for cell in found["Peak (A)"][-3:]]
    assert peaks == pytest.approx(np.median(fit.draws()["group_lg_peak"], axis=0)[:, 0], abs=0.001)
    with pytest.raises(sf.InputError, match="has a group"):
        analysis.latex_table(made(names=("A",)), by_group=True)


def test_a_published_sequence_stands_in_the_fits_rows_and_unit():
    fit = made(names=("SFR", "MHI"), units=("Msun/kyr", "Msun"))
    found = cells(analysis.latex_table(fit, published=["renzini2015", "saintonge2022"]))
    assert found["Peak (SFR)"][-2:] == ["$2.96$", "$2.85$"]  # 0.412 − lg(1 + 10^0.4236) + 3
    assert found["Slope (SFR)"][-2:] == ["$0.76$", "$0.52$"]  # 0.718/(1 + 10^−0.4236)
    assert found[r"Peak ($\mathrm{HI}$)"][-2:] == ["--", "--"]
    distant = cells(analysis.latex_table(fit, published="speagle2014", redshift=1))
    assert distant["Peak (SFR)"][-1] == "$4.03$"
    with pytest.raises(sf.InputError, match="with a fit's median"):
        analysis.latex_table(fit, published=["catinella2018"])


def test_a_table_says_at_which_covariates_it_holds():
    z = {"name": "z", "redshift": True, "reference": 0.03}
    fit = made(names=("SFR",), units=("Msun/yr",), covariates=[z])
    text = analysis.latex_table(fit, published="popesso2023")
    assert "covariates of this fit are at z = 0.03." in text and "at $z = 0.03$" in text
    with pytest.raises(sf.InputError, match=r"z = 0\.03, and not at the redshift 1"):
        analysis.latex_table(fit, published="popesso2023", redshift=1)


def test_the_methods_name_each_variables_kind_of_error_once():
    fit = made(names=("A", "B", "C"))
    data = fit.catalog.measurements
    in_dex = (data.kind == Kind.DETECTED) & (data.value > 0) & [False, True, False]
    catalog = fit.catalog.with_measurements(replace(data, dex=in_dex))
    text = analysis.methods(about(analysis.typical_parameters(fit), fit.spec, catalog)).text
    assert "in the value for A and C, and in the value or the logarithm, as quoted, for B." in text


@pytest.mark.filterwarnings("error")
def test_a_unit_with_two_slashes_gives_no_warning():
    fit = made(names=("SFR",), units=("Msun/yr/pc²",))
    unit = cells(analysis.latex_table(fit))["Peak (SFR)"][1]
    assert unit == r"$\mathrm{M_{\odot}\,yr^{-1}\,pc^{-2}}$"
    assert analysis.population_statistics(fit, per_mass=True).units == ("(Msun/yr/pc²)/Msun",)


def test_no_published_relation_stands_beside_a_users_own_parameters():
    own = altered(made(), specification="null")
    with pytest.raises(sf.InputError, match="needs the Fit of a ModelSpec"):
        analysis.latex_table(own, published="renzini2015")


def test_the_pivots_row_names_its_x():
    notation = Notation(axis=Axis("lg gas", "Msun", pivot=1))
    assert notation.heading("x_pivot").words == "Pivot (lg gas)"


def test_every_row_of_a_ready_model_has_a_symbol():
    for settings in VARIANTS.values():
        _, *rows = cells(analysis.latex_table(made(**settings), ["*"])).items()
        assert [words for words, (symbol, *_) in rows if not symbol] == []


def test_a_users_text_stays_text():
    assert typeset.text(AWKWARD[0]) == r"a\_b\&\textbackslash{}input\{x\}\%"
    assert typeset.text("Σ é 10¹⁰ -- 中") == r"$\Sigma$ \'{e} 10$^{10}$ -{}- U+4E2D"
    assert r"Peak ($\Sigma$gas,[$^{2}$]" in analysis.latex_table(made(names=AWKWARD))


def test_a_table_shows_each_verdict_that_is_bad():
    good = made(names=("A",))
    misfit = json.dumps({"adequate": False, "sentences": ["INADEQUATE"]})
    fits = {"a": good, "b": altered(good, status="failed"), "c": altered(good, adequacy=misfit)}
    text = analysis.latex_table(fits)
    assert re.findall(r"(FAILED|not describe).* fit of (\w)", text) == [
        ("FAILED", "b"),
        ("not describe", "c"),
    ]


def test_the_command_prints_or_writes_a_table(tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(app, ["table", *line.split()], catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    fit = made(names=("SFR",))
    fit.save("mine/posterior.nc")
    assert run("mine") == analysis.latex_table(fit)
    run("mine mine --name A_1 --name B --row lg_peak --out paper/table.tex")
    found = cells(Path("paper/table.tex").read_text())
    assert list(found) == ["Quantity", "Peak (SFR)"]
    assert found["Quantity"][-2:] == [r"A\_1", "B"]
    mistakes = {
        "mine --out paper/table.tex": "already exists",
        "mine mine": "--name once for each",
        "mine --out mine/posterior.nc --overwrite": "ends in .tex",
    }
    for line, message in mistakes.items():
        with pytest.raises(sf.InputError, match=message):
            run(line)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"lognormal": ("MHI",)}, "values of MHI follow a log-normal"),
        ({"bending": ("SFR",)}, "the peak of SFR bends"),
        ({"quiescent": True}, "quiescent population"),
        ({"zeros": "separate"}, "Any set of"),
        ({"group": "environment"}, "grouped by environment"),
        ({"covariates": ["z"]}, "the peaks depend linearly on z"),
        ({"mass_errors": True}, "true stellar masses were integrated out"),
        ({"proportional": 0.15}, "proportional to the true value"),
        ({"priors": {"zero_slope": {"distribution": "Fixed", "value": 0}}}, "zero_slope ~ Fixed"),
    ],
)
def test_the_paragraph_names_what_the_model_has_and_nothing_else(settings, words):
    assert words in analysis.methods(made(**settings)).text
    assert words not in analysis.methods(made()).text


def test_the_paragraph_counts_the_data_and_gives_the_verdicts(regression):
    fit = made()
    counts = fit.catalog.counts().sum()
    text = analysis.methods(fit).text
    assert f"{counts['upper limits']} upper limits" in text
    assert f"{counts['missing']} gaps" in text
    assert "chosen" not in text
    assert "Hahn" not in analysis.methods(fit).bibtex
    assert "FAILED" in analysis.methods(altered(fit, status="failed")).text
    text = analysis.methods(regression).text
    assert f"chosen among {len(regression.candidates)}" in text
    assert "found no misfit" in text
    assert "PyMC" not in text


def test_the_paragraph_says_how_the_sample_was_drawn():
    fit = made(names=("A",), outliers=False)
    listed = fit.catalog.subset(np.flatnonzero(fit.catalog.measurements.kind == Kind.DETECTED)[:20])
    sample = replace(
        listed,
        selection=Selection(1e-6),
        weights=[1.0] * 10 + [3.0] * 10,
        surveys=Surveys(["deep", "wide"], [0] * 5 + [1] * 15, [[0.0], [0.1]]),
    )
    fit.tree["catalog"] = sample.to_dataset()
    text = analysis.methods(sf.Fit(fit.tree)).text
    assert "deep (5), wide (15)" in text
    assert "offset in the A of wide, with a Gaussian prior of width 0.1" in text
    assert "selection on the measured A, with sharp thresholds" in text
    assert "effective sample size of 16" in text  # 40²/100
    assert "selection" not in analysis.methods(made()).text
