"""The HTML report of a fit."""

import json

import numpy as np
import pandas as pd

from sfpymc import analysis
from sfpymc._progress import progress_bar
from sfpymc._rounding import with_error
from sfpymc._summary import rounded
from sfpymc._types import PathLike
from sfpymc.analysis import fitted
from sfpymc.analysis.gas import depletion as gas_curves
from sfpymc.analysis.gas.planes import plane_variables
from sfpymc.analysis.regression import explanations
from sfpymc.analysis.tables import linear_note
from sfpymc.inference.result import Fit
from sfpymc.model.choosing import baseline_name
from sfpymc.model.covariates import EFFECTS, Covariates
from sfpymc.plots import adequacy, figures, marks, regression
from sfpymc.plots.page import Block, Picture, Preformatted, Section, Verdict, write_page
from sfpymc.plots.rotatable import rotatable_plane
from sfpymc.plots.style import style

TITLE = "Star formation and gas against stellar mass"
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
_WORST_SHOWN = 5
_DEPLETION_COLUMNS = {
    "slope": "true slope",
    "slope_apparent": "apparent slope",
    "gyr": "on the sequence [Gyr]",
}


def write_report(
    fit: Fit, path: PathLike, *, summary: pd.DataFrame | None = None, title: str | None = None
) -> None:
    """Write one self-contained HTML page with whatever applies to the fit.

    Parameters
    ----------
    fit : Fit
        Any fit. The page of one that failed its checks is marked as failed.
    path : str or path
        The file to write. An existing one is replaced.
    summary : pandas.DataFrame, optional
        The result of `analysis.summary(fit)`, to save computing it again.
    title : str, optional
        The page's heading. By default it says what was fitted against what.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import report
    >>> fit = analysis.shipped_fit()
    >>> report.write_report(fit, "report.html", title="xGASS")
    """
    summary = analysis.summary(fit) if summary is None else summary
    cells = {row.quantity: _cell(row.median, row.sd) for row in summary.itertuples()}
    title = title or _title(fit)
    if not fit.converged:
        title = f"FAILED: {title}"
    with style(), progress_bar("Drawing the report", None):
        blocks = {"Data": _data(fit)}
        if fit.regression:
            blocks |= {
                "The relation": _regression(fit, cells),
                "Does the model fit?": _adequacy(fit),
            }
        if fit.spec is not None:
            blocks |= {
                "Sequences": _sequences(fit, cells),
                "Splines": _splines(fit),
                "Covariates": _covariates(fit, summary),
                "Correlations": _correlations(fit),
                "What drives what": _drivers(fit),
                "Does the model fit?": _adequacy(fit),
                "The plane": _plane(fit, cells),
                "Two variables": _pair(fit),
                "Depletion times": _depletion(fit, cells),
                "Predictive checks": _checks(fit),
            }
        elif fitted.has_model(fit):  # the population of a user's own model
            blocks |= {
                "Sequences": [Picture(figures.sequences(fit), "The sequences of your Population.")],
                "Does the model fit?": _adequacy(fit),
                "Predictive checks": _checks(fit),
            }
        blocks["All values"] = [
            "Posterior medians, standard deviations and quantiles.",
            rounded(summary),
        ]
        blocks["Models that were tried"] = _choice(fit)
        blocks |= {"Model and priors": _model(fit), "Methods and references": _methods(fit)}
        sections = [Section(name, content) for name, content in blocks.items() if content]
        write_page(path, sections, title=title, verdicts=_verdicts(fit))


def _title(fit: Fit) -> str:
    """Return the heading of a fit's page."""
    if fit.regression and fit.catalog is not None:
        *predictors, y = map(fit.catalog.label, fit.catalog.variables)
        return f"Regression of {y} on {', '.join(predictors)}"
    if fit.spec is None or fit.spec.axis.is_mass:
        return TITLE
    names = ", ".join(_label(fit, name) for name in fit.spec.names)
    axis = fit.spec.axis
    return f"{names} against {axis.label}" if axis.exists else f"The distribution of {names}"


