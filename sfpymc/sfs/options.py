"""The options that describe a table to `sfpymc sfs`, and TOML files that list several tables."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from sfpymc._errors import InputError, faults
from sfpymc._types import PathLike
from sfpymc.sfs.sample import Sample, read_sample
from sfpymc.sfs.units import Units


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
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        listed = pydantic.TypeAdapter(dict[str, SampleOptions]).validate_python(sections)
    except pydantic.ValidationError as error:
        found = "; ".join(map(str, faults(error)))
        known = ", ".join(SampleOptions.model_fields)
        raise InputError(f"{path}: {found}. Each [name] takes {known}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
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
