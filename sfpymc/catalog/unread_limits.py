"""Finding upper limits that a column mapping would lose.

A limit whose flag is not read is fitted as a detection, and one in an unread column is dropped.
Limits give themselves away by what the data do:

- a column is filled just where the variable has no value;
- the value is 0 or empty, and the limit stands in the column of errors;
- the rows with one code are those with no error, or with a value of 0, or with one ratio of
  value to error, or with no other measurement of the variable.

A flag of 0 and 1 may do none of this. It then differs from a group only in what it is called
and what its cells say (see `names.py`), so those are the last resort.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.conventions import UNITS
from sfpymc.catalog.io.table import EMPTY, Table, fold
from sfpymc.catalog.logarithms import is_log
from sfpymc.catalog.mapping import Variable, as_toml
from sfpymc.catalog.names import (
    LIMIT_IN_PROSE,
    MEANS_DETECTED,
    MEANS_FLAG,
    MEANS_GROUP,
    MEANS_LIMIT,
    MEANS_METHOD_OR_QUALITY,
    MEANS_THRESHOLD,
    VariableNames,
    codes_for_limits,
    is_error_of,
)
from sfpymc.catalog.placeholders import SMALL_NEGATIVE, among, find_placeholders, without_missing
from sfpymc.catalog.sizes import thinned
from sfpymc.catalog.units import error_form
from sfpymc.catalog.variables import (
    MAX_DEX,
    MAX_LG,
    SURELY_LINEAR,
    flagged_limits,
    limits_among_errors,
    read_error,
)

_MAX_CODES = 12  # a column with more values than this is no flag
_MAX_FLAG_CODES = 4  # a longer list of codes usually says how each value was measured
_HEAD = 1000  # rows that are enough to dismiss most columns
_MOSTLY = 0.8  # real tables have exceptions, such as a few limits that do have an error
_MAX_SIGMA = 5.5  # limits are quoted at up to 5σ
_ROUNDING = 0.035  # of a ratio of two numbers that are printed to a few digits
_CLEAR = 2.5  # σ by which some rows must rank above or below the others
_FAR_DOWN = 0.2  # at most, the chance that a limit exceeds a detection, if that is the only sign


@dataclass(frozen=True)
class Suspect:
    """A column that seems to give a variable's limits, and how to read it if it does.

    `readings` holds the settings that would read it, the likeliest first; there are several if
    nothing tells which code marks the limits. `rows` are those that would be misread without.
    """

    variable: str
    column: str
    reason: str
    readings: list[dict[str, Any]]
    rows: Bools = field(repr=False)
    likely: bool = True  # enough to go into a suggested mapping
    certain: bool = False  # enough to be read without asking
    may_be_method: bool = False  # a code for how the values without errors were measured
    doubt: int = 0  # 0 if the data speak; otherwise how far the column is from the variable's

    def error(self, table: Table, spec: Variable) -> InputError:
        """Return the refusal, with the settings for either answer."""
        first, *others = (" and ".join(as_lines(settings)) for settings in self.readings)
        row = int(np.argmax(self.rows))
        if self.may_be_method:
            return table.fail(
                row,
                self.column,
                f"{self.reason}. If this code says how {self.variable} was measured, set "
                f"impute = true under [{self.variable}] in the column mapping. If it marks upper "
                f"limits, set {first} there.",
            )
        message = (
            f"it seems to give upper limits of {self.variable}, because {self.reason}. If it "
            f"does, set {first} under [{self.variable}] in the column mapping."
        )
        if others:
            message += (
                " The data do not tell what each value means, so check the table's "
                f"documentation: the right line may be {' or '.join(others)} instead."
            )
        dismissed = as_toml([*spec.not_limits, self.column])
        message += (
            f" If it does not, set not_limits = {dismissed} there, or upper = false if no column "
            f"flags {self.variable}'s limits."
        )
        return table.fail(row, self.column, message)


def as_lines(settings: Mapping[str, Any]) -> list[str]:
    """Write settings as lines of a column mapping."""
    return [f"{key} = {as_toml(value)}" for key, value in settings.items()]


def check_for_unread_limits(
    whole: Table,
    table: Table,
    specs: dict[str, Variable],
    missing: tuple[float, ...],
    taken: list[str],
    groups: list[str],
) -> list[str]:
    """Refuse a mapping that would lose limits among the rows of `table`, which are left of `whole`.

    A flag that is beyond doubt is added to `specs` instead, and the returned notes say so.
    """
    # The rows that were cut are evidence too, but they need not be readable.
    evidence = whole
    try:
        suspects = find_suspects(whole, specs, missing=missing, taken=taken, groups=groups)
    except InputError:
        evidence = table
        suspects = find_suspects(table, specs, missing=missing, taken=taken, groups=groups)
    for suspect in suspects:
        if not evidence.frame.index[suspect.rows].isin(table.frame.index).any():
            continue
        name = suspect.variable
        if not suspect.certain:
            raise suspect.error(evidence, specs[name])
        specs[name] = specs[name].model_copy(update=suspect.readings[0])
        note = (
            f"{name}: {as_lines(suspect.readings[0])[0]} is assumed, because {suspect.reason}. "
            f"If these are no limits, set not_limits = {as_toml([suspect.column])}"
        )
        return [note, *check_for_unread_limits(whole, table, specs, missing, taken, groups)]
    return []


def find_suspects(
    table: Table,
    specs: Mapping[str, Variable],
    *,
    missing: tuple[float, ...] = (),
    taken: Collection[str] = (),
    groups: Collection[str] = (),
) -> list[Suspect]:
    """Return the columns that seem to give limits which `specs` would lose, the surest first.

    `missing` lists the table's placeholders. `taken` are columns known to hold something else,
    such as the mass. `groups` are columns that the user keeps or cuts on, and so knows about.
    """
    numbers = {fold(column) for column in taken}
    flags = set()
    for spec in specs.values():
        numbers |= {fold(c) for c in (spec.column, spec.limit, *spec.error_columns()) if c}
        numbers |= {
            fold(f"{spec.column}_{suffix}") for suffix in ("in_dex", "proportional", "fit_scale")
        }
        if isinstance(spec.proportional, str):
            numbers.add(fold(spec.proportional))
        flags |= {fold(c) for c in (*spec.flags("upper"), *spec.flags("lower"))}
    names = table.frame.columns.drop_duplicates(keep=False)
    suspects: list[Suspect] = []
    for name, spec in specs.items():
        # The mapping, or the standard columns, may leave no doubt.
        if spec.upper is False or fold(str(spec.upper)) == fold(f"{spec.column}_censored"):
            continue
        skipped = numbers | {fold(table.column(column)) for column in spec.not_limits}
        unread = [column for column in names if fold(column) not in skipped]
        search = _Search(table, name, spec, missing + (spec.missing or ()))
        suspects += search.suspects(unread, flags, set(map(fold, groups)))
    return sorted(suspects, key=lambda suspect: suspect.doubt)


@dataclass(frozen=True)
class _Flag:
    """A column with few values: each row's index into them, and the values as settings."""

    column: str
    index: Ints
    codes: list[Any]

    @classmethod
    def of(cls, cells: pd.Series) -> "_Flag | None":
        """Return a column as a flag, or None if it has many values."""
        if len(cells.array[:200].unique()) > _MAX_CODES:
            return None
        index, distinct = cells.array.factorize(use_na_sentinel=False)
        if len(distinct) > _MAX_CODES:
            return None
        each = [_as_code(cell) for cell in distinct]
        codes = list(dict.fromkeys(each))  # "", "--" and NaN are one code
        if len(codes) < len(each):
            index = np.array([codes.index(code) for code in each])[index]
        return cls(str(cells.name), index, codes)

    @property
    def is_long(self) -> bool:
        """Whether there are more codes than a flag for limits usually has."""
        return len(set(self.codes) - {""}) > _MAX_FLAG_CODES

    def count(self, rows: Bools) -> Ints:
        """Return how many of the rows have each code."""
        return np.bincount(self.index[rows], minlength=len(self.codes))

    def has(self, codes: list[Any]) -> Bools:
        """Return which rows have one of the codes."""
        return np.array([code in codes for code in self.codes])[self.index]

    def condition(self, codes: list[Any]) -> dict[str, Any]:
        """Return the codes as the value of the setting `upper`."""
        return {self.column: codes[0] if len(codes) == 1 else codes}

    def codes_marking(self, special: Bools, rows: Bools) -> list[Any]:
        """Return the codes that, among `rows`, go with the special ones and with no others."""
        if not special.any() or not (special := special & rows).any():
            return []
        total = self.count(rows)
        inside = self.count(special)
        chosen = (total > 0) & (inside >= _MOSTLY * total)
        ordinary = total - inside
        covers_special = inside[chosen].sum() >= _MOSTLY * inside.sum()
        spares_ordinary = ordinary[~chosen].sum() >= max(_MOSTLY * ordinary.sum(), 1)
        if covers_special and spares_ordinary:
            return [code for code, is_chosen in zip(self.codes, chosen, strict=True) if is_chosen]
        return []


