"""The estimator: the star-forming sequence by the method of Hahn et al. (2019)."""

from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from sfpymc._errors import InputError
from sfpymc._summary import summarize
from sfpymc._types import Floats, Seed
from sfpymc.sfs.binning import describe_bin, in_bins
from sfpymc.sfs.mixture import fit_bin
from sfpymc.sfs.sequence import LABELS, PIVOT, power_law
from sfpymc.sfs.tables import Track
from sfpymc.sfs.units import Units, as_vector, as_weights, refuse_array, refuse_first

_LIMITS = {
    "bin_width": (0.01, 5.0),
    "min_count": (3, np.inf),
    "max_components": (1, 6),
    "max_step": (0.0, np.inf),
    "min_width": (1e-3, 1.0),
    "n_init": (1, 1000),
    "n_bootstrap": (0, 10_000),
}


class SFSFinder(RegressorMixin, BaseEstimator):
    """Find the star-forming sequence (SFS) with Gaussian mixtures in bins of stellar mass.

    Parameters
    ----------
    bin_width, min_count
        Bins have this width in dex, and are fitted if more than `min_count` SFRs are measurable
        (with weights, their effective number).
    max_components, n_init, min_width
        The largest mixture, its number of k-means++ starts, and the least width in dex.
    max_step
        The SFS is the heaviest component within this many dex of the previous bin's.
    ssfr_cut
        lg(sSFR·yr) above which the SFS must start, and the cut of the cut-and-median estimate.
    lg_sfr_floor
        Lower lg(SFR/(Msun/yr)) is unmeasurably low: in the fractions, but not in the mixtures.
    mass_range
        Only the bins whose median lg(M*/Msun) is in this range enter the power law and the width.
    turnover
        Let the slope change at this lg(M*/Msun) or, if True, at the mass that fits best.
    keep_unresolved
        Let the power law use the bins whose SFS lies on the step of quantised SFRs.
    volume
        In Mpc³, for the SFR density. With weights of 1/Vmax in Mpc⁻³, give 1.
    n_bootstrap, random_state
        The number of replicates behind the errors, and the seed.
    check
        Refuse values that are implausible as lg M* and lg SFR.

    Attributes
    ----------
    slope_, intercept_, width_, quiescent_fraction_ : float
        lg SFR = slope·(lg M* − 10.5) + intercept, and the median width in dex.
    summary_, draws_ : DataFrame
        Those and the other overall quantities with their errors, and each replicate's values.
    bins_, components_ : DataFrame
        One row an occupied bin, and one row a component.
    mixtures_ : dict
        For each fitted row of `bins_`, its mixtures of 1, 2, ... components.
    n_missing_, n_zero_, n_unmeasurable_ : int
        Galaxies with a NaN or no weight; with SFR ≤ 0; and below the floor, zeros included.
    """

    def __init__(
        self,
        *,
        bin_width: float = 0.2,
        min_count: int = 100,
        max_components: int = 3,
        n_init: int = 4,
        min_width: float = 0.01,
        max_step: float = 0.5,
        ssfr_cut: float = -11.0,
        lg_sfr_floor: float = -4.0,
        mass_range: tuple[float, float] | None = None,
        turnover: bool | float = False,
        keep_unresolved: bool = False,
        volume: float | None = None,
        n_bootstrap: int = 100,
        random_state: Seed = 0,
        check: bool = True,
    ) -> None:
        self.bin_width = bin_width
        self.min_count = min_count
        self.max_components = max_components
        self.n_init = n_init
        self.min_width = min_width
        self.max_step = max_step
        self.ssfr_cut = ssfr_cut
        self.lg_sfr_floor = lg_sfr_floor
        self.mass_range = mass_range
        self.turnover = turnover
        self.keep_unresolved = keep_unresolved
        self.volume = volume
        self.n_bootstrap = n_bootstrap
        self.random_state = random_state
        self.check = check

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit lg(M*/Msun) `X`, shape (n,) or (n, 1), and lg(SFR/(Msun/yr)) `y`, shape (n,).

        An SFR of zero is −inf, and NaN is missing. `Units.to_logs` converts other units.
        """
        self._check_settings()
        lg_mass, lg_sfr = self._logs(X, y)
        weight = as_weights(sample_weight, len(lg_mass))
        known = ~np.isnan(lg_mass + lg_sfr) & (weight > 0)
        if not known.all():
            lg_mass, lg_sfr, weight = lg_mass[known], lg_sfr[known], weight[known]
        rng = np.random.default_rng(self.random_state)
        bins, track, fitted = self._fit_bins(lg_mass, lg_sfr, weight, rng)
        bins = self._choose_bins(bins.join(track.bin_table(bins["lg_mass"][fitted])))
        values = self._overall(bins, track, fitted)
        if self.volume is not None:
            values["lg_sfr_density"] = self._sfr_density(weight * 10**lg_sfr / self.volume, rng)

        self.n_features_in_ = 1
        self.n_missing_, self.n_zero_ = int((~known).sum()), int(np.isneginf(lg_sfr).sum())
        self.n_unmeasurable_ = int(bins["n_unmeasurable"].sum())
        self.bins_ = bins.fillna({"n_components": 0}).astype({"n_components": int})
        self.components_ = track.component_table(bins["lg_mass"][fitted])
        self.mixtures_ = {b: fit.mixtures for b, fit in zip(fitted, track.fits, strict=True)}
        table = pd.DataFrame(values)
        self._best, self.draws_ = table.iloc[0], table.iloc[1:].dropna().reset_index(drop=True)
        self.slope_, self.intercept_, self.width_, self.quiescent_fraction_ = (
            float(self._best[name])
            for name in ("slope", "intercept", "width", "quiescent_fraction")
        )
        draws = self.draws_ if len(self.draws_) > 1 else table.iloc[:1] * np.nan
        self.summary_ = summarize(dict(draws.items())).assign(median=self._best.to_numpy())
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return the power law's lg(SFR/(Msun/yr)) at each lg(M*/Msun)."""
        check_is_fitted(self)
        lg_mass = as_vector(X, "X")
        bad = ((lg_mass < 2) | (lg_mass > 15)) & self.check
        refuse_first(bad, lg_mass, "X", "is not lg(M*/Msun).", refuse_array)
        lg_sfr = self.slope_ * (lg_mass - PIVOT) + self.intercept_
        if "turnover" in self._best:
            above = np.maximum(lg_mass - self._best["turnover"], 0)
            lg_sfr += (self._best["slope_above"] - self.slope_) * above
        return lg_sfr

    def classify(self, X: ArrayLike, y: ArrayLike) -> pd.DataFrame:
        """Return each galaxy's offset from the power law, in dex, and its memberships.

        The columns are `offset`, `p_sfs`, `p_low`, `p_intermediate`, `p_high` and
        `p_unmeasurable`. The probabilities sum to 1, or are NaN if the galaxy's bin has no mixture.
        """
        lg_mass, lg_sfr = as_vector(X, "X"), as_vector(y, "y")
        if len(lg_mass) != len(lg_sfr):
            raise InputError(f"There are {len(lg_mass)} masses but {len(lg_sfr)} SFRs.")
        result = np.full((2 + len(LABELS), len(lg_mass)), np.nan)
        result[0] = lg_sfr - self.predict(lg_mass)
        refuse_first((lg_sfr > 5) & self.check, lg_sfr, "y", "is not lg SFR.", refuse_array)
        for number, rows in in_bins(lg_mass, self.bin_width):
            low = self._unmeasurable(lg_sfr[rows])
            result[1:-1, rows[low]], result[-1, rows[low]] = 0, 1
            rows = rows[~low & ~np.isnan(lg_sfr[rows])]
            if number in self.mixtures_:
                labels = self.components_["label"][self.components_["bin"] == number].to_numpy()
                mixture = self.mixtures_[number][len(labels) - 1]
                shares = mixture.memberships(lg_sfr[rows] - lg_mass[rows])
                result[1:, rows] = np.equal.outer([*LABELS, ""], labels.astype(str)) @ shares.T
        names = ["offset", *(f"p_{label}" for label in (*LABELS, "unmeasurable"))]
        index = y.index if isinstance(y, pd.Series) else None
        return pd.DataFrame(result.T, columns=names, index=index, copy=False)

    def _check_settings(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value, whole = getattr(self, name), isinstance(low, int)
            if not low <= value <= high or (whole and not isinstance(value, Integral)):
                kind = "a whole number" if whole else "a number"
                raise InputError(f"{name} must be {kind} from {low} to {high}, not {value}.")
        if self.mass_range is not None and not self.mass_range[0] < self.mass_range[1]:
            raise InputError(f"The mass range must go from low to high, not {self.mass_range}.")
        if self.volume is not None and not 0 < self.volume < np.inf:
            raise InputError(f"The volume must be positive, not {self.volume}.")

    def _logs(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        units = Units(log_mass=True, log_sfr=True, check=self.check)
        try:
            return units.to_logs(as_vector(X, "X"), as_vector(y, "y"))
        except InputError as error:
            raise InputError(
                f"SFSFinder takes lg M* and lg SFR, which Units(...).to_logs gives. {error}"
            ) from None

    def _unmeasurable(self, lg_sfr: Floats) -> np.ndarray:
        return (lg_sfr < self.lg_sfr_floor) | np.isneginf(lg_sfr)

    def _fit_bins(
        self, lg_mass: Floats, lg_sfr: Floats, weight: Floats, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, Track, list[int]]:
        """Return the table of all bins, the labelled mixtures, and the bins that have one."""
        names = "max_components", "min_width", "n_init", "n_bootstrap"
        settings = {name: getattr(self, name) for name in names}
        described, fits = {}, {}
        for number, rows in in_bins(lg_mass, self.bin_width):
            mass, sfr, w = lg_mass[rows], lg_sfr[rows], weight[rows]
            sfr[self._unmeasurable(sfr)] = -np.inf
            low, high = np.round(np.array([number, number + 1]) * self.bin_width, 9)
            counts = describe_bin(mass, sfr, weight=w, ssfr_cut=self.ssfr_cut)
            described[number] = {"lg_mass_low": low, "lg_mass_high": high, **counts}
            if counts["n_effective"] > self.min_count:
                fits[number] = fit_bin(sfr - mass, w, rng=rng, **settings)
        if len(fits) < 2:
            fullest = max((b["n_effective"] for b in described.values()), default=0)
            raise InputError(
                f"A sequence needs two bins with more than {self.min_count} measurable SFRs, but "
                f"these {len(lg_mass)} galaxies give {len(fits)}; the fullest has {fullest:.0f}. "
                "Try a larger --bin-width or a smaller --min-count."
            )
        rule = {name: getattr(self, name) for name in ("max_step", "min_width", "ssfr_cut")}
        bins = pd.DataFrame.from_dict(described, orient="index").rename_axis("bin")
        return bins, Track.follow(list(fits.values()), **rule), list(fits)

    def _choose_bins(self, bins: pd.DataFrame) -> pd.DataFrame:
        """Add the columns `unresolved` and `usable`."""
        # Within three typical widths of a pile, the mixture fits the pile and not the sequence.
        unresolved = bins["lg_sfr"] < bins.pop("lg_sfr_pile") + 0.75
        low, high = (-np.inf, np.inf) if self.mass_range is None else self.mass_range
        wanted = bins["lg_mass"].between(low, high) & (~unresolved | bool(self.keep_unresolved))
        return bins.assign(unresolved=unresolved, usable=wanted & bins["bic_1"].notna())

    def _overall(self, bins: pd.DataFrame, track: Track, fitted: list[int]) -> dict[str, Floats]:
        """Return the quantities over all bins, for the data and then for each replicate."""
        lg_mass = bins["lg_mass"][fitted].to_numpy()
        share, mean, width = np.where(bins["usable"][fitted], track.sfs(), np.nan)
        error = width / np.sqrt(share * [fit.n_effective for fit in track.fits])
        turnover = bool(self.turnover) if self.turnover in (None, 0, 1) else float(self.turnover)
        line = power_law(lg_mass, mean + lg_mass, error=error, turnover=turnover)
        if np.isnan(line["slope"][0]):
            found = bins.dropna(subset="lg_sfr")["lg_mass"].round(2).tolist()
            raise InputError(
                "The power law needs the sequence in two bins, within the mass range and on each "
                "side of any turnover. Starting at the first component with lg(sSFR·yr) above "
                f"{self.ssfr_cut:g}, it was found at lg M* = {found}, and "
                f"{bins['unresolved'].sum()} of those bins are unresolved (see --keep-unresolved)."
            )
        # A bin too small for a mixture still counts, by the plain cut in sSFR.
        rest = bins.drop(index=fitted)
        quiescent = track.quiescent() @ bins["total_weight"][fitted].to_numpy()
        quiescent += rest["f_below_cut"] @ rest["total_weight"]
        return {
            "slope": line.pop("slope"),
            "intercept": line.pop("intercept"),
            "width": np.ma.median(np.ma.masked_invalid(width), axis=1).filled(np.nan),
            "quiescent_fraction": quiescent / bins["total_weight"].sum(),
            **line,
        }

    def _sfr_density(self, terms: Floats, rng: np.random.Generator) -> Floats:
        """Return lg of the sum, then draws with the variance that resampling galaxies gives."""
        total, variance = terms.sum(), len(terms) * terms.var()
        draws = rng.gamma(total**2 / variance, variance / total, self.n_bootstrap)
        return np.log10(np.r_[total, draws])
