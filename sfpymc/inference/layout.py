"""How a fit's tree holds its parameters, so that ArviZ finds each of them once.

A model's parameters are whole arrays. Some of their elements repeat others, as in a correlation
matrix, and some are fixed. The group `posterior` holds only the distinct elements that vary. The
group `fixed_parameters` holds the rest of each such array, with NaN in their place.

A model also samples some parameters in another form, such as their logarithm. PyMC looks for those
forms in `posterior`, so they are there in memory. In the file they have a group of their own.
Given the file's tree as it is, PyMC would silently draw them from their priors. So among the file's
`constant_data` is a sentence where PyMC expects a number, and PyMC stops and prints it.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sfpymc._types import Bools, Floats
from sfpymc.model.relations import GUARD
from sfpymc.model.spec import ModelSpec, saved_spec

FIXED = "fixed_parameters"
SAMPLED = "sampled_forms"  # the group in the file, and the attribute that lists its members
_REFUSAL = "Open this fit with sfpymc.load, and give PyMC its tree."

type Allocate = Callable[[tuple[int, ...], np.dtype], np.ndarray]


def arranged(tree: xr.DataTree, allocate: Allocate = np.empty) -> xr.DataTree:
    """Return a tree of whole arrays in the layout of a fit. `allocate` makes the new arrays."""
    tree = tree.map_over_datasets(_with_observables)
    posterior = tree["posterior"].to_dataset()
    names = [str(name) for name in posterior.data_vars]
    # Those that `correlation_matrix` made. A user's other variables stay as they are.
    matrices = {
        name for name in names if f"{name}_partial" in names and _is_matrix(posterior[name])
    }
    built_in = []
    forms = []
    if tree.attrs["specification"] != "null":
        spec = saved_spec(tree.attrs["specification"])
        public = [each.name for each in spec.parameters if each.role != "internal"]
        built_in = [name for name in names if name in public]
        matrices |= {"correlation"} & set(built_in)
        added = json.loads(tree.attrs.get("added_parameters", "[]"))
        forms = [name for name in _sampled_forms(spec, names) if name not in (*public, *added)]
        tree.attrs = tree.attrs | {SAMPLED: json.dumps(forms)}

    fixed = {}
    for name, stored in _stored_elements(posterior, built_in, matrices).items():
        if stored.all():
            continue
        draws = posterior[name]
        is_matrix = name in matrices
        is_fixed = ~(stored | stored.T) if is_matrix else ~stored
        fixed[name] = draws.isel(chain=0, draw=0, drop=True).where(is_fixed)
        if is_matrix:
            fixed[name].attrs["symmetric"] = 1
        if stored.any():
            posterior[name] = _elements(draws, stored, _dimension(draws, is_matrix), allocate)
        else:
            posterior = posterior.drop_vars(name)
    tree["posterior"] = _in_stacking_order(posterior, built_in, forms)
    if fixed:
        tree[FIXED] = xr.Dataset(fixed)
    return tree


def _stored_elements(
    posterior: xr.Dataset, parameters: list[str], matrices: set[str]
) -> dict[str, Bools]:
    """Which elements of some parameters vary, and which of some matrices are distinct."""
    stored = {name: np.ptp(posterior[name].values, axis=(0, 1)) != 0 for name in parameters}
    if not any(each.any() for each in stored.values()):  # a single draw, or a chain that is stuck
        stored = {}
    for name in sorted(matrices):
        stored[name] = np.triu(np.ones(posterior[name].shape[2:], bool), 1)
    return stored


def _in_stacking_order(posterior: xr.Dataset, built_in: list[str], forms: list[str]) -> xr.Dataset:
    """Order the parameters so that `az.summary` gives each element its own label.

    ArviZ 1.3 lists a parameter's values with the dimensions in the order of their first use by any
    parameter, but its labels in the parameter's own order. So the two orders must agree. Parameters
    such as those by group and observable come first. Any that still disagree get dimensions of
    their own, unless they are the user's.
    """
    dims = {str(name): draws.dims[2:] for name, draws in posterior.data_vars.items()}
    leading = {dim for name in dims if name not in forms for dim in dims[name][:-1]}

    def rank(name: str) -> tuple[bool, bool, int]:
        """First what has a leading dimension, with that alone if possible. The forms are last."""
        is_early = not leading.isdisjoint(dims[name])
        return name in forms, not is_early, len(dims[name]) if is_early else 0

    used: list[Hashable] = []
    ordered = {}
    for name in sorted(dims, key=rank):
        draws = posterior[name]
        used += [dim for dim in dims[name] if dim not in used]
        disagrees = list(dims[name]) != sorted(dims[name], key=used.index)
        if disagrees and name in (*built_in, *forms):
            own = {dim: f"{name}_{dim}" for dim in dims[name][1:]}
            draws = draws.rename(own)
            used += own.values()
        ordered[name] = draws
    return xr.Dataset(ordered, attrs=posterior.attrs)


def _with_observables(group: xr.Dataset) -> xr.Dataset:
    """Rename the dimension `variable`, a name that ArviZ needs for itself, to `observable`."""
    names = {"variable": "observable", "other_variable": "other_observable"}
    return group.rename(
        {old: new for old, new in names.items() if old in group.dims and new not in group.dims}
    )


def _is_matrix(draws: xr.DataArray) -> bool:
    """Whether some draws are of a square matrix with ones on its diagonal."""
    is_square = draws.ndim == 4 and draws.shape[2] == draws.shape[3]
    return is_square and np.allclose(draws.values[0, 0].diagonal(), 1)


def _sampled_forms(spec: ModelSpec, names: Iterable[str]) -> list[str]:
    """The names under which `build_model` samples a specification's parameters."""
    stems = "|".join(re.escape(each.name) for each in spec.parameters)
    pattern = rf"(lg_|logit_)?({stems})(_\d+)?(_standardised|_partial|_offset)?"
    return [name for name in names if re.fullmatch(pattern, name)]


