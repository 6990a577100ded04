"""From a model's parameters to each galaxy's population: written once, for arrays and tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import Catalog
from sfpymc.likelihood import Population
from sfpymc.model.parameters import Labels, Parameter
from sfpymc.model.predictors import Predictors
from sfpymc.model.spec import ModelSpec
from sfpymc.model.terms import Groups

# Data that every ready model has, and that change nothing. A saved file has a sentence in their
# place, so that PyMC refuses its tree: see `sfpymc.inference.layout`.
GUARD = "needs_sampled_forms"


def population(
    spec: ModelSpec, parameters: Mapping[str, Any], predictors: Predictors, *, math: Any = np
) -> Population:
    """Add up a model's terms to the population of each galaxy.

    Parameters
    ----------
    spec : ModelSpec
        The model.
    parameters : dict of str to array
        Its parameters by name. Leading axes, such as posterior draws, broadcast against those of
        `predictors.lg_mass`.
    predictors : Predictors
        The galaxies' masses, covariates and groups.
    math : module, default numpy
        `numpy`, or `pytensor.tensor` for symbolic parameters.

    Returns
    -------
    Population
        It has the shape (..., galaxy, variable).

    Examples
    --------
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> parameters = {name: np.array(x) for name, x in sf.model.DEMO_PARAMETERS.items()}
    >>> galaxies = sf.model.Predictors(np.array([10.0, 11.0]))
    >>> sf.model.population(sf.ModelSpec(), parameters, galaxies).lg_peak
    array([[-0.1 ,  9.5 ,  8.8 ],
           [ 0.5 ,  9.85,  9.5 ]])
    """
    terms = spec.all_terms
    if predictors.pivot is None:
        predictors = predictors._replace(pivot=spec.axis.pivot)
    values = dict(parameters)
    for name, dims in dimensions(spec).items():
        if name in parameters:  # those of the groups and covariates are not always needed
            values[name] = math.expand_dims(parameters[name], -1 - len(dims))
    # Groups replace a parameter, so they come before the terms that add to it.
    for term in sorted(terms, key=lambda each: not isinstance(each, Groups)):
        values |= term.own_values(values, predictors)
    sums: dict[str, Any] = {}
    for term in terms:
        if term.columns and not predictors.columns:
            continue
        for name, value in term.expression(values, predictors, math).items():
            sums[name] = sums[name] + value if name in sums else value
    lognormal = spec.chosen("lognormal")
    return Population(
        **sums,
        separate_zeros=spec.zeros == "separate",
        lognormal=tuple(name in lognormal for name in spec.names),
        family=spec.family,
        scales=spec.variable_scales,
    )


def dimensions(spec: ModelSpec) -> dict[str, tuple[str, ...]]:
    """Return the parameters that a model's relations use, with their named dimensions."""
    return {each.name: each.dims for each in spec.parameters if each.role == "relation"}


def coordinates(spec: ModelSpec, catalog: Catalog) -> Labels:
    """Return the labels along each of the `dimensions`."""
    labels = spec.labels(catalog)
    return {dim: labels[dim] for each in spec.parameters for dim in each.dims}


def checked_parameters(
    spec: ModelSpec, catalog: Catalog, parameters: Mapping[str, Any]
) -> dict[str, Floats]:
    """Return one set of a model's parameters as arrays, refusing wrong names, shapes and values."""
    needed = dimensions(spec)
    given = set(parameters) - {"variables"}
    if odd := given ^ set(needed):
        problem = "has no parameter" if min(odd) in given else "also needs the parameter"
        raise InputError(f"The model {problem} {min(odd)!r}. It has: {', '.join(needed)}.")
    labels = coordinates(spec, catalog)
    return {
        each.name: _checked(each, np.asarray(parameters[each.name], float), labels)
        for each in spec.parameters
        if each.name in needed
    }


def _checked(parameter: Parameter, array: Floats, labels: Labels) -> Floats:
    shape = tuple(len(labels[dim]) for dim in parameter.dims)
    if array.shape != shape:
        raise InputError(
            f"The parameter {parameter.name} has the shape {array.shape}, not {shape}."
        )
    low, high = parameter.domain
    valid = (((array > low) & (array < high)) | (array == parameter.absent)).all()
    if valid and parameter.name == "correlation":
        if not (np.allclose(array, array.T) and np.allclose(array.diagonal(), 1)):
            raise InputError("The correlation matrix must be symmetric, with ones on its diagonal.")
        valid = np.linalg.eigvalsh(array)[0] > 1e-12
    if not valid:
        raise InputError(f"The parameter {parameter.name} is out of range: {array.tolist()}.")
    return array
