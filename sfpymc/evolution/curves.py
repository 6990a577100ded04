"""A sequence is the broken line through the tracks' points (lg M*, lg y) at one time."""

import math

import numba
import numpy as np
from numpy.typing import ArrayLike

from sfpymc._types import Floats


class Curves:
    """The sequences of one quantity, from stellar masses and values of shape (time, track, draw).

    A track without stars or with y = 0 is on no sequence. Where the tracks do not reach, the
    results are NaN.
    """

    def __init__(self, mass: Floats, y: Floats) -> None:
        if (mass[:, 1:] < mass[:, :-1]).any():
            order = np.argsort(mass, axis=1)
            mass = np.take_along_axis(mass, order, axis=1)
            y = np.take_along_axis(y, order, axis=1)
        self.mass = np.ascontiguousarray(mass)
        self.y = np.ascontiguousarray(y)

    def at(self, lg_mass: ArrayLike) -> Floats:
        """Return lg y, shape (time, mass, draw), at the given rising lg(M*/Msun)."""
        wanted = np.array(lg_mass, float, ndmin=1)
        values = np.full((len(self.mass), len(wanted), self.mass.shape[2]), np.nan)
        _interpolate(self.mass, self.y, wanted, 10**wanted, values)
        return values

    def spanned_range(self, mass_range: tuple[float, float]) -> tuple[Floats, Floats]:
        """Return the ends (time, draw) of the part of `mass_range` that the tracks span."""
        present = (self.mass > 0) & (self.y > 0)
        low = np.log10(np.fmin.reduce(self.mass, axis=1, where=present, initial=np.nan))
        high = np.log10(np.fmax.reduce(self.mass, axis=1, where=present, initial=np.nan))
        return np.clip(low, *mass_range), np.clip(high, *mass_range)

    def line(self, mass_range: tuple[float, float]) -> tuple[Floats, Floats]:
        """Return the slope and the mean (time, draw) of the least-squares line.

        The fit is uniform in lg M* over the spanned part of `mass_range`. Its integrals are exact
        for a broken line, so crowded tracks count for no more than sparse ones.
        """
        sums = np.zeros((4, *self.mass[:, 0].shape))
        _integrate(self.mass, self.y, float(mass_range[0]), float(mass_range[1]), sums)
        span, x, y, xy = np.where(sums[0] > 0, sums, np.nan)
        return 12 * (xy - x * y / span) / span**3, y / span


@numba.njit(cache=True, error_model="numpy")
def _interpolate(mass: Floats, y: Floats, lg_wanted: Floats, wanted: Floats, out: Floats) -> None:
    """Fill `out` with lg y at the wanted masses, linear in lg M* between neighbouring tracks."""
    for t in range(mass.shape[0]):
        for d in range(mass.shape[2]):
            m0 = y0 = 0.0  # the previous track's point; m1 and y1 are this track's
            j = 0
            for i in range(mass.shape[1]):
                m1 = mass[t, i, d]
                y1 = y[t, i, d]
                if m1 > 0 and y1 > 0:
                    while j < len(wanted) and wanted[j] < m1:
                        if m0 > 0:
                            gradient = math.log(y1 / y0) / math.log(m1 / m0)
                            out[t, j, d] = math.log10(y0) + gradient * (
                                lg_wanted[j] - math.log10(m0)
                            )
                        j += 1
                    m0 = m1
                    y0 = y1


@numba.njit(cache=True, error_model="numpy")
def _integrate(mass: Floats, y: Floats, low: float, high: float, sums: Floats) -> None:
    """Add up the integrals of 1, x, lg y and x·lg y over x = lg M* − `low`, up to `high`."""
    mass_low = 10.0**low
    mass_high = 10.0**high
    for t in range(mass.shape[0]):
        for d in range(mass.shape[2]):
            m0 = y0 = 0.0  # the previous track's point; m1 and y1 are this track's
            x0 = math.nan
            lg_y0 = 0.0
            for i in range(mass.shape[1]):
                m1 = mass[t, i, d]
                y1 = y[t, i, d]
                if not (m1 > 0 and y1 > 0):
                    continue
                if 0 < m0 < mass_high and m1 > mass_low:
                    # Logarithms are slow, so they are taken only for the tracks in range.
                    if math.isnan(x0):
                        x0 = math.log10(m0) - low
                        lg_y0 = math.log10(y0)
                    x1 = math.log10(m1) - low
                    lg_y1 = math.log10(y1)
                    start = x0 if x0 > 0 else 0.0
                    width = (x1 if m1 < mass_high else high - low) - start
                    if width > 0:
                        middle = start + width / 2
                        gradient = (lg_y1 - lg_y0) / (x1 - x0)
                        area = width * (lg_y0 + gradient * (middle - x0))
                        sums[0, t, d] += width
                        sums[1, t, d] += width * middle
                        sums[2, t, d] += area
                        sums[3, t, d] += area * middle + gradient * width * width * width / 12
                    x0 = x1
                    lg_y0 = lg_y1
                m0 = m1
                y0 = y1
