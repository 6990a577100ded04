"""The sections of a report that say what a model of galaxies found, and their tables' cells."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc.analysis import fitted
from sfpymc.analysis.gas import depletion as gas_curves
from sfpymc.analysis.gas.planes import plane_variables
from sfpymc.analysis.published import PublishedRelation
from sfpymc.analysis.quoted import quoted_statistics
from sfpymc.analysis.tables import linear_note
from sfpymc.inference.result import Fit
from sfpymc.model.covariates import EFFECTS, Covariates
from sfpymc.model.spec import ModelSpec
from sfpymc.plots import figures
from sfpymc.plots.page import Block, Blocks, Picture
from sfpymc.plots.rotatable import rotatable_plane

type Cells = dict[str, str]  # each quantity's value and error, as text

_MOST_GROUPS_DRAWN = 8
_SEQUENCE_COLUMNS = {
    "lg_peak": "lg peak",
    "peak_slope": "slope",
    "scatter_up": "scatter up [dex]",
    "scatter_down": "scatter down [dex]",
    "outlier_fraction": "outliers",
    "zero_fraction": "zero fraction",
}
_QUIESCENT_COLUMNS = {
    "quiescent_lg_peak": "lg peak",
    "quiescent_peak_slope": "slope",
    "quiescent_scatter": "scatter [dex]",
}
_DEPLETION_COLUMNS = {
    "slope": "true slope",
    "slope_apparent": "apparent slope",
    "gyr": "on the sequence [Gyr]",
}
_SAMPLE_COLUMNS = {
    "share": "share",
    "zero_fraction": "zero fraction",
    "quiescent_fraction": "quiescent fraction",
    "tdep_H2_gyr": "t(H2) [Gyr]",
    "tdep_H2_slope": "its slope",
    "tdep_HI_gyr": "t(HI) [Gyr]",
}


class Overlaid(NamedTuple):
    """The published relations to draw, and the redshift at which to draw them."""

    relations: Sequence[PublishedRelation]
    redshift: float | None

    def only(self, *quantities: str) -> "Overlaid":
        """Return those of the relations that give one of some quantities."""
        return self._replace(relations=[x for x in self.relations if x.quantity in quantities])

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that make a figure draw them."""
        return {"published": self.relations, "redshift": self.redshift} if self.relations else {}

    def comparisons(self, fit: Fit) -> list[str]:
        """Return a paragraph for each: how far the fit lies from it, and what it is."""
        return [
            f"{analysis.overlay(fit, relation, redshift=self.redshift)} {relation}"
            for relation in self.relations
        ]


def results(
    fit: Fit, summary: pd.DataFrame, breakdown: pd.DataFrame | None, overlaid: Overlaid
) -> dict[str, Blocks]:
    """Return the sections by their titles. One that does not apply is empty."""
    cells = cells_of(summary)
    return {
        "Sequences": lambda: _sequences(fit, cells, overlaid.only("sfr", "atomic", "molecular")),
        "Groups": lambda: _groups(fit, breakdown),
        "Covariates": lambda: _covariates(fit, summary, breakdown),
        "Splines": lambda: _splines(fit),
        "Medians and means": lambda: _statistics(fit),
        "Correlations": lambda: _correlations(fit),
        "What drives what": lambda: _drivers(fit),
        "The plane": lambda: _plane(fit, cells),
        "Two variables": lambda: _pair(fit),
        "Depletion times": lambda: _depletion(fit, cells, overlaid.only("depletion")),
    }


def cell(median: float, sd: float) -> str:
    """Return "median ± sd", on one line."""
    return _typeset(with_error(median, sd))


def _typeset(text: str) -> str:
    """Return a cell's text with true minus signs, and with spaces at which no line breaks."""
    return text.replace(" ", "\u00a0").replace("-", "−")


def cells_of(summary: pd.DataFrame) -> Cells:
    """Return each quantity of a summary as a cell."""
    return {row.quantity: cell(row.median, row.sd) for row in summary.itertuples()}


def table_of(fit: Fit, index: str, rows: dict[str, dict[str, str | None]]) -> pd.DataFrame:
    """Return a table of cells, with the variables' labels, without the columns that no row has."""
    table = pd.DataFrame.from_dict(rows, orient="index").dropna(axis=1, how="all")
    table = table.rename(index=dict(fitted.labels(fit)), columns=dict(fitted.labels(fit)))
    return table.fillna("–").rename_axis(index).reset_index()


