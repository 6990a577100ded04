"""Turning one variable's columns into detections, limits and gaps."""

from dataclasses import dataclass, field

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog import checks
from sfpymc.catalog.conventions import UNITS, is_log, unit_and_factor
from sfpymc.catalog.mapping import Condition, Quantity, Variable
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.prepare import impute_errors
from sfpymc.catalog.table import Table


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
class VariableReader:
    """Reads the variable `name`, whose settings `spec` have all their columns filled in."""

    table: Table
    name: str
    spec: Variable
    lg_mass: Floats
    missing: tuple[float, ...]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.missing += self.spec.missing or ()
        self.column = str(self.spec.column)
        self.where = f"under [{self.name}]"

    def read(self) -> tuple[Measurements, str]:
        """Return the entries, of shape (galaxies, 1), and their unit."""
        spec = self.spec
        raw, upper, lower = self._values_and_limits()
        known, limit = ~np.isnan(raw), upper | lower
        unit, factor = unit_and_factor(self.table, spec)
        scale = factor * 10**self.lg_mass if spec.per_mass else factor
        value = (10**raw if spec.log else raw) * scale
        error, dex = self._errors(value, scale, known, limit)
        if spec.log is None:
            self._refuse_logarithms(raw, np.where(dex, 0, error / scale), limit)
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

    def _values_and_limits(self) -> tuple[Floats, Bools, Bools]:
        """Return each row's value or limit as written, and which are upper and lower limits."""
        table, spec = self.table, self.spec
        raw, upper, lower = self._marked(self.column)
        marked = upper | lower
        for condition, side in ((spec.upper, "<"), (spec.lower, ">")):
            below, above = _flagged(table, condition, side)
            upper, lower = upper | below, lower | above
        source = self.column
        if spec.limit and table.column(spec.limit) != self.column:
            source = spec.limit
            bound, below, above = self._marked(source)
            if not spec.log:
                bound = np.where(bound == 0, np.nan, bound)  # the usual filler for detections
            unflagged = np.isnan(raw) & ~np.isnan(bound) & ~(upper | lower)
            if isinstance(spec.upper, str):
                unflagged &= np.isnan(table.numbers_or_nan(spec.upper, words=True)) | below | above
            elif spec.upper is not None:
                unflagged &= below | above
            upper, lower = upper | (unflagged & ~above), lower | (unflagged & above)
            bound = np.where(np.isnan(bound) & marked, raw, bound)
            raw = np.where(upper | lower, bound, raw)
        limit = upper | lower
        table.refuse(upper & lower, self.column, "marked as both an upper and a lower limit.")
        table.refuse(limit & np.isnan(raw), source, "the row is censored but has no limit.")
        bad = checks.placeholders(raw, log=bool(spec.log), strict=spec.missing is None)
        exact_zero = (raw == -np.inf) & bool(spec.log) & (spec.error == 0)
        bad |= (np.abs(raw) > (90 if spec.log else 1e90)) & ~exact_zero
        for column, rows in ((self.column, ~limit), (source, limit)):
            checks.refuse_placeholders(table, column, raw, bad & rows, self.where)
        if not spec.log:
            table.refuse(limit & (raw <= 0), source, f"a limit must be above 0. {self._if_log}")
        return raw, upper, lower

    def _marked(self, column: str) -> tuple[Floats, Bools, Bools]:
        numbers, below, above = self.table.marked_numbers(column)
        return np.where(checks.among(numbers, self.missing), np.nan, numbers), below, above

    def _errors(
        self, value: Floats, scale: Floats | float, known: Bools, limit: Bools
    ) -> tuple[Floats, Bools]:
        """Return σ, NaN where the entry is to count as missing, and whether it is in dex."""
        table, spec = self.table, self.spec
        column = [*spec.sources()[1:], self.column][0]
        error = np.where(known, read_error(table, spec, self.missing), np.nan)
        bad = checks.placeholders(error, log=False, strict=spec.missing is None) | np.isinf(error)
        checks.refuse_placeholders(table, column, error, bad, self.where)
        table.refuse(error < 0, column, "an error cannot be negative, and {cell} makes it so.")

        form = spec.error_in or ("dex" if spec.log else "linear")
        dex = (form == "dex") & (error != 0)
        if flag := table.find(f"{self.column}_in_dex"):
            dex |= table.flags(flag)
        if spec.error_in is None and not spec.log:
            linear = ~dex & (error > 0)
            tiny = linear & (error < 1e-7 * value / scale) & (error <= checks.MAX_DEX)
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
        error = np.where(dex, error, error * (np.abs(value) if form == "fraction" else scale))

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

    def _refuse_logarithms(self, raw: Floats, error: Floats, limit: Bools) -> None:
        advice = f"{self._if_log} If it is linear, set log = false."
        if is_log(self.table, self.column):
            raise InputError(
                f"{self.table.name}, column {self.column!r}: its name or unit suggests "
                f"logarithms. {advice}"
            )
        is_mass = UNITS.get(self.name) == "Msun" and not (self.spec.unit or self.spec.scale)
        rows, why = checks.logarithm_evidence(raw, error, is_mass=is_mass)
        rows = rows & ~limit if (rows & ~limit).any() else rows
        self.table.refuse(rows, self.column, f"{why}: a logarithm or a placeholder? {advice}")

    def _refuse_impossible(self, value: Floats, error: Floats, dex: Bools, limit: Bools) -> None:
        refuse, column = self.table.refuse, self.column
        refuse((value < 0) & (error == 0), column, "an exact value cannot be negative: {cell}.")
        refuse(dex & (value <= 0) & (error > 0), column, "{cell} cannot have an error in dex.")
        if self.spec.missing is None:  # Noise of 1e8 Msun does not land on −1.
            round_and_tiny = (value < 0) & (value == np.round(value)) & (error > -1e5 * value)
            checks.refuse_placeholders(self.table, column, value, round_and_tiny, self.where)
        if (exact := (error == 0) & ~limit).any():
            self._count(exact, f"exact, {np.count_nonzero(exact & (value == 0)):,} of them zero")

    def _count(self, rows: Bools, what: str) -> None:
        self.notes.append(f"{self.name}: {np.count_nonzero(rows):,} {what}")

    @property
    def _if_log(self) -> str:
        return f"If the column holds logarithms, set log = true {self.where} in the column mapping."


def _flagged(table: Table, condition: Condition | None, side: str) -> tuple[Bools, Bools]:
    """Return the upper and the lower limits that a condition, a flag or `<` and `>` marks give."""
    none = np.zeros(len(table), bool)
    if condition is None:
        return none, none
    if isinstance(condition, str):
        if table.frame[table.column(condition)].dtype.kind not in "biuf":
            text = table.text(condition)
            below, above = (text.str.fullmatch(m).to_numpy() for m in ("<=?|≤", ">=?|≥"))
            if (below | above).any():
                odd = ~(below | above | text.isin(("", "=")).to_numpy())
                table.refuse(odd, condition, "{cell} is not <, >, = or empty.")
                return below, above
        rows = table.flags(condition)
    else:
        rows = table.matches(condition)
    return (rows, none) if side == "<" else (none, rows)
