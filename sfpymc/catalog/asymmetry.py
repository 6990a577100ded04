"""Errors with two sides, written v +σ₊ −σ₋, as a split normal.

The true value less the measured one has two half-Gaussians that meet at their top: of width σ₊
above 0, and of width σ₋ below it. An entry keeps the mean σ of the two sides as its error, and
the asymmetry a = (σ₊ − σ₋)/(σ₊ + σ₋). So σ± = σ·(1 ± a), and a does not depend on the unit.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from sfpymc._types import Floats

MOST_ASYMMETRY = 0.9  # one side is then 19 times the other
_ROUNDING = 1e-6  # a smaller asymmetry comes from subtracting percentiles


def sides(error: Any, asymmetry: Any) -> tuple[Floats, Floats]:
    """Return σ₋ and σ₊."""
    return error * (1 - asymmetry), error * (1 + asymmetry)


def from_sides(down: Floats, up: Floats) -> tuple[Floats, Floats]:
    """Return the error and the asymmetry that σ₋ and σ₊ give. No error has no asymmetry."""
    with np.errstate(divide="ignore", invalid="ignore"):
        asymmetry = np.clip((up - down) / (up + down), -MOST_ASYMMETRY, MOST_ASYMMETRY)
    return (down + up) / 2, np.where(abs(asymmetry) > _ROUNDING, asymmetry, 0.0)


def from_percentiles(down: Floats, up: Floats) -> tuple[Floats, Floats]:
    """Likewise for the distances from a median to the 16th and the 84th percentile.

    A split normal has more than half of its probability on its wider side, while a median has half
    on either. With half the asymmetry, it has the mean that the percentiles imply.
    """
    error, asymmetry = from_sides(down, up)
    return error, asymmetry / 2


def moments(error: Floats, asymmetry: Any) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of the true value less the measured one."""
    mean = np.sqrt(8 / np.pi) * error * asymmetry
    return mean, error * np.sqrt(1 + (3 - 8 / np.pi) * asymmetry**2)


def split_noise(normal: Floats, asymmetry: Any) -> Floats:
    """Turn standard normal draws into measured less true values, in units of the error."""
    if not np.any(asymmetry):
        return normal
    # A true value that lies above the measured one, on the side of σ₊, is a negative noise.
    low, high = sides(1.0, -asymmetry)
    below = low * ndtri(np.minimum(ndtr(normal) / low, 0.5))
    above = -high * ndtri(np.minimum(ndtr(-normal) / high, 0.5))
    return np.where(asymmetry == 0, normal, below + above)
