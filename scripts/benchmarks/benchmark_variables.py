"""Time the likelihood of one to twelve variables, and of six against LEO-Py's.

    uv run --group bench python scripts/benchmarks/benchmark_variables.py

The galaxies are synthetic, and the times are CPU times.

memory: the peak of a process that makes the model of 1e5 galaxies of six variables, and evaluates
    its log posterior and gradient. With --refine it refines the nodes too, as `build_model` does.
peer: the log posterior and its gradient at six variables, as NUTS calls it at the mode, against
    LEO-Py's value alone. Both get the same galaxies.
scaling: the likelihood and its gradient, with the nodes that a fit would use. The last column is
    for log-normal variables that are all detected, with errors in dex.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from _benchmark_inputs import sampled_function
from _timing import cpu_seconds, peak_mb
from leopy_peer import leopy_likelihood

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood import Population
from sfpymc.likelihood.population import flattened
from sfpymc.likelihood.quadrature.checking import improve
from sfpymc.likelihood.quadrature.rules import default_rule
from sfpymc.model import DEMO_PARAMETERS
from sfpymc.model.build import specified_model

PARTS = ("memory", "peer", "scaling")
SIZE = 1000
LOADINGS = (0.92, 0.6, 0.9, 0.8, 0.7, 0.75)  # the correlations are their products, 0.42 to 0.85


def survey(size: int, d: int) -> tuple[sf.Catalog, Population]:
    """Return a catalogue whose variables are like SFR, HI and H2 in turn, and its population.

    One entry in ten is a gap, and about a third of the others are upper limits.
    """
    rng = np.random.default_rng(d)
    like = np.arange(d) % 3
    parameters = {name: np.array(value) for name, value in DEMO_PARAMETERS.items()}
    parameters |= {name: value[like] for name, value in parameters.items() if value.ndim == 1}
    loadings = np.resize(LOADINGS, d)
    parameters["correlation"] = np.where(np.eye(d), 1.0, np.outer(loadings, loadings))
    if d == 1:
        del parameters["correlation"]
    lg_mass = rng.uniform(9, 11, size)
    lg_error = [-0.9, 8.15, 7.95] + (lg_mass[:, None] - 10) * [0.1, 0.4, 0.45]
    error = 10 ** rng.normal(lg_error[:, like], 0.2)
    thresholds = Measurements(error * np.take([1, 5, 3], like), error, Kind.UPPER_LIMIT, False)
    names = tuple(f"y{k + 1}" for k in range(d))
    design = sf.Catalog(names, lg_mass, thresholds.with_gaps(rng.random((size, d)) < 0.1))
    catalog = sf.model.simulate(design, parameters, seed=rng)
    spec = sf.ModelSpec().for_catalog(catalog)
    galaxies = sf.model.population(spec, parameters, sf.model.Predictors(lg_mass))
    return catalog, flattened(galaxies, (size, d))


def memory(refine: bool) -> float:
    catalog, _ = survey(100_000, 6)
    model = sf.build_model(catalog) if refine else specified_model(catalog, None)
    flat = sf.inference.FlatModel(model)
    flat.logp_and_gradient()(flat.start)
    return peak_mb()


def peer() -> None:
    catalog, galaxies = survey(SIZE, 6)
    ours = cpu_seconds(sampled_function(catalog), number=10, repeat=20)
    population = replace(galaxies, correlation=galaxies.correlation[0])
    theirs = cpu_seconds(leopy_likelihood(catalog, population), number=1, repeat=2)
    print(
        f"{SIZE:,} galaxies of six variables: {1e3 * ours:.2f} ms with the gradient, and LEO-Py "
        f"{theirs:.1f} s without. That is {theirs / ours:.0f}× (floor 500×, aim 1500×)."
    )


def scaling() -> None:
    rows = {}
    for d in range(1, 13):
        catalog, galaxies = survey(SIZE, d)
        data = catalog.measurements
        rule = improve(default_rule(data), data, [galaxies]).rule
        lognormal = replace(galaxies, family="lognormal", outlier_fraction=0.0, zero_logit=None)
        in_dex = default_rule(Measurements(lognormal.draw(seed=d), 0.1, Kind.DETECTED, True))
        seconds = partial(cpu_seconds, number=5, repeat=10)
        rows[d] = {
            "limits a galaxy": (data.kind == Kind.UPPER_LIMIT).sum() / SIZE,
            "µs a galaxy": 1e6 * seconds(partial(rule.gradient, galaxies)) / SIZE,
            "Gaussian, µs": 1e6 * seconds(partial(in_dex.gradient, lognormal)) / SIZE,
        }
    table = pd.DataFrame(rows).T.rename_axis("variables")
    print(table.to_string(float_format="%.2f"))
    cost = table["µs a galaxy"]
    print(f"Six variables cost {cost[6] / cost[3]:.1f}× three (at most 3×).")
    print(f"Twelve cost {cost[12] / cost[1]:.0f}× one (at most 144×).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--refine", action="store_true")
    args = parser.parse_args()
    if "memory" in args.parts:  # first, since a child starts from its parent's peak memory
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peak = pool.submit(memory, args.refine).result()
        print(f"1e5 galaxies of six variables take {peak:.0f} MB at most (limit 1500).")
    if "peer" in args.parts:
        peer()
    if "scaling" in args.parts:
        scaling()


if __name__ == "__main__":
    main()
