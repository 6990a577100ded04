"""Check NUTS against emcee on Feldmann's (2020) table, with our priors and with the paper's.

    python scripts/reproductions/replicate_emcee.py feldmann2020.csv [--runs RUN ...]

It also runs under mpiexec, if each representative run is given its NUTS fit. Fits are kept in
--out: NUTS's are reused once converged, and emcee's go on from their checkpoints.
"""

import argparse
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
from _paper import ALPHA_1, read_sample

import sfpymc as sf
from sfpymc.plots.style import style

# Each run's sample and model. Without --nuts, only emcee fits the extended sample.
RUNS = {
    "representative": ("representative", "feldmann2020"),
    "representative-paper": ("representative", "paper"),
    "extended": ("extended", "feldmann2020"),
    "extended-paper": ("extended", "paper"),
}
MOST_ERRORS = 3.5  # 26 unbiased means all lie within this many standard errors 99 times in 100


def sampled(catalog: sf.Catalog, model: str, folder: Path, **settings: object) -> sf.Fit | None:
    result = sf.fit(catalog, model, **settings)
    if result is not None:
        result.save(folder / "posterior.nc", overwrite=True)
        if "Sampling was interrupted." in result.problems:
            sys.exit(f"Interrupted; the draws so far are in {folder}.")
    return result


def checked(fit: sf.Fit, catalog: sf.Catalog, model: str) -> sf.Fit:
    same_data = fit.catalog is not None and np.array_equal(fit.catalog.lg_mass, catalog.lg_mass)
    same_data = same_data and not fit.catalog.measurements.proportional.any()
    if not same_data or fit.spec != sf.ModelSpec.read(model).for_catalog(catalog):
        sys.exit(
            f"A saved fit is not of these {len(catalog)} galaxies as quoted and the {model} model."
        )
    return fit


def agreement(nuts: sf.Fit, emcee: sf.Fit) -> pd.DataFrame:
    """One row a parameter: means, their difference in Monte Carlo errors, and widths' ratios."""
    rows = []
    walkers = emcee.quantities()
    for name, a in nuts.quantities().items():
        pair = a, walkers[name]
        deviations = np.array([x.std() for x in pair])
        intervals = [np.ptp(np.quantile(x, [0.16, 0.84])) for x in pair]
        mean_errors, sd_errors = ([az.mcse(x, method=m) for x in pair] for m in ("mean", "sd"))
        rows.append(
            {
                "quantity": name,
                "nuts_mean": a.mean(),
                "emcee_mean": pair[1].mean(),
                "errors_apart": (pair[1].mean() - a.mean()) / np.hypot(*mean_errors),
                "sd_ratio": deviations[1] / deviations[0],
                "sd_ratio_error": np.hypot(*(sd_errors / deviations)),
                "interval_ratio": intervals[1] / intervals[0],
            }
        )
    return pd.DataFrame(rows)


def overlay(fits: dict[str, sf.Fit], path: Path) -> None:
    count = min(fit.posterior.sizes["chain"] * fit.posterior.sizes["draw"] for fit in fits.values())
    trees = {}
    for sampler, fit in fits.items():
        pooled = {
            name: x.ravel()[None, np.linspace(0, x.size - 1, count).astype(int)]
            for name, x in fit.quantities().items()
        }
        trees[sampler] = az.from_dict({"posterior": pooled})
    with style():
        plots = az.plot_dist(
            trees,
            backend="matplotlib",
            col_wrap=6,
            visuals=dict.fromkeys(
                ["point_estimate", "point_estimate_text", "credible_interval"], False
            ),
            figure_kwargs={"figsize": (15, 10), "layout": "constrained"},
        )
        plots.add_legend("model", title="sampler", loc="lower right")
        plots.savefig(path, dpi=110)


def compare(nuts: sf.Fit, emcee: sf.Fit, folder: Path) -> None:
    table = agreement(nuts, emcee)
    table.to_csv(folder / "agreement.csv", index=False)
    overlay({"NUTS": nuts, "emcee": emcee}, folder / "overlay.png")
    print(table.to_string(index=False, float_format="%.3f"))
    tests = {
        f"Means within {MOST_ERRORS} Monte Carlo errors": table.errors_apart.abs() < MOST_ERRORS,
        "Standard deviations within 10%": (table.sd_ratio - 1).abs() < 0.1,
        "68% intervals within 10%": (table.interval_ratio - 1).abs() < 0.1,
    }
    for label, passed in tests.items():
        print(f"{label}: {passed.sum()} of {len(table)}", *table.quantity[~passed])


def describe(sampler: str, fit: sf.Fit) -> None:
    alpha = sf.analysis.summary(fit).set_index("quantity").loc["alpha_1"]
    print(f"{sampler}, {fit.diagnostics['evaluations']:,} evaluations. {fit.verdict}")
    print(
        f"  alpha_1 = {alpha['median']:.3f} ± {alpha.sd:.3f} (95%: {alpha.q025:.3f} to "
        f"{alpha.q975:.3f}); the paper's, of the extended sample: {ALPHA_1}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    usual = [name for name in RUNS if name != "extended"]
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=usual)
    parser.add_argument("--nuts", nargs="+", default=[], metavar="RUN=FOLDER", help="saved fits")
    parser.add_argument("--nuts-draws", type=int, default=1500, help="a chain, for a new fit")
    parser.add_argument("--steps", type=int, help="emcee's; by default until it has converged")
    parser.add_argument("--max-steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("results/emcee"))
    options = parser.parse_args()
    given = dict(term.split("=", 1) for term in options.nuts)
    if not set(given) <= set(options.runs):
        parser.error("--nuts names a run that is not among --runs")

    for run in options.runs:
        sample, model = RUNS[run]
        folder = options.out / run
        catalog = read_sample(options.table, sample)
        saved = Path(given.get(run, folder / "nuts/posterior.nc"))
        nuts = checked(sf.load(saved), catalog, model) if run in given or saved.exists() else None
        if sample == "representative" and run not in given and not (nuts and nuts.converged):
            draws = {"draws": options.nuts_draws, "max_draws": 2 * options.nuts_draws}
            nuts = sampled(catalog, model, folder / "nuts", seed=options.seed, **draws)
        settings = {"steps": options.steps, "max_steps": options.max_steps, "resume": True}
        settings |= {"seed": options.seed, "checkpoint": folder / "emcee/checkpoint.bin"}
        emcee = sampled(catalog, model, folder / "emcee", sampler="emcee", **settings)
        if emcee is None:  # a rank that only computes
            continue
        print(f"\n{run}: {len(catalog):,} galaxies, {model} priors")
        describe("emcee", emcee)
        if nuts is not None:
            describe("NUTS", nuts)
            compare(nuts, emcee, folder)


if __name__ == "__main__":
    main()
