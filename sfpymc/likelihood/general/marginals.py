"""Distributions of one variable that are not compiled into the kernel.

Each is a distribution of the variable's *coordinate* t: lg y, or on a linear scale the value.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import special

from sfpymc._types import Bools, Floats

FARTHEST = 1e12  # the largest |t| at which a quantile is sought
HALF_LN_2PI = 0.5 * math.log(2 * math.pi)
_FIRST_LOST_SCORE = 8.3  # where 1 − F is smaller than the rounding error of F
_LEGENDRE = leggauss(24)


class GeneralMarginal(ABC):
    """A continuous distribution whose parameters are arrays, or PyTensor expressions.

    A subclass defines `tail`. The methods need arrays, which broadcast against their arguments.
    """

    parameters: dict[str, Any]

    @abstractmethod
    def tail(self, t: Floats) -> tuple[Bools, Floats, Floats]:
        """Return whether t is in the upper part, ln of the probability beyond t, and ln density.

        The two parts may meet anywhere near the median. Parameters out of range give NaN.
        """

    @property
    def kind(self) -> Hashable:
        """What the distribution is, apart from the values of its parameters."""
        return type(self)

    def with_parameters(self, values: Iterable[Any]) -> Self:
        """Return the same kind of distribution with other parameters, in the same order."""
        other = copy.copy(self)
        other.parameters = dict(zip(self.parameters, values, strict=True))
        return other

    def on_linear_scale(self) -> Self:
        """Return the distribution for a variable whose coordinate is the value itself."""
        return self

    def check(self) -> None:  # noqa: B027 (most distributions have nothing to check)
        """Refuse a distribution that true values cannot have."""

    def score(self, t: Floats) -> tuple[Floats, Floats, Bools]:
        """Return the normal score Φ⁻¹(F(t)), ln of the density in t, and whether F was lost.

        Far in a tail, F can be lost to rounding where the density is not. The score is then that of
        a Gaussian with the same density, which is only an estimate.
        """
        with np.errstate(all="ignore"):
            is_upper, log_tail, log_density = self.tail(t)
            depth = -special.ndtri_exp(log_tail)
            is_lost = (depth == np.inf) & (log_density > -np.inf)
            estimate = np.fmax(np.sqrt(-2 * (log_density + HALF_LN_2PI)), _FIRST_LOST_SCORE)
        depth = np.where(is_lost, estimate, depth)
        return np.where(is_upper, depth, -depth), log_density, is_lost

    def quantile(self, z: Floats) -> Floats:
        """Return the t at some normal scores, by Newton's method with bisection as a safeguard."""
        z, *values = np.broadcast_arrays(z, *self.parameters.values())
        shape = z.shape
        z = z.ravel()
        values = [each.ravel() for each in values]
        found = np.zeros(len(z))
        rows = np.arange(len(z))
        t = np.zeros(len(z))
        below = np.full(len(z), -FARTHEST)
        above = np.full(len(z), FARTHEST)
        moved = np.full(len(z), np.inf)
        for _ in range(150):
            score, log_density, _ = self.with_parameters([each[rows] for each in values]).score(t)
            miss = z[rows] - score
            found[rows] = np.where(np.isnan(miss), np.nan, t)
            below = np.where(miss > 0, t, below)
            above = np.where(miss > 0, above, t)
            with np.errstate(all="ignore"):
                guess = t + miss * local_width(score, log_density)
            is_safe = (below < guess) & (guess < above) & (abs(guess - t) < 0.7 * moved)
            guess = np.where(is_safe, guess, np.sinh((np.arcsinh(below) + np.arcsinh(above)) / 2))
            moved = abs(guess - t)
            goes_on = (abs(miss) > 1e-7) & (moved > 1e-13 * abs(t))
            if not goes_on.any():
                break
            rows = rows[goes_on]
            t, below, above, moved = np.array([guess, below, above, moved])[:, goes_on]
        return found.reshape(shape)

    def slopes(self, name: str, t: Floats, score: Floats, log_density: Floats) -> Floats:
        """Return the derivatives of the score and of the log density at t, by one parameter.

        They are finite differences, so a distribution needs no gradient of its own.
        """
        value = self.parameters[name]

        def changes(steps: Floats) -> Floats:
            moved = self.with_parameters((self.parameters | {name: value + steps}).values())
            return np.subtract(moved.score(t)[:2], [score, log_density])

        steps = -1e-6 * value
        found = changes(steps)
        # A parameter that merely passes through zero needs a step that does not shrink with it.
        is_too_small = (abs(found).sum(axis=0) < 1e-10) & (abs(value) < 1e-3)
        if is_too_small.any():
            steps = np.where(is_too_small, 1e-7, steps)
            found = changes(steps)
        return np.where(np.isfinite(found), found / steps, 0.0)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {', '.join(self.parameters)}>"


