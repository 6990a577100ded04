"""The likelihood and its derivatives for a search of the mode, with no graph to compile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog import Catalog
from sfpymc.likelihood._kernel.averaging import average
from sfpymc.likelihood._kernel.layout import split
from sfpymc.likelihood._kernel.rule import Plan, Rule
from sfpymc.likelihood.latents import Latents
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, from_blocks
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.latent import LatentNodes
from sfpymc.likelihood.quadrature.rules import default_rule, needed_reach, place
from sfpymc.likelihood.selection import fit_weights, log_sum, tables_of

_STEP = 1.3
_MOST_NODES = 64
_DEPTH = 18.0  # so that the nodes still cover a population that the search has moved a little


@dataclass(frozen=True)
class TableLikelihood:
    """One table of galaxies with fixed latent nodes, and a rule that `adapted` can replace.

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

    def adapted(self, population: Population) -> tuple[Self, Floats, Floats, Floats]:
        """Return a copy whose rule suits this population.

        Also return each galaxy's log-likelihood by the present rule, by the new one, and by a
        fine one.
        """
        rough = self.default.log_likelihood(population)
        present = rough if self.rule is self.default else self.rule.log_likelihood(population)
        fitted = self.fitted_rule(population, present)
        fine = fitted.log_likelihood(population)
        rows = np.flatnonzero(~np.isclose(rough, fine, rtol=0, atol=tolerances.GALAXY / 2))
        adapted = replace(self, rule=self.default.with_rows(rows, fitted[rows]))
        new = rough.copy()
        new[rows] = fine[rows]
        return adapted, self._average(present)[0], self._average(new)[0], self._average(fine)[0]

    def fitted_rule(self, population: Population, rough: Floats) -> Rule:
        """Return a fine rule for this population, given each node's `rough` log-likelihood."""
        plan = Plan.fitted(self.responses, population, needed_reach(self.responses, rough, _DEPTH))
        return place(plan, _STEP, _MOST_NODES, least=6)[0]

    def gradient(self, population: Population) -> tuple[Floats, Floats]:
        """Return each galaxy's log-likelihood, and its derivatives by each node's parameters."""
        each, gradient = self.rule.gradient(population)
        logp, shares = self._average(each)
        return logp, gradient if len(logp) == len(each) else gradient * shares

    def _average(self, each: Floats) -> tuple[Floats, Floats]:
        """Each galaxy's log-likelihood, and each latent node's share of it."""
        owner, _, weight = self.nodes
        logp, by_weight = average(np.ascontiguousarray(each), owner, weight, owner[-1] + 1)
        return logp, weight * by_weight


@dataclass(frozen=True)
class SearchLikelihood:
    """The likelihood of a catalogue's galaxies, given their selection and with their weights."""

    tables: list[TableLikelihood]  # the measurements, and then the tables of any selection
    shares: Floats  # of the selection's tables
    weights: Floats | None

    @classmethod
    def of(cls, catalog: Catalog, latents: Latents, nodes: LatentNodes) -> Self:
        """Start with the rules that the measurements alone give."""
        cuts, shares = tables_of(catalog) or ([], np.empty(0))
        everything = [latents, *(replace(latents, measurements=table) for table in cuts)]
        tables = [TableLikelihood.of(each, nodes) for each in everything]
        return cls(tables, shares, fit_weights(catalog))

    @property
    def nodes(self) -> LatentNodes:
        """The latent nodes, which all tables share."""
        return self.tables[0].nodes

    def adapted(self, population: Population) -> tuple[Self, float, float]:
        """Return a copy whose rules suit this population.

        Also return the total error of the present rules, and that of the new ones.
        """
        tables, *each = zip(*(x.adapted(population) for x in self.tables), strict=True)
        present, new, fine = (self._combined(logp).sum() for logp in each)
        return replace(self, tables=list(tables)), present - fine, new - fine

    def changes(self, population: Population) -> tuple[Floats, Floats]:
        """Return each galaxy's log-likelihood under the first of several populations.

        Also return the (other population, galaxy) change to each of the others, to first order.
        """
        form = population.form(self.tables[0].responses.kind.shape[1])
        blocks = population.blocks(form.variables)
        first = from_blocks([block[0] if block.ndim == 3 else block for block in blocks], form)
        logp, gradient = self._gradient(first)
        owner = self.nodes.owner
        changes = np.zeros((len(population.lg_peak) - 1, len(owner)))
        for block, by_block in zip(blocks, split(gradient, form), strict=True):
            if block.ndim == 3:
                moved = np.flatnonzero((block[1:] != block[0]).any(axis=(1, 2)))
                changes[moved] += np.einsum("pnr,rn->pn", block[1 + moved] - block[0], by_block)
        if len(logp) < len(owner):
            changes = np.add.reduceat(changes, np.searchsorted(owner, range(len(logp))), axis=1)
        return logp, changes

    def _gradient(self, population: Population) -> tuple[Floats, Floats]:
        """Each galaxy's log-likelihood, and its derivatives by each node's parameters."""
        each, gradients = zip(*(x.gradient(population) for x in self.tables), strict=True)
        gradient = gradients[0]
        owner = self.nodes.owner
        if len(each) > 1:
            parts = self.shares * np.exp(np.array(each[1:]) - log_sum(each[1:], self.shares))
            for part, by_table in zip(parts, gradients[1:], strict=True):
                gradient = gradient - part[owner] * by_table
        if self.weights is not None:
            gradient = gradient * self.weights[owner]
        return self._combined(each), gradient

    def _combined(self, each: Sequence[Floats]) -> Floats:
        """Each galaxy's log-likelihood, given that of every table."""
        logp = each[0] - log_sum(each[1:], self.shares) if len(each) > 1 else each[0]
        return logp if self.weights is None else logp * self.weights
