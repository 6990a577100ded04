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
_GAS = re.compile(
    rf"{_LOG}(?:m|mass|l|lp|f)?(?:hi|h1|h2|co|mol|gas|atom|neutral)(?!gh|l|n|r|m[^a]|u|s[^um]).*"
)
_REDSHIFT = re.compile(
    "(?:spec|best)?(?:z|redshift)(?:spec|hel(?:io)?|cmb|obs|hi|co|opt|sdss|best)?"
)
_VELOCITY = re.compile("(?:cz|v(?:el(?:ocity)?)?(?=hel|cmb|sys|lsr|lg|rec|opt|21|hi))\\w*|velocity")
_DISTANCE = re.compile(rf"{_LOG}(?:d|dl|dlum|(?:lum(?:inosity)?)?dist(?:ance)?(?:best|l)?)(?:mpc)?")
_SIGNAL_TO_NOISE = re.compile("(?:hi|co)?(?:snr?|s2n)(?:hi|co)?")
_ARECIBO = re.compile("agc(?:nr|id)?")

_FEWEST = 50  # detections, to judge by
_MOST = 100_000
_STRAYS = 0.005  # the share of the galaxies that may lie beyond an edge
_IN_EDGE = 0.05  # the share, and at least 20 galaxies, whose spacing measures its sharpness
_SHARP = 0.33  # of the spacing that the scatter alone would give
_SIGNIFICANT = 3.0  # standard errors
_HIGHEST_THRESHOLD = 25  # in signal-to-noise. No survey asks more of a detection
_LOCAL = 450.0  # Mpc, or z = 0.1. Evolution within it makes gas rise by under 0.25 dex for each dex
_STEEP = 0.5  # dex of gas for each dex of distance, at fixed x


def is_gas(name: str, column: str) -> bool:
    """Return whether a variable, or its column, is called like a gas mass or a tracer of one."""
    return any(_GAS.fullmatch(plain(each)) for each in (name, column))


