"""One or more catalogues analysed by the same method, with everything that a report shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from sklearn.base import clone

from sfpymc._constants import LN10
from sfpymc._errors import InputError
from sfpymc._summary import with_errors
from sfpymc._types import Floats
from sfpymc.analysis.published import PublishedRelation, star_forming_sequence
from sfpymc.sfs.finder import SFSFinder
from sfpymc.sfs.resolution import Resolution, resolution_effect
from sfpymc.sfs.sample import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """One catalogue's galaxies with the sequence that was found in them, from `compare`.

    Parameters
    ----------
    sample : Sample
        The galaxies.
    finder : SFSFinder
        The finder, fitted to them.
    resolution : Resolution, optional
        The effect of the SFR resolution, if the sample has one.

    Examples
    --------
    >>> from sfpymc import sfs
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> comparison.analyses["mock"].census()
    '1,500 galaxies: ... in the mixtures of 3 bins, ...'
    """

    sample: Sample
    finder: SFSFinder
    resolution: Resolution | None = None

    def __repr__(self) -> str:
        return f"<Analysis: slope {self.finder.slope_:.3f}, intercept {self.finder.intercept_:.3f}>"

    def bins(self) -> pd.DataFrame:
        """Return the table of mass bins.

        Returns
        -------
        pandas.DataFrame
            The finder's `bins_`, with the resolution's columns if there are any.
        """
        if self.resolution is None:
            return self.finder.bins_
        return self.finder.bins_.join(self.resolution.bins.drop(columns="lg_mass"))

    def beside(
        self, relation: str | PublishedRelation, *, redshift: float | None = None
    ) -> pd.DataFrame:
        """Return a published sequence beside the matching statistic of each bin's own.

        That is the mean lg SFR of the sequence's Gaussian, which is also its mode and its median.
        For a published mean SFR, it is the lg of that Gaussian's mean SFR.

        Parameters
        ----------
        relation : str or PublishedRelation
            A star-forming sequence, or its name in `sfpymc.analysis.PUBLISHED`.
        redshift : float, optional
            The galaxies' redshift. By default they are nearby.

        Returns
        -------
        pandas.DataFrame
            The columns `lg_mass`, `lg_sfr` and `published`, for each usable bin within the
            relation's range.

        Raises
        ------
        InputError
            If the relation is no star-forming sequence, or does not hold at that redshift.
        """
        relation = star_forming_sequence(relation)
        bins = self.finder.bins_.query("usable")
        table = bins[["lg_mass", "lg_sfr"]]
        if relation.matches == "mean":
            table = table.assign(lg_sfr=bins["lg_sfr"] + LN10 / 2 * bins["width"] ** 2)
        published = relation(bins["lg_mass"], relation.checked_redshift(redshift))
        return table.assign(published=published).dropna()

    def compared_with(
        self, relation: str | PublishedRelation, *, redshift: float | None = None
    ) -> str:
        """Say how far the sequence lies from a published one.

        Parameters
        ----------
        relation : str or PublishedRelation
            A star-forming sequence, or its name.
        redshift : float, optional
            The galaxies' redshift. By default they are nearby.

        Returns
        -------
        str
            One sentence, with the mean difference over the bins of `beside`.
        """
        relation = star_forming_sequence(relation)
        table = self.beside(relation, redshift=redshift)
        if table.empty:
            return f"No bin lies within the masses of {relation.label}."
        offset = (table["lg_sfr"] - table["published"]).mean()
        own = "mean SFR" if relation.matches == "mean" else "peak"
        span = f"lg M* {table['lg_mass'].min():.1f} to {table['lg_mass'].max():.1f}"
        distance = f"{abs(offset):.2f} dex {'below' if offset < 0 else 'above'}"
        return f"The sequence's {own} lies {distance} {relation.label}, over {span}."

    def galaxies(self) -> pd.DataFrame:
        """Return the table of galaxies.

        Returns
        -------
        pandas.DataFrame
            Each galaxy's `row` in its table (from 1), `lg_mass`, `lg_sfr`, and the columns of
            `SFSFinder.classify`.
        """
        sample = self.sample
        rows = np.arange(1, len(sample.lg_mass) + 1) if sample.rows is None else sample.rows
        given = {"row": rows, "lg_mass": sample.lg_mass, "lg_sfr": sample.lg_sfr}
        classes = self.finder.classify(sample.lg_mass, sample.lg_sfr)
        return pd.concat([pd.DataFrame(given, copy=False), classes], axis=1)

    def histogram(self, number: int) -> tuple[Floats, Floats]:
        """Return the distribution of the measurable lg sSFR in one mass bin.

        Parameters
        ----------
        number : int
            The bin, as in the index of `bins`.

        Returns
        -------
        density : ndarray, shape (cells,)
            The density per dex.
        edges : ndarray, shape (cells + 1,)
            The cells' edges in lg(sSFR·yr).
        """
        row = self.finder.bins_.loc[number]
        mass = self.sample.lg_mass + 1e-10  # a mass on an edge belongs to the bin above
        inside = (mass >= row["lg_mass_low"]) & (mass < row["lg_mass_high"])
        lg_mass, lg_sfr, weight = self._measured(inside)
        count = int(np.clip(np.sqrt(len(lg_mass)) * 1.5, 15, 80))
        return np.histogram(lg_sfr - lg_mass, count, weights=weight, density=True)

    @cached_property
    def plane(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The smoothed distribution of the measurable galaxies in lg M* and lg SFR.

        Returns
        -------
        density : ndarray, shape (70, 70)
            The weighted counts, with mass along the first axis.
        mass_edges, sfr_edges : ndarray, shape (71,)
            The cells' edges in lg(M*/Msun) and lg(SFR/(Msun/yr)).
        levels : ndarray, shape (2,)
            The densities whose contours hold 95% and 68% of the galaxies.
        """
        lg_mass, lg_sfr, weight = self._measured(True)
        counts, mass_edges, sfr_edges = np.histogram2d(lg_mass, lg_sfr, 70, weights=weight)
        density = gaussian_filter(counts, 1.0)
        levels = np.quantile(density, [0.05, 0.32], weights=density, method="inverted_cdf")
        return density, mass_edges, sfr_edges, levels

    def cautions(self) -> list[str]:
        """List the reasons to trust the power law less than its errors suggest.

        Returns
        -------
        list of str
            One sentence for each reason; none if all is well.
        """
        finder = self.finder
        cautions = []
        used = finder.bins_.dropna(subset="lg_sfr").query("usable")
        if count := finder.bins_["unresolved"].sum():
            verb = "includes" if finder.keep_unresolved else "leaves out"
            cautions.append(
                f"In {count} bins the sequence is close to the lowest SFR that is resolved. The "
                f"power law {verb} those bins."
            )
        if len(used) < 4:
            cautions.append(f"The power law rests on only {len(used)} bins.")
        if self.resolution and used["lg_mass"].min() < self.resolution.lg_mass_limit:
            cautions.append(
                f"Resolution moves the sequence below lg M* = {self.resolution.lg_mass_limit:g}, "
                "and the power law includes those bins: set --mass-range."
            )
        if not -0.1 < finder.slope_ < 1.6 or abs(finder.slope_) < 0.15:
            cautions.append(
                f"A slope of {finder.slope_:.2f} is unusual: check what the columns hold."
            )
        residual = (used["lg_sfr"] - finder.predict(used["lg_mass"])).abs()
        far = (residual > 0.2) & (residual > 3 * used["e_lg_sfr"])
        if far.any():
            cautions.append(
                f"The sequence is up to {residual[far].max():.2f} dex from the power law: try "
                "--turnover or --mass-range."
            )
        lost = finder.n_bootstrap - len(finder.draws_)
        if lost > 0.05 * finder.n_bootstrap:
            cautions.append(f"{lost} bootstrap replicates had too few bins for a power law.")
        if not all(m.converged for mixtures in finder.mixtures_.values() for m in mixtures):
            cautions.append("Some mixtures did not converge.")
        return cautions

    def census(self) -> str:
        """Say how many galaxies were fitted, and why the others were not.

        Returns
        -------
        str
            A sentence that accounts for every galaxy.
        """
        finder = self.finder
        bins = self.finder.bins_
        measurable = bins["n"] - bins["n_unmeasurable"]
        fitted = bins["n_components"] > 0
        zeros = f"{finder.n_zero_:,} with no star formation"
        counts = {
            f"in the mixtures of {fitted.sum()} bins": measurable[fitted].sum(),
            "in bins too small to fit": measurable[~fitted].sum(),
            f"unmeasurably low ({zeros})": finder.n_unmeasurable_,
            "left out for a missing value or no weight": finder.n_missing_,
        }
        parts = ", ".join(f"{count:,} {where}" for where, count in counts.items() if count)
        return f"{len(self.sample.lg_mass):,} galaxies: {parts}."

    def _measured(self, chosen: np.ndarray | bool) -> tuple[Floats, Floats, Floats | None]:
        """Return lg M*, lg SFR and the weights of the chosen galaxies with a measurable SFR."""
        sample = self.sample
        keep = chosen & np.isfinite(sample.lg_mass + sample.lg_sfr)
        keep &= sample.lg_sfr >= self.finder.lg_sfr_floor
        if sample.weight is None:
            return sample.lg_mass[keep], sample.lg_sfr[keep], None
        keep &= sample.weight > 0
        return sample.lg_mass[keep], sample.lg_sfr[keep], sample.weight[keep]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Several catalogues analysed by the same method, as `compare` returns them.

    Parameters
    ----------
    analyses : mapping of str to Analysis
        The analysis of each catalogue, by name.

    Examples
    --------
    >>> from sfpymc import sfs
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> comparison.summary()["quantity"].tolist()
    ['slope', 'intercept', 'width', 'quiescent_fraction']
    """

    analyses: Mapping[str, Analysis]

    def table(self) -> pd.DataFrame:
        """Return the catalogues' results side by side.

        Returns
        -------
        pandas.DataFrame
            One row for each catalogue: its counts, and each quantity `X` with its error `e_X`.
        """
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
        """Return every quantity with the quantiles of its bootstrap replicates.

        Returns
        -------
        pandas.DataFrame
            The finders' `summary_` tables. With several catalogues, rows are like `slope[name]`.
        """
        tables = {name: analysis.finder.summary_ for name, analysis in self.analyses.items()}
        if len(tables) > 1:
            tables = {n: t.assign(quantity=t["quantity"] + f"[{n}]") for n, t in tables.items()}
        return pd.concat(tables.values(), ignore_index=True)

    def brief(self) -> pd.DataFrame:
        """Return a short form of `table`, for reading.

        Returns
        -------
        pandas.DataFrame
            One row for each catalogue, with each quantity as text such as "0.927 ± 0.012".
        """
        return with_errors(self.table()).drop(columns=["n_missing", "n_zero", "n_unmeasurable"])

    def __repr__(self) -> str:
        return self.brief().to_string(index=False, na_rep="–")

    def _repr_html_(self) -> str:
        return self.brief().to_html(index=False, na_rep="–")


def compare(samples: Mapping[str, Sample], finder: SFSFinder | None = None) -> Comparison:
    """Find the sequence in each of several samples, by the same method.

    Parameters
    ----------
    samples : mapping of str to Sample
        The galaxies of each catalogue, by name.
    finder : SFSFinder, optional
        The method's settings, by default the paper's. Each sample gets its own copy.

    Returns
    -------
    sfpymc.sfs.Comparison
        The analysis of each sample.

    Raises
    ------
    InputError
        If there is no sample, or one has no sequence. The message names the sample.

    Examples
    --------
    >>> from sfpymc import sfs
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> comparison.table()["n"].tolist()
    [1500]
    """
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
