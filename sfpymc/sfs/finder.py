"""The estimator: the star-forming sequence by the method of Hahn et al. (2019)."""

from collections.abc import Iterator
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from sfpymc._errors import InputError
from sfpymc._summary import summarize
from sfpymc._types import Floats, Ints, Seed
from sfpymc.catalog.columns import Units, as_floats, refuse_array, refuse_first
from sfpymc.sfs.mixture import effective_number, fit_bin
from sfpymc.sfs.sequence import INTERCEPT_LG_MASS, LABELS, LabelledMixtures, power_law

_SETTING_RANGES = {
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

    This is the method of Hahn et al. (2019), as a scikit-learn estimator of lg SFR from lg M*.

    Parameters
    ----------
    bin_width : float, default 0.2
        The width of the mass bins in dex.
    min_count : int, default 100
        A bin is fitted if more SFRs than this are measurable; with weights, their effective number.
    max_components : int, default 3
        The number of Gaussians in the largest mixture.
    n_init : int, default 4
        The number of k-means++ starts for each mixture.
    min_width : float, default 0.01
        The least width of a component, in dex.
    max_step : float, default 0.5
        The SFS is the heaviest component within this many dex of the previous bin's.
    ssfr_cut : float, default -11
        The lg(sSFR·yr) above which the SFS must start, and the cut of the cut-and-median estimate.
    lg_sfr_floor : float, default -4
        Lower lg(SFR/(Msun/yr)) is unmeasurably low: in the fractions, but not in the mixtures.
    mass_range : (float, float), optional
        Only the bins whose median lg(M*/Msun) is in this range enter the power law and the width.
    turnover : bool or float, default False
        Let the slope change at this lg(M*/Msun) or, if True, at the mass that fits best.
    keep_unresolved : bool, default False
        Let the power law use the bins whose SFS lies near the lowest step of quantised SFRs.
    volume : float, optional
        The volume in Mpc³, for the SFR density. With weights of 1/Vmax in Mpc⁻³, give 1.
    n_bootstrap : int, default 100
        The number of bootstrap replicates from which the errors are estimated.
    random_state : int or numpy.random.Generator, default 0
        The seed.
    check : bool, default True
        Refuse values that are implausible as lg M* and lg SFR.

    Attributes
    ----------
    slope_, intercept_ : float
        The power law is lg SFR = slope·(lg M* − 10.5) + intercept.
    width_, quiescent_fraction_ : float
        The median width of the SFS in dex, and the share of all galaxies that lie below it.
    summary_, draws_ : pandas.DataFrame
        Those and the other overall quantities with their errors, and each replicate's values.
    bins_, components_ : pandas.DataFrame
        One row for each occupied bin, and one for each component.
    mixtures_ : dict of int to tuple of Mixture
        For each fitted row of `bins_`, its mixtures of 1, 2, ... components.
    n_missing_, n_zero_, n_unmeasurable_ : int
        Galaxies with a NaN or no weight; with SFR ≤ 0; and below the floor, zeros included.

    Examples
    --------
    >>> from sfpymc.sfs import SFSFinder, Units, mock_sequence
    >>> mock = mock_sequence(3000, slope=0.8, seed=1)
    >>> lg_mass, lg_sfr = Units().to_logs(mock["Mstar"], mock["SFR"])
    >>> finder = SFSFinder(n_bootstrap=10).fit(lg_mass, lg_sfr)
    >>> round(finder.slope_, 1)
    0.8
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
        """Fit the mixtures in each mass bin, and the power law through their SFS.

        `Units.to_logs` converts other units to the logarithms that are needed here.

        Parameters
        ----------
        X : array_like, shape (n,) or (n, 1)
            The galaxies' lg(M*/Msun).
        y : array_like, shape (n,)
            Their lg(SFR/(Msun/yr)). An SFR of zero is −inf, and NaN is missing.
        sample_weight : array_like, shape (n,), optional
            Each galaxy's weight, such as 1/Vmax.

        Returns
        -------
        SFSFinder
            This finder, fitted.

        Raises
        ------
        InputError
            If a setting or a value is implausible, or fewer than two bins have a sequence.
        """
        self._check_settings()
        lg_mass, lg_sfr = self._logs(X, y)
        weight = _as_weights(sample_weight, len(lg_mass))
        known = ~np.isnan(lg_mass + lg_sfr) & (weight > 0)
        if not known.all():
            lg_mass = lg_mass[known]
            lg_sfr = lg_sfr[known]
            weight = weight[known]
        rng = np.random.default_rng(self.random_state)
        bins, labelled, fitted = self._fit_bins(lg_mass, lg_sfr, weight, rng)
        bins = self._choose_bins(bins.join(labelled.bin_table(bins["lg_mass"][fitted])))
        values = self._overall(bins, labelled, fitted)
        if self.volume is not None:
            values["lg_sfr_density"] = self._sfr_density(weight * 10**lg_sfr / self.volume, rng)

        self.n_features_in_ = 1
        self.n_missing_ = int((~known).sum())
        self.n_zero_ = int(np.isneginf(lg_sfr).sum())
        self.n_unmeasurable_ = int(bins["n_unmeasurable"].sum())
        self.bins_ = bins.fillna({"n_components": 0}).astype({"n_components": int})
        self.components_ = labelled.component_table(bins["lg_mass"][fitted])
        self.mixtures_ = {b: fit.mixtures for b, fit in zip(fitted, labelled.fits, strict=True)}
        table = pd.DataFrame(values)
        self._best = table.iloc[0]
        self.draws_ = table.iloc[1:].dropna().reset_index(drop=True)
        self.slope_ = float(self._best["slope"])
        self.intercept_ = float(self._best["intercept"])
        self.width_ = float(self._best["width"])
        self.quiescent_fraction_ = float(self._best["quiescent_fraction"])
        # Without a bootstrap, the errors and quantiles are NaN.
        draws = self.draws_ if len(self.draws_) > 1 else table.iloc[:1] * np.nan
        self.summary_ = summarize(dict(draws.items())).assign(median=self._best.to_numpy())
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return the SFR on the fitted power law.

        Parameters
        ----------
        X : array_like, shape (n,) or (n, 1)
            The galaxies' lg(M*/Msun).

        Returns
        -------
        ndarray, shape (n,)
            The sequence's lg(SFR/(Msun/yr)).

        Raises
        ------
        InputError
            If a value is implausible as lg M*.
        """
        check_is_fitted(self)
        lg_mass = _as_vector(X, "X")
        bad = ((lg_mass < 2) | (lg_mass > 15)) & self.check
        refuse_first(bad, lg_mass, "X", "is not lg(M*/Msun).", refuse_array)
        lg_sfr = self.slope_ * (lg_mass - INTERCEPT_LG_MASS) + self.intercept_
        if "turnover" in self._best:
            above = np.maximum(lg_mass - self._best["turnover"], 0)
            lg_sfr += (self._best["slope_above"] - self.slope_) * above
        return lg_sfr

    def classify(self, X: ArrayLike, y: ArrayLike) -> pd.DataFrame:
        """Return each galaxy's offset from the power law, and the populations it may belong to.

        Parameters
        ----------
        X : array_like, shape (n,) or (n, 1)
            The galaxies' lg(M*/Msun).
        y : array_like, shape (n,)
            Their lg(SFR/(Msun/yr)). An SFR of zero is −inf, and NaN is missing.

        Returns
        -------
        pandas.DataFrame
            The `offset` in dex, and the probabilities `p_sfs`, `p_low`, `p_intermediate`, `p_high`
            and `p_unmeasurable`. They sum to 1, or are NaN if the galaxy's bin has no mixture.

        Raises
        ------
        InputError
            If the lengths differ, or a value is implausible as a logarithm.
        """
        lg_mass = _as_vector(X, "X")
        lg_sfr = _as_vector(y, "y")
        if len(lg_mass) != len(lg_sfr):
            raise InputError(f"There are {len(lg_mass)} masses but {len(lg_sfr)} SFRs.")
        result = np.full((2 + len(LABELS), len(lg_mass)), np.nan)
        result[0] = lg_sfr - self.predict(lg_mass)
        refuse_first((lg_sfr > 5) & self.check, lg_sfr, "y", "is not lg SFR.", refuse_array)
        for number, rows in _in_bins(lg_mass, self.bin_width):
            low = self._unmeasurable(lg_sfr[rows])
            result[1:-1, rows[low]] = 0
            result[-1, rows[low]] = 1
            rows = rows[~low & ~np.isnan(lg_sfr[rows])]
            if number in self.mixtures_:
                labels = self.components_["label"][self.components_["bin"] == number].to_numpy()
                mixture = self.mixtures_[number][len(labels) - 1]
                shares = mixture.memberships(lg_sfr[rows] - lg_mass[rows])
                # Sum the components' shares by label. The last row, unmeasurable, gets none.
                result[1:, rows] = np.equal.outer([*LABELS, ""], labels.astype(str)) @ shares.T
        names = ["offset", *(f"p_{label}" for label in (*LABELS, "unmeasurable"))]
        index = y.index if isinstance(y, pd.Series) else None
        return pd.DataFrame(result.T, columns=names, index=index, copy=False)

    def _check_settings(self) -> None:
        """Raise an error for a setting that is out of range."""
        for name, (low, high) in _SETTING_RANGES.items():
            value = getattr(self, name)
            whole = isinstance(low, int)
            if not low <= value <= high or (whole and not isinstance(value, Integral)):
                kind = "a whole number" if whole else "a number"
                raise InputError(f"{name} must be {kind} from {low} to {high}, not {value}.")
        if self.mass_range is not None and not self.mass_range[0] < self.mass_range[1]:
            raise InputError(f"The mass range must go from low to high, not {self.mass_range}.")
        if self.volume is not None and not 0 < self.volume < np.inf:
            raise InputError(f"The volume must be positive, not {self.volume}.")

    def _logs(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """Return lg M* and lg SFR as checked arrays of floats."""
        units = Units(log_mass=True, log_sfr=True, check=self.check)
        try:
            return units.to_logs(_as_vector(X, "X"), _as_vector(y, "y"))
        except InputError as error:
            raise InputError(
                f"SFSFinder takes lg M* and lg SFR, which Units(...).to_logs gives. {error}"
            ) from None

    def _unmeasurable(self, lg_sfr: Floats) -> np.ndarray:
        """Return which SFRs are zero or below the floor."""
        return (lg_sfr < self.lg_sfr_floor) | np.isneginf(lg_sfr)

    def _fit_bins(
        self, lg_mass: Floats, lg_sfr: Floats, weight: Floats, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, LabelledMixtures, list[int]]:
        """Return the table of all bins, the labelled mixtures, and the bins that have one."""
        names = "max_components", "min_width", "n_init", "n_bootstrap"
        settings = {name: getattr(self, name) for name in names}
        described = {}
        fits = {}
        for number, rows in _in_bins(lg_mass, self.bin_width):
            mass = lg_mass[rows]
            sfr = lg_sfr[rows]
            w = weight[rows]
            sfr[self._unmeasurable(sfr)] = -np.inf
            low, high = np.round(np.array([number, number + 1]) * self.bin_width, 9)
            counts = _describe_bin(mass, sfr, weight=w, ssfr_cut=self.ssfr_cut)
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
        return bins, LabelledMixtures(list(fits.values()), **rule), list(fits)

    def _choose_bins(self, bins: pd.DataFrame) -> pd.DataFrame:
        """Add the columns `unresolved` and `usable`, which says if the power law takes the bin."""
        # Within three typical widths of many tied SFRs, the mixture fits those, not the sequence.
        unresolved = bins["lg_sfr"] < bins.pop("lg_sfr_tied") + 0.75
        low, high = (-np.inf, np.inf) if self.mass_range is None else self.mass_range
        wanted = bins["lg_mass"].between(low, high) & (~unresolved | bool(self.keep_unresolved))
        return bins.assign(unresolved=unresolved, usable=wanted & bins["bic_1"].notna())

    def _overall(
        self, bins: pd.DataFrame, labelled: LabelledMixtures, fitted: list[int]
    ) -> dict[str, Floats]:
        """Return the quantities over all bins, for the data and then for each replicate."""
        lg_mass = bins["lg_mass"][fitted].to_numpy()
        share, mean, width = np.where(bins["usable"][fitted], labelled.sfs(), np.nan)
        error = width / np.sqrt(share * [fit.n_effective for fit in labelled.fits])
        # None, False and True are switches; any other number is the turnover's mass.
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
        quiescent = labelled.quiescent() @ bins["total_weight"][fitted].to_numpy()
        quiescent += rest["f_below_cut"] @ rest["total_weight"]
        return {
            "slope": line.pop("slope"),
            "intercept": line.pop("intercept"),
            "width": np.ma.median(np.ma.masked_invalid(width), axis=1).filled(np.nan),
            "quiescent_fraction": quiescent / bins["total_weight"].sum(),
            **line,
        }

    def _sfr_density(self, terms: Floats, rng: np.random.Generator) -> Floats:
        """Return lg of the sum of the galaxies' SFRs per volume, then its bootstrap replicates."""
        total = terms.sum()
        variance = len(terms) * terms.var()
        draws = rng.gamma(total**2 / variance, variance / total, self.n_bootstrap)
        return np.log10(np.r_[total, draws])


def _as_vector(values: ArrayLike, name: str) -> Floats:
    """Return an array of shape (n,) or (n, 1) as floats of shape (n,)."""
    array = as_floats(values)
    if array.shape[1:] not in ((), (1,)):
        raise InputError(
            f"{name} must have one value for each galaxy, not the shape {array.shape}."
        )
    return array.reshape(-1)


def _as_weights(sample_weight: ArrayLike | None, n: int) -> Floats:
    """Return `n` weights, which are all 1 if none are given."""
    if sample_weight is None:
        return np.ones(n)
    weight = _as_vector(sample_weight, "sample_weight")
    if len(weight) != n:
        raise InputError(f"There are {n} galaxies but {len(weight)} weights.")
    bad = (weight < 0) | np.isinf(weight)
    refuse_first(bad, weight, "sample_weight", "is not a weight.", refuse_array)
    return weight


def _in_bins(lg_mass: Floats, width: float) -> Iterator[tuple[int, Ints]]:
    """Yield each occupied bin's number i, for i·width ≤ lg M* < (i + 1)·width, and its rows."""
    # The small addition puts a mass typed as 9.6 in the bin that starts there, despite rounding.
    number = np.floor(lg_mass / width + 1e-9)
    groups = pd.Series(number).groupby(number).indices
    for key in sorted(groups):
        yield int(key), groups[key]


def _weighted_median(values: Floats, weight: Floats) -> float:
    """Return the median, which is the usual one if the weights are equal; NaN without values."""
    if not len(values):
        return np.nan
    if np.ptp(weight) == 0:
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))


