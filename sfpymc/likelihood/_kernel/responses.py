"""Compiled: the shapes of the responses g(y) that the error laws are made of."""

import numba
import numpy as np

from sfpymc._types import Floats, Ints
from sfpymc.catalog.measurements import Kind
from sfpymc.likelihood._kernel.dispatch import source_tag
from sfpymc.likelihood._kernel.lanes import (
    Lanes,
    aligned,
    largest,
    routine,
    spread,
    where,
)
from sfpymc.likelihood._kernel.special import exp, log, log_normal_cdf

# The spacing of nodes where a split normal's sides meet, in units of the narrower side. With less
# resolution two rules can agree by chance, since their errors fall only as a power of the spacing.
KINK_SPACING = 0.3

_DETECTED = int(Kind.DETECTED)
_UPPER = int(Kind.UPPER_LIMIT)
_LOWER = int(Kind.LOWER_LIMIT)


@routine
def log_shape(kind: int, excess: Lanes) -> Lanes:
    """ln g, up to a constant, for true values `excess` standard deviations above the reported."""
    if kind != _UPPER and kind != _LOWER:
        return -0.5 * excess * excess if kind == _DETECTED else spread(0.0)
    return log_normal_cdf(-excess if kind == _UPPER else excess)[0]


@routine
def split_log_shape(kind: int, excess: Lanes, asymmetry: float) -> Lanes:
    """`log_shape` for a split normal, whose width is 1 + `asymmetry` above 0 and 1 − it below."""
    side = where(excess > 0.0, 1.0 + asymmetry, 1.0 - asymmetry)
    plain = excess / side
    if kind != _UPPER and kind != _LOWER:
        return log_shape(kind, plain)
    beyond = plain if kind == _UPPER else -plain
    # The probability that the noise lies further out on this side.
    tail = log(side) + log_shape(kind, where(beyond > 0.0, plain, -plain))
    return where(beyond > 0.0, tail, log(1.0 - exp(tail)))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _log_shapes(kind: Ints, excess: Floats, asymmetry: Floats, tag: np.ndarray) -> Floats:
    values = aligned(len(kind))
    for e in range(len(kind)):
        values[e] = largest(split_log_shape(kind[e], spread(excess[e]), asymmetry[e]))
    return values


def log_shapes(kind: Ints, excess: Floats, asymmetry: Floats) -> Floats:
    """Return ln g, up to a constant, for true values `excess` sigma above the reported ones."""
    return _log_shapes(kind, excess, asymmetry, source_tag())
