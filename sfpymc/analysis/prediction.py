"""Predictions for single galaxies, given whatever is known of each."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sfpymc._cores import cores
from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc._summary import BANDS
from sfpymc._types import Bools, Floats, Ints
from sfpymc.analysis import fitted, imitation
from sfpymc.analysis.posteriors import Posteriors
from sfpymc.catalog import Catalog, Kind, Surveys
from sfpymc.catalog.scales import LOGARITHMIC
from sfpymc.catalog.shared import are_correlated, for_variables
from sfpymc.inference.result import Fit
from sfpymc.likelihood import Population
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.quadrature.conditional import condition
from sfpymc.likelihood.quadrature.latent import LatentNodes
from sfpymc.likelihood.selection import Tables, with_cuts
from sfpymc.model import calibration
from sfpymc.model.evaluation import check_possible
from sfpymc.model.latents import shifted_population, with_latents

QUANTILES = dict(sorted({**BANDS, "median": 0.5}.items(), key=lambda item: item[1]))
_QUANTILES_KEPT = 41  # of each distribution, at evenly spaced normal scores
_QUANTILES_KEPT_OF_TWO_PEAKS = 241  # they must resolve the trough between the two populations
_EVALUATIONS = 72_000  # entries × parameter sets in one piece of work, which bounds its memory
_MOST_THREADS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """The distribution of each galaxy's true values: a point mass at zero and a continuous part.

    `predict` makes it. All values are linear, in the fit's units. In a fit of several surveys they
    are on the scale of those that have no calibration offset.

    Parameters
    ----------
    catalog : Catalog
        The galaxies, in the fit's variables and units. Hidden entries are gaps.
    zero, outlier : ndarray of shape (galaxy, variable)
        The probabilities of being in the zero component, and in the component of outliers.
    extrapolated : ndarray of bool, of shape (galaxy,)
        Whether the mass lies outside the range that was fitted.
    ln_quantiles : ndarray of shape (galaxy, variable, score)
        The continuous part's ln y, at evenly spaced normal scores from −4 to 4. There are 41
        scores, or 241 with a quiescent population. On a linear scale, y is the positive value
        that `catalog.scales` relates to the variable's own: use `quantile`.
    quiescent : ndarray of shape (galaxy,), optional
        The probability of belonging to the quiescent population. It is None if the model has none.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> galaxies = analysis.mock(fit, 5, seed=1).apparent
    >>> prediction = analysis.predict(fit, galaxies, draws=4)
    >>> prediction.detection_probability("MH2", 3e8, sigma=3).shape
    (5,)
    """

    catalog: Catalog
    zero: Floats
    outlier: Floats
    extrapolated: Bools
    ln_quantiles: Floats
    quiescent: Floats | None = None

    def quantile(self, variable: str, q: ArrayLike) -> Floats:
        """Return a quantile of each galaxy's true value.

        Parameters
        ----------
        variable : str
            The variable's name.
        q : float or array_like of shape (galaxy,)
            The level, between 0 and 1.

        Returns
        -------
        ndarray of shape (galaxy,)
            The quantile, which is 0 where it falls in the zero component.

        Raises
        ------
        InputError
            If the variable is unknown, or the level is out of range.
        """
        k = self._index(variable)
        q = np.asarray(q, float)
        if not np.all((q > 0) & (q < 1)):
            raise InputError("A quantile's level must lie between 0 and 1.")
        zero = self.zero[:, k]
        level = np.maximum(q - zero, 0) / np.maximum(1 - zero, 1e-300)
        positive = self._value_at(k, ndtri(np.minimum(level, 1)))
        return np.where(q > zero, self.catalog.scales[k].from_positive(positive), 0.0)

    def cdf(self, variable: str, value: ArrayLike) -> Floats:
        """Return each galaxy's probability that its true value is at most `value`.

        Parameters
        ----------
        variable : str
            The variable's name.
        value : float or array_like of shape (galaxy,)
            A linear value, in the fit's units.

        Returns
        -------
        ndarray of shape (galaxy,)
            The probability, which includes the zero component.

        Raises
        ------
        InputError
            If the variable is unknown.
        """
        k = self._index(variable)
        rows = np.arange(len(self.catalog))
        table = self.ln_quantiles[:, k]
        scores = self._scores
        value = np.broadcast_to(np.asarray(value, float), len(rows))
        value = self.catalog.scales[k].to_positive(value)
        with np.errstate(divide="ignore", invalid="ignore"):
            u = np.log(value)
            passed = (table <= u[:, None]).sum(axis=1)
            j = np.clip(passed - 1, 0, len(scores) - 2)
            part = (u - table[rows, j]) / (table[rows, j + 1] - table[rows, j])
        z = scores[j] + part * (scores[1] - scores[0])
        share = np.select([passed == 0, passed == len(scores)], [0.0, 1.0], ndtr(z))
        below = self.zero[:, k] + (1 - self.zero[:, k]) * share
        return np.select([value >= 0, value < 0], [below, 0.0], np.nan)

    def detection_probability(
        self, variable: str, limit: ArrayLike, *, sigma: ArrayLike | None = None
    ) -> Floats:
        """Return the chance that a new measurement of each galaxy exceeds a limit.

        Parameters
        ----------
        variable : str
            The variable's name.
        limit : float or array_like of shape (galaxy,)
            The detection limit: linear, in the fit's units.
        sigma : float or array_like of shape (galaxy,), optional
            The limit's significance, so that the measurement's error is `limit / sigma`. By
            default there is no noise. A variable on a linear scale takes none.

        Returns
        -------
        ndarray of shape (galaxy,)
            The probability of a detection.

        Raises
        ------
        InputError
            If the variable is unknown, or `limit` or `sigma` is not above zero.
        """
        k = self._index(variable)
        limit = np.asarray(limit, float)
        sigma = np.asarray(np.inf if sigma is None else sigma, float)
        if variable in self.catalog.linear:
            if np.any(sigma != np.inf):
                raise InputError(f"{variable} is on a linear scale, where a limit has no sigma.")
        elif np.any(limit <= 0) or np.any(sigma <= 0):
            raise InputError("A detection limit is linear. It and its sigma must be above zero.")
        if np.all(sigma == np.inf):
            return 1 - self.cdf(variable, limit)
        scores = _even_scores(int(np.clip(16 * np.nanmax(sigma), 2 * len(self._scores) - 1, 801)))
        weights = np.exp(-0.5 * scores**2) / np.exp(-0.5 * scores**2).sum()
        chances = (ndtr(sigma * (self._value_at(k, z) / limit - 1)) for z in scores)
        positive = sum(w * chance for w, chance in zip(weights, chances, strict=True))
        return self.zero[:, k] * ndtr(-sigma) + (1 - self.zero[:, k]) * positive

    def to_frame(self) -> pd.DataFrame:
        """Return the predictions as the table in predictions.csv.

        Returns
        -------
        pandas.DataFrame
            A row for each galaxy, with `ID`, `lgMstar` or `x`, and `extrapolated`. Each variable X
            has the quantiles `X_q025` to `X_q975`, and the chances `X_p_zero` and `X_p_outlier`.
            A model with a quiescent population adds the probability `p_quiescent`.
        """
        columns = self.catalog.identifiers() | {"extrapolated": self.extrapolated}
        if self.quiescent is not None:
            columns["p_quiescent"] = self.quiescent
        for k, name in enumerate(self.catalog.variables):
            columns |= {f"{name}_{label}": self.quantile(name, q) for label, q in QUANTILES.items()}
            columns |= {f"{name}_p_zero": self.zero[:, k], f"{name}_p_outlier": self.outlier[:, k]}
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        names = ", ".join(self.catalog.variables)
        return f"<Prediction of {names} for {len(self.catalog):,} galaxies>"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, border=0, max_rows=12, float_format="%.3g")

    @property
    def _scores(self) -> Floats:
        """The normal scores of `ln_quantiles`."""
        return _even_scores(self.ln_quantiles.shape[-1])

    def _index(self, variable: str) -> int:
        """Return a variable's place, and refuse an unknown name."""
        if variable not in self.catalog.variables:
            raise InputError(
                f"The fit has no {variable!r}, only {', '.join(self.catalog.variables)}."
            )
        return self.catalog.variables.index(variable)

    def _value_at(self, k: int, z: Floats | float) -> Floats:
        """Each galaxy's value at a normal score of its continuous part."""
        scores = self._scores
        at = np.interp(z, scores, np.arange(len(scores)))
        j = np.minimum(np.int64(at), len(scores) - 2)
        rows = np.arange(len(self.catalog))
        low, high = (np.maximum(self.ln_quantiles[rows, k, i], -800) for i in (j, j + 1))
        return np.exp(low + (at - j) * (high - low))


