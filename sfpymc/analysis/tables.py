"""The headline values of a fit as a table: alone, or beside known true values."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._summary import summarize, widened
from sfpymc._types import Floats
from sfpymc.analysis import fitted, sequence
from sfpymc.analysis.gas.rows import depletion_rows, fraction_rows, plane_rows
from sfpymc.analysis.groups import affordable
from sfpymc.analysis.selection import selection_rows
from sfpymc.inference import layout
from sfpymc.inference.result import Fit


def summary(fit: Fit) -> pd.DataFrame:
    """Return the parameters, then whichever derived quantities apply, at the pivot.

    This is the table in summary.csv. The manual's page on analysis lists its rows.
    The pivot is 1e10 Msun, or else it has the row `x_pivot`.
    The intervals include `Fit.allowance`, for the other models that may be right.
    In a fit by group, `lg_peak`, `peak_slope` and the derived rows are the whole sample's.

    Parameters
    ----------
    fit : Fit
        Any fit. That of a PyMC model of your own gives its parameters alone.

    Returns
    -------
    pandas.DataFrame
        A row for each quantity, with the columns `quantity`, `median`, `sd`, `q025`, `q16`, `q84`
        and `q975`.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> table = analysis.summary(fit).set_index("quantity")
    >>> print(table.loc["tdep_H2_slope", "median"] < 0)
    True
    """
    if fit.spec is None:
        return fit.summary()
    lines = sequence.at_pivot(fit, draws=affordable(fit, fitted.ENOUGH_DRAWS))
    parameters = fit.summary()
    if fit.spec.group:
        parameters = _for_whole_sample(parameters, summarize(sequence.line_rows(fit, lines)))
    rows = sequence.sequence_rows(fit, lines) | spline_rows(fit) | fraction_rows(fit)
    rows |= selection_rows(fit)
    if fit.spec.axis.kind == "any":  # the data may have chosen it, and the peaks need it
        rows["x_pivot"] = np.array(fit.spec.axis.pivot)
    with ThreadPoolExecutor(1) as pool:  # The compiled quantiles release the GIL.
        plane = pool.submit(plane_rows, fit)
        rows |= depletion_rows(fit) | plane.result()
    return pd.concat([parameters, widened(summarize(rows), fit.allowance)], ignore_index=True)


def _for_whole_sample(parameters: pd.DataFrame, headlines: pd.DataFrame) -> pd.DataFrame:
    """Put the whole sample's peaks and slopes first, and rename the groups' plain averages."""
    names = parameters["quantity"]
    renamed = names.mask(names.isin(headlines["quantity"]), "group_mean_" + names)
    return pd.concat([headlines, parameters.assign(quantity=renamed)])


def spline_rows(fit: Fit) -> dict[str, Floats]:
    """Return the draws of what each spline gives at its knots, by row name."""
    spec = fitted.model_of(fit)
    if not spec.has_spline:
        return {}
    lines = sequence.sequences(fit, spec.knots, draws=affordable(fit, fitted.ENOUGH_DRAWS))
    wanted = {
        "lg_peak_at": (lines.lg_peak, spec.chosen("peak_spline")),
        "local_slope_at": (lines.slope, spec.chosen("peak_spline")),
        "scatter_up_at": (lines.scatter_up, spec.chosen("scatter_spline")),
        "scatter_down_at": (lines.scatter_down, spec.chosen("scatter_spline")),
    }
    return {
        f"{quantity}[{knot:.15g},{name}]": draws[:, i, spec.names.index(name)]
        for quantity, (draws, names) in wanted.items()
        for name in names
        for i, knot in enumerate(lines.lg_mass)
    }


def linear_note(names: Sequence[str]) -> str:
    """Return the sentence that explains the values of the variables on a linear scale."""
    return (
        f"On a linear scale ({', '.join(names)}), the lg peak is the mean value itself, and the "
        "slope and the scatter are in the variable's own unit."
    )


def recovery(fit: Fit, parameters: Mapping[str, Any]) -> pd.DataFrame:
    """Return the fitted parameters of a synthetic survey beside those that made it.

    Parameters
    ----------
    fit : Fit
        A fit of the synthetic survey.
    parameters : mapping of str to array_like
        The true values. The optional key "variables" names the variables that they are for, if
        those are not the fit's. A parameter of another shape than the fit's is left out.

    Returns
    -------
    pandas.DataFrame
        The summary's rows that have a true value, with the further columns `true` and `z`, which
        is (median − true)/sd.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.recovery(fit, {"peak_slope": [0.8, 0.4, 0.8]})["true"].tolist()
    [0.8, 0.4, 0.8]
    """
    true = {}
    for name in set(parameters) & set(fit.posterior):
        labels = layout.axes(fit.tree, name)
        if "variables" in parameters:
            for dim in {"observable", "other_observable"} & set(labels):
                labels[dim] = list(parameters["variables"])
        axes = list(labels.values())
        if np.shape(parameters[name]) == tuple(map(len, axes)):
            for index, value in np.ndenumerate(parameters[name]):
                element = ",".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
                true[f"{name}[{element}]" if element else name] = value
    table = fit.summary()
    table = table.assign(true=table["quantity"].map(true)).dropna(ignore_index=True)
    return table.assign(z=(table["median"] - table["true"]) / table["sd"])
