"""From each bin's components to the sequence: which component it is, and the line through it.

Every function works on the data and on all bootstrap replicates at once, along the first axis.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sfpymc._types import Floats, Ints
from sfpymc.sfs.mixture import BinFit

INTERCEPT_LG_MASS = 10.5
"""lg(M*/Msun) at which the intercept is given."""
LABELS = ("sfs", "low", "intermediate", "high")
SFS, LOW, INTERMEDIATE, HIGH = range(len(LABELS))
ABSENT = -1


def label_components(
    components: Floats, *, max_step: float, min_width: float, ssfr_cut: float
) -> Ints:
    """Follow the sequence up in mass, and label the components around it.

    Parameters
    ----------
    components
        Weight, mean and width, shape (rows, bins, components, 3), in order of rising mean and
        padded with NaN.

    Returns
    -------
    Indices into `LABELS`, or `ABSENT`, shape (rows, bins, components).
    """
    rows, bins, k, _ = components.shape
    labels = np.empty((rows, bins, k), np.int64)
    previous = np.full((rows, 1), np.nan)
    position = np.arange(k)
    for b in range(bins):
        weight, mean, width = np.moveaxis(components[:, b], -1, 0)
        allowed = np.where(np.isnan(previous), mean > ssfr_cut, np.abs(mean - previous) <= max_step)
        # A component of the least width holds only tied values, so it is the last choice.
        score = np.where(allowed, weight - (width < 1.001 * min_width), -np.inf)
        chosen = allowed & (position == score.argmax(axis=1, keepdims=True))
        found = chosen.any(axis=1, keepdims=True)
        previous = np.where(found, np.where(chosen, mean, 0).sum(axis=1, keepdims=True), previous)
        labels[:, b] = np.select(
            [np.isnan(mean), chosen, mean > previous, position == 0],
            [ABSENT, SFS, HIGH, LOW],
            INTERMEDIATE,
        )
    return labels


class LabelledMixtures:
    """The mixtures that BIC chose, labelled. Row 0 is the data, and the rest are replicates.

    The keywords are those of `label_components`.
    """

    def __init__(self, fits: Sequence[BinFit], **rule: float) -> None:
        self.fits = fits
        # (rows, bins, components, [weight, mean, width])
        self.components = np.stack([fit.chosen for fit in fits], axis=1)
        self.labels = label_components(self.components, **rule)  # (rows, bins, components)
        self.unmeasurable = np.stack([fit.unmeasurable for fit in fits], axis=1)  # (rows, bins)

    def sfs(self) -> Floats:
        """Return the sequence's weight, mean and width, (3, rows, bins); NaN where it is lost."""
        chosen = (self.labels == SFS)[..., None]
        values = np.where(chosen, self.components, 0).sum(axis=2)
        return np.moveaxis(np.where(chosen.any(axis=2), values, np.nan), -1, 0)

    def fraction(self, label: int) -> Floats:
        """Return the fraction of all a bin's galaxies with this label, shape (rows, bins)."""
        share = np.where(self.labels == label, self.components[..., 0], 0).sum(axis=2)
        return share * (1 - self.unmeasurable)

    def quiescent(self) -> Floats:
        """Return the fraction below the sequence or unmeasurably low, shape (rows, bins)."""
        return self.fraction(LOW) + self.fraction(INTERMEDIATE) + self.unmeasurable

    def bin_table(self, lg_mass: pd.Series) -> pd.DataFrame:
        """Return one row for each fitted bin, indexed like `lg_mass`."""
        _, mean, width = self.sfs()
        bic = np.array([[mixture.bic for mixture in fit.mixtures] for fit in self.fits])
        columns: dict[str, np.ndarray] = {"n_components": bic.argmin(axis=1) + 1}
        columns |= {f"bic_{k + 1}": values for k, values in enumerate(bic.T)}
        quantities = {"lg_sfr": mean + lg_mass.to_numpy(), "width": width}
        quantities |= {f"f_{name}": self.fraction(label) for label, name in enumerate(LABELS)}
        for name, values in (quantities | {"f_quiescent": self.quiescent()}).items():
            columns |= {name: values[0], f"e_{name}": _bootstrap_error(values)}
        columns["e_f_unmeasurable"] = _bootstrap_error(self.unmeasurable)
        return pd.DataFrame(columns, index=lg_mass.index)

    def component_table(self, lg_mass: pd.Series) -> pd.DataFrame:
        """Return one row for each component of each bin's best mixture."""
        sfs = self.sfs()
        rows = []
        for b, (fit, (number, mass)) in enumerate(zip(self.fits, lg_mass.items(), strict=True)):
            for j, label in enumerate(self.labels[0, b, : fit.same_size.shape[1]]):
                # Only the sequence has a counterpart in replicates with another number of
                # components, so the others' errors are for the chosen number.
                draws = sfs[:, :, b].T if label == SFS else fit.same_size[:, j]
                weight, mean, width = draws[0]
                e_weight, e_mean, e_width = _bootstrap_error(draws)
                values = mean + mass, mean, e_mean, width, e_width, weight, e_weight
                rows.append((number, mass, LABELS[label], *values))
        names = "bin lg_mass label lg_sfr mean e_mean width e_width weight e_weight"
        return pd.DataFrame(rows, columns=names.split())


