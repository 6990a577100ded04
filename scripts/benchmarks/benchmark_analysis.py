"""Time mocks, predictions and the report, each in a fresh process with its peak memory.

    python scripts/benchmarks/benchmark_analysis.py [--fit FOLDER] [--scale 0.1]

The peer for mocks is the plain way to draw true values: SciPy's root finder on the mixture's
distribution function. The report is of --fit, or else of the shipped fit, which has no galaxies.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from _timing import peak_mb
from scipy import special
from scipy.optimize import elementwise

import sfpymc as sf


def plain_mock(fit: sf.Fit, size: int) -> None:
    p = sf.analysis.typical_parameters(fit)
    rng = np.random.default_rng(0)
    shape = 10 ** (p["lg_shape"] + p["shape_slope"] * rng.uniform(-1, 1, (size, 1)))
    level = special.ndtr(rng.multivariate_normal(np.zeros(3), p["correlation"], size))

    def excess(ln_y: np.ndarray, *given: np.ndarray) -> np.ndarray:
        level, a, outlier_shape, mean, f = given
        outliers = special.gammainc(outlier_shape, outlier_shape * np.exp(ln_y) / mean)
        return (1 - f) * special.gammainc(a, a * np.exp(ln_y)) + f * outliers - level

    given = (level, shape, p["outlier_shape"], p["outlier_mean"], p["outlier_fraction"])
    elementwise.find_root(excess, (-60.0, 8.0), args=given, tolerances={"xatol": 1e-5})


def measure(job: str, size: int, source: str) -> tuple[float, float, float]:
    """Return wall seconds, CPU seconds and peak GB, once the compiled code has been loaded."""
    fit = sf.analysis.open_fit(source if job == "report" else "representative")
    sf.analysis.predict(fit, sf.analysis.mock(fit, 10, seed=0).apparent)
    table = sf.analysis.mock(fit, size, seed=1).apparent if job == "predict" else None
    wall = time.perf_counter()
    cpu = time.process_time()
    if job == "mock":
        sf.analysis.mock(fit, size, seed=1)
    elif job == "SciPy's true values":
        plain_mock(fit, size)
    elif job == "predict":
        sf.analysis.predict(fit, table).to_frame()
    else:
        from sfpymc.plots.report import write_report

        with tempfile.TemporaryDirectory() as folder:
            write_report(fit, Path(folder) / "report.html")
    return time.perf_counter() - wall, time.process_time() - cpu, peak_mb() / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", default="representative")
    parser.add_argument("--scale", type=float, default=1.0, help="of the numbers of galaxies")
    options = parser.parse_args()
    jobs = {"mock": 1_000_000, "SciPy's true values": 100_000, "predict": 100_000, "report": 0}
    each = {}
    for job, full in jobs.items():
        size = round(full * options.scale)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            wall, cpu, peak = pool.submit(measure, job, size, options.fit).result()
        label = f"{job}, {size:,} galaxies" if size else "summary and report, imports included"
        print(f"{label:<44}{wall:6.1f} s wall {cpu:6.1f} s CPU {peak:5.2f} GB", flush=True)
        each[job] = wall / max(size, 1)
    print(
        f"A whole mock is {each["SciPy's true values"] / each['mock']:.1f} times as fast as SciPy."
    )


if __name__ == "__main__":
    main()
