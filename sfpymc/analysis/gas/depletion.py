"""Depletion times and gas masses against the offset from the star-forming sequence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.analysis import fitted, sequence
from sfpymc.analysis.gas import roles
from sfpymc.analysis.gas.laws import BrokenLine, PowerLaw
from sfpymc.analysis.gas.roles import PIVOT
from sfpymc.analysis.groups import Part, affordable, group_names, index_of, members, members_at
from sfpymc.analysis.interpolation import ln_quantiles
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.conventions import HELIUM
from sfpymc.inference.result import Fit
from sfpymc.likelihood import Population
from sfpymc.likelihood.quadrature.latent import normal_rule

OFFSETS = np.arange(-5, 11) / 10  # The broken line's range. Slopes use only −0.5 to 0.5.
GASES = {"H2": "molecular", "HI": "atomic"}
CURVE_DRAWS = 800
_NODES = 32  # Gauss–Hermite nodes for the mean of one gas
_INNER_NODES = 8  # and for each axis of the total's excess over HI


@dataclass(frozen=True, eq=False, repr=False)
class Depletion:
    """True mean gas masses and depletion times, against the offset from the star-forming sequence.

    The means are of logarithms, over the main population's galaxies whose values are all above
    zero. `depletion_times` makes it.

    Parameters
    ----------
    lg_mass : float
        The stellar mass, as lg(M*/Msun).
    offset : ndarray of shape (offset,)
        The offsets Δlg SFR, in dex.
    lg_gas, lg_time : dict of str to ndarray of shape (draw, offset)
        ⟨lg M⟩ and ⟨lg(M/SFR)⟩ of each gas that the fit has: "H2", "HI", and "gas", which is
        1.36·MHI + MH2.
    physical : bool
        Whether they are in Msun and Gyr. If not, they are in the catalogue's own units.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> curves = analysis.depletion_times(fit, draws=20)
    >>> curves.lg_time["H2"].shape
    (20, 16)
    """

    lg_mass: float
    offset: Floats
    lg_gas: dict[str, Floats]
    lg_time: dict[str, Floats]
    physical: bool

    def slope(self, gas: str = "H2") -> Floats:
        """Return the least-squares slope of ⟨lg t⟩ over the offsets from −0.5 to 0.5.

        Parameters
        ----------
        gas : {"H2", "HI", "gas"}, default "H2"
            Molecular, atomic or total gas.

        Returns
        -------
        ndarray of shape (draw,)
            The slope of each draw.

        Raises
        ------
        InputError
            If the fit lacks the gas, or fewer than two offsets lie in that range.
        """
        return _slope(self.offset, self.lg_time[checked_gas(gas, self)])

    def broken_line(self, gas: str = "H2") -> BrokenLine:
        """Fit a smoothly broken line to ⟨lg t⟩ over the offsets from −0.5 to 1.

        Parameters
        ----------
        gas : {"H2", "HI", "gas"}, default "H2"
            Molecular, atomic or total gas.

        Returns
        -------
        BrokenLine
            The line of each draw.

        Raises
        ------
        InputError
            If the fit lacks the gas, or fewer than six offsets lie in that range.
        """
        if gas not in self._broken_lines:
            inside = _within(self.offset, -0.5, 1.0, fewest=6)
            lg_time = self.lg_time[checked_gas(gas, self)][:, inside]
            self._broken_lines[gas] = BrokenLine.fitted(self.offset[inside], lg_time)
        return self._broken_lines[gas]

    @cached_property
    def _broken_lines(self) -> dict[str, BrokenLine]:
        """The lines that have been fitted, which the summary and the figure share."""
        return {}

    def __repr__(self) -> str:
        return f"<Depletion of {', '.join(self.lg_time)} at lg M* = {self.lg_mass:g}>"


def checked_gas(gas: str, curves: Depletion) -> str:
    """Return a gas's name, or refuse one that the curves lack."""
    if gas not in curves.lg_time:
        raise InputError(f"This fit has no gas {gas!r}, only {', '.join(curves.lg_time)}.")
    return gas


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
    if not fitted.has_model(fit):
        return ()
    spec = fitted.model_of(fit)
    if "sfr" not in spec.roles or not spec.axis.is_mass:
        return ()
    found = tuple(gas for gas, role in GASES.items() if role in spec.roles)
    if len(found) == 2 and roles.has_standard_units(fit):
        return (*found, "gas")
    return found


