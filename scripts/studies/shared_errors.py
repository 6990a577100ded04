"""Recover known parameters despite shared errors, correlated errors and uncertain covariates.

    python scripts/studies/shared_errors.py [--size 1000] [--surveys 20]

The surveys are synthetic, and made with NumPy alone. Each is fitted twice at the posterior mode:
allowing for its errors, and ignoring them. The table has the mean and the scatter of the estimates
over the surveys, and the mean error that the first fit quotes.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import sfpymc as sf
from sfpymc.catalog import ErrorCorrelation, Kind, Measurements, SharedError
from sfpymc.model.mode import find_modes

LN10 = np.log(10)
MODEL = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
SLOPE = 0.5
SCATTER = 0.2  # dex. The two variables are uncorrelated at a given mass
LIMIT = 0.55  # about a fifth of the values lie below it
TRUTH = {"correlation": 0.0, "slope": SLOPE, "scatter": SCATTER, "covariate slope": 1.0}


class Survey(NamedTuple):
    """A catalogue and a model that allow for some errors, and a pair that ignores them."""

    allowing: tuple[sf.Catalog, sf.ModelSpec]
    ignoring: tuple[sf.Catalog, sf.ModelSpec]


def galaxies(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return true lg M* − 10, and the true lg of two variables."""
    x = rng.normal(0, 0.4, size)
    return x, SLOPE * x[:, None] + rng.normal(0, SCATTER, (size, 2))


def catalogue(
    x: np.ndarray, seen: np.ndarray, error: float, *, dex: bool, **more: Any
) -> sf.Catalog:
    """Return a catalogue in which the faint values are upper limits."""
    kind = np.where(seen < LIMIT, Kind.UPPER_LIMIT, Kind.DETECTED)
    data = Measurements(np.maximum(seen, LIMIT), error, kind, np.array(dex))
    return sf.Catalog(("A", "B"), 10 + x, data, **more)


def distance(rng: np.random.Generator, size: int) -> Survey:
    """An error of 15% in the distance, whose square is in the mass and in both variables."""
    x, lg_y = galaxies(rng, size)
    delta = rng.normal(0, 0.15 / LN10, size)
    seen = 10 ** rng.normal(lg_y + 2 * delta[:, None], 0.05)
    plain = catalogue(x + 2 * delta, seen, 0.05, dex=True)
    shared = SharedError("distance", 0.15 / LN10, {"mass": 2, "A": 2, "B": 2})
    return Survey((replace(plain, shared_errors=[shared]), MODEL), (plain, MODEL))


def correlated(rng: np.random.Generator, size: int, *, dex: bool) -> Survey:
    """Errors of 0.15 dex, or linear ones of 0.3 times the peak, with a correlation of 0.7."""
    x, lg_y = galaxies(rng, size)
    noise = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], size)
    seen = 10 ** (lg_y + 0.15 * noise) if dex else 10**lg_y + 0.3 * noise
    plain = catalogue(x, seen, 0.15 if dex else 0.3, dex=dex)
    pair = ErrorCorrelation(("A", "B"), 0.7)
    return Survey((replace(plain, error_correlations=[pair]), MODEL), (plain, MODEL))


def covariate(rng: np.random.Generator, size: int) -> Survey:
    """A covariate that follows the mass, with errors of 3/4 of its scatter, and 30% gaps."""
    x, lg_y = galaxies(rng, size)
    true = 0.6 * x + rng.normal(0, 0.2, size)
    measured = np.where(rng.random(size) < 0.3, np.nan, rng.normal(true, 0.15))
    seen = 10 ** rng.normal(lg_y + true[:, None], 0.05)
    whole = catalogue(x, seen, 0.05, dex=True, columns={"size": measured})
    return Survey(
        (whole, MODEL.replace(covariates=[{"name": "size", "error": 0.15}])),
        (whole.subset(~np.isnan(measured)), MODEL.replace(covariates=["size"])),
    )


CASES: dict[str, Callable[[np.random.Generator, int], Survey]] = {
    "distance": distance,
    "correlated, in dex": lambda rng, size: correlated(rng, size, dex=True),
    "correlated, linear": lambda rng, size: correlated(rng, size, dex=False),
    "covariate": covariate,
}


def estimates(catalog: sf.Catalog, spec: sf.ModelSpec) -> pd.DataFrame:
    """Return the first variable's parameters at the mode, and then at draws about it."""
    draws = find_modes(catalog, spec.for_catalog(catalog))[0].draws(400)
    found = {
        "correlation": draws["correlation"][:, 0, 1],
        "slope": draws["peak_slope"][:, 0],
        "scatter": 10 ** (-draws["lg_shape"][:, 0] / 2) / LN10,
    }
    if spec.covariates:
        found["covariate slope"] = draws["covariate_slope"][:, 0, 0]
    return pd.DataFrame(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--surveys", type=int, default=20)
    args = parser.parse_args()
    tables = {}
    for name, make in CASES.items():
        surveys = [make(np.random.default_rng(seed), args.size) for seed in range(args.surveys)]
        fits = [estimates(*each.allowing) for each in surveys]
        allowing = pd.DataFrame(fit.iloc[0] for fit in fits)
        ignoring = pd.DataFrame(estimates(*each.ignoring).iloc[0] for each in surveys)
        columns = {
            "true": pd.Series(TRUTH)[allowing.columns],
            "mean": allowing.mean(),
            "scatter": allowing.std(),
            "quoted error": pd.DataFrame(fit.std() for fit in fits).mean(),
            "mean, ignoring": ignoring.mean(),
        }
        tables[name] = pd.DataFrame(columns)
    print(pd.concat(tables).to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
