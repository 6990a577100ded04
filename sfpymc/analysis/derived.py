"""The quantities that follow from a fit's parameters, as further draws in its posterior."""

import json

import numpy as np
import xarray as xr

from sfpymc._types import Floats
from sfpymc.analysis import fitted, sequence, tables
from sfpymc.analysis.gas.rows import fraction_rows, time_rows
from sfpymc.analysis.groups import affordable
from sfpymc.inference.result import Fit

MOST_DRAWS = 200_000  # a larger ensemble of emcee's gets no derived draws


def with_derived(fit: Fit) -> Fit:
    """Return a fit whose posterior also holds the summary's rows that are quick to compute."""
    posterior = fit.posterior
    shape = (posterior.sizes["chain"], posterior.sizes["draw"])
    total = shape[0] * shape[1]
    by_name: dict[str, dict[str, Floats]] = {}
    for row, draws in _rows(fit, total).items():
        name, _, label = row.removesuffix("]").partition("[")
        is_usable = draws.size == total and np.isfinite(draws).all() and _varies(draws)
        if is_usable and name not in posterior.variables:  # a user may have taken the name
            by_name.setdefault(name, {})[label] = draws.reshape(shape)
    arrays = {name: _joined(name, rows, fit) for name, rows in by_name.items()}
    tree = fit.tree.copy()
    tree["posterior"] = posterior.assign(arrays)
    tree.attrs["derived"] = json.dumps(list(arrays))
    return Fit(tree)


def _rows(fit: Fit, total: int) -> dict[str, Floats]:
    """Return the derived rows, at all of the draws where that is affordable."""
    if total > affordable(fit, MOST_DRAWS):
        return {}
    lines = sequence.at_pivot(fit, draws=total)
    rows = sequence.sequence_rows(fit, lines)
    if fitted.model_of(fit).group:  # whose `lg_peak` and `peak_slope` are the groups' means
        rows |= {f"whole_sample_{name}": x for name, x in sequence.line_rows(fit, lines).items()}
    if total <= affordable(fit, fitted.ENOUGH_DRAWS):
        rows |= tables.spline_rows(fit) | fraction_rows(fit) | time_rows(fit, draws=total)
    return rows


def _varies(draws: Floats) -> bool:
    """Whether some draws differ by more than rounding, as a fixed slope's differences do not."""
    return bool(np.ptp(draws) > 1e-9 * abs(draws).max())


def _joined(name: str, rows: dict[str, Floats], fit: Fit) -> xr.DataArray:
    """Join one quantity's (chain, draw) rows along a dimension of their labels."""
    if "" in rows:
        return xr.DataArray(rows[""], dims=("chain", "draw"))
    names = fitted.model_of(fit).names
    dim = "observable" if tuple(rows) == names else f"{name}_observable"
    if not set(rows) <= set(names):
        dim = f"{name}_element"
    values = np.stack(list(rows.values()), axis=-1)
    return xr.DataArray(values, {dim: list(rows)}, ("chain", "draw", dim))
