"""Synthetic galaxies with a known sequence or known haloes, for trying and testing the methods."""

import numpy as np
import pandas as pd
from colossus.cosmology.cosmology import Cosmology
from scipy.special import expit

from sfpymc._types import Floats, Seed
from sfpymc.sfs.haloes import Haloes, private_cosmology
from sfpymc.sfs.sequence import PIVOT


def mock_sequence(
    n: int,
    *,
    slope: float = 0.8,
    intercept: float = 0.3,
    width: float = 0.25,
    mass_range: tuple[float, float] = (8.6, 11.2),
    resolution: float | None = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """Return `n` synthetic galaxies: `Mstar` in Msun, `SFR` in Msun/yr, and `quiescent`.

    The quiescent share rises from 10% to 70% with mass. A quarter of those galaxies have no star
    formation, and the rest lie 1.4 ± 0.4 dex below the sequence. With a `resolution`, SFRs are
    rounded down to a multiple of it, as when a simulation counts young star particles.
    """
    rng = np.random.default_rng(seed)
    low, high = mass_range
    lg_mass = -2 * np.log10(rng.uniform(10 ** (-high / 2), 10 ** (-low / 2), n))
    quiescent = rng.random(n) < 0.1 + 0.6 * expit((lg_mass - 10.4) / 0.3)
    offset = np.where(quiescent, rng.normal(-1.4, 0.4, n), rng.normal(0, width, n))
    sfr = 10 ** (slope * (lg_mass - PIVOT) + intercept + offset)
    sfr[quiescent & (rng.random(n) < 0.25)] = 0
    if resolution:
        sfr = np.floor(sfr / resolution) * resolution
    return pd.DataFrame({"Mstar": 10**lg_mass, "SFR": sfr, "quiescent": quiescent})


def mock_haloes(
    size: float, *, min_lg_mass: float = 9.0, subhaloes: float = 0.08, seed: Seed = None
) -> pd.DataFrame:
    """Return synthetic galaxies in known, clustered haloes, in a periodic box of `size` Mpc/h.

    Haloes trace a log-normal density field. Subhaloes have dN/dln m = `subhaloes`·(m/M)^−0.85,
    follow their host's NFW profile and move at its dispersion; by default about 30% of galaxies
    are satellites, as observed. Stellar masses scatter by 0.2 dex about a double power law.

    Returns
    -------
    `x`, `y`, `z` (Mpc/h), `vz` (km/s), `lg_mass` (Msun), and the truth: `true_halo`,
    `true_central` and `true_lg_halo_mass` (Msun/h).
    """
    rng = np.random.default_rng(seed)
    universe = private_cosmology("planck18")
    haloes = Haloes.at(universe, 0.0)
    density = 0.15  # of haloes down to about 2e10 Msun/h
    mass = haloes.mass(rng.uniform(0, density, rng.poisson(density * size**3)))
    centre = _clustered(len(mass), size, universe, rng)

    low, high = np.minimum(mass.min() / mass, 0.5) ** -0.85, 0.5**-0.85
    parent = np.repeat(np.arange(len(mass)), rng.poisson(subhaloes / 0.85 * (low - high)))
    host_mass = mass[parent]
    sub_mass = host_mass * rng.uniform(high, low[parent]) ** (-1 / 0.85)
    c, grid = haloes.concentration(host_mass), np.geomspace(1e-3, 100, 500)
    enclosed = rng.random(len(c)) * (np.log1p(c) - c / (1 + c))
    r = np.interp(enclosed, np.log1p(grid) - grid / (1 + grid), grid) * haloes.radius(host_mass) / c
    direction = rng.normal(size=(len(r), 3))
    offset = direction * (r / np.linalg.norm(direction, axis=1))[:, None]

    halo = np.r_[np.arange(len(mass)), parent]
    x, y, z = (np.r_[centre, centre[parent] + offset] % size).T
    orbit = np.r_[np.zeros(len(mass)), rng.normal(0, haloes.dispersion(host_mass, 0.0))]
    ratio = np.r_[mass, sub_mass] / 3e11
    stars = np.log10(3e10 * ratio / (ratio**-1.3 + ratio**0.6)) + rng.normal(0, 0.2, len(halo))
    galaxies = pd.DataFrame(
        {
            "x": x,
            "y": y,
            "z": z,
            "vz": rng.normal(0, 150, len(mass))[halo] + orbit,
            "lg_mass": stars,
            "true_halo": halo,
            "true_central": np.arange(len(halo)) < len(mass),
            "true_lg_halo_mass": np.log10(mass)[halo],
        }
    )
    return galaxies[stars > min_lg_mass].reset_index(drop=True)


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
