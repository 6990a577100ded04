"""The `sfpymc` command. Each module here is one command, and imports its work when it runs."""

import codecs
import gc
import io
import sys
import warnings

import typer

from sfpymc._errors import explain
from sfpymc._files import locking_folders
from sfpymc._processes import forking
from sfpymc.cli.common import errors
from sfpymc.cli.compare import compare
from sfpymc.cli.evolve import evolve
from sfpymc.cli.fit import fit
from sfpymc.cli.groups import groups
from sfpymc.cli.inspect import inspect
from sfpymc.cli.mock import mock
from sfpymc.cli.plot import plot
from sfpymc.cli.predict import predict
from sfpymc.cli.regress import regress
from sfpymc.cli.report import report
from sfpymc.cli.sfs import sfs
from sfpymc.cli.table import table

# How a terminal that lacks these characters shows them. Any other appears as an escape: \u03b1.
_ASCII = str.maketrans({"±": "+-", "≤": "<=", "≥": ">=", "×": "x", "−": "-", "–": "-", "…": "."})

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(regress)
app.command()(inspect)
app.command()(report)
app.command()(table)
app.command()(plot)
app.command()(predict)
app.command()(mock)
app.command()(compare)
app.command()(sfs)
app.command()(groups)
app.command()(evolve)


@app.callback()
def about(context: typer.Context) -> None:
    """The true relations between galaxies' stellar mass, star formation and gas."""
    context.with_resource(locking_folders())


def main() -> None:
    """Run the command line; a user's mistake gets one message and exit status 2."""
    # The libraries make a million lasting objects. Searching them for cycles, again and again
    # and once more at exit, would cost a short command a fifth of its time.
    gc.set_threshold(20_000, 100)
    if not sys.warnoptions:
        # The far tails of a wide posterior overflow. NumPy's warnings about that name a line of
        # code, which tells a user nothing; the intervals and the verdict say what matters.
        arithmetic = "(overflow|invalid value|divide by zero) encountered"
        warnings.filterwarnings("ignore", arithmetic, RuntimeWarning)
    codecs.register_error("sfpymc-ascii", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="sfpymc-ascii")
    try:
        with forking():
            app()
    except BaseException as error:
        if (explained := explain(error)) is None:
            raise
        status, message = explained
        errors.print(message, style="red", soft_wrap=True)
        sys.exit(status)
    finally:
        gc.freeze()


def _in_ascii(error: UnicodeError) -> tuple[bytes, int]:
    """Spell the characters that the terminal's encoding lacks, as a handler for `codecs`."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_ASCII)
    return text.encode("ascii", "backslashreplace"), error.end
