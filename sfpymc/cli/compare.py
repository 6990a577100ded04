"""`sfpymc compare`"""

from pathlib import Path
from typing import Annotated

import typer

from sfpymc.cli.common import Overwrite, console

FILES = ("comparison.csv", "galaxies.csv", "comparison.html")
SENSITIVITY_FILE = "sensitivity.csv"


def compare(
    fits: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of the fits.")],
    out: Annotated[Path | None, typer.Option(help="Folder for the tables and figures.")] = None,
    repair: Annotated[
        bool, typer.Option(help="Refit a model, once, if some galaxies have a high Pareto k.")
    ] = True,
    sensitivity: Annotated[
        bool,
        typer.Option("--sensitivity", help="Also show what the priors decide. One DIR will do."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the refits.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Rank fits of the same galaxies by how well they predict a galaxy that is left out.

    If the ranking cannot be trusted, it says why and the exit status is 1.

    Example: sfpymc compare fiducial lognormal --out comparison
    """
    import pandas as pd

    from sfpymc import inference
    from sfpymc._files import prepare_folder, remove_earlier, write_csv
    from sfpymc._progress import progress_bar
    from sfpymc.inference.comparison.ranking import named_fits

    loaded = named_fits(fits)
    ranked = len(loaded) > 1 or not sensitivity
    if out is not None:
        names = list(FILES) if ranked else []
        if sensitivity:
            names.append(SENSITIVITY_FILE)
        prepare_folder(out, names, overwrite=overwrite)

    def show(title: str, table: pd.DataFrame, number: str) -> None:
        text = (
            table.to_string(index=False, float_format=number, na_rep="") if len(table) else "None"
        )
        console.print(f"{title}\n{text}\n", soft_wrap=True)

    with progress_bar("Leaving each galaxy out", None):
        result = inference.compare(loaded, repair=repair, seed=seed) if ranked else None
    priors = None
    if sensitivity:
        tables = {name: inference.prior_sensitivity(fit) for name, fit in loaded.items()}
        priors = pd.concat(tables, names=["model"]).reset_index("model")
        show("Parameters that depend on their priors", priors[priors["diagnosis"] != ""], "%.2f")
        if out is not None:
            write_csv(priors, out / SENSITIVITY_FILE)
    if out is not None and overwrite:
        if not sensitivity:
            remove_earlier(out, [SENSITIVITY_FILE], mark="model,quantity,prior,likelihood")
        if not ranked:
            remove_earlier(out, FILES, mark=",elpd_diff,")
    if result is None:
        return
    best, second = result.ranking[:2]
    show(f"Leave-one-out on {len(result.galaxies):,} galaxies", result.table, "%.2f")
    show(f"Galaxies that favour {best} (+) or {second} (-) most", result.drivers(count=5), "%.4g")
    console.print(result.verdict, style="green" if result.reliable else "bold red", soft_wrap=True)
    if out is not None:
        from sfpymc.plots.comparison import write_report

        write_csv(result.table, out / FILES[0])
        write_csv(result.galaxies, out / FILES[1])
        write_report(result, out / FILES[2], sensitivity=priors)
        console.print(f"Saved {', '.join(FILES)} in {out}", soft_wrap=True)
    raise typer.Exit(0 if result.reliable else 1)
