"""Time each command and main public function, on a small input and on ten times the usual one.

    python scripts/benchmark_commands.py                        # warm, and without sampling
    python scripts/benchmark_commands.py --only sfs evolve
    python scripts/benchmark_commands.py --fits --cold --large-fit   # everything

Each cell is wall time and, in brackets, CPU time, in seconds. A command's time includes starting
Python. Cold means empty numba and PyTensor caches, as on a new machine; for a function, it means
the first call in a new process with such caches. All input is synthetic.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from _timing import timed_command

import sfpymc as sf

# (small, ten times the usual size). evolve takes no more than 1,000 draws, five times its default.
SURVEY, SIMULATION, BOX_SIDE, DRAWS = (300, 10_000), (3000, 300_000), (30, 215), (20, 1000)


class Inputs:
    """Synthetic input of one size, made when first needed and kept in a folder."""

    def __init__(self, folder: Path, large: bool) -> None:
        self.folder = folder
        self.galaxies, self.simulated, self.side, self.draws = (
            sizes[large] for sizes in (SURVEY, SIMULATION, BOX_SIDE, DRAWS)
        )

    def _file(self, name: str, make: Callable[[], pd.DataFrame]) -> Path:
        if not (path := self.folder / name).exists():
            make().to_csv(path, index=False)
        return path

    @property
    def survey(self) -> Path:
        return self._file("survey.csv", lambda: sf.synthetic_survey(self.galaxies).to_frame())

    @property
    def simulation(self) -> Path:
        return self._file("simulation.csv", lambda: sf.sfs.mock_sequence(self.simulated, seed=0))

    @property
    def box(self) -> Path:
        return self._file("box.csv", lambda: sf.sfs.mock_haloes(self.side, seed=0))

    @cached_property
    def catalog(self) -> "sf.Catalog":
        return sf.read_catalog(self.survey)

    def fitted(self, model: str = "default") -> Path:
        if not (folder := self.folder / model).exists():
            timed_command(["fit", self.survey, "--model", model, "--seed", 1, "--out", folder])
        return folder

    def out(self, name: str = "out") -> list[object]:
        return ["--out", self.folder / name, "--overwrite"]


class Row(NamedTuple):
    """What is timed: `prepare` gives a command's arguments, or a function to call."""

    unit: str
    size: Callable[[Inputs], int]
    prepare: Callable[[Inputs], Any]
    needs_fit: bool = False


def _survey(prepare: Callable[[Inputs], Any], *, needs_fit: bool = False) -> Row:
    return Row("galaxies", lambda x: x.galaxies, prepare, needs_fit)


def _simulation(prepare: Callable[[Inputs], Any]) -> Row:
    return Row("galaxies", lambda x: x.simulated, prepare)


def _box(prepare: Callable[[Inputs], Any]) -> Row:
    return Row("galaxies", lambda x: len(pd.read_csv(x.box)), prepare)


def _draws(prepare: Callable[[Inputs], Any]) -> Row:
    return Row("draws", lambda x: x.draws, prepare)


def _sequence(x: Inputs) -> Callable[[], object]:
    table = pd.read_csv(x.simulation)
    logs = sf.sfs.Units().to_logs(table["Mstar"], table["SFR"])
    return lambda: sf.sfs.SFSFinder(random_state=0).fit(*logs)


def _groups(x: Inputs) -> Callable[[], object]:
    table = pd.read_csv(x.box)
    space = sf.sfs.Box(table[["x", "y", "z"]].to_numpy(), x.side, velocity=table["vz"].to_numpy())
    return partial(sf.sfs.find_groups, table["lg_mass"].to_numpy(), space)


def _of_fit(function: Callable[["sf.Fit"], object]) -> Row:
    """A function of a fit, which is loaded anew each time so that nothing is remembered."""
    return _survey(lambda x: partial(lambda at: function(sf.load(at)), x.fitted()), needs_fit=True)


