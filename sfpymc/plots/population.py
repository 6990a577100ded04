"""Figures of the fitted population: Feldmann's (2020) figures 1 to 3, and predictive checks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.typing import ColorType

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc._types import Floats
from sfpymc.analysis import fitted, views
from sfpymc.analysis.checks import Check
from sfpymc.analysis.gas.planes import SHARES, Isosurfaces, plane_indices, plane_variables
from sfpymc.analysis.partial import given_the_rest
from sfpymc.analysis.published import Names
from sfpymc.analysis.sequence import Sequences
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.scales import LOGARITHMIC, Scale
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.marks import Pen
from sfpymc.plots.published import against_mass, overlays
from sfpymc.plots.sample import Sample, ShowData
from sfpymc.plots.selection import draw_thresholds
from sfpymc.plots.style import literal, palette

_DENSITY_POINTS = 5000  # enough for a smooth 95% contour


def plot_data(
    ax: Axes,
    catalog: Catalog,
    *,
    variable: str,
    color: ColorType | None = None,
    label: str | None = None,
) -> None:
    """Draw one variable against stellar mass, or the catalogue's own x.

    Limits are arrows, and values at or below zero are ticks on the axis.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    catalog : Catalog
        The galaxies. At most about 5,000 are shown, taken at random.
    variable : str
        The variable's name.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> population.plot_data(plt.subplot(), survey, variable="MH2")
    """
    k = marks.position(variable, catalog.variables)
    pen = Pen(ax, color, label)
    pen.galaxies(catalog, variable)
    y_label = marks.axis_label(variable, catalog.units[k], catalog.scales[k], catalog.labels)
    ax.set(xlabel=marks.x_label(catalog.axis), ylabel=y_label)
    pen.finish()


def plot_sequence(
    ax: Axes,
    fit: Fit,
    *,
    variable: str,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    published: Names = (),
    redshift: float | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: ShowData = True,
    show_scatter: bool = True,
) -> None:
    """Draw figure 1: a variable's data and limits, its sequence with a 95% band, and the scatter.

    If the model has a quiescent population, its sequence and scatter are drawn too. A selected
    sample gets its median threshold, with hatching where the sequence lies beyond that.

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
    published : sequence of str, optional
        Names from `analysis.PUBLISHED`. Each is drawn only within its range, and beside the
        statistic of the fit that it measures.
    redshift : float, optional
        The galaxies' redshift, for the published relations. By default they are nearby.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool or array of bool, default True
        Whether to draw the galaxies, or which of them. With a `group`, only its own are drawn.
    show_scatter : bool, default True
        Whether to draw the scatter, as thin dashes.

    Raises
    ------
    InputError
        If the variable, the group or a covariate is unknown, or a published relation does not
        apply.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> ax = plt.subplot()
    >>> population.plot_sequence(ax, fit, variable="SFR", label="xGASS", published=["renzini2015"])
    >>> extended = analysis.shipped_fit("extended")
    >>> population.plot_sequence(ax, extended, variable="SFR", label="with starbursts")
    """
    sample = Sample(fit, group, covariates).at_redshift(redshift)
    lines = sample.sequences()
    k = marks.position(variable, lines.variables)
    relations = overlays(sample, published, redshift)
    pen = sample.pen(ax, color, label)
    if (galaxies := sample.galaxies(show_data)) is not None:
        pen.galaxies(galaxies, variable)
    _draw_main(pen, lines, k, show_scatter)
    draw_thresholds(pen, sample, variable, np.median(lines.lg_peak[..., k], axis=0))
    _draw_quiescent(pen, lines, k, show_scatter, fitted.model_of(fit).second)
    against_mass(pen, sample, variable, relations, drawn=["peak"])
    ax.set(xlabel=marks.x_label(fitted.axis(fit)), ylabel=marks.y_label(fit, variable))
    pen.finish()


def _draw_main(pen: Pen, lines: Sequences, k: int, show_scatter: bool) -> None:
    """Draw the sequence of variable `k` in the main population."""
    peak = lines.lg_peak[..., k]
    pen.band(lines.lg_mass, peak, "true sequence")
    if show_scatter:
        edges = [peak + lines.scatter_up[..., k], peak - lines.scatter_down[..., k]]
        pen.edges(lines.lg_mass, edges, "scatter")


def _draw_quiescent(pen: Pen, lines: Sequences, k: int, show_scatter: bool, name: str) -> None:
    """Draw the sequence of variable `k` in the quiescent population, if there is one."""
    if lines.quiescent_lg_peak is None or lines.quiescent_scatter is None:
        return
    peak = lines.quiescent_lg_peak[..., k]
    scatter = lines.quiescent_scatter[..., k]
    pen.band(lines.lg_mass, peak, name, accent=marks.PINK, ls="-.")
    if show_scatter:
        pen.edges(lines.lg_mass, [peak + scatter, peak - scatter], accent=marks.PINK)


def plot_quiescent_fraction(
    ax: Axes,
    fit: Fit,
    *,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = False,
) -> None:
    """Draw the quiescent population's share against stellar mass, with a 95% band.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec` with a quiescent population.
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

    Raises
    ------
    InputError
        If the model has no quiescent population.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> population.plot_quiescent_fraction(plt.subplot(), analysis.shipped_fit())
    Traceback (most recent call last):
    sfpymc...InputError: This fit has no quiescent population...
    """
    sample = Sample(fit, group, covariates)
    lines = sample.sequences()
    if lines.quiescent_fraction is None:
        raise InputError("This fit has no quiescent population. Fit one with --model quiescent.")
    pen = sample.pen(ax, color, label)
    pen.band(lines.lg_mass, lines.quiescent_fraction, accent=marks.PINK)
    pen.rug_of(sample.galaxies(show_data))
    axis = fitted.axis(fit)
    share = "quiescent fraction" if axis.is_mass else "second population's share"
    ax.set(xlabel=marks.x_label(axis), ylabel=share, ylim=(0, 1))
    pen.finish()


def plot_correlations(
    ax: Axes,
    fit: Fit,
    *,
    partial: bool = False,
    color: ColorType = "tab:blue",
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw the copula's correlations as a coloured table: each one's median and standard deviation.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    partial : bool, default False
        Whether to hold all the other variables fixed for each pair, as well as the mass.
    color : color, default "tab:blue"
        The colour of a correlation of 1. That of −1 is red.
    label : str, optional
        A title for the table.
    show_data : bool, default True
        Whether to print the numbers in the cells. Otherwise a colour bar gives them.

    Raises
    ------
    InputError
        If the fit has only one variable.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> population.plot_correlations(plt.subplot(), analysis.shipped_fit())
    """
    import seaborn as sns

    names = [marks.name(each, fitted.labels(fit)) for each in fitted.model_of(fit).names]
    if len(names) < 2:
        raise InputError("Correlations need a fit of two variables or more.")
    draws = fitted.parameter_draws(fit, fitted.ENOUGH_DRAWS)["correlation"]
    if partial:
        draws = given_the_rest(draws)
    # Each pair appears once, so the first variable needs no row and the last no column.
    draws = draws[:, 1:, :-1]
    median = np.median(draws, axis=0)
    sd = draws.std(axis=0)
    is_shown = np.tri(len(median), dtype=bool)
    texts = np.vectorize(with_error)(median, sd)
    sns.heatmap(
        median,
        mask=~is_shown,
        annot=np.char.replace(np.char.replace(texts, " ± ", "\n±"), "-", "−")
        if show_data
        else None,
        fmt="",
        annot_kws={"fontsize": marks.small_text()},
        cmap=sns.blend_palette(["tab:red", "0.97", color], as_cmap=True),
        vmin=-1,
        vmax=1,
        cbar=not show_data,
        xticklabels=False,
        yticklabels=False,
        ax=ax,
    )
    middles = np.arange(len(median)) + 0.5
    ax.set_xticks(middles, names[:-1], rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(middles, names[1:])
    if label is not None:
        ax.set_title(label)


def plot_plane(
    ax: Axes,
    fit: Fit,
    *,
    edge_on: bool = False,
    surfaces: Isosurfaces | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> ScalarMappable:
    """Draw figure 2: outlines of the 10, 50 and 90% isosurfaces, and the data coloured by mass.

    The surfaces are the main population's. Galaxies with limits are open triangles. With a
    `color` or a `label`, the outlines and the galaxies have that one colour. Each fit is drawn
    along its own principal axes.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    edge_on : bool, default False
        Whether to look along the plane. By default the view is along its normal.
    surfaces : Isosurfaces, optional
        The result of `analysis.isosurfaces`. By default it is computed at 1e10 Msun.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the galaxies, if the fit holds them.

    Returns
    -------
    matplotlib.cm.ScalarMappable
        The colours of the stellar masses, for a colour bar.

    Raises
    ------
    InputError
        If the fit has neither three variables, nor an SFR and both gas masses among more.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> colours = population.plot_plane(plt.subplot(), fit, edge_on=True)
    """
    surfaces = analysis.isosurfaces(fit) if surfaces is None else surfaces
    vertical_axis = 2 if edge_on else 1
    hidden_axis = 1 if edge_on else 2
    projection = surfaces.axes[[0, vertical_axis]].T
    outline = surfaces.log_density.max(axis=hidden_axis).T
    grid = (surfaces.grid[0], surfaces.grid[vertical_axis])
    levels = surfaces.levels[::-1]
    pen = Pen(ax, color, label)
    if pen.is_lone:
        ax.contourf(*grid, outline, [*levels, np.inf], colors=["0.94", "0.84", "0.7"])
    line_colour = pen.data_colour("0.25")
    lines = ax.contour(*grid, outline, levels, colors=[line_colour], linestyles="-", linewidths=0.8)
    labels = {level: f"{share:.0%}" for level, share in zip(surfaces.levels, SHARES, strict=True)}
    ax.clabel(lines, fmt=labels, fontsize=7)
    colours = ScalarMappable(Normalize(*fitted.mass_range(fit)), "viridis")
    if show_data and fit.catalog is not None:
        indices = plane_indices(fit)
        x, y = (analysis.offsets(fit, fit.catalog)[:, indices] @ projection).T
        is_placed = np.isfinite(x) & np.isfinite(y)
        shown = marks.thinned(is_placed)
        is_detected = (fit.catalog.measurements.kind[:, indices] == Kind.DETECTED).all(axis=1)
        rgba = colours.to_rgba(fit.catalog.lg_mass)
        if not pen.is_lone:
            rgba[:] = to_rgba(pen.colour)
        style: dict[str, Any] = {"s": 7, **pen.faded(int(shown.sum()))}
        style["alpha"] *= 1.5  # Pale colours need more than grey does.
        rows = shown & ~is_detected
        ax.scatter(x[rows], y[rows], marker="v", c="none", ec=rgba[rows], lw=0.4, **style)
        rows = shown & is_detected
        ax.scatter(x[rows], y[rows], c=rgba[rows], lw=0, **style)
        key: dict[str, Any] = {"ls": "", "ms": 3, "mew": 0.5, "color": marks.GREY}
        pen.plot([], [], "with a limit", marker="v", mfc="none", **key)
        pen.plot([], [], f"detected in all{marks.subset_note(is_placed)}", marker="o", **key)
    if pen.is_first:
        _compass(ax, plane_variables(fit), projection)
    ax.set(xlabel="along the long axis [dex]", title="Edge-on" if edge_on else "Face-on")
    ax.set_ylabel("along the normal [dex]" if edge_on else "along the middle axis [dex]")
    ax.set_aspect("equal", adjustable="datalim")
    pen.finish()
    return colours


def _compass(ax: Axes, names: tuple[str, ...], directions: np.ndarray) -> None:
    """Draw where each variable's offset increases, in the top right corner."""
    colours = (palette()[marks.RED], palette()[marks.GREEN], "0.1")
    for i, (variable, direction, colour) in enumerate(zip(names, directions, colours, strict=True)):
        anchor: dict[str, Any] = {
            "xy": (0.66, 0.8),
            "xycoords": "axes fraction",
            "textcoords": "offset points",
        }
        arrow = {"arrowstyle": "<-", "color": colour, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", xytext=28 * direction, arrowprops=arrow, **anchor)
        label = f"Δlg {marks.name(variable)}"
        size = marks.small_text()
        ax.annotate(label, xytext=(32, 10 - 11 * i), color=colour, fontsize=size, **anchor)


def plot_pair(
    ax: Axes,
    fit: Fit,
    *,
    x: str,
    y: str,
    lg_mass: float | None = None,
    width: float | None = None,
    marginals: tuple[Axes, Axes] | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw figure 3: two variables in a slice of mass, with 68 and 95% contours, true and mock.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    x, y : str
        The names of the variables on the two axes.
    lg_mass : float, optional
        The centre of the slice, as lg(M*/Msun) or the fit's own x. By default it is the pivot.
    width : float, optional
        How far the slice reaches to either side. By default it is 0.3 dex, or 0.3 steps of x.
    marginals : tuple of two matplotlib.axes.Axes, optional
        Axes above and to the right, for histograms. These are fractions of all the entries, so
        the area missing under those of the data and the mock is the censored share.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the galaxies, if the fit holds them.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> population.plot_pair(plt.subplot(), fit, x="MH2", y="SFR")
    """
    for name in (x, y):
        marks.position(name, fitted.model_of(fit).names)
    if x == y:
        raise InputError(f"A pair needs two different variables, not {x} twice.")
    axis = fitted.axis(fit)
    lg_mass = fitted.x_values(fit, lg_mass).item()
    width = float(f"{0.3 * axis.step:.2g}") if width is None else width
    seen = views.mass_slice(fit, (x, y), lg_mass=lg_mass, width=width)
    pen = Pen(ax, color, label)
    show_data = show_data and fit.catalog is not None
    if show_data:
        _draw_galaxies(pen, seen)
    _draw_contours(pen, seen.true, "true", colour=pen.colour, dashes="-")
    _draw_contours(pen, seen.mock, "mock", colour=pen.accent(marks.RED), dashes="--")
    ax.set(xlabel=marks.y_label(fit, x), ylabel=marks.y_label(fit, y))
    if axis.exists and pen.is_first:
        symbol = r"lg $M_*$" if axis.is_mass else literal(axis.label)
        text = f"{symbol} = {lg_mass:g} ± {width:g}"
        ax.text(0.03, 0.97, text, transform=ax.transAxes, va="top", fontsize=marks.small_text())
    pen.sign()
    marks.legend(ax, "upper left", bbox_to_anchor=(0, 0.93))
    if show_data and pen.is_lone:
        counts = [f"{kind}: {a:,}; {b:,}" for kind, (a, b) in seen.counts.items()]
        names = "; ".join(marks.name(each, fitted.labels(fit)) for each in (x, y))
        place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "bottom"}
        place["bbox"] = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
        ax.text(0.98, 0.02, "\n".join([names, *counts]), fontsize=marks.small_text(), **place)
    if marginals is not None:
        top, right = marginals
        scales = [fitted.scales(fit)[name] for name in (x, y)]
        across, up = ("per dex" if each.is_positive else "per unit" for each in scales)
        ends = {"x": ax.get_xlim(), "y": ax.get_ylim()}
        _draw_marginal(top, pen, seen, "x", ends["x"], show_data=show_data)
        _draw_marginal(right, pen, seen, "y", ends["y"], show_data=show_data)
        top.set(xlim=ends["x"], ylabel=across, autoscalex_on=True)
        right.set(ylim=ends["y"], xlabel=up, autoscaley_on=True)


def _draw_galaxies(pen: Pen, seen: views.Slice) -> None:
    """Draw a slice's detections as points, and its upper limits as arrows."""
    is_limit = np.isfinite(seen.limits)
    positions = np.fmax(seen.data, seen.limits)
    is_placed = np.isfinite(positions).all(axis=1)
    shown = marks.thinned(is_placed)
    x, y = positions.T
    rows = shown & ~is_limit.any(axis=1)
    pen.points(x[rows], y[rows], f"data{marks.subset_note(is_placed)}")
    # An arrow points down for a limit on y, left for one on x, and in between for both.
    for limits, turn in (((0, 1), 0), ((1, 0), -90), ((1, 1), -45)):
        rows = shown & (is_limit == limits).all(axis=1)
        pen.arrows(x[rows], y[rows], "limits", turn=turn)


def _draw_contours(pen: Pen, points: Floats, meaning: str, *, colour: Any, dashes: str) -> None:
    """Draw the contours that hold 68 and 95% of the finite (point, 2) pairs, if they are many."""
    import seaborn as sns

    points = points[np.isfinite(points).all(axis=1)][:_DENSITY_POINTS]
    if len(points) < 200:
        return
    # A long tail must neither stretch the grid nor widen the smoothing.
    low, q16, q84, high = np.quantile(points, [0.002, 0.16, 0.84, 0.9995], axis=0)
    margin = (q84 - q16) / 4
    sns.kdeplot(
        x=points[:, 0],
        y=points[:, 1],
        levels=[0.05, 0.32],
        clip=list(zip(low - margin, high + margin, strict=True)),
        bw_adjust=np.min((q84 - q16) / 2 / points.std(axis=0)),
        gridsize=48,
        color=colour,
        linestyles=dashes,
        linewidths=[0.9, 1.6],
        ax=pen.ax,
    )
    pen.plot([], [], meaning, color=colour, ls=dashes)  # A contour has no legend entry.


def _draw_marginal(
    ax: Axes, pen: Pen, seen: views.Slice, along: str, ends: tuple[float, float], *, show_data: bool
) -> None:
    """Draw the histograms of a slice's "x", or on their side those of its "y"."""
    import seaborn as sns

    k = "xy".index(along)
    styles: dict[str, dict[str, Any]] = {
        "true": {"bins": 40, "fill": False, "color": pen.colour},
        "mock": {"bins": 40, "fill": False, "color": pen.accent(marks.RED), "ls": "--"},
    }
    if show_data:
        styles["data"] = {"bins": 20, "color": pen.data_colour(), "alpha": 0.3, "lw": 0}
    for name, style in styles.items():
        values = getattr(seen, name)[:, k]
        if not ((values >= ends[0]) & (values <= ends[1])).any():
            continue
        weights = seen.weights if name == "data" else 1
        table = pd.DataFrame({"value": values, "share": weights / max(seen.totals[name][k], 1)})
        sns.histplot(
            table,
            weights="share",
            stat="frequency",
            binrange=ends,
            element="step",
            ax=ax,
            **{along: "value"},
            **style,
        )
    ax.set(xlabel=None, ylabel=None)


def plot_exceedance(
    ax: Axes,
    check: Check,
    *,
    variable: str,
    unit: str = "",
    scale: Scale = LOGARITHMIC,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw the fraction of entries detected above each value, beside the mocks' 95% range.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    check : Check
        The result of `analysis.predictive_check`.
    variable : str
        The variable's name.
    unit : str, optional
        The variable's unit, for the label.
    scale : object, optional
        Its entry in `Catalog.scales`, likewise. By default the label is that of a logarithm.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the catalogue's own values beside the mocks'.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> check = analysis.predictive_check(fit, survey, replicates=8)
    >>> population.plot_exceedance(plt.subplot(), check, variable="MH2", unit="Msun")
    """
    rows = check.exceedance[check.exceedance.variable == variable]
    pen = Pen(ax, color, label)
    colour = pen.accent(marks.RED)
    ax.fill_between(rows.lg_value, rows.q025, rows.q975, color=colour, alpha=0.35, lw=0)
    pen.plot([], [], "mocks, 95%", color=colour, alpha=0.35, lw=6, solid_capstyle="butt")
    if show_data:
        pen.plot(rows.lg_value, rows.data, "data", color=pen.data_colour("0.1"))
    ax.set(
        xlabel=marks.axis_label(variable, unit, scale, check.labels),
        ylabel="fraction detected above",
        ylim=(0, 1),
    )
    pen.finish()


def plot_censoring(
    ax: Axes,
    check: Check,
    *,
    variable: str,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw the censored fraction in bins of mass, beside the mocks' 95% range.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    check : Check
        The result of `analysis.predictive_check`.
    variable : str
        The variable's name.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the catalogue's own values beside the mocks'.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> check = analysis.predictive_check(fit, survey, replicates=8)
    >>> population.plot_censoring(plt.subplot(), check, variable="MH2")
    """
    bins = check.bins
    rows = bins[(bins.variable == variable) & (bins.statistic == "censored fraction")]
    middle = (rows.low + rows.high) / 2
    width = rows.high - rows.low
    pen = Pen(ax, color, label)
    colour = pen.accent(marks.RED)
    ax.bar(middle, rows.q975 - rows.q025, width, rows.q025, color=colour, alpha=0.35, lw=0)
    if show_data:
        pen.plot(middle, rows.data, color=pen.data_colour("0.1"), marker="o", ls="", clip_on=False)
    ax.set(
        xlabel=marks.x_label(check.axis),
        ylabel=f"censored fraction of {marks.name(variable, check.labels)}",
        ylim=(0, 1),
    )
    pen.finish()
