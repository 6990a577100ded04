"""Whole figures of a fit, laid out from the functions that draw on one set of axes."""

from collections.abc import Callable
from functools import wraps

import numpy as np
from matplotlib.figure import Figure

from sfpymc import analysis
from sfpymc.analysis import fitted
from sfpymc.analysis.checks import Check
from sfpymc.analysis.gas import depletion as gas_curves
from sfpymc.analysis.gas.depletion import Depletion
from sfpymc.analysis.gas.planes import Isosurfaces
from sfpymc.catalog import Catalog
from sfpymc.inference.result import Fit
from sfpymc.plots import depletion, marks, population
from sfpymc.plots.style import figure_grid, style


def _styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with style():
            figure = draw(*args, **kwargs)
            for ax in figure.axes:
                ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
            return figure

    return styled


@_styled
def data(catalog: Catalog) -> Figure:
    """Each variable against stellar mass, without a model."""
    figure, axes = figure_grid(1, len(catalog.variables), height=3.3)
    for ax, variable in zip(axes.flat, catalog.variables, strict=True):
        population.plot_data(ax, catalog, variable=variable)
    marks.legend(axes[0, 0], "upper left")
    return figure


@_styled
def sequences(fit: Fit) -> Figure:
    """Figure 1: the sequences."""
    names = fitted.model_of(fit).names
    figure, axes = figure_grid(1, len(names), height=3.4)
    for ax, variable in zip(axes.flat, names, strict=True):
        population.plot_sequence(ax, fit, variable=variable)
    marks.legend(axes[0, 0], "upper left")
    return figure


@_styled
def plane(fit: Fit, *, surfaces: Isosurfaces | None = None) -> Figure:
    """Figure 2: the star-forming plane, face-on and edge-on."""
    surfaces = analysis.isosurfaces(fit) if surfaces is None else surfaces
    figure, axes = figure_grid(1, 2, width=5.1, height=4.0)
    for ax, edge_on in zip(axes.flat, (False, True), strict=True):
        colours = population.plot_plane(ax, fit, edge_on=edge_on, surfaces=surfaces)
    if fit.catalog is not None:
        marks.legend(axes[0, 0], "upper left")
        bar = axes[0, 1].inset_axes((0.05, 0.16, 0.4, 0.03))
        figure.colorbar(colours, bar, orientation="horizontal").set_label(
            marks.MASS_LABEL, labelpad=1
        )
    return figure


@_styled
def pair(fit: Fit, *, x: str, y: str, lg_mass: float = 10.0) -> Figure:
    """Figure 3: two variables in a slice of mass, with both marginals."""
    figure = Figure(figsize=(5.6, 5.0))
    ratios = {"width_ratios": (4, 1), "height_ratios": (1, 4), "wspace": 0.06, "hspace": 0.06}
    grid = figure.add_gridspec(2, 2, left=0.13, right=0.97, bottom=0.1, top=0.98, **ratios)
    ax = figure.add_subplot(grid[1, 0])
    top, side = figure.add_subplot(grid[0, 0], sharex=ax), figure.add_subplot(grid[1, 1], sharey=ax)
    top.tick_params(labelbottom=False, labelsize="x-small")
    side.tick_params(labelleft=False, labelsize="x-small")
    population.plot_pair(ax, fit, x=x, y=y, lg_mass=lg_mass, marginals=(top, side))
    return figure


@_styled
def depletion_times(fit: Fit, *, curves: Depletion | None = None) -> Figure:
    """Figure 4: apparent and true depletion times, and gas masses."""
    curves = curves or gas_curves.standard_curves(fit)
    gases = gas_curves.gases(fit)
    gases = ("H2", "gas") if len(gases) == 3 else gases
    figure, axes = figure_grid(
        *((2, 2) if len(gases) == 2 else (1, 3)), width=5.0 if len(gases) == 2 else 3.5, height=3.5
    )
    apparent, true, *rest = axes.flat
    depletion.plot_apparent(apparent, fit)
    depletion.plot_true(true, fit, curves=curves)
    ends = np.array([apparent.get_ylim(), true.get_ylim()])
    for ax in (apparent, true):
        ax.set_ylim(ends.min() - 0.2, ends.max())
    for ax, gas in zip(rest, gases, strict=True):
        depletion.plot_gas(ax, fit, gas=gas, curves=curves)
    return figure


@_styled
def broken_line(fit: Fit, *, curves: Depletion | None = None) -> Figure:
    """Figure 5: the uncertainty of the molecular depletion time."""
    figure, axes = figure_grid(1, 1, width=6.0, height=4.4)
    depletion.plot_broken_line(axes[0, 0], fit, curves=curves)
    return figure


@_styled
def checks(fit: Fit, *, check: Check | None = None) -> Figure:
    """The predictive checks: detections above each value, and censored fractions by mass."""
    check, units = check or analysis.predictive_check(fit), fitted.units(fit)
    names = fitted.model_of(fit).names
    figure, axes = figure_grid(2, len(names), height=2.7)
    for (above, below), variable in zip(axes.T, names, strict=True):
        population.plot_exceedance(above, check, variable=variable, unit=units[variable])
        population.plot_censoring(below, check, variable=variable)
    marks.legend(axes[0, 0], "upper right")
    return figure
