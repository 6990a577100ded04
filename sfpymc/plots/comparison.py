"""Figures and the report of a comparison of models."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sfpymc._errors import InputError
from sfpymc._types import Floats, PathLike
from sfpymc.inference.comparison.ranking import Comparison
from sfpymc.plots.layout import legend_above, new_figure, wrapped_grid
from sfpymc.plots.marks import Pen
from sfpymc.plots.page import Picture, Section, Verdict, write_page
from sfpymc.plots.style import Colours, Width, literal, one_each, palette, style

_MOST_PANELS = 40


def ranking(comparison: Comparison, *, width: Width = None) -> Figure:
    """Draw each model's elpd less the best one's, with one and two standard errors.

    The elpd is the leave-one-out expected log predictive density.

    Parameters
    ----------
    comparison : sfpymc.inference.Comparison
        The result of `sf.compare`.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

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
    with style(width):
        figure = new_figure(6.4, 1.2 + 0.35 * len(table))
        figure.set_figheight(max(figure.get_figheight(), 0.6 + 0.2 * len(table)))
        axes = figure.subplots()
        axes.axvline(0, color="0.7", linewidth=0.8)
        unreliable = (table["high_k"] > 0) | ~table["converged"]
        for y, row in table.iterrows():
            colour = palette()[3 if unreliable[y] else 0]
            for errors, thickness in ((2, 0.8), (1, 2.5)):
                axes.errorbar(row["elpd_diff"], y, xerr=errors * row["dse"], c=colour, lw=thickness)
            axes.plot(row["elpd_diff"], y, "o", color=colour)
        labels = table["model"].map(literal) + np.where(unreliable, " (unreliable)", "")
        axes.set_yticks(table.index, labels)
        axes.set(ylim=(len(table) - 0.5, -0.5), xlabel="elpd relative to the best model")
    return figure


def galaxies(comparison: Comparison, model: str | None = None, *, width: Width = None) -> Figure:
    """Draw how much better the best model predicts each galaxy, against its mass and each value.

    Triangles are limits. The three galaxies that matter most are named.

    Parameters
    ----------
    comparison : sfpymc.inference.Comparison
        The result of `sf.compare`.
    model : str, optional
        The model to set against the best. By default the second best.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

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
    with style(width):
        figure, panels = wrapped_grid(len(names), width=3.1, height=3.0, sharey=True)
        for axes, name in zip(panels.flat, names, strict=True):
            signs = table.get(f"l_{name}", pd.Series("", table.index))
            is_positive = f"l_{name}" in table and name not in comparison.linear
            x = table[name].where(table[name] > 0) if is_positive else table[name]
            axes.axhline(0, color="0.7", linewidth=0.8)
            for sign, marker, colour in (("", "o", 0), ("<", "<", 1), (">", ">", 2)):
                shown = signs == sign
                axes.plot(
                    x[shown], gain[shown], marker, ms=3, alpha=0.6, mew=0, c=palette()[colour]
                )
            for row, label in drivers["ID"].items():
                options = {"xytext": (3, 2), "textcoords": "offset points", "fontsize": 7}
                axes.annotate(literal(label), (x[row], gain[row]), **options)
            axes.margins(y=0.1)
            axes.set(
                xlabel=literal(comparison.labels.get(name, name)),
                xscale="log" if is_positive else "linear",
                ylabel="elpd difference",
            )
        figure.suptitle(f"Above 0, {best} predicts better than {other}", wrap=True)
    return figure


def posteriors(
    draws: Mapping[str, Mapping[str, Floats]],
    quantities: Sequence[str] | None = None,
    *,
    colors: Colours = None,
    width: Width = None,
) -> Figure:
    """Overlay the fits' posteriors, with a panel for each quantity.

    Parameters
    ----------
    draws : mapping of str to mapping of str to ndarray
        Each fit's `Fit.quantities()` by the fit's name, as in `Comparison.posteriors`.
    quantities : sequence of str, optional
        The quantities to show. By default those that two fits or more have, up to 40.
    colors : sequence of color, optional
        A colour for each fit.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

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
    colours = one_each(colors, palette(len(draws)), "fits' colours")
    with style(width):
        most = 3 if len(quantities) < 10 else 6
        panel_width = max(2.1, 4.0 / len(quantities))
        figure, panels = wrapped_grid(
            len(quantities), most_columns=most, width=panel_width, height=1.7, left=0.2
        )
        for axes, name in zip(panels.flat, quantities, strict=True):
            for (label, each), colour in zip(draws.items(), colours, strict=True):
                if name in each:
                    Pen(axes, colour, literal(label)).distribution(each[name])
            axes.set(xlabel=literal(name), ylabel=None, yticks=[])
            axes.locator_params("x", nbins=3)
            axes.spines[["left", "top", "right"]].set_visible(False)
        legend_above(figure)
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
        Section("Ranking", lambda: [comparison.table, Picture(ranking(comparison), about)]),
        Section(
            f"The galaxies that set {best} apart from {second}",
            lambda: [Picture(galaxies(comparison), "Triangles are limits."), comparison.drivers()],
        ),
        Section("Posteriors", lambda: [Picture(posteriors(leaders), "The two leading models.")]),
    ]
    if sensitivity is not None:
        sections.append(Section("Sensitivity to the priors", [sensitivity], folded=True))
    verdict = Verdict("good" if comparison.reliable else "bad", comparison.verdict)
    write_page(path, sections, title="Comparison of models", verdicts=[verdict])
