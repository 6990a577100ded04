"""`sfpymc sfs`: the star-forming sequence from Gaussian mixtures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import (
    UNITS,
    Columns,
    LogMass,
    MassScale,
    Out,
    Overwrite,
    Published,
    Redshift,
    Seed,
    Select,
    column,
    console,
    flag,
    option,
)

if TYPE_CHECKING:
    from sfpymc.sfs import Comparison
    from sfpymc.sfs.sample import SampleOptions


_METHOD = "The method"
_FILES = "summary.csv", "comparison.csv", "bins.csv", "components.csv", "offsets.csv", "report.html"


def sfs(
    out: Out,
    tables: Annotated[
        list[Path] | None, typer.Argument(help="Catalogues that share columns and units.")
    ] = None,
    mass: Annotated[str | None, column("Stellar masses, by default linear and in Msun.")] = None,
    sfr: Annotated[str | None, column("SFRs, by default linear and in Msun/yr.")] = None,
    columns: Columns = None,
    catalogues: Annotated[
        Path | None, option("A TOML list of catalogues, each with its own options.", None, "FILE")
    ] = None,
    log_mass: LogMass = False,
    mass_scale: MassScale = "1",
    log_sfr: Annotated[bool, flag("--log-sfr", "The SFRs are base-10 logarithms.", UNITS)] = False,
    specific: Annotated[
        bool, flag("--specific", "The SFRs are per unit mass (sSFR).", UNITS)
    ] = False,
    sfr_scale: Annotated[str, option("Their unit; 1e-9 for per Gyr.", UNITS, "NUMBER")] = "1",
    missing: Annotated[
        list[float] | None, option("A value that means missing: -99.", UNITS)
    ] = None,
    zero: Annotated[list[float] | None, option("An SFR value that means none.", UNITS)] = None,
    limits_as_zero: Annotated[
        bool, flag("--limits-as-zero", "Count upper limits as no star formation.", UNITS)
    ] = False,
    trust_units: Annotated[
        bool, flag("--trust-units", "Accept implausible values.", UNITS)
    ] = False,
    select: Select = None,
    weight: Annotated[str | None, column("Each galaxy's weight.")] = None,
    vmax: Annotated[str | None, column("Each galaxy's Vmax in Mpc³; weights are 1/Vmax.")] = None,
    volume: Annotated[float | None, option("The volume in Mpc³, for the SFR density.")] = None,
    resolution: Annotated[float | None, option("A simulation's step in SFR, in Msun/yr.")] = None,
    mass_range: Annotated[
        tuple[float, float] | None, option("lg M* of the power law's bins.", _METHOD, "LOW HIGH")
    ] = None,
    turnover: Annotated[
        str | None, option("Let the slope change at this lg M*.", _METHOD, "LG_MASS|auto")
    ] = None,
    keep_unresolved: Annotated[
        bool, flag("--keep-unresolved", "Use bins near the lowest resolved SFR.", _METHOD)
    ] = False,
    bin_width: Annotated[float, option("Width of the mass bins in dex.", _METHOD)] = 0.2,
    min_count: Annotated[int, option("A bin needs more galaxies than this.", _METHOD)] = 100,
    max_components: Annotated[int, option("Gaussians in the largest mixture.", _METHOD)] = 3,
    bootstraps: Annotated[int, option("Bootstrap replicates for the errors.", _METHOD)] = 100,
    published: Published = None,
    redshift: Redshift = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Find the star-forming sequence with Gaussian mixtures (Hahn et al. 2019).

    Example: sfpymc sfs eagle_centrals.csv --mass Mstar --sfr SFR --out eagle
    """
    from sfpymc._files import prepare_folder
    from sfpymc._progress import progress_bar
    from sfpymc.analysis.published import published_relations, star_forming_sequence
    from sfpymc.sfs import SFSFinder, compare

    if redshift is not None and not published:
        raise InputError("--redshift is for a published sequence: name one with --published.")
    relations = published_relations(published or ())
    for relation in relations:
        star_forming_sequence(relation).checked_redshift(redshift)
    finder = SFSFinder(
        bin_width=bin_width,
        min_count=min_count,
        max_components=max_components,
        mass_range=mass_range,
        turnover=_turnover(turnover),
        keep_unresolved=keep_unresolved,
        n_bootstrap=bootstraps,
        random_state=seed,
        check=False,  # each table's units are checked as it is read
    )
    options = {
        "mass": mass,
        "sfr": sfr,
        "columns": columns,
        "log_mass": log_mass,
        "log_sfr": log_sfr,
        "specific": specific,
        "mass_scale": None if mass_scale == "1" else mass_scale,
        "sfr_scale": None if sfr_scale == "1" else sfr_scale,
        "trust_units": trust_units,
        "missing": missing,
        "zero": zero,
        "limits_as_zero": limits_as_zero,
        "select": select or None,
        "weight": weight,
        "vmax": vmax,
        "volume": volume,
        "resolution": resolution,
    }
    given = {name: v for name, v in options.items() if v is not None and v is not False}
    described = _catalogue_options(tables or [], catalogues, given)
    inputs = [each.table for each in described.values()]
    folder = prepare_folder(out, _FILES, overwrite=overwrite, inputs=inputs)
    with progress_bar("Fitting mixtures", None):
        comparison = compare({name: each.read() for name, each in described.items()}, finder)
        _write(comparison, folder, published or [], redshift)
    brief = comparison.brief().set_index("catalogue")
    for name, analysis in comparison.analyses.items():
        console.print(f"{name}: {analysis.census()}", soft_wrap=True)
        for quantity in analysis.finder.summary_["quantity"]:
            console.print(f"  {quantity:<20}{brief.loc[name, quantity]}")
        if analysis.resolution:
            console.print(f"  {'lg_mass_limit':<20}{analysis.resolution.lg_mass_limit:g}")
        for relation in relations:
            sentence = analysis.compared_with(relation, redshift=redshift)
            console.print(f"  {sentence}", soft_wrap=True)
        for caution in analysis.cautions():
            console.print(f"  {caution}", style="yellow", soft_wrap=True)
    console.print(f"Open {folder / 'report.html'}; the tables are beside it.", soft_wrap=True)


