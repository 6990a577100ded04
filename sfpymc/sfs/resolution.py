"""How far a simulation's SFR resolution moves the sequence (Hahn et al. 2019, appendix C)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from sfpymc._errors import InputError
from sfpymc.sfs.finder import SFSFinder
from sfpymc.sfs.sample import Sample

_TOLERATED_SHIFT = 0.2  # dex


@dataclass(frozen=True, repr=False)
class Resolution:
    """The effect of a simulation's SFR resolution, as `resolution_effect` returns it.

    Parameters
    ----------
    lg_mass_limit : float
        The lg(M*/Msun) above which the sequence moves by less than 0.2 dex; inf if there is none.
    bins : pandas.DataFrame
        For the bins that have a sequence: `lg_mass`, `lg_sfr_resampled` (the median over the
        draws), `shift` in dex, and `f_quiescent_resampled`.

    Examples
    --------
    >>> from sfpymc import sfs
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.4), resolution=0.01, seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR", resolution=0.01)
    >>> finder = sfs.SFSFinder(n_bootstrap=0).fit(sample.lg_mass, sample.lg_sfr)
    >>> effect = sfs.resolution_effect(finder, sample, n_draws=3)
    >>> effect.lg_mass_limit
    10.0
    """

    lg_mass_limit: float
    bins: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Resolution: the sequence holds above lg M* = {self.lg_mass_limit:g}>"


def resolution_effect(finder: SFSFinder, sample: Sample, *, n_draws: int = 9) -> Resolution:
    """Measure how far the sequence moves when each SFR is redrawn within its resolution.

    Each SFR is drawn uniformly between SFR and SFR + resolution, and the sample is fitted again.

    Parameters
    ----------
    finder : SFSFinder
        A finder that has been fitted to `sample`.
    sample : Sample
        The galaxies, with their `resolution` in Msun/yr.
    n_draws : int, default 9
        How many times the SFRs are redrawn.

    Returns
    -------
    Resolution
        The median shift in each bin, and the mass above which it is small.

    Raises
    ------
    InputError
        If the sample has no resolution, or it is not between 0 and 100 Msun/yr.

    Examples
    --------
    >>> from sfpymc import sfs
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.4), resolution=0.01, seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR", resolution=0.01)
    >>> finder = sfs.SFSFinder(n_bootstrap=0).fit(sample.lg_mass, sample.lg_sfr)
    >>> effect = sfs.resolution_effect(finder, sample, n_draws=3)
    >>> bool(effect.bins["shift"].abs().max() < 0.2)
    True
    """
    step = sample.resolution
    if step is None or not 0 < step <= 100:
        raise InputError(f"The SFR resolution must be above 0 and at most 100 Msun/yr, not {step}.")
    rng = np.random.default_rng(finder.random_state)
    plain = {"n_bootstrap": 0, "mass_range": None, "turnover": False}
    refit = clone(finder).set_params(**plain, keep_unresolved=True, check=False, random_state=rng)
    found = finder.bins_.dropna(subset="lg_sfr")
    sfr = 10**sample.lg_sfr
    draws = []
    for _ in range(n_draws):
        refit.fit(sample.lg_mass, np.log10(sfr + rng.uniform(0, step, len(sfr))), sample.weight)
        draws.append(refit.bins_[["lg_sfr", "f_quiescent"]])
    resampled = pd.concat(draws).groupby("bin").median().add_suffix("_resampled")
    bins = found[["lg_mass"]].join(resampled)
    bins["shift"] = bins["lg_sfr_resampled"] - found["lg_sfr"]
    # An SFR of thirty steps moves by only 0.007 dex. A shift there comes from the mixture choosing
    # other components in a sparse bin, and must not set the limit for all lower masses.
    moved = ~(bins["shift"].abs() < _TOLERATED_SHIFT) & (found["lg_sfr"] < np.log10(30 * step))
    # The safe bins are those above the most massive bin that moved.
    safe = found["lg_mass_low"][~moved[::-1].cummax()[::-1]]
    return Resolution(float(safe.iloc[0]) if len(safe) else np.inf, bins)
