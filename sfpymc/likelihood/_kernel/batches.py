"""Compiled: galaxies with Gaussian entries or more than three entries, summed eight at a time.

A galaxy's likelihood is a sum of *terms*: one for each zero pattern, and within that one for each
node of any entry that is summed node by node. In a term, a score is *known* if its entry is
Gaussian or has one node. (A Gaussian limit counts as such if no other is left.) The other
entries are the sites of expectation propagation.

Terms wait in a queue until each lane has one. A lane with fewer known scores or sites than another
is filled up with independent standard normals, which change nothing.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from sfpymc._types import Floats
from sfpymc.likelihood._kernel.correction import TERM_COLUMNS, Correction, correct, differentiate
from sfpymc.likelihood._kernel.dispatch import source_hash
from sfpymc.likelihood._kernel.galaxy import (
    ABSENT,
    BEGIN,
    END,
    NEGLIGIBLE,
    accumulate,
    rescale_nodes,
)
from sfpymc.likelihood._kernel.gaussian import condition, extend_derivatives, make_limit
from sfpymc.likelihood._kernel.lanes import (
    INLINE_OPTIONS,
    WIDTH,
    ZERO,
    Array,
    add,
    aligned,
    get,
    inline,
    integers,
    item,
    pasted,
    put,
    routine,
    spread,
    where,
    zeroed,
)
from sfpymc.likelihood._kernel.layout import (
    CHOSEN,
    GRADIENT,
    LN_VARIANCE,
    LOGNORMAL_FAMILY,
    MARGINAL,
    METHOD,
    NODE_POSTERIOR,
    Form,
    pair_of,
)
from sfpymc.likelihood._kernel.parts import AsPart
from sfpymc.likelihood._kernel.propagation import (
    BY_SCORE,
    BY_WEIGHT,
    NODE_COLUMNS,
    OWN,
    PRIOR_MEAN,
    SITE_COLUMNS,
    Sites,
    Z,
    propagate,
)
from sfpymc.likelihood._kernel.sampling import Guide, sample
from sfpymc.likelihood._kernel.scores import LOG_WEIGHT, PROBABILITY, PULL, SCORE
from sfpymc.likelihood._kernel.special import log

# Columns of `masks[galaxy]`, each a bit mask of variables. A galaxy that is not for this module has
# none WAITING. For one that is, they are all that were measured.
WAITING, GAUSSIAN, SUMMED = range(3)

# Columns of `gaussians[variable, galaxy]`: the measured score, the variance of its noise and its
# SIDE as a limit; and the log-likelihood's derivatives by that score and by ln of that variance.
MEASURED_SCORE, NOISE, LIMIT_SIDE, BY_MEASURED_SCORE, BY_LN_NOISE = range(5)

# Columns of `totals[galaxy]`: the log-likelihood, and the standard error of a sampled one.
LOGP, ERROR = range(2)

# Columns of `Queue.terms[lane]`. _LIMIT is the slot of the known score that is a limit, or else −1.
_GALAXY, _PATTERN, _KNOWN, _SITES, _LIMIT = range(5)

# Columns of `Queue.known[lane, slot]` and `Queue.sites[lane, slot]`: a variable, and its nodes in
# the work table. A Gaussian entry has none.
_VARIABLE, _FIRST, _COUNT = range(3)

# Columns of `Queue.values[0]`.
_BASE, _VALUE, _STANDARD_ERROR = range(3)


class Block(NamedTuple):
    """Eight neighbouring galaxies, which are numbered 0 to 7 here."""

    zeros: Array  # each pattern's bit mask of zeros, starting with none
    work: Array  # the table of `scores`
    spans: Array  # (variable, galaxy, BEGIN or END) in that table
    masks: Array
    gaussians: Array
    bases: Array  # (pattern, galaxy): the log of all factors outside the integral
    patterns: Array  # (pattern, galaxy): the log of each pattern's part of the likelihood
    totals: Array
    correlations: Array  # (pair, column of `theta`)
    by_correlation: Array  # the same shape


class Queue(NamedTuple):
    """Up to eight terms, and the scratch space to integrate them."""

    terms: Array
    known: Array
    sites: Array
    values: Array
    noise: Array  # (known score, 1, lane)
    joint: Array
    derivatives: Array
    prior: Array  # the covariance of the sites, given the known scores
    tables: Sites
    correction: Correction
    guide: Guide


_allocating: Any = numba.njit(**INLINE_OPTIONS | {"_nrt": True})


@_allocating
def new_block(zeros: Array, d: int, work: Array, theta: Array, out: Array) -> Block:
    """Make the space for d variables. `zeros` leaves out the pattern with none."""
    all_zeros = integers(len(zeros) + 1)
    for c in range(len(zeros)):
        all_zeros[c + 1] = zeros[c]
    pairs = slice(MARGINAL * d, MARGINAL * d + d * (d - 1) // 2)
    return Block(
        all_zeros,
        work,
        integers(d, WIDTH, 2),
        integers(WIDTH, 3),
        zeroed(d, WIDTH, 5),
        aligned(len(all_zeros), WIDTH),
        aligned(len(all_zeros), WIDTH),
        aligned(WIDTH, 2),
        theta[pairs],
        out[pairs],
    )


@numba.extending.register_jitable(pipeline_class=AsPart)
def _square(size: int) -> Array:
    """A matrix in each lane, with one row and column to spare."""
    return aligned(size + 1, size + 1, WIDTH)


@_allocating
def new_queue(d: int, longest: int) -> Queue:
    """Make the space for d variables with at most `longest` nodes each."""
    tables = Sites(
        integers(d + 1),
        aligned(d * longest, NODE_COLUMNS, WIDTH),
        aligned(d, SITE_COLUMNS, WIDTH),
        _square(d),
    )
    correction = Correction(
        aligned(d, TERM_COLUMNS, WIDTH), _square(d), _square(d), _square(d), _square(d)
    )
    guide = Guide(integers(d), _square(d), _square(d), _square(d), aligned(d, 1, WIDTH))
    return Queue(
        terms=integers(WIDTH, 5),
        known=integers(WIDTH, d, 3),
        sites=integers(WIDTH, d, 3),
        values=aligned(1, 3, WIDTH),
        noise=aligned(d, 1, WIDTH),
        joint=_square(2 * d),  # one lane may have d known scores, and another d sites
        derivatives=_square(2 * d),
        prior=_square(d),
        tables=tables,
        correction=correction,
        guide=guide,
    )


@inline
def _set_slot(slots: Array, lane: int, slot: int, k: int, first: int, count: int) -> None:
    slots[lane, slot, _VARIABLE] = k
    slots[lane, slot, _FIRST] = first
    slots[lane, slot, _COUNT] = count


@inline
def _enqueue(block: Block, queue: Queue, lane: int, galaxy: int, pattern: int, choice: int) -> bool:
    """Put a term in a lane, and return whether it can matter.

    The digits of `choice` say which node each of the SUMMED entries is at.
    """
    active = item(block.masks, (galaxy, WAITING)) & ~item(block.zeros, (pattern,))
    base = 0.0
    ceiling = 0.0  # responses are at most 1, so the weight of any of its nodes bounds a term
    known = sites = ZERO
    queue.terms[lane, _LIMIT] = -1
    for k in range(len(block.spans)):
        if not active >> k & 1:
            continue
        first = item(block.spans, (k, galaxy, BEGIN))
        count = item(block.spans, (k, galaxy, END)) - first
        if count > 1 and item(block.masks, (galaxy, SUMMED)) >> k & 1:
            first += choice % count
            choice //= count
            count = 1
            ceiling = min(ceiling, item(block.work, (LOG_WEIGHT, first)))
        if count == 1:
            base += item(block.work, (LOG_WEIGHT, first)) + 0.5 * block.work[SCORE, first] ** 2
        if count == 0 and item(block.gaussians, (k, galaxy, LIMIT_SIDE)):
            queue.terms[lane, _LIMIT] = known
        if count <= 1:
            _set_slot(queue.known, lane, known, k, first, count)
            known += 1
            continue
        # The longest go first, so that the lanes' sites are of similar lengths.
        slot = sites
        while slot > 0 and item(queue.sites, (lane, slot - 1, _COUNT)) < count:
            for column in range(3):
                queue.sites[lane, slot, column] = item(queue.sites, (lane, slot - 1, column))
            slot -= 1
        _set_slot(queue.sites, lane, slot, k, first, count)
        sites += 1
    queue.terms[lane, _GALAXY] = galaxy
    queue.terms[lane, _PATTERN] = pattern
    queue.terms[lane, _KNOWN] = known
    queue.terms[lane, _SITES] = sites
    outside = item(block.bases, (pattern, galaxy))
    queue.values[0, _BASE, lane] = outside + base
    return outside + ceiling > item(block.totals, (galaxy, LOGP)) - NEGLIGIBLE


@inline
def _member(queue: Queue, lane: int, index: int, known: int) -> tuple[int, int]:
    """The variable of a term's known score or site, counted together, and its row in `joint`."""
    own = item(queue.terms, (lane, _KNOWN))
    if index < own:
        return item(queue.known, (lane, index, _VARIABLE)), index
    return item(queue.sites, (lane, index - own, _VARIABLE)), known + index - own


