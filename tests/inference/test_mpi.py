"""The command and `fit` under a real mpiexec, on this machine, on a small synthetic survey."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import xarray as xr
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc.cli import app
from sfpymc.inference import read_checkpoint
from sfpymc.inference.ensemble.ranks import Communicator, launched_ranks

TIMEOUT = 400  # seconds, enough to compile on a busy machine
MPIEXEC = Path(sys.executable).with_name("mpiexec")
GROUPS = ("posterior", "sample_stats", "log_likelihood")


@contextmanager
def launch(ranks, *arguments):
    command = [MPIEXEC, "-launcher", "fork", "-hosts", "127.0.0.1", "-n", ranks, sys.executable]
    with subprocess.Popen(
        [*map(str, [*command, *arguments])],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            yield job
        finally:
            job.kill()


def finish(ranks, *arguments):
    with launch(ranks, *arguments) as job:
        output = job.communicate(timeout=TIMEOUT)[0]
    return job.returncode, output


def wait_for_steps(job, folder, steps):
    """Read the checkpoint while the job writes it."""
    deadline = time.monotonic() + TIMEOUT
    while not (folder / "checkpoint.bin").exists() or read_checkpoint(folder).sizes["draw"] < steps:
        assert job.poll() is None, job.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def here(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments])


def assert_same(one, other):
    one, other = sf.load(one), sf.load(other)
    for group in GROUPS:
        xr.testing.assert_equal(one[group].to_dataset(), other[group].to_dataset())


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """The command's arguments. No number of ranks that is tried divides 25 walkers."""
    folder = tmp_path_factory.mktemp("survey")
    table, model = folder / "survey.csv", folder / "model.toml"
    sf.synthetic_survey(100).with_variables(["SFR"]).to_frame().to_csv(table, index=False)
    model.write_text("outliers = false")
    return ["fit", table, "--model", model, "--sampler", "emcee", "--walkers", 25]


@pytest.fixture(scope="module")
def alone(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    outcome = here(*fit, "--seed", 1, "--out", folder)
    assert outcome.exit_code == 0, outcome.output
    return folder


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_a_seed_gives_one_chain_on_any_number_of_ranks(fit, alone, ranks, tmp_path):
    status, output = finish(ranks, "-m", "sfpymc", *fit, "--seed", 1, "--out", tmp_path)
    assert status == 0, output
    assert output.count("100 galaxies") == output.count("Converged") == 1
    xr.testing.assert_equal(read_checkpoint(tmp_path), read_checkpoint(alone))
    assert_same(tmp_path, alone)


def test_a_run_that_is_killed_and_resumed_equals_an_unbroken_one(fit, alone, tmp_path):
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    endless = ["-m", "sfpymc", *fit, "--steps", 10**6, "--out", broken]  # and without a seed
    with launch(2, *endless) as job:
        wait_for_steps(job, broken, 110)
        job.kill()  # mpiexec's proxy then sends each rank SIGKILL
        job.communicate(timeout=TIMEOUT)
    assert not (broken / "posterior.nc").exists()

    steps = read_checkpoint(broken).sizes["draw"] + 30
    with launch(2, *endless, "--resume") as job:
        wait_for_steps(job, broken, steps)
        job.send_signal(signal.SIGTERM)
        output = job.communicate(timeout=TIMEOUT)[0]
    assert job.returncode != 0 and "Sampling was interrupted." in output, output
    stopped = sf.load(broken)
    assert stopped.posterior.sizes["draw"] == read_checkpoint(broken).sizes["draw"] >= steps

    longer = [*fit, "--steps", stopped.posterior.sizes["draw"] + 20]
    here(*longer, "--out", broken, "--resume")
    here(*longer, "--out", unbroken, "--seed", stopped.tree.attrs["seed"])
    xr.testing.assert_equal(read_checkpoint(broken), read_checkpoint(unbroken))
    assert_same(broken, unbroken)


FAILING = """
import itertools, os
import sfpymc as sf
from sfpymc.inference import FlatModel

bind, calls = FlatModel.logp, itertools.count()

def failing(flat):
    logp = bind(flat)
    return lambda x: logp(x) if next(calls) < 200 else 1 / 0

if os.environ["PMI_RANK"] == "1":
    FlatModel.logp = failing
catalog = sf.synthetic_survey(100).with_variables(["SFR"])
sf.fit(catalog, sf.ModelSpec(outliers=False), sampler="emcee", steps=10**6)
"""


def test_a_failing_rank_ends_the_job(alone):
    status, output = finish(2, "-c", FAILING)
    assert status != 0 and "Rank 1 failed" in output and "ZeroDivisionError" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--demo"], "only the sampler emcee"), (["absent.csv", "--out", "absent"], "absent.csv")],
)
def test_a_mistake_gets_one_message(arguments, message):
    status, output = finish(2, "-m", "sfpymc", "fit", *arguments)
    assert status == 2 and message in output
    assert output.count("Error: ") == 1 and "Traceback" not in output


IN_TURN = """
import sys, time
from pathlib import Path
from sfpymc.inference.ensemble.ranks import Communicator

communicator, cache = Communicator.launched(), Path(sys.argv[1])
with communicator.in_turn():
    if not cache.exists():
        time.sleep(0.5)
        cache.touch()
        print("compiled by", communicator.rank)
"""


def test_only_the_first_rank_finds_a_cold_cache(tmp_path):
    assert finish(3, "-c", IN_TURN, tmp_path / "cache") == (0, "compiled by 0\n")


def test_ranks_without_mpi4py_are_told_so(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(sf.InputError, match=r"one of 4 ranks.*sfpymc\[mpi\]"):
        Communicator.launched()


@pytest.mark.parametrize(
    ("environment", "ranks"),
    [
        ({"SLURM_NTASKS": "8"}, None),
        ({"SLURM_STEP_NUM_TASKS": "8"}, 8),
        ({"SLURM_STEP_NUM_TASKS": "8", "SLURM_PTY_PORT": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "2", "PMI_SIZE": "8"}, 8),
    ],
)
def test_only_a_launcher_makes_ranks(monkeypatch, environment, ranks):
    monkeypatch.setattr(os, "environ", environment)
    assert launched_ranks() == ranks


def test_results_are_replaced_only_when_asked(fit, alone, tmp_path):
    before = (alone / "checkpoint.bin").read_bytes()
    for arguments in (fit, fit[:4]):
        assert "--overwrite" in str(here(*arguments, "--out", alone).exception)
    assert (alone / "checkpoint.bin").read_bytes() == before

    (tmp_path / "checkpoint.bin").write_bytes(before)
    assert here(*fit, "--steps", 5, "--out", tmp_path, "--overwrite").exit_code == 1
    assert read_checkpoint(tmp_path).sizes["draw"] == sf.load(tmp_path).posterior.sizes["draw"] == 5
