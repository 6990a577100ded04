"""One or more catalogues analysed by the same method, with everything that a report shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from sklearn.base import clone

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.sfs.finder import SFSFinder
from sfpymc.sfs.resolution import Resolution, resolution_effect
from sfpymc.sfs.sample import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """A sample, its fitted finder and, if it has a resolution, the effect of that."""

    sample: Sample
    finder: SFSFinder
    resolution: Resolution | None = None

    def __repr__(self) -> str:
        return f"<Analysis: slope {self.finder.slope_:.3f}, intercept {self.finder.intercept_:.3f}>"

    def bins(self) -> pd.DataFrame:
        """Return the finder's table of bins, with the resolution's columns if there are any."""
        if self.resolution is None:
            return self.finder.bins_
        return self.finder.bins_.join(self.resolution.bins.drop(columns="lg_mass"))

    def galaxies(self) -> pd.DataFrame:
        """Return each galaxy's row, lg M*, lg SFR, offset and memberships."""
        sample = self.sample
        rows = np.arange(1, len(sample.lg_mass) + 1) if sample.rows is None else sample.rows
        given = {"row": rows, "lg_mass": sample.lg_mass, "lg_sfr": sample.lg_sfr}
        classes = self.finder.classify(sample.lg_mass, sample.lg_sfr)
        return pd.concat([pd.DataFrame(given, copy=False), classes], axis=1)

    def histogram(self, number: int) -> tuple[Floats, Floats]:
        """Return the density of the measurable lg sSFR in a fitted bin, and its edges."""
        row = self.finder.bins_.loc[number]
        mass = self.sample.lg_mass + 1e-10
        inside = (mass >= row["lg_mass_low"]) & (mass < row["lg_mass_high"])
        lg_mass, lg_sfr, weight = self._measured(inside)
        count = int(np.clip(np.sqrt(len(lg_mass)) * 1.5, 15, 80))
        return np.histogram(lg_sfr - lg_mass, count, weights=weight, density=True)

    @cached_property
    def plane(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The smoothed density in lg M* and lg SFR, both edges, and its 95% and 68% levels."""
        lg_mass, lg_sfr, weight = self._measured(True)
        counts, mass_edges, sfr_edges = np.histogram2d(lg_mass, lg_sfr, 70, weights=weight)
        density = gaussian_filter(counts, 1.0)
        levels = np.quantile(density, [0.05, 0.32], weights=density, method="inverted_cdf")
        return density, mass_edges, sfr_edges, levels

    def cautions(self) -> list[str]:
        """Return what makes the power law less sure than it looks."""
        finder, notes = self.finder, []
        used = finder.bins_.dropna(subset="lg_sfr").query("usable")
        if count := finder.bins_["unresolved"].sum():
            fate = "includes" if finder.keep_unresolved else "leaves out"
            notes.append(
                f"The sequence lies on the SFRs' resolution in {count} bins, which the power law "
                f"{fate}."
            )
        if len(used) < 4:
            notes.append(f"The power law rests on only {len(used)} bins.")
        if self.resolution and used["lg_mass"].min() < self.resolution.lg_mass_limit:
            notes.append(
                f"Resolution moves the sequence below lg M* = {self.resolution.lg_mass_limit:g}, "
                "and the power law includes those bins: set --mass-range."
            )
        if not -0.1 < finder.slope_ < 1.6 or abs(finder.slope_) < 0.15:
            notes.append(f"A slope of {finder.slope_:.2f} is unusual: check what the columns hold.")
        miss = (used["lg_sfr"] - finder.predict(used["lg_mass"])).abs()
        if (far := (miss > 0.2) & (miss > 3 * used["e_lg_sfr"])).any():
            notes.append(
                f"The sequence is up to {miss[far].max():.2f} dex from the power law: try "
                "--turnover or --mass-range."
            )
        if (lost := finder.n_bootstrap - len(finder.draws_)) > 0.05 * finder.n_bootstrap:
            notes.append(f"{lost} bootstrap replicates had too few bins for a power law.")
        if not all(m.converged for mixtures in finder.mixtures_.values() for m in mixtures):
            notes.append("Some mixtures did not converge.")
        return notes

    def census(self) -> str:
        """Return a sentence that accounts for every galaxy."""
        finder, bins = self.finder, self.finder.bins_
        measurable = bins["n"] - bins["n_unmeasurable"]
        fitted, zeros = bins["n_components"] > 0, f"{finder.n_zero_:,} with no star formation"
        counts = {
            f"in the mixtures of {fitted.sum()} bins": measurable[fitted].sum(),
            "in bins too small to fit": measurable[~fitted].sum(),
            f"unmeasurably low ({zeros})": finder.n_unmeasurable_,
            "left out for a missing value or no weight": finder.n_missing_,
        }
        parts = ", ".join(f"{count:,} {where}" for where, count in counts.items() if count)
        return f"{len(self.sample.lg_mass):,} galaxies: {parts}."

    def _measured(self, chosen: np.ndarray | bool) -> tuple[Floats, Floats, Floats | None]:
        sample = self.sample
        keep = chosen & np.isfinite(sample.lg_mass + sample.lg_sfr)
        keep &= sample.lg_sfr >= self.finder.lg_sfr_floor
        if sample.weight is None:
            return sample.lg_mass[keep], sample.lg_sfr[keep], None
        keep &= sample.weight > 0
        return sample.lg_mass[keep], sample.lg_sfr[keep], sample.weight[keep]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The `Analysis` of each catalogue, by name."""

    analyses: Mapping[str, Analysis]

    def table(self) -> pd.DataFrame:
        """Return one row a catalogue: its counts, and each quantity with its error."""
        rows = []
        for name, analysis in self.analyses.items():
            finder = analysis.finder
            row = {"catalogue": name, "n": len(analysis.sample.lg_mass)}
            row |= {"n_missing": finder.n_missing_, "n_zero": finder.n_zero_}
            row["n_unmeasurable"] = finder.n_unmeasurable_
            for quantity, value, error in finder.summary_[["quantity", "median", "sd"]].to_numpy():
                row |= {quantity: value, f"e_{quantity}": error}
            if analysis.resolution:
                row["lg_mass_limit"] = analysis.resolution.lg_mass_limit
            rows.append(row)
        return pd.DataFrame(rows)

    def summary(self) -> pd.DataFrame:
        """Return the summaries together; with several catalogues, rows are like `slope[name]`."""
        tables = {name: analysis.finder.summary_ for name, analysis in self.analyses.items()}
        suffix = "[{}]" if len(tables) > 1 else ""
        named = [t.assign(quantity=t["quantity"] + suffix.format(n)) for n, t in tables.items()]
        return pd.concat(named, ignore_index=True)

    def brief(self) -> pd.DataFrame:
        """Return `table` for reading: each quantity as text, with its error."""
        table = self.table()
        for name in [name for name in table if f"e_{name}" in table]:
            pairs = zip(table[name], table.pop(f"e_{name}"), strict=True)
            table[name] = [_with_error(*pair) for pair in pairs]
        return table.drop(columns=["n_missing", "n_zero", "n_unmeasurable"])

    def __repr__(self) -> str:
        return self.brief().to_string(index=False, na_rep="–")

    def _repr_html_(self) -> str:
        return self.brief().to_html(index=False, na_rep="–")


def _with_error(value: float, error: float) -> str:
    if np.isnan(value):
        return "–"
    digits = 3 if not 0 < error < 0.002 else 4 if error > 0.0002 else 5
    return f"{value:.{digits}f}" + ("" if np.isnan(error) else f" ± {error:.{digits}f}")


def compare(samples: Mapping[str, Sample], finder: SFSFinder | None = None) -> Comparison:
    """Analyse each named sample with its own copy of `finder`, by default the paper's."""
    if not samples:
        raise InputError("There is no catalogue to analyse.")
    analyses = {}
    for name, sample in samples.items():
        fitted = clone(finder or SFSFinder())
        if sample.volume is not None:
            fitted.set_params(volume=sample.volume)
        try:
            fitted.fit(sample.lg_mass, sample.lg_sfr, sample.weight)
            effect = None if sample.resolution is None else resolution_effect(fitted, sample)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        analyses[name] = Analysis(sample, fitted, effect)
    return Comparison(analyses)
