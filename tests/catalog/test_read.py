import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import InputError, read_catalog
from sfpymc.catalog import Kind, read_table, sizes

NAN = np.nan
MISSING, DETECTED, UPPER, LOWER = Kind


def test_standard_columns(survey):
    catalog = read_catalog(survey)
    data = catalog.measurements
    assert (catalog.variables, catalog.units) == (("SFR", "MHI"), ("Msun/yr", "Msun"))
    assert data.kind.T.tolist() == [[1, 2, 1, 1, 1], [1, 1, 2, 0, 1]]
    assert_array_equal(data.value[:, 0], [1.25, 0.06, -0.05, 0.474, 3.5])
    assert_array_equal(data.value[:, 1], [1.5e9, 2.5e9, 1.2e9, NAN, 4.2e9])
    assert_array_equal(data.error, survey[["e_SFR", "e_MHI"]])
    assert catalog.counts().values.tolist() == [[4, 1, 0, 0], [3, 1, 0, 1]]
    assert catalog.lg_mass_error is None


def test_cuts_are_counted_and_what_they_remove_may_be_invalid(survey):
    survey = survey.astype({"SFR": object})
    survey.loc[3, "lgMstar"], survey.loc[4, "SFR"] = NAN, "bad"
    catalog = read_catalog(survey, mass_range=(9.5, 11), select={"good": "yes"})
    assert list(catalog.cuts.values()) == [1, 1]
    assert (catalog.ids.tolist(), catalog.rows.tolist()) == ([101, 102, 103], [0, 1, 2])


@pytest.mark.parametrize(
    ("column", "row", "cell", "message"),
    [
        ("e_SFR", 3, -0.1, "cannot be negative"),
        ("e_SFR", 3, NAN, "no error"),
        ("e_SFR", 1, NAN, "limit_sigma"),
        ("e_SFR", 3, 99, r"missing = \[99\]"),
        ("SFR_limit", 1, NAN, "censored but has no limit"),
        ("MHI_limit", 2, 0, "censored but has no limit"),
        ("SFR_limit", 1, -1.2, "above 0"),
        ("SFR_censored", 2, "maybe", "not a flag"),
        ("SFR", 3, -99, r"missing = \[-99\]"),
        ("SFR", 3, np.float32(-999.9), r"missing = \[-999.9\]"),
        ("SFR", 3, 9999, "placeholder"),
        ("SFR", 3, np.inf, "placeholder"),
        ("SFR", 3, -1.5, "further below zero"),
        ("SFR", 3, -9.99, r"missing = \[-9.99\]"),
        ("e_SFR", 3, -9.99, r"missing = \[-9.99\]"),
        ("MHI", 1, -9.99, r"missing = \[-9.99\]"),
        ("MHI", 1, 9.99, r"missing = \[9.99\]"),
        ("MHI", 1, np.float32(9.96921e36), r"missing = \[9.96921e\+36\]"),
        ("MHI_limit", 2, 9.1, "a logarithm"),
        ("MHI", 1, -1, "placeholder"),
        ("MHI", 1, -999, "placeholder"),
        ("lgMstar", 2, NAN, "no stellar mass"),
        ("lgMstar", 2, -99, "placeholder"),
        ("lgMstar", 2, 3e10, "logarithm"),
        ("env", 2, "Field", "one spelling"),
    ],
)
def test_a_bad_cell_is_named(column, row, cell, message, survey):
    survey = survey.astype({column: object})
    survey.loc[row, column] = cell
    with pytest.raises(InputError, match=f"row {row + 1}, column '{column}': .*{message}"):
        read_catalog(survey, mass_range=(9, 12), keep=["env"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.rename(columns={"lgMstar": "logMstar"}), {}, "Did you mean 'logMstar'"),
        (lambda t: t.drop(columns="e_SFR"), {}, "no column 'e_SFR'"),
        (lambda t: t.drop(columns="SFR"), {}, "no column 'SFR'"),
        (lambda t: t.drop(columns="SFR_limit"), {}, "row 2.*needs its limit"),
        (lambda t: t[["lgMstar"]], {}, "no variable"),
        (lambda t: t.assign(MH2=NAN, e_MH2=NAN), {}, "none of the 5 rows"),
        (
            lambda t: t.assign(**{e + v: 1 for v in "abcdfghijkl" for e in ("", "e_")}),
            {},
            "13 variables",
        ),
        (lambda t: t.assign(lgMstar=10**t.lgMstar), {"mass_range": (9, 11)}, "log = false"),
        (lambda t: t.assign(lgMstar=t.lgMstar - 10), {"mass_range": (9, 11)}, "logarithm"),
        (lambda t: t.assign(MHI=np.log10(t.MHI), MHI_limit=9), {}, "log = true"),
        (lambda t: t.assign(SFR=[-1.2, NAN, 0.3, -0.8, 0.5]), {}, "log = true"),
        (lambda t: t.assign(logL=1.0, e_logL=0.1), {}, "suggests logarithms"),
        (lambda t: t.assign(e_MHI=0.1), {}, "row 1, column 'e_MHI'.*error_in"),
        (lambda t: t, {"columns": {"MHI": {"unit": "Msun/h"}}}, "depends on h"),
        (lambda t: t.assign(z=-99), {"keep": ["z"]}, "placeholder"),
        (lambda t: t, {"mass_range": (5, 6)}, "no rows are left.*9.50 to 11.20"),
        (lambda t: t, {"mass_range": (11, 9)}, "low, high"),
        (lambda t: t, {"select": {"env": "void"}}, "no rows are left.*'field'"),
        (lambda t: t, {"variables": ["SFR", "SFR"]}, "twice"),
        (lambda t: t, {"columns": {"SFR": {"eror": 1}}}, "SFR.eror: no such setting"),
        (lambda t: t, {"columns": {"mising": [-99]}}, "mising: expected a section"),
        (lambda t: t, {"columns": "absent.toml"}, "Cannot read absent.toml"),
    ],
)
def test_a_bad_table_is_explained(change, options, message, survey):
    with pytest.raises(InputError, match=message):
        read_catalog(change(survey), **options)


