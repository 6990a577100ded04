"""The stop for gas samples that look selected. The tables are synthetic, but for `data_dir`'s."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sfpymc import InputError, read_catalog
from sfpymc.catalog import read_table
from sfpymc.catalog.unstated_selection import is_gas
from sfpymc.cli import app


def volume(seed, size=2000):
    """A mass-selected sample of true values, and the generator that made it."""
    rng = np.random.default_rng(seed)
    lg_mass = rng.uniform(9, 11, size)
    gas = 10 ** rng.normal(9.5 + 0.4 * (lg_mass - 10), 0.35)
    distance = 200 * rng.uniform(0.001, 1, size) ** (1 / 3)
    return pd.DataFrame({"lgMstar": lg_mass, "MHI": gas, "Dist": distance}), rng


def observed(table, rng, error):
    return table.assign(MHI=rng.normal(table.MHI, error), e_MHI=error)


def above_noise(seed):
    table, rng = volume(seed)
    table = observed(table, rng, 2.5e4 * table.Dist**2)
    return table[5 * table.e_MHI < table.MHI]


@pytest.mark.parametrize("seed", range(3))
def test_an_edge_in_signal_to_noise_stops(seed):
    with pytest.raises(InputError, match=r"ends sharply at 5\..*selected_above.*complete = true"):
        read_catalog(above_noise(seed).drop(columns="Dist"))


@pytest.mark.parametrize(("name", "factor"), [("Dist", 1), ("z", 1 / 4400), ("Vhelio", 70)])
def test_an_edge_against_an_unmapped_distance_stops(name, factor):
    table, rng = volume(0)
    table = observed(table, rng, 0.1 * table.MHI)
    table = table[1.5e5 * table.Dist**2 < table.MHI]
    table[name] = factor * table.pop("Dist")
    with pytest.raises(InputError, match=f"square of the distance in '{name}'"):
        read_catalog(table)


@pytest.mark.parametrize("seed", range(3))
def test_complete_samples_pass(seed):
    table, rng = volume(seed)
    errors = [
        0.0,
        5e7,
        0.1 * table.MHI,
        rng.uniform(0.05, 0.2, len(table)) * table.MHI,
        2e3 * table.Dist**2,
        5e4 * table.Dist**2,
    ]
    for error in errors:
        assert len(read_catalog(observed(table, rng, error))) == len(table)


def test_a_rotation_velocity_is_no_distance():
    table, rng = volume(0)
    table = table.assign(velocity=150 * (table.MHI / 3e9) ** 0.25 * rng.lognormal(0, 0.1, 2000))
    assert len(read_catalog(observed(table, rng, 0.1 * table.MHI))) == len(table)


def test_every_answer_is_taken():
    table = above_noise(0)
    table = table.assign(cut=5 * table.e_MHI)
    for columns in (
        {"complete": True},
        {"MHI": {"complete": True}},
        {"MHI": {"selected_above": "cut"}},
        {"weights": "Dist"},
    ):
        assert len(read_catalog(table, columns=columns)) == len(table)
    assert len(read_catalog(table, allow_absent=True)) == len(table)
    catalog = read_catalog(table, complete=True)
    assert len(read_catalog(catalog.to_frame())) == len(table)


def test_a_threshold_that_cuts_nothing_is_no_answer():
    table = above_noise(0)
    in_wrong_unit = {"MHI": {"selected_above": {"flux": 5e-4, "distance": "Dist"}}}
    with pytest.raises(InputError, match=r"ends sharply at 5.*no value comes near selected_above"):
        read_catalog(table, columns=in_wrong_unit)
    assert len(read_catalog(table, columns=in_wrong_unit, complete=True)) == len(table)
    with pytest.raises(InputError, match=r"ends sharply at 5.*Give the threshold"):
        read_catalog(table, columns={"MHI": {"selected_below": 1e12}})


def test_the_edge_of_the_users_own_cut_is_no_sign():
    table, rng = volume(0)
    catalog = read_catalog(observed(table, rng, 1e8), select=["MHI>2e9"])
    assert (catalog.selection.above == 2e9).all()
    with pytest.raises(InputError, match="ends sharply at 5"):
        read_catalog(above_noise(0), select=["MHI>1e9"])


def test_inspect_reports_the_stop(tmp_path):
    path = tmp_path / "survey.csv"
    above_noise(0).to_csv(path, index=False)
    assert "Not ready to fit" in CliRunner().invoke(app, ["inspect", str(path)]).output
    assert "Ready to fit" in CliRunner().invoke(app, ["inspect", str(path), "--complete"]).output


def test_only_gas_is_judged():
    gas = ["MHI", "logMH2", "M_gas", "HI_mass", "L'CO", "Mmol", "fgas", "MH2-r25", "LCO_10"]
    others = ["SFR", "colour", "Mhalo", "concentration", "Mdust", "high", "gas_metallicity"]
    assert [name for name in gas + others if is_gas(name, name)] == gas


def test_alfalfa_is_stopped_alone_and_by_its_distances(data_dir):
    optical = read_table(data_dir / "durbala2020_table2.fits")
    mapping = {
        "mass": {"column": "logMstarGSWLC", "drop_missing": True},
        "MHI": {"column": "logMH", "log": True, "error": "logMH_err"},
    }
    with pytest.raises(InputError, match="those of ALFALFA"):
        read_catalog(optical, columns=mapping)
    radio = pd.read_csv(data_dir / "alfalfa_a100.csv").set_index("AGCNr")
    table = optical.frame.join(radio["Dist"], on="AGC").drop(columns="AGC")
    with pytest.raises(InputError, match="distance in 'Dist'"):
        read_catalog(table, columns=mapping)
