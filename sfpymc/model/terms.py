"""The terms that make up a model. Each owns its parameters, their priors and its expression."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import STELLAR_MASS, Axis, Catalog
from sfpymc.model.parameters import Labels, Parameter, Prior, normal, uniform
from sfpymc.model.predictors import Predictors, group_index

type Values = Mapping[str, Any]  # arrays or PyTensor expressions, by name
type Sample = Callable[[Parameter], Any]

_PLACES = (-0.6, 0.0, 0.7)  # in steps of x from the pivot, at which a line's features are taken
_GAP_TURN = 0.1  # dex over which the gap between the populations turns away from zero
# The lg shape of a variable on a linear scale. Its scatter is probably from 1% to 10 times the
# standard deviation of its values.
_ANY_WIDTH = normal(0.7, 1.5)
# Against any x but stellar mass, a positive quantity's scatter is probably from 0.02 to 2 dex.
_ANY_SCATTER = normal(0.7, 1.0)
_TERMS: dict[str, type["Term"]] = {}


class Term(BaseModel):
    """One part of a model: some parameters, their priors, and what they add to the relations.

    To make a term of your own, define `parameters` and `expression` in a subclass, and pass an
    instance as `ModelSpec(terms=[...])`. Settings are fields, as in a dataclass, and are saved with
    the fit. If the expression needs columns of the catalogue, name them in `columns`.

    Examples
    --------
    >>> import sfpymc as sf
    >>> class Curvature(sf.model.Term):
    ...     def parameters(self):
    ...         prior = sf.Prior(distribution="Normal", mu=0, sigma=0.3)
    ...         return [sf.model.Parameter("curvature", prior)]
    ...
    ...     def expression(self, values, galaxies, math):
    ...         return {"lg_peak": values["curvature"] * galaxies.x**2}
    >>> "curvature ~ Normal(mu=0, sigma=0.3)" in sf.ModelSpec(terms=[Curvature()]).describe()
    True
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _TERMS[cls.__name__] = cls

    @property
    def columns(self) -> tuple[str, ...]:
        """The catalogue's columns that the expression finds in `galaxies.columns`."""
        return ()

    @abstractmethod
    def parameters(self) -> list[Parameter]:
        """Return the term's parameters.

        Returns
        -------
        list of Parameter
            Each with its default prior.
        """

    @abstractmethod
    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        """Return what the term adds to the parameters of each galaxy's `Population`.

        Parameters
        ----------
        values : dict of str to array
            All the model's parameters. Each has an axis of galaxies before its own dimensions.
        galaxies : Predictors
            The galaxies' masses and further columns.
        math : module
            `numpy` or `pytensor.tensor`, whichever suits the values.

        Returns
        -------
        dict of str to array
            The additions by name, such as "lg_peak" with the shape (..., galaxy, variable).
        """

    def labels(self, catalog: Catalog | None) -> Labels:
        """Return the labels of any dimensions that the term brings in.

        Parameters
        ----------
        catalog : Catalog or None
            The galaxies, if they are known.

        Returns
        -------
        dict of str to tuple of str
            The labels along each such dimension.
        """
        return {}

    def declare(self, sample: Sample, earlier: Values, catalog: Catalog) -> Values:
        """Add the term's parameters to the current PyMC model.

        Override this only to derive some parameters from others.

        Parameters
        ----------
        sample : callable
            It adds one `Parameter` with its prior, and returns the PyMC variable.
        earlier : dict of str to tensor
            The parameters of the terms before this one.
        catalog : Catalog
            The galaxies to be fitted.

        Returns
        -------
        dict of str to tensor
            The term's parameters.
        """
        return {each.name: sample(each) for each in self.parameters() if each.prior is not None}

    def own_values(self, values: Values, galaxies: Predictors) -> Values:
        """Return the parameters that the term makes differ from galaxy to galaxy.

        Parameters
        ----------
        values : dict of str to array
            All the model's parameters, as `expression` gets them.
        galaxies : Predictors
            The galaxies.

        Returns
        -------
        dict of str to array
            Replacements, which every term's expression then sees.
        """
        return {}

    def sampling_shifts(self, values: Values, math: Any) -> Values:
        """Return what to add to some parameters so that the sampler moves along a straighter path.

        Such a shift changes how fast chains mix, and nothing else.

        Parameters
        ----------
        values : dict of str to tensor
            All the model's parameters.
        math : module
            `pytensor.tensor`.

        Returns
        -------
        dict of str to tensor
            For each shifted parameter, a function of the others.
        """
        return {}

    def sampling_features(self, values: Values, math: Any) -> list[Any]:
        """Return functions of the parameters in which the log posterior is nearly quadratic.

        They help the default sampler to follow a curved posterior, and change nothing else.

        Parameters
        ----------
        values : dict of str to tensor
            All the model's parameters.
        math : module
            `pytensor.tensor`.

        Returns
        -------
        list of tensor
            Each is an array of features, which are finite wherever the priors allow.
        """
        return []


