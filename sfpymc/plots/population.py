"""Figures of the fitted population: Feldmann's (2020) figures 1 to 3, and predictive checks."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc.analysis import fitted, views
from sfpymc.analysis.checks import Check
from sfpymc.analysis.gas.planes import SHARES, Isosurfaces, plane_indices, plane_variables
from sfpymc.analysis.partial import given_the_rest
from sfpymc.analysis.sequence import over_fitted_masses
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.scales import LOGARITHMIC, Scale
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.style import literal

_LINES: dict[str, Any] = {
    "true": (marks.TRUE, "-"),
    "mock": (marks.MOCK, "--"),
    "data": ("0.7", "-"),
}


def plot_data(ax: Axes, catalog: Catalog, *, variable: str) -> None:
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

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> population.plot_data(plt.subplot(), survey, variable="MH2")
    """
    k = catalog.variables.index(variable)
    data = catalog.measurements[:, k]
    mass = marks.x_places(catalog)
    shown = marks.thinned(data.kind != Kind.MISSING)
    lg = catalog.scales[k].coordinate(data.value)
    positive = ~np.isnan(lg)
    found = shown & positive & (data.kind == Kind.DETECTED)
    upper = shown & positive & (data.kind == Kind.UPPER_LIMIT)
    lower = shown & positive & (data.kind == Kind.LOWER_LIMIT)
    marks.points(ax, mass[found], lg[found], label="measured")
    marks.arrows(ax, mass[upper], lg[upper], label="upper limit")
    marks.arrows(ax, mass[lower], lg[lower], turn=180, label="lower limit")
    if (zero := shown & ~positive).any():
        bottom = ax.get_xaxis_transform()
        ax.plot(
            mass[zero], np.full(zero.sum(), 0.02), "|", color="0.5", transform=bottom, label="≤ 0"
        )
    label = marks.axis_label(variable, catalog.units[k], catalog.scales[k], catalog.labels)
    ax.set(xlabel=marks.x_label(catalog.axis), ylabel=label)


def plot_sequence(ax: Axes, fit: Fit, *, variable: str) -> None:
    """Draw figure 1: a variable's data and limits, its sequence with a 95% band, and the scatter.

    If the model has a quiescent population, its sequence and scatter are drawn too.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`.
    variable : str
        The variable's name.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> population.plot_sequence(plt.subplot(), fit, variable="MH2")
    """
    if fit.catalog is not None:
        plot_data(ax, fit.catalog, variable=variable)
    lines = over_fitted_masses(fit)
    k = lines.variables.index(variable)
    peak = lines.lg_peak[..., k]
    marks.band(ax, lines.lg_mass, peak, colour=marks.TRUE, label="true sequence")
    for edge, label in ((lines.scatter_up, "scatter"), (-lines.scatter_down, None)):
        middle = np.median(peak + edge[..., k], axis=0)
        ax.plot(lines.lg_mass, middle, "--", color=marks.TRUE, label=label)
    if lines.quiescent_lg_peak is not None and lines.quiescent_scatter is not None:
        peak = lines.quiescent_lg_peak[..., k]
        scatter = lines.quiescent_scatter[..., k]
        marks.band(
            ax, lines.lg_mass, peak, colour=marks.QUIESCENT, label=fitted.model_of(fit).second
        )
        edges = np.median([peak + scatter, peak - scatter], axis=1)
        ax.plot(lines.lg_mass, edges.T, "--", color=marks.QUIESCENT)
    ax.set(xlabel=marks.x_label(fitted.axis(fit)), ylabel=_label(fit, variable))


def _label(fit: Fit, variable: str) -> str:
    """Return the label of an axis in one of a fit's variables."""
    unit = fitted.units(fit)[variable]
    return marks.axis_label(variable, unit, fitted.scales(fit)[variable], fitted.labels(fit))


