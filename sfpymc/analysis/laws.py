"""The forms that depletion times are fitted with: a power law, and a smoothly broken line."""

from typing import NamedTuple, Self

import numpy as np

from sfpymc._types import Floats


class PowerLaw(NamedTuple):
    """t_dep,H2 = t0·(M*/1e10 Msun)^β·(SFR/(Msun/yr))^α, with t0 in Gyr and one value a draw."""

    alpha: Floats
    beta: Floats
    t0: Floats

    def reciprocal(self) -> "PowerLaw":
        """Return α′, β′ and t0′ of the same law as 1/t = M*^(−β′)·(MH2/1e9 Msun)^(−α′)/t0′."""
        power = 1 / (1 + self.alpha)
        return PowerLaw(self.alpha * power, self.beta * power, self.t0**power)


class BrokenLine(NamedTuple):
    """A + α1(s − s_b) + (α2 − α1)·Δ·ln[(1 + exp((s − s_b)/Δ))/2], with one value a draw."""

    level: Floats
    alpha_1: Floats
    alpha_2: Floats
    knee: Floats
    width: Floats

    def __call__(self, offset: Floats) -> Floats:
        """Return the lines' values, of shape (draw, offset)."""
        level, low, high, knee, width = (column[:, None] for column in self)
        return level + low * (offset - knee) + (high - low) * _bend(offset, knee, width)

    @classmethod
    def fitted(cls, s: Floats, curves: Floats) -> Self:
        """Return the least-squares lines through (draw, offset) curves at the offsets `s`.

        The knee lies between −0.5 and 1.2, and its width between 0.01 and 1. The line is linear
        in its other parameters, so a grid of these two finds the global minimum for all draws.
        """
        grid = np.meshgrid(np.linspace(-0.5, 1.2, 171), np.geomspace(0.01, 1, 41))
        knees, widths = (axis.reshape(-1, 1) for axis in grid)
        line, bends = np.column_stack([np.ones(len(s)), s]), _bend(s, knees, widths)
        solver = np.linalg.pinv(line).T
        curved = bends - bends @ solver @ line.T
        # The small ridge gives a straight curve α2 = α1, where any bend would fit its noise.
        norm = np.sqrt((curved**2).sum(axis=1) + 1e-9)
        units = (curved / norm[:, None]).T
        parts = np.array_split(curves, 1 + len(curves) // 200)
        best = np.concatenate([abs(part @ units).argmax(axis=1) for part in parts])
        change = (curves * curved[best]).sum(axis=1) / norm[best] ** 2
        intercept, low = ((curves - change[:, None] * bends[best]) @ solver).T
        knee = knees[best, 0]
        return cls(intercept + low * knee, low, low + change, knee, widths[best, 0])


def _bend(s: Floats, knee: Floats, width: Floats) -> Floats:
    return width * (np.logaddexp(0, (s - knee) / width) - np.log(2))
