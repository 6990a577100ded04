"""The PyMC model of a catalogue and a specification."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from sfpymc.catalog import Axis, Catalog
from sfpymc.likelihood.covariate import GaussianMixture
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.quadrature.in_model import ModelNodes
from sfpymc.likelihood.quadrature.policy import refine_in_advance
from sfpymc.likelihood.selection import Sample
from sfpymc.likelihood.symbolic import Inputs
from sfpymc.model.distribution import CensoredCopula, correlation_matrix, recomputed
from sfpymc.model.evaluation import (
    check_anchors,
    check_axis,
    check_detected,
    check_possible,
)
from sfpymc.model.hidden import for_selection
from sfpymc.model.latents import are_needed, latents_of, shifted_population, with_latents
from sfpymc.model.mode import find_modes
from sfpymc.model.parameters import Element, Labels, Parameter, Prior, element_labels, from_scale
from sfpymc.model.predictors import Predictors
from sfpymc.model.relations import GUARD, coordinates
from sfpymc.model.spec import ModelLike, ModelSpec

OBSERVED = "measurements"
_STANDARDISED = "_standardised"  # ends the name of what is sampled for a parameter with a unit

# `build_model` refines the quadrature at so many draws. A large sample needs only a few.
_MOST_DRAWS = 12
_DRAWS_TIMES_GALAXIES = 30_000


class SpecifiedModel(pm.Model):
    """An ordinary `pm.Model` that also says what `build_model` made it from.

    Attributes
    ----------
    catalog, spec
        The galaxies and the specification.
    built_in
        The names of the variables that the specification made. Any others are the user's.
    latent
        The nodes over the galaxies' latents, such as their true masses, if they have any.
    sampling_shifts
        What the terms ask a sampler to add to some parameters: see `Term.sampling_shifts`.
    sampling_features
        What the log posterior is nearly quadratic in: see `Term.sampling_features`.
    """

    catalog: Catalog
    spec: ModelSpec
    built_in: frozenset[str]
    latent: ModelNodes | None = None
    sampling_shifts: dict[str, Any]
    sampling_features: list[Any]


def build_model(catalog: Catalog, model: ModelLike = None) -> pm.Model:
    """Return the PyMC model of a catalogue, to sample as you like or to add to.

    Its quadrature is refined about the posterior mode, which a quick fit finds. So it is accurate
    with a plain `pm.sample` too.

    Parameters
    ----------
    catalog : Catalog
        The galaxies.
    model : ModelSpec, path or str, optional
        A specification, a TOML file or a variant's name. By default it is Feldmann's (2020) model
        of 26 parameters.

    Returns
    -------
    pymc.Model
        It has named dimensions, and the observed variable "measurements".

    Raises
    ------
    InputError
        If the catalogue lacks what the model needs, or has values that the model cannot give.

    Examples
    --------
    >>> import sfpymc as sf
    >>> model = sf.build_model(sf.synthetic_survey(50), "no-outliers")
    >>> model.free_RVs
    [lg_peak, peak_slope, lg_shape, shape_slope, correlation_partial, zero_logit, zero_slope]
    """
    built = specified_model(catalog, model)
    [mode, *_] = find_modes(built.catalog, built.spec)
    if np.isfinite(mode.log_evidence):
        count = int(np.clip(_DRAWS_TIMES_GALAXIES // len(catalog), 2, _MOST_DRAWS))
        draws = mode.draws(count, widen=1.5, farthest=1.0)
        predictors = Predictors.of(built.catalog, mode.spec)
        galaxies = with_latents(built.catalog, mode.spec, draws, predictors)
        refine_in_advance(_likelihood_inputs(built), built.latent, galaxies)
    return built


def _likelihood_inputs(built: SpecifiedModel) -> list[Inputs]:
    """Return the inputs of a model's likelihood and of its selection's, which hold their rules."""
    observed = built[OBSERVED].owner
    tables, _ = observed.op.layout.split(observed.op.dist_params(observed))
    return [Inputs.of(each) for each in tables]


def specified_model(catalog: Catalog, model: ModelLike) -> SpecifiedModel:
    """Return `build_model`'s model with the quadrature that the measurements alone give."""
    spec = ModelSpec.read(model)
    if isinstance(spec.mass_prior, GaussianMixture) and spec.mass_prior.is_fitted:
        spec = spec.replace(mass_prior="fitted")  # it came from a fit, perhaps of other galaxies
    if spec.covariate_prior and spec.covariate_prior.is_fitted:
        spec = spec.replace(covariate_prior=None)
    spec = spec.replace(calibration=()).for_catalog(catalog)
    catalog = catalog.with_variables(spec.names)
    check_anchors(catalog)
    check_possible(catalog, spec)
    check_detected(catalog, spec)
    check_axis(catalog)
    spec = for_selection(catalog, spec)
    predictors = Predictors.of(catalog, spec)
    latents = latents_of(catalog, spec)
    observed = Sample.of(catalog)
    labels = coordinates(spec, catalog)
    sample = partial(_sample, elements=spec.element_priors(catalog), labels=labels)
    coords = {**labels, "galaxy": range(len(catalog))}
    with SpecifiedModel(coords=coords, check_bounds=False) as built:
        parameters: dict[str, Any] = {}
        built.sampling_shifts = {}
        built.sampling_features = []
        for term in spec.all_terms:
            parameters |= term.declare(sample, parameters, catalog)
            for name, shift in term.sampling_shifts(parameters, pt).items():
                if f"{name}{_STANDARDISED}" in built.named_vars:
                    shift = shift / built[f"{name}_factor"]
                    name += _STANDARDISED
                built.sampling_shifts[name] = shift
            built.sampling_features += term.sampling_features(parameters, pt)
        predictors = _as_data(predictors, spec.axis)
        shifts = Shifts()
        options = {}
        if are_needed(latents):
            latent = built.latent = ModelNodes(latents, pm.Data)
            shifts = latent.shifts
            predictors = predictors.take(latent.owner)
            options = {
                "weights": latent.weight,
                "owner": latent.owner,
                "correlated_errors": latents.rest is not None,
            }
        galaxies = shifted_population(spec, parameters, predictors, shifts, math=pt)
        CensoredCopula(OBSERVED, observed, galaxies, dims=("galaxy", "observable"), **options)
    if built.latent:
        built.latent.attach(_likelihood_inputs(built), observed.cuts)
    built.catalog = catalog
    built.spec = spec
    built.built_in = frozenset(built.named_vars)
    return built


