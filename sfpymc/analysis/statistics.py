"""The statistics that papers quote: medians, means and shares of the whole population."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp, ndtr, ndtri

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._summary import BANDS
from sfpymc._types import Floats, Ints
from sfpymc.analysis import fitted
from sfpymc.analysis.gas import roles
from sfpymc.analysis.groups import Part, members
from sfpymc.inference.result import Fit
from sfpymc.likelihood.marginals import Mixture

type Statistic = Literal["peak", "median", "mean", "mean_lg"]

STATISTICS: dict[Statistic, str] = {  # each with its name in words
    "peak": "peak",
    "median": "median",
    "mean": "mean",
    "mean_lg": "mean logarithm",
}
SSFR_CUT = -11.0  # lg(sSFR·yr)
_TOLERANCE = 1e-6  # dex, of a median


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """The peak, median, mean and mean logarithm of true values, at some masses.

    `population_statistics` makes it. All four are given as logarithms. For a variable on a linear
    scale they are the values themselves, and `mean_lg` equals `lg_mean`.

    Parameters
    ----------
    variables : tuple of str
        The names along the last axis.
    units : tuple of str
        Their units. One that is unknown is empty, as is that of a gas fraction.
    lg_mass : ndarray of shape (mass,)
        The stellar masses, as lg(M*/Msun), or the values of the fit's own x.
    lg_peak : ndarray of shape (draw, mass, variable)
        The main population's peak, as in `sequences`.
    lg_median : ndarray of shape (draw, mass, variable)
        The lg of the median. It is −inf where half of the galaxies or more are exactly zero.
    lg_mean : ndarray of shape (draw, mass, variable)
        The lg of the mean, which is what stacking measures.
    mean_lg : ndarray of shape (draw, mass, variable)
        The mean of the lg, over the galaxies whose value is above zero. An exact zero has no lg.
    zero_fraction : ndarray of shape (draw, mass, variable)
        The share of exact zeros, which `mean_lg` leaves out.
    passive_fraction : ndarray of shape (draw, mass)
        The share outside the main population: the quiescent galaxies, and those with exactly zero
        SFR. With no SFR, the first variable counts.
    low_ssfr_fraction : ndarray of shape (draw, mass) or None
        The share whose sSFR is below the cut, which is the quiescent fraction of most papers. It is
        None unless the fit is of an SFR in a known unit against stellar mass.
    per_mass : bool, default False
        Whether the variables are divided by the stellar mass.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> found = analysis.population_statistics(analysis.shipped_fit(), [9.5, 10.5], draws=20)
    >>> found.of("MHI", "median").shape
    (20, 2)
    """

    variables: tuple[str, ...]
    units: tuple[str, ...]
    lg_mass: Floats
    lg_peak: Floats
    lg_median: Floats
    lg_mean: Floats
    mean_lg: Floats
    zero_fraction: Floats
    passive_fraction: Floats
    low_ssfr_fraction: Floats | None
    per_mass: bool = False

    def of(self, variable: str, statistic: Statistic) -> Floats:
        """Return the draws of one statistic of one variable.

        Parameters
        ----------
        variable : str
            One of `variables`.
        statistic : {"peak", "median", "mean", "mean_lg"}
            Which statistic.

        Returns
        -------
        ndarray of shape (draw, mass)
            Its logarithm or, on a linear scale, its value.

        Raises
        ------
        InputError
            If the variable or the statistic is unknown.
        """
        if variable not in self.variables:
            raise InputError(f"{variable!r} is not one of {', '.join(self.variables)}.")
        if statistic not in STATISTICS:
            raise InputError(f"{statistic!r} is not one of {', '.join(STATISTICS)}.")
        arrays = {
            "peak": self.lg_peak,
            "median": self.lg_median,
            "mean": self.lg_mean,
            "mean_lg": self.mean_lg,
        }
        return arrays[statistic][..., self.variables.index(variable)]

    def table(self) -> pd.DataFrame:
        """Return every statistic with its bands.

        Returns
        -------
        pandas.DataFrame
            A row for each `observable`, `statistic` and `x`, with the `unit`, the posterior's
            `median`, and its quantiles `q025`, `q16`, `q84` and `q975`. Per unit mass, an
            observable is named like "SFR/Mstar". The shares of all galaxies have none.
        """
        curves: list[tuple[str, str, str, Floats]] = []
        for k, (name, unit) in enumerate(zip(self.variables, self.units, strict=True)):
            label = f"{name}/Mstar" if self.per_mass else name
            curves += [(label, each, unit, self.of(name, each)) for each in STATISTICS]
            if self.zero_fraction[..., k].any():
                curves.append((name, "zero_fraction", "", self.zero_fraction[..., k]))
        curves.append(("", "passive_fraction", "", self.passive_fraction))
        if self.low_ssfr_fraction is not None:
            curves.append(("", "low_ssfr_fraction", "", self.low_ssfr_fraction))
        levels = {"median": 0.5} | BANDS
        # The quantiles are not interpolated, because a median can be −inf.
        draws = np.concatenate([each[-1] for each in curves], axis=1)
        bands = np.quantile(draws, list(levels.values()), axis=0, method="inverted_cdf")
        keys = [(*each[:-1], x) for each in curves for x in self.lg_mass]
        table = pd.DataFrame(keys, columns=["observable", "statistic", "unit", "x"])
        return table.assign(**dict(zip(levels, bands, strict=True)))

    def __repr__(self) -> str:
        draws, masses, _ = self.lg_peak.shape
        return f"<Statistics of {', '.join(self.variables)}: {draws} draws at {masses} values of x>"


def population_statistics(
    fit: Fit,
    lg_mass: ArrayLike | None = None,
    *,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    per_mass: bool = False,
    main_only: bool = False,
    ssfr_cut: float = SSFR_CUT,
    draws: int | None = 400,
) -> Statistics:
    """Return the median, mean and mean logarithm of the whole population, beside its peak.

    They are statistics of true values. They include the outliers, the quiescent population and the
    exact zeros, except that the mean logarithm must leave the zeros out.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    lg_mass : float or array_like of shape (mass,), optional
        The stellar masses, as lg(M*/Msun), or the values of the fit's own x. By default the pivot.
    group : str, optional
        One of `group_names`. By default the result is for the whole sample.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    per_mass : bool, default False
        Divide by the stellar mass, for the sSFR in 1/yr and for gas fractions. Variables on a
        linear scale are then left out.
    main_only : bool, default False
        Take the median and the means over the main, star-forming population with its outliers. The
        shares stay those of all galaxies.
    ssfr_cut : float, default -11
        The lg(sSFR·yr) below which a galaxy counts in `low_ssfr_fraction`.
    draws : int or None, default 400
        How many posterior draws to use. None uses all.

    Returns
    -------
    Statistics
        Arrays of shape (draw, mass, variable), and a `table` of their bands.

    Raises
    ------
    InputError
        If the masses or the cut are not logarithms, a group or a covariate is unknown, or
        `per_mass` is asked of a fit that has no stellar mass or no positive variable.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> fractions = analysis.population_statistics(fit, [9.5, 10.5], per_mass=True)
    >>> fractions.units
    ('1/yr', '', '')
    >>> print(fractions.of("MHI", "median").mean(axis=0).round(0))
    [-0. -1.]
    """
    if not -20 < ssfr_cut < -5:
        raise InputError(f"Give the cut as lg(sSFR·yr), such as -11, not {ssfr_cut:g}.")
    spec = fitted.model_of(fit)
    masses = fitted.x_values(fit, lg_mass)
    sample = members(
        fit, fitted.parameter_draws(fit, draws), masses, group=group, covariates=covariates
    )
    main = sample.main()
    everyone = [main]
    if sample.populations[0].quiescent_logit is not None:
        everyone.append(sample.quiescent())

    lg_values = []
    for k in range(len(spec.names)):
        values = _Values.of([main] if main_only else everyone, k, with_zeros=not main_only)
        scale = main.scale(k)
        lg_mean = values.lg_mean() if scale.is_positive else values.mean_lg()
        averages = np.array([values.median(), lg_mean, values.mean_lg()])
        lg_values.append([main.lg_peak(k), *(scale.origin + scale.step * averages)])
    lg_peak, lg_median, lg_mean, mean_lg = np.stack(lg_values, axis=-1)
    found = Statistics(
        variables=spec.names,
        units=tuple(fitted.units(fit)[name] for name in spec.names),
        lg_mass=masses,
        lg_peak=lg_peak,
        lg_median=lg_median,
        lg_mean=lg_mean,
        mean_lg=mean_lg,
        zero_fraction=sample.zero_fraction(),
        passive_fraction=(1 - main.weights[:, :, spec.leading].sum(axis=-1)).clip(0, 1),
        low_ssfr_fraction=_low_ssfr_fraction(fit, everyone, masses + ssfr_cut),
    )
    return per_unit_mass(fit, found) if per_mass else found


def per_unit_mass(fit: Fit, found: Statistics) -> Statistics:
    """Return the statistics of a fit's positive variables, divided by the stellar mass."""
    fitted.require_mass(fit, "values per unit stellar mass")
    names = fitted.model_of(fit).positive
    if not names:
        raise InputError("A variable on a linear scale cannot be divided by the stellar mass.")
    chosen = [found.variables.index(name) for name in names]
    units, factors = zip(*(unit_per_mass(found.units[k]) for k in chosen), strict=True)
    shift = np.log10(factors) - found.lg_mass[:, None]
    return replace(
        found,
        variables=names,
        units=units,
        lg_peak=found.lg_peak[..., chosen] + shift,
        lg_median=found.lg_median[..., chosen] + shift,
        lg_mean=found.lg_mean[..., chosen] + shift,
        mean_lg=found.mean_lg[..., chosen] + shift,
        zero_fraction=found.zero_fraction[..., chosen],
        per_mass=True,
    )


