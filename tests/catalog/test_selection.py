"""A catalogue's selection and weights, and how a mapping states them. All tables are synthetic."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from scipy.stats import norm

from sfpymc import Catalog, InputError, read_catalog
from sfpymc.catalog import Kind, Measurements, Selection, alfalfa_flux_limit
from sfpymc.sfs import read_sample

NAN = np.nan


def two_galaxies(selection, *, value=2.0, kind=Kind.DETECTED, dex=False, **settings):
    """The second galaxy's A is the entry under test."""
    data = Measurements([[5.0, 1.0], [value, 1.0]], 0.1, [[1, 1], [kind, 1]], dex)
    return Catalog(["A", "B"], [10.0, 9.0], data, selection=selection, **settings)


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "lgMstar": [9.2, 9.8, 10.3, 10.9],
            "logMHI": [9.0, 9.4, 9.9, 10.2],
            "lgLimit": [8.5, 9.1, 9.3, 10.0],
            "SFR": [0.4, 0.9, 2.0, 3.1],
            "e_SFR": 0.1,
            "Dist": [20.0, 50.0, 80.0, 120.0],
            "W50": [100.0, 200.0, 300.0, 400.0],
            "Vmax": [1e4, 2e5, 4e5, 1e6],
        }
    )


def read(table, top=None, select=None, **settings):
    section = {"column": "logMHI", "log": True, "error": 0.05} | settings
    return read_catalog(table, columns={"MHI": section, **(top or {})}, select=select)


def above(catalog, variable="MHI"):
    return catalog.selection.above[:, catalog.variables.index(variable)]


# The catalogue


@pytest.mark.parametrize(
    ("selection", "settings", "reason"),
    [
        (Selection([2.1, NAN]), {}, "outside its selection"),
        (Selection(NAN, [6, NAN]), {"value": 7.0}, "outside its selection"),
        (Selection([4, NAN], width=0.05), {}, "outside its selection"),
        (Selection([[1, NAN], [3, NAN]], [[6, NAN], [3, NAN]]), {}, "no value passes"),
        (Selection([1, NAN]), {"kind": Kind.MISSING}, "has no value"),
        (Selection([1, NAN]), {"kind": Kind.UPPER_LIMIT}, "is an upper limit"),
        (Selection(NAN, [9, NAN]), {"kind": Kind.LOWER_LIMIT}, "is a lower limit"),
        (Selection([[1, NAN], [0, NAN]]), {"dex": True}, "must be above 0"),
        (Selection([[1, NAN], [-1, NAN]], width=0.1), {}, "must be above 0"),
        (Selection([1, NAN], width=[[0], [-1]]), {}, "width"),
    ],
)
def test_an_entry_that_contradicts_its_selection_is_refused_by_row(selection, settings, reason):
    with pytest.raises(InputError, match=f"row 2, column 'A'.*{reason}"):
        two_galaxies(selection, **settings)


def test_rounding_a_smooth_curve_and_noise_are_allowed_for():
    assert two_galaxies(Selection([2.02, NAN])).selected_variables == ("A",)
    assert two_galaxies(Selection([4, NAN], width=0.1)).selected_variables == ("A",)
    assert two_galaxies(Selection([-0.3, NAN]), value=-0.1).selected_variables == ("A",)
    assert two_galaxies(Selection(NAN, width=0.1)).selection is None


def test_the_selection_and_weights_survive_every_copy():
    catalog = two_galaxies(Selection([[4, NAN], [1, NAN]], [9, NAN], 0.1), weights=[1.0, 30.0])
    copies = [
        pickle.loads(pickle.dumps(catalog)),
        Catalog.from_dataset(catalog.to_dataset()),
        read_catalog(catalog.to_frame()),
        catalog.subset([1, 0]).with_variables(["B", "A"]).subset([1, 0]).with_variables(["A", "B"]),
    ]
    for copy in copies:
        np.testing.assert_equal(copy.selection.to_dict(), catalog.selection.to_dict())
        assert copy.weights.tolist() == [1, 30]
        assert not copy.selection.above.flags.writeable
    assert "A: 2 galaxies selected above 1 to 4 and below 9, smoothly" in str(catalog)


def test_a_selected_variable_cannot_be_left_out(table):
    catalog = read(table, selected_above="lgLimit")
    with pytest.raises(InputError, match=r"selected on MHI.*biased"):
        catalog.with_variables(["SFR"])
    with pytest.raises(InputError, match="biased"):
        read(table, {"variables": ["SFR"]}, selected_above="lgLimit")
    with pytest.raises(InputError, match="biased"):
        read_catalog(catalog.to_frame(), variables=["SFR"])


