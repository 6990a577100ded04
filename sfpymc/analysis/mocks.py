"""Mock catalogues: true values drawn from a fit, and what its survey would report of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints, Seed
from sfpymc.analysis import fitted, imitation, unseen
from sfpymc.catalog import Catalog, Kind, Measurements, Selection, read_catalog, read_table
from sfpymc.catalog.io.table import MAX_ROWS
from sfpymc.catalog.shared import MASS_KEY, shared_shifts
from sfpymc.catalog.sizes import MAX_GALAXIES
from sfpymc.catalog.survey import Survey
from sfpymc.inference.result import Fit
from sfpymc.likelihood.selection import log_completeness
from sfpymc.model.latents import with_shared_errors
from sfpymc.model.relations import checked_parameters

PART = 100_000  # galaxies made at a time
SOURCE = "a mock survey"
_NO_GALAXIES = "Mocks of this model need the fitted galaxies, which the fit lacks."


@dataclass(frozen=True, eq=False, repr=False)
class Mock:
    """Synthetic galaxies: their true values, and what a survey reports of them.

    `mock` makes it.

    Parameters
    ----------
    true : pandas.DataFrame
        Each galaxy's ID, true lgMstar or x, and true values: linear, and in the fit's units.
        They have no survey's calibration offset. Of a selected survey, they are those of the
        galaxies that it lists.
    apparent : Catalog
        What the survey reports, with its selection and its surveys, ready for `fit`.
    parameters : mapping of str to ndarray
        The model's parameters that the galaxies were drawn with.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.mock(fit, 100, seed=1).true.columns.tolist()
    ['ID', 'lgMstar', 'SFR', 'MHI', 'MH2']
    """

    true: pd.DataFrame
    apparent: Catalog
    parameters: Mapping[str, Any]

    def __repr__(self) -> str:
        return f"<Mock of {len(self.true):,} galaxies: {', '.join(self.apparent.variables)}>"


def mock(
    fit: Fit,
    size: int = 1000,
    *,
    parameters: Mapping[str, Any] | None = None,
    independent_errors: bool = False,
    seed: Seed = None,
) -> Mock:
    """Draw galaxies from a fit, with the masses, errors, limits and gaps of its survey.

    The mock of a selected survey is selected likewise, and that of several surveys has galaxies
    of each. The mock of a weighted sample is an unweighted one, of the population that was fitted.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    size : int, default 1000
        The number of galaxies, up to a catalogue's limit of 1,000,000. `mock_parts` makes more.
    parameters : mapping of str to array_like, optional
        Replacements for any of `typical_parameters(fit)`, such as one posterior draw.
    independent_errors : bool, default False
        Whether to take each error from another galaxy of the same mass. By default the errors
        have a part that is proportional to the value, and the mock records it. Use this setting
        to test a method that takes errors as quoted.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same result.

    Returns
    -------
    Mock
        The true and the apparent galaxies.

    Raises
    ------
    InputError
        If the size is out of range, the parameters do not suit the model, or fewer than one galaxy
        in 1,000 would pass the selection.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.mock(fit, 100, parameters={"peak_slope": [0.8, 0.4, 0.8]}, seed=1)
    <Mock of 100 galaxies: SFR, MHI, MH2>
    """
    if size > MAX_GALAXIES:
        raise InputError(f"A catalogue holds up to {MAX_GALAXIES:,} galaxies; use mock_parts.")
    parts = list(
        mock_parts(
            fit, size, parameters=parameters, independent_errors=independent_errors, seed=seed
        )
    )
    if len(parts) == 1:
        return parts[0]
    true = pd.concat([part.true for part in parts], ignore_index=True)
    return Mock(true, _concatenate([part.apparent for part in parts]), parts[0].parameters)


def _concatenate(parts: list[Catalog]) -> Catalog:
    """Join the catalogues of one mock's parts."""
    first = parts[0]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("lg_mass", "lg_mass_error", "x_asymmetry", "ids", "rows")
        if getattr(first, name) is not None
    }
    columns = {
        name: np.concatenate([part.columns[name] for part in parts]) for name in first.columns
    }
    measurements = Measurements.concatenate([part.measurements for part in parts])
    arrays["shared_errors"] = [
        replace(each, error=np.concatenate([part.shared_errors[i].error for part in parts]))
        for i, each in enumerate(first.shared_errors)
    ]
    arrays["error_correlations"] = [
        replace(each, value=np.concatenate([part.error_correlations[i].value for part in parts]))
        for i, each in enumerate(first.error_correlations)
    ]
    if any(part.selection for part in parts):
        arrays["selection"] = Selection.concatenate(
            [p.selection or Selection(np.full(p.measurements.value.shape, np.nan)) for p in parts]
        )
    if first.surveys is not None:
        index = np.concatenate([part.surveys.index for part in parts if part.surveys])
        arrays["surveys"] = replace(first.surveys, index=index)
    return replace(first, measurements=measurements, columns=columns, **arrays)


