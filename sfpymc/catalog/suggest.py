"""What `sfpymc inspect` shows: how each column is read, and a mapping to start from."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog import conventions, logarithms
from sfpymc.catalog.io.brackets import in_doubt
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.mapping import ColumnMapping, Quantity, Variable, Vmax, as_key, as_toml
from sfpymc.catalog.masses import HEAVIEST
from sfpymc.catalog.names import is_error_of
from sfpymc.catalog.placeholders import find_placeholders, outlying_placeholders
from sfpymc.catalog.read import read_catalog
from sfpymc.catalog.read_shared import complete_shared, power_columns, variables_to_read
from sfpymc.catalog.read_x import x_reader
from sfpymc.catalog.sizes import MAX_VARIABLES
from sfpymc.catalog.units import error_form, stated_unit
from sfpymc.catalog.unread_limits import as_lines, find_suspects
from sfpymc.catalog.variables import MAX_DEX, flagged_limits

# What the columns of values are called, in small letters and without spaces or underscores.
_NAMES = {
    "mass": r".*(mstar|mstel|stellarmass|mass(es)?.?stel).*|(lg|log|log10)?(ms|mass|m\*)"
    r"|(lg|log|log10)m(tot(p50|median)?)?|(lg|log|log10)\(m\*/.*|subhalomass(inrad)?type\[4]",
    "SFR": r".*sfr.*",
    "MHI": r".*(mhi|himass|mass(es)?.?hi).*|(lg|log|log10)mh",
    "MH2": r".*(mh2|h2mass|mass(es)?.?h2|mmol).*",
}
_NOT_VALUES = re.compile(
    r"(?i)^[eflnqr][_ ]|err|unc(?!orr)|sig|flag|case|source|lim|censored|entropy|type(?!\[4])|dens"
    r"|_p(?!50)\d+$|[_ ]ul$|mh2ms$"
    r"|_(proportional|selected_above|selected_below|selection_width|calibration|power)$"
)
_SUGGESTED = 3  # variables of other names. Any more are only offered, as comments
_LG_HI = 10.7  # above the median of any survey's HI masses, and below that of haloes


def describe_columns(table: Table, mapping: ColumnMapping) -> pd.DataFrame:
    """Return a row for each column: its type, unit, gaps, range and what it is read as."""
    roles = dict(_roles(table, mapping))
    rows = []
    for i, name in enumerate(table.frame.columns):
        one = Table(table.name, table.frame.iloc[:, [i]], decimal=table.decimal)
        kind, empty, values = _content(one, name)
        rows.append((name, kind, table.units.get(name, ""), empty, values, roles.get(name, "")))
    return pd.DataFrame(rows, columns=["column", "type", "unit", "empty", "values", "read as"])


def _content(table: Table, name: str) -> tuple[str, int, str]:
    """Return a column's type, how many of its cells are empty, and a summary of the others."""
    numbers, marked = _numbers(table, name)
    known = numbers[~np.isnan(numbers)]
    gaps = len(table) - known.size
    if table.frame[name].dtype.kind not in "biuf":
        text = table.text(name)
        if (other := text[(text != "") & np.isnan(numbers)]).size:
            shown = ", ".join(repr(cell[:20]) for cell in other.head(1000).unique()[:2])
            kind = "mixed" if known.size else "text"
            return kind, gaps - other.size, f"{shown}, ..."
    if not known.size:
        return "empty", gaps, ""
    if np.isin(known, (0, 1)).all() and not marked.any():
        return "flag", gaps, f"{int(known.sum()):,} true"
    fake = find_placeholders(numbers, log=False, strict=False) | np.isinf(numbers)
    real = ~fake & ~np.isnan(numbers)
    parts = []
    if real.any() and table.frame[name].dtype.kind in "iu":  # as floats, long IDs would be rounded
        parts.append(f"{table.frame[name][real].min()} to {table.frame[name][real].max()}")
    elif real.any():
        parts.append(f"{numbers[real].min():.4g} to {numbers[real].max():.4g}")
    parts += [f"{n:,} of {x:g}" for x, n in pd.Series(numbers[fake]).value_counts().items()]
    if marked.any():
        parts.append(f"{marked.sum():,} marked as limits")
    return "number", gaps, "; ".join(parts)


def _numbers(table: Table, name: str) -> tuple[Floats, Bools]:
    """Return a column with NaN for text, and which numbers have a `<` or `>` before them."""
    numbers = table.numbers_or_nan(name, words=True, marks=True)
    below, above = table.marks(name)
    return numbers, (below | above) & ~np.isnan(numbers)


