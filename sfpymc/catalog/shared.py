"""Errors that link a galaxy's entries: one that several share, or a correlation between two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog.axis import STELLAR_MASS, Axis

MASS_KEY = "mass"  # stands for the stellar mass among a shared error's powers
MAX_SHARED_ERROR = 1.0  # dex
_SMALLEST_EIGENVALUE = 1e-6


@dataclass(frozen=True, eq=False)
class SharedError:
    """The error of a quantity, such as the distance, that several measurements were scaled by.

    If the quantity was taken too large by δ dex, each measurement is too large by its power times
    δ. The catalogue's other errors do not include this one.

    Parameters
    ----------
    name : str
        The quantity, such as "distance".
    error : float or array_like of shape (galaxy,)
        Its error in dex, from 0 to 1.
    powers : mapping of str to float
        The power of the quantity in each variable that it moves. The key "mass" stands for the
        stellar mass, or any x. A distance has the power 2 in luminosities and masses,
        and 1 in sizes.
        For a quantity that is no logarithm, give its change for each dex: −5 for a magnitude.

    Examples
    --------
    >>> from dataclasses import replace
    >>> import sfpymc as sf
    >>> distance = sf.catalog.SharedError("distance", 0.06, {"mass": 2, "SFR": 2})
    >>> catalog = replace(sf.synthetic_survey(20), shared_errors=[distance])
    >>> print(catalog.shared_errors[0])
    distance: a shared error of 0.06 dex, with the power 2 in mass, 2 in SFR
    """

    name: str
    error: Any
    powers: Mapping[str, float]

    def __post_init__(self) -> None:
        powers = {str(name): float(power) for name, power in self.powers.items()}
        if not np.isfinite(list(powers.values())).all():
            raise InputError(f"The powers of the shared error {self.name!r} must be finite.")
        object.__setattr__(self, "powers", powers)
        object.__setattr__(self, "error", _read_only(self.error))

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, error=self.error[rows])

    def __str__(self) -> str:
        return self.describe(STELLAR_MASS)

    def describe(self, axis: Axis) -> str:
        """Return the error and its powers in words.

        Parameters
        ----------
        axis : Axis
            The x that the key "mass" stands for.

        Returns
        -------
        str
            One line.
        """
        names = {} if axis.is_mass else {MASS_KEY: axis.label}
        powers = ", ".join(f"{x:g} in {names.get(name, name)}" for name, x in self.powers.items())
        return f"{self.name}: a shared error of {_range(self.error)} dex, with the power {powers}"


@dataclass(frozen=True, eq=False)
class ErrorCorrelation:
    """A correlation between the errors of two variables.

    Parameters
    ----------
    between : tuple of two str
        The variables.
    value : float or array_like of shape (galaxy,)
        The correlation coefficient, between −1 and 1. Of an error in dex, it is the logarithm's.

    Examples
    --------
    >>> from dataclasses import replace
    >>> import sfpymc as sf
    >>> gas = sf.catalog.ErrorCorrelation(("MHI", "MH2"), 0.4)
    >>> catalog = replace(sf.synthetic_survey(20), error_correlations=[gas])
    >>> print(catalog.error_correlations[0])
    MHI and MH2: their errors have a correlation of 0.4
    """

    between: tuple[str, str]
    value: Any

    def __post_init__(self) -> None:
        if isinstance(self.between, str) or not len(set(self.between)) == len(self.between) == 2:
            raise InputError(
                f"An error correlation is between two different variables, not {self.between!r}."
            )
        object.__setattr__(self, "between", tuple(map(str, self.between)))
        object.__setattr__(self, "value", _read_only(self.value))

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, value=self.value[rows])

    def __str__(self) -> str:
        first, second = self.between
        return f"{first} and {second}: their errors have a correlation of {_range(self.value)}"


def _read_only(values: Any) -> Floats:
    """Return a copy of some numbers that cannot be changed."""
    array = np.array(values, float)
    array.flags.writeable = False
    return array


def _range(values: Floats) -> str:
    """Return the least and the greatest value in words, or just one if they are alike."""
    return " to ".join(dict.fromkeys(f"{end:.2g}" for end in (values.min(), values.max())))


def error_column(name: str) -> str:
    """Return the standard name of the column that holds a shared error."""
    return f"{name}_shared_error"


def power_column(name: str, moved: str) -> str:
    """Return the standard name of the column with a shared error's power in the column `moved`."""
    return f"{moved}_{name}_power"


