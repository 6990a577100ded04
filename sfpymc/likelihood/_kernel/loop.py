"""The loop over galaxies, behind one C entry point.

The kernel is compiled once and called by address, from Python and from PyTensor's compiled graphs
alike. Graphs therefore compile quickly, and none can hold a stale copy of it.
"""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from sfpymc.catalog.sizes import MAX_VARIABLES
from sfpymc.likelihood._kernel import quiescent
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
from sfpymc.likelihood._kernel.lanes import (
    INLINE_OPTIONS,
    WIDTH,
    Array,
    inline,
    item,
    largest,
    load,
    maximum,
    padded,
    spread,
    store,
)
from sfpymc.likelihood._kernel.layout import (
    DESCRIPTION,
    ENTRY_COLUMNS,
    LENGTH,
    LG_PEAK,
    LG_SHAPE,
    LOG_AT_ZERO,
    LOG_SCALE,
    MARGINAL,
    MAX_NODES,
    MOVES,
    NODE_ROWS,
    OUTLIER_FRACTION,
    OUTLIER_MEAN,
    OUTLIER_SHAPE,
    QUIESCENT_FAMILY,
    START,
    all_of_family,
    correlations,
    determinant,
    family_of,
)
from sfpymc.likelihood._kernel.placing import FITTED_FEATURES, follow
from sfpymc.likelihood._kernel.scores import (
    CONSTANTS,
    FRACTION,
    LOG_WEIGHT,
    PROBABILITY,
    WEIGHT_SLOPE,
    WORK_ROWS,
    component_parts,
    prepare,
    score_nodes,
)
from sfpymc.likelihood._kernel.special import exp, log

VALUE, GRADIENT, NODE_POSTERIOR = range(3)  # what to compute; each includes those before it

_TOGETHER = 4  # galaxies whose nodes are scored in one go: as many as the fastest cache holds
_FIRST_NODE = WIDTH  # in the work table; the node before stands in for absent variables
_WORK_WIDTH = _TOGETHER * MAX_VARIABLES * MAX_NODES + 5 * WIDTH

# Seven sizes and settings, then the addresses of: zero patterns, theta, entries, nodes, output,
# node posterior.
SIGNATURE = types.void(*[types.intp] * 7, *[types.voidptr] * 6)


