import re
import tomllib

import numpy as np
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from sfpymc import read_catalog
from sfpymc.catalog import read_table
from sfpymc.catalog.suggest import suggest_mapping
from sfpymc.cli import app

SYNTHETIC = """Name,logMstar,logSFR,logSFR_err,[b]note
a,10.1,0.0,0.1,x
b,9.6,-99,-99,y
c,10.7,-1.0,0.2,z
"""


def run(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_from_an_unmapped_table_to_a_catalogue(tmp_path):
    table, mapping = tmp_path / "t.csv", tmp_path / "columns.toml"
    table.write_text(SYNTHETIC)
    output = run(table)
    for part in ("3 rows, 5 columns", "[b]note", "1 of -99", "Not ready to fit", "[SFR]"):
        assert part in output

    mapping.write_text(run(table, "--mapping"))
    values = read_catalog(table, columns=mapping).measurements.value
    assert_allclose(values[:, 0], [1, float("nan"), 0.1])
    output = run(table, "--columns", mapping, "--mass-range", 10, 11)
    assert "Ready to fit: 2 galaxies" in output
    assert re.search("logSFR_err .* SFR error, dex", output)


def test_a_table_that_has_nothing_to_fit(tmp_path):
    (tmp_path / "t.csv").write_text("a,a,when,\n1,x,2024-01-02,\n2,3,2024-01-03,\n")
    assert "2 rows, 3 columns" in run(tmp_path / "t.csv")


def test_marked_limits_count_as_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("lgMstar,SFR\n10,2.5\n9,<0.1\n")
    output = run(tmp_path / "t.csv")
    assert re.search("SFR +number .* 0.1 to 2.5; 1 marked as limits", output)
    assert "limit_sigma" in output


def test_logm_is_suggested_as_the_mass():
    table = read_table({"logM": [9.5, 10.5], "sfr": [1.0, 2.0]})
    assert '[mass]\ncolumn = "logM"' in suggest_mapping(table)


def test_percentiles_are_suggested_beside_a_median():
    lg_mass = [9.2, 10.1, 10.7]
    lg_sfr = [-0.6, -0.2, 0.3]
    table = {"sfr_tot_entropy": [-3.1, -3.2, -3.0], "specsfr_tot_p50": [-9.8, -10.3, -10.4]}
    for stem, values in (("lgm_tot", lg_mass), ("sfr_tot", lg_sfr)):
        for suffix, shift in (("p16", -0.1), ("p50", 0), ("p84", 0.1)):
            table[f"{stem}_{suffix}"] = [value + shift for value in values]
    catalog = read_catalog(table, columns=tomllib.loads(suggest_mapping(read_table(table))))
    assert_allclose(catalog.lg_mass, lg_mass)
    assert_allclose(catalog.measurements.value[:, 0], [10**x for x in lg_sfr])
    assert_allclose([catalog.lg_mass_error, catalog.measurements.error[:, 0]], 0.1)


def test_errors_are_suggested_under_their_usual_names():
    table = {"Mstar__Msol": [2e9, 3e10], "Mstar_err": [4e8, 5e9], "dMH2": [2e7, 3e7]}
    table |= {"MH2": [2e8, 7e8], "SFR__Msol_per_yr": [0.2, 1.5], "SFR_err": [0.05, 0.2]}
    mapping = tomllib.loads(suggest_mapping(read_table(table)))
    assert {name: (each["column"], each["error"]) for name, each in mapping.items()} == {
        "mass": ("Mstar__Msol", "Mstar_err"),
        "SFR": ("SFR__Msol_per_yr", "SFR_err"),
        "MH2": ("MH2", "dMH2"),
    }


def test_cuts_compare(tmp_path):
    (tmp_path / "t.csv").write_text("lgMstar,SFR,e_SFR,p\n10,2,0.1,0.05\n9,1,0.1,0.4\n")
    assert "Cut p < 0.1: 1 rows removed" in run(tmp_path / "t.csv", "--select", "p<0.1")


def test_what_a_simulation_leaves_out_and_what_the_user_must_decide(tmp_path):
    masses = np.outer([1.5, 2.5, 4.5], np.arange(1, 7))
    np.savez(tmp_path / "t.npz", SubhaloMassType=masses, SubhaloSFR=[0.5, 2, 3], Header=[1, 2])
    assert "Left out: Header, because it has 2 rows" in run(tmp_path / "t.npz")
    mapping = run(tmp_path / "t.npz", "--mapping")
    assert tomllib.loads(mapping)["mass"]["column"] == "SubhaloMassType[4]"
    assert re.search("until you decide this:.*scale = 1e10", mapping, re.DOTALL)


def test_marked_limits_need_no_imputed_errors(tmp_path):
    (tmp_path / "t.csv").write_text("lgMstar,SFR\n10,2.5 +/- 0.2\n9,<0.1\n")
    assert "impute" not in run(tmp_path / "t.csv", "--mapping")


def test_the_standard_columns_beside_a_variable_are_not_offered_as_its_values():
    table = {"lgMstar": [9.5, 10.5], "SFR": [1.5, 2.5], "e_SFR": [0.2, 0.3]}
    for suffix in ("proportional", "selected_above", "calibration", "distance_power"):
        mapping = suggest_mapping(read_table(table | {f"SFR_{suffix}": [0.1, 0.1]}))
        assert suffix not in mapping.rpartition("[SFR]")[2]
