"""Do guided chains give the posterior that NUTS does, and with how many evaluations?

    python scripts/studies/compare_samplers.py FOLDER [--seeds 8]

FOLDER holds feldmann2020.csv and xGASS_representative_sample.fits. The paper's model is fitted with
the default settings and several seeds by each sampler, and each one's draws are pooled.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _studies import representative_sample, timed_fit

import sfpymc as sf

LEVELS = [0.025, 0.16, 0.5, 0.84, 0.975]


def pooled(catalog: sf.Catalog, sampler: str, seeds: range) -> pd.DataFrame:
    """Return the draws of one fit for each seed, and print what the fits cost."""
    tables = []
    for seed in seeds:
        fit = timed_fit(catalog, sf.ModelSpec(), sampler=sampler, seed=seed)
        evaluations = fit.diagnostics["evaluations"]
        print(
            f"{fit.tree.attrs['sampler']}, seed {seed}: {evaluations:,}. {fit.verdict}", flush=True
        )
        draws = pd.DataFrame({name: x.ravel() for name, x in fit.quantities().items()})
        tables.append(draws.sample(1200, random_state=0))
    return pd.concat(tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=8)
    args = parser.parse_args()
    catalog = representative_sample(args.folder)
    guided, nuts = (pooled(catalog, name, range(args.seeds)) for name in ("auto", "nuts"))
    # The share of the guided draws below each of NUTS's quantiles, less what it should be.
    excess = pd.DataFrame(
        {level: (guided < nuts.quantile(level)).mean() - level for level in LEVELS}
    )
    print(excess.assign(sd_ratio=guided.std() / nuts.std()).to_string(float_format="%.3f"))
    print("Largest difference at each level:", np.abs(excess).max().round(3).to_dict())


if __name__ == "__main__":
    main()