def sign_of_selection(
    table: Table, name: str, column: str, entries: Measurements, x: Floats
) -> str | None:
    """Return why a variable's (galaxy,) entries look selected, or None if they do not.

    `table` has the same rows, and is searched for distances and redshifts.
    """
    has_limits = np.isin(entries.kind, (Kind.UPPER_LIMIT, Kind.LOWER_LIMIT)).any()
    if has_limits or entries.step.any() or not is_gas(name, column):
        return None
    detected = entries.kind == Kind.DETECTED
    rows = np.flatnonzero(detected & (entries.value > 0))
    if len(rows) < max(_FEWEST, (1 - _STRAYS) * detected.sum()):  # a cut leaves no zeros
        return None
    rows = rows[:: 1 + len(rows) // _MOST]
    return next(_signs(table.take(rows), name, entries[rows], x[rows]), None)


def _signs(table: Table, name: str, entries: Measurements, x: Floats) -> Iterator[str]:
    """Yield each reason to think that some positive detections were selected."""
    lg_value = np.log10(entries.value)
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
        if known.any() and (edge := _noise_edge(ratio[known], lg_value[known], x[known])):
            yield f"{noun} ends sharply at {edge:.2g}"
    for column in names:
        distance = _distances(table, column)
        if distance is None or not (known := _usable(distance)).any():
            continue
        lg_distance = np.log10(distance[known])
        if _has_flux_edge(lg_value[known], lg_distance, x[known]):
            yield f"its lowest values follow the square of the distance in {column!r}"
        # A bare D may be a diameter, and a simulation's distance may be that from a host.
        is_surely_distance = plain(column).removeprefix("log") != "d" and is_noisy.any()
        if is_surely_distance and _rises_with_distance(lg_value[known], lg_distance, x[known]):
            yield f"among like galaxies it rises steeply with the distance in {column!r}"
    if "h2" not in plain(name) and is_noisy.any():
        for column in filter(_ARECIBO.fullmatch, map(plain, names)):
            yield f"its galaxies have the {column[:3].upper()} numbers of ALFALFA, a blind survey"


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
        return table.numbers_or_nan(column) / HUBBLE
    if _REDSHIFT.fullmatch(name):
        numbers = table.numbers_or_nan(column)
        is_redshift = (numbers > 0) & (numbers < MAX_REDSHIFT)
        return luminosity_distance(np.where(is_redshift, numbers, np.nan))
    return None


def _residuals(values: Floats, x: Floats, *further: Floats) -> Floats:
    """Return what is left of some values once a cubic in x, and lines in others, are taken out."""
    design = np.column_stack([np.vander((x - x.mean()) / (x.std() or 1.0), 4), *further])
    return values - design @ np.linalg.lstsq(design, values)[0]


def _spread(residuals: Floats) -> float:
    """Return a standard deviation that outliers do not widen."""
    low, high = np.quantile(residuals, [0.25, 0.75])
    return min(float(high - low) / 1.349, float(residuals.std()))


def _slope(of: Floats, on: Floats) -> tuple[float, float]:
    """Return the slope of some residuals on others, and its standard error."""
    squares = float(on @ on)
    if squares < 1e-9 * len(on):
        return 0.0, np.inf
    slope = float(on @ of) / squares
    return slope, float(np.linalg.norm(on * (of - slope * on))) / squares


def _lower_edge(values: Floats, scatter: float) -> float | None:
    """Return where some values end, if that end is much sharper than their scatter allows."""
    size = len(values)
    first = int(_STRAYS * size)
    last = first + max(20, int(_IN_EDGE * size))
    ordered = np.sort(values)
    blurred = scatter * (ndtri((last + 0.5) / size) - ndtri((first + 0.5) / size))
    return float(ordered[first]) if ordered[last] - ordered[first] < _SHARP * blurred else None


def _noise_edge(ratio: Floats, lg_value: Floats, x: Floats) -> float | None:
    """Return the signal-to-noise ratio at which the sample ends sharply, if it does.

    The ratio must rise with the value at fixed x. Otherwise the errors are not those of noise.
    """
    lg_ratio = np.log10(ratio)
    low, high = np.quantile(lg_ratio, [0.05, 0.95])
    if high - low < 0.1 or len(np.unique(lg_ratio.round(2))) < 5:  # a few classes of error
        return None
    offsets = _residuals(lg_value, x)
    slope, error = _slope(_residuals(lg_ratio, x), offsets)
    if slope < _SIGNIFICANT * error:
        return None
    edge = _lower_edge(lg_ratio, min(slope, 1.0) * _spread(offsets))
    return None if edge is None or 10**edge > _HIGHEST_THRESHOLD else 10**edge


def _has_flux_edge(lg_value: Floats, lg_distance: Floats, x: Floats) -> bool:
    """Whether the values end sharply along a line of constant flux."""
    if np.ptp(lg_distance) == 0:  # such as a simulation's snapshot
        return False
    scatter = _spread(_residuals(lg_value, x, lg_distance))
    return _lower_edge(lg_value - 2 * lg_distance, scatter) is not None


def _rises_with_distance(lg_value: Floats, lg_distance: Floats, x: Floats) -> bool:
    """Whether the farther galaxies of a local sample are much richer in gas, at fixed x.

    That is the mark of a flux limit whose edge is blurred, as by the widths of the lines.
    """
    if np.quantile(lg_distance, 0.95) > np.log10(_LOCAL) or np.ptp(x) == 0:
        return False
    slope, error = _slope(_residuals(lg_value, x), _residuals(lg_distance, x))
    return slope - _SIGNIFICANT * error > _STEEP


def refusal(table: Table, name: str, column: str, sign: str) -> str:
    """Return the message that asks for a variable's selection."""
    return (
        f"{table.name}, column {column!r}: {name} has no upper limits, and {sign}. If the table "
        "lists only what was detected, a fit would come out too high. Give the threshold under "
        f'[{name}] in the column mapping, as in selected_above = "COLUMN" or selected_above = '
        '{ flux = 0.7, distance = "COLUMN" }, or give weights. If no galaxy was left out for '
        "being faint, set complete = true there, or add --complete (complete=True in Python)."
    )
