"""One catalogue's masses and SFRs, from a table and a description of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Table, read_table
from sfpymc.sfs.units import Refuse, Units


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    """Galaxies ready for `SFSFinder`.

    Attributes
    ----------
    lg_mass, lg_sfr
        lg(M*/Msun) and lg(SFR/(Msun/yr)), shape (n,). Zero SFR is −inf, and NaN is missing.
    weight
        Each galaxy's weight, such as 1/Vmax.
    volume, resolution
        The volume in Mpc³, and a simulation's step in SFR in Msun/yr.
    rows
        Each galaxy's row in its table, from 1.
    """

    lg_mass: Floats
    lg_sfr: Floats
    weight: Floats | None = None
    volume: float | None = None
    resolution: float | None = None
    rows: Ints | None = None

    def __repr__(self) -> str:
        return f"<Sample of {len(self.lg_mass):,} galaxies>"


def read_sample(
    source: Any,
    *,
    mass: str,
    sfr: str,
    units: Units | None = None,
    missing: Sequence[float] = (),
    zero: Sequence[float] = (),
    select: Mapping[str, Any] | None = None,
    weight: str | None = None,
    vmax: str | None = None,
    volume: float | None = None,
    resolution: float | None = None,
) -> Sample:
    """Read the columns `mass` and `sfr` of a file or a table.

    Parameters
    ----------
    units
        What the two columns hold; by default linear Msun and Msun/yr.
    missing, zero
        Values that mark a missing entry, such as −99, and SFR values that mark no star formation.
        A value in both is a missing mass, but an SFR of zero.
    select
        Keep the rows with these values, such as `{"central": True}`.
    weight, vmax
        A column of weights, or of Vmax in Mpc³. Vmax gives the weights and replaces `volume`.
    """
    if vmax and (weight or volume is not None):
        raise InputError("Vmax sets both the weights and the volume: give it without them.")
    units = units or Units()
    table = selected(read_table(source), select)
    if table.column(mass) == table.column(sfr):
        raise InputError(f"The mass and the SFR are both the column {mass!r}.")

    def numbers(name: str) -> Floats:
        values = table.numbers(name)
        return np.where(_marked(values, missing), np.nan, values) if missing else values

    rates = numbers(sfr)
    if zero:
        rates = np.where(_marked(table.numbers(sfr), zero), -np.inf if units.log_sfr else 0, rates)
    refuse = table_refusal(table, {"mass": mass, "sfr": sfr})
    lg_mass, lg_sfr = units.to_logs(numbers(mass), rates, refuse=refuse)
    weights = None
    if vmax:
        volumes = numbers(vmax)
        table.refuse((volumes <= 0) | np.isinf(volumes), vmax, "{cell} is not a volume.")
        weights, volume = 1 / volumes, 1.0
    elif weight:
        weights = numbers(weight)
        table.refuse((weights < 0) | np.isinf(weights), weight, "{cell} is not a weight.")
    return Sample(lg_mass, lg_sfr, weights, volume, resolution, table.frame.index.to_numpy() + 1)


def selected(table: Table, select: Mapping[str, Any] | None) -> Table:
    """Return the rows with the given values, of which there must be some."""
    kept = table.take(table.matches(select)) if select else table
    if not len(kept):
        wanted = " and ".join(f"{name} = {value}" for name, value in (select or {}).items())
        raise InputError(f"{table.name} has no rows{f' with {wanted}' if wanted else ''}.")
    return kept


def table_refusal(table: Table, columns: Mapping[str, str]) -> Refuse:
    """Return a `Refuse` whose errors name the file, the row and each quantity's column."""

    def refuse(row: int | None, quantity: str, message: str) -> NoReturn:
        if row is None:
            raise InputError(f"{table.name}, column {columns[quantity]!r}: {message}")
        raise table.fail(row, columns[quantity], message)

    return refuse


def _marked(values: Floats, markers: Sequence[float]) -> np.ndarray:
    # Single precision, in which many files store −99.99, must match too.
    return np.any([np.isclose(values, marker, rtol=1e-6, atol=0) for marker in markers], axis=0)
