"""The error that users can fix, and the wording of faults in their settings."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pydantic import ValidationError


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
