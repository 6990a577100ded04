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
from scipy.optimize import newton
from scipy.special import expit, ndtr, ndtri

from sfpymc._types import Floats
from sfpymc.inference.interpreting import Program

_SOFTNESS = 0.6  # a ramp bends within about so many of the prior's widths of its bound
_ROOT_2PI = np.sqrt(2 * np.pi)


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
    inputs = parameter.owner.inputs
    has_fixed_prior = set(ancestors(inputs)).isdisjoint(model.basic_RVs)
    is_usual = getattr(transform, "name", None) in ("interval", "softfloor")
    if isinstance(prior, TruncatedNormalRV) and has_fixed_prior and is_usual:
        return _ramp(z, start, transform, inputs)
    return None


def _probit(z: Any, start: Floats) -> Coordinate:
    """The probit of a parameter's place within a uniform prior, and not its logit."""
    below = pt.log(_normal_cdf(z))
    above = pt.log(_normal_cdf(-z))
    log_jacobian = pt.sum(-(z**2 + np.log(2 * np.pi)) / 2 - below - above)
    return Coordinate(below - above, log_jacobian, ndtri(expit(start)))


def _ramp(z: Any, start: Floats, transform: Any, inputs: list[Any]) -> Coordinate | None:
    """Put a truncated normal at the distance 0.6·σ·(z·Φ(z) + φ(z)) from its only bound.

    That *ramp* is the integral of Φ. It is straight for a large z, and vanishes like φ below 0.
    """
    *_, sigma, lower, upper = inputs
    x = pt.vector(shape=(start.size,))
    parameter = transform.backward(x.reshape(start.shape), *inputs)
    [first], [widths], [lowest], [highest] = Program(x, [parameter, sigma, lower, upper])(
        start.reshape(1, -1)
    )
    if np.isneginf(lowest).all() and np.isfinite(highest).all():
        bound, unit, distance = upper, -_SOFTNESS * sigma, highest - first
    elif np.isposinf(highest).all() and np.isfinite(lowest).all():
        bound, unit, distance = lower, _SOFTNESS * sigma, first - lowest
    else:
        return None
    cdf = _normal_cdf(z)
    ramp = z * cdf + pt.exp(-(z**2) / 2) / _ROOT_2PI
    value = transform.forward(bound + unit * ramp, *inputs)
    log_jacobian = pt.sum(pt.log(_SOFTNESS * sigma * cdf) - transform.log_jac_det(value, *inputs))
    return Coordinate(value, log_jacobian, _ramp_inverse(distance / (_SOFTNESS * widths)))


def _ramp_inverse(height: Floats) -> Floats:
    """The z at which the ramp has some positive heights."""
    height = np.ravel(height)

    def excess(z: Floats) -> Floats:
        return z * ndtr(z) + np.exp(-(z**2) / 2) / _ROOT_2PI - height

    return np.ravel(newton(excess, height, ndtr, maxiter=100, disp=False))


def _normal_cdf(z: Any) -> Any:
    return pt.erfc(-z / np.sqrt(2)) / 2
