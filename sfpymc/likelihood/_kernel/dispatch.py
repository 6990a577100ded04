"""How compiled code calls the methods of a marginal family or an error law.

numba knows nothing of classes. So each class gets an index when it is defined, and compiled code
calls `method(index, ...)`, which becomes a chain of `if` statements over all the classes.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import is_jitted, overload

from sfpymc.likelihood._kernel.lanes import INLINE_OPTIONS, inline


class Members(list[Any]):
    """The classes of one kind, in the order of their definition."""

    def add(self, member: type) -> int:
        """Add a class, and return its index."""
        if source_hash.cache_info().currsize:
            raise TypeError(f"Define {member.__name__} before any likelihood is computed.")
        self.append(member)
        return len(self) - 1

    def method(self, name: str) -> Callable:
        """Return a function for compiled code that calls this static method of one member."""

        def call(index: int, *arguments: Any) -> Any:
            raise TypeError(f"{name} works only inside compiled code")

        def implementation(index: Any, *arguments: Any) -> Callable:
            chain = _only(getattr(self[0], name))
            for own, member in enumerate(self[1:], start=1):
                if getattr(member, name) is not getattr(self[0], name):
                    chain = _either(own, getattr(member, name), inline(chain))
            return chain

        overload(call, jit_options=INLINE_OPTIONS, strict=False)(implementation)
        return call


def _only(method: Callable) -> Callable:
    return lambda index, *arguments: method(*arguments)


def _either(own: int, method: Callable, otherwise: Callable) -> Callable:
    def choose(index: int, *arguments: Any) -> Any:
        if index == own:
            return method(*arguments)
        return otherwise(index, *arguments)

    return choose


FAMILIES = Members()
ERROR_LAWS = Members()


@cache
def source_hash() -> str:
    """Return a hash of all the source that the kernel is compiled from.

    numba's cache notices a change only in the file of the cached function itself. Each cached
    function therefore holds this hash in its closure or in its signature, which the cache does see.
    """
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(file.read_bytes())
    for member in (*FAMILIES, *ERROR_LAWS):
        digest.update(member.__name__.encode())
        for _, method in inspect.getmembers(member, is_jitted):
            digest.update(inspect.getsource(method.py_func).encode())
    return digest.hexdigest()


def source_tag() -> np.ndarray:
    """Return an empty array whose type is named by `source_hash`, to pass to a cached function."""
    return np.empty(0, [(source_hash(), np.uint8)])
