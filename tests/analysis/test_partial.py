"""Partial correlations and slopes, against closed forms and galaxies drawn through SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from fabricated import about, fabricate
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Kind, Measurements

R = np.array(sf.model.DEMO_PARAMETERS["correlation"])
TIGHT = np.array([[1, -0.6, 0.97], [-0.6, 1, -0.7], [0.97, -0.7, 1]])


def medians(table):
    return table.set_index(["variable", "other"])["median"]


def test_partial_correlations_follow_the_textbook_formula():
    fit = fabricate(size=20)
    expected = (R[0, 1] - R[0, 2] * R[1, 2]) / np.sqrt((1 - R[0, 2] ** 2) * (1 - R[1, 2] ** 2))
    assert medians(analysis.partial_correlations(fit))["SFR", "MHI"] == pytest.approx(expected)
    assert analysis.partial_correlations(fit, "MH2")["median"].item() == pytest.approx(expected)
    plain = analysis.partial_correlations(fit, given=[])
    assert plain["median"].tolist() == pytest.approx([R[0, 1], R[0, 2], R[1, 2]])
    assert set(plain["given"]) == {""}


def test_slopes_of_log_normals_are_exact_at_each_mass():
    fit = fabricate(size=20, lognormal=True, outliers=False, quiescent=True)
    widths = 10 ** (-(np.array([0.05, 0.0, 0.2]) + np.array([-0.3, -0.05, -0.4]) * 0.5) / 2)
    precision = np.linalg.inv(R * np.outer(widths, widths))
    both = analysis.partial_slopes(fit, "SFR", lg_mass=10.5)
    assert both["median"].tolist() == pytest.approx(-precision[0, 1:] / precision[0, 0], abs=1e-9)
    alone = medians(analysis.partial_slopes(fit, on="MH2", lg_mass=10.5))
    assert alone.tolist() == pytest.approx(R[:2, 2] * widths[:2] / widths[2], abs=1e-9)


@pytest.mark.parametrize("correlation", [R, TIGHT])
def test_slopes_of_gammas_with_outliers_are_those_of_least_squares(correlation):
    values = {
        "lg_shape": [-0.4, 1.5, 0.3],
        "outlier_shape": [1.5, 20.0, 2.0],
        "outlier_mean": [5.0, 6.0, 3.0],
        "outlier_fraction": [0.05, 0.1, 0.0],
    }
    fit = fabricate(size=20, values=values | {"correlation": correlation})
    scores = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlation, 1_000_000)
    grid = np.linspace(-20, 2, 20_000)
    lg = np.empty_like(scores)
    for k, (lg_a, shape, mean, share) in enumerate(zip(*values.values(), strict=True)):
        main = stats.gamma(10**lg_a, scale=10**-lg_a).cdf(10**grid)
        cdf = (1 - share) * main + share * stats.gamma(shape, scale=mean / shape).cdf(10**grid)
        lg[:, k] = np.interp(stats.norm.cdf(scores[:, k]), cdf, grid)
    lg -= lg.mean(axis=0)
    brute = [np.linalg.lstsq(np.delete(lg, k, axis=1), lg[:, k])[0] for k in range(3)]
    found = analysis.partial_slopes(fit)["median"]
    np.testing.assert_allclose(found, np.ravel(brute), atol=0.005)


def test_a_chain_of_twelve_variables_shows_only_its_links():
    """Each variable is 0.8 times the one before, plus its own scatter."""
    names = tuple("ABCDEFGHIJKL")
    data = Measurements(np.ones((3, 12)), 0.1, Kind.DETECTED, False)
    catalog = sf.Catalog(names, np.array([9.0, 10.0, 11.0]), data)
    spec = sf.ModelSpec(lognormal=True, outliers=False, zeros="none").for_catalog(catalog)
    truth = dict.fromkeys(("lg_peak", "peak_slope", "lg_shape", "shape_slope"), np.zeros(12))
    truth["correlation"] = 0.8 ** abs(np.arange(12) - np.arange(12)[:, None])
    fit = about(truth, spec, catalog)
    linked = analysis.partial_correlations(fit).query("abs(median) > 1e-9")
    assert (linked["variable"] + linked["other"]).tolist() == [a + b for a, b in pairwise(names)]
    slopes = analysis.partial_slopes(fit, "L")["median"]
    assert slopes.tolist() == pytest.approx([0] * 10 + [0.8], abs=1e-9)
    assert medians(analysis.partial_correlations(fit, "F"))["A", "L"] == pytest.approx(0)


def test_the_intervals_are_the_posteriors():
    fit = analysis.shipped_fit()
    draws = fit.draws()["correlation"][:, 0, 1]
    row = analysis.partial_correlations(fit, given=[]).iloc[0]
    assert [row["q025"], row["q975"]] == pytest.approx(np.quantile(draws, [0.025, 0.975]))
    slopes = analysis.partial_slopes(fit, draws=50)
    assert (slopes["q16"] < slopes["median"]).all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: analysis.partial_correlations(fit, "HI"), "no variable 'HI'"),
        (lambda fit: analysis.partial_correlations(fit, ["SFR", "MHI"]), "needs two variables"),
        (lambda fit: analysis.partial_slopes(fit, "SFR", on=["SFR", "MHI"]), "must differ"),
        (lambda fit: analysis.partial_slopes(fit, "SFR", on=[]), "one or more others"),
        (lambda fit: analysis.partial_slopes(fit, lg_mass=1e10), "such as 10 for 1e10"),
    ],
)
def test_mistakes_are_named(ask, message):
    with pytest.raises(sf.InputError, match=message):
        ask(analysis.shipped_fit())
