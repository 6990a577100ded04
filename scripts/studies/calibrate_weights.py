"""Measure the coverage of weighted fits on synthetic 1/Vmax samples.

python scripts/studies/calibrate_weights.py regress --sets 100
python scripts/studies/calibrate_weights.py mode --sets 100
python scripts/studies/calibrate_weights.py fit --sets 5

The samples are made with NumPy alone. `mode` stands in for `fit` with the Gaussian at the mode,
which compiles nothing. `choice` counts how often `fit` would choose a needless part.
"""

import argparse
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference import adequacy
from sfpymc.inference.approximation import laplace
from sfpymc.inference.chains import Chains
from sfpymc.inference.independence import Independence
from sfpymc.inference.regression.posterior import Posterior, quick_fit
from sfpymc.inference.weighting import Weighted
from sfpymc.model.choosing import choose
from sfpymc.model.latents import shifted_population
from sfpymc.model.mode import Search, starts
from sfpymc.model.regression import Frame, RegressionModel, RegressionSpec

TRUTH = {"peak": 0.0, "slope": 0.7, "scatter": 0.35}  # of lg SFR, at 1e10 Msun
ERROR = 0.1  # dex
BRIGHT = 0.7  # the lg SFR above which a galaxy is seen throughout the survey
SPEC = sf.ModelSpec(variables=["SFR"], lognormal=True, outliers=False, zeros="none")

type Outcome = dict[str, float]


def vmax_sample(size: int, most: float, seed: int) -> tuple[np.ndarray, ...]:
    """Return lg M* − 10, the measured lg SFR, and 1/Vmax, of which the largest is `most`."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, 40 * size)
    y = (
        TRUTH["peak"]
        + TRUTH["slope"] * x
        + rng.normal(0, np.hypot(TRUTH["scatter"], ERROR), len(x))
    )
    volume = np.clip(10 ** (1.5 * (y - BRIGHT)), 1 / most, 1.0)
    rows = np.flatnonzero(rng.random(len(x)) < volume)[:size]
    return x[rows], y[rows], 1 / volume[rows]


def as_catalog(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> sf.Catalog:
    """Return a sample as a catalogue of SFR against stellar mass."""
    sfr = Measurements(10 ** y[:, None], ERROR, Kind.DETECTED, True)
    return sf.Catalog(["SFR"], 10 + x, sfr, weights=weights)


def covered(label: str, *draws: np.ndarray) -> Outcome:
    """Return whether the 95% intervals of the peak, the slope and the scatter hold the truth."""
    bounds = (np.quantile(each, [0.025, 0.975]) for each in draws)
    pairs = zip(TRUTH.items(), bounds, strict=True)
    return {f"{name} {label}": low < true < high for (name, true), (low, high) in pairs}


def headlines(draws: dict[str, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Return the peak, the slope and the scatter of a log-normal's draws."""
    return draws["lg_peak"], draws["peak_slope"], 10 ** (-draws["lg_shape"] / 2) / np.log(10)


def by_regress(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Outcome:
    """Run `regress` with no options, and sample the plain model without the correction."""
    fit = sf.regress(x, y, y_error=ERROR, weights=weights, seed=1, draws=400, progress=False)
    names = ("intercept", "slope", "scatter")
    draws = fit.draws()
    plain = Posterior(
        RegressionModel(RegressionSpec(predictors="exact"), Frame.of(fit.catalog)), fit.catalog
    )
    guess = quick_fit(plain, {}).guess
    sampler = Independence(plain.log_posterior, plain.variables, 400)
    chains, _ = sampler.sample(guess, np.random.default_rng(1))
    narrow = plain.variables(chains.positions)
    return {
        **covered("without", *(narrow[name] for name in names)),
        **covered("with", *(draws[name] for name in names)),
        **{name: fit.diagnostics[name] for name in ("effective_galaxies", "widening")},
        "needless part": fit.regression.heavy_tails or fit.regression.changing_scatter,
        "inadequate": not fit.adequate,
        "flagged": "too narrow" in fit.verdict,
    }


def at_the_mode(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Outcome:
    """Take the Gaussian at the mode for the sampler's draws, and correct and judge those."""
    catalog = as_catalog(x, y, weights)
    spec = SPEC.for_catalog(catalog)
    search = Search.of(catalog, spec)
    mode = search.mode(spec, next(starts(catalog, spec)))
    values = mode.coordinates.values
    steps = 1e-5 * np.vstack([np.zeros(len(mode.w)), np.eye(len(mode.w))])

    def density(w: np.ndarray) -> tuple[float, np.ndarray]:
        galaxies = shifted_population(spec, values(w + steps), search.predictors, search.shifts)
        logp, changes = mode.likelihood.changes(galaxies)
        return logp.sum() - w @ w / 2, changes.sum(axis=1) / 1e-5 - w

    def pointwise(w: np.ndarray) -> np.ndarray:
        galaxies = shifted_population(spec, values(w), search.predictors, search.shifts)
        variance = 10 ** -galaxies.lg_shape[..., 0] / np.log(10) ** 2 + ERROR**2
        squares = (y - galaxies.lg_peak[..., 0]) ** 2 / variance
        return -mode.likelihood.weights * (squares + np.log(variance)) / 2

    noise = np.random.default_rng(1).standard_normal((2000, len(mode.w)))
    draws = laplace(density, mode.w).position(noise)
    chains = Chains(draws[None], {}, [], {})
    widening = Weighted(mode.likelihood.weights, pointwise).widening(chains)
    judged = values(draws[: adequacy.draws_needed(catalog, spec)])
    return {
        **covered("without", *headlines(values(draws))),
        **covered("with", *headlines(values(widening(draws)))),
        **{name: chains.diagnostics[name] for name in ("effective_galaxies", "widening")},
        "inadequate": not adequacy.judge(catalog, spec, judged).adequate,
    }


def by_fit(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Outcome:
    """Fit the right model with NUTS."""
    fit = sf.fit(as_catalog(x, y, weights), SPEC, seed=1, progress=False)
    return {
        **covered("with", *headlines(fit.draws())),
        **{name: fit.diagnostics[name] for name in ("effective_galaxies", "widening")},
        "converged": fit.converged,
        "inadequate": not fit.adequate,
    }


def of_choice(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Outcome:
    """Choose a model, as `fit` does when none is named."""
    spec = choose(as_catalog(x, y, weights)).modes[0].spec
    return {
        "log-normal": bool(spec.chosen("lognormal")),
        "quiescent": spec.quiescent,
        "bending": bool(spec.chosen("bending")),
    }


WAYS: dict[str, Callable[..., Outcome]] = {
    "regress": by_regress,
    "mode": at_the_mode,
    "fit": by_fit,
    "choice": of_choice,
}


def main() -> None:
    """Fit samples of each depth, and print the means."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("way", choices=WAYS)
    parser.add_argument("--sets", type=int, default=100, help="for each largest weight")
    parser.add_argument("--size", type=int, default=800, help="the galaxies in each")
    parser.add_argument("--most", type=float, nargs="+", default=[30, 200, np.inf])
    options = parser.parse_args()
    warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)
    for most in options.most:
        rows = []
        for seed in range(options.sets):
            try:
                rows.append(WAYS[options.way](*vmax_sample(options.size, most, seed)))
            except sf.InputError as refusal:
                print(f"Sample {seed}: {refusal}")
        print(f"\nWeights from 1 to {most:g}; {len(rows)} samples")
        print(pd.DataFrame(rows).astype(float).mean().round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
