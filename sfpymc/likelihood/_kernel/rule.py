"""Quadrature rules: each entry's nodes and weights, and the call into the kernel.

Precise detections use Gauss–Hermite nodes, and the other entries those of `placing`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Kind
from sfpymc.likelihood._kernel import loop, placing
from sfpymc.likelihood._kernel.dispatch import source_tag
from sfpymc.likelihood._kernel.lanes import WIDTH, padded
from sfpymc.likelihood._kernel.layout import (
    CHOSEN,
    DESCRIPTION,
    ENTRY_COLUMNS,
    GRADIENT,
    LENGTH,
    LN_VARIANCE,
    LN_Y,
    LOG_RESPONSE,
    LOGNORMAL_FAMILY,
    METHOD,
    MOVES,
    NODE_BY_NODE,
    NODE_POSTERIOR,
    NODE_ROWS,
    PROPAGATED,
    SIDE,
    START,
    VALUE,
    widened,
)
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, parts


class Feature(NamedTuple):
    """A place to resolve: t gains `stretch`·asinh((x − `centre`)/(`stretch`·`spacing`)).

    So one step in t is `spacing` long at the centre, and grows beyond `stretch` steps from it.
    A plan's first feature is in the coordinate of the error law. The others are in ln y.
    """

    centre: Floats | float
    spacing: Floats | float
    stretch: Floats | float


@dataclass(frozen=True)
class Plan:
    """Where to put the nodes of (galaxy, variable) entries: between `low` and `high` in ln y."""

    responses: Responses
    features: Floats  # (galaxy, variable, feature, 3)
    low: Floats
    high: Floats

    @classmethod
    def of(cls, responses: Responses, features: list[Feature], low: Floats, high: Floats) -> Self:
        """Collect features whose fields broadcast to (galaxy, variable)."""
        table = [np.stack(np.broadcast_arrays(low, *each)[1:], axis=-1) for each in features]
        return cls(responses, np.stack(table, axis=-2), low, high)

    @classmethod
    def fitted(cls, responses: Responses, population: Population, reach: Floats) -> Self:
        """Resolve the responses and the population, out to `reach` standard deviations of each."""
        shape = responses.kind.shape
        descriptions = _describe(responses, reach)
        found = []
        for part in parts(population):
            theta = widened(part.matrix(shape))
            families = part.form(shape[1]).packed_families
            found.append(placing.fit_all(descriptions, theta, families, source_tag()))
        features, low, high = found[0]
        for more, other_low, other_high in found[1:]:
            features = np.concatenate([features, more[..., [placing.MAIN], :]], axis=-2)
            low = np.minimum(low, other_low)
            high = np.maximum(high, other_high)
        return cls(responses, features, low, high)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(
            self.responses[rows], self.features[rows], self.low[rows], self.high[rows]
        )

    @property
    def components(self) -> Feature:
        """The (galaxy, variable, population) features of a `fitted` plan's main components."""
        chosen = [placing.MAIN, *range(placing.FITTED_FEATURES, self.features.shape[-2])]
        return Feature(*np.moveaxis(self.features[..., chosen, :], -1, 0))

    def spans(self) -> Floats:
        """Return the length of each entry's window in t."""
        return placing.spans(*self._arguments()).reshape(self.low.shape)

    def place(self, counts: Ints, hermite: Bools) -> "Rule":
        """Make a rule with `counts` nodes an entry: Gauss–Hermite ones where `hermite` is set."""
        responses = self.responses
        counts = np.where(responses.kind == Kind.MISSING, 0, counts)
        room = padded(counts).ravel()
        starts = np.cumsum(room) - room
        nodes = np.zeros((NODE_ROWS, room.sum()))
        for count in np.unique(counts[hermite & (counts > 0)]):
            chosen = hermite & (counts == count)
            at = starts[chosen.ravel(), None] + np.arange(count)
            nodes[LN_Y, at], nodes[LOG_RESPONSE, at] = _hermite(responses[chosen], count)
        descriptions = _describe(responses, 0.0).reshape(counts.size, DESCRIPTION)
        placing.place_all(
            nodes, starts, counts.ravel(), hermite.ravel(), descriptions, *self._arguments()
        )
        columns = np.broadcast_arrays(
            starts.reshape(counts.shape),
            counts,
            responses.log_scale,
            responses.log_at_zero,
            False,
            CHOSEN,
            responses.centre,
            np.where(responses.is_gaussian, responses.sigma**2, 0.0),
            np.select(
                [responses.kind == Kind.UPPER_LIMIT, responses.kind == Kind.LOWER_LIMIT], [1, -1]
            ),
        )
        return Rule(np.stack(columns, axis=-1, dtype=float), nodes)

    def _arguments(self) -> tuple[np.ndarray, ...]:
        """The plan as `placing` takes it, with the entries along one axis."""
        features = np.array(self.features.reshape(-1, *self.features.shape[2:]), order="C")
        laws = self.responses.law.flatten()
        return features, laws, self.low.flatten(), self.high.flatten(), source_tag()


