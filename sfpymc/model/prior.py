"""One prior distribution, as a user writes it."""

import math
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

type Distribution = Literal[
    "Normal", "StudentT", "Uniform", "LogNormal", "HalfNormal", "Gamma", "Beta", "LKJ", "Fixed"
]

# Each distribution's required parameters, and its support.
_KINDS: dict[str, tuple[set[str], float, float]] = {
    "Normal": ({"mu", "sigma"}, -math.inf, math.inf),
    "StudentT": ({"nu", "mu", "sigma"}, -math.inf, math.inf),
    "Uniform": ({"lower", "upper"}, -math.inf, math.inf),
    "LogNormal": ({"mu", "sigma"}, 0, math.inf),
    "HalfNormal": ({"sigma"}, 0, math.inf),
    "Gamma": ({"alpha", "beta"}, 0, math.inf),
    "Beta": ({"alpha", "beta"}, 0, 1),
    "LKJ": ({"eta"}, -1, 1),
    "Fixed": ({"value"}, -math.inf, math.inf),
}


class Prior(BaseModel):
    """A prior with PyMC's names. `lower` and `upper` also truncate a Normal.

    Examples
    --------
    >>> Prior(distribution="Normal", mu=0.7, sigma=0.1)
    >>> Prior(distribution="Fixed", value=1.0)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    distribution: Distribution
    mu: float | None = None
    sigma: float | None = Field(default=None, gt=0)
    nu: float | None = Field(default=None, gt=0)
    alpha: float | None = Field(default=None, gt=0)
    beta: float | None = Field(default=None, gt=0)
    eta: float | None = Field(default=None, gt=0)
    lower: float | None = None
    upper: float | None = None
    value: float | None = None

    @property
    def arguments(self) -> dict[str, float]:
        """The parameters that are set."""
        return self.model_dump(exclude={"distribution"}, exclude_none=True)

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and highest value that the prior allows."""
        _, low, high = _KINDS[self.distribution]
        given = self.arguments
        return given.get("value", given.get("lower", low)), given.get(
            "value", given.get("upper", high)
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        needed = _KINDS[self.distribution][0]
        optional = {"lower", "upper"} if self.distribution == "Normal" else set()
        if set(self.arguments) - optional != needed:
            raise ValueError(f"{self.distribution} takes {', '.join(sorted(needed))}")
        if self.value is None and self.support[0] >= self.support[1]:
            raise ValueError("lower must be below upper")
        return self

    def __str__(self) -> str:
        listed = ", ".join(f"{name}={value:.4g}" for name, value in self.arguments.items())
        return f"{self.distribution}({listed})"
