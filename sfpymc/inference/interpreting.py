"""Evaluate a graph at many positions at once, in NumPy, so that a new model compiles nothing.

Compiling a model's graph takes longer than most fits. Nearly all of an evaluation is spent in the
likelihood's kernel, which is compiled once for every model. The rest is a few hundred small steps,
whose overhead a batch of positions shares. PyTensor's own Python mode does the same, but it takes
five times as long a step, and threads cannot share it.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial, reduce, singledispatch
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, vectorize_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.rewriting.basic import MergeOptimizer, dfs_rewriter, node_rewriter
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.rewriting.subtensor import local_blockwise_inc_subtensor
from pytensor.tensor.utils import import_func_from_string

from sfpymc._types import Floats
from sfpymc.likelihood.general.op import general_value_from_gradient_pass
from sfpymc.likelihood.symbolic import CopulaLogp, value_from_gradient_pass

# Takes the values of a node's inputs. It returns its output, or a sequence if it has several.
type Function = Callable[..., Any]

# The elementwise operations for which PyTensor names no function of NumPy.
_ELEMENTWISE: dict[type, Function] = {
    ps.Add: lambda *terms: reduce(np.add, terms),
    ps.Mul: lambda *factors: reduce(np.multiply, factors),
    ps.Cast: np.asarray,
    ps.Clip: np.clip,
    ps.Identity: np.asarray,
    ps.Second: lambda like, value: np.full(np.broadcast(like, value).shape, value),
    ps.Softplus: partial(np.logaddexp, 0.0),
}


class _Step(NamedTuple):
    """One node, with the places of its inputs and outputs in the list of values."""

    function: Function
    inputs: list[int]
    outputs: list[int]
    spent: Sequence[int] = ()  # the places that no later step needs, whose memory is freed


class Program:
    """Some graphs of a vector `x`, as a function of (draw, size) positions that threads can share.

    It returns each graph's values with a leading axis of draws, for the present values of any
    shared variables. `has_loops` says whether a part of it is a loop in Python, such as a `scan`.
    """

    def __init__(self, x: Any, graphs: Sequence[Variable]) -> None:
        many = pt.tensor(shape=(None, *x.type.shape), dtype=x.dtype)
        plain = _simplified(graphs)
        whole = FunctionGraph(outputs=vectorize_graph(plain, {x: many}), copy_inputs=False)
        dfs_rewriter(local_blockwise_inc_subtensor).rewrite(whole)
        self._ndims = [each.type.ndim for each in plain]
        self._values: list[Any] = [None]
        self._places: dict[Variable, int] = {many: 0}
        self._shared: list[tuple[int, SharedVariable]] = []
        self._steps: list[_Step] = []
        nodes = whole.toposort()
        for node in nodes:
            self._add(node)
        self._outputs = list(map(self._place, whole.outputs))
        needed = set(self._outputs)
        for index, step in reversed(list(enumerate(self._steps))):
            self._steps[index] = step._replace(spent=list(set(step.inputs) - needed))
            needed.update(step.inputs)
        self.has_loops = any(_has_loop(node.op) for node in nodes)

    def __call__(self, positions: Floats) -> list[Floats]:
        values = [positions, *self._values[1:]]
        for place, variable in self._shared:
            values[place] = variable.get_value(borrow=True)
        _run(self._steps, values)
        found = (values[place] for place in self._outputs)
        return [
            np.broadcast_to(each, (len(positions), *np.shape(each)[np.ndim(each) - ndim :]))
            for each, ndim in zip(found, self._ndims, strict=True)
        ]

    def _add(self, node: Apply) -> None:
        """Add a node's step, or take it now if its inputs are constant."""
        inputs, outputs = (list(map(self._place, each)) for each in (node.inputs, node.outputs))
        step = _Step(_function(node.op, node), inputs, outputs)
        if all(self._values[place] is not None for place in inputs):
            _run([step], self._values)
        else:
            self._steps.append(step)

    def _place(self, variable: Variable) -> int:
        """Return where a variable's value is kept."""
        if variable not in self._places:
            self._places[variable] = len(self._values)
            if isinstance(variable, SharedVariable):
                self._shared.append((len(self._values), variable))
            self._values.append(variable.data if isinstance(variable, Constant) else None)
        return self._places[variable]


