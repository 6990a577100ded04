"""Plain columns of numbers, converted and checked, for `sfpymc sfs`, `groups` and `evolve`.

These commands take every value as exact, so they need no errors, and their tables may have ten
million rows. `ColumnReader` reads a table by the same column mapping as `read_catalog`. `Units`
turns masses and SFRs, from a table or from arrays, into logarithms.
"""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, PathLike
from sfpymc.catalog import conventions, logarithms
from sfpymc.catalog.cuts import Cuts, apply_cuts, parse_cuts
from sfpymc.catalog.io.brackets import in_doubt
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.joins import join_tables
from sfpymc.catalog.mapping import ColumnMapping, Variable, load_mapping
from sfpymc.catalog.placeholders import among, as_typed, find_placeholders, without_missing
from sfpymc.catalog.sizes import thinned
from sfpymc.catalog.units import SUN, Written, parse_unit, refuse_doubtful_brackets, stated_unit
from sfpymc.catalog.unread_limits import check_for_unread_limits
from sfpymc.catalog.variables import VariableReader, refuse_idle_settings

type Refuse = Callable[[int | None, str, str], NoReturn]
"""Raises the error for a row (None for the whole column), a quantity and a message."""

_OFTEN_CENSORED = ("SFR", "Mgas")  # for these, unread columns are searched for limits
_IF_RIGHT = "If the values are right as declared, add --trust-units (check=False in Python)."
_IF_MISSING = "If it marks a missing value, say so with --missing (NaN in Python)"
_IF_LIMITS = (
    "If the limits lie well below the sequence, count them as no star formation with "
    "--limits-as-zero (limits_as_zero=True in Python). Otherwise use `sfpymc fit`."
)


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

    Parameters
    ----------
    log_mass, log_sfr : bool, default False
        Whether the column holds base-10 logarithms.
    specific : bool, default False
        Whether the SFR column holds SFR/M*.
    mass_scale, sfr_scale : float, default 1
        The column's unit in Msun, and in Msun/yr or 1/yr: 1e10 / 0.6774 for IllustrisTNG's
        masses, 1e-9 for an sSFR per Gyr. With 1, a unit that the file states is used.
    check : bool, default True
        Refuse values that are implausible for galaxies.

    Raises
    ------
    InputError
        If a scale is not a positive number.

    Examples
    --------
    >>> from sfpymc.sfs import Units
    >>> Units(mass_scale=1e10).to_logs([1.0, 10.0], [1.0, 0.0])
    (array([10., 11.]), array([  0., -inf]))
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
        """Convert stellar masses to lg(M*/Msun).

        Parameters
        ----------
        mass : array_like, shape (n,)
            The masses as the catalogue has them, with NaN for a missing one.
        refuse : callable, optional
            Raises the error for a bad value. Reading a table uses it to name the file and row.

        Returns
        -------
        ndarray, shape (n,)
            The lg(M*/Msun), with NaN for a missing one.

        Raises
        ------
        InputError
            If the masses are implausible as declared. The message gives the likely cause.
        """
        mass = as_floats(mass)
        lg_mass = _lg(mass, self.log_mass, self.mass_scale)
        finite = np.isfinite(lg_mass)
        if self.check and finite.any() and not 5 < np.median(thinned(lg_mass[finite])) < 12.5:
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
        refuse_first(bad, mass, "mass", f"is not a galaxy's stellar mass. {_IF_MISSING}.", refuse)
        return lg_mass

    def to_logs(
        self, mass: ArrayLike, sfr: ArrayLike, *, refuse: Refuse = refuse_array
    ) -> tuple[Floats, Floats]:
        """Convert stellar masses and SFRs to the logarithms that `SFSFinder` takes.

        Parameters
        ----------
        mass, sfr : array_like, shape (n,)
            The values as the catalogue has them, with NaN for a missing one.
        refuse : callable, optional
            Raises the error for a bad value. Reading a table uses it to name the file and row.

        Returns
        -------
        lg_mass : ndarray, shape (n,)
            The lg(M*/Msun).
        lg_sfr : ndarray, shape (n,)
            The lg(SFR/(Msun/yr)), which is −inf where the SFR is not positive.

        Raises
        ------
        InputError
            If the values are implausible as declared. The message gives the likely cause.
        """
        lg_mass = self.lg_mass(mass, refuse=refuse)
        sfr = as_floats(sfr)
        if lg_mass.shape != sfr.shape:
            raise InputError(f"There are {lg_mass.size} masses but {sfr.size} SFRs.")
        lg_sfr = _lg(sfr, self.log_sfr, self.sfr_scale)
        if self.specific:
            lg_sfr = lg_sfr + lg_mass
        if self.check:
            self._check_sfr_placeholders(sfr, refuse)
            self._check_sfr_unit(sfr, lg_sfr - lg_mass, refuse)
        bad = lg_sfr > (5 if self.check else 100)
        refuse_first(bad, sfr, "sfr", f"is too high for a galaxy. {_IF_MISSING}.", refuse)
        return lg_mass, lg_sfr

    def _check_sfr_placeholders(self, sfr: Floats, refuse: Refuse) -> None:
        """Refuse negative values that cannot be SFRs."""
        # No lg sSFR is as low as −30, and noise never takes a linear SFR far below zero.
        placeholder = (sfr < -30) & (np.isfinite(sfr) | (not self.log_sfr))
        negative = np.empty(0) if self.log_sfr else sfr[sfr < 0]
        if negative.size and np.ptp(negative) == 0:  # noise would not repeat one value
            placeholder |= (sfr < 0) & (negative.size > 1 or negative[0] <= -1)
        advice = f"is not an SFR. {_IF_MISSING}; if no star formation, with --zero."
        refuse_first(placeholder, sfr, "sfr", advice, refuse)

    def _check_sfr_unit(self, sfr: Floats, lg_ssfr: Floats, refuse: Refuse) -> None:
        """Refuse SFRs whose distribution contradicts what they are declared to be."""
        known = sfr[np.isfinite(sfr) & (sfr != 0)]
        if not known.size:
            return
        # Linear SFRs have a long upper tail and logarithms do not.
        low, middle, high = np.quantile(thinned(known), [0.05, 0.5, 0.95])
        least = known.min()
        most = known.max()
        upper_tail = high - middle
        lower_tail = middle - low
        is_large = known.size >= 100
        stops_at_zero = least > 0 and low < 0.2 * middle  # as only linear values do
        log_like = (
            is_large and 0.3 < most < 4.5 and upper_tail < 1.5 * lower_tail and not stops_at_zero
        )
        linear_like = is_large and least > 0 and upper_tail > 3 * lower_tail
        cause = None
        if not self.log_sfr and (np.mean(known < 0) > 0.35 or log_like):
            cause = "logarithms: add --log-sfr (log_sfr=True in Python)"
            if -14 < middle < -7 and not self.specific:
                cause = "lg sSFR: add --log-sfr --specific (log_sfr=True, specific=True in Python)"
        elif self.log_sfr and (high > 5 or max(-low, high) < 1e-3 or linear_like):
            cause = "linear values, not logarithms (leave out --log-sfr)"
        elif (measured := lg_ssfr[np.isfinite(lg_ssfr)]).size:
            active = np.quantile(thinned(measured), 0.9)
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
            refuse(None, "sfr", f"{seen} look like {cause}. {_IF_RIGHT}")


