"""The fits that come with the package, so that predictions and mocks need no sampling."""

import json
from importlib import resources
from pathlib import Path

import numpy as np
import xarray as xr

from sfpymc._errors import InputError
from sfpymc._types import PathLike
from sfpymc.analysis import fitted
from sfpymc.analysis.groups import fitted_shares, group_names
from sfpymc.inference.layout import FIXED
from sfpymc.inference.result import FILE_NAME, Fit, load
from sfpymc.model.relations import dimensions

SHIPPED = ("representative", "extended")


def shipped_fit(name: str = "representative") -> Fit:
    """Return our fit to one of Feldmann's (2020) samples of xGASS and xCOLD GASS.

    Parameters
    ----------
    name : {"representative", "extended"}, default "representative"
        The representative sample has 1,012 galaxies. The extended one adds 54, many of them
        starbursts: it constrains the starbursts' depletion times, but has too many of them.

    Returns
    -------
    Fit
        800 posterior draws and the survey's regressions. It holds no galaxies.

    Raises
    ------
    InputError
        If no shipped fit has this name.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> fit.spec.names
    ('SFR', 'MHI', 'MH2')
    """
    if name not in SHIPPED:
        raise InputError(f"The shipped fits are {' and '.join(SHIPPED)}, not {name!r}.")
    with resources.as_file(resources.files("sfpymc.analysis") / "fits" / f"{name}.nc") as path:
        return load(path)


def open_fit(source: PathLike, *, allow_failed: bool = False) -> Fit:
    """Return a saved fit or a shipped one, as the commands' option `--fit` does.

    Parameters
    ----------
    source : str or path
        A fit's folder or file, or the name of a shipped fit. A saved fit of that name comes first.
    allow_failed : bool, default False
        Whether to accept a fit that failed its convergence checks.

    Returns
    -------
    Fit
        The fit.

    Raises
    ------
    InputError
        If there is no such fit, or if it failed its checks and that is not allowed.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> analysis.open_fit("extended").converged
    True
    """
    if str(source) in SHIPPED and not (Path(source) / FILE_NAME).is_file():
        return shipped_fit(str(source))
    if not Path(source).exists():
        raise InputError(f"{source} is no saved fit. The shipped fits are {' and '.join(SHIPPED)}.")
    fit = load(source)
    if not (fit.converged or allow_failed):
        raise InputError(f"{source}: {fit.verdict}")
    return fit


def without_galaxies(fit: Fit, *, draws: int = 1000) -> Fit:
    """Return a small copy of a fit to share, which holds no galaxy's values.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    draws : int, default 1000
        About how many posterior draws to keep, over all chains.

    Returns
    -------
    Fit
        The thinned parameters and the survey's regressions: enough for mocks and predictions.

    Raises
    ------
    InputError
        If the fit has no `ModelSpec`.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> small = analysis.without_galaxies(fit, draws=100)
    >>> small.draws()["lg_peak"].shape
    (100, 3)
    """
    spec = fitted.model_of(fit)
    if spec.is_tabulated:
        raise InputError("Only the fit of a ModelSpec can be shared without its galaxies.")
    names = [*dimensions(spec), *json.loads(fit.tree.attrs.get("derived", "[]"))]
    posterior = fit.posterior[[name for name in names if name in fit.posterior]]
    length = posterior.sizes["draw"]
    count = min(length, max(draws // posterior.sizes["chain"], 1))
    thinned = posterior.isel(draw=np.linspace(0, length - 1, count).round().astype(int))
    thinned = thinned.assign_coords(draw=np.arange(count)).drop_attrs().drop_encoding()
    tree = xr.DataTree.from_dict({"posterior": thinned})
    if FIXED in fit.tree:
        tree[FIXED] = fit[FIXED].to_dataset()
    tree.attrs = fit.tree.attrs | {"survey": fitted.fitted_survey(fit).model_dump_json()}
    if group_names(fit) and (shares := fitted_shares(fit)):
        tree.attrs["group_shares"] = shares.model_dump_json()
    return Fit(tree)
