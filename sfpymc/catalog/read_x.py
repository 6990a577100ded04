"""Reading x and its errors: a stellar mass, any other column, or none."""

from abc import ABC, abstractmethod

import numpy as np

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import conventions, logarithms, masses, names
from sfpymc.catalog.asymmetry import from_sides
from sfpymc.catalog.axis import NO_X, STELLAR_MASS, Axis
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.mapping import ColumnMapping, Mass, X
from sfpymc.catalog.placeholders import (
    find_placeholders,
    outlying_placeholders,
    refuse_placeholders,
    without_missing,
)
from sfpymc.catalog.scales import lg_of
from sfpymc.catalog.units import declares_logarithms, error_form, stated_unit
from sfpymc.catalog.variables import MAX_LG, as_split_normal, read_error, read_sides

_WHERE = "under [x] in the column mapping"


class XReader(ABC):
    """Reads one kind of x.

    Attributes
    ----------
    spec
        Its settings, which name all of its columns.
    axis
        What it is. The pivot and the step may still be left to the data.
    missing
        The table's placeholders, and its own.
    takes_log
        Whether x is the logarithm of what is written.
    """

    spec: Mass
    axis: Axis
    missing: tuple[float, ...] = ()
    takes_log: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that hold x and its errors."""
        return [self.spec.column, *self.spec.error_columns()] if self.spec.column else []

    @abstractmethod
    def values(self, table: Table) -> Floats:
        """Return x for every row; NaN only where the mapping lets a row be dropped."""

    @abstractmethod
    def check(self, table: Table, x: Floats) -> None:
        """Refuse what cannot be fitted, among the rows that passed the cuts."""

    @abstractmethod
    def errors(self, table: Table) -> Floats | None:
        """Return the errors in the unit of x, or None."""

    def split_errors(self, table: Table) -> tuple[Floats | None, Floats | float]:
        """Return those errors and their asymmetry, using both sides if there are two."""
        error = self.errors(table)
        sides = None if error is None else read_sides(table, self.spec, self.missing)
        if error is None or sides is None:
            return error, 0.0
        written, asymmetry = from_sides(*sides)
        with np.errstate(divide="ignore", invalid="ignore"):
            down, up = (side * error / written for side in sides)
            if self.takes_log and error_form(table, self.spec)[0] != "dex":
                # The logarithm stretches the lower side, unless that reaches zero.
                down = np.where(LN10 * down < 1, -np.log10(1 - LN10 * down), down)
                up = np.log10(1 + LN10 * up)
        split, lopsided = as_split_normal(self.spec, down, up)
        is_split = (asymmetry != 0) & np.isfinite(split)
        return np.where(is_split, split, error), np.where(is_split, lopsided, 0.0)


class MassReader(XReader):
    """Reads lg(M*/Msun)."""

    def __init__(self, table: Table, mapping: ColumnMapping) -> None:
        self.spec = conventions.complete_mass(table, mapping.mass)
        self.axis = STELLAR_MASS
        self.missing = mapping.missing + (self.spec.missing or ())
        self.takes_log = not self.spec.log

    def values(self, table: Table) -> Floats:
        return masses.read_masses(table, self.spec, self.missing)

    def check(self, table: Table, x: Floats) -> None:
        masses.check_masses(table, self.spec, x)
        masses.refuse_mass_limits(table, self.spec)

    def errors(self, table: Table) -> Floats | None:
        return masses.read_mass_errors(table, self.spec, self.missing)


class NoXReader(XReader):
    """Stands in where there is no x."""

    spec = Mass()
    axis = NO_X

    def values(self, table: Table) -> Floats:
        return np.zeros(len(table))

    def check(self, table: Table, x: Floats) -> None:
        """Accept every row."""

    def errors(self, table: Table) -> None:
        return None


class AnyXReader(XReader):
    """Reads the column that `[x]` names, as it is written or as its logarithm."""

    def __init__(self, table: Table, section: X, missing: tuple[float, ...]) -> None:
        self.column = table.column(section.column)
        self.missing = missing + (section.missing or ())
        self.factor = section.scale or 1.0
        self.holds_log = section.log
        if section.log is None:
            has_log_unit = declares_logarithms(table, self.column, section.unit)
            self.holds_log = has_log_unit or logarithms.is_log(table, self.column)
        # As under [mass], log = false says that the logarithm is still to be taken.
        scale = section.fit_scale or ("log" if section.log is False else "linear")
        self.takes_log = scale == "log" and not self.holds_log
        found = conventions.error_settings(table, self.column, section)
        self.spec = section.model_copy(
            update={"column": self.column, "log": self.holds_log, **found}
        )
        label = section.label or self.column
        if self.takes_log or (section.log and not names.says_logarithm(label)):
            label = lg_of(label)
        unit = "" if section.scale else stated_unit(table, self.column).unit
        self.axis = Axis(label, section.unit or unit, pivot=self._pivot(section.pivot))

    def _pivot(self, written: float | None) -> float | None:
        """The x of a pivot that is written like the column's values."""
        if written is not None and self.takes_log and written <= 0:
            raise InputError(
                f"The pivot {_WHERE} is written like the values of {self.column!r}, before their "
                "logarithm is taken. So it must be above zero."
            )
        return None if written is None else float(self._as_x(np.array(written)))

    def _as_x(self, raw: Floats) -> Floats:
        """Convert values as they are written."""
        if self.holds_log:
            return raw + np.log10(self.factor)
        return np.log10(raw * self.factor) if self.takes_log else raw * self.factor

    def values(self, table: Table) -> Floats:
        raw = without_missing(table.marked_numbers(self.column)[0], self.missing)
        if not self.spec.drop_missing:
            message = f"no value. To leave such rows out, set drop_missing = true {_WHERE}."
            table.refuse(np.isnan(raw), self.column, message)
        bad = np.abs(raw) > 10.0**MAX_LG
        if self.spec.missing is None:
            bad |= (
                find_placeholders(raw, log=False) if self.takes_log else outlying_placeholders(raw)
            )
        refuse_placeholders(table, self.column, raw, bad, "and drop_missing = true under [x]")
        if self.takes_log:
            table.refuse(
                raw <= 0,
                self.column,
                "{cell} has no logarithm. To fit against the values as they are written, set "
                f'fit_scale = "linear" {_WHERE}.',
            )
        return self._as_x(raw)

    def check(self, table: Table, x: Floats) -> None:
        is_limit = np.logical_or(*table.marks(self.column))
        if f"l_{self.column}" in table.frame.columns:
            is_limit |= np.logical_or(*table.marks(f"l_{self.column}"))
        for suffix in ("censored", "is_lower"):
            if flag := table.find(f"{self.column}_{suffix}"):
                is_limit |= table.flags(flag)
        table.refuse(
            is_limit,
            self.column,
            "this x is only a limit, which `fit` cannot use. Use `regress`, or make this column "
            "one of the variables and set x = false in the column mapping.",
        )

    def errors(self, table: Table) -> Floats | None:
        spec = self.spec
        if spec.error is None and not spec.percentiles:
            if spec.error_in:
                raise InputError(f"error_in {_WHERE} needs error = ... too.")
            return None
        error = read_error(table, spec, self.missing)
        table.refuse(
            ~((error >= 0) & (error < np.inf)),
            (spec.error_columns() or [self.column])[0],
            "x needs an error of 0 or more in every row. Give it one (0 if it is exact), or set "
            f"error = 0 {_WHERE} to take every x as exact.",
        )
        form, factor = error_form(table, spec)
        is_log = self.holds_log or self.takes_log
        if (form == "dex" and not is_log) or (form == "linear" and self.holds_log):
            raise InputError(
                f"{table.name}, column {self.column!r}: errors in {form} units do not suit its "
                f"values. Check error_in, log and fit_scale {_WHERE}."
            )
        if form == "dex":
            return error
        size = np.abs(table.numbers(self.column))
        if is_log:
            return factor * error / (size if form == "linear" else 1) / LN10
        return factor * error * self.factor * (size if form == "fraction" else 1)


def x_reader(table: Table, mapping: ColumnMapping) -> XReader:
    """Return the reader for the x of a mapping that `conventions.complete_x` has completed."""
    if mapping.x is None:
        return MassReader(table, mapping)
    return AnyXReader(table, mapping.x, mapping.missing) if mapping.x else NoXReader()
