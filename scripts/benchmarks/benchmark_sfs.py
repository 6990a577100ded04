"""Time `SFSFinder` against the paper's recipe in scikit-learn, and both finders at scale.

    python scripts/benchmarks/benchmark_sfs.py eagle_centrals.csv [--large]

Without a table it uses a synthetic one of EAGLE's size. Times are CPU seconds on one thread.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from _timing import peak_mb
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from sfpymc import sfs

BOOTSTRAPS = 100


def cpu_seconds(work: Callable[[], object]) -> float:
    with threadpool_limits(1):
        start = time.process_time()
        work()
        return time.process_time() - start


def plain_recipe(lg_mass: np.ndarray, lg_sfr: np.ndarray, *, choose_again: bool) -> None:
    """Fit each bin and its replicates with GaussianMixture at its default tolerance."""
    rng = np.random.default_rng(0)

    def best(values: np.ndarray, sizes: list[int]) -> GaussianMixture:
        fits = [GaussianMixture(k, random_state=0).fit(values) for k in sizes]
        return min(fits, key=lambda fit: fit.bic(values)) if len(fits) > 1 else fits[0]

    number = np.floor(lg_mass / 0.2)
    for b in np.unique(number):
        values = (lg_sfr - lg_mass)[(number == b) & (lg_sfr >= -4), None]
        if len(values) > 100:
            k = best(values, [1, 2, 3]).n_components
            for _ in range(BOOTSTRAPS):
                best(rng.choice(values, len(values)), [1, 2, 3] if choose_again else [k])


def synthetic(n: int) -> sfs.Sample:
    table = sfs.mock_sequence(n, mass_range=(8.0, 11.2), seed=1)
    return sfs.Sample(*sfs.Units().to_logs(table["Mstar"], table["SFR"]))


def sequence_at_scale(n: int) -> str:
    sfs.compare({"warm-up": synthetic(5000)})
    sample = synthetic(n)
    seconds = cpu_seconds(lambda: sfs.compare({"mock": sample}).analyses["mock"].galaxies())
    return f"{n:>12,} galaxies: {seconds:6.2f} s, peak {peak_mb() / 1e3:.2f} GB"


def groups_at_scale(size: float) -> str:
    mock = sfs.mock_haloes(size, seed=1)
    box = sfs.Box(mock[["x", "y", "z"]], size, velocity=mock["vz"])
    seconds = cpu_seconds(lambda: sfs.find_groups(mock["lg_mass"], box))
    return f"{len(mock):>12,} galaxies: {seconds:6.2f} s, peak {peak_mb() / 1e3:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="a table with linear Mstar and SFR")
    parser.add_argument("--large", action="store_true", help="add a million galaxies in groups")
    args = parser.parse_args()
    sample = (
        sfs.read_sample(args.table, mass="Mstar", sfr="SFR") if args.table else synthetic(17224)
    )
    data = sample.lg_mass, sample.lg_sfr

    finder = sfs.SFSFinder(n_bootstrap=BOOTSTRAPS).fit(*data)  # compiles the kernel
    ours = np.median([cpu_seconds(lambda: finder.fit(*data)) for _ in range(5)])
    print(f"{args.table or 'Synthetic'}: {len(data[0]):,} galaxies, {BOOTSTRAPS} bootstraps")
    print(f"  {'SFSFinder':<54}{ours:6.2f} s")
    for again, text in (True, "choosing k in each replicate, as we do"), (False, "keeping k"):
        peer = cpu_seconds(lambda again=again: plain_recipe(*data, choose_again=again))
        print(f"  {'scikit-learn, ' + text:<54}{peer:6.2f} s  {peer / ours:4.0f}x")

    # A fresh process for each size, so that its peak memory is its own.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        print("The sequence and each galaxy's memberships, synthetic")
        print(*pool.map(sequence_at_scale, [10**6, 10**7]), sep="\n")
        print("Groups in a periodic box, synthetic")
        print(*pool.map(groups_at_scale, [116, 250] if args.large else [116]), sep="\n")


if __name__ == "__main__":
    main()
