"""New galaxies in the places of real ones, measured and selected as those were.

A *place* is a row of a catalogue, with its x, covariates, survey, thresholds and errors. The
likelihood takes all those as given, and so does the galaxy that is drawn for it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.analysis import fitted
from sfpymc.catalog import Catalog, Kind, Measurements
from sfpymc.catalog.shared import are_correlated
from sfpymc.catalog.survey import Survey
from sfpymc.inference.pits import table_log_likelihoods
from sfpymc.inference.result import Fit
from sfpymc.likelihood.noise import as_measurements, observe
from sfpymc.likelihood.selection import first_listed, log_sum, tables_of
from sfpymc.model.latents import (
    draw_noise,
    draw_shifts,
    measurement_shifts,
    shifted,
    with_latents,
    with_shared_errors,
)
from sfpymc.model.predictors import Predictors
from sfpymc.model.relations import population

RAREST = 1e-4  # the least chance of being listed at which a place can be filled in good time
_MOST_TRIES = 1000  # galaxies drawn for each one that is listed, on average


def listing_chances(fit: Fit, places: Catalog, draws: Mapping[str, Floats]) -> Floats:
    """Return the (draw, place) probability that a galaxy would pass the selection."""
    cuts = tables_of(places)
    if cuts is None:
        return np.ones((len(draws["lg_peak"]), len(places)))
    spec = fitted.model_of(fit)
    predictors = fitted.predictors(fit, places)
    # One quadrature rule, made for the mean of the draws, serves them all.
    means = {name: values.mean(axis=0, keepdims=True) for name, values in draws.items()}
    typical, galaxies = (with_latents(places, spec, x, predictors) for x in (means, draws))
    each = table_log_likelihoods(cuts.tables, typical, galaxies)
    return np.exp(np.minimum(log_sum(list(each), cuts.shares), 0.0))


def listing_chances_at(fit: Fit, places: Catalog, parameters: Mapping[str, Floats]) -> Floats:
    """Return that probability for each place, at one set of parameters."""
    return listing_chances(fit, places, {name: x[None] for name, x in parameters.items()})[0]


def check_listable(chances: Floats, shares: Floats) -> None:
    """Refuse places, filled in these proportions, whose selection hardly any galaxy passes."""
    if not shares.any() or np.average(1 / chances.clip(RAREST), weights=shares) > _MOST_TRIES:
        raise InputError(
            f"At these parameters fewer than one galaxy in {_MOST_TRIES:,} would pass the "
            "survey's selection, which is too few to make mocks of."
        )


def draw_galaxies(
    fit: Fit,
    survey: Survey,
    places: Catalog,
    parameters: Mapping[str, Floats],
    rng: np.random.Generator,
    *,
    independent_errors: bool = False,
) -> tuple[Floats, Floats, Measurements]:
    """Draw a listed galaxy for each place. Return the true x and values, and what is reported."""
    spec = fitted.model_of(fit)
    all_predictors = fitted.predictors(fit, places)

    def draw(own: Catalog, predictors: Predictors) -> tuple[Floats, Floats, Measurements]:
        shifts = draw_shifts(own, spec, rng)
        predictors = shifted(predictors, shifts)
        joint = population(spec, parameters, predictors)
        true = joint.draw(rng)
        errors = measurement_shifts(parameters, predictors, shifts)
        others = with_shared_errors(own, joint.draw(rng), errors) if independent_errors else None
        seen = measured(survey, own, with_shared_errors(own, true, errors), rng, others)
        return predictors.lg_mass, true, seen

    if places.selection is None:
        return draw(places, all_predictors)

    def attempt(rows: Ints) -> list[np.ndarray]:
        x, true, seen = draw(places.subset(rows), all_predictors.take(rows))
        return [*seen.to_dict().values(), x, true]

    *arrays, x, true = first_listed(attempt, places.measurements, places.selection, rng)
    return x, true, Measurements(*arrays)


def measured(
    survey: Survey,
    places: Catalog,
    values: Floats,
    rng: np.random.Generator,
    errors_from: Floats | None = None,
) -> Measurements:
    """Return what would be reported of (place, variable) values, before any selection.

    With `errors_from`, the errors are those that these values would have.
    """
    normal = draw_noise(places, rng)
    correlated = are_correlated(places.error_correlations, places.variables)
    if survey.is_plain:
        return survey.observe(
            places.x,
            values,
            errors_from=errors_from,
            seed=rng,
            normal=normal,
            correlated=correlated,
        )
    if normal is None:
        normal = rng.standard_normal(values.shape)
    correlated = np.broadcast_to(correlated, values.shape)
    parts = []
    order = []
    for part, rows in survey.split(places):
        like = places.measurements[rows]
        if errors_from is not None:
            like = replace(like, proportional=0.0)
        seen = as_measurements(observe(values[rows], like, normal=normal[rows]), like)
        is_modelled = _are_modelled(part, places)[rows]
        if is_modelled.any():
            modelled = part.without_gaps().observe(
                places.x[rows],
                values[rows],
                errors_from=None if errors_from is None else errors_from[rows],
                seed=rng,
                normal=normal[rows],
                correlated=correlated[rows],
                selection=None if places.selection is None else places.selection[rows],
            )
            seen = seen.replaced(is_modelled, modelled)
        parts.append(seen)
        order.append(rows)
    if len(parts) == 1:
        return parts[0]
    return Measurements.concatenate(parts)[np.argsort(np.concatenate(order))]


def _are_modelled(survey: Survey, places: Catalog) -> Bools:
    """Return the entries that get errors and limits from the regressions, and not their place's.

    In a selected survey the errors go with the thresholds, so a place keeps its own. That will not
    do for a variable with limits, because a detection does not say how deep its observation was.
    """
    is_measured = places.measurements.kind != Kind.MISSING
    if not survey.selected or places.selection is None:
        return is_measured
    has_limits = [each.has_limits for each in survey.errors]
    limits_are_upper = [each.scale.step > 0 for each in survey.errors]
    faint_cut = np.where(limits_are_upper, places.selection.above, places.selection.below)
    return is_measured & has_limits & np.isnan(faint_cut)
