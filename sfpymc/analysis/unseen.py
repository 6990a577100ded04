"""The galaxies that a selected survey did not list: how many, and with which thresholds.

A listed galaxy whose chance of that was P stands for 1/P galaxies with its x and its thresholds.
But far enough away no dwarf is listed at all, and nothing stands for those. If the survey's volume
is the same at every x, the giants at those distances supply the missing thresholds.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from sfpymc._types import Floats, Ints
from sfpymc.analysis import fitted, imitation
from sfpymc.catalog import Catalog
from sfpymc.inference.result import Fit

_NEIGHBOURS = 10  # on each side in x
_NEIGHBOURING_SHARE = 0.05  # of a selected survey, whose few distant galaxies stand for very many
_KNOTS = 21  # values of x at which each threshold's chance of being passed is worked out
_MOST_GALAXIES = 5000  # of one survey, that stand for its thresholds
_STEPS = 200
_MOST_CORRELATION = 0.1  # of x with the thresholds, beyond what the selection itself causes


@fitted.cached_per_fit
def galaxies_stood_for(fit: Fit) -> Floats:
    """Return how many galaxies, listed or not, each fitted one stands for, up to a factor."""
    catalog = fit.catalog
    assert catalog is not None
    chances = imitation.listing_chances_at(fit, catalog, fitted.typical_parameters(fit))
    # A galaxy that the model all but rules out says that the model fails, not that many are unseen.
    return _weights(catalog) / np.where(chances >= imitation.RAREST, chances, 1.0)


def lenders(fit: Fit, x: Floats, rng: np.random.Generator) -> Ints:
    """Pick a fitted galaxy for each x, whose survey and thresholds are like those of any galaxy.

    That is before the selection, so high thresholds are picked more often than they are listed.
    """
    catalog = fit.catalog
    assert catalog is not None
    order = np.argsort(catalog.x)
    first, last = _neighbourhoods(catalog, x)
    if catalog.selection is None and catalog.weights is None:
        return order[rng.integers(first, last)]

    counts = galaxies_stood_for(fit).copy()
    volumes = []
    for survey, rows in fitted.fitted_survey(fit).split(catalog):
        if survey.selected and (volume := _Volume.of(fit, rows, rng)):
            volumes.append((rows, volume))
            counts[rows] = _weights(catalog)[rows] / volume.listed_share(catalog.x[rows])
    total = np.r_[0.0, np.cumsum(counts[order])]
    places = np.searchsorted(total, rng.uniform(total[first], total[last]), side="right") - 1
    picks = order[places.clip(first, last - 1)]
    for rows, volume in volumes:
        is_own = np.isin(picks, rows)
        picks[is_own] = volume.lenders(catalog, x[is_own], rng)
    return picks


class _Volume(NamedTuple):
    """The thresholds of one survey, which before its selection are the same at every x."""

    rows: Ints  # of the fitted galaxies that stand for them, from the highest threshold down
    shares: Floats  # of all galaxies, listed or not, that have each one's thresholds
    knots: Floats
    listed: Floats  # the share of the galaxies at each knot that pass

    @classmethod
    def of(cls, fit: Fit, rows: Ints, rng: np.random.Generator) -> Self | None:
        """Fit that to some of the fitted galaxies. Return None if their thresholds depend on x."""
        assert fit.catalog is not None
        rows = rng.permutation(rows)[:_MOST_GALAXIES]  # so that ties fall in random order
        sample = fit.catalog.subset(rows)
        if np.ptp(sample.x) == 0:
            return None
        knots = np.linspace(sample.x.min(), sample.x.max(), _KNOTS)
        parameters = fitted.typical_parameters(fit)
        moved = (replace(sample, lg_mass=np.full(len(sample), x)) for x in knots)
        chances = np.array([imitation.listing_chances_at(fit, each, parameters) for each in moved])
        order = np.argsort(chances.mean(axis=0), kind="stable")
        chances = chances[:, order].clip(1e-12)
        nearest = _nearest(knots, sample.x[order])
        own = (nearest, np.arange(len(sample)))
        weights = _weights(sample)[order] * (chances[own] >= imitation.RAREST)
        if not weights.any():
            return None
        shares = _shares_of_thresholds(chances, nearest, weights)

        # Among the thresholds that are expected at its x, each galaxy's has a uniform rank.
        listed = chances @ shares
        ranks = np.cumsum(chances * shares, axis=1) / listed[:, None]
        by_chance = 3 / np.sqrt(len(sample))
        if abs(np.corrcoef(nearest, ranks[own])[0, 1]) > max(_MOST_CORRELATION, by_chance):
            return None
        return cls(rows[order], shares, knots, listed)

    def listed_share(self, x: Floats) -> Floats:
        """Return the share of the galaxies at some x that pass the selection."""
        return np.interp(x, self.knots, self.listed).clip(imitation.RAREST)

    def lenders(self, catalog: Catalog, x: Floats, rng: np.random.Generator) -> Ints:
        """Draw a threshold for each x, and return the neighbour in x that comes closest to it.

        A neighbour has errors that suit that x. But a threshold above all of theirs is kept.
        """
        drawn = rng.choice(len(self.rows), len(x), p=self.shares)
        sample = catalog.subset(self.rows)
        by_x = np.argsort(sample.x)
        nearest = _nearest(self.knots, x)
        for knot, (first, last) in enumerate(
            zip(*_neighbourhoods(sample, self.knots), strict=True)
        ):
            near = np.sort(by_x[first:last])
            is_matched = (nearest == knot) & (drawn >= near[0])
            drawn[is_matched] = near[_nearest(near, drawn[is_matched])]
        return self.rows[drawn]


def _nearest(points: np.ndarray, values: np.ndarray) -> Ints:
    """Return the index of the point nearest to each value. The points are in rising order."""
    return np.searchsorted((points[:-1] + points[1:]) / 2, values)


def _weights(catalog: Catalog) -> Floats:
    """Return the galaxies' weights, of which the greatest is 1."""
    if catalog.weights is None:
        return np.ones(len(catalog))
    return catalog.weights / catalog.weights.max()


def _neighbourhoods(catalog: Catalog, x: Floats) -> tuple[Ints, Ints]:
    """Return where the neighbours of each x begin and end, among the galaxies sorted by x."""
    side = _NEIGHBOURS
    if catalog.selection is not None:
        side = max(side, round(_NEIGHBOURING_SHARE * len(catalog)))
    ordered = np.sort(catalog.x)
    # All the galaxies of the very same x are neighbours, as every galaxy is where there is no x.
    first = np.searchsorted(ordered, x, side="left") - side
    last = np.searchsorted(ordered, x, side="right") + side
    return np.maximum(first, 0), np.minimum(last, len(catalog))


def _shares_of_thresholds(chances: Floats, nearest: Ints, weights: Floats) -> Floats:
    """Return the share of all galaxies, listed or not, that have each listed one's thresholds.

    The `chances` of being listed are by (knot, galaxy). Before the selection, the thresholds are
    taken to be independent of x. The result has the greatest likelihood.
    """
    listed = np.bincount(nearest, weights, minlength=len(chances))
    shares = weights / weights.sum()
    for _ in range(_STEPS):
        numbers = listed / (chances @ shares)
        shares = weights / (numbers @ chances)
        shares /= shares.sum()
    return shares
