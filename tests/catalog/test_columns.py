"""`sfs`, `groups` and `evolve` read a table as `fit` does."""

import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import Planck18
from astropy.table import Table
from typer.testing import CliRunner

from sfpymc import InputError, read_catalog
from sfpymc.cli import app
from sfpymc.evolution import evolve, read_history
from sfpymc.sfs import Units, mock_haloes, mock_sequence, read_sample, read_samples

NAMES = dict(mass="M", sfr="S")


@pytest.fixture
def galaxies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mock = mock_sequence(400, mass_range=(9.5, 11), seed=0).query("SFR > 0")
    return pd.DataFrame({"M": mock["Mstar"].to_numpy(), "S": mock["SFR"].to_numpy()})


def assert_is(sample, galaxies):
    np.testing.assert_allclose(sample.lg_mass, np.log10(galaxies["M"]), atol=1e-9)
    np.testing.assert_allclose(sample.lg_sfr, np.log10(galaxies["S"]), atol=1e-9)


def save(name, columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("seed", range(12))
def test_stated_units_and_a_mapping_give_what_fit_reads(galaxies, seed):
    rng = np.random.default_rng(seed)
    log_mass, log_sfr, specific = map(bool, rng.integers(2, size=3))
    mass_scale = 10.0 ** rng.integers(0, 11)
    sfr_scale = 10.0 ** rng.integers(-3, 2)
    mass = galaxies["M"] / mass_scale
    sfr = galaxies["S"] / sfr_scale / (galaxies["M"] / 1e9 if specific else 1)
    mass_unit = f"{mass_scale:g} Msun"
    sfr_unit = f"{sfr_scale * 1e-9:g}/yr" if specific else f"{sfr_scale:g} Msun/yr"
    if log_mass:
        mass = np.log10(mass)
    if log_sfr:
        sfr = np.log10(sfr)
    mapping = {
        "mass": {"column": "M", "log": log_mass, "unit": mass_unit},
        "SFR": {"column": "S", "log": log_sfr, "unit": sfr_unit, "per_mass": specific, "error": 0},
    }
    sample = read_sample({"M": mass, "S": sfr}, columns=mapping)
    catalog = read_catalog({"M": mass, "S": sfr}, columns=mapping)
    assert_is(sample, galaxies)
    np.testing.assert_allclose(10**sample.lg_sfr, catalog.measurements.value[:, 0])

    stated = {
        f"M [log({mass_unit})]" if log_mass else f"M [{mass_unit}]": mass,
        f"S [log({sfr_unit})]" if log_sfr else f"S [{sfr_unit}]": sfr,
    }
    assert_is(read_sample(save("stated.csv", stated), **NAMES), galaxies)


def test_the_standard_columns_need_no_names(galaxies):
    table = {"lgMstar": np.log10(galaxies["M"]), "SFR [0.01 Msun/yr]": 100 * galaxies["S"]}
    assert_is(read_sample(save("a.csv", table)), galaxies)


def test_an_option_that_repeats_the_stated_unit_is_applied_once(galaxies):
    path = save("a.csv", {"M [1e10 Msun]": galaxies["M"] / 1e10, "S": galaxies["S"]})
    assert_is(read_sample(path, **NAMES, units=Units(mass_scale=1e10)), galaxies)


@pytest.mark.parametrize(
    ("unit", "settings", "message"),
    [
        ("0.01 Msun/yr", dict(units=Units(sfr_scale=0.1)), "contradicts"),
        ("Msun/yr", dict(units=Units(sfr_scale=2)), "contradicts"),
        ("Msun/yr", dict(units=Units(specific=True, check=False)), "not per unit mass"),
        ("Jy", {}, "cannot be converted"),
        ("0.01 Mo/yr", {}, "not understood|cannot be converted"),
        ("", dict(units=Units(sfr_scale=2), columns={"SFR": {"scale": 3}}), "contradicts"),
        ("", dict(units=Units(log_sfr=True), columns={"SFR": {"log": False}}), "contradicts"),
        ("", dict(columns={"SFR": {"column": "M"}}), "contradicts"),
    ],
)
def test_contradictions_are_refused(galaxies, unit, settings, message):
    path = save("a.csv", {"M": galaxies["M"], f"S [{unit}]" if unit else "S": galaxies["S"]})
    with pytest.raises(InputError, match=message):
        read_sample(path, **NAMES, **settings)


def test_a_unit_with_h_needs_a_scale(galaxies):
    path = save("a.csv", {"M [1e10 Msun/h]": galaxies["M"] * 0.7e-10, "S": galaxies["S"]})
    with pytest.raises(InputError, match="depends on h"):
        read_sample(path, **NAMES)
    assert_is(read_sample(path, **NAMES, units=Units(mass_scale=1e10 / 0.7)), galaxies)


@pytest.mark.parametrize(
    ("column", "value"), [("S", 999), ("S", 9999.9), ("S", -99), ("M", -99), ("w", 9999)]
)
def test_placeholders_are_refused_until_they_are_listed(galaxies, column, value):
    table = galaxies.assign(w=1.0)
    table.loc[5, column] = value
    with pytest.raises(InputError, match=f"row 6.*'{column}'.*placeholder"):
        read_sample(table, **NAMES, weight="w")
    sample = read_sample(table, **NAMES, weight="w", columns={"missing": value})
    assert np.flatnonzero(np.isnan(sample.lg_mass + sample.lg_sfr + sample.weight)).tolist() == [5]


LIMIT_LAYOUTS = {
    "marks": lambda s, low: ({"S": s.astype(str).mask(low, "<" + s.astype(str))}, {}),
    "CDS": lambda s, low: ({"S": s, "l_S": np.where(low, "<", "")}, {}),
    "standard": lambda s, low: ({"S": s.mask(low), "S_censored": low, "S_limit": s.where(low)}, {}),
    "flag": lambda s, low: ({"S": s, "S_ul": 1 * low}, {"upper": "S_ul"}),
    "column": lambda s, low: ({"S": s.mask(low), "S_lim": s.where(low)}, {"limit": "S_lim"}),
}


@pytest.mark.parametrize("layout", LIMIT_LAYOUTS)
def test_an_upper_limit_is_never_a_value(galaxies, layout):
    low = (galaxies["S"] < 0.03).to_numpy()
    cells, section = LIMIT_LAYOUTS[layout](galaxies["S"], low)
    table = pd.DataFrame({"M": galaxies["M"], **cells})
    for columns in None, {"SFR": section}:
        with pytest.raises(InputError, match="limit"):
            read_sample(table, **NAMES, columns=columns)
    sample = read_sample(table, **NAMES, columns={"SFR": section}, limits_as_zero=True)
    np.testing.assert_allclose(10**sample.lg_sfr, galaxies["S"].mask(low, 0))


def test_limits_on_masses_and_lower_limits_are_refused(galaxies):
    marks = np.where(galaxies.index == 3, "<", "")
    with pytest.raises(InputError, match=r"row 4.*'M'.*limit"):
        read_sample(galaxies.assign(l_M=marks), **NAMES, limits_as_zero=True)
    with pytest.raises(InputError, match=r"row 4.*'S'.*limit"):
        read_sample(
            galaxies.assign(l_S=np.char.replace(marks, "<", ">")), **NAMES, limits_as_zero=True
        )
    with pytest.raises(InputError, match=r"row 2.*'Mgas'.*limit"):
        read_history({"track": [1, 1], "z": [2, 0], "Mgas": ["1e9", "<1e9"]})


def test_a_cut_keeps_the_rows_numbers(galaxies):
    sample = read_sample(galaxies, **NAMES, select=["M>1e10", "S<2"])
    kept = galaxies.query("M > 1e10 and S < 2")
    assert_is(sample, kept)
    np.testing.assert_array_equal(sample.rows, kept.index + 1)


def test_a_listed_catalogue_has_its_mapping_beside_it(galaxies, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    save(folder / "a.csv", {"ID": galaxies.index, "M": galaxies["M"]})
    save(folder / "b.csv", {"ID": galaxies.index[::-1], "S": galaxies["S"].to_numpy()[::-1]})
    (folder / "columns.toml").write_text(
        '[mass]\ncolumn = "M"\nlog = false\n[SFR]\ncolumn = "S"\n'
        '[join]\ntable = "b.csv"\ncolumns = ["S"]\n'
    )
    (folder / "list.toml").write_text('[A]\ntable = "a.csv"\ncolumns = "columns.toml"\n')
    assert_is(read_samples(folder / "list.toml")["A"], galaxies)


def test_groups_reads_stated_units_and_hands_them_on(galaxies, tmp_path):
    box = mock_haloes(25, seed=0).assign(S=lambda box: 10 ** (0.8 * box["lg_mass"] - 8))
    save("plain.csv", box)
    space = "--position x y z --velocity vz"
    run(f"groups plain.csv --mass lg_mass --log-mass --box 25 {space} --out plain")
    stated = Table({axis: 1000 * box[axis] for axis in ("x", "y", "z", "vz")})
    stated["M"] = 10 ** (box["lg_mass"] - 10)
    stated["S"] = 100 * box["S"]
    units = "kpc/h", "kpc/h", "kpc/h", "m/s", "1e10 Msun", "0.01 Msun/yr"
    Table(stated, units=units).write("stated.ecsv")
    (tmp_path / "columns.toml").write_text('[mass]\ncolumn = "M"\nlog = false\n')
    command = f"groups stated.ecsv --columns columns.toml --box 25000 {space} --out stated"
    with pytest.raises(InputError, match="contradicts"):
        run(f"{command} --length-scale 1")
    run(command)
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{n}/groups.csv") for n in ("plain", "stated")))
    assert_is(read_sample("stated/galaxies.csv", **NAMES), box.assign(M=10 ** box["lg_mass"]))

    Table(stated, units=[u.removesuffix("/h") for u in units]).write("stated.ecsv", overwrite=True)
    with pytest.raises(InputError, match="--length-scale"):
        run(f"{command} --overwrite")


def test_groups_converts_angles_and_refuses_a_placeholder(galaxies):
    sky = Table({"ra": [0.1, 0.2, 1.0], "dec": [0.2] * 3, "z": [0.03] * 3, "lgMstar": [11, 10, 9]})
    sky["ra"].unit = sky["dec"].unit = "rad"
    # The first two galaxies are 9 Mpc/h apart, or 0.15 Mpc/h if these were degrees.
    sky.write("sky.fits")
    command = "groups sky.fits --ra ra --dec dec --redshift z --area 100 --depth 0.01 0.05 --out a"
    assert "3 centrals" in run(command)
    sky["ra"][2] = -99
    sky.write("sky.fits", overwrite=True)
    with pytest.raises(InputError, match=r"row 3.*'ra'.*placeholder"):
        run(f"{command} --overwrite")


def test_gas_histories_take_a_mapping_and_a_selection():
    table = {"name": [*"aaa"], "age": [0, 13800, 0], "g": [0.0, 0.3, 5.0], "run": [1, 1, 2]}
    columns = {
        "track": {"column": "name"},
        "time_gyr": {"column": "age", "unit": "Myr"},
        "Mgas": {"column": "g", "log": True, "scale": 1e9},
    }
    result = evolve(table, columns=columns, select="run<2", redshifts=[0])
    expected = np.interp(Planck18.age(0).value, [0, 13.8], [1e9, 10**9.3])
    assert result.tracks()["Mgas"].tolist() == pytest.approx([expected])
    with pytest.raises(InputError, match="describe a table"):
        evolve("equilibrium", columns=columns)


def test_gas_histories_obey_a_logarithmic_unit_and_may_start_at_z_99(galaxies):
    path = save("gas.csv", {"track": 1, "z": [99, 2, 0], "Mgas [log(Msun)]": [6, 9.5, 9]})
    np.testing.assert_allclose(read_history(path).gas[:, 0], [0, 1e6, 10**9.5, 1e9])


def test_groups_leaves_out_rows_without_a_mass_only_when_told(galaxies, tmp_path):
    save("a.csv", {"ID": [1, 2, 3], "x": [1, 9, 15], "y": 3, "z": 4, "keep": [0.01, 0.02, 0.5]})
    save("b.csv", {"ID": [3, 1], "lgMstar": [10, 11]})
    mapping = tmp_path / "columns.toml"
    mapping.write_text('[join]\ntable = "b.csv"\n')
    command = "groups a.csv --columns columns.toml --select keep<0.1 --box 20 --position x y z"
    with pytest.raises(InputError, match=r"row 2.*drop_missing"):
        run(f"{command} --out out")
    mapping.write_text('[mass]\ndrop_missing = true\n[join]\ntable = "b.csv"\n')
    assert "1 rows with no stellar mass were left out" in run(f"{command} --out out")
    assert pd.read_csv("out/galaxies.csv")[["ID", "lgMstar"]].to_numpy().tolist() == [[1, 11]]
