"""Writing results so that nothing is lost: no half-written file, no silent overwrite."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import PathLike


def prepare_folder(folder: PathLike, names: Iterable[str], *, overwrite: bool = False) -> Path:
    """Make `folder` and check, before any long work, that `names` can be written in it."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise InputError(f"Cannot write in the folder {folder}: {error.strerror}.") from error
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise InputError(
                f"{folder / name} already exists. Choose another place, or replace it with "
                "--overwrite (overwrite=True in Python)."
            )
    return folder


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


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write `table` atomically, without its index, with text that spreadsheets leave as text."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    with atomic_path(path) as partial:
        safe.to_csv(partial, index=False)


def _as_text(cell: object) -> object:
    """Quote a cell that a spreadsheet would run as a formula."""
    if not (isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))):
        return cell
    return cell if pd.notna(pd.to_numeric(cell, errors="coerce")) else f"'{cell}"
