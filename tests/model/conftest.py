import pytensor
import pytest


@pytest.fixture(autouse=True, scope="module")
def uncompiled():
    """Run graphs through NumPy and the kernel: compiling each would take half a minute."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx="", traceback__limit=0):
        yield
