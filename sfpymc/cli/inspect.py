"""`sfpymc inspect`: what a table holds, and how it would be read."""

from typing import Annotated

import typer

from sfpymc._errors import InputError
from sfpymc.cli.common import Columns, Complete, Errors, MassRange, Select, console


def inspect(
    table: Annotated[str, typer.Argument(help="A file or a URL.")],
    columns: Columns = None,
    mass_range: MassRange = None,
    select: Select = None,
    errors: Errors = "auto",
    complete: Complete = False,
    mapping: Annotated[
        bool, typer.Option("--mapping", help="Print only the suggested mapping, as TOML.")
    ] = False,
) -> None:
    """Show how each column of a table would be read, and a column mapping to start from.

    Example: sfpymc inspect survey.fits --mapping > columns.toml
    """
    from sfpymc.catalog import read_catalog, read_table
    from sfpymc.catalog.joins import join_tables
    from sfpymc.catalog.mapping import load_mapping
    from sfpymc.catalog.suggest import describe_columns, suggest_mapping

    settings = load_mapping(columns, table)
    cells = read_table(table)
    if mapping:
        console.print(suggest_mapping(cells), end="", soft_wrap=True)
        return
    # Of several surveys, the columns shown are those of the one that reads this table.
    own = next((each.columns for each in settings.surveys.values() if each.table is None), settings)
    own = load_mapping(own, table)
    rows = describe_columns(join_tables(cells, own)[0], own).astype(str)
    lines = [list(rows.columns), *rows.values.tolist()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    report = [f"{cells.name}: {len(cells):,} rows, {len(rows)} columns", ""]
    report += ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    if cells.left_out:
        report.append("")
        report += [f"Left out: {name}, because {why}" for name, why in cells.left_out.items()]
    try:
        catalog = read_catalog(
            cells,
            mass_range=mass_range,
            select=select,
            columns=settings,
            errors=errors,
            complete=complete,
        )
        report += ["", f"Ready to fit: {catalog}"]
    except InputError as error:
        report += ["", f"Not ready to fit: {error}"]
    if columns is None:
        report += ["", "A mapping to start from; save it, and give it with --columns FILE:", ""]
        report += [suggest_mapping(cells).rstrip()]
    console.print("\n".join(report), soft_wrap=True)
