"""The group finder on a user's table: its columns in, and the table with the groups out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc.catalog import Table
from sfpymc.catalog.columns import ColumnReader, heading_unit
from sfpymc.sfs.groups.finder import Groups
from sfpymc.sfs.groups.spaces import Box, Sky


def read_sky(
    reader: ColumnReader,
    ra: str,
    dec: str,
    *,
    redshift: str | None,
    cz: str | None,
    area: float | None,
    depth: tuple[float, float] | None,
    vmax: str | None,
    length_scale: float | None,
) -> Sky:
    """Return the survey that the named columns describe."""
    if bool(redshift) == bool(cz):
        raise InputError("Give one of --redshift and --cz.")
    volumes = None
    if vmax:
        scale = reader.length_scale({"vmax": vmax}, length_scale)
        volumes = reader.values("vmax", vmax) * scale**3
    return Sky(
        reader.values("ra", ra, unit="deg"),
        reader.values("dec", dec, unit="deg"),
        redshift=reader.values("cz", cz, unit="km/s")
        if cz
        else reader.values("redshift", redshift),
        is_cz=bool(cz),
        area=area,
        depth=depth,
        vmax=volumes,
        refuse=reader.refusal(ra=ra, dec=dec, redshift=redshift or cz, vmax=vmax),
    )


def read_box(
    reader: ColumnReader,
    position: Sequence[str],
    size: float,
    *,
    velocity: str | None,
    redshift: float,
    length_scale: float | None,
) -> Box:
    """Return the periodic box that the named columns describe. `size` is in the positions' unit."""
    scale = reader.length_scale({column: column for column in position}, length_scale)
    x, y, z = position
    return Box(
        np.column_stack([reader.values(column) for column in position]) * scale,
        size * scale,
        velocity=reader.values("velocity", velocity, unit="km/s") if velocity else None,
        redshift=redshift,
        refuse=reader.refusal(x=x, y=y, z=z, velocity=velocity),
    )


def with_groups(table: Table, found: Groups) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the table with the groups' columns, and the new names of its own that clashed."""
    renamed = {}
    for name in found.galaxies:
        if (own := table.find(name)) is not None:
            renamed[own] = f"{own}_input"
            while table.find(renamed[own]):
                renamed[own] += "_input"
    frame = table.frame.reset_index(drop=True)
    if table.decimal != ".":  # the new file has decimal points throughout
        frame = pd.DataFrame({name: table.values(name) for name in frame})
    headings = {name: renamed.get(name, name) for name in frame}
    for name in frame.columns.drop_duplicates(keep=False):
        if unit := heading_unit(table, name):  # so that the next command reads the same values
            headings[name] += f" [{unit}]"
    return pd.concat([frame.rename(columns=headings), found.galaxies], axis=1), renamed
