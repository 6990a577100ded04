"""The groups of a fit, and the share of the sample that each has at any mass.

A fit by group has no single population. The whole sample at one mass is a mixture of the groups,
and its make-up changes with mass: early types, say, are commoner among massive galaxies.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.ridge import Ridge
from sfpymc.catalog import Catalog
from sfpymc.catalog.scales import LOGARITHMIC, Scale
from sfpymc.inference.result import Fit
from sfpymc.likelihood.marginals import Mixture
from sfpymc.likelihood.population import Population, parts
from sfpymc.likelihood.scaling import of_positive_values
from sfpymc.likelihood.selection import fit_weights
from sfpymc.model.covariates import offsets_at
from sfpymc.model.evaluation import log_selection
from sfpymc.model.latents import with_latents
from sfpymc.model.predictors import Predictors
from sfpymc.model.relations import population

# The priors' widths, for a predictor in units of its standard deviation.
_INTERCEPT_WIDTH = 5.0
_SLOPE_WIDTH = 3.0
_CURVATURE_WIDTH = 0.5
_LEAST_LOG_LISTED = -50.0
_MOST_SUMMED = 12_000  # draws × groups, in the tables and figures of a whole sample
_FEWEST_DRAWS = 100


class Part(NamedTuple):
    """The main or the quiescent population of each member, where its values are not zero."""

    populations: list[Population]  # each of shape (draw, mass, variable)
    weights: Floats  # (draw, mass, variable, member), as shares of all the members' galaxies

    def marginals(self, k: int) -> list[Mixture]:
        """Return each member's distribution of the positive values that stand for a variable."""
        return [of_positive_values(each).marginal(k) for each in self.populations]

    def scale(self, k: int) -> Scale:
        """Return the scale that turns the lg of those positive values into the coordinate."""
        scales = self.populations[0].scales
        return scales[k] if scales else LOGARITHMIC

    def ridge(self, k: int) -> Ridge:
        """Return the sum of the members' main components, without their outliers."""
        weights = np.maximum(self.weights[:, :, k], np.finfo(float).tiny)
        weights = weights / weights.sum(axis=-1, keepdims=True)
        return Ridge.of([each.main for each in self.marginals(k)], weights)

    def lg_peak(self, k: int) -> Floats:
        """Return the (draw, mass) peak of one variable in all the members together."""
        if len(self.populations) == 1:
            only = self.populations[0]
            return np.broadcast_to(only.lg_peak, only.shape)[..., k]
        scale = self.scale(k)
        return scale.origin + scale.step * self.ridge(k).mode.reshape(self.weights.shape[:2])


class Members(NamedTuple):
    """The groups that make up some galaxies. A fit without groups has one member."""

    populations: list[Population]  # each of shape (draw, mass, variable)
    shares: Floats  # (draw, mass, member)

    def zero_fraction(self) -> Floats:
        """Return the (draw, mass, variable) share of exact zeros."""
        zeros = np.stack([each.zero_probability() for each in self.populations], axis=-1)
        return (zeros * self.shares[:, :, None]).sum(axis=-1)

    def main(self) -> Part:
        """Return the galaxies that are neither quiescent nor zero."""
        mains = [parts(each)[0] for each in self.populations]
        chances = [
            (1 - main.zero_probability()) * (1 - each.quiescent_probability()[..., None])
            for main, each in zip(mains, self.populations, strict=True)
        ]
        return Part(mains, np.stack(chances, axis=-1) * self.shares[:, :, None])

    def quiescent(self) -> Part:
        """Return the quiescent galaxies, in a model that has them."""
        chances = [
            np.broadcast_to(each.quiescent_probability()[..., None], each.shape)
            for each in self.populations
        ]
        lows = [parts(each)[1] for each in self.populations]
        return Part(lows, np.stack(chances, axis=-1) * self.shares[:, :, None])


