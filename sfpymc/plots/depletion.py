"""Figures of depletion times: Feldmann's (2020) figures 4 and 5."""

import numpy as np
from matplotlib.axes import Axes

from sfpymc import analysis
from sfpymc.analysis import fitted, views
from sfpymc.analysis.gas import depletion, roles
from sfpymc.analysis.gas.depletion import Depletion
from sfpymc.catalog import Catalog
from sfpymc.inference.result import Fit
from sfpymc.plots import marks

_EDGES = np.arange(-1, 1.6, 0.25)


def plot_apparent(ax: Axes, fit: Fit, *, mock: Catalog | None = None) -> None:
    """Figure 4a: the mean depletion times of detections, in the data (points) and in a mock."""
    mock = analysis.mock(fit, 30_000, seed=0).apparent if mock is None else mock
    for gas in depletion.gases(fit):
        colour, label = marks.GAS_COLOURS[gas], f"{marks.GAS_NAMES[gas]}: slope"
        for catalog in (c for c in (fit.catalog, mock) if c is not None):
            seen = analysis.apparent_depletion(fit, catalog, gas=gas)
            x, y, error = views.running_mean(
                seen.offset[~seen.limit], seen.lg_time[~seen.limit], _EDGES
            )
            if catalog is mock:
                ax.plot(x, y, "--", color=colour, label=f"{label} {seen.slope:.2f} (mock)")
            else:
                ax.errorbar(x, y, error, fmt="o", ms=3.5, color=colour)
                label += f" {seen.slope:.2f} (data),"
    _label(ax, fit, "time", title="Apparent, from detections")
    marks.legend(ax, "lower left")


def plot_true(ax: Axes, fit: Fit, *, curves: Depletion | None = None) -> None:
    """Figure 4b: the true mean depletion times at 1e10 Msun, with 95% bands."""
    curves = curves or depletion.standard_curves(fit)
    for gas, lg_time in curves.lg_time.items():
        slope = curves.slope(gas)
        label = f"{marks.GAS_NAMES[gas]}: slope {np.median(slope):.2f} ± {slope.std():.2f}"
        marks.band(ax, curves.offset, lg_time, colour=marks.GAS_COLOURS[gas], label=label)
    _label(ax, fit, "time", title="True")
    marks.legend(ax, "lower left")


def plot_gas(ax: Axes, fit: Fit, *, gas: str = "H2", curves: Depletion | None = None) -> None:
    """Figures 4c and d: the true mean gas mass, and the data within 0.3 dex of its stellar mass."""
    curves, catalog = curves or depletion.standard_curves(fit), fit.catalog
    if catalog is not None and (near := abs(catalog.lg_mass - curves.lg_mass) <= 0.3).any():
        seen = analysis.apparent_depletion(fit, catalog.subset(near), gas=gas)
        shown = marks.thinned(np.ones(len(seen.limit), bool))
        found, limit = shown & ~seen.limit, shown & seen.limit
        marks.points(ax, seen.offset[found], seen.lg_gas[found], label="measured")
        marks.arrows(ax, seen.offset[limit], seen.lg_gas[limit], label="upper limit")
    marks.band(
        ax, curves.offset, curves.lg_gas[gas], colour=marks.GAS_COLOURS[gas], label="true mean"
    )
    _label(ax, fit, "mass", title=f"{marks.GAS_NAMES[gas]} at lg $M_\\star$ = {curves.lg_mass:g}")
    marks.legend(ax, "upper left")


def plot_broken_line(ax: Axes, fit: Fit, *, curves: Depletion | None = None) -> None:
    """Figure 5: the true molecular depletion time for 100 draws, its broken line, and α1."""
    curves = curves or depletion.standard_curves(fit)
    line, lg_time = curves.broken_line(), curves.lg_time["H2"]
    some = lg_time[np.linspace(0, len(lg_time) - 1, min(len(lg_time), 100)).astype(int)]
    drawn = ax.plot(curves.offset, some.T, color=marks.TRUE, lw=0.5, alpha=0.25)
    drawn[0].set_label(f"{len(some)} posterior draws")
    label = (
        f"broken line: $α_1$ = {np.median(line.alpha_1):.2f}, $α_2$ = {np.median(line.alpha_2):.2f}"
    )
    ax.plot(
        depletion.OFFSETS, np.median(line(depletion.OFFSETS), axis=0), "--", color="k", label=label
    )
    _label(
        ax, fit, "time", title=f"True H$_2$ depletion time at lg $M_\\star$ = {curves.lg_mass:g}"
    )
    marks.legend(ax, "upper right")
    inset = ax.inset_axes((0.07, 0.14, 0.3, 0.24))
    inset.hist(
        line.alpha_1,
        20,
        range=tuple(np.quantile(line.alpha_1, [0.01, 0.99])),
        color=marks.TRUE,
        lw=0,
    )
    inset.set(yticks=[])
    inset.set_xlabel("$α_1$", labelpad=0)
    inset.tick_params(labelsize="x-small")


def _label(ax: Axes, fit: Fit, what: str, *, title: str) -> None:
    known = roles.has_standard_units(fit)
    symbol, unit = (r"$t_\mathrm{dep}$", "Gyr") if what == "time" else ("$M$", r"M$_\odot$")
    ax.set(title=title, ylabel=f"lg {symbol} [{unit if known else 'units of the table'}]")
    ax.set(
        xlabel=f"Δlg {marks.name(fitted.model_of(fit).roles['sfr'])}",
        xlim=(_EDGES[0], _EDGES[-1]),
    )
