"""Error laws: how a true value y turns into what a survey reports.

An entry's *response* g(y) is the probability of what was reported, as a function of the true value.
For a detection it is a Gaussian, and for a limit it is the Gaussian's integral, a soft edge.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints, Seed
from sfpymc.catalog.asymmetry import sides, split_noise
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.scales import for_likelihood
from sfpymc.likelihood._kernel.dispatch import ERROR_LAWS
from sfpymc.likelihood._kernel.lanes import Lanes, inline, maximum, scalar, spread, sqrt, where
from sfpymc.likelihood._kernel.responses import KINK_SPACING, log_shape, log_shapes, split_log_shape
from sfpymc.likelihood._kernel.special import log

_SHARP_LIMIT = 1e-5  # the relative width given to the edge of a limit with no error
_EXACT_VALUE = 1e-9  # the same for a value with no error. It gets one node, so the width cancels
_LEAST_FLOOR = 1e-3  # of a proportional error, as a fraction of the quoted error
_LEAST_FACTOR = 0.1  # by which the known part of a proportional error can multiply a value
_DETECTED = int(Kind.DETECTED)
_LOWER_LIMIT = int(Kind.LOWER_LIMIT)
_ROOT_2PI = math.sqrt(2 * math.pi)

type _Response = tuple[float, float, float]  # an entry's centre, sigma and extra number


@dataclass(frozen=True)
class Responses:
    """The responses of many entries, as arrays of one shape.

    Parameters
    ----------
    kind
        The `Kind` of each entry. It is MISSING wherever there is nothing to integrate.
    law
        The index of its `ErrorLaw`.
    centre, sigma
        The place and the width of the Gaussian or the edge: in y, or for a logarithmic law in ln y.
        Nodes are spaced by sigma, so a response with a kink has a smaller one.
    width
        The width in ln y. It is infinite for a measurement at or below zero.
    flat_below
        The ln y below which the response hardly changes.
    log_scale
        ln of the largest g(y) over y > 0.
    log_at_zero
        ln g(0).
    extra
        A further number, if the law has one: the error's proportional part, or its asymmetry.
    """

    kind: Ints
    law: Any
    centre: Floats
    sigma: Floats
    width: Floats
    flat_below: Floats
    log_scale: Floats
    log_at_zero: Floats
    extra: Any = 0.0

    @classmethod
    def of(cls, data: Measurements) -> Self:
        """Return the responses of (galaxy, variable) measurements."""
        data, log_jacobian = for_likelihood(data)
        arrays: dict[str, Any] = {
            field.name: np.empty(data.value.shape, np.int64 if field.name in _WHOLE else float)
            for field in fields(cls)
        }
        for law, entries in _by_law(_laws_of(data)):
            found = law.responses(data[entries])
            for name, array in arrays.items():
                array[entries] = getattr(found, name)
        arrays["log_scale"] += log_jacobian
        return cls(**arrays)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def logarithmic(self) -> Bools:
        """Whether `centre` and `sigma` are in ln y."""
        return np.array([law.is_logarithmic.py_func() for law in ERROR_LAWS])[self.law]

    @property
    def is_gaussian(self) -> Bools:
        """Whether the noise is Gaussian in ln y."""
        laws = np.array([law.log_response is InDex.log_response for law in ERROR_LAWS])
        return laws[self.law]

    @property
    def is_smooth(self) -> Bools:
        """Whether the response has no kink, so that a few Gauss–Hermite nodes can integrate it."""
        return np.array([law.is_smooth for law in ERROR_LAWS])[self.law]

    def window(self, reach: Floats | float) -> tuple[Floats, Floats]:
        """Return the range of ln y outside which g is below exp(−reach²/2) of its maximum."""
        low, high = np.empty((2, *self.kind.shape))
        reach = np.broadcast_to(reach, self.kind.shape)
        for law, entries in _by_law(self.law):
            low[entries], high[entries] = law.window(self[entries], reach[entries])
        low[self.kind == Kind.UPPER_LIMIT] = -np.inf
        high[self.kind == Kind.LOWER_LIMIT] = np.inf
        return low, high


_WHOLE = ("kind", "law")


class ErrorLaw(ABC):
    """One way in which measurements scatter about the true values.

    A subclass is all that a new law needs. Where several laws apply to an entry, the one that was
    defined last is used. The last two methods are compiled into the kernel, and `log_response`
    works on `Lanes`, eight numbers at a time.
    """

    index: ClassVar[int]
    is_smooth: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls.index = ERROR_LAWS.add(cls)

    @staticmethod
    @abstractmethod
    def applies(data: Measurements) -> Bools:
        """Return which entries follow this law."""

    @classmethod
    @abstractmethod
    def responses(cls, data: Measurements) -> Responses:
        """Return the responses of a list of this law's entries."""

    @staticmethod
    @abstractmethod
    def window(responses: Responses, reach: Floats) -> tuple[Floats, Floats]:
        """Return `Responses.window` as if the entries were detections."""

    @staticmethod
    @abstractmethod
    def add_noise(true: Floats, data: Measurements, normal: Floats) -> Floats:
        """Return measurements of (..., entry) true values, given standard normal draws."""

    @staticmethod
    def as_detected(seen: Floats, data: Measurements) -> Measurements:
        """Return what the survey would list for these entries if it had detected `seen`."""
        return replace(data, value=seen, kind=np.array(Kind.DETECTED))

    @classmethod
    def with_known_noise(
        cls, data: Measurements, known: Floats, rest: Floats
    ) -> tuple[Measurements, Floats]:
        """Return what `with_known_noise` does, for a list of this law's entries."""
        raise InputError(f"Errors that follow the law {cls.__name__} cannot be correlated.")

    @staticmethod
    @abstractmethod
    def is_logarithmic() -> bool:
        """Return whether the response's centre and sigma are in ln y."""

    @staticmethod
    @abstractmethod
    def log_response(kind: int, y: Lanes, ln_y: Lanes, response: _Response) -> Lanes:
        """Return ln g(y), less the entry's `log_scale`."""


