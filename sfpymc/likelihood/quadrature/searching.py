"""The likelihood and its derivatives for a search of the mode, with no graph to compile."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sfpymc._types import Floats
from sfpymc.likelihood._kernel.averaging import average
from sfpymc.likelihood._kernel.layout import split
from sfpymc.likelihood._kernel.rule import Plan, Rule
from sfpymc.likelihood.latents import Latents
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, from_blocks
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.latent import LatentNodes
from sfpymc.likelihood.quadrature.rules import default_rule, needed_reach, place

_STEP = 1.3
_MOST_NODES = 64
_DEPTH = 18.0  # so that the nodes still cover a population that the search has moved a little


@dataclass(frozen=True)
class SearchLikelihood:
    """Galaxies with fixed latent nodes, and a rule for each node that `adapted` can replace.

    Its populations have the shape (..., latent node, variable).
    """

    nodes: LatentNodes
    responses: Responses
    default: Rule
    rule: Rule

    @classmethod
    def of(cls, latents: Latents, nodes: LatentNodes) -> Self:
        """Start with the rule that the measurements alone give."""
        row, entries = nodes.rule_rows(latents)
        rule = default_rule(entries).repeated(row)
        return cls(nodes, Responses.of(entries)[row], rule, rule)

    def adapted(self, population: Population) -> tuple[Self, float]:
        """Return a copy whose rule suits this population, and the present rule's total error."""
        rough = self.default.log_likelihood(population)
        present = rough if self.rule is self.default else self.rule.log_likelihood(population)
        fitted = self.fitted_rule(population, present)
        fine = fitted.log_likelihood(population)
        rows = np.flatnonzero(~np.isclose(rough, fine, rtol=0, atol=tolerances.GALAXY / 2))
        error = self._average(present)[0].sum() - self._average(fine)[0].sum()
        return replace(self, rule=self.default.with_rows(rows, fitted[rows])), error

    def fitted_rule(self, population: Population, rough: Floats) -> Rule:
        """Return a fine rule for this population, given each node's `rough` log-likelihood."""
        plan = Plan.fitted(self.responses, population, needed_reach(self.responses, rough, _DEPTH))
        return place(plan, _STEP, _MOST_NODES, least=6)[0]

    def changes(self, population: Population) -> tuple[Floats, Floats]:
        """Return each galaxy's log-likelihood under the first of several populations.

        Also return the (other population, galaxy) change to each of the others, to first order.
        """
        form = population.form(self.responses.kind.shape[1])
        blocks = population.blocks(form.variables)
        first = from_blocks([block[0] if block.ndim == 3 else block for block in blocks], form)
        each, gradient = self.rule.gradient(first)
        changes = np.zeros((len(population.lg_peak) - 1, len(each)))
        for block, by_block in zip(blocks, split(gradient, form), strict=True):
            if block.ndim == 3:
                moved = np.flatnonzero((block[1:] != block[0]).any(axis=(1, 2)))
                changes[moved] += np.einsum("pnr,rn->pn", block[1 + moved] - block[0], by_block)
        logp, shares = self._average(each)
        if len(logp) < len(each):
            starts = np.searchsorted(self.nodes.owner, np.arange(len(logp)))
            changes = np.add.reduceat(changes * shares, starts, axis=1)
        return logp, changes

    def _average(self, each: Floats) -> tuple[Floats, Floats]:
        """Each galaxy's log-likelihood, and each latent node's share of it."""
        owner, _, weight = self.nodes
        logp, by_weight = average(np.ascontiguousarray(each), owner, weight, owner[-1] + 1)
        return logp, weight * by_weight