def depletion_times(
    fit: Fit,
    lg_mass: float = PIVOT,
    *,
    offset: ArrayLike = OFFSETS,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    draws: int | None = None,
) -> Depletion:
    """Return the true gas masses and depletion times at one stellar mass, by quadrature.

    The offsets are from the peak that `sequences` gives for the same group and covariates.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    lg_mass : float, default 10
        The stellar mass, as lg(M*/Msun).
    offset : float or array_like of shape (offset,), optional
        The offsets Δlg SFR from the star-forming sequence. By default −0.5 to 1 in steps of 0.1.
    group : str, optional
        One of `group_names`. By default the result is for the whole sample.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    draws : int, optional
        How many posterior draws to use. By default all.

    Returns
    -------
    Depletion
        A curve for each gas and draw.

    Raises
    ------
    InputError
        If the fit lacks an SFR or a gas mass, or a group or a covariate is unknown.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.depletion_times(fit, 10.5, draws=20)
    <Depletion of H2, HI, gas at lg M* = 10.5>
    """
    offset = np.atleast_1d(np.asarray(offset, float))
    fitted.require_mass(fit, "depletion times")
    if not gases(fit):
        raise InputError("Depletion times need an SFR and a gas mass: see ModelSpec's roles.")
    main = members(
        fit, fitted.parameter_draws(fit, draws), float(lg_mass), group=group, covariates=covariates
    ).main()
    return _curves(fit, main, gases(fit), lg_mass=lg_mass, offset=offset)


def _curves(
    fit: Fit, main: Part, wanted: tuple[str, ...], *, lg_mass: float, offset: Floats
) -> Depletion:
    """Return the mean masses and depletion times of the wanted gases."""
    index = roles.indices(fit)
    lg_unit = _lg_units(fit)
    sfr = index["sfr"]
    nodes, weights = normal_rule(_NODES)

    def mean_masses(joint: Population, sfr_scores: Floats) -> Floats:
        found = {}
        for gas, role in GASES.items():
            if gas in wanted:
                scores = _conditional(joint, sfr, index[role], sfr_scores, nodes)
                found[gas] = (_lg_values(joint, index[role], scores) + lg_unit[role]) @ weights
        if "gas" in wanted:
            found["gas"] = found["HI"] + _total_over_atomic(fit, joint, sfr_scores)
        return np.array([found[gas] for gas in wanted])

    lg_sfr = main.lg_peak(sfr) + offset
    lg_gas = dict(zip(wanted, _mean_given(main, sfr, lg_sfr, mean_masses), strict=True))
    lg_time = {gas: lg - lg_sfr - lg_unit["sfr"] - lg_unit["time"] for gas, lg in lg_gas.items()}
    return Depletion(float(lg_mass), offset, lg_gas, lg_time, roles.has_standard_units(fit))


def _mean_given(
    main: Part, k: int, lg_values: Floats, mean: Callable[[Population, Floats], Floats]
) -> Floats:
    """Return a mean over all the members' galaxies whose variable `k` has (draw, offset) values.

    `mean` gives it for one member, from that member's normal scores of the values.
    """
    means = []
    log_weights = []
    for joint, share in zip(main.populations, main.weights[:, 0, k].T, strict=True):
        scores, log_density = joint.marginal(k)[:, 0].score(10**lg_values)
        means.append(mean(joint, scores))
        log_weights.append(log_density + np.log(share[:, None] + np.finfo(float).tiny))
    return np.einsum("m...do,mdo->...do", means, softmax(log_weights, axis=0))


def _total_over_atomic(fit: Fit, joint: Population, sfr_scores: Floats) -> Floats:
    """Return ⟨lg(1.36 + MH2/MHI)⟩ by (draw, offset). It is smooth, so few nodes are enough."""
    index = roles.indices(fit)
    r = joint.correlation[:, 0, :, :, None, None, None]
    r_atomic = r[:, index["sfr"], index["atomic"]]
    r_molecular = r[:, index["sfr"], index["molecular"]]
    r_gases = r[:, index["atomic"], index["molecular"]]
    # The correlation of the two gases at fixed SFR.
    partial = (r_gases - r_atomic * r_molecular) / np.sqrt((1 - r_atomic**2) * (1 - r_molecular**2))

    nodes, weights = normal_rule(_INNER_NODES)
    atomic_scores = _conditional(joint, index["sfr"], index["atomic"], sfr_scores, nodes)
    residual = partial * nodes[:, None] + np.sqrt(1 - partial**2) * nodes
    molecular_scores = (
        r_molecular * sfr_scores[..., None, None] + np.sqrt(1 - r_molecular**2) * residual
    )
    lg_atomic = _lg_values(joint, index["atomic"], atomic_scores) + roles.lg_gas_unit_ratio(fit)
    lg_ratio = _lg_values(joint, index["molecular"], molecular_scores) - lg_atomic[..., None]
    return np.log10(HELIUM + 10**lg_ratio) @ weights @ weights


