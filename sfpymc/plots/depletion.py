"""Figures of depletion times: Feldmann's (2020) figures 4 and 5."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc._types import Floats
from sfpymc.analysis import fitted, views
from sfpymc.analysis.gas import depletion, roles
from sfpymc.analysis.gas.depletion import Apparent, Depletion, checked_gas
from sfpymc.analysis.published import Names
from sfpymc.catalog import Catalog, Kind
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.marks import Pen
from sfpymc.plots.published import draw_relation, overlays
from sfpymc.plots.sample import Sample, ShowData

_EDGES = np.arange(-1, 1.6, 0.25)
_ACCENTS = {"H2": None, "HI": marks.GREEN, "gas": marks.ORANGE}
_DASHES = {"H2": "-", "HI": "--", "gas": "-."}
_MARKERS = {"H2": "o", "HI": "s", "gas": "D"}


def plot_apparent(
    ax: Axes,
    fit: Fit,
    *,
    mock: Catalog | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = True,
) -> None:
    """Draw figure 4a: the mean depletion times of detections, in the data and in a mock.

    Points with error bars are the fitted galaxies, and lines the mock. A fit that gives no
    mocks has the points alone.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    mock : Catalog, optional
        An apparent mock catalogue. By default one of 30,000 galaxies is made.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default True
        Whether to draw the galaxies' means, if the fit holds them.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import depletion
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 200, seed=1).apparent
    >>> depletion.plot_apparent(plt.subplot(), fit, mock=survey)
    """
    fitted.require_mass(fit, "depletion times")
    if mock is None:
        with suppress(InputError):  # Some fits give no mocks, and the title then says so.
            mock = analysis.mock(fit, 30_000, seed=0).apparent
    pen = Pen(ax, color, label)
    for gas in depletion.gases(fit):
        colour = pen.accent(_ACCENTS[gas])
        slopes = []
        if show_data and fit.catalog is not None:
            seen, weights = depletion.apparent_with_weights(fit, fit.catalog, gas=gas)
            x, y, error = _binned(seen, weights)
            ax.errorbar(x, y, error, fmt=_MARKERS[gas], ms=3.5, color=colour)
            slopes.append(f"{seen.slope:.2f} (data)")
        curve: Any = ([], [])
        if mock is not None:
            seen, weights = depletion.apparent_with_weights(fit, mock, gas=gas)
            slopes.append(f"{seen.slope:.2f} (mock)")
            curve = _binned(seen, weights)[:2]
        if slopes:
            ax.plot(
                *curve, ls=_DASHES[gas], color=colour, label=_entry(pen, gas, ", ".join(slopes))
            )
    title = "Apparent, with no mock" if mock is None else "Apparent, from detections"
    _label(ax, fit, "time", title=title)
    marks.legend(ax, "lower left")


def _binned(seen: Apparent, weights: Floats) -> tuple[Floats, ...]:
    """Return the detections' mean offset, mean lg depletion time and its error, in bins."""
    rows = ~seen.limit
    return views.running_mean(seen.offset[rows], seen.lg_time[rows], weights[rows], _EDGES)


def _entry(pen: Pen, gas: str | None, slope: str) -> str:
    """Return the legend's entry for one fit and, unless the title names it, one gas."""
    text = f"slope {slope.replace('-', '−')}"
    return pen.titled(f"{marks.GAS_NAMES[gas]}: {text}" if gas else text)


def plot_true(
    ax: Axes,
    fit: Fit,
    *,
    curves: Depletion | None = None,
    gas: str | None = None,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    published: Names = (),
    redshift: float | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = False,
) -> None:
    """Draw figure 4b: the true mean depletion time of each gas, with 95% bands.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.
    gas : {"H2", "HI", "gas"}, optional
        Molecular, atomic or total gas. By default all that the fit has.
    group : str, optional
        One of `analysis.group_names`. By default the whole sample is drawn.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    published : sequence of str, optional
        Names from `analysis.PUBLISHED` of molecular depletion times, such as "tacconi2018". Each
        is drawn at the same SFR as the fit, and only within its range.
    redshift : float, optional
        The galaxies' redshift, for the published relations. By default they are nearby.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default False
        Whether to mark the offsets of the galaxies' detected SFRs with ticks.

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
    sample = Sample(fit, group, covariates).at_redshift(redshift)
    curves = _curves(sample, curves)
    gases = list(curves.lg_time) if gas is None else [checked_gas(gas, curves)]
    relations = overlays(sample, published, redshift, lg_mass=curves.lg_mass)
    pen = sample.pen(ax, color, label)
    for each in gases:
        slope = curves.slope(each)
        entry = _entry(pen, None if gas else each, with_error(np.median(slope), slope.std()))
        style: dict[str, Any] = {"accent": _ACCENTS[each], "label": entry}
        pen.band(curves.offset, curves.lg_time[each], ls="-" if gas else _DASHES[each], **style)
    for overlay in relations:
        if overlay.against != "offset" or "H2" not in gases:
            raise InputError(
                f"{overlay.relation.label} gives none of this panel's depletion times."
            )
        draw_relation(pen, overlay, np.isfinite(overlay.x), beside=marks.GAS_NAMES["H2"])
    _draw_offsets(pen, fit, sample.galaxies(show_data))
    _label(ax, fit, "time", title=f"True, {marks.GAS_NAMES[gas]}" if gas else "True")
    marks.legend(ax, "lower left")


def _curves(sample: Sample, given: Depletion | None) -> Depletion:
    """Return the curves that were given, or else the sample's at 1e10 Msun."""
    if not sample.name:
        return given or depletion.standard_curves(sample.fit)
    return given or sample.depletion_times()