@routine
def _fill_joint(block: Block, queue: Queue, used: int, first: int, known: int, size: int) -> None:
    """Make the table that `gaussian` describes. `first` is the block's first column of `theta`."""
    joint = queue.joint
    for i in range(size + 1):
        for j in range(size + 1):
            put(joint, i, j, spread(1.0 if i == j < size else 0.0))
    for slot in range(known):
        put(queue.noise, slot, 0, spread(0.0))
    for lane in range(used):
        galaxy = item(queue.terms, (lane, _GALAXY))
        for index in range(item(queue.terms, (lane, _KNOWN)) + item(queue.terms, (lane, _SITES))):
            k, i = _member(queue, lane, index, known)
            for earlier in range(index):
                other, j = _member(queue, lane, earlier, known)
                r = item(block.correlations, (pair_of(k, other), first + galaxy))
                joint[i, j, lane] = joint[j, i, lane] = r
        for slot in range(item(queue.terms, (lane, _KNOWN))):
            if item(queue.known, (lane, slot, _COUNT)):
                score = item(block.work, (SCORE, item(queue.known, (lane, slot, _FIRST))))
            else:
                k = item(queue.known, (lane, slot, _VARIABLE))
                score = item(block.gaussians, (k, galaxy, MEASURED_SCORE))
                queue.noise[slot, 0, lane] = item(block.gaussians, (k, galaxy, NOISE))
            joint[size, slot, lane] = joint[slot, size, lane] = score
    for slot in range(known):
        add(joint, slot, slot, get(queue.noise, slot, 0))


