"""The PyMC model of a catalogue and a specification."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from sfpymc._errors import InputError
from sfpymc.catalog import Catalog
from sfpymc.model.distribution import CensoredCopula, correlation_matrix
from sfpymc.model.evaluation import check_possible
from sfpymc.model.masses import MassNodes, default_counts, mass_errors
from sfpymc.model.prior import Prior
from sfpymc.model.priors import POOLED, SCALED, Term, terms, typical_lg
from sfpymc.model.relations import Predictors, coordinates, dimensions, population
from sfpymc.model.spec import ModelLike, ModelSpec

OBSERVED = "measurements"
MASS_DATA = ("mass_owner", "mass_offset", "mass_weight")  # the model's `MassNodes`

_origins: WeakKeyDictionary[pm.Model, tuple[Catalog, ModelSpec]] = WeakKeyDictionary()

# Values for the variables that lack a component which others have.
_UNUSED = {"outlier_shape": 1.0, "outlier_mean": 1.0, "outlier_fraction": 0.0, "lg_bend_mass": 10.0}
_GALAXY_SCATTER = {"lg_peak": 0.6, "peak_slope": 1.0, "zero_logit": 4.0}


def build_model(catalog: Catalog, model: ModelLike = None) -> pm.Model:
    """Return a plain `pm.Model` with named dimensions and the observed variable "measurements".

    Parameters
    ----------
    model
        A `ModelSpec`, a TOML file or a variant's name; by default the 26-parameter model.
    """
    spec = ModelSpec.read(model).for_catalog(catalog)
    catalog = catalog.with_variables(spec.names)
    check_possible(catalog, spec)
    predictors = Predictors.of(catalog, spec)
    coords = {**coordinates(spec, catalog), "galaxy": range(len(catalog))}
    with pm.Model(coords=coords, check_bounds=False) as built:
        parameters = _Parameters(spec, catalog).build()
        lg_mass = pm.Data("lg_mass", predictors.lg_mass, dims="galaxy")
        further = [
            None if values is None else pm.Data(name, values)
            for name, values in zip(("covariates", "group_index"), predictors[1:], strict=True)
        ]
        predictors, averaged = Predictors(lg_mass, *further), {}
        if spec.mass_errors:
            errors = mass_errors(catalog)
            owner, offset, weight = map(pm.Data, MASS_DATA, MassNodes.of(default_counts(errors)))
            shift = offset * pm.Data("lg_mass_error", errors, dims="galaxy")[owner]
            predictors, averaged = (
                predictors.take(owner, shift),
                {"weights": weight, "owner": owner},
            )
        galaxies = population(spec, parameters, predictors, math=pt)
        CensoredCopula(OBSERVED, catalog, galaxies, dims=("galaxy", "variable"), **averaged)
    _origins[built] = catalog, spec
    return built


def origin(model: pm.Model) -> tuple[Catalog, ModelSpec] | None:
    """Return what `build_model` made this model from, if it did."""
    return _origins.get(model)


class _Parameters:
    """Adds a specification's priors to the current model."""

    def __init__(self, spec: ModelSpec, catalog: Catalog) -> None:
        self.spec, self.catalog = spec, catalog
        self.terms = terms(spec, catalog)
        self.dims, self.labels = dimensions(spec), coordinates(spec, catalog)

    def build(self) -> dict[str, Any]:
        """Return the public parameters by name."""
        made = self._paper_lines() if self.spec.defaults == "paper" else {}
        for name, dims in self.dims.items():
            if name == "correlation":
                [lkj] = (term.prior.arguments for term in self.terms if term.parameter == name)
                size = len(self.spec.names)
                made[name] = correlation_matrix(name, size, eta=lkj["eta"], dims=(dims[0], dims[1]))
            elif name.startswith("group_"):
                made[name] = self._pooled(name.removeprefix("group_"), made)
            elif name not in made:
                made[name] = self._parameter(name, dims)
        return made

    def _parameter(self, name: str, dims: tuple[str, ...]) -> Any:
        """One vector variable where its elements' priors are of one kind, else one for each."""
        shape = tuple(len(self.labels[dim]) for dim in dims)
        found = {t.label: t for t in self.terms if t.parameter in (name, SCALED.get(name))}
        elements = []
        for index in np.ndindex(shape):
            label = (
                ",".join(self.labels[dim][i] for dim, i in zip(dims, index, strict=True)) or None
            )
            unused = Prior(distribution="Fixed", value=_UNUSED.get(name, 0.0))
            elements.append(found.get(label, Term(name, label, unused)))
        kinds = {(t.parameter, t.prior.distribution, *t.prior.arguments) for t in elements}
        if len(kinds) == 1:
            value = _variable(elements[0].parameter, elements, shape, dims)
        else:
            # Elements go by number: PyMC and netCDF restrict the characters in a name.
            parts = [_variable(f"{t.parameter}_{i}", [t], (), ()) for i, t in enumerate(elements)]
            value = pt.stack(parts).reshape(shape)
        return value if value.name == name else pm.Deterministic(name, value, dims=dims)

    def _paper_lines(self) -> dict[str, Any]:
        """Lines in lg scale, lg shape and zero logit, from their angles and distances."""

        def line(name: str, dims: tuple[str, ...]) -> tuple[Any, Any]:
            distance = self._parameter(f"{name}_distance", dims)
            angle = self._parameter(f"{name}_angle", dims)
            return distance / pt.cos(angle), pt.tan(angle)

        sfr = self.spec.roles.get("sfr")
        units = np.array([0.0 if name == sfr else 9.0 for name in self.spec.names])
        for name, unit in zip(self.spec.names, units, strict=True):
            if abs(typical_lg(self.catalog, name) - unit) > 2.5:
                raise InputError(
                    "The paper's priors are for an SFR in Msun/yr and gas masses in Msun, "
                    f"and {name} is far from either. Use the default priors."
                )
        (scale, scale_slope), shape = line("scale", ("variable",)), line("shape", ("variable",))
        values = {"lg_peak": units + scale + shape[0], "peak_slope": scale_slope + shape[1]}
        values["lg_shape"], values["shape_slope"] = shape
        if self.spec.zeros != "none":
            values["zero_logit"], values["zero_slope"] = line("zero", self.dims["zero_logit"])
        return {k: pm.Deterministic(k, value, dims=self.dims[k]) for k, value in values.items()}

    def _pooled(self, name: str, made: dict[str, Any]) -> Any:
        """Each group's value: the average group's, plus an offset of a fitted spread.

        The offsets sum to zero, so the average is identified. They are centred as far as a
        typical group's data constrain them, which avoids the funnel of either extreme.
        """
        groups, dims = len(self.labels["group"]), self.dims[name]
        if groups < 2:
            raise InputError(f"The column {self.spec.group!r} has one value: nothing to pool.")
        spread = self._parameter(f"{name}_spread", () if name == POOLED[-1] else dims)
        noise = _GALAXY_SCATTER[name] ** 2 * groups / len(self.catalog)
        power = pm.Data(f"{name}_power", noise / (noise + (_GALAXY_SCATTER[name] / 6) ** 2))
        shape = (*(len(self.labels[dim]) for dim in dims), groups)
        sigma = (spread ** (1 - power))[..., None]
        raw = pm.ZeroSumNormal(f"{name}_offset", sigma, shape=shape, dims=(*dims, "group"))
        value = made[name] + spread**power * raw.T
        return pm.Deterministic(f"group_{name}", value, dims=("group", *dims))


