"""What turns a survey's sensitivity into thresholds: its flux limit, distances and completeness."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sfpymc._errors import InputError
from sfpymc._types import Floats

HI_MASS_PER_FLUX = 2.356e5  # Msun for each Jy km/s at 1 Mpc
HUBBLE = 70.0  # km/s/Mpc
MAX_REDSHIFT = 20.0
_MATTER_DENSITY = 0.3
_LIGHT = 299792.458  # km/s
_WORST_MISS = 0.05  # of a completeness curve, at any tabulated point


def alfalfa_flux_limit(w50: ArrayLike) -> Floats:
    """Return the flux above which ALFALFA's code-1 sources are 90% complete.

    With w = lg W50, it is lg S = 0.5·w − 1.14 for w < 2.5, and w − 2.39 beyond (Haynes et al.
    2011). At a distance of D Mpc, that flux is an HI mass of 2.356e5·D²·S Msun.

    Parameters
    ----------
    w50 : array_like
        The widths of the lines at half their peak, in km/s. NaN gives NaN.

    Returns
    -------
    ndarray
        The integrated fluxes S in Jy km/s, in the shape of `w50`.

    Raises
    ------
    InputError
        If a width is not above 0.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.catalog.alfalfa_flux_limit([100, 400]).round(2)
    array([0.72, 1.63])
    """
    widths = np.asarray(w50, float)
    if (widths <= 0).any():
        raise InputError(f"W50 is a line's width in km/s, above 0, not {np.nanmin(widths):g}.")
    w = np.log10(widths)
    return 10 ** np.where(w < 2.5, 0.5 * w - 1.14, w - 2.39)


def luminosity_distance(redshift: Floats, hubble: float = HUBBLE) -> Floats:
    """Return the distances in Mpc, in a flat universe with a matter density of 0.3."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    ln_end = np.log1p(redshift)
    integral = np.zeros_like(ln_end)
    for node, weight in zip(nodes, weights, strict=True):  # over ln(1 + z), which is smoother
        stretch = np.exp(ln_end * (node + 1) / 2)
        integral += weight * stretch / np.sqrt(_MATTER_DENSITY * stretch**3 + 1 - _MATTER_DENSITY)
    return (1 + redshift) * _LIGHT / hubble * integral * ln_end / 2


def fit_completeness(position: Floats, share: Floats, *, rising: bool) -> tuple[float, float]:
    """Return the middle and the width of the normal curve through some points of completeness.

    From four points on, the curve may level off below 1, since a constant factor biases nothing.
    """
    from scipy.optimize import least_squares

    sign = 1 if rising else -1
    centred = sign * (position - position.mean())
    if np.count_nonzero((share > 0) & (share < 1)) < 2 or np.ptp(position) == 0:
        raise InputError("it needs two different values whose shares are between 0 and 1.")
    slope, intercept = np.polyfit(centred, ndtri(share.clip(0.01, 0.99)), 1)
    if slope <= 0 or np.ptp(share) == 0:
        raise InputError(f"its shares must {'rise' if rising else 'fall'} with the values.")

    def misses(parameters: Floats) -> Floats:
        middle, ln_width, *plateau = parameters
        return np.prod(plateau) * ndtr((centred - middle) / np.exp(ln_width)) - share

    start = [-intercept / slope, -np.log(slope)]
    highest = [np.inf, np.inf]
    if len(share) >= 4:
        start.append(share.max())
        highest.append(1.0)
    best = least_squares(misses, start, bounds=(-np.inf, highest))
    if (worst := np.abs(best.fun).max()) > _WORST_MISS:
        raise InputError(
            f"the best normal curve misses one of its points by {worst:.2f}, and {_WORST_MISS} is "
            "allowed. Give a sharp threshold where the survey is complete, with "
            "cut_at_selection = true."
        )
    return float(position.mean() + sign * best.x[0]), float(np.exp(best.x[1]))
