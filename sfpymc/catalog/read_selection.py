"""Reading how a survey's galaxies were selected: a variable's thresholds, or weights."""

from collections.abc import Collection, Sequence

import numpy as np

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.catalog import logarithms
from sfpymc.catalog.conventions import WEIGHTS, x_column
from sfpymc.catalog.cuts import Cut
from sfpymc.catalog.dependence import follow_values
from sfpymc.catalog.flux_limits import (
    HI_MASS_PER_FLUX,
    MAX_REDSHIFT,
    alfalfa_flux_limit,
    fit_completeness,
    luminosity_distance,
)
from sfpymc.catalog.io.table import Table, fold
from sfpymc.catalog.mapping import ColumnMapping, Sensitivity, Variable, Vmax
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.placeholders import find_placeholders, refuse_placeholders, without_missing
from sfpymc.catalog.scales import Linear
from sfpymc.catalog.selection import Selection, distance_outside, in_words, rounding_slack
from sfpymc.catalog.units import parse_unit, ratio_of_units, stated_unit, unit_and_factor
from sfpymc.catalog.variables import MAX_LG, VariableReader

_FAR = 3.5  # dex, or steps of a linear scale. A threshold so far from all values cuts nothing
_LEAST_RANGE = 1.25  # a factor, by which ratios of signal to noise differ from galaxy to galaxy
_FEWEST_FOR_DIGITS = 10  # different values, from which a column's rounding can be told


