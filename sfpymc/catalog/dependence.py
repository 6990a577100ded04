"""Whether thresholds follow the values that they select, which the likelihood assumes they do not.

Listed values and their thresholds are correlated by the selection itself. Efron & Petrosian (1992)
take that out, by comparing only galaxies that would both be listed with each other's thresholds.
"""

import numpy as np

from sfpymc._types import Floats

_NEIGHBOURS = 60  # galaxies of about one x, which are compared with each other
_MOST = 6000  # galaxies, of which more would only take longer
_MATTERS = 0.12  # a rank correlation at which a sequence comes out about 0.05 dex too low
_SIGNIFICANT = 4.0  # standard errors


def follow_values(threshold: Floats, value: Floats, x: Floats) -> bool:
    """Return whether, at fixed x, the galaxies with higher values also have higher thresholds.

    The arrays have the shape (galaxy,). The values are positive, and selected from below.
    """
    rows = np.flatnonzero((value > 0) & (value >= threshold))
    if len(rows) < 2:
        return False
    rows = rows[:: 1 + len(rows) // _MOST]
    rows = rows[np.argsort(x[rows], kind="stable")]
    centred = x - x[rows].mean()
    [slope] = np.linalg.lstsq(centred[rows, None], np.log(value[rows]))[0]
    trend = np.exp(slope * centred)
    excess = 0.0
    pairs = 0.0
    variance = 0.0
    for near in np.array_split(rows, max(len(rows) // _NEIGHBOURS, 1)):
        values = value[near] / trend[near]
        thresholds = threshold[near] / trend[near]
        # Row i marks the brighter galaxies whose thresholds galaxy i would have passed too.
        is_comparable = (values > values[:, None]) & (thresholds <= values[:, None])
        counts = is_comparable.sum(axis=1)
        excess += np.sum(is_comparable * np.sign(thresholds - thresholds[:, None]))
        pairs += counts.sum()
        variance += np.sum(counts * (counts + 2) / 3)
    return bool(excess > max(_MATTERS * pairs, _SIGNIFICANT * np.sqrt(variance)))
