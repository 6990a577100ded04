"""What the panels share: the axes' labels, and the pen that draws one fit and names it."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.typing import ColorType

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.analysis import fitted
from sfpymc.catalog import Axis, Catalog, Kind
from sfpymc.catalog.scales import Scale, lg_of
from sfpymc.inference.result import Fit
from sfpymc.plots.style import literal, palette

# Places in the palette, for what a lone fit shows beside its main curve.
ORANGE = 1
GREEN = 2
RED = 3
PINK = 4

GREY = "0.35"
MASS_LABEL = r"lg $M_*$ [M$_\odot$]"
GAS_NAMES = {"H2": "H$_2$", "HI": "HI", "gas": "total gas"}
STATISTIC_STYLES: dict[str, dict[str, Any]] = {
    "peak": {"ls": "-"},
    "median": {"ls": (0, (5, 1.5)), "accent": ORANGE},
    "mean": {"ls": ":", "accent": GREEN},
    "mean_lg": {"ls": (0, (2, 1)), "accent": PINK},
}
MOST_POINTS = 5000
LEGEND_SPACING: dict[str, Any] = {
    "columnspacing": 1.2,
    "handlelength": 2.6,
    "handletextpad": 0.5,
    "labelspacing": 0.3,
}

_CROWD = 500  # More points than this are drawn as an image in a PDF.
_POINTS_PER_AREA = 80  # More points than this to a square inch are drawn fainter.
_NAME = "name of a fit"  # marks those entries of a legend that come first
_KEPT = "kept in its panel"  # marks those that stay out of a figure's legend
_FRAME: dict[str, Any] = {"framealpha": 0.85, "edgecolor": "none"}
_NAMES = {"MHI": r"$M_\mathrm{HI}$", "MH2": r"$M_\mathrm{H_2}$"}
_UNITS = {"Msun": r"M$_\odot$", "Msun/yr": r"M$_\odot$ yr$^{-1}$", "1/yr": "yr$^{-1}$"}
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
    return with_unit(lg_of(label) if scale.is_positive else label, unit)


def y_label(fit: Fit, variable: str) -> str:
    """Return the label of an axis in one of a fit's variables."""
    unit = fitted.units(fit)[variable]
    return axis_label(variable, unit, fitted.scales(fit)[variable], fitted.labels(fit))


def offset_label(catalog: Catalog, variable: str) -> str:
    """Return the label of an axis in a variable's offset from its sequence."""
    k = catalog.variables.index(variable)
    label = name(variable, catalog.labels)
    if catalog.scales[k].is_positive:
        return f"Δ{lg_of(label)} [dex]"
    return with_unit(f"Δ {label}", catalog.units[k])


def position(variable: str, variables: Sequence[str]) -> int:
    """Return a variable's place among those that can be drawn, or refuse it."""
    if variable not in variables:
        raise InputError(f"There is no variable {variable!r} to draw, only {', '.join(variables)}.")
    return variables.index(variable)


def x_label(axis: Axis) -> str:
    """Return the label of the axis along which `x_places` run."""
    if axis.is_mass:
        return MASS_LABEL
    return with_unit(literal(axis.label), axis.unit) if axis.exists else "galaxy number"


def x_places(catalog: Catalog) -> Floats:
    """Return where to draw each galaxy: at its x or, if there is none, at its number."""
    return catalog.x if catalog.axis.exists else np.arange(1.0, len(catalog) + 1)


def with_unit(label: str, unit: str) -> str:
    """Add a unit to a label, if there is one."""
    return f"{label} [{_UNITS.get(unit, literal(unit))}]" if unit else label


def thinned(rows: Bools) -> Bools:
    """Return a mask of at most `MOST_POINTS` of the rows, the same on every call."""
    return rows & (np.random.default_rng(0).random(len(rows)) * rows.sum() < MOST_POINTS)


def subset_note(rows: Bools) -> str:
    """Return what a legend adds to the name of some rows, if `thinned` leaves any out."""
    return " (random subset)" if rows.sum() > MOST_POINTS else ""


def small_text() -> Any:
    """Return the font size of a note within a panel, which is that of a legend."""
    return mpl.rcParams["legend.fontsize"]


