"""The figures of Hahn et al. (2019), for one catalogue or several."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sfpymc.analysis.published import Names, published_relations, star_forming_sequence
from sfpymc.plots.layout import legend_above, wrapped_grid
from sfpymc.plots.marks import legend_entries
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
from sfpymc.sfs import Analysis, Comparison

_MASS = r"lg $M_*$ [$M_\odot$]"
_SFR = r"lg SFR [$M_\odot$ yr$^{-1}$]"
_SSFR = r"lg sSFR [yr$^{-1}$]"
# Each kind of component's place in the palette.
_COLOURS = {"unmeasurable": 3, "low": 1, "intermediate": 2, "sfs": 0, "high": 4}


def plot_method(
    analysis: Analysis,
    *,
    colors: Colours = None,
    label: str | None = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the SFR–M* plane, and the best mixture in two of its bins.

    Parameters
    ----------
    analysis : Analysis
        One of the `analyses` that `sfpymc.sfs.compare` returns.
    colors : sequence of color, optional
        Five colours: of unmeasurable, low, intermediate, sequence and high SFRs.
    label : str, optional
        A title for the first panel.
    show_data : bool, default True
        Whether to draw the galaxies' density and histograms.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        Three panels, as in figure 3 of Hahn et al. (2019).

    Examples
    --------
    >>> from sfpymc import sfs
    >>> from sfpymc.plots.sfs import plot_method
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> figure = plot_method(comparison.analyses["mock"])
    """
    finder = analysis.finder
    colours = _kind_colours(colors)
    with _panels(3, width) as (figure, (plane, *panels)):
        _draw_plane(plane, analysis, label or "", show_data)
        for axes, number in zip(panels, _example_bins(analysis, 2), strict=True):
            row = finder.bins_.loc[number]
            plane.axvspan(row["lg_mass_low"], row["lg_mass_high"], color=palette()[9], alpha=0.25)
            grid = _draw_histogram(axes, analysis, number, show_data)
            kinds = finder.components_["label"][finder.components_["bin"] == number]
            densities = finder.mixtures_[number][len(kinds) - 1].densities(grid)
            axes.plot(grid, densities.sum(axis=1), "k--", lw=1)
            for kind, density in zip(kinds, densities.T, strict=True):
                axes.plot(grid, density, color=colours[kind], label=_legend_text(kind))
            axes.legend(loc="upper left", frameon=False)
    return figure


