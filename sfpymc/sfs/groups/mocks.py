"""Synthetic galaxies in known haloes, for trying and testing the group finder."""

import numpy as np
import pandas as pd
from colossus.cosmology.cosmology import Cosmology

from sfpymc._types import Floats, Seed
from sfpymc.sfs.groups.haloes import Haloes, enclosed_nfw, private_cosmology


def mock_haloes(
    size: float, *, min_lg_mass: float = 9.0, subhaloes: float = 0.08, seed: Seed = None
) -> pd.DataFrame:
    """Make synthetic galaxies in known, clustered haloes, in a periodic box.

    Haloes trace a log-normal density field. Subhaloes follow their host's NFW profile and move at
    its dispersion. Stellar masses scatter by 0.2 dex about a double power law in halo mass.

    Parameters
    ----------
    size : float
        The box's side in comoving Mpc/h.
    min_lg_mass : float, default 9
        Only galaxies above this lg(M*/Msun) are returned.
    subhaloes : float, default 0.08
        The factor A in dN/dln m = A·(m/M)^−0.85. By default about 30% of the galaxies are
        satellites, as observed.
    seed : int or numpy.random.Generator, optional
        For repeatable results.

    Returns
    -------
    pandas.DataFrame
        The columns `x`, `y`, `z` (Mpc/h), `vz` (km/s) and `lg_mass` (Msun), and the truth:
        `true_halo`, `true_central` and `true_lg_halo_mass` (Msun/h).

    Examples
    --------
    >>> from sfpymc.sfs import mock_haloes
    >>> mock = mock_haloes(20, min_lg_mass=10, seed=1)
    >>> bool(mock["lg_mass"].min() > 10)
    True
    """
    rng = np.random.default_rng(seed)
    universe = private_cosmology("planck18")
    haloes = Haloes.at(universe, 0.0)
    density = 0.15  # per (Mpc/h)³, of haloes down to about 2e10 Msun/h
    mass = haloes.mass(rng.uniform(0, density, rng.poisson(density * size**3)))
    centre = _clustered(len(mass), size, universe, rng)

    # Subhaloes weigh from as much as the lightest halo up to half of their host.
    low = np.minimum(mass.min() / mass, 0.5) ** -0.85
    high = 0.5**-0.85
    parent = np.repeat(np.arange(len(mass)), rng.poisson(subhaloes / 0.85 * (low - high)))
    host_mass = mass[parent]
    sub_mass = host_mass * rng.uniform(high, low[parent]) ** (-1 / 0.85)
    # Their radii come from inverting the host's enclosed mass.
    c = haloes.concentration(host_mass)
    grid = np.geomspace(1e-3, 100, 500)
    enclosed = rng.random(len(c)) * enclosed_nfw(c)
    r = np.interp(enclosed, enclosed_nfw(grid), grid) * haloes.radius(host_mass) / c
    direction = rng.normal(size=(len(r), 3))
    offset = direction * (r / np.linalg.norm(direction, axis=1))[:, None]

    halo = np.r_[np.arange(len(mass)), parent]
    x, y, z = (np.r_[centre, centre[parent] + offset] % size).T
    orbit = np.r_[np.zeros(len(mass)), rng.normal(0, haloes.dispersion(host_mass, 0.0))]
    ratio = np.r_[mass, sub_mass] / 3e11
    lg_mass = np.log10(3e10 * ratio / (ratio**-1.3 + ratio**0.6)) + rng.normal(0, 0.2, len(halo))
    galaxies = pd.DataFrame(
        {
            "x": x,
            "y": y,
            "z": z,
            "vz": rng.normal(0, 150, len(mass))[halo] + orbit,
            "lg_mass": lg_mass,
            "true_halo": halo,
            "true_central": np.arange(len(halo)) < len(mass),
            "true_lg_halo_mass": np.log10(mass)[halo],
        }
    )
    return galaxies[lg_mass > min_lg_mass].reset_index(drop=True)


def _clustered(n: int, size: float, universe: Cosmology, rng: np.random.Generator) -> Floats:
    """Return `n` points that trace a log-normal density field, in cells of 4 Mpc/h."""
    side = max(round(size / 4), 2)
    cell = size / side
    k1 = 2 * np.pi * np.fft.fftfreq(side, cell)
    k = np.sqrt(k1[:, None, None] ** 2 + k1[:, None] ** 2 + k1[: side // 2 + 1] ** 2)
    amplitude = np.sqrt(universe.matterPowerSpectrum(np.maximum(k.ravel(), 1e-4)) / cell**3)
    modes = np.fft.rfftn(rng.normal(size=(side,) * 3)) * amplitude.reshape(k.shape)
    # The factor tempers the exponential, which would otherwise overshoot in the peaks.
    field = np.exp(0.8 * np.fft.irfftn(modes, (side,) * 3, axes=(0, 1, 2)))
    cells = np.unravel_index(rng.choice(field.size, n, p=field.ravel() / field.sum()), field.shape)
    return (np.transpose(cells) + rng.random((n, 3))) * cell
