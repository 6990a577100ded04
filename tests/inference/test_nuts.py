import numpy as np
import pymc as pm
import pytest

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.approximation import Gaussian, laplace, updated
from sfpymc.inference.diagnostics import Mixing
from sfpymc.likelihood.quadrature.rules import default_rule

SIMPLE = sf.ModelSpec(variables=["SFR"], outliers=False)


@pytest.fixture(scope="module")
def catalog():
    return sf.synthetic_survey(100, seed=2).with_variables(["SFR"])


@pytest.fixture(scope="module")
def result(catalog):
    return sf.fit(catalog, SIMPLE, seed=1)


def test_the_same_seed_gives_the_same_draws(catalog, result):
    assert result.converged
    assert sf.fit(catalog, SIMPLE, seed=1).posterior.equals(result.posterior)


def test_units_do_not_change_the_answer(catalog, result):
    data = catalog.measurements
    scaled = Measurements(data.value * 1e9, data.error * 1e9, data.kind, data.dex)
    other = (
        sf.fit(catalog.with_measurements(scaled), SIMPLE, seed=1).summary().set_index("quantity")
    )
    other.loc["lg_peak[SFR]", "median"] -= 9
    first = result.summary().set_index("quantity")
    assert (abs(other["median"] - first["median"]) < 0.25 * first["sd"]).all()


def test_the_quadrature_is_refined_for_a_population_narrower_than_the_default_rule_expects():
    rng = np.random.default_rng(0)
    true = rng.gamma(60, 1 / 60, (150, 1))
    error = np.where(np.arange(150)[:, None] < 100, 0.01, 300.0)
    data = Measurements(rng.normal(true, error), error, Kind.DETECTED, False)
    catalog = sf.Catalog(("SFR",), rng.uniform(9, 11, 150), data)
    fitted = sf.fit(catalog, SIMPLE, seed=1)
    assert fitted.converged
    draw = {name: values[0] for name, values in fitted.draws(1).items()}
    exact = sf.log_likelihood(catalog, draw, model=SIMPLE)
    np.testing.assert_allclose(fitted["log_likelihood"]["measurements"][0, 0], exact, atol=0.01)
    galaxies = sf.model.population(SIMPLE, draw, sf.model.Predictors(catalog.lg_mass))
    coarse = default_rule(data).log_likelihood(galaxies)
    assert abs(coarse - exact).max() > 0.1


def test_a_fit_out_of_budget_is_returned_and_marked(catalog):
    with pytest.warns(sf.inference.ConvergenceWarning, match="FAILED.*ESS"):
        short = sf.fit(catalog, SIMPLE, seed=1, draws=20, max_draws=20)
    assert not short.converged
    assert short.tree.attrs["status"] == "failed"
    assert short.posterior.sizes["draw"] == 20


def test_divergences_bring_smaller_steps_and_then_a_failure():
    with pm.Model() as wall:
        x = pm.Normal("x", initval=1.0)
        pm.Potential("wall", pm.math.switch(x > 0, 0, -np.inf))
    with pytest.warns(sf.inference.ConvergenceWarning, match="diverged"):
        result = sf.fit(wall, seed=1, max_draws=300)
    assert result.diagnostics["attempts"] == 4
    assert result.diagnostics["target_accept"] > 0.99


def test_a_misspelt_setting_is_refused(catalog):
    with pytest.raises(sf.InputError, match="no setting 'drawz'"):
        sf.fit(catalog, SIMPLE, drawz=10)


def test_both_metrics_recover_a_gaussian():
    rng = np.random.default_rng(0)
    root, centre = rng.normal(size=(4, 4)) * 0.3, rng.normal(size=4)
    precision = np.linalg.inv(root @ root.T)
    guess = laplace(
        lambda x: (-0.5 * (x - centre) @ precision @ (x - centre), precision @ (centre - x)),
        np.zeros(4),
    )
    np.testing.assert_allclose(guess.centre, centre, atol=1e-3)
    np.testing.assert_allclose(guess.root @ guess.root.T, root @ root.T, atol=1e-6)
    x = centre + rng.normal(size=(2000, 4)) @ root.T
    learnt = updated(Gaussian(np.zeros(4), np.eye(4)), x, (centre - x) @ precision)
    np.testing.assert_allclose(learnt.root @ learnt.root.T, root @ root.T, atol=0.005)


def test_the_search_for_the_mode_goes_far_but_does_not_leap_to_a_spike():
    def density(x):
        spike = 50 * np.exp(-0.5 * (x[0] - 9) ** 2)
        logp = spike - np.hypot(x[0] - 2.5, 0.5) - 0.5 * ((x[1] - 1e4) / 30) ** 2
        slope = -spike * (x[0] - 9) - (x[0] - 2.5) / np.hypot(x[0] - 2.5, 0.5)
        return logp, np.array([slope, -(x[1] - 1e4) / 900])

    np.testing.assert_allclose(laplace(density, np.zeros(2)).centre, [2.5, 1e4], rtol=0.01)


def test_mixing_finds_the_stuck_parameter_and_passes_over_constants():
    rng = np.random.default_rng(0)
    draws = {"good": rng.normal(size=(4, 500, 2)), "constant": np.ones((4, 500))}
    assert Mixing.of(draws).problems() == []
    stuck = Mixing.of(draws | {"stuck": rng.normal(np.arange(4)[:, None], size=(4, 500))})
    assert (stuck.rhat_at, len(stuck.problems())) == ("stuck", 2)
