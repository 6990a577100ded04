"""`sfpymc plot`"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Overwrite, column, console, covariate_values, flag, option

if TYPE_CHECKING:
    from sfpymc.inference.result import Fit

FigureName = Literal[
    "sequences",
    "statistics",
    "slopes-and-scatters",
    "covariate-slopes",
    "residuals",
    "corner",
    "correlations",
    "plane",
    "pair",
    "depletion-times",
    "broken-line",
    "checks",
    "pits",
    "line",
]
_OF_SEVERAL_FITS = (
    "sequences",
    "statistics",
    "slopes-and-scatters",
    "corner",
    "pair",
    "depletion-times",
)
_FORMATS = (".pdf", ".png", ".svg")
_WHAT = "What to draw"
_LOOK = "How it looks"

Names = list[str] | None


def plot(
    figure: Annotated[FigureName, typer.Argument(metavar="FIGURE", help="Which figure to draw.")],
    fits: Annotated[
        list[str],
        typer.Argument(metavar="DIR...", help="Fits' folders, or representative or extended."),
    ],
    out: Annotated[
        Path | None, option("A .pdf, .png or .svg file. By default FIGURE.pdf.", None, "FILE")
    ] = None,
    variable: Annotated[
        Names, option("A variable. Repeatable; pair takes x, then y.", _WHAT, "NAME")
    ] = None,
    by_group: Annotated[
        bool, flag("--by-group", "Every group, and the whole sample.", _WHAT)
    ] = False,
    group: Annotated[
        Names, option("Only this group, and the whole sample. Repeatable.", _WHAT, "NAME")
    ] = None,
    at: Annotated[
        Names, option("A covariate's value, as in z=1. Repeatable.", _WHAT, "NAME=VALUE")
    ] = None,
    published: Annotated[
        Names, option("A published relation, such as speagle2014. Repeatable.", _WHAT, "NAME")
    ] = None,
    redshift: Annotated[
        float | None, option("Where to evaluate those. By default z ≈ 0.", _WHAT)
    ] = None,
    statistic: Annotated[
        Names, option("peak, median, mean or mean_lg. Repeatable.", _WHAT, "NAME")
    ] = None,
    per_mass: Annotated[bool, flag("--per-mass", "Draw sSFR and gas fractions.", _WHAT)] = False,
    main_only: Annotated[
        bool, flag("--main-only", "Statistics of the main population.", _WHAT)
    ] = False,
    quantity: Annotated[
        Names, option("For corner, such as peak_slope. Repeatable.", _WHAT, "NAME")
    ] = None,
    against: Annotated[str | None, column("For residuals, a column in place of x.", _WHAT)] = None,
    slice_at: Annotated[
        float | None, option("For pair, the lg(M*/Msun) or x of the slice.", _WHAT, "NUMBER")
    ] = None,
    width: Annotated[
        str, option("A journal's column or page, or inches.", _LOOK, "column|page|INCHES")
    ] = "page",
    name: Annotated[
        Names, option("A fit's name in the legend. Give one for each.", _LOOK, "TEXT")
    ] = None,
    color: Annotated[Names, option("A curve's colour. Give one for each.", _LOOK, "COLOUR")] = None,
    no_data: Annotated[bool, flag("--no-data", "Leave the galaxies out.", _LOOK)] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw a figure of one fit, or of several on the same axes, at a journal's width.

    FIGURE is sequences, statistics, slopes-and-scatters, corner, pair or depletion-times.

    For one fit, also covariate-slopes, residuals, correlations, plane, broken-line, checks or pits.

    For a regression, it is line, residuals, corner or pits.

    Example: sfpymc plot sequences mine representative --published speagle2014 --out figure.pdf
    """
    from sfpymc._files import atomic_path, prepare_folder

    out = out or Path(f"{figure}.pdf")
    if out.suffix.lower() not in _FORMATS:
        raise InputError(f"--out is a file whose name ends in {', '.join(_FORMATS)}, not {out}.")
    if by_group and group:
        raise InputError("Give --by-group for every group, or --group for some, but not both.")
    if len(fits) > 1 and figure not in _OF_SEVERAL_FITS:
        raise InputError(
            f"{figure} shows one fit. These show several: {', '.join(_OF_SEVERAL_FITS)}."
        )
    # Each option's name, with the parameter that takes it and its value if it was given.
    options: dict[str, tuple[str, Any]] = {
        "--variable": ("variables", variable),
        "--by-group": ("groups", "all" if by_group else None),
        "--group": ("groups", group),
        "--at": ("covariates", _covariates(at) if at else None),
        "--published": ("published", published),
        "--redshift": ("redshift", redshift),
        "--statistic": ("statistics", statistic),
        "--per-mass": ("per_mass", per_mass or None),
        "--main-only": ("main_only", main_only or None),
        "--quantity": ("quantities", quantity),
        "--against": ("against", against),
        "--slice-at": ("lg_mass", slice_at),
        "--color": ("colors", color),
        "--no-data": ("show_data", False if no_data else None),
    }
    if figure == "pair":
        if variable is None or len(variable) != 2:
            raise InputError("pair needs --variable twice: first for x, then for y.")
        options["--variable"] = ("x", variable[0])
        options["the second --variable"] = ("y", variable[1])
    draw = _function(figure)
    arguments = _arguments(figure, draw, options)
    if name and figure not in _OF_SEVERAL_FITS:
        raise InputError(f"--name does not apply to the figure {figure}.")
    opened = _opened(fits, name)
    prepare_folder(out.parent, [out.name], overwrite=overwrite)
    drawn = draw(opened, width=width, **arguments)
    with atomic_path(out) as partial:
        drawn.savefig(partial)
    console.print(f"Saved {out}", soft_wrap=True)


def _function(figure: str) -> Callable[..., Any]:
    """Return the function that draws a figure."""
    from sfpymc.plots import adequacy, figures, regression

    module = {"pits": adequacy, "line": regression}.get(figure, figures)
    return getattr(module, figure.replace("-", "_"))


def _arguments(
    figure: str, draw: Callable[..., Any], options: dict[str, tuple[str, Any]]
) -> dict[str, Any]:
    """Return the options that were given as a function's arguments, or refuse one that it lacks."""
    accepted = inspect.signature(draw).parameters
    arguments = {}
    for typed, (parameter, value) in options.items():
        if value is None:
            continue
        if parameter not in accepted:
            raise InputError(f"{typed} does not apply to the figure {figure}.")
        arguments[parameter] = value
    return arguments


def _covariates(texts: list[str]) -> dict[str, list[float]]:
    """Turn texts such as "z=1" or "z=1,size=3" into each covariate's list of values."""
    values: dict[str, list[float]] = {}
    for text in texts:
        for name, value in covariate_values(text).items():
            if value not in values.setdefault(name, []):
                values[name].append(value)
    return values


def _opened(sources: list[str], names: Names) -> "Fit | dict[str, Fit]":
    """Return one fit or, if they are several or named, the fits by their names in the legend."""
    from sfpymc.analysis import open_fit
    from sfpymc.plots.style import literal

    if len(sources) == 1 and not names:
        return open_fit(sources[0])
    names = names or sources
    if not len(sources) == len(names) == len(set(names)):
        raise InputError(
            f"Give --name once for each of the {len(sources)} fits, each with its own."
        )
    return {literal(name): open_fit(source) for name, source in zip(names, sources, strict=True)}
