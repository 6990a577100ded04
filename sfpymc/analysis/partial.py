"""What drives what: partial correlations, and the slopes of a variable on others, at fixed mass."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._summary import summarize
from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.inference.result import Fit
from sfpymc.likelihood import Population

# The normal scores on which each variable is expanded in Hermite polynomials, and their number.
_SCORES = np.linspace(-8.5, 8.5, 681)
_DEGREES = 80

type _Row = tuple[str, str, str]  # a variable, the other one, and those that are held fixed


def partial_correlations(
    fit: Fit, given: str | Sequence[str] | None = None, *, draws: int | None = 4000
) -> pd.DataFrame:
    """Return the correlation of each pair of variables at fixed mass and fixed other variables.

    These are correlations of the copula's normal scores, so they do not depend on any variable's
    family or units. They are zero for a pair that is related only through the given variables.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` with two or more variables.
    given : str or sequence of str, optional
        The variables to hold fixed. By default they are all but the pair. An empty list holds only
        the mass fixed.
    draws : int or None, default 4000
        How many posterior draws to use. None uses all.

    Returns
    -------
    pandas.DataFrame
        A row for each pair that is not held fixed: `variable`, `other`, the names that are `given`,
        and the correlation's `median`, `sd`, `q025`, `q16`, `q84` and `q975`.

    Raises
    ------
    InputError
        If the fit has no population, a name is unknown, or no pair is left.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.partial_correlations(fit, given="MH2")[["variable", "other", "given"]]
      variable other given
    0      SFR   MHI   MH2
    """
    names = fitted.model_of(fit).names
    fixed = [] if given is None else _indices(given, names)
    free = [k for k in range(len(names)) if k not in fixed]
    if len(free) < 2:
        raise InputError("A partial correlation needs two variables that are not held fixed.")
    correlation = fitted.at_masses(fit, fitted.parameter_draws(fit, draws)).correlation[:, 0]
    rows = {}
    for pair in combinations(free, 2):
        others = [k for k in free if k not in pair] if given is None else fixed
        chosen = [*pair, *others]
        partial = given_the_rest(correlation[:, chosen][:, :, chosen])
        rows[_row(names, *pair, others)] = partial[:, 0, 1]
    return _table(rows)


def given_the_rest(correlation: Floats) -> Floats:
    """Return the partial correlations, off the diagonal of (draw, variable, variable) matrices."""
    precision = np.linalg.inv(correlation)
    roots = np.sqrt(np.diagonal(precision, axis1=1, axis2=2))
    return -precision / (roots[:, :, None] * roots[:, None, :])


def partial_slopes(
    fit: Fit,
    variable: str | None = None,
    on: str | Sequence[str] | None = None,
    *,
    lg_mass: float | None = None,
    draws: int | None = 1000,
) -> pd.DataFrame:
    """Return the slopes of a variable on others at fixed mass: d lg y / d lg x for each other x.

    They are the slopes that least squares would give for the true values of infinitely many
    galaxies of one mass. Those are the main population's, with its outliers and without any zeros.
    A variable on a linear scale enters as it is, in place of its logarithm.

    Parameters
    ----------
    fit : Fit
        A fit of a `ModelSpec` with two or more variables.
    variable : str, optional
        The variable y. By default each one that is not in `on` takes its turn.
    on : str or sequence of str, optional
        The variables x. Each one's slope holds with the rest of them fixed. By default they are
        all but y.
    lg_mass : float, optional
        The stellar mass, as lg(M*/Msun), or the fit's own x. By default it is the pivot.
    draws : int or None, default 1000
        How many posterior draws to use. None uses all.

    Returns
    -------
    pandas.DataFrame
        A row for each slope: of `variable` on `other`, with the names that are `given`, and its
        `median`, `sd`, `q025`, `q16`, `q84` and `q975`.

    Raises
    ------
    InputError
        If the fit has no population, a name is unknown, or y is among the x or has none.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> fit = analysis.shipped_fit()
    >>> analysis.partial_slopes(fit, "SFR", on=["MHI", "MH2"])[["variable", "other", "given"]]
      variable other given
    0      SFR   MHI   MH2
    1      SFR   MH2   MHI
    """
    names = fitted.model_of(fit).names
    drivers = [] if on is None else _indices(on, names)
    targets = [k for k in range(len(names)) if k not in drivers]
    if variable is not None:
        targets = _indices([variable], names)
    has_no_x = len(names) < 2 if on is None else not drivers
    if has_no_x or not targets or set(targets) & set(drivers):
        raise InputError("A slope is of one variable on one or more others, which must differ.")
    covariance = _covariance(fitted.at_masses(fit, fitted.parameter_draws(fit, draws), lg_mass))
    rows = {}
    for y in targets:
        xs = drivers or [k for k in range(len(names)) if k != y]
        slopes = np.linalg.solve(covariance[:, xs][:, :, xs], covariance[:, xs, y, None])
        for i, x in enumerate(xs):
            rows[_row(names, y, x, [k for k in xs if k != x])] = slopes[:, i, 0]
    return _table(rows)


def _covariance(galaxies: Population) -> Floats:
    """Return the (draw, variable, variable) covariance of lg y, for a population at one mass.

    Each lg y is a function of its normal score. Mehler's formula gives the covariance of two such
    functions as Σ aₙ·bₙ·ρⁿ, where aₙ and bₙ are their Hermite coefficients. A log-normal has only
    the first.
    """
    values = galaxies.quantile(_SCORES)[:, 0]
    is_positive = np.array([[each.is_positive] for each in galaxies.scales or ()])
    lg_y = np.where(is_positive, np.log10(np.maximum(values, np.finfo(float).tiny)), values)
    weights = np.exp(-(_SCORES**2) / 2)
    weights /= weights.sum()
    lg_y -= (lg_y @ weights)[..., None]
    correlation = galaxies.correlation[:, 0]
    covariance = np.zeros(correlation.shape)
    power = np.ones(correlation.shape)
    previous = np.zeros(len(_SCORES))
    polynomial = np.ones(len(_SCORES))
    for n in range(1, _DEGREES + 1):
        following = (_SCORES * polynomial - np.sqrt(n - 1) * previous) / np.sqrt(n)
        previous = polynomial
        polynomial = following
        coefficients = lg_y @ (weights * polynomial)
        power *= correlation
        covariance += coefficients[:, :, None] * coefficients[:, None, :] * power
    diagonal = np.arange(correlation.shape[-1])
    covariance[:, diagonal, diagonal] = lg_y**2 @ weights  # where the series converges slowest
    return covariance


def _indices(chosen: str | Sequence[str], names: tuple[str, ...]) -> list[int]:
    """Return the places of one or several of the fit's variables, each once."""
    chosen = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen))
    if unknown := [name for name in chosen if name not in names]:
        raise InputError(f"The fit has no variable {unknown[0]!r}. It has: {', '.join(names)}.")
    return [names.index(name) for name in chosen]


def _row(names: tuple[str, ...], variable: int, other: int, given: list[int]) -> _Row:
    """Return the names that label a row."""
    return names[variable], names[other], ", ".join(names[k] for k in given)


def _table(rows: dict[_Row, Floats]) -> pd.DataFrame:
    """Return the medians and intervals of each row's draws, after its labels."""
    labels = pd.DataFrame(list(rows), columns=["variable", "other", "given"])
    numbers = summarize({str(i): draws for i, draws in enumerate(rows.values())})
    return labels.join(numbers.drop(columns="quantity"))
