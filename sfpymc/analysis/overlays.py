"""A published relation beside the statistic of a fit that measures the same thing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.gas import depletion, roles
from sfpymc.analysis.published import NEARBY, PublishedRelation, Tacconi2018, published_relation
from sfpymc.analysis.selection import EXTRAPOLATED, is_extrapolated
from sfpymc.analysis.statistics import STATISTICS, population_statistics
from sfpymc.inference.result import Fit
from sfpymc.model.covariates import Covariate
from sfpymc.model.spec import ModelSpec

_NEEDS = {
    "sfr": ("sfr",),
    "atomic": ("atomic",),
    "molecular": ("molecular",),
    "depletion": ("sfr", "molecular"),
}
_WORDS = {"sfr": "an SFR", "atomic": "an atomic gas mass", "molecular": "a molecular gas mass"}


@dataclass(frozen=True, eq=False, repr=False)
class Overlay:
    """A published relation and the matching statistic of a fit, where both hold.

    `overlay` makes it. Both are logarithms in the same unit: the fit's own, unless they are per
    unit mass, and Gyr for a depletion time. Printing it gives their mean difference.

    Parameters
    ----------
    relation : PublishedRelation
        The relation.
    variable : str
        The fit's variable. For a depletion time, it is the molecular gas.
    redshift : float
        Where the relation was evaluated.
    against : {"lg_mass", "offset"}
        What `x` is: lg(M*/Msun) or, for a depletion time, Δlg SFR from the fit's own sequence.
    x : ndarray of shape (point,)
        The places at which both are given.
    published : ndarray of shape (point,)
        The relation's values.
    fitted : ndarray of shape (draw, point)
        The fit's values of the statistic `relation.matches`.
    caution : str, optional
        What a reader must know of those values, such as that they are extrapolated.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> both = analysis.overlay(analysis.shipped_fit(), "catinella2018", draws=20)
    >>> both.variable, both.statistic, (both.fitted - both.published).shape
    ('MHI', 'median', (20, 7))
    """

    relation: PublishedRelation
    variable: str
    redshift: float
    against: Literal["lg_mass", "offset"]
    x: Floats
    published: Floats
    fitted: Floats
    caution: str = ""

    @property
    def statistic(self) -> str:
        """The fit's statistic in words, such as "median" or "star-forming mean"."""
        words = STATISTICS[self.relation.matches]
        is_narrower = self.relation.main_only and self.relation.matches != "peak"
        return f"star-forming {words}" if is_narrower else words

    def __str__(self) -> str:
        name = "lg M*" if self.against == "lg_mass" else "Δlg SFR"
        own = f"{self.statistic} of {self.variable}"
        if self.against == "offset":
            own = f"{self.variable} depletion time"
        # A median can be zero, and then it has no difference in dex.
        usable = np.isfinite(self.fitted).all(axis=0)
        if not usable.any():
            return f"The {own} may be zero at all the masses of {self.relation.label}."
        offsets = (self.fitted - self.published)[:, usable].mean(axis=1)
        middle = np.median(offsets)
        side = "below" if middle < 0 else "above"
        distance = f"{with_error(abs(middle), offsets.std())} dex {side}"
        redshift = f" at z = {self.redshift:.3g}" if self.redshift > NEARBY else ""
        span = f"{name} {self.x[usable].min():.1f} to {self.x[usable].max():.1f}"
        sentence = f"The {own} lies {distance} {self.relation.label}{redshift}, over {span}."
        return f"{sentence} {self.caution}".strip()

    def __repr__(self) -> str:
        return f"<Overlay of {self.relation.label} on the {self.statistic} of {self.variable}>"


