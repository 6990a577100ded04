"""Where galaxies are: on the sky with redshifts, or in a periodic box."""

import numpy as np
from colossus.cosmology.cosmology import Cosmology
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.sfs.geometry import SQUEEZE, BoxGeometry, SkyGeometry
from sfpymc.sfs.haloes import LIGHT_SPEED
from sfpymc.sfs.units import Refuse, as_floats, refuse_array, refuse_first

_MAX_REDSHIFT = 15.0
_DEG2 = np.radians(1) ** 2


def checked(values: ArrayLike, name: str, bounds: tuple[float, float], refuse: Refuse) -> Floats:
    """Return the values as floats, all of which must be given and within the bounds."""
    values, (low, high) = as_floats(values), bounds
    refuse_first(np.isnan(values), values, name, "is missing; every galaxy needs a value.", refuse)
    outside = (values < low) | (values > high)
    refuse_first(outside, values, name, f"is not between {low:g} and {high:g}.", refuse)
    return values


def _same_length(**arrays: Floats) -> None:
    if len({array.shape for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"Each galaxy needs one value of each, but the shapes are {shapes}.")


class Sky:
    """A redshift survey.

    Parameters
    ----------
    ra, dec
        In degrees, shape (n,).
    redshift
        z, or cz in km/s if `is_cz`.
    area, depth
        The survey's area in square degrees, and its least and greatest redshift (or cz).
    vmax
        Instead of those, the volume in (Mpc/h)³ in which each galaxy could have been seen.
    """

    def __init__(
        self,
        ra: ArrayLike,
        dec: ArrayLike,
        *,
        redshift: ArrayLike,
        is_cz: bool = False,
        area: float | None = None,
        depth: tuple[float, float] | None = None,
        vmax: ArrayLike | None = None,
        refuse: Refuse = refuse_array,
    ) -> None:
        if (area is None, depth is None) != (vmax is not None,) * 2:
            raise InputError("Give the survey's area and depth, or else each galaxy's Vmax.")
        unit, given = (LIGHT_SPEED if is_cz else 1.0), as_floats(redshift)
        if (given > _MAX_REDSHIFT).mean() > 0.5 and not is_cz:
            refuse(None, "redshift", "these look like cz in km/s: use --cz (is_cz in Python).")
        if not (given > _MAX_REDSHIFT).any() and is_cz:
            refuse(None, "redshift", "these look like z, not cz in km/s: use --redshift.")
        refuse_first(given <= 0, given, "redshift", "gives no distance; remove the row.", refuse)
        self.redshift = checked(given, "redshift", (0, _MAX_REDSHIFT * unit), refuse) / unit
        self.ra = np.radians(checked(ra, "ra", (-360, 360), refuse) % 360)
        self.dec = np.radians(checked(dec, "dec", (-90, 90), refuse))
        _same_length(ra=self.ra, dec=self.dec, redshift=self.redshift)
        self.area, self.depth, self.vmax = area, np.zeros(2), None
        if vmax is not None:
            self.vmax = checked(vmax, "vmax", (1e-6, 1e13), refuse)
            _same_length(redshift=self.redshift, vmax=self.vmax)
        elif area is not None and depth is not None:
            self.depth = np.divide(depth, unit)
            self._check_extent(area, unit)

    def __repr__(self) -> str:
        return f"<Sky with {len(self.ra):,} galaxies>"

    def _check_extent(self, area: float, unit: float) -> None:
        """Refuse an area or a depth that the galaxies contradict: halo masses depend on both."""
        (near, far), z = self.depth, self.redshift
        if not 0 < area <= 41253:
            raise InputError(f"The area must be above 0 and at most 41253 deg², not {area:g}.")
        many = len(z) >= 100
        slack = 0.05 * (far - near) + 1500 / LIGHT_SPEED  # for peculiar velocities
        outside = np.mean((z < near - slack) | (z > far + slack))
        if not 0 <= near < far or outside > 0.02 or (many and far > 1.5 * z.max()):
            raise InputError(
                f"The depth, {near * unit:g} to {far * unit:g}, must be the range that the sample "
                f"fills, but its galaxies go from {z.min() * unit:g} to {z.max() * unit:g}."
            )
        ra = np.sort(self.ra)
        span = 2 * np.pi - np.diff(ra, append=ra[0] + 2 * np.pi).max()
        spanned = span * np.ptp(np.sin(self.dec)) / _DEG2
        if many and area > 2 * spanned:
            raise InputError(
                f"The area is {area:g} deg², but the galaxies span at most {spanned:.3g}. "
                "RA and Dec must be in degrees, not hours or radians."
            )

    def geometry(self, cosmology: Cosmology) -> SkyGeometry:
        """Return the distances and volumes in a cosmology."""
        grid = np.geomspace(1e-4, _MAX_REDSHIFT, 400)
        per_z = cosmology.comovingDistance(0.0, grid) / grid
        z, cos = self.redshift, np.cos(self.dec)
        near, far = self.depth * np.interp(self.depth, grid, per_z)
        volume = (self.area or 0) * _DEG2 * (far**3 - near**3) / 3
        direction = cos * np.cos(self.ra), cos * np.sin(self.ra), np.sin(self.dec)
        points = np.column_stack([*direction, np.log(z) / SQUEEZE])
        volumes = np.full(len(z), volume) if self.vmax is None else self.vmax
        return SkyGeometry(points, z, volumes, z * np.interp(z, grid, per_z))


class Box:
    """A periodic box, seen along its third axis.

    Parameters
    ----------
    position
        Comoving Mpc/h, shape (n, 3).
    size
        The box's side in comoving Mpc/h.
    velocity
        Peculiar velocity along the third axis in km/s, shape (n,). Leave it out if the positions
        are already in redshift space.
    redshift
        The snapshot's redshift.
    """

    def __init__(
        self,
        position: ArrayLike,
        size: float,
        *,
        velocity: ArrayLike | None = None,
        redshift: float = 0.0,
        refuse: Refuse = refuse_array,
    ) -> None:
        position = as_floats(position)
        if position.ndim != 2 or position.shape[1] != 3 or not len(position):
            raise InputError(f"Positions must have the shape (n, 3), not {position.shape}.")
        if not 0 < size < 2e4:
            raise InputError(
                f"A box of {size:g} Mpc/h is implausible. For kpc/h, add --length-scale 0.001."
            )
        if not 0 <= redshift <= _MAX_REDSHIFT:
            raise InputError(f"The redshift must be from 0 to {_MAX_REDSHIFT:g}, not {redshift}.")
        for name, values in zip("xyz", position.T, strict=True):
            extent = np.ptp(checked(values, name, (-1e30, 1e30), refuse))
            if extent > 1.2 * size or (len(values) >= 100 and extent < 0.75 * size):
                message = f"spans {extent:.4g} but the box {size:g}; give both in the same unit."
                refuse(None, name, message)
        self.position, self.size, self.redshift = position, size, redshift
        speeds = np.zeros(len(position)) if velocity is None else velocity
        self.velocity = checked(speeds, "velocity", (-3e4, 3e4), refuse)
        _same_length(x=position[:, 0], velocity=self.velocity)

    def __repr__(self) -> str:
        return f"<Box of {self.size:g} Mpc/h with {len(self.position):,} galaxies>"

    def geometry(self, cosmology: Cosmology) -> BoxGeometry:
        """Return the redshift-space positions in a cosmology."""
        hubble = 100 * cosmology.Ez(self.redshift) / (1 + self.redshift)
        period = self.size / np.array([1, 1, SQUEEZE])
        shifted = self.position + np.outer(self.velocity / hubble, [0, 0, 1])
        # The second remainder turns a tiny negative value, rounded up to the period, into zero.
        points = shifted / [1, 1, SQUEEZE] % period % period
        constant = np.ones(len(points))
        return BoxGeometry(
            points, constant * self.redshift, constant * self.size**3, period, hubble
        )
