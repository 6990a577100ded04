"""The low populations that a selection hides, and whose shares therefore cannot be fitted."""

import numpy as np

from sfpymc.catalog import Catalog
from sfpymc.catalog.scales import are_exact_zeros, are_linear
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.selection import log_sum, tables_of
from sfpymc.model.spec import ModelSpec

# A low population is hidden if it would leave less than this share of the sample, and also fewer
# than so many galaxies, even if it were as numerous as the main one.
_HIDDEN_SHARE = 0.02
_FEWEST_SEEN = 10


def is_hidden(log_chance: np.ndarray) -> bool:
    """Return whether galaxies with these log probabilities of being listed leave no trace."""
    chance = np.exp(log_chance)
    return bool(chance.mean() < _HIDDEN_SHARE and chance.sum() < _FEWEST_SEEN)


def hides_zeros(catalog: Catalog) -> bool:
    """Return whether a galaxy whose positive variables are all zero could not be in the sample."""
    cuts = tables_of(catalog)
    if cuts is None or are_exact_zeros(catalog.measurements).any():
        return False
    is_positive = ~are_linear(catalog.scales)
    each = [Responses.of(table).log_at_zero[:, is_positive].sum(axis=1) for table in cuts.tables]
    return is_hidden(log_sum(each, cuts.shares))


def without_hidden_zeros(catalog: Catalog, spec: ModelSpec) -> ModelSpec:
    """Leave out a zero component that the selection hides, unless the user's priors describe it."""
    has_priors = any("zero_" in key for key, _ in spec.priors)
    if spec.zeros == "joint" and not has_priors and hides_zeros(catalog):
        return spec.replace(zeros="none")
    return spec
