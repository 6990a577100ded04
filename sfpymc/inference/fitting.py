"""`fit`: from a catalogue or a PyMC model to a checked result."""

import warnings
from dataclasses import fields
from typing import Any, Literal, overload

import numpy as np
import pymc as pm

from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc._types import PathLike
from sfpymc.catalog import Catalog
from sfpymc.inference.ensemble.checkpoint import Checkpoint
from sfpymc.inference.ensemble.pool import Pool
from sfpymc.inference.ensemble.ranks import Communicator
from sfpymc.inference.ensemble.sampler import Emcee
from sfpymc.inference.flat import FlatModel
from sfpymc.inference.nuts.sampler import Nuts
from sfpymc.inference.quadrature import Quadrature
from sfpymc.inference.record import record
from sfpymc.inference.result import Fit
from sfpymc.inference.signals import interruptions, stop_requested
from sfpymc.inference.target import Chains, Sampler, Target, some
from sfpymc.model.build import build_model, origin
from sfpymc.model.spec import ModelLike, ModelSpec

SAMPLERS: dict[str, Any] = {"nuts": Nuts, "emcee": Emcee}
_RUNS = 3  # a run whose draws show the quadrature to be too coarse is repeated with a finer one
_CHECKED = 20_000  # draws among which the quadrature's check looks for the farthest out

type _Data = Catalog | pm.Model
type _Model = ModelLike | pm.Model


class ConvergenceWarning(UserWarning):
    """A fit failed its checks. `Fit.problems` says why."""


@overload
def fit(
    catalog: _Data, model: _Model = None, *, sampler: Literal["nuts"] = "nuts", **options: Any
) -> Fit: ...
@overload
def fit(catalog: _Data, model: _Model = None, *, sampler: str, **options: Any) -> Fit | None: ...
def fit(
    catalog: Catalog | pm.Model,
    model: ModelLike | pm.Model = None,
    *,
    seed: int | None = None,
    sampler: str = "nuts",
    checkpoint: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    mpi: bool = True,
    progress: bool = True,
    **settings: Any,
) -> Fit | None:
    """Sample a posterior, check it, and sample longer or more carefully where that is needed.

    SIGTERM or Ctrl-C during the sampling returns the draws so far, as a fit that failed.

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
        "nuts" or "emcee", with the settings of `sfpymc.inference.Nuts` or `Emcee`.
    checkpoint, resume, overwrite
        A file that keeps each step of emcee's; and, if it exists, whether to continue its chain
        or to replace it.
    mpi
        Under mpiexec or srun, whether all ranks make this call and share its work, which takes
        emcee. With False each rank's fit is its own.

    Returns
    -------
    Fit
        Also when the checks fail: `converged` is then False, with a `ConvergenceWarning`.
        Of ranks that share a fit, the first gets it and the others None.
    """
    team = Communicator.launched() if mpi else Communicator()
    with team.failing_together(), interruptions(raising=False):
        if team.is_first:  # so that a mistake gets one message
            chosen = _sampler(sampler, settings, team, resume or checkpoint is not None)
            place = Checkpoint.claim(checkpoint, seed, resume=resume, overwrite=overwrite)
        with team.in_turn(), interruptions(raising=team.is_first):
            model, galaxies, spec = _build(catalog, model)
            flat = FlatModel(model)
            if team.size > 1:
                flat.logp()(flat.start)  # compiles
        with Quadrature(flat) as quadrature:
            if not team.is_first:
                Pool.serve(quadrature, team, settings.get("threads"))
                return None
            rng = np.random.default_rng(place.seed)
            with (
                progress_bar("Compiling, and finding the mode", None, show=progress),
                interruptions(raising=True),
            ):
                target = Target.locate(flat, quadrature, rng)._replace(team=team, checkpoint=place)
            chains = _sample(chosen, target, rng, progress)
            with progress_bar("Computing each galaxy's log-likelihood", None, show=progress):
                attrs = {"seed": str(place.seed), "sampler": sampler}
                result = record(target, chains, galaxies, spec, **attrs)
        team.broadcast(None)  # ends the others' service
    if not result.converged:
        warnings.warn(result.verdict, ConvergenceWarning, stacklevel=2)
    return result


def _build(catalog: _Data, model: _Model) -> tuple[pm.Model, Catalog | None, ModelSpec | None]:
    galaxies: Catalog | None = catalog if isinstance(catalog, Catalog) else None
    if isinstance(catalog, pm.Model) and model is None:
        model = catalog
    elif galaxies is None:
        raise InputError("fit takes a Catalog, as from read_catalog, or a pm.Model alone.")
    elif not isinstance(model, pm.Model):
        model = build_model(galaxies, model)
    galaxies, spec = origin(model) or (galaxies, None)
    return model, galaxies, spec


def _sample(sampler: Sampler, target: Target, rng: np.random.Generator, progress: bool) -> Chains:
    """Sample, and again for as long as the draws show that the quadrature was too coarse."""
    spent = 0
    for run in range(_RUNS):
        if run and target.checkpoint and (path := target.checkpoint.path):
            path.replace(path.with_stem(f"{path.stem}-coarse"))  # a finished chain is never lost
        try:
            with interruptions(raising=True):
                chains = sampler.sample(target, rng, progress=progress)
        except KeyboardInterrupt:
            if run == 0 or target.team.size > 1:
                raise
            break  # the run before is all there is
        spent = chains.figures["evaluations"] = spent + int(chains.figures["evaluations"])
        positions = some(chains.positions, _CHECKED)
        if target.quadrature.mend(positions):
            return chains
        error = target.quadrature.error
        if chains.resumable or stop_requested() or run + 1 == _RUNS:
            break
        target.quadrature.mend(positions, extremes=True)
    target.quadrature.error = error
    chains.problems.append(f"The quadrature was off by up to {error:.2g}.")
    return chains


def _sampler(
    name: str, settings: dict[str, Any], team: Communicator, checkpointed: bool
) -> Sampler:
    if name not in SAMPLERS:
        raise InputError(f"The sampler is one of {', '.join(SAMPLERS)}, not {name!r}.")
    if name != "emcee" and team.size > 1:
        raise InputError(
            f"{team.size} ranks were started, and only the sampler emcee can share its work among "
            f"them. Choose it, or run {name} as one process, which uses its cores."
        )
    if name != "emcee" and checkpointed:
        raise InputError("Only the sampler emcee keeps a checkpoint and can resume.")
    known = {each: [field.name for field in fields(kind)] for each, kind in SAMPLERS.items()}
    for key in (key for key in settings if key not in known[name]):
        owners = "".join(f" It is a setting of {each}." for each in known if key in known[each])
        raise InputError(
            f"The sampler {name} has no setting {key!r}, only {', '.join(known[name])}.{owners}"
        )
    return SAMPLERS[name](**settings)
