"""Where galaxies are: on the sky with redshifts, or in a periodic box.

A space checks the user's coordinates. Its geometry gives distances in comoving Mpc/h and km/s, and
points for a k-d tree. A halo's galaxies lie in a cylinder along the line of sight, about twenty
times longer than wide. In the tree that direction is compressed, so that a small ball holds them.
"""

from dataclasses import dataclass

import numpy as np
from colossus.cosmology.cosmology import Cosmology
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog.columns import Refuse, as_floats, refuse_array, refuse_first
from sfpymc.sfs.groups.haloes import LIGHT_SPEED

_MAX_REDSHIFT = 15.0
_SQUARE_DEGREE = np.radians(1) ** 2  # in steradians
_COMPRESSION = 20.0  # of the line of sight, in the tree


@dataclass(frozen=True, eq=False)
class SkyGeometry:
    """Unit vectors and compressed ln z, shape (n, 4), with redshifts, volumes and distances."""

    points: Floats
    redshift: Floats
    volume: Floats
    distance: Floats
    period: None = None

    def search_radius(self, hosts: Ints, radius: Floats, speed: Floats) -> Floats:
        """Return the radius in `points` that holds all within `radius` and `speed` of a host."""
        z = self.redshift[hosts]
        step = speed * (1 + z) / LIGHT_SPEED
        along = np.maximum(z / np.maximum(z - step, self.redshift.min()), 1 + step / z)
        return np.hypot(radius / self.distance[hosts], np.log(along) / _COMPRESSION)

    def separations(self, host: Ints, neighbour: Ints) -> tuple[Floats, Floats]:
        """Return the pairs' projected distances and velocity differences."""
        chord = np.linalg.norm(self.points[host, :3] - self.points[neighbour, :3], axis=1)
        angle = 2 * np.arcsin(np.minimum(chord / 2, 1))
        z = self.redshift[host]
        return angle * self.distance[host], LIGHT_SPEED * (self.redshift[neighbour] - z) / (1 + z)


@dataclass(frozen=True, eq=False)
class BoxGeometry:
    """Compressed positions, shape (n, 3), their periods, and the km/s in one Mpc/h."""

    points: Floats
    redshift: Floats
    volume: Floats
    period: Floats
    hubble: float

    def search_radius(self, hosts: Ints, radius: Floats, speed: Floats) -> Floats:
        """Return the radius in `points` that holds all within `radius` and `speed` of a host."""
        return np.hypot(radius, speed / self.hubble / _COMPRESSION)

    def separations(self, host: Ints, neighbour: Ints) -> tuple[Floats, Floats]:
        """Return the pairs' projected distances and velocity differences."""
        step = self.points[neighbour] - self.points[host]
        step -= self.period * np.round(step / self.period)
        return np.hypot(step[:, 0], step[:, 1]), step[:, 2] * _COMPRESSION * self.hubble


type Geometry = SkyGeometry | BoxGeometry


def checked(values: ArrayLike, name: str, bounds: tuple[float, float], refuse: Refuse) -> Floats:
    """Return the values as floats, all of which must be given and within the bounds."""
    values = as_floats(values)
    low, high = bounds
    refuse_first(np.isnan(values), values, name, "is missing; every galaxy needs a value.", refuse)
    outside = (values < low) | (values > high)
    refuse_first(outside, values, name, f"is not between {low:g} and {high:g}.", refuse)
    return values


