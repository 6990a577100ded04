"""The values of one fit, or of several side by side, as a LaTeX table."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._files import remove_earlier
from sfpymc._rounding import Rounding, has_error, without_error
from sfpymc.analysis import fitted
from sfpymc.analysis.breakdowns import breakdown
from sfpymc.analysis.gas.roles import PIVOT, lg_to_standard
from sfpymc.analysis.manuscript import tex
from sfpymc.analysis.manuscript.symbols import Heading, Notation
from sfpymc.analysis.overlays import overlay, redshift_covariate
from sfpymc.analysis.published import Names, PublishedRelation, published_relations
from sfpymc.analysis.tables import summary
from sfpymc.catalog import Axis
from sfpymc.inference.result import Fit

_HEADLINES = (
    "x_pivot",
    "lg_peak",
    "local_slope",
    "scatter_up",
    "scatter_down",
    "covariate_slope",
    "calibration_offset",
    "correlation",
    "zero_fraction",
    "quiescent_fraction",
    "seen_share",
    "tdep_H2_gyr",
    "tdep_H2_slope",
)
_SIGNATURE = "% Made with sfpymc. It needs no LaTeX package."
_SIGNATURE_OF_FIRST_RELEASE = r"Quantity & Median and 68\% & 95\% interval \\"
_NUMBERS = ["median", "q025", "q16", "q84", "q975"]
_ABSENT = "--"
_WIDEST_TITLE = 11  # characters on a line
_STEP = 0.01  # dex of mass, on each side of the pivot, for a published relation's slope

type Source = Fit | pd.DataFrame


class _Entry(NamedTuple):
    """One quantity of one fit."""

    names: tuple[str, ...]  # by which a user can choose it
    heading: Heading
    value: str  # the median with its 68% interval
    interval: str  # the 95% one


class _Column(NamedTuple):
    """One fit's quantities."""

    name: str
    entries: list[_Entry]
    usual_rows: Sequence[str]
    fit: Fit | None = None
    note: str = ""  # below the table