def _lg(values: Floats, is_log: bool, scale: float) -> Floats:
    """Return the logarithm of values × scale; −inf where a linear value is not positive."""
    if is_log:
        return values if scale == 1 else values + np.log10(scale)
    with np.errstate(divide="ignore"):
        return np.log10(np.maximum(values, 0)) + np.log10(scale)


class ColumnReader:
    """Reads columns of exact values from a table, as the file, the mapping and the options say.

    A quantity has a `name`, which is its section of the column mapping. A unit in the mapping
    replaces the one that the file states, as for `read_catalog`. An option replaces neither: it
    must agree with them. `missing` adds to the mapping's placeholders.
    """

    def __init__(
        self,
        source: Any,
        *,
        columns: Mapping[str, Any] | PathLike | None = None,
        select: Cuts | None = None,
        missing: Sequence[float] = (),
    ) -> None:
        self.mapping = load_mapping(columns, source)
        _refuse_settings_of_fit(self.mapping)
        select = [*parse_cuts(self.mapping.select), *parse_cuts(select)]
        self.missing = (*self.mapping.missing, *missing)
        self._sections = {fold(name): spec for name, spec in self.mapping.described.items()}
        mass = self.mapping.mass.model_dump(include=set(Variable.model_fields))
        self._sections["mass"] = Variable(**mass)
        main = read_table(source)
        for note in main.notes:  # Rows that are commented out are never left out silently.
            warnings.warn(note, stacklevel=3)
        _refuse_columns_of_fit(main)
        self._whole, _ = join_tables(main, self.mapping)
        if not len(self._whole):
            raise InputError(f"{self._whole.name} has no rows.")
        self.table, _ = apply_cuts(self._whole, select, self.missing)
        self._cut_columns = [cut.column for cut in parse_cuts(select)]

    def named(self, name: str, option: str | None = None) -> str | None:
        """Return the column that an option or the mapping names for a quantity, if either does."""
        section = self._sections.get(fold(name))
        mapped = section.column if section else None
        if option and mapped and self.table.column(option) != self.table.column(mapped):
            raise InputError(
                f"The column {option!r} contradicts column = {mapped!r} under [{name}] in the "
                "column mapping. Give only one of them."
            )
        return option or mapped

    def values(self, name: str, column: str | None = None, *, unit: str = "") -> Floats:
        """Return a quantity's linear values in `unit`, with NaN where one is missing."""
        spec = self._settings(name, column, unit=unit)
        if spec.per_mass:
            raise InputError(f"Under [{name}] in the column mapping, per_mass cannot be used.")
        # 99 is no placeholder for a redshift: simulations start there.
        numbers = self._numbers(name, spec, strict=name != "z")
        return (10**numbers if spec.log else numbers) * (spec.scale or 1.0)

    def masses(self, column: str | None, units: Units) -> Floats:
        """Return lg(M*/Msun) of every row. With `drop_missing`, rows without one leave `table`."""
        spec = self._mass_settings(column, units)
        units = Units(log_mass=bool(spec.log), mass_scale=spec.scale or 1.0, check=units.check)
        lg_mass = units.lg_mass(self._numbers("mass", spec), refuse=self.refusal(mass=spec.column))
        known = ~np.isnan(lg_mass)
        if self.mapping.mass.drop_missing and known.any():
            self.table = self.table.take(known)
            return lg_mass[known]
        self.table.refuse(
            ~known,
            str(spec.column),
            "the stellar mass is missing. To leave such rows out, set drop_missing = true under "
            "[mass] in a column mapping.",
        )
        return lg_mass

    def masses_and_sfrs(
        self,
        mass_column: str | None,
        sfr_column: str | None,
        units: Units,
        *,
        zero: Sequence[float] = (),
        limits_as_zero: bool = False,
    ) -> tuple[Floats, Floats]:
        """Return lg(M*/Msun) and lg(SFR/(Msun/yr)), as `Units.to_logs` does."""
        mass = self._mass_settings(mass_column, units)
        sfr = self._settings(
            "SFR",
            sfr_column,
            unit="Msun/yr",
            log=units.log_sfr,
            scale=units.sfr_scale,
            per_mass=units.specific,
        )
        if mass.column == sfr.column:
            raise InputError(f"The mass and the SFR are both the column {mass.column!r}.")
        units = Units(
            log_mass=bool(mass.log),
            log_sfr=bool(sfr.log),
            specific=sfr.per_mass,
            mass_scale=mass.scale or 1.0,
            sfr_scale=sfr.scale or 1.0,
            check=units.check,
        )
        refuse = self.refusal(mass=mass.column, sfr=sfr.column)
        masses = self._numbers("mass", mass, strict=units.check)
        sfrs = self._numbers(
            "SFR", sfr, strict=units.check, zero=zero, limits_as_zero=limits_as_zero
        )
        logs = units.to_logs(masses, sfrs, refuse=refuse)
        if units.check and sfr.log is None and logarithms.is_log(self.table, str(sfr.column)):
            refuse(None, "sfr", f"its name suggests logarithms: add --log-sfr. {_IF_RIGHT}")
        return logs

    def length_scale(self, columns: Mapping[str, str], option: float | None) -> float:
        """Return the unit of length, in Mpc/h, of the named columns of positions or volumes."""
        scale = option
        for name, column in columns.items():
            unit = self._unit(name, column).unit
            parsec = re.search(r"([kMG]?)pc", unit)
            if parsec is None:
                continue
            place = f"{self.table.name}, column {column!r}: its unit {unit!r}"
            in_mpc = {"": 1e-6, "k": 1e-3, "M": 1.0, "G": 1e3}[parsec[1]]
            # A unit with a factor, or without h, is converted by the option alone.
            if unit[0].isdigit() or "h" not in unit.replace("phys", ""):
                if option is None:
                    raise InputError(f"{place} is not Mpc/h. Give it in Mpc/h with --length-scale.")
                agrees = unit[0].isdigit() or 0.5 * in_mpc <= option <= in_mpc  # any plausible h
            else:
                scale = scale or in_mpc
                agrees = bool(np.isclose(scale, in_mpc))
            if not agrees:
                raise InputError(f"{place} contradicts a length scale of {scale:g} Mpc/h.")
        return 1.0 if scale is None else scale

    def refusal(self, **columns: str | None) -> Refuse:
        """Return a `Refuse` whose errors name the file, the row and each quantity's column."""

        def refuse(row: int | None, quantity: str, message: str) -> NoReturn:
            if self.mapping.model_fields_set and "--" in message:
                message += " In a column mapping, use log, scale, per_mass or missing."
            if row is None:
                raise InputError(f"{self.table.name}, column {columns[quantity]!r}: {message}")
            raise self.table.fail(row, str(columns[quantity]), message)

        return refuse

    def _mass_settings(self, column: str | None, units: Units) -> Variable:
        """Return the mass's settings. As in a fit, the standard or a mapped mass is a logarithm."""
        section = self.mapping.mass
        column = self.named("mass", column) or self.table.find(conventions.MASS)
        if column is None:
            raise InputError(
                f"{self.table.name} has no column {conventions.MASS!r}. Name the stellar mass with "
                "--mass COLUMN, or in a column mapping; `sfpymc inspect` prints one."
            )
        by_convention = section.column is not None or fold(column) == fold(conventions.MASS)
        log = units.log_mass or (by_convention and section.log is None)
        return self._settings("mass", column, unit="Msun", log=log, scale=units.mass_scale)

    def _unit(self, name: str, column: str) -> Written:
        """Return a quantity's unit: the mapping's, none if that gives a scale, or the file's."""
        section = self._sections.get(fold(name), Variable())
        if section.unit is not None:
            declared = replace(self.table, units={self.table.column(column): section.unit})
            return stated_unit(declared, column)
        stated = stated_unit(self.table, column)
        return Written("", stated.log) if section.scale else stated

    def _settings(
        self,
        name: str,
        column: str | None,
        *,
        unit: str,
        log: bool = False,
        scale: float = 1.0,
        per_mass: bool = False,
    ) -> Variable:
        """Combine a quantity's section, stated unit and options. The scale leads to `unit`."""
        section = self._sections.get(fold(name), Variable())
        column = self.table.column(self.named(name, column) or name)
        place = f"{self.table.name}, column {column!r}"
        if section.fit_scale == "linear":
            raise InputError(f"{place}: fit_scale is a setting of `sfpymc fit`. Remove it here.")
        if log and section.log is False:
            raise InputError(f"{place}: the option for logarithms contradicts log = false.")
        written, stated_log = self._unit(name, column)
        if log or (stated_log and section.log is None):
            section = section.model_copy(update={"log": True})
        per_mass = per_mass or section.per_mass

        factor = section.scale
        if unit and written:
            try:
                stated, per_mass = _conversion(self.table, column, written, unit, per_mass)
            except _UnknownFactor:
                if scale == 1:
                    raise
            else:
                factor = factor if stated is None else stated * (factor or 1.0)
        if factor is not None and scale != 1 and not np.isclose(scale, factor, rtol=1e-3, atol=0):
            raise InputError(
                f"{place}: the scale {scale:g} contradicts the file or the column mapping, which "
                f'give {factor:g}. Leave it out or, if the file is wrong, set unit = "..." under '
                f"[{name}] in a column mapping."
            )
        found = {"column": column, "scale": factor or scale, "per_mass": per_mass}
        return conventions.complete_variable(self.table, name, section.model_copy(update=found))

    def _numbers(
        self,
        name: str,
        spec: Variable,
        *,
        strict: bool = True,
        zero: Sequence[float] = (),
        limits_as_zero: bool = False,
    ) -> Floats:
        """Return a column as written, with NaN for a missing value. Limits are refused."""
        table = self.table
        column = str(spec.column)
        missing = (*self.missing, *(spec.missing or ()), *zero)
        if name in _OFTEN_CENSORED:
            refuse_doubtful_brackets(table, name, spec)
            specs = {name: spec}
            check_for_unread_limits(self._whole, table, specs, missing, [], self._cut_columns)
            spec = specs[name]
        refuse_idle_settings(self._whole, name, spec)
        numbers, upper, lower = table.marked_numbers(column)
        is_zero = among(numbers, tuple(zero)) if zero else np.zeros(len(table), bool)
        if spec.upper or spec.lower or spec.limit:
            if spec.error is None:  # an exact logarithm may be −inf
                spec = spec.model_copy(update={"error": 0})
            reader = VariableReader(table, name, spec, missing, np.empty(0))
            numbers, upper, lower = reader.values_and_limits()
        if limits_as_zero:
            is_zero |= upper
        else:
            advice = _IF_LIMITS if name == "SFR" else "Leave such rows out with --select."
            table.refuse(upper, column, f"an upper limit cannot be used as a value. {advice}")
        table.refuse(lower, column, "a lower limit cannot be used as a value.")
        numbers = without_missing(numbers, missing)
        strict = strict and spec.missing is None
        _refuse_placeholders(table, column, numbers, log=bool(spec.log), strict=strict)
        return np.where(is_zero, -np.inf if spec.log else 0, numbers) if is_zero.any() else numbers


