"""`sfpymc mock`"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Columns, FitSource, Out, Overwrite, Seed, console

if TYPE_CHECKING:
    import pandas as pd

FILES = ("mock.csv", "true.csv", "parameters.json")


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
            help="Errors that do not depend on the true values: for tests of recovery.",
        ),
    ] = False,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a synthetic survey with a fit's population, errors, limits and gaps.

    Writes mock.csv, which `sfpymc fit` reads as it is, with true.csv and parameters.json.

    Example: sfpymc mock --size 5000 --seed 1 --out mock
    """
    from sfpymc import analysis
    from sfpymc._files import atomic_path, prepare_folder, write_csv
    from sfpymc._progress import progress_bar

    if observe and (size or independent_errors):
        raise InputError("--observe draws no galaxies: leave out --size and --independent-errors.")
    if columns and not observe:
        raise InputError("--columns describes the table of --observe.")
    result, files = analysis.open_fit(fit), FILES[:1] if observe else FILES
    prepare_folder(out, FILES, overwrite=overwrite)
    if observe:
        seen = analysis.observe(
            result, analysis.read_simulation(result, observe, columns=columns), seed=seed
        )
        write_csv(seen.to_frame(), out / "mock.csv")
        for name in FILES[1:]:  # an earlier mock's truth is not this one's
            (out / name).unlink(missing_ok=True)
        counts = seen.counts()
    else:
        size, counts = size or 1000, 0
        with (
            _appender(out / "mock.csv") as write,
            _appender(out / "true.csv") as write_true,
            progress_bar("Drawing galaxies", size) as update,
        ):
            for part in analysis.mock_parts(
                result, size, independent_errors=independent_errors, seed=seed
            ):
                write(part.apparent.to_frame())
                write_true(part.true)
                counts += part.apparent.counts()
                update(advance=len(part.true))
        values = {name: value.tolist() for name, value in part.parameters.items()}
        with atomic_path(out / "parameters.json") as partial:
            partial.write_text(
                json.dumps({"variables": part.apparent.variables, **values}, indent=1)
            )
    console.print(f"A synthetic survey:\n{counts.rename_axis(None).to_string()}", soft_wrap=True)
    console.print(f"Saved {', '.join(files)} in {out}", soft_wrap=True)


@contextmanager
def _appender(path: Path) -> Iterator[Callable[["pd.DataFrame"], None]]:
    """Yield a function that appends rows to a file, which appears once all are written."""
    from sfpymc._files import atomic_path, write_csv

    header: list[str] = []
    with atomic_path(path) as partial, partial.open("wb") as file:
        piece = partial.with_suffix(".part")

        def write(frame: "pd.DataFrame") -> None:
            # A column of flags is left out of a part in which none is set.
            write_csv(frame.reindex(columns=header or None, fill_value=False), piece)
            content = piece.read_bytes()
            piece.unlink()
            file.write(content.partition(b"\n")[2] if header else content)
            header[:] = header or frame.columns

        yield write