def _as_code(cell: Any) -> Any:
    """Return a cell as it would be written in a column mapping."""
    label = re.sub(r"(?<=\d)[.,]0*$", "", str(cell).strip())
    if label.lower() in EMPTY or cell is None:
        return ""
    if label.lower() in ("true", "false"):
        return label.lower() == "true"
    return int(label) if re.fullmatch("0|-?[1-9][0-9]{0,8}", label) else label


def _shown(codes: list[Any]) -> str:
    """Write codes for a message."""
    return " or ".join("empty" if code == "" else as_toml(code) for code in codes)


def _truth(code: Any) -> bool | None:
    """Return what a code of a yes-or-no column says, or None if it is another code."""
    word = str(code).lower()
    if word in ("1", "true", "t", "yes", "y"):
        return True
    return False if word in ("0", "false", "f", "no", "n", "") else None


class _Search:
    """Compares the unread columns of a table with one variable's values and errors."""

    def __init__(self, table: Table, name: str, spec: Variable, missing: tuple[float, ...]) -> None:
        self.table = table
        self.name = name
        self.spec = spec
        self.missing = missing
        self.column = str(spec.column)
        self.names = VariableNames(name, self.column, table.frame.columns)
        numbers, below, above = table.marked_numbers(self.column)
        self.value = self._real(numbers, strict=False)
        self.has_marks = bool(below.any())
        self.error = self._real(read_error(table, spec, missing, lenient=True), strict=False)
        self.has_no_error = ~(self.error > 0)
        self.is_upper, is_lower = flagged_limits(table, spec)
        self.has_flags = bool(spec.upper)
        self.is_zero = self.value == 0
        if spec.fit_scale == "linear":  # 0 is then a value like any other
            self.is_zero &= self.has_no_error
        elif spec.log and np.count_nonzero(self.is_zero) == 1:  # a logarithm may well be 0.00
            self.is_zero &= self.has_no_error | (self.error > MAX_DEX)
        self.is_read_as_limit = self.is_upper | is_lower | below | above
        if spec.limit and not spec.upper and table.column(spec.limit) != self.column:
            bound = table.marked_numbers(spec.limit)[0]
            self.is_read_as_limit |= self._is_filled(bound) & ~(self.value > bound)
            self.is_read_as_limit |= self._is_filled(bound) & self.is_zero
        self.detected = ~np.isnan(self.value) & ~self.is_read_as_limit

    def suspects(self, unread: list[str], flags: set[str], groups: set[str]) -> Iterator[Suspect]:
        """Yield the suspects. `flags` are read as flags already, and `groups` as groups."""
        by_column = []
        by_flag = []
        own_flags = set(map(fold, self.spec.flags("upper")))
        for column in unread:
            if not self.spec.limit and (suspect := self._column_of_limits(column)):
                by_column.append(suspect)
            elif self.has_flags and fold(column) not in own_flags:
                continue
            elif (flag := _Flag.of(self.table.frame[column])) is None:
                by_flag.append(self._marks_in_text(column))
            elif self.has_flags:
                by_flag.append(self._further_codes(flag))
            elif (suspect := self._splits_the_rows(flag)) or fold(column) in flags:
                by_flag.append(suspect)
            else:
                by_flag.append(self._called_a_flag(flag, is_group=fold(column) in groups))
        # A table with < in its cells says so much that only a clear sign of more limits counts.
        found = [each for each in by_flag if each and (each.likely or not self.has_marks)]
        # Of several columns that mark the same rows, the variable's own is the one to name.
        yield from sorted(by_column, key=self._rank_of_limits)
        yield from sorted(found, key=lambda each: self.names.rest(each.column) is None)
        if suspect := self._zeros_with_large_errors():
            yield suspect

    # Limits that stand in another column

    def _column_of_limits(self, column: str) -> Suspect | None:
        """Look for numbers that are there just where the variable has no measurement."""
        rest = self.names.rest(column)
        is_named = bool(MEANS_THRESHOLD.fullmatch(self.names.word(column)))
        if not is_named and not self._is_blank_beside_detections(column):
            return None
        bound = self.table.numbers_or_nan(column, marks=True)
        filled = self._is_filled(bound)
        if np.isin(bound[filled], (1, 2, 3, 4)).all():
            return None  # a flag, or nothing at all
        empty = np.isnan(self.value) | self.is_zero
        if not self.spec.log and is_log(self.table, column):
            bound = np.where(filled, 10 ** bound.clip(max=MAX_LG), bound)
        is_alike = self._like_values(bound[filled])
        if (empty | (self._may_be_noise & (self.value <= bound)))[filled].all():
            is_related = rest is not None or is_named or self.names.is_tracer(column)
            if not (is_related or is_alike or np.array_equal(filled, empty)):
                return None
            reason = f"it is filled just where {self.column!r} has no clear measurement"
        elif not is_named or self.has_flags or self.has_marks:
            return None
        elif rest and MEANS_LIMIT.fullmatch(rest):
            reason = "of its name"
        elif is_alike and (filled & empty).any() and not (self.value < bound)[~empty].any():
            reason = f"it is filled where {self.column!r} is not, and lies below all its values"
        else:
            return None
        settings: dict[str, Any] = {"limit": column}
        fillers = bound[~filled & ~empty & ~np.isnan(bound) & (bound != 0)]
        if (fillers := fillers[~among(fillers, self.missing)]).size:
            settings["missing"] = [*(self.spec.missing or ()), *np.unique(fillers).tolist()]
        if is_alike and not self.names.is_about_another(column):
            return Suspect(self.name, column, reason, [settings], filled)
        reason += ", though it may be another quantity or in another unit"
        return Suspect(self.name, column, reason, [settings], filled, likely=False, doubt=1)

    def _rank_of_limits(self, suspect: Suspect) -> tuple[bool, bool]:
        """Order columns of limits, so that the limit comes before its flux or its noise."""
        is_called_limit = MEANS_LIMIT.fullmatch(self.names.word(suspect.column))
        return not is_called_limit, self.names.rest(suspect.column) is None

    @cached_property
    def _first_measured(self) -> Ints | None:
        """A few rows that are surely measured, to reject most columns quickly; None if all are."""
        doubtful = np.isnan(self.value) | self.is_zero | self._may_be_noise
        return np.flatnonzero(~doubtful)[:20] if doubtful.any() else None

    @cached_property
    def _may_be_noise(self) -> Bools:
        """The rows whose value may be no detection: flagged, or faint, or without an error."""
        rows = self.is_upper | (self.has_no_error & bool(self.spec.error_columns()))
        if self._significance is not None and error_form(self.table, self.spec)[0] == "linear":
            significance, _ = self._significance
            # Errors of a flat 20% make no galaxy fainter than the others.
            has_bright = np.any(significance[self.error > 0] > _MAX_SIGMA)
            rows |= significance < (_MAX_SIGMA if has_bright else 3)
        return rows

    def _like_values(self, numbers: Floats) -> bool:
        """Return whether numbers lie within a factor of 100 of the variable's range."""
        values = self.value[self.detected & ~self.is_zero]
        middle = np.median(numbers)
        if not values.size:
            return True
        if self.spec.log:
            middle = np.log10(middle) if middle > SURELY_LINEAR else middle
            return values.min() - 2 < middle < values.max() + 2
        return np.abs(values).min() / 100 < middle < values.max() * 100

    def _zeros_with_large_errors(self) -> Suspect | None:
        """Look for more values of exactly 0 than rounding explains, whose errors may be limits."""
        errors = self.spec.error_columns()
        if self.spec.limit or len(errors) != 1 or self.spec.fit_scale == "linear":
            return None
        if fold(errors[0]) in map(fold, self.spec.not_limits):
            return None
        rows = limits_among_errors(self.value, self.error, log=bool(self.spec.log))
        if self.spec.log:
            if rows.any() and not self._like_values(self.error[rows]):
                return None
        elif (rows & self.is_zero).any():
            rows &= self.is_zero
            rows &= pdtrc(rows.sum() - 1, 2 * self._zeros_by_rounding()) < 0.01
        elif rows.any() and _rank(self.error, rows, self.detected)[1] < _CLEAR:
            return None  # The errors of values that were blanked are like any others.
        if not rows.any():
            return None
        reason = f"it is large in {rows.sum():,} rows where {self.column!r} is exactly 0 or empty"
        last = len(self._places) ** 2  # any flag is named first, since it may mark more rows
        return Suspect(self.name, errors[0], reason, [{"limit": errors[0]}], rows, doubt=last)

    def _zeros_by_rounding(self) -> float:
        """Return how many noisy values are expected to be printed as exactly 0."""
        noisy = self.detected & (self.error > 0)
        gaps = np.diff(np.unique(np.r_[0, np.abs(self.value[noisy]), self.error[noisy]]))
        step = 10 ** np.floor(np.log10(gaps.min()) + 1e-3)
        # The chance that each galaxy, measured again, would come within half a step of 0. A
        # zero whose error is a few steps at most may just be a small value, and counts in full.
        error = self.error[noisy]
        chance = step * np.exp(-0.5 * (self.value[noisy] / error) ** 2) / (2.5 * error)
        return float(np.where(self.is_zero[noisy], error < 5 * step, chance.clip(0, 1)).sum())

    # Flags that show in the data

    def _splits_the_rows(self, flag: _Flag) -> Suspect | None:
        """Look for codes that mark just the rows whose numbers are not those of a detection."""
        if len(flag.codes) == len(flag.index):
            return None  # names, in a small table
        errors = self.spec.error_columns()
        settings: dict[str, Any] = {}
        may_be_method = False
        measured = self.detected & ~self.is_zero
        if (
            len(errors) == 1
            and not self.spec.limit
            and (codes := flag.codes_marking(*self._error_but_no_value))
        ):
            sign = f"{errors[0]!r} is filled and {self.column!r} is 0 or empty"
            settings["limit"] = errors[0]
        elif self._is_noisy and (codes := flag.codes_marking(self.is_zero, self.detected)):
            sign = f"{self.column!r} is 0 (name the column of limits too, with limit = ...)"
            settings["missing"] = [*(self.spec.missing or ()), 0]
        elif codes := self._codes_without_errors(flag, measured):
            sign = "the error is 0 or empty"
            may_be_method = flag.is_long and not codes_for_limits(codes)[0]
            if may_be_method and self.spec.impute is not None:
                return None  # The user has said what no error means.
        elif codes := self._codes_without_siblings(flag):
            sign = f"other columns about {self.name} are blank"
        else:
            return self._at_one_significance(flag)
        reason = f"{sign} just where it is {_shown(codes)}"
        if len(codes) > 1:
            reason += " (a value that marks lower limits goes in lower = ...)"
        stated = self._stated_by_cells(flag)
        likely = bool(stated) or (len(codes) == 1 and not flag.is_long)
        settings = (stated or {"upper": flag.condition(codes)}) | settings
        return Suspect(
            self.name,
            flag.column,
            reason,
            [settings],
            flag.has(codes),
            likely,
            may_be_method=may_be_method,
        )

    def _further_codes(self, flag: _Flag) -> Suspect | None:
        """Look in the flag that is read for another code whose rows have errors of 0."""
        if self.spec.impute is not None or not isinstance(self.spec.upper, dict):
            return None
        if not (codes := flag.codes_marking(self.error == 0, self.detected & ~self.is_zero)):
            return None
        known = [c for c, n in zip(flag.codes, flag.count(self.is_upper), strict=True) if n]
        readings = [{"upper": flag.condition(known + codes)}, {"lower": flag.condition(codes)}]
        reason = f"the error is also 0 just where it is {_shown(codes)}"
        return Suspect(self.name, flag.column, reason, readings, flag.has(codes), likely=False)

    @cached_property
    def _is_noisy(self) -> bool:
        """Whether the values are measured, unlike those of a simulation, where 0 is just 0."""
        return bool(np.any(self.error > 0))

    @cached_property
    def _error_but_no_value(self) -> tuple[Bools, Bools]:
        """The rows whose error may be a limit, and all rows that have a value or an error."""
        has_error = ~np.isnan(self.error) & (self.error != 0)
        void = has_error & (np.isnan(self.value) | self.is_zero) & ~self.is_read_as_limit
        if void.any() and np.ptp(self.error[has_error]) == 0:
            void = np.zeros_like(void)  # one error for all, written in every row
        return void, self.detected | void

    def _codes_without_errors(self, flag: _Flag, rows: Bools) -> list[Any]:
        """Return the codes of the rows with an error of 0, or else of those with no error."""
        if not self.has_no_error.any():
            return []
        return flag.codes_marking(self.error == 0, rows) or flag.codes_marking(
            self.has_no_error, rows
        )

    def _codes_without_siblings(self, flag: _Flag) -> list[Any]:
        """Return the code of the variable's own flag at which, say, its line width is blank."""
        rest = self.names.rest(flag.column)
        if rest is None or flag.is_long or self.spec.limit:
            return []
        blanks = [blank for column, blank in self._siblings.items() if column != flag.column]
        found = [flag.codes_marking(blank, self.detected) for blank in blanks]
        needed = 1 if MEANS_FLAG.fullmatch(rest) else 2
        agreed = (codes for codes in found if len(codes) == 1 and found.count(codes) >= needed)
        return next(agreed, [])

    @cached_property
    def _siblings(self) -> dict[str, Bools]:
        """The blank rows of each other column that is named after the variable."""
        siblings = {}
        for column in self.table.frame.columns.drop_duplicates(keep=False):
            if (
                self.names.rest(column) is not None or self.names.is_tracer(column)
            ) and self.table.frame[column].dtype.kind in "iuf":
                numbers = self._real(self.table.numbers(column), strict=True)
                zero_is_a_code = len(pd.unique(numbers[:1000])) <= _MAX_CODES
                if not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
                    siblings[column] = np.isnan(numbers) | ((numbers == 0) & (not zero_is_a_code))
        return siblings

    def _at_one_significance(self, flag: _Flag) -> Suspect | None:
        """Look for a code whose values are all the same few times their errors, as limits are."""
        if self._significance is None:
            return None
        significance, rows = self._significance
        # Only a code whose first rows agree is worth a look at the whole column.
        head = np.flatnonzero(rows[:_HEAD])
        for k in range(len(flag.codes)):
            if not _is_one_significance(significance[head[flag.index[head] == k]]):
                continue
            marked = flag.index == k
            counts = flag.count(rows)
            own = significance[rows & marked]
            if not 3 <= counts[k] < counts.sum() or not _is_one_significance(own):
                continue
            sigma = np.median(own)
            others = significance[rows & ~marked] / sigma
            is_usual = np.isclose(sigma, (1, 1.5, 2, 2.5, 3, 4, 5), rtol=_ROUNDING).any()
            share_marked = len(own) / (len(own) + np.sum(np.abs(others - 1) < _ROUNDING / 3))
            if not is_usual or share_marked < _MOSTLY or np.median(others) < 1 + _ROUNDING:
                continue
            word = self.names.word(flag.column)
            if np.ptp(others) < 2 * _ROUNDING * others[0] and MEANS_METHOD_OR_QUALITY.search(word):
                continue  # two surveys, with one percentage each for their errors
            # Beyond doubt: the variable's own two-valued flag, at a whole number of σ, with all
            # other rows spread out above that threshold.
            certain = (
                bool(MEANS_FLAG.fullmatch(self.names.rest(flag.column) or ""))
                and np.count_nonzero(counts) == 2
                and min(counts[k], len(others)) >= 10
                and abs(sigma - round(sigma)) < 0.01
                and 1 - _ROUNDING < others.min() < 1.2
                and np.median(others) > 1.2 * others.min()
            )
            codes = [flag.codes[k]]
            reason = f"the value is {sigma:.2g} times its error wherever it is {_shown(codes)}"
            settings = {"upper": flag.condition(codes)}
            return Suspect(self.name, flag.column, reason, [settings], marked, certain=certain)
        return None

    @cached_property
    def _significance(self) -> tuple[Floats, Bools] | None:
        """Each value over its error, and the rows that have both; None if errors are one number."""
        if not self.spec.error_columns():
            return None
        form, factor = error_form(self.table, self.spec)
        error = self.error * factor
        rows = self.detected & (error > 0)
        with np.errstate(all="ignore"):
            if form == "linear":
                return (10**self.value if self.spec.log else self.value) / error, rows
            if form == "fraction":
                return 1 / error, rows
            # An error such as 0.15 dex was chosen by the authors, and says nothing of noise.
            return 1 / (error * np.log(10)), rows & (np.round(20 * error, 4) % 1 > 0)

    # Flags that show only in their words

    def _marks_in_text(self, column: str) -> Suspect | None:
        """Look for `<` in the cells of the variable's line flux, or "upper limit" in remarks."""
        cells = self.table.frame[column]
        if cells.dtype.kind in "biuf" or self.names.is_about_another(column):
            return None
        reason = "of what its cells say"
        if self.names.is_tracer(column) or self.names.rest(column) is not None:
            rows = self.table.marks(column)[0] & self.detected
            if rows.any():
                return Suspect(self.name, column, reason, [{"upper": column}], rows, doubt=2)
        text = cells.astype("str")
        head = text.head(_HEAD).fillna("")
        if (head != "").all() and not head.str.contains("(?i)[a-z]{2}[ _-]?[a-z]{3}").any():
            return None  # names or coordinates, which need no search
        said = text[text.str.contains(LIMIT_IN_PROSE).to_numpy() & self.detected].unique()
        remarks = [remark for remark in said if not self.names.is_about_another(remark)]
        if not remarks:
            return None
        rows = text.isin(remarks).to_numpy() & self.detected
        return Suspect(self.name, column, reason, [{"upper": {column: remarks}}], rows, doubt=2)

    def _called_a_flag(self, flag: _Flag, *, is_group: bool) -> Suspect | None:
        """Look for a flag whose cells or name speak of limits, or that is the variable's own."""
        rest = self.names.rest(flag.column)
        word = self.names.word(flag.column)
        distance = self._distance(flag.column)
        stated = self._stated_by_cells(flag)
        speaks_of_limits = MEANS_LIMIT.fullmatch(word) or MEANS_DETECTED.fullmatch(word)
        is_called_flag = MEANS_FLAG.fullmatch(word) and (rest is not None or len(word) > 1)
        is_near = (rest is not None or is_called_flag or distance <= 2) and not self.spec.limit
        if not (stated or speaks_of_limits or is_near) or self.names.is_about_another(flag.column):
            return None
        if rest is None and self._follows_another_measurement(flag):
            return None
        codes = [c for c, n in zip(flag.codes, flag.count(self.detected), strict=True) if n]
        doubt = 1 if rest is not None else 1 + distance

        def suspect(reason: str, readings: list[dict[str, Any]], rows: Bools) -> Suspect:
            is_own = rest is not None or distance == 1 or self.names.is_tracer(flag.column)
            likely = len(readings) == 1 and is_own
            return Suspect(self.name, flag.column, reason, readings, rows, likely, doubt=doubt)

        if stated:
            marked = np.any([self.table.matches(each) for each in stated.values()], axis=0)
            return suspect("of what its cells say", [stated], marked & self.detected)
        is_yes_or_no = all(_truth(code) is not None for code in codes)
        if speaks_of_limits and is_yes_or_no:
            marks = [code for code in codes if _truth(code) == bool(MEANS_LIMIT.fullmatch(word))]
            if not marks:
                return None
            return suspect(
                "of its name", [{"upper": flag.condition(marks)}], flag.has(marks) & self.detected
            )

        if not 2 <= len(codes) <= 3 or any(len(str(c)) > 2 and _truth(c) is None for c in codes):
            return None
        is_grade = set(codes) in ({1, 2}, {1, 2, 3}) and not is_called_flag
        reason = f"it is a flag that goes with {self.column!r}"
        if not speaks_of_limits and (is_group or is_grade or MEANS_METHOD_OR_QUALITY.search(word)):
            return None
        is_unexplained = not speaks_of_limits and rest is None
        if is_unexplained and not is_called_flag and MEANS_GROUP.search(word):
            return None
        ranks = {code: _rank(self.value, flag.has([code]), self.detected) for code in codes}
        is_beside = distance == 1 and (is_called_flag or set(codes) == {0, -1})
        if is_unexplained and not is_beside:
            is_far_down = any(above < _FAR_DOWN and z < -_CLEAR for above, z in ranks.values())
            is_often_censored = self.name in UNITS and self.spec.error != 0
            if not (is_far_down and (is_called_flag or (is_yes_or_no and is_often_censored))):
                return None
            reason = f"it is a flag that marks the lowest values of {self.column!r}"
        # Limits tend to lie low, and 0 or an empty cell usually says "nothing special".
        codes.sort(key=lambda code: ranks[code][1] + 3 * (_truth(code) is False))
        readings = [{"upper": flag.condition([code])} for code in codes]
        return suspect(reason, readings, self.detected)

    def _stated_by_cells(self, flag: _Flag) -> dict[str, Any]:
        """Return the settings that cells such as `<` or `UL` call for, if there are any."""
        upper, lower = codes_for_limits(flag.codes)
        upper = [code for code in upper if not self.names.is_about_another(code)]
        sides = {"upper": upper, "lower": [] if self.spec.lower else lower}
        return {side: flag.condition(codes) for side, codes in sides.items() if codes}

    def _follows_another_measurement(self, flag: _Flag) -> bool:
        """Return whether a flag ends another quantity's columns, and goes with its errors.

        An SFR or a gas mass is usually derived from the flux before it, and shares its limits.
        """
        place = self._places[flag.column]
        if self.name in UNITS or not 2 <= place < min(self._own_places):
            return False
        value, error = self.table.frame.columns[place - 2 : place]
        if not is_error_of(error, value):
            return False
        errors = np.nan_to_num(self.table.numbers_or_nan(error))
        return abs(_rank(errors, flag.index == 0, flag.index >= 0)[1]) > _CLEAR

    # Places

    def _distance(self, column: str) -> int:
        """Return how many places a column stands after the variable's own; 1 if just before."""
        place = self._places[column]
        if before := [own for own in self._own_places if own < place]:
            return place - max(before)
        return 1 + (min(self._own_places) - place - 1) * len(self._places)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {column: place for place, column in enumerate(self.table.frame.columns)}

    @cached_property
    def _own_places(self) -> list[int]:
        own = (self.column, *self.spec.error_columns())
        return [self._places[self.table.column(column)] for column in own]

    # Cells

    def _is_blank_beside_detections(self, column: str) -> bool:
        """Return whether a column is blank in a few measured rows. Most are not, so it is quick."""
        if self._first_measured is None:
            return False
        cells = self.table.frame[column].array[self._first_measured]
        if cells.dtype.kind in "biuf":
            numbers = without_missing(cells.to_numpy(float, na_value=np.nan), self.missing)
            is_ordinary = (numbers > 0) & (numbers < 99)
            return not is_ordinary.any() and not self._is_filled(numbers).any()
        few = Table(self.table.name, pd.DataFrame({column: cells}), decimal=self.table.decimal)
        numbers = few.numbers_or_nan(column)
        has_words = np.isnan(numbers) & ~few.text(column).str.lower().isin(("", "none"))
        return not has_words.any() and not self._is_filled(numbers).any()

    def _real(self, numbers: Floats, *, strict: bool) -> Floats:
        """Return numbers with NaN for every placeholder."""
        fake = find_placeholders(numbers, log=False, strict=strict) | np.isinf(numbers)
        return without_missing(np.where(fake, np.nan, numbers), self.missing)

    def _is_filled(self, numbers: Floats) -> Bools:
        """Return which numbers are neither empty nor one of the usual fillers."""
        is_filler = (numbers == 0) | among(numbers, SMALL_NEGATIVE)
        is_filler |= find_placeholders(-numbers, log=False, strict=False)
        return ~np.isnan(self._real(numbers, strict=False)) & ~is_filler


def _rank(numbers: Floats, marked: Bools, others: Bools) -> tuple[float, float]:
    """Return the chance that a marked number exceeds another, and its excess over ½ in σ."""
    own = thinned(numbers[marked & ~np.isnan(numbers)], 5000)
    rest = np.sort(thinned(numbers[others & ~marked & ~np.isnan(numbers)], 5000))
    if not own.size or not rest.size:
        return 0.5, 0.0
    places = np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")
    chance = places.mean() / (2 * rest.size)
    spread = np.sqrt((own.size + rest.size + 1) / (12 * own.size * rest.size))  # Mann and Whitney
    return chance, (chance - 0.5) / spread


def _is_one_significance(ratios: Floats) -> bool:
    """Return whether values over their errors are all the same, and as low as those of limits."""
    if not ratios.size:
        return True
    return 0.9 < ratios[0] < _MAX_SIGMA and np.ptp(ratios) <= 2 * _ROUNDING * ratios[0]
