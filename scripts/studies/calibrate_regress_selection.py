"""Measure the coverage of `regress` on synthetic samples that are selected on y.

python scripts/studies/calibrate_regress_selection.py --sets 30

The samples are made with NumPy alone. Each is fitted with its selection and without it.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd

import sfpymc as sf

TRUTH = {"slope": 1.0, "intercept": 0.0, "scatter": 0.6}
KINDS = ("flux limit", "x grows with distance", "uniform x, one threshold", "both flux-limited")
X_ERRORS = (0.0, 0.1, 0.4)  # the true x has a spread of about 1
Y_ERROR = 0.15


def malmquist_sample(kind: str, x_error: float, size: int, seed: int) -> dict[str, Any]:
    """Return the arguments of `regress` for the listed part of a synthetic population."""
    rng = np.random.default_rng(seed)
    count = 30 * size
    true_x = rng.normal(size=count)
    threshold = 1.3 + 2 * np.log(rng.random(count)) / 3  # ln D², for an even density
    if kind == "x grows with distance":
        threshold = 0.8 * true_x + rng.normal(0, 0.5, count)
    if kind == "uniform x, one threshold":
        true_x = rng.uniform(-1.7, 1.7, count)
        threshold = np.zeros(count)
    y = TRUTH["intercept"] + TRUTH["slope"] * true_x
    y += np.hypot(TRUTH["scatter"], Y_ERROR) * rng.normal(size=count)
    x = true_x + x_error * rng.normal(size=count)
    arrays = {"x": x, "y": y, "y_selected_above": threshold}
    is_listed = y > threshold
    if kind == "both flux-limited":
        arrays["x_selected_above"] = threshold - 0.5
        is_listed &= x > threshold - 0.5
    listed = {name: values[is_listed][:size] for name, values in arrays.items()}
    return listed | {"x_error": x_error, "y_error": Y_ERROR}


def outcome(points: dict[str, Any], **settings: Any) -> dict[str, float]:
    """Fit one sample. Return each parameter's error, and whether its 95% interval covers."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)
        fit = sf.regress(**points, seed=1, draws=400, progress=False, **settings)
    summary = fit.summary().set_index("quantity")
    found = {
        "converged": fit.converged,
        "adequate": fit.adequate,
        "plain": not (fit.regression.heavy_tails or fit.regression.changing_scatter),
    }
    for name, true in TRUTH.items():
        found[f"{name} covered"] = summary.loc[name, "q025"] < true < summary.loc[name, "q975"]
        found[f"{name} bias"] = summary.loc[name, "median"] - true
    return {name: float(value) for name, value in found.items()}


def main() -> None:
    """Fit every kind of sample, and print the means."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sets", type=int, default=30, help="of each kind and error of x")
    parser.add_argument("--size", type=int, default=300, help="the points in each")
    options = parser.parse_args()
    rows = []
    cases = [(kind, error) for kind in KINDS for error in X_ERRORS] * options.sets
    for seed, (kind, x_error) in enumerate(cases):
        points = malmquist_sample(kind, x_error, options.size, seed)
        unselected = {name: x for name, x in points.items() if "selected" not in name}
        case = {"kind": kind, "x_error": x_error}
        rows.append(case | {"selection": "given"} | outcome(points))
        plain = {"heavy_tails": False, "changing_scatter": False}
        rows.append(case | {"selection": "ignored"} | outcome(unselected, **plain))
    table = pd.DataFrame(rows)
    for by in ([], ["kind"], ["x_error"]):
        means = table.groupby(["selection", *by]).mean(numeric_only=True)
        print(means.drop(columns="x_error", errors="ignore").round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
