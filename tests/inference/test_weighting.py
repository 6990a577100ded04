"""The sandwich correction for weights, against closed forms. All data are synthetic."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.chains import Chains
from sfpymc.inference.weighting import Weighted
from sfpymc.model.mode import find_modes

PLAIN = {"heavy_tails": False, "changing_scatter": False, "seed": 1}
SPEC = sf.ModelSpec(variables=["SFR"], lognormal=True, outliers=False, zeros="none")


def thinned_tails(count=2000):
    """Points about y = x that are kept less often far from the line, and their weights."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, count)
    noise = rng.normal(size=count)
    chance = np.where(abs(noise) > 1, 0.2, 1.0)
    kept = rng.random(count) < chance
    return x[kept], (x + 0.4 * noise)[kept], 1 / chance[kept]


def scaled(weights):
    return weights * weights.sum() / (weights @ weights)


def least_squares(x, y, weights):
    """The weighted intercept and slope, and their errors by the textbook's sandwich."""
    design = np.column_stack([np.ones(len(x)), x])
    bread = np.linalg.inv(design.T * weights @ design)
    line = bread @ (design.T * weights @ y)
    scores = design.T * weights * (y - design @ line)
    return line, np.sqrt(np.diag(bread @ scores @ scores.T @ bread))


def as_catalog(x, y, weights):
    sfr = Measurements(10 ** y[:, None], 0.01, Kind.DETECTED, True)
    return sf.Catalog(["SFR"], 10 + x, sfr, weights=weights)


def mean_and_free_parameter(values, weights):
    """Draws of a mean and of a parameter with only a skewed prior, and those draws widened."""
    rng = np.random.default_rng(1)
    mean = rng.normal(np.average(values, weights=weights), weights.sum() ** -0.5, (4, 2000))
    positions = np.stack([mean, rng.gumbel(size=mean.shape)], axis=-1)
    positions.flags.writeable = False  # as a checkpoint's memory map is
    weighted = Weighted(weights, lambda w: -weights * (values - w[:, :1]) ** 2 / 2)
    return positions, weighted.widening(Chains(positions, {}, [], {}))(positions)


def test_a_mean_gets_the_sandwich_error_and_a_prior_stays():
    x, y, weights = thinned_tails()
    values = (y - x) / 0.4
    before, after = mean_and_free_parameter(values, scaled(weights))
    expected = np.linalg.norm(weights * values) / weights.sum()
    assert after[..., 0].std() == pytest.approx(expected, rel=0.05)
    assert before[..., 0].std() < 0.8 * expected
    np.testing.assert_allclose(after.mean(axis=(0, 1)), before.mean(axis=(0, 1)))
    np.testing.assert_allclose(after[..., 1], before[..., 1], atol=0.05)


def test_equal_weights_change_nothing():
    values = np.random.default_rng(0).standard_t(3, 100)
    np.testing.assert_allclose(*mean_and_free_parameter(values, np.ones(100)), atol=1e-9)


def test_too_few_draws_are_a_problem():
    chains = Chains(np.zeros((2, 4, 3)), {}, [], {})
    Weighted(np.ones(5), lambda w: np.zeros((len(w), 5))).widening(chains)
    assert "too few" in chains.problems[0]


def test_regress_has_the_sandwich_errors_whatever_the_scale_of_the_weights():
    x, y, weights = thinned_tails()
    fit = sf.regress(x, y, weights=weights, seed=1)
    assert fit.converged and fit.adequate
    assert str(fit.regression) == "Gaussian, constant scatter"
    assert f"effective number of {scaled(weights).sum():.0f} galaxies" in fit.verdict
    assert "too narrow" not in fit.verdict
    draws = fit.draws()
    line = np.column_stack([draws["intercept"], draws["slope"]])
    centres, errors = least_squares(x, y, weights)
    np.testing.assert_allclose(line.mean(axis=0), centres, atol=0.004)
    np.testing.assert_allclose(line.std(axis=0), errors, rtol=0.08)
    again = sf.regress(x, y, weights=weights * 1e-9, seed=1).draws()
    np.testing.assert_allclose(again["slope"], draws["slope"], atol=1e-4)


def test_a_few_heavy_galaxies_are_flagged_or_refused():
    x, y, weights = thinned_tails(400)
    weights[:2] = 40
    assert "may still be too narrow" in sf.regress(x, y, weights=weights, **PLAIN).verdict
    weights[2] = 1000
    for call in (
        lambda: sf.regress(x, y, weights=weights),
        lambda: sf.fit(as_catalog(x, y, weights)),
        lambda: sf.fit(as_catalog(x, y, weights), SPEC),
    ):
        with pytest.raises(sf.InputError, match="number 3 alone has"):
            call()


def test_the_curvature_at_the_mode_has_each_weight_once():
    x, y, weights = thinned_tails()
    [mode] = find_modes(as_catalog(x, y, weights), SPEC)
    expected = 0.4 / np.sqrt(scaled(weights).sum())
    assert mode.draws(2000)["lg_peak"].std() == pytest.approx(expected, rel=0.1)


def test_the_weighted_galaxies_of_a_model_of_ones_own_are_found():
    x, y, weights = thinned_tails(40)
    catalog = as_catalog(x, y, weights)
    with pm.Model() as model:
        population = sf.Population(lg_peak=pm.Normal("peak", shape=1), lg_shape=0.0, lognormal=True)
        pm.Potential("summed", sf.copula_logp(catalog, population).sum())
        sf.CensoredCopula("again", catalog, population)
        sf.CensoredCopula("unweighted", catalog.measurements, population)
    weighted = Weighted.of(sf.inference.FlatModel(model))
    np.testing.assert_allclose(weighted.weights, scaled(weights))
    peaks = np.array([[0.0], [0.3]])
    each = scaled(weights) * stats.norm.logpdf(y, peaks, np.hypot(1 / np.log(10), 0.01))
    found = weighted.log_likelihood(peaks)
    np.testing.assert_allclose(np.diff(found, axis=0), 2 * np.diff(each, axis=0), atol=1e-3)


def test_a_fit_has_the_sandwich_errors():
    x, y, weights = thinned_tails(1000)
    fit = sf.fit(as_catalog(x, y, weights), SPEC, seed=1, draws=1500)
    assert fit.converged and fit.adequate
    assert "sandwich correction" in fit.verdict
    draws = fit.draws()
    errors = [draws[name].std() for name in ("lg_peak", "peak_slope")]
    np.testing.assert_allclose(errors, least_squares(x, y, weights)[1], rtol=0.1)
