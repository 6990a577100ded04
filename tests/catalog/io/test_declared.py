"""What a file declares is obeyed: nulls, scales, units, byte order and long integers."""

import astropy.table
import astropy.units as u
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xarray as xr
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import read_catalog
from sfpymc.catalog import read_table

IDS = [1237648720693755918, None, 1237648720693755919, 1237648720693755920]


def write_fits(path, columns, kind=fits.BinTableHDU, **cards):
    """Write the stored values, and add the cards afterwards so that astropy rescales nothing."""
    kind.from_columns(columns).writeto(path)
    with fits.open(path, mode="update") as hdus:
        hdus[1].header.update(cards)


def test_a_fits_null_is_a_stored_value(tmp_path):
    stored = fits.Column("SFR", "I", array=[10, -32768, 200, -16384])
    write_fits(tmp_path / "t", [stored], TNULL1=-32768, TSCAL1=2.0)
    assert_array_equal(read_table(tmp_path / "t").numbers("SFR"), [20, np.nan, 400, -32768])


def test_a_fits_null_of_unsigned_integers(tmp_path):
    stored = fits.Column("n", "I", array=[-32767, 32767, -1])
    write_fits(tmp_path / "t", [stored], TNULL1=32767, TSCAL1=1, TZERO1=32768)
    assert_array_equal(read_table(tmp_path / "t").numbers("n"), [1, np.nan, 32767])


@pytest.mark.parametrize("form", ["I6", "F6.1"])
@pytest.mark.parametrize("null", ["-99", "NULL", "***"])
def test_nulls_and_blanks_of_an_ascii_fits_table(form, null, tmp_path):
    five = "5" if form == "I6" else "5.0"
    cells = fits.Column("x", "A6", array=[five.rjust(6), null.rjust(6), "@@@@@@", "0".rjust(6)])
    write_fits(tmp_path / "t", [cells], fits.TableHDU, TNULL1=null)
    content = (tmp_path / "t").read_bytes().replace(b"@@@@@@", b" " * 6)
    (tmp_path / "t").write_bytes(content.replace(b"'A6      '", f"'{form:8}'".encode()))
    assert_array_equal(read_table(tmp_path / "t").numbers("x"), [5, np.nan, np.nan, 0])


@pytest.mark.parametrize("unit", ["[solMass/yr]", "log_msun", "log(Msun)", "10**10 Msun/h", "%"])
def test_a_unit_reaches_the_table_as_written(unit, tmp_path):
    write_fits(tmp_path / "fits", [fits.Column("x", "E", unit=unit, array=[1.0])])
    with h5py.File(tmp_path / "hdf5", "w") as file:
        file.create_dataset("x", data=[1.0]).attrs["Units"] = unit
    schema = pa.schema([pa.field("x", pa.float64(), metadata={"unit": unit})])
    pyarrow.parquet.write_table(pa.table({"x": [1.0]}, schema), tmp_path / "parquet")
    (tmp_path / "text").write_text(f"a\tx\n\t{unit}\n---\t---\n1\t2\n")
    assert [read_table(path).units["x"] for path in tmp_path.iterdir()] == [unit] * 4


@pytest.mark.parametrize("version", ["1.3", "1.4"])
@pytest.mark.parametrize("unit", ["[solMass/yr]", "log(solMass/yr)", "log_msun"])
def test_a_votable_unit_stays_a_logarithm(version, unit, tmp_path):
    (tmp_path / "t").write_text(
        f'<?xml version="1.0"?><VOTABLE version="{version}"><RESOURCE><TABLE>'
        f'<FIELD name="x" datatype="float" unit="{unit}"/>'
        "<DATA><TABLEDATA><TR><TD>1</TD></TR></TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>"
    )
    assert read_table(tmp_path / "t").units["x"] in (unit, "dex(solMass / yr)")


