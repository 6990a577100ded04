"""Whether chains can be trusted."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from sfpymc._types import Floats

MAX_RHAT = 1.01
MIN_ESS = 400


class Mixing(NamedTuple):
    """The worst rank-normalised R-hat and bulk effective sample size, and where they are."""

    rhat: float
    rhat_at: str
    ess: float
    ess_at: str

    @classmethod
    def of(cls, draws: Mapping[str, Floats]) -> "Mixing":
        """Diagnose (chain, draw, ...) arrays. Elements that are constants are passed over."""
        names, columns = [], []
        for name, values in draws.items():
            flat = values.reshape(*values.shape[:2], -1)
            varying = flat[..., ~(np.ptp(flat, axis=(0, 1)) == 0)]
            names += [name] * varying.shape[-1]
            columns.append(varying)
        table = np.concatenate(columns, axis=-1)
        if table.shape[1] < 4 or not names:
            return cls(np.inf, "every parameter", 0.0, "every parameter")
        rhat = np.nan_to_num(array_stats.rhat(table, chain_axis=0, draw_axis=1), nan=np.inf)
        ess = np.nan_to_num(array_stats.ess(table, chain_axis=0, draw_axis=1), nan=0.0)
        return cls(float(rhat.max()), names[rhat.argmax()], float(ess.min()), names[ess.argmin()])

    def problems(self) -> list[str]:
        """Return a sentence for each test that fails."""
        found = []
        if self.rhat > MAX_RHAT:
            found.append(f"R-hat is {self.rhat:.3f} for {self.rhat_at}, above {MAX_RHAT}.")
        if self.ess < MIN_ESS:
            found.append(f"The bulk ESS is {self.ess:.0f} for {self.ess_at}, below {MIN_ESS}.")
        return found
