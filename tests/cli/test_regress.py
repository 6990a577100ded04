"""`sfpymc regress`, on a synthetic table."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc.cli import app


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    x, mass = rng.normal(size=(2, 80))
    y = 1 + 2 * x - mass + 0.4 * rng.normal(size=80)
    columns = {
        "x": np.where(np.arange(80) == 5, -99, x + 0.1 * rng.normal(size=80)),
        "mass": mass,
        "lg y": np.maximum(y, -1),
        "down": np.where(y < -1, np.nan, 0.1),
        "up": np.where(y < -1, np.nan, 0.15),
        "flag": np.where(y < -1, 2, 1),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "synthetic.csv", index=False)
    return tmp_path / "synthetic.csv"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_fits_what_the_function_does(table, tmp_path):
    out = tmp_path / "plane"
    columns = ["--x", "x", "--x", "mass", "--y", "lg y", "--missing", -99, "--y-upper", "flag=2"]
    errors = ["--x-error", 0.1, "--x-error", "none", "--y-error", "down,up"]
    more = ["--gaussian", "--constant-scatter", "--orthogonal", "--at", "1,0", "--seed", 1]
    done = run("regress", table, *columns, *errors, *more, "--out", out)
    assert done.exit_code == 0
    assert "orthogonal_slope" in done.output

    frame = pd.read_csv(table, na_values=[-99])
    expected = sf.regress(
        frame[["x", "mass"]],
        frame["lg y"],
        x_error=[0.1, 0],
        y_error=[frame["down"], frame["up"]],
        y_upper=frame["flag"] == 2,
        heavy_tails=False,
        changing_scatter=False,
        seed=1,
    ).summary()[:4]
    found = pd.read_csv(out / "summary.csv")[:4]
    assert (abs(found["median"] - expected["median"]) < 0.2 * expected["sd"]).all()
    assert pd.read_csv(out / "predictions.csv")["median"][0] == pytest.approx(3, abs=0.3)
    assert run("report", out, "--latex").exit_code == 0
    with pytest.raises(sf.InputError, match="--overwrite"):
        run("regress", table, *columns, *errors, "--out", out)


def test_one_predictor_has_a_scalar_slope(table):
    done = run("regress", table, "--x", "mass", "--y", "lg y", "--y-upper", "flag=2", "--seed", 1)
    assert done.exit_code == 0
    assert "    slope " in done.output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--x", "x", "--y-upper", "flag=2"], "row 6.*placeholder"),
        (["--x", "mass"], "seems to give upper limits.*--columns"),
        (["--x", "mas"], "mass"),
        (["--x", "lg y"], "given twice"),
        (["--x", "x", "--x", "mass", "--x-error", 0.1], "once for each --x"),
        (["--x", "mass", "--at", "1,2"], "one number for each"),
        (["--x", "mass", "--error-correlation", 1.5], "above -1 and below 1"),
    ],
)
def test_mistakes_are_named(table, options, message):
    with pytest.raises(sf.InputError, match=message):
        run("regress", table, "--y", "lg y", *options)


def test_errors_under_another_name_are_not_dropped(table):
    frame = pd.read_csv(table).rename(columns={"lg y": "$y_1$"}).assign(mass_err=0.01)
    frame.to_csv(table, index=False)
    options = ["regress", table, "--x", "mass", "--y", "$y_1$", "--y-upper", "flag=2", "--seed", 1]
    with pytest.raises(sf.InputError, match="--x-error mass_err"):
        run(*options)
    assert "known exactly" in run(*options, "--x-error", 0).output


def test_a_selection_and_weights_are_those_of_the_function(tmp_path):
    rng = np.random.default_rng(1)
    a, cut, noise = rng.normal(size=(3, 150))
    frame = pd.DataFrame({"a": a, "b": a + noise, "cut": cut, "w": rng.uniform(1, 3, 150)})
    frame = frame.query("b > cut and a > -1")
    frame.to_csv(tmp_path / "synthetic.csv", index=False)
    cuts = ["--y-selected-above", "cut", "--y-selection-width", 0.1, "--x-selected-above", -1]
    more = ["--weights", "w", "--gaussian", "--constant-scatter", "--seed", 1, "--out", tmp_path]
    done = run("regress", tmp_path / "synthetic.csv", "--x", "a", "--y", "b", *cuts, *more)
    assert done.exit_code == 0
    assert "sandwich" in done.output
    expected = sf.regress(
        frame["a"],
        frame["b"],
        x_selected_above=-1,
        y_selected_above=frame["cut"],
        y_selection_width=0.1,
        weights=frame["w"],
        heavy_tails=False,
        changing_scatter=False,
        seed=1,
    )
    np.testing.assert_allclose(sf.load(tmp_path).draws()["slope"], expected.draws()["slope"], 1e-4)


def test_several_surveys_come_from_a_mapping(tmp_path):
    rng = np.random.default_rng(2)
    for name, offset in {"deep": 0.0, "wide": 1.0}.items():
        a = rng.normal(size=60)
        frame = pd.DataFrame({"a": a, "b": a + offset + rng.normal(0, 0.3, 60)})
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    own = "x = false\n" + "".join(f'[{name}]\nfit_scale = "linear"\nerror = 0\n' for name in "ab")
    (tmp_path / "own.toml").write_text(own)
    (tmp_path / "both.toml").write_text(
        '[surveys.deep]\ncolumns = "own.toml"\n'
        '[surveys.wide]\ntable = "wide.csv"\ncolumns = "own.toml"\ncalibrate = { b = 1.0 }\n'
    )
    arguments = [tmp_path / "deep.csv", "--x", "a", "--y", "b", "--columns", tmp_path / "both.toml"]
    assert run("regress", *arguments, "--seed", 1, "--out", tmp_path / "fit").exit_code == 0
    assert sf.load(tmp_path / "fit").draws()["calibration_offset"].mean() == pytest.approx(
        1, abs=0.2
    )
    with pytest.raises(sf.InputError, match="each survey's own"):
        run("regress", *arguments, "--y-error", 0.1)
