"""The log posterior of many positions at once, shared out among ranks and threads.

The leader sends the quadrature rule once, then only positions. Each value is computed by itself,
so none depends on how the positions were shared out.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from sfpymc._cores import cores
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.inference.ensemble.ranks import Team, launched_ranks
from sfpymc.inference.quadrature import Quadrature
from sfpymc.inference.signals import stop_requested


def agree(found: Floats, expected: Floats) -> bool:
    """Whether log posteriors are the same, but for the rounding of different processors."""
    return np.allclose(found, expected, rtol=1e-10, atol=1e-6)


class Pool:
    """Maps (count, size) positions to their log posteriors. The leader makes one by `open`."""

    def __init__(
        self, quadrature: Quadrature, team: Team, most: int, threads: int | None = None
    ) -> None:
        self._logp, self._size = quadrature.flat.logp(), len(quadrature.flat.start)
        self._team, self._rows, self._stop = team, -(-most // team.size), False
        allotted = int(os.environ.get("SLURM_CPUS_PER_TASK", 1)) if launched_ranks() else cores()
        self._threads = threads or min(allotted, cores())
        self._executor = ThreadPoolExecutor(self._threads)

    @classmethod
    @contextmanager
    def open(
        cls, quadrature: Quadrature, team: Team, walkers: Floats, threads: int | None
    ) -> Iterator["Pool"]:
        """Set all ranks to work, with the present rule, for an ensemble like `walkers`."""
        pool = cls(quadrature, team, len(walkers), threads)
        probe = walkers[:1]
        team.share((quadrature.state(), len(walkers), probe, pool._here(probe)))
        with pool._executor:
            yield pool
        if team.size > 1:
            pool._receive(np.full((team.size, pool._rows * pool._size + 1), -1.0))

    @classmethod
    def serve(cls, quadrature: Quadrature, team: Team, threads: int | None) -> None:
        """Work for each pool that the leader opens, until it shares None."""
        while (orders := team.share()) is not None:
            rule, most, probe, expected = orders
            quadrature.restore(rule)
            pool = cls(quadrature, team, most, threads)
            if probe.shape[1] != pool._size or not agree(pool._here(probe), expected):
                raise InputError(f"Rank {team.rank} has another model or other data than rank 0.")
            with pool._executor:
                while (positions := pool._receive(None)) is not None:
                    pool._answer(positions)

    @property
    def stopping(self) -> bool:
        """Whether any rank has been asked to stop."""
        return self._stop or stop_requested()

    def __call__(self, positions: Floats) -> Floats:
        ranks, count = self._team.size, len(positions)
        if ranks == 1:
            return self._here(positions)
        # Position i goes to rank i % ranks. A rank's message ends with its number of positions.
        dealt = np.zeros((self._rows, ranks, self._size))
        dealt.reshape(-1, self._size)[:count] = positions
        counts = np.bincount(np.arange(count) % ranks, minlength=ranks)
        blocks = np.column_stack([dealt.swapaxes(0, 1).reshape(ranks, -1), counts])
        mine = self._receive(np.ascontiguousarray(blocks))
        assert mine is not None
        answers = self._answer(mine)
        self._stop |= bool(answers[:, -1].any())
        return answers[:, :-1].T.ravel()[:count]

    def _receive(self, blocks: Floats | None) -> Floats | None:
        message = self._team.scatter(blocks, self._rows * self._size + 1)
        count = int(message[-1])
        return None if count < 0 else message[:-1].reshape(-1, self._size)[:count]

    def _answer(self, positions: Floats) -> Floats:
        message = np.zeros(self._rows + 1)
        message[: len(positions)], message[-1] = self._here(positions), stop_requested()
        return self._team.gather(message)

    def _here(self, positions: Floats) -> Floats:
        each = map if self._threads == 1 else self._executor.map
        shares = np.array_split(positions, self._threads)
        values = np.concatenate(list(each(lambda share: [*map(self._logp, share)], shares)))
        return np.where(np.isfinite(values), values, -np.inf)  # as for NUTS, NaN is a rejection
