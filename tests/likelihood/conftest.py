import numpy as np
import pytest

from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood import Population


def _population(rng, n, d, *, lg_shapes=(-1, 2), strongest=0.9, **settings):
    """Each galaxy gets its own draw of every parameter."""
    partial = rng.uniform(-strongest, strongest, (3, n))
    r12 = partial[0] * partial[1] + partial[2] * np.sqrt(np.prod(1 - partial[:2] ** 2, axis=0))
    entries = np.stack([np.ones(n), partial[0], partial[1], r12], axis=-1)
    layout = np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0]])[:d, :d]
    correlation = entries[:, layout]
    if d > 3:  # one common factor, which the plain version can integrate
        loadings = np.sqrt(rng.uniform(0.1, strongest, (n, d))) * rng.choice([-1, 1, 1], (n, d))
        correlation = np.where(np.eye(d), 1.0, loadings[:, None] * loadings[..., None])
    if settings.pop("quiescent", False):
        settings["quiescent_logit"] = rng.normal(0, 2, n)
        settings["quiescent_gap"] = rng.uniform(0, 3, (n, d))
        settings["quiescent_lg_shape"] = rng.uniform(*lg_shapes, (n, d))
    separate = settings.get("separate_zeros", False)
    return Population(
        lg_peak=rng.uniform(-3, 10, (n, d)),
        lg_shape=rng.uniform(*lg_shapes, (n, d)),
        outlier_shape=10 ** rng.uniform(*lg_shapes, (n, d)),
        outlier_mean=10 ** rng.uniform(0, 1.2, (n, d)),
        outlier_fraction=10 ** rng.uniform(-3, -0.4, (n, d)),
        correlation=correlation,
        **{"zero_logit": rng.normal(-2, 1, (n, 2**d - 1) if separate else n)} | settings,
    )


def _survey(rng, population, *, noise=(-4, 1.5), astray=0.0, proportional=0.0):
    """Entries of every kind, with errors of 10**noise peaks, lying `astray` dex from the truth."""
    shape = population.shape
    peak = 10**population.lg_peak
    true = population.draw(rng) * 10 ** rng.uniform(-astray, astray, shape)
    kind = rng.choice(list(Kind), shape, p=[0.1, 0.5, 0.25, 0.15])
    dex = (rng.random(shape) < 0.2) & (true > 1e-8 * peak)
    error = np.where(dex, 10 ** rng.uniform(-2, 0, shape), peak * 10 ** rng.uniform(*noise, shape))
    scatter = error * rng.standard_normal(shape)
    value = np.where(dex, true * 10 ** np.where(dex, scatter, 0), true + scatter)
    c = np.where(dex | (rng.random(shape) > proportional), 0.0, rng.uniform(0.02, 0.4, shape))
    value += c * true * rng.standard_normal(shape)
    error = np.hypot(error, np.where(kind == Kind.UPPER_LIMIT, 0.0, c * value))
    return Measurements(np.where(kind == Kind.MISSING, np.nan, value), error, kind, dex, c)


@pytest.fixture
def random_population():
    return _population


@pytest.fixture
def random_survey():
    return _survey
