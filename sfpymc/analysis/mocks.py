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
from sfpymc.catalog.conventions import MASS
from sfpymc.catalog.io.table import MAX_ROWS
from sfpymc.catalog.limits import MAX_GALAXIES
from sfpymc.catalog.survey import Survey
from sfpymc.inference.result import Fit
from sfpymc.likelihood import Population
from sfpymc.model.relations import checked_parameters, population

PART = 100_000  # galaxies made at a time
SOURCE = "a mock survey"


@dataclass(frozen=True, eq=False, repr=False)
class Mock:
    """Synthetic galaxies.

    Attributes
    ----------
    true
        Their ID, true lgMstar and true values.
    apparent
        What the survey reports of them, ready for `fit`.
    parameters
        The model's parameters that they were drawn with.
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
    size
        Up to a catalogue's limit of 1,000,000. `mock_parts` makes more.
    parameters
        Replacements for any of `typical_parameters(fit)`, such as one posterior draw.
    independent_errors
        Take each error from another galaxy of the same mass. Real errors grow with the true
        value and so betray it a little, which the likelihood does not model: tests of recovery
        and calibration need this setting.
    """
    if size > MAX_GALAXIES:
        raise InputError(f"A catalogue holds up to {MAX_GALAXIES:,} galaxies; use mock_parts.")
    settings: dict[str, Any] = {"parameters": parameters, "independent_errors": independent_errors}
    parts = list(mock_parts(fit, size, seed=seed, **settings))
    first, seen = parts[0], [part.apparent for part in parts]
    if len(parts) == 1:
        return first

    def joined(owners: list[Any], name: str) -> Any:
        arrays = [getattr(owner, name) for owner in owners]
        return None if arrays[0] is None else np.concatenate(arrays)

    entries = [catalog.measurements for catalog in seen]
    apparent = replace(
        first.apparent,
        measurements=Measurements(*(joined(entries, name) for name in vars(entries[0]))),
        columns={name: np.concatenate([c.columns[name] for c in seen]) for name in seen[0].columns},
        **{name: joined(seen, name) for name in ("lg_mass", "lg_mass_error", "ids", "rows")},
    )
    true = pd.concat([part.true for part in parts], ignore_index=True)
    return Mock(true, apparent, first.parameters)


def mock_parts(
    fit: Fit,
    size: int,
    *,
    parameters: Mapping[str, Any] | None = None,
    independent_errors: bool = False,
    seed: Seed = None,
) -> Iterator[Mock]:
    """Yield `mock`'s galaxies 100,000 at a time, so that memory does not grow with `size`."""
    if not 1 <= size <= MAX_ROWS:
        raise InputError(f"A mock has 1 to {MAX_ROWS:,} galaxies, not {size:,}.")
    values, survey = fitted.typical_parameters(fit), fitted.fitted_survey(fit)
    if parameters is not None:
        if tuple(parameters.get("variables", survey.variables)) != survey.variables:
            raise InputError(f"The parameters are not for {', '.join(survey.variables)}.")
        example = fit.catalog or _design(fit, survey, np.arange(1), np.random.default_rng(0))
        values = checked_parameters(fitted.model_of(fit), example, {**values, **parameters})
    rng = np.random.default_rng(seed)
    for start in range(0, size, PART):
        design = _design(fit, survey, np.arange(start, min(start + PART, size)), rng)
        lg_mass, galaxies = true_population(fit, design, values, rng)
        true = galaxies.draw(rng)
        others = galaxies.draw(rng) if independent_errors else None
        seen = survey.observe(design.lg_mass, true, errors_from=others, seed=rng)
        columns = {"ID": design.ids, MASS: lg_mass} | dict(
            zip(survey.variables, true.T, strict=True)
        )
        yield Mock(pd.DataFrame(columns), design.with_measurements(seen), values)


def observe(fit: Fit, galaxies: Catalog, *, seed: Seed = None) -> Catalog:
    """Return simulated galaxies of one's own as the fit's survey would report them.

    Their values are taken as true, whatever their errors. They may have only some of the fit's
    variables, and a missing value stays missing.
    """
    whole = fitted.fitted_survey(fit)
    for name in set(galaxies.variables) - set(whole.variables):
        raise InputError(f"The survey has no {name!r}, only {', '.join(whole.variables)}.")
    index = [whole.variables.index(name) for name in galaxies.variables]
    subset = {
        name: tuple(getattr(whole, name)[k] for k in index)
        for name in ("variables", "units", "errors")
    }
    survey = whole.model_copy(update=subset)
    data = fitted.in_units_of(fit, galaxies).measurements
    gaps = data.kind == Kind.MISSING
    for row, k in np.argwhere(~gaps & ((data.kind != Kind.DETECTED) | (data.value < 0)))[:1]:
        raise galaxies.fail(row, k, "a true value cannot be a limit or negative.")
    seen = survey.observe(galaxies.lg_mass, np.where(gaps, 0.0, data.value), seed=seed)
    return replace(galaxies.with_measurements(with_gaps(seen, gaps)), units=survey.units)


def with_gaps(data: Measurements, gaps: np.ndarray) -> Measurements:
    """Return the measurements with some more entries missing."""
    value, error = (np.where(gaps, np.nan, x) for x in (data.value, data.error))
    return Measurements(value, error, np.where(gaps, Kind.MISSING, data.kind), data.dex & ~gaps)


def true_population(
    fit: Fit, design: Catalog, parameters: Mapping[str, Floats], rng: np.random.Generator
) -> tuple[Floats, Population]:
    """Draw the true masses, if the model tells them from the catalogue's; and their population."""
    spec, predictors = fitted.model_of(fit), fitted.predictors(fit, design)
    if spec.mass_errors and design.lg_mass_error is not None:
        predictors = predictors._replace(lg_mass=rng.normal(design.lg_mass, design.lg_mass_error))
    return predictors.lg_mass, population(spec, parameters, predictors)


def _design(fit: Fit, survey: Survey, rows: np.ndarray, rng: np.random.Generator) -> Catalog:
    """Galaxies with masses and the model's further columns, but no measurements yet."""
    spec, source = fitted.model_of(fit), fit.catalog
    empty = np.full((len(rows), len(survey.variables)), np.nan)
    errors, columns = None, {}
    if source is not None:
        picks = rng.integers(len(source), size=len(rows))
        lg_mass, columns = (
            source.lg_mass[picks],
            {n: source.columns[n][picks] for n in spec.columns},
        )
        if spec.mass_errors and source.lg_mass_error is not None:
            errors = source.lg_mass_error[picks]
    elif spec.columns or spec.mass_errors:
        raise InputError("Mocks of this model need the fitted galaxies, which the fit lacks.")
    else:
        lg_mass = survey.draw_masses(len(rows), seed=rng)
    nothing = Measurements(empty, empty, np.array(Kind.MISSING), np.array(False))
    return Catalog(
        survey.variables,
        lg_mass,
        nothing,
        errors,
        columns,
        rows=rows,
        units=survey.units,
        source=SOURCE,
    )


def read_simulation(fit: Fit, source: Any, *, columns: Any = None) -> Catalog:
    """Read true values for `observe`: lgMstar and any of the fit's variables, without errors.

    `columns` is a column mapping, for a table with other names, logarithms or units.
    """
    names = fitted.model_of(fit).names
    if columns is None:
        table = read_table(source)
        source, columns = table, {name: {"error": 0} for name in names if table.find(name)}
        if not columns:
            raise InputError(f"{table.name} has none of the columns {', '.join(names)}.")
    return read_catalog(source, columns=columns)
