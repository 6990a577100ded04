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
from sfpymc.catalog.columns import Units, refuse_array
from sfpymc.sfs.groups.haloes import Haloes, private_cosmology
from sfpymc.sfs.groups.spaces import Box, Geometry, Sky, checked

# At a larger velocity difference, even a halo's very centre has a contrast below 0.1.
_MAX_DISPERSIONS = 5.0
_MAX_PASSES = 50
# The pairs that are kept in memory: so many for each galaxy, and the extra ones for all.
_MAX_PAIRS_PER_GALAXY = 100
_EXTRA_PAIRS = 20_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Groups:
    """The galaxies' groups and halo masses, as `find_groups` returns them.

    Parameters
    ----------
    galaxies : pandas.DataFrame
        One row for each galaxy, in the order given: `group` (0 is the heaviest), `central`,
        `p_satellite`, and the group's `lg_halo_mass` (Msun/h, inside 200 times the mean density).
    groups : pandas.DataFrame
        One row for each group: `group`, `central_index` (from 0), `n_members`, `lg_stellar_mass`
        (Msun) and `lg_halo_mass`.
    passes : int
        The number of passes that the finder made.
    unsettled : int
        The number of galaxies that still changed group in the last pass.

    Examples
    --------
    >>> from sfpymc.sfs import Box, find_groups
    >>> box = Box([[5, 5, 5], [5.05, 5, 5], [15, 15, 15]], 20)
    >>> found = find_groups([11.0, 9.5, 10.0], box)
    >>> found.groups["n_members"].tolist()
    [2, 1]
    """

    galaxies: pd.DataFrame
    groups: pd.DataFrame
    passes: int
    unsettled: int

    def __repr__(self) -> str:
        n = len(self.galaxies)
        centrals = len(self.groups)
        return f"<Groups: {n:,} galaxies, {centrals:,} centrals, {1 - centrals / n:.1%} satellites>"


def find_groups(
    lg_mass: ArrayLike, space: Sky | Box, *, threshold: float = 10.0, cosmology: str = "planck18"
) -> Groups:
    """Put every galaxy in a group whose central is its most massive member.

    Parameters
    ----------
    lg_mass : array_like, shape (n,)
        The galaxies' lg(M*/Msun).
    space : Sky or Box
        Their positions, and the volume that they fill.
    threshold : float, default 10
        The density contrast in redshift space from which a neighbour is a satellite.
    cosmology : str, default "planck18"
        The name of one of colossus's cosmologies.

    Returns
    -------
    Groups
        Each galaxy's group, and each group's halo mass.

    Raises
    ------
    InputError
        If a mass is missing or implausible, or the galaxies are too dense for their volume.

    Examples
    --------
    >>> from sfpymc.sfs import Box, find_groups
    >>> box = Box([[5, 5, 5], [5.05, 5, 5], [15, 15, 15]], 20)
    >>> found = find_groups([11.0, 9.5, 10.0], box)
    >>> found.galaxies["central"].tolist()
    [True, False, True]
    """
    if not 0 < threshold < np.inf:
        raise InputError(f"The threshold must be positive, not {threshold}.")
    lg_mass = checked(Units(log_mass=True).lg_mass(lg_mass), "mass", (0, 20), refuse_array)
    universe = private_cosmology(cosmology)
    geometry = space.geometry(universe)
    if lg_mass.shape != geometry.redshift.shape:
        raise InputError(f"There are {lg_mass.size} masses but {len(geometry.points)} positions.")
    haloes = Haloes.at(universe, float(np.median(geometry.redshift)))
    density = np.sum(1 / geometry.volume)
    if density > haloes.abundance[-1]:
        raise InputError(
            f"{density:.3g} galaxies per (Mpc/h)³ are more than there are haloes to hold them. "
            "Check the area (deg²), the depth, the box (Mpc/h) or Vmax ((Mpc/h)³, not its log)."
        )

    mass = 10**lg_mass
    # Position breaks ties in mass, so that the order of the rows does not matter.
    rank = np.argsort(np.lexsort([*geometry.points.T, -lg_mass]))
    neighbours = _Neighbours(geometry, rank, haloes)
    host = np.arange(len(mass))  # the index of each galaxy's central; at first its own
    seen = set()
    while True:
        halo_mass = _match_abundance(mass, host, geometry.volume, haloes)
        previous = host
        host, contrast = _assign(*neighbours.pairs(halo_mass), len(mass), threshold)
        # A galaxy on the threshold can join and leave for ever, so stop at any repeated state.
        seen.add(hashlib.blake2b(previous.tobytes()).digest())
        if hashlib.blake2b(host.tobytes()).digest() in seen or len(seen) == _MAX_PASSES:
            break

    total = np.bincount(host, mass, len(mass))
    lg_halo_mass = np.log10(_match_abundance(mass, host, geometry.volume, haloes))
    central = host == np.arange(len(mass))
    centrals = np.lexsort([rank, _heaviest_first(np.where(central, total, 1))])[: central.sum()]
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


