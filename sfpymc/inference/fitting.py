"""`fit`: from a catalogue or a PyMC model to a checked result."""

import secrets
import warnings
from dataclasses import fields
from typing import Any

import numpy as np
import pymc as pm

from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc.catalog import Catalog
from sfpymc.inference.flat import FlatModel
from sfpymc.inference.nuts import Nuts
from sfpymc.inference.quadrature import Quadrature
from sfpymc.inference.record import record
from sfpymc.inference.result import Fit
from sfpymc.inference.sampler import Sampler, Target
from sfpymc.model.build import build_model, origin
from sfpymc.model.spec import ModelLike

SAMPLERS: dict[str, Any] = {"nuts": Nuts}
_RUNS = 3  # a run whose draws show the quadrature to be too coarse is repeated with a finer one


class ConvergenceWarning(UserWarning):
    """A fit failed its checks. `Fit.problems` says why."""


def fit(
    catalog: Catalog | pm.Model,
    model: ModelLike | pm.Model = None,
    *,
    seed: int | None = None,
    sampler: str = "nuts",
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Sample a posterior, check it, and sample longer or more carefully where that is needed.

    Parameters
    ----------
    catalog
        The galaxies; or a `pm.Model` of one's own, alone.
    model
        A `ModelSpec`, a TOML file, a variant's name, or a `pm.Model` of one's own for these
        galaxies. By default the 26-parameter model.
    seed
        The same seed gives the same draws. Without one, a new seed is drawn and recorded.
    sampler, **settings
        "nuts", with the settings of `sfpymc.inference.Nuts`.

    Returns
    -------
    Fit
        Also when the checks fail: `converged` is then False, with a `ConvergenceWarning`.
    """
    chosen = _sampler(sampler, settings)
    galaxies: Catalog | None = catalog if isinstance(catalog, Catalog) else None
    if isinstance(catalog, pm.Model) and model is None:
        model = catalog
    elif galaxies is None:
        raise InputError("fit takes a Catalog, as from read_catalog, or a pm.Model alone.")
    elif not isinstance(model, pm.Model):
        model = build_model(galaxies, model)
    galaxies, spec = origin(model) or (galaxies, None)

    seed = secrets.randbits(32) if seed is None else seed
    rng, flat = np.random.default_rng(seed), FlatModel(model)
    with Quadrature(flat) as quadrature:
        with progress_bar("Compiling, and finding the mode", None, show=progress):
            target = Target.locate(flat, quadrature, rng)
        for _ in range(_RUNS):
            chains = chosen.sample(target, rng, progress=progress)
            accurate = quadrature.mend(chains.positions.reshape(-1, len(flat.start)))
            if accurate or chains.resumable:
                break
        if not accurate:
            chains.problems.append(f"The quadrature was off by up to {quadrature.error:.2g}.")
        with progress_bar("Computing each galaxy's log-likelihood", None, show=progress):
            result = record(target, chains, galaxies, spec, seed=str(seed), sampler=sampler)
    if not result.converged:
        warnings.warn(result.verdict, ConvergenceWarning, stacklevel=2)
    return result


def _sampler(name: str, settings: dict[str, Any]) -> Sampler:
    if name not in SAMPLERS:
        raise InputError(f"The sampler is one of {', '.join(SAMPLERS)}, not {name!r}.")
    known = [field.name for field in fields(SAMPLERS[name])]
    for key in sorted(set(settings) - set(known)):
        raise InputError(f"The sampler {name} has no setting {key!r}, only {', '.join(known)}.")
    return SAMPLERS[name](**settings)
