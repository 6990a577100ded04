"""The halo-based group finder of Tinker et al. (2011), which tells centrals from satellites."""

import hashlib
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.sfs.geometry import Geometry
from sfpymc.sfs.haloes import Haloes, private_cosmology
from sfpymc.sfs.spaces import Box, Sky, checked
from sfpymc.sfs.units import Units, refuse_array

_REACH = 5.0  # dispersions; beyond that even the very centre has a contrast below 0.1
_MAX_PASSES = 50
_MAX_PAIRS_PER_GALAXY, _FREE_PAIRS = 100, 20_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Groups:
    """The group finder's result.

    Attributes
    ----------
    galaxies
        In the order given: `group` (0 is the heaviest), `central`, `p_satellite`, and the group's
        `lg_halo_mass` (Msun/h, inside 200 times the mean density).
    groups
        One row a group: `group`, `central_index` (from 0), `n_members`, `lg_stellar_mass`
        (Msun) and `lg_halo_mass`.
    passes, unsettled
        The number of passes made, and of galaxies that still changed group in the last.
    """

    galaxies: pd.DataFrame
    groups: pd.DataFrame
    passes: int
    unsettled: int

    def __repr__(self) -> str:
        n, centrals = len(self.galaxies), len(self.groups)
        return f"<Groups: {n:,} galaxies, {centrals:,} centrals, {1 - centrals / n:.1%} satellites>"


def find_groups(
    lg_mass: ArrayLike, space: Sky | Box, *, threshold: float = 10.0, cosmology: str = "planck18"
) -> Groups:
    """Put every galaxy in a group whose central is its most massive member.

    Parameters
    ----------
    lg_mass
        lg(M*/Msun), shape (n,).
    space
        The galaxies' positions, and the volume that they fill.
    threshold
        The density contrast in redshift space from which a neighbour is a satellite.
    cosmology
        The name of one of colossus's cosmologies.
    """
    if not 0 < threshold < np.inf:
        raise InputError(f"The threshold must be positive, not {threshold}.")
    lg_mass = checked(Units(log_mass=True).lg_mass(lg_mass), "mass", (0, 20), refuse_array)
    universe = private_cosmology(cosmology)
    geometry = space.geometry(universe)
    if lg_mass.shape != geometry.redshift.shape:
        raise InputError(f"There are {lg_mass.size} masses but {len(geometry.points)} positions.")
    haloes = Haloes.at(universe, float(np.median(geometry.redshift)))
    if (density := np.sum(1 / geometry.volume)) > haloes.abundance[-1]:
        raise InputError(
            f"{density:.3g} galaxies per (Mpc/h)³ are more than there are haloes to hold them. "
            "Check the area (deg²), the depth, the box (Mpc/h) or Vmax ((Mpc/h)³, not its log)."
        )

    mass = 10**lg_mass
    # Position breaks ties in mass, so that the order of the rows does not matter.
    rank = np.argsort(np.lexsort([*geometry.points.T, -lg_mass]))
    neighbours = _Neighbours(geometry, rank, haloes)
    host, seen = np.arange(len(mass)), set()
    while True:
        halo_mass = _match_abundance(mass, host, geometry.volume, haloes)
        previous, (host, contrast) = (
            host,
            _assign(*neighbours.pairs(halo_mass), len(mass), threshold),
        )
        # A galaxy on the threshold can go in and out for ever, so any repeated state is the end.
        seen.add(hashlib.blake2b(previous.tobytes()).digest())
        if hashlib.blake2b(host.tobytes()).digest() in seen or len(seen) == _MAX_PASSES:
            break

    total = np.bincount(host, mass, len(mass))
    lg_halo_mass = np.log10(_match_abundance(mass, host, geometry.volume, haloes))
    central = host == np.arange(len(mass))
    centrals = np.lexsort([rank, _lightness(np.where(central, total, 1))])[: central.sum()]
    number = np.empty(len(mass), np.int64)
    number[centrals] = np.arange(len(centrals))
    galaxies = {
        "group": number[host],
        "central": central,
        "p_satellite": contrast / (contrast + threshold),
        "lg_halo_mass": lg_halo_mass[host],
    }
    groups = {
        "group": number[centrals],
        "central_index": centrals,
        "n_members": np.bincount(host)[centrals],
        "lg_stellar_mass": np.log10(total[centrals]),
        "lg_halo_mass": lg_halo_mass[centrals],
    }
    unsettled = int((host != previous).sum())
    return Groups(pd.DataFrame(galaxies), pd.DataFrame(groups), len(seen), unsettled)


