"""Writing results so that nothing is lost: no half-written file, no overwrite, no second run."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from sfpymc._errors import InputError
from sfpymc._types import PathLike

if TYPE_CHECKING:
    import pandas as pd

_FOLDER_LOCK = ".sfpymc.lock"

# While a command runs: what releases its locks at its end, and the folders that it has locked.
_command: ContextVar[tuple[ExitStack, set[Path]] | None] = ContextVar("command", default=None)


@contextmanager
def locking_folders() -> Iterator[None]:
    """Keep other commands out of every folder that `prepare_folder` prepares within the block."""
    with ExitStack() as locks:
        locks.callback(_command.reset, _command.set((locks, set())))
        yield


def lock_file(path: Path) -> AbstractContextManager[None]:
    """Keep other runs from writing the file at `path`, for the length of a `with` block."""
    real = path.resolve()
    return _locked(real.with_name(f".{real.name}.lock"), path)


@contextmanager
def _locked(lock_path: Path, guarded: Path) -> Iterator[None]:
    """Hold a lock, or refuse at once. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout  # imported here, so that --help stays instant

    lock = FileLock(lock_path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {guarded}. Wait for it to end, or choose another place."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot lock {guarded}: {error.strerror}.") from error
    try:
        yield
    finally:
        # Removing the file first is safe: filelock does not accept a lock on a removed file.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def prepare_folder(
    folder: PathLike,
    names: Iterable[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[PathLike | None] = (),
) -> Path:
    """Make `folder` and check, before any long work, that `names` can be written in it.

    None of the run's `inputs` may be replaced, even with `overwrite`. A command keeps the folder
    locked from here to its end.
    """
    folder = Path(folder)
    names = list(names)
    at_risk = [source for source in inputs for name in names if same_file(source, folder / name)]
    if at_risk:
        raise InputError(f"The results would replace {at_risk[0]} itself. Choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise InputError(f"Cannot write in the folder {folder}: {error.strerror}.") from error
    if command := _command.get():
        locks, locked = command
        if folder.resolve() not in locked:
            locks.enter_context(_locked(folder.resolve() / _FOLDER_LOCK, folder))
            locked.add(folder.resolve())
    existing = [folder / name for name in names if (folder / name).exists()]
    if existing and not overwrite:
        raise InputError(
            f"{existing[0]} already exists. Choose another place, or replace it with "
            "--overwrite (overwrite=True in Python)."
        )
    return folder


def same_file(source: PathLike | None, path: Path) -> bool:
    """Whether an input, which may also be a URL or a name, is the file at `path`."""
    if source is None:
        return False
    source = os.path.expanduser(source)
    return os.path.isfile(source) and path.is_file() and path.samefile(source)


def remove_earlier(folder: Path, names: Sequence[str], *, mark: str) -> None:
    """Remove files that an earlier run wrote together, and that this run has made stale.

    The first must have `mark` near its start. Otherwise they are the user's, and they stay.
    """
    first = folder / names[0]
    if not first.is_file():
        return
    try:
        with first.open("rb") as file:
            ours = mark.encode() in file.read(400)
        if ours:
            for name in names:
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot remove {error.filename}: {error.strerror}.") from error


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once it is completely written."""
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    """Write `table` atomically, without its index, with text that spreadsheets leave as text."""
    with csv_parts(path) as write:
        write(table)


@contextmanager
def csv_parts(path: PathLike) -> Iterator[Callable[["pd.DataFrame"], None]]:
    """Yield a function that appends tables of the same columns to a file, as `write_csv` would."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield lambda table: _append(table, file)


def _append(table: "pd.DataFrame", file: BinaryIO) -> None:
    """Write a table's rows to an open file, after a header if the file is empty."""
    # Imported here, so that checking a folder stays instant.
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    columns = [
        pa.array(
            cells if pd.api.types.is_numeric_dtype(cells) else _as_text(cells), from_pandas=True
        )
        for _, cells in table.items()
    ]
    if not file.tell():
        header = pd.DataFrame(columns=_as_text(table.columns.to_series()))
        file.write(header.to_csv(index=False, lineterminator="\n").encode())
    rows = pa.table(columns, names=[str(i) for i in range(len(columns))])
    csv.write_csv(rows, file, csv.WriteOptions(include_header=False))  # ten times pandas' speed


def _as_text(cells: "pd.Series") -> "pd.Series":
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    text = cells.astype("str")
    formula = text.str.match(r"[-+=@\t\r]") & ~text.str.fullmatch(r"[-+][\d.]+(?:[eE][-+]?\d+)?")
    return text.mask(formula, "'" + text) if formula.any() else text