def mock_parts(
    fit: Fit,
    size: int,
    *,
    parameters: Mapping[str, Any] | None = None,
    independent_errors: bool = False,
    seed: Seed = None,
) -> Iterator[Mock]:
    """Yield the galaxies of `mock` 100,000 at a time, so that memory does not grow with `size`.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.
    size : int
        The number of galaxies in all parts together, up to 100 million.
    parameters : mapping of str to array_like, optional
        Replacements for any of `typical_parameters(fit)`, such as one posterior draw.
    independent_errors : bool, default False
        Whether to take each error from another galaxy of the same mass. By default the errors
        have a part that is proportional to the value, and the mock records it. Use this setting
        to test a method that takes errors as quoted.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same result.

    Yields
    ------
    Mock
        The next galaxies.

    Raises
    ------
    InputError
        If the size is out of range, the parameters do not suit the model, or fewer than one galaxy
        in 1,000 would pass the selection.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> [len(part.true) for part in analysis.mock_parts(fit, 100, seed=1)]
    [100]
    """
    if not 1 <= size <= MAX_ROWS:
        raise InputError(f"A mock has 1 to {MAX_ROWS:,} galaxies, not {size:,}.")
    values = fitted.typical_parameters(fit)
    survey = fitted.fitted_survey(fit)
    if parameters is not None:
        if tuple(parameters.get("variables", survey.variables)) != survey.variables:
            raise InputError(f"The parameters are not for {', '.join(survey.variables)}.")
        example = fit.catalog or _places(fit, survey, np.arange(1), np.random.default_rng(0))
        values = checked_parameters(fitted.model_of(fit), example, {**values, **parameters})
    rng = np.random.default_rng(seed)
    shares, notes = _shares_of_places(fit, values)
    for start in range(0, size, PART):
        galaxies = _places(fit, survey, np.arange(start, min(start + PART, size)), rng, shares)
        lg_mass, true, seen = imitation.draw_galaxies(
            fit, survey, galaxies, values, rng, independent_errors=independent_errors
        )
        columns = galaxies.identifiers()
        if galaxies.axis.exists:
            columns[galaxies.axis.column] = lg_mass
        columns.update(zip(survey.variables, true.T, strict=True))
        apparent = replace(galaxies, measurements=seen, notes=notes)
        yield Mock(pd.DataFrame(columns), apparent, values)


def _shares_of_places(
    fit: Fit, parameters: Mapping[str, Floats]
) -> tuple[Floats | None, tuple[str, ...]]:
    """Return how often a mock fills each fitted galaxy's place, or None if evenly, and remarks."""
    source = _fitted_galaxies(fit)
    if source is None or (source.selection is None and source.weights is None):
        return None, ()
    chances = imitation.listing_chances_at(fit, source, parameters)
    is_listable = chances >= imitation.RAREST
    shares = unseen.galaxies_stood_for(fit) * chances * is_listable
    imitation.check_listable(chances, shares)
    notes = []
    if count := np.count_nonzero(~is_listable):
        notes.append(
            f"The thresholds of {count:,} fitted galaxies are not used: fewer than one mock "
            f"galaxy in {1 / imitation.RAREST:,.0f} would pass them"
        )
    return shares / shares.sum(), tuple(notes)


