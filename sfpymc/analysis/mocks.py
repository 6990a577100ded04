"""Mock catalogues: true values drawn from a fit, and what its survey would report of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats, Seed
from sfpymc.analysis import fitted
from sfpymc.catalog import Catalog, Kind, Measurements, read_catalog, read_table
from sfpymc.catalog.io.table import MAX_ROWS
from sfpymc.catalog.shared import MASS_KEY, are_correlated, for_variables, shared_shifts
from sfpymc.catalog.sizes import MAX_GALAXIES
from sfpymc.catalog.survey import Survey
from sfpymc.inference.result import Fit
from sfpymc.model.latents import draw_noise, draw_shifts, shifted, with_shared_errors
from sfpymc.model.relations import checked_parameters, population

PART = 100_000  # galaxies made at a time
SOURCE = "a mock survey"
_NO_GALAXIES = "Mocks of this model need the fitted galaxies, which the fit lacks."
_NEIGHBOURS = 10  # on each side in mass, one of which lends a simulated galaxy its shared errors


@dataclass(frozen=True, eq=False, repr=False)
class Mock:
    """Synthetic galaxies: their true values, and what a survey reports of them.

    `mock` makes it.

    Parameters
    ----------
    true : pandas.DataFrame
        Each galaxy's ID, true lgMstar or x, and true values: linear, and in the fit's units.
    apparent : Catalog
        What the survey reports, ready for `fit`.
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
        If the size is out of range, or the parameters do not suit the model.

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
        If the size is out of range, or the parameters do not suit the model.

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
        example = fit.catalog or _unobserved(fit, survey, np.arange(1), np.random.default_rng(0))
        values = checked_parameters(fitted.model_of(fit), example, {**values, **parameters})
    rng = np.random.default_rng(seed)
    for start in range(0, size, PART):
        galaxies = _unobserved(fit, survey, np.arange(start, min(start + PART, size)), rng)
        lg_mass, true, seen = draw_galaxies(
            fit, survey, galaxies, values, rng, independent_errors=independent_errors
        )
        columns = galaxies.identifiers()
        if galaxies.axis.exists:
            columns[galaxies.axis.column] = lg_mass
        columns.update(zip(survey.variables, true.T, strict=True))
        yield Mock(pd.DataFrame(columns), galaxies.with_measurements(seen), values)


def observe(fit: Fit, galaxies: Catalog, *, seed: Seed = None) -> Catalog:
    """Return simulated galaxies of your own as the fit's survey would report them.

    Each gets the shared and correlated errors, if any, of a fitted galaxy of about its mass.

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
        The apparent galaxies, in the fit's units.

    Raises
    ------
    InputError
        If the survey lacks a variable, or a true value is a limit or negative.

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
    index = [whole.variables.index(name) for name in galaxies.variables]
    subset = {
        name: tuple(getattr(whole, name)[k] for k in index)
        for name in ("variables", "units", "errors")
    }
    survey = whole.model_copy(update=subset)
    galaxies = fitted.in_units_of(fit, galaxies)
    data = galaxies.measurements
    gaps = data.kind == Kind.MISSING
    invalid = ~gaps & ((data.kind != Kind.DETECTED) | ((data.value < 0) & (data.step == 0)))
    if invalid.any():
        row, k = np.argwhere(invalid)[0]
        raise galaxies.fail(row, k, "a true value cannot be a limit or negative.")
    rng = np.random.default_rng(seed)
    true = np.where(gaps, 0.0, data.value)
    galaxies = _borrowing_errors(fit, galaxies, rng)
    if galaxies.shared_errors:
        moved = shared_shifts(galaxies.shared_errors, (MASS_KEY, *galaxies.variables))
        errors = np.einsum("ge,geq->gq", rng.standard_normal(moved.shape[:2]), moved)
        galaxies = replace(galaxies, lg_mass=galaxies.lg_mass + errors[:, 0])
        true = with_shared_errors(galaxies, true, errors[:, 1:])
    return galaxies.with_measurements(_measured(survey, galaxies, true, rng).with_gaps(gaps))


def _measured(
    survey: Survey,
    galaxies: Catalog,
    values: Floats,
    rng: np.random.Generator,
    errors_from: Floats | None = None,
) -> Measurements:
    """Return what a survey reports of some values, with the galaxies' error correlations."""
    return survey.observe(
        galaxies.x,
        values,
        errors_from=errors_from,
        seed=rng,
        normal=draw_noise(galaxies, rng),
        correlated=are_correlated(galaxies.error_correlations, galaxies.variables),
    )


