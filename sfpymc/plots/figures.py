"""Whole figures of a fit, laid out from the functions that draw on one set of axes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc.analysis import fitted
from sfpymc.analysis.checks import Check
from sfpymc.analysis.gas import depletion as gas_curves
from sfpymc.analysis.gas.depletion import Depletion
from sfpymc.analysis.gas.planes import Isosurfaces
from sfpymc.analysis.published import Names
from sfpymc.analysis.residuals import covariate_of, galaxies_of
from sfpymc.analysis.statistics import STATISTICS, Statistic
from sfpymc.catalog import Catalog
from sfpymc.inference.result import Fit
from sfpymc.plots import depletion, marks, population, relations
from sfpymc.plots.corner import chosen_quantities, draw_fit, joint_draws, label_grid
from sfpymc.plots.layout import corner_grid, legend_above, new_figure, wrapped_grid
from sfpymc.plots.published import by_variable
from sfpymc.plots.residuals import plot_offsets, plot_scores
from sfpymc.plots.several import (
    Covariates,
    Fits,
    Groups,
    Shown,
    labelled,
    on_one_axis,
    shared_variables,
)
from sfpymc.plots.statistics import has_passive_fraction, plot_passive_fraction, plot_statistics
from sfpymc.plots.style import Colours, Width, style

_ROOMY = 6  # Up to this many panels, each has room for a legend of its own.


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
    groups: Groups = (),
    covariates: Covariates | None = None,
    published: Names = (),
    redshift: float | None = None,
    colors: Colours = None,
    show_data: bool = True,
    show_scatter: bool | None = None,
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
    groups : "all" or sequence of str, optional
        Groups to draw beside the whole sample.
    covariates : dict, optional
        A value for some covariates, or a list of them for a curve at each: `{"z": [0, 1, 2]}`.
    published : sequence of str, optional
        Names from `analysis.PUBLISHED`. Each is drawn only within its range, and beside the
        statistic of the fit that it measures.
    redshift : float, optional
        The galaxies' redshift, for the published relations. By default they are nearby.
    colors : sequence of color, optional
        A colour for each curve, in the legend's order. By default they come from the palette.
    show_data : bool, default True
        Whether to draw the galaxies.
    show_scatter : bool, optional
        Whether to draw the scatter. By default it is drawn unless a panel has several curves.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fits differ in their x or their units, a name is unknown, or a published relation
        does not apply.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> fit = analysis.shipped_fit()
    >>> figures.sequences(fit).savefig("sequences.pdf")
    >>> fits = {"xGASS": fit, "with starbursts": analysis.shipped_fit("extended")}
    >>> figure = figures.sequences(fits, published=["speagle2014", "catinella2018"], width="page")
    """
    shown = on_one_axis(fit, colors, groups, covariates, redshift)
    with_share = [each for each in shown if fitted.model_of(each.fit).quiescent and not variables]
    variables = shared_variables(shown, variables)
    show_scatter = len(shown) == 1 if show_scatter is None else show_scatter
    panel = partial(population.plot_sequence, show_scatter=show_scatter)
    with style(width):
        figure, axes = _panels(len(variables) + 1 if with_share else len(variables))
        _draw_variables(axes, panel, shown, variables, published, redshift, show_data)
        for each in with_share:
            population.plot_quiescent_fraction(axes[-1], each.fit, **each.options)
        legend_above(figure)
    return figure


def _draw_variables(
    axes: Sequence[Axes],
    panel: Callable[..., None],
    shown: Sequence[Shown],
    variables: Sequence[str],
    published: Names,
    redshift: float | None,
    show_data: bool,
) -> None:
    """Draw every sample in each variable's panel, with that variable's published relations."""
    relations = by_variable([each.fit for each in shown], published, redshift, variables)
    for ax, variable in zip(axes, variables, strict=False):
        for each in shown:
            if each.has(variable):
                panel(
                    ax,
                    each.fit,
                    variable=variable,
                    published=relations[variable],
                    redshift=redshift if relations[variable] else None,
                    show_data=each.data(show_data),
                    **each.options,
                )


