"""The HTML report of a fit."""

import json

import numpy as np
import pandas as pd

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc._summary import rounded
from sfpymc._types import PathLike
from sfpymc.analysis import fitted
from sfpymc.analysis.published import Names, published_relations
from sfpymc.analysis.regression import explanations
from sfpymc.analysis.shipped import SHIPPED
from sfpymc.inference.result import Fit
from sfpymc.model.choosing import baseline_name
from sfpymc.plots import adequacy, figures, marks, regression
from sfpymc.plots.page import Block, Blocks, Picture, Preformatted, Section, Verdict, write_page
from sfpymc.plots.report_methods import methods_blocks
from sfpymc.plots.report_results import (
    Cells,
    Overlaid,
    cell,
    cells_of,
    picture_of_mocks,
    results,
    table_of,
)
from sfpymc.plots.style import style

TITLE = "Star formation and gas against stellar mass"
_WORST_SHOWN = 5
_IN_CORNER = 3  # parameters. The time to draw them grows as their square
_FOLDED = ("All values", "Model and priors")


def write_report(
    fit: Fit,
    path: PathLike,
    *,
    summary: pd.DataFrame | None = None,
    title: str | None = None,
    breakdown: pd.DataFrame | None = None,
    published: Names = (),
    redshift: float | None = None,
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
    breakdown : pandas.DataFrame, optional
        A result of `analysis.breakdown`, whose values at chosen covariates are then shown too.
    published : str, PublishedRelation or a sequence of them, optional
        Published relations to draw beside the fit.
    redshift : float, optional
        The galaxies' redshift, for those relations. By default they are nearby.

    Raises
    ------
    InputError
        If the file cannot be written, or a published relation does not apply to the fit.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import report
    >>> fit = analysis.shipped_fit()
    >>> report.write_report(fit, "report.html", title="xGASS")
    """
    summary = analysis.summary(fit) if summary is None else summary
    if breakdown is None and fit.spec is not None and fit.spec.group:
        breakdown = analysis.breakdown(fit)
    overlaid = Overlaid(published_relations(published), redshift)
    if overlaid.relations:
        fitted.require_mass(fit, "a published relation")
    elif redshift is not None:
        raise InputError("The redshift is that of published relations: name some, or leave it out.")
    title = title or _title(fit)
    if not fit.converged:
        title = f"FAILED: {title}"
    with style(), progress_bar("Drawing the report", None):
        blocks: dict[str, Blocks] = {"Data": _data(fit)}
        if fit.regression:
            blocks |= {
                "The relation": lambda: _regression(fit, cells_of(summary)),
                "Does the model fit?": lambda: _adequacy(fit),
            }
        if fit.spec is not None:
            blocks |= results(fit, summary, breakdown, overlaid)
        elif fitted.has_model(fit):  # the population of a user's own model
            caption = "The sequences of your Population."
            blocks["Sequences"] = [Picture(figures.sequences(fit, **overlaid.options), caption)]
        if fitted.has_model(fit):
            blocks |= {
                "Does the model fit?": lambda: _adequacy(fit),
                "Predictive checks": lambda: _checks(fit),
            }
        blocks["The posterior"] = lambda: _corner(fit)
        blocks["All values"] = [
            "Posterior medians, standard deviations and quantiles.",
            rounded(summary),
        ]
        blocks["Models that were tried"] = _choice(fit)
        blocks["Model and priors"] = _model(fit)
        methods = methods_blocks(analysis.methods(fit), overlaid.relations)
        blocks["Methods and references"] = methods + _surveys(fit)
        sections = [
            Section(name, content, folded=name in _FOLDED) for name, content in blocks.items()
        ]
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
    if not any(catalog.units):
        del counts["unit"]
    members = "points" if fit.regression else "galaxies"
    blocks: list[Block] = [
        f"{len(catalog):,} {members} from {catalog.source}{span}.",
        counts.reset_index(),
        *(f"Cut {label}: {count:,} rows removed." for label, count in catalog.cuts.items()),
        *catalog.notes,
        *catalog.sample_remarks(),
    ]
    if len(catalog) > marks.MOST_POINTS:
        blocks.append(f"The figures show about {marks.MOST_POINTS:,} galaxies, taken at random.")
    if fit.spec is None and not fit.regression:
        blocks.append(Picture(figures.data(catalog), "The data."))
    return blocks


def _regression(fit: Fit, cells: Cells) -> list[Block]:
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
    return [*choice, table_of(fit, "fit", rows), " ".join(explanations(fit)), picture]


def _checks(fit: Fit) -> list[Block]:
    """Return the section with mock surveys, if the fit holds its galaxies."""
    if fit.catalog is None:
        return []
    return [
        "Mock surveys have the catalogue's galaxies and gaps, and errors from a regression on it. "
        "On both sides a value below the survey's cut counts as a limit. A difference can come "
        "from that regression as well as from the fitted model, so the verdict does not use them.",
        picture_of_mocks(
            lambda: figures.checks(fit), "The data in black, and the mocks' 95% range."
        ),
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
        Picture(
            figures.residuals(fit),
            "Above, the offsets from the fitted relation. Below, the PITs as normal scores, whose "
            "binned means should be zero. Limits are arrows.",
        ),
    ]
    failed = fit.misfits.query("fails").drop(columns=["all_masses", "fails"])
    failed["misfit"] = list(map(cell, failed["misfit"], failed.pop("error")))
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


def _corner(fit: Fit) -> list[Block]:
    """Return a corner plot of the first parameters, and of the leading variable's if it has one."""
    names = list(fit.quantities())
    if fit.spec is not None:
        leading = f"[{fit.spec.names[fit.spec.leading]}]"
        names.sort(key=lambda name: not name.endswith(leading))
    if not names:
        return []
    caption = "The posterior's 68 and 95% regions. The command sfpymc plot draws other parameters."
    if fit.spec is not None and fit.spec.group:
        caption += " The peak and the slope here are plain averages over the groups."
    return [Picture(figures.corner(fit, quantities=names[:_IN_CORNER]), caption)]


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


def _surveys(fit: Fit) -> list[Block]:
    """Return the credit for the shipped fits' data, if the fit is of those."""
    surveys = (analysis.shipped_fit(name).tree.attrs["survey"] for name in SHIPPED)
    if fit.catalog is not None or fit.tree.attrs.get("survey") not in surveys:
        return []
    return [
        "The shipped fits are of xGASS (Catinella et al. 2018, MNRAS 476, 875) and xCOLD GASS "
        "(Saintonge et al. 2017, ApJS 233, 22)."
    ]
