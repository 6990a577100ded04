"""linmix (Meyers, after Kelly 2007), as the peer that regressions are measured against.

It is not on PyPI. Give the scripts the folder that holds its `linmix.py`.
"""

import importlib.util
from pathlib import Path
from types import ModuleType

import numpy as np

COMPONENTS = 3  # its default
_SHARP = 1e-3  # of the spread of y. linmix would take a limit with an error of 0 as a detection


def load_linmix(folder: Path) -> ModuleType:
    """Import linmix from a folder."""
    spec = importlib.util.spec_from_file_location("linmix", folder / "linmix.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def linmix_draws(
    linmix: ModuleType,
    points: dict[str, np.ndarray],
    *,
    steps: int,
    chains: int = 2,
    seed: int = 0,
) -> dict[str, np.ndarray]:
    """Run chains on the arguments of `regress`. Return the second halves, as linmix itself does."""
    y_error = np.maximum(points["y_error"], _SHARP * np.std(points["y"]))
    data = (points["x"], points["y"], points["x_error"], y_error, None, ~points["y_upper"])
    kept = []
    for index in range(chains):
        chain = linmix.Chain(*data, COMPONENTS, chains, np.random.RandomState([seed, index]))
        chain.initial_guess()
        chain.initialize_chain(steps)
        chain.step(steps)
        kept.append(chain.chain[steps // 2 :])
    draws = np.array(kept)
    return {"slope": draws["beta"], "intercept": draws["alpha"], "scatter": draws["sigsqr"] ** 0.5}
