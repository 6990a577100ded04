"""Special functions on `Lanes`. Their polynomials are fitted to NumPy and SciPy at import."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from scipy.special import erfcx, ndtri_exp

from sfpymc._types import Floats
from sfpymc.likelihood._kernel.lanes import (
    Lanes,
    add_exponent,
    anywhere,
    exponent,
    inline,
    maximum,
    polynomial,
    spread,
    sqrt,
    where,
)

LN2 = math.log(2)
LOG2E = 1 / LN2
HALF_LN_2PI = math.log(2 * math.pi) / 2
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, left in the lowest bits


def _fit(function: Callable[[Floats], Floats], low: float, high: float, degree: int) -> Polynomial:
    """Interpolate through both ends, so that pieces of a function join without a step."""
    x = low + (high - low) * (chebyshev.chebpts2(degree + 1) + 1) / 2
    return Chebyshev.fit(x, function(x), degree).convert(kind=Polynomial)


def _score_remainder(w: Floats) -> Floats:
    """ψ(w) in |z| = r − (ln r + m²/2 + ψ)/r, where Φ(−|z|) = exp(−r²/2) and w = 1/r.

    The term in m = (ln r + ln √(2π) − 1)/r leaves a ψ that is smooth as r grows.
    """
    r = 1 / w
    return (
        r * (r + ndtri_exp(-r * r / 2)) - np.log(r) - ((np.log(r) + HALF_LN_2PI - 1) * w) ** 2 / 2
    )


def _scaled_mills_ratio(s: Floats) -> Floats:
    """(x + 4)·Φ(−x)/φ(x), where s = (x − 4)/(x + 4). It is smooth up to s = 1, where x is ∞."""
    x = 4 * (1 + s) / np.maximum(1 - s, 1e-100)
    return (x + 4) * math.sqrt(math.pi / 2) * erfcx(x / math.sqrt(2))


_MILLS = tuple(_fit(_scaled_mills_ratio, -1, 1, 21).coef)
_EXP2 = tuple(_fit(np.exp2, -0.5, 0.5, 9).coef)
_EXP2_QUICK = tuple(_fit(np.exp2, -0.5, 0.5, 6).coef)
_LOG1P = tuple(_fit(np.log1p, 0, 1, 9).coef)
_ATANH = tuple(_fit(lambda q: 2 * np.arctanh(q**0.5) / q**0.5, 1e-20, 0.0295, 6).coef)
_REMAINDER = _fit(_score_remainder, 1e-3, (2 * LN2) ** -0.5, 8)
_PSI = tuple(_REMAINDER.coef)
_PSI_SLOPE = tuple(_REMAINDER.deriv().coef)
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_SLOPE = tuple(-(2 * i + 1) * c for i, c in enumerate(_STIRLING))


@inline
def _exp2(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    x = maximum(x, -1021.0)
    rounded = x + _ROUNDER
    return add_exponent(polynomial(x - (rounded - _ROUNDER), coefficients), rounded)


@inline
def exp(x: Lanes) -> Lanes:
    """exp(x) for x < 709, to 1e-13; 2**-1021 where it would underflow."""
    return _exp2(x * LOG2E, _EXP2)


@inline
def quick_exp2(x: Lanes) -> Lanes:
    """2**x for x < 1023, to 1e-8."""
    return _exp2(x, _EXP2_QUICK)


@inline
def log(x: Lanes) -> Lanes:
    """ln(x) for positive, normal x."""
    power = exponent(x * math.sqrt(2.0))
    mantissa = add_exponent(x, _ROUNDER - power)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return power * LN2 + ratio * polynomial(ratio * ratio, _ATANH)


@inline
def log1p(x: Lanes) -> Lanes:
    """ln(1 + x) for x from 0 to 1, to 1e-8."""
    return polynomial(x, _LOG1P)


@inline
def normal_score(r: Lanes, ln_r: Lanes) -> tuple[Lanes, Lanes]:
    """Return |z| for the tail Φ(−|z|) = exp(−r²/2) ≤ ½, and its slope by minus the tail's log."""
    w = 1.0 / r
    m = (ln_r + (HALF_LN_2PI - 1.0)) * w
    shortfall = ln_r + 0.5 * m * m + polynomial(w, _PSI)
    slope = 1.0 + w * w * (shortfall - 1.0 + m * (m - w) + w * polynomial(w, _PSI_SLOPE))
    return r - shortfall * w, slope * w


@inline
def mills_ratio(x: Lanes) -> Lanes:
    """Φ(−x)/φ(x) for x ≥ 0, to 1e-14."""
    inverse = 1.0 / (x + 4.0)
    return inverse * polynomial(1.0 - 8.0 * inverse, _MILLS)


@inline
def gamma_norm(a: Lanes, ln_a: Lanes) -> tuple[Lanes, Lanes]:
    """Return a·ln a − a − ln Γ(a) and its derivative by ln a, from Stirling's series at a + 8."""
    product = a
    slope = spread(1.0)
    for step in range(1, 8):
        slope = slope * (a + step) + product
        product = product * (a + step)
    b = a + 8.0
    ln_b = log(b)
    w = 1.0 / b
    ln_gamma = (b - 0.5) * ln_b - b + HALF_LN_2PI + w * polynomial(w * w, _STIRLING) - log(product)
    digamma = ln_b - 0.5 * w + w * w * polynomial(w * w, _STIRLING_SLOPE) - slope / product
    return a * ln_a - a - ln_gamma, a * (ln_a - digamma)


@inline
def gamma_tail(a: float, switch: float, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The incomplete gamma function as P(a, x) = base + ratio · x**a·exp(−x)/Γ(a).

    Below `switch` the base is 0 and the ratio a power series; above it the base is 1 and the
    ratio Legendre's continued fraction. Neither underflows, however far out x is.

    Returns
    -------
    base, ratio, and the ratio's derivative by a.
    """
    far = x > switch
    near_x = where(far, 0.0, x)
    harmonic = 1.0 / a
    term = ratio = spread(harmonic)
    slope = term * -harmonic
    divisor = a
    while True:
        for _ in range(4):
            divisor += 1.0
            step = 1.0 / divisor
            harmonic += step
            term *= near_x * step
            ratio += term
            slope -= term * harmonic
        if not anywhere(term * (a + 1.0) > 1e-9):
            break
    if anywhere(far):
        far_x = maximum(x, switch) - a
        rest = rest_slope = spread(0.0)
        for n in range(10, 0, -1):
            inverse = 1.0 / (far_x + (2 * n + 1) - rest)
            rest = n * (n - a) * inverse
            rest_slope = (rest * (1.0 + rest_slope) - n) * inverse
        inverse = 1.0 / (far_x + 1.0 - rest)
        ratio = where(far, -inverse, ratio)
        slope = where(far, -inverse * inverse * (1.0 + rest_slope), slope)
    return where(far, 1.0, 0.0), ratio, slope


@inline
def gamma_switch(a: Lanes) -> Lanes:
    """Where `gamma_tail` changes method: the upper tail holds about 1e-5 there."""
    return a + 4.0 * sqrt(a) + 6.0


@inline
def log_normal_cdf(z: Lanes) -> tuple[Lanes, Lanes]:
    """Return ln Φ(z) and its derivative, however far out z is."""
    log_density = -0.5 * z * z - HALF_LN_2PI
    density = exp(maximum(log_density, -600.0))
    ratio = mills_ratio(abs(z))
    rest = where(z < 0.0, ratio, 1.0 - ratio * density)
    return log(rest) + where(z < 0.0, log_density, 0.0), where(z < 0.0, 1.0, density) / rest
