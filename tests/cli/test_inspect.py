import re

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
    assert "2 rows, 4 columns" in run(tmp_path / "t.csv")


def test_marked_limits_count_as_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("lgMstar,SFR\n10,2.5\n9,<0.1\n")
    output = run(tmp_path / "t.csv")
    assert re.search("SFR +number .* 0.1 to 2.5; 1 marked as limits", output)
    assert "limit_sigma" in output


def test_logm_is_suggested_as_the_mass():
    table = read_table({"logM": [9.5, 10.5], "sfr": [1.0, 2.0]})
    assert '[mass]\ncolumn = "logM"' in suggest_mapping(table)
