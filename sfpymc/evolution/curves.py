"""A sequence is the broken line through the tracks' points (lg M*, lg y) at one time."""

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._types import Floats


class Curves:
    """The sequences of one quantity, from stellar masses and values of shape (time, track, draw).

    A track without stars or with y = 0 is on no sequence. Where the tracks do not reach, the
    results are NaN.
    """

    def __init__(self, mass: Floats, y: Floats) -> None:
        present = (mass > 0) & (y > 0)
        lg_mass, lg_y = (np.log10(np.where(present, x, np.nan)) for x in (mass, y))
        order = np.argsort(lg_mass, axis=1)
        self.x, self.y = (np.take_along_axis(x, order, axis=1) for x in (lg_mass, lg_y))

    def at(self, lg_mass: ArrayLike) -> Floats:
        """Return lg y as (time, mass, draw)."""
        wanted = np.atleast_1d(lg_mass)
        times, tracks, draws = self.x.shape
        below = np.empty((times, len(wanted), draws), int)
        for column, x in enumerate(wanted):
            below[:, column] = np.count_nonzero(self.x <= x, axis=1) - 1
        ends = np.clip(below, 0, tracks - 1), np.minimum(below + 1, tracks - 1)
        x0, x1, y0, y1 = (np.take_along_axis(a, i, 1) for a in (self.x, self.y) for i in ends)
        share = (wanted[:, None] - x0) / np.where(x1 > x0, x1 - x0, np.nan)
        return y0 + share * (y1 - y0)

    def covered(self, mass_range: tuple[float, float]) -> tuple[Floats, Floats]:
        """Return the ends (time, draw) of the part of `mass_range` that the tracks span."""
        ends = np.fmin.reduce(self.x, axis=1), np.fmax.reduce(self.x, axis=1)
        return np.clip(ends[0], *mass_range), np.clip(ends[1], *mass_range)

    def line(self, mass_range: tuple[float, float]) -> tuple[Floats, Floats]:
        """Return the slope and the mean (time, draw) of the least-squares line.

        The fit is uniform in lg M* over the covered part of `mass_range`. Its integrals are exact
        for a broken line, so crowded tracks count for no more than sparse ones.
        """
        low, high = self.covered(mass_range)
        x, y = self.x, self.y
        clipped = np.clip(x, *mass_range)
        width = np.diff(clipped, axis=1)
        middle = clipped[:, :-1] + width / 2
        rise = np.diff(y, axis=1) / np.where(width > 0, np.diff(x, axis=1), np.nan)
        area = width * (y[:, :-1] + rise * (middle - x[:, :-1]))
        moment = area * (middle - (low + high)[:, None] / 2) + rise * width**3 / 12
        span = np.where(high > low, high - low, np.nan)
        return 12 * np.nansum(moment, axis=1) / span**3, np.nansum(area, axis=1) / span
