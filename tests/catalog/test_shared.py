"""Reading shared errors and error correlations from synthetic tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import sfpymc as sf
from sfpymc.catalog import ErrorCorrelation, Kind, Measurements, SharedError
from sfpymc.catalog.mapping import load_mapping
from sfpymc.catalog.suggest import describe_columns

LN10 = np.log(10)
TABLE = pd.DataFrame(
    {
        "lgMstar": [9.5, 10.0, 10.5],
        "e_lgMstar": [0.2, 0.2, 0.2],
        "SFR": ["1.0", "2.0", "<0.5"],
        "e_SFR": [0.5, 0.8, 0.1],
        "MHI": [1e9, 2e9, 3e9],
        "e_MHI": [0.2, 0.3, 0.2],
        "MHI_in_dex": True,
        "MH2": [1e8, np.nan, 3e8],
        "e_MH2": [1e7, np.nan, 3e7],
        "Dist": [20.0, 50.0, 100.0],
        "e_Dist": [3.0, 5.0, 5.0],
        "rho": [0.5, np.nan, -0.3],
    }
)
FRACTIONS = np.array([0.15, 0.1, 0.05])
DISTANCE = {"column": "Dist", "error": "e_Dist", "error_in": "linear"}
POWERS = {"mass": 2, "SFR": 2, "MHI": 2}


def read(table=TABLE, pairs=(), variables=None, **distance):
    columns = {"error_correlation": pairs}
    if distance:
        columns["shared_error"] = {"distance": {"powers": POWERS} | distance}
    return sf.read_catalog(table, columns=columns, variables=variables)


def assert_same(found, wanted):
    assert found.variables == wanted.variables
    for own, other in zip(found.shared_errors, wanted.shared_errors, strict=True):
        assert (own.name, own.powers) == (other.name, other.powers)
        assert_allclose(own.error, other.error)
    for own, other in zip(found.error_correlations, wanted.error_correlations, strict=True):
        assert own.between == other.between
        assert_allclose(own.value, other.value)
    assert_allclose(found.measurements.error, wanted.measurements.error)


def test_an_error_is_a_number_or_a_column_in_any_form():
    table = TABLE.drop(columns=["Dist", "e_Dist"]).assign(f=FRACTIONS, dex=FRACTIONS / LN10)
    catalog = read(**DISTANCE)
    assert catalog.variables == ("SFR", "MHI", "MH2")
    assert_allclose(catalog.shared_errors[0].error, FRACTIONS / LN10)
    assert_same(read(table, error="f", error_in="fraction"), catalog)
    assert_same(read(table, error="dex", error_in="dex"), catalog)
    assert_allclose(
        read(table, error=0.15, error_in="fraction").shared_errors[0].error, 0.15 / LN10
    )
    assert "distance: a shared error of 0.022 to 0.065 dex, with the power 2 in mass" in str(
        catalog
    )


def test_a_mapping_file_and_percentages(tmp_path):
    from astropy.table import Table

    table = Table.from_pandas(TABLE.drop(columns=["Dist", "e_Dist"]).assign(f=100 * FRACTIONS))
    table["f"].unit = "%"
    path = tmp_path / "columns.toml"
    path.write_text(
        '[shared_error.distance]\nerror = "f"\nerror_in = "fraction"\n'
        "powers = { lgMstar = 2, sfr = 2, MHI = 2 }\n"
        '[[error_correlation]]\nbetween = ["SFR", "MH2"]\nvalue = "rho"\n'
    )
    wanted = read(pairs={"between": ["SFR", "MH2"], "value": "rho"}, **DISTANCE)
    assert_same(sf.read_catalog(table, columns=path), wanted)
    assert_allclose(wanted.error_correlations[0].value, [0.5, 0, -0.3])


def test_a_shared_part_is_taken_out_of_the_errors_that_include_it():
    catalog = read(**DISTANCE, included=True)
    in_dex = 2 * FRACTIONS / LN10
    assert_allclose(np.hypot(catalog.lg_mass_error, in_dex), 0.2)
    assert_allclose(catalog.measurements.error[:, 0], [0.4, np.sqrt(0.8**2 - 0.4**2), 0.1])
    assert_allclose(np.hypot(catalog.measurements.error[:, 1], in_dex), TABLE["e_MHI"])
    some = read(**DISTANCE, included=["MHI"])
    assert_allclose(some.lg_mass_error, 0.2)
    assert_allclose(some.measurements.error[:, 0], TABLE["e_SFR"])
    assert_allclose(some.measurements.error[:, 1], catalog.measurements.error[:, 1])


def test_they_survive_subsets_tables_and_files(tmp_path):
    pairs = [{"between": ["SFR", "MH2"], "value": "rho"}, {"between": ["MHI", "SFR"], "value": 0.2}]
    catalog = read(pairs=pairs[::-1], **DISTANCE, included=True)
    catalog.to_dataset().to_netcdf(tmp_path / "catalog.nc")
    assert_same(sf.Catalog.from_dataset(xr.load_dataset(tmp_path / "catalog.nc")), catalog)
    assert_same(pickle.loads(pickle.dumps(catalog)), catalog)
    catalog = read(pairs=pairs, **DISTANCE, included=True)
    catalog.to_frame().to_csv(tmp_path / "catalog.csv", index=False)
    assert_same(sf.read_catalog(tmp_path / "catalog.csv"), catalog)
    assert_same(catalog.subset([2, 0]), read(TABLE.iloc[[2, 0]], pairs, **DISTANCE, included=True))

    fewer = catalog.with_variables(["MH2", "SFR"])
    assert fewer.shared_errors[0].powers == {"mass": 2, "SFR": 2}
    assert_same(fewer, read(pairs=pairs, variables=["MH2", "SFR"], **DISTANCE, included=True))
    assert_same(fewer, sf.read_catalog(tmp_path / "catalog.csv", variables=["MH2", "SFR"]))


def test_an_impossible_matrix_is_refused_only_where_all_its_entries_are_measured():
    table = TABLE.drop(columns="e_Dist")
    values = {("SFR", "MHI"): 0.9, ("MHI", "MH2"): 0.9, ("SFR", "MH2"): "rho"}
    pairs = [{"between": between, "value": value} for between, value in values.items()]
    with pytest.raises(sf.InputError, match=r"row 3.*-0.3 for SFR and MH2.*not positive definite"):
        read(table.assign(rho=[0.8, np.nan, -0.3]), pairs)
    catalog = read(table.assign(rho=[0.8, np.nan, 0.7]), pairs)
    assert [each.value[1] for each in catalog.error_correlations] == [0.9, 0, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"error": 0.1}, "error_in"),
        ({"error": 15, "error_in": "fraction"}, "from 0 to 1 dex"),
        ({"error": "e_Dist", "error_in": "dex"}, "row 1, column 'e_Dist': 3.0 does not give"),
        ({"error": "rho", "error_in": "dex"}, "row 2, column 'rho'"),
        ({"error": "e_Dist", "error_in": "linear"}, "goes with a `column`"),
        (DISTANCE | {"powers": {"SRF": 2}}, "'SRF' is not one of the variables"),
        (DISTANCE | {"power": 2}, "The settings are error, error_in"),
        (DISTANCE | {"included": ["MH2"]}, "not in `powers`"),
        (DISTANCE | {"powers": {"MH2": 2}, "included": True}, "row 1, column 'e_MH2'.*smaller"),
        ({"pairs": {"between": ["SFR", "MHI"], "value": 1}}, "below 1"),
        ({"pairs": {"between": ["SFR", "MHI"], "value": "rho"}}, "row 2, column 'rho'"),
        ({"pairs": {"between": ["SFR", "SFR"], "value": 0.1}}, "two different"),
        ({"pairs": {"between": ["SFR", "mass"], "value": 0.1}}, "shared_error"),
        ({"pairs": [{"between": ["SFR", "MHI"], "value": 0.1}] * 2}, "twice"),
    ],
)
def test_mistakes_are_refused(settings, message):
    with pytest.raises(sf.InputError, match=message):
        read(variables=["SFR", "MHI", "MH2"], **settings)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"shared_errors": [SharedError("d", [0.1, np.nan], {"A": 1})]}, "row 2"),
        ({"shared_errors": [SharedError("d", [0.1] * 3, {"A": 1})]}, "shape"),
        ({"shared_errors": [SharedError("d", 0.1, {"C": 1})]}, "'C'"),
        ({"error_correlations": [ErrorCorrelation(("A", "B"), [0, np.nan])]}, "row 2"),
    ],
)
def test_a_catalogue_made_by_hand_is_checked_too(more, message):
    data = Measurements(np.ones((2, 2)), 0.1, Kind.DETECTED, False)
    with pytest.raises(sf.InputError, match=message):
        sf.Catalog(("A", "B"), [10, 10], data, **more)


@pytest.mark.parametrize("x", ["Dist", False])
def test_a_stellar_mass_that_is_not_x_takes_its_own_power(x):
    distance = {"error": 0.05, "error_in": "dex", "powers": {"lgMstar": 2, "SFR": 2}}
    columns = {"x": x, "lgMstar": {"fit_scale": "linear"}, "shared_error": {"distance": distance}}
    catalog = sf.read_catalog(TABLE, columns=columns, variables=["lgMstar", "SFR"])
    copy = sf.read_catalog(catalog.to_frame())
    for each in (catalog, copy):
        assert each.variables == ("lgMstar", "SFR")
        assert each.shared_errors[0].powers == {"lgMstar": 2, "SFR": 2}
        assert_allclose(each.x, TABLE["Dist"] if x else 0)


def test_any_x_is_read_back_beside_a_covariate_of_stellar_mass():
    distance = {"error": 0.05, "error_in": "dex", "powers": {"x": 1, "SFR": 2}}
    columns = {"x": "Dist", "shared_error": {"distance": distance}}
    catalog = sf.read_catalog(TABLE, columns=columns, variables=["SFR"], keep=["lgMstar"])
    copy = sf.read_catalog(catalog.to_frame(), keep=["lgMstar"])
    assert copy.axis == catalog.axis
    assert copy.variables == ("SFR",)
    assert copy.shared_errors[0].powers == {"mass": 1, "SFR": 2}


def test_the_standard_columns_are_found_in_capitals_and_for_renamed_variables():
    catalog = read(pairs={"between": ["SFR", "MHI"], "value": 0.4}, **DISTANCE)
    frame = catalog.to_frame().rename(columns=str.upper)
    copy = sf.read_catalog(frame, columns={"gas": {"column": "MHI"}}, variables=["SFR", "gas"])
    assert copy.shared_errors[0].powers == {"mass": 2, "SFR": 2, "gas": 2}
    assert_allclose(copy.shared_errors[0].error, FRACTIONS / LN10)
    assert copy.error_correlations[0].between == ("SFR", "gas")


def test_a_shared_or_correlated_error_in_a_covariate_is_refused():
    shared = {"shared_error": {"distance": DISTANCE | {"powers": {"SFR": 2, "MH2": 2}}}}
    renamed = {"gas": {"column": "MH2"}, "error_correlation": {"between": ["SFR", "gas"]}}
    renamed["error_correlation"]["value"] = 0.3
    catalog = sf.read_catalog(TABLE, columns=shared, keep=["MH2"])
    for table, columns in [(TABLE, shared), (TABLE, renamed), (catalog.to_frame(), None)]:
        with pytest.raises(sf.InputError, match="names 'MH2', which is a covariate"):
            sf.read_catalog(table, columns=columns, variables=["SFR"], keep=["MH2"])
    with pytest.raises(sf.InputError, match="names 'MH2', which is a covariate"):
        sf.ModelSpec(variables=["SFR"], covariates=["MH2"]).for_catalog(catalog)


def test_a_variable_called_mass_is_not_taken_for_x():
    table = TABLE.rename(columns={"MH2": "mass", "e_MH2": "e_mass"})
    distance = {"error": 0.05, "error_in": "dex", "powers": {"mass": 2}}
    with pytest.raises(sf.InputError, match="'mass' stands for x"):
        sf.read_catalog(table, columns={"x": "Dist", "shared_error": {"distance": distance}})


def test_inspect_shows_what_the_columns_of_these_errors_hold():
    def roles(frame, columns=None):
        found = describe_columns(sf.catalog.read_table(frame), load_mapping(columns))
        return found.set_index("column")["read as"]

    pair = {"between": ["SFR", "MH2"], "value": "rho"}
    columns = {"shared_error": {"distance": DISTANCE | {"powers": POWERS}}}
    mapped = roles(TABLE, columns | {"error_correlation": pair})
    assert mapped["Dist"] == "distance, for its shared error"
    assert mapped["e_Dist"] == "shared error distance, linear"
    assert mapped["rho"] == "error correlation of SFR and MH2"
    standard = roles(read(**DISTANCE).to_frame())
    assert standard["distance_shared_error"] == "shared error distance, dex"
    assert standard["SFR_distance_power"] == "a power of the shared error distance"


SOME = {"error": 0.1, "error_in": "dex", "powers": {"SFR": 2}}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"shared_error": {"d": SOME | {"error": True}}}, "d.error: give a number, not true"),
        ({"shared_error": {"d": SOME | {"powers": {"SFR": True}}}}, "powers: give a number"),
        ({"shared_error": {"d": SOME | {"powers": {"SFR": 2, "sfr": 1}}}}, "has two powers"),
        ({"shared_error": {"d": SOME | {"included": "SFR"}}}, "give true, false or a list"),
        ({"shared_errors": {"d": SOME}}, r"Write \[shared_error.NAME]"),
        ({"Error_Correlations": [{"value": 0.1}]}, r"Write \[\[error_correlation]]"),
        ({"error_correlation": {"between": "SFR", "value": 0.1}}, "give two variables"),
        ({"x": {"colum": "Dist"}}, "x.colum: no such setting"),
        ({"x": {"column": "Dist", "pivot": True}}, "x.pivot: give a number, not true"),
        ({"x": True}, "or false for no x"),
    ],
)
def test_a_slip_in_the_mapping_is_named(columns, message):
    with pytest.raises(sf.InputError, match=message):
        sf.read_catalog(TABLE, columns=columns)
