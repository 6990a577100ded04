"""What a selection hides: low populations whose shares cannot be fitted, and low true masses."""

from dataclasses import replace

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind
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
from sfpymc.model.parameters import Prior
from sfpymc.model.predictors import Predictors
from sfpymc.model.spec import ModelSpec

# A low population is hidden if it would leave less than this share of the sample, and also fewer
# than so many galaxies, even if it were as numerous as the main one.
_HIDDEN_SHARE = 0.02
_FEWEST_SEEN = 10
_LEAST_GAIN = 2.0  # in log evidence, which shows that a few such galaxies were seen after all

# A hidden pattern of zeros has log odds that round its share to exactly 0, and no slope.
_ABSENT = Prior(distribution="Fixed", value=-1000.0)
_FLAT = Prior(distribution="Fixed", value=0.0)

_MOST_GALAXIES = 2000  # whose probabilities are computed
_STEP = 0.05  # in steps of x, for a derivative


def _is_hidden(log_chance: Floats, size: int) -> bool:
    """Return whether galaxies with these log probabilities of being listed leave no trace."""
    share = np.exp(log_chance).mean()
    return bool(share < _HIDDEN_SHARE and share * size < _FEWEST_SEEN)


def hides_zeros(catalog: Catalog) -> bool:
    """Return whether a galaxy whose positive variables are all zero could not be in the sample."""
    if catalog.selection is None or are_exact_zeros(catalog.measurements).any():
        return False
    return _hides_pattern(catalog, ~are_linear(catalog.scales))


def _hides_pattern(catalog: Catalog, is_zero: Bools) -> bool:
    """Return whether the cuts on some variables keep out a galaxy in which just those are zero.

    A galaxy that is listed without a measurement of them shows nothing either.
    """
    assert catalog.selection is not None
    selection = catalog.selection.without(~is_zero)
    cuts = tables_of(replace(catalog, selection=selection))
    if cuts is None or are_exact_zeros(catalog.measurements)[:, selection.has_cut.any(0)].any():
        return False
    each = [Responses.of(table).log_at_zero[:, is_zero].sum(axis=1) for table in cuts.tables]
    is_measured = (catalog.measurements.kind[:, is_zero] != Kind.MISSING).any(axis=1)
    return _is_hidden(np.where(is_measured, log_sum(each, cuts.shares), -np.inf), len(catalog))


def without_hidden_zeros(catalog: Catalog, spec: ModelSpec) -> ModelSpec:
    """Return a model with no zeros that the selection hides, unless its priors describe any."""
    if catalog.selection is None or _has_priors(spec, "zero_"):
        return spec
    if spec.zeros == "joint" and hides_zeros(catalog):
        return spec.replace(zeros="none")
    hidden = [
        pattern
        for mask, pattern in enumerate(spec.zero_patterns, start=1)
        if _hides_pattern(catalog, _are_zero(catalog, spec, mask))
    ]
    if not hidden:
        return spec
    if len(hidden) == len(spec.zero_patterns):
        return spec.replace(zeros="none")
    if spec.defaults == "paper":
        raise InputError(
            f"The selection of {catalog.source} hides the galaxies whose {hidden[0]} is zero, so "
            "their share cannot be fitted. Use the default priors, which leave them out."
        )
    fixed = {f"zero_logit[{pattern}]": _ABSENT for pattern in hidden}
    if spec.axis.exists:
        fixed |= {f"zero_slope[{pattern}]": _FLAT for pattern in hidden}
    return spec.replace(priors=dict(spec.priors) | fixed)


def never_zero(spec: ModelSpec) -> list[str]:
    """Return the variables whose separate zeros were left out, because a selection hides them."""
    given = dict(spec.priors)
    return [name for name in spec.positive if given.get(f"zero_logit[{name}]") == _ABSENT]


def _are_zero(catalog: Catalog, spec: ModelSpec, mask: int) -> Bools:
    """Return the variables that are zero in the pattern with this bit mask."""
    names = [name for k, name in enumerate(spec.positive) if mask >> k & 1]
    return np.isin(catalog.variables, names)


def for_selection(catalog: Catalog, spec: ModelSpec) -> ModelSpec:
    """Return the model that can be fitted to a selected sample.

    It has no zero component that the selection hides, unless the user's priors describe one. And
    its prior of the true masses is that of all galaxies, not of the listed ones.
    """
    if catalog.selection is None:
        return spec
    spec = without_hidden_zeros(catalog, spec)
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
    plain = mode.spec.replace(quiescent=False, zeros=mode.spec.zeros, priors={})
    [without, *_] = find_modes(catalog, without_hidden_zeros(catalog, plain))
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
