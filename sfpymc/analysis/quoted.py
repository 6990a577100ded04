"""The whole population's statistics at the pivot, as the screen and the report give them."""

from typing import NamedTuple

import numpy as np

from sfpymc._rounding import with_error
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.groups import affordable
from sfpymc.analysis.selection import EXTRAPOLATED, is_extrapolated
from sfpymc.analysis.statistics import SSFR_CUT, Statistic, population_statistics
from sfpymc.inference.result import Fit

HEADINGS: dict[Statistic, str] = {"median": "lg median", "mean": "lg mean", "mean_lg": "mean lg"}
_DRAWS = 400


class Quoted(NamedTuple):
    """A table of text, and the sentences that go below it."""

    rows: dict[str, dict[str, str]]  # by variable, and then by heading
    remarks: list[str]


@fitted.cached_per_fit
def quoted_statistics(fit: Fit) -> Quoted:
    """Return each variable's median and means, with what a reader must know of them."""
    found = population_statistics(fit, draws=affordable(fit, _DRAWS))
    rows = {
        name: {heading: _as_text(found.of(name, each)) for each, heading in HEADINGS.items()}
        for name in found.variables
    }
    remarks = []
    if found.zero_fraction.any():
        remarks.append("The mean lg leaves out the exact zeros.")
    if linear := fitted.model_of(fit).linear:
        remarks.append(f"For {', '.join(linear)}, these are the values themselves, with no lg.")
    if found.low_ssfr_fraction is not None:
        share = _as_text(found.low_ssfr_fraction)
        remarks.append(f"The share with lg sSFR below {SSFR_CUT:g} is {share}.")
    if is_extrapolated(fit):
        remarks.append(EXTRAPOLATED)
    return Quoted(rows, remarks)


def _as_text(draws: Floats) -> str:
    """Return a statistic's value and error. A median can be zero, which has no logarithm."""
    low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], method="inverted_cdf")
    if middle == -np.inf:
        return "most are zero"
    return "may be zero" if low == -np.inf else with_error(middle, (high - low) / 2)