def _lightness(total: Floats) -> Floats:
    """Return a key that sorts the heaviest first, rounded to hide the order of each sum."""
    return np.round(-np.log(total), 9)


def _match_abundance(mass: Floats, host: Ints, volume: Floats, haloes: Haloes) -> Floats:
    """Return each central's halo mass, and the one that each satellite would have alone."""
    central = host == np.arange(len(host))
    total = np.where(central, np.bincount(host, mass, len(host)), mass)
    levels, level = np.unique(_lightness(total), return_inverse=True)  # equal groups share a rank
    density = np.bincount(level, central / volume, len(levels))
    return haloes.mass(np.cumsum(density) - density / 2)[level]


class _Neighbours:
    """Pairs of a possible host and a less massive guest, searched again only if a halo grows."""

    def __init__(self, geometry: Geometry, rank: Ints, haloes: Haloes) -> None:
        self.geometry, self.rank, self.haloes = geometry, rank, haloes
        self.tree = KDTree(geometry.points, boxsize=geometry.period, balanced_tree=False)
        self.searched_mass = np.zeros(len(rank))
        self.ends, self.gaps = np.empty((2, 0), np.int64), np.empty((2, 0))

    def pairs(self, mass: Floats) -> tuple[Ints, Ints, Floats]:
        """Return host, guest and contrast for guests inside a halo, the heaviest hosts first."""
        grown = mass > self.searched_mass
        if grown.any():
            self.searched_mass[grown] = 2 * mass[grown]
            self._search(grown)
        (host, guest), (separation, velocity) = self.ends, self.gaps
        redshift = self.geometry.redshift
        inside = separation <= self.haloes.radius(mass)[host]
        inside &= np.abs(velocity) <= _REACH * self.haloes.dispersion(mass, redshift)[host]
        host, guest = host[inside], guest[inside]
        contrast = self.haloes.contrast(
            mass[host], separation[inside], velocity=velocity[inside], redshift=redshift[host]
        )
        return host, guest, contrast

    def _search(self, grown: np.ndarray) -> None:
        kept = ~grown[self.ends[0]]
        ends, gaps, count = [self.ends[:, kept]], [self.gaps[:, kept]], kept.sum()
        hosts = self.tree.indices[grown[self.tree.indices]]  # in the tree's order, for the cache
        for chunk in np.array_split(hosts, 1 + len(hosts) // 5000):
            mass, centres = self.searched_mass[chunk], self.geometry.points[chunk]
            speed = _REACH * self.haloes.dispersion(mass, self.geometry.redshift[chunk])
            ball = self.geometry.ball(chunk, self.haloes.radius(mass), speed)
            sizes = self.tree.query_ball_point(centres, ball, return_length=True)
            if (count := count + sizes.sum()) > _FREE_PAIRS + _MAX_PAIRS_PER_GALAXY * len(grown):
                raise InputError(
                    f"Galaxies have over {_MAX_PAIRS_PER_GALAXY} neighbours each within a halo. "
                    "Look for repeated or placeholder positions, and check their units."
                )
            crowded = sizes > 1
            found = self.tree.query_ball_point(centres[crowded], ball[crowded], return_sorted=False)
            host = np.repeat(chunk[crowded], sizes[crowded])
            guest = np.fromiter(chain.from_iterable(found), np.int64, len(host))
            ends.append(np.array([host, guest])[:, self.rank[guest] > self.rank[host]])
            gaps.append(np.array(self.geometry.separations(*ends[-1])))
        self.ends = np.hstack(ends)
        order = np.argsort(self.rank[self.ends[0]], kind="stable")
        self.ends, self.gaps = self.ends[:, order], np.hstack(gaps)[:, order]


@njit(cache=True)
def _assign(
    hosts: Ints, guests: Ints, contrasts: Floats, n: int, threshold: float
) -> tuple[Ints, Floats]:
    """Give each galaxy to the central in whose halo it has the highest contrast, if high enough.

    Hosts come from the most massive down, so each is settled before it can take a guest.
    """
    owner, best = np.arange(n), np.zeros(n)
    for i in range(len(hosts)):
        host, guest = hosts[i], guests[i]
        if owner[host] == host and contrasts[i] > best[guest]:
            best[guest] = contrasts[i]
            if contrasts[i] >= threshold:
                owner[guest] = host
    return owner, best
