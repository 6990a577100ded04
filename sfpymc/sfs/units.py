"""From a table's own numbers to lg(M*/Msun) and lg(SFR/(Msun/yr)), refusing the implausible."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats

type Refuse = Callable[[int | None, str, str], NoReturn]
"""Raises the error for a row (None for the whole column), a quantity and a message."""

_OVERRIDE = "If the values are right as declared, add --trust-units (check=False in Python)."
_MARKER = "If it marks a missing value, say so with --missing (NaN in Python)"


def as_floats(values: ArrayLike) -> Floats:
    """Return an array of floats in which masked entries, as in an astropy table, are NaN."""
    array = np.atleast_1d(np.asarray(values, float))
    mask = np.ma.getmask(values)
    return array if mask is np.ma.nomask else np.where(mask, np.nan, array)


def refuse_array(row: int | None, quantity: str, message: str) -> NoReturn:
    """Raise the error for a value in an array."""
    raise InputError(f"{quantity}{'' if row is None else f'[{row}]'}: {message}")


def refuse_first(bad: Bools, values: Floats, quantity: str, message: str, refuse: Refuse) -> None:
    """Refuse the first value that is `bad`, if there is one; `message` follows the value."""
    if bad.any():
        row = int(bad.argmax())
        refuse(row, quantity, f"{values[row]:g} {message}")


@dataclass(frozen=True, kw_only=True)
class Units:
    """What a catalogue's masses and SFRs are. The default is linear Msun and Msun/yr.

    Attributes
    ----------
    log_mass, log_sfr
        The column holds base-10 logarithms.
    specific
        The SFR column holds SFR/M*, per year.
    mass_scale, sfr_scale
        The column's unit in Msun, and in Msun/yr or 1/yr: 1e10 / 0.6774 for IllustrisTNG's
        masses, 1e-9 for an sSFR per Gyr.
    check
        Refuse values that are implausible for galaxies.
    """

    log_mass: bool = False
    log_sfr: bool = False
    specific: bool = False
    mass_scale: float = 1.0
    sfr_scale: float = 1.0
    check: bool = True

    def __post_init__(self) -> None:
        if not (0 < self.mass_scale < np.inf and 0 < self.sfr_scale < np.inf):
            raise InputError("The scale of a mass or an SFR must be a positive number.")

    def lg_mass(self, mass: ArrayLike, *, refuse: Refuse = refuse_array) -> Floats:
        """Return lg(M*/Msun). NaN, for a missing value, stays NaN."""
        mass = as_floats(mass)
        lg_mass = _lg(mass, self.log_mass, self.mass_scale)
        finite = np.isfinite(lg_mass)
        if self.check and finite.any() and not 5 < np.median(lg_mass[finite]) < 12.5:
            typical = np.median(mass[finite])
            if self.log_mass:
                cause = "They may be linear (leave out --log-mass), or need another --mass-scale."
            elif 5 < typical < 12.5 and np.quantile(mass[finite], 0.99) < 14:
                cause = "They look like logarithms: add --log-mass (log_mass=True in Python)."
            else:
                cause = (
                    "Give their unit with --mass-scale (mass_scale in Python), "
                    "such as 1e10/0.6774 for 1e10 Msun/h."
                )
            meaning = f"lg(M*/Msun) = {np.median(lg_mass[finite]):.3g}"
            refuse(None, "mass", f"the median, {typical:.3g}, would mean {meaning}. {cause}")
        low, high = (2, 13.7) if self.check else (-30, 30)
        bad = (lg_mass < low) | (lg_mass > high)
        refuse_first(bad, mass, "mass", f"is not a galaxy's stellar mass. {_MARKER}.", refuse)
        return lg_mass

    def to_logs(
        self, mass: ArrayLike, sfr: ArrayLike, *, refuse: Refuse = refuse_array
    ) -> tuple[Floats, Floats]:
        """Return lg(M*/Msun) and lg(SFR/(Msun/yr)), which is −inf where the SFR is not positive."""
        lg_mass, sfr = self.lg_mass(mass, refuse=refuse), as_floats(sfr)
        if lg_mass.shape != sfr.shape:
            raise InputError(f"There are {lg_mass.size} masses but {sfr.size} SFRs.")
        lg_sfr = _lg(sfr, self.log_sfr, self.sfr_scale)
        if self.specific:
            lg_sfr = lg_sfr + lg_mass
        if self.check:
            self._check_sfr(sfr, lg_sfr - lg_mass, refuse)
        bad = lg_sfr > (5 if self.check else 100)
        refuse_first(bad, sfr, "sfr", f"is too high for a galaxy. {_MARKER}.", refuse)
        return lg_mass, lg_sfr

    def _check_sfr(self, sfr: Floats, lg_ssfr: Floats, refuse: Refuse) -> None:
        # No lg sSFR is as low as −30, and noise never takes a linear SFR far below zero.
        marker = (sfr < -30) & (np.isfinite(sfr) | (not self.log_sfr))
        if not self.log_sfr and (negative := sfr[sfr < 0]).size and np.ptp(negative) == 0:
            marker |= (sfr < 0) & (negative.size > 1 or negative[0] <= -1)
        advice = f"is not an SFR. {_MARKER}; if no star formation, with --zero."
        refuse_first(marker, sfr, "sfr", advice, refuse)

        known = sfr[np.isfinite(sfr) & (sfr != 0)]
        if not known.size:
            return
        # Linear SFRs have a long upper tail and logarithms do not.
        least, low, middle, high, most = np.quantile(known, [0, 0.05, 0.5, 0.95, 1])
        upper, lower = high - middle, middle - low
        many = known.size >= 100
        stops_at_zero = least > 0 and low < 0.2 * middle  # as only linear values do
        log_like = many and 0.3 < most < 4.5 and upper < 1.5 * lower and not stops_at_zero
        linear_like = many and least > 0 and upper > 3 * lower
        cause = None
        if not self.log_sfr and (np.mean(known < 0) > 0.35 or log_like):
            cause = "logarithms: add --log-sfr (log_sfr=True in Python)"
            if -14 < middle < -7 and not self.specific:
                cause = "lg sSFR: add --log-sfr --specific (log_sfr=True, specific=True in Python)"
        elif self.log_sfr and (high > 5 or max(-low, high) < 1e-3 or linear_like):
            cause = "linear values, not logarithms (leave out --log-sfr)"
        elif (measured := lg_ssfr[np.isfinite(lg_ssfr)]).size:
            active = np.quantile(measured, 0.9)
            if active < -15 and not self.specific:
                cause = "specific SFRs: add --specific (specific=True in Python)"
            elif active > -4 and self.specific:
                cause = "SFRs (leave out --specific), or sSFRs per Gyr (add --sfr-scale 1e-9)"
            elif not -12.5 < active < -6.5:
                cause = (
                    f"another unit, as the most active tenth would have lg(sSFR·yr) = {active:.1f}:"
                    " check --sfr-scale and --mass-scale"
                )
        if cause:
            seen = f"values from {least:.3g} to {most:.3g} with median {middle:.3g}"
            refuse(None, "sfr", f"{seen} look like {cause}. {_OVERRIDE}")


def _lg(values: Floats, is_log: bool, scale: float) -> Floats:
    if is_log:
        return values if scale == 1 else values + np.log10(scale)
    with np.errstate(divide="ignore"):
        return np.log10(np.maximum(values, 0)) + np.log10(scale)