def plot_quiescent_fraction(ax: Axes, fit: Fit) -> None:
    """Draw the quiescent population's share against stellar mass, with a 95% band.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec` with a quiescent population.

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
    lines = over_fitted_masses(fit)
    if lines.quiescent_fraction is None:
        raise InputError("This fit has no quiescent population. Fit one with --model quiescent.")
    marks.band(ax, lines.lg_mass, lines.quiescent_fraction, colour=marks.QUIESCENT)
    spec = fitted.model_of(fit)
    label = "quiescent fraction" if spec.axis.is_mass else "second population's share"
    ax.set(xlabel=marks.x_label(spec.axis), ylabel=label, ylim=(0, 1))


def plot_correlations(ax: Axes, fit: Fit, *, partial: bool = False) -> None:
    """Draw the copula's correlations as a coloured table: each one's median and standard deviation.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`.
    partial : bool, default False
        Whether to hold all the other variables fixed for each pair, as well as the mass.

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
    names = [marks.name(each, fitted.labels(fit)) for each in fitted.model_of(fit).names]
    if len(names) < 2:
        raise InputError("Correlations need a fit of two variables or more.")
    draws = fit.draws(fitted.ENOUGH_DRAWS)["correlation"]
    if partial:
        draws = given_the_rest(draws)
    # Each pair appears once, so the first variable needs no row and the last no column.
    draws = draws[:, 1:, :-1]
    median = np.median(draws, axis=0)
    sd = draws.std(axis=0)
    is_shown = np.tri(len(median), dtype=bool)
    ax.imshow(np.where(is_shown, median, np.nan), cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for row, column in np.argwhere(is_shown):
        text = with_error(median[row, column], sd[row, column])
        text = text.replace(" ± ", "\n±").replace("-", "−")
        colour = "white" if abs(median[row, column]) > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize="small", color=colour)
    ax.set_xticks(range(len(median)), names[:-1], rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(median)), names[1:])
    ax.spines[:].set_visible(False)


def plot_plane(
    ax: Axes, fit: Fit, *, edge_on: bool = False, surfaces: Isosurfaces | None = None
) -> ScalarMappable:
    """Draw figure 2: outlines of the 10, 50 and 90% isosurfaces, and the data coloured by mass.

    The surfaces are the main population's. Galaxies with limits are open triangles.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`.
    edge_on : bool, default False
        Whether to look along the plane. By default the view is along its normal.
    surfaces : Isosurfaces, optional
        The result of `analysis.isosurfaces`. By default it is computed at 1e10 Msun.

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
    shades = ["0.94", "0.84", "0.7"]
    ax.contourf(*grid, outline, [*levels, np.inf], colors=shades)
    lines = ax.contour(*grid, outline, levels, colors="0.25", linestyles="-", linewidths=0.8)
    labels = {level: f"{share:.0%}" for level, share in zip(surfaces.levels, SHARES, strict=True)}
    ax.clabel(lines, fmt=labels, fontsize=7)
    colours = ScalarMappable(Normalize(*fitted.mass_range(fit)), "viridis")
    if fit.catalog is not None:
        indices = plane_indices(fit)
        x, y = (analysis.offsets(fit, fit.catalog)[:, indices] @ projection).T
        shown = marks.thinned(np.isfinite(x) & np.isfinite(y))
        found = (fit.catalog.measurements.kind[:, indices] == Kind.DETECTED).all(axis=1)
        rgba = colours.to_rgba(fit.catalog.lg_mass)
        rows = shown & ~found
        ax.scatter(
            x[rows], y[rows], s=9, marker="v", c="none", ec=rgba[rows], lw=0.4, label="with a limit"
        )
        rows = shown & found
        ax.scatter(x[rows], y[rows], s=9, c=rgba[rows], ec="0.3", lw=0.2, label="detected in all")
    _compass(ax, plane_variables(fit), projection)
    ax.set(xlabel="along the long axis [dex]", title="Edge-on" if edge_on else "Face-on")
    ax.set_ylabel("along the normal [dex]" if edge_on else "along the middle axis [dex]")
    ax.set_aspect("equal", adjustable="datalim")
    return colours