def correlation_column(between: Sequence[str]) -> str:
    """Return the standard name of the column that holds the correlation of two errors."""
    return f"{'_'.join(between)}_error_correlation"


def standard_columns(
    shared: Sequence[SharedError], correlations: Sequence[ErrorCorrelation], axis: Axis
) -> dict[str, Any]:
    """Return the columns from which these errors are read back without a mapping."""
    columns: dict[str, Any] = {}
    for each in shared:
        columns[error_column(each.name)] = each.error
        for name, power in each.powers.items():
            columns[power_column(each.name, axis.column if name == MASS_KEY else name)] = power
    return columns | {correlation_column(each.between): each.value for each in correlations}


def check_names(
    variables: Sequence[str],
    shared: Sequence[SharedError],
    correlations: Sequence[ErrorCorrelation],
) -> None:
    """Refuse errors that are given twice, or that name something other than a variable."""
    if len({each.name for each in shared}) < len(shared):
        raise InputError("Two shared errors have the same name.")
    if len({frozenset(each.between) for each in correlations}) < len(correlations):
        raise InputError("The error correlation of one pair of variables is given twice.")
    if MASS_KEY in variables and any(MASS_KEY in each.powers for each in shared):
        raise InputError(
            f"Among a shared error's powers, {MASS_KEY!r} stands for x. Give the variable "
            f'{MASS_KEY!r} another name, as in [M] with column = "{MASS_KEY}".'
        )
    named = [name for each in shared for name in each.powers if name != MASS_KEY]
    named += [name for each in correlations for name in each.between]
    if unknown := [name for name in named if name not in variables]:
        raise InputError(
            f"A shared or correlated error names {unknown[0]!r}, which is not one of the "
            f"variables {', '.join(variables)}."
        )


def not_for_covariates(name: str) -> str:
    """Return the sentences that refuse a shared or correlated error in a covariate."""
    return (
        f"A shared or correlated error names {name!r}, which is a covariate or another further "
        "column. Only x and the variables can have such an error. Fit it as a variable, and use "
        "`analysis.partial_slopes` for the slopes on it. Or leave it out of that error."
    )


def for_variables(
    variables: Sequence[str],
    shared: Sequence[SharedError],
    correlations: Sequence[ErrorCorrelation],
) -> tuple[list[SharedError], list[ErrorCorrelation]]:
    """Return what is left of these errors in a catalogue that has only some variables."""
    kept = []
    for each in shared:
        powers = {name: x for name, x in each.powers.items() if name in (*variables, MASS_KEY)}
        if powers:
            kept.append(replace(each, powers=powers))
    return kept, [each for each in correlations if set(each.between) <= set(variables)]


def without_x(shared: Sequence[SharedError]) -> list[SharedError]:
    """Return what is left of these errors in a catalogue that has no x."""
    left = [(each, {k: x for k, x in each.powers.items() if k != MASS_KEY}) for each in shared]
    return [replace(each, powers=powers) for each, powers in left if powers]


def shared_shifts(shared: Sequence[SharedError], names: Sequence[str]) -> Floats:
    """Return the (galaxy, error, name) dex by which one standard deviation moves each quantity."""
    powers = np.array([[each.powers.get(name, 0.0) for name in names] for each in shared])
    return np.column_stack([each.error for each in shared])[..., None] * powers


def correlation_matrices(
    correlations: Sequence[ErrorCorrelation], variables: Sequence[str]
) -> Floats:
    """Return the (galaxy, variable, variable) correlations of some variables' errors."""
    matrices = np.tile(np.eye(len(variables)), (len(correlations[0].value), 1, 1))
    for each in correlations:
        if set(each.between) <= set(variables):
            j, k = map(variables.index, each.between)
            matrices[:, j, k] = matrices[:, k, j] = each.value
    return matrices


def are_correlated(correlations: Sequence[ErrorCorrelation], variables: Sequence[str]) -> Bools:
    """Return which (galaxy, variable) errors are correlated with another, or False for none."""
    marks = [np.outer(each.value != 0, np.isin(variables, each.between)) for each in correlations]
    return np.logical_or.reduce(marks)


def are_impossible(correlations: Sequence[ErrorCorrelation]) -> Bools:
    """Return the galaxies whose correlations do not make a positive definite matrix."""
    variables = sorted({name for each in correlations for name in each.between})
    matrices = np.nan_to_num(correlation_matrices(correlations, variables), nan=1.0).clip(-1, 1)
    return np.linalg.eigvalsh(matrices)[:, 0] < _SMALLEST_EIGENVALUE
