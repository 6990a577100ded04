"""The integral over a covariate that is known only roughly, such as a stellar mass."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sfpymc._constants import LN10
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood._kernel.averaging import average
from sfpymc.likelihood._kernel.rule import in_range
from sfpymc.likelihood.covariate import TrueValues
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, flattened, parts, take
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.integral import converge, require_settled
from sfpymc.likelihood.quadrature.refinement import Refined, Trial, refine

# The numbers of nodes that a galaxy can have. The last rule only checks the one before it.
COUNTS = np.array([1, 3, 5, 9, 17, 33, 65, 129, 257, 513, 1025])
# The largest error in dex that each resolves, under sequences as broad as xGASS's.
_ERRORS = (0.0, 0.04, 0.12, 0.18, 0.3, 0.7)
# The largest (error / width of the likelihood)² that each integrates to 1%.
_PRECISIONS = (0.0, 0.55, 1.3, 3.0, 5.6, 18.0, 54.0, 153.0, 440.0)
_AT_ONCE = 200_000  # draws × nodes, which bounds the memory


class LatentNodes(NamedTuple):
    """The nodes of all galaxies in one list, so that a few large errors cost only their own."""

    owner: Ints  # the node's galaxy
    offset: Floats  # its distance from the mean of the galaxy's true value, in standard deviations
    weight: Floats

    @classmethod
    def of(cls, counts: Ints, true: TrueValues | None = None) -> Self:
        """Return `counts` nodes for each galaxy: for its `true` value, or else for a Gaussian."""
        owner = np.repeat(np.arange(len(counts)), counts)
        offset, weight = table = np.empty((2, len(owner)))
        for count in np.unique(counts):
            table[:, counts[owner] == count] = np.tile(latent_rule(count), np.sum(counts == count))
        if true is not None:
            weight = weight * true[owner].density_ratio(offset)
            weight /= np.bincount(owner, weight)[owner]
        return cls(owner, offset, weight)


def normal_rule(count: int) -> tuple[Floats, Floats]:
    """Return the Gauss–Hermite nodes and weights of a standard normal."""
    nodes, weights = hermegauss(count)
    return nodes, weights / weights.sum()


def latent_rule(count: int) -> tuple[Floats, Floats]:
    """Return `normal_rule` or, for many nodes, a trapezoid rule, which resolves a peak sooner."""
    if count < 17:
        return normal_rule(count)
    nodes = np.linspace(-1, 1, count) * 2.6 * count**0.25
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


def default_counts(errors: Floats) -> Ints:
    """Return each galaxy's number of nodes, from its error alone."""
    return COUNTS[np.searchsorted(_ERRORS, errors)]


def least_counts(measurements: Measurements, flat: Population) -> Ints:
    """Return the fewest nodes between which no galaxy's likelihood can hide a peak.

    `flat` is the population at three nodes for each galaxy, for one draw or several in turn.
    """
    return np.stack([_least_counts(measurements, part) for part in parts(flat)]).max(axis=0)


def _least_counts(measurements: Measurements, flat: Population) -> Ints:
    n, d = measurements.value.shape
    lg_peak = flat.lg_peak.reshape(-1, n, 3, d)
    shift = (
        LN10 * (lg_peak[:, :, 2] - lg_peak[:, :, 0]) / (2 * np.sqrt(3))
    )  # in ln y, for one error
    # Outliers are a minority, which a coarser rule is enough to notice.
    outlier_shape = np.where(np.asarray(flat.outlier_fraction) > 0, flat.outlier_shape / 8, 0.0)
    shape = np.maximum(10 ** np.minimum(flat.lg_shape, 6), outlier_shape)
    shape = shape.reshape(lg_peak.shape).max(axis=2)
    correlation = flat.correlation[1::3].reshape(-1, n, d, d)
    covariance = correlation / np.sqrt(shape[..., None] * shape[..., None, :])
    responses = Responses.of(measurements)
    noise = np.where(responses.kind == Kind.MISSING, 1e3, np.minimum(responses.width, 1e3))
    covariance += noise[..., None] ** 2 * np.eye(d)
    precision = (shift * np.linalg.solve(covariance, shift[..., None])[..., 0]).sum(axis=-1)
    return COUNTS[np.searchsorted(_PRECISIONS, precision.max(axis=0))]


