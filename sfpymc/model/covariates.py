"""Covariates: further columns, such as a redshift, that a model's relations depend on."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, StrictBool, model_validator

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import Catalog
from sfpymc.catalog.shared import not_for_covariates
from sfpymc.likelihood.covariate import CovariatePrior
from sfpymc.model.parameters import Labels, Parameter, element_labels, normal
from sfpymc.model.predictors import Predictors, numeric_column, true_masses
from sfpymc.model.terms import Bend, Term, Values

type Affected = Literal["peak", "slope", "bend", "scatter", "zeros", "quiescent", "gap"]

_FEWEST_VALUES = 10  # of each covariate, to fit the prior of the true ones
_HIGHEST_REDSHIFT = 30.0  # a column that goes beyond it holds something else, such as cz in km/s


class Effect(NamedTuple):
    """How covariates change one parameter of the relations."""

    changed: str  # that parameter
    slope: str  # the parameter that holds its change for each unit of a covariate
    dim: str  # the dimension of the covariates that have this effect
    width: float  # of the slope's default prior, for each standard deviation of the covariate
    needs: str = ""  # the setting that gives a model the changed parameter


EFFECTS: dict[Affected, Effect] = {
    "peak": Effect("lg_peak", "covariate_slope", "covariate", 1.0),
    "slope": Effect("peak_slope", "covariate_tilt", "tilt_covariate", 0.3, "an x in the mapping"),
    "bend": Effect("lg_bend_mass", "covariate_bend_slope", "bend_covariate", 0.5, "bending = true"),
    "scatter": Effect("lg_shape", "covariate_shape_slope", "shape_covariate", 0.5),
    "zeros": Effect("zero_logit", "covariate_zero_slope", "zero_covariate", 1.5, 'zeros = "joint"'),
    "quiescent": Effect(
        "quiescent_logit",
        "covariate_quiescent_slope",
        "quiescent_covariate",
        1.5,
        "quiescent = true",
    ),
    "gap": Effect("quiescent_gap", "covariate_gap_slope", "gap_covariate", 0.3, "quiescent = true"),
}


class Covariate(BaseModel):
    """A column that some of the relations' parameters are linear in.

    In `ModelSpec(covariates=[...])` and in TOML, give a column's name or a table of these settings.

    Parameters
    ----------
    name : str
        The column.
    reference : float, optional
        The column's value at which `lg_peak` and the other parameters hold. By default it is the
        column's median.
    redshift : bool, default False
        The column is a redshift z, and the covariate is lg(1 + z). `covariate_slope` is then the
        exponent of 1 + z. The reference is still given as a redshift.
    affects : sequence of str, default ("peak",)
        What depends on it: any of "peak", "slope" (of the peak against x), "bend" (its place),
        "scatter", "zeros" (their share), "quiescent" (that population's share) and "gap" (between
        the two populations).
    error : float or str, optional
        The column's error, in its own units: one number, or another column. The relations then
        depend on the true values. An empty cell of the covariate is a gap, with or without errors.

    Examples
    --------
    >>> import sfpymc as sf
    >>> z = sf.model.Covariate(name="z", redshift=True, reference=0, affects=["peak", "scatter"])
    >>> print(z)
    lg(1+z), from z = 0; affects peak, scatter
    >>> sf.ModelSpec(covariates=[z]).columns
    ('z',)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    reference: float | None = None
    redshift: StrictBool = False
    affects: tuple[Affected, ...] = Field(default=("peak",), min_length=1)
    error: NonNegativeFloat | str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.redshift and self.reference is not None and not _is_redshift(self.reference):
            raise ValueError(f"the reference is a redshift, which {self.reference:g} cannot be")
        return self

    @property
    def label(self) -> str:
        """The covariate's name among the parameters, such as "lg(1+z)"."""
        return f"lg(1+{self.name})" if self.redshift else self.name

    def column(self, catalog: Catalog) -> Floats:
        """Return the column as the catalogue has it.

        Parameters
        ----------
        catalog : Catalog
            The galaxies.

        Returns
        -------
        ndarray of shape (galaxy,)
            The column's values, with NaN in its gaps.

        Raises
        ------
        InputError
            If the column is absent or holds text, or a redshift is impossible.
        """
        values = numeric_column(catalog, self.name, gaps=True)
        if self.redshift and (bad := ~(_is_redshift(values) | np.isnan(values))).any():
            row = int(np.argmax(bad))
            reason = (
                f"a redshift lies between -1 and {_HIGHEST_REDSHIFT:g}, unlike {values[row]:g}."
            )
            raise catalog.fail(row, self.name, reason)
        return values

    def offset(self, values: Any) -> Floats:
        """Return the covariate less its value at the reference, which the relations are linear in.

        Parameters
        ----------
        values : array_like
            Values of the column. For a redshift they are z, not lg(1 + z).

        Returns
        -------
        ndarray
            The offsets, in the same shape. With no reference yet, they are from the column's 0.
        """
        reference = self.reference or 0.0
        if self.redshift:
            return np.log10(np.add(1, values) / (1 + reference))
        return np.subtract(values, reference)

    def for_catalog(self, catalog: Catalog) -> "Covariate":
        """Return a copy that states its reference.

        Parameters
        ----------
        catalog : Catalog
            The galaxies to be fitted.

        Returns
        -------
        Covariate
            The copy.

        Raises
        ------
        InputError
            If the column cannot be used, has a shared error, or is the same for every galaxy.
        """
        moved = [name for each in catalog.shared_errors for name, x in each.powers.items() if x]
        moved += [name for each in catalog.error_correlations for name in each.between]
        if self.name in {catalog.source_columns.get(name, name) for name in moved}:
            raise InputError(f"{catalog.source}: {not_for_covariates(self.name)}")
        column = self.column(catalog)
        values = column[~np.isnan(column)]
        if not values.size:
            raise InputError(f"{catalog.source} has no value of the covariate {self.name!r}.")
        if np.ptp(values) == 0:
            raise InputError(f"The covariate {self.name!r} is the same for every galaxy.")
        if self.reference is not None:
            return self
        return self.model_copy(update={"reference": float(np.median(values))})

    def __str__(self) -> str:
        reference = "its median" if self.reference is None else f"{self.reference:.4g}"
        if self.redshift and self.reference is not None:
            reference = f"{self.name} = {reference}"
        words = f"{self.label}, from {reference}"
        if self.affects != ("peak",):
            words += f"; affects {', '.join(self.affects)}"
        if self.error is not None:
            words += f"; error {self.error}"
        return words


