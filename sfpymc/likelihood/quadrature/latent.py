"""The integral over a galaxy's latents, such as its true stellar mass: a product of rules."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sfpymc._constants import LN10
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood._kernel.averaging import average
from sfpymc.likelihood._kernel.rule import in_range
from sfpymc.likelihood.latents import Latents, Shifts
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, flattened, from_blocks, parts, take
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.integral import converge, require_settled
from sfpymc.likelihood.quadrature.refinement import Refined, Trial, refine
from sfpymc.likelihood.quadrature.sampled import EXACT_ENTRIES

MAX_AXES = 5  # of one galaxy
MAX_TOTAL_NODES = 20_000_000  # of all galaxies, to start with
_MOST_NODES = 5000  # of one galaxy

# The numbers of nodes that an axis can have. The last rule only checks the one before it.
COUNTS = np.array([1, 3, 5, 9, 17, 33, 65, 129, 257, 513, 1025])
# The largest error in dex that each resolves, under sequences as broad as xGASS's.
_ERRORS = (0.0, 0.04, 0.12, 0.18, 0.3, 0.7)
_MOST_AT_FIRST = 15  # nodes of a galaxy with several axes, until the parameters ask for more
# The largest (error / width of the likelihood)² that each integrates to 1%.
_PRECISIONS = (0.0, 0.55, 1.3, 3.0, 5.6, 18.0, 54.0, 153.0, 440.0)
_AT_ONCE = 200_000  # draws × nodes, which bounds the memory


class LatentNodes(NamedTuple):
    """The nodes of all galaxies in one list, so that a few large errors cost only their own.

    A galaxy's nodes are a grid, in which the first axis runs fastest.
    """

    owner: Ints  # (node,): the node's galaxy
    offset: Floats  # (node, axis): its distance from the axis's mean, in standard deviations
    weight: Floats  # (node,)

    @classmethod
    def of(cls, counts: Ints, latents: Latents | None = None) -> Self:
        """Return (galaxy, axis) `counts` of nodes for these latents, or else for Gaussians."""
        sizes = counts.prod(axis=1)
        owner = np.repeat(np.arange(len(counts)), sizes)
        place = np.arange(len(owner)) - (sizes.cumsum() - sizes)[owner]
        offset = np.empty((len(owner), counts.shape[1]))
        weight = np.ones(len(owner))
        for axis, on_axis in enumerate(counts.T):
            place, index = np.divmod(place, on_axis[owner])
            for count in np.unique(on_axis):
                chosen = on_axis[owner] == count
                nodes, weights = latent_rule(count)
                offset[chosen, axis] = nodes[index[chosen]]
                weight[chosen] *= weights[index[chosen]]
        if latents is not None:
            weight *= latents.x[owner].density_ratio(offset[:, 0])
            weight /= np.bincount(owner, weight)[owner]
        return cls(owner, offset, weight)

    @property
    def counts(self) -> Ints:
        """The number of nodes on each (galaxy, axis)."""
        starts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        is_first = self.offset == self.offset[starts][self.owner]
        return np.bincount(self.owner)[:, None] // np.add.reduceat(is_first, starts, dtype=int)

    def rule_rows(self, latents: Latents) -> tuple[Ints, Measurements]:
        """Return each node's row in a rule for the true values, and the entries of those rows.

        A galaxy has one row, unless its measured values differ from node to node.
        """
        is_new = np.diff(self.owner, prepend=-1) > 0
        is_new[1:] |= np.diff(self.offset[:, latents.noise_axes], axis=0).any(axis=1)
        return is_new.cumsum() - 1, latents.entries(self.owner[is_new], self.offset[is_new])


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


def default_counts(latents: Latents) -> Ints:
    """Return the number of nodes on each (galaxy, axis), from the errors alone."""
    counts = COUNTS[np.searchsorted(_ERRORS, latents.sizes)]
    has_several = np.count_nonzero(counts > 1, axis=1) > 1
    counts[has_several] = _at_most(counts[has_several], _MOST_AT_FIRST)
    return counts


def _at_most(counts: Ints, most: int) -> Ints:
    """Take nodes from each galaxy's finest axes, until it has at most so many or three on each."""
    counts = counts.copy()
    while (rows := np.flatnonzero((counts.prod(axis=1) > most) & (counts.max(axis=1) > 3))).size:
        finest = counts[rows].argmax(axis=1)
        counts[rows, finest] = COUNTS[np.searchsorted(COUNTS, counts[rows, finest]) - 1]
    return counts


