"""Work in pure Python, such as drawing, shared among copies of a command's process.

Threads cannot share such work. A copy made by `fork` can, and it has nothing to load. Forking is
safe only if we know what the process's other threads are doing, so a user's program never forks.
"""

import io
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection

from threadpoolctl import threadpool_limits

from sfpymc._cores import cores

_MOST_PROCESSES = 4
_MOST_JOBS = 256  # so that one byte can number them
_may_fork: ContextVar[bool] = ContextVar("may_fork", default=False)


@contextmanager
def forking() -> Iterator[None]:
    """Let `in_processes` fork within the block. Only a command may use this."""
    token = _may_fork.set(sys.platform == "linux")
    try:
        yield
    finally:
        _may_fork.reset(token)


def in_processes[R](jobs: Sequence[Callable[[], R]]) -> list[R]:
    """Return the results of some jobs that neither print nor change anything.

    This process works too. It also does again any job that raises or warns in a copy, and those of
    a copy that is killed. So the outcome is always that of doing the jobs here.
    """
    has_mpi = "mpi4py.MPI" in sys.modules  # whose networks do not survive a fork
    can_fork = _may_fork.get() and not has_mpi and len(jobs) <= _MOST_JOBS
    copies = min(cores(), len(jobs), _MOST_PROCESSES) - 1 if can_fork else 0
    done = _shared(jobs, copies) if copies > 0 else {}
    return [done[number] if number in done else job() for number, job in enumerate(jobs)]


def _shared[R](jobs: Sequence[Callable[[], R]], copies: int) -> dict[int, R]:
    """Do the jobs with the help of so many copies, and return the results by the jobs' numbers."""
    with ExitStack() as held:
        # Each process takes the next job's number out of one pipe, until that is empty.
        queue, inlet = os.pipe()
        held.callback(os.close, queue)
        os.write(inlet, bytes(range(len(jobs))))
        os.close(inlet)

        def waiting() -> Iterator[tuple[int, Callable[[], R]]]:
            while taken := os.read(queue, 1):
                yield taken[0], jobs[taken[0]]

        held.enter_context(threadpool_limits(1))  # OpenMP's threads do not survive a fork
        outlets = []
        with suppress(OSError):  # there is no room for another process
            for _ in range(copies):
                outlets.append(held.enter_context(_copy(waiting())))
        done = {number: job() for number, job in waiting()}
        for outlet in outlets:
            with suppress(EOFError, OSError):
                done |= outlet.recv()
    return done


@contextmanager
def _copy[R](waiting: Iterator[tuple[int, Callable[[], R]]]) -> Iterator[Connection]:
    """Start a copy on the waiting jobs, and yield where its results will come out."""
    parent = os.getpid()
    outlet, inlet = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        try:
            outlet.close()
            # A progress bar's thread may have held the lock of these streams during the fork.
            sys.stdout = sys.stderr = io.StringIO()
            done = {}
            for number, job in waiting:
                if os.getppid() != parent:  # which has been killed
                    return
                with suppress(Exception), warnings.catch_warnings(record=True) as caught:
                    result = job()
                    if not caught:
                        done[number] = result
            inlet.send(done)
        finally:
            os._exit(0)  # silently, even after Ctrl-C

    process = multiprocessing.get_context("fork").Process(target=work)
    with outlet:
        with inlet, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about our own threads
            process.start()
        try:
            yield outlet
        finally:
            process.kill()
            process.join()
