"""From a model's parameters to each galaxy's own: written once, for arrays and for tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog
from sfpymc.likelihood import Population
from sfpymc.likelihood.scores import LN10
from sfpymc.model.spec import ModelSpec, covariate_values

PIVOT = 10.0  # lg(M*/Msun) at which the intercepts hold
UNLABELLED = "(none)"  # the group of the galaxies that have none
_RANGES: dict[str, Any] = {
    "outlier_shape": lambda x: x > 0,
    "outlier_mean": lambda x: x > 0,
    "outlier_fraction": lambda x: (x >= 0) & (x < 1),
    "correlation": lambda x: np.linalg.eigvalsh(x) > 1e-12,
}


class Predictors(NamedTuple):
    """What the relations know of each galaxy.

    Attributes
    ----------
    lg_mass : (..., galaxy)
    covariates : (galaxy, covariate), optional
        Each less its reference value. By default they are at their references.
    group : (galaxy,), optional
        Indices into the groups. By default the relations are the average group's.
    """

    lg_mass: Any
    covariates: Any = None
    group: Any = None

    @classmethod
    def of(cls, catalog: Catalog, spec: ModelSpec, groups: Sequence[str] = ()) -> "Predictors":
        """Return a catalogue's predictors; `groups` are the labels that the parameters have."""
        covariates = group = None
        if spec.covariates:
            offsets = (covariate_values(catalog, c.name) - c.reference for c in spec.covariates)
            covariates = np.column_stack(list(offsets))
        if spec.group:
            labels, group = group_index(catalog, spec.group)
            known = list(groups or labels)
            for label in sorted(set(labels) - set(known)):
                row = int(np.argmax(group == labels.index(label)))
                raise catalog.fail(row, spec.group, f"{label} is not one of {', '.join(known)}.")
            group = np.array([known.index(label) for label in labels])[group]
        return cls(catalog.lg_mass, covariates, group)

    def take(self, rows: Any, shift: Any = 0.0) -> "Predictors":
        """Return the galaxies `rows`, with `shift` added to their lg M*."""
        further = (None if column is None else column[rows] for column in self[1:])
        return Predictors(self.lg_mass[..., rows] + shift, *further)


def group_index(catalog: Catalog, column: str) -> tuple[tuple[str, ...], Ints]:
    """Return the groups' labels and each galaxy's index. Those with no label form a group."""
    labels, index = catalog.groups(column)
    if (index < 0).any():
        return (*labels, UNLABELLED), np.where(index < 0, len(labels), index)
    return labels, index


def population(
    spec: ModelSpec, parameters: Mapping[str, Any], predictors: Predictors, *, math: Any = np
) -> Population:
    """Return the population of each galaxy, of shape (..., galaxy, variable).

    Parameters
    ----------
    parameters
        Arrays under their public names. Leading axes, such as posterior draws, broadcast
        against those of `predictors.lg_mass`.
    math
        `numpy`, or `pytensor.tensor` for symbolic parameters.
    """
    x = (predictors.lg_mass - PIVOT)[..., None]

    def own(name: str, *, scalar: bool = False) -> Any:
        """A parameter with a galaxy axis: each galaxy's group's, if it has one."""
        grouped = predictors.group is not None and f"group_{name}" in parameters
        value = parameters[f"group_{name}" if grouped else name]
        value = value[..., None] if scalar else value
        return value[..., predictors.group, :] if grouped else value[..., None, :]

    slope = own("peak_slope")
    rise = slope * x
    if bending := spec.chosen("bending"):
        # peak ∝ 1/(1 + (M*/M0)**-slope), scaled to keep lg_peak the value at the pivot.
        knee = LN10 * slope * (own("lg_bend_mass") - PIVOT)
        bent = (math.logaddexp(0.0, knee) - math.logaddexp(0.0, knee - LN10 * rise)) / LN10
        rise = math.where(np.isin(spec.names, bending), bent, rise)
    lg_peak = own("lg_peak") + rise
    if predictors.covariates is not None:
        slopes = parameters["covariate_slope"][..., None, :, :]
        lg_peak = lg_peak + (predictors.covariates[..., None] * slopes).sum(axis=-2)

    optional = {}
    if spec.chosen("outliers"):
        optional = {n: own(n) for n in ("outlier_shape", "outlier_mean", "outlier_fraction")}
    if len(spec.names) > 1:
        optional["correlation"] = parameters["correlation"][..., None, :, :]
    if spec.zeros != "none":
        joint = spec.zeros == "joint"
        logit = own("zero_logit", scalar=joint) + own("zero_slope", scalar=joint) * x
        optional["zero_logit"] = logit[..., 0] if joint else logit
    return Population(
        lg_peak=lg_peak,
        lg_shape=own("lg_shape") + own("shape_slope") * x,
        separate_zeros=spec.zeros == "separate",
        lognormal=tuple(name in spec.chosen("lognormal") for name in spec.names),
        **optional,
    )


