"""`sfpymc predict`"""

from typing import TYPE_CHECKING, Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Columns, Errors, FitSource, MassRange, Out, Overwrite, Select, console

if TYPE_CHECKING:
    from sfpymc.inference.result import Fit

FILE = "predictions.csv"


def predict(
    out: Out,
    table: Annotated[
        str | None,
        typer.Argument(
            help="Galaxies, with at least lgMstar or the fit's x. By default the fitted ones."
        ),
    ] = None,
    fit: FitSource = "representative",
    limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIABLE=LIMIT",
            help="Give the chance of a detection above a linear limit: "
            "a number, or a column of the table. Repeatable.",
        ),
    ] = None,
    sigma: Annotated[
        float | None,
        typer.Option(
            help="The limits' significance. By default the fitted survey's; inf for no noise."
        ),
    ] = None,
    hide: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIABLE", help="Predict this variable without its entries. Repeatable."
        ),
    ] = None,
    survey: Annotated[
        str | None,
        typer.Option(help="The fitted survey that measured the table, for its calibration."),
    ] = None,
    mass_range: MassRange = None,
    select: Select = None,
    columns: Columns = None,
    errors: Errors = "auto",
    draws: Annotated[int, typer.Option(min=1, help="Posterior draws to average over.")] = 32,
    overwrite: Overwrite = False,
) -> None:
    """Predict each galaxy's true SFR and gas masses from whatever is known of it.

    Writes predictions.csv: quantiles, and the chances of zero, of an outlier, of being quiescent
    and of a detection.

    Example: sfpymc predict targets.csv --limit MH2=3e8 --out proposal
    """
    import numpy as np
    import pandas as pd

    from sfpymc import analysis, read_catalog
    from sfpymc._files import prepare_folder, write_csv
    from sfpymc.analysis import fitted
    from sfpymc.catalog import read_table
    from sfpymc.catalog.mapping import load_mapping

    result = analysis.open_fit(fit)
    spec = fitted.model_of(result)
    texts = _parse_limits(limit or [], spec.names)
    numbers = {name: pd.to_numeric(text, errors="coerce") for name, text in texts.items()}
    limit_columns = [text for name, text in texts.items() if np.isnan(numbers[name])]
    if table is None and (mass_range or select or columns or limit_columns or survey):
        raise InputError("Cuts, a column mapping, --survey and limits in a column need a table.")
    if table is None and errors != "auto":
        raise InputError("--errors needs a table: the fitted galaxies keep the fit's errors.")
    if sigma is not None and not (texts and sigma > 0):
        raise InputError("--sigma is a number above zero, and goes with --limit.")
    catalog = None
    if table is not None:
        cells = read_table(table)
        catalog = read_catalog(
            cells,
            mass_range=mass_range,
            select=select,
            columns=load_mapping(columns or fitted.x_mapping(result, cells), table),
            variables=spec.names,
            keep=[*spec.columns, *limit_columns],
            allow_absent=True,
            errors=errors,
        )
        console.print(str(catalog), end="\n\n", soft_wrap=True)
        if spec.calibration and catalog.surveys is None and survey is None:
            console.print(
                "The table is taken to have no calibration offset. If one of the fitted surveys "
                "measured it, name that with --survey.",
                soft_wrap=True,
            )
    significances = {name: sigma or _significance(result, name) for name in texts}
    limits = {}
    for name, text in texts.items():
        if catalog is not None and text in limit_columns:
            limits[name] = catalog.columns[text]
        else:
            limits[name] = np.array(numbers[name])
        analysis.check_limit(result, name, limits[name])
    prepare_folder(out, [FILE], overwrite=overwrite, inputs=[table, columns])

    prediction = analysis.predict(
        result, catalog, hide=hide or (), survey=survey, draws=draws, progress=True
    )
    frame = prediction.to_frame()
    for name, values in limits.items():
        significance = significances[name]
        chance = prediction.detection_probability(name, values, sigma=significance)
        frame[f"{name}_p_detect"] = chance
        noise = "without noise" if significance == np.inf else f"at {significance:g}σ"
        console.print(
            f"{name} above {texts[name]}, {noise}: expect {np.nansum(chance):,.1f} detections "
            f"among {np.isfinite(chance).sum():,} galaxies.",
            soft_wrap=True,
        )
    write_csv(frame, out / FILE)
    if count := prediction.extrapolated.sum():
        span = spec.axis.span(*fitted.mass_range(result))
        warning = f"{count:,} galaxies lie outside the fitted range, {span}."
        console.print(f"{warning} They are marked as extrapolated.", style="yellow", soft_wrap=True)
    console.print(f"Saved {len(frame):,} galaxies in {out / FILE}", soft_wrap=True)


def _significance(fit: "Fit", variable: str) -> float:
    """Return the significance of the fitted limits on a variable, or infinity if it has none."""
    from sfpymc.analysis import fitted_survey

    survey = fitted_survey(fit)
    k = survey.variables.index(variable)
    cuts = {each.errors[k].cut or 0.0 for each in survey.parts.values() or [survey]} - {0.0}
    if len(cuts) > 1:
        levels = " and ".join(f"{cut:g}σ" for cut in sorted(cuts))
        raise InputError(f"The fitted surveys' limits on {variable} are at {levels}: give --sigma.")
    return cuts.pop() if cuts else float("inf")


def _parse_limits(terms: list[str], names: tuple[str, ...]) -> dict[str, str]:
    """Return, by variable, what follows the equals sign of each `--limit`."""
    chosen: dict[str, str] = {}
    for term in terms:
        name, _, text = (part.strip() for part in term.partition("="))
        if not text or name not in names or name in chosen:
            raise InputError(
                f"--limit takes VARIABLE=LIMIT, once for any of {', '.join(names)}; not {term!r}."
            )
        chosen[name] = text
    return chosen
