"""Turning one variable's columns into detections, limits and gaps."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import logarithms
from sfpymc.catalog.asymmetry import from_percentiles, from_sides
from sfpymc.catalog.conventions import UNITS
from sfpymc.catalog.included import own_errors
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.mapping import Condition, Quantity, Variable, as_toml
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.placeholders import (
    SMALL_NEGATIVE,
    among,
    find_placeholders,
    refuse_placeholders,
    without_missing,
)
from sfpymc.catalog.prepare import impute_errors
from sfpymc.catalog.proportional import read_fractions
from sfpymc.catalog.scales import linear_advice
from sfpymc.catalog.units import (
    error_form,
    ratio_of_units,
    refuse_doubtful_brackets,
    stated_unit,
    unit_and_factor,
)

MAX_DEX = 3.0  # a larger error in dex says nothing, or is not in dex
SURELY_LINEAR = 1e4  # no logarithm is as large
_LARGE_LG = 5  # no quantity has logarithms both above this and below its negative
_FAR = 3.5  # dex between the highest upper limit and the faintest detection
MAX_LG = 90  # of any value: its square must still be finite
_IF_MINUS = "If a minus sign marks an upper limit, write < in its place."


def read_error(
    table: Table, quantity: Quantity, missing: tuple[float, ...], *, lenient: bool = False
) -> Floats:
    """Return one error a row, as written. Of two sides it is the mean: see `read_sides`.

    With `lenient`, text counts as no error and is not refused.
    """
    columns = quantity.error_columns()
    if not columns:
        return np.full(len(table), np.nan if quantity.error is None else quantity.error)
    missing = tuple(m for m in missing if m != 0)  # an error of 0 has its own meaning
    read = table.numbers_or_nan if lenient else table.numbers
    sides = [without_missing(read(column), missing) for column in columns]
    if len(sides) == 1:
        return sides[0]
    down, up = sides
    if quantity.percentiles:
        return (up - down) / 2
    # The lower error is often written with its sign. A placeholder keeps its own, to be refused.
    invalid = find_placeholders(down, log=False, strict=False) | (up < 0)
    return np.where(invalid, np.fmin(down, up), (np.abs(down) + up) / 2)


def read_sides(
    table: Table, quantity: Quantity, missing: tuple[float, ...]
) -> tuple[Floats, Floats] | None:
    """Return the errors below and above each value, as written, if there are two columns."""
    columns = quantity.error_columns()
    if len(columns) < 2:
        return None
    missing = tuple(m for m in missing if m != 0)
    down, up = (without_missing(table.numbers_or_nan(column), missing) for column in columns)
    if not quantity.percentiles:
        return np.abs(down), up
    middle = table.numbers_or_nan(str(quantity.column), marks=True)
    form, factor = error_form(table, quantity)
    with np.errstate(all="ignore"):
        if form == "linear":
            middle = (10**middle if quantity.log else middle) / factor
        elif not quantity.log:
            middle = np.log10(middle)
    return middle - down, up - middle


def as_split_normal(quantity: Quantity, down: Floats, up: Floats) -> tuple[Floats, Floats]:
    """Return the error and the asymmetry that a quantity's two sides stand for."""
    return (from_percentiles if quantity.percentiles else from_sides)(down, up)


