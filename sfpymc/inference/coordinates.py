"""Coordinates in which bounded parameters have Gaussian tails.

PyMC's own transforms give such a parameter an exponential tail towards each bound. Chains seldom
go there, and are slow to come back.
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.logprob.transforms import IntervalTransform
from pytensor.graph import Variable, ancestors
from pytensor.tensor.random.basic import UniformRV
from scipy.special import expit, ndtri

from sfpymc._types import Floats
import os

_SOFTNESS = float(
    os.environ.get("C", 0.6)
)  # within about so many of the prior's widths of its bound, a ramp bends


class Coordinate(NamedTuple):
    """What stands for one of a model's value variables."""

    value: Any  # that variable, as a graph of the coordinate
    log_jacobian: Any
    start: Floats  # the coordinate of the initial point


def with_gaussian_tails(
    model: pm.Model, variable: Variable, z: Any, start: Floats
) -> Coordinate | None:
    """Express a value variable by the coordinate z, if its prior is of a kind that gains by it."""
    parameter = model.values_to_rvs[variable]
    transform = model.rvs_to_transforms[parameter]
    prior = parameter.owner.op
    if isinstance(prior, UniformRV) and isinstance(transform, IntervalTransform):
        return _probit(z, start)
    if isinstance(prior, TruncatedNormalRV) and transform is not None:
        inputs = parameter.owner.inputs
        if not set(ancestors(inputs)) & set(model.basic_RVs):
            return _ramp(z, start, transform, inputs)
    return None


def _probit(z: Any, start: Floats) -> Coordinate:
    """The probit of a parameter's place within a uniform prior, and not its logit."""
    below = pt.log(_normal_cdf(z))
    above = pt.log(_normal_cdf(-z))
    log_jacobian = pt.sum(-(z**2 + np.log(2 * np.pi)) / 2 - below - above)
    return Coordinate(below - above, log_jacobian, ndtri(expit(start)))


def _ramp(z: Any, start: Floats, transform: Any, inputs: list[Any]) -> Coordinate | None:
    """A truncated normal's distance from its one bound is the integral of Φ(z)."""
    sigma, lower, upper = (np.asarray(each.eval(mode="FAST_COMPILE")) for each in inputs[-3:])
    if np.isneginf(lower).all():
        bound, unit = upper, -_SOFTNESS * sigma
    elif np.isposinf(upper).all():
        bound, unit = lower, _SOFTNESS * sigma
    else:
        return None
    cdf = _normal_cdf(z)
    value = transform.forward(
        bound + unit * (z * cdf + pt.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)), *inputs
    )
    log_jacobian = pt.sum(pt.log(abs(unit) * cdf) - transform.log_jac_det(value, *inputs))
    distance = (
        transform.backward(pt.as_tensor(start), *inputs).eval(mode="FAST_COMPILE") - bound
    ) / unit
    return Coordinate(value, log_jacobian, distance)


def _normal_cdf(z: Any) -> Any:
    return pt.erfc(-z / np.sqrt(2)) / 2
