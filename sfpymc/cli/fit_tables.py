"""A fit's results by group, at chosen covariates, as statistics, and beside published relations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd
from rich import box
from rich.table import Table

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc.analysis import fitted
from sfpymc.analysis.overlays import checked_overlay
from sfpymc.analysis.published import published_relations
from sfpymc.analysis.quoted import HEADINGS, quoted_statistics
from sfpymc.catalog import Catalog
from sfpymc.cli.common import console, covariate_values
from sfpymc.inference.result import Fit
from sfpymc.model.covariates import offsets_at
from sfpymc.model.spec import ModelSpec

TABLES = ("statistics.csv", "breakdown.csv")
_MOST_GROUPS = 12  # on the screen
_SEQUENCE_TITLES = {
    "peak_slope": "slope",
    "lg_peak": "lg peak",
    "scatter_up": "scatter up",
    "scatter_down": "scatter down",
}
_SAMPLE_TITLES = {
    "share": "share",
    "zero_fraction": "zeros",
    "quiescent_fraction": "quiescent",
    "tdep_H2_gyr": "t_H2 [Gyr]",
    "tdep_HI_gyr": "t_HI [Gyr]",
}

type Cells = dict[str, str]  # each quantity's value and error, as text


@dataclass(frozen=True)
class Request:
    """What the options --at, --published and --redshift ask for."""

    at: tuple[dict[str, float], ...] = ()
    published: tuple[str, ...] = ()
    redshift: float | None = None

    @classmethod
    def of(cls, at: list[str] | None, published: list[str] | None, redshift: float | None) -> Self:
        """Read the options."""
        if redshift is not None and not published:
            raise InputError("--redshift is for a published relation: name one with --published.")
        names = tuple(each.name for each in published_relations(published or ()))
        places = {tuple(covariate_values(text).items()) for text in at or ()}
        return cls(tuple(map(dict, sorted(places))), names, redshift)

    def check(self, spec: ModelSpec, units: dict[str, str], span: tuple[float, float]) -> None:
        """Refuse what a fit of this model, in these units and over this range of x, cannot give."""
        for values in self.at:
            offsets_at(spec.covariates, values)
        for relation in published_relations(self.published):
            checked_overlay(relation, spec, units, span, self.redshift, {})

    def check_before_fitting(self, spec: ModelSpec, catalog: Catalog) -> None:
        """Make that check with the catalogue alone, so that no sampling is wasted."""
        if self.at or self.published:
            units = dict(zip(catalog.variables, catalog.units, strict=True))
            self.check(spec.for_catalog(catalog), units, (catalog.x.min(), catalog.x.max()))


@dataclass(frozen=True)
class Details:
    """The tables that go beside a fit's summary. Each is computed once, for files and screen."""

    fit: Fit
    request: Request = Request()

    @cached_property
    def breakdown(self) -> pd.DataFrame | None:
        """The headline values of each group and at each --at; None if there are neither."""
        if not (self.request.at or analysis.group_names(self.fit)):
            return None
        return analysis.breakdown(self.fit, at=self.request.at)

    def files(self) -> dict[str, pd.DataFrame]:
        """Return the tables by the names of their files."""
        if self.fit.spec is None:
            return {}
        statistics = analysis.statistics_table(self.fit, at=self.request.at)
        tables = zip(TABLES, (statistics, self.breakdown), strict=True)
        return {name: table for name, table in tables if table is not None}

    def write_report(self, path: Path, summary: pd.DataFrame, title: str | None = None) -> None:
        """Write the fit's page, with what was requested."""
        from sfpymc.plots import report

        report.write_report(
            self.fit,
            path,
            summary=summary,
            title=title,
            breakdown=self.breakdown,
            published=self.request.published,
            redshift=self.request.redshift,
        )

    def show_breakdown(self) -> None:
        """Print each group's sequences and depletion times, and those at each --at."""
        if self.breakdown is None:
            return
        shown = self._largest_groups()
        for at, rows in self.breakdown.groupby("at", sort=False):
            samples = {
                group or "whole sample": cells_of(own)
                for group, own in rows.groupby("group", sort=False)
                if group in shown or (at and not group)
            }
            if samples:
                where = fitted.axis(self.fit).at_pivot + (f", with {at}" if at else "")
                title = "Groups" if shown else "Sequences"
                console.print(sequence_table(self.fit, samples, title + where))
                _show_samples(samples)
        if len(shown) < len(analysis.group_names(self.fit)):
            console.print(f"  These are the {len(shown)} largest groups. breakdown.csv has all.")

    def show_statistics(self) -> None:
        """Print the whole population's median and means at the pivot."""
        quoted = quoted_statistics(self.fit)
        title = f"The whole population{fitted.axis(self.fit).at_pivot}"
        table = _table(list(HEADINGS.values()), title)
        for name, row in quoted.rows.items():
            table.add_row(fitted.labels(self.fit).get(name, name), *row.values())
        console.print(table)
        for remark in quoted.remarks:
            console.print(f"  {remark}", soft_wrap=True)
        console.print()

    def show_published(self) -> None:
        """Print how far the fit lies from each published relation."""
        for name in self.request.published:
            both = analysis.overlay(self.fit, name, redshift=self.request.redshift)
            console.print(str(both), soft_wrap=True)
            console.print(f"  {both.relation}", end="\n\n", soft_wrap=True)

    def _largest_groups(self) -> Sequence[str]:
        """Return the groups for which the screen has room."""
        assert self.breakdown is not None
        shares = self.breakdown.query("quantity == 'share' and at == ''")
        return list(shares.nlargest(_MOST_GROUPS, "median")["group"])


def cells_of(summary: pd.DataFrame) -> Cells:
    """Return the rows of a summary as text."""
    rows = summary[["quantity", "median", "sd"]].itertuples(index=False)
    return {quantity: with_error(median, sd) for quantity, median, sd in rows}


def sequence_table(fit: Fit, samples: dict[str, Cells], title: str) -> Table:
    """Return the slope, peak and scatter of each variable, in each of some named samples."""
    spec = fitted.model_of(fit)
    keys = [key for key in _SEQUENCE_TITLES if spec.axis.exists or key != "peak_slope"]
    table = _table([_SEQUENCE_TITLES[key] for key in keys], title)
    for sample, cells in samples.items():
        if len(samples) > 1:
            table.add_row(sample, style="bold")
        for name in spec.names:
            row = {key: cells.get(f"{key}[{name}]", "fixed") for key in keys}
            if local := cells.get(f"local_slope[{name}]"):
                row["peak_slope"] = local
            label = fitted.labels(fit).get(name, name)
            table.add_row(f"  {label}" if len(samples) > 1 else label, *row.values())
    return table


def _show_samples(samples: dict[str, Cells]) -> None:
    """Print each sample's share, passive shares and depletion times, where it has any."""
    keys = [key for key in _SAMPLE_TITLES if any(key in cells for cells in samples.values())]
    if keys:
        table = _table([_SAMPLE_TITLES[key] for key in keys])
        for sample, cells in samples.items():
            table.add_row(sample, *(cells.get(key, "") for key in keys))
        console.print(table)


def _table(headings: list[str], title: str | None = None) -> Table:
    """Return an empty table whose first column names the rows. It is narrow, to fit 80 columns."""
    return Table("", *headings, title=title, box=box.SIMPLE_HEAD, collapse_padding=True)
