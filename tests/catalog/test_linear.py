import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import Catalog, InputError, read_catalog
from sfpymc.catalog import Kind, Measurements, read_table
from sfpymc.catalog.suggest import suggest_mapping

LINEAR = {"fit_scale": "linear"}


def synthetic(centre=-21.0, width=1.0, size=40):
    rng = np.random.default_rng(0)
    values = centre + width * rng.standard_normal(size)
    return pd.DataFrame({"lgMstar": rng.uniform(9, 11, size), "t": values, "e_t": width / 20})


@pytest.mark.parametrize(("centre", "width"), [(-21, 1), (8.7, 0.1), (0.002, 1e-4), (3e4, 900)])
def test_values_and_limits_are_kept_as_written(centre, width):
    table = synthetic(centre, width).assign(t_censored=False, t_is_lower=False, t_limit=0.0)
    table.loc[0, ["t", "t_censored", "t_limit"]] = np.nan, True, centre - width
    table.loc[1, ["t", "t_is_lower", "t_limit"]] = np.nan, True, centre + width
    table.loc[2, "t"] = np.nan
    catalog = read_catalog(table, columns={"t": LINEAR})
    for each in (
        catalog,
        read_catalog(catalog.to_frame()),
        Catalog.from_dataset(catalog.to_dataset()),
    ):
        data = each.measurements[:, 0]
        assert each.scales == catalog.scales
        assert each.linear == ("t",)
        assert_array_equal(data.kind[:4], [Kind.UPPER_LIMIT, Kind.LOWER_LIMIT, 0, Kind.DETECTED])
        assert_allclose(data.value, [centre - width, centre + width, *table["t"][2:]])
        assert_allclose(data.error[3:], width / 20)
        assert not data.dex.any()


def test_zero_and_minus_99_are_values_among_their_like():
    table = synthetic(0, 200).astype({"t": object})
    table.loc[:3, "t"] = [0.0, -99.0, "<0", 0.0]
    data = read_catalog(table, columns={"t": LINEAR}).measurements[:4, 0]
    assert_array_equal(data.value, [0, -99, 0, 0])
    assert_array_equal(data.kind, [Kind.DETECTED, Kind.DETECTED, Kind.UPPER_LIMIT, Kind.DETECTED])


def test_a_column_in_dex_is_not_raised_to_a_power():
    table = synthetic(8.7, 0.1).rename(columns={"t": "logOH", "e_t": "e_logOH"})
    table.attrs["units"] = {"logOH": "dex", "e_logOH": "dex"}
    catalog = read_catalog(table, columns={"logOH": LINEAR})
    assert_allclose(catalog.measurements.value[:, 0], table["logOH"])
    assert catalog.units == ("dex",)


@pytest.mark.parametrize(("centre", "placeholder"), [(-21, 99), (-21, -99), (8.7, 0), (8.7, -9.99)])
def test_placeholders_are_refused_until_they_are_listed(centre, placeholder):
    table = synthetic(centre, 0.3)
    table.loc[5, "t"] = placeholder
    with pytest.raises(InputError, match=r"row 6.*placeholder"):
        read_catalog(table, columns={"t": LINEAR})
    catalog = read_catalog(table, columns={"t": LINEAR | {"missing": placeholder}})
    assert catalog.counts().at["t", "missing"] == 1


@pytest.mark.parametrize("settings", [{}, {"log": False}, {"error": 0}])
@pytest.mark.parametrize("centre", [-21.0, 0.0])
def test_an_undeclared_negative_column_gets_the_line_to_add(settings, centre):
    with pytest.raises(InputError, match=r'fit_scale = "linear" under \[t\]'):
        read_catalog(synthetic(centre), columns={"t": settings})


def test_an_undeclared_metallicity_gets_the_line_to_add():
    with pytest.raises(InputError, match=r'fit_scale = "linear" under \[t\]'):
        read_catalog(synthetic(8.7, 0.1))


@pytest.mark.parametrize(
    "settings",
    [
        {"log": True},
        {"error_in": "dex"},
        {"per_mass": True},
        {"proportional": 0.1},
        {"impute": True},
    ],
)
def test_settings_for_positive_quantities_are_refused(settings):
    with pytest.raises(InputError, match="does not suit a variable on a linear scale"):
        read_catalog(synthetic(), columns={"t": LINEAR | settings})


def test_a_limit_needs_an_error_or_is_sharp():
    table = synthetic().astype({"t": object})
    table.loc[0, ["t", "e_t"]] = ">-19", np.nan
    with pytest.raises(InputError, match="limit_sigma = inf"):
        read_catalog(table, columns={"t": LINEAR})
    with pytest.raises(InputError, match="does not suit"):
        read_catalog(table, columns={"t": LINEAR | {"limit_sigma": 3}})
    data = read_catalog(table, columns={"t": LINEAR | {"limit_sigma": np.inf}}).measurements
    assert (data.value[0, 0], data.error[0, 0], data.kind[0, 0]) == (-19, 0, Kind.LOWER_LIMIT)


def test_a_catalogue_of_arrays_takes_scales_by_name():
    data = Measurements([[2.0, -21.0], [3.0, -19.0]], 0.1, Kind.DETECTED, False)
    catalog = Catalog(["SFR", "Mr"], [10, 9.5], data, scales=["log", "linear"])
    assert catalog.subset([1]).with_variables(["Mr"]).scales == catalog.scales[1:]
    with pytest.raises(InputError, match="'log' or 'linear'"):
        Catalog(["SFR", "Mr"], [10, 9.5], data, scales=["log", "sqrt"])


def test_inspect_suggests_the_linear_scale_and_further_variables():
    table = synthetic().assign(a=2.0, e_a=0.1, b=2.0, e_b=0.1, c=2.0, e_c=0.1)
    text = suggest_mapping(read_table(table))
    catalog = read_catalog(table, columns=tomllib.loads(text))
    assert (catalog.variables, catalog.linear) == (("t", "a", "b"), ("t",))
    assert '# [c]\n# column = "c"' in text
