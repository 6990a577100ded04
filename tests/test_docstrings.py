"""Every public name has a complete numpydoc page, and every example in the source runs."""

import doctest
import inspect
import pkgutil
from functools import cached_property
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpydoc.validate import validate

import sfpymc

MODULES = [
    module.name
    for module in pkgutil.walk_packages(sfpymc.__path__, "sfpymc.")
    if not module.name.endswith("__main__")
]

# The summary stands on the first line, and a page needs no "See Also" or second paragraph.
STYLE = {"GL01", "SA01", "ES01"}

# PyMC calls these on a distribution's class. Users call `pm.logp` and the like.
PYMC_HOOKS = {"rv_op", "support_point", "logp", "logcdf", "logccdf"}


def public_objects():
    """The names in each package's `__all__`, and those of the plotting modules in the manual."""
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    for name in ["sfpymc", *MODULES]:
        module = import_module(name)
        if hasattr(module, "__all__") and hasattr(module, "__path__"):
            yield from (getattr(module, each) for each in module.__all__)
        elif f"automodule:: {name}\n" in manual:
            members = [each for key, each in vars(module).items() if not key.startswith("_")]
            yield from (each for each in members if getattr(each, "__module__", None) == name)


def public_pages():
    """Map the full name of each function, class and method to whether it needs an example."""
    pages = {}
    for each in public_objects():
        if not (inspect.isfunction(each) or inspect.isclass(each)):
            continue
        name = f"{each.__module__}.{each.__qualname__}"
        pages[name] = True
        for key, member in vars(each).items() if inspect.isclass(each) else ():
            member = getattr(member, "__func__", member)
            is_ours = inspect.isfunction(member) and member.__module__.startswith("sfpymc")
            is_property = isinstance(member, property | cached_property)
            is_hook = key in PYMC_HOOKS and hasattr(each, "rv_type")
            if not (key.startswith("_") or is_hook) and (is_ours or is_property):
                pages[f"{name}.{key}"] = False
    return pages


PAGES = public_pages()


@pytest.mark.parametrize("name", sorted(PAGES))
def test_page_is_complete(name):
    allowed = STYLE if PAGES[name] else STYLE | {"EX01"}
    assert [error for error in validate(name)["errors"] if error[0] not in allowed] == []


def examples(module):
    return [test for test in doctest.DocTestFinder().find(import_module(module)) if test.examples]


@pytest.mark.parametrize("module", [name for name in MODULES if examples(name)])
def test_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in examples(module):
        runner.run(test)
    plt.close("all")
    assert runner.failures == 0