class _SoftFloor(Transform):
    """Keeps a truncated normal above its lower bound, and is linear away from the bound.

    PyMC's logarithm would turn the outlier mean's posterior into a funnel.
    """

    name = "softfloor"

    def backward(self, value: Any, *inputs: Any) -> Any:
        *_, sigma, lower, _ = inputs
        return lower + 0.4 * sigma * pt.softplus(value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        *_, sigma, lower, _ = inputs
        return pt.log(pt.expm1((value - lower) / (0.4 * sigma)))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(0.4 * inputs[-3]) - pt.softplus(-value)


def _variable(name: str, elements: Sequence[Term], shape: tuple[int, ...], dims: Any) -> Any:
    """A random variable for priors of one kind, on the scale of the public parameter."""
    first = elements[0]
    kind: str = first.prior.distribution
    arguments: dict[str, Any] = {}
    for key in first.prior.arguments:
        values = np.reshape([term.prior.arguments[key] for term in elements], shape)
        # What depends on the data is shared, so that compiled code serves every catalogue.
        shared = any(term.from_data for term in elements)
        arguments[key] = pm.Data(f"{name}_{key}", values, shape=shape) if shared else values
    if kind == "Normal" and len(arguments) > 2:
        kind = "TruncatedNormal"
        if "upper" not in arguments:
            arguments["default_transform"] = _SoftFloor()
    if kind == "Fixed":
        value = pt.as_tensor(arguments["value"])
    else:
        value = getattr(pm, kind)(name, **arguments, shape=shape, dims=dims)
    if first.parameter == SCALED["outlier_fraction"]:
        return pt.sigmoid(value)
    return 10**value if first.parameter in SCALED.values() else value
