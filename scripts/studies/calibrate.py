"""Simulation-based calibration of the default model (Talts et al. 2018).

    python scripts/studies/calibrate.py [--surveys 100] [--least 5] [--out results/calibration]

Each synthetic survey has parameters drawn from the priors, and 200 galaxies with noise, limits and
gaps. If the likelihood and the sampler are right, the rank of each true value among the posterior
draws is uniform. The priors are so wide that many surveys detect nothing over much of their mass
range; those are passed over. A choice made on the data alone keeps the ranks uniform (Modrák et al.
2023). Every survey that is fitted counts, whatever its diagnostics. Finished surveys are kept in
the folder, so empty it after a change to the model.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from _studies import effort, timed_fit
from matplotlib.figure import Figure
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import Kind
from sfpymc.plots.style import style

type Truth = dict[str, np.ndarray]

GALAXIES = 200
PRIOR_DRAWS = 4000
SHORT = {"chains": 2, "draws": 100, "max_draws": 100}  # so short a run is left to NUTS
RANKED = 39  # every fifth draw, so that they are nearly independent
NAMES = ("SFR", "MHI", "MH2")


def specification() -> sf.ModelSpec:
    """The default model, with the peaks' priors at fixed places and not at each survey's median."""
    priors = {
        f"lg_peak[{name}]": sf.Prior(distribution="Normal", mu=mu, sigma=1.5)
        for name, mu in zip(NAMES, (0.0, 9.5, 9.0), strict=True)
    }
    return sf.ModelSpec(priors=priors)


def surveys(spec: sf.ModelSpec, least: int) -> Iterator[tuple[int, Truth, sf.Catalog]]:
    """Draws from the priors with `least` 3σ detections of each variable in each mass third."""
    model = sf.build_model(sf.synthetic_survey(GALAXIES), spec)
    names = list(sf.model.DEMO_PARAMETERS)
    draws = pm.draw(
        [model[name] for name in names], PRIOR_DRAWS, random_seed=0, mode="FAST_COMPILE"
    )
    for number, values in enumerate(zip(*draws, strict=True)):
        truth = dict(zip(names, values, strict=True))
        catalog = sf.synthetic_survey(GALAXIES, truth, seed=number)
        data = catalog.measurements[np.argsort(catalog.lg_mass)]
        detected = (data.kind == Kind.DETECTED) & (data.value > 3 * data.error)
        if min(third.sum(axis=0).min() for third in np.array_split(detected, 3)) >= least:
            yield number, truth, catalog


def rank(true: float, draws: np.ndarray) -> int:
    return int((draws.ravel()[np.linspace(0, draws.size - 1, RANKED).astype(int)] < true).sum())


def survey(
    spec: sf.ModelSpec, catalog: sf.Catalog, *, truth: Truth, number: int, settings: dict[str, int]
) -> dict[str, Any]:
    fit = timed_fit(catalog, spec, seed=number, **settings)
    draws = fit.quantities()
    known = sf.analysis.recovery(fit, truth)
    ranks = {row.quantity: rank(row.true, draws[row.quantity]) for row in known.itertuples()}
    # This one depends on all parameters and on the data, and so catches more (Modrák et al. 2023).
    total = fit["log_likelihood"]["measurements"].sum("galaxy").values
    ranks["log-likelihood"] = rank(sf.log_likelihood(catalog, truth, model=spec).sum(), total)
    return {"ranks": ranks, "problems": fit.problems, "adequate": fit.adequate, **effort(fit)}


def plot(uniform: pd.DataFrame, path: Path) -> None:
    """Each quantity's cumulative distribution of ranks, less the uniform one."""
    grid = np.linspace(0, 1, RANKED + 2)
    band = stats.kstwo(len(uniform)).ppf(0.95)
    with style():
        figure = Figure(figsize=(10, 7), layout="constrained")
        panels = figure.subplots(-(-uniform.shape[1] // 5), 5, sharex=True, sharey=True).ravel()
        for axes, (name, values) in zip(panels, uniform.items(), strict=False):
            axes.axhspan(-band, band, color="0.9")
            axes.plot(grid, (values.to_numpy()[:, None] <= grid).mean(axis=0) - grid)
            axes.set(ylim=(-1.6 * band, 1.6 * band), xlim=(0, 1))
            axes.set_title(name, fontsize="small")
        for axes in panels[uniform.shape[1] :]:
            axes.remove()
        figure.suptitle(
            f"{len(uniform)} synthetic surveys; uniform ranks stay in the band 95% of the time"
        )
        figure.supxlabel("Fractional rank of the true value")
        figure.supylabel("Cumulative share of surveys, less the uniform share")
        figure.savefig(path, dpi=110)


def report(results: list[dict[str, Any]], folder: Path) -> None:
    errors = [result["error"] for result in results if "error" in result]
    table = pd.DataFrame([result for result in results if "error" not in result])
    ranks = pd.DataFrame(list(table["ranks"]))
    uniform = (ranks + np.random.default_rng(0).random(ranks.shape)) / (RANKED + 1)
    p = uniform.apply(lambda values: stats.kstest(values, "uniform").pvalue)
    print(p.rename("Kolmogorov–Smirnov p").to_frame().to_string(float_format="%.3f"))
    print(f"Smallest p × {len(p)} quantities: {p.min() * len(p):.3f} (not uniform below 0.05)")
    for share in (0.5, 0.9):
        inside = (abs(uniform - 0.5) < share / 2).to_numpy().mean()
        print(f"True values inside the central {share:.0%} interval: {inside:.1%}")
    inexact = table["problems"].map(lambda found: any("quadrature" in text for text in found))
    print(
        f"{len(table)} surveys, {table['cpu_s'].mean():.1f} CPU seconds each. "
        f"With divergences: {(table['divergences'] > 0).sum()}. "
        f"With R-hat above 1.1: {(table['rhat'] > 1.1).sum()}. "
        f"With an inexact quadrature: {inexact.sum()}. "
        f"Called inadequate: {table['adequate'].eq(False).sum()}. "
        f"Median of the lowest ESS: {table['ess'].median():.0f}. Refused: {len(errors)}.",
        *errors,
        sep="\n",
    )
    plot(uniform, folder / "calibration.png")


def calibrate(
    spec: sf.ModelSpec,
    made: Iterator[tuple[int, Truth, sf.Catalog]],
    count: int,
    folder: Path,
    settings: dict[str, int] = SHORT,
) -> None:
    """Fit the first `count` surveys that the folder does not have yet, and report on the ranks."""
    folder.mkdir(parents=True, exist_ok=True)
    results = []
    for number, truth, catalog in islice(made, count):
        path = folder / f"{number:04}.json"
        if not path.exists():
            try:
                result = survey(spec, catalog, truth=truth, number=number, settings=settings)
            except sf.InputError as error:
                result = {"error": f"Survey {number}: {error}"}
            path.write_text(json.dumps(result))
            print(number, {k: v for k, v in result.items() if k != "ranks"}, flush=True)
        results.append(json.loads(path.read_text()))
    if len(results) < count:
        raise SystemExit(f"Only {len(results)} of {PRIOR_DRAWS} draws give enough detections.")
    print(f"{len(results)} of the first {number + 1} draws from the priors were fitted.")
    report(results, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("results/calibration"))
    parser.add_argument("--least", type=int, default=5, help="detections a third; 0 is slow")
    parser.add_argument("--full", action="store_true", help="sample as a default fit does")
    args = parser.parse_args()
    spec = specification()
    calibrate(spec, surveys(spec, args.least), args.surveys, args.out, {} if args.full else SHORT)


if __name__ == "__main__":
    main()
