"""Pareto-smoothed importance weights (Vehtari et al. 2024), for many galaxies at once.

ArviZ gives the same numbers, one galaxy at a time.
"""

import numpy as np
from scipy.special import softmax

from sfpymc._types import Floats

_PRIOR_COUNT = 10  # tail draws' worth of belief that k is 1/2


def smoothed(log_weights: Floats, efficiency: float) -> tuple[Floats, Floats]:
    """Return smoothed (galaxy, draw) weights, with the largest about 1, and each Pareto k.

    `efficiency` is the effective share of the draws. k is infinite where there is no tail to fit,
    as for a chain that is stuck, and those weights stay as they are.
    """
    draws = log_weights.shape[1]
    length = int(3 * np.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    places = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
    order = np.take_along_axis(weights, places, axis=1).argsort(axis=1)
    places = np.take_along_axis(places, order, axis=1)
    largest = np.take_along_axis(weights, places, axis=1)
    cutoff = largest[:, :1]
    tail = largest[:, 1:]
    with np.errstate(all="ignore"):
        k, scale = _generalised_pareto(tail - cutoff)
        log_survival = np.log1p(-np.arange(0.5, length) / length)
        expected = cutoff + (scale / k)[:, None] * np.expm1(-k[:, None] * log_survival)
    is_fitted = np.isfinite(expected).all(axis=1)
    tail = np.where(is_fitted[:, None], np.minimum(expected, 1.0), tail)
    np.put_along_axis(weights, places[:, 1:], tail, axis=1)
    return weights, np.where(is_fitted, k, np.inf)


def _generalised_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Return the shape and the scale of each row of sorted values (Zhang and Stephens 2009)."""
    count = excess.shape[1]
    points = 30 + int(np.sqrt(count))
    quartile = excess[:, [int(count / 4 + 0.5) - 1]]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    grid = (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = np.transpose([np.log1p(-b[:, None] * excess).mean(axis=1) for b in grid.T])
    posterior = softmax(count * (np.log(-grid / shapes) - shapes - 1), axis=1)
    b = np.vecdot(grid, posterior)
    shape = np.log1p(-b[:, None] * excess).mean(axis=1)
    return (count * shape + _PRIOR_COUNT / 2) / (count + _PRIOR_COUNT), -shape / b
