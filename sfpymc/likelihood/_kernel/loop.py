"""The loop over galaxies, behind one C entry point.

The kernel is compiled once and called by address, from Python and from PyTensor's compiled graphs
alike. Graphs therefore compile quickly, and none can hold a stale copy of it.

The galaxies go through it in blocks of eight, each in its own *lane* of the block. One with a
single entry goes to `lone`. One with two or three is summed at once by `galaxy`, unless one of them
is Gaussian. The others wait for the end of the block, and go to `batches`.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from sfpymc._constants import LN10
from sfpymc._cores import cores, on_all_cores
from sfpymc._types import Floats
from sfpymc.catalog.sizes import MAX_VARIABLES
from sfpymc.likelihood._kernel import batches, lone, moving, quiescent
from sfpymc.likelihood._kernel.batches import (
    BY_LN_NOISE,
    BY_MEASURED_SCORE,
    ERROR,
    GAUSSIAN,
    LIMIT_SIDE,
    LOGP,
    MEASURED_SCORE,
    NOISE,
    SUMMED,
    WAITING,
    Block,
    Queue,
    new_block,
    new_queue,
)
from sfpymc.likelihood._kernel.copula import BLOCK, SLOT_ROWS
from sfpymc.likelihood._kernel.dispatch import source_hash
from sfpymc.likelihood._kernel.galaxy import (
    ABSENT,
    BEGIN,
    END,
    KEPT,
    add_pattern,
    add_point_mass,
    marginal_gradient,
)
from sfpymc.likelihood._kernel.gaussian import invert_correlations
from sfpymc.likelihood._kernel.lanes import (
    INLINE_OPTIONS,
    WIDTH,
    ZERO,
    Array,
    Lanes,
    aligned,
    assign,
    inline,
    integers,
    item,
    largest,
    load,
    maximum,
    padded,
    pasted,
    routine,
    spread,
    store,
    where,
    zeroed,
)
from sfpymc.likelihood._kernel.layout import (
    CHOSEN,
    DESCRIPTION,
    ENTRY_COLUMNS,
    GIVEN_SCORES,
    GRADIENT,
    LENGTH,
    LG_PEAK,
    LG_SHAPE,
    LN_CENTRE,
    LN_VARIANCE,
    LN_Y,
    LOG_AT_ZERO,
    LOG_RESPONSE,
    LOG_SCALE,
    LOGNORMAL_FAMILY,
    MARGINAL,
    MAX_NODES,
    METHOD,
    MOVES,
    NODE_BY_NODE,
    NODE_POSTERIOR,
    NODE_ROWS,
    OUTLIER_FRACTION,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
    SIDE,
    START,
    Form,
    all_of_family,
    family_of,
    pair_of,
)
from sfpymc.likelihood._kernel.linking import call_at
from sfpymc.likelihood._kernel.placing import FITTED_FEATURES, LANDMARK_ROWS
from sfpymc.likelihood._kernel.scores import (
    CONSTANTS,
    FRACTION,
    LN_PEAK,
    LOG_WEIGHT,
    PROBABILITY,
    PULL,
    SCORE,
    SHAPE,
    SHARE,
    WEIGHT_SLOPE,
    WORK_ROWS,
    component_parts,
    prepare,
    score_nodes,
)
from sfpymc.likelihood._kernel.special import exp, log

_PIECE = 1024  # galaxies that one thread takes at a time
_TOGETHER = 4  # galaxies whose nodes are scored in one go: as many as the fastest cache holds
_FIRST_NODE = WIDTH  # in the work table; the node before stands in for absent variables
_WORK_WIDTH = WIDTH * MAX_VARIABLES * MAX_NODES + 5 * WIDTH

# Ten sizes and settings, then the addresses of: zero patterns, theta, entries, nodes, output,
# node posterior.
SIGNATURE = types.void(*[types.intp] * 10, *[types.voidptr] * 6)


class _Problem(NamedTuple):
    """One population's arrays, as `layout` describes them, and what to compute."""

    zeros: Array
    theta: Array
    entries: Array
    nodes: Array
    out: Array
    posterior: Array
    families: int
    mode: int
    effort: int  # above 0, the sums that are not exact are sampled
    batches_at: int  # the address of `batches.compiled`, or 0 if it is not needed
    moving_at: int  # that of `moving.compiled`


