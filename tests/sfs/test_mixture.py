import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

from sfpymc.sfs import _em
from sfpymc.sfs.mixture import fit_bin


def fit(values, weight=None, n_bootstrap=0, seed=0):
    weight = np.ones(len(values)) if weight is None else weight
    settings = dict(max_components=3, min_width=0.01, n_init=4, n_bootstrap=n_bootstrap)
    return fit_bin(values, weight, rng=np.random.default_rng(seed), **settings)


def bimodal(n, seed):
    rng = np.random.default_rng(seed)
    low = rng.random(n) < rng.uniform(0.2, 0.6)
    return np.where(low, rng.normal(rng.uniform(-12, -11), 0.4, n), rng.normal(-10, 0.25, n))


def log_likelihood(mixture, values):
    densities = stats.norm.pdf(values[:, None], mixture.means, mixture.widths)
    return np.log(densities @ mixture.weights)


def test_derivatives_match_finite_differences():
    rng = np.random.default_rng(0)
    data = rng.normal(size=30), rng.uniform(0, 0.01, 30), rng.uniform(1, 2, 30)
    theta, share = np.array([-1, -0.5, -0.3, -0.6, 0.7, -0.1]), np.empty((2, 30))

    def at(theta):
        return _em._objective(*data, theta, share), *_em._derivatives(*data, theta, share)

    _, gradient, hessian, _ = at(theta)
    for p, step in enumerate(np.eye(6) * 1e-6):
        up, down = at(theta + step), at(theta - step)
        assert gradient[p] == pytest.approx((up[0] - down[0]) / 2e-6, abs=1e-6)
        np.testing.assert_allclose(hessian[p:, p], (down[1] - up[1])[p:] / 2e-6, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_likelihood_is_at_least_that_of_converged_scikit_learn(seed):
    values = bimodal(400, seed)
    for k, ours in enumerate(fit(values).mixtures, start=1):
        peer = GaussianMixture(k, tol=1e-8, max_iter=20_000, random_state=0).fit(values[:, None])
        exact = log_likelihood(ours, values).sum()
        assert ours.converged
        assert exact >= peer.score(values[:, None]) * 400 - 1e-3
        assert ours.log_likelihood == pytest.approx(exact, abs=1e-3)
        if k < 3:
            assert ours.bic == pytest.approx(peer.bic(values[:, None]), abs=1e-2)


def test_whole_weights_are_repeated_galaxies_and_their_scale_is_free():
    values = bimodal(600, 1)
    weight = np.random.default_rng(1).integers(1, 4, 600)
    weighted = fit(values, weight * 1e-200).mixtures[1]
    repeated = fit(values.repeat(weight)).mixtures[1]
    for name in "weights", "means", "widths":
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-4)
    assert weighted.bic == pytest.approx(fit(values, weight * 1.0).mixtures[1].bic)


@pytest.mark.parametrize("levels", [[-10.0], [-10.0, -11.0], [-10.0, -10.001, -12.0]])
def test_ties_stop_at_the_least_width(levels):
    result = fit(np.repeat(levels, 150), n_bootstrap=5)
    best = min(result.mixtures, key=lambda mixture: mixture.bic)
    assert all(mixture.converged for mixture in result.mixtures)
    np.testing.assert_allclose(best.means, np.unique(np.round(levels)), atol=1e-3)
    np.testing.assert_allclose(best.widths, 0.01)
    assert np.isfinite(result.same_size).all()


def test_rounding_makes_no_components():
    values = np.random.default_rng(0).normal(-10, 0.3, 5000).round(2)
    assert np.argmin([mixture.bic for mixture in fit(values).mixtures]) == 0


@pytest.mark.parametrize("spread", [0, 0.7])
def test_bootstrap_errors_match_closed_forms(spread):
    rng = np.random.default_rng(2)
    values, weight = rng.normal(-10, 0.3, 3000), rng.lognormal(0, spread, 3000)
    values[:600] = -np.inf
    result = fit(values, weight, n_bootstrap=1000)
    n_all, n = (w.sum() ** 2 / (w**2).sum() for w in (weight, weight[600:]))
    _, mean, width = result.same_size[1:, 0].std(axis=0)
    assert mean == pytest.approx(0.3 / np.sqrt(n), rel=0.1)
    assert width == pytest.approx(0.3 / np.sqrt(2 * n), rel=0.15)
    assert result.unmeasurable[1:].std() == pytest.approx(np.sqrt(0.16 / n_all), rel=0.1)