def _heaviest_first(total: Floats) -> Floats:
    """Return a sort key for groups' masses, rounded so that the order of summing cannot matter."""
    return np.round(-np.log(total), 9)


def _match_abundance(mass: Floats, host: Ints, volume: Floats, haloes: Haloes) -> Floats:
    """Return each central's halo mass, and the one that each satellite would have alone."""
    central = host == np.arange(len(host))
    total = np.where(central, np.bincount(host, mass, len(host)), mass)
    # Groups of equal mass share a rank.
    levels, level = np.unique(_heaviest_first(total), return_inverse=True)
    density = np.bincount(level, central / volume, len(levels))
    return haloes.mass(np.cumsum(density) - density / 2)[level]


class _Neighbours:
    """Pairs of a possible host and a lighter neighbour, searched again only if a halo grows."""

    def __init__(self, geometry: Geometry, rank: Ints, haloes: Haloes) -> None:
        self.geometry = geometry
        self.rank = rank
        self.haloes = haloes
        self.tree = KDTree(geometry.points, boxsize=geometry.period, balanced_tree=False)
        self.searched_mass = np.zeros(len(rank))
        self.indices = np.empty((2, 0), np.int64)  # each pair's host and neighbour
        self.separations = np.empty((2, 0))  # its projected distance and velocity difference

    def pairs(self, mass: Floats) -> tuple[Ints, Ints, Floats]:
        """Return the host, neighbour and contrast of each pair in a halo, heaviest hosts first."""
        grown = mass > self.searched_mass
        if grown.any():
            self.searched_mass[grown] = 2 * mass[grown]
            self._search(grown)
        host, neighbour = self.indices
        separation, velocity = self.separations
        redshift = self.geometry.redshift
        inside = separation <= self.haloes.radius(mass)[host]
        inside &= (
            np.abs(velocity) <= _MAX_DISPERSIONS * self.haloes.dispersion(mass, redshift)[host]
        )
        host = host[inside]
        neighbour = neighbour[inside]
        contrast = self.haloes.contrast(
            mass[host], separation[inside], velocity=velocity[inside], redshift=redshift[host]
        )
        return host, neighbour, contrast

    def _search(self, grown: np.ndarray) -> None:
        """Find the neighbours of the hosts whose haloes have grown, and keep the other pairs."""
        kept = ~grown[self.indices[0]]
        indices = [self.indices[:, kept]]
        separations = [self.separations[:, kept]]
        count = kept.sum()
        # Searching in the tree's own order is faster, as it reads memory in sequence.
        hosts = self.tree.indices[grown[self.tree.indices]]
        for chunk in np.array_split(hosts, 1 + len(hosts) // 5000):
            mass = self.searched_mass[chunk]
            centres = self.geometry.points[chunk]
            speed = _MAX_DISPERSIONS * self.haloes.dispersion(mass, self.geometry.redshift[chunk])
            search_radius = self.geometry.search_radius(chunk, self.haloes.radius(mass), speed)
            sizes = self.tree.query_ball_point(centres, search_radius, return_length=True)
            count += sizes.sum()
            if count > _EXTRA_PAIRS + _MAX_PAIRS_PER_GALAXY * len(grown):
                raise InputError(
                    f"Galaxies have over {_MAX_PAIRS_PER_GALAXY} neighbours each within a halo. "
                    "Look for repeated or placeholder positions, and check their units."
                )
            crowded = sizes > 1
            found = self.tree.query_ball_point(
                centres[crowded], search_radius[crowded], return_sorted=False
            )
            host = np.repeat(chunk[crowded], sizes[crowded])
            neighbour = np.fromiter(chain.from_iterable(found), np.int64, len(host))
            indices.append(np.array([host, neighbour])[:, self.rank[neighbour] > self.rank[host]])
            separations.append(np.array(self.geometry.separations(*indices[-1])))
        self.indices = np.hstack(indices)
        order = np.argsort(self.rank[self.indices[0]], kind="stable")
        self.indices = self.indices[:, order]
        self.separations = np.hstack(separations)[:, order]


@njit(cache=True)
def _assign(
    hosts: Ints, neighbours: Ints, contrasts: Floats, n: int, threshold: float
) -> tuple[Ints, Floats]:
    """Give each galaxy to the central in whose halo it has the highest contrast, if high enough.

    Hosts come from the most massive down, so each is settled before it can take a neighbour.
    """
    central_of = np.arange(n)
    best = np.zeros(n)
    for i in range(len(hosts)):
        host = hosts[i]
        neighbour = neighbours[i]
        if central_of[host] == host and contrasts[i] > best[neighbour]:
            best[neighbour] = contrasts[i]
            if contrasts[i] >= threshold:
                central_of[neighbour] = host
    return central_of, best