@inline
def _is_valid(theta: Array, column: int, d: int) -> bool:
    """Whether one galaxy's parameters are in range. NaN fails every comparison."""
    valid = True
    for k in range(d):
        valid &= abs(item(theta, (LG_PEAK * d + k, column))) < 150.0
        valid &= abs(item(theta, (LG_SHAPE * d + k, column))) <= 6.0
        valid &= 1e-6 <= item(theta, (OUTLIER_SHAPE * d + k, column)) <= 1e6
        valid &= 1e-30 <= item(theta, (OUTLIER_MEAN * d + k, column)) <= 1e30
        valid &= 0.0 <= item(theta, (OUTLIER_FRACTION * d + k, column)) < 1.0
    for logit in range(MARGINAL * d + d * (d - 1) // 2, len(theta)):
        valid &= item(theta, (logit, column)) < 1e300
    r01, r02, r12 = correlations(theta, column, d)
    return valid and abs(r01) < 1.0 and determinant(r01, r02, r12) > 1e-14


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
def _run(
    problem: tuple[Array, ...],
    families: int,
    mode: int,
    scratch: tuple[Array, ...],
    block: tuple[Array, ...],
) -> None:
    zeros, theta, entries, nodes, out, posterior = problem
    work, state, tops, correlation, by_correlation = scratch[:5]
    constants, priors, terms, valid, moved, features, description = block
    galaxies, d, _ = entries.shape
    gradient = mode >= GRADIENT
    logits = len(theta) - len(zeros)
    at = 0
    for galaxy in range(galaxies):
        lane = galaxy % WIDTH
        if lane == 0:
            for k in range(d):
                prepare(constants[k], theta, k, d, galaxy, family_of(families, k))
            _pattern_priors(priors, theta, logits, galaxy)
        if lane % _TOGETHER == 0:  # score the nodes of the next few galaxies
            at = _FIRST_NODE
            for ahead in range(min(_TOGETHER, galaxies - galaxy)):
                row = galaxy + ahead
                valid[ahead] = _is_valid(theta, row, d)
                for k in range(d if valid[ahead] else 0):
                    start = int(item(entries, (row, k, START)))
                    count = int(item(entries, (row, k, LENGTH)))
                    family = family_of(families, k)
                    source = nodes
                    if item(entries, (row, k, MOVES)):
                        for i in range(DESCRIPTION):
                            description[i] = nodes[i // WIDTH, start + i % WIDTH]
                        follow(moved, count, features, description, theta, row, k, d, family)
                        source = moved
                        start = 0
                    component_parts(
                        work, at, source, start, count, constants[k], lane + ahead, family
                    )
                    at += padded(count)
            score_nodes(work, _FIRST_NODE, at, gradient)
            at = _FIRST_NODE
        if not valid[lane % _TOGETHER]:
            out[-1, galaxy] = -math.inf
            continue

        measured = 0
        row = MARGINAL * d
        for k in range(d):
            count = int(item(entries, (galaxy, k, LENGTH)))
            state[k, BEGIN] = at
            state[k, END] = at + count
            top = spread(-math.inf)
            for j in range(at, at + count, WIDTH):
                top = maximum(top, load(work, (LOG_WEIGHT, j)))
            tops[k] = largest(top)
            measured |= (count > 0) << k
            at += padded(count)
            for other in range(k):
                correlation[k, other] = correlation[other, k] = item(theta, (row, galaxy))
                row += 1
        for k in range(ABSENT + 1):
            for other in range(ABSENT + 1):
                by_correlation[k, other] = 0.0

        logp = -math.inf
        for c in range(len(priors)):
            zero = zeros[c - 1] if c else 0
            base = item(priors, (c, 0, lane))
            for k in range(d):
                base += item(entries, (galaxy, k, LOG_AT_ZERO if zero >> k & 1 else LOG_SCALE))
            if measured & ~zero:
                terms[c], logp = add_pattern(scratch, measured & ~zero, base, logp, gradient)
            else:
                terms[c], logp = add_point_mass(scratch, base, logp, gradient)
        out[-1, galaxy] = logp
        if not (gradient and logp > -math.inf):
            continue

        row = MARGINAL * d
        for k in range(d):
            if measured >> k & 1:
                marginal_gradient(out, theta, galaxy, k, d, work, state[k, BEGIN], state[k, END])
            for other in range(k):
                out[row, galaxy] = by_correlation[k, other] + by_correlation[other, k]
                row += 1
        for c in range(1, len(priors)):
            out[logits + c - 1, galaxy] = math.exp(terms[c] - logp) - item(priors, (c, 1, lane))
        if mode == NODE_POSTERIOR:
            for k in range(d):
                shift = int(entries[galaxy, k, START]) - state[k, BEGIN]
                for j in range(state[k, BEGIN], state[k, END]):
                    posterior[0, shift + j] = work[PROBABILITY, j]
                    posterior[1, shift + j] = work[WEIGHT_SLOPE + 4, j] + work[FRACTION, j]


@numba.njit(**INLINE_OPTIONS | {"forceinline": False, "_nrt": True})
def _one_population(problem: tuple[Array, ...], families: int, mode: int) -> None:
    """Make the scratch space, and run the loop for a population with no quiescent part."""
    zeros, _, entries = problem[:3]
    galaxies, d, _ = entries.shape
    patterns = len(zeros)
    longest = 1
    for galaxy in range(galaxies):
        for k in range(d):
            longest = max(longest, int(entries[galaxy, k, LENGTH]))
    room = padded(longest) + WIDTH
    state = np.zeros((ABSENT + 1, 4), np.int64)
    state[ABSENT, KEPT] = 1
    work = np.empty((WORK_ROWS, _WORK_WIDTH))  # fixed strides are faster
    work[:, : _FIRST_NODE + _TOGETHER * d * padded(longest) + WIDTH] = 0.0
    scratch = (
        work,
        state,
        np.zeros(ABSENT + 1),
        np.zeros((ABSENT + 1, ABSENT + 1)),
        np.zeros((ABSENT + 1, ABSENT + 1)),
        np.empty((3, SLOT_ROWS, MAX_NODES + BLOCK + WIDTH)),
        np.empty((3, room, room)),
    )
    block = (
        np.zeros((d, 2, CONSTANTS, WIDTH)),
        np.zeros((patterns + 1, 2, WIDTH)),
        np.zeros(patterns + 1),
        np.zeros(_TOGETHER, np.int64),
        np.empty((NODE_ROWS, room)),
        np.empty((FITTED_FEATURES, 3)),
        np.empty(DESCRIPTION),
    )
    _run(problem, families, mode, scratch, block)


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
        if not has_quiescent:
            _one_population((zeros, theta, entries, nodes, out, posterior), families, mode)
            return

        main_theta = theta[:main_rows]
        main_out = np.zeros((main_rows + 1, width))
        _one_population((zeros, main_theta, entries, nodes, main_out, posterior), families, mode)

        low_theta = np.zeros((common_rows, width))
        low_out = np.zeros((common_rows + 1, width))
        low_posterior = np.zeros((2, node_count if mode == NODE_POSTERIOR else 0))
        quiescent.fill_parameters(low_theta, theta, d)
        problem = (zeros[:0], low_theta, entries, nodes, low_out, low_posterior)
        _one_population(problem, all_of_family(QUIESCENT_FAMILY, d), mode)

        for galaxy in range(galaxies):
            logit = theta[-1, galaxy]
            share = quiescent.join(out, main_out, low_out, logit, galaxy, d)
            if mode == NODE_POSTERIOR:
                quiescent.join_posteriors(posterior, low_posterior, entries[galaxy], share)
            valid = _is_valid(main_theta, galaxy, d) and _is_valid(low_theta, galaxy, d)
            if not (valid and abs(logit) < 1e300):
                out[-1, galaxy] = -math.inf

    return numba.cfunc(SIGNATURE, cache=True, error_model="numpy")(entry)
