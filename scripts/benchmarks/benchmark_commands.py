"""Time each command and public function, on a small input and on ten times the usual one.

    python scripts/benchmarks/benchmark_commands.py            # all; most of it is one fit
    python scripts/benchmarks/benchmark_commands.py --no-fits  # the rows that need no sampling
    python scripts/benchmarks/benchmark_commands.py --only sfs evolve --small

It prints a Markdown table of wall-clock seconds, row by row. Each row starts with empty numba and
PyTensor caches, as on a new machine: "cold" is the first run and "warm" the second. A command's
time includes starting Python; a function is called in one new process, after its arguments are
made. A † marks a command whose result failed its checks, as a chain of a few steps must.

Catalogues are synthetic. Where the size is in draws, they are the shipped fit's, cut or repeated.
Functions that only read settings or format a table are left out, and so are thin variants:
copula_logp, GammaMixture, mock_parts, open_fit, paper_relations and read_samples.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from _benchmark_inputs import Inputs
from _benchmark_rows import ROWS, Row
from _timing import cache_settings, command_line


def cell(index: int, inputs: Inputs) -> str:
    """Prepare one run of a row afresh, so that no result is cached, and time it."""
    job = ROWS[index].prepare(inputs)
    mark = ""
    start = time.perf_counter()
    if callable(job):
        job()
    else:
        done = subprocess.run(command_line(job), capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1) or "Traceback" in done.stderr:
            raise RuntimeError(done.stderr)
        if done.returncode:
            mark = "†"
    took = time.perf_counter() - start
    if took < 0.001:
        return "< 0.001"
    return f"{took:.0f}{mark}" if took >= 10 else f"{took:.2g}{mark}"


@contextmanager
def new_machine() -> Iterator[ProcessPoolExecutor]:
    """A new process, which like its children has empty compile caches."""
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        with patch.dict(os.environ, cache_settings(cache)):
            process.submit(int).result()  # Start it while these variables are set.
        yield process


def measure(row: Row, small: Inputs, large: Inputs | None) -> list[str]:
    """Return a row's cells. A run that fails is reported, and the others go on."""
    sizes = [small, large] if large and row.large else [small]
    for inputs in sizes:
        row.prepare(inputs)  # making the files here leaves the new caches empty
    times = []
    with new_machine() as process:
        for inputs in (small, *sizes):
            try:
                times.append(process.submit(cell, ROWS.index(row), inputs).result())
            except Exception:
                traceback.print_exc()
                times.append("failed")
    labels = [row.size(inputs) if row.size else "" for inputs in sizes]
    return [f"`{row.name}`", labels[0], *times[:2], *labels[1:], *times[2:], "", ""][:6]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    words = {"nargs": "+", "metavar": "TEXT"}
    parser.add_argument("--only", default=[""], help="rows whose name holds one of these", **words)
    parser.add_argument("--skip", default=[], help="leave out such rows", **words)
    parser.add_argument("--no-fits", action="store_true", help="leave out rows that need sampling")
    parser.add_argument("--small", action="store_true", help="leave out the large input")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep inputs and fits, for reuse")
    parser.add_argument("--list", action="store_true", help="only name the rows")
    options = parser.parse_args()
    rows = [
        row
        for row in ROWS
        if any(text in row.name for text in options.only)
        and not any(text in row.name for text in options.skip)
        and not (row.needs_fit and options.no_fits)
    ]
    if not rows:
        parser.error("no row is left; --list names them")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return

    print("| | Small input | Cold | Warm | Large input | Warm |\n|---|---|--:|--:|---|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        failed = False
        small = Inputs(folder, large=False)
        large = None if options.small else Inputs(folder, large=True)
        for row in rows:
            cells = measure(row, small, large)
            print(f"| {' | '.join(cells)} |", flush=True)
            failed |= "failed" in cells
    sys.exit(failed)


if __name__ == "__main__":
    main()
