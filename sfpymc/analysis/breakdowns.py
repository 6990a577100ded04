"""Tables of results for the whole sample, for each group, and at chosen covariate values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sfpymc._summary import summarize, widened
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.gas.rows import fraction_rows, time_rows
from sfpymc.analysis.groups import affordable, group_names, group_shares, index_of
from sfpymc.analysis.sequence import at_pivot, line_rows, sequence_rows
from sfpymc.analysis.statistics import SSFR_CUT, STATISTICS, per_unit_mass, population_statistics
from sfpymc.inference.result import Fit

type Places = Sequence[Mapping[str, float]]

_DRAWS = 400  # for what needs a quadrature or a search in each draw
_MOST_MASSES = 25  # in a table whose masses were not given


def breakdown(fit: Fit, *, at: Places = ()) -> pd.DataFrame:
    """Return the headline values of the whole sample and of each group, at the pivot.

    This is the table in breakdown.csv. Its quantities are named as in `summary`: each sequence's
    peak, slope and scatter, the passive shares, the molecular fraction and the depletion times. A
    group also has its `share` of the sample.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    at : sequence of dict of str to float, optional
        Values of the covariates, such as `[{"z": 1}, {"z": 2}]`. The rows are given at the
        covariates' references, and again at each of these.

    Returns
    -------
    pandas.DataFrame
        The columns `group` and `at`, which are empty for the whole sample and for the references,
        and then those of `summary`.

    Raises
    ------
    InputError
        If the fit has no population, or a covariate is unknown.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> table = analysis.breakdown(analysis.shipped_fit())
    >>> list(table)[:4]
    ['group', 'at', 'quantity', 'median']
    """
    few = affordable(fit, _DRAWS)
    many = affordable(fit, fitted.ENOUGH_DRAWS)
    tables = []
    for sample in _samples(fit, at):
        lines = at_pivot(fit, draws=many, **sample)
        rows = {}
        if sample["group"] is not None:
            shares = group_shares(fit, covariates=sample["covariates"], draws=few)
            rows["share"] = shares[:, 0, index_of(fit, sample["group"])]
        rows |= line_rows(fit, lines) | sequence_rows(fit, lines)
        rows |= fraction_rows(fit, **sample) | time_rows(fit, draws=few, **sample)
        tables.append(_labelled(widened(summarize(rows), fit.allowance), **sample))
    return pd.concat(tables, ignore_index=True)


def statistics_table(
    fit: Fit, lg_mass: ArrayLike | None = None, *, at: Places = (), ssfr_cut: float = SSFR_CUT
) -> pd.DataFrame:
    """Return the `population_statistics` of the whole sample and of each group, against mass.

    This is the table in statistics.csv. Against stellar mass, it also has each positive variable
    per unit mass: the sSFR and the gas fractions.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    lg_mass : float or array_like of shape (mass,), optional
        The stellar masses, as lg(M*/Msun), or the values of the fit's own x. By default they are
        round numbers that span the fitted galaxies.
    at : sequence of dict of str to float, optional
        Further values of the covariates, as for `breakdown`.
    ssfr_cut : float, default -11
        The lg(sSFR·yr) below which a galaxy counts in `low_ssfr_fraction`.

    Returns
    -------
    pandas.DataFrame
        The columns `group` and `at`, as in `breakdown`, and then those of `Statistics.table`.

    Raises
    ------
    InputError
        If the masses or the cut are not logarithms, or a covariate is unknown.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> table = analysis.statistics_table(analysis.shipped_fit(), 10)
    >>> table.query("observable == 'MHI/Mstar'")["statistic"].tolist()
    ['peak', 'median', 'mean', 'mean_lg']
    """
    masses = _round_masses(fit) if lg_mass is None else lg_mass
    can_divide = fitted.axis(fit).is_mass and fitted.model_of(fit).positive
    draws = affordable(fit, _DRAWS)
    tables = []
    for sample in _samples(fit, at):
        found = population_statistics(fit, masses, ssfr_cut=ssfr_cut, draws=draws, **sample)
        table = found.table()
        if can_divide:
            divided = per_unit_mass(fit, found).table()
            table = pd.concat([table, divided[divided["statistic"].isin(STATISTICS)]])
        tables.append(_labelled(table, **sample))
    return pd.concat(tables, ignore_index=True)


def _samples(fit: Fit, at: Places) -> Iterator[dict[str, Any]]:
    """Yield the options `group` and `covariates` of each part of a table."""
    places = [at] if isinstance(at, Mapping) else at
    for covariates in (None, *places):
        for group in (None, *group_names(fit)):
            yield {"group": group, "covariates": covariates}


def _labelled(
    table: pd.DataFrame, group: str | None, covariates: Mapping[str, float] | None
) -> pd.DataFrame:
    """Return a table with the columns `group` and `at` in front."""
    at = ",".join(f"{name}={value:.15g}" for name, value in (covariates or {}).items())
    return table.assign(group=group or "", at=at)[["group", "at", *table]]


def _round_masses(fit: Fit) -> Floats:
    """Return evenly spaced round values of x within the fitted range, or else the pivot."""
    axis = fitted.axis(fit)
    low, high = fitted.mass_range(fit)
    if not axis.exists or low == high:
        return np.array([low if axis.exists else axis.pivot])
    finest = (high - low) / _MOST_MASSES
    power = math.floor(math.log10(finest))
    step = next(each * 10.0**power for each in (1, 2, 5, 10) if each * 10.0**power >= finest)
    multiples = np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    return np.round(multiples * step, -power) + 0.0  # never −0.0
