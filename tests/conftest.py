import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real catalogues. Without it tests skip, except in CI, where they fail."""
    folder = os.environ.get("SFPYMC_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    skip_unless_in_ci("set SFPYMC_DATA to the folder of real catalogues (see docs/contributing.md)")


@pytest.fixture(scope="session")
def tex():
    """Make a test skip if there is no TeX, except in CI, where it fails."""
    if not (shutil.which("pdflatex") and shutil.which("bibtex")):
        skip_unless_in_ci("install pdflatex and bibtex, such as Debian's texlive-latex-base")


def skip_unless_in_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
