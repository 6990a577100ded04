"""Leave-one-out of selected and weighted samples, against the closed forms of a normal mean."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from fabricated import about, altered
from scipy import optimize, stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements, Selection
from sfpymc.inference.comparison.leave_one_out import Loo, bridged, repaired_by_refit
from sfpymc.model.selected import features_in

SPEC = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
RNG = np.random.default_rng(0)
LG = RNG.normal(0, 0.4, 40)
WEIGHTS = RNG.uniform(1, 6, 40)
FACTORS = WEIGHTS * WEIGHTS.sum() / (WEIGHTS @ WEIGHTS)
ROWS = RNG.permutation(40)


def galaxies(unit=1.0, **more):
    data = Measurements(10 ** LG[:, None] / unit, 0.0, Kind.DETECTED, False)
    return sf.Catalog(["MHI"], np.linspace(9, 11, 40), data, **more)


def fit_of(catalog, scatter=0.4, factors=1.0):
    """Return exact draws of the mean lg value, with a flat prior and a known scatter."""
    values = catalog.measurements.value[:, 0]
    factors = np.broadcast_to(factors, len(values))
    mean = np.average(np.log10(values), weights=factors)
    scores = stats.norm.ppf((np.random.default_rng(1).permutation(4000) + 0.5) / 4000)
    draws = (mean + scores * scatter / np.sqrt(factors.sum())).reshape(2, -1, 1)
    logp = stats.lognorm.logpdf(values, scatter * np.log(10), scale=10**draws)
    truth = {"lg_peak": [mean], "peak_slope": [0.0], "lg_shape": [0.0], "shape_slope": [0.0]}
    tree = about(truth, SPEC.for_catalog(catalog), catalog, draws=4000).tree.copy()
    terms = {"measurements": (("chain", "draw", "galaxy"), logp * factors)}
    tree["log_likelihood"] = xr.Dataset(terms)
    return sf.Fit(tree)


def left_out(scatter):
    """Return each weighted galaxy's exact leave-one-out log density."""
    rest = FACTORS.sum() - FACTORS
    mean = (FACTORS @ LG - FACTORS * LG) / rest
    width = scatter * np.sqrt(1 + 1 / rest)
    return stats.lognorm.logpdf(10**LG, width * np.log(10), scale=10**mean)


def test_weighted_fits_are_ranked_by_their_weighted_densities_in_any_unit_order_and_scale():
    narrow = fit_of(galaxies(weights=WEIGHTS), 0.25, FACTORS)
    broad = fit_of(galaxies(1e9, weights=1e-5 * WEIGHTS).subset(ROWS), 0.6, FACTORS[ROWS])
    found = sf.compare({"narrow": narrow, "broad": broad})
    exact = np.array([left_out(0.25), left_out(0.6)])
    for name, elpd in zip(["narrow", "broad"], exact, strict=True):
        np.testing.assert_allclose(found.galaxies[f"elpd[{name}]"], FACTORS * elpd, atol=0.02)
    best = optimize.minimize_scalar(
        lambda share: -FACTORS @ np.log([share, 1 - share] @ np.exp(exact)), bounds=(0, 1)
    )
    shares = found.table.set_index("model")["weight"]
    assert shares["narrow"] == pytest.approx(best.x, abs=0.01)


def test_the_same_selection_is_recognised_in_another_unit_and_order():
    above = 10 ** (LG[:, None] - 0.5)
    first = fit_of(galaxies(selection=Selection(above, width=0.1)))
    second = fit_of(galaxies(1e9, selection=Selection(above / 1e9, width=0.1)).subset(ROWS))
    np.testing.assert_allclose(sf.compare([first, second]).differences(), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"selection": None}, "40 of their galaxies have different selections"),
        ({"selection": Selection(0.02)}, "different selections"),
        ({"selection": Selection(0.01, width=0.1)}, "different selections"),
        ({"selection": Selection(0.01, 100)}, "different selections"),
        ({"weights": WEIGHTS}, "different weights"),
    ],
)
def test_other_selections_or_weights_are_refused(change, message):
    catalog = galaxies(selection=Selection(0.01))
    with pytest.raises(sf.InputError, match=message):
        sf.compare([fit_of(catalog), fit_of(replace(catalog, **change))])


def test_a_model_of_ones_own_counts_as_weighted_only_if_its_likelihood_was():
    fit = fit_of(galaxies(weights=WEIGHTS), factors=FACTORS)
    own = altered(fit, specification="null", likelihood_has='["weights"]')
    np.testing.assert_allclose(sf.compare([fit, own]).differences(), 0)
    with pytest.raises(sf.InputError, match="different weights"):
        sf.compare([fit, altered(own, likelihood_has="[]")])
    with pytest.raises(sf.InputError, match="weights in its likelihood cannot be checked"):
        sf.compare([fit, altered(own, drop=["catalog"])])


def test_a_refit_leaves_out_a_galaxys_cuts_with_its_values(monkeypatch):
    def stop(catalog, spec):
        np.testing.assert_array_equal(catalog.selection.has_cut[:, 0], np.arange(40) != 3)
        raise LookupError("The others keep their cuts.")

    monkeypatch.setattr("sfpymc.inference.fitting.specified_model", stop)
    loo = Loo(np.zeros(40), np.zeros(40), pareto_k=np.eye(40)[3], good_k=0.7)
    with pytest.raises(LookupError, match="keep their cuts"):
        repaired_by_refit(loo, fit_of(galaxies(selection=Selection(0.01))), seed=1, progress=False)


def test_a_bridge_between_weighted_posteriors_gives_single_galaxies_densities():
    scores = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    both = []
    for factors in (FACTORS, FACTORS * (np.arange(40) >= 3)):
        means = np.average(LG, weights=factors) + scores * 0.4 / np.sqrt(factors.sum())
        logp = stats.lognorm.logpdf(10 ** LG[:3], 0.4 * np.log(10), scale=10**means)
        both.append(FACTORS[:3] * logp)
    found, _ = bridged(*both, FACTORS[:3])
    np.testing.assert_allclose(found, left_out(0.4)[:3], atol=2e-3)


def test_a_graph_says_what_it_allows_for():
    catalog = galaxies(selection=Selection(0.01), weights=WEIGHTS)
    population = sf.Population(lg_peak=0.0, lg_shape=0.0)
    assert features_in(sf.copula_logp(catalog, population)) == ["selection", "weights"]
    assert features_in(sf.copula_logp(catalog.measurements, population)) == []
