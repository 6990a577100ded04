"""Time the log posterior and gradient of general marginals, as a ratio to the compiled gamma's.

    python scripts/benchmarks/benchmark_marginals.py [--size 1000]

Each model gives the SFR and the HI of a synthetic survey one kind of marginal, with a correlation
and zeros. The times are CPU times at the models' initial points, which are near the truth.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import pymc as pm

import sfpymc as sf

# Each makes a marginal from its lg peak and a positive number near 1.
MARGINALS: dict[str, Callable[[Any, Any], Any] | None] = {
    "compiled gamma": None,
    "Student-t": lambda peak, a: sf.LgStudentT(nu=4 * a, mu=peak, sigma=0.4 * a),
    "skew-normal": lambda peak, a: sf.LgSkewNormal(mu=peak + 0.3, sigma=0.7 * a, alpha=-3 * a),
    "PyMC's Weibull": lambda peak, a: sf.PyMCMarginal(pm.Weibull, alpha=a, beta=10**peak),
}


def timer(catalog: sf.Catalog, marginal: Callable[[Any, Any], Any] | None) -> timeit.Timer:
    """Return a timer of one evaluation."""
    with pm.Model() as model:
        slope = pm.Normal("slope", [0.6, 0.35])
        peak = pm.Normal("lg_peak", [-0.1, 9.5]) + slope * (catalog.lg_mass[:, None] - 10)
        lg_shape = pm.Normal("lg_shape", shape=2)
        joint = {"correlation": sf.correlation_matrix("correlation", 2), "zero_logit": -1.5}
        population: Any = sf.Population(lg_peak=peak, lg_shape=lg_shape, **joint)
        if marginal:
            marginals = [marginal(peak[:, k], 10 ** lg_shape[k]) for k in range(2)]
            population = sf.GeneralPopulation(marginals, **joint)
        sf.CensoredCopula("measurements", catalog, population)
    flat = sf.inference.FlatModel(model)
    return timeit.Timer(partial(flat.logp_and_gradient(), flat.start), timer=time.process_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000)
    size = parser.parse_args().size
    catalog = sf.synthetic_survey(size).with_variables(["SFR", "MHI"])
    timers = {name: timer(catalog, marginal) for name, marginal in MARGINALS.items()}
    # In turns, so that a change in the machine's load reaches every model.
    rounds = [{name: each.timeit(3) / 3 for name, each in timers.items()} for _ in range(8)]
    best = pd.DataFrame(rounds).min()
    table = pd.DataFrame({"ms": 1e3 * best, "ratio": best / best["compiled gamma"]})
    print(f"logp and gradient, {size:,} galaxies\n{table.to_string(float_format='%.2f')}")


if __name__ == "__main__":
    main()