def statistics(
    fit: Fits,
    *,
    variables: Sequence[str] | None = None,
    statistics: Sequence[Statistic] | None = None,
    per_mass: bool = False,
    main_only: bool = False,
    groups: Groups = (),
    covariates: Covariates | None = None,
    published: Names = (),
    redshift: float | None = None,
    colors: Colours = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the median, mean and mean logarithm of each variable beside its peak, with 95% bands.

    One more panel has the passive fraction, if the fit has one and no `variables` are chosen.

    Parameters
    ----------
    fit : Fit or mapping of str to Fit
        A fit of a `ModelSpec`, or several by their labels, which then share each panel.
    variables : sequence of str, optional
        The variables to draw. By default all, or those that all the fits have.
    statistics : sequence of {"peak", "median", "mean", "mean_lg"}, optional
        Which to draw. By default all four, or the median alone if a panel has several curves.
    per_mass : bool, default False
        Divide by the stellar mass, for the sSFR and the gas fractions. Variables on a linear scale
        are then left out.
    main_only : bool, default False
        Take the median and the means over the main, star-forming population alone.
    groups : "all" or sequence of str, optional
        Groups to draw beside the whole sample.
    covariates : dict, optional
        A value for some covariates, or a list of them for a curve at each: `{"z": [0, 1, 2]}`.
    published : sequence of str, optional
        Names from `analysis.PUBLISHED`. Each is drawn only within its range, and beside the
        statistic of the fit that it measures.
    redshift : float, optional
        The galaxies' redshift, for the published relations. By default they are nearby.
    colors : sequence of color, optional
        A colour for each curve, in the legend's order. By default they come from the palette.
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
        If the fits differ in their x or their units, a name is unknown, or a published relation
        does not apply.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> figure = figures.statistics(analysis.shipped_fit(), per_mass=True)
    """
    shown = on_one_axis(fit, colors, groups, covariates, redshift)
    with_share = [each for each in shown if not variables and has_passive_fraction(each.fit)]
    if per_mass and variables is None:
        linear = fitted.model_of(shown[0].fit).linear
        variables = [name for name in shared_variables(shown, None) if name not in linear]
    variables = shared_variables(shown, variables)
    if statistics is None:
        statistics = list(STATISTICS) if len(shown) == 1 else ["median"]
    panel = partial(plot_statistics, statistics=statistics, per_mass=per_mass, main_only=main_only)
    with style(width):
        figure, axes = _panels(len(variables) + 1 if with_share else len(variables))
        _draw_variables(axes, panel, shown, variables, published, redshift, show_data)
        for each in with_share:
            plot_passive_fraction(axes[-1], each.fit, **each.options)
        if with_share and len(axes) <= _ROOMY:
            marks.keep_legend(axes[-1], "upper left")
        legend_above(figure)
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels. A few panels get more room each, and four make a square."""
    if count in (1, 2, 4):
        figure, axes = wrapped_grid(count, most_columns=2, width=5.0, height=3.6)
    else:
        figure, axes = wrapped_grid(count, height=3.2)
    return figure, list(axes.flat)


def covariate(
    fit: Fit,
    name: str,
    *,
    values: Sequence[float] | None = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw each variable's sequence at a covariate's 10th, 50th and 90th percentiles.

    Each galaxy has the colour of the value that is nearest to its own.
    If the covariate affects the zeros or the quiescent share, one more panel shows that.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` that holds its galaxies.
    name : str
        The covariate's column.
    values : sequence of float, optional
        Other values of the column at which to draw the sequences.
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
        If the fit has no such covariate, or no galaxies.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> figures.covariate(analysis.shipped_fit(), "z")
    Traceback (most recent call last):
    sfpymc...InputError: This needs a fit with the covariate 'z'...
    """
    own = covariate_of(fit, name)
    if values is None:
        column = own.column(galaxies_of(fit))
        values = np.unique(np.nanquantile(column, [0.1, 0.5, 0.9], method="nearest")).tolist()
    shown = labelled(fit, None, covariates={name: values})
    variables = fitted.model_of(fit).names
    has_share = bool(set(own.affects) & {"zeros", "quiescent"})
    panel = partial(population.plot_sequence, show_scatter="scatter" in own.affects)
    with style(width):
        figure, axes = _panels(len(variables) + 1 if has_share else len(variables))
        _draw_variables(axes, panel, shown, variables, (), None, show_data)
        for each in shown if has_share else ():
            plot_passive_fraction(axes[-1], fit, ssfr_cut=None, **each.options)
        if has_share and len(axes) <= _ROOMY:
            marks.keep_legend(axes[-1], "upper left")
        legend_above(figure)
    return figure


def covariate_slopes(
    fit: Fit, *, variables: Sequence[str] | None = None, show_data: bool = True, width: Width = None
) -> Figure:
    """Draw how each sequence moves with each covariate that affects its peak, with the slopes.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` with covariates, which holds its galaxies.
    variables : sequence of str, optional
        The variables to draw. By default all.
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
        If no covariate affects the peaks, or the fit holds no galaxies.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> figures.covariate_slopes(analysis.shipped_fit())
    Traceback (most recent call last):
    sfpymc...InputError: This fit has no covariate that affects its peaks.
    """
    names = [each.name for each in fitted.model_of(fit).covariates if "peak" in each.affects]
    if not names:
        raise InputError("This fit has no covariate that affects its peaks.")
    variables = shared_variables(labelled(fit, None), variables)
    with style(width):
        figure, axes = wrapped_grid(len(variables), stacked=len(names), height=3.0)
        for stack, variable in zip(axes, variables, strict=True):
            for ax, name in zip(stack, names, strict=True):
                relations.plot_covariate(
                    ax, fit, covariate=name, variable=variable, show_data=show_data
                )
                marks.keep_legend(ax, "lower right")
        legend_above(figure)
    return figure


def slopes_and_scatters(
    fit: Fits,
    *,
    variables: Sequence[str] | None = None,
    groups: Groups = (),
    covariates: Covariates | None = None,
    colors: Colours = None,
    width: Width = None,
) -> Figure:
    """Draw each variable's local slope and scatter against mass, which shows what splines find.

    Parameters
    ----------
    fit : Fit or mapping of str to Fit
        A fit of a `ModelSpec`, or several by their labels, which then share each panel.
    variables : sequence of str, optional
        The variables to draw. By default all, or those that all the fits have.
    groups : "all" or sequence of str, optional
        Groups to draw beside the whole sample.
    covariates : dict, optional
        A value for some covariates, or a list of them for a curve at each: `{"z": [0, 1, 2]}`.
    colors : sequence of color, optional
        A colour for each curve, in the legend's order. By default they come from the palette.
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
    shown = on_one_axis(fit, colors, groups, covariates)
    variables = shared_variables(shown, variables)
    with style(width):
        figure, axes = wrapped_grid(len(variables), stacked=2, height=2.7)
        for (above, below), variable in zip(axes, variables, strict=True):
            for each in shown:
                if each.has(variable):
                    relations.plot_local_slope(above, each.fit, variable=variable, **each.options)
                    relations.plot_scatter(below, each.fit, variable=variable, **each.options)
        legend_above(figure)
    return figure


def correlations(fit: Fit, *, partial: bool = False, width: Width = None) -> Figure:
    """Draw the correlation of each pair of variables at fixed mass, as a coloured table.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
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
        A fit of a `ModelSpec`, or of your own `Population`.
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
            bar.locator_params(nbins=3)
        legend_above(figure)
    return figure


def pair(
    fit: Fits,
    *,
    x: str,
    y: str,
    lg_mass: float | None = None,
    colors: Colours = None,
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
        A colour for each curve, in the legend's order. By default they come from the palette.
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
    fit: Fits,
    *,
    curves: Depletion | None = None,
    groups: Groups = (),
    covariates: Covariates | None = None,
    published: Names = (),
    redshift: float | None = None,
    colors: Colours = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the paper's figure 4: apparent and true depletion times, and gas masses.

    With several fits, groups or chosen covariates, each gas has two panels instead: its true
    depletion time and its mass.

    Parameters
    ----------
    fit : Fit or mapping of str to Fit
        A fit of a `ModelSpec`, or several by their labels, which then share each panel.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.
    groups : "all" or sequence of str, optional
        Groups to draw beside the whole sample.
    covariates : dict, optional
        A value for some covariates, or a list of them for a curve at each: `{"z": [0, 1, 2]}`.
    published : sequence of str, optional
        Names from `analysis.PUBLISHED` of molecular depletion times, such as "tacconi2018".
    redshift : float, optional
        The galaxies' redshift, for the published relations. By default they are nearby.
    colors : sequence of color, optional
        A colour for each curve, in the legend's order. By default they come from the palette.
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
    shown = on_one_axis(fit, colors, groups, covariates, redshift)
    overlaid: dict[str, Any] = {"published": published, "redshift": redshift}
    if len(shown) > 1 or shown[0].sample.covariates:
        if curves is not None:
            raise InputError("Give curves for one fit alone, with no groups or covariates.")
        with style(width):
            return _depletion_by_gas(shown, overlaid, show_data)
    [only] = shown
    curves = curves or gas_curves.standard_curves(only.fit)
    gases = gas_curves.gases(only.fit)
    if "gas" in gases:
        gases = ("H2", "gas")
    with style(width):
        figure, (apparent, true, *rest) = _panels(2 + len(gases))
        depletion.plot_apparent(apparent, only.fit, show_data=show_data, **only.look)
        depletion.plot_true(true, only.fit, curves=curves, **overlaid, **only.look)
        ends = np.array([apparent.get_ylim(), true.get_ylim()])
        room = 0.08 * len(marks.legend_entries(true)) * np.ptp(ends)  # for the legend
        for ax in (apparent, true):
            ax.set_ylim(ends.min() - room, ends.max())
        for ax, gas in zip(rest, gases, strict=True):
            depletion.plot_gas(
                ax, only.fit, gas=gas, curves=curves, show_data=show_data, **only.look
            )
    return figure


def _depletion_by_gas(shown: Sequence[Shown], overlaid: dict[str, Any], show_data: bool) -> Figure:
    """Draw the true depletion time and the mass of each gas that all the samples have."""
    gases = [gas for gas in marks.GAS_NAMES if all(gas in gas_curves.gases(x.fit) for x in shown)]
    if not gases:
        raise InputError("Depletion times need an SFR and a gas mass that all the fits have.")
    figure, axes = wrapped_grid(len(gases), stacked=2, width=3.6, height=3.6)
    for (above, below), gas in zip(axes, gases, strict=True):
        for each in shown:
            # The first gas is the molecular one if there is any, and otherwise the panel refuses.
            extra = overlaid if gas == gases[0] else {}
            depletion.plot_true(above, each.fit, gas=gas, **extra, **each.options)
            depletion.plot_gas(
                below, each.fit, gas=gas, show_data=each.data(show_data), **each.options
            )
        low, high = above.get_ylim()
        above.set_ylim(bottom=low - 0.12 * len(shown) * (high - low))  # room for the legend
        marks.keep_legend(above, "lower left")
    legend_above(figure)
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
        A fit of a `ModelSpec`, or of your own `Population`.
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
    scales = fitted.scales(fit)
    units = fitted.units(fit)
    check = check or analysis.predictive_check(fit)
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


def residuals(
    fit: Fit,
    *,
    variables: Sequence[str] | None = None,
    against: str | None = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw each variable's offsets from its sequence above, and its normal scores below.

    Limits are arrows in both. The scores' binned means count the limits, and are zero under the
    right model.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` or a regression, with its galaxies.
    variables : sequence of str, optional
        The variables to draw. By default all, or a regression's y.
    against : str, optional
        A column of numbers that the catalogue kept, or a regression's predictor. By default x.
    show_data : bool, default True
        Whether to draw the galaxies. Without them, only the scores' means are drawn.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fit holds no galaxies, or lacks a variable or the column.

    Examples
    --------
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> from sfpymc.plots import figures
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=100)
    >>> y = 2 * x + rng.normal(size=100)
    >>> figure = figures.residuals(sf.regress(x, np.maximum(y, -1), y_upper=y < -1, seed=1))
    """
    if fit.regression:
        variables = variables or galaxies_of(fit).variables[-1:]
    else:
        variables = shared_variables(labelled(fit, None), variables)
    panels = [plot_offsets, plot_scores] if show_data else [plot_scores]
    with style(width):
        panel_width = 5.0 if len(variables) == 1 else 3.4
        figure, axes = wrapped_grid(
            len(variables), stacked=len(panels), width=panel_width, height=2.7
        )
        for stack, variable in zip(axes, variables, strict=True):
            for ax, panel in zip(stack, panels, strict=True):
                panel(ax, fit, variable=variable, against=against, show_data=show_data)
        legend_above(figure)
    return figure


def corner(
    fit: Fits,
    *,
    quantities: Sequence[str] | Mapping[str, str] | None = None,
    colors: Colours = None,
    width: Width = None,
) -> Figure:
    """Draw a corner plot: each quantity's posterior, and each pair's 68 and 95% regions.

    Parameters
    ----------
    fit : Fit or mapping of str to Fit
        Any fit, or several by their labels.
    quantities : sequence of str or mapping of str to str, optional
        Up to 12 parameters or derived quantities, named as in the summary: "peak_slope[SFR]".
        A name without brackets stands for all its elements. A mapping gives each its label. By
        default they are the first of the peaks, slopes and scatters: six, or four in a column.
    colors : sequence of color, optional
        A colour for each curve, in the legend's order. By default they come from the palette.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If a quantity is unknown, or there are too many for the width.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import figures
    >>> figure = figures.corner(analysis.shipped_fit(), quantities=["peak_slope"])
    """
    shown = labelled(fit, colors)
    known = [joint_draws(each.fit) for each in shown]
    with style(width):
        labels = chosen_quantities([each.fit for each in shown], known, quantities)
        figure, grid = corner_grid(list(labels.values()))
        for each, draws in zip(shown, known, strict=True):
            draw_fit(grid, [draws.get(name) for name in labels], each.colour, each.label)
        label_grid(grid, list(labels.values()))
        figure.align_labels()
        legend_above(figure)
    return figure
