"""Quadrature rules: each entry's nodes and weights, and the call into the kernel.

Precise detections use Gauss–Hermite nodes, and the other entries those of `placing`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Kind
from sfpymc.likelihood import kernel, placing
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.kernel import LENGTH, MOVES, START
from sfpymc.likelihood.lanes import WIDTH, padded
from sfpymc.likelihood.population import Form
from sfpymc.likelihood.scores import LN_Y, LOG_KERNEL


class Feature(NamedTuple):
    """A place to resolve: t gains `stretch`·asinh((x − `centre`)/(`stretch`·`spacing`)).

    So one step in t is `spacing` long at the centre, and grows beyond `stretch` steps from it.
    A plan's first feature is in the coordinate of the measurement's kernel; the rest are in ln y.
    """

    centre: Floats | float
    spacing: Floats | float
    stretch: Floats | float


@dataclass(frozen=True)
class Plan:
    """Where to put the nodes of (galaxy, variable) entries: between `low` and `high` in ln y."""

    kernels: Kernels
    features: Floats  # (galaxy, variable, feature, 3)
    low: Floats
    high: Floats

    @classmethod
    def of(cls, kernels: Kernels, features: list[Feature], low: Floats, high: Floats) -> Self:
        """Collect features whose fields broadcast to (galaxy, variable)."""
        table = [np.stack(np.broadcast_arrays(low, *each)[1:], axis=-1) for each in features]
        return cls(kernels, np.stack(table, axis=-2), low, high)

    def __getitem__(self, rows: Ints | Bools) -> Self:
        return type(self)(self.kernels[rows], self.features[rows], self.low[rows], self.high[rows])

    def steps(self) -> Floats:
        """Return the length of each entry's window in t."""
        return placing.spans(*self._flat()).reshape(self.low.shape)

    def _flat(self) -> tuple[Floats, Bools, Floats, Floats]:
        features = np.array(self.features.reshape(-1, *self.features.shape[2:]), order="C")
        return features, self.kernels.dex.flatten(), self.low.flatten(), self.high.flatten()

    def place(self, counts: Ints, hermite: Bools) -> "Rule":
        """Make a rule with `counts` nodes an entry: Gauss–Hermite ones where `hermite` is set."""
        kernels = self.kernels
        counts = np.where(kernels.kind == Kind.MISSING, 0, counts)
        room = padded(counts).ravel()
        starts = np.cumsum(room) - room
        nodes = np.zeros((3, room.sum()))
        for count in np.unique(counts[hermite & (counts > 0)]):
            chosen = hermite & (counts == count)
            at = starts[chosen.ravel(), None] + np.arange(count)
            nodes[LN_Y, at], nodes[LOG_KERNEL, at] = _hermite(kernels[chosen], count)
        sketches = kernels.sketches(0.0).reshape(counts.size, -1)
        placing.place_all(nodes, starts, counts.ravel(), hermite.ravel(), sketches, *self._flat())
        columns = (starts.reshape(counts.shape), counts, kernels.log_scale, kernels.log_at_zero, 0)
        return Rule(np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=float), nodes)


