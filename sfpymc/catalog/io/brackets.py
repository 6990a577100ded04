"""What square brackets round a unit mean in a table.

At CDS, `[Msun/yr]` means log10(value / (Msun/yr)). Many people just put brackets round every
unit. `read_table` settles this once for each file, so that a unit is then written in one of
three ways: `[Msun/yr]` for logarithms, `(Msun/yr)` for linear values, and `[Msun/yr]?` if nothing
tells which.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sfpymc.catalog.io.headings import is_unit
from sfpymc.catalog.io.table import Table

_BRACKETED = re.compile(r"\[(.*)\]\??")
_LOGARITHMIC = re.compile(r"(?i)dex|log|lg")
_NEVER_IN_CDS_BRACKETS = re.compile(r"(?i)dex.*|log.*|lg.*|deg|mag|%|x?\s*10\^.*|1e\d.*")
_LARGEST_LOGARITHM = 60


def in_doubt(unit: str) -> bool:
    """Return whether a unit's brackets may or may not mean logarithms."""
    return unit.endswith("]?")


def with_doubt(units: Mapping[str, str]) -> dict[str, str]:
    """Mark the brackets of units that a person may have typed."""
    return {name: re.sub(r"^(\[.*\])$", r"\1?", unit) for name, unit in units.items()}


def settle_brackets(table: Table) -> Table:
    """Rewrite the units in brackets, if the table shows which convention it follows."""
    matches = {name: _BRACKETED.fullmatch(unit) for name, unit in table.units.items()}
    inner = {name: match[1].strip() for name, match in matches.items() if match}
    if not inner:
        return table
    bare = [unit for name, unit in table.units.items() if name not in inner and is_unit(unit)]
    if any(_cannot_be_logarithms(table, name, unit) for name, unit in inner.items()):
        form = "({})"
    elif bare and not any(map(_LOGARITHMIC.search, bare)):
        form = "[{}]"  # Other units have no brackets, so these have a meaning.
    else:
        return table
    settled = {name: form.format(unit) for name, unit in inner.items()}
    return replace(table, units={**table.units, **settled})


def _cannot_be_logarithms(table: Table, column: str, unit: str) -> bool:
    """Return whether a column's unit or first values show that its brackets are punctuation."""
    if _NEVER_IN_CDS_BRACKETS.fullmatch(unit):
        return True
    if list(table.frame.columns).count(column) != 1:
        return False
    numbers = table.take(np.arange(min(len(table), 100))).numbers_or_nan(column)
    large = numbers[np.isfinite(numbers) & (numbers > _LARGEST_LOGARITHM)]
    return any(f"{number:g}".strip("9.") for number in large)  # 99.99 is only a placeholder.
