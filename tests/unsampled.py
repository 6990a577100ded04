"""Fits of PyMC models that are recorded as `fit` records them, but with nothing compiled."""

import numpy as np

from sfpymc.inference import FlatModel, Quadrature
from sfpymc.inference.chains import Chains
from sfpymc.inference.record import record
from sfpymc.inference.target import Target


def recorded_fit(model, catalog, draws=30, widening=None):
    """A fit whose draws lie about the model's initial point, with no sampling, and those draws."""
    flat = FlatModel(model)
    noise = 0.01 * np.random.default_rng(0).standard_normal((4, draws, len(flat.start)))
    chains = Chains(flat.start + noise, {"lp": noise[..., 0]}, [], {})
    fit = record(
        Target(flat, Quadrature(flat), None), chains, catalog, widening, sampler="nuts", seed="0"
    )
    return fit, flat.variables(chains.positions)
