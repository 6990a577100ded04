"""Preparing a survey's table as Feldmann (2020) did: imputed errors, and censoring at nσ."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats

_FEWEST = 10


def impute_errors(value: ArrayLike, error: ArrayLike, *, lg_mass: ArrayLike) -> Floats:
    """Fill in the errors that a survey does not give, by regression on those that it does.

    The regression is of lg(error) on lg(value) and lg M*, so every error that it gives is
    positive. It is not extrapolated: predictors are held within the range that was fitted.

    Parameters
    ----------
    value, error, lg_mass
        Shape (galaxies,). Values are linear, and NaN where missing. An error that is NaN, zero
        or negative counts as not given.

    Returns
    -------
    The errors, with those that were given unchanged, and NaN where there is neither.
    """
    value, error, lg_mass = (np.asarray(x, float) for x in (value, error, lg_mass))
    wanted = ~np.isnan(value) & ~(error > 0)
    filled = np.where(error > 0, error, np.nan)
    if not wanted.any():
        return filled
    given = (value > 0) & (error > 0) & np.isfinite(value + error + lg_mass)
    if given.sum() < _FEWEST:
        raise InputError(
            f"Imputing errors needs {_FEWEST} positive values that have one; found {given.sum()}."
        )
    predictors = np.column_stack([np.log10(np.maximum(value, value[given].min())), lg_mass])
    predictors = predictors.clip(predictors[given].min(0), predictors[given].max(0))
    design = np.column_stack([np.ones(len(value)), predictors])
    slopes = np.linalg.lstsq(design[given], np.log10(error[given]))[0]
    return np.where(wanted, 10 ** (design @ slopes), filled)


def censor(table: pd.DataFrame, variable: str, *, sigma: float) -> pd.DataFrame:
    """Return a copy of `table` in which each value below `sigma` errors is an upper limit there.

    The table has the standard columns `X` and `e_X`, with linear errors. `X_censored` and
    `X_limit` are added or updated; rows that are limits already stay as they are.
    """
    flag, limit = f"{variable}_censored", f"{variable}_limit"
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
