"""A model's parameters, and the prior of each."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy import special

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import STELLAR_MASS, Axis, Catalog
from sfpymc.catalog.scales import Scale

type Distribution = Literal[
    "Normal", "StudentT", "Uniform", "LogNormal", "HalfNormal", "Gamma", "Beta", "LKJ", "Fixed"
]
type Labels = Mapping[str, tuple[str, ...]]  # along each named dimension

# Each distribution's required arguments, and its support.
_DISTRIBUTIONS: dict[str, tuple[set[str], float, float]] = {
    "Normal": ({"mu", "sigma"}, -math.inf, math.inf),
    "StudentT": ({"nu", "mu", "sigma"}, -math.inf, math.inf),
    "Uniform": ({"lower", "upper"}, -math.inf, math.inf),
    "LogNormal": ({"mu", "sigma"}, 0, math.inf),
    "HalfNormal": ({"sigma"}, 0, math.inf),
    "Gamma": ({"alpha", "beta"}, 0, math.inf),
    "Beta": ({"alpha", "beta"}, 0, 1),
    "LKJ": ({"eta"}, -1, 1),
    "Fixed": ({"value"}, -math.inf, math.inf),
}


class Prior(BaseModel):
    """A prior distribution, with PyMC's names.

    Parameters
    ----------
    distribution : str
        "Normal", "StudentT", "Uniform", "LogNormal", "HalfNormal", "Gamma", "Beta", "LKJ" (for the
        correlation matrix alone) or "Fixed".
    mu, sigma, nu, alpha, beta, eta : float, optional
        Those that the distribution takes in PyMC.
    lower, upper : float, optional
        The bounds of a Uniform. They also truncate a Normal.
    value : float, optional
        The value of a Fixed parameter.

    Examples
    --------
    >>> import sfpymc as sf
    >>> print(sf.Prior(distribution="Normal", mu=0.7, sigma=0.1))
    Normal(mu=0.7, sigma=0.1)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    distribution: Distribution
    mu: float | None = None
    sigma: float | None = Field(default=None, gt=0)
    nu: float | None = Field(default=None, gt=0)
    alpha: float | None = Field(default=None, gt=0)
    beta: float | None = Field(default=None, gt=0)
    eta: float | None = Field(default=None, gt=0)
    lower: float | None = None
    upper: float | None = None
    value: float | None = None

    @property
    def arguments(self) -> dict[str, float]:
        """The arguments that are set."""
        return self.model_dump(exclude={"distribution"}, exclude_none=True)

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and the highest value that the prior allows."""
        if self.value is not None:
            return self.value, self.value
        _, low, high = _DISTRIBUTIONS[self.distribution]
        return self.arguments.get("lower", low), self.arguments.get("upper", high)

    def quantile(self, scores: Floats) -> Floats:
        """Return the prior's values at some normal scores.

        Parameters
        ----------
        scores : ndarray
            Standard normal scores z. They stand for the probabilities Φ(z).

        Returns
        -------
        ndarray
            The values below which the prior has those probabilities. An LKJ prior has none.
        """
        given = self.arguments
        level = special.ndtr(scores)
        match self.distribution:
            case "Normal" if len(given) == 2:
                return given["mu"] + given["sigma"] * scores
            case "Normal":
                low, high = special.ndtr((np.array(self.support) - given["mu"]) / given["sigma"])
                return given["mu"] + given["sigma"] * special.ndtri(low + (high - low) * level)
            case "StudentT":
                return given["mu"] + given["sigma"] * special.stdtrit(given["nu"], level)
            case "Uniform":
                return given["lower"] + (given["upper"] - given["lower"]) * level
            case "LogNormal":
                return np.exp(given["mu"] + given["sigma"] * scores)
            case "HalfNormal":
                return -given["sigma"] * special.ndtri(special.ndtr(-scores) / 2)
            case "Gamma":
                return special.gammaincinv(given["alpha"], level) / given["beta"]
            case "Beta":
                return special.betaincinv(given["alpha"], given["beta"], level)
        return np.full(np.shape(scores), given["value"])

    def _moved(self, shift: float, factor: float) -> Self:
        """The prior of shift + factor × the parameter. One that starts at 0 takes no shift."""
        given = self.arguments
        if self.distribution == "LogNormal":
            return self.model_copy(update={"mu": given["mu"] + math.log(factor)})
        if self.distribution == "Gamma":
            return self.model_copy(update={"beta": given["beta"] / factor})
        places = given.keys() & {"mu", "lower", "upper", "value"}
        changes = {name: shift + factor * given[name] for name in places}
        if "sigma" in given:
            changes["sigma"] = factor * given["sigma"]
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        needed = _DISTRIBUTIONS[self.distribution][0]
        optional = {"lower", "upper"} if self.distribution == "Normal" else set()
        if set(self.arguments) - optional != needed:
            raise ValueError(f"{self.distribution} takes {', '.join(sorted(needed))}")
        if self.value is None and self.support[0] >= self.support[1]:
            raise ValueError("lower must be below upper")
        return self

    def __str__(self) -> str:
        listed = ", ".join(f"{name}={value:.4g}" for name, value in self.arguments.items())
        return f"{self.distribution}({listed})"


def normal(mu: float, sigma: float, **bounds: float) -> Prior:
    """Return a Normal prior, with `lower` and `upper` bounds if they are given."""
    return Prior.model_validate({"distribution": "Normal", "mu": mu, "sigma": sigma, **bounds})


def uniform(lower: float, upper: float) -> Prior:
    """Return a Uniform prior."""
    return Prior(distribution="Uniform", lower=lower, upper=upper)


@dataclass(frozen=True)
class Parameter:
    """One named parameter of a `Term`.

    Parameters
    ----------
    name : str
        Its name in the posterior, the summary and a user's priors.
    prior : Prior, dict of str to Prior, or None
        The default prior of every element, or of each element by its label. It is None if the
        term's `declare` derives the parameter from others.
    dims : tuple of str, default ("observable",)
        Its named dimensions. A single number has none.
    scale : {"lg", "logit"}, optional
        The scale that the default prior is on. A user's prior may be on either scale.
    domain : tuple of float, optional
        The open range that the parameter must lie in.
    absent : float, default 0
        The value of the elements that a dictionary of priors leaves out.
    from_data : callable, optional
        Given the catalogue and an element's labels, it returns arguments of the default prior, such
        as its `mu`. That makes a fit independent of the catalogue's units.
    role : {"relation", "spread", "internal"}, default "relation"
        Whether the term's expression uses it, or else it is reported, or else it is only sampled.
    measures : {"position", "difference", "shape"}, optional
        What the parameter says of the variable along its last dimension, if that has a unit: where
        it lies, by how much it changes, or its lg shape. Write the default prior for dex. For a
        variable on a linear scale, it is converted to that variable's own unit.
    linear_prior : Prior, optional
        What takes the place of the default prior for such a variable, before that conversion.
    along_x : {"slope", "position", "difference"}, optional
        How the parameter involves x, if it does: it is a change for each unit of x, a value of x,
        or a change in x. Write the default prior for lg M*. For any other x it is converted, with
        the axis's step in place of 1 dex and its pivot in place of 10.

    Examples
    --------
    >>> import sfpymc as sf
    >>> prior = sf.Prior(distribution="Normal", mu=0, sigma=0.3)
    >>> sf.model.Parameter("curvature", prior).dims
    ('observable',)
    """

    name: str
    prior: Prior | Mapping[str, Prior] | None
    dims: tuple[str, ...] = ("observable",)
    _: KW_ONLY
    scale: Literal["lg", "logit"] | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)
    absent: float = 0.0
    from_data: Callable[..., dict[str, float]] | None = None
    role: Literal["relation", "spread", "internal"] = "relation"
    measures: Literal["position", "difference", "shape"] | None = None
    linear_prior: Prior | None = None
    along_x: Literal["slope", "position", "difference"] | None = None


def element_labels(parameter: Parameter, labels: Labels) -> list[str]:
    """Return the label of each of a parameter's elements, such as "z,SFR", in C order."""
    return [",".join(each) for each in product(*(labels[dim] for dim in parameter.dims))]


