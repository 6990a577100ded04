"""Several surveys in one catalogue. The tables are synthetic, but for those of `data_dir`."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sfpymc import Catalog, InputError, combine_catalogs, read_catalog
from sfpymc.catalog import Axis, ErrorCorrelation, Kind, SharedError, Surveys
from sfpymc.cli import app

WIDE = pd.DataFrame(
    {"ID": [7, 103, 9], "lgMstar": [9.1, 9.9, 10.4], "gas": [2.0, 3.0, 8.0], "e_gas": 0.2}
)
WIDE_MAPPING = {"MHI": {"column": "gas", "unit": "1e9 Msun", "selected_above": 1.5}}
MAPPINGS = Path(__file__).parents[2] / "scripts" / "reproductions" / "alfalfa"


@pytest.fixture
def parts(survey):
    deep = read_catalog(survey.assign(e_lgMstar=0.1), keep=["env"])
    wide = read_catalog(WIDE, columns=WIDE_MAPPING)
    return {"deep": replace(deep, source="deep.csv"), "wide": replace(wide, source="wide.csv")}


def test_each_survey_keeps_its_entries_selection_and_place(parts):
    catalog = combine_catalogs(parts, calibrate={"wide": 0.1})
    assert catalog.variables == ("SFR", "MHI")
    assert (catalog.measurements.kind[5:, 0] == Kind.MISSING).all()
    np.testing.assert_allclose(catalog.measurements.value[5:, 1], [2e9, 3e9, 8e9])
    np.testing.assert_equal(catalog.selection.above[:, 1], [np.nan] * 5 + [1.5e9] * 3)
    np.testing.assert_equal(catalog.x_error, [0.1] * 5 + [np.nan] * 3)
    assert catalog.surveys.calibration.tolist() == [[0, 0], [0, 0.1]]
    assert catalog.groups("survey")[1].tolist() == [0] * 5 + [1] * 3
    assert catalog.columns["env"][-1] == ""
    assert str(catalog.fail(6, "MHI", "")).startswith("wide.csv, row 2 (ID wide:103), column 'gas'")
    assert "1 IDs are in two surveys" in str(catalog)
    assert "no errors in wide" in str(catalog)


def test_the_surveys_survive_every_copy(parts):
    catalog = combine_catalogs(parts, calibrate={"wide": {"MHI": 0.2}})
    saved = Catalog.from_dataset(catalog.to_dataset())
    for copy in (saved, pickle.loads(pickle.dumps(catalog)), read_catalog(catalog.to_frame())):
        assert copy.surveys.names == ("deep", "wide")
        assert copy.surveys.index.tolist() == catalog.surveys.index.tolist()
        assert copy.surveys.calibration.tolist() == [[0, 0], [0, 0.2]]
    part = saved.subset([7]).with_variables(["MHI"])
    assert part.surveys.calibration.tolist() == [[0], [0.2]]
    assert str(part.fail(0, 0, "")).startswith("wide.csv, row 3")


def test_a_slip_in_the_standard_columns_makes_no_new_survey(parts):
    frame = combine_catalogs(parts).to_frame()
    frame.loc[6, "fit_survey"] = "Wide"
    with pytest.raises(InputError, match=r"row 7.*one spelling"):
        read_catalog(frame)


def test_units_are_converted(parts):
    in_grams = replace(parts["wide"], units=("1e3 Msun",))
    catalog = combine_catalogs(parts | {"wide": in_grams})
    assert catalog.units[1] == "Msun"
    data = catalog.measurements[5, 1]
    np.testing.assert_allclose([data.value, data.error], [2e12, 2e11])
    assert catalog.selection.above[5, 1] == pytest.approx(1.5e12)


def test_the_scale_of_one_surveys_weights_does_not_matter(parts):
    weights = np.array([1.0, 1.0, 4.0])
    for scale in (1e-9, 1e9):
        catalog = combine_catalogs(
            parts | {"wide": replace(parts["wide"], weights=scale * weights)}
        )
        np.testing.assert_allclose(catalog.weights, [1] * 5 + [1 / 3, 1 / 3, 4 / 3])


def test_linked_errors_stay_with_their_survey(parts):
    deep = replace(
        parts["deep"],
        shared_errors=[SharedError("distance", 0.1, {"SFR": 2, "MHI": 2})],
        error_correlations=[ErrorCorrelation(("SFR", "MHI"), 0.3)],
    )
    for power, names in ((2, ["distance"]), (1, ["distance_deep", "distance_wide"])):
        wide = replace(parts["wide"], shared_errors=[SharedError("distance", 0.05, {"MHI": power})])
        catalog = combine_catalogs({"deep": deep, "wide": wide})
        assert [each.name for each in catalog.shared_errors] == names
        shifts = sum(each.error * each.powers["MHI"] for each in catalog.shared_errors)
        np.testing.assert_allclose(shifts, [0.2] * 5 + [0.05 * power] * 3)
        assert catalog.error_correlations[0].value.tolist() == [0.3] * 5 + [0] * 3


def test_a_galaxy_in_both_is_kept_in_the_complete_survey(parts):
    catalog = combine_catalogs(parts, match="ID")
    assert catalog.ids.tolist() == [101, 102, 103, 104, 105, 7, 9]
    assert catalog.cuts["repeats of deep in wide"] == 1
    with pytest.raises(InputError, match="complete survey first"):
        combine_catalogs(dict(reversed(parts.items())), match="ID")


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"units": ("K",)}, {}, "MHI is in Msun in deep, but in K in wide"),
        ({"scales": ("linear",)}, {}, "same fit_scale"),
        ({"axis": Axis("colour")}, {}, "wide has colour"),
        ({"variables": ("mhi",)}, {}, "two ways"),
        ({}, {"calibrate": {"wide": 0.1, "deep": 0.1}}, "nothing fixes its level"),
        ({}, {"calibrate": {"deep": {"SFR": 0.1}}}, "another survey measures too"),
        ({}, {"calibrate": {"other": 0.1}}, "some of the surveys deep, wide"),
        ({}, {"calibrate": {"wide": -0.1}}, "0 or more"),
        ({}, {"match": "AGC"}, "no column 'AGC'"),
    ],
)
def test_surveys_that_do_not_go_together_are_refused(changes, settings, message, parts):
    with pytest.raises(InputError, match=message):
        combine_catalogs(parts | {"wide": replace(parts["wide"], **changes)}, **settings)


def test_the_anchor_must_measure_the_variable():
    surveys = Surveys(["a", "b"], [0, 1], [[0.0], [0.1]])
    surveys.check_anchors(np.array([[True], [True]]), ["MHI"])
    with pytest.raises(InputError, match="measures MHI"):
        surveys.check_anchors(np.array([[False], [True]]), ["MHI"])


def test_one_file_describes_all_surveys(survey, tmp_path):
    (tmp_path / "data").mkdir()
    survey.to_csv(tmp_path / "data" / "deep.csv", index=False)
    WIDE.to_csv(tmp_path / "data" / "wide.csv", index=False)
    wide = tmp_path / "wide.toml"
    wide.write_text('MHI = { column = "gas", unit = "1e9 Msun", selected_above = 1.5 }')
    both = tmp_path / "both.toml"
    both.write_text(
        'mass_range = [9, 11]\n[surveys.deep]\ncolumns = { select = "good=True" }\n'
        '[surveys.wide]\ntable = "wide.csv"\ncolumns = "wide.toml"\ncalibrate = 0.1\n'
    )
    main = tmp_path / "data" / "deep.csv"
    catalog = read_catalog(main, columns=both, variables=["MHI", "SFR"], keep=["env", "survey"])
    assert (catalog.variables, str(catalog.surveys)) == (("MHI", "SFR"), "deep (3), wide (3)")
    assert catalog.surveys.calibration.tolist() == [[0, 0], [0.1, 0]]
    report = CliRunner().invoke(app, ["inspect", str(main), "--columns", str(both)]).output
    assert "Surveys: deep (3), wide (3)" in report
    with pytest.raises(InputError, match="None of the surveys deep, wide has 'MH2'"):
        read_catalog(main, columns=both, variables=["MHI", "MH2"])
    absent = read_catalog(main, columns=both, variables=["MHI", "MH2"], allow_absent=True)
    assert absent.counts()["missing"].tolist() == [0, 6]
    with pytest.raises(InputError, match="MHI belongs in each survey's own columns"):
        read_catalog(main, columns={"MHI": {}, "surveys": {"deep": {}, "wide": {"table": WIDE}}})
    wide.write_text(wide.read_text().replace("1.5", "2.5"))
    with pytest.raises(InputError, match=r"wide.csv, row 1 \(line 2\), column 'gas'"):
        read_catalog(main, columns=both)


@pytest.mark.parametrize("masses", ["GSWLC", "Taylor"])
def test_alfalfas_mappings_keep_the_sources_above_two_jansky(masses, data_dir):
    path = data_dir / "durbala2020_table2.fits"
    catalog = read_catalog(path, columns=MAPPINGS / f"{masses.lower()}-flux.toml")
    line = read_catalog(path, columns=MAPPINGS / f"{masses.lower()}-line.toml")
    flux = pd.read_csv(data_dir / "alfalfa_a100.csv").set_index("AGCNr")["HIflux"]
    # The masses have two decimals in their logarithms, which blurs the cut by 1.4%.
    assert flux[catalog.ids].min() > 1.97
    assert set(line.ids[flux[line.ids] > 2.03]) <= set(catalog.ids)


def test_alfalfa_joins_xgass_without_repeats(data_dir):
    path = data_dir / "durbala2020_table2.fits"
    catalog = read_catalog(path, columns=MAPPINGS / "with-xgass.toml")
    alone = read_catalog(path, columns=MAPPINGS / "gswlc-line.toml")
    repeats = np.isin(alone.ids, catalog.columns["AGCnr"]).sum()
    assert np.bincount(catalog.surveys.index).tolist() == [1012, len(alone) - repeats]
    assert repeats > 100
