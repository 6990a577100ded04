"""The verdict on a fit: whether the model describes the galaxies.

Under the right model the PITs of `sfpymc.inference.pits` are uniform. Their density is written as
1 + Σ c·P(PIT), with Legendre polynomials P of unit variance (Neyman 1937). The first coefficient c
measures a shift, the second a wrong scatter, and the others a wrong shape. A test fails if its
coefficient is both beyond chance and large enough to matter. A fit's verdict never varies.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.polynomial import Legendre
from scipy.special import stdtrit

from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Catalog, Kind
from sfpymc.catalog.scales import coordinates, for_likelihood
from sfpymc.inference.pits import Pits, Transforms, transforms
from sfpymc.likelihood.quadrature.latent import default_counts
from sfpymc.likelihood.selection import fit_weights, overconfidence
from sfpymc.model.alternatives import Headlines
from sfpymc.model.choosing import MOST_OUTLIERS
from sfpymc.model.latents import latents_of
from sfpymc.model.mode import find_modes
from sfpymc.model.spec import ModelSpec

FALSE_ALARMS = 0.03  # the share of right models that may fail some test by chance

# For each degree, the smallest coefficient that matters. A shift by a tenth of the scatter gives
# about 0.1. The first two are lower, since a fit's other parameters hide much of such a misfit.
MATTERS = {1: 0.05, 2: 0.05, 3: 0.1, 4: 0.1, 5: 0.1, 6: 0.1}
MATTERS_IN_BIN = {1: 0.15, 2: 0.15, 3: 0.2, 4: 0.2}
CORRELATION_MATTERS = 0.15

# So large a share of outliers can hide a wrong shape, at the cost of a wrong peak and scatter.
# What is left of such a misfit matters as much as a shift does.
MANY_OUTLIERS = 0.15

# The user's priors conflict with the data if the default ones gain so much log evidence, and move a
# peak or a scatter by so many dex.
CONFLICT_GAIN = 5.0
CONFLICT_MATTERS = 0.05

_BINS = 3
_FEWEST = 20  # entries that a test needs
_FEW_GAPS = 0.02  # a smaller share of gaps cannot bias the PITs enough to matter
_LEAST_INFORMATION = 0.25  # limits weaken a coefficient, which is made up for down to this share
_LEAST_VARIANCE = 0.05  # of one entry's term. It allows for the priors, and for rare detections

_MOST_DRAWS = 128
_FEWEST_DRAWS = 4
_DRAWS_TIMES_GALAXIES = 100_000

_MOST_MISFITS = 6  # that the verdict describes
_NAMED = 5  # the most galaxies that the verdict names
# A galaxy is isolated if it lies so many dex from the sequence, and so many beyond the others.
_FAR = 1.8
_GAP = 0.7


class Judgement(NamedTuple):
    """The verdict and its sentences. All that concerns single galaxies is among the `details`."""

    adequate: bool
    sentences: list[str]
    details: xr.Dataset


class _Test(NamedTuple):
    """One coefficient of one variable's PITs or, with an `other` variable, of their correlation."""

    variable: str
    other: str
    degree: int
    all_masses: bool
    lg_mass_low: float
    lg_mass_high: float
    entries: int  # with weights, their effective number
    misfit: float
    error: float
    matters: float


