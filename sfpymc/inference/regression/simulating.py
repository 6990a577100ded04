"""Replicates of a regression's y, given each point's measured predictors."""

import numpy as np
import xarray as xr
from scipy.special import softmax

from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.asymmetry import moments, split_noise
from sfpymc.catalog.shared import correlation_matrices, shared_shifts
from sfpymc.inference.predictive import Simulator
from sfpymc.inference.regression.posterior import Posterior
from sfpymc.likelihood.gaussians import Components
from sfpymc.model.regression import RegressionModel, y_against_x

_LEAST_COST = 3.0  # more than it is, since a regression takes only a second in all


def simulator_of_y(posterior: Posterior, positions: Floats, draws: xr.Dataset) -> Simulator:
    """Return the simulator of the measured y, at the positions behind a fit's `draws`.

    It cannot simulate a point that has a limit among its predictors.
    """
    catalog = posterior.catalog
    spec = posterior.model.spec
    frame = posterior.model.frame
    w = positions.reshape(-1, posterior.model.size)
    data = catalog.measurements

    def simulate(rows: Ints, some: Ints, rng: np.random.Generator) -> Floats:
        of_rows = RegressionModel(spec, frame.take(rows))
        weight, mean, variance = _y_given_x(of_rows.components(w[some]), posterior.fitted, rows)
        level = rng.random((len(some), 1, len(rows)))
        chosen = (weight.cumsum(axis=1)[:, :-1] < level).sum(axis=1, keepdims=True)
        mean, variance = (np.take_along_axis(x, chosen, axis=1)[:, 0] for x in (mean, variance))
        y = frame.origins[-1] + frame.steps[-1] * rng.normal(mean, np.sqrt(variance))
        y += frame.rough_line(data.value[rows, :-1])
        asymmetry = data.asymmetry[rows, -1]
        noise = data.error[rows, -1] * split_noise(rng.standard_normal(y.shape), asymmetry)
        return (y + np.where(asymmetry != 0, noise, 0.0))[..., None]

    is_plain = np.isin(data.kind[:, :-1], [Kind.DETECTED, Kind.MISSING]).all(axis=1)
    usable = is_plain & (data.kind[:, -1] != Kind.MISSING)
    cost = max(spec.components * len(catalog.variables) ** 3 / 16, _LEAST_COST)
    return Simulator(y_against_x(catalog), simulate, draws, cost, usable)


def _y_given_x(components: Components, catalog: Catalog, rows: Ints) -> tuple[Floats, ...]:
    """Return each component's (draw, component, point) weight, and its mean and variance of y.

    They are in steps of y, and include its error unless that is asymmetric.
    """
    measured, noise = _gaussian_entries(catalog, rows)
    # The variables come first, and the points last.
    mean = np.moveaxis(components.mean[:, :, None] + components.shift[:, None], -1, 0)
    covariance = np.moveaxis(components.covariance, (-2, -1), (0, 1))[..., None]
    covariance = covariance + np.moveaxis(noise, 0, -1)[:, :, None, None]
    log_weight = np.log(components.weight)[..., None]
    for x in measured.T[:-1]:  # condition on one predictor after another
        precision = np.isfinite(x) / covariance[0, 0]  # a gap says nothing
        residual = np.nan_to_num(x) - mean[0]
        surprise = residual**2 * precision + np.isfinite(x) * np.log(covariance[0, 0])
        log_weight = log_weight - surprise / 2
        gain = covariance[1:, 0] * precision
        mean = mean[1:] + gain * residual
        covariance = covariance[1:, 1:] - gain[:, None] * covariance[0, 1:]
    variance = np.maximum(covariance[0, 0], 0.0) + components.scatter_variance
    return softmax(log_weight, axis=1), mean[0], variance


def _gaussian_entries(catalog: Catalog, rows: Ints) -> tuple[Floats, Floats]:
    """Return some points' values and the covariances of their errors, in steps.

    A predictor's asymmetric error is taken as the Gaussian with its mean and variance.
    """
    data = catalog.measurements[rows]
    origins, steps = np.transpose([(each.origin, each.step) for each in catalog.scales])
    shift, width = moments(np.nan_to_num(data.error), data.asymmetry)
    width[data.asymmetry[:, -1] != 0, -1] = 0.0
    noise = width[:, None] * width[..., None]
    if catalog.error_correlations:
        pairs = [each[rows] for each in catalog.error_correlations]
        noise *= correlation_matrices(pairs, catalog.variables)
    else:
        noise *= np.eye(len(steps))
    if catalog.shared_errors:
        moved = shared_shifts([each[rows] for each in catalog.shared_errors], catalog.variables)
        noise += moved.mT @ moved
    return (data.value + shift - origins) / steps, noise / np.outer(steps, steps)
