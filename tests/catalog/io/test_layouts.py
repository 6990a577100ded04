"""Odd headers, scratch cells, our own files, very wide tables, and formats that are not read."""

import bz2
import io
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sfpymc import InputError, read_catalog
from sfpymc._files import write_csv
from sfpymc.catalog import read_table


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "t")

    return write_and_read


def stated(table):
    return {name: unit for name, unit in table.units.items() if unit}


@pytest.mark.parametrize(
    ("header", "names", "units"),
    [
        ("# a | b | c", ["a", "b", "c"], {}),
        ("z Mstar SFR", ["z", "Mstar", "SFR"], {}),
        ("ID mag pc", ["ID", "mag", "pc"], {}),
        ("a b c\n- - -", ["a", "b", "c"], {}),
        ("a, b, c", ["a", "b", "c"], {}),
        ("# log(M*/Msun) log(SFR/Msun yr^-1) e", ["log(M*/Msun)", "log(SFR/Msun yr^-1)", "e"], {}),
        ("# a b [1e9 Msun] c (km/s)", ["a", "b", "c"], {"b": "1e9 Msun", "c": "km/s"}),
        ("M_Msun SFR_Msun_yr MHI_Msun", ["M_Msun", "SFR_Msun_yr", "MHI_Msun"], {}),
        ("a b c\n- [1e9 Msun] Jy.km/s", ["a", "b", "c"], {"b": "(1e9 Msun)", "c": "Jy.km/s"}),
        ("# a   b      c\n#     Msun   km/s", ["a", "b", "c"], {"b": "Msun", "c": "km/s"}),
    ],
)
def test_headers_above_rows_of_blanks(header, names, units, read):
    table = read(f"{header}\n1.5 2.5 3.5\n4.5 5.5 6.5\n")
    assert list(table.frame) == names
    assert stated(table) == units
    assert table.frame.to_numpy().tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]


def test_a_heading_may_wrap_within_its_cell(read):
    table = read('"MHI\n(1e9 Msun)","SFR\n(Msun/yr)"\n1,2\n3,4\n')
    assert stated(table) == {"MHI": "1e9 Msun", "SFR": "Msun/yr"}
    assert table.numbers("SFR").tolist() == [2, 4]


def test_units_after_the_names(read):
    table = read(
        "# Name,MH2,err,type,1e8 Msun,1e8 Msun,DET=0/UL=-1,\nA,3.5,0.5,0,\nB,nan,nan,nan,\n"
    )
    assert list(table.frame) == ["Name", "MH2", "err", "type"]
    assert stated(table) == {"MH2": "1e8 Msun", "err": "1e8 Msun"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# a b\n1 2 3\n4 5 6\n", r"rows have 3 cells.*line 1"),
        ("Table 3\n# a b\nx 1 2\ny 3 4\n", r"rows have 3 cells.*line 2"),
        ("a b c\nMsun/yr km/s\n1 2 3\n", "line 2: there are 2 units for 3 columns"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\nNotes. Cut short.\n", "line 4: .* this row 2"),
        ("a,b,c\n1,2,3\nNote: more follow\n4,5,6\n", "line 3"),
    ],
)
def test_the_real_cause_is_named(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text)


def test_prose_above_and_below_a_short_table_does_not_choose_the_separator(read):
    table = read("# Made in May, by hand\n# a|b\n1|2\n3|4\nNotes. Errors are small, we hope.")
    assert table.numbers("b").tolist() == [2, 4]


@pytest.mark.parametrize("row", ["A,--,--", "* alf Cen,1,2", "a Cen,x,y"])
def test_a_row_is_not_taken_for_units_or_a_note(row, read):
    assert len(read(f"name,b,c\n{row}\nB,1,2\nC,3,4\n{row}\n")) == 4


SCRATCH = {
    "numbers beside the header": {"F1": 3.5, "G1": 4.5, "H1": 5.5, "F2": 1, "G3": 2, "F4": 3},
    "touching the table": {f"{c}{i}": i for c in "EF" for i in range(2, 4)},
    "running on below": {f"{c}{i}": i for c in "GHI" for i in range(1, 12)},
    "with labels": {"F1": "mean", "G1": 9.9, "F2": "median", "G2": 9.8, "F9": "check", "G9": 1},
    "on the left": {"A3": 7, "A4": "to do"},
}


@pytest.mark.parametrize("form", ["xlsx", "csv"])
@pytest.mark.parametrize("scratch", SCRATCH)
def test_scratch_cells_are_left_aside(scratch, form, tmp_path):
    rows = [["lgMstar", "SFR", "e_SFR"], *([9.0 + i / 2, 1.0 + i, 0.25] for i in range(4))]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None, *row])
    for place, value in SCRATCH[scratch].items():
        book.active[place] = value
    if form == "xlsx":
        book.save(tmp_path / "t")
    else:
        pd.DataFrame(book.active.values).to_csv(tmp_path / "t", header=False, index=False)
    table = read_table(tmp_path / "t")
    assert np.column_stack([table.numbers(name) for name in rows[0]]).tolist() == rows[1:]
    assert set(table.frame) <= {*rows[0], "mean"}


