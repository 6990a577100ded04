import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import Planck18
from astropy.table import Table

from sfpymc import InputError
from sfpymc.evolution import DepletionLaw, Downsizing, Relations, evolve, read_history

# SFR = 0.1·M_gas per Gyr, so that the stellar mass is the area under the table.
LINEAR = Relations(DepletionLaw(1.0, alpha=0, beta=0), molecular_fraction=0.1)
ROWS = "track,time_gyr,Mgas\na,0,1e9\na,13.8,1e9\n"


def test_downsizing_peaks_at_s_and_earlier_for_more_gas():
    history, s = Downsizing(4, 2, index=0.5), np.array([1e10, 4e10])
    time = np.linspace(0, 13, 131)
    gas = np.array([history(t, s) for t in time])
    np.testing.assert_allclose(time[gas.argmax(axis=0)], [6, 5])
    np.testing.assert_allclose(gas.max(axis=0), s)


def test_a_ragged_and_shuffled_table_is_integrated_exactly():
    rows = [
        ("b", 13.7, 0),
        ("a", 13.8, 2e9),
        ("b", 2, 0),
        ("a", 4, 2e9),
        ("b", 3, 1e10),
        ("b", 5, 0),
    ]
    tracks = evolve(pd.DataFrame(rows, columns=["Track", "time_Gyr", "mgas"]), LINEAR).tracks()
    today = tracks.query("z == 0").set_index("track")["Mstar"]
    expected = [2e8 * (Planck18.age(0).value - 2), 1e9 * 1.5]
    np.testing.assert_allclose(today[["a", "b"]], expected, rtol=1e-6)
    assert not tracks.isna().any(axis=None)


def test_a_table_in_redshift_follows_the_family_that_made_it(relations):
    history, s = Downsizing(5, 2, index=1), np.geomspace(1e9, 1e12, 12)
    z = np.geomspace(1, 31, 100) - 1
    gas = np.array([history(t, s) for t in Planck18.age(z).value])
    table = {"track": np.tile(np.arange(12), 100), "z": np.repeat(z, 12), "Mgas": gas.ravel()}
    tabulated, smooth = evolve(table, relations), evolve(history, relations, s=s)
    np.testing.assert_allclose(tabulated.solution.mass, smooth.solution.mass, rtol=0.01)


def test_stated_units_are_converted():
    columns = {"track": [1, 1], "time_gyr": [0, 13800.0], "Mgas": [1.0, 3.0]}
    history = read_history(Table(columns, units={"time_gyr": "Myr", "Mgas": "1e9 Msun"}))
    assert history(6.9, np.zeros(1)) == pytest.approx(2e9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "a,5,-1e8", r"gas.csv, row 3 \(line 4\), column 'Mgas'.*negative"),
        (ROWS + "a,5,", "row 3.*finite"),
        (ROWS + "a,0,2e9", "row 3.*twice"),
        (ROWS + ",5,2e9", "row 3.*no track"),
        (ROWS + "b,5,2e9", "row 3.*must reach z = 0"),
        (ROWS.replace("1e9", "9.3"), "logarithms"),
        (ROWS.replace("13.8", "1.38e10"), "not a cosmic time"),
        (ROWS.replace("time_gyr", "lookback"), "needs a column"),
        ("track,z,time_gyr,Mgas\na,0,0,1e9\na,9,13.7,1e9", "not the age"),
        (ROWS + "".join(f"a,{i / 1000},1e9\n" for i in range(1, 2001)), "limits"),
    ],
    ids=lambda text: text[-20:],
)
def test_bad_tables_name_their_fault(tmp_path, text, message):
    (tmp_path / "gas.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_history(tmp_path / "gas.csv")
