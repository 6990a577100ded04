"""The censored copula likelihood as parts for any `pm.Model`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.random.op import RandomVariable

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import Catalog, Measurements
from sfpymc.likelihood import Population, default_rule, observe
from sfpymc.likelihood.averaging import check_nodes, pick
from sfpymc.likelihood.error_laws import as_measurements
from sfpymc.likelihood.op import BLOCKS, OWNER, CopulaLogp
from sfpymc.likelihood.population import Form, draw


def copula_logp(
    data: Catalog | Measurements, population: Population, *, weights: Any = None, owner: Any = None
) -> TensorVariable:
    """Return each galaxy's log-likelihood, with its true values integrated out.

    Use it in `pm.Potential`. `CensoredCopula` has the same logp, and a simulator too.

    Parameters
    ----------
    data
        The galaxies' detections, limits and gaps.
    population
        Its parameters are any PyTensor expressions that broadcast to (galaxy, variable).
    weights : (node,) or (node, galaxy), optional
        Average the likelihood over a leading axis of the parameters with these weights, which
        sum to 1 for each galaxy. This integrates out an uncertain covariate.
    owner : (node,), optional
        For galaxies with different numbers of nodes: the index of each node's galaxy. The
        parameters are then (node, variable), and `weights` is (node,).
    """
    return _logp(*_inputs(data, population, weights, owner))


def pack(measurements: Measurements) -> Floats:
    """Return the measurements as one (4, galaxy, variable) array, which a graph can hold."""
    return np.array(list(vars(measurements).values()), float)


def _measurements(data: Catalog | Measurements) -> Measurements:
    return data.measurements if isinstance(data, Catalog) else data


def _inputs(
    data: Catalog | Measurements, population: Population, weights: Any, owner: Any
) -> list[Any]:
    """The form, then the inputs of `CopulaLogp`, which the random variable shares."""
    measurements = _measurements(data)
    n, d = measurements.value.shape
    form, rule = population.form(d), default_rule(measurements)
    stacked = weights is not None and owner is None
    nodes, count = _nodes(weights, owner, n)
    full = (n,) if weights is None else (count, n) if stacked else (count,)
    blocks = []
    for block, rows in zip(population.blocks(d, pt.as_tensor), form.rows, strict=True):
        pairs = zip(block.type.shape[::-1], (*full, rows)[::-1], strict=False)
        fits = all(None in pair or pair[0] in (1, pair[1]) for pair in pairs)
        if block.ndim > 2 + stacked or not fits:
            axes = "galaxy" if weights is None else "node, galaxy" if stacked else "node"
            raise InputError(
                f"A parameter has the shape {block.type.shape}, which does not broadcast to "
                f"{(*full, rows)}. Marginal parameters are ({axes}, variable), and zero_logit "
                "has no axis of variables."
            )
        blocks.append(pt.atleast_Nd(block, n=2 + stacked).astype("float64"))
    if stacked:
        blocks = [_joined(block, (pt.as_tensor(weights).shape[0], n)) for block in blocks]
    # Shared, not constant: compiled code is then the same for every catalogue and every rule.
    arrays = (pack(measurements), rule.entries, rule.nodes)
    shared = [pytensor.shared(array, borrow=True) for array in arrays]
    return [form, *shared, *(block.T for block in blocks), *nodes]


def _nodes(weights: Any, owner: Any, n: int) -> tuple[list[TensorVariable], int | None]:
    """The owner and weight of each node, and the length of the parameters' leading axis."""
    if weights is None:
        if owner is not None:
            raise InputError("Nodes with an owner need weights too.")
        # Empty, since a random variable has a fixed number of inputs.
        return [pt.constant(np.zeros(0, np.int64)), pt.constant(np.zeros(0))], None
    is_fixed = not any(isinstance(x, Variable) for x in (weights, owner))
    weights = pt.as_tensor(weights).astype("float64")
    shape = weights.type.shape
    if owner is None and weights.ndim in (1, 2) and shape[1:] in ((), (None,), (1,), (n,)):
        grid = (weights.shape[0], n)
        owner = pt.broadcast_to(pt.arange(n), grid).ravel()
        weights = pt.broadcast_to(pt.atleast_Nd(weights, n=2, left=False), grid).ravel()
    elif owner is None or weights.ndim != 1:
        raise InputError(
            f"weights has the shape {shape}: give (node,), or (node, {n}) and no owner."
        )
    owner = pt.as_tensor(owner)
    if owner.ndim != 1 or not owner.dtype.startswith(("int", "uint")):
        raise InputError("owner is a list of integers: each node's galaxy.")
    nodes = [owner.astype("int64"), weights]
    if is_fixed:  # others are checked at each evaluation
        check_nodes(nodes[0].eval(mode="FAST_COMPILE"), weights.eval(mode="FAST_COMPILE"), n)
    return nodes, shape[0]


def _joined(block: Any, grid: tuple[Any, int]) -> TensorVariable:
    """Join the (node, galaxy) axes of a block, unless it is the same all along them."""
    if all(block.type.broadcastable[:2]):
        return block[0]
    rows = block.type.shape[2] or block.shape[2]
    return pt.broadcast_to(block, (*grid, rows)).reshape((grid[0] * grid[1], rows))


def _logp(form: Form, *inputs: Any) -> TensorVariable:
    op: Any = CopulaLogp(form)
    return op(*inputs[:OWNER]) if inputs[OWNER].type.shape == (0,) else op(*inputs)


