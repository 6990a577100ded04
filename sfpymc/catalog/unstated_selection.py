"""Recognising a gas survey that may list only what it detected, but does not say so.

Galaxies of one stellar mass scatter in their gas. In a complete sample, that scatter blurs the
faint end of the fluxes and of the signal-to-noise ratios, whatever the distances and the noise
are. An end that is much sharper than the scatter was made by a cut.
`scripts/studies/unstated_selection.py` measures how often these signs are right.
"""

import re
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from sfpymc._types import Bools, Floats
from sfpymc.catalog import logarithms
from sfpymc.catalog.flux_limits import HUBBLE, MAX_REDSHIFT, luminosity_distance
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.names import plain

# These are matched against a name in small letters and digits.
_LOG = "(?:log10|log|lg)?"
_TRACER = "hi|h1|21|h2|co|mol(?:ecular)?|atom(?:ic)?|neutral|cold|gas"
_GAS = re.compile(
    rf"{_LOG}(?:m|mass|lp?|f|s)?(?:{_TRACER})+(?:mass|flux|frac|lum|tot|corr|obs|ms|r?\d|$).*"
)
_FRAME = "(?:spec|hel(?:io)?|cmb|lsr|lg|sys|rec|obs|opt|hi|21|co|sdss|best)?"
_REDSHIFT = re.compile(f"(?:spec|best)?(?:z|redshift){_FRAME}")
_VELOCITY = re.compile(f"(?:cz|v|vel|velocity){_FRAME}(?:kms)?")
_DISTANCE = re.compile(rf"{_LOG}(?:d|dl|dlum|(?:lum(?:inosity)?)?dist(?:ance)?(?:best|l)?)(?:mpc)?")
_SIGNAL_TO_NOISE = re.compile("(?:hi|co)?(?:snr?|s2n)(?:hi|co)?")
_ATOMIC = re.compile("hi|h1|21|atom")
_ARECIBO = re.compile("agc(?:nr|id)?")

_FEWEST = 50  # detections, to judge by
_MOST = 10_000  # of which more would only take longer
_STRAYS = 0.005  # the share of the galaxies that may lie beyond an edge
_IN_EDGE = 0.05  # the share of the galaxies whose spacing measures its sharpness
_USUAL_IN_EDGE = 30  # galaxies, if that share is fewer
_AT_CUT = 0.15  # dex. Values so close to the user's own cut belong to its edge
_SHUFFLES = 16
_SHARP = 0.4  # at most, that spacing over the one in a complete sample
_SIGNIFICANT = 3.5  # standard errors
_LONG_TAIL = 0.5  # dex between the 95% and 99.5% quantiles. Counts of sources give 0.67
_HIGHEST_THRESHOLD = 25  # in signal-to-noise. No survey asks more of a detection
_LOCAL = 450.0  # Mpc, or z = 0.1. Evolution within it makes gas rise by under 0.25 dex for each dex
_FASTEST_ROTATION = 600.0  # km/s. A column of lower velocities is no measure of distance
_STEEP = 0.5  # dex of gas for each dex of distance, at fixed x


def is_gas(name: str, column: str) -> bool:
    """Return whether a variable, or its column, is called like a gas mass or a tracer of one."""
    return any(_GAS.fullmatch(plain(each)) for each in (name, column))


