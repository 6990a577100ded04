import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sfpymc import InputError
from sfpymc.cli import app
from sfpymc.sfs import mock_haloes, mock_sequence, read_samples

SFS = "sfs mock.csv --mass Mstar --sfr SFR --out out"
GROUPS = "groups box.csv --mass lg_mass --log-mass --out found"


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def mock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = mock_sequence(4000, seed=0)
    table.to_csv("mock.csv", index=False)
    return table


def test_groups_feed_the_sequence(mock, tmp_path):
    box = mock_haloes(50, seed=0).assign(Central="mine")
    scatter = np.random.default_rng(0).normal(0, 0.25, len(box))
    box["lg_sfr"] = 0.7 * (box["lg_mass"] - 10.5) + 0.2 + scatter
    box[["x", "y", "z"]] *= 1000
    box.to_csv("box.csv", index=False)
    output = run(f"{GROUPS} --box 50000 --position x y z --velocity vz --length-scale 0.001")
    galaxies = pd.read_csv("found/galaxies.csv")
    assert "Central is kept as Central_input" in output
    assert (galaxies["central"] == box["true_central"]).mean() > 0.85

    columns = "--mass lg_mass --log-mass --sfr lg_sfr --log-sfr"
    run(f"sfs found/galaxies.csv {columns} --select central=True --out out")
    summary = pd.read_csv("out/summary.csv", index_col="quantity")
    assert list(summary) == ["median", "sd", "q025", "q16", "q84", "q975"]
    fitted = summary["median"][["slope", "intercept", "width"]]
    np.testing.assert_allclose(fitted, [0.7, 0.2, 0.25], atol=0.02)
    rows = pd.read_csv("out/offsets.csv")["row"]
    assert rows.tolist() == (np.flatnonzero(galaxies["central"]) + 1).tolist()
    assert (tmp_path / "out/report.html").read_text(encoding="utf-8").count("<img") == 6
    assert "@article{hahn2019," in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="--overwrite"):
        run(SFS)
    with pytest.raises(InputError, match="would replace"):
        run("groups found/galaxies.csv --mass lg_mass --out found --overwrite")


def test_catalogues_in_different_units_give_one_answer(mock, tmp_path):
    other = {"m": mock["Mstar"] * 0.7 / 1e10, "s": mock["SFR"] / mock["Mstar"] * 1e9}
    pd.DataFrame(other).to_csv("other.csv", index=False)
    (tmp_path / "list.toml").write_text(
        '["<b>A"]\ntable = "mock.csv"\nmass = "Mstar"\nsfr = "SFR"\nvolume = 1e5\n'
        '[B]\ntable = "other.csv"\nmass = "m"\nsfr = "s"\nmass_scale = "1e10/0.7"\n'
        "specific = true\nsfr_scale = 1e-9\nresolution = 0.01\n"
    )
    run("sfs --catalogues list.toml --bootstraps 20 --out out")
    assert [sample.volume for sample in read_samples("list.toml").values()] == [1e5, None]
    table = pd.read_csv("out/comparison.csv", index_col="catalogue")
    assert table.loc["<b>A", "slope"] == pytest.approx(table.loc["B", "slope"], abs=1e-5)
    assert table["n_zero"].tolist() == [(mock["SFR"] == 0).sum()] * 2
    assert "slope[B]" in pd.read_csv("out/summary.csv")["quantity"].tolist()
    assert pd.read_csv("out/offsets.csv")["catalogue"].value_counts().tolist() == [4000, 4000]
    assert "<b>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{SFS} --log-sfr", "mock.csv, column 'SFR'.*linear values"),
        (f"{SFS} --mass-scale 1e10/h", "h written out"),
        (f"{SFS} --select quiescent=7", "no rows are left after the cut quiescent = 7"),
        (f"{SFS} --turnover high", "--turnover"),
        (f"{SFS} --vmax SFR", r"row \d+.*not a volume"),
        (f"{SFS} --catalogues list.toml", "their options go in"),
        ("sfs mock.csv --sfr SFR --out out", "--mass COLUMN"),
        ("sfs --catalogues list.toml --out out", "a.logmass: Extra"),
        ("sfs --catalogues mock.csv --out out", "Cannot read mock.csv"),
        ("groups mock.csv --mass Mstar --out out --box 50", "either a survey"),
        ("groups mock.csv --mass Mstar --out out --ra SFR --dec SFR", "--redshift and --cz"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(mock, tmp_path, command, message):
    (tmp_path / "list.toml").write_text('[a]\ntable = "mock.csv"\nlogmass = true\n')
    with pytest.raises(InputError, match=message):
        run(command)
    assert not list(tmp_path.glob("out/*"))


def test_a_published_sequence_is_checked_first_and_then_reported(mock, tmp_path):
    for options, message in [
        ("--published schreiber2015", "not for nearby galaxies"),
        ("--published tacconi2018", "no star-forming sequence"),
        ("--redshift 1", "name one with --published"),
    ]:
        with pytest.raises(InputError, match=message):
            run(f"{SFS} {options}")
    assert not (tmp_path / "out").exists()
    assert "Popesso et al. (2023), over lg M*" in run(
        f"{SFS} --bootstraps 2 --published popesso2023"
    )
    assert "MNRAS 519, 1526" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
