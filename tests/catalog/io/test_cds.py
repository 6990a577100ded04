"""Machine-readable tables, ReadMe files and VizieR exports."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import InputError, read_catalog
from sfpymc.catalog import Kind, read_table

RULE = "-" * 80


def description(files, sfr="?"):
    return f"""Byte-by-byte Description of file: {files}
{RULE}
   Bytes Format Units     Label    Explanations
{RULE}
   1-  5  A5    ---       Name     Galaxy
   7- 11  F5.2  [Msun]    lgMstar  Stellar mass
      13  A1    ---     l_SFR      Limit flag
  15- 20  F6.2  Msun/yr   SFR      {sfr} Star formation rate
  22- 25  F4.2  Msun/yr e_SFR      ? Its error
{RULE}
"""


def rows(gap=""):
    return f"UGC 1 10.10     1.50 0.20\nUGC 2  9.30 <   0.10 0.03\nUGC 3  9.80   {gap:>6}\n"


def assert_right(source):
    catalog = read_catalog(source)
    assert_allclose(catalog.lg_mass, [10.1, 9.3, 9.8])
    assert_array_equal(catalog.measurements.value[:, 0], [1.5, 0.1, np.nan])
    kinds = [Kind.DETECTED, Kind.UPPER_LIMIT, Kind.MISSING]
    assert catalog.measurements.kind[:, 0].tolist() == kinds


@pytest.mark.parametrize(
    ("declared", "gap"),
    [
        ("?", ""),
        ("?", "---"),
        ("", "..."),
        ("?=-", "--"),
        ("?=-9.99", "-9.99"),
        ("?=-7", "-7.00"),
        ("?=0", "0.00"),
        ("*?=55.55", "55.55"),
        ("[0/9]?=55.55", "55.55"),
    ],
)
def test_nulls_of_a_machine_readable_table(declared, gap, tmp_path):
    (tmp_path / "t").write_text(f"Title: Invented\n{description('t', declared)}{rows(gap)}\n")
    assert_right(tmp_path / "t")


@pytest.fixture
def folder(tmp_path):
    other = description("refs.dat").replace("lgMstar", "other  ")
    parts = ["J/X/1  Invented\n", other, description("table1.dat, table[23].dat"), "(End)\n"]
    (tmp_path / "ReadMe").write_text("\n".join(parts))
    return tmp_path


def test_a_readme_describes_the_files_beside_it(folder):
    with pytest.raises(InputError, match=r"only describes refs\.dat, table1\.dat"):
        read_table(folder / "ReadMe")
    (folder / "table1.dat").write_bytes(rows().replace("UGC 1", "Pé  1").encode("latin-1"))
    assert_right(folder / "table1.dat")
    assert_right(folder / "ReadMe")
    (folder / "table2.dat.gz").write_bytes(gzip.compress(rows().encode()))
    assert_right(folder / "table2.dat.gz")
    with pytest.raises(InputError, match=r"ReadMe\[table1.dat\]"):
        read_table(folder / "ReadMe")
    assert_right(f"{folder}/ReadMe[table2.dat.gz]")


def test_a_readme_leaves_other_files_alone(folder):
    text = "name,lgMstar,SFR\nNGC 628 and its group,10.2,1.5\n"
    (folder / "mine.csv").write_text(text)
    assert read_table(folder / "mine.csv").numbers("SFR").tolist() == [1.5]
    (folder / "table1.dat").write_text(text)
    with pytest.raises(InputError, match="not laid out as the ReadMe beside it says"):
        read_table(folder / "table1.dat")


def test_a_fixed_width_file_alone_asks_for_its_readme(tmp_path):
    (tmp_path / "table1.dat").write_text(rows())
    with pytest.raises(InputError, match="ReadMe"):
        read_table(tmp_path / "table1.dat")


def vizier_table(number, separator, cells):
    lines = [
        "recno,Name,RAJ2000,lgMstar,Sco,MH2",
        ' , ,"h:m:s",[Msun],Jy.km/s,10+9Msun',
        "-----,-----,--------,-----,----,-----",
        *cells,
    ]
    body = "\n".join(lines).replace(",", separator)
    return (
        f"#RESOURCE=yCat_1\n#Name: J/X/1\n#Table\tJ_X_1_table{number}:\n"
        f"#Name: J/X/1/table{number}\n#Title: Invented\n"
        f"#Column\trecno\t(I8)\tRecord number\t[ucd=meta.record]\n\n{body}\n\n"
    )


@pytest.mark.parametrize("separator", ["\t", ";", "|"])
def test_vizier_exports(separator, tmp_path):
    first = vizier_table(1, separator, ["    1,UGC 1,01 02 03,10.10,    , 1.50"])
    second = vizier_table(2, separator, ["1,UGC 2,01 02 04, 9.30, 2.0, 0.25", "2,UGC 3, ,x, , "])
    path = tmp_path / "asu.tsv"
    path.write_text(f"#\n#   VizieR Astronomical Server\n\n{first}#END#\n")
    table = read_table(path)
    assert table.numbers("MH2").tolist() == [1.5]
    assert [table.units[c] for c in ("lgMstar", "Sco", "MH2")] == ["[Msun]", "Jy.km/s", "10+9Msun"]

    path.write_text(f"#\n{first}{second}")
    with pytest.raises(InputError, match=r"asu.tsv\[J/X/1/table1\].*asu.tsv\[J/X/1/table2\]"):
        read_table(path)
    for part in ("2", "table2", "J/X/1/table2"):
        assert_array_equal(read_table(f"{path}[{part}]").numbers("MH2"), [0.25, np.nan])
    line = len(path.read_text().rstrip().split("\n"))
    with pytest.raises(InputError, match=rf"row 2 \(line {line}\)"):
        read_table(f"{path}[2]").numbers("lgMstar")


def test_a_comment_may_start_with_the_word_table(tmp_path):
    (tmp_path / "t").write_text("#Table 1\n# a b\n1 2\n#Table 1, continued\n3 4\n")
    assert read_table(tmp_path / "t").numbers("b").tolist() == [2, 4]
