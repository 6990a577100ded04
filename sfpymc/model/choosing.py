"""Choosing a model from the data, by quick fits at the mode.

Candidates are compared by their evidence: the probability of the data, in Laplace's approximation.
Each departure from Feldmann's (2020) structure must raise the log evidence by a fixed margin.
Against any x but stellar mass, the departures are from a plain log-normal with a straight line.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import softmax

from sfpymc._errors import InputError
from sfpymc.catalog import Catalog
from sfpymc.likelihood.population import parts
from sfpymc.model.alternatives import ALLOWANCE_REMARK, Allowance, Headlines, allowance
from sfpymc.model.evaluation import check_anchors, check_axis, check_detected, check_possible
from sfpymc.model.hidden import hides_zeros, without_hidden_zeros
from sfpymc.model.mode import Job, Mode, Search, Values, distinct
from sfpymc.model.predictors import Predictors, true_masses
from sfpymc.model.relations import population
from sfpymc.model.spec import ModelSpec

# By how much each departure from the paper's structure must raise the log evidence.
MARGIN = 2.0  # odds of about 7 to 1
LOGNORMAL_MARGIN = 1.0  # for log-normals throughout and no zeros, which is the field's usual model
QUIESCENT_MARGIN = 4.0  # these two change what the peak or the slope means
BEND_MARGIN = 5.0

# Mass errors matter if leaving them out would bias the peak, the slope or the scatter by so many of
# its standard deviations, and also by so much. Modelling them makes a fit several times slower.
_MATTERS = np.array([0.5, 0.5, 1.0])
_SMALLEST_BIAS = np.array([0.01, 0.005, 0.01])

# Outliers are a minority. A model in which they hold more than this has its sequence among them,
# so its main component is not what `lg_peak` claims. Such a model is ruled out.
MOST_OUTLIERS = 0.3
# Even this share is not what the paper means by outliers, so it counts as a departure.
_CROWDED = 0.2
RULED_OUT = 1e9

_ROUNDS = 6
_MORE_NODES = 1.2  # a need for so many times the latent nodes is worth fitting the models again
_HOPELESS = 8.0  # a change that loses by this much is not tried again

type _Change = tuple[str, Any]  # a setting with a variable to switch, or "low" with its settings


class Candidate(NamedTuple):
    """A model that was tried, with its log evidence less that of the paper's structure."""

    model: str
    gain: float
    margin: float
    probability: float  # from the evidence alone, with no margin


class Choice(NamedTuple):
    """The outcome of trying many models."""

    modes: list[Mode]  # of the chosen model
    summary: str  # the choice in words
    candidates: list[Candidate]  # the best first
    allowance: Allowance  # what the other candidates add to the chosen model's intervals

    def to_json(self) -> str:
        """Return what a fit keeps of the choice."""
        return json.dumps(
            {"summary": self.summary, "candidates": self.candidates, "allowance": self.allowance}
        )


