"""Each galaxy's true values given its entries, as a posterior over quadrature nodes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood._kernel.rule import Plan, Rule
from sfpymc.likelihood.noise import Responses
from sfpymc.likelihood.population import Population, flattened, mean_over_draws, take
from sfpymc.likelihood.quadrature import tolerances
from sfpymc.likelihood.quadrature.refinement import Trial, refine
from sfpymc.likelihood.quadrature.rules import default_rule, needed_reach, place, surprise, zoom

_FIRST_STEP = 1.25
_DEPTH = 11.0  # nodes cover all but exp(−_DEPTH) of each posterior
_FEWEST_NODES = 16  # for an entry that is not exact
_PROBES = 4  # draws that are used to find where nodes are needed

# A lower limit far below zero says nothing, but gets nodes, which a missing entry does not.
_ANYTHING: Any = (-1e102, 1e100, Kind.LOWER_LIMIT, False)


class Conditional(NamedTuple):
    """The posterior of each (galaxy, variable), at nodes that are even in a smooth coordinate."""

    ln_y: Floats  # (galaxy, variable, node), of which each entry has `counts`
    probability: Floats  # of each node. What they leave of 1 is the probability of a zero
    counts: Ints
    outlier: Floats  # the probability of belonging to the outliers
    quiescent: Floats  # (galaxy,): the probability of belonging to the quiescent population
    logp: Floats  # (galaxy,). It is NaN if the integral did not converge


def condition(
    data: Measurements, population: Population, *, weights: Floats, fitted: bool
) -> Conditional:
    """Average over a (draw, latent node, galaxy, variable) population.

    The latent nodes have the (latent node, galaxy) `weights`.
    If the galaxies were `fitted`, the draws already know of them. Otherwise each galaxy weights
    the draws by its own likelihood.
    """
    draws, latent, n, _ = shape = population.shape
    flat = flattened(population, shape)
    sets = [take(flat, slice(i * n, (i + 1) * n)) for i in range(draws * latent)]
    probe_draws = np.linspace(0, draws - 1, _PROBES).astype(int)
    probe_nodes = np.linspace(0, latent - 1, _PROBES).round().astype(int)
    probes = [sets[i] for i in probe_draws * latent + probe_nodes]
    rule, settled = _rule(data, probes, mean_over_draws(flat, n))

    logp, quiescent = np.empty((2, len(sets), n))
    at_nodes = np.empty((2, len(sets), len(rule.ln_y)))
    for i, each in enumerate(sets):
        found = rule.posterior(each)
        logp[i] = found.logp
        quiescent[i] = found.quiescent
        at_nodes[0, i] = found.probability
        at_nodes[1, i] = found.probability * found.outlier_share
    joint = logp.reshape(draws, latent, n) + np.log(np.maximum(weights, 1e-300))
    total = logsumexp(joint, axis=(0, 1)) - np.log(draws)
    joint = np.maximum(joint, -1e300)
    shares = softmax(joint, axis=1) / draws if fitted else softmax(joint, axis=(0, 1))
    probability, outlier = np.einsum("sn,qsn->qn", rule.by_node(shares.reshape(-1, n)), at_nodes)
    return Conditional(
        rule.by_entry(rule.ln_y, np.nan),
        rule.by_entry(probability, 0.0),
        rule.counts,
        rule.by_entry(outlier, 0.0).sum(axis=-1).clip(0, 1).round(15),
        (shares.reshape(-1, n) * quiescent).sum(axis=0).clip(0, 1),
        np.where(settled, total, np.nan),
    )


def _rule(data: Measurements, probes: list[Population], mean: Population) -> tuple[Rule, Bools]:
    """Nodes for every variable, refined until two rules agree; and whether each galaxy's did."""
    given = Responses.of(data)
    rough = default_rule(data).log_likelihood(probes[0])
    reach = needed_reach(given, rough, _DEPTH + 2)
    unknown = (given.kind == Kind.MISSING) & np.isfinite(given.log_scale)
    responses = Responses.of(data.replaced(unknown, Measurements(*_ANYTHING)))
    plans = [Plan.fitted(responses, each, reach) for each in (mean, *probes)]
    plan = replace(
        plans[0],
        low=np.stack([each.low for each in plans]).min(axis=0),
        high=np.stack([each.high for each in plans]).max(axis=0),
    )
    rule = place(plan, 2.0, 48)[0].always_on_nodes()
    probability = np.stack([rule.posterior(each).probability for each in probes]).max(axis=0)
    plan = zoom(plan, rule, probability, _DEPTH + 0.3 * surprise(given, rough)[:, None])

    def attempt(level: int, rows: Ints) -> Trial:
        nonlocal rule
        step = _FIRST_STEP * 0.7**level
        trial, _ = place(plan[rows], step, 128 + 32 * level, _FEWEST_NODES + 8 * level)
        trial = trial.always_on_nodes()
        rule = rule.with_rows(rows, trial) if level else trial
        logp = trial.log_likelihood(take(probes[0], rows))
        # Tens of sigma from the model the integrand is a thin ridge, and only its place matters.
        slack = 0.003 * np.clip(surprise(given[rows], logp) - 100, 0, 1e6)
        return Trial(logp, tolerances.PREDICTION + slack)

    settled = refine(attempt, rough, levels=7).settled
    return rule, settled