def from_scale(value: Any, scale: str | None, math: Any) -> Any:
    """Return a parameter, given its value on the scale of its prior."""
    if scale == "logit":
        return special.expit(value) if math is np else math.sigmoid(value)
    return 10**value if scale == "lg" else value


class Element(NamedTuple):
    """The prior of one element of a parameter."""

    parameter: Parameter
    label: str  # such as "SFR". It is empty for a single number
    prior: Prior
    scale: str | None  # that this prior is on
    from_data: bool = False  # whether a catalogue sets the prior's location or width
    # The element is shift + factor × a number of order 1. They take out the units of x and y.
    shift: float = 0.0
    factor: float = 1.0

    @property
    def name(self) -> str:
        """The name of what has the prior, such as `lg_outlier_mean`."""
        return f"{self.scale}_{self.parameter.name}" if self.scale else self.parameter.name

    @property
    def key(self) -> str:
        """The name with the label, such as `lg_outlier_mean[SFR]`."""
        return f"{self.name}[{self.label}]" if self.label else self.name

    def standardised(self) -> "Element":
        """Return the element that has the prior of (this one − `shift`)/`factor`."""
        prior = self.prior._moved(-self.shift / self.factor, 1 / self.factor)
        return self._replace(prior=prior, from_data=True, shift=0.0, factor=1.0)


