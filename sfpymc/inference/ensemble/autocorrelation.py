"""How many steps a walker takes to forget where it was."""

import numpy as np
from emcee.autocorr import auto_window
from scipy import fft

from sfpymc._types import Floats

_MOST_STEPS = 4096  # a longer chain is thinned, which can only lengthen the estimate
_BLOCK = 2_000_000  # values in memory at a time


def autocorrelation_times(chain: Floats) -> Floats:
    """Return the integrated time, in steps, of each column of a (step, walker, column) chain.

    This is emcee's estimate with Sokal's window, but about the mean of all walkers and not each
    one's own, so that walkers which are stuck or stay apart lengthen it. It is infinite where
    nothing moves. The chain may be a file's memory map of any size.
    """
    steps, walkers, columns = chain.shape
    if steps < 4:
        return np.full(columns, np.inf)
    stride = -(-steps // _MOST_STEPS)
    chain = chain[::stride]
    mean, length = chain.mean(axis=(0, 1)), len(chain)
    padded, group = fft.next_fast_len(2 * length, real=True), 1 + _BLOCK // (length * columns)
    power = np.zeros((padded // 2 + 1, columns))
    for first in range(0, walkers, group):
        spectrum = fft.rfft(chain[:, first : first + group] - mean, padded, axis=0)
        power += (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
    times = np.full(columns, np.inf)
    for k, covariance in enumerate(fft.irfft(power, padded, axis=0)[:length].T):
        if covariance[0] > 0:
            sums = 2 * np.cumsum(covariance) / covariance[0] - 1
            # With no window that fits, emcee returns 0: take the whole chain instead.
            times[k] = stride * max(sums[auto_window(sums, 5) or -1], 1.0)
    return times