def measured_covariates(covariates: Sequence[Covariate], catalog: Catalog) -> tuple[Floats, Floats]:
    """Return the (galaxy, covariate) values and their errors, which are infinite in a gap.

    A redshift comes as lg(1 + z). A gap has the value at the reference, as in `Predictors`.
    """
    values = []
    errors = []
    for each in covariates:
        column = each.column(catalog)
        is_gap = np.isnan(column)
        error: Any = each.error or 0.0
        if isinstance(each.error, str):
            error = numeric_column(catalog, each.error, gaps=True)
            if (bad := ~(error >= 0) & ~is_gap).any():
                reason = f"each value of {each.name!r} needs an error of 0 or more."
                raise catalog.fail(int(np.argmax(bad)), each.error, reason)
        if each.redshift:
            error = error / (LN10 * (1 + column))
        values.append(np.nan_to_num(each.offset(column)) - each.offset(0.0))
        errors.append(np.where(is_gap, np.inf, error))
    return np.column_stack(values), np.column_stack(errors)


def covariate_prior(spec: Any, catalog: Catalog) -> CovariatePrior | None:
    """Return a model's prior of the true covariates, which it needs if any has errors or gaps."""
    if not spec.covariates:
        return None
    names = tuple(each.label for each in spec.covariates)
    given = spec.covariate_prior
    if given and given.names == names:
        return given
    if given and not given.is_fitted:
        raise InputError(f"covariate_prior is for {given.names}, but the covariates are {names}.")
    values, errors = measured_covariates(spec.covariates, catalog)
    if not errors.any() and all(each.error is None for each in spec.covariates):
        return None
    counts = np.isfinite(errors).sum(axis=0)
    if counts.min() < _FEWEST_VALUES:
        raise InputError(
            f"{catalog.source} has {counts.min()} values of the covariate "
            f"{spec.covariates[counts.argmin()].name!r}. Allowing for gaps or errors takes "
            f"{_FEWEST_VALUES} or more of each covariate."
        )
    masses = true_masses(catalog, spec)
    return CovariatePrior.fitted(
        names, catalog.lg_mass + masses.mean, masses.sd, values, errors, step=catalog.axis.step
    )


