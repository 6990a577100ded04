"""Reading the `Population` of a user's own PyMC model at its draws, to keep it as tables."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.polynomial import legendre

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog
from sfpymc.inference.flat import FlatModel
from sfpymc.likelihood import Population
from sfpymc.likelihood.general.op import general_likelihoods_in
from sfpymc.likelihood.marginals import LogNormal
from sfpymc.likelihood.population import from_blocks
from sfpymc.likelihood.symbolic import CUTS, Form, Inputs, likelihoods_in
from sfpymc.model.selected import features_in
from sfpymc.model.spec import ModelSpec
from sfpymc.model.tabulated import BOUNDED, ROW, TabulatedDepartures, TabulatedPopulation
from sfpymc.model.terms import Term

_BY_VARIABLE = ("lg_peak", "lg_shape", "outlier_shape", "outlier_mean", "outlier_fraction")
_DIMS = {
    **dict.fromkeys((*_BY_VARIABLE, "quiescent_gap", "quiescent_lg_shape"), ("observable",)),
    "correlation": ("observable", "other_observable"),
    "zero_logit": (),
    "quiescent_logit": (),
}

_PROBES = 16  # draws from which the knots are chosen
_MOST_VALUES = 5_000_000  # in the tables. Beyond it they are kept for fewer draws
_FEWEST_DRAWS = 32
_AT_ONCE = 100_000  # draws × galaxies

_CLOSE = 2e-5  # in dex. The knots reproduce every galaxy's parameters so well
_MOST_KNOTS = 500
_EVEN_KNOTS = 33  # that any curve gets, since it may bend elsewhere in other draws
_TREND_DEGREE = 3
_WORST_MISS = 0.01  # by which its neighbours may miss a galaxy whose parameter depends on x alone

type Arrays = dict[str, Floats]  # parameters by name, each (draw, galaxy or 1, ...)


def tabulated(
    flat: FlatModel, catalog: Catalog | None, positions: Floats, draws: Ints
) -> tuple[xr.Dataset, Catalog]:
    """Return the group `population` at some `draws` of each chain, and the catalogue for it.

    `positions` are those draws', by chain. An `InputError` says why a model has no such group.
    """
    form, inputs = _likelihood(flat, catalog)
    assert catalog is not None
    batch = 1 + _AT_ONCE // len(catalog)

    def populations(some: Floats) -> Population:
        blocks = flat.evaluate(inputs.blocks, some, batch=batch)
        shapes = [(len(x), x.shape[2], rows) for x, rows in zip(blocks, form.rows, strict=True)]
        return from_blocks(list(map(np.broadcast_to, (x.mT for x in blocks), shapes)), form)

    scored = positions.reshape(-1, positions.shape[-1])
    probe = populations(scored[:: math.ceil(len(scored) / _PROBES)])
    terms, reduce = _design(probe, catalog)
    size = sum(x[0].size for x in reduce(_in_own_units(probe, catalog)).values())
    most = max(_MOST_VALUES // size, _FEWEST_DRAWS)
    chains = np.arange(0, len(positions), math.ceil(len(positions) / most))
    stride = math.ceil(len(chains) * len(draws) / most)
    draws = draws[::stride]
    kept = positions[chains, ::stride].reshape(-1, positions.shape[-1])
    parts = [
        reduce(_in_own_units(populations(kept[first : first + batch]), catalog))
        for first in range(0, len(kept), batch)
    ]

    spec = _specification(probe, catalog, terms)
    arrays = {}
    for each in spec.parameters:
        values = np.concatenate([part[each.name] for part in parts])
        shape = (len(chains), len(draws), *values.shape[1:])
        arrays[each.name] = (("chain", "draw", *each.dims), values.reshape(shape))
    coords = {"chain": chains, "draw": draws, "observable": list(catalog.variables)}
    if spec.columns:
        catalog = replace(catalog, columns={**catalog.columns, ROW: np.arange(len(catalog))})
    return xr.Dataset(arrays, coords, {"specification": spec.model_dump_json()}), catalog


def _likelihood(flat: FlatModel, catalog: Catalog | None) -> tuple[Form, Inputs]:
    """Return the form and the inputs of a model's one likelihood of a catalogue's galaxies."""
    if general_likelihoods_in(flat.logp_graph):
        raise InputError("A GeneralPopulation's marginals cannot be saved with the fit.")
    nodes = [x for x in likelihoods_in(flat.logp_graph) if Inputs.of(x.inputs).data.name != CUTS]
    if len(nodes) != 1:
        raise InputError(f"The model is your own, and has {len(nodes)} Populations, not one.")
    inputs = Inputs.of(nodes[0].inputs)
    if inputs.latent:
        raise InputError("The model averages its Population over nodes of your own.")
    if catalog is None:
        raise InputError("The galaxies are not known: fit your model with sf.fit(catalog, model).")
    values = inputs.data.eval(mode="FAST_COMPILE")[0]
    if not np.array_equal(values, catalog.measurements.value, equal_nan=True):
        raise InputError("The model's measurements are not those of the catalogue given to fit.")
    if catalog.shared_errors or catalog.error_correlations:
        raise InputError("The model leaves out the catalogue's shared or correlated errors.")
    has = features_in(flat.logp_graph)
    for feature in ("selection", "weights"):
        if (feature in has) != (getattr(catalog, feature) is not None):
            raise InputError(f"The model and the catalogue given to fit differ in their {feature}.")
    return nodes[0].op.form, inputs


def _arrays(population: Population) -> Arrays:
    """Return the parameters that a population has."""
    arrays = {name: getattr(population, name) for name in _DIMS}
    return {name: values for name, values in arrays.items() if values is not None}


def _in_own_units(population: Population, catalog: Catalog) -> Arrays:
    """Return the parameters of a population of positive values, on the catalogue's scales."""
    arrays = _arrays(population)
    origin, step = np.transpose([(each.origin, each.step) for each in catalog.scales])
    for name in arrays.keys() & {"lg_peak", "quiescent_gap"}:
        arrays[name] = arrays[name] * step
    for name in arrays.keys() & {"lg_shape", "quiescent_lg_shape"}:
        arrays[name] = arrays[name] - 2 * np.log10(step)
    return arrays | {"lg_peak": arrays["lg_peak"] + origin}


