"""The real catalogues, read with the very mappings that docs/tables.md prints."""

import re
import tomllib
from pathlib import Path

import numpy as np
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
