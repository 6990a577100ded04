"""The panels of a corner plot: each quantity's posterior, and each pair's."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from matplotlib.typing import ColorType

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.groups import affordable
from sfpymc.analysis.sequence import line_rows, sequence_rows, sequences
from sfpymc.inference.result import Fit, element_rows
from sfpymc.plots import marks
from sfpymc.plots.layout import corner_capacity
from sfpymc.plots.marks import Pen
from sfpymc.plots.style import literal

MOST_QUANTITIES = 12
_BY_DEFAULT = 6
_HEADLINES = ("lg_peak", "peak_slope", "intercept", "slope", "scatter", "scatter_up")
_DRAWS = 2000
_LEVELS = [0.05, 0.32, 1]  # the shares outside each contour


def joint_draws(fit: Fit) -> dict[str, Floats]:
    """Return the same posterior draws of each parameter and each derived quantity."""
    total = fit.posterior.sizes["chain"] * fit.posterior.sizes["draw"]
    count = min(_DRAWS if fit.spec is None else affordable(fit, _DRAWS), total)
    thinned = np.linspace(0, total - 1, count).round().astype(int)  # as in `Fit.draws`
    rows = fit.quantities()
    for name in json.loads(fit.tree.attrs.get("derived", "[]")):
        rows |= element_rows(name, fit.posterior[name])
    draws = {name: np.ravel(values)[thinned] for name, values in rows.items()}
    if fit.spec is not None:  # As in the summary, peaks and slopes are the whole sample's.
        lines = sequences(fit, draws=count)
        draws |= line_rows(fit, lines) | sequence_rows(fit, lines)
    return {name: values for name, values in draws.items() if np.ptp(values) > 0}


def chosen_quantities(
    fits: Sequence[Fit],
    known: Sequence[Mapping[str, Floats]],
    wanted: Sequence[str] | Mapping[str, str] | None,
) -> dict[str, str]:
    """Return the label of each quantity to draw. `known` has each fit's draws by their names."""
    names = list(dict.fromkeys(name for each in known for name in each))
    if wanted is None:
        shared = [name for name in names if all(name in each for each in known)] or names
        headlines = [name for name in shared if name.partition("[")[0] in _HEADLINES]
        wanted = (headlines or shared)[: min(_BY_DEFAULT, corner_capacity())]
    chosen = []
    for given in [wanted] if isinstance(wanted, str) else wanted:
        matching = [name for name in names if given in (name, name.partition("[")[0])]
        if not matching:
            kinds = ", ".join(dict.fromkeys(name.partition("[")[0] for name in names))
            raise InputError(f"There is no quantity {given!r} to draw. The kinds are {kinds}.")
        chosen += matching
    own = wanted if isinstance(wanted, Mapping) else {}
    labels = {name: own.get(name, _label(name, fitted.labels(fits[0]))) for name in chosen}
    if not 1 <= len(labels) <= MOST_QUANTITIES:
        raise InputError(
            f"A corner plot shows 1 to {MOST_QUANTITIES} quantities, not {len(labels)}."
        )
    return labels


def _label(quantity: str, labels: Mapping[str, str]) -> str:
    """Return a label of short lines, such as "peak slope" above "SFR"."""
    kind, _, inside = quantity.removesuffix("]").partition("[")
    words = literal(textwrap.fill(kind.replace("_", " "), 10, break_long_words=False))
    elements = ",\n".join(marks.name(each, labels) for each in inside.split(","))
    return f"{words}\n{elements}" if inside else words


def draw_fit(
    grid: Any, draws: Sequence[Floats | None], color: ColorType | None, label: str | None
) -> None:
    """Draw one fit in the lower triangle of a grid of axes. A quantity that it lacks is None."""
    present = {i: values for i, values in enumerate(draws) if values is not None}
    for row, y in present.items():
        pen = Pen(grid[row, row], color, label)
        pen.distribution(y)
        for column, x in present.items():
            if column < row:
                _draw_regions(grid[row, column], x, y, pen.colour)


def _draw_regions(ax: Axes, x: Floats, y: Floats, colour: ColorType) -> None:
    """Draw the regions that hold 68 and 95% of two quantities' draws."""
    import seaborn as sns

    # A tight correlation would slip between the density's grid points. So the trend is taken out
    # of y, and put back by shearing the drawing.
    slope = np.cov(x, y)[0, 1] / np.var(x, ddof=1)
    rest = y - slope * x
    if rest.std() < 1e-9 * y.std():  # One quantity is the other in disguise.
        ax.plot(x, y, color=colour)
        return
    # Smoothing by Scott's rule widens the regions, so the draws are first moved in by as much.
    shrink = 1 / np.hypot(1, len(x) ** (-1 / 6))
    sns.kdeplot(
        x=x.mean() + shrink * (x - x.mean()),
        y=rest.mean() + shrink * (rest - rest.mean()),
        levels=_LEVELS,
        fill=True,
        cmap=ListedColormap([to_rgba(colour, 0.25), to_rgba(colour, 0.55)]),
        gridsize=36,
        cut=2,
        transform=Affine2D.from_values(1, slope, 0, 1, 0, 0) + ax.transData,
        ax=ax,
    )
    ax.collections[-1].set(edgecolor=colour, linewidth=0.6)


def label_grid(grid: Any, labels: Sequence[str]) -> None:
    """Give each quantity one range in all its panels, and label the grid's outer edges."""
    count = len(labels)
    ranges = [ax.get_xlim() for ax in grid.diagonal()]
    for row, column in np.ndindex(count, count):
        ax = grid[row, column]
        if column > row:
            ax.remove()
            continue
        is_bottom = row == count - 1
        is_left = column == 0 and row > 0
        ax.set(xticks=_ticks(*ranges[column]), xlim=ranges[column])
        ax.set(
            xlabel=labels[column] if is_bottom else None, ylabel=labels[row] if is_left else None
        )
        ax.xaxis.label.set_size(marks.small_text())
        ax.yaxis.label.set_size(marks.small_text())
        ax.ticklabel_format(useOffset=False)
        ax.tick_params(labelbottom=is_bottom, labelleft=is_left)
        ax.tick_params(axis="x", labelrotation=45)
        if row == column:
            ax.set_yticks([])
            ax.spines[["left", "top", "right"]].set_visible(False)
        else:
            ax.set(yticks=_ticks(*ranges[row]), ylim=ranges[row])


def _ticks(low: float, high: float) -> list[float]:
    """Return two or three round values, away from the ends, where they would meet a neighbour's."""
    first = low + 0.1 * (high - low)
    last = high - 0.1 * (high - low)
    locator = MaxNLocator(nbins=3, steps=[1, 2, 2.5, 5, 10], min_n_ticks=2)
    return [tick for tick in locator.tick_values(first, last) if first <= tick <= last]
