"""A point's likelihood in a regression, as a product of probabilities with a power each.

In a complete sample there is one factor: the probability of the point's measurements. In a
selected one there are two parts, p(y | x, selected) · p(x | selected), where x and y are the
measured values. The first part needs no assumption about which x the survey reached. The second
says how the true predictors are distributed, which matters only because of their errors.

Kelly (2007, section 5.1) fits the line to both parts. But the second then tilts the line unless
the model of the predictors is exactly right, however small their errors are. So here the second
part has a *held* line: it is at the best fit, and does not move with the one that is sampled.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sfpymc._types import Floats
from sfpymc.catalog import Catalog, Measurements, Selection
from sfpymc.catalog.shared import are_correlated
from sfpymc.likelihood.gaussians import Components, GaussianLikelihood
from sfpymc.likelihood.selection import log_sum, with_cuts

_FARTHEST = 60.0  # steps from the origin. A threshold beyond that cuts nothing


@dataclass(frozen=True, eq=False)
class Factor:
    """Each point's probability of one event, as a sum of its likelihoods in some tables."""

    tables: list[GaussianLikelihood]
    shares: Floats  # (table, point)
    power: Floats | float = 1.0  # of each point's probability in the posterior
    is_held: bool = False  # whether it has the held line

    @classmethod
    def of(cls, catalog: Catalog, known: Measurements, components: int, least_error: float) -> Self:
        """Return the probability of some `known` entries, and that the others pass their cuts."""
        data = catalog.measurements
        if catalog.selection is None:
            table = catalog if known is data else catalog.with_measurements(known)
            return cls([GaussianLikelihood.of(table, components, least_error)], np.ones((1, 1)))
        correlated = are_correlated(catalog.error_correlations, catalog.variables)
        tables, shares = with_cuts(known, data, _in_reach(catalog.selection, data), correlated)
        uncut = replace(catalog, selection=None)
        likelihoods = [
            GaussianLikelihood.of(uncut.with_measurements(table), components, least_error)
            for table in tables
        ]
        return cls(likelihoods, shares)

    @property
    def has_nodes(self) -> bool:
        """Whether any point needs quadrature."""
        return any(table.on_nodes.size for table in self.tables)

    @property
    def cost(self) -> int:
        """About how many closed forms one evaluation is worth."""
        return sum(len(table.rule) + 30 * len(table.on_nodes) for table in self.tables)

    def log_probability(self, components: Components) -> Floats:
        """Return the (draw, point) log probability, without the power."""
        return log_sum([table.log_likelihood(components) for table in self.tables], self.shares)

    def changes(self, components: Components, steps: Components) -> tuple[Floats, Floats]:
        """Return that at one draw, and the (step, point) changes that some small steps make."""
        each, changes = zip(*(x.changes(components, steps) for x in self.tables), strict=True)
        if len(each) == 1:
            return each[0], changes[0]
        logp = log_sum(each, self.shares)
        parts = self.shares * np.exp(np.where(self.shares == 0, 0.0, np.array(each) - logp))
        return logp, np.einsum("tn,tsn->sn", parts, np.array(changes))

    def adapted(self, components: Components) -> Self:
        """Return a copy whose nodes suit the first draw."""
        return replace(self, tables=[table.adapted(components) for table in self.tables])

    def refined(self, components: Components) -> tuple[Self, list[Floats]]:
        """Return a copy that is accurate at all draws, and each present table's errors."""
        tables, errors = zip(*(table.refined(components) for table in self.tables), strict=True)
        return replace(self, tables=list(tables)), list(errors)


def _in_reach(selection: Selection, data: Measurements) -> Selection:
    """Return the same cuts, with any far threshold moved to where the likelihood can take it."""
    reach = _FARTHEST * abs(data.step)
    above = np.maximum(selection.above, data.origin - reach)
    return Selection(above, np.minimum(selection.below, data.origin + reach), selection.width)
