"""Distances between galaxies, in comoving Mpc/h and km/s, and coordinates for a tree.

A halo's galaxies lie in a cylinder along the line of sight, about twenty times longer than wide.
That direction is squeezed by twenty in the tree, so that a small ball holds the cylinder.
"""

from dataclasses import dataclass

import numpy as np

from sfpymc._types import Floats, Ints
from sfpymc.sfs.haloes import LIGHT_SPEED

SQUEEZE = 20.0


@dataclass(frozen=True, eq=False)
class SkyGeometry:
    """Unit vectors and squeezed ln z, shape (n, 4), with redshifts, volumes and distances."""

    points: Floats
    redshift: Floats
    volume: Floats
    distance: Floats
    period: None = None

    def ball(self, hosts: Ints, radius: Floats, speed: Floats) -> Floats:
        """Return the radius in `points` that holds all within `radius` and `speed` of a host."""
        z = self.redshift[hosts]
        step = speed * (1 + z) / LIGHT_SPEED
        along = np.maximum(z / np.maximum(z - step, self.redshift.min()), 1 + step / z)
        return np.hypot(radius / self.distance[hosts], np.log(along) / SQUEEZE)

    def separations(self, host: Ints, guest: Ints) -> tuple[Floats, Floats]:
        """Return the pairs' projected distances and velocity differences."""
        chord = np.linalg.norm(self.points[host, :3] - self.points[guest, :3], axis=1)
        angle, z = 2 * np.arcsin(np.minimum(chord / 2, 1)), self.redshift[host]
        return angle * self.distance[host], LIGHT_SPEED * (self.redshift[guest] - z) / (1 + z)


@dataclass(frozen=True, eq=False)
class BoxGeometry:
    """Squeezed positions, shape (n, 3), their periods, and the km/s in one Mpc/h."""

    points: Floats
    redshift: Floats
    volume: Floats
    period: Floats
    hubble: float

    def ball(self, hosts: Ints, radius: Floats, speed: Floats) -> Floats:
        """Return the radius in `points` that holds all within `radius` and `speed` of a host."""
        return np.hypot(radius, speed / self.hubble / SQUEEZE)

    def separations(self, host: Ints, guest: Ints) -> tuple[Floats, Floats]:
        """Return the pairs' projected distances and velocity differences."""
        step = self.points[guest] - self.points[host]
        step -= self.period * np.round(step / self.period)
        return np.hypot(step[:, 0], step[:, 1]), step[:, 2] * SQUEEZE * self.hubble


type Geometry = SkyGeometry | BoxGeometry
