from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

import sfpymc as sf

# A short fit of 30 synthetic galaxies, saved by version 0.1.0. Never remake it.
FORMAT_1 = Path(__file__).with_name("format-1.nc")


def test_format_1_always_opens():
    fit = sf.load(FORMAT_1)
    assert fit.spec == sf.ModelSpec(variables=("SFR", "MHI", "MH2"))
    assert (len(fit.catalog), fit.catalog.source) == (30, "a synthetic survey")
    assert len(fit.summary()) == 26
    assert fit.tree.attrs["seed"] == "1"
    assert fit.tree.attrs["format_version"] == 2
    assert not fit.converged
    assert fit["sample_stats"]["diverging"].shape == (2, 10)
    first = {name: values[0] for name, values in fit.draws().items()}
    stored = fit["log_likelihood"]["measurements"][0, 0]
    np.testing.assert_allclose(stored, sf.log_likelihood(fit.catalog, first), atol=0.01)


def test_saving_keeps_everything_and_never_overwrites_unasked(tmp_path):
    fit, path = sf.load(FORMAT_1), tmp_path / "new" / "posterior.nc"
    fit.save(path)
    xr.testing.assert_identical(sf.load(path.parent).tree, fit.tree)
    with pytest.raises(sf.InputError, match="already exists"):
        fit.save(path)
    fit.save(path, overwrite=True)
    assert [file.name for file in path.parent.iterdir()] == ["posterior.nc"]


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_named_as_such(tmp_path, fraction):
    content = FORMAT_1.read_bytes()
    (tmp_path / "cut.nc").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(sf.InputError, match="cut short"):
        sf.load(tmp_path / "cut.nc")


def test_a_newer_format_a_foreign_file_and_no_file_are_told_apart(tmp_path):
    fit = sf.load(FORMAT_1)
    fit.tree.attrs["format_version"] = 3
    fit.save(tmp_path / "newer.nc")
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    for name, message in [("newer", "upgrade"), ("foreign", "not a fit"), ("no", "no saved fit")]:
        with pytest.raises(sf.InputError, match=message):
            sf.load(tmp_path / f"{name}.nc")


def test_arviz_summarises_the_renamed_tree():
    fit = sf.load(FORMAT_1)
    table = az.summary(fit.tree, ["peak_slope"], kind="stats", round_to="none")
    expected = fit.posterior["peak_slope"].sel(observable="MHI").mean()
    assert table.loc["peak_slope[MHI]", "mean"] == pytest.approx(float(expected))