class Pen(Artist):
    """Draws one fit on one set of axes, and keeps the legend right however many fits share them.

    Among several fits, a colour stands for a fit, and a kind of line or marker for a quantity.
    The legend then names each fit once, and explains each kind of line once, in grey. A lone fit
    with no colour or label of its own has grey data, and may use several colours.

    A pen is an invisible artist of its axes. That is how a later one knows of it.
    """

    def __init__(self, ax: Axes, color: ColorType | None, label: str | None) -> None:
        super().__init__()
        if color is not None and not is_color_like(color):
            raise InputError(f"{color!r} is no colour. Give a name such as 'teal', or '#0173b2'.")
        earlier = [each for each in ax.artists if isinstance(each, Pen)]
        self.ax = ax
        self.is_first = not earlier
        self.is_lone = self.is_first and color is None and label is None
        self.colour: Any = _next_colour(ax) if color is None else color
        self.name = None if label is None else _visible(str(label))
        if earlier and label is None:
            self.name = f"fit {len(earlier) + 1}"
        if earlier and earlier[0].name is None:
            earlier[0].name = "fit 1"
            earlier[0].sign()
        self.set(visible=False, in_layout=False)
        ax.add_artist(self)

    def accent(self, place: int | None) -> Any:
        """Return the colour at a place in the palette for a lone fit, and otherwise the pen's."""
        return palette()[place] if self.is_lone and place is not None else self.colour

    def data_colour(self, grey: str = GREY) -> Any:
        """Return the colour of the galaxies."""
        return grey if self.is_lone else self.colour

    def titled(self, text: str) -> str:
        """Return an entry for the legend that holds for this fit alone, such as its slope."""
        return text if self.name is None else f"{self.name}, {text}"

    def plot(self, x: Any, y: Any, meaning: str | None = None, **style: Any) -> Any:
        """Draw a line or markers, and explain their `meaning` in the legend if it is new."""
        style = {"color": self.colour} | style
        [line] = self.ax.plot(x, y, **style)
        if meaning is None or self._has_entry(meaning):
            return line
        if self.name is None and not line.get_rasterized():
            line.set_label(meaning)
        else:
            # The entry gets a line of its own, which is neither faded nor in one fit's colour.
            key = style | {"alpha": 1} if line.get_rasterized() else style
            if self.name is not None:
                key = key | {"color": GREY}
            self.ax.plot([], [], **key | {"rasterized": False, "markevery": None}, label=meaning)
        return line

    def curve(self, x: Any, y: Any, meaning: str | None = None, **style: Any) -> None:
        """Draw a fitted curve. The fit's first one carries its name, unless it has a `label`."""
        line = self.plot(x, y, meaning, **{"lw": 1.6, "zorder": 3} | style)
        if self.name is not None and "label" not in style and not self._has_entry(self.name):
            line.set(label=self.name, gid=_NAME)

    def band(
        self,
        x: Floats,
        draws: Floats,
        meaning: str | None = None,
        *,
        accent: int | None = None,
        **style: Any,
    ) -> None:
        """Draw the median and the 95% interval of (draw, x) curves. They end where not finite."""
        is_finite = np.isfinite(draws).all(axis=0)
        known = np.where(is_finite, draws, np.nan)
        low, middle, high = np.quantile(known, [0.025, 0.5, 0.975], axis=0)
        colour = self.accent(accent)
        self.ax.fill_between(x, low, high, color=colour, alpha=0.3, lw=0, zorder=2)
        self.curve(x, middle, meaning, color=colour, **style)

    def edges(
        self, x: Floats, curves: Any, meaning: str | None = None, *, accent: int | None = None
    ) -> None:
        """Draw the medians of (edge, draw, x) curves, which bound the scatter, as thin dashes."""
        for edge in np.median(curves, axis=1):
            self.plot(x, edge, meaning, color=self.accent(accent), ls="--", lw=0.9, zorder=3)

    def hatch(self, x: Floats, one: Floats, other: Floats, meaning: str, colour: Any) -> None:
        """Hatch the space between two curves, wherever both are finite."""
        style: dict[str, Any] = {"facecolor": "none", "edgecolor": colour, "lw": 0, "zorder": 2}
        label = None if self._has_entry(meaning) else meaning
        self.ax.fill_between(x, one, other, hatch="////", alpha=0.6, label=label, **style)

    def points(self, x: Floats, y: Floats, meaning: str | None = "measured") -> None:
        """Draw detections."""
        if len(x):
            style = {"ls": "", "marker": "o", "ms": 2.2, "mew": 0, "zorder": 1}
            self.plot(x, y, meaning, color=self.data_colour(), **style, **self.faded(len(x)))

    def arrows(
        self, x: Floats, y: Floats, meaning: str | None = "upper limit", *, turn: float = 0
    ) -> None:
        """Draw limits as arrows that point down, or `turn` degrees anticlockwise from there."""
        if len(x):
            marker = MarkerStyle(_ARROW).rotated(deg=turn)
            style = {"ls": "", "marker": marker, "ms": 9, "mew": 0.5, "mfc": "none", "zorder": 0.9}
            self.plot(x, y, meaning, color=self.data_colour("0.45"), **style, **self.faded(len(x)))

    def galaxies(self, catalog: Catalog, variable: str, shift: Floats | float = 0.0) -> None:
        """Draw one variable of a catalogue against its x, moved up by `shift`."""
        k = catalog.variables.index(variable)
        data = catalog.measurements[:, k]
        y = catalog.scales[k].coordinate(data.value) + shift
        self.entries(x_places(catalog), y, data.kind)

    def entries(self, x: Floats, y: Floats, kind: Any) -> None:
        """Draw galaxies by their `Kind`: points, arrows, and ticks for those with no logarithm."""
        is_known = (kind != Kind.MISSING) & np.isfinite(x)
        shown = thinned(is_known)
        placed = shown & np.isfinite(y)
        rows = placed & (kind == Kind.DETECTED)
        self.points(x[rows], y[rows], f"measured{subset_note(is_known)}")
        rows = placed & (kind == Kind.UPPER_LIMIT)
        self.arrows(x[rows], y[rows])
        rows = placed & (kind == Kind.LOWER_LIMIT)
        self.arrows(x[rows], y[rows], "lower limit", turn=180)
        self.ticks(x[shown & ~placed], "≤ 0")

    def ticks(self, x: Floats, meaning: str) -> None:
        """Draw a tick above the horizontal axis at each x."""
        if len(x):
            style = {"ls": "", "marker": "|", "ms": 5, "transform": self.ax.get_xaxis_transform()}
            colour = self.data_colour()
            self.plot(
                x, np.full(len(x), 0.02), meaning, color=colour, **style, **self.faded(len(x))
            )

    def rug(self, x: Floats) -> None:
        """Show where the galaxies lie, in a panel that has no place for their values."""
        self.ticks(x[thinned(np.isfinite(x))], "galaxies")

    def rug_of(self, galaxies: Catalog | None) -> None:
        """Show at which x some galaxies lie, if there are any."""
        if galaxies is not None:
            self.rug(x_places(galaxies))

    def distribution(self, draws: Floats) -> None:
        """Draw the histogram of a quantity's draws, without their furthest tails."""
        values = np.ravel(draws)
        low, high = np.quantile(values, [0.002, 0.998])
        density, edges = np.histogram(values, 25, (low, high), density=True)
        colours = {"facecolor": (self.colour, 0.25), "edgecolor": self.colour}
        self.ax.stairs(density, edges, fill=True, linewidth=1.0, **colours)
        self.sign()

    def sign(self) -> None:
        """Put the fit's name in the legend, if it has one and no curve carries it yet."""
        if self.name is not None and not self._has_entry(self.name):
            self.ax.plot([], [], color=self.colour, lw=1.6, label=self.name, gid=_NAME)

    def finish(self) -> None:
        """Bring the legend up to date, if the fit has a name."""
        if self.name is not None:
            self.sign()
            legend(self.ax)

    def faded(self, count: int) -> dict[str, Any]:
        """Return the style that keeps so many markers from hiding the curves, or filling a file."""
        figure: Any = self.ax.figure
        area = self.ax.bbox.width * self.ax.bbox.height / figure.dpi**2  # square inches
        fading = np.sqrt(np.clip(_POINTS_PER_AREA * area / max(count, 1), 0.08, 1))
        return {"alpha": (0.6 if self.is_lone else 0.45) * fading, "rasterized": count > _CROWD}

    def _has_entry(self, text: str) -> bool:
        """Return whether the legend already has an entry."""
        return any(each.get_label() == text for each in (*self.ax.lines, *self.ax.collections))


