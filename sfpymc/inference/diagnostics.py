"""Whether chains can be trusted: R-hat, the effective sample size and the autocorrelation time."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from emcee.autocorr import auto_window
from scipy import fft
from scipy.special import ndtri
from scipy.stats import rankdata

from sfpymc._types import Floats, Ints

MAX_RHAT = 1.01
MIN_ESS = 400
MIN_TIMES = 50  # the autocorrelation times that an ensemble must span after its burn-in
MIN_DRAWS = 4  # a shorter chain has no diagnostics
INTERRUPTED = "Sampling was interrupted."

_MOST_STEPS = 4096  # a longer chain is thinned, which can only lengthen its autocorrelation time
_BLOCK = 2_000_000  # values in memory at a time


class Mixing(NamedTuple):
    """How well independent chains agree.

    Attributes
    ----------
    rhat : float
        The largest rank-normalised R-hat.
    rhat_at : str
        The variable that has it.
    ess : float
        The smallest bulk effective sample size.
    ess_at : str
        The variable that has it.
    """

    rhat: float
    rhat_at: str
    ess: float
    ess_at: str

    @classmethod
    def of(cls, draws: Mapping[str, Floats]) -> "Mixing":
        """Diagnose each variable's (chain, draw, ...) array, leaving out constant elements."""
        names, table = _varying(draws)
        if table.shape[1] < MIN_DRAWS or not names:
            return cls(np.inf, "every parameter", 0.0, "every parameter")
        rhat = np.nan_to_num(array_stats.rhat(table, chain_axis=0, draw_axis=1), nan=np.inf)
        ess = np.nan_to_num(array_stats.ess(table, chain_axis=0, draw_axis=1), nan=0.0)
        return cls(float(rhat.max()), names[rhat.argmax()], float(ess.min()), names[ess.argmin()])

    @property
    def shortfall(self) -> float:
        """About how many times as long the chains must be to pass both tests."""
        return max(MIN_ESS / max(self.ess, 1.0), (self.rhat - 1) / (MAX_RHAT - 1))

    def problems(self) -> list[str]:
        """Return a sentence for each test that fails."""
        found = []
        if self.rhat > MAX_RHAT:
            found.append(f"R-hat is {self.rhat:.3f} for {self.rhat_at}, above {MAX_RHAT}.")
        if self.ess < MIN_ESS:
            found.append(f"The bulk ESS is {self.ess:.0f} for {self.ess_at}, below {MIN_ESS}.")
        return found


def _varying(draws: Mapping[str, Floats]) -> tuple[list[str], Floats]:
    """Return the (chain, draw, element) table of what varies, and each element's variable."""
    names = []
    columns = []
    for name, values in draws.items():
        elements = values.reshape(*values.shape[:2], -1)
        varying = elements[..., np.ptp(elements, axis=(0, 1)) != 0]
        names += [name] * varying.shape[-1]
        columns.append(varying)
    return names, np.concatenate(columns, axis=-1)


def clustered_ess(draws: Mapping[str, Floats], clusters: Ints) -> float:
    """Return the smallest effective sample size, if only different clusters are independent.

    `clusters` numbers each (chain, draw). As for the bulk ESS, the draws count by their ranks.
    """
    table = _varying(draws)[1].reshape(clusters.size, -1)
    scores = ndtri(rankdata(table, axis=0) / (clusters.size + 1))
    scores -= scores.mean(axis=0)
    sums = np.zeros((clusters.max() + 1, table.shape[1]))
    np.add.at(sums, clusters.ravel(), scores)
    return clusters.size * float(np.min((scores**2).sum(axis=0) / (sums**2).sum(axis=0), initial=1))


def autocorrelation_times(chain: Floats) -> Floats:
    """Return the integrated autocorrelation time of each coordinate of an ensemble.

    This is emcee's estimate with Sokal's window, but about the mean of all walkers and not each
    one's own. Walkers that are stuck, or that stay apart, therefore lengthen it.

    Parameters
    ----------
    chain : ndarray of shape (step, walker, coordinate)
        The positions. They may be the memory map of a file of any size.

    Returns
    -------
    ndarray of shape (coordinate,)
        The times, in steps. A coordinate that never moves has an infinite time.
    """
    steps, walkers, coordinates = chain.shape
    times = np.full(coordinates, np.inf)
    if steps < MIN_DRAWS:
        return times
    stride = math.ceil(steps / _MOST_STEPS)
    chain = chain[::stride]
    length = len(chain)
    mean = chain.mean(axis=(0, 1))
    padded = fft.next_fast_len(2 * length, real=True)
    group = 1 + _BLOCK // (length * coordinates)
    power = np.zeros((padded // 2 + 1, coordinates))
    for first in range(0, walkers, group):
        spectrum = fft.rfft(chain[:, first : first + group] - mean, padded, axis=0)
        power += (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
    for k, covariance in enumerate(fft.irfft(power, padded, axis=0)[:length].T):
        if covariance[0] > 0:
            sums = 2 * np.cumsum(covariance) / covariance[0] - 1
            # With no window that fits, emcee returns 0: take the whole chain instead.
            times[k] = stride * max(sums[auto_window(sums, 5) or -1], 1.0)
    return times
