"""Putting chains, data and provenance together as a `Fit`."""

import json
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.backends.arviz import find_constants, find_observations

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog
from sfpymc.inference.chains import Chains, as_fit
from sfpymc.inference.flat import is_by_galaxy
from sfpymc.inference.layout import Allocate, arranged
from sfpymc.inference.result import Fit
from sfpymc.inference.tabulating import tabulated
from sfpymc.inference.target import Target
from sfpymc.inference.weighting import Widening
from sfpymc.model.build import SpecifiedModel
from sfpymc.model.relations import GUARD
from sfpymc.model.selected import features_in

MOST_LOG_LIKELIHOODS = 30_000_000  # draws × galaxies; beyond it they are kept for fewer draws
MOST_IN_MEMORY = 50_000_000  # bytes of one variable's draws; more go to a temporary file
_BLOCK = 2_600_000  # draws × parameters at a time


def record(
    target: Target,
    chains: Chains,
    catalog: Catalog | None,
    widening: Widening | None = None,
    **attrs: Any,
) -> Fit:
    """Return the fit that these chains make, with further attributes such as the seed.

    The `widening` for any weights moves the parameters. Leave-one-out needs the log-likelihoods
    at the draws as they were sampled.
    """
    model = target.flat.model
    coords: Any = {
        name: list(labels) for name, labels in model.coords.items() if labels is not None
    }
    dims: Any = {
        name: list(named) for name, named in model.named_vars_to_dims.items() if all(named)
    }
    path = target.checkpoint.path if target.checkpoint else None
    allocate = partial(_empty, folder=path and path.parent)
    variables = _in_blocks(
        lambda x: target.flat.variables(widening(x) if widening else x), chains.positions, allocate
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Found chain dimension")  # walkers may outnumber draws
        groups = {
            "posterior": dict_to_dataset(variables, coords=coords, dims=dims),
            "sample_stats": dict_to_dataset(chains.statistics),
            "log_likelihood": _log_likelihood(target, chains),
        }
    tables = target.quadrature.measurements()
    if len(tables) == 1:
        arrays = {name: (("galaxy", "observable"), x) for name, x in tables[0].reported().items()}
        groups["observed_data"] = xr.Dataset(arrays)
        if catalog is not None and len(catalog.variables) == tables[0].value.shape[1]:
            groups["observed_data"].coords["observable"] = list(catalog.variables)
    else:
        groups["observed_data"] = dict_to_dataset(find_observations(model), sample_dims=[])
    groups["fitted_data"] = groups["observed_data"]
    constants = find_constants(model)  # PyMC's predictive sampling looks for them
    constants.pop(GUARD, None)
    if constants:
        groups["constant_data"] = dict_to_dataset(constants, dims=dims, sample_dims=[])
    if not isinstance(model, SpecifiedModel):
        attrs["likelihood_has"] = json.dumps(features_in(target.flat.logp_graph))
        draws = _scored_draws(target, chains)
        positions = chains.positions[:, draws]
        if widening:
            positions = widening(positions)
        try:
            groups["population"], catalog = tabulated(target.flat, catalog, positions, draws)
        except InputError as reason:
            attrs["no_population"] = str(reason)
    if catalog is not None:
        groups["catalog"] = catalog.to_dataset()
    diagnostics = chains.diagnostics | {"quadrature_error": target.quadrature.error}
    if target.quadrature.has_unchecked_nodes:
        diagnostics["unchecked_nodes"] = True
    fit = as_fit(groups, chains._replace(diagnostics=diagnostics), attrs | _description(model))
    return Fit(arranged(fit.tree, allocate))


def _description(model: pm.Model) -> dict[str, str]:
    """The attributes that say which model this was."""
    if not isinstance(model, SpecifiedModel):
        return {"specification": "null", "model": model.str_repr()}
    added = [each.name for term in model.spec.terms for each in term.parameters()]
    added += [each.name for each in model.unobserved_RVs if each.name not in model.built_in]
    words = model.spec.describe(model.catalog)
    if set(model.named_vars) > model.built_in:
        words += f"\nAdded in PyMC: {', '.join(sorted(set(model.named_vars) - model.built_in))}"
    return {
        "specification": model.spec.model_dump_json(),
        "model": words,
        "added_parameters": json.dumps(added),
    }


def _in_blocks(
    function: Callable[[Floats], dict[str, Floats]], positions: Floats, allocate: Allocate
) -> dict[str, Floats]:
    """Apply `function` to a few chains at a time, and gather its results in new arrays."""
    count, length, size = positions.shape
    group = 1 + _BLOCK // (length * size)
    results = {}
    for first in range(0, count, group):
        for name, block in function(positions[first : first + group]).items():
            if name not in results:
                results[name] = allocate((count, *block.shape[1:]), block.dtype)
            results[name][first : first + group] = block
    return results


def _empty(shape: tuple[int, ...], dtype: np.dtype, folder: Path | None) -> np.ndarray:
    """A new array. If it is large, it is on disk in `folder`."""
    size = int(np.prod(shape)) * dtype.itemsize
    if size <= MOST_IN_MEMORY:
        return np.empty(shape, dtype)
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            for _ in range(1 + size // 2**20):  # a full disk would crash a write to the map
                file.write(bytes(2**20))
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
    except OSError as error:
        raise InputError(f"Cannot keep the draws on disk: {error.strerror}.") from error


def _galaxies(target: Target) -> int:
    """The number of galaxies in a model's likelihoods, and at least 1."""
    return max(sum(map(len, target.quadrature.measurements())), 1)


def _scored_draws(target: Target, chains: Chains) -> Ints:
    """The draws of each chain at which each galaxy's log-likelihood is kept."""
    count, length, _ = chains.positions.shape
    most = min(chains.scored or count * length, 1 + MOST_LOG_LIKELIHOODS // _galaxies(target))
    return np.arange(0, length, -(-count * length // most))


def _log_likelihood(target: Target, chains: Chains) -> xr.Dataset:
    """The pointwise log-likelihood of each observed variable, and of each copula potential."""
    by_galaxy = [name for name, graph in target.flat.terms.items() if is_by_galaxy(graph)]
    count, _, size = chains.positions.shape
    kept = _scored_draws(target, chains)
    values = target.flat.pointwise(chains.positions[:, kept].reshape(-1, size))
    arrays = {name: x.reshape(count, len(kept), *x.shape[1:]) for name, x in values.items()}
    dims: Any = {
        name: ["galaxy" if len(by_galaxy) == 1 else f"{name}_galaxy"] for name in by_galaxy
    }
    return dict_to_dataset(arrays, coords={"draw": kept}, dims=dims)
