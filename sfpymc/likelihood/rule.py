"""Quadrature rules: each entry's nodes and weights, and the call into the kernel.

Nodes are evenly spaced in a coordinate t(ln y) that is a sum of inverse hyperbolic sines, one for
each feature of the integrand that must be resolved. The trapezoid rule converges exponentially in
such a coordinate, and far tails cost few nodes. Precise detections use Gauss–Hermite nodes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Kind
from sfpymc.likelihood import kernel
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.kernel import LENGTH, START, padded
from sfpymc.likelihood.population import Form
from sfpymc.likelihood.scores import LOG_KERNEL

_LN_Y_MAX = 500.0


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
        return _spans(*self._flat()).reshape(self.low.shape)

    def _flat(self) -> tuple[Floats, Bools, Floats, Floats]:
        features = np.ascontiguousarray(self.features.reshape(-1, *self.features.shape[2:]))
        return features, self.kernels.dex.flatten(), self.low.flatten(), self.high.flatten()

    def place(self, counts: Ints, hermite: Bools) -> "Rule":
        """Make a rule with `counts` nodes an entry: Gauss–Hermite ones where `hermite` is set."""
        kernels = self.kernels
        counts = np.where(kernels.kind == Kind.MISSING, 0, counts)
        room = padded(counts).ravel()
        starts = np.cumsum(room) - room
        ln_y, log_width = np.zeros((2, room.sum()))
        _march(*self._flat(), starts, np.where(hermite, 0, counts).ravel(), ln_y, log_width)
        for count in np.unique(counts[hermite & (counts > 0)]):
            chosen = hermite & (counts == count)
            at = starts[chosen.ravel(), None] + np.arange(count)
            ln_y[at], log_width[at] = _hermite(kernels[chosen], count)

        # The kernel reads whole vectors, so each entry's last node is repeated, with no weight.
        owner = np.repeat(np.arange(counts.size), room)
        last = (starts + counts.ravel() - 1)[owner]
        spare = np.arange(len(owner)) > last
        ln_y[spare] = ln_y[last[spare]]
        y = np.exp(np.minimum(ln_y, _LN_Y_MAX))
        flat = Kernels(*(array.ravel() for array in vars(kernels).values()))
        log_kernel = np.where(spare, -1e300, flat[owner].log_relative(y, ln_y) + log_width)
        columns = (starts.reshape(counts.shape), counts, kernels.log_scale, kernels.log_at_zero)
        return Rule(np.stack(columns, axis=-1, dtype=float), np.stack([y, ln_y, log_kernel]))


@dataclass(frozen=True)
class Rule:
    """Nodes and weights for (galaxy, variable) entries. They do not depend on the parameters.

    Attributes
    ----------
    entries : (galaxy, variable, 4)
        The index of the first node, the number of nodes, ln max g and ln g(0).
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

    def by_entry(self, values: Floats, fill: float) -> Floats:
        """Arrange one value a node as (galaxy, variable, node), with `fill` after the last."""
        counts = self.counts
        index = np.arange(counts.max(initial=1))
        at = self.entries[..., START, None].astype(np.int64) + index
        return np.append(values, fill)[np.where(index < counts[..., None], at, -1)]

    def evaluate(self, theta: Floats, form: Form, mode: int = kernel.VALUE) -> "Evaluation":
        """Run the kernel. `theta` has a column for each galaxy, or several such sets in turn."""
        columns = theta.shape[1]
        if theta.shape[0] != sum(form.rows) or columns % max(len(self.entries), 1):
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
        used = np.count_nonzero(self.nodes[LOG_KERNEL] > -1e300)
        return f"<Rule: {used} nodes for {len(self.entries)} galaxies>"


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


@numba.njit(cache=True, error_model="numpy")
def _coordinate(features: Floats, dex: bool, u: float) -> tuple[float, float]:
    """t and dt/du at u = ln y."""
    t = slope = 0.0
    for f in range(len(features)):
        x = chain = math.exp(min(u, 300.0)) if f == 0 and not dex else 1.0
        if f > 0 or dex:
            x = u
        spacing, stretch = features[f, 1], features[f, 2]
        offset = (x - features[f, 0]) / (stretch * spacing)
        root = math.sqrt(1.0 + offset * offset) if abs(offset) < 1e100 else abs(offset)
        t += math.copysign(stretch * math.log(abs(offset) + root), offset)
        slope += chain / (spacing * root)
    return t, slope


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _spans(features: Floats, dex: Bools, low: Floats, high: Floats) -> Floats:
    spans = np.empty(len(low))
    for e in range(len(low)):
        top = _coordinate(features[e], dex[e], high[e])[0]
        spans[e] = top - _coordinate(features[e], dex[e], low[e])[0]
    return spans


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _march(
    features: Floats,
    dex: Bools,
    low: Floats,
    high: Floats,
    starts: Ints,
    counts: Ints,
    ln_y: Floats,
    log_width: Floats,
) -> None:
    """Solve t(u) at the midpoints of equal steps, each by Newton's method from the last."""
    for e in range(len(low)):
        if counts[e] == 0:
            continue
        own, u = features[e], low[e]
        t, slope = _coordinate(own, dex[e], u)
        step = (_coordinate(own, dex[e], high[e])[0] - t) / counts[e]
        first = t + 0.5 * step
        for j in range(counts[e]):
            target, below, above, moved = first + j * step, u, high[e], math.inf
            for _ in range(200):
                guess = u + (target - t) / slope
                if not (below < guess < above and abs(guess - u) < 0.7 * moved):
                    guess = 0.5 * (below + above)
                moved, u = abs(guess - u), guess
                t, slope = _coordinate(own, dex[e], u)
                if abs(t - target) < 1e-5 * step:
                    break
                below, above = (u, above) if t < target else (below, u)
            ln_y[starts[e] + j], log_width[starts[e] + j] = u, math.log(step / slope)
