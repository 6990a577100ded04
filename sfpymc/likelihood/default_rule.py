"""The rule that is made from the measurements alone, before any parameter is known."""

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.likelihood.error_laws import Kernels
from sfpymc.likelihood.kernel import padded
from sfpymc.likelihood.rule import Feature, Plan, Rule

POINTLIKE = 1e-5  # a detection this precise, in ln y, needs one node under any parameters

# Gauss–Hermite nodes for a detection, by its width in ln y.
_HERMITE_BLUR = (POINTLIKE, 1 / 30, 1 / 14, 1 / 9, 1 / 6)
_HERMITE_NODES = (1, 3, 4, 5, 7, 0)
K = dict(ms=1.5, mst=6.0, jc=-0.7, js=1.0, jst=2.0, reach=4.6, deep=14.0, fall=0.45, n=16)


def noise_floor(kernels: Kernels) -> Floats:
    """Return the ln y below which a kernel no longer changes, or else its centre."""
    centre, sigma = kernels.centre, kernels.sigma
    linear = np.where(centre < 0, sigma**2 / (sigma + abs(centre)), np.maximum(sigma, centre / 5))
    return np.where(kernels.dex, centre - np.log(5), np.log(linear))


def default_rule(measurements: Measurements) -> Rule:
    """Return a rule that suits populations at least as broad as real galaxies' sequences.

    Most entries get 16 nodes or fewer. `refine` checks a rule at given parameters and mends it.
    """
    kernels = Kernels.of(measurements)
    detected = kernels.kind == Kind.DETECTED
    gauss = np.take(_HERMITE_NODES, np.searchsorted(_HERMITE_BLUR, kernels.blur)) * detected

    # Towards y = 0 the window reaches far for a limit, and less the more a detection excludes it.
    floor = noise_floor(kernels)
    signal = np.where(detected, 1 / kernels.blur, 0.0)
    low, high = kernels.window(K["reach"])
    deep = floor - K["deep"] + K["fall"] * np.minimum(signal, 5.5) ** 2
    low = np.where(kernels.dex | ~detected, np.maximum(low, np.minimum(deep, high - 1)), deep)
    low = np.where(kernels.dex & detected, kernels.window(K["reach"])[0], low)
    bulk = Feature(floor + K["jc"], K["js"], K["jst"])

    # A lower limit, or a wide error in dex, does not confine y: cover the catalogue's own range.
    wide = (kernels.kind == Kind.LOWER_LIMIT) | (kernels.dex & (kernels.sigma > 0.5))
    typical = _typical(measurements)
    own = np.where(kernels.dex & (kernels.sigma > 3), typical, floor + np.log(5))
    low = np.where(wide, np.maximum(low, np.minimum(typical, own) - 25), low)
    high = np.where(wide, np.minimum(high, np.maximum(typical + 7, own + 4)), high)
    high = np.maximum(high, low + 1e-9)
    bulk = Feature(
        np.where(wide, (typical + own) / 2 + 0.5, bulk.centre),
        np.where(wide, 0.4, bulk.spacing),
        np.where(wide, 6.0, bulk.stretch),
    )

    edge = Feature(kernels.centre, K["ms"] * kernels.sigma, np.where(kernels.blur < 0.1, 2.0, K["mst"]))
    plan = Plan.of(kernels, [edge, bulk], low, high)
    counts = padded(np.ceil(0.9 * plan.steps()).astype(np.int64))
    if K["n"]: counts = np.full_like(counts, K["n"])
    return plan.place(np.where(gauss > 0, gauss, np.maximum(counts, 16)), gauss > 0)


def _typical(measurements: Measurements) -> Floats:
    """The median ln |value| of each variable."""
    columns = (np.abs(column[np.abs(column) > 0]) for column in measurements.value.T)
    return np.array([np.median(np.log(column)) if column.size else 0.0 for column in columns])