class Additive(ErrorLaw):
    """Gaussian noise is added to the true value."""

    @staticmethod
    def applies(data: Measurements) -> Bools:
        return ~data.dex

    @classmethod
    def responses(cls, data: Measurements) -> Responses:
        kind = data.kind.copy()
        centre = data.value
        sigma = data.error
        height = np.where(kind == Kind.DETECTED, -np.log(sigma * _ROOT_2PI), 0.0)
        log_at_zero = height + log_shapes(kind, -centre / sigma, data.asymmetry)
        # The response to a negative measurement is largest at y = 0, and falls from there.
        falling = (centre < 0) & (kind != Kind.LOWER_LIMIT)
        log_scale = np.where(falling, log_at_zero, height)
        flat = np.where(centre < 0, sigma**2 / (sigma + abs(centre)), np.maximum(sigma, centre / 5))
        with np.errstate(divide="ignore"):
            width = sigma / np.maximum(centre, 0.0)
        return Responses(
            kind, cls.index, centre, sigma, width, np.log(flat), log_scale, log_at_zero
        )

    @staticmethod
    def window(responses: Responses, reach: Floats) -> tuple[Floats, Floats]:
        span = reach * responses.sigma
        low = responses.centre - span
        high = responses.centre + np.hypot(span, np.minimum(responses.centre, 0.0))
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(low, 0.0)), np.log(np.maximum(high, 0.0))

    @staticmethod
    def add_noise(true: Floats, data: Measurements, normal: Floats) -> Floats:
        return true + data.error * normal

    @classmethod
    def with_known_noise(
        cls, data: Measurements, known: Floats, rest: Floats
    ) -> tuple[Measurements, Floats]:
        left = replace(data, value=data.value - data.error * known, error=data.error * rest)
        return left, np.zeros(len(data))

    @staticmethod
    @scalar
    def is_logarithmic() -> bool:
        return False

    @staticmethod
    @inline
    def log_response(kind: int, y: Lanes, ln_y: Lanes, response: _Response) -> Lanes:
        centre, sigma, _ = response
        value = log_shape(kind, (y - centre) / sigma)
        if centre < 0 and kind != _LOWER_LIMIT:
            return value - log_shape(kind, spread(-centre / sigma))
        return value


