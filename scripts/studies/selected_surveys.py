"""Does `fit`, given only a survey's selection, recover the population that it was drawn from?

It fits synthetic surveys that keep 10% to 80% of their galaxies, of one and of three variables, and
counts how often the 95% intervals hold the truth. It also makes a quick fit of each that ignores
the selection, with a model of its own choice.

    python scripts/studies/selected_surveys.py --out results/selected

An interrupted run continues where it stopped, and several runs can share one folder.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _studies import resumed
from _surveys import Survey, make_selected_survey
from defaults import covered, share, summary_row

import sfpymc as sf
from sfpymc.inference.diagnostics import INTERRUPTED
from sfpymc.model.alternatives import Headlines
from sfpymc.model.choosing import choose


def catalog_of(survey: Survey) -> sf.Catalog:
    """The survey's galaxies, with their selection."""
    table = survey.table
    names = [name for name in ("MHI", "SFR", "MH2") if name in table]
    columns: dict[str, Any] = {name: {} for name in names}
    table = table.assign(limit=10 ** table["lg_limit"])
    columns["MHI"] = {"selected_above": "limit", "selection_width": survey.design["width"]}
    return sf.read_catalog(table, columns=columns)


def study(index: int, seed: int, count: int) -> dict[str, Any]:
    """Fit one survey, and return what the study counts."""
    survey = make_selected_survey(index, seed, count)
    catalog = catalog_of(survey)
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = sf.fit(catalog, seed=index, progress=False)
    if INTERRUPTED in fit.problems:
        raise KeyboardInterrupt
    cpu = time.process_time() - start
    summary = sf.analysis.summary(fit).set_index("quantity")
    added = fit.allowance.reindex(summary.index, fill_value=0.0)
    truth = {summary_row(name, fit.spec): true for name, true in survey.truth.items()}
    return survey.design | {
        "index": index,
        "cpu_s": cpu,
        "evaluations": fit.diagnostics["evaluations"],
        "model": fit.candidates["model"][0],
        "problems": fit.problems,
        "adequate": fit.adequate,
        "covered": covered(summary, truth),
        "covered_by_draws": covered(summary - added, truth),
        "error": {name: summary["median"][name] - true for name, true in truth.items()},
        "sd": {name: summary["sd"][name] for name in truth},
        **ignoring(replace(catalog, selection=None), survey.truth),
    }


def ignoring(catalog: sf.Catalog, truth: dict[str, float]) -> dict[str, Any]:
    """The errors and the coverage of a quick fit that knows nothing of the selection."""
    found = Headlines.of(choose(catalog).modes[0])
    quantities = ("lg_peak", "peak_slope", "scatter_up", "scatter_down")
    errors = {}
    is_covered = {}
    for quantity, draws in zip(quantities, found, strict=True):
        for name, own in zip(catalog.variables, draws.T, strict=True):
            row = f"{quantity}[{name}]"
            errors[row] = float(own[0] - truth[row])
            is_covered[row] = bool(abs(errors[row]) < 1.96 * own.std())
    return {"error_ignoring": errors, "covered_ignoring": is_covered}


def report(table: pd.DataFrame) -> None:
    def pooled(column: str, quantity: str, variable: str = "") -> pd.Series:
        pairs = (pair for row in table[column] for pair in row.items())
        return pd.Series([x for name, x in pairs if quantity in name and variable in name])

    print(
        f"\n{len(table)} surveys of {table['variables'].iloc[0]} variables, with "
        f"{table['size'].min()} to {table['size'].max()} galaxies, which are "
        f"{table['kept'].min():.0%} to {table['kept'].max():.0%} of all"
    )
    print(f"Converged: {share(table['problems'].str.len() == 0)}")
    print(f"Verdicts that fail the chosen model: {share(table['adequate'].eq(False))}")
    print(f"Median CPU time: {table['cpu_s'].median():.0f} s")
    for quantity in ("lg_peak", "slope", "scatter"):
        print(f"95% intervals with the true {quantity}:")
        for column in ("covered", "covered_by_draws", "covered_ignoring"):
            print(f"  {column}: {share(pooled(column, quantity))}")
        print(f"  covered, for MHI alone: {share(pooled('covered', quantity, 'MHI'))}")
        for column in ("error", "error_ignoring", "sd"):
            print(f"  median {column} for MHI: {np.median(pooled(column, quantity, 'MHI')):+.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results/selected"))
    parser.add_argument("--surveys", type=int, default=50)
    parser.add_argument("--variables", type=int, nargs="+", default=[1, 3], choices=[1, 2, 3])
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for count in arguments.variables:
        paths = [
            arguments.out / f"{arguments.seed}-{count}-{i}.json" for i in range(arguments.surveys)
        ]
        report(resumed(paths, lambda index, count=count: study(index, arguments.seed, count)))


if __name__ == "__main__":
    main()