def _fitted_galaxies(fit: Fit) -> Catalog | None:
    """Return the fit's catalogue, which mocks cannot do without if it had shared errors."""
    if fit.catalog is None and fitted.fitted_survey(fit).has_shared_errors:
        raise InputError(_NO_GALAXIES)
    return fit.catalog


def _borrowing_errors(fit: Fit, galaxies: Catalog, rng: np.random.Generator) -> Catalog:
    """Give galaxies the shared and correlated errors of fitted ones of about the same mass."""
    source = _fitted_galaxies(fit)
    if source is None or not (source.shared_errors or source.error_correlations):
        return replace(galaxies, shared_errors=(), error_correlations=())
    order = np.argsort(source.lg_mass)
    # All the galaxies of the very same x are neighbours, as every galaxy is where there is no x.
    first = np.searchsorted(source.x[order], galaxies.x, side="left") - _NEIGHBOURS
    last = np.searchsorted(source.x[order], galaxies.x, side="right") + _NEIGHBOURS
    picks = order[rng.integers(np.maximum(first, 0), np.minimum(last, len(order)))]
    shared, pairs = for_variables(
        galaxies.variables, source.shared_errors, source.error_correlations
    )
    return replace(
        galaxies,
        shared_errors=[each[picks] for each in shared],
        error_correlations=[each[picks] for each in pairs],
    )


def draw_galaxies(
    fit: Fit,
    survey: Survey,
    galaxies: Catalog,
    parameters: Mapping[str, Floats],
    rng: np.random.Generator,
    *,
    independent_errors: bool = False,
) -> tuple[Floats, Floats, Measurements]:
    """Draw the true masses and values of some galaxies, and what a survey reports of them."""
    spec = fitted.model_of(fit)
    shifts = draw_shifts(galaxies, spec, rng)
    predictors = shifted(fitted.predictors(fit, galaxies), shifts)
    joint = population(spec, parameters, predictors)
    true = joint.draw(rng)
    others = None
    if independent_errors:
        others = with_shared_errors(galaxies, joint.draw(rng), shifts.peaks)
    moved = with_shared_errors(galaxies, true, shifts.peaks)
    return predictors.lg_mass, true, _measured(survey, galaxies, moved, rng, others)


def _unobserved(fit: Fit, survey: Survey, rows: np.ndarray, rng: np.random.Generator) -> Catalog:
    """Galaxies with masses and the model's further columns, but no measurements yet."""
    spec = fitted.model_of(fit)
    source = _fitted_galaxies(fit)
    empty = np.full((len(rows), len(survey.variables)), np.nan)
    errors = None
    asymmetry = 0.0
    columns = {}
    shared = []
    correlations = []
    if source is not None:
        picks = rng.integers(len(source), size=len(rows))
        lg_mass = source.lg_mass[picks]
        columns = {n: source.columns[n][picks] for n in spec.columns}
        shared = [each[picks] for each in source.shared_errors]
        correlations = [each[picks] for each in source.error_correlations]
        if spec.mass_errors and source.lg_mass_error is not None:
            errors = source.lg_mass_error[picks]
            asymmetry = source.x_asymmetry[picks]
    elif spec.columns or spec.mass_errors:
        raise InputError(_NO_GALAXIES)
    else:
        lg_mass = survey.draw_masses(len(rows), seed=rng)
    gaps = Measurements(empty, empty, np.array(Kind.MISSING), np.array(False))
    return Catalog(
        survey.variables,
        lg_mass,
        gaps,
        errors,
        columns,
        shared_errors=shared,
        error_correlations=correlations,
        rows=rows,
        units=survey.units,
        scales=spec.variable_scales,
        labels=survey.labels,
        axis=spec.axis,
        x_asymmetry=asymmetry,
        source=SOURCE,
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
