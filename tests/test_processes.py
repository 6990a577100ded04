"""Jobs that are shared among copies of the process."""

import multiprocessing
import os
import signal
import sys
import time
import warnings
from functools import partial

import pytest

from sfpymc import _processes
from sfpymc._processes import forking, in_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(_processes, "cores", lambda: 3)
    monkeypatch.delitem(sys.modules, "mpi4py.MPI", raising=False)


def numbered_jobs(in_a_copy=lambda: None):
    """Jobs that return their number and their process. This process waits for a copy to start."""
    here = os.getpid()
    started = multiprocessing.Event()

    def job(number):
        if os.getpid() == here:
            assert started.wait(60)
        else:
            started.set()
            time.sleep(0.05)  # so that it holds no lock of the event's if it is killed
            in_a_copy()
        return number, os.getpid()

    return [partial(job, number) for number in range(8)]


def test_a_command_shares_its_jobs_and_keeps_their_order():
    with forking():
        numbers, processes = zip(*in_processes(numbered_jobs()), strict=True)
    assert numbers == tuple(range(8))
    assert set(processes) - {os.getpid()}
    assert not multiprocessing.active_children()


def test_a_program_never_forks(monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert in_processes([os.getpid] * 4) == [os.getpid()] * 4


@pytest.mark.parametrize(
    "mishap",
    [
        lambda: 1 / 0,
        lambda: warnings.warn("Look.", stacklevel=1),
        lambda: os.kill(os.getpid(), signal.SIGKILL),
    ],
)
def test_what_goes_wrong_in_a_copy_is_done_again_here(mishap):
    with forking():
        assert in_processes(numbered_jobs(mishap)) == [(n, os.getpid()) for n in range(8)]


def test_an_error_reaches_the_caller_and_leaves_no_copy_behind():
    with forking(), pytest.raises(ZeroDivisionError):
        in_processes([lambda: 1 / 0] * 4)
    assert not multiprocessing.active_children()