# Columns, settings, then the expected value, error and kind of both rows, and the dex flags.
MAPPINGS = {
    "log with dex errors": (
        {"y": [0.0, -1.0], "s": [0.1, 0.2]},
        {"log": True, "error": "s"},
        ([1, 0.1], [0.1, 0.2], [DETECTED] * 2, [True] * 2),
    ),
    "linear with dex errors": (
        {"y": [1, 2]},
        {"error": 0.3, "error_in": "dex", "scale": 10},
        ([10, 20], [0.3, 0.3], [DETECTED] * 2, [True] * 2),
    ),
    "fractional": (
        {"y": [1.0, 2.0]},
        {"log": True, "error": 0.1, "error_in": "fraction"},
        ([10, 100], [1, 10], [DETECTED] * 2, [False] * 2),
    ),
    "asymmetric": (
        {"y": [1, 2], "down": [-0.1, 0.2], "up": [0.3, 0.6]},
        {"error": ["down", "up"]},
        ([1, 2], [0.2, 0.4], [DETECTED] * 2, [False] * 2),
    ),
    "percentiles": (
        {"y": [1, 2], "y_p16": [0.9, 1.5], "y_p84": [1.3, 2.5]},
        {},
        ([1, 2], [0.2, 0.5], [DETECTED] * 2, [False] * 2),
    ),
    "unit": (
        {"y": [1, 2], "e_y": [0.1, 0.2]},
        {"unit": "1e9 M_sun"},
        ([1e9, 2e9], [1e8, 2e8], [DETECTED] * 2, [False] * 2),
    ),
    "per mass": (
        {"y": [-10, -np.inf]},
        {"log": True, "per_mass": True, "error": 0},
        ([1, 0], [0, 0], [DETECTED] * 2, [False] * 2),
    ),
    "exact and zero": (
        {"y": [2, 0]},
        {"error": 0},
        ([2, 0], [0, 0], [DETECTED] * 2, [False] * 2),
    ),
    "marks in the cell": (
        {"y": ["< 3", ">6"]},
        {"limit_sigma": 3},
        ([3, 6], [1, 2], [UPPER, LOWER], [False] * 2),
    ),
    "column of marks": (
        {"y": [1, 2], "l_y": ["", "<"]},
        {"log": True, "error": 0.1, "limit_sigma": 5},
        ([10, 100], [0.1, 20], [DETECTED, UPPER], [True, False]),
    ),
    "coded flags": (
        {"y": [3, 6], "code": [4, 5]},
        {"upper": {"code": [3, 4]}, "lower": {"code": 5}, "limit_sigma": np.inf},
        ([3, 6], [0, 0], [UPPER, LOWER], [False] * 2),
    ),
    "column of limits": (
        {"y": [1, -99], "e_y": [0.1, -99], "most": [-99, 4]},
        {"limit": "most", "limit_sigma": 2, "missing": -99},
        ([1, 4], [0.1, 2], [DETECTED, UPPER], [False] * 2),
    ),
    "a limit's own error wins": (
        {"y": [3, 6], "e_y": [0.5, NAN], "lim": ["y", "y"]},
        {"upper": "lim", "limit_sigma": 3},
        ([3, 6], [0.5, 2], [UPPER] * 2, [False] * 2),
    ),
    "largest error": (
        {"y": [0, 1], "e_y": [0.1, 150]},
        {"log": True, "max_error": 1},
        ([1, NAN], [0.1, NAN], [DETECTED, MISSING], [True, False]),
    ),
}