def latex_table(
    table: Source | Mapping[str, Source],
    rows: Sequence[str] | None = None,
    *,
    by_group: bool = False,
    published: Names = (),
    redshift: float | None = None,
) -> str:
    """Return a LaTeX table of medians and intervals, with each quantity's symbol and unit.

    Parameters
    ----------
    table : Fit, pandas.DataFrame, or mapping of str to these
        One fit, or several by name, which then stand side by side. A DataFrame is a result of
        `summary` or `Fit.summary`, or some of its rows. It does not know its variables' units.
    rows : sequence of str, optional
        The quantities to show, in order, by their names in the summary: one row, such as
        "lg_peak[SFR]", or all of a kind, such as "lg_peak". A `*` stands for any text, so "*" gives
        every row. "local_slope" is the slope at the pivot, whether a sequence bends or not.
        By default a fit gives its headline values, and a DataFrame all its rows.
    by_group : bool, default False
        Give each group of a fit its own column, after that of the whole sample.
    published : sequence of str or PublishedRelation, optional
        Published star-forming sequences, such as "renzini2015". Each gets a column with its height
        and its slope at 1e10 Msun, in the rows of the first fit's peak and slope.
    redshift : float, optional
        Where to evaluate those, as in `overlay`. By default the galaxies are nearby.

    Returns
    -------
    str
        A `tabular` environment, which needs no LaTeX package. It has the medians with their 68%
        intervals and, for a single fit, the 95% intervals too. Names and labels print as typed.

    Raises
    ------
    InputError
        If there is nothing to show, if no fit has one of the `rows` or has groups to show, or if a
        published relation cannot be compared with the fit's peak.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fits = {name: analysis.shipped_fit(name) for name in ("representative", "extended")}
    >>> text = analysis.latex_table(fits, rows=["local_slope", "tdep_H2_gyr"])
    >>> text.count("Slope")
    3
    """
    sources = table if isinstance(table, Mapping) else {"": table}
    columns = [_column(str(name), source) for name, source in sources.items()]
    if by_group:
        columns = _with_groups(columns)
    if redshift is not None and not published:
        raise InputError("The redshift is that of published relations: name some, or leave it out.")
    columns += [_published(columns, each, redshift) for each in published_relations(published)]
    headings = _chosen(columns, [rows] if isinstance(rows, str) else rows)
    if not headings:
        raise InputError("A table needs at least one fit and one row.")
    cells = _cells(columns, headings)
    titles, *body = (" & ".join(row) for row in zip(*cells, strict=True))
    failures = [column for column in columns if column.fit and not column.fit.converged]
    lines = [
        *(["% FAILED: a fit in this table did not pass its checks."] if failures else []),
        _SIGNATURE,
        rf"\begin{{tabular}}{{l{'c' * (len(cells) - 1)}}}",
        r"\hline",
        rf"{titles} \\",
        r"\hline",
        # The strut keeps one row's lower errors off the next one's upper errors.
        *(rf"\rule{{0pt}}{{2.8ex}}{row} \\" for row in body),
        r"\noalign{\smallskip}\hline",
        *(
            rf"\multicolumn{{{len(cells)}}}{{l}}{{\footnotesize {note}}} \\"
            for note in _notes(columns)
        ),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def remove_stale_table(folder: Path) -> None:
    """Remove the summary.tex of an earlier fit from a folder, unless it is the user's own."""
    for signature in (_SIGNATURE, _SIGNATURE_OF_FIRST_RELEASE):
        remove_earlier(folder, ["summary.tex"], mark=signature)


def _column(name: str, source: Source) -> _Column:
    """Return all the quantities of a fit or of a summary."""
    if isinstance(source, pd.DataFrame):
        return _Column(name, _entries(source, Notation()), ["*"])
    if not isinstance(source, Fit):
        raise InputError(f"A table takes a Fit or a summary, not a {type(source).__name__}.")
    values = summary(source)
    usual_rows: Sequence[str] = _HEADLINES
    if source.spec is None:  # a regression's true predictors are of no interest
        is_nuisance = values["quantity"].str.startswith("x_") & bool(source.regression)
        usual_rows = values["quantity"][~is_nuisance].tolist()
    return _Column(name, _entries(values, Notation.of(source)), usual_rows, source)


def _with_groups(columns: list[_Column]) -> list[_Column]:
    """Return the columns, each followed by those of its fit's groups."""
    found = []
    for column in columns:
        found.append(column)
        if not (column.fit and column.fit.spec and column.fit.spec.group):
            continue
        found[-1] = column._replace(name=column.name or "All")
        notation = Notation.of(column.fit)
        groups = breakdown(column.fit).query("group != ''")
        for group, values in groups.groupby("group", sort=False):
            name = f"{column.name}: {group}" if len(columns) > 1 else str(group)
            found.append(_Column(name, _entries(values, notation), [*_HEADLINES, "share"]))
    if len(found) == len(columns):
        raise InputError("A table by group needs a fit whose model has a group.")
    return found


def _published(
    columns: list[_Column], relation: PublishedRelation, redshift: float | None
) -> _Column:
    """Return a published sequence's height and slope at the pivot, in the first fit's terms."""
    fit = next((column.fit for column in columns if column.fit and column.fit.spec), None)
    if fit is None:  # The parameters of a user's own model may hold at any mass.
        raise InputError("In a table, a published relation needs the Fit of a ModelSpec beside it.")
    both = overlay(fit, relation, redshift=redshift, draws=2)
    if relation.matches != "peak":
        raise InputError(
            f"{relation.label} is to be compared with a fit's {both.statistic}, but the table has "
            "its peak. A figure can show that comparison, and `analysis.overlay` has its numbers."
        )
    own = redshift_covariate(fitted.model_of(fit))
    if own is not None and redshift not in (None, own.reference):
        raise InputError(
            f"The table holds at the fit's reference, {own.name} = {own.reference:g}, and not at "
            f"the redshift {redshift:g}. Leave that out, or compare the two in a figure."
        )
    below, height, above = relation(PIVOT + np.array([-_STEP, 0, _STEP]), both.redshift)
    if np.isnan([below, above]).any():
        raise InputError(f"{relation.label} does not hold at 1e10 Msun, where the table does.")
    values = {
        f"lg_peak[{both.variable}]": height - lg_to_standard(fit)[relation.quantity],
        f"local_slope[{both.variable}]": (above - below) / (2 * _STEP),
    }
    heading = Notation.of(fit).heading
    entries = [_Entry((name,), heading(name), f"${x:z.2f}$", "") for name, x in values.items()]
    facts = f"statistic: {relation.statistic}; IMF: {relation.imf}"
    note = f"{tex.text(relation.label)}, at $z = {both.redshift:.4g}$ ({tex.text(facts)})."
    return _Column(relation.label, entries, _HEADLINES, note=note)


def _entries(values: pd.DataFrame, notation: Notation) -> list[_Entry]:
    """Return the rows of a summary, as LaTeX."""
    if absent := [name for name in ("quantity", *_NUMBERS) if name not in values]:
        raise InputError(f"This table is no summary: it has no column {absent[0]!r}.")
    quantities = values["quantity"].tolist()
    entries = []
    for quantity, numbers in zip(quantities, values[_NUMBERS].to_numpy(float), strict=True):
        as_local = re.sub("^peak_slope(?=\\[)", "local_slope", quantity)
        bends = as_local != quantity and as_local in quantities
        names = (quantity,) if bends else (quantity, as_local)
        entries.append(_Entry(names, notation.heading(quantity, bends=bends), *_numbers(*numbers)))
    return entries


def _numbers(median: float, q025: float, q16: float, q84: float, q975: float) -> tuple[str, str]:
    """Return a median with its 68% interval, and the 95% interval."""
    errors = [error for error in (q84 - median, median - q16) if has_error(median, error)]
    if not errors:
        return tex.text(without_error(median).replace("-", "−")), ""
    rounding = Rounding.of(median, min(errors))
    numbers = (median, q84 - median, median - q16, q025, q975)
    middle, up, down, low, high = map(rounding.digits, numbers)
    power = rf" \times 10^{{{rounding.exponent}}}" if rounding.exponent else ""
    return f"${middle}^{{+{up}}}_{{-{down}}}{power}$", f"$[{low}, {high}]{power}$"


def _chosen(columns: list[_Column], rows: Sequence[str] | None) -> list[Heading]:
    """Return the headings of the rows to show, in order."""
    usual = dict.fromkeys(name for column in columns for name in column.usual_rows)
    headings = []
    for name in usual if rows is None else rows:
        asked = [each for each in columns if rows is not None or name in each.usual_rows]
        found = [heading for column in asked for heading in _matching(column, name)]
        if rows is not None and not found:
            known = (_kind(entry.names[0]) for column in columns for entry in column.entries)
            raise InputError(
                f"There is no row {name!r}. The rows are: {', '.join(dict.fromkeys(known))}."
            )
        headings += found
    return list(dict.fromkeys(headings))


def _kind(quantity: str) -> str:
    """Return a row's name without what it has in brackets."""
    return quantity.partition("[")[0]


def _matching(column: _Column, wanted: str) -> list[Heading]:
    """Return the headings of the entries that a name stands for."""
    pattern = re.compile(".*".join(map(re.escape, re.split(r"\*+", wanted))), re.DOTALL)
    return [
        entry.heading
        for entry in column.entries
        if any(pattern.fullmatch(name) or pattern.fullmatch(_kind(name)) for name in entry.names)
    ]


def _cells(columns: list[_Column], headings: list[Heading]) -> list[list[str]]:
    """Return the table's columns, each with its title first. Empty ones are left out."""
    words, symbols, units = zip(*headings, strict=True)
    cells = [["Quantity", *words], ["Symbol", *symbols], ["Unit", *units]]
    for column in columns:
        found = {entry.heading: entry for entry in column.entries}
        values = [found[each].value if each in found else _ABSENT for each in headings]
        cells.append([_title(column.name), *values])
        if len(columns) == 1:
            cells.append([r"95\% interval", *(found[each].interval for each in headings)])
    return [each for each in cells if any(each[1:])]


def _title(name: str) -> str:
    """Return a column's title. A long one takes several lines, so that the table fits a page."""
    lines = textwrap.wrap(name, _WIDEST_TITLE, break_long_words=False) or ["Value"]
    if len(lines) == 1:
        return tex.text(lines[0])
    stacked = r"\\".join(rf"\strut{{}}{tex.text(line)}" for line in lines)
    return rf"\shortstack{{{stacked}}}"


def _notes(columns: list[_Column]) -> list[str]:
    """Return the lines below the table: where the values hold, and which fits have a fault."""
    fits = {column.name: column.fit for column in columns if column.fit}
    places = {name: _place(fit.spec.axis) for name, fit in fits.items() if fit.spec}
    notes = [r"Medians with 68\% intervals."]
    if len(set(places.values())) == 1:
        notes[0] += f" {places.popitem()[1]}"
    else:
        notes += [f"{tex.text(name)}: {place}" for name, place in places.items() if place]
    for name, fit in fits.items():
        which = f"the fit of {tex.text(name)}" if name else "this fit"
        if fit.spec and fit.spec.covariates:
            references = (f"{each.name} = {each.reference:.4g}" for each in fit.spec.covariates)
            notes.append(f"The covariates of {which} are at {tex.text(', '.join(references))}.")
        if not fit.converged:
            notes.append(f"FAILED: {which} did not pass its checks. Do not use its values.")
        elif fit.adequate is False:
            notes.append(f"The model does not describe all of the data in {which}.")
    return notes + [column.note for column in columns if column.note]


def _place(axis: Axis) -> str:
    """Return the sentence that says at which x the values hold."""
    if axis.is_mass:
        return r"They hold at $M_\star = 10^{10}\,M_\odot$."
    return f"They hold at the pivot of $x$ = {tex.text(axis.label)}." if axis.exists else ""