class NodePosterior(NamedTuple):
    """Each galaxy's log-likelihood, and what its data say about each of a rule's nodes."""

    logp: Floats  # (galaxy,)
    probability: Floats  # (node,): that the true value is at this node
    outlier_share: Floats  # (node,): the probability that a true value at this node is an outlier
    quiescent: Floats  # (galaxy,): the probability of belonging to the quiescent population


@dataclass(frozen=True)
class Rule:
    """Nodes and weights for (galaxy, variable) entries. `layout` explains the two arrays."""

    entries: Floats
    nodes: Floats

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<Rule: {self.counts.sum()} nodes for {len(self)} galaxies>"

    def __getitem__(self, rows: Ints | Bools) -> Self:
        entries = self.entries[rows]
        chosen = self._with_room(entries.copy())
        placing.copy_nodes(
            chosen.nodes, chosen.entries, self.nodes, entries, np.arange(len(entries)), source_tag()
        )
        return chosen

    @classmethod
    def _with_room(cls, entries: Floats) -> Self:
        """A rule with room for the nodes of these entries, whose starts are changed to suit it."""
        room = padded(entries[..., LENGTH].astype(np.int64)).ravel()
        entries[..., START] = (np.cumsum(room) - room).reshape(entries.shape[:2])
        return cls(entries, np.empty((NODE_ROWS, room.sum())))

    @property
    def counts(self) -> Ints:
        """The number of nodes of each (galaxy, variable)."""
        return self.entries[..., LENGTH].astype(np.int64)

    @property
    def moves(self) -> Bools:
        """Whether the nodes of each (galaxy, variable) are placed anew at every evaluation."""
        return self.entries[..., MOVES] > 0

    @property
    def summed(self) -> Bools:
        """Whether each (galaxy, variable) is summed node by node, as `with_summed` sets."""
        return self.entries[..., METHOD] == NODE_BY_NODE

    @property
    def ln_y(self) -> Floats:
        """Each node's ln y."""
        return self.nodes[LN_Y]

    def uses_nodes(self, flat: Population) -> Bools:
        """Return which (galaxy, variable) entries may need their nodes, for a flat population.

        Gaussian detections do not. Nor does a limit of that kind, if no other entry has nodes.
        """
        families = flat.form(self.counts.shape[1]).families
        is_lognormal = np.equal(families, LOGNORMAL_FAMILY) & (flat.outlier_fraction == 0)
        is_gaussian = is_lognormal & (self.entries[..., LN_VARIANCE] > 0)
        remain = (self.counts > 0) & ~(is_gaussian & (self.entries[..., SIDE] == 0))
        return remain & ~(is_gaussian & (remain.sum(axis=1, keepdims=True) == 1))

    def repeated(self, owner: Ints) -> Self:
        """Return the rule of galaxy `owner[i]` in row i, without copying any nodes."""
        return replace(self, entries=self.entries[owner])

    def with_rows(self, rows: Ints, other: "Rule") -> Self:
        """Return this rule with the galaxies `rows` taken from `other`, which has only those."""
        entries = self.entries.copy()
        entries[rows] = other.entries
        old = entries.copy()
        is_kept = np.ones(len(self), bool)
        is_kept[rows] = False
        new = self._with_room(entries)
        placing.copy_nodes(
            new.nodes, new.entries, self.nodes, old, np.flatnonzero(is_kept), source_tag()
        )
        placing.copy_nodes(
            new.nodes, new.entries, other.nodes, old, np.flatnonzero(~is_kept), source_tag()
        )
        return new

    def with_moving(self, chosen: Bools, responses: Responses, reach: Floats) -> Self:
        """Return this rule with the `chosen` entries' nodes placed anew at every evaluation.

        They keep their number. The gradient is then the quadrature of the exact gradient: it leaves
        out the derivative of the rule's own error.
        """
        entries = self.entries.copy()
        nodes = self.nodes.copy()
        chosen = chosen & (self.counts > 1)
        entries[chosen, MOVES] = 1
        row, column = np.divmod(np.arange(DESCRIPTION), WIDTH)
        column = entries[chosen, START, None].astype(np.int64) + column
        nodes[row, column] = _describe(responses, reach)[chosen]
        return type(self)(entries, nodes)

    def with_summed(self, chosen: Bools | bool) -> Self:
        """Return this rule with the `chosen` entries summed node by node.

        Expectation propagation then runs over a galaxy's other entries once for each such node.
        That is slower, and more accurate.
        """
        return self._with_column(METHOD, np.where(chosen, NODE_BY_NODE, CHOSEN))

    def always_propagated(self) -> Self:
        """Return this rule with no exact sums, to test expectation propagation against them."""
        return self._with_column(METHOD, PROPAGATED)

    def always_on_nodes(self) -> Self:
        """Return this rule with Gaussian entries on their nodes too, which then get a posterior."""
        return self._with_column(LN_VARIANCE, 0.0)

    def _with_column(self, column: int, values: Floats | float) -> Self:
        entries = self.entries.copy()
        entries[..., column] = values
        return replace(self, entries=entries)

    def by_entry(self, values: Floats, fill: float) -> Floats:
        """Arrange one value a node as (galaxy, variable, node), with `fill` after the last."""
        counts = self.counts
        index = np.arange(counts.max(initial=1))
        at = self.entries[..., START, None].astype(np.int64) + index
        return np.append(values, fill)[np.where(index < counts[..., None], at, -1)]

    def windows(self, weights: Floats, share: Floats | float) -> Floats:
        """Return the ln y of the nodes just outside those with a share of their entry's top weight.

        The result is (low or high, galaxy, variable). It is NaN where there is no such node.
        """
        shares = np.full(self.entries.shape[:2], share)
        entries, ln_y, weights = map(np.ascontiguousarray, (self.entries, self.ln_y, weights))
        return placing.windows(entries, ln_y, weights, shares, source_tag())

    def by_node(self, values: Floats) -> Floats:
        """Repeat (..., galaxy) values for each of a galaxy's nodes."""
        return np.repeat(values, padded(self.counts).sum(axis=1), axis=-1)

    def log_likelihood(self, population: Population) -> Floats:
        """Return each galaxy's log-likelihood. It is −∞ where the parameters are out of range."""
        return self._run(population, VALUE)[0][-1]

    def gradient(self, population: Population) -> tuple[Floats, Floats]:
        """Return the log-likelihoods, and their derivatives in the shape of `Population.matrix`."""
        out, _ = self._run(population, GRADIENT)
        return out[-1], out[:-1]

    def sampled(self, population: Population, effort: int = 1) -> tuple[Floats, Floats]:
        """Return the log-likelihoods by importance sampling, and their standard errors.

        Sampling takes the place of expectation propagation only: exact sums stay as they are. It
        aims at a standard error of 0.0015 / `effort`.
        """
        out, _ = self.with_summed(False)._run(population, VALUE, effort)
        return out[-1], out[0]

    def posterior(self, population: Population) -> NodePosterior:
        """Return the log-likelihoods, and the posterior over the nodes that the sum uses."""
        out, posterior = self._run(population, NODE_POSTERIOR)
        quiescent = np.zeros(len(self))
        if population.quiescent_logit is not None:
            # The derivative by the logit is the posterior probability less the prior one.
            quiescent = (out[-2] + expit(population.quiescent_logit)).clip(0, 1)
        return NodePosterior(out[-1], posterior[0], posterior[1], quiescent)

    def _run(self, population: Population, mode: int, effort: int = 0) -> tuple[Floats, Floats]:
        n, d, _ = self.entries.shape
        form = population.form(d)
        theta = population.matrix((n, d))
        return loop.call(theta, self.entries, self.nodes, form, form.packed_families, mode, effort)


