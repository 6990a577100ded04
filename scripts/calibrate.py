"""Simulation-based calibration of the default model (Talts et al. 2018).

    python scripts/calibrate.py [--surveys 100] [--wide] [--out results/calibration]

Each synthetic survey has parameters drawn from the priors, and 200 galaxies with noise, limits and
gaps. If the likelihood and the sampler are right, the rank of each true value among the posterior
draws is uniform. Every survey counts, whatever its diagnostics. Finished surveys are kept.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from _studies import effort, timed_fit
from matplotlib.figure import Figure
from scipy import stats

import sfpymc as sf
from sfpymc.plots.style import style

GALAXIES = 200
CHAINS, DRAWS = 2, 100
RANKED = 39  # every fifth draw, so that they are nearly independent
NAMES = ("SFR", "MHI", "MH2")


def normal(mu: float, sigma: float) -> sf.Prior:
    return sf.Prior(distribution="Normal", mu=mu, sigma=sigma)


def specification(*, wide: bool) -> sf.ModelSpec:
    """The default model, with the peaks' priors at fixed places and not at each survey's median."""
    centres = zip(NAMES, (0.0, 9.5, 9.0), strict=True)
    priors = {f"lg_peak[{name}]": normal(mu, 1.5 if wide else 0.3) for name, mu in centres}
    if not wide:
        # The default widths give surveys with no detection at all, which take minutes to fit.
        priors |= {
            "peak_slope": normal(0.5, 0.3),
            "lg_shape": normal(0.2, 0.2),
            "shape_slope": normal(0, 0.2),
            "zero_logit": normal(-1.5, 0.5),
            "zero_slope": normal(0, 0.5),
            "correlation": sf.Prior(distribution="LKJ", eta=2),
        }
    return sf.ModelSpec(priors=priors)


def prior_draws(spec: sf.ModelSpec, count: int) -> list[dict[str, np.ndarray]]:
    model, names = (
        sf.build_model(sf.synthetic_survey(GALAXIES), spec),
        list(sf.model.DEMO_PARAMETERS),
    )
    draws = pm.draw([model[name] for name in names], count + 1, random_seed=0, mode="FAST_COMPILE")
    return [{name: x[i] for name, x in zip(names, draws, strict=True)} for i in range(count)]


def rank(true: float, draws: np.ndarray) -> int:
    return int((draws.ravel()[np.linspace(0, draws.size - 1, RANKED).astype(int)] < true).sum())


def survey(spec: sf.ModelSpec, truth: dict[str, np.ndarray], *, number: int) -> dict[str, Any]:
    catalog = sf.synthetic_survey(GALAXIES, truth, seed=number)
    fit = timed_fit(catalog, spec, seed=number, chains=CHAINS, draws=DRAWS, max_draws=DRAWS)
    draws, known = fit.quantities(), sf.analysis.recovery(fit, truth)
    ranks = {row.quantity: rank(row.true, draws[row.quantity]) for row in known.itertuples()}
    # This one depends on all parameters and on the data, and so catches more (Modrák et al. 2023).
    total = fit["log_likelihood"]["measurements"].sum("galaxy").values
    ranks["log-likelihood"] = rank(sf.log_likelihood(catalog, truth).sum(), total)
    return {"ranks": ranks, "problems": fit.problems, **effort(fit)}


def plot(uniform: pd.DataFrame, path: Path) -> None:
    """Each quantity's cumulative distribution of ranks, less the uniform one."""
    grid, band = np.linspace(0, 1, RANKED + 2), stats.kstwo(len(uniform)).ppf(0.95)
    with style():
        figure = Figure(figsize=(10, 7), layout="constrained")
        panels = figure.subplots(6, 5, sharex=True, sharey=True).ravel()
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
        f"Median of the lowest ESS: {table['ess'].median():.0f}. Refused: {len(errors)}.",
        *errors,
        sep="\n",
    )
    plot(uniform, folder / "calibration.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("results/calibration"))
    parser.add_argument("--wide", action="store_true", help="the default priors' widths; slow")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    spec, results = specification(wide=args.wide), []
    for number, truth in enumerate(prior_draws(spec, args.surveys)):
        path = args.out / f"{'wide-' * args.wide}{number:04}.json"
        if not path.exists():
            try:
                result = survey(spec, truth, number=number)
            except sf.InputError as error:
                result = {"error": f"Survey {number}: {error}"}
            path.write_text(json.dumps(result))
            print(number, {k: v for k, v in result.items() if k != "ranks"}, flush=True)
        results.append(json.loads(path.read_text()))
    report(results, args.out)


if __name__ == "__main__":
    main()
