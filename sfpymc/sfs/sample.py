"""One catalogue's masses and SFRs, from a table and a description of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pydantic

from sfpymc._errors import InputError, faults
from sfpymc._settings import read_toml
from sfpymc._types import Floats, Ints, PathLike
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


class SampleOptions(pydantic.BaseModel, extra="forbid", frozen=True):
    """A table with the options of `sfpymc sfs` that describe it."""

    table: Path
    mass: str
    sfr: str
    log_mass: bool = False
    log_sfr: bool = False
    specific: bool = False
    mass_scale: float | str = 1.0
    sfr_scale: float | str = 1.0
    trust_units: bool = False
    missing: float | list[float] = []
    zero: float | list[float] = []
    select: dict[str, Any] = {}
    weight: str | None = None
    vmax: str | None = None
    volume: float | None = None
    resolution: float | None = None

    def within(self, folder: Path) -> "SampleOptions":
        """Return these options, with a relative path taken from `folder`."""
        is_url = self.table.parts[:1] in (("http:",), ("https:",))
        table = self.table if is_url else folder / self.table.expanduser()
        return self.model_copy(update={"table": table})

    def read(self) -> Sample:
        """Read the table."""
        units = Units(
            **self.model_dump(include={"log_mass", "log_sfr", "specific"}),
            mass_scale=ratio(self.mass_scale),
            sfr_scale=ratio(self.sfr_scale),
            check=not self.trust_units,
        )
        names = {"mass", "sfr", "select", "weight", "vmax", "volume", "resolution"}
        missing, zero = np.ravel(self.missing).tolist(), np.ravel(self.zero).tolist()
        return read_sample(
            self.table, units=units, missing=missing, zero=zero, **self.model_dump(include=names)
        )


def read_samples(path: PathLike) -> dict[str, Sample]:
    """Read the catalogues that a TOML file lists, one `[name]` section each."""
    return {name: options.read() for name, options in read_options(path).items()}


def read_options(path: PathLike) -> dict[str, SampleOptions]:
    """Return the sections of such a file."""
    path = Path(path)
    try:
        listed = pydantic.TypeAdapter(dict[str, SampleOptions]).validate_python(read_toml(path))
    except pydantic.ValidationError as error:
        found = "; ".join(map(str, faults(error)))
        known = ", ".join(SampleOptions.model_fields)
        raise InputError(f"{path}: {found}. Each [name] takes {known}.") from None
    return {name: options.within(path.parent) for name, options in listed.items()}


def ratio(scale: float | str) -> float:
    """Return the value of a number, or of a ratio such as "1e10/0.6774"."""
    top, slash, bottom = str(scale).partition("/")
    try:
        return float(top) / (float(bottom) if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(
            f"A scale is a number or a ratio of two, with h written out as in 1e10/0.6774, "
            f"not {scale!r}."
        ) from None
