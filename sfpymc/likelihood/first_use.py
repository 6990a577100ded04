"""Compiling the likelihood on two cores, when it is first used on a machine.

numba compiles one function at a time. So a second process compiles the smaller parts into numba's
cache, while this one compiles the kernel. Whatever that process fails to do is done on demand.
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from sfpymc._cores import cores
from sfpymc._progress import progress_bar
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood._kernel import batches, loop
from sfpymc.likelihood._kernel.averaging import average
from sfpymc.likelihood._kernel.dispatch import ERROR_LAWS, FAMILIES, source_hash
from sfpymc.likelihood._kernel.rule import Plan
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population
from sfpymc.likelihood.quadrature.rules import default_rule

_BATCHES = "batches"


def compile_for(data: Measurements, *, progress: bool) -> None:
    """Compile what a fit of these measurements is likely to need, unless that has been done."""
    if not _mark().exists():
        with progress_bar("Compiling, once on this machine", None, show=progress):
            _compile(needs_batches=data.value.shape[1] > 3 or bool(data.dex.any()))
        with suppress(OSError):
            _mark().touch()


def _compile(needs_batches: bool) -> None:
    # The other process would know nothing of a user's own family or error law.
    is_ours = all(each.__module__.startswith("sfpymc.") for each in (*FAMILIES, *ERROR_LAWS))
    if cores() > 1 and is_ours:
        command = [sys.executable, "-P", "-m", __name__, *([_BATCHES] if needs_batches else [])]
        with suppress(OSError), subprocess.Popen(command, stderr=subprocess.DEVNULL) as other:
            try:
                loop.compiled()
                other.wait()
            finally:
                other.kill()
    loop.compiled()


def _mark() -> Path:
    """An empty file in numba's cache, which says that the kernel is there too."""
    return Path(str(average.stats.cache_path)) / f"compiled-{source_hash()[:16]}"


def _compile_the_rest() -> None:
    """Use each of the smaller compiled functions once."""
    ones = np.ones((2, 2))
    data = Measurements(ones, ones, np.full((2, 2), Kind.UPPER_LIMIT), np.zeros((2, 2), bool))
    population = Population(lg_peak=np.zeros((2, 2)), lg_shape=0.0)
    rule = default_rule(data)[np.arange(2)]
    rule.windows(rule.ln_y, 1.0)
    Plan.fitted(Responses.of(data), population, np.ones((2, 1)))
    average(np.zeros(2), np.arange(2), np.ones(2), 2)
    population.quantile(np.zeros(1))


if __name__ == "__main__":
    if _BATCHES in sys.argv:
        batches.compiled()
    _compile_the_rest()
