"""The forms that depletion times are fitted with: a power law, and a smoothly broken line."""

from typing import NamedTuple, Self

import numpy as np

from sfpymc._types import Floats


class PowerLaw(NamedTuple):
    """The molecular depletion time as t = t0·(M*/1e10 Msun)^β·(SFR/(Msun/yr))^α.

    Parameters
    ----------
    alpha : ndarray of shape (draw,)
        The exponent of the SFR.
    beta : ndarray of shape (draw,)
        The exponent of the stellar mass.
    t0 : ndarray of shape (draw,)
        The depletion time in Gyr at 1e10 Msun and 1 Msun/yr.

    Examples
    --------
    >>> import numpy as np
    >>> from sfpymc.analysis import PowerLaw
    >>> law = PowerLaw(alpha=np.array([-0.2]), beta=np.array([0.3]), t0=np.array([1.0]))
    >>> law.reciprocal().alpha
    array([-0.25])
    """

    alpha: Floats
    beta: Floats
    t0: Floats

    def reciprocal(self) -> "PowerLaw":
        """Return the same law in terms of the gas mass.

        That form is 1/t = (M*/1e10 Msun)^(−β′)·(MH2/1e9 Msun)^(−α′)/t0′.

        Returns
        -------
        PowerLaw
            The values α′, β′ and t0′. They diverge as α nears −1, where the gas mass does not
            depend on the SFR. There t0′ can be zero or infinite.
        """
        with np.errstate(over="ignore", divide="ignore"):
            power = 1 / (1 + self.alpha)
            return PowerLaw(self.alpha * power, self.beta * power, self.t0**power)


class BrokenLine(NamedTuple):
    """The smoothly broken line A + α1(s − s_b) + (α2 − α1)·Δ·ln[(1 + exp((s − s_b)/Δ))/2].

    Calling it with offsets s gives its values, of shape (draw, offset).

    Parameters
    ----------
    level : ndarray of shape (draw,)
        A, the value at the knee.
    alpha_1, alpha_2 : ndarray of shape (draw,)
        The slopes far below and far above the knee.
    knee : ndarray of shape (draw,)
        The offset s_b at which the slope changes, in dex.
    width : ndarray of shape (draw,)
        The width Δ of the change, in dex.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> line = curves.broken_line()
    >>> line(curves.offset).shape
    (20, 16)
    """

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
        """Fit a broken line to each of some curves, by least squares.

        The knee lies between −0.5 and 1.2, and its width between 0.01 and 1. The line is linear
        in its other parameters, so a grid of these two finds the global minimum for all draws.

        Parameters
        ----------
        s : ndarray of shape (offset,)
            The offsets, in dex.
        curves : ndarray of shape (draw, offset)
            The values to fit.

        Returns
        -------
        BrokenLine
            The line of each draw.
        """
        grid = np.meshgrid(np.linspace(-0.5, 1.2, 171), np.geomspace(0.01, 1, 41))
        knees, widths = (axis.reshape(-1, 1) for axis in grid)
        line = np.column_stack([np.ones(len(s)), s])
        bends = _bend(s, knees, widths)
        # Take the best straight line out of each bend. What is left decides how well it fits.
        solver = np.linalg.pinv(line).T
        curved = bends - bends @ solver @ line.T
        # The 1e-9 makes α2 = α1 for a straight curve. Otherwise a bend would fit rounding errors.
        norm = np.sqrt((curved**2).sum(axis=1) + 1e-9)
        directions = (curved / norm[:, None]).T
        # Work on 200 draws at a time, to bound the memory.
        parts = np.array_split(curves, 1 + len(curves) // 200)
        best = np.concatenate([abs(part @ directions).argmax(axis=1) for part in parts])
        change = (curves * curved[best]).sum(axis=1) / norm[best] ** 2
        intercept, low = ((curves - change[:, None] * bends[best]) @ solver).T
        knee = knees[best, 0]
        return cls(intercept + low * knee, low, low + change, knee, widths[best, 0])


def _bend(s: Floats, knee: Floats, width: Floats) -> Floats:
    """Return a smooth ramp: zero at the knee, flat far below it, and of slope 1 far above it."""
    return width * (np.logaddexp(0, (s - knee) / width) - np.log(2))
