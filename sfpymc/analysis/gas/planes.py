"""The star-forming plane, and other shapes of the true density in offsets from the sequences."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.gas.roles import PIVOT
from sfpymc.analysis.interpolation import ln_quantiles
from sfpymc.inference.result import Fit
from sfpymc.likelihood.marginals import Mixture

SHARES = (0.1, 0.5, 0.9)
_POINTS = 4096
_GRID = (72, 56, 40)


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    """The principal axes of the continuous component inside its 50% isodensity surface.

    `plane` makes it. It describes the main population, without any quiescent one.

    Parameters
    ----------
    variables : tuple of str
        The names of the three variables.
    lg_mass : float
        The stellar mass, as lg(M*/Msun).
    centre : ndarray of shape (draw, variable)
        The mean offset from each sequence, in dex.
    axes : ndarray of shape (draw, axis, variable)
        Unit vectors, from the longest axis to the normal.
    widths : ndarray of shape (draw, axis)
        The rms extent along each axis, in dex.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> low = analysis.plane(fit, 9.5, draws=8)
    >>> high = analysis.plane(fit, 10.5, draws=8)
    >>> low.tilt(high).shape
    (8,)
    """

    variables: tuple[str, ...]
    lg_mass: float
    centre: Floats
    axes: Floats
    widths: Floats

    @property
    def normal(self) -> Floats:
        """The unit normal of the plane.

        Returns
        -------
        ndarray of shape (draw, variable)
            The shortest principal axis. It points towards a lower SFR or, in a fit without
            one, towards a lower value of the first variable.
        """
        return self.axes[:, -1]

    @property
    def thickness(self) -> Floats:
        """The rms distance from the plane.

        Returns
        -------
        ndarray of shape (draw,)
            The distance in dex.
        """
        return self.widths[:, -1]

    def tilt(self, other: "Plane") -> Floats:
        """Return the angle to the plane at another mass.

        Parameters
        ----------
        other : Plane
            A plane from the same draws.

        Returns
        -------
        ndarray of shape (draw,)
            The angle between the normals, in degrees.
        """
        cosine = abs((self.normal * other.normal).sum(axis=1))
        return np.degrees(np.arccos(np.minimum(cosine, 1)))

    def __repr__(self) -> str:
        normal = ", ".join(f"{x:.2f}" for x in np.median(self.normal, axis=0))
        return f"<Plane at lg M* = {self.lg_mass:g} with the normal ({normal})>"


class Isosurfaces(NamedTuple):
    """The density on a grid along the plane's `axes`, about the point where the offsets are zero.

    The surface `log_density == levels[i]` encloses `SHARES[i]` of the continuous component.
    """

    axes: Floats  # (axis, variable)
    grid: tuple[Floats, ...]
    log_density: Floats
    levels: Floats


def plane(fit: Fit, lg_mass: float = PIVOT, *, draws: int | None = 200) -> Plane:
    """Return the plane in which galaxies of one mass lie, in offsets from the three sequences.

    Among more than three variables, it is the plane of the SFR and the two gas masses.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    lg_mass : float, default 10
        The stellar mass, as lg(M*/Msun).
    draws : int or None, default 200
        How many posterior draws to use. None uses all.

    Returns
    -------
    Plane
        The axes and widths of each draw.

    Raises
    ------
    InputError
        If the fit has neither three variables, nor an SFR and both gas masses among more.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.plane(fit, draws=8).normal.shape
    (8, 3)
    """
    joint = _centred(fit, fitted.parameter_draws(fit, draws), lg_mass)
    centre, axes, widths = _principal_axes(*_sample(joint), _leading(fit))
    return Plane(plane_variables(fit), float(lg_mass), centre, axes, widths)


def isosurfaces(fit: Fit, lg_mass: float = PIVOT) -> Isosurfaces:
    """Return the surfaces that hold 10, 50 and 90% of the continuous component.

    They are for `typical_parameters`, in offsets from the three sequences. A quiescent population
    is left out.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    lg_mass : float, default 10
        The stellar mass, as lg(M*/Msun).

    Returns
    -------
    Isosurfaces
        A named tuple. `axes` (axis, variable) are the plane's, and `grid` holds the coordinates
        along each, in dex. `log_density` is ln of the density per dex³ on that grid. The three
        surfaces are where it equals the three `levels`.

    Raises
    ------
    InputError
        If the fit has neither three variables, nor an SFR and both gas masses among more.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.isosurfaces(fit).log_density.shape
    (72, 56, 40)
    """
    typical = {name: value[None] for name, value in fitted.typical_parameters(fit).items()}
    joint = _centred(fit, typical, lg_mass)
    points, density = _sample(joint, 8 * _POINTS)
    _, (axes,), _ = _principal_axes(points, density, _leading(fit))
    levels = np.quantile(density, 1 - np.array(SHARES))
    inside = axes @ points[0][:, density[0] >= levels[-1]]
    margins = 0.08 * np.ptp(inside, axis=1)
    low = inside.min(axis=1) - margins
    high = inside.max(axis=1) + margins
    grid = tuple(np.linspace(low[k], high[k], _GRID[k]) for k in range(3))
    nodes = axes.T @ np.reshape(np.meshgrid(*grid, indexing="ij"), (3, -1))
    return Isosurfaces(axes, grid, _log_density(joint, nodes[None]).reshape(_GRID), levels)


def plane_indices(fit: Fit) -> list[int]:
    """Return the places of the plane's three variables, or none if the fit has no plane.

    They are positive quantities. Among more than three, they are the SFR and the two gas masses.
    """
    spec = fitted.model_of(fit)
    names = spec.positive if len(spec.positive) == 3 else spec.roles.values()
    indices = sorted(map(spec.names.index, names))
    return indices if len(indices) == 3 and spec.axis.is_mass else []


def plane_variables(fit: Fit) -> tuple[str, ...]:
    """Return the names of the variables at `plane_indices`."""
    return tuple(fitted.model_of(fit).names[k] for k in plane_indices(fit))


def _leading(fit: Fit) -> int:
    """Return the place of the SFR among the plane's variables, or else that of the first."""
    return plane_indices(fit).index(fitted.model_of(fit).leading)


