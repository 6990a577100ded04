"""The validated, immutable catalogue that models are fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog.measurements import Measurements


@dataclass(frozen=True, eq=False)
class Catalog:
    """Galaxies with stellar masses and measurements of up to three variables."""

    variables: tuple[str, ...]
    lg_mass: Floats
    measurements: Measurements
    lg_mass_error: Floats | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lg_mass)
