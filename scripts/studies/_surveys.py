"""Synthetic surveys with known relations, made with NumPy and SciPy alone.

Nothing here comes from sfpymc, and several ingredients are not of its forms: the passive galaxies
are skewed and follow a line of their own, their share is not logistic, and the masses follow a
Schechter function.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats

NAMES = ("SFR", "MHI", "MH2")

# A survey's main family and its passive galaxies. "paper" is a gamma with outliers.
POPULATIONS = (
    ("paper", "zeros"),
    ("gamma", "none"),
    ("lognormal", "none"),
    ("paper", "zeros"),
    ("gamma", "low"),
    ("lognormal", "low"),
)
DESIGNS = list(product((False, True), (False, True), (False, True), POPULATIONS))


class Survey(NamedTuple):
    """A table of standard columns, how it was made, and its true values at 1e10 Msun."""

    table: pd.DataFrame
    design: dict[str, Any]
    truth: dict[str, float]


def make_survey(index: int, seed: int) -> Survey:
    """Make one survey. Each run of 48 indices goes through every design once."""
    rng = np.random.default_rng([seed, index])
    mass_errors, proportional, limits, (family, passive) = DESIGNS[index * 7 % len(DESIGNS)]
    # To bound the study's cost, mass errors and further variables go with the smaller surveys, and
    # not with each other.
    size = round(50 * (12 if mass_errors else 100) ** rng.random())
    count = rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1]) if size <= 1000 and not mass_errors else 1
    lg_mass = _masses(rng, size)
    x = lg_mass - 10

    correlation = np.full((count, count), rng.uniform(0.3, 0.8))
    np.fill_diagonal(correlation, 1.0)
    levels = stats.norm.cdf(rng.multivariate_normal(np.zeros(count), correlation, size)).T
    share = np.clip(rng.uniform(0.15, 0.4) + rng.uniform(0.05, 0.25) * x, 0.03, 0.8)
    is_passive = (rng.random(size) < share) & (passive != "none")

    table = {"lgMstar": lg_mass}
    if mass_errors:
        error = rng.uniform(0.08, 0.2) * rng.uniform(0.8, 1.2, size)
        table = {"lgMstar": rng.normal(lg_mass, error), "e_lgMstar": error}
    truth = {}
    for name, level, unit in zip(NAMES, levels, (0.0, 9.5, 9.0), strict=False):
        lg_peak = unit + rng.uniform(-0.4, 0.4)
        slope = rng.uniform(0.3, 1.1)
        offsets, up, down = _offsets(rng, family, level)
        true = 10 ** (lg_peak + slope * x + offsets)
        low = lg_peak - rng.uniform(1.3, 2.0) + (slope + rng.uniform(-0.2, 0.2)) * x
        low += stats.skewnorm(-1.5, scale=rng.uniform(0.3, 0.5)).ppf(level)
        true = np.where(is_passive, 0.0 if passive == "zeros" else 10**low, true)
        depth = 10 ** (lg_peak + 0.5 * slope * (table["lgMstar"] - 10))
        in_dex = passive != "zeros" and not proportional and rng.random() < 0.5
        table |= _measure(rng, name, true, depth, limits, proportional, in_dex)
        found = {"lg_peak": lg_peak, "peak_slope": slope, "scatter_up": up, "scatter_down": down}
        truth |= {f"{quantity}[{name}]": value for quantity, value in found.items()}
    design = {
        "size": size,
        "variables": int(count),
        "family": family,
        "passive": passive,
        "limits": limits,
        "proportional": proportional,
        "mass_errors": mass_errors,
    }
    return Survey(pd.DataFrame(table), design, truth)


def make_selected_survey(index: int, seed: int, count: int) -> Survey:
    """Make a survey of `count` variables that lists only the galaxies with enough HI.

    It keeps 10% to 80% of them. Three in four such surveys have a flux limit, and the others one
    threshold for all galaxies. One in five has a smooth completeness curve.
    """
    rng = np.random.default_rng([seed, index, count])
    family, passive = POPULATIONS[index % len(POPULATIONS)]
    kept_share = 0.1 * 8 ** rng.random()
    size = round(300 * (10 if count == 1 else 2.5) ** rng.random())
    parent = round(size / kept_share)
    lg_mass = _masses(rng, parent)
    x = lg_mass - 10
    correlation = np.full((count, count), rng.uniform(0.3, 0.8))
    np.fill_diagonal(correlation, 1.0)
    levels = stats.norm.cdf(rng.multivariate_normal(np.zeros(count), correlation, parent)).T
    share = np.clip(rng.uniform(0.05, 0.18) + rng.uniform(0.03, 0.1) * x, 0.02, 0.8)
    is_passive = (rng.random(parent) < share) & (passive != "none")

    has_flux_limit = index % 4 != 3
    width = rng.uniform(0.05, 0.2) if index % 5 == 4 else 0.0
    farness = 2 / 3 * np.log10(rng.uniform(0.003, 1, parent)) * has_flux_limit  # 2 lg distance
    table: dict[str, Any] = {"lgMstar": lg_mass}
    truth = {}
    for name, level, unit in zip(("MHI", "SFR", "MH2"), levels, (9.5, 0.0, 9.0), strict=False):
        lg_peak = unit + rng.uniform(-0.4, 0.4)
        slope = rng.uniform(0.3, 0.9)
        offsets, up, down = _offsets(rng, family, level)
        low = -rng.uniform(1.3, 2.0) + stats.skewnorm(-1.5, scale=0.4).ppf(level)
        true = 10 ** (lg_peak + slope * x + np.where(is_passive, low, offsets))
        true[is_passive & (passive == "zeros")] = 0.0
        in_dex = passive != "zeros" and rng.random() < 0.5
        if name == "MHI":
            lg_limit = farness + _depth(true, farness, kept_share)
            error = np.full(parent, rng.uniform(0.04, 0.15)) if in_dex else 10**lg_limit / 5
            noise = rng.normal(0, error)
            value = true * 10**noise if in_dex else true + noise
            is_kept = value > 10 ** rng.normal(lg_limit, width)
            table |= {name: value, f"e_{name}": error, f"{name}_in_dex": in_dex}
            table |= {"lg_limit": lg_limit}
        else:
            depth = 10 ** (lg_peak + 0.5 * slope * x)
            table |= _measure(rng, name, true, depth, name == "MH2", False, in_dex)
        found = {"lg_peak": lg_peak, "peak_slope": slope, "scatter_up": up, "scatter_down": down}
        truth |= {f"{quantity}[{name}]": value for quantity, value in found.items()}
    design = {
        "size": int(is_kept.sum()),
        "kept": float(is_kept.mean()),
        "variables": count,
        "family": family,
        "passive": passive,
        "flux_limit": has_flux_limit,
        "width": width,
    }
    return Survey(pd.DataFrame(table)[is_kept], design, truth)


def _depth(true: np.ndarray, farness: np.ndarray, kept_share: float) -> float:
    """The lg threshold at the survey's far edge that keeps about this share of the galaxies."""
    fluxes = true / 10**farness
    return float(np.log10(np.quantile(fluxes, max(1 - kept_share, np.mean(true == 0) + 0.02))))


