"""The figure of a regression: its points, its limits and the fitted band."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sfpymc._types import Floats
from sfpymc.analysis.regression import Lines
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.style import style, wrapped_grid

_DRAWS = 1000
_MOST_ERROR_BARS = 600
_OTHER_LINES = {"inverse": marks.MOCK, "orthogonal": marks.SECOND}
_TURNS = {Kind.UPPER_LIMIT: (-90, 0), Kind.LOWER_LIMIT: (90, 180)}  # of an arrow in x, and in y


def line(fit: Fit) -> Figure:
    """Draw a regression's points and limits, its line with a 95% band, and its scatter.

    With several predictors, each has a panel. It shows y as it would be, by the fitted slopes, if
    the other predictors were at their means.

    Parameters
    ----------
    fit : Fit
        A result of `sfpymc.regress`.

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
    lines = Lines.of(fit, _DRAWS)
    catalog = lines.catalog
    data = catalog.measurements
    p = len(catalog.variables) - 1
    *x_labels, y_label = (
        marks.axis_label(*each, catalog.labels)
        for each in zip(catalog.variables, catalog.units, catalog.scales, strict=True)
    )
    predictors = np.where(np.isnan(data.value[:, :-1]), lines.frame.pivot, data.value[:, :-1])
    terms = (predictors - lines.frame.pivot) * np.median(lines.slopes(), axis=0)
    with style():
        width = 5.6 if p == 1 else 4.2
        figure, axes = wrapped_grid(p, width=width, height=0.8 * width)
        for k, [ax] in enumerate(axes):
            others = terms.sum(axis=1) - terms[:, k]
            _points(ax, data[:, k], data[:, -1], data.value[:, -1] - others)
            _fitted(ax, lines, k)
            ax.set(xlabel=x_labels[k], ylabel=y_label if p == 1 else f"{y_label}, adjusted")
        marks.legend(axes[0, 0])
    return figure


def _points(ax: Axes, x: Measurements, y: Measurements, height: Floats) -> None:
    """Draw the points that have both x and y, at some `height`."""
    shown = marks.thinned((x.kind != Kind.MISSING) & (y.kind != Kind.MISSING))
    detected = shown & (x.kind == Kind.DETECTED) & (y.kind == Kind.DETECTED)
    marks.points(ax, x.value[detected], height[detected], label="detections")
    label: str | None = "limits"
    for kind, turns in _TURNS.items():
        for entries, turn in zip((x, y), turns, strict=True):
            if (rows := shown & (entries.kind == kind)).any():
                marks.arrows(ax, x.value[rows], height[rows], turn=turn, label=label, colour="0.5")
                label = None
    ax.margins(y=0.08)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # one long error bar must not set the range
    if detected.sum() <= _MOST_ERROR_BARS:
        errors = {"xerr": x.error[detected], "yerr": y.error[detected]}
        ax.errorbar(
            x.value[detected], height[detected], **errors, ls="", c="0.75", lw=0.5, zorder=0.5
        )


def _fitted(ax: Axes, lines: Lines, k: int) -> None:
    """Draw the fitted lines along one predictor, with the others at their means."""
    along = np.linspace(*ax.get_xlim(), 60)
    x = np.tile(lines.frame.pivot, (len(along), 1))
    x[:, k] = along
    height = lines.height(x)
    marks.band(ax, along, height, colour=marks.TRUE, label="y at fixed x, with its 95% band")
    middle = np.median(height, axis=0)
    scatter = np.median(lines.scatter(x), axis=0)
    ax.plot(along, middle + scatter, "--", color=marks.TRUE, label="intrinsic scatter")
    ax.plot(along, middle - scatter, "--", color=marks.TRUE)
    for name, colour in _OTHER_LINES.items():
        if f"{name}_slope" in lines.draws:
            other = np.median(lines.height(x, f"{name}_"), axis=0)
            ax.plot(along, other, color=colour, label=f"{name} fit", zorder=3)