class UnknownTerm(Term):
    """Stands for a user's term whose class this program has not defined, as in a loaded fit."""

    model_config = ConfigDict(extra="allow")

    term: str

    def parameters(self) -> list[Parameter]:
        return []

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        raise InputError(
            f"The model has a term of its own, {self.term}. Define or import that class in Python "
            "before you make the model or load its fit."
        )


def term_from(saved: Term | Mapping[str, Any]) -> Term:
    """Return the term that `settings_of` has described."""
    if isinstance(saved, Term):
        return saved
    if not isinstance(saved, Mapping) or "term" not in saved:
        raise ValueError("give an instance of a subclass of sfpymc.model.Term")
    settings = dict(saved)
    if saved["term"] not in _TERMS:
        return UnknownTerm(**settings)
    return _TERMS[settings.pop("term")](**settings)


def settings_of(term: Term) -> dict[str, Any]:
    """Return the name of a term's class, with its fields."""
    return {"term": type(term).__name__} | term.model_dump(mode="json")


class Line(Term):
    """One of the population's parameters is a straight line in x, or a constant if there is no x.

    The intercept has the same name as that parameter. Where `derived` is set, another term
    declares the intercept and the slope.
    """

    intercept: ClassVar[Parameter]
    slope: ClassVar[Parameter]

    derived: bool = False
    dims: tuple[str, ...] = ("observable",)
    axis: Axis = STELLAR_MASS

    def parameters(self) -> list[Parameter]:
        both = (self.intercept, self.slope) if self.axis.is_mass else self.for_any_x()
        return [
            replace(p, prior=None if self.derived else p.prior, dims=self.dims)
            for p in _that_exist(both, self.axis)
        ]

    def for_any_x(self) -> tuple[Parameter, Parameter]:
        """Return the intercept and the slope, with priors that assume nothing of stellar mass."""
        return self.intercept, self.slope

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        x = galaxies.x if self.dims else galaxies.x[..., 0]
        slope = values[self.slope.name] if self.axis.exists else 0.0
        return {self.intercept.name: values[self.intercept.name] + slope * x}

    def heights(self, values: Values) -> list[Any]:
        """Return the line's values at a few places along x."""
        intercept = values[self.intercept.name]
        if not self.axis.exists:
            return [intercept]
        return [intercept + values[self.slope.name] * self.axis.step * x for x in _PLACES]


def _that_exist(parameters: Sequence[Parameter], axis: Axis) -> list[Parameter]:
    """Leave out the slopes, if there is no x."""
    return [each for each in parameters if axis.exists or not each.along_x]


def typical_lg(catalog: Catalog, name: str) -> float:
    """Return the median lg of the positive values and limits that the likelihood gets."""
    return float(np.median(_lg_values(catalog, name)))


def _lg_values(catalog: Catalog, name: str) -> Floats:
    """The lg of those values and limits."""
    k = catalog.variables.index(name)
    values = catalog.scales[k].to_positive(catalog.measurements.value[:, k])
    if not (values > 0).any():
        raise InputError(f"{catalog.source} has no positive value or limit of {name!r} to fit.")
    return np.log10(values[values > 0])