def choose(catalog: Catalog) -> Choice:
    """Choose each variable's family, outliers and bend, the low population, and mass errors."""
    paper, lows = _possible_lows(catalog)
    check_detected(catalog, paper)
    check_axis(catalog)
    check_anchors(catalog)
    trials = _Trials(catalog, paper)
    first = [paper.replace(lognormal=family, **low) for low in lows for family in (False, True)]
    trials.add_from_starts(first)

    remark = ""
    try:
        with_errors = trials.best.spec.replace(mass_errors=True, mass_prior="fitted")
        with_errors = with_errors.for_catalog(catalog)
    except InputError:
        if catalog.lg_mass_error is not None and not catalog.axis.is_mass:
            raise
        if catalog.lg_mass_error is not None:
            remark = " Mass errors were left out, since not every mass has one of 0 to 1 dex."
    else:
        if _mass_errors_matter(trials.best, catalog, with_errors):
            errors = {"mass_errors": True, "mass_prior": with_errors.mass_prior}
            earlier = sorted(trials.modes.values(), key=trials.score)
            trials = _Trials(catalog, paper.replace(**errors))
            trials.add(Job(each.spec.replace(**errors), each.values) for each in earlier)
    may_be_tight = trials.best.spec.mass_errors and not catalog.axis.is_mass
    if catalog.shared_errors or catalog.error_correlations or may_be_tight:
        trials = _with_enough_nodes(catalog, trials)
    trials.improve(lows)
    while _key(trials.best.spec) not in trials.started:
        trials.add_from_starts([trials.best.spec])
        trials.improve(lows)

    baseline = trials.modes[_key(paper)].log_evidence
    ranked = sorted(trials.modes.values(), key=trials.score, reverse=True)
    probabilities = softmax([_standing(each) for each in ranked])
    candidates = [
        Candidate(
            _name(each),
            each.log_evidence - baseline,
            trials.margin(each.spec) + _crowding(each) - trials.margin(paper),
            float(probability),
        )
        for each, probability in zip(ranked, probabilities, strict=True)
    ]
    modes = distinct(each for each in trials.found if _key(each.spec) == _key(ranked[0].spec))
    modes[1:] = [rival for rival in modes[1:] if not _faults(rival)]
    summary = _summary(
        candidates, baseline_name(paper), paper_is_possible=not _faults(trials.modes[_key(paper)])
    )
    added = allowance(ranked, probabilities)
    if added:
        remark += f" {ALLOWANCE_REMARK}"
    return Choice(modes, summary + remark, candidates, added)


def baseline_name(spec: ModelSpec) -> str:
    """Return what a sentence calls the model that the others are measured against."""
    return "the paper's structure" if spec.axis.is_mass else "the plainest model"


def _possible_lows(catalog: Catalog) -> tuple[ModelSpec, list[dict[str, Any]]]:
    """The paper's model, and the kinds of low population that can give the data's exact zeros."""
    paper = ModelSpec().for_catalog(catalog)
    if not catalog.axis.is_mass:
        paper = paper.replace(lognormal=True, outliers=False)
    for zeros in ("none", "joint", "separate"):
        try:
            check_possible(catalog, paper.replace(zeros=zeros))
        except InputError:
            continue
        break
    if not paper.positive or (zeros == "none" and hides_zeros(catalog)):
        kinds = [("none", False), ("none", True)]
    elif zeros == "none" and catalog.axis.is_mass:
        kinds = [("joint", False), ("none", False), ("none", True)]
    elif zeros == "none":
        kinds = [("none", False), ("joint", False), ("none", True)]
    else:
        kinds = [(zeros, False), (zeros, True)]
    lows = [{"zeros": zeros, "quiescent": quiescent} for zeros, quiescent in kinds]
    return without_hidden_zeros(catalog, paper.replace(**lows[0]).for_catalog(catalog)), lows


