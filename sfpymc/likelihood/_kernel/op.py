"""The kernel as a PyTensor Op, with its gradient and its numba implementation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import llvmlite.binding
import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import disconnected_type, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Op, Variable, ancestors
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.rewriting.basic import register_specialize

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import Measurements
from sfpymc.likelihood._kernel import batches, loop, moving
from sfpymc.likelihood._kernel.averaging import average, check_nodes
from sfpymc.likelihood._kernel.dispatch import source_hash
from sfpymc.likelihood._kernel.lanes import padded
from sfpymc.likelihood._kernel.layout import BLOCKS, GRADIENT, VALUE, Form
from sfpymc.likelihood._kernel.linking import linked_address
from sfpymc.likelihood.population import Population, from_blocks

CUTS = "selection cuts"  # the name of packed measurements that stand for a selection
_MISFIT = "The parameters' shapes do not fit the galaxies and variables."
_SYMBOL = "sfpymc_likelihood_kernel"
_linked_kernel: Any = numba.types.ExternalFunction(_SYMBOL, loop.SIGNATURE)


class Inputs(NamedTuple):
    """The inputs of `CopulaLogp`, as PyTensor variables or as their values.

    Parameters
    ----------
    data
        The packed measurements. The kernel only counts them: they let a fit rebuild the rule.
    rule
        The two arrays of a `Rule`, with a row for each galaxy or else for each latent node.
    blocks
        The transposes of `Population.blocks`, each (row, column) with broadcasting.
    latent
        Empty if a column is a galaxy. Otherwise, the `owner` and `weights` of an `average`.
    """

    data: Any
    rule: Sequence[Any]
    blocks: Sequence[Any]
    latent: Sequence[Any]

    @classmethod
    def of(cls, inputs: Sequence[Any]) -> Self:
        """Name the parts of a flat list of inputs."""
        return cls(inputs[0], inputs[1:3], inputs[3 : 3 + BLOCKS], inputs[3 + BLOCKS :])

    def flat(self) -> list[Any]:
        """Return the flat list of inputs."""
        return [self.data, *self.rule, *self.blocks, *self.latent]


def pack(measurements: Measurements) -> Floats:
    """Return the measurements as one (field, galaxy, variable) array, which a graph can hold."""
    return np.array(list(measurements.to_dict().values()), float)


def population_of(blocks: Sequence[Floats], form: Form) -> Population:
    """Return the population that values of `Inputs.blocks` stand for."""
    return from_blocks([block.T for block in blocks], form)


class CopulaLogp(Op):
    """Each galaxy's log-likelihood, as a function of `Inputs`.

    With `gradient`, a second output has the derivatives of each column's own log-likelihood.
    For an average, a third has its derivative by each weight. `has_batches` says whether compiled
    graphs need that part of the kernel.
    """

    __props__ = ("form", "has_batches", "gradient")

    def __init__(self, form: Form, has_batches: bool, gradient: bool = False) -> None:
        self.form = form
        self.has_batches = has_batches
        self.gradient = gradient

    def __str__(self) -> str:
        return f"CopulaLogp{{gradient={self.gradient}}}"

    def with_gradient(self) -> "CopulaLogp":
        """Return the Op that gives the derivatives too."""
        return CopulaLogp(self.form, self.has_batches, True)

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.dvector()]
        if self.gradient:
            outputs.append(pt.tensor(dtype="float64", shape=(sum(self.form.rows), None)))
            if Inputs.of(inputs).latent:
                outputs.append(pt.dvector())
        return Apply(self, list(inputs), outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[Any]) -> None:
        found = self.at_draws(*(each[None] for each in inputs))
        for output, [values] in zip(outputs, found if self.gradient else [found], strict=True):
            output[0] = values

    def at_draws(self, *inputs: Any) -> Any:
        """Return the output or outputs for inputs with a leading axis of draws, or of length 1."""
        given = Inputs.of(inputs)
        galaxies = given.data.shape[2]
        entries, nodes = (each[0] for each in given.rule)
        if given.latent:
            [owner], weights = given.latent
            for each in weights:
                check_nodes(owner, each, galaxies)
            entries = entries[owner] if len(entries) == galaxies else entries
        blocks = list(zip(given.blocks, self.form.rows, strict=True))
        for block, rows in blocks:
            if block.shape[1] not in (1, rows) or block.shape[2] not in (1, len(entries)):
                raise InputError(_MISFIT)
        mode = GRADIENT if self.gradient else VALUE
        families = self.form.packed_families
        out, _ = loop.call_at_draws(blocks, entries, nodes, self.form, families, mode)
        if not given.latent:
            return (out[:, -1], out[:, :-1]) if self.gradient else out[:, -1]
        pairs = zip(*np.broadcast_arrays(out[:, -1], weights), strict=True)
        averages = (average(np.array(each), owner, np.array(own), galaxies) for each, own in pairs)
        logp, by_weight = map(np.array, zip(*averages, strict=True))
        return (logp, out[:, :-1], by_weight) if self.gradient else logp

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        latent = [False, True] if Inputs.of(node.inputs).latent else []
        connected = Inputs(False, [False, False], [True] * BLOCKS, latent)
        return [[each] * len(node.outputs) for each in connected.flat()]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        if self.gradient:
            return [
                grad_not_implemented(self, i, inputs[i]) if connected else disconnected_type()
                for i, (connected, *_) in enumerate(self.connection_pattern(outputs[0].owner))
            ]
        given = Inputs.of(inputs)
        with_gradient: Any = self.with_gradient().make_node(*inputs).outputs
        by_column = cotangents[0]
        by_latent = []
        if given.latent:
            owner, weights = given.latent
            by_weight = by_column[owner] * with_gradient[2]
            by_latent = [disconnected_type(), by_weight]
            by_column = by_weight * weights
        by_block = []
        ends = np.cumsum(self.form.rows)
        for block, rows, end in zip(given.blocks, self.form.rows, ends, strict=True):
            shared = [axis for axis, one in enumerate(block.type.broadcastable) if one]
            gradient = with_gradient[1][end - rows : end] * by_column
            by_block.append(gradient.sum(shared, keepdims=True))
        by_rule = [disconnected_type(), disconnected_type()]
        return Inputs(disconnected_type(), by_rule, by_block, by_latent).flat()


def logp_of(form: Form, inputs: Inputs) -> Any:
    """Return the tensor of each galaxy's log-likelihood."""
    entries = inputs.rule[0]
    is_known = isinstance(entries, SharedVariable)
    has_batches = not is_known or batches.is_needed(form, entries.get_value(borrow=True))
    return CopulaLogp(form, has_batches)(*inputs.flat())


