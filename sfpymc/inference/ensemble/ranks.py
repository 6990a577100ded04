"""The processes that mpiexec or srun started together. Nothing here imports PyMC."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sfpymc._errors import InputError, explain
from sfpymc._types import Floats
from sfpymc.inference.signals import stop_status

# Set by MPICH and Intel MPI, Open MPI, MVAPICH, and srun. A batch script's own shell has none.
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def launched_ranks() -> int | None:
    """The number of processes that a launcher started; None without a launcher."""
    # A shell from `srun --pty` is one process, whatever the size of its allocation.
    names = _SIZES[:-1] if "SLURM_PTY_PORT" in os.environ else _SIZES
    return next((int(os.environ[name]) for name in names if name in os.environ), None)


@dataclass(frozen=True)
class Communicator:
    """The ranks of an MPI job. `Communicator()` is this process alone, and needs no MPI.

    Attributes
    ----------
    rank : int
        This process's number, from 0.
    size : int
        The number of ranks.
    world : mpi4py.MPI.Comm or None
        MPI's own communicator, if there are several ranks.
    """

    rank: int = 0
    size: int = 1
    world: Any = None

    @classmethod
    def launched(cls) -> Self:
        """Join the other ranks, if a launcher started any."""
        size = launched_ranks() or 1
        if size == 1:
            return cls()
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"This is one of {size} ranks, which takes the sampler emcee and mpi4py: "
                f"install sfpymc[mpi] and an MPI library, or start one process. ({error})"
            ) from error
        world = MPI.COMM_WORLD
        if world.size != size:
            raise InputError(
                f"{size} ranks were started, but MPI sees {world.size}. Launch with the mpiexec "
                "of the MPI library that mpi4py uses, or give srun its --mpi option."
            )
        return cls(world.rank, size, world)

    @property
    def is_first(self) -> bool:
        """Whether this is the rank that samples, prints and writes."""
        return self.rank == 0

    def broadcast(self, value: Any = None) -> Any:
        """Return the first rank's `value` on every rank."""
        if self.size == 1:
            return value
        _wait(self.world.Ibarrier())
        return self.world.bcast(value)

    def scatter(self, blocks: Floats | None, length: int) -> Floats:
        """Return this rank's row of the first rank's (rank, length) `blocks`."""
        mine = np.empty(length)
        _wait(self.world.Iscatter(blocks, mine))
        return mine

    def gather(self, mine: Floats) -> Floats:
        """Return every rank's vector as (rank, length) on the first rank, and no rows elsewhere."""
        blocks = np.empty((self.size if self.is_first else 0, len(mine)))
        _wait(self.world.Igather(mine, blocks if self.is_first else None))
        return blocks

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """Run a block on the first rank, then on one rank of each other node, then on the rest.

        So a compile cache, whether shared or local to a node, has one writer at a time.
        """
        if self.size == 1:
            yield
            return
        from mpi4py import MPI

        self.broadcast()  # broadcasting nothing makes the ranks wait for each other
        node = self.world.Split_type(MPI.COMM_TYPE_SHARED)
        turn = 1 if node.rank == 0 else 2
        if self.is_first:
            turn = 0
        node.Free()
        for _ in range(turn):
            self.broadcast()
        yield
        for _ in range(2 - turn):
            self.broadcast()

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """End the whole job on an error in this rank, for which the others would wait for ever."""
        try:
            yield
        except BaseException as error:
            if self.size == 1:
                raise
            stopped = isinstance(error, KeyboardInterrupt | SystemExit)
            explained = explain(SystemExit(stop_status()) if stopped else error)
            status, message = explained or (
                1,
                f"Rank {self.rank} failed.\n{traceback.format_exc()}",
            )
            sys.stdout.flush()
            print(message, file=sys.stderr, flush=True)
            time.sleep(0.2)  # the launcher drops any output that it has not yet passed on
            self.world.Abort(status)
            os._exit(status)  # MPICH's Abort returns, and the launcher's kill comes later


def _wait(request: Any) -> None:
    """Wait for a request. MPI's own waits would occupy a core and block signals."""
    start = time.perf_counter()
    while not request.Test():
        if (waited := time.perf_counter() - start) > 2e-4:
            time.sleep(min(waited / 50, 0.02))
