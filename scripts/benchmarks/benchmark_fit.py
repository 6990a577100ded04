"""Time the likelihood and the whole `fit` command against LEO-Py, on the paper's 1,012 galaxies.

    uv run --group bench python scripts/benchmarks/benchmark_fit.py feldmann2020.csv

evaluation: the log posterior and its gradient, as NUTS calls it, on one thread.
command: `sfpymc fit` of the paper's model with errors as quoted, with five seeds.
cold: what empty compile caches add to that command, three times.
large: `sfpymc fit` with no options, of a mock of xGASS with --size galaxies, for each of --seeds.
small: `sfpymc fit` with no options, of two small synthetic tables that constrain little.
scaling: time and memory for 1e2 to 1e5 synthetic galaxies, each size in a process of its own.

A shared machine's speed drifts, so LEO-Py is timed just before and just after each command.
"""

import argparse
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from timeit import repeat

import numpy as np
import pandas as pd
from _benchmark_inputs import sampled_function, timed_fit
from _timing import peak_mb, seconds, timed_command
from leopy_peer import leopy_likelihood

import sfpymc as sf
from sfpymc.likelihood import Population

type Peer = Callable[[], object]

PARTS = ("evaluation", "command", "cold", "large", "small", "scaling")
HEADLINES = [f"peak_slope[{name}]" for name in ("SFR", "MHI", "MH2")]
HEADLINES += ["scatter_up[SFR]", "scatter_down[SFR]", "scatter_up[MH2]"]


def typical_population(catalog: sf.Catalog, **changes: None) -> Population:
    """The galaxies' populations at the medians of the shipped fit."""
    fit = sf.analysis.shipped_fit()
    medians = {name: np.median(draws, axis=0) for name, draws in fit.draws().items()}
    galaxies = sf.model.population(fit.spec, medians, sf.model.Predictors(catalog.lg_mass))
    return replace(galaxies, correlation=medians["correlation"], **changes)


def beside[T](peer: Peer, job: Callable[[], T], repeats: int = 3) -> tuple[T, float]:
    """Return a job's result, and the median time of the peer just before and after it."""
    before = repeat(peer, number=1, repeat=repeats)
    result = job()
    return result, median(before + repeat(peer, number=1, repeat=repeats))


def evaluation(catalog: sf.Catalog, peer: Peer) -> None:
    job = partial(seconds, sampled_function(catalog), 500)
    ours, theirs = np.transpose([beside(peer, job, 1) for _ in range(7)])
    print(
        f"logp and gradient: {1e3 * median(ours):.2f} ms, {median(theirs / ours):.0f}× "
        f"LEO-Py's value alone, which takes {median(theirs):.2f} s"
    )
    galaxies = typical_population(catalog, zero_logit=None)
    exact = sf.likelihood.log_likelihood(catalog.measurements, galaxies)
    difference = leopy_likelihood(catalog, galaxies)() - exact
    print(
        f"LEO-Py less the integral, a galaxy, with no zero component: rms {difference.std():.2f}, "
        f"worst {abs(difference).max():.1f}, above 0.1 for {(abs(difference) > 0.1).sum()}"
    )


def papers_fit(table: Path, seed: int, folder: str, *, cold: bool = False) -> tuple[float, float]:
    """Return the wall time in s and the peak memory in MB of the paper's fit."""
    cuts = ["--mass-range", 9, 11, "--select", "in_C18=True"]
    paper = ["--model", "feldmann2020", "--errors", "as-quoted"]
    out = ["--out", folder, "--overwrite"]
    return timed_command(["fit", table, *cuts, *paper, "--seed", seed, *out], cold=cold)


def report(label: str, took: float, memory: float, fit: sf.Fit, peer: float) -> None:
    print(
        f"{label}: {took:.1f} s = {took / peer:.1f} LEO-Py evaluations, {memory:.0f} MB, "
        f"{fit.diagnostics['evaluations']:,} of ours. {fit.verdict}",
        flush=True,
    )


def command(table: Path, seeds: list[int], peer: Peer) -> None:
    summaries = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            cost, theirs = beside(peer, partial(papers_fit, table, seed, folder))
            fit = sf.load(folder)
            summaries.append(pd.read_csv(Path(folder) / "summary.csv", index_col="quantity"))
        report(f"warm, seed {seed}", *cost, fit, theirs)
    medians = pd.concat([each["median"] for each in summaries], axis=1, keys=seeds)
    print(medians.loc[HEADLINES].to_string(float_format="%.3f"))
    apart = (np.ptp(medians, axis=1) / summaries[0]["sd"])[fit.summary()["quantity"]]
    print(f"Medians differ by at most {apart.max():.2f} sd ({apart.idxmax()}).")