def _next_colour(ax: Axes) -> Any:
    """Take the next colour of the axes' own cycle, as any line of matplotlib's would."""
    [line] = ax.plot([], [])
    line.remove()
    return line.get_color()


def _visible(label: str) -> str:
    """Return a label that a legend will show. matplotlib hides one that starts with "_"."""
    return f"\N{ZERO WIDTH SPACE}{label}" if label.startswith("_") else label


def legend_entries(*axes: Axes) -> list[Artist]:
    """Return one artist for each label on some axes, with the names of the fits first."""
    entries: dict[str, Artist] = {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            if _gid(handle) != _KEPT:
                entries.setdefault(label, handle)
    return sorted(entries.values(), key=lambda handle: _gid(handle) != _NAME)


def _gid(handle: object) -> str | None:
    """Return the mark on an entry of a legend. An entry for error bars cannot have one."""
    return handle.get_gid() if isinstance(handle, Artist) else None


def legend(ax: Axes, where: Any = "best", **settings: Any) -> None:
    """Add a legend, if anything has a label."""
    if handles := legend_entries(ax):
        drawn = ax.legend(handles=handles, loc=where, **_FRAME, **LEGEND_SPACING, **settings)
        drawn.set_in_layout(False)  # A wide legend must not squeeze its panel.


def keep_legend(ax: Axes, where: Any) -> None:
    """Give a panel of a whole figure its own legend, of the curves that hold for it alone.

    The fits' names and all markers are left to the figure's legend.
    """
    lines = [each for each in legend_entries(ax) if isinstance(each, Line2D)]
    own = [each for each in lines if each.get_gid() != _NAME and each.get_marker() == "None"]
    labels = [str(each.get_label()) for each in own]
    for pen in ax.artists:
        if isinstance(pen, Pen):
            labels = [each.removeprefix(pen.titled("")) for each in labels]
    kept = ax.legend(own, labels, loc=where, **_FRAME, **LEGEND_SPACING)
    kept.set(gid=_KEPT, in_layout=False)
    for line in own:
        line.set_gid(_KEPT)


def take_legends(axes: Sequence[Axes]) -> list[Artist]:
    """Remove the panels' legends, but for those that are kept, and return their entries."""
    for ax in axes:
        if (own := ax.get_legend()) is not None and own.get_gid() != _KEPT:
            own.remove()
    return legend_entries(*axes)