def _dimension(draws: xr.DataArray, is_matrix: bool) -> str:
    """The name of the dimension that lists some of a parameter's elements."""
    if is_matrix:
        return "pair" if draws.name == "correlation" else f"{draws.name}_pair"
    return "_".join(map(str, [draws.name, *draws.dims[2:]]))


def _elements(draws: xr.DataArray, chosen: Bools, dim: str, allocate: Allocate) -> xr.DataArray:
    """The draws of some elements along one dimension, with labels such as "SFR,MH2"."""
    places = np.argwhere(chosen)
    values = allocate((*draws.shape[:2], len(places)), draws.dtype)
    for k, index in enumerate(places):
        values[..., k] = draws.values[:, :, *index]
    labels = [element_label(draws, index) for index in places]
    return xr.DataArray(values, {dim: labels}, (*draws.dims[:2], dim))


def element_label(draws: xr.DataArray, index: Iterable[Any]) -> str:
    """Return the label of one element of a parameter, such as "z,SFR"."""
    places = zip(draws.dims[2:], index, strict=True)
    return ",".join(str(draws[dim].values[i]) for dim, i in places)


def whole(tree: xr.DataTree, name: str, draws: Sequence[int] | np.ndarray) -> Floats:
    """Return a parameter as a (draw, ...) array of all its elements, with the chains joined."""
    posterior = tree["posterior"].data_vars
    if not _is_split(tree, name):
        return _joined(posterior[name].values)[draws]
    fixed = tree[FIXED].data_vars[name]
    values = np.repeat(fixed.values[None], len(draws), axis=0)
    is_stored = np.isnan(fixed.values)
    if "symmetric" in fixed.attrs:
        is_stored = np.triu(is_stored)
        values.mT[:, is_stored] = _joined(posterior[name].values)[draws]
    if is_stored.any():
        values[:, is_stored] = _joined(posterior[name].values)[draws]
    return values


def axes(tree: xr.DataTree, name: str) -> dict[str, list[Any]]:
    """Return the labels along each dimension of a `whole` parameter."""
    array = tree[FIXED if _is_split(tree, name) else "posterior"].data_vars[name]
    return {str(dim): list(array[dim].values) for dim in array.dims if dim not in ("chain", "draw")}


def _is_split(tree: xr.DataTree, name: str) -> bool:
    """Whether `posterior` lacks some of a parameter's elements."""
    return FIXED in tree and name in tree[FIXED].data_vars


def _joined(values: Floats) -> Floats:
    """A (chain, draw, ...) array as (draw, ...)."""
    return values.reshape(-1, *values.shape[2:])


def for_file(tree: xr.DataTree) -> xr.DataTree:
    """Return a tree with its sampled forms moved out of `posterior`, into their own group."""
    posterior = tree["posterior"].to_dataset()
    forms = [name for name in json.loads(tree.attrs.get(SAMPLED, "[]")) if name in posterior]
    if not forms:
        return tree
    tree = tree.copy()
    tree[SAMPLED] = posterior[forms].drop_attrs()
    tree["posterior"] = posterior[[name for name in posterior.data_vars if name not in forms]]
    if "constant_data" in tree:
        tree["constant_data"] = tree["constant_data"].to_dataset().assign({GUARD: _REFUSAL})
    return tree


def from_file(tree: xr.DataTree) -> xr.DataTree:
    """Undo `for_file`."""
    if SAMPLED not in tree:
        return tree
    posterior = tree["posterior"].to_dataset().assign(tree[SAMPLED].to_dataset().data_vars)
    tree = tree.drop_nodes(SAMPLED)
    tree["posterior"] = posterior
    if "constant_data" in tree:
        tree["constant_data"] = tree["constant_data"].to_dataset().drop_vars(GUARD, errors="ignore")
    return tree
