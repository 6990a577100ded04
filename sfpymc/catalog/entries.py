"""Turning one variable's columns into detections, limits and gaps."""

from dataclasses import dataclass, field

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog import checks, logarithms
from sfpymc.catalog.conventions import UNITS
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.mapping import Quantity
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.prepare import impute_errors
from sfpymc.catalog.units import error_form, unit_and_factor
from sfpymc.catalog.values import ValueReader


def read_numbers(table: Table, column: str, missing: tuple[float, ...]) -> Floats:
    """Return a column with NaN in place of the mapping's placeholders."""
    numbers = table.numbers(column)
    return np.where(checks.among(numbers, missing), np.nan, numbers)


def read_error(
    table: Table, quantity: Quantity, missing: tuple[float, ...], *, lenient: bool = False
) -> Floats:
    """Return one error a row, as written; of an asymmetric pair, the mean."""
    columns = quantity.sources()[1:]
    if not columns:
        return np.full(len(table), np.nan if quantity.error is None else quantity.error)
    missing = tuple(m for m in missing if m != 0)  # an error of 0 has its own meaning
    sides = []
    for column in columns:
        side = table.numbers_or_nan(column) if lenient else table.numbers(column)
        side = np.where(checks.among(side, missing), np.nan, side)
        sides.append(side)
    if quantity.percentiles:
        return (sides[1] - sides[0]) / 2
    if len(sides) == 1:
        return sides[0]
    # The lower error is often written with its sign. A placeholder keeps its own, to be refused.
    fake = checks.placeholders(sides[0], log=False, strict=False) | (sides[1] < 0)
    return np.where(fake, np.fmin(*sides), (np.abs(sides[0]) + sides[1]) / 2)


