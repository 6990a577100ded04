"""Reading a file of settings, such as a column mapping or a model."""

import tomllib
from pathlib import Path
from typing import Any

from sfpymc._errors import InputError
from sfpymc._types import PathLike


def read_toml(path: PathLike) -> dict[str, Any]:
    """Return the contents of a TOML file, which may start with Windows' byte-order mark."""
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"Cannot read {path} as TOML: {error}.") from error
