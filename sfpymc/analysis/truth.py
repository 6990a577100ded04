"""A fit of a synthetic survey, beside the parameters that made the survey."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sfpymc.inference.result import Fit


def recovery(fit: Fit, parameters: Mapping[str, Any]) -> pd.DataFrame:
    """Return the summary of each parameter that has a true value, with the columns `true` and `z`.

    `z` is (median − true)/sd. The optional key "variables" names the variables that `parameters`
    are for, if they are not the fit's. A parameter of another shape than the fit's is left out.
    """
    posterior, true = fit.posterior, {}
    labels = {dim: list(posterior[dim].values) for dim in posterior.dims}
    if "variables" in parameters:
        labels["variable"] = labels["other_variable"] = list(parameters["variables"])
    for name in set(parameters) & set(posterior):
        axes = [labels[dim] for dim in posterior[name].dims[2:]]
        if np.shape(parameters[name]) == tuple(map(len, axes)):
            for index, value in np.ndenumerate(parameters[name]):
                element = ",".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
                true[f"{name}[{element}]" if element else name] = value
    table = fit.summary()
    table = table.assign(true=table["quantity"].map(true)).dropna(ignore_index=True)
    return table.assign(z=(table["median"] - table["true"]) / table["sd"])
