"""What every analysis asks of a fit: its model, units, survey and populations."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Axis, Catalog, Kind, Selection, Table
from sfpymc.catalog.scales import AnyScale
from sfpymc.catalog.survey import Survey
from sfpymc.catalog.units import conversion as conversion
from sfpymc.inference.result import Fit, specified
from sfpymc.likelihood import Population
from sfpymc.model import calibration
from sfpymc.model.covariates import offsets_at
from sfpymc.model.latents import with_shared_errors
from sfpymc.model.predictors import Predictors, in_surveys
from sfpymc.model.regression import y_against_x
from sfpymc.model.relations import population
from sfpymc.model.spec import ModelSpec
from sfpymc.model.tabulated import ROW

ENOUGH_DRAWS = 8000  # Enough for any median or interval. An ensemble sampler can leave millions.


def has_model(fit: Fit) -> bool:
    """Return whether `model_of` can say what the fit's population is."""
    return fit.spec is not None or "population" in fit.tree


def model_of(fit: Fit) -> ModelSpec:
    """Return the fit's specification or, for a user's own model, that of its population."""
    if fit.regression:
        raise InputError(
            "This needs a fit of a ModelSpec, and this fit is a regression. For its predictions, "
            "use sfpymc.analysis.predict_y, or the option --at of sfpymc regress."
        )
    try:
        return specified(fit)[1]
    except InputError as reason:
        raise InputError(
            f"This needs a fit of a ModelSpec, or of a PyMC model with one Population. {reason}"
        ) from None


def parameter_draws(fit: Fit, count: int | None = None) -> dict[str, Floats]:
    """Return some draws of the parameters that `model_of` has, as `Fit.draws` does."""
    model_of(fit)  # Refuses a fit without a specification.
    return specified(fit)[0].draws(count)


def cached_per_fit[T](compute: Callable[[Fit], T]) -> Callable[[Fit], T]:
    """Keep a function's result for as long as its fit lives, since several figures share it."""
    known: WeakKeyDictionary[Fit, T] = WeakKeyDictionary()

    @wraps(compute)
    def cached(fit: Fit) -> T:
        if fit not in known:
            known[fit] = compute(fit)
        return known[fit]

    return cached


@cached_per_fit
def fitted_survey(fit: Fit) -> Survey:
    """Return the masses, errors, limits and gaps of the catalogue that was fitted.

    Parameters
    ----------
    fit : Fit
        A fit that holds its galaxies, or a copy made by `without_galaxies`.

    Returns
    -------
    Survey
        Regressions on the catalogue, from which mocks are made. The manual's page on mocks
        describes them.

    Raises
    ------
    InputError
        If the fit holds neither its galaxies nor these regressions.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.fitted_survey(fit).variables
    ('SFR', 'MHI', 'MH2')
    """
    if fit.catalog is not None:
        return Survey.of(fit.catalog)
    if "survey" not in fit.tree.attrs:
        raise InputError("This fit was saved without its galaxies, so its survey is unknown.")
    return Survey.model_validate_json(fit.tree.attrs["survey"])


def units(fit: Fit) -> dict[str, str]:
    """Return each variable's unit; "" if it is unknown."""
    if fit.catalog is None and "survey" not in fit.tree.attrs:
        return dict.fromkeys(model_of(fit).names, "")
    source = fitted_survey(fit) if fit.catalog is None else fit.catalog
    return dict(zip(source.variables, source.units, strict=True))


def axis(fit: Fit) -> Axis:
    """Return what the fit's x is or, for a regression, along what it was judged."""
    if fit.regression and fit.catalog is not None:
        return y_against_x(fit.catalog).axis
    return model_of(fit).axis


def labels(fit: Fit) -> Mapping[str, str]:
    """Return the labels that the user gave to some of the variables."""
    if fit.catalog is not None:
        return fit.catalog.labels
    return fitted_survey(fit).labels if "survey" in fit.tree.attrs else {}


def require_mass(fit: Fit, what: str) -> None:
    """Refuse an analysis that makes sense only at fixed stellar mass, if the fit has another x."""
    if not axis(fit).is_mass:
        own = f"is against {axis(fit)}" if axis(fit).exists else "has no x"
        raise InputError(f"For {what}, fit against stellar mass. This fit {own}.")


