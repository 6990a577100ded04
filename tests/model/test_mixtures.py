import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from scipy.optimize import approx_fprime

import sfpymc as sf

NAMES = ("lg_peak", "lg_shape", "outlier_shape", "outlier_mean", "outlier_fraction", "zero_logit")
VALUES = np.array([0.3, -0.2, 2.5, 4.0, 0.1, -1.0])
both = pytest.mark.parametrize("inflated", [False, True], ids=["plain", "zero-inflated"])


def distribution(inflated, values=VALUES, **options):
    kind = sf.ZeroInflatedGammaMixture if inflated else sf.GammaMixture
    return kind.dist(**{name: values[i] for i, name in enumerate(NAMES[: 5 + inflated])}, **options)


def expected(method, y, inflated, values=VALUES):
    lg_peak, lg_shape, shape, mean, fraction, logit = values
    main = stats.gamma(10**lg_shape, scale=10 ** (lg_peak - lg_shape))
    outliers = stats.gamma(shape, scale=mean * 10**lg_peak / shape)
    mixed = (1 - fraction) * getattr(main, method)(y) + fraction * getattr(outliers, method)(y)
    zero = special.expit(logit) * inflated
    if method == "pdf":
        return np.where(y == 0, zero, (1 - zero) * mixed)
    return (1 - zero) * mixed + zero * (y >= 0 if method == "cdf" else y < 0)


@both
def test_density_and_tails_agree_with_scipy(inflated):
    y = np.array([-1, 0, 1e-30, 1e-3, 0.5, 2, 30, 900])
    for function, method in ((pm.logp, "pdf"), (pm.logcdf, "cdf"), (pm.logccdf, "sf")):
        found = function(distribution(inflated), y).eval()
        np.testing.assert_allclose(np.exp(found), expected(method, y, inflated), rtol=1e-9)


def test_tails_stay_finite_where_they_underflow():
    narrow = sf.GammaMixture.dist(0.0, 2.0)
    below = mpmath.log(mpmath.gammainc(100, 0, 100 * 1e-5, regularized=True))
    above = mpmath.log(mpmath.gammainc(100, 100 * 15, mpmath.inf, regularized=True))
    assert pm.logcdf(narrow, 1e-5).eval() == pytest.approx(float(below), abs=1e-4)
    assert pm.logccdf(narrow, 15.0).eval() == pytest.approx(float(above), abs=1e-4)


@both
def test_draws_follow_the_cdf(inflated):
    draws = pm.draw(distribution(inflated, shape=20_000), random_seed=1)
    points = np.array([0, 0.01, 0.3, 1, 3, 10, 20])
    chance = expected("cdf", points, inflated)
    miss = abs((draws[:, None] <= points).mean(axis=0) - chance)
    assert (miss <= 4 * np.sqrt(chance * (1 - chance) / len(draws))).all()


@both
def test_parameters_broadcast(inflated):
    values = [np.array([[0.0], [6.0]]), np.full(3, 2.0), *VALUES[2:4], 0.0, -30.0]
    draws = pm.draw(distribution(inflated, values), random_seed=1)
    np.testing.assert_allclose(np.log10(draws), [[0, 0, 0], [6, 6, 6]], atol=0.3)


@both
def test_censored_logp_and_gradient(inflated):
    lower, upper = np.array([0.4, 0.4, 0.4, -1.0]), 9.0
    y = np.array([0.4, 2.0, 9.0, 0.0 if inflated else 0.1])

    def total(values):
        inside = np.where(
            y == upper, expected("sf", y, inflated, values), expected("pdf", y, inflated, values)
        )
        return np.log(np.where(y == lower, expected("cdf", y, inflated, values), inside)).sum()

    x = pt.dvector()
    logp = pm.logp(pm.Censored.dist(distribution(inflated, x), lower, upper), y).sum()
    value, gradient = pytensor.function([x], [logp, pt.grad(logp, x)])(VALUES)
    assert value == pytest.approx(total(VALUES))
    np.testing.assert_allclose(gradient, approx_fprime(VALUES, total), atol=1e-5)


def test_it_can_be_a_free_variable():
    with pm.Model() as model:
        sf.GammaMixture("true", 9.0, 0.0, shape=2)
    np.testing.assert_allclose(model.initial_point()["true_log__"], np.full(2, np.log(1e9)))
