"""The peak, slope and scatter of several groups together.

They mean what they mean for one group. The peak is the mode of the density in lg y, and the scatter
is how far from it that density falls to exp(−1/2). Here the density is the sum over the groups.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize.elementwise import find_minimum, find_root

from sfpymc._types import Floats, Ints
from sfpymc.likelihood.marginals import Family

_TOLERANCE = 1e-5  # in units of one group's scatter, as are the next two
_DIFFERENCE = 1e-3  # for derivatives
_STRIDE = 0.5  # of a search. No density changes much within it
_MOST_STARTS = 12  # the heaviest groups, at whose peaks the search for the mode begins


@dataclass(frozen=True, eq=False)
class Ridge:
    """Weighted copies of one distribution, each moved to a group's peak.

    Each row is a separate sum, as for one draw at one mass. Positions are in lg y.
    """

    family: type[Family]
    lg_shape: Floats  # (row,)
    peaks: Floats  # (row, group)
    weights: Floats  # (row, group)

    @classmethod
    def of(cls, components: list[Family], weights: Floats) -> Self:
        """Join the groups' components of shape (...), which have the (..., group) weights."""
        peaks = np.stack([np.ravel(each.lg_peak) for each in components], axis=-1)
        first = components[0]
        return cls(type(first), np.ravel(first.lg_shape), peaks, weights.reshape(peaks.shape))

    @cached_property
    def mode(self) -> Floats:
        """The position of each row's highest density."""
        heaviest = np.argsort(-self.weights)[:, :_MOST_STARTS]
        starts = np.take_along_axis(self.peaks, heaviest, axis=1)
        heights = np.array([self.log_density(start) for start in starts.T])
        # The two highest starts may lie on different hills of nearly the same height.
        first, second = (
            self._climb(starts[self._rows, order]) for order in np.argsort(-heights, axis=0)[:2]
        )
        return np.where(self.log_density(second) > self.log_density(first), second, first)

    def scatter(self, side: int) -> Floats:
        """Return the distance above (side 1) or below (−1) the mode to exp(−1/2) of its density."""
        level = self.log_density(self.mode) - 0.5
        stride = self._widths[side] * _STRIDE

        def excess(strides: Floats, rows: Ints) -> Floats:
            place = self.mode[rows] + side * strides * stride[rows]
            return self.log_density(place, rows) - level[rows]

        outer = np.ones(len(level))
        rows = self._rows
        while rows.size:
            rows = rows[excess(outer[rows], rows) > 0]
            outer[rows] += 1
        tolerances = {"xatol": _TOLERANCE}
        found = find_root(excess, (outer - 1, outer), args=(self._rows,), tolerances=tolerances)
        return found.x * stride

    def shift(self, below: "Ridge", above: "Ridge") -> Floats:
        """Return how far the mode moves from one slightly different ridge to another.

        This is one step of Newton's method, so it follows the same hill even where another is about
        to become the highest.
        """
        step = _DIFFERENCE * self._widths[1]
        left = self.mode - step
        right = self.mode + step
        bend = self.log_density(left) - 2 * self.log_density(self.mode) + self.log_density(right)
        rise_below, rise_above = (
            each.log_density(right) - each.log_density(left) for each in (below, above)
        )
        return step / 2 * (rise_below - rise_above) / bend

    def log_density(self, place: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return the log of the summed density, at one position for each of the rows."""
        offsets = (place[:, None] - self.peaks[rows]).clip(-300, 100)
        logs = self.family(0.0, self.lg_shape[rows]).score(10**offsets)[1]
        return np.log((self.weights[rows] * np.exp(logs)).sum(axis=1) + np.finfo(float).tiny)

    def _climb(self, start: Floats) -> Floats:
        """Return the top of the hill on which each row starts."""
        stride = self._widths[1] * _STRIDE

        def depth(strides: Floats, rows: Ints) -> Floats:
            return -self.log_density(start[rows] + strides * stride[rows], rows)

        middle = np.zeros(len(start))
        rows = self._rows
        while rows.size:
            moves = np.array([0, -1, 1])
            move = moves[np.argmin([depth(middle[rows] + each, rows) for each in moves], axis=0)]
            middle[rows] += move
            rows = rows[move != 0]
        bracket = (middle - 1, middle, middle + 1)
        found = find_minimum(depth, bracket, args=(self._rows,), tolerances={"xatol": _TOLERANCE})
        return start + found.x * stride

    @cached_property
    def _widths(self) -> dict[int, Floats]:
        """One group's scatter above (1) and below (−1) its peak."""
        up, down = self.family(0.0, self.lg_shape).scatter()
        return {1: up, -1: down}

    @property
    def _rows(self) -> Ints:
        """The indices of all the rows."""
        return np.arange(len(self.peaks))
