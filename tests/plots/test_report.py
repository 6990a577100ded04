import json
import re

import numpy as np
import pytest
from fabricated import VARIANTS, altered, fabricate
from matplotlib.figure import Figure

from sfpymc import analysis
from sfpymc.catalog import Kind
from sfpymc.plots import adequacy, figures, population
from sfpymc.plots.report import write_report


def page(fit, folder, **settings):
    write_report(fit, folder / "report.html", **settings)
    return (folder / "report.html").read_text(encoding="utf-8")


def headings(html):
    return set(re.findall("<h2>(.*?)</h2>", html))


def test_a_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    names = ("</script><b>", r"$\frac{$", "a&b")
    roles = {"sfr": names[0], "molecular": names[2]}
    fit = fabricate(names=names, spread=0.02, group="environment", zeros="separate", **roles)
    html = page(fit, tmp_path, title="<i>mine</i>")
    assert "<b>" not in html and "<i>" not in html and "&lt;i&gt;mine" in html
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", html)
    [data] = re.findall(r'id="plane-data">(.*?)</script>', html)
    assert tuple(json.loads(data)["names"]) == names
    assert {
        "The plane",
        "Depletion times",
        "Predictive checks",
        "Methods and references",
    } <= headings(html)
    assert "[Gyr]" not in html  # the units are unknown


@pytest.mark.parametrize(("variant", "pictures"), [("one variable", 6), ("two variables", 8)])
def test_fewer_variables_get_what_applies(tmp_path, variant, pictures):
    html = page(fabricate(spread=0.02, **VARIANTS[variant]), tmp_path)
    assert html.count("<img") == pictures and "The plane" not in headings(html)


@pytest.mark.parametrize("drop", [(), ("catalog",)])
def test_a_failed_fit_of_ones_own_model_is_marked(tmp_path, drop):
    failed = {"status": "failed", "problems": '["R-hat is 2."]', "specification": "null"}
    html = page(altered(fabricate(spread=0.02), drop=drop, **failed), tmp_path)
    assert 'verdict bad"' in html and "<title>FAILED" in html and "R-hat is 2." in html
    assert headings(html) == {
        "Data",
        "The posterior",
        "All values",
        "Model and priors",
        "Methods and references",
    }


def test_groups_chosen_covariates_and_published_relations_are_shown(tmp_path):
    fit = fabricate(size=60, spread=0.02, names=("SFR",), **VARIANTS["groups, covariate"])
    breakdown = analysis.breakdown(fit, at=[{"z": 0.04}])
    html = page(fit, tmp_path, breakdown=breakdown, published="renzini2015")
    assert {"Groups", "Covariates", "Medians and means"} <= headings(html)
    for group, draws in zip(
        analysis.group_names(fit), fit.draws()["group_lg_peak"].T[0], strict=True
    ):
        [shown] = re.findall(rf"<td>SFR</td>\s*<td>{group}</td>\s*<td>(\S+)", html)
        assert float(shown.replace("−", "-")) == pytest.approx(np.median(draws), abs=0.001)
        assert f"<td>z=0.04, environment={group}</td>" in html
    assert "Renzini &amp; Peng (2015), over lg M*" in html
    assert "@article{renzini2015," in html


def test_the_quiescent_population_is_drawn(tmp_path):
    fit = fabricate(spread=1e-4, **VARIANTS["all that fit can choose"])
    _, atomic, _, share = figures.sequences(fit).axes
    x, y = next(line for line in atomic.lines if line.get_label() == "quiescent").get_data()
    assert y == pytest.approx(8.5 + 0.45 * (x - 10), abs=1e-3)
    x, y = share.lines[0].get_data()
    assert y == pytest.approx(1 / (1 + np.exp(0.8 - 1.2 * (x - 10))), abs=1e-3)
    assert "quiescent_fraction" in page(fit, tmp_path)


def test_both_verdicts_and_the_choice_are_shown(tmp_path):
    candidates = [["first", 9.0, 2.0, 0.99], ["second", 0, 0, 0.01]]
    choice = {"summary": "Chosen: <this>.", "candidates": candidates}
    crowded = fabricate(names=("A",), bending=True, values={"outlier_fraction": 0.45})
    html = page(altered(crowded, choice=json.dumps(choice)), tmp_path)
    assert re.findall(r'class="verdict (\w+)"', html) == ["good", "bad"]
    assert html.index("INADEQUATE") < html.index("<nav>")
    assert "Chosen: &lt;this&gt;." in html
    assert "<td>second</td>" in html
    assert "its slope is the local one" in html


def test_the_figure_shows_pits_that_pile_up_under_a_wrong_peak():
    fit = fabricate(names=("A",), zeros="none")
    fit["posterior"]["lg_peak"].values[:] -= 1
    histogram, by_mass = adequacy.pits(fit).axes
    density = histogram.patches[-1].get_data().values
    assert density.mean() == pytest.approx(1)
    assert density[-1] > 3
    assert (by_mass.lines[-1].get_ydata() < 0.7).all()


def test_limits_are_drawn_apart_from_detections():
    fit, ax = fabricate(), Figure().subplots()
    population.plot_sequence(ax, fit, variable="MHI")
    lines, data = {line.get_label(): line for line in ax.lines}, fit.catalog.measurements[:, 1]
    for label, kind in {"measured": Kind.DETECTED, "upper limit": Kind.UPPER_LIMIT}.items():
        assert lines[label].get_ydata() == pytest.approx(np.log10(data.value[data.kind == kind]))
    x, y = lines["true sequence"].get_data()
    assert y == pytest.approx(9.5 + 0.35 * (x - 10))
    assert "odot" in ax.get_ylabel()
