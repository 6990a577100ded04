from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc.inference import FlatModel, Quadrature, Target
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.nuts.folding import Folded
from sfpymc.inference.target import unvisited_modes, with_rivals

MODES = [Gaussian(np.zeros(2), np.eye(2)), Gaussian(np.array([4.0, 1.0]), np.diag([0.5, 2.0]))]


def student(x):
    """A normalised density that neither Gaussian describes."""
    return stats.t(5).logpdf(x).sum(), -6 * x / (5 + x**2)


def test_folding_keeps_the_total_probability_and_has_the_right_gradient():
    flat = SimpleNamespace(logp_and_gradient=lambda: student)
    density = Folded(flat, MODES[0], MODES[1:]).logp_and_gradient()
    grid = np.sinh(np.linspace(-4, 4, 45))
    widths = np.cosh(np.linspace(-4, 4, 45)) * 8 / 44
    values = np.array([[np.exp(density(np.array([a, b]))[0]) for a in grid] for b in grid])
    assert widths @ values @ widths == pytest.approx(1, abs=0.003)
    x = np.array([0.7, -0.4])
    differences = [(density(x + h)[0] - density(x - h)[0]) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(density(x)[1], differences, rtol=1e-6)


def test_nuts_gives_two_distant_modes_their_true_weights_and_shapes():
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.7, 0.3], mu=[0, 30], sigma=[1, 0.2], initval=0.5)
        pm.Normal("other")
    flat = FlatModel(model)
    rng = np.random.default_rng(1)
    target = Target.locate(flat, Quadrature(flat), rng)
    target = with_rivals(target, [np.array([0.3, 0.0]), np.array([29.9, 0.0])], rng)
    assert len(target.rivals) == 1
    chains = sf.inference.Nuts(draws=1000).sample(target, rng, progress=False)
    assert chains.problems == []
    x = chains.positions[..., 0]
    assert np.mean(x > 15) == pytest.approx(0.3, abs=0.03)
    np.testing.assert_allclose([x[x < 15].std(), x[x > 15].std()], [1, 0.2], rtol=0.1)
    draws = chains.positions.reshape(-1, 2)
    assert unvisited_modes(target, draws) == []
    assert "about 30% of the probability" in unvisited_modes(target, draws[draws[:, 0] < 15])[0]
    logp = flat.logp_and_gradient()
    own = [logp(position)[0] for position in chains.positions[0, :20]]
    np.testing.assert_allclose(chains.statistics["lp"][0, :20], own)
