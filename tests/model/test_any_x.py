"""Fits against an x that is not stellar mass, or against none. All data are synthetic."""

import re
from dataclasses import replace

import numpy as np
import pytest
from fabricated import about

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Axis, Kind, Measurements
from sfpymc.cli import fit_output
from sfpymc.model import Predictors, population
from sfpymc.model.choosing import choose
from sfpymc.model.mode import find_modes
from sfpymc.plots import figures, report

PLAIN = {"lognormal": True, "outliers": False, "zeros": "none"}
CHANGES = [(2.3, 0.2), (-21.0, -2.5), (0.002, 1e-4), (30000.0, 4000.0)]
LABEL = "lg Σ<i>$\\gas"


def survey(offset=0.0, factor=1.0, *, size=300, x_error=0.0, slope=1.4, names=("y",), pivot=0.0):
    """Galaxies with lg y = 0.5 + slope·u, against x = offset + factor·u."""
    rng = np.random.default_rng(4)
    u = rng.normal(0, 1, size)
    lg_y = 0.5 + slope * u[:, None] + rng.normal(0, np.hypot(0.3, 0.1), (size, len(names)))
    kind = np.where(lg_y < -1, Kind.UPPER_LIMIT, Kind.DETECTED)
    entries = Measurements(10 ** np.maximum(lg_y, -1), 0.1, kind, True)
    x = offset + factor * (u + x_error * rng.normal(size=size))
    errors = np.full(size, abs(factor) * x_error) if x_error else None
    axis = Axis(LABEL, "u", pivot=None if pivot is None else offset + factor * pivot)
    return sf.Catalog(names, x, entries, errors, {"z": rng.normal(size=size)}, axis=axis)


def curves(catalog, settings, x):
    """The peak and the lg shape at the mode, and the evidence."""
    [mode, *_] = find_modes(catalog, sf.ModelSpec(**PLAIN | settings).for_catalog(catalog))
    found = population(mode.spec, mode.values, Predictors(x, np.ones((1, 1))))
    return np.r_[found.lg_peak[:, 0], found.lg_shape[:, 0], mode.log_evidence]