def picture_of_mocks(draw: Callable[[], Figure], caption: str) -> Block:
    """Return a figure that needs mocks or, if the fit gives none, a sentence that says why."""
    try:
        return Picture(draw(), caption)
    except InputError as reason:
        return f"This figure is left out, because it needs mocks. {reason}"


def _sequences(fit: Fit, cells: Cells, overlaid: Overlaid) -> list[Block]:
    """Return the section on the sequences."""
    spec = fitted.model_of(fit)
    low, high = fitted.mass_range(fit)
    rows = {name: _sequence_row(spec, cells, name) for name in spec.names}
    text = f"True values{spec.axis.at_pivot}, with errors and limits accounted for."
    for name in spec.chosen("bending"):
        text += f" The sequence of {name} bends, so its slope is the local one."
    if spec.linear:
        text += f" {linear_note(spec.linear)}"
    if spec.group:
        text += " They are for the whole sample, with all its groups together."
    if spec.covariates:
        text += " Covariates are at their reference values."
    if not low <= spec.axis.pivot <= high:
        text += " That lies outside the data, so they are extrapolated."
    caption = "Each sequence with its 95% band, and the scatter of the main component (dashed)."
    if spec.quiescent:
        caption += f" The {spec.second} population is pink, and the last panel gives its share."
        described = (
            "table, the plane and the true depletion times describe"
            if spec.axis.is_mass
            else "table describes"
        )
        caption += f" The first {described} the main population alone."
    if seen := analysis.visibility(fit):
        text += f" {seen}"
    choice = [fit.choice] if fit.choice else []
    return [
        *choice,
        text,
        table_of(fit, "variable", rows),
        *_quiescent(fit, cells),
        Picture(figures.sequences(fit, **overlaid.options), caption),
        *overlaid.comparisons(fit),
    ]


def _sequence_row(spec: ModelSpec, cells: Cells, name: str) -> dict[str, str | None]:
    """Return one variable's cells by their columns. A bending sequence has its local slope."""
    row = {
        label: cells.get(f"{key}[{name}]", cells.get(key))
        for key, label in _SEQUENCE_COLUMNS.items()
    }
    if name in spec.chosen("bending"):
        row["slope"] = cells.get(f"local_slope[{name}]")
    if name in spec.linear:
        row["zero fraction"] = None
    return row


def _quiescent(fit: Fit, cells: Cells) -> list[Block]:
    """Return the quiescent population's share and sequences, if the model has one."""
    if "quiescent_fraction" not in cells:
        return []
    spec = fitted.model_of(fit)
    rows = {
        name: {label: cells.get(f"{key}[{name}]") for key, label in _QUIESCENT_COLUMNS.items()}
        for name in spec.names
    }
    share = "the quiescent fraction" if spec.axis.is_mass else "the second population's share"
    return [
        f"There, {share} is {cells['quiescent_fraction']}. Those galaxies have these sequences:",
        table_of(fit, spec.second, rows),
    ]


def _groups(fit: Fit, breakdown: pd.DataFrame | None) -> list[Block]:
    """Return each group's values and figures, if the model has groups."""
    spec = fitted.model_of(fit)
    if breakdown is None or not spec.group:
        return []
    at_references = breakdown[(breakdown["at"] == "") & (breakdown["group"] != "")]
    shares = at_references[at_references["quantity"] == "share"]
    largest = set(shares.nlargest(_MOST_GROUPS_DRAWN, "median")["group"])
    drawn = [name for name in shares["group"] if name in largest]
    whose = "Each group's" if len(drawn) == len(shares) else f"The {len(drawn)} largest groups'"
    return [
        f"The galaxies are grouped by {spec.group}. These are true values{spec.axis.at_pivot}, "
        "where each group has the given share of the sample.",
        *_sample_tables(fit, at_references, spec.group),
        Picture(figures.sequences(fit, groups=drawn), f"{whose} sequences, with 95% bands."),
    ]