@routine
def _fill_sites(block: Block, queue: Queue, used: int, known: int, size: int) -> None:
    """Copy the sites' nodes into the lanes, with their mean and covariance given the known."""
    starts, nodes, sites, covariance = queue.tables
    start = 0
    for slot in range(size - known):
        put(sites, slot, PRIOR_MEAN, -get(queue.joint, size, known + slot))
        for other in range(size - known):
            value = get(queue.joint, known + slot, known + other)
            put(covariance, slot, other, value)
            put(queue.prior, slot, other, value)
        longest = 0
        for lane in range(used):
            if slot < item(queue.terms, (lane, _SITES)):
                longest = max(longest, item(queue.sites, (lane, slot, _COUNT)))
        # Two nodes at ±1 have the mean and the variance of a standard normal.
        for j in range(longest):
            put(nodes, start + j, Z, spread(1.0 if j else -1.0))
            put(nodes, start + j, OWN, spread(0.5 + math.log(0.5) if j < 2 else -1e300))
        for lane in range(used):
            if slot < item(queue.terms, (lane, _SITES)):
                first = item(queue.sites, (lane, slot, _FIRST))
                for j in range(item(queue.sites, (lane, slot, _COUNT))):
                    z = item(block.work, (SCORE, first + j))
                    weight = item(block.work, (LOG_WEIGHT, first + j))
                    nodes[start + j, Z, lane] = z
                    nodes[start + j, OWN, lane] = weight + 0.5 * z * z
        starts[slot] = start
        start += longest
    starts[size - known] = start