def test_a_new_gap_loses_its_cut():
    catalog = two_galaxies(Selection([1, NAN]))
    rest = catalog.with_measurements(catalog.measurements.with_gaps([[True], [False]]))
    assert rest.selection.has_cut.tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize("weight", [0, -1, NAN, np.inf])
def test_a_bad_weight_is_refused_by_row(weight, table):
    with pytest.raises(InputError, match="row 2"):
        replace(two_galaxies(None), weights=[1, weight])
    with pytest.raises(InputError, match="row 3, column 'Vmax'"):
        read(table.assign(Vmax=[1, 2, weight, 4]), {"weights": "Vmax"})


# Thresholds in a mapping


def test_thresholds_are_written_like_the_values(table):
    np.testing.assert_allclose(above(read(table, selected_above=9)), 1e9)
    np.testing.assert_allclose(above(read(table, selected_above="lgLimit")), 10**table.lgLimit)
    scaled = read(table, selected_above=8.9, selected_below=10.5, scale=1.36)
    np.testing.assert_allclose(above(scaled), 1.36 * 10**8.9)
    np.testing.assert_allclose(scaled.selection.below[:, 0], 1.36 * 10**10.5)
    linear = table.assign(gas=10 ** (table.logMHI - 9))
    in_unit = read(linear, column="gas", log=False, unit="1e9 Msun", selected_above=0.5)
    np.testing.assert_allclose(above(in_unit), 5e8)
    ratio = table.assign(logMHI=table.logMHI - table.lgMstar)
    per_mass = read(ratio, per_mass=True, selected_above=-1)
    np.testing.assert_allclose(above(per_mass), 10 ** (table.lgMstar - 1))


def test_two_variables_and_a_linear_scale(table):
    magnitude = {"fit_scale": "linear", "error": 0.1, "selected_below": -18, "selection_width": 0.2}
    catalog = read(table.assign(M=[-18.5, -19, -20, -21]), {"M": magnitude}, selected_above=9)
    assert catalog.selected_variables == ("MHI", "M")
    assert (catalog.selection.below[0, 2], catalog.selection.width[0, 2]) == (-18, 0.2)


def test_an_empty_threshold_is_no_cut_and_is_counted(table):
    catalog = read(table.assign(lgLimit=[NAN, 9.1, 9.3, 10]), selected_above="lgLimit")
    assert np.isnan(above(catalog)).tolist() == [True, False, False, False]
    assert "MHI: 1 with no threshold taken as not selected" in catalog.notes


def test_a_flux_limit_with_any_measure_of_distance(table):
    expected = 2.356e5 * 0.5 * table.Dist**2
    table = table.assign(Slim=0.5, cz=75 * table.Dist, logD=np.log10(table.Dist))
    for limit in (
        {"flux": 0.5, "distance": "Dist"},
        {"flux": "Slim", "distance": "logD"},
        {"flux": 0.5, "velocity": "cz", "hubble": 75},
        {"flux": 1, "distance": "Dist", "factor": 1.178e5},
    ):
        np.testing.assert_allclose(above(read(table, selected_above=limit)), expected)
    in_kpc = Table.from_pandas(table.assign(Dist=1000 * table.Dist), units={"Dist": "kpc"})
    limit = {"flux": 0.5, "distance": "Dist"}
    np.testing.assert_allclose(above(read(in_kpc, selected_above=limit)), expected)

    redshift = np.array([0.003, 0.1, 1.5, 9.0])
    limit = {"flux": 1, "redshift": "z", "factor": 0.01}
    distance = FlatLambdaCDM(70, 0.3).luminosity_distance(redshift).value
    got = above(read(table.assign(z=redshift), selected_above=limit))
    np.testing.assert_allclose(got, 0.01 * distance**2, rtol=1e-6)


@pytest.mark.parametrize("fraction", [0.0, 0.1])
def test_a_threshold_in_signal_to_noise(fraction, table):
    table = table.assign(e_SFR=np.hypot(0.1, fraction * table.SFR))
    section = {"selected_above": {"signal_to_noise": 5}, "cut_at_selection": True}
    catalog = read(table, {"SFR": section | {"proportional": fraction}})
    assert catalog.ids.tolist() == [2, 3, 4]
    threshold = above(catalog, "SFR")
    np.testing.assert_allclose(threshold / np.hypot(0.1, fraction * threshold), 5)