def _run(steps: Sequence[_Step], values: list[Any]) -> None:
    """Take some steps, and put their results among the values."""
    with np.errstate(all="ignore"):  # compiled code, too, gives NaN with no warning
        for function, inputs, outputs, spent in steps:
            result = function(*[values[place] for place in inputs])
            if len(outputs) == 1:
                values[outputs[0]] = result
            else:
                for place, value in zip(outputs, result, strict=True):
                    values[place] = value
            for place in spent:
                values[place] = None


@node_rewriter([OpFromGraph])
def _unwrap(graph: FunctionGraph, node: Apply) -> list[Variable]:
    """Replace a composite operation, such as logaddexp, by its parts."""
    return inline_ofg_node(node)


def _simplified(graphs: Sequence[Variable]) -> list[Variable]:
    """Return a copy of some graphs in which nothing is computed twice."""
    whole = FunctionGraph(outputs=graphs, clone=True, copy_inputs=False)
    dfs_rewriter(_unwrap).rewrite(whole)
    MergeOptimizer().rewrite(whole)
    dfs_rewriter(value_from_gradient_pass, general_value_from_gradient_pass).rewrite(whole)
    return whole.outputs


def _has_loop(op: Op) -> bool:
    """Whether an operation holds a graph of its own, as a `scan` does."""
    inner = getattr(op, "core_op", None) or getattr(op, "scalar_op", op)
    return isinstance(inner, HasInnerGraph)


@singledispatch
def _function(op: Op, node: Apply) -> Function:
    """Return the function that computes a node. By default that is PyTensor's own."""
    if _has_loop(op):
        return _one_at_a_time(node)

    def perform(*inputs: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, inputs, storage)
        return storage[0][0] if len(storage) == 1 else [each for [each] in storage]

    return perform


def _one_at_a_time(node: Apply) -> Function:
    """Return a function for a node that keeps a state, which only one thread may use at once."""
    inputs = [each.type() for each in node.inputs]
    outputs = node.op.make_node(*inputs).outputs
    with pytensor.config.change_flags(cxx=""):  # even this mode would call the C compiler
        function = pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")
    lock = threading.Lock()

    def locked(*values: Any) -> Any:
        with lock:
            found = function(*values)
        return found[0] if len(found) == 1 else found

    return locked


@_function.register
def _elementwise(op: Elemwise, node: Apply) -> Function:
    function = _ELEMENTWISE.get(type(op.scalar_op))
    if function is None and op.nfunc_spec and op.nfunc_spec[1:] == (len(node.inputs), 1):
        function = import_func_from_string(op.nfunc_spec[0])
    if function is None:
        return _function.dispatch(Op)(op, node)
    dtype = np.dtype(node.outputs[0].type.dtype)
    if all(each.type.dtype == dtype for each in node.inputs):
        return function
    # NumPy would take the logarithm of a small integer in half precision.
    least = dtype if dtype.kind == "f" else bool
    return lambda *inputs: np.asarray(
        function(*(np.asarray(x, np.result_type(x, least)) for x in inputs)), dtype
    )


@_function.register
def _reduction(op: CAReduce, node: Apply) -> Function:
    return partial(op.ufunc.reduce, axis=op.axis, dtype=node.outputs[0].type.dtype)


@_function.register
def _shuffle(op: DimShuffle, node: Apply) -> Function:
    kept = (None if axis == "x" else slice(None) for axis in op.new_order)
    index = (*kept, *[0] * len(op.drop), Ellipsis)
    order = (*op.shuffle, *op.drop)
    return lambda x: np.asarray(x).transpose(order)[index]


@_function.register
def _for_each_draw(op: Blockwise, node: Apply) -> Function:
    if isinstance(op.core_op, CopulaLogp) and op.batch_ndim(node) == 1:
        return op.core_op.at_draws
    if op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None) or _has_loop(op):
        return _function.dispatch(Op)(op, node)
    # PyTensor's own loop keeps its inputs and outputs in one place, which threads would share.
    batched: Any = node.inputs
    core = _function(op.core_op, op._create_dummy_core_node(batched))
    depth = op.batch_ndim(node)

    def looped(*inputs: Any) -> Any:
        shape = np.broadcast_shapes(*(x.shape[:depth] for x in inputs))
        whole = [np.broadcast_to(x, shape + x.shape[depth:]) for x in inputs]
        found = [core(*(x[(*index, ...)] for x in whole)) for index in np.ndindex(shape)]
        outputs = [found] if len(node.outputs) == 1 else zip(*found, strict=True)
        stacked = [np.reshape(each, shape + np.shape(each[0])) for each in outputs]
        return stacked[0] if len(stacked) == 1 else stacked

    return looped
