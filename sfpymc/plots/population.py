"""Figures of the fitted population: Feldmann's (2020) figures 1 to 3, and predictive checks."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from sfpymc import analysis
from sfpymc.analysis import fitted, views
from sfpymc.analysis.checks import Check
from sfpymc.analysis.gas.planes import SHARES, Isosurfaces
from sfpymc.catalog import Catalog, Kind
from sfpymc.inference.result import Fit
from sfpymc.plots import marks


def plot_data(ax: Axes, catalog: Catalog, *, variable: str) -> None:
    """Draw one variable against stellar mass. Values at or below zero are ticks on the axis."""
    k = catalog.variables.index(variable)
    data, mass = catalog.measurements[:, k], catalog.lg_mass
    shown, positive = marks.thinned(data.kind != Kind.MISSING), data.value > 0
    lg = np.log10(np.where(positive, data.value, np.nan))
    found, upper, lower = (shown & positive & (data.kind == kind) for kind in list(Kind)[1:])
    marks.points(ax, mass[found], lg[found], label="measured")
    marks.arrows(ax, mass[upper], lg[upper], label="upper limit")
    marks.arrows(ax, mass[lower], lg[lower], turn=180, label="lower limit")
    if (zero := shown & ~positive).any():
        bottom = ax.get_xaxis_transform()
        ax.plot(
            mass[zero], np.full(zero.sum(), 0.02), "|", color="0.5", transform=bottom, label="≤ 0"
        )
    ax.set(xlabel=marks.MASS_LABEL, ylabel=marks.lg_label(variable, catalog.units[k]))


def plot_sequence(ax: Axes, fit: Fit, *, variable: str) -> None:
    """Figure 1: a variable's data and limits, its sequence with a 95% band, and the scatter."""
    if fit.catalog is not None:
        plot_data(ax, fit.catalog, variable=variable)
    lines = analysis.sequences(fit, np.linspace(*fitted.mass_range(fit), 20), draws=200)
    k = lines.variables.index(variable)
    peak = lines.lg_peak[..., k]
    marks.band(ax, lines.lg_mass, peak, colour=marks.TRUE, label="true sequence")
    for edge, label in ((lines.scatter_up, "scatter"), (-lines.scatter_down, None)):
        middle = np.median(peak + edge[..., k], axis=0)
        ax.plot(lines.lg_mass, middle, "--", color=marks.TRUE, label=label)
    ax.set(xlabel=marks.MASS_LABEL, ylabel=marks.lg_label(variable, fitted.units(fit)[variable]))


def plot_plane(
    ax: Axes, fit: Fit, *, edge_on: bool = False, surfaces: Isosurfaces | None = None
) -> ScalarMappable:
    """Figure 2: outlines of the 10, 50 and 90% isosurfaces, and the data coloured by mass.

    Galaxies with limits are open triangles. Returns what a colour bar needs.
    """
    surfaces = analysis.isosurfaces(fit) if surfaces is None else surfaces
    up, hidden = (2, 1) if edge_on else (1, 2)
    outline = surfaces.log_density.max(axis=hidden).T
    grid, levels = (surfaces.grid[0], surfaces.grid[up]), surfaces.levels[::-1]
    shades = ["0.94", "0.84", "0.7"]
    ax.contourf(*grid, outline, [*levels, np.inf], colors=shades)
    lines = ax.contour(*grid, outline, levels, colors="0.25", linestyles="-", linewidths=0.8)
    ax.clabel(
        lines, fmt={x: f"{s:.0%}" for x, s in zip(surfaces.levels, SHARES, strict=True)}, fontsize=7
    )
    colours = ScalarMappable(Normalize(*fitted.mass_range(fit)), "viridis")
    if fit.catalog is not None:
        at = analysis.offsets(fit, fit.catalog) @ surfaces.axes[[0, up]].T
        shown = marks.thinned(np.isfinite(at).all(axis=1))
        found = (fit.catalog.measurements.kind == Kind.DETECTED).all(axis=1)
        rgba = colours.to_rgba(fit.catalog.lg_mass)
        rows = shown & ~found
        ax.scatter(
            at[rows, 0],
            at[rows, 1],
            s=9,
            marker="v",
            c="none",
            ec=rgba[rows],
            lw=0.4,
            label="with a limit",
        )
        rows = shown & found
        ax.scatter(
            at[rows, 0], at[rows, 1], s=9, c=rgba[rows], ec="0.3", lw=0.2, label="detected in all"
        )
    _compass(ax, fitted.model_of(fit).names, surfaces.axes[[0, up]].T)
    ax.set(xlabel="along the long axis [dex]", title="Edge-on" if edge_on else "Face-on")
    ax.set_ylabel("along the normal [dex]" if edge_on else "along the middle axis [dex]")
    ax.set_aspect("equal", adjustable="datalim")
    return colours


