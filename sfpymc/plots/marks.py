"""What the figures of a fit share: colours, labels, limits and credible bands."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path

from sfpymc._types import Bools, Floats
from sfpymc.catalog import Axis, Catalog
from sfpymc.catalog.scales import Scale, lg_of
from sfpymc.plots.style import PALETTE, literal

TRUE = PALETTE[0]
MOCK = PALETTE[3]
SECOND = PALETTE[2]
QUIESCENT = PALETTE[4]
DATA = "0.35"
MASS_LABEL = r"lg $M_\star$ [M$_\odot$]"
GAS_NAMES = {"H2": "H$_2$", "HI": "HI", "gas": "total gas"}
GAS_COLOURS = {"H2": PALETTE[0], "HI": PALETTE[2], "gas": PALETTE[1]}
MOST_POINTS = 5000

_NAMES = {"MHI": r"$M_\mathrm{HI}$", "MH2": r"$M_\mathrm{H_2}$"}
_UNITS = {"Msun": r"M$_\odot$", "Msun/yr": r"M$_\odot$ yr$^{-1}$"}
_ARROW = Path(
    [(0, 0), (0, -1), (-0.3, -0.6), (0, -1), (0.3, -0.6)],
    [Path.MOVETO, Path.LINETO, Path.MOVETO, Path.LINETO, Path.LINETO],
)


def name(variable: str, labels: Mapping[str, str] | None = None) -> str:
    """Return what a figure calls a variable: the user's label, if it is among `labels`."""
    if labels and variable in labels:
        return literal(labels[variable])
    return _NAMES.get(variable, literal(variable))


def axis_label(variable: str, unit: str, scale: Scale, labels: Mapping[str, str]) -> str:
    """Return the label of an axis in a variable's coordinate, such as its lg."""
    label = name(variable, labels)
    return _with_unit(lg_of(label) if scale.is_positive else label, unit)


def x_label(axis: Axis) -> str:
    """Return the label of the axis along which `x_places` run."""
    if axis.is_mass:
        return MASS_LABEL
    return _with_unit(literal(axis.label), axis.unit) if axis.exists else "galaxy number"


def x_places(catalog: Catalog) -> Floats:
    """Return where to draw each galaxy: at its x or, if there is none, at its number."""
    return catalog.x if catalog.axis.exists else np.arange(1.0, len(catalog) + 1)


def _with_unit(label: str, unit: str) -> str:
    """Add a unit to a label, if there is one."""
    return f"{label} [{_UNITS.get(unit, literal(unit))}]" if unit else label


def thinned(rows: Bools) -> Bools:
    """Return a mask of at most `MOST_POINTS` of the rows, the same on every call."""
    return rows & (np.random.default_rng(0).random(len(rows)) * rows.sum() < MOST_POINTS)


def points(ax: Axes, x: Floats, y: Floats, *, label: str | None = None, colour: Any = DATA) -> None:
    """Draw detections."""
    if len(x):
        ax.plot(x, y, "o", ms=2.2, mew=0, color=colour, alpha=0.6, label=label, zorder=1)


def arrows(
    ax: Axes,
    x: Floats,
    y: Floats,
    *,
    turn: float = 0,
    label: str | None = None,
    colour: Any = "0.65",
) -> None:
    """Draw limits as arrows that point down, or `turn` degrees anticlockwise from there."""
    if len(x):
        marker = MarkerStyle(_ARROW).rotated(deg=turn)
        ax.plot(
            x,
            y,
            ls="",
            marker=marker,
            ms=10,
            mew=0.6,
            mfc="none",
            mec=colour,
            label=label,
            zorder=0.9,
        )


def band(ax: Axes, x: Floats, draws: Floats, *, colour: Any, label: str | None = None) -> None:
    """Draw the median and the 95% interval of (draw, x) curves."""
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    ax.fill_between(x, low, high, color=colour, alpha=0.3, lw=0, zorder=2)
    ax.plot(x, middle, color=colour, lw=1.8, label=label, zorder=3)


def legend(ax: Axes, where: Any = "best", **settings: Any) -> None:
    """Add a legend, if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=where, fontsize="x-small", framealpha=0.85, edgecolor="none", **settings)
