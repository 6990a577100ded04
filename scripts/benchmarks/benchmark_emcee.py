"""Time emcee on one rank and two, against LEO-Py and NUTS, and project it to 864 ranks.

    uv run --group bench python scripts/benchmarks/benchmark_emcee.py TABLE [--fits] [--moves]

Without a table it uses a synthetic survey. Times are wall-clock: use a quiet machine.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
from _timing import command_line, seconds
from leopy_peer import leopy_likelihood

import sfpymc as sf
from sfpymc.inference import Emcee, read_checkpoint

PAPER = Emcee(preset="paper")
PAPERS_RANKS = 864
WALKERS = 64
MPIEXEC = [str(Path(sys.executable).with_name("mpiexec")), "-n"]

# One position out and one value back, about a millisecond's work; prints the time beyond the work.
EXCHANGE = """
import time, numpy as np
from sfpymc.inference.ensemble.ranks import Communicator
communicator = Communicator.launched()
blocks = np.zeros((2, 27))
times = []
for _ in range(500):
    start = time.perf_counter()
    communicator.scatter(blocks if communicator.is_first else None, 27)
    end = time.perf_counter() + 1e-3
    while time.perf_counter() < end: pass
    communicator.gather(np.zeros(2))
    times.append(time.perf_counter() - start - 1e-3)
if communicator.is_first: print(np.mean(times[10:]))
"""


def seconds_a_step(table: Path, ranks: int, duration: float) -> float:
    """Watch the checkpoint of the real command, so that its start and end do not count."""
    out = table.with_name(f"ranks-{ranks}")
    arguments = ["fit", table, "--out", out, "--sampler", "emcee", "--walkers", WALKERS]
    arguments += ["--model", "feldmann2020", "--errors", "as-quoted"]
    arguments += ["--steps", 10**6, "--seed", 1]
    command = [*MPIEXEC, str(ranks), *command_line(arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        try:
            while not (out / "checkpoint.bin").exists():
                if job.poll() is not None:
                    sys.exit("The fit ended early.")
                time.sleep(0.2)
            first = read_checkpoint(out).sizes["draw"]
            start = time.perf_counter()
            time.sleep(duration)
            return (time.perf_counter() - start) / (read_checkpoint(out).sizes["draw"] - first)
        finally:
            job.kill()


def serial_seconds() -> float:
    """The first rank's own work a step at the paper's size, on a nearly free posterior.

    An upper bound: it includes those evaluations, and putting a failed chain's draws together.
    """
    with pm.Model() as model:
        pm.Normal("x", shape=26)
    times = []  # the first compiles
    lengths = (1, 20, 320)
    for steps in lengths:
        start = time.perf_counter()
        sf.fit(model, sampler="emcee", preset="paper", steps=steps, threads=1, seed=1)
        times.append(time.perf_counter() - start)
    return (times[2] - times[1]) / (lengths[2] - lengths[1])


def scaling(catalog: sf.Catalog, duration: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.csv"
        catalog.to_frame().to_csv(table, index=False)
        one, two = (seconds_a_step(table, ranks, duration) for ranks in (1, 2))
    print(f"A step of {WALKERS} walkers: {1e3 * one:.1f} ms on 1 rank, {1e3 * two:.1f} ms on 2")
    print(f"Speed-up on 2 ranks: {one / two:.2f}")

    spec = sf.ModelSpec().for_catalog(catalog)
    predictors = sf.model.Predictors.of(catalog, spec)
    parameters = {name: np.array(value) for name, value in sf.model.DEMO_PARAMETERS.items()}
    peer = seconds(leopy_likelihood(catalog, sf.model.population(spec, parameters, predictors)), 2)
    ours = one / WALKERS
    evaluations = PAPER.walkers * PAPER.steps
    print(f"\nThe paper's {evaluations / 1e6:.1f} million evaluations")
    for name, each in (("sfpymc", ours), ("LEO-Py", peer)):
        print(f"  {name}: {1e3 * each:.2f} ms each, {each * evaluations / 3600:,.1f} core-hours")
    print(f"  ratio: {peer / ours:.0f}")

    serial = serial_seconds()
    message = float(subprocess.check_output([*MPIEXEC, "2", sys.executable, "-c", EXCHANGE]))
    print(f"\nMeasured: {1e3 * serial:.1f} ms serial a step, {1e6 * message:.0f} µs an exchange")
    print("PROJECTION, not a measurement, of the paper's steps, with messages along a binary tree")
    print("   ranks   minutes   speed-up")
    times = {}
    for ranks in (1, 2, 16, 48, 108, 216, 432, PAPERS_RANKS):
        half = math.ceil(PAPER.walkers / 2 / ranks) * ours + math.ceil(math.log2(ranks)) * message
        times[ranks] = (serial + 2 * half) * PAPER.steps
        print(f"{ranks:8}{times[ranks] / 60:10.1f}{times[1] / times[ranks]:11.1f}")


def whole_fits(catalog: sf.Catalog) -> None:
    print(
        "\nWhole fits of the paper's model on all cores, with the least bulk ESS of any parameter"
    )
    for sampler in ("nuts", "emcee"):
        start = time.perf_counter()
        fit = sf.fit(catalog, "feldmann2020", sampler=sampler, seed=1)
        elapsed = time.perf_counter() - start
        ess = min(az.ess(draws) for draws in fit.quantities().values())
        print(f"  {sampler}: {elapsed:.0f} s, ESS {ess:.0f}, {ess / elapsed:.1f}/s. {fit.verdict}")


def moves(catalog: sf.Catalog, steps: int) -> None:
    """Compare moves by the decay over 40 steps, which a chain too short for its own time shows."""
    print("\nAutocorrelation time of the median and the slowest coordinate, from lag 40")
    for name in ("learned", "de", "stretch"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "chain"
            sf.fit(
                catalog,
                "feldmann2020",
                sampler="emcee",
                moves=name,
                steps=steps,
                seed=1,
                checkpoint=path,
            )
            x = read_checkpoint(path)["position"].values[:, steps // 2 :]
            rho = 1 - ((x[:, 40:] - x[:, :-40]) ** 2).mean((0, 1)) / (2 * x.var((0, 1)))
        times = -2 * 40 / np.log(rho.clip(1e-3))
        print(f"  {name}: {np.median(times):.0f}, {times.max():.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?")
    parser.add_argument("--seconds", type=float, default=6, help="to watch each number of ranks")
    parser.add_argument("--fits", action="store_true", help="ESS a second; takes minutes")
    parser.add_argument("--moves", action="store_true", help="compare the moves; takes minutes")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)
    paper = {"mass_range": (9, 11), "select": {"in_C18": True}, "errors": "as-quoted"}
    catalog = sf.read_catalog(options.table, **paper) if options.table else sf.synthetic_survey()
    print(f"{len(catalog):,} galaxies of {catalog.source}")
    scaling(catalog, options.seconds)
    if options.fits:
        whole_fits(catalog)
    if options.moves:
        moves(catalog, 400)


if __name__ == "__main__":
    main()
