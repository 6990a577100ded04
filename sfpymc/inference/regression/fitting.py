"""`regress`: from values with errors and limits to a checked fit of a line or a plane."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.points import Coordinate, check_regression, points_catalog, regression_variables
from sfpymc.inference import adequacy, pits
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.chains import Chains, as_fit, thinned
from sfpymc.inference.independence import Independence
from sfpymc.inference.predictive import with_replicates
from sfpymc.inference.regression.choosing import choose
from sfpymc.inference.regression.posterior import Posterior, QuickFit, quick_fit, quick_refit
from sfpymc.inference.regression.simulating import simulator_of_y
from sfpymc.inference.result import ConvergenceWarning, Fit, with_judgement
from sfpymc.inference.weighting import Weighted, check_weights
from sfpymc.likelihood.first_use import compile_for
from sfpymc.likelihood.selection import fit_weights
from sfpymc.model.calibration import OFFSET, widths_of
from sfpymc.model.regression import (
    Frame,
    RegressionModel,
    RegressionSpec,
    spec_to_json,
    y_against_x,
)

# The chains have as many draws as cost about a second, within these limits.
_DRAWS_TIMES_TERMS = 1_200_000
_FEWEST_DRAWS = 400
_MOST_DRAWS = 1500
_LARGEST_REQUEST = 100_000

_SCORED = 400  # draws for which each point's log-likelihood is kept
_MOST_SCORES = 30_000_000  # draws × points
_JUDGED = 48  # draws behind the verdict on the model, or fewer for many points
_JUDGED_TIMES_POINTS = 100_000
_THINNED = 2000  # draws for the quadrature's check, and for the repair of a comparison
_REFINEMENTS = 3  # of the quadrature, after each of which the chains start over

_ADVICE = (
    "Check the errors, the limits and the sample's selection, and whether the relation is straight "
    "in these coordinates. Try a narrower range of x, or a further predictor such as its square."
)
_TOO_TIGHT = (
    "The points lie closer to a line than a fit with limits, gaps, a selection, or asymmetric or "
    "shared errors can resolve. Its intervals and its scatter are too wide. If x is exact, "
    "subtract a rough line from y, and fit what is left."
)


def regress(
    x: ArrayLike | str | Sequence[str],
    y: ArrayLike | str,
    *,
    x_error: ArrayLike | None = None,
    y_error: ArrayLike | None = None,
    x_upper: ArrayLike | None = None,
    y_upper: ArrayLike | None = None,
    x_lower: ArrayLike | None = None,
    y_lower: ArrayLike | None = None,
    error_correlation: ArrayLike | None = None,
    x_selected_above: ArrayLike | None = None,
    y_selected_above: ArrayLike | None = None,
    x_selected_below: ArrayLike | None = None,
    y_selected_below: ArrayLike | None = None,
    x_selection_width: ArrayLike | None = None,
    y_selection_width: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    catalog: Catalog | None = None,
    heavy_tails: bool | None = None,
    changing_scatter: bool | None = None,
    inverse: bool = False,
    orthogonal: bool = False,
    seed: int | None = None,
    draws: int | None = None,
    sampler: Literal["auto", "nuts"] = "auto",
    progress: bool = True,
) -> Fit:
    """Fit y = intercept + slope·x with an intrinsic scatter, given errors and limits on any axis.

    The values are fitted as they are given, so they are usually logarithms already. The
    distribution of the true x is fitted too, so its errors do not flatten the slope.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, p)
        One predictor, or up to 11. NaN or a masked entry is a gap. The names of a pandas Series or
        of a DataFrame's columns label the results. Rows are matched by position.
    y : array_like of shape (n,)
        The values to predict, likewise.
    x_error, y_error : float or array_like, optional
        One standard deviation, in the values' own unit. It broadcasts to their shape. For
        asymmetric errors, give the lower and the upper ones along a further first axis, as in
        ``[down, up]``. By default the values are exact. A limit whose error is 0 or NaN is sharp.
    x_upper, y_upper, x_lower, y_lower : array_like of bool, optional
        Where a flag is true, the value is a limit: the measurement, with its error, lay below or
        above it. They have the shape of the values.
    error_correlation : float or array_like, optional
        The correlation between the errors of each predictor and those of y. It broadcasts to the
        shape of x. To correlate predictors too, give matrices of shape (p + 1, p + 1) or
        (n, p + 1, p + 1), with y last.
    x_selected_above, y_selected_above, x_selected_below, y_selected_below : array_like, optional
        A point was listed only if its measured value lay above or below this threshold, as in a
        flux-limited survey. A number or an array that broadcasts to the values' shape. NaN means
        no cut. The line is then that of the whole population, listed or not.
    x_selection_width, y_selection_width : float or array_like, optional
        The width of a smooth completeness curve about those thresholds, in the values' own unit.
        By default the cuts are sharp. See `sfpymc.catalog.Selection`.
    weights : array_like of shape (n,), optional
        How many objects each point stands for, such as 1/Vmax. Only their ratios matter. The
        intervals allow for the weights.
    catalog : Catalog, optional
        Take the data from its variables, which must be on a linear scale. `x` and `y` are then
        their names, and the errors, limits, selection, weights and surveys are the catalogue's.
    heavy_tails : bool, optional
        Whether a minority of outliers scatters more widely. By default the data choose.
    changing_scatter : bool, optional
        Whether the scatter changes with x. By default the data choose.
    inverse : bool, default False
        Add the regression of a single x on y, solved for y: `inverse_slope`, `inverse_intercept`
        and `inverse_scatter`, which is in x.
    orthogonal : bool, default False
        Add the line or plane with the least perpendicular scatter: `orthogonal_slope`,
        `orthogonal_intercept` and `orthogonal_scatter`. It depends on the units of x and y.
    seed : int, optional
        The same seed gives the same draws. Without one, a new seed is drawn and recorded.
    draws : int, optional
        The fewest draws in each of the four chains, up to 100,000. By default 1,500, or as few
        as 400 for many points.
    sampler : {"auto", "nuts"}, default "auto"
        By default, independence Metropolis, which hands over to NUTS if it does not converge.
    progress : bool, default True
        Whether to show progress bars, in a terminal or a notebook.

    Returns
    -------
    Fit
        Its posterior has `slope`, `intercept` (at x = 0) and `scatter` (in y, at fixed true x).
        `slope` is a scalar for x of shape (n,), and else has the dimension `predictor`.

    Raises
    ------
    InputError
        If the shapes disagree, there are too few points, a predictor is constant or follows from
        the others, an error, a flag or a correlation is impossible, a value is outside its
        selection, or a few points carry nearly all the weight.

    Warns
    -----
    ConvergenceWarning
        If the checks fail. `converged` is then False.
    UserWarning
        If points with limits, gaps or the like lie closer to a line than the fit can resolve.

    See Also
    --------
    sfpymc.analysis.predict_y : The line and new values of y, at any x.
    sfpymc.plots.regression.line : The data, the limits and the fitted band.

    Examples
    --------
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> rng = np.random.default_rng(1)
    >>> true_x = rng.normal(size=500)
    >>> x = true_x + rng.normal(0, 0.3, 500)
    >>> y = 1 + 2 * true_x + rng.normal(0, 0.5, 500)
    >>> result = sf.regress(x, np.maximum(y, 0), x_error=0.3, y_upper=y < 0, seed=1)
    >>> result.converged, round(result.posterior["slope"].median().item())
    (True, 2)
    """
    _check_settings(seed, draws, sampler)
    if any(each not in (None, True, False) for each in (heavy_tails, changing_scatter)):
        raise InputError("heavy_tails and changing_scatter are True, False or None.")
    about_x = (x_error, x_upper, x_lower, x_selected_above, x_selected_below, x_selection_width)
    about_y = (y_error, y_upper, y_lower, y_selected_above, y_selected_below, y_selection_width)
    if catalog is None:
        coordinates = (Coordinate("x", x, *about_x), Coordinate("y", y, *about_y))
        catalog = points_catalog(*coordinates, error_correlation, weights)
        is_scalar = np.ndim(x) == 1
    else:
        if any(each is not None for each in (*about_x, *about_y, error_correlation, weights)):
            raise InputError(
                "With catalog=, the errors and limits are its own, and so are the selection and "
                "the weights: give no others."
            )
        catalog = regression_variables(catalog, x, y)
        is_scalar = isinstance(x, str)
    check_regression(catalog)
    check_weights(fit_weights(catalog))
    if inverse and len(catalog.variables) > 2:
        raise InputError(
            "The inverse fit needs a single predictor. Among several, give the one to predict as "
            "y, or ask for the orthogonal fit."
        )

    seed = int(np.random.SeedSequence(seed).entropy)  # type: ignore[arg-type]
    wanted = RegressionSpec(inverse=bool(inverse), orthogonal=bool(orthogonal))
    compile_for(catalog.measurements, progress=progress)
    with progress_bar("Choosing a model", None, show=progress):
        quick, choice = choose(catalog, wanted, heavy_tails, changing_scatter)
    chains, name = _sample(quick, np.random.default_rng(seed), draws, sampler, progress)
    posterior = quick.posterior
    with progress_bar("Judging the model", None, show=progress):
        attrs = {
            "seed": str(seed),
            "sampler": name,
            "specification": "null",
            "regression": spec_to_json(posterior.model.spec),
            "choice": choice.to_json(),
            "model": posterior.model.describe(catalog.variables),
        }
        positions = _widened(quick, chains)
        result = as_fit(_groups(posterior, chains, positions, is_scalar), chains, attrs)
        result = with_judgement(result, lambda: _judge(posterior, chains))
        simulator = simulator_of_y(posterior, positions, result.posterior)
        result = Fit(with_replicates(result.tree, simulator))
    if not result.converged:
        warnings.warn(result.verdict, ConvergenceWarning, stacklevel=2)
    frame = posterior.model.frame
    if max(frame.thickness, frame.error) <= posterior.least_error:
        warnings.warn(_TOO_TIGHT, stacklevel=2)
    return result


def _check_settings(seed: int | None, draws: int | None, sampler: str) -> None:
    """Refuse settings of the sampler that cannot be."""
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"The seed is a whole number, 0 or more, not {seed!r}.")
    if draws is not None and draws not in range(1, _LARGEST_REQUEST + 1):
        raise InputError(f"draws is a whole number from 1 to {_LARGEST_REQUEST:,}, not {draws!r}.")
    if sampler not in ("auto", "nuts"):
        raise InputError(f'The sampler of a regression is "auto" or "nuts", not {sampler!r}.')


def _sample(
    quick: QuickFit, rng: np.random.Generator, draws: int | None, sampler: str, progress: bool
) -> tuple[Chains, str]:
    """Sample until the quadrature is accurate at the draws. Also return the sampler's name."""
    posterior = quick.posterior
    terms = sum(factor.cost for factor in posterior.factors)
    usual = int(np.clip(_DRAWS_TIMES_TERMS // terms, _FEWEST_DRAWS, _MOST_DRAWS))
    fewest = max(int(draws or 0), _FEWEST_DRAWS)
    first = Independence(posterior.log_posterior, posterior.variables, fewest if draws else usual)
    guess = quick.guess
    posterior.prepare(quick.draws(200))
    for _ in range(_REFINEMENTS):
        found = None
        if sampler == "auto":
            with progress_bar("Sampling", None, show=progress):
                found, guess = first.sample(guess, rng)
        if found is None:
            sampler = "nuts"
        chains = found or _by_nuts(posterior, guess, rng, fewest, progress)
        if chains.resumable or posterior.prepare(thinned(chains.positions, _THINNED)):
            break
    else:
        chains.problems.append(f"The quadrature was off by up to {posterior.quadrature_error:.2g}.")
    if posterior.has_nodes:
        chains.diagnostics["quadrature_error"] = posterior.quadrature_error
    return chains, "independence" if sampler == "auto" else sampler


def _by_nuts(
    posterior: Posterior, guess: Gaussian, rng: np.random.Generator, draws: int, progress: bool
) -> Chains:
    """Sample with NUTS, for which the posterior stands in as the model and as its quadrature."""
    from sfpymc.inference.nuts.sampler import Nuts  # imports PyMC, which takes a second
    from sfpymc.inference.target import Target

    stand_in: Any = posterior
    nuts = Nuts(draws=draws, max_draws=max(draws, Nuts.max_draws))
    return nuts.sample(Target(stand_in, stand_in, guess), rng, progress=progress)


def _widened(quick: QuickFit, chains: Chains) -> Floats:
    """Return the chains' positions, allowing for the weights and for the held line."""
    posterior = quick.posterior
    positions = chains.positions
    if posterior.weights is not None:
        widening = Weighted(posterior.weights, posterior.pointwise).widening(chains)
        positions = widening(positions)
    if posterior.is_held.any():
        positions = posterior.released(quick.guess)(positions)
    return positions


def refitted(fit: Fit, rows: Ints, seed: int, progress: bool) -> tuple[Floats, Floats] | None:
    """Return some points' weighted (draw, point) log-likelihoods, with their y and without.

    It is None if either fit fails.
    """
    catalog = fit.catalog
    assert catalog is not None and fit.regression is not None
    frame = Frame.of(catalog)
    model = RegressionModel(fit.regression, frame)
    of_rows = RegressionModel(fit.regression, frame.take(rows))
    scored = Posterior(of_rows, catalog.subset(rows))
    whole = quick_fit(Posterior(model, catalog), {})
    weights = 1.0 if whole.posterior.weights is None else whole.posterior.weights[rows]
    rng = np.random.default_rng(seed)
    found = []
    for quick in (whole, quick_refit(whole.posterior.without_y(rows), whole.guess.centre)):
        chains, _ = _sample(quick, rng, None, "auto", progress)
        if chains.problems:
            return None
        w = thinned(chains.positions, _THINNED)
        scored.prepare(w)
        found.append(weights * scored.log_likelihood_of_y(w))
    return found[0], found[1]


def _groups(
    posterior: Posterior, chains: Chains, widened: Floats, is_scalar: bool
) -> dict[str, xr.Dataset]:
    """Return the groups of the fit's tree. Leave-one-out needs the draws as they were sampled."""
    catalog = posterior.catalog
    count, length, size = chains.positions.shape
    coords = {"chain": np.arange(count), "draw": np.arange(length)}
    by_draw = tuple(coords)
    values = posterior.variables(widened)
    offsets = values.pop(OFFSET, None)
    predictors = {}
    if is_scalar:
        values = {name: x.reshape(count, length) for name, x in values.items()}
    else:
        predictors["predictor"] = list(catalog.variables[:-1])
    dims = (*by_draw, "predictor")
    draws = xr.Dataset({k: (dims[: x.ndim], x) for k, x in values.items()}, coords | predictors)
    if offsets is not None:
        surveys = [survey for survey, _, _ in widths_of(catalog, catalog.variables)]
        draws[OFFSET] = xr.DataArray(offsets, {"survey": surveys}, (*by_draw, "survey"))

    most = max(min(_SCORED, _MOST_SCORES // len(catalog)) // count, 1)
    kept = np.arange(0, length, max(length // most, 1))
    scores = posterior.log_likelihood_of_y(chains.positions[:, kept].reshape(-1, size))
    if posterior.weights is not None:
        scores *= posterior.weights
    y = catalog.measurements[:, -1:].reported()
    data = xr.Dataset(
        {name: (("galaxy", "observable"), x) for name, x in y.items()},
        {"observable": list(catalog.variables[-1:])},
    )
    return {
        "posterior": draws,
        "sample_stats": xr.Dataset({k: (by_draw, x) for k, x in chains.statistics.items()}, coords),
        "log_likelihood": xr.Dataset(
            {"y": ((*by_draw, "galaxy"), scores.reshape(count, len(kept), -1))},
            coords | {"draw": kept},
        ),
        "observed_data": data,
        "fitted_data": data,
        "catalog": catalog.to_dataset(),
    }


def _judge(posterior: Posterior, chains: Chains) -> adequacy.Judgement:
    """Judge the distribution of y given the measured predictors."""
    catalog = posterior.catalog
    positions = chains.positions.reshape(-1, posterior.model.size)
    count = int(np.clip(_JUDGED_TIMES_POINTS // len(catalog), 4, _JUDGED))
    w = positions[np.linspace(0, len(positions) - 1, count).astype(int)]
    values = {name: np.median(x, axis=0) for name, x in posterior.variables(w).items()}
    expected = values["intercept"] + posterior.model.frame.best_estimates() @ values["slope"]
    found = pits.of_last_variable(catalog, expected, partial(posterior.log_likelihood, w))
    outliers = pd.Series({catalog.variables[-1]: float(values.get("outlier_fraction", 0.0))})
    advice = [_ADVICE]
    is_gap = catalog.measurements.kind == Kind.MISSING
    if gaps := np.count_nonzero(is_gap[:, :-1].any(axis=1) & ~is_gap[:, -1]):
        advice.append(
            f"{gaps:,} points lack a predictor. They are fitted as members of the same population, "
            "and judged at its mean. If they are of another kind, leave them out."
        )
    return adequacy.judge_pits(y_against_x(catalog), found, outliers, lambda _: advice)
