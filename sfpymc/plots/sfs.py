"""The figures of Hahn et al. (2019), for one catalogue or several."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sfpymc.plots.style import PALETTE, figure_grid, literal, style
from sfpymc.sfs import Analysis, Comparison

_MASS = r"lg $M_*$ [$M_\odot$]"
_SFR = r"lg SFR [$M_\odot$ yr$^{-1}$]"
_SSFR = r"lg sSFR [yr$^{-1}$]"
_COLOURS = {
    "unmeasurable": PALETTE[3],
    "low": PALETTE[1],
    "intermediate": PALETTE[2],
    "sfs": PALETTE[0],
    "high": PALETTE[4],
}


def plot_method(analysis: Analysis) -> Figure:
    """Draw the SFR–M* plane, and the best mixture in two of its bins (the paper's figure 3)."""
    finder = analysis.finder
    with _panels(3) as (figure, (plane, *panels)):
        _plane(plane, analysis)
        for axes, number in zip(panels, _examples(analysis, 2), strict=True):
            row = finder.bins_.loc[number]
            plane.axvspan(row["lg_mass_low"], row["lg_mass_high"], color=PALETTE[9], alpha=0.25)
            grid = _histogram(axes, analysis, number)
            labels = finder.components_["label"][finder.components_["bin"] == number]
            densities = finder.mixtures_[number][len(labels) - 1].densities(grid)
            axes.plot(grid, densities.sum(axis=1), "k--", lw=1)
            for label, density in zip(labels, densities.T, strict=True):
                axes.plot(grid, density, color=_COLOURS[label], label=_spelt(label))
            axes.legend(loc="upper left", frameon=False)
    return figure


def plot_sequences(comparison: Comparison) -> Figure:
    """Draw each catalogue's sequence on its galaxies, and all together (figures 4 and 5)."""
    count = len(comparison.analyses)
    with _panels(count + (count > 1), share=True) as (figure, panels):
        for axes, (name, analysis, colour) in zip(panels, _each(comparison), strict=False):
            _plane(axes, analysis, name)
            bins, first = analysis.bins(), axes is panels[0]
            _points(axes, bins, "lg_sfr", color=colour, label="Mixtures")
            axes.plot("lg_mass", "lg_sfr_cut_median", "k:", data=_fitted(bins), label="Cut, median")
            if analysis.resolution:
                label = "SFRs resampled"
                axes.plot("lg_mass", "lg_sfr_resampled", "kx", data=bins, label=label, zorder=4)
            if first or analysis.resolution:
                axes.legend(loc="upper left", frameon=False)
            if count > 1:
                _points(panels[-1], bins, "lg_sfr", color=colour)
        panels[-1].set(xlabel=_MASS, ylabel=_SFR)
        if count > 1:
            _name_legend(panels[-1], comparison)
    return figure


def plot_power_laws(comparison: Comparison) -> Figure:
    """Draw the power laws and the sequences' widths (figures 6 and 7)."""
    with _panels(2) as (figure, (laws, widths)):
        for _, analysis, colour in _each(comparison):
            bins = analysis.bins().dropna(subset="lg_sfr")
            low, high = analysis.finder.mass_range or (-np.inf, np.inf)
            grid = np.linspace(bins["lg_mass_low"].min(), bins["lg_mass_high"].max()).clip(
                low, high
            )
            laws.plot(grid, analysis.finder.predict(grid), color=colour)
            _points(laws, bins, "lg_sfr", color=colour, alpha=0.5)
            _points(widths, bins, "width", color=colour, ls="-", lw=0.8)
        widths.axhline(0.3, color="k", ls="--", lw=1)
        laws.set(xlabel=_MASS, ylabel=_SFR)
        widths.set(xlabel=_MASS, ylabel="Width of the SFS [dex]", ylim=(0, None))
        _name_legend(laws, comparison)
    return figure


def plot_components(comparison: Comparison) -> Figure:
    """Draw every component's mean and width (figure 8)."""
    with _panels(len(comparison.analyses), share=True, legend=True) as (figure, panels):
        for axes, (name, analysis, _) in zip(panels, _each(comparison), strict=True):
            _plane(axes, analysis, name)
            for label, rows in analysis.finder.components_.groupby("label"):
                x, y, width = rows["lg_mass"], rows["lg_sfr"], rows["width"]
                axes.errorbar(x, y, width, fmt="o", ms=4, color=_COLOURS[label])
        _label_legend(figure, list(_COLOURS)[1:])
    return figure


def plot_fractions(comparison: Comparison) -> Figure:
    """Draw the share of each kind of component, and the quiescent fraction (figure 9)."""
    with _panels(len(comparison.analyses), share=True, legend=True) as (figure, panels):
        for axes, (name, analysis, _) in zip(panels, _each(comparison), strict=True):
            bins = _fitted(analysis.bins())
            bottom, width = np.zeros(len(bins)), analysis.finder.bin_width
            for label, colour in _COLOURS.items():
                share = bins[f"f_{label}"].to_numpy()
                axes.bar(
                    bins["lg_mass_low"], share, width, bottom, align="edge", color=colour, lw=0
                )
                bottom = bottom + share
            _points(axes, bins, "f_quiescent", color="k")
            _shade_unresolved(axes, analysis)
            axes.set(xlabel=_MASS, ylabel="Fraction", ylim=(0, 1), title=literal(name))
        _label_legend(figure, list(_COLOURS))
    return figure


def plot_mixtures(analysis: Analysis) -> Figure:
    """Draw the mixtures of every size, with their BICs, in three bins (figure B.1)."""
    numbers = _examples(analysis, 3)
    with _panels(len(numbers)) as (figure, panels):
        for axes, number in zip(panels, numbers, strict=True):
            grid = _histogram(axes, analysis, number)
            for mixture, colour in zip(analysis.finder.mixtures_[number], PALETTE, strict=False):
                densities = mixture.densities(grid)
                label = f"k = {len(mixture.means)}: BIC {mixture.bic:.1f}"
                axes.plot(grid, densities.sum(axis=1), color=colour, label=label)
                axes.plot(grid, densities, color=colour, ls="--", lw=0.7)
            low = analysis.finder.bins_.loc[number, "f_unmeasurable"]
            axes.legend(loc="upper left", frameon=False, title=f"{low:.0%} unmeasurably low")
    return figure


@contextmanager
def _panels(
    count: int, *, share: bool = False, legend: bool = False
) -> Iterator[tuple[Figure, list[Axes]]]:
    columns = 2 if count == 4 else min(count, 3)
    size = {"width": 5.3, "height": 3.9} if count == 1 else {"width": 3.6, "height": 3.4}
    with style():
        figure, grid = figure_grid(
            -(-count // columns),
            columns,
            left=0.85,
            below=0.3 * legend,
            sharex=share,
            sharey=share,
            **size,
        )
        for unused in grid.flat[count:]:
            unused.remove()
        yield figure, list(grid.flat[:count])


def _each(comparison: Comparison) -> list[tuple[str, Analysis, tuple]]:
    return [(*item, colour) for item, colour in zip(comparison.analyses.items(), cycle(PALETTE))]


def _fitted(bins: pd.DataFrame) -> pd.DataFrame:
    return bins[bins["n_components"] > 0]


def _examples(analysis: Analysis, count: int) -> list[int]:
    """Return bins spread over the masses that have a sequence."""
    found = analysis.finder.bins_.dropna(subset="lg_sfr").index
    return list(dict.fromkeys(found[((np.arange(count) + 0.5) / count * len(found)).astype(int)]))


def _plane(axes: Axes, analysis: Analysis, name: str = "") -> None:
    density, mass, sfr, levels = analysis.plane
    shades = PowerNorm(0.5, vmin=0, vmax=2.5 * density.max())
    axes.pcolormesh(mass, sfr, density.T, cmap="Greys", norm=shades, rasterized=True)
    centres = (mass[1:] + mass[:-1]) / 2, (sfr[1:] + sfr[:-1]) / 2
    axes.contour(*centres, density.T, np.unique(levels), colors="0.45", linewidths=0.6)
    axes.use_sticky_edges = False
    _shade_unresolved(axes, analysis)
    axes.set(xlabel=_MASS, ylabel=_SFR, title=literal(name))


def _shade_unresolved(axes: Axes, analysis: Analysis) -> None:
    if analysis.resolution:
        bins = _fitted(analysis.finder.bins_)
        limit = min(analysis.resolution.lg_mass_limit, bins["lg_mass_high"].max())
        axes.axvspan(bins["lg_mass_low"].min(), limit, color="k", alpha=0.2, lw=0)


def _histogram(axes: Axes, analysis: Analysis, number: int) -> np.ndarray:
    """Draw one bin's lg sSFR, and return a grid that spans it."""
    density, edges = analysis.histogram(number)
    row = analysis.finder.bins_.loc[number]
    axes.stairs(density, edges, fill=True, color="0.85")
    title = rf"{row['lg_mass_low']:g} ≤ lg $M_*$ < {row['lg_mass_high']:g}"
    axes.set(xlabel=_SSFR, ylabel="Density per dex", title=title, ylim=(0, 1.6 * density.max()))
    return np.linspace(edges[0] - 0.2, edges[-1] + 0.2, 600)


def _points(axes: Axes, bins: pd.DataFrame, name: str, **look: object) -> None:
    axes.errorbar(bins["lg_mass"], bins[name], bins[f"e_{name}"], fmt="o", ms=3.5, **look)  # type: ignore[arg-type]


def _spelt(label: str) -> str:
    return "SFS" if label == "sfs" else label.capitalize()


def _name_legend(axes: Axes, comparison: Comparison) -> None:
    # Handles are given, because matplotlib would hide a name that starts with an underscore.
    marks = [Line2D([], [], color=colour, marker="o", ms=4) for *_, colour in _each(comparison)]
    axes.legend(marks, map(literal, comparison.analyses), loc="upper left", frameon=False)


def _label_legend(figure: Figure, labels: list[str]) -> None:
    marks = [Line2D([], [], color=_COLOURS[label], marker="s", ls="") for label in labels]
    look = {"frameon": False, "columnspacing": 0.8, "handletextpad": 0.1}
    figure.legend(marks, map(_spelt, labels), loc="lower center", ncols=len(labels), **look)
