"""SIGTERM and Ctrl-C as a request to stop and keep the work done."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

_ECHO = 2.0  # seconds within which a second Ctrl-C is the first, passed on by a launcher


@dataclass
class _State:
    since: float | None = None  # when the request came
    raising: bool = False
    listening: bool = False
    terminated: bool = False


_state = _State()


def stop_requested() -> bool:
    """Whether a signal has come since the outermost `interruptions` began."""
    return _state.listening and _state.since is not None


@contextmanager
def interruptions(*, raising: bool) -> Iterator[None]:
    """Note SIGTERM and Ctrl-C for `stop_requested`. The innermost `raising` holds.

    With `raising`, the first of them also raises KeyboardInterrupt. A later Ctrl-C always does.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as restore:
        if not _state.listening:
            if _state.terminated:  # a loop over fits must not outlive SIGTERM
                raise SystemExit(128 + signal.SIGTERM)
            _state.since, _state.listening = None, True
            restore.callback(setattr, _state, "listening", False)
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, _note))
        restore.callback(setattr, _state, "raising", _state.raising)
        _state.raising = raising
        if raising and stop_requested():
            raise KeyboardInterrupt
        yield


def _note(number: int, _: object) -> None:
    _state.terminated |= number == signal.SIGTERM
    if _state.since is None:
        _state.since = time.monotonic()
        if _state.raising:
            raise KeyboardInterrupt
    elif number == signal.SIGINT and time.monotonic() - _state.since > _ECHO:
        raise KeyboardInterrupt
