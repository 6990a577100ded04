"""Preparing a survey's table as Feldmann (2020) did: imputed errors, and censoring at nσ."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats

_MIN_GIVEN = 10  # errors that the regression needs


def impute_errors(value: ArrayLike, error: ArrayLike, *, lg_mass: ArrayLike) -> Floats:
    """Fill in the errors that a survey does not give, by regression on those that it does.

    The regression is of lg(error) on lg(value) and lg M*, so every error that it gives is
    positive. It is not extrapolated: predictors are held within the range that was fitted.

    Parameters
    ----------
    value : array_like of shape (galaxy,)
        The linear values, NaN where missing.
    error : array_like of shape (galaxy,)
        Their errors. One that is NaN, zero or negative counts as not given.
    lg_mass : array_like of shape (galaxy,)
        The stellar masses, as lg(M*/Msun).

    Returns
    -------
    ndarray of shape (galaxy,)
        The errors, with those that were given unchanged, and NaN where there is no value either.

    Raises
    ------
    InputError
        If fewer than ten positive values have an error.

    Examples
    --------
    >>> import numpy as np
    >>> from sfpymc.catalog import impute_errors
    >>> sfr = np.arange(1.0, 13.0)
    >>> error = np.where(sfr == 5, np.nan, 0.1 * sfr)
    >>> impute_errors(sfr, error, lg_mass=np.full(12, 10.0))[3:6].round(2)
    array([0.4, 0.5, 0.6])
    """
    value = np.asarray(value, float)
    error = np.asarray(error, float)
    lg_mass = np.asarray(lg_mass, float)
    wanted = ~np.isnan(value) & ~(error > 0)
    filled = np.where(error > 0, error, np.nan)
    if not wanted.any():
        return filled
    given = (value > 0) & (error > 0) & np.isfinite(value + error + lg_mass)
    if given.sum() < _MIN_GIVEN:
        raise InputError(
            f"Imputing errors needs {_MIN_GIVEN} positive values that have one; "
            f"found {given.sum()}."
        )
    predictors = np.column_stack([np.log10(np.maximum(value, value[given].min())), lg_mass])
    predictors = predictors.clip(predictors[given].min(0), predictors[given].max(0))
    design = np.column_stack([np.ones(len(value)), predictors])
    slopes = np.linalg.lstsq(design[given], np.log10(error[given]))[0]
    return np.where(wanted, 10 ** (design @ slopes), filled)


def censor(table: pd.DataFrame, variable: str, *, sigma: float) -> pd.DataFrame:
    """Turn each value below `sigma` times its error into an upper limit at that level.

    Parameters
    ----------
    table : pandas.DataFrame
        A table with the standard columns `X` and `e_X`, where the errors are linear.
    variable : str
        The name X.
    sigma : float
        The significance that a detection needs.

    Returns
    -------
    pandas.DataFrame
        A copy with `X_censored` and `X_limit` added or updated. Rows that were limits already
        stay as they are.

    Raises
    ------
    InputError
        If a column is absent, the errors are in dex, or `sigma` is not positive.

    Examples
    --------
    >>> import pandas as pd
    >>> from sfpymc.catalog import censor
    >>> censor(pd.DataFrame({"SFR": [2.0, 0.1], "e_SFR": 0.2}), "SFR", sigma=3)
       SFR  e_SFR  SFR_censored  SFR_limit
    0  2.0    0.2         False        NaN
    1  NaN    0.2          True        0.6
    """
    flag = f"{variable}_censored"
    limit = f"{variable}_limit"
    if absent := {variable, f"e_{variable}"} - set(table.columns):
        raise InputError(f"The table has no column {min(absent)!r}.")
    if not 0 < sigma < np.inf:
        raise InputError(f"sigma must be a positive number, not {sigma}.")
    if np.any(table.get(f"{variable}_in_dex", False)):
        raise InputError(f"Censoring at nσ needs linear errors, but {variable}'s are in dex.")
    threshold = sigma * table[f"e_{variable}"]
    before = table.get(flag, False)
    faint = (table[variable] < threshold) & ~np.asarray(before, bool)
    return table.assign(
        **{
            variable: table[variable].mask(faint),
            flag: faint | before,
            limit: threshold.where(faint, table.get(limit, np.nan)),
        }
    )