def _is_redshift(values: Any) -> Any:
    """Whether each value can be a redshift."""
    return (values > -1) & (values < _HIGHEST_REDSHIFT)


def offsets_at(covariates: Sequence[Covariate], values: Mapping[str, float]) -> Floats:
    """Return the (1, covariate) offsets for some columns' values, with the rest at reference."""
    names = [each.name for each in covariates]
    if unknown := set(values) - set(names):
        known = ", ".join(names) or "none"
        raise InputError(f"The model has no covariate {min(unknown)!r}. It has: {known}.")
    offsets = np.zeros((1, len(covariates)))
    for name, value in values.items():
        covariate = covariates[names.index(name)]
        is_number = np.ndim(value) == 0 and np.isfinite(value)
        if not is_number or (covariate.redshift and not _is_redshift(value)):
            raise InputError(f"Give one possible value of the covariate {name!r}, not {value}.")
        offsets[0, names.index(name)] = covariate.offset(value)
    return offsets


class Covariates(Term):
    """One parameter of the relations is linear in those of a model's covariates that affect it."""

    covariates: tuple[Covariate, ...]  # all of them, in the order of `Predictors.covariates`
    affected: Affected
    dims: tuple[str, ...]  # of the changed parameter
    elements: tuple[str, ...]  # the labels of those of its elements that are fitted
    changed: str  # its name

    @property
    def _own(self) -> dict[str, int]:
        """The index of each covariate that has this effect, by its label."""
        numbered = enumerate(self.covariates)
        return {each.label: i for i, each in numbered if self.affected in each.affects}

    def parameters(self) -> list[Parameter]:
        effect = EFFECTS[self.affected]

        def width(catalog: Catalog, label: str, *_: str) -> dict[str, float]:
            covariate = self.covariates[self._own[label]]
            spread = np.nanstd(covariate.offset(covariate.column(catalog)))
            return {"sigma": effect.width / float(spread)}

        priors = {
            f"{label},{element}" if self.dims else label: normal(0, effect.width)
            for label in self._own
            for element in self.elements
        }
        measures: Any = "difference" if self.affected in ("peak", "slope", "gap") else None
        along_x: Any = {"slope": "slope", "bend": "difference"}.get(self.affected)
        return [
            Parameter(
                effect.slope,
                priors,
                (effect.dim, *self.dims),
                from_data=width,
                measures=measures,
                along_x=along_x,
            )
        ]

    def labels(self, catalog: Catalog | None) -> Labels:
        return {EFFECTS[self.affected].dim: tuple(self._own)}

    def own_values(self, values: Values, galaxies: Predictors) -> Values:
        if galaxies.covariates is None:
            return {}
        effect = EFFECTS[self.affected]
        offsets = galaxies.covariates
        if len(self._own) < len(self.covariates):
            offsets = offsets[..., list(self._own.values())]
        if self.dims:
            offsets = offsets[..., None]
        change = (offsets * values[effect.slope]).sum(axis=-1 - len(self.dims))
        return {self.changed: values[self.changed] + change}

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        return {}


def covariate_terms(
    covariates: tuple[Covariate, ...], others: Sequence[Term], variables: tuple[str, ...]
) -> list[Term]:
    """Return a term for each effect that some covariate has on a parameter of the other terms."""
    terms: list[Term] = []
    for affected, effect in EFFECTS.items():
        names = [each.name for each in covariates if affected in each.affects]
        if not names:
            continue
        found = [
            (term, each)
            for term in others
            for each in term.parameters()
            if each.name == effect.changed or (affected == "bend" and isinstance(term, Bend))
        ]
        if not found:
            raise InputError(
                f'The covariate {names[0]!r} affects "{affected}", which this model lacks. '
                f"Set {effect.needs}, or leave that effect out."
            )
        [(owner, changed)] = found
        elements = element_labels(changed, {"observable": variables, **owner.labels(None)})
        if isinstance(changed.prior, Mapping):
            elements = list(changed.prior)
        terms.append(
            Covariates(
                covariates=covariates,
                affected=affected,
                dims=changed.dims,
                elements=tuple(elements),
                changed=changed.name,
            )
        )
    return terms