def _compass(ax: Axes, names: tuple[str, ...], directions: np.ndarray) -> None:
    """Draw where each variable's offset increases, in the top right corner."""
    colours = (marks.MOCK, marks.SECOND, "0.1")
    for i, (variable, direction, colour) in enumerate(zip(names, directions, colours, strict=True)):
        anchor: dict[str, Any] = {
            "xy": (0.7, 0.88),
            "xycoords": "axes fraction",
            "textcoords": "offset points",
        }
        arrow = {"arrowstyle": "<-", "color": colour, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", xytext=28 * direction, arrowprops=arrow, **anchor)
        label = f"Δlg {marks.name(variable)}"
        ax.annotate(label, xytext=(34, 10 - 13 * i), color=colour, fontsize="small", **anchor)


def plot_pair(
    ax: Axes,
    fit: Fit,
    *,
    x: str,
    y: str,
    lg_mass: float | None = None,
    width: float | None = None,
    marginals: tuple[Axes, Axes] | None = None,
) -> None:
    """Draw figure 3: two variables in a slice of mass, with 68 and 95% contours, true and mock.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`.
    x, y : str
        The names of the variables on the two axes.
    lg_mass : float, optional
        The centre of the slice, as lg(M*/Msun) or the fit's own x. By default it is the pivot.
    width : float, optional
        How far the slice reaches to either side. By default it is 0.3 dex, or 0.3 steps of x.
    marginals : tuple of two matplotlib.axes.Axes, optional
        Axes above and to the right, for histograms. These are fractions of all the entries, so
        the area missing under those of the data and the mock is the censored share.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import population
    >>> fit = analysis.shipped_fit()
    >>> population.plot_pair(plt.subplot(), fit, x="MH2", y="SFR")
    """
    axis = fitted.axis(fit)
    lg_mass = fitted.x_values(fit, lg_mass).item()
    width = float(f"{0.3 * axis.step:.2g}") if width is None else width
    seen = views.mass_slice(fit, (x, y), lg_mass=lg_mass, width=width)
    scales = [fitted.scales(fit)[name] for name in (x, y)]
    _draw_galaxies(ax, seen)
    for label, lg in (("true", seen.true), ("mock", seen.mock)):
        density = views.density(lg, 0.3 * np.array([each.step for each in scales]))
        if density is not None and np.ptp(density.levels) > 0:
            colour, dashes = _LINES[label]
            ax.contour(
                density.x,
                density.y,
                density.values,
                density.levels,
                colors=[colour],
                linestyles=dashes,
                linewidths=[0.9, 1.7],
            )
            ax.plot([], [], dashes, color=colour, label=label)  # A contour has no legend entry.
    ax.set(xlabel=_label(fit, x), ylabel=_label(fit, y))
    label = r"lg $M_\star$" if axis.is_mass else literal(axis.label)
    title = f"{label} = {lg_mass:g} ± {width:g}" if axis.exists else None
    marks.legend(ax, "upper left", title=title, title_fontsize="small")
    if fit.catalog is not None:
        counts = [f"{label}: {a}, {b}" for label, (a, b) in seen.counts.items()]
        names = ", ".join(marks.name(each, fit.catalog.labels) for each in (x, y))
        text = "\n".join([names, *counts])
        ax.text(
            0.98, 0.02, text, transform=ax.transAxes, ha="right", va="bottom", fontsize="x-small"
        )
    if marginals is not None:
        top, right = marginals
        _draw_marginal(top, seen, 0, span=ax.get_xlim())
        across, up = ("per dex" if each.is_positive else "per unit" for each in scales)
        top.set(xlim=ax.get_xlim(), ylabel=across)
        _draw_marginal(right, seen, 1, span=ax.get_ylim())
        right.set(ylim=ax.get_ylim(), xlabel=up)


def _draw_galaxies(ax: Axes, seen: views.Slice) -> None:
    """Draw a slice's detections as points, and its upper limits as arrows."""
    is_limit = np.isfinite(seen.limits)
    positions = np.fmax(seen.data, seen.limits)
    shown = marks.thinned(np.isfinite(positions).all(axis=1))
    marks.points(ax, *positions[shown & ~is_limit.any(axis=1)].T, label="data", colour="0.1")
    # An arrow points down for a limit on y, left for one on x, and in between for both.
    for limits, turn, label in (((0, 1), 0, "limits"), ((1, 0), -90, None), ((1, 1), -45, None)):
        rows = shown & (is_limit == limits).all(axis=1)
        marks.arrows(ax, *positions[rows].T, turn=turn, label=label, colour="0.5")


def _draw_marginal(ax: Axes, seen: views.Slice, k: int, *, span: tuple[float, float]) -> None:
    """Draw the histograms of a slice's x (`k` is 0), or on their side those of its y (`k` is 1)."""
    orientation: Any = "horizontal" if k else "vertical"
    for label, lg in (("true", seen.true), ("mock", seen.mock), ("data", seen.data)):
        is_data = label == "data"
        heights, edges = np.histogram(lg[:, k], 20 if is_data else 40, range=span)
        share = heights / max(seen.totals[label][k], 1) / np.diff(edges)
        colour, dashes = _LINES[label]
        style = {"color": colour, "ls": dashes, "lw": 1.2, "zorder": 1 if is_data else 2}
        ax.stairs(share, edges, orientation=orientation, fill=is_data, **style)


def plot_exceedance(
    ax: Axes, check: Check, *, variable: str, unit: str = "", scale: Scale = LOGARITHMIC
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
    ax.fill_between(
        rows.lg_value, rows.q025, rows.q975, color=marks.MOCK, alpha=0.35, lw=0, label="mocks, 95%"
    )
    ax.plot(rows.lg_value, rows.data, color="0.1", label="data")
    ax.set(
        xlabel=marks.axis_label(variable, unit, scale, check.labels),
        ylabel="fraction detected above",
        ylim=(0, 1),
    )


def plot_censoring(ax: Axes, check: Check, *, variable: str) -> None:
    """Draw the censored fraction in bins of mass, beside the mocks' 95% range.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    check : Check
        The result of `analysis.predictive_check`.
    variable : str
        The variable's name.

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
    ax.bar(middle, rows.q975 - rows.q025, width, rows.q025, color=marks.MOCK, alpha=0.35, lw=0)
    ax.plot(middle, rows.data, "o", color="0.1")
    ax.set(
        xlabel=marks.x_label(check.axis),
        ylabel=f"censored fraction of {marks.name(variable, check.labels)}",
        ylim=(0, 1),
    )
