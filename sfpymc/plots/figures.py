"""Whole figures of a fit, laid out from the functions that draw on one set of axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from sfpymc import analysis
from sfpymc.analysis import fitted
from sfpymc.analysis.checks import Check
from sfpymc.analysis.gas import depletion as gas_curves
from sfpymc.analysis.gas.depletion import Depletion
from sfpymc.analysis.gas.planes import Isosurfaces
from sfpymc.catalog import Catalog
from sfpymc.inference.result import Fit
from sfpymc.plots import depletion, marks, population, relations
from sfpymc.plots.layout import legend_above, new_figure, wrapped_grid
from sfpymc.plots.several import Fits, on_one_axis, shared_variables
from sfpymc.plots.style import Width, style


def data(catalog: Catalog, *, width: Width = None) -> Figure:
    """Draw each variable against stellar mass, without a model.

    Parameters
    ----------
    catalog : Catalog
        The galaxies.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> figure = figures.data(analysis.mock(fit, 200, seed=1).apparent)
    """
    with style(width):
        figure, axes = wrapped_grid(len(catalog.variables), height=3.1)
        for ax, variable in zip(axes.flat, catalog.variables, strict=True):
            population.plot_data(ax, catalog, variable=variable)
        legend_above(figure)
    return figure


def sequences(
    fit: Fits,
    *,
    variables: Sequence[str] | None = None,
    colors: Sequence[ColorType] | None = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the paper's figure 1: each variable's sequence, its scatter and the data.

    A model with a quiescent population gets one more panel, with that population's share,
    unless `variables` are chosen.

    Parameters
    ----------
    fit : Fit or mapping of str to Fit
        A fit of a `ModelSpec`, or several by their labels, which then share each panel.
    variables : sequence of str, optional
        The variables to draw. By default all, or those that all the fits have.
    colors : sequence of color, optional
        A colour for each fit. By default they come from the theme's palette.
    show_data : bool, default True
        Whether to draw the galaxies.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> figures.sequences(fit).savefig("sequences.pdf")
    """
    fits = on_one_axis(fit, colors)
    with_share = [each for each in fits if fitted.model_of(each.fit).quiescent and not variables]
    variables = shared_variables(fits, variables)
    count = len(variables) + 1 if with_share else len(variables)
    with style(width):
        figure, axes = _panels(count)
        for ax, variable in zip(axes, variables, strict=False):
            for each in fits:
                if variable in fitted.model_of(each.fit).names:
                    population.plot_sequence(
                        ax, each.fit, variable=variable, show_data=show_data, **each.look
                    )
        for each in with_share:
            population.plot_quiescent_fraction(axes[-1], each.fit, **each.look)
        legend_above(figure)
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels. A few panels get more room each, and four make a square."""
    if count in (1, 2, 4):
        figure, axes = wrapped_grid(count, most_columns=2, width=5.0, height=3.6)
    else:
        figure, axes = wrapped_grid(count, height=3.2)
    return figure, list(axes.flat)


def covariate(fit: Fit, name: str, *, width: Width = None) -> Figure:
    """Draw each variable's sequence at a covariate's 10th, 50th and 90th percentiles.

    If the covariate affects the zeros or the quiescent share, one more panel shows that.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` that holds its galaxies.
    name : str
        The covariate's column.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fit has no such covariate, or no galaxies.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> figures.covariate(analysis.shipped_fit(), "z")
    Traceback (most recent call last):
    sfpymc...InputError: This needs a fit with the covariate 'z'...
    """
    spec = fitted.model_of(fit)
    affected = {effect for each in spec.covariates if each.name == name for effect in each.affects}
    has_share = bool(affected & {"zeros", "quiescent"})
    with style(width):
        figure, axes = _panels(len(spec.names) + has_share)
        for ax, variable in zip(axes, spec.names, strict=False):
            relations.plot_covariate(ax, fit, covariate=name, variable=variable)
        if has_share:
            relations.plot_passive_share(axes[-1], fit, covariate=name)
        legend_above(figure)
    return figure


def slopes_and_scatters(
    fit: Fits,
    *,
    variables: Sequence[str] | None = None,
    colors: Sequence[ColorType] | None = None,
    width: Width = None,
) -> Figure:
    """Draw each variable's local slope and scatter against mass, which shows what splines find.

    Parameters
    ----------
    fit : Fit or mapping of str to Fit
        A fit of a `ModelSpec`, or several by their labels, which then share each panel.
    variables : sequence of str, optional
        The variables to draw. By default all, or those that all the fits have.
    colors : sequence of color, optional
        A colour for each fit. By default they come from the theme's palette.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> figure = figures.slopes_and_scatters(analysis.shipped_fit())
    """
    fits = on_one_axis(fit, colors)
    variables = shared_variables(fits, variables)
    with style(width):
        figure, axes = wrapped_grid(len(variables), stacked=2, height=2.7)
        for (above, below), variable in zip(axes, variables, strict=True):
            for each in fits:
                if variable in fitted.model_of(each.fit).names:
                    relations.plot_local_slope(above, each.fit, variable=variable, **each.look)
                    relations.plot_scatter(below, each.fit, variable=variable, **each.look)
        legend_above(figure)
    return figure


def correlations(fit: Fit, *, partial: bool = False, width: Width = None) -> Figure:
    """Draw the correlation of each pair of variables at fixed mass, as a coloured table.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    partial : bool, default False
        Whether to hold all the other variables fixed for each pair, as well as the mass.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fit has only one variable.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> figure = figures.correlations(analysis.shipped_fit())
    """
    count = len(fitted.model_of(fit).names)
    with style(width):
        figure = new_figure(1.5 + 0.65 * count, 0.8 + 0.5 * count)
        # The numbers need about half an inch a cell. Without that, a colour bar stands for them.
        has_room = figure.get_figwidth() > 0.7 + 0.5 * (count - 1)
        population.plot_correlations(figure.subplots(), fit, partial=partial, show_data=has_room)
    return figure


def plane(
    fit: Fit, *, surfaces: Isosurfaces | None = None, show_data: bool = True, width: Width = None
) -> Figure:
    """Draw the paper's figure 2: the star-forming plane, face-on and edge-on.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    surfaces : Isosurfaces, optional
        The result of `analysis.isosurfaces`. By default it is computed at 1e10 Msun.
    show_data : bool, default True
        Whether to draw the galaxies.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fit has neither three variables, nor an SFR and both gas masses among more.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> figure = figures.plane(fit)
    """
    surfaces = analysis.isosurfaces(fit) if surfaces is None else surfaces
    with style(width):
        figure, axes = _panels(2)
        for ax, edge_on in zip(axes, (False, True), strict=True):
            colours = population.plot_plane(
                ax, fit, edge_on=edge_on, surfaces=surfaces, show_data=show_data
            )
        if show_data and fit.catalog is not None:
            bar = axes[1].inset_axes((0.06, 0.2, 0.36, 0.03))
            figure.colorbar(colours, bar, orientation="horizontal")
            bar.set_xlabel(marks.MASS_LABEL, labelpad=1)
        legend_above(figure)
    return figure


def pair(
    fit: Fits,
    *,
    x: str,
    y: str,
    lg_mass: float | None = None,
    colors: Sequence[ColorType] | None = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the paper's figure 3: two variables in a slice of mass, with both marginals.

    Parameters
    ----------
    fit : Fit or mapping of str to Fit
        A fit of a `ModelSpec`, or several by their labels, which then share each panel.
    x, y : str
        The names of the variables on the two axes.
    lg_mass : float, optional
        The centre of the slice, as lg(M*/Msun) or the fit's own x. By default it is the pivot. The
        slice reaches 0.3 dex, or 0.3 steps of x, to either side.
    colors : sequence of color, optional
        A colour for each fit. By default they come from the theme's palette.
    show_data : bool, default True
        Whether to draw the galaxies.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> figure = figures.pair(fit, x="MH2", y="SFR")
    """
    fits = on_one_axis(fit, colors)
    shared_variables(fits, (x, y))
    with style(width):
        figure = new_figure(5.6, 5.0, layout="none")
        grid = figure.add_gridspec(2, 2, width_ratios=(4, 1), height_ratios=(1, 4))
        if not figure.get_constrained_layout():
            figure.subplots_adjust(0.13, 0.1, 0.97, 0.97, wspace=0.06, hspace=0.06)
        ax = figure.add_subplot(grid[1, 0])
        top = figure.add_subplot(grid[0, 0], sharex=ax)
        side = figure.add_subplot(grid[1, 1], sharey=ax)
        for each in fits:
            population.plot_pair(
                ax,
                each.fit,
                x=x,
                y=y,
                lg_mass=lg_mass,
                marginals=(top, side),
                show_data=show_data,
                **each.look,
            )
        ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
        top.tick_params(labelbottom=False)
        side.tick_params(labelleft=False)
        legend_above(figure)
    return figure


def depletion_times(
    fit: Fit, *, curves: Depletion | None = None, show_data: bool = True, width: Width = None
) -> Figure:
    """Draw the paper's figure 4: apparent and true depletion times, and gas masses.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.
    show_data : bool, default True
        Whether to draw the galaxies.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fit lacks an SFR or a gas mass.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> figure = figures.depletion_times(fit, curves=curves)
    """
    curves = curves or gas_curves.standard_curves(fit)
    gases = gas_curves.gases(fit)
    if "gas" in gases:
        gases = ("H2", "gas")
    with style(width):
        figure, (apparent, true, *rest) = _panels(2 + len(gases))
        depletion.plot_apparent(apparent, fit, show_data=show_data)
        depletion.plot_true(true, fit, curves=curves)
        ends = np.array([apparent.get_ylim(), true.get_ylim()])
        for ax in (apparent, true):
            ax.set_ylim(ends.min() - 0.2 * np.ptp(ends), ends.max())  # room for the legend
        for ax, gas in zip(rest, gases, strict=True):
            depletion.plot_gas(ax, fit, gas=gas, curves=curves, show_data=show_data)
    return figure


def broken_line(fit: Fit, *, curves: Depletion | None = None, width: Width = None) -> Figure:
    """Draw the paper's figure 5: the uncertainty of the molecular depletion time.

    Parameters
    ----------
    fit : Fit
        A fit of an SFR and molecular gas.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> figure = figures.broken_line(fit, curves=curves)
    """
    with style(width):
        figure, axes = wrapped_grid(1, width=6.0, height=4.6)
        depletion.plot_broken_line(axes[0, 0], fit, curves=curves)
    return figure


def checks(fit: Fit, *, check: Check | None = None, width: Width = None) -> Figure:
    """Draw the predictive checks: detections above each value, and censored fractions by mass.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    check : Check, optional
        The result of `analysis.predictive_check`. By default the fitted galaxies are checked.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If no check is given and the fit holds no galaxies.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> check = analysis.predictive_check(fit, survey, replicates=8)
    >>> figure = figures.checks(fit, check=check)
    """
    check = check or analysis.predictive_check(fit)
    units = fitted.units(fit)
    scales = fitted.scales(fit)
    with style(width):
        figure, axes = wrapped_grid(len(scales), stacked=2 if check.axis.exists else 1, height=2.7)
        for (above, *below), (variable, scale) in zip(axes, scales.items(), strict=True):
            population.plot_exceedance(
                above, check, variable=variable, unit=units[variable], scale=scale
            )
            if below:
                population.plot_censoring(below[0], check, variable=variable)
        legend_above(figure)
    return figure