def _as_data(predictors: Predictors, axis: Axis) -> Predictors:
    """Put the predictors in `pm.Data`, so that compiled code serves every catalogue."""
    covariates, group, columns = predictors[1:4]
    x = pm.Data("lg_mass" if axis.is_mass else "x", predictors.lg_mass, dims="galaxy")
    return Predictors(
        x + 0 * pm.Data(GUARD, 0.0),  # compiling removes the product with zero
        None if covariates is None else pm.Data("covariates", covariates),
        None if group is None else pm.Data("group_index", group),
        {name: pm.Data(f"column_{i}", x) for i, (name, x) in enumerate((columns or {}).items())},
        None if axis.is_mass else pm.Data("pivot", axis.pivot),
        None if predictors.surveys is None else pm.Data("in_survey", predictors.surveys),
    )


def _sample(parameter: Parameter, *, elements: Sequence[Element], labels: Labels) -> Any:
    """Add a parameter: as one random variable if its elements' priors are of one kind."""
    name = parameter.name
    dims: Any = parameter.dims
    shape = tuple(len(labels[dim]) for dim in dims)
    found = {each.label: each for each in elements if each.parameter.name == name}
    if "" in found and found[""].prior.eta is not None:
        return correlation_matrix(name, shape[0], eta=found[""].prior.eta, dims=dims)
    fixed = Prior(distribution="Fixed", value=parameter.absent)
    own = [
        found.get(label, Element(parameter, label, fixed, None))
        for label in element_labels(parameter, labels)
    ]
    if len({(each.name, each.prior.distribution, *each.prior.arguments) for each in own}) == 1:
        value = _random_variable(own[0].name, own, shape, dims)
    else:
        # Elements go by number, since PyMC and netCDF restrict the characters in a name.
        parts = [_random_variable(f"{each.name}_{i}", [each], (), ()) for i, each in enumerate(own)]
        value = pt.stack(parts).reshape(shape)
        if any(each.prior.distribution == "Fixed" for each in own):
            value = recomputed(value)
    return value if value.name == name else pm.Deterministic(name, value, dims=dims)


def _random_variable(
    name: str, elements: Sequence[Element], shape: tuple[int, ...], dims: Any
) -> Any:
    """Add a random variable for priors of one kind. Return it on the parameter's own scale."""
    is_unbounded = elements[0].prior.support == (-np.inf, np.inf)
    if is_unbounded and any(each.shift or each.factor != 1 for each in elements):
        return _standardised(name, elements, shape, dims)
    distribution: str = elements[0].prior.distribution
    from_data = any(each.from_data for each in elements)
    arguments: dict[str, Any] = {}
    for key in elements[0].prior.arguments:
        values = np.reshape([each.prior.arguments[key] for each in elements], shape)
        arguments[key] = pm.Data(f"{name}_{key}", values, shape=shape) if from_data else values
    if distribution == "Normal" and len(arguments) > 2:
        distribution = "TruncatedNormal"
        if "upper" not in arguments:
            arguments["default_transform"] = _SoftFloor()
    if distribution == "Fixed":
        value = pt.as_tensor(arguments["value"])
    else:
        value = getattr(pm, distribution)(name, **arguments, shape=shape, dims=dims)
    return from_scale(value, elements[0].scale, pt)


def _standardised(name: str, elements: Sequence[Element], shape: tuple[int, ...], dims: Any) -> Any:
    """Sample numbers of order 1, whatever the units of x and of the variables are.

    A prior with a bound needs no such help, since its transform takes out the unit.
    """
    standard = [each.standardised() for each in elements]
    value = _random_variable(f"{name}{_STANDARDISED}", standard, shape, dims)
    shift = np.reshape([each.shift for each in elements], shape)
    factor = np.reshape([each.factor for each in elements], shape)
    value *= pm.Data(f"{name}_factor", factor, shape=shape)
    return value + pm.Data(f"{name}_shift", shift, shape=shape)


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
        *_, sigma, _, _ = inputs
        return pt.log(0.4 * sigma) - pt.softplus(-value)