def _label(fit: Fit, name: str) -> str:
    """Return what the page calls a variable."""
    return fitted.labels(fit).get(name, name)


def _verdicts(fit: Fit) -> list[Verdict]:
    """Return the verdict on the sampler, and the one on the model."""
    sampler = Verdict("good", fit.verdict)
    if not fit.converged:
        sampler = Verdict("bad", "FAILED: do not use these results.", fit.problems)
    headline, *details = fit.adequacy.splitlines()
    if fit.adequate is False:
        return [sampler, Verdict("bad", headline, details)]
    is_clean = fit.adequate and not details
    return [sampler, Verdict("good" if is_clean else "warning", headline, details)]


def _data(fit: Fit) -> list[Block]:
    """Return the section on the catalogue: its counts, cuts and notes."""
    catalog = fit.catalog
    if catalog is None:
        return ["This fit holds no catalogue."]
    span = f", {catalog.axis.span(*fitted.mass_range(fit))}" if catalog.axis.exists else ""
    counts = catalog.counts().assign(unit=catalog.units)
    if catalog.labels:
        counts.insert(0, "label", list(map(catalog.label, catalog.variables)))
    blocks: list[Block] = [
        f"{len(catalog):,} galaxies from {catalog.source}{span}.",
        counts.reset_index(),
        *(f"Cut {label}: {count:,} rows removed." for label, count in catalog.cuts.items()),
        *catalog.notes,
    ]
    if len(catalog) > marks.MOST_POINTS:
        blocks.append(f"The figures show about {marks.MOST_POINTS:,} galaxies, taken at random.")
    if fit.spec is None and not fit.regression:
        blocks.append(Picture(figures.data(catalog), "The data."))
    return blocks


def _cell(median: float, sd: float) -> str:
    """Return "median ± sd", on one line."""
    return with_error(median, sd).replace(" ", "\u00a0").replace("-", "−")


def _table(fit: Fit, index: str, rows: dict[str, dict[str, str | None]]) -> pd.DataFrame:
    """Return a table of cells, with the variables' labels, without the columns that no row has."""
    table = pd.DataFrame.from_dict(rows, orient="index").dropna(axis=1, how="all")
    table = table.rename(index=dict(fitted.labels(fit)), columns=dict(fitted.labels(fit)))
    return table.fillna("–").rename_axis(index).reset_index()


def _regression(fit: Fit, cells: dict[str, str]) -> list[Block]:
    """Return the section on a regression's line, and on its inverse and orthogonal ones."""
    columns = [
        name for name in cells if name.partition("[")[0] in ("slope", "intercept", "scatter")
    ]
    kinds = {"y at fixed x": "", "inverse": "inverse_", "orthogonal": "orthogonal_"}
    rows = {
        kind: {name: cells.get(prefix + name) for name in columns}
        for kind, prefix in kinds.items()
        if f"{prefix}intercept" in cells
    }
    caption = "The measurements, with limits as arrows, and the relation between the true values."
    if len(columns) > 3:
        caption += " In each panel, y is adjusted to the means of the other predictors."
    choice = [fit.choice] if fit.choice else []
    picture = Picture(regression.line(fit), caption)
    return [*choice, _table(fit, "fit", rows), " ".join(explanations(fit)), picture]


def _sequences(fit: Fit, cells: dict[str, str]) -> list[Block]:
    """Return the section on the sequences. `cells` holds each quantity's formatted value."""
    spec = fitted.model_of(fit)
    low, high = fitted.mass_range(fit)
    rows = {
        name: {
            label: cells.get(f"{key}[{name}]", cells.get(key))
            for key, label in _SEQUENCE_COLUMNS.items()
        }
        for name in spec.names
    }
    text = f"True values{spec.axis.at_pivot}, with errors and limits accounted for."
    for name in spec.chosen("bending"):
        rows[name]["slope"] = cells.get(f"local_slope[{name}]")
        text += f" The sequence of {name} bends, so its slope is the local one."
    for name in spec.linear:
        rows[name]["zero fraction"] = None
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
    choice = [fit.choice] if fit.choice else []
    picture = Picture(figures.sequences(fit), caption)
    if seen := analysis.visibility(fit):
        text += f" {seen}"
    return [*choice, text, _table(fit, "variable", rows), *_quiescent(fit, cells), picture]


