"""The variables that act as SFR, atomic gas and molecular gas: their places, units and ratio."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.groups import members
from sfpymc.catalog import STELLAR_MASS
from sfpymc.catalog.conventions import HELIUM
from sfpymc.inference.result import Fit
from sfpymc.model.spec import ModelSpec

PIVOT = STELLAR_MASS.pivot
_STANDARD_UNITS = {"sfr": "Msun/yr", "atomic": "Msun", "molecular": "Msun"}


def indices(fit: Fit) -> dict[str, int]:
    """Return, by role, the variable's place among the fit's variables."""
    spec = fitted.model_of(fit)
    return {role: spec.names.index(name) for role, name in spec.roles.items()}


def lg_to_standard(fit: Fit) -> dict[str, float]:
    """Return, by role, lg of the factor to Msun or Msun/yr; NaN where the unit is unknown."""
    return lg_factors(fitted.model_of(fit), fitted.units(fit))


def lg_factors(spec: ModelSpec, units: Mapping[str, str]) -> dict[str, float]:
    """Return `lg_to_standard` for a model whose variables have these units."""
    return {
        role: float(np.log10(fitted.conversion(units[name], _STANDARD_UNITS[role])))
        for role, name in spec.roles.items()
    }


def has_standard_units(fit: Fit) -> bool:
    """Return whether every variable with a role can be converted to Msun or Msun/yr."""
    return bool(np.isfinite(list(lg_to_standard(fit).values())).all())


def lg_gas_unit_ratio(fit: Fit) -> float:
    """Return lg of the atomic gas's unit over the molecular gas's; NaN unless both are masses."""
    lg_unit = lg_to_standard(fit)
    return lg_unit.get("atomic", np.nan) - lg_unit.get("molecular", np.nan)


def molecular_fraction(
    fit: Fit,
    lg_mass: ArrayLike = PIVOT,
    *,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    draws: int | None = None,
) -> Floats:
    """Return MH2 / (MH2 + 1.36·MHI) at the peaks of the two gas sequences.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    lg_mass : float or array_like of shape (mass,), default 10
        The stellar masses, as lg(M*/Msun).
    group : str, optional
        One of `group_names`. By default the result is for the whole sample.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    draws : int, optional
        How many posterior draws to use. By default all.

    Returns
    -------
    ndarray of shape (draw, mass)
        The molecular share of the gas, helium included.

    Raises
    ------
    InputError
        If the fit lacks either gas, or a gas is not in a known unit of mass.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.molecular_fraction(fit, [9.5, 10.5], draws=20).shape
    (20, 2)
    """
    fitted.require_mass(fit, "the molecular fraction")
    shift = lg_gas_unit_ratio(fit)
    if np.isnan(shift):
        raise InputError("The molecular fraction needs atomic and molecular gas in units of mass.")
    index = indices(fit)
    main = members(
        fit, fitted.parameter_draws(fit, draws), lg_mass, group=group, covariates=covariates
    ).main()
    lg_ratio = main.lg_peak(index["atomic"]) - main.lg_peak(index["molecular"]) + shift
    return 1 / (1 + HELIUM * 10**lg_ratio)
