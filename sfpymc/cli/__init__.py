"""The `sfpymc` command. Each module here is one command, and imports its work when it runs."""

import gc
import sys

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import errors
from sfpymc.cli.compare import compare
from sfpymc.cli.evolve import evolve
from sfpymc.cli.fit import fit
from sfpymc.cli.groups import groups
from sfpymc.cli.inspect import inspect
from sfpymc.cli.mock import mock
from sfpymc.cli.predict import predict
from sfpymc.cli.report import report
from sfpymc.cli.sfs import sfs

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(inspect)
app.command()(report)
app.command()(predict)
app.command()(mock)
app.command()(compare)
app.command()(sfs)
app.command()(groups)
app.command()(evolve)


@app.callback()
def about() -> None:
    """The true relations between galaxies' stellar mass, star formation and gas."""


def main() -> None:
    """Run the command line; a user's mistake gets one message and exit status 2."""
    # The libraries make a million lasting objects. Searching them for cycles, again and again
    # and once more at exit, would cost a short command a fifth of its time.
    gc.set_threshold(20_000)
    try:
        app()
    except InputError as error:
        errors.print(f"Error: {error}", style="red", soft_wrap=True)
        sys.exit(2)
    finally:
        gc.freeze()
