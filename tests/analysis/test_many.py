"""Everything above the likelihood with twelve variables, against a multivariate Gaussian.

The survey is synthetic, and made with NumPy alone.
"""

import re

import numpy as np
import pandas as pd
import pytest
from fabricated import about
from numpy.testing import assert_allclose
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.inference.comparison.alignment import align
from sfpymc.model.choosing import choose
from sfpymc.model.mode import find_modes
from sfpymc.plots import figures, report

NAMES = ["a", "MH2", "b", "SFR", "c", "d", "MHI", "e", "f", "g", "h", "colour"]
PEAKS = np.array([1, 9, 2, 0, 3, 4, 9.5, 5, 6, 7, 8, 0.6])
WIDTH = 0.3
ERROR = 0.1
LOADINGS = np.linspace(-0.5, 0.9, 12)
CORRELATION = np.outer(LOADINGS, LOADINGS) + np.diag(1 - LOADINGS**2)
TRUTH = {
    "lg_peak": PEAKS,
    "peak_slope": np.full(12, 0.5),
    "lg_shape": np.full(12, -2 * np.log10(np.log(10) * WIDTH)),
    "shape_slope": np.zeros(12),
    "correlation": CORRELATION,
}
MODEL = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")


def table(size, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size)
    covariance = WIDTH**2 * CORRELATION + ERROR**2 * np.eye(12)
    lg = PEAKS + 0.5 * x[:, None] + rng.multivariate_normal(np.zeros(12), covariance, size)
    columns = {"lgMstar": 10 + x}
    for name, values in zip(NAMES[:-1], lg.T, strict=False):
        columns |= {name: 10**values, f"e_{name}": ERROR, f"{name}_in_dex": True}
    columns |= {"colour": lg[:, -1], "e_colour": ERROR, "colour_fit_scale": "linear"}
    return pd.DataFrame(columns)


def fit_of(rows, truth=TRUTH):
    catalog = sf.read_catalog(rows)
    return about(truth, MODEL.for_catalog(catalog), catalog)


@pytest.fixture(scope="module")
def fit():
    return fit_of(table(300))


def test_a_thirteenth_variable_is_refused():
    with pytest.raises(sf.InputError, match=r"13 variables.*1 to 12.*variables = \["):
        sf.read_catalog(table(5).assign(more=1.0, e_more=0.1))
    with pytest.raises(sf.InputError, match="1 to 12"):
        sf.ModelSpec(variables=[*NAMES, "more"])


def test_separate_zeros_of_too_many_variables_are_refused_before_any_search():
    rows = table(30)
    rows.loc[0, ["SFR", "e_SFR", "SFR_in_dex"]] = 0.0, 0.0, False
    with pytest.raises(sf.InputError, match="At most 6 positive variables"):
        choose(sf.read_catalog(rows))


def test_a_quick_fit_recovers_all_114_parameters(fit):
    mode = find_modes(fit.catalog, fit.spec)[0]
    draws = mode.draws(200)
    pairs = np.tril_indices(12, -1)
    misses = []
    for name, true in TRUTH.items():
        index = pairs if name == "correlation" else slice(None)
        misses += list((mode.values[name] - true)[index] / draws[name].std(axis=0)[index])
    assert len(misses) == 114
    assert np.abs(misses).max() < 4
    assert 0.6 < np.std(misses) < 1.3


def test_a_prediction_is_the_gaussian_given_the_other_eleven(fit):
    rows = table(5, seed=1)
    prediction = analysis.predict(fit, sf.read_catalog(rows, variables=NAMES[:-1]), draws=2)
    means = PEAKS + 0.5 * (rows[["lgMstar"]].to_numpy() - 10)
    covariance = WIDTH**2 * CORRELATION
    weights = np.linalg.solve(covariance[:-1, :-1] + ERROR**2 * np.eye(11), covariance[-1, :-1])
    mean = means[:, -1] + (np.log10(rows[NAMES[:-1]].to_numpy()) - means[:, :-1]) @ weights
    sd = np.sqrt(WIDTH**2 - weights @ covariance[-1, :-1])
    for level in (0.025, 0.5, 0.84):
        wanted = stats.norm.ppf(level, mean, sd)
        assert_allclose(prediction.quantile("colour", level), wanted, atol=0.005)


def test_a_mock_has_the_correlations(fit):
    true = analysis.mock(fit, 5000, seed=1).true
    lg = np.column_stack([np.log10(true[NAMES[:-1]]), true["colour"]])
    assert_allclose(
        np.corrcoef((lg - 0.5 * true[["lgMstar"]].to_numpy()).T), CORRELATION, atol=0.06
    )


def test_the_verdict_finds_one_wrong_pair_among_66(fit):
    assert fit.adequate
    assert len(fit.misfits.query("all_masses and other != ''")) == 66
    wrong = CORRELATION.copy()
    wrong[0, 4] = wrong[4, 0] = 0.6
    assert (
        "The correlation of a and c is lower"
        in fit_of(table(300), TRUTH | {"correlation": wrong}).adequacy
    )


def test_the_gas_analysis_is_that_of_the_three_gas_variables_alone(fit):
    index = [NAMES.index(name) for name in ("MH2", "SFR", "MHI")]
    truth = {name: x[np.ix_(*[index] * x.ndim)] for name, x in TRUTH.items()}
    catalog = fit.catalog.with_variables(["MH2", "SFR", "MHI"])
    three = about(truth, MODEL.for_catalog(catalog), catalog)
    wanted = analysis.summary(three).set_index("quantity")["median"].astype(float)
    assert {"plane_normal[MHI]", "tdep_gas_gyr", "molecular_fraction"} <= set(wanted.index)
    found = analysis.summary(fit).set_index("quantity")["median"].astype(float)
    assert_allclose(found[wanted.index], wanted, atol=1e-6)


def test_renamed_and_shuffled_variables_are_paired_quickly(fit):
    rows = table(300)
    rows = rows[rows.columns[::-1]].rename(columns=lambda name: name.replace("SFR", "rate"))
    paired = [name for name, *_ in align(fit_of(rows), fit).units]
    assert paired == [name.replace("SFR", "rate") for name in NAMES]


def test_the_report_has_every_section_and_its_panels_wrap(fit, tmp_path):
    assert figures.sequences(fit).get_figwidth() < 14
    report.write_report(fit, tmp_path / "report.html")
    headings = re.findall("<h2[^>]*>(.*?)</h2>", (tmp_path / "report.html").read_text("utf-8"))
    assert {"Correlations", "The plane", "Depletion times", "Predictive checks"} <= set(headings)