class _Trials:
    """The quick fits so far. `modes` has the best one of each structure."""

    def __init__(self, catalog: Catalog, spec: ModelSpec, values: Values | None = None) -> None:
        self.search = Search.of(catalog, spec, values)
        self.sees_zeros = not hides_zeros(catalog)
        self.found: list[Mode] = []
        self.modes: dict[tuple, Mode] = {}
        self.started: set[tuple] = set()  # the structures that were searched from every start

    @property
    def best(self) -> Mode:
        return max(self.modes.values(), key=self.score)

    def margin(self, spec: ModelSpec) -> float:
        """How much log evidence a model must gain over the paper's structure."""
        return _margin(spec, self.sees_zeros)

    def score(self, mode: Mode) -> float:
        """What the chosen model has most of."""
        return _standing(mode) - self.margin(mode.spec) - _crowding(mode)

    def add(self, jobs: Iterable[Job]) -> None:
        """Fit models."""
        self._keep(self.search.modes(jobs))

    def _keep(self, modes: list[Mode]) -> None:
        for mode in modes:
            self.found.append(mode)
            known = self.modes.setdefault(_key(mode.spec), mode)
            if mode.log_evidence > known.log_evidence:
                self.modes[_key(mode.spec)] = mode

    def add_from_starts(self, specs: list[ModelSpec]) -> None:
        """Fit models from each of their starting values."""
        self._keep(self.search.from_starts(specs, self.score))
        self.started |= {_key(spec) for spec in specs}

    def improve(self, lows: list[dict[str, Any]]) -> None:
        """Try each single change to the best model, until none of them is better."""
        spec = self.best.spec
        changes: list[_Change] = [(s, n) for s in ("lognormal", "outliers") for n in spec.positive]
        changes += [("bending", name) for name in spec.names if spec.axis.exists]
        changes += [("low", low) for low in lows]
        for _ in range(_ROUNDS):
            best = self.best
            specs = [_changed(best.spec, [change]) for change in changes]
            self.add(self._from(best, specs))
            leads = [self.score(self.modes[_key(spec)]) - self.score(best) for spec in specs]
            if not max(leads) > 0:
                return
            better = [change for change, lead in zip(changes, leads, strict=True) if lead > 0]
            self.add(self._from(best, [_changed(best.spec, better)]))
            changes = [c for c, lead in zip(changes, leads, strict=True) if lead > -_HOPELESS]

    def _from(self, parent: Mode, specs: list[ModelSpec]) -> Iterator[Job]:
        """The jobs that fit those of `specs` that are new, starting from a similar model's mode."""
        for spec in specs:
            if _key(spec) in self.modes:
                continue
            if spec.quiescent == parent.spec.quiescent:
                yield Job(spec, parent.values, parent.likelihood, _standing(parent))
            else:
                alike = [m for m in self.modes.values() if m.spec.quiescent == spec.quiescent]
                nearest = max(alike, key=self.score)
                yield Job(spec, nearest.values, nearest.likelihood, _standing(parent))


def _with_enough_nodes(catalog: Catalog, trials: _Trials) -> _Trials:
    """Fit the models again with more latent nodes, if the best is too tight for the first ones."""
    finer = _Trials(catalog, trials.best.spec, trials.best.values)
    if finer.search.nodes_per_galaxy < _MORE_NODES * trials.search.nodes_per_galaxy:
        return trials
    finer.add(Job(each.spec, each.values) for each in trials.modes.values())
    return finer


def _changed(spec: ModelSpec, changes: list[_Change]) -> ModelSpec:
    for setting, which in changes:
        if setting == "low":
            spec = spec.replace(**which)
            continue
        now = spec.chosen(cast(Any, setting))
        names = [n for n in spec.names if (n in now) != (n == which)]
        spec = spec.replace(**{setting: len(names) == len(spec.names) or tuple(names) or False})
    return spec


def _key(spec: ModelSpec) -> tuple:
    chosen = (spec.chosen("lognormal"), spec.chosen("outliers"), spec.chosen("bending"))
    return (*chosen, spec.zeros, spec.quiescent)


def _margin(spec: ModelSpec, sees_zeros: bool) -> float:
    """The sum of the margins of a model's departures from the paper's structure.

    The variables are either the paper's gammas with outliers, or log-normals. That is one choice
    for all of them, and each variable that differs from it is a further departure. Having no
    zeros is none if the selection would hide them.
    """
    lognormal = set(spec.chosen("lognormal"))
    gammas = MARGIN * (len(spec.positive) - len(set(spec.chosen("outliers")) - lognormal))
    lognormals = MARGIN * (len(spec.names) - len(lognormal))
    if not spec.axis.is_mass:
        margin = lognormals + MARGIN * (len(spec.chosen("outliers")) + (spec.zeros != "none"))
        margin += QUIESCENT_MARGIN * spec.quiescent
    elif spec.quiescent:
        margin = QUIESCENT_MARGIN + min(gammas, lognormals)
    elif spec.zeros == "none" and spec.positive:
        margin = min(MARGIN * sees_zeros + gammas, LOGNORMAL_MARGIN + lognormals)
    else:
        margin = min(gammas, MARGIN + lognormals)
    return margin + BEND_MARGIN * len(spec.chosen("bending"))


