"""Logarithms under plain names are refused, and ordinary linear values are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sfpymc import InputError, read_catalog, synthetic_survey
from sfpymc.catalog import censor, read_table


def masses(seed, size=200):
    rng = np.random.default_rng(seed)
    return rng, rng.uniform(9, 11, size)


LOGARITHMS = {
    "SFR on a sequence": ("SFR", lambda rng, x: rng.normal(1.3 + 0.6 * x, 0.25).clip(0.01)),
    "SFR of starbursts": ("SFR", lambda rng, x: rng.normal(2 + 0.4 * x, 0.3)),
    "SFR from 0 to 2": ("SFR", lambda rng, x: rng.uniform(0.5, 1.5, x.size) + 0.5 * x),
    "HI": ("MHI", lambda rng, x: rng.uniform(8.5, 10.5, x.size)),
    "HI down to dwarfs": ("MHI", lambda rng, x: rng.uniform(5, 11, x.size)),
    "H2 with zeros": ("MH2", lambda rng, x: rng.normal(9, 0.4, x.size) * (x > -0.5)),
    "a luminosity": ("LCO", lambda rng, x: rng.normal(8.5, 0.5, x.size)),
}


@pytest.mark.parametrize("error", [0, 0.1])
@pytest.mark.parametrize("case", LOGARITHMS)
def test_logarithms_need_a_decision_and_either_answer_is_followed(case, error):
    name, draw = LOGARITHMS[case]
    for seed in range(5):
        rng, lg_mass = masses(seed)
        table = {"lgMstar": lg_mass, name: draw(rng, lg_mass - 10), f"e_{name}": error}
        table[f"e_{name}"] = np.where(table[name] == 0, 0, error)
        with pytest.raises(
            InputError, match=rf"'{name}'.*log = true under \[{name}\].*log = false"
        ):
            read_catalog(table)
    for log, expected in ((True, 10 ** table[name]), (False, table[name])):
        catalog = read_catalog(table, columns={name: {"log": log, "missing": []}})
        assert_allclose(catalog.measurements.value[:, 0], expected)


LINEAR = {
    "SFR of dwarfs": ("SFR", lambda rng, x: rng.gamma(2, 0.15 * 10 ** (0.6 * x))),
    "SFR, tight": ("SFR", lambda rng, x: rng.gamma(30, 0.02 * 10 ** (0.6 * x))),
    "SFR, log-normal": ("SFR", lambda rng, x: 10 ** rng.normal(0.5 * x - 0.5, 0.3)),
    "gas in 1e9 Msun": ("MHI", lambda rng, x: rng.gamma(3, 10 ** (0.4 * x))),
    "gas in 1e10 Msun": ("MH2", lambda rng, x: rng.uniform(0, 2, x.size)),
    "a gas fraction": ("fgas", lambda rng, x: 0.5 - 0.2 * x + rng.uniform(-0.3, 0.3, x.size)),
}


@pytest.mark.parametrize("case", LINEAR)
def test_ordinary_linear_values_are_read(case):
    name, draw = LINEAR[case]
    for seed in range(12):
        rng, lg_mass = masses(seed, size=(50, 200, 2000)[seed % 3])
        true = draw(rng, lg_mass - 10)
        error = (0, 0.05, 0.2, 0.1 * true)[seed % 4]
        table = {"lgMstar": lg_mass, name: rng.normal(true, error), f"e_{name}": error}
        assert_allclose(read_catalog(table).measurements.value[:, 0], table[name])


def test_small_surveys_of_faint_galaxies_are_read():
    table = synthetic_survey(3000, seed=1).to_frame().query("not SFR > 4")
    for start in range(0, 1500, 30):
        assert len(read_catalog(table[start : start + 30], variables=["SFR"])) == 30


def test_real_logarithms_are_told_by_their_errors(data_dir):
    rows = read_table(data_dir / "durbala2020_table2.fits").frame.query("logSFR22 > 0")
    names = {"logMstarTaylor": "lgMstar", "logSFR22": "SFR", "logSFR22_err": "e_SFR"}
    with pytest.raises(InputError, match="errors shrink"):
        read_catalog(rows[list(names)].rename(columns=names).dropna().query("e_SFR < 1"))


@pytest.mark.parametrize("size", [12, 50, 400])
def test_made_up_small_sfrs_are_read(size):
    rng = np.random.default_rng(size)
    for sfr in (rng.uniform(0.5, 3, size), np.linspace(0.5, 3, size), rng.normal(2, 0.3, size)):
        table = {"lgMstar": np.linspace(9, 11, size), "SFR": sfr, "e_SFR": np.full(size, 0.1)}
        np.testing.assert_array_equal(read_catalog(table).measurements.value[:, 0], sfr)


@pytest.mark.parametrize(("name", "value"), [("SFR", 25.0), ("MHI", 2e9)])
def test_linear_values_are_not_taken_for_logarithms(name, value):
    with pytest.raises(InputError, match=r"row 1.*too large for a logarithm.*log = false"):
        read_catalog({"lgMstar": [10], name: [value]}, columns={name: {"log": True, "error": 0}})


@pytest.mark.parametrize(("name", "error"), [("SFR", 1.5), ("SFR", 0.4), ("MH2", 1.5), ("L", 2)])
def test_a_linear_table_of_mostly_limits_is_not_logarithms(name, error):
    for seed in range(5):
        rng, lg_mass = masses(seed, 400)
        seen = rng.normal(rng.gamma(2, 0.7 * error * 10 ** (0.3 * (lg_mass - 10))), error)
        table = pd.DataFrame({"lgMstar": lg_mass, name: seen, f"e_{name}": error})
        counts = read_catalog(censor(table, name, sigma=3)).counts()
        assert counts["upper limits"].item() == np.sum(seen < 3 * error) > 250
