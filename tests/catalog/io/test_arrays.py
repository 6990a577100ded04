"""Columns of arrays, HDF5 groups and NumPy files."""

import astropy.table
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import InputError, read_catalog
from sfpymc.catalog import read_table

BY_TYPE = np.arange(1.0, 19).reshape(3, 6)


def write_hdf5(path, datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


@pytest.mark.parametrize("form", ["hdf5", "fits", "npz", "parquet"])
def test_one_column_of_an_array_can_be_named(form, tmp_path):
    path = tmp_path / f"t.{form}"
    arrays = {"MassType": BY_TYPE, "SFR": np.ones(3)}
    if form == "hdf5":
        write_hdf5(path, arrays)
    elif form == "fits":
        astropy.table.Table(arrays).write(path)
    elif form == "npz":
        np.savez_compressed(path, **arrays)
    else:
        pyarrow.parquet.write_table(pa.table({k: v.tolist() for k, v in arrays.items()}), path)
    mapping = {"mass": {"column": "MassType[4]", "log": False, "scale": 1e9}, "SFR": {"error": 0}}
    assert_allclose(10 ** read_catalog(path, columns=mapping).lg_mass, [5e9, 11e9, 17e9])
    with pytest.raises(InputError, match=r"array.*'MassType\[0\]' to 'MassType\[5\]'"):
        read_table(path).column("MassType")


def test_what_is_left_out_says_why(tmp_path):
    arrays = {"x": np.ones(3), "spectrum": np.ones((3, 500)), "edges": np.ones(2)}
    table = read_table(write_hdf5(tmp_path / "t", arrays))
    assert list(table.frame) == ["x"]
    with pytest.raises(InputError, match="array of 500 items"):
        table.column("spectrum[3]")
    with pytest.raises(InputError, match="it has 2 rows, and the table 3"):
        table.column("edges")


def test_datasets_of_one_length_in_different_groups(tmp_path):
    datasets = {"gal/sfr": [1, 2, 3], "gal/stars/mass": BY_TYPE, "gal/gas/mass": [7, 8, 9]}
    table = read_table(write_hdf5(tmp_path / "t", datasets | {"env/deep/density": [4, 5, 6]}))
    for name in ("density", "deep/density", "/env/deep/density"):
        assert_array_equal(table.numbers(name), [4, 5, 6])
    assert_array_equal(table.numbers("gas/mass"), [7, 8, 9])
    assert_array_equal(table.numbers("stars/mass[1]"), [2, 8, 14])
    assert table.find("mass") is None


def test_groups_of_different_lengths_are_different_tables(tmp_path):
    datasets = {"gal/sfr": [1, 2], "gal/dicts/mass": [3, 4], "gal/lists/ids": np.arange(9)}
    path = write_hdf5(tmp_path / "t", datasets | {"halo/mass": [5, 6, 7]})
    with pytest.raises(InputError, match=r"Say which.*t\[gal\].*t\[halo\]"):
        read_table(path)
    assert read_table(f"{path}[gal]").frame.to_dict("list") == {"mass": [3, 4], "sfr": [1, 2]}
    assert read_table(f"{path}[/halo/]").frame.to_dict("list") == {"mass": [5, 6, 7]}


def test_snapshots_of_one_length_are_different_tables(tmp_path):
    path = write_hdf5(tmp_path / "t", {"z0/mass": [1, 2], "z1/mass": [3, 4]})
    with pytest.raises(InputError, match=r"Say which.*t\[z1\]"):
        read_table(path)


def test_an_array_without_names_has_numbered_columns(tmp_path):
    np.save(tmp_path / "t.npy", BY_TYPE.astype(">f4"))
    assert_array_equal(read_table(tmp_path / "t.npy").numbers("column 2"), [2, 8, 14])
    np.save(tmp_path / "cube.npy", np.ones((2, 2, 2)))
    with pytest.raises(InputError, match=r"shape \(2, 2, 2\)"):
        read_table(tmp_path / "cube.npy")


def test_one_of_several_structured_arrays_must_be_chosen(tmp_path):
    np.savez(tmp_path / "t.npz", a=np.zeros(2, "f8,f8"), b=np.ones(3, "f8,i4"), h=0.7)
    with pytest.raises(InputError, match=r"t.npz\[a\].*t.npz\[b\]"):
        read_table(tmp_path / "t.npz")
    assert read_table(f"{tmp_path}/t.npz[b]").numbers("f1").tolist() == [1, 1, 1]


class LeavesATrace:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([LeavesATrace(tmp_path / "trace")] * 2)
    np.save(tmp_path / "t.npy", objects)
    np.savez(tmp_path / "t.npz", names=objects, x=[1.0, 2.0])
    with pytest.raises(InputError, match="pickled"):
        read_table(tmp_path / "t.npy")
    table = read_table(tmp_path / "t.npz")
    assert table.numbers("x").tolist() == [1, 2]
    with pytest.raises(InputError, match="pickled"):
        table.column("names")
    assert not (tmp_path / "trace").exists()
