"""What `sfpymc fit` writes and prints."""

import json
from pathlib import Path

import pandas as pd
from rich import box
from rich.table import Table

from sfpymc import analysis
from sfpymc._files import atomic_path, write_csv
from sfpymc.analysis.manuscript.latex import remove_stale_table
from sfpymc.analysis.tables import linear_note
from sfpymc.cli.common import console, errors
from sfpymc.cli.fit_tables import TABLES, Cells, Details, cells_of, sequence_table
from sfpymc.inference.result import FILE_NAME, Fit
from sfpymc.model.demo import DEMO_PARAMETERS
from sfpymc.model.spec import STANDARD_ROLES, ModelSpec

FILES = (FILE_NAME, "summary.csv", "verdicts.json", *TABLES, "report.html")
_SHOWN = (
    "calibration_offset",
    "correlation[",
    "zero_fraction",
    "quiescent_fraction",
)  # on the screen
_MOST_CORRELATIONS = 10  # on the screen


def write_fit(result: Fit, folder: Path, details: Details | None = None) -> pd.DataFrame:
    """Write the results, the draws first since the rest follows from them; return the summary."""
    replacing = (folder / FILE_NAME).exists()
    result.save(folder / FILE_NAME, overwrite=True)
    for name in FILES[1:]:  # so that an earlier fit's values never stand beside these draws
        (folder / name).unlink(missing_ok=True)
    if replacing:
        remove_stale_table(folder)
    try:
        summary = analysis.summary(result)
        write_csv(summary, folder / "summary.csv")
        write_verdicts(result, folder / "verdicts.json")
        details = details or Details(result)
        for name, table in details.files().items():
            write_csv(table, folder / name)
        details.write_report(folder / "report.html", summary)
    except BaseException:
        errors.print(
            f"The draws are safe in {folder / FILE_NAME}; `sfpymc report` makes the rest.",
            soft_wrap=True,
        )
        raise
    return summary


def write_verdicts(result: Fit, path: Path) -> None:
    """Write the verdicts on the sampler and on the model as JSON, under their names in a `Fit`."""
    verdicts = {
        "converged": result.converged,
        "verdict": result.verdict,
        "problems": result.problems,
        "adequate": result.adequate,
        "adequacy": result.adequacy,
    }
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(verdicts, indent=2) + "\n", encoding="utf-8")


def show_fit(result: Fit, summary: pd.DataFrame, details: Details | None = None) -> None:
    """Print the choice of model, the headline values and the two verdicts."""
    assert result.spec is not None
    details = details or Details(result)
    cells = cells_of(summary)
    if result.choice:
        console.print(result.choice, end="\n\n", soft_wrap=True)
    whose = " of the whole sample" if result.spec.group else ""
    table = sequence_table(result, {"": cells}, f"Sequences{whose}{result.spec.axis.at_pivot}")
    if bending := result.spec.chosen("bending"):
        table.caption = f"The slope is the local one where a sequence bends: {', '.join(bending)}."
    console.print(table)
    if result.spec.linear:
        console.print(f"  {linear_note(result.spec.linear)}", soft_wrap=True)
    weakest = _weakest_correlations(summary)
    if weakest:
        console.print(f"  The {_MOST_CORRELATIONS} strongest correlations. The summary has all.")
    for quantity, cell in cells.items():
        is_wanted = quantity.startswith(_SHOWN)
        if is_wanted and quantity not in weakest:
            console.print(f"  {quantity:<24} {cell}")
    for gas in ("H2", "gas"):
        if true := cells.get(f"tdep_{gas}_slope"):
            seen = cells.get(f"tdep_{gas}_slope_apparent")
            beside = f"  (detections alone give {seen})" if seen else ""
            console.print(f"  {f'tdep_{gas}_slope':<24} {true}{beside}", soft_wrap=True)
    console.print()
    if visible := analysis.visibility(result):
        console.print(str(visible), end="\n\n", soft_wrap=True)
    _show_covariates(result.spec, cells)
    details.show_breakdown()
    details.show_statistics()
    details.show_published()
    show_verdicts(result)


def _show_covariates(spec: ModelSpec, cells: Cells) -> None:
    """Print each covariate's reference and its effects."""
    if not spec.covariates:
        return
    console.print("Covariates, with the change for each unit of one:")
    for covariate in spec.covariates:
        console.print(f"  {covariate}", soft_wrap=True)
    effects = {name: cell for name, cell in cells.items() if name.startswith("covariate_")}
    width = max(map(len, effects), default=0)
    for quantity, cell in effects.items():
        console.print(f"  {quantity:<{width}}  {cell}", soft_wrap=True)
    console.print()


def _weakest_correlations(summary: pd.DataFrame) -> set[str]:
    """Return the correlations for which the screen has no room."""
    rows = summary[summary["quantity"].str.startswith("correlation[")]
    strongest_first = rows.sort_values("median", key=abs, ascending=False)
    return set(strongest_first["quantity"][_MOST_CORRELATIONS:])


def show_verdicts(result: Fit) -> None:
    """Print the verdict on the sampler, and the one on the model."""
    styles = {True: "green", False: "bold red", None: "yellow"}
    console.print(result.verdict, style=styles[result.converged], soft_wrap=True)
    headline, *details = result.adequacy.splitlines()
    console.print(headline, style=styles[result.adequate], soft_wrap=True)
    for line in details:
        console.print(f"  {line}", soft_wrap=True)


def show_recovery(result: Fit) -> None:
    """Print the fitted parameters beside those that made the synthetic survey."""
    table = Table(title="Recovery of a synthetic survey's parameters", box=box.SIMPLE_HEAD)
    table.add_column("parameter")
    for title in ("true", "fitted", "95% interval", ""):
        table.add_column(title, justify="right")
    truth = {"variables": tuple(STANDARD_ROLES.values()), **DEMO_PARAMETERS}
    recovery = analysis.recovery(result, truth)
    for row in recovery[~recovery["quantity"].isin(_redefined(result))].itertuples():
        interval = f"{row.q025:.2f} to {row.q975:.2f}"
        remark = "" if row.q025 <= row.true <= row.q975 else "outside"
        table.add_row(row.quantity, f"{row.true:.2f}", f"{row.median:.2f}", interval, remark)
    table.caption = "By chance, about one true value in twenty lies outside."
    console.print(table)


def _redefined(result: Fit) -> list[str]:
    """Return the rows that mean something else in this model than in the demo's own."""
    assert result.spec is not None
    meanings = {
        "lg_shape": result.spec.chosen("lognormal"),
        "shape_slope": result.spec.chosen("lognormal"),
        "peak_slope": result.spec.chosen("bending"),
    }
    return [f"{parameter}[{name}]" for parameter, names in meanings.items() for name in names]