class InDex(ErrorLaw):
    """Gaussian noise is added to the logarithm. The response is still a density in the value."""

    @staticmethod
    def applies(data: Measurements) -> Bools:
        return data.dex

    @classmethod
    def responses(cls, data: Measurements) -> Responses:
        centre = np.log(data.value)
        sigma = LN10 * data.error
        height = np.where(data.kind == Kind.DETECTED, -np.log(sigma * data.value * _ROOT_2PI), 0.0)
        log_at_zero = np.where(data.kind == Kind.UPPER_LIMIT, 0.0, -np.inf)
        flat_below = centre - np.log(5)
        return Responses(
            data.kind, cls.index, centre, sigma, sigma, flat_below, height, log_at_zero
        )

    @staticmethod
    def window(responses: Responses, reach: Floats) -> tuple[Floats, Floats]:
        span = reach * responses.sigma
        return responses.centre - span, responses.centre + span

    @staticmethod
    def add_noise(true: Floats, data: Measurements, normal: Floats) -> Floats:
        return true * 10 ** np.clip(data.error * normal, -100, 100)

    @classmethod
    def with_known_noise(
        cls, data: Measurements, known: Floats, rest: Floats
    ) -> tuple[Measurements, Floats]:
        return replace(data, error=data.error * rest), data.error * known

    @staticmethod
    def as_detected(seen: Floats, data: Measurements) -> Measurements:
        # A true zero stays exactly zero under an error in dex.
        exact = replace(data, error=np.array(0.0), dex=np.array(False))
        return ErrorLaw.as_detected(seen, data.replaced(seen == 0, exact))

    @staticmethod
    @scalar
    def is_logarithmic() -> bool:
        return True

    @staticmethod
    @inline
    def log_response(kind: int, y: Lanes, ln_y: Lanes, response: _Response) -> Lanes:
        centre, sigma, _ = response
        return log_shape(kind, (ln_y - centre) / sigma)


class Proportional(Additive):
    """The noise grows with the true value y, as √(σ0² + (c·y)²).

    A catalogue can only quote that error at the measured value. Taken as it stands, it would give
    the galaxies that scattered low the smallest errors, and so pull a sequence down.
    """

    @staticmethod
    def applies(data: Measurements) -> Bools:
        return (data.proportional > 0) & ~data.dex

    @staticmethod
    def parts(data: Measurements) -> tuple[Floats, Floats]:
        """Return each entry's σ0 and c. The proportional part cannot exceed the quoted error."""
        measured = np.where(data.kind == Kind.UPPER_LIMIT, 0.0, abs(data.value))
        with np.errstate(divide="ignore"):
            c = np.minimum(
                data.proportional, math.sqrt(1 - _LEAST_FLOOR**2) * data.error / measured
            )
        return np.sqrt(data.error**2 - (c * measured) ** 2), c

    @classmethod
    def responses(cls, data: Measurements) -> Responses:
        floor, c = cls.parts(data)
        found = super().responses(replace(data, error=np.hypot(floor, c * data.value)))
        detected = data.kind == Kind.DETECTED
        at_zero = super().responses(replace(data, error=floor)).log_at_zero
        height = np.where(detected, -np.log(found.sigma * _ROOT_2PI), 0.0)
        return replace(found, log_scale=height, log_at_zero=at_zero, extra=c)

    @staticmethod
    def window(responses: Responses, reach: Floats) -> tuple[Floats, Floats]:
        v = np.maximum(responses.centre, 0.0)
        c = responses.extra
        floor_squared = responses.sigma**2 - (c * responses.centre) ** 2
        # The ends solve (y − v)² = reach²·(σ0² + c²y²), which has no upper root if reach·c ≥ 1.
        leading = 1 - (reach * c) ** 2
        root = reach * np.sqrt(np.maximum((c * v) ** 2 + leading * floor_squared, 0.0))
        with np.errstate(divide="ignore", invalid="ignore"):
            low = np.log(np.fmax((v**2 - reach**2 * floor_squared) / (v + root), 0.0))
            high = np.log(np.where(leading > 0, (v + root) / leading, np.inf))
        # Far above v the Gaussian's exponent levels off, and only its height falls, as 1/y.
        far = np.log(20 * responses.sigma / c) + np.maximum(reach**2 / 2 - 0.4 / c**2, 0.0)
        return low, np.minimum(high, far)

    @classmethod
    def add_noise(cls, true: Floats, data: Measurements, normal: Floats) -> Floats:
        floor, c = cls.parts(data)
        return true + np.hypot(floor, c * true) * normal

    @classmethod
    def with_known_noise(
        cls, data: Measurements, known: Floats, rest: Floats
    ) -> tuple[Measurements, Floats]:
        # The known noise is taken as a line in y, over the y that could give the measured value.
        # Its constant part then shifts that value, and its slope is a factor on y.
        floor, c = cls.parts(data)
        curvature = 1 + (c * rest) ** 2 / 2  # lifts the tangent to the mean over those y
        y = np.maximum(data.value, 0.0)
        for _ in range(4):  # Newton's method, for the middle of those y
            sigma = np.hypot(floor, c * y)
            value = data.value - curvature * floor**2 / sigma * known
            factor = np.maximum(1 + c**2 * y / sigma * known, _LEAST_FACTOR)
            y = np.maximum(value / factor, rest * floor / 2)
        c = c * rest / factor
        error = np.hypot(floor * rest, c * np.where(data.kind == Kind.UPPER_LIMIT, 0.0, value))
        return replace(data, value=value, error=error, proportional=c), np.log10(factor)

    @classmethod
    def as_detected(cls, seen: Floats, data: Measurements) -> Measurements:
        floor, c = cls.parts(data)
        return ErrorLaw.as_detected(
            seen, replace(data, error=np.hypot(floor, c * seen), proportional=c)
        )

    @staticmethod
    @inline
    def log_response(kind: int, y: Lanes, ln_y: Lanes, response: _Response) -> Lanes:
        centre, sigma, c = response
        y = where(y < 1e100, y, 1e100)
        variance = maximum(sigma**2 + c**2 * (y * y - centre**2), (_LEAST_FLOOR * sigma / 2) ** 2)
        value = log_shape(kind, (y - centre) / sqrt(variance))
        return value - 0.5 * log(variance / sigma**2) if kind == _DETECTED else value