def _least_counts(entries: Measurements, flat: Population) -> Ints:
    """Return the fewest nodes on one axis between which no galaxy's likelihood can hide a peak.

    The entries and the population are at three nodes for each galaxy. The population is a single
    one, with no quiescent part, for one draw or several in turn.
    """
    below, centre, above = (entries[node::3] for node in range(3))
    n, d = centre.value.shape
    responses = Responses.of(centre)
    noise = np.where(responses.kind == Kind.MISSING, 1e3, np.minimum(responses.width, 1e3))
    # In ln y, for one standard deviation: how far the peak moves from the measured value.
    lg_peak = flat.lg_peak.reshape(-1, n, 3, d)
    with np.errstate(invalid="ignore"):
        moved = np.nan_to_num((above.value - below.value) / centre.error) * noise
    shift = (LN10 * (lg_peak[:, :, 2] - lg_peak[:, :, 0]) - moved) / (2 * np.sqrt(3))
    # Outliers are a minority, which a coarser rule is enough to notice.
    outlier_shape = np.where(np.asarray(flat.outlier_fraction) > 0, flat.outlier_shape / 8, 0.0)
    shape = np.maximum(10 ** np.minimum(flat.lg_shape, 6), outlier_shape)
    shape = shape.reshape(lg_peak.shape).max(axis=2)
    correlation = flat.correlation[1::3].reshape(-1, n, d, d)
    covariance = correlation / np.sqrt(shape[..., None] * shape[..., None, :])
    covariance += noise[..., None] ** 2 * np.eye(d)
    precision = (shift * np.linalg.solve(covariance, shift[..., None])[..., 0]).sum(axis=-1)
    return counts_for(precision.max(axis=0))


def counts_for(precision: Floats) -> Ints:
    """Return the numbers of nodes that suit these values of (error / width of the likelihood)²."""
    return COUNTS[np.searchsorted(_PRECISIONS, precision)]


def settle(
    logp: Callable[[Ints, Ints], Floats], counts: Ints, tolerance: float
) -> tuple[Ints, Refined]:
    """Give each axis of each galaxy more nodes, until the next finer rule agrees with its own.

    `logp(rows, counts)` is the (..., row) log-likelihood of these galaxies with so many nodes.
    The results are the counts that are enough, and the log-likelihoods of the finer rules.
    """
    counts = counts.copy()
    present = logp(np.arange(len(counts)), counts)
    gains = np.zeros((counts.shape[1], *present.shape))  # from the next finer rule on each axis
    settled = np.ones(counts.shape, bool)
    unchecked = counts > 1
    while unchecked.any():
        axis = int(unchecked.any(axis=0).argmax())
        rows = np.flatnonzero(unchecked[:, axis])
        before = counts[:, axis].copy()
        counts, present, finer = _settle_axis(logp, counts, present, axis, rows, tolerance)
        with np.errstate(invalid="ignore"):
            gains[axis][..., rows] = np.nan_to_num((finer.logp - present)[..., rows])
        settled[rows, axis] = finer.settled[rows]
        # More nodes on one axis can reveal a peak that needs more on the others.
        unchecked |= (counts[:, axis] > before)[:, None] & (counts > 1)
        unchecked[:, axis] = False
    return counts, Refined(present + gains.sum(axis=0), settled.all(axis=1))


def _settle_axis(
    logp: Callable[[Ints, Ints], Floats],
    counts: Ints,
    present: Floats,
    axis: int,
    rows: Ints,
    tolerance: float,
) -> tuple[Ints, Floats, Refined]:
    """Do that for one axis. Also return the log-likelihoods with the counts that are enough."""
    enough = counts.copy()
    present = present.copy()
    finer = counts.copy()
    latest = present.copy()

    def attempt(level: int, rows: Ints) -> Trial:
        enough[rows] = finer[rows]
        present[..., rows] = latest[..., rows]
        finer[rows, axis] = COUNTS[np.searchsorted(COUNTS, finer[rows, axis]) + 1]
        latest[..., rows] = logp(rows, finer[rows])
        is_finest = (finer[rows, axis] == COUNTS[-1]) | (finer[rows].prod(axis=1) > _MOST_NODES)
        return Trial(latest[..., rows], tolerance, is_finest)

    refined = refine(attempt, present, levels=len(COUNTS), rows=rows)
    return enough, present, refined