def _roles(table: Table, mapping: ColumnMapping) -> Iterator[tuple[str, str]]:
    """Yield columns and what they are read as. Reading the catalogue reports any faults."""
    quantities: dict[str, Quantity] = {}
    with suppress(InputError):
        yield conventions.id_column(table, mapping) or "", "ID"
    with suppress(InputError):
        mapping = conventions.complete_x(table, mapping)
        if (x := x_reader(table, mapping)).axis.exists:
            quantities["stellar mass" if x.axis.is_mass else f"x ({x.axis})"] = x.spec
    with suppress(InputError):
        for name in variables_to_read(table, mapping):
            spec = mapping.described.get(name, Variable())
            quantities[name] = conventions.complete_variable(table, name, spec)
    with suppress(InputError):
        yield from _shared_roles(table, mapping)
    with suppress(InputError):
        yield table.find(conventions.SURVEY) or "", "survey"
        if isinstance(mapping.weights, Vmax):
            yield table.column(mapping.weights.vmax), "Vmax, for the weights"
        else:
            yield table.column(mapping.weights or conventions.WEIGHTS), "weight"
    for name, quantity in quantities.items():
        uses: dict[str, str] = {}
        with suppress(InputError):
            use = (
                "percentile" if quantity.percentiles else f"error, {error_form(table, quantity)[0]}"
            )
            uses = dict.fromkeys(quantity.error_columns(), f"{name} {use}")
        if isinstance(quantity, Variable):
            uses |= dict.fromkeys(quantity.flags("upper"), f"{name} upper-limit flag")
            uses |= dict.fromkeys(quantity.flags("lower"), f"{name} lower-limit flag")
            uses |= dict.fromkeys(quantity.selection_columns(), f"{name} selection")
            uses |= {quantity.limit or "": f"{name} limit"}
            if isinstance(quantity.proportional, str):
                uses[quantity.proportional] = f"{name} error, proportional part"
        uses[str(quantity.column)] = f"{name}, {'log' if quantity.log else 'linear'}"
        if isinstance(quantity, Variable) and quantity.fit_scale == "linear":
            uses[str(quantity.column)] = f"{name}, fitted on a linear scale"
        for column, use in uses.items():
            with suppress(InputError):
                yield table.column(column), use


def _shared_roles(table: Table, mapping: ColumnMapping) -> Iterator[tuple[str, str]]:
    """Yield the columns of the shared errors and the error correlations, and what they hold."""
    declared = set(mapping.shared_error)
    mapping = complete_shared(table, mapping, variables_to_read(table, mapping))
    for name, section in mapping.shared_error.items():
        if isinstance(section.error, str):
            yield table.column(section.error), f"shared error {name}, {section.error_in}"
        if section.column:
            yield table.column(section.column), f"{name}, for its shared error"
        if name not in declared:
            for column in power_columns(table, name):
                yield column, f"a power of the shared error {name}"
    for pair in mapping.error_correlation:
        if isinstance(pair.value, str):
            yield table.column(pair.value), f"error correlation of {' and '.join(pair.between)}"


def suggest_mapping(table: Table) -> str:
    """Return a TOML mapping guessed from the columns' names and values, for the user to check.

    If the table cannot be read with it yet, its first lines say what the user must decide.
    """
    table = replace(table, frame=table.frame.loc[:, ~table.frame.columns.duplicated()])
    found = {name: _candidates(table, name) for name in _NAMES}
    names = table.frame.columns
    taken = {column for columns in found.values() for column in columns}
    if not any(found[name] for name in conventions.UNITS):
        paired = [c for c in names if f"e_{c}" in names and c not in taken]
        found |= {column: [column] for column in paired[:_SUGGESTED]}
    guesses = {name: _Guess(table, name, columns) for name, columns in found.items() if columns}
    with suppress(InputError):
        _add_limits(table, guesses)

    lines = ["# A guess from names and values. Check it against the table's documentation."]
    try:
        if "mass" in guesses and len(guesses) > 1:
            read_catalog(table, columns={name: guess.settings for name, guess in guesses.items()})
    except InputError as error:
        sentences = re.split(r"(?<=\.) (?=[A-Z])|\n", str(error))
        lines.append("# It cannot be used until you decide this:")
        lines += [f"#   {sentence}" for sentence in sentences]
    for name in found:
        if name in guesses:
            lines += ["", f"[{as_key(name)}]", *guesses[name].lines()]
        elif name in ("mass", "SFR"):
            lines += ["", f"# [{name}]", '# column = "..."  # no likely column was found']
        if name == "mass" and name not in guesses:
            lines += ["", "# Or, to fit against any other column:"]
            lines += [f"# {line}" for line in conventions.X_SECTION]
    further = _further_variables(table, taken | set(found))
    if further:
        lines += ["", f"# These have errors too. A fit takes up to {MAX_VARIABLES} variables."]
    for guess in further:
        lines += ["", f"# [{as_key(guess.name)}]", *(f"# {line}" for line in guess.lines())]
    return "\n".join(lines) + "\n"


