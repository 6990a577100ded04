"""Do the intervals of `regress`, with no options, hold the truth? Is its slope less biased?

It fits synthetic data sets, made with NumPy alone. Their true x is skewed, its errors reach its
spread, and up to 80% of y are upper limits. Some have 15 points, no scatter, or 5% outliers.

    python scripts/studies/calibrate_regress.py --out results/regress --linmix path/to/linmix

An interrupted run continues where it stopped.
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

import sfpymc as sf
from sfpymc._summary import summarize

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from linmix_peer import linmix_draws, load_linmix

SIZES = (15, 60, 300)
LIMITS = (0.0, 0.4, 0.8)
SCATTERS = ("Gaussian", "Gaussian", "Gaussian", "zero", "5% outliers")
QUANTITIES = ("slope", "intercept", "scatter")
LINMIX_STEPS = 2500


def make_points(index: int, seed: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arguments of `regress` for one data set, and its design and truth."""
    rng = np.random.default_rng([seed, index])
    n = SIZES[index % 3]
    share = LIMITS[index // 3 % 3]
    kind = SCATTERS[index % 5]
    shape = rng.uniform(1, 4)  # a skewness of 1 to 2, to either side
    true_x = rng.choice([-1, 1]) * (rng.gamma(shape, size=n) - shape) / np.sqrt(shape)
    slope = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
    intercept = rng.normal()
    scatter = 0.0 if kind == "zero" else rng.uniform(0.2, 1)
    widths = np.where((rng.random(n) < 0.05) & (kind == "5% outliers"), rng.uniform(4, 10), 1.0)
    true_y = intercept + slope * true_x + scatter * widths * rng.standard_normal(n)

    noise = rng.uniform(0.1, 1)
    x_error = noise * rng.uniform(0.6, 1.4, n)
    y_error = rng.uniform(0.1, 0.4) * rng.uniform(0.6, 1.4, n)
    x = true_x + x_error * rng.standard_normal(n)
    y = true_y + y_error * rng.standard_normal(n)
    # Each point has its own depth, and the survey's overall depth gives the share of limits.
    depth = 0.3 * rng.standard_normal(n)
    limit = depth + (np.quantile(y - depth, share) if share else -np.inf)
    points = {"x": x, "y": np.maximum(y, limit), "x_error": x_error, "y_error": y_error}
    design = {
        "size": n,
        "limits": share,
        "kind": kind,
        "x_errors": "large" if noise > 0.55 else "small",
    }
    truth = {"slope": slope, "intercept": intercept, "scatter": scatter}
    return points | {"y_upper": y < limit}, design | {"truth": truth}


def by_regress(points: dict[str, np.ndarray], index: int) -> dict[str, Any]:
    """Fit with `regress`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)
        fit = sf.regress(**points, seed=index, progress=False)
    return {
        "summary": fit.summary().set_index("quantity").loc[list(QUANTITIES)].T.to_dict(),
        "converged": fit.converged,
        "inadequate": fit.adequate is False,
        "by_nuts": fit.tree.attrs["sampler"] == "nuts",
        "heavy_tails": fit.regression.heavy_tails,
        "changing": fit.regression.changing_scatter,
        "mixture": fit.regression.predictors == "mixture",
    }


def by_linmix(linmix: ModuleType, points: dict[str, np.ndarray], index: int) -> dict[str, Any]:
    """Fit with linmix."""
    draws = linmix_draws(linmix, points, steps=LINMIX_STEPS, seed=index)
    return {"summary": summarize(draws).set_index("quantity").T.to_dict()}


def results(method: Callable, folder: Path, count: int, seed: int) -> pd.DataFrame:
    """Return a row for each data set, fitting those that the folder does not have yet."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for index in range(count):
        points, design = make_points(index, seed)
        path = folder / f"{seed}-{index}.json"
        if not path.exists():
            start = time.process_time()
            found = method(points, index) | {"cpu_s": time.process_time() - start}
            path.with_suffix(".part").write_text(json.dumps(found))
            path.with_suffix(".part").replace(path)
        found = json.loads(path.read_text())
        truth = design.pop("truth")
        rows.append(design | scores(found.pop("summary"), truth) | found)
    return pd.DataFrame(rows)


def scores(summary: dict[str, dict[str, float]], truth: dict[str, float]) -> dict[str, float]:
    """Return which intervals hold the truth, and the slope's error as a share of the slope."""
    found = {"slope error": summary["slope"]["median"] / truth["slope"] - 1}
    for name, true in truth.items():
        for level, low, high in ((68, "q16", "q84"), (95, "q025", "q975")):
            is_held = summary[name][low] <= true <= summary[name][high]
            # No interval of a positive number can hold a scatter of 0.
            found[f"{name} {level}"] = float(is_held) if true else np.nan
    return found


def table(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return the means of some columns and the slope's errors: overall, and by design."""
    groups = {"all": rows}
    for key in ("size", "limits", "kind", "x_errors"):
        groups |= {f"{key} {value}": part for value, part in rows.groupby(key)}
    return pd.DataFrame(
        {
            name: {
                "sets": len(part),
                **part[columns].astype(float).mean(),
                "median bias": part["slope error"].median(),
                "mean bias": part["slope error"].mean(),
                "its error": part["slope error"].sem(),
                "median |error|": part["slope error"].abs().median(),
            }
            for name, part in groups.items()
        }
    ).T


def main() -> None:
    """Run the study, and print its tables."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", type=int, default=270)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--linmix", type=Path, help="the folder that holds linmix.py")
    parser.add_argument("--linmix-sets", type=int, default=225)
    options = parser.parse_args()
    coverage = [f"{name} {level}" for name in QUANTITIES for level in (68, 95)]

    def show(title: str, rows: pd.DataFrame, columns: list[str]) -> None:
        print(f"\n{title}\n{table(rows, columns).round(3).to_string()}", flush=True)

    ours = results(by_regress, options.out / "regress", options.sets, options.seed)
    checks = ["converged", "inadequate", "by_nuts", "heavy_tails", "changing", "mixture", "cpu_s"]
    show("regress", ours, coverage + checks)
    if options.linmix:
        count = min(options.linmix_sets, options.sets)
        method = partial(by_linmix, load_linmix(options.linmix))
        theirs = results(method, options.out / "linmix", count, options.seed)
        show("linmix", theirs, [*coverage, "cpu_s"])
        show("regress, on the same sets", ours[:count], coverage)


if __name__ == "__main__":
    main()