def _any_slope(catalog: Catalog, name: str) -> dict[str, float]:
    """The width of a slope's prior, for each step of x. It holds twice the steepest line."""
    return {"sigma": max(2.0, 4 * float(_lg_values(catalog, name).std()))}


def _any_peak(catalog: Catalog, name: str) -> dict[str, float]:
    """The prior of a peak at the pivot, which may lie some way from the middle of the data."""
    steps = (catalog.axis.pivot - np.median(catalog.x)) / catalog.axis.step
    width = math.hypot(1.5, steps * _any_slope(catalog, name)["sigma"])
    return {"mu": typical_lg(catalog, name), "sigma": width}


class PeakLine(Line):
    """The sequence: lg peak against x."""

    intercept = Parameter(
        "lg_peak",
        normal(0, 1.5),
        from_data=lambda catalog, name: {"mu": typical_lg(catalog, name)},
        measures="position",
    )
    slope = Parameter(
        "peak_slope",
        normal(0.5, 1.5),
        measures="difference",
        linear_prior=normal(0, 2),
        along_x="slope",
    )

    def for_any_x(self) -> tuple[Parameter, Parameter]:
        return (
            replace(self.intercept, from_data=_any_peak),
            replace(self.slope, prior=normal(0, 2), from_data=_any_slope),
        )


class ShapeLine(Line):
    """The scatter about the sequence: lg shape against x."""

    intercept = Parameter("lg_shape", normal(0.3, 0.7), measures="shape", linear_prior=_ANY_WIDTH)
    slope = Parameter("shape_slope", normal(0, 0.5), along_x="slope")

    def for_any_x(self) -> tuple[Parameter, Parameter]:
        return replace(self.intercept, prior=_ANY_SCATTER), self.slope

    def sampling_features(self, values: Values, math: Any) -> list[Any]:
        # Where the errors hide the scatter, the likelihood follows the width and not its logarithm.
        return [math.exp(-LN10 / 2 * each) for each in self.heights(values)]


class ZeroLine(Line):
    """The log odds of exact zeros against x: of all variables at once, or of each pattern."""

    intercept = Parameter("zero_logit", normal(-1.5, 2))
    slope = Parameter("zero_slope", normal(0, 1.5), along_x="slope")

    patterns: tuple[str, ...] = ()

    def labels(self, catalog: Catalog | None) -> Labels:
        return {"zeros": self.patterns}

    def sampling_features(self, values: Values, math: Any) -> list[Any]:
        # Where zeros are rare, the likelihood follows their share and not its log odds.
        return [math.sigmoid(each) for each in self.heights(values)]


class PaperPriors(Term):
    """Feldmann's (2020) priors for the lines: uniform in each one's angle and distance.

    His lines are in lg scale = lg(peak / shape), lg shape and the zeros' log odds.
    """

    sfr: str | None
    zero_dims: tuple[str, ...] | None

    def parameters(self) -> list[Parameter]:
        lines: list[tuple[str, Prior, tuple[str, ...]]] = [
            ("scale", uniform(-3, 3), ("observable",)),
            ("shape", uniform(-1, 2), ("observable",)),
        ]
        if self.zero_dims is not None:
            lines.append(("zero", uniform(-5, 5), self.zero_dims))
        angle = uniform(-math.atan(10), math.atan(10))
        domain = (-math.pi / 2, math.pi / 2)
        parameters = []
        for line, distance, dims in lines:
            parameters.append(Parameter(f"{line}_distance", distance, dims, role="internal"))
            parameters.append(
                Parameter(f"{line}_angle", angle, dims, domain=domain, role="internal")
            )
        return parameters

    def declare(self, sample: Sample, earlier: Values, catalog: Catalog) -> Values:
        import pymc as pm

        lg_units = np.array([0.0 if name == self.sfr else 9.0 for name in catalog.variables])
        for name, lg_unit in zip(catalog.variables, lg_units, strict=True):
            if abs(typical_lg(catalog, name) - lg_unit) > 2.5:
                raise InputError(
                    "The paper's priors are for an SFR in Msun/yr and gas masses in Msun, "
                    f"and {name} is far from either. Use the default priors."
                )
        sampled = super().declare(sample, earlier, catalog)

        def line(name: str) -> tuple[Any, Any]:
            angle = sampled[f"{name}_angle"]
            return sampled[f"{name}_distance"] / pm.math.cos(angle), pm.math.tan(angle)

        lg_scale, scale_slope = line("scale")
        lg_shape, shape_slope = line("shape")
        derived = {
            "lg_peak": lg_units + lg_scale + lg_shape,
            "peak_slope": scale_slope + shape_slope,
            "lg_shape": lg_shape,
            "shape_slope": shape_slope,
        }
        found = {name: pm.Deterministic(name, x, dims="observable") for name, x in derived.items()}
        if self.zero_dims is not None:
            for name, value in zip(("zero_logit", "zero_slope"), line("zero"), strict=True):
                found[name] = pm.Deterministic(name, value, dims=self.zero_dims)
        return found

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        return {}


