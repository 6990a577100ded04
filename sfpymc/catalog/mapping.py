"""The column mapping: what a table's columns mean, where the standard names do not say."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    PositiveFloat,
    StrictBool,
    Tag,
    ValidationError,
    field_validator,
    model_validator,
)

from sfpymc._errors import Fault, InputError, faults
from sfpymc._settings import read_toml
from sfpymc._types import PathLike
from sfpymc.catalog.flux_limits import HUBBLE
from sfpymc.catalog.placeholders import as_typed

type Condition = str | dict[str, Any]


def _as_list(value: Any) -> Any:
    """Let one number, name or section stand for a list of one."""
    return [value] if isinstance(value, int | float | str | Mapping) else value


def _not_a_switch(value: Any) -> Any:
    """Refuse true and false, which pydantic would take for 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


type OneOrMore[T] = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
type NoSwitch[T] = Annotated[T, BeforeValidator(_not_a_switch)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Quantity(_Section):
    """The settings that stellar mass and the variables share. docs/tables.md explains each."""

    column: str | None = None
    log: bool | None = None
    scale: PositiveFloat | None = None
    unit: str | None = None
    error: NonNegativeFloat | str | tuple[str, str] | None = None
    percentiles: tuple[str, str] | None = None
    error_in: Literal["linear", "dex", "fraction"] | None = None
    max_error: PositiveFloat | None = None
    missing: OneOrMore[float] | None = None

    @model_validator(mode="after")
    def _one_error(self) -> Self:
        if self.error is not None and self.percentiles:
            raise ValueError("give `error` or `percentiles`, not both")
        return self

    def error_columns(self) -> list[str]:
        """Return the columns that hold the error or the percentiles: none, one or two."""
        errors = self.percentiles or self.error
        if isinstance(errors, tuple):
            return list(errors)
        return [errors] if isinstance(errors, str) else []


class Mass(Quantity):
    """Where the stellar mass is."""

    drop_missing: bool = False


class X(Mass):
    """Where x is, if it is not the stellar mass."""

    column: str
    label: str | None = None
    fit_scale: Literal["log", "linear"] | None = None
    pivot: NoSwitch[FiniteFloat | None] = None

    @model_validator(mode="after")
    def _every_error_counts(self) -> Self:
        if self.max_error:
            raise ValueError("max_error is not for x. Leave rows out with a cut on the errors")
        return self


type Positive = NoSwitch[Annotated[float, Field(gt=0, allow_inf_nan=False)]]


class Sensitivity(_Section):
    """A threshold that follows from a flux limit, from the noise, or from a completeness curve."""

    flux: Positive | str | None = None
    alfalfa_w50: str | None = None
    completeness: tuple[tuple[FiniteFloat, FiniteFloat], ...] | None = None
    signal_to_noise: Positive | None = None
    column: str | None = None  # of the signal-to-noise ratios
    distance: str | None = None
    redshift: str | None = None
    velocity: str | None = None
    factor: Positive | None = None
    hubble: Positive = HUBBLE

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = (self.flux, self.alfalfa_w50, self.completeness, self.signal_to_noise)
        if sum(each is not None for each in kinds) != 1:
            raise ValueError("give one of flux, alfalfa_w50, completeness and signal_to_noise")
        distances = sum(map(bool, (self.distance, self.redshift, self.velocity)))
        if self.signal_to_noise and (distances or self.factor):
            raise ValueError("signal_to_noise takes no distance or factor")
        if self.column and not self.signal_to_noise:
            raise ValueError("column goes with signal_to_noise")
        needs_distance = self.flux or self.alfalfa_w50 or self.factor
        if distances > 1 or (needs_distance and not distances):
            raise ValueError("name one column as distance, redshift or velocity")
        if "hubble" in self.model_fields_set and not (self.redshift or self.velocity):
            raise ValueError("hubble goes with a redshift or a velocity")
        points = self.completeness
        if points is not None and not (points and all(0 <= share <= 1 for _, share in points)):
            raise ValueError("completeness lists pairs [value, share], with shares from 0 to 1")
        return self

    @property
    def distance_column(self) -> str | None:
        """The column that gives the distance, if the threshold depends on one."""
        return self.distance or self.redshift or self.velocity


def _form(value: Any) -> str:
    """Return the form in which a setting is given, so that pydantic reports that form's faults."""
    if isinstance(value, str):
        return "column"
    return "section" if isinstance(value, Mapping | _Section) else "number"


type Threshold = Annotated[
    Annotated[NoSwitch[FiniteFloat], Tag("number")]
    | Annotated[str, Tag("column")]
    | Annotated[Sensitivity, Tag("section")],
    Discriminator(_form),
]


class Variable(Quantity):
    """Where one variable's measurements and limits are."""

    label: str | None = None
    fit_scale: Literal["log", "linear"] | None = None
    per_mass: bool = False
    upper: Condition | Literal[False] | None = None
    lower: Condition | None = None
    limit: str | None = None
    limit_sigma: PositiveFloat | None = None
    impute: bool | None = None
    proportional: float | str | None = None
    not_limits: OneOrMore[str] = ()
    selected_above: Threshold | None = None
    selected_below: Threshold | None = None
    selection_width: NoSwitch[NonNegativeFloat | str | None] = None
    cut_at_selection: StrictBool = False
    complete: StrictBool | None = None

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        sides = [each for each in (self.selected_above, self.selected_below) if each is not None]
        has_curve = any(isinstance(each, Sensitivity) and each.completeness for each in sides)
        if has_curve and (len(sides) > 1 or self.selection_width is not None):
            raise ValueError("a completeness curve takes no selection_width or second threshold")
        if self.complete and sides:
            raise ValueError("a selected sample is not complete: remove complete = true")
        return self

    @field_validator("proportional", mode="before")
    @classmethod
    def _a_fraction(cls, value: Any) -> Any:
        if value is True or (isinstance(value, int | float) and not 0 <= value <= 1):
            raise ValueError("give a fraction from 0 to 1, such as 0.18; a column; or false")
        return value

    def flags(self, side: Literal["upper", "lower"]) -> list[str]:
        """Return the columns that say which rows are limits on one side."""
        condition = getattr(self, side)
        return [condition] if isinstance(condition, str) else list(condition or ())

    @property
    def is_selected(self) -> bool:
        """Whether a threshold is set on either side."""
        return self.selected_above is not None or self.selected_below is not None

    def selection_columns(self) -> list[str]:
        """Return the columns from which the selection is read."""
        named: list[object] = [self.selected_above, self.selected_below, self.selection_width]
        for each in (self.selected_above, self.selected_below):
            if isinstance(each, Sensitivity):
                named += [each.flux, each.alfalfa_w50, each.column, each.distance_column]
        return [name for name in named if isinstance(name, str)]


class Join(_Section):
    """Another table whose columns are added, by ID."""

    table: Any
    columns: list[str] | None = None
    on: str | None = None
    key: str | None = None


class Shared(_Section):
    """An error, such as the distance's, that moves several quantities by stated powers."""

    error: NoSwitch[NonNegativeFloat | str]
    error_in: Literal["linear", "dex", "fraction"]
    column: str | None = None
    powers: dict[str, NoSwitch[FiniteFloat]] = Field(min_length=1)
    included: StrictBool | tuple[str, ...] = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.error_in == "linear") != (self.column is not None):
            raise ValueError('error_in = "linear" goes with a `column` of the quantity itself')
        if unknown := set(self.includers) - set(self.powers):
            raise ValueError(f"`included` names {min(unknown)!r}, which is not in `powers`")
        return self

    @property
    def includers(self) -> tuple[str, ...]:
        """The quantities whose quoted errors already include this one."""
        return tuple(self.powers) if self.included is True else self.included or ()


