"""The rule and the latent nodes that a PyMC model holds, and how they are refined.

They are shared variables, so a finer rule needs no new compilation.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np

from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Measurements
from sfpymc.likelihood._kernel.averaging import average, pick
from sfpymc.likelihood._kernel.op import Inputs
from sfpymc.likelihood._kernel.rule import Rule
from sfpymc.likelihood.latents import Latents, Shifts
from sfpymc.likelihood.population import Population, take
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.checking import DRIFT, Improved, improve
from sfpymc.likelihood.quadrature.latent import LatentNodes, Uncertain, default_counts, settle
from sfpymc.likelihood.quadrature.rules import default_rule
from sfpymc.likelihood.quadrature.searching import TableLikelihood
from sfpymc.likelihood.selection import Tables, log_sum

# Of a galaxy's latent nodes, one is checked at each draw: the one at these quantiles, in turn.
_QUANTILES = (0.5, 0.5, 0.25, 0.75, 0.5, 0.05, 0.95, 0.25, 0.75)


class ModelNodes:
    """The latent nodes of a model's likelihood, and the rules for the true values at them.

    `share(name, array)` makes a shared variable. The model builds its likelihood from the
    attributes `owner`, `weight` and `shifts`, and then calls `attach`.
    """

    def __init__(self, latents: Latents, share: Callable[[str, Any], Any]) -> None:
        self.latents = latents
        self.nodes = LatentNodes.of(default_counts(latents), latents)
        self.owner = share("latent_owner", self.nodes.owner)
        self.weight = share("latent_weight", self.nodes.weight)
        shifts = latents.shifts(self.nodes.owner, self.nodes.offset)._asdict()
        self.shifts = Shifts(
            **{name: share(f"latent_{name}", x) for name, x in shifts.items() if x is not None}
        )

    def attach(self, likelihoods: Sequence[Inputs], cuts: Tables | None) -> None:
        """Take charge of the rules of the measurements' likelihood, and of the selection's."""
        self.cuts = cuts
        self.tables = [
            _Table(each, replace(self.latents, measurements=data_of(each))) for each in likelihoods
        ]
        for table in self.tables:
            table.set_rule(default_rule(self.nodes.rule_rows(table.latents)[1]), self.nodes)

    def restore(self, nodes: LatentNodes) -> None:
        """Put these nodes in the model, and leave its rules as they are."""
        self.nodes = nodes._replace(offset=nodes.offset.reshape(len(nodes.owner), -1))
        self.weight.set_value(nodes.weight)
        self.place(nodes.owner, self.latents.shifts(nodes.owner, self.nodes.offset))

    def place(self, owner: Ints, shifts: Shifts) -> None:
        """Make the model's population that of these galaxies and shifts, until `restore`."""
        self.owner.set_value(owner.astype(self.owner.dtype))
        for variable, values in zip(self.shifts, shifts, strict=True):
            if variable is not None:
                variable.set_value(values)

    def set_counts(self, counts: Ints) -> None:
        """Change the (galaxy, axis) numbers of nodes. New rows of a rule get the default one."""
        rules = [table.rule(self.nodes) for table in self.tables]
        axes = self.latents.noise_axes
        before = self.nodes.counts[:, axes]
        after = counts[:, axes]
        self.restore(LatentNodes.of(counts, self.latents))
        is_kept = (before == after).all(axis=1)
        old_rows = np.flatnonzero(np.repeat(is_kept, before.prod(axis=1)))
        new_rows = np.flatnonzero(np.repeat(is_kept, after.prod(axis=1)))
        for table, rule in zip(self.tables, rules, strict=True):
            if not is_kept.all():
                entries = self.nodes.rule_rows(table.latents)[1]
                rule = default_rule(entries).with_rows(new_rows, rule[old_rows])
            table.set_rule(rule, self.nodes)

    def refine(self, galaxies: Uncertain) -> list[Floats]:
        """Refine the rules and the latent nodes at the draws of `galaxies`.

        Return the (draw, galaxy) errors that each rule had, and then those of the nodes.
        """
        everyone = np.arange(len(self.latents))
        before = self.nodes.counts
        is_chosen = np.ones(len(everyone), bool)
        rule_errors = [table.refine(galaxies, self.nodes, is_chosen) for table in self.tables]
        rules = [table.rule(self.nodes) for table in self.tables]

        def of_batch(rows: Ints, counts: Ints) -> Floats:
            pairs = zip(self.tables, rules, strict=True)
            own, *cuts = (table.logp(galaxies, rule, rows, counts) for table, rule in pairs)
            if self.cuts is None:
                return own
            return own - log_sum(cuts, self.cuts.shares[:, rows])

        def logp(rows: Ints, counts: Ints) -> Floats:
            return np.hstack([of_batch(rows[i], counts[i]) for i in galaxies.batches(counts)])

        least = galaxies.at_least(everyone, before)
        counts, refined = settle(logp, least, tolerances.LATENT_IN_FIT)
        with np.errstate(invalid="ignore"):
            errors = logp(everyone, before) - refined.logp
        self.set_counts(counts)
        if (is_changed := (counts != before).any(axis=1)).any():
            for table in self.tables:
                table.refine(galaxies, self.nodes, is_changed)
        return [*rule_errors, np.nan_to_num(errors, posinf=0.0, neginf=0.0)]