class VariableReader:
    """Reads and checks the variable `name`, whose settings `spec` name all of its columns.

    `missing` lists the placeholders of the whole table. Reading fills `notes` with counts of
    the entries that had special treatment.
    """

    def __init__(
        self, table: Table, name: str, spec: Variable, missing: tuple[float, ...], lg_mass: Floats
    ) -> None:
        self.table = table
        self.name = name
        self.spec = spec
        self.missing = missing + (spec.missing or ())
        self.lg_mass = lg_mass
        self.column = str(spec.column)
        self.error_column = (spec.error_columns() or [self.column])[0]
        self.where = f"under [{name}]"
        self.notes: list[str] = []
        self.is_imputed = np.zeros(len(table), bool)

    def read(self, included: Floats | float = 0.0) -> tuple[Measurements, str]:
        """Return the entries, of shape (galaxy, 1), and their unit.

        `included` is a shared error to take out of the quoted errors: in dex or, on a linear
        scale, in the variable's unit.
        """
        spec = self.spec
        refuse_doubtful_brackets(self.table, self.name, spec)
        raw, upper, lower = self.values_and_limits()
        limit = upper | lower
        written = self.table.units.get(self.column, "")
        if spec.log and stated_unit(self.table, self.column).log:
            self.notes.append(f"{self.name}: read as logarithms, as its unit {written} says")
        unit, factor = unit_and_factor(self.table, spec)
        scale = self._scale
        value = self.as_values(raw)
        if spec.log and self.name in UNITS and unit in (None, *UNITS.values()):
            self.table.refuse(value > 1e15, self.column, self._too_large)
        error, dex = self._errors(value, scale, limit)
        self._refuse_small_placeholders(raw, error / scale, dex)
        if spec.log is None:
            self._refuse_logarithms(raw, np.where(dex, 0, error / scale), limit, factor)
        self._refuse_impossible(value, error, dex)
        exact = (error == 0) & ~limit
        self._note(exact, f"exact, {np.count_nonzero(exact & (value == 0)):,} of them zero")

        gaps = np.isnan(error)
        kind = kinds_of(gaps, upper, lower)
        value = np.where(gaps, np.nan, value)
        entries = Measurements(
            value, error, kind, dex & ~gaps, asymmetry=self._asymmetry(error, limit)
        )
        entries = own_errors(self.table, self.error_column, entries, included)
        fractions, notes = read_fractions(
            self.table, self.name, spec, entries, self.lg_mass, self.is_imputed
        )
        self.notes += notes
        return replace(entries, proportional=fractions)[:, None], self._final_unit(unit, value)

    @cached_property
    def _scale(self) -> Floats | float:
        """The factor from the linear values in the table to those in the catalogue."""
        factor = unit_and_factor(self.table, self.spec)[1]
        return factor * 10**self.lg_mass if self.spec.per_mass else factor

    def as_values(self, raw: Floats) -> Floats:
        """Return the catalogue's linear values for a number a row, written like the column's."""
        return (10**raw if self.spec.log else raw) * self._scale

    def _final_unit(self, stated: str | None, value: Floats) -> str:
        """Return the stated unit or else the standard one, if the values can be in it."""
        is_ratio = self.spec.per_mass and self.spec.unit is None and stated not in UNITS.values()
        if stated is not None and not is_ratio:
            return stated
        unit = UNITS.get(self.name, "")
        if unit == "Msun" and np.fmax.reduce(value) < 1e4:
            self.notes.append(
                f"{self.name}: too small to be in Msun; for depletion times, set a unit such "
                f'as unit = "1e9 Msun" {self.where} in the column mapping'
            )
            return ""
        return unit

    def values_and_limits(self) -> tuple[Floats, Bools, Bools]:
        """Return each row's value or limit as written, and which are upper and lower limits."""
        table = self.table
        spec = self.spec
        raw, upper, lower = self._marked(self.column)
        marked = upper | lower
        below, above = flagged_limits(table, spec)
        upper = upper | below
        lower = lower | above
        source = self.column
        ratio: Floats | float = 1.0
        if spec.limit and table.column(spec.limit) != self.column:
            source = spec.limit
            factor = ratio_of_units(table, spec, source)
            bound, below, above = self._bounds(raw, upper | lower)
            unflagged = np.isnan(raw) & ~np.isnan(bound) & ~(upper | lower)
            only_limit = unflagged.copy()
            if isinstance(spec.upper, str):
                unflagged &= np.isnan(table.numbers_or_nan(spec.upper, words=True)) | below | above
            elif spec.upper:
                unflagged &= below | above
            elif spec.upper is None:
                unflagged |= self._at_limit(raw, bound, factor, upper | lower)
            self._note(only_limit & ~unflagged, "with a limit but no flag taken as missing")
            upper = upper | (unflagged & ~above)
            lower = lower | (unflagged & above)
            ratio = np.where((upper | lower) & ~np.isnan(bound), factor, 1.0)
            bound = np.where(np.isnan(bound) & marked, raw, bound)
            raw = np.where(upper | lower, bound, raw)
        table.refuse(upper & lower, self.column, "marked as both an upper and a lower limit.")
        self._refuse_bad_values(raw, upper | lower, source)
        raw = raw + np.log10(ratio) if spec.log else raw * ratio
        if source not in (self.column, f"{self.column}_limit"):  # a mock's may be that deep
            self._refuse_distant_limits(raw, upper, source)
        return raw, upper, lower

    def _refuse_distant_limits(self, raw: Floats, upper: Bools, source: str) -> None:
        """Refuse a column of limits that all lie so far below the values that it is a flux."""
        lg_values = raw if self.spec.log else np.log10(np.where(raw > 0, raw, np.nan))
        detections = lg_values[~upper & np.isfinite(lg_values)]
        if upper.any() and detections.size and lg_values[upper].max() < detections.min() - _FAR:
            self.table.refuse(
                upper,
                source,
                f"the limit {{cell}} lies far below every value in {self.column!r}. Write the "
                "limits as the same quantity, in the same unit, and as logarithms only if the "
                "values are.",
            )

    def _bounds(self, raw: Floats, flagged: Bools) -> tuple[Floats, Bools, Bools]:
        """Return the column of limits with NaN for fillers, and its marks `<` and `>`."""
        column = str(self.spec.limit)
        log = bool(self.spec.log)
        bound, below, above = self._marked(column)
        holds_logarithms = logarithms.is_log(self.table, column)
        if self._limits_are_in_errors:
            self.table.refuse(
                flagged & (raw != 0) & (raw > bound),
                column,
                f"{{cell}} lies below the row's value in {self.column!r}, so it is not its limit. "
                "Put all the limits in one column, and name it as limit.",
            )
            is_limit = flagged | np.isnan(raw) | limits_among_errors(raw, bound, log=log)
            is_filler = ~is_limit | ((bound == 0) & ~(flagged & log))
        elif log or holds_logarithms:
            # A logarithm of 0 can be a limit, unless it is what most detections have.
            beside_values = bound[~np.isnan(raw) & (raw != 0) & ~flagged]
            is_filler = (bound == 0) & (2 * np.sum(beside_values == 0) > len(beside_values))
        else:
            is_filler = bound == 0
        bound = np.where(is_filler, np.nan, bound)
        if self._limits_are_in_errors:
            return bound, below, above
        is_real = ~find_placeholders(bound, log=True) & ~np.isnan(bound)
        if not log and holds_logarithms:
            bound[is_real] = 10 ** bound[is_real].clip(max=MAX_LG + 1)
        elif log and np.all(bound[is_real] > SURELY_LINEAR) and len(np.unique(bound[is_real])) > 1:
            bound[is_real] = np.log10(bound[is_real])
        return bound, below, above

    @property
    def _limits_are_in_errors(self) -> bool:
        return fold(self.spec.limit or "") in map(fold, self.spec.error_columns())

    def _marked(self, column: str) -> tuple[Floats, Bools, Bools]:
        """Return a column's numbers, and which of its cells start with `<` and with `>`."""
        numbers, below, above = self.table.marked_numbers(column)
        return without_missing(numbers, self.missing), below, above

    def _at_limit(self, raw: Floats, bound: Floats, ratio: float, marked: Bools) -> Bools:
        """With no flag, return the rows that have a value but are limits all the same."""
        column = str(self.spec.limit)
        both = ~np.isnan(raw) & ~np.isnan(bound) & ~marked
        advice = f"{self.where} in the column mapping. If there are none, set upper = false."
        if np.isin(bound[~np.isnan(bound)], (0, 1)).all():
            message = f'it holds flags. If they mark limits, set upper = "{column}" {advice}'
            self.table.refuse(both & (bound == 1), column, message)
        bound = bound + np.log10(ratio) if self.spec.log else bound * ratio
        no_more = (raw <= bound) | (raw == 0)
        is_sparse = np.any(~np.isnan(raw) & np.isnan(bound))
        if self._limits_are_in_errors or (is_sparse and no_more[both].all()):
            return both  # the column is filled for the limits alone
        self.table.refuse(
            both & (raw < bound) & ~find_placeholders(raw, log=False, strict=False),
            self.column,
            f"{{cell}} lies below the limit in {column!r}. Say which rows are limits, as in "
            f"upper = {{ FLAG = 1 }} {advice}",
        )
        return both & (raw == bound)

    def _quoted_errors(self, known: Bools, limit: Bools) -> Floats:
        """Return the errors as they are written, with NaN for the entries that have none."""
        error = read_error(self.table, self.spec, self.missing)
        if self.spec.error_columns():
            self._note(~known & (error > 0), "with an error but no value taken as missing")
        error = np.where(known & ~(limit & self._limits_are_in_errors), error, np.nan)
        self._refuse_bad_errors(error)
        return error

    def _errors(self, value: Floats, scale: Floats | float, limit: Bools) -> tuple[Floats, Bools]:
        """Return σ, NaN where the entry is to count as missing, and whether it is in dex."""
        table = self.table
        spec = self.spec
        known = ~np.isnan(value)
        error = self._quoted_errors(known, limit)

        form, factor = error_form(table, spec)
        dex = (form == "dex") & (error != 0)
        if spec.error_in is None and (flag := table.find(f"{self.column}_in_dex")):
            dex |= table.flags(flag)
        if spec.error_in is None and form == "linear":
            self._refuse_tiny_errors(np.where(dex, 0, error), value / scale / factor)
        if spec.max_error:
            wide = error > spec.max_error
            self._note(wide & ~limit, f"with errors above {spec.max_error:g} taken as missing")
            known &= ~wide | limit  # a limit loses only its error, and then needs limit_sigma
            error = np.where(wide, np.nan, error)
        else:
            table.refuse(
                dex & (error > MAX_DEX),
                self.error_column,
                f"an error of {{cell}} dex is no measurement. To take such entries as missing, "
                f"set max_error = 1 {self.where} in the column mapping.",
            )
        to_linear = factor * (np.abs(value) if form == "fraction" else scale)
        error = np.where(dex, error, error * to_linear)

        if spec.limit_sigma:
            has_own_error = (error > 0) & bool(spec.error_columns())
            quoted = known & limit & ~has_own_error
            error = np.where(quoted, value / spec.limit_sigma, error)
            dex &= ~quoted
            self._note(limit & has_own_error, "limits keep their own errors, despite limit_sigma")
        if spec.impute:
            error = self._imputed(np.where(known & ~limit, value, np.nan), error)
            dex |= (form == "dex") & ~limit
        elif spec.impute is None and fold(self.error_column) != fold(f"e_{self.column}"):
            self._refuse_zero_errors(error, known & ~limit & (value != 0))
        self._refuse_blank_errors(known & np.isnan(error), limit)
        return error, dex

    def _asymmetry(self, error: Floats, limit: Bools) -> Floats:
        """Return the asymmetry of the entries whose errors came from two columns."""
        sides = read_sides(self.table, self.spec, self.missing)
        if sides is None:
            return np.zeros(len(error))
        written, asymmetry = as_split_normal(self.spec, *sides)
        is_own = (error > 0) & (written > 0) & (written <= (self.spec.max_error or np.inf))
        is_own &= ~(limit & self._limits_are_in_errors)
        asymmetry = np.where(is_own, asymmetry, 0.0)
        self._note(asymmetry != 0, "with asymmetric errors, taken as split normals")
        return asymmetry

    def _imputed(self, detections: Floats, error: Floats) -> Floats:
        """Return the errors, with one by regression for each detection that has none."""
        blank = ~np.isnan(detections) & ~(error > 0)
        try:
            imputed = impute_errors(detections, error, lg_mass=self.lg_mass)
        except InputError as fault:
            raise InputError(f"{self.table.name}, column {self.error_column!r}: {fault}") from fault
        self.is_imputed = blank
        self._note(blank, "with errors imputed by regression")
        return np.where(blank, imputed, error)

    def _refuse_bad_values(self, raw: Floats, limit: Bools, source: str) -> None:
        """Refuse placeholders and absent limits. `source` is the column that holds the limits."""
        table = self.table
        log = bool(self.spec.log)
        self._refuse_absent_limits(limit & (np.isnan(raw) | ((raw == 0) & (not log))), source)
        bad = find_placeholders(raw, log=log, strict=self.spec.missing is None)
        if log and not bad.any():
            table.refuse(np.isfinite(raw) & (raw > MAX_LG), self.column, self._too_large)
        exact_zero = (raw == -np.inf) & log & (self.spec.error == 0)
        bad |= (np.abs(raw) > (MAX_LG if log else 10.0**MAX_LG)) & ~exact_zero
        refuse_placeholders(table, self.column, raw, bad & ~limit, self.where)
        refuse_placeholders(table, source, raw, bad & limit, self.where)
        if log and self.spec.error != 0 and np.any(raw > _LARGE_LG):
            table.refuse(
                (raw < -_LARGE_LG) & (raw > -np.nanmax(raw) - 1),
                self.column,
                f"{{cell}} stands among positive logarithms. {_IF_MINUS} If it stands for "
                f'"no value", list it in missing = [...] {self.where} in the column mapping.',
            )
        if not log:
            message = f"a limit must be above 0. {self._if_log}{self._if_not_positive}"
            table.refuse(limit & (raw <= 0), source, message)

    def _refuse_absent_limits(self, absent: Bools, source: str) -> None:
        """Refuse the rows that are censored but have no limit in the column `source`."""
        self.table.refuse(
            absent,
            source,
            "the row is censored but has no limit. If another column holds the limits, name it "
            f'with limit = "..." {self.where} in the column mapping.',
        )

    def _refuse_bad_errors(self, error: Floats) -> None:
        """Refuse errors that are placeholders or negative."""
        bad = find_placeholders(error, log=False, strict=self.spec.missing is None)
        bad |= np.isinf(error) | among(error, SMALL_NEGATIVE)
        refuse_placeholders(self.table, self.error_column, error, bad, self.where)
        message = "an error cannot be negative, and {cell} makes it so."
        self.table.refuse(error < 0, self.error_column, message)

    def _refuse_tiny_errors(self, error: Floats, value: Floats) -> None:
        """Refuse linear errors of which most are so small that they must be dex or fractions."""
        tiny = (error > 0) & (error < 1e-7 * value) & (error <= MAX_DEX)
        if 2 * tiny.sum() > np.sum(error > 0):
            self.table.refuse(
                tiny,
                self.error_column,
                'the error is under 1e-7 of the value. Set error_in = "dex", "fraction" or '
                f'"linear" {self.where} in the column mapping.',
            )

    def _refuse_zero_errors(self, error: Floats, detected: Bools) -> None:
        """Refuse errors of 0 among others, since many surveys write 0 for "unknown"."""
        if np.any(detected & (error > 0)):
            self.table.refuse(
                detected & (error == 0),
                self.error_column,
                "an error of 0, among others that are not. If such rows are upper limits, set "
                f"upper = {as_toml({self.error_column: 0})} {self.where} in the column mapping. "
                'If 0 means "unknown", set impute = true; if the value is exact, impute = false.',
            )

    def _refuse_blank_errors(self, blank: Bools, limit: Bools) -> None:
        """Refuse values and limits that have no error."""
        column = self.error_column
        if column != self.column:
            written = self.table.numbers(column)[blank & ~limit][:1]  # perhaps a placeholder
            cell = float(written[0]) if np.isfinite(written).any() else ""
            advice = (
                "the value has no error. If such rows are upper limits, set "
                f"upper = {as_toml({column: cell})}. If not, give it an error (0 if it is exact), "
                "or set impute = true"
            )
        else:
            advice = (
                f"there is no column 'e_{column}' for its errors. Name another, or give one "
                'number (0 if exact), with error = "..."'
            )
        self.table.refuse(blank & ~limit, column, f"{advice} {self.where} in the column mapping.")
        self.table.refuse(
            blank & limit,
            column,
            f"the limit has no error. For limits quoted at 3σ, set limit_sigma = 3 {self.where} "
            "in the column mapping (inf if they are sharp).",
        )

    def _refuse_small_placeholders(self, raw: Floats, error: Floats, dex: Bools) -> None:
        """Refuse a value such as −1 or −9.99 that is far too small, or too deep, to be noise."""
        if self.spec.missing is not None or self.spec.log:
            return
        usual = among(raw, SMALL_NEGATIVE)
        tiny = (usual | (raw == np.round(raw))) & (raw < 0) & (error > -1e5 * raw)
        deep = raw < -6 * error
        far = usual & ~dex & deep & ~np.any(~usual & deep)
        refuse_placeholders(self.table, self.column, raw, tiny | far, self.where)

    def _refuse_logarithms(self, raw: Floats, error: Floats, limit: Bools, factor: float) -> None:
        """Refuse what may be logarithms, when the mapping does not say."""
        table = self.table
        advice = f"{self._if_log} If it is linear, set log = false.{self._if_not_positive}"
        source = self.spec.limit or self.column
        if logarithms.is_log(table, self.column):
            raise InputError(
                f"{table.name}, column {self.column!r}: its name suggests logarithms. {advice}"
            )
        unit = UNITS.get(self.name) if factor == 1 and not self.spec.per_mass else None
        rows, why = logarithms.evidence(raw, error, limit, lg_mass=self.lg_mass, unit=unit)
        message = f"{why}: a logarithm or a placeholder? {advice}"
        if np.any(raw[rows] < -SURELY_LINEAR):
            message += f" {_IF_MINUS}"
        table.refuse(rows & ~limit, self.column, message)
        table.refuse(rows, source, message)

    def _refuse_impossible(self, value: Floats, error: Floats, dex: Bools) -> None:
        """Refuse values that their kind of error cannot give."""
        negative = (value < 0) & (error == 0)
        message = f"an exact value cannot be negative: {{cell}}.{self._if_not_positive}"
        self.table.refuse(negative, self.column, message)
        no_logarithm = dex & (value <= 0) & (error > 0)
        self.table.refuse(no_logarithm, self.column, "{cell} cannot have an error in dex.")

    def _note(self, rows: Bools, what: str) -> None:
        """Count the rows, if there are any, in the catalogue's notes."""
        if rows.any():
            self.notes.append(f"{self.name}: {np.count_nonzero(rows):,} {what}")

    @property
    def _too_large(self) -> str:
        return (
            f"{{cell}} is too large for a logarithm. Set log = false {self.where} in the column "
            'mapping or, if it stands for "no value", list it in missing = [...].'
        )

    @property
    def _if_log(self) -> str:
        return f"If the column holds logarithms, set log = true {self.where} in the column mapping."

    @property
    def _if_not_positive(self) -> str:
        """Further advice, unless the variable is an SFR or a gas mass."""
        return "" if self.name in UNITS else f" {linear_advice(self.name)}"


