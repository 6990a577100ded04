"""A model at given parameters, without PyMC: its exact log-likelihood, and simulated surveys."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp

from sfpymc import likelihood
from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints, Seed
from sfpymc.catalog import Catalog
from sfpymc.likelihood.error_laws import Kernels, as_measurements
from sfpymc.likelihood.refinement import converge
from sfpymc.model.relations import Predictors, checked_parameters, population
from sfpymc.model.spec import ModelLike, ModelSpec

MASS_NODES = (5, 9, 17, 33, 65)  # Gauss–Hermite rules for the true stellar mass, coarse to fine
MASS_TOLERANCE = 0.004  # between one of them and the next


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
        galaxies = population(spec, values, _shifted(predictors, rows, shift))
        return likelihood.log_likelihood(catalog.measurements[rows], galaxies)

    return _over_masses(at, catalog, spec, np.arange(len(catalog)))


def log_likelihood_of_draws(
    catalog: Catalog, draws: Mapping[str, Floats], *, model: ModelSpec, rows: Ints
) -> Floats:
    """Return the (draw, galaxy) log-likelihood of a few `rows` of a fit's catalogue."""
    predictors, count = Predictors.of(catalog, model), len(draws["lg_peak"])

    def at(rows: Ints, shift: Floats | float) -> Floats:
        galaxies = population(model, draws, _shifted(predictors, rows, shift))
        theta = galaxies.matrix((count, len(rows), len(catalog.variables)))
        form = galaxies.form(len(catalog.variables))
        repeated = catalog.measurements[np.tile(rows, count)]
        return converge(repeated, theta, form)[0].reshape(count, -1)

    return _over_masses(at, catalog, model, rows)


def _shifted(predictors: Predictors, rows: Ints, shift: Floats | float) -> Predictors:
    chosen = Predictors(*(None if column is None else column[rows] for column in predictors))
    return chosen._replace(lg_mass=chosen.lg_mass + shift)


def _over_masses(at: Callable, catalog: Catalog, spec: ModelSpec, rows: Ints) -> Floats:
    """Average the (..., galaxy) likelihood `at(rows, shift of lg M*)` over the true masses."""
    if not spec.mass_errors:
        return at(rows, 0.0)
    errors = mass_errors(catalog)

    def averaged(rows: Ints, count: int) -> Floats:
        terms = (
            at(rows, errors[rows] * x) + np.log(w) for x, w in zip(*mass_rule(count), strict=True)
        )
        return logsumexp(list(terms), axis=0)

    logp, moving = averaged(rows, MASS_NODES[0]), np.arange(len(rows))
    for count in MASS_NODES[1:]:
        finer = averaged(rows[moving], count)
        settled = np.isclose(finer, logp[..., moving], rtol=0, atol=MASS_TOLERANCE / 4)
        logp[..., moving], moving = finer, moving[~np.atleast_2d(settled).all(axis=0)]
        if not moving.size:
            return logp
    message = "the integral over this mass's error does not converge."
    raise catalog.fail(rows[moving[0]], "lgMstar", message)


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


def mass_rule(count: int) -> tuple[Floats, Floats]:
    """Return nodes, in standard deviations, and weights for a Gaussian true mass."""
    nodes, weights = hermegauss(count)
    return nodes, weights / weights.sum()


def mass_rules(counts: Ints) -> tuple[Floats, Floats]:
    """Return (node, galaxy) tables of `mass_rule`s, the central node first, padded with zeros.

    A few galaxies with poor masses then do not make all the others dear.
    """
    table = np.zeros((2, counts.max(), len(counts)))
    for count in np.unique(counts):
        rule = np.array(mass_rule(count))
        table[:, :count, counts == count] = rule[:, np.argsort(abs(rule[0])), None]
    return table[0], table[1]


def mass_errors(catalog: Catalog) -> Floats:
    """Return the errors of lg M*, which every galaxy must have."""
    errors = catalog.lg_mass_error
    if errors is None:
        raise InputError(
            f"{catalog.source} has no errors of the stellar masses, such as e_lgMstar."
        )
    for row in np.flatnonzero(~((errors >= 0) & (errors <= 1)))[:1]:
        message = f"the model needs an error from 0 to 1 dex for each mass, not {errors[row]:g}."
        raise catalog.fail(row, "e_lgMstar", message)
    return errors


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
