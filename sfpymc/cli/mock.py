"""`sfpymc mock`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Columns, FitSource, Out, Overwrite, Seed, console

if TYPE_CHECKING:
    import pandas as pd

    from sfpymc.inference.result import Fit

FILES = ("mock.csv", "true.csv", "parameters.json")
_MARK = '{\n "variables": ['  # How our own parameters.json begins.


def mock(
    out: Out,
    fit: FitSource = "representative",
    size: Annotated[
        int | None, typer.Option(min=1, help="The number of galaxies. 1000 by default.")
    ] = None,
    observe: Annotated[
        str | None,
        typer.Option(
            metavar="TABLE", help="Observe these simulated galaxies instead of drawing any."
        ),
    ] = None,
    columns: Columns = None,
    independent_errors: Annotated[
        bool,
        typer.Option(
            "--independent-errors",
            help="Errors that do not depend on the galaxy's own values.",
        ),
    ] = False,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a synthetic survey with a fit's population, errors, limits, gaps and selection.

    Writes mock.csv, which `sfpymc fit` reads as it is, with true.csv and parameters.json.

    Example: sfpymc mock --size 5000 --seed 1 --out mock
    """
    from sfpymc import analysis
    from sfpymc._files import prepare_folder, remove_earlier, same_file, write_csv

    if observe and (size or independent_errors):
        raise InputError("--observe draws no galaxies: leave out --size and --independent-errors.")
    if columns and not observe:
        raise InputError("--columns describes the table of --observe.")
    result = analysis.open_fit(fit)
    files = FILES[:1] if observe else FILES
    prepare_folder(out, files, overwrite=overwrite, inputs=[observe, columns])
    if observe:
        galaxies = analysis.read_simulation(result, observe, columns=columns)
        seen = analysis.observe(result, galaxies, seed=seed)
        write_csv(seen.to_frame(), out / "mock.csv")
        # Remove an earlier mock's true values, unless they are what was just observed.
        if overwrite and not same_file(observe, out / "true.csv"):
            remove_earlier(out, ["parameters.json", "true.csv"], mark=_MARK)
        counts = seen.counts()
        if lost := len(galaxies) - len(seen):
            selected = ", ".join(analysis.fitted_survey(result).selected)
            console.print(
                f"The survey lists {len(seen):,} of the {len(galaxies):,} galaxies. The other "
                f"{lost:,} fail its selection on {selected}.",
                soft_wrap=True,
            )
    else:
        counts = _write_mock(result, size or 1000, out, independent_errors, seed)
    console.print(f"A synthetic survey:\n{counts.rename_axis(None).to_string()}", soft_wrap=True)
    console.print(f"Saved {', '.join(files)} in {out}", soft_wrap=True)


def _write_mock(
    fit: "Fit", size: int, out: Path, independent_errors: bool, seed: int | None
) -> "pd.DataFrame":
    """Write a mock's three files, a part at a time. Return the counts of each kind of entry."""
    from sfpymc._files import atomic_path, csv_parts
    from sfpymc._progress import progress_bar
    from sfpymc.analysis import mock_parts

    counts = 0
    types = None
    with (
        csv_parts(out / "mock.csv") as write_apparent,
        csv_parts(out / "true.csv") as write_true,
        progress_bar("Drawing galaxies", size) as update,
    ):
        for part in mock_parts(fit, size, independent_errors=independent_errors, seed=seed):
            # `to_frame` omits the columns that it does not need, so keep those of the first part.
            frame = part.apparent.to_frame()
            types = frame.dtypes if types is None else types
            absent = {name: _default(name) for name in types.index if name not in frame}
            write_apparent(frame.assign(**absent)[types.index].astype(types))
            write_true(part.true)
            counts += part.apparent.counts()
            update(advance=len(part.true))
    for note in part.apparent.notes:
        console.print(note, soft_wrap=True)
    values = {name: value.tolist() for name, value in part.parameters.items()}
    text = json.dumps({"variables": part.apparent.variables, **values}, indent=1)
    with atomic_path(out / "parameters.json") as partial:
        partial.write_bytes(text.encode())
    return counts


def _default(column: str) -> float:
    """Return what an optional standard column holds for galaxies that do not need it."""
    if column.endswith(("_selected_above", "_selected_below")):
        return float("nan")
    return float(column.endswith("_complete"))
