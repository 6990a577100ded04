"""The model specification: the same from Python and from TOML."""

import json
from collections import Counter
from collections.abc import Mapping
from html import escape
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    ValidationError,
    model_validator,
)

from sfpymc._errors import Fault, InputError, faults
from sfpymc._settings import read_toml
from sfpymc._types import PathLike
from sfpymc.catalog import STELLAR_MASS, Axis, Catalog
from sfpymc.catalog.scales import LOGARITHMIC, AnyScale, linear_advice
from sfpymc.catalog.sizes import MAX_SEPARATE_ZEROS, MAX_VARIABLES
from sfpymc.likelihood.covariate import CovariatePrior, GaussianMixture
from sfpymc.likelihood.marginals import Family, LogNormal, family_named
from sfpymc.model import terms as built_in
from sfpymc.model.calibration import Calibration, Widths, widths_of
from sfpymc.model.covariates import Covariate, covariate_prior, covariate_terms
from sfpymc.model.parameters import Element, Labels, Parameter, Prior, element_priors
from sfpymc.model.predictors import mass_errors, modelled_mass_errors, own_x_errors
from sfpymc.model.splines import KNOTS, PeakSpline, ScatterSpline, checked_knots, placed_knots
from sfpymc.model.tabulated import TabulatedPopulation
from sfpymc.model.terms import Term, settings_of, term_from

STANDARD_ROLES = {"sfr": "SFR", "atomic": "MHI", "molecular": "MH2"}

type _ByVariable = Literal["lognormal", "outliers", "bending", "peak_spline", "scatter_spline"]
type ModelLike = ModelSpec | PathLike | None

# Priors are given and saved as a dictionary, but kept as pairs so that a specification is hashable.
type _Priors = Annotated[
    tuple[tuple[str, Prior], ...],
    BeforeValidator(lambda given: tuple(given.items()) if isinstance(given, Mapping) else given),
    PlainSerializer(lambda pairs: {key: p.model_dump(exclude_none=True) for key, p in pairs}),
]
type _Knots = Annotated[int | tuple[float, ...], BeforeValidator(checked_knots)]
type _SavedTerm = Annotated[Term, PlainValidator(term_from), PlainSerializer(settings_of)]


