"""Depletion times and gas masses against the offset from the star-forming sequence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.analysis import fitted, sequence
from sfpymc.analysis.interpolation import ln_quantiles
from sfpymc.analysis.laws import BrokenLine, PowerLaw
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.conventions import HELIUM
from sfpymc.inference.result import Fit
from sfpymc.likelihood import Population
from sfpymc.likelihood.quadrature.latent import normal_rule
from sfpymc.model.predictors import PIVOT

OFFSETS = np.arange(-5, 11) / 10  # the range of the broken line; slopes use −0.5 to 0.5
GASES = {"H2": "molecular", "HI": "atomic"}
CURVE_DRAWS = 800
_NODES, _INNER_NODES = 32, 8


@dataclass(frozen=True, eq=False, repr=False)
class Depletion:
    """Mean logarithms, given Δlg SFR, of the galaxies whose values are all above zero.

    Attributes
    ----------
    offset
        Δlg SFR.
    lg_gas, lg_time
        ⟨lg M⟩ and ⟨lg(M/SFR)⟩ of shape (draw, offset), under those of "H2", "HI" and "gas"
        (1.36·MHI + MH2) that the fit has.
    physical
        Whether they are in Msun and Gyr. If not, they are in the catalogue's own units.
    """

    lg_mass: float
    offset: Floats
    lg_gas: dict[str, Floats]
    lg_time: dict[str, Floats]
    physical: bool

    def slope(self, gas: str = "H2") -> Floats:
        """Return each draw's least-squares slope of ⟨lg t⟩ over offsets from −0.5 to 0.5."""
        return _slope(self.offset, self.lg_time[gas])

    def broken_line(self, gas: str = "H2") -> BrokenLine:
        """Fit each draw's ⟨lg t⟩ over offsets from −0.5 to 1."""
        inside = _within(self.offset, -0.5, 1.0, fewest=6)
        return BrokenLine.fitted(self.offset[inside], self.lg_time[gas][:, inside])

    def __repr__(self) -> str:
        return f"<Depletion of {', '.join(self.lg_time)} at lg M* = {self.lg_mass:g}>"


class Apparent(NamedTuple):
    """Δlg SFR, lg M and lg(M/SFR) of the galaxies with a detected SFR and a gas entry.

    `limit` marks upper limits on the gas. The slope and its error are by least squares on the rest.
    """

    offset: Floats
    lg_gas: Floats
    lg_time: Floats
    limit: Bools
    slope: float
    slope_error: float


def gases(fit: Fit) -> tuple[str, ...]:
    """Return those of "H2", "HI" and "gas" whose depletion time the fit gives."""
    roles = {} if fit.spec is None else fit.spec.roles
    found = tuple(gas for gas, role in GASES.items() if role in roles and "sfr" in roles)
    return (*found, "gas") if len(found) == 2 and _lg_units(fit)[1] else found


def depletion_times(
    fit: Fit, lg_mass: float = PIVOT, *, offset: ArrayLike = OFFSETS, draws: int | None = None
) -> Depletion:
    """Return the true gas masses and depletion times at one mass, by quadrature."""
    s = np.atleast_1d(np.asarray(offset, float))
    return _curves(fit, gases(fit), lg_mass=lg_mass, s=s, draws=draws)


def _curves(
    fit: Fit, kinds: tuple[str, ...], *, lg_mass: float, s: Floats, draws: int | None
) -> Depletion:
    spec = fitted.model_of(fit)
    if not kinds:
        raise InputError("Depletion times need an SFR and a gas mass: see ModelSpec's roles.")
    joint = fitted.at_masses(fit, fit.draws(draws), float(lg_mass))
    lg_unit, physical = _lg_units(fit)
    index = {role: spec.names.index(name) for role, name in spec.roles.items()}
    sfr, (x, weights) = index["sfr"], normal_rule(_NODES)
    given = _scores(joint, sfr, s)
    lg_gas, values = {}, {}
    for gas in (gas for gas in kinds if gas in GASES):
        k = index[GASES[gas]]
        values[gas] = (
            _lg_values(joint, k, _conditional(joint, sfr, k, given, x)) + lg_unit[GASES[gas]]
        )
        lg_gas[gas] = values[gas] @ weights
    if "gas" in kinds:
        atomic, molecular = index["atomic"], index["molecular"]
        r = joint.correlation[:, 0, :, :, None, None, None]
        r_sa, r_sm, r_am = r[:, sfr, atomic], r[:, sfr, molecular], r[:, atomic, molecular]
        partial = (r_am - r_sa * r_sm) / np.sqrt((1 - r_sa**2) * (1 - r_sm**2))
        # The mean of the sum is HI's own plus a smooth excess, for which few nodes do.
        inner, inner_weights = normal_rule(_INNER_NODES)
        lg_atomic = _lg_values(joint, atomic, _conditional(joint, sfr, atomic, given, inner))
        noise = partial * inner[:, None] + np.sqrt(1 - partial**2) * inner
        z = r_sm * given[..., None, None] + np.sqrt(1 - r_sm**2) * noise
        ratio = _lg_values(joint, molecular, z) - lg_atomic[..., None]
        excess = np.log10(HELIUM + 10 ** (ratio + lg_unit["molecular"] - lg_unit["atomic"]))
        lg_gas["gas"] = lg_gas["HI"] + excess @ inner_weights @ inner_weights
    lg_sfr = joint.lg_peak[:, :, sfr] + s + lg_unit["sfr"] + 9 * physical
    lg_time = {gas: lg - lg_sfr for gas, lg in lg_gas.items()}
    return Depletion(float(lg_mass), s, lg_gas, lg_time, physical)