def _draw_offsets(pen: Pen, fit: Fit, galaxies: Catalog | None) -> None:
    """Mark how far some galaxies' detected SFRs lie from the sequence."""
    if galaxies is not None:
        spec = fitted.model_of(fit)
        k = spec.names.index(spec.roles["sfr"])
        is_detected = galaxies.measurements.kind[:, k] == Kind.DETECTED
        pen.rug(analysis.offsets(fit, galaxies)[is_detected, k])


def plot_gas(
    ax: Axes,
    fit: Fit,
    *,
    gas: str = "H2",
    curves: Depletion | None = None,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: ShowData = True,
) -> None:
    """Draw figure 4c or d: the true mean gas mass, and the data within 0.3 dex in stellar mass.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The axes to draw on.
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    gas : {"H2", "HI", "gas"}, default "H2"
        Molecular, atomic or total gas.
    curves : Depletion, optional
        The result of `analysis.depletion_times`. By default it is computed at 1e10 Msun.
    group : str, optional
        One of `analysis.group_names`. By default the whole sample is drawn.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool or array of bool, default True
        Whether to draw the galaxies, or which of them. With a `group`, only its own are drawn.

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
    sample = Sample(fit, group, covariates)
    curves = _curves(sample, curves)
    checked_gas(gas, curves)
    pen = sample.pen(ax, color, label)
    catalog = sample.galaxies(show_data)
    if catalog is not None and (near := abs(catalog.lg_mass - curves.lg_mass) <= 0.3).any():
        seen = analysis.apparent_depletion(fit, catalog.subset(near), gas=gas, group=group)
        pen.entries(seen.offset, seen.lg_gas, np.where(seen.limit, Kind.UPPER_LIMIT, Kind.DETECTED))
    pen.band(curves.offset, curves.lg_gas[gas], "true mean", accent=_ACCENTS[gas])
    _label(ax, fit, "mass", title=f"{marks.GAS_NAMES[gas]} at lg $M_*$ = {curves.lg_mass:g}")
    marks.legend(ax, "upper left")


def plot_broken_line(
    ax: Axes,
    fit: Fit,
    *,
    curves: Depletion | None = None,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    color: ColorType | None = None,
    label: str | None = None,
    show_data: bool = False,
) -> None:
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
    group : str, optional
        One of `analysis.group_names`. By default the whole sample is drawn.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    color : color, optional
        Any colour that matplotlib knows. By default it is the axes' next one.
    label : str, optional
        The name to show in the legend.
    show_data : bool, default False
        Whether to mark the offsets of the galaxies' detected SFRs with ticks.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc import analysis
    >>> from sfpymc.plots import depletion
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> depletion.plot_broken_line(plt.subplot(), fit, curves=curves)
    """
    import seaborn as sns

    sample = Sample(fit, group, covariates)
    curves = _curves(sample, curves)
    line = curves.broken_line()
    lg_time = curves.lg_time["H2"]
    pen = sample.pen(ax, color, label)
    for row in np.linspace(0, len(lg_time) - 1, min(len(lg_time), 100)).astype(int):
        pen.plot(curves.offset, lg_time[row], "posterior draws", lw=0.5, alpha=0.25)
    slopes = f"$α_1$ = {np.median(line.alpha_1):.2f}, $α_2$ = {np.median(line.alpha_2):.2f}"
    entry = pen.titled(f"broken line: {slopes}".replace("-", "−"))
    middle = np.median(line(depletion.OFFSETS), axis=0)
    pen.curve(depletion.OFFSETS, middle, color=pen.data_colour("k"), ls="--", label=entry)
    _draw_offsets(pen, fit, sample.galaxies(show_data))
    _label(ax, fit, "time", title=f"True H$_2$ depletion time at lg $M_*$ = {curves.lg_mass:g}")
    marks.legend(ax, "upper right")
    inset = ax.child_axes[0] if ax.child_axes else ax.inset_axes((0.07, 0.22, 0.28, 0.2))
    sns.kdeplot(x=line.alpha_1, color=pen.colour, fill=True, cut=0, ax=inset)
    inset.set(yticks=[], ylabel=None)
    inset.set_xlabel("$α_1$", labelpad=0, fontsize=marks.small_text())
    inset.tick_params(labelsize=marks.small_text())


def _label(ax: Axes, fit: Fit, what: str, *, title: str) -> None:
    """Label axes that show "time" or "mass" against the offset from the sequence."""
    known = roles.has_standard_units(fit)
    symbol, unit = (r"$t_\mathrm{dep}$", "Gyr") if what == "time" else ("$M$", r"M$_\odot$")
    ax.set(title=title, ylabel=f"lg {symbol} [{unit if known else 'units of the table'}]")
    ax.set_xlabel(f"Δlg {marks.name(fitted.model_of(fit).roles['sfr'])}")
    ax.set_xlim(_EDGES[0], _EDGES[-1])
