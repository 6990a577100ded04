"""What a selection hides: low populations whose shares cannot be fitted, and low true masses."""

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog
from sfpymc.catalog.scales import are_exact_zeros, are_linear
from sfpymc.likelihood import Population
from sfpymc.likelihood.covariate import GaussianMixture
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import parts
from sfpymc.likelihood.selection import log_sum, tables_of
from sfpymc.model.evaluation import log_selection
from sfpymc.model.latents import with_latents
from sfpymc.model.mode import Mode, find_modes
from sfpymc.model.predictors import Predictors
from sfpymc.model.spec import ModelSpec

# A low population is hidden if it would leave less than this share of the sample, and also fewer
# than so many galaxies, even if it were as numerous as the main one.
_HIDDEN_SHARE = 0.02
_FEWEST_SEEN = 10
_LEAST_GAIN = 2.0  # in log evidence, which shows that a few such galaxies were seen after all

_MOST_GALAXIES = 2000  # whose probabilities are computed
_STEP = 0.05  # in steps of x, for a derivative


def _is_hidden(log_chance: Floats, size: int) -> bool:
    """Return whether galaxies with these log probabilities of being listed leave no trace."""
    share = np.exp(log_chance).mean()
    return bool(share < _HIDDEN_SHARE and share * size < _FEWEST_SEEN)


def hides_zeros(catalog: Catalog) -> bool:
    """Return whether a galaxy whose positive variables are all zero could not be in the sample."""
    cuts = tables_of(catalog)
    if cuts is None or are_exact_zeros(catalog.measurements).any():
        return False
    is_positive = ~are_linear(catalog.scales)
    each = [Responses.of(table).log_at_zero[:, is_positive].sum(axis=1) for table in cuts.tables]
    return _is_hidden(log_sum(each, cuts.shares), len(catalog))


def for_selection(catalog: Catalog, spec: ModelSpec) -> ModelSpec:
    """Return the model that can be fitted to a selected sample.

    It has no zero component that the selection hides, unless the user's priors describe one. And
    its prior of the true masses is that of all galaxies, not of the listed ones.
    """
    if catalog.selection is None:
        return spec
    if spec.zeros == "joint" and not _has_priors(spec, "zero_") and hides_zeros(catalog):
        spec = spec.replace(zeros="none")
    needs_share = spec.quiescent and not _has_priors(spec, "quiescent_logit")
    prior = spec.mass_prior
    is_fitted = isinstance(prior, GaussianMixture) and prior.is_fitted
    if not (needs_share or is_fitted):
        return spec
    [mode, *_] = find_modes(catalog, spec.replace(mass_errors=False))
    if not np.isfinite(mode.log_evidence):
        return spec
    rows = np.unique(np.linspace(0, len(catalog) - 1, _MOST_GALAXIES).astype(int))
    if needs_share:
        _check_quiescent(catalog, mode, rows)
    if isinstance(prior, GaussianMixture) and is_fitted:
        favour = _favour(catalog, mode, rows)
        spec = spec.replace(mass_prior=prior.model_copy(update={"favour": favour}))
    return spec


def _has_priors(spec: ModelSpec, part_of_name: str) -> bool:
    return any(part_of_name in key for key, _ in spec.priors)


def _check_quiescent(catalog: Catalog, mode: Mode, rows: Ints) -> None:
    """Refuse a quiescent population of which the sample could hold almost no galaxies."""
    draws = {name: x[None] for name, x in mode.values.items()}
    galaxies = with_latents(catalog, mode.spec, draws, Predictors.of(catalog, mode.spec))

    def quiescent(rows: Ints, shifts: Shifts) -> Population:
        return parts(galaxies.population(rows, shifts))[1]

    log_chance = log_selection(catalog, galaxies._replace(population=quiescent), rows)
    if not _is_hidden(log_chance, len(catalog)):
        return
    [without, *_] = find_modes(
        catalog, mode.spec.replace(quiescent=False, zeros=mode.spec.zeros, priors={})
    )
    if mode.log_evidence < without.log_evidence + _LEAST_GAIN:
        raise InputError(
            f"The selection of {catalog.source} hides any {mode.spec.second} population, so its "
            "share cannot be fitted. Leave out quiescent = true, add a deeper survey, or give a "
            'prior for "quiescent_logit".'
        )


def _favour(catalog: Catalog, mode: Mode, rows: Ints) -> tuple[float, float]:
    """Return the line in x that best gives d ln P(selected)/dx, as its intercept and its slope."""
    draws = {name: x[None] for name, x in mode.values.items()}
    predictors = Predictors.of(catalog, mode.spec)
    step = _STEP * catalog.axis.step
    everyone = np.arange(len(catalog))
    below, above = (
        log_selection(catalog, with_latents(catalog, mode.spec, draws, moved), rows)[0]
        for moved in (predictors.take(everyone, shift) for shift in (-step, step))
    )
    slope, intercept = np.polyfit(catalog.x[rows], (above - below) / (2 * step), 1)
    return float(intercept), float(slope)
