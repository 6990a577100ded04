"""The real catalogues, read with the very mappings that docs/tables.md prints."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sfpymc import InputError, read_catalog
from sfpymc.catalog import read_table
from sfpymc.catalog.suggest import suggest_mapping

MANUAL = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
MAPPINGS = {
    name: tomllib.loads(text)
    for name, text in re.findall(r"```toml\n# for (\S+)\n(.*?)```", MANUAL, re.S)
}
# Detections, upper limits, lower limits and gaps of each variable.
COUNTS = {
    "xGASS_representative_sample.fits": [[1171, 0, 0, 8], [804, 375, 0, 0]],
    "xCOLDGASS_PubCat.fits": [[528, 0, 0, 4], [333, 199, 0, 0]],
    "durbala2020_table2.fits": None,
    "phangs_apjsac17f3t4_mrt.txt": [[90, 0, 0, 0], [87, 2, 0, 1], [84, 0, 0, 6]],
    "eagle_centrals.csv": [[17224, 0, 0, 0]],
    "tng100_centrals_minE9.csv": [[10270, 0, 0, 0]],
    "tinker_SDSS_centrals_M9.7.dat": [[12341, 0, 0, 3]],
}


@pytest.mark.parametrize("name", COUNTS)
def test_each_loads_with_its_mapping_and_not_without(name, data_dir):
    table = read_table(data_dir / name)
    catalog = read_catalog(table, columns=MAPPINGS[name])
    expected = COUNTS[name]
    if expected is None:
        rows = table.frame.dropna(subset="logMstarTaylor")
        good = [(rows[f"{c}_err"] <= 1).sum() for c in ("logSFR22", "logMH")]
        expected = [[n, 0, 0, 28267 - n] for n in good]
        assert np.nanmax(catalog.lg_mass_error) <= 2
    assert catalog.counts().values.tolist() == expected
    assert 8.5 < np.median(catalog.lg_mass) < 10.6
    assert 0.01 < np.nanmedian(catalog.measurements.value[:, 0]) < 3
    with pytest.raises(InputError):
        read_catalog(table)


def test_the_published_table_needs_no_mapping(data_dir):
    path = data_dir / "feldmann2020.csv"
    assert len(read_catalog(path, mass_range=(9, 11))) == 1066
    catalog = read_catalog(path, mass_range=(9, 11), select={"in_C18": True})
    assert (len(catalog), catalog.variables) == (1012, ("SFR", "MHI", "MH2"))
    assert 0.08 < np.median(catalog.lg_mass_error) < 0.1


def test_environment_is_joined_by_id(data_dir):
    join = MAPPINGS["feldmann2020.csv"]["join"]
    columns = {"join": join | {"table": data_dir / join["table"]}}
    catalog = read_catalog(data_dir / "feldmann2020.csv", columns=columns, keep=["env_code_B"])
    labels, index = catalog.groups("env_code_B")
    assert (labels, np.sum(index < 0)) == (("-1", "0", "1", "2"), 55)


def test_a_group_catalogue_is_a_plain_table(data_dir):
    assert np.isfinite(read_table(data_dir / "ECO_DR1_withradec.csv").numbers("cz")).sum() == 12681


def test_the_suggested_mapping_keeps_the_non_detections(data_dir):
    table = read_table(data_dir / "xCOLDGASS_PubCat.fits")
    text = suggest_mapping(table).replace("# impute", "impute").replace("# limit_s", "limit_s")
    got, expected = (
        read_catalog(table, columns=mapping, variables=["MH2"]).to_frame()
        for mapping in (tomllib.loads(text), MAPPINGS["xCOLDGASS_PubCat.fits"])
    )
    assert got.equals(expected)
    assert 'error = "LOGSFR_ERR"' in text


def with_paths(mapping, data_dir):
    joins = mapping["join"] if isinstance(mapping["join"], list) else [mapping["join"]]
    return mapping | {"join": [join | {"table": data_dir / join["table"]} for join in joins]}


def test_alfalfa_is_joined_to_its_optical_catalogue(data_dir):
    mapping = with_paths(MAPPINGS["durbala2020_table2.fits+ALFALFA"], data_dir)
    path = data_dir / "durbala2020_table2.fits"
    catalog = read_catalog(path, columns=mapping, select="Dist<100")
    masses = read_table(path).frame.dropna(subset="logMstarTaylor")
    radio = pd.read_csv(data_dir / "alfalfa_a100.csv").query("HIcode == 1 and 10 <= Dist < 100")
    w = np.log10(radio["W50"])
    lg_flux = np.where(w < 2.5, 0.5 * w - 1.14, w - 2.39)
    radio = radio[radio["logMH"] >= lg_flux + np.log10(2.356e5 * radio["Dist"] ** 2)]
    expected = masses[["AGC"]].merge(radio, left_on="AGC", right_on="AGCNr")
    assert catalog.ids.tolist() == expected["AGC"].tolist()
    np.testing.assert_allclose(catalog.measurements.value[:, 0], 10 ** expected["logMH"])


def test_dustpedias_three_files_need_only_a_mapping(data_dir):
    mapping = with_paths(MAPPINGS["dustpedia_cigale.csv"], data_dir)
    catalog = read_catalog(data_dir / "dustpedia_cigale.csv", columns=mapping, mass_range=(7, 12))
    got = catalog.to_frame().set_index("ID")
    for name, file, value, flag, code in (("MHI", "HI", 7, 12, 1), ("MH2", "H2", 1, 3, -1)):
        rows = pd.read_csv(data_dir / f"dustpedia_{file}.csv", comment="#", header=None)
        rows = rows.set_index(0).reindex(got.index)
        assert got[f"{name}_censored"].equals(rows[flag] == code)
        np.testing.assert_allclose(got[name].fillna(got[f"{name}_limit"]), rows[value])


def test_xgass_is_stopped_without_its_flag_and_not_by_any_cut(data_dir):
    table = read_table(data_dir / "xGASS_representative_sample.fits")
    mapping = MAPPINGS[table.name]
    for low in (9, 9.5, 10, 11):
        read_catalog(table, columns=mapping, mass_range=(low, low + 0.3))
    no_flag = {key: value for key, value in mapping["MHI"].items() if key != "upper"}
    with pytest.raises(InputError, match=r"set upper = { HIsrc = 4 } under"):
        read_catalog(table, columns=mapping | {"MHI": no_flag})


# The value, error and limit settings that each table's documentation calls for.
SUGGESTIONS = {
    "ECO_DR1_withradec.csv": {"mass": ["LOGMSTAR"]},
    "alfalfa_a100.csv": {"MHI": ["logMH", "siglogMH"]},
    "delosreyes2019_mrt.txt": {"SFR": ["logSFRcorr", {"n_logSFRcorr": 1}]},
    "durbala2020_table2.fits": {
        "mass": ["logMstarTaylor", "logMstarTaylor_err"],
        "SFR": ["logSFR22", "logSFR22_err"],
        "MHI": ["logMH", "logMH_err"],
    },
    "dustpedia_H2.csv": {"MH2": ["MH2-r25", "err-MH2-r25", {"type MH2": -1}]},
    "dustpedia_HI.csv": {"MHI": ["MHI", "MHIerr", {"Flag": 1}]},
    "dustpedia_cigale.csv": {
        "mass": ["Mstar__Msol", "Mstar_err"],
        "SFR": ["SFR__Msol_per_yr", "SFR_err"],
    },
    "eagle_centrals.csv": {"mass": ["Mstar"], "SFR": ["SFR"]},
    "feldmann2020.csv": {"mass": ["lgMstar"], "SFR": ["SFR"], "MHI": ["MHI"], "MH2": ["MH2"]},
    "fundamental_plane_6dfgs.txt": {},
    "phangs_apjsac17f3t4_mrt.txt": {"mass": ["logMstar"], "SFR": ["logSFR"], "MHI": ["logMHI"]},
    "tinker_SDSS_centrals_M9.7.dat": {"mass": ["ms"], "SFR": ["sfr"]},
    "tng100_centrals_minE9.csv": {"mass": ["SubhaloMassStellar"], "SFR": ["SubhaloSFR"]},
    "vandenbosch2016.fits": {},
    "xCOLDGASS_PubCat.fits": {
        "mass": ["LOGMSTAR"],
        "SFR": ["LOGSFR_BEST", "LOGSFR_ERR"],
        "MH2": ["LOGMH2", "LOGMH2_ERR", "LIM_LOGMH2"],
    },
    "xGASS_representative_sample.fits": {
        "mass": ["lgMstar"],
        "SFR": ["SFR_best", "SFRerr_best"],
        "MHI": ["lgMHI", {"HIsrc": 4}],
    },
}


@pytest.mark.parametrize("name", SUGGESTIONS)
def test_the_suggested_columns_are_the_documented_ones(name, data_dir):
    mapping = tomllib.loads(suggest_mapping(read_table(data_dir / name)))
    keys = ("column", "error", "upper", "limit")
    got = {name: [each[key] for key in keys if key in each] for name, each in mapping.items()}
    assert got == SUGGESTIONS[name]