def _crowding(mode: Mode) -> float:
    """The further margin for the variables that have many outliers."""
    shares = np.ravel(mode.values.get("outlier_fraction", []))
    return MARGIN * int(np.count_nonzero(shares > _CROWDED))


def _standing(mode: Mode) -> float:
    """The log evidence, or far less for a model that is ruled out."""
    return mode.log_evidence - RULED_OUT * len(_faults(mode))


def _faults(mode: Mode) -> list[str]:
    """The reasons why a model's main component is not the sequence, which rule the model out."""
    fractions = np.ravel(mode.values.get("outlier_fraction", []))
    faults = ["its outliers are no minority" for share in fractions if share > MOST_OUTLIERS]
    if mode.spec.quiescent and mode.spec.positive:
        typical = population(mode.spec, mode.values, Predictors(np.array([mode.lg_mass])))
        main, quiescent = (part.marginal(mode.spec.leading).main for part in parts(typical))
        overlap = main.lg_peak - main.scatter()[1] < quiescent.lg_peak + quiescent.scatter()[0]
        if overlap and typical.quiescent_probability() > 0.5:
            faults.append(
                f"its main population is only the upper tail of the {mode.spec.second} one"
            )
    return faults


def _mass_errors_matter(mode: Mode, catalog: Catalog, with_errors: ModelSpec) -> bool:
    """Whether leaving the mass errors out would bias a peak, a slope or a scatter noticeably."""
    peak, slopes, scatters, _ = Headlines.of(mode)

    # The true mass is about intercept + (1 + tilt)·x, with some scatter.
    true = true_masses(catalog, with_errors)
    shared = true_masses(catalog, mode.spec)  # from errors that the model already allows for
    x = catalog.x - catalog.axis.pivot
    tilt, intercept = np.linalg.lstsq(
        np.column_stack([x, np.ones_like(x)]), true.mean - shared.mean
    )[0]
    slope = slopes[0] / max(1 + tilt, 0.1)
    from_masses = slope * np.sqrt(max(np.mean(true.sd**2 - shared.sd**2), 0.0))
    narrower = np.sqrt(np.maximum(scatters[0] ** 2 - from_masses**2, 0.0))
    biases = abs(np.array([slope * intercept, slope * tilt, scatters[0] - narrower]))
    errors = np.std([peak, slopes, scatters], axis=1)
    smallest = np.outer(_SMALLEST_BIAS, [each.step for each in catalog.scales])
    smallest[1] /= catalog.axis.step
    return bool(np.any((biases > _MATTERS[:, None] * errors) & (biases > smallest)))


def _name(mode: Mode) -> str:
    """A model's structure in a few words."""
    spec = mode.spec
    variables: dict[str, list[str]] = {}
    for name, marginal in spec.marginals.items():
        words = f"bending {marginal}" if name in spec.chosen("bending") else marginal
        variables.setdefault(words, []).append(name)
    phrases = [
        words if len(variables) == 1 else f"{words} for {' and '.join(names)}"
        for words, names in variables.items()
    ]
    if spec.quiescent:
        phrases.append(f"a {spec.second} population")
    if spec.zeros != "none" or (spec.positive and not spec.quiescent):
        phrases.append(
            {"joint": "zeros", "separate": "separate zeros", "none": "no zeros"}[spec.zeros]
        )
    if spec.mass_errors:
        phrases.append("mass errors" if spec.axis.is_mass else "errors in x")
    remark = "".join(f" (ruled out: {fault})" for fault in _faults(mode)[-1:])
    return "; ".join(phrases) + remark


def _summary(candidates: list[Candidate], baseline: str, *, paper_is_possible: bool) -> str:
    best, runner_up, *_ = candidates
    if best.gain:
        side = "above" if best.gain > 0 else "below"
        reason = f"Its log evidence is {abs(best.gain):.1f} {side} that of {baseline}"
        if not paper_is_possible:
            reason += ", whose outliers would be no minority"
    else:
        short = runner_up.margin - runner_up.gain - best.margin
        reason = f"That is {baseline}. The next best fell {short:.1f} short of its margin"
    return f"Chosen from the data: {best.model}. {reason}."
