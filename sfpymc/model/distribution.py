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
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog, Measurements
from sfpymc.catalog.scales import scales_of
from sfpymc.likelihood import GeneralPopulation, Population
from sfpymc.likelihood.general.op import GeneralInputs, GeneralLogp, Structure, general_inputs
from sfpymc.likelihood.general.population import draw
from sfpymc.likelihood.noise import as_measurements, observe
from sfpymc.likelihood.population import flattened, take
from sfpymc.likelihood.quadrature.rules import default_rule
from sfpymc.likelihood.scaling import of_positive_values, on_scales_of
from sfpymc.likelihood.selection import Sample, first_listed
from sfpymc.likelihood.symbolic import Form, Inputs, check_nodes, logp_of, pack, pick, population_of
from sfpymc.model.correlations import beta_shapes, from_partials
from sfpymc.model.selected import Layout, sample_inputs, shared_table

type AnyPopulation = Population | GeneralPopulation

_MOST_TRIES = 1000  # for a drawn galaxy to pass its selection, which at a prior's draw it may never


def copula_logp(
    data: Catalog | Measurements,
    population: AnyPopulation,
    *,
    weights: Any = None,
    owner: Any = None,
) -> TensorVariable:
    """Return each galaxy's log-likelihood, with its true values integrated out.

    Use it in `pm.Potential`. `CensoredCopula` has the same logp, and a simulator too.

    Parameters
    ----------
    data : Catalog or Measurements
        The galaxies' detections, limits and gaps. A catalogue's selection and weights apply too.
    population : Population or GeneralPopulation
        Its parameters are any PyTensor expressions that broadcast to (galaxy, variable).
    weights : array of shape (node,) or (node, galaxy), optional
        Average the likelihood over a leading axis of the parameters with these weights, which
        sum to 1 for each galaxy. This integrates out an uncertain covariate. A fit cannot check
        whether these nodes are enough, and its verdict says so.
    owner : array of int of shape (node,), optional
        For galaxies with different numbers of nodes: the index of each node's galaxy. The
        parameters then have the shape (node, variable), and `weights` has the shape (node,).

    Returns
    -------
    TensorVariable of shape (galaxy,)
        The natural log of each galaxy's likelihood.

    Raises
    ------
    InputError
        If the shapes do not fit the data, the weights do not sum to 1, or the catalogue has shared
        or correlated errors, or calibration offsets.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> catalog = sf.synthetic_survey(50)
    >>> with pm.Model():
    ...     population = sf.Population(lg_peak=pm.Normal("lg_peak", [0, 9.5, 9]), lg_shape=0.0)
    ...     potential = pm.Potential("likelihood", sf.copula_logp(catalog, population))
    """
    layout, *inputs = _inputs(data, population, weights, owner)
    tables, about = layout.split(inputs)
    return about.combined([_logp(layout.form, table) for table in tables])


def _logp(form: Form | Structure, inputs: Sequence[Any]) -> Any:
    """Each galaxy's log-likelihood, given what `_table_inputs` returns."""
    if isinstance(form, Structure):
        return GeneralLogp(form)(*inputs)
    return logp_of(form, Inputs.of(inputs))


def _sample(data: Catalog | Measurements | Sample) -> Sample:
    if isinstance(data, Sample):
        return data
    if isinstance(data, Measurements):
        return Sample(data)
    if data.surveys is not None and data.surveys.calibration.any():
        raise InputError(
            f"{data.source} has calibration offsets to fit, which a Population of your own cannot "
            "take. Combine the surveys without them, and add offsets of your own to lg_peak."
        )
    if data.shared_errors or data.error_correlations:
        raise InputError(
            f"{data.source} has shared or correlated errors, which a Population of your own cannot "
            "take. Use build_model, with a Term for anything that its models lack. To treat the "
            "errors as independent, pass catalog.measurements."
        )
    return Sample.of(data)


def _inputs(
    data: Catalog | Measurements | Sample, population: AnyPopulation, weights: Any, owner: Any
) -> list[Any]:
    """The layout, and then all the inputs that it describes."""
    sample = _sample(data)
    form, *inputs = _table_inputs(sample.measurements, population, weights, owner)
    return sample_inputs(sample, form, inputs)


