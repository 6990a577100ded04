"""`sfpymc mock`, `predict` and `report`, and what `fit` writes."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fabricated import altered, fabricate
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc.analysis import mocks
from sfpymc.cli import app
from sfpymc.cli.fit_output import write_fit
from sfpymc.plots import report


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("targets.csv").write_text("name,lgMstar,depth\nA,10,3e8\n=B,11.5,\nC,10,3e9\n")


def test_the_shipped_fit_serves_all_three_commands_without_pymc():
    code = (
        "import sys; from sfpymc.cli import app\n"
        "for line in sys.argv[1:]: app(line.split(), standalone_mode=False)\n"
        "assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    commands = ["mock --size 50 --out a", "predict a/mock.csv --out a", "report extended --out a"]
    subprocess.run([sys.executable, "-c", code, *commands], check=True, capture_output=True)
    assert len(pd.read_csv("a/predictions.csv")) == 50
    assert Path("a/report.html").read_text(encoding="utf-8").count("<img") == 8


def test_a_mock_in_parts_reads_back_as_the_one_from_python(monkeypatch):
    monkeypatch.setattr(mocks, "PART", 70)
    run("mock --size 200 --seed 4 --out a")
    expected, found = (
        sf.analysis.mock(sf.analysis.shipped_fit(), 200, seed=4),
        sf.read_catalog("a/mock.csv"),
    )
    pd.testing.assert_frame_equal(found.to_frame(), expected.apparent.to_frame())
    pd.testing.assert_frame_equal(pd.read_csv("a/true.csv"), expected.true)
    assert len(sf.log_likelihood(found, json.loads(Path("a/parameters.json").read_text()))) == 200
    assert sorted(path.name for path in Path("a").iterdir()) == [
        "mock.csv",
        "parameters.json",
        "true.csv",
    ]

    run("mock --observe a/true.csv --out b")
    assert (sf.read_catalog("b/mock.csv").lg_mass == found.lg_mass).all()
    with pytest.raises(sf.InputError, match="already exists"):
        run("mock --out a")


def test_a_proposal_needs_only_masses():
    output = run("predict targets.csv --limit MH2=depth --limit MHI=1e9 --out a")
    table = pd.read_csv("a/predictions.csv")
    assert list(table.ID) == ["A", "'=B", "C"] and list(table.extrapolated) == [False, True, False]
    assert table.MH2_p_detect[0] > 0.5 > 0.05 > table.MH2_p_detect[2]
    assert table.MH2_p_detect.isna()[1] and "at 3σ" in output and "at 5σ" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("predict", "holds no galaxies"),
        ("predict targets.csv --limit CO=3", "VARIABLE=LIMIT"),
        ("predict targets.csv --limit MH2=8.5", "logarithm"),
        ("predict targets.csv --limit MH2=-1", "above zero"),
        ("predict targets.csv --limit MH2=name", "linear numbers"),
        ("predict targets.csv --sigma 3", "goes with --limit"),
        ("predict targets.csv --fit nowhere", "no saved fit"),
        ("mock --observe targets.csv", "none of the columns"),
        ("mock --size 1000000000", "1 to 100,000,000"),
    ],
)
def test_mistakes_get_a_message_and_leave_no_file(options, message):
    with pytest.raises(sf.InputError, match=message):
        run(f"{options} --out a")
    assert not list(Path().glob("a/*"))


def test_a_failed_fit_gets_a_report_but_no_predictions():
    fit = fabricate(names=("LCO",), spread=0.02)
    altered(fit, status="failed", problems='["R-hat is 2."]').save("a/posterior.nc")
    Path("a/summary.csv").write_text("edited")
    assert "FAILED" in run("report a --latex")
    assert Path("a/summary.csv").read_text() == "edited"
    assert Path("a/summary.tex").read_text().startswith("% FAILED")
    with pytest.raises(sf.InputError, match="FAILED"):
        run("predict --fit a --out b")


def test_a_fault_in_drawing_loses_no_draws_and_leaves_no_stale_report(monkeypatch, tmp_path):
    Path("report.html").write_text("of an earlier fit")
    monkeypatch.setattr(report, "write_report", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_fit(fabricate(names=("LCO",), spread=0.02), tmp_path)
    assert sf.load(tmp_path).converged and Path("summary.csv").exists()
    assert not Path("report.html").exists()
