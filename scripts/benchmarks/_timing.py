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


def peak_mb(usage: resource.struct_rusage | None = None) -> float:
    """The peak memory in MB of this process, or of the one whose `usage` is given."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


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
    command = command_line(arguments)
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            env=os.environ | (cache_settings(cache) if cold else {}),
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        took = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}.")
    return took, peak_mb(usage)
