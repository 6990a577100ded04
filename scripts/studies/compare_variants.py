"""Fit every variant in models/ to xGASS, rank them, and check three claims of Feldmann (2020).

    python scripts/studies/compare_variants.py FOLDER [--out results/variants] [--only NAME ...]

FOLDER holds feldmann2020.csv and xGASS_representative_sample.fits. Finished fits are kept, so an
interrupted run goes on where it stopped. The refits that repair a high Pareto k are not kept.
A fit's time includes compiling, if that was needed.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _studies import effort, ready_variants, representative_sample, saved_fit
from scipy.special import softmax

import sfpymc as sf
from sfpymc.plots import comparison as plots

BARE = "lognormal-no-outliers"


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='%.3f')}", flush=True)


def lead(comparison: sf.inference.Comparison, name: str, ahead: str = "default") -> str:
    """How far a model is ahead of a variant."""
    gain = comparison.differences(name) - comparison.differences(ahead)
    return f"elpd({ahead}) − elpd({name}) = {gain.sum():.1f} ± {gain.std() * len(gain) ** 0.5:.1f}"


def component_shares(fit: sf.Fit) -> pd.DataFrame:
    """Each of the eight components' weight, averaged over the sample's masses."""
    draws = fit.draws(500)
    x = fit.catalog.lg_mass[:, None, None] - 10
    logits = np.pad(draws["zero_logit"] + draws["zero_slope"] * x, [(0, 0), (0, 0), (1, 0)])
    shares = pd.DataFrame(softmax(logits, axis=-1).mean(axis=0))
    shares.columns = ["none", *fit.spec.zero_patterns]
    return shares.quantile([0.025, 0.5, 0.975]).T.rename_axis("zero")


def shifts(fit: sf.Fit, default: sf.Fit) -> pd.DataFrame:
    """Each parameter's median in both fits, and the change in the default's standard deviations."""
    new, old = (each.summary().set_index("quantity") for each in (fit, default))
    table = pd.DataFrame({"default": old["median"], "variant": new["median"]})
    table["shift_sd"] = (new["median"] - old["median"]) / old["sd"]
    return table.dropna().sort_values("shift_sd", key=abs, ascending=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/variants"))
    parser.add_argument("--only", nargs="+", default=ready_variants(), choices=ready_variants())
    parser.add_argument("--every", type=int, default=1, help="take every nth galaxy, for a trial")
    parser.add_argument("--no-repair", action="store_true", help="no refits for high Pareto k")
    args = parser.parse_args()
    catalog = representative_sample(args.folder).subset(slice(None, None, args.every))
    specs = {name: sf.ModelSpec.read(name) for name in ["default", *args.only]}
    if {"lognormal", "no-outliers"} <= set(specs):  # the two families, with no gamma to help either
        specs[BARE] = sf.ModelSpec(lognormal=True, outliers=False)
    fits = {name: saved_fit(args.out / name, catalog, spec) for name, spec in specs.items()}
    show("Cost and diagnostics", pd.DataFrame(map(effort, fits.values()), index=list(fits)))
    if len(fits) < 2:
        return

    comparison = sf.compare(fits, repair=not args.no_repair)
    print(f"\nLeave-one-out on {len(catalog):,} galaxies\n{comparison}")
    comparison.table.to_csv(args.out / "comparison.csv", index=False)
    comparison.galaxies.to_csv(args.out / "galaxies.csv", index=False)
    plots.ranking(comparison).savefig(args.out / "variants.png", dpi=130)
    plots.write_report(comparison, args.out / "comparison.html")

    print(*(lead(comparison, name) for name in fits if name != "default"), sep="\n")

    if "lognormal" in fits:
        print(f"\nClaim: gamma beats log-normal.\n{lead(comparison, 'lognormal')}")
    if BARE in fits:
        print(lead(comparison, BARE, "no-outliers"))
    if (name := "eight-components") in fits:
        title = f"Claim: only two of the eight components matter.\n{lead(comparison, name)}"
        show(title, component_shares(fits[name]))
    if "mass-errors" in fits:
        title = f"Claim: mass errors change little.\n{lead(comparison, 'mass-errors')}"
        show(title, shifts(fits["mass-errors"], fits["default"]).head(6))
    if "paper" in fits:
        title = f"The paper's priors\n{lead(comparison, 'paper')}"
        show(title, shifts(fits["paper"], fits["default"]).head(6))
    if "environment" in fits:
        summary = fits["environment"].summary().set_index("quantity")[["median", "sd"]]
        title = f"By env_code_B\n{lead(comparison, 'environment')}"
        show(title, summary.filter(regex="^group_|_spread", axis=0))
    priors = sf.inference.prior_sensitivity(fits["default"]).set_index("quantity")
    show("The default model's sensitivity to its priors", priors)


if __name__ == "__main__":
    main()
