"""The log posterior of many positions at once, shared out among ranks and threads.

The first rank sends the quadrature rule once, and then only positions. Each value is computed by
itself, so none depends on how the positions were shared out.
"""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from sfpymc._cores import cores
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.inference.ensemble.ranks import Communicator, launched_ranks
from sfpymc.inference.signals import stop_requested
from sfpymc.likelihood.quadrature.policy import Quadrature

_CLOSED = -1.0  # in place of a message's number of positions: the pool has no more work


def agree(found: Floats, expected: Floats) -> bool:
    """Whether log posteriors are the same, but for the rounding of different processors."""
    return np.allclose(found, expected, rtol=1e-10, atol=1e-6)


class Pool:
    """A function from (count, size) positions to their log posteriors.

    The first rank makes one with `open`, while the other ranks are in `serve`.

    Parameters
    ----------
    quadrature : Quadrature
        The model's quadrature, whose present rule the pool uses.
    communicator : Communicator
        The ranks that share the work.
    walkers : int
        The greatest number of positions in one call.
    threads : int, optional
        The threads in each rank. `Emcee` describes the default.
    """

    def __init__(
        self,
        quadrature: Quadrature,
        communicator: Communicator,
        walkers: int,
        threads: int | None = None,
    ) -> None:
        self._logp = quadrature.flat.logp()
        self._size = len(quadrature.flat.start)
        self._communicator = communicator
        self._rows = math.ceil(walkers / communicator.size)  # the most positions that a rank gets
        self._message_length = self._rows * self._size + 1  # its positions, and then their number
        self._another_rank_stops = False
        allotted = int(os.environ.get("SLURM_CPUS_PER_TASK", 1)) if launched_ranks() else cores()
        self._threads = threads or min(allotted, cores())
        self._executor = ThreadPoolExecutor(self._threads)

    @classmethod
    @contextmanager
    def open(
        cls,
        quadrature: Quadrature,
        communicator: Communicator,
        positions: Floats,
        threads: int | None,
    ) -> Iterator["Pool"]:
        """Set all ranks to work, with the present rule, for an ensemble at these positions."""
        pool = cls(quadrature, communicator, len(positions), threads)
        probe = positions[:1]
        communicator.broadcast((quadrature.state(), len(positions), probe, pool._evaluate(probe)))
        with pool._executor:
            yield pool
        if communicator.size > 1:
            pool._scatter(np.full((communicator.size, pool._message_length), _CLOSED))

    @classmethod
    def serve(cls, quadrature: Quadrature, communicator: Communicator, threads: int | None) -> None:
        """Work for each pool that the first rank opens, until it broadcasts None."""
        while (task := communicator.broadcast()) is not None:
            rule, walkers, probe, expected = task
            quadrature.restore(rule)
            pool = cls(quadrature, communicator, walkers, threads)
            if probe.shape[1] != pool._size or not agree(pool._evaluate(probe), expected):
                raise InputError(
                    f"Rank {communicator.rank} has another model or other data than rank 0."
                )
            with pool._executor:
                while (positions := pool._scatter(None)) is not None:
                    pool._evaluate_and_gather(positions)

    @property
    def stopping(self) -> bool:
        """Whether any rank has been asked to stop."""
        return self._another_rank_stops or stop_requested()

    def __call__(self, positions: Floats) -> Floats:
        ranks = self._communicator.size
        if ranks == 1:
            return self._evaluate(positions)
        # Position i goes to rank i % ranks.
        count = len(positions)
        dealt = np.zeros((self._rows, ranks, self._size))
        dealt.reshape(-1, self._size)[:count] = positions
        counts = np.bincount(np.arange(count) % ranks, minlength=ranks)
        messages = np.column_stack([dealt.swapaxes(0, 1).reshape(ranks, -1), counts])
        mine = self._scatter(np.ascontiguousarray(messages))
        assert mine is not None
        answers = self._evaluate_and_gather(mine)
        self._another_rank_stops |= bool(answers[:, -1].any())
        return answers[:, :-1].T.ravel()[:count]

    def _scatter(self, messages: Floats | None) -> Floats | None:
        """Return this rank's positions, or None if the pool is closed."""
        message = self._communicator.scatter(messages, self._message_length)
        if message[-1] == _CLOSED:
            return None
        return message[:-1].reshape(-1, self._size)[: int(message[-1])]

    def _evaluate_and_gather(self, positions: Floats) -> Floats:
        """Send the first rank these log posteriors, and then whether this rank is to stop."""
        message = np.zeros(self._rows + 1)
        message[: len(positions)] = self._evaluate(positions)
        message[-1] = stop_requested()
        return self._communicator.gather(message)

    def _evaluate(self, positions: Floats) -> Floats:
        """Return the log posteriors, computed by this rank's threads."""
        apply = map if self._threads == 1 else self._executor.map
        shares = np.array_split(positions, self._threads)
        values = np.concatenate(list(apply(lambda share: [self._logp(x) for x in share], shares)))
        return np.where(np.isfinite(values), values, -np.inf)  # as for NUTS, NaN is a rejection
