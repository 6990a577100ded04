"""`sfpymc regress`"""

import warnings
from math import inf, isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Columns, Overwrite, Seed, Select, console, flag, option

if TYPE_CHECKING:
    import pandas as pd

    from sfpymc import Catalog, Fit
    from sfpymc.catalog import Table

PREDICTIONS = "predictions.csv"
_ERRORS = "Errors and limits. Give an option of x once for each --x, or none to skip one"
_SAMPLE = "Selection and weights"
_MODEL = "The model"
_SKIP = "none"
_OPTIONS_INSTEAD = (
    "Give a mapping with --columns. Errors, limits and placeholders also have options of their "
    "own: see sfpymc regress --help."
)

XErrors = Annotated[
    list[str] | None, option("A column, a number, or DOWN,UP. By default e_X.", _ERRORS, "ERROR")
]
YError = Annotated[str | None, option("The same for y.", _ERRORS, "ERROR")]
XUpper = Annotated[list[str] | None, option("A column of flags, or COLUMN=VALUE.", _ERRORS, "ROWS")]
XLower = Annotated[list[str] | None, option("The same for lower limits.", _ERRORS, "ROWS")]
YFlag = Annotated[str | None, option("The same for y.", _ERRORS, "ROWS")]
XAbove = Annotated[
    list[str] | None,
    option("Only x above this column or number was listed. Once for each --x.", _SAMPLE, "CUT"),
]
XBelow = Annotated[list[str] | None, option("The same for a cut from above.", _SAMPLE, "CUT")]
XWidth = Annotated[list[str] | None, option("The width of a smooth cut.", _SAMPLE, "CUT")]
YCut = Annotated[str | None, option("The same for y.", _SAMPLE, "CUT")]
_CUTS = ("selected_above", "selected_below", "selection_width")


