from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

import sfpymc as sf

# A short fit of 30 synthetic galaxies, saved by version 0.1.0. Never remake it.
FORMAT_1 = Path(__file__).with_name("format-1.nc")
# A short fit of 36 synthetic galaxies from two surveys, with a selection, weights, a calibration
# offset, asymmetric errors, groups, a covariate and fixed elements. Never remake it once released.
FORMAT_2 = Path(__file__).with_name("format-2.nc")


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


def test_format_2_always_opens_whole(tmp_path):
    fit = sf.load(FORMAT_2)
    catalog = fit.catalog
    assert (len(catalog), catalog.variables) == (36, ("SFR", "MHI"))
    assert catalog.labels == {"MHI": "HI mass"}
    assert catalog.surveys.names == ("deep", "wide")
    assert catalog.selection.above[24:, 1].tolist() == [2e9] * 12
    assert catalog.weights[-1] / catalog.weights[24] == pytest.approx(2)
    assert catalog.measurements.asymmetry.max() == 0.2
    assert (fit.spec.group, fit.spec.outliers) == ("environment", ("SFR",))
    assert (fit.converged, fit.adequate, len(fit.pits)) == (False, True, 60)

    rows = set(sf.analysis.summary(fit)["quantity"])
    assert {"calibration_offset[wide,MHI]", "covariate_slope[z,SFR]", "scatter_up[MHI]"} <= rows
    assert "shape_slope[MHI]" not in rows and len(fit.summary()) == 36
    assert {"scatter_up", "lg_outlier_mean_0"} <= set(fit.posterior)
    assert list(fit["posterior_predictive"].data_vars) == ["lg_SFR", "lg_MHI"]
    # The draws, the model and the catalogue still mean what they did when the file was made.
    first = {name: values[0] for name, values in fit.draws().items()}
    total = sf.log_likelihood(catalog, first, model=fit.spec).sum()
    assert total == pytest.approx(-617.47, abs=0.05)
    scatters = np.concatenate(fit.posterior["scatter_up"].values)
    np.testing.assert_allclose(sf.analysis.sequences(fit).scatter_up[:, 0], scatters, atol=1e-6)

    assert len(sf.analysis.mock(fit, 20, seed=1).apparent) == 20
    with az.from_netcdf(FORMAT_2) as tree:
        assert np.isfinite(az.summary(tree, round_to="none").to_numpy(float)).all()
    fit.save(tmp_path / "posterior.nc")
    xr.testing.assert_identical(sf.load(tmp_path).tree, fit.tree)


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
