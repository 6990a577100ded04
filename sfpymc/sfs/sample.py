"""One catalogue's masses and SFRs, and TOML files that list several catalogues."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from sfpymc._errors import InputError, faults
from sfpymc._settings import read_toml
from sfpymc._types import Floats, Ints, PathLike
from sfpymc.catalog.columns import ColumnReader, Units
from sfpymc.catalog.conventions import WEIGHTS
from sfpymc.catalog.cuts import Cuts


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    """Galaxies ready for `SFSFinder`, as `read_sample` returns them.

    Parameters
    ----------
    lg_mass, lg_sfr : ndarray, shape (n,)
        The lg(M*/Msun) and lg(SFR/(Msun/yr)). An SFR of zero is −inf, and NaN is missing.
    weight : ndarray, shape (n,), optional
        Each galaxy's weight, such as 1/Vmax.
    volume : float, optional
        The volume in Mpc³, for the SFR density.
    resolution : float, optional
        A simulation's step in SFR, in Msun/yr.
    rows : ndarray of int, shape (n,), optional
        Each galaxy's row in its table, from 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sfpymc.sfs import Sample
    >>> Sample(np.array([9.5, 10.5]), np.array([-0.4, -np.inf]), volume=1e6)
    <Sample of 2 galaxies>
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
    mass: str | None = None,
    sfr: str | None = None,
    columns: Mapping[str, Any] | PathLike | None = None,
    units: Units | None = None,
    missing: Sequence[float] = (),
    zero: Sequence[float] = (),
    limits_as_zero: bool = False,
    select: Cuts | None = None,
    weight: str | None = None,
    vmax: str | None = None,
    volume: float | None = None,
    resolution: float | None = None,
) -> Sample:
    """Read the stellar masses and SFRs of a file or a table.

    Units that the file states are converted. Without a mapping or column names, the columns are
    `lgMstar` and `SFR`, as for `read_catalog`.

    Parameters
    ----------
    source : path, URL or table
        Anything that `sfpymc.catalog.read_table` takes.
    mass, sfr : str, optional
        The names of the two columns.
    columns : dict or path-like, optional
        A column mapping, as for `read_catalog`. Its sections `[mass]` and `[SFR]` can take the
        place of `mass`, `sfr` and `units`.
    units : Units, optional
        What the two columns hold, where the file does not say. By default linear Msun and Msun/yr.
    missing : sequence of float, optional
        Values that mark a missing entry, such as −99.
    zero : sequence of float, optional
        SFR values that mark no star formation. One that is also in `missing` is an SFR of zero.
    limits_as_zero : bool, default False
        Count upper limits on the SFR as no star formation. By default they are refused.
    select : dict, str or list of str, optional
        The rows to keep, as in `{"central": True}` or `["central=True", "z<0.05"]`.
    weight : str, optional
        A column of weights. By default it is the standard column `fit_weight`, if there is one.
    vmax : str, optional
        A column of Vmax in Mpc³, which takes the place of `weight` and `volume`.
    volume : float, optional
        The volume in Mpc³, for the SFR density.
    resolution : float, optional
        A simulation's step in SFR, in Msun/yr.

    Returns
    -------
    Sample
        The galaxies, in the order of the table.

    Raises
    ------
    InputError
        For a placeholder, a limit or an implausible value, with its file, row and column; or if
        `units` contradicts the file or the mapping.

    Examples
    --------
    >>> from sfpymc.sfs import read_sample
    >>> table = {"Mstar": [1e10, 1e11], "SFR": [1.0, -99]}
    >>> read_sample(table, mass="Mstar", sfr="SFR", missing=[-99]).lg_sfr
    array([ 0., nan])
    """
    reader = ColumnReader(source, columns=columns, select=select, missing=missing)
    weight = reader.named("weight", weight)
    vmax = reader.named("vmax", vmax)
    if vmax and (weight or volume is not None):
        raise InputError("Vmax sets both the weights and the volume: give it without them.")
    if not vmax:
        weight = weight or reader.table.find(WEIGHTS)
    lg_mass, lg_sfr = reader.masses_and_sfrs(
        mass, sfr, units or Units(), zero=zero, limits_as_zero=limits_as_zero
    )
    table = reader.table
    weights = None
    if vmax:
        volumes = reader.values("vmax", vmax, unit="Mpc3")
        table.refuse((volumes <= 0) | np.isinf(volumes), vmax, "{cell} is not a volume.")
        weights = 1 / volumes
        volume = 1.0
    elif weight:
        weights = reader.values("weight", weight)
        table.refuse((weights < 0) | np.isinf(weights), weight, "{cell} is not a weight.")
    return Sample(lg_mass, lg_sfr, weights, volume, resolution, table.frame.index.to_numpy() + 1)