def _sample_tables(fit: Fit, breakdown: pd.DataFrame, index: str) -> list[Block]:
    """Return some rows of a breakdown as tables: of shares and times, and of the sequences."""
    spec = fitted.model_of(fit)
    samples = {
        (f"{at}, {spec.group}={group}" if at and group else at or group): cells_of(rows)
        for (at, group), rows in breakdown.groupby(["at", "group"], sort=False)
    }
    overall = {
        sample: {label: cells.get(key) for key, label in _SAMPLE_COLUMNS.items()}
        for sample, cells in samples.items()
    }
    sequences = [
        {"variable": fitted.labels(fit).get(name, name), index: sample}
        | _sequence_row(spec, cells, name)
        for name in spec.names
        for sample, cells in samples.items()
    ]
    tables = [
        table_of(fit, index, overall),
        pd.DataFrame(sequences).drop(columns="zero fraction").dropna(axis=1, how="all"),
    ]
    return [table for table in tables if len(table.columns) > 1]


def _statistics(fit: Fit) -> list[Block]:
    """Return the section on the whole population's median and means."""
    axis = fitted.axis(fit)
    quoted = quoted_statistics(fit)
    rows: dict[str, dict[str, str | None]] = {
        name: {heading: _typeset(text) for heading, text in row.items()}
        for name, row in quoted.rows.items()
    }
    text = (
        f"Papers quote several statistics, which differ. These are of true values{axis.at_pivot}. "
        "Unlike the peak, which is the main population's, they are of all galaxies."
    )
    blocks: list[Block] = [" ".join([text, *quoted.remarks]), table_of(fit, "variable", rows)]
    if axis.exists:
        per_mass = axis.is_mass and not fitted.model_of(fit).linear
        caption = "These and the peak" + (", for each unit of stellar mass" if per_mass else "")
        figure = figures.statistics(fit, per_mass=per_mass, show_data=False)
        blocks.append(Picture(figure, f"{caption}, with 95% bands."))
    return blocks


def _splines(fit: Fit) -> list[Block]:
    """Return the section on the splines, if the model has any."""
    if not fitted.model_of(fit).has_spline:
        return []
    caption = (
        "The local slope and the scatter, with 95% bands. Triangles mark the knots. The list of "
        "all values has the numbers at those knots."
    )
    return [Picture(figures.slopes_and_scatters(fit), caption)]


def _covariates(fit: Fit, summary: pd.DataFrame, breakdown: pd.DataFrame | None) -> list[Block]:
    """Return each covariate's effects and its figure."""
    spec = fitted.model_of(fit)
    if not spec.covariates:
        return []
    terms = [term for term in spec.all_terms if isinstance(term, Covariates)]
    changed = {EFFECTS[term.affected].slope: term.changed for term in terms}
    rows: dict[str, dict[str, str | None]] = {
        row.quantity: {"changes": changed[name], "by": cell(row.median, row.sd)}
        for row in summary.itertuples()
        if (name := row.quantity.partition("[")[0]) in changed
    }
    text = "Each effect is the change of one parameter for each unit of a covariate."
    if any(each.redshift and "peak" in each.affects for each in spec.covariates):
        text += " For a redshift, covariate_slope is the exponent of 1 + z."
    references = ", ".join(f"{each.name} = {each.reference:g}" for each in spec.covariates)
    text += f" The other tables hold at the references, {references}."
    blocks: list[Block] = [text, table_of(fit, "effect", rows)]
    if breakdown is not None and (is_chosen := breakdown["at"] != "").any():
        blocks.append(f"These are the true values{spec.axis.at_pivot} at the chosen covariates.")
        blocks += _sample_tables(fit, breakdown[is_chosen], "at")
    if fit.catalog is not None:
        if any("peak" in each.affects for each in spec.covariates):
            caption = "How each sequence moves with a covariate, beside the galaxies' offsets."
            blocks.append(Picture(figures.covariate_slopes(fit), caption))
        for each in spec.covariates:
            caption = f"The main population at three values of {each.name}, with 95% bands."
            blocks.append(Picture(figures.covariate(fit, each.name), caption))
    return blocks


