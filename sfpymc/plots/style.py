"""The theme that all figures share, on a screen and in a journal."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
from matplotlib.rcsetup import cycler
from matplotlib.typing import ColorType

from sfpymc._errors import InputError

type Width = str | float | None
type Colours = Sequence[ColorType] | None
type Labels = Sequence[str] | None

WIDTHS = {"column": 3.35, "page": 7.0}  # inches
# The line styles that tell published relations apart.
PUBLISHED_DASHES: list[Any] = [
    (0, (6, 2)),
    (0, (5, 1.5, 1, 1.5)),
    (0, (2.5, 1.5)),
    (0, (5, 1.5, 1, 1.5, 1, 1.5)),
    (0, (11, 2)),
]
_NARROWEST = 2.0
_WIDEST = 20.0
_printed_width: ContextVar[float | None] = ContextVar("printed_width", default=None)


@contextmanager
def style(width: Width = None) -> Iterator[None]:
    """Give the figures that are made within a `with` block the package's theme.

    The theme is seaborn's for papers, with its colour-blind palette. PDF files get their fonts
    embedded as TrueType. matplotlib's own settings are restored when the block ends.

    Parameters
    ----------
    width : {"column", "page"} or float, optional
        The width at which the figures will be printed: one of a journal's two columns (3.35
        inches), both (7 inches), or a number of inches. Labels then have 8 points, and other text
        has 7. By default the width is that of an enclosing block, or else one for a screen.

    Yields
    ------
    None
        Nothing: the block is what matters.

    Raises
    ------
    InputError
        If the width is neither one of these names nor from 2 to 20 inches.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sfpymc.plots.style import style
    >>> with style("column"):
    ...     figure, ax = plt.subplots()
    ...     figure.savefig("figure.pdf")
    >>> float(figure.get_figwidth())
    3.35
    """
    token = _printed_width.set(printed_width() if width is None else inches(width))
    try:
        with mpl.rc_context(theme()):
            yield
    finally:
        _printed_width.reset(token)


def printed_width() -> float | None:
    """Return the width in inches that `style` was given; None if the figure is for a screen."""
    return _printed_width.get()


def inches(width: str | float) -> float:
    """Return a width in inches, from its name or its number."""
    try:
        number = float(WIDTHS.get(str(width), width))
    except (TypeError, ValueError):
        number = math.nan
    if not _NARROWEST <= number <= _WIDEST:
        raise InputError(
            f"A figure's width is column, page, or a number of inches from {_NARROWEST:g} to "
            f"{_WIDEST:g}, not {width!r}."
        )
    return number


def theme() -> dict[Any, Any]:
    """Return matplotlib's settings for the present width."""
    import seaborn as sns

    width = printed_width()
    large = 11 if width is None else 8
    small = 10 if width is None else 7
    settings = {
        **sns.axes_style("ticks"),
        **sns.plotting_context("paper"),
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), large),
        **dict.fromkeys(("figure.titlesize", "figure.labelsize"), large),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), small),
        **dict.fromkeys(("legend.fontsize", "legend.title_fontsize"), min(small, 9)),
        "axes.prop_cycle": cycler(color=palette()),
        "font.sans-serif": ["DejaVu Sans"],  # It comes with matplotlib, and has Greek letters.
        "image.cmap": "viridis",
        "pdf.fonttype": 42,  # TrueType. Journals refuse matplotlib's default, Type 3.
        "ps.fonttype": 42,
        "text.usetex": False,
    }
    if width is None:
        return settings
    return settings | {
        **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.7),
        **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 3),
        "figure.constrained_layout.use": True,
        "figure.figsize": (width, min(0.8 * width, 3.2)),
        "savefig.bbox": "standard",  # "tight" would change the width
        "savefig.dpi": 300,
    }


def palette(count: int = 10) -> list[Any]:
    """Return so many different colours. Up to ten are safe for the colour-blind."""
    import seaborn as sns

    return list(sns.color_palette("colorblind" if count <= 10 else "husl", count))


def one_each[T](given: Sequence[T] | None, default: Sequence[T], what: str) -> list[T]:
    """Return a user's colours or labels, of which there must be as many as of the default ones."""
    if given is None:
        return list(default)
    if isinstance(given, str) or len(given) != len(default):
        raise InputError(f"Give the {what} as a list of {len(default)}, with one for each.")
    return list(given)


def literal(text: object) -> str:
    """Return a user's text in a form that matplotlib prints as typed, never as mathtext."""
    return str(text).replace("$", r"\$")
