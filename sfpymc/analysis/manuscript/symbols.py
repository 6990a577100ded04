"""What a table calls each row of a summary: its words, its symbol and its unit, in LaTeX."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Self

from sfpymc.analysis import fitted
from sfpymc.analysis.manuscript import tex
from sfpymc.catalog import Axis
from sfpymc.inference.result import Fit


class _Unit(Enum):
    """A unit that depends on the fit."""

    VALUE = auto()  # the variable's own
    DIFFERENCE = auto()  # dex or, on a linear scale, the variable's own
    SLOPE = auto()  # that difference for each unit of x
    PER_X = auto()
    X = auto()
    OF_Y = auto()  # that of a regression's y


class _Meaning(NamedTuple):
    """The words, symbol and unit of one kind of row. Its variables become the subscript."""

    words: str
    symbol: str = ""
    unit: _Unit | str = ""


class Heading(NamedTuple):
    """The first three cells of a table's row. Rows of two fits are alike if these are equal."""

    words: str
    symbol: str
    unit: str


_PEAK = _Meaning("Peak", r"\lg \hat{y}", _Unit.VALUE)
_SLOPE = _Meaning("Slope", "m", _Unit.SLOPE)
_SCATTER_UP = _Meaning("Scatter upwards", r"\sigma^{+}", _Unit.DIFFERENCE)
_SCATTER_DOWN = _Meaning("Scatter downwards", r"\sigma^{-}", _Unit.DIFFERENCE)
_LOW_MASS_SLOPE = _Meaning("Slope below the bend", r"\gamma", _Unit.SLOPE)
_SEQUENCES = {
    "x_pivot": _Meaning("Pivot", "x_0", _Unit.X),
    "lg_peak": _PEAK,
    "peak_slope": _SLOPE,
    "local_slope": _SLOPE,
    "scatter_up": _SCATTER_UP,
    "scatter_down": _SCATTER_DOWN,
    "lg_peak_at": _PEAK._replace(words="Peak at a knot"),
    "local_slope_at": _SLOPE._replace(words="Slope at a knot"),
    "scatter_up_at": _SCATTER_UP._replace(words="Scatter upwards at a knot"),
    "scatter_down_at": _SCATTER_DOWN._replace(words="Scatter downwards at a knot"),
    "lg_bend_mass": _Meaning("Mass of the bend", r"\lg M^{\mathrm{b}}", _Unit.X),
    "bend_x": _Meaning("Place of the bend", r"x^{\mathrm{b}}", _Unit.X),
    "lg_shape": _Meaning("Shape", r"\lg a"),
    "shape_slope": _Meaning("Slope of the shape", "m^{a}", _Unit.PER_X),
    "outlier_fraction": _Meaning("Outlier fraction", "f"),
    "outlier_shape": _Meaning("Outliers' shape", "A"),
    "outlier_mean": _Meaning("Outliers' mean over the peak", "S"),
    "correlation": _Meaning("Correlation", r"\rho"),
    "covariate_slope": _Meaning("Slope on a covariate", "b"),
    "covariate_tilt": _Meaning("Covariate's effect on the slope", "b^{m}"),
    "covariate_bend_slope": _Meaning("Covariate's effect on the bend", r"b^{\mathrm{b}}"),
    "covariate_shape_slope": _Meaning("Covariate's effect on the shape", "b^{a}"),
    "covariate_zero_slope": _Meaning("Covariate's effect on the log odds of zero", "b^{0}"),
    "covariate_quiescent_slope": _Meaning("Covariate's effect on the log odds", r"b^{\mathrm{q}}"),
    "covariate_gap_slope": _Meaning("Covariate's effect on the gap", "b^{g}"),
    "calibration_offset": _Meaning("Calibration offset", r"\delta", _Unit.DIFFERENCE),
    "share": _Meaning("Share of the sample", "w"),
    "seen_share": _Meaning("Share that could be seen", r"f_{\mathrm{seen}}"),
    "group_peak_slope": _Meaning("Slope parameter", "m", _Unit.SLOPE),
    "group_mean_lg_peak": _Meaning(
        "Groups' average peak", r"\langle\lg \hat{y}\rangle", _Unit.VALUE
    ),
    "group_mean_peak_slope": _Meaning("Groups' average slope", r"\langle m\rangle", _Unit.SLOPE),
    "lg_peak_spread": _Meaning("Spread of the groups' peaks", r"\tau", _Unit.DIFFERENCE),
    "peak_slope_spread": _Meaning("Spread of the groups' slopes", r"\tau^{m}", _Unit.SLOPE),
}
_PASSIVE = {
    "zero_fraction": _Meaning("Zero fraction", r"\pi^{0}"),
    "zero_logit": _Meaning("Log odds of zero", r"\ell^{0}"),
    "zero_logit_spread": _Meaning("Spread of the groups' log odds of zero", r"\tau^{0}"),
    "zero_slope": _Meaning("Slope of the log odds of zero", "m^{0}", _Unit.PER_X),
    "quiescent_fraction": _Meaning("Quiescent fraction", r"\pi^{\mathrm{q}}"),
    "quiescent_logit": _Meaning("Quiescent log odds", r"\ell^{\mathrm{q}}"),
    "quiescent_logit_spread": _Meaning("Spread of the groups' log odds", r"\tau^{\mathrm{q}}"),
    "quiescent_slope": _Meaning("Slope of the quiescent log odds", r"m^{\ell}", _Unit.PER_X),
    "quiescent_gap": _Meaning("Quiescent gap", "g", _Unit.DIFFERENCE),
    "quiescent_gap_slope": _Meaning("Slope of the quiescent gap", "m^{g}", _Unit.SLOPE),
    "quiescent_lg_shape": _Meaning("Quiescent shape", r"\lg a^{\mathrm{q}}"),
    "quiescent_lg_peak": _Meaning("Quiescent peak", r"\lg \hat{y}^{\mathrm{q}}", _Unit.VALUE),
    "quiescent_peak_slope": _Meaning("Quiescent slope", r"m^{\mathrm{q}}", _Unit.SLOPE),
    "quiescent_scatter": _Meaning("Quiescent scatter", r"\sigma^{\mathrm{q}}", _Unit.DIFFERENCE),
}
_GAS = {
    "molecular_fraction": _Meaning("Molecular fraction", r"f_{\mathrm{mol}}"),
    "alpha_1": _Meaning("Broken line: first slope", r"\alpha_1"),
    "alpha_2": _Meaning("Broken line: second slope", r"\alpha_2"),
    "alpha_break": _Meaning("Broken line: break", r"s_{\mathrm{b}}", "dex"),
    "power_law_alpha": _Meaning("Depletion law: power of SFR", r"\alpha"),
    "power_law_beta": _Meaning("Depletion law: power of mass", r"\beta"),
    "power_law_t0_gyr": _Meaning("Depletion law: time", "t_0", "Gyr"),
    "reciprocal_alpha": _Meaning("Reciprocal law: power of H$_2$", r"\alpha'"),
    "reciprocal_alpha_direct": _Meaning("Reciprocal law: fitted directly", r"\alpha'_{\mathrm{d}}"),
    "reciprocal_beta": _Meaning("Reciprocal law: power of mass", r"\beta'"),
    "reciprocal_t0_gyr": _Meaning("Reciprocal law: time", "t'_0", "Gyr"),
    "plane_normal": _Meaning("Normal of the plane", "n"),
    "plane_thickness": _Meaning("Thickness of the plane", r"\sigma_{\perp}", "dex"),
    "plane_tilt_per_dex": _Meaning("Tilt of the plane", r"\theta", "deg per dex"),
}
_REGRESSION = {
    "slope": _Meaning("Slope", r"\beta"),
    "intercept": _Meaning("Intercept", r"\alpha", _Unit.OF_Y),
    "scatter": _Meaning("Intrinsic scatter", r"\sigma", _Unit.OF_Y),
    "scatter_slope": _Meaning("Slope of lg scatter", r"m^{\sigma}"),
    "outlier_scatter": _Meaning("Outliers' further scatter", r"\sigma^{\mathrm{out}}", _Unit.OF_Y),
    "inverse_slope": _Meaning("Inverse fit: slope", r"\beta^{\mathrm{inv}}"),
    "inverse_intercept": _Meaning("Inverse fit: intercept", r"\alpha^{\mathrm{inv}}", _Unit.OF_Y),
    "inverse_scatter": _Meaning("Inverse fit: scatter in $x$", r"\sigma^{\mathrm{inv}}"),
    "orthogonal_slope": _Meaning("Orthogonal fit: slope", r"\beta^{\perp}"),
    "orthogonal_intercept": _Meaning("Orthogonal fit: intercept", r"\alpha^{\perp}", _Unit.OF_Y),
    "orthogonal_scatter": _Meaning("Orthogonal fit: scatter", r"\sigma^{\perp}"),
    "x_mean": _Meaning("Mean of the true $x$", r"\mu^{x}"),
    "x_sd": _Meaning("Spread of the true $x$", r"\sigma^{x}"),
    "x_skewness": _Meaning("Skewness of the true $x$", r"\gamma^{x}"),
}
_GASES = {"H2": r"\mathrm{H_2}", "HI": r"\mathrm{HI}", "gas": r"\mathrm{gas}"}
_STANDARD_NAMES = {"MHI": _GASES["HI"], "MH2": _GASES["H2"]}


