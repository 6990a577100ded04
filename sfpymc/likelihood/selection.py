"""The probability that a galaxy is in the sample, and the weight that it has in a fit.

A survey lists a galaxy only if its measured values pass its cuts. The galaxy's likelihood is then
divided by the probability of that. For one sharp cut, this is the likelihood of a limit at the
threshold, with all other entries missing. For any cuts it is a sum of such likelihoods, so
selection needs no integral of its own.

A smooth completeness curve is the same as a sharp threshold that scatters by the curve's width.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind, Measurements, Selection
from sfpymc.catalog.selection import effective_weights
from sfpymc.catalog.shared import are_correlated
from sfpymc.likelihood.noise import Responses, as_limits, as_measurements
from sfpymc.likelihood.quadrature.latent import counts_for, latent_rule

MAX_TABLES = 64
_NARROWEST = 0.1  # dex: the least scatter that the nodes over a completeness curve must resolve
_CANCELLED = 1e-9  # a difference that is so small a part of its terms is only rounding
_MOST_TRIES = 200_000  # for one simulated galaxy to pass its cuts
_AT_ONCE = 200_000  # tries, which bounds the memory


class Tables(NamedTuple):
    """A probability for each galaxy, as a sum of its likelihoods in several tables."""

    tables: list[Measurements]
    shares: Floats  # (table, galaxy): the factor of each likelihood, which may be negative or 0


class Sample(NamedTuple):
    """Measurements, with all that says how their galaxies came to be in a fit."""

    measurements: Measurements
    selection: Selection | None = None
    cuts: Tables | None = None  # the probability of that selection
    weights: Floats | None = None  # the factor of each galaxy's log-likelihood

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        """Return the sample of a catalogue."""
        return cls(
            catalog.measurements, catalog.selection, tables_of(catalog), fit_weights(catalog)
        )


def log_sum(each: Sequence[Any], shares: Any, math: Any = np) -> Any:
    """Return the log of the sum that `Tables` stands for, given each table's log-likelihoods.

    They have the shape (..., galaxy). `math` is NumPy or `pytensor.tensor`.
    """
    if len(each) == 1:
        return each[0]
    counted = [math.where(math.abs(shares[t]) > 0, x, -np.inf) for t, x in enumerate(each)]
    top = math.maximum(math.max(math.stack(counted), axis=0), -1e300)
    total = sum(shares[t] * math.exp(x - top) for t, x in enumerate(counted))
    return top + math.log(math.maximum(total, _CANCELLED))


def tables_of(catalog: Catalog) -> Tables | None:
    """Return the probability of each galaxy's selection, or None if there are no cuts."""
    if catalog.selection is None:
        return None
    data = catalog.measurements
    correlated = are_correlated(catalog.error_correlations, catalog.variables)
    return with_cuts(data.with_gaps(np.array(True)), data, catalog.selection, correlated)


def with_cuts(
    known: Measurements, data: Measurements, selection: Selection, correlated: Bools | bool = False
) -> Tables:
    """Return the probability of the `known` entries, and that their gaps would pass their cuts.

    Those entries would be measured with the errors of `data`.
    """
    is_cut = (known.kind == Kind.MISSING) & selection.has_cut
    correlated = np.broadcast_to(correlated, is_cut.shape)
    columns = np.flatnonzero(is_cut.any(axis=0))
    terms = [_terms(data[:, k], selection[:, k], is_cut[:, k], correlated[:, k]) for k in columns]
    if (count := np.prod([len(each) for each in terms])) > MAX_TABLES:
        raise InputError(
            f"The selection needs {count:,} integrals for each galaxy, and the limit is "
            f"{MAX_TABLES}. Each cut on both sides doubles them, and a completeness curve "
            "multiplies them unless its variable's errors are in dex. Make some cuts sharp."
        )
    tables = []
    shares = []
    for combination in product(*terms):
        table = known
        share = np.ones(len(known))
        for k, (limits, factor) in zip(columns, combination, strict=True):
            is_own = is_cut & (np.arange(is_cut.shape[1]) == k)
            table = table.replaced(is_own, limits[:, None])
            share = share * factor
        if share.any():
            tables.append(table.with_gaps((share == 0)[:, None]))
            shares.append(share)
    return Tables(tables, np.array(shares))


def _terms(
    data: Measurements, cut: Selection, is_cut: Bools, correlated: Bools
) -> list[tuple[Measurements, Floats]]:
    """Return one variable's limits, each with its factor in the sum."""
    has_both = is_cut & ~np.isnan(cut.above + cut.below)
    # Between two cuts is a difference of two tails. Those on the side of the measured value cancel
    # least, since a population that lies far beyond a cut leaves its galaxies close to that cut.
    with np.errstate(invalid="ignore"):
        middle = np.sqrt(cut.above * cut.below)
    middle = np.where((data.step == 0) & (cut.above > 0), middle, (cut.above + cut.below) / 2)
    upwards = ~np.isnan(cut.above) & ~(data.value > middle)
    # A curve adds to an error that is Gaussian in the same coordinate. Otherwise it needs nodes.
    is_alike = (data.dex | (data.step > 0) | (data.error == 0)) & (data.asymmetry == 0)
    is_smooth = is_cut & (cut.width > 0)
    is_added = is_smooth & is_alike & ~correlated
    on_nodes = is_smooth & ~is_added
    wider = replace(data, error=np.hypot(data.error, cut.width), dex=data.step == 0)
    data = data.replaced(is_added, replace(wider, proportional=0.0))

    def tails(if_upwards: Floats, otherwise: Floats) -> Measurements:
        return as_limits(as_measurements(np.where(upwards, if_upwards, otherwise), data), upwards)

    terms = []
    offsets, weights = latent_rule(_nodes_over_curve(data[on_nodes], cut.width[on_nodes]))
    for node, (offset, weight) in enumerate(zip(offsets, weights, strict=True)):
        moved = _moved(cut, data, np.where(on_nodes, offset, 0.0))
        share = np.where(on_nodes, weight, float(node == 0))
        terms.append((tails(moved.above, moved.below), share))
        if has_both.any():  # those beyond the other threshold are taken away again
            terms.append((tails(moved.below, moved.above), -share * has_both))
    return terms


