"""How often the verdict on a model fails right fits, and how often it fails wrong ones.

The surveys are made with NumPy and SciPy alone. The posteriors are those of quick fits at the mode.

    python scripts/studies/calibrate_verdict.py --surveys 100
"""

import argparse
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.adequacy import draws_needed, judge
from sfpymc.likelihood.marginals import Gamma, LogNormal
from sfpymc.model.mode import Mode, find_modes

SIZES = (50, 150, 500, 1500, 5000)
WRONG_BY = 0.15  # dex
NAMES = ("A", "B", "C")


class Survey(NamedTuple):
    """A synthetic survey, the right model for it, and each variable's true values."""

    catalog: sf.Catalog
    spec: sf.ModelSpec
    lg_peak: np.ndarray
    scatter: np.ndarray  # the mean of the scatters up and down, in dex


def scatter_of(lg_shape: Any, lognormal: bool) -> Any:
    """The mean of the scatters up and down."""
    return np.mean((LogNormal if lognormal else Gamma)(0.0, lg_shape).scatter(), axis=0)


def lg_shape_of(scatter: float, lognormal: bool) -> float:
    """The inverse of `scatter_of`."""
    return brentq(lambda lg_shape: scatter_of(lg_shape, lognormal) - scatter, -2, 4)


def make_survey(size: int, rng: np.random.Generator) -> Survey:
    """Draw a kind of population, its parameters, and a way of observing it."""
    count = rng.choice([1, 1, 2, 3])
    lognormal = bool(rng.random() < 0.5)
    outliers = not lognormal and bool(rng.random() < 0.5)
    low = rng.choice(["none", "zeros", "quiescent"])
    law = rng.choice(["linear", "proportional"] if low == "zeros" else ["linear", "dex", "exact"])
    mass_errors = bool(rng.random() < 0.15) and size <= 1500

    x = rng.normal(0, 0.55, (size, 1))
    lg_peak = rng.normal(0, 0.3, count)
    slope = rng.uniform(0.4, 1.0, count)
    scatter = rng.uniform(0.25, 0.5, count)
    shape = 10 ** np.array([lg_shape_of(each, lognormal) for each in scatter])
    shared = rng.uniform(0, 0.8)
    z = np.sqrt(shared) * rng.normal(size=(size, 1))
    z = z + np.sqrt(1 - shared) * rng.normal(size=(size, count))
    ratio = 10 ** (scatter * z)
    if not lognormal:
        grid = np.geomspace(1e-9, 300, 4000)
        share = 0.05 if outliers else 0.0
        for k, a in enumerate(shape):
            cdf = (1 - share) * stats.gamma.cdf(grid, a, scale=1 / a)
            cdf += share * stats.gamma.cdf(grid, 2.0, scale=2.0)
            ratio[:, k] = np.interp(stats.norm.cdf(z[:, k]), cdf, grid)
    is_low = rng.random((size, 1)) < expit(rng.uniform(-2, -0.5) + 0.8 * x)
    if low != "none":
        ratio = np.where(is_low, 0.0 if low == "zeros" else 10 ** (0.4 * z - 1.5), ratio)
    peak = 10 ** (lg_peak + slope * x)
    data = observe(peak * ratio, 10 ** (lg_peak + 0.5 * slope * x), law, rng)

    # The later variables are observed more often where the first is high.
    is_high = (data.kind[:, :1] == Kind.DETECTED) & (data.value[:, :1] > 0.7 * peak[:, :1])
    if rng.random() < 0.5:
        gaps = rng.random((size, count)) < np.where(is_high, 0.1, 0.6)
        data = data.with_gaps(gaps & (np.arange(count) > 0))
    mass_error = np.full(size, 0.15 if mass_errors else 0.0)
    lg_mass = 10 + rng.normal(x[:, 0], mass_error)
    catalog = sf.Catalog(NAMES[:count], lg_mass, data, mass_error if mass_errors else None)
    spec = sf.ModelSpec(
        lognormal=lognormal,
        outliers=outliers,
        zeros="joint" if low == "zeros" else "none",
        quiescent=bool(low == "quiescent"),
        mass_errors=mass_errors,
    )
    return Survey(catalog, spec.for_catalog(catalog), lg_peak, scatter)


def observe(
    true: np.ndarray, depth: np.ndarray, law: str, rng: np.random.Generator
) -> Measurements:
    """Add errors. With linear ones, each galaxy has its own threshold of three sigma."""
    noise = rng.normal(size=true.shape)
    if law == "exact":
        return Measurements(true, 0.0, Kind.DETECTED, False)
    if law == "dex":
        error = rng.uniform(0.05, 0.2, true.shape)
        return Measurements(true * 10 ** (error * noise), error, Kind.DETECTED, True)
    floor = depth * rng.uniform(0.02, 0.12) * 10 ** rng.normal(0, 0.2, true.shape)
    proportion = 0.2 if law == "proportional" else 0.0
    value = true + np.hypot(floor, proportion * true) * noise
    is_limit = value < 3 * floor
    return Measurements(
        np.where(is_limit, 3 * floor, value),
        np.where(is_limit, floor, np.hypot(floor, proportion * value)),
        np.where(is_limit, Kind.UPPER_LIMIT, Kind.DETECTED),
        False,
        proportion,
    )


def fits(survey: Survey, rng: np.random.Generator) -> Iterator[tuple[str, Mode]]:
    """Yield the right fit and, for 500 galaxies or more, those that are wrong by `WRONG_BY`."""
    catalog, spec, lg_peak, scatter = survey
    yield "right", find_modes(catalog, spec)[0]
    if len(catalog) < 500:
        return
    k = rng.integers(len(spec.names))
    offset = rng.choice([-WRONG_BY, WRONG_BY])
    wrong = {
        "lg_peak": lg_peak[k] + offset,
        "lg_shape": lg_shape_of(scatter[k] + offset, bool(spec.lognormal)),
    }
    for name, value in wrong.items():
        prior = {f"{name}[{NAMES[k]}]": sf.Prior(distribution="Fixed", value=value)}
        yield f"{name} fixed", find_modes(catalog, spec.replace(priors=prior))[0]
    for model in ("feldmann2020", "lognormal"):
        mode = find_modes(catalog, sf.ModelSpec.read(model).for_catalog(catalog))[0]
        fitted_scatter = scatter_of(mode.values["lg_shape"], bool(mode.spec.lognormal))
        if np.abs([mode.values["lg_peak"] - lg_peak, fitted_scatter - scatter]).max() >= WRONG_BY:
            yield "misspecified", mode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = []
    for index in range(options.surveys):
        rng = np.random.default_rng([options.seed, index])
        survey = make_survey(SIZES[index % len(SIZES)], rng)
        for kind, mode in fits(survey, rng):
            if kind == "right":
                right = mode
            draws = mode.draws(draws_needed(survey.catalog, mode.spec))
            adequate = judge(survey.catalog, mode.spec, draws).adequate
            row = {"fit": kind, "galaxies": len(survey.catalog), "fails": adequate is False}
            # No test can fail a wrong model that has about the evidence of the right one.
            rows.append(row | {"data_can_tell": right.log_evidence - mode.log_evidence > 5})
    table = pd.DataFrame(rows)
    for columns in (["fit", "galaxies"], ["fit", "data_can_tell"], ["fit"]):
        print(table.groupby(columns)["fails"].agg(["sum", "count", "mean"]).round(3))


if __name__ == "__main__":
    main()
