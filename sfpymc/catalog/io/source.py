"""The bytes of a file or a URL, and the user's choice among the tables in them."""

import gzip
import io
import json
import os
import re
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Self

from sfpymc._errors import InputError


@dataclass(frozen=True)
class Source:
    """A file that can be read more than once.

    Attributes
    ----------
    name : str
        The file's name, without its folder.
    open : callable
        Returns a new stream of the uncompressed bytes.
    size : int
        The number of those bytes.
    part : str or None
        The table that the user chose, as in ``survey.fits[2]``.
    folder : pathlib.Path or None
        The folder of a local file, where its ReadMe may be.
    """

    name: str
    open: Callable[[], IO[bytes]]
    size: int
    part: str | None = None
    folder: Path | None = None

    def head(self, size: int) -> bytes:
        """Return the first `size` bytes."""
        with self.open() as stream:
            return stream.read(size)

    def open_text(self, errors: str = "backslashreplace") -> io.TextIOWrapper:
        """Return a new stream of the file as text."""
        encoding = json.detect_encoding(self.head(4))
        return io.TextIOWrapper(self.open(), encoding, errors=errors)

    def lines(self, errors: str = "backslashreplace") -> list[str]:
        """Return all the lines of the file, without their line ends."""
        with self.open_text(errors) as stream:
            return stream.read().removesuffix("\n").split("\n")

    def holding(self, content: bytes) -> Self:
        """Return a source of the same name with other bytes."""
        return replace(self, open=partial(io.BytesIO, content), size=len(content))

    def choose[T](self, tables: Mapping[str, T]) -> T:
        """Return the table that the user named, or the only one. Otherwise ask which to read."""
        if not tables:
            raise InputError(f"{self.name} holds no table.")
        if self.part is None and len(tables) == 1:
            return next(iter(tables.values()))
        if self.part is None or self.part not in tables:
            choices = ", ".join(f"'{self.name}[{key}]'" for key in list(tables)[:20])
            raise InputError(f"Say which table of {self.name} to read: {choices}.")
        return tables[self.part]


def open_source(location: str) -> Source:
    """Open a path or an http(s) URL, which may end with a table's name in square brackets."""
    part = None
    if (match := re.fullmatch(r"(.+)\[([^\[\]]+)\]", location)) and not os.path.exists(location):
        location, part = match.groups()
    path = Path(location).expanduser().absolute()
    source = Source(path.name or location, partial(_open_file, path), 0, part)
    if re.match("https?:/", location):
        url = re.sub(":/+", "://", location, count=1)  # a Path collapses the double slash
        name = Path(urllib.parse.urlsplit(url).path).name or location
        with urllib.request.urlopen(url, timeout=60) as response:
            source = replace(source, name=name).holding(response.read())
    elif path.is_file():
        source = replace(source, size=path.stat().st_size, folder=path.parent)
    else:  # A pipe can be read only once.
        source = source.holding(path.read_bytes())
    if source.head(2) == b"\x1f\x8b":
        return source.holding(gzip.decompress(source.head(source.size)))
    return source


def _open_file(path: Path) -> IO[bytes]:
    """Open a file to read its bytes."""
    return path.open("rb")
