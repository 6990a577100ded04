"""The kernel as a PyTensor Op, with its gradient and its numba implementation."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.rewriting.basic import register_specialize

from sfpymc._types import Floats
from sfpymc.likelihood import averaging, kernel, lanes
from sfpymc.likelihood.averaging import average, check_nodes
from sfpymc.likelihood.lanes import padded
from sfpymc.likelihood.population import Form, stack
from sfpymc.likelihood.rule import Rule

_SYMBOL = "sfpymc_likelihood_kernel"
_linked_kernel: Any = numba.types.ExternalFunction(_SYMBOL, kernel.SIGNATURE)
_FILES = (__file__, averaging.__file__, kernel.__file__, lanes.__file__)
_SOURCE = int(hashlib.sha256(b"".join(Path(file).read_bytes() for file in _FILES)).hexdigest(), 16)

# Among the Op's inputs.
DATA, RULE, BLOCKS, OWNER, WEIGHTS = 0, slice(1, 3), slice(3, 10), 10, 11


class CopulaLogp(Op):
    """Each galaxy's log-likelihood.

    The inputs are the packed measurements (which the kernel never reads: they let a fit rebuild
    the rule), the rule's entries and nodes, and the seven `Population.blocks`, each as (row,
    column) with broadcasting. A column is a galaxy, unless the `owner` and `weights` of an
    `average` follow.

    With `gradient`, a second output has the derivatives of each column's own log-likelihood, and
    for an average a third has its slope by each weight.
    """

    __props__ = ("form", "gradient")

    def __init__(self, form: Form, gradient: bool = False) -> None:
        self.form, self.gradient = form, gradient

    def __str__(self) -> str:
        return f"CopulaLogp{{gradient={self.gradient}}}"

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [
            pt.as_tensor(x).astype("int64" if i == OWNER else "float64")
            for i, x in enumerate(inputs)
        ]
        outputs = [pt.dvector(), pt.tensor(dtype="float64", shape=(sum(self.form.rows), None))]
        outputs += [pt.dvector()] * (len(inputs) > OWNER)
        return Apply(self, tensors, outputs if self.gradient else outputs[:1])

    def matrix(self, blocks: Sequence[Floats], columns: int) -> Floats:
        """Return the kernel's (parameter, column) matrix for values of the block inputs."""
        return stack([block.T for block in blocks], self.form, (columns,))

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[Any]) -> None:
        (entries, nodes), weighted = inputs[RULE], inputs[OWNER:]
        if weighted:
            check_nodes(inputs[OWNER], inputs[WEIGHTS], len(entries))
        rule = Rule(entries[inputs[OWNER]] if weighted else entries, nodes)
        theta = self.matrix(inputs[BLOCKS], len(rule.entries))
        (logp, gradient, *_), by_weight = rule.evaluate(theta, self.form, int(self.gradient)), None
        if weighted:
            logp, by_weight = average(logp, inputs[OWNER], inputs[WEIGHTS], len(entries))
        for output, value in zip(outputs, (logp, gradient, by_weight), strict=False):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        connected = (i >= BLOCKS.start and i != OWNER for i in range(len(node.inputs)))
        return [[each] * len(node.outputs) for each in connected]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        slopes = [disconnected_type() for _ in inputs]
        if self.gradient:
            return [
                grad_not_implemented(self, i, inputs[i]) if connected else slopes[i]
                for i, (connected, *_) in enumerate(self.connection_pattern(outputs[0].owner))
            ]
        twin: Any = CopulaLogp(self.form, True).make_node(*inputs)
        (_, gradient, *by_weight), by_column = twin.outputs, cotangents[0]
        if by_weight:
            slopes[WEIGHTS] = by_column[inputs[OWNER]] * by_weight[0]
            by_column = slopes[WEIGHTS] * inputs[WEIGHTS]
        parts = []
        ends = np.cumsum(self.form.rows)
        for block, rows, end in zip(inputs[BLOCKS], self.form.rows, ends, strict=True):
            shared = [axis for axis, one in enumerate(block.type.broadcastable) if one]
            parts.append((gradient[end - rows : end] * by_column).sum(shared, keepdims=True))
        slopes[BLOCKS] = parts
        return slopes


@register_specialize
@node_rewriter([CopulaLogp])
def value_from_gradient_pass(graph: FunctionGraph, node: Any) -> list[Variable] | None:
    """Run the kernel once where a graph needs both the value and the gradient."""
    if node.op.gradient:
        return None
    twin = CopulaLogp(node.op.form, True)
    for other, _ in graph.clients[node.inputs[1]]:
        if other.op == twin and other.inputs == node.inputs:
            return [other.outputs[0]]
    return None


@numba.njit(cache=True)
def _pack(theta: Floats, first: int, rows: int, block: Floats, columns: int) -> None:
    r, c = block.shape
    if r not in (1, rows) or c not in (1, columns):
        raise ValueError("The parameters' shapes do not fit the galaxies and variables.")
    for row in range(rows):
        source, target = block[min(row, r - 1)], theta[first + row]
        if c == 1:
            target[:columns] = source[0]
        else:
            for i in range(columns):
                target[i] = source[i]


@register_funcify_default_op_cache_key(CopulaLogp)
def _funcify(op: CopulaLogp, node: Apply, **_: Any) -> tuple[Callable, int]:
    llvmlite.binding.add_symbol(_SYMBOL, kernel.compiled().address)
    d, lognormal, zeros = op.form
    mode, total, pairs = int(op.gradient), sum(op.form.rows), op.form.rows[5]
    patterns = np.array([*zeros, 0], np.int64)
    count = len(zeros)

    @numba_njit
    def plain(data: Any, entries: Any, nodes: Any, *blocks: Any) -> Any:
        peak, shape, outlier_shape, outlier_mean, fraction, correlation, logits = blocks
        n = entries.shape[0]
        theta, out = np.zeros((total, padded(n))), np.zeros((total + 1, padded(n)))
        _pack(theta, 0, d, peak, n)
        _pack(theta, d, d, shape, n)
        _pack(theta, 2 * d, d, outlier_shape, n)
        _pack(theta, 3 * d, d, outlier_mean, n)
        _pack(theta, 4 * d, d, fraction, n)
        _pack(theta, 5 * d, pairs, correlation, n)
        _pack(theta, 5 * d + pairs, count, logits, n)
        entries, nodes = np.ascontiguousarray(entries), np.ascontiguousarray(nodes)
        _linked_kernel(
            *(n, n, d, count, nodes.shape[1], lognormal, mode),
            *(patterns.ctypes, theta.ctypes, entries.ctypes, nodes.ctypes, out.ctypes, out.ctypes),
        )
        return out[total, :n], out[:total, :n]

    @numba_njit
    def averaged(data: Any, entries: Any, nodes: Any, *rest: Any) -> Any:
        owner, weights = rest[7], rest[8]
        check_nodes(owner, weights, len(entries))
        each, gradient = plain(data, entries[owner], nodes, *rest[:7])
        logp, by_weight = average(each, owner, weights, len(entries))
        return logp, gradient, by_weight

    run = averaged if len(node.inputs) > OWNER else plain

    @numba_njit
    def value(*inputs: Any) -> Floats:
        return run(*inputs)[0]

    # PyTensor's cache ignores an implementation's code, so its hash joins the key.
    return run if op.gradient else value, _SOURCE + len(node.inputs)
