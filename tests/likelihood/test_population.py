import numpy as np
import pytest
from scipy import special, stats

from sfpymc.likelihood import Population


def test_scores_and_densities_match_scipy(random_population):
    rng = np.random.default_rng(0)
    p = random_population(rng, 200, 2, lg_shapes=(-1.3, 3))
    y = 10 ** (p.lg_peak[..., None] + rng.uniform(-2, 2, (200, 2, 11)))
    parts = [
        (1 - p.outlier_fraction, 10**p.lg_shape, 10**p.lg_peak),
        (p.outlier_fraction, p.outlier_shape, p.outlier_mean * 10**p.lg_peak),
    ]
    density, below, above = (
        sum(
            w[..., None] * getattr(stats.gamma, name)(y, a[..., None], scale=(mean / a)[..., None])
            for w, a, mean in parts
        )
        for name in ("pdf", "cdf", "sf")
    )
    z, log_density = p.score(y)
    known = np.minimum(np.minimum(below, above), density) > 1e-280
    expected = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    np.testing.assert_allclose(z[known], expected[known], atol=2e-6)
    np.testing.assert_allclose(log_density[known], np.log((density * y)[known]), atol=1e-7)


@pytest.mark.parametrize("lognormal", [False, True])
def test_quantiles_invert_scores(random_population, lognormal):
    rng = np.random.default_rng(1)
    galaxies = random_population(rng, 500, 3, lognormal=lognormal)
    z = rng.uniform(-8, 8, (500, 3, 5))
    np.testing.assert_allclose(galaxies.score(galaxies.quantile(z))[0], z, atol=1e-6)


def test_draws_have_the_marginals_the_zeros_and_the_copula():
    correlation = np.array([[1, -0.6], [-0.6, 1]])
    galaxies = Population(
        lg_peak=[0, 9], lg_shape=[0.5, -0.5], correlation=correlation, zero_logit=-1
    )
    y = galaxies.draw(2, size=(20_000, 2))
    zero = y[:, 0] == 0
    assert ((y[:, 1] == 0) == zero).all()
    assert stats.binomtest(int(zero.sum()), len(y), special.expit(-1)).pvalue > 0.001
    for values, a, mean in zip(y[~zero].T, [10**0.5, 10**-0.5], [1, 1e9], strict=True):
        assert stats.kstest(values, stats.gamma(a, scale=mean / a).cdf).pvalue > 0.001
    tau = stats.kendalltau(*y[~zero].T).statistic
    assert tau == pytest.approx(2 / np.pi * np.arcsin(-0.6), abs=0.015)


def test_quantiles_in_the_gap_between_two_narrow_components():
    galaxies = Population(
        lg_peak=0.0, lg_shape=2.5, outlier_shape=300.0, outlier_mean=30.0, outlier_fraction=0.2
    )
    y = galaxies.quantile(special.ndtri(0.8) + np.linspace(-2e-5, 2e-5, 41)[None])
    assert ((y > 1) & (y < 30)).all()
