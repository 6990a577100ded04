"""Preparing a sample by a mapping and cuts alone."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import Catalog, InputError, read_catalog

NAN = np.nan


@pytest.fixture
def files(tmp_path):
    (tmp_path / "stars.csv").write_text("id,lgMstar,RA\na,9.5,1\nb,10.0,2\nc,10.5,3\n")
    (tmp_path / "hi.csv").write_text(
        "name;RA;MHI [1e9 Msun];err;code\nc;3,1;4,5;0,5;0\nz;9,1;1,5;0,1;0\na;1,1;<0,5;0,1;0\n"
    )
    (tmp_path / "co.csv").write_text("Galaxy,mol,err,kind\nb,2e8,0,-1\na,3e8,2e7,0\nc,7e8,4e7,0\n")
    (tmp_path / "m.toml").write_text(
        'MHI = { error = "err" }\n'
        'MH2 = { column = "mol", error = "co:err", upper = { kind = -1 } }\n'
        '[[join]]\ntable = "hi.csv"\n[[join]]\ntable = "co.csv"\n'
    )
    return tmp_path


def test_several_joins_bring_in_variables(files):
    catalog = read_catalog(files / "stars.csv", columns=files / "m.toml", keep=["RA", "hi:RA"])
    data = catalog.measurements
    assert_allclose(data.value, [[5e8, 3e8], [NAN, 2e8], [4.5e9, 7e8]])
    assert_allclose(data.error, [[1e8, 2e7], [NAN, 0], [5e8, 4e7]])
    assert data.kind.tolist() == [[2, 1], [0, 2], [1, 1]]
    assert_allclose([catalog.columns["RA"], catalog.columns["hi:RA"]], [[1, 2, 3], [1.1, NAN, 3.1]])
    assert "hi.csv: 2 of 3 rows have a partner in it, and 1 of its rows" in str(catalog)


def test_a_bad_joined_cell_is_named_in_its_own_file(files):
    (files / "co.csv").write_text((files / "co.csv").read_text().replace("2e7", "-2e7"))
    with pytest.raises(InputError, match=r"co.csv, row 2 \(line 3\), column 'err'.*negative"):
        read_catalog(files / "stars.csv", columns=files / "m.toml")


def test_a_flag_that_the_join_leaves_out_is_noticed(files):
    join = {"table": files / "co.csv", "columns": ["mol", "err"]}
    section = {"column": "mol", "error": "err", "impute": False}
    with pytest.raises(InputError, match=r'set upper = { "co:kind" = -1 }'):
        read_catalog(files / "stars.csv", columns={"join": join, "MH2": section})
    section["upper"] = {"co:kind": -1}
    catalog = read_catalog(files / "stars.csv", columns={"join": join, "MH2": section})
    assert catalog.measurements.kind[:, 0].tolist() == [1, 2, 1]


@pytest.mark.parametrize("first", [1237648720693755918, 2**63 - 2, 2**64 - 4])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_ids_stay_exact(first, suffix, tmp_path):
    ids = [first, first + 1, first + 2]
    dtype = np.int64 if ids[-1] < 2**63 else np.uint64
    main = pd.DataFrame({"objID": np.array(ids, dtype), "lgMstar": 10.0})
    other = pd.DataFrame({"objID": np.array(ids[:0:-1], dtype), "SFR": [3.0, 2.0], "e_SFR": 0.1})
    other["spec"] = other["objID"]
    for name, frame in (("main", main), ("other", other)):
        getattr(frame, f"to_{suffix}")(tmp_path / name, index=False)
    options = {"columns": {"join": {"table": tmp_path / "other"}}, "keep": ["spec"]}
    catalog = read_catalog(tmp_path / "main", **options)
    assert_array_equal(catalog.measurements.value[:, 0], [NAN, 2, 3])

    catalog.to_frame().to_csv(tmp_path / "out.csv", index=False)
    catalog.to_dataset().to_netcdf(tmp_path / "out.nc")
    exported = read_catalog(tmp_path / "out.csv", keep=["spec"])
    for copy in (catalog, exported, Catalog.from_dataset(xr.load_dataset(tmp_path / "out.nc"))):
        assert list(map(str, copy.ids)) == list(map(str, ids))
        assert copy.columns["spec"].tolist() == ["", *map(str, ids[1:])]
    assert len(read_catalog(tmp_path / "main", **options, select=f"objID>{first + 1}")) == 1


@pytest.fixture
def table(survey):
    return survey.assign(p=np.array([0.05, 0.1, NAN, 0.3, 0], np.float32))


@pytest.mark.parametrize(
    ("select", "ids"),
    [
        ("p<0.1", [101, 105]),
        (" p <= 1e-1 ", [101, 102, 105]),
        (["p>0", "p<0.2"], [101, 102]),
        ("P>=0.1", [102, 104]),
        (["env!=field", "good==yes"], [102, 105]),
        ("ID>103.5", [104, 105]),
        ({"env": ["field", "cluster"]}, [101, 103, 104]),
    ],
)
def test_cuts(select, ids, table):
    catalog = read_catalog(table, select=select)
    assert catalog.ids.tolist() == ids
    assert sum(catalog.cuts.values()) == len(table) - len(ids)


@pytest.mark.parametrize("select", ["p", "<3", "0<p<1", "p<ID", "p<nan", "p<0.1 and z>1", "p<1/2"])
def test_a_cut_is_one_column_and_one_number(select, table):
    with pytest.raises(InputError, match="Cannot read the cut"):
        read_catalog(table, select=select)


def test_a_placeholder_does_not_pass_for_a_small_number(table):
    table = table.fillna({"p": -99})
    with pytest.raises(InputError, match=r"row 3, column 'p'.*missing = \[-99\]"):
        read_catalog(table, select="p<0.1")
    assert read_catalog(table, select="p<0.1", columns={"missing": -99}).ids.tolist() == [101, 105]


@pytest.mark.parametrize("cut", ["env!='field'", 'env != "field"'])
def test_a_value_may_be_in_quotes(cut, survey):
    assert list(read_catalog(survey, select=cut).ids) == [102, 104, 105]


def test_a_limit_on_the_mass_must_be_cut(survey):
    table = survey.assign(l_lgMstar=["", "<", "", "", ""])
    with pytest.raises(InputError, match=r"row 2, column 'l_lgMstar'.*--select 'l_lgMstar='"):
        read_catalog(table)
    assert list(read_catalog(table, select="l_lgMstar=").ids) == [101, 103, 104, 105]