def sign_of_selection(
    table: Table, name: str, column: str, entries: Measurements, x: Floats, cut: float = 0.0
) -> str | None:
    """Return why a variable's (galaxy,) entries look selected, or None if they do not.

    `table` has the same rows, and is searched for distances and redshifts. An edge at `cut`, a
    value below which the user left galaxies out, is no sign.
    """
    has_limits = np.isin(entries.kind, (Kind.UPPER_LIMIT, Kind.LOWER_LIMIT)).any()
    if has_limits or entries.step.any() or not is_gas(name, column):
        return None
    detected = entries.kind == Kind.DETECTED
    rows = np.flatnonzero(detected & (entries.value > 0))
    if len(rows) < max(_FEWEST, (1 - _STRAYS) * detected.sum()):  # a cut leaves no zeros
        return None
    rows = rows[:: 1 + len(rows) // _MOST]
    return next(_signs(table.take(rows), name, entries[rows], x[rows], cut), None)


def _signs(table: Table, name: str, entries: Measurements, x: Floats, cut: float) -> Iterator[str]:
    """Yield each reason to think that some positive detections were selected."""
    lg_value = np.log10(entries.value)
    lg_floor = np.log10(cut) + _AT_CUT if cut > 0 else -np.inf
    is_noisy = entries.error > 0
    names = table.frame.columns.drop_duplicates(keep=False)
    with np.errstate(divide="ignore"):
        own = np.where(entries.dex, 1 / np.log(10), entries.value) / entries.error
    ratios = {"its signal-to-noise ratio": own}
    for column in names:
        if _SIGNAL_TO_NOISE.fullmatch(plain(column)):
            ratios[f"the column {column!r}"] = table.numbers_or_nan(column)
    for noun, ratio in ratios.items():
        known = _usable(ratio)
        if known.any() and (edge := _noise_edge(ratio[known], lg_value[known], x[known], lg_floor)):
            yield f"{noun} ends sharply at {edge:.2g}"
    for column in names:
        distance = _distances(table, column)
        if distance is None or not (known := _usable(distance)).any():
            continue
        lg_distance = np.log10(distance[known])
        varies = np.ptp(lg_distance) > 0
        if varies and _lower_edge(lg_value[known], 2 * lg_distance, x[known], lg_floor):
            yield f"its lowest values follow the square of the distance in {column!r}"
        # A bare D may be a diameter, and a simulation's distance may be that from a host.
        is_surely_distance = plain(column).removeprefix("log") != "d" and is_noisy.any()
        if is_surely_distance and _rises_with_distance(lg_value[known], lg_distance, x[known]):
            yield f"among like galaxies it rises steeply with the distance in {column!r}"
    if _ATOMIC.search(plain(name)) and is_noisy.any():
        for column in names:
            if _ARECIBO.fullmatch(plain(column)) and _usable(table.numbers_or_nan(column)).all():
                yield f"{column!r} shows that its galaxies are those of ALFALFA, a blind survey"


def _usable(numbers: Floats) -> Bools:
    """Return which numbers are finite and positive, or none of them if they are too few."""
    known = np.isfinite(numbers) & (numbers > 0)
    return known & (known.sum() >= max(_FEWEST, len(numbers) / 2))


def _distances(table: Table, column: str) -> Floats | None:
    """Return the distances that a column gives, if it is called like any. The unit may be wrong."""
    name = plain(column)
    if _DISTANCE.fullmatch(name):
        numbers = table.numbers_or_nan(column)
        return 10 ** numbers.clip(-30, 30) if logarithms.is_log(table, column) else numbers
    if _VELOCITY.fullmatch(name):
        numbers = table.numbers_or_nan(column)
        return numbers / HUBBLE if np.mean(numbers > _FASTEST_ROTATION) > 0.25 else None
    if _REDSHIFT.fullmatch(name):
        numbers = table.numbers_or_nan(column)
        is_redshift = (numbers > 0) & (numbers < MAX_REDSHIFT)
        return luminosity_distance(np.where(is_redshift, numbers, np.nan))
    return None


def _residuals(values: Floats, x: Floats, *further: Floats) -> Floats:
    """Return what is left of some values once a cubic in x, and lines in others, are taken out."""
    design = np.column_stack([np.vander((x - x.mean()) / (x.std() or 1.0), 4), *further])
    return values - design @ np.linalg.lstsq(design, values)[0]


def _slope(of: Floats, on: Floats) -> tuple[float, float]:
    """Return the slope of some residuals on others, and its standard error."""
    squares = float(on @ on)
    if squares < 1e-9 * len(on):
        return 0.0, np.inf
    slope = float(on @ of) / squares
    return slope, float(np.linalg.norm(on * (of - slope * on))) / squares


def _lower_edge(lg_value: Floats, lg_depth: Floats, x: Floats, lg_floor: float) -> float | None:
    """Return the ratio of value to depth at which the sample ends, if it ends too sharply.

    An end does not count if it is a floor in the values: a particle's mass, or up to `lg_floor`.
    """
    size = len(x)
    first = int(_STRAYS * size)
    last = first + max(int(_IN_EDGE * size), min(size // 4, _USUAL_IN_EDGE))
    lg_ratio = lg_value - lg_depth
    order = np.argsort(lg_ratio)
    at_edge = lg_value[order[first:last]]
    if np.median(at_edge) <= max(at_edge.min(), lg_floor):
        return None
    # Rounding makes ties, so the spacing runs to the next value that differs.
    edge = lg_ratio[order[first]]
    beyond = lg_ratio[lg_ratio > lg_ratio[order[last - 1]] + 1e-9]
    spacing = beyond.min(initial=np.inf) - edge
    blurred = _complete_spacing(lg_ratio, _residuals(lg_value, x, lg_depth), x, first, last)
    return 10**edge if spacing < _SHARP * blurred else None


def _complete_spacing(lg_ratio: Floats, offsets: Floats, x: Floats, first: int, last: int) -> float:
    """Return how far apart the ratios of two ranks would lie, had no galaxy been left out.

    The values' `offsets` from their trend are shuffled among galaxies of like x.
    """
    size = len(x)
    by_x = np.argsort(x)
    neighbours = np.arange(size) * min(8, size // 25) // size
    partners = by_x[np.argsort(neighbours + np.random.default_rng(0).random((_SHUFFLES, size)))]
    shuffled = np.sort((lg_ratio - offsets)[by_x] + offsets[partners])
    # A severe cut gives the offsets an edge of their own. Any real ones have half a normal's tail.
    scatter = np.ptp(np.quantile(offsets, [0.25, 0.75])) / 1.349
    normal = scatter * np.ptp(ndtri((np.array([first, last]) + 0.5) / size))
    return float(max(np.mean(shuffled[:, last] - shuffled[:, first]), normal / 2))


def _noise_edge(ratio: Floats, lg_value: Floats, x: Floats, lg_floor: float) -> float | None:
    """Return the signal-to-noise ratio at which the sample ends sharply, if it does.

    The ratio must rise with the value, or have the long tail of a few nearby sources. Otherwise the
    errors are not those of noise, and may be any range of fractions.
    """
    lg_ratio = np.log10(ratio)
    low, high, top = np.quantile(lg_ratio, [0.05, 0.95, 0.995])
    if high - low < 0.1 or len(np.unique(lg_ratio.round(2))) < 5:  # a few classes of error
        return None
    overall = _slope(lg_ratio - lg_ratio.mean(), lg_value - lg_value.mean())
    at_fixed_x = _slope(_residuals(lg_ratio, x), _residuals(lg_value, x))
    rises = any(slope > _SIGNIFICANT * error for slope, error in (overall, at_fixed_x))
    if not (rises or top - high > _LONG_TAIL):
        return None
    edge = _lower_edge(lg_value, lg_value - lg_ratio, x, lg_floor)
    return edge if edge and edge < _HIGHEST_THRESHOLD else None


def _rises_with_distance(lg_value: Floats, lg_distance: Floats, x: Floats) -> bool:
    """Whether the farther galaxies of a local sample are much richer in gas, at fixed x.

    That is the mark of a flux limit whose edge is blurred, as by the widths of the lines.
    """
    if np.quantile(lg_distance, 0.95) > np.log10(_LOCAL) or np.ptp(x) == 0:
        return False
    slope, error = _slope(_residuals(lg_value, x), _residuals(lg_distance, x))
    return slope > max(_STEEP + error, 2 * _SIGNIFICANT * error)


def refusal(table: Table, name: str, column: str, sign: str, *, is_stated: bool) -> str:
    """Return the message that asks for a variable's selection, or for one that explains it."""
    finding = f"{table.name}, column {column!r}: {name} has no upper limits, and {sign}."
    if is_stated:
        return (
            f"{finding} But no value comes near selected_above under [{name}] in the column "
            "mapping. Write it like the values, and a flux as "
            '{ flux = 0.7, distance = "COLUMN" }. If it is right, add --complete '
            "(complete=True in Python)."
        )
    return (
        f"{finding} If the table lists only what was detected, a fit would come out too high. "
        f"Give the threshold under [{name}] in the column mapping, as "
        "selected_above = a column, a number, "
        '{ signal_to_noise = 5 } or { flux = 0.7, distance = "COLUMN" }. Or give weights. If no '
        "galaxy was left out for being faint, set complete = true there, or add --complete "
        "(complete=True in Python)."
    )