def _turnover(text: str | None) -> bool | float:
    """Turn the text of --turnover into the finder's setting."""
    if text is None:
        return False
    if text == "auto":
        return True
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--turnover takes lg(M*/Msun) or auto, not {text!r}.") from None


def _catalogue_options(
    tables: list[Path], listed: Path | None, options: dict
) -> "dict[str, SampleOptions]":
    """Return each catalogue's options by name, from the command line or from --catalogues."""
    from sfpymc.sfs.sample import SampleOptions, read_options

    if listed and (tables or options):
        raise InputError(f"With --catalogues, the tables and their options go in {listed}.")
    if listed:
        return read_options(listed)
    if not tables:
        raise InputError("Give a table with --mass COLUMN and --sfr COLUMN, or --catalogues FILE.")
    same_stems = len({table.stem for table in tables}) < len(tables)
    return {
        str(table) if same_stems else table.stem: SampleOptions(table=table, **options).within(
            Path()
        )
        for table in tables
    }


def _write(
    comparison: "Comparison", folder: Path, published: list[str], redshift: float | None
) -> None:
    """Write the report and the tables."""
    import pandas as pd

    from sfpymc._files import write_csv
    from sfpymc.plots.sfs_report import write_report

    write_report(comparison, folder / "report.html", published=published, redshift=redshift)
    analyses = comparison.analyses
    files = {
        "bins.csv": {name: a.bins().reset_index() for name, a in analyses.items()},
        "components.csv": {name: a.finder.components_ for name, a in analyses.items()},
        "offsets.csv": {name: a.galaxies() for name, a in analyses.items()},
    }
    for file, tables in files.items():
        if len(tables) > 1:
            table = pd.concat(tables, names=["catalogue"]).reset_index(level=0)
            write_csv(table.astype({"catalogue": "category"}), folder / file)
        else:
            write_csv(tables.popitem()[1], folder / file)
    write_csv(comparison.table(), folder / "comparison.csv")
    write_csv(comparison.summary(), folder / "summary.csv")