_COLUMNS = "--mass lg_mass --log-mass --position x y z --velocity vz"
ROWS = {
    "sfpymc --help": Row("", lambda x: 0, lambda x: ["--help"]),
    "sfpymc inspect": _survey(lambda x: ["inspect", x.survey]),
    "sfpymc fit": _survey(
        lambda x: ["fit", x.survey, "--seed", 1, *x.out("default")], needs_fit=True
    ),
    "sfpymc report": _survey(lambda x: ["report", x.fitted()], needs_fit=True),
    "sfpymc compare": _survey(
        lambda x: ["compare", x.fitted(), x.fitted("no-outliers"), *x.out()], needs_fit=True
    ),
    "sfpymc mock": _survey(lambda x: ["mock", "--size", x.galaxies, "--seed", 1, *x.out()]),
    "sfpymc predict": _survey(lambda x: ["predict", x.survey, *x.out()]),
    "sfpymc sfs": _simulation(
        lambda x: ["sfs", x.simulation, "--mass", "Mstar", "--sfr", "SFR", *x.out()]
    ),
    "sfpymc groups": _box(
        lambda x: ["groups", x.box, "--box", x.side, *_COLUMNS.split(), *x.out()]
    ),
    "sfpymc evolve": _draws(lambda x: ["evolve", "--draws", x.draws, *x.out()]),
    "read_catalog": _survey(lambda x: partial(sf.read_catalog, x.survey)),
    "synthetic_survey": _survey(lambda x: partial(sf.synthetic_survey, x.galaxies)),
    "log_likelihood": _survey(
        lambda x: partial(sf.log_likelihood, x.catalog, sf.model.DEMO_PARAMETERS)
    ),
    "build_model": _survey(lambda x: partial(sf.build_model, x.catalog)),
    "load": _of_fit(lambda fit: fit),
    "analysis.summary": _of_fit(lambda fit: sf.analysis.summary(fit)),
    "analysis.predictive_check": _of_fit(lambda fit: sf.analysis.predictive_check(fit)),
    "analysis.mock": _survey(
        lambda x: partial(sf.analysis.mock, sf.analysis.shipped_fit(), x.galaxies, seed=1)
    ),
    "analysis.predict": _survey(
        lambda x: partial(sf.analysis.predict, sf.analysis.shipped_fit(), x.catalog)
    ),
    "sfs.SFSFinder.fit": _simulation(_sequence),
    "sfs.find_groups": _box(_groups),
    "evolution.evolve": _draws(
        lambda x: partial(
            sf.evolution.evolve, "downsizing", sf.evolution.fitted_relations(draws=x.draws)
        )
    ),
}


def _cell(call: Callable[[], object]) -> str:
    def cpu() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    wall, used = time.perf_counter(), cpu()
    call()
    return f"{time.perf_counter() - wall:.3g} ({cpu() - used:.3g})"


def _first_call(name: str, folder: Path, cache: str) -> str:
    """Time a function in this new process, before numba or PyTensor is imported."""
    os.environ.update(NUMBA_CACHE_DIR=cache, PYTENSOR_FLAGS=f"base_compiledir={cache}")
    return _cell(ROWS[name].prepare(Inputs(folder, large=False)))


def measure(name: str, inputs: Inputs, *, cold: bool = False) -> str:
    """Return one cell of the table."""
    job = ROWS[name].prepare(inputs)
    if not callable(job):
        return _cell(lambda: timed_command(job, cold=cold))
    if cold:
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, spawn) as process:
            return process.submit(_first_call, name, inputs.folder, cache).result()
    return _cell(job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", metavar="WORD", help="rows with one of these words")
    parser.add_argument("--cold", action="store_true", help="also time the small input cold")
    parser.add_argument("--fits", action="store_true", help="add the rows that need sampling")
    parser.add_argument("--large-fit", action="store_true", help="and fit 10,000 galaxies")
    options = parser.parse_args()

    print("| | Small input | Cold | Warm | Large input | Warm |\n|---|---|--:|--:|---|--:|")
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = Inputs(Path(one), large=False), Inputs(Path(other), large=True)
        for name, row in ROWS.items():
            wanted = any(word in name for word in options.only or [""])
            if not wanted or (row.needs_fit and not (options.fits or options.large_fit)):
                continue
            cold = measure(name, small, cold=True) if options.cold else ""
            measure(name, small)  # fills the caches
            cells = [f"`{name}`", "", cold, measure(name, small), "", ""]
            if row.unit:
                cells[1] = f"{row.size(small):,} {row.unit}"
            if row.unit and (options.large_fit or not row.needs_fit):
                cells[4:] = f"{row.size(large):,} {row.unit}", measure(name, large)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