def in_range(population: Population, shape: tuple[int, ...]) -> Bools:
    """Return whether the kernel takes the parameters of each of (galaxy, variable) `shape`."""
    no_data = Rule(np.zeros((*shape, ENTRY_COLUMNS)), np.zeros((NODE_ROWS, 0)))
    return np.isfinite(no_data.log_likelihood(population))


def _describe(responses: Responses, reach: Floats | float) -> Floats:
    """Each entry's description, along a last axis."""
    columns = np.broadcast_arrays(
        responses.kind,
        responses.law,
        responses.centre,
        responses.sigma,
        responses.flat_below,
        reach,
        *responses.window(reach),
        responses.extra,
    )
    return np.stack(columns, axis=-1, dtype=float)


def _hermite(responses: Responses, count: int) -> tuple[Floats, Floats]:
    """ln y and the log width of `count` Gauss–Hermite nodes for each of a list of detections."""
    x, weight = hermegauss(count)
    sigma = responses.sigma[:, None]
    ln_y = responses.centre[:, None] + sigma * x
    log_width = np.log(weight * sigma) + 0.5 * x**2
    linear = ~responses.logarithmic
    ln_y[linear] = np.log(ln_y[linear])
    log_width[linear] -= ln_y[linear]
    return ln_y, log_width
