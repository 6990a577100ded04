"""Synthetic galaxies with a known sequence, for trying and testing the method."""

import numpy as np
import pandas as pd
from scipy.special import expit

from sfpymc._types import Seed
from sfpymc.sfs.sequence import INTERCEPT_LG_MASS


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
    """Make synthetic galaxies with a known star-forming sequence.

    The quiescent share rises from 10% to 70% with mass. A quarter of those galaxies have no star
    formation, and the rest lie 1.4 ± 0.4 dex below the sequence.

    Parameters
    ----------
    n : int
        The number of galaxies.
    slope, intercept : float, default 0.8 and 0.3
        The sequence is lg SFR = slope·(lg M* − 10.5) + intercept, in Msun/yr and Msun.
    width : float, default 0.25
        Its Gaussian scatter in dex.
    mass_range : (float, float), default (8.6, 11.2)
        The range of lg(M*/Msun).
    resolution : float, optional
        SFRs are rounded down to a multiple of this many Msun/yr, as when a simulation counts
        young star particles.
    seed : int or numpy.random.Generator, optional
        For repeatable results.

    Returns
    -------
    pandas.DataFrame
        The columns `Mstar` in Msun, `SFR` in Msun/yr, and `quiescent`.

    Examples
    --------
    >>> from sfpymc.sfs import mock_sequence
    >>> mock_sequence(1000, slope=0.7, seed=1).shape
    (1000, 3)
    """
    rng = np.random.default_rng(seed)
    low, high = mass_range
    lg_mass = -2 * np.log10(rng.uniform(10 ** (-high / 2), 10 ** (-low / 2), n))
    quiescent = rng.random(n) < 0.1 + 0.6 * expit((lg_mass - 10.4) / 0.3)
    offset = np.where(quiescent, rng.normal(-1.4, 0.4, n), rng.normal(0, width, n))
    sfr = 10 ** (slope * (lg_mass - INTERCEPT_LG_MASS) + intercept + offset)
    sfr[quiescent & (rng.random(n) < 0.25)] = 0
    if resolution:
        sfr = np.floor(sfr / resolution) * resolution
    return pd.DataFrame({"Mstar": 10**lg_mass, "SFR": sfr, "quiescent": quiescent})
