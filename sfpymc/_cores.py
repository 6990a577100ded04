"""How many threads are worth starting, and work that is shared among them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache
from typing import Any


def cores() -> int:
    """The number of processor cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return a function's result for each item, in order, with a thread on each core.

    The calling thread works too, and takes any item that no other thread is free for. So the
    function may itself call this one, and then gets only the cores that would be idle.
    """
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        while waiting:
            try:
                index, item = waiting.popleft()
            except IndexError:  # another thread has just taken the last one
                return
            try:
                results[index] = function(item)
            except BaseException:
                waiting.clear()
                raise

    idle = _idle(os.getpid())
    helpers = []
    try:
        for _ in range(len(waiting) - 1):
            if not idle.claim():
                break
            helpers.append(idle.pool.submit(copy_context().run, idle.helping, work))
        work()
    finally:
        waiting.clear()
        idle.wait_for(helpers)
    for helper in helpers:
        if not helper.cancelled():
            helper.result()  # raises what it has raised
    return results


class _Idle:
    """The cores that no thread is working on, and the threads that can take them."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(4 * cores(), "sfpymc")  # some may only be waiting
        self._count = cores() - 1
        self._lock = threading.Lock()

    def claim(self) -> bool:
        """Take a core, if there is one."""
        with self._lock:
            is_free = self._count > 0
            self._count -= is_free
        return is_free

    def helping(self, work: Callable[[], None]) -> None:
        """Work on a claimed core, and then give it back."""
        try:
            work()
        finally:
            self._add(1)

    def wait_for(self, helpers: list[Future]) -> None:
        """Wait for some threads, which may use this one's core in the meantime."""
        if not helpers:
            return
        self._add(1)
        try:
            wait([helper for helper in helpers if not self._withdraw(helper)])
        finally:
            self._add(-1)

    def _withdraw(self, helper: Future) -> bool:
        """Call off a helper that has not started, and return whether that was possible."""
        is_off = helper.cancel()
        self._add(is_off)
        return is_off

    def _add(self, change: int) -> None:
        with self._lock:
            self._count += change


@cache
def _idle(process: int) -> _Idle:
    """The idle cores of a process. A forked one needs threads of its own."""
    return _Idle()
