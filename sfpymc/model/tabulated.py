"""A user's own `Population` as tables of numbers, which the analysis takes as a model's terms.

A saved fit holds no PyTensor graph. It holds the population's parameters at some knots in x, for
each of some posterior draws. If a parameter depends on more than x, the knots hold its trend, and
the fit also holds how far each of its galaxies departs from that.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog import Catalog
from sfpymc.model.parameters import Labels, Parameter
from sfpymc.model.predictors import Predictors
from sfpymc.model.terms import Term, Values

ROW = "fitted_row"  # the dimension of the departures, and the catalogue's column that indexes it

# These have a limited range, so they are not extrapolated.
BOUNDED = ("outlier_shape", "outlier_mean", "outlier_fraction", "correlation")


class TabulatedPopulation(Term):
    """A whole population, whose parameters are constants or are linear between knots in x."""

    knots: tuple[float, ...]
    dims: Mapping[str, tuple[str, ...]]  # of each parameter. Those that vary begin with "knot"
    zero_patterns: tuple[str, ...] = ()
    never_zero: tuple[bool, ...]

    def parameters(self) -> list[Parameter]:
        return [Parameter(name, None, dims) for name, dims in self.dims.items()]

    def labels(self, catalog: Catalog | None) -> Labels:
        return {"knot": tuple(map(repr, self.knots)), "zeros": self.zero_patterns}

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        found: dict[str, Any] = {"never_zero": self.never_zero}
        for name, dims in self.dims.items():
            found[name] = values[name]
            if dims[:1] == ("knot",):
                table = np.squeeze(values[name], axis=-1 - len(dims))
                found[name] = self.at(galaxies.lg_mass, table, name)
        # The peaks give the population its shape, so each galaxy needs its own.
        return found | {"lg_peak": found["lg_peak"] + np.zeros_like(galaxies.x)}

    def at(self, x: Floats, table: Floats, name: str) -> Floats:
        """Interpolate a parameter's (..., knot, ...) table to some (..., galaxy) values of x."""
        knots = np.array(self.knots)
        left = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
        part = (x - knots[left]) / (knots[left + 1] - knots[left])
        if name in BOUNDED:
            part = part.clip(0, 1)
        own_axes = (None,) * (len(self.dims[name]) - 1)
        low, high = (_taken(table, index, len(own_axes)) for index in (left, left + 1))
        return low + part[..., *own_axes] * (high - low)


class TabulatedDepartures(Term):
    """How far each fitted galaxy's parameters lie from those of a `TabulatedPopulation`."""

    size: int  # the number of galaxies
    dims: Mapping[str, tuple[str, ...]]  # of each parameter that departs, beyond the galaxies

    @property
    def columns(self) -> tuple[str, ...]:
        return (ROW,)

    def parameters(self) -> list[Parameter]:
        return [Parameter(f"{name}_departure", None, (ROW, *x)) for name, x in self.dims.items()]

    def labels(self, catalog: Catalog | None) -> Labels:
        return {ROW: tuple(map(str, range(self.size)))}

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        assert galaxies.columns is not None
        rows = galaxies.columns[ROW].astype(int)
        return {
            name: _taken(np.squeeze(values[f"{name}_departure"], -2 - len(dims)), rows, len(dims))
            for name, dims in self.dims.items()
        }


def _taken(table: Floats, index: np.ndarray, own_axes: int) -> Floats:
    """Index the axis before a table's `own_axes`. The axes before it broadcast with the index's."""
    index = index[..., *(None,) * own_axes]
    ndim = max(table.ndim, index.ndim)
    table = table[(None,) * (ndim - table.ndim)]
    index = index[(None,) * (ndim - index.ndim)]
    return np.take_along_axis(table, index, axis=-1 - own_axes)
