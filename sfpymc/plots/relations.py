"""Panels of how a relation changes: with a covariate, and with mass along a spline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sfpymc._rounding import with_error
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.residuals import covariate_of, galaxies_of, peak_changes, residuals
from sfpymc.inference.result import Fit
from sfpymc.model.covariates import Covariate
from sfpymc.plots import marks
from sfpymc.plots.marks import Pen
from sfpymc.plots.sample import DRAWS, Sample
from sfpymc.plots.style import literal


def plot_covariate(
    ax: Axes,
    fit: Fit,
    *,
    covariate: str,
    variable: str,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw how a sequence moves with a covariate, with a 95% band. The legend gives the slope.

    The curve holds at the pivot, and is zero at the covariate's reference. Each galaxy is drawn at
    its offset from its own sequence, plus that curve. So its mass, its group and its other
    covariates are taken out.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec` that holds its galaxies.
    covariate : str
        The covariate's column.
    variable : str
        The variable's name.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the galaxies.

    Raises
    ------
    InputError
        If the fit has no such covariate or variable, or no galaxies.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import relations
    >>> fit = analysis.shipped_fit()
    >>> relations.plot_covariate(plt.subplot(), fit, covariate="z", variable="SFR")
    Traceback (most recent call last):
    sfpymc...InputError: This needs a fit with the covariate 'z'...
    """
    own = covariate_of(fit, covariate)
    k = marks.position(variable, fitted.model_of(fit).names)
    column = own.column(galaxies_of(fit))
    values = np.linspace(np.nanmin(column), np.nanmax(column), 25)
    change = peak_changes(fit, covariate, values, draws=DRAWS)[..., k]
    pen = Pen(ax, color, label)
    if show_data:
        offset, kind = residuals(fit, variable)
        pen.entries(column, offset + np.interp(column, values, np.median(change, axis=0)), kind)
    pen.band(values, change, label=pen.titled(_slope_in_words(fit, own, k)))
    ax.set(xlabel=literal(covariate), ylabel=marks.offset_label(galaxies_of(fit), variable))
    marks.legend(ax, "lower right")


def _slope_in_words(fit: Fit, covariate: Covariate, k: int) -> str:
    """Return the slope of variable `k` on a covariate, for a legend."""
    if "peak" not in covariate.affects:
        return "no slope was fitted"
    slopes = fit.posterior["covariate_slope"].sel(covariate=covariate.label)
    draws: Floats = slopes.values[..., k]
    number = with_error(np.median(draws), draws.std()).replace("-", "−")
    return f"exponent of 1 + z:\n{number}" if covariate.redshift else f"slope {number}"


def plot_local_slope(
    ax: Axes,
    fit: Fit,
    *,
    variable: str,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = False,
) -> None:
    """Draw a sequence's local slope against mass, with a 95% band. Triangles mark any knots.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    variable : str
        The variable's name.
    group : str, optional
        One of `analysis.group_names`. By default the whole sample is drawn.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default False
        Whether to mark the galaxies' masses with ticks.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import relations
    >>> relations.plot_local_slope(plt.subplot(), analysis.shipped_fit(), variable="SFR")
    """
    sample = Sample(fit, group, covariates)
    lines = sample.sequences()
    k = marks.position(variable, lines.variables)
    pen = sample.pen(ax, color, label)
    pen.band(lines.lg_mass, lines.slope[..., k])
    if variable in fitted.model_of(fit).chosen("peak_spline"):
        _mark_knots(pen, fit)
    pen.rug_of(sample.galaxies(show_data))
    name = marks.name(variable, fitted.labels(fit))
    ax.set(xlabel=marks.x_label(fitted.axis(fit)), ylabel=f"local slope of {name}")
    pen.finish()


def plot_scatter(
    ax: Axes,
    fit: Fit,
    *,
    variable: str,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = False,
) -> None:
    """Draw a variable's scatter against mass, with 95% bands. Triangles mark any knots.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    variable : str
        The variable's name.
    group : str, optional
        One of `analysis.group_names`. By default the whole sample is drawn.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default False
        Whether to mark the galaxies' masses with ticks.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import relations
    >>> relations.plot_scatter(plt.subplot(), analysis.shipped_fit(), variable="SFR")
    """
    sample = Sample(fit, group, covariates)
    lines = sample.sequences()
    k = marks.position(variable, lines.variables)
    up = lines.scatter_up[..., k]
    down = lines.scatter_down[..., k]
    pen = sample.pen(ax, color, label)
    if np.array_equal(up, down):
        pen.band(lines.lg_mass, up)
    else:
        pen.band(lines.lg_mass, up, "upwards")
        pen.band(lines.lg_mass, down, "downwards", accent=marks.GREEN, ls="--")
    if variable in fitted.model_of(fit).chosen("scatter_spline"):
        _mark_knots(pen, fit)
    pen.rug_of(sample.galaxies(show_data))
    unit = " [dex]" if fitted.scales(fit)[variable].is_positive else ""
    name = marks.name(variable, fitted.labels(fit))
    ax.set(xlabel=marks.x_label(fitted.axis(fit)), ylabel=f"scatter of {name}{unit}")
    ax.set_ylim(0, 1.05 * ax.dataLim.ymax)
    pen.sign()
    marks.legend(ax)


def _mark_knots(pen: Pen, fit: Fit) -> None:
    """Draw a triangle below the top of the axes at each knot."""
    knots = np.asarray(fitted.model_of(fit).knots)
    style: dict[str, Any] = {
        "marker": "v",
        "ls": "",
        "ms": 3.5,
        "transform": pen.ax.get_xaxis_transform(),
    }
    pen.plot(knots, np.full(len(knots), 0.97), color=pen.data_colour(), **style)
