"""The look that all figures share."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from matplotlib.colors import to_rgb

# seaborn's "colorblind" palette, and sizes after its "paper" context. Importing it costs a second.
_COLOURS = "0173b2 de8f05 029e73 d55e00 cc78bc ca9161 fbafe4 949494 ece133 56b4e9"
PALETTE = [to_rgb(f"#{code}") for code in _COLOURS.split()]
_SETTINGS: dict[Any, Any] = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], "0.15"),
    **dict.fromkeys(["xtick.color", "ytick.color"], "0.15"),
    **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize"], 11),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 10),
    "axes.prop_cycle": mpl.cycler(color=PALETTE),
    "axes.axisbelow": True,
    "axes.facecolor": "white",
    "figure.facecolor": "white",
    "lines.linewidth": 1.2,
    "lines.markersize": 4.8,
    "patch.edgecolor": "white",
    "patch.force_edgecolor": True,
    "patch.linewidth": 0.8,
}


def style() -> AbstractContextManager:
    """Return a context in which figures take the package's look; global settings are kept."""
    return mpl.rc_context(_SETTINGS)


def literal(text: object) -> str:
    """Return a user's text in a form that matplotlib prints as typed, never as mathtext."""
    return str(text).replace("$", r"\$")
