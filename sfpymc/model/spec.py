"""The model specification: the same from Python and from TOML."""

import tomllib
from collections.abc import Mapping
from html import escape
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    StrictBool,
    ValidationError,
    model_validator,
)

from sfpymc._errors import Fault, InputError, faults
from sfpymc._types import PathLike
from sfpymc.catalog import Catalog
from sfpymc.model.prior import Prior
from sfpymc.model.priors import terms

STANDARD_ROLES = {"sfr": "SFR", "atomic": "MHI", "molecular": "MH2"}

type ModelLike = ModelSpec | PathLike | None


class Covariate(BaseModel):
    """A column that each lg peak is linear in. `lg_peak` holds at `reference`: its median."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    reference: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class ModelSpec(BaseModel):
    """An immutable choice of model. The defaults give Feldmann's (2020) 26 parameters.

    Attributes
    ----------
    variables
        One to three names; by default those of the catalogue.
    sfr, atomic, molecular
        The variables that depletion times pair up; by default SFR, MHI and MH2, where present.
    lognormal, outliers, bending
        For all variables (True), none (False) or those named: a log-normal main component in
        place of the gamma, a component of outliers, a peak that flattens at high mass.
    zeros
        "joint": all variables are zero together. "separate": each on its own. Or "none".
    covariates
        Further columns that the peaks depend on.
    group
        A column whose values get their own, partially pooled peaks, slopes and zero fraction.
    mass_errors
        Integrate over each true lg M*, taken as Gaussian about the catalogue's value.
    defaults
        "weak" priors, or the "paper"'s: uniform in each line's angle and distance.
    priors
        Replacements, by parameter (`peak_slope`) or element (`peak_slope[SFR]`).
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    variables: tuple[str, ...] | None = None
    sfr: str | None = None
    atomic: str | None = None
    molecular: str | None = None
    lognormal: StrictBool | tuple[str, ...] = False
    outliers: StrictBool | tuple[str, ...] = True
    bending: StrictBool | tuple[str, ...] = False
    zeros: Literal["joint", "separate", "none"] = "joint"
    covariates: tuple[Covariate, ...] = ()
    group: str | None = None
    mass_errors: StrictBool = False
    defaults: Literal["weak", "paper"] = "weak"
    priors: Annotated[
        tuple[tuple[str, Prior], ...],
        BeforeValidator(
            lambda given: tuple(given.items()) if isinstance(given, Mapping) else given
        ),
        PlainSerializer(lambda pairs: {k: p.model_dump(exclude_none=True) for k, p in pairs}),
    ] = ()

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            path, reason, kind = faults(error)[0]
            if path[1:2] == ["bool"]:
                path, reason = path[:1], 'give true, false or a list of variables, like ["SFR"]'
            if path[:1] == ["priors"] and path[2:] and isinstance(settings["priors"], Mapping):
                path[1:3] = [str(list(settings["priors"])[int(path[1])])]
            if kind == "extra_forbidden" and len(path) == 1:
                reason = f"unknown setting; the settings are {', '.join(type(self).model_fields)}"
            elif kind == "extra_forbidden" and path[0] == "priors":
                reason = f"unknown key; a prior takes {', '.join(Prior.model_fields)}"
            elif path[:1] == ["priors"] and path[-1] in type(self).model_fields:
                reason = "this is a setting, not a prior. In TOML, put it above [priors]"
            raise InputError(f"{Fault(path, reason)}." if path else reason) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({covariate.name for covariate in self.covariates}) < len(self.covariates):
            raise ValueError("A covariate is listed twice.")
        if len(set(self.roles.values())) < len(self.roles):
            raise ValueError("sfr, atomic and molecular must be different variables.")
        if self.variables is None:
            return self
        if not 1 <= len(set(self.variables)) == len(self.variables) <= 3:
            raise ValueError("A model takes one to three different variables.")
        for setting in ("lognormal", "outliers", "bending", *STANDARD_ROLES):
            value = getattr(self, setting)
            for name in (
                (value,) if isinstance(value, str) else () if value is True else value or ()
            ):
                if name not in self.variables:
                    raise ValueError(f"{setting} names {name!r}, not one of {self.variables}.")
        terms(self)
        return self

    @classmethod
    def read(cls, model: ModelLike) -> "ModelSpec":
        """Return the specification in a TOML file, or the ready variant of that name."""
        if model is None or isinstance(model, ModelSpec):
            return model or cls()
        files = resources.files("sfpymc.models").iterdir()
        ready = {f.name.removesuffix(".toml"): f for f in files if f.name.endswith(".toml")}
        name = str(model).removesuffix(".toml").replace("_", "-")
        source = Path(model) if Path(model).is_file() else ready.get(name)
        if source is None:
            raise InputError(f"{model} is no file, and none of: {', '.join(sorted(ready))}.")
        try:
            return cls(**tomllib.loads(source.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise InputError(f"{model}: {error}") from error

    def replace(self, **changes: Any) -> "ModelSpec":
        """Return a validated copy with some settings changed."""
        return ModelSpec(**self.model_dump() | changes)

    def for_catalog(self, catalog: Catalog) -> "ModelSpec":
        """Return a copy that states what was left to the catalogue: variables and references."""
        covariates = []
        for covariate in self.covariates:
            values = covariate_values(catalog, covariate.name)
            if np.ptp(values) == 0:
                raise InputError(f"The covariate {covariate.name!r} is the same for every galaxy.")
            reference = np.median(values) if covariate.reference is None else covariate.reference
            covariates.append(Covariate(name=covariate.name, reference=float(reference)))
        return self.replace(variables=self.variables or catalog.variables, covariates=covariates)

    @property
    def names(self) -> tuple[str, ...]:
        """The variables; the standard three until a catalogue says otherwise."""
        return self.variables or tuple(STANDARD_ROLES.values())

    @property
    def roles(self) -> dict[str, str]:
        """The variable in each of the roles "sfr", "atomic" and "molecular" that one fills."""
        stated = {role: getattr(self, role) for role in STANDARD_ROLES if getattr(self, role)}
        free = set(self.names) - set(stated.values())
        return {role: name for role, name in STANDARD_ROLES.items() if name in free} | stated

    @property
    def columns(self) -> tuple[str, ...]:
        """The further columns that the model needs: `keep` for `read_catalog`."""
        return (*(c.name for c in self.covariates), *([self.group] if self.group else []))

    @property
    def zero_patterns(self) -> tuple[str, ...]:
        """With separate zeros, the variables that are zero in each component, such as "SFR+MH2"."""
        return tuple(
            "+".join(name for k, name in enumerate(self.names) if mask >> k & 1)
            for mask in range(1, 2 ** len(self.names))
        )

    def chosen(self, setting: Literal["lognormal", "outliers", "bending"]) -> tuple[str, ...]:
        """Return the variables that a setting applies to."""
        value = getattr(self, setting)
        return tuple(name for name in self.names if value is True or name in (value or ()))

    def describe(self, catalog: Catalog | None = None) -> str:
        """Return the model and its priors in words; with a catalogue, at their actual values."""
        spec = self if catalog is None else self.for_catalog(catalog)
        lines = []
        for name in spec.names:
            family = "log-normal" if name in spec.chosen("lognormal") else "gamma"
            tail = "with" if name in spec.chosen("outliers") else "without"
            peak = "bending" if name in spec.chosen("bending") else "linear"
            lines.append(f"{name}: {family} {tail} outliers, {peak} peak")
        lines.append(f"Zero components: {spec.zeros}")
        for covariate in spec.covariates:
            reference = (
                "its median" if covariate.reference is None else f"{covariate.reference:.4g}"
            )
            lines.append(f"Covariate: {covariate.name}, from {reference}")
        lines += [f"Partially pooled by: {spec.group}"] * bool(spec.group)
        lines += ["Stellar-mass errors: integrated out"] * spec.mass_errors
        shared: dict[tuple[str, str], list[str]] = {}
        for term in terms(spec, catalog):
            note = " in units set by the data" * (term.from_data and catalog is None)
            shared.setdefault((term.parameter, f"{term.prior}{note}"), []).append(term.key)
        parameters = [parameter for parameter, _ in shared]
        lines.append("Priors:")
        for (parameter, prior), keys in sorted(
            shared.items(), key=lambda x: parameters.index(x[0][0])
        ):
            name = parameter if parameters.count(parameter) == 1 else ", ".join(keys)
            lines.append(f"  {name} ~ {prior}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        changed = self.model_dump(exclude_defaults=True)
        return f"ModelSpec({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.describe())}</pre>"


def covariate_values(catalog: Catalog, name: str) -> np.ndarray:
    """Return a covariate's column, which must be a number for every galaxy."""
    if name not in catalog.columns:
        raise InputError(f"The catalogue has no column {name!r}; read it with keep=[{name!r}].")
    values = catalog.columns[name]
    bad = ~np.isfinite(values) if values.dtype.kind in "fiub" else np.ones(len(values), bool)
    if bad.any():
        raise catalog.fail(int(np.argmax(bad)), name, "a covariate needs a number in every row.")
    return values.astype(float)
