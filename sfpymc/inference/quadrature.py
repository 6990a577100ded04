"""Checking, and mending, the quadrature inside a model at given positions."""

from itertools import cycle
from typing import Any, Self

import numpy as np
from pytensor.graph import ancestors

from sfpymc._types import Floats, Ints
from sfpymc.catalog import Measurements
from sfpymc.inference.flat import FlatModel
from sfpymc.likelihood import Rule
from sfpymc.likelihood.averaging import average, pick
from sfpymc.likelihood.mending import DRIFT, TOLERANCE, is_accurate, mend
from sfpymc.likelihood.op import BLOCKS, DATA, OWNER, RULE, CopulaLogp
from sfpymc.model.build import MASS_DATA, origin
from sfpymc.model.masses import COUNTS, MassNodes, least_counts, settle

_RANKS = np.array([0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 0.995])  # in distance from the mean
_EXTREMES = 50
_FARTHER = 0.3  # how much farther from the mean a run gets than its pilot
_QUANTILES = (0.5, 0.5, 0.25, 0.75, 0.5, 0.05, 0.95, 0.25, 0.75)  # of an average's nodes, in turn
_AGREEMENT = 0.002  # between a rule in stellar mass and the next, to leave a margin


class Quadrature:
    """The rules of all copula likelihoods in a model, which are restored on leaving `with`.

    Attributes
    ----------
    error
        The largest error of a galaxy's log-likelihood that the last `mend` found.
    """

    def __init__(self, flat: FlatModel) -> None:
        self.flat, self.error = flat, 0.0
        owners = dict.fromkeys(variable.owner for variable in ancestors([flat.logp_graph]))
        self.nodes = [node for node in owners if node and isinstance(node.op, CopulaLogp)]
        built = origin(flat.model)
        self._mass = [flat.model[name] for name in MASS_DATA if built and built[1].mass_errors]
        self._shared = [*self._mass, *(rule for node in self.nodes for rule in node.inputs[RULE])]

    def __enter__(self) -> Self:
        self._before = self.state()
        return self

    def __exit__(self, *_: object) -> None:
        self.restore(self._before)

    def state(self) -> list[Floats]:
        """Return the arrays that make up the present rules."""
        return [variable.get_value(borrow=True) for variable in self._shared]

    def restore(self, state: list[Floats]) -> None:
        """Set the rules to a `state` of this model, from this process or another."""
        for variable, value in zip(self._shared, state, strict=True):
            variable.set_value(value, borrow=True)

    def measurements(self) -> list[Measurements]:
        """Return the data of each likelihood."""
        return [Measurements(*node.inputs[DATA].get_value(borrow=True)) for node in self.nodes]

    def mend(self, positions: Floats, *, extremes: bool = False) -> bool:
        """Refine the rules for a (draw, size) sample. Return whether they were good already.

        With `extremes` it takes six times as long, and the rules hold out to the sample's edges.
        """
        chosen = _spanning(positions, extremes)
        errors = [self._mend_masses(chosen)] if self._mass else []
        for node, measurements in zip(self.nodes, self.measurements(), strict=True):
            entries, nodes = node.inputs[RULE]
            rule = Rule(entries.get_value(borrow=True), nodes.get_value(borrow=True))
            thetas = self._thetas(node, rule, chosen)
            # An average's nodes span a known range, which fixed nodes cover more cheaply.
            drift = DRIFT * (3 if len(node.inputs) > OWNER else 1)
            result = mend(rule, measurements, thetas, node.op.form, drift=drift)
            entries.set_value(result.rule.entries, borrow=True)
            nodes.set_value(result.rule.nodes, borrow=True)
            errors.append(result.before)
        self.error = max((float(abs(each).max()) for each in errors), default=0.0)
        return all(map(is_accurate, errors))

    def prepare(self, pilot: Floats) -> None:
        """Mend the rules for a long run, which will reach farther than its (draw, size) pilot."""
        for half in (pilot[::2], pilot[1::2]):  # the second tests what the first has mended
            self.mend(half)
            if self.error <= TOLERANCE / 2:
                return
        self.mend(pilot + _FARTHER * (pilot - pilot.mean(axis=0)), extremes=True)

    def thin(self) -> None:
        """Give each uncertain stellar mass the fewest nodes, for `mend` to add what it needs."""
        if self._mass:
            self._set_masses(np.minimum(self._mass_counts(), COUNTS[1]))

    def _thetas(self, node: Any, rule: Rule, positions: Floats) -> list[Floats]:
        """The galaxies' parameters at each position; of an average, those at one likely node."""
        thetas = []
        values = zip(*self.flat.evaluate(node.inputs[BLOCKS.start :], positions), strict=True)
        for inputs, quantile in zip(values, cycle(_QUANTILES)):
            blocks, weighted = inputs[: OWNER - BLOCKS.start], inputs[OWNER - BLOCKS.start :]
            theta = node.op.matrix(blocks, len(weighted[0] if weighted else rule.entries))
            if weighted:
                owner, weights = weighted
                logp = Rule(rule.entries[owner], rule.nodes).evaluate(theta, node.op.form).logp
                shares = weights * average(logp, owner, weights, len(rule.entries))[1]
                theta = theta[:, pick(owner, shares, quantile)]
            thetas.append(theta)
        return thetas

    def _mass_counts(self) -> Ints:
        return np.bincount(self._mass[0].get_value(borrow=True))

    def _set_masses(self, counts: Ints) -> None:
        for variable, value in zip(self._mass, MassNodes.of(counts), strict=True):
            variable.set_value(value.astype(variable.dtype))

    def _mend_masses(self, positions: Floats) -> Floats:
        """Add nodes in stellar mass. Return the (position, galaxy) errors that there were."""
        before, node, [measurements, *_] = self._mass_counts(), self.nodes[0], self.measurements()

        def logp(rows: Ints, counts: Ints) -> Floats:
            everyone = np.ones_like(before)
            everyone[rows] = counts
            self._set_masses(everyone)
            return self.flat.evaluate(node.outputs, positions)[0][:, rows]

        self._set_masses(np.full_like(before, 3))
        least = before
        for inputs in zip(*self.flat.evaluate(node.inputs[BLOCKS], positions), strict=True):
            theta = node.op.matrix(inputs, 3 * len(before))
            least = np.maximum(least, least_counts(measurements, theta, node.op.form))
        found, raised = settle(logp, least, _AGREEMENT), np.flatnonzero(least > before)
        if raised.size:
            found.first[:, raised] = logp(raised, before[raised])
        self._set_masses(found.counts)
        return np.nan_to_num(found.first - found.last, posinf=0.0, neginf=0.0)


def _spanning(positions: Floats, extremes: bool) -> Floats:
    """The mean and eight draws, half of them far out; with `extremes`, each coordinate's too."""
    mean = positions.mean(axis=0)
    offsets = (positions - mean) / np.maximum(positions.std(axis=0), 1e-150)
    order = np.argsort((offsets**2).sum(axis=1))
    chosen = order[(_RANKS * len(positions)).astype(int)]
    if extremes:
        ends = np.unique([offsets.argmin(axis=0), offsets.argmax(axis=0)])
        chosen = np.union1d(chosen, ends[np.argsort(abs(offsets[ends]).max(axis=1))[-_EXTREMES:]])
    return np.vstack([mean, positions[chosen]])