def test_a_dict_of_quantities_keeps_its_units():
    columns = {"lgMstar": [10.0], "MHI": [2.0] * u.Unit("1e9 Msun"), "e_MHI": [0.5]}
    assert_allclose(read_catalog(columns).measurements.value, [[2e9]])


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf_fill_values_and_scales(engine, tmp_path):
    sfr = [1.5, np.nan, 0.25]
    data = xr.Dataset(
        {"SFR": ("row", sfr, {"units": "Msun/yr"}), "name": ("row", ["a", "bc", "d"])}
    )
    data["z"] = ("row", [0.5, 0.75, np.nan])
    packed = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 3.0, "_FillValue": -999}
    data.to_netcdf(tmp_path / "t", engine=engine, encoding={"SFR": packed, "z": {"_FillValue": -1}})
    table = read_table(tmp_path / "t")
    assert set(table.frame) == {"SFR", "name", "z"}
    assert_allclose(table.numbers("SFR"), sfr)
    assert_array_equal(table.numbers("z"), [0.5, 0.75, np.nan])
    assert table.text("name").tolist() == ["a", "bc", "d"]
    assert table.units["SFR"] == "Msun/yr"


def test_big_endian_arrays_in_memory():
    records = np.array([(10.0, 1.5, 0.5), (9.0, 0.5, 0.25)], ">f8,>f4,>f4")
    records.dtype.names = "lgMstar", "SFR", "e_SFR"
    columns = {name: records[name] for name in records.dtype.names}
    for source in (records, columns, pd.DataFrame(columns), fits.BinTableHDU(records).data):
        catalog = read_catalog(source, mass_range=(9.5, 11))
        assert catalog.measurements.value.tolist() == [[1.5]]


def masked_ids():
    ids = np.ma.masked_equal([each or -1 for each in IDS], -1)
    return astropy.table.Table({"ID": ids, "x": [1.5, 2.5, 3.5, 4.5]})


def text_with(gap):
    rows = [f"{each or gap},1.5\n" for each in IDS]
    return lambda path: path.write_text("".join(["ID,x\n", *rows]))


def hdf5_with_fill_value(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("ID", data=masked_ids()["ID"].filled(-1)).attrs["_FillValue"] = -1


ID_WRITERS = {
    "empty": text_with(""),
    "nan": text_with("nan"),
    "dashes": text_with("--"),
    "parquet": lambda path: pyarrow.parquet.write_table(pa.table({"ID": IDS}), path),
    "hdf5": hdf5_with_fill_value,
    **{
        form: lambda path, form=form: masked_ids().write(path, format=form)
        for form in ("fits", "votable", "ascii.ecsv", "ascii.ipac", "ascii.mrt")
    },
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ID_WRITERS)
def test_long_ids_stay_exact_beside_a_gap(form, tmp_path):
    ID_WRITERS[form](tmp_path / "t")
    table = read_table(tmp_path / "t")
    expected = [str(each or "") for each in IDS]
    assert table.labels("ID").tolist() == table.values("ID").tolist() == expected
    assert table.matches({"ID": IDS[2]}).tolist() == [False, False, True, False]


def test_long_ids_in_memory_unsigned_and_late_in_a_file(tmp_path):
    assert read_table({"ID": IDS}).labels("ID").tolist() == [str(each or "") for each in IDS]
    (tmp_path / "t").write_text("x,ID\n" + "1.5,\n" * 300 + f"1.5,{2**64 - 3}\n")
    assert read_table(tmp_path / "t").labels("ID").iloc[-1] == str(2**64 - 3)


def test_long_ids_stay_exact_through_a_join():
    other = read_table({"key": [1, 2], "objID": IDS[2:]})
    joined = read_table({"key": [2, 3, 1]}).join(other, ["objID"], on="key")
    assert joined.labels("objID").tolist() == [str(IDS[3]), "", str(IDS[2])]


@pytest.mark.parametrize("long_id", [2**60 + 1, -(2**60) - 1, 2**63 + 1, str(2**60 + 1)])
def test_joined_ids_stay_exact_beside_rows_with_no_partner(long_id):
    other = read_table({"key": [1, 2], "objID": [long_id, long_id]})
    joined = read_table({"key": [2, 3]}).join(other, ["objID"], on="key")
    assert list(joined.labels("objID")) == [str(long_id), ""]
