"""The ensemble's chain on disk, as it grows. Nothing here imports PyMC.

The file is a header, which appears all at once, and then one record a step, each with a
checksum. Nothing that was written is written again, so a kill can cost only the last record,
and a reader sees whole steps.
"""

import io
import json
import os
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import xarray as xr

from sfpymc._errors import InputError
from sfpymc._files import atomic_path, prepare_folder
from sfpymc._types import Floats, PathLike

FILE_NAME = "checkpoint.bin"
_MAGIC = b"sfpymc chain 1\n\0"
_SYNC = 30.0  # seconds of steps that the loss of a whole node can cost


class ChainFile:
    """A chain's header and steps.

    Attributes
    ----------
    about, arrays
        The header: JSON values, and arrays. `arrays["start"]` is the state before the first step.
    steps
        The number of intact steps.
    """

    def __init__(self, file: IO[bytes], name: PathLike) -> None:
        self._file, self.name, self._synced = file, name, time.monotonic()
        file.seek(0)
        try:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ValueError("it does not begin like one")
            header = np.load(io.BytesIO(file.read(int.from_bytes(file.read(4)))))
            self.arrays = dict(header)
            self.about = json.loads(str(self.arrays.pop("about")))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{name} is damaged, or not a checkpoint: {error}.") from error
        self._record = np.dtype([("state", "<f8", self.arrays["start"].shape), ("check", "<u8")])
        self._offset, self.steps = file.tell(), 0
        while len(record := file.read(self._record.itemsize)) == self._record.itemsize:
            if record != self._sealed(record[:-8]):
                break
            self.steps += 1

    @classmethod
    def create(cls, path: Path | None, about: Mapping[str, Any], **arrays: Any) -> Self:
        """Begin a chain at `path`, or in a temporary file."""
        header = io.BytesIO()
        np.savez(header, about=json.dumps(about), **arrays)
        content = header.getvalue()
        content += bytes(-(len(content) + 4) % 8)  # aligns the records
        content = _MAGIC + len(content).to_bytes(4) + content
        if path is None:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            file.write(content)
            return cls(file, "a temporary file")
        with atomic_path(path) as partial:
            partial.write_bytes(content)
        return cls(path.open("rb+"), path)

    @property
    def states(self) -> Floats:
        """A (step, walker, size + 1) memory map: each position, and then its log posterior."""
        if not self.steps:
            return np.empty((0, *self._record["state"].shape))
        records = np.memmap(self._file, self._record, "r", self._offset, self.steps)
        return np.asarray(records)["state"]

    def append(self, state: Floats) -> None:
        """Add a step, in place of anything torn that follows the intact ones."""
        with _writing(self.name):
            end = self._offset + self.steps * self._record.itemsize
            if self._file.seek(0, os.SEEK_END) != end:
                self._file.truncate(end)
                self._file.seek(end)
            self._file.write(self._sealed(state.astype("<f8").tobytes()))
            self._file.flush()
            self.steps += 1
            if time.monotonic() - self._synced > _SYNC:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()

    def close(self) -> None:
        """Close the file. Memory maps of it stay valid."""
        with _writing(self.name):
            self._file.close()

    def _sealed(self, state: bytes) -> bytes:
        return state + zlib.crc32(state, self.steps + 1).to_bytes(8)


@contextmanager
def _writing(name: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write the chain to {name}: {error.strerror}.") from error


def _open(path: Path, mode: str) -> ChainFile:
    try:
        return ChainFile(path.open(mode), path)
    except OSError as error:
        raise InputError(f"Cannot open the checkpoint {path}: {error.strerror}.") from error


@dataclass
class Checkpoint:
    """Where a fit keeps its chain, its seed, and a `saved` chain that is yet to be continued."""

    seed: int
    path: Path | None = None
    saved: ChainFile | None = None

    @classmethod
    def claim(
        cls, path: PathLike | None, seed: int | None, *, resume: bool, overwrite: bool
    ) -> Self:
        """Check the place and settle the seed: the given one, the saved one, or a new one."""
        saved = None
        if path is not None:
            path = Path(path)
            prepare_folder(path.parent, [])
            if path.exists() and resume:
                saved = _open(path, "rb+")
            elif path.exists() and not overwrite:
                raise InputError(
                    f"{path} holds an earlier run. Continue it with --resume, or replace it with "
                    "--overwrite (resume=True or overwrite=True in Python)."
                )
        elif resume:
            raise InputError("To resume, name the checkpoint.")
        if seed is None:
            seed = int.from_bytes(os.urandom(4)) if saved is None else saved.about["run"]["seed"]
        return cls(int(seed), path, saved)


def read_checkpoint(path: PathLike) -> xr.Dataset:
    """Return the steps so far in a checkpoint, or in a fit's folder, even during the run.

    Returns
    -------
    `position` (chain, draw, coordinate) in the sampler's unconstrained coordinates, and the log
    posterior `lp` (chain, draw). A chain is a walker. Values are read from disk on use.
    """
    chain = _open(Path(path) / FILE_NAME if Path(path).is_dir() else Path(path), "rb")
    states = chain.states.swapaxes(0, 1)
    chain.close()
    return xr.Dataset(
        {
            "position": (("chain", "draw", "coordinate"), states[..., :-1]),
            "lp": (("chain", "draw"), states[..., -1]),
        },
        {"coordinate": chain.about["coordinates"]},
    )
