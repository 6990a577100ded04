"""Tables as journals print them, in text and in LaTeX."""

import astropy.table
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import InputError, read_catalog
from sfpymc.catalog import Kind, read_table
from sfpymc.catalog.io.cells import Cell, parse_cell


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("1.2 +or- 0.3", Cell("1.2", "0.3", "0.3")),
        ("−1.2±0.3", Cell("-1.2", "0.3", "0.3")),
        (r"$-$1.2 $\pm$ 0.3", Cell("-1.2", "0.3", "0.3")),
        (r"$1.2\,\pm\,0.3^{\rm a}$", Cell("1.2", "0.3", "0.3", "a")),
        ("$8.3^{+0.1}_{-0.2}$", Cell("8.3", "0.2", "0.1")),
        ("${8.3}_{-0.2}^{+0.1}$", Cell("8.3", "0.2", "0.1")),
        ("8.3 +0.1 -0.2", Cell("8.3", "0.2", "0.1")),
        ("8.3+0.1/-0.2", Cell("8.3", "0.2", "0.1")),
        ("$<0.5$", Cell("<0.5")),
        (r"$\lesssim 0.5$\tablenotemark{b}", Cell("<0.5", note="b")),
        (r"$\geq$2", Cell(">2")),
        ("0.5:", Cell("0.5", note=":")),
        (r"$\sim$3", Cell("3", note="≈")),
        (r"$1.2\times10^{9}$", Cell("1.2e9")),
        ("(1.2 +or- 0.3) x 10^-2", Cell("1.2e-2", "0.3e-2", "0.3e-2")),
        (r"1.2 \pm 0.3 \times 10^9", Cell("1.2e9", "0.3e9", "0.3e9")),
        (r"1.2^{+0.3}_{-0.1}\times10^9", Cell("1.2e9", "0.1e9", "0.3e9")),
        (r"1.2_{-0.1}^{+0.3}\times10^9", Cell("1.2e9", "0.1e9", "0.3e9")),
        ("1.2e9+/-3e8", Cell("1.2e9", "3e8", "3e8")),
        ("0.002+/-3e-4", Cell("0.002", "3e-4", "3e-4")),
        (r"\nodata", Cell("")),
        (r"\ldots$^c$", Cell("", note="c")),
    ],
)
def test_the_parts_of_a_cell(text, cell):
    assert parse_cell(text) == cell


@pytest.mark.parametrize(
    "text",
    [
        *("1.2(3)", "(1.2)", "(1.2 ± 0.3)", "1.2^3", "10^9", "1.2 ± 10%", "1.2-1.5", "1 234"),
        *("1.2 ± 0.3 ± 0.1", "1.2 ± 0.3 × 10^-3", "0012+345-67", "12:30:45", "NGC 1^a"),
    ],
)
def test_an_ambiguous_cell_is_refused_with_its_row(text):
    table = read_table({"x": ["1.0 ± 0.1", text, "2.0 ± 0.1"]})
    with pytest.raises(InputError, match=r"row 2, column 'x'.*is not a number"):
        table.marked_numbers("x")


def test_a_column_of_errors_is_never_overwritten():
    table = read_table({"x": ["1.0 ± 0.1"], "e_x": [0.5]})
    assert table.numbers("e_x").tolist() == [0.5]
    with pytest.raises(InputError, match="not a number"):
        table.numbers("x")