class _Joint(NamedTuple):
    """The distribution of the three variables' y/peak at one mass, for each posterior draw."""

    marginals: list[Mixture]
    correlation: Floats  # (draw, 3, 3)


def _centred(fit: Fit, parameters: dict[str, Floats], lg_mass: float) -> _Joint:
    """Return the distribution of the plane's variables, in units of their peaks."""
    fitted.require_mass(fit, "the star-forming plane")
    indices = plane_indices(fit)
    if not indices:
        raise InputError(
            "The plane needs a fit of three positive variables, or of an SFR and both gas masses "
            "among more. ModelSpec's sfr, atomic and molecular name those."
        )
    galaxies = fitted.at_masses(fit, parameters, float(lg_mass))
    galaxies = replace(galaxies, lg_peak=np.zeros_like(galaxies.lg_peak))
    marginals = [galaxies.marginal(k)[:, 0] for k in indices]
    return _Joint(marginals, galaxies.correlation[:, 0, *np.ix_(indices, indices)])


@cache
def _normal_points(count: int) -> Floats:
    """Evenly spread standard normal (3, point) vectors, from Roberts's additive recurrence."""
    steps = 1.2207440846057596 ** -np.arange(1.0, 4.0)  # the real root of x⁴ = x + 1
    return ndtri((0.5 + steps[:, None] * np.arange(1, count + 1)) % 1)


def _sample(joint: _Joint, count: int = _POINTS) -> tuple[Floats, Floats]:
    """(draw, variable, point) offsets that follow the density, and the log density at each."""
    z = np.linalg.cholesky(joint.correlation) @ _normal_points(count)
    found = [ln_quantiles(each, z[:, k], density=True) for k, each in enumerate(joint.marginals)]
    ln_y, marginals = np.stack(found, axis=2)
    return ln_y / LN10, _joint_log_density(joint, z, marginals)


def _log_density(joint: _Joint, points: Floats) -> Floats:
    """ln of the density per dex³ at (draw, variable, point) offsets."""
    y = 10 ** points.clip(-300, 100)
    z, marginals = np.stack([each.score(y[:, k]) for k, each in enumerate(joint.marginals)], axis=2)
    return _joint_log_density(joint, z, marginals)


def _joint_log_density(joint: _Joint, z: Floats, marginals: Floats) -> Floats:
    """Return ln of the density per dex³, from each variable's scores and log densities in ln y."""
    correlation = joint.correlation
    coupling = (z * ((np.linalg.inv(correlation) - np.eye(3)) @ z)).sum(axis=1)
    copula = -0.5 * (coupling + np.linalg.slogdet(correlation)[1][:, None])
    return copula + marginals.sum(axis=1) + 3 * np.log(LN10)


def _principal_axes(points: Floats, density: Floats, leading: int) -> tuple[Floats, Floats, Floats]:
    """Return the centre, axes and rms widths of the denser half of each draw's points."""
    inside = (density >= np.median(density, axis=1, keepdims=True))[:, None]
    count = inside.sum(axis=2, keepdims=True)
    centre = (points * inside).sum(axis=2, keepdims=True) / count
    spread = (points - centre) * inside
    variances, vectors = np.linalg.eigh(spread @ spread.mT / count)
    axes = vectors.mT[:, ::-1]
    return centre[..., 0], _oriented(axes, leading), np.sqrt(variances[:, ::-1])


def _oriented(axes: Floats, leading: int) -> Floats:
    """Give each of the (draw, axis, variable) axes one sign, since it has none of its own.

    The draws all point along their common direction. That is towards a higher value of the
    `leading` variable for the axes in the plane, and towards a lower one for the normal.
    """
    common = np.linalg.eigh(np.einsum("dai,daj->aij", axes, axes))[1][..., -1]
    wanted = np.array([1.0, 1.0, -1.0])
    common *= (wanted * np.copysign(1.0, common[:, leading]))[:, None]
    return axes * np.copysign(1.0, np.vecdot(axes, common))[..., None]
