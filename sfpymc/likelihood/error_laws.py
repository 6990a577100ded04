"""Error laws: the kernel g(y) that links a true value y to what the survey reports."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sfpymc._types import Bools, Floats, Ints, Seed
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.likelihood.placing import log_shapes
from sfpymc.likelihood.scores import LN10

_SHARP_LIMIT = 1e-5  # the relative width given to the edge of a limit with no error
_EXACT_VALUE = 1e-9  # and to a value with none; it gets one node, so the width cancels


@dataclass(frozen=True)
class Kernels:
    """The kernels of many entries, as arrays of one shape.

    Each is a Gaussian, or a Gaussian edge, at `centre` and of width `sigma`: in y or, where
    `dex` is set, in ln y. `kind` is MISSING where there is nothing to integrate.
    """

    kind: Ints
    dex: Bools
    centre: Floats
    sigma: Floats
    log_scale: Floats  # ln of the largest g(y) over y > 0
    log_at_zero: Floats  # ln g(0)

    @classmethod
    def of(cls, measurements: Measurements) -> Self:
        """Return the kernels of (galaxy, variable) measurements."""
        kind, value, error = measurements.kind, measurements.value, measurements.error
        exact = (error == 0) & (kind != Kind.MISSING)
        at_most_zero = exact & (value <= 0) & (kind != Kind.LOWER_LIMIT)
        kind = np.where(exact & (value <= 0), Kind.MISSING, kind)
        absent, detected = kind == Kind.MISSING, kind == Kind.DETECTED
        dex = measurements.dex & ~exact & ~absent
        value = np.where(absent, 1.0, value)
        sigma = np.where(exact, value * np.where(detected, _EXACT_VALUE, _SHARP_LIMIT), error)
        sigma = np.where(absent, 1.0, np.where(dex, LN10 * sigma, sigma))
        centre = np.where(dex, np.log(np.where(dex, value, 1.0)), value)

        excess = np.where(dex | exact, -np.inf, -centre / sigma)
        at_zero = log_shapes(kind.ravel().astype(np.int64), excess.ravel()).reshape(kind.shape)
        falling = ~dex & (centre < 0) & (kind != Kind.LOWER_LIMIT)
        height = -np.log(sigma * np.where(dex, value, 1.0) * math.sqrt(2 * math.pi))
        height = np.where(detected, height, 0.0)
        log_scale = np.where(at_most_zero, -np.inf, height + np.where(falling, at_zero, 0.0))
        log_at_zero = np.where(exact & (measurements.value < 0) & at_most_zero, -np.inf, at_zero)
        return cls(kind, dex, centre, sigma, log_scale, height + log_at_zero)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    @property
    def blur(self) -> Floats:
        """The kernel's width in ln y; infinite for a measurement at or below zero."""
        with np.errstate(divide="ignore"):
            return np.where(self.dex, self.sigma, self.sigma / np.maximum(self.centre, 0.0))

    @property
    def floor(self) -> Floats:
        """The ln y below which a kernel hardly changes."""
        centre, sigma = self.centre, self.sigma
        low = np.where(centre < 0, sigma**2 / (sigma + abs(centre)), np.maximum(sigma, centre / 5))
        return np.where(self.dex, centre - np.log(5), np.log(low))

    def sketches(self, reach: Floats | float) -> Floats:
        """Return what `placing` needs to know of each entry, along a last axis."""
        known = (self.kind, self.dex, self.centre, self.sigma, self.floor, reach)
        return np.stack(np.broadcast_arrays(*known, *self.window(reach)), axis=-1, dtype=float)

    def window(self, reach: Floats | float) -> tuple[Floats, Floats]:
        """Return the range of ln y outside which g is below exp(−reach²/2) of its maximum."""
        span = reach * self.sigma
        top = self.centre + np.hypot(span, np.where(self.dex, 0.0, np.minimum(self.centre, 0.0)))
        with np.errstate(divide="ignore"):
            low, high = (
                np.where(self.dex, edge, np.log(np.maximum(edge, 0.0)))
                for edge in (self.centre - span, top)
            )
        return (
            np.where(self.kind == Kind.UPPER_LIMIT, -np.inf, low),
            np.where(self.kind == Kind.LOWER_LIMIT, np.inf, high),
        )


def observe(true: Floats, like: Measurements, *, seed: Seed = None) -> Floats:
    """Measure `true` values (..., galaxy, variable) with the errors, limits and gaps of `like`.

    An entry that was a limit keeps its threshold: a noisy value beyond it comes back as the
    limit itself, as from `pm.Censored`. Missing entries are NaN.
    """
    noise = like.error * np.random.default_rng(seed).standard_normal(np.shape(true))
    seen = np.where(like.dex, true * 10 ** np.clip(noise, -100, 100), true + noise)
    seen = np.where(like.kind == Kind.UPPER_LIMIT, np.maximum(seen, like.value), seen)
    seen = np.where(like.kind == Kind.LOWER_LIMIT, np.minimum(seen, like.value), seen)
    return np.where(like.kind == Kind.MISSING, np.nan, seen)


def as_measurements(seen: Floats, like: Measurements) -> Measurements:
    """Return the measurements that values from `observe` stand for."""
    kind = np.where(like.kind == Kind.MISSING, Kind.MISSING, Kind.DETECTED)
    censored = (like.kind == Kind.UPPER_LIMIT) & (seen <= like.value)
    censored |= (like.kind == Kind.LOWER_LIMIT) & (seen >= like.value)
    kind = np.where(np.isnan(seen), Kind.MISSING, np.where(censored, like.kind, kind))
    value = np.where(kind == Kind.MISSING, np.nan, np.where(censored, like.value, seen))
    # A true zero stays exactly zero under an error in dex.
    zero = like.dex & (value == 0)
    error = np.where(kind == Kind.MISSING, np.nan, np.where(zero, 0.0, like.error))
    return Measurements(value, error, kind, like.dex & ~zero)