def x_mapping(fit: Fit, table: Table) -> dict[str, Any]:
    """Return the part of a column mapping that reads the fit's x from a column of its name.

    That is the column `x`, or one that is called like the axis's label.
    """
    own = axis(fit)
    if not own.exists:
        return {"x": False}
    column = table.find(own.label)
    if column is None or column in model_of(fit).names:  # such as the variable V beside an x of v
        column = table.find(own.column)
    if own.is_mass or column is None:
        return {}
    return {"x": {"column": column, "label": own.label}}


def scales(fit: Fit) -> dict[str, AnyScale]:
    """Return each variable's scale."""
    spec = model_of(fit)
    return dict(zip(spec.names, spec.variable_scales, strict=True))


def mass_range(fit: Fit) -> tuple[float, float]:
    """Return the least and the greatest x that was fitted."""
    masses = fitted_survey(fit).mass_quantiles if fit.catalog is None else fit.catalog.lg_mass
    return float(np.min(masses)), float(np.max(masses))


def typical_parameters(fit: Fit) -> dict[str, Floats]:
    """Return one set of parameters: posterior medians, and the mean correlation matrix.

    A mean of correlation matrices is always a valid one, which a median need not be.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec`, or of your own `Population`.

    Returns
    -------
    dict of str to ndarray
        Each parameter by name, in the form that `log_likelihood` and `mock` take.

    Raises
    ------
    InputError
        If the fit has no population.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.typical_parameters(fit)["correlation"].shape
    (3, 3)
    """
    typical = {}
    for name, draws in parameter_draws(fit, ENOUGH_DRAWS).items():
        average = np.mean if name == "correlation" else np.median
        typical[name] = np.asarray(average(draws, axis=0))
    return typical


def predictors(fit: Fit, catalog: Catalog) -> Predictors:
    """Return what the fitted relations need to know of a catalogue's galaxies."""
    spec = model_of(fit)
    groups = [str(label) for label in fit.posterior["group"].values] if spec.group else []
    if ROW in spec.columns and ROW not in catalog.columns:
        catalog = replace(catalog, columns={ROW: _fitted_rows(fit, catalog)})
    return Predictors.of(catalog, spec, groups)


def _fitted_rows(fit: Fit, catalog: Catalog) -> Ints:
    """Find some galaxies among those that a user's own model was fitted to, by their ID and x."""
    assert fit.catalog is not None
    known = {key: row for row, key in enumerate(zip(fit.catalog.ids, fit.catalog.x, strict=True))}
    rows = [known.get(key, -1) for key in zip(catalog.ids, catalog.x, strict=True)]
    if -1 in rows:
        reason = (
            "this galaxy was not fitted. Your model's Population depends on more than "
            f"{axis(fit).label}, so the fit knows it only for its own galaxies."
        )
        raise catalog.fail(rows.index(-1), catalog.axis.column, reason)
    return np.array(rows)


def calibration_offsets(fit: Fit, catalog: Catalog) -> Floats:
    """Return by how much their surveys make some galaxies' (galaxy, variable) entries too high.

    The offsets are those of `typical_parameters`, in dex or, on a linear scale, in its unit.
    """
    spec = model_of(fit)
    if not spec.calibration or catalog.surveys is None:
        return np.zeros(catalog.measurements.value.shape)
    galaxies = Predictors(catalog.x, surveys=in_surveys(catalog, spec))
    offsets = calibration.offsets(typical_parameters(fit), galaxies)
    return offsets[:, [spec.names.index(name) for name in catalog.variables]]


def calibrated(fit: Fit, catalog: Catalog) -> Catalog:
    """Return galaxies in the fit's variables and units, less their surveys' offsets.

    The result has no selection and no surveys, and so is not for fitting.
    """
    own = replace(catalog, selection=None).with_variables(model_of(fit).names)
    return without_offsets(fit, in_units_of(fit, own))