class Outliers(Term):
    """A minority of galaxies far above the sequence, such as starbursts.

    Gamma outliers with a shape below 1 pile up at zero. Beside a family with no low tail they would
    serve as one, in a second mode of the posterior. For such variables the shape stays above 1.
    """

    variables: tuple[str, ...]
    without_low_tail: tuple[str, ...]
    uniform_priors: bool

    def parameters(self) -> list[Parameter]:
        if self.uniform_priors:
            any_shape = uniform(-1, 1.5)
            shape_above_1 = uniform(0, 1.5)
            mean = uniform(0, 1.5)
            fraction = uniform(-10, math.log(0.3 / 0.7))
        else:
            any_shape = normal(0.3, 0.4)
            shape_above_1 = normal(0.3, 0.4, lower=0)
            mean = normal(0.5, 0.25, lower=0)
            fraction = normal(-3, 1, upper=0)
        shapes = {
            v: shape_above_1 if v in self.without_low_tail else any_shape for v in self.variables
        }
        means = dict.fromkeys(self.variables, mean)
        fractions = dict.fromkeys(self.variables, fraction)
        return [
            Parameter("outlier_shape", shapes, scale="lg", domain=(0, math.inf), absent=1.0),
            Parameter("outlier_mean", means, scale="lg", domain=(0, math.inf), absent=1.0),
            Parameter("outlier_fraction", fractions, scale="logit", domain=(0, 1)),
        ]

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        return {
            name: values[name] for name in ("outlier_shape", "outlier_mean", "outlier_fraction")
        }

    def sampling_shifts(self, values: Values, math: Any) -> Values:
        # The data fix the mixture's mean, so the peak and the outliers lie on a curved ridge.
        excess = values["outlier_fraction"] * (values["outlier_mean"] - 1)
        return {"lg_peak": math.log10(1 + excess)}

    def sampling_features(self, values: Values, math: Any) -> list[Any]:
        # The density changes by the fraction times a smooth function of the shape and the mean.
        shape = values["outlier_shape"]
        mean = values["outlier_mean"]
        fraction = values["outlier_fraction"]
        a = math.log(shape)
        m = math.log(mean)
        changes = [fraction * each for each in (a, m, a * a, m * m, a * m, mean, 1 / shape)]
        return [fraction, *changes, a, m, math.log(fraction + 1e-12)]