def cold_start(table: Path, peer: Peer) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            ((warm, _), (cold, memory)), theirs = beside(
                peer, lambda: [papers_fit(table, 1, folder, cold=each) for each in (False, True)]
            )
            print(
                f"cold: {cold:.1f} s and {memory:.0f} MB, against {warm:.1f} s. "
                f"It adds {(cold - warm) / theirs:.1f} LEO-Py evaluations.",
                flush=True,
            )


def large(size: int, seeds: list[int]) -> None:
    for seed in seeds:
        catalog = sf.analysis.mock(sf.analysis.shipped_fit(), size, seed=seed).apparent
        peer = leopy_likelihood(catalog, typical_population(catalog))
        found, theirs = beside(peer, partial(timed_fit, catalog.to_frame(), "--seed", seed), 1)
        report(f"{size:,} galaxies, seed {seed}", *found, theirs)


def small(seeds: list[int]) -> None:
    rng = np.random.default_rng(1)
    tight = pd.DataFrame({"lgMstar": rng.uniform(9, 11, 100)})
    for name, peak in (("SFR", 0.0), ("MHI", 9.5)):
        true = peak + 0.6 * (tight["lgMstar"] - 10) + rng.normal(0, 0.05, 100)
        tight[name] = true + rng.normal(0, 0.15, 100)
        tight[f"e_{name}"] = 0.15
    in_dex = {name: {"log": True, "error": f"e_{name}"} for name in ("SFR", "MHI")}
    tables = {
        "400 galaxies with 85% limits": mostly_limits(),
        "100 on a tight relation": sf.read_catalog(tight, columns=in_dex).to_frame(),
    }
    for label, table in tables.items():
        for seed in seeds:
            took, _, fit = timed_fit(table, "--seed", seed)
            evaluations = fit.diagnostics["evaluations"]
            print(f"{label}, seed {seed}: {took:.1f} s, {evaluations:,} of ours. {fit.verdict}")


def mostly_limits() -> pd.DataFrame:
    """Return 400 synthetic galaxies, in which only the top 15% of each variable is detected."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"lgMstar": rng.uniform(9, 11, 400)})
    for name, peak in (("SFR", 0.0), ("MHI", 9.5), ("MH2", 8.9)):
        true = 10 ** (peak + 0.6 * (table["lgMstar"] - 10)) * rng.gamma(1.5, 1 / 1.5, 400)
        table[f"e_{name}"] = true.quantile(0.85) / 3
        table[name] = rng.normal(true, table[f"e_{name}"])
        table = sf.catalog.censor(table, name, sigma=3)
    return table


def one_size(size: int) -> dict[str, float]:
    catalog = sf.synthetic_survey(size)
    flat = sf.inference.FlatModel(sf.build_model(catalog))
    gradient = seconds(partial(flat.logp_and_gradient(), flat.start), 5 + 100_000 // size)
    exact = seconds(partial(sf.log_likelihood, catalog, sf.model.DEMO_PARAMETERS), 1)
    return {
        "galaxies": size,
        "logp and gradient (ms)": 1e3 * gradient,
        "µs a galaxy": 1e6 * gradient / size,
        "log_likelihood (s)": exact,
        "peak memory (MB)": peak_mb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args = parser.parse_args()
    if "scaling" in args.parts:  # first, since a child starts from its parent's peak memory
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            rows = pool.map(one_size, [100, 1000, 10_000, 100_000])
            print(pd.DataFrame(rows).to_string(index=False, float_format="%.2f"))
    catalog = sf.read_catalog(
        args.table, mass_range=(9, 11), select={"in_C18": True}, errors="as-quoted"
    )
    peer = leopy_likelihood(catalog, typical_population(catalog))
    peer()
    if "evaluation" in args.parts:
        evaluation(catalog, peer)
    if "command" in args.parts:
        command(args.table, [1, 2, 3, 4, 5], peer)
    if "cold" in args.parts:
        cold_start(args.table, peer)
    if "large" in args.parts:
        large(args.size, args.seeds)
    if "small" in args.parts:
        small(args.seeds)


if __name__ == "__main__":
    main()