def without_offsets(fit: Fit, catalog: Catalog) -> Catalog:
    """Take their surveys' offsets off some galaxies' values, and off their thresholds."""
    if catalog.surveys is None:
        return catalog
    shifts = -calibration_offsets(fit, catalog)
    data = catalog.measurements
    data = replace(data, value=with_shared_errors(catalog, data.value, shifts))
    selection = catalog.selection
    if selection is not None:
        above = with_shared_errors(catalog, selection.above, shifts)
        below = with_shared_errors(catalog, selection.below, shifts)
        selection = Selection(above, below, selection.width)
    return replace(catalog, measurements=data, selection=selection, surveys=None)


@cached_per_fit
def calibrated_galaxies(fit: Fit) -> Catalog | None:
    """Return the fitted galaxies on the scale of the fitted relations; None if it holds none."""
    return None if fit.catalog is None else without_offsets(fit, fit.catalog)


def at_masses(
    fit: Fit,
    parameters: Mapping[str, Floats],
    lg_mass: ArrayLike | None = None,
    covariates: Mapping[str, float] | None = None,
) -> Population:
    """Return the (..., mass, variable) population of the average group.

    By default x is the pivot. Each covariate is at its reference, unless `covariates` gives its
    column another value.
    """
    spec = model_of(fit)
    offsets = offsets_at(spec.covariates, covariates) if covariates else None
    return population(spec, parameters, Predictors(x_values(fit, lg_mass), offsets))


def x_values(fit: Fit, given: ArrayLike | None) -> Floats:
    """Return a user's values of x as a list, or the pivot if there are none."""
    own = axis(fit)
    x = np.atleast_1d(np.asarray(own.pivot if given is None else given, float))
    if own.is_mass and (x.ndim > 1 or not np.all(abs(x) < 20)):
        raise InputError("Give lg(M*/Msun) as one number or a list, such as 10 for 1e10 Msun.")
    if x.ndim > 1 or not np.isfinite(x).all():
        raise InputError(f"Give {own.label} as one number or a list.")
    return x


def in_units_of(fit: Fit, catalog: Catalog) -> Catalog:
    """Return a catalogue of some of the fit's variables, in the fit's units and on its axis.

    Where either unit is unknown, the two are taken to be the same.
    """
    catalog = catalog.on_axis(axis(fit))
    wanted = units(fit)
    own_scales = [scales(fit)[name] for name in catalog.variables]
    _check_scales(catalog, own_scales)
    factors = []
    for name, unit in zip(catalog.variables, catalog.units, strict=True):
        factor = conversion(unit, wanted[name]) if unit and wanted[name] else 1.0
        if np.isnan(factor):
            raise InputError(
                f"{catalog.source} has {name} in {unit}, but the fit has {wanted[name]}."
            )
        factors.append(factor)
    data = catalog.measurements
    error = np.where(data.dex, data.error, data.error * factors)
    # On a linear scale, the power of a shared error is a change in the variable's own unit.
    by_name = dict(zip(catalog.variables, factors, strict=True))
    shared = []
    for each in catalog.shared_errors:
        linear = {x: each.powers[x] * by_name[x] for x in catalog.linear if x in each.powers}
        shared.append(replace(each, powers={**each.powers, **linear}))
    selection = catalog.selection
    if selection is not None:
        width = np.where(data.step > 0, selection.width * factors, selection.width)
        selection = Selection(selection.above * factors, selection.below * factors, width)
    return replace(
        catalog,
        shared_errors=shared,
        selection=selection,
        measurements=replace(data, value=data.value * factors, error=error),
        units=tuple(wanted[name] for name in catalog.variables),
        scales=tuple(own_scales),
    )


def _check_scales(catalog: Catalog, wanted: list[AnyScale]) -> None:
    """Refuse measurements that were read for another kind of scale than the fit's."""
    is_measured = (catalog.measurements.kind != Kind.MISSING).any(axis=0)
    for k in np.flatnonzero(is_measured):
        if catalog.scales[k].name != wanted[k].name:
            name = catalog.variables[k]
            raise InputError(
                f"The fit has {name} on a {wanted[k].name} scale, but {catalog.source} does not. "
                f'Set fit_scale = "{wanted[k].name}" under [{name}] in the column mapping.'
            )