def element_priors(
    parameters: Sequence[Parameter],
    labels: Labels,
    given: Mapping[str, Prior],
    scales: Mapping[str, Scale],
    axis: Axis,
    catalog: Catalog | None = None,
) -> list[Element]:
    """Return every element's prior: the default, or the user's replacement in `given`.

    `scales` has those of the variables that are not on the default, logarithmic one.
    """
    unused = set(given)
    elements = []
    for default in _default_priors(parameters, labels, scales, catalog):
        if default.parameter.along_x and not axis.is_mass:
            default = _in_unit_of_x(default, axis)
        forms = [default, default._replace(scale=None)] if default.scale else [default]
        unused -= {key for form in forms for key in (form.key, form.name)}
        # The prior of one element comes before that of the whole parameter.
        found = [(form, given[form.key]) for form in forms if form.key in given]
        found = found or [(form, given[form.name]) for form in forms if form.name in given]
        if len(found) > 1:
            raise InputError(f"Give a prior for {forms[0].key} or {forms[1].key}, not both.")
        elements.append(_replaced(*found[0]) if found else default)
    if unused:
        known = ", ".join(dict.fromkeys(element.name for element in elements))
        raise InputError(f"This model has no parameter {min(unused)!r}. It has: {known}.")
    return elements


def _default_priors(
    parameters: Sequence[Parameter],
    labels: Labels,
    scales: Mapping[str, Scale],
    catalog: Catalog | None,
) -> Iterator[Element]:
    for parameter in parameters:
        priors = parameter.prior
        if priors is None:
            continue
        is_matrix = isinstance(priors, Prior) and priors.distribution == "LKJ"
        for each in [()] if is_matrix else product(*(labels[dim] for dim in parameter.dims)):
            label = ",".join(each)
            prior = priors if isinstance(priors, Prior) else priors.get(label)
            if prior is None:
                continue
            scale = scales.get(each[-1]) if parameter.measures and each else None
            if scale:
                prior = parameter.linear_prior or prior
            if parameter.from_data and catalog is not None:
                prior = prior.model_copy(update=parameter.from_data(catalog, *each))
            element = Element(parameter, label, prior, parameter.scale, bool(parameter.from_data))
            yield _in_own_unit(element, scale) if scale else element


def _in_own_unit(element: Element, scale: Scale) -> Element:
    """Convert an element's default prior from dex to the unit of a variable on a linear scale."""
    shift, factor = {
        "position": (scale.origin, scale.step),
        "difference": (0.0, scale.step),
        "shape": (-2 * math.log10(scale.step), 1.0),
    }[str(element.parameter.measures)]
    prior = element.prior._moved(shift, factor)
    return element._replace(prior=prior, from_data=True, shift=shift, factor=factor)


def _in_unit_of_x(element: Element, axis: Axis) -> Element:
    """Convert an element's default prior from lg M* to another x."""
    shift, factor = {
        "slope": (0.0, 1 / axis.step),
        "position": (axis.pivot - STELLAR_MASS.pivot * axis.step, axis.step),
        "difference": (0.0, axis.step),
    }[str(element.parameter.along_x)]
    return element._replace(
        prior=element.prior._moved(shift, factor),
        from_data=True,
        shift=shift + factor * element.shift,
        factor=factor * element.factor,
    )


def _replaced(default: Element, prior: Prior) -> Element:
    """Give an element a user's prior, unless that does not suit it."""
    low, high = (-math.inf, math.inf) if default.scale else default.parameter.domain
    if prior.support[0] < low or prior.support[1] > high:
        raise InputError(f"The prior of {default.key} must lie between {low:.4g} and {high:.4g}.")
    switches_it_off = (
        isinstance(default.parameter.prior, Mapping) and prior.value == default.parameter.absent
    )
    if prior.value in (low, high) and not switches_it_off:
        raise InputError(f"{default.key} cannot be fixed at {prior.value:g}, the end of its range.")
    if (prior.distribution == "LKJ") != (default.prior.distribution == "LKJ"):
        raise InputError(
            f"The correlation, and nothing else, takes an LKJ prior: see {default.key}."
        )
    return default._replace(prior=prior, from_data=False)