def _compass(ax: Axes, names: tuple[str, ...], directions: np.ndarray) -> None:
    """Draw where each variable's offset increases, in the top right corner."""
    colours = (marks.MOCK, marks.SECOND, "0.1")
    for i, (variable, direction, colour) in enumerate(zip(names, directions, colours, strict=True)):
        at: dict[str, Any] = {
            "xy": (0.7, 0.88),
            "xycoords": "axes fraction",
            "textcoords": "offset points",
        }
        arrow = {"arrowstyle": "<-", "color": colour, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", xytext=28 * direction, arrowprops=arrow, **at)
        label = f"Δlg {marks.name(variable)}"
        ax.annotate(label, xytext=(34, 10 - 13 * i), color=colour, fontsize="small", **at)


def plot_pair(
    ax: Axes,
    fit: Fit,
    *,
    x: str,
    y: str,
    lg_mass: float = 10.0,
    width: float = 0.3,
    marginals: tuple[Axes, Axes] | None = None,
) -> None:
    """Figure 3: two variables in a slice of mass, with 68 and 95% contours, true and mock.

    `marginals` are axes above and to the right. Their curves are fractions of all the entries, so
    the area missing under those of the data and the mock is the censored share.
    """
    seen = views.mass_slice(fit, (x, y), lg_mass=lg_mass, width=width)
    limited, at = np.isfinite(seen.limits), np.fmax(seen.data, seen.limits)
    shown = marks.thinned(np.isfinite(at).all(axis=1))
    marks.points(ax, *at[shown & ~limited.any(axis=1)].T, label="data", colour="0.1")
    for pattern, turn, label in (((0, 1), 0, "limits"), ((1, 0), -90, None), ((1, 1), -45, None)):
        marks.arrows(
            ax,
            *at[shown & (limited == pattern).all(axis=1)].T,
            turn=turn,
            label=label,
            colour="0.5",
        )
    populations: dict[str, Any] = {
        "true": (seen.true, marks.TRUE, "-"),
        "mock": (seen.mock, marks.MOCK, "--"),
    }
    for label, (lg, colour, dashes) in populations.items():
        if (found := views.density(lg)) is not None and np.ptp(found.levels) > 0:
            ax.contour(
                *found[:3], found.levels, colors=[colour], linestyles=dashes, linewidths=[0.9, 1.7]
            )
            ax.plot([], [], dashes, color=colour, label=label)
    units = fitted.units(fit)
    ax.set(xlabel=marks.lg_label(x, units[x]), ylabel=marks.lg_label(y, units[y]))
    marks.legend(
        ax, "upper left", title=f"lg $M_\\star$ = {lg_mass:g} ± {width:g}", title_fontsize="small"
    )
    if fit.catalog is not None:
        counts = [f"{label}: {a}, {b}" for label, (a, b) in seen.counts.items()]
        text = "\n".join([f"{marks.name(x)}, {marks.name(y)}", *counts])
        ax.text(
            0.98, 0.02, text, transform=ax.transAxes, ha="right", va="bottom", fontsize="x-small"
        )
    for k, side in enumerate(marginals or ()):
        span = (ax.get_xlim, ax.get_ylim)[k]()
        for label, (lg, colour, dashes) in (
            populations | {"data": (seen.data, "0.7", "-")}
        ).items():
            heights, edges = np.histogram(lg[:, k], 20 if label == "data" else 40, range=span)
            share = heights / max(seen.totals[label][k], 1) / np.diff(edges)
            fill = label == "data"
            side.stairs(
                share,
                edges,
                orientation="horizontal" if k else "vertical",
                fill=fill,
                color=colour,
                ls=dashes,
                lw=1.2,
                zorder=2 - fill,
            )
        (side.set_xlim, side.set_ylim)[k](span)
        (side.set_ylabel, side.set_xlabel)[k]("per dex")


def plot_exceedance(ax: Axes, check: Check, *, variable: str, unit: str = "") -> None:
    """Draw the fraction of entries detected above each value, beside the mocks' 95% range."""
    rows = check.exceedance[check.exceedance.variable == variable]
    ax.fill_between(
        rows.lg_value, rows.q025, rows.q975, color=marks.MOCK, alpha=0.35, lw=0, label="mocks, 95%"
    )
    ax.plot(rows.lg_value, rows.data, color="0.1", label="data")
    ax.set(xlabel=marks.lg_label(variable, unit), ylabel="fraction detected above", ylim=(0, 1))


def plot_censoring(ax: Axes, check: Check, *, variable: str) -> None:
    """Draw the censored fraction in bins of mass, beside the mocks' 95% range."""
    bins = check.bins
    rows = bins[(bins.variable == variable) & (bins.statistic == "censored fraction")]
    middle, size = (rows.low + rows.high) / 2, rows.high - rows.low
    ax.bar(middle, rows.q975 - rows.q025, size, rows.q025, color=marks.MOCK, alpha=0.35, lw=0)
    ax.plot(middle, rows.data, "o", color="0.1")
    ax.set(
        xlabel=marks.MASS_LABEL, ylabel=f"censored fraction of {marks.name(variable)}", ylim=(0, 1)
    )