def test_an_unnamed_column_of_limit_marks_stays(read):
    assert read("a,b,,\n1,2,,\n3,4,,upper limit\n5,6,,\n").text("column 4").iloc[1] == "upper limit"


@pytest.mark.parametrize("name", ["=SFR", "+x", "@gas", "-y"])
def test_our_own_files_read_back(name, read, tmp_path):
    columns = {"ID": ["=1+1", "'quoted"], "lgMstar": [10, 9], name: [1.5, 2.5], f"e_{name}": [1, 1]}
    write_csv(pd.DataFrame(columns), tmp_path / "mock.csv")
    assert f"'{name}" in (tmp_path / "mock.csv").read_text()
    catalog = read_catalog(tmp_path / "mock.csv")
    assert catalog.variables == (name,)
    assert catalog.ids.tolist() == columns["ID"]


@pytest.mark.parametrize("form", [",", " ", "frame", "npy"])
def test_too_many_columns(form, tmp_path):
    source = tmp_path / "t.npy"
    if form == "frame":
        source = pd.DataFrame(np.ones((3, 20_000)))
    elif form == "npy":
        np.save(source, np.ones((3, 20_000)))
    else:
        header = form.join(f"c{k}" for k in range(20_000))
        source.write_text("\n".join([header, *[form.join(["1.5"] * 20_000)] * 30, ""]))
    with pytest.raises(InputError, match="20,000 columns; the limit is 5,000"):
        read_table(source)


def zipped(name, content="a,b\n1,2\n"):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return stream.getvalue()


UNREAD = {
    "zip archive": zipped("t.csv"),
    "OpenDocument": zipped("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
    "Word": zipped("word/document.xml"),
    "tar archive": tarfile.TarInfo("t.csv").tobuf(),
    "bzip2": bz2.compress(b"a,b\n1,2\n"),
    "xz": lzma.compress(b"a,b\n1,2\n"),
    "pickle": pickle.dumps({"a": [1]}),
    ".xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(100),
    "HTML": b"<!DOCTYPE html>\n<html><table><tr><td>1</td></tr></table></html>",
    "JSON": b'[{"a": 1, "b": 2},\n {"a": 3, "b": 4}]',
    "PDF": b"%PDF-1.7\n",
    "SQLite": b"SQLite format 3\0",
    "binary format": b"WXYZ" + bytes(range(200)),
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_format_that_is_not_read_is_named(name, read):
    with pytest.raises(InputError, match=f"{name}.* does not") as error:
        read(UNREAD[name])
    assert "damaged" not in str(error.value)


@pytest.mark.parametrize(("file", "rows"), [("cigale", 875), ("H2", 436)])
def test_dustpedia_as_downloaded(file, rows, data_dir):
    path = data_dir / f"dustpedia_{file}.csv"
    expected = np.genfromtxt(path, delimiter=",", usecols=1)
    table = read_table(path)
    assert len(table) == rows
    np.testing.assert_array_equal(table.numbers(table.frame.columns[1]), expected)


@pytest.mark.parametrize("position", [0, 1, 2])
def test_no_row_behind_a_hash_is_dropped_silently(position, read):
    def with_row(row):
        rows = ["A,9.5,1,0.1", "B,9.7,3,0.1"]
        rows.insert(position, row)
        return read("\n".join(["name,lgMstar,SFR,e_SFR", *rows, ""]))

    with pytest.raises(InputError, match="'#12' may be a galaxy"):
        with_row("#12,9.6,2,0.1")
    catalog = read_catalog(with_row("##12,9.6,2,0.1"))
    assert list(catalog.ids) == ["A", "B"]
    assert "left out as comments: 1" in str(catalog)
    assert not with_row("#1,2,3,4").notes


def test_a_sextractor_header(read):
    table = read("#   1 NUMBER  Running number\n#   2 FLUX  Flux [Jy]\n  1 0.5\n  2 1.5\n")
    assert list(table.numbers("FLUX")) == [0.5, 1.5]


def test_latex_errors_in_a_column_of_their_own(read):
    rows = [r"Name & \multicolumn{2}{c}{SFR} & z", "A & 1.2 & 0.3 & 0.1"]
    rows.append(r"B & \multicolumn{2}{c}{$<0.5$} & 0.2")
    body = "".join(f"{row} \\\\\n" for row in rows)
    table = read(r"\begin{tabular}{l r@{$\pm$}l c}" + f"\n{body}" + r"\end{tabular}")
    assert list(table.frame) == ["Name", "SFR", "e_SFR", "z"]
    assert list(table.text("SFR")) == ["1.2", "<0.5"]
    assert table.numbers("e_SFR")[0] == 0.3
