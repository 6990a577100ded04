"""The sequences: each variable's peak, slope and scatter, and the passive share, at any mass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.groups import Part, group_names, members
from sfpymc.catalog import Catalog
from sfpymc.catalog.scales import coordinates
from sfpymc.inference.result import Fit
from sfpymc.likelihood.population import Population
from sfpymc.model.hidden import never_zero
from sfpymc.model.relations import population

_STEP = 1e-4  # in steps of x, for the local slope
_SAMPLED_X = (np.arange(10) + 0.5) / 10  # the quantiles of x that stand for all the galaxies


@dataclass(frozen=True, eq=False, repr=False)
class Sequences:
    """Each variable's sequence, for the whole sample or one group, at fixed covariates.

    `sequences` makes it. The peak, slope and scatter describe the main population. The fields of
    the quiescent population are None if the model has none. For a variable on a linear scale, the
    value itself stands in place of its logarithm, and its own unit in place of dex.

    Parameters
    ----------
    variables : tuple of str
        The names along the last axis.
    lg_mass : ndarray of shape (mass,)
        The stellar masses, as lg(M*/Msun), or the values of the fit's own x.
    lg_peak : ndarray of shape (draw, mass, variable)
        The logarithm of the main component's peak, in the catalogue's units.
    slope : ndarray of shape (draw, mass, variable)
        The local d lg peak / d lg M*. It differs from `peak_slope` only for a curved sequence, or
        where a covariate affects the slope.
    scatter_up, scatter_down : ndarray of shape (draw, mass, variable)
        The offsets in dex at which the main component's density is exp(−1/2) of its maximum.
    zero_fraction : ndarray of shape (draw, mass, variable)
        The probability that the variable is zero.
    quiescent_fraction : ndarray of shape (draw, mass), optional
        The probability of belonging to the quiescent population.
    quiescent_lg_peak, quiescent_slope : ndarray of shape (draw, mass, variable), optional
        The logarithm of that population's peak, and its local d lg peak / d lg M*.
    quiescent_scatter : ndarray of shape (draw, mass, variable), optional
        That population's standard deviation, in dex.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.sequences(fit, [9.5, 10.5], draws=20).scatter_up.shape
    (20, 2, 3)
    """

    variables: tuple[str, ...]
    lg_mass: Floats
    lg_peak: Floats
    slope: Floats
    scatter_up: Floats
    scatter_down: Floats
    zero_fraction: Floats
    quiescent_fraction: Floats | None = None
    quiescent_lg_peak: Floats | None = None
    quiescent_slope: Floats | None = None
    quiescent_scatter: Floats | None = None

    def __repr__(self) -> str:
        draws, masses, _ = self.lg_peak.shape
        return f"<Sequences of {', '.join(self.variables)}: {draws} draws at {masses} values of x>"


def sequences(
    fit: Fit,
    lg_mass: ArrayLike | None = None,
    *,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    draws: int | None = None,
) -> Sequences:
    """Return each variable's peak, slope and scatter, and the passive share, at some masses.

    In a fit by group, the whole sample's peak is the mode of all the groups' main components
    together, each weighted by its `group_shares`. Its scatter includes the groups' differences.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    lg_mass : float or array_like of shape (mass,), optional
        The stellar masses, as lg(M*/Msun), or the values of the fit's own x. By default it is the
        pivot, which for stellar mass is 10.
    group : str, optional
        One of `group_names`. By default the result is for the whole sample.
    covariates : dict of str to float, optional
        The values of some covariates' columns, such as `{"z": 2.0}`. By default each covariate is
        at its reference.
    draws : int, optional
        How many posterior draws to use. By default all.

    Returns
    -------
    Sequences
        Arrays of shape (draw, mass, variable).

    Raises
    ------
    InputError
        If the fit has no population, the masses are not logarithms, or a group or a covariate is
        unknown.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.sequences(fit, [9.5, 10.5], draws=20)
    <Sequences of SFR, MHI, MH2: 20 draws at 2 values of x>
    """
    parameters = fitted.parameter_draws(fit, draws)
    masses = fitted.x_values(fit, lg_mass)
    step = _STEP * fitted.axis(fit).step
    nearby = [
        members(fit, parameters, x, group=group, covariates=covariates)
        for x in (masses - step, masses, masses + step)
    ]
    here = nearby[1]
    lg_peak, rise, up, down = _lines([each.main() for each in nearby])
    main = Sequences(
        variables=fitted.model_of(fit).names,
        lg_mass=masses,
        lg_peak=lg_peak,
        slope=rise / (2 * step),
        scatter_up=up,
        scatter_down=down,
        zero_fraction=here.zero_fraction(),
    )
    if here.populations[0].quiescent_logit is None:
        return main
    low = [each.quiescent() for each in nearby]
    lg_peak, rise, up, down = _lines(low)
    return replace(
        main,
        quiescent_fraction=low[1].weights[:, :, 0].sum(axis=-1),
        quiescent_lg_peak=lg_peak,
        quiescent_slope=rise / (2 * step),
        quiescent_scatter=(up + down) / 2,
    )


def _lines(nearby: list[Part]) -> Floats:
    """Return the peak, its rise from the first x to the last, and the scatter up and down.

    The three parts are just below each x, at it, and just above it. The result has the shape
    (4, draw, mass, variable).
    """
    here = nearby[1].populations
    if len(here) == 1:
        below, peak, above = (each.populations[0].lg_peak for each in nearby)
        return np.array([peak, above - below, *_scatter(here[0])])
    lines = []
    for k in range(here[0].shape[-1]):
        lower, ridge, upper = (each.ridge(k) for each in nearby)
        scale = nearby[1].scale(k)
        found = [ridge.mode, ridge.shift(lower, upper), ridge.scatter(1), ridge.scatter(-1)]
        line = scale.step * np.reshape(found, (4, *here[0].shape[:-1]))
        line[0] += scale.origin
        lines.append(line)
    return np.stack(lines, axis=-1)


def at_pivot(
    fit: Fit,
    *,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
    draws: int | None = None,
) -> Sequences:
    """Return the sequences at the pivot, with the slopes that stand for them as straight lines.

    Those are the local slopes, with one exception. Where each group has a straight line, the whole
    sample's peak still curves as the groups' shares change. Its slope is then the median of the
    slopes between any two deciles of x (Theil and Sen's estimate). Least squares would follow any
    step at which the peak passes from one group to another.
    """
    lines = sequences(fit, group=group, covariates=covariates, draws=draws)
    if group is not None or not group_names(fit) or not fitted.axis(fit).exists:
        return lines
    known = fitted.fitted_survey(fit).mass_quantiles if fit.catalog is None else fit.catalog.x
    x = np.unique(np.quantile(known, _SAMPLED_X))
    if len(x) < 2:
        return lines
    spec = fitted.model_of(fit)
    main = members(fit, fitted.parameter_draws(fit, draws), x, covariates=covariates).main()
    low, high = np.triu_indices(len(x), 1)
    slope = lines.slope.copy()
    for k, name in enumerate(spec.names):
        if name not in spec.chosen("bending") + spec.chosen("peak_spline"):
            peak = main.lg_peak(k)
            slope[:, 0, k] = np.median((peak[:, high] - peak[:, low]) / (x[high] - x[low]), axis=1)
    return replace(lines, slope=slope)


def line_rows(fit: Fit, lines: Sequences) -> dict[str, Floats]:
    """Return the draws of the peaks and slopes at the first x, by their rows' names in a summary.

    A bending sequence's `peak_slope` is its exponent, so `sequence_rows` has its local slope.
    """
    spec = fitted.model_of(fit)
    straight = [name for name in spec.names if name not in spec.chosen("bending")]
    wanted = {
        "lg_peak": (lines.lg_peak, spec.names),
        "peak_slope": (lines.slope, straight if spec.axis.exists else ()),
    }
    return _by_variable(spec.names, wanted)


def sequence_rows(fit: Fit, lines: Sequences) -> dict[str, Floats]:
    """Return the draws of the local slopes, scatters and passive shares at the first x, by row."""
    spec = fitted.model_of(fit)
    may_be_zero = [name for name in spec.positive if name not in never_zero(spec)]
    wanted = {
        "local_slope": (lines.slope, spec.chosen("bending")),
        "scatter_up": (lines.scatter_up, spec.names),
        "scatter_down": (lines.scatter_down, spec.names),
        "zero_fraction": (lines.zero_fraction, may_be_zero if spec.zeros == "separate" else ()),
        "quiescent_lg_peak": (lines.quiescent_lg_peak, spec.names),
        "quiescent_peak_slope": (lines.quiescent_slope, spec.names if spec.axis.exists else ()),
        "quiescent_scatter": (lines.quiescent_scatter, spec.names),
    }
    rows = _by_variable(spec.names, wanted)
    if spec.zeros == "joint":
        rows["zero_fraction"] = lines.zero_fraction[:, 0].max(axis=-1)
    if lines.quiescent_fraction is not None:
        rows["quiescent_fraction"] = lines.quiescent_fraction[:, 0]
    return rows


def _by_variable(
    variables: tuple[str, ...], wanted: Mapping[str, tuple[Floats | None, Sequence[str]]]
) -> dict[str, Floats]:
    """Return a row for each quantity that has draws, and each variable that is named beside it."""
    return {
        f"{quantity}[{name}]": draws[:, 0, variables.index(name)]
        for quantity, (draws, names) in wanted.items()
        if draws is not None
        for name in names
    }


def _scatter(galaxies: Population) -> Floats:
    """Return the scatter in dex, with the shape (up or down, ..., variable)."""
    scatters = [galaxies.marginal(k).main.scatter() for k in range(galaxies.shape[-1])]
    return np.stack(scatters, axis=-1)


def offsets(fit: Fit, catalog: Catalog) -> Floats:
    """Return each entry's offset from its sequence, Δlg y = lg(value/peak).

    The peaks are the main population's, at `typical_parameters`. In a fit with groups or
    covariates, each galaxy has the peak of its own group at its own covariates. A survey's
    calibration offset is taken off its values.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    catalog : Catalog
        Galaxies with all of the fit's variables. Their units are converted to the fit's.

    Returns
    -------
    ndarray of shape (galaxy, variable)
        Offsets in dex. A limit gives the limit's offset. Gaps and values at or below zero give NaN.
        On a linear scale the offset is the value less the mean, in the variable's own unit.

    Raises
    ------
    InputError
        If the catalogue lacks a variable, or a unit cannot be converted.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.offsets(fit, analysis.mock(fit, 50, seed=1).apparent).shape
    (50, 3)
    """
    spec = fitted.model_of(fit)
    catalog = fitted.calibrated(fit, catalog)
    peaks = population(spec, fitted.typical_parameters(fit), fitted.predictors(fit, catalog))
    return coordinates(catalog.measurements.value, spec.variable_scales) - peaks.lg_peak
