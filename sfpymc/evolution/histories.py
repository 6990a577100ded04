"""Gas histories: the total gas mass M_gas(t, s) of the track s.

A history is any function of the cosmic time (a number, Gyr) and the labels s (an array) that
returns masses in Msun, helium included.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from astropy.cosmology import FLRW, Planck18

from sfpymc._errors import InputError
from sfpymc._types import Floats, PathLike
from sfpymc.catalog.columns import ColumnReader
from sfpymc.catalog.cuts import Cuts
from sfpymc.evolution.relations import REFERENCE_MASS, Parameter, Parameters

type History = Callable[[float, Floats], Any]

MAX_TIMES = 2000
MAX_TRACKS = 5000


def equilibrium(time: float, s: Floats) -> Floats:
    """Return the gas masses of the equilibrium history, which never change.

    Parameters
    ----------
    time : float
        The cosmic time in Gyr, which has no effect.
    s : ndarray
        The tracks' labels, which are their gas masses in Msun.

    Returns
    -------
    ndarray
        The gas masses in Msun, equal to `s`.

    Examples
    --------
    >>> import numpy as np
    >>> from sfpymc.evolution import equilibrium
    >>> equilibrium(5.0, np.array([1e9, 1e10]))
    array([1.e+09, 1.e+10])
    """
    return s


@dataclass(frozen=True, eq=False, repr=False)
class Downsizing(Parameters):
    """A gas history that peaks at the mass s, and earlier for larger s.

    M_gas = s·[u·exp(1 − u)]², where u = t/τ and τ = earliest + delay·(s/1e10 Msun)^−index.
    Calling it with a cosmic time in Gyr and an array of labels s returns gas masses in Msun.

    Parameters
    ----------
    earliest : float or array_like, shape (draws,)
        The cosmic time in Gyr at which the most massive galaxies peak.
    delay : float or array_like, shape (draws,)
        How many Gyr later the track with s = 1e10 Msun peaks.
    index : float or array_like, shape (draws,)
        How steeply that delay falls with s.

    Raises
    ------
    InputError
        If `earliest` is negative or `delay` is not positive.

    Examples
    --------
    >>> from sfpymc.evolution import Downsizing
    >>> history = Downsizing(4.0, 2.0, index=0.5)
    >>> history.peak_time(1e10), history.peak_time(4e10)
    (6.0, 5.0)
    """

    earliest: Parameter
    delay: Parameter
    _: KW_ONLY
    index: Parameter

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.earliest < 0) or np.any(self.delay <= 0):
            raise InputError("A downsizing history needs earliest ≥ 0 and delay > 0, in Gyr.")

    def peak_time(self, s: Any) -> Floats:
        """Return τ, the cosmic time at which a track's gas mass peaks.

        Parameters
        ----------
        s : float or ndarray, shape (..., draws)
            The tracks' labels, which are their peak gas masses in Msun.

        Returns
        -------
        float or ndarray, shape (..., draws)
            The time in Gyr.
        """
        return self.earliest + self.delay * (s / REFERENCE_MASS) ** -self.index

    def __call__(self, time: float, s: Floats) -> Floats:
        """Return the gas masses in Msun."""
        u = time / self.peak_time(s)
        return s * (u * np.exp(1 - u)) ** 2

    def ln_gas(self, s: Floats) -> Callable[[float], Floats]:
        """Return a fast function of time for the gas masses of fixed tracks.

        Parameters
        ----------
        s : ndarray, shape (tracks, draws)
            The tracks' labels, in Msun.

        Returns
        -------
        callable
            Takes a cosmic time in Gyr, and returns ln(M_gas/Msun), shape (tracks, draws).
        """
        rate = 2 / self.peak_time(s)
        level = np.log(s * (np.e * rate / 2) ** 2)
        return lambda time: level - time * rate + 2 * np.log(time)


@dataclass(frozen=True, eq=False, repr=False)
class GasTable:
    """A gas history that is linear in time between a table's rows, from `read_history`.

    Calling it with a cosmic time in Gyr and an array of labels s returns gas masses in Msun.

    Parameters
    ----------
    names : tuple of str
        Each track's name. Its label s is its position, from 0.
    time : ndarray, shape (times,)
        Cosmic times in Gyr, rising from 0.
    gas : ndarray, shape (times, tracks)
        Gas masses in Msun, with helium.

    Examples
    --------
    >>> import numpy as np
    >>> from sfpymc.evolution import GasTable
    >>> history = GasTable(("a",), np.array([0.0, 14.0]), np.array([[0.0], [2e9]]))
    >>> history(7.0, np.array([0]))
    array([1.e+09])
    """

    names: tuple[str, ...]
    time: Floats
    gas: Floats

    def __call__(self, time: float, s: Floats) -> Floats:
        """Return the gas masses in Msun."""
        # The position in the table, as a fractional row number.
        place = np.interp(time, self.time, np.arange(len(self.time)))
        row = min(int(place), len(self.time) - 2)
        gas = (row + 1 - place) * self.gas[row] + (place - row) * self.gas[row + 1]
        return gas[s.astype(int)]

    def __repr__(self) -> str:
        return f"<GasTable: {len(self.names):,} tracks at {len(self.time):,} times>"


def read_history(
    source: Any,
    *,
    cosmology: FLRW = Planck18,
    columns: Mapping[str, Any] | PathLike | None = None,
    select: Cuts | None = None,
) -> GasTable:
    """Read gas histories from a table with one row for each track and time.

    Before a track's first row its gas rises linearly from none at t = 0. Its last row must be
    within 2% of the age of the universe, and holds from there on.

    Parameters
    ----------
    source : path, URL or table
        Anything that `sfpymc.catalog.read_table` takes, with the columns `track`, `Mgas` (Msun,
        with helium), and `time_gyr` or `z`. Units that the file states are converted.
    cosmology : astropy.cosmology.FLRW, default Planck18
        Turns redshifts into cosmic times.
    columns : dict or path-like, optional
        A column mapping, as for `read_catalog`, with sections named like those columns.
    select : dict, str or list of str, optional
        The rows to keep, as in `{"run": 1}` or `"z<6"`.

    Returns
    -------
    GasTable
        The history of every track.

    Raises
    ------
    InputError
        For a missing or impossible value, with its file, row and column; or for more than 5,000
        tracks or 2,000 different times.

    Examples
    --------
    >>> from sfpymc.evolution import read_history
    >>> read_history({"track": ["a", "a"], "z": [2, 0], "Mgas": [3e9, 1e9]})
    <GasTable: 1 tracks at 3 times>
    """
    reader = ColumnReader(source, columns=columns, select=select)
    table = reader.table
    column, time = _times(reader, cosmology)
    gas_column, gas = _complete_column(reader, "Mgas", "Msun")
    table.refuse(gas < 0, gas_column, "a gas mass cannot be negative: {cell}.")
    if gas.max() < 1e3:
        raise InputError(
            f"{table.name}, column {gas_column!r}: no value reaches 1000 Msun. For logarithms or "
            'another unit, set log = true or unit = "1e9 Msun" under [Mgas] in a column mapping.'
        )
    track_column = reader.named("track") or table.find("track") or reader.mapping.id or "track"
    names = table.labels(track_column)
    table.refuse((names == "").to_numpy(), track_column, "the row names no track.")
    rows = pd.DataFrame({"track": names.to_numpy(), "time": time, "gas": gas})
    table.refuse(
        rows.duplicated(["track", "time"]).to_numpy(), column, "the track has {cell} twice."
    )
    age = cosmology.age(0).value
    last = rows.groupby("track")["time"].transform("max").to_numpy()
    table.refuse(
        (time == last) & (time < 0.98 * age),
        column,
        f"the track ends at {{cell}}, but must reach z = 0, a cosmic time of {age:.2f} Gyr.",
    )
    times = np.union1d(time, 0.0)
    tracks = rows.groupby("track", sort=False)
    if len(times) > MAX_TIMES + 1 or tracks.ngroups > MAX_TRACKS:
        raise InputError(
            f"{table.name} has {tracks.ngroups:,} tracks and {len(np.unique(time)):,} different "
            f"times. The limits are {MAX_TRACKS:,} and {MAX_TIMES:,}."
        )
    histories = []
    for _, track in tracks:
        known = track.set_index("time")["gas"]
        known = known.reindex(np.union1d(known.index, 0.0), fill_value=0.0)
        histories.append(np.interp(times, known.index, known))
    return GasTable(tuple(names.unique()), times, np.column_stack(histories))


def _times(reader: ColumnReader, cosmology: FLRW) -> tuple[str, Floats]:
    """Return the column that gives the times, and each row's cosmic time in Gyr."""
    table = reader.table
    z_column = reader.named("z") or table.find("z")
    if not (reader.named("time_gyr") or table.find("time_gyr")):
        if z_column is None:
            raise InputError(f"{table.name} needs a column 'time_gyr' (cosmic time in Gyr) or 'z'.")
        return z_column, _ages(reader, cosmology)
    column, time = _complete_column(reader, "time_gyr", "Gyr")
    table.refuse((time < 0) | (time > 100), column, "{cell} is not a cosmic time in Gyr.")
    if z_column:
        # A look-back time under this name would otherwise run the history backwards.
        apart = np.abs(_ages(reader, cosmology) - time) > 0.1 * time + 0.1
        table.refuse(apart, column, "{cell} is not the age of the universe at the row's z.")
    return column, time


def _ages(reader: ColumnReader, cosmology: FLRW) -> Floats:
    """Return the age of the universe in Gyr at each row's redshift."""
    column, z = _complete_column(reader, "z")
    reader.table.refuse(z < -1e-6, column, "a redshift cannot be negative: {cell}.")
    distinct, index = np.unique(z, return_inverse=True)
    if len(distinct) > MAX_TIMES:
        raise InputError(f"{reader.table.name} has more than {MAX_TIMES:,} different redshifts.")
    return cosmology.age(distinct).value[index]


def _complete_column(reader: ColumnReader, name: str, unit: str = "") -> tuple[str, Floats]:
    """Return a quantity's column and its values in `unit`, of which none may be missing."""
    column = reader.table.column(reader.named(name) or name)
    values = reader.values(name, column, unit=unit)
    reader.table.refuse(~np.isfinite(values), column, "every row needs a finite number here.")
    return column, values
