"""The likelihood kernel: the loop over galaxies, behind one C entry point.

The kernel is compiled once and called by address, from Python and from PyTensor's compiled graphs
alike. Graphs therefore compile quickly, and none can hold a stale copy of it.

Its parameters come as a matrix `theta` with one column a galaxy. For d variables the rows are d
each of lg peak, lg shape, outlier shape, outlier mean and outlier fraction; the correlations 01,
02, 12, as far as there are any; and a logit for each zero pattern. The output has the derivatives
in the same rows, and the log-likelihood in one more.
"""

import hashlib
import math
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types

from sfpymc.likelihood.copula import SLOT_ROWS
from sfpymc.likelihood.galaxy import (
    ABSENT,
    COUNT,
    KEPT,
    add_pattern,
    add_point_mass,
    marginal_gradient,
)
from sfpymc.likelihood.lanes import WIDTH, Array, inline, item, load, maximum, spread, store
from sfpymc.likelihood.scores import (
    CONSTANTS,
    MARGINAL,
    PROBABILITY,
    SHARE,
    WEIGHT_SLOPE,
    WORK_ROWS,
    prepare,
    score_nodes,
)
from sfpymc.likelihood.special import exp, log

MAX_VARIABLES = 3
MAX_NODES = 512  # for one entry
VALUE, GRADIENT, NODE_POSTERIOR = range(3)  # what to compute; each includes those before it

# The last axis of a rule's `entries[galaxy, variable]`.
START, LENGTH, LOG_SCALE, LOG_AT_ZERO = range(4)

# sizes, then the addresses of: zero patterns, theta, entries, nodes, output, node posterior.
SIGNATURE = types.void(*[types.intp] * 7, *[types.voidptr] * 6)


@inline
def _is_valid(theta: Array, column: int, d: int, correlation: Array) -> bool:
    """Check one galaxy's parameters, and copy its correlations. NaN fails every comparison."""
    valid = True
    row = MARGINAL * d
    for k in range(d):
        valid &= abs(item(theta, (k, column))) < 150.0 and abs(item(theta, (d + k, column))) <= 6.0
        valid &= 1e-6 <= item(theta, (2 * d + k, column)) <= 1e6
        valid &= 1e-30 <= item(theta, (3 * d + k, column)) <= 1e30
        valid &= 0.0 <= item(theta, (4 * d + k, column)) < 1.0
        for other in range(k):
            r = correlation[k, other] = correlation[other, k] = item(theta, (row, column))
            valid &= abs(r) < 1.0
            row += 1
    for logit in range(row, len(theta)):
        valid &= item(theta, (logit, column)) < 1e300
    r01, r02, r12 = correlation[0, 1], correlation[0, 2], correlation[1, 2]
    return valid and 1.0 - r01 * r01 - r02 * r02 - r12 * r12 + 2.0 * r01 * r02 * r12 > 1e-14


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
    columns: int,
    lognormal: int,
    mode: int,
    scratch: tuple[Array, ...],
    block: tuple[Array, ...],
) -> None:
    zeros, theta, entries, nodes, out, posterior = problem
    work, state, tops, correlation, by_correlation = scratch[:5]
    constants, priors, terms = block
    d, gradient = entries.shape[1], mode >= GRADIENT
    logits = len(theta) - len(zeros)
    galaxy = -1
    for column in range(columns):
        galaxy = galaxy + 1 if galaxy + 1 < len(entries) else 0
        lane = column % WIDTH
        if lane == 0:
            for k in range(d):
                prepare(constants[k], theta, k, d, column, lognormal >> k & 1 == 1)
            _pattern_priors(priors, theta, logits, column)
        if not _is_valid(theta, column, d, correlation):
            out[-1, column] = -math.inf
            continue

        measured = 0
        for k in range(d):
            count = state[k, COUNT] = int(item(entries, (galaxy, k, LENGTH)))
            if count:
                measured |= 1 << k
                start = int(item(entries, (galaxy, k, START)))
                family = lognormal >> k & 1 == 1
                tops[k] = score_nodes(
                    work[k], nodes, start, count, constants[k], lane, family, gradient
                )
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
        out[-1, column] = logp
        if not (gradient and logp > -math.inf):
            continue

        row = MARGINAL * d
        for k in range(d):
            if state[k, COUNT]:
                marginal_gradient(out, theta, column, k, d, work[k], state[k, COUNT])
            for other in range(k):
                out[row, column] = by_correlation[k, other] + by_correlation[other, k]
                row += 1
        for c in range(1, len(priors)):
            out[logits + c - 1, column] = math.exp(terms[c] - logp) - item(priors, (c, 1, lane))
        if mode == NODE_POSTERIOR:
            for k in range(d):
                start, f = int(entries[galaxy, k, START]), constants[k, 1, SHARE, lane]
                for j in range(state[k, COUNT]):
                    posterior[0, start + j] = work[k, PROBABILITY, j]
                    posterior[1, start + j] = work[k, WEIGHT_SLOPE + MARGINAL - 1, j] + f


def source_hash() -> str:
    """A hash of the compiled code's sources, for a cached function to hold in its closure.

    numba's cache watches only the file of the function itself, but it keys on closures too.
    """
    names = ("lanes", "special", "scores", "copula", "galaxy", "kernel")
    files = (Path(__file__).with_name(f"{name}.py") for name in names)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def compiled() -> Any:
    """Return the kernel as a numba C function, compiling it on the first use on a machine."""
    sources = source_hash()

    def entry(
        columns: int,
        galaxies: int,
        d: int,
        patterns: int,
        node_count: int,
        lognormal: int,
        mode: int,
        zeros_at: Any,
        theta_at: Any,
        entries_at: Any,
        nodes_at: Any,
        out_at: Any,
        posterior_at: Any,
    ) -> None:
        _ = sources
        rows, width = MARGINAL * d + d * (d - 1) // 2 + patterns, padded(columns)
        entries = numba.carray(entries_at, (galaxies, d, 4), np.float64)
        problem = (
            numba.carray(zeros_at, (patterns,), np.int64),
            numba.carray(theta_at, (rows, width), np.float64),
            entries,
            numba.carray(nodes_at, (3, node_count), np.float64),
            numba.carray(out_at, (rows + 1, width), np.float64),
            numba.carray(posterior_at, (2, node_count), np.float64),
        )
        longest = 1
        for galaxy in range(galaxies):
            for k in range(d):
                longest = max(longest, int(entries[galaxy, k, LENGTH]))
        room = padded(longest) + WIDTH
        state = np.zeros((ABSENT + 1, 3), np.int64)
        state[ABSENT, KEPT] = 1
        work = np.empty((ABSENT + 1, WORK_ROWS, MAX_NODES + WIDTH))  # fixed strides are faster
        work[:, :, :room] = 0.0
        scratch = (
            work,
            state,
            np.zeros(ABSENT),
            np.zeros((ABSENT + 1, ABSENT + 1)),
            np.zeros((ABSENT + 1, ABSENT + 1)),
            np.empty((3, SLOT_ROWS, MAX_NODES + WIDTH)),
            np.empty((3, room, room)),
        )
        block = (
            np.zeros((d, 2, CONSTANTS, WIDTH)),
            np.zeros((patterns + 1, 2, WIDTH)),
            np.zeros(patterns + 1),
        )
        _run(problem, columns, lognormal, mode, scratch, block)

    return numba.cfunc(SIGNATURE, cache=True, error_model="numpy")(entry)


@numba.extending.register_jitable
def padded(count: Any) -> Any:
    """Round `count` up to a whole number of `Lanes`."""
    return (count + WIDTH - 1) // WIDTH * WIDTH
