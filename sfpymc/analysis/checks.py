"""Predictive checks: the catalogue beside mocks of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints, Seed
from sfpymc.analysis import fitted, imitation
from sfpymc.catalog import STELLAR_MASS, Axis, Catalog, Kind
from sfpymc.catalog.scales import coordinates
from sfpymc.catalog.survey import Survey
from sfpymc.inference.result import Fit

STATISTICS = ("censored fraction", "median lg limit", "median lg detection", "84% lg detection")
_MOST_GALAXIES = 4000
_BAND = (0.025, 0.5, 0.975)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The data's statistics, with the median and 95% range of the mocks'.

    `predictive_check` makes it. In both tables, the column `data` holds the catalogue's value,
    and `q025`, `median` and `q975` the mocks'. For a variable on a linear scale, each lg stands
    for the value itself. A catalogue's weights apply to every statistic.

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
    left_out : int, default 0
        The number of galaxies that are not compared, because fewer than one mock galaxy in 10,000
        would pass their selection. More than a few mean that the model does not describe the data.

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
    left_out: int = 0

    def __repr__(self) -> str:
        words = f"{self.bins.outside.sum()} of {len(self.bins)} outside the mocks' 95%"
        if self.left_out:
            words += f"; {self.left_out:,} galaxies left out, whose selection no mock would pass"
        return f"<Check: {words}>"


def predictive_check(
    fit: Fit, catalog: Catalog | None = None, *, bins: int = 4, replicates: int = 80, seed: Seed = 0
) -> Check:
    """Compare a catalogue with mocks of it, one for each of some posterior draws.

    The mocks have the catalogue's masses, gaps, surveys, selection and weights. Lower limits are
    left out, except where they are the usual kind on a linear scale. Of over 4,000 galaxies, that
    many are taken at random.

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
        If no catalogue is given and the fit holds none, or if hardly any mock galaxy would pass
        the selection.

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
    survey = fitted.fitted_survey(fit)
    is_fitted = catalog is fit.catalog
    catalog = fitted.in_units_of(fit, catalog.with_variables(survey.variables))
    is_plain = survey.is_plain and catalog.selection is None and catalog.surveys is None
    if not (is_plain or is_fitted):
        survey = Survey.of(catalog)  # the fit's errors go with other thresholds or surveys
    catalog = catalog.subset(rng.permutation(len(catalog))[:_MOST_GALAXIES])
    draws = fitted.parameter_draws(fit, replicates)
    chances = imitation.listing_chances(fit, catalog, draws)
    is_listable = chances.min(axis=0) >= imitation.RAREST
    imitation.check_listable(chances.mean(axis=0), is_listable.astype(float))
    catalog = catalog.subset(is_listable)
    kinds, lg_values = _data_and_mocks(fit, survey, catalog, draws, rng)
    weights = np.ones(len(catalog))
    if catalog.weights is not None:
        weights = catalog.weights / catalog.weights.max()

    edges = np.linspace(catalog.lg_mass.min(), catalog.lg_mass.max(), bins + 1)
    mass_bin = np.digitize(catalog.lg_mass, edges[1:-1])
    gaps = np.isin(kinds[0], [Kind.MISSING, Kind.LOWER_LIMIT])
    rows = []
    curves = []
    for k, name in enumerate(catalog.variables):
        known = ~gaps[:, k]
        for b in np.unique(mass_bin[known]):
            inside = known & (mass_bin == b)
            statistics = _statistics(kinds[:, inside, k], lg_values[:, inside, k], weights[inside])
            for label, (found, widening) in zip(STATISTICS, statistics, strict=True):
                if np.isfinite(found[0]) and np.isfinite(found[1:]).any():
                    band = _band(found[1:][np.isfinite(found[1:])], widening)
                    if label == "censored fraction":
                        band = band.clip(0, 1)
                    rows.append((name, label, *edges[b : b + 2], inside.sum(), found[0], *band))
        detections = np.where(kinds[:, known, k] == Kind.DETECTED, lg_values[:, known, k], np.nan)
        curve = _exceedance(detections, weights[known], 0.2 * catalog.scales[k].step)
        curves.append(curve.assign(variable=name))
    names = ["variable", "statistic", "low", "high", "count", "data", "q025", "median", "q975"]
    table = pd.DataFrame(rows, columns=names)
    table["outside"] = (table.data < table.q025 - 1e-9) | (table.data > table.q975 + 1e-9)
    return Check(
        table,
        pd.concat(curves, ignore_index=True),
        catalog.axis,
        dict(fitted.labels(fit)),
        int(np.count_nonzero(~is_listable)),
    )


