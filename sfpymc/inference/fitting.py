"""`fit`: from a catalogue or a PyMC model to a checked result."""

import warnings
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import fields, replace
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

from sfpymc._errors import InputError
from sfpymc._progress import progress_bar
from sfpymc._types import Floats, PathLike
from sfpymc.catalog import Catalog
from sfpymc.inference.chains import Chains, thinned
from sfpymc.inference.ensemble.checkpoint import Checkpoint
from sfpymc.inference.ensemble.pool import Pool
from sfpymc.inference.ensemble.ranks import Communicator
from sfpymc.inference.ensemble.sampler import Emcee
from sfpymc.inference.flat import FlatModel
from sfpymc.inference.guided.reweighting import reweighted
from sfpymc.inference.guided.sampler import Automatic
from sfpymc.inference.nuts.sampler import Nuts
from sfpymc.inference.record import record
from sfpymc.inference.result import ConvergenceWarning, Fit, completed, judged
from sfpymc.inference.signals import interruptions, stop_requested
from sfpymc.inference.target import Sampler, Target, unvisited_modes, with_rivals
from sfpymc.inference.weighting import Weighted, check_weights
from sfpymc.likelihood.first_use import compile_for
from sfpymc.likelihood.quadrature.policy import Quadrature
from sfpymc.likelihood.selection import fit_weights
from sfpymc.model.build import SpecifiedModel, specified_model
from sfpymc.model.choosing import Choice, choose
from sfpymc.model.mode import Mode, find_modes
from sfpymc.model.spec import ModelLike

SAMPLERS: dict[str, Any] = {"auto": Automatic, "nuts": Nuts, "emcee": Emcee}
_IMPROBABLE = 6.0  # a mode whose log evidence is so far below the best is passed over
_CHECKED = 20_000  # draws among which the quadrature's check looks for the farthest out
_JUDGED = 256  # draws, of which the verdict takes some

type _Data = Catalog | pm.Model
type _Model = ModelLike | pm.Model