class Correlation(_Section):
    """The correlation between the errors of two variables."""

    between: tuple[str, str]
    value: float | str

    @field_validator("value")
    @classmethod
    def _a_correlation(cls, value: float | str) -> float | str:
        if isinstance(value, float) and not abs(value) < 1:
            raise ValueError("give a number above -1 and below 1, or a column")
        return value


class Vmax(_Section):
    """Weights that are one over the volume in which each galaxy could have been seen."""

    vmax: str


type Weights = Annotated[
    Annotated[str, Tag("column")] | Annotated[Vmax, Tag("section")],
    Discriminator(lambda value: "section" if _form(value) == "section" else "column"),
]


class Survey(_Section):
    """One of several surveys. Without a `table` of its own, it reads the main one."""

    table: Any = None
    columns: Any = None
    calibrate: Positive | dict[str, Positive] | None = None
    match: str | None = None


class ColumnMapping(BaseModel):
    """The whole mapping. Every section not named here describes a variable."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[str, Variable] = Field(init=False)

    id: str | None = None
    variables: tuple[str, ...] | None = None
    missing: OneOrMore[float] = ()
    mass: Mass = Mass()
    x: X | Literal[False] | None = None
    join: OneOrMore[Join] | None = None
    shared_error: dict[str, Shared] = {}
    error_correlation: OneOrMore[Correlation] = ()
    select: str | tuple[str, ...] | dict[str, Any] = ()
    mass_range: tuple[float, float] | None = None
    weights: Weights | None = None
    complete: StrictBool = False
    surveys: dict[str, Survey] = {}

    @field_validator("mass", "x", mode="before")
    @classmethod
    def _only_a_column(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_x(self) -> Self:
        if self.x is not None and "mass" in self.model_fields_set:
            raise ValueError("x takes the place of [mass]: give only one of them")
        return self

    @model_validator(mode="after")
    def _surveys_have_their_own(self) -> Self:
        own = self.model_fields_set - {"surveys", "variables", "select", "mass_range"}
        if self.surveys and own:
            raise ValueError(f"with [surveys], {min(own)} belongs in each survey's own columns")
        return self

    @property
    def described(self) -> dict[str, Variable]:
        """The variables that have a section."""
        return dict(self.__pydantic_extra__)

    def selection_columns(self) -> list[str]:
        """Return the columns that are named for the weights and for any variable's selection."""
        weights = self.weights.vmax if isinstance(self.weights, Vmax) else self.weights
        named = [name for each in self.described.values() for name in each.selection_columns()]
        return [*named, weights] if weights else named


