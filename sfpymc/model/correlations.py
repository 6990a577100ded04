"""A correlation matrix written as partial correlations, which an LKJ prior makes independent.

The partial correlation in row i and column j is that of variables i and j, given the variables
before j. They are listed row by row: 10, 20, 21 given 0, 30, and so on. Any values between −1 and 1
give a valid matrix (Lewandowski, Kurowicka and Joe 2009).
"""

from typing import Any

import numpy as np

from sfpymc._types import Floats


def beta_shapes(size: int, eta: float) -> Floats:
    """Return each partial correlation r's shape b under LKJ(eta): (1 + r)/2 is Beta(b, b)."""
    _, columns = np.tril_indices(size, -1)
    return eta + (size - 2 - columns) / 2


def from_partials(partials: Any, size: int, math: Any = np) -> Any:
    """Return (..., size, size) matrices, given (..., pair) partial correlations.

    `math` is `numpy` or `pytensor.tensor`. The graph has the same few steps for any size. They
    are sums, since matrix products would take numba several seconds longer to compile.
    """
    identity = np.eye(size)
    is_below = np.tri(size, k=-1)
    places = np.zeros((size, size), int)
    places[is_below > 0] = range(size * (size - 1) // 2)
    table = partials[..., places] * is_below
    # The share of variable i's standard deviation that the variables before j leave unexplained.
    unexplained = math.exp(0.5 * (math.log1p(-(table**2))[..., None, :] * is_below).sum(axis=-1))
    cholesky = (table + identity) * unexplained
    product = (cholesky[..., None, :] * cholesky[..., None, :, :]).sum(axis=-1)
    return product * (1 - identity) + identity


def to_partials(matrix: Floats) -> Floats:
    """Return the (pair,) partial correlations of one matrix."""
    cholesky = np.linalg.cholesky(matrix)
    unexplained = np.sqrt(np.cumsum(cholesky[:, ::-1] ** 2, axis=1)[:, ::-1])
    pairs = np.tril_indices(len(matrix), -1)
    return cholesky[pairs] / unexplained[pairs]