def predict(
    fit: Fit,
    catalog: Catalog | None = None,
    *,
    hide: str | Sequence[str] = (),
    survey: str | None = None,
    draws: int = 32,
    progress: bool = False,
) -> Prediction:
    """Return the distribution of each galaxy's true values, given its mass and its entries.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    catalog : Catalog, optional
        By default the fitted galaxies. A new catalogue may lack any entry or variable. Each of
        its galaxies weights the posterior draws by its own likelihood.
    hide : str or sequence of str, optional
        Variables to predict without their entries, as for a test on galaxies that were not fitted.
        Of a variable that the galaxies were selected on, it is still known that it passed its cuts.
    survey : str, optional
        The fitted survey that measured the galaxies of a new catalogue, so that its calibration
        offsets apply. By default they are those of the catalogue's own surveys, or else none.
    draws : int, default 32
        The number of posterior draws to average over. The time grows in proportion.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Prediction
        The distribution of every variable of the fit, for each galaxy.

    Raises
    ------
    InputError
        If there are no galaxies, or the fitted model cannot give some galaxy's values. Also if
        they were selected on a variable, or need a calibration offset, that the fit does not have.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> galaxies = analysis.mock(fit, 5, seed=1).apparent
    >>> analysis.predict(fit, galaxies, draws=4)
    <Prediction of SFR, MHI, MH2 for 5 galaxies>
    """
    spec = fitted.model_of(fit)
    was_fitted = catalog is None or catalog is fit.catalog
    given = fit.catalog if catalog is None else catalog
    if given is None:
        raise InputError("This fit holds no galaxies: give a table of the ones to predict.")
    if draws < 1:
        raise InputError(f"A prediction needs at least one draw, not {draws}.")
    if survey is not None:
        given = _of_survey(fit, given, survey)
    _check_calibration(fit, given)
    galaxies = fitted.in_units_of(fit, _completed(given, spec.names))
    is_hidden = _are_hidden(galaxies, hide)
    known = _known_entries(galaxies, is_hidden)
    parameters = fitted.parameter_draws(fit, draws)
    scores = _even_scores(_QUANTILES_KEPT_OF_TWO_PEAKS if spec.quiescent else _QUANTILES_KEPT)
    # A new galaxy weights each draw by its likelihood, which is given that it was listed.
    draw_weights = None
    if not was_fitted:
        chances = imitation.listing_chances(fit, galaxies, parameters).clip(1e-100)
        draw_weights = chances.min(axis=0) / chances
    each = [
        _posteriors(
            fit,
            replace(galaxies, measurements=table, selection=None),
            parameters,
            draw_weights,
            scores,
            progress,
        )
        for table in known.tables
    ]
    found = Posteriors.mixture_of(each, known.shares.T, scores)
    low, high = fitted.mass_range(fit)
    margin = 0.01 * spec.axis.step
    return Prediction(
        galaxies.with_measurements(galaxies.measurements.with_gaps(is_hidden)),
        np.where(found.positive > 1 - 1e-9, 0.0, 1 - found.positive),
        found.outlier,
        (galaxies.x < low - margin) | (galaxies.x > high + margin),
        found.ln_y,
        found.quiescent if spec.quiescent else None,
    )


