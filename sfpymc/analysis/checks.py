"""Predictive checks: the catalogue beside mocks of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints, Seed
from sfpymc.analysis import fitted, mocks
from sfpymc.catalog import STELLAR_MASS, Axis, Catalog, Kind
from sfpymc.catalog.scales import coordinates
from sfpymc.inference.result import Fit

STATISTICS = ("censored fraction", "median lg limit", "median lg detection", "84% lg detection")
_MOST_GALAXIES = 4000
_BAND = (0.025, 0.5, 0.975)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The data's statistics, with the median and 95% range of the mocks'.

    `predictive_check` makes it. In both tables, the column `data` holds the catalogue's value,
    and `q025`, `median` and `q975` the mocks'. For a variable on a linear scale, each lg stands
    for the value itself.

    Parameters
    ----------
    bins : pandas.DataFrame
        A row for each `variable`, `statistic` and mass bin, which runs from `low` to `high` and
        has `count` entries. `outside` marks data beyond the mocks' range. The statistics are the
        censored fraction, the median lg limit, and the median and 84% quantile of lg detections.
    exceedance : pandas.DataFrame
        For each `variable`, the fraction of entries detected above each `lg_value`. A limit counts
        as no detection, in the data and in the mocks.
    axis : sfpymc.catalog.Axis, optional
        What the bins are of.
    labels : mapping of str to str, optional
        The user's labels of the variables.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> check = analysis.predictive_check(fit, survey, replicates=8)
    >>> check.bins["statistic"][0]
    'censored fraction'
    """

    bins: pd.DataFrame
    exceedance: pd.DataFrame
    axis: Axis = STELLAR_MASS
    labels: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Check: {self.bins.outside.sum()} of {len(self.bins)} outside the mocks' 95%>"


def predictive_check(
    fit: Fit, catalog: Catalog | None = None, *, bins: int = 4, replicates: int = 80, seed: Seed = 0
) -> Check:
    """Compare a catalogue with mocks of it, one for each of some posterior draws.

    The mocks have the catalogue's masses and gaps. Lower limits are left out, except where they
    are the usual kind on a linear scale. Of over 4,000 galaxies, that many are taken at random.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    catalog : Catalog, optional
        The galaxies to compare. By default the fitted ones.
    bins : int, default 4
        The number of equally wide bins in lg M*, or in the fit's own x.
    replicates : int, default 80
        The number of mocks.
    seed : int or numpy.random.Generator or None, default 0
        The same seed gives the same result.

    Returns
    -------
    Check
        The statistics of the data and of the mocks.

    Raises
    ------
    InputError
        If no catalogue is given and the fit holds none.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> analysis.predictive_check(fit, survey, replicates=8)
    <Check: ... outside the mocks' 95%>
    """
    if catalog is None:
        catalog = fit.catalog
    if catalog is None:
        raise InputError("This fit holds no galaxies: give a catalogue to compare it with.")
    rng = np.random.default_rng(seed)
    variables = fitted.fitted_survey(fit).variables
    catalog = fitted.in_units_of(fit, catalog.with_variables(variables))
    catalog = catalog.subset(rng.permutation(len(catalog))[:_MOST_GALAXIES])
    kinds, lg_values = _data_and_mocks(fit, catalog, replicates, rng)

    edges = np.linspace(catalog.lg_mass.min(), catalog.lg_mass.max(), bins + 1)
    mass_bin = np.digitize(catalog.lg_mass, edges[1:-1])
    gaps = np.isin(kinds[0], [Kind.MISSING, Kind.LOWER_LIMIT])
    rows = []
    curves = []
    for k, name in enumerate(variables):
        known = ~gaps[:, k]
        for b in np.unique(mass_bin[known]):
            inside = known & (mass_bin == b)
            statistics = _statistics(kinds[:, inside, k], lg_values[:, inside, k])
            for label, found in zip(STATISTICS, statistics, strict=True):
                if np.isfinite(found[0]) and np.isfinite(found[1:]).any():
                    band = np.nanquantile(found[1:], _BAND)
                    rows.append((name, label, *edges[b : b + 2], inside.sum(), found[0], *band))
        detections = np.where(kinds[:, known, k] == Kind.DETECTED, lg_values[:, known, k], np.nan)
        curves.append(_exceedance(detections, 0.2 * catalog.scales[k].step).assign(variable=name))
    names = ["variable", "statistic", "low", "high", "count", "data", "q025", "median", "q975"]
    table = pd.DataFrame(rows, columns=names)
    table["outside"] = (table.data < table.q025 - 1e-9) | (table.data > table.q975 + 1e-9)
    return Check(
        table, pd.concat(curves, ignore_index=True), catalog.axis, dict(fitted.labels(fit))
    )


def _data_and_mocks(
    fit: Fit, catalog: Catalog, replicates: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return kinds and lg values by (table, galaxy, variable). The first table is the data.

    The kind of limit that the mocks imitate is given as an upper limit.
    """
    survey = fitted.fitted_survey(fit)
    errors = tuple(model.model_copy(update={"missing": None}) for model in survey.errors)
    without_gaps = survey.model_copy(update={"errors": errors})
    draws = fitted.parameter_draws(fit, replicates)
    tables = [catalog.measurements]
    for i in range(len(draws["lg_peak"])):
        parameters = {name: value[i] for name, value in draws.items()}
        *_, seen = mocks.draw_galaxies(fit, without_gaps, catalog, parameters, rng)
        tables.append(seen)
    values = np.stack([table.value for table in tables])
    kinds = np.stack([table.kind for table in tables])
    kinds = np.stack([each.scale.kinds(kinds[..., k]) for k, each in enumerate(errors)], axis=-1)
    return kinds, coordinates(values, catalog.scales)


def _statistics(kind: Ints, lg: Floats) -> list[Floats]:
    """Return the `STATISTICS` of each table's entries; NaN where there is nothing to count."""
    limit = kind == Kind.UPPER_LIMIT
    limits = np.where(limit, lg, np.nan)
    # A detection of zero or less has no logarithm, but ranks below all the others.
    detections = np.where(limit, np.nan, np.nan_to_num(lg, nan=-np.inf))
    return [limit.mean(axis=1), *_quantiles(limits, [0.5]), *_quantiles(detections, [0.5, 0.84])]


def _quantiles(values: Floats, levels: list[float]) -> list[Floats]:
    """Return each row's quantiles by nearest rank, ignoring NaN; NaN where they are −∞."""
    ordered = np.sort(values, axis=1)
    ordered[np.isinf(ordered)] = np.nan
    last = np.sum(~np.isnan(values), axis=1) - 1
    return [ordered[np.arange(len(values)), np.round(q * last).astype(int)] for q in levels]


def _exceedance(lg: Floats, margin: float) -> pd.DataFrame:
    """Return the fraction of (table, galaxy) entries above each value, in data and mocks."""
    seen = lg[0][np.isfinite(lg[0])]
    grid = seen
    if seen.size:
        grid = np.linspace(np.quantile(seen, 0.01) - margin, seen.max() + margin, 50)
    above = (lg[..., None] > grid).sum(axis=1) / max(lg.shape[1], 1)
    band = dict(zip(("q025", "median", "q975"), np.quantile(above[1:], _BAND, axis=0), strict=True))
    return pd.DataFrame({"lg_value": grid, "data": above[0], **band})