type AnyMapping = ColumnMapping | Mapping[str, Any] | PathLike | None


def load_mapping(source: AnyMapping, table: Any = None) -> ColumnMapping:
    """Validate a mapping given as a dict or as the path of a TOML file.

    The further tables that a file names lie beside it or else beside `table`, the main one.
    """
    if isinstance(source, ColumnMapping):
        return source
    if source is None or isinstance(source, Mapping):
        return _validated("The column mapping", dict(source or {}))
    return _from_file(Path(source), read_toml(source), table)


def _from_file(path: Path, settings: dict[str, Any], table: Any) -> ColumnMapping:
    """Return the mapping that a file's settings describe."""
    _locate_files(settings, path.parent, table)
    return _validated(path.name, settings)


def _locate_files(settings: dict[str, Any], folder: Path, main: Any) -> None:
    """Complete the paths in the settings of a mapping's file, which lies in `folder`."""

    def sections(values: Any) -> list[dict[str, Any]]:
        values = values if isinstance(values, list) else [values]
        return [each for each in values if isinstance(each, dict)]

    surveys = [x for each in sections(settings.get("surveys")) for x in sections([*each.values()])]
    folders = [folder, Path(main).expanduser().parent] if _is_path(main) else [folder]
    for section in [*sections(settings.get("join")), *surveys]:
        if _is_path(section.get("table")):
            places = [each / Path(section["table"]).expanduser() for each in folders]
            section["table"] = next((each for each in places if each.exists()), places[0])
    for survey in surveys:
        table = survey.get("table", main)
        for columns in sections(survey.get("columns")):
            _locate_files(columns, folder, table)
        if _is_path(survey.get("columns")):
            path = folder / Path(survey["columns"]).expanduser()
            own = read_toml(path)
            if "surveys" in own:
                raise InputError(f"{path.name} is one survey's mapping, so it cannot list surveys.")
            survey["columns"] = _from_file(path, own, table)


