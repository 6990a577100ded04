"""Writing results so that nothing is lost: no half-written file, no silent overwrite."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sfpymc._errors import InputError
from sfpymc._types import PathLike

if TYPE_CHECKING:
    import pandas as pd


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


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    """Write `table` atomically, without its index, with text that spreadsheets leave as text."""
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
    header = pd.DataFrame(columns=_as_text(table.columns.to_series())).to_csv(
        index=False, lineterminator="\n"
    )
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(header.encode())
        rows = pa.table(columns, names=[str(i) for i in range(len(columns))])
        csv.write_csv(rows, file, csv.WriteOptions(include_header=False))  # ten times pandas' speed


def _as_text(cells: "pd.Series") -> "pd.Series":
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    text = cells.astype("str")
    formula = text.str.match(r"[-+=@\t\r]") & ~text.str.fullmatch(r"[-+][\d.]+(?:[eE][-+]?\d+)?")
    return text.mask(formula, "'" + text) if formula.any() else text
