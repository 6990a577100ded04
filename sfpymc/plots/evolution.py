"""Figures of galaxies through cosmic time, and their report."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sfpymc._summary import rounded
from sfpymc._types import PathLike
from sfpymc.analysis.published import Names, Tacconi2018, published_relations
from sfpymc.evolution.result import COLUMNS, Evolution
from sfpymc.plots.layout import figure_grid, legend_above, wrapped_grid
from sfpymc.plots.page import Picture, Preformatted, Section, write_page
from sfpymc.plots.style import (
    PUBLISHED_DASHES,
    Colours,
    Labels,
    Width,
    literal,
    one_each,
    palette,
    style,
)

_MASS = r"lg $M_*$ [M$_\odot$]"
# Each sequence's column in the tables, and its axis label.
_SEQUENCES = {
    "sfs": ("SFR", r"lg SFR [M$_\odot$/yr]"),
    "ngs": ("MHI", r"lg $M_\mathrm{HI}$ [M$_\odot$]"),
    "mgs": ("MH2", r"lg $M_\mathrm{H_2}$ [M$_\odot$]"),
}
_DEPLETION = r"$t_\mathrm{dep,H_2}$ [Gyr]"
_REDSHIFTS = (6, 4, 2, 1, 0.5, 0)


def plot_sequences(
    *evolutions: Evolution,
    published: Names = (),
    colors: Colours = None,
    labels: Labels = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the SFS, NGS and MGS through cosmic time, as in figure 6 of Feldmann (2020).

    Parameters
    ----------
    *evolutions : Evolution
        One result of `evolve` or more.
    published : str, PublishedRelation or a sequence of them, optional
        Published relations to draw, each within its own range of mass and redshift.
        Depletion times are left to `plot_depletion`.
    colors : sequence of color, optional
        Colours to run through, from the lowest redshift to the highest.
    labels : sequence of str, optional
        A name for each result, in place of its own.
    show_data : bool, default True
        Whether to draw the tracks of single galaxies.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        A row for each sequence, and a column for each result.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> from sfpymc.plots.evolution import plot_sequences
    >>> relations = Relations(DepletionLaw(1.0, alpha=-0.2, beta=0.3), molecular_fraction=0.2)
    >>> result = evolve("equilibrium", relations, redshifts=[0, 1, 2])
    >>> figure = plot_sequences(result)
    """
    with style(width):
        count = len(evolutions)
        size = max(4.0, 6.4 / count)
        figure, grid = figure_grid(3, count, width=size, sharex=True, sharey="row")
        for axes, evolution, name in zip(
            grid.T, evolutions, _names(evolutions, labels), strict=True
        ):
            handles = _draw_sequences(axes, evolution, published, colors, show_data)
            axes[0].set_title(name)
            axes[-1].set_xlabel(_MASS)
        for axes, (_, label) in zip(grid, _SEQUENCES.values(), strict=True):
            axes[0].set_ylabel(label)
        legend_above(figure, handles)
    return figure


