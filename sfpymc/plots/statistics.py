"""Panels of what papers quote: medians, means, gas fractions, sSFR and the passive fraction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sfpymc._errors import InputError
from sfpymc.analysis import fitted
from sfpymc.analysis.published import Names
from sfpymc.analysis.statistics import SSFR_CUT, STATISTICS, Statistic, unit_per_mass
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.published import against_mass, overlays
from sfpymc.plots.sample import Sample, ShowData
from sfpymc.plots.selection import draw_thresholds, note_extrapolation


def plot_statistics(
    ax: Axes,
    fit: Fit,
    *,
    variable: str,
    statistics: Sequence[Statistic] = tuple(STATISTICS),
    per_mass: bool = False,
    main_only: bool = False,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    published: Names = (),
    redshift: float | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: ShowData = True,
) -> None:
    """Draw the median, mean and mean logarithm of true values beside the peak, with 95% bands.

    The median ends where half of the galaxies are exactly zero. The mean logarithm leaves those
    galaxies out, and the legend then says so. A selected sample gets its median threshold, with
    hatching where the lowest curve lies beyond that.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    variable : str
        The variable's name.
    statistics : sequence of {"peak", "median", "mean", "mean_lg"}, optional
        Which to draw. By default all four.
    per_mass : bool, default False
        Divide by the stellar mass, for the sSFR or a gas fraction.
    main_only : bool, default False
        Take the median and the means over the main, star-forming population alone.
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

    Raises
    ------
    InputError
        If the variable, a statistic, the group or a covariate is unknown, or a published relation
        does not apply.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots.statistics import plot_statistics
    >>> fit = analysis.shipped_fit()
    >>> ax = plt.subplot()
    >>> plot_statistics(ax, fit, variable="MHI", per_mass=True, published=["catinella2018"])
    """
    sample = Sample(fit, group, covariates).at_redshift(redshift)
    found = sample.statistics(per_mass=per_mass, main_only=main_only)
    k = marks.position(variable, found.variables)
    names: list[Any] = [statistics] if isinstance(statistics, str) else list(statistics)
    if not names:
        raise InputError(f"Choose at least one of the statistics {', '.join(STATISTICS)}.")
    curves = {name: found.of(variable, name) for name in names}
    if not fitted.scales(fit)[variable].is_positive and "mean_lg" in curves:
        curves["mean"] = curves.pop("mean_lg")  # A linear scale has no logarithm.
    relations = overlays(sample, published, redshift, per_mass=per_mass)
    pen = sample.pen(ax, color, label)
    lg_factor = np.log10(unit_per_mass(fitted.units(fit)[variable])[1])
    if (galaxies := sample.galaxies(show_data)) is not None:
        pen.galaxies(galaxies, variable, lg_factor - galaxies.x if per_mass else 0.0)
    for name, draws in curves.items():
        meaning = STATISTICS[name]
        if main_only and name != "peak":
            meaning = f"star-forming {meaning}" if fitted.axis(fit).is_mass else f"main {meaning}"
        elif name == "mean_lg" and found.zero_fraction[..., k].any():
            meaning += " (without zeros)"
        pen.band(found.lg_mass, draws, meaning, **marks.STATISTIC_STYLES[name])
    lowest = np.median(list(curves.values()), axis=1).min(axis=0)
    draw_thresholds(pen, sample, variable, lowest, lg_factor - found.lg_mass if per_mass else 0.0)
    note_extrapolation(pen, fit)
    against_mass(pen, sample, variable, relations, drawn=curves, main_only=main_only)
    y_label = _per_mass_label(fit, variable, found.units[k]) if per_mass else None
    ax.set(xlabel=marks.x_label(fitted.axis(fit)), ylabel=y_label or marks.y_label(fit, variable))
    pen.finish()


def _per_mass_label(fit: Fit, variable: str, unit: str) -> str:
    """Return the label of an axis in a variable divided by the stellar mass."""
    name = marks.name(variable, fitted.labels(fit))
    return marks.with_unit("lg sSFR" if name == "SFR" else f"lg({name} / $M_*$)", unit)


def plot_passive_fraction(
    ax: Axes,
    fit: Fit,
    *,
    ssfr_cut: float | None = SSFR_CUT,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = False,
) -> None:
    """Draw the share of passive galaxies against mass, by two definitions, with 95% bands.

    One is the share outside the main population: quiescent, or with exactly zero SFR. With no SFR,
    the first variable counts. The other is the share below a cut in the true sSFR, which most
    papers call the quiescent fraction. Each is drawn if the fit has it.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    ssfr_cut : float or None, default -11
        The cut, as lg(sSFR·yr). None leaves that definition out.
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
        If the fit has neither share, or the group or a covariate is unknown.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots.statistics import plot_passive_fraction
    >>> plot_passive_fraction(plt.subplot(), analysis.shipped_fit())
    """
    sample = Sample(fit, group, covariates)
    if not has_passive_fraction(fit, ssfr_cut):
        raise InputError(
            "This fit has no passive fraction. That needs a quiescent population, exact zeros, "
            "or an SFR in a known unit against stellar mass."
        )
    found = sample.statistics(ssfr_cut=SSFR_CUT if ssfr_cut is None else ssfr_cut)
    pen = sample.pen(ax, color, label)
    if ssfr_cut is not None and found.low_ssfr_fraction is not None:
        meaning = f"sSFR < $10^{{{ssfr_cut:g}}}$ yr$^{{-1}}$"
        pen.band(found.lg_mass, found.low_ssfr_fraction, meaning, ls="--")
    if _has_other_population(fit):
        meaning = "outside the main population"
        pen.band(found.lg_mass, found.passive_fraction, meaning, accent=marks.PINK)
    pen.rug_of(sample.galaxies(show_data))
    note_extrapolation(pen, fit)
    axis = fitted.axis(fit)
    share = "passive fraction" if axis.is_mass else "share"
    ax.set(xlabel=marks.x_label(axis), ylabel=share, ylim=(0, 1))
    pen.finish()


def has_passive_fraction(fit: Fit, ssfr_cut: float | None = SSFR_CUT) -> bool:
    """Return whether `plot_passive_fraction` has anything to draw for a fit.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    ssfr_cut : float or None, default -11
        The cut, as lg(sSFR·yr), or None for no cut.

    Returns
    -------
    bool
        Whether the fit has a quiescent population, exact zeros, or an sSFR to cut in.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> from sfpymc.plots.statistics import has_passive_fraction
    >>> has_passive_fraction(analysis.shipped_fit())
    True
    """
    if _has_other_population(fit):
        return True
    return ssfr_cut is not None and Sample(fit).statistics().low_ssfr_fraction is not None


def _has_other_population(fit: Fit) -> bool:
    """Return whether any galaxies lie outside the main population."""
    return bool(Sample(fit).statistics().passive_fraction.max() > 1e-9)
