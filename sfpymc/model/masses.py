"""The integral over each galaxy's true stellar mass, which is Gaussian about the catalogue's."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind, Measurements
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.population import Form, correlations
from sfpymc.likelihood.scores import LN10

# Nodes a galaxy, coarse to fine. The last rule only checks the one before.
COUNTS = np.array([1, 3, 5, 9, 17, 33, 65, 129, 257, 513, 1025])
# What each resolves: errors in dex under sequences as broad as xGASS's; and, to 1%, a Gaussian
# likelihood that is narrower than the error by the root of this factor.
_ERRORS = (0.0, 0.04, 0.12, 0.18, 0.3, 0.7)
_PRECISIONS = (0.0, 0.55, 1.3, 3.0, 5.6, 18.0, 54.0, 153.0, 440.0)


class MassNodes(NamedTuple):
    """Nodes of all galaxies in one list, so that a few poor masses do not make the others dear.

    Attributes
    ----------
    owner, offset, weight : (node,)
        The node's galaxy, its distance from the catalogue's mass in errors, and its weight.
    """

    owner: Ints
    offset: Floats
    weight: Floats

    @classmethod
    def of(cls, counts: Ints) -> Self:
        """Return `counts` nodes for each galaxy."""
        each = np.repeat(counts, counts)
        table = np.empty((2, len(each)))
        for count in np.unique(counts):
            table[:, each == count] = np.tile(mass_rule(count), np.count_nonzero(counts == count))
        return cls(np.repeat(np.arange(len(counts)), counts), *table)


def normal_rule(count: int) -> tuple[Floats, Floats]:
    """Return the Gauss–Hermite nodes and weights of a standard normal."""
    nodes, weights = hermegauss(count)
    return nodes, weights / weights.sum()


def mass_rule(count: int) -> tuple[Floats, Floats]:
    """Return `normal_rule` or, for many nodes, a trapezoid rule, which resolves a peak sooner."""
    if count < 17:
        return normal_rule(count)
    nodes = np.linspace(-1, 1, count) * 2.6 * count**0.25
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


def default_counts(errors: Floats) -> Ints:
    """Return each galaxy's number of nodes, from its error alone."""
    return COUNTS[np.searchsorted(_ERRORS, errors)]


def least_counts(measurements: Measurements, theta: Floats, form: Form) -> Ints:
    """Return the fewest nodes between which no galaxy's likelihood can hide a peak.

    `theta` has the columns of three nodes a galaxy, for one set of parameters or several in turn.
    """
    (n, d), kernels = measurements.value.shape, Kernels.of(measurements)
    blocks = theta[: 5 * d].reshape(5, d, -1, n, 3).transpose(0, 2, 3, 1, 4)
    lg_peak, lg_shape, outlier_shape, _, fraction = blocks
    slope = LN10 * (lg_peak[..., 2] - lg_peak[..., 0]) / (2 * np.sqrt(3))  # in ln y, per error
    # Outliers are a minority, which a coarser rule is enough to notice.
    shape = np.maximum(10 ** np.minimum(lg_shape, 6), (fraction > 0) * outlier_shape / 8).max(-1)
    covariance = correlations(theta[:, 1::3], d).reshape(-1, n, d, d)
    covariance = covariance / np.sqrt(shape[..., None] * shape[..., None, :])
    blur = np.where(kernels.kind == Kind.MISSING, 1e3, np.minimum(kernels.blur, 1e3))
    pull = np.linalg.solve(covariance + blur[..., None] ** 2 * np.eye(d), slope[..., None])[..., 0]
    return COUNTS[np.searchsorted(_PRECISIONS, (slope * pull).sum(axis=-1).max(axis=0))]


class Settled(NamedTuple):
    """Each galaxy's nodes, and whether the next finer rule agrees with them.

    `first` and `last` are the (..., galaxy) log-likelihoods with the rule that `settle` was given,
    and with the finest that it tried.
    """

    counts: Ints
    agrees: Bools
    first: Floats
    last: Floats


def settle(logp: Callable[[Ints, Ints], Floats], counts: Ints, tolerance: float) -> Settled:
    """Give each galaxy more nodes until the next finer rule agrees with its own.

    `logp(rows, counts)` is the (..., row) log-likelihood of these galaxies with so many nodes.
    """
    levels, rows = np.searchsorted(COUNTS, counts), np.arange(len(counts))
    first = logp(rows, counts)
    last, top = first.copy(), len(COUNTS) - 1
    while (rows := rows[levels[rows] < top]).size:
        finer = logp(rows, COUNTS[levels[rows] + 1])
        agrees = np.isclose(finer, last[..., rows], rtol=0, atol=tolerance)
        last[..., rows], rows = finer, rows[~np.atleast_2d(agrees).all(axis=0)]
        levels[rows] += 1
    return Settled(COUNTS[np.minimum(levels, top - 1)], levels < top, first, last)


def mass_errors(catalog: Catalog) -> Floats:
    """Return the errors of lg M*, which every galaxy must have."""
    errors = catalog.lg_mass_error
    if errors is None:
        raise InputError(
            f"{catalog.source} has no errors of the stellar masses, such as e_lgMstar."
        )
    for row in np.flatnonzero(~((errors >= 0) & (errors <= 1)))[:1]:
        message = (
            f"the model needs an error from 0 to 1 dex for each mass, not {errors[row]:g}. "
            "Give this one an error, or select the galaxies that have one."
        )
        raise catalog.fail(row, "e_lgMstar", message)
    return errors
