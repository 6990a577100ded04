"""A model at given parameters, without PyMC: its exact log-likelihood, and simulated surveys."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sfpymc import likelihood
from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints, Seed
from sfpymc.catalog import Catalog
from sfpymc.likelihood.averaging import average
from sfpymc.likelihood.error_laws import Kernels, as_measurements
from sfpymc.likelihood.refinement import converge
from sfpymc.model.masses import COUNTS, MassNodes, default_counts, mass_errors, settle
from sfpymc.model.relations import Predictors, checked_parameters, population
from sfpymc.model.spec import ModelLike, ModelSpec

_MASS_AGREEMENT = 0.001  # between successive rules in stellar mass
_NODES_AT_ONCE = 2000


def log_likelihood(
    catalog: Catalog, parameters: Mapping[str, Any], *, model: ModelLike = None
) -> Floats:
    """Return the natural-log likelihood of each galaxy, in the catalogue's units.

    The quadrature refines itself until every value is good to well within 0.01.

    Parameters
    ----------
    parameters
        The model's parameters by name. The optional key "variables" names the variables that
        they are for, in their order.
    model
        A `ModelSpec`, a TOML file or a variant's name; by default the 26-parameter model.
    """
    catalog, spec, values = _settled(catalog, parameters, model)
    predictors = Predictors.of(catalog, spec)

    def at(rows: Ints, shift: Floats | float) -> Floats:
        galaxies = population(spec, values, predictors.take(rows, shift))
        return likelihood.log_likelihood(catalog.measurements[rows], galaxies)

    return _over_masses(at, catalog, spec, np.arange(len(catalog)))


def log_likelihood_of_draws(
    catalog: Catalog, draws: Mapping[str, Floats], *, model: ModelSpec, rows: Ints
) -> Floats:
    """Return the (draw, galaxy) log-likelihood of a few `rows` of a fit's catalogue."""
    predictors, count = Predictors.of(catalog, model), len(draws["lg_peak"])

    def at(rows: Ints, shift: Floats | float) -> Floats:
        galaxies = population(model, draws, predictors.take(rows, shift))
        shape = (count, len(rows), len(catalog.variables))
        repeated = catalog.measurements[np.tile(rows, count)]
        found = converge(repeated, galaxies.matrix(shape), galaxies.form(shape[-1]))
        return found.checked().reshape(count, -1)

    return _over_masses(at, catalog, model, rows)


def _over_masses(at: Callable, catalog: Catalog, spec: ModelSpec, rows: Ints) -> Floats:
    """Average the (..., galaxy) likelihood `at(rows, shift of lg M*)` over the true masses."""
    if not spec.mass_errors:
        return at(rows, 0.0)
    errors = mass_errors(catalog)

    def averaged(some: Ints, counts: Ints) -> Floats:
        owner, offset, weight = MassNodes.of(counts)
        own = rows[some][owner]
        parts = np.array_split(np.arange(len(own)), 1 + len(own) // _NODES_AT_ONCE)
        each = np.hstack([at(own[part], errors[own[part]] * offset[part]) for part in parts])
        return np.apply_along_axis(lambda x: average(x, owner, weight, len(some))[0], -1, each)

    counts, _, logp = settle(averaged, default_counts(errors[rows]), _MASS_AGREEMENT)
    for row in rows[counts == COUNTS[-1]][:1]:
        raise catalog.fail(row, "lgMstar", "the integral over this mass's error does not converge.")
    return logp


def simulate(
    catalog: Catalog, parameters: Mapping[str, Any], *, model: ModelLike = None, seed: Seed = None
) -> Catalog:
    """Return a synthetic catalogue with the masses, errors, gaps and thresholds of `catalog`.

    Every entry that is a limit in `catalog` has that threshold; the others have none.
    """
    catalog, spec, values = _settled(catalog, parameters, model)
    rng, predictors = np.random.default_rng(seed), Predictors.of(catalog, spec)
    if spec.mass_errors:
        predictors = predictors._replace(lg_mass=rng.normal(catalog.lg_mass, mass_errors(catalog)))
    true = population(spec, values, predictors).draw(rng)
    seen = likelihood.observe(true, catalog.measurements, seed=rng)
    return catalog.with_measurements(as_measurements(seen, catalog.measurements))


def _settled(
    catalog: Catalog, parameters: Mapping[str, Any], model: ModelLike
) -> tuple[Catalog, ModelSpec, dict[str, Floats]]:
    spec = ModelSpec.read(model)
    if "variables" in parameters:
        if spec.variables not in (None, tuple(parameters["variables"])):
            raise InputError(f"The model is for {spec.variables}, but the parameters are not.")
        spec = spec.replace(variables=parameters["variables"])
    spec = spec.for_catalog(catalog)
    catalog = catalog.with_variables(spec.names)
    return catalog, spec, checked_parameters(spec, catalog, parameters)


def check_possible(catalog: Catalog, spec: ModelSpec) -> None:
    """Refuse a catalogue that has zeros which the model cannot produce."""
    kernels = Kernels.of(catalog.measurements)
    zero = kernels.log_scale == -np.inf
    positive = kernels.log_at_zero < kernels.log_scale - 12.5  # five sigma from zero
    mixed = zero & positive.any(axis=1, keepdims=True)
    if spec.zeros != "separate":
        for row, k in np.argwhere(mixed)[:1]:
            other = catalog.variables[np.argmax(positive[row])]
            raise catalog.fail(
                row,
                k,
                f"it is exactly 0 but {other} is not, which this model cannot give. "
                'Use zeros = "separate" (--model eight-components).',
            )
    if spec.zeros == "none":
        for row, k in np.argwhere(zero)[:1]:
            message = 'a model with no zero component cannot give exactly 0. Use zeros = "joint".'
            raise catalog.fail(row, k, message)
