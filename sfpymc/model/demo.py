"""A synthetic survey like xGASS and xCOLD GASS, with known parameters."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from sfpymc._types import Seed
from sfpymc.catalog import Catalog, Kind, Measurements
from sfpymc.model.evaluation import simulate
from sfpymc.model.spec import ModelLike

DEMO_PARAMETERS: Mapping[str, Any] = MappingProxyType(
    {
        "lg_peak": (-0.1, 9.5, 8.8),
        "peak_slope": (0.6, 0.35, 0.7),
        "lg_shape": (0.05, 0.0, 0.2),
        "shape_slope": (-0.3, -0.05, -0.4),
        "outlier_shape": (1.5, 2.5, 2.0),
        "outlier_mean": (5.0, 3.0, 3.0),
        "outlier_fraction": (0.05, 0.05, 0.05),
        "correlation": ((1.0, 0.55, 0.85), (0.55, 1.0, 0.5), (0.85, 0.5, 1.0)),
        "zero_logit": -1.5,
        "zero_slope": 0.6,
    }
)


def synthetic_survey(
    size: int = 1000,
    parameters: Mapping[str, Any] = DEMO_PARAMETERS,
    *,
    model: ModelLike = None,
    seed: Seed = 0,
) -> Catalog:
    """Simulate the SFR, MHI and MH2 of galaxies with lg M* from 9 to 11.

    Values below 1σ (SFR), 5σ (HI) and 3σ (H2) become upper limits, and 60% of the galaxies were
    never observed in H2. The errors depend on mass but not on the true values, as the likelihood
    assumes. For model variants there are mass errors, a redshift `z` and an `environment`.

    Parameters
    ----------
    size : int, default 1000
        The number of galaxies.
    parameters : dict of str to array_like, default DEMO_PARAMETERS
        The true parameters by name.
    model : ModelSpec, path or str, optional
        The model that they belong to. By default it is Feldmann's (2020).
    seed : int or numpy.random.Generator, default 0
        The source of randomness.

    Returns
    -------
    Catalog
        The synthetic survey, with the SFR in Msun/yr and the gas in Msun.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.synthetic_survey(200)
    <Catalog of 200 galaxies from a synthetic survey: SFR, MHI, MH2>
    """
    rng = np.random.default_rng(seed)
    lg_mass = rng.uniform(9, 11, size)
    x = lg_mass[:, None] - 10
    error = 10 ** rng.normal([-0.9, 8.15, 7.95] + x * [0.1, 0.4, 0.45], 0.2)
    missing = rng.random((size, 3)) < [0.01, 0.0, 0.6]
    thresholds = Measurements(
        np.where(missing, np.nan, error * [1, 5, 3]),
        np.where(missing, np.nan, error),
        np.where(missing, Kind.MISSING, Kind.UPPER_LIMIT),
        np.zeros((size, 3), bool),
    )
    columns = {
        "z": rng.uniform(0.01, 0.05, size),
        "environment": np.array(["central", "isolated", "satellite"])[rng.permutation(size) % 3],
    }
    design = Catalog(
        ("SFR", "MHI", "MH2"),
        lg_mass,
        thresholds,
        np.full(size, 0.09),
        columns,
        source="a synthetic survey",
    )
    return simulate(design, parameters, model=model, seed=rng)
