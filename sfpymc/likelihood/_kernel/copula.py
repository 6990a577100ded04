"""Compiled: the sum over all triples of nodes, weighted by the Gaussian copula.

The three variables sit in slots, shortest first. One that is missing or zero has a single node
of weight 1 and no correlation, so one, two and three variables share this code. Exponents are in
bits (base 2).
"""

import math
from typing import Any

import numpy as np

from sfpymc.likelihood._kernel.lanes import (
    WIDTH,
    ZERO,
    Array,
    Lanes,
    inline,
    item,
    largest,
    load,
    maximum,
    spread,
    store,
    total,
)
from sfpymc.likelihood._kernel.special import LN2, quick_exp2

# Rows of `slots[slot, row, node]`. In: the score z and the exponent of the node's own factor.
# Out: the sum of the terms that hold the node, and of their exponents' derivatives by its score.
Z, OWN, SUM, SLOPE = range(4)
SLOT_ROWS = 4
BLOCK = 2 * WIDTH  # slots are read in whole blocks, so they end in nodes of no weight

# Each of the three factors of a term is scaled to at most 2**_HEADROOM. If the sum exceeds
# _SAFE_SUM, no term that matters can have had a factor that underflowed.
_HEADROOM = 330.0
_SAFE_SUM = 2.0**-300

# As with ZERO, numba compiles a function only once for these.
_YES: Any = np.True_
_NO: Any = np.False_

type Triple = tuple[float, float, float]
type Counts = tuple[int, int, int]


@inline
def _fill_pair(
    out: Array, rows: Array, n: int, columns: Array, m: int, coupling: float, own: int
) -> float:
    """Tabulate one pair's factor, with the own factors of `own` of the two: columns first.

    Returns the bits taken out of it. Own exponents are at most 0 and scores ascend, so a corner
    bounds the table.
    """
    first = coupling * item(rows, (Z, 0))
    last = coupling * item(rows, (Z, n - 1))
    low = item(columns, (Z, 0))
    high = item(columns, (Z, m - 1))
    shift = max(max(first * low, first * high), max(last * low, last * high)) - _HEADROOM
    for j in range(0, m if own > 1 else m + -m % BLOCK, WIDTH):
        z = coupling * load(columns, (Z, j))
        offset = load(columns, (OWN, j)) - shift if own > 0 else spread(-shift)
        for i in range(n):
            bits = item(rows, (Z, i)) * z + offset
            store(out, (i, j), quick_exp2(bits + item(rows, (OWN, i)) if own > 1 else bits))
    return shift


@inline
def _sweep(
    slots: Array, pairs: Array, counts: Counts, a: int, couplings: Triple, gradient: bool
) -> Triple:
    """Sum over the other two slots for each node of slot `a` (0 or 1).

    Returns the total, and the sums of z_a·z_b and z_a·z_2, b being the other of slots 0 and 1.
    """
    b = 1 - a
    everything = with_b = with_last = spread(0.0)
    for i in range(counts[a]):
        z = item(slots, (a, Z, i))
        row = row_b = row_last = spread(0.0)
        for k in range(0, counts[2], BLOCK):
            # Two vectors at a time give the processor eight independent sums.
            low = low_b = high = high_b = spread(0.0)
            for j in range(counts[b]):
                link = item(pairs, (2, i, j) if a == 0 else (2, j, i))
                first = load(pairs, (b, j, k))
                second = load(pairs, (b, j, k + WIDTH))
                low += link * first
                high += link * second
                if gradient:
                    link *= item(slots, (b, Z, j))
                    low_b += link * first
                    high_b += link * second
            first = load(pairs, (a, i, k))
            second = load(pairs, (a, i, k + WIDTH))
            low = low * first
            high = high * second
            row += low + high
            if gradient:
                row_b += low_b * first + high_b * second
                row_last += low * load(slots, (2, Z, k)) + high * load(slots, (2, Z, k + WIDTH))
                _add(slots, 2, SLOPE, k, low * (couplings[1 + a] * z))
                _add(slots, 2, SLOPE, k + WIDTH, high * (couplings[1 + a] * z))
                if a == 0:
                    _add(slots, 2, SUM, k, low)
                    _add(slots, 2, SUM, k + WIDTH, high)
        everything += row
        if gradient:
            slots[a, SUM, i] = total(row)
            slots[a, SLOPE, i] = total(couplings[0] * row_b + couplings[1 + a] * row_last)
            with_b += z * row_b
            with_last += z * row_last
    return total(everything), total(with_b), total(with_last)