@pytest.mark.parametrize("case", MAPPINGS)
def test_mapping(case):
    cells, settings, expected = MAPPINGS[case]
    mapping = {"mass": "m", "X": {"column": "y", **settings}}
    catalog = read_catalog({"m": [10.0, 9.0], **cells}, columns=mapping)
    data = catalog.measurements[:, 0]
    assert catalog.variables == ("X",)
    for got, wanted in zip((data.value, data.error, data.kind, data.dex), expected, strict=True):
        assert_allclose(got, wanted)


def test_huge_dex_errors_need_a_decision():
    table = {"lgMstar": [10, 9], "X": [0, 1], "e_X": [0.1, 150]}
    with pytest.raises(InputError, match=r"row 2, column 'e_X'.*max_error"):
        read_catalog(table, columns={"X": {"log": True}})


def test_noisy_zeros_are_not_taken_for_logarithms():
    rng = np.random.default_rng(0)
    for size in (3, 30, 300, 30_000):
        table = {"lgMstar": np.full(size, 10.0), "SFR": rng.normal(size=size), "e_SFR": 1.0}
        assert_array_equal(read_catalog(table).measurements.value[:, 0], table["SFR"])


def test_units_in_the_file_are_converted_and_doubtful_ones_left_unknown(survey):
    small = survey.assign(**{c: survey[c] / 1e9 for c in ("MHI", "e_MHI", "MHI_limit")})
    assert read_catalog(small).units == ("Msun/yr", "")
    small.attrs["units"] = {"MHI": "1e+09 solMass"}
    catalog = read_catalog(small)
    assert catalog.units == ("Msun/yr", "Msun")
    assert_allclose(catalog.measurements.value, read_catalog(survey).measurements.value)


def test_odd_mass_errors_block_nothing(survey):
    catalog = read_catalog(survey.assign(e_lgMstar=["0.1", "", "-99", "?", "150"]))
    assert_array_equal(catalog.lg_mass_error, [0.1, NAN, NAN, NAN, NAN])
    assert catalog.notes == ("stellar mass: 4 with no usable error",)


