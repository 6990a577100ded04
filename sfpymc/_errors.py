"""The error that users can fix, and the wording of whatever else ends a run."""

import signal
import traceback
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pydantic import ValidationError

# The modules in which numba and PyTensor find and write their caches. Neither library has an
# exception of its own for a cache that it cannot write.
_CACHE_MODULES = (
    "numba.core.caching",
    "pytensor.compile.compilelock",
    "pytensor.configdefaults",
    "pytensor.link.numba.cache",
)
_STOPPED = {128 + signal.SIGINT: "Ctrl-C", 128 + signal.SIGTERM: "SIGTERM"}


class InputError(ValueError):
    """A table, setting or file that cannot be used. The message says why, and what to do.

    The command line prints the message alone, without a traceback.

    Examples
    --------
    >>> import sfpymc as sf
    >>> try:
    ...     sf.load("absent")
    ... except sf.InputError as error:
    ...     print(error)
    There is no saved fit at absent.
    """


def explain(error: BaseException) -> tuple[int, str] | None:
    """Return the exit status and the message for an error, unless it is a fault of sfpymc's."""
    if isinstance(error, InputError):
        return 2, f"Error: {error}"
    if isinstance(error, MemoryError):
        return 2, f"Error: This run needs more memory than the machine gives it. {error}"
    if isinstance(error, SystemExit) and error.code in _STOPPED:
        return error.code, f"Stopped by {_STOPPED[error.code]} before all results were saved."
    if _is_about_the_cache(error):
        return 2, (
            f"Error: Cannot write the cache of compiled code ({error}). Point NUMBA_CACHE_DIR and "
            "PYTENSOR_FLAGS=base_compiledir=FOLDER at a folder that you may write in."
        )
    return None


def _is_about_the_cache(error: BaseException) -> bool:
    """Whether numba or PyTensor failed to make or to write its cache."""
    frames = traceback.walk_tb(error.__traceback__)
    in_cache = any(frame.f_globals.get("__name__") in _CACHE_MODULES for frame, _ in frames)
    no_folder = "compiledir" in str(error) or "cannot cache" in str(error)
    return in_cache and (isinstance(error, OSError) or no_folder)


class Fault(NamedTuple):
    """One bad setting: the keys that lead to it, what is wrong, and pydantic's name for that."""

    path: list[str]
    reason: str
    kind: str = ""

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.reason}" if self.path else self.reason


def faults(error: "ValidationError") -> list[Fault]:
    """Return each setting that pydantic refused, in the order that it found them."""
    return [
        Fault([*map(str, each["loc"])], each["msg"].removeprefix("Value error, "), each["type"])
        for each in error.errors()
    ]