def _design(probe: Population, catalog: Catalog) -> tuple[list[Term], Callable[[Arrays], Arrays]]:
    """Choose the tables from a few draws. Also return the function that fills them."""
    arrays = _arrays(probe)
    if not all(np.isfinite(values).all() for values in arrays.values()):
        raise InputError("Some parameters of the model's Population are not finite.")
    dims = _DIMS | ({"zero_logit": ("zeros",)} if probe.separate_zeros else {})
    x = catalog.x
    varying = [name for name, values in arrays.items() if values.shape[1] > 1]
    departing = [name for name in varying if not _follows_x(x, _columns(arrays[name]))]
    trend = _Trend(x)

    def curves(arrays: Arrays, rows: Ints | slice) -> Arrays:
        own = {name: arrays[name][:, rows] for name in varying}
        return own | {name: trend.at(rows, arrays[name], name) for name in departing}

    columns = [_columns(values) for values in curves(arrays, slice(None)).values()]
    rows = _knot_rows(x, np.hstack([np.zeros((len(x), 1)), *columns]))
    knots = x[rows] if np.ptp(x) else x[0] + np.arange(2)
    table = TabulatedPopulation(
        knots=tuple(knots.tolist()),
        dims={name: ("knot", *dims[name]) if name in varying else dims[name] for name in arrays},
        zero_patterns=_zero_patterns(probe, catalog),
        never_zero=tuple(np.atleast_1d(probe.never_zero).tolist()),
    )

    def reduce(arrays: Arrays) -> Arrays:
        tables = {name: values[:, 0] for name, values in arrays.items()} | curves(arrays, rows)
        for name in departing:
            departure = arrays[name] - table.at(x, tables[name], name)
            # Single precision halves the file, but its rounding could leave a bounded range.
            tables[f"{name}_departure"] = departure.astype(float if name in BOUNDED else "float32")
        return tables

    if not departing:
        return [table], reduce
    departures = TabulatedDepartures(size=len(x), dims={name: dims[name] for name in departing})
    return [table, departures], reduce


def _columns(values: Floats) -> Floats:
    """Return a (draw, galaxy, ...) array as (galaxy, column)."""
    return values.swapaxes(0, 1).reshape(values.shape[1], -1)