def _further_variables(table: Table, taken: set[str]) -> list["_Guess"]:
    """Return guesses for the first other columns that have errors, for the user to pick from."""
    found: list[_Guess] = []
    names = set(table.frame.columns)
    for column in table.frame.columns:
        stem = column.partition("__")[0]
        has_errors = {f"e_{column}", f"{column}_err", f"{stem}_err"} & names
        if has_errors and column not in taken and _real_numbers(table, column).size:
            found.append(_Guess(table, column, [column]))
        if len(found) == MAX_VARIABLES:
            break
    return found


def _candidates(table: Table, name: str) -> list[str]:
    """Return the columns that may hold the mass or a standard variable, the likeliest first."""
    columns = [c for c in table.frame.columns if re.fullmatch(_NAMES[name], fold(c))]
    columns = [c for c in columns if not _NOT_VALUES.search(c)]
    errors = {error for column in columns if (error := _error_column(table, column))}
    columns = [c for c in columns if c not in errors and _can_hold(table, c, name)]
    standard = fold(conventions.MASS if name == "mass" else name)

    def rank(column: str) -> tuple[bool, ...]:
        key = fold(column)
        is_derived = bool(re.search("uncorr|ssfr|specsfr|fib", key))
        return key != standard, is_derived, "best" not in key

    return sorted(columns, key=rank)


def _can_hold(table: Table, column: str, name: str) -> bool:
    """Return whether a column's numbers can be those of the quantity that its name suggests."""
    numbers = _real_numbers(table, column)
    if np.isin(numbers, (-1, 0, 1)).all() and not logarithms.is_log(table, column):
        return False  # a flag, or nothing
    if not numbers.size or re.search(r"pc\W{0,3}2", stated_unit(table, column).unit):
        return False  # a surface density
    # logMH is HI in ALFALFA, but the halo's mass elsewhere.
    return not (name == "MHI" and fold(column).endswith("mh") and np.median(numbers) > _LG_HI)


def _real_numbers(table: Table, column: str) -> Floats:
    """Return a column's numbers, without gaps and obvious placeholders."""
    numbers = _numbers(table, column)[0]
    return numbers[np.isfinite(numbers) & ~find_placeholders(numbers, log=False, strict=False)]


def _error_column(table: Table, column: str) -> str | None:
    """Return the column whose name is this one's with a word for "error", if there is one."""
    without_unit = column.partition("__")[0]  # as in Mstar__Msol
    stems = (column, without_unit, fold(column).removesuffix("best"))
    others = [other for other in table.frame.columns if other != column]
    return next((other for stem in stems for other in others if is_error_of(other, stem)), None)


