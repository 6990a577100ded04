import pickle

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from sfpymc import Catalog, InputError, read_catalog
from sfpymc.catalog import Kind, Measurements


def random_catalog(seed, size=40):
    """Synthetic entries of every kind, with linear errors, dex errors and none."""
    rng = np.random.default_rng(seed)
    shape = size, 3
    kind = rng.integers(4, size=shape)
    known = kind != Kind.MISSING
    value = np.where(known, rng.lognormal(0, 1.5, shape) * [1, 1e9, 1], np.nan)
    error = np.where(known, rng.choice([0, 0.1, 0.3], shape), np.nan)
    dex = known & (rng.random(shape) < 0.5)
    return Catalog(
        ("SFR", "MH2", "L/<b>"),
        rng.uniform(9, 11, size),
        Measurements(value, np.where(dex, error, error * value), kind, dex),
        rng.choice([0.1, np.nan], size),
        {"a/b": rng.choice(["", "Zoë", "=1+1"], size), "z": rng.choice([0.1, np.nan], size)},
        ids=[f"G{i}" for i in range(size)],
        units=("Msun/yr", "Msun", "K km / s"),
        cuts={"<i>": 3},
    )


def assert_same(a, b):
    assert (a.variables, a.units, list(a.columns)) == (b.variables, b.units, list(b.columns))
    for name in ("lg_mass", "lg_mass_error", "ids", "rows"):
        assert_array_equal(getattr(a, name), getattr(b, name), strict=True)
    for name in ("value", "error", "kind", "dex"):
        assert_array_equal(getattr(a.measurements, name), getattr(b.measurements, name))
    for name in a.columns:
        assert_array_equal(a.columns[name], b.columns[name], strict=True)


@pytest.mark.parametrize("seed", range(3))
def test_round_trips(seed, tmp_path):
    catalog = random_catalog(seed)
    assert_same(read_catalog(catalog.to_frame(), keep=catalog.columns), catalog)
    assert_same(pickle.loads(pickle.dumps(catalog)), catalog)
    xr.DataTree.from_dict({"catalog": catalog.to_dataset()}).to_netcdf(tmp_path / "c.nc")
    with xr.open_datatree(tmp_path / "c.nc") as tree:
        loaded = Catalog.from_dataset(tree["catalog"])
    assert_same(loaded, catalog)
    assert str(loaded) == str(catalog)


def test_it_cannot_be_changed():
    catalog = random_catalog(0)
    for array in (catalog.lg_mass, catalog.ids, catalog.columns["z"], catalog.measurements.value):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = array[1]
    with pytest.raises(TypeError):
        catalog.columns["new"] = catalog.lg_mass


def test_parts_remember_their_place(survey):
    catalog = read_catalog(survey, columns={"gas": {"column": "MHI"}}, keep=["env"])
    part = catalog.subset(catalog.lg_mass > 10.5).with_variables(["gas"])
    assert part.measurements.value.tolist() == [[1.2e9], [4.2e9]]
    assert part.columns["env"].tolist() == ["field", "group"]
    assert str(part.fail(1, "gas", "no.")) == "the table, row 5 (ID 105), column 'MHI': no."
    exact = part.with_measurements(Measurements([[0.0], [2.0]], 0, Kind.DETECTED, False))
    assert exact.counts().loc["gas", "detections"] == 2


@pytest.mark.parametrize(
    ("mass", "value", "error", "dex", "message"),
    [
        ([1e10], [[1]], 1, False, "not a logarithm"),
        ([10], [[np.nan]], 1, False, "row 1, column 'SFR'.*finite"),
        ([10], [[1]], -1, False, "0 or more"),
        ([10], [[-1]], 0, False, "negative"),
        ([10], [[0]], 0.1, True, "above 0"),
        ([10, 9], [[1]], 1, False, "shape"),
    ],
)
def test_direct_construction_is_validated(mass, value, error, dex, message):
    with pytest.raises(InputError, match=message):
        Catalog(("SFR",), mass, Measurements(value, error, Kind.DETECTED, dex))


def test_too_many_groups():
    with pytest.raises(InputError, match="201 groups"):
        table = {"lgMstar": 10.0, "SFR": 1.0, "e_SFR": 0.1, "g": np.arange(201)}
        read_catalog(table, keep=["g"]).groups("g")


def test_printing():
    catalog = random_catalog(0)
    assert "Cut <i>: 3 rows removed" in str(catalog)
    assert "40 galaxies" in repr(catalog)
    html = catalog._repr_html_()
    assert "upper limits" in html and "<b>" not in html and "<i>" not in html
