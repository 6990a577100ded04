"""Compare DustPedia with xGASS and two published sequences. Run it beside DustPedia's files."""

from pathlib import Path

import sfpymc as sf
from sfpymc.plots import figures

limits = {"limit_sigma": 3, "impute": True}  # 3σ is assumed; missing errors come by regression
mapping = {
    "join": [{"table": "dustpedia_HI.csv"}, {"table": "dustpedia_H2.csv"}],
    "mass": {"column": "Mstar__Msol", "log": False, "error": "Mstar_err", "drop_missing": True},
    "SFR": {"column": "SFR__Msol_per_yr", "error": "SFR_err"},
    "MHI": {"error": "MHIerr", "upper": {"Flag": 1}, **limits},
    "MH2": {"column": "MH2-r25", "error": "err-MH2-r25", "upper": {"type MH2": -1}, **limits},
}
catalog = sf.read_catalog("dustpedia_cigale.csv", columns=mapping, mass_range=(9, 11))
result = sf.fit(catalog, seed=1)
result.save("dustpedia/posterior.nc", overwrite=True)
print(catalog, result.choice, result.verdict, result.adequacy, sep="\n")

fits = {"DustPedia": result, "xGASS": sf.analysis.shipped_fit()}
published = ["renzini2015", "saintonge2022"]
figure = figures.sequences(fits, published=published, width="page")
figure.savefig("dustpedia/sequences.pdf")
table = sf.analysis.latex_table(fits, published=published)
Path("dustpedia/table.tex").write_text(table)
