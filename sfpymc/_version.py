"""The installed version. It is looked up on first use, so that `import sfpymc` stays quick."""

from importlib.metadata import version

__version__ = version("sfpymc")