def _table_inputs(
    measurements: Measurements, population: AnyPopulation, weights: Any, owner: Any
) -> list[Any]:
    """The form, and then the inputs of the likelihood's Op."""
    if isinstance(population, GeneralPopulation):
        if weights is not None or owner is not None:
            raise InputError(
                "A GeneralPopulation takes no weights or owner. Call copula_logp for each node, "
                "and average the results with pm.math.logsumexp."
            )
        structure, inputs = general_inputs(measurements, population)
        return [structure, *inputs]
    n, d = measurements.value.shape
    population = of_positive_values(on_scales_of(measurements, population), _shared)
    form = population.form(d)
    latent = _latent_nodes(weights, owner, n)
    axes: dict[str, int | None] = {}
    if latent:
        axes["node"] = pt.as_tensor(weights).type.shape[0]
    if owner is None:
        axes["galaxy"] = n
    blocks = []
    for block, rows in zip(population.blocks(d, pt.as_tensor), form.rows, strict=True):
        shape = (*axes.values(), rows)
        pairs = zip(block.type.shape[::-1], shape[::-1], strict=False)
        fits = all(None in (has, needs) or has in (1, needs) for has, needs in pairs)
        if block.ndim > len(shape) or not fits:
            raise InputError(
                f"A parameter has the shape {block.type.shape}, which does not broadcast to "
                f"{shape}. Marginal parameters are ({', '.join(axes)}, variable), and zero_logit "
                "has no axis of variables."
            )
        block = pt.atleast_Nd(block, n=len(shape)).astype("float64")
        if len(axes) == 2:
            block = _joined(block, (pt.as_tensor(weights).shape[0], n))
        blocks.append(block.T)
    packed, *rule = shared_table(measurements)
    return [form, *Inputs(packed, rule, blocks, latent).flat()]


def _shared(values: Floats) -> Any:
    """A shared variable whose shape is fixed."""
    return pytensor.shared(values, shape=values.shape)


def _latent_nodes(weights: Any, owner: Any, n: int) -> list[TensorVariable]:
    """The owner and the weight of each node, or nothing."""
    if weights is None:
        if owner is not None:
            raise InputError("Nodes with an owner need weights too.")
        return []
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
    owner = owner.astype("int64")
    if is_fixed:  # symbolic nodes are checked at each evaluation instead
        check_nodes(owner.eval(mode="FAST_COMPILE"), weights.eval(mode="FAST_COMPILE"), n)
    return [owner, weights]


def _joined(block: Any, grid: tuple[Any, int]) -> TensorVariable:
    """Join the (node, galaxy) axes of a block, unless it is the same all along them."""
    if all(block.type.broadcastable[:2]):
        return block[0]
    rows = block.type.shape[2] or block.shape[2]
    return pt.broadcast_to(block, (*grid, rows)).reshape((grid[0] * grid[1], rows))


