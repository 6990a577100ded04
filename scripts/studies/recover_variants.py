"""Recover known parameters with each variant, and let leave-one-out pick the model behind a mock.

    python scripts/studies/recover_variants.py [--size 400] [--out DIR] [--only NAME ...]

All surveys are synthetic. Finished fits are kept, so an interrupted run goes on where it stopped.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _studies import effort, ready_variants, saved_fit, synthetic_spec

import sfpymc as sf

# A variant's place here is its survey's seed, so a new one goes at the end.
VARIANTS = [*(name for name in ready_variants() if name != "quiescent"), "redshift", "quiescent"]

# Models that cannot give the mock. One that contains the true model can only tie with it.
RIVALS = {
    "default": ("lognormal", "no-outliers", "no-zeros"),
    **dict.fromkeys(("bending", "eight-components", "environment", "lognormal"), ("default",)),
    "redshift": ("default",),
    "quiescent": ("default",),
}


def truth(spec: sf.ModelSpec) -> dict[str, Any]:
    """The demo's parameters, with a clear effect of each option that the model has."""
    values = {name: np.array(value) for name, value in sf.model.DEMO_PARAMETERS.items()}
    if not spec.outliers:
        values = {name: value for name, value in values.items() if not name.startswith("outlier_")}
    if spec.zeros == "none":
        values = {name: value for name, value in values.items() if not name.startswith("zero_")}
    if spec.zeros == "separate":
        values["zero_logit"] = np.array([-2.0, -2.5, -3.5, -3.0, -2.0, -3.5, -1.5])
        values["zero_slope"] = np.array([0.5, 0.5, 0.0, -0.5, 0.5, 0.0, 0.6])
    if spec.bending:
        values["peak_slope"] = np.array([1.6, 1.0, 1.5])
        values["lg_bend_mass"] = np.array([10.0, 9.9, 10.2])
    if spec.quiescent:
        values["quiescent_logit"] = np.array(-0.8)
        values["quiescent_slope"] = np.array(1.2)
        values["quiescent_gap"] = np.array([1.3, 0.8, 1.0])
        values["quiescent_gap_slope"] = np.array([0.2, -0.1, 0.1])
        values["quiescent_lg_shape"] = np.array([0.3, 0.0, 0.2])
    if spec.covariates:
        values["covariate_slope"] = np.array([[10.0, 0.0, 5.0]])
    if spec.group:
        step = np.array([0.0, 1.0, -1.0])  # centrals, isolated galaxies, satellites
        values["group_lg_peak"] = values["lg_peak"] + np.outer(step, [0.15, 0.2, 0.05])
        values["group_peak_slope"] = values["peak_slope"] + np.outer(step, [0.1, 0.0, 0.1])
        values["group_zero_logit"] = values["zero_logit"] - 0.7 * step
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=400)
    parser.add_argument("--out", type=Path, default=Path("results/recovery"))
    parser.add_argument("--only", nargs="+", default=VARIANTS, choices=VARIANTS)
    parser.add_argument("--repair", action="store_true", help="refit where Pareto k is high")
    args = parser.parse_args()
    rows = []
    choices = []
    for name in args.only:
        spec = synthetic_spec(name)
        seed = VARIANTS.index(name)
        catalog = sf.synthetic_survey(args.size, truth(spec), model=spec, seed=seed)
        fit = saved_fit(args.out / name, catalog, spec)
        table = sf.analysis.recovery(fit, truth(spec))
        table.to_csv(args.out / name / "recovery.csv", index=False)
        worst = table.loc[table["z"].abs().idxmax()]
        inside = table["true"].between(table["q025"], table["q975"]).sum()
        row = {"variant": name, "parameters": len(table), "in_95%": inside}
        rows.append(row | {"worst": worst["quantity"], "z": worst["z"]} | effort(fit))
        pd.DataFrame(rows).to_csv(args.out / "recovery.csv", index=False)
        for rival in RIVALS.get(name, ()):
            other = saved_fit(args.out / f"{name}-as-{rival}", catalog, synthetic_spec(rival))
            result = sf.compare({name: fit, rival: other}, repair=args.repair)
            lag, error = result.table[["elpd_diff", "dse"]].iloc[1]
            choice = {"mock": name, "rival": rival, "picked": result.ranking[0], "lead": -lag}
            choices.append(choice | {"dse": error, "problems": " ".join(result.problems)})
            pd.DataFrame(choices).to_csv(args.out / "choices.csv", index=False)
    for table in filter(None, (rows, choices)):
        print(f"\n{pd.DataFrame(table).to_string(index=False, float_format='%.3f')}")


if __name__ == "__main__":
    main()