class CensoredCopulaRV(RandomVariable):
    """The random variable behind `CensoredCopula`."""

    __props__ = (*RandomVariable.__props__, "form")  # type: ignore[assignment]
    name = "censored_copula"
    dtype = "float64"
    signature = "(f,n,d),(n,d,e),(r,k)," + "".join(f"(a{i},b{i})," for i in range(7))
    signature += "(m),(m)->(n,d)"
    _print_name = ("CensoredCopula", "\\operatorname{CensoredCopula}")

    def __init__(self, form: Form, **properties: Any) -> None:
        self.form = form
        super().__init__(**properties)

    def rng_fn(self, rng: np.random.Generator, *inputs: Any, **_: Any) -> Floats:
        *arrays, size = inputs
        cores = [
            x.shape[x.ndim - core :] for x, core in zip(arrays, self.ndims_params, strict=True)
        ]
        batches = (x.shape[: x.ndim - len(core)] for x, core in zip(arrays, cores, strict=True))
        size = np.broadcast_shapes(*batches) if size is None else tuple(size)
        arrays = [np.broadcast_to(x, size + core) for x, core in zip(arrays, cores, strict=True)]
        draws = [self._draw(rng, *(x[index] for x in arrays)) for index in np.ndindex(size)]
        return np.reshape(draws, size + cores[0][1:])

    def _draw(self, rng: np.random.Generator, *inputs: Any) -> Floats:
        measurements, (owner, weights) = Measurements(*inputs[0]), inputs[OWNER:]
        theta = CopulaLogp(self.form).matrix(inputs[BLOCKS], len(owner) or len(measurements))
        if len(owner):
            theta = theta[:, pick(owner, weights, rng.random(len(measurements)))]
        return observe(draw(theta, self.form, rng), measurements, seed=rng)


class CensoredCopula(pm.distributions.distribution.Continuous):
    """What a survey reports about galaxies drawn from a `Population`.

    A value has the shape (galaxy, variable), and its logp has one term a galaxy. Draws have the
    errors and the gaps (NaN) of `data`. An entry that was a limit keeps its threshold: a draw
    that does not pass it equals the limit, as with `pm.Censored`.

    The variable is observed at `data` unless `observed=None` is given. The other parameters are
    those of `copula_logp`.

    Examples
    --------
    >>> with pm.Model():
    ...     lg_peak = pm.Normal("lg_peak", [0, 9.5, 9], 1)
    ...     population = sf.Population(lg_peak=lg_peak, lg_shape=0.0, zero_logit=-1.5)
    ...     sf.CensoredCopula("measurements", catalog, population)
    """

    rv_type = CensoredCopulaRV

    def __new__(
        cls, name: str, data: Catalog | Measurements, population: Population, **options: Any
    ) -> Any:
        # A constant, because PyMC would impute the gaps of an array.
        options.setdefault("observed", pt.constant(_measurements(data).value))
        return super().__new__(cls, name, data, population, **options)

    @classmethod
    def rv_op(cls, form: Form, *inputs: Any, rng: Any = None, **options: Any) -> Any:
        options |= {"rng": normalize_rng_param(rng), "return_next_rng": True}
        return CensoredCopulaRV(form)(*inputs, **options)[1]

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        data: Catalog | Measurements,
        population: Population,
        *,
        weights: Any = None,
        owner: Any = None,
        **options: Any,
    ) -> TensorVariable:
        """Return the unnamed distribution, for `pm.draw` and `pm.logp`."""
        options.pop("shape", None)  # PyMC infers it from dims, but the data fix it
        return super().dist(_inputs(data, population, weights, owner), **options)


class _RuleFor(Op):
    """The packed measurements and the rule for values other than the observed ones."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dtensor3(), pt.dtensor3(), pt.dmatrix()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[Any]) -> None:
        measurements = as_measurements(inputs[1], Measurements(*inputs[0]))
        rule = default_rule(measurements)
        outputs[0][0], outputs[1][0], outputs[2][0] = pack(measurements), rule.entries, rule.nodes


@_logprob.register(CensoredCopulaRV)
def _censored_copula_logp(
    op: CensoredCopulaRV, values: Any, rng: Any, size: Any, *inputs: Any, **_: Any
) -> TensorVariable:
    [value], (data, entries, nodes, *rest) = values, inputs
    if value.ndim != 2 or data.ndim != 3:
        raise NotImplementedError("The logp takes one (galaxy, variable) table at a time.")
    is_known = isinstance(value, TensorConstant) and hasattr(data, "get_value")
    if not (is_known and np.array_equal(value.data, data.get_value()[0], equal_nan=True)):
        data, entries, nodes = _RuleFor().make_node(data, value).outputs
    return _logp(op.form, data, entries, nodes, *rest)


@_support_point.register(CensoredCopulaRV)
def _censored_copula_support_point(op: Op, rv: Any, *inputs: Any) -> TensorVariable:
    return pt.broadcast_to(inputs[2][..., 0, :, :], rv.shape)


def correlation_matrix(
    name: str, size: int, *, eta: float = 1.0, dims: tuple[str, str] | None = None
) -> TensorVariable:
    """Add a correlation matrix of size 2 or 3 with an LKJ(`eta`) prior to the current model.

    The sampled variable, `{name}_partial`, holds (1 + r)/2 for the partial correlations 01, 02
    and 12 given 0. It gives a much smaller graph than `pm.LKJCorr`, and the matrix itself.
    """
    if size not in (2, 3):
        raise InputError(f"A correlation matrix here has size 2 or 3, not {size}.")
    beta = np.array([eta] if size == 2 else [eta + 0.5, eta + 0.5, eta])
    r = 2 * pm.Beta(f"{name}_partial", beta, beta) - 1
    entries = [1.0, r[0]]
    if size == 3:
        entries += [r[1], r[0] * r[1] + r[2] * pt.sqrt((1 - r[0] ** 2) * (1 - r[1] ** 2))]
    layout = np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0]])[:size, :size]
    return pm.Deterministic(name, pt.stack(entries)[layout], dims=dims)