def _lowest_tied_sfr(lg_sfr: Floats) -> float:
    """Return the lowest lg SFR if over a tenth share it, as with quantised SFRs; or else NaN."""
    least = lg_sfr.min(initial=np.inf)
    return least if np.sum(lg_sfr < least + 0.01) > max(0.1 * len(lg_sfr), 10) else np.nan


def _describe_bin(
    lg_mass: Floats, lg_sfr: Floats, *, weight: Floats, ssfr_cut: float
) -> dict[str, float]:
    """Return one bin's counts and medians; lg SFR is −inf where it is unmeasurably low."""
    measured = np.isfinite(lg_sfr)
    active = lg_sfr - lg_mass > ssfr_cut
    # The bin's mass is that of the galaxies in its mixture, if it has any.
    placed = measured if measured.any() else ~measured
    return {
        "lg_mass": _weighted_median(lg_mass[placed], weight[placed]),
        "n": len(lg_mass),
        "n_unmeasurable": int((~measured).sum()),
        "n_effective": effective_number(weight[measured]),
        "total_weight": weight.sum(),
        "f_unmeasurable": weight[~measured].sum() / weight.sum(),
        "lg_sfr_tied": _lowest_tied_sfr(lg_sfr[measured]),
        "f_below_cut": weight[~active].sum() / weight.sum(),
        "lg_sfr_cut_median": _weighted_median(lg_sfr[active], weight[active]),
        "lg_sfr_median": _weighted_median(lg_sfr, weight),
    }
