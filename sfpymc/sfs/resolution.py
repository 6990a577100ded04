"""How far a simulation's SFR resolution moves the sequence (Hahn et al. 2019, appendix C)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from sfpymc._errors import InputError
from sfpymc.sfs.finder import SFSFinder
from sfpymc.sfs.sample import Sample

_TOLERATED_SHIFT = 0.2


@dataclass(frozen=True, repr=False)
class Resolution:
    """The sequence after each SFR is redrawn between SFR and SFR + resolution.

    Attributes
    ----------
    lg_mass_limit
        lg(M*/Msun) above which the sequence moves by less than 0.2 dex; inf if it never does.
    bins
        For the bins that have a sequence: `lg_mass`, `lg_sfr_resampled` (the median over the
        draws), `shift` in dex, and `f_quiescent_resampled`.
    """

    lg_mass_limit: float
    bins: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Resolution: the sequence holds above lg M* = {self.lg_mass_limit:g}>"


def resolution_effect(finder: SFSFinder, sample: Sample, *, n_draws: int = 9) -> Resolution:
    """Refit `sample`, which `finder` has fitted, with SFRs redrawn within `sample.resolution`."""
    step = sample.resolution
    if step is None or not 0 < step <= 100:
        raise InputError(f"The SFR resolution must be above 0 and at most 100 Msun/yr, not {step}.")
    rng = np.random.default_rng(finder.random_state)
    plain = {"n_bootstrap": 0, "mass_range": None, "turnover": False}
    refit = clone(finder).set_params(**plain, keep_unresolved=True, check=False, random_state=rng)
    found = finder.bins_.dropna(subset="lg_sfr")
    sfr, draws = 10**sample.lg_sfr, []
    for _ in range(n_draws):
        refit.fit(sample.lg_mass, np.log10(sfr + rng.uniform(0, step, len(sfr))), sample.weight)
        draws.append(refit.bins_[["lg_sfr", "f_quiescent"]])
    resampled = pd.concat(draws).groupby("bin").median().add_suffix("_resampled")
    bins = found[["lg_mass"]].join(resampled)
    bins["shift"] = bins["lg_sfr_resampled"] - found["lg_sfr"]
    # Thirty steps up, resolution moves a galaxy by 0.007 dex. A shift there is the mixture
    # trading components in a sparse bin, and must not set the limit for all lower masses.
    moved = ~(bins["shift"].abs() < _TOLERATED_SHIFT) & (found["lg_sfr"] < np.log10(30 * step))
    safe = found["lg_mass_low"][~moved[::-1].cummax()[::-1]]
    return Resolution(float(safe.iloc[0]) if len(safe) else np.inf, bins)
