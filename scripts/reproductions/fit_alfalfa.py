"""Fit ALFALFA's HI sequence given its selection, and compare it with that of xGASS.

    python scripts/reproductions/fit_alfalfa.py FOLDER [--out results/alfalfa]

FOLDER holds durbala2020_table2.fits, alfalfa_a100.csv, feldmann2020.csv and
xGASS_representative_sample.fits. The mappings are in the folder alfalfa beside this script. An
interrupted run continues where it stopped.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import sfpymc as sf
from sfpymc.inference.diagnostics import INTERRUPTED
from sfpymc.model.alternatives import Headlines
from sfpymc.model.mode import find_modes

MAPPINGS = Path(__file__).parent / "alfalfa"
SAMPLES = ("xgass", "gswlc-line", "gswlc-flux", "taylor-line", "taylor-flux", "with-xgass")


def read(folder: Path, sample: str) -> sf.Catalog:
    """One sample's HI masses, at lg M* from 9 to 11."""
    if sample == "xgass":
        cuts = {"mass_range": (9, 11), "select": {"in_C18": True}}
        return sf.read_catalog(folder / "feldmann2020.csv", **cuts).with_variables(["MHI"])
    return sf.read_catalog(folder / "durbala2020_table2.fits", columns=MAPPINGS / f"{sample}.toml")


def at_mode(catalog: sf.Catalog) -> str:
    """The peak and the slope of the paper's gamma with outliers, at the posterior's mode."""
    has_limits = catalog.counts()["upper limits"].any()
    spec = sf.ModelSpec(zeros="joint" if has_limits else "none").for_catalog(catalog)
    found = Headlines.of(find_modes(catalog, spec)[0])
    return f"{found.lg_peak[0, 0]:.2f}, {found.slope[0, 0]:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/alfalfa"))
    parser.add_argument("--samples", nargs="+", default=SAMPLES, choices=SAMPLES)
    args = parser.parse_args()
    for sample in args.samples:
        catalog = read(args.folder, sample)
        path = args.out / f"{sample}.nc"
        if not path.exists():
            fitted = sf.fit(catalog, seed=1)
            if INTERRUPTED in fitted.problems:
                raise KeyboardInterrupt
            fitted.save(path)
        result = sf.load(path)
        summary = sf.analysis.summary(result)
        wanted = ("lg_peak", "peak_slope", "local_slope", "scatter", "seen_share", "calibration")
        headlines = summary[summary["quantity"].str.startswith(wanted)]
        print(f"\n{sample}: {len(catalog):,} galaxies", result.choice, sep="\n")
        print(headlines.to_string(index=False, float_format="%.3f"))
        print(result.verdict, result.adequacy, sf.analysis.visibility(result) or "", sep="\n")
        print(f"Gamma with outliers, at the mode: {at_mode(catalog)}")
        print(f"The same, ignoring the selection: {at_mode(replace(catalog, selection=None))}")


if __name__ == "__main__":
    main()
