"""A model at given parameters, without PyMC: its exact log-likelihood, and simulated surveys."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sfpymc import likelihood
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints, Seed
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.scales import are_linear
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.noise import Responses, as_measurements, observe
from sfpymc.likelihood.population import flattened
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.latent import Uncertain
from sfpymc.likelihood.selection import first_listed, log_completeness_as_listed, log_sum, tables_of
from sfpymc.model.latents import (
    are_needed,
    draw_noise,
    draw_shifts,
    measurement_shifts,
    shifted,
    with_latents,
    with_shared_errors,
)
from sfpymc.model.predictors import Predictors
from sfpymc.model.relations import checked_parameters, population
from sfpymc.model.spec import ModelLike, ModelSpec


def log_likelihood(
    catalog: Catalog, parameters: Mapping[str, Any], *, model: ModelLike = None
) -> Floats:
    """Return the log-likelihood of each galaxy at one set of parameters.

    The quadrature refines itself until every value is good to well within 0.01.

    Parameters
    ----------
    catalog : Catalog
        The galaxies.
    parameters : dict of str to array_like
        The model's parameters by name. The optional key "variables" names the variables that
        they are for, in their order.
    model : ModelSpec, path or str, optional
        A specification, a TOML file or a variant's name. By default it is Feldmann's (2020) model.

    Returns
    -------
    ndarray of shape (galaxy,)
        The natural log of each galaxy's likelihood, a density in the catalogue's units. It is
        given that the galaxy passed its selection, and it is not multiplied by any weight.

    Raises
    ------
    InputError
        If a parameter is unknown, absent or out of range, or an integral does not converge.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.log_likelihood(sf.synthetic_survey(100), sf.model.DEMO_PARAMETERS).shape
    (100,)
    """
    catalog, spec, values = _checked(catalog, parameters, model)
    draws = {name: value[None] for name, value in values.items()}
    return log_likelihood_of_draws(catalog, draws, model=spec, rows=np.arange(len(catalog)))[0]


def log_likelihood_of_draws(
    catalog: Catalog, draws: Mapping[str, Floats], *, model: ModelSpec, rows: Ints
) -> Floats:
    """Return the (draw, galaxy) log-likelihood of some `rows` of a catalogue."""
    galaxies = with_latents(catalog, model, draws, Predictors.of(catalog, model))
    logp, settled = _converged(galaxies, rows)
    _require_settled(catalog, galaxies, rows[~settled])
    if catalog.selection is None:
        return logp
    listed = log_completeness_as_listed(catalog.measurements, catalog.selection)[rows]
    return logp + listed - log_selection(catalog, galaxies, rows)


def log_selection(catalog: Catalog, galaxies: Uncertain, rows: Ints) -> Floats:
    """Return the (draw, row) log probability that some of a catalogue's galaxies would be in it."""
    cuts = tables_of(catalog)
    if cuts is None:
        return np.zeros((galaxies.draws, len(rows)))
    latents = (replace(galaxies.latents, measurements=table) for table in cuts.tables)
    found = [_converged(galaxies._replace(latents=own), rows) for own in latents]
    each, settled = map(np.array, zip(*found, strict=True))
    logp = log_sum(list(each), cuts.shares[:, rows])
    matters = (each > logp + np.log(tolerances.NEGLIGIBLE_SHARE)).any(axis=1)
    _require_settled(catalog, galaxies, rows[(matters & ~settled).any(axis=0)])
    return logp


def _converged(galaxies: Uncertain, rows: Ints) -> tuple[Floats, Bools]:
    """Return the (draw, row) log-likelihood, and whether each row's latents had enough nodes."""
    if are_needed(galaxies.latents):
        return galaxies.log_likelihood(rows)
    repeated = galaxies.latents.measurements[np.tile(rows, galaxies.draws)]
    shape = (galaxies.draws, len(rows), repeated.value.shape[1])
    flat = flattened(galaxies.population(rows, Shifts()), shape)
    return likelihood.log_likelihood(repeated, flat).reshape(shape[:2]), np.ones(len(rows), bool)


def _require_settled(catalog: Catalog, galaxies: Uncertain, unsettled: Ints) -> None:
    """Refuse the first of some galaxies whose integral over their latents did not converge."""
    if unsettled.size:
        own = "mass's error" if catalog.axis.is_mass else "error of x"
        errors = "galaxy's errors" if galaxies.latents.members else own
        reason = f"the integral over this {errors} does not converge: the relation is too tight."
        raise catalog.fail(unsettled[0], catalog.axis.column, reason)


