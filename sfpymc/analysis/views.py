"""Slices in mass and running statistics that the figures show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sfpymc._types import Floats
from sfpymc.analysis import fitted, imitation, mocks
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.scales import coordinates
from sfpymc.inference.result import Fit


class Slice(NamedTuple):
    """The coordinates of two variables, such as their lg, in a slice of mass, as (galaxy, 2).

    `true` holds the mock galaxies above zero. `mock` and `data` are NaN but for detections, and
    `limits` is NaN but for the data's upper limits. Of a selected survey, `true` is still the whole
    population. None of them has a survey's calibration offset.
    """

    true: Floats
    mock: Floats
    data: Floats
    limits: Floats
    counts: dict[str, tuple[int, int]]  # "measured", "censored" and "missing"
    totals: dict[
        str, Floats
    ]  # entries of each variable, limits included, in "true", "mock", "data"
    weights: Floats  # of the data's galaxies, which `totals` adds up


def mass_slice(fit: Fit, variables: tuple[str, str], *, lg_mass: float, width: float) -> Slice:
    """Return the data and a large mock within `width` of an x."""
    survey = fitted.fitted_survey(fit)
    columns = [survey.variables.index(name) for name in variables]
    scales = [fitted.scales(fit)[name] for name in variables]
    made = mocks.mock(fit, 60_000, seed=0)
    rows = abs(made.apparent.lg_mass - lg_mass) <= width
    true = made.true[list(variables)].to_numpy()[rows]
    if made.apparent.selection is not None and rows.any():
        everyone = replace(made.apparent.subset(rows), selection=None)
        rng = np.random.default_rng(0)
        _, drawn, _ = imitation.draw_galaxies(fit, survey, everyone, made.parameters, rng)
        true = drawn[:, columns]

    def split(catalog: Catalog | None) -> tuple[Floats, Floats, np.ndarray]:
        """Return lg of the detections, lg of the upper limits, and the kinds in the slice."""
        if catalog is None:
            return np.empty((0, 2)), np.empty((0, 2)), np.empty((0, 2))
        in_slice = abs(catalog.lg_mass - lg_mass) <= width
        data = catalog.measurements[in_slice][:, columns]
        lg = coordinates(data.value, scales)
        detections = np.where(data.kind == Kind.DETECTED, lg, np.nan)
        limits = np.where(data.kind == Kind.UPPER_LIMIT, lg, np.nan)
        return detections, limits, data.kind

    mock, _, mock_kinds = split(fitted.without_offsets(fit, made.apparent))
    data, limits, kinds = split(fitted.calibrated_galaxies(fit))
    weights = np.ones(len(kinds))
    if fit.catalog is not None and fit.catalog.weights is not None and len(kinds):
        weights = fit.catalog.weights[abs(fit.catalog.lg_mass - lg_mass) <= width]
        weights = weights / weights.min()
    groups = {
        "measured": [Kind.DETECTED],
        "censored": [Kind.UPPER_LIMIT, Kind.LOWER_LIMIT],
        "missing": [Kind.MISSING],
    }
    counts = {
        label: tuple(np.isin(kinds, members).sum(axis=0)) for label, members in groups.items()
    }
    totals = {
        "true": np.full(2, len(true)),
        "mock": (mock_kinds != Kind.MISSING).sum(axis=0),
        "data": weights @ (kinds != Kind.MISSING),
    }
    return Slice(coordinates(true, scales), mock, data, limits, counts, totals, weights)


def running_mean(
    x: Floats, y: Floats, weights: Floats, edges: Floats, *, fewest: int = 5
) -> tuple[Floats, ...]:
    """Return the mean x, the mean y and its error in each bin that has enough points."""
    enough = np.histogram(x, edges)[0] >= fewest

    def total(values: Floats) -> Floats:
        return np.histogram(x, edges, weights=weights * values)[0][enough]

    count = total(np.ones(len(x)))
    mean_x, mean, square = (total(values) / count for values in (x, y, y**2))
    effective = count**2 / total(weights)
    return mean_x, mean, np.sqrt(np.maximum(square - mean**2, 0) / (effective - 1))
