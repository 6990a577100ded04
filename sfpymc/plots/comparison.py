"""Figures and the report of a comparison of models."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sfpymc._errors import InputError
from sfpymc._types import Floats, PathLike
from sfpymc.inference.comparison.ranking import Comparison
from sfpymc.plots.page import Picture, Section, Verdict, write_page
from sfpymc.plots.style import PALETTE, figure_grid, literal, style, wrapped_shape

_MOST_PANELS = 40


def ranking(comparison: Comparison) -> Figure:
    """Draw each model's elpd less the best one's, with one and two standard errors.

    The elpd is the leave-one-out expected log predictive density.

    Parameters
    ----------
    comparison : sfpymc.inference.Comparison
        The result of `sf.compare`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> from sfpymc.plots import comparison as plots
    >>> def fit_mean(prior_mean):
    ...     with pm.Model() as model:
    ...         mean = pm.Normal("mean", pm.Data("prior_mean", prior_mean), 0.2)
    ...         pm.Normal("y", mean, observed=[0.2, 0.9, 1.1, 1.8])
    ...     return sf.fit(model, seed=1)
    >>> comparison = sf.compare({"far": fit_mean(4.0), "near": fit_mean(1.0)})
    >>> figure = plots.ranking(comparison)
    """
    table = comparison.table
    with style():
        figure = Figure(figsize=(6.4, 1.2 + 0.35 * len(table)), layout="constrained")
        axes = figure.subplots()
        axes.axvline(0, color="0.7", linewidth=0.8)
        unreliable = (table["high_k"] > 0) | ~table["converged"]
        for y, row in table.iterrows():
            colour = PALETTE[3 if unreliable[y] else 0]
            for errors, width in ((2, 0.8), (1, 2.5)):
                axes.errorbar(row["elpd_diff"], y, xerr=errors * row["dse"], c=colour, lw=width)
            axes.plot(row["elpd_diff"], y, "o", color=colour)
        labels = table["model"].map(literal) + np.where(unreliable, " (unreliable)", "")
        axes.set_yticks(table.index, labels)
        axes.set(ylim=(len(table) - 0.5, -0.5), xlabel="elpd relative to the best model")
    return figure


def galaxies(comparison: Comparison, model: str | None = None) -> Figure:
    """Draw how much better the best model predicts each galaxy, against its mass and each value.

    Triangles are limits. The three galaxies that matter most are named.

    Parameters
    ----------
    comparison : sfpymc.inference.Comparison
        The result of `sf.compare`.
    model : str, optional
        The model to set against the best. By default the second best.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> from sfpymc.plots import comparison as plots
    >>> def fit_mean(prior_mean):
    ...     with pm.Model() as model:
    ...         mean = pm.Normal("mean", pm.Data("prior_mean", prior_mean), 0.2)
    ...         pm.Normal("y", mean, observed=[0.2, 0.9, 1.1, 1.8])
    ...     return sf.fit(model, seed=1)
    >>> comparison = sf.compare({"far": fit_mean(4.0), "near": fit_mean(1.0)})
    >>> figure = plots.galaxies(comparison)
    """
    gain = comparison.differences(model)
    drivers = comparison.drivers(model, count=3)
    best, other = map(literal, (comparison.ranking[0], model or comparison.ranking[1]))
    table = comparison.galaxies
    # Each variable has a column l_NAME, which holds the sign of a limit.
    names = [name for name in drivers if name in ("lgMstar", "x") or f"l_{name}" in drivers] or [
        "ID"
    ]
    with style():
        rows, columns = wrapped_shape(len(names))
        figure = Figure(figsize=(0.8 + 2.7 * columns, 0.6 + 2.6 * rows), layout="constrained")
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for unused in panels[len(names) :]:
            unused.remove()
        for axes, name in zip(panels, names, strict=False):
            signs = table.get(f"l_{name}", pd.Series("", table.index))
            is_positive = f"l_{name}" in table and name not in comparison.linear
            x = table[name].where(table[name] > 0) if is_positive else table[name]
            axes.axhline(0, color="0.7", linewidth=0.8)
            for sign, marker, colour in (("", "o", 0), ("<", "<", 1), (">", ">", 2)):
                shown = signs == sign
                axes.plot(x[shown], gain[shown], marker, ms=3, alpha=0.6, mew=0, c=PALETTE[colour])
            for row, label in drivers["ID"].items():
                options = {"xytext": (3, 2), "textcoords": "offset points", "fontsize": "x-small"}
                axes.annotate(literal(label), (x[row], gain[row]), **options)
            axes.margins(y=0.1)
            axes.set(
                xlabel=literal(comparison.labels.get(name, name)),
                xscale="log" if is_positive else "linear",
            )
        for first in panels[::columns]:
            first.set_ylabel("elpd difference")
        figure.suptitle(f"Above 0, {best} predicts a galaxy better than {other} does")
    return figure


def posteriors(
    draws: Mapping[str, Mapping[str, Floats]], quantities: Sequence[str] | None = None
) -> Figure:
    """Overlay the fits' posteriors, with a panel for each quantity.

    Parameters
    ----------
    draws : mapping of str to mapping of str to ndarray
        Each fit's `Fit.quantities()` by the fit's name, as in `Comparison.posteriors`.
    quantities : sequence of str, optional
        The quantities to show. By default those that two fits or more have, up to 40.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If none of the fits has one of the quantities.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import comparison as plots
    >>> names = ["representative", "extended"]
    >>> draws = {name: analysis.shipped_fit(name).quantities() for name in names}
    >>> figure = plots.posteriors(draws, ["peak_slope[SFR]", "peak_slope[MH2]"])
    """
    known = pd.Series([name for each in draws.values() for name in each])
    if quantities is None:
        shared = list(known[known.duplicated(keep=False)])
        quantities = list(dict.fromkeys(shared or known))[:_MOST_PANELS]
    unknown = [name for name in quantities if name not in known.values]
    if unknown:
        raise InputError(f"None of the fits has the quantity {unknown[0]!r}.")
    columns = min(len(quantities), 3 if len(quantities) < 10 else 6)
    rows = math.ceil(len(quantities) / columns)
    colours = [PALETTE[i % len(PALETTE)] for i in range(len(draws))]
    with style():
        legend_height = 0.25 * math.ceil(len(draws) / 4)
        width = max(2.1, 4.0 / columns)
        figure, grid = figure_grid(
            rows, columns, width=width, height=1.7, left=0.2, above=legend_height
        )
        for unused in grid.flat[len(quantities) :]:
            unused.remove()
        for axes, name in zip(grid.flat, quantities, strict=False):
            axes.set(xlabel=literal(name), yticks=[])
            axes.locator_params("x", nbins=3)
            axes.spines[["left", "top", "right"]].set_visible(False)
            for each, colour in zip(draws.values(), colours, strict=True):
                if name in each:
                    values = np.ravel(each[name])
                    low, high = np.quantile(values, [0.002, 0.995])
                    edges = np.linspace(low, high, 26)
                    heights = np.histogram(values, edges)[0] / np.diff(edges) / len(values)
                    axes.stairs(heights, edges, fill=True, facecolor=(colour, 0.25))
                    axes.stairs(heights, edges, color=colour)
        handles = [Patch(facecolor=(colour, 0.25), edgecolor=colour) for colour in colours]
        labels = list(map(literal, draws))
        figure.legend(handles, labels, loc="upper center", ncols=4, frameon=False)
    return figure


def write_report(
    comparison: Comparison, path: PathLike, *, sensitivity: pd.DataFrame | None = None
) -> None:
    """Write a comparison's verdict, tables and figures as one HTML page.

    Parameters
    ----------
    comparison : sfpymc.inference.Comparison
        The result of `sf.compare`.
    path : str or path
        The file to write. An existing one is replaced.
    sensitivity : pandas.DataFrame, optional
        A table from `sf.inference.prior_sensitivity`, to show in a further section.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> from sfpymc.plots import comparison as plots
    >>> def fit_mean(prior_mean):
    ...     with pm.Model() as model:
    ...         mean = pm.Normal("mean", pm.Data("prior_mean", prior_mean), 0.2)
    ...         pm.Normal("y", mean, observed=[0.2, 0.9, 1.1, 1.8])
    ...     return sf.fit(model, seed=1)
    >>> comparison = sf.compare({"far": fit_mean(4.0), "near": fit_mean(1.0)})
    >>> plots.write_report(comparison, "comparison.html")
    """
    best, second = comparison.ranking[:2]
    leaders = {name: comparison.posteriors[name] for name in (best, second)}
    about = "Leave-one-out predictive accuracy (elpd), with one and two standard errors."
    sections = [
        Section("Ranking", [comparison.table, Picture(ranking(comparison), about)]),
        Section(
            f"The galaxies that set {best} apart from {second}",
            [Picture(galaxies(comparison), "Triangles are limits."), comparison.drivers()],
        ),
        Section("Posteriors", [Picture(posteriors(leaders), "The two leading models.")]),
    ]
    if sensitivity is not None:
        sections.append(Section("Sensitivity to the priors", [sensitivity], folded=True))
    verdict = Verdict("good" if comparison.reliable else "bad", comparison.verdict)
    write_page(path, sections, title="Comparison of models", verdicts=[verdict])