def _masses(rng: np.random.Generator, size: int) -> np.ndarray:
    """True lg M*, from a Schechter function that the survey's depth cuts off softly."""
    grid = np.linspace(8, 12, 801)
    ratio = 10 ** (grid - rng.uniform(10.5, 10.9))
    density = ratio**-0.1 * np.exp(-ratio) * stats.norm.cdf(grid, rng.uniform(9, 9.5), 0.15)
    return np.interp(rng.random(size), np.cumsum(density) / density.sum(), grid)


def _offsets(
    rng: np.random.Generator, family: str, level: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Offsets in dex from the peak at these cumulative levels, and the scatter up and down."""
    if family == "lognormal":
        width = rng.uniform(0.2, 0.5)
        return width * stats.norm.ppf(level), width, width
    shape = 10 ** rng.uniform(0, 0.7)
    grid = np.linspace(-8, 3, 5501)
    below = stats.gamma.cdf(10**grid, shape, scale=1 / shape)
    if family == "paper":
        fraction = rng.uniform(0.02, 0.08)
        outliers = stats.gamma.cdf(10**grid, 2.0, scale=rng.uniform(2.5, 5) / 2.0)
        below = (1 - fraction) * below + fraction * outliers

    def fall(offset: float) -> float:
        return shape * (10**offset - offset * np.log(10) - 1) - 0.5

    return np.interp(level, below, grid), optimize.brentq(fall, 0, 3), -optimize.brentq(fall, -3, 0)


def _measure(
    rng: np.random.Generator,
    name: str,
    true: np.ndarray,
    depth: np.ndarray,
    limits: bool,
    proportional: bool,
    in_dex: bool,
) -> dict[str, Any]:
    """One variable's columns. The noise floor follows `depth`, and not the true value."""
    floor = depth * 10 ** rng.normal(rng.uniform(-1.5, -0.9), 0.15, len(true))
    if in_dex:
        error = np.full(len(true), rng.uniform(0.05, 0.2))
        value = true * 10 ** rng.normal(0, error)
        limit_error = error
    else:
        fraction = rng.uniform(0.15, 0.35) if proportional else 0.0
        value = rng.normal(true, np.hypot(floor, fraction * true))
        error = np.hypot(floor, fraction * value)
        limit_error = floor
    censored = (value < 3 * floor) & limits
    columns = {
        name: np.where(censored, np.nan, value),
        f"e_{name}": np.where(censored, limit_error, error),
    }
    if in_dex:
        columns[f"{name}_in_dex"] = True
    if limits:
        columns[f"{name}_censored"] = censored
        columns[f"{name}_limit"] = np.where(censored, 3 * floor, np.nan)
    return columns
