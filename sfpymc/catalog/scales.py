"""The scale on which a variable is fitted: that of its logarithm, or its own linear one.

A relation is a line in a variable's *coordinate*: lg y for a positive quantity y, and the value t
itself on a linear scale. The likelihood integrates over positive values only. So it takes t as the
log-normal y = 10**((t − origin)/step), whose errors are in dex. No result depends on that origin
and step, and users never see y.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog.measurements import Kind, Measurements

MOST_STEPS = 90  # between a value and the origin. The square of y must still be finite
_FEWEST_TO_JUDGE = 5  # detections that can show a variable not to be positive


class Scale(ABC):
    """How a variable's values turn into its coordinate, and into the likelihood's positive values.

    Attributes
    ----------
    name : str
        The scale as a column mapping names it.
    origin, step : float
        Where the coordinate's zero lies for the likelihood, and how much of it counts as one dex.
    is_positive : bool
        Whether true values are never negative. Only such a variable can be exactly zero, follow a
        gamma distribution, or have a component of outliers.
    """

    name: str
    origin: Any
    step: Any
    is_positive: ClassVar[bool]

    @classmethod
    @abstractmethod
    def of(cls, entries: Measurements) -> Self:
        """Return the scale that suits one variable's entries, of shape (galaxy,)."""

    @abstractmethod
    def coordinate(self, values: Floats) -> Floats:
        """Return the values' coordinates, with NaN for those that have none."""

    @abstractmethod
    def to_positive(self, values: Floats) -> Floats:
        """Return the positive values that stand for these in the likelihood."""

    @abstractmethod
    def from_positive(self, y: Floats) -> Floats:
        """Return the values that the likelihood's positive ones stand for."""

    @abstractmethod
    def as_positive(self, entries: Measurements) -> Measurements:
        """Return the same entries as measurements of the positive values."""

    @abstractmethod
    def as_reported(self, entries: Measurements) -> Measurements:
        """Undo `as_positive`."""

    def kinds(self, kind: Ints) -> Ints:
        """Return the kinds that some entries have as measurements of the positive values."""
        mirrored = np.array([Kind.MISSING, Kind.DETECTED, Kind.LOWER_LIMIT, Kind.UPPER_LIMIT])
        return np.where(self.step < 0, mirrored[kind], kind)

    @abstractmethod
    def facing(self, entries: Measurements) -> Self:
        """Return a scale like this on which most of the entries' limits are upper ones, if any."""

    @abstractmethod
    def distance(self, offset: float) -> str:
        """Return a difference between two coordinates in words."""


@dataclass(frozen=True)
class Logarithmic(Scale):
    """The scale of a positive quantity, such as a mass or a rate. It is the default."""

    name: Literal["log"] = "log"

    origin: ClassVar[float] = 0.0  # type: ignore[misc]
    step: ClassVar[float] = 1.0  # type: ignore[misc]
    is_positive = True

    @classmethod
    def of(cls, entries: Measurements) -> Self:
        return cls()

    def coordinate(self, values: Floats) -> Floats:
        return np.log10(np.where(values > 0, values, np.nan))

    def to_positive(self, values: Floats) -> Floats:
        return values

    def from_positive(self, y: Floats) -> Floats:
        return y

    def as_positive(self, entries: Measurements) -> Measurements:
        return entries

    def as_reported(self, entries: Measurements) -> Measurements:
        return entries

    def facing(self, entries: Measurements) -> Self:
        return self

    def distance(self, offset: float) -> str:
        return f"{offset:.1f} dex"


