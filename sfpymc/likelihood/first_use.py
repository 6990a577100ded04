"""Compiling the likelihood on two cores, when it is first used on a machine.

numba compiles one function at a time. So a second process compiles the kernel into numba's cache,
while this one compiles the smaller parts. Whatever that process fails to do is done on demand.
"""

import atexit
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from sfpymc._cores import cores
from sfpymc._progress import progress_bar
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood._kernel import batches, loop, moving
from sfpymc.likelihood._kernel.averaging import average
from sfpymc.likelihood._kernel.dispatch import ERROR_LAWS, FAMILIES, source_hash
from sfpymc.likelihood._kernel.rule import Plan
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population
from sfpymc.likelihood.quadrature.rules import default_rule

# Searching numba's many objects for cycles, and freeing them at exit, would add a fifth.
_KERNEL = f"import gc, os; gc.disable(); import {loop.__name__} as k; k.compiled(); os._exit(0)"
_helpers: list[subprocess.Popen] = []  # the second process, while there is one


def begin_compiling() -> None:
    """Let a second process compile the kernel, if it is needed. A command calls this early."""
    # That process would know nothing of a user's own family or error law.
    is_ours = all(each.__module__.startswith("sfpymc.") for each in (*FAMILIES, *ERROR_LAWS))
    if is_ours and cores() > 1 and not _helpers and not _mark().exists():
        with suppress(OSError):
            command = [sys.executable, "-P", "-c", _KERNEL]
            _helpers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))


def compile_for(data: Measurements, *, progress: bool) -> None:
    """Compile what a fit of these measurements is likely to need, unless that has been done."""
    if _mark().exists():
        return
    with progress_bar("Compiling, once on this machine", None, show=progress):
        try:
            begin_compiling()
            if data.value.shape[1] > 3 or data.dex.any():
                batches.compiled()
            _compile_the_rest()
            for helper in _helpers:
                helper.wait()
        finally:
            _end_helpers()
        loop.compiled()
    with suppress(OSError):
        _mark().touch()


@atexit.register
def _end_helpers() -> None:
    """Stop the second process, as after Ctrl-C or a mistake in the table."""
    while _helpers:
        with _helpers.pop() as helper:
            helper.kill()


def _mark() -> Path:
    """An empty file in numba's cache, which says that the kernel is there too."""
    return Path(str(average.stats.cache_path)) / f"compiled-{source_hash()[:16]}"


def _compile_the_rest() -> None:
    """Use each of the smaller compiled functions once."""
    import pytensor  # only now, so that a command can start the second process before this loads

    ones = np.ones((2, 2))
    data = Measurements(ones, ones, np.full((2, 2), Kind.UPPER_LIMIT), np.zeros((2, 2), bool))
    population = Population(lg_peak=np.zeros((2, 2)), lg_shape=0.0)
    rule = default_rule(data)[np.arange(2)]
    rule.windows(rule.ln_y, 1.0)
    Plan.fitted(Responses.of(data), population, np.ones((2, 1)))
    average(np.zeros(2), np.arange(2), np.ones(2), 2)
    population.quantile(np.zeros(1))
    moving.compiled()
    pytensor.function([], [], mode="FAST_COMPILE")  # its first call compiles a module of its own
