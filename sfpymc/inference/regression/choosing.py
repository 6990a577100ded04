"""Choosing a regression's structure by quick fits, as `sfpymc.model.choosing` does for any fit."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import softmax

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog import Catalog, Kind, Measurements
from sfpymc.inference.regression.posterior import Posterior, QuickFit, quick_fit
from sfpymc.model.alternatives import (
    ALLOWANCE_REMARK,
    Allowance,
    centres_and_widths,
    probable,
    widening,
)
from sfpymc.model.choosing import MOST_OUTLIERS, QUIESCENT_MARGIN, RULED_OUT, Candidate, Choice
from sfpymc.model.regression import (
    OF_THE_LINE,
    PREDICTOR_WORDS,
    Frame,
    RegressionModel,
    RegressionSpec,
)

# The log evidence that heavy tails, or a changing scatter, must gain. Each changes what `scatter`
# means, as a quiescent population changes what the peak means.
MARGIN = QUIESCENT_MARGIN

# A mixture of predictors makes a fit three times slower. It is kept if the evidence favours it, and
# if it moves a slope, the line's height or the scatter by this many standard deviations.
_MATTERS = 0.2

_PILE = 0.2  # the share of the points at one exact value, onto which a mixture would collapse
_DRAWS = 400
_SPARE_POINTS = 10  # that a test of the thresholds needs


def choose(
    catalog: Catalog, wanted: RegressionSpec, heavy_tails: bool | None, changing: bool | None
) -> tuple[QuickFit, Choice]:
    """Return the best model's quick fit, and the record of the choice.

    `wanted` says which further lines to report. A setting that is None is chosen from the data.
    """
    frame = Frame.of(catalog)

    def fitted(spec: RegressionSpec, starts: list[Mapping[str, Floats]]) -> QuickFit:
        model = RegressionModel(spec, frame)
        fits = [quick_fit(Posterior(model, catalog), start) for start in starts]
        return max(fits, key=lambda each: each.evidence_for_line)

    x = catalog.measurements[:, :-1]
    is_exact = (x.kind == Kind.DETECTED).all() and not x.error.any() and not catalog.shared_errors
    is_free = wanted.inverse or wanted.orthogonal or not is_exact
    if is_free:
        _check_thresholds(catalog, frame)
    simplest = replace(
        wanted,
        predictors="gaussian" if is_free else "exact",
        heavy_tails=bool(heavy_tails),
        changing_scatter=bool(changing),
    )
    first = fitted(simplest, [{}])
    if not is_exact and not _has_pile(x):
        mixture = fitted(replace(simplest, predictors="mixture"), [first.blocks])
        if mixture.log_evidence > first.log_evidence and _differ(first, mixture):
            first = mixture

    fits = [first]
    predictors = {name: w for name, w in first.blocks.items() if name not in OF_THE_LINE}
    for tails, slope in list(product(_options(heavy_tails), _options(changing)))[1:]:
        spec = replace(_spec(first), heavy_tails=tails, changing_scatter=slope)
        best = max(fits, key=lambda each: each.evidence_for_line)
        # Outliers may have pulled a Gaussian fit far from the line that the other points follow.
        is_new = tails and not _spec(fits[-1]).heavy_tails
        fits.append(fitted(spec, [best.blocks, predictors] if is_new else [best.blocks]))

    margins = [_margin(_spec(each)) - _margin(simplest) for each in fits]
    gains = np.array([each.evidence_for_line - first.evidence_for_line for each in fits])
    standings = np.where([_is_crowded(each) for each in fits], gains - RULED_OUT, gains)
    order = np.argsort(margins - standings, kind="stable")
    probabilities = softmax(standings)
    candidates = [
        Candidate(str(_spec(fits[i])), float(gains[i]), margins[i], float(probabilities[i]))
        for i in order
    ]
    chosen = fits[order[0]]
    added = _allowance([fits[i] for i in order], probabilities[order], catalog.variables[:-1])
    return chosen, Choice([], _summary(_spec(chosen), candidates, bool(added)), candidates, added)


def _check_thresholds(catalog: Catalog, frame: Frame) -> None:
    """Refuse thresholds that were computed from a predictor whose true values are fitted."""
    design = np.column_stack([frame.circumstances, np.ones(len(catalog))])
    for k, name in enumerate(catalog.variables[:-1] if catalog.selection is not None else ()):
        rows = catalog.measurements.kind[:, k] == Kind.DETECTED
        x = catalog.measurements[rows, k]
        offsets = x.value - x.value.mean()
        residuals = offsets - design[rows] @ np.linalg.lstsq(design[rows], offsets)[0]
        is_enough = len(x) > _SPARE_POINTS + design.shape[1]
        if is_enough and residuals.std() < max(np.median(x.error) / 4, 1e-3 * offsets.std()):
            raise InputError(
                f"The thresholds follow the measured {name} more closely than its errors allow, so "
                "they cannot tell which true values the survey missed. If the cut is on a "
                "difference such as y − x, predict that difference, with one threshold and an "
                "error_correlation."
            )


def _spec(fit: QuickFit) -> RegressionSpec:
    """The structure of a quick fit."""
    return fit.posterior.model.spec


def _options(setting: bool | None) -> tuple[bool, ...]:
    """The values to try for one setting, the simplest first."""
    return (False, True) if setting is None else (setting,)


def _margin(spec: RegressionSpec) -> float:
    """How much log evidence a model must gain over a constant Gaussian scatter."""
    return MARGIN * (spec.heavy_tails + spec.changing_scatter)


def _is_crowded(fit: QuickFit) -> bool:
    """Whether a fit's outliers are no minority, which rules it out."""
    values = fit.posterior.variables(fit.guess.centre)
    return bool(values.get("outlier_fraction", 0.0) > MOST_OUTLIERS)


