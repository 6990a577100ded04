"""Figures of flexible relations: how they change with a covariate, and with mass along a spline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.typing import ColorType

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.sequence import Sequences, over_fitted_masses, shown_x
from sfpymc.catalog import Kind
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.marks import Pen
from sfpymc.plots.style import literal

_SHOWN = (0.1, 0.5, 0.9)  # the quantiles of a covariate at which its relations are drawn


def plot_covariate(ax: Axes, fit: Fit, *, covariate: str, variable: str) -> None:
    """Draw a variable's sequence and scatter at a covariate's 10th, 50th and 90th percentiles.

    The sequences have 95% bands. The detections are coloured by the covariate, and the limits are
    grey arrows.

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

    Raises
    ------
    InputError
        If the fit has no such covariate, or no galaxies.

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
    column, colours = _coloured(fit, covariate)
    assert fit.catalog is not None
    k = fit.catalog.variables.index(variable)
    data = fit.catalog.measurements[:, k]
    mass = marks.x_places(fit.catalog)
    scale = fit.catalog.scales[k]
    lg = scale.coordinate(data.value)
    shown = marks.thinned(data.kind != Kind.MISSING)
    found = shown & (data.kind == Kind.DETECTED)
    ax.scatter(mass[found], lg[found], s=4, c=colours.to_rgba(column[found]), alpha=0.5, lw=0)
    for lines, colour, label in _along(fit, covariate):
        peak = lines.lg_peak[..., k]
        pen = Pen(ax, colour, label)
        pen.band(lines.lg_mass, peak)
        edges = [peak + lines.scatter_up[..., k], peak - lines.scatter_down[..., k]]
        ax.plot(lines.lg_mass, np.median(edges, axis=1).T, "--", color=colour, lw=0.8)
    pen.colour = "0.6"
    for kind, turn in ((Kind.UPPER_LIMIT, 0), (Kind.LOWER_LIMIT, 180)):
        limits = shown & (data.kind == kind)
        pen.arrows(mass[limits], lg[limits], None, turn=turn)
    label = marks.axis_label(variable, fit.catalog.units[k], scale, fit.catalog.labels)
    ax.set(xlabel=marks.x_label(fitted.axis(fit)), ylabel=label)


def plot_passive_share(ax: Axes, fit: Fit, *, covariate: str) -> None:
    """Draw the passive share against mass, at a covariate's 10th, 50th and 90th percentiles.

    A passive galaxy is quiescent, or has exactly zero SFR. With no SFR, the first variable counts.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec` that holds its galaxies.
    covariate : str
        The covariate's column.

    Raises
    ------
    InputError
        If the fit has no such covariate, or no galaxies.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import relations
    >>> relations.plot_passive_share(plt.subplot(), analysis.shipped_fit(), covariate="z")
    Traceback (most recent call last):
    sfpymc...InputError: This needs a fit with the covariate 'z'...
    """
    for lines, colour, label in _along(fit, covariate):
        share = lines.zero_fraction[..., fitted.model_of(fit).leading]
        if lines.quiescent_fraction is not None:
            share = share + lines.quiescent_fraction
        Pen(ax, colour, label).band(lines.lg_mass, share)
    axis = fitted.axis(fit)
    label = "passive fraction" if axis.is_mass else "share outside the main population"
    ax.set(xlabel=marks.x_label(axis), ylabel=label, ylim=(0, 1))


def _coloured(fit: Fit, covariate: str) -> tuple[Floats, ScalarMappable]:
    """Return a covariate's column, and the colours of its values."""
    if fit.catalog is None or covariate not in [c.name for c in fitted.model_of(fit).covariates]:
        raise InputError(f"This needs a fit with the covariate {covariate!r}, and its galaxies.")
    column = fit.catalog.columns[covariate].astype(float)
    low, high = np.nanquantile(column, [0.02, 0.98])
    # The palest colours are left out, since they would vanish on white.
    return column, ScalarMappable(Normalize(low, high + 0.15 * (high - low)), "viridis")


def _along(fit: Fit, covariate: str) -> Iterator[tuple[Sequences, Any, str]]:
    """Yield the sequences at a few of a covariate's values, each with its colour and label."""
    column, colours = _coloured(fit, covariate)
    masses = shown_x(fit)
    for value in np.unique(np.nanquantile(column, _SHOWN, method="nearest")):
        lines = analysis.sequences(fit, masses, covariates={covariate: value}, draws=200)
        yield lines, colours.to_rgba(value), f"{literal(covariate)} = {value:.3g}"


def plot_local_slope(
    ax: Axes,
    fit: Fit,
    *,
    variable: str,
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
        A fit of a `ModelSpec`.
    variable : str
        The variable's name.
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
    lines = over_fitted_masses(fit)
    k = marks.position(variable, lines.variables)
    pen = Pen(ax, color, label)
    pen.band(lines.lg_mass, lines.slope[..., k])
    if variable in fitted.model_of(fit).chosen("peak_spline"):
        _mark_knots(pen, fit)
    if show_data and fit.catalog is not None:
        pen.rug(fit.catalog.x)
    name = marks.name(variable, fitted.labels(fit))
    ax.set(xlabel=marks.x_label(fitted.axis(fit)), ylabel=f"local slope of {name}")
    pen.finish()


def plot_scatter(
    ax: Axes,
    fit: Fit,
    *,
    variable: str,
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
        A fit of a `ModelSpec`.
    variable : str
        The variable's name.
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
    lines = over_fitted_masses(fit)
    k = marks.position(variable, lines.variables)
    up = lines.scatter_up[..., k]
    down = lines.scatter_down[..., k]
    pen = Pen(ax, color, label)
    if np.array_equal(up, down):
        pen.band(lines.lg_mass, up)
    else:
        pen.band(lines.lg_mass, up, "upwards")
        pen.band(lines.lg_mass, down, "downwards", accent=marks.GREEN, ls="--")
    if variable in fitted.model_of(fit).chosen("scatter_spline"):
        _mark_knots(pen, fit)
    if show_data and fit.catalog is not None:
        pen.rug(fit.catalog.x)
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
