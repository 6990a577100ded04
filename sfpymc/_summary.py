"""The table that every `summary.csv` holds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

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


def decimals(sd: float, usual: int) -> int:
    """Return the `usual` number of decimals, or more if that would round an uncertainty away."""
    is_lost = 0 < sd < 10.0**-usual
    return -int(np.floor(np.log10(sd))) if is_lost else usual


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return a summary with its numbers as text, each row with enough decimals for its `sd`."""
    places = [decimals(sd, 3) for sd in table["sd"]]
    texts = {
        column: [
            f"{x:.{n}f}" if abs(x) < 1e15 else f"{x:.6g}"
            for x, n in zip(table[column], places, strict=True)
        ]
        for column in ("median", "sd", *BANDS)
    }
    return table.assign(**texts)


def widened(table: pd.DataFrame, allowance: pd.DataFrame) -> pd.DataFrame:
    """Return a summary with `Fit.allowance` added to the rows that have one."""
    added = allowance.reindex(table["quantity"], fill_value=0.0).set_axis(table.index)
    shifted = {column: table[column] + added[column] for column in BANDS}
    return table.assign(sd=np.hypot(table["sd"], added["sd"]), **shifted)