def local_width(score: Floats, log_density: Floats) -> Floats:
    """Return by how much a value changes for each unit of its score. A Gaussian has its sigma."""
    return np.exp(-0.5 * score**2 - HALF_LN_2PI - log_density)


class LocationAndScale(GeneralMarginal):
    """A distribution of t = mu + sigma·x, where the standard x has one parameter for its shape."""

    def tail(self, t: Floats) -> tuple[Bools, Floats, Floats]:
        mu, sigma, shape = self.parameters.values()
        is_upper, log_tail, log_density = self._standard_tail((t - mu) / sigma, shape)
        return is_upper, log_tail, log_density - np.log(sigma)

    def quantile(self, z: Floats) -> Floats:
        mu, sigma, shape = self.parameters.values()
        x = self._standard_quantile(z, _one_if_shared(shape))
        return np.clip(mu + sigma * x, -FARTHEST, FARTHEST)

    def slopes(self, name: str, t: Floats, score: Floats, log_density: Floats) -> Floats:
        if name not in ("mu", "sigma"):
            return super().slopes(name, t, score, log_density)
        mu, sigma, shape = self.parameters.values()
        x = (t - mu) / sigma
        score_by_t = 1 / local_width(score, log_density)
        density_by_t = self._log_density_slope(x, shape) / sigma
        if name == "mu":
            return -np.array([score_by_t, density_by_t])
        return -np.array([x * score_by_t, x * density_by_t + 1 / sigma])

    @abstractmethod
    def _standard_tail(self, x: Floats, shape: Floats, /) -> tuple[Bools, Floats, Floats]:
        """`tail` of the standard distribution."""

    @abstractmethod
    def _standard_quantile(self, z: Floats, shape: Floats, /) -> Floats:
        """`quantile` of the standard distribution."""

    @abstractmethod
    def _log_density_slope(self, x: Floats, shape: Floats, /) -> Floats:
        """The derivative of the standard distribution's log density."""


class LgStudentT(LocationAndScale):
    """A marginal in which lg y has Student's t distribution, whose tails are heavy.

    For a variable on a linear scale, the value itself has that distribution.

    Parameters
    ----------
    nu : array_like or tensor of shape (galaxy,) or ()
        The degrees of freedom. Few give heavy tails, and many a log-normal.
    mu : array_like or tensor of shape (galaxy,) or ()
        The median of lg y, which is also its peak.
    sigma : array_like or tensor of shape (galaxy,) or ()
        The width in dex. The standard deviation is √(nu/(nu − 2)) times as large.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sfr = sf.LgStudentT(nu=4, mu=[0.0, 0.5, 1.0], sigma=0.3)
    >>> sf.GeneralPopulation([sfr]).draw(seed=1).shape
    (3, 1)
    """

    def __init__(self, *, nu: Any, mu: Any, sigma: Any) -> None:
        self.parameters = {"mu": mu, "sigma": sigma, "nu": nu}

    def _standard_tail(self, x: Floats, nu: Floats) -> tuple[Bools, Floats, Floats]:
        nu = _one_if_shared(nu)
        norm = np.log(special.poch(nu / 2, 0.5) / np.sqrt(nu * np.pi))
        return x > 0, np.log(special.stdtr(nu, -abs(x))), norm - (nu + 1) / 2 * np.log1p(x**2 / nu)

    def _standard_quantile(self, z: Floats, nu: Floats) -> Floats:
        return np.copysign(special.stdtrit(nu, special.ndtr(-abs(z))), z)

    def _log_density_slope(self, x: Floats, nu: Floats) -> Floats:
        return -(nu + 1) * x / (nu + x**2)


