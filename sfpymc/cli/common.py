"""Consoles and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.console import Console

from sfpymc._errors import InputError

# Markup is off so that a name such as peak_slope[SFR], or any user's text, prints as typed.
console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)

UNITS = "What the columns hold"


def option(text: str, panel: str | None = None, metavar: str | None = None, **more: Any) -> Any:
    """Return an option with its help, in a panel of the help page."""
    return typer.Option(help=text, rich_help_panel=panel, metavar=metavar, **more)


def column(text: str, panel: str | None = None) -> Any:
    """Return an option that names a column."""
    return option(text, panel, "COLUMN")


def flag(name: str, text: str, panel: str | None = None) -> Any:
    """Return a switch that has no --no- form."""
    return typer.Option(name, help=text, rich_help_panel=panel)


Out = Annotated[Path, typer.Option(help="Folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Seed, for repeatable results.")]
MassRange = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="Range of lg(M*/Msun) or of x, ends included."),
]
Select = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CUT", help="Keep the rows that pass, as in in_C18=True or 'z<0.05'. Repeatable."
    ),
]
FitSource = Annotated[
    str, typer.Option(metavar="DIR|representative|extended", help="A saved or a shipped fit.")
]
Columns = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A TOML column mapping; `sfpymc inspect` prints one."),
]
Errors = Annotated[
    Literal["auto", "as-quoted"],
    typer.Option(help="auto applies an error's proportional part to the true value."),
]
Complete = Annotated[
    bool, flag("--complete", "No galaxy was left out for having little gas, whatever it seems.")
]
At = Annotated[
    list[str] | None,
    option("Also give the results at these covariate values. Repeatable.", None, "NAME=VALUE"),
]
Published = Annotated[
    list[str] | None,
    option("A published relation to compare with, such as speagle2014. Repeatable.", None, "NAME"),
]
Redshift = Annotated[
    float | None, option("The galaxies' redshift, for --published. By default they are nearby.")
]
LogMass = Annotated[bool, flag("--log-mass", "The masses are base-10 logarithms.", UNITS)]
MassScale = Annotated[str, option("Their unit in Msun, such as 1e10/0.6774.", UNITS, "NUMBER")]


def covariate_values(text: str) -> dict[str, float]:
    """Read one --at, such as "z=1" or "z=1,size=3"."""
    values = {}
    for part in text.split(","):
        name, _, number = part.rpartition("=")
        try:
            values[name.strip()] = float(number)
        except ValueError:
            name = ""
        if not name:
            raise InputError(
                f"--at takes covariates' values, as in z=1 or z=1,size=3, not {text!r}."
            )
    return values
