"""The sequences: each variable's peak, slope, scatter and zero fraction at any mass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.catalog import Catalog
from sfpymc.catalog.conventions import HELIUM
from sfpymc.inference.result import Fit
from sfpymc.model.predictors import PIVOT
from sfpymc.model.relations import population

_STEP = 1e-4  # in lg M*, for the local slope


@dataclass(frozen=True, eq=False, repr=False)
class Sequences:
    """Arrays of shape (draw, mass, variable), for the average group at reference covariates.

    Attributes
    ----------
    lg_peak
        In the catalogue's units.
    slope
        The local d lg peak / d lg M*. It differs from `peak_slope` only for a bending sequence.
    scatter_up, scatter_down
        The offsets in dex at which the main component's density is exp(−1/2) of its maximum.
    zero_fraction
        The probability that the variable is zero.
    """

    variables: tuple[str, ...]
    lg_mass: Floats
    lg_peak: Floats
    slope: Floats
    scatter_up: Floats
    scatter_down: Floats
    zero_fraction: Floats

    def __repr__(self) -> str:
        draws, masses, _ = self.lg_peak.shape
        return f"<Sequences of {', '.join(self.variables)}: {draws} draws at {masses} masses>"


def sequences(fit: Fit, lg_mass: ArrayLike = PIVOT, *, draws: int | None = None) -> Sequences:
    """Return the sequences at each lg(M*/Msun), for all posterior draws or so many of them."""
    parameters, masses = fit.draws(draws), np.atleast_1d(np.asarray(lg_mass, float))
    here, below, above = (fitted.at_masses(fit, parameters, masses + d) for d in (0, -_STEP, _STEP))
    scatters = [here.marginal(k).main.scatter() for k in range(here.shape[-1])]
    up, down = np.stack(scatters, axis=-1)
    return Sequences(
        variables=fitted.model_of(fit).names,
        lg_mass=masses,
        lg_peak=here.lg_peak,
        slope=(above.lg_peak - below.lg_peak) / (2 * _STEP),
        scatter_up=up,
        scatter_down=down,
        zero_fraction=here.zero_probability(),
    )


def molecular_fraction(fit: Fit, lg_mass: ArrayLike = PIVOT, *, draws: int | None = None) -> Floats:
    """Return MGS / (MGS + 1.36·NGS), of shape (draw, mass)."""
    spec, lg_unit = fitted.model_of(fit), fitted.lg_to_standard(fit)
    shift = lg_unit.get("atomic", np.nan) - lg_unit.get("molecular", np.nan)
    if np.isnan(shift):
        raise InputError("The molecular fraction needs atomic and molecular gas in units of mass.")
    lg_peak = fitted.at_masses(fit, fit.draws(draws), lg_mass).lg_peak
    atomic, molecular = (
        lg_peak[..., spec.names.index(spec.roles[role])] for role in ("atomic", "molecular")
    )
    return 1 / (1 + HELIUM * 10 ** (atomic - molecular + shift))


def offsets(fit: Fit, catalog: Catalog) -> Floats:
    """Return Δlg y = lg(value/peak) of each (galaxy, variable), from the typical parameters.

    A limit gives the limit's offset. Missing entries and values at or below zero give NaN.
    """
    spec = fitted.model_of(fit)
    value = fitted.in_units_of(fit, catalog.with_variables(spec.names)).measurements.value
    peaks = population(spec, fitted.typical_parameters(fit), fitted.predictors(fit, catalog))
    return np.log10(np.where(value > 0, value, np.nan)) - peaks.lg_peak
