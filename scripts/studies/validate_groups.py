"""Purity and completeness of the group finder's centrals, on mocks and on ECO DR1.

python scripts/studies/validate_groups.py [ECO_DR1_withradec.csv]
"""

import argparse

import numpy as np
import pandas as pd

from sfpymc import sfs
from sfpymc.catalog import read_table


def score(name: str, found: sfs.Groups, truth: pd.Series, lg_halo_mass: pd.Series) -> dict:
    central = found.galaxies["central"]
    agreed = central & truth
    miss = (found.galaxies["lg_halo_mass"] - lg_halo_mass)[agreed]
    return {
        "sample": name,
        "galaxies": len(truth),
        "true_satellites": 1 - truth.mean(),
        "purity": agreed.sum() / central.sum(),
        "completeness": agreed.sum() / truth.sum(),
        "halo_offset": miss.median(),
        "halo_scatter": np.diff(miss.quantile([0.16, 0.84]))[0] / 2,
        "passes": found.passes,
        "unsettled": found.unsettled,
    }


def mock(name: str, size: float, **settings: float) -> dict:
    galaxies = sfs.mock_haloes(size, seed=1, **settings)
    box = sfs.Box(galaxies[["x", "y", "z"]], size, velocity=galaxies["vz"])
    found = sfs.find_groups(galaxies["lg_mass"], box)
    return score(name, found, galaxies["true_central"], galaxies["true_lg_halo_mass"])


def eco(path: str) -> dict:
    table = read_table(path).frame
    ra = table["RADEG"]
    dec = table["DEDEG"]
    area = np.ptp(ra) * np.degrees(np.ptp(np.sin(np.radians(dec))))
    depth = table["GRPCZ"].min(), table["GRPCZ"].max()
    sky = sfs.Sky(ra, dec, redshift=table["CZ"], is_cz=True, area=area, depth=depth)
    return score("ECO", sfs.find_groups(table["LOGMSTAR"], sky), table["FC"] == 1, table["LOGMH"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eco", nargs="?", help="the ECO DR1 catalogue")
    args = parser.parse_args()
    rows = [
        mock("synthetic, lg M* > 9", 100),
        mock("synthetic, lg M* > 10", 100, min_lg_mass=10),
        mock("synthetic, thrice the subhaloes", 100, subhaloes=0.25),
        *([eco(args.eco)] if args.eco else []),
    ]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
