import ast
import subprocess
import sys
from pathlib import Path

import sfpymc

ORDER = [
    "catalog",
    "likelihood",
    "model",
    "inference",
    "analysis",
    "sfs",
    "evolution",
    "plots",
    "cli",
]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "sfpymc" and name[1:])


def test_imports_point_up_the_list():
    root = Path(sfpymc.__file__).parent
    wrong = [
        (path.name, other)
        for i, package in enumerate(ORDER)
        for path in (root / package).rglob("*.py")
        for other in imported_packages(path)
        if other in ORDER[i + 1 :]
    ]
    # The one exception: a new fit is completed with the draws that the analysis derives from it.
    assert wrong == [("result.py", "analysis")]


def test_only_building_and_sampling_import_pymc():
    program = """
import sys, sfpymc as sf
for package in (sf.catalog, sf.likelihood, sf.analysis, sf.sfs, sf.evolution):
    [getattr(package, name) for name in package.__all__]
sf.load, sf.ModelSpec, sf.log_likelihood, sf.regress
sys.exit("pymc" in sys.modules or "pytensor" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_only_the_likelihood_reaches_into_its_kernel():
    root = Path(sfpymc.__file__).parent
    outside = (path for path in root.rglob("*.py") if root / "likelihood" not in path.parents)
    assert [p.name for p in outside if "._kernel" in p.read_text(encoding="utf-8")] == []
