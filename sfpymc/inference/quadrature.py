"""Checking, and mending, the quadrature inside a model at given positions."""

from typing import Any, Self

import numpy as np
from pytensor.graph import ancestors
from scipy.special import logsumexp

from sfpymc._types import Floats, Ints
from sfpymc.catalog import Measurements
from sfpymc.inference.flat import FlatModel
from sfpymc.likelihood import Rule
from sfpymc.likelihood.op import CopulaLogp
from sfpymc.likelihood.population import SKIPPED
from sfpymc.likelihood.refinement import TOLERANCE, is_accurate, refine
from sfpymc.model.evaluation import MASS_NODES, MASS_TOLERANCE, mass_rules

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
            if self._mass and not extremes:
                accurate &= self._mend_masses(node, chosen)
            entries, nodes = node.inputs[1:3]
            rule = Rule(entries.get_value(borrow=True), nodes.get_value(borrow=True))
            thetas: list[Floats] = []
            for blocks in zip(*self.flat.evaluate(node.inputs[3:], chosen), strict=True):
                theta = node.op.matrix(blocks, len(measurements))
                sets = np.hsplit(theta, theta.shape[1] // len(measurements))
                # Of several sets, such as nodes in mass: the first, and another weighty one.
                for i in dict.fromkeys([0, (len(thetas) // 2 + 1) % min(len(sets), MASS_NODES[0])]):
                    skipped = sets[i][4 * node.op.form.variables] == SKIPPED
                    thetas.append(np.where(skipped, sets[0], sets[i]))
            result = refine(rule, measurements, thetas, node.op.form)
            entries.set_value(result.rule.entries, borrow=True)
            nodes.set_value(result.rule.nodes, borrow=True)
            self.error = max(self.error, float(abs(result.before).max()))
            accurate &= is_accurate(result.before)
        return accurate

    def _mend_masses(self, node: Any, positions: Floats) -> bool:
        """Give each galaxy more nodes in stellar mass until the next finer rule agrees."""

        def logp(levels: Ints) -> Floats:
            rules = mass_rules(np.take(MASS_NODES, levels))
            for variable, value in zip(self._mass, rules, strict=True):
                variable.set_value(value)
            [each] = self.flat.evaluate(node.outputs[:1], positions, batch=1)
            return logsumexp(each, axis=1, b=rules[1])

        levels = np.searchsorted(MASS_NODES, np.count_nonzero(self._mass[1].get_value(), axis=0))
        accurate, last = True, len(MASS_NODES) - 1
        while True:
            finer = logp(np.minimum(levels + 1, last))
            error = abs(finer - logp(levels)).max(axis=0)
            self.error = max(self.error, float(error.max()))
            accurate &= bool(error.max() <= TOLERANCE)
            if error.max() <= MASS_TOLERANCE:
                return accurate
            levels += error > MASS_TOLERANCE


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