def _of_survey(fit: Fit, catalog: Catalog, name: str) -> Catalog:
    """Return a catalogue as one of the fit's surveys."""
    if catalog.surveys is not None:
        raise InputError(f"{catalog.source} already says which survey each galaxy is from.")
    if fit.catalog is None:
        names = tuple(fitted.fitted_survey(fit).parts)
    else:
        names = () if fit.catalog.surveys is None else fit.catalog.surveys.names
    if name not in names:
        own = f"only {', '.join(names)}" if names else "since it is a fit of one table"
        raise InputError(f"The fit has no survey {name!r}, {own}.")
    return replace(catalog, surveys=Surveys((name,), np.zeros(len(catalog), int)))


def _check_calibration(fit: Fit, catalog: Catalog) -> None:
    """Refuse a catalogue that asks for a calibration offset which was not fitted."""
    spec = fitted.model_of(fit)
    known = {(survey, name) for survey, name, _ in spec.calibration}
    for survey, name, _ in calibration.widths_of(catalog, spec.names):
        if (survey, name) not in known:
            raise InputError(
                f"In {catalog.source}, {survey} has a calibration offset for {name}, which this "
                "fit does not know. Fit that survey too, or leave out its calibration."
            )


def _are_hidden(catalog: Catalog, hide: str | Sequence[str]) -> Bools:
    """Return which variables are hidden, and refuse an unknown name."""
    names = [hide] if isinstance(hide, str) else list(hide)
    if unknown := [name for name in names if name not in catalog.variables]:
        raise InputError(f"The fit has no {unknown[0]!r}, only {', '.join(catalog.variables)}.")
    return np.isin(catalog.variables, names)


