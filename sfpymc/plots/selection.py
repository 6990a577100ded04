"""What a panel shows of a sample's selection: its thresholds, and what lies beyond them."""

import numpy as np

from sfpymc._types import Floats
from sfpymc.analysis.selection import Thresholds, is_extrapolated
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.marks import Pen
from sfpymc.plots.sample import Sample

_DOTS = (0, (1, 3))  # sparser than those of the mean
_NOTE = "selected: extrapolated"


def draw_thresholds(
    pen: Pen, sample: Sample, variable: str, curve: Floats, shift: Floats | float = 0.0
) -> None:
    """Draw a variable's median thresholds, moved up by `shift`. Hatch where a curve is beyond."""
    if (galaxies := sample.galaxies()) is None:
        return
    x = sample.x()
    cuts = Thresholds.near(galaxies, variable, x)
    cuts = cuts._replace(lower=cuts.lower + shift, upper=cuts.upper + shift)
    colour = pen.accent(marks.RED)
    for threshold in (cuts.lower, cuts.upper):
        if np.isfinite(threshold).any():
            pen.plot(x, threshold, "median threshold", color=colour, ls=_DOTS, lw=1.6, zorder=3)
    if (is_beyond := cuts.exclude(curve)).any():
        nearest = np.where(curve < cuts.lower, cuts.lower, cuts.upper)
        pen.hatch(x, curve, np.where(is_beyond, nearest, np.nan), "extrapolated", colour)


def note_extrapolation(pen: Pen, fit: Fit) -> None:
    """Say above a panel of the whole population's statistics if no galaxy was free of a cut."""
    if is_extrapolated(fit):
        lines = [*pen.ax.get_title("right").splitlines(), pen.titled(_NOTE)]
        text = "\n".join(dict.fromkeys(lines))
        pen.ax.set_title(text, loc="right", fontsize=marks.small_text())