@pytest.mark.parametrize(
    "settings",
    [
        {"zeros": "joint"},
        {"bending": True, "covariates": [{"name": "z", "affects": ["slope", "bend"]}]},
        {"peak_spline": True, "scatter_spline": True, "knots": 4},
        {"quiescent": True},
        {"mass_errors": True},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_the_unit_and_the_origin_of_x_change_nothing(settings):
    u = np.array([-1.0, 0.0, 2.0])
    # The starts use four bins, which mirror exactly if they are equally full.
    options = {"size": 160, "x_error": 0.2 if "mass_errors" in settings else 0.0}
    expected = curves(survey(**options), settings, u)
    for offset, factor in CHANGES:
        found = curves(survey(offset, factor, **options), settings, offset + factor * u)
        np.testing.assert_allclose(found, expected, atol=0.005)


def test_the_pivot_hardly_moves_the_sequence():
    u = np.array([-1.0, 2.0])
    expected = curves(survey(), {}, u)[:2]
    for pivot in (None, 3.0):
        np.testing.assert_allclose(curves(survey(pivot=pivot), {}, u)[:2], expected, atol=0.01)


def test_the_choice_corrects_the_slope_for_large_errors_in_x():
    catalog = survey(30000, 4000, x_error=0.5)
    choice = choose(catalog)
    assert choice.summary.startswith(
        "Chosen from the data: log-normal without outliers; no zeros; errors in x. That is the "
        "plainest model."
    )
    slopes = 4000 * choice.modes[0].draws(200)["peak_slope"]
    assert abs(slopes[0] - 1.4) < 2.5 * slopes.std() < 0.2  # left alone, it would be 1.12


def test_without_an_x_nothing_has_a_slope():
    catalog = replace(survey(slope=0.0), lg_mass=None)
    [mode] = choose(catalog).modes
    assert set(mode.values) == {"lg_peak", "lg_shape"}
    lg_y = np.log10(catalog.measurements.value)
    assert mode.values["lg_peak"] == pytest.approx(lg_y.mean(), abs=0.005)
    everything = sf.ModelSpec(quiescent=True, zeros="joint", group="z").for_catalog(catalog)
    assert not [each.name for each in everything.parameters if "slope" in each.name]
    with pytest.raises(sf.InputError, match="bending needs an x"):
        sf.ModelSpec(bending=True).for_catalog(catalog)


@pytest.mark.parametrize(
    ("catalog", "model", "message"),
    [
        (survey(factor=0.0), None, "the same for every galaxy"),
        (survey(pivot=-30.0), None, "the pivot, -30, lies far outside"),
        (survey(), "paper", "paper's priors are for a fit against stellar mass"),
        (survey(), sf.ModelSpec(peak_spline=True, knots=[900, 901, 902]), "near the data"),
    ],
)
def test_what_cannot_be_fitted_is_refused(catalog, model, message):
    with pytest.raises(sf.InputError, match=message):
        sf.build_model(catalog, model)


def quick_fit(catalog, **settings):
    """A Fit whose draws scatter about the mode."""
    spec = sf.ModelSpec(**PLAIN | settings).for_catalog(catalog)
    return about(find_modes(catalog, spec)[0].values, spec, catalog, spread=1e-6)


@pytest.mark.parametrize("has_x", [True, False])
def test_no_output_mentions_stellar_mass(has_x, tmp_path, capsys):
    catalog = survey(30000, 4000, size=80, names=("SFR", "MHI", "MH2"))
    catalog = replace(catalog, labels={"SFR": "<b>rate$"}, lg_mass=catalog.x if has_x else None)
    fit = quick_fit(catalog, quiescent=True, bending=has_x)
    summary = analysis.summary(fit)
    fit_output.show_fit(fit, summary)
    report.write_report(fit, tmp_path / "report.html", summary=summary)
    page = re.sub('"data:[^"]*"', "", (tmp_path / "report.html").read_text(encoding="utf-8"))
    page = re.sub("title = {{.*", "", page)  # of the works that it cites
    assert "&lt;b&gt;rate$" in page
    assert "<i>" not in page
    assert ("lg Σ&lt;i&gt;$\\gas" in page) == has_x
    mock = analysis.mock(fit, 30, seed=1)
    tables = [mock.true, mock.apparent.to_frame(), analysis.predict(fit, draws=2).to_frame()]
    labels = [ax.get_xlabel() for ax in figures.sequences(fit).axes]
    texts = [page, capsys.readouterr().out, str(catalog), str(fit), *labels]
    texts += [table.to_csv() for table in (summary, fit.pits, *tables)]
    for text in texts:
        assert not re.findall(r"(?i).{0,30}(?:mass|M_?\*|star\b|stellar|1e10|tdep|plane)", text)
    assert ("slope" in "".join(summary["quantity"])) == has_x
    assert ("x_pivot" in summary["quantity"].values) == has_x
    for refused in (analysis.depletion_times, analysis.plane, analysis.molecular_fraction):
        with pytest.raises(sf.InputError, match="fit against stellar mass"):
            refused(fit)


def test_other_galaxies_are_put_on_the_axis_of_the_fit():
    catalog = survey(0.002, 1e-4, pivot=None)
    fit = quick_fit(catalog)
    high = catalog.subset(catalog.x > 0.0021)
    table = high.to_frame().drop(columns="x_pivot")
    again = sf.read_catalog(table, columns={"y": {"log": False}})
    assert again.axis.pivot != catalog.axis.pivot
    np.testing.assert_allclose(analysis.offsets(fit, again), analysis.offsets(fit, high))
    values = analysis.typical_parameters(fit)
    logp = [sf.log_likelihood(each, values, model=fit.spec) for each in (again, high)]
    np.testing.assert_allclose(*logp)
    assert analysis.sequences(fit).slope.mean() == pytest.approx(1.4e4, rel=0.05)
    shared = analysis.without_galaxies(fit)
    assert analysis.mock(shared, 2000, seed=1).apparent.x.std() == pytest.approx(1e-4, rel=0.2)
    true = analysis.read_simulation(fit, analysis.mock(fit, 20, seed=1).true)
    assert analysis.observe(fit, true, seed=1).axis == catalog.axis
    with pytest.raises(sf.InputError, match="The fit is against"):
        analysis.predict(fit, replace(high, axis=Axis("other")))