def above_its_noise(calibration, seed=0):
    """A survey that lists what exceeds five times its noise. Its errors include a calibration."""
    rng = np.random.default_rng(seed)
    lg_mass = rng.uniform(9, 11, 2500)
    gas = 10 ** rng.normal(9.5 + 0.4 * (lg_mass - 10), 0.35)
    noise = 1.5e9 * rng.uniform(0.001, 1, 2500) ** (2 / 3)
    error = np.hypot(noise, calibration * gas) / gas / np.log(10)
    table = pd.DataFrame({"lgMstar": lg_mass, "logMHI": np.log10(gas), "dex": error})
    return table.assign(SNR=gas / noise, cut=5 * noise)[gas > 5 * noise]


@pytest.mark.parametrize("seed", range(3))
def test_only_errors_that_are_noise_give_a_threshold_in_signal_to_noise(seed):
    def thresholds(table, error="dex", **more):
        section = {"column": "logMHI", "log": True, "error": error}
        section["selected_above"] = {"signal_to_noise": 5, **more}
        return above(read_catalog(table, columns={"MHI": section}))

    table = above_its_noise(0.0, seed)
    np.testing.assert_allclose(thresholds(table), table.cut)
    with pytest.raises(InputError, match="about one fraction of the values"):
        thresholds(table, error=0.06)
    table = above_its_noise(0.1, seed)
    with pytest.raises(InputError, match=r'errors grow with the values.*column = "SNR"'):
        thresholds(table[table.dex < 0.2 / np.log(10)])
    np.testing.assert_allclose(thresholds(table, column="SNR"), table.cut)


def test_the_values_cannot_be_their_own_thresholds(table):
    with pytest.raises(InputError, match="equal their own thresholds"):
        read(table.assign(lgLimit=table.logMHI), selected_above="lgLimit")


def test_alfalfas_line(table):
    lg_flux = np.log10(alfalfa_flux_limit([10, 100, 10**2.5, 1000]))
    np.testing.assert_allclose(lg_flux, [-0.64, -0.14, 0.11, 0.61])
    with pytest.raises(InputError, match="W50"):
        alfalfa_flux_limit([100, 0])
    catalog = read(table, selected_above={"alfalfa_w50": "W50", "distance": "Dist"})
    assert above(catalog)[0] == pytest.approx(2.356e5 * 20**2 * 10**-0.14)


@pytest.mark.parametrize("plateau", [1.0, 0.8])
def test_a_tabulated_completeness_gives_back_its_curve(plateau, table):
    lg_values = np.linspace(8.5, 9.5, 6)
    shares = plateau * norm.cdf(lg_values, 8.95, 0.2)
    linear = table.assign(gas=10**table.logMHI)
    fluxes = {
        "completeness": [*zip(10 ** (lg_values - 9), shares, strict=True)],
        "distance": "Dist",
    }
    cases = [
        (read(table, selected_above={"completeness": [*zip(lg_values, shares, strict=True)]}), 1e9),
        (read(table, selected_above=fluxes), 2.356e5 * table.Dist**2),
        (
            read(
                linear,
                column="gas",
                log=False,
                error_in="dex",
                selected_above={"completeness": [*zip(10**lg_values, shares, strict=True)]},
            ),
            1e9,
        ),
    ]
    for catalog, unit in cases:
        np.testing.assert_allclose(above(catalog), unit * 10**-0.05, rtol=2e-3)
        np.testing.assert_allclose(catalog.selection.width.max(axis=1), 0.2, rtol=2e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"selected_above": 9.5}, r"row 1, column 'logMHI'.*cut_at_selection = true.*2 rows"),
        ({"selected_above": 1e9}, "Write 9, not 1e"),
        ({"selected_above": "Vmax"}, "no logarithm"),
        ({"selected_above": True}, "not true or false"),
        ({"selected_above": 9, "complete": True}, "not complete"),
        ({"selection_width": 0.1}, "need selected_above"),
        ({"cut_at_selection": True}, "need selected_above"),
        ({"selected_above": 12, "cut_at_selection": True}, "no row is inside"),
        ({"selected_above": {"flux": 1}}, "distance, redshift or velocity"),
        ({"selected_above": {"flux": -1, "distance": "Dist"}}, "flux: .*greater than 0"),
        ({"selected_above": {"flux": 1, "dist": "Dist"}}, "no setting dist"),
        ({"selected_above": {"flux": 1, "redshift": "W50"}}, "no redshift"),
        ({"selected_above": {"completeness": [[8, 0.9], [9, 0.1]]}}, "must rise"),
        ({"selected_above": {"completeness": [[8, 10], [9, 90]]}}, "from 0 to 1"),
        (
            {"selected_above": {"completeness": [[7, 0.05], [7.1, 0.5], [8.9, 0.5], [9, 1]]}},
            "misses one of its points",
        ),
    ],
)
def test_mistakes_in_a_selection_are_named(settings, message, table):
    with pytest.raises(InputError, match=message):
        read(table, **settings)