@fitted.cached_per_fit
def standard_curves(fit: Fit) -> Depletion:
    """Return the curves behind the summary and the figures: 1e10 Msun, offsets from −1 to 1.5."""
    return depletion_times(fit, offset=np.arange(-10, 16) / 10, draws=affordable(fit, CURVE_DRAWS))


def power_law(
    fit: Fit,
    *,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    draws: int | None = None,
) -> PowerLaw:
    """Return the power law in stellar mass and SFR that matches the molecular depletion time.

    It holds near the star-forming sequence at 1e10 Msun.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    group : str, optional
        One of `group_names`. By default the result is for the whole sample.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    draws : int, optional
        How many posterior draws to use. By default all.

    Returns
    -------
    PowerLaw
        The exponents α and β, and t0 in Gyr, of each draw.

    Raises
    ------
    InputError
        If the fit lacks an SFR or molecular gas, or their units are unknown.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.power_law(fit, draws=20).alpha.shape
    (20,)
    """
    fitted.require_mass(fit, "depletion times and their evolution")
    if "H2" not in gases(fit) or not roles.has_standard_units(fit):
        raise InputError("The power law needs a fit of SFR and molecular gas in known units.")
    main = members(
        fit, fitted.parameter_draws(fit, draws), PIVOT, group=group, covariates=covariates
    ).main()
    curves = _curves(fit, main, ("H2",), lg_mass=PIVOT, offset=OFFSETS)
    lines = sequence.at_pivot(fit, group=group, covariates=covariates, draws=draws)
    return power_law_of(fit, curves, lines)


def power_law_of(fit: Fit, curves: Depletion, lines: sequence.Sequences) -> PowerLaw:
    """Return the power law from curves at 1e10 Msun through offset 0; `t0` is in their units."""
    index = roles.indices(fit)
    alpha = curves.slope()
    beta = lines.slope[:, 0, index["molecular"]] - (1 + alpha) * lines.slope[:, 0, index["sfr"]]
    lg_sfs = lines.lg_peak[:, 0, index["sfr"]] + _lg_units(fit)["sfr"]
    on_sequence = curves.lg_time["H2"][:, np.argmin(abs(curves.offset))]
    return PowerLaw(alpha, beta, 10 ** (on_sequence - alpha * lg_sfs))


def direct_alpha(fit: Fit, *, draws: int | None = None) -> Floats:
    """Return α′ fitted directly: the slope of ⟨lg t_dep,H2⟩ given Δlg MH2, from −0.5 to 0.5."""
    index = roles.indices(fit)
    main = members(fit, fitted.parameter_draws(fit, draws), PIVOT).main()
    near = OFFSETS[OFFSETS <= 0.5]
    nodes, weights = normal_rule(_NODES)

    def mean_lg_sfr(joint: Population, gas_scores: Floats) -> Floats:
        sfr_scores = _conditional(joint, index["molecular"], index["sfr"], gas_scores, nodes)
        return _lg_values(joint, index["sfr"], sfr_scores) @ weights

    lg_gas = main.lg_peak(index["molecular"]) + near
    return 1 - _slope(near, _mean_given(main, index["molecular"], lg_gas, mean_lg_sfr))


def apparent_depletion(
    fit: Fit, catalog: Catalog, *, gas: str = "H2", group: str | None = None
) -> Apparent:
    """Return the depletion times that a catalogue shows at face value, at all of its masses.

    Only the surveys' calibration offsets and the catalogue's weights are allowed for. Quiescent
    galaxies count like any other if they are detected, and a selection is not corrected for.

    Parameters
    ----------
    fit : Fit
        The fit whose star-forming sequence the offsets are measured from.
    catalog : Catalog
        The galaxies. Those with a detected SFR, and a gas mass or an upper limit on it, are used.
    gas : {"H2", "HI", "gas"}, default "H2"
        Molecular, atomic or total gas.
    group : str, optional
        Use only this group's galaxies, and its sequence. By default all the galaxies are used, with
        the whole sample's sequence.

    Returns
    -------
    Apparent
        A named tuple. `offset` (Δlg SFR), `lg_gas`, `lg_time` and `limit` (whether the gas mass is
        an upper limit) have a value for each galaxy used, in the units of `Depletion`. `slope` and
        `slope_error` are by least squares on the detections, and NaN if there are fewer than four.

    Raises
    ------
    InputError
        If the fit has no depletion time of this gas, or no such group.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> survey = analysis.mock(fit, 500, seed=1).apparent
    >>> analysis.apparent_depletion(fit, survey).slope < 0
    True
    """
    return apparent_with_weights(fit, catalog, gas=gas, group=group)[0]


