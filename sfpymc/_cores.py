"""How many threads are worth starting, and work that is shared among them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """The number of processor cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return a function's result for each item, in order, with a thread on each core."""
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, items))