class Bend(Term):
    """The peak flattens at high mass, as 1/(1 + (M*/M0)**−slope), but keeps its value at x = 0.

    On a linear scale the slope has a unit and either sign, so it cannot be that exponent. There the
    mean is the slope times the same curve with the exponent 1 for each step of x.
    """

    bends: Mapping[str, bool]  # for each variable
    linear: tuple[str, ...] = ()  # the variables on a linear scale
    axis: Axis = STELLAR_MASS

    @property
    def name(self) -> str:
        """The name of the parameter that says where the bend is."""
        return "lg_bend_mass" if self.axis.is_mass else "bend_x"

    def parameters(self) -> list[Parameter]:
        def middle(catalog: Catalog, _: str) -> dict[str, float]:
            return {"mu": float(np.median(self.axis.like_mass(catalog.x)))}

        priors = {name: normal(10.5, 0.7) for name, bends in self.bends.items() if bends}
        place = Parameter(self.name, priors, absent=self.axis.pivot, along_x="position")
        return [place if self.axis.is_mass else replace(place, from_data=middle)]

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        exponent = values["peak_slope"]
        factor: Any = 1.0
        if self.linear:
            is_linear = np.isin(list(self.bends), self.linear)
            factor = math.where(is_linear, exponent * self.axis.step, 1.0)
            exponent = math.where(is_linear, 1 / self.axis.step, exponent)
        straight = exponent * galaxies.x
        knee = LN10 * exponent * (values[self.name] - galaxies.pivot)
        bent = (math.logaddexp(0.0, knee) - math.logaddexp(0.0, knee - LN10 * straight)) / LN10
        bends = np.array(list(self.bends.values()))
        return {"lg_peak": math.where(bends, factor * (bent - straight), 0.0)}

    def sampling_features(self, values: Values, math: Any) -> list[Any]:
        # The curve is smooth, so its heights at a few places fix it.
        x = self.axis.pivot + self.axis.step * np.array([-0.7, 0.5, 1.0])
        return [self.expression(values, Predictors(x, pivot=self.axis.pivot), math)["lg_peak"]]


class Correlation(Term):
    """The copula's correlation matrix."""

    def parameters(self) -> list[Parameter]:
        prior = Prior(distribution="LKJ", eta=1)
        return [Parameter("correlation", prior, ("observable", "other_observable"))]

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        return {"correlation": values["correlation"]}


class Quiescent(Term):
    """A second, log-normal population below the main one, with a share that depends on x.

    The gap between the two peaks is a line in x, which turns smoothly where it would pass zero.
    In the `leading` variable it is at least 0.5 dex at x = 0. So the two cannot trade places.

    On a linear scale the gap is a straight line of either sign. If every variable is on such a
    scale, the quiescent population is the one whose share grows with stellar mass. Against any
    other x, it is the one that is a minority at the pivot.
    """

    variables: tuple[str, ...]
    leading: str
    linear: tuple[str, ...] = ()  # the variables on a linear scale
    axis: Axis = STELLAR_MASS

    def parameters(self) -> list[Parameter]:
        gaps = dict.fromkeys(self.variables, normal(1.0, 0.8, lower=0))
        gaps[self.leading] = normal(1.5, 0.7, lower=0.5)
        share = normal(-1, 1.5)
        growth = normal(1 if self.axis.is_mass else 0, 1.5)
        if self.leading in self.linear and self.axis.is_mass:
            growth = normal(1, 1.5, lower=0)
        elif self.leading in self.linear:
            share = normal(-1, 1.5, upper=0)
        parameters = [
            Parameter("quiescent_logit", share, ()),
            Parameter("quiescent_slope", growth, (), along_x="slope"),
            Parameter(
                "quiescent_gap",
                gaps,
                domain=(-math.inf if self.linear else 0, math.inf),
                measures="difference",
                linear_prior=normal(0, 1),
            ),
            Parameter(
                "quiescent_gap_slope", normal(0, 0.5), measures="difference", along_x="slope"
            ),
            Parameter(
                "quiescent_lg_shape", normal(0, 0.5), measures="shape", linear_prior=normal(0.7, 1)
            ),
        ]
        return _that_exist(parameters, self.axis)

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        if not self.axis.exists:
            values = {**values, "quiescent_slope": 0.0, "quiescent_gap_slope": 0.0}
        line = values["quiescent_gap"] + values["quiescent_gap_slope"] * galaxies.x
        gap = _GAP_TURN * math.logaddexp(0.0, line / _GAP_TURN)
        if self.linear:
            gap = math.where(np.isin(self.variables, self.linear), line, gap)
        return {
            "quiescent_logit": values["quiescent_logit"]
            + values["quiescent_slope"] * galaxies.x[..., 0],
            "quiescent_gap": gap,
            "quiescent_lg_shape": values["quiescent_lg_shape"],
        }

    def sampling_features(self, values: Values, math: Any) -> list[Any]:
        # These galaxies are mostly limits, which follow their values and not the logarithms.
        x = self.axis.pivot + self.axis.step * np.array(_PLACES)
        found = self.expression(values, Predictors(x, pivot=self.axis.pivot), math)
        # On a linear scale the gap is no logarithm, and may be of any size.
        lg_gap = math.where(np.isin(self.variables, self.linear), 0.0, found["quiescent_gap"])
        lg_width = -found["quiescent_lg_shape"] / 2
        return [
            math.sigmoid(found["quiescent_logit"]),
            math.exp(-LN10 * lg_gap),
            math.exp(LN10 * lg_width),
        ]


