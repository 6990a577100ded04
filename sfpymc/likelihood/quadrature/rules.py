"""Where the nodes go: from the measurements alone, or for known parameters."""

from dataclasses import replace

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.scales import for_likelihood
from sfpymc.likelihood._kernel.lanes import padded
from sfpymc.likelihood._kernel.layout import ENTRY_COLUMNS
from sfpymc.likelihood._kernel.rule import Feature, Plan, Rule
from sfpymc.likelihood.noise import Responses

_POINTLIKE = 1e-5  # a detection this precise, in ln y, needs one node under any parameters

# The number of Gauss–Hermite nodes for a detection, by its width in ln y. The widest get none.
_HERMITE_WIDTHS = (_POINTLIKE, 1 / 30, 1 / 14, 1 / 9, 1 / 6.5)
_HERMITE_NODES = (1, 3, 4, 5, 7, 0)
_DEFAULT_STEP = 1.5


def default_rule(measurements: Measurements) -> Rule:
    """Return a rule that suits populations about as broad as real galaxies' sequences.

    Most entries get 16 nodes or fewer. The constants minimise the error of 16 nodes on xGASS-like
    surveys, for shapes from 0.3 to 6.
    """
    responses = Responses.of(measurements)
    detected = responses.kind == Kind.DETECTED
    logarithmic = responses.logarithmic
    flat_below = responses.flat_below

    # Towards y = 0 the window reaches far for a limit, and less far for a significant detection.
    signal = np.minimum(1 / responses.width, 6.5)
    response_low, high = responses.window(np.where(detected, 5.2, 4.3))
    low = flat_below - np.where(detected, 28 * np.exp(-((0.175 * signal) ** 2)), 22.0)
    low = np.where(logarithmic & detected, response_low, low)
    edge = Feature(responses.centre, responses.sigma, np.where(responses.width < 0.1, 2.0, 5.0))
    bulk = np.where(
        detected,
        np.broadcast_arrays(flat_below - 0.2 + 0.11 * signal, 0.46, 1.2),
        np.broadcast_arrays(flat_below - 0.4, 0.57, 1.8),
    )

    # A lower limit, or a wide error in dex, does not confine y: cover the catalogue's own range.
    wide = (responses.kind == Kind.LOWER_LIMIT) | (logarithmic & (responses.width > 0.3))
    typical = _typical_ln_y(for_likelihood(measurements)[0])
    own = np.where(logarithmic & (responses.width > 3), typical, flat_below + np.log(5))
    low = np.where(wide, np.maximum(response_low, np.minimum(typical, own) - 25), low)
    high = np.where(wide, np.minimum(high, np.maximum(typical + 6, own + 4)), high)
    bulk = np.where(wide, np.broadcast_arrays(np.clip(own + 0.5, low, high), 0.33, 5.0), bulk)

    plan = Plan.of(responses, [edge, Feature(*bulk)], np.minimum(low, high - 1e-9), high)
    counts = np.clip(padded(np.ceil(plan.spans() / _DEFAULT_STEP).astype(np.int64)), 16, 96)
    hermite_counts = np.take(_HERMITE_NODES, np.searchsorted(_HERMITE_WIDTHS, responses.width))
    hermite = detected & (hermite_counts > 0) & responses.is_smooth
    return plan.place(np.where(hermite, hermite_counts, counts), hermite)


def _typical_ln_y(measurements: Measurements) -> Floats:
    """The median ln |value| of each variable."""
    columns = (np.abs(column[np.abs(column) > 0]) for column in measurements.value.T)
    return np.array([np.median(np.log(column)) if column.size else 0.0 for column in columns])


def place(
    plan: Plan, step: float, most: int, least: int = 4, *, spans: Floats | None = None
) -> tuple[Rule, Floats]:
    """Return a rule with this `step` in t, and the longest step that each galaxy actually got.

    An entry has from `least` to `most` nodes. They are counted for `spans` in t, by default those
    of the plan's windows.
    """
    responses = plan.responses
    spans = plan.spans() if spans is None else spans
    point = (
        (responses.kind == Kind.DETECTED) & (responses.width <= _POINTLIKE) & responses.is_smooth
    )
    counts = np.where(point, 1, np.clip(np.ceil(spans / step), least, most)).astype(np.int64)
    steps = np.where(point | (responses.kind == Kind.MISSING), 0.0, spans / counts)
    return plan.place(counts, point), steps.max(axis=1)


def zoom(plan: Plan, rule: Rule, probability: Floats, depth: Floats | float) -> Plan:
    """Narrow each window to the nodes within exp(−`depth`) of the likeliest, and one more."""
    low, high = rule.windows(probability, np.exp(-np.minimum(depth, 600.0)))
    return replace(plan, low=np.fmax(low, plan.low), high=np.fmin(high, plan.high))


def surprise(responses: Responses, logp: Floats) -> Floats:
    """Return how far each galaxy's log-likelihood lies below the most that its responses allow."""
    ceiling = np.where(np.isfinite(responses.log_scale), responses.log_scale, 0.0).sum(axis=1)
    return np.where(np.isfinite(logp), np.maximum(ceiling - logp, 0.0), 0.0)


def needed_reach(responses: Responses, logp: Floats, depth: float) -> Floats:
    """Return how many standard deviations hold all but exp(−`depth`) of integrals this small."""
    return np.sqrt(2 * (surprise(responses, logp)[:, None] + depth))


def with_all_columns(saved: Floats) -> Floats:
    """Migrate an array of a saved rule. The columns that release 0.1's entries lack are 0."""
    if saved.ndim < 3 or saved.shape[2] >= ENTRY_COLUMNS:
        return saved
    return np.pad(saved, [(0, 0), (0, 0), (0, ENTRY_COLUMNS - saved.shape[2])])