class GroupShares(BaseModel):
    """A multinomial logistic regression of the galaxies' groups on their x and covariates.

    The log odds are quadratic in x and linear in each covariate. Beyond the data they are level.
    """

    model_config = ConfigDict(frozen=True)

    centre: list[float]  # of x and of each covariate, as are the next three
    scale: list[float]
    low: list[float]
    high: list[float]
    coefficients: list[list[float]] = []  # (group, feature)
    covariance: list[list[float]] = []

    @classmethod
    def of(cls, galaxies: Predictors, weights: Floats, log_listed: Floats) -> Self:
        """Fit the regression to some weighted galaxies.

        `log_listed` is the (galaxy, group) log probability that a galaxy in that place would have
        passed the selection. The shares are those before any selection.
        """
        columns = _columns(galaxies)
        spread = columns.std(axis=0)
        unfitted = cls(
            centre=columns.mean(axis=0).tolist(),
            scale=np.where(spread > 0, spread, 1.0).tolist(),
            low=columns.min(axis=0).tolist(),
            high=columns.max(axis=0).tolist(),
        )
        counts = weights[:, None] * (galaxies.group[:, None] == np.arange(log_listed.shape[1]))
        best, covariance = _logistic(unfitted._features(galaxies), counts, log_listed)
        found = {"coefficients": best.tolist(), "covariance": covariance.tolist()}
        return unfitted.model_copy(update=found)

    def at(self, galaxies: Predictors, draws: int) -> Floats:
        """Return (draw, galaxy, group) shares. A single draw is the best fit itself."""
        features = self._features(galaxies)
        best = softmax(features @ np.transpose(self.coefficients), axis=-1)
        noise = np.random.default_rng(0).standard_normal((draws, len(self.covariance)))
        noise = (noise - noise.mean(axis=0)) @ np.linalg.cholesky(self.covariance).T
        change = features @ noise.reshape(draws, len(self.coefficients), -1).mT
        change -= (best * change).sum(axis=-1, keepdims=True)
        # The log odds of a group are very uncertain where it is rare, but only downwards. So a
        # share falls exponentially with its change, and rises only in proportion.
        shares = best * (np.exp(np.minimum(change, 0)) + np.maximum(change, 0))
        return shares / shares.sum(axis=-1, keepdims=True)

    def _features(self, galaxies: Predictors) -> Floats:
        """Return the (galaxy, feature) values 1, x², x and each covariate, all standardised."""
        columns = (_columns(galaxies).clip(self.low, self.high) - self.centre) / self.scale
        return np.column_stack([np.ones(len(columns)), columns[:, 0] ** 2, columns])


def _columns(galaxies: Predictors) -> Floats:
    """Return each galaxy's x, followed by its covariates."""
    if galaxies.covariates is None:
        return galaxies.lg_mass[:, None]
    return np.column_stack([galaxies.lg_mass, galaxies.covariates])


