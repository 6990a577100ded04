"""Reading one variable's numbers as written, and finding which of them are limits."""

from dataclasses import dataclass

import numpy as np

from sfpymc._types import Bools, Floats
from sfpymc.catalog import checks
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.mapping import Condition, Variable
from sfpymc.catalog.units import ratio_of_units


@dataclass
class ValueReader:
    """Reads the variable `name`, whose settings `spec` have all their columns filled in."""

    table: Table
    name: str
    spec: Variable
    missing: tuple[float, ...]

    def __post_init__(self) -> None:
        self.missing += self.spec.missing or ()
        self.column = str(self.spec.column)
        self.where = f"under [{self.name}]"

    def _values_and_limits(self) -> tuple[Floats, Bools, Bools]:
        """Return each row's value or limit as written, and which are upper and lower limits."""
        table, spec = self.table, self.spec
        raw, upper, lower = self._marked(self.column)
        marked = upper | lower
        for condition, side in ((spec.upper, "<"), (spec.lower, ">")):
            below, above = _flagged(table, condition or None, side)
            upper, lower = upper | below, lower | above
        source = self.column
        ratio: Floats | float = 1.0
        if spec.limit and table.column(spec.limit) != self.column:
            source, factor = spec.limit, ratio_of_units(table, spec, spec.limit)
            bound, below, above = self._marked(source)
            if not spec.log:
                bound = np.where(bound == 0, np.nan, bound)  # the usual filler for detections
            unflagged = np.isnan(raw) & ~np.isnan(bound) & ~(upper | lower)
            if isinstance(spec.upper, str):
                unflagged &= np.isnan(table.numbers_or_nan(spec.upper, words=True)) | below | above
            elif spec.upper:
                unflagged &= below | above
            elif spec.upper is None and not spec.lower:
                unflagged |= self._at_limit(raw, bound, factor, upper | lower)
            upper, lower = upper | (unflagged & ~above), lower | (unflagged & above)
            ratio = np.where((upper | lower) & ~np.isnan(bound), factor, 1.0)
            bound = np.where(np.isnan(bound) & marked, raw, bound)
            raw = np.where(upper | lower, bound, raw)
        limit = upper | lower
        table.refuse(upper & lower, self.column, "marked as both an upper and a lower limit.")
        table.refuse(limit & np.isnan(raw), source, "the row is censored but has no limit.")
        bad = checks.placeholders(raw, log=bool(spec.log), strict=spec.missing is None)
        exact_zero = (raw == -np.inf) & bool(spec.log) & (spec.error == 0)
        if spec.log and not bad.any():
            table.refuse(np.isfinite(raw) & (raw > 90), self.column, self._too_large)
        bad |= (np.abs(raw) > (90 if spec.log else 1e90)) & ~exact_zero
        for column, rows in ((self.column, ~limit), (source, limit)):
            checks.refuse_placeholders(table, column, raw, bad & rows, self.where)
        if not spec.log:
            table.refuse(limit & (raw <= 0), source, f"a limit must be above 0. {self._if_log}")
        return (raw + np.log10(ratio) if spec.log else raw * ratio), upper, lower

    def _at_limit(self, raw: Floats, bound: Floats, ratio: float, marked: Bools) -> Bools:
        """With no flag, return the rows whose value repeats their limit."""
        column = str(self.spec.limit)
        both = ~np.isnan(raw) & ~np.isnan(bound) & ~marked
        advice = f"{self.where} in the column mapping; upper = false if none is."
        if np.isin(bound[~np.isnan(bound)], (0, 1)).all():
            message = f'it holds flags. If they mark limits, set upper = "{column}" {advice}'
            self.table.refuse(both & (bound == 1), column, message)
        bound = bound + np.log10(ratio) if self.spec.log else bound * ratio
        self.table.refuse(
            both & (raw < bound) & ~checks.placeholders(raw, log=False, strict=False),
            self.column,
            f"{{cell}} lies below the limit in {column!r}. Say which rows are limits, as in "
            f"upper = {{ FLAG = 1 }} {advice}",
        )
        return both & (raw == bound)

    def _marked(self, column: str) -> tuple[Floats, Bools, Bools]:
        numbers, below, above = self.table.marked_numbers(column)
        return np.where(checks.among(numbers, self.missing), np.nan, numbers), below, above

    @property
    def _too_large(self) -> str:
        return (
            f"{{cell}} is too large for a logarithm. Set log = false {self.where} in the column "
            'mapping or, if it stands for "no value", list it in missing = [...].'
        )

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