def refuse_idle_settings(table: Table, name: str, spec: Variable) -> None:
    """Refuse settings about limits that fit no row of the whole table, as after a slip."""
    where = f"under [{name}] in the column mapping"
    for side, condition in (("upper", spec.upper), ("lower", spec.lower)):
        if not isinstance(condition, dict) or table.matches(condition).any():
            continue
        column = next(iter(condition), str(spec.column))
        seen = table.labels(column).unique()
        if 1 < len(seen) <= 20:  # with one code only, this part of a survey just has no limits
            raise InputError(
                f"{table.name}: no row has {as_toml(condition)}, which {side} asks for {where}. "
                f"The column {table.column(column)!r} holds {', '.join(map(repr, seen))}. "
                "Correct the setting, or remove it if there are no such limits."
            )
    cells = table.frame[str(spec.column)]
    can_have_limits = spec.upper or spec.lower or spec.limit or cells.dtype.kind not in "biuf"
    if spec.limit_sigma and not can_have_limits:
        raise InputError(
            f"{table.name}, column {spec.column!r}: limit_sigma is set {where}, but nothing says "
            "which rows are limits. Set upper or limit too, or remove limit_sigma."
        )


def limits_among_errors(value: Floats, error: Floats, *, log: bool) -> Bools:
    """Return the rows whose value is 0 or empty, and whose error can be a limit in its place."""
    can_be_limit = error > (MAX_DEX if log else 0)
    return (np.isnan(value) | (value == 0)) & can_be_limit


