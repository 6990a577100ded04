"""SIGTERM and Ctrl-C as a request to stop and keep the work done."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

# mpiexec passes on a Ctrl-C that the terminal has sent already. A second one within this many
# seconds is therefore ignored.
_SAME_CTRL_C = 2.0


@dataclass
class _State:
    """What the signal handler knows."""

    requested_at: float | None = None  # the time of the first signal
    raising: bool = False  # whether the first signal raises KeyboardInterrupt
    listening: bool = False  # whether the handler is installed
    terminated: bool = False  # whether this process has ever had SIGTERM


_state = _State()


def stop_requested() -> bool:
    """Whether a signal has come since the outermost `interruptions` began."""
    return _state.listening and _state.requested_at is not None


def stop_status() -> int:
    """The exit status of a process that a signal has stopped: 143 for SIGTERM, 130 for Ctrl-C."""
    return 128 + (signal.SIGTERM if _state.terminated else signal.SIGINT)


@contextmanager
def interruptions(*, raising: bool) -> Iterator[None]:
    """Record SIGTERM and Ctrl-C for `stop_requested`, for the length of a `with` block.

    Parameters
    ----------
    raising : bool
        Whether the first signal also raises KeyboardInterrupt. A later Ctrl-C always does. Where
        blocks are nested, the innermost decides.

    Raises
    ------
    SystemExit
        From the outermost block, if SIGTERM has left it no result or came before it began.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as restore:
        if not _state.listening:
            if _state.terminated:  # a loop over fits must not outlive SIGTERM
                raise SystemExit(stop_status())
            _state.requested_at = None
            _state.listening = True
            restore.push(_stop_listening)
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, _handle)
                restore.callback(signal.signal, number, previous)
        restore.callback(setattr, _state, "raising", _state.raising)
        _state.raising = raising
        if raising and stop_requested():
            raise KeyboardInterrupt
        yield


def _stop_listening(_: object, error: BaseException | None, __: object) -> None:
    """End the outermost block. SIGTERM leaves it as an exit, not as a Ctrl-C's traceback."""
    _state.listening = False
    if isinstance(error, KeyboardInterrupt) and _state.terminated:
        raise SystemExit(stop_status()) from None


def _handle(number: int, _: object) -> None:
    """Record a signal, and raise KeyboardInterrupt if it is to stop the work at once."""
    _state.terminated |= number == signal.SIGTERM
    if _state.requested_at is None:
        _state.requested_at = time.monotonic()
        if _state.raising:
            raise KeyboardInterrupt
    elif number == signal.SIGINT and time.monotonic() - _state.requested_at > _SAME_CTRL_C:
        raise KeyboardInterrupt
