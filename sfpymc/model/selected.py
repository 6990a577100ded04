"""A sample's selection and weights in a PyTensor graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable, ancestors

from sfpymc._types import Floats
from sfpymc.catalog import Measurements, Selection
from sfpymc.likelihood.general.op import Structure, shared_general_table
from sfpymc.likelihood.quadrature.rules import default_rule
from sfpymc.likelihood.selection import (
    Sample,
    log_completeness,
    log_completeness_as_listed,
    log_sum,
)
from sfpymc.likelihood.symbolic import CUTS, Form, pack

_WEIGHTS = "galaxy weights"  # the name by which `weighted_terms` finds them


class SampleInputs(NamedTuple):
    """What a graph knows of a sample besides its tables. What does not apply is None."""

    bounds: Any = None  # the arrays of the `Selection`
    shares: Any = None  # of the selection's tables
    log_listed: Any = None  # the log completeness at each galaxy's measured values
    weights: Any = None

    def combined(self, each: Sequence[Any]) -> Any:
        """Return each galaxy's log-likelihood, given those of its measurements and of its cuts."""
        logp, *cuts = each
        if cuts:
            logp = logp + self.log_listed - log_sum(cuts, self.shares, pt)
        return logp if self.weights is None else logp * self.weights

    def selection(self) -> Selection | None:
        """Return the selection that the inputs' values stand for."""
        return None if self.bounds is None else Selection(*self.bounds)

    def for_values(self, values: Any, data: Any) -> Self:
        """Return the inputs for other measured values than those of the packed `data`."""
        if self.bounds is None:
            return self
        return self._replace(log_listed=_LogCompleteness()(values, data, self.bounds))


class Layout(NamedTuple):
    """How the inputs of a sample's likelihood are arranged in one list.

    First come those of the measurements' likelihood. Then each table of the selection has the few
    that differ for it. Last come the `SampleInputs` that apply.
    """

    form: Form | Structure
    tables: int = 0  # of the selection
    is_weighted: bool = False

    def split(self, inputs: Sequence[Any]) -> tuple[list[Sequence[Any]], SampleInputs]:
        """Return the inputs of each table's likelihood, the measurements' first, and the others."""
        rest = list(inputs)
        weights = rest.pop() if self.is_weighted else None
        if not self.tables:
            return [rest], SampleInputs(weights=weights)
        *rest, bounds, shares, log_listed = rest
        own = 2 if isinstance(self.form, Structure) else 3
        end = len(rest) - own * self.tables
        cuts = [[*rest[at : at + own], *rest[own:end]] for at in range(end, len(rest), own)]
        return [rest[:end], *cuts], SampleInputs(bounds, shares, log_listed, weights)


def sample_inputs(sample: Sample, form: Form | Structure, inputs: Sequence[Any]) -> list[Any]:
    """Return a `Layout` and then its inputs, given those of the measurements' likelihood."""
    found = list(inputs)
    arrays = []
    tables = sample.cuts.tables if sample.cuts else []
    for table in tables:
        share = shared_general_table if isinstance(form, Structure) else shared_table
        packed, *rule = share(table)
        packed.name = CUTS
        found += [packed, *rule]
    if sample.cuts and sample.selection is not None:
        arrays.append(np.array(list(sample.selection.to_dict().values())))
        arrays.append(sample.cuts.shares)
        arrays.append(log_completeness_as_listed(sample.measurements, sample.selection))
    found += map(pytensor.shared, arrays)
    if sample.weights is not None:
        found.append(pytensor.shared(sample.weights, name=_WEIGHTS))
    layout = Layout(form, len(tables), sample.weights is not None)
    return [layout, *found]


def weighted_terms(logp: Variable) -> list[tuple[Floats, Any]]:
    """Return each set of weights in a graph, with its galaxies' weighted log-likelihoods.

    Likelihoods with the same weights are of the same galaxies, so they are added.
    """
    terms: dict[bytes, tuple[Floats, Any]] = {}
    for term in ancestors([logp]):
        inputs: Any = term.owner.inputs if term.owner and term.owner.op == pt.mul else ()
        for weights in (each.get_value() for each in inputs if each.name == _WEIGHTS):
            _, earlier = terms.get(weights.tobytes(), (weights, 0.0))
            terms[weights.tobytes()] = (weights, earlier + term)
    return list(terms.values())


def features_in(logp: Variable) -> list[str]:
    """Return which of a catalogue's "selection" and "weights" a graph allows for."""
    names = {each.name for each in ancestors([logp])}
    return [word for word, name in (("selection", CUTS), ("weights", _WEIGHTS)) if name in names]


def shared_table(measurements: Measurements) -> list[Any]:
    """Return the packed measurements and the arrays of their default rule, as shared variables.

    They are not constants, so that compiled code is the same for every catalogue and every rule.
    """
    rule = default_rule(measurements)
    arrays = (pack(measurements), rule.entries, rule.nodes)
    return [pytensor.shared(array, borrow=True) for array in arrays]


class _LogCompleteness(Op):
    """The log probability that each galaxy would be listed with some measured values."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[Any]) -> None:
        values, data, bounds = inputs
        outputs[0][0] = log_completeness(values, Measurements(*data), Selection(*bounds))
