"""The inverse question: which downsizing history leaves the SFS that is seen at z = 0?"""

import numpy as np
from astropy.cosmology import FLRW, Planck18

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.evolution.curves import Curves
from sfpymc.evolution.histories import Downsizing
from sfpymc.evolution.relations import Relations
from sfpymc.evolution.solver import Tracks, solve, spanning_labels

# The starting values and the bounds of earliest, delay and index.
_START = np.array([4.0, 2.0, 0.7])
_LOW = np.array([0.0, 0.01, 0.0])
_HIGH = np.array([100.0, 100.0, 3.0])
_DERIVATIVE_STEP = 1e-4  # for finite differences
_MAX_STEP = 0.5  # of the optimiser, relative to a parameter
_BEND_WEIGHT = 0.1  # slope and normalisation come first where all three cannot be met
_TOLERANCE = 1e-4  # the misfit at which the optimiser stops
_MAX_MISFIT = 0.02  # a larger one in slope or normalisation is an error


def fit_downsizing(
    relations: Relations,
    *,
    mass_range: tuple[float, float] = (9.0, 11.0),
    cosmology: FLRW = Planck18,
) -> Downsizing:
    """Find the downsizing history whose SFS at z = 0 is `relations.sfs`, draw by draw.

    Three parameters meet three conditions: the SFS has the given slope over `mass_range`, the
    given value at the middle of that range, and the given mean, so that it has no net bend.

    Parameters
    ----------
    relations : Relations
        The relations at z = 0, which must include `sfs`.
    mass_range : (float, float), default (9, 11)
        The range of lg(M*/Msun) in which the SFS is matched.
    cosmology : astropy.cosmology.FLRW, default Planck18
        Gives the age of the universe.

    Returns
    -------
    Downsizing
        The history, with one set of parameters for each draw of the relations.

    Raises
    ------
    InputError
        If there is no SFS, or no history meets its slope and normalisation to within 0.02.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Line, Relations, fit_downsizing
    >>> law = DepletionLaw(0.8, alpha=-0.24, beta=0.28)
    >>> gas = {"ngs": Line(9.5, 0.33), "mgs": Line(8.75, 0.69)}
    >>> history = fit_downsizing(Relations(law, sfs=Line(-0.2, 0.54), **gas))
    >>> bool(history.peak_time(1e11) < history.peak_time(1e9))
    True
    """
    if relations.sfs is None:
        raise InputError("The downsizing history is fitted to the SFS: give the relations one.")
    check_mass_range(mass_range)
    today = np.array([cosmology.age(0).value])
    # Fit twice: the second pass chooses its tracks for the history that the first found.
    best = _START[None]
    for _ in range(2):
        best, misfit = _fit(relations.median(), best, time=today, mass_range=mass_range)
    if relations.draws > 1:
        start = np.repeat(best, relations.draws, axis=0)
        best, misfit = _fit(relations, start, time=today, mass_range=mass_range)
    missed = np.abs(misfit[:, :2]).max(axis=1) > _MAX_MISFIT
    if missed.any():
        slope, level, _ = misfit[np.argmax(missed)]
        where = f" in {missed.sum()} of {len(missed)} draws" if len(missed) > 1 else ""
        raise InputError(
            f"No downsizing history gives this SFS at z = 0{where}: the nearest is off by "
            f"{slope:+.2f} in slope and {level:+.2f} dex in normalisation. Try another history."
        )
    return _history(best if relations.draws > 1 else best[0])


def check_mass_range(mass_range: tuple[float, float]) -> None:
    """Raise an error unless the range is a rising pair of plausible lg(M*/Msun)."""
    low, high = mass_range
    if not 5 <= low < high <= 13:
        raise InputError(
            f"The mass range must rise, in lg(M*/Msun) between 5 and 13, not {low:g} to {high:g}."
        )


def _history(parameters: Floats) -> Downsizing:
    """Return the history for parameters of shape (3,) or (draw, 3)."""
    earliest, delay, index = parameters.T
    return Downsizing(earliest, delay, index=index)


def _fit(
    relations: Relations, start: Floats, *, time: Floats, mass_range: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Return the best parameters and the misfits, both (draw, 3)."""
    span = mass_range[0] - 1.5, mass_range[1] + 0.8
    s = spanning_labels(_history(start[0]), relations.median(), time=time, span=span, step=0.12)

    def linearised(parameters: Floats, draws: Ints) -> tuple[Floats, Floats]:
        """Return misfits and Jacobians from one solve, whose shared steps keep them smooth."""
        # Each draw is solved four times: as it is, and with each parameter stepped in turn.
        trials = (parameters + _DERIVATIVE_STEP * np.eye(4, 3, -1)[:, None]).reshape(-1, 3)
        repeated = relations.map(lambda x: np.tile(x[draws], 4) if np.size(x) > 1 else x)
        tracks = solve(_history(trials), repeated, s=s, time=time, tolerance=1e-3)
        found = _misfit(tracks, repeated, mass_range).reshape(4, -1, 3)
        return found[0], np.moveaxis(found[1:] - found[0], 0, -1) / _DERIVATIVE_STEP

    # Levenberg–Marquardt with a damping for each draw. SciPy's has one for the whole problem,
    # which lets the hardest draw slow all the others.
    best = start.copy()
    active = np.arange(len(start))
    damping = np.full(len(start), 1e-7)
    misfit, jacobian = linearised(best, active)
    for _ in range(40):
        active = active[(np.abs(misfit[active]).max(axis=1) > _TOLERANCE) & (damping[active] < 10)]
        if not active.size:
            break
        current = best[active]
        scale = best[active] + 0.5
        downhill = -np.einsum("dij,di->dj", jacobian[active], misfit[active])
        # A parameter stays on its bound while the misfit falls beyond the bound.
        scale[((current <= _LOW) & (downhill < 0)) | ((current >= _HIGH) & (downhill > 0))] = 0
        scaled = jacobian[active] * scale[:, None]
        normal = scaled.mT @ scaled + damping[active, None, None] * np.eye(3)
        step = np.linalg.solve(normal, (scale * downhill)[..., None])[..., 0]
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_STEP, 1)
        trial = np.clip(current + scale * step, _LOW, _HIGH)
        new_misfit, new_jacobian = linearised(trial, active)
        better = np.sum(new_misfit**2, axis=1) < np.sum(misfit[active] ** 2, axis=1) * (1 - 1e-4)
        accepted = active[better]
        best[accepted] = trial[better]
        misfit[accepted] = new_misfit[better]
        jacobian[accepted] = new_jacobian[better]
        damping[active] *= np.where(better, 0.1, 100)
    return best, misfit


def _misfit(tracks: Tracks, relations: Relations, mass_range: tuple[float, float]) -> Floats:
    """Return the SFS's errors in slope, in normalisation and in bend, as (draw, 3)."""
    sfs = relations.sfs
    middle = sum(mass_range) / 2
    curves = Curves(tracks.mass, tracks.sfr)
    assert sfs is not None
    slope, mean = curves.line(mass_range)
    level = curves.at(middle)[0, 0]
    terms = slope[0] - sfs.slope, level - sfs(middle), _BEND_WEIGHT * (mean[0] - level)
    return np.nan_to_num(np.column_stack(terms), nan=10.0)
