"""The fits that come with the package, so that predictions and mocks need no sampling."""

from importlib import resources
from pathlib import Path

import numpy as np
import xarray as xr

from sfpymc._errors import InputError
from sfpymc._types import PathLike
from sfpymc.analysis import fitted
from sfpymc.inference.result import FILE_NAME, Fit, load
from sfpymc.model.relations import dimensions

SHIPPED = ("representative", "extended")


def shipped_fit(name: str = "representative") -> Fit:
    """Return our fit to one of Feldmann's (2020) samples of xGASS and xCOLD GASS.

    "representative" has 1,012 galaxies. "extended" adds 54, many of them starbursts: it
    constrains the starbursts' depletion times, but has too many of them. Neither holds galaxies.
    """
    if name not in SHIPPED:
        raise InputError(f"The shipped fits are {' and '.join(SHIPPED)}, not {name!r}.")
    with resources.as_file(resources.files("sfpymc.analysis") / "fits" / f"{name}.nc") as path:
        return load(path)


def open_fit(source: PathLike, *, allow_failed: bool = False) -> Fit:
    """Return the fit that a command's `--fit` names: a saved one, or else a shipped one."""
    if str(source) in SHIPPED and not (Path(source) / FILE_NAME).is_file():
        return shipped_fit(str(source))
    if not Path(source).exists():
        raise InputError(f"{source} is no saved fit, and neither {' nor '.join(SHIPPED)}.")
    fit = load(source)
    if not (fit.converged or allow_failed):
        raise InputError(f"{source}: {fit.verdict}")
    return fit


def without_galaxies(fit: Fit, *, draws: int = 1000) -> Fit:
    """Return a small copy to share: thinned parameters and the survey's regressions, no rows."""
    posterior = fit.posterior[list(dimensions(fitted.model_of(fit)))]
    length = posterior.sizes["draw"]
    count = min(length, max(draws // posterior.sizes["chain"], 1))
    thinned = posterior.isel(draw=np.linspace(0, length - 1, count).round().astype(int))
    thinned = thinned.assign_coords(draw=np.arange(count)).drop_attrs().drop_encoding()
    tree = xr.DataTree.from_dict({"posterior": thinned})
    tree.attrs = fit.tree.attrs | {"survey": fitted.fitted_survey(fit).model_dump_json()}
    return Fit(tree)
