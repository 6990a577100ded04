"""Leave-one-out by Pareto-smoothed importance sampling, and its repair where that fails."""

import sys
import warnings
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit, log_softmax, logsumexp

from sfpymc._cores import on_all_cores
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints
from sfpymc.inference.comparison.alignment import weights_of
from sfpymc.inference.comparison.smoothing import smoothed
from sfpymc.inference.result import Fit
from sfpymc.model.evaluation import log_likelihood_of_draws

MOST_REPAIRED = 20  # galaxies; more of them mean that the model or the sampling is at fault
_REPAIR_DRAWS = 2000
_LEAST_EFFECTIVE = 100  # the effective draws that a repaired estimate needs
_WORST_ERROR = 0.5  # the largest Monte Carlo error that it may have
_EVEN = 0.01  # log weights within this range need no smoothing, and their tail is rounding error
_AT_ONCE = 128  # galaxies, whose draws stay in the processor's cache


class Loo(NamedTuple):
    """Each galaxy's expected log predictive density, when it is left out of the fit.

    Attributes
    ----------
    elpd, within_sample : ndarray of shape (galaxy,)
        The log predictive density without the galaxy in the fit, and with it.
    pareto_k : ndarray of shape (galaxy,)
        `elpd` cannot be trusted where this is above `good_k`.
    good_k : float
        The limit of Pareto k, which depends on the number of draws.
    repaired : int
        The number of galaxies whose estimate comes from a refit.
    """

    elpd: Floats
    within_sample: Floats
    pareto_k: Floats
    good_k: float
    repaired: int = 0

    @property
    def doubtful(self) -> Ints:
        """The galaxies whose importance weights are too uneven."""
        return np.flatnonzero(~(self.pareto_k <= self.good_k))


def pointwise(fit: Fit) -> Floats:
    """Return a fit's (chain, draw, galaxy) log-likelihood."""
    terms = dict(fit["log_likelihood"].data_vars) if "log_likelihood" in fit.tree else {}
    # Beside a copula likelihood, other observed variables are outside data and stay in the fit.
    chosen = [x for x in terms.values() if x.dims[2:] == ("galaxy",)] or list(terms.values())
    if not chosen or "fitted_data" not in fit.tree or not fit["fitted_data"].data_vars:
        raise InputError(
            "it has no log-likelihood for each galaxy. Give the model an observed variable, or "
            "a pm.Potential of copula_logp that is not summed."
        )
    parts = [x.values.reshape(*x.shape[:2], -1) for x in chosen]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def psis_loo(log_likelihood: Floats, weights: Floats | None = None) -> Loo:
    """Estimate leave-one-out from a (chain, draw, galaxy) log-likelihood.

    If that was multiplied by `weights`, leaving a galaxy out removes its whole weighted term. The
    densities returned are still those of single galaxies.
    """
    count = log_likelihood.shape[0] * log_likelihood.shape[1]
    if count < 100 or not np.isfinite(log_likelihood).all():
        raise InputError("leave-one-out needs 100 draws or more, with finite log-likelihoods.")
    efficiency = _efficiency(log_likelihood)
    terms = log_likelihood.reshape(count, -1)

    def estimate(first: int) -> Floats:
        galaxies = slice(first, first + _AT_ONCE)
        term = np.ascontiguousarray(terms[:, galaxies].T)
        return _estimates(
            term, term if weights is None else term / weights[galaxies, None], efficiency
        )

    elpd, within_sample, k = np.hstack(on_all_cores(estimate, range(0, terms.shape[1], _AT_ONCE)))
    return Loo(elpd, within_sample, k, min(1 - 1 / np.log10(count), 0.7))


def _efficiency(log_likelihood: Floats) -> float:
    """Return the effective share of the draws. It only sets the length of the weights' tail."""
    widest = log_likelihood[..., np.argsort(np.ptp(log_likelihood, axis=(0, 1)))[-16:]]
    ess = array_stats.ess(widest, chain_axis=0, draw_axis=1, method="mean", relative=True)
    return float(np.clip(np.nan_to_num(np.median(ess), nan=1.0), 1e-3, 1.0))


