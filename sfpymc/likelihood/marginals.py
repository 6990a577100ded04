"""The distribution of one variable's true values above zero.

A `Family`, such as the gamma, has a peak and a shape. A `Mixture` adds outliers to one.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, lambertw, roots_hermitenorm

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.likelihood._kernel.dispatch import FAMILIES
from sfpymc.likelihood._kernel.lanes import Lanes, inline, maximum, scalar, spread, where
from sfpymc.likelihood._kernel.quantiles import transform
from sfpymc.likelihood._kernel.special import (
    HALF_LN_2PI,
    exp,
    gamma_norm,
    gamma_switch,
    gamma_tail,
    log,
    mills_ratio,
)


class Marginal(ABC):
    """A distribution of positive values. Its parameters are arrays of one shape, written (...)."""

    def score(self, y: ArrayLike) -> tuple[Floats, Floats]:
        """Return the normal score Φ⁻¹(F(y)) and the log density in ln y, at (..., point) values."""
        return transform(*self._for_kernel(), np.log(y), invert=False)

    def quantile(self, z: Floats) -> Floats:
        """Return the values F⁻¹(Φ(z)) at (..., point) normal scores."""
        return np.exp(transform(*self._for_kernel(), z, invert=True)[0])

    @abstractmethod
    def _for_kernel(self) -> tuple[int, tuple[Any, ...]]:
        """The index of the main family, and the five parameters of a mixture."""


@dataclass(frozen=True, eq=False)
class Family(Marginal):
    """A distribution with a peak, the mode of its ln y, and a shape a that rises as it narrows.

    A subclass is all that a new family needs: `Population` and `ModelSpec` then take its `name` as
    their `family`. The static methods are compiled into the kernel. They see u = ln(y / peak), and
    those marked `inline` work on `Lanes`, eight numbers at a time.
    """

    lg_peak: Any
    lg_shape: Any

    name: ClassVar[str]  # as a user chooses it
    label: ClassVar[str]  # as it is printed
    has_low_tail: ClassVar[bool]  # whether it can put many galaxies far below its peak
    index: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls.index = FAMILIES.add(cls)

    def _for_kernel(self) -> tuple[int, tuple[Any, ...]]:
        return self.index, (self.lg_peak, self.lg_shape, 1.0, 1.0, 0.0)

    @abstractmethod
    def scatter(self) -> tuple[Floats, Floats]:
        """Return how many dex above and below the peak the density falls to exp(−1/2) of it."""

    def means(self) -> tuple[Floats, Floats]:
        """Return lg⟨y⟩ and ⟨lg y⟩. A family may replace this quadrature by closed forms."""
        scores, weights = roots_hermitenorm(32)
        weights = weights / weights.sum()
        y = np.maximum(self.quantile(scores), np.finfo(float).tiny)
        return np.log10(y @ weights), np.log10(y) @ weights

    @staticmethod
    @abstractmethod
    def constants(a: Lanes, ln_a: Lanes) -> tuple[Lanes, Lanes, Lanes]:
        """Return the log density's constant term, its derivative by ln a, and one spare number.

        They are computed once for each galaxy, and passed to `density` and `distribution`.
        """

    @staticmethod
    @abstractmethod
    def density(
        u: Lanes, x: Lanes, a: float, norm: float, norm_by_shape: float, spare: float
    ) -> tuple[Lanes, Lanes, Lanes]:
        """Return the log density in u, and its derivatives by ln peak and by ln a.

        The second argument is x = a·y/peak.
        """

    @staticmethod
    @abstractmethod
    def distribution(
        u: Lanes, x: Lanes, a: float, norm_by_shape: float, spare: float
    ) -> tuple[Lanes, Lanes, Lanes]:
        """Return the distribution function F at u.

        F is given as base + ratio·density, with a base of 0 or 1 in the tails, so that neither
        tail underflows. The results are the base, the ratio, and F's derivative by ln a divided by
        the density.
        """

    @staticmethod
    @abstractmethod
    def extent(a: float, reach: float) -> tuple[float, float]:
        """Return bounds on u outside which each tail holds less than exp(−reach²/2)."""

    @staticmethod
    @abstractmethod
    def steepest(a: float) -> tuple[float, float]:
        """Return the u where the density changes fastest, and one over its width there."""

    @staticmethod
    @abstractmethod
    def rough_quantile(a: float, z: Lanes) -> Lanes:
        """Return a first guess of the u at the normal score z."""


class Gamma(Family):
    """A gamma distribution of shape a, whose mean is the peak."""

    name = "gamma"
    label = "gamma"
    has_low_tail = True

    def scatter(self) -> tuple[Floats, Floats]:
        # The roots of r − ln r − 1 = 1/(2a) are the two branches of −W(−exp(−level)).
        level = 1 + 0.5 / 10.0**self.lg_shape
        low = -lambertw(-np.exp(-level)).real
        high = -lambertw(-np.exp(-np.minimum(level, 500)), -1).real
        high = np.where(level < 500, high, level + np.log(level))
        return np.log10(high), (level - low) / LN10  # ln r = r − level, which cannot underflow

    def means(self) -> tuple[Floats, Floats]:
        return self.lg_peak, self.lg_peak + digamma(10.0**self.lg_shape) / LN10 - self.lg_shape

    @staticmethod
    @inline
    def constants(a: Lanes, ln_a: Lanes) -> tuple[Lanes, Lanes, Lanes]:
        norm, norm_by_shape = gamma_norm(a, ln_a)
        return norm, norm_by_shape, gamma_switch(a)

    @staticmethod
    @inline
    def density(
        u: Lanes, x: Lanes, a: float, norm: float, norm_by_shape: float, switch: float
    ) -> tuple[Lanes, Lanes, Lanes]:
        exponent = a * u + (a - x)
        return exponent + norm, x - a, exponent + norm_by_shape

    @staticmethod
    @inline
    def distribution(
        u: Lanes, x: Lanes, a: float, norm_by_shape: float, switch: float
    ) -> tuple[Lanes, Lanes, Lanes]:
        base, ratio, ratio_by_a = gamma_tail(a, switch, x)
        return base, ratio, ratio * (a * u + norm_by_shape) + (1.0 + a * ratio_by_a)

    @staticmethod
    @scalar
    def extent(a: float, reach: float) -> tuple[float, float]:
        step = reach / math.sqrt(a)
        rise = step + step * step / 2  # from Chernoff's bound
        return -rise, math.log1p(rise)

    @staticmethod
    @scalar
    def steepest(a: float) -> tuple[float, float]:
        return math.log1p(1 / math.sqrt(a) + 1 / a), math.sqrt(a + 1)

    @staticmethod
    @inline
    def rough_quantile(a: float, z: Lanes) -> Lanes:
        cube_root = 1.0 - 1.0 / (9.0 * a) + z / math.sqrt(a) / 3.0  # Wilson and Hilferty (1931)
        return 3.0 * log(maximum(cube_root, 0.05))


class LogNormal(Family):
    """A log-normal distribution of width 1/√a in ln y, whose median is the peak."""

    name = "lognormal"
    label = "log-normal"
    has_low_tail = False

    def scatter(self) -> tuple[Floats, Floats]:
        width = 10.0 ** (-0.5 * self.lg_shape) / LN10
        return width, width

    def means(self) -> tuple[Floats, Floats]:
        return self.lg_peak + 0.5 * 10.0**-self.lg_shape / LN10, self.lg_peak

    @staticmethod
    @inline
    def constants(a: Lanes, ln_a: Lanes) -> tuple[Lanes, Lanes, Lanes]:
        return 0.5 * ln_a - HALF_LN_2PI, spread(0.5), exp(0.5 * ln_a)

    @staticmethod
    @inline
    def density(
        u: Lanes, x: Lanes, a: float, norm: float, norm_by_shape: float, root_a: float
    ) -> tuple[Lanes, Lanes, Lanes]:
        half_square = 0.5 * a * u * u
        return norm - half_square, a * u, norm_by_shape - half_square

    @staticmethod
    @inline
    def distribution(
        u: Lanes, x: Lanes, a: float, norm_by_shape: float, root_a: float
    ) -> tuple[Lanes, Lanes, Lanes]:
        ratio = mills_ratio(abs(u) * root_a) * (1.0 / root_a)
        return where(u < 0.0, 0.0, 1.0), where(u < 0.0, ratio, -ratio), 0.5 * u

    @staticmethod
    @scalar
    def extent(a: float, reach: float) -> tuple[float, float]:
        step = reach / math.sqrt(a)
        return -step, step

    @staticmethod
    @scalar
    def steepest(a: float) -> tuple[float, float]:
        return 0.0, math.sqrt(a)

    @staticmethod
    @inline
    def rough_quantile(a: float, z: Lanes) -> Lanes:
        return z / math.sqrt(a)


@dataclass(frozen=True, eq=False)
class Mixture(Marginal):
    """A main component, and a gamma of outliers whose mean is given in units of the main peak."""

    main: Family
    outlier_shape: Any
    outlier_mean: Any
    outlier_fraction: Any

    def __getitem__(self, index: Any) -> "Mixture":
        _, parameters = self._for_kernel()
        lg_peak, lg_shape, *outliers = (each[index] for each in np.broadcast_arrays(*parameters))
        return Mixture(type(self.main)(lg_peak, lg_shape), *outliers)

    @property
    def outliers(self) -> Gamma:
        """The component of outliers."""
        return Gamma(self.main.lg_peak + np.log10(self.outlier_mean), np.log10(self.outlier_shape))

    def _for_kernel(self) -> tuple[int, tuple[Any, ...]]:
        outliers = (self.outlier_shape, self.outlier_mean, self.outlier_fraction)
        return self.main.index, (self.main.lg_peak, self.main.lg_shape, *outliers)


def family_named(name: str) -> type[Family]:
    """Return the family of this name."""
    known = {family.name: family for family in FAMILIES}
    if name not in known:
        raise InputError(f"There is no family {name!r}. The families are {', '.join(known)}.")
    return known[name]