def _quiescent(fit: Fit, cells: dict[str, str]) -> list[Block]:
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
        _table(fit, spec.second, rows),
    ]


def _splines(fit: Fit) -> list[Block]:
    """Return the section on the splines, if the model has any."""
    if not fitted.model_of(fit).has_spline:
        return []
    caption = (
        "The local slope and the scatter, with 95% bands. Triangles mark the knots. The list of "
        "all values has the numbers at those knots."
    )
    return [Picture(figures.slopes_and_scatters(fit), caption)]


def _covariates(fit: Fit, summary: pd.DataFrame) -> list[Block]:
    """Return each covariate's effects and its figure."""
    spec = fitted.model_of(fit)
    if not spec.covariates:
        return []
    terms = [term for term in spec.all_terms if isinstance(term, Covariates)]
    changed = {EFFECTS[term.affected].slope: term.changed for term in terms}
    rows: dict[str, dict[str, str | None]] = {
        row.quantity: {"changes": changed[name], "by": _cell(row.median, row.sd)}
        for row in summary.itertuples()
        if (name := row.quantity.partition("[")[0]) in changed
    }
    text = "Each effect is the change of one parameter for each unit of a covariate."
    if any(each.redshift and "peak" in each.affects for each in spec.covariates):
        text += " For a redshift, covariate_slope is the exponent of 1 + z."
    blocks: list[Block] = [text, _table(fit, "effect", rows)]
    if fit.catalog is not None:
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
        rows[row.variable][row.other] = _cell(row.median, row.sd)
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
        _table(fit, "slope of", rows),
    ]


def _correlations(fit: Fit) -> list[Block]:
    """Return the table of correlations, if they are too many to take in from the list of values."""
    if len(fitted.model_of(fit).names) <= 3:
        return []
    axis = fitted.axis(fit)
    fixed = f", at fixed {axis.noun}" if axis.exists else ""
    caption = f"The correlations of the true values' normal scores{fixed}."
    return [Picture(figures.correlations(fit), caption)]


def _plane(fit: Fit, cells: dict[str, str]) -> list[Block]:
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
    return [Picture(figures.pair(fit, x=x, y=y, lg_mass=lg_mass), caption)]


def _depletion(fit: Fit, cells: dict[str, str]) -> list[Block]:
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
        _table(fit, "gas", rows),
        Picture(
            figures.depletion_times(fit),
            "Points with bars are binned means of the data, lines those of a mock survey, "
            "and bands are 95% intervals.",
        ),
    ]
    if "H2" in gases:
        blocks += [
            f"Near the sequence, t(H2) ∝ M*^β · SFR^α with α = {cells['power_law_alpha']} and "
            f"β = {cells['power_law_beta']}. The broken line has α1 = {cells['alpha_1']} and "
            f"α2 = {cells['alpha_2']}; only a sample rich in starbursts constrains α2.",
            Picture(figures.broken_line(fit), "The inset shows the posterior of α1."),
        ]
    return blocks


def _checks(fit: Fit) -> list[Block]:
    """Return the section with mock surveys, if the fit holds its galaxies."""
    if fit.catalog is None:
        return []
    return [
        "Mock surveys have the catalogue's galaxies and gaps, and errors from a regression on it. "
        "On both sides a value below the survey's cut counts as a limit. A difference can come "
        "from that regression as well as from the fitted model, so the verdict does not use them.",
        Picture(figures.checks(fit), "The data in black, and the mocks' 95% range."),
    ]


