import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sfpymc import InputError
from sfpymc.cli import app


def run(options):
    result = CliRunner().invoke(app, ["evolve", *options.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_downsizing_from_the_shipped_fit_needs_no_pymc():
    code = (
        "import sys; from sfpymc.cli import app\n"
        "app(sys.argv[1:], standalone_mode=False)\n"
        "assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    command = "evolve --history downsizing --draws 4 --out tracks"
    subprocess.run([sys.executable, "-c", code, *command.split()], check=True)
    slopes = pd.read_csv("tracks/sequences.csv")
    assert list(slopes) == ["z", "sfs_slope", "ngs_slope", "mgs_slope"]
    assert slopes["z"].iloc[[0, -1]].tolist() == [6, 0]
    assert slopes["sfs_slope"].is_monotonic_decreasing and slopes["sfs_slope"].iloc[-1] < 0.7
    assert "sfs_slope_q16" in pd.read_csv("tracks/slopes.csv")
    for table in Path("tracks").glob("*.csv"):
        assert np.isfinite(pd.read_csv(table).select_dtypes("number")).all(axis=None)
    assert len(list(Path("tracks").glob("*.pdf"))) == 4
    assert Path("tracks/report.html").read_text().count("<img") == 4
    with pytest.raises(InputError, match="already exists"):
        run("--history equilibrium --relations paper --out tracks")


def test_one_galaxy_of_the_users_own():
    Path("law.toml").write_text("[depletion]\nt0 = 2\nalpha = 0\nbeta = 0")
    Path("gas.csv").write_text("track,time_gyr,Mgas\n=mine,0,1e10\n=mine,13.8,1e10")
    options = "--relations law.toml --molecular-fraction 0.2 --recycled 0.5 --cosmology WMAP9"
    output = run(f"--history gas.csv {options} --out out")
    tracks = pd.read_csv("out/tracks.csv")
    np.testing.assert_allclose(tracks["Mstar"], 0.5e9 * tracks["time_gyr"], rtol=1e-6)
    assert tracks["time_gyr"].iloc[-1] == pytest.approx(13.769, abs=1e-3)
    assert "no slopes" in output and "leave out the downsizing" in output
    assert pd.read_csv("out/sequences.csv").empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fit extended --relations paper", "not both"),
        ("--fit nowhere", "no saved fit"),
        ("--relations none.toml", "none.toml"),
        ("--cosmology Planck", "Planck18"),
        ("--draws 2 --history none.csv", "none.csv"),
        ("--draws 2 --recycled 40", "recycled"),
    ],
)
def test_mistakes_write_nothing(options, message):
    with pytest.raises(InputError, match=message):
        run(f"{options} --out out")
    assert not list(Path().glob("out/*"))