def _same_length(**arrays: Floats) -> None:
    """Raise an error unless the named arrays all have one shape."""
    if len({array.shape for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"Each galaxy needs one value of each, but the shapes are {shapes}.")


class Sky:
    """The positions of galaxies in a redshift survey, and the volume that it covers.

    Parameters
    ----------
    ra, dec : array_like, shape (n,)
        Right ascension and declination in degrees.
    redshift : array_like, shape (n,)
        The redshift z, or cz in km/s if `is_cz`.
    is_cz : bool, default False
        Whether `redshift` and `depth` are cz in km/s.
    area : float, optional
        The survey's area in square degrees.
    depth : (float, float), optional
        The survey's least and greatest redshift, or cz.
    vmax : array_like, shape (n,), optional
        In place of `area` and `depth`: the volume in (Mpc/h)³ in which each galaxy could be seen.
    refuse : callable, optional
        Raises the error for a bad value. The command line uses it to name the file and row.

    Raises
    ------
    InputError
        If a value is missing or out of range, or the galaxies contradict the area or the depth.

    Examples
    --------
    >>> from sfpymc.sfs import Sky
    >>> Sky([150.1, 150.2], [2.2, 2.3], redshift=[0.02, 0.03], area=2, depth=(0.01, 0.05))
    <Sky with 2 galaxies>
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
        given_volumes = (area is not None, depth is not None, vmax is not None)
        if given_volumes not in ((True, True, False), (False, False, True)):
            raise InputError("Give the survey's area and depth, or else each galaxy's Vmax.")
        unit = LIGHT_SPEED if is_cz else 1.0
        given = as_floats(redshift)
        if (given > _MAX_REDSHIFT).mean() > 0.5 and not is_cz:
            refuse(None, "redshift", "these look like cz in km/s: use --cz (is_cz in Python).")
        if not (given > _MAX_REDSHIFT).any() and is_cz:
            refuse(None, "redshift", "these look like z, not cz in km/s: use --redshift.")
        refuse_first(given <= 0, given, "redshift", "gives no distance; remove the row.", refuse)
        self.redshift = checked(given, "redshift", (0, _MAX_REDSHIFT * unit), refuse) / unit
        self.ra = np.radians(checked(ra, "ra", (-360, 360), refuse) % 360)
        self.dec = np.radians(checked(dec, "dec", (-90, 90), refuse))
        _same_length(ra=self.ra, dec=self.dec, redshift=self.redshift)
        self.area = area
        self.depth = np.zeros(2)
        self.vmax = None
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
        near, far = self.depth
        z = self.redshift
        if not 0 < area <= 41253:
            raise InputError(f"The area must be above 0 and at most 41253 deg², not {area:g}.")
        is_large = len(z) >= 100
        slack = 0.05 * (far - near) + 1500 / LIGHT_SPEED  # for peculiar velocities
        outside = np.mean((z < near - slack) | (z > far + slack))
        if not 0 <= near < far or outside > 0.02 or (is_large and far > 1.5 * z.max()):
            raise InputError(
                f"The depth, {near * unit:g} to {far * unit:g}, must be the range that the sample "
                f"fills, but its galaxies go from {z.min() * unit:g} to {z.max() * unit:g}."
            )
        ra = np.sort(self.ra)
        # The span in RA is the full circle without its largest gap, wherever that lies.
        span = 2 * np.pi - np.diff(ra, append=ra[0] + 2 * np.pi).max()
        spanned = span * np.ptp(np.sin(self.dec)) / _SQUARE_DEGREE
        if is_large and area > 2 * spanned:
            raise InputError(
                f"The area is {area:g} deg², but the galaxies span at most {spanned:.3g}. "
                "RA and Dec must be in degrees, not hours or radians."
            )

    def geometry(self, cosmology: Cosmology) -> SkyGeometry:
        """Compute the distances and volumes that the group finder works with.

        Parameters
        ----------
        cosmology : colossus.cosmology.cosmology.Cosmology
            Turns redshifts and velocities into distances.

        Returns
        -------
        SkyGeometry
            Each galaxy's `redshift` and `volume` in (Mpc/h)³, and its `points` for the tree.
        """
        grid = np.geomspace(1e-4, _MAX_REDSHIFT, 400)
        distance_per_z = cosmology.comovingDistance(0.0, grid) / grid
        z = self.redshift
        cos_dec = np.cos(self.dec)
        near, far = self.depth * np.interp(self.depth, grid, distance_per_z)
        volume = (self.area or 0) * _SQUARE_DEGREE * (far**3 - near**3) / 3
        direction = cos_dec * np.cos(self.ra), cos_dec * np.sin(self.ra), np.sin(self.dec)
        points = np.column_stack([*direction, np.log(z) / _COMPRESSION])
        volumes = np.full(len(z), volume) if self.vmax is None else self.vmax
        return SkyGeometry(points, z, volumes, z * np.interp(z, grid, distance_per_z))


class Box:
    """The positions of galaxies in a periodic box, which is seen along its third axis.

    Parameters
    ----------
    position : array_like, shape (n, 3)
        Positions in comoving Mpc/h.
    size : float
        The box's side in comoving Mpc/h.
    velocity : array_like, shape (n,), optional
        Peculiar velocities along the third axis in km/s. Leave them out if the positions are
        already in redshift space.
    redshift : float, default 0
        The snapshot's redshift.
    refuse : callable, optional
        Raises the error for a bad value. The command line uses it to name the file and row.

    Raises
    ------
    InputError
        If a value is missing or out of range, or the positions do not match the box's size.

    Examples
    --------
    >>> from sfpymc.sfs import Box
    >>> Box([[1, 2, 3], [40, 20, 10]], 50, velocity=[120, -80])
    <Box of 50 Mpc/h with 2 galaxies>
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
                spans = f"the positions span {extent:.4g}, but the box's side is {size:g}."
                refuse(None, name, f"{spans} Give both in the same unit.")
        self.position = position
        self.size = size
        self.redshift = redshift
        speeds = np.zeros(len(position)) if velocity is None else velocity
        self.velocity = checked(speeds, "velocity", (-3e4, 3e4), refuse)
        _same_length(x=position[:, 0], velocity=self.velocity)

    def __repr__(self) -> str:
        return f"<Box of {self.size:g} Mpc/h with {len(self.position):,} galaxies>"

    def geometry(self, cosmology: Cosmology) -> BoxGeometry:
        """Compute the redshift-space positions that the group finder works with.

        Parameters
        ----------
        cosmology : colossus.cosmology.cosmology.Cosmology
            Turns redshifts and velocities into distances.

        Returns
        -------
        BoxGeometry
            Each galaxy's `redshift` and `volume` in (Mpc/h)³, and its `points` for the tree.
        """
        hubble = 100 * cosmology.Ez(self.redshift) / (1 + self.redshift)
        period = self.size / np.array([1, 1, _COMPRESSION])
        shifted = self.position + np.outer(self.velocity / hubble, [0, 0, 1])
        # The second remainder turns a tiny negative value, rounded up to the period, into zero.
        points = shifted / [1, 1, _COMPRESSION] % period % period
        redshift = np.full(len(points), float(self.redshift))
        volume = np.full(len(points), float(self.size) ** 3)
        return BoxGeometry(points, redshift, volume, period, hubble)
