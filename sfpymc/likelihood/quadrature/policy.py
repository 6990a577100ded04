"""When a fit checks the quadrature inside its model, and what it does about an error.

1. `Quadrature.settle_mode`: about the posterior mode, before sampling.
2. `Quadrature.prepare`: at the sampler's warm-up draws, while a change still costs nothing.
3. `Quadrature.sample`: at the final draws. If the rule was too coarse, the run is repeated.

`refine_in_advance` serves a model that will be sampled with none of these checks.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, Protocol, Self

import numpy as np
from pytensor.graph import Apply, Variable, ancestors

from sfpymc._types import Floats, Ints
from sfpymc.catalog import Measurements
from sfpymc.likelihood._kernel.averaging import average, pick
from sfpymc.likelihood._kernel.op import Inputs, likelihoods_in, population_of
from sfpymc.likelihood._kernel.rule import Rule
from sfpymc.likelihood.covariate import TrueValues
from sfpymc.likelihood.population import Population, flattened, take
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.checking import DRIFT, Improved, improve, is_accurate
from sfpymc.likelihood.quadrature.latent import COUNTS, LatentNodes, Uncertain, least_counts, settle

_MODE_SEARCHES = 4
_RUNS = 3

# The draws that are checked, as quantiles of their distance from the mean.
_RANKS = np.array([0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 0.995])
_MOST_EXTREMES = 50
_FARTHER = 0.3  # how much farther from the mean a whole run gets than its warm-up
# Of a galaxy's latent nodes, one is checked at each draw: the one at these quantiles, in turn.
_QUANTILES = (0.5, 0.5, 0.25, 0.75, 0.5, 0.05, 0.95, 0.25, 0.75)


class Posterior(Protocol):
    """What the policy needs of a model. `sfpymc.inference.FlatModel` has it."""

    logp_graph: Variable
    latent_nodes: Sequence[Any]  # shared variables that hold `LatentNodes`, or nothing
    true_covariate: TrueValues | None  # what those nodes integrate over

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
        rules = (array for node in self.nodes for array in Inputs.of(node.inputs).rule)
        self._shared = [*flat.latent_nodes, *rules]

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
            # A mode where the rule was far off may be an artefact of that rule.
            start = mode if self.error < 1 else first

    def prepare(self, pilot: Floats) -> None:
        """Refine the rules for a long run, which will reach farther than its warm-up did.

        Parameters
        ----------
        pilot : ndarray of shape (draw, size)
            The positions of the warm-up.
        """
        for half in (pilot[::2], pilot[1::2]):  # the second half tests what the first has refined
            self.mend(half)
            if self.error <= tolerances.GALAXY / 2:
                return
        self.mend(pilot + _FARTHER * (pilot - pilot.mean(axis=0)), extremes=True)

    def sample(self, runs: Iterator[tuple[Floats, bool]]) -> bool:
        """Check a run. If the rules were too coarse for it, refine them and ask for another.

        Parameters
        ----------
        runs : iterator
            Each item samples the posterior anew. It is the (draw, size) positions, and whether
            another run may follow.

        Returns
        -------
        bool
            Whether the rules were accurate in the last run. `error` is that run's.
        """
        for count, (positions, can_repeat) in enumerate(runs, start=1):
            if self.mend(positions):
                return True
            error = self.error
            if count == _RUNS or not can_repeat:
                break
            self.mend(positions, extremes=True)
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
        errors = [self._refine_latent(node, chosen) for node in self._over_latent]
        errors += [self._refine_rule(node, chosen) for node in self.nodes]
        self.error = max((float(abs(each).max()) for each in errors), default=0.0)
        return all(map(is_accurate, errors))

    def thin(self) -> None:
        """Give each uncertain stellar mass the fewest nodes, for `mend` to add what it needs."""
        if self._over_latent:
            self._set_latent(np.minimum(self._latent_counts(), COUNTS[1]))

    def state(self) -> list[Floats]:
        """Return the present rules.

        Returns
        -------
        list of ndarray
            The arrays that make them up, for `restore`.
        """
        return [variable.get_value(borrow=True) for variable in self._shared]

    def restore(self, state: list[Floats]) -> None:
        """Set the rules to an earlier state.

        Parameters
        ----------
        state : list of ndarray
            What `state` returned for the same model, in this process or another.
        """
        for variable, value in zip(self._shared, state, strict=True):
            variable.set_value(value, borrow=True)

    def measurements(self) -> list[Measurements]:
        """Return the data of the model.

        Returns
        -------
        list of Measurements
            One for each copula likelihood.
        """
        return [_data(node) for node in self.nodes]

    def _has_our_nodes(self, node: Apply) -> bool:
        owner, _ = Inputs.of(node.inputs).latent
        return not set(self.flat.latent_nodes).isdisjoint(ancestors([owner]))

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
        rule = _rule(inputs)
        improved = _improve(rule, _data(node), self._populations(node, positions))
        _set_rule(inputs, improved.rule)
        return improved.before

    def _latent_counts(self) -> Ints:
        return np.bincount(self.flat.latent_nodes[0].get_value(borrow=True))

    def _set_latent(self, counts: Ints) -> None:
        _set_nodes(self.flat.latent_nodes, LatentNodes.of(counts, self.flat.true_covariate))

    def _refine_latent(self, node: Apply, positions: Floats) -> Floats:
        """Add latent nodes. Return the (position, galaxy) errors that there were."""
        before = self._latent_counts()

        def logp(rows: Ints, counts: Ints) -> Floats:
            all_counts = np.ones_like(before)
            all_counts[rows] = counts
            self._set_latent(all_counts)
            return self.flat.evaluate(node.outputs, positions)[0][:, rows]

        self._set_latent(np.full_like(before, 3))
        least = [least_counts(_data(node), flat) for flat, _ in self._populations(node, positions)]
        counts, refined = settle(logp, np.max([before, *least], axis=0), tolerances.LATENT_IN_FIT)
        errors = logp(np.arange(len(before)), before) - refined.logp
        self._set_latent(counts)
        return np.nan_to_num(errors, posinf=0.0, neginf=0.0)


def refine_in_advance(inputs: Inputs, latent_nodes: Sequence[Any], galaxies: Uncertain) -> None:
    """Refine the shared rule of one likelihood, and its latent nodes if any, at some draws."""
    rows = np.arange(len(galaxies.measurements))
    counts = galaxies.counts(rows) if latent_nodes else np.ones_like(rows)

    def populations(rows: Ints, counts: Ints) -> Iterator[tuple[Population, Any]]:
        owner, _, weight = nodes = LatentNodes.of(counts, galaxies.true[rows])
        flat = galaxies.at(rows, nodes)
        for columns in np.split(np.arange(galaxies.draws * len(owner)), galaxies.draws):
            yield take(flat, columns), (owner, weight) if latent_nodes else ()

    rule = _improve(_rule(inputs), galaxies.measurements, populations(rows, counts)).rule
    _set_rule(inputs, rule)
    if not latent_nodes:
        return

    def logp(rows: Ints, counts: Ints) -> Floats:
        return np.array([_averaged(rule[rows], *each)[0] for each in populations(rows, counts)])

    counts, _ = settle(logp, counts, tolerances.LATENT_IN_FIT)
    _set_nodes(latent_nodes, LatentNodes.of(counts, galaxies.true))


def _improve(rule: Rule, data: Measurements, draws: Iterator[tuple[Population, Any]]) -> Improved:
    """Improve a rule at flat populations, each with the owners and weights of any latent nodes."""
    chosen = []
    drift = DRIFT
    for (flat, latent), quantile in zip(draws, cycle(_QUANTILES)):
        if latent:
            flat = take(flat, pick(latent[0], _averaged(rule, flat, latent)[1], quantile))
        if latent or flat.quiescent_logit is not None:
            # The errors or the main population bound the range, which fixed nodes cover cheaply.
            # With one variable they are cheaper still, since no other nodes multiply them.
            drift = DRIFT * (12 if data.value.shape[1] == 1 else 3)
        chosen.append(flat)
    return improve(rule, data, chosen, drift=drift)


def _averaged(rule: Rule, flat: Population, latent: Any) -> tuple[Floats, Floats]:
    """Each galaxy's log-likelihood, and each of its latent nodes' share of that."""
    owner, weights = latent
    logp, by_weight = average(rule.repeated(owner).log_likelihood(flat), owner, weights, len(rule))
    return logp, weights * by_weight


def _rule(inputs: Inputs) -> Rule:
    return Rule(*(array.get_value(borrow=True) for array in inputs.rule))


def _set_rule(inputs: Inputs, rule: Rule) -> None:
    for variable, array in zip(inputs.rule, (rule.entries, rule.nodes), strict=True):
        variable.set_value(array, borrow=True)


def _set_nodes(variables: Sequence[Any], nodes: LatentNodes) -> None:
    for variable, array in zip(variables, nodes, strict=True):
        variable.set_value(array.astype(variable.dtype))


def _data(node: Apply) -> Measurements:
    return Measurements(*Inputs.of(node.inputs).data.get_value(borrow=True))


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
