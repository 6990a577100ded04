"""Bins of stellar mass, and what can be counted in them without a mixture."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sfpymc._types import Floats, Ints


def in_bins(lg_mass: Floats, width: float) -> Iterator[tuple[int, Ints]]:
    """Yield each occupied bin's number i, for i·width ≤ lg M* < (i + 1)·width, and its rows."""
    # The nudge puts a mass typed as 9.6 in the bin that starts there, despite rounding.
    number = np.floor(lg_mass / width + 1e-9)
    groups = pd.Series(number).groupby(number).indices
    for key in sorted(groups):
        yield int(key), groups[key]


def weighted_median(values: Floats, weight: Floats) -> float:
    """Return the median, which is the usual one if the weights are equal; NaN without values."""
    if not len(values):
        return np.nan
    if np.ptp(weight) == 0:
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))


def effective_number(weight: Floats) -> float:
    """Return Kish's number of equal galaxies that hold as much information as these."""
    if not len(weight):
        return 0.0
    scaled = weight / weight.max()
    return float(scaled.sum() ** 2 / np.square(scaled).sum())


def _pile(lg_sfr: Floats) -> float:
    """Return the least SFR if over a tenth share it, as when one star particle sets it; or NaN."""
    least = lg_sfr.min(initial=np.inf)
    return least if np.sum(lg_sfr < least + 0.01) > max(0.1 * len(lg_sfr), 10) else np.nan


def describe_bin(
    lg_mass: Floats, lg_sfr: Floats, *, weight: Floats, ssfr_cut: float
) -> dict[str, float]:
    """Return one bin's counts and medians; lg SFR is −inf where it is unmeasurably low."""
    measured = np.isfinite(lg_sfr)
    active = lg_sfr - lg_mass > ssfr_cut
    placed = measured if measured.any() else ~measured
    return {
        "lg_mass": weighted_median(lg_mass[placed], weight[placed]),
        "n": len(lg_mass),
        "n_unmeasurable": int((~measured).sum()),
        "n_effective": effective_number(weight[measured]),
        "total_weight": weight.sum(),
        "f_unmeasurable": weight[~measured].sum() / weight.sum(),
        "lg_sfr_pile": _pile(lg_sfr[measured]),
        "f_below_cut": weight[~active].sum() / weight.sum(),
        "lg_sfr_cut_median": weighted_median(lg_sfr[active], weight[active]),
        "lg_sfr_median": weighted_median(lg_sfr, weight),
    }
