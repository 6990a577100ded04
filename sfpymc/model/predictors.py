"""What a model's relations know of each galaxy: its x, its covariates and its group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import STELLAR_MASS, Catalog
from sfpymc.catalog.asymmetry import moments
from sfpymc.catalog.shared import MASS_KEY
from sfpymc.likelihood.covariate import GaussianMixture, TrueValues

UNLABELLED = "(none)"  # the group of the galaxies that have none


class Predictors(NamedTuple):
    """What the relations know of each galaxy, as arrays or PyTensor expressions.

    Parameters
    ----------
    lg_mass : array of shape (..., galaxy)
        The stellar masses, as lg(M*/Msun), or the values of another x.
    covariates : array of shape (galaxy, covariate), optional
        Each covariate less its reference value, as `Covariate.offset` gives it. By default they
        are at their references, and so is one that was not measured.
    group : array of shape (galaxy,), optional
        Indices into the groups. By default the relations are the average group's.
    columns : dict of str to array of shape (galaxy,), optional
        The columns that a user's own terms need. By default such terms are left out.
    pivot : float, optional
        The x at which the intercepts hold. By default `population` takes the model's.
    surveys : array of shape (galaxy, survey), optional
        1 where a galaxy belongs to a survey that has a calibration offset, and otherwise 0.

    Examples
    --------
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> sf.model.Predictors(np.array([9.0, 10.5])).x
    array([[-1. ],
           [ 0.5]])
    """

    lg_mass: Any
    covariates: Any = None
    group: Any = None
    columns: Mapping[str, Any] | None = None
    pivot: Any = None
    surveys: Any = None

    @property
    def x(self) -> Any:
        """The x less its pivot, by default lg(M*/Msun) − 10, with the shape (..., galaxy, 1)."""
        return (self.lg_mass - (STELLAR_MASS.pivot if self.pivot is None else self.pivot))[
            ..., None
        ]

    @classmethod
    def of(cls, catalog: Catalog, spec: Any, groups: Sequence[str] = ()) -> "Predictors":
        """Return the predictors of a catalogue's galaxies.

        Parameters
        ----------
        catalog : Catalog
            The galaxies.
        spec : ModelSpec
            The model, as `ModelSpec.for_catalog` returns it.
        groups : sequence of str, optional
            The groups that the parameters are for. By default they are the catalogue's own.

        Returns
        -------
        Predictors
            What that model needs.

        Raises
        ------
        InputError
            If a column is absent, a term's column has a gap, or a galaxy's group is not one of
            `groups`.
        """
        found: dict[str, Any] = {}
        if spec.covariates:
            offsets = [np.nan_to_num(each.offset(each.column(catalog))) for each in spec.covariates]
            found["covariates"] = np.column_stack(offsets)
        if spec.group:
            found["group"] = _index_into(groups, catalog, spec.group)
        if spec.calibration and catalog.surveys is not None:
            found["surveys"] = in_surveys(catalog, spec)
        names = [name for term in spec.terms for name in term.columns]
        return cls(catalog.lg_mass, **found, columns={n: numeric_column(catalog, n) for n in names})

    def take(self, rows: Any, shift: Any = 0.0) -> "Predictors":
        """Return some of the galaxies.

        Parameters
        ----------
        rows : array of int
            The galaxies to take. They may repeat.
        shift : array, default 0
            What to add to their x.

        Returns
        -------
        Predictors
            Those galaxies.
        """
        return Predictors(
            self.lg_mass[..., rows] + shift,
            None if self.covariates is None else self.covariates[rows],
            None if self.group is None else self.group[rows],
            self.columns and {name: values[rows] for name, values in self.columns.items()},
            self.pivot,
            None if self.surveys is None else self.surveys[rows],
        )


def in_surveys(catalog: Catalog, spec: Any) -> Floats:
    """Return `Predictors.surveys`, for a catalogue of several surveys."""
    assert catalog.surveys is not None
    is_same = np.array(catalog.surveys.names)[:, None] == spec.labels()["survey"]
    return is_same[catalog.surveys.index].astype(float)


def numeric_column(catalog: Catalog, name: str, *, gaps: bool = False) -> Floats:
    """Return a column of numbers. It must have one for every galaxy, unless it may have `gaps`."""
    if name not in catalog.columns:
        raise InputError(f"The catalogue has no column {name!r}; read it with keep=[{name!r}].")
    values = catalog.columns[name]
    bad = np.ones(len(values), bool)
    if values.dtype.kind in "fiub":
        bad = np.isinf(values) if gaps else ~np.isfinite(values)
    if bad.any():
        raise catalog.fail(int(np.argmax(bad)), name, "a covariate needs a number in every row.")
    return values.astype(float)


def group_index(catalog: Catalog, column: str) -> tuple[tuple[str, ...], Ints]:
    """Return the groups' labels and each galaxy's index. Those with no label form a group."""
    labels, index = catalog.groups(column)
    if (index < 0).any():
        return (*labels, UNLABELLED), np.where(index < 0, len(labels), index)
    return labels, index


def _index_into(groups: Sequence[str], catalog: Catalog, column: str) -> Ints:
    labels, index = group_index(catalog, column)
    known = list(groups or labels)
    if unknown := set(labels) - set(known):
        row = int(np.argmax(index == labels.index(min(unknown))))
        raise catalog.fail(row, column, f"{min(unknown)} is not one of {', '.join(known)}.")
    return np.array([known.index(label) for label in labels])[index]


def mass_errors(catalog: Catalog) -> Floats:
    """Return the errors of x, which every galaxy must have."""
    errors = catalog.lg_mass_error
    if not catalog.axis.is_mass:
        label = catalog.axis.label
        if errors is None:
            raise InputError(f"{catalog.source} has no errors of {label} to allow for.")
        if (bad := ~((errors >= 0) & (errors < np.inf))).any():
            raise catalog.fail(int(np.argmax(bad)), label, "x needs an error of 0 or more.")
        return errors
    if errors is None:
        raise InputError(
            f"{catalog.source} has no errors of the stellar masses, such as e_lgMstar."
        )
    bad = ~((errors >= 0) & (errors <= 1))
    if bad.any():
        row = int(np.argmax(bad))
        message = (
            f"the model needs an error from 0 to 1 dex for each mass, not {errors[row]:g}. "
            "Give this one an error, or select the galaxies that have one."
        )
        raise catalog.fail(row, "e_lgMstar", message)
    return errors


def own_x_errors(catalog: Catalog, spec: Any) -> tuple[Floats, Floats]:
    """Return the centre and the width of the Gaussian that stands for each x's own error.

    For an asymmetric error, that Gaussian has the mean and the variance of the split normal.
    """
    if not spec.mass_errors or catalog.x_error is None:
        return catalog.x, np.zeros(len(catalog))
    shift, width = moments(np.nan_to_num(catalog.x_error), catalog.x_asymmetry)
    return catalog.x + shift, width


def modelled_mass_errors(catalog: Catalog, spec: Any) -> Floats:
    """Return the errors of x that a model allows for, including the shared ones."""
    _, errors = own_x_errors(catalog, spec)
    for each in catalog.shared_errors:
        errors = np.hypot(errors, each.powers.get(MASS_KEY, 0.0) * each.error)
    return errors


def true_masses(catalog: Catalog, spec: Any) -> TrueValues:
    """Return what a model knows of each galaxy's true x. An x with no error is exact."""
    prior = spec.mass_prior if isinstance(spec.mass_prior, GaussianMixture) else None
    centre, _ = own_x_errors(catalog, spec)
    true = TrueValues.given(centre, modelled_mass_errors(catalog, spec), prior)
    return replace(true, means=true.means + (centre - catalog.x)[:, None])