def _bootstrap_error(values: Floats) -> Floats:
    """Return the scatter of the replicates that have a value, where the data have one."""
    known = ~np.isnan(values[1:])
    usable = (known.sum(axis=0) > 1) & ~np.isnan(values[0])
    error = np.full(values.shape[1], np.nan)
    error[usable] = np.nanstd(values[1:, usable], axis=0, ddof=1)
    return error


def power_law(
    lg_mass: Floats, lg_sfr: Floats, *, error: Floats, turnover: bool | float
) -> dict[str, Floats]:
    """Fit lg SFR = slope·(lg M* − 10.5) + intercept by weighted least squares.

    `lg_sfr` and `error` have shape (rows, bins), with NaN in bins to leave out. With a turnover
    the line goes on from that mass with `slope_above`; True finds the best mass with two bins or
    more on each side. A row with too few bins gives NaN.
    """
    weight = np.where(np.isnan(lg_sfr), 0, error**-2.0)
    y = np.nan_to_num(lg_sfr)
    line = [np.ones_like(lg_mass), lg_mass - INTERCEPT_LG_MASS]
    if turnover is False:
        (intercept, slope), _ = _least_squares(np.array(line), y, weight)
        return {"slope": slope, "intercept": intercept}

    candidates = np.arange(lg_mass[0], lg_mass[-1] + 0.01, 0.01) if turnover is True else [turnover]
    best = np.full((4, len(y)), np.nan)
    least_chi_squared = np.full(len(y), np.inf)
    for candidate in candidates:
        design = np.array([*line, np.maximum(lg_mass - candidate, 0)])
        coefficients, chi_squared = _least_squares(design, y, weight)
        sides = [
            ((weight > 0) & side).sum(axis=1)
            for side in (lg_mass <= candidate, lg_mass > candidate)
        ]
        better = (np.min(sides, axis=0) >= 2) & (chi_squared < least_chi_squared)
        best[:3, better] = coefficients[:, better]
        best[3, better] = candidate
        least_chi_squared[better] = chi_squared[better]
    intercept, slope, bend, mass = best
    return {"slope": slope, "intercept": intercept, "slope_above": slope + bend, "turnover": mass}


def _least_squares(design: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients (terms, rows) and χ² (rows,) for a design (terms, bins)."""
    normal = np.einsum("pb,qb,rb->rpq", design, design, weight)
    inverse = np.linalg.pinv(normal, hermitian=True)
    coefficients = np.einsum("rpq,qb,rb->pr", inverse, design, weight * y)
    coefficients[:, (weight > 0).sum(axis=1) < len(design)] = np.nan
    return coefficients, (weight * (y - coefficients.T @ design) ** 2).sum(axis=1)
