"""How much of a population its selection lets a survey see."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.analysis import fitted, imitation, sequence
from sfpymc.catalog import Catalog, Kind
from sfpymc.inference.result import Fit
from sfpymc.model.hidden import hides_zeros, never_zero

_MOST_DRAWS = 200
_FEWEST_DRAWS = 20
_DRAWS_TIMES_GALAXIES = 1_000_000
_PLACES = 41  # values of x at which the sequence is compared with the thresholds
_NEIGHBOURS = 0.3  # the share of the galaxies, nearest in x, whose thresholds count at one place
_FEWEST_NEIGHBOURS = 50
_MOST_NEIGHBOURS = 1000
_ENOUGH_UNCUT = 10  # neighbours with no cut, which show where the sequence lies by themselves
EXTRAPOLATED = (
    "The sample is selected. What lies beyond its thresholds is the model's extrapolation, which "
    "can lack passive galaxies altogether."
)


@dataclass(frozen=True, eq=False, repr=False)
class Visibility:
    """What a fit says of the galaxies that its survey could not see.

    `visibility` makes it. Printing it gives the same in words.

    Parameters
    ----------
    seen_share : ndarray of shape (draw,)
        The share of the fitted population that would have passed the selection. Each galaxy stands
        for 1/`probability` others, but for no more than the sample has.
    probability : ndarray of shape (galaxy,)
        The probability that a galaxy with this one's x, errors and thresholds would be listed.
    remarks : tuple of str
        Sentences on what the selection hides.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> print(analysis.Visibility([0.30, 0.32], [0.3, 0.3], ()))
    The selection lets about 31% of the fitted population be seen.
    """

    seen_share: Floats
    probability: Floats
    remarks: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Visibility: {np.median(self.seen_share):.0%} of the population>"

    def __str__(self) -> str:
        percent = float(f"{100 * np.median(self.seen_share):.2g}")
        share = f"The selection lets about {percent:g}% of the fitted population be seen."
        return " ".join([share, *self.remarks])


def visibility(fit: Fit) -> Visibility | None:
    """Return how much of the population a selected sample could have seen.

    The population is that of the sample's own x and thresholds. It leaves out the galaxies of which
    the data say nothing: those where none was listed, and a passive population that is hidden.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.

    Returns
    -------
    Visibility or None
        The result, or None if the fit's catalogue has no selection.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> print(analysis.visibility(analysis.shipped_fit()))
    None
    """
    return _visibility(fit)


@fitted.cached_per_fit
def _visibility(fit: Fit) -> Visibility | None:
    catalog = fit.catalog
    if catalog is None or not fitted.has_model(fit) or catalog.selection is None:
        return None
    count = np.clip(_DRAWS_TIMES_GALAXIES // len(catalog), _FEWEST_DRAWS, _MOST_DRAWS)
    probability = imitation.listing_chances(fit, catalog, fitted.parameter_draws(fit, int(count)))
    stand_for = 1 / np.maximum(probability, 1 / len(catalog))
    seen_share = 1 / np.average(stand_for, axis=1, weights=catalog.weights)
    remarks = _remarks(fit, fitted.without_offsets(fit, catalog))
    return Visibility(seen_share, np.median(probability, axis=0), remarks)


def _remarks(fit: Fit, catalog: Catalog) -> tuple[str, ...]:
    """Return sentences on where each sequence is extrapolated, and on any hidden galaxies."""
    spec = fitted.model_of(fit)
    axis = catalog.axis
    x = np.linspace(catalog.x.min(), catalog.x.max(), _PLACES if axis.exists else 1)
    peaks = np.median(sequence.sequences(fit, x, draws=_FEWEST_DRAWS).lg_peak, axis=0)
    remarks = []
    for k, name in enumerate(catalog.variables):
        is_beyond = Thresholds.near(catalog, name, x).exclude(peaks[:, k])
        if is_beyond.any():
            ends = np.flatnonzero(np.diff(is_beyond, prepend=False, append=False)).reshape(-1, 2)
            spans = [axis.span(x[first], x[end - 1], decimals=1) for first, end in ends]
            where = f"At {' and '.join(spans)} the" if axis.exists else "The"
            remarks.append(
                f"{where} peak of {catalog.label(name)} lies beyond most galaxies' thresholds, so "
                "it depends on the shape that the model assumes."
            )
    if spec.zeros == "none" and not spec.quiescent and hides_zeros(catalog):
        remarks.append(
            "Galaxies far below the thresholds leave no trace, so no passive share was fitted. "
            "The results describe the other galaxies."
        )
    if hidden := never_zero(spec):
        remarks.append(
            f"Galaxies with no {' or '.join(map(catalog.label, hidden))} leave no trace, so their "
            "share was not fitted. The results describe the other galaxies."
        )
    return tuple(remarks)


def is_extrapolated(fit: Fit) -> bool:
    """Return whether a sample is selected, with hardly any galaxies that were free of the cuts."""
    if fit.catalog is None:
        if "survey" not in fit.tree.attrs:
            return False
        survey = fitted.fitted_survey(fit)
        return all(part.selected for part in survey.parts.values() or [survey])
    selection = fit.catalog.selection
    if selection is None:
        return False
    return int(np.count_nonzero(~selection.has_cut.any(axis=1))) < _ENOUGH_UNCUT


class Thresholds(NamedTuple):
    """One variable's median thresholds at some values of x, as coordinates. NaN means no cut."""

    lower: Floats
    upper: Floats
    is_anchored: Bools  # whether enough galaxies there were measured with no cut

    @classmethod
    def near(cls, catalog: Catalog, variable: str, x: Floats) -> "Thresholds":
        """Return those of the galaxies that lie nearest to each x."""
        lower, upper = np.full((2, len(x)), np.nan)
        is_anchored = np.zeros(len(x), bool)
        k = catalog.variables.index(variable)
        if catalog.selection is None or not catalog.selection.has_cut[:, k].any():
            return cls(lower, upper, is_anchored)
        rows = np.flatnonzero(catalog.measurements.kind[:, k] != Kind.MISSING)
        count = np.clip(_NEIGHBOURS * len(rows), _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS)
        for i, place in enumerate(x):
            distance = abs(catalog.x[rows] - place)
            farthest = np.quantile(distance, min(count / len(rows), 1.0))
            cuts = catalog.selection[rows[distance <= farthest], k]
            is_anchored[i] = np.count_nonzero(~cuts.has_cut) >= _ENOUGH_UNCUT
            for medians, thresholds in ((lower, cuts.above), (upper, cuts.below)):
                if not np.isnan(thresholds).all():
                    medians[i] = catalog.scales[k].coordinate(np.nanmedian(thresholds))
        return cls(lower, upper, is_anchored)

    def exclude(self, peak: Floats) -> Bools:
        """Return where a sequence lies beyond the thresholds, with nothing else to anchor it."""
        return ((peak < self.lower) | (peak > self.upper)) & ~self.is_anchored


def selection_rows(fit: Fit) -> dict[str, Floats]:
    """Return the draws of the summary's row on the selection, if there is one."""
    found = visibility(fit)
    return {} if found is None else {"seen_share": found.seen_share}
