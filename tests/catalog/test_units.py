"""Each column's stated unit counts, however it is spelt."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sfpymc import InputError, read_catalog
from sfpymc.sfs import read_sample


@pytest.fixture
def read(tmp_path):
    def read(text, **settings):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_catalog(tmp_path / "t.csv", columns={"MHI": settings})

    return read


@pytest.mark.parametrize(
    "unit", ["1e9 Msun", "10⁹ M⊙", "x10^9 M_sun", r"$10^{9} M_{\odot}$", "10+9solMass"]
)
@pytest.mark.parametrize(
    "header",
    ["lgMstar,MHI [@],e_MHI", "lgMstar,MHI(@),e_MHI(@)", "#lgMstar,MHI,e_MHI\n#dex,@,@"],
)
def test_spellings_and_places(header, unit, read):
    data = read(header.replace("@", unit) + "\n10,2,0.5\n").measurements
    assert_allclose([data.value[0, 0], data.error[0, 0]], [2e9, 5e8])


@pytest.mark.parametrize(
    ("unit", "cell", "error", "dex"),
    [("1e6 Msun", 500, 5e8, False), ("%", 25, 5e8, False), ("dex", 0.1, 0.1, True)],
)
def test_errors_have_their_own_unit(unit, cell, error, dex, read):
    data = read(f"lgMstar,MHI [1e9 Msun],e_MHI [{unit}]\n10,2,{cell}\n").measurements
    assert_allclose([data.value[0, 0], data.error[0, 0], data.dex[0, 0]], [2e9, error, dex])


@pytest.mark.parametrize("log", [False, True])
def test_limits_have_their_own_unit(log, read):
    value, limit = np.log10([2, 300]) if log else (2, 300)
    text = f"lgMstar,MHI [1e9 Msun],MHI_limit [1e6 Msun]\n10,{value},\n10,,{limit}\n10,<{value},\n"
    assert_allclose(read(text, log=log, error=0).measurements.value[:, 0], [2e9, 3e8, 2e9])


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("MHI,e_MHI [1e9 Msun]", "'e_MHI': its unit is '1e9 Msun', but 'MHI' has none"),
        ("MHI [Msun],e_MHI [mJy]", "'e_MHI': its unit is 'mJy'"),
        ("MHI [10 to the 9 Msun],e_MHI", "'MHI': the unit .* is not understood"),
    ],
)
def test_doubtful_units_are_refused_until_the_mapping_settles_them(header, message, read):
    text = f"lgMstar,{header}\n10,2,0.5\n"
    with pytest.raises(InputError, match=message):
        read(text)
    assert_allclose(read(text, scale=1e9).measurements.error, 5e8)


@pytest.mark.parametrize(
    "unit",
    [
        "[Msun/yr]",
        "[solMass/yr]",
        "log_msun_per_yr",
        "dex(solMass / yr)",
        "log(Msun/yr)",
        "log10(M_sun/yr)",
        "lg Msun/yr",
        "logMsun/yr",
        "[log(Msun/yr)]",
    ],
)
def test_a_logarithmic_unit_is_obeyed(unit):
    table = pd.DataFrame({"lgMstar": [9.0, 10.0], "SFR": [0.3, 1.0], "e_SFR": 0.1})
    table.attrs["units"] = {"SFR": unit, "e_SFR": unit}
    catalog = read_catalog(table)
    assert catalog.units == ("Msun/yr",)
    assert_allclose(catalog.measurements.value[:, 0], [10**0.3, 10])
    assert catalog.measurements.dex.all()
    assert catalog.notes[0].startswith("SFR: read as logarithms, as its unit")
    linear = read_catalog(table, columns={"SFR": {"log": False, "error_in": "linear"}})
    assert_allclose(linear.measurements.value[:, 0], [0.3, 1])


@pytest.mark.parametrize(
    ("units", "row", "sfr"),
    [
        ("[Msun],[Msun/yr],[Msun/yr],Msun", "10,2,0.1,3e9", 100),
        ("[Msun],[Msun/yr],[Msun/yr],[Msun]", "10,2,0.1,3e9", 2),
        ("[Msun],[Msun/yr],[Msun/yr],[W],Mpc", "10,2,0.1,99.99,20", 100),
        ("[log Msun],[Msun/yr],[Msun/yr],", "10,2,0.1,3e9", 2),
        ("(Msun),(Msun/yr),(Msun/yr),", "10,2,0.1,3e9", 2),
    ],
)
def test_the_other_units_show_what_brackets_mean(units, row, sfr, tmp_path):
    header = ",".join(["lgMstar", "SFR", "e_SFR", "Mgas", "D"][: row.count(",") + 1])
    (tmp_path / "t.csv").write_text(f"{header}\n{units}\n{row}\n")
    assert_allclose(read_catalog(tmp_path / "t.csv").measurements.value, sfr)


def test_typed_brackets_are_asked_about(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("lgMstar,SFR,e_SFR\n[Msun],[Msun/yr],[Msun/yr]\n10,1.5,0.1\n")
    for read in (read_catalog, read_sample):
        with pytest.raises(InputError, match=r"column 'SFR'.*log = false"):
            read(path)
    for log, sfr in ((False, 1.5), (True, 10**1.5)):
        data = read_catalog(path, columns={"SFR": {"log": log}}).measurements[0, 0]
        assert_allclose([data.value, data.error, data.dex], [sfr, 0.1, log])


def test_each_joined_file_keeps_its_own_brackets(tmp_path):
    (tmp_path / "a.csv").write_text("ID,lgMstar,RA\n,[Msun],[deg]\n1,10,20.5\n2,9,21.5\n")
    (tmp_path / "b.tsv").write_text("ID\tSFR\n\t[Msun/yr]\n--\t---\n1\t1.0\n2\t2.0\n")
    mapping = {"join": {"table": tmp_path / "b.tsv"}, "SFR": {"error": 0.1}}
    catalog = read_catalog(tmp_path / "a.csv", columns=mapping)
    assert_allclose(catalog.measurements.value[:, 0], [10, 100])


def test_logarithmic_limits_beside_linear_values(read):
    text = "lgMstar,MHI [Msun],MHI_limit [log Msun]\n10,2e9,\n10,,8.5\n"
    assert_allclose(read(text, error=0).measurements.value[:, 0], [2e9, 10**8.5])
