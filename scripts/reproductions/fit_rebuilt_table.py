"""Fit the table that `join_xgass` rebuilds from the surveys, beside the published table's fit.

    python scripts/reproductions/fit_rebuilt_table.py FOLDER

FOLDER holds xGASS_representative_sample.fits and xCOLDGASS_PubCat.fits.
"""

import argparse
from pathlib import Path

import pandas as pd
from _paper import read_sample

import sfpymc as sf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    table = sf.catalog.join_xgass(
        folder / "xGASS_representative_sample.fits", folder / "xCOLDGASS_PubCat.fits"
    )
    rebuilt = sf.fit(read_sample(table, "representative"), "feldmann2020", seed=1)
    fits = {"rebuilt": rebuilt, "published": sf.analysis.shipped_fit()}
    medians = {name: fit.summary().set_index("quantity")["median"] for name, fit in fits.items()}
    slopes = pd.DataFrame(medians).filter(like="peak_slope", axis=0)
    slopes["difference"] = slopes["rebuilt"] - slopes["published"]
    print(rebuilt.verdict, slopes.to_string(float_format="%.3f"), sep="\n")


if __name__ == "__main__":
    main()
