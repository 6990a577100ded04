import functools
import gzip
import http.server
import re
import subprocess
import sys
import threading
import zipfile

import astropy.table
import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits

from sfpymc import InputError, read_catalog
from sfpymc.catalog import read_table
from sfpymc.catalog.io import table as table_module
from sfpymc.catalog.io import text as text_module


def assert_reads_as(source, survey):
    got, expected = (read_catalog(s, keep=["env", "good"]).to_frame() for s in (source, survey))
    pd.testing.assert_frame_equal(got, expected, check_exact=True, check_like=True)


def with_astropy(form, **options):
    return lambda frame, path: astropy.table.Table.from_pandas(frame).write(
        path, format=form, **options
    )


def hdf5_columns(frame, path):
    with h5py.File(path, "w") as file:
        for name, values in frame.items():
            file[f"galaxies/{name}"] = values.to_numpy("S" if name == "env" else None)
        file["galaxies/position"] = np.zeros((len(frame), 3))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv with index": lambda frame, path: frame.to_csv(path),
    "gzip": lambda frame, path: frame.to_csv(path, index=False, compression="gzip"),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "aligned": lambda frame, path: path.write_text(frame.to_string(index=False)),
    "decimal comma": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    "quoted comma": lambda frame, path: frame.to_csv(path, decimal=",", index=False),
    "utf-16": lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16", index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, engine="openpyxl"),
    "commented header": with_astropy("ascii.commented_header"),
    "bars": with_astropy("ascii.fixed_width"),
    "ecsv": with_astropy("ascii.ecsv"),
    "ipac": with_astropy("ascii.ipac"),
    "fits": with_astropy("fits"),
    "votable": with_astropy("votable"),
    "astropy parquet": with_astropy("parquet"),
    "hdf5": with_astropy("hdf5", path="data", serialize_meta=True),
    "hdf5 columns": hdf5_columns,
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_catalogue(form, survey, tmp_path):
    path = tmp_path / ("table.xlsx" if form == "xlsx" else "table.dat")
    WRITERS[form](survey, path)
    assert_reads_as(path, survey)


def test_tables_in_memory(survey):
    assert_reads_as(astropy.table.Table.from_pandas(survey), survey)
    assert_reads_as(survey.convert_dtypes().set_index("ID"), survey)
    assert_reads_as(survey.astype(str), survey)
    assert_reads_as(survey.to_dict("list"), survey)


def second_line(line):
    return lambda text: text.replace("\n", f"\n{line}\n", 1)


VARIANTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "case": lambda text: text.replace("lgMstar,SFR,e_SFR", "LGMSTAR,sfr,E_Sfr"),
    "spaces": lambda text: text.replace(",", " , "),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,,,,,,,\n  \n"),
    "title": lambda text: "My survey; 2020\nRelease; 2\nRows,5\n\n" + text,
    "padded title": lambda text: "My survey,,,,,,,,,,,\n" + text,
    "commented header": lambda text: "# Masses, rates, and so on\n#" + text + "# end\n",
    "commented row": second_line("#100,field,10.0,1.0,0.1,False,,,,False,,True"),
    "units row": second_line(",,[dex],Msun/yr,Msun/yr,,Msun/yr,solMass,Msun,,Msun,"),
    "units in names": lambda text: text.replace("SFR,", "SFR [Msun/yr],", 1),
    "units close up": lambda text: text.replace("SFR,", "SFR(Msun/yr),", 1),
    "rule": second_line("-" * 30),
    "yes and no": lambda text: text.replace("True", "Yes").replace("False", "no"),
    "one and zero": lambda text: text.replace("True", "1.0").replace("False", "0"),
    "empty for false": lambda text: text.replace("False", "").replace(
        "0.474,0.1,,,,,,,", "0.474,0.1,,,,,,,F"
    ),
    "NA": lambda text: re.sub(",(?=,)", ",NA", text),
    "minus sign": lambda text: text.replace("-0.05", "−0.05"),
    "Fortran": lambda text: text.replace("1500000000.0", "1.5D+09"),
    "trailing separator": lambda text: text.replace("\n", ",\n").replace("good,", "good"),
    "numeric name": lambda text: text.replace("\n", ",1\n").replace("good,1", "good,24"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_text_as_people_save_it(variant, survey, tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(VARIANTS[variant](survey.to_csv(index=False)).encode())
    assert_reads_as(path, survey)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: .* this row 1"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", "line 3: .* this row 2"),
        ("# note\na,b\n1,2\n\n# gap\nx,3\n", r"t.csv, row 2 \(line 6\), column 'a': 'x'"),
        ('a,b\n1,"two\nlines"\nx,c\n', r"row 2 \(line 4\)"),
        ("a;b\n1,5;2,5\n1.234;3,5\n", "decimal comma"),
        ("a,A ,a\n1,2,3\n", "2 columns that could be"),
        ('a,b\n1,"open\n2,x\n3,y\n', "never closed"),
        ("SIMPLE  = cut short", "Cannot read"),
        ("PAR1", "Cannot read"),
    ],
)
def test_faults_are_named(text, message, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv").numbers("a")


def test_small_and_odd_tables(tmp_path):
    def read(text):
        (tmp_path / "t").write_text(text)
        return read_table(tmp_path / "t")

    assert read("lgMstar\n10.5\n9.5").numbers("lgMstar").tolist() == [10.5, 9.5]
    assert read("lgMstar\n10,5\n9,5").numbers("lgMstar").tolist() == [10.5, 9.5]
    assert read("name,env\nNGC 1,field\nM #2,none\n").values("env").tolist() == ["field", "none"]
    assert read('name x\n"NGC 1" 2 # bright\n').values("name").tolist() == ["NGC 1"]
    long = read("id,x\n587727178986356823,1\n587727178986356824,2\n")
    assert long.matches({"id": "587727178986356824"}).tolist() == [False, True]


@pytest.mark.parametrize("separator", [",", " "])
def test_types_may_change_late_in_a_long_file(separator, tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "_BLOCK", 1024)
    (tmp_path / "t").write_text(("a,b\n" + "1,2\n" * 2000 + "0.5,<3\n").replace(",", separator))
    table = read_table(tmp_path / "t")
    assert (table.numbers("a").sum(), table.marked_numbers("b")[1].sum()) == (2000.5, 1)


def test_a_heading_is_parted_only_at_its_unit(tmp_path):
    (tmp_path / "t.csv").write_text("M(HI) [Msun],log(M/Msun),log(SFR) [Msun/yr],x(1)\n1,2,3,4\n")
    table = read_table(tmp_path / "t.csv")
    assert dict(table.units) == {
        "M(HI)": "Msun",
        "log(M/Msun)": "",
        "log(SFR)": "Msun/yr",
        "x(1)": "",
    }


def test_hdf5_columns_keep_their_units_and_usual_order(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update({"lgMstar": [10.0], "MHI": [2.0], "e_MHI": [0.5], "SFR": [1.0], "e_SFR": [0.1]})
        file["MHI"].attrs["units"] = np.bytes_("1e9 Msun")
    catalog = read_catalog(tmp_path / "t.h5")
    assert catalog.variables == ("SFR", "MHI")
    assert catalog.measurements.error.tolist() == [[0.1, 5e8]]


def test_a_formula_is_read_as_its_saved_result_and_never_as_a_gap(tmp_path):
    path = tmp_path / "t.xlsx"
    pd.DataFrame({"a": [1, 2, 3], "b": [5, "=2*3", 7]}).to_excel(path, index=False)
    with pytest.raises(InputError, match="line 3: a formula has no saved result"):
        read_table(path)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for part in old.namelist():
            new.writestr(part, re.sub(rb"</f><v ?(/|></v)>", b"</f><v>6</v>", old.read(part)))
    assert read_table(tmp_path / "saved.xlsx").numbers("b").tolist() == [5, 6, 7]


def test_absent_file_and_folder(tmp_path):
    for path in (tmp_path / "nothing.csv", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)


def test_one_of_several_tables_must_be_chosen(survey, tmp_path):
    hdus = [fits.table_to_hdu(astropy.table.Table.from_pandas(f)) for f in (survey[:2], survey)]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "two.fits")
    with pytest.raises(InputError, match=r"two.fits\[2\]"):
        read_table(tmp_path / "two.fits")
    assert_reads_as(f"{tmp_path}/two.fits[2]", survey)


def test_url(survey, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(survey.to_csv(index=False).encode()))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            root = f"http://127.0.0.1:{server.server_port}"
            assert_reads_as(f"{root}/t.csv.gz?download=1", survey)
            with pytest.raises(InputError, match="404"):
                read_table(f"{root}/absent.csv")
        finally:
            server.shutdown()


@pytest.mark.parametrize("form", ["csv", "parquet", "fits", "hdf5"])
def test_too_many_rows(form, survey, tmp_path, monkeypatch):
    WRITERS[form](survey, tmp_path / "t")
    monkeypatch.setattr(table_module, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="the limit is 3"):
        read_table(tmp_path / "t")


def test_text_needs_neither_astropy_nor_pymc(survey, tmp_path):
    survey.to_csv(tmp_path / "t.csv")
    code = (
        "import sys, sfpymc; sfpymc.read_catalog(sys.argv[1]); "
        "assert not {'astropy', 'pymc', 'xarray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "t.csv"], check=True)


@pytest.mark.parametrize(
    ("wanted", "rows"),
    [
        ({"GOOD": "False"}, [3]),
        ({"good": "no"}, [3]),
        ({"good": 0}, [3]),
        ({"id": "103.0"}, [2]),
        ({"env": " Field"}, [0, 2]),
        ({"env": ["cluster", "group"], "good": True}, [1, 4]),
        ({"SFR": ""}, [1]),
    ],
)
def test_matches(wanted, rows, survey):
    assert np.flatnonzero(read_table(survey).matches(wanted)).tolist() == rows
