"""The group finder on a user's table, with errors that name the file, row and column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import Table
from sfpymc.sfs.groups.finder import Groups
from sfpymc.sfs.groups.spaces import Box, Sky, checked
from sfpymc.sfs.sample import table_refusal
from sfpymc.sfs.units import Units


@dataclass(frozen=True)
class GroupTable:
    """A table whose lengths are in units of `length_scale` comoving Mpc/h."""

    table: Table
    length_scale: float = 1.0

    def lg_mass(self, column: str, units: Units) -> Floats:
        """Return lg(M*/Msun), which no row may lack."""
        refuse = table_refusal(self.table, {"mass": column})
        lg_mass = units.lg_mass(self.table.numbers(column), refuse=refuse)
        return checked(lg_mass, "mass", (0, 20), refuse)

    def sky(
        self,
        ra: str,
        dec: str,
        *,
        redshift: str | None,
        cz: str | None,
        area: float | None,
        depth: tuple[float, float] | None,
        vmax: str | None,
    ) -> Sky:
        """Return the survey that the named columns describe."""
        if bool(redshift) == bool(cz):
            raise InputError("Give one of --redshift and --cz.")
        numbers, distance = self.table.numbers, redshift or cz or ""
        columns = {"ra": ra, "dec": dec, "redshift": distance, "vmax": vmax or ""}
        return Sky(
            numbers(ra),
            numbers(dec),
            redshift=numbers(distance),
            is_cz=bool(cz),
            area=area,
            depth=depth,
            vmax=numbers(vmax) * self.length_scale**3 if vmax else None,
            refuse=table_refusal(self.table, columns),
        )

    def box(
        self, position: Sequence[str], size: float, *, velocity: str | None, redshift: float
    ) -> Box:
        """Return the periodic box that the named columns describe."""
        columns = dict(zip("xyz", position, strict=True), velocity=velocity or "")
        return Box(
            np.column_stack([self.table.numbers(name) for name in position]) * self.length_scale,
            size * self.length_scale,
            velocity=self.table.numbers(velocity) if velocity else None,
            redshift=redshift,
            refuse=table_refusal(self.table, columns),
        )

    def with_groups(self, found: Groups) -> tuple[pd.DataFrame, dict[str, str]]:
        """Return the table with the groups' columns, and the new names of any that they met."""
        renamed = {}
        for name in found.galaxies:
            if (own := self.table.find(name)) is not None:
                renamed[own] = f"{own}_input"
                while self.table.find(renamed[own]):
                    renamed[own] += "_input"
        frame = self.table.frame.rename(columns=renamed).reset_index(drop=True)
        if self.table.decimal != ".":  # the new file has decimal points throughout
            frame = frame.assign(
                **{renamed.get(name, name): self.table.values(name) for name in self.table.frame}
            )
        return pd.concat([frame, found.galaxies], axis=1), renamed