JOURNAL_TEXT = """Table 2
Properties of the 3 Galaxies

Galaxy\tlgMstar\tSFR\t${M}_{{\\rm{HI}}}$\t
\t\t(M_sun yr^-1)\t(10^9 M_sun)\t
(1)\t(2)\t(3)\t(4)\t
NGC 1\t10.1 +or- 0.1\t1.5 +or- 0.2^a\t${2.0}_{-0.4}^{+0.2}$\t
NGC 2\t9.3 +or- 0.1\t0.4 +or- 0.1\t<0.6\t
NGC 3\t9.8 +or- 0.2\tcdots\t1.0 +or- 0.1\t

Notes. Column (1): name. Column (2): mass, from 3 bands; see Section 2.
The limits are 3 sigma.
^a From Halpha.

Download table as: ASCII
"""
ALIGNED = """Galaxy  lgMstar       SFR            MHI
                      [Msun yr^-1]   [1e9 Msun]
NGC 1   10.1 +/- 0.1  1.5 +/- 0.2^a  2.0 +0.2 -0.4
NGC 2   9.3 +/- 0.1   0.4 +/- 0.1    < 0.6
NGC 3   9.8 +/- 0.2   ...            1.0 +/- 0.1
Note: the limits are 3 sigma.
"""
ROWS = r"""
NGC~1 & $10.1\pm0.1$ & 1.5$\pm$0.2\tablenotemark{a} &
    $2.0^{+0.2}_{-0.4}$ \\[2pt]
% NGC 9 & 9.0 & 1.0 & 1.0 \\
NGC 2 & $9.3 \pm 0.1$ & $\phantom{0}0.4\pm0.1$ & $<0.6$ \\ % a limit
\textbf{NGC 3} & $9.8\pm0.2$ & \nodata & $1.0\pm0.1$"""
TABULAR = rf"""\documentclass{{article}}
\begin{{document}}
\begin{{table*}}
\caption{{Gas \& stars, 100\% invented}}
\begin{{tabular}}{{@{{}}l*{{3}}{{c}}@{{}}}}
\toprule
 & \multicolumn{{2}}{{c}}{{Stars}} & Gas \\ \cmidrule(lr){{2-3}}
Galaxy & lgMstar & SFR & $M_{{\rm HI}}$ \\
 & & [$M_\odot$\,yr$^{{-1}}$] & [$10^{{9}}\,\mathrm{{M}}_{{\odot}}$] \\
\midrule{ROWS} \\
\bottomrule
\multicolumn{{4}}{{l}}{{$^a$ From 2 lines.}}
\end{{tabular}}
\end{{table*}}
\end{{document}}
"""
DELUXE = rf"""\begin{{deluxetable*}}{{lccc}}[t]
\tablecaption{{Invented\label{{t}}}}
\tablehead{{
\colhead{{Galaxy}} & \colhead{{lgMstar}} & \colhead{{SFR}} & \colhead{{$M_\mathrm{{HI}}$}} \\
\colhead{{}} & \colhead{{}} & \colhead{{($M_\sun$ yr$^{{-1}}$)}} & \colhead{{($10^9 M_\sun$)}}
}}
\colnumbers
\startdata{ROWS}
\enddata
\tablenotetext{{a}}{{From A \& B.}}
\end{{deluxetable*}}
"""
HEADINGS = r"Galaxy & lgMstar & SFR & MHI ($10^9 M_\odot$) \\"
LONGTABLE = rf"""\begin{{longtable}}{{lccc}}
\caption{{Invented}}\\ \hline
{HEADINGS} \hline
\endfirsthead
{HEADINGS}
\endhead
\hline \endfoot{ROWS}
\end{{longtable}}
"""
TABLES = {
    "journal text": JOURNAL_TEXT,
    "aligned": ALIGNED,
    "tabular": TABULAR,
    "deluxetable": DELUXE,
    "longtable": LONGTABLE,
    "bare rows": HEADINGS + ROWS,
}