@fitted.remembered
def standard_curves(fit: Fit) -> Depletion:
    """Return the curves behind the summary and the figures: 1e10 Msun, offsets from −1 to 1.5."""
    return depletion_times(fit, offset=np.arange(-10, 16) / 10, draws=CURVE_DRAWS)


def power_law(fit: Fit, *, draws: int | None = None) -> PowerLaw:
    """Return the power law that matches the molecular depletion time near the SFS at 1e10 Msun."""
    if "H2" not in gases(fit) or not _lg_units(fit)[1]:
        raise InputError("The power law needs a fit of SFR and molecular gas in known units.")
    return power_law_of(fit, _curves(fit, ("H2",), lg_mass=PIVOT, s=OFFSETS, draws=draws))


def power_law_of(fit: Fit, curves: Depletion) -> PowerLaw:
    """Return the power law from curves at 1e10 Msun through offset 0; `t0` is in their units."""
    spec, alpha = fitted.model_of(fit), curves.slope()
    sfr, molecular = (spec.names.index(spec.roles[role]) for role in ("sfr", "molecular"))
    lines = sequence.sequences(fit, draws=len(alpha))
    beta = lines.slope[:, 0, molecular] - (1 + alpha) * lines.slope[:, 0, sfr]
    lg_sfs = lines.lg_peak[:, 0, sfr] + _lg_units(fit)[0]["sfr"]
    on_sequence = curves.lg_time["H2"][:, np.argmin(abs(curves.offset))]
    return PowerLaw(alpha, beta, 10 ** (on_sequence - alpha * lg_sfs))


def direct_alpha(fit: Fit, *, draws: int | None = None) -> Floats:
    """Return α′ fitted directly: the slope of ⟨lg t_dep,H2⟩ given Δlg MH2, from −0.5 to 0.5."""
    spec, (x, weights) = fitted.model_of(fit), normal_rule(_NODES)
    sfr, molecular = (spec.names.index(spec.roles[role]) for role in ("sfr", "molecular"))
    joint = fitted.at_masses(fit, fit.draws(draws), PIVOT)
    near = OFFSETS[OFFSETS <= 0.5]
    z = _conditional(joint, molecular, sfr, _scores(joint, molecular, near), x)
    return 1 - _slope(near, _lg_values(joint, sfr, z) @ weights)


def apparent_depletion(fit: Fit, catalog: Catalog, *, gas: str = "H2") -> Apparent:
    """Return the depletion times that a catalogue shows at face value, at all of its masses."""
    if gas not in gases(fit):
        raise InputError(f"The fit has no depletion time of {gas!r}, only of {gases(fit)}.")
    spec, (lg_unit, physical) = fitted.model_of(fit), _lg_units(fit)
    data = fitted.in_units_of(fit, catalog.with_variables(spec.names)).measurements
    index = {role: spec.names.index(name) for role, name in spec.roles.items()}
    weights = {"atomic": HELIUM, "molecular": 1.0} if gas == "gas" else {GASES[gas]: 1.0}
    columns, sfr = [index[role] for role in weights], index["sfr"]
    mass = data.value[:, columns] @ [w * 10 ** lg_unit[role] for role, w in weights.items()]
    rows = (data.kind[:, sfr] == Kind.DETECTED) & (data.value[:, sfr] > 0) & (mass > 0)
    rows &= (data.kind[:, columns] != Kind.LOWER_LIMIT).all(axis=1)
    limit = (data.kind[rows][:, columns] == Kind.UPPER_LIMIT).any(axis=1)
    s, lg_gas = sequence.offsets(fit, catalog)[rows, sfr], np.log10(mass[rows])
    lg_time = lg_gas - np.log10(data.value[rows, sfr]) - lg_unit["sfr"] - 9 * physical
    slope = error = np.nan
    if len(np.unique(s[~limit])) > 3:
        (slope, _), covariance = np.polyfit(s[~limit], lg_time[~limit], 1, cov=True)
        error = np.sqrt(covariance[0, 0])
    return Apparent(s, lg_gas, lg_time, limit, float(slope), float(error))


def _lg_units(fit: Fit) -> tuple[dict[str, float], bool]:
    """lg of each role's factor to Msun and years, and True; or zeros, if a unit is unknown."""
    found = fitted.lg_to_standard(fit)
    physical = bool(np.isfinite(list(found.values())).all())
    return (found if physical else dict.fromkeys(found, 0.0)), physical


def _scores(joint: Population, k: int, offset: Floats) -> Floats:
    """The (draw, offset) normal scores of variable `k` at offsets from its peak."""
    one = joint.marginal(k)[:, 0]
    return one.score(10 ** (one.main.lg_peak[:, None] + offset))[0]


def _conditional(joint: Population, given: int, k: int, scores: Floats, x: Floats) -> Floats:
    """The (draw, offset, node) scores of variable `k`, `x` sigma from their conditional mean."""
    r = joint.correlation[:, 0, given, k, None, None]
    return r * scores[..., None] + np.sqrt(1 - r**2) * x


def _lg_values(joint: Population, k: int, z: Floats) -> Floats:
    """lg y of variable `k` at (draw, ...) scores."""
    return ln_quantiles(joint.marginal(k)[:, 0], z.reshape(len(z), -1)).reshape(z.shape) / LN10


def _within(offset: Floats, low: float, high: float, *, fewest: int) -> Bools:
    inside = (offset > low - 1e-9) & (offset < high + 1e-9)
    if inside.sum() < fewest:
        raise InputError(f"This fit needs {fewest} offsets from {low:g} to {high:g}.")
    return inside


def _slope(offset: Floats, curves: Floats) -> Floats:
    inside = _within(offset, -0.5, 0.5, fewest=2)
    return np.polyfit(offset[inside], curves[:, inside].T, 1)[0]