def _known_entries(catalog: Catalog, is_hidden: Bools) -> Tables:
    """Return what is known of the galaxies. A hidden entry that passed a cut is a limit there.

    The selection on an entry that is known says nothing more about the true values.
    """
    data = catalog.measurements
    known = data.with_gaps(is_hidden)
    if catalog.selection is None:
        return Tables([known], np.ones((1, len(known))))
    correlated = are_correlated(catalog.error_correlations, catalog.variables)
    tables = with_cuts(known, data, catalog.selection, correlated)
    if (tables.shares < 0).any():
        raise InputError(
            "A variable that was selected between two thresholds cannot be hidden: predictions "
            "can allow for a limit on one side only."
        )
    return tables


def _posteriors(
    fit: Fit,
    galaxies: Catalog,
    parameters: Mapping[str, Floats],
    draw_weights: Floats | None,
    scores: Floats,
    progress: bool,
) -> Posteriors:
    """Return the posteriors of all the galaxies' true values, as quantiles at these scores.

    New galaxies weight the draws by their likelihood times the (draw, galaxy) `draw_weights`.
    Fitted ones have none.
    """
    spec = fitted.model_of(fit)
    check_possible(galaxies, spec)
    was_fitted = draw_weights is None
    draws = len(parameters["lg_peak"])
    factors = np.ones((draws, len(galaxies))) if draw_weights is None else draw_weights
    predictors = fitted.predictors(fit, galaxies)
    has_offset = np.zeros(len(galaxies), bool)
    if predictors.surveys is not None:
        # An offset matters only to a galaxy that has an entry with it.
        is_moved = predictors.surveys @ parameters[calibration.OFFSET].any(axis=0) > 0
        has_offset = (is_moved & (galaxies.measurements.kind != Kind.MISSING)).any(axis=1)
        predictors = predictors._replace(surveys=predictors.surveys * has_offset[:, None])
    uncertain = with_latents(galaxies, spec, parameters, predictors)
    latents = uncertain.latents
    counts = uncertain.counts(np.arange(len(galaxies)))
    pieces = [
        rows[piece]
        for rows in (np.flatnonzero(~has_offset), np.flatnonzero(has_offset))
        for piece in _pieces(counts[rows].prod(axis=1), draws=draws, variables=len(spec.names))
    ]

    def population_at(used: slice, rows: Ints, shifts: Shifts) -> Population:
        by_draw = {name: value[used, None] for name, value in parameters.items()}
        return shifted_population(spec, by_draw, predictors.take(rows), shifts)

    def over_nodes(used: slice, rows: Ints, nodes: LatentNodes) -> Posteriors:
        """Average over latent nodes that only move the population, so one rule serves them all."""
        place = np.arange(len(nodes.owner)).reshape(len(rows), -1).T
        shifts = latents.shifts(rows[nodes.owner], nodes.offset)
        shifts = Shifts(*(None if each is None else each[place] for each in shifts))
        joint = population_at(used, rows, shifts)
        weights = nodes.weight[place] * factors[used, None, rows]
        found = condition(galaxies.measurements[rows], joint, weights=weights, fitted=was_fitted)
        return Posteriors.of(found, scores)

    def node_by_node(used: slice, rows: Ints, nodes: LatentNodes) -> Posteriors:
        """Treat each latent node as a galaxy of its own, and then mix their posteriors."""
        owner = rows[nodes.owner]
        shifts = latents.shifts(owner, nodes.offset)
        joint = population_at(used, owner, shifts)
        entries = latents.entries(owner, nodes.offset)
        found = condition(entries, joint, weights=factors[used, None, owner], fitted=was_fitted)
        true = Posteriors.of(found, scores).lowered(shifts.peaks / latents.units[owner])
        return true.mixed(nodes.weight.reshape(len(rows), -1), scores)

    def of_piece(rows: Ints) -> Posteriors:
        average = node_by_node if latents[rows].move_measurements.any() else over_nodes
        nodes = LatentNodes.of(counts[rows], latents[rows])
        if not has_offset[rows].any():
            return average(slice(None), rows, nodes)
        # Each draw has offsets of its own, which must come off before the draws are averaged.
        offsets = calibration.offsets(parameters, predictors.take(rows)) / latents.units[rows]
        each = [average(slice(i, i + 1), rows, nodes).lowered(offsets[i]) for i in range(draws)]
        if was_fitted:
            each = [x._replace(logp=np.where(np.isfinite(x.logp), 0.0, x.logp)) for x in each]
        return Posteriors.mixture_of(each, np.full((len(rows), draws), 1 / draws), scores)

    whole = Posteriors.empty(len(galaxies), len(spec.names), len(scores))
    with (
        progress_bar("Predicting", len(pieces), show=progress) as update,
        ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool,
    ):
        for rows, found in zip(pieces, pool.map(of_piece, pieces), strict=True):
            if not np.isfinite(found.logp).all():
                row = rows[~np.isfinite(found.logp)][0]
                pool.shutdown(cancel_futures=True)
                reason = "the fitted model cannot give this galaxy's values. Check their units."
                first_entry = int(np.argmax(galaxies.measurements.kind[row] != Kind.MISSING))
                raise galaxies.fail(row, first_entry, reason)
            for array, part in zip(whole, found, strict=True):
                array[rows] = part
            update(advance=1)
    return whole


