"""Does `fit`, with no options, give the right answer and know when a model is wrong?

It fits synthetic surveys of many kinds, and counts how often the 95% intervals hold the truth, how
often the paper's structure is kept where it is true, and how often the verdict fails. For each
survey of 500 or more galaxies it also judges two wrong models: the chosen one with its peak, or its
scatter, held 0.15 dex from the truth. Those two are quick fits at the mode.

    python scripts/studies/defaults.py --out results/defaults

An interrupted run continues where it stopped, and several runs can share one folder.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _studies import resumed
from _surveys import make_survey
from scipy.optimize import brentq

import sfpymc as sf
from sfpymc.inference import adequacy
from sfpymc.inference.diagnostics import INTERRUPTED
from sfpymc.model.mode import find_modes

WRONG_BY = 0.15  # dex


def study(index: int, seed: int) -> dict[str, Any]:
    """Fit one survey, and return what the study counts."""
    survey = make_survey(index, seed)
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = sf.fit(sf.read_catalog(survey.table), seed=index, progress=False)
    if INTERRUPTED in fit.problems:
        raise KeyboardInterrupt
    cpu = time.process_time() - start
    summary = sf.analysis.summary(fit).set_index("quantity")
    added = fit.allowance.reindex(summary.index, fill_value=0.0)
    truth = {summary_row(name, fit.spec): true for name, true in survey.truth.items()}
    result = survey.design | {
        "index": index,
        "cpu_s": cpu,
        "model": fit.candidates["model"][0],
        "problems": fit.problems,
        "adequate": fit.adequate,
        "keeps_paper": not fit.spec.chosen("lognormal") and fit.spec.zeros == "joint",
        "covered": covered(summary, truth),
        "covered_by_draws": covered(summary - added, truth),
        "z": {n: (summary["median"][n] - true) / summary["sd"][n] for n, true in truth.items()},
    }
    if survey.design["size"] >= 500:
        offset = WRONG_BY * (-1) ** index
        peak = survey.truth["lg_peak[SFR]"] + offset
        scatter = (survey.truth["scatter_up[SFR]"] + survey.truth["scatter_down[SFR]"]) / 2 + offset
        result["wrong_peak_fails"] = fails_with(fit, "lg_peak[SFR]", peak)
        result["wrong_scatter_fails"] = fails_with(fit, "lg_shape[SFR]", lg_shape_for(fit, scatter))
    return result


def summary_row(name: str, spec: sf.ModelSpec) -> str:
    """The summary's row for a true value. The slope of a bending sequence is the local one."""
    bends = [f"peak_slope[{variable}]" for variable in spec.chosen("bending")]
    return name.replace("peak_slope", "local_slope") if name in bends else name


def covered(summary: pd.DataFrame, truth: dict[str, float]) -> dict[str, bool]:
    """Whether each 95% interval holds its true value."""
    return {n: bool(summary["q025"][n] <= x <= summary["q975"][n]) for n, x in truth.items()}


def lg_shape_for(fit: sf.Fit, scatter: float) -> float:
    """The shape at which the mean of the SFR's scatter up and down has this value."""
    family = fit.spec.families["SFR"]
    return brentq(lambda lg_shape: np.mean(family(0.0, lg_shape).scatter()) - scatter, -2, 4)


def fails_with(fit: sf.Fit, name: str, value: float) -> bool:
    """Whether the verdict fails the chosen model when one parameter is held at a value."""
    spec = fit.spec.replace(priors={name: {"distribution": "Fixed", "value": value}})
    draws = find_modes(fit.catalog, spec)[0].draws(adequacy.draws_needed(fit.catalog, spec))
    return adequacy.judge(fit.catalog, spec, draws).adequate is False


def share(flags: pd.Series) -> str:
    return f"{flags.sum():.0f} of {len(flags)} ({flags.mean():.1%})"


def report(table: pd.DataFrame) -> None:
    print(f"{len(table)} surveys, of {table['size'].min()} to {table['size'].max()} galaxies")
    print(f"Converged: {share(table['problems'].str.len() == 0)}")
    for column, source in (("covered", "the summary"), ("covered_by_draws", "the draws alone")):
        for quantity in ("lg_peak", "slope", "scatter"):
            flags = [x for row in table[column] for name, x in row.items() if quantity in name]
            print(f"95% intervals of {source} with the true {quantity}: {share(pd.Series(flags))}")
    from_paper = table[table["family"] == "paper"]
    print(
        f"Surveys of the paper's form that keep gamma and zeros: {share(from_paper['keeps_paper'])}"
    )
    print(f"Verdicts that fail the chosen model: {share(table['adequate'].eq(False))}")
    for name in ("peak", "scatter"):
        fails = table[f"wrong_{name}_fails"].dropna().astype(bool)
        print(f"Verdicts that fail a wrong {name}: {share(fails)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results/defaults"))
    parser.add_argument("--surveys", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    paths = [arguments.out / f"{arguments.seed}-{i}.json" for i in range(arguments.surveys)]
    report(resumed(paths, lambda index: study(index, arguments.seed)))


if __name__ == "__main__":
    main()
