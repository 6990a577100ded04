"""Recognising proportional errors, on synthetic tables whose errors are made in known ways."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sfpymc import Catalog, InputError, read_catalog
from sfpymc.catalog import Kind

SIZES = (50, 300, 5000)
SEEDS = range(5)


def galaxies(size, seed, scatter=0.35, slope=0.7):
    rng = np.random.default_rng(seed)
    mass = rng.uniform(9, 11, size)
    return rng, mass, 10 ** (slope * (mass - 10) + scatter * rng.normal(size=size))


def survey(size=300, seed=0, c=0.2, floor=0.0, cut=None):
    rng, mass, true = galaxies(size, seed)
    floor = floor * 10 ** rng.normal(0, 0.15, size)
    value = true + np.hypot(floor, c * true) * rng.normal(size=size)
    table = pd.DataFrame({"lgMstar": mass, "X": value, "e_X": np.hypot(floor, c * value)})
    if cut:
        faint = value < cut * floor
        table["X_censored"] = faint
        table["X_limit"] = np.where(faint, cut * floor, np.nan)
        table["e_X"] = np.where(faint, floor, table["e_X"])
    return table


def fractions(table, errors="auto", **settings):
    catalog = read_catalog(table, columns={"X": {"log": False, **settings}}, errors=errors)
    return catalog.measurements.proportional[:, 0]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("c", [0.1, 0.18, 0.36])
@pytest.mark.parametrize(("floor", "cut"), [(0, None), (0.3, None), (1, None), (1, 3)])
def test_c_is_found_with_floors_limits_and_negative_values(size, c, floor, cut):
    for seed in SEEDS:
        found = fractions(survey(size, seed, c, floor * c, cut))
        np.testing.assert_allclose(found, c, rtol=0.05)


def test_imputed_errors_get_c_but_do_not_blur_it():
    table = survey(1000, floor=0.2)
    assert (table["X"] < 0).any()
    table.loc[(table.index % 3 == 0) & (table["X"] > 0), "e_X"] = np.nan
    np.testing.assert_allclose(fractions(table, impute=True), 0.2, rtol=0.02)


OTHER_ERRORS = {
    "constant": lambda rng, peak, true: np.full(len(true), 0.15),
    "by mass": lambda rng, peak, true: 0.2 * peak,
    "by mass, scattered": lambda rng, peak, true: 0.2 * peak * rng.lognormal(0, 0.4, len(true)),
    "too small to matter": lambda rng, peak, true: 0.02 * true,
    "exact": lambda rng, peak, true: 0 * true,
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("law", OTHER_ERRORS)
@pytest.mark.parametrize(("scatter", "slope"), [(0.35, 0.7), (0.02, 0.7), (0.02, 0)])
def test_other_errors_are_left_as_quoted(size, law, scatter, slope):
    for seed in SEEDS:
        rng, mass, true = galaxies(size, seed, scatter, slope)
        error = OTHER_ERRORS[law](rng, 10 ** (slope * (mass - 10)), true)
        table = {"lgMstar": mass, "X": rng.normal(true, error), "e_X": error}
        assert not fractions(table).any()


@pytest.mark.parametrize("size", SIZES)
def test_errors_that_only_share_a_distance_with_the_values_are_left(size):
    for seed in SEEDS:
        rng, mass, flux = galaxies(size, seed)
        area = rng.lognormal(0, 1.5, size)
        table = {"lgMstar": mass, "X": area * rng.normal(flux, 0.5), "e_X": 0.5 * area}
        assert not fractions(table).any()


def test_errors_in_dex_have_no_proportional_part():
    table = survey().assign(e_X=0.2)
    assert not fractions(table, error_in="dex").any()
    with pytest.raises(InputError, match="no entry has a linear error"):
        fractions(table, error_in="dex", proportional=0.1)


def test_the_mapping_sets_or_disables_it_and_as_quoted_overrules():
    table = survey(floor=0.1, cut=3).assign(calibration=np.linspace(0, 0.2, 300))
    assert (fractions(table, proportional=0.18) == 0.18).all()
    np.testing.assert_equal(
        fractions(table, proportional="calibration"), table["calibration"].values
    )
    for off in (False, 0):
        assert not fractions(table, proportional=off).any()
    for setting in (None, 0.18, "calibration"):
        assert not fractions(table, "as-quoted", proportional=setting).any()


def test_the_printed_catalogue_says_so():
    assert "X: errors include a proportional part, 20% of" in str(read_catalog(survey()))
    assert "proportional" not in str(read_catalog(survey(), errors="as-quoted"))
    too_large = read_catalog(survey(), columns={"X": {"proportional": 0.5}})
    assert "300 with a smaller error than that" in str(too_large)


@pytest.mark.parametrize("setting", [True, 18, -0.1, float("nan")])
def test_a_setting_that_is_no_fraction_is_refused(setting):
    with pytest.raises(InputError, match="a fraction from 0 to 1"):
        fractions(survey(), proportional=setting)


def test_bad_fractions_are_refused_with_their_place():
    table = survey().assign(X_proportional=0.2)
    table.loc[4, "X_proportional"] = 20
    with pytest.raises(InputError, match=r"row 5.*'X_proportional'.*not a fraction"):
        read_catalog(table)
    with pytest.raises(InputError, match="as-quoted"):
        read_catalog(survey(), errors="quoted")
    catalog = read_catalog(survey())
    for change in ({"proportional": np.nan}, {"proportional": -0.1}, {"dex": True}):
        with pytest.raises(InputError, match=r"row 1.*proportional part"):
            catalog.with_measurements(replace(catalog.measurements, **change))


@pytest.mark.parametrize("errors", ["auto", "as-quoted"])
def test_frames_files_and_datasets_round_trip(errors, tmp_path):
    table = survey(floor=0.1, cut=3)
    table.loc[table.index[~table["X_censored"]][:5], ["X", "e_X"]] = np.nan
    catalog = read_catalog(table, errors=errors)
    data = catalog.measurements
    assert data.proportional[data.kind == Kind.UPPER_LIMIT].all() == (errors == "auto")
    catalog.to_frame().to_csv(tmp_path / "again.csv", index=False)
    for again in (read_catalog(tmp_path / "again.csv"), Catalog.from_dataset(catalog.to_dataset())):
        np.testing.assert_equal(again.measurements.to_dict(), data.to_dict())


def test_of_the_published_table_only_h2_has_them(data_dir):
    found = read_catalog(data_dir / "feldmann2020.csv").measurements.proportional.max(0)
    np.testing.assert_allclose(found, [0, 0, 0.17], atol=0.005)
