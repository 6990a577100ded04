"""Remake the fits in sfpymc/analysis/fits from Feldmann's (2020) Supplementary Data 5.

    python scripts/reproductions/make_shipped_fits.py feldmann2020.csv
    python scripts/reproductions/make_shipped_fits.py --saved FOLDER

With --saved, FOLDER/representative and FOLDER/extended are fits that have already been run.
"""

import argparse
from pathlib import Path

from _paper import SAMPLES, read_sample

import sfpymc as sf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("table", nargs="?")
    source.add_argument("--saved", type=Path)
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parents[2] / "sfpymc/analysis/fits"
    )
    options = parser.parse_args()
    for name in SAMPLES:
        if options.saved:
            fit = sf.load(options.saved / name)
        else:
            fit = sf.fit(read_sample(options.table, name), "feldmann2020", seed=1)
        if not fit.converged:
            raise SystemExit(f"{name}: {fit.verdict}")
        path = options.out / f"{name}.nc"
        sf.analysis.without_galaxies(fit, draws=800).save(path, overwrite=True)
        print(f"{path}: {path.stat().st_size / 1000:.0f} kB. {fit.verdict}")


if __name__ == "__main__":
    main()
