"""Groups, covariates, statistics and published relations on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fabricated import fabricate
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc.cli import app


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sf.synthetic_survey(50).to_frame().to_csv("synthetic.csv", index=False)
    model = 'group = "environment"\ncovariates = [{name = "z", redshift = true, reference = 0}]'
    Path("model.toml").write_text(model)


def test_a_fit_gives_each_group_at_chosen_covariates(monkeypatch):
    z = {"name": "z", "redshift": True, "reference": 0}
    units = ("Msun/yr", "Msun")
    fit = fabricate(
        size=60,
        spread=0.001,
        names=("SFR", "MHI"),
        units=units,
        group="environment",
        covariates=[z],
    )
    monkeypatch.setattr(sf, "fit", lambda *_, **__: fit)
    output = run("fit synthetic.csv --model model.toml --at z=1 --published popesso2023 --out out")
    for words in (
        "Sequences of the whole sample",
        "Groups at 1e10 Msun, with z=1",
        "satellite",
        "covariate_slope[lg(1+z),SFR]",
        "The whole population",
        "MNRAS 519, 1526",
    ):
        assert words in output
    table = pd.read_csv("out/breakdown.csv").set_index(["group", "at", "quantity"])["median"]
    assert table["satellite", "z=1", "lg_peak[SFR]"] == pytest.approx(
        0.3 + 4 * np.log10(2), abs=0.01
    )
    statistics = pd.read_csv("out/statistics.csv")
    assert set(statistics["group"].dropna()) == {"central", "isolated", "satellite"}
    assert {"SFR/Mstar", "MHI/Mstar"} < set(statistics["observable"])

    with pytest.raises(sf.InputError, match="already exists"):
        run("report out --at z=2")
    assert "with z=2" in run("report out --at z=2 --overwrite")
    assert set(pd.read_csv("out/breakdown.csv")["at"].dropna()) == {"z=2"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--at z=1", "no covariate 'z'"),
        ("--model model.toml --at z", "as in z=1"),
        ("--model model.toml --at 1", "as in z=1"),
        ("--model model.toml --at z=-3", "one possible value"),
        ("--published nobody", "only speagle2014"),
        ("--published schreiber2015", "not for nearby galaxies"),
        ("--published speagle2014 --mass-range 9 9.6", "outside the masses"),
        ("--redshift 1", "name one with --published"),
    ],
)
def test_a_wrong_request_is_refused_before_sampling(options, message, monkeypatch):
    monkeypatch.setattr(sf, "fit", lambda *_, **__: pytest.fail("It sampled."))
    with pytest.raises(sf.InputError, match=message):
        run(f"fit synthetic.csv {options} --out out")
    assert not Path("out").exists()
