"""Mixtures of multivariate Gaussians, as populations for the compiled likelihood.

The variables are on a linear scale, and are counted in steps from their origins. Each component of
the mixture is one `Population`, and a galaxy's likelihood is their weighted sum.

Gaussian noise adds to a covariance. So the part of a galaxy's errors that is correlated is *folded*
into its population, which is exact, and its entries keep the independent rest.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from sfpymc._constants import LN10
from sfpymc._types import Floats, Ints
from sfpymc.catalog import Catalog, Kind, Measurements
from sfpymc.catalog.shared import correlation_matrices, shared_shifts
from sfpymc.likelihood._kernel import loop
from sfpymc.likelihood._kernel.layout import GRADIENT, LG_PEAK, LG_SHAPE, MARGINAL, VALUE, split
from sfpymc.likelihood._kernel.rule import Plan, Rule, in_range
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, flattened, take
from sfpymc.likelihood.quadrature.checking import improve
from sfpymc.likelihood.quadrature.rules import default_rule, needed_reach, place

LEAST_ERROR = 1e-6  # in steps. With it, exact values and sharp limits have closed forms too
_AT_ONCE = 8000  # galaxies × components × draws: as many as stay in the processor's cache
_STEP = 1.0  # of the nodes that are fitted to one set of parameters
_MOST_NODES = 96
_DEPTH = 25.0


class Components(NamedTuple):
    """Several draws of a mixture's parameters.

    The last variable has a further variance, and all means have a shift. Both may be each galaxy's
    own.
    """

    weight: Floats  # (draw, component)
    mean: Floats  # (draw, component, variable)
    covariance: Floats  # (draw, component, variable, variable)
    scatter_variance: Floats  # (draw, component, galaxy or 1)
    shift: Floats  # (draw, galaxy or 1, variable)

    def take(self, draws: Ints | slice) -> "Components":
        """Return some of the draws."""
        return Components(*(each[draws] for each in self))


@dataclass(frozen=True, eq=False)
class GaussianLikelihood:
    """The likelihood of a catalogue's galaxies under mixtures with a given number of components."""

    entries: Measurements  # with the errors that are not folded
    folded: Floats  # (galaxy or 1, variable, variable)
    on_nodes: Ints  # the galaxies that have no closed form
    rule: Rule  # for each component in turn, for each galaxy
    _repeated: dict[int, Floats] = field(default_factory=dict, init=False)  # entries, by draws

    @classmethod
    def of(cls, catalog: Catalog, components: int, least_error: float = LEAST_ERROR) -> Self:
        """Prepare a catalogue. If any galaxy is `on_nodes`, call `adapted` or `refined` next."""
        data = catalog.measurements
        is_known = data.kind != Kind.MISSING
        steps = np.array([each.step for each in catalog.scales])
        error = np.where(is_known, np.maximum(data.error / steps, least_error), 0.0)
        is_gaussian = Responses.of(replace(data, error=error * steps)).is_gaussian
        is_limit = is_known & (data.kind != Kind.DETECTED)
        needs_nodes = (is_known & ~is_gaussian).any(axis=1) | (is_limit.sum(axis=1) > 1)

        identity = np.eye(len(steps))
        folded = np.zeros((1, *identity.shape))
        # Nodes converge slowly along a thin ridge, and folding half of the errors widens it.
        if catalog.error_correlations or needs_nodes.any():
            correlation = identity[None]
            if catalog.error_correlations:
                correlation = correlation_matrices(catalog.error_correlations, catalog.variables)
            kept = np.linalg.eigvalsh(correlation)[:, :1] / 2
            foldable = np.where(is_gaussian, error, 0.0)
            is_alone = np.count_nonzero(correlation, axis=-1) == 1
            foldable = np.where(is_alone, np.minimum(foldable, 1.0), foldable)
            shares = correlation - kept[..., None] * identity
            folded = shares * foldable[:, None] * foldable[..., None]
            error = np.sqrt(error**2 - (1 - kept) * foldable**2)
        if catalog.shared_errors:
            shifts = shared_shifts(catalog.shared_errors, catalog.variables) / steps
            folded = folded + shifts.mT @ shifts

        entries = replace(data, error=np.where(is_known, error * steps, np.nan))
        rule = default_rule(entries).repeated(np.tile(np.arange(len(data)), components))
        return cls(entries, folded, np.flatnonzero(needs_nodes), rule)

    def log_likelihood(self, components: Components) -> Floats:
        """Return the (draw, galaxy) log-likelihood. It is −∞ for parameters out of range."""
        draws = len(components.weight)
        batch = max(_AT_ONCE // len(self.rule), 1)
        found = np.empty((draws, len(self.entries)))
        for first in range(0, draws, batch):
            some = components.take(slice(first, first + batch))
            found[first : first + batch] = _mixed(self._of_components(some), some.weight)
        return found

    def changes(self, components: Components, steps: Components) -> tuple[Floats, Floats]:
        """Return each galaxy's log-likelihood at one draw, and what some small steps add to it.

        The changes are to first order, and have the shape (step, galaxy).
        """
        _, count, d = components.mean.shape
        galaxies = len(self.entries)
        population = self._population(components)
        out = self._run(population, GRADIENT)
        [logp] = _mixed(out[-1], components.weight)
        by_weight = np.exp(out[-1, 0] - logp)
        blocks = split(out[:-1, 0] * (by_weight * components.weight.T), population.form(d))
        variance = np.moveaxis(10 ** -population.lg_shape[0] / LN10**2, -1, 0)
        by_covariance = np.zeros((d, d, count, galaxies))
        by_covariance[range(d), range(d)] = -blocks[LG_SHAPE] / (LN10 * variance)
        for j, k, by_correlation in zip(*np.tril_indices(d, -1), blocks[MARGINAL], strict=True):
            by_covariance[j, k] = by_correlation / np.sqrt(variance[j] * variance[k])
            by_lengths = by_correlation * population.correlation[0, ..., j, k] / 2
            by_covariance[j, j] -= by_lengths / variance[j]
            by_covariance[k, k] -= by_lengths / variance[k]

        changes = steps.weight @ by_weight
        changes += np.tensordot(steps.mean, blocks[LG_PEAK], ([2, 1], [0, 1]))
        changes += np.tensordot(steps.covariance, by_covariance, ([2, 3, 1], [0, 1, 2]))
        changes += (steps.scatter_variance * by_covariance[-1, -1]).sum(axis=1)
        if steps.shift.shape[1] > 1:
            changes += np.einsum("sgv,vg->sg", steps.shift, blocks[LG_PEAK].sum(axis=1))
        return logp, changes

    def adapted(self, components: Components) -> Self:
        """Return a copy whose nodes suit the first draw, which is enough for a quick fit."""
        if not self.on_nodes.size:
            return self
        rows, entries, [population] = self._on_nodes(components.take(slice(1)))
        responses = Responses.of(entries)
        rough = self.rule[rows].log_likelihood(population)
        plan = Plan.fitted(responses, population, needed_reach(responses, rough, _DEPTH))
        return replace(self, rule=self.rule.with_rows(rows, place(plan, _STEP, _MOST_NODES)[0]))

    def refined(self, components: Components) -> tuple[Self, Floats]:
        """Return a copy that is accurate at all draws, and this one's (draw, galaxy) errors.

        The first draw should be the most typical. Any other is passed over if one of its
        components is out of range.
        """
        if not self.on_nodes.size:
            return self, np.zeros((1, 1))
        rows, entries, populations = self._on_nodes(components)
        shape = entries.value.shape
        kept = [k for k, each in enumerate(populations) if k == 0 or in_range(each, shape).all()]
        components = components.take(np.array(kept))
        improved = improve(self.rule[rows], entries, [populations[k] for k in kept])
        present = self._of_components(components)[..., self.on_nodes]
        exact = present - improved.before.reshape(present.shape)
        errors = _mixed(present, components.weight) - _mixed(exact, components.weight)
        return replace(self, rule=self.rule.with_rows(rows, improved.rule)), errors

    def _of_components(self, components: Components) -> Floats:
        """Return the (draw, component, galaxy) log-likelihoods."""
        return self._run(self._population(components), VALUE)[-1]

    def _run(self, population: Population, mode: int) -> Floats:
        """Return the kernel's output, of shape (row, draw, component, galaxy)."""
        draws, count, _, d = population.lg_peak.shape
        shape = (draws, count, len(self.entries))
        if draws not in self._repeated:
            self._repeated[draws] = np.tile(self.rule.entries, (draws, 1, 1))
        form = population.form(d)
        arrays = (population.matrix((*shape, d)), self._repeated[draws], self.rule.nodes)
        out, _ = loop.call(*arrays, form, form.packed_families, mode, 0)
        return out.reshape(-1, *shape)

    def _population(self, components: Components) -> Population:
        """Return the population of shape (draw, component, galaxy or 1, variable)."""
        # NumPy is far quicker with the galaxies along the last axis in memory.
        shared = np.moveaxis(components.covariance, (-2, -1), (0, 1))[..., None]
        folded = np.moveaxis(self.folded, 0, -1)[:, :, None, None]
        galaxies = max(folded.shape[-1], components.scatter_variance.shape[-1])
        covariance = np.add(shared, folded, out=np.empty((*shared.shape[:-1], galaxies)))
        covariance[-1, -1] += components.scatter_variance
        d = len(covariance)
        variance = covariance[range(d), range(d)]
        sd = np.sqrt(variance)
        return Population(
            lg_peak=components.mean[:, :, None] + components.shift[:, None],
            lg_shape=np.moveaxis(-np.log10(LN10**2 * variance), 0, -1),
            correlation=np.moveaxis(covariance / (sd * sd[:, None]), (0, 1), (-2, -1)),
            lognormal=True,
        )

    def _on_nodes(self, components: Components) -> tuple[Ints, Measurements, list[Population]]:
        """Return the rule's rows that need nodes, their entries, and their population by draw."""
        draws, count, d = components.mean.shape
        rows = (len(self.entries) * np.arange(count)[:, None] + self.on_nodes).ravel()
        flat = flattened(self._population(components), (draws, count, len(self.entries), d))
        populations = [take(flat, rows + draw * len(self.rule)) for draw in range(draws)]
        return rows, self.entries[np.tile(self.on_nodes, count)], populations


def _mixed(each: Floats, weight: Floats) -> Floats:
    """Return the (draw, galaxy) log of a weighted sum over the components' likelihoods."""
    if each.shape[1] == 1:
        return each[:, 0]
    top = np.maximum(each.max(axis=1), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.vecmat(weight, np.exp(each - top[:, None])))
