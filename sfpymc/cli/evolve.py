"""`sfpymc evolve`: galaxies through cosmic time, from the fitted relations."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from sfpymc._errors import InputError
from sfpymc.cli.common import Columns, Out, Overwrite, Published, Select, console, option

if TYPE_CHECKING:
    from sfpymc.evolution import Evolution, Relations

_HISTORIES = "equilibrium", "downsizing"
_TABLES = "sequences.csv", "slopes.csv", "curves.csv", "tracks.csv", "depletion.csv", "summary.csv"
_FIGURES = "sequences.pdf", "slopes.pdf", "depletion.pdf", "tracks.pdf"


def evolve(
    out: Out,
    history: Annotated[
        str, option("The gas masses through time.", metavar="equilibrium|downsizing|TABLE")
    ] = "downsizing",
    columns: Columns = None,
    select: Select = None,
    fit: Annotated[
        str | None,
        option("The fit to use; by default representative.", metavar="DIR|representative|extended"),
    ] = None,
    relations: Annotated[
        str | None,
        option("In place of a fit: the paper's exponents, or yours.", metavar="paper|FILE"),
    ] = None,
    molecular_fraction: Annotated[
        float | None, option("A constant MH2/Mgas, in place of the gas sequences' ratio.")
    ] = None,
    recycled: Annotated[float, option("The fraction of mass that stars give back.")] = 0.0,
    draws: Annotated[int, option("Posterior draws for the bands.", min=2, max=1000)] = 200,
    mass_range: Annotated[
        tuple[float, float], option("Range of lg(M*/Msun) for the slopes.", metavar="LOW HIGH")
    ] = (9.0, 11.0),
    cosmology: Annotated[
        str, option("One of astropy's, such as WMAP9.", metavar="NAME")
    ] = "Planck18",
    published: Published = None,
    width: Annotated[
        str | None, option("Size the figures for a journal.", metavar="column|page|INCHES")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Evolve galaxies from z = 6 to 0 with the analytic model of Feldmann (2020).

    Example: sfpymc evolve --history downsizing --out tracks
    """
    from astropy import cosmology as cosmologies

    from sfpymc import evolution
    from sfpymc._files import prepare_folder
    from sfpymc._progress import progress_bar
    from sfpymc.evolution.result import for_evolution
    from sfpymc.plots.style import inches

    if width is not None:
        inches(width)  # Refuses a wrong one before the long work.
    overlaid = [for_evolution(name).name for name in published or ()]
    if cosmology not in cosmologies.available:
        raise InputError(f"--cosmology takes one of {', '.join(cosmologies.available)}.")
    given = _relations(fit, relations, draws, molecular_fraction).replace(recycled=recycled)
    files = [*_TABLES, *_FIGURES, "report.html"]
    folder = prepare_folder(out, files, overwrite=overwrite, inputs=[history, relations])
    settings: dict[str, Any] = {
        "mass_range": mass_range,
        "cosmology": getattr(cosmologies, cosmology),
    }
    with progress_bar("Evolving", None):
        result = evolution.evolve(history, given, columns=columns, select=select, **settings)
        beside = []
        notes = []
        for other in (name for name in _HISTORIES if name != history.lower()):
            try:
                beside.append(evolution.evolve(other, given, **settings))
            except InputError as error:
                notes.append(f"The figures leave out the {other} history. {error}")
        _write(result, beside, folder, overlaid, width)
    console.print(str(result), soft_wrap=True)
    for note in notes:
        console.print(note, style="yellow", soft_wrap=True)
    console.print(f"Open {folder / 'report.html'}; the tables are beside it.", soft_wrap=True)


def _relations(
    fit: str | None, source: str | None, draws: int, fraction: float | None
) -> "Relations":
    """Return the relations that --fit or --relations names."""
    from sfpymc import analysis, evolution

    if fit and source:
        raise InputError("Give --fit or --relations, not both.")
    if source == "paper":
        return evolution.paper_relations().replace(molecular_fraction=fraction)
    if source:
        return evolution.read_relations(source, molecular_fraction=fraction)
    opened = analysis.open_fit(fit) if fit else None
    return evolution.fitted_relations(opened, draws=draws, molecular_fraction=fraction)


def _write(
    result: "Evolution",
    beside: "list[Evolution]",
    folder: Path,
    published: list[str],
    width: str | None,
) -> None:
    """Write the tables, the figures and the report. The figures also show the results `beside`."""
    from sfpymc._files import atomic_path, write_csv
    from sfpymc.plots.evolution import all_figures, write_report

    slopes = result.slopes()
    figures = all_figures(result, beside, published=published, width=width)
    write_csv(slopes[["z", "sfs_slope", "ngs_slope", "mgs_slope"]], folder / "sequences.csv")
    write_csv(slopes, folder / "slopes.csv")
    write_csv(result.sequences(), folder / "curves.csv")
    write_csv(result.tracks(), folder / "tracks.csv")
    write_csv(result.depletion(), folder / "depletion.csv")
    write_csv(result.summary(), folder / "summary.csv")
    for name, figure in figures.items():
        with atomic_path(folder / f"{name}.pdf") as partial:
            figure.savefig(partial)
    write_report(folder / "report.html", result, figures, published=published)
