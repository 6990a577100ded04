"""A saved fit opens exactly as it was saved, or not at all."""

from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

import sfpymc as sf
from sfpymc.inference.storage import read_tree, write_tree

FORMAT_1 = Path(__file__).with_name("format-1.nc")
PREDICTIONS = xr.Dataset({"y": (("chain", "draw"), np.ones((2, 10)))})


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "posterior.nc"
    write_tree(read_tree(FORMAT_1), path)
    return path.read_bytes()


@pytest.fixture
def path(content, tmp_path):
    (tmp_path / "posterior.nc").write_bytes(content)
    return tmp_path / "posterior.nc"


def assert_same_draws(tree):
    expected = xr.load_datatree(FORMAT_1)["posterior"]["peak_slope"]
    np.testing.assert_array_equal(tree["posterior"]["peak_slope"], expected)


def test_other_programs_read_a_sealed_file(path):
    assert_same_draws(xr.load_datatree(path))
    with az.from_netcdf(path) as tree:
        assert_same_draws(tree)
        assert tree.attrs["format_version"] == 2


def test_format_1_opens_with_the_dimension_observable():
    tree = read_tree(FORMAT_1)
    assert not any("variable" in group.dims for group in tree.subtree)
    assert tree["observed_data"]["observable"].values.tolist() == ["SFR", "MHI", "MH2"]
    assert sf.Fit(tree).catalog.variables == ("SFR", "MHI", "MH2")
    assert "peak_slope[MHI]" in az.summary(tree, "peak_slope", kind="stats").index


def zeroed(content, start, size=512):
    return content[:start] + bytes(len(content[start : start + size])) + content[start + size :]


def flipped(content, start):
    return content[:start] + bytes([content[start] ^ 1 << start % 8]) + content[start + 1 :]


def zeroed_to_the_end(content, start):
    return zeroed(content, start, len(content))


@pytest.mark.parametrize("damage", [zeroed, flipped, zeroed_to_the_end])
def test_damage_anywhere_is_refused_before_hdf5_can_hang_on_it(path, content, damage, monkeypatch):
    monkeypatch.setattr(xr, "load_datatree", lambda *_, **__: pytest.fail("HDF5 saw the damage"))
    size = len(content)
    scattered = np.random.default_rng(0).integers(size, size=100).tolist()
    # With its first bytes gone as well as its seal, a file is not HDF5 at all: see the next test.
    starts = range(48 if damage is zeroed_to_the_end else 0, 100)
    for start in [*starts, *range(512, size, 512), *scattered, *range(size - 40, size)]:
        if (damaged := damage(content, start)) != content:
            path.write_bytes(damaged)
            with pytest.raises(sf.InputError, match="do not match their checksum"):
                read_tree(path)


def test_a_file_that_is_cut_short_or_blank_is_refused(path, content):
    size = len(content)
    cut = [content[:length] for length in (*range(0, size - 30, 4099), size - 30, size - 1)]
    for damaged in [*cut, *(zeroed_to_the_end(content, start) for start in range(0, 48, 4))]:
        path.write_bytes(damaged)
        with pytest.raises(sf.InputError, match="cut short, damaged"):
            read_tree(path)


def test_a_fit_that_was_extended_and_saved_again_opens(path):
    tree = xr.load_datatree(path)
    tree["posterior_predictive"] = PREDICTIONS
    tree["observed_data"] = xr.Dataset({"y": ("galaxy", np.ones(30))})  # as PyMC replaces it
    tree["posterior"]["doubled"] = 2 * tree["posterior"]["peak_slope"]
    tree.to_netcdf(path, engine="h5netcdf")
    assert_same_draws(read_tree(path))
    tree.isel(draw=slice(None, None, 2)).to_netcdf(path, engine="h5netcdf")
    assert read_tree(path)["posterior"].sizes["draw"] == 5


@pytest.mark.parametrize("group", ["posterior_predictive", None])
def test_a_fit_that_was_extended_in_place_opens(path, group):
    addition = PREDICTIONS if group else xr.Dataset(attrs={"seed": "2"})
    addition.to_netcdf(path, mode="a", group=group, engine="h5netcdf")
    assert_same_draws(read_tree(path))


def test_altered_draws_are_refused_in_a_copy_that_has_no_seal(path):
    tree = xr.load_datatree(path)
    tree["posterior"]["peak_slope"][0, 3] = 0.0
    tree.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(sf.InputError, match=r"posterior/peak_slope .* has changed"):
        read_tree(path)
    write_tree(tree, path)
    assert not read_tree(path)["posterior"]["peak_slope"][0, 3].any()
