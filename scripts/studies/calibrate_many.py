"""Calibration with many variables: of the posterior at five, and of the verdict at twelve.

    python scripts/studies/calibrate_many.py posterior [--surveys 100] [--out results/five]
    python scripts/studies/calibrate_many.py verdict [--surveys 100]

The synthetic surveys are made with NumPy and SciPy alone, from parameters that are drawn from the
priors. Their variables repeat five kinds: two gammas and a log-normal with linear errors and upper
limits, a log-normal with errors in dex, and a magnitude on a linear scale with lower limits.

`posterior` is the simulation-based calibration of calibrate.py. `verdict` counts how often the
right model is called inadequate, and how often correlations that change with mass are noticed. Its
posteriors are those of quick fits at the mode.
"""

import argparse
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from calibrate import Truth, calibrate
from scipy import special, stats

import sfpymc as sf
from sfpymc.inference.adequacy import draws_needed, judge
from sfpymc.model.mode import find_modes


class Variable(NamedTuple):
    """One kind of variable: its distribution, and how it is measured."""

    name: str
    family: str
    lg_peak: float  # the centre of its prior
    slope: float  # likewise
    errors: str  # "linear", "dex" or "magnitude"
    observed: float  # the share of galaxies that have an entry


KINDS = (
    Variable("SFR", "gamma", 0.0, 0.7, "linear", 1.0),
    Variable("MHI", "gamma", 9.5, 0.4, "linear", 1.0),
    Variable("MH2", "lognormal", 9.0, 0.7, "linear", 0.7),
    Variable("Mdust", "lognormal", 7.0, 0.8, "dex", 1.0),
    Variable("Mr", "gaussian", -20.0, -2.0, "magnitude", 0.9),
)


def variables(size: int) -> list[Variable]:
    """The five kinds in turn. Those that repeat are numbered."""
    return [
        kind._replace(name=f"{kind.name}{k // len(KINDS) + 1}") if k >= len(KINDS) else kind
        for k, kind in enumerate(islice(cycle(KINDS), size))
    ]


def priors(kinds: list[Variable]) -> dict[str, tuple[list[float], float]]:
    """The means and the width of each parameter's normal prior. They suit real surveys."""
    return {
        "lg_peak": ([each.lg_peak for each in kinds], 0.25),
        "peak_slope": ([each.slope for each in kinds], 0.2),
        "lg_shape": ([0.2] * len(kinds), 0.25),
        "shape_slope": ([0.0] * len(kinds), 0.15),
    }


def specification(kinds: list[Variable]) -> sf.ModelSpec:
    """The model that makes the surveys."""
    given = {
        f"{parameter}[{each.name}]": sf.Prior(distribution="Normal", mu=mu, sigma=sigma)
        for parameter, (means, sigma) in priors(kinds).items()
        for each, mu in zip(kinds, means, strict=True)
    }
    lognormal = [each.name for each in kinds if each.family == "lognormal"]
    names = [each.name for each in kinds]
    return sf.ModelSpec(
        variables=names, lognormal=lognormal, outliers=False, zeros="none", priors=given
    )


def draw_truth(kinds: list[Variable], rng: np.random.Generator) -> Truth:
    """Parameters from the priors. A Wishart matrix of d + 1 degrees has LKJ(1) correlations."""
    truth = {name: rng.normal(means, sigma) for name, (means, sigma) in priors(kinds).items()}
    vectors = rng.standard_normal((len(kinds), len(kinds) + 1))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return truth | {"correlation": vectors @ vectors.T}


