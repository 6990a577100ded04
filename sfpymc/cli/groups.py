"""`sfpymc groups`: tell central galaxies from satellites."""

from typing import Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import (
    Columns,
    LogMass,
    MassScale,
    Out,
    Overwrite,
    Select,
    column,
    console,
    option,
)

_SKY = "A survey"
_BOX = "A periodic box"
_FILES = "galaxies.csv", "groups.csv"


def groups(
    table: Annotated[str, typer.Argument(help="The catalogue, satellites included.")],
    out: Out,
    mass: Annotated[str | None, column("Stellar masses, by default linear and in Msun.")] = None,
    columns: Columns = None,
    log_mass: LogMass = False,
    mass_scale: MassScale = "1",
    ra: Annotated[str | None, column("Right ascension in degrees.", _SKY)] = None,
    dec: Annotated[str | None, column("Declination in degrees.", _SKY)] = None,
    redshift: Annotated[str | None, column("Redshift z.", _SKY)] = None,
    cz: Annotated[str | None, column("Instead of z, cz in km/s.", _SKY)] = None,
    area: Annotated[float | None, option("The area in square degrees.", _SKY)] = None,
    depth: Annotated[
        tuple[float, float] | None, option("The sample's range of z, or of cz.", _SKY, "NEAR FAR")
    ] = None,
    vmax: Annotated[
        str | None, column("Instead of area and depth, Vmax in (Mpc/h)³.", _SKY)
    ] = None,
    box: Annotated[float | None, option("The side in comoving Mpc/h.", _BOX)] = None,
    position: Annotated[
        tuple[str, str, str] | None,
        option("Columns; the last is the line of sight.", _BOX, "X Y Z"),
    ] = None,
    velocity: Annotated[str | None, column("Peculiar velocity along Z in km/s.", _BOX)] = None,
    snapshot_redshift: Annotated[float, option("The box's redshift.", _BOX)] = 0.0,
    length_scale: Annotated[
        float | None,
        option("The unit of the box, positions and Vmax in Mpc/h: 0.001 for kpc/h, h for Mpc."),
    ] = None,
    threshold: Annotated[float, option("Density contrast that makes a satellite.")] = 10.0,
    cosmology: Annotated[str, option("One of colossus's cosmologies.")] = "planck18",
    select: Select = None,
    overwrite: Overwrite = False,
) -> None:
    """Find groups, central galaxies and halo masses (Tinker et al. 2011).

    Example: sfpymc groups survey.csv --mass Mstar --ra RA --dec Dec --redshift z --area 4800 --depth 0.01 0.05 --out groups

    Then: sfpymc sfs groups/galaxies.csv --mass Mstar --sfr SFR --select central=True --out centrals
    """  # noqa: E501
    from sfpymc._files import prepare_folder, write_csv
    from sfpymc._progress import progress_bar
    from sfpymc.catalog.columns import ColumnReader
    from sfpymc.sfs import Box, Sky, Units, find_groups
    from sfpymc.sfs.groups.table import read_box, read_sky, with_groups
    from sfpymc.sfs.sample import parse_scale

    folder = prepare_folder(out, _FILES, overwrite=overwrite, inputs=[table, columns])
    reader = ColumnReader(table, columns=columns, select=select)
    n_selected = len(reader.table)
    lg_mass = reader.masses(mass, Units(log_mass=log_mass, mass_scale=parse_scale(mass_scale)))
    if box is None:
        ra = reader.named("ra", ra)
        dec = reader.named("dec", dec)
        redshift = reader.named("redshift", redshift)
        cz = reader.named("cz", cz)
        vmax = reader.named("vmax", vmax)
    space: Sky | Box
    if ra and dec and not any([box, position, velocity, snapshot_redshift]):
        space = read_sky(
            reader,
            ra,
            dec,
            redshift=redshift,
            cz=cz,
            area=area,
            depth=depth,
            vmax=vmax,
            length_scale=length_scale,
        )
    elif box is not None and position and not any([ra, dec, redshift, cz, area, depth, vmax]):
        velocity = reader.named("velocity", velocity)
        space = read_box(
            reader,
            position,
            box,
            velocity=velocity,
            redshift=snapshot_redshift,
            length_scale=length_scale,
        )
    else:
        raise InputError(
            "Describe either a survey (--ra, --dec, --redshift or --cz, and --area with --depth or "
            "--vmax) or a periodic box (--box, --position, --velocity), and not both."
        )
    with progress_bar("Finding groups", None):
        found = find_groups(lg_mass, space, threshold=threshold, cosmology=cosmology)
    galaxies, renamed = with_groups(reader.table, found)
    write_csv(galaxies, folder / "galaxies.csv")
    write_csv(found.groups, folder / "groups.csv")

    n = len(galaxies)
    centrals = len(found.groups)
    console.print(
        f"{n:,} galaxies: {centrals:,} centrals and {n - centrals:,} satellites, "
        f"after {found.passes} passes."
    )
    if n < n_selected:
        console.print(f"{n_selected - n:,} rows with no stellar mass were left out.")
    if found.unsettled:
        console.print(f"{found.unsettled:,} galaxies still changed group in the last pass.")
    for old, new in renamed.items():
        console.print(f"The table's own column {old} is kept as {new}.")
    console.print(f"Wrote {' and '.join(_FILES)} in {folder}", soft_wrap=True)
