"""`sfpymc report`"""

from pathlib import Path
from typing import Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import At, Overwrite, Published, Redshift, console


def report(
    fit: Annotated[
        str, typer.Argument(metavar="DIR", help="A fit's folder, or representative or extended.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="Folder for the report. By default the fit's own.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    latex: Annotated[
        bool, typer.Option("--latex", help="Also write the headline values as summary.tex.")
    ] = False,
    at: At = None,
    published: Published = None,
    redshift: Redshift = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a saved fit's report.html, and its tables and verdicts.json if they are absent.

    In the fit's own folder the page is made afresh, since it follows from posterior.nc.

    Example: sfpymc report fiducial --latex
    """
    from sfpymc import analysis
    from sfpymc._files import atomic_path, prepare_folder, remove_earlier, write_csv
    from sfpymc.analysis import fitted
    from sfpymc.analysis.manuscript.latex import remove_stale_table
    from sfpymc.cli.fit_output import show_verdicts, write_verdicts
    from sfpymc.cli.fit_tables import TABLES, Details, Request
    from sfpymc.inference.result import FILE_NAME

    result = analysis.open_fit(fit, allow_failed=True)
    request = Request.of(at, published, redshift)
    if at or published:
        request.check(fitted.model_of(result), fitted.units(result), fitted.mass_range(result))
    source = Path(fit) if Path(fit).is_file() else Path(fit) / FILE_NAME
    if out is None and not source.is_file():
        raise InputError("A shipped fit has no folder of its own: give --out FOLDER.")
    folder = out or source.parent
    is_own = source.is_file() and (folder / FILE_NAME).resolve() == source.resolve()
    # The fit's own page is remade without --overwrite. A table is not: it may have been edited.
    protected = [] if is_own else ["report.html"]
    if latex:
        protected.append("summary.tex")
    if at:
        protected += TABLES
    prepare_folder(folder, protected, overwrite=overwrite)

    details = Details(result, request)
    summary = analysis.summary(result)
    written = ["report.html"]
    details.write_report(folder / "report.html", summary, title)
    if overwrite or not (folder / "summary.csv").exists():
        write_csv(summary, folder / "summary.csv")
        written.append("summary.csv")
    if overwrite or not (folder / "verdicts.json").exists():
        write_verdicts(result, folder / "verdicts.json")
        written.append("verdicts.json")
    tables = details.files()
    for name, table in tables.items():
        if overwrite or not (folder / name).exists():
            write_csv(table, folder / name)
            written.append(name)
    if overwrite and not is_own and "breakdown.csv" not in tables:
        remove_earlier(folder, ["breakdown.csv"], mark="group,at,quantity")
    if latex:
        with atomic_path(folder / "summary.tex") as partial:
            partial.write_text(analysis.latex_table(result), encoding="utf-8")
        written.append("summary.tex")
    elif overwrite and not is_own:
        remove_stale_table(folder)
    details.show_breakdown()
    details.show_published()
    show_verdicts(result)
    console.print(f"Saved {', '.join(written)} in {folder}", soft_wrap=True)
