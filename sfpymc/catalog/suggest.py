"""What `sfpymc inspect` shows: how each column is read, and a mapping to start from."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import conventions, logarithms
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.mapping import ColumnMapping, Quantity, Variable
from sfpymc.catalog.masses import HEAVIEST
from sfpymc.catalog.placeholders import as_typed, find_placeholders
from sfpymc.catalog.units import error_form
from sfpymc.catalog.variables import MAX_DEX

_NAMES = {
    "mass": r".*(mstar|mstel|stellarmass|massstel).*|(lg|log|log10)?(ms|mass|m\*)|(lg|log|log10)m",
    "SFR": r".*sfr.*",
    "MHI": r".*(mhi|himass).*",
    "MH2": r".*(mh2|h2mass|mmol).*",
}
_AUXILIARY = re.compile(r"(?i)^[efl][_ ]|err|unc|sig|flag|case|source|lim|censored|_p\d\d$")
_ERROR_WORD = re.compile(r"(?i)^e[_ ]|error|err|unc|sigma|sig")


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
    if np.isin(known, (0, 1)).all() and not marked:
        return "flag", gaps, f"{int(known.sum()):,} true"
    fake = find_placeholders(known, log=False, strict=False) | np.isinf(known)
    form = ".0f" if table.frame[name].dtype.kind in "iu" else ".4g"
    parts = (
        [f"{known[~fake].min():{form}} to {known[~fake].max():{form}}"] if not fake.all() else []
    )
    parts += [f"{n:,} of {x:g}" for x, n in pd.Series(known[fake]).value_counts().items()]
    parts += [f"{marked:,} marked as limits"] if marked else []
    return "number", gaps, "; ".join(parts)


def _numbers(table: Table, name: str) -> tuple[Floats, int]:
    """Return a column with NaN for text, and how many numbers have a `<` or `>` before them."""
    try:
        numbers, below, above = table.marked_numbers(name)
    except InputError:
        return table.numbers_or_nan(name, words=True), 0
    return numbers, int(np.count_nonzero(below | above))


def _roles(table: Table, mapping: ColumnMapping) -> Iterator[tuple[str, str]]:
    """Yield what can be worked out; reading the catalogue reports what cannot."""
    quantities: dict[str, Quantity] = {}
    with suppress(InputError):
        yield conventions.id_column(table, mapping) or "", "ID"
    with suppress(InputError):
        quantities["stellar mass"] = conventions.complete_mass(table, mapping.mass)
    with suppress(InputError):
        for name in conventions.default_variables(table, mapping):
            spec = mapping.described.get(name, Variable())
            quantities[name] = conventions.complete_variable(table, name, spec)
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
            uses |= {quantity.limit or "": f"{name} limit"}
        uses[str(quantity.column)] = f"{name}, {'log' if quantity.log else 'linear'}"
        for column, use in uses.items():
            with suppress(InputError):
                yield table.column(column), use


def suggest_mapping(table: Table) -> str:
    """Return a TOML mapping guessed from the columns' names and values, for the user to check."""
    table = Table(
        table.name,
        table.frame.loc[:, ~table.frame.columns.duplicated()],
        table.units,
        table.decimal,
    )
    lines = ["# A guess from names and values. Check it against the table's documentation."]
    numeric = [c for c in table.frame.columns if np.isfinite(table.numbers_or_nan(c)).any()]
    found = {}
    for name, pattern in _NAMES.items():
        fits = [c for c in numeric if re.fullmatch(pattern, fold(c)) and not _AUXILIARY.search(c)]
        standard = fold(conventions.MASS if name == "mass" else name)
        found[name] = sorted(fits, key=lambda c: (fold(c) != standard, "best" not in fold(c)))
    if not any(found[name] for name in conventions.UNITS):
        paired = [c for c in numeric if f"e_{c}" in numeric and c not in found["mass"]]
        found |= {c: [c] for c in paired[:3]}
    for name, columns in found.items():
        key = name if re.fullmatch("[A-Za-z0-9_]+", name) else _toml(name)
        if columns:
            lines += ["", f"[{key}]", *_section(table, name, columns)]
        elif name in ("mass", "SFR"):
            lines += ["", f"# [{key}]", '# column = "..."  # no likely column was found']
    return "\n".join(lines) + "\n"


def _section(table: Table, name: str, columns: list[str]) -> Iterator[str]:
    column = columns[0]
    names = list(table.frame.columns)
    others = f"  # or {', '.join(map(_toml, columns[1:4]))}" if columns[1:] else ""
    yield f"column = {_toml(column)}{others}"
    raw, marked = _numbers(table, column)
    real = raw[np.isfinite(raw) & ~find_placeholders(raw, log=False, strict=False)]
    middle = np.median(real) if real.size else np.nan
    log = logarithms.is_log(table, column) or middle < 0
    log |= name in ("mass", "MHI", "MH2") and 6 < middle < HEAVIEST
    if log != (name == "mass"):
        yield f"log = {_toml(bool(log))}"
    if name == "mass" and not log and middle < 1e4:
        yield "# scale = 1e10  # the values are not in Msun: give the factor that makes them so"
    if name == "SFR" and (middle < -7 if log else 0 < middle < 1e-7):
        yield "per_mass = true  # the values look like SFR / M*"
    fake = find_placeholders(raw, log=bool(log)) | np.isinf(raw)
    if fake.any():
        yield f"missing = [{', '.join(map(as_typed, np.unique(raw[fake])))}]"
    if name == "mass" and (fake | np.isnan(raw)).any():
        yield f"drop_missing = true  # {np.sum(fake | np.isnan(raw)):,} rows have no mass"

    stems = fold(column), fold(column).removesuffix("best")
    errors = [c for c in names if _ERROR_WORD.search(c)]
    errors = [c for stem in stems for c in errors if fold(_ERROR_WORD.sub("", c)) == stem]
    if errors and f"e_{column}" not in names:
        yield f"error = {_toml(errors[0])}" + ("  # in dex" if log else "")
    if name == "mass":
        return
    if not errors:
        yield "# error = 0  # needed: a column, one number for all rows, or 0 for exact values"
    else:
        error = table.numbers_or_nan(errors[0])[np.isfinite(raw) & ~fake]
        if 0 < (count := np.sum(~(error > 0))) < len(error):
            yield f"# impute = true  # {count:,} values have an empty error, or 0 (false: exact)"
        if log and (error > MAX_DEX).any():
            yield "max_error = 1  # entries with larger errors then count as missing"
    if fold(f"{column}_censored") in map(fold, names):
        return
    if line := conventions.limit_setting(table, name, column, names):
        yield line
    if line or marked:
        yield "# limit_sigma = 3  # for limits with no errors of their own, quoted at 3σ"
    else:
        yield '# upper = "..."  # if there are limits: a flag column, or { COLUMN = VALUE }'


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