def _has_pile(x: Measurements) -> bool:
    """Whether many points have exactly one value of a predictor, as with a flag of 0 or 1."""
    is_exact = (x.kind == Kind.DETECTED) & (x.error == 0)
    counts = [
        np.unique_counts(values[rows]).counts.max(initial=0)
        for values, rows in zip(x.value.T, is_exact.T, strict=True)
    ]
    return bool(max(counts) > _PILE * len(x))


def _headlines(fit: QuickFit, at: Floats | float = 0.0) -> tuple[Floats, Floats]:
    """The centres and the widths of the slopes, the line's height `at` some x, and the scatter."""
    values = fit.posterior.variables(fit.draws(_DRAWS))
    height = values["intercept"] + (values["slope"] * at).sum(axis=1)
    return centres_and_widths(np.column_stack([values["slope"], height, values["scatter"]]))


def _differ(one: QuickFit, other: QuickFit) -> bool:
    """Whether two fits put a slope, the line's height or the scatter noticeably apart."""
    pivot = one.posterior.model.frame.pivot
    centres, widths = _headlines(one, pivot)
    return bool(np.any(abs(_headlines(other, pivot)[0] - centres) > _MATTERS * widths))


def _allowance(fits: list[QuickFit], probabilities: Floats, x: tuple[str, ...]) -> Allowance:
    """What to add to the first fit's summary, to allow for the others."""
    kept, weights = probable(probabilities)
    if len(kept) < 2:
        return {}
    centres, widths = np.transpose([_headlines(fits[i]) for i in kept], (1, 2, 0))
    # The summary has one or the other, by the shape of x.
    rows = [[f"slope[{name}]", *(["slope"] if len(x) == 1 else [])] for name in x]
    rows += [["intercept"], ["scatter"]]
    return {
        row: widening(centre, width, weights)
        for names, centre, width in zip(rows, centres, widths, strict=True)
        for row in names
    }


def _summary(spec: RegressionSpec, candidates: list[Candidate], has_allowance: bool) -> str:
    """The choice in words."""
    sentences = [f"The true predictors are {PREDICTOR_WORDS[spec.predictors]}."]
    if len(candidates) > 1:
        sentences.insert(0, f"Chosen from {len(candidates)} models: {spec}.")
    if candidates[0].margin:
        gain = candidates[0].gain
        sentences.insert(1, f"Its log evidence is {gain:.1f} above that of the simplest.")
    if has_allowance:
        sentences.append(ALLOWANCE_REMARK)
    return " ".join(sentences)