def test_linear_masses_and_dropped_rows(survey):
    table = survey.assign(m=[1, 10, -99, NAN, 0.1], dm=0.1)
    mass = {"column": "m", "log": False, "scale": 1e10, "error": "dm", "drop_missing": True}
    catalog = read_catalog(table, columns={"mass": mass, "missing": -99})
    assert_allclose(catalog.lg_mass, [10, 11, 9])
    assert_allclose(catalog.lg_mass_error, np.array([0.1, 0.01, 1]) / np.log(10))
    assert dict(catalog.cuts) == {"stellar mass given": 2}


def test_variables_can_be_picked_ordered_and_absent(survey):
    assert read_catalog(survey, variables=["MHI", "SFR"]).variables == ("MHI", "SFR")
    catalog = read_catalog(survey[["lgMstar"]], variables=["SFR", "MH2"], allow_absent=True)
    assert catalog.counts()["missing"].tolist() == [5, 5]


def test_join_by_id(survey, tmp_path):
    other = pd.DataFrame({"key": [105.0, 101.0, 7.0], "code": [2, 0, 1], "Tag": list("bac")})
    other.to_csv(tmp_path / "other.csv", index=False)
    mapping = tmp_path / "columns.toml"
    mapping.write_text('[join]\ntable = "other.csv"\nkey = "key"\ncolumns = ["code", "tag"]')
    catalog = read_catalog(survey, columns=mapping, keep=["code", "TAG"])
    assert_array_equal(catalog.columns["code"], [0, NAN, NAN, NAN, 2])
    assert catalog.columns["TAG"].tolist() == ["a", "", "", "", "b"]
    labels, index = catalog.groups("code")
    assert (labels, index.tolist()) == (("0", "2"), [0, -1, -1, -1, 1])
    other.assign(key=101).to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(InputError, match=r"other.csv, row 2.*repeated"):
        read_catalog(survey, columns=mapping)


def test_too_many_galaxies(survey, monkeypatch):
    monkeypatch.setattr(sizes, "MAX_GALAXIES", 4)
    with pytest.raises(InputError, match="has 5 galaxies"):
        read_catalog(survey)


@pytest.mark.parametrize("separator", [",", ";", " "])
@pytest.mark.parametrize("odd", ["007", "123456789012345678901"])
def test_an_id_is_read_as_written_wherever_it_stands(tmp_path, separator, odd):
    ids = [*map(str, range(100, 400)), odd]
    rows = [["ID", "lgMstar", "SFR", "e_SFR"], *([i, "10.1", "2", "0.1"] for i in ids)]
    rows[-1][2] = "2.5"
    (tmp_path / "t.txt").write_text("\n".join(map(separator.join, rows)))
    catalog = read_catalog(tmp_path / "t.txt")
    assert list(catalog.ids) == ids
    assert list(catalog.measurements.value[-2:, 0]) == [2, 2.5]
    assert list(read_catalog(tmp_path / "t.txt", select={"ID": odd}).ids) == [odd]


def test_padded_ids_join_a_table_that_holds_them_as_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("ID,x\n007,1.5\n120,2.5\n")
    other = read_table({"ID": [120, 7], "y": [3.0, 4.0]})
    assert list(read_table(tmp_path / "t.csv").join(other, ["y"], on="ID").numbers("y")) == [4, 3]


@pytest.mark.parametrize("stated_in", ["file", "mapping"])
@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [("SFR", "1/Gyr", 20), ("SFR", "log(1/Gyr)", 20), ("SFR", "1/yr", 2e10), ("MHI", "%", 2e8)],
)
def test_the_unit_of_a_value_per_mass_is_converted(name, unit, expected, stated_in):
    log = unit.startswith("log")
    table = pd.DataFrame({"lgMstar": [10.0], "y": [np.log10(2) if log else 2.0]})
    section = {"column": "y", "per_mass": True, "error": 0, "log": log}
    if stated_in == "file":
        table.attrs["units"] = {"y": unit}
    else:
        section["unit"] = unit
    catalog = read_catalog(table, columns={name: section})
    assert_allclose(catalog.measurements.value, [[expected]])
    assert catalog.units == ({"SFR": "Msun/yr", "MHI": "Msun"}[name],)