def flagged_limits(table: Table, spec: Variable) -> tuple[Bools, Bools]:
    """Return the rows that the settings `upper` and `lower` make upper and lower limits."""
    upper = np.zeros(len(table), bool)
    lower = np.zeros(len(table), bool)
    for condition, side in ((spec.upper, "<"), (spec.lower, ">")):
        if condition:
            below, above = _flagged(table, condition, side)
            upper |= below
            lower |= above
    return upper, lower


def _flagged(table: Table, condition: Condition, side: str) -> tuple[Bools, Bools]:
    """Return the upper and the lower limits that values, a flag or `<` and `>` marks give."""
    if isinstance(condition, str):
        below, above = table.marks(condition)
        if (below | above).any():
            is_plain = table.text(condition).isin(("", "=")).to_numpy()
            if not np.isnan(table.numbers_or_nan(condition, marks=True)[below | above]).any():
                return below, above  # a column of fluxes, with cells such as <0.5
            table.refuse(~(below | above | is_plain), condition, "{cell} is not <, >, = or empty.")
            return below, above
    rows = table.flags(condition) if isinstance(condition, str) else table.matches(condition)
    none = np.zeros(len(table), bool)
    return (rows, none) if side == "<" else (none, rows)


def kinds_of(gaps: Bools, upper: Bools, lower: Bools) -> Ints:
    """Return each entry's `Kind`. A gap is missing, whatever its flags say."""
    kinds = [Kind.MISSING, Kind.UPPER_LIMIT, Kind.LOWER_LIMIT]
    return np.select([gaps, upper, lower], kinds, Kind.DETECTED)
