"""Reading a variable on a linear scale, whose values may have any size and sign."""

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog.included import without_included
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.mapping import Variable
from sfpymc.catalog.measurements import Measurements
from sfpymc.catalog.placeholders import outlying_placeholders, refuse_placeholders
from sfpymc.catalog.units import error_form
from sfpymc.catalog.variables import MAX_LG, VariableReader, kinds_of


class LinearReader(VariableReader):
    """Takes values, errors and limits as they are written. A 0 is a value like any other."""

    def read(self, included: Floats | float = 0.0) -> tuple[Measurements, str]:
        self._refuse_settings()
        raw, upper, lower = self.values_and_limits()
        factor = self.spec.scale or 1.0
        error = factor * self._additive_errors(raw, upper | lower)
        is_sharp = (upper | lower) & (error == 0)
        asymmetry = self._asymmetry(error, upper | lower)
        error, asymmetry = without_included(
            self.table, self.error_column, error, asymmetry, included * ~is_sharp
        )
        self._note((error == 0) & ~(upper | lower), "exact")
        self.notes.append(f"{self.name}: on a linear scale")
        gaps = np.isnan(error)
        kind = kinds_of(gaps, upper, lower)
        entries = Measurements(
            np.where(gaps, np.nan, self.as_values(raw)),
            error,
            kind,
            np.array(False),
            asymmetry=asymmetry,
        )
        stated = "" if self.spec.scale else self.table.units.get(self.column, "").removesuffix("?")
        return entries[:, None], stated if self.spec.unit is None else self.spec.unit

    def as_values(self, raw: Floats) -> Floats:
        return (self.spec.scale or 1.0) * raw

    def _refuse_settings(self) -> None:
        """Refuse the settings that make sense only for a positive quantity."""
        spec = self.spec
        as_written = "Its values and errors are fitted as they are written, even logarithms."
        no_signal = "It has no zero from which a signal could be measured."
        faults = {
            "log = true": (spec.log, as_written),
            'error_in = "dex"': (spec.error_in == "dex", as_written),
            "per_mass": (spec.per_mass, as_written),
            "proportional": (spec.proportional, no_signal),
            "impute": (spec.impute, no_signal),
            "limit_sigma": (
                spec.limit_sigma not in (None, np.inf),
                f"{no_signal} Give the limits errors, or make them sharp with limit_sigma = inf.",
            ),
        }
        found = [(setting, reason) for setting, (is_set, reason) in faults.items() if is_set]
        if found:
            setting, reason = found[0]
            raise InputError(
                f"{self.table.name}, column {self.column!r}: {setting} {self.where} does not suit "
                f"a variable on a linear scale. {reason}"
            )

    def _additive_errors(self, raw: Floats, limit: Bools) -> Floats:
        """Return σ in the values' own unit, and NaN where the entry is to count as missing."""
        spec = self.spec
        known = ~np.isnan(raw)
        error = self._quoted_errors(known, limit)
        if spec.max_error:
            wide = error > spec.max_error
            self._note(wide & ~limit, f"with errors above {spec.max_error:g} taken as missing")
            known &= ~wide | limit
            error[wide] = np.nan
        form, factor = error_form(self.table, spec)
        error *= factor * (np.abs(raw) if form == "fraction" else 1.0)
        if spec.limit_sigma:
            has_own_error = (error > 0) & bool(spec.error_columns())
            error[known & limit & ~has_own_error] = 0.0
        blank = known & np.isnan(error)
        advice = f"{self.where} in the column mapping."
        self.table.refuse(
            blank & ~limit,
            self.error_column,
            "the value has no error. Give it one (0 if it is exact), or name a column or one "
            f"number with error = ... {advice}",
        )
        self.table.refuse(
            blank & limit,
            self.error_column,
            f"the limit has no error. Give it one, or set limit_sigma = inf {advice}",
        )
        if spec.impute is None and self.error_column != f"e_{self.column}" and np.any(error > 0):
            self.table.refuse(
                (error == 0) & ~limit,
                self.error_column,
                "an error of 0, among others that are not. Correct it or, if the value is exact, "
                f"set impute = false {advice}",
            )
        return error

    def _bounds(self, raw: Floats, flagged: Bools) -> tuple[Floats, Bools, Bools]:
        bound, below, above = self._marked(str(self.spec.limit))
        beside_value = ~np.isnan(raw) & ~flagged
        is_filler = beside_value & ((bound == 0) | self._limits_are_in_errors)
        return np.where(is_filler, np.nan, bound), below, above

    def _refuse_bad_values(self, raw: Floats, limit: Bools, source: str) -> None:
        self._refuse_absent_limits(limit & np.isnan(raw), source)
        bad = np.abs(raw) > 10.0**MAX_LG
        if self.spec.missing is None:
            bad |= outlying_placeholders(raw)
        refuse_placeholders(self.table, self.column, raw, bad & ~limit, self.where)
        refuse_placeholders(self.table, source, raw, bad & limit, self.where)

    def _refuse_distant_limits(self, raw: Floats, upper: Bools, source: str) -> None:
        """Accept them: without a zero, no ratio says that a limit is another quantity."""


def reader_for(
    table: Table, name: str, spec: Variable, missing: tuple[float, ...], lg_mass: Floats
) -> VariableReader:
    """Return the reader that suits a variable's scale."""
    kind = LinearReader if spec.fit_scale == "linear" else VariableReader
    return kind(table, name, spec, missing, lg_mass)