class Groups(Term):
    """Each group has its own value of some parameters: the average, plus a Gaussian offset.

    The offsets sum to zero, so that the average is identified. Their spread is fitted too.
    """

    # For each parameter that can be pooled: the prior's median spread between groups, and about
    # how well one galaxy measures it.
    _SCALES: ClassVar = {
        "lg_peak": (0.15, 0.6),
        "peak_slope": (0.15, 1.0),
        "zero_logit": (0.5, 4.0),
        "quiescent_logit": (0.5, 3.0),
    }

    column: str
    pooled: Mapping[str, tuple[str, ...]]  # the parameters, with their dimensions

    def parameters(self) -> list[Parameter]:
        spreads = [self._spread(name) for name in self.pooled]
        own = [
            Parameter(f"group_{name}", None, ("group", *dims)) for name, dims in self.pooled.items()
        ]
        return spreads + own

    def _spread(self, name: str) -> Parameter:
        prior = Prior(distribution="LogNormal", mu=math.log(self._SCALES[name][0]), sigma=0.7)
        dims = tuple(dim for dim in self.pooled[name] if dim == "observable")
        return Parameter(
            f"{name}_spread",
            prior,
            dims,
            domain=(0, math.inf),
            role="spread",
            measures="difference",
            along_x="slope" if name == "peak_slope" else None,
        )

    def labels(self, catalog: Catalog | None) -> Labels:
        return {"group": () if catalog is None else group_index(catalog, self.column)[0]}

    def declare(self, sample: Sample, earlier: Values, catalog: Catalog) -> Values:
        import pymc as pm

        groups = len(self.labels(catalog)["group"])
        if groups < 2:
            raise InputError(f"The column {self.column!r} has one value: nothing to pool.")
        found = {}
        for name, dims in self.pooled.items():
            spread = found[f"{name}_spread"] = sample(self._spread(name))
            step: Any = 1.0
            if "observable" in dims and (catalog.linear or not catalog.axis.is_mass):
                steps = np.array([each.step for each in catalog.scales])
                if self._spread(name).along_x:
                    steps = steps / catalog.axis.step
                step = pm.Data(f"{name}_step", steps, shape=steps.shape)
                spread = spread / step
            # The offsets are sampled in units of spread**power. The power is near 1 where a typical
            # group's data say little, and near 0 where they say much. That avoids either funnel.
            one_galaxy = self._SCALES[name][1]
            noise = one_galaxy**2 * groups / len(catalog)
            power = pm.Data(f"{name}_power", noise / (noise + (one_galaxy / 6) ** 2))
            shape = (*(len(pm.modelcontext(None).coords[dim]) for dim in dims), groups)
            sigma = (spread ** (1 - power))[..., None]
            offset = pm.ZeroSumNormal(f"{name}_offset", sigma, shape=shape, dims=(*dims, "group"))
            value = earlier[name] + step * spread**power * offset.T
            found[f"group_{name}"] = pm.Deterministic(f"group_{name}", value, dims=("group", *dims))
        return found

    def sampling_features(self, values: Values, math: Any) -> list[Any]:
        # The likelihood is nearly quadratic in the offsets, and their prior in their normal scores.
        offsets = {name: values[f"group_{name}"] - values[name] for name in self.pooled}
        scores = [offset / values[f"{name}_spread"] for name, offset in offsets.items()]
        return [*offsets.values(), *scores]

    def own_values(self, values: Values, galaxies: Predictors) -> Values:
        if galaxies.group is None:
            return {}
        return {
            name: values[f"group_{name}"][..., 0, galaxies.group, *[slice(None)] * len(dims)]
            for name, dims in self.pooled.items()
        }

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        return {}
