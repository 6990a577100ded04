"""The one rule by which a value is written beside its error, on screen, in reports and in LaTeX.

The error keeps two significant digits, and the value gets the same decimals.
"""

import math
from typing import NamedTuple, Self

_MOST_DECIMALS = 7  # beyond these limits, the numbers share a power of ten
_LARGEST = 1e7
_ROUNDING_NOISE = 1e-13  # an error below this share of its value is that of the arithmetic


class Rounding(NamedTuple):
    """How to write the numbers of one quantity: their decimals, in units of 10**exponent."""

    decimals: int
    exponent: int

    @classmethod
    def of(cls, value: float, error: float) -> Self:
        """Return the rounding that suits a value, for which `has_error` must hold."""
        decimals = 1 - _exponent(float(f"{error:.2g}"))
        size = max(abs(value), error)
        if size >= _LARGEST or (decimals > _MOST_DECIMALS and size < 0.001):
            return cls(decimals + _exponent(size), _exponent(size))
        return cls(max(decimals, 0), 0)

    def digits(self, number: float) -> str:
        """Return a number without the power of ten."""
        scaled = number / 10.0**self.exponent
        return f"{scaled:z.{self.decimals}f}" if abs(scaled) < 1e15 else f"{scaled:.2g}"

    def whole(self, number: float) -> str:
        """Return a number with the power of ten, if there is one."""
        if not self.exponent:
            return self.digits(number)
        return f"{number:.{self.decimals}e}"


def _exponent(number: float) -> int:
    """Return the power of ten of a positive number's first digit."""
    return math.floor(math.log10(number))


def has_error(value: float, error: float) -> bool:
    """Return whether a value and its error are finite, and the error is not zero."""
    return math.isfinite(value) and _ROUNDING_NOISE * abs(value) + 1e-300 < error < math.inf


def without_error(value: float) -> str:
    """Write a value that has no error: in full if it is a round number, or else to four digits."""
    if math.isnan(value):
        return "–"
    in_full = f"{value:z.9g}"
    return in_full if float(in_full) == value else f"{value:z.4g}"


def with_error(value: float, error: float) -> str:
    """Write "0.553 ± 0.034", or "(1.25 ± 0.10)e9". A value with no error stands alone."""
    if not has_error(value, error):
        return without_error(value) + (" ± inf" if error == math.inf else "")
    rounding = Rounding.of(value, error)
    text = f"{rounding.digits(value)} ± {rounding.digits(error)}"
    return f"({text})e{rounding.exponent}" if rounding.exponent else text