def _split(responses: Responses, asymmetry: Floats) -> Responses:
    """Give responses an asymmetry. Their sigma becomes the spacing that resolves their kink."""
    spacing = KINK_SPACING * responses.sigma * (1 - abs(asymmetry))
    return replace(responses, sigma=spacing, extra=asymmetry)


def _sides(responses: Responses, reach: Floats) -> tuple[Floats, Floats]:
    """So many widths of a split normal's lower and upper side, in units of that spacing."""
    return sides(reach / (KINK_SPACING * (1 - abs(responses.extra))), responses.extra)


class SplitAdditive(Additive):
    """The error has two sides: the true value lies σ₊ above the measured one, or σ₋ below it.

    `sfpymc.catalog.asymmetry` describes this split normal.
    """

    is_smooth = False

    @staticmethod
    def applies(data: Measurements) -> Bools:
        return (data.asymmetry != 0) & ~data.dex

    @classmethod
    def responses(cls, data: Measurements) -> Responses:
        return _split(super().responses(data), data.asymmetry)

    @staticmethod
    def window(responses: Responses, reach: Floats) -> tuple[Floats, Floats]:
        down, up = _sides(responses, reach)
        return Additive.window(responses, down)[0], Additive.window(responses, up)[1]

    @staticmethod
    def add_noise(true: Floats, data: Measurements, normal: Floats) -> Floats:
        return Additive.add_noise(true, data, split_noise(normal, data.asymmetry))

    @staticmethod
    @inline
    def log_response(kind: int, y: Lanes, ln_y: Lanes, response: _Response) -> Lanes:
        centre, spacing, asymmetry = response
        sigma = spacing / (KINK_SPACING * (1.0 - abs(asymmetry)))
        value = split_log_shape(kind, (y - centre) / sigma, asymmetry)
        if centre < 0 and kind != _LOWER_LIMIT:
            return value - split_log_shape(kind, spread(-centre / sigma), asymmetry)
        return value


class SplitInDex(InDex):
    """The same split normal, in the logarithm or on a linear scale."""

    is_smooth = False

    @staticmethod
    def applies(data: Measurements) -> Bools:
        return (data.asymmetry != 0) & data.dex

    @classmethod
    def responses(cls, data: Measurements) -> Responses:
        return _split(super().responses(data), data.asymmetry)

    @staticmethod
    def window(responses: Responses, reach: Floats) -> tuple[Floats, Floats]:
        down, up = _sides(responses, reach * responses.sigma)
        return responses.centre - down, responses.centre + up

    @staticmethod
    def add_noise(true: Floats, data: Measurements, normal: Floats) -> Floats:
        return InDex.add_noise(true, data, split_noise(normal, data.asymmetry))

    @staticmethod
    @inline
    def log_response(kind: int, y: Lanes, ln_y: Lanes, response: _Response) -> Lanes:
        centre, spacing, asymmetry = response
        sigma = spacing / (KINK_SPACING * (1.0 - abs(asymmetry)))
        return split_log_shape(kind, (ln_y - centre) / sigma, asymmetry)


class Exact(Additive):
    """There is no noise, as in a simulation: a value is the true one, and a limit is sharp."""

    @staticmethod
    def applies(data: Measurements) -> Bools:
        return data.error == 0

    @classmethod
    def responses(cls, data: Measurements) -> Responses:
        upper = data.kind == Kind.UPPER_LIMIT
        lower = data.kind == Kind.LOWER_LIMIT
        error = data.value * np.where(upper | lower, _SHARP_LIMIT, _EXACT_VALUE)
        # At or below zero, an entry allows either every positive value or none.
        not_positive = data.value <= 0
        found = super().responses(_uninformative(replace(data, error=error), not_positive))
        allows_zero = (data.value == 0) | np.where(not_positive, lower, upper)
        return replace(
            found,
            log_scale=np.where(not_positive & ~lower, -np.inf, found.log_scale),
            log_at_zero=np.where(allows_zero, 0.0, -np.inf),
        )


