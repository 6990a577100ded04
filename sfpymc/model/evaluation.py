"""A model at given parameters, without PyMC: its exact log-likelihood, and simulated surveys."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp

from sfpymc import likelihood
from sfpymc._errors import InputError
from sfpymc._types import Floats, Seed
from sfpymc.catalog import Catalog
from sfpymc.likelihood.error_laws import Kernels, as_measurements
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

    def at(rows: Any, shift: Floats | float) -> Floats:
        chosen = Predictors(*(None if column is None else column[rows] for column in predictors))
        shifted = chosen._replace(lg_mass=chosen.lg_mass + shift)
        measurements = catalog.measurements[rows]
        return likelihood.log_likelihood(measurements, population(spec, values, shifted))

    if not spec.mass_errors:
        return at(slice(None), 0.0)
    errors, logp, rows = (
        mass_errors(catalog),
        np.full(len(catalog), np.inf),
        np.arange(len(catalog)),
    )
    for count in MASS_NODES:
        nodes, weights = mass_rule(count)
        finer = logsumexp([at(rows, errors[rows] * node) for node in nodes], 0, weights[:, None])
        moving = ~np.isclose(finer, logp[rows], rtol=0, atol=MASS_TOLERANCE / 4)
        logp[rows], rows = finer, rows[moving]
        if not rows.size:
            return logp
    raise catalog.fail(rows[0], "lgMstar", "the integral over this mass's error does not converge.")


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
    if spec.zeros == "none":
        for row, k in np.argwhere(zero)[:1]:
            message = (
                'a model with zeros = "none" cannot give exactly 0. Use "joint" or "separate".'
            )
            raise catalog.fail(row, k, message)
    if spec.zeros == "joint":
        for row, k in np.argwhere(zero & positive.any(axis=1, keepdims=True))[:1]:
            other = catalog.variables[np.argmax(positive[row])]
            raise catalog.fail(
                row,
                k,
                f"it is exactly 0 but {other} is not, which the joint zero component cannot give. "
                'Use zeros = "separate" (--model eight-components).',
            )
