"""Time the log posterior and its gradient with correlated errors, against LEO-Py's value alone.

    uv run --group bench python scripts/benchmarks/benchmark_correlated.py [--size 500]

The galaxies are synthetic, with the paper's model and linear errors. Both codes get the same ones.
The times are CPU times. Ours are at the mode, with the nodes that a fit would use. LEO-Py has no
shared errors, so the distance is timed against its value with independent errors.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from _benchmark_inputs import sampled_function
from _timing import cpu_seconds
from leopy_peer import leopy_likelihood

import sfpymc as sf
from sfpymc.catalog import ErrorCorrelation, Kind, SharedError
from sfpymc.model import DEMO_PARAMETERS

FLOOR = 200
POWERS = {"mass": 2, "SFR": 2, "MHI": 2, "MH2": 2}
CASES: dict[str, dict[str, list]] = {
    "independent errors": {},
    "SFR and MH2 correlated by 0.5": {
        "error_correlations": [ErrorCorrelation(("SFR", "MH2"), 0.5)]
    },
    "SFR and MHI correlated by 0.5": {
        "error_correlations": [ErrorCorrelation(("SFR", "MHI"), 0.5)]
    },
    "a distance error of 15%": {"shared_errors": [SharedError("distance", 0.065, POWERS)]},
}


def survey(size: int, errors: dict[str, list]) -> sf.Catalog:
    """Return a synthetic survey with these further errors, and every entry's threshold."""
    design = sf.synthetic_survey(size)
    data = design.measurements
    kind = np.where(data.kind == Kind.MISSING, Kind.MISSING, Kind.UPPER_LIMIT)
    thresholds = replace(data, value=data.error * [1, 5, 3], kind=kind)
    return sf.model.simulate(
        replace(design, measurements=thresholds, **errors), DEMO_PARAMETERS, seed=1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=500)
    size = parser.parse_args().size
    parameters = {name: np.array(value) for name, value in DEMO_PARAMETERS.items()}
    rows = {}
    for name, errors in CASES.items():
        catalog = survey(size, errors)
        galaxies = sf.model.population(
            sf.ModelSpec(), parameters, sf.model.Predictors(catalog.lg_mass)
        )
        ours = cpu_seconds(sampled_function(catalog), number=10, repeat=10)
        peer = cpu_seconds(leopy_likelihood(catalog, galaxies), number=1, repeat=2)
        rows[name] = {"ours, ms": 1e3 * ours, "LEO-Py, ms": 1e3 * peer, "ratio": peer / ours}
    table = pd.DataFrame(rows).T
    print(f"{size:,} synthetic galaxies. With correlated errors the floor is {FLOOR}×.")
    print(table.to_string(float_format="%.1f"))


if __name__ == "__main__":
    main()