def apparent_with_weights(
    fit: Fit, catalog: Catalog, *, gas: str, group: str | None = None
) -> tuple[Apparent, Floats]:
    """Return `apparent_depletion`, and the weights of the galaxies that it uses."""
    fitted.require_mass(fit, "depletion times")
    if gas not in gases(fit):
        raise InputError(f"The fit has no depletion time of {gas!r}, only of {gases(fit)}.")
    index = roles.indices(fit)
    lg_unit = _lg_units(fit)
    data = fitted.calibrated(fit, catalog).measurements
    weights = {"atomic": HELIUM, "molecular": 1.0} if gas == "gas" else {GASES[gas]: 1.0}
    columns = [index[role] for role in weights]
    sfr = index["sfr"]
    mass = data.value[:, columns] @ [w * 10 ** lg_unit[role] for role, w in weights.items()]
    rows = (data.kind[:, sfr] == Kind.DETECTED) & (data.value[:, sfr] > 0) & (mass > 0)
    rows &= (data.kind[:, columns] != Kind.LOWER_LIMIT).all(axis=1)
    if group is not None:
        rows &= index_of(fit, group) == fitted.predictors(fit, catalog).group
    limit = (data.kind[rows][:, columns] == Kind.UPPER_LIMIT).any(axis=1)
    if group is None and group_names(fit):
        offset = np.log10(data.value[rows, sfr]) - _whole_sample_sfs(fit, catalog, rows)
    else:
        offset = sequence.offsets(fit, catalog)[rows, sfr]
    lg_gas = np.log10(mass[rows])
    lg_time = lg_gas - np.log10(data.value[rows, sfr]) - lg_unit["sfr"] - lg_unit["time"]
    weight = np.ones(len(offset)) if catalog.weights is None else catalog.weights[rows]
    slope = error = np.nan
    if len(np.unique(offset[~limit])) > 3:
        slope, error = _weighted_slope(offset[~limit], lg_time[~limit], weight[~limit])
    return Apparent(offset, lg_gas, lg_time, limit, slope, error), weight


def _weighted_slope(x: Floats, y: Floats, weight: Floats) -> tuple[float, float]:
    """Return the least-squares slope and its error, for points that each stand for several."""
    share = weight / weight.sum()
    x = x - share @ x
    y = y - share @ y
    influence = share * x / (share @ x**2)
    slope = influence @ y
    variance = share @ (y - slope * x) ** 2 * len(x) / (len(x) - 2)
    return float(slope), float(np.sqrt(variance * influence @ influence))


def _whole_sample_sfs(fit: Fit, catalog: Catalog, rows: Bools) -> Floats:
    """Return the lg peak SFR of all the groups together, at some galaxies' x and covariates."""
    galaxies = fitted.predictors(fit, catalog).take(rows)._replace(columns=None)
    one_draw = {name: value[None] for name, value in fitted.typical_parameters(fit).items()}
    return members_at(fit, one_draw, galaxies).main().lg_peak(roles.indices(fit)["sfr"])[0]


def _lg_units(fit: Fit) -> dict[str, float]:
    """Return `lg_to_standard`, with lg(Gyr/yr) as "time". If any unit is unknown, all are zero."""
    lg_unit = roles.lg_to_standard(fit) | {"time": 9.0}
    return lg_unit if roles.has_standard_units(fit) else dict.fromkeys(lg_unit, 0.0)


def _conditional(joint: Population, given: int, k: int, scores: Floats, x: Floats) -> Floats:
    """The (draw, offset, node) scores of variable `k`, `x` sigma from their conditional mean."""
    r = joint.correlation[:, 0, given, k, None, None]
    return r * scores[..., None] + np.sqrt(1 - r**2) * x


def _lg_values(joint: Population, k: int, z: Floats) -> Floats:
    """lg y of variable `k` at (draw, ...) scores."""
    return ln_quantiles(joint.marginal(k)[:, 0], z.reshape(len(z), -1)).reshape(z.shape) / LN10


def _within(offset: Floats, low: float, high: float, *, fewest: int) -> Bools:
    """Return which offsets lie from `low` to `high`, and refuse too few."""
    inside = (offset > low - 1e-9) & (offset < high + 1e-9)
    if inside.sum() < fewest:
        raise InputError(f"Fitting this line needs {fewest} offsets from {low:g} to {high:g}.")
    return inside


def _slope(offset: Floats, curves: Floats) -> Floats:
    """Return each draw's least-squares slope over the offsets from −0.5 to 0.5."""
    inside = _within(offset, -0.5, 0.5, fewest=2)
    return np.polyfit(offset[inside], curves[:, inside].T, 1)[0]