@dataclass(frozen=True)
class Rule:
    """Nodes and weights for (galaxy, variable) entries.

    Attributes
    ----------
    entries : (galaxy, variable, 5)
        The index of the first node, the number of nodes, ln max g, ln g(0), and whether the
        nodes are `moving`. If not, they do not depend on the parameters.
    nodes : (3, node)
        y, ln y, and ln of the node's width in ln y times g(y)/max g.
    """

    entries: Floats
    nodes: Floats

    @property
    def counts(self) -> Ints:
        """The number of nodes of each (galaxy, variable)."""
        return self.entries[..., LENGTH].astype(np.int64)

    def __getitem__(self, rows: Ints | Bools) -> Self:
        entries = self.entries[rows].copy()
        room = padded(entries[..., LENGTH].astype(np.int64)).ravel()
        starts = np.cumsum(room) - room
        shift = np.repeat(entries[..., START].astype(np.int64).ravel() - starts, room)
        entries[..., START] = starts.reshape(entries.shape[:2])
        return type(self)(entries, self.nodes.take(np.arange(len(shift)) + shift, axis=1))

    def replace(self, rows: Ints, other: "Rule") -> Self:
        """Return this rule with the galaxies `rows` taken from `other`, which has only those."""
        entries = self.entries.copy()
        entries[rows] = other.entries
        entries[rows, :, START] += self.nodes.shape[1]
        return type(self)(entries, np.hstack([self.nodes, other.nodes]))[np.arange(len(entries))]

    def moving(self, chosen: Bools, sketches: Floats) -> Self:
        """Return this rule with the `chosen` entries' nodes placed anew at every evaluation.

        They keep their number, and the entry's sketch is stored in their stead. The gradient is
        the quadrature of the exact gradient: it leaves out the slope of the rule's own error.
        """
        entries, nodes = self.entries.copy(), self.nodes.copy()
        chosen = chosen & (self.counts > 1)
        entries[chosen, MOVES] = 1
        nodes[0, entries[chosen, START, None].astype(np.int64) + np.arange(WIDTH)] = sketches[
            chosen
        ]
        return type(self)(entries, nodes)

    def by_entry(self, values: Floats, fill: float) -> Floats:
        """Arrange one value a node as (galaxy, variable, node), with `fill` after the last."""
        counts = self.counts
        index = np.arange(counts.max(initial=1))
        at = self.entries[..., START, None].astype(np.int64) + index
        return np.append(values, fill)[np.where(index < counts[..., None], at, -1)]

    def evaluate(self, theta: Floats, form: Form, mode: int = kernel.VALUE) -> "Evaluation":
        """Run the kernel. `theta` has a column for each galaxy, or several such sets in turn."""
        columns = theta.shape[1]
        fits = len(theta) == sum(form.rows) and self.entries.shape[1:] == (
            form.variables,
            MOVES + 1,
        )
        if not fits or columns % max(len(self.entries), 1):
            raise ValueError("The parameters do not match the rule.")
        wide = np.zeros((len(theta), padded(columns)))
        wide[:, :columns] = theta
        out = np.zeros((len(theta) + 1, wide.shape[1]))
        posterior = np.zeros((2, self.nodes.shape[1] * (mode == kernel.NODE_POSTERIOR)))
        entries, nodes = np.ascontiguousarray(self.entries), np.ascontiguousarray(self.nodes)
        arrays = (np.array(form.zeros, np.int64), wide, entries, nodes, out, posterior)
        sizes = (columns, *entries.shape[:2], len(form.zeros), nodes.shape[1])
        addresses = (array.ctypes.data for array in arrays)
        kernel.compiled().ctypes(*sizes, form.lognormal, mode, *addresses)
        return Evaluation(out[-1, :columns], out[:-1, :columns], posterior[0], posterior[1])

    def __repr__(self) -> str:
        return f"<Rule: {self.counts.sum()} nodes for {len(self.entries)} galaxies>"


class Evaluation(NamedTuple):
    """What the kernel returns. Parts beyond the mode asked for are zero or empty."""

    logp: Floats  # (galaxy,)
    gradient: Floats  # like theta
    probability: Floats  # (node,): given the galaxy's data, that the true value is at this node
    outlier_share: Floats  # (node,): that a true value at this node is an outlier


def _hermite(kernels: Kernels, count: int) -> tuple[Floats, Floats]:
    x, weight = hermegauss(count)
    dex, sigma = kernels.dex[:, None], kernels.sigma[:, None]
    at = kernels.centre[:, None] + sigma * x
    ln_y = np.where(dex, at, np.log(np.where(dex, 1.0, at)))
    return ln_y, np.log(weight * sigma) + 0.5 * x**2 - np.where(dex, 0.0, ln_y)