@routine
def _rescale(block: Block, galaxy: int, column: int, factor: float) -> None:
    """Scale down a galaxy's derivatives, which are averages over its terms so far."""
    for k in range(len(block.spans)):
        span = block.spans[k, galaxy]
        rescale_nodes(block.work, span[BEGIN], span[END], factor)
        block.gaussians[k, galaxy, BY_MEASURED_SCORE] *= factor
        block.gaussians[k, galaxy, BY_LN_NOISE] *= factor
    for pair in range(len(block.by_correlation)):
        block.by_correlation[pair, column] *= factor


@inline
def _collect(
    block: Block, queue: Queue, lane: int, column: int, known: int, size: int, share: float
) -> None:
    """Add one term's derivatives to its galaxy's, with the term's `share` of the likelihood."""
    work = block.work
    derivatives = queue.derivatives
    galaxy = item(queue.terms, (lane, _GALAXY))
    # A Gaussian's derivative by a covariance is its second derivative by the two means.
    for index in range(item(queue.terms, (lane, _KNOWN)) + item(queue.terms, (lane, _SITES))):
        k, i = _member(queue, lane, index, known)
        for earlier in range(index):
            other, j = _member(queue, lane, earlier, known)
            slopes = item(derivatives, (size, i, lane)) * item(derivatives, (size, j, lane))
            by_pair = item(derivatives, (i, j, lane)) + slopes
            block.by_correlation[pair_of(k, other), column] += share * by_pair
    for slot in range(item(queue.terms, (lane, _KNOWN))):
        by_mean = item(derivatives, (size, slot, lane))
        if item(queue.known, (lane, slot, _COUNT)):
            node = item(queue.known, (lane, slot, _FIRST))
            work[PROBABILITY, node] += share
            work[PULL, node] += share * (item(work, (SCORE, node)) - by_mean)
        else:
            k = item(queue.known, (lane, slot, _VARIABLE))
            curvature = item(derivatives, (slot, slot, lane)) + by_mean * by_mean
            by_ln_noise = 0.5 * item(queue.noise, (slot, 0, lane)) * curvature
            if slot != item(queue.terms, (lane, _LIMIT)):
                by_ln_noise += 0.5
            block.gaussians[k, galaxy, BY_MEASURED_SCORE] -= share * by_mean
            block.gaussians[k, galaxy, BY_LN_NOISE] += share * by_ln_noise
    nodes = queue.tables.nodes
    for slot in range(item(queue.terms, (lane, _SITES))):
        first = item(queue.sites, (lane, slot, _FIRST))
        start = item(queue.tables.starts, (slot,))
        for j in range(item(queue.sites, (lane, slot, _COUNT))):
            work[PROBABILITY, first + j] += share * item(nodes, (start + j, BY_WEIGHT, lane))
            work[PULL, first + j] += share * item(nodes, (start + j, BY_SCORE, lane))