def likelihoods_in(graph: Variable) -> list[Apply]:
    """Return each use of `CopulaLogp` that a graph depends on."""
    nodes = dict.fromkeys(variable.owner for variable in ancestors([graph]))
    return [node for node in nodes if node and isinstance(node.op, CopulaLogp)]


def columns_of(likelihood: Apply) -> int:
    """Return the present number of galaxies, or else of latent nodes, in a use of `CopulaLogp`."""
    inputs = Inputs.of(likelihood.inputs)
    known = (each for each in (inputs.rule[0], *inputs.latent) if isinstance(each, SharedVariable))
    return max((len(each.get_value(borrow=True)) for each in known), default=1)


@register_specialize
@node_rewriter([CopulaLogp])
def value_from_gradient_pass(graph: FunctionGraph, node: Any) -> list[Variable] | None:
    """Run the kernel once where a graph needs both the value and the gradient."""
    if node.op.gradient:
        return None
    with_gradient = node.op.with_gradient()
    for other, _ in graph.clients[node.inputs[1]]:
        if other.op == with_gradient and other.inputs == node.inputs:
            return [other.outputs[0]]
    return None


@numba.njit(cache=True)
def _fill(theta: Floats, first: int, rows: int, block: Floats, columns: int) -> int:
    """Broadcast one block into its rows of `theta`, and return the next row."""
    r, c = block.shape
    if r not in (1, rows) or c not in (1, columns):
        raise ValueError(_MISFIT)
    for row in range(rows):
        source = block[min(row, r - 1)]
        target = theta[first + row]
        if c == 1:
            target[:columns] = source[0]
        else:
            for i in range(columns):
                target[i] = source[i]
    return first + rows


@numba.njit
def _no_address() -> int:
    return 0


@register_funcify_default_op_cache_key(CopulaLogp)
def _funcify(op: CopulaLogp, node: Apply, **_: Any) -> tuple[Callable, int]:
    llvmlite.binding.add_symbol(_SYMBOL, loop.compiled().address)
    batches_at: Callable[[], int] = _no_address
    if op.has_batches:
        batches_at = linked_address(f"{_SYMBOL}_batches", batches.compiled().address)
    moving_at = linked_address(f"{_SYMBOL}_moving", moving.compiled().address)
    d = op.form.variables
    families = op.form.packed_families
    mode = GRADIENT if op.gradient else VALUE
    total = sum(op.form.rows)
    rows = op.form.rows
    patterns = len(op.form.zeros)
    has_quiescent = int(op.form.quiescent)
    zeros = np.array([*op.form.zeros, 0], np.int64)  # never empty, so that it has an address

    @numba_njit
    def plain(data: Any, entries: Any, nodes: Any, *blocks: Any) -> Any:
        n = entries.shape[0]
        theta = np.zeros((total, padded(n)))
        out = np.zeros((total + 1, padded(n)))
        # One line for each block, since numba cannot loop over arrays of different types.
        at = _fill(theta, 0, rows[0], blocks[0], n)
        at = _fill(theta, at, rows[1], blocks[1], n)
        at = _fill(theta, at, rows[2], blocks[2], n)
        at = _fill(theta, at, rows[3], blocks[3], n)
        at = _fill(theta, at, rows[4], blocks[4], n)
        at = _fill(theta, at, rows[5], blocks[5], n)
        at = _fill(theta, at, rows[6], blocks[6], n)
        at = _fill(theta, at, rows[7], blocks[7], n)
        at = _fill(theta, at, rows[8], blocks[8], n)
        _fill(theta, at, rows[9], blocks[9], n)
        entries = np.ascontiguousarray(entries)
        nodes = np.ascontiguousarray(nodes)
        _linked_kernel(
            *(n, d, patterns, nodes.shape[1], families, has_quiescent, mode, 0),
            *(batches_at(), moving_at()),
            *(zeros.ctypes, theta.ctypes, entries.ctypes, nodes.ctypes, out.ctypes, out.ctypes),
        )
        return out[total, :n], out[:total, :n]

    @numba_njit
    def averaged(data: Any, entries: Any, nodes: Any, *rest: Any) -> Any:
        owner, weights = rest[BLOCKS:]
        galaxies = data.shape[1]
        check_nodes(owner, weights, galaxies)
        rows = owner if len(entries) == galaxies else np.arange(len(entries))
        each, gradient = plain(data, entries[rows], nodes, *rest[:BLOCKS])
        logp, by_weight = average(each, owner, weights, galaxies)
        return logp, gradient, by_weight

    run = averaged if Inputs.of(node.inputs).latent else plain

    @numba_njit
    def value(*inputs: Any) -> Floats:
        return run(*inputs)[0]

    # PyTensor's cache ignores an implementation's code, so the hash of that code joins the key.
    return run if op.gradient else value, int(source_hash(), 16) + len(node.inputs)
