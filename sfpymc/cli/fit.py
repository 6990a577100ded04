"""`sfpymc fit`"""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import (
    At,
    Columns,
    Complete,
    Errors,
    MassRange,
    Overwrite,
    Published,
    Redshift,
    Seed,
    Select,
    console,
    option,
)

if TYPE_CHECKING:
    from sfpymc import Catalog, Fit, ModelSpec
    from sfpymc.cli.fit_tables import Request

DEMO_SEED = 1


def _emcee(text: str, **more: Any) -> Any:
    """Return an option in the help page's panel for emcee."""
    return option(text, "emcee", **more)


def fit(
    table: Annotated[str | None, typer.Argument(help="The catalogue: a file or a URL.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for the results. Optional with --demo.")
    ] = None,
    mass_range: MassRange = None,
    select: Select = None,
    columns: Columns = None,
    errors: Errors = "auto",
    complete: Complete = False,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="A ready variant, or a TOML file. By default the data choose.",
        ),
    ] = None,
    at: At = None,
    published: Published = None,
    redshift: Redshift = None,
    seed: Seed = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Fit a synthetic survey and compare with its truth.")
    ] = False,
    max_draws: Annotated[
        int | None,
        typer.Option(min=4, help="The most draws a chain, 5000 by default. Not for emcee."),
    ] = None,
    sampler: Annotated[
        str, typer.Option(metavar="auto|nuts|emcee", help="emcee also runs under mpiexec or srun.")
    ] = "auto",
    walkers: Annotated[int | None, _emcee("64 for the default model.")] = None,
    steps: Annotated[int | None, _emcee("A fixed length. By default, until converged.")] = None,
    max_steps: Annotated[int | None, _emcee("The limit without --steps. 20000 by default.")] = None,
    discard: Annotated[int | None, _emcee("Burn-in, if more than a tenth of the steps.")] = None,
    moves: Annotated[
        str | None, _emcee("learned by default.", metavar="learned|de|stretch")
    ] = None,
    preset: Annotated[str | None, _emcee("Feldmann's (2020) settings.", metavar="paper")] = None,
    threads: Annotated[int | None, _emcee("By default all cores; one under MPI.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the chain in --out.", rich_help_panel="emcee")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit the joint distribution of SFR and gas masses against stellar mass, or any x.

    Writes posterior.nc, summary.csv, statistics.csv, verdicts.json and report.html, and with groups
    or --at, breakdown.csv. A fit that fails its checks is saved too, and the exit status is 1. So
    are the draws so far, on Ctrl-C or SIGTERM.

    Example: sfpymc fit survey.csv --mass-range 9 11 --select in_C18=True --seed 1 --out fiducial
    """
    import sfpymc as sf
    from sfpymc.inference.ensemble.ranks import Communicator
    from sfpymc.inference.signals import interruptions
    from sfpymc.likelihood.first_use import begin_compiling

    given = {
        "max_draws": max_draws,
        "draws": None if max_draws is None else min(max_draws, 300),
        "walkers": walkers,
        "steps": steps,
        "max_steps": max_steps,
        "threads": threads,
        "discard": discard,
        "moves": moves,
        "preset": preset,
        "resume": resume,
        "overwrite": overwrite,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    seed = DEMO_SEED if demo and seed is None else seed

    # Under MPI the first rank reads, prints and writes, and the others only compute.
    communicator = Communicator.launched()
    job = None
    status = None
    with communicator.failing_together(), interruptions(raising=False):
        if communicator.is_first:
            with interruptions(raising=True):
                begin_compiling()  # so that it goes on while the libraries load
                from sfpymc.cli.fit_tables import Request

                spec = sf.ModelSpec.read(model)
                request = Request.of(at, published, redshift)
                cuts: dict[str, Any] = {
                    "mass_range": mass_range,
                    "select": select,
                    "columns": columns,
                }
                cuts["complete"] = complete
                catalog = _catalog(table, out, spec, cuts, errors, demo)
                request.check_before_fitting(spec, catalog)
                if out is not None:
                    options["checkpoint"] = _claim(out, table, sampler, resume, overwrite)
                console.print(str(catalog), end="\n\n", soft_wrap=True)
                job = catalog, None if model is None else spec
        catalog, spec = communicator.broadcast(job)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)  # shown below
            result = sf.fit(catalog, spec, seed=seed, sampler=sampler, **options)
        if result is not None:
            _finish(result, out, demo, request)
            status = 0 if result.converged else 1
        status = communicator.broadcast(status)
    raise typer.Exit(status)


def _catalog(
    table: str | None,
    out: Path | None,
    spec: "ModelSpec",
    cuts: dict[str, Any],
    errors: Errors,
    demo: bool,
) -> "Catalog":
    """Read the table, or make the demo's."""
    import sfpymc as sf

    if demo and (table or any(cuts.values())):
        raise InputError("--demo makes its own catalogue: leave out the table and its cuts.")
    if demo:
        return sf.synthetic_survey()
    if table is None or out is None:
        raise InputError("Give a table and --out FOLDER, or try `sfpymc fit --demo`.")
    return sf.read_catalog(
        table, **cuts, variables=spec.variables, keep=spec.columns, errors=errors
    )


def _claim(
    out: Path, table: str | None, sampler: str, resume: bool, overwrite: bool
) -> Path | None:
    """Check the folder, and return the place of emcee's checkpoint."""
    from sfpymc._files import prepare_folder
    from sfpymc.cli.fit_output import FILES
    from sfpymc.inference.ensemble.checkpoint import FILE_NAME

    checkpoint = out / FILE_NAME
    if sampler != "emcee":
        prepare_folder(out, [*FILES, FILE_NAME], overwrite=overwrite or resume, inputs=[table])
        return None
    begun = checkpoint.exists()  # then the fit asks for --resume or --overwrite
    prepare_folder(out, FILES, overwrite=overwrite or begun, inputs=[table])
    if resume and not begun:
        console.print(f"{out} has no checkpoint yet: starting a new chain.", soft_wrap=True)
    return checkpoint


def _finish(result: "Fit", out: Path | None, demo: bool, request: "Request") -> None:
    """Save the result, if there is a folder for it, and print it."""
    import sfpymc as sf
    from sfpymc.cli.fit_output import FILES, show_fit, show_recovery, write_fit
    from sfpymc.cli.fit_tables import Details
    from sfpymc.inference.ensemble.checkpoint import FILE_NAME

    details = Details(result, request)
    summary = sf.analysis.summary(result) if out is None else write_fit(result, out, details)
    if out is not None and result.tree.attrs["sampler"] != "emcee":
        (out / FILE_NAME).unlink(missing_ok=True)  # of the run that --overwrite has replaced
    if demo:
        show_recovery(result)
    show_fit(result, summary, details)
    if out is not None:
        saved = [name for name in FILES if (out / name).exists()]
        console.print(f"Saved {', '.join(saved)} in {out}", soft_wrap=True)
