"""A model at given parameters, without PyMC: its exact log-likelihood, and simulated surveys."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sfpymc import likelihood
from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints, Seed
from sfpymc.catalog import Catalog, Measurements
from sfpymc.likelihood.averaging import average
from sfpymc.likelihood.error_laws import Kernels, as_measurements
from sfpymc.likelihood.population import Form
from sfpymc.likelihood.refinement import converge, in_range
from sfpymc.model.masses import MassNodes, default_counts, least_counts, mass_errors, settle
from sfpymc.model.relations import Predictors, checked_parameters, population
from sfpymc.model.spec import ModelLike, ModelSpec

_AGREEMENT = 0.001  # between successive rules in stellar mass
_AT_ONCE = 200_000  # draws × nodes, which bounds the memory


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
    draws = {name: value[None] for name, value in values.items()}
    return log_likelihood_of_draws(catalog, draws, model=spec, rows=np.arange(len(catalog)))[0]


def log_likelihood_of_draws(
    catalog: Catalog, draws: Mapping[str, Floats], *, model: ModelSpec, rows: Ints
) -> Floats:
    """Return the (draw, galaxy) log-likelihood of some `rows` of a catalogue."""
    at = AtDraws(model, draws, Predictors.of(catalog, model), catalog.measurements)
    if not model.mass_errors:
        return converge(*at.columns(rows, 0.0)).checked().reshape(at.size, -1)
    errors = mass_errors(catalog)

    def averaged(some: Ints, counts: Ints) -> Floats:
        parts = np.array_split(np.arange(len(some)), 1 + at.size * counts.sum() // _AT_ONCE)
        return np.hstack([at.averaged(rows[some[i]], errors, counts[i]) for i in parts if i.size])

    found = settle(averaged, at.mass_counts(rows, errors), _AGREEMENT)
    for row in rows[~found.agrees][:1]:
        reason = "the integral over this mass's error does not converge: the relation is too tight."
        raise catalog.fail(row, "lgMstar", reason)
    return found.last


class AtDraws(NamedTuple):
    """A model's galaxies at several sets of parameters, which have a leading axis of draws."""

    spec: ModelSpec
    draws: Mapping[str, Floats]
    predictors: Predictors
    measurements: Measurements

    @property
    def size(self) -> int:
        """The number of draws."""
        return len(self.draws["lg_peak"])

    def columns(self, rows: Ints, shift: Floats | float) -> tuple[Measurements, Floats, Form]:
        """Return the data and parameters of `rows`, draw after draw, with `shift` on lg M*."""
        galaxies = population(self.spec, self.draws, self.predictors.take(rows, shift))
        shape = (self.size, len(rows), len(self.spec.names))
        repeated = self.measurements[np.tile(rows, self.size)]
        return repeated, galaxies.matrix(shape), galaxies.form(shape[-1])

    def mass_counts(self, rows: Ints, errors: Floats) -> Ints:
        """Return the nodes in stellar mass that `rows` need, given every galaxy's error."""
        counts = default_counts(errors[rows])
        for part in np.array_split(np.arange(len(rows)), 1 + 3 * self.size * len(rows) // _AT_ONCE):
            owner, offset, _ = MassNodes.of(np.full(len(part), 3))
            own = rows[part][owner]
            _, theta, form = self.columns(own, errors[own] * offset)
            least = least_counts(self.measurements[rows[part]], theta, form)
            counts[part] = np.maximum(counts[part], least)
        return counts

    def averaged(self, rows: Ints, errors: Floats, counts: Ints) -> Floats:
        """Return the (draw, row) log-likelihood, averaged over `counts` nodes in stellar mass."""
        owner, offset, weight = MassNodes.of(counts)
        data, theta, form = self.columns(rows[owner], errors[rows[owner]] * offset)
        # Far out, a slope can carry a shape out of range. As in a fit, that node is left out.
        kept = in_range(theta, form) | np.tile(abs(offset) < 3, self.size)
        found, each = converge(data[kept], theta[:, kept], form), np.full(len(kept), -np.inf)
        each[kept] = found.logp
        owner = (owner + len(rows) * np.arange(self.size)[:, None]).ravel()
        weight = np.tile(weight, self.size)
        logp, by_weight = average(each, owner, weight, self.size * len(rows))
        found._replace(settled=found.settled | ((weight * by_weight)[kept] < 1e-6)).checked()
        return logp.reshape(self.size, -1)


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