def _adequacy(fit: Fit) -> list[Block]:
    """Return the section behind the verdict on the model, if there is one."""
    if fit.pits is None or fit.misfits is None:
        return []
    axis = fitted.axis(fit)
    everywhere = f", at every {axis.noun}" if axis.exists else ""
    caption = "The PITs."
    if axis.exists:
        caption = (
            "Above, the PITs. Below, the shares of galaxies under the model's 16th, 50th and 84th "
            "percentiles."
        )
    blocks: list[Block] = [
        "An entry's probability integral transform (PIT) is the probability that the survey would "
        "have measured less, given that galaxy's own errors and a fit to the other galaxies. "
        f"Under the right model the PITs are uniform from 0 to 1{everywhere}.",
        Picture(
            adequacy.pits(fit),
            f"{caption} Blue bands show what chance allows. A variable that fails is orange.",
        ),
    ]
    failed = fit.misfits.query("fails").drop(columns=["all_masses", "fails"])
    ends = {"lg_mass_low": f"{axis.label} from", "lg_mass_high": "to"}
    failed = failed.round(dict.fromkeys(failed, 2) | dict.fromkeys(ends, axis.decimals(2)))
    failed = failed.rename(columns=ends) if axis.exists else failed.drop(columns=list(ends))
    if len(failed):
        blocks += [
            "These tests failed. Degree 1 is a shift, or a correlation with the other variable. "
            "Degree 2 is the scatter, and the higher ones are the shape.",
            failed,
        ]
    worst = fit.pits.nsmallest(_WORST_SHOWN, "chance")
    worst["variable"] = [_label(fit, name) for name in worst["variable"]]
    worst["chance"] = worst["chance"].map("{:.1g}".format)
    return [
        *blocks,
        "These entries fit worst. The chance is that of one so far out in either tail. Among "
        f"{len(fit.pits):,} entries, the smallest should be about {1 / len(fit.pits):.1g}.",
        worst.drop(columns=["given", "pit_low", "pit_high"]).rename(columns={"x": axis.label}),
    ]


def _choice(fit: Fit) -> list[Block]:
    """Return the section on the models that were tried, if none was named."""
    if fit.choice is None:
        return []
    baseline = "the simplest" if fit.regression else baseline_name(fitted.model_of(fit))
    return [
        f"The gain is a model's log evidence less that of {baseline}, and the margin "
        "is the gain that it needed. The model with the most gain to spare was chosen. "
        "The tables' main values have intervals that allow for the others, each by "
        "its probability. The figures show the chosen model alone.",
        fit.candidates[["gain", "margin", "probability", "model"]].round(
            {"gain": 1, "margin": 1, "probability": 2}
        ),
    ]


def _model(fit: Fit) -> list[Block]:
    """Return the section on the model, the sampler and the versions of the libraries."""
    attrs = fit.tree.attrs
    sizes = fit.posterior.sizes
    versions = ", ".join(
        f"{name} {number}" for name, number in json.loads(attrs["versions"]).items()
    )
    diagnostics = {
        name: f"{value:.4g}" if isinstance(value, float) else str(value)
        for name, value in fit.diagnostics.items()
        if np.isscalar(value)
    }
    return [
        Preformatted(attrs["model"]),
        f"{sizes['chain']} chains of {sizes['draw']} draws by {attrs['sampler']}, "
        f"seed {attrs['seed']}.",
        *([pd.DataFrame([diagnostics])] if diagnostics else []),
        f"Versions: {versions}.",
    ]


def _methods(fit: Fit) -> list[Block]:
    """Return the paragraph on the methods, with the works to cite."""
    surveys = "Cite the surveys that your catalogue comes from too."
    if fit.catalog is None:
        surveys += (
            " For the shipped fits, these are xGASS (Catinella et al. 2018, MNRAS 476, 875) and "
            "xCOLD GASS (Saintonge et al. 2017, ApJS 233, 22)."
        )
    paragraph = analysis.methods(fit)
    return [
        paragraph.text,
        f"That is a draft for a paper. It follows in LaTeX, with its BibTeX entries. {surveys}",
        Preformatted(paragraph.latex, wrapped=True),
        Preformatted(paragraph.bibtex),
    ]