def regress(
    table: Annotated[str, typer.Argument(help="The catalogue: a file or a URL.")],
    x: Annotated[list[str], option("A predictor. Repeatable.", metavar="COLUMN")],
    y: Annotated[str, option("The values to predict.", metavar="COLUMN")],
    out: Annotated[
        Path | None, typer.Option(help="Folder for the results. Without it they are only printed.")
    ] = None,
    x_error: XErrors = None,
    y_error: YError = None,
    x_upper: XUpper = None,
    y_upper: YFlag = None,
    x_lower: XLower = None,
    y_lower: YFlag = None,
    error_correlation: Annotated[
        list[str] | None,
        option("Between the errors of x and y: a column or a number.", _ERRORS, "VALUE"),
    ] = None,
    x_selected_above: XAbove = None,
    y_selected_above: YCut = None,
    x_selected_below: XBelow = None,
    y_selected_below: YCut = None,
    x_selection_width: XWidth = None,
    y_selection_width: YCut = None,
    weights: Annotated[
        str | None, option("Each point's weight, such as 1/Vmax.", _SAMPLE, "COLUMN")
    ] = None,
    missing: Annotated[
        list[float] | None, option("A placeholder, such as -99. Repeatable.", metavar="NUMBER")
    ] = None,
    select: Select = None,
    columns: Columns = None,
    heavy_tails: Annotated[
        bool | None,
        typer.Option(
            "--heavy-tails/--gaussian", help="By default the data choose.", rich_help_panel=_MODEL
        ),
    ] = None,
    changing_scatter: Annotated[
        bool | None,
        typer.Option(
            "--changing-scatter/--constant-scatter", help="Likewise.", rich_help_panel=_MODEL
        ),
    ] = None,
    inverse: Annotated[bool, flag("--inverse", "Add the fit of x on y.", _MODEL)] = False,
    orthogonal: Annotated[bool, flag("--orthogonal", "Add the orthogonal fit.", _MODEL)] = False,
    at: Annotated[
        list[str] | None,
        option("Predict y at this true x; for several, as in 2.3,1. Repeatable.", metavar="X"),
    ] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a line or a plane with intrinsic scatter, given errors and limits on any axis.

    The columns are fitted as they are written, so they are usually logarithms. Writes posterior.nc,
    summary.csv, verdicts.json and report.html. The exit status is 1 if the fit fails its checks.

    Example: sfpymc regress holes.csv --x lg_sigma --y lg_mass --y-upper is_limit --out m-sigma
    """
    from sfpymc.likelihood.first_use import begin_compiling

    begin_compiling()  # so that it goes on while the libraries load
    import sfpymc as sf
    from sfpymc._files import prepare_folder, write_csv
    from sfpymc.cli.fit_output import FILES, write_fit

    options: dict[str, list[str | None]] = {
        "column": [*x, y],
        "error": [*_for_each(x, "--x-error", x_error), y_error],
        "upper": [*_for_each(x, "--x-upper", x_upper), y_upper],
        "lower": [*_for_each(x, "--x-lower", x_lower), y_lower],
        "selected_above": [*_for_each(x, "--x-selected-above", x_selected_above), y_selected_above],
        "selected_below": [*_for_each(x, "--x-selected-below", x_selected_below), y_selected_below],
        "selection_width": [
            *_for_each(x, "--x-selection-width", x_selection_width),
            y_selection_width,
        ],
    }
    settings = [{key: texts[k] for key, texts in options.items()} for k in range(len(x) + 1)]
    correlations = _for_each(x, "--error-correlation", error_correlation)
    places = [_place(text, len(x)) for text in at or ()]
    catalog = _catalog(table, settings, correlations, weights, missing, select, columns)
    if out is not None:
        prepare_folder(out, [*FILES, PREDICTIONS], overwrite=overwrite, inputs=[table])
    console.print(str(catalog), end="\n\n", soft_wrap=True)

    *predictors, predicted = catalog.variables
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)  # shown below
        result = sf.regress(
            predictors if len(predictors) > 1 else predictors[0],
            predicted,
            catalog=catalog,
            heavy_tails=heavy_tails,
            changing_scatter=changing_scatter,
            inverse=inverse,
            orthogonal=orthogonal,
            seed=seed,
        )
    predictions = sf.analysis.predict_y(result, places) if places else None
    if out is not None:
        (out / PREDICTIONS).unlink(missing_ok=True)  # of the fit that --overwrite replaces
        write_fit(result, out)
        if predictions is not None:
            write_csv(predictions, out / PREDICTIONS)
    _show(result, predictions)
    if out is not None:
        written = [name for name in (*FILES, PREDICTIONS) if (out / name).exists()]
        console.print(f"Saved {', '.join(written)} in {out}", soft_wrap=True)
    raise typer.Exit(0 if result.converged else 1)


def _for_each(x: list[str], name: str, given: list[str] | None) -> list[str | None]:
    """Return an option's text for each predictor, or None where there is none."""
    if given and len(given) != len(x):
        raise InputError(
            f"Give {name} once for each --x, in the same order: {len(x)} times, not {len(given)}. "
            f"Write {_SKIP} to skip one."
        )
    return [None if text == _SKIP else text for text in given or [_SKIP] * len(x)]


def _place(text: str, count: int) -> list[float]:
    """Return the values of the predictors in one --at."""
    values = [_number_or_column(each) for each in text.split(",")]
    numbers = [each for each in values if isinstance(each, float)]
    if not len(numbers) == len(values) == count:
        raise InputError(f"--at takes one number for each --x, with commas between, not {text!r}.")
    return numbers


def _number_or_column(text: str) -> float | str:
    """Return a text as a number, if it is one."""
    try:
        return float(text) if isfinite(float(text)) else text
    except ValueError:
        return text


def _catalog(
    source: str,
    settings: list[dict[str, Any]],
    correlations: list[str | None],
    weights: str | None,
    missing: list[float] | None,
    select: list[str] | None,
    columns: Path | None,
) -> "Catalog":
    """Read the predictors and y, by a column mapping to which the options are added."""
    import sfpymc as sf
    from sfpymc.catalog.io.headings import without_markup
    from sfpymc.catalog.mapping import ColumnMapping, load_mapping

    table = sf.catalog.read_table(source)
    mapping = load_mapping(columns, source).model_dump(exclude_unset=True)
    if mapping.get("surveys"):
        options = [text for each in settings for key, text in each.items() if key != "column"]
        if any([*options, *correlations, weights, missing]):
            raise InputError(
                "With [surveys], give errors, limits, selection and weights in each survey's own "
                "mapping, and not as options."
            )
        variables = [each["column"] for each in settings]
        return sf.read_catalog(source, columns=columns, select=select, variables=variables)
    mapping.pop("mass", None)
    if weights is not None:
        mapping["weights"] = weights
    mapping |= {"x": False, "missing": [*mapping.get("missing", ()), *(missing or ())]}
    names = []
    for given in settings:
        if not table.find(given["column"]):  # the table's headings have lost any LaTeX
            given["column"] = without_markup(given["column"])
    for given in settings:
        column = given["column"]
        # A section cannot have the name of one of the mapping's own settings, such as x.
        name = f"{column}_" if column in ColumnMapping.model_fields else column
        if name in names:
            raise InputError(f"The column {column!r} is given twice among --x and --y.")
        names.append(name)
        section = {"column": column, "fit_scale": "linear"}
        if name != column:
            section["label"] = column
        section |= mapping.get(name, {}) | _section(table, given)
        fitted = [each["column"] for each in settings]
        mapping[name] = section if columns else _with_defaults(table, name, section, fitted)
    mapping["error_correlation"] = [
        *mapping.get("error_correlation", ()),
        *(
            {"between": (name, names[-1]), "value": _number_or_column(text)}
            for name, text in zip(names[:-1], correlations, strict=True)
            if text is not None
        ),
    ]
    try:
        return sf.read_catalog(table, columns=mapping, select=select, variables=names)
    except InputError as error:
        if columns is None and "column mapping" in str(error):
            raise InputError(f"{error} {_OPTIONS_INSTEAD}") from None
        raise


def _with_defaults(
    table: "Table", name: str, section: dict[str, Any], fitted: list[str]
) -> dict[str, Any]:
    """Let values with no errors be exact, and limits with no errors be sharp, as in Python."""
    from sfpymc.catalog.conventions import complete_variable
    from sfpymc.catalog.mapping import Variable

    found = complete_variable(table, name, Variable(column=section["column"], fit_scale="linear"))
    defaults: dict[str, Any] = {}
    if not found.error_columns():
        if "error" not in section:
            _check_unread_errors(table, section["column"], fitted)
        defaults["error"] = 0.0
    is_marked = any(rows.any() for rows in table.marks(section["column"]))
    if is_marked or found.upper or found.lower or section.keys() & {"upper", "lower"}:
        defaults["limit_sigma"] = inf
    return defaults | section


def _check_unread_errors(table: "Table", column: str, fitted: list[str]) -> None:
    """Refuse to take a column as exact if another seems to hold its errors. y is fitted last."""
    from sfpymc.catalog.names import is_error_of

    name = "--y-error" if column == fitted[-1] else "--x-error"
    others = [each for each in table.frame.columns if each not in map(table.find, fitted)]
    if errors := [each for each in others if is_error_of(each, column)]:
        raise InputError(
            f"The column {errors[0]!r} seems to hold the errors of {column!r}. If it does, give "
            f"{name} {errors[0]}. If the values are exact, give {name} 0."
        )


def _section(table: "Table", given: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of one variable that its options stand for."""
    section: dict[str, Any] = {}
    if (error := given["error"]) is not None:
        is_pair = "," in error and not table.find(error)
        section["error"] = tuple(error.split(",")) if is_pair else _number_or_column(error)
    for side in ("upper", "lower"):
        if (rows := given[side]) is not None:
            column, is_cut, value = rows.partition("=")
            section[side] = {column: value} if is_cut else column
    for key in _CUTS:
        if given[key] is not None:
            section[key] = _number_or_column(given[key])
    return section


def _show(result: "Fit", predictions: "pd.DataFrame | None") -> None:
    """Print the model, the fitted values, any predictions, and the two verdicts."""
    from sfpymc._summary import rounded
    from sfpymc.analysis.regression import explanations
    from sfpymc.cli.fit_output import show_verdicts

    if result.choice:
        console.print(result.choice, end="\n\n", soft_wrap=True)
    summary = result.summary()
    shown = summary[~summary["quantity"].str.startswith("x_")]
    console.print(rounded(shown).to_string(index=False), end="\n\n", soft_wrap=True)
    console.print("\n".join(explanations(result)), end="\n\n", soft_wrap=True)
    if predictions is not None:
        console.print("The true y of a new point:")
        console.print(rounded(predictions).to_string(index=False), end="\n\n", soft_wrap=True)
    show_verdicts(result)
