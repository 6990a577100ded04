"""Figures of depletion times: Feldmann's (2020) figures 4 and 5."""

import numpy as np
from matplotlib.axes import Axes

from sfpymc import analysis
from sfpymc._rounding import with_error
from sfpymc.analysis import fitted, views
from sfpymc.analysis.gas import depletion, roles
from sfpymc.analysis.gas.depletion import Depletion
from sfpymc.catalog import Catalog
from sfpymc.inference.result import Fit
from sfpymc.plots import marks

_EDGES = np.arange(-1, 1.6, 0.25)


def plot_apparent(ax: Axes, fit: Fit, *, mock: Catalog | None = None) -> None:
    """Draw figure 4a: the mean depletion times of detections, in the data and in a mock.

    Points with error bars are the fitted galaxies, and dashed lines the mock.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`.
    mock : Catalog, optional
        An apparent mock catalogue. By default one of 30,000 galaxies is made.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import depletion
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> depletion.plot_apparent(plt.subplot(), fit, mock=survey)
    """
    mock = analysis.mock(fit, 30_000, seed=0).apparent if mock is None else mock
    catalogs = [mock] if fit.catalog is None else [fit.catalog, mock]
    for gas in depletion.gases(fit):
        colour = marks.GAS_COLOURS[gas]
        label = f"{marks.GAS_NAMES[gas]}: slope"
        for catalog in catalogs:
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
    """Draw figure 4b: the true mean depletion time of each gas, with 95% bands.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.

    Raises
    ------
    InputError
        If the fit lacks an SFR or a gas mass.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import depletion
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> depletion.plot_true(plt.subplot(), fit, curves=curves)
    """
    curves = curves or depletion.standard_curves(fit)
    for gas, lg_time in curves.lg_time.items():
        slope = curves.slope(gas)
        label = f"{marks.GAS_NAMES[gas]}: slope {with_error(np.median(slope), slope.std())}"
        marks.band(ax, curves.offset, lg_time, colour=marks.GAS_COLOURS[gas], label=label)
    _label(ax, fit, "time", title="True")
    marks.legend(ax, "lower left")


def plot_gas(ax: Axes, fit: Fit, *, gas: str = "H2", curves: Depletion | None = None) -> None:
    """Draw figure 4c or d: the true mean gas mass, and the data within 0.3 dex in stellar mass.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`.
    gas : {"H2", "HI", "gas"}, default "H2"
        Molecular, atomic or total gas.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.

    Raises
    ------
    InputError
        If the fit lacks an SFR or a gas mass.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import depletion
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> depletion.plot_gas(plt.subplot(), fit, gas="HI", curves=curves)
    """
    curves = curves or depletion.standard_curves(fit)
    catalog = fit.catalog
    if catalog is not None and (near := abs(catalog.lg_mass - curves.lg_mass) <= 0.3).any():
        seen = analysis.apparent_depletion(fit, catalog.subset(near), gas=gas)
        shown = marks.thinned(np.ones(len(seen.limit), bool))
        found = shown & ~seen.limit
        limit = shown & seen.limit
        marks.points(ax, seen.offset[found], seen.lg_gas[found], label="measured")
        marks.arrows(ax, seen.offset[limit], seen.lg_gas[limit], label="upper limit")
    marks.band(
        ax, curves.offset, curves.lg_gas[gas], colour=marks.GAS_COLOURS[gas], label="true mean"
    )
    _label(ax, fit, "mass", title=f"{marks.GAS_NAMES[gas]} at lg $M_\\star$ = {curves.lg_mass:g}")
    marks.legend(ax, "upper left")


def plot_broken_line(ax: Axes, fit: Fit, *, curves: Depletion | None = None) -> None:
    """Draw figure 5: the true molecular depletion time of 100 draws, and its broken line.

    An inset shows the posterior of the line's first slope, α1.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of an SFR and molecular gas.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import depletion
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> depletion.plot_broken_line(plt.subplot(), fit, curves=curves)
    """
    curves = curves or depletion.standard_curves(fit)
    line = curves.broken_line()
    lg_time = curves.lg_time["H2"]
    shown = lg_time[np.linspace(0, len(lg_time) - 1, min(len(lg_time), 100)).astype(int)]
    drawn = ax.plot(curves.offset, shown.T, color=marks.TRUE, lw=0.5, alpha=0.25)
    drawn[0].set_label(f"{len(shown)} posterior draws")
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
    low, high = np.quantile(line.alpha_1, [0.01, 0.99])
    inset.hist(line.alpha_1, 20, range=(low, high), color=marks.TRUE, lw=0)
    inset.set(yticks=[])
    inset.set_xlabel("$α_1$", labelpad=0)
    inset.tick_params(labelsize="x-small")


def _label(ax: Axes, fit: Fit, what: str, *, title: str) -> None:
    """Label axes that show "time" or "mass" against the offset from the sequence."""
    known = roles.has_standard_units(fit)
    symbol, unit = (r"$t_\mathrm{dep}$", "Gyr") if what == "time" else ("$M$", r"M$_\odot$")
    ax.set(title=title, ylabel=f"lg {symbol} [{unit if known else 'units of the table'}]")
    ax.set_xlabel(f"Δlg {marks.name(fitted.model_of(fit).roles['sfr'])}")
    ax.set_xlim(_EDGES[0], _EDGES[-1])