def draw_survey(
    kinds: list[Variable], truth: Truth, size: int, rng: np.random.Generator, *, flip: bool = False
) -> sf.Catalog:
    """Observe galaxies. With `flip`, the first variable's scores change sign at high mass."""
    x = rng.uniform(-1, 1, size)
    scores = rng.multivariate_normal(np.zeros(len(kinds)), truth["correlation"], size)
    if flip:
        scores[x > 1 / 3, 0] *= -1
    table = {"lgMstar": 10 + x}
    for k, kind in enumerate(kinds):
        centre = truth["lg_peak"][k] + truth["peak_slope"][k] * x
        shape = 10 ** (truth["lg_shape"][k] + truth["shape_slope"][k] * x)
        true = centre + scores[:, k] / np.sqrt(shape) / np.log(10)
        if kind.family == "gamma":
            true = centre + np.log10(stats.gamma.ppf(special.ndtr(scores[:, k]), shape) / shape)
        table |= measure(kind, true, kind.lg_peak + kind.slope * x, rng)
    return sf.read_catalog(pd.DataFrame(table), errors="as-quoted")


def measure(
    kind: Variable, true: np.ndarray, typical: np.ndarray, rng: np.random.Generator
) -> dict[str, object]:
    """One variable's standard columns, given its true and its typical lg or magnitude."""
    name = kind.name
    noise = rng.standard_normal(len(true))
    has_entry = rng.random(len(true)) < kind.observed
    if kind.errors == "dex":
        value = np.where(has_entry, 10 ** (true + 0.15 * noise), np.nan)
        return {name: value, f"e_{name}": 0.15, f"{name}_in_dex": True}
    if kind.errors == "magnitude":
        error = np.full(len(true), 0.1)
        value = true + error * noise
        limit = typical + 0.4
        is_limit = has_entry & (value > limit)
        columns = {f"{name}_is_lower": is_limit, f"{name}_fit_scale": "linear"}
    else:
        error = 10 ** rng.normal(typical - 0.85, 0.15)
        value = 10**true + error * noise
        limit = 3 * error
        is_limit = has_entry & (value < limit)
        columns = {f"{name}_censored": is_limit}
    return columns | {
        name: np.where(has_entry & ~is_limit, value, np.nan),
        f"e_{name}": np.where(has_entry, error, np.nan),
        f"{name}_limit": np.where(is_limit, limit, np.nan),
    }


def surveys(kinds: list[Variable], size: int) -> Iterator[tuple[int, Truth, sf.Catalog]]:
    """Every draw from the priors, with its survey."""
    for number in count():
        rng = np.random.default_rng(number)
        truth = draw_truth(kinds, rng)
        yield number, truth, draw_survey(kinds, truth, size, rng)


def is_adequate(catalog: sf.Catalog, spec: sf.ModelSpec) -> bool:
    """The verdict on a quick fit."""
    spec = spec.for_catalog(catalog)
    draws = find_modes(catalog, spec)[0].draws(draws_needed(catalog, spec))
    return judge(catalog, spec, draws).adequate


def count_verdicts(kinds: list[Variable], size: int, how_many: int) -> None:
    """Print how often right models fail, and wrong ones, of which there are a fifth as many."""
    spec = specification(kinds)
    failed = {False: [], True: []}
    for number in range(how_many):
        rng = np.random.default_rng(number)
        truth = draw_truth(kinds, rng)
        for flip in (False, True) if number % 5 == 0 else (False,):
            catalog = draw_survey(kinds, truth, size, rng, flip=flip)
            failed[flip].append(not is_adequate(catalog, spec))
        print(
            f"Called inadequate: {sum(failed[False])} of {len(failed[False])} right models, and "
            f"{sum(failed[True])} of {len(failed[True])} with correlations that change with mass.",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["posterior", "verdict"])
    parser.add_argument("--surveys", type=int, default=100)
    parser.add_argument("--galaxies", type=int, help="by default 100, or 300 for the verdict")
    parser.add_argument("--out", type=Path, default=Path("results/five"))
    args = parser.parse_args()
    if args.study == "verdict":
        count_verdicts(variables(12), args.galaxies or 300, args.surveys)
    else:
        kinds = variables(5)
        calibrate(
            specification(kinds), surveys(kinds, args.galaxies or 100), args.surveys, args.out
        )


if __name__ == "__main__":
    main()
