"""The latents that a catalogue and a model give each galaxy, and its population at them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.shared import MASS_KEY, correlation_matrices, shared_shifts
from sfpymc.likelihood import Population
from sfpymc.likelihood.latents import (
    Latents,
    Shifts,
    correlated_noise,
    shared_factors,
    uncertain_covariates,
)
from sfpymc.likelihood.quadrature.latent import (
    MAX_AXES,
    MAX_TOTAL_NODES,
    Uncertain,
    default_counts,
)
from sfpymc.model.calibration import offsets
from sfpymc.model.covariates import measured_covariates
from sfpymc.model.predictors import Predictors, modelled_mass_errors, true_masses
from sfpymc.model.relations import population
from sfpymc.model.spec import ModelSpec


def latents_of(catalog: Catalog, spec: ModelSpec) -> Latents:
    """Return what each galaxy's likelihood is integrated over, besides its true values."""
    latents = _without_noise(catalog, spec, catalog.measurements.kind != Kind.MISSING)
    if catalog.error_correlations:
        matrices = correlation_matrices(catalog.error_correlations, catalog.variables)
        latents = correlated_noise(latents, matrices)
    _check_size(catalog, latents)
    return latents


def _without_noise(catalog: Catalog, spec: ModelSpec, is_measured: Bools) -> Latents:
    """The latents but for correlated noise, with shared errors on the entries that are measured."""
    latents = Latents(catalog.measurements, true_masses(catalog, spec), x_step=catalog.axis.step)
    if spec.covariates:
        latents = _with_covariates(latents, catalog, spec)
    if catalog.shared_errors:
        moved = shared_shifts(catalog.shared_errors, (MASS_KEY, *catalog.variables))
        of_variables = moved[..., 1:] * is_measured[:, None]
        x_error = modelled_mass_errors(catalog, spec)
        latents = shared_factors(latents, moved[..., 0], of_variables, x_error)
    return latents


def _with_covariates(latents: Latents, catalog: Catalog, spec: ModelSpec) -> Latents:
    """Add the true covariates, if the model has a prior for them."""
    measured, errors = measured_covariates(spec.covariates, catalog)
    if spec.covariate_prior is not None:
        prior = spec.covariate_prior
        return uncertain_covariates(latents, prior, catalog.lg_mass, measured, errors)
    if errors.any():
        row, k = np.argwhere(errors)[0]
        reason = "this covariate needs an exact number, since all the fitted galaxies had one."
        raise catalog.fail(row, spec.covariates[k].name, reason)
    return latents


def _check_size(catalog: Catalog, latents: Latents) -> None:
    """Refuse latents whose product of rules would be too large."""
    counts = default_counts(latents)
    axes = np.count_nonzero(counts > 1, axis=1)
    advice = (
        "Each shared error, error correlation and uncertain covariate can add one, and so do the "
        "errors of x. Leave out the smallest of them"
    )
    if axes.max() > MAX_AXES:
        row = int(np.argmax(axes))
        raise InputError(
            f"{catalog.source}, row {catalog.rows[row] + 1}: this galaxy has {axes[row]} unknown "
            f"shifts to integrate over, and the limit is {MAX_AXES}. {advice}."
        )
    if (total := counts.prod(axis=1).sum()) > MAX_TOTAL_NODES:
        raise InputError(
            f"{catalog.source}: the galaxies' unknown shifts need {total:,} nodes, and the limit "
            f"is {MAX_TOTAL_NODES:,}. {advice}, or fit fewer galaxies."
        )


def are_needed(latents: Latents) -> bool:
    """Return whether the latents change any galaxy's likelihood."""
    return bool(latents.sizes.any() or latents.members or latents.rest is not None)


def shifted(predictors: Predictors, shifts: Shifts) -> Predictors:
    """Return the true masses and covariates at given shifts."""
    if shifts.x is not None:
        predictors = predictors._replace(lg_mass=predictors.lg_mass + shifts.x)
    if shifts.covariates is not None:
        predictors = predictors._replace(covariates=predictors.covariates + shifts.covariates)
    return predictors


def shifted_population(
    spec: ModelSpec,
    parameters: Mapping[str, Any],
    predictors: Predictors,
    shifts: Shifts,
    *,
    math: Any = np,
) -> Population:
    """Return the population that the errors apply to, at given shifts.

    That is the population of the true values times the latents' factors and the surveys' offsets.
    The likelihood is then still a density in the measured values, so it needs no Jacobian.
    """
    true = population(spec, parameters, shifted(predictors, shifts), math=math)
    moved = measurement_shifts(parameters, predictors, shifts)
    # Every component of a population scales with its peak.
    return true if moved is None else replace(true, lg_peak=true.lg_peak + moved)


def measurement_shifts(
    parameters: Mapping[str, Any], predictors: Predictors, shifts: Shifts
) -> Any:
    """Return what the latents and the surveys' offsets add to each measured lg value, or None."""
    offset = offsets(parameters, predictors)
    if offset is None:
        return shifts.peaks
    return offset if shifts.peaks is None else offset + shifts.peaks


def with_latents(
    catalog: Catalog, spec: ModelSpec, draws: Mapping[str, Floats], predictors: Predictors
) -> Uncertain:
    """Return the galaxies at some posterior draws, with their latents."""

    def at(rows: Ints, shifts: Shifts) -> Population:
        return shifted_population(spec, draws, predictors.take(rows), shifts)

    return Uncertain(latents_of(catalog, spec), at, len(draws["lg_peak"]))


def draw_shifts(catalog: Catalog, spec: ModelSpec, rng: np.random.Generator) -> Shifts:
    """Draw each galaxy's true mass and covariates, and the shifts from its shared errors."""
    return _without_noise(catalog, spec, np.ones(catalog.measurements.value.shape, bool)).draw(rng)


def with_shared_errors(catalog: Catalog, true: Floats, shifts: Floats | None) -> Floats:
    """Return true values moved by so many dex or, on a linear scale, by so many of their units."""
    if shifts is None:
        return true
    is_linear = np.isin(catalog.variables, catalog.linear)
    return np.where(is_linear, true + shifts, true * 10 ** np.where(is_linear, 0.0, shifts))


def draw_noise(catalog: Catalog, rng: np.random.Generator) -> Floats | None:
    """Draw (galaxy, variable) standard normals with a catalogue's correlations, if it has any."""
    if not catalog.error_correlations:
        return None
    roots = np.linalg.cholesky(correlation_matrices(catalog.error_correlations, catalog.variables))
    return np.einsum("gij,gj->gi", roots, rng.standard_normal(roots.shape[:2]))