@dataclass
class VariableReader(ValueReader):
    """Adds the units and errors to a variable's values, and checks the whole."""

    lg_mass: Floats
    notes: list[str] = field(default_factory=list)

    def read(self) -> tuple[Measurements, str]:
        """Return the entries, of shape (galaxies, 1), and their unit."""
        spec = self.spec
        raw, upper, lower = self._values_and_limits()
        known, limit = ~np.isnan(raw), upper | lower
        unit, factor = unit_and_factor(self.table, spec)
        scale = factor * 10**self.lg_mass if spec.per_mass else factor
        value = (10**raw if spec.log else raw) * scale
        if spec.log and self.name in UNITS and unit in (None, *UNITS.values()):
            self.table.refuse(value > 1e15, self.column, self._too_large)
        error, dex = self._errors(value, scale, known, limit)
        self._refuse_small_placeholders(raw, error / scale, dex)
        if spec.log is None:
            self._refuse_logarithms(raw, np.where(dex, 0, error / scale), limit, factor)
        self._refuse_impossible(value, error, dex, limit)

        kind = np.select(
            [np.isnan(error), upper, lower],
            [Kind.MISSING, Kind.UPPER_LIMIT, Kind.LOWER_LIMIT],
            Kind.DETECTED,
        )
        value = np.where(kind == Kind.MISSING, np.nan, value)
        if unit is None or (spec.per_mass and spec.unit is None and unit not in UNITS.values()):
            unit = UNITS.get(self.name, "")
            if unit == "Msun" and known.any() and np.fmax.reduce(value) < 1e4:
                unit = ""
                self.notes.append(
                    f"{self.name}: too small to be in Msun; for depletion times, set a unit such "
                    f'as unit = "1e9 Msun" {self.where} in the column mapping'
                )
        arrays = value, error, kind, dex & (kind != Kind.MISSING)
        return Measurements(*(array[:, None] for array in arrays)), unit  # type: ignore[arg-type]

    def _errors(
        self, value: Floats, scale: Floats | float, known: Bools, limit: Bools
    ) -> tuple[Floats, Bools]:
        """Return σ, NaN where the entry is to count as missing, and whether it is in dex."""
        table, spec = self.table, self.spec
        column = [*spec.sources()[1:], self.column][0]
        error = np.where(known, read_error(table, spec, self.missing), np.nan)
        bad = checks.placeholders(error, log=False, strict=spec.missing is None) | np.isinf(error)
        bad |= checks.among(error, checks.NEGATIVE)
        checks.refuse_placeholders(table, column, error, bad, self.where)
        table.refuse(error < 0, column, "an error cannot be negative, and {cell} makes it so.")

        form, factor = error_form(table, spec)
        dex = (form == "dex") & (error != 0)
        if flag := table.find(f"{self.column}_in_dex"):
            dex |= table.flags(flag)
        if spec.error_in is None and form == "linear":
            linear = ~dex & (error > 0)
            tiny = linear & (error * factor < 1e-7 * value / scale) & (error <= checks.MAX_DEX)
            table.refuse(
                tiny & (2 * tiny.sum() > linear.sum()),
                column,
                'the error is under 1e-7 of the value. Set error_in = "dex", "fraction" or '
                f'"linear" {self.where} in the column mapping.',
            )
        if spec.max_error:
            if (wide := error > spec.max_error).any():
                self._count(wide, f"with errors above {spec.max_error:g} taken as missing")
            known, error = known & ~wide, np.where(wide, np.nan, error)
        else:
            table.refuse(
                dex & (error > checks.MAX_DEX),
                column,
                f"an error of {{cell}} dex is no measurement. To take such entries as missing, "
                f"set max_error = 1 {self.where} in the column mapping.",
            )
        factors = factor * (np.abs(value) if form == "fraction" else scale)
        error = np.where(dex, error, error * factors)

        if spec.limit_sigma:
            quoted = known & limit & ~((error > 0) & bool(spec.sources()[1:]))
            error, dex = np.where(quoted, value / spec.limit_sigma, error), dex & ~quoted
        if spec.impute:
            detected = np.where(known & ~limit, value, np.nan)
            blank = ~np.isnan(detected) & ~(error > 0)
            try:
                error = np.where(blank, impute_errors(detected, error, lg_mass=self.lg_mass), error)
            except InputError as fault:
                raise InputError(f"{table.name}, column {column!r}: {fault}") from fault
            self._count(blank, "with errors imputed by regression")
        elif spec.impute is None and fold(column) != fold(f"e_{self.column}"):
            detected = known & ~limit & (value != 0)
            table.refuse(
                detected & (error == 0) & np.any(detected & (error > 0)),
                column,
                'an error of 0, among others that are not. If it means "unknown", set impute = '
                f"true {self.where} in the column mapping; if the value is exact, impute = false.",
            )
        self._refuse_blank(known & np.isnan(error), limit, column)
        return error, dex

    def _refuse_blank(self, blank: Bools, limit: Bools, column: str) -> None:
        advice = (
            "the value has no error. Give it one (0 if it is exact), or set impute = true"
            if column != self.column
            else f"there is no column 'e_{column}' for its errors. Name another, or give one "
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
        """Noise of 1e8 Msun does not land on −1, nor does noise of 0.1 reach −9.99."""
        if self.spec.missing is None and not self.spec.log:
            usual = checks.among(raw, checks.NEGATIVE)
            tiny = (usual | (raw == np.round(raw))) & (raw < 0) & (error > -1e5 * raw)
            far = usual & ~dex & (raw < -6 * error) & ~np.any(~usual & (raw < -6 * error))
            checks.refuse_placeholders(self.table, self.column, raw, tiny | far, self.where)

    def _refuse_logarithms(self, raw: Floats, error: Floats, limit: Bools, factor: float) -> None:
        table, spec = self.table, self.spec
        advice = f"{self._if_log} If it is linear, set log = false."
        source = spec.limit or self.column
        for column in (self.column, source):
            if logarithms.is_log(table, column):
                raise InputError(
                    f"{table.name}, column {column!r}: its name or unit suggests logarithms. "
                    f"{advice}"
                )
        unit = UNITS.get(self.name) if factor == 1 and not spec.per_mass else None
        rows, why = logarithms.evidence(raw, error, limit, lg_mass=self.lg_mass, unit=unit)
        message = f"{why}: a logarithm or a placeholder? {advice}"
        table.refuse(rows & ~limit, self.column, message)
        table.refuse(rows, source, message)

    def _refuse_impossible(self, value: Floats, error: Floats, dex: Bools, limit: Bools) -> None:
        refuse, column = self.table.refuse, self.column
        refuse((value < 0) & (error == 0), column, "an exact value cannot be negative: {cell}.")
        refuse(dex & (value <= 0) & (error > 0), column, "{cell} cannot have an error in dex.")
        if (exact := (error == 0) & ~limit).any():
            self._count(exact, f"exact, {np.count_nonzero(exact & (value == 0)):,} of them zero")

    def _count(self, rows: Bools, what: str) -> None:
        self.notes.append(f"{self.name}: {np.count_nonzero(rows):,} {what}")