class _Parameters(NamedTuple):
    """What follows from the parameters of one block. The last axis of each array is the lanes."""

    valid: Array
    constants: Array
    priors: Array
    inverse: Array
    lone: Array  # the table of that module


@inline
def _between(valid: Lanes, values: Lanes, low: float, high: float) -> Lanes:
    """`valid` where the values are from `low` to below `high`, and else 0. NaN is never below."""
    return where(values < high, where(values < low, 0.0, valid), 0.0)


@inline
def _in_range(theta: Array, first: int, d: int) -> Lanes:
    """1 for those of eight galaxies whose marginals and logits are in range, and 0 for others."""
    valid = spread(1.0)
    above = 1.0 + 1e-15  # so that an upper bound itself is in range
    for k in range(d):
        valid = _between(valid, load(theta, (LG_PEAK * d + k, first)), -150.0, 150.0)
        valid = _between(valid, load(theta, (LG_SHAPE * d + k, first)), -6.0, 6.0 * above)
        valid = _between(valid, load(theta, (OUTLIER_SHAPE * d + k, first)), 1e-6, 1e6 * above)
        valid = _between(valid, load(theta, (OUTLIER_MEAN * d + k, first)), 1e-30, 1e30 * above)
        valid = _between(valid, load(theta, (OUTLIER_FRACTION * d + k, first)), 0.0, 1.0)
    for logit in range(MARGINAL * d + d * (d - 1) // 2, len(theta)):
        valid = _between(valid, load(theta, (logit, first)), -math.inf, 1e300)
    return valid


@inline
def _pattern_priors(priors: Array, theta: Array, row: int, first: int) -> None:
    """Softmax of the logits: `priors[pattern, 0 or 1, lane]` is a log probability or itself."""
    top = spread(0.0)
    for c in range(1, len(priors)):
        top = maximum(top, load(theta, (row + c - 1, first)))
    norm = exp(-top)
    for c in range(1, len(priors)):
        norm += exp(load(theta, (row + c - 1, first)) - top)
    log_norm = top + log(norm)
    for c in range(len(priors)):
        log_prior = load(theta, (row + c - 1, first)) - log_norm if c else -log_norm
        store(priors, (c, 0, 0), log_prior)
        store(priors, (c, 1, 0), exp(log_prior))


@inline
def _copy_given(work: Array, at: int, nodes: Array, start: int, count: int) -> None:
    """Put an entry's given scores and log weights in the work table."""
    for j in range(0, count, WIDTH):
        store(work, (SCORE, at + j), load(nodes, (LN_Y, start + j)))
        store(work, (LOG_WEIGHT, at + j), load(nodes, (LOG_RESPONSE, start + j)))
        store(work, (PROBABILITY, at + j), spread(0.0))
        store(work, (PULL, at + j), spread(0.0))


@inline
def _is_few(problem: _Problem, galaxy: int) -> bool:
    """Whether a galaxy is to be summed exactly, as one with at most three entries is."""
    entries = problem.entries
    if not problem.batches_at:
        return True
    count = 0
    for k in range(entries.shape[1]):
        count += item(entries, (galaxy, k, LENGTH)) > 0
        if item(entries, (galaxy, k, METHOD)) != CHOSEN:
            return False
    return count <= ABSENT


@inline
def _is_gaussian(problem: _Problem, constants: Array, galaxy: int, k: int) -> bool:
    """Whether both an entry's noise and its variable are Gaussian in ln y."""
    return (
        item(problem.entries, (galaxy, k, LN_VARIANCE)) > 0.0
        and family_of(problem.families, k) == LOGNORMAL_FAMILY
        and item(constants, (k, 1, SHARE, galaxy % WIDTH)) == 0.0
    )


@inline
def _without_nodes(problem: _Problem, constants: Array, galaxy: int, is_few: bool) -> int:
    """The bit mask of a galaxy's Gaussian entries that need no nodes.

    A limit is one of them if all other scores are known. In an exact sum one other entry may have
    nodes, since that entry is then summed node by node.
    """
    entries = problem.entries
    detections = limit = remain = 0
    for k in range(entries.shape[1]):
        is_gaussian = _is_gaussian(problem, constants, galaxy, k)
        if is_gaussian and not item(entries, (galaxy, k, SIDE)):
            detections |= 1 << k
        else:
            limit = 1 << k if is_gaussian else limit
            remain += item(entries, (galaxy, k, LENGTH)) > 1
    return detections | limit if remain <= (2 if is_few else 1) else detections


@routine
def _moved_nodes(
    problem: _Problem, inverse: Array, space: tuple[Array, ...], galaxy: int, k: int
) -> None:
    """Place an entry's moving nodes anew, in the first of the arrays `space`."""
    arrays = (space, problem.entries[galaxy, k], problem.nodes, problem.theta, inverse)
    call_at(problem.moving_at, (*arrays, galaxy, k, family_of(problem.families, k)))


@inline
def _take_lone(
    problem: _Problem, parameters: _Parameters, space: tuple[Array, ...], galaxy: int
) -> bool:
    """Sum a galaxy's entry if it has only one, and return whether it has."""
    entries = problem.entries
    if problem.mode == NODE_POSTERIOR or problem.families == GIVEN_SCORES:
        return False
    found = k = ZERO
    for other in range(entries.shape[1]):
        if item(entries, (galaxy, other, LENGTH)):
            found += 1
            k = other
    if found != 1 or item(entries, (galaxy, k, METHOD)) != CHOSEN:
        return False

    lane = galaxy % WIDTH
    constants = parameters.constants
    assign(parameters.lone, (lone.VARIABLE, lane), float(k))
    if _is_gaussian(problem, constants, galaxy, k):
        offset = item(entries, (galaxy, k, LN_CENTRE)) - item(constants, (k, 0, LN_PEAK, lane))
        variance = item(entries, (galaxy, k, LN_VARIANCE))
        lone.add_gaussian(parameters.lone, lane, offset, variance, item(entries, (galaxy, k, SIDE)))
        return True
    source = problem.nodes
    start = int(item(entries, (galaxy, k, START)))
    if item(entries, (galaxy, k, MOVES)):
        _moved_nodes(problem, parameters.inverse, space, galaxy, k)
        source = space[0]
        start = 0
    count = int(item(entries, (galaxy, k, LENGTH)))
    family = family_of(problem.families, k)
    lone.add_nodes(parameters.lone, lane, source, start, count, constants[k], family)
    return True


@inline
def _take_entries(
    problem: _Problem,
    parameters: _Parameters,
    block: Block,
    space: tuple[Array, ...],
    galaxy: int,
    at: int,
) -> int:
    """Put a galaxy's nodes in the work table at `at`, and choose its method. Return their end."""
    entries = problem.entries
    constants = parameters.constants
    d = entries.shape[1]
    lane = galaxy % WIDTH
    is_few = _is_few(problem, galaxy)
    gaussian = _without_nodes(problem, constants, galaxy, is_few) if problem.batches_at else 0
    measured = summed = remain = last_site = 0
    for k in range(d):
        start = int(item(entries, (galaxy, k, START)))
        count = int(item(entries, (galaxy, k, LENGTH)))
        family = family_of(problem.families, k)
        measured |= (count > 0) << k
        if gaussian >> k & 1:
            a = item(constants, (k, 0, SHAPE, lane))
            offset = item(entries, (galaxy, k, LN_CENTRE)) - item(constants, (k, 0, LN_PEAK, lane))
            block.gaussians[k, lane, MEASURED_SCORE] = offset * math.sqrt(a)
            block.gaussians[k, lane, NOISE] = a * item(entries, (galaxy, k, LN_VARIANCE))
            block.gaussians[k, lane, LIMIT_SIDE] = item(entries, (galaxy, k, SIDE))
            block.gaussians[k, lane, BY_MEASURED_SCORE] = 0.0
            block.gaussians[k, lane, BY_LN_NOISE] = 0.0
            remain += item(entries, (galaxy, k, SIDE)) != 0.0
            count = 0
        elif problem.families == GIVEN_SCORES:
            _copy_given(block.work, at, problem.nodes, start, count)
        else:
            source = problem.nodes
            if item(entries, (galaxy, k, MOVES)):
                _moved_nodes(problem, parameters.inverse, space, galaxy, k)
                source = space[0]
                start = 0
            component_parts(block.work, at, source, start, count, constants[k], lane, family)
        block.spans[k, lane, BEGIN] = at
        block.spans[k, lane, END] = at + count
        at += padded(count)
        if count > 1:
            remain += 1
            last_site = k
        summed |= (item(entries, (galaxy, k, METHOD)) == NODE_BY_NODE) << k

    if is_few and remain == 2:
        summed = 1 << last_site  # that leaves one site or one Gaussian limit, and either is exact
    block.masks[lane, WAITING] = 0 if is_few and not gaussian else measured
    block.masks[lane, GAUSSIAN] = gaussian
    block.masks[lane, SUMMED] = summed
    return at


@inline
def _start_sum(problem: _Problem, priors: Array, block: Block, galaxy: int) -> None:
    """Find the log of the factors outside the integral, for each of a galaxy's zero patterns."""
    lane = galaxy % WIDTH
    block.totals[lane, ERROR] = 0.0
    for c in range(len(priors)):
        zero = item(block.zeros, (c,))
        base = item(priors, (c, 0, lane))
        for k in range(problem.entries.shape[1]):
            base += item(problem.entries, (galaxy, k, LOG_AT_ZERO if zero >> k & 1 else LOG_SCALE))
        block.bases[c, lane] = base


@pasted
def _sum_few(
    block: Block, scratch: tuple[Array, ...], variables: Array, galaxy: int, gradient: bool
) -> None:
    """Sum a galaxy of at most three entries. `variables` is space for their indices."""
    work, state, tops, correlation, by_correlation = scratch[:5]
    lane = galaxy % WIDTH
    for unused in range(ABSENT):
        state[unused, BEGIN] = state[unused, END] = 0
    count = 0
    for k in range(len(block.spans)):
        begin = item(block.spans, (k, lane, BEGIN))
        end = item(block.spans, (k, lane, END))
        if begin == end:
            continue
        variables[count] = k
        state[count, BEGIN] = begin
        state[count, END] = end
        top = spread(-math.inf)
        for j in range(begin, end, WIDTH):
            top = maximum(top, load(work, (LOG_WEIGHT, j)))
        tops[count] = largest(top)
        for other in range(count):
            r = item(block.correlations, (pair_of(k, item(variables, (other,))), galaxy))
            correlation[count, other] = correlation[other, count] = r
        count += 1
    for k in range(ABSENT + 1):
        for other in range(ABSENT + 1):
            by_correlation[k, other] = 0.0

    logp = -math.inf
    for c in range(len(block.zeros)):
        active = ZERO
        for k in range(ABSENT):
            active |= (~item(block.zeros, (c,)) >> item(variables, (k,)) & (k < count)) << k
        base = item(block.bases, (c, lane))
        if active:
            block.patterns[c, lane], logp = add_pattern(scratch, active, base, logp, gradient)
        else:
            block.patterns[c, lane], logp = add_point_mass(scratch, base, logp, gradient)
    block.totals[lane, LOGP] = logp
    for k in range(count if gradient else 0):
        for other in range(k):
            pair = pair_of(item(variables, (k,)), item(variables, (other,)))
            block.by_correlation[pair, galaxy] = by_correlation[k, other] + by_correlation[other, k]


@inline
def _finish(problem: _Problem, parameters: _Parameters, block: Block, galaxy: int) -> None:
    """Write the results of a galaxy that has been summed."""
    _, theta, entries, _, out, posterior, families, mode, effort, _, _ = problem
    work = block.work
    d = entries.shape[1]
    lane = galaxy % WIDTH
    logp = item(block.totals, (lane, LOGP))
    out[-1, galaxy] = logp
    if effort and logp > -math.inf:
        out[0, galaxy] = item(block.totals, (lane, ERROR))
    if not (mode >= GRADIENT and logp > -math.inf):
        return

    for k in range(d):
        begin = item(block.spans, (k, lane, BEGIN))
        end = item(block.spans, (k, lane, END))
        shift = int(item(entries, (galaxy, k, START))) - begin
        if item(block.masks, (lane, GAUSSIAN)) >> k & 1:
            by_score = item(block.gaussians, (k, lane, BY_MEASURED_SCORE))
            by_ln_shape = 0.5 * by_score * item(block.gaussians, (k, lane, MEASURED_SCORE))
            by_ln_shape += item(block.gaussians, (k, lane, BY_LN_NOISE))
            a = item(parameters.constants, (k, 0, SHAPE, lane))
            out[LG_PEAK * d + k, galaxy] = -LN10 * by_score * math.sqrt(a)
            out[LG_SHAPE * d + k, galaxy] = LN10 * by_ln_shape
        elif families == GIVEN_SCORES:
            for j in range(begin, end):
                posterior[0, shift + j] = work[PROBABILITY, j]
                posterior[1, shift + j] = work[PULL, j]
        elif begin < end:
            marginal_gradient(out, theta, galaxy, k, d, work, begin, end)
            for j in range(begin, end if mode == NODE_POSTERIOR else 0):
                posterior[0, shift + j] = work[PROBABILITY, j]
                posterior[1, shift + j] = work[WEIGHT_SLOPE + 4, j] + work[FRACTION, j]
    logits = len(theta) - len(block.zeros)
    for c in range(1, len(block.zeros)):
        term = item(block.patterns, (c, lane))
        share = math.exp(term - logp) if term > -math.inf else 0.0
        out[logits + c, galaxy] = share - item(parameters.priors, (c, 1, lane))


@inline
def _run(
    problem: _Problem,
    parameters: _Parameters,
    block: Block,
    queue: Queue,
    scratch: tuple[Array, ...],
    variables: Array,
    space: tuple[Array, ...],
) -> None:
    theta = problem.theta
    valid, constants, priors, inverse, sums = parameters
    galaxies, d, _ = problem.entries.shape
    gradient = problem.mode >= GRADIENT
    is_scored = problem.families == GIVEN_SCORES
    for first in range(0, galaxies, WIDTH):
        store(valid, (0,), _in_range(theta, first, d) * invert_correlations(inverse, theta, first))
        for k in range(0 if is_scored else d):
            prepare(constants[k], theta, k, d, first, family_of(problem.families, k))
        _pattern_priors(priors, theta, len(theta) - len(problem.zeros), first)
        for lane in range(WIDTH):
            block.masks[lane, WAITING] = 0
            block.totals[lane, LOGP] = -math.inf

        block_end = min(first + WIDTH, galaxies)
        lone.clear(sums)
        lone_lanes = 0
        for galaxy in range(first, block_end):
            if item(valid, (galaxy - first,)):
                _start_sum(problem, priors, block, galaxy)
                if _take_lone(problem, parameters, space, galaxy):
                    assign(valid, (galaxy - first,), 0.0)  # so that the other sums pass it over
                    lone_lanes += 1
        finished = first
        at = ZERO + _FIRST_NODE
        waiting = 0
        for group in range(first if lone_lanes < WIDTH else block_end, block_end, _TOGETHER):
            group_end = min(group + _TOGETHER, block_end)
            begin = at
            for galaxy in range(group, group_end):
                if item(valid, (galaxy - first,)):
                    at = _take_entries(problem, parameters, block, space, galaxy, at)
            if not is_scored:
                score_nodes(block.work, begin, at, gradient)
            for galaxy in range(group, group_end):
                if item(valid, (galaxy - first,)):
                    waiting |= item(block.masks, (galaxy - first, WAITING))
                    if not item(block.masks, (galaxy - first, WAITING)):
                        _sum_few(block, scratch, variables, galaxy, gradient)
            if waiting:
                if group_end < block_end:
                    continue
                call_at(problem.batches_at, (block, queue, first, problem.mode, problem.effort))
            for galaxy in range(finished, group_end):
                _finish(problem, parameters, block, galaxy)
            finished = group_end
            at = ZERO + _FIRST_NODE
        if lone_lanes:
            patterns = (block.zeros, block.bases, priors)
            lone.finish(sums, constants, patterns, theta, problem.out, first, gradient)


@numba.njit(**INLINE_OPTIONS | {"forceinline": False, "_nrt": True})
def _one_population(problem: _Problem) -> None:
    """Make the scratch space, and run the loop for a population with no quiescent part."""
    galaxies, d, _ = problem.entries.shape
    patterns = len(problem.zeros) + 1
    longest = ZERO + 1
    for galaxy in range(galaxies):
        for k in range(d):
            longest = max(longest, int(item(problem.entries, (galaxy, k, LENGTH))))
    room = padded(longest) + WIDTH
    work = aligned(WORK_ROWS, _WORK_WIDTH)  # fixed strides are faster
    for row in range(WORK_ROWS):
        store(work, (row, 0), spread(0.0))
    block = new_block(problem.zeros, d, work, problem.theta, problem.out)
    parameters = _Parameters(
        aligned(WIDTH),
        aligned(d, 2, CONSTANTS, WIDTH),
        aligned(patterns, 2, WIDTH),
        aligned(d, d, WIDTH),
        zeroed(lone.ROWS, WIDTH),
    )
    state = integers(ABSENT + 1, 4)
    state[ABSENT, KEPT] = 1
    scratch = (
        work,
        state,
        zeroed(ABSENT + 1),
        zeroed(ABSENT + 1, ABSENT + 1),
        zeroed(ABSENT + 1, ABSENT + 1),
        aligned(3, SLOT_ROWS, MAX_NODES + BLOCK + WIDTH),
        aligned(3, room, room),
    )
    space = (
        aligned(NODE_ROWS, room),
        aligned(LANDMARK_ROWS, WIDTH * (FITTED_FEATURES + 1)),
        aligned(FITTED_FEATURES, 3),
        aligned(DESCRIPTION),
    )
    variables = integers(ABSENT)
    _run(problem, parameters, block, new_queue(d, longest), scratch, variables, space)


@cache
def compiled() -> Any:
    """Return the kernel as a numba C function, compiling it on the first use on a machine."""
    sources = source_hash()

    def entry(
        galaxies: int,
        d: int,
        patterns: int,
        node_count: int,
        families: int,
        has_quiescent: int,
        mode: int,
        effort: int,
        batches_at: int,
        moving_at: int,
        zeros_at: Any,
        theta_at: Any,
        entries_at: Any,
        nodes_at: Any,
        out_at: Any,
        posterior_at: Any,
    ) -> None:
        _ = sources  # so that numba's cache sees a change in any of them
        common_rows = MARGINAL * d + d * (d - 1) // 2
        main_rows = common_rows + patterns
        rows = main_rows + (2 * d + 1 if has_quiescent else 0)
        width = padded(galaxies)
        zeros = numba.carray(zeros_at, (patterns,), np.int64)
        theta = numba.carray(theta_at, (rows, width), np.float64)
        entries = numba.carray(entries_at, (galaxies, d, ENTRY_COLUMNS), np.float64)
        nodes = numba.carray(nodes_at, (NODE_ROWS, node_count), np.float64)
        out = numba.carray(out_at, (rows + 1, width), np.float64)
        posterior = numba.carray(posterior_at, (2, node_count), np.float64)
        main_theta = theta[:main_rows]
        main_out = zeroed(main_rows + 1, width) if has_quiescent else out
        settings = (mode, effort, batches_at, moving_at)
        _one_population(
            _Problem(zeros, main_theta, entries, nodes, main_out, posterior, families, *settings)
        )
        if not has_quiescent:
            return

        low_theta = zeroed(common_rows, width)
        low_out = zeroed(common_rows + 1, width)
        low_posterior = zeroed(2, node_count if mode == NODE_POSTERIOR else 0)
        quiescent.fill_parameters(low_theta, theta, d)
        families = all_of_family(LOGNORMAL_FAMILY, d)
        _one_population(
            _Problem(
                zeros[:0], low_theta, entries, nodes, low_out, low_posterior, families, *settings
            )
        )

        for galaxy in range(galaxies):
            logit = theta[-1, galaxy]
            share = quiescent.join(out, main_out, low_out, logit, galaxy, d)
            if mode == NODE_POSTERIOR:
                quiescent.join_posteriors(posterior, low_posterior, entries[galaxy], share)
        for first in range(0, width, WIDTH):
            valid = _in_range(main_theta, first, d) * _in_range(low_theta, first, d)
            valid = _between(valid, load(theta, (rows - 1, first)), -1e300, 1e300)
            store(out, (rows, first), where(valid > 0.0, load(out, (rows, first)), -math.inf))

    return numba.cfunc(SIGNATURE, cache=True, error_model="numpy")(entry)


def call(
    theta: Floats, entries: Floats, nodes: Floats, form: Form, families: int, mode: int, effort: int
) -> tuple[Floats, Floats]:
    """Run the kernel from Python. Return its output, and its node posterior if there is one."""
    blocks = [(theta[None], len(theta))]
    [out], posterior = call_at_draws(blocks, entries, nodes, form, families, mode, effort)
    return out, posterior


def call_at_draws(
    blocks: Sequence[tuple[Floats, int]],
    entries: Floats,
    nodes: Floats,
    form: Form,
    families: int,
    mode: int,
    effort: int = 0,
) -> tuple[Floats, Floats]:
    """Do what `call` does for several draws. With no derivatives, the output has only its last row.

    Each of the `blocks` is an array that broadcasts to a (draw, row, galaxy) part of `theta`, with
    that part's number of rows. The output has the same axes. The draws are shared among the cores,
    and so are a large catalogue's galaxies, in pieces that do not depend on the number of cores.
    """
    n, d, _ = entries.shape
    draws = max(len(block) for block, _ in blocks)
    rows = sum(height for _, height in blocks)
    wanted = slice(None) if mode >= GRADIENT or effort else slice(rows, None)
    results = np.empty((draws, len(range(rows + 1)[wanted]), n))
    has_posterior = mode == NODE_POSTERIOR or families == GIVEN_SCORES
    posterior = np.zeros((2, nodes.shape[1] if has_posterior else 0))
    zeros = np.array(form.zeros, np.int64)
    entries = np.ascontiguousarray(entries)
    nodes = np.ascontiguousarray(nodes)
    kernel = compiled().ctypes
    batches_at = batches.compiled().address if batches.is_needed(form, entries) else 0
    parts = (batches_at, moving.compiled().address)
    settings = (len(zeros), nodes.shape[1], families, form.quiescent, mode, effort, *parts)

    def run(job: tuple[slice, slice]) -> None:
        some, galaxies = job
        own = entries[galaxies]
        count = len(own)
        theta = np.zeros((len(results[some]), rows, padded(count)))
        row = 0
        for block, height in blocks:
            part = block[some] if len(block) > 1 else block
            part = part[..., galaxies] if part.shape[2] > 1 else part
            theta[:, row : row + height, :count] = part
            row += height
        out = np.zeros((len(theta), rows + 1, padded(count)))
        at = [array.ctypes.data for array in (zeros, theta, own, nodes, out, posterior)]
        for _ in theta:
            kernel(count, d, *settings, *at)
            at[1] += theta.strides[0]
            at[4] += out.strides[0]
        results[some, :, galaxies] = out[:, wanted, :count]

    # A posterior over the nodes takes as much space for a piece as for the whole.
    most = max(n, 1) if has_posterior else _PIECE
    together = max(min(4 * _PIECE // max(n, 1), draws // (2 * cores())), 1)
    on_all_cores(run, product(_slices(draws, together), _slices(n, most)))
    return results, posterior


def _slices(count: int, length: int) -> list[slice]:
    """Cut a range into parts of this length."""
    return [slice(first, first + length) for first in range(0, count, length)]