def _is_path(source: Any) -> bool:
    """Whether a table is given as the path of a file, not as a URL or in memory."""
    return isinstance(source, Path) or (isinstance(source, str) and "://" not in source)


def _validated(name: str, settings: dict[str, Any]) -> ColumnMapping:
    """Return the mapping, or raise an error about its first bad setting."""
    try:
        return ColumnMapping.model_validate(settings)
    except ValidationError as error:
        # A misspelt key comes first, since it may be why a required one is missing.
        place, reason, kind = min(faults(error), key=lambda each: each.kind != "extra_forbidden")
        if place[:1] == ["x"]:
            del place[1:2]  # pydantic's name for one of the forms that x can take
        is_threshold = place[1:2] in (["selected_above"], ["selected_below"])
        if place[:1] == ["weights"]:
            del place[1:]
            reason = 'give a column, or { vmax = "COLUMN" } for 1/Vmax'
        elif is_threshold and place[0] in ("mass", "x"):
            reason = (
                "a cut on the stellar mass, or any x, needs no correction: the fit is at given x. "
                "Remove it, or use mass_range to leave galaxies out"
            )
        elif is_threshold and place[2:3] == ["section"] and kind == "extra_forbidden":
            reason = f"no setting {place[3]}. It takes {', '.join(Sensitivity.model_fields)}"
        elif is_threshold and place[3:]:
            reason = f"{place[3]}: {reason}"
        elif meant := _section_meant(place):
            del place[1:]
            reason = f"no such section. Write {meant}"
        elif place == ["x"] and kind == "model_type":
            reason = "give a column's name, a section [x], or false for no x"
        elif place[2:3] == ["included"]:
            reason = 'give true, false or a list, such as ["mass", "MHI"]'
        elif place[2:3] == ["between"]:
            reason = 'give two variables, such as ["SFR", "MH2"]'
        elif kind == "extra_forbidden":
            sections: dict[str, type[_Section]] = {
                "mass": Mass,
                "x": X,
                "join": Join,
                "shared_error": Shared,
                "error_correlation": Correlation,
                "surveys": Survey,
            }
            section = sections.get(place[0], Variable)
            reason = f"no such setting. The settings are {', '.join(section.model_fields)}"
        elif kind == "model_type" and place[0] == "shared_error":
            reason = "a shared error has a section with its name, such as [shared_error.distance]"
        elif kind == "model_type" and place[0] == "surveys":
            reason = "each survey has a section with its name, such as [surveys.xGASS]"
        elif place[:1] in (["selected_above"], ["selected_below"], ["cut_at_selection"]):
            reason = "it belongs in the section of the variable that was selected, such as [MHI]"
        elif kind == "model_type":
            reason = (
                'expected a section, such as [SFR] with column = "..." below it. Only id, '
                "mass, missing, variables, x, select, mass_range, weights and complete stand alone"
            )
        keys = [key for key in place if not key.isdecimal()]
        depth = 3 if place[:1] in (["shared_error"], ["surveys"]) else 2
        raise InputError(f"{name}, {Fault(keys[:depth], reason)}.") from error


def _section_meant(place: list[str]) -> str | None:
    """Return the right heading, if a fault lies in a misspelt section for linked errors."""
    headings = {"shared_error": "[shared_error.NAME]", "error_correlation": "[[error_correlation]]"}
    if not place or place[0] in headings:
        return None
    alike = get_close_matches(place[0].lower(), headings, cutoff=0.8)
    return headings[alike[0]] if alike else None


def as_toml(value: Any) -> str:
    """Write a setting's value as it is typed in a column mapping."""
    if isinstance(value, Mapping):
        pairs = (f"{as_key(key)} = {as_toml(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_toml, value))}]"
    return as_typed(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def as_key(name: str) -> str:
    """Write a name as a key in a column mapping, in quotes if it needs them."""
    return name if re.fullmatch("[A-Za-z0-9_]+", name) else as_toml(name)
