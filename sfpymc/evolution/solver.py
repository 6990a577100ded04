"""Solving the model: the masses and SFRs of all tracks and draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._types import Floats, Ints
from sfpymc.catalog.conventions import HELIUM
from sfpymc.evolution.equation import Equation
from sfpymc.evolution.histories import History
from sfpymc.evolution.relations import GYR, Relations


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """Solutions of the model, from `solve`.

    Attributes
    ----------
    time, s
        Cosmic times (time,) in Gyr, and labels (track, draw).
    mass, sfr, mhi, mh2
        Arrays (time, track, draw) in Msun and Msun/yr. `mhi` is hydrogen alone.
    """

    time: Floats
    s: Floats
    mass: Floats
    sfr: Floats
    mhi: Floats
    mh2: Floats

    @property
    def gas(self) -> Floats:
        """The total gas mass, 1.36·MHI + MH2, in Msun."""
        return HELIUM * self.mhi + self.mh2

    @property
    def depletion_time(self) -> Floats:
        """MH2/SFR in Gyr; infinite where a track has no gas and so forms no stars."""
        never = np.full_like(self.sfr, np.inf)
        return np.divide(self.mh2 / GYR, self.sfr, out=never, where=self.sfr > 0)

    def take(self, tracks: Ints) -> "Tracks":
        """Return the tracks at these positions."""
        arrays = (x[:, tracks] for x in (self.mass, self.sfr, self.mhi, self.mh2))
        return Tracks(self.time, self.s[tracks], *arrays)

    def __repr__(self) -> str:
        return "<Tracks: {:,} times × {:,} tracks × {:,} draws>".format(*self.mass.shape)


def solve(
    history: History,
    relations: Relations,
    *,
    s: ArrayLike,
    time: ArrayLike,
    tolerance: float = 1e-7,
    initial_mass: float = 0.0,
) -> Tracks:
    """Solve for the stellar mass of every track and draw, in one system.

    Parameters
    ----------
    history
        The gas mass in Msun, as a function of a time in Gyr and the labels (track, draw).
    relations
        The depletion law, the molecular fraction and the recycled fraction.
    s
        The tracks' labels: (track,), or (track, draw).
    time
        Rising cosmic times in Gyr at which the solution is wanted.
    tolerance
        The relative error in M* that the solver allows each track in a step.
    initial_mass
        M* at t = 0, in Msun.
    """
    equation = Equation(history, relations, s=s, time=time)
    time = equation.time
    mass = equation.masses(tolerance=tolerance, initial_mass=initial_mass)
    sfr, mhi, mh2 = (np.empty_like(mass) for _ in range(3))
    for row, now in enumerate(time):
        sfr[row], mhi[row], mh2[row] = equation.state(mass[row], now)
    return Tracks(time, np.broadcast_to(equation.s, equation.shape), mass, sfr, mhi, mh2)
