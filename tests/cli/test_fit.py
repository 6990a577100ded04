import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from fabricated import fabricate

import sfpymc as sf
from sfpymc.cli.fit_output import show_fit, show_recovery


def run(*arguments, flags=()):
    command = [sys.executable, *flags, "-m", "sfpymc", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)


def test_help_imports_no_heavy_library():
    imported = run("--help", flags=["-X", "importtime"]).stderr
    assert "typer" in imported
    assert not [name for name in ("pymc", "pandas", "numba") if f" {name}\n" in imported]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="lgMstar"), "lgMstar"),
        (lambda t: t.assign(e_MHI=t.e_MHI.mask(t.index == 4, -1.0)), "row 5"),
        (lambda t: t.assign(lgMstar=10**t.lgMstar), "logarithm"),
        (lambda t: t.assign(lgMstar=t.lgMstar - 2.5), "9 <= lg M* <= 11"),
    ],
)
def test_bad_input_gets_one_message_before_pymc_is_imported(tmp_path, change, message):
    change(sf.synthetic_survey(20).to_frame()).to_csv(tmp_path / "t.csv", index=False)
    options = ["--mass-range", 9, 11, "--out", tmp_path / "out"]
    done = run("fit", tmp_path / "t.csv", *options, flags=["-X", "importtime"])
    skipped = ("import time", "  ")  # a message may end with indented lines for the mapping
    [error] = [line for line in done.stderr.splitlines() if not line.startswith(skipped)]
    assert done.returncode == 2
    assert message in error
    assert " pymc\n" not in done.stderr


def test_a_failed_fit_is_saved_exits_non_zero_and_is_not_overwritten(tmp_path):
    sf.synthetic_survey(100).to_frame().to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "model.toml").write_text('variables = ["SFR"]\noutliers = false')
    command = ["fit", tmp_path / "t.csv", "--model", tmp_path / "model.toml", "--out", tmp_path]
    done = run(*command, "--max-draws", 20, "--seed", 1)
    assert (done.returncode, done.stderr) == (1, "")
    assert "FAILED" in done.stdout
    assert not sf.load(tmp_path).converged
    saved = (tmp_path / "posterior.nc").read_bytes()
    assert "already exists" in run(*command).stderr
    assert (tmp_path / "posterior.nc").read_bytes() == saved


def test_the_demo_recovers_its_truth(tmp_path):
    done = run("fit", "--demo", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stdout
    draws = sf.load(tmp_path).draws()
    for name, truth in sf.model.DEMO_PARAMETERS.items():
        low, high = np.quantile(draws[name], [0.001, 0.999], axis=0)
        assert ((low <= truth) & (truth <= high)).all(), name


@pytest.mark.filterwarnings("ignore:invalid value")  # R-hat of the correlation's constant diagonal
def test_the_papers_fiducial_fit(data_dir, tmp_path):
    cuts = ["--mass-range", 9, 11, "--select", "in_C18=True"]
    cuts += ["--model", "feldmann2020", "--errors", "as-quoted"]
    done = run("fit", data_dir / "feldmann2020.csv", *cuts, "--seed", 1, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="quantity")
    assert list(summary) == ["median", "sd", "q025", "q16", "q84", "q975"]
    slopes = summary["median"][["peak_slope[SFR]", "peak_slope[MHI]", "peak_slope[MH2]"]]
    scatters = summary["median"][["scatter_up[SFR]", "scatter_down[SFR]", "scatter_up[MH2]"]]
    np.testing.assert_allclose(slopes, [0.54, 0.33, 0.69], atol=0.04)
    np.testing.assert_allclose(scatters, [0.38, 0.53, 0.31], atol=0.03)

    tree = sf.load(tmp_path).tree
    checks = az.summary(tree, list(sf.model.DEMO_PARAMETERS), kind="diagnostics", round_to="none")
    checks = checks.dropna()
    assert checks["r_hat"].max() <= 1.01
    assert checks["ess_bulk"].min() >= 400
    assert not tree["sample_stats"]["diverging"].any()
    assert (tmp_path / "report.html").stat().st_size > 100_000


@pytest.mark.parametrize("settings", [{"zeros": "separate"}, {"names": ("MH2",)}])
def test_the_demo_shows_each_variables_own_truth_under_any_model(settings, capsys):
    show_recovery(fabricate(spread=0.01, size=30, **settings))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["lg_peak[MH2]", "8.80"] in [row[:2] for row in rows]
    assert not [row for row in rows if row and row[0].startswith("zero_logit[")]


def test_the_demo_leaves_out_parameters_whose_meaning_has_changed(capsys):
    show_recovery(fabricate(spread=0.01, size=30, lognormal=("SFR",), bending=("MHI",)))
    out = capsys.readouterr().out
    assert "lg_shape[MHI]" in out
    assert "lg_shape[SFR]" not in out
    assert "peak_slope[MHI]" not in out


def test_the_screen_shows_the_local_slope_and_both_verdicts(capsys):
    fit = fabricate(size=100, names=("A",), bending=True, values={"outlier_fraction": 0.45})
    show_fit(fit, sf.analysis.summary(fit))
    lines = capsys.readouterr().out.splitlines()
    row, _ = [line.split() for line in lines if line.split()[:1] == ["A"]]  # then its statistics
    assert float(row[1]) == pytest.approx(0.6 / (1 + 10 ** (-0.6 * 0.2)), abs=0.01)
    assert [line.split(":")[0] for line in lines if line.startswith(("Conv", "INAD"))] == [
        "Converged",
        "INADEQUATE",
    ]
