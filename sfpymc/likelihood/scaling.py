"""A population of variables on any scale, as one of the positive values that the kernel takes."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sfpymc.catalog import Measurements
from sfpymc.catalog.scales import are_linear, scales_of

if TYPE_CHECKING:
    from sfpymc.likelihood.population import Population


def on_scales_of(data: Measurements, population: "Population") -> "Population":
    """Return the population with the scales of the (galaxy, variable) data that it describes.

    Empty scales, as a flat population has, say that it is already one of the positive values.
    """
    if population.scales == ():
        return population
    return replace(population, scales=scales_of(data) if data.step.any() else ())


def of_positive_values(
    population: "Population", as_data: Callable[[Any], Any] = np.asarray
) -> "Population":
    """Return the population of the positive values that stand for a population's own.

    `as_data` wraps the numbers that come from a catalogue. A graph takes them as shared variables,
    so that its compiled code serves every catalogue.
    """
    scales = population.scales or ()
    linear = are_linear(scales)
    if not linear.any():
        return population
    origin = as_data(np.array([each.origin for each in scales]))
    step = as_data(np.array([each.step for each in scales]))
    narrowing = as_data(np.array([2 * np.log10(each.step) for each in scales]))
    changes: dict[str, Any] = {
        "lg_peak": (population.lg_peak - origin) / step,
        "lg_shape": population.lg_shape + narrowing,
        "outlier_fraction": population.outlier_fraction * np.where(linear, 0.0, 1.0),
        "lognormal": tuple((linear | population.lognormal).tolist()),
    }
    if population.quiescent_logit is not None:
        changes["quiescent_gap"] = population.quiescent_gap / step
        changes["quiescent_lg_shape"] = population.quiescent_lg_shape + narrowing
    if linear.all():
        changes["zero_logit"] = None
    return replace(population, scales=(), never_zero=tuple(linear.tolist()), **changes)
