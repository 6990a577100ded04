"""Effective samples a CPU second of `regress` and of linmix, and the whole command's time.

    python scripts/benchmarks/benchmark_regress.py path/to/linmix DATA

The 230 points are the M–σ relation. The larger sets are synthetic, with a skewed x, errors on both
axes, and half of y censored. Each rate is that of the slope, intercept or scatter, whichever is
lowest, over the whole call. linmix keeps the second half of its chains, as it does by default.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import command_line
from arviz_stats.base import array_stats
from linmix_peer import linmix_draws, load_linmix

import sfpymc as sf

sys.path.append(str(Path(__file__).parents[1] / "reproductions"))
from _regressions import Points, m_sigma

LINMIX_STEPS = {230: 10_000, 2000: 4000, 20_000: 1000}  # of each of two chains
WANTED = 400  # effective samples
QUANTITIES = ("slope", "intercept", "scatter")


def synthetic(n: int) -> Points:
    """Return synthetic points."""
    rng = np.random.default_rng(n)
    true_x = rng.gamma(4.0, 0.5, n)
    x_error = rng.uniform(0.2, 0.5, n)
    y_error = rng.uniform(0.1, 0.3, n)
    y = 1 + 1.5 * true_x + np.hypot(0.5, y_error) * rng.standard_normal(n)
    limit = np.median(y) + 0.3 * rng.standard_normal(n)
    x = true_x + x_error * rng.standard_normal(n)
    errors = {"x_error": x_error, "y_error": y_error}
    return {"x": x, "y": np.maximum(y, limit), **errors, "y_upper": y < limit}


def by_regress(points: Points) -> dict[str, np.ndarray]:
    """Return the draws of a fit with no options."""
    fit = sf.regress(**points, seed=1, progress=False)
    if not fit.converged:
        raise SystemExit(fit.verdict)
    return {name: fit.posterior[name].values for name in QUANTITIES}


def measured(sample: Callable[[], dict[str, np.ndarray]]) -> tuple[float, float]:
    """Return a call's effective samples and its CPU seconds."""
    start = time.process_time()
    draws = sample()
    seconds = time.process_time() - start
    return min(array_stats.ess(x, chain_axis=0, draw_axis=1) for x in draws.values()), seconds


def whole_run(command: list[str]) -> tuple[float, float]:
    """Return a program's wall and CPU seconds."""
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=Path(__file__).parent)
    after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def commands(points: Points, linmix: Path, steps: int) -> None:
    """Time `sfpymc regress` with its report, and a script that runs linmix for so many steps."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "points.csv"
        pd.DataFrame(points).to_csv(table, index=False)
        options = [text for name in points for text in (f"--{name.replace('_', '-')}", name)]
        ours = whole_run(command_line(["regress", table, *options, "--out", Path(folder) / "fit"]))
        np.savez(Path(folder) / "points.npz", **points)
        script = (
            "import sys, pathlib, numpy, linmix_peer as peer;"
            "linmix = peer.load_linmix(pathlib.Path(sys.argv[1]));"
            "peer.linmix_draws(linmix, numpy.load(sys.argv[2]), steps=int(sys.argv[3]))"
        )
        arguments = [linmix.resolve(), Path(folder) / "points.npz", steps]
        theirs = whole_run([sys.executable, "-c", script, *map(str, arguments)])
    for clock, own, other in zip(("wall", "CPU"), ours, theirs, strict=True):
        print(
            f"M–σ to {WANTED} effective samples, {clock}: the command {own:.1f} s, "
            f"linmix {other:.1f} s, a ratio of {other / own:.1f}"
        )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("linmix", type=Path, help="the folder that holds linmix.py")
    parser.add_argument("data", type=Path, help="the folder of real catalogues")
    parser.add_argument("--sizes", type=int, nargs="+", choices=LINMIX_STEPS, default=LINMIX_STEPS)
    options = parser.parse_args()
    linmix = load_linmix(options.linmix)
    by_regress(synthetic(30))  # loads the compiled likelihood
    for n in options.sizes:
        points = m_sigma(options.data) if n == 230 else synthetic(n)
        ess, seconds = measured(partial(by_regress, points))
        steps = LINMIX_STEPS[n]
        their_ess, their_seconds = measured(partial(linmix_draws, linmix, points, steps=steps))
        print(
            f"{n:,} points: regress {ess:.0f} in {seconds:.2f} s, linmix {their_ess:.0f} in "
            f"{their_seconds:.1f} s, a ratio of {ess / seconds * their_seconds / their_ess:.0f}",
            flush=True,
        )
        if n == 230:
            commands(points, options.linmix, int(steps * WANTED / their_ess))


if __name__ == "__main__":
    main()