def overlay(
    fit: Fit,
    relation: str | PublishedRelation,
    *,
    redshift: float | None = None,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    per_mass: bool = False,
    lg_mass: float = roles.PIVOT,
    draws: int | None = 400,
) -> Overlay:
    """Return a published relation beside the statistic of a fit that it should be compared with.

    Both are given only at the masses that the relation and the fitted galaxies have in common.

    Parameters
    ----------
    fit : Fit
        A fit against stellar mass.
    relation : str or PublishedRelation
        The relation, or its name in `PUBLISHED`.
    redshift : float, optional
        The galaxies' redshift. By default they are nearby. If the model has a redshift among its
        covariates, the fit is taken at this redshift too, and the default is that covariate's.
    group : str, optional
        One of `group_names`. By default the fit's statistic is for the whole sample.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    per_mass : bool, default False
        Divide both by the stellar mass. It does not change a depletion time.
    lg_mass : float, default 10
        For a depletion time, the lg(M*/Msun) at which it is given against the SFR.
    draws : int or None, default 400
        How many posterior draws to use. None uses all.

    Returns
    -------
    Overlay
        The relation's values, and the draws of the fit's.

    Raises
    ------
    InputError
        If the relation is unknown or does not hold at the redshift or the masses, or if the fit
        lacks its quantity in a known unit.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> analysis.overlay(analysis.shipped_fit(), "renzini2015")
    <Overlay of Renzini & Peng (2015) on the peak of SFR>
    """
    relation = published_relation(relation)
    spec = fitted.model_of(fit)
    span = fitted.mass_range(fit)
    z, covariates = checked_overlay(
        relation, spec, fitted.units(fit), span, redshift, covariates or {}
    )
    variable = spec.roles[_NEEDS[relation.quantity][-1]]
    if relation.quantity == "depletion":
        curves = _depletion(fit, relation, z, lg_mass, group, covariates, draws)
        return Overlay(relation, variable, z, "offset", *curves)

    x = relation.masses_within(*span)
    found = population_statistics(
        fit,
        x,
        group=group,
        covariates=covariates,
        per_mass=per_mass,
        main_only=relation.main_only,
        draws=draws,
    )
    published = relation(x, z) - (x if per_mass else roles.lg_to_standard(fit)[relation.quantity])
    own = found.of(variable, relation.matches)
    caution = EXTRAPOLATED if not relation.main_only and is_extrapolated(fit) else ""
    return Overlay(relation, variable, z, "lg_mass", x, published, own, caution)


def checked_overlay(
    relation: PublishedRelation,
    spec: ModelSpec,
    units: Mapping[str, str],
    span: tuple[float, float],
    redshift: float | None,
    covariates: Mapping[str, float],
) -> tuple[float, Mapping[str, float]]:
    """Refuse a relation that does not suit a model, its units or its galaxies' `span` of masses.

    Return the redshift and the covariates at which to compare the two.
    """
    if not spec.axis.is_mass:
        raise InputError(f"To compare with {relation.label}, fit against stellar mass.")
    lg_unit = roles.lg_factors(spec, units)
    # Depletion times are in Gyr only if the units of all the fit's gases are known.
    others = tuple(lg_unit) if relation.quantity == "depletion" else ()
    for role in _NEEDS[relation.quantity] + others:
        if np.isnan(lg_unit.get(role, np.nan)):
            raise InputError(f"{relation.label} needs a fit of {_WORDS[role]} in a known unit.")
    if not relation.masses_within(*span).size:
        raise InputError(f"The galaxies lie outside the masses of {relation.label}.")
    redshift, covariates = _at_one_redshift(spec, redshift, covariates)
    return relation.checked_redshift(redshift), covariates


def redshift_covariate(spec: ModelSpec) -> Covariate | None:
    """Return the covariate that is a redshift, if a model has one."""
    return next((each for each in spec.covariates if each.redshift), None)


def _at_one_redshift(
    spec: ModelSpec, redshift: float | None, covariates: Mapping[str, float]
) -> tuple[float | None, Mapping[str, float]]:
    """Return a redshift and covariates that agree, if one of the covariates is a redshift."""
    own = redshift_covariate(spec)
    if own is None:
        return redshift, covariates
    value = covariates.get(own.name, own.reference if redshift is None else redshift)
    if redshift is not None and value != redshift:
        raise InputError(f"The redshift is {redshift:g}, but {own.name} is {value:g}. Give one.")
    return value, {**covariates, own.name: value or 0.0}


def _depletion(
    fit: Fit,
    relation: PublishedRelation,
    redshift: float,
    lg_mass: float,
    group: str | None,
    covariates: Mapping[str, float],
    draws: int | None,
) -> tuple[Floats, Floats, Floats]:
    """Return offsets from the fit's sequence, and the published and fitted lg(t/Gyr) at them."""
    if not isinstance(relation, Tacconi2018):
        raise InputError(f"{relation.label} does not say how it depends on the SFR.")
    curves = depletion.depletion_times(
        fit, lg_mass, group=group, covariates=covariates, draws=draws
    )
    # The authors' offsets are from another sequence, so the two are compared at the same SFR.
    lg_sfr = np.median(curves.lg_gas["H2"] - curves.lg_time["H2"], axis=0) - 9
    published = relation(lg_mass, redshift, lg_sfr)
    inside = np.isfinite(published)
    if not inside.any():
        raise InputError(f"At lg M* = {lg_mass:g}, the fit lies outside the range of {relation}")
    return curves.offset[inside], published[inside], curves.lg_time["H2"][:, inside]