def _depletion_meanings() -> dict[str, _Meaning]:
    """Return the meanings of the rows on each gas's depletion time."""
    meanings: dict[str, _Meaning] = {}
    for gas, name in _GASES.items():
        time = f"depletion time (${name}$)"
        meanings |= {
            f"tdep_{gas}_gyr": _Meaning(f"True {time}", f"t_{{{name}}}", "Gyr"),
            f"tdep_{gas}_slope": _Meaning(f"Slope of {time}", rf"\alpha_{{{name}}}"),
            f"tdep_{gas}_slope_apparent": _Meaning(
                f"Apparent slope of {time}", rf"\alpha^{{\mathrm{{app}}}}_{{{name}}}"
            ),
        }
    return meanings


_MEANINGS = _SEQUENCES | _PASSIVE | _GAS | _REGRESSION | _depletion_meanings()


def _meaning(name: str) -> _Meaning | None:
    """Return what a kind of row means. A group's own parameter means what the overall one does."""
    return _MEANINGS.get(name) or _MEANINGS.get(name.removeprefix("group_"))


@dataclass(frozen=True)
class Notation:
    """What is known of the fit behind a summary. For a table alone, nothing is."""

    units: Mapping[str, str] = field(default_factory=dict)  # of each variable
    labels: Mapping[str, str] = field(default_factory=dict)
    linear: tuple[str, ...] = ()
    axis: Axis | None = None
    y_unit: str = ""  # of a regression

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """Return a fit's units, labels and axis."""
        if fit.spec is not None:
            return cls(
                fitted.units(fit), _distinct(fitted.labels(fit)), fit.spec.linear, fit.spec.axis
            )
        if fit.catalog is None:
            return cls()
        units = dict(zip(fit.catalog.variables, fit.catalog.units, strict=True))
        return cls(units, _distinct(fit.catalog.labels), y_unit=fit.catalog.units[-1])

    def heading(self, quantity: str, *, bends: bool = False) -> Heading:
        """Return how a row is headed. `bends` marks the `peak_slope` of a bending sequence."""
        name, _, inside = quantity.removesuffix("]").partition("[")
        meaning = _LOW_MASS_SLOPE if bends else _meaning(name)
        if meaning is None:
            return Heading(f"{{{tex.text(quantity)}}}", "", "")
        elements = self._elements(inside)
        variables = [each for each in elements if each in self.units or not self.units]
        variable = variables[-1] if variables else ""
        words = meaning.words
        symbol = meaning.symbol
        if variable in self.linear:
            words = words.replace("Peak", "Mean").replace("peak", "mean")
            symbol = symbol.replace(r"\lg \hat", r"\bar")
        if self.axis and not self.axis.is_mass:
            words = words.replace("Quiescent", "Second population's")
        if name == "x_pivot" and self.axis:
            words += f" ({tex.text(self.axis.label)})"
        if elements:
            words += f" ({', '.join(map(self._in_words, elements))})"
        if variables and "_" not in symbol:
            symbol += f"_{{{','.join(map(self._as_subscript, variables))}}}"
        return Heading(words, f"${symbol}$", self._unit(meaning.unit, variable))

    def _elements(self, inside: str) -> list[str]:
        """Split what a row has in brackets at its commas, but for those in a variable's name."""
        names = [f"{re.escape(name)}(?=,|$)" for name in sorted(self.units, key=len, reverse=True)]
        return re.findall("|".join([*names, "[^,]+"]), inside)

    def _in_words(self, name: str) -> str:
        """Return what the first column calls a variable, a group or a covariate."""
        if name in _STANDARD_NAMES and name not in self.labels:
            return f"${_STANDARD_NAMES[name]}$"
        return tex.text(self.labels.get(name, name))

    def _as_subscript(self, name: str) -> str:
        """Return a variable's name as it stands in a symbol."""
        if name in _STANDARD_NAMES and name not in self.labels:
            return _STANDARD_NAMES[name]
        return tex.subscript(self.labels.get(name, name))

    def _unit(self, unit: _Unit | str, variable: str) -> str:
        """Return a row's unit, which is empty if it has none or if it is unknown."""
        if isinstance(unit, str):
            return unit
        if unit is _Unit.OF_Y:
            return tex.unit(self.y_unit)
        if self.axis is None:
            return ""
        own = tex.unit(self.units.get(variable, ""))
        is_linear = variable in self.linear
        per_x = "per dex" if self.axis.is_mass else "per unit $x$"
        match unit:
            case _Unit.VALUE:
                return own
            case _Unit.DIFFERENCE:
                return own if is_linear else "dex"
            case _Unit.SLOPE if is_linear:
                return f"{own} {per_x}".strip()
            case _Unit.SLOPE:
                return "" if self.axis.is_mass else f"dex {per_x}"
            case _Unit.PER_X:
                return per_x
        return tex.unit(self.axis.unit)


def _distinct(labels: Mapping[str, str]) -> dict[str, str]:
    """Return the labels that tell their variables apart. The others' rows keep the names."""
    counts = Counter(labels.values())
    return {name: label for name, label in labels.items() if counts[label] == 1}