def _nodes_over_curve(data: Measurements, width: Floats) -> int:
    """Return how many sharp thresholds stand for the completeness curves of some entries."""
    if not width.size:
        return 1
    unit = np.where(data.step > 0, data.step, 1.0)
    noise = np.minimum(Responses.of(data).width, 0.5) / np.log(10)
    return int(counts_for(np.max((width / unit) ** 2 / (noise**2 + _NARROWEST**2))))


def _moved(selection: Selection, data: Measurements, offset: Floats) -> Selection:
    """Return sharp cuts at thresholds that lie `offset` widths of their curves higher."""
    shift = offset * selection.width

    def moved(threshold: Floats) -> Floats:
        is_linear = data.step > 0
        return np.where(is_linear, threshold + shift, threshold * 10 ** (shift * ~is_linear))

    return Selection(moved(selection.above), moved(selection.below))


def _margins(values: Floats, data: Measurements, selection: Selection) -> tuple[Floats, Floats]:
    """Return how many widths of a curve values lie above its lower and its upper threshold.

    That is infinite for a sharp cut, and where there is none.
    """

    def margin(threshold: Floats, if_absent: float) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            in_dex = np.log10(np.maximum(values, 0.0) / threshold)
            smooth = np.where(data.step > 0, values - threshold, in_dex) / selection.width
        sharp = np.where(values == threshold, if_absent, np.copysign(np.inf, values - threshold))
        margins = np.where(selection.width > 0, smooth, sharp)
        return np.where(np.isnan(threshold), if_absent, margins)

    return margin(selection.above, np.inf), margin(selection.below, -np.inf)


def log_completeness(values: Floats, data: Measurements, selection: Selection) -> Floats:
    """Return the log probability that (..., galaxy, variable) measured values would be listed."""
    over_lower, over_upper = _margins(values, data, selection)
    with np.errstate(divide="ignore"):
        both = np.log(ndtr(over_lower) - ndtr(over_upper))
    return np.where(np.isnan(selection.above), log_ndtr(-over_upper), both).sum(axis=-1)


def log_completeness_as_listed(data: Measurements, selection: Selection) -> Floats:
    """Return that for a catalogue's own values, which pass a sharp cut despite any rounding."""
    smooth = selection.width > 0
    above = np.where(smooth, selection.above, np.nan)
    below = np.where(smooth, selection.below, np.nan)
    return log_completeness(data.value, data, Selection(above, below, selection.width))


def sharpened(data: Measurements, selection: Selection, rng: np.random.Generator) -> Selection:
    """Draw each galaxy's own sharp thresholds from its curves, given that its values passed."""
    highest, lowest = map(ndtr, _margins(data.value, data, selection))
    levels = np.clip(lowest + (highest - lowest) * rng.random(lowest.shape), 1e-12, 1 - 1e-12)
    return _moved(selection, data, ndtri(levels))


def first_listed(
    draw: Callable[[Ints], Sequence[np.ndarray]],
    data: Measurements,
    selection: Selection | None,
    rng: np.random.Generator,
    give_up_after: float = np.inf,
) -> list[np.ndarray]:
    """Draw each galaxy again and again, until the survey would list it.

    `draw(rows)` returns arrays with a first axis of those galaxies, which may repeat. The first
    array holds the measured values. The result has the same arrays, for all galaxies. A galaxy
    that has not passed in `give_up_after` tries gets measured values of NaN.
    """
    rows = np.arange(len(data))
    if selection is None:
        return list(draw(rows))
    found: list[np.ndarray] = []
    tries = 0
    while rows.size:
        if tries > give_up_after:
            found[0][rows] = np.nan
            break
        if tries > _MOST_TRIES:
            raise InputError(
                f"At these parameters {rows.size:,} galaxies would almost never pass their "
                f"selection, among them number {rows[0] + 1}."
            )
        repeats = min(max(tries, 1), max(_AT_ONCE // rows.size, 1))
        tried = np.repeat(rows, repeats)
        drawn = draw(tried)
        found = found or [np.array(each) for each in drawn]
        chance = np.exp(log_completeness(drawn[0], data[tried], selection[tried]))
        passed = np.flatnonzero(rng.random(len(tried)) < chance)
        listed, first = np.unique(tried[passed], return_index=True)
        for whole, part in zip(found, drawn, strict=True):
            whole[listed] = part[passed[first]]
        rows = np.setdiff1d(rows, listed, assume_unique=True)
        tries += repeats
    return found


def fit_weights(catalog: Catalog) -> Floats | None:
    """Return the factor of each galaxy's log-likelihood, or None if there are no weights."""
    return None if catalog.weights is None else effective_weights(catalog.weights)


def overconfidence(weights: Floats | None) -> float:
    """Return the factor by which uneven weights may exaggerate the evidence against a model.

    The effective number of galaxies would allow for the weights if they had nothing to do with the
    values. This is the further factor if a galaxy's information is in proportion to its weight.
    """
    if weights is None:
        return 1.0
    return float((weights**3).sum() * weights.sum() / (weights @ weights) ** 2)