def _follows_x(x: Floats, values: Floats) -> bool:
    """Return whether (galaxy, column) values are functions of x, perhaps with kinks and steps.

    Each value then lies on the line through two neighbours: both below it in x, both above, or one
    on each side.
    """
    distinct, first, place = np.unique(x, return_index=True, return_inverse=True)
    if abs(values - values[first[place]]).max() > _CLOSE:
        return False
    if len(distinct) < 3:
        return True
    # At the ends there is only one line, which a kink can spoil.
    near, far = (_misses(distinct, values[first], lag)[1:-1] for lag in (1, 4))
    # Nearer neighbours predict a curve much better than farther ones do, but not so a scatter.
    is_smooth = near.mean(axis=0) < np.maximum(far.mean(axis=0) / 3, _CLOSE / 10)
    return bool(near.max() < _WORST_MISS and is_smooth.all())


def _misses(x: Floats, values: Floats, lag: int) -> Floats:
    """Return how far (row, column) values lie from the best line through two other rows."""
    own = np.arange(len(x))
    misses = np.full(values.shape, np.inf)
    for one, other in (
        (own - 2 * lag, own - lag),
        (own - lag, own + lag),
        (own + lag, own + 2 * lag),
    ):
        known = (one >= 0) & (other < len(own))
        line = _line(x, values, one[known], other[known], own[known])
        misses[known] = np.minimum(misses[known], abs(line - values[known]))
    return misses


def _line(x: Floats, values: Floats, one: Ints | int, other: Ints | int, at: Ints) -> Floats:
    """Return (row, column) values at some rows, from the line through two others."""
    part = (x[at] - x[one]) / (x[other] - x[one])
    return values[one] + part[:, None] * (values[other] - values[one])


def _knot_rows(x: Floats, values: Floats) -> Ints:
    """Return galaxies, in order of x, between which (galaxy, column) values are straight."""
    distinct, first = np.unique(x, return_index=True)
    values = values[first]
    knots = [0, len(first) - 1]
    spans = [(0, len(first) - 1)]
    while spans and len(knots) < _MOST_KNOTS:
        low, high = spans.pop(0)
        inner = np.arange(low + 1, high)
        misses = abs(_line(distinct, values, low, high, inner) - values[inner]).max(axis=1)
        if inner.size and misses.max() > _CLOSE:
            knots.append(worst := int(inner[misses.argmax()]))
            spans += [(low, worst), (worst, high)]
    if len(knots) == 2:
        return first[knots]
    even = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], _EVEN_KNOTS))
    return first[np.union1d(knots, even)]


class _Trend:
    """The polynomial in x that best fits a parameter of all the galaxies."""

    def __init__(self, x: Floats) -> None:
        degree = min(_TREND_DEGREE, len(np.unique(x)) - 1)
        self.basis = legendre.legvander((x - x.mean()) / (np.ptp(x) or 1.0), degree)
        self.inverse = np.linalg.pinv(self.basis)

    def at(self, rows: Ints | slice, values: Floats, name: str) -> Floats:
        """Return the trend of (draw, galaxy, ...) values at some galaxies."""
        basis = self.basis[rows]
        if name in BOUNDED:  # a polynomial could leave their range, which their mean cannot
            return values.mean(axis=1, keepdims=True).repeat(len(basis), axis=1)
        flat = values.reshape(*values.shape[:2], -1)
        return (basis @ (self.inverse @ flat)).reshape(len(values), -1, *values.shape[2:])


def _zero_patterns(probe: Population, catalog: Catalog) -> tuple[str, ...]:
    """Return the names of the sets of variables that can be zero together."""
    return tuple(
        "+".join(name for k, name in enumerate(catalog.variables) if mask >> k & 1)
        for mask in probe.form(len(catalog.variables)).zeros
    )


def _specification(probe: Population, catalog: Catalog, terms: Sequence[Term]) -> ModelSpec:
    """Return the specification that has a population's structure, and these terms alone."""
    names = np.array(catalog.variables)
    families = dict(zip(catalog.variables, probe.family, strict=True))
    others = set(families.values()) - {LogNormal.name}
    if len(others) > 1:
        raise InputError("The model's Population has several families besides the log-normal.")
    zeros = "separate" if probe.separate_zeros else "joint"
    scales = zip(catalog.variables, catalog.scales, strict=True)
    return ModelSpec(
        variables=catalog.variables,
        lognormal=[name for name, family in families.items() if family == LogNormal.name],
        family=others.pop() if others else "gamma",
        outliers=names[probe.outlier_fraction.any(axis=(0, 1))].tolist(),
        zeros="none" if probe.zero_logit is None else zeros,
        quiescent=probe.quiescent_logit is not None,
        terms=terms,
        scales=[(name, scale) for name, scale in scales if not scale.is_positive],
        axis=catalog.axis,
    )
