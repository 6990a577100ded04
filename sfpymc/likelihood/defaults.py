"""The rule that is made from the measurements alone, before any parameter is known."""

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.lanes import padded
from sfpymc.likelihood.rule import Feature, Plan, Rule

POINTLIKE = 1e-5  # a detection this precise, in ln y, needs one node under any parameters

# Gauss–Hermite nodes for a detection, by its width in ln y.
_HERMITE_BLUR = (POINTLIKE, 1 / 30, 1 / 14, 1 / 9, 1 / 6.5)
_HERMITE_NODES = (1, 3, 4, 5, 7, 0)
_STEP = 1.5


def default_rule(measurements: Measurements) -> Rule:
    """Return a rule that suits populations about as broad as real galaxies' sequences.

    Most entries get 16 nodes or fewer. `mend` checks a rule at given parameters and mends it.
    The constants minimise the error of 16 nodes on xGASS-like surveys, for shapes from 0.3 to 6.
    """
    kernels = Kernels.of(measurements)
    detected = kernels.kind == Kind.DETECTED
    gauss = np.take(_HERMITE_NODES, np.searchsorted(_HERMITE_BLUR, kernels.blur)) * detected

    # Towards y = 0 the window reaches far for a limit, and less the more a detection excludes it.
    floor, signal = kernels.floor, np.minimum(1 / kernels.blur, 6.5)
    edge_low, high = kernels.window(np.where(detected, 5.2, 4.3))
    low = floor - np.where(detected, 28 * np.exp(-((0.175 * signal) ** 2)), 22.0)
    low = np.where(kernels.dex & detected, edge_low, low)
    edge = Feature(kernels.centre, kernels.sigma, np.where(kernels.blur < 0.1, 2.0, 5.0))
    bulk = np.where(
        detected,
        np.broadcast_arrays(floor - 0.2 + 0.11 * signal, 0.46, 1.2),
        np.broadcast_arrays(floor - 0.4, 0.57, 1.8),
    )

    # A lower limit, or a wide error in dex, does not confine y: cover the catalogue's own range.
    wide = (kernels.kind == Kind.LOWER_LIMIT) | (kernels.dex & (kernels.sigma > 0.3))
    typical = _typical(measurements)
    own = np.where(kernels.dex & (kernels.sigma > 3), typical, floor + np.log(5))
    low = np.where(wide, np.maximum(edge_low, np.minimum(typical, own) - 25), low)
    high = np.where(wide, np.minimum(high, np.maximum(typical + 6, own + 4)), high)
    bulk = np.where(wide, np.broadcast_arrays(np.clip(own + 0.5, low, high), 0.33, 5.0), bulk)

    plan = Plan.of(kernels, [edge, Feature(*bulk)], np.minimum(low, high - 1e-9), high)
    counts = np.clip(padded(np.ceil(plan.steps() / _STEP).astype(np.int64)), 16, 96)
    return plan.place(np.where(gauss > 0, gauss, counts), gauss > 0)


def _typical(measurements: Measurements) -> Floats:
    """The median ln |value| of each variable."""
    columns = (np.abs(column[np.abs(column) > 0]) for column in measurements.value.T)
    return np.array([np.median(np.log(column)) if column.size else 0.0 for column in columns])