class SelectionReader:
    """Reads the thresholds of the variable that `reader` reads, as a (galaxy,) `Selection`.

    `cuts` are the user's cuts that compare this variable's own column with a number.
    """

    def __init__(self, reader: VariableReader, cuts: Sequence[Cut] = ()) -> None:
        self.reader = reader
        self.cuts = cuts
        self.table = reader.table
        self.spec = reader.spec
        self.is_linear = self.spec.fit_scale == "linear"
        self.where = f"{reader.where} in the column mapping"

    def rows_inside(self) -> Bools:
        """Return the rows that have a value or a limit, and that are not outside the selection."""
        raw, upper, lower = self.reader.values_and_limits()
        selection = self._stated()
        # An upper limit may hide any lower value, so it never fails a threshold from above.
        above = np.where(lower, np.nan, selection.above)
        below = np.where(upper, np.nan, selection.below)
        values = self.reader.as_values(raw)
        outside = distance_outside(Selection(above, below), values, self.is_linear)
        is_inside = np.where(upper | lower, outside < 0, outside <= selection.reach)
        return is_inside & ~(np.isnan(raw) & selection.has_cut)

    def read(self, entries: Measurements) -> Selection:
        """Return the selection of the variable's (galaxy,) entries, and refuse those outside it."""
        if not (self.spec.is_selected or self.cuts):
            return Selection(np.full(len(entries), np.nan))
        step = Linear.of(entries).step if self.is_linear else 1.0
        selection = self._stated()
        if self.spec.is_selected:
            self._check_plausible(selection, entries, step)
            self._check_independent(selection, entries)
        for cut in self.cuts:
            selection = self._with_cut(selection, cut, entries, step)
        return self._admitting(selection, entries, step)

    # The thresholds that the mapping states

    def _stated(self) -> Selection:
        """Return the selection that the variable's settings give."""
        spec = self.spec
        above, rising_width = self._threshold("selected_above", spec.selected_above)
        below, falling_width = self._threshold("selected_below", spec.selected_below)
        width = self._width(spec.selection_width or rising_width or falling_width)
        if self.is_linear:
            width = width * (spec.scale or 1.0)
        return Selection(np.broadcast_to(above, len(self.table)), below, width)

    def _width(self, setting: float | str) -> Floats | float:
        """Return the width of a smooth selection as it is written, with 0 for an empty cell."""
        if not isinstance(setting, str):
            return setting
        width = np.nan_to_num(without_missing(self.table.numbers(setting), self.reader.missing))
        self.table.refuse(width < 0, setting, "the width of a selection cannot be {cell}.")
        return width

    def _threshold(
        self, key: str, setting: float | str | Sensitivity | None
    ) -> tuple[Floats | float, float]:
        """Return one side's linear thresholds, and the width of a completeness curve or 0."""
        if setting is None:
            return np.nan, 0.0
        if isinstance(setting, str):
            return self._from_column(setting), 0.0
        if isinstance(setting, float):
            return self._from_number(key, setting), 0.0
        if setting.signal_to_noise:
            return self._from_noise(key, setting.signal_to_noise, setting.column), 0.0
        if not setting.distance_column:
            is_written_linearly = not (self.spec.log or self.is_linear)
            middle, width = self._curve(key, setting, takes_log=is_written_linearly)
            return self._from_number(key, middle), width
        if self.is_linear:
            raise InputError(
                f"{key} {self.where}: a flux limit does not suit a variable on a linear scale. "
                "Give the thresholds in a column."
            )
        flux, width = self._flux_limit(key, setting)
        return self._mass_per_flux(key, setting) * self._distances(setting) ** 2 * flux, width

    def _from_number(self, key: str, number: float) -> Floats:
        """Return the linear thresholds for a number that is written like the values."""
        if self.spec.log and number > MAX_LG:
            raise InputError(
                f"{key} {self.where} is written like the values of {self.reader.column!r}, which "
                f"are logarithms. Write {np.log10(number):.4g}, not {number:g}."
            )
        return self.reader.as_values(np.full(len(self.table), number))

    def _from_column(self, column: str) -> Floats:
        """Return the linear thresholds in a column, with NaN where it is empty."""
        table = self.table
        spec = self.spec
        raw = without_missing(table.numbers(column), self.reader.missing)
        raw = np.where(np.isinf(raw), np.nan, raw)
        bad = find_placeholders(raw, log=False, strict=False)
        refuse_placeholders(table, column, raw, bad & (not self.is_linear), self.reader.where)
        if self.is_linear:
            return self.reader.as_values(raw) * ratio_of_units(table, spec, column)
        says_log = logarithms.is_log(table, column)
        holds_log = spec.log or (says_log and not logarithms.is_log(table, self.reader.column))
        if holds_log:
            message = "{cell} is no logarithm. Write the thresholds like the variable's values."
            table.refuse(raw > MAX_LG, column, message)
        if holds_log and not spec.log:
            raw = 10**raw
        return self.reader.as_values(raw) * ratio_of_units(table, spec, column)

    def _from_noise(self, key: str, ratio: float, column: str | None) -> Floats:
        """Return the values at which each entry would have been `ratio` times its noise.

        The noise follows from a `column` of signal-to-noise ratios, or else from the quoted errors.
        """
        if self.is_linear or key != "selected_above":
            raise InputError(
                f"signal_to_noise {self.where} is for selected_above, and a positive quantity."
            )
        reader = self.reader
        if column:
            values = reader.as_values(reader.values_and_limits()[0])
            return ratio * values / self._positive(column, "a signal-to-noise ratio")
        quoted = VariableReader(self.table, reader.name, self.spec, reader.missing, reader.lg_mass)
        entries = quoted.read()[0][:, 0]
        error = entries.error * np.where(entries.dex, LN10 * entries.value, 1.0)
        fraction = entries.proportional
        self.table.refuse(
            (error == 0) | (ratio * fraction >= 1),
            reader.error_column,
            f"signal_to_noise {self.where} needs an error above 0, whose proportional part is "
            f"under 1/{ratio:g}.",
        )
        ratios = (entries.value / error)[entries.kind == Kind.DETECTED]
        if len(ratios) > 2:
            low, high = np.quantile(ratios, [0.05, 0.95])
            if 0 < high < _LEAST_RANGE * low:
                raise self._no_noise(ratio, "the errors are all about one fraction of the values")
        noise = np.sqrt(np.maximum(error**2 - (fraction * entries.value) ** 2, 0.0))
        return ratio * noise / np.sqrt(1 - (ratio * fraction) ** 2)

    def _no_noise(self, ratio: float, reason: str) -> InputError:
        """Return the error for a cut in signal-to-noise whose noise is not known."""
        return InputError(
            f"{self.table.name}, column {self.reader.column!r}: {reason}, so they are not the "
            "noise that decided which galaxies were detected. A fit would come out too low. Name "
            f"the survey's own ratios {self.where}, as in selected_above = {{ signal_to_noise = "
            f'{ratio:g}, column = "SNR" }}. Or give a flux limit, a column of thresholds, or the '
            "proportional part of linear errors."
        )

    def _curve(self, key: str, setting: Sensitivity, *, takes_log: bool) -> tuple[float, float]:
        """Return the middle of a tabulated completeness, written like its values, and its width."""
        values, shares = np.array(setting.completeness).T
        try:
            if takes_log and (values <= 0).any():
                raise InputError("its values must be above 0.")
            position = np.log10(values) if takes_log else values
            middle, width = fit_completeness(position, shares, rising=key == "selected_above")
        except InputError as error:
            raise InputError(f"The completeness of {key} {self.where}: {error}") from None
        return 10**middle if takes_log else middle, width

    def _flux_limit(self, key: str, setting: Sensitivity) -> tuple[Floats | float, float]:
        """Return the limiting fluxes, and the width of a completeness curve or 0."""
        if setting.alfalfa_w50:
            return alfalfa_flux_limit(self._positive(setting.alfalfa_w50, "a line width")), 0.0
        if isinstance(setting.flux, str):
            return self._positive(setting.flux, "a flux limit"), 0.0
        return (setting.flux, 0.0) if setting.flux else self._curve(key, setting, takes_log=True)

    def _mass_per_flux(self, key: str, setting: Sensitivity) -> float:
        """Return the variable's value for a unit of flux at 1 Mpc."""
        if setting.factor:
            return setting.factor
        is_hi = self.reader.name == "MHI" or setting.alfalfa_w50
        if is_hi and unit_and_factor(self.table, self.spec)[0] in (None, "Msun"):
            return HI_MASS_PER_FLUX
        raise InputError(
            f"{key} {self.where} needs factor = ..., the linear value of {self.reader.name} for a "
            "flux of 1 at 1 Mpc. Only MHI in Msun has a default, for fluxes in Jy km/s."
        )

    def _distances(self, setting: Sensitivity) -> Floats:
        """Return the distances in Mpc."""
        if setting.velocity:
            return self._positive(setting.velocity, "a velocity", "km/s") / setting.hubble
        if setting.redshift:
            redshift = self._positive(setting.redshift, "a redshift")
            message = "{cell} is no redshift. For km/s, write velocity in place of redshift."
            self.table.refuse(redshift > MAX_REDSHIFT, setting.redshift, message)
            return luminosity_distance(redshift, setting.hubble)
        return self._positive(str(setting.distance), "a distance", "Mpc")

    def _positive(self, column: str, noun: str, unit: str = "") -> Floats:
        """Return a column of positive numbers that the thresholds depend on."""
        return positive_column(self.table, column, self.reader.missing, noun, unit)

    # Checks against the entries

    def _check_plausible(self, selection: Selection, entries: Measurements, step: float) -> None:
        """Refuse logarithms as the thresholds of linear values, and note those that do nothing."""
        name = self.reader.name
        if count := np.count_nonzero(~selection.has_cut & (entries.kind != Kind.MISSING)):
            self.reader.notes.append(f"{name}: {count:,} with no threshold taken as not selected")
        if not (selection.has_cut.any() and self._is_far(selection, entries, step)):
            return
        if not (self.spec.log or self.is_linear):
            as_logarithms = selection.above - np.log10(np.abs(entries.value).clip(1e-300))
            known = as_logarithms[~np.isnan(as_logarithms)]
            if known.size and abs(np.median(known)) < _FAR and np.nanmin(selection.above) > _FAR:
                raise InputError(
                    f"{self.table.name}, column {self.reader.column!r}: its values are linear, but "
                    f"its thresholds, {in_words(selection)}, look like logarithms. Write "
                    f"selected_above {self.where} like the values."
                )
        self.reader.notes.append(
            f"{name}: no value is near its threshold, so the selection changes little. Check that "
            "it is written like the values"
        )

    def _check_independent(self, selection: Selection, entries: Measurements) -> None:
        """Refuse thresholds that follow from the values themselves."""
        for side, threshold in (("above", selection.above), ("below", selection.below)):
            is_same = np.isclose(threshold, entries.value, rtol=1e-6, atol=0)
            if is_same.mean() > 0.5 and np.ptp(threshold[is_same]) > 0:
                raise InputError(
                    f"{self.table.name}, column {self.reader.column!r}: most values equal their "
                    f"own thresholds. Set selected_{side} {self.where} to the value beyond which "
                    "each galaxy would not have been listed."
                )
        setting = self.spec.selected_above
        if not (isinstance(setting, Sensitivity) and setting.signal_to_noise):
            return
        if not setting.column and follow_values(
            selection.above, entries.value, self.reader.lg_mass
        ):
            reason = "the errors grow with the values, as those of a calibration or a distance do"
            raise self._no_noise(setting.signal_to_noise, reason)

    def _is_far(self, selection: Selection, entries: Measurements, step: float) -> bool:
        """Whether every value lies far inside its thresholds."""
        outside = distance_outside(selection, entries.value, self.is_linear)
        return bool(outside.max() < -_FAR * step)

    def _with_cut(
        self, selection: Selection, cut: Cut, entries: Measurements, step: float
    ) -> Selection:
        """Add one of the user's cuts to the selection, unless it only clears away placeholders."""
        with np.errstate(over="ignore"):
            threshold = self.reader.as_values(np.full(len(entries), float(cut.value)))
        if not self.is_linear:  # only a linear error takes a measured value below zero
            can_be_negative = ~entries.dex & (entries.error > 0)
            threshold[(threshold <= 0) & ~can_be_negative] = np.nan
            threshold[threshold < -5 * entries.error] = np.nan
        is_from_below = cut.relation.startswith(">")
        added = Selection(threshold) if is_from_below else Selection(np.nan, threshold)
        cuts_the_noise = not self.is_linear and (threshold <= 0).any()
        if self._is_far(added, entries, step) and not cuts_the_noise:
            return selection
        if selection.width.any():
            raise InputError(
                f"The cut {cut} is a sharp selection of {self.reader.name}, which cannot be "
                f"combined with the smooth one {self.where}. Give only one of them."
            )
        self.reader.notes.append(f"{self.reader.name}: the cut {cut} is fitted as a selection")
        above = np.fmax(selection.above, added.above)
        return Selection(above, np.fmin(selection.below, added.below))

    def _admitting(self, selection: Selection, entries: Measurements, step: float) -> Selection:
        """Refuse the rows outside the selection. Widen it for those that were rounded out of it."""
        table = self.table
        column = self.reader.column
        advice = f"To leave out and count such rows, set cut_at_selection = true {self.where}."
        gaps = selection.has_cut & (entries.kind == Kind.MISSING)
        table.refuse(gaps, column, f"no value, though the sample is selected on it. {advice}")
        is_hidden = (entries.kind == Kind.UPPER_LIMIT) & (entries.value <= selection.above)
        is_hidden |= (entries.kind == Kind.LOWER_LIMIT) & (entries.value >= selection.below)
        table.refuse(
            is_hidden,
            column,
            "a limit outside the selection. A table that lists its non-detections is not selected "
            f"by them, and needs no selection {self.where}.",
        )
        outside = distance_outside(selection, entries.value, self.is_linear)
        beyond = outside - selection.reach - rounding_slack(step)
        if (bad := beyond > self._half_digit(beyond > 0)).any():
            row = int(bad.argmax())
            table.refuse(
                bad,
                column,
                f"{{cell}} is outside its selection: the value is {entries.value[row]:.4g}, but "
                f"only values {in_words(selection[row])} are listed. {advice}",
            )
        above = np.where(beyond > 0, np.minimum(selection.above, entries.value), selection.above)
        below = np.where(beyond > 0, np.maximum(selection.below, entries.value), selection.below)
        return Selection(above, below, selection.width)

    def _half_digit(self, in_question: Bools) -> Floats | float:
        """Return how far rounding may have moved each value, in dex or on its linear scale."""
        if not in_question.any():
            return 0.0
        raw = self.table.marked_numbers(self.reader.column)[0]
        half = _half_of_last_digit(raw)
        if self.is_linear:
            return half * (self.spec.scale or 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            in_dex = half if self.spec.log else np.log10(1 + half / np.abs(raw))
        return np.fmin(in_dex, 0.05)


def _half_of_last_digit(numbers: Floats) -> Floats:
    """Return half a unit of the last digit, if all have few decimals or few significant digits."""
    half = np.zeros(len(numbers))
    known = np.isfinite(numbers) & (numbers != 0)
    if len(np.unique(numbers[known])) < _FEWEST_FOR_DIGITS:
        return half
    leading = 10 ** np.floor(np.log10(np.abs(numbers[known])))
    for unit in (0.001, 0.01, 0.1, leading / 100, leading / 10):
        multiples = numbers[known] / unit
        if np.allclose(multiples, multiples.round(), rtol=0, atol=1e-3):
            half[known] = np.maximum(half[known], unit / 2)
    return half


def positive_column(
    table: Table, column: str, missing: tuple[float, ...], noun: str, unit: str = ""
) -> Floats:
    """Return a column that needs a positive number in every row, in `unit` if one is given."""
    numbers = without_missing(table.numbers(column), missing)
    if logarithms.is_log(table, column):
        is_real = ~find_placeholders(numbers, log=False, strict=False) & (numbers < MAX_LG)
        numbers = 10 ** np.where(is_real, numbers, np.nan)
    table.refuse(
        ~(np.isfinite(numbers) & (numbers > 0)),
        column,
        f"every row needs {noun} above 0, not {{cell}}. Correct it, or leave the row out by a cut.",
    )
    written = stated_unit(table, column).unit
    if not unit or written in ("", unit):
        return numbers
    parsed = parse_unit(table, column, written)
    if not parsed.is_equivalent(unit):
        raise InputError(f"{table.name}, column {column!r}: {written!r} is no unit of {noun}.")
    return numbers * float(parsed.to(unit))


def read_weights(table: Table, mapping: ColumnMapping) -> Floats | None:
    """Return the weights that the mapping or the standard column gives, if either does."""
    setting = mapping.weights or table.find(WEIGHTS)
    if isinstance(setting, Vmax):
        return 1 / positive_column(table, setting.vmax, mapping.missing, "a volume")
    return positive_column(table, setting, mapping.missing, "a weight") if setting else None


def refuse_unread_selection(table: Table, mapping: ColumnMapping, read: Collection[str]) -> None:
    """Refuse to leave out a variable on which the sample was selected, which biases the others.

    `read` holds the columns of the variables that are read.
    """
    sections = {spec.column or name: spec for name, spec in mapping.described.items()}
    taken = {fold(column) for column in (*read, x_column(mapping) or "")}
    headings = set(map(fold, table.frame.columns))
    for column in dict.fromkeys([*sections, *table.frame.columns]):
        is_standard = {fold(f"{column}_selected_{side}") for side in ("above", "below")} & headings
        is_selected = is_standard or sections.get(column, Variable()).is_selected
        if is_selected and fold(column) not in taken:
            raise InputError(
                f"The galaxies of {table.name} were selected on {column!r}, so it cannot be left "
                "out: the fit of the other variables would be biased. Fit it too."
            )