def plot_sequences(
    comparison: Comparison,
    *,
    published: Names = (),
    redshift: float | None = None,
    colors: Colours = None,
    labels: Labels = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw each catalogue's sequence on its galaxies, and all sequences together.

    Parameters
    ----------
    comparison : sfpymc.sfs.Comparison
        The result of `sfpymc.sfs.compare`.
    published : str, PublishedRelation or a sequence of them, optional
        Published star-forming sequences to draw, each within its own range.
    redshift : float, optional
        The galaxies' redshift, for those sequences. By default they are nearby.
    colors : sequence of color, optional
        A colour for each catalogue.
    labels : sequence of str, optional
        A name for each catalogue, in place of its own.
    show_data : bool, default True
        Whether to draw the galaxies' density.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each catalogue, as in figures 4 and 5 of Hahn et al. (2019).

    Examples
    --------
    >>> from sfpymc import sfs
    >>> from sfpymc.plots.sfs import plot_sequences
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> figure = plot_sequences(comparison)
    """
    count = len(comparison.analyses)
    handles = []
    # With several catalogues, one more panel shows them together.
    catalogues = _catalogues(comparison, colors, labels)
    with _panels(count + 1 if count > 1 else 1, width, share=True) as (figure, panels):
        for axes, (name, analysis, colour) in zip(panels, catalogues, strict=False):
            _draw_plane(axes, analysis, name, show_data)
            bins = analysis.bins()
            _draw_points(axes, bins, "lg_sfr", color=colour, label="Mixtures")
            axes.plot("lg_mass", "lg_sfr_cut_median", "k:", data=_fitted(bins), label="Cut, median")
            if analysis.resolution:
                label = "SFRs resampled"
                axes.plot("lg_mass", "lg_sfr_resampled", "kx", data=bins, label=label, zorder=4)
            handles = _draw_published(axes, [(analysis, colour)], published, redshift)
            if count > 1:
                _draw_points(panels[-1], bins, "lg_sfr", color=colour)
        panels[-1].set(xlabel=_MASS, ylabel=_SFR)
        if count > 1:
            _name_legend(panels[-1], catalogues)
            everyone = [each[1:] for each in catalogues]
            handles = _draw_published(panels[-1], everyone, published, redshift)
        keys = legend_entries(*panels)
        known = [each.get_label() for each in keys]
        legend_above(figure, keys + [each for each in handles if each.get_label() not in known])
    return figure


def plot_power_laws(
    comparison: Comparison,
    *,
    published: Names = (),
    redshift: float | None = None,
    colors: Colours = None,
    labels: Labels = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the power laws, and the widths of the sequences.

    Parameters
    ----------
    comparison : sfpymc.sfs.Comparison
        The result of `sfpymc.sfs.compare`.
    published : str, PublishedRelation or a sequence of them, optional
        Published star-forming sequences to draw, each within its own range.
    redshift : float, optional
        The galaxies' redshift, for those sequences. By default they are nearby.
    colors : sequence of color, optional
        A colour for each catalogue.
    labels : sequence of str, optional
        A name for each catalogue, in place of its own.
    show_data : bool, default True
        Whether to draw the bins that each power law was fitted to.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        Two panels, as in figures 6 and 7 of Hahn et al. (2019).

    Examples
    --------
    >>> from sfpymc import sfs
    >>> from sfpymc.plots.sfs import plot_power_laws
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> figure = plot_power_laws(comparison)
    """
    catalogues = _catalogues(comparison, colors, labels)
    with _panels(2, width) as (figure, (laws, widths)):
        for _, analysis, colour in catalogues:
            bins = analysis.bins().dropna(subset="lg_sfr")
            low, high = analysis.finder.mass_range or (-np.inf, np.inf)
            grid = np.linspace(bins["lg_mass_low"].min(), bins["lg_mass_high"].max())
            grid = grid.clip(low, high)
            laws.plot(grid, analysis.finder.predict(grid), color=colour)
            if show_data:
                _draw_points(laws, bins, "lg_sfr", color=colour, alpha=0.5)
            _draw_points(widths, bins, "width", color=colour, ls="-", lw=0.8)
        widths.axhline(0.3, color="k", ls="--", lw=1)
        laws.set(xlabel=_MASS, ylabel=_SFR)
        widths.set(
            xlabel=_MASS, ylabel="Width of the SFS [dex]", ylim=(0, 1.1 * widths.get_ylim()[1])
        )
        _name_legend(laws, catalogues)
        everyone = [each[1:] for each in catalogues]
        legend_above(figure, _draw_published(laws, everyone, published, redshift))
    return figure


def plot_components(
    comparison: Comparison,
    *,
    colors: Colours = None,
    labels: Labels = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the mean and width of every component.

    Parameters
    ----------
    comparison : sfpymc.sfs.Comparison
        The result of `sfpymc.sfs.compare`.
    colors : sequence of color, optional
        Five colours: of unmeasurable, low, intermediate, sequence and high SFRs.
    labels : sequence of str, optional
        A name for each catalogue, in place of its own.
    show_data : bool, default True
        Whether to draw the galaxies' density.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each catalogue, as in figure 8 of Hahn et al. (2019).

    Examples
    --------
    >>> from sfpymc import sfs
    >>> from sfpymc.plots.sfs import plot_components
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> figure = plot_components(comparison)
    """
    catalogues = _catalogues(comparison, None, labels)
    colours = _kind_colours(colors)
    with _panels(len(catalogues), width, share=True) as (figure, panels):
        for axes, (name, analysis, _) in zip(panels, catalogues, strict=True):
            _draw_plane(axes, analysis, name, show_data)
            for label, rows in analysis.finder.components_.groupby("label"):
                colour = colours[label]
                axes.errorbar("lg_mass", "lg_sfr", "width", data=rows, fmt="o", ms=4, color=colour)
        del colours["unmeasurable"]
        _label_legend(figure, colours)
    return figure


def plot_fractions(
    comparison: Comparison,
    *,
    colors: Colours = None,
    labels: Labels = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the share of each kind of component, and the quiescent fraction.

    Parameters
    ----------
    comparison : sfpymc.sfs.Comparison
        The result of `sfpymc.sfs.compare`.
    colors : sequence of color, optional
        Five colours: of unmeasurable, low, intermediate, sequence and high SFRs.
    labels : sequence of str, optional
        A name for each catalogue, in place of its own.
    show_data : bool, default True
        Whether to draw the quiescent fraction's points.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each catalogue, as in figure 9 of Hahn et al. (2019).

    Examples
    --------
    >>> from sfpymc import sfs
    >>> from sfpymc.plots.sfs import plot_fractions
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> figure = plot_fractions(comparison)
    """
    catalogues = _catalogues(comparison, None, labels)
    colours = _kind_colours(colors)
    with _panels(len(catalogues), width, share=True) as (figure, panels):
        for axes, (name, analysis, _) in zip(panels, catalogues, strict=True):
            bins = _fitted(analysis.bins())
            bottom = np.zeros(len(bins))
            step = analysis.finder.bin_width
            for label, colour in colours.items():
                share = bins[f"f_{label}"].to_numpy()
                axes.bar(bins["lg_mass_low"], share, step, bottom, align="edge", color=colour, lw=0)
                bottom = bottom + share
            if show_data:
                _draw_points(axes, bins, "f_quiescent", color="k")
            _shade_unresolved(axes, analysis)
            axes.set(xlabel=_MASS, ylabel="Fraction", ylim=(0, 1), title=name)
        _label_legend(figure, colours)
    return figure


def plot_mixtures(
    analysis: Analysis,
    *,
    colors: Colours = None,
    label: str | None = None,
    show_data: bool = True,
    width: Width = None,
) -> Figure:
    """Draw the mixtures of every size, with their BICs, in up to three bins.

    Parameters
    ----------
    analysis : Analysis
        One of the `analyses` that `sfpymc.sfs.compare` returns.
    colors : sequence of color, optional
        A colour for each number of components.
    label : str, optional
        A name to put in the first panel's title.
    show_data : bool, default True
        Whether to draw the galaxies' histograms.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each bin, as in figure B.1 of Hahn et al. (2019).

    Examples
    --------
    >>> from sfpymc import sfs
    >>> from sfpymc.plots.sfs import plot_mixtures
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> figure = plot_mixtures(comparison.analyses["mock"])
    """
    numbers = _example_bins(analysis, 3)
    colours = one_each(colors, palette(analysis.finder.max_components), "mixtures' colours")
    with _panels(len(numbers), width) as (figure, panels):
        for axes, number in zip(panels, numbers, strict=True):
            grid = _draw_histogram(axes, analysis, number, show_data)
            for mixture, colour in zip(analysis.finder.mixtures_[number], colours, strict=False):
                densities = mixture.densities(grid)
                entry = f"k = {len(mixture.means)}: BIC {mixture.bic:.1f}"
                axes.plot(grid, densities.sum(axis=1), color=colour, label=entry)
                axes.plot(grid, densities, color=colour, ls="--", lw=0.7)
            low = analysis.finder.bins_.loc[number, "f_unmeasurable"]
            axes.legend(loc="upper left", frameon=False, title=f"{low:.0%} unmeasurably low")
        if label is not None:
            panels[0].set_title(f"{label}: {panels[0].get_title()}")
    return figure


@contextmanager
def _panels(
    count: int, width: Width, *, share: bool = False
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure and its panels, in our style."""
    size: dict[str, Any] = (
        {"width": 5.3, "height": 3.9} if count == 1 else {"width": 3.6, "height": 3.4}
    )
    with style(width):
        figure, grid = wrapped_grid(
            count, most_columns=3, left=0.85, sharex=share, sharey=share, **size
        )
        yield figure, list(grid.flat)


def _catalogues(
    comparison: Comparison, colors: Colours, labels: Labels
) -> list[tuple[str, Analysis, Any]]:
    """Return each catalogue's label, analysis and colour."""
    names = one_each(labels, [literal(name) for name in comparison.analyses], "catalogues' labels")
    colours = one_each(colors, palette(len(names)), "catalogues' colours")
    return list(zip(names, comparison.analyses.values(), colours, strict=True))


def _kind_colours(colors: Colours) -> dict[str, Any]:
    """Return the colour of each kind of component."""
    default = [palette()[place] for place in _COLOURS.values()]
    return dict(zip(_COLOURS, one_each(colors, default, "components' colours"), strict=True))


def _fitted(bins: pd.DataFrame) -> pd.DataFrame:
    """Return the bins that have a mixture."""
    return bins[bins["n_components"] > 0]


def _example_bins(analysis: Analysis, count: int) -> list[int]:
    """Return bins spread over the masses that have a sequence."""
    found = analysis.finder.bins_.dropna(subset="lg_sfr").index
    return list(dict.fromkeys(found[((np.arange(count) + 0.5) / count * len(found)).astype(int)]))


def _draw_plane(axes: Axes, analysis: Analysis, title: str, show_data: bool) -> None:
    """Draw the galaxies' density in lg M* and lg SFR, with its contours."""
    if show_data:
        density, mass, sfr, levels = analysis.plane
        shades = PowerNorm(0.5, vmin=0, vmax=2.5 * density.max())
        axes.pcolormesh(mass, sfr, density.T, cmap="Greys", norm=shades, rasterized=True)
        centres = (mass[1:] + mass[:-1]) / 2, (sfr[1:] + sfr[:-1]) / 2
        axes.contour(*centres, density.T, np.unique(levels), colors="0.45", linewidths=0.6)
    axes.use_sticky_edges = False
    _shade_unresolved(axes, analysis)
    axes.set(xlabel=_MASS, ylabel=_SFR, title=title)


def _draw_published(
    axes: Axes, analyses: list[tuple[Analysis, tuple]], names: Names, redshift: float | None
) -> list[Line2D]:
    """Draw published sequences over some coloured analyses, and return the legend's entries."""
    bins = pd.concat(_fitted(analysis.bins()) for analysis, _ in analyses)
    handles = []
    for relation, dashes in zip(published_relations(names), cycle(PUBLISHED_DASHES)):
        z = star_forming_sequence(relation).checked_redshift(redshift)
        masses = relation.masses_within(bins["lg_mass_low"].min(), bins["lg_mass_high"].max())
        label = relation.label if masses.size else f"{relation.label}: outside these masses"
        handles += axes.plot(masses, relation(masses, z), color="k", ls=dashes, label=label)
        if relation.matches == "mean":
            for analysis, colour in analyses:
                means = analysis.beside(relation, redshift=redshift)
                axes.plot(means["lg_mass"], means["lg_sfr"], "^", color=colour, mfc="none")
            own = f"Mean SFR, as in {relation.label}"
            handles.append(Line2D([], [], color="k", marker="^", mfc="none", ls="", label=own))
    return handles


def _shade_unresolved(axes: Axes, analysis: Analysis) -> None:
    """Shade the masses at which the SFR resolution moves the sequence."""
    if analysis.resolution:
        bins = _fitted(analysis.finder.bins_)
        limit = min(analysis.resolution.lg_mass_limit, bins["lg_mass_high"].max())
        axes.axvspan(bins["lg_mass_low"].min(), limit, color="k", alpha=0.2, lw=0)


def _draw_histogram(axes: Axes, analysis: Analysis, number: int, show_data: bool) -> np.ndarray:
    """Draw one bin's lg sSFR, and return a grid that spans it."""
    density, edges = analysis.histogram(number)
    row = analysis.finder.bins_.loc[number]
    if show_data:
        axes.stairs(density, edges, fill=True, color="0.85")
    title = rf"{row['lg_mass_low']:g} ≤ lg $M_*$ < {row['lg_mass_high']:g}"
    axes.set(xlabel=_SSFR, ylabel="Density per dex", title=title, ylim=(0, 1.6 * density.max()))
    return np.linspace(edges[0] - 0.2, edges[-1] + 0.2, 600)


def _draw_points(axes: Axes, bins: pd.DataFrame, name: str, **settings: Any) -> None:
    """Draw one column of the bins against their mass, with its errors."""
    axes.errorbar(bins["lg_mass"], bins[name], bins[f"e_{name}"], fmt="o", ms=3.5, **settings)


def _legend_text(label: str) -> str:
    """Return a component's label as a legend shows it."""
    return "SFS" if label == "sfs" else label.capitalize()


def _name_legend(axes: Axes, catalogues: list[tuple[str, Analysis, Any]]) -> None:
    """Add a legend of the catalogues' names."""
    # Handles are given, because matplotlib would hide a name that starts with an underscore.
    marks = [Line2D([], [], color=colour, marker="o", ms=4) for *_, colour in catalogues]
    axes.legend(marks, [name for name, *_ in catalogues], loc="upper left", frameon=False)


def _label_legend(figure: Figure, colours: dict[str, Any]) -> None:
    """Add a legend of the kinds of component, above the panels."""
    marks = [
        Line2D([], [], color=colour, marker="s", ls="", label=_legend_text(kind))
        for kind, colour in colours.items()
    ]
    legend_above(figure, marks)
