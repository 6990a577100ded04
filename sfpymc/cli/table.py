"""`sfpymc table`"""

from pathlib import Path
from typing import Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Overwrite, console, flag, option


def table(
    fits: Annotated[
        list[str],
        typer.Argument(metavar="DIR...", help="Fits' folders, or representative or extended."),
    ],
    row: Annotated[
        list[str] | None,
        option(
            "A row of summary.csv, or a kind: lg_peak. * is any text. Repeatable.", None, "NAME"
        ),
    ] = None,
    name: Annotated[
        list[str] | None, option("The heading of a fit's column. Give one for each.", None, "TEXT")
    ] = None,
    by_group: Annotated[bool, flag("--by-group", "Give each group its own column.")] = False,
    published: Annotated[
        list[str] | None,
        option("A published sequence to add, such as renzini2015. Repeatable.", metavar="NAME"),
    ] = None,
    redshift: Annotated[float | None, option("Where to evaluate those. By default z ≈ 0.")] = None,
    out: Annotated[
        Path | None, option("The file to write. By default the table is printed.", None, "FILE")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a LaTeX table of one fit, or of several side by side.

    By default it has the peaks, slopes, scatters, correlations, passive shares and depletion time.

    Example: sfpymc table mine representative --row lg_peak --row local_slope --out table.tex
    """
    from sfpymc import analysis
    from sfpymc._files import atomic_path, prepare_folder

    names = name or (fits if len(fits) > 1 else [""])
    if not len(fits) == len(names) == len(set(names)):
        raise InputError(f"Give --name once for each of the {len(fits)} fits, each with its own.")
    opened = [analysis.open_fit(source, allow_failed=True) for source in fits]
    if out is not None:
        if out.suffix != ".tex":
            raise InputError(f"--out is a file whose name ends in .tex, not {out}.")
        prepare_folder(out.parent, [out.name], overwrite=overwrite)
    text = analysis.latex_table(
        dict(zip(names, opened, strict=True)),
        row,
        by_group=by_group,
        published=published or (),
        redshift=redshift,
    )
    if out is None:
        typer.echo(text, nl=False)
        return
    with atomic_path(out) as partial:
        partial.write_text(text, encoding="utf-8")
    console.print(f"Saved {out}", soft_wrap=True)
