"""The outcome of `evolve`, as tables with uncertainty bands."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._summary import BANDS, rounded, summarize
from sfpymc._types import Floats
from sfpymc.analysis.published import NEARBY, PublishedRelation, Tacconi2018, published_relation
from sfpymc.evolution.curves import Curves
from sfpymc.evolution.histories import Downsizing, GasTable, History, equilibrium
from sfpymc.evolution.relations import YEARS_PER_GYR, Relations
from sfpymc.evolution.solver import Tracks

SEQUENCES = {"sfs": "SFR", "ngs": "MHI", "mgs": "MH2"}
COLUMNS = {"sfr": "SFR", "atomic": "MHI", "molecular": "MH2"}  # of published quantities
_OBSERVED_SFS_EXPONENT = 2.5  # the observed SFS ∝ (1 + z)^2.5 that Feldmann (2020) assumes


@dataclass(frozen=True, eq=False, repr=False)
class Evolution:
    """Tracks and sequences through cosmic time, as `evolve` returns them.

    In each table a column `X` is the solution at the median parameters. With posterior draws, the
    columns `X_q025`, `X_q16`, `X_q84` and `X_q975` are its quantiles.

    Parameters
    ----------
    history : callable
        The gas history. If its parameters have draws, their medians come first.
    relations : Relations
        The relations at z = 0.
    z : ndarray, shape (times,)
        The redshifts, falling.
    mass_range : (float, float)
        The range of lg(M*/Msun) over which slopes are measured.
    solution : Tracks
        All the arrays. On their last axis the solution at the median parameters comes first, and
        the draws follow.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, evolve
    >>> law = DepletionLaw(1.0, alpha=0.0, beta=0.0)
    >>> relations = Relations(law, molecular_fraction=0.1)
    >>> result = evolve("equilibrium", relations, redshifts=[0, 2])
    >>> list(result.sequences())
    ['z', 'lg_mass', 'lg_SFR', 'lg_MHI', 'lg_MH2']
    """

    history: History
    relations: Relations
    z: Floats
    mass_range: tuple[float, float]
    solution: Tracks

    def tracks(self, only: ArrayLike | None = None) -> pd.DataFrame:
        """Return the history of each track.

        Parameters
        ----------
        only : array_like of int, optional
            The positions, from 0, of the tracks that are wanted. By default all.

        Returns
        -------
        pandas.DataFrame
            One row for each track and redshift: `track`, its label `s` (unless the history is a
            table), `z`, `time_gyr`, `Mstar`, `SFR`, `MHI`, `MH2`, `Mgas` and `tdep_H2_gyr`, in
            Msun, Msun/yr and Gyr.
        """
        chosen = np.arange(len(self.solution.s)) if only is None else np.atleast_1d(only)
        tracks = self.solution if only is None else self.solution.take(chosen)
        index = chosen.repeat(len(self.z))
        if isinstance(self.history, GasTable):
            keys = {"track": np.array(self.history.names)[index]}
        else:
            keys = {"track": index, "s": self.solution.s[index, 0]}
        keys["z"] = np.tile(self.z, len(chosen))
        keys["time_gyr"] = np.tile(tracks.time, len(chosen))
        values = {
            "Mstar": tracks.mass,
            "SFR": tracks.sfr,
            "MHI": tracks.mhi,
            "MH2": tracks.mh2,
            "Mgas": tracks.gas,
            "tdep_H2_gyr": tracks.depletion_time,
        }
        return _table(keys, {name: x.swapaxes(0, 1) for name, x in values.items()})

    def sequences(self) -> pd.DataFrame:
        """Return the three sequences at each redshift, every 0.1 dex in stellar mass.

        Returns
        -------
        pandas.DataFrame
            The columns `z`, `lg_mass`, `lg_SFR`, `lg_MHI` and `lg_MH2`, in Msun and Msun/yr.
            Masses that the tracks do not reach have no row.
        """
        return self._sequences.copy()

    @cached_property
    def _sequences(self) -> pd.DataFrame:
        """The table of `sequences`, computed once."""
        low, high = self.mass_range
        lg_mass = np.arange(np.floor(10 * low) - 3, np.ceil(10 * high) + 4) / 10
        keys = {"z": np.repeat(self.z, len(lg_mass)), "lg_mass": np.tile(lg_mass, len(self.z))}
        return _table(keys, {f"lg_{SEQUENCES[n]}": c.at(lg_mass) for n, c in self._curves.items()})

    def slopes(self) -> pd.DataFrame:
        """Return the slopes of the three sequences at each redshift.

        Returns
        -------
        pandas.DataFrame
            The columns `z`, `sfs_slope`, `ngs_slope` and `mgs_slope`, and the range of
            lg(M*/Msun) that they were measured in, `lg_mass_low` to `lg_mass_high`.
        """
        low, high = self._curves["sfs"].spanned_range(self.mass_range)
        keys = {"z": self.z, "lg_mass_low": low[:, 0], "lg_mass_high": high[:, 0]}
        return _table(keys, self._slopes)

    def depletion(self) -> pd.DataFrame:
        """Return the molecular depletion time on the SFS, in the middle of the mass range.

        Returns
        -------
        pandas.DataFrame
            The columns `z` and `tdep_H2_gyr`, and two scalings in Gyr that start from the value
            at the lowest redshift: `tacconi_2018` is (1 + z)^−0.62, and `observed_sfs` is the
            depletion law on an SFS that rises as (1 + z)^2.5.
        """
        time = self._depletion_time
        table = _table({"z": self.z}, {"tdep_H2_gyr": time})
        if table.empty:
            return table.assign(tacconi_2018=np.empty(0), observed_sfs=np.empty(0))
        last = table.iloc[-1]
        growth = (1 + table["z"]) / (1 + last["z"])
        alpha = np.median(self.relations.depletion.reciprocal().alpha)
        return table.assign(
            tacconi_2018=last["tdep_H2_gyr"] * growth**Tacconi2018.redshift_exponent,
            observed_sfs=last["tdep_H2_gyr"]
            * growth ** (_OBSERVED_SFS_EXPONENT * alpha / (1 - alpha)),
        )

    def beside(self, relation: str | PublishedRelation) -> pd.DataFrame:
        """Return a published relation beside the model's own, wherever both hold.

        The model's sequences have no scatter, so their peaks, medians and means are all the same.
        Redshifts up to 0.1 count as nearby, and are within the range of any local relation.

        Parameters
        ----------
        relation : str or PublishedRelation
            The relation, or its name in `sfpymc.analysis.PUBLISHED`.

        Returns
        -------
        pandas.DataFrame
            The columns `z`, `lg_mass`, `model` and `published`. The last two are logarithms, of
            Msun/yr or of Msun. A depletion time is in Gyr, at the model's own SFR, and is given
            only in the middle of the mass range.

        Raises
        ------
        InputError
            If the relation is unknown, or includes passive galaxies, which the model lacks.
        """
        relation = for_evolution(relation)
        if isinstance(relation, Tacconi2018):
            lg_sfr = self._curves["sfs"].at(self.lg_mass)[:, 0, 0]
            own = np.log10(self._depletion_time[:, 0])
            table = pd.DataFrame({"z": self.z, "lg_mass": self.lg_mass, "model": own})
            published = relation(self.lg_mass, self.z, lg_sfr)
        else:
            column = f"lg_{COLUMNS[relation.quantity]}"
            table = self._sequences[["z", "lg_mass"]].assign(model=self._sequences[column])
            z = table["z"]
            if relation.redshift_range[0] <= NEARBY:
                z = z.mask(z <= NEARBY, z.clip(*relation.redshift_range))
            published = relation(table["lg_mass"], z)
        return table.assign(published=published).dropna(ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """Return the sequences at the lowest redshift, the trends, and the history's parameters.

        Returns
        -------
        pandas.DataFrame
            One row for each `quantity`, with its median, standard deviation and quantiles.
            `sfs_exponent` and `tdep_exponent` are n in (1 + z)^n, by least squares up to z = 4.
        """
        rows = {name: x[-1] for name, x in self._slopes.items()}
        middle = {name: c.at(self.lg_mass)[:, 0] for name, c in self._curves.items()}
        rows |= {f"lg_{SEQUENCES[name]}": x[-1] for name, x in middle.items()}
        rows["tdep_H2_gyr"] = self._depletion_time[-1]
        near = self.z <= Tacconi2018.redshift_range[1]
        if near.sum() > 1:
            x = np.log10(1 + self.z[near])
            # A least-squares slope is a weighted sum of the values.
            weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
            rows["sfs_exponent"] = weights @ middle["sfs"][near]
            rows["tdep_exponent"] = weights @ np.log10(self._depletion_time[near])
        if isinstance(self.history, Downsizing):
            rows |= {name: np.atleast_1d(x) for name, x in self.history.to_dict().items()}
        draws = {name: x[1:] if len(x) > 1 else x for name, x in rows.items()}
        return summarize({name: x for name, x in draws.items() if np.isfinite(x).all()})

    def notes(self) -> list[str]:
        """Say at how many redshifts the tracks do not span the mass range.

        Returns
        -------
        list of str
            Sentences for the reader; none if the tracks always span the range.
        """
        slopes = self.slopes()
        low, high = self.mass_range
        notes = []
        span = f"lg M* = {low:g} to {high:g}"
        if absent := len(self.z) - len(slopes):
            notes.append(f"At {absent} redshifts the tracks span no part of {span}: no slopes.")
        if partial := np.sum((slopes["lg_mass_low"] > low) | (slopes["lg_mass_high"] < high)):
            notes.append(f"At {partial} redshifts the slopes come from only a part of {span}.")
        return notes

    @property
    def name(self) -> str:
        """The kind of history, as a title."""
        if isinstance(self.history, Downsizing):
            return "Downsizing"
        if isinstance(self.history, GasTable):
            return "Gas table"
        return "Equilibrium" if self.history is equilibrium else "Custom history"

    @property
    def lg_mass(self) -> float:
        """The lg(M*/Msun) in the middle of the mass range, where normalisations are quoted."""
        return sum(self.mass_range) / 2

    @cached_property
    def _curves(self) -> dict[str, Curves]:
        """The three sequences, by name."""
        tracks = self.solution
        values = {"sfs": tracks.sfr, "ngs": tracks.mhi, "mgs": tracks.mh2}
        return {name: Curves(tracks.mass, y) for name, y in values.items()}

    @cached_property
    def _slopes(self) -> dict[str, Floats]:
        """Their slopes, shape (time, draw), by column name."""
        return {f"{name}_slope": c.line(self.mass_range)[0] for name, c in self._curves.items()}

    @property
    def _depletion_time(self) -> Floats:
        """The depletion time on the SFS in Gyr, shape (time, draw)."""
        sfr, mh2 = (self._curves[name].at(self.lg_mass)[:, 0] for name in ("sfs", "mgs"))
        return 10 ** (mh2 - sfr) / YEARS_PER_GYR

    def _heading(self) -> str:
        """Return one line on the history, the tracks and the draws."""
        _, tracks, draws = self.solution.mass.shape
        bands = f", {draws - 1:,} posterior draws" if draws > 1 else ""
        span = f"from z = {self.z[0]:g} to {self.z[-1]:g}"
        return f"Evolution, {self.name.lower()}: {tracks:,} tracks {span}{bands}"

    def __repr__(self) -> str:
        return f"<{self._heading()}>"

    def __str__(self) -> str:
        table = rounded(self.summary()).to_string(index=False)
        return "\n".join([self._heading(), table, *self.notes()])

    def _repr_html_(self) -> str:
        table = rounded(self.summary()).to_html(index=False, border=0)
        return f"<p>{escape(' '.join([self._heading() + '.', *self.notes()]))}</p>{table}"


def for_evolution(name: str | PublishedRelation) -> PublishedRelation:
    """Return a published relation, and refuse one that the model has no counterpart of."""
    relation = published_relation(name)
    if not relation.main_only:
        raise InputError(
            f"{relation.label} includes passive galaxies, and this model has star-forming ones "
            "alone. Compare it with a fit instead: sfpymc report DIR --published NAME."
        )
    return relation


def _table(keys: Mapping[str, np.ndarray], values: Mapping[str, Floats]) -> pd.DataFrame:
    """Tabulate arrays (..., draw), without the rows that some draw's tracks do not reach."""
    columns = {name: x[..., 0].ravel() for name, x in values.items()}
    for name, x in values.items():
        if x.shape[-1] > 1:
            # Quantiles are not interpolated, as a depletion time can be infinite. NaN sorts last.
            ordered = np.sort(x[..., 1:])  # several times quicker than np.quantile
            ranks = np.around(np.array([*BANDS.values()]) * (ordered.shape[-1] - 1)).astype(int)
            bands = np.where(np.isnan(ordered[..., -1:]), np.nan, ordered[..., ranks])
            bands = bands.reshape(-1, len(BANDS)).T
            columns |= {f"{name}_{band}": y for band, y in zip(BANDS, bands, strict=True)}
    return pd.DataFrame({**keys, **columns}).dropna().reset_index(drop=True)
