"""Splines in x, for a peak or a scatter that is not a straight line.

A spline is added to the line. It is a natural cubic spline, so it is straight beyond its first and
last knots. Its value and its slope are zero at the pivot, so the line's intercept and slope are
the relation's own there. Each inner knot has one parameter: the change of slope about it.
"""

from typing import Any, ClassVar

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import STELLAR_MASS, Axis, Catalog
from sfpymc.model.parameters import Labels, Parameter, normal
from sfpymc.model.predictors import Predictors
from sfpymc.model.terms import Sample, Term, Values

KNOTS = 6  # by default
_FEWEST_KNOTS = 3
_MOST_KNOTS = 20
_LEAST_SPACING = 0.01  # in steps of x, which are dex for stellar mass

# In the default prior the slope is a random walk in x, which moves by this much in one step.
# That is the usual smoothing spline's prior, so more knots do not make a relation rougher.
_SLOPE_CHANGE = 0.5


def checked_knots(given: Any) -> int | tuple[float, ...]:
    """Return a user's number of knots or their places, or say what is wrong with them."""
    knots = np.asarray(given)
    if knots.dtype.kind not in ("i" if knots.ndim == 0 else "if") or knots.ndim > 1:
        raise ValueError("give the number of knots, or a list of their places in x")
    count = len(knots) if knots.ndim else int(knots)
    if not _FEWEST_KNOTS <= count <= _MOST_KNOTS:
        raise ValueError(f"a spline has {_FEWEST_KNOTS} to {_MOST_KNOTS} knots, not {count}")
    if knots.ndim == 0:
        return count
    if not (np.isfinite(knots).all() and (np.diff(knots) > 0).all()):
        raise ValueError("give places that rise from one to the next")
    return tuple(knots.astype(float).tolist())


def placed_knots(catalog: Catalog, knots: int | tuple[float, ...]) -> tuple[float, ...]:
    """Return the places that were given, if they suit x, or else so many evenly spaced ones.

    Those span the values of x, but for the outermost 0.5% at either end.
    """
    axis = catalog.axis
    spacing = _LEAST_SPACING * axis.step
    if isinstance(knots, int):
        low, high = np.quantile(catalog.x, [0.005, 0.995])
        if high - low < spacing * knots:
            raise InputError(
                f"The values of {axis.label} in {catalog.source} span too little for a spline."
            )
        return tuple(np.linspace(low, high, knots).round(axis.decimals(3)).tolist())
    is_near = abs(axis.like_mass(np.array(knots))) < 20
    if not (is_near.all() and (np.diff(knots) > spacing / 2).all()):
        raise InputError(
            f"knots: give values of {axis.label} near the data, that rise by {spacing:.2g} or more."
        )
    return knots


def bends(x: Any, knots: Any, math: Any) -> Any:
    """Return one curve for each inner knot, whose slope rises by 1 between that knot's neighbours.

    `x` has the shape (..., 1), and the result (..., inner knot). Each curve's second derivative is
    a triangle with its top at the knot.
    """
    before = knots[:-2]
    at = knots[1:-1]
    after = knots[2:]

    def integral(x: Any, power: int) -> Any:
        rising = math.maximum(x - before, 0.0) ** power / ((at - before) * (after - before))
        turning = math.maximum(x - at, 0.0) ** power / ((at - before) * (after - at))
        ending = math.maximum(x - after, 0.0) ** power / ((after - at) * (after - before))
        return rising - turning + ending

    value_at_zero = integral(0.0, 3) / 3
    slope_at_zero = integral(0.0, 2)
    return integral(x, 3) / 3 - value_at_zero - slope_at_zero * x


class Spline(Term):
    """One of the population's parameters departs smoothly from its line in x."""

    changed: ClassVar[str]  # that parameter
    name: ClassVar[str]  # of the spline's own parameter
    measures: ClassVar[Any] = None  # as for a `Parameter`

    variables: tuple[str, ...]  # all of the model's
    chosen: tuple[str, ...]  # those that have a spline
    knots: tuple[float, ...] | int  # as x, or their number until a catalogue has placed them
    axis: Axis = STELLAR_MASS

    def labels(self, catalog: Catalog | None) -> Labels:
        count = self.knots if isinstance(self.knots, int) else len(self.knots)
        inner = tuple(str(number) for number in range(2, count))
        return {"knot": inner, f"{self.name}_observable": self.chosen}

    def parameters(self) -> list[Parameter]:
        def width(catalog: Catalog, knot: str, variable: str) -> dict[str, float]:
            before, _, after = self._places()[int(knot) - 2 : int(knot) + 1]
            return {
                "sigma": _SLOPE_CHANGE * float(np.sqrt((after - before) / (2 * self.axis.step)))
            }

        dims = ("knot", f"{self.name}_observable")
        return [
            Parameter(
                self.name,
                normal(0, _SLOPE_CHANGE),
                dims,
                from_data=width,
                measures=self.measures,
                along_x="slope",
            )
        ]

    def declare(self, sample: Sample, earlier: Values, catalog: Catalog) -> Values:
        import pymc as pm

        # As data, the knots leave the compiled code the same for every catalogue.
        name = f"{self.name}_knots"
        knots = pm.Data(name, self._places(), shape=self._places().shape)
        return {**super().declare(sample, earlier, catalog), name: knots}

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        curves = bends(galaxies.x, values.get(f"{self.name}_knots", self._places()), math)
        changes = values[self.name]
        if self.chosen != self.variables:
            changes = changes @ np.equal.outer(self.chosen, self.variables).astype(float)
        return {self.changed: (curves[..., None] * changes).sum(axis=-2)}

    def _places(self) -> Floats:
        """The knots, as x less its pivot."""
        if isinstance(self.knots, int):
            raise InputError(
                "The spline's knots have no places yet: use spec.for_catalog(catalog)."
            )
        return np.array(self.knots) - self.axis.pivot


class PeakSpline(Spline):
    """The sequence is curved: a spline in lg peak."""

    changed = "lg_peak"
    name = "peak_spline"
    measures = "difference"


class ScatterSpline(Spline):
    """The scatter is any smooth function of x: a spline in lg shape."""

    changed = "lg_shape"
    name = "shape_spline"
