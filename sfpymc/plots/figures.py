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
from sfpymc.plots import depletion, marks, population, relations
from sfpymc.plots.style import figure_grid, style, wrapped_grid


def _styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make a function draw its figure in the package's style, with few and round ticks."""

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
    """Draw each variable against stellar mass, without a model.

    Parameters
    ----------
    catalog : Catalog
        The galaxies.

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
    figure, axes = wrapped_grid(len(catalog.variables), height=3.3)
    for ax, variable in zip(axes.flat, catalog.variables, strict=True):
        population.plot_data(ax, catalog, variable=variable)
    marks.legend(axes[0, 0], "upper left")
    return figure


@_styled
def sequences(fit: Fit) -> Figure:
    """Draw the paper's figure 1: each variable's sequence, its scatter and the data.

    A model with a quiescent population gets one more panel, with that population's share.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.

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
    spec = fitted.model_of(fit)
    panels = len(spec.names) + 1 if spec.quiescent else len(spec.names)
    if panels == 4:
        figure, axes = figure_grid(2, 2, width=5.0, height=3.6)
    else:
        figure, axes = wrapped_grid(panels, height=3.4)
    for k, variable in enumerate(spec.names):
        population.plot_sequence(axes.flat[k], fit, variable=variable)
    if spec.quiescent:
        population.plot_quiescent_fraction(axes.flat[-1], fit)
    marks.legend(axes[0, 0], "upper left")
    return figure


@_styled
def covariate(fit: Fit, name: str) -> Figure:
    """Draw each variable's sequence at a covariate's 10th, 50th and 90th percentiles.

    If the covariate affects the zeros or the quiescent share, one more panel shows that.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` that holds its galaxies.
    name : str
        The covariate's column.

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
    figure, axes = wrapped_grid(len(spec.names) + has_share, height=3.4)
    for k, variable in enumerate(spec.names):
        relations.plot_covariate(axes.flat[k], fit, covariate=name, variable=variable)
    if has_share:
        relations.plot_passive_share(axes.flat[-1], fit, covariate=name)
    marks.legend(axes[0, 0], "upper left")
    return figure


@_styled
def slopes_and_scatters(fit: Fit) -> Figure:
    """Draw each variable's local slope and scatter against mass, which shows what splines find.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.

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
    names = fitted.model_of(fit).names
    figure, axes = wrapped_grid(len(names), stacked=2, height=2.7)
    for (above, below), variable in zip(axes, names, strict=True):
        relations.plot_local_slope(above, fit, variable=variable)
        relations.plot_scatter(below, fit, variable=variable)
    return figure


def correlations(fit: Fit, *, partial: bool = False) -> Figure:
    """Draw the correlation of each pair of variables at fixed mass, as a coloured table.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    partial : bool, default False
        Whether to hold all the other variables fixed for each pair, as well as the mass.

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
    with style():
        figure = Figure(figsize=(1.5 + 0.65 * count, 0.8 + 0.5 * count), layout="constrained")
        population.plot_correlations(figure.subplots(), fit, partial=partial)
    return figure


@_styled
def plane(fit: Fit, *, surfaces: Isosurfaces | None = None) -> Figure:
    """Draw the paper's figure 2: the star-forming plane, face-on and edge-on.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    surfaces : Isosurfaces, optional
        The result of `analysis.isosurfaces`. By default it is computed at 1e10 Msun.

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
def pair(fit: Fit, *, x: str, y: str, lg_mass: float | None = None) -> Figure:
    """Draw the paper's figure 3: two variables in a slice of mass, with both marginals.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    x, y : str
        The names of the variables on the two axes.
    lg_mass : float, optional
        The centre of the slice, as lg(M*/Msun) or the fit's own x. By default it is the pivot. The
        slice reaches 0.3 dex, or 0.3 steps of x, to either side.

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
    figure = Figure(figsize=(5.6, 5.0))
    ratios = {"width_ratios": (4, 1), "height_ratios": (1, 4), "wspace": 0.06, "hspace": 0.06}
    grid = figure.add_gridspec(2, 2, left=0.13, right=0.97, bottom=0.1, top=0.98, **ratios)
    ax = figure.add_subplot(grid[1, 0])
    top = figure.add_subplot(grid[0, 0], sharex=ax)
    side = figure.add_subplot(grid[1, 1], sharey=ax)
    top.tick_params(labelbottom=False, labelsize="x-small")
    side.tick_params(labelleft=False, labelsize="x-small")
    population.plot_pair(ax, fit, x=x, y=y, lg_mass=lg_mass, marginals=(top, side))
    return figure


@_styled
def depletion_times(fit: Fit, *, curves: Depletion | None = None) -> Figure:
    """Draw the paper's figure 4: apparent and true depletion times, and gas masses.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.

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
    if len(gases) == 2:
        figure, axes = figure_grid(2, 2, width=5.0, height=3.5)
    else:
        figure, axes = figure_grid(1, 3, width=3.5, height=3.5)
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
    """Draw the paper's figure 5: the uncertainty of the molecular depletion time.

    Parameters
    ----------
    fit : Fit
        A fit of an SFR and molecular gas.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.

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
    figure, axes = figure_grid(1, 1, width=6.0, height=4.4)
    depletion.plot_broken_line(axes[0, 0], fit, curves=curves)
    return figure


@_styled
def checks(fit: Fit, *, check: Check | None = None) -> Figure:
    """Draw the predictive checks: detections above each value, and censored fractions by mass.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    check : Check, optional
        The result of `analysis.predictive_check`. By default the fitted galaxies are checked.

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
    figure, axes = wrapped_grid(len(scales), stacked=2 if check.axis.exists else 1, height=2.7)
    for (above, *below), (variable, scale) in zip(axes, scales.items(), strict=True):
        population.plot_exceedance(
            above, check, variable=variable, unit=units[variable], scale=scale
        )
        if below:
            population.plot_censoring(below[0], check, variable=variable)
    marks.legend(axes[0, 0], "upper right")
    return figure