@overload
def fit(
    catalog: _Data,
    model: _Model = None,
    *,
    sampler: Literal["auto", "nuts"] = "auto",
    **options: Any,
) -> Fit: ...
@overload
def fit(catalog: _Data, model: _Model = None, *, sampler: str, **options: Any) -> Fit | None: ...
def fit(
    catalog: Catalog | pm.Model,
    model: ModelLike | pm.Model = None,
    *,
    seed: int | None = None,
    sampler: str = "auto",
    checkpoint: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    mpi: bool = True,
    progress: bool = True,
    **settings: Any,
) -> Fit | None:
    """Sample a posterior, check it, and sample longer or more carefully where that is needed.

    `Fit.converged` says whether the sampler worked, and `Fit.adequate` whether the model describes
    the galaxies. If those have weights, the draws are widened to allow for that.

    SIGTERM or Ctrl-C during the sampling returns the draws so far, as a fit that failed.

    Parameters
    ----------
    catalog : Catalog or pymc.Model
        The galaxies. A PyMC model of your own may also be given alone, in this place.
    model : ModelSpec, path, str or pymc.Model, optional
        A specification, a TOML file, a variant's name, or a PyMC model of your own for these
        galaxies. By default the model is chosen from the data: see `Fit.choice`. The paper's
        is "feldmann2020".
    seed : int, optional
        The same seed gives the same draws. Without one, a new seed is drawn and recorded.
    sampler : {"auto", "nuts", "emcee"}, default "auto"
        The sampler. The default is `sfpymc.inference.Automatic`.
    checkpoint : path, optional
        A file that keeps each step of emcee's chain.
    resume, overwrite : bool, default False
        If that file exists, whether to continue its chain, or to replace it.
    mpi : bool, default True
        Under mpiexec or srun, whether all ranks make this call and share its work, which takes
        emcee. With False each rank's fit is its own.
    progress : bool, default True
        Whether to show the stage and the time left: as a bar in a terminal or a notebook, and
        otherwise as a line on standard error after each minute of sampling.
    **settings
        Those of `sfpymc.inference.Nuts` or `sfpymc.inference.Emcee`.

    Returns
    -------
    Fit or None
        The result, also when the checks fail. Of MPI ranks that share a fit, the first gets it and
        the others get None.

    Raises
    ------
    InputError
        If the model does not suit the catalogue, a setting is wrong, a few galaxies carry nearly
        all the weight, or another run is using the checkpoint.

    Warns
    -----
    ConvergenceWarning
        If the checks fail. `converged` is then False.

    Examples
    --------
    >>> import sfpymc as sf
    >>> catalog = sf.synthetic_survey(200)
    >>> result = sf.fit(catalog, sf.ModelSpec(variables=["SFR"], outliers=False), seed=1)
    >>> result.converged
    True
    """
    communicator = Communicator.launched() if mpi else Communicator()
    with communicator.failing_together(), interruptions(raising=False), ExitStack() as held:
        # Threads of linear algebra would compete with ours, and make the draws depend on the cores.
        held.enter_context(threadpool_limits(1))
        if communicator.is_first:  # so that a mistake gets one message
            chosen = _sampler(sampler, settings, communicator, resume or checkpoint is not None)
            claim = Checkpoint.claim(checkpoint, seed, resume=resume, overwrite=overwrite)
            place = held.enter_context(claim)
            if isinstance(catalog, Catalog):
                with interruptions(raising=True):
                    compile_for(catalog.measurements, progress=progress)
        choice = None
        if model is None and isinstance(catalog, Catalog):
            if communicator.is_first:
                check_weights(fit_weights(catalog))
                with (
                    progress_bar("Choosing a model", None, show=progress),
                    interruptions(raising=True),
                ):
                    choice = choose(catalog)
            model = communicator.broadcast(choice.modes[0].spec if choice else None)
        with communicator.in_turn(), interruptions(raising=communicator.is_first):
            model, galaxies = _build(catalog, model)
            # The walkers in emcee's checkpoints are in PyMC's own coordinates.
            flat = FlatModel(model, probit=sampler != "emcee")
            weighted = Weighted.of(flat)
            if communicator.size > 1:
                flat.logp()(flat.start)  # compiles
        with Quadrature(flat) as quadrature:
            if not communicator.is_first:
                Pool.serve(quadrature, communicator, settings.get("threads"))
                return None
            rng = np.random.default_rng(place.seed)
            with (
                progress_bar("Finding the mode", None, show=progress),
                interruptions(raising=True),
            ):
                modes = _modes(model, choice)
                start = flat.position(modes[0].values) if modes else flat.start
                if not np.isfinite(flat.values(start[None])[0]):
                    start = flat.start  # the user has added something that forbids that mode
                target = Target.locate(flat, quadrature, rng, start)
                target = with_rivals(target, (flat.position(m.values) for m in modes[1:]), rng)
            target = target._replace(team=communicator, checkpoint=place)
            chains = _sample(chosen, target, rng, progress)
            if target.rivals:
                chains.problems.extend(unvisited_modes(target, thinned(chains.positions, _CHECKED)))
            with progress_bar("Computing each galaxy's log-likelihood", None, show=progress):
                attrs = {"seed": str(place.seed), "sampler": chains.sampler or sampler}
                if choice:
                    attrs["choice"] = choice.to_json()
                widening = weighted.widening(chains) if weighted else None
                result = record(target, chains, galaxies, widening, **attrs)
                sampled = _as_sampled(target, chains, galaxies, **attrs) if weighted else None
        communicator.broadcast(None)  # ends the others' service
        if not stop_requested():  # otherwise the draws are saved first, and judged on demand
            with progress_bar("Judging the model", None, show=progress):
                result = completed(judged(result, by=sampled))
    if not result.converged:
        warnings.warn(result.verdict, ConvergenceWarning, stacklevel=2)
    return result


def _as_sampled(target: Target, chains: Chains, catalog: Catalog | None, **attrs: Any) -> Fit:
    """A fit of a few draws with no widening for weights, as the verdict's leave-one-out needs."""
    few = chains._replace(positions=thinned(chains.positions, _JUDGED)[None], statistics={})
    return record(target, few, catalog, **attrs)


