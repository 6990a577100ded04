"""Progress bars on standard error, silent when it is not a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(label: str, total: float | None, *, show: bool = True) -> Iterator[Callable]:
    """Yield `update(advance=...)` or `update(completed=...)` for one bar."""
    console = Console(stderr=True)
    visible = show and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not visible) as bar:
        task = bar.add_task(label, total=total)
        yield lambda **change: bar.update(task, **change)