@dataclass(frozen=True)
class _Table:
    """One likelihood of a model with latent nodes. `latents` holds its measurements."""

    inputs: Inputs
    latents: Latents

    def rule(self, nodes: LatentNodes) -> Rule:
        """Return the rule, with each of its rows once."""
        rule = rule_of(self.inputs)
        if len(rule) == len(self.latents):
            return rule
        row, _ = nodes.rule_rows(self.latents)
        return rule[np.flatnonzero(np.diff(row, prepend=-1))]

    def set_rule(self, rule: Rule, nodes: LatentNodes) -> None:
        """Put a rule in the model, which takes a row for each galaxy or else for each node."""
        if len(rule) > len(self.latents):
            rule = rule.repeated(nodes.rule_rows(self.latents)[0])
        set_rule(self.inputs, rule)

    def refine(self, galaxies: Uncertain, all_nodes: LatentNodes, is_chosen: Bools) -> Floats:
        """Add nodes in some galaxies' true values. Return their earlier (draw, galaxy) errors."""
        counts = all_nodes.counts
        chosen = np.flatnonzero(is_chosen)
        latents = self.latents[chosen]
        nodes = LatentNodes.of(counts[chosen], latents)
        row, entries = nodes.rule_rows(latents)
        rows_each = counts[:, latents.noise_axes].prod(axis=1)
        rows = np.flatnonzero(np.repeat(is_chosen, rows_each))
        whole = self.rule(all_nodes)
        draws = ((flat, (row, nodes.weight)) for flat in galaxies.each_draw(chosen, nodes))
        improved = improve_at_draws(whole[rows], entries, draws)
        self.set_rule(whole.with_rows(rows, improved.rule), all_nodes)
        if len(rows) == len(chosen):
            return improved.before

        # A row's error counts by its share of the galaxy's likelihood.
        each = improved.rule.repeated(row).log_likelihood(next(galaxies.each_draw(chosen, nodes)))
        _, by_weight = average(each, nodes.owner, nodes.weight, len(chosen))
        errors = np.nan_to_num(improved.before) * np.bincount(row, nodes.weight * by_weight)
        return np.add.reduceat(errors, rows_each[chosen].cumsum() - rows_each[chosen], axis=1)

    def logp(self, galaxies: Uncertain, rule: Rule, rows: Ints, counts: Ints) -> Floats:
        """Return the (draw, row) log-likelihoods with so many nodes, by `rule` if it serves."""
        latents = self.latents[rows]
        nodes = LatentNodes.of(counts, latents)
        draws = list(galaxies.each_draw(rows, nodes))
        if "noise" in latents.members:
            rough = TableLikelihood.of(latents, nodes)
            rule = rough.fitted_rule(draws[0], rough.rule.log_likelihood(draws[0]))
        else:
            rule = rule.repeated(rows[nodes.owner])
        each = (rule.log_likelihood(flat) for flat in draws)
        return np.array([average(logp, nodes.owner, nodes.weight, len(rows))[0] for logp in each])


def improve_at_draws(
    rule: Rule, data: Measurements, draws: Iterator[tuple[Population, Any]]
) -> Improved:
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


def data_of(inputs: Inputs) -> Measurements:
    return Measurements(*inputs.data.get_value(borrow=True))


def rule_of(inputs: Inputs) -> Rule:
    return Rule(*(array.get_value(borrow=True) for array in inputs.rule))


def set_rule(inputs: Inputs, rule: Rule) -> None:
    for variable, array in zip(inputs.rule, (rule.entries, rule.nodes), strict=True):
        variable.set_value(array, borrow=True)