def _estimates(term: Floats, own: Floats, efficiency: float) -> Floats:
    """Return ln of each galaxy's `own` mean likelihood without its `term` and with it, and k."""
    weights, k = smoothed(-term, efficiency)
    is_even = np.ptp(term, axis=1) <= _EVEN
    weights[is_even] = np.exp(term[is_even, :1] - term[is_even])
    top = own.max(axis=1)
    likelihood = np.exp(own - top[:, None])
    left_out = np.vecdot(likelihood, weights) / weights.sum(axis=1)
    log_means = top + np.log([np.maximum(left_out, 1e-300), likelihood.mean(axis=1)])
    return np.vstack([log_means, np.where(is_even, 0.0, k)])


def repaired_by_refit(
    loo: Loo, fit: Fit, *, seed: int, progress: bool, name: str = "the model"
) -> Loo:
    """Refit once without all the doubtful galaxies, and estimate theirs from both posteriors."""
    rows = loo.doubtful
    is_known = fit.catalog is not None and (fit.spec or fit.regression)
    if not (is_known and fit.converged and 0 < len(rows) <= MOST_REPAIRED):
        return loo
    if fit.spec and "widening" in fit.diagnostics:
        return loo  # the bridge needs a posterior's own draws, and these were widened for weights
    from sfpymc.inference.regression.fitting import refitted  # loads the samplers

    if progress:
        print(f"Refitting {name} without its galaxies of high Pareto k.", file=sys.stderr)
    both = (refitted if fit.regression else _refitted)(fit, rows, seed, progress)
    if both is None:
        return loo
    weights = weights_of(fit)
    found, trusted = bridged(*both, 1.0 if weights is None else weights[rows])
    elpd = loo.elpd.copy()
    elpd[rows[trusted]] = found[trusted]
    pareto_k = loo.pareto_k.copy()
    pareto_k[rows[trusted]] = 0.0  # as in ArviZ's reloo
    return loo._replace(elpd=elpd, pareto_k=pareto_k, repaired=int(trusted.sum()))


def _refitted(fit: Fit, rows: Ints, seed: int, progress: bool) -> tuple[Floats, Floats] | None:
    """Return the arguments of `bridged` for some galaxies, or None if the refit fails."""
    from sfpymc.inference import fitting  # imports PyMC, which takes seconds

    catalog = fit.catalog
    spec = fit.spec
    assert catalog is not None and spec is not None
    # Gaps in place of the galaxies keep every group, and the compiled model.
    rest = catalog.measurements.with_gaps(np.isin(np.arange(len(catalog)), rows)[:, None])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fitting.ConvergenceWarning)
        refit = fitting.fit(catalog.with_measurements(rest), spec, seed=seed, progress=progress)
    if not refit.converged:
        return None
    with_them = log_likelihood_of_draws(catalog, fit.draws(_REPAIR_DRAWS), model=spec, rows=rows)
    without = log_likelihood_of_draws(catalog, refit.draws(_REPAIR_DRAWS), model=spec, rows=rows)
    return with_them, without


def bridged(
    with_them: Floats, without: Floats, weights: Floats | float = 1.0
) -> tuple[Floats, Bools]:
    """Return the leave-one-out densities of a set of galaxies, and which of them can be trusted.

    The arguments are their (draw, galaxy) log-likelihoods under the posteriors with and without
    the whole set. Each leave-one-out posterior lies between those two, so their mixture is a good
    proposal. Bridge sampling (Meng and Wong 1996) gives the mixture's one unknown constant.
    If the log-likelihoods were multiplied by `weights`, the densities returned are not.
    """
    each = np.vstack([with_them, without])
    total = each.sum(axis=1, keepdims=True)
    bounds = total.min() - 50, total.max() + 50
    constant = brentq(lambda c: expit(total - c).sum() - len(with_them), *bounds)
    log_weights = log_softmax(total - each - np.logaddexp(0.0, total - constant), axis=0)
    effective = np.exp(-logsumexp(2 * log_weights, axis=0))
    # The constant's variance is 1 over the number of draws that either posterior could have given.
    overlap = (expit(total - constant) * expit(constant - total)).sum()
    trusted = (effective >= _LEAST_EFFECTIVE) & (overlap >= _WORST_ERROR**-2)
    return logsumexp(each / weights + log_weights, axis=0), trusted
