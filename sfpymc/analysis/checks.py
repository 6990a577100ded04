"""Predictive checks: the catalogue beside mocks of it, under one censoring rule for both."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints, Seed
from sfpymc.analysis import fitted, mocks
from sfpymc.catalog import Catalog, Kind, Measurements
from sfpymc.inference.result import Fit

STATISTICS = ("censored fraction", "median lg limit", "median lg detection", "84% lg detection")
_MOST_GALAXIES = 4000
_BAND = (0.025, 0.5, 0.975)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The data's statistics, with the median and 95% range of the mocks'.

    Attributes
    ----------
    bins
        `STATISTICS` by variable and mass bin: `variable, statistic, low, high, count, data,
        q025, median, q975, outside`.
    exceedance
        By variable, the fraction of entries detected above each value: `variable, lg_value, data,
        q025, median, q975`. A limit counts as no detection, on both sides.
    """

    bins: pd.DataFrame
    exceedance: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Check: {self.bins.outside.sum()} of {len(self.bins)} outside the mocks' 95%>"


def predictive_check(
    fit: Fit, catalog: Catalog | None = None, *, bins: int = 4, replicates: int = 80, seed: Seed = 0
) -> Check:
    """Compare a catalogue, by default the fitted one, with a mock for each of some draws.

    The mocks have the catalogue's masses and gaps. Detections below the survey's cut count as
    limits, and lower limits are left out. Of over 4,000 galaxies, that many are taken at random.
    """
    catalog, rng = fit.catalog if catalog is None else catalog, np.random.default_rng(seed)
    if catalog is None:
        raise InputError("This fit holds no galaxies: give a catalogue to compare it with.")
    survey, draws = fitted.fitted_survey(fit), fit.draws(replicates)
    catalog = fitted.in_units_of(fit, catalog.with_variables(survey.variables))
    catalog = catalog.subset(rng.permutation(len(catalog))[:_MOST_GALAXIES])
    gaps = np.isin(catalog.measurements.kind, [Kind.MISSING, Kind.LOWER_LIMIT])
    models = tuple(model.model_copy(update={"missing": None}) for model in survey.errors)
    complete = survey.model_copy(update={"errors": models})
    tables = [survey.censor(catalog.measurements)]
    for i in range(len(draws["lg_peak"])):
        values = {name: value[i] for name, value in draws.items()}
        true = mocks.true_population(fit, catalog, values, rng)[1].draw(rng)
        tables.append(complete.observe(catalog.lg_mass, true, seed=rng))
    stacked = Measurements(
        *(np.stack([getattr(t, name) for t in tables]) for name in vars(tables[0]))
    )

    edges = np.linspace(catalog.lg_mass.min(), catalog.lg_mass.max(), bins + 1)
    where = np.digitize(catalog.lg_mass, edges[1:-1])
    rows, curves = [], []
    for k, name in enumerate(survey.variables):
        known = ~gaps[:, k]
        kind, value = stacked.kind[:, known, k], stacked.value[:, known, k]
        lg = np.log10(np.where(value > 0, value, np.nan))
        for b in np.unique(where[known]):
            inside = where[known] == b
            for label, found in zip(
                STATISTICS, _statistics(kind[:, inside], lg[:, inside]), strict=True
            ):
                if np.isfinite(found[0]) and np.isfinite(found[1:]).any():
                    band = np.nanquantile(found[1:], _BAND)
                    rows.append((name, label, *edges[b : b + 2], inside.sum(), found[0], *band))
        curves.append(
            _exceedance(np.where(kind == Kind.DETECTED, lg, np.nan)).assign(variable=name)
        )
    names = ["variable", "statistic", "low", "high", "count", "data", "q025", "median", "q975"]
    table = pd.DataFrame(rows, columns=names)
    table["outside"] = (table.data < table.q025 - 1e-9) | (table.data > table.q975 + 1e-9)
    return Check(table, pd.concat(curves, ignore_index=True))


def _statistics(kind: Ints, lg: Floats) -> list[Floats]:
    """`STATISTICS` of each row of (table, galaxy) entries; NaN where there is nothing to count."""
    limit = kind == Kind.UPPER_LIMIT
    limits, detections = np.where(limit, lg, np.nan), np.where(limit, np.nan, lg)
    return [limit.mean(axis=1), *_quantiles(limits, [0.5]), *_quantiles(detections, [0.5, 0.84])]


def _quantiles(values: Floats, levels: list[float]) -> list[Floats]:
    """The nearest rank among each row's numbers."""
    ordered, last = np.sort(values, axis=1), np.isfinite(values).sum(axis=1) - 1
    return [ordered[np.arange(len(values)), np.round(q * last).astype(int)] for q in levels]


def _exceedance(lg: Floats) -> pd.DataFrame:
    seen = lg[0][np.isfinite(lg[0])]
    grid = np.linspace(np.quantile(seen, 0.01) - 0.2, seen.max() + 0.2, 50) if seen.size else seen
    above = (lg[..., None] > grid).sum(axis=1) / max(lg.shape[1], 1)
    band = dict(zip(("q025", "median", "q975"), np.quantile(above[1:], _BAND, axis=0), strict=True))
    return pd.DataFrame({"lg_value": grid, "data": above[0], **band})
