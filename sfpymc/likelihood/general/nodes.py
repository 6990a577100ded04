"""Nodes that follow marginals of any kind, with each node's score and weight.

A few quantiles of each marginal say where it lies, how wide it is there, and how far its tails
reach. The nodes resolve that and the entry's response, in the coordinate of `_kernel.placing`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import exprel, ndtr

from sfpymc._constants import LN10
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.catalog.scales import scales_of
from sfpymc.likelihood._kernel.layout import LOG_RESPONSE, MAX_NODES, START
from sfpymc.likelihood._kernel.rule import Feature, Plan
from sfpymc.likelihood.general.marginals import GeneralMarginal, local_width
from sfpymc.likelihood.general.population import GeneralForm
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.quadrature.rules import place

FINEST = 7  # the highest level of refinement
REACH = 6.0  # in standard deviations, of a response and of a marginal, unless a galaxy needs more
_LANDMARKS = (-2.5, 0.0, 2.5)  # the scores at which a marginal's width is measured
_SEARCHED = np.linspace(-3.5, 3.5, 71)  # those at which a narrow peak is sought
_FIRST_STEP = 1.2
_SPACING = 0.6  # of the nodes at a marginal's median, in its widths, for a step of 1
_UNRESOLVED = 1e200  # the spacing of a feature that is to get no nodes


@dataclass(frozen=True)
class Galaxies:
    """Measurements, prepared for this likelihood.

    A variable's coordinate is `origin` + `slope`·u, where u is the kernel's ln y.
    """

    responses: Responses
    origin: Floats  # (variable,)
    slope: Floats

    @classmethod
    def of(cls, data: Measurements) -> Self:
        """Prepare (galaxy, variable) measurements."""
        scales = scales_of(data)
        origin = np.array([each.origin for each in scales])
        return cls(Responses.of(data), origin, np.array([each.step for each in scales]) / LN10)

    def __len__(self) -> int:
        return len(self.responses.kind)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.responses[rows], self.origin, self.slope)


class Nodes(NamedTuple):
    """All nodes, galaxy after galaxy and within one variable after variable, in rising order."""

    galaxy: Ints
    variable: Ints
    t: Floats  # the coordinate
    score: Floats
    log_density: Floats  # in t
    log_weight: Floats  # ln of the width times the density times the response
    is_lost: Bools  # whether the score is only an estimate

    def take(self, chosen: Bools) -> "Nodes":
        """Return some of the nodes."""
        arrays: list[Any] = [each[chosen] for each in self]
        return Nodes(*arrays)

    def have_a_next(self) -> Bools:
        """Return whether each node but the last is followed by another of the same entry."""
        return (np.diff(self.galaxy) == 0) & (np.diff(self.variable) == 0)

    def skip_a_peak(self, galaxies: int) -> Bools:
        """Return the galaxies in which a marginal has a peak too narrow for their nodes.

        The rise of the score between two nodes is then not what their densities lead one to expect.
        """
        rise = np.diff(self.score)
        with np.errstate(all="ignore"):
            slope = 1 / local_width(self.score, self.log_density)
            expected = np.diff(self.t) * slope[:-1] * exprel(np.diff(np.log(slope)))
            miss = abs(expected / rise - 1)
            skips = self.have_a_next() & (miss > 0.05) & (miss * np.diff(ndtr(self.score)) > 2e-4)
        return np.bincount(self.galaxy[1:][skips], minlength=galaxies) > 0


class Placed(NamedTuple):
    """Some galaxies' nodes, and what is known of the parts that those leave out."""

    nodes: Nodes
    reach: float  # they cover each response and each marginal to so many standard deviations
    unreached: Floats  # (galaxy,): the share of a marginal that lies beyond all numbers
    is_valid: Bools  # (galaxy,): whether the marginals' parameters are in range


