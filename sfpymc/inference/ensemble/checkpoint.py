"""The ensemble's chain on disk, as it grows. Nothing here imports PyMC.

The file is a header, which appears all at once, and then one record a step, each with a
checksum. Nothing that was written is written again, so a kill can cost only the last record,
and a reader sees whole steps.
"""

import io
import json
import os
import secrets
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import xarray as xr

from sfpymc._errors import InputError
from sfpymc._files import atomic_path, lock_file, prepare_folder
from sfpymc._types import Floats, PathLike

FILE_NAME = "checkpoint.bin"
_MAGIC = b"sfpymc chain 1\n\0"
_SYNC_SECONDS = 30.0  # how often steps are forced to disk, and so what the loss of a node can cost


class ChainFile:
    """A chain's header and steps.

    Parameters
    ----------
    file : binary file
        The open file.
    name : str or path
        What messages call it.

    Attributes
    ----------
    about : dict
        The header's JSON values.
    arrays : dict of str to ndarray
        The header's arrays. `arrays["start"]` is the state before the first step.
    steps : int
        The number of intact steps.
    """

    def __init__(self, file: IO[bytes], name: PathLike) -> None:
        self.name = name
        self._file = file
        self._synced_at = time.monotonic()
        file.seek(0)
        try:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ValueError("it does not begin like one")
            header_size = int.from_bytes(file.read(4))
            self.arrays = dict(np.load(io.BytesIO(file.read(header_size))))
            self.about = json.loads(str(self.arrays.pop("about")))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{name} is damaged, or not a checkpoint: {error}.") from error
        self._record = np.dtype([("state", "<f8", self.arrays["start"].shape), ("check", "<u8")])
        self._offset = file.tell()
        self.steps = 0
        while len(record := file.read(self._record.itemsize)) == self._record.itemsize:
            if record != self._with_checksum(record[:-8]):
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
        """Add a step, replacing any half-written record that follows the intact ones."""
        with _writing(self.name):
            end = self._offset + self.steps * self._record.itemsize
            if self._file.seek(0, os.SEEK_END) != end:
                self._file.truncate(end)
                self._file.seek(end)
            self._file.write(self._with_checksum(state.astype("<f8").tobytes()))
            self._file.flush()
            self.steps += 1
            if time.monotonic() - self._synced_at > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced_at = time.monotonic()

    def close(self) -> None:
        """Close the file. Memory maps of it stay valid."""
        with _writing(self.name):
            self._file.close()

    def _with_checksum(self, state: bytes) -> bytes:
        """Return the record of the next step."""
        return state + zlib.crc32(state, self.steps + 1).to_bytes(8)


@contextmanager
def _writing(name: PathLike) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write the chain to {name}: {error.strerror}.") from error


def _open(path: Path, mode: str) -> ChainFile:
    """Open an existing checkpoint."""
    try:
        return ChainFile(path.open(mode), path)
    except OSError as error:
        raise InputError(f"Cannot open the checkpoint {path}: {error.strerror}.") from error


@dataclass
class Checkpoint:
    """A fit's seed, and where it keeps its chain.

    Attributes
    ----------
    seed : int
        The seed of the fit.
    path : Path or None
        The file. None means a temporary one.
    saved : ChainFile or None
        An earlier chain in that file, if it is yet to be continued.
    """

    seed: int
    path: Path | None = None
    saved: ChainFile | None = None

    @classmethod
    @contextmanager
    def claim(
        cls, path: PathLike | None, seed: int | None, *, resume: bool, overwrite: bool
    ) -> Iterator[Self]:
        """Lock and check the file for a `with` block. The seed is the given, saved or a new one."""
        if path is None and resume:
            raise InputError("To resume, name the checkpoint.")
        saved = None
        with ExitStack() as held:
            if path is not None:
                path = Path(path)
                prepare_folder(path.parent, [])
                held.enter_context(lock_file(path))
                if path.exists() and resume:
                    saved = held.enter_context(closing(_open(path, "rb+")))
                elif path.exists() and not overwrite:
                    raise InputError(
                        f"{path} holds an earlier run. Continue it with --resume, or replace it "
                        "with --overwrite (resume=True or overwrite=True in Python)."
                    )
            if seed is None:
                seed = secrets.randbits(32) if saved is None else saved.about["run"]["seed"]
            yield cls(int(seed), path, saved)


def read_checkpoint(path: PathLike) -> xr.Dataset:
    """Return the steps so far of an emcee fit, even while it runs.

    Parameters
    ----------
    path : str or path
        A checkpoint, or the folder of a fit that has one.

    Returns
    -------
    xarray.Dataset
        `position` (chain, draw, coordinate) in the sampler's unconstrained coordinates, and the
        log posterior `lp` (chain, draw). A chain is a walker. Values are read from disk on use.

    Raises
    ------
    InputError
        If the file is absent, damaged or not a checkpoint.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Normal("mean"), observed=[0.2, 0.9, 1.1, 1.8])
    >>> result = sf.fit(model, sampler="emcee", steps=300, checkpoint="chain.bin", seed=1)
    >>> sf.inference.read_checkpoint("chain.bin")["lp"].shape
    (32, 300)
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
