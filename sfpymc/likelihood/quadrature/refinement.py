"""The loop that gives each galaxy finer rules until its integral is accurate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sfpymc._types import Bools, Floats, Ints


class Trial(NamedTuple):
    """What one rule gives for some galaxies."""

    logp: Floats  # (..., galaxy)
    tolerance: Floats | float  # how close it must come to the value that it is compared with
    is_finest: Bools | bool = False  # whether there is no finer rule to try


class Refined(NamedTuple):
    """Each galaxy's best (..., galaxy) log-likelihood, and whether it met its tolerance."""

    logp: Floats
    settled: Bools


def refine(
    attempt: Callable[[int, Ints], Trial],
    logp: Floats,
    *,
    levels: int,
    rows: Ints | None = None,
    is_exact: bool = False,
) -> Refined:
    """Try finer and finer rules, each on the galaxies that the rule before did not settle.

    Parameters
    ----------
    attempt
        Called with the level of refinement, from 0, and the rows that still need it.
    logp
        The (..., galaxy) values that the first trial is compared with.
    levels
        The most trials for any galaxy.
    rows
        The galaxies to refine, by default all.
    is_exact
        Whether `logp` is the exact integral, so that every trial is compared with it.
        Otherwise each trial is compared with the one before.
    """
    logp = logp.copy()
    settled = np.ones(logp.shape[-1], bool)
    rows = np.arange(len(settled)) if rows is None else rows
    for level in range(levels):
        if not rows.size:
            break
        trial = attempt(level, rows)
        before = logp[..., rows]
        both_impossible = np.isneginf(trial.logp) & np.isneginf(before)
        change = np.subtract(trial.logp, before, out=np.zeros_like(before), where=~both_impossible)
        settled[rows] = np.atleast_2d(abs(change) <= trial.tolerance).all(axis=0)
        if not is_exact:
            logp[..., rows] = trial.logp
        rows = rows[~(settled[rows] | trial.is_finest)]
    return Refined(logp, settled)
