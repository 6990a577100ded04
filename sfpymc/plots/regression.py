"""The figure of a regression: its points, its limits and the fitted band."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from sfpymc._types import Floats
from sfpymc.analysis.regression import Lines
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.layout import legend_above, wrapped_grid
from sfpymc.plots.marks import Pen
from sfpymc.plots.style import Width, style

_DRAWS = 1000
_MOST_ERROR_BARS = 600
_OTHER_LINES = {"inverse": (marks.RED, "-."), "orthogonal": (marks.GREEN, ":")}
_TURNS = {Kind.UPPER_LIMIT: (-90, 0), Kind.LOWER_LIMIT: (90, 180)}  # of an arrow in x, and in y


def line(fit: Fit, *, show_data: bool = True, width: Width = None) -> Figure:
    """Draw a regression's points and limits, its line with a 95% band, and its scatter.

    With several predictors, each has a panel. It shows y as it would be, by the fitted slopes, if
    the other predictors were at their means.

    Parameters
    ----------
    fit : Fit
        A result of `sfpymc.regress`.
    show_data : bool, default True
        Whether to draw the points.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fit is no regression.

    Examples
    --------
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> from sfpymc.plots import regression
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=100)
    >>> y = 2 * x + rng.normal(size=100)
    >>> figure = regression.line(sf.regress(x, np.maximum(y, -1), y_upper=y < -1, seed=1))
    """
    *predictors, _ = Lines.of(fit, 1).catalog.variables
    with style(width):
        size = 5.6 if len(predictors) == 1 else 4.2
        figure, axes = wrapped_grid(len(predictors), width=size, height=0.8 * size)
        for ax, predictor in zip(axes.flat, predictors, strict=True):
            plot_line(ax, fit, predictor=predictor, show_data=show_data)
        legend_above(figure)
    return figure


def plot_line(
    ax: Axes,
    fit: Fit,
    *,
    predictor: str | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw a regression along one predictor, with the others at their means.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A result of `sfpymc.regress`.
    predictor : str, optional
        The predictor's name. By default it is the first.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the points.

    Raises
    ------
    InputError
        If the fit is no regression, or has no such predictor.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> from sfpymc.plots import regression
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=100)
    >>> fit = sf.regress(x, 2 * x + rng.normal(size=100), seed=1)
    >>> regression.plot_line(plt.subplot(), fit, color="teal", label="synthetic")
    """
    lines = Lines.of(fit, _DRAWS)
    catalog = lines.catalog
    data = catalog.measurements
    k = 0 if predictor is None else marks.position(predictor, catalog.variables[:-1])
    pen = Pen(ax, color, label)
    if show_data:
        x = np.where(np.isnan(data.value[:, :-1]), lines.frame.pivot, data.value[:, :-1])
        terms = (x - lines.frame.pivot) * np.median(lines.slopes(), axis=0)
        others = terms.sum(axis=1) - terms[:, k]
        _points(pen, data[:, k], data[:, -1], lines.calibrated_y() - others)
    _fitted(pen, lines, k)
    *x_labels, y_label = (
        marks.axis_label(*each, catalog.labels)
        for each in zip(catalog.variables, catalog.units, catalog.scales, strict=True)
    )
    ax.set(xlabel=x_labels[k], ylabel=y_label if len(x_labels) == 1 else f"{y_label}, adjusted")
    pen.finish()


def _points(pen: Pen, x: Measurements, y: Measurements, height: Floats) -> None:
    """Draw the points that have both x and y, at some `height`."""
    is_placed = (x.kind != Kind.MISSING) & (y.kind != Kind.MISSING)
    shown = marks.thinned(is_placed)
    detected = shown & (x.kind == Kind.DETECTED) & (y.kind == Kind.DETECTED)
    pen.points(x.value[detected], height[detected], f"detections{marks.subset_note(is_placed)}")
    for kind, turns in _TURNS.items():
        for entries, turn in zip((x, y), turns, strict=True):
            rows = shown & (entries.kind == kind)
            pen.arrows(x.value[rows], height[rows], "limits", turn=turn)
    pen.ax.margins(y=0.08)
    if detected.sum() <= _MOST_ERROR_BARS:
        centres = np.column_stack([x.value, height])[detected]
        across = np.column_stack([x.error, np.zeros(len(height))])[detected]
        up = np.column_stack([np.zeros(len(height)), y.error])[detected]
        ends = [np.stack([centres - each, centres + each], axis=1) for each in (across, up)]
        bars = LineCollection(
            list(np.concatenate(ends)), color=pen.data_colour(), alpha=0.35, lw=0.5, zorder=0.5
        )
        pen.ax.add_collection(bars, autolim=False)  # One long bar must not set the range.


def _fitted(pen: Pen, lines: Lines, k: int) -> None:
    """Draw the fitted lines along one predictor, over its range, with the others at their means."""
    values = lines.catalog.measurements.value[:, k]
    along = np.linspace(np.nanmin(values), np.nanmax(values), 60)
    x = np.tile(lines.frame.pivot, (len(along), 1))
    x[:, k] = along
    height = lines.height(x)
    scatter = lines.scatter(x)
    pen.band(along, height, "y at fixed x, with its 95% band")
    pen.edges(along, [height + scatter, height - scatter], "intrinsic scatter")
    for name, (accent, dashes) in _OTHER_LINES.items():
        if f"{name}_slope" in lines.draws:
            other = np.median(lines.height(x, f"{name}_"), axis=0)
            pen.plot(along, other, f"{name} fit", color=pen.accent(accent), ls=dashes, zorder=3)