def _draw_sequences(
    axes: Sequence[Axes], evolution: Evolution, published: Names, colors: Colours, show_data: bool
) -> list[Line2D]:
    """Draw one result's three sequences on three axes, and return the legend's entries."""
    import seaborn as sns

    curves = evolution.sequences()
    tracks = _example_tracks(evolution, 7) if show_data else []
    shown = np.unique([evolution.z[np.argmin(abs(evolution.z - z))] for z in _REDSHIFTS])
    scale = list(colors or sns.color_palette("viridis", 12))
    colours = sns.blend_palette(scale, len(shown)) if len(scale) > 1 else scale * len(shown)
    ends = np.array(evolution.mass_range)
    track_style: dict[str, Any] = {"color": "0.5", "linestyle": "--", "linewidth": 0.7}
    given_style: dict[str, Any] = {"color": palette()[3], "linestyle": ":", "linewidth": 2.5}
    for ax, (name, (column, _)) in zip(axes, _SEQUENCES.items(), strict=True):
        for z, colour in zip(shown, colours, strict=True):
            curve = curves[curves["z"] == z]
            _plot_with_band(ax, curve["lg_mass"], curve, f"lg_{column}", color=colour)
        if line := getattr(evolution.relations.median(), name):
            ax.plot(ends, line(ends), **given_style)
        for track in tracks:
            points = _logarithms(track[["Mstar", column]]).dropna()
            # The sequences set the limits, unless the tracks form none.
            ax.add_artist(Line2D(points["Mstar"], points[column], **track_style))
            if curves.empty:
                ax.update_datalim(points.to_numpy())
                ax.autoscale_view()
        ax.margins(x=0)
    handles = [
        Line2D([], [], color=c, label=f"z = {z:g}") for z, c in zip(shown, colours, strict=True)
    ]
    if show_data:
        handles.append(Line2D([], [], label="one galaxy", **track_style))
    if any(getattr(evolution.relations, name) for name in _SEQUENCES):
        handles.append(Line2D([], [], label="given at z = 0", **given_style))
    by_column = {column: ax for ax, (column, _) in zip(axes, _SEQUENCES.values(), strict=True)}
    sequences = [each for each in published_relations(published) if each.quantity in COLUMNS]
    for relation, dashes in zip(sequences, cycle(PUBLISHED_DASHES)):
        table = evolution.beside(relation)
        for z, colour in zip(shown, colours, strict=True):
            curve = table[table["z"] == z]
            ax = by_column[COLUMNS[relation.quantity]]
            ax.plot(curve["lg_mass"], curve["published"], color=colour, ls=dashes, lw=1.6)
        handles.append(Line2D([], [], color="k", ls=dashes, lw=1.6, label=relation.label))
    return handles


