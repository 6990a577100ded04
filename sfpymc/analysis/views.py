"""Densities and running statistics that the figures show."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from sfpymc._types import Floats
from sfpymc.analysis import fitted, mocks
from sfpymc.catalog import Catalog, Kind
from sfpymc.inference.result import Fit

_CELLS = 90


class Density(NamedTuple):
    """A smoothed density of (x, y) on a grid, with the `levels` that hold 95% and 68% of it."""

    x: Floats
    y: Floats
    values: Floats  # (y, x)
    levels: Floats


class Slice(NamedTuple):
    """lg of two variables in a slice of mass, each array of shape (galaxy, 2).

    `true` holds the mock galaxies above zero. `mock` and `data` are NaN but for detections, which
    follow one censoring rule, and `limits` is NaN but for the data's upper limits.
    """

    true: Floats
    mock: Floats
    data: Floats
    limits: Floats
    counts: dict[str, tuple[int, int]]  # "measured", "censored" and "missing"
    totals: dict[str, Floats]  # how many entries of each variable each of the three stands for


def mass_slice(fit: Fit, variables: tuple[str, str], *, lg_mass: float, width: float) -> Slice:
    """Return the data and a large mock within `width` of a mass."""
    survey = fitted.fitted_survey(fit)
    columns = [survey.variables.index(name) for name in variables]
    made = mocks.mock(fit, 60_000, seed=0)
    rows = abs(made.apparent.lg_mass - lg_mass) <= width
    true = made.true[list(variables)].to_numpy()[rows]

    def split(catalog: Catalog | None) -> tuple[Floats, Floats, np.ndarray]:
        if catalog is None:
            return np.empty((0, 2)), np.empty((0, 2)), np.empty((0, 2))
        data = survey.censor(catalog.measurements)[abs(catalog.lg_mass - lg_mass) <= width][
            :, columns
        ]
        lg = _lg(data.value)
        found, limits = (
            np.where(data.kind == k, lg, np.nan) for k in (Kind.DETECTED, Kind.UPPER_LIMIT)
        )
        return found, limits, data.kind

    (mock, _, mock_kinds), (data, limits, kinds) = split(made.apparent), split(fit.catalog)
    groups = {
        "measured": [Kind.DETECTED],
        "censored": [Kind.UPPER_LIMIT, Kind.LOWER_LIMIT],
        "missing": [Kind.MISSING],
    }
    counts = {label: tuple(np.isin(kinds, some).sum(axis=0)) for label, some in groups.items()}
    totals = {
        "true": np.full(2, len(true)),
        "mock": (mock_kinds != Kind.MISSING).sum(axis=0),
        "data": (kinds != Kind.MISSING).sum(axis=0),
    }
    return Slice(_lg(true), mock, data, limits, counts, totals)


def density(points: Floats) -> Density | None:
    """Return the density of the finite (point, 2) pairs; None if they are too few."""
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 200:
        return None
    low, quarter, upper, high = np.quantile(points, [0.002, 0.25, 0.75, 0.9995], axis=0)
    spans = np.column_stack([low - 0.3, high + 0.3])
    counts, *edges = np.histogram2d(points[:, 0], points[:, 1], bins=_CELLS, range=spans)
    cells = 0.5 * (upper - quarter) * len(points) ** (-1 / 6) / np.ptp(spans, axis=1) * _CELLS
    values = gaussian_filter(counts, cells, mode="constant")
    ordered = np.sort(values, axis=None)
    levels = np.interp([0.05, 0.32], np.cumsum(ordered) / len(points), ordered)
    x, y = ((edge[1:] + edge[:-1]) / 2 for edge in edges)
    return Density(x, y, values.T, levels)


def running_mean(x: Floats, y: Floats, edges: Floats, *, fewest: int = 5) -> tuple[Floats, ...]:
    """Return the mean x, the mean y and its error in each bin that has enough points."""
    sums = [np.histogram(x, edges, weights=w)[0] for w in (np.ones(len(x)), x, y, y**2)]
    count, *totals = (total[sums[0] >= fewest] for total in sums)
    mean_x, mean, square = (total / count for total in totals)
    return mean_x, mean, np.sqrt(np.maximum(square - mean**2, 0) / (count - 1))


def _lg(values: Floats) -> Floats:
    return np.log10(np.where(values > 0, values, np.nan))
