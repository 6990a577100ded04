"""Which galaxies a panel is about: a fit's whole sample or one group, at some covariates."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.gas.depletion import Depletion
from sfpymc.analysis.gas.roles import PIVOT
from sfpymc.analysis.groups import affordable, index_of
from sfpymc.analysis.overlays import redshift_covariate
from sfpymc.analysis.sequence import Sequences
from sfpymc.analysis.statistics import Statistics
from sfpymc.catalog import Catalog
from sfpymc.inference.result import Fit
from sfpymc.model.covariates import offsets_at
from sfpymc.plots.marks import Pen
from sfpymc.plots.style import literal

type ShowData = bool | Bools

DRAWS = 200
_POINTS = 30  # along a curve


@fitted.cached_per_fit
def _curves_of(fit: Fit) -> dict[Any, Any]:
    """Return the curves that have been computed for a fit, which its panels share."""
    return {}


class Sample(NamedTuple):
    """A fit, with the group and the covariates at which to draw it."""

    fit: Fit
    group: str | None = None
    covariates: Mapping[str, float] | None = None

    @property
    def name(self) -> str:
        """The group and the covariates in words. It is empty for the whole sample at reference."""
        offsets_at(fitted.model_of(self.fit).covariates, self.covariates or {})  # Checks them.
        words = [] if self.group is None else [str(self.group)]
        words += [f"{name} = {value:.4g}" for name, value in (self.covariates or {}).items()]
        return literal(", ".join(words))

    @property
    def where(self) -> dict[str, Any]:
        """The arguments that tell a function of `analysis` which galaxies are meant."""
        return {"group": self.group, "covariates": self.covariates}

    @property
    def draws(self) -> int:
        """How many posterior draws a band is made of."""
        return affordable(self.fit, DRAWS, self.group)

    def at_redshift(self, redshift: float | None) -> "Sample":
        """Return the sample at the published relations' redshift, if that is a covariate."""
        own = redshift_covariate(fitted.model_of(self.fit))
        if redshift is None or own is None:
            return self
        return self._replace(covariates={own.name: redshift, **(self.covariates or {})})

    def pen(self, ax: Axes, color: ColorType | None, label: str | None) -> Pen:
        """Return a pen, whose label is by default the sample's name."""
        return Pen(ax, color, (self.name or None) if label is None else label)

    def galaxies(self, show_data: ShowData = True) -> Catalog | None:
        """Return the galaxies to draw, less their surveys' offsets; None if there are none."""
        catalog = fitted.calibrated_galaxies(self.fit)
        if catalog is None:
            return None
        rows = np.asarray(show_data)
        if rows.dtype != bool or rows.shape not in ((), (len(catalog),)):
            raise InputError(
                f"show_data is True, False, or one of these for each of {len(catalog):,} galaxies."
            )
        if self.group is not None:
            groups = fitted.predictors(self.fit, catalog).group
            rows = rows & (groups == index_of(self.fit, self.group))
        if not rows.any():
            return None
        return catalog if rows.all() else catalog.subset(rows)

    def x_range(self) -> tuple[float, float]:
        """Return the least and the greatest x of the galaxies, between which curves are drawn."""
        own = self.galaxies()
        return fitted.mass_range(self.fit) if own is None else (own.x.min(), own.x.max())

    def x(self) -> Floats:
        """Return the x at which curves are drawn. With no x, that is the galaxies' numbers."""
        if fitted.axis(self.fit).exists:
            return np.linspace(*self.x_range(), _POINTS)
        return np.array([1.0, len(self.fit.catalog or ())])

    def sequences(self) -> Sequences:
        """Return the sequences across the galaxies' range of x."""
        return self._computed(analysis.sequences, self.x())

    def statistics(self, **options: Any) -> Statistics:
        """Return the population's statistics across the galaxies' range of x."""
        return self._computed(analysis.population_statistics, self.x(), **options)

    def depletion_times(self) -> Depletion:
        """Return the depletion times at 1e10 Msun."""
        return self._computed(analysis.depletion_times, PIVOT, offset=np.linspace(-1, 1.5, 26))

    def _computed[T](self, compute: Callable[..., T], x: Floats | float, **options: Any) -> T:
        """Call a function of `analysis` for these galaxies, unless that has been done before."""
        key = (compute, repr(self.where), repr(options))
        known = _curves_of(self.fit)
        if key not in known:
            known[key] = compute(self.fit, x, draws=self.draws, **self.where, **options)
        return known[key]
