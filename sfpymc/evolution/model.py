"""From a history and relations to tracks and sequences."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.cosmology import FLRW, Planck18
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats, PathLike
from sfpymc.catalog.cuts import Cuts
from sfpymc.evolution.histories import Downsizing, GasTable, equilibrium, read_history
from sfpymc.evolution.inverse import check_mass_range, fit_downsizing
from sfpymc.evolution.relations import Parameter, Relations
from sfpymc.evolution.result import Evolution
from sfpymc.evolution.solver import solve, spanning_labels
from sfpymc.evolution.sources import fitted_relations

# Closer together at low redshift, where most of cosmic time passes.
REDSHIFTS = np.concatenate([np.arange(60, 10, -1) / 10, np.arange(20, -1, -1) / 20])
_MASS_MARGIN = 0.5  # dex by which the tracks reach beyond the mass range
_TRACK_SPACING = 0.05  # dex between the tracks' final stellar masses


def evolve(
    history: Any = "downsizing",
    relations: Relations | None = None,
    *,
    s: ArrayLike | None = None,
    redshifts: ArrayLike = REDSHIFTS,
    mass_range: tuple[float, float] = (9.0, 11.0),
    cosmology: FLRW = Planck18,
    columns: Mapping[str, Any] | PathLike | None = None,
    select: Cuts | None = None,
) -> Evolution:
    """Grow galaxies from M* = 0, and measure the sequences that they form.

    Parameters
    ----------
    history : str, callable or table, default "downsizing"
        One of: "equilibrium"; "downsizing", which is fitted to the SFS at z = 0 draw by draw; a
        table, as for `read_history`; or a function of a cosmic time in Gyr and an array of labels
        s, which returns gas masses in Msun.
    relations : Relations, optional
        By default those of the shipped fit, with 200 draws.
    s : array_like, shape (tracks,), optional
        The tracks' labels. By default they are a table's own tracks, or else are sought between
        1e5 and 1e16 so that the tracks cover `mass_range` at every redshift.
    redshifts : array_like, optional
        Where results are wanted; by default from 6 to 0.
    mass_range : (float, float), default (9, 11)
        The range of lg(M*/Msun) over which slopes are measured.
    cosmology : astropy.cosmology.FLRW, default Planck18
        Turns redshifts into cosmic times.
    columns : dict or path-like, optional
        For a table: its column mapping, as for `read_history`.
    select : dict, str or list of str, optional
        For a table: the rows to keep, as for `read_history`.

    Returns
    -------
    Evolution
        The tracks, and the sequences that they form at each redshift.

    Raises
    ------
    InputError
        If a setting or the table cannot be used, or the model has no growing solution.

    Examples
    --------
    With constant gas masses and a constant depletion time, the SFS is linear.

    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> law = DepletionLaw(1.0, alpha=0.0, beta=0.0)
    >>> relations = Relations(law, molecular_fraction=0.1)
    >>> slopes = evolve("equilibrium", relations, redshifts=[0, 2]).slopes()
    >>> slopes["sfs_slope"].round(3).tolist()
    [1.0, 1.0]
    """
    check_mass_range(mass_range)
    z = np.unique(np.asarray(redshifts, float))[::-1]
    if not (z.size and z.min() >= 0 and z.max() <= 100):
        raise InputError("Give one redshift or more, from 0 to 100.")
    time = cosmology.age(z).value
    relations = fitted_relations() if relations is None else relations
    # The median parameters go before the draws, so that the central curves are a true solution.
    stacked = relations.map(_median_first)
    if _is_table(history):
        history = read_history(history, cosmology=cosmology, columns=columns, select=select)
    elif columns is not None or select:
        raise InputError("--columns and --select describe a table of gas histories: give one.")
    elif isinstance(history, Downsizing):
        history = history.map(_median_first)
    elif isinstance(history, str) and history.lower() == "downsizing":
        history = fit_downsizing(stacked, mass_range=mass_range, cosmology=cosmology)
    elif isinstance(history, str):
        history = equilibrium
    if isinstance(history, GasTable):
        if s is not None:
            raise InputError("A table of gas histories has its own tracks, so it takes no s.")
        s = np.arange(len(history.names))
    elif s is None:
        span = mass_range[0] - _MASS_MARGIN, mass_range[1] + _MASS_MARGIN
        s = spanning_labels(history, stacked, time=time, span=span, step=_TRACK_SPACING)
    solution = solve(history, stacked, s=s, time=time)
    if solution.mh2.any() and not solution.mhi.any():
        raise InputError("With a molecular fraction of 1 there is no NGS. Use 0.999, or `solve`.")
    return Evolution(history, relations, z, mass_range, solution)


def _is_table(history: Any) -> bool:
    """Whether the history is a table or a file, and not a function or a standard history's name."""
    if not isinstance(history, str):
        return not callable(history)
    if history.lower() in ("downsizing", "equilibrium"):
        return False
    if history.isalpha() and not Path(history).is_file():
        raise InputError(f"The history is equilibrium, downsizing or a table, not {history!r}.")
    return True


def _median_first(draws: Parameter) -> Floats:
    """Put the median before a parameter's draws. A plain number stays as it is."""
    return np.append(np.median(draws), draws) if np.size(draws) > 1 else np.asarray(draws)