def _data_and_mocks(
    fit: Fit,
    survey: Survey,
    catalog: Catalog,
    draws: Mapping[str, Floats],
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Return kinds and lg values by (table, galaxy, variable). The first table is the data.

    The kind of limit that the mocks imitate is given as an upper limit.
    """
    without_gaps = survey.without_gaps()
    tables = [catalog.measurements]
    for i in range(len(draws["lg_peak"])):
        parameters = {name: value[i] for name, value in draws.items()}
        *_, seen = imitation.draw_galaxies(fit, without_gaps, catalog, parameters, rng)
        tables.append(seen)
    values = np.stack([table.value for table in tables])
    kinds = np.stack([table.kind for table in tables])
    for part, rows in survey.split(catalog):
        for k, each in enumerate(part.errors):
            kinds[:, rows, k] = each.scale.kinds(kinds[:, rows, k])
    return kinds, coordinates(values, catalog.scales)


def _statistics(kind: Ints, lg: Floats, weights: Floats) -> list[tuple[Floats, Floats]]:
    """Return the `STATISTICS` of each table's entries, each with its `_widening`.

    A statistic is NaN where there is nothing to count.
    """
    limit = kind == Kind.UPPER_LIMIT
    limits = np.where(limit, lg, np.nan)
    # A detection of zero or less has no logarithm, but ranks below all the others.
    detections = np.where(limit, np.nan, np.nan_to_num(lg, nan=-np.inf))
    return [
        (limit @ weights / weights.sum(), _widening(limit[0], weights)),
        _quantile(limits, weights, 0.5),
        _quantile(detections, weights, 0.5),
        _quantile(detections, weights, 0.84),
    ]


def _quantile(values: Floats, weights: Floats, level: float) -> tuple[Floats, Floats]:
    """Return each row's quantile, ignoring NaN, and its `_widening`. NaN stands for −∞."""
    order = np.argsort(values, axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    total = np.cumsum(weights[order] * ~np.isnan(ordered), axis=1)
    rank = np.argmax(total >= level * total[:, -1:], axis=1)
    quantiles = ordered[np.arange(len(values)), rank]
    known = ~np.isnan(values[0])
    widening = _widening(values[0, known] <= quantiles[0], weights[known])
    return np.where(np.isinf(quantiles), np.nan, quantiles), widening


def _widening(is_counted: Bools, weights: Floats) -> Floats:
    """Return how many times noisier the data's weighted share of (..., galaxy) is than a mock's.

    In the data the weights go with the values, as 1/Vmax does, but in a mock they cannot. A share
    that rests on the galaxies of high weight is therefore noisier in the data. The result is 1 for
    equal weights, and never less.
    """
    if not weights.size:
        return np.ones(is_counted.shape[:-1])
    weights = weights / weights.sum()
    share = is_counted @ weights
    of_data = (is_counted - share[..., None]) ** 2 @ weights**2
    of_mock = share * (1 - share) * (weights @ weights)
    return np.sqrt(np.maximum(of_data / np.maximum(of_mock, 1e-20), 1))


def _band(mocks: Floats, widening: Floats) -> Floats:
    """Return the median and the 95% range over the first axis, stretched about that median."""
    band = np.quantile(mocks, _BAND, axis=0)
    return band + (widening - 1) * (band - band[1])


def _exceedance(lg: Floats, weights: Floats, margin: float) -> pd.DataFrame:
    """Return the fraction of (table, galaxy) entries above each value, in data and mocks."""
    seen = lg[0][np.isfinite(lg[0])]
    if not seen.size:
        return pd.DataFrame(columns=["lg_value", "data", "q025", "median", "q975"], dtype=float)
    grid = np.linspace(np.quantile(seen, 0.01) - margin, seen.max() + margin, 50)
    above = np.array([(table > grid[:, None]) @ weights for table in lg]) / weights.sum()
    low, median, high = _band(above[1:], _widening(lg[0] > grid[:, None], weights)).clip(0, 1)
    band = {"q025": low, "median": median, "q975": high}
    return pd.DataFrame({"lg_value": grid, "data": above[0], **band})
