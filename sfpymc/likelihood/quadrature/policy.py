"""When a fit checks the quadrature inside its model, and what it does about an error.

1. `Quadrature.settle_mode`: about the posterior mode, before sampling.
2. `Quadrature.prepare`: at the sampler's warm-up draws, while a change still costs nothing.
   The guided sampler has none, and calls `Quadrature.prepare_within`.
3. `Quadrature.sample`: at the final draws. If the rule was too coarse, the run is replaced.

`refine_in_advance` serves a model that will be sampled with none of these checks.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np
from pytensor.graph import Apply, Variable

from sfpymc._types import Floats, Ints
from sfpymc.catalog import Measurements
from sfpymc.likelihood._kernel.op import CUTS, Inputs, likelihoods_in, population_of
from sfpymc.likelihood.general.op import GeneralInputs, general_likelihoods_in, refine_general
from sfpymc.likelihood.latents import Shifts
from sfpymc.likelihood.population import Population, flattened, from_blocks
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.checking import is_accurate
from sfpymc.likelihood.quadrature.in_model import (
    ModelNodes,
    data_of,
    improve_at_draws,
    rule_of,
    set_rule,
)
from sfpymc.likelihood.quadrature.latent import COUNTS, LatentNodes, Uncertain

_MODE_SEARCHES = 4
_SLIGHT = 0.3  # an error so small that the mode stays where the refined rules are accurate
_RUNS = 3

# The draws that are checked, as quantiles of their distance from the mean.
_RANKS = np.array([0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 0.995])
_MOST_EXTREMES = 50
_FARTHER = 0.3  # how much farther from the mean a whole run gets than its warm-up
_FAR_OUT = 5  # how many times larger the errors may be in the tails than at the final draws


class Posterior(Protocol):
    """What the policy needs of a model. `sfpymc.inference.FlatModel` has it."""

    logp_graph: Variable
    latent: ModelNodes | None

    def evaluate(self, graphs: Sequence[Variable], positions: Floats) -> list[Floats]:
        """Evaluate graphs at (draw, size) positions."""


class Quadrature[Flat: Posterior]:
    """The quadrature rules of all the copula likelihoods in a model.

    In a `with` statement, the rules are put back as they were on leaving it.

    Parameters
    ----------
    flat : FlatModel
        The model.

    Attributes
    ----------
    error : float
        The largest error of a galaxy's log-likelihood that the last check found.
    has_unchecked_nodes : bool
        Whether the model averages over nodes of the user's own, given as `weights`. The integral
        over the true values is checked at such nodes, but not whether there are enough of them.

    Examples
    --------
    >>> import sfpymc as sf
    >>> flat = sf.inference.FlatModel(sf.build_model(sf.synthetic_survey(20)))
    >>> quadrature = sf.inference.Quadrature(flat)
    >>> was_accurate = quadrature.mend(flat.start[None])
    >>> quadrature.mend(flat.start[None])
    True
    """

    def __init__(self, flat: Flat) -> None:
        self.flat = flat
        self.error = 0.0
        self.nodes = likelihoods_in(flat.logp_graph)
        averaged = [node for node in self.nodes if Inputs.of(node.inputs).latent]
        self._over_latent = [node for node in averaged if self._has_our_nodes(node)]
        self.has_unchecked_nodes = len(averaged) > len(self._over_latent)
        self._rules = [array for node in self.nodes for array in Inputs.of(node.inputs).rule]
        self._general = general_likelihoods_in(flat.logp_graph)
        self._rules += [GeneralInputs(*node.inputs).levels for node in self._general]

    def __enter__(self) -> Self:
        self._before = self.state()
        return self

    def __exit__(self, *_: object) -> None:
        self.restore(self._before)

    def settle_mode(self, search: Callable[[Floats], tuple[Floats, Floats]], first: Floats) -> None:
        """Find the posterior mode. If the rules are too coarse there, refine them and search again.

        Parameters
        ----------
        search : callable
            Given a position to start from, it returns the mode and (draw, size) positions about it.
        first : ndarray of shape (size,)
            The position that the first search starts from.
        """
        self.thin()
        start = first
        for _ in range(_MODE_SEARCHES):
            mode, nearby = search(start)
            self.mend(nearby)
            if self.error <= tolerances.GALAXY:
                return
            if self.error < _SLIGHT:
                search(mode)
                return
            # A mode where the rule was far off may be an artefact of that rule.
            start = mode if self.error < 1 else first

    def prepare(self, pilot: Floats) -> None:
        """Refine the rules for a long run, which will reach farther than its warm-up did.

        Parameters
        ----------
        pilot : ndarray of shape (draw, size)
            The positions of the warm-up.
        """
        self.mend(pilot[::2])
        if self.error <= tolerances.GALAXY / 2:
            return
        if self.error <= tolerances.GALAXY:
            self.mend(pilot[1::2])  # tests what the first half has refined
            if self.error <= tolerances.GALAXY / 2:
                return
        self.mend(pilot + _FARTHER * (pilot - pilot.mean(axis=0)), extremes=True)

    def prepare_within(self, outposts: Floats) -> None:
        """Refine the rules for a run that will seldom get as far out as some positions are.

        Parameters
        ----------
        outposts : ndarray of shape (draw, size)
            The positions, which lie in the posterior's tails.
        """
        self.mend(outposts[::2])
        if self.error > tolerances.GALAXY / 2:
            self.mend(outposts[1::2])
        if self.error > _FAR_OUT * tolerances.GALAXY:
            self.mend(outposts, extremes=True)

    def sample(self, runs: Iterator[tuple[Floats, bool]]) -> bool:
        """Check a run. If the rules were too coarse for it, refine them and ask for another.

        Parameters
        ----------
        runs : iterator
            Each item is a sample by the present rules: its (draw, size) positions, and whether
            another may follow.

        Returns
        -------
        bool
            Whether the rules were accurate in the last run. `error` is that run's.
        """
        refined_at: set[bytes] = set()  # a run may keep such draws, but they would test nothing
        for count, (drawn, can_repeat) in enumerate(runs, start=1):
            positions = np.array([x for x in drawn if x.tobytes() not in refined_at] or drawn)
            if self.mend(positions):
                return True
            error = self.error
            if count == _RUNS or not can_repeat:
                break
            self.mend(positions, extremes=True)
            refined_at.update(x.tobytes() for x in _spanning(positions, extremes=True))
        self.error = error
        return False

    def mend(self, positions: Floats, *, extremes: bool = False) -> bool:
        """Check the rules at some draws, and refine them where that is needed.

        Parameters
        ----------
        positions : ndarray of shape (draw, size)
            The draws. Their mean and eight of them are checked.
        extremes : bool, default False
            Also check each parameter's most extreme draws. That takes six times as long.

        Returns
        -------
        bool
            Whether the rules were accurate already.
        """
        chosen = _spanning(positions, extremes)
        errors = []
        for node in self.nodes:
            if node not in self._over_latent:
                errors.append(self._refine_rule(node, chosen))
        if self.flat.latent and self._over_latent:
            errors += self._refine_latent(self.flat.latent, self._over_latent[0], chosen)
        for node in self._general:
            [draws] = self.flat.evaluate([GeneralInputs(*node.inputs).theta], chosen)
            errors.append(refine_general(node, draws))
        self.error = max((float(abs(each).max()) for each in errors), default=0.0)
        return all(map(is_accurate, errors))

    def thin(self) -> None:
        """Give each latent the fewest nodes, for `mend` to add what it needs."""
        if latent := self.flat.latent:
            latent.set_counts(np.minimum(latent.nodes.counts, COUNTS[1]))

    def state(self) -> list[Floats]:
        """Return the present rules.

        Returns
        -------
        list of ndarray
            The arrays that make them up, for `restore`.
        """
        nodes: Any = self.flat.latent.nodes if self.flat.latent else ()
        return [*nodes, *(variable.get_value(borrow=True) for variable in self._rules)]

    def restore(self, state: list[Floats]) -> None:
        """Set the rules to an earlier state.

        Parameters
        ----------
        state : list of ndarray
            What `state` returned for the same model, in this process or another.
        """
        if self.flat.latent:
            owner, offset, weight, *state = state
            self.flat.latent.restore(LatentNodes(owner.astype(np.int64), offset, weight))
        for variable, value in zip(self._rules, state, strict=True):
            variable.set_value(value, borrow=True)

    def measurements(self) -> list[Measurements]:
        """Return the data of the model.

        Returns
        -------
        list of Measurements
            One for each copula likelihood. The tables of a selection are not among them.
        """
        nodes = (*self.nodes, *self._general)
        return [_data(node) for node in nodes if node.inputs[0].name != CUTS]

    def _has_our_nodes(self, node: Apply) -> bool:
        tables = self.flat.latent.tables if self.flat.latent else []
        return any(Inputs.of(node.inputs).rule[0] is table.inputs.rule[0] for table in tables)

    def _populations(self, node: Apply, positions: Floats) -> Iterator[tuple[Population, Any]]:
        """At each position, the flat population, and the owner and weight of any latent nodes."""
        inputs = Inputs.of(node.inputs)
        galaxies, d = _data(node).value.shape
        values = self.flat.evaluate([*inputs.blocks, *inputs.latent], positions)
        for at_position in zip(*values, strict=True):
            blocks = at_position[: len(inputs.blocks)]
            latent = at_position[len(inputs.blocks) :]
            columns = len(latent[0]) if latent else galaxies
            yield flattened(population_of(blocks, node.op.form), (columns, d)), latent

    def _refine_rule(self, node: Apply, positions: Floats) -> Floats:
        """Add nodes in the true values. Return the (position, galaxy) errors that there were."""
        inputs = Inputs.of(node.inputs)
        improved = improve_at_draws(
            rule_of(inputs), _data(node), self._populations(node, positions)
        )
        set_rule(inputs, improved.rule)
        return improved.before

    def _refine_latent(self, latent: ModelNodes, node: Apply, positions: Floats) -> list[Floats]:
        """Add latent nodes, and nodes in the true values. Return the errors of each kind."""
        graphs = Inputs.of(node.inputs).blocks

        def population(rows: Ints, shifts: Shifts) -> Population:
            latent.place(rows, shifts)
            blocks = self.flat.evaluate(graphs, positions)
            return from_blocks([block.swapaxes(1, 2) for block in blocks], node.op.form)

        try:
            return latent.refine(Uncertain(latent.latents, population, len(positions)))
        finally:
            latent.restore(latent.nodes)


def refine_in_advance(
    likelihoods: Sequence[Inputs], latent: ModelNodes | None, galaxies: Uncertain
) -> None:
    """Refine the shared rules of a model's tables, and its latent nodes if any, at some draws."""
    everyone = np.arange(len(galaxies.latents))
    counts = galaxies.counts(everyone)
    if latent:
        latent.set_counts(counts)
        latent.refine(galaxies)
        return
    for inputs in likelihoods:
        draws = ((flat, ()) for flat in galaxies.each_draw(everyone, LatentNodes.of(counts)))
        set_rule(inputs, improve_at_draws(rule_of(inputs), data_of(inputs), draws).rule)


def _data(node: Apply) -> Measurements:
    return data_of(Inputs.of(node.inputs))


def _spanning(positions: Floats, extremes: bool) -> Floats:
    """The mean and eight draws, half of them far out; with `extremes`, each coordinate's too."""
    mean = positions.mean(axis=0)
    offsets = (positions - mean) / np.maximum(positions.std(axis=0), 1e-150)
    order = np.argsort((offsets**2).sum(axis=1))
    chosen = order[(_RANKS * len(positions)).astype(int)]
    if extremes:
        ends = np.unique([offsets.argmin(axis=0), offsets.argmax(axis=0)])
        farthest = ends[np.argsort(abs(offsets[ends]).max(axis=1))[-_MOST_EXTREMES:]]
        chosen = np.union1d(chosen, farthest)
    return np.vstack([mean, positions[chosen]])
