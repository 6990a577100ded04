"""Covariates: further columns, such as a redshift, that a model's relations depend on."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import Catalog
from sfpymc.model.parameters import Labels, Parameter, element_labels, normal
from sfpymc.model.predictors import Predictors, numeric_column
from sfpymc.model.terms import Term, Values

type Affected = Literal["peak", "slope", "bend", "scatter", "zeros", "quiescent", "gap"]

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
    "slope": Effect("peak_slope", "covariate_tilt", "tilt_covariate", 0.3),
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
        What depends on it: any of "peak", "slope" (of the peak against mass), "bend" (its mass),
        "scatter", "zeros" (their share), "quiescent" (that population's share) and "gap" (between
        the two populations).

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
            The column's values.

        Raises
        ------
        InputError
            If the column is absent or has a gap, or a redshift is impossible.
        """
        values = numeric_column(catalog, self.name)
        if self.redshift and not _is_redshift(values).all():
            row = int(np.argmin(_is_redshift(values)))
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
            If the column cannot be used, or is the same for every galaxy.
        """
        values = self.column(catalog)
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
        return words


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

    @property
    def _own(self) -> dict[str, int]:
        """The index of each covariate that has this effect, by its label."""
        numbered = enumerate(self.covariates)
        return {each.label: i for i, each in numbered if self.affected in each.affects}

    def parameters(self) -> list[Parameter]:
        effect = EFFECTS[self.affected]

        def width(catalog: Catalog, label: str, *_: str) -> dict[str, float]:
            covariate = self.covariates[self._own[label]]
            spread = np.std(covariate.offset(covariate.column(catalog)))
            return {"sigma": effect.width / float(spread)}

        priors = {
            f"{label},{element}" if self.dims else label: normal(0, effect.width)
            for label in self._own
            for element in self.elements
        }
        measures: Any = "difference" if self.affected in ("peak", "slope", "gap") else None
        return [
            Parameter(
                effect.slope, priors, (effect.dim, *self.dims), from_data=width, measures=measures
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
        return {effect.changed: values[effect.changed] + change}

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
        found = [(t, p) for t in others for p in t.parameters() if p.name == effect.changed]
        if not found:
            raise InputError(
                f'The covariate {names[0]!r} affects "{affected}", which this model lacks. '
                f"Set {effect.needs}, or leave that effect out."
            )
        [(owner, changed)] = found
        elements = element_labels(changed, {"variable": variables, **owner.labels(None)})
        if isinstance(changed.prior, Mapping):
            elements = list(changed.prior)
        terms.append(
            Covariates(
                covariates=covariates,
                affected=affected,
                dims=changed.dims,
                elements=tuple(elements),
            )
        )
    return terms
