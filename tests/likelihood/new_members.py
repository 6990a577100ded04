"""A program that adds a marginal family and an error law, and checks them against SciPy.

`test_members.py` runs it in a process of its own, since the kernel is compiled anew for them.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import integrate, stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood._kernel.lanes import inline, scalar, spread, where
from sfpymc.likelihood._kernel.special import exp, log, log1p
from sfpymc.likelihood.marginals import Family
from sfpymc.likelihood.noise import Additive
from sfpymc.likelihood.quadrature.rules import default_rule


class LogLogistic(Family):
    name = label = "log-logistic"
    has_low_tail = True

    def scatter(self):
        width = 2 * math.acosh(math.exp(0.25)) * 10 ** (-self.lg_shape / 2) / math.log(10)
        return width, width

    @staticmethod
    @inline
    def constants(a, ln_a):
        return 0.5 * ln_a, spread(0.5), exp(0.5 * ln_a)

    @staticmethod
    @inline
    def density(u, x, a, norm, norm_by_shape, k):
        odds = exp(-k * abs(u))
        side = where(u < 0.0, -1.0, 1.0)
        by_peak = k * side * (1.0 - odds) / (1.0 + odds)
        log_density = norm - k * abs(u) - 2.0 * log1p(odds)
        by_shape = norm_by_shape - 0.5 * u * by_peak
        return log_density, by_peak, by_shape

    @staticmethod
    @inline
    def distribution(u, x, a, norm_by_shape, k):
        side = where(u < 0.0, -1.0, 1.0)
        return 0.5 + 0.5 * side, -side * (1.0 + exp(-k * abs(u))) / k, 0.5 * u

    @staticmethod
    @scalar
    def extent(a, reach):
        return -0.5 * reach**2 / math.sqrt(a), 0.5 * reach**2 / math.sqrt(a)

    @staticmethod
    @scalar
    def steepest(a):
        return 0.0, math.sqrt(a)

    @staticmethod
    @inline
    def rough_quantile(a, z):
        return 1.7 * z / math.sqrt(a)


class LogisticNoise(Additive):
    """Detections with an error of exactly 0.25 get logistic noise, of a quarter of that scale."""

    @staticmethod
    def applies(data):
        return (data.error == 0.25) & (data.kind == Kind.DETECTED)

    @classmethod
    def responses(cls, data):
        return replace(super().responses(data), log_scale=-np.log(data.error))

    @staticmethod
    @inline
    def log_response(kind, y, ln_y, response):
        centre, sigma, _ = response
        x = 2.0 * abs(y - centre) / sigma
        return -2.0 * (x + log(0.5 + 0.5 * exp(-2.0 * x)))


spec = sf.ModelSpec(variables=["SFR"], family="log-logistic", outliers=False, zeros="none")
truth = {"lg_peak": [0.2], "peak_slope": [0.0], "lg_shape": [1.0], "shape_slope": [0.0]}
fisk = stats.fisk(10**0.5, scale=10**0.2)
assert "SFR: log-logistic without outliers" in spec.describe()

values = np.array([[0.05], [0.7], [1.2], [9.0]])
errors = np.array([[0.1], [0.3], [0.25], [0.5]])
catalog = sf.Catalog(("SFR",), np.full(4, 10.0), Measurements(values, errors, Kind.DETECTED, False))


def exact(value, error):
    noise = stats.logistic(value, error / 4) if error == 0.25 else stats.norm(value, error)
    return math.log(integrate.quad(lambda y: fisk.pdf(y) * noise.pdf(y), 0, 20, points=[value])[0])


expected = list(map(exact, values[:, 0], errors[:, 0]))
np.testing.assert_allclose(sf.log_likelihood(catalog, truth, model=spec), expected, atol=1e-3)

population = sf.Population(lg_peak=0.2, lg_shape=1.0, family="log-logistic")
assert stats.kstest(population.draw(1, size=(5000, 1))[:, 0], fisk.cdf).pvalue > 0.001

rule = default_rule(catalog.measurements)
wider = sf.Population(lg_peak=0.2, lg_shape=1.0 + 1e-5, family="log-logistic")
logp, gradient = rule.gradient(population)
np.testing.assert_allclose(gradient[1], (rule.log_likelihood(wider) - logp) / 1e-5, atol=1e-3)