class Uncertain(NamedTuple):
    """Galaxies with latents, at several posterior draws.

    `population(rows, shifts)` is the population of the galaxies `rows` at these shifts, with the
    shape (draw, row, variable). It includes the factors on the true values.
    """

    latents: Latents
    population: Callable[[Ints, Shifts], Population]
    draws: int

    def counts(self, rows: Ints) -> Ints:
        """Return the (row, axis) numbers of nodes that some galaxies start with."""
        return self.at_least(rows, default_counts(self.latents[rows]))

    def at_least(self, rows: Ints, counts: Ints) -> Ints:
        """Raise some galaxies' numbers of nodes, until no peak can hide between the nodes."""
        counts = counts.copy()
        for axis in range(counts.shape[1]):
            active = np.flatnonzero(counts[:, axis] > 1)
            three = np.ones((len(active), counts.shape[1]), np.int64)
            three[:, axis] = 3
            for batch in self.batches(three):
                chosen = active[batch]
                nodes = LatentNodes.of(three[batch])
                entries = self.latents.entries(rows[chosen][nodes.owner], nodes.offset)
                least = [_least_counts(entries, x) for x in parts(self.at(rows[chosen], nodes))]
                counts[chosen, axis] = np.max([counts[chosen, axis], *least], axis=0)
        return _at_most(counts, _MOST_NODES)

    def log_likelihood(self, rows: Ints) -> tuple[Floats, Bools]:
        """Return the (draw, row) log-likelihood, and whether each row's integral converged."""

        def logp(chosen: Ints, counts: Ints, check: bool = False) -> Floats:
            return np.hstack(
                [self._averaged(rows[chosen[i]], counts[i], check) for i in self.batches(counts)]
            )

        counts, (found, settled) = settle(logp, self.counts(rows), tolerances.LATENT)
        # Sampling comes last, since its noise would keep two rules from agreeing.
        entries = (self.latents.measurements.kind[rows] != Kind.MISSING).sum(axis=1)
        many = np.flatnonzero((entries > EXACT_ENTRIES) & np.isfinite(found).all(axis=0))
        if many.size:
            found[:, many] += logp(many, counts[many], True) - logp(many, counts[many])
        return found, settled

    def batches(self, counts: Ints) -> list[Ints]:
        """Split galaxies with these numbers of nodes into batches that fit in memory."""
        ends = self.draws * counts.prod(axis=1).cumsum() // _AT_ONCE
        batches = np.split(np.arange(len(counts)), np.flatnonzero(np.diff(ends)) + 1)
        return [batch for batch in batches if batch.size]

    def at(self, rows: Ints, nodes: LatentNodes) -> Population:
        """Return the flat population at the latent nodes of some galaxies, draw after draw."""
        return flattened(self._population(rows, nodes), (self.draws, *self._shape(nodes)))

    def each_draw(self, rows: Ints, nodes: LatentNodes) -> Iterator[Population]:
        """Yield the same population one draw at a time, which takes less memory."""
        shape = self._shape(nodes)
        population = self._population(rows, nodes)
        blocks = population.blocks(shape[1])
        for draw in range(self.draws):
            own = [block[draw % len(block)] if block.ndim == 3 else block for block in blocks]
            yield flattened(from_blocks(own, population.form(shape[1])), shape)

    def _population(self, rows: Ints, nodes: LatentNodes) -> Population:
        owner = rows[nodes.owner]
        return self.population(owner, self.latents.shifts(owner, nodes.offset))

    def _shape(self, nodes: LatentNodes) -> tuple[int, int]:
        return len(nodes.owner), self.latents.measurements.value.shape[1]

    def _averaged(self, rows: Ints, counts: Ints, check: bool) -> Floats:
        """The (draw, row) log-likelihood, averaged over `counts` nodes."""
        nodes = LatentNodes.of(counts, self.latents[rows])
        flat = self.at(rows, nodes)
        entries = self.latents.entries(rows[nodes.owner], nodes.offset)
        data = entries[np.tile(np.arange(len(entries)), self.draws)]
        # Far out, a slope can carry a shape out of range. As in a fit, that node is left out.
        is_central = abs(nodes.offset).max(axis=1) < 3
        kept = in_range(flat, data.value.shape) | np.tile(is_central, self.draws)
        found = converge(data[kept], take(flat, kept), check=check)
        each = np.full(len(kept), -np.inf)
        each[kept] = found.logp
        owner = (nodes.owner + len(rows) * np.arange(self.draws)[:, None]).ravel()
        weight = np.tile(nodes.weight, self.draws)
        logp, by_weight = average(each, owner, weight, self.draws * len(rows))
        share = (weight * by_weight)[kept]
        require_settled(found.settled | (share < tolerances.NEGLIGIBLE_SHARE))
        return logp.reshape(self.draws, -1)