class CensoredCopulaRV(RandomVariable):
    """The random variable behind `CensoredCopula`."""

    __props__ = (*RandomVariable.__props__, "layout", "correlated_errors")  # type: ignore[assignment]
    name = "censored_copula"
    dtype = "float64"
    _print_name = ("CensoredCopula", "\\operatorname{CensoredCopula}")

    def __init__(self, layout: Layout, correlated_errors: bool, **properties: Any) -> None:
        self.layout = layout
        self.correlated_errors = correlated_errors
        super().__init__(**properties)

    def refuse_other_values(self) -> None:
        """Refuse values other than the observed ones, if the latent nodes suit those alone."""
        if self.correlated_errors:
            raise InputError(
                "With correlated errors, the PyMC model can give the likelihood of its own "
                "catalogue only. For draws, use sfpymc.model.simulate or sfpymc.analysis.mock."
            )

    def rng_fn(self, rng: np.random.Generator, *inputs: Any, **_: Any) -> Floats:
        self.refuse_other_values()
        *arrays, size = inputs
        splits = [x.ndim - core for x, core in zip(arrays, self.ndims_params, strict=True)]
        if size is None:
            size = np.broadcast_shapes(
                *(x.shape[:at] for x, at in zip(arrays, splits, strict=True))
            )
        arrays = [
            np.broadcast_to(x, (*size, *x.shape[at:])) for x, at in zip(arrays, splits, strict=True)
        ]
        draws = [self._draw(rng, [x[i] for x in arrays]) for i in np.ndindex(*size)]
        return np.reshape(draws, (*size, *arrays[0].shape[-2:]))

    def _draw(self, rng: np.random.Generator, arrays: list[Floats]) -> Floats:
        [own, *_], about = self.layout.split(arrays)
        measurements = Measurements(*own[0])

        def draw_seen(rows: Ints) -> list[Floats]:
            return [observe(self._true(rng, own, rows), measurements[rows], seed=rng)]

        return first_listed(draw_seen, measurements, about.selection(), rng, _MOST_TRIES)[0]

    def _true(self, rng: np.random.Generator, arrays: Sequence[Floats], rows: Ints) -> Floats:
        """Draw the true values of some galaxies, which may repeat."""
        form = self.layout.form
        if isinstance(form, Structure):
            return draw(form.form, GeneralInputs(*arrays).theta[rows], rng)
        inputs = Inputs.of(arrays)
        measurements = Measurements(*inputs.data)
        n, d = measurements.value.shape
        columns = rows
        if inputs.latent:
            owner, weights = inputs.latent
            n = len(owner)
            columns = pick(owner, weights, rng.random(len(rows)), rows)
        population = take(flattened(population_of(inputs.blocks, form), (n, d)), columns)
        positive = population.draw(rng, size=(len(rows), d))
        return np.transpose(
            [each.from_positive(positive[:, k]) for k, each in enumerate(scales_of(measurements))]
        )


def has_correlated_errors(variable: Variable) -> bool:
    """Return whether a random variable is the likelihood of a catalogue with correlated errors."""
    return isinstance(variable.owner.op, CensoredCopulaRV) and variable.owner.op.correlated_errors


def _random_variable(
    layout: Layout,
    *inputs: Any,
    rng: Any = None,
    correlated_errors: bool = False,
    **options: Any,
) -> Any:
    # A draw has the (galaxy, variable) shape of the packed data. The other inputs' axes are free.
    others = (",".join(f"axis{i}_{j}" for j in range(x.ndim)) for i, x in enumerate(inputs[1:]))
    op = CensoredCopulaRV(
        layout, correlated_errors, signature=f"(f,n,d),({'),('.join(others)})->(n,d)"
    )
    return op(*inputs, rng=normalize_rng_param(rng), return_next_rng=True, **options)[1]


class CensoredCopula(pm.distributions.distribution.Continuous):
    """What a survey reports about galaxies drawn from a `Population`.

    A value has the shape (galaxy, variable), and its logp has one term a galaxy. Draws have the
    errors and the gaps (NaN) of `data`. An entry that was a limit keeps its threshold: a draw
    that does not pass it equals the limit, as with `pm.Censored`. A catalogue's selection applies
    to the logp and to the draws, and its weights multiply the logp. A galaxy that fails its
    selection 1,000 times at one draw of the parameters is all NaN there.

    Parameters
    ----------
    name : str
        The variable's name in the model.
    data : Catalog or Measurements
        The galaxies' detections, limits and gaps. The variable is observed at them, unless
        `observed=None` is given.
    population : Population or GeneralPopulation
        Its parameters are any PyTensor expressions that broadcast to (galaxy, variable).
    **options
        `weights` and `owner`, as for `copula_logp`, and PyMC's own, such as `dims`.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> catalog = sf.synthetic_survey(50)
    >>> with pm.Model() as model:
    ...     lg_peak = pm.Normal("lg_peak", [0, 9.5, 9], 1)
    ...     population = sf.Population(lg_peak=lg_peak, lg_shape=0.0, zero_logit=-1.5)
    ...     measurements = sf.CensoredCopula("measurements", catalog, population)
    >>> model.observed_RVs
    [measurements]
    """

    rv_type = CensoredCopulaRV
    rv_op = staticmethod(_random_variable)

    def __new__(
        cls,
        name: str,
        data: Catalog | Measurements | Sample,
        population: AnyPopulation,
        **options: Any,
    ) -> Any:
        sample = _sample(data)
        # A constant, because PyMC would impute the gaps of an array.
        options.setdefault("observed", pt.constant(sample.measurements.value))
        return super().__new__(cls, name, sample, population, **options)

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        data: Catalog | Measurements,
        population: AnyPopulation,
        *,
        weights: Any = None,
        owner: Any = None,
        **options: Any,
    ) -> TensorVariable:
        """Return the unnamed distribution, for `pm.draw` and `pm.logp`.

        Parameters
        ----------
        data : Catalog or Measurements
            The galaxies' errors, limits and gaps.
        population : Population or GeneralPopulation
            The distribution of their true values.
        weights, owner : array, optional
            Nodes to average over, as for `copula_logp`.
        **options
            PyMC's own, such as `size`.

        Returns
        -------
        TensorVariable of shape (galaxy, variable)
            The random variable.
        """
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
        for output, array in zip(
            outputs, (pack(measurements), rule.entries, rule.nodes), strict=True
        ):
            output[0] = array