def _drivers(fit: Fit) -> list[Block]:
    """Return the partial correlations and slopes, if the fit has three variables or more."""
    names = fitted.model_of(fit).names
    if len(names) < 3:
        return []
    rows: dict[str, dict[str, str | None]] = {name: dict.fromkeys(names) for name in names}
    for row in analysis.partial_slopes(fit, draws=400).itertuples():
        rows[row.variable][row.other] = cell(row.median, row.sd)
    axis = fitted.axis(fit)
    x = f"{axis.noun} and " if axis.exists else ""
    caption = (
        f"Partial correlations: each pair's, with {x}all other variables held fixed. "
        "A pair that is related only through the others has none."
    )
    return [
        Picture(figures.correlations(fit, partial=True), caption),
        "Each row gives one variable's slopes on all the others together: d lg y / d lg x, for the "
        f"main population's true values{axis.at_pivot}. A variable on a linear scale enters as it "
        "is, in its own unit.",
        table_of(fit, "slope of", rows),
    ]


def _correlations(fit: Fit) -> list[Block]:
    """Return the table of correlations, if they are too many to take in from the list of values."""
    if len(fitted.model_of(fit).names) <= 3:
        return []
    axis = fitted.axis(fit)
    fixed = f", at fixed {axis.noun}" if axis.exists else ""
    caption = f"The correlations of the true values' normal scores{fixed}."
    return [Picture(figures.correlations(fit), caption)]


def _plane(fit: Fit, cells: Cells) -> list[Block]:
    """Return the section on the plane, if the fit has one."""
    names = plane_variables(fit)
    if not names:
        return []
    surfaces = analysis.isosurfaces(fit)
    normal = ", ".join(f"{cells[f'plane_normal[{name}]']} ({name})" for name in names)
    return [
        f"In offsets from the sequences, the plane's normal is {normal}. Its rms thickness is "
        f"{cells['plane_thickness']} dex. From lg M* = 9.5 to 10.5 it turns by "
        f"{cells['plane_tilt_per_dex']} degrees.",
        Picture(
            figures.plane(fit, surfaces=surfaces),
            "The surfaces that hold 10, 50 and 90% of the true non-zero population at 1e10 Msun.",
        ),
        "Drag the plane to turn it. The points are the galaxies detected in all three.",
        rotatable_plane(fit, surfaces),
    ]


def _pair(fit: Fit) -> list[Block]:
    """Return the figure of two variables: SFR against molecular gas, if the fit has them."""
    spec = fitted.model_of(fit)
    low, high = fitted.mass_range(fit)
    if len(spec.names) < 2:
        return []
    y = spec.roles.get("sfr", spec.names[0])
    x = next(name for name in (spec.roles.get("molecular"), *spec.names) if name and name != y)
    lg_mass = spec.axis.pivot
    if not low <= lg_mass <= high:
        middle = float(np.median(fitted.fitted_survey(fit).mass_quantiles))
        lg_mass = round(middle, spec.axis.decimals(1))
    caption = (
        "Contours hold 68 and 95% of the true non-zero population, and of the mock galaxies "
        "detected in both variables. The marginals are fractions of all entries, limits included."
    )
    return [picture_of_mocks(lambda: figures.pair(fit, x=x, y=y, lg_mass=lg_mass), caption)]


def _depletion(fit: Fit, cells: Cells, overlaid: Overlaid) -> list[Block]:
    """Return the section on depletion times, if the fit has any."""
    if not (gases := gas_curves.gases(fit)):
        return []
    rows = {
        gas: {label: cells.get(f"tdep_{gas}_{key}") for key, label in _DEPLETION_COLUMNS.items()}
        for gas in gases
    }
    blocks: list[Block] = [
        "The slope of lg t against Δlg SFR. The true one holds within 0.5 dex of the sequence at "
        "1e10 Msun. The apparent one is by least squares on all detections.",
        table_of(fit, "gas", rows),
        Picture(
            figures.depletion_times(fit, **overlaid.options),
            "Points with bars are binned means of the data, lines those of a mock survey, "
            "and bands are 95% intervals.",
        ),
        *overlaid.comparisons(fit),
    ]
    if "H2" in gases:
        blocks += [
            f"Near the sequence, t(H2) ∝ M*^β · SFR^α with α = {cells['power_law_alpha']} and "
            f"β = {cells['power_law_beta']}. The broken line has α1 = {cells['alpha_1']} and "
            f"α2 = {cells['alpha_2']}; only a sample rich in starbursts constrains α2.",
            Picture(figures.broken_line(fit), "The inset shows the posterior of α1."),
        ]
    return blocks
