"""The integral over each galaxy's true stellar mass, which is Gaussian about the catalogue's."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog

COUNTS = np.array([1, 3, 5, 9, 17, 33, 65, 129, 257])  # nodes a galaxy, coarse to fine
_SERVES = (0.0, 0.04, 0.12, 0.18, 0.3, 0.7)  # errors in dex, under sequences as broad as xGASS's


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
            rule = normal_rule(count) if count < 17 else _even_rule(count)
            table[:, each == count] = np.tile(rule, np.count_nonzero(counts == count))
        return cls(np.repeat(np.arange(len(counts)), counts), *table)


def normal_rule(count: int) -> tuple[Floats, Floats]:
    """Return the Gauss–Hermite nodes and weights of a standard normal."""
    nodes, weights = hermegauss(count)
    return nodes, weights / weights.sum()


def _even_rule(count: int) -> tuple[Floats, Floats]:
    """The trapezoid rule. It resolves a narrow likelihood sooner, with no nodes far out."""
    nodes = np.linspace(-1, 1, count) * 2.6 * count**0.25
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


def default_counts(errors: Floats) -> Ints:
    """Return each galaxy's number of nodes, from its error alone."""
    return COUNTS[np.searchsorted(_SERVES, errors)]


def settle(
    logp: Callable[[Ints, Ints], Floats], counts: Ints, tolerance: float
) -> tuple[Ints, Floats, Floats]:
    """Give each galaxy more nodes until the next finer rule agrees with its own.

    `logp(rows, counts)` is the (..., row) log-likelihood of these galaxies with so many nodes.

    Returns
    -------
    counts : (galaxy,)
        The last of `COUNTS` where no two rules agreed.
    first, last : (..., galaxy)
        The log-likelihood with the counts given, and with the finest rule tried.
    """
    levels, rows = np.searchsorted(COUNTS, counts), np.arange(len(counts))
    first = logp(rows, counts)
    last = first.copy()
    while (rows := rows[levels[rows] + 1 < len(COUNTS)]).size:
        finer = logp(rows, COUNTS[levels[rows] + 1])
        agrees = np.isclose(finer, last[..., rows], rtol=0, atol=tolerance)
        last[..., rows], rows = finer, rows[~np.atleast_2d(agrees).all(axis=0)]
        levels[rows] += 1
    return COUNTS[levels], first, last


def mass_errors(catalog: Catalog) -> Floats:
    """Return the errors of lg M*, which every galaxy must have."""
    errors = catalog.lg_mass_error
    if errors is None:
        raise InputError(
            f"{catalog.source} has no errors of the stellar masses, such as e_lgMstar."
        )
    for row in np.flatnonzero(~((errors >= 0) & (errors <= 1)))[:1]:
        message = f"the model needs an error from 0 to 1 dex for each mass, not {errors[row]:g}."
        raise catalog.fail(row, "e_lgMstar", message)
    return errors
