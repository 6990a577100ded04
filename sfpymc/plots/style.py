"""The look and the layout that all figures share."""

import math
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# seaborn's colour-blind palette and its look for papers. Importing it would cost half a second.
_COLOURS = "#0173b2 #de8f05 #029e73 #d55e00 #cc78bc #ca9161 #fbafe4 #949494 #ece133 #56b4e9"
PALETTE = [to_rgb(colour) for colour in _COLOURS.split()]
_MOST_COLUMNS = 4  # of panels, so that their labels stay legible on a page
_SETTINGS = {
    **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), 11),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 10),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 1),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "lines.markersize"), 4.8),
    "axes.edgecolor": "0.15",
    "axes.prop_cycle": cycler(color=PALETTE),
    "font.sans-serif": ["DejaVu Sans"],
    "image.cmap": "viridis",
    "legend.frameon": True,
    "lines.linewidth": 1.2,
    "patch.edgecolor": "w",
    "patch.force_edgecolor": True,
    "patch.linewidth": 0.8,
}


def style() -> AbstractContextManager:
    """Return a context in which figures take the package's look; global settings are kept."""
    return mpl.style.context(["seaborn-v0_8-ticks", _SETTINGS])


def figure_grid(
    rows: int,
    columns: int,
    *,
    width: float = 3.4,
    height: float = 3.0,
    left: float = 0.75,
    above: float = 0.0,
    below: float = 0.0,
    **sharing: Any,
) -> tuple[Figure, Any]:
    """Return a figure and its (row, column) axes, with room `above` and `below` for a legend.

    Sizes are in inches. A panel's width and height include its labels. The margins are fixed,
    because a layout engine would draw the figure twice more.
    """
    bottom = 0.55
    top = 0.3
    right = 0.15
    total_width = columns * width
    total_height = rows * height + above + below
    figure = Figure(figsize=(total_width, total_height))
    margins = {
        "left": left / total_width,
        "right": 1 - right / total_width,
        "bottom": (bottom + below) / total_height,
        "top": 1 - (top + above) / total_height,
        "wspace": (left + right) / (width - left - right),
        "hspace": (bottom + top) / (height - bottom - top),
    }
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins, **sharing)
    if sharing:
        for axes in grid.flat:
            axes.tick_params(labelbottom=True, labelleft=True)
    return figure, grid


def wrapped_shape(count: int) -> tuple[int, int]:
    """Return the rows and columns of the most even grid that holds so many panels on a page."""
    rows = math.ceil(count / _MOST_COLUMNS)
    return rows, math.ceil(count / rows)


def wrapped_grid(count: int, *, stacked: int = 1, **sizes: Any) -> tuple[Figure, Any]:
    """Return a figure and its (count, stacked) axes, which run on into further rows like text.

    Each of the `count` places has `stacked` panels above one another. `sizes` are those of
    `figure_grid`.
    """
    rows, columns = wrapped_shape(count)
    figure, grid = figure_grid(rows * stacked, columns, **sizes)
    places = grid.reshape(rows, stacked, columns).swapaxes(1, 2).reshape(-1, stacked)
    for unused in places[count:].flat:
        unused.remove()
    return figure, places[:count]


def literal(text: object) -> str:
    """Return a user's text in a form that matplotlib prints as typed, never as mathtext."""
    return str(text).replace("$", r"\$")
