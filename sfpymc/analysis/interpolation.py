"""Compiled interpolation on even grids. The loops share a file so that numba's cache sees edits."""

import math

import numba
import numpy as np

from sfpymc._types import Floats, Ints
from sfpymc.likelihood.marginals import Mixture

_ORDER = 6  # points in each interpolating polynomial
_PIECES = 8  # steps between two nodes, when the density is summed
_TABLE = 192  # scores at which a quantile function is solved
_SMOOTH = 0.02  # the largest sixth difference in a table; the error is about 1/200 of that


def ln_quantiles(marginal: Mixture, z: Floats, *, density: bool = False) -> Floats:
    """Return ln y at (draw, point) scores, for a marginal with one set of parameters a draw.

    The result has a first axis of one, or with `density` of two: ln y, and its log density.
    Many points come from a table, except in the draws for which that would be too coarse.
    """

    def solved(z: Floats, draws: Ints | slice = slice(None)) -> Floats:
        y = np.maximum(marginal[draws].quantile(z), np.finfo(float).tiny)
        return np.stack([np.log(y), marginal[draws].score(y)[1]] if density else [np.log(y)])

    if z.shape[1] < 2 * _TABLE:
        return solved(z)
    low = z.min(axis=1, keepdims=True)
    high = z.max(axis=1, keepdims=True)
    step = (high - low + 1e-6) / (_TABLE - 1)
    tables = solved(low + step * np.arange(_TABLE))
    places = (z - low) / step
    found = np.empty((len(tables), *z.shape))
    for table, out in zip(tables, found, strict=True):
        _look_up(table, places, out)
    smooth = abs(np.diff(tables, _ORDER)).max(axis=(0, 2)) < _SMOOTH
    rough = np.flatnonzero(~smooth)
    if rough.size:
        found[:, rough] = solved(z[rough], rough)
    return found


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _look_up(tables: Floats, places: Floats, out: Floats) -> None:
    """Fill `out` with each draw's table, interpolated at fractional indices."""
    for d in range(len(tables)):
        table = tables[d]
        for i in range(places.shape[1]):
            j = int(places[d, i])
            out[d, i] = _interpolate(table, j, places[d, i] - j)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _interpolate(values: Floats, j: int, t: float) -> float:
    """Interpolate at j + t, by the polynomial through the `_ORDER` nearest values."""
    first = min(max(j + 1 - _ORDER // 2, 0), len(values) - _ORDER)
    x = j + t - first
    total = 0.0
    for a in range(_ORDER):
        term = values[first + a]
        norm = 1.0
        for b in range(_ORDER):
            if b != a:
                term = term * (x - b)
                norm = norm * (a - b)
        total += term * (1 / norm)
    return total


@numba.njit(cache=True, nogil=True, error_model="numpy")
def node_quantiles(probability: Floats, ln_y: Floats, counts: Ints, levels: Floats) -> Floats:
    """Return the quantiles of ln y from (entry, node) tables; −inf with no weight above zero.

    The nodes are evenly spaced in a smooth coordinate, in which the log density is nearly
    quadratic, so it is interpolated there.
    """
    out = np.full((len(counts), len(levels)), -np.inf)
    for e in range(len(counts)):
        p = probability[e, : counts[e]]
        u = ln_y[e, : counts[e]]
        if counts[e] == 0 or not p.max() > 0:
            continue
        if counts[e] == 1:
            out[e] = u[0]
            continue
        log_p = np.log(p / p.max() + 1e-14)
        running = np.zeros((counts[e] - 1) * _PIECES + 1)
        for i in range(len(running) - 1):
            j = i // _PIECES
            value = _interpolate(log_p, j, (i % _PIECES + 0.5) / _PIECES)
            running[i + 1] = running[i] + math.exp(min(value, max(log_p[j], log_p[j + 1]) + 0.5))
        i = 0
        for q in range(len(levels)):
            target = levels[q] * running[-1]
            while running[i + 1] < target:
                i += 1
            j = i // _PIECES
            part = (target - running[i]) / (running[i + 1] - running[i])
            value = min(max(_interpolate(u, j, (i % _PIECES + part) / _PIECES), u[j]), u[j + 1])
            out[e, q] = max(value, out[e, q - 1]) if q else value
    return out
