"""Fit DustPedia's SFR, HI, H2 and dust together, as the manual's page on many variables does.

    python scripts/reproductions/fit_dustpedia.py FOLDER [--out results/dustpedia]

FOLDER holds dustpedia_cigale.csv, dustpedia_HI.csv and dustpedia_H2.csv: the tables of Nersesian et
al. (2019), De Vis et al. (2019) and Casasola et al. (2020), from dustpedia.astro.noa.gr. They do
not give their limits' significance, so 3σ is an assumption.
"""

import argparse
from pathlib import Path

import sfpymc as sf
from sfpymc.plots.report import write_report

MODEL = sf.ModelSpec(lognormal=True, outliers=False, quiescent=True, bending=True)


def read_dustpedia(folder: Path) -> sf.Catalog:
    """The galaxies with lg M* from 8 to 11.5."""
    limits = {"limit_sigma": 3, "impute": True}
    mapping = {
        "variables": ["SFR", "MHI", "MH2", "Mdust"],
        "join": [{"table": folder / f"dustpedia_{gas}.csv"} for gas in ("HI", "H2")],
        "mass": {"column": "Mstar__Msol", "log": False, "error": "Mstar_err", "drop_missing": True},
        "SFR": {"column": "SFR__Msol_per_yr", "error": "SFR_err"},
        "MHI": {"error": "MHIerr", "upper": {"Flag": 1}, **limits},
        "MH2": {"column": "MH2-r25", "error": "err-MH2-r25", "upper": {"type MH2": -1}, **limits},
        "Mdust": {"column": "Mdust__Msol", "error": "Mdust_err", "unit": "Msun"},
    }
    return sf.read_catalog(folder / "dustpedia_cigale.csv", columns=mapping, mass_range=(8, 11.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/dustpedia"))
    args = parser.parse_args()
    catalog = read_dustpedia(args.folder)
    print(catalog, end="\n\n")
    result = sf.fit(catalog, MODEL, seed=1)
    result.save(args.out / "posterior.nc", overwrite=True)
    summary = sf.analysis.summary(result)
    write_report(result, args.out / "report.html", summary=summary, title="DustPedia")
    headlines = (
        "lg_peak[",
        "local_slope[",
        "peak_slope[",
        "scatter_",
        "correlation[",
        "quiescent_f",
    )
    tables = (
        summary[summary["quantity"].str.startswith(headlines)],
        sf.analysis.partial_correlations(result),
        sf.analysis.partial_slopes(result, "SFR"),
    )
    for table in tables:
        print(table.to_string(index=False, float_format="%.2f"), end="\n\n")
    print(result.verdict, result.adequacy, sep="\n")


if __name__ == "__main__":
    main()