def place_nodes(
    galaxies: Galaxies, form: GeneralForm, theta: Floats, levels: Ints, reach: float, search: bool
) -> Placed:
    """Return the nodes at each galaxy's level of refinement.

    The correlations must be in range. Nodes where a marginal has no density are left out. With
    `search`, each marginal's narrowest part is sought, and gets further nodes.
    """
    own, pairs, _ = form.split(theta)
    marginals = [each.with_parameters(x.T) for each, x in zip(form.marginals, own, strict=True)]
    # One over the standard deviation of each score, given the others.
    sharpness = np.sqrt(np.diagonal(np.linalg.inv(form.correlation(pairs)), axis1=1, axis2=2))
    plan, unreached, is_valid = _plan(galaxies, marginals, sharpness, reach, search)
    level: Any = levels[:, None]
    most = (MAX_NODES * 1.1 ** (level - FINEST)).astype(int)
    least = (6 * 1.7**level).astype(int)
    rule, _ = place(plan, _FIRST_STEP * 0.65**level, most, least)

    counts = rule.counts.ravel()
    entry = np.repeat(np.arange(len(counts)), counts)
    shift = rule.entries[..., START].ravel().astype(int) - (np.cumsum(counts) - counts)
    at = np.arange(len(entry)) + shift[entry]
    galaxy, variable = np.divmod(entry, len(marginals))
    slope = galaxies.slope[variable]
    t = galaxies.origin[variable] + slope * rule.ln_y[at]
    score, log_density = np.empty((2, len(t)))
    is_lost = np.empty(len(t), bool)
    for k, marginal in enumerate(marginals):
        its = variable == k
        at_nodes = marginal.with_parameters(own[k][galaxy[its]].T)
        score[its], log_density[its], is_lost[its] = at_nodes.score(t[its])
    log_weight = rule.nodes[LOG_RESPONSE, at] + np.log(slope) + log_density
    nodes = Nodes(galaxy, variable, t, score, log_density, log_weight, is_lost)
    is_kept = np.isfinite(score) & np.isfinite(log_weight) & is_valid[galaxy]
    return Placed(nodes.take(is_kept), reach, np.where(is_valid, unreached, 0.0), is_valid)


def _plan(
    galaxies: Galaxies,
    marginals: list[GeneralMarginal],
    sharpness: Floats,
    reach: float,
    search: bool,
) -> tuple[Plan, Floats, Bools]:
    """Where the nodes go, with each galaxy's `unreached` and `is_valid` for a `Placed`."""
    responses = galaxies.responses
    wanted = np.array([-reach, *_LANDMARKS, *(_SEARCHED if search else ()), reach])[:, None]
    t, score, log_density = np.empty((3, len(wanted), *sharpness.shape))
    for k, marginal in enumerate(marginals):
        t[..., k] = marginal.quantile(wanted)
        score[..., k], log_density[..., k], _ = marginal.score(t[..., k])
    u = np.nan_to_num((t - galaxies.origin) / galaxies.slope)
    with np.errstate(all="ignore"):
        widths = local_width(score, log_density) / galaxies.slope
    widths = np.clip(np.nan_to_num(widths, nan=1.0), 1e-9, 1e30)

    features = _response_features(responses) + _marginal_features(u[1:4], widths[1:4], sharpness)
    if search:
        narrowest = 1 + widths[1:-1].argmin(axis=0)[None]
        centre, width = (np.take_along_axis(x, narrowest, axis=0)[0] for x in (u, widths))
        features.append(Feature(centre, width / 8, 1.5))
    low, high = responses.window(reach)
    low = np.maximum(low, u[0])
    high = np.minimum(high, u[-1])
    # If the response and the marginal do not meet, the nodes go between them.
    plan = Plan.of(responses, features, np.minimum(low, high - 1e-9), np.maximum(low, high))
    beyond = np.nan_to_num(ndtr(score[0]) + ndtr(-score[-1]))
    unreached = np.where(responses.kind == Kind.MISSING, 0.0, beyond).max(axis=1)
    return plan, unreached, np.isfinite(log_density).any(axis=0).all(axis=1)


def _response_features(responses: Responses) -> list[Feature]:
    """The features that resolve each entry's response."""
    # Above a lower limit, a feature in y would spend three nodes on each e-fold of a heavy tail.
    in_ln_y = (responses.kind == Kind.LOWER_LIMIT) & ~responses.logarithmic
    edge = np.maximum(responses.centre, 0.0) + responses.sigma
    return [
        Feature(responses.centre, np.where(in_ln_y, _UNRESOLVED, responses.sigma), 3.0),
        Feature(
            np.log(edge) - responses.sigma / edge,
            np.where(in_ln_y, 0.7 * responses.sigma / edge, _UNRESOLVED),
            3.0,
        ),
        Feature(responses.flat_below, np.where(responses.logarithmic, _UNRESOLVED, 1.5), 1.5),
    ]


def _marginal_features(places: Floats, widths: Floats, sharpness: Floats) -> list[Feature]:
    """A feature at the median, and one at each flank for whatever that leaves unresolved there."""
    low, median, high = places
    spacings = _SPACING * widths / sharpness
    stretch = np.maximum(3.0, sharpness)
    features = [Feature(median, spacings[1], stretch)]
    for flank, spacing in ((low, spacings[0]), (high, spacings[2])):
        lacking = 1 / (1.5 * spacing) - 1 / np.hypot(spacings[1], (flank - median) / stretch)
        features.append(Feature(flank, 1 / np.maximum(lacking, 1 / _UNRESOLVED), stretch / 2))
    return features
