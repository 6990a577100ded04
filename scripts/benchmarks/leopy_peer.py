"""LEO-Py, the code of Feldmann (2020), as the peer that the benchmarks time against.

It is a benchmark-only dependency: run with `uv run --group bench`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import sfpymc as sf
from sfpymc.catalog import Kind
from sfpymc.likelihood import Population


def leopy_likelihood(catalog: sf.Catalog, population: Population) -> Callable[[], np.ndarray]:
    """Return a function for LEO-Py's log-likelihood of each galaxy, without the zero component."""
    vars(np).update(float=float, infty=np.inf)  # names that LEO-Py needs and NumPy has dropped
    import leopy

    data = catalog.measurements
    unit = np.nanmedian(data.error, axis=0)  # its root finding expects values of order one
    columns = {}
    for k in range(len(catalog.variables)):
        limit = data.kind[:, k] == Kind.UPPER_LIMIT
        value = data.value[:, k] / unit[k]
        columns |= {
            f"v{k}": np.where(limit, np.nan, value),
            f"e_v{k}": data.error[:, k] / unit[k],
            f"c_v{k}": limit,
            f"l_v{k}": np.where(limit, value, -np.inf),
        }
    for each in catalog.error_correlations:
        j, k = map(catalog.variables.index, each.between)
        columns[f"r_v{j}_v{k}"] = each.value
    observation = leopy.Observation(pd.DataFrame(columns), "benchmark", verbosity=0)
    likelihood = leopy.Likelihood(
        observation, p_true=leopy.stats.gamma_gamma, p_cond="norm", verbosity=-1
    )
    a = 10**population.lg_shape
    scale = 10**population.lg_peak / a / unit
    outlier_scale = population.outlier_mean * a / population.outlier_shape
    shapes = np.array(
        np.broadcast_arrays(a, population.outlier_shape, outlier_scale, population.outlier_fraction)
    )
    compute = partial(
        likelihood.p,
        [0] * len(unit),
        [column[:, None] for column in scale.T],
        shape_true=[shapes[:, :, k, None] for k in range(len(unit))],
        R_true=np.squeeze(population.correlation),
    )
    jacobian = (data.kind == Kind.DETECTED) @ np.log(unit)
    return lambda: np.log(compute().ravel()) - jacobian