def simulate(
    catalog: Catalog, parameters: Mapping[str, Any], *, model: ModelLike = None, seed: Seed = None
) -> Catalog:
    """Return a synthetic catalogue with the masses, errors, gaps and thresholds of another.

    Parameters
    ----------
    catalog : Catalog
        The galaxies to imitate. Each entry that is a limit here has that threshold in the result.
        The other entries have no threshold. Each galaxy is drawn until it passes its selection.
    parameters : dict of str to array_like
        The model's parameters by name, as for `log_likelihood`.
    model : ModelSpec, path or str, optional
        A specification, a TOML file or a variant's name. By default it is Feldmann's (2020) model.
    seed : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    Catalog
        The same galaxies with synthetic measurements.

    Raises
    ------
    InputError
        If a parameter is unknown, absent or out of range.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.model.simulate(sf.synthetic_survey(100), sf.model.DEMO_PARAMETERS, seed=1)
    <Catalog of 100 galaxies from a synthetic survey: SFR, MHI, MH2>
    """
    catalog, spec, values = _checked(catalog, parameters, model)
    rng = np.random.default_rng(seed)
    predictors = Predictors.of(catalog, spec)

    def draw(rows: Ints) -> list[Floats]:
        galaxies = catalog.subset(rows)
        shifts = draw_shifts(galaxies, spec, rng)
        own = predictors.take(rows)
        true = population(spec, values, shifted(own, shifts)).draw(rng)
        moved = with_shared_errors(galaxies, true, measurement_shifts(values, own, shifts))
        return [observe(moved, galaxies.measurements, seed=rng, normal=draw_noise(galaxies, rng))]

    [seen] = first_listed(draw, catalog.measurements, catalog.selection, rng)
    return catalog.with_measurements(as_measurements(seen, catalog.measurements))


def _checked(
    catalog: Catalog, parameters: Mapping[str, Any], model: ModelLike
) -> tuple[Catalog, ModelSpec, dict[str, Floats]]:
    """Make a catalogue, a model and its parameters agree on the variables."""
    spec = ModelSpec.read(model)
    if "variables" in parameters:
        if spec.variables not in (None, tuple(parameters["variables"])):
            raise InputError(f"The model is for {spec.variables}, but the parameters are not.")
        spec = spec.replace(variables=parameters["variables"])
    if not spec.axis.is_mass:  # the model of a fit, whose parameters hold at that fit's pivot
        catalog = catalog.on_axis(spec.axis)
    spec = spec.for_catalog(catalog)
    catalog = catalog.with_variables(spec.names)
    return catalog, spec, checked_parameters(spec, catalog, parameters)


def check_possible(catalog: Catalog, spec: ModelSpec) -> None:
    """Refuse a catalogue that has zeros which the model cannot produce."""
    responses = Responses.of(catalog.measurements)
    zero = responses.log_scale == -np.inf
    positive = responses.log_at_zero < responses.log_scale - 12.5  # five sigma from zero
    positive &= ~are_linear(catalog.scales)
    mixed = zero & positive.any(axis=1, keepdims=True)
    if mixed.any() and spec.zeros != "separate":
        row, k = np.argwhere(mixed)[0]
        other = catalog.variables[np.argmax(positive[row])]
        message = (
            f"it is exactly 0 but {other} is not, which this model cannot give. "
            'Use zeros = "separate" (--model eight-components).'
        )
        raise catalog.fail(row, k, message)
    if zero.any() and spec.zeros == "none":
        row, k = np.argwhere(zero)[0]
        message = 'a model with no zero component cannot give exactly 0. Use zeros = "joint".'
        raise catalog.fail(row, k, message)


def check_axis(catalog: Catalog) -> None:
    """Refuse an x that can give no slope, and a pivot too far away for the priors."""
    axis = catalog.axis
    if axis.kind != "any":
        return
    low = catalog.x.min()
    high = catalog.x.max()
    if low == high:
        raise InputError(
            f"{catalog.source}: {axis.label} is the same for every galaxy, so nothing can have a "
            "slope against it. To fit without an x, set x = false in the column mapping."
        )
    if not low - axis.step <= axis.pivot <= high + axis.step:
        raise InputError(
            f"{catalog.source}: the pivot, {axis.pivot:g}, lies far outside the data, which span "
            f"{axis.span(low, high)}. Give one among the data, or none. In a column mapping it is "
            "written like the column's own values. `analysis.sequences` gives a fit at any x."
        )


def check_detected(catalog: Catalog, spec: ModelSpec) -> None:
    """Refuse a variable that is never detected, unless the user's priors say where it lies."""
    given = dict(spec.priors)
    place = "scale_distance" if spec.defaults == "paper" else "lg_peak"
    for name, kinds in zip(catalog.variables, catalog.measurements.kind.T, strict=True):
        bracketed = Kind.UPPER_LIMIT in kinds and Kind.LOWER_LIMIT in kinds
        if not (Kind.DETECTED in kinds or bracketed or given.keys() & {place, f"{place}[{name}]"}):
            raise InputError(
                f"{catalog.source} has no detection of {name}, so the data cannot say where its "
                "sequence lies or how wide it is. Leave it out, with variables = [...] in the "
                f'model or the column mapping. Or give the model priors for "{place}[{name}]" and '
                "for that variable's other parameters."
            )


def check_anchors(catalog: Catalog) -> None:
    """Refuse a variable that only surveys with a calibration offset have measured."""
    if catalog.surveys is not None:
        catalog.surveys.check_anchors(catalog.measurements.kind != Kind.MISSING, catalog.variables)