def _refuse_settings_of_fit(mapping: ColumnMapping) -> None:
    """Refuse what only a fit can apply."""
    if mapping.x is not None:
        raise InputError("x in a column mapping is for `sfpymc fit`. Use [mass] here.")
    if mapping.weights:
        raise InputError(
            "weights in a column mapping is for `sfpymc fit`. Use --weight or --vmax here."
        )
    if found := {"surveys", "mass_range"} & mapping.model_fields_set:
        raise InputError(f"{min(found)} in a column mapping is for `sfpymc fit`. Remove it here.")
    if selected := [name for name, each in mapping.described.items() if each.is_selected]:
        raise InputError(
            f"The selection under [{selected[0]}] in the column mapping is for `sfpymc fit`. This "
            "command cannot correct for it."
        )


def _refuse_columns_of_fit(table: Table) -> None:
    """Refuse the standard columns of a selection or a calibration, as in a mock survey."""
    endings = ["_selected_above", "_selected_below"]
    if table.find(conventions.SURVEY):
        endings.append("_calibration")
    for column in map(str, table.frame.columns):
        if column.endswith(tuple(endings)):
            raise InputError(
                f"{table.name}, column {column!r}: only `sfpymc fit` can correct for a selection "
                "or a calibration. To take the galaxies as they are, remove this column."
            )