@dataclass(frozen=True)
class Linear(Scale):
    """The scale of a quantity that is Gaussian as it stands, such as a magnitude or a colour.

    A negative step mirrors the scale, so that lower limits become upper ones.
    """

    origin: Any
    step: Any
    name: Literal["linear"] = "linear"

    is_positive = False

    @classmethod
    def of(cls, entries: Measurements) -> Self:
        """Centre the scale on the values, and make them about as wide as galaxies' masses are."""
        known = entries[(entries.kind != Kind.MISSING) & np.isfinite(entries.value + entries.error)]
        if not len(known):
            return cls(0.0, 1.0)
        origin = np.median(known.value)
        farthest = abs(known.value - origin).max()
        spread = max(2 * float(known.value.std()), farthest / (MOST_STEPS / 3))
        if np.ptp(known.value) == 0:
            spread = known.error.max() or abs(origin) or 1.0
        return cls(float(origin), float(spread))

    def coordinate(self, values: Floats) -> Floats:
        return values

    def to_positive(self, values: Floats) -> Floats:
        return 10 ** np.clip((values - self.origin) / self.step, -300, 300)

    def from_positive(self, y: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self.origin + self.step * np.log10(y)

    def as_positive(self, entries: Measurements) -> Measurements:
        value = self.to_positive(entries.value)
        error = entries.error / abs(self.step)
        return Measurements(
            value,
            error,
            self.kinds(entries.kind),
            error > 0,
            asymmetry=entries.asymmetry * np.sign(self.step),
        )

    def as_reported(self, entries: Measurements) -> Measurements:
        value = self.from_positive(entries.value)
        error = entries.error * abs(self.step)
        return Measurements(
            value,
            error,
            self.kinds(entries.kind),
            np.array(False),
            asymmetry=entries.asymmetry * np.sign(self.step),
        )

    def facing(self, entries: Measurements) -> Self:
        lower = np.count_nonzero(entries.kind == Kind.LOWER_LIMIT)
        upper = np.count_nonzero(entries.kind == Kind.UPPER_LIMIT)
        return replace(self, step=-self.step) if lower > upper else self

    def distance(self, offset: float) -> str:
        return f"{offset:.3g}"


type AnyScale = Logarithmic | Linear  # for the settings that pydantic saves and loads
SCALES: dict[str, type[AnyScale]] = {"log": Logarithmic, "linear": Linear}
LOGARITHMIC = Logarithmic()


def scale_from(given: Any, entries: Measurements) -> AnyScale:
    """Return one variable's scale, given its saved settings, or else its name and entries."""
    name = given.get("name") if isinstance(given, dict) else given
    if name not in SCALES:
        raise InputError(f"A scale is {' or '.join(map(repr, SCALES))}, not {name!r}.")
    return SCALES[name](**given) if isinstance(given, dict) else SCALES[name].of(entries)


def are_linear(scales: Sequence[Scale]) -> Bools:
    """Return which of some scales are not those of positive quantities."""
    return np.array([not each.is_positive for each in scales], bool)


def with_scales(data: Measurements, scales: Sequence[Scale]) -> Measurements:
    """Return (galaxy, variable) measurements that tell the likelihood their variables' scales."""
    if not (are_linear(scales).any() or data.step.any()):
        return data
    steps = [0.0 if each.is_positive else each.step for each in scales]
    return replace(data, origin=[each.origin for each in scales], step=steps)


def scales_of(data: Measurements) -> tuple[AnyScale, ...]:
    """Return the scales that `with_scales` gave to (galaxy, variable) measurements."""
    rows = data.step.argmax(axis=0)  # a gap may have lost its scale
    return tuple(
        Linear(float(data.origin[i, k]), float(data.step[i, k])) if data.step[i, k] else LOGARITHMIC
        for k, i in enumerate(rows)
    )


def for_likelihood(data: Measurements) -> tuple[Measurements, Floats | float]:
    """Return entries of any shape as measurements of positive values y.

    Also return what to add to each entry's log-likelihood, for a density in the values as reported.
    """
    linear = data.step > 0
    if not linear.any():
        return data, 0.0
    scale = Linear(data.origin, np.where(linear, data.step, 1.0))
    positive = scale.as_positive(data)
    log_jacobian = np.log(positive.value) + np.log(np.log(10) / scale.step)
    has_density = linear & (data.kind == Kind.DETECTED)
    return data.replaced(linear, positive), np.where(has_density, log_jacobian, 0.0)


def lg_of(label: str) -> str:
    """Return the label of a quantity's logarithm. One that starts with lg or log is kept."""
    return label if re.match("(?i)lg|log", label) else f"lg {label}"


def coordinates(values: Floats, scales: Sequence[Scale]) -> Floats:
    """Return the coordinates of (..., variable) values."""
    return np.stack([each.coordinate(values[..., k]) for k, each in enumerate(scales)], axis=-1)


def are_exact_zeros(data: Measurements) -> Bools:
    """Return the entries that say that there is none of a positive quantity."""
    return (data.value == 0) & (data.error == 0) & (data.step == 0)


def evidently_negative(entries: Measurements) -> Bools:
    """Return one variable's detections far below zero, if noise cannot explain so many."""
    detected = entries.kind == Kind.DETECTED
    far_below = detected & (entries.value < -4 * entries.error)
    return far_below & (far_below.sum() >= max(_FEWEST_TO_JUDGE, detected.sum() / 5))


def linear_advice(name: str) -> str:
    """Return the sentence that tells a user how to put a variable on a linear scale."""
    return (
        "If it is no positive quantity but, say, a magnitude, a colour or a metallicity, set "
        f'fit_scale = "linear" under [{name}] in the column mapping.'
    )