class SampleOptions(pydantic.BaseModel, extra="forbid", frozen=True):
    """A table with the options of `sfpymc sfs` that describe it."""

    table: Path
    mass: str | None = None
    sfr: str | None = None
    columns: Path | None = None
    log_mass: bool = False
    log_sfr: bool = False
    specific: bool = False
    mass_scale: float | str = 1.0
    sfr_scale: float | str = 1.0
    trust_units: bool = False
    missing: float | list[float] = []
    zero: float | list[float] = []
    limits_as_zero: bool = False
    select: dict[str, Any] | list[str] | str = {}
    weight: str | None = None
    vmax: str | None = None
    volume: float | None = None
    resolution: float | None = None

    def within(self, folder: Path) -> "SampleOptions":
        """Return these options, with relative paths taken from `folder`."""
        is_url = self.table.parts[:1] in (("http:",), ("https:",))
        table = self.table if is_url else folder / self.table.expanduser()
        columns = folder / self.columns.expanduser() if self.columns else None
        return self.model_copy(update={"table": table, "columns": columns})

    def read(self) -> Sample:
        """Read the table."""
        units = Units(
            **self.model_dump(include={"log_mass", "log_sfr", "specific"}),
            mass_scale=parse_scale(self.mass_scale),
            sfr_scale=parse_scale(self.sfr_scale),
            check=not self.trust_units,
        )
        names = {"mass", "sfr", "columns", "limits_as_zero", "select", "weight", "vmax"}
        return read_sample(
            self.table,
            units=units,
            missing=np.ravel(self.missing).tolist(),
            zero=np.ravel(self.zero).tolist(),
            **self.model_dump(include=names | {"volume", "resolution"}),
        )


def read_samples(path: PathLike) -> dict[str, Sample]:
    """Read the catalogues that a TOML file lists.

    Parameters
    ----------
    path : str or path-like
        The file. Each section `[name]` holds a `table` and the options of `sfpymc sfs` that
        describe it. Paths are relative to the file.

    Returns
    -------
    dict of str to Sample
        Each catalogue's galaxies, by name, ready for `compare`.

    Raises
    ------
    InputError
        If the list has an unknown key, or a table cannot be read.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sfpymc.sfs import mock_sequence, read_samples
    >>> mock_sequence(500, seed=1).to_csv("mock.csv")
    >>> _ = Path("list.toml").write_text('A = { table = "mock.csv", mass = "Mstar" }')
    >>> read_samples("list.toml")
    {'A': <Sample of 500 galaxies>}
    """
    return {name: options.read() for name, options in read_options(path).items()}


def read_options(path: PathLike) -> dict[str, SampleOptions]:
    """Return each section of a TOML list of catalogues, by name."""
    path = Path(path)
    try:
        listed = pydantic.TypeAdapter(dict[str, SampleOptions]).validate_python(read_toml(path))
    except pydantic.ValidationError as error:
        found = "; ".join(map(str, faults(error)))
        known = ", ".join(SampleOptions.model_fields)
        raise InputError(f"{path}: {found}. Each [name] takes {known}.") from None
    return {name: options.within(path.parent) for name, options in listed.items()}


def parse_scale(scale: float | str) -> float:
    """Return the value of a number, or of a ratio such as "1e10/0.6774"."""
    top, slash, bottom = str(scale).partition("/")
    try:
        return float(top) / (float(bottom) if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(
            f"A scale is a number or a ratio of two, with h written out as in 1e10/0.6774, "
            f"not {scale!r}."
        ) from None
