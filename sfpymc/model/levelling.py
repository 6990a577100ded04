"""Subtracting a rough line from a regression's y, where the points lie very close to a line.

The likelihood works with the correlation of x and y. That rounds to 1 for such points as the times
of an ephemeris. What is left after a rough line has an ordinary correlation, and the same fit.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.scales import Linear
from sfpymc.catalog.shared import ErrorCorrelation, correlation_matrices

_SHORT_OF_ONE = 0.9999  # keeps a correlation possible where all of y's error comes from x


def can_be_levelled(catalog: Catalog) -> bool:
    """Return whether y less a line in the measured x is itself a measurement of a known kind."""
    data = catalog.measurements
    is_plain = (data.kind == Kind.DETECTED).all() and not data.asymmetry.any()
    return bool(is_plain and catalog.selection is None and not catalog.shared_errors)


def rough_slopes(catalog: Catalog) -> Floats:
    """Return the slopes of y on the predictors by least squares, in their own units."""
    values = catalog.measurements.value
    offsets = values - values.mean(axis=0)
    spreads = offsets[:, :-1].std(axis=0)
    return np.linalg.lstsq(offsets[:, :-1] / spreads, offsets[:, -1])[0] / spreads


def levelled(catalog: Catalog, slopes: Floats, scale: Linear | None = None) -> Catalog:
    """Return the points with slopes · (x − its origin) subtracted from y, and with those errors.

    The new y is on the `scale`. By default that is set by its spread and its errors.
    """
    data = catalog.measurements
    names = catalog.variables
    value = np.array(data.value)
    value[:, -1] -= (data.value - data.origin)[:, :-1] @ slopes

    identity = np.eye(len(names))
    mixing = np.vstack([identity[:-1], np.append(-slopes, 1.0)])
    root = mixing * data.error[:, None]
    pairs = catalog.error_correlations
    covariance = root @ (correlation_matrices(pairs, names) if pairs else identity) @ root.mT
    covariance[:, -1, -1] += np.spacing(abs(data.value[:, -1]).max()) ** 2  # y's own rounding
    error = np.sqrt(np.linalg.diagonal(covariance))
    correlations = []
    for j, k in combinations(range(len(names)), 2):
        if covariance[:, j, k].any():
            product = np.maximum(error[:, j] * error[:, k], np.finfo(float).tiny)
            correlation = _SHORT_OF_ONE * covariance[:, j, k] / product
            correlations.append(ErrorCorrelation((names[j], names[k]), correlation))

    if scale is None:
        spread = max(value[:, -1].std(), np.median(error[:, -1]), np.ptp(value[:, -1]) / 60)
        scale = Linear(float(np.median(value[:, -1])), float(2 * spread))
    return replace(
        catalog,
        measurements=replace(data, value=value, error=error),
        error_correlations=correlations,
        scales=(*catalog.scales[:-1], scale),
    )