def settle(
    logp: Callable[[Ints, Ints], Floats], counts: Ints, tolerance: float
) -> tuple[Ints, Refined]:
    """Give each galaxy more nodes until the next finer rule agrees with its own.

    `logp(rows, counts)` is the (..., row) log-likelihood of these galaxies with so many nodes.
    The results are the counts that are enough, and the log-likelihoods of the finer rules.
    """
    first = np.searchsorted(COUNTS, counts)
    enough = counts.copy()

    def attempt(level: int, rows: Ints) -> Trial:
        enough[rows] = COUNTS[first[rows] + level]
        finer = COUNTS[first[rows] + level + 1]
        return Trial(logp(rows, finer), tolerance, finer == COUNTS[-1])

    return enough, refine(attempt, logp(np.arange(len(counts)), counts), levels=len(COUNTS))


class Uncertain(NamedTuple):
    """Galaxies whose population depends on an uncertain covariate, at several posterior draws.

    `population(rows, shift)` has the shape (draw, row, variable), with `shift` added to the
    covariate of the galaxies `rows`.
    """

    measurements: Measurements
    true: TrueValues
    population: Callable[[Ints, Floats], Population]
    draws: int

    def counts(self, rows: Ints) -> Ints:
        """Return the number of nodes that some galaxies start with."""
        counts = default_counts(self.true[rows].sd)
        for part in self._batches(np.full(len(rows), 3)):
            flat = self.at(rows[part], LatentNodes.of(np.full(len(part), 3)))
            counts[part] = np.maximum(
                counts[part], least_counts(self.measurements[rows[part]], flat)
            )
        return counts

    def log_likelihood(self, rows: Ints) -> tuple[Floats, Bools]:
        """Return the (draw, row) log-likelihood, and whether each row's integral converged."""

        def logp(chosen: Ints, counts: Ints) -> Floats:
            return np.hstack(
                [self._averaged(rows[chosen[i]], counts[i]) for i in self._batches(counts)]
            )

        return settle(logp, self.counts(rows), tolerances.LATENT)[1]

    def _batches(self, counts: Ints) -> list[Ints]:
        """Split galaxies with these numbers of nodes into batches that fit in memory."""
        batches = np.array_split(np.arange(len(counts)), 1 + self.draws * counts.sum() // _AT_ONCE)
        return [batch for batch in batches if batch.size]

    def at(self, rows: Ints, nodes: LatentNodes) -> Population:
        """Return the flat population at the latent nodes of some galaxies, draw after draw."""
        owner = rows[nodes.owner]
        shape = (self.draws, len(owner), self.measurements.value.shape[1])
        return flattened(self.population(owner, self.true[owner].shift(nodes.offset)), shape)

    def _averaged(self, rows: Ints, counts: Ints) -> Floats:
        """The (draw, row) log-likelihood, averaged over `counts` nodes."""
        nodes = LatentNodes.of(counts, self.true[rows])
        flat = self.at(rows, nodes)
        data = self.measurements[np.tile(rows[nodes.owner], self.draws)]
        # Far out, a slope can carry a shape out of range. As in a fit, that node is left out.
        kept = in_range(flat, data.value.shape) | np.tile(abs(nodes.offset) < 3, self.draws)
        found = converge(data[kept], take(flat, kept))
        each = np.full(len(kept), -np.inf)
        each[kept] = found.logp
        owner = (nodes.owner + len(rows) * np.arange(self.draws)[:, None]).ravel()
        weight = np.tile(nodes.weight, self.draws)
        logp, by_weight = average(each, owner, weight, self.draws * len(rows))
        share = (weight * by_weight)[kept]
        require_settled(found.settled | (share < tolerances.NEGLIGIBLE_SHARE))
        return logp.reshape(self.draws, -1)
