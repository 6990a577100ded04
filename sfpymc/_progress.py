"""Progress on standard error: a bar in a terminal or a notebook, or a line a minute in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

_BETWEEN_LINES = 60.0  # seconds, so that a short job leaves a log empty
_SPEED_PERIOD = 300.0  # seconds, over which the speed is measured for the time left


@contextmanager
def progress_bar(label: str, total: float | None, *, show: bool = True) -> Iterator[Callable]:
    """Yield `update` for one bar. It takes `advance` or `completed`, `total` and `description`."""
    console = Console(stderr=True)
    is_live = console.is_terminal or console.is_jupyter
    columns = Progress.get_default_columns()
    if total is None:
        columns = (*columns[:2], TimeElapsedColumn())
    options: Any = {"transient": True, "speed_estimate_period": _SPEED_PERIOD}
    with Progress(*columns, console=console, disable=not (show and is_live), **options) as bar:
        identity = bar.add_task(label, total=total)
        [task] = bar.tasks
        begun = last_line = time.monotonic()

        def update(**change: Any) -> None:
            nonlocal last_line
            bar.update(identity, **change)
            now = time.monotonic()
            if show and not is_live and now - last_line > _BETWEEN_LINES and task.completed:
                last_line = now
                remaining = max(task.remaining or 0.0, 0.0)
                left = timedelta(seconds=round((now - begun) * remaining / task.completed))
                console.print(f"{task.description}: about {left} left.", highlight=False)

        yield update