@inline
def _add(slots: Array, slot: int, row: int, k: int, lanes: Lanes) -> None:
    store(slots, (slot, row, k), load(slots, (slot, row, k)) + lanes)


@inline
def _clear(slots: Array, slot: int, count: int) -> None:
    for k in range(0, count + -count % BLOCK, WIDTH):
        store(slots, (slot, SUM, k), spread(0.0))
        store(slots, (slot, SLOPE, k), spread(0.0))


@inline
def _exponents(slots: Array, i: int, j: int, k: int, couplings: Triple) -> Lanes:
    z0 = item(slots, (0, Z, i))
    z1 = item(slots, (1, Z, j))
    rest = item(slots, (0, OWN, i)) + item(slots, (1, OWN, j)) + couplings[0] * z0 * z1
    tilt = couplings[1] * z0 + couplings[2] * z1
    return rest + load(slots, (2, OWN, k)) + tilt * load(slots, (2, Z, k))


@inline
def _sum_in_logs(slots: Array, counts: Counts, couplings: Triple) -> tuple[float, float, Triple]:
    """One exponential a term, for galaxies so far out that the pair factors over- or underflow."""
    top = spread(-math.inf)
    for i in range(counts[0]):
        for j in range(counts[1]):
            for k in range(0, counts[2], WIDTH):
                top = maximum(top, _exponents(slots, i, j, k, couplings))
    shift = largest(top)
    for slot in range(3):
        _clear(slots, slot, counts[slot])
    everything = m01 = m02 = m12 = 0.0
    for i in range(counts[0]):
        for j in range(counts[1]):
            z0 = item(slots, (0, Z, i))
            z1 = item(slots, (1, Z, j))
            plain = weighted = spread(0.0)
            for k in range(0, counts[2], WIDTH):
                below = maximum(shift - _exponents(slots, i, j, k, couplings), 0.0)
                terms = quick_exp2(-below)
                plain += terms
                weighted += terms * load(slots, (2, Z, k))
                _add(slots, 2, SUM, k, terms)
                _add(slots, 2, SLOPE, k, terms * (couplings[1] * z0 + couplings[2] * z1))
            part = total(plain)
            part_z = total(weighted)
            slots[0, SUM, i] += part
            slots[1, SUM, j] += part
            slots[0, SLOPE, i] += couplings[0] * z1 * part + couplings[1] * part_z
            slots[1, SLOPE, j] += couplings[0] * z0 * part + couplings[2] * part_z
            everything += part
            m01 = m01 + z0 * z1 * part
            m02 = m02 + z0 * part_z
            m12 = m12 + z1 * part_z
    return shift, everything, (m01, m02, m12)


@inline
def sum_triples(
    slots: Array, pairs: Array, counts: Counts, couplings: Triple, gradient: bool
) -> tuple[float, float, Triple]:
    """Sum 2**(own₀ + own₁ + own₂ + c₀₁z₀z₁ + c₀₂z₀z₂ + c₁₂z₁z₂) over all triples of nodes.

    The terms factorise in pairs, so K nodes a slot cost 3K² exponentials and K³ multiply-adds.

    Returns
    -------
    The natural log of a scale, and in units of it the sum and the sums of z₀z₁, z₀z₂ and z₁z₂.
    The rows SUM and SLOPE of `slots` have the same units.
    """
    shift = _fill_pair(pairs[0], slots[0], counts[0], slots[2], counts[2], couplings[1], ZERO)
    shift += _fill_pair(pairs[1], slots[1], counts[1], slots[2], counts[2], couplings[2], ZERO + 1)
    shift += _fill_pair(pairs[2], slots[0], counts[0], slots[1], counts[1], couplings[0], ZERO + 2)
    m01 = m02 = m12 = 0.0
    if gradient:
        _clear(slots, 2, counts[2])
        everything, m01, m02 = _sweep(slots, pairs, counts, ZERO, couplings, _YES)
        m12 = _sweep(slots, pairs, counts, ZERO + 1, couplings, _YES)[2]
    else:
        everything = _sweep(slots, pairs, counts, ZERO, couplings, _NO)[0]
    moments = (m01, m02, m12)
    if not everything > _SAFE_SUM:
        shift, everything, moments = _sum_in_logs(slots, counts, couplings)
    return shift * LN2, everything, moments
