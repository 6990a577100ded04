"""The table that every `summary.csv` holds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sfpymc._rounding import Rounding, has_error, with_error, without_error

BANDS = {"q025": 0.025, "q16": 0.16, "q84": 0.84, "q975": 0.975}


def summarize(draws: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """Return one row a quantity, with the columns `quantity,median,sd,q025,q16,q84,q975`."""
    rows = []
    for name, values in draws.items():
        # A quantity that the data leave free can overflow. Its `sd` is then infinite, not NaN.
        x = np.nan_to_num(np.ravel(values).astype(float), nan=np.nan)
        with np.errstate(over="ignore"):
            rows.append((name, np.median(x), np.std(x), *np.quantile(x, list(BANDS.values()))))
    return pd.DataFrame(rows, columns=["quantity", "median", "sd", *BANDS])


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return a summary with its numbers as text, each row rounded to suit its error."""
    columns = ["median", "sd", *BANDS]
    rows = [_rounded_row(*numbers) for numbers in table[columns].to_numpy(float)]
    return table.assign(**pd.DataFrame(rows, table.index, columns))


def _rounded_row(median: float, sd: float, *quantiles: float) -> list[str]:
    """Return one row's numbers as text. A value that has no error gets dashes beside it."""
    _, low, high, _ = quantiles
    # A long tail can make the sd far larger than the 68% interval, which must be resolved too.
    errors = [error for error in (sd, (high - low) / 2) if has_error(median, error)]
    if not errors:
        return [without_error(median)] + ["–"] * (1 + len(quantiles))
    return list(map(Rounding.of(median, min(errors)).whole, (median, sd, *quantiles)))


def with_errors(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which each column NAME and its errors, e_NAME, are one column of text."""
    table = table.copy()
    for name in [name for name in table if f"e_{name}" in table]:
        table[name] = list(map(with_error, table[name], table.pop(f"e_{name}")))
    return table


def widened(table: pd.DataFrame, allowance: pd.DataFrame) -> pd.DataFrame:
    """Return a summary with `Fit.allowance` added to the rows that have one."""
    added = allowance.reindex(table["quantity"], fill_value=0.0).set_axis(table.index)
    shifted = {column: table[column] + added[column] for column in BANDS}
    # The allowance comes from Gaussians, so beside a skewed posterior the quantiles could cross.
    shifted["q025"] = np.minimum(shifted["q025"], shifted["q16"])
    shifted["q975"] = np.maximum(shifted["q975"], shifted["q84"])
    return table.assign(sd=np.hypot(table["sd"], added["sd"]), **shifted)