def dimensions(spec: ModelSpec) -> dict[str, tuple[str, ...]]:
    """Return the public parameters of a model, with their named dimensions."""
    names = ["lg_peak", "peak_slope", "lg_shape", "shape_slope"]
    names += ["outlier_shape", "outlier_mean", "outlier_fraction"] * bool(spec.chosen("outliers"))
    names += ["lg_bend_mass"] * bool(spec.chosen("bending"))
    dims: dict[str, tuple[str, ...]] = dict.fromkeys(names, ("variable",))
    if spec.covariates:
        dims["covariate_slope"] = ("covariate", "variable")
    if len(spec.names) > 1:
        dims["correlation"] = ("variable", "other_variable")
    if spec.zeros != "none":
        dims["zero_logit"] = dims["zero_slope"] = ("zeros",) * (spec.zeros == "separate")
    if spec.group:
        pooled = [name for name in ("lg_peak", "peak_slope", "zero_logit") if name in dims]
        dims |= {f"group_{name}": ("group", *dims[name]) for name in pooled}
    return dims


def coordinates(spec: ModelSpec, catalog: Catalog) -> dict[str, tuple[str, ...]]:
    """Return the labels along each of the `dimensions`."""
    labels = {
        "variable": spec.names,
        "other_variable": spec.names,
        "covariate": tuple(covariate.name for covariate in spec.covariates),
        "zeros": spec.zero_patterns,
        "group": group_index(catalog, spec.group)[0] if spec.group else (),
    }
    return {dim: labels[dim] for dims in dimensions(spec).values() for dim in dims}


def checked_parameters(
    spec: ModelSpec, catalog: Catalog, parameters: Mapping[str, Any]
) -> dict[str, Floats]:
    """Return one set of a model's parameters as arrays, refusing wrong names and shapes."""
    dims, labels = dimensions(spec), coordinates(spec, catalog)
    given = set(parameters) - {"variables"}
    if odd := given ^ set(dims):
        problem = "has no parameter" if min(odd) in given else "also needs the parameter"
        raise InputError(f"The model {problem} {min(odd)!r}. It has: {', '.join(dims)}.")
    arrays = {name: np.asarray(parameters[name], float) for name in dims}
    for name, array in arrays.items():
        if array.shape != (shape := tuple(len(labels[dim]) for dim in dims[name])):
            raise InputError(f"The parameter {name} has the shape {array.shape}, not {shape}.")
    matrix = arrays.get("correlation", np.eye(1))
    if not (np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
        raise InputError("The correlation matrix must be symmetric, with ones on its diagonal.")
    for name, array in arrays.items():
        valid = np.isfinite(array).all() and _RANGES.get(name, np.isfinite)(array).all()
        if not valid:
            raise InputError(f"The parameter {name} is out of range: {array.tolist()}.")
    return arrays