def _build(catalog: _Data, model: _Model) -> tuple[pm.Model, Catalog | None]:
    """The PyMC model, and the galaxies that it is for, if they are known."""
    galaxies = catalog if isinstance(catalog, Catalog) else None
    if isinstance(catalog, pm.Model) and model is None:
        model = catalog
    elif galaxies is None:
        raise InputError("fit takes a Catalog, as from read_catalog, or a pm.Model alone.")
    elif not isinstance(model, pm.Model):
        model = specified_model(galaxies, model)
    elif isinstance(model, SpecifiedModel) and not _same_galaxies(galaxies, model):
        raise InputError("This PyMC model was built for another catalogue. Build one for this one.")
    return model, model.catalog if isinstance(model, SpecifiedModel) else galaxies


def _same_galaxies(given: Catalog, model: SpecifiedModel) -> bool:
    """Whether a catalogue has all the values, errors and columns that a model was built on."""

    def table(catalog: Catalog) -> pd.DataFrame:
        used = [name for name in model.spec.columns if name in given.columns]
        columns = {name: catalog.columns[name] for name in used}
        return replace(catalog, columns=columns, labels={}).to_frame().drop(columns="ID")

    own = table(given.with_variables(model.catalog.variables))
    return own.sort_index(axis=1).equals(table(model.catalog).sort_index(axis=1))


def _modes(model: pm.Model, choice: Choice | None) -> list[Mode]:
    """The probable modes that several starts lead to, if the model has a specification."""
    if not isinstance(model, SpecifiedModel):
        return []
    modes = choice.modes if choice else find_modes(model.catalog, model.spec)
    return [mode for mode in modes if mode.log_evidence > modes[0].log_evidence - _IMPROBABLE]


def _sample(sampler: Sampler, target: Target, rng: np.random.Generator, progress: bool) -> Chains:
    """Run the sampler as often as the quadrature asks for, and return the last run."""
    finished: list[Chains] = []

    def runs() -> Generator[tuple[Floats, bool]]:
        while True:
            try:
                with interruptions(raising=True):
                    chains = reweighted(finished[-1], target.flat, rng) if finished else None
                    chains = chains or sampler.sample(target, rng, progress=progress)
            except KeyboardInterrupt:
                if not finished or target.team.size > 1:
                    raise
                return  # the run before this one is all there is
            finished.append(chains)
            can_repeat = not (chains.resumable or stop_requested())
            with progress_bar("Checking the quadrature", None, show=progress):
                yield thinned(chains.positions, _CHECKED), can_repeat
            if target.checkpoint and (path := target.checkpoint.path):
                path.replace(path.with_stem(f"{path.stem}-coarse"))  # keep the finished chain

    with closing(runs()) as each:
        is_accurate = target.quadrature.sample(each)
    last = finished[-1]
    last.diagnostics["evaluations"] = sum(int(run.diagnostics["evaluations"]) for run in finished)
    if not is_accurate:
        target.flat.forget()  # the log-likelihoods by the coarse rule
        last.problems.append(f"The quadrature was off by up to {target.quadrature.error:.2g}.")
    return last


def _sampler(
    name: str, settings: dict[str, Any], communicator: Communicator, checkpointed: bool
) -> Sampler:
    """Return the sampler of this name, with its settings checked."""
    if name not in SAMPLERS:
        raise InputError(f"The sampler is one of {', '.join(SAMPLERS)}, not {name!r}.")
    if name != "emcee" and communicator.size > 1:
        raise InputError(
            f"{communicator.size} ranks were started, and only the sampler emcee can share its "
            f"work among them. Choose it, or run {name} as one process, which uses its cores."
        )
    if name != "emcee" and checkpointed:
        raise InputError("Only the sampler emcee keeps a checkpoint and can resume.")
    known = {each: [field.name for field in fields(kind)] for each, kind in SAMPLERS.items()}
    if unknown := [key for key in settings if key not in known[name]]:
        key = unknown[0]
        owner = next((each for each in ("nuts", "emcee") if key in known[each]), None)
        owners = f" It is a setting of {owner}." if owner else ""
        raise InputError(
            f"The sampler {name} has no setting {key!r}, only {', '.join(known[name])}.{owners}"
        )
    return SAMPLERS[name](**settings)
