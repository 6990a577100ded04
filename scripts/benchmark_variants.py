"""Time each variant's log posterior with its gradient, as a ratio to the default model's.

    python scripts/benchmark_variants.py [--size 1000] [--only NAME ...]

The survey is synthetic, and the times are CPU times at the model's initial point. The first run on
a machine compiles each variant. compare_variants.py times whole fits.
"""

import argparse
import time
import timeit
from functools import partial

import pandas as pd
from _studies import ready_variants, synthetic_spec

import sfpymc as sf

VARIANTS = [*ready_variants(), "redshift"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--only", nargs="+", default=VARIANTS, choices=VARIANTS)
    args = parser.parse_args()
    catalog, timers = sf.synthetic_survey(args.size), {}
    for name in dict.fromkeys(["default", *args.only]):
        flat = sf.inference.FlatModel(sf.build_model(catalog, synthetic_spec(name)))
        call = partial(flat.logp_and_gradient(), flat.start)
        call()
        timers[name] = timeit.Timer(call, timer=time.process_time)
    # In turns, so that a change in the machine's load reaches every variant.
    rounds = [{name: timer.timeit(10) / 10 for name, timer in timers.items()} for _ in range(15)]
    best = pd.DataFrame(rounds).min()
    table = pd.DataFrame({"ms": 1e3 * best, "ratio": best / best["default"]})
    print(f"logp and gradient, {args.size:,} galaxies\n{table.to_string(float_format='%.2f')}")


if __name__ == "__main__":
    main()
