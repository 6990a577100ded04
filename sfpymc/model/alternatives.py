"""How much wider a chosen model's intervals must be, because another model may be the right one.

A few hundred galaxies seldom tell a log-normal from a gamma with outliers, yet the two put the peak
several standard deviations apart. So the quick fits of all the probable models are averaged
(Hoeting et al. 1999), and each interval is widened to hold that average's.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from sfpymc._summary import BANDS
from sfpymc._types import Floats
from sfpymc.model.mode import Mode
from sfpymc.model.predictors import Predictors
from sfpymc.model.relations import population

type Allowance = dict[str, dict[str, float]]  # by the summary's row, and then by its column

LEAST_PROBABILITY = 0.003  # of a model that counts as an alternative
ALLOWANCE_REMARK = "The summary's intervals allow for the other probable models."
_DRAWS = 200
_STEP = 0.01  # in steps of x, for the local slope


class Headlines(NamedTuple):
    """A quick fit's main population at the pivot. Each array is (draw, variable), mode first."""

    lg_peak: Floats
    slope: Floats
    scatter_up: Floats
    scatter_down: Floats

    @classmethod
    def of(cls, mode: Mode) -> Self:
        """Draw from the Gaussian about a mode."""
        step = _STEP * mode.spec.axis.step
        x = mode.spec.axis.pivot + np.array([-step, 0.0, step])
        galaxies = population(mode.spec, mode.draws(_DRAWS), Predictors(x))
        below, peak, above = np.moveaxis(galaxies.lg_peak, 1, 0)
        scatters = [galaxies.marginal(k).main.scatter() for k in range(len(mode.spec.names))]
        up, down = np.stack(scatters, axis=-1)[:, :, 1]
        return cls(peak, (above - below) / (2 * step), up, down)


def allowance(modes: Sequence[Mode], probabilities: Floats) -> Allowance:
    """Return what to add to the summary of the first model, to allow for the others.

    Each quantile moves outwards by the amount given. The amount for `sd` is added in quadrature.
    """
    kept, weights = probable(probabilities)
    if len(kept) < 2:
        return {}
    draws = np.array([Headlines.of(modes[i]) for i in kept])  # (model, quantity, draw, variable)
    centres, widths = centres_and_widths(np.moveaxis(draws, 2, 0))

    spec = modes[0].spec
    found = {}
    for k, name in enumerate(spec.names):
        slope = "local_slope" if name in spec.chosen("bending") else "peak_slope"
        for q, quantity in enumerate(("lg_peak", slope, "scatter_up", "scatter_down")):
            if spec.axis.exists or quantity != slope:
                found[f"{quantity}[{name}]"] = widening(centres[:, q, k], widths[:, q, k], weights)
    return found


def probable(probabilities: Floats) -> tuple[list[int], Floats]:
    """Return the first model and its alternatives, with their weights."""
    kept = [0, *(i for i in range(1, len(probabilities)) if probabilities[i] >= LEAST_PROBABILITY)]
    return kept, probabilities[kept] / probabilities[kept].sum()


def centres_and_widths(draws: Floats) -> tuple[Floats, Floats]:
    """Return the Gaussians that stand for (draw, ...) draws, of which the first is the mode."""
    low, high = np.quantile(draws, ndtr([-1, 1]), axis=0)
    return draws[0], (high - low) / 2


def widening(centres: Floats, widths: Floats, weights: Floats) -> dict[str, float]:
    """Return how far a mixture of Gaussians reaches beyond its first one, by summary column."""
    offsets = centres - centres[0]
    grid = np.sort(np.ravel(offsets + widths * np.linspace(-5, 5, 201)[:, None]))
    below = ndtr((grid[:, None] - offsets) / widths) @ weights
    mean_square = weights @ (offsets**2 + widths**2)
    found = {"sd": float(np.sqrt(max(mean_square - widths[0] ** 2, 0.0)))}
    for column, level in BANDS.items():
        shift = float(np.interp(level, below, grid) - widths[0] * ndtri(level))
        found[column] = min(shift, 0.0) if level < 0.5 else max(shift, 0.0)
    return found
