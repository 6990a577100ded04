"""What the studies of model variants share."""

import json
import time
import warnings
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

import sfpymc as sf


def ready_variants() -> list[str]:
    """The names of the files in models/, the default first. "feldmann2020" only repeats it."""
    files = (Path(file.name) for file in resources.files("sfpymc.models").iterdir())
    names = (file.stem for file in files if file.suffix == ".toml")
    return sorted(set(names) - {"feldmann2020"}, key=lambda name: (name != "default", name))


def synthetic_spec(name: str) -> sf.ModelSpec:
    """A ready variant, or "redshift", for the columns of `synthetic_survey`."""
    spec = sf.ModelSpec(covariates=["z"]) if name == "redshift" else sf.ModelSpec.read(name)
    return spec.replace(group="environment") if spec.group else spec


def representative_sample(folder: Path) -> sf.Catalog:
    """The paper's 1,012 galaxies, with errors as quoted and with their environments."""
    survey = str((folder / "xGASS_representative_sample.fits").resolve())
    return sf.read_catalog(
        folder / "feldmann2020.csv",
        mass_range=(9, 11),
        select={"in_C18": True},
        columns={"join": {"table": survey, "on": "ID", "key": "GASS", "columns": ["env_code_B"]}},
        keep=["env_code_B"],
        errors="as-quoted",
    )


def timed_fit(catalog: sf.Catalog, spec: sf.ModelSpec, **settings: Any) -> sf.Fit:
    """Fit, and keep the time taken among the attributes. The studies report failed checks."""
    cpu = time.process_time()
    wall = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.inference.ConvergenceWarning)
        fit = sf.fit(catalog, spec, progress=False, **settings)
    fit.tree.attrs |= {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}
    return fit


def saved_fit(folder: Path, catalog: sf.Catalog, spec: sf.ModelSpec) -> sf.Fit:
    """The fit in `folder`, which is made first unless an earlier run finished it."""
    if not (folder / "posterior.nc").exists():
        timed_fit(catalog, spec, seed=1).save(folder / "posterior.nc")
    fit = sf.load(folder)
    if fit.spec != spec.for_catalog(catalog) or len(fit.catalog) != len(catalog):
        raise SystemExit(f"{folder} holds a fit with other settings. Choose another --out.")
    print(f"{folder.name}: {fit.verdict}", flush=True)
    return fit


def effort(fit: sf.Fit) -> dict[str, Any]:
    """What a fit cost, and its diagnostics."""
    times = {name: fit.tree.attrs.get(name) for name in ("cpu_s", "wall_s")}
    names = ("evaluations", "attempts", "divergences", "rhat", "ess")
    return times | {name: fit.diagnostics[name] for name in names} | {"converged": fit.converged}


def resumed(paths: list[Path], study: Callable[[int], dict[str, Any]]) -> pd.DataFrame:
    """Run the cases whose files are missing and not in another run's hands. Return all results."""
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(path.with_suffix(".lock"), blocking=False):
                if not path.exists():
                    path.write_text(json.dumps(study(index)))
        except Timeout:
            continue
    return pd.DataFrame([json.loads(path.read_text()) for path in paths if path.exists()])