class LgSkewNormal(LocationAndScale):
    """A marginal in which lg y has the skew-normal distribution, with PyMC's parameters.

    The density is 2·φ(x)·Φ(alpha·x)/sigma, where x = (lg y − mu)/sigma. For a variable on a linear
    scale, the value itself has that distribution.

    Parameters
    ----------
    mu : array_like or tensor of shape (galaxy,) or ()
        The location of lg y. Its mean is mu + sigma·alpha·√(2/π)/√(1 + alpha²).
    sigma : array_like or tensor of shape (galaxy,) or ()
        The width of the longer side, in dex.
    alpha : array_like or tensor of shape (galaxy,) or ()
        The skew. A negative one gives a tail to low values, and 0 a log-normal.

    Examples
    --------
    >>> import sfpymc as sf
    >>> gas = sf.LgSkewNormal(mu=9.8, sigma=0.6, alpha=-4)
    >>> sf.GeneralPopulation([gas]).draw(seed=1, size=100).shape
    (100, 1)
    """

    def __init__(self, *, mu: Any, sigma: Any, alpha: Any) -> None:
        self.parameters = {"mu": mu, "sigma": sigma, "alpha": alpha}

    def _standard_tail(self, x: Floats, alpha: Floats) -> tuple[Bools, Floats, Floats]:
        log_density = math.log(2) - HALF_LN_2PI - x**2 / 2 + special.log_ndtr(alpha * x)
        is_upper = x > alpha * np.sqrt(2 / np.pi / (1 + alpha**2))  # the mean
        mirror = np.where(is_upper, -1.0, 1.0)
        return is_upper, _skew_normal_log_cdf(mirror * x, mirror * alpha), log_density

    def _standard_quantile(self, z: Floats, alpha: Floats) -> Floats:
        return GeneralMarginal.quantile(self.with_parameters([0.0, 1.0, alpha]), z)

    def _log_density_slope(self, x: Floats, alpha: Floats) -> Floats:
        return alpha * math.sqrt(2 / math.pi) / special.erfcx(-alpha * x / math.sqrt(2)) - x


def _one_if_shared(shape: Floats) -> Floats:
    """One value of a shape parameter if all galaxies share it, which saves much work."""
    return np.ravel(shape)[0] if np.size(shape) and np.ptp(shape) == 0 else shape


@np.errstate(divide="ignore", invalid="ignore")  # in the cases that are not used
def _skew_normal_log_cdf(x: Floats, alpha: Floats) -> Floats:
    """ln F of the standard skew-normal, below its mean.

    The usual Φ(x) − 2·T(x, α) cancels in the short tail. So each case is built from that tail.
    """
    short = _short_tail(abs(x), abs(alpha))
    both_tails = math.log(2) + special.log_ndtr(-abs(x))
    long = both_tails + np.log1p(-np.exp(short - both_tails))
    past_zero = np.logaddexp(short, np.log(special.erf(np.maximum(x, 0.0) / math.sqrt(2))))
    return np.where(alpha < 0, long, past_zero)


def _short_tail(h: Floats, a: Floats) -> Floats:
    """ln of the integral of 2·φ(s)·Φ(−a·s) from h to infinity, for h and a of 0 or more."""
    gaussian = special.ndtr(-h)
    difference = gaussian - 2 * special.owens_t(h, a)
    log_tail = np.array(np.log(difference))
    is_far = (difference < 1e-5 * gaussian) | (h > 30)
    if is_far.any():
        # The log integrand is concave. Its slope and curvature say where it has fallen by e³⁰.
        h = h[is_far, None]
        a = a[is_far, None]
        slope = h * (1 + a**2)
        length = 60 / (slope + np.sqrt(slope**2 + 60 * (1 + a**2)))
        places, weights = _LEGENDRE
        s = h + length * (places + 1) / 2
        terms = special.log_ndtr(-a * s) - s**2 / 2 - HALF_LN_2PI + np.log(length * weights)
        log_tail[is_far] = terms[:, 0] + np.log(np.exp(terms - terms[:, :1]).sum(axis=1))
    return log_tail
