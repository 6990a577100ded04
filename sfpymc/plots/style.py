"""The look that all figures share."""

from contextlib import AbstractContextManager

import matplotlib as mpl
import seaborn as sns
from matplotlib.rcsetup import cycler

PALETTE = sns.color_palette("colorblind")


def style() -> AbstractContextManager:
    """Return a context in which figures take the package's look; global settings are kept."""
    settings = {**sns.axes_style("ticks"), **sns.plotting_context("paper", font_scale=1.15)}
    return mpl.rc_context({**settings, "axes.prop_cycle": cycler(color=PALETTE)})


def literal(text: object) -> str:
    """Return a user's text in a form that matplotlib prints as typed, never as mathtext."""
    return str(text).replace("$", r"\$")
