"""`sfpymc fit`"""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Columns, MassRange, Overwrite, Seed, Select, console, selection

DEMO_SEED = 1


def fit(
    table: Annotated[str | None, typer.Argument(help="The catalogue: a file or a URL.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for the results. Optional with --demo.")
    ] = None,
    mass_range: MassRange = None,
    select: Select = None,
    columns: Columns = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="A ready variant, or a TOML file.")
    ] = None,
    seed: Seed = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Fit a synthetic survey and compare with its truth.")
    ] = False,
    max_draws: Annotated[
        int | None, typer.Option(min=4, help="NUTS: the most draws a chain. 5000 by default.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the joint distribution of SFR and gas masses against stellar mass.

    Writes posterior.nc, summary.csv and report.html. A fit that fails its checks is saved too,
    and the exit status is 1.

    Example: sfpymc fit survey.csv --mass-range 9 11 --select in_C18=True --seed 1 --out fiducial
    """
    import sfpymc as sf
    from sfpymc._files import prepare_folder
    from sfpymc.cli.fit_output import FILES, show_fit, show_recovery, write_fit

    spec = sf.ModelSpec.read(model)
    if demo:
        if table or mass_range or select or columns:
            raise InputError("--demo makes its own catalogue: leave out the table and its cuts.")
        catalog, seed = sf.synthetic_survey(), DEMO_SEED if seed is None else seed
    elif table is None or out is None:
        raise InputError("Give a table and --out FOLDER, or try `sfpymc fit --demo`.")
    else:
        catalog = sf.read_catalog(
            table,
            mass_range=mass_range,
            select=selection(select),
            columns=columns,
            variables=spec.variables,
            keep=spec.columns,
        )
    if out is not None:
        prepare_folder(out, FILES, overwrite=overwrite)
    console.print(str(catalog), end="\n\n", soft_wrap=True)

    settings = {} if max_draws is None else {"max_draws": max_draws, "draws": min(max_draws, 300)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)  # shown below
        result = sf.fit(catalog, spec, seed=seed, **settings)
    summary = sf.analysis.summary(result) if out is None else write_fit(result, out)
    if demo:
        show_recovery(result, sf.model.DEMO_PARAMETERS)
    show_fit(result, summary)
    if out is not None:
        console.print(f"Saved {', '.join(FILES)} in {out}", soft_wrap=True)
    raise typer.Exit(0 if result.converged else 1)
