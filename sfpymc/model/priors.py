"""Which parameters a specification has, and the prior of each."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc.catalog import Catalog
from sfpymc.model.prior import Prior

if TYPE_CHECKING:
    from sfpymc.model.spec import ModelSpec

# An outlier parameter may take its prior on its own scale or on that of the default prior.
SCALED = {
    "outlier_shape": "lg_outlier_shape",
    "outlier_mean": "lg_outlier_mean",
    "outlier_fraction": "logit_outlier_fraction",
}
POOLED = ("lg_peak", "peak_slope", "zero_logit")
_DOMAINS = {
    "outlier_shape": (0, math.inf),
    "outlier_mean": (0, math.inf),
    "outlier_fraction": (0, 1),
    **{f"{name}_spread": (0, math.inf) for name in POOLED},
    **{f"{line}_angle": (-math.pi / 2, math.pi / 2) for line in ("scale", "shape", "zero")},
}
_NO_OUTLIERS = ("outlier_fraction", 0.0)


class Term(NamedTuple):
    """The prior of one element of a parameter. `label` is None for a scalar."""

    parameter: str
    label: str | None
    prior: Prior
    from_data: bool = False  # whether a catalogue sets its location or scale

    @property
    def key(self) -> str:
        """The element's name, such as `peak_slope[SFR]`."""
        return self.parameter if self.label is None else f"{self.parameter}[{self.label}]"


def _normal(mu: float, sigma: float, **bounds: float) -> Prior:
    return Prior.model_validate({"distribution": "Normal", "mu": mu, "sigma": sigma, **bounds})


def _uniform(lower: float, upper: float) -> Prior:
    return Prior(distribution="Uniform", lower=lower, upper=upper)


def _spread(median: float) -> Prior:
    return Prior(distribution="LogNormal", mu=math.log(median), sigma=0.7)


def typical_lg(catalog: Catalog, name: str) -> float:
    """Return the median lg of a variable's positive values and limits."""
    values = catalog.measurements.value[:, catalog.variables.index(name)]
    if not (values > 0).any():
        raise InputError(f"{catalog.source} has no positive value or limit of {name!r} to fit.")
    return float(np.median(np.log10(values[values > 0])))


def _defaults(spec: "ModelSpec", catalog: Catalog | None) -> Iterator[Term]:
    paper, angle = spec.defaults == "paper", _uniform(-math.atan(10), math.atan(10))
    for name in spec.names:
        if paper:
            yield Term("scale_distance", name, _uniform(-3, 3))
            yield Term("scale_angle", name, angle)
            yield Term("shape_distance", name, _uniform(-1, 2))
            yield Term("shape_angle", name, angle)
        else:
            # Centred on the data, so that the answer does not depend on the units.
            centre = 0.0 if catalog is None else typical_lg(catalog, name)
            yield Term("lg_peak", name, _normal(centre, 1.5), from_data=True)
            yield Term("peak_slope", name, _normal(0.5, 1.5))
            yield Term("lg_shape", name, _normal(0.3, 0.7))
            yield Term("shape_slope", name, _normal(0, 0.5))
        if name in spec.chosen("outliers"):
            # A log-normal has no low tail. Outliers of shape below 1 pile up at zero, and would
            # serve as one: a second mode of the posterior, in which they are not high at all.
            floor = {"lower": 0.0} if name in spec.chosen("lognormal") else {}
            shapes = _normal(0.3, 0.4, **floor), _uniform(floor.get("lower", -1), 1.5)
            weak = (shapes[0], _normal(0.5, 0.25, lower=0), _normal(-3, 1, upper=0))
            flat = (shapes[1], _uniform(0, 1.5), _uniform(-10, math.log(0.3 / 0.7)))
            for scaled, prior in zip(SCALED.values(), flat if paper else weak, strict=True):
                yield Term(scaled, name, prior)
        if name in spec.chosen("bending"):
            yield Term("lg_bend_mass", name, _normal(10.5, 0.7))
        for covariate in spec.covariates:
            scale = 1.0 if catalog is None else float(np.std(catalog.columns[covariate.name]))
            yield Term("covariate_slope", f"{covariate.name},{name}", _normal(0, 1 / scale), True)
        if spec.group:
            yield Term("lg_peak_spread", name, _spread(0.15))
            yield Term("peak_slope_spread", name, _spread(0.15))
    if len(spec.names) > 1:
        yield Term("correlation", None, Prior(distribution="LKJ", eta=1))
    for pattern in {"none": (), "joint": (None,), "separate": spec.zero_patterns}[spec.zeros]:
        yield Term(
            "zero_distance" if paper else "zero_logit",
            pattern,
            _uniform(-5, 5) if paper else _normal(-1.5, 2),
        )
        yield Term(
            "zero_angle" if paper else "zero_slope", pattern, angle if paper else _normal(0, 1.5)
        )
    if spec.group and spec.zeros != "none":
        yield Term("zero_logit_spread", None, _spread(0.5))


def terms(spec: "ModelSpec", catalog: Catalog | None = None) -> list[Term]:
    """Return every element's prior: the default, or the user's replacement for it."""
    unscaled = {scaled: name for name, scaled in SCALED.items()}
    given, unused, result = dict(spec.priors), {key for key, _ in spec.priors}, []
    for term in _defaults(spec, catalog):
        forms = [term]
        if term.parameter in unscaled:
            forms.append(term._replace(parameter=unscaled[term.parameter]))
        unused -= {key for form in forms for key in (form.key, form.parameter)}
        # The prior of one element comes before that of the whole parameter.
        found = [(form, given[form.key]) for form in forms if form.key in given]
        found = found or [
            (form, given[form.parameter]) for form in forms if form.parameter in given
        ]
        if len(found) > 1:
            raise InputError(f"Give a prior for {forms[0].key} or {forms[1].key}, not both.")
        for form, prior in found:
            term = _checked(form._replace(prior=prior, from_data=False))
        result.append(term)
    if unused:
        known = ", ".join(dict.fromkeys(term.parameter for term in result))
        raise InputError(f"This model has no parameter {min(unused)!r}. It has: {known}.")
    return result


def _checked(term: Term) -> Term:
    low, high = _DOMAINS.get(term.parameter, (-math.inf, math.inf))
    if term.prior.support[0] < low or term.prior.support[1] > high:
        raise InputError(f"The prior of {term.key} must lie between {low:.4g} and {high:.4g}.")
    if term.prior.value in (low, high) and (term.parameter, term.prior.value) != _NO_OUTLIERS:
        raise InputError(
            f"{term.key} cannot be fixed at {term.prior.value:g}, the end of its range."
        )
    if (term.prior.distribution == "LKJ") != (term.parameter == "correlation"):
        raise InputError(f"The correlation, and nothing else, takes an LKJ prior: see {term.key}.")
    return term