@_logprob.register(CensoredCopulaRV)
def _censored_copula_logp(
    op: CensoredCopulaRV, values: Any, rng: Any, size: Any, *inputs: Any, **_: Any
) -> TensorVariable:
    [value] = values
    data = inputs[0]
    if value.ndim != 2 or data.ndim != 3:
        raise NotImplementedError("The logp takes one (galaxy, variable) table at a time.")
    [own, *cuts], about = op.layout.split(inputs)
    form = op.layout.form
    is_known = isinstance(value, TensorConstant) and hasattr(data, "get_value")
    if not (is_known and np.array_equal(value.data, data.get_value()[0], equal_nan=True)):
        op.refuse_other_values()
        about = about.for_values(value, data)
        data, *rule = _RuleFor().make_node(data, value).outputs
        if isinstance(form, Structure):
            own = list(GeneralInputs(*own)._replace(data=data))
        else:
            own = Inputs.of(own)._replace(data=data, rule=rule).flat()
    return about.combined([_logp(form, table) for table in (own, *cuts)])


@_support_point.register(CensoredCopulaRV)
def _censored_copula_support_point(
    op: Op, rv: Any, rng: Any, size: Any, data: Any, *_: Any
) -> TensorVariable:
    return pt.broadcast_to(data[..., 0, :, :], rv.shape)  # the reported values


def correlation_matrix(
    name: str, size: int, *, eta: float = 1.0, dims: tuple[str, str] | None = None
) -> TensorVariable:
    """Add a correlation matrix with an LKJ prior to the current model.

    The sampled variable, `{name}_partial`, holds (1 + r)/2 for the partial correlations 01, 02,
    12 given 0, 03, 13 given 0, 23 given 0 and 1, and so on. It gives a much smaller graph than
    `pm.LKJCorr`, and the matrix itself.

    Parameters
    ----------
    name : str
        The matrix's name in the model.
    size : int
        The number of variables.
    eta : float, default 1
        The LKJ shape. 1 is uniform over valid matrices, and larger values favour weak correlations.
    dims : tuple of str, optional
        The names of its two dimensions.

    Returns
    -------
    TensorVariable of shape (size, size)
        The matrix.

    Raises
    ------
    InputError
        If the size is below 2.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> with pm.Model():
    ...     sf.correlation_matrix("correlation", 3).type.shape
    (3, 3)
    """
    if size < 2:
        raise InputError(f"A correlation matrix has a size of 2 or more, not {size}.")
    shapes = beta_shapes(size, eta)
    partials = 2 * pm.Beta(f"{name}_partial", shapes, shapes) - 1
    return pm.Deterministic(name, recomputed(from_partials(partials, size, pt)), dims=dims)


def recomputed(value: Any) -> Any:
    """Make PyMC's predictive sampling compute a value afresh, and not take it from the posterior.

    A fit stores only the distinct elements that vary, so there the value has another shape. PyMC
    recomputes whatever depends on a shared variable. Compiling removes the product with zero.
    """
    return value + 0 * pytensor.shared(0.0)
