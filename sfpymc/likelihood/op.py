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
from sfpymc.likelihood import kernel
from sfpymc.likelihood.kernel import padded
from sfpymc.likelihood.population import Form, stack
from sfpymc.likelihood.rule import Rule

_SYMBOL = "sfpymc_likelihood_kernel"
_linked_kernel: Any = numba.types.ExternalFunction(_SYMBOL, kernel.SIGNATURE)
_SOURCE = int(hashlib.sha256(Path(__file__).read_bytes()).hexdigest(), 16)


class CopulaLogp(Op):
    """Each galaxy's log-likelihood, of shape (set, galaxy).

    The inputs are the packed measurements (which the kernel never reads: they let a fit rebuild
    the rule), the rule's entries and nodes, and the seven `Population.blocks`, each as (row, set,
    galaxy) with broadcasting. With `gradient`, a second output has the derivatives.
    """

    __props__ = ("form", "gradient")

    def __init__(self, form: Form, gradient: bool = False) -> None:
        self.form, self.gradient = form, gradient

    def __str__(self) -> str:
        return f"CopulaLogp{{gradient={self.gradient}}}"

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        sets = 1 if all(block.type.broadcastable[1] for block in tensors[3:]) else None
        shapes = [(sets, None), (sum(self.form.rows), sets, None)][: 1 + self.gradient]
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def matrix(self, blocks: Sequence[Floats], galaxies: int) -> Floats:
        """Return the kernel's (parameter, set × galaxy) matrix for values of the block inputs."""
        sets = max(block.shape[1] for block in blocks)
        return stack([np.moveaxis(block, 0, -1) for block in blocks], self.form, (sets, galaxies))

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[Any]) -> None:
        _, entries, nodes, *blocks = inputs
        theta = self.matrix(blocks, len(entries))
        result = Rule(entries, nodes).evaluate(theta, self.form, int(self.gradient))
        outputs[0][0] = result.logp.reshape(-1, len(entries))
        if self.gradient:
            outputs[1][0] = result.gradient.reshape(len(theta), -1, len(entries))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i >= 3] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        slopes = [disconnected_type() for _ in range(3)]
        if self.gradient:
            return slopes + [grad_not_implemented(self, i, inputs[i]) for i in range(3, 10)]
        gradient: Any = CopulaLogp(self.form, True).make_node(*inputs).outputs[1]
        ends = np.cumsum(self.form.rows)
        for block, rows, end in zip(inputs[3:], self.form.rows, ends, strict=True):
            shared = [axis for axis, one in enumerate(block.type.broadcastable) if one]
            slopes.append((gradient[end - rows : end] * cotangents[0]).sum(shared, keepdims=True))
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
def _pack(theta: Floats, first: int, rows: int, block: Floats, sets: int, n: int) -> None:
    r, m, g = block.shape
    if r not in (1, rows) or m not in (1, sets) or g not in (1, n):
        raise ValueError("The parameters' shapes do not fit the galaxies and variables.")
    for row in range(rows):
        for s in range(sets):
            source, target = block[min(row, r - 1), min(s, m - 1)], theta[first + row, s * n :]
            if g == 1:
                target[:n] = source[0]
            else:
                for i in range(n):
                    target[i] = source[i]


@register_funcify_default_op_cache_key(CopulaLogp)
def _funcify(op: CopulaLogp, node: Apply, **_: Any) -> tuple[Callable, int]:
    llvmlite.binding.add_symbol(_SYMBOL, kernel.compiled().address)
    d, lognormal, zeros = op.form
    mode, total, pairs = int(op.gradient), sum(op.form.rows), op.form.rows[5]
    patterns = np.array([*zeros, 0], np.int64)
    count = len(zeros)

    @numba_njit
    def run(data: Any, entries: Any, nodes: Any, blocks: Any) -> tuple[Floats, Floats]:
        peak, shape, outlier_shape, outlier_mean, fraction, correlation, logits = blocks
        n = entries.shape[0]
        sets = max(peak.shape[1], shape.shape[1], correlation.shape[1], logits.shape[1])
        sets = max(sets, outlier_shape.shape[1], outlier_mean.shape[1], fraction.shape[1])
        columns = sets * n
        theta, out = np.zeros((total, padded(columns))), np.zeros((total + 1, padded(columns)))
        _pack(theta, 0, d, peak, sets, n)
        _pack(theta, d, d, shape, sets, n)
        _pack(theta, 2 * d, d, outlier_shape, sets, n)
        _pack(theta, 3 * d, d, outlier_mean, sets, n)
        _pack(theta, 4 * d, d, fraction, sets, n)
        _pack(theta, 5 * d, pairs, correlation, sets, n)
        _pack(theta, 5 * d + pairs, count, logits, sets, n)
        entries, nodes = np.ascontiguousarray(entries), np.ascontiguousarray(nodes)
        _linked_kernel(
            *(columns, n, d, count, nodes.shape[1], lognormal, mode),
            *(patterns.ctypes, theta.ctypes, entries.ctypes, nodes.ctypes, out.ctypes, out.ctypes),
        )
        step = out.itemsize
        strides = (out.strides[0], n * step, step)
        result = np.lib.stride_tricks.as_strided(out, (total + 1, sets, n), strides)
        return result[total], result[:total]

    @numba_njit
    def copula_logp(data: Any, entries: Any, nodes: Any, *blocks: Any) -> Floats:
        return run(data, entries, nodes, blocks)[0]

    @numba_njit
    def copula_logp_and_gradient(data: Any, entries: Any, nodes: Any, *blocks: Any) -> Any:
        return run(data, entries, nodes, blocks)

    # PyTensor's cache ignores an implementation's code, so this file's hash joins the key.
    return copula_logp_and_gradient if op.gradient else copula_logp, _SOURCE