class ModelSpec(BaseModel):
    """An immutable choice of model. The defaults give Feldmann's (2020) 26 parameters.

    Parameters
    ----------
    variables : sequence of str, optional
        One to twelve names. By default they are the catalogue's.
    sfr, atomic, molecular : str, optional
        The variables that depletion times pair up. By default they are SFR, MHI and MH2.
    lognormal : bool or sequence of str, default False
        The variables whose main component is log-normal: all, none, or those named.
    family : str, default "gamma"
        The family of the other variables' main components.
    outliers : bool or sequence of str, default True
        The variables that have a component of outliers.
    bending : bool or sequence of str, default False
        The variables whose peak flattens at high mass.
    peak_spline, scatter_spline : bool or sequence of str, default False
        The variables whose peak, or whose scatter, is a smooth curve in mass of any form.
    knots : int or sequence of float, default 6
        The splines' knots: from 3 to 20 values of x, or how many to spread over the data.
    zeros : {"joint", "separate", "none"}, default "joint"
        Whether all variables are zero together, each can be zero on its own, or none can.
    quiescent : bool, default False
        Add a second, low population, whose share depends on mass. It takes the place of the exact
        zeros, unless `zeros` is given too.
    covariates : sequence of str or sfpymc.model.Covariate, optional
        Further columns that the peaks depend on. A `Covariate`, or a dictionary of its settings,
        can also be a redshift, and affect the slopes, the scatter and the passive share.
    group : str, optional
        A column whose values get their own, partially pooled peaks, slopes and zero fraction.
    mass_errors : bool, default False
        Integrate over each galaxy's true lg M*, or its true x.
    mass_prior : {"fitted", "flat"} or GaussianMixture, default "fitted"
        With mass errors, or a shared error that moves the masses, the distribution of the true
        lg M*. By default it is a mixture of Gaussians fitted to the catalogue's masses. "flat"
        takes each true mass as Gaussian about the catalogue's value.
    covariate_prior : CovariatePrior, optional
        If a covariate has errors or gaps, the distribution of the true covariates at a given mass.
        By default it is fitted to the catalogue.
    terms : sequence of Term, optional
        Further terms of your own.
    defaults : {"weak", "paper"}, default "weak"
        The set of priors. The paper's are uniform in each line's angle and distance.
    priors : dict of str to Prior, optional
        Replacements, by parameter (`peak_slope`) or by element (`peak_slope[SFR]`).
    scales : sequence, optional
        The variables that are on a linear scale, each with that scale. Leave this to `for_catalog`:
        a variable's scale is set when the table is read.
    axis : sfpymc.catalog.Axis, optional
        What x is. Leave this to `for_catalog` too. Where x is not stellar mass, what is said of
        masses above holds for x.
    calibration : sequence, optional
        Each survey and variable that has a calibration offset, with its prior's width. Leave this
        to `for_catalog` too: the offsets are asked for when the surveys are combined.

    Raises
    ------
    InputError
        If a setting is unknown, has a wrong value, or contradicts another.

    Examples
    --------
    >>> import sfpymc as sf
    >>> print(sf.ModelSpec(variables=["SFR"], lognormal=True, outliers=False, zeros="none"))
    SFR: log-normal without outliers, linear peak
    Zero components: none
    Priors:
      lg_peak ~ Normal(mu=0, sigma=1.5) in units set by the data
      peak_slope ~ Normal(mu=0.5, sigma=1.5)
      lg_shape ~ Normal(mu=0.3, sigma=0.7)
      shape_slope ~ Normal(mu=0, sigma=0.5)
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    variables: tuple[str, ...] | None = None
    sfr: str | None = None
    atomic: str | None = None
    molecular: str | None = None
    lognormal: StrictBool | tuple[str, ...] = False
    family: str = "gamma"
    outliers: StrictBool | tuple[str, ...] = True
    bending: StrictBool | tuple[str, ...] = False
    peak_spline: StrictBool | tuple[str, ...] = False
    scatter_spline: StrictBool | tuple[str, ...] = False
    knots: _Knots = KNOTS
    zeros: Literal["joint", "separate", "none"] = "joint"
    quiescent: StrictBool = False
    covariates: tuple[Covariate, ...] = ()
    group: str | None = None
    mass_errors: StrictBool = False
    mass_prior: Literal["fitted", "flat"] | GaussianMixture = "fitted"
    covariate_prior: CovariatePrior | None = None
    terms: tuple[_SavedTerm, ...] = ()
    defaults: Literal["weak", "paper"] = "weak"
    priors: _Priors = ()
    scales: tuple[tuple[str, AnyScale], ...] = ()
    axis: Axis = STELLAR_MASS
    calibration: Widths = ()

    def __init__(self, /, **settings: Any) -> None:
        if settings.get("quiescent") is True:
            settings.setdefault("zeros", "none")
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise InputError(_explain(faults(error)[0], settings)) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        family_named(self.family)
        if len({covariate.name for covariate in self.covariates}) < len(self.covariates):
            raise ValueError("A covariate is listed twice.")
        if self.knots != KNOTS and not self.has_spline:
            raise ValueError("knots are for a spline: set peak_spline or scatter_spline too.")
        if len(set(self.roles.values())) < len(self.roles):
            raise ValueError("sfr, atomic and molecular must be different variables.")
        self._check_axis(self.axis)
        if self.variables is None:
            return self
        if not 1 <= len(set(self.variables)) == len(self.variables) <= MAX_VARIABLES:
            raise ValueError(f"A model takes 1 to {MAX_VARIABLES} different variables.")
        for setting in (*get_args(_ByVariable.__value__), *STANDARD_ROLES):
            value = getattr(self, setting)
            for name in value if isinstance(value, tuple) else [value]:
                if isinstance(name, str) and name not in self.variables:
                    raise ValueError(f"{setting} names {name!r}, not one of {self.variables}.")
        self._check_linear()
        [(name, count)] = Counter(each.name for each in self.parameters).most_common(1)
        if count > 1:
            raise ValueError(f"Two terms have a parameter named {name!r}.")
        if not self.terms:  # the elements of a user's term may depend on the catalogue
            self.element_priors()
        return self

    def _check_axis(self, axis: Axis) -> None:
        """Refuse what needs stellar mass, or needs an x, if the model lacks that."""
        if axis.is_mass:
            return
        if axis.pivot is None or axis.step is None:
            raise InputError("The axis belongs to the catalogue: leave it out of the model.")
        if self.defaults == "paper":
            raise InputError(
                "The paper's priors are for a fit against stellar mass. Use the default priors."
            )
        if self.atomic or self.molecular:
            raise InputError(
                "atomic and molecular are for depletion times, which need a fit against stellar "
                "mass. Leave them out."
            )
        for_x = ("bending", "peak_spline", "scatter_spline", "mass_errors")
        if not axis.exists and (given := [name for name in for_x if getattr(self, name)]):
            raise InputError(f"{given[0]} needs an x, and the catalogue has none.")

    def _check_linear(self) -> None:
        """Refuse what only a positive quantity can have, if a variable on a linear scale has it."""
        with_outliers = self.outliers if isinstance(self.outliers, tuple) else ()
        named = dict.fromkeys(with_outliers, "outliers")
        named |= {getattr(self, role): role for role in STANDARD_ROLES}
        if unsuited := [name for name in self.linear if name in named]:
            raise ValueError(
                f"{named[unsuited[0]]} names {unsuited[0]!r}, which is on a linear scale. That "
                "setting is for positive quantities."
            )
        if self.linear and self.defaults == "paper":
            raise ValueError(
                f"The paper's priors are for an SFR and gas masses, but {self.linear[0]} is on a "
                "linear scale. Use the default priors."
            )

    @classmethod
    def read(cls, model: ModelLike) -> "ModelSpec":
        """Return the specification in a TOML file, or a ready variant.

        Parameters
        ----------
        model : path, str, ModelSpec or None
            The file, or the variant's name. A specification is returned as it is, and None gives
            the defaults.

        Returns
        -------
        ModelSpec
            The specification.

        Raises
        ------
        InputError
            If there is no such file or variant, or the file has a mistake.
        """
        if model is None or isinstance(model, ModelSpec):
            return model or cls()
        files = resources.files("sfpymc.models").iterdir()
        ready = {f.name.removesuffix(".toml"): str(f) for f in files if f.name.endswith(".toml")}
        name = str(model).removesuffix(".toml").replace("_", "-")
        source = model if Path(model).is_file() else ready.get(name)
        if source is None:
            raise InputError(f"{model} is no file, and none of: {', '.join(sorted(ready))}.")
        settings = read_toml(source)
        try:
            return cls(**settings)
        except InputError as error:
            raise InputError(f"{model}: {error}") from error

    def replace(self, **changes: Any) -> "ModelSpec":
        """Return a copy with some settings changed.

        Parameters
        ----------
        **changes
            The new settings. A change of `quiescent` also gives `zeros` its default.

        Returns
        -------
        ModelSpec
            The copy, which is checked like any new specification.
        """
        if changes.get("quiescent", self.quiescent) != self.quiescent:
            changes.setdefault("zeros", "none" if changes["quiescent"] else "joint")
        settings = dict(self) | changes
        if not (settings["peak_spline"] or settings["scatter_spline"] or "knots" in changes):
            settings["knots"] = KNOTS
        return ModelSpec(**settings)

    def for_catalog(self, catalog: Catalog) -> "ModelSpec":
        """Return a copy that states what was left to the catalogue.

        Parameters
        ----------
        catalog : Catalog
            The galaxies to be fitted.

        Returns
        -------
        ModelSpec
            A copy with its axis, its variables and their scales, each covariate's reference value,
            the places of the knots, and the fitted mass prior.

        Raises
        ------
        InputError
            If a covariate is absent, has too few values, or is the same for every galaxy.
        """
        covariates = [covariate.for_catalog(catalog) for covariate in self.covariates]
        self._check_axis(catalog.axis)
        knots = placed_knots(catalog, self.knots) if self.has_spline else self.knots
        mass_prior = self.mass_prior
        if self.mass_errors:
            mass_errors(catalog)  # refuses a mass that has no usable error
        errors = modelled_mass_errors(catalog, self)
        if mass_prior == "fitted" and (self.mass_errors or errors.any()):
            centres, _ = own_x_errors(catalog, self)
            mass_prior = GaussianMixture.fitted(centres, errors, step=catalog.axis.step)
        variables = self.variables or catalog.variables
        found = dict(zip(catalog.variables, catalog.scales, strict=True))
        scales = {
            name: found[name] for name in variables if found.get(name, LOGARITHMIC) != LOGARITHMIC
        }
        if lost := [
            name for name in self.linear if name in variables and found.get(name) == LOGARITHMIC
        ]:
            raise InputError(
                f"The model has {lost[0]} on a linear scale, but {catalog.source} does not. "
                f"{linear_advice(lost[0])}"
            )
        zeros = "none" if len(scales) == len(variables) else self.zeros  # nothing can be zero
        if zeros == "separate" and len(variables) - len(scales) > MAX_SEPARATE_ZEROS:
            raise InputError(
                f"At most {MAX_SEPARATE_ZEROS} positive variables can be zero separately, not "
                f"{len(variables) - len(scales)}. Fit fewer, with variables = [...]. Or use joint "
                "zeros, and write a zero as an upper limit where its galaxy has other values."
            )
        spec = self.replace(
            variables=variables,
            scales=tuple(scales.items()),
            axis=catalog.axis,
            zeros=zeros,
            covariates=covariates,
            knots=knots,
            mass_prior=mass_prior,
            calibration=self.calibration or widths_of(catalog, variables),
        )
        if not (spec.covariates or spec.covariate_prior):
            return spec
        return spec.replace(covariate_prior=covariate_prior(spec, catalog))

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, which are the standard three until a catalogue says otherwise."""
        return self.variables or tuple(STANDARD_ROLES.values())

    @property
    def variable_scales(self) -> tuple[AnyScale, ...]:
        """The scale of each variable."""
        scales = dict(self.scales)
        return tuple(scales.get(name, LOGARITHMIC) for name in self.names)

    @property
    def linear(self) -> tuple[str, ...]:
        """The variables on a linear scale. They are Gaussian, with no outliers and no zeros."""
        positive = self.positive
        return tuple(name for name in self.names if name not in positive)

    @property
    def positive(self) -> tuple[str, ...]:
        """The variables that are positive quantities."""
        pairs = zip(self.names, self.variable_scales, strict=True)
        return tuple(name for name, scale in pairs if scale.is_positive)

    @property
    def roles(self) -> dict[str, str]:
        """The variable in each of the roles "sfr", "atomic" and "molecular" that one fills."""
        stated = {role: getattr(self, role) for role in STANDARD_ROLES if getattr(self, role)}
        free = set(self.positive) - set(stated.values())
        return {role: name for role, name in STANDARD_ROLES.items() if name in free} | stated

    @property
    def leading(self) -> int:
        """The index of the variable that sets quiescent galaxies apart: the SFR, or the first.

        A positive quantity comes before a variable on a linear scale.
        """
        return self.names.index(self.roles.get("sfr", (*self.positive, *self.names)[0]))

    @property
    def second(self) -> str:
        """The word for the second population, which is "quiescent" only against stellar mass."""
        return "quiescent" if self.axis.is_mass else "second"

    @property
    def columns(self) -> tuple[str, ...]:
        """The further columns that the model needs: `keep` for `read_catalog`."""
        names = [covariate.name for covariate in self.covariates]
        names += [each.error for each in self.covariates if isinstance(each.error, str)]
        if self.group:
            names.append(self.group)
        return tuple(dict.fromkeys([*names, *(c for term in self.terms for c in term.columns)]))

    @property
    def has_spline(self) -> bool:
        """Whether some variable's peak or scatter is a spline."""
        return bool(self.peak_spline or self.scatter_spline)

    @property
    def zero_patterns(self) -> tuple[str, ...]:
        """With separate zeros, the variables that are zero in each component, such as "SFR+MH2"."""
        if self.zeros != "separate":
            return ()
        return tuple(
            "+".join(name for k, name in enumerate(self.positive) if mask >> k & 1)
            for mask in range(1, 2 ** len(self.positive))
        )

    @property
    def families(self) -> dict[str, type[Family]]:
        """The family of each variable's main component."""
        other = family_named(self.family)
        lognormal = self.chosen("lognormal")
        return {name: LogNormal if name in lognormal else other for name in self.names}

    @property
    def marginals(self) -> dict[str, str]:
        """Each variable's distribution in a few words."""
        with_outliers = self.chosen("outliers")
        words = {
            name: f"{family.label} {'with' if name in with_outliers else 'without'} outliers"
            for name, family in self.families.items()
        }
        return words | dict.fromkeys(self.linear, "Gaussian on a linear scale")

    @property
    def is_tabulated(self) -> bool:
        """Whether it stands for a PyMC model of the user's own, whose population a fit has kept."""
        return any(isinstance(term, TabulatedPopulation) for term in self.terms)

    @property
    def all_terms(self) -> list[Term]:
        """The terms that the settings stand for, followed by the user's own."""
        if self.is_tabulated:
            return list(self.terms)
        paper = self.defaults == "paper"
        zero_dims = {"joint": (), "separate": ("zeros",), "none": None}[self.zeros]
        pooled: dict[str, tuple[str, ...]] = {"lg_peak": ("observable",)}
        axis = self.axis
        if axis.exists:
            pooled["peak_slope"] = ("observable",)
        terms: list[Term] = []
        if paper:
            terms.append(built_in.PaperPriors(sfr=self.roles.get("sfr"), zero_dims=zero_dims))
        terms += [
            built_in.PeakLine(derived=paper, axis=axis),
            built_in.ShapeLine(derived=paper, axis=axis),
        ]
        if with_outliers := self.chosen("outliers"):
            short = tuple(name for name, each in self.families.items() if not each.has_low_tail)
            terms.append(
                built_in.Outliers(
                    variables=with_outliers, without_low_tail=short, uniform_priors=paper
                )
            )
        if bending := self.chosen("bending"):
            bends = {name: name in bending for name in self.names}
            terms.append(built_in.Bend(bends=bends, linear=self.linear, axis=axis))
        if chosen := self.chosen("peak_spline"):
            terms.append(
                PeakSpline(variables=self.names, chosen=chosen, knots=self.knots, axis=axis)
            )
        if chosen := self.chosen("scatter_spline"):
            terms.append(
                ScatterSpline(variables=self.names, chosen=chosen, knots=self.knots, axis=axis)
            )
        place = len(terms)  # of the covariates. Saved chains rely on the parameters' order
        if len(self.names) > 1:
            terms.append(built_in.Correlation())
        if zero_dims is not None:
            terms.append(
                built_in.ZeroLine(
                    derived=paper, dims=zero_dims, patterns=self.zero_patterns, axis=axis
                )
            )
            pooled["zero_logit"] = zero_dims
        if self.quiescent:
            leading = self.names[self.leading]
            terms.append(
                built_in.Quiescent(
                    variables=self.names, leading=leading, linear=self.linear, axis=axis
                )
            )
            pooled["quiescent_logit"] = ()
        terms[place:place] = covariate_terms(self.covariates, terms, self.names)
        if self.group:
            terms.append(built_in.Groups(column=self.group, pooled=pooled))
        if self.calibration:
            terms.append(Calibration(widths=self.calibration))
        return [*terms, *self.terms]

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters of all the terms."""
        return [parameter for term in self.all_terms for parameter in term.parameters()]

    def chosen(self, setting: _ByVariable) -> tuple[str, ...]:
        """Return the variables that a setting applies to.

        Parameters
        ----------
        setting : {"lognormal", "outliers", "bending", "peak_spline", "scatter_spline"}
            The setting.

        Returns
        -------
        tuple of str
            The variables, in the model's order.
        """
        value = getattr(self, setting)
        names = self.positive if setting == "outliers" else self.names
        always = self.linear if setting == "lognormal" else ()
        return tuple(name for name in names if value is True or name in (*(value or ()), *always))

    def labels(self, catalog: Catalog | None = None) -> Labels:
        """Return the labels along the parameters' dimensions.

        Parameters
        ----------
        catalog : Catalog, optional
            The galaxies. Without them there are no labels of groups.

        Returns
        -------
        dict of str to tuple of str
            The labels of each dimension, such as "observable".
        """
        labels = {"observable": self.names, "other_observable": self.names}
        for term in self.all_terms:
            labels |= term.labels(catalog)
        return labels

    def element_priors(self, catalog: Catalog | None = None) -> list[Element]:
        """Return the prior of every element of every parameter.

        Parameters
        ----------
        catalog : Catalog, optional
            The galaxies, which set the location or the width of some default priors.

        Returns
        -------
        list of Element
            Each has a `key`, such as "peak_slope[SFR]", and a `prior`.
        """
        return element_priors(
            self.parameters,
            self.labels(catalog),
            dict(self.priors),
            dict(self.scales),
            self.axis,
            catalog,
        )

    def describe(self, catalog: Catalog | None = None) -> str:
        """Return the model and its priors in words.

        Parameters
        ----------
        catalog : Catalog, optional
            With it, the priors that depend on the data are shown at their actual values.

        Returns
        -------
        str
            One line for each part of the model, and one for each prior.
        """
        spec = self if catalog is None else self.for_catalog(catalog)
        axis = spec.axis
        lines = [f"x: {axis}, with the pivot {axis.pivot:.10g}"] if axis.kind == "any" else []
        for name, marginal in spec.marginals.items():
            peak = "linear" if axis.exists else "constant"
            if name in spec.chosen("bending"):
                peak = "bending"
            if name in spec.chosen("peak_spline"):
                peak = "spline" if peak == "linear" else "bending spline"
            scatter = ", spline scatter" if name in spec.chosen("scatter_spline") else ""
            lines.append(f"{name}: {marginal}, {peak} peak{scatter}")
        if spec.has_spline:
            lines.append(f"Knots of the splines in {axis.label}: {spec.knots}")
        lines.append(f"Zero components: {spec.zeros}")
        if spec.quiescent:
            lines.append(f"{spec.second.capitalize()} population: log-normal, below the main one")
        lines += [f"Covariate: {each}" for each in spec.covariates]
        if spec.covariate_prior:
            lines.append(f"Prior of the true covariates: {spec.covariate_prior}")
        if spec.group:
            lines.append(f"Partially pooled by: {spec.group}")
        prior = f"Prior of the true {'masses' if axis.is_mass else 'x'}: {spec.mass_prior}"
        if spec.mass_errors:
            errors = "Stellar-mass errors" if axis.is_mass else "Errors of x"
            lines.append(f"{errors}: integrated out. {prior}")
        elif isinstance(spec.mass_prior, GaussianMixture):
            lines.append(prior)
        if catalog is not None:
            lines += [each.describe(axis) for each in catalog.shared_errors]
            lines += map(str, catalog.error_correlations)
        lines += [f"Further term: {term!r}" for term in spec.terms]
        return "\n".join([*lines, "Priors:", *_prior_lines(spec, catalog)])

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        changed = self.model_dump(exclude_defaults=True)
        if self.quiescent:
            changed["zeros"] = self.zeros  # whose default is then another
        return f"ModelSpec({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.describe())}</pre>"


def saved_spec(text: str) -> ModelSpec:
    """Return the specification that a fit or a checkpoint saved as JSON."""
    settings = json.loads(text)
    if settings["mass_errors"]:
        settings.setdefault("mass_prior", "flat")  # format 1 knew no other
    return ModelSpec(**settings)


def _prior_lines(spec: ModelSpec, catalog: Catalog | None) -> list[str]:
    """One line for each parameter, or for each set of its elements that share a prior."""
    keys: dict[str, dict[str, list[str]]] = {}
    for element in spec.element_priors(catalog):
        prior = str(element.prior)
        if element.from_data and catalog is None:
            prior += " in units set by the data"
        keys.setdefault(element.name, {}).setdefault(prior, []).append(element.key)
    return [
        f"  {name if len(priors) == 1 else ', '.join(sharing)} ~ {prior}"
        for name, priors in keys.items()
        for prior, sharing in priors.items()
    ]


def _explain(fault: Fault, settings: Mapping[str, Any]) -> str:
    """Put pydantic's complaint about a setting in a user's words."""
    path, reason, kind = fault
    if not path:
        return reason
    if path[1:2] == ["bool"]:
        path = path[:1]
        reason = 'give true, false or a list of variables, like ["SFR"]'
    if path[0] == "priors" and path[2:] and isinstance(settings["priors"], Mapping):
        path[1:3] = [str(list(settings["priors"])[int(path[1])])]
    if kind == "extra_forbidden" and len(path) == 1:
        reason = f"unknown setting; the settings are {', '.join(ModelSpec.model_fields)}"
    elif kind == "extra_forbidden" and path[0] == "priors":
        reason = f"unknown key; a prior takes {', '.join(Prior.model_fields)}"
    elif path[0] == "priors" and path[-1] in ModelSpec.model_fields:
        reason = "this is a setting, not a prior. In TOML, put it above [priors]"
    return f"{Fault(path, reason)}."