def test_mistakes_elsewhere_in_the_mapping_are_named(table):
    with pytest.raises(InputError, match="needs no correction"):
        read(table, {"mass": {"selected_above": 9}})
    with pytest.raises(InputError, match="needs factor"):
        read(table, {"SFR": {"selected_above": {"flux": 1, "distance": "Dist"}}})
    with pytest.raises(InputError, match="row 2, column 'Dist'"):
        read(table.assign(Dist=[1, NAN, 2, 3]), selected_above={"flux": 1, "distance": "Dist"})
    with pytest.raises(InputError, match="look like logarithms"):
        read(
            table.assign(gas=10**table.logMHI), column="gas", log=False, error=1e7, selected_above=9
        )
    with pytest.raises(InputError, match="cannot correct"):
        read_sample(table, columns={"SFR": {"selected_above": 0.1}})


def test_cutting_at_the_selection_counts_the_rows(table):
    table = table.assign(logMHI=["9.0", "<9.2", "9.9", ""])
    catalog = read(table, selected_above=9.5, cut_at_selection=True)
    assert catalog.ids.tolist() == [3]
    assert catalog.cuts == {"MHI inside its selection": 3}
    with pytest.raises(InputError, match=r"row 2.*is an upper limit"):
        read(table, selected_above=9.1, cut_at_selection=True)


def test_a_table_with_few_digits_passes_its_own_thresholds():
    rng = np.random.default_rng(0)
    limit = rng.uniform(8, 10, 40)
    lg_gas = limit + rng.exponential(0.03, 40)
    table = pd.DataFrame({"lgMstar": 10.0, "logMHI": lg_gas.round(1), "lgLimit": limit})
    assert (table.logMHI < limit - 0.02).any()
    catalog = read(table, selected_above="lgLimit")
    np.testing.assert_allclose(np.log10(above(catalog)), limit, atol=0.05)
    with pytest.raises(InputError, match="outside its selection"):
        read(table.assign(lgLimit=limit + 0.04), selected_above="lgLimit")


def test_a_column_called_a_limit_can_be_the_threshold(table):
    table = table.assign(SFR_limit=[0.4, 0.5, 0.5, 0.5])
    catalog = read(table, {"SFR": {"selected_above": "SFR_limit"}})
    assert catalog.counts().loc["SFR", "detections"] == 4


# Weights and cuts


def test_weights_come_only_from_the_mapping_or_the_standard_column(table):
    assert read(table.assign(weight=2.0, weights=3.0)).weights is None
    np.testing.assert_allclose(read(table, {"weights": "Vmax"}).weights, table.Vmax)
    np.testing.assert_allclose(read(table, {"weights": {"vmax": "Vmax"}}).weights, 1 / table.Vmax)


def test_a_mappings_own_cuts_add_to_the_callers(table):
    catalog = read(table, {"select": "Dist>30", "mass_range": [9, 10.5]}, select="W50>250")
    assert catalog.ids.tolist() == [3]
    assert list(catalog.cuts.values()) == [1, 1, 1]


def test_a_cut_on_a_variables_values_is_its_selection(table):
    catalog = read(table, select=["logMHI>9.2", "logMHI<=10", "SFR>0.5"], selected_above="lgLimit")
    np.testing.assert_allclose(np.log10(above(catalog)), [9.2, 9.3])
    np.testing.assert_allclose(catalog.selection.below[:, 0], 1e10)
    np.testing.assert_allclose(above(catalog, "SFR"), 0.5)
    assert read(table, select=["logMHI>-90", "SFR>-90", "lgMstar>9.5"]).selection is None
    np.testing.assert_equal(above(read(table, select="SFR>0"), "SFR"), 0)


def test_a_cut_cannot_drop_limits_unnoticed(survey):
    with pytest.raises(InputError, match="selected_above = 1e9 and cut_at_selection"):
        read_catalog(survey, select="MHI>1e9")
    with pytest.raises(InputError, match="removes all the limits of MHI"):
        read_catalog(survey, select={"MHI_censored": False})
    assert len(read_catalog(survey, select={"MHI_censored": False}, complete=True)) == 4
    assert "detected galaxies only" in str(read_catalog(survey, select={"SFR_censored": False}))