class _Guess:
    """The settings that are guessed for the mass or one variable, and remarks on them."""

    def __init__(self, table: Table, name: str, columns: list[str]) -> None:
        self.table = table
        self.name = name
        self.column = columns[0]
        self.settings: dict[str, Any] = {"column": self.column}
        self.remarks: dict[str, str] = {}  # by setting
        self.questions: list[str] = []  # settings that only the documentation can decide
        if others := columns[1:4]:
            self.remarks["column"] = f"or {', '.join(map(as_toml, others))}"
        self.raw, self.marked = _numbers(table, self.column)
        self._guess_scale()
        self._guess_errors()
        self._guess_placeholders()

    def spec(self) -> Variable:
        """Return a variable's settings as reading would complete them."""
        return conventions.complete_variable(self.table, self.name, Variable(**self.settings))

    def lines(self) -> Iterator[str]:
        """Yield the lines of this quantity's section."""
        for key, line in zip(self.settings, as_lines(self.settings), strict=True):
            yield f"{line}  # {self.remarks[key]}" if key in self.remarks else line
        for question in self.questions:
            yield f"# {question}"

    def _guess_scale(self) -> None:
        """Guess whether the values are logarithms, in Msun, or divided by the mass."""
        real = _real_numbers(self.table, self.column)
        middle = np.median(real[real != 0]) if real.any() else np.nan
        if self._seems_linear(middle):
            self.log = False
            self.settings["fit_scale"] = "linear"
            self.remarks["fit_scale"] = "or log = true, if these are logarithms of a quantity"
            return
        is_mass = self.name in ("mass", "MHI", "MH2")
        is_scaled = bool(re.search(r"\d", stated_unit(self.table, self.column).unit))
        self.log = logarithms.is_log(self.table, self.column) or bool(middle < 0)
        self.log |= bool(is_mass and not is_scaled and 6 < middle < HEAVIEST)
        has_doubtful_unit = in_doubt(self.table.units.get(self.column, ""))
        if has_doubtful_unit and not self.log and self.name != "mass":
            self.questions.append("log = false  # needed: true if the unit's brackets mean log10")
        elif self.log != (self.name == "mass"):
            self.settings["log"] = self.log
        if self.name == "mass" and not self.log and not is_scaled and middle < 1e4:
            self.questions.append("scale = 1e10  # the values are not in Msun: give the factor")
        if self.name == "SFR" and (middle < -7 if self.log else 0 < middle < 1e-7):
            self.settings["per_mass"] = True
            self.remarks["per_mass"] = "the values look like SFR / M*"

    def _seems_linear(self, middle: float) -> bool:
        """Return whether a column that is not called a logarithm is in mag, or mostly negative."""
        if self.name in _NAMES or logarithms.is_log(self.table, self.column):
            return False
        return bool(middle < 0) or stated_unit(self.table, self.column).unit == "mag"

    def _guess_errors(self) -> None:
        """Guess the column of errors, or the two of percentiles."""
        stem = re.sub("(?i)_(p50|median)$", "", self.column)
        percentiles = [self.table.find(f"{stem}_p16"), self.table.find(f"{stem}_p84")]
        self.error = _error_column(self.table, self.column)
        if f"e_{self.column}" in self.table.frame.columns:
            self.error = f"e_{self.column}"
        elif self.error:
            self.settings["error"] = self.error
            if self.log:
                self.remarks["error"] = "in dex"
        elif all(percentiles):
            self.settings["percentiles"] = percentiles
        elif self.name != "mass":
            self.questions.append(
                "error = 0  # needed: a column, one number for all rows, or 0 for exact values"
            )

    def _guess_placeholders(self) -> None:
        """Guess the numbers that stand for "no value"."""
        fake = find_placeholders(self.raw, log=self.log)
        if "fit_scale" in self.settings:
            fake = outlying_placeholders(self.raw)
        fake |= np.isinf(self.raw)
        if fake.any():
            self.settings["missing"] = np.unique(self.raw[fake]).tolist()
        self.known = ~fake & ~np.isnan(self.raw)
        if self.name == "mass" and not self.known.all():
            self.settings["drop_missing"] = True
            self.remarks["drop_missing"] = f"rows with no mass: {np.sum(~self.known):,}"

    def ask_about_errors(self) -> None:
        """Add what the errors of a variable's detections and limits call for."""
        spec = self.spec()
        upper, lower = flagged_limits(self.table, spec)
        if spec.upper or spec.limit or self.marked.any():
            if not self.table.find(f"{self.column}_censored"):
                self.questions.append(
                    "limit_sigma = 3  # for limits with no errors of their own, quoted at 3σ"
                )
        elif not any(question.startswith("upper") for question in self.questions):
            self.questions.append(
                'upper = "..."  # if there are limits: a flag column, or { COLUMN = VALUE }'
            )
        if self.error is None or spec.limit == self.error:
            return
        detected = self.known & ~(upper | lower | self.marked)
        if spec.limit:
            detected &= self.raw != 0
        error = self.table.numbers_or_nan(self.error)[detected]
        if 0 < (count := np.sum(~(error > 0))) < len(error):
            self.questions.append(
                f"impute = true  # if the {count:,} values with an empty error, or 0, are no limits"
            )
        if self.log and (error > MAX_DEX).any():
            self.settings["max_error"] = 1
            self.remarks["max_error"] = "entries with larger errors then count as missing"


def _add_limits(table: Table, guesses: dict[str, _Guess]) -> None:
    """Add the settings for each variable's limits, or questions where the data leave doubt."""
    variables = {name: guess for name, guess in guesses.items() if name != "mass"}
    specs = {name: guess.spec() for name, guess in variables.items()}
    mass = [guesses["mass"].column] if "mass" in guesses else []
    suspects = find_suspects(table, specs, taken=mass)
    for name, guess in variables.items():
        if suspect := next((each for each in suspects if each.variable == name), None):
            if suspect.likely:
                settings = dict(suspect.readings[0])
                guess.remarks[next(iter(settings))] = f"because {suspect.reason}"
                guess.settings |= settings
            else:
                lines = [line for settings in suspect.readings for line in as_lines(settings)]
                guess.questions += [f"{line}  # if this marks limits" for line in lines]
                if not suspect.may_be_method:  # Otherwise the hint about impute is the answer.
                    dismissed = as_toml([suspect.column])
                    guess.questions.append(f"not_limits = {dismissed}  # if it is not about limits")
        guess.ask_about_errors()