class Unobserved(Additive):
    """Nothing was measured, so the response is 1 for every true value."""

    @staticmethod
    def applies(data: Measurements) -> Bools:
        return data.kind == Kind.MISSING

    @classmethod
    def responses(cls, data: Measurements) -> Responses:
        return super().responses(_uninformative(data, cls.applies(data)))


def _uninformative(data: Measurements, chosen: Bools) -> Measurements:
    """Make some entries missing, with a value and an error that are safe to compute with."""
    blank: Any = (1.0, 1.0, Kind.MISSING, False)
    return data.replaced(chosen, Measurements(*blank))


def _laws_of(data: Measurements) -> Ints:
    """The index of each entry's error law."""
    laws = np.zeros(data.value.shape, np.int64)
    for law in ERROR_LAWS:
        laws[law.applies(data)] = law.index
    return laws


def _by_law(laws: Ints) -> Iterator[tuple[type[ErrorLaw], Bools]]:
    """Each law that occurs, with the mask of its entries."""
    for law in ERROR_LAWS:
        entries = laws == law.index
        if entries.any():
            yield law, entries


def with_known_noise(
    data: Measurements, known: Floats, rest: Floats
) -> tuple[Measurements, Floats]:
    """Take a known part out of the noise of (galaxy, variable) entries.

    In units of each error, the noise is `known` plus `rest` times a standard normal. The first
    result has that rest alone. It measures the true values times a factor, whose lg is the second.
    """
    arrays = {name: array.copy() for name, array in data.to_dict().items()}
    lg_factor = np.zeros(data.value.shape)
    for law, entries in _by_law(_laws_of(data)):
        entries = entries & (rest < 1)
        if entries.any():
            left, lg_factor[entries] = law.with_known_noise(
                data[entries], known[entries], rest[entries]
            )
            for name, array in left.to_dict().items():
                arrays[name][entries] = array
    return Measurements(**arrays), lg_factor


def observe(
    true: Floats, like: Measurements, *, seed: Seed = None, normal: Floats | None = None
) -> Floats:
    """Measure (..., galaxy, variable) true values with the errors, limits and gaps of `like`.

    An entry that was a limit keeps its threshold: a noisy value beyond it comes back as the
    limit itself, as from `pm.Censored`. Missing entries are NaN. The noise is independent, unless
    its standard `normal` draws are given.
    """
    if normal is None:
        normal = np.random.default_rng(seed).standard_normal(np.shape(true))
    seen = np.empty(normal.shape)
    for law, entries in _by_law(_laws_of(like)):
        seen[..., entries] = law.add_noise(true[..., entries], like[entries], normal[..., entries])
    seen = np.where(like.kind == Kind.UPPER_LIMIT, np.maximum(seen, like.value), seen)
    seen = np.where(like.kind == Kind.LOWER_LIMIT, np.minimum(seen, like.value), seen)
    return np.where(like.kind == Kind.MISSING, np.nan, seen)


def as_measurements(seen: Floats, like: Measurements) -> Measurements:
    """Return the measurements that values from `observe` stand for."""
    censored = (like.kind == Kind.UPPER_LIMIT) & (seen <= like.value)
    censored |= (like.kind == Kind.LOWER_LIMIT) & (seen >= like.value)
    arrays = {name: array.copy() for name, array in like.to_dict().items()}
    for law, entries in _by_law(_laws_of(like)):
        for name, array in law.as_detected(seen[entries], like[entries]).to_dict().items():
            arrays[name][entries] = array
    gaps = np.isnan(seen) | (like.kind == Kind.MISSING)
    return Measurements(**arrays).replaced(censored, like).with_gaps(gaps)


def as_limits(data: Measurements, is_lower_limit: Bools) -> Measurements:
    """Turn entries into limits at their values, with the same error laws. Gaps stay gaps."""
    limits = replace(data, kind=np.where(is_lower_limit, Kind.LOWER_LIMIT, Kind.UPPER_LIMIT))
    # An upper limit quotes only the part of its error that is not proportional to the value.
    with np.errstate(invalid="ignore"):
        floor, proportion = Proportional.parts(data)
    has_floor = Proportional.applies(data) & (data.error > 0) & ~is_lower_limit
    limits = limits.replaced(has_floor, replace(limits, error=floor, proportional=proportion))
    return limits.with_gaps(data.kind == Kind.MISSING)