def _even_scores(count: int) -> Floats:
    """Return evenly spaced normal scores, out to four standard deviations."""
    return np.linspace(-4, 4, count)


def _pieces(counts: Ints, *, draws: int, variables: int) -> list[Ints]:
    """Split the rows into pieces of bounded work, whose galaxies have equal numbers of nodes."""
    pieces = []
    for count in np.unique(counts):
        rows = np.flatnonzero(counts == count)
        size = max(_EVALUATIONS // (draws * count * max(variables, 3)), 1)
        pieces += np.split(rows, range(size, len(rows), size))
    return pieces


def _completed(catalog: Catalog, names: tuple[str, ...]) -> Catalog:
    """The catalogue with exactly these variables; those that it lacks are missing throughout."""
    if unfitted := [name for name in catalog.selected_variables if name not in names]:
        raise InputError(
            f"The galaxies of {catalog.source} were selected on {unfitted[0]}, which the fit does "
            "not have, so their predictions would be biased. Use a fit that has it."
        )
    shared, pairs = for_variables(names, catalog.shared_errors, catalog.error_correlations)
    catalog = replace(catalog, shared_errors=shared, error_correlations=pairs)
    index = [catalog.variables.index(name) if name in catalog.variables else -1 for name in names]
    measurements = catalog.measurements[:, index].with_gaps(np.array(index) < 0)
    units = tuple((*catalog.units, "")[k] for k in index)
    scales = tuple((*catalog.scales, LOGARITHMIC)[k] for k in index)
    selection = catalog.selection
    if selection is not None:
        selection = selection[:, index].without(np.array(index) < 0)
    surveys = catalog.surveys
    if surveys is not None:
        widths = np.where(np.array(index) < 0, 0.0, surveys.calibration[:, index])
        surveys = replace(surveys, calibration=widths)
    return replace(
        catalog,
        variables=names,
        measurements=measurements,
        units=units,
        scales=scales,
        selection=selection,
        surveys=surveys,
    )


def check_limit(fit: Fit, variable: str, limit: np.ndarray) -> None:
    """Refuse detection limits that are not positive numbers, or that can only be logarithms.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    variable : str
        The variable's name.
    limit : ndarray
        The limits: linear, in the fit's units.

    Raises
    ------
    InputError
        If a limit is not a number above zero, or is below 20 and over 5 dex below the peak.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> import numpy as np
    >>> analysis.check_limit(fit, "MH2", np.array(8.5))
    Traceback (most recent call last):
    sfpymc...InputError: A limit of 8.5 for MH2 looks like a logarithm...
    """
    if limit.dtype.kind in "fiu" and variable in fitted.model_of(fit).linear:
        return
    if limit.dtype.kind not in "fiu" or np.any(limit <= 0):
        raise InputError(f"The limits for {variable} must be linear numbers above zero.")
    k = fitted.model_of(fit).names.index(variable)
    lg_peak = fitted.at_masses(fit, fitted.typical_parameters(fit)).lg_peak[0, k]
    if np.any((limit < 20) & (np.log10(limit) < lg_peak - 5)):
        raise InputError(
            f"A limit of {np.nanmin(limit):g} for {variable} looks like a logarithm. Limits are "
            f"linear, in the fit's units, in which a typical value is {10**lg_peak:.1g}."
        )
