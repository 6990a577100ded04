import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sfpymc as sf
from sfpymc.model.correlations import beta_shapes, from_partials, to_partials


def partial_correlation(matrix, i, j):
    """Of i and j given the variables before j, from the inverse of their own matrix."""
    chosen = [*range(j), j, i]
    precision = np.linalg.inv(matrix[np.ix_(chosen, chosen)])
    return -precision[-1, -2] / np.sqrt(precision[-1, -1] * precision[-2, -2])


@pytest.mark.parametrize("size", [2, 3, 5, 12])
def test_the_matrix_has_the_partial_correlations_that_made_it(size):
    pairs = np.transpose(np.tril_indices(size, -1))
    partials = np.random.default_rng(size).uniform(-0.8, 0.8, len(pairs))
    matrix = from_partials(partials, size)
    assert_allclose([partial_correlation(matrix, i, j) for i, j in pairs], partials, atol=1e-8)
    assert_allclose(to_partials(matrix), partials, atol=1e-8)
    assert (matrix.diagonal() == 1).all()
    assert_allclose(matrix, matrix.T, atol=1e-15)


@pytest.mark.parametrize(("size", "eta"), [(3, 1.0), (6, 2.0), (12, 1.0)])
def test_every_correlation_has_the_marginal_of_lkj(size, eta):
    shapes = beta_shapes(size, eta)
    halves = np.random.default_rng(0).beta(shapes, shapes, (3000, len(shapes)))
    pairs = from_partials(2 * halves - 1, size)[:, *np.tril_indices(size, -1)]
    shape = eta - 1 + size / 2
    found = stats.kstest((1 + pairs) / 2, stats.beta(shape, shape).cdf)
    assert found.pvalue.min() > 0.01 / len(shapes)


@pytest.mark.parametrize("size", [2, 3, 7])
def test_the_pymc_matrix_is_made_of_its_sampled_partials(size):
    with pm.Model() as model:
        matrix = sf.correlation_matrix("r", size)
    found, halves = pm.draw([matrix, model["r_partial"]], random_seed=1, mode="FAST_COMPILE")
    pairs = np.transpose(np.tril_indices(size, -1))
    assert_allclose([partial_correlation(found, i, j) for i, j in pairs], 2 * halves - 1)