def observe(fit: Fit, galaxies: Catalog, *, seed: Seed = None) -> Catalog:
    """Return simulated galaxies of your own as the fit's survey would report them.

    Each gets the survey, the thresholds, and the shared and correlated errors, if any, of a
    fitted galaxy of about its mass. High thresholds are rare among the galaxies that a survey
    lists, so each fitted galaxy counts for as many as it took to list one at its threshold.

    Parameters
    ----------
    fit : Fit
        The fit whose survey gives the errors, limits and gaps.
    galaxies : Catalog
        Galaxies with some or all of the fit's variables, as from `read_simulation`. Their values
        are taken as true, whatever their errors. A missing value stays missing.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same result.

    Returns
    -------
    Catalog
        The apparent galaxies, in the fit's units. Those that fail the survey's selection are left
        out, and counted in `cuts`. The others keep their IDs and any weights.

    Raises
    ------
    InputError
        If the survey lacks a variable, a true value is a limit or negative, or a variable that
        the survey selects on has no value. Also if no galaxy passes the selection.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> table = analysis.mock(fit, 100, seed=1).true
    >>> len(analysis.observe(fit, analysis.read_simulation(fit, table), seed=2))
    100
    """
    whole = fitted.fitted_survey(fit)
    unknown = [name for name in galaxies.variables if name not in whole.variables]
    if unknown:
        raise InputError(f"The survey has no {unknown[0]!r}, only {', '.join(whole.variables)}.")
    if absent := [name for name in whole.selected if name not in galaxies.variables]:
        raise InputError(
            f"The survey lists a galaxy according to its {absent[0]}, which {galaxies.source} "
            "does not have. Add it, or observe with the fit of a complete survey."
        )
    if galaxies.selection is not None:
        raise InputError(
            f"{galaxies.source} has a selection of its own. Give the whole simulation: its "
            "galaxies get the thresholds of the fitted survey."
        )
    galaxies = fitted.in_units_of(fit, galaxies)
    data = galaxies.measurements
    gaps = data.kind == Kind.MISSING
    invalid = ~gaps & ((data.kind != Kind.DETECTED) | ((data.value < 0) & (data.step == 0)))
    if invalid.any():
        row, k = np.argwhere(invalid)[0]
        raise galaxies.fail(row, k, "a true value cannot be a limit or negative.")
    if (undecided := gaps & np.isin(galaxies.variables, whole.selected)).any():
        row, k = np.argwhere(undecided)[0]
        raise galaxies.fail(row, k, "the survey selects on this variable, so it needs a value.")
    rng = np.random.default_rng(seed)
    true = np.where(gaps, 0.0, data.value)
    places = _in_fitted_places(fit, galaxies, rng)
    if places.shared_errors:
        moved = shared_shifts(places.shared_errors, (MASS_KEY, *places.variables))
        errors = np.einsum("ge,geq->gq", rng.standard_normal(moved.shape[:2]), moved)
        places = replace(places, lg_mass=places.lg_mass + errors[:, 0])
        true = with_shared_errors(places, true, errors[:, 1:])
    true = with_shared_errors(places, true, fitted.calibration_offsets(fit, places))
    survey = whole.with_variables(galaxies.variables)
    seen = imitation.measured(survey, places, true, rng).with_gaps(gaps)
    return _listed(places, seen, rng)


def _listed(places: Catalog, seen: Measurements, rng: np.random.Generator) -> Catalog:
    """Return the galaxies whose measurements pass their selection, and count the others."""
    if places.selection is None:
        return places.with_measurements(seen)
    completeness = np.exp(log_completeness(seen.value, seen, places.selection))
    passed = rng.random(len(places)) < completeness
    label = f"by the survey's selection on {', '.join(places.selected_variables)}"
    if not passed.any():
        raise InputError(f"All the galaxies of {places.source} are lost {label}.")
    listed = places.subset(passed).with_measurements(seen[passed])
    return replace(listed, cuts={**places.cuts, label: int(np.count_nonzero(~passed))})