@pytest.mark.parametrize("form", TABLES)
def test_a_paper_s_table_reads_to_a_catalogue(form, tmp_path):
    (tmp_path / "t").write_text(TABLES[form])
    table = read_table(tmp_path / "t")
    assert table.text("Galaxy").tolist() == ["NGC 1", "NGC 2", "NGC 3"]
    assert table.text("n_SFR").tolist() == ["a", "", ""]
    assert_array_equal(table.numbers("e_MHI"), [0.4, np.nan, 0.1])
    assert_array_equal(table.numbers("E_MHI"), [0.2, np.nan, 0.1])
    mapping = {"SFR": {"upper": False}, "MHI": {"column": table.column("MHI"), "limit_sigma": 3}}
    catalog = read_catalog(table, columns=mapping)
    assert_allclose(catalog.lg_mass_error, [0.1, 0.1, 0.2])
    assert_allclose(catalog.measurements.value, [[1.5, 2e9], [0.4, 6e8], [np.nan, 1e9]])
    assert_allclose(catalog.measurements.error, [[0.2, 3e8], [0.1, 2e8], [np.nan, 1e8]])
    assert catalog.measurements.kind[1, 1] == Kind.UPPER_LIMIT


@pytest.mark.parametrize(("encoding", "newline"), [("utf-16", "\r\n"), ("utf-8-sig", "\r")])
def test_a_format_is_recognised_in_any_encoding(encoding, newline, tmp_path):
    (tmp_path / "t").write_text(TABULAR, encoding, newline=newline)
    assert read_table(tmp_path / "t").numbers("lgMstar").tolist() == [10.1, 9.3, 9.8]


def test_errors_in_cells_need_no_mapping(tmp_path):
    (tmp_path / "t").write_text("lgMstar;SFR\n10,1;1,5 ± 0,2\n9,3;0,4 ± 0,1\n")
    assert read_catalog(tmp_path / "t").measurements.error.tolist() == [[0.2], [0.1]]


@pytest.mark.parametrize("form", ["latex", "aastex"])
def test_latex_as_astropy_writes_it(form, tmp_path):
    table = astropy.table.Table({"lgMstar": [10.5], "MHI": [2.0]}, units={"MHI": "1e9 solMass"})
    table["e_MHI"] = table["MHI"] / 4
    table.write(tmp_path / "t", format=f"ascii.{form}")
    assert_allclose(read_catalog(tmp_path / "t").measurements.error, [[5e8]])


def test_an_ampersand_within_a_cell_does_not_split_it(tmp_path):
    row = r"A \& B & \cite{2013A&A} & $1.5^{+0.1}_{-0.2}$ \\"
    (tmp_path / "t").write_text(f"name & source & x \\\\\n{row}\n")
    table = read_table(tmp_path / "t")
    assert table.text("name").tolist() == ["A & B"]
    assert table.numbers("x").tolist() == [1.5]


def test_titles_within_a_table_become_a_column(tmp_path):
    rows = r"\cutinhead{Detections} 1 & 2 \\ 3 & 4 \\ \sidehead{Upper limits} 5 & 6"
    (tmp_path / "t").write_text(f"\\tablehead{{a & b}}\n\\startdata\n{rows}\n\\enddata")
    table = read_table(tmp_path / "t")
    assert table.numbers("a").tolist() == [1, 3, 5]
    assert table.text("section").tolist() == ["Detections", "Detections", "Upper limits"]


def test_faults_in_latex_are_named(tmp_path):
    path = tmp_path / "t"
    path.write_text(TABULAR + DELUXE)
    with pytest.raises(InputError, match=r"t\[1\].*t\[2\]"):
        read_table(path)
    assert len(read_table(f"{path}[2]")) == 3
    path.write_text(TABULAR.replace("$<0.6$", "faint"))
    with pytest.raises(InputError, match=r"row 2 \(line 14\).*'faint'"):
        read_table(path).marked_numbers("MHI")
    path.write_text(TABULAR.replace(r"& $\phantom{0}0.4\pm0.1$", ""))
    with pytest.raises(InputError, match=r"line 14: .* 4 cells and this row 3"):
        read_table(path)
    path.write_text(TABULAR[: TABULAR.index("NGC 2")])
    with pytest.raises(InputError, match=r"no \\end\{tabular\}"):
        read_table(path)