def _logistic(features: Floats, counts: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """Fit (galaxy, group) counts. Return the (group, feature) coefficients and their covariance."""
    groups = counts.shape[1]
    totals = counts.sum(axis=1, keepdims=True)
    slopes = [_SLOPE_WIDTH] * (features.shape[1] - 2)
    precision = np.tile([_INTERCEPT_WIDTH, _CURVATURE_WIDTH, *slopes], groups) ** -2.0

    def log_shares(flat: Floats) -> Floats:
        return log_softmax(features @ flat.reshape(groups, -1).T + offsets, axis=1)

    def cost(flat: Floats) -> tuple[float, Floats]:
        logs = log_shares(flat)
        gradient = ((totals * np.exp(logs) - counts).T @ features).ravel() + precision * flat
        return precision @ flat**2 / 2 - np.sum(counts * logs), gradient

    def curvature(flat: Floats) -> Floats:
        weighted = np.exp(log_shares(flat))[:, :, None] * features[:, None]
        own = block_diag(*(weighted[:, g].T @ (totals * features) for g in range(groups)))
        weighted = weighted.reshape(len(features), -1)
        return own - weighted.T @ (totals * weighted) + np.diag(precision)

    start = np.zeros(len(precision))
    best = minimize(cost, start, jac=True, hess=curvature, method="trust-exact").x
    return best.reshape(groups, -1), np.linalg.inv(curvature(best))


def group_names(fit: Fit) -> tuple[str, ...]:
    """Return the names of a fit's groups, which the option `group` of other functions takes.

    Parameters
    ----------
    fit : Fit
        Any fit.

    Returns
    -------
    tuple of str
        The values of the model's `group` column. It is empty if the model has no groups.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> analysis.group_names(analysis.shipped_fit())
    ()
    """
    if fit.spec is None or not fit.spec.group:
        return ()
    return tuple(str(label) for label in fit.posterior["group"].values)


def group_shares(
    fit: Fit,
    lg_mass: ArrayLike | None = None,
    *,
    covariates: Mapping[str, float] | None = None,
    draws: int | None = None,
) -> Floats:
    """Return the share of the galaxies that each group has, at some masses.

    The shares are a logistic regression on the catalogue, corrected for any selection. They weight
    the groups wherever a result is for the whole sample.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`.
    lg_mass : float or array_like of shape (mass,), optional
        The stellar masses, as lg(M*/Msun), or the values of the fit's own x. By default the pivot.
    covariates : dict of str to float, optional
        The values of some covariates' columns. By default each is at its reference.
    draws : int, optional
        How many draws to make. By default as many as the posterior has.

    Returns
    -------
    ndarray of shape (draw, mass, group)
        The shares, in the order of `group_names`. A fit without groups has one share of 1.

    Raises
    ------
    InputError
        If the masses are not logarithms, or a covariate is unknown.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> analysis.group_shares(analysis.shipped_fit(), [9.5, 10.5], draws=20).shape
    (20, 2, 1)
    """
    return members(fit, fitted.parameter_draws(fit, draws), lg_mass, covariates=covariates).shares


@fitted.cached_per_fit
def fitted_shares(fit: Fit) -> GroupShares | None:
    """Return the regression behind the groups' shares; None for a copy that was saved without."""
    if fit.catalog is not None:
        galaxies = fitted.predictors(fit, fit.catalog)
        weights = fit_weights(fit.catalog)
        weights = np.ones(len(fit.catalog)) if weights is None else weights
        return GroupShares.of(galaxies, weights, _log_listed(fit, fit.catalog, galaxies))
    saved = fit.tree.attrs.get("group_shares")
    return None if saved is None else GroupShares.model_validate_json(saved)


def _log_listed(fit: Fit, catalog: Catalog, galaxies: Predictors) -> Floats:
    """Return the (galaxy, group) log chance of passing the selection, were it in that group."""
    shape = (len(catalog), len(group_names(fit)))
    if catalog.selection is None:
        return np.zeros(shape)
    one_draw = {name: value[None] for name, value in fitted.typical_parameters(fit).items()}
    logs = []
    for g in range(shape[1]):
        moved = galaxies._replace(group=np.full(len(catalog), g))
        uncertain = with_latents(catalog, fitted.model_of(fit), one_draw, moved)
        logs.append(log_selection(catalog, uncertain, np.arange(len(catalog)))[0])
    return np.transpose(logs).clip(_LEAST_LOG_LISTED)


def members(
    fit: Fit,
    parameters: Mapping[str, Floats],
    lg_mass: ArrayLike | None = None,
    *,
    group: str | None = None,
    covariates: Mapping[str, float] | None = None,
) -> Members:
    """Return the whole sample or one group, for parameters with a leading axis of draws."""
    if group is None and not group_names(fit):
        only = fitted.at_masses(fit, parameters, lg_mass, covariates)
        return Members([only], np.ones((*only.shape[:-1], 1)))
    x = fitted.x_values(fit, lg_mass)
    offsets = offsets_at(fitted.model_of(fit).covariates, covariates or {})
    galaxies = Predictors(x, offsets.repeat(len(x), axis=0) if offsets.size else None)
    return members_at(fit, parameters, galaxies, group=group)


def members_at(
    fit: Fit, parameters: Mapping[str, Floats], galaxies: Predictors, *, group: str | None = None
) -> Members:
    """Return the `members` of a fit by group, at the x and the covariates of some galaxies."""
    names = group_names(fit)
    chosen = range(len(names)) if group is None else [index_of(fit, group)]
    size = len(galaxies.lg_mass)
    populations = [
        population(fitted.model_of(fit), parameters, galaxies._replace(group=np.full(size, g)))
        for g in chosen
    ]
    draws = len(parameters["lg_peak"])
    regression = fitted_shares(fit) if group is None else None
    if regression is None:
        return Members(populations, np.full((draws, size, len(chosen)), 1 / len(chosen)))
    return Members(populations, regression.at(galaxies, draws))


def affordable(fit: Fit, draws: int, group: str | None = None) -> int:
    """Return fewer draws for a whole sample of many groups, since each draw sums over them all."""
    groups = len(group_names(fit))
    if group is not None or not groups:
        return draws
    return min(draws, max(_FEWEST_DRAWS, _MOST_SUMMED // groups))


def index_of(fit: Fit, group: str) -> int:
    """Return a group's place among the fit's groups."""
    names = group_names(fit)
    if str(group) not in names:
        known = ", ".join(names) or "none"
        raise InputError(f"The model has no group {str(group)!r}. It has: {known}.")
    return names.index(str(group))
