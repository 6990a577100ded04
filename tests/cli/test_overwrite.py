"""--overwrite leaves nothing stale of an earlier run, and touches nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fabricated import fabricate
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc.cli import app
from sfpymc.cli.fit_output import write_fit
from sfpymc.plots import comparison, report

RANKING = {"comparison.csv", "galaxies.csv", "comparison.html"}


def run(command):
    CliRunner().invoke(app, command.split(), catch_exceptions=False)
    return {path.name for path in Path("out").iterdir()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    for module in (comparison, report):  # the pages have their own tests
        monkeypatch.setattr(module, "write_report", lambda _, path, **__: path.write_text("page"))


@pytest.fixture
def fits(monkeypatch):
    fit = fabricate(names=("LCO",), spread=0.02, size=20, draws=200)
    for seed, name in enumerate("ab"):
        terms = np.random.default_rng(seed).normal(-1, 0.05, (2, 100, 20))
        groups = {
            "/log_likelihood": xr.Dataset({"y": (("chain", "draw", "galaxy"), terms)}),
            "/fitted_data": xr.Dataset({"y": ("galaxy", np.ones(20))}),
        }
        sf.Fit(xr.DataTree.from_dict(fit.tree.to_dict() | groups)).save(f"{name}/posterior.nc")
    table = pd.DataFrame({"quantity": ["x"], "prior": 0.0, "likelihood": 0.1, "diagnosis": ""})
    monkeypatch.setitem(vars(sf.inference), "prior_sensitivity", lambda fit: table)
    return fit


def test_compare_removes_the_part_that_it_did_not_redo(fits):
    assert run("compare a b --sensitivity --out out") == RANKING | {"sensitivity.csv"}
    assert run("compare a b --out out --overwrite") == RANKING
    assert run("compare a --sensitivity --out out") == RANKING | {"sensitivity.csv"}
    assert run("compare b --sensitivity --out out --overwrite") == {"sensitivity.csv"}


def test_only_the_latex_table_of_another_fit_is_removed(fits):
    run("report a --latex")
    run("report a --overwrite")
    assert Path("a/summary.tex").exists()
    write_fit(fits, Path("a"))
    assert not Path("a/summary.tex").exists()
    assert "summary.tex" in run("report a --latex --out out")
    assert run("report b --out out --overwrite") == {
        "report.html",
        "summary.csv",
        "statistics.csv",
        "verdicts.json",
    }


def test_a_mocks_truth_stays_only_if_it_is_what_was_observed():
    everything = run("mock --size 20 --out out")
    assert run("mock --observe out/true.csv --out out --overwrite") == everything
    Path("mine.csv").write_text("lgMstar,SFR\n10,1\n10.5,2\n")
    assert run("mock --observe mine.csv --out out --overwrite") == {"mock.csv"}


def test_a_users_files_of_the_same_names_stay(fits):
    def kept(names, action):
        for name in names:
            Path("out", name).write_text("mine")
        action()
        return all(Path("out", name).read_text() == "mine" for name in names)

    Path("mine.csv").write_text("lgMstar,SFR\n10,1\n10.5,2\n")
    for names, command in [
        (RANKING, "compare a --sensitivity"),
        (["sensitivity.csv"], "compare a b"),
        (["summary.tex"], "report a"),
        (["true.csv", "parameters.json"], "mock --observe mine.csv"),
    ]:
        assert kept(names, lambda command=command: run(f"{command} --out out --overwrite"))
    fits.save("out/posterior.nc")
    assert kept(["summary.tex"], lambda: write_fit(fits, Path("out")))


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("summary.csv", "fit {}"),
        ("summary.csv", "fit {} --sampler emcee"),
        ("mock.csv", "mock --observe {}"),
        ("predictions.csv", "predict {}"),
        ("offsets.csv", "sfs {} --mass lgMstar --sfr SFR"),
        ("offsets.csv", "sfs --catalogues list.toml"),
        ("galaxies.csv", "groups {} --mass lgMstar"),
        ("tracks.csv", "evolve --draws 2 --history {}"),
    ],
)
def test_no_command_replaces_its_own_input(name, command):
    path = Path("out", name)
    sf.synthetic_survey(20).to_frame().to_csv(path, index=False)
    Path("list.toml").write_text(f'[a]\ntable = "out/{name}"\nmass = "lgMstar"\nsfr = "SFR"')
    before = path.read_bytes()
    with pytest.raises(sf.InputError, match="would replace"):
        run(f"{command.format(path)} --out out/../out --overwrite")
    assert path.read_bytes() == before
