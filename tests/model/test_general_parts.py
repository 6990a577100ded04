"""A general population inside a PyMC model: its logp, gradient, draws, checks and recovery."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import optimize, special, stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference import FlatModel, Quadrature, Target
from sfpymc.inference.chains import Chains
from sfpymc.inference.record import record

TRUTH = {"mu": [0.0, 0.2], "slope": 0.7, "ln_sigma": np.log([0.2, 0.5]), "ln_nu": np.log(3)}
TRUTH |= {"alpha": -3.0, "ln_k": np.log(1.4), "r": 0.6, "zero_logit": -2.0}


def survey(size):
    """A synthetic survey of a Student-t, a skew-normal and a Weibull, made with SciPy alone."""
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, size)
    levels = special.ndtr(rng.multivariate_normal(np.zeros(3), 0.6 + 0.4 * np.eye(3), size)).T
    true = np.column_stack(
        [
            10 ** stats.t.ppf(levels[0], 3, 0.7 * x, 0.2),
            10 ** stats.skewnorm.ppf(levels[1], -3, 0.2, 0.5),
            stats.weibull_min.ppf(levels[2], 1.4),
        ]
    )
    true *= rng.random((size, 1)) > special.expit(-2)
    seen = true + 0.04 * rng.standard_normal(true.shape)
    kind = np.where(seen < 0.12, Kind.UPPER_LIMIT, Kind.DETECTED)
    data = Measurements(np.maximum(seen, 0.12), 0.04, kind, False)
    return sf.Catalog(("A", "B", "C"), 10 + x, data.with_gaps(rng.random(true.shape) < 0.15))


def population_of(p, catalog, exp=np.exp):
    sigma = exp(p["ln_sigma"])
    line = p["mu"][0] + p["slope"] * (catalog.lg_mass - 10)
    marginals = [
        sf.LgStudentT(nu=exp(p["ln_nu"]), mu=line, sigma=sigma[0]),
        sf.LgSkewNormal(mu=p["mu"][1], sigma=sigma[1], alpha=p["alpha"]),
        sf.PyMCMarginal(pm.Weibull, alpha=exp(p["ln_k"]), beta=1.0),
    ]
    correlation = p["r"] + (1 - p["r"]) * np.eye(3)
    return sf.GeneralPopulation(marginals, correlation=correlation, zero_logit=p["zero_logit"])


def model_of(catalog, *, potential=False):
    """Its priors are wide, and centred away from the truth."""
    with pm.Model() as model:
        p = {
            name: pm.Normal(name, -1 if name in ("alpha", "ln_sigma") else 0, 5, shape=np.shape(x))
            for name, x in TRUTH.items()
        }
        population = population_of(p, catalog, pm.math.exp)
        if potential:
            pm.Potential("measurements", sf.copula_logp(catalog, population))
        else:
            sf.CensoredCopula("measurements", catalog, population)
    return model


def in_python(flat):
    outputs = [flat.logp_graph, pytensor.grad(flat.logp_graph, flat.x)]
    return pytensor.function([flat.x], outputs, mode=pytensor.Mode("py", "fast_compile"))


SMALL = survey(25)
AT_TRUTH = np.hstack(list(TRUTH.values()))


def test_the_mode_recovers_known_parameters():
    function = in_python(FlatModel(model_of(survey(500))))

    def loss(x):
        logp, gradient = function(x)
        return -logp, -gradient

    start = np.array([0.2, 0, 0.4, -1, -1, 2, -1, 0, 0.2, -1])
    bounds = [(x - 4, x + 4) for x in start]
    bounds[8] = (0, 0.9)
    mode = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x
    hessian = [(loss(mode + step)[1] - loss(mode)[1]) / 1e-3 for step in 1e-3 * np.eye(10)]
    sd = np.sqrt(np.diag(np.linalg.inv(hessian)))
    assert (abs(mode - AT_TRUTH) < 3 * sd).all()
    assert (sd < [0.02, 0.05, 0.04, 0.1, 0.1, 0.3, 1, 0.1, 0.05, 0.2]).all()


def test_the_compiled_logp_has_the_likelihood_and_its_gradient():
    function = FlatModel(model_of(SMALL)).logp_and_gradient()
    logp, gradient = function(AT_TRUTH)
    prior = stats.norm.logpdf(AT_TRUTH, [0, 0, 0, -1, -1, 0, -1, 0, 0, 0], 5).sum()
    exact = sf.likelihood.log_likelihood(SMALL.measurements, population_of(TRUTH, SMALL))
    assert logp == pytest.approx(prior + exact.sum(), abs=0.01)
    steps = 1e-3 * np.eye(10)
    differences = [(function(AT_TRUTH + h)[0] - function(AT_TRUTH - h)[0]) / 2e-3 for h in steps]
    np.testing.assert_allclose(gradient, differences, rtol=0.005, atol=0.02)
    assert function(AT_TRUTH + np.eye(10)[8])[0] == -np.inf  # a correlation of 1.6


@pytest.mark.parametrize("potential", [False, True])
def test_a_fit_checks_the_nodes_and_keeps_each_galaxys_likelihood(potential):
    flat = FlatModel(model_of(SMALL, potential=potential))
    quadrature = Quadrature(flat)
    quadrature.restore([np.full(25, -3)])  # far coarser than any default
    positions = np.tile(AT_TRUTH, (1, 2, 1))
    assert not quadrature.mend(positions[0])
    assert quadrature.error > 0.01
    assert quadrature.mend(positions[0])
    chains = Chains(positions, {"lp": np.zeros((1, 2))}, [], {})
    fit = record(Target(flat, quadrature, None), chains, SMALL, seed="1", sampler="nuts")
    exact = sf.likelihood.log_likelihood(SMALL.measurements, population_of(TRUTH, SMALL))
    stored = fit["log_likelihood"]["measurements"].isel(chain=0, draw=0)
    assert stored.dims == ("galaxy",)
    np.testing.assert_allclose(stored, exact, atol=0.002)


def test_draws_are_censored_as_often_as_the_likelihood_says():
    limits = Measurements(np.tile([0.8, 1.0, 1.2], (25, 1)), 0.2, Kind.UPPER_LIMIT, False)
    population = population_of(TRUTH, SMALL)
    variable = sf.CensoredCopula.dist(limits, population, size=80)
    draws = pm.draw(variable, random_seed=1, mode="FAST_COMPILE")
    chance = np.exp(sf.likelihood.log_likelihood(limits, population))
    assert (draws == limits.value).all(axis=2).mean() == pytest.approx(chance.mean(), abs=0.03)

    logp = pm.logp(sf.CensoredCopula.dist(limits, population), draws[0]).eval(mode="FAST_COMPILE")
    kind = np.where(draws[0] == limits.value, Kind.UPPER_LIMIT, Kind.DETECTED)
    exact = sf.likelihood.log_likelihood(Measurements(draws[0], 0.2, kind, False), population)
    np.testing.assert_allclose(logp, exact, atol=0.002)


def test_nodes_of_ones_own_are_refused():
    with pytest.raises(sf.InputError, match="takes no weights"):
        sf.copula_logp(SMALL, population_of(TRUTH, SMALL), weights=[0.5, 0.5])
