"""Where a figure's panels and its legend go. Call these functions within `style`."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from sfpymc._errors import InputError
from sfpymc.plots import marks
from sfpymc.plots.style import printed_width, theme

# Sizes in print, in inches. A panel's include its labels.
_PAGE_HEIGHT = 8.6  # leaves room for a legend and a caption
_GOOD_PANEL_WIDTH = 2.2
_LEAST_PANEL_SIZE = 1.2
_LEAST_CORNER_SIZE = 0.55  # with no labels
_MOST_PANEL_HEIGHT = 4.2


class ThemedFigure(Figure):
    """A figure that is saved in the theme that it was made in, with the same fonts."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._theme = theme()

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Write the figure to a file, as matplotlib does."""
        with mpl.rc_context(self._theme):
            super().savefig(*args, **kwargs)


def new_figure(width: float, height: float, *, layout: Any = "constrained") -> Figure:
    """Return an empty figure of this size in inches or, for print, of this shape."""
    printed = printed_width()
    if printed is None:
        return ThemedFigure(figsize=(width, height), layout=layout)
    size = (printed, min(printed * height / width, _PAGE_HEIGHT))
    return ThemedFigure(figsize=size, layout="constrained")


def figure_grid(
    rows: int,
    columns: int,
    *,
    width: float = 3.4,
    height: float = 3.0,
    left: float = 0.8,
    **sharing: Any,
) -> tuple[Figure, Any]:
    """Return a figure and its (row, column) axes.

    Sizes are those on a screen, in inches. A panel's width and height include its labels.
    """
    printed = printed_width()
    if printed is None:
        figure = _with_fixed_margins(rows, columns, width, height, left)
    else:
        panel_height = min(printed / columns * height / width, _MOST_PANEL_HEIGHT)
        figure = new_figure(printed, rows * max(panel_height, _LEAST_PANEL_SIZE))
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    is_narrow = figure.get_figwidth() / columns < _GOOD_PANEL_WIDTH
    for axes in grid.flat:
        axes.locator_params(nbins=4 if is_narrow else 6, steps=[1, 2, 5, 10])
        axes.tick_params(labelbottom=True, labelleft=True)
    return figure, grid


def _with_fixed_margins(
    rows: int, columns: int, width: float, height: float, left: float
) -> Figure:
    """Return a figure for a screen. A layout engine would draw it twice more."""
    bottom = 0.55
    top = 0.3
    right = 0.15
    figure = new_figure(columns * width, rows * height, layout="none")
    figure.subplots_adjust(
        left=left / (columns * width),
        right=1 - right / (columns * width),
        bottom=bottom / (rows * height),
        top=1 - top / (rows * height),
        wspace=(left + right) / (width - left - right),
        hspace=(bottom + top) / (height - bottom - top),
    )
    return figure


def wrapped_grid(
    count: int, *, stacked: int = 1, most_columns: int = 4, **sizes: Any
) -> tuple[Figure, Any]:
    """Return a figure and its (count, stacked) axes, which run on into further rows like text.

    Each of the `count` places has `stacked` panels above one another. `sizes` are those of
    `figure_grid`.
    """
    if (printed := printed_width()) is not None:
        most_columns = _printed_columns(count, stacked, printed)
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    figure, grid = figure_grid(rows * stacked, columns, **sizes)
    places = grid.reshape(rows, stacked, columns).swapaxes(1, 2).reshape(-1, stacked)
    for unused in places[count:].flat:
        unused.remove()
    return figure, places[:count]


def _printed_columns(count: int, stacked: int, width: float) -> int:
    """Return how many panels go side by side, so that all are legible on one page."""
    roomy = max(int(width / _GOOD_PANEL_WIDTH), 1)
    most = int(width / _LEAST_PANEL_SIZE)
    for columns in range(roomy, most + 1):
        height = _PAGE_HEIGHT / (math.ceil(count / columns) * stacked)
        is_flat = height < 0.6 * min(width / columns, _GOOD_PANEL_WIDTH * 1.5)
        if height >= _LEAST_PANEL_SIZE and (columns == most or not is_flat):
            return columns
    raise InputError(
        f"{count * stacked} panels would not be legible on a page at a width of {width:g} inches. "
        "Choose a greater width, or draw fewer variables."
    )


def corner_capacity() -> int:
    """Return how many quantities a corner plot of the present width has room for."""
    return int(((printed_width() or 100) - 1.1) / _LEAST_CORNER_SIZE)


def corner_grid(labels: Sequence[str]) -> tuple[Figure, Any]:
    """Return a square figure and its square grid of axes, with room for labels at two edges."""
    count = len(labels)
    if count > corner_capacity():
        raise InputError(
            f"A corner plot of {count} quantities would not be legible at this width. Choose a "
            f"greater width, or up to {corner_capacity()} quantities."
        )
    lines = 1 + max(label.count("\n") for label in labels)
    margin = mpl.rcParams["xtick.labelsize"] / 72 * (5.5 + 1.3 * lines)  # inches
    size = printed_width() or margin + max(1.3 * count, 3.0)
    figure = ThemedFigure(figsize=(size, size), layout="none")
    near_edge = margin / size
    far_edge = 1 - 0.15 / size
    figure.subplots_adjust(near_edge, near_edge, far_edge, far_edge, wspace=0.08, hspace=0.08)
    return figure, figure.subplots(count, count, squeeze=False)


def legend_above(figure: Figure, handles: Sequence[Artist] | None = None) -> None:
    """Give a figure one legend above its panels, where it hides no data.

    By default it has the entries of all the panels, whose own legends it replaces. The figure
    grows by the legend's height.
    """
    if handles is None:
        handles = marks.take_legends(figure.axes)
    if not handles:
        return
    has_engine = figure.get_constrained_layout()
    place: Any = "outside upper center" if has_engine else "upper center"
    width, height = figure.get_size_inches()
    even_columns = {math.ceil(len(handles) / rows) for rows in range(1, len(handles) + 1)}
    for columns in sorted(even_columns, reverse=True):
        legend = figure.legend(
            handles=handles, loc=place, ncols=columns, frameon=False, **marks.LEGEND_SPACING
        )
        legend_width, legend_height = np.divide(legend.get_window_extent().size, figure.dpi)
        if legend_width < width - 0.1 or columns == 1:
            break
        legend.remove()
    taller = height + legend_height
    figure.set_size_inches(width, taller)
    if not has_engine:
        margins = figure.subplotpars
        shrink = height / taller
        figure.subplots_adjust(bottom=margins.bottom * shrink, top=margins.top * shrink)