def plot_slopes(
    *evolutions: Evolution,
    colors: Colours = None,
    labels: Labels = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the slopes of the three sequences against redshift.

    Parameters
    ----------
    *evolutions : Evolution
        One result of `evolve` or more.
    colors : sequence of color, optional
        A colour for each result.
    labels : sequence of str, optional
        A name for each result, in place of its own.
    show_data : bool, default True
        Whether to mark the slopes that were given at z = 0.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each sequence, with a curve for each result.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> from sfpymc.plots.evolution import plot_slopes
    >>> relations = Relations(DepletionLaw(1.0, alpha=-0.2, beta=0.3), molecular_fraction=0.2)
    >>> result = evolve("equilibrium", relations, redshifts=[0, 1, 2])
    >>> figure = plot_slopes(result)
    """
    with style(width):
        figure, grid = wrapped_grid(3, width=3.2, height=3.2, sharey=True)
        axes = grid[:, 0]
        for evolution, look in zip(evolutions, _looks(evolutions, colors, labels), strict=True):
            slopes = evolution.slopes()
            for ax, name in zip(axes, _SEQUENCES, strict=True):
                _plot_with_band(ax, slopes["z"], slopes, f"{name}_slope", **look)
        for ax, name in zip(axes, _SEQUENCES, strict=True):
            if show_data and (line := getattr(evolutions[0].relations.median(), name)):
                ax.plot(0, line.slope, "o", color="k", label="given at z = 0")
            ax.set(xlabel="z", title=name.upper())
        axes[0].set_ylabel("slope")
        _widen_y_axis(axes[0])
        legend_above(figure)
    return figure


def plot_depletion(
    *evolutions: Evolution,
    published: Names = (),
    colors: Colours = None,
    labels: Labels = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the depletion time on the SFS against redshift, beside Tacconi et al. (2018).

    Parameters
    ----------
    *evolutions : Evolution
        One result of `evolve` or more.
    published : str, PublishedRelation or a sequence of them, optional
        Published relations to draw, each within its own range of mass and redshift.
        Only depletion times are drawn here, at the last result's SFR.
    colors : sequence of color, optional
        A colour for each result.
    labels : sequence of str, optional
        A name for each result, in place of its own.
    show_data : bool, default True
        Whether to draw the two black scalings from observations.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        One panel. The scalings for comparison start from the last result.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> from sfpymc.plots.evolution import plot_depletion
    >>> relations = Relations(DepletionLaw(1.0, alpha=-0.2, beta=0.3), molecular_fraction=0.2)
    >>> result = evolve("equilibrium", relations, redshifts=[0, 1, 2])
    >>> figure = plot_depletion(result)
    """
    with style(width):
        figure, ((ax,),) = figure_grid(1, 1, width=5.5, height=4)
        tables = [evolution.depletion() for evolution in evolutions]
        for table, look in zip(tables, _looks(evolutions, colors, labels), strict=True):
            _plot_with_band(ax, table["z"], table, "tdep_H2_gyr", **look)
        if show_data:
            _draw_scalings(ax, tables[-1])
        for relation in published_relations(published):
            if relation.quantity == "depletion":
                own = evolutions[-1].beside(relation)
                label = f"{relation.label}, at the same SFR"
                ax.plot(own["z"], 10 ** own["published"], "-.", color=palette()[3], label=label)
        ax.set(xlabel="z", ylabel=_DEPLETION, ylim=(0, None))
        ax.set_title(f"On the SFS at lg $M_*$ = {evolutions[-1].lg_mass:g}")
        legend_above(figure)
    return figure


def _draw_scalings(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the scalings of the depletion time that observations suggest."""
    measured = table[table["z"] <= Tacconi2018.redshift_range[1]]
    label = rf"{Tacconi2018.label}: $\propto (1+z)^{{{Tacconi2018.redshift_exponent}}}$"
    ax.plot(measured["z"], measured["tacconi_2018"], "k--", label=label)
    ax.plot(table["z"], table["observed_sfs"], "k:", label=r"Law on an SFS $\propto (1+z)^{2.5}$")


def plot_tracks(
    evolution: Evolution, *, colors: Colours = None, label: str | None = None, width: Width = None
) -> Figure:
    """Draw a few galaxies' mass, SFR, gas and depletion time against cosmic time.

    Parameters
    ----------
    evolution : Evolution
        A result of `evolve`.
    colors : sequence of color, optional
        Three colours, from the least massive galaxy to the most.
    label : str, optional
        A title, in place of the result's name.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        Six panels, with the tracks that end at the ends and the middle of the mass range.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> from sfpymc.plots.evolution import plot_tracks
    >>> relations = Relations(DepletionLaw(1.0, alpha=-0.2, beta=0.3), molecular_fraction=0.2)
    >>> result = evolve("equilibrium", relations, redshifts=[0, 1, 2])
    >>> figure = plot_tracks(result)
    """
    y_labels = {
        "Mstar": _MASS,
        "SFR": _SEQUENCES["sfs"][1],
        "tdep_H2_gyr": f"lg {_DEPLETION}",
        "Mgas": r"lg $M_\mathrm{gas}$ [M$_\odot$]",
        "MHI": _SEQUENCES["ngs"][1],
        "MH2": _SEQUENCES["mgs"][1],
    }
    with style(width):
        figure, grid = wrapped_grid(
            6, most_columns=3, width=3.2, height=2.8, left=0.85, sharex=True
        )
        colours = one_each(colors, palette(3), "tracks' colours")
        for track, colour in zip(_example_tracks(evolution, 3, margin=0), colours, strict=False):
            lg = _logarithms(track)
            for ax, (column, y_label) in zip(grid.flat, y_labels.items(), strict=True):
                _plot_with_band(ax, track["time_gyr"], lg, column, color=colour)
                ax.set(xlabel="cosmic time [Gyr]", ylabel=y_label)
        for ax in grid.flat:
            _widen_y_axis(ax)
        figure.suptitle(literal(evolution.name) if label is None else label)
    return figure


def write_report(
    path: PathLike, evolution: Evolution, figures: dict[str, Figure], *, published: Names = ()
) -> None:
    """Write the summary and the figures as one HTML page, which opens offline.

    Parameters
    ----------
    path : str or path-like
        The file to write.
    evolution : Evolution
        A result of `evolve`.
    figures : dict of str to matplotlib.figure.Figure
        The figures, as `all_figures` returns them.
    published : str, PublishedRelation or a sequence of them, optional
        The published relations in those figures. The page says what each one is.

    Raises
    ------
    InputError
        If the file cannot be written.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> from sfpymc.plots.evolution import all_figures, write_report
    >>> relations = Relations(DepletionLaw(1.0, alpha=-0.2, beta=0.3), molecular_fraction=0.2)
    >>> result = evolve("equilibrium", relations, redshifts=[0, 1, 2])
    >>> write_report("report.html", result, all_figures(result))
    """
    bands = " Bands hold 68% of the posterior draws." if evolution.relations.draws > 1 else ""
    captions = {
        "sequences": "The three sequences, as in figure 6 of Feldmann (2020).",
        "slopes": "Their slopes over lg M* = {:g} to {:g}.".format(*evolution.mass_range),
        "depletion": "The molecular depletion time. The black scalings start from the last curve.",
        "tracks": "Single galaxies.",
    }
    blocks = [Picture(figures[name], text + bands) for name, text in captions.items()]
    sections = [
        Section("Summary", [rounded(evolution.summary()), *evolution.notes()]),
        Section("Figures", [*blocks, *map(str, published_relations(published))]),
        Section("Relations", [Preformatted(repr(evolution.relations))]),
    ]
    write_page(path, sections, title=f"{evolution.name}: galaxies through cosmic time")


def all_figures(
    evolution: Evolution,
    beside: Sequence[Evolution] = (),
    *,
    published: Names = (),
    width: Width = None,
) -> dict[str, Figure]:
    """Draw all four figures.

    Parameters
    ----------
    evolution : Evolution
        A result of `evolve`.
    beside : sequence of Evolution, optional
        Results for other histories, to compare with it in all figures but the tracks.
    published : str, PublishedRelation or a sequence of them, optional
        Published relations to draw, each within its own range of mass and redshift.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    dict of str to matplotlib.figure.Figure
        The figures `sequences`, `slopes`, `depletion` and `tracks`.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> from sfpymc.plots.evolution import all_figures
    >>> relations = Relations(DepletionLaw(1.0, alpha=-0.2, beta=0.3), molecular_fraction=0.2)
    >>> result = evolve("equilibrium", relations, redshifts=[0, 1, 2])
    >>> list(all_figures(result))
    ['sequences', 'slopes', 'depletion', 'tracks']
    """
    order = {"Equilibrium": 0, "Downsizing": 1}
    every = sorted([*beside, evolution], key=lambda one: order.get(one.name, 2))
    return {
        "sequences": plot_sequences(*every, published=published, width=width),
        "slopes": plot_slopes(*every, width=width),
        "depletion": plot_depletion(*every, published=published, width=width),
        "tracks": plot_tracks(evolution, width=width),
    }


def _names(evolutions: Sequence[Evolution], labels: Labels) -> list[str]:
    """Return what a figure calls each result."""
    return one_each(labels, [literal(each.name) for each in evolutions], "results' labels")


def _looks(
    evolutions: Sequence[Evolution], colors: Colours, labels: Labels
) -> list[dict[str, Any]]:
    """Return the colour and the label of each result's curves."""
    colours = one_each(colors, palette(len(evolutions)), "results' colours")
    pairs = zip(colours, _names(evolutions, labels), strict=True)
    return [{"color": colour, "label": name} for colour, name in pairs]


def _example_tracks(evolution: Evolution, count: int, margin: float = 1) -> list[pd.DataFrame]:
    """Return the tracks that end nearest to evenly spaced masses."""
    low, high = evolution.mass_range
    ends = np.log10(np.maximum(evolution.solution.mass[-1, :, 0], 1))
    nearest = (abs(ends - x).argmin() for x in np.linspace(low, high + margin, count))
    return [evolution.tracks([i]) for i in dict.fromkeys(nearest)]


def _logarithms(track: pd.DataFrame) -> pd.DataFrame:
    """Return lg of a track's numbers, with gaps where it has no stars or no gas."""
    numbers = track.select_dtypes("float")
    return np.log10(numbers.where(numbers > 0))


def _widen_y_axis(ax: Axes, least: float = 0.1) -> None:
    """Keep a constant from being magnified until its rounding errors show."""
    low, high = ax.get_ylim()
    pad = max(least - (high - low), 0) / 2
    ax.set_ylim(low - pad, high + pad)


def _plot_with_band(
    ax: Axes, x: pd.Series, table: pd.DataFrame, column: str, **line_style: Any
) -> None:
    """Draw a column against `x`, with its 68% band if the table has one."""
    ax.plot(x, table[column], **line_style)
    if f"{column}_q16" in table:
        band = table[f"{column}_q16"], table[f"{column}_q84"]
        ax.fill_between(x, *band, color=line_style["color"], alpha=0.25, linewidth=0)
