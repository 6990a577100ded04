import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def normalized(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for path in (ROOT / "sfpymc").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    declared = {normalized(each) for each in project["dependencies"] + extras}
    libraries = {name.partition(".")[0] for name in imported_modules()}
    libraries -= {"sfpymc", *sys.stdlib_module_names}
    providers = packages_distributions()
    undeclared = [
        name
        for name in libraries
        if declared.isdisjoint(map(normalized, providers.get(name, [name])))
    ]
    assert undeclared == []
