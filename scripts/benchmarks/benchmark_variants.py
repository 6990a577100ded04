"""Time each variant's log posterior with its gradient, as a ratio to the default model's.

    python scripts/benchmarks/benchmark_variants.py [FOLDER] [--size 1000] [--only NAME ...]

The survey is xGASS, from the FOLDER of compare_variants.py, or else synthetic. The times are CPU
times at the mode, with the rule that a fit would use. The first run on a machine compiles each
variant. --fits times the whole `fit` command instead, by the wall clock and with some seeds.
"""

import argparse
import sys
import time
import timeit
from pathlib import Path

import pandas as pd
from _benchmark_inputs import sampled_function, timed_fit

import sfpymc as sf

# The variants and their sample are those of the studies.
sys.path.append(str(Path(__file__).parents[1] / "studies"))
from _studies import ready_variants, representative_sample, synthetic_spec


def whole_fits(catalog: sf.Catalog, names: list[str], seeds: list[int]) -> None:
    for name in names:
        for seed in seeds:
            options = ["--model", name, "--errors", "as-quoted", "--seed", seed]
            took, _, fit = timed_fit(catalog.to_frame(), *options)
            evaluations = fit.diagnostics["evaluations"]
            print(f"{name}, seed {seed}: {took:.1f} s, {evaluations:,} evaluations", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=[*ready_variants(), "redshift"])
    parser.add_argument("--fits", nargs="+", type=int, metavar="SEED", help="needs FOLDER")
    args = parser.parse_args()
    names = list(dict.fromkeys(["default", *(args.only or ready_variants())]))
    if args.fits:
        whole_fits(representative_sample(args.folder), names, args.fits)
        return
    real = args.folder is not None
    timers = {}
    catalog = representative_sample(args.folder) if real else sf.synthetic_survey(args.size)
    for name in names:
        spec = sf.ModelSpec.read(name) if real else synthetic_spec(name)
        timers[name] = timeit.Timer(sampled_function(catalog, spec), timer=time.process_time)
    # In turns, so that a change in the machine's load reaches every variant.
    rounds = [{name: timer.timeit(10) / 10 for name, timer in timers.items()} for _ in range(15)]
    best = pd.DataFrame(rounds).min()
    table = pd.DataFrame({"ms": 1e3 * best, "ratio": best / best["default"]})
    print(f"logp and gradient, {len(catalog):,} galaxies\n{table.to_string(float_format='%.2f')}")


if __name__ == "__main__":
    main()