def unit_per_mass(unit: str) -> tuple[str, float]:
    """Return what a unit becomes when it is divided by Msun, with the factor of the conversion."""
    for standard, divided in (("Msun", ""), ("Msun/yr", "1/yr")):
        if np.isfinite(factor := fitted.conversion(unit, standard)):
            return divided, factor
    return f"({unit})/Msun" if unit else "", 1.0


def _low_ssfr_fraction(fit: Fit, everyone: list[Part], lg_sfr: Floats) -> Floats | None:
    """Return the share below an lg SFR in Msun/yr at each mass, if the fit can tell."""
    lg_unit = roles.lg_to_standard(fit).get("sfr", np.nan)
    if not fitted.axis(fit).is_mass or np.isnan(lg_unit):
        return None
    sfr = _Values.of(everyone, roles.indices(fit)["sfr"], with_zeros=True)
    return sfr.share_below(lg_sfr - lg_unit)


@dataclass(frozen=True, eq=False)
class _Values:
    """One variable's distribution: a weighted sum of components, and exact zeros for the rest."""

    components: list[Mixture]  # each of shape (draw, mass)
    weights: Floats  # (component, draw, mass)

    @classmethod
    def of(cls, parts: list[Part], k: int, *, with_zeros: bool) -> "_Values":
        """Gather variable `k` from some parts of the sample."""
        components = [each for part in parts for each in part.marginals(k)]
        weights = np.concatenate([np.moveaxis(part.weights[:, :, k], -1, 0) for part in parts])
        weights = np.maximum(weights, np.finfo(float).tiny)
        return cls(components, weights if with_zeros else weights / weights.sum(axis=0))

    def lg_mean(self) -> Floats:
        """Return lg⟨y⟩."""
        weights, lg_means, _ = self._means()
        return logsumexp(LN10 * lg_means, b=weights, axis=0) / LN10

    def mean_lg(self) -> Floats:
        """Return ⟨lg y⟩ over the values above zero."""
        weights, _, mean_lgs = self._means()
        return np.average(mean_lgs, weights=weights, axis=0)

    def share_below(self, lg_y: Floats) -> Floats:
        """Return the share at or below some values, with the zeros."""
        return (1 - self._share_above(lg_y, ...)).clip(0, 1)

    def median(self) -> Floats:
        """Return the lg of the median, which is −inf where that is zero."""
        above_zero = self.weights.sum(axis=0)
        is_positive = above_zero > 0.5
        # Each component has its own value with half of all galaxies above it. These bracket the
        # median.
        score = -ndtri(np.where(is_positive, 0.5 / above_zero, 0.5))[..., None]
        bounds = np.array([each.quantile(score)[..., 0] for each in self.components])
        bounds = np.log10(np.maximum(bounds, np.finfo(float).tiny))
        if len(bounds) == 1:
            return np.where(is_positive, bounds[0], -np.inf)

        def excess(lg_y: Floats, draw: Ints, mass: Ints) -> Floats:
            return self._share_above(lg_y, (draw, mass)) - 0.5

        bracket = (bounds.min(axis=0) - 0.01, bounds.max(axis=0) + 0.01)
        places = tuple(np.indices(above_zero.shape))
        found = find_root(excess, bracket, args=places, tolerances={"xatol": _TOLERANCE})
        return np.where(is_positive & found.success, found.x, -np.inf)

    def _share_above(self, lg_y: Floats, where: Any) -> Floats:
        """Return the share above some values, at an index into (draw, mass)."""
        y = 10 ** lg_y[..., None].clip(-300, 300)
        pairs = zip(self.components, self.weights, strict=True)
        shares = [weight[where] * ndtr(-each[where].score(y)[0][..., 0]) for each, weight in pairs]
        return np.sum(shares, axis=0)

    def _means(self) -> Floats:
        """Return the weight, lg⟨y⟩ and ⟨lg y⟩ of each component's main part and outliers."""
        rows = []
        for each, weight in zip(self.components, self.weights, strict=True):
            rows.append([weight * (1 - each.outlier_fraction), *each.main.means()])
            rows.append([weight * each.outlier_fraction, *each.outliers.means()])
        return np.swapaxes(rows, 0, 1)
