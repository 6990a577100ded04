import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real catalogues. Without it tests skip, except in CI, where they fail."""
    folder = os.environ.get("SFPYMC_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    reason = "set SFPYMC_DATA to the folder of real catalogues (see docs/contributing.md)"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