def heading_unit(table: Table, column: str) -> str:
    """Return a column's stated unit, if masses or SFRs would be misread without it."""
    written, log = stated_unit(table, column)
    if log:
        return f"log({written})" if written else "dex"
    as_stated = table.units.get(table.column(column), "")
    if in_doubt(as_stated) and re.search(f"{SUN}|solMass|yr", written):
        return as_stated
    for unit in ("Msun", "Msun/yr") if written else ():
        with suppress(InputError):
            if _conversion(table, column, written, unit, False) not in ((None, False), (1, False)):
                return written
    return written if "h" in written and re.search(SUN, written) else ""


class _UnknownFactor(InputError):
    """A stated unit gives no factor, so that only a scale from the user can convert it."""


def _conversion(
    table: Table, column: str, written: str, unit: str, per_mass: bool
) -> tuple[float | None, bool]:
    """Return the factor from a written unit to `unit`, and whether it is an SFR per unit mass.

    The factor is None if the text is no unit at all, as in the heading "RA (J2000)".
    """
    from astropy.units import UnrecognizedUnit

    place = f"{table.name}, column {column!r}: its unit {written!r}"
    try:
        parsed = parse_unit(table, column, written)
    except InputError as error:
        raise _UnknownFactor(*error.args) from None
    if isinstance(parsed, UnrecognizedUnit) and not written[0].isdigit():
        return None, per_mass
    if unit == "Msun/yr" and parsed.is_equivalent("1/yr"):
        return float(parsed.to("1/yr")), True
    if not parsed.is_equivalent(unit):
        raise _UnknownFactor(
            f"{place} cannot be converted to {unit}. Give the factor as scale = ... in a column "
            "mapping."
        )
    if per_mass:
        raise InputError(f"{place} is not per unit mass. Leave out --specific or per_mass.")
    return float(parsed.to(unit)), False


def _refuse_placeholders(
    table: Table, column: str, numbers: Floats, *, log: bool, strict: bool
) -> None:
    """Refuse a placeholder at either end of a column.

    Inside the range of the other values, −99 can be a true velocity or position.
    """
    finite = numbers[np.isfinite(numbers)]
    if not finite.size:
        return
    ends = np.array([finite.min(), finite.max(), finite[finite > 0].min(initial=np.inf)])
    # An end that is close to the thinned values is no placeholder, and that is quick to test.
    for others in (thinned(finite), finite):
        suspect = find_placeholders(np.r_[ends, others], log=log, strict=strict)[:3]
        if not suspect.any():
            return
    value = ends[suspect][0]
    table.refuse(
        numbers == value,
        column,
        '{cell} looks like a placeholder for "no value". If it is, set missing = '
        f"[{as_typed(value)}] in a column mapping. `sfpymc sfs` also takes --missing, and --zero "
        "for a value that means no star formation.",
    )
