"""The guided sampler, on densities whose moments are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from sfpymc.inference import Automatic, Target
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.guided import sampler
from sfpymc.inference.guided import surrogate as surrogate_module
from sfpymc.inference.guided.surrogate import Surrogate
from sfpymc.inference.guided.walkers import Guide, Points

ROUND = Gaussian(np.zeros(3), np.eye(3))


def banana(x):
    """x0 is the log of a Gamma(2), x1 is normal about 0.3·x0², and x2 is standard normal."""
    a, b, c = np.moveaxis(x, -1, 0)
    off = b - 0.3 * a**2
    logp = 2 * a - np.exp(a) - (off**2 + c**2) / 2
    return logp, np.stack([2 - np.exp(a) + 0.6 * a * off, -off, -c], axis=-1)


def bananas(count, rng):
    a = np.log(rng.gamma(2, size=count))
    return np.column_stack([a, rng.normal(0.3 * a**2), rng.normal(size=count)])


def evaluate(x):
    return Points(x, *banana(x))


def assert_is_banana(x):
    assert stats.kstest(np.exp(x[:, 0]), stats.gamma(2).cdf).pvalue > 0.002
    assert stats.kstest(x[:, 1] - 0.3 * x[:, 0] ** 2, "norm").pvalue > 0.002


def test_a_surrogate_follows_the_density_and_has_its_own_gradient():
    rng = np.random.default_rng(1)
    known = evaluate(bananas(300, rng))
    surrogate = Surrogate.learned(ROUND, known.position, known.gradient, 1.5)
    new = evaluate(bananas(500, rng))
    w = surrogate.frame.whitened(new.position)
    value, gradient = surrogate(w)
    assert stats.iqr(new.logp - value) < 0.1 * stats.iqr(new.logp + np.vecdot(w, w) / 2)
    step = 0.02 * rng.standard_normal(3)
    change = (surrogate(w + step)[0] - surrogate(w - step)[0]) / 2
    np.testing.assert_allclose(gradient @ step, change, atol=2e-3)


@pytest.mark.parametrize("exact_share", [0.02, 0.3])
def test_steps_keep_the_posterior_however_poor_the_surrogate_is(exact_share):
    rng = np.random.default_rng(2)
    elsewhere = rng.normal(0.8, 0.6, (40, 3))
    poor = Surrogate.learned(ROUND, elsewhere, (0.8 - elsewhere) / 0.36, 1.5)
    start = walkers = evaluate(bananas(6000, rng))
    guide = Guide(poor, exact_share, 1.0).tuned(walkers, rng)
    for _ in range(60):
        walkers = guide.step(walkers, evaluate, rng).walkers
    assert abs(np.corrcoef(start.position[:, 0], walkers.position[:, 0])[0, 1]) < 0.3
    assert_is_banana(walkers.position)


def target_of(density, work=10**6):
    flat = SimpleNamespace(logp_and_gradient=lambda: density, variables=lambda x: {"x": x})
    return Target(flat, SimpleNamespace(work=work, prepare=lambda _: None), ROUND)


def sample(density=banana, seed=3, work=10**6, **settings):
    rng = np.random.default_rng(seed)
    return Automatic(**settings).sample(target_of(density, work), rng, progress=False)


def test_guided_chains_give_the_posterior_and_the_same_draws_on_any_cores(monkeypatch):
    chains = sample(draws=600)
    assert (chains.sampler, chains.problems) == ("guided", [])
    assert chains.diagnostics["evaluations"] < 4 * chains.diagnostics["ess"]
    assert_is_banana(chains.positions[:, ::3].reshape(-1, 3))
    np.testing.assert_allclose(chains.statistics["lp"], banana(chains.positions)[0])
    monkeypatch.setattr(sampler, "cores", lambda: 3)
    np.testing.assert_array_equal(sample(draws=600).positions, chains.positions)


def test_nuts_samples_what_is_cheap_or_short():
    assert sample(work=10).sampler == "nuts"
    assert sample(draws=20, max_draws=20).sampler == "nuts"
    assert sample(target_accept=0.9).sampler == "nuts"


def test_nuts_takes_over_from_chains_that_diverge_and_reports_its_own_divergences():
    def with_wall(x):
        logp, gradient = banana(x)
        return (logp if x[2] < 0.5 else -np.inf), gradient

    chains = sample(with_wall, max_draws=400)
    assert chains.sampler == "nuts"
    assert any("diverged" in problem for problem in chains.problems)
    assert chains.positions[..., 2].max() < 0.5


def test_nuts_takes_over_if_no_surrogate_can_be_fitted(monkeypatch):
    monkeypatch.setattr(surrogate_module, "_RIDGE", -10.0)
    chains = sample()
    assert chains.sampler == "nuts"
    assert_is_banana(chains.positions[:, ::4].reshape(-1, 3))


def test_an_interruption_keeps_the_draws_so_far():
    calls = []

    def interrupted(x):
        calls.append(1)
        if len(calls) == 1900:
            raise KeyboardInterrupt
        return banana(x)

    chains = sample(interrupted)
    assert chains.problems[0] == "Sampling was interrupted."
    assert 4 <= chains.positions.shape[1] < 300
