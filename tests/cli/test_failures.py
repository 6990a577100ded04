"""A second run, a poor terminal, a cache that cannot be written, a signal: each gets a message."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import pytest
from fabricated import fabricate
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc._errors import explain
from sfpymc.cli import app, main
from sfpymc.inference import signals
from sfpymc.inference.guided.learning import Learner

HOLD = """
import sys
from sfpymc._files import locking_folders, prepare_folder

with locking_folders():
    prepare_folder("out", [])
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sf.synthetic_survey(100).with_variables(["SFR"]).to_frame().to_csv("t.csv", index=False)
    Path("model.toml").write_text("outliers = false")


@contextmanager
def another_run():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLD], **pipes) as process:
        assert process.stdout.readline() == "locked\n"
        yield process


def invoke(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def in_new_process(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=600)


def test_every_command_refuses_a_folder_that_another_run_is_writing_to():
    for name in "ab":
        fabricate(size=20).save(f"{name}/posterior.nc")
    commands = [
        "fit t.csv",
        "fit t.csv --sampler emcee --resume",
        "report a",
        "compare a b",
        "predict t.csv",
        "mock --size 20",
        "sfs t.csv --mass lgMstar --log-mass --sfr SFR",
        "groups t.csv --mass lgMstar",
        "evolve",
    ]
    with another_run():
        for command in commands:
            with pytest.raises(sf.InputError, match="Another run is writing to"):
                invoke(f"{command} --out out/../out --overwrite")
    assert not list(Path("out").iterdir())


def test_the_lock_of_a_killed_run_lets_in_exactly_one_more():
    with another_run() as first:
        first.kill()
    assert list(Path("out").iterdir())
    with another_run(), pytest.raises(sf.InputError, match="Another run"):
        invoke("mock --size 20 --out out")
    assert invoke("mock --size 20 --out out").exit_code == 0
    assert not list(Path("out").glob(".*"))


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("ascii", b"R-hat <= 1 +- 0.1, \\u03b1"),
        ("cp1252", b"R-hat <= 1 \xb1 0.1, \\u03b1"),
        ("utf-8", "R-hat ≤ 1 ± 0.1, α".encode()),
    ],
)
def test_a_terminal_shows_what_it_can(encoding, expected):
    program = """
from sfpymc import cli
cli.app = lambda: cli.common.console.print("R-hat \\u2264 1 \\xb1 0.1, \\u03b1")
cli.main()
"""
    done = in_new_process(program, PYTHONIOENCODING=encoding)
    assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr


def test_a_pytensor_cache_that_cannot_be_written_gets_one_message():
    # Nobody, not even root, can make a folder inside a file.
    program = "import sys; from sfpymc import cli; sys.argv[1:] = ['fit', '--demo']; cli.main()"
    done = in_new_process(program, PYTENSOR_FLAGS="base_compiledir=t.csv/cache")
    [message] = done.stderr.decode().splitlines()
    assert done.returncode == 2 and "base_compiledir=FOLDER" in message


def test_a_numba_cache_that_cannot_be_written_gets_one_message():
    Path("kernel.py").write_text("import numba\nf = numba.njit(lambda: 1, cache=True)\n")
    Path("__pycache__").touch()
    program = "from sfpymc import cli; cli.app = lambda: __import__('kernel'); cli.main()"
    places = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME")
    done = in_new_process(program, **dict.fromkeys(places, str(Path("t.csv").absolute())))
    [message] = done.stderr.decode().splitlines()
    assert done.returncode == 2 and "NUMBA_CACHE_DIR" in message


def test_a_quantity_that_overflows_is_summarised_without_warnings():
    program = """
import numpy as np
from sfpymc import cli
from sfpymc._summary import summarize
cli.app = lambda: print(*summarize({"x": 10 ** np.array([0.0, 1.0, 400.0])}).iloc[0, 1:3])
cli.main()
"""
    done = in_new_process(program)
    assert (done.stdout.split(), done.stderr) == ([b"10.0", b"inf"], b"")


def test_a_fault_of_ours_keeps_its_traceback():
    with pytest.raises(OSError) as caught:
        Path("absent").read_text()
    assert explain(caught.value) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-draws 1000000000", "at most 1,000,000, not 1,000,000,000"),
        ("--sampler emcee --walkers 100000000", "walkers can be at most 100,000"),
        ("--sampler emcee --threads 100000000", "threads can be at most 1,000"),
    ],
)
def test_a_budget_that_no_machine_has_is_refused(options, message):
    with pytest.raises(sf.InputError, match=message):
        invoke(f"fit t.csv --out out {options}")


@pytest.mark.parametrize(
    ("number", "name"), [(signal.SIGTERM, "SIGTERM"), (signal.SIGINT, "Ctrl-C")]
)
def test_a_signal_during_the_tuning_says_that_nothing_was_saved(number, name, monkeypatch, capsys):
    learn = Learner.learn

    def signalling(learner, count):
        os.kill(os.getpid(), number)
        return learn(learner, count)

    monkeypatch.setattr(Learner, "learn", signalling)
    monkeypatch.setattr(signals, "_state", signals._State())
    monkeypatch.setattr("sfpymc.cli.gc", Mock())
    monkeypatch.setattr(
        sys, "argv", ["sfpymc", "fit", "t.csv", "--model", "model.toml", "--out", "out"]
    )
    with pytest.raises(SystemExit) as stopped:
        main()
    assert stopped.value.code == 128 + number
    assert capsys.readouterr().err == f"Stopped by {name} before all results were saved.\n"
    assert not list(Path("out").iterdir())
