"""Timing a call or a command, and measuring peak memory."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from statistics import median


def seconds(function: Callable[[], object], repeats: int) -> float:
    """The median time of a call, after one call to warm up."""
    function()
    return median(timeit.repeat(function, number=1, repeat=repeats))


def cpu_seconds(function: Callable[[], object], *, number: int, repeat: int) -> float:
    """Return the least CPU time of one call."""
    timer = timeit.Timer(function, timer=time.process_time)
    return min(timer.repeat(repeat, number)) / number


def peak_mb(whose: int = resource.RUSAGE_SELF) -> float:
    """The peak memory in MB of this process, or of its children."""
    return resource.getrusage(whose).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def command_line(arguments: Sequence[object]) -> list[str]:
    """Return the command line that runs sfpymc with these arguments."""
    return [sys.executable, "-m", "sfpymc", *map(str, arguments)]


def cache_settings(folder: str) -> dict[str, str]:
    """Return the environment variables that make numba and PyTensor cache in this folder."""
    return {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}


def timed_command(arguments: Sequence[object], *, cold: bool = False) -> tuple[float, float]:
    """Run `sfpymc` with these arguments; return its wall time in s and its peak memory in MB.

    With `cold`, numba and PyTensor start from empty caches, as on a new machine.
    """
    # A child's peak memory starts from its parent's, so a small new process starts the command.
    launcher = [sys.executable, __file__, *command_line(arguments)]
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | (cache_settings(cache) if cold else {})
        done = subprocess.run(launcher, env=settings, stdout=subprocess.PIPE, check=True)
    took, memory = map(float, done.stdout.split())
    return took, memory


if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    print(time.perf_counter() - start, peak_mb(resource.RUSAGE_CHILDREN))
