"""The user's cuts on a fitted variable itself, which would bias its fit if they went unheeded."""

from collections.abc import Sequence

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools
from sfpymc.catalog.cuts import Cut, apply_cuts
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.mapping import Variable
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.selection import Selection
from sfpymc.catalog.unstated_selection import is_gas
from sfpymc.catalog.variables import VariableReader, flagged_limits


def cuts_on_values(table: Table, spec: Variable, cuts: Sequence[Cut]) -> list[Cut]:
    """Return the cuts that compare a variable's own column with a number."""
    return [cut for cut in cuts if cut.is_ordering and table.column(cut.column) == spec.column]


def check_cut_limits(
    whole: Table,
    reader: VariableReader,
    cuts: Sequence[Cut],
    entries: Measurements,
    selection: Selection,
) -> None:
    """Refuse cuts that sort a variable's limits blindly, or that leave only its detections.

    `whole` is the table before the cuts. `entries` and `selection` are of the rows that are left.
    """
    spec = reader.spec
    name = reader.name
    own = [spec.column, spec.limit, *spec.flags("upper"), *spec.flags("lower")]
    columns = {whole.column(column) for column in own if column}
    suspects = [cut for cut in cuts if whole.column(cut.column) in columns]
    if not suspects:
        return
    others = [cut for cut in cuts if cut not in suspects]
    if not _are_limits(apply_cuts(whole, others, reader.missing)[0], spec).any():
        return
    keeps_limits = np.isin(entries.kind, (Kind.UPPER_LIMIT, Kind.LOWER_LIMIT)).any()
    on_values = cuts_on_values(whole, spec, suspects)
    if on_values and selection.has_cut.any() and not spec.is_selected:
        cut = on_values[0]
        key = "selected_above" if cut.relation.startswith(">") else "selected_below"
        raise InputError(
            f"{whole.name}: the cut {cut} selects on {name}, which has limits, so its fit would be "
            f"biased. Remove the cut: the fit uses the limits. Or replace it by {key} = "
            f"{cut.value} and cut_at_selection = true under [{name}] in the column mapping."
        )
    if keeps_limits or spec.is_selected or spec.complete:
        return
    fault = f"the cut {suspects[0]} removes all the limits of {name}"
    if is_gas(name, str(spec.column)):
        raise InputError(
            f"{whole.name}: {fault}, so its fit would be too high. Remove the cut: the fit uses "
            f"the limits. Or give each galaxy's threshold as selected_above under [{name}] in the "
            "column mapping. To describe just these galaxies, set complete = true there."
        )
    reader.notes.append(f"{name}: {fault}, so the fit describes the detected galaxies only")


def _are_limits(table: Table, spec: Variable) -> Bools:
    """Return the rows that are flagged or marked as limits, or that have nothing but a limit."""
    column = str(spec.column)
    found = np.logical_or.reduce([*flagged_limits(table, spec), *table.marks(column)])
    if spec.limit and not spec.upper:
        has_limit = np.nan_to_num(table.numbers_or_nan(spec.limit, marks=True)) != 0
        found |= has_limit & np.isnan(table.numbers_or_nan(column))
    return found
