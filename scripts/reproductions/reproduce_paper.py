"""Reproduce Feldmann (2020) from its Supplementary Data 5, and print its values beside ours.

    python scripts/reproductions/reproduce_paper.py feldmann2020.csv [--model paper] [--out DIR]

Both samples are fitted, unless --out holds their fits already. Each gets a folder with
posterior.nc, summary.csv and report.html, and figures 1 to 5 are saved beside them.
"""

import argparse
from pathlib import Path

import pandas as pd
from _paper import ALPHA_1, SAMPLES, read_sample

import sfpymc as sf
from sfpymc.plots import figures
from sfpymc.plots.report import write_report

PUBLISHED = [
    ("representative", "peak_slope[SFR]", "0.54"),
    ("representative", "peak_slope[MHI]", "0.33"),
    ("representative", "peak_slope[MH2]", "0.69"),
    ("representative", "scatter_up[SFR]", "0.38"),
    ("representative", "scatter_down[SFR]", "0.53"),
    ("representative", "scatter_up[MH2]", "0.31"),
    ("extended", "tdep_H2_slope_apparent", "about -0.5"),
    ("extended", "tdep_H2_slope", "-0.24"),
    ("extended", "tdep_gas_slope", "-0.32"),
    ("extended", "alpha_1", ALPHA_1),
    ("extended", "alpha_2", "-0.68 ± 0.11"),
    ("extended", "power_law_beta", "0.28"),
    ("extended", "reciprocal_alpha_direct", "-0.17"),
    ("extended", "tdep_H2_gyr", ""),
    *(("representative", f"correlation[{p}]", "") for p in ("SFR,MHI", "SFR,MH2", "MHI,MH2")),
    *(("representative", f"plane_normal[{name}]", "") for name in ("SFR", "MHI", "MH2")),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--model", default="feldmann2020", help='"paper" has priors of its form')
    parser.add_argument("--out", type=Path, help="results/paper-MODEL by default")
    options = parser.parse_args()
    out = options.out or Path(f"results/paper-{Path(options.model).stem}")
    fits = {}
    summaries = {}
    for name in SAMPLES:
        catalog = read_sample(options.table, name)
        path = out / name / "posterior.nc"
        if not path.exists():
            sf.fit(catalog, options.model, seed=1).save(path)
        fit = fits[name] = sf.load(path)
        if fit.spec != sf.ModelSpec.read(options.model).for_catalog(catalog):
            raise SystemExit(f"{path} is a fit of another model: choose another --out.")
        summary = sf.analysis.summary(fit)
        summary.to_csv(path.with_name("summary.csv"), index=False)
        write_report(fit, path.with_name("report.html"), summary=summary)
        summaries[name] = summary.set_index("quantity")
        print(f"{name}, {len(catalog):,} galaxies. {fit.verdict}")

    rows = []
    for sample, quantity, published in PUBLISHED:
        row = summaries[sample].loc[quantity]
        ours = f"{row['median']:.2f} ± {row.sd:.2f}", f"{row.q025:.2f} to {row.q975:.2f}"
        rows.append((quantity, sample, published, *ours))
    table = pd.DataFrame(rows, columns=["quantity", "sample", "paper", "sfpymc", "95%"])
    print(table.to_string(index=False))

    drawn = [
        figures.sequences(fits["representative"]),
        figures.plane(fits["representative"]),
        figures.pair(fits["representative"], x="MH2", y="SFR"),
        figures.depletion_times(fits["extended"]),
        figures.broken_line(fits["extended"]),
    ]
    for number, figure in enumerate(drawn, 1):
        figure.savefig(out / f"figure-{number}.png", dpi=130)
    print(f"The fits, reports and figures are in {out}")
    raise SystemExit(not all(fit.converged for fit in fits.values()))


if __name__ == "__main__":
    main()