def draws_needed(catalog: Catalog, spec: ModelSpec) -> int:
    """Return how many draws `judge` needs. One galaxy hardly moves a large sample's posterior."""
    cost = default_counts(latents_of(catalog, spec)).prod(axis=1).sum()
    cost *= max(len(spec.names) // 3, 1)  # each variable has tables of its own
    return int(np.clip(_DRAWS_TIMES_GALAXIES // cost, _FEWEST_DRAWS, _MOST_DRAWS))


def judge(
    catalog: Catalog, spec: ModelSpec, draws: Mapping[str, Floats], *, was_chosen: bool = False
) -> Judgement:
    """Judge a model by some draws from its posterior for this catalogue."""
    advise = partial(_advice, spec=spec, was_chosen=was_chosen)
    found = transforms(catalog, spec, draws)
    outliers = _outlier_shares(spec, draws)
    return judge_pits(catalog, found, outliers, advise, partial(_conflicts, catalog, spec))


def judge_pits(
    catalog: Catalog,
    found: Transforms,
    outliers: pd.Series,
    advise: Callable[[pd.DataFrame], list[str]],
    conflicts: Callable[[], list[str]] = list,
) -> Judgement:
    """Judge any model by its PITs and by each variable's share of `outliers`.

    `advise` says what to try, given the tests that failed. If none did, `conflicts` may give other
    reasons to fail the model.
    """
    measured = catalog.measurements.kind != Kind.MISSING
    judged = list(found.alone)
    given = dict.fromkeys(catalog.variables, "")
    for place, k in enumerate(found.order):
        # Which galaxies were observed in one variable may depend on the others. Its PITs are then
        # uniform only if they are given those.
        if measured[:, k].mean() < 1 - _FEW_GAPS:
            judged[k] = found.in_turn[k]
            earlier = [catalog.label(catalog.variables[j]) for j in found.order[:place]]
            given[catalog.variables[k]] = (
                " and ".join(earlier) if place <= 2 else f"{place} other variables"
            )
    tests = pd.DataFrame(_tests(catalog, judged, found), columns=_Test._fields)
    if tests.empty:
        raise InputError(f"The tests need {_FEWEST} galaxies or more with measurements.")
    is_hidden = (tests["variable"].map(outliers) > MANY_OUTLIERS) & (tests["other"] == "")
    tests.loc[is_hidden & tests["all_masses"], "matters"] = MATTERS[1]
    tests["fails"] = _fails(tests)

    failed = tests[tests["fails"]]
    if problems := _crowded(outliers) + _misfits(failed, given, catalog) or conflicts():
        adequate = False
        sentences = ["INADEQUATE: the model does not describe these galaxies.", *problems]
        sentences += advise(failed)
    else:
        adequate = True
        sentences = ["Adequate: no misfit is both beyond chance and large enough to matter."]

    arrays = {
        "pit_low": np.transpose([pits.low[0] for pits in judged]),
        "pit_high": np.transpose([pits.high[0] for pits in judged]),
        "chance": found.chance,
    }
    details = xr.Dataset(
        {
            name: (("galaxy", "observable"), np.where(measured, x, np.nan))
            for name, x in arrays.items()
        },
        attrs={
            "given": json.dumps(list(given.values())),
            "tests": tests.to_json(orient="split", index=False),
            "suspects": json.dumps(_suspects(catalog, found)),
        },
    )
    return Judgement(adequate, sentences, details)


def _tests(catalog: Catalog, judged: list[Pits], found: Transforms) -> Iterator[_Test]:
    """Yield the tests of each variable and of each pair, for all masses and in bins of mass."""
    measured = catalog.measurements.kind != Kind.MISSING
    names = catalog.variables
    weights = fit_weights(catalog)
    if weights is None:
        weights = np.ones(len(catalog))
    influence = found.log_likelihood.clip(-1e30) * weights
    influence = (influence - influence.mean(axis=0)) / max(len(influence) - 1, 1)

    def test(terms: Floats, rows: Ints) -> dict[str, Any]:
        misfit, error = _coefficient(
            terms * weights / weights[rows].mean(), rows, influence, weights
        )
        masses = catalog.lg_mass[rows]
        entries = round(float(weights[rows].sum() ** 2 / (weights[rows] ** 2).sum()))
        place = {"lg_mass_low": masses.min(), "lg_mass_high": masses.max(), "entries": entries}
        # A sample that lacks its rare heavy galaxies has a misfit, and too small an error for it.
        return place | {"misfit": misfit, "error": error * np.sqrt(overconfidence(weights[rows]))}

    for k, name in enumerate(names):
        for degree in MATTERS:
            terms = _polynomial(judged[k], degree)
            for is_all, rows in _mass_ranges(catalog.lg_mass, measured[:, k]):
                if matters := (MATTERS if is_all else MATTERS_IN_BIN).get(degree):
                    yield _Test(name, "", degree, is_all, **test(terms, rows), matters=matters)
    for j, k in combinations(found.order, 2):
        terms = _polynomial(found.in_turn[j], 1) * _polynomial(found.in_turn[k], 1)
        for is_all, rows in _mass_ranges(catalog.lg_mass, measured[:, j] & measured[:, k]):
            pair = (names[k], names[j])
            yield _Test(*pair, 1, is_all, **test(terms, rows), matters=CORRELATION_MATTERS)


def _mass_ranges(lg_mass: Floats, measured: Bools) -> Iterator[tuple[bool, Ints]]:
    """Yield the measured galaxies, and then bins of them, each with whether it is the whole."""
    rows = np.flatnonzero(measured)
    if len(rows) >= _FEWEST:
        yield True, rows
    if len(rows) >= _BINS * _FEWEST:
        # Equal masses share a bin, since the table's order may follow the measured values.
        edges = np.quantile(lg_mass[rows], np.arange(1, _BINS) / _BINS)
        bins = np.searchsorted(edges, lg_mass[rows])
        for index in range(_BINS):
            if _FEWEST <= np.count_nonzero(bins == index) < len(rows):
                yield False, rows[bins == index]


def _polynomial(pits: Pits, degree: int) -> Floats:
    """Return a Legendre polynomial of unit variance, averaged over each PIT's interval."""
    polynomial = np.sqrt(2 * degree + 1) * Legendre.basis(degree, domain=[0, 1])
    terms = polynomial(pits.low)
    wide = pits.high - pits.low > 1e-6
    low = pits.low[wide]
    high = pits.high[wide]
    integral = polynomial.integ()
    terms[wide] = (integral(high) - integral(low)) / (high - low)
    return terms


def _coefficient(
    terms: Floats, rows: Ints, influence: Floats, weights: Floats
) -> tuple[float, float]:
    """Return the coefficient that some galaxies' weighted terms give, and its standard error.

    The fit absorbs much of the noise: a galaxy that lies high also raises the sequence. Its effect
    through the parameters is the posterior covariance of the terms' sum with its log-likelihood
    (the infinitesimal jackknife; Giordano and Broderick 2023).
    """
    own = terms[0, rows]
    effects = terms[1:, rows].sum(axis=1) @ influence
    effects[rows] += own
    relative = weights[rows] / weights[rows].mean()
    variance = min(effects.var() * len(effects), own @ own) + _LEAST_VARIANCE * relative @ relative
    information = np.clip(own @ (own / relative), _LEAST_INFORMATION * len(rows), len(rows))
    return own.sum() / information, np.sqrt(variance) / information


def _fails(tests: pd.DataFrame) -> pd.Series:
    """Return which tests fail. Those for all masses share half of the false alarms."""
    peers = tests.groupby("all_masses")["degree"].transform("size").astype(float)
    # Student's t allows for the errors' own noise. Skewed terms halve its degrees of freedom.
    critical = -stdtrit(tests["entries"] / 2, FALSE_ALARMS / 2 / peers / 2)
    size = tests["misfit"].abs()
    return (size > critical * tests["error"]) & (size > tests["matters"])


def _outlier_shares(spec: ModelSpec, draws: Mapping[str, Floats]) -> pd.Series:
    """Return the median share of outliers, by variable."""
    shares = draws.get("outlier_fraction", np.zeros((1, len(spec.names))))
    return pd.Series(np.median(shares.reshape(-1, len(spec.names)), axis=0), index=spec.names)


def _crowded(outliers: pd.Series) -> list[str]:
    """Return a sentence for each variable whose outliers are no minority."""
    return [
        f'The "outliers" of {name} hold {share:.0%} of the galaxies, so its main component is not '
        "the sequence."
        for name, share in outliers[outliers > MOST_OUTLIERS].items()
    ]


def _conflicts(catalog: Catalog, spec: ModelSpec) -> list[str]:
    """Return a sentence if the user's priors hold a peak or a scatter where the data reject it.

    The other parameters can bend to hide that from the PITs, but they pay for it in evidence.
    Quick fits pool any groups, so they cannot speak for a model that has some.
    """
    if not spec.priors or spec.group:
        return []
    held, free = (find_modes(catalog, each)[0] for each in (spec, spec.replace(priors={})))
    gain = free.log_evidence - held.log_evidence
    if not CONFLICT_GAIN < gain < np.inf:
        return []
    change = np.subtract(Headlines.of(free), Headlines.of(held))[:, 0]
    peak, _, up, down = abs(change / [each.step for each in catalog.scales])
    moved = np.max([peak, up, down], axis=0) > CONFLICT_MATTERS
    if not moved.any():
        return []
    names = " and ".join(catalog.label(name) for name in np.compress(moved, spec.names))
    return [
        f"The data reject your priors: the default ones raise the log evidence by {gain:.0f}, and "
        f"give {names} another peak or scatter."
    ]


def _misfits(failed: pd.DataFrame, given: Mapping[str, str], catalog: Catalog) -> list[str]:
    """Return a sentence for the clearest misfit of each variable, and of each pair."""
    failed = failed.assign(sigma=failed["misfit"].abs() / failed["error"])
    clearest = failed.sort_values("sigma", ascending=False).drop_duplicates(["variable", "other"])
    sentences = []
    for test in clearest.head(_MOST_MISFITS).itertuples():
        is_positive = test.misfit > 0
        label = catalog.label(test.variable)
        subject = f"{label}, given {given[test.variable]}," if given[test.variable] else label
        if test.other:
            side = "higher" if is_positive else "lower"
            pair = f"{catalog.label(test.other)} and {label}"
            what = f"The correlation of {pair} is {side} than the model's"
        elif test.degree == 1:
            what = f"{subject} lies {'higher' if is_positive else 'lower'} than the model predicts"
        elif test.degree == 2:
            what = f"{subject} scatters {'more' if is_positive else 'less'} than the model predicts"
        else:
            what = f"{subject} has a distribution of another shape than the model's"
        if catalog.axis.exists:
            what += f" at {catalog.axis.span(test.lg_mass_low, test.lg_mass_high, decimals=1)}"
        sentences.append(f"{what} (a misfit of {with_error(abs(test.misfit), test.error)}).")
    if len(clearest) > _MOST_MISFITS:
        sentences.append(
            f"These are the clearest {_MOST_MISFITS} of {len(clearest)} misfits. The report and "
            "Fit.misfits list all."
        )
    return sentences


def _advice(failed: pd.DataFrame, spec: ModelSpec, was_chosen: bool) -> list[str]:
    """Return what to try."""
    if spec.is_tabulated:
        return ["Check the errors, the limits and the sample's selection, and then your own model."]
    advice = []
    if spec.priors:
        advice.append("Check the priors and fixed values that you gave.")
    if not was_chosen:
        settings = []
        if not spec.quiescent:
            settings.append("quiescent = true")
        if spec.chosen("lognormal") != spec.names:
            settings.append("lognormal = true")
        shifts = failed.query("degree == 1 and other == ''")
        at_some_masses = set(shifts["variable"]) - set(shifts.query("all_masses")["variable"])
        if at_some_masses - set(spec.chosen("bending")):
            settings.append("bending = true")
        alternative = f", or try {' or '.join(settings)}" if settings else ""
        advice.append(f"Name no model, so that the data choose one{alternative}.")
    if was_chosen or spec.quiescent:
        x = "mass" if spec.axis.is_mass else spec.axis.label
        narrower = f"a narrower range of {x}, or " if spec.axis.exists else ""
        advice.append(
            f"Check the errors, the limits and the sample's selection. Try {narrower}a group or a "
            "covariate that tells different kinds of galaxies apart."
        )
    return advice


def _suspects(catalog: Catalog, found: Transforms) -> list[str]:
    """Return a sentence that names the entries which no galaxy of the sample should have."""
    data = catalog.measurements
    entries = np.count_nonzero(data.kind != Kind.MISSING)
    offsets = coordinates(data.value, catalog.scales) - found.lg_peak
    positive, _ = for_likelihood(data)
    is_clear = (data.kind == Kind.DETECTED) & (positive.dex | (positive.value > 3 * positive.error))
    is_suspect = found.chance * entries < FALSE_ALARMS
    # A fit can bend its tails to a typo, but the typo still lies far from all other galaxies.
    for k, clear in enumerate(is_clear.T):
        unit = catalog.scales[k].step
        if clear.any() and not catalog.axis.is_mass:  # the scatter may be far wider than galaxies'
            unit = max(unit, 3 * np.median(abs(offsets[clear, k])))
        is_suspect[clear, k] |= _isolated(offsets[clear, k] / unit)
    places = np.argwhere(is_suspect)[np.argsort(found.chance[is_suspect], kind="stable")]
    names = []
    for i, k in places[:_NAMED]:
        entry = catalog.label(catalog.variables[k])
        if data.kind[i, k] != Kind.DETECTED:
            entry = f"the limit on {entry}"
        where = "0 or less"
        if np.isfinite(offsets[i, k]):
            side = "above" if offsets[i, k] > 0 else "below"
            where = f"{catalog.scales[k].distance(abs(offsets[i, k]))} {side} the sequence"
        row = catalog.rows[i] + 1
        galaxy = "" if str(catalog.ids[i]) in (str(row), "") else f" (ID {catalog.ids[i]})"
        names.append(f"row {row}{galaxy}, where {entry} is {where}")
    if len(places) > _NAMED:
        names.append(f"and {len(places) - _NAMED:,} more")
    return [f"Check the galaxies that fit worst: {'; '.join(names)}."] if names else []


def _isolated(offsets: Floats) -> Bools:
    """Return which few offsets are far from the sequence, and cut off from the rest by a gap."""
    isolated = np.zeros(len(offsets), bool)
    for side in (offsets, -offsets):
        farthest = np.sort(side)[::-1][: _NAMED + 1]
        is_cut_off = (farthest[:-1] > _FAR) & (-np.diff(farthest) > _GAP)
        isolated |= side >= farthest[:-1][is_cut_off].min(initial=np.inf)
    return isolated
