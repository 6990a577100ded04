"""The likelihood of a general population as a PyTensor Op, with its gradient."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type, grad_not_implemented
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, ancestors
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.rewriting.basic import register_specialize

from sfpymc._types import Floats
from sfpymc.catalog import Measurements
from sfpymc.catalog.scales import scales_of
from sfpymc.likelihood._kernel.op import pack
from sfpymc.likelihood.general.integral import evaluate, improve
from sfpymc.likelihood.general.nodes import Galaxies
from sfpymc.likelihood.general.population import (
    GeneralForm,
    GeneralPopulation,
    arranged,
    check_shapes,
)


class Structure(NamedTuple):
    """A population's form, and whether each of its marginals' parameters can vary."""

    form: GeneralForm
    varies: tuple[bool, ...]


class GeneralInputs(NamedTuple):
    """The inputs of `GeneralLogp`, as PyTensor variables or as their values."""

    data: Any  # the packed measurements
    levels: Any  # how fine each galaxy's nodes are
    theta: Any  # the (galaxy, parameter) matrix


def general_inputs(
    data: Measurements, population: GeneralPopulation
) -> tuple[Structure, GeneralInputs]:
    """Return what `GeneralLogp` needs to know of some measurements and their population."""
    n = len(data)
    form, blocks = arranged(population, scales_of(data), pt.as_tensor)
    check_shapes(form, [block.type.shape for block in blocks], n)
    given = (x for each in population.marginals for x in each.parameters.values())
    varies = tuple(not isinstance(pt.as_tensor(x), Constant) for x in given)
    packed, levels = shared_general_table(data)
    whole = [
        pt.broadcast_to(block.astype("float64"), (levels.shape[0], columns))
        for block, columns in zip(blocks, form.columns, strict=True)
        if columns
    ]
    return Structure(form, varies), GeneralInputs(packed, levels, pt.concatenate(whole, axis=1))


def shared_general_table(data: Measurements) -> list[Any]:
    """Return the first two `GeneralInputs`, which are all that depends on the measurements."""
    levels = np.zeros(len(data), np.int64)
    return [pytensor.shared(pack(data), borrow=True), pytensor.shared(levels)]


class GeneralLogp(Op):
    """Each galaxy's log-likelihood. With `gradient`, a second output has its derivatives."""

    __props__ = ("structure", "gradient")

    def __init__(self, structure: Structure, gradient: bool = False) -> None:
        self.structure = structure
        self.gradient = gradient

    def __str__(self) -> str:
        return f"GeneralLogp{{gradient={self.gradient}}}"

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.dvector(), pt.dmatrix()] if self.gradient else [pt.dvector()]
        return Apply(self, list(inputs), outputs)

    def run(self, data: Floats, levels: Any, theta: Floats) -> tuple[Floats, Floats]:
        """Return the log-likelihoods, and a matrix with the derivatives if they are wanted."""
        form, varies = self.structure
        found = evaluate(_galaxies(data), form, theta, levels, by=varies if self.gradient else ())
        return found.logp, found.gradient

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[Any]) -> None:
        for output, values in zip(outputs, self.run(*inputs), strict=False):
            output[0] = values

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[each] * len(node.outputs) for each in GeneralInputs(False, False, True)]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        if self.gradient:
            by_theta = grad_not_implemented(self, 2, inputs[2])
        else:
            with_gradient: Any = GeneralLogp(self.structure, True).make_node(*inputs).outputs
            by_theta = cotangents[0][:, None] * with_gradient[1]
        return list(GeneralInputs(disconnected_type(), disconnected_type(), by_theta))


def _galaxies(data: Floats) -> Galaxies:
    """The galaxies of some packed measurements, which are prepared only once."""
    return _prepared(data.tobytes(), data.shape)


@lru_cache(maxsize=4)
def _prepared(data: bytes, shape: tuple[int, ...]) -> Galaxies:
    return Galaxies.of(Measurements(*np.frombuffer(data).reshape(shape)))


def general_likelihoods_in(graph: Variable) -> list[Apply]:
    """Return each use of `GeneralLogp` that a graph depends on."""
    nodes = dict.fromkeys(variable.owner for variable in ancestors([graph]))
    return [node for node in nodes if node and isinstance(node.op, GeneralLogp)]


def refine_general(node: Any, draws: Floats) -> Floats:
    """Refine one likelihood's nodes at draws of its `theta`. Return the errors that there were."""
    data, levels, _ = node.inputs
    galaxies = _galaxies(data.get_value(borrow=True))
    better, errors = improve(galaxies, node.op.structure.form, list(draws), levels.get_value())
    levels.set_value(better)
    return errors


@register_specialize
@node_rewriter([GeneralLogp])
def general_value_from_gradient_pass(graph: FunctionGraph, node: Any) -> list[Variable] | None:
    """Sum over the nodes once where a graph needs both the value and the gradient."""
    if node.op.gradient:
        return None
    with_gradient = GeneralLogp(node.op.structure, True)
    for other, _ in graph.clients[node.inputs[2]]:
        if other.op == with_gradient and other.inputs == node.inputs:
            return [other.outputs[0]]
    return None


# Compiled graphs call back into Python, and name the Op by its place in this list. So they hold no
# Python object, and can be cached.
_OPS: list[GeneralLogp] = []


def _run(place: int, data: Floats, levels: Any, theta: Floats) -> tuple[Floats, Floats]:
    return _OPS[place].run(data, levels, theta)


@register_funcify_and_cache_key(GeneralLogp)
def _funcify(op: GeneralLogp, node: Apply, **_: Any) -> tuple[Callable, str]:
    if op not in _OPS:
        _OPS.append(op)
    place = _OPS.index(op)

    @numba_njit
    def both(data: Any, levels: Any, theta: Any) -> Any:
        with numba.objmode(logp="float64[::1]", gradient="float64[:, ::1]"):
            logp, gradient = _run(place, data, levels, theta)
        return logp, gradient

    @numba_njit
    def value(data: Any, levels: Any, theta: Any) -> Any:
        return both(data, levels, theta)[0]

    return both if op.gradient else value, f"sfpymc_general_{place}_{op.gradient}"