def _fitted_galaxies(fit: Fit) -> Catalog | None:
    """Return the fit's catalogue, and refuse its absence if the regressions do not suffice."""
    if fit.catalog is None:
        survey = fitted.fitted_survey(fit)
        if survey.has_shared_errors or not survey.is_plain:
            raise InputError(_NO_GALAXIES)
    return fit.catalog


def _in_fitted_places(fit: Fit, galaxies: Catalog, rng: np.random.Generator) -> Catalog:
    """Give galaxies the surveys, thresholds and errors of fitted ones of about the same mass."""
    source = _fitted_galaxies(fit)
    is_plain = fitted.fitted_survey(fit).is_plain
    if source is None or (is_plain and not (source.shared_errors or source.error_correlations)):
        return replace(galaxies, shared_errors=(), error_correlations=(), surveys=None)
    picks = unseen.lenders(fit, galaxies.x, rng)
    lenders = _anonymous(source).with_variables(galaxies.variables).subset(picks)
    return replace(
        galaxies,
        measurements=lenders.measurements,
        shared_errors=lenders.shared_errors,
        error_correlations=lenders.error_correlations,
        selection=lenders.selection,
        surveys=lenders.surveys,
    )


def _places(
    fit: Fit, survey: Survey, rows: Ints, rng: np.random.Generator, shares: Floats | None = None
) -> Catalog:
    """Return places for a mock's galaxies: those of fitted ones, picked with these chances."""
    spec = fitted.model_of(fit)
    source = _fitted_galaxies(fit)
    if source is None:
        if spec.columns or spec.mass_errors:
            raise InputError(_NO_GALAXIES)
        empty = np.full((len(rows), len(survey.variables)), np.nan)
        return Catalog(
            survey.variables,
            survey.draw_masses(len(rows), seed=rng),
            Measurements(empty, empty, np.array(Kind.MISSING), np.array(False)),
            rows=rows,
            units=survey.units,
            scales=spec.variable_scales,
            labels=survey.labels,
            axis=spec.axis,
            source=SOURCE,
        )
    picks = rng.choice(len(source), len(rows), p=shares)
    source = _anonymous(source, spec.columns)
    if not spec.mass_errors:
        source = replace(source, lg_mass_error=None, x_asymmetry=0.0)
    return replace(source.subset(picks), ids=rows + 1, rows=rows)


def _anonymous(catalog: Catalog, columns: Sequence[str] = ()) -> Catalog:
    """Return a catalogue without its weights, its further columns, or any mention of its files."""
    surveys = catalog.surveys
    return replace(
        catalog,
        columns={name: catalog.columns[name] for name in columns},
        weights=None,
        surveys=None if surveys is None else replace(surveys, sources=(), source_columns=()),
        ids=catalog.rows + 1,
        source=SOURCE,
        source_columns={},
        cuts={},
    )


def read_simulation(fit: Fit, source: Any, *, columns: Any = None) -> Catalog:
    """Read true values for `observe`: lgMstar or x, and any of the fit's variables, without errors.

    Parameters
    ----------
    fit : Fit
        The fit whose variables are looked for.
    source : path or table
        Anything that `read_catalog` reads.
    columns : mapping or path, optional
        A column mapping, for a table with other names, logarithms or units. Give each variable
        `error = 0` in it.

    Returns
    -------
    Catalog
        The galaxies, with exact values.

    Raises
    ------
    InputError
        If the table cannot be read, or has none of the variables.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> import pandas as pd
    >>> table = pd.DataFrame({"lgMstar": [9.5, 10.2], "SFR": [0.4, 1.8]})
    >>> analysis.read_simulation(fit, table).variables
    ('SFR',)
    """
    names = fitted.model_of(fit).names
    if columns is None:
        table = read_table(source)
        source = table
        columns = {
            name: {"error": 0, "fit_scale": scale.name}
            for name, scale in fitted.scales(fit).items()
            if table.find(name)
        }
        if not columns:
            raise InputError(f"{table.name} has none of the columns {', '.join(names)}.")
        columns |= fitted.x_mapping(fit, table)
    return read_catalog(source, columns=columns)
