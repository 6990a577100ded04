"""The figure behind the verdict on a model."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.catalog import Axis
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.layout import wrapped_grid
from sfpymc.plots.style import Width, palette, style

_BARS = 10
_LEVELS = np.array([0.16, 0.5, 0.84])
_MOST_BINS = 6
_GALAXIES_PER_BIN = 40


def pits(fit: Fit, *, width: Width = None) -> Figure:
    """Draw each variable's probability integral transforms, as a histogram and against mass.

    The blue bands hold 95% of what the right model would give by chance.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` that holds its galaxies.
    width : {"column", "page"} or float, optional
        The width in a journal, or in inches. By default the figure is made for a screen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which `savefig` writes to a file.

    Raises
    ------
    InputError
        If the fit cannot be judged.

    Examples
    --------
    >>> import sfpymc as sf
    >>> from sfpymc.plots import adequacy
    >>> model = sf.ModelSpec(variables=["SFR"], outliers=False)
    >>> fit = sf.fit(sf.synthetic_survey(200), model, seed=1)
    >>> figure = adequacy.pits(fit)
    """
    if fit.pits is None or fit.misfits is None:
        raise InputError(fit.adequacy)
    failed = fit.misfits.query("fails and other == ''")["variable"].tolist()
    variables = fit.pits.groupby("variable", observed=True)
    axis = fitted.axis(fit)
    with style(width):
        figure, axes = wrapped_grid(len(variables), stacked=2 if axis.exists else 1, height=2.7)
        for (above, *below), (name, entries) in zip(axes, variables, strict=True):
            colour = palette()[marks.RED] if name in failed else marks.GREY
            _histogram(above, entries, colour)
            if below:
                _against_x(below[0], entries, axis, colour)
            given = entries["given"].iloc[0]
            title = marks.name(str(name), fitted.labels(fit))
            if given:
                title += f", given {marks.name(given)}"
            above.set_title(title, color=colour if name in failed else "black")
    return figure


def _shares_below(entries: pd.DataFrame, levels: Floats) -> Floats:
    """Return the share of the PITs below each level. A limit is spread over its interval."""
    low = entries["pit_low"].to_numpy()[:, None]
    width = np.maximum(entries["pit_high"].to_numpy()[:, None] - low, 1e-12)
    return np.clip((levels - low) / width, 0, 1).mean(axis=0)


def _chance(share: Floats | float, count: int) -> Floats:
    """Return two standard deviations of a share of so many galaxies."""
    return 2 * np.sqrt(share * (1 - share) / count)


def _histogram(ax: Axes, entries: pd.DataFrame, colour: object) -> None:
    """Draw the density of one variable's PITs."""
    edges = np.linspace(0, 1, _BARS + 1)
    density = _BARS * np.diff([0.0, *_shares_below(entries, edges[1:-1]), 1.0])
    chance = _BARS * float(_chance(1 / _BARS, len(entries)))
    ax.axhspan(1 - chance, 1 + chance, color=palette()[0], alpha=0.2, lw=0)
    ax.axhline(1, color=palette()[0])
    ax.stairs(density, edges, baseline=None, color=colour, lw=1.8, zorder=3)
    ax.set(xlim=(0, 1), ylim=(0, max(2, 1.1 * density.max())), xlabel="PIT", ylabel="density")


def _against_x(ax: Axes, entries: pd.DataFrame, axis: Axis, colour: object) -> None:
    """Draw the shares of galaxies below the model's 16th, 50th and 84th percentiles."""
    count = int(np.clip(len(entries) // _GALAXIES_PER_BIN, 1, _MOST_BINS))
    x = entries[axis.column]
    edges = np.quantile(x, np.arange(1, count) / count)
    bins = [each for _, each in entries.groupby(np.searchsorted(edges, x))]
    for level, chance in zip(_LEVELS, _chance(_LEVELS, len(entries) // len(bins)), strict=True):
        ax.axhspan(level - chance, level + chance, color=palette()[0], alpha=0.2, lw=0)
        ax.axhline(level, color=palette()[0])
    shares = [_shares_below(each, _LEVELS) for each in bins]
    ax.plot([each[axis.column].median() for each in bins], shares, "o-", color=colour)
    ax.set(ylim=(0, 1), xlabel=marks.x_label(axis), ylabel="share below the percentile")
    ax.set_yticks([0, *_LEVELS, 1])
    ax.locator_params(axis="x", nbins=5)