@routine
def _integrate(block: Block, queue: Queue, used: int, first: int, mode: int, effort: int) -> None:
    """Integrate the terms in the first `used` lanes, and add each to its galaxy."""
    known = sites = ZERO
    for lane in range(used):
        known = max(known, item(queue.terms, (lane, _KNOWN)))
        sites = max(sites, item(queue.terms, (lane, _SITES)))
    size = known + sites
    values = queue.values
    _fill_joint(block, queue, used, first, known, size)
    value = get(values, 0, _BASE) + condition(queue.joint, known, size)
    # A detection's response has the height 1, so its area is in proportion to its width.
    for slot in range(known):
        noise = get(queue.noise, slot, 0)
        value += 0.5 * log(where(noise > 0.0, noise, 1.0))
    put(values, 0, _VALUE, value)
    put(values, 0, _STANDARD_ERROR, spread(0.0))

    for lane in range(used):
        slot = item(queue.terms, (lane, _LIMIT))
        if slot >= 0:
            k = item(queue.known, (lane, slot, _VARIABLE))
            side = item(block.gaussians, (k, item(queue.terms, (lane, _GALAXY)), LIMIT_SIDE))
            change = make_limit(queue.joint, size, slot, lane, side)
            values[0, _VALUE, lane] += change - 0.5 * math.log(queue.noise[slot, 0, lane])

    if sites:
        _fill_sites(block, queue, used, known, size)
        log_sum = propagate(queue.tables, sites)
        if effort:
            for lane in range(used):
                own = item(queue.terms, (lane, _SITES))
                sampled, error = sample(queue.tables, queue.guide, queue.prior, own, lane, effort)
                values[0, _VALUE, lane] += sampled
                values[0, _STANDARD_ERROR, lane] = error
        else:
            correction, by_pairs = correct(queue.tables, queue.correction, sites)
            add(values, 0, _VALUE, log_sum + correction)
            if mode >= GRADIENT:
                differentiate(
                    queue.derivatives,
                    known,
                    queue.tables,
                    queue.correction,
                    sites,
                    by_pairs,
                    mode == NODE_POSTERIOR,
                )
    if mode >= GRADIENT:
        extend_derivatives(queue.derivatives, queue.joint, known, size)

    for lane in range(used):
        galaxy = item(queue.terms, (lane, _GALAXY))
        pattern = item(queue.terms, (lane, _PATTERN))
        term = item(values, (0, _VALUE, lane))
        if term == -math.inf:
            continue
        so_far = item(block.totals, (galaxy, LOGP))
        share, block.totals[galaxy, LOGP] = accumulate(term, so_far)
        error = item(block.totals, (galaxy, ERROR))
        block.totals[galaxy, ERROR] += share * (item(values, (0, _STANDARD_ERROR, lane)) - error)
        if mode >= GRADIENT:
            block.patterns[pattern, galaxy] = accumulate(term, block.patterns[pattern, galaxy])[1]
            if so_far > -math.inf:
                _rescale(block, galaxy, first + galaxy, 1.0 - share)
            _collect(block, queue, lane, first + galaxy, known, size, share)


@inline
def _choices(block: Block, galaxy: int, pattern: int) -> int:
    """The number of a galaxy's terms in one zero pattern."""
    summed = item(block.masks, (galaxy, SUMMED)) & ~item(block.zeros, (pattern,))
    count = 1
    for k in range(len(block.spans) if summed else 0):
        if summed >> k & 1:
            count *= max(block.spans[k, galaxy, END] - block.spans[k, galaxy, BEGIN], 1)
    return count


@pasted
def _sum_waiting(block: Block, queue: Queue, first: int, mode: int, effort: int) -> None:
    """Sum the terms of all galaxies that are WAITING. `first` is the block's column of `theta`.

    With an `effort` above 0, the sums are sampled, and have no derivatives.
    """
    used = ZERO
    for pattern in range(len(block.zeros)):
        for galaxy in range(WIDTH):
            if not item(block.masks, (galaxy, WAITING)):
                continue
            block.patterns[pattern, galaxy] = -math.inf
            for choice in range(_choices(block, galaxy, pattern)):
                used += _enqueue(block, queue, used, galaxy, pattern, choice)
                if used == WIDTH:
                    _integrate(block, queue, used, first, mode, effort)
                    used = ZERO
        # The first pattern has no zeros. Once it is summed, most of the others can be skipped.
        if used and (pattern == 0 or pattern == len(block.zeros) - 1):
            _integrate(block, queue, used, first, mode, effort)
            used = ZERO


def is_needed(form: Form, entries: Floats) -> bool:
    """Return whether any galaxy with these `entries` may be one for this module."""
    if form.variables > ABSENT or (entries[..., METHOD] != CHOSEN).any():
        return True
    is_lognormal = np.equal(form.families, LOGNORMAL_FAMILY) | form.quiescent
    return bool(entries[:, is_lognormal, LN_VARIANCE].any())


@cache
def compiled() -> Any:
    """Return `_sum_waiting` as a numba C function, compiling it on the first use on a machine."""
    sources = source_hash()

    def entry(block: Block, queue: Queue, first: int, mode: int, effort: int) -> None:
        _ = sources  # so that numba's cache sees a change in any of them
        _sum_waiting(block, queue, first, mode, effort)

    no_rows = np.empty((0, 0))
    block = numba.typeof(new_block.py_func(np.empty(0, np.int64), 1, no_rows, no_rows, no_rows))
    queue = numba.typeof(new_queue.py_func(1, 1))
    signature = types.void(block, queue, types.intp, types.intp, types.intp)
    options: Any = {"error_model": "numpy", "_nrt": False}
    return numba.cfunc(signature, cache=True, **options)(entry)
