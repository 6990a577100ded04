"""How much a posterior owes to its priors, by power scaling (Kallioinen et al. 2024)."""

import math
import warnings

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from sfpymc._errors import InputError
from sfpymc._types import PathLike
from sfpymc.inference.result import Fit, load
from sfpymc.model.build import SpecifiedModel, specified_model
from sfpymc.model.calibration import OFFSET

THRESHOLD = 0.05
_MOST_DRAWS = 4000


def prior_sensitivity(fit: Fit | PathLike, model: pm.Model | None = None) -> pd.DataFrame:
    """Return how far each parameter moves when the priors, or the likelihood, count for more.

    Parameters
    ----------
    fit : Fit, str or path
        A fit, or its folder. Nothing is sampled again.
    model : pymc.Model, optional
        The model that was fitted, needed only if it was one's own.

    Returns
    -------
    pandas.DataFrame
        A row for each parameter: `quantity`, the dimensionless sensitivities `prior` and
        `likelihood`, and `diagnosis`. Where `prior` is above 0.05, the diagnosis is "prior and
        data both matter" or "set by the prior". Elsewhere it is empty.

    Raises
    ------
    InputError
        If the fit has no log-likelihood, or if `model` is needed and not given.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Normal("mean"), observed=[0.2, 0.9, 1.1, 1.8])
    >>> table = sf.inference.prior_sensitivity(sf.fit(model, seed=1), model)
    >>> table["diagnosis"].item()
    'prior and data both matter'
    """
    fit = fit if isinstance(fit, Fit) else load(fit)
    if fit.regression:
        raise InputError(
            "prior_sensitivity needs a PyMC model, which a regression does not have. Its report "
            "lists its priors."
        )
    if model is None:
        if fit.spec is None or fit.catalog is None:
            raise InputError("For a model of your own, call prior_sensitivity(fit, model).")
        model = specified_model(fit.catalog, fit.spec)
    terms = fit["log_likelihood"].to_dataset()
    if not terms.data_vars:
        raise InputError("The fit has no log-likelihood: its model needs an observed variable.")
    step = math.ceil(terms.sizes["chain"] * terms.sizes["draw"] / _MOST_DRAWS)
    terms = terms.isel(draw=slice(None, None, step))
    draws = terms["draw"].values
    # The groups' offsets belong to the model; only their spreads' priors are a choice.
    built_in = model.built_in if isinstance(model, SpecifiedModel) else ()
    pooled = {name for name in built_in if name.endswith("_offset")} - {OFFSET}
    log_prior = pm.stats.compute_log_prior(
        xr.DataTree.from_dict({"posterior": fit.posterior.sel(draw=draws)}),
        var_names=[v.name for v in model.free_RVs if v.name not in pooled],
        model=model,
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    quantities = fit.quantities()
    values = np.stack([x[:, draws] for x in quantities.values()], axis=-1)
    groups = {
        "posterior": xr.Dataset({"value": (("chain", "draw", "quantity"), values)}),
        "log_prior": _total(log_prior),
        "log_likelihood": _total(terms),
    }
    tree = xr.DataTree.from_dict(groups)
    table = pd.DataFrame({"quantity": list(quantities)})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # inside ArviZ
        for group in ("prior", "likelihood"):
            table[group] = arviz_stats.psense(tree, group=group)["value"].values
    matters = np.where(
        table["likelihood"] > THRESHOLD, "prior and data both matter", "set by the prior"
    )
    return table.assign(diagnosis=np.where(table["prior"] > THRESHOLD, matters, ""))


def _total(terms: xr.Dataset) -> xr.Dataset:
    """Sum all the terms of a log density, for each chain and draw."""
    total = sum(x.values.reshape(*x.shape[:2], -1).sum(axis=-1) for x in terms.data_vars.values())
    return xr.Dataset({"total": (("chain", "draw"), total)})