def test_a_letter_selects_its_own_class_and_in_a_column_of_flags_any_spelling():
    table = read_table({"place": ["F", "N", "G", "f"], "good": ["T", "yes", "N", "1"]})
    assert table.matches({"place": "F"}).tolist() == [True, False, False, True]
    assert table.matches({"good": "Y"}).tolist() == [True, True, False, True]


def test_a_covariate_with_an_error_column_is_not_also_a_variable():
    table = pd.DataFrame({"lgMstar": [9.5, 10], "SFR": 1.0, "e_SFR": 0.1, "z": 0.03, "e_z": 1e-4})
    assert read_catalog(table).variables == ("SFR", "z")
    assert read_catalog(table, keep=["z"]).variables == ("SFR",)


@pytest.mark.parametrize(
    ("column", "cells", "values"),
    [
        ("MHI_uplim", [0, 1], [2e9, 3e8]),
        ("HI upper limit", ["no", "yes"], [2e9, 3e8]),
        ("L_MHI", ["", "<"], [2e9, 3e8]),
        ("is_limit", [False, True], [2e9, 3e8]),
        ("MHI_detected", [1, 0], [2e9, 3e8]),
        ("MHI_limit", [0, 1], [2e9, 3e8]),
        ("LIM_MHI", [NAN, 3e8], [2e9, NAN]),
    ],
)
def test_unread_limits_are_refused_with_the_line_that_reads_them(column, cells, values):
    table = {"lgMstar": [10, 9], "MHI": values, "e_MHI": 1e8, column: cells}
    with pytest.raises(InputError, match="upper = false") as refusal:
        read_catalog(table)
    line = re.search(r"set (.*?) under \[MHI\]", str(refusal.value))[1]
    data = read_catalog(table, columns={"MHI": tomllib.loads(line)}).measurements[:, 0]
    assert (data.kind.tolist(), data.value.tolist()) == ([DETECTED, UPPER], [2e9, 3e8])
    assert UPPER not in read_catalog(table, columns={"MHI": {"upper": False}}).measurements.kind


def test_columns_that_only_resemble_limits_are_left_alone():
    table = {"lgMstar": [10, 9], "CO": [2, 3], "e_CO": 0.1, "L_CO": [1e8, 2e8], "mag_limit": 17.7}
    table |= {"z_limit": [0, 1], "limit": 17.7, "CO_uplim": 0, "detected": True, "l": [0, 1]}
    assert read_catalog(table).counts()["detections"].tolist() == [2]


def test_with_no_flag_a_value_at_its_limit_is_one_and_a_value_below_it_is_doubtful():
    table = {"lgMstar": [10, 9], "SFR": [2, 0.3], "e_SFR": 0.1, "SFR_limit": 0.3}
    assert read_catalog(table).measurements.kind[:, 0].tolist() == [DETECTED, UPPER]
    with pytest.raises(InputError, match=r"row 2.*below the limit in 'SFR_limit'"):
        read_catalog(table | {"SFR": [2, 0]})


def test_a_surveys_error_of_zero_needs_a_decision():
    table = {"lgMstar": [10, 9], "SFR": [2, 0.3], "SFRerr": [0.1, 0]}
    with pytest.raises(InputError, match=r"row 2, column 'SFRerr'.*impute = true"):
        read_catalog(table, columns={"SFR": {"error": "SFRerr"}})
    catalog = read_catalog(table, columns={"SFR": {"error": "SFRerr", "impute": False}})
    assert catalog.measurements.error[:, 0].tolist() == [0.1, 0]
