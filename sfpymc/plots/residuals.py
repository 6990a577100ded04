"""Panels of residuals, against x or any column. A limit stays a limit in them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.groups import group_names
from sfpymc.analysis.residuals import binned_means, galaxies_of, residuals, scores
from sfpymc.inference.result import Fit
from sfpymc.model.predictors import numeric_column
from sfpymc.model.regression import y_against_x
from sfpymc.plots import marks
from sfpymc.plots.marks import Pen
from sfpymc.plots.sample import Sample
from sfpymc.plots.style import literal


def plot_offsets(
    ax: Axes,
    fit: Fit,
    *,
    variable: str | None = None,
    against: str | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw each galaxy's offset from the sequence, or each point's from a regression's line.

    A galaxy is measured from the sequence of its own group, at its own covariates. A limit is an
    arrow at the limit's offset. No average is drawn, because one of the detections alone would be
    biased: `plot_scores` has a fair one. Against x, dashes show the sequence's scatter, unless the
    fit has groups or covariates.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec` or a regression, with its galaxies.
    variable : str, optional
        The variable's name. By default it is the first, or a regression's y.
    against : str, optional
        A column of numbers that the catalogue kept, or a regression's predictor. By default x.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the galaxies.

    Raises
    ------
    InputError
        If the fit holds no galaxies, or lacks the variable or the column.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> from sfpymc.plots.residuals import plot_offsets
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=100)
    >>> y = 2 * x + rng.normal(size=100)
    >>> fit = sf.regress(x, np.maximum(y, -1), y_upper=y < -1, seed=1)
    >>> plot_offsets(plt.subplot(), fit)
    """
    variable = _chosen(fit, variable)
    catalog = galaxies_of(fit)
    k = catalog.variables.index(variable)
    x, x_label = _horizontal(fit, against)
    pen = Pen(ax, color, label)
    ax.axhline(0, color="0.15", lw=0.8, zorder=2)
    if show_data:
        pen.entries(x, *residuals(fit, variable))
    spec = fit.spec
    if against is None and spec is not None and not (group_names(fit) or spec.covariates):
        lines = Sample(fit).sequences()
        pen.edges(lines.lg_mass, [lines.scatter_up[..., k], -lines.scatter_down[..., k]], "scatter")
    ax.set(xlabel=x_label, ylabel=marks.offset_label(catalog, variable))
    pen.finish()


def plot_scores(
    ax: Axes,
    fit: Fit,
    *,
    variable: str | None = None,
    against: str | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw residuals in standard deviations, and their mean in bins, which counts the limits.

    An entry's score is its leave-one-out PIT on a normal scale. Under the right model the scores
    are standard normal, whatever the errors and the shape of the scatter. A limit is an arrow at
    the bound on its score. In the means it counts with the average score beyond that bound, so
    they are zero under the right model, however many limits there are. Their bars are 1σ.

    As in the verdict, a score is conditional on the variables that are measured more often.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec` or a regression, with its galaxies.
    variable : str, optional
        The variable's name. By default it is the first, or a regression's y.
    against : str, optional
        A column of numbers that the catalogue kept, or a regression's predictor. By default x.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the galaxies, or only their means.

    Raises
    ------
    InputError
        If the fit cannot be judged, or lacks the variable or the column.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> from sfpymc.plots.residuals import plot_scores
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=100)
    >>> y = 2 * x + rng.normal(size=100)
    >>> fit = sf.regress(x, np.maximum(y, -1), y_upper=y < -1, seed=1)
    >>> plot_scores(plt.subplot(), fit)
    """
    variable = _chosen(fit, variable)
    catalog = galaxies_of(fit)
    x, x_label = _horizontal(fit, against)
    found = scores(fit, variable)
    pen = Pen(ax, color, label)
    ax.axhline(0, color="0.15", lw=0.8, zorder=2)
    if show_data:
        pen.entries(x, found.bound, found.kind)
    middle, mean, error = binned_means(x, found.expected, catalog.weights)
    ax.vlines(middle, mean - error, mean + error, color=pen.colour, lw=1.4, zorder=3)
    pen.curve(middle, mean, "mean, with the limits", marker="s", ms=3, lw=1)
    is_conditional = bool(found.given) and fit.regression is None
    name = marks.name(variable, catalog.labels)
    y_label = f"{'conditional score' if is_conditional else 'score'} of {name} [σ]"
    ax.set(xlabel=x_label, ylabel=y_label)
    pen.finish()


def _chosen(fit: Fit, variable: str | None) -> str:
    """Return the variable whose residuals are meant."""
    names = galaxies_of(fit).variables[-1:] if fit.regression else fitted.model_of(fit).names
    return names[0 if variable is None else marks.position(variable, names)]


def _horizontal(fit: Fit, against: str | None) -> tuple[Floats, str]:
    """Return each galaxy's place along the horizontal axis, and the axis's label."""
    catalog = galaxies_of(fit)
    if against is None:
        judged = y_against_x(catalog) if fit.regression else catalog
        return marks.x_places(judged), marks.x_label(judged.axis)
    if fit.regression and against in catalog.variables[:-1]:
        k = catalog.variables.index(against)
        label = marks.axis_label(against, catalog.units[k], catalog.scales[k], catalog.labels)
        return catalog.measurements.value[:, k], label
    if against in catalog.columns and catalog.columns[against].dtype.kind not in "fiub":
        raise InputError(f"Residuals are drawn against numbers, and {against!r} holds text.")
    values = numeric_column(catalog, against, gaps=True)
    if np.isnan(values).all():
        raise InputError(f"The column {against!r} is empty.")
    return values, literal(against)
