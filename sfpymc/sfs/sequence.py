"""From each bin's components to the sequence: which component it is, and the line through it.

Every function works on the data and on all bootstrap replicates at once, along the first axis.
"""

import numpy as np

from sfpymc._types import Floats, Ints

PIVOT = 10.5
"""lg(M*/Msun) at which the intercept is given."""
LABELS = ("sfs", "low", "intermediate", "high")
SFS, LOW, INTERMEDIATE, HIGH, ABSENT = 0, 1, 2, 3, -1


def label_components(
    components: Floats, *, max_step: float, min_width: float, ssfr_cut: float
) -> Ints:
    """Follow the sequence up in mass, and label the components around it.

    Parameters
    ----------
    components
        Weight, mean and width, shape (rows, bins, components, 3), in order of rising mean and
        padded with NaN.

    Returns
    -------
    Indices into `LABELS`, or `ABSENT`, shape (rows, bins, components).
    """
    rows, bins, k, _ = components.shape
    labels = np.empty((rows, bins, k), np.int64)
    previous = np.full((rows, 1), np.nan)
    position = np.arange(k)
    for b in range(bins):
        weight, mean, width = np.moveaxis(components[:, b], -1, 0)
        allowed = np.where(np.isnan(previous), mean > ssfr_cut, np.abs(mean - previous) <= max_step)
        # A component on the width floor is a pile of tied values, so it is the last choice.
        merit = np.where(allowed, weight - (width < 1.001 * min_width), -np.inf)
        chosen = allowed & (position == merit.argmax(axis=1, keepdims=True))
        found = chosen.any(axis=1, keepdims=True)
        previous = np.where(found, np.where(chosen, mean, 0).sum(axis=1, keepdims=True), previous)
        labels[:, b] = np.select(
            [np.isnan(mean), chosen, mean > previous, position == 0],
            [ABSENT, SFS, HIGH, LOW],
            INTERMEDIATE,
        )
    return labels


def power_law(
    lg_mass: Floats, lg_sfr: Floats, *, error: Floats, turnover: bool | float
) -> dict[str, Floats]:
    """Fit lg SFR = slope·(lg M* − 10.5) + intercept by weighted least squares.

    `lg_sfr` and `error` have shape (rows, bins), with NaN in bins to leave out. With a turnover
    the line goes on from that mass with `slope_above`; True finds the best mass with two bins or
    more on each side. A row with too few bins gives NaN.
    """
    weight = np.where(np.isnan(lg_sfr), 0, error**-2.0)
    y = np.nan_to_num(lg_sfr)
    line = [np.ones_like(lg_mass), lg_mass - PIVOT]
    if turnover is False:
        (intercept, slope), _ = _least_squares(np.array(line), y, weight)
        return {"slope": slope, "intercept": intercept}

    knees = np.arange(lg_mass[0], lg_mass[-1] + 0.01, 0.01) if turnover is True else [turnover]
    best, least = np.full((4, len(y)), np.nan), np.full(len(y), np.inf)
    for knee in knees:
        design = np.array([*line, np.maximum(lg_mass - knee, 0)])
        coefficients, misfit = _least_squares(design, y, weight)
        sides = [((weight > 0) & side).sum(axis=1) for side in (lg_mass <= knee, lg_mass > knee)]
        better = (np.min(sides, axis=0) >= 2) & (misfit < least)
        best[:3, better], best[3, better] = coefficients[:, better], knee
        least[better] = misfit[better]
    intercept, slope, bend, mass = best
    return {"slope": slope, "intercept": intercept, "slope_above": slope + bend, "turnover": mass}


def _least_squares(design: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients (terms, rows) and χ² (rows,) for a design (terms, bins)."""
    normal = np.einsum("pb,qb,rb->rpq", design, design, weight)
    inverse = np.linalg.pinv(normal, hermitian=True)
    coefficients = np.einsum("rpq,qb,rb->pr", inverse, design, weight * y)
    coefficients[:, (weight > 0).sum(axis=1) < len(design)] = np.nan
    return coefficients, (weight * (y - coefficients.T @ design) ** 2).sum(axis=1)
