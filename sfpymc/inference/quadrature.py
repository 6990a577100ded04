"""Checking, and mending, the quadrature inside a model at given positions."""

from typing import Any, Self

import numpy as np
from pytensor.graph import ancestors

from sfpymc._types import Floats
from sfpymc.catalog import Measurements
from sfpymc.inference.flat import FlatModel
from sfpymc.likelihood import Rule
from sfpymc.likelihood.op import CopulaLogp
from sfpymc.likelihood.refinement import is_accurate, refine
from sfpymc.model.evaluation import MASS_NODES, MASS_TOLERANCE, mass_rule

_RANKS = np.array([0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 0.995])  # in distance from the mean
_EXTREMES = 50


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
        named = flat.model.named_vars
        self._mass = [named[name] for name in ("mass_nodes", "mass_weights") if name in named]
        self._shared = [*self._mass, *(rule for node in self.nodes for rule in node.inputs[1:3])]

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
        return [Measurements(*node.inputs[0].get_value(borrow=True)) for node in self.nodes]

    def mend(self, positions: Floats, *, extremes: bool = False) -> bool:
        """Refine the rules for a (draw, size) sample. Return whether they were good already.

        With `extremes` it takes six times as long, and the rules hold out to the sample's edges.
        """
        chosen = _spanning(positions, extremes)
        self.error, accurate = 0.0, True
        for node, measurements in zip(self.nodes, self.measurements(), strict=True):
            if self._mass:
                accurate &= self._mend_masses(node, chosen)
            entries, nodes = node.inputs[1:3]
            rule = Rule(entries.get_value(borrow=True), nodes.get_value(borrow=True))
            thetas: list[Floats] = []
            for blocks in zip(*self.flat.evaluate(node.inputs[3:], chosen), strict=True):
                theta = node.op.matrix(blocks, len(measurements))
                sets = np.hsplit(theta, theta.shape[1] // len(measurements))
                middle = len(sets) // 2  # of the nodes in mass, this and one other for each draw
                thetas += [sets[i] for i in dict.fromkeys([middle, len(thetas) // 2 % len(sets)])]
            result = refine(rule, measurements, thetas, node.op.form)
            entries.set_value(result.rule.entries, borrow=True)
            nodes.set_value(result.rule.nodes, borrow=True)
            self.error = max(self.error, float(abs(result.before).max()))
            accurate &= is_accurate(result.before)
        return accurate

    def _mend_masses(self, node: Any, positions: Floats) -> bool:
        """Add nodes in stellar mass until the next finer rule agrees."""

        def logp(count: int) -> Floats:
            rule = mass_rule(count)
            for variable, value in zip(self._mass, rule, strict=True):
                variable.set_value(value)
            [each] = self.flat.evaluate(node.outputs[:1], positions, batch=1)
            return np.logaddexp.reduce(each + np.log(rule[1])[:, None], axis=1)

        first = MASS_NODES.index(len(self._mass[0].get_value()))
        for level in range(first, len(MASS_NODES) - 1):
            finer = logp(MASS_NODES[level + 1])
            error = float(abs(finer - logp(MASS_NODES[level])).max())
            self.error = max(self.error, error)
            if error <= MASS_TOLERANCE:
                return level == first
        return False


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
