"""Haloes as the group finder sees them (Yang et al. 2005; Tinker et al. 2011).

Masses are in Msun/h inside 200 times the mean density, lengths in comoving Mpc/h, speeds in km/s.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from colossus.cosmology import cosmology as colossus
from colossus.lss.mass_function import massFunction
from colossus.utils import constants
from scipy.integrate import cumulative_trapezoid

from sfpymc._errors import InputError
from sfpymc._types import Floats

LIGHT_SPEED = constants.C / 1e5
_G = constants.G / 1e3  # Mpc (km/s)² / Msun
_LG_MASS = np.linspace(16, 8.5, 376)


def private_cosmology(name: str) -> colossus.Cosmology:
    """Return one of colossus's cosmologies, not made current and with no cache on disk."""
    known = [key for key in colossus.cosmologies if key not in ("EdS", "powerlaw")]
    if name not in known:
        raise InputError(f"The cosmology must be one of {', '.join(known)}; not {name!r}.")
    return colossus.Cosmology(name=name, **colossus.cosmologies[name], persistence="")


@dataclass(frozen=True, eq=False, repr=False)
class Haloes:
    """The abundance and structure of host haloes in one cosmology."""

    mean_density: float
    abundance: Floats  # per (Mpc/h)³, above each of _LG_MASS

    @classmethod
    def at(cls, cosmology: colossus.Cosmology, redshift: float) -> Self:
        """Tabulate the mass function of Tinker et al. (2008) at a redshift."""
        # colossus's mass function reads the global cosmology, so that is set and then restored.
        users_cosmology = None
        with suppress(Exception):  # colossus raises a plain Exception if none is set
            users_cosmology = colossus.getCurrent()
        colossus.setCurrent(cosmology)
        try:
            per_ln_mass = massFunction(
                10**_LG_MASS, redshift, mdef="200m", model="tinker08", q_out="dndlnM"
            )
        finally:
            colossus.setCurrent(users_cosmology)
        above = cumulative_trapezoid(per_ln_mass, -np.log(10) * _LG_MASS, initial=0)
        return cls(cosmology.rho_m(0) * 1e9, above + 1e-300)

    def mass(self, abundance: Floats) -> Floats:
        """Return the mass above which haloes have this number density."""
        return 10 ** np.interp(np.log(abundance), np.log(self.abundance), _LG_MASS)

    def radius(self, mass: Floats) -> Floats:
        """Return the radius inside which the density is 200 times the mean."""
        return np.cbrt(mass / (4 / 3 * np.pi * 200 * self.mean_density))

    def dispersion(self, mass: Floats, redshift: Floats | float) -> Floats:
        """Return the line-of-sight velocity dispersion."""
        return np.sqrt(_G * mass * (1 + redshift) / (2 * self.radius(mass)))

    @staticmethod
    def concentration(mass: Floats) -> Floats:
        """Return the NFW concentration."""
        return 10 * (mass / 1e14) ** -0.11

    def contrast(
        self, mass: Floats, separation: Floats, *, velocity: Floats, redshift: Floats | float
    ) -> Floats:
        """Return P_R·P_z: a halo's density in redshift space, in units of the mean density."""
        concentration = self.concentration(mass)
        sigma = self.dispersion(mass, redshift)
        scale = self.radius(mass) / concentration
        overdensity = 200 / 3 * concentration**3 / enclosed_nfw(concentration)
        column = 2 * scale * overdensity * projected_nfw(separation / scale)
        return 100 * column * np.exp(-0.5 * (velocity / sigma) ** 2) / (np.sqrt(2 * np.pi) * sigma)


def enclosed_nfw(x: Floats) -> Floats:
    """Return the NFW mass inside x = r/r_s, in units of 4π·r_s³·ρ_s."""
    return np.log1p(x) - x / (1 + x)


def projected_nfw(x: Floats) -> Floats:
    """Return the NFW surface density in units of 2·r_s·ρ_s, at x = R/r_s (Bartelmann 1996)."""
    x = np.maximum(x, 1e-6)  # it diverges, slowly, at the centre
    near = np.abs(x - 1) < 1e-4  # where the closed forms are 0/0
    safe = np.where(near, 2.0, x)
    inner = np.arccosh(np.maximum(1 / safe, 1))
    outer = np.arccos(np.minimum(1 / safe, 1))
    angle = np.where(safe < 1, inner, outer)
    closed = (1 - angle / np.sqrt(np.abs(safe**2 - 1))) / (safe**2 - 1)
    return np.where(near, 1 / 3 - 0.4 * (x - 1), closed)
